/* Splits each row that is reduced into a body and an edge, so that no vector of the body is ragged.
 *
 * The body starts at the row's second aligned vector and ends a vector short of the bound, so the bound holds
 * in all of it, and a misaligned load may read round its own elements. The edge is a block of four vectors,
 * on which the source's own operations run: two that reach past the bound, and two that wrap round to the
 * row's start. The remaining elements lie past the bound, and all have one value, which joins each reduction
 * once for each row. */
#include "gpu/layout/contiguity.h"
#include "gpu/rows/chunks.h"
#include "gpu/rows/rows.h"
#include "ir/passes.h"
#include "ir/remat.h"

#include <stddef.h>

enum { LEAST_LENGTH = 512, MOST_DEPTH = 8 };

typedef struct Peeler {
    Fusion plan;
    const Op *bound;
    int vector, reductions;
    bool realigned;
    const char *refusal;
    /* In the new function: */
    Value *head,
        *full;     /* of all rows or of each: the elements ahead of the body, and those of its full vectors */
    Value **edges; /* by op id: of the loads */
    VEC(const Op *) unfinished; /* reductions that have only the body's part so far */
} Peeler;

static bool is_the_bound(const Peeler *p, const Op *op)
{
    return fusion_is_bound(op) && op->code == p->bound->code &&
           value_uniform(op->operands[1]) == value_uniform(p->bound->operands[1]);
}

static bool is_row(const Peeler *p, const Value *value)
{
    return row_axis(value->type, p->plan.length) >= 0;
}

static int edge_length(const Peeler *p)
{
    return 4 * p->vector;
}

static const Type *cut_to(const Remat *remat, const Value *row, int length)
{
    const Peeler *p = remat->state;
    return row_type(remat->rewriter->builder.context, row->type, p->plan.length, length);
}

static Remat remat_rows(Rewriter *r, Value *(*replace)(Remat *, Value *))
{
    Remat remat = remat_start(r, r->from->body);
    remat.replace = replace;
    remat.state = r->state;
    return remat;
}

/* ---- The edge ---- */

static Value *edge_indices(const Peeler *p, Builder *b, const Value *row)
{
    Value *lane = row_positions(b, row->type, p->plan.length, edge_length(p));
    Value *start = build_select(b, build_with_constant(b, OP_LT, lane, edge_length(p) / 2), p->full,
                                build_i32(b, p->plan.length - edge_length(p)));
    Value *index = build_binary(b, OP_ADD, build_binary(b, OP_ADD, start, lane), p->head);
    return build_with_constant(b, OP_AND, index, p->plan.length - 1);
}

static Value *edge_of(Remat *remat, Value *value)
{
    const Peeler *p = remat->state;
    const Op *op = value->op;
    if (!is_row(p, value))
        return rewritten(remat->rewriter, value);
    if (op->code == OP_LOAD)
        return p->edges[op->id];
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return build_broadcast(&remat->rewriter->builder, edge_indices(p, &remat->rewriter->builder, value),
                               &cut_to(remat, value, edge_length(p))->shape);
    if (op->code == OP_HINT) /* it spoke of the whole row */
        return remat_value(remat, op->operands[0]);
    return remat_op(remat, op, cut_to(remat, value, edge_length(p)));
}

/* ---- Past the bound ---- */

/* What all elements past the bound are, in rows of one element. The old value itself stands for elements that
 * may differ. */
static Value *dead_of(Remat *remat, Value *value)
{
    Builder *b = &remat->rewriter->builder;
    const Op *op = value->op;
    if (!is_row(remat->state, value))
        return rewritten(remat->rewriter, value);
    if (is_the_bound(remat->state, op))
        return build_zero(b, cut_to(remat, value, 1));
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return value;
    Value **x = remat_operands(remat, op), *chosen = NULL;
    bool known = true;
    for (int i = 0; i < op->operand_count; i++) {
        x[i] = x[i] == op->operands[i] ? NULL : x[i];
        known &= x[i] != NULL;
        if (op->code == OP_AND && x[i] && value_equals(x[i], 0))
            return x[i];
    }
    if (op->code == OP_LOAD)
        chosen = x[ACCESS_MASK] && value_equals(x[ACCESS_MASK], 0) ? x[ACCESS_OTHER] : NULL;
    else if (op->code == OP_HINT)
        chosen = x[0];
    else if (op->code == OP_SELECT && x[0] && (value_equals(x[0], 0) || value_equals(x[0], 1)))
        chosen = x[value_equals(x[0], 1) ? 1 : 2];
    else if (known)
        chosen = build_value(b, op->code, op->attr, cut_to(remat, value, 1), op->operand_count, x);
    return chosen ? chosen : value;
}

/* ---- Reductions ---- */

/* Many copies of one value must combine in one step: to that value, or to an exact enough multiple of it. */
static bool combines_copies(const Op *combine)
{
    Scalar scalar = combine->results[0]->type->scalar;
    if (combine->code == OP_ADD)
        return scalar_is_float(scalar) ? scalar_bits(scalar) >= 32 : scalar != SCALAR_BOOL;
    return combine->code == OP_MIN || combine->code == OP_MAX || combine->code == OP_OR;
}

