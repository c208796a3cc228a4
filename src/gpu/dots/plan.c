/* Shares a dot among the threads: which bit of a position along each axis goes to which lane, warp and
 * register. A dot does not care which k sits in which place of an instruction, so long as both operands
 * agree. */
#include "gpu/dots/dot.h"

/* One bit of a position. */
typedef struct AxisBit {
    int axis, bit;
} AxisBit;

static const AxisBit no_bit = {AXIS_BATCH, MAX_INDEX_BITS};

uint32_t dot_index(const DotPlan *plan, int operand, const uint32_t *position)
{
    int rows = operand == DOT_B ? AXIS_K : AXIS_M, columns = operand == DOT_A ? AXIS_K : AXIS_N;
    return (position[AXIS_BATCH] << plan->bits[rows] | position[rows]) << plan->bits[columns] |
           position[columns];
}

/* Takes a bit out of those that repeat, and gives it as an index bit of one operand. */
static int8_t use(DotPlan *plan, int operand, AxisBit at)
{
    if (at.bit >= plan->bits[at.axis])
        return NO_BIT;
    uint32_t position[DOT_AXES] = {0};
    position[at.axis] = 1u << at.bit;
    plan->repeats[at.axis] &= ~position[at.axis];
    uint32_t index = dot_index(plan, operand, position);
    return (int8_t)(index ? trailing_zeros(index) : NO_BIT);
}

static void give_thread_bit(DotPlan *plan, int t, AxisBit at)
{
    for (int operand = DOT_A; operand <= DOT_ACCUMULATOR; operand++)
        plan->operands[operand].layout.bit[t] = use(plan, operand, at);
}

static void add_to_fragment(DotPlan *plan, int operand, AxisBit at)
{
    bits_append(&plan->operands[operand].fragment, use(plan, operand, at));
}

static AxisBit lowest_free(const DotPlan *plan, int axis)
{
    return plan->repeats[axis] ? (AxisBit){axis, trailing_zeros(plan->repeats[axis])} : no_bit;
}

static AxisBit highest_free(const DotPlan *plan, int axis)
{
    return plan->repeats[axis] ? (AxisBit){axis, 31 - __builtin_clz(plan->repeats[axis])} : no_bit;
}

static int free_bits(const DotPlan *plan, int axis)
{
    return count_ones(plan->repeats[axis]);
}

/* Each thread gets a patch that is as nearly square as can be, with four neighbouring columns. */
static void plan_fma(DotPlan *plan, int thread_bits)
{
    plan->fetched_together = plan->repeats[AXIS_K] & 3;
    int rows = plan->bits[AXIS_M], columns = plan->bits[AXIS_N];
    for (int left = thread_bits - plan->bits[AXIS_BATCH]; left > 0 && rows + columns; left--)
        *(rows >= columns ? &rows : &columns) -= 1;
    int t = 0, vector = min_int(columns, 2);
    for (int bit = 0; bit < plan->bits[AXIS_N] - columns; bit++)
        give_thread_bit(plan, t++, (AxisBit){AXIS_N, vector + bit});
    for (int bit = 0; bit < plan->bits[AXIS_M] - rows; bit++)
        give_thread_bit(plan, t++, (AxisBit){AXIS_M, bit});
    while (t < thread_bits)
        give_thread_bit(plan, t++, lowest_free(plan, AXIS_BATCH));
}

/* The bits of k in the order of an instruction's places: within a register, two for the lanes, then
 * registers. Where one loaded word serves 2^shared values of k, those stay in one thread, and the two halves
 * of a register come from the two halves of that word. */
static Bits k_order(const DotPlan *plan, int in_word, int shared)
{
    Bits order = {0};
    if (in_word == 1 && shared > 0 && shared + 2 <= plan->bits[AXIS_K]) {
        bits_append(&order, shared - 1);
        bits_append_mask(&order, 3u << shared);
    }
    bits_append_mask(&order, plan->repeats[AXIS_K]);
    return order;
}

/* The fragments of mma.sync's m16n8, which wgmma has too. A thread holds 2^together neighbouring rows, and
 * 2^beside neighbouring columns of B. */
static void plan_fragments(DotPlan *plan, int shared_k, int together, int beside)
{
    AxisBit second_row = {AXIS_M, together ? 0 : 3};
    int in_word = log2_ceil(4 / scalar_bytes(plan->operands[DOT_A].type->scalar));
    Bits k = k_order(plan, in_word, shared_k);
    for (int i = 0; i < in_word; i++)
        for (int side = DOT_A; side <= DOT_B; side++)
            add_to_fragment(plan, side, (AxisBit){AXIS_K, k.bit[i]});
    for (int lane = 0; lane < LANE_BITS; lane++) {
        AxisBit along_k = {AXIS_K, k.bit[in_word + lane % 2]}, row = {AXIS_M, together + lane - 2};
        plan->operands[DOT_A].layout.bit[lane] = use(plan, DOT_A, lane < 2 ? along_k : row);
        plan->operands[DOT_B].layout.bit[lane] =
            use(plan, DOT_B, lane < 2 ? along_k : (AxisBit){AXIS_N, beside + lane - 2});
        plan->operands[DOT_ACCUMULATOR].layout.bit[lane] =
            use(plan, DOT_ACCUMULATOR, lane < 2 ? (AxisBit){AXIS_N, beside + lane + 1} : row);
    }
    add_to_fragment(plan, DOT_A, second_row);
    for (int side = DOT_A; side <= DOT_B; side++)
        add_to_fragment(plan, side, (AxisBit){AXIS_K, k.bit[in_word + 2]});
    add_to_fragment(plan, DOT_ACCUMULATOR, (AxisBit){AXIS_N, beside});
    add_to_fragment(plan, DOT_ACCUMULATOR, second_row);
    plan->fetched_together = plan->repeats[AXIS_K] & ((1u << shared_k) - 1);
}

