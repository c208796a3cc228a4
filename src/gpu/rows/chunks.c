#include "gpu/rows/chunks.h"

#include "gpu/layout/layout.h"

#include <stddef.h>

typedef struct Version {
    Chunk chunk;
    Values next;
} Version;

void chunk_store(Builder *b, const Op *store, Value *const *operands)
{
    Attributes attr = store->attr;
    attr.whole = attr.whole ? attr.whole : store;
    build_op(b, OP_STORE, attr, store->operand_count, operands, 0, NULL);
}

/* The index of its first element, before that wraps. */
static Value *first_index(const Chunk *c)
{
    const Op *realigned = c->fused->realigned;
    return realigned ? build_binary(&c->rewriter->builder, OP_SUB, c->start,
                                    rewritten(c->rewriter, realigned->operands[0]))
                     : c->start;
}

/* ---- Values ---- */

static Value *build_indices(const Chunk *c, const Op *op, const Type *type, Value **operands)
{
    Builder *b = &c->rewriter->builder;
    int64_t start;
    if (op->code == OP_ARANGE || c->coverage != ASTRIDE || (value_integer(c->start, &start) && start > 0))
        return build_binary(b, OP_ADD, build_arange(b, c->length),
                            op->code == OP_ARANGE ? c->start : first_index(c));
    Value *shift = build_binary(b, OP_SUB, operands[0], c->start);
    return build_value(b, OP_REALIGNED, op->attr, type, 1, &shift);
}

static bool is_bound_of(const FusedLoop *fused, const Op *op)
{
    for (int i = 0; i < fused->bounds.count; i++)
        if (fused->bounds.items[i] == op)
            return true;
    return false;
}

static Value *build_part(const Chunk *c, const Op *op, Value **operands)
{
    Builder *b = &c->rewriter->builder;
    const Type *type = row_type(b->context, op->results[0]->type, c->row_length, c->length);
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return build_indices(c, op, type, operands);
    if (c->coverage != ASTRIDE && is_bound_of(c->fused, op))
        return build_integer(b, type, c->coverage == INSIDE);
    if (op->code == OP_HINT && op->attr.hint != HINT_ALIGNED_VECTORS) /* it spoke of the whole row */
        return operands[0];
    Value *part = NULL;
    if (op->code == OP_LOAD)
        part = !c->loads_all && value_equals(operands[ACCESS_MASK], 0) ? operands[ACCESS_OTHER]
                                                                       : c->load(c, op, operands);
    return part ? part : build_value(b, op->code, op->attr, type, op->operand_count, operands);
}

/* ---- Reductions ---- */

Values chunk_partials(Builder *b, const FusedLoop *fused, int row_length, int length)
{
    Values zeros = {0};
    for (int s = 0; s < fused->sinks.count; s++) {
        const Op *sink = fused->sinks.items[s];
        for (int i = 0; i < sink->operand_count && sink->code == OP_REDUCE; i++)
            VEC_PUSH(&b->context->arena, &zeros,
                     build_zero(b, row_type(b->context, sink->operands[i]->type, row_length, length)));
    }
    return zeros;
}

/* Applies a reduction's combiner to whole blocks of this shape. The results replace `later`. */
static void combine(Rewriter *r, const Op *reduce, Value *const *earlier, Value **later, const Shape *shape)
{
    Builder *b = &r->builder;
    const Region *combiner = reduce->regions[0];
    int count = reduce->operand_count;
    for (int i = 0; i < 2 * count; i++)
        rewrite_as(r, combiner->arguments.items[i], i < count ? earlier[i] : later[i - count]);
    EACH_OP(op, combiner) {
        Value **operands = rewritten_operands(r, op);
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = build_broadcast(b, operands[i], shape);
        const Type *type = op->results[0]->type;
        type = op->operand_count ? type_with_shape(b->context, type, shape) : type;
        rewrite_as(r, op->results[0], build_value(b, op->code, op->attr, type, op->operand_count, operands));
    }
    for (int i = 0; i < count; i++)
        later[i] = build_broadcast(b, rewritten(r, combiner->yields.items[i]), shape);
}

