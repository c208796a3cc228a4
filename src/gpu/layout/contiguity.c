#include "gpu/layout/contiguity.h"

#include "gpu/target/target.h"
#include <string.h>

enum { MOST_ALIGN = 40, MOST_JUMP = 32 /* that of a 32-bit value which wraps */ };

__extension__ typedef __int128 Wide;

/* ---- Questions ---- */

static uint32_t bits_with_step(const Contiguity *facts, int64_t least, int64_t most)
{
    uint32_t mask = 0;
    EACH_BIT(bit, facts->known)
        mask |= (uint32_t)(facts->step[bit] >= least && facts->step[bit] <= most) << bit;
    return mask;
}

uint32_t contiguity_constant(const Contiguity *facts)
{
    return bits_with_step(facts, 0, 0) & ~facts->tested;
}

int contiguity_alignment(const Contiguity *facts, uint32_t within)
{
    int align = facts->align;
    EACH_BIT(bit, facts->known & ~within) {
        bool may_jump = facts->tested >> bit & 1 && !(facts->tested & within);
        align = min_int(min_int(align, trailing_zeros(facts->step[bit])), may_jump ? facts->jump : align);
    }
    return align;
}

/* The bits of the longest run of steps unit, 2 * unit, 4 * unit... */
static Bits consecutive_bits(const Contiguity *facts, int64_t unit, uint32_t allowed, int64_t limit)
{
    Bits run = {0};
    for (int64_t step = unit; step < limit; step *= 2) {
        uint32_t found = bits_with_step(facts, step, step) & allowed;
        if (!found)
            break;
        bits_append(&run, trailing_zeros(found));
    }
    return run;
}

Bits contiguity_aligned_vector(const Contiguity *all, const Op *access, uint32_t allowed)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    const Contiguity *facts = &all[pointer->id];
    int size = scalar_bytes(pointer->type->pointee);
    Bits vector = consecutive_bits(facts, size, allowed, VECTOR_BYTES);
    while (vector.count &&
           contiguity_alignment(facts, bits_mask(&vector, vector.count)) < log2_ceil(size) + vector.count)
        vector.count--;
    return vector;
}

Bits contiguity_vector(const Contiguity *all, const Op *access, uint32_t allowed)
{
    const Contiguity *mask = &all[access->operands[ACCESS_MASK]->id];
    const Contiguity *pointer = &all[access->operands[ACCESS_POINTER]->id];
    if (access->code == OP_ATOMIC)
        return contiguity_aligned_vector(all, access, allowed & contiguity_constant(mask) & ~pointer->tested);
    return contiguity_aligned_vector(all, access, allowed & (contiguity_constant(mask) | mask->bounded));
}

Bits contiguity_line(const Contiguity *all, const Value *pointer)
{
    return consecutive_bits(&all[pointer->id], scalar_bytes(pointer->type->pointee), index_mask(pointer),
                            LINE_BYTES);
}

bool contiguity_is_ragged(const Contiguity *all, const Op *access)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    Bits vector = contiguity_vector(all, access, index_mask(pointer));
    uint32_t plain = contiguity_constant(&all[access->operands[ACCESS_MASK]->id]) & ~all[pointer->id].tested;
    return bits_mask(&vector, vector.count) & ~plain;
}

bool contiguity_is_narrow(const Contiguity *all, const Op *access)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    return scalar_bytes(pointer->type->pointee) << contiguity_vector(all, access, index_mask(pointer)).count <
           4;
}

Bits contiguity_stray_vector(const Contiguity *all, const Op *access, uint32_t allowed)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    const Contiguity *facts = &all[pointer->id];
    int size = scalar_bytes(pointer->type->pointee);
    if (access->code != OP_LOAD || op_has_effects(access) || !value_uniform(access->operands[ACCESS_OTHER]) ||
        (size != 2 && !(access->attr.flags & FLAG_SLACK)) ||
        contiguity_aligned_vector(all, access, allowed).count)
        return (Bits){0};
    allowed &= contiguity_constant(&all[access->operands[ACCESS_MASK]->id]) & ~facts->tested;
    Bits vector = consecutive_bits(facts, size, allowed, VECTOR_BYTES);
    return size < 8 && size << vector.count == VECTOR_BYTES ? vector : (Bits){0};
}

