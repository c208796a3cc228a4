/* Rows that start at any address still get aligned vectors.
 *
 * Where nothing depends on an element's place in its row, `arange(n)` may be any permutation of itself. It is
 * rotated by as much as the row's start lies past a boundary, so that each vector of a thread starts on one.
 * In a block of several rows each has its own rotation, so whatever is computed from that index gets the
 * whole block's shape. */
#include "gpu/layout/contiguity.h"
#include "gpu/layout/queries.h"
#include "gpu/rows/fusion.h"
#include "gpu/rows/rows.h"
#include "ir/passes.h"
#include "ir/remat.h"

#include <stddef.h>

enum { LEAST_ROW_BYTES = 512 };

typedef struct Realigner {
    Context *context;
    const Function *function;
    AffineAnalysis *affine;
    const Contiguity *facts;
    const Op *anchor; /* the access whose rows set the realignment */
    const Shape *shape;
    int length, axis;
    bool has_rows; /* that start at different distances from a boundary */
    const Op *obstacle;
    /* The parts of the anchor's address that may be misaligned: of its offset, then of the stride along each
     * axis. */
    Polynomial parts[1 + MAX_RANK];
    Value *base;  /* if that may be */
    Value *shift; /* in the new function */
    int period;
} Realigner;

/* ---- Finding the row ---- */

static int element_bytes(const Op *access)
{
    return scalar_bytes(access->operands[ACCESS_POINTER]->type->pointee);
}

static int term_alignment(const Realigner *w, const Term *term)
{
    int twos = trailing_zeros(term->coefficient);
    for (int f = 0; f < term->count; f++)
        twos += w->facts[term->factors[f]->id].align;
    return twos;
}

static Polynomial misaligned_part(const Realigner *w, Polynomial p, int elements)
{
    Polynomial part = {0};
    for (int i = 0; i < p.count; i++)
        if (term_alignment(w, &p.terms[i]) < log2_ceil(elements))
            part = polynomial_add(w->context, part, (Polynomial){&p.terms[i], 1}, 1);
    return part;
}

/* It can be worked out at the start of the program. */
static bool is_early(const Realigner *w, Value *value)
{
    Slice slice = {0};
    return slice_add(w->context, &slice, w->function->body, value) && !slice.inputs.count;
}

/* The address of an access whose block is rows of consecutive elements, along `axis`; or NULL. */
static const Affine *rows_of(const Realigner *w, const Op *op, int *axis)
{
    if (op->code != OP_LOAD && op->code != OP_STORE)
        return NULL;
    Value *pointer = op->operands[ACCESS_POINTER];
    const Affine *address = affine_of(w->affine, pointer);
    for (int i = 0; i < address->ranges.count; i++)
        if (range_folds_back(&address->ranges.items[i]))
            return NULL;
    for (*axis = pointer->type->shape.rank - 1; *axis >= 0 && address->base && !address->opaque; --*axis) {
        int64_t step;
        if (pointer->type->shape.dims[*axis] > 1 && polynomial_is_constant(address->stride[*axis], &step) &&
            step == 1)
            return address;
    }
    return NULL;
}

/* Part 0 of an address is its offset, and the others are its strides across the rows. */
static Polynomial part_of(const Affine *address, const Shape *shape, int row_axis, int part)
{
    if (!part)
        return address->offset;
    return part > shape->rank || part - 1 == row_axis || shape->dims[part - 1] == 1
               ? (Polynomial){0}
               : address->stride[part - 1];
}

static Value *misaligned_base(const Realigner *w, const Affine *address)
{
    return w->facts[address->base->id].align < log2_ceil(VECTOR_BYTES) ? address->base : NULL;
}

/* The largest block sets the realignment; among equals, a store's, since narrow stores cost more than narrow
 * loads. */
