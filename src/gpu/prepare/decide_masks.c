/* A bound that the ranges of its operands decide, such as `tl.arange(0, 128) < HEAD_DIM`, is no mask. */
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"

static bool decide(Rewriter *r, const Op *op)
{
    const Contiguity *facts = r->state;
    if ((op->code != OP_LT && op->code != OP_LE) || !op->results[0]->type->shape.rank ||
        !scalar_is_signed(op->operands[0]->type->scalar) || scalar_is_float(op->operands[0]->type->scalar))
        return false;
    int64_t highest = facts[op->operands[0]->id].high, bound = facts[op->operands[1]->id].low;
    if (highest > bound || (highest == bound && op->code == OP_LT))
        return false;
    rewrite_as(r, op->results[0],
               build_broadcast(&r->builder, build_bool(&r->builder, true), &op->results[0]->type->shape));
    return true;
}

Function *gpu_decide_masks(Context *context, const Function *function)
{
    void *facts = (void *)contiguity_analyse(context, function);
    return ir_pass_done(context, "decide-masks", rewrite_function(context, function, decide, facts));
}
