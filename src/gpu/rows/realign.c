/* Rows that start at any address still get aligned vectors.
 *
 * Where nothing depends on an element's place in its block, `arange(n)` may be any permutation of itself. It
 * is realigned by as much as the row's start lies past a boundary, so that each vector of a thread starts on
 * one. */
#include "gpu/passes.h"
#include "ir/affine.h"
#include "ir/passes.h"

#include <stddef.h>

enum { VECTOR_BYTES = 16, LINE_BYTES = 128, LEAST_ROW_BYTES = 512, MOST_DEPTH = 24 };

typedef struct Realigner {
    Context *context;
    AffineAnalysis *affine;
    const Contiguity *facts;
    const Op *anchor; /* the access whose row sets the realignment */
    int length;
    bool depends_on_place;
    Polynomial offset; /* the part of the anchor's offset that may be misaligned */
    Value *base;       /* and its base, if that may be */
    Value *shift;      /* in the new function */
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
static bool is_early(const Value *value, int depth)
{
    const Op *op = value->op;
    if (!op)
        return !value->region->parent;
    bool early = depth < MOST_DEPTH && op_kind(op->code) <= KIND_ELEMENTWISE && op->code != OP_ASM;
    for (int i = 0; i < op->operand_count && early; i++)
        early = is_early(op->operands[i], depth + 2);
    return early;
}

/* The address of an access whose block is one row of consecutive elements; or NULL. */
static const Affine *row_of(const Realigner *w, const Op *op)
{
    if (op->code != OP_LOAD && op->code != OP_STORE)
        return NULL;
    Value *pointer = op->operands[ACCESS_POINTER];
    const Affine *address = affine_of(w->affine, pointer);
    for (int i = 0; i < address->ranges.count; i++)
        if (range_folds_back(&address->ranges.items[i]))
            return NULL;
    for (int axis = 0; axis < pointer->type->shape.rank && address->base && !address->opaque; axis++) {
        int64_t step;
        if (pointer->type->shape.dims[axis] == shape_count(&pointer->type->shape) &&
            polynomial_is_constant(address->stride[axis], &step) && step == 1)
            return address;
    }
    return NULL;
}

static Value *misaligned_base(const Realigner *w, const Affine *address)
{
    return w->facts[address->base->id].align < log2_ceil(VECTOR_BYTES) ? address->base : NULL;
}

/* The longest row sets the realignment; among equals, a store's, since narrow stores cost more than narrow
 * loads. */
static void consider_anchor(Op *op, void *state)
{
    Realigner *w = state;
    const Affine *address = row_of(w, op);
    if (!address)
        return;
    const Value *pointer = op->operands[ACCESS_POINTER];
    int length = (int)shape_count(&pointer->type->shape), size = element_bytes(op);
    Polynomial offset = misaligned_part(w, address->offset, VECTOR_BYTES / size);
    Value *base = misaligned_base(w, address);
    bool better =
        length > w->length || (length == w->length && op->code == OP_STORE && w->anchor->code == OP_LOAD);
    if (!better || length * size < LEAST_ROW_BYTES || (base ? !is_early(base, 0) : !offset.count) ||
        contiguity_vector(w->facts, op, index_mask(pointer)).count >= log2_ceil(VECTOR_BYTES / size))
        return;
    offset = misaligned_part(w, address->offset, LINE_BYTES / size);
    for (int i = 0; i < offset.count; i++)
        for (int f = 0; f < offset.terms[i].count; f++)
            if (!is_early(offset.terms[i].factors[f], 0))
                return;
    w->anchor = op;
    w->length = length;
    w->offset = offset;
    w->base = base;
    w->period = LINE_BYTES / size;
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

static void check_order(Op *op, void *state)
{
    Realigner *w = state;
    int touches = 0;
    for (int i = 0; i < op->operand_count; i++)
        touches += axes_of_length(op->operands[i], w->length);
    for (int i = 0; i < op->result_count; i++)
        touches += axes_of_length(op->results[i], w->length);
    bool by_place = op->code == OP_SCAN || op->code == OP_GATHER || op->code == OP_STATIC_SHUFFLE ||
                    op->code == OP_HISTOGRAM || op->code == OP_ASM || op->code == OP_PRINT ||
                    (op->code == OP_RESHAPE && !only_moves_unit_axes(op)) ||
                    (op->code == OP_REDUCE && op->operand_count == 1 && !combiner_op(op->regions[0]));
    w->depends_on_place |= touches && by_place;
}

/* ---- Realigning ---- */

static void build_early(Rewriter *r, const Value *value)
{
    if (r->map[value->id])
        return;
    for (int i = 0; i < value->op->operand_count; i++)
        build_early(r, value->op->operands[i]);
    rewrite_copy(r, value->op, rewritten_operands(r, value->op));
}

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

/* The access with a promise that its vectors are aligned, if `gap` is a multiple of one. Another row may be
 * misaligned by as much as the anchor's, and usually is. */
static void build_aligned(Rewriter *r, const Op *access, Polynomial gap, const Value *base)
{
    const Realigner *w = r->state;
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, access), *pointer = operands[ACCESS_POINTER];
    Value *hinted =
        build_hint(b, pointer, HINT_ALIGNED_VECTORS, axis_of_bit(&pointer->type->shape, 0), VECTOR_BYTES);
    Value *apart = polynomial_build(r, gap, SCALAR_I32);
    if (base != w->base)
        apart = build_binary(b, OP_ADD, apart,
                             build_binary(b, OP_SUB, build_base(r, base), build_base(r, w->base)));
    apart = build_with_constant(b, OP_AND, apart, VECTOR_BYTES / element_bytes(access) - 1);
    operands[ACCESS_POINTER] = build_select(b, build_with_constant(b, OP_EQ, apart, 0), hinted, pointer);
    rewrite_copy(r, access, operands);
}

static bool realign(Rewriter *r, const Op *op)
{
    Realigner *w = r->state;
    if (op->code == OP_ARANGE && op->results[0]->type->shape.dims[0] == w->length) {
        rewrite_as(r, op->results[0],
                   build_value(&r->builder, OP_REALIGNED,
                               (Attributes){.integer = w->period, .axis = log2_ceil(w->length)},
                               op->results[0]->type, 1, &w->shift));
        return true;
    }
    if (op->code == OP_HINT && axes_of_length(op->results[0], w->length)) { /* it spoke of the old order */
        rewrite_as(r, op->results[0], rewritten(r, op->operands[0]));
        return true;
    }
    const Affine *address = row_of(w, op);
    if (!address || shape_count(&op->operands[ACCESS_POINTER]->type->shape) != w->length)
        return false;
    int vector = VECTOR_BYTES / element_bytes(op);
    Polynomial gap = misaligned_part(w, polynomial_add(w->context, address->offset, w->offset, -1), vector);
    Op marked = *op;
    marked.attr.flags |= op->code == OP_LOAD ? FLAG_ONE_ROW : 0;
    if (gap.count && !misaligned_part(w, address->offset, vector).count)
        rewrite_copy(r, &marked, rewritten_operands(r, op));
    else
        build_aligned(r, &marked, gap, misaligned_base(w, address));
    return true;
}

static Realigner survey(Context *context, const Function *function)
{
    Realigner w = {.context = context,
                   .affine = affine_analyse(context, function),
                   .facts = contiguity_analyse(context, function)};
    region_walk(function->body, consider_anchor, &w);
    if (w.anchor)
        region_walk(function->body, check_order, &w);
    return w;
}

bool gpu_can_realign_rows(Context *context, const Function *function)
{
    Realigner w = survey(context, function);
    return w.anchor && !w.depends_on_place;
}

Function *gpu_realign_rows(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Realigner w = survey(context, function);
    if (w.anchor && w.depends_on_place)
        explain_at(context, w.anchor->location, "no-realignment",
                   "not realigned, since the kernel depends on the elements' order");
    if (!w.anchor || w.depends_on_place)
        return (Function *)function;
    explain_at(context, w.anchor->location, "realigned", "the block is realigned to this row's address");
    Rewriter r;
    rewriter_init(&r, context, function, realign, &w);
    for (int i = 0; i < w.offset.count; i++)
        for (int f = 0; f < w.offset.terms[i].count; f++)
            build_early(&r, w.offset.terms[i].factors[f]);
    if (w.base)
        build_early(&r, w.base);
    Value *start =
        build_binary(&r.builder, OP_ADD, build_base(&r, w.base), polynomial_build(&r, w.offset, SCALAR_I32));
    w.shift = build_with_constant(&r.builder, OP_AND, start, w.period - 1);
    rewrite_ops(&r, function->body);
    return ir_pass_done(context, "rotate-rows", ir_remove_dead(context, r.builder.function));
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
