/* Tensor memory, and the tcgen05 instructions that allocate, move and order it.
 *
 * A warp's loads and stores are one actor. Others learn of them only through a wait and then a fence ahead of
 * the barrier, and a warp's accesses know only what it knew at its last fence behind one. */
#include "sim/tensor_memory.h"

#include <string.h>

#include "sim/memory.h"

enum { STRIPS = TENSOR_LANES / TENSOR_STRIP, LEAST_COLUMNS = 32, MOST_GROUPS = 8 };

/* One column of a strip. It has a reader for the tensor cores, and one for each warp that can reach it. */
typedef struct TensorCell {
    Access write, reads[1 + MOST_GROUPS];
} TensorCell;

struct TensorMemory {
    uint32_t words[TENSOR_LANES][TENSOR_COLUMNS];
    TensorCell cells[TENSOR_COLUMNS][STRIPS];
    uint32_t taken; /* a bit for each 32 columns */
    bool has_relinquished;
};

TensorMemory *tensor_memory_create(Launch *launch)
{
    return POOL_NEW(launch->pool, TensorMemory, 1);
}

void tensor_memory_check_exit(const Warp *last)
{
    TensorMemory *memory = last->block->tensor_memory;
    if (memory->taken)
        warp_fault(last, SIM_FAULT_ILLEGAL,
                   "block %u exits with tensor memory that no tcgen05.dealloc has freed",
                   last->block->serial);
    memory->has_relinquished = false;
}

/* ---- Order ---- */

static bool omits_fences(const Warp *warp)
{
    return warp->launch->sim->options.allow_unfenced_copies;
}

/* Up to when the warp has waited for its own loads and stores. */
static uint32_t waited_for(const TensorStream *stream)
{
    uint32_t done = stream->moves;
    for (int i = 0; i < 2; i++)
        done = stream->first_open[i] && stream->first_open[i] <= done ? stream->first_open[i] - 1 : done;
    return done;
}

Accessor tensor_accessor(Warp *warp, AccessKind kind)
{
    TensorStream *stream = &warp->tensor;
    if (kind == ACCESS_TENSOR_MMA)
        return (Accessor){
            warp, warp->clock, {stream->commits + 1, warp->pc, warp->actor + ACTOR_WGMMA, LANE_WARP, kind}};
    uint32_t *first = &stream->first_open[kind == ACCESS_TENSOR_STORE];
    stream->moves++;
    *first = *first ? *first : stream->moves;
    return (Accessor){
        warp, warp->clock, {stream->moves, warp->pc, warp->actor + ACTOR_TENSOR, LANE_WARP, kind}};
}

static void check_order(const Accessor *accessor, Access earlier, bool both_write, uint32_t column)
{
    const Warp *warp = accessor->warp;
    bool is_known = warp->clock[earlier.actor].known >= earlier.time;
    /* One thread's products into one accumulator form a pipeline. */
    bool is_pipelined =
        earlier.kind == ACCESS_TENSOR_MMA && earlier.actor == accessor->access.actor && both_write;
    if (earlier.actor == warp->actor + ACTOR_TENSOR
            ? earlier.time <= waited_for(&warp->tensor)
            : is_pipelined || (is_known && omits_fences(warp)) ||
                  warp->tensor_clock[earlier.actor].known >= earlier.time)
        return;
    fault_note(warp->launch, earlier.pc, "the earlier access is here");
    warp_fault(warp, is_known ? SIM_FAULT_MISSING_FENCE : SIM_FAULT_MISSING_WAIT,
               "race on tensor memory: warp %d uses column %u after a %s, with %s", warp->index, column,
               access_name(earlier.kind),
               is_known ? "no tcgen05.fence::after_thread_sync" : "a wait, a fence or a barrier missing");
}

