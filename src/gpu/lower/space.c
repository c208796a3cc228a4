#include "gpu/lower/space.h"

#include "base/bits.h"

#include <string.h>

enum { POOL_BYTES = 1024, SMALL_BYTES = 512, SCRATCH_ALIGN = 128, SMALL_ALIGN = 16 };

int space_take(Space *space, int bytes, int align)
{
    int at = 0, begin = 0;
    for (; at < space->taken.count && begin + bytes > space->taken.items[at].begin; at++)
        begin = (int)round_up(space->taken.items[at].end, align);
    Span span = {begin, begin + bytes};
    VEC_PUSH(space->arena, &space->taken, span);
    Span *spans = space->taken.items;
    memmove(spans + at + 1, spans + at, sizeof(Span) * (space->taken.count - 1 - at));
    spans[at] = span;
    space->peak = max_int(space->peak, span.end);
    return begin;
}

void space_give_back(Space *space, int address)
{
    int kept = 0;
    for (int i = 0; i < space->taken.count; i++)
        if (space->taken.items[i].begin != address)
            space->taken.items[kept++] = space->taken.items[i];
    space->taken.count = kept;
}

int space_scratch(Space *space, int bytes)
{
    if (bytes > SMALL_BYTES) {
        int address = space_take(space, bytes, SCRATCH_ALIGN);
        space_give_back(space, address);
        return address;
    }
    if (!space->small.end) {
        space->next_small = space->small.begin = space_take(space, POOL_BYTES, SCRATCH_ALIGN);
        space->small.end = space->small.begin + POOL_BYTES;
    }
    int address = space->next_small + bytes <= space->small.end ? space->next_small : space->small.begin;
    space->next_small = address + (int)round_up(bytes, SMALL_ALIGN);
    return address;
}

void space_seal(Space *space)
{
    int peak = space->peak;
    *space = (Space){.arena = space->arena};
    if (peak)
        space_take(space, peak, 1);
}
