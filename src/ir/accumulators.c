/* Sums that a dot can make itself. A loop's sum of fp16 products is kept in fp32, and rounded once. */
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <stddef.h>

/* The dot whose only use is this value, or is rounded to it as `out_dtype` asks in a loop. */
static const Op *product_under(const int *uses, const Value *value)
{
    const Op *widening = defined_by(value, OP_CAST);
    if (widening && value->type->scalar == SCALAR_F32 && uses[value->id] == 1)
        value = widening->operands[0];
    const Op *rounding = defined_by(value, OP_CAST);
    if (rounding && rounding->attr.flags & FLAG_OF_PRODUCT && uses[value->id] == 1 && op_loop(rounding))
        value = rounding->operands[0];
    else if (widening)
        return NULL;
    return uses[value->id] == 1 && (defined_by(value, OP_DOT) || defined_by(value, OP_DOT_SCALED)) ? value->op
                                                                                                   : NULL;
}

/* Tensor cores add fp8 products at less than full precision, so there the source's own addition stays. */
static const Op *added_product(const int *uses, const Op *add, int side)
{
    const Op *dot = add && add->code == OP_ADD ? product_under(uses, add->operands[side]) : NULL;
    return dot && dot->parent == add->parent && value_is_zero(dot->operands[2]) &&
                   (dot->operand_count > DOT_A_SCALES || !scalar_is_fp8(dot->operands[0]->type->scalar))
               ? dot
               : NULL;
}

static Value *build_onto(Rewriter *r, const Op *dot, Value *sum)
{
    r->builder.location = dot->location;
    Value **operands = rewritten_operands(r, dot);
    operands[DOT_ACCUMULATOR] = sum;
    return build_value(&r->builder, dot->code, dot->attr, sum->type, dot->operand_count, operands);
}

static bool fold_addition(Rewriter *r, const Op *add)
{
    for (int side = 1; side >= 0; side--) {
        const Op *dot = added_product(r->state, add, side);
        if (!dot || dot->results[0]->type != add->results[0]->type)
            continue;
        rewrite_as(r, add->results[0], build_onto(r, dot, rewritten(r, add->operands[1 - side])));
        return true;
    }
    return false;
}

/* The dot that is all that a loop does to a carried fp16 block; or NULL. */
static const Op *narrow_sum(const int *uses, const Op *loop, int index)
{
    const Value *carried = loop_carried(loop)[index], *next = loop->regions[0]->yields.items[index];
    if (carried->type->scalar != SCALAR_F16 || uses[carried->id] != 1 || uses[next->id] != 1 ||
        next->region != loop->regions[0])
        return NULL;
    if (defined_by(next, OP_ADD))
        return next->op->operands[0] == carried ? added_product(uses, next->op, 1) : NULL;
    const Op *dot = product_under(uses, next), *onto = dot ? defined_by(dot->operands[2], OP_CAST) : NULL;
    return onto && onto->operands[0] == carried && uses[onto->results[0]->id] == 1 ? dot : NULL;
}

static bool widen_sums(Rewriter *r, const Op *loop)
{
    Builder *b = &r->builder;
    Values initial = rewritten_initial(r, loop);
    for (int i = 0; i < loop->result_count; i++)
        if (narrow_sum(r->state, loop, i))
            VEC_PUSH(&b->context->arena, &initial, build_cast(b, initial.items[i], SCALAR_F32, 0));
    if (initial.count == loop->result_count)
        return false;
    /* The narrow sums stay for now, and die for want of a use. */
    Region *body = rewrite_open(r, loop->regions[0]);
    rewrite_body(r, loop->regions[0]);
    region_reopen(b, body);
    for (int i = 0; i < loop->result_count; i++)
        if (narrow_sum(r->state, loop, i))
            region_add_yield(
                b, body,
                build_onto(r, narrow_sum(r->state, loop, i),
                           region_add_argument(b, body, initial.items[body->yields.count]->type)));
    region_close(b);
    b->location = loop->location;
    const Op *made = build_for(b, rewritten(r, loop->operands[0]), initial.items, body, loop->attr);
    rewrite_results(r, loop, made);
    for (int i = 0, extra = loop->result_count; i < loop->result_count; i++)
        if (narrow_sum(r->state, loop, i))
            rewrite_as(r, loop->results[i], build_cast(b, made->results[extra++], SCALAR_F16, 0));
    return true;
}

bool ir_fold_accumulators(Rewriter *r, const Op *op)
{
    return op->code == OP_FOR ? widen_sums(r, op) : op->code == OP_ADD && fold_addition(r, op);
}