static void consider_anchor(Op *op, void *state)
{
    Realigner *w = state, found = *w;
    const Affine *address = rows_of(w, op, &found.axis);
    if (!address)
        return;
    const Value *pointer = op->operands[ACCESS_POINTER];
    int size = element_bytes(op);
    found.anchor = op;
    found.shape = &pointer->type->shape;
    found.length = found.shape->dims[found.axis];
    found.base = misaligned_base(w, address);
    found.period = LINE_BYTES / size;
    found.has_rows = false;
    int64_t gain = shape_count(found.shape) - (w->anchor ? shape_count(w->shape) : 0);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no anchor there is a gain
    if (gain < 0 || (!gain && (op->code != OP_STORE || w->anchor->code != OP_LOAD)) ||
        found.length * size < LEAST_ROW_BYTES || (found.base && !is_early(w, found.base)) ||
        contiguity_vector(w->facts, op, index_mask(pointer)).count >= log2_ceil(VECTOR_BYTES / size))
        return;
    bool is_misaligned = found.base;
    for (int n = 0; n < COUNT_OF(found.parts); n++) {
        Polynomial whole = part_of(address, found.shape, found.axis, n);
        bool is_odd = misaligned_part(w, whole, VECTOR_BYTES / size).count;
        Polynomial part = found.parts[n] =
            n && !is_odd ? (Polynomial){0} : misaligned_part(w, whole, found.period);
        is_misaligned |= is_odd;
        found.has_rows |= n && is_odd;
        for (int i = 0; i < part.count; i++)
            for (int f = 0; f < part.terms[i].count; f++)
                if (!is_early(w, part.terms[i].factors[f]))
                    return;
    }
    if (is_misaligned)
        *w = found;
}

static int axes_of_length(const Value *value, int length)
{
    int count = 0;
    for (int axis = 0; axis < value->type->shape.rank; axis++)
        count += value->type->shape.dims[axis] == length;
    return count;
}

static bool only_moves_unit_axes(const Op *reshape)
{
    const Shape *from = &reshape->operands[0]->type->shape, *to = &reshape->results[0]->type->shape;
    for (int bit = 1; bit < shape_bits(from); bit++)
        if ((axis_of_bit(from, bit) == axis_of_bit(from, bit - 1)) !=
            (axis_of_bit(to, bit) == axis_of_bit(to, bit - 1)))
            return false;
    return true;
}

/* Whether a block of rows can be stretched to the anchor's shape. */
static bool fits_anchor(const Realigner *w, const Shape *shape, bool exactly)
{
    if (exactly || shape_count(shape) == w->length)
        return !exactly || shape_equal(shape, w->shape);
    for (int axis = 0; axis < shape->rank && shape->rank == w->shape->rank; axis++)
        if (shape->dims[axis] != w->shape->dims[axis] && (shape->dims[axis] != 1 || axis == w->axis))
            return false;
    return shape->rank == w->shape->rank;
}

static void check_order(Op *op, void *state)
{
    Realigner *w = state;
    bool stretches = op_kind(op->code) <= KIND_VIEW || op->code == OP_LOAD, touches = false;
    bool mixes_rows = op->code == OP_PERMUTE || (op->code == OP_REDUCE && op->attr.axis != w->axis);
    for (int i = 0; i < op->operand_count + op->result_count; i++) {
        const Value *value = i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
        int axes = axes_of_length(value, w->length);
        touches |= axes > 0;
        mixes_rows |= axes > 1 || (axes && !fits_anchor(w, &value->type->shape, !stretches));
    }
    bool by_place = op->code == OP_SCAN || op->code == OP_GATHER || op->code == OP_STATIC_SHUFFLE ||
                    op->code == OP_HISTOGRAM || op->code == OP_ASM || op->code == OP_PRINT ||
                    (op->code == OP_RESHAPE && !only_moves_unit_axes(op)) ||
                    (op->code == OP_REDUCE && op->operand_count == 1 && !combiner_op(op->regions[0]));
    if (touches && (by_place || (w->has_rows && mixes_rows)) && !w->obstacle)
        w->obstacle = op;
}

/* ---- Realigning ---- */

/* The low bits of a pointer's address, in elements; 0 for none. */
static Value *build_base(Rewriter *r, const Value *base)
{
    Builder *b = &r->builder;
    if (!base)
        return build_i32(b, 0);
    Value *bits = build_bitcast(b, rewritten(r, base), type_scalar(b->context, SCALAR_I64));
    return build_with_constant(b, OP_SHR, build_cast(b, bits, SCALAR_I32, 0),
                               log2_ceil(scalar_bytes(base->type->pointee)));
}

