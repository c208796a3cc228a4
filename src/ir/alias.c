#include "ir/alias.h"

typedef struct Flow {
    Aliases aliases;
    bool changed;
} Flow;

Roots alias_parameter(int index)
{
    return UINT64_C(1) << index % 63;
}

bool alias_overlap(Roots a, Roots b)
{
    return a & b || (a && b && (a | b) & ROOT_UNKNOWN);
}

static void add_roots(Flow *flow, const Value *value, Roots roots)
{
    Roots *own = &flow->aliases.roots[value->id];
    flow->changed |= (roots & ~*own) != 0;
    *own |= roots;
}

static void flow_through_control(Flow *flow, const Op *op)
{
    const Roots *roots = flow->aliases.roots;
    int first = loop_first_carried(op);
    for (int i = 0; i < op->result_count; i++) {
        const Value *other = op->code == OP_IF ? op->regions[1]->yields.items[i] : op->operands[first + i];
        Roots both = roots[op->regions[0]->yields.items[i]->id] | roots[other->id];
        add_roots(flow, op->results[i], both);
        if (op_is_loop(op))
            add_roots(flow, op->regions[0]->arguments.items[first + i], both);
    }
}

static void flow_through(Op *op, void *state)
{
    Flow *flow = state;
    const Roots *roots = flow->aliases.roots;
    if (op_kind(op->code) == KIND_CONTROL) {
        flow_through_control(flow, op);
        return;
    }
    if (op->code == OP_LOAD || (op->code == OP_ATOMIC && op->attr.atomic != ATOMIC_STORE))
        flow->aliases.read |= roots[op->operands[ACCESS_POINTER]->id];
    if (op->code == OP_STORE || (op->code == OP_ATOMIC && op->attr.atomic != ATOMIC_LOAD))
        flow->aliases.written |= roots[op->operands[ACCESS_POINTER]->id];
    if (op_kind(op->code) > KIND_BLOCK)
        return;
    Roots all = 0;
    for (int i = 0; i < (op->code == OP_ADDPTR ? 1 : op->operand_count); i++)
        all |= roots[op->operands[i]->id];
    if (op->code == OP_ASM && op->attr.flags & FLAG_VOLATILE)
        flow->aliases.written |= all;
    for (int i = 0; i < op->result_count; i++) {
        Scalar scalar = op->results[i]->type->scalar;
        bool conjured = scalar == SCALAR_PTR && (op->code == OP_BITCAST || op->code == OP_ASM) &&
                        (!op->operand_count || op->operands[0]->type->scalar != SCALAR_PTR);
        if (scalar_bits(scalar) == 64)
            add_roots(flow, op->results[i], all | (conjured ? ROOT_UNKNOWN : 0));
    }
}

Aliases alias_analyse(Context *context, const Function *function)
{
    Flow flow = {{.roots = NEW_ARRAY(&context->arena, Roots, function->value_count)}, true};
    for (int i = 0; i < function->parameters.count; i++)
        if (function->parameters.items[i].type->scalar == SCALAR_PTR)
            add_roots(&flow, function->body->arguments.items[i], alias_parameter(i));
    while (flow.changed) {
        flow.changed = false;
        region_walk(function->body, flow_through, &flow);
    }
    return flow.aliases;
}