uint32_t *tensor_touch(const Accessor *accessor, uint32_t address, int columns, TensorUse use)
{
    bool writes = use != TENSOR_READ;
    const Warp *warp = accessor->warp;
    TensorMemory *memory = warp->block->tensor_memory;
    uint32_t lane = address >> TENSOR_LANE_SHIFT, first = address & UINT16_MAX;
    for (uint32_t column = first; column < first + columns; column++) {
        if (lane >= TENSOR_LANES || lane % TENSOR_STRIP || column >= TENSOR_COLUMNS ||
            !(memory->taken >> column / LEAST_COLUMNS & 1))
            warp_fault(warp, SIM_FAULT_BOUNDS,
                       "lane %u, column %u starts no 16 lanes of allocated tensor memory", lane, column);
        TensorCell *cell = &memory->cells[column][lane / TENSOR_STRIP];
        if (cell->write.kind != ACCESS_NONE)
            check_order(accessor, cell->write, writes, column);
        else if (use != TENSOR_WRITE)
            warp_fault(warp, SIM_FAULT_UNWRITTEN,
                       "a %s reads column %u of tensor memory, which nothing has written",
                       access_name(accessor->access.kind), column);
        for (int i = 0; i <= MOST_GROUPS && writes; i++)
            if (cell->reads[i].kind != ACCESS_NONE)
                check_order(accessor, cell->reads[i], false, column);
        if (writes)
            *cell = (TensorCell){.write = accessor->access};
        else
            cell->reads[accessor->access.kind == ACCESS_TENSOR_MMA ? 0 : 1 + warp->index / GROUP_WARPS] =
                accessor->access;
    }
    return &memory->words[lane][first];
}

Outcome execute_tensor_order(Warp *warp, const PtxInstruction *instruction)
{
    PtxOpcode opcode = instruction->opcode;
    if (opcode == DO_TENSOR_WAIT_LOADS || opcode == DO_TENSOR_WAIT_STORES)
        warp->tensor.first_open[opcode == DO_TENSOR_WAIT_STORES] = 0;
    if (opcode == DO_TENSOR_FENCE_BEFORE || omits_fences(warp))
        warp->tensor.fenced = waited_for(&warp->tensor);
    if (opcode == DO_TENSOR_FENCE_AFTER)
        clock_join(warp->block->cluster, warp->tensor_clock, warp->clock);
    return OUTCOME_DONE;
}

/* ---- Allocation ---- */

/* From the top, so that code which assumes an address of zero fails. */
static void allocate(Warp *warp, uint32_t units)
{
    TensorMemory *memory = warp->block->tensor_memory;
    int at = TENSOR_COLUMNS / LEAST_COLUMNS - (int)units;
    while (at >= 0 && memory->taken >> at & ((1u << units) - 1))
        at -= (int)units;
    if (at < 0 || memory->has_relinquished)
        warp_fault(warp, SIM_FAULT_ILLEGAL, "tcgen05.alloc %s",
                   at < 0 ? "asks for more than its block has left"
                          : "follows tcgen05.relinquish_alloc_permit");
    memory->taken |= ((1u << units) - 1) << at;
    uint32_t address = (uint32_t)at * LEAST_COLUMNS;
    memset(memory->cells[address], 0, sizeof *memory->cells * units * LEAST_COLUMNS);
    Request request = {"tcgen05.alloc writes", warp->instruction->spaces[0], 0, sizeof address,
                       sizeof address};
    Place place = memory_locate_in(warp, &request, operand_address(warp, 0, 0), SPACE_SHARED);
    shared_write(&(Accessor){warp, warp->clock, access_by_lane(warp, 0, ACCESS_STORE)}, place.block,
                 place.offset, sizeof address, &address);
}

static void deallocate(Warp *warp, uint32_t units)
{
    uint32_t address = (uint32_t)warp_uniform(warp, 0, PTX_U32);
    Accessor accessor = {warp, warp->clock, access_by_lane(warp, LANE_WARP, ACCESS_STORE)};
    for (uint32_t lane = 0; lane < TENSOR_LANES; lane += TENSOR_STRIP)
        tensor_touch(&accessor, address + (lane << TENSOR_LANE_SHIFT), (int)units * LEAST_COLUMNS,
                     TENSOR_WRITE);
    warp->block->tensor_memory->taken &= ~(((1u << units) - 1) << address / LEAST_COLUMNS);
}

Outcome execute_tensor_allocation(Warp *warp, const PtxInstruction *instruction)
{
    if (instruction->opcode == DO_TENSOR_RELINQUISH) {
        warp->block->tensor_memory->has_relinquished = true;
        return OUTCOME_DONE;
    }
    uint32_t columns = (uint32_t)warp_uniform(warp, 1, PTX_U32);
    if (columns < LEAST_COLUMNS || columns > TENSOR_COLUMNS || columns & (columns - 1))
        warp_fault(warp, SIM_FAULT_ILLEGAL,
                   "tensor memory comes in a power of two from 32 to 512 columns, not %u", columns);
    (instruction->opcode == DO_TENSOR_ALLOCATE ? allocate : deallocate)(warp, columns / LEAST_COLUMNS);
    return OUTCOME_DONE;
}