/* How far the rows of an access may lie from the anchor's, modulo a vector. NULL if they are aligned as they
 * were, and so are not now. */
static Value *build_gap(Rewriter *r, const Op *access, const Affine *address, int axis)
{
    const Realigner *w = r->state;
    Builder *b = &r->builder;
    const Shape *shape = &access->operands[ACCESS_POINTER]->type->shape;
    int vector = VECTOR_BYTES / element_bytes(access);
    Value *base = misaligned_base(w, address), *gaps = build_i32(b, 0);
    bool was_aligned = true, differs = false;
    for (int n = 0; n < COUNT_OF(w->parts); n++) {
        Polynomial own = part_of(address, shape, axis, n);
        Polynomial gap = misaligned_part(w, polynomial_add(w->context, own, w->parts[n], -1), vector);
        was_aligned &= !misaligned_part(w, own, vector).count;
        differs |= gap.count > 0;
        Value *apart = polynomial_build(r, gap, SCALAR_I32);
        if (!n && base != w->base)
            apart = build_binary(b, OP_ADD, apart,
                                 build_binary(b, OP_SUB, build_base(r, base), build_base(r, w->base)));
        gaps = build_binary(b, OP_OR, gaps, apart);
    }
    return was_aligned && differs ? NULL : build_with_constant(b, OP_AND, gaps, vector - 1);
}

static bool realign(Rewriter *r, const Op *op)
{
    Realigner *w = r->state;
    Builder *b = &r->builder;
    const Value *block = op->result_count ? op->results[0] : op->operand_count ? op->operands[0] : NULL;
    if (!block || op->regions[0] || op->code == OP_ATOMIC || !axes_of_length(block, w->length))
        return false;
    const Shape *shape = w->has_rows ? w->shape : &block->type->shape;
    const Type *type = type_with_shape(b->context, block->type, shape);
    Value **operands = rewritten_operands(r, op);
    Attributes attr = op->attr;
    int axis;
    const Affine *address = rows_of(w, op, &axis);
    if (address && block->type->shape.dims[axis] == w->length) {
        /* Another row may be misaligned by as much as the anchor's, and usually is. */
        Value *gap = build_gap(r, op, address, axis), *pointer = operands[ACCESS_POINTER];
        attr.flags |= op->code == OP_LOAD ? FLAG_ONE_ROW : 0;
        if (gap)
            operands[ACCESS_POINTER] = build_select(
                b, build_with_constant(b, OP_EQ, gap, 0),
                build_hint(b, pointer, HINT_ALIGNED_VECTORS, w->has_rows ? w->axis : axis, VECTOR_BYTES),
                pointer);
    }
    if (!op->result_count)
        build_op(b, op->code, attr, op->operand_count, operands, 0, NULL);
    else if (op->code == OP_ARANGE)
        rewrite_as(r, block,
                   build_value(b, OP_REALIGNED,
                               (Attributes){.integer = w->period,
                                            .axis = log2_ceil(w->length),
                                            .row_axis = w->has_rows ? w->axis : 0},
                               type, 1, &w->shift));
    else if (op->code == OP_HINT || (w->has_rows && (op->code == OP_SPLAT || op_kind(op->code) == KIND_VIEW)))
        rewrite_as(r, block, build_broadcast(b, operands[0], shape)); /* a hint spoke of the old order */
    else
        rewrite_as(r, block, build_value(b, op->code, attr, type, op->operand_count, operands));
    return true;
}

/* A scalar; or if the rows differ, a block of the anchor's shape. */
static Value *build_shift(Rewriter *r)
{
    const Realigner *w = r->state;
    Builder *b = &r->builder;
    Remat early = remat_start(r, r->from->body);
    early.built = r->map;
    if (w->base)
        remat_value(&early, w->base);
    Value *start = build_base(r, w->base);
    Shape column = *w->shape;
    column.dims[w->axis] = 1;
    for (int n = 0; n < COUNT_OF(w->parts); n++) {
        Polynomial part = w->parts[n];
        for (int i = 0; i < part.count; i++)
            for (int f = 0; f < part.terms[i].count; f++)
                remat_value(&early, part.terms[i].factors[f]);
        Value *term = polynomial_build(r, part, SCALAR_I32);
        start = build_binary(b, OP_ADD, start,
                             n && part.count ? build_binary(b, OP_MUL, build_index(b, &column, n - 1), term)
                                             : term);
    }
    start = build_with_constant(b, OP_AND, start, w->period - 1);
    return w->has_rows ? build_broadcast(b, start, w->shape) : start;
}

