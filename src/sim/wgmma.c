/* wgmma. The four warps of a group meet at the instruction, and the last to come computes it for all. Its
 * operands stay held, in shared memory and in registers, until a wait retires it. */
#include <string.h>

#include "sim/matrix.h"
#include "sim/memory.h"
#include "sim/order.h"
#include "sim/tensor_map.h"

enum { GROUP_ROWS = GROUP_WARPS * TILE_ROWS, CORE_ROWS = 8, DEPTH_BYTES = 32 };

SharedOperand matrix_shared_operand(uint64_t descriptor, PtxType type, int depth, bool is_transposed)
{
    static const uint32_t swizzles[] = {0, 128, 64, 32};
    return (SharedOperand){(descriptor & 0x3FFF) << 4,
                           (descriptor >> 16 & 0x3FFF) << 4,
                           (descriptor >> 32 & 0x3FFF) << 4,
                           swizzles[descriptor >> 62],
                           is_transposed,
                           type,
                           depth};
}

static SharedOperand read_descriptor(const Warp *first, int index, PtxType type, bool is_transposed)
{
    uint64_t bits = warp_uniform(first, index, PTX_B64);
    for (const Warp *warp = first + 1; warp < first + GROUP_WARPS; warp++)
        if (warp_uniform(warp, index, PTX_B64) != bits)
            warp_fault(warp, SIM_FAULT_ILLEGAL, "warps %d and %d give a wgmma different descriptors",
                       first->index, warp->index);
    if (bits >> 49 & 7)
        warp_fault(first, SIM_FAULT_PTX, "the simulator does not model a wgmma descriptor's base offset");
    if (is_transposed && ptx_types[type].bits != 16)
        warp_fault(first, SIM_FAULT_ILLEGAL, "wgmma transposes only 16-bit operands");
    return matrix_shared_operand(bits, type, first->instruction->k, is_transposed);
}

/* The address of 16-byte chunk `chunk` of line `line`. Eight lines are a swizzle's width apart, or 16 bytes
 * with no swizzle; the descriptor's two offsets lead to the next eight, and past that width. */
static uint32_t chunk_address(const SharedOperand *operand, uint32_t line, uint32_t chunk)
{
    uint32_t width = operand->swizzle_bytes ? operand->swizzle_bytes : TENSOR_CHUNK,
             along = chunk * TENSOR_CHUNK;
    bool swapped = operand->is_transposed && !operand->swizzle_bytes;
    uint32_t next_lines = swapped ? operand->leading : operand->stride,
             next_width = swapped ? operand->stride : operand->leading;
    uint32_t address = operand->start + line / CORE_ROWS * next_lines + line % CORE_ROWS * width +
                       along / width * next_width + along % width;
    return swizzled(address, operand->swizzle_bytes);
}

/* Where 32 bytes hold only 32 elements of four bits, those lie in the first half of each chunk. */
void matrix_read_shared(const Accessor *accessor, const SharedOperand *operand, int first, int count,
                        float *to, size_t i_stride, size_t k_stride)
{
    Warp *warp = accessor->warp;
    int packed = 32 / ptx_types[operand->type].bits, per_chunk = operand->depth / 2;
    bool transposed = operand->is_transposed;
    int lines = transposed ? operand->depth : count,
        chunks = transposed ? count / per_chunk : DEPTH_BYTES / TENSOR_CHUNK;
    size_t line_stride = transposed ? k_stride : i_stride, element_stride = transposed ? i_stride : k_stride;
    uint32_t rank = (uint32_t)warp->block->rank << SHARED_RANK_SHIFT;
    for (int line = 0; line < lines; line++) {
        for (int chunk = 0; chunk < chunks; chunk++) {
            uint32_t words[4], address = transposed ? chunk_address(operand, line, first / per_chunk + chunk)
                                                    : chunk_address(operand, first + line, chunk);
            Place place = memory_locate(
                warp,
                &(Request){warp->instruction->opcode == DO_WGMMA ? "wgmma reads" : "tcgen05.mma reads",
                           SPACE_SHARED, 0, TENSOR_CHUNK, TENSOR_CHUNK},
                rank | address);
            shared_read(accessor, place.block, place.offset, 4 * per_chunk / packed, words);
            for (int i = 0; i < per_chunk / packed; i++)
                matrix_decode_word(operand->type, words[i],
                                   to + line * line_stride +
                                       (chunk * per_chunk + i * packed) * element_stride,
                                   element_stride);
        }
    }
}