Bits contiguity_memory_order(const Contiguity *all, const Value *pointer)
{
    const Contiguity *facts = &all[pointer->id];
    uint32_t moving = index_mask(pointer) & ~bits_with_step(facts, 0, 0);
    int64_t size = scalar_bytes(pointer->type->pointee);
    /* A run goes on along its axis where nothing more is known of it. */
    Bits order = consecutive_bits(facts, size, moving, INT32_MAX);
    if (order.count)
        bits_append_mask(
            &order, moving & ~facts->known &
                        axis_mask(&pointer->type->shape, axis_of_bit(&pointer->type->shape, order.bit[0])));
    for (int64_t reach = size; reach < 128; reach *= 2)
        bits_append_mask(&order, moving & bits_with_step(facts, -reach, reach));
    for (int grade = 0; grade < NEAR_GRADES && !order.count; grade++)
        bits_append_mask(&order, moving & facts->near[grade]);
    bits_append_mask(&order, moving);
    bits_append_mask(&order, index_mask(pointer));
    return order;
}

/* ---- Steps ---- */

static void forget(Contiguity *facts, uint32_t bits)
{
    facts->align = contiguity_alignment(facts, facts->known & ~bits);
    facts->known &= ~bits;
    facts->tested &= ~bits;
    facts->jump = facts->tested ? facts->jump : 0;
    EACH_BIT(bit, bits & ((1u << MAX_INDEX_BITS) - 1))
        facts->step[bit] = 0;
}

static Contiguity without_tests(const Contiguity *facts)
{
    Contiguity strict = *facts;
    forget(&strict, strict.tested);
    return strict;
}

/* The bits that move a value within an aligned group of 2^k values, for the largest such k <= *most. */
static uint32_t within_group(const Contiguity *facts, int *most)
{
    for (int k = min_int(*most, facts->align); k > 0; k--) {
        uint32_t low = bits_with_step(facts, 1, (INT64_C(1) << k) - 1);
        int64_t span = 0;
        EACH_BIT(bit, low)
            span += facts->step[bit];
        if (span < INT64_C(1) << k && contiguity_alignment(facts, low) >= k) {
            *most = k;
            return low;
        }
    }
    *most = 0;
    return 0;
}

static void set_full_range(Contiguity *facts, Scalar scalar)
{
    int bits = scalar_bits(scalar);
    bool narrow = scalar_is_integer(scalar) && bits < 64;
    facts->low = !narrow ? INT64_MIN : scalar_is_signed(scalar) ? -(INT64_C(1) << (bits - 1)) : 0;
    facts->high = narrow ? facts->low + (INT64_C(1) << bits) - 1 : INT64_MAX;
}

static void set_range(Contiguity *facts, Scalar scalar, Wide low, Wide high)
{
    set_full_range(facts, scalar);
    if (low >= (scalar == SCALAR_U64 ? 0 : facts->low) && high <= facts->high) {
        facts->low = (int64_t)low;
        facts->high = (int64_t)high;
    }
}

static Contiguity unknown(const Value *value)
{
    Contiguity facts = {0};
    set_full_range(&facts, value->type->scalar);
    if (value->type->scalar == SCALAR_PTR)
        facts.align = log2_ceil(scalar_bytes(value->type->pointee));
    return facts;
}

/* An element-wise result does not depend on what no operand depends on. An index keeps its operands' tests.
 */
static Contiguity follow_constancy(const Contiguity *all, const Op *op, const Value *result)
{
    Contiguity facts = unknown(result);
    facts.known = index_mask(result);
    bool is_index =
        op->code != OP_LOAD && scalar_is_integer(result->type->scalar) && result->type->scalar != SCALAR_BOOL;
    for (int i = 0; i < op->operand_count; i++) {
        const Contiguity *operand = &all[op->operands[i]->id];
        facts.known &= is_index ? bits_with_step(operand, 0, 0) : contiguity_constant(operand);
        facts.tested |= operand->tested;
    }
    facts.tested &= facts.known;
    return facts;
}

static Contiguity scaled(const Contiguity *x, int64_t factor)
{
    Contiguity facts = *x;
    EACH_BIT(bit, x->known)
        facts.step[bit] = (int64_t)((uint64_t)x->step[bit] * (uint64_t)factor);
    facts.align = min_int(MOST_ALIGN, x->align + trailing_zeros(factor));
    facts.jump = x->tested ? min_int(MOST_JUMP, x->jump + trailing_zeros(factor)) : 0;
    return facts;
}

