/* The interpreter's loop, and control flow.
 *
 * Lanes that branch apart form paths. The path at the lowest instruction runs, so paths meet again where the
 * code joins. A path that is blocked, or that polls, is parked while the others run: that is how lanes gather
 * for a collective instruction, and how one lane can release a lock that another spins on. */
#include <string.h>

#include "sim/formats.h"
#include "sim/machine.h"

#define X(name, spellings, function, ...) execute_##function,
static Executor *const executors[PTX_OPCODE_COUNT] = {PTX_INSTRUCTIONS(X)};
#undef X

static uint32_t true_lanes(const Lanes predicate)
{
    uint32_t lanes = 0;
    for (int lane = WARP_LANES; lane-- > 0;)
        lanes = lanes << 1 | (predicate[lane] & 1);
    return lanes;
}

uint32_t warp_predicate(const Warp *warp, int index)
{
    uint32_t lanes = true_lanes(operand_lanes(warp, index));
    return warp->instruction->operands[index].is_negated ? ~lanes : lanes;
}

void warp_write(Warp *warp, int target, const Lanes values)
{
    uint64_t *lanes = warp->registers[target];
    if (warp->active == ALL_LANES) {
        memmove(lanes, values, sizeof(Lanes));
        return;
    }
    EACH_LANE_OF(lane, warp->active)
        lanes[lane] = values[lane];
}

uint64_t warp_uniform(const Warp *warp, int index, PtxType type)
{
    const uint64_t *lanes = operand_lanes(warp, index);
    uint64_t first = lanes[__builtin_ctz(warp->active)], differences = 0;
    EACH_LANE_OF(lane, warp->active)
        differences |= lanes[lane] ^ first;
    if (integer_extend(type, differences))
        warp_fault(warp, SIM_FAULT_ILLEGAL, "operand %d must be the same in every lane of warp %d", index + 1,
                   warp->index);
    return integer_extend(type, first);
}

const int *warp_list(const Warp *warp, int index, int count)
{
    const PtxOperand *operand = &warp->instruction->operands[index];
    if (operand->count != count)
        warp_fault(warp, SIM_FAULT_PTX, "operand %d has %d registers, but needs %d", index + 1,
                   operand->count, count);
    return operand->items;
}

/* Takes lanes off whichever paths they are on. */
static void remove_lanes(Warp *warp, uint32_t lanes)
{
    int kept = 0;
    for (int i = 0; i < warp->path_count; i++) {
        warp->paths[i].lanes &= ~lanes;
        if (warp->paths[i].lanes)
            warp->paths[kept++] = warp->paths[i];
    }
    warp->path_count = kept;
}

static void send_lanes(Warp *warp, uint32_t lanes, uint32_t pc, bool parked)
{
    if (!lanes)
        return;
    remove_lanes(warp, lanes);
    int i = 0;
    while (i < warp->path_count && warp->paths[i].pc != pc)
        i++;
    if (i == warp->path_count)
        warp->paths[warp->path_count++].lanes = 0;
    warp->paths[i] = (Path){pc, warp->paths[i].lanes | lanes, parked};
}

/* brx.idx lands in the row of branches that follows its label; see parse.c. */
Outcome execute_branch(Warp *warp, const PtxInstruction *instruction)
{
    uint32_t target = (uint32_t)instruction->operands[instruction->operand_count - 1].value;
    if (instruction->opcode == DO_BRA) {
        send_lanes(warp, warp->active, target, false);
        return OUTCOME_JUMPED;
    }
    const PtxInstruction *over = &warp->launch->kernel->code[target];
    EACH_LANE_OF(lane, warp->active) {
        uint32_t index = (uint32_t)operand_lanes(warp, 0)[lane];
        if (over->opcode != DO_BRA || (int64_t)target + 1 + index >= over->operands[0].value)
            warp_fault(warp, SIM_FAULT_ILLEGAL, "brx.idx has no target %u", index);
        send_lanes(warp, 1u << lane, target + 1 + index, false);
    }
    return OUTCOME_JUMPED;
}