/* ---- Between tensor memory and registers ---- */

typedef struct MoveShape {
    int lanes, columns, registers; /* the last two for each repetition */
} MoveShape;

/* Where register `r` of thread `t` lies, in words. The second half of a warp under 16x32bx2 is further on. */
static uint32_t place_of(Mode mode, uint32_t t, uint32_t r)
{
    switch (mode) {
    case MODE_32X32B:
        return t * TENSOR_COLUMNS + r;
    case MODE_16X32BX2:
        return t % 16 * TENSOR_COLUMNS + r;
    case MODE_16X64B:
        return (t / 4 + t % 2 * 8) * TENSOR_COLUMNS + t / 2 % 2 + 2 * r;
    case MODE_16X128B:
        return (t / 4 + r % 2 * 8) * TENSOR_COLUMNS + t % 4 + r / 2 * 4;
    default:
        return (t / 4 + r / 2 % 2 * 8) * TENSOR_COLUMNS + t % 4 * 2 + r % 2 + r / 4 * 8;
    }
}

/* With .pack::16b or .unpack::16b, a register's halves are the low halves of two columns. */
Outcome execute_tensor_move(Warp *warp, const PtxInstruction *instruction)
{
    static const MoveShape shapes[] = {{32, 1, 1}, {16, 1, 1}, {16, 2, 1}, {16, 4, 2}, {16, 8, 4}};
    bool stores = instruction->opcode == DO_TENSOR_STORE, is_split = instruction->mode == MODE_16X32BX2;
    if (instruction->mode < MODE_32X32B || instruction->mode > MODE_16X256B || warp->active != ALL_LANES ||
        instruction->operand_count != 2 + is_split ||
        (stores && is_split && !instruction->operands[1].is_number))
        warp_refuse(warp);
    const MoveShape *shape = &shapes[instruction->mode - MODE_32X32B];
    int count = shape->registers * instruction->vector;
    const int *registers = warp_list(warp, stores ? 1 + is_split : 0, count);
    uint32_t address =
        (uint32_t)(warp_uniform(warp, !stores, PTX_U32) + instruction->operands[!stores].value);
    uint32_t split = is_split ? (uint16_t)instruction->operands[stores ? 1 : 2].value : 0,
             lane = address >> TENSOR_LANE_SHIFT, own = warp->index % GROUP_WARPS * WARP_LANES;
    if (lane < own || lane + shape->lanes > own + WARP_LANES)
        warp_fault(warp, SIM_FAULT_ILLEGAL,
                   "warp %d reaches lanes %u to %u of tensor memory, and not %d from %u on", warp->index, own,
                   own + WARP_LANES - 1, shape->lanes, lane);
    Accessor accessor = tensor_accessor(warp, stores ? ACCESS_TENSOR_STORE : ACCESS_TENSOR_LOAD);
    int spread = instruction->modifiers & WITH_WIDE ? 2 : 1,
        columns = shape->columns * instruction->vector * spread;
    TensorUse use = stores ? TENSOR_WRITE : TENSOR_READ;
    uint32_t *words = tensor_touch(&accessor, address, columns, use);
    if (split || shape->lanes > TENSOR_STRIP)
        tensor_touch(&accessor, address + (split ? split : TENSOR_STRIP << TENSOR_LANE_SHIFT), columns, use);
    for (int r = 0; r < count; r++)
        EACH_LANE(t) {
            uint32_t place = place_of(instruction->mode, (uint32_t)t, (uint32_t)r);
            uint32_t *word = &words[place + place % TENSOR_COLUMNS * (spread - 1) + t / TENSOR_STRIP * split];
            uint64_t *held = &warp->registers[registers[r]][t];
            for (int i = 0; i < spread && stores; i++)
                word[i] = spread == 1 ? (uint32_t)*held : (uint16_t)(*held >> 16 * i);
            if (!stores)
                *held = spread == 1 ? word[0] : (uint16_t)word[0] | word[1] << 16;
        }
    return OUTCOME_DONE;
}
