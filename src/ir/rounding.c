/* Decides which products may be fused with a sum. One that has two uses is rounded, so that both see the same
 * number: fused into `s - max(s)` alone, it would leave a residue where the source has zero. So is one that
 * passes into an iteration of a loop, so that unrolling the loop changes no result. */
#include "ir/passes.h"
#include "ir/rewrite.h"

/* Whether a back end may see through it to the product beneath. */
static bool passes_on(const Op *op)
{
    return op_kind(op->code) == KIND_VIEW || op->code == OP_SPLAT || op->code == OP_NEG ||
           op->code == OP_HINT || op->code == OP_SELECT || op->code == OP_STATIC_SHUFFLE ||
           op->code == OP_GATHER || (op->code == OP_CAST && scalar_is_float(op->operands[0]->type->scalar));
}

/* Marks the values that have several uses, directly or through operations that only pass them on. */
static void mark_shared(const Region *region, const int *uses, bool *shared)
{
    for (int i = 0; i < region->yields.count && region->owner && op_is_loop(region->owner); i++)
        shared[region->yields.items[i]->id] = true;
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const Op *op = region->ops.items[i], *loop = op_loop(op);
        for (int n = 0; n < op->operand_count; n++)
            shared[op->operands[n]->id] |=
                op_is_loop(op) || (loop && !region_contains(loop->regions[0], op->operands[n]->region));
        for (int r = 0; r < 2 && op->regions[r]; r++)
            mark_shared(op->regions[r], uses, shared);
        if (op->result_count != 1 || !scalar_is_float(op->results[0]->type->scalar))
            continue;
        int id = op->results[0]->id;
        shared[id] |= uses[id] > 1;
        for (int n = 0; n < op->operand_count && shared[id] && passes_on(op); n++)
            shared[op->operands[n]->id] = true;
    }
}

static bool round_product(Rewriter *r, const Op *op)
{
    const bool *shared = r->state;
    if (op->code != OP_MUL || !scalar_is_float(op->results[0]->type->scalar) ||
        (shared && !shared[op->results[0]->id]))
        return false;
    Op rounded = *op;
    rounded.attr.flags |= FLAG_EXACT;
    rewrite_copy(r, &rounded, rewritten_operands(r, op));
    return true;
}

Function *ir_round_products(Context *context, const Function *function, bool all)
{
    bool *shared = all ? NULL : NEW_ARRAY(&context->arena, bool, function->value_count);
    if (shared)
        mark_shared(function->body, function_use_counts(context, function), shared);
    return rewrite_function(context, function, round_product, shared);
}