static Contiguity summed(Contiguity x, Contiguity y)
{
    uint32_t lost = x.known ^ y.known;
    forget(&x, lost);
    forget(&y, lost);
    EACH_BIT(bit, x.known)
        x.step[bit] = (int64_t)((uint64_t)x.step[bit] + (uint64_t)y.step[bit]);
    x.jump = x.tested && y.tested ? min_int(x.jump, y.jump) : x.tested ? x.jump : y.jump;
    x.tested |= y.tested;
    x.align = min_int(x.align, y.align);
    return x;
}

/* What holds of a value that is one of two, chosen for the block as a whole. */
static Contiguity joined(const Contiguity *a, const Contiguity *b)
{
    Contiguity x = without_tests(a), y = without_tests(b);
    uint32_t lost = x.known ^ y.known;
    EACH_BIT(bit, x.known & y.known)
        lost |= (uint32_t)(x.step[bit] != y.step[bit]) << bit;
    forget(&x, lost);
    forget(&y, lost);
    x.align = min_int(x.align, y.align);
    x.bounded = 0;
    x.low = min64(x.low, y.low);
    x.high = max64(x.high, y.high);
    return x;
}

/* ---- Offsets that wrap ---- */

static bool spans_half(const Contiguity *x, int bits)
{
    return (Wide)x->high - x->low >= (Wide)1 << (bits - 1);
}

uint32_t contiguity_unwrapping(const Contiguity *x, int bits)
{
    int group = bits - 1;
    return spans_half(x, bits) ? within_group(x, &group) | bits_with_step(x, 0, 0) : ~0u;
}

/* `is_aligned` says that only a wrap off a vector's boundary counts. */
static bool may_wrap_inside(const Contiguity *all, const Value *pointer, uint32_t vector, bool is_aligned)
{
    const Op *op = pointer->op;
    if (!(vector & ~contiguity_constant(&all[pointer->id])))
        return false;
    if (op && op_kind(op->code) == KIND_VIEW) {
        BitMap map = bitmap_of_view(op);
        return may_wrap_inside(all, op->operands[0], bitmap_apply(&map, vector), is_aligned);
    }
    if (op && (op->code == OP_HINT || op->code == OP_SELECT))
        return may_wrap_inside(all, op->operands[op->code == OP_SELECT], vector, is_aligned) ||
               (op->code == OP_SELECT && may_wrap_inside(all, op->operands[2], vector, is_aligned));
    if (!op || op->code != OP_ADDPTR)
        return true;
    const Contiguity *base = &all[op->operands[0]->id], *offset = &all[op->operands[1]->id];
    int twos = log2_ceil(scalar_bytes(pointer->type->pointee)), wanted = log2_ceil(VECTOR_BYTES);
    if (op_offset_may_wrap(op) && vector & ~contiguity_unwrapping(offset, 32) &&
        !(is_aligned && contiguity_alignment(base, 0) >= wanted))
        return true;
    return may_wrap_inside(all, op->operands[0], vector,
                           is_aligned && contiguity_alignment(offset, 0) + twos >= wanted);
}

bool contiguity_may_wrap_inside(const Contiguity *all, const Value *pointer, uint32_t vector, bool is_stray)
{
    const Op *hint = defined_by(pointer, OP_HINT);
    return (is_stray || (hint && hint->attr.hint == HINT_ALIGNED_VECTORS)) &&
           may_wrap_inside(all, pointer, vector, !is_stray);
}

/* Steps that cancel may do so only modulo 2^32. */
static Contiguity of_pointer_sum(const Op *op, const Contiguity *base, Contiguity offset)
{
    if (op_offset_may_wrap(op))
        forget(&offset, offset.known & ~bits_with_step(base, 0, 0) & ~contiguity_unwrapping(&offset, 32));
    return summed(*base, scaled(&offset, scalar_bytes(op->results[0]->type->pointee)));
}

/* ---- Operations ---- */