static bool is_held(const Warp *warp, const RegisterUse *use)
{
    return use->held_until > warp->wgmma.done;
}

static _Noreturn void refuse_held(const Warp *warp, const RegisterUse *use, const char *verb)
{
    fault_note(warp->launch, use->holder_pc, "the wgmma is here");
    warp_fault(warp, SIM_FAULT_MISSING_WAIT, "warp %d %s %s of a wgmma that no wgmma.wait_group has retired",
               warp->index, verb, use->is_accumulator ? "the accumulator" : "the A operand");
}

/* ptxas folds a move into the choice of registers, so the target only becomes another name for its source. */
static void watch_move(Warp *warp, const PtxInstruction *instruction)
{
    const PtxOperand *to = &instruction->operands[0], *from = &instruction->operands[1];
    RegisterUse source = warp->uses[from->first];
    for (int i = 1; i < from->count; i++)
        if (is_held(warp, &warp->uses[from->items[i]]) ||
            warp->uses[from->items[i]].written_at > source.written_at)
            source = warp->uses[from->items[i]];
    if (!source.is_accumulator)
        source.held_until = 0;
    for (int i = 0; i < to->count; i++)
        warp->uses[to->items[i]] = source;
}

void wgmma_watch_registers(Warp *warp, const PtxInstruction *instruction)
{
    if (instruction->opcode == DO_WGMMA)
        return;
    if (instruction->opcode == DO_MOV) {
        watch_move(warp, instruction);
        return;
    }
    for (int index = 0; index < instruction->operand_count; index++) {
        const PtxOperand *operand = &instruction->operands[index];
        for (int i = 0; i < operand->count && !(operand->is_preset && operand->count == 1); i++) {
            RegisterUse *use = &warp->uses[operand->items[i]];
            if (is_held(warp, use) && (operand->is_written || use->is_accumulator))
                refuse_held(warp, use, operand->is_written ? "overwrites" : "reads");
            if (operand->is_written) {
                use->written_at = warp->wgmma_fences + 1;
                use->writer_pc = warp->pc;
            }
        }
    }
}

/* An accumulator that is not in flight needs a fence even if it is new in the PTX, for ptxas gives it
 * registers that other instructions have used. */
static void check_started(const Warp *warp)
{
    if (warp->wgmma_fences == warp->fences_at_wait &&
        !is_held(warp, &warp->uses[warp->instruction->operands[0].first]))
        warp_fault(warp, SIM_FAULT_MISSING_FENCE,
                   "warp %d starts on an accumulator with no wgmma.fence since its last wait, or its start",
                   warp->index);
}

static void hold_registers(Warp *warp, int index, uint32_t time)
{
    const PtxOperand *operand = &warp->instruction->operands[index];
    bool is_accumulator = index == 0;
    for (int i = 0; i < operand->count; i++) {
        RegisterUse *use = &warp->uses[operand->items[i]];
        if (is_held(warp, use) && use->is_accumulator != is_accumulator)
            refuse_held(warp, use, is_accumulator ? "overwrites" : "reads");
        if (use->written_at > warp->wgmma_fences) {
            fault_note(warp->launch, use->writer_pc, "the register is written here");
            warp_fault(warp, SIM_FAULT_MISSING_FENCE,
                       "a wgmma uses a register that was written since the last wgmma.fence");
        }
        use->held_until = time;
        use->holder_pc = warp->pc;
        use->is_accumulator = is_accumulator;
    }
}

/* The immediates after scale-d: for floats two signs, then for 16-bit floats a flag for each shared operand.
 */
typedef struct Options {
    bool is_negated, a_is_shared, a_is_transposed, b_is_transposed;
} Options;

static Options read_options(const Warp *warp)
{
    const PtxInstruction *instruction = warp->instruction;
    const PtxOperand *operands = instruction->operands;
    int bits = matrix_element_bits(warp, instruction->types[1]);
    Options options = {.a_is_shared = operands[1].form == FORM_SCALAR};
    int count = ptx_types[instruction->types[1]].kind != CLASS_FLOAT ? 4
                : bits != 16                                         ? 6
                                                                     : 7 + options.a_is_shared;
    if (instruction->m != GROUP_ROWS || instruction->n % CORE_ROWS ||
        instruction->k * bits != 8 * DEPTH_BYTES ||
        matrix_element_bits(warp, instruction->types[2]) != bits || instruction->operand_count != count)
        warp_refuse(warp);
    options.is_negated = count > 4 && operands[4].value != operands[5].value;
    options.a_is_transposed = count == 8 && operands[6].value;
    options.b_is_transposed = count > 6 && operands[count - 1].value;
    return options;
}

