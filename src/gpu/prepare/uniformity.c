/* A branch or a loop may hold a barrier, so all threads must take it the same way. Each thread loads a scalar
 * for itself, and where another program may be writing that, they can see different values. Such a load is
 * marked, and one thread's result is sent to all.
 *
 * Assembly that reads the thread's number means the threads to go different ways. The accesses under such a
 * branch are marked too, and get no barriers. */
#include "gpu/layout/queries.h"
#include "gpu/prepare/prepare.h"
#include "ir/dependence.h"
#include "ir/rewrite.h"

typedef struct Flow {
    Aliases aliases;
    bool *steers, *diverges; /* by value id */
    bool changed;
} Flow;

static void mark(Flow *flow, bool *marks, const Value *value, bool holds)
{
    flow->changed |= holds && !marks[value->id];
    marks[value->id] |= holds;
}

static const Value *condition_of(const Op *control)
{
    return control->code == OP_LOOP ? control->regions[0]->yields.items[control->result_count]
                                    : control->operands[0];
}

static void pass(Flow *flow, const Value *from, const Value *to)
{
    mark(flow, flow->diverges, to, flow->diverges[from->id]);
    mark(flow, flow->steers, from, flow->steers[to->id]);
}

static bool is_in_divergent_region(const Flow *flow, const Op *op)
{
    const Op *owner = op->parent->owner;
    return owner && ((op_kind(owner->code) == KIND_CONTROL && flow->diverges[condition_of(owner)->id]) ||
                     is_in_divergent_region(flow, owner));
}

static void flow_through(Op *op, void *state)
{
    Flow *flow = state;
    bool is_control = op_kind(op->code) == KIND_CONTROL;
    if (is_control)
        mark(flow, flow->steers, condition_of(op), true);
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        mark(flow, flow->diverges, result,
             gpu_names_thread(op) || (is_control && flow->diverges[condition_of(op)->id]));
        for (int n = 0; n < op->operand_count && !is_control; n++)
            pass(flow, op->operands[n], result);
        for (int r = 0; r < 2 && is_control && op->regions[r]; r++)
            pass(flow, op->regions[r]->yields.items[i], result);
        if (!op_is_loop(op))
            continue;
        pass(flow, op->operands[loop_first_carried(op) + i], result);
        pass(flow, result, loop_carried(op)[i]);
    }
}

/* The kernel writes the same array, or reads one address over and over until it changes. */
static bool may_race(const Flow *flow, const Op *load)
{
    const Value *pointer = load->operands[ACCESS_POINTER];
    const Op *loop = op_loop(load);
    return alias_overlap(flow->aliases.roots[pointer->id], flow->aliases.written & ~ROOT_UNKNOWN) ||
           (loop && loop->code == OP_LOOP && !region_contains(loop->regions[0], pointer->region));
}

static bool needs_agreement(const Flow *flow, const Op *op)
{
    bool steers = false;
    for (int i = 0; i < op->result_count; i++) {
        if (flow->diverges[op->results[i]->id])
            return false;
        steers |= flow->steers[op->results[i]->id];
    }
    if (op->code == OP_LOAD)
        return op->attr.flags & FLAG_VOLATILE || (steers && may_race(flow, op));
    return op->code == OP_ASM && op->attr.flags & FLAG_VOLATILE && steers;
}

static bool set_flags(Rewriter *r, const Op *op)
{
    const Flow *flow = r->state;
    if (!op_is_access(op) && op->code != OP_ASM)
        return false;
    Op marked = *op;
    marked.attr.flags |= is_in_divergent_region(flow, op) ? FLAG_DIVERGENT
                         : needs_agreement(flow, op)      ? FLAG_AGREED
                                                          : 0;
    rewrite_copy(r, &marked, rewritten_operands(r, op));
    return true;
}

Function *gpu_keep_control_uniform(Context *context, const Function *function)
{
    Flow flow = {alias_analyse(context, function), NEW_ARRAY(&context->arena, bool, function->value_count),
                 NEW_ARRAY(&context->arena, bool, function->value_count), true};
    while (flow.changed) {
        flow.changed = false;
        region_walk(function->body, flow_through, &flow);
    }
    return rewrite_function(context, function, set_flags, &flow);
}
