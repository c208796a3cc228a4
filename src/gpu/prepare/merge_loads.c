/* A branch that only chooses a load's mask, as kernels do for their last tile, becomes one load with a chosen
 * mask. That load can then be a dot's operand, and start early. */
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"
#include "ir/remat.h"

/* The load that an arm yields, if the rest of it is pure and cheap. */
static const Op *sole_load(const Region *arm)
{
    const Op *load = defined_by(arm->yields.items[0], OP_LOAD);
    EACH_OP(op, arm)
        if (op != load && !op_is_rematerialisable(op))
            return NULL;
    return load && load->parent == arm ? load : NULL;
}

static bool is_choice_of_masks(const Op *op)
{
    if (op->code != OP_IF || op->result_count != 1 || !op->results[0]->type->shape.rank)
        return false;
    const Op *first = sole_load(op->regions[0]), *second = sole_load(op->regions[1]);
    return first && second && first->attr.flags == second->attr.flags;
}

/* A mask stays a conjunction or a disjunction, which the analyses read, where one arm has none. */
static Value *choose_mask(Builder *b, Value *condition, Value *first, Value *second)
{
    if (value_equals(second, 1))
        return build_binary(b, OP_OR, first, build_not(b, condition));
    return value_equals(first, 1) ? build_binary(b, OP_OR, second, condition)
                                  : build_select(b, condition, first, second);
}

static bool merge(Rewriter *r, const Op *op)
{
    if (!is_choice_of_masks(op))
        return false;
    Value **operands[2];
    for (int arm = 0; arm < 2; arm++) {
        EACH_OP(inner, op->regions[arm])
            if (inner->code != OP_LOAD)
                rewrite_op(r, inner);
        operands[arm] = rewritten_operands(r, sole_load(op->regions[arm]));
    }
    if (operands[0][ACCESS_POINTER] != operands[1][ACCESS_POINTER])
        return false;
    Builder *b = &r->builder;
    const Op *load = sole_load(op->regions[0]);
    Value *condition = rewritten(r, op->operands[0]), *other = operands[0][ACCESS_OTHER];
    if (value_equals(operands[0][ACCESS_MASK], 1))
        other = operands[1][ACCESS_OTHER];
    else if (!value_equals(operands[1][ACCESS_MASK], 1) && other != operands[1][ACCESS_OTHER])
        other = build_select(b, condition, other, operands[1][ACCESS_OTHER]);
    b->location = load->location;
    rewrite_as(r, op->results[0],
               build_load(b, operands[0][ACCESS_POINTER],
                          choose_mask(b, condition, operands[0][ACCESS_MASK], operands[1][ACCESS_MASK]),
                          other, load->attr.flags));
    return true;
}

static void note_choice(Op *op, void *state)
{
    *(bool *)state |= is_choice_of_masks(op);
}

Function *gpu_merge_branched_loads(Context *context, const Function *function)
{
    bool found = false;
    region_walk(function->body, note_choice, &found);
    if (!found)
        return (Function *)function;
    return ir_pass_done(context, "merge-loads",
                        ir_remove_dead(context, rewrite_function(context, function, merge, NULL)));
}
