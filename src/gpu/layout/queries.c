/* Questions about a kernel that several passes ask. */
#include "gpu/passes.h"

static void mark_feeding(const Op **dots, const Op *dot, const Value *value)
{
    const Op *op = value->op;
    if (dots[value->id] || !value->type->shape.rank)
        return;
    dots[value->id] = dot;
    if (op && (op_kind(op->code) == KIND_ELEMENTWISE || op_kind(op->code) == KIND_VIEW ||
               op->code == OP_STATIC_SHUFFLE))
        for (int i = 0; i < op->operand_count; i++)
            mark_feeding(dots, dot, op->operands[i]);
}

static void mark_operands(Op *op, void *state)
{
    for (int i = 0; i < 2 && op->code == OP_DOT; i++)
        mark_feeding(state, op, op->operands[i]);
}

const Op **gpu_first_dots(Context *context, const Function *function)
{
    const Op **dots = NEW_ARRAY(&context->arena, const Op *, function->value_count);
    region_walk(function->body, mark_operands, dots);
    return dots;
}

Value *gpu_before_permutes(Value *value)
{
    while (defined_by(value, OP_PERMUTE))
        value = value->op->operands[0];
    return value;
}

static bool depends_on(const Value *value, Opcode code, int *budget)
{
    const Op *op = value->op;
    int64_t mask;
    if (!op || --*budget < 0 ||
        (op->code == OP_AND && value_integer(op->operands[1], &mask) && mask >= 0 && mask < 128))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (depends_on(op->operands[i], code, budget))
            return true;
    return op->code == code;
}

bool gpu_depends_on(const Value *value, Opcode code)
{
    int budget = 200;
    return depends_on(value, code, &budget);
}

static const Op *find_synchronisation(const int *uses, const Region *region, bool barriers)
{
    EACH_OP(op, region) {
        bool found = (barriers && op->code == OP_BARRIER) || op->code == OP_PRINT || op->code == OP_ASSERT ||
                     op->attr.flags & FLAG_VOLATILE || (op->code == OP_ATOMIC && uses[op->results[0]->id]);
        const Op *inner = found ? op : NULL;
        for (int i = 0; i < 2 && op->regions[i] && !inner; i++)
            inner = find_synchronisation(uses, op->regions[i], barriers);
        if (inner)
            return inner;
    }
    return NULL;
}

const Op *gpu_find_synchronisation(Context *context, const Function *function, const Region *region)
{
    return find_synchronisation(function_use_counts(context, function), region, true);
}

const Op *gpu_find_signal(Context *context, const Function *function, const Region *region)
{
    return find_synchronisation(function_use_counts(context, function), region, false);
}
