#include "gpu/layout/summation.h"

#include "gpu/layout/assign.h"

typedef struct Comparison {
    Arena *arena;
    Layouts layouts; /* of the form that is being walked */
    Map first;       /* from a place in the source and a shape to the first layout that it had */
    bool differs;
} Comparison;

bool gpu_is_ordered_sum(const Op *op)
{
    if (op->code != OP_REDUCE && op->code != OP_SCAN)
        return false;
    EACH_OP(step, op->regions[0])
        if (step->result_count && scalar_is_float(step->results[0]->type->scalar) && step->code != OP_MAX &&
            step->code != OP_MIN)
            return true;
    return false;
}

static void compare(Op *op, void *state)
{
    Comparison *c = state;
    if (!gpu_is_ordered_sum(op))
        return;
    const void *key[] = {op->location, op->operands[0]->type};
    Layout *layout = &c->layouts.ops[op->id];
    void **first = map_slot(c->arena, &c->first, key, sizeof key);
    *first = *first ? *first : layout;
    c->differs |= !layout_equal(*first, layout);
}

bool gpu_sum_alike(Context *context, const Function *a, const Function *b, int thread_bits)
{
    Comparison c = {.arena = &context->arena};
    for (int i = 0; i < 2; i++) {
        c.layouts = gpu_assign_layouts(context, i ? b : a, thread_bits);
        region_walk((i ? b : a)->body, compare, &c);
    }
    return !c.differs;
}
