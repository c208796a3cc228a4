/* `prim`, which only the prelude can name: single IR operations, and what its stand-ins for host modules
 * need. */
#include "front/builtin.h"

#include <ctype.h>
#include <math.h>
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

static Object *primitive_tensor(Front *f, const Call *call)
{
    return object_tensor(f, argument_tensor(f, call->at[0]));
}

/* Whether the caller is applied to single elements, and so can neither branch nor look at a whole block. */
static Object *on_single_elements(Front *f, const Call *call)
{
    (void)call;
    return object_bool(f, f->speculating);
}

static Object *host_math(Front *f, const Call *call)
{
    static const struct {
        const char *name;
        double (*function)(double);
    } functions[] = {
        {"sqrt", sqrt},   {"exp", exp},     {"log", log},   {"log2", log2},      {"log10", log10},
        {"log1p", log1p}, {"sin", sin},     {"cos", cos},   {"tanh", tanh},      {"erf", erf},
        {"tan", tan},     {"floor", floor}, {"ceil", ceil}, {"rint", nearbyint},
    };
    const char *name = argument_string(f, call->at[0]);
    const Object *x = to_compile_time(f, call->at[1].object);
    if (!is_number(x))
        argument_fail(f, call->at[1], "a number known at compile time");
    double result = NAN;
    for (int i = 0; i < COUNT_OF(functions); i++)
        result = strcmp(functions[i].name, name) == 0 ? functions[i].function(number_real(x)) : result;
    if (isfinite(number_real(x)) && !isfinite(result))
        raise_error(f, "math.%s has no finite value for %s", name, object_repr(f, x));
    return object_float(f, result);
}

static Object *change_case(Front *f, const Call *call)
{
    char *text = arena_format(f->arena, "%s", argument_string(f, call->at[0]));
    for (char *c = text; *c; c++)
        *c = (char)(call->builtin->variant ? toupper((unsigned char)*c) : tolower((unsigned char)*c));
    return object_string(f, text);
}

/* Gives a list or a dict the contents of another, in place. */
static Object *replace_contents(Front *f, const Call *call)
{
    Object *container = call->at[0].object, *contents = call->at[1].object;
    if (container->kind != contents->kind || container->kind < OBJECT_LIST || container->kind > OBJECT_DICT)
        fail(f, "%s cannot be changed", object_describe(f, container));
    require_changeable(f, container);
    contents = object_copy(f, contents);
    container->items = contents->items;
    container->keys = contents->keys;
    return object_none(f);
}

static Object *import_by_name(Front *f, const Call *call)
{
    return import_module(f, f->main, argument_string(f, call->at[0]));
}

static Object *make_unknown(Front *f, const Call *call)
{
    return object_unknown(f, (Unknown){.reason = argument_string(f, call->at[0])});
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
    {"tensor", "x", primitive_tensor, 0, 0},
    {"on_single_elements", "", on_single_elements, 0, 0},
    {"math", "name x", host_math, 0, BUILTIN_STATIC},
    {"lower", "text", change_case, 0, BUILTIN_STATIC},
    {"upper", "text", change_case, 1, BUILTIN_STATIC},
    {"replace_contents", "container contents", replace_contents, 0, BUILTIN_STATIC},
    {"import_module", "name", import_by_name, 0, BUILTIN_STATIC},
    {"unknown", "reason", make_unknown, 0, BUILTIN_STATIC},
    {0},
};