static Contiguity of_product(const Contiguity *all, const Op *op, const Contiguity *x, const Contiguity *y)
{
    Contiguity facts = follow_constancy(all, op, op->results[0]), factor = *y;
    if (op->code == OP_SHL) {
        if (y->low != y->high || y->low < 0 || y->low > 62)
            return facts;
        factor.low = factor.high = INT64_C(1) << y->low;
    }
    if (factor.low == factor.high)
        facts = scaled(x, factor.low);
    else
        facts.align = min_int(MOST_ALIGN, contiguity_alignment(x, 0) + contiguity_alignment(y, 0));
    Wide low = (Wide)x->low * factor.low, high = low;
    for (int corner = 1; corner < 4; corner++) {
        Wide product = (Wide)(corner & 1 ? x->high : x->low) * (corner & 2 ? factor.high : factor.low);
        low = product < low ? product : low;
        high = product > high ? product : high;
    }
    set_range(&facts, op->results[0]->type->scalar, low, high);
    return facts;
}

/* x // y, x % y, and their kin x >> k and x & (2^k - 1), for a divisor that is a multiple of 2^twos. */
static Contiguity of_division(const Op *op, const Contiguity *dividend, const Contiguity *y, int twos,
                              bool exactly, bool quotient)
{
    Contiguity x = without_tests(dividend), facts = unknown(op->results[0]);
    forget(&x, x.known & ~contiguity_constant(y));
    bool truncates = (op->code == OP_DIV || op->code == OP_REM) && x.low < 0;
    int group = twos;
    uint32_t low = within_group(&x, &group);
    facts.known = contiguity_constant(&x) | low;
    facts.tested = truncates ? low : 0;
    if (!quotient) {
        EACH_BIT(bit, low)
            facts.step[bit] = x.step[bit];
        facts.align = group;
    }
    /* Whole groups move the quotient, and leave the remainder, by a known amount. */
    bool is_wide = spans_half(&x, min_int(scalar_bits(op->results[0]->type->scalar), 32));
    if (exactly && group == twos && !truncates && !(quotient && is_wide)) {
        facts.known = x.known;
        EACH_BIT(bit, quotient ? x.known & ~low : 0)
            facts.step[bit] = x.step[bit] >> twos;
        facts.align = quotient ? x.align - twos : x.align;
    }
    if (exactly && quotient && contiguity_alignment(&x, 0) >= twos)
        facts.align = max_int(
            facts.align,
            min_int(contiguity_alignment(&x, 0), scalar_bits(op->results[0]->type->scalar) - 1) - twos);
    uint32_t still = bits_with_step(dividend, 0, 0) & dividend->tested & contiguity_constant(y);
    facts.known |= still;
    facts.tested |= still;
    return facts;
}

static Contiguity of_quotient_or_remainder(const Op *op, const Contiguity *x, const Contiguity *y)
{
    bool exactly = y->low == y->high && is_power_of_two(y->low), quotient = op->code == OP_DIV;
    Contiguity facts = of_division(op, x, y, exactly ? trailing_zeros(y->low) : contiguity_alignment(y, 0),
                                   exactly, quotient);
    Scalar scalar = op->results[0]->type->scalar;
    if (!quotient && x->low >= 0)
        set_range(&facts, scalar, 0, x->high);
    if (y->low <= 0 || (scalar == SCALAR_U64 && x->low < 0))
        return facts;
    if (quotient)
        set_range(&facts, scalar, x->low / (x->low < 0 ? y->low : y->high),
                  x->high / (x->high < 0 ? y->high : y->low));
    else
        set_range(&facts, scalar, x->low < 0 ? 1 - y->high : 0, min64(y->high - 1, max64(x->high, 0)));
    return facts;
}