/* Each warp reads shared memory on behalf of all, so only what all of them know is sure. */
static const Moment *common_clock(const Warp *first)
{
    Moment *clock = first->launch->scratch_clock;
    int count = first->block->cluster->actor_count;
    memcpy(clock, first->clock, count * sizeof *clock);
    for (const Warp *warp = first + 1; warp < first + GROUP_WARPS; warp++) {
        for (int actor = 0; actor < count; actor++) {
            Moment other = warp->clock[actor];
            clock[actor].known = other.known < clock[actor].known ? other.known : clock[actor].known;
            clock[actor].fenced = other.fenced < clock[actor].fenced ? other.fenced : clock[actor].fenced;
        }
    }
    return clock;
}

static void run_group(Warp *first)
{
    const PtxInstruction *instruction = first->instruction;
    Options options = read_options(first);
    Access access = {stream_time(&first->wgmma, 0), first->pc, first->actor + ACTOR_WGMMA, LANE_WARP,
                     ACCESS_WGMMA};
    Accessor accessor = {first, common_clock(first), access};
    TileB *b = first->launch->tile;
    SharedOperand shared_a = {0},
                  shared_b = read_descriptor(first, 2, instruction->types[2], options.b_is_transposed);
    if (options.a_is_shared)
        shared_a = read_descriptor(first, 1, instruction->types[1], options.a_is_transposed);
    matrix_read_shared(&accessor, &shared_b, 0, instruction->n, (float *)b->at, 1, TILE_MAX_COLUMNS);

    for (Warp *warp = first; warp < first + GROUP_WARPS; warp++) {
        check_started(warp);
        uint32_t time = stream_issue(&warp->wgmma, ALL_LANES);
        TileA a;
        if (options.a_is_shared) {
            matrix_read_shared(&accessor, &shared_a, (int)(warp - first) * TILE_ROWS, TILE_ROWS,
                               (float *)a.at, TILE_MAX_DEPTH, 1);
        } else {
            hold_registers(warp, 1, time);
            matrix_gather_a(warp, instruction->types[1], &a);
        }
        for (int i = 0; i < TILE_ROWS * instruction->k && options.is_negated; i++)
            a.at[i % TILE_ROWS][i / TILE_ROWS] *= -1;
        hold_registers(warp, 0, time);
        matrix_multiply_add(warp, &a, b, 0, warp_predicate(warp, 3));
        warp->meeting = MEETING_RELEASED;
    }
}

static bool has_group_met(const Warp *first, const Warp *last)
{
    for (const Warp *warp = first; warp < first + GROUP_WARPS; warp++) {
        if (!warp->live || warp->meeting != MEETING_WAITING || warp->instruction->opcode != DO_WGMMA)
            return false;
        if (warp->instruction != last->instruction) {
            fault_note(last->launch, warp->pc, "the other is here");
            warp_fault(last, SIM_FAULT_ILLEGAL, "warps %d and %d of one warpgroup are at different wgmmas",
                       last->index, warp->index);
        }
    }
    return true;
}

Outcome execute_wgmma(Warp *warp, const PtxInstruction *instruction)
{
    (void)instruction;
    Warp *first = warp - warp->index % GROUP_WARPS;
    if (first->index + GROUP_WARPS > warp->launch->warp_count)
        warp_fault(warp, SIM_FAULT_ILLEGAL, "warp %d executes a wgmma, but is in no whole warpgroup",
                   warp->index);
    if (warp->meeting == MEETING_NONE) {
        warp->meeting = MEETING_WAITING;
        warp->barrier = BARRIER_COUNT;
        if (has_group_met(first, warp))
            run_group(first);
    }
    if (warp->meeting == MEETING_WAITING)
        return OUTCOME_BLOCKED;
    warp->meeting = MEETING_NONE;
    if (warp->stats)
        warp->stats->wgmma++;
    return OUTCOME_DONE;
}
