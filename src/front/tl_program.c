/* The builtins of `tl` that concern the program rather than data: the grid, types, loops, hints and checks.
 */
#include "front/builtin.h"

#include "base/bits.h"

#include <string.h>

static Object *grid_query(Front *f, const Call *call)
{
    int64_t axis = argument_integer(f, call->at[0]);
    if (axis < 0 || axis > 2)
        argument_fail(f, call->at[0], "0, 1 or 2");
    return object_tensor(f, build_grid_query(&f->builder, (Opcode)call->builtin->variant, (int)axis));
}

static Object *first_argument(Front *f, const Call *call)
{
    (void)f;
    return call->at[0].object;
}

/* What can be changed in place is not marked, since the mark would need a copy. */
static Object *make_constexpr(Front *f, const Call *call)
{
    Object *value = call->at[0].object;
    if (f->building || is_mutable(value) || value->kind > OBJECT_INSTANCE)
        return value;
    value = object_twin(f, value);
    value->boxed = true;
    return value;
}

static Object *no_effect(Front *f, const Call *call)
{
    (void)call;
    return object_none(f);
}

/* ---- Types ---- */

static Object *only_a_class(Front *f, const Call *call)
{
    fail(f, "tl.%s can be used in annotations and with isinstance, but cannot be called",
         call->builtin->name);
}

static Object *make_dtype(Front *f, const Call *call)
{
    const Type *type = type_from_spelling(f, argument_string(f, call->at[0]));
    if (!type)
        argument_fail(f, call->at[0], "the name of a type, such as 'fp32'");
    return object_dtype(f, type);
}

static Object *make_pointer_type(Front *f, const Call *call)
{
    Scalar pointee = argument_dtype(f, call->at[0])->scalar;
    if (pointee == SCALAR_PTR)
        fail(f, "pointers to pointers are not supported; load tl.int64 and convert it with .to()");
    Object *type = object_dtype(f, type_pointer(f->context, pointee));
    type->dtype.is_const = argument_flag(f, call->at[2]);
    return type;
}

static Object *make_block_type(Front *f, const Call *call)
{
    Shape shape = argument_shape(f, call->at[1]);
    return object_dtype(f, type_with_shape(f->context, argument_dtype(f, call->at[0]), &shape));
}

static Object *make_tuple(Front *f, const Call *call)
{
    Objects items = object_elements(f, call->at[0].object);
    return object_with_items(f, OBJECT_TUPLE, items.count, items.items);
}

/* ---- Hints ---- */

/* Triton marks the value itself, so a hint also works as a statement, through the names that hold it. */
static void rebind_hinted(Front *f, const Value *plain, Object *hinted)
{
    Variables *variables = &f->frame->state.variables;
    spend(f, variables->count / 16);
    for (int i = 0; i < variables->count && plain->region == f->builder.region; i++) {
        const Object *object = variables->items[i].object;
        if (object && is_tensor(object) && object->value == plain)
            variables->items[i].object = hinted;
    }
}

static Object *give_hint(Front *f, const Call *call)
{
    if (!is_tensor(call->at[0].object))
        return call->at[0].object;
    Value *plain = call->at[0].object->value, *value = plain;
    Objects numbers = argument_items(f, call->at[1]);
    int rank = max_int(value->type->shape.rank, 1);
    if (numbers.count != rank)
        error_at(f->context, call->at[1].location,
                 "a hint on %s needs %d values, one for each axis, but has %d",
                 type_name(f->context, value->type), rank, numbers.count);
    for (int axis = 0; axis < rank; axis++) {
        int64_t number = argument_integer(f, argument_part(call->at[1], numbers.items[axis]));
        if (number > 0 && number <= INT32_MAX && !scalar_is_float(value->type->scalar))
            value = build_hint(&f->builder, value, (Hint)call->builtin->variant, axis, number);
    }
    Object *hinted = object_tensor(f, value);
    rebind_hinted(f, plain, hinted);
    return hinted;
}

/* `x >= 0`, `x > 0` and `x % n == 0` of an integer scalar become hints, also where an `and` joins them. */
static void assume_condition(Front *f, const Value *condition)
{
    const Op *op = condition->op;
    int64_t number;
    if (!op || op->operand_count != 2 || condition->type->shape.rank)
        return;
    for (int i = 0; i < 2 && op->code == OP_AND; i++)
        assume_condition(f, op->operands[i]);
    const Op *remainder =
        op->code == OP_EQ && value_equals(op->operands[1], 0) ? defined_by(op->operands[0], OP_REM) : NULL;
    bool is_bound =
        (op->code == OP_LT || op->code == OP_LE) && value_integer(op->operands[0], &number) && number >= 0;
    if (!is_bound && !(remainder && value_integer(remainder->operands[1], &number) && number > 0))
        return;
    Value *plain = is_bound ? op->operands[1] : remainder->operands[0];
    if (scalar_is_signed(plain->type->scalar) || !is_bound)
        rebind_hinted(
            f, plain,
            object_tensor(f, build_hint(&f->builder, plain, is_bound ? HINT_NOT_NEGATIVE : HINT_MULTIPLE_OF,
                                        0, is_bound ? 0 : number)));
}

static Object *assume(Front *f, const Call *call)
{
    if (is_tensor(call->at[0].object) && call->at[0].object->value->type->scalar == SCALAR_BOOL)
        assume_condition(f, call->at[0].object->value);
    return object_none(f);
}

/* ---- Checks and output ---- */

