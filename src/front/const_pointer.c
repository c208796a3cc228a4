/* Pointers that are declared const. The IR's types do not say so, and so the finished function is searched
 * for a store through one. */
#include "front/evaluator.h"

#include "ir/spread.h"

typedef struct Trace {
    Front *front;
    uint64_t *marks; /* by value id: 1 if it may come from the parameter */
    const char *name;
} Trace;

void const_note_cast(Front *f, const Value *pointer)
{
    *memo_slot(f, pointer, NULL) = f;
}

static bool stays_const(const Value *value, void *front)
{
    return value->type->scalar == SCALAR_PTR && !*memo_slot(front, value, NULL);
}

static void refuse_store(Op *op, void *state)
{
    const Trace *trace = state;
    const Value *address = op_written_address(op);
    if (address && trace->marks[address->id])
        error_at(trace->front->context, op->location, "this stores through '%s', which is a const pointer",
                 trace->name);
}

void const_check(Front *f, const Function *function, Values parameters)
{
    for (int i = 0; i < parameters.count; i++) {
        const Value *parameter = parameters.items[i];
        Trace trace = {f, NEW_ARRAY(f->arena, uint64_t, function->value_count),
                       function->parameters.items[parameter->index].name};
        trace.marks[parameter->id] = stays_const(parameter, f);
        spread_marks(function, trace.marks, stays_const, f);
        region_walk(function->body, refuse_store, &trace);
    }
}