static Contiguity of_bitwise(const Contiguity *all, const Op *op, const Contiguity *x, const Contiguity *y)
{
    Scalar scalar = op->results[0]->type->scalar;
    Contiguity facts = follow_constancy(all, op, op->results[0]);
    int64_t constant = y->low == y->high && y->low < INT64_C(1) << MOST_ALIGN ? y->low : -1;
    if (op->code == OP_SHR && constant >= 0 && constant < min_int(MOST_ALIGN, scalar_bits(scalar))) {
        facts = of_division(op, x, y, (int)constant, true, true);
        if (scalar != SCALAR_U64 || x->low >= 0)
            set_range(&facts, scalar, x->low >> constant, x->high >> constant);
    } else if (op->code == OP_SHR && x->low >= 0) {
        set_range(&facts, scalar, 0, x->high);
    } else if (op->code == OP_AND && scalar == SCALAR_BOOL) {
        facts.bounded = (x->bounded | contiguity_constant(x)) & (y->bounded | contiguity_constant(y));
    } else if (op->code == OP_OR && scalar == SCALAR_BOOL) {
        uint32_t all_bits = index_mask(op->results[0]);
        facts.bounded = (contiguity_constant(x) & all_bits) == all_bits   ? y->bounded
                        : (contiguity_constant(y) & all_bits) == all_bits ? x->bounded
                                                                          : 0;
    } else if (op->code == OP_AND) {
        if (is_power_of_two(constant + 1))
            facts = of_division(op, x, y, log2_ceil(constant + 1), true, false);
        else
            facts.align = max_int(contiguity_alignment(x, 0), contiguity_alignment(y, 0));
        if (x->low >= 0 || y->low >= 0)
            set_range(&facts, scalar, 0,
                      min64(x->low >= 0 ? x->high : INT64_MAX, y->low >= 0 ? y->high : INT64_MAX));
    } else if (op->code != OP_SHR && x->low >= 0 && y->low >= 0) {
        set_range(&facts, scalar, 0,
                  ((Wide)1 << log2_ceil(min64(max64(x->high, y->high), INT64_MAX - 1) + 1)) - 1);
    }
    return facts;
}

static Contiguity of_comparison(const Contiguity *all, const Op *op, const Contiguity *x, const Contiguity *y)
{
    Contiguity facts = follow_constancy(all, op, op->results[0]);
    if (scalar_bits(op->operands[0]->type->scalar) < 32 || !scalar_is_integer(op->operands[0]->type->scalar))
        return facts;
    uint32_t rises_left = bits_with_step(x, 0, 1 << 20) & contiguity_constant(y);
    uint32_t rises_right = bits_with_step(y, 0, 1 << 20) & contiguity_constant(x);
    facts.bounded = count_ones(rises_left) >= count_ones(rises_right) ? rises_left : rises_right;
    /* index < bound and bound <= index change only at a multiple of whatever divides the bound. */
    const Contiguity *bound = op->code == OP_LT ? y : x;
    Contiguity index = without_tests(op->code == OP_LT ? x : y);
    forget(&index, index.known & ~contiguity_constant(bound));
    int group = min_int(contiguity_alignment(bound, 0), scalar_bits(op->operands[0]->type->scalar) - 1);
    facts.known |= within_group(&index, &group);
    return facts;
}

static Contiguity of_cast(const Contiguity *all, const Op *op, const Contiguity *x)
{
    Scalar from = op->operands[0]->type->scalar, to = op->results[0]->type->scalar;
    if (!scalar_is_integer(from) || !scalar_is_integer(to))
        return follow_constancy(all, op, op->results[0]);
    Contiguity facts = *x;
    facts.bounded = 0;
    if (scalar_bits(to) > scalar_bits(from)) {
        uint32_t safe = contiguity_unwrapping(x, scalar_bits(from));
        uint32_t testable = from == SCALAR_I32 ? bits_with_step(x, 1, VECTOR_BYTES / 2) & ~safe : 0;
        forget(&facts, facts.known & ~safe & ~testable);
        facts.tested |= testable;
    }
    set_range(&facts, to, x->low, x->high);
    return facts;
}

bool contiguity_needs_test(const Contiguity *all, const Op *op)
{
    uint32_t own = all[op->results[0]->id].tested;
    if (op->code == OP_CAST)
        return op->operands[0]->type->scalar == SCALAR_I32 &&
               scalar_bits(op->results[0]->type->scalar) > 32 &&
               own & ~contiguity_unwrapping(&all[op->operands[0]->id], 32);
    return own && (op->code == OP_DIV || op->code == OP_REM || op->code == OP_REALIGNED);
}

