/* wgmma takes only its first operand from registers. Where the second one needs work, as weights that are
 * dequantised or lie across k do, and the first does not, the transposed product is made instead. That saves
 * the way back through shared memory, with its fence and its two barriers. */
#include "gpu/dots/dot.h"
#include "gpu/layout/origin.h"
#include "gpu/layout/queries.h"
#include "ir/rewrite.h"

enum { LEAST_ROWS = 64 };

typedef struct Swapper {
    const Specialisation *spec;
    const Contiguity *facts;
    const int *uses;
} Swapper;

static bool needs_no_work(const Swapper *s, const Op *dot, int side)
{
    Value *operand = dot->operands[side];
    const Value *source = gpu_before_permutes(operand);
    return defined_by(source, OP_LOAD) && !contiguity_constant(&s->facts[source->id]) &&
           (scalar_bytes(operand->type->scalar) == 2 || origin_of(s->facts, operand).inner_axis == !side);
}

/* The layout of an accumulator that only passes round its loop matters to nothing else. */
static bool only_accumulates(const Swapper *s, const Op *dot)
{
    const Region *body = dot->parent;
    const Value *accumulator = dot->operands[DOT_ACCUMULATOR];
    return body->owner && body->owner->code == OP_FOR && !accumulator->op && accumulator->region == body &&
           body->yields.items[accumulator->index - 1] == dot->results[0] && s->uses[accumulator->id] == 1 &&
           s->uses[dot->results[0]->id] == 1;
}

static bool is_better_swapped(const Swapper *s, const Op *dot)
{
    Value *b = dot->operands[DOT_B];
    if (dot_kind(s->spec->target, dot) != DOT_WGMMA || b->type->shape.rank != 2 ||
        b->type->shape.dims[1] < LEAST_ROWS || !only_accumulates(s, dot))
        return false;
    return origin_of(s->facts, b).only_reads && gpu_before_permutes(b)->region == dot->parent &&
           !needs_no_work(s, dot, DOT_B) && needs_no_work(s, dot, DOT_A);
}

static bool swap(Rewriter *r, const Op *op)
{
    static const int order[] = {1, 0};
    Builder *b = &r->builder;
    if (op->code != OP_DOT || !is_better_swapped(r->state, op))
        return false;
    explain_at(b->context, op->location, "swapped-operands",
               "the operands change places, so that B can stay in registers");
    Value **x = rewritten_operands(r, op);
    for (int i = 0; i < op->operand_count; i++)
        x[i] = build_permute(b, x[i], order);
    Value *product = build_dot(b, x[DOT_B], x[DOT_A], x[DOT_ACCUMULATOR], op->attr.precision);
    rewrite_as(r, op->results[0], build_permute(b, product, order));
    return true;
}

Function *gpu_swap_operands(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (!target_has(spec->target, HAS_WGMMA) || !region_find(function->body, OP_DOT))
        return (Function *)function;
    Swapper s = {spec, contiguity_analyse(context, function), function_use_counts(context, function)};
    return ir_pass_done(context, "swap", rewrite_function(context, function, swap, &s));
}