typedef struct Balance {
    const Realigner *w;
    int bytes; /* of an element of each access that lacks whole vectors, less those of each that has them */
} Balance;

/* Weights and the like do not count, since they stay in the cache. */
static void weigh_access(Op *op, void *state)
{
    Balance *balance = state;
    const Realigner *w = balance->w;
    int axis;
    const Value *pointer = rows_of(w, op, &axis) ? op->operands[ACCESS_POINTER] : NULL;
    if (!pointer || !shape_equal(&pointer->type->shape, w->shape) || !gpu_depends_on(pointer, OP_PROGRAM_ID))
        return;
    int size = element_bytes(op);
    balance->bytes +=
        size << contiguity_vector(w->facts, op, index_mask(pointer)).count < VECTOR_BYTES ? size : -size;
}

static Realigner survey(Context *context, const Function *function)
{
    Realigner w = {context, function, affine_analyse(context, function),
                   .facts = contiguity_analyse(context, function)};
    region_walk(function->body, consider_anchor, &w);
    /* What is aligned already would no longer be. */
    Balance balance = {&w, 0};
    if (w.anchor)
        region_walk(function->body, weigh_access, &balance);
    w.anchor = balance.bytes < 0 ? NULL : w.anchor;
    if (w.anchor)
        region_walk(function->body, check_order, &w);
    return w;
}

bool gpu_can_realign_rows(Context *context, const Function *function)
{
    Realigner w = survey(context, function);
    return w.anchor && !w.obstacle;
}

Function *gpu_realign_rows(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Realigner w = survey(context, function);
    if (w.anchor && w.obstacle)
        explain_at(context, w.anchor->location, "no-realignment",
                   "not realigned, since a %s depends on the elements' order", op_name(w.obstacle->code));
    if (!w.anchor || w.obstacle)
        return (Function *)function;
    explain_at(context, w.anchor->location, "realigned", "the block is realigned to this row's address");
    Rewriter r;
    rewriter_init(&r, context, function, realign, &w);
    w.shift = build_shift(&r);
    rewrite_ops(&r, function->body);
    return ir_pass_done(context, "realign", ir_remove_dead(context, r.builder.function));
}

/* ---- Rows that may or may not be aligned with the anchor ---- */

Value *gpu_alignment_test(const Value *pointer)
{
    const Op *select = defined_by(pointer, OP_SELECT);
    const Op *hint = select ? defined_by(select->operands[1], OP_HINT) : NULL;
    return hint && hint->attr.hint == HINT_ALIGNED_VECTORS ? value_uniform(select->operands[0]) : NULL;
}

static bool test_alignment(Rewriter *r, const Op *access)
{
    Builder *b = &r->builder;
    bool is_access = access->code == OP_LOAD || access->code == OP_STORE || access->code == OP_ASYNC_COPY;
    Value *test = is_access ? gpu_alignment_test(access->operands[ACCESS_POINTER]) : NULL;
    if (!test)
        return false;
    Region *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        arms[arm] = region_open(b);
        Value **operands = rewritten_operands(r, access);
        operands[ACCESS_POINTER] = rewritten(r, access->operands[ACCESS_POINTER]->op->operands[1 + arm]);
        rewrite_copy(r, access, operands);
        if (access->result_count)
            region_add_yield(b, arms[arm], rewritten(r, access->results[0]));
        region_close(b);
    }
    rewrite_results(r, access, build_if(b, rewritten(r, test), arms[0], arms[1]));
    return true;
}

Function *gpu_test_alignments(const Specialisation *spec, const Function *function)
{
    if (!region_find(function->body, OP_HINT))
        return (Function *)function;
    return ir_remove_dead(spec->context, rewrite_function(spec->context, function, test_alignment, NULL));
}