static void apply_hint(Contiguity *facts, const Op *hint)
{
    const Type *type = hint->results[0]->type;
    int64_t unit = type->scalar == SCALAR_PTR ? scalar_bytes(type->pointee) : 1;
    uint32_t axis = type->shape.rank ? axis_mask(&type->shape, hint->attr.axis) : 0;
    int twos = min_int(MOST_ALIGN, trailing_zeros(hint->attr.integer));
    if (hint->attr.hint == HINT_NOT_NEGATIVE) {
        facts->low = min64(max64(facts->low, 0), facts->high);
        return;
    }
    if (hint->attr.hint == HINT_ALIGNED_VECTORS) {
        uint32_t vector = bits_deposit((uint32_t)(hint->attr.integer / unit - 1), axis);
        bool is_row = axis == index_mask(hint->results[0]);
        forget(facts, (is_row ? facts->known : facts->tested) & ~vector);
        facts->align = max_int(facts->align, twos);
        return;
    }
    if (hint->attr.hint != HINT_MULTIPLE_OF) {
        uint32_t bits = bits_deposit((uint32_t)((INT64_C(1) << twos) - 1), axis);
        EACH_BIT(bit, bits & ~facts->known)
            facts->step[bit] = hint->attr.hint == HINT_CONSTANT ? 0 : unit << (bit - trailing_zeros(axis));
        facts->known |= bits;
        facts->tested &= ~bits;
        return;
    }
    Bits run = consecutive_bits(facts, unit, index_mask(hint->results[0]), INT32_MAX);
    uint32_t run_bits = bits_mask(&run, run.count);
    /* The hint speaks of where runs start, and they may be longer than is known here. */
    if (run_bits & ~axis)
        return;
    if (run.count && run_bits != axis)
        twos = min_int(twos, run.count + log2_ceil(unit));
    facts->align = max_int(facts->align, twos);
}

/* Hints on one value hold together: what is a run decides what is aligned. */
static Contiguity of_hints(const Contiguity *all, const Op *last)
{
    const Op *first = last;
    while (defined_by(first->operands[0], OP_HINT))
        first = first->operands[0]->op;
    Contiguity facts = all[first->operands[0]->id];
    for (int alignment = 0; alignment < 2; alignment++)
        for (const Op *hint = last; hint; hint = defined_by(hint->operands[0], OP_HINT))
            if ((hint->attr.hint == HINT_MULTIPLE_OF) == alignment)
                apply_hint(&facts, hint);
    return facts;
}

static Contiguity of_view(const Op *op, const Contiguity *x)
{
    BitMap map = bitmap_of_view(op);
    Contiguity facts = {.jump = x->jump, .align = x->align, .low = x->low, .high = x->high};
    EACH_BIT(bit, index_mask(op->results[0])) {
        int from = (int)map.to[bit];
        facts.known |= (from == NO_BIT || x->known >> from & 1) << bit;
        facts.bounded |= (from == NO_BIT || x->bounded >> from & 1) << bit;
        facts.tested |= (from != NO_BIT && x->tested >> from & 1) << bit;
        facts.step[bit] = from == NO_BIT ? 0 : x->step[from];
    }
    return facts;
}

static Contiguity of_source(const Contiguity *all, const Op *op)
{
    Value *result = op->results[0];
    Contiguity facts = unknown(result);
    if (op->code == OP_SPLAT) {
        facts = all[op->operands[0]->id];
        facts.known = index_mask(result);
    } else if (op->code == OP_ARANGE || op->code == OP_REALIGNED) {
        uint32_t row = axis_mask(&result->type->shape, op->attr.row_axis);
        facts.known = op->code == OP_ARANGE ? row : bits_deposit(VECTOR_BYTES - 1, row);
        facts.tested = op->code == OP_ARANGE ? 0 : facts.known;
        facts.align = op->code == OP_ARANGE ? MOST_ALIGN : 0;
        EACH_BIT(bit, facts.known)
            facts.step[bit] = bits_extract(1u << bit, row);
        set_range(&facts, SCALAR_I32, 0,
                  op->code == OP_ARANGE ? index_mask(result) : (1u << op->attr.axis) - 1);
    } else if (op->code == OP_CONST && scalar_is_integer(result->type->scalar)) {
        facts.align = min_int(MOST_ALIGN, trailing_zeros(op->attr.integer));
        set_range(&facts, result->type->scalar, op->attr.integer, op->attr.integer);
    } else if (op->code == OP_PROGRAM_ID || op->code == OP_NUM_PROGRAMS) {
        int least = op->code == OP_NUM_PROGRAMS;
        set_range(&facts, SCALAR_I32, least, (op->attr.axis ? UINT16_MAX : INT32_MAX) - 1 + least);
    }
    return facts;
}

