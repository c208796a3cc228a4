/* `prim`, which only the prelude can name: single IR operations. host.c has the rest of it. */
#include "front/builtin.h"

#include <string.h>

/* Each parameter is an operand, but for a last one named `exact`. */
static Object *primitive_operation(Front *f, const Call *call)
{
    Opcode code = (Opcode)call->builtin->variant;
    unsigned flags = code == OP_ADD || code == OP_SUB || code == OP_MUL ? FLAG_EXACT : 0;
    const Type *model = NULL;
    Value *operands[3] = {0};
    int count = 0;
    for (; count < 3 && call->at[count].name && strcmp(call->at[count].name, "exact") != 0; count++)
        model = !model && is_tensor(call->at[count].object) ? call->at[count].object->value->type : model;
    model = model ? model : argument_tensor(f, call->at[0])->type;
    flags |= argument_flag(f, call->at[count]) ? FLAG_EXACT : 0;
    Shape shape = model->shape;
    for (int i = 0; i < count; i++) {
        operands[i] = is_number(call->at[i].object) ? number_as(f, call->at[i].object, model->scalar)
                                                    : argument_tensor(f, call->at[i]);
        if (operands[i]->type->scalar != model->scalar || model->scalar == SCALAR_PTR ||
            scalar_is_fp8(model->scalar))
            fail(f, "this function cannot take operands of types %s and %s", type_name(f->context, model),
                 type_name(f->context, operands[i]->type));
        shape = common_shape(f, operands[i]->type, &shape);
    }
    if (code == OP_ABS || code == OP_NEG)
        return code == OP_ABS ? object_tensor(f, tensor_abs(f, operands[0]))
                              : tensor_unary(f, OPERATOR_SUBTRACT, operands[0]);
    return object_tensor(f, build_elementwise(&f->builder, code, flags, count, operands));
}

/* From the plain dot that it stands for. */
static Object *primitive_dot_scaled(Front *f, const Call *call)
{
    const Op *dot = defined_by(argument_tensor(f, call->at[0]), OP_DOT);
    if (!dot)
        return call->at[0].object;
    Value *x[4];
    for (int i = 0; i < 4; i++)
        x[i] = argument_tensor(f, call->at[1 + i]);
    Value *operands[] = {
        x[0], x[1], dot->operands[DOT_ACCUMULATOR], x[2], x[3], dot->operands[DOT_A], dot->operands[DOT_B]};
    return object_tensor(f, build_value(&f->builder, OP_DOT_SCALED, (Attributes){0}, dot->results[0]->type,
                                        COUNT_OF(operands), operands));
}

static Object *primitive_tensor(Front *f, const Call *call)
{
    return object_tensor(f, argument_tensor(f, call->at[0]));
}

/* The operands of a function of `tl`, in one type, by the rules of the Triton that the source is for. */
static Object *primitive_promote(Front *f, const Call *call)
{
    Object *operands = argument_rest(f, call, "operands").object;
    tensors_promote(f, f->options.standard, operands->items.count, operands->items.items);
    return operands;
}

/* Whether the caller is applied to single elements, and so can neither branch nor look at a whole block. */
static Object *on_single_elements(Front *f, const Call *call)
{
    (void)call;
    return object_bool(f, f->speculating);
}

static Object *order_grids(Front *f, const Call *call)
{
    enum { FIRST_SM = 90 };
    if (f->options.sm >= FIRST_SM)
        build_op(&f->builder, (Opcode)call->builtin->variant, (Attributes){0}, 0, NULL, 0, NULL);
    return object_none(f);
}

const Builtin primitive_builtins[] = {
    {"add", "x y", primitive_operation, OP_ADD, 0},
    {"sub", "x y", primitive_operation, OP_SUB, 0},
    {"mul", "x y", primitive_operation, OP_MUL, 0},
    {"div", "x y exact?", primitive_operation, OP_DIV, 0},
    {"fma", "a b c", primitive_operation, OP_FMA, 0},
    {"mulhi", "a b", primitive_operation, OP_MULHI, 0},
    {"sqrt", "x exact?", primitive_operation, OP_SQRT, 0},
    {"neg", "x", primitive_operation, OP_NEG, 0},
    {"abs", "x", primitive_operation, OP_ABS, 0},
    {"floor", "x", primitive_operation, OP_FLOOR, 0},
    {"ceil", "x", primitive_operation, OP_CEIL, 0},
    {"trunc", "x", primitive_operation, OP_TRUNC, 0},
    {"rint", "x", primitive_operation, OP_RINT, 0},
    {"popcount", "x", primitive_operation, OP_POPCOUNT, 0},
    {"clz", "x", primitive_operation, OP_CLZ, 0},
    {"fast_exp2", "x", primitive_operation, OP_FAST_EXP2, 0},
    {"fast_log2", "x", primitive_operation, OP_FAST_LOG2, 0},
    {"fast_rcp", "x", primitive_operation, OP_FAST_RCP, 0},
    {"fast_rsqrt", "x", primitive_operation, OP_FAST_RSQRT, 0},
    {"fast_sin", "x", primitive_operation, OP_FAST_SIN, 0},
    {"fast_cos", "x", primitive_operation, OP_FAST_COS, 0},
    {"fast_tanh", "x", primitive_operation, OP_FAST_TANH, 0},
    {"gdc_wait", "", order_grids, OP_GRID_WAIT, 0},
    {"gdc_launch_dependents", "", order_grids, OP_GRID_RELEASE, 0},
    {"promote", "*", primitive_promote, 0, 0},
    {"dot_scaled", "product a b a_scales b_scales", primitive_dot_scaled, 0, 0},
    {"tensor", "x", primitive_tensor, 0, 0},
    {"on_single_elements", "", on_single_elements, 0, 0},
    {0},
};