static void plan_mma(DotPlan *plan, const DotConstraints *constraints)
{
    enum { FRAGMENT_COLUMN_BITS = 3 };
    int spare = plan->bits[AXIS_N] - FRAGMENT_COLUMN_BITS - (constraints->thread_bits - LANE_BITS);
    plan_fragments(plan, constraints->shared_k, 0, min_int(constraints->shared_n, max_int(spare, 0)));
    /* Warps that share columns would each unpack them. */
    bool is_packed = (constraints->shared_k || constraints->shared_n) && !constraints->whole_rows;
    for (int t = LANE_BITS; t < constraints->thread_bits; t++) {
        int rows = free_bits(plan, AXIS_M), columns = free_bits(plan, AXIS_N);
        if (free_bits(plan, AXIS_BATCH))
            give_thread_bit(plan, t, lowest_free(plan, AXIS_BATCH));
        else if (rows && (constraints->whole_rows || (is_packed ? !columns : rows + 1 >= columns)))
            give_thread_bit(plan, t, lowest_free(plan, AXIS_M));
        else
            give_thread_bit(plan, t, highest_free(plan, AXIS_N));
    }
}

static void plan_wgmma(DotPlan *plan, const DotConstraints *constraints)
{
    enum { LEAST_SPLIT_COLUMN_BITS = 4, MOST_COLUMN_BITS = 8 };
    /* Two rows are in one instruction, and four where a thread has a second one. */
    bool has_four = plan->bits[AXIS_M] > constraints->thread_bits - 1;
    plan_fragments(plan, 0, constraints->rows_side_by_side ? 1 + has_four : 0, 0);
    uint32_t kept = constraints->rows_side_by_side && has_four ? 2 : 0;
    plan->repeats[AXIS_M] &= ~kept;
    for (int t = LANE_BITS; t < constraints->thread_bits; t++) {
        bool by_columns = !free_bits(plan, AXIS_M) && free_bits(plan, AXIS_N) >= LEAST_SPLIT_COLUMN_BITS;
        give_thread_bit(plan, t, by_columns ? highest_free(plan, AXIS_N) : lowest_free(plan, AXIS_M));
    }
    plan->repeats[AXIS_M] |= kept;
    while (free_bits(plan, AXIS_N) && lowest_free(plan, AXIS_N).bit < MOST_COLUMN_BITS)
        add_to_fragment(plan, DOT_ACCUMULATOR, lowest_free(plan, AXIS_N));
}

/* A thread has the scales of its own row of A, or column of B. The second lane of each quad has the second
 * row's.
 */
static void plan_scales(DotPlan *plan, int side)
{
    const DotOperand *values = &plan->operands[side];
    DotOperand *scales = &plan->operands[DOT_A_SCALES + side];
    int shift = log2_ceil(scales->type->shape.dims[1]) - (side == DOT_A ? plan->bits[AXIS_K] : 0);
    for (int t = 2; t < MAX_THREAD_BITS; t++)
        if (values->layout.bit[t] != NO_BIT)
            scales->layout.bit[t] = (int8_t)(values->layout.bit[t] + shift);
    if (side == DOT_A)
        scales->layout.bit[0] = (int8_t)(values->fragment.bit[2] + shift);
}

DotPlan *dot_plan(Context *context, const Op *dot, DotKind kind, const DotConstraints *constraints)
{
    DotPlan *plan = NEW(&context->arena, DotPlan);
    plan->kind = kind;
    for (int operand = DOT_A; operand <= DOT_ACCUMULATOR; operand++)
        plan->operands[operand] =
            (DotOperand){.type = dot->operands[operand]->type, .layout = layout_replicated()};
    const Shape *a = &dot->operands[DOT_A]->type->shape, *accumulator = &dot->results[0]->type->shape;
    int lengths[] = {accumulator->rank == 3 ? accumulator->dims[0] : 1,
                     accumulator->dims[accumulator->rank - 2], accumulator->dims[accumulator->rank - 1],
                     a->dims[a->rank - 1]};
    for (int axis = 0; axis < DOT_AXES; axis++) {
        plan->bits[axis] = log2_ceil(lengths[axis]);
        plan->repeats[axis] = (uint32_t)lengths[axis] - 1;
    }
    for (int i = DOT_A_SCALES; i < dot->operand_count; i++)
        plan->operands[i] = (DotOperand){.type = dot->operands[i]->type, .layout = layout_replicated()};
    if (kind == DOT_TENSOR) /* no thread has a part in it */
        return plan;
    if (kind == DOT_FMA)
        plan_fma(plan, constraints->thread_bits);
    else
        (kind == DOT_MMA ? plan_mma : plan_wgmma)(plan, constraints);
    for (int i = DOT_A_SCALES; i < dot->operand_count; i++)
        plan_scales(plan, i - DOT_A_SCALES);
    return plan;
}