static Contiguity of_choice(const Contiguity *all, const Op *op, const Contiguity *x, const Contiguity *y)
{
    Contiguity facts = joined(x, y);
    uint32_t same_choice = op->code == OP_SELECT ? contiguity_constant(&all[op->operands[0]->id])
                                                 : contiguity_constant(x) & contiguity_constant(y);
    forget(&facts, facts.known & ~same_choice);
    if (op->code == OP_MAX && (op->results[0]->type->scalar != SCALAR_U64 || facts.low >= 0))
        facts.low = max64(x->low, y->low);
    if (op->code == OP_MIN && (op->results[0]->type->scalar != SCALAR_U64 || facts.low >= 0))
        facts.high = min64(x->high, y->high);
    return facts;
}

static Contiguity of_binary(const Contiguity *all, const Op *op, const Contiguity *x, const Contiguity *y)
{
    Scalar scalar = op->results[0]->type->scalar;
    Contiguity facts;
    switch (op->code) {
    case OP_ADDPTR:
        return of_pointer_sum(op, x, *y);
    case OP_ADD:
        facts = summed(*x, *y);
        set_range(&facts, scalar, (Wide)x->low + y->low, (Wide)x->high + y->high);
        return facts;
    case OP_SUB:
        facts = summed(*x, scaled(y, -1));
        set_range(&facts, scalar, (Wide)x->low - y->high, (Wide)x->high - y->low);
        return facts;
    case OP_MUL:
    case OP_SHL:
        return x->low == x->high && op->code == OP_MUL ? of_product(all, op, y, x)
                                                       : of_product(all, op, x, y);
    case OP_DIV:
    case OP_REM:
        return of_quotient_or_remainder(op, x, y);
    case OP_MIN:
    case OP_MAX:
        return of_choice(all, op, x, y);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_SHR:
        return of_bitwise(all, op, x, y);
    case OP_LT:
    case OP_LE:
        return of_comparison(all, op, x, y);
    default:
        return follow_constancy(all, op, op->results[0]);
    }
}

static Contiguity of_result(const Contiguity *all, const Op *op, const Value *result)
{
    if (op_kind(op->code) == KIND_SOURCE)
        return of_source(all, op);
    if (op_kind(op->code) == KIND_VIEW)
        return of_view(op, &all[op->operands[0]->id]);
    if ((op_kind(op->code) != KIND_ELEMENTWISE && op->code != OP_LOAD) || op->code == OP_ASM ||
        op->attr.flags & FLAG_VOLATILE)
        return unknown(result);
    const Contiguity *x = &all[op->operands[0]->id];
    Scalar from = op->operands[0]->type->scalar, to = result->type->scalar;
    if (op->code == OP_LOAD || scalar_is_float(to) || scalar_is_float(from) ||
        (from == SCALAR_BOOL && op->code != OP_AND && op->code != OP_OR && op->code != OP_SELECT))
        return follow_constancy(all, op, result);
    if (op->code == OP_HINT)
        return of_hints(all, op);
    if (op->code == OP_CAST)
        return of_cast(all, op, x);
    if (op->code == OP_SELECT)
        return of_choice(all, op, &all[op->operands[1]->id], &all[op->operands[2]->id]);
    if (op->code == OP_BITCAST) {
        Contiguity facts = *x;
        set_full_range(&facts, to);
        facts.align = max_int(facts.align, unknown(result).align);
        return facts;
    }
    return op->operand_count == 2 ? of_binary(all, op, x, &all[op->operands[1]->id])
                                  : follow_constancy(all, op, result);
}

/* As of the `x % W` in `x // W * pitch + x % W`, where no step is known. */
static uint32_t near_bits(const Contiguity *all, const Op *op, const Value *result, int grade)
{
    enum { MOST_FACTOR = 4, LEAST_SPAN = 8 };
    const Contiguity *own = &all[result->id];
    uint32_t near = 0;
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return axis_mask(&result->type->shape, op->attr.row_axis);
    if (op_kind(op->code) == KIND_VIEW) {
        BitMap map = bitmap_of_view(op);
        EACH_BIT(bit, index_mask(result))
            near |= (map.to[bit] != NO_BIT && all[op->operands[0]->id].near[grade] >> map.to[bit] & 1) << bit;
        return near;
    }
    if (op_kind(op->code) != KIND_ELEMENTWISE || (op->code == OP_REM && own->high < LEAST_SPAN))
        return 0;
    for (int i = 0; i < op->operand_count; i++) {
        const Contiguity *operand = &all[op->operands[i]->id];
        bool scales = op->code == OP_MUL || (op->code == OP_SHL && i == 0);
        const Contiguity *factor = scales ? &all[op->operands[!i]->id] : NULL;
        if (op->operands[i]->type->scalar != SCALAR_BOOL &&
            (!factor || (factor->low >= -MOST_FACTOR && factor->high <= MOST_FACTOR) ||
             (grade && factor->low != factor->high &&
              contiguity_alignment(factor, 0) < log2_ceil(VECTOR_BYTES))))
            near |= operand->near[grade];
    }
    return near;
}

