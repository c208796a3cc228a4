/* A reduction needs all of a block before anything after it can start, so whatever is used on both sides of
 * it takes registers. Two things shorten such lives in a loop: totals that do not need the reduction are
 * updated ahead of it, and a pipeline's stage, which lasts for its whole iteration, is read again behind it.
 */
#include "gpu/loops/loops.h"
#include "ir/passes.h"
#include "ir/remat.h"
#include "ir/rewrite.h"

#include <stddef.h>

/* Builds a value now, if only a few element-wise steps lead to it from what has been built. */
static bool build_early(Rewriter *r, const Value *value, int steps)
{
    const Op *op = value->op;
    if (r->map[value->id])
        return true;
    if (!steps || op_kind(op->code) != KIND_ELEMENTWISE || !op_is_rematerialisable(op))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!build_early(r, op->operands[i], steps - 1))
            return false;
    rewrite_copy(r, op, rewritten_operands(r, op));
    return true;
}

static bool reads_stage(const Op *op, const Region *body)
{
    return op && op->code == OP_BUFFER_READ && op->parent == body;
}

static bool lighten(Rewriter *r, const Op *op)
{
    enum { MOST_STEPS = 3 };
    const Region *body = op->parent;
    if (op->result_count && r->map[op->results[0]->id])
        return true;
    if (op->code != OP_REDUCE || !body->owner || !op_is_loop(body->owner))
        return false;
    for (int i = 0; i < body->yields.count; i++)
        build_early(r, body->yields.items[i], MOST_STEPS);
    rewrite_copy(r, op, rewritten_operands(r, op));
    EACH_OP(earlier, body) {
        if (earlier == op)
            break;
        if (reads_stage(earlier->code == OP_CAST ? earlier->operands[0]->op : earlier, body))
            rewrite_copy(r, earlier, rewritten_operands(r, earlier));
    }
    return true;
}

Function *gpu_lighten_reductions(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (spec->schedule.frugal < FRUGAL_ADDRESSES || spec->schedule.chunk)
        return (Function *)function;
    return ir_pass_done(context, "lighten",
                        ir_remove_dead(context, rewrite_function(context, function, lighten, NULL)));
}
