/* The clean-up after the front end. Most of it is the builder's folding, which every copy repeats. */
#include "ir/passes.h"
#include "ir/rewrite.h"

/* ---- Constant control flow and repeated reductions ---- */

static void inline_region(Rewriter *r, const Op *op, const Region *region)
{
    rewrite_ops(r, region);
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(r, op->results[i], rewritten(r, region->yields.items[i]));
}

static bool fold_control(Rewriter *r, const Op *op)
{
    int64_t constant;
    if (!value_integer(rewritten(r, op->operands[0]), &constant) || constant > 1)
        return false;
    const Region *body = op->regions[0];
    if (op->code == OP_IF) {
        inline_region(r, op, op->regions[!constant]);
    } else if (constant == 1) {
        rewrite_as(r, body->arguments.items[0], build_zero(&r->builder, op->operands[0]->type));
        for (int i = 1; i < op->operand_count; i++)
            rewrite_as(r, body->arguments.items[i], rewritten(r, op->operands[i]));
        inline_region(r, op, body);
    } else {
        for (int i = 0; i < op->result_count; i++)
            rewrite_as(r, op->results[i], rewritten(r, op->operands[i + 1]));
    }
    return true;
}

/* The builder numbers no operation that has a region, but a combiner of one operation can stand in a key. */
static bool reuse_reduction(Rewriter *r, const Op *op)
{
    const Region *combiner = op->regions[0];
    const Op *combine = combiner_op(combiner);
    if (!combine || combiner->ops.count != 1 || !op_is_pure(combine))
        return false;
    struct {
        Attributes attr, combine_attr;
        int64_t combine, first_argument;
        Value *block;
    } key = {op->attr, combine->attr, combine->code, combine->operands[0]->index,
             rewritten(r, op->operands[0])};
    void **slot = map_slot(&r->builder.context->arena, &r->builder.known, &key, sizeof key);
    Value *earlier = *slot;
    if (earlier && region_contains(earlier->region, r->builder.region)) {
        rewrite_as(r, op->results[0], earlier);
        return true;
    }
    rewrite_copy(r, op, &key.block);
    *slot = rewritten(r, op->results[0]);
    return true;
}

static bool fold_op(Rewriter *r, const Op *op)
{
    if (op->code == OP_IF || op->code == OP_FOR)
        return fold_control(r, op) || ir_fold_accumulators(r, op);
    return op->code == OP_REDUCE ? reuse_reduction(r, op) : ir_fold_accumulators(r, op);
}

/* ---- Invariant work ---- */

/* The rewriter's state marks the operations already placed ahead of their loops. */
static bool is_invariant(const Rewriter *r, const Op *loop, const Op *op)
{
    const bool *hoisted = r->state;
    if (!op_is_pure(op) || op_kind(op->code) == KIND_BLOCK)
        return false;
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        if (region_contains(loop->regions[0], operand->region) && !(operand->op && hoisted[operand->op->id]))
            return false;
    }
    return true;
}

/* Work under a branch stays there, unless it is on scalars or constants. */
static void hoist_from(Rewriter *r, const Op *loop, const Region *region, bool conditional)
{
    bool *hoisted = r->state;
    EACH_OP(op, region) {
        for (int i = 0; i < 2 && op->regions[i] && op_kind(op->code) == KIND_CONTROL; i++)
            hoist_from(r, loop, op->regions[i], conditional || op->code == OP_IF);
        if (hoisted[op->id] || !is_invariant(r, loop, op) ||
            (conditional && op_kind(op->code) == KIND_ELEMENTWISE && op->results[0]->type->shape.rank))
            continue;
        rewrite_op(r, op);
        hoisted[op->id] = true;
    }
}

static bool hoist(Rewriter *r, const Op *op)
{
    const bool *hoisted = r->state;
    if (op_is_loop(op)) {
        hoist_from(r, op, op->regions[0], false);
        r->builder.location = op->location;
    }
    return hoisted[op->id];
}

static Function *hoist_invariants(Context *context, const Function *function)
{
    return rewrite_function(context, function, hoist, NEW_ARRAY(&context->arena, bool, function->op_count));
}

static int loop_depth(const Region *region)
{
    int deepest = 0;
    EACH_OP(op, region)
        for (int i = 0; i < 2 && op->regions[i]; i++) {
            int depth = op_is_loop(op) + loop_depth(op->regions[i]);
            deepest = depth > deepest ? depth : deepest;
        }
    return deepest;
}

Function *ir_simplify(Context *context, const Function *function)
{
    enum { MOST_ROUNDS = 3 };
    Function *f = ir_remove_dead(context, function);
    f = rewrite_function(context, f, fold_op, function_use_counts(context, f));
    /* Closing an inner loop's induction shows the step of the loop around it. */
    for (int round = 0, depth = loop_depth(f->body); round < depth && round < MOST_ROUNDS; round++)
        f = ir_close_inductions(context, hoist_invariants(context, f));
    return ir_pass_done(context, "simplify", ir_remove_dead(context, hoist_invariants(context, f)));
}