Outcome execute_exit(Warp *warp, const PtxInstruction *instruction)
{
    (void)instruction;
    remove_lanes(warp, warp->active);
    warp->live &= ~warp->active;
    if (!warp->live)
        block_retire_warp(warp);
    return OUTCOME_JUMPED;
}

Outcome execute_nothing(Warp *warp, const PtxInstruction *instruction)
{
    (void)warp, (void)instruction;
    return OUTCOME_DONE;
}

Outcome execute_program(Warp *warp, const PtxInstruction *instruction)
{
    for (int axis = 0; axis < instruction->operand_count; axis++)
        warp->program[axis] = (uint32_t)operand_lanes(warp, axis)[__builtin_ctz(warp->active)];
    return OUTCOME_DONE;
}

/* The lanes that must execute a collective instruction together. */
static uint32_t members_of(const Warp *warp, const PtxInstruction *instruction)
{
    if (instruction->members == NO_REGISTER)
        return warp->live;
    uint32_t members = 0;
    EACH_LANE_OF(lane, warp->active) {
        uint32_t mask = (uint32_t)warp->registers[instruction->members][lane];
        if (!(mask >> lane & 1))
            warp_fault(warp, SIM_FAULT_ILLEGAL, "lane %u executes this, but is not in its mask 0x%x", lane,
                       mask);
        members |= mask;
    }
    return members & warp->live;
}

static Outcome execute(Warp *warp, const PtxInstruction *instruction, uint32_t present)
{
    if (instruction->members != NO_REGISTER || (instruction->traits & TRAIT_ALIGNED)) {
        uint32_t members = members_of(warp, instruction);
        if (members & present & ~warp->active)
            warp_fault(warp, SIM_FAULT_ILLEGAL,
                       "lanes 0x%x of warp %d must execute this together, but its guard holds only in 0x%x",
                       members, warp->index, warp->active);
        if (members & ~present)
            return OUTCOME_BLOCKED;
    }
    if (warp->uses)
        wgmma_watch_registers(warp, instruction);
    return executors[instruction->opcode](warp, instruction);
}

static void note_poll(Warp *warp)
{
    Cluster *cluster = warp->block->cluster;
    warp->launch->idle_polls++;
    cluster->polled_at = warp->launch->changes;
    cluster->poller = warp;
    cluster->poll_pc = warp->pc;
}

static void step(Warp *warp, Path *path)
{
    Launch *launch = warp->launch;
    const PtxInstruction *instruction = warp->instruction = &launch->kernel->code[path->pc];
    uint32_t pc = warp->pc = path->pc, present = warp->active = path->lanes;
    if (instruction->guard != NO_REGISTER)
        warp->active &=
            true_lanes(warp->registers[instruction->guard]) ^ -(uint32_t)instruction->guard_is_negated;
    if (launch->stats_rows)
        warp->stats = &launch->sim->stats[launch->stats_rows[pc]];

    if (instruction->steering_poll && launch->warp_count > 1) {
        fault_note(launch, (uint32_t)instruction->steering_poll - 1, "the value is loaded here");
        warp_fault(
            warp, SIM_FAULT_DEADLOCK,
            "warps may part ways at a barrier: each goes by a volatile value that it loads for itself");
    }
    Outcome outcome = warp->active ? execute(warp, instruction, present) : OUTCOME_DONE;
    if (outcome == OUTCOME_BLOCKED) {
        path->is_parked = true;
        return;
    }
    launch->retired++;
    if (warp->stats)
        warp->stats->instructions++;
    if (outcome == OUTCOME_POLLED)
        note_poll(warp);
    if (outcome == OUTCOME_DONE && warp->path_count == 1)
        path->pc++;
    else
        send_lanes(warp, outcome == OUTCOME_JUMPED ? present & ~warp->active : present, pc + 1,
                   outcome == OUTCOME_POLLED);
}

static Path *next_path(Warp *warp)
{
    Path *lowest = NULL;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (!path->is_parked && (!lowest || path->pc < lowest->pc))
            lowest = path;
    return lowest;
}

void warp_run(Warp *warp, int instructions)
{
    for (int i = 0; i < warp->path_count; i++)
        warp->paths[i].is_parked = false;
    for (Path *path; instructions-- > 0 && (path = next_path(warp));)
        step(warp, path);
}
