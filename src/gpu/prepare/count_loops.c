/* `while i < n: ...; i += BLOCK` becomes a `for`, which the passes on loops then take. */
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"

/* The comparison of the index with its bound, by which the loop was entered; or NULL. The step is a power of
 * two, so an index that wrapped would never stop the loop; and not so small that the count could wrap. */
static const Op *entry_test(const Op *loop, int64_t *step)
{
    enum { LEAST_STEP = 4 };
    const Region *body = loop->regions[0];
    const Op *branch = loop->parent->owner,
             *again = defined_by(body->yields.items[loop->result_count], OP_LT);
    const Op *next = again ? defined_by(again->operands[0], OP_ADD) : NULL;
    const Op *first = branch && branch->code == OP_IF && branch->regions[0] == loop->parent
                          ? defined_by(branch->operands[0], OP_LT)
                          : NULL;
    if (!next || !first || first->operands[1] != again->operands[1] ||
        !value_integer(next->operands[1], step) || *step < LEAST_STEP || !is_power_of_two(*step))
        return NULL;
    Scalar scalar = next->results[0]->type->scalar;
    for (int i = 0; i < loop->result_count && (scalar == SCALAR_I32 || scalar == SCALAR_I64); i++)
        if (loop_carried(loop)[i] == next->operands[0] && body->yields.items[i] == next->results[0] &&
            loop->operands[i] == first->operands[0])
            return first;
    return NULL;
}

static bool count(Rewriter *r, const Op *op)
{
    int64_t step;
    const Op *test = op->code == OP_LOOP ? entry_test(op, &step) : NULL;
    if (!test)
        return false;
    Builder *b = &r->builder;
    const Region *old = op->regions[0];
    Value **sides = rewritten_operands(r, test);
    Value *trips = build_trip_count(b, sides[0], sides[1], build_integer(b, sides[0]->type, step));
    Region *body = region_open(b);
    region_add_argument(b, body, trips->type);
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(r, old->arguments.items[i], region_add_argument(b, body, op->results[i]->type));
    rewrite_ops(r, old);
    for (int i = 0; i < op->result_count; i++)
        region_add_yield(b, body, rewritten(r, old->yields.items[i]));
    region_close(b);
    explain_at(b->context, op->location, "counted-loop", "its iterations are counted ahead, as for a 'for'");
    b->location = op->location;
    rewrite_results(r, op, build_for(b, trips, rewritten_operands(r, op), body, (Attributes){0}));
    *(bool *)r->state = true;
    return true;
}

const Function *gpu_count_loops(Context *context, const Function *function)
{
    bool changed = false;
    Function *f =
        region_find(function->body, OP_LOOP) ? rewrite_function(context, function, count, &changed) : NULL;
    return changed ? ir_pass_done(context, "count-loops", ir_simplify(context, f)) : function;
}