static void finish_reduction(Rewriter *r, const Op *reduce)
{
    Peeler *p = r->state;
    Builder *b = &r->builder;
    const Op *combine = combiner_op(reduce->regions[0]);
    Remat past = remat_rows(r, dead_of), edge = remat_rows(r, edge_of);
    Value *dead = remat_value(&past, reduce->operands[0]), *body = rewritten(r, reduce->results[0]);
    if (dead == reduce->operands[0]) {
        p->refusal = "its elements past the bound may differ";
        return;
    }
    b->location = reduce->location;
    Value *count = build_binary(b, OP_SUB, build_i32(b, p->plan.length - edge_length(p)), p->full);
    if (combine->code == OP_ADD)
        dead = build_binary(b, OP_MUL, dead, build_cast(b, count, dead->type->scalar, 0));
    dead = build_select(b, build_with_constant(b, OP_EQ, count, 0), build_identity(b, combine), dead);
    dead = build_reshape(b, dead, &body->type->shape);
    rewrite_copy(r, reduce, (Value *[]){remat_value(&edge, reduce->operands[0])});
    Value *rest = build_elementwise(b, combine->code, combine->attr.flags, 2,
                                    (Value *[]){rewritten(r, reduce->results[0]), dead});
    rewrite_as(r, reduce->results[0],
               build_elementwise(b, combine->code, combine->attr.flags, 2, (Value *[]){body, rest}));
}

/* They are finished late, so that reductions of one fused loop stay together. */
static void finish_reductions(Rewriter *r)
{
    Peeler *p = r->state;
    for (int i = 0; i < p->unfinished.count; i++)
        finish_reduction(r, p->unfinished.items[i]);
    p->unfinished.count = 0;
}

static bool needs_unfinished(const Peeler *p, const Op *op)
{
    for (int n = 0; n < p->unfinished.count; n++)
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->op == p->unfinished.items[n])
                return true;
    return op_kind(op->code) == KIND_CONTROL;
}

/* ---- The body ---- */

static void measure_row(Rewriter *r)
{
    Peeler *p = r->state;
    Builder *b = &r->builder;
    Value *limit = rewritten(r, value_uniform(p->bound->operands[1]));
    limit = build_with_constant(b, OP_MIN, build_with_constant(b, OP_MAX, limit, -1), p->plan.length);
    Value *count =
        build_with_constant(b, OP_ADD, build_cast(b, limit, SCALAR_I32, 0), p->bound->code == OP_LE);
    count = build_with_constant(b, OP_SUB, build_binary(b, OP_SUB, count, p->head), p->vector);
    count = build_with_constant(b, OP_MAX, count, 0);
    p->full = build_with_constant(
        b, OP_AND, build_with_constant(b, OP_MIN, count, p->plan.length - edge_length(p)), -p->vector);
}

static Value *in_full_vectors(const Peeler *p, Builder *b, const Value *row)
{
    return build_binary(b, OP_LT, row_positions(b, row->type, p->plan.length, p->plan.length), p->full);
}

static bool is_same_along_rows(const Peeler *p, Value *mask)
{
    return value_uniform(mask) || (defined_by(mask, OP_BROADCAST) && !is_row(p, mask->op->operands[0]));
}

static void peel_access(Rewriter *r, const Op *op)
{
    Peeler *p = r->state;
    Builder *b = &r->builder;
    Remat remat = remat_rows(r, edge_of);
    Value **body = rewritten_operands(r, op), **edge = remat_operands(&remat, op);
    Op marked = *op;
    if (op->code == OP_LOAD && value_equals(body[ACCESS_MASK], 1))
        body[ACCESS_OTHER] = build_zero(b, body[ACCESS_OTHER]->type);
    if (op->code == OP_LOAD && is_same_along_rows(p, body[ACCESS_MASK])) {
        /* 16-bit elements can also come in words, which takes fewer registers. */
        bool wants_slack = p->plan.length * p->plan.rows >= LONG_RAGGED_ROW ||
                           scalar_bytes(op->results[0]->type->scalar) != 2;
        marked.attr.flags |= op->attr.flags & FLAG_ONE_ROW && wants_slack ? FLAG_SLACK : 0;
    }
    body[ACCESS_MASK] = build_binary(b, OP_AND, body[ACCESS_MASK], in_full_vectors(p, b, body[ACCESS_MASK]));
    if (op->code == OP_STORE) {
        chunk_store(b, op, body);
        chunk_store(b, op, edge);
        return;
    }
    p->edges[op->id] = build_value(b, OP_LOAD, op->attr, edge[ACCESS_OTHER]->type, 3, edge);
    rewrite_copy(r, &marked, body);
}