/* ---- The walk: loop-carried values start from their initial ones and weaken until nothing changes ---- */

typedef struct Walk {
    Contiguity *all;
    bool first, changed;
} Walk;

static void weaken(Walk *walk, const Value *carried, const Value *incoming)
{
    Contiguity *own = &walk->all[carried->id], both = joined(own, &walk->all[incoming->id]);
    if (both.low != own->low || both.high != own->high)
        set_full_range(&both, carried->type->scalar);
    walk->changed |= both.known != own->known || both.align != own->align || both.low != own->low ||
                     both.high != own->high;
    *own = both;
}

static void walk_region(Walk *walk, const Region *region);

static void walk_loop(Walk *walk, const Op *op)
{
    const Region *body = op->regions[0];
    int first = loop_first_carried(op);
    Value *const *carried = loop_carried(op);
    if (first) {
        Contiguity *iteration = &walk->all[body->arguments.items[0]->id];
        *iteration = (Contiguity){.high = max64(walk->all[op->operands[0]->id].high, 1) - 1};
    }
    for (int i = 0; i < op->result_count; i++) {
        const Contiguity *initial = &walk->all[op->operands[first + i]->id];
        if (walk->first)
            walk->all[carried[i]->id] = joined(initial, initial);
        weaken(walk, carried[i], op->operands[first + i]);
    }
    walk_region(walk, body);
    for (int i = 0; i < op->result_count; i++) {
        weaken(walk, carried[i], body->yields.items[i]);
        walk->all[op->results[i]->id] = walk->all[carried[i]->id];
    }
}

static void walk_branch(Walk *walk, const Op *op)
{
    const Region *then = op->regions[0], *otherwise = op->regions[1];
    walk_region(walk, then);
    walk_region(walk, otherwise);
    for (int i = 0; i < op->result_count; i++)
        walk->all[op->results[i]->id] =
            joined(&walk->all[then->yields.items[i]->id], &walk->all[otherwise->yields.items[i]->id]);
}

static void walk_region(Walk *walk, const Region *region)
{
    EACH_OP(op, region) {
        if (op_kind(op->code) == KIND_CONTROL) {
            (op_is_loop(op) ? walk_loop : walk_branch)(walk, op);
            continue;
        }
        const Region *combiner = op->regions[0];
        if (combiner) {
            for (int i = 0; i < combiner->arguments.count; i++)
                walk->all[combiner->arguments.items[i]->id] = unknown(combiner->arguments.items[i]);
            walk_region(walk, combiner);
        }
        for (int i = 0; i < op->result_count; i++) {
            Contiguity *facts = &walk->all[op->results[i]->id];
            *facts = of_result(walk->all, op, op->results[i]);
            for (int grade = 0; grade < NEAR_GRADES; grade++)
                facts->near[grade] = near_bits(walk->all, op, op->results[i], grade);
        }
    }
}

const Contiguity *contiguity_analyse(Context *context, const Function *function)
{
    Walk walk = {.all = NEW_ARRAY(&context->arena, Contiguity, function->value_count), .first = true};
    for (int i = 0; i < function->parameters.count; i++) {
        const Value *value = function->body->arguments.items[i];
        int multiple = function->parameters.items[i].multiple_of;
        walk.all[value->id] = unknown(value);
        if (multiple)
            walk.all[value->id].align = max_int(walk.all[value->id].align, trailing_zeros(multiple));
    }
    do {
        walk.changed = false;
        walk_region(&walk, function->body);
        walk.first = false;
    } while (walk.changed);
    return walk.all;
}
