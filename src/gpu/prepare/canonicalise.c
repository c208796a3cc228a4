/* Identities that show the later passes what an expression is. */
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"

/* `x - x // y * y` is `x % y`, whose runs and bounds are known. */
static Value *as_remainder(Rewriter *r, const Op *op)
{
    const Op *product = defined_by(op->operands[1], OP_MUL);
    for (int side = 0; product && side < 2 && scalar_is_integer(op->results[0]->type->scalar); side++) {
        const Op *quotient = defined_by(product->operands[side], OP_DIV);
        if (!quotient || quotient->operands[0] != op->operands[0] ||
            quotient->operands[1] != product->operands[!side])
            continue;
        Value **sides = rewritten_operands(r, quotient);
        return build_binary(&r->builder, OP_REM, sides[0], sides[1]);
    }
    return NULL;
}

/* `tl.max(tl.maximum(x, top))` is `tl.maximum(tl.max(x), top)`, which may sink out of a loop. */
static Value *as_update(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    const Op *combine = combiner_op(op->regions[0]), *inner = op->operands[0]->op;
    if (!combine || (combine->code != OP_MIN && combine->code != OP_MAX) || !inner ||
        inner->code != combine->code || inner->attr.flags != combine->attr.flags ||
        op->results[0]->type->shape.rank || !op_loop(op))
        return NULL;
    for (int side = 0; side < 2; side++) {
        Value *total = value_uniform(inner->operands[side]), *block = rewritten(r, inner->operands[!side]);
        if (!total || total->op)
            continue;
        const Op *reduce = build_combine(b, OP_REDUCE, &block, rewrite_region(r, op->regions[0]), op->attr);
        return build_elementwise(b, inner->code, inner->attr.flags, 2,
                                 (Value *[]){rewritten(r, total), reduce->results[0]});
    }
    return NULL;
}

static bool canonicalise(Rewriter *r, const Op *op)
{
    Value *same = op->code == OP_SUB ? as_remainder(r, op) : op->code == OP_REDUCE ? as_update(r, op) : NULL;
    if (same)
        rewrite_as(r, op->results[0], same);
    *(bool *)r->state |= same != NULL;
    return same;
}

const Function *gpu_canonicalise(Context *context, const Function *function)
{
    bool changed = false;
    Function *f = rewrite_function(context, function, canonicalise, &changed);
    return changed ? ir_pass_done(context, "canonicalise", ir_remove_dead(context, f)) : function;
}