static void peel_op(Rewriter *r, const Op *op)
{
    Peeler *p = r->state;
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, op);
    if (op->code == OP_REALIGNED || op->code == OP_ARANGE) {
        Value *shift = op->code == OP_REALIGNED ? operands[0] : build_i32(b, 0);
        shift =
            value_uniform(shift) ? value_uniform(shift) : shift->op->operands[0]; /* before its broadcast */
        Value *ahead = build_binary(b, OP_SUB, build_i32(b, 0), shift);
        p->head =
            build_with_constant(b, OP_ADD, build_with_constant(b, OP_AND, ahead, p->vector - 1), p->vector);
        const Type *type = op->results[0]->type;
        Value *index =
            build_binary(b, OP_ADD, row_positions(b, type, p->plan.length, p->plan.length), p->head);
        rewrite_as(r, op->results[0], build_broadcast(b, index, &type->shape));
    } else if (op->code == OP_HINT &&
               op->attr.hint != HINT_ALIGNED_VECTORS) { /* it spoke of the old positions */
        rewrite_as(r, op->results[0], operands[0]);
    } else if (is_the_bound(p, op)) {
        if (op == p->bound)
            measure_row(r);
        rewrite_as(r, op->results[0], build_integer(b, op->results[0]->type, 1));
    } else if (op->code == OP_LOAD || op->code == OP_STORE) {
        peel_access(r, op);
    } else if (op->code == OP_REDUCE) {
        Value *identity = build_identity(b, combiner_op(op->regions[0]));
        operands[0] = build_select(b, in_full_vectors(p, b, operands[0]), operands[0], identity);
        VEC_PUSH(&b->context->arena, &p->unfinished, op);
        rewrite_copy(r, op, operands);
    } else {
        rewrite_copy(r, op, operands);
    }
}

static bool peel(Rewriter *r, const Op *op)
{
    const Peeler *p = r->state;
    const Region *region = op->parent;
    if (region->owner && op_kind(region->owner->code) != KIND_CONTROL)
        return false;
    if (needs_unfinished(p, op))
        finish_reductions(r);
    r->builder.location = op->location;
    if (fusion_is_long(&p->plan, op))
        peel_op(r, op);
    else
        rewrite_copy(r, op, rewritten_operands(r, op));
    if (op == region->ops.items[region->ops.count - 1])
        finish_reductions(r);
    return true;
}

/* ---- Where it applies ---- */

static bool lies_under_bound(const Peeler *p, const Value *mask, int depth)
{
    const Op *op = mask->op;
    if (!op || !depth || !is_row(p, mask))
        return false;
    for (int i = 0; i < op->operand_count && (op->code == OP_AND || op_kind(op->code) == KIND_VIEW); i++)
        if (lies_under_bound(p, op->operands[i], depth - 1))
            return true;
    return is_the_bound(p, op);
}

/* The bound must come ahead of every access and reduction, and each access must lie under it. */
static void survey(Op *op, void *state)
{
    Peeler *p = state;
    if (!fusion_is_long(&p->plan, op))
        return;
    p->realigned |= op->code == OP_REALIGNED;
    if (!p->bound && fusion_is_bound(op))
        p->bound = op;
    if (op_kind(op->code) <= KIND_VIEW)
        return;
    p->reductions += op->code == OP_REDUCE;
    const Op *combine = op->code == OP_REDUCE && op->operand_count == 1 ? combiner_op(op->regions[0]) : NULL;
    if (!p->bound || !region_contains(p->bound->parent, op->parent) ||
        (op->code != OP_REDUCE && !lies_under_bound(p, op->operands[ACCESS_MASK], MOST_DEPTH)))
        p->refusal = "not all the work on them lies under this bound";
    else if (op->code == OP_REDUCE && (!combine || !combines_copies(combine)))
        p->refusal = "a reduction is no sum, minimum or maximum";
    if (op->code != OP_REDUCE)
        p->vector =
            max_int(p->vector, VECTOR_BYTES / scalar_bytes(op->operands[ACCESS_POINTER]->type->pointee));
}

Function *gpu_peel_rows(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Peeler p = {.plan = fusion_plan(context, function, LEAST_LENGTH)};
    if (p.plan.length >= LEAST_LENGTH && !p.plan.obstacle)
        region_walk(function->body, survey, &p);
    if (!p.bound || !p.reductions || p.plan.vector >= p.vector)
        return (Function *)function;
    const Value *bound = p.bound->results[0];
    uint32_t vector = bits_deposit((uint32_t)p.vector - 1,
                                   axis_mask(&bound->type->shape, row_axis(bound->type, p.plan.length)));
    if (!p.realigned && !(vector & ~contiguity_constant(&contiguity_analyse(context, function)[bound->id])))
        return (Function *)function;
    Rewriter r;
    rewriter_init(&r, context, function, peel, &p);
    p.edges = NEW_ARRAY(&context->arena, Value *, function->op_count);
    if (!p.refusal)
        rewrite_ops(&r, function->body);
    if (p.refusal) {
        explain_at(context, p.bound->location, "no-peeling", "the rows are not peeled, since %s", p.refusal);
        return (Function *)function;
    }
    spec->has_peeled_rows = true;
    explain_at(context, p.bound->location, "peeled",
               "the row's ragged ends are peeled off, so that its other vectors are whole");
    return ir_pass_done(context, "peel", ir_remove_dead(context, r.builder.function));
}
