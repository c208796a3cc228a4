#include "gpu/layout/queries.h"

#include <string.h>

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
    for (int i = 0; i < op->operand_count && op->code == OP_DOT; i++)
        if (i != DOT_ACCUMULATOR)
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

static bool mentions(const Op *op, const char *const *words)
{
    for (; op->code == OP_ASM && *words; words++)
        if (strstr(op->attr.assembly->text, *words))
            return true;
    return false;
}

bool gpu_names_thread(const Op *op)
{
    return mentions(op, (const char *[]){"%tid", "%laneid", "%lanemask", "%warpid", "elect.", NULL});
}

static void note_placed_assembly(Op *op, void *state)
{
    static const char *const words[] = {"%ntid",     "%ctaid",        "%nctaid", "%cluster",
                                        "%ncluster", "%dynamic_smem", "bar.",    "barrier.",
                                        "exit",      "ret;",          NULL};
    const Op **found = state;
    if (!*found && (gpu_names_thread(op) || mentions(op, words)))
        *found = op;
}

const Op *gpu_find_placed_assembly(const Function *function)
{
    const Op *found = NULL;
    region_walk(function->body, note_placed_assembly, &found);
    return found;
}