static Object *static_assertion(Front *f, const Call *call)
{
    if (argument_flag(f, call->at[0]))
        return object_none(f);
    const char *message = call->at[1].object ? object_str(f, call->at[1].object) : "";
    if (f->builder.location->source->builtin)
        fail(f, "%s", message);
    fail(f, "static assertion failed%s%s", *message ? ": " : "", message);
}

static Object *static_print(Front *f, const Call *call)
{
    Text text = {.arena = f->arena};
    for (int i = 0; i < call->rest.count; i++)
        text_printf(&text, "%s%s",
                    !i                   ? ""
                    : call->at[0].object ? argument_string(f, call->at[0])
                                         : " ",
                    object_str(f, call->rest.items[i].object));
    report_once(f, SEVERITY_NOTE, "%s", text_string(&text));
    return object_none(f);
}

void assert_at_run_time(Front *f, Value *holds, const char *message)
{
    Builder *b = &f->builder;
    if (f->speculating && f->guard) {
        common_shape(f, holds->type, &f->guard->type->shape);
        holds = build_binary(b, OP_OR, holds, build_not(b, f->guard));
    }
    if (value_equals(holds, 1))
        return;
    if (f->assertions)
        VEC_PUSH(f->arena, f->assertions, ((Assertion){holds, message, b->location}));
    else
        build_op(b, OP_ASSERT, (Attributes){.text = message}, 1, &holds, 0, NULL);
}

static Object *device_assert(Front *f, const Call *call)
{
    Builder *b = &f->builder;
    Value *holds = tensor_to_bool(f, argument_tensor(f, call->at[0]));
    if (call->at[2].object) {
        Value *ignored = build_not(b, tensor_to_bool(f, argument_tensor(f, call->at[2])));
        common_shape(f, holds->type, &ignored->type->shape);
        holds = build_binary(b, OP_OR, holds, ignored);
    }
    if (f->options.debug)
        assert_at_run_time(f, holds, call->at[1].object ? object_str(f, call->at[1].object) : "");
    return object_none(f);
}

static Object *device_print(Front *f, const Call *call)
{
    Attributes attr = {.text = argument_string(f, call->at[0]),
                       .flags = argument_flag(f, call->at[1]) ? FLAG_HEX : 0};
    if (!f->options.debug) {
        report_once(f, SEVERITY_NOTE, "this prints only when compiled with --debug");
        return object_none(f);
    }
    /* One operation takes values of one shape. */
    Values values = {0};
    for (int i = 0; i < call->rest.count; i++) {
        Value *value =
            argument_tensor(f, (Argument){"args", call->rest.items[i].object, call->rest.items[i].location});
        if (values.count && !shape_equal(&value->type->shape, &values.items[0]->type->shape)) {
            build_op(&f->builder, OP_PRINT, attr, values.count, values.items, 0, NULL);
            values.count = 0;
        }
        VEC_PUSH(f->arena, &values, value);
    }
    build_op(&f->builder, OP_PRINT, attr, values.count, values.items, 0, NULL);
    return object_none(f);
}

static Object *barrier(Front *f, const Call *call)
{
    (void)call;
    build_op(&f->builder, OP_BARRIER, (Attributes){0}, 0, NULL, 0, NULL);
    return object_none(f);
}

const Builtin program_builtins[] = {
    {"program_id", "axis", grid_query, OP_PROGRAM_ID, 0},
    {"num_programs", "axis", grid_query, OP_NUM_PROGRAMS, 0},
    {"constexpr", "value", make_constexpr, 0, BUILTIN_STATIC},
    {"range",
     "arg1 arg2? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? warp_specialize? "
     "disable_licm?",
     make_range, 0, BUILTIN_STATIC},
    {"parallel", "arg1 arg2? step? num_stages? loop_unroll_factor? bind_sub_block?", make_range, 0,
     BUILTIN_STATIC},
    {"static_range", "arg1 arg2? step?", make_range, 1, BUILTIN_STATIC},
    {"condition", "arg1 disable_licm?", first_argument, 0, BUILTIN_STATIC},
    {"slice", "start stop= step=", make_slice, 0, BUILTIN_STATIC},
    {"tuple", "args type?", make_tuple, 0, BUILTIN_STATIC},
    {"dtype", "name", make_dtype, 0, BUILTIN_STATIC},
    {"pointer_type", "element_ty address_space? const?", make_pointer_type, 0, BUILTIN_STATIC},
    {"block_type", "element_ty shape", make_block_type, 0, BUILTIN_STATIC},
    {"tensor", "* **", only_a_class, 0, BUILTIN_STATIC},
    {"tensor_descriptor", "* **", only_a_class, 0, BUILTIN_STATIC},
    {"const", "* **", only_a_class, 0, BUILTIN_STATIC},
    {"multiple_of", "input values", give_hint, HINT_MULTIPLE_OF, 0},
    {"max_contiguous", "input values", give_hint, HINT_CONTIGUOUS, 0},
    {"max_constancy", "input values", give_hint, HINT_CONSTANT, 0},
    {"assume", "cond", assume, 0, 0},
    {"compile_hint", "ptr hint_name hint_val?", no_effect, 0, 0},
    {"multibuffer", "src size", no_effect, 0, 0},
    {"static_assert", "cond msg?", static_assertion, 0, BUILTIN_STATIC},
    {"static_print", "* sep? end? file? flush?", static_print, 0, BUILTIN_STATIC},
    {"device_assert", "cond msg? mask?", device_assert, 0, 0},
    {"device_print", "prefix * hex?", device_print, 0, 0},
    {"debug_barrier", "", barrier, 0, 0},
    {0},
};