/* Folds parts that are longer than the partial results onto their length. */
static void shorten(const Chunk *c, const Op *reduce, Value **parts, const Shape *shape)
{
    Rewriter *r = c->rewriter;
    Builder *b = &r->builder;
    int count = reduce->operand_count, length = shape->dims[reduce->attr.axis], uniform = 0;
    int inner = 1;
    for (int axis = reduce->attr.axis + 1; axis < shape->rank; axis++)
        inner *= shape->dims[axis];
    Shape stacked = {5,
                     {(int)shape_count(shape) / length / inner, c->length / length / c->neighbours, length,
                      c->neighbours, inner}};
    if (c->length == length)
        return;
    for (int i = 0; i < count; i++)
        uniform += value_uniform(parts[i]) != NULL;
    for (int i = 0; i < count; i++)
        parts[i] = uniform == count ? value_uniform(parts[i]) : build_reshape(b, parts[i], &stacked);
    if (uniform == count) {
        for (int copies = length; copies < c->length; copies *= 2)
            combine(r, reduce, parts, parts, shape);
        return;
    }
    Value **folded = parts;
    for (int axis = 3; axis > 0; axis -= 2)
        if (stacked.dims[axis] > 1)
            folded = build_combine(b, OP_REDUCE, folded, rewrite_region(r, reduce->regions[0]),
                                   (Attributes){.axis = axis})
                         ->results;
    for (int i = 0; i < count; i++)
        parts[i] = build_reshape(b, folded[i], shape);
}

static void gather(Version *v, const Op *reduce, Value **parts)
{
    Rewriter *r = v->chunk.rewriter;
    Arena *arena = &r->builder.context->arena;
    Value *const *partial = v->chunk.partial + v->next.count;
    shorten(&v->chunk, reduce, parts, &partial[0]->type->shape);
    Value **both = arena_copy(arena, parts, sizeof(Value *) * reduce->operand_count);
    combine(r, reduce, partial, both, &partial[0]->type->shape);
    for (int i = 0; i < reduce->operand_count; i++)
        VEC_PUSH(arena, &v->next, build_select(&r->builder, v->chunk.is_first, parts[i], both[i]));
}

void chunk_finish(Rewriter *r, const FusedLoop *fused, Value *const *partial)
{
    for (int s = 0; s < fused->sinks.count; s++) {
        const Op *sink = fused->sinks.items[s];
        if (sink->code != OP_REDUCE)
            continue;
        r->builder.location = sink->location;
        rewrite_copy(r, sink, partial);
        partial += sink->operand_count;
    }
}

/* ---- Versions ---- */

static void build_op_part(Op *op, void *state)
{
    Version *v = state;
    Rewriter *r = v->chunk.rewriter;
    if (!v->chunk.fused->needs[op->id])
        return;
    r->builder.location = op->location;
    Value **operands = rewritten_operands(r, op);
    if (op->code == OP_REDUCE)
        gather(v, op, operands);
    else if (op->code != OP_STORE)
        rewrite_as(r, op->results[0], build_part(&v->chunk, op, operands));
    else if (!value_equals(operands[ACCESS_MASK], 0))
        chunk_store(&r->builder, op, operands);
}

static Values build_version(Chunk chunk)
{
    Rewriter *r = chunk.rewriter;
    Value **outer = r->map;
    r->map = arena_copy(&r->builder.context->arena, outer, sizeof(Value *) * r->from->value_count);
    Version version = {chunk, {0}};
    region_walk(r->from->body, build_op_part, &version);
    r->map = outer;
    return version.next;
}

static Value *has_coverage(const Chunk *c)
{
    Builder *b = &c->rewriter->builder;
    Value *first = first_index(c), *all = build_binary(b, OP_LE, build_i32(b, 0), first);
    Value *end = build_with_constant(b, OP_ADD, first, c->coverage == INSIDE ? c->length - 1 : 0);
    for (int i = 0; i < c->fused->bounds.count; i++) {
        const Op *bound = c->fused->bounds.items[i];
        Value *limit = rewritten(c->rewriter, value_uniform(bound->operands[1]));
        Value *holds = build_binary(b, bound->code, build_cast(b, end, limit->type->scalar, 0), limit);
        all = build_binary(b, OP_AND, all, c->coverage == INSIDE ? holds : build_not(b, holds));
    }
    return all;
}

static Values build_versions(Chunk chunk)
{
    Builder *b = &chunk.rewriter->builder;
    if (chunk.coverage == ASTRIDE)
        return build_version(chunk);
    Value *condition = has_coverage(&chunk);
    Chunk later = chunk;
    later.coverage++;
    if (value_equals(condition, 0) || value_equals(condition, 1))
        return value_equals(condition, 1) ? build_version(chunk) : build_versions(later);
    Region *then = region_open(b);
    then->yields = build_version(chunk);
    region_close(b);
    Region *otherwise = region_open(b);
    otherwise->yields = build_versions(later);
    region_close(b);
    const Op *branch = build_if(b, condition, then, otherwise);
    return (Values){.items = branch->results, .count = branch->result_count};
}

Value **chunk_build(Chunk chunk)
{
    /* Rows with shifts of their own do not reach a bound together. */
    const Op *realigned = chunk.fused->realigned;
    if (!chunk.fused->bounds.count || (realigned && realigned->operands[0]->type->shape.rank))
        chunk.coverage = ASTRIDE;
    return build_versions(chunk).items;
}
