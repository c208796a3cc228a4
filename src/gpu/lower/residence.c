/* Where buffers and channels lie in shared memory, for how long, and who reads them. */
#include "gpu/dots/dot.h"
#include "gpu/lower/lower.h"

Residence *shared_residence(Shared *shared, const void *thing)
{
    Arena *arena = shared->space.arena;
    void **slot = map_slot(arena, &shared->residences, &thing, sizeof thing);
    if (!*slot)
        *slot = arena_copy(arena, &(Residence){.address = -1}, sizeof(Residence));
    return *slot;
}

/* ---- Readers ---- */

static void note_reader(Shared *shared, const Buffer *buffer, bool is_async)
{
    const void *things[] = {buffer, buffer ? buffer->channel : NULL};
    for (int i = 0; i < COUNT_OF(things) && things[i]; i++) {
        Residence *residence = shared_residence(shared, things[i]);
        *(is_async ? &residence->async_read : &residence->read_by_lanes) = true;
    }
}

static void note_readers(Op *op, void *shared)
{
    if (op->code == OP_BUFFER_READ || op->code == OP_BUFFER_STORE || op->code == OP_TMA_STORE)
        note_reader(shared, op->attr.buffer, op->code == OP_TMA_STORE);
    for (int side = DOT_A; side <= DOT_B && (op->code == OP_MMA || op->code == OP_TENSOR_MMA); side++)
        note_reader(shared, op->attr.plan->operands[side].buffer, op->attr.plan->kind >= DOT_WGMMA);
    if (op->attr.flags & FLAG_MULTICAST)
        shared_residence(shared, op->attr.buffer->channel)->clustered = true;
}

void shared_survey(Shared *shared, const Specialisation *spec)
{
    for (int i = 0; i < spec->partitions.count; i++)
        region_walk(spec->partitions.items[i].function->body, note_readers, shared);
}

/* ---- The lives of a partition's own buffers ---- */

static void note_use(Lowering *l, const Op *op, const Buffer *buffer)
{
    if (!buffer || buffer->channel || buffer->is_local)
        return;
    for (int i = 0; i < l->buffers.count; i++) {
        BufferLife *life = &l->buffers.items[i];
        if (life->buffer != buffer)
            continue;
        const Region *region = life->first->parent;
        while (!region_contains(region, op->parent))
            region = region->parent;
        *life = (BufferLife){buffer, region_ancestor(region, life->first), region_ancestor(region, op), false,
                             false};
        return;
    }
    VEC_PUSH(&l->context->arena, &l->buffers, ((BufferLife){buffer, op, op, false, false}));
}

static void note_uses(Op *op, void *state)
{
    if (op_names_buffer(op))
        note_use(state, op, op->attr.buffer);
    for (int side = DOT_A; side <= DOT_B && op->code == OP_MMA; side++)
        note_use(state, op, op->attr.plan->operands[side].buffer);
}

void lower_find_buffer_lives(Lowering *l)
{
    region_walk(l->function->body, note_uses, l);
}

void lower_open_buffers(Lowering *l, const Op *op)
{
    for (int i = 0; i < l->buffers.count; i++) {
        const Buffer *buffer = l->buffers.items[i].buffer;
        if (l->buffers.items[i].first != op)
            continue;
        int bytes = buffer->stages * buffer->stage_bytes;
        int address = shared_residence(l->shared, buffer)->address =
            space_take(l->space, bytes, min_int(BUFFER_ALIGN, buffer->stage_bytes));
        /* A pipeline's own waits order its copies; only its first ones can meet an earlier user of the space.
         */
        if (op->code != OP_BUFFER_WRITE)
            hazards_claim(&l->hazards, address, address + bytes);
    }
}

void lower_close_buffers(Lowering *l, const Op *op)
{
    for (int i = 0; i < l->buffers.count; i++) {
        BufferLife *life = &l->buffers.items[i];
        life->expired |= life->last == op;
        Residence *residence = life->expired ? shared_residence(l->shared, life->buffer) : NULL;
        if (residence && residence->address >= 0 && !life->being_read) {
            space_give_back(l->space, residence->address);
            residence->address = -1;
        }
    }
}
