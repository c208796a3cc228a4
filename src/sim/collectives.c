/* Instructions by which the lanes of a warp exchange values. Their members have gathered already. */
#include "sim/memory.h"

#include <math.h>

#include "sim/formats.h"

/* Whether the source is within the lane's segment, as the lane-select word bounds it. */
static bool shuffle_source(const Warp *warp, int lane, int *source)
{
    int offset = (int)(operand_lanes(warp, 2)[lane] & 31),
        select = (int)(operand_lanes(warp, 3)[lane] & 0xFFFF);
    int segment = select >> 8 & 31, first = lane & segment, bound = first | (select & 31 & ~segment);
    switch (warp->instruction->mode) {
    case MODE_UP:
        return (*source = lane - offset) >= bound;
    case MODE_DOWN:
        return (*source = lane + offset) <= bound;
    case MODE_BUTTERFLY:
        return (*source = lane ^ offset) <= bound;
    case MODE_INDEX:
        return (*source = first | (offset & ~segment)) <= bound;
    default:
        warp_refuse(warp);
    }
}

Outcome execute_shuffle(Warp *warp, const PtxInstruction *instruction)
{
    const PtxOperand *to = &instruction->operands[0];
    const uint64_t *values = operand_lanes(warp, 1);
    Lanes result, is_in_range;
    EACH_LANE_OF(lane, warp->active) {
        int source;
        is_in_range[lane] = shuffle_source(warp, (int)lane, &source);
        source = is_in_range[lane] ? source : (int)lane;
        result[lane] = warp->active >> source & 1 ? values[source] : UINT64_MAX;
    }
    warp_write(warp, to->first, result);
    if (to->count > 1)
        warp_write(warp, to->items[1], is_in_range);
    if (warp->stats)
        warp->stats->shuffles++;
    return OUTCOME_DONE;
}

static uint64_t vote(const Warp *warp, uint32_t members)
{
    uint32_t votes = warp_predicate(warp, 1) & members;
    switch (warp->instruction->mode) {
    case MODE_ALL:
        return votes == members;
    case MODE_ANY:
        return votes != 0;
    case MODE_UNIFORM:
        return votes == members || votes == 0;
    case MODE_BALLOT:
        return votes;
    default:
        warp_refuse(warp);
    }
}

static uint64_t reduce_floats(const Warp *warp, uint32_t members)
{
    const PtxInstruction *instruction = warp->instruction;
    float best = NAN;
    EACH_LANE_OF(lane, members) {
        float x = single_from_bits(operand_lanes(warp, 1)[lane]);
        if (isnan(x) && instruction->modifiers & WITH_NAN)
            return single_to_bits(x);
        bool is_less = x < best || (x == best && signbit(x));
        best = isnan(best) || (!isnan(x) && is_less == (instruction->mode == MODE_MIN)) ? x : best;
    }
    return single_to_bits(best);
}

static uint64_t reduce(const Warp *warp, uint32_t members)
{
    if (warp->instruction->types[0] == PTX_F32)
        return reduce_floats(warp, members);
    const uint64_t *values = operand_lanes(warp, 1);
    uint64_t total = values[__builtin_ctz(members)];
    EACH_LANE_OF(lane, members & (members - 1))
        total = atomic_combine(warp, warp->instruction->types[0], total, values[lane]);
    return total;
}

static uint64_t match(const Warp *warp, uint32_t members, uint32_t own)
{
    const uint64_t *values = operand_lanes(warp, 1);
    uint32_t alike = 0;
    EACH_LANE_OF(lane, members)
        alike |= (uint32_t)!integer_extend(warp->instruction->types[0], values[lane] ^ values[own]) << lane;
    return alike;
}

Outcome execute_vote(Warp *warp, const PtxInstruction *instruction)
{
    Lanes result;
    uint32_t last_members = 0;
    uint64_t value = 0;
    EACH_LANE_OF(lane, warp->active) {
        uint32_t members = (uint32_t)operand_lanes(warp, 2)[lane] & warp->active;
        if (instruction->opcode == DO_MATCH)
            value = match(warp, members, lane);
        else if (members != last_members)
            value = instruction->opcode == DO_VOTE ? vote(warp, members) : reduce(warp, members);
        result[lane] = value;
        last_members = members;
    }
    warp_write(warp, instruction->operands[0].first, result);
    return OUTCOME_DONE;
}

/* PTX does not say which lane wins, so the seed does. */
Outcome execute_elect(Warp *warp, const PtxInstruction *instruction)
{
    const int *targets = warp_list(warp, 0, 2);
    EACH_LANE_OF(lane, warp->active) {
        uint32_t members = (uint32_t)warp->registers[instruction->members][lane] & warp->active;
        uint32_t leader =
            warp->launch->sim->options.seed % 2 ? 31 - __builtin_clz(members) : __builtin_ctz(members);
        warp->registers[targets[0]][lane] = leader;
        warp->registers[targets[1]][lane] = lane == leader;
    }
    return OUTCOME_DONE;
}

/* Time is the count of instructions. */
Outcome execute_query(Warp *warp, const PtxInstruction *instruction)
{
    if (instruction->opcode == DO_CLOCK)
        warp->launch->timed_polls = warp->launch->idle_polls;
    EACH_LANE_OF(lane, warp->active)
        operand_lanes(warp, 0)[lane] = instruction->opcode == DO_CLOCK ? warp->launch->retired : warp->active;
    return OUTCOME_DONE;
}
