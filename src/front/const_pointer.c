/* Pointers that are declared const. The IR's types do not say so, and so the finished function is searched
 * for a store through one. */
#include "front/evaluator.h"

typedef struct Trace {
    Front *front;
    const char **origins; /* by value id: the const parameter that it may come from */
    bool changed;
} Trace;

void const_note_cast(Front *f, const Value *pointer)
{
    *memo_slot(f, pointer, NULL) = f;
}

static void flow(Trace *trace, const Value *from, const Value *to)
{
    if (!trace->origins[from->id] || trace->origins[to->id] || to->type->scalar != SCALAR_PTR ||
        *memo_slot(trace->front, to, NULL))
        return;
    trace->origins[to->id] = trace->origins[from->id];
    trace->changed = true;
}

static void follow(Op *op, void *state)
{
    Trace *trace = state;
    const char *origin = op->code == OP_STORE || (op->code == OP_ATOMIC && op->attr.atomic != ATOMIC_LOAD)
                             ? trace->origins[op->operands[0]->id]
                             : NULL;
    if (origin)
        error_at(trace->front->context, op->location, "this stores through '%s', which is a const pointer",
                 origin);
    if (op->code == OP_FOR || op->code == OP_LOOP) {
        const Region *body = op->regions[0];
        for (int i = 0; i < op->result_count; i++) {
            const Value *carried = body->arguments.items[loop_first_carried(op) + i];
            flow(trace, op->operands[op->operand_count - op->result_count + i], carried);
            flow(trace, body->yields.items[i], carried);
            flow(trace, carried, op->results[i]);
        }
        return;
    }
    for (int i = 0; i < op->result_count; i++) {
        for (int side = 0; op->code == OP_IF && side < 2; side++)
            flow(trace, op->regions[side]->yields.items[i], op->results[i]);
        for (int k = 0; !op->regions[0] && k < op->operand_count; k++)
            if (op->operands[k])
                flow(trace, op->operands[k], op->results[i]);
    }
}

void const_check(Front *f, const Function *function, Values parameters)
{
    Trace trace = {f, NEW_ARRAY(f->arena, const char *, function->value_count), false};
    for (int i = 0; i < parameters.count; i++) {
        const Value *parameter = parameters.items[i];
        trace.origins[parameter->id] =
            *memo_slot(f, parameter, NULL) ? NULL : function->parameters.items[parameter->index].name;
    }
    for (trace.changed = parameters.count > 0; trace.changed;) {
        trace.changed = false;
        region_walk(function->body, follow, &trace);
    }
}
