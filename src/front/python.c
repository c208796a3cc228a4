/* Python's builtins. Those that can be written in Python are in the prelude's host/builtins.tri. */
#include "front/builtin.h"

#include <math.h>
#include <string.h>

static Object *python_len(Front *f, const Call *call)
{
    Object *object = call->at[0].object;
    if (is_tensor(object))
        return object_int(f, argument_block(f, call->at[0])->type->shape.dims[0]);
    if (object->kind == OBJECT_STRING) {
        spend(f, (int64_t)strlen(object->string) / 64);
        return object_int(f, character_count(object->string));
    }
    if (object->kind == OBJECT_DICT)
        return object_int(f, object->items.count);
    if (object->kind != OBJECT_INSTANCE && object->kind != OBJECT_ITERATOR)
        return object_int(f, object_members(f, object).count);
    const Object *length = call_special(f, object, "__len__", NULL);
    if (!length || !is_integer(length) || length->wide || length->integer < 0)
        argument_fail(f, call->at[0], "something with a length");
    return object_int(f, length->integer);
}

Object *make_range(Front *f, const Call *call)
{
    Object *first = call->at[0].object, *second = call->at[1].object;
    Object *step = call->at[2].object ? call->at[2].object : object_int(f, 1);
    int64_t stages = call->at[3].object ? argument_integer(f, call->at[3]) : 0;
    for (int i = 0; i < 3; i++)
        if (call->at[i].object && !is_integer(require_certain(f, call->at[i].object)))
            argument_integer_scalar(f, call->at[i]);
    if (is_integer(to_compile_time(f, step)) && !object_truth(f, to_compile_time(f, step)) &&
        (!is_tensor(step) || call->builtin->variant))
        error_at(f->context, call->at[2].location, "the step of a range cannot be zero");
    Object *items[] = {second ? first : object_int(f, 0), second ? second : first, step,
                       object_int(f, stages > 0 && stages < INT16_MAX ? stages : 0),
                       object_bool(f, call->builtin->variant)};
    return object_with_items(f, OBJECT_RANGE, COUNT_OF(items), items);
}

/* The one of two that a comparison picks, which in a grid or a heuristic may depend on the call. */
static Object *pick(Front *f, Object *condition, Object *first, Object *second)
{
    if (!is_tensor(condition))
        return object_truth(f, condition) ? first : second;
    Fork fork = fork_start(f, condition->value);
    return require_known(f, fork_merge(f, &fork, first, second));
}

static Object *python_extreme(Front *f, const Call *call)
{
    Opcode code = (Opcode)call->builtin->variant;
    Object *key = call->at[0].object, *best = NULL, *best_key = NULL;
    Object *values =
        call->rest.count == 1 ? call->rest.items[0].object : argument_rest(f, call, "values").object;
    if (values->kind == OBJECT_SET && !key)
        values = object_with_items(f, OBJECT_TUPLE, values->items.count, values->items.items);
    Object *iterator = iterator_of(f, values);
    for (Object *item; (item = iterator_next(f, iterator));) {
        Object *item_key = key ? call_with(f, key, 1, &item) : item;
        if (best && (is_tensor(item) || is_tensor(best)) && !f->launching) {
            best = object_tensor(f, tensor_extreme(f, code, best, item,
                                                   argument_flag(f, call->at[2]) ? FLAG_PROPAGATE_NAN : 0));
            continue;
        }
        Object *wins =
            best ? apply_binary(f, code == OP_MIN ? OPERATOR_LESS : OPERATOR_GREATER, item_key, best_key)
                 : object_bool(f, true);
        best = pick(f, wins, item, best);
        best_key = key ? pick(f, wins, item_key, best_key) : best;
    }
    if (!best && !call->at[1].object)
        raise_error(f, "ValueError", "'%s' needs at least one value", call->builtin->name);
    return best ? best : call->at[1].object;
}

static Object *python_abs(Front *f, const Call *call)
{
    Object *x = call->at[0].object;
    if (is_tensor(x) && f->launching)
        x = apply_unary(f, OPERATOR_ADD, x);
    if (!is_number(x))
        return object_tensor(f, tensor_abs(f, argument_tensor(f, argument_part(call->at[0], x))));
    if (x->boxed && !f->building)
        argument_fail(f, call->at[0], "the value of a tl.constexpr");
    return apply_unary(f, signbit(number_real(x)) ? OPERATOR_SUBTRACT : OPERATOR_ADD, x);
}

/* ---- Conversions ---- */

static Object *convert_tensor(Front *f, Value *value, Scalar scalar)
{
    bool keeps = scalar != SCALAR_BOOL && value->type->scalar != SCALAR_BOOL &&
                 scalar_is_float(scalar) == scalar_is_float(value->type->scalar);
    return object_tensor(f, keeps ? value : tensor_cast(f, value, type_scalar(f->context, scalar), 0));
}

static Object *python_number(Front *f, const Call *call)
{
    Scalar scalar = (Scalar)call->builtin->variant;
    Object *x = call->at[0].object ? to_compile_time(f, call->at[0].object) : object_int(f, 0);
    if (is_tensor(x))
        return convert_tensor(f, x->value, f->launching && scalar == SCALAR_I32 ? SCALAR_I64 : scalar);
    if (scalar == SCALAR_BOOL)
        return object_bool(f, object_truth(f, x));
    if (require_certain(f, x)->kind == OBJECT_STRING) {
        int64_t base = call->at[1].object ? argument_integer(f, call->at[1]) : 10;
        if (base < 0 || base == 1 || base > 36)
            argument_fail(f, call->at[1], "0, or from 2 to 36");
        Object *parsed =
            scalar == SCALAR_F32 ? parse_float(f, x->string) : parse_integer(f, x->string, (int)base);
        if (!parsed)
            raise_error(f, "ValueError", "%s is no valid %s", object_describe(f, x), call->builtin->name);
        return parsed;
    }
    if (!is_number(x) || call->at[1].object || (scalar != SCALAR_F32 && !isfinite(number_real(x))))
        fail(f, "cannot convert %s to %s", object_describe(f, x), call->builtin->name);
    if (scalar == SCALAR_F32)
        return object_float(f, number_real(x));
    return object_wide(f, x->kind == OBJECT_FLOAT ? wide_from_real(x->real) : number_wide(x));
}

static Object *python_text(Front *f, const Call *call)
{
    Object *x = call->at[0].object ? to_compile_time(f, call->at[0].object) : object_string(f, "");
    return object_string(f, object_text(f, x, call->builtin->variant));
}

static Object *python_format(Front *f, const Call *call)
{
    return object_string(
        f, object_format(f, to_compile_time(f, call->at[0].object), argument_string(f, call->at[1])));
}

static Object *python_container(Front *f, const Call *call)
{
    ObjectKind kind = (ObjectKind)call->builtin->variant;
    Object *container = object_new(f, kind == OBJECT_LIST && f->frame->jit ? OBJECT_TUPLE : kind),
           *source = call->at[0].object;
    Objects elements = !source              ? (Objects){0}
                       : kind == OBJECT_SET ? object_members(f, source)
                                            : object_elements(f, source);
    for (int i = 0; i < elements.count; i++)
        object_append(f, container, elements.items[i]);
    container->frozen = strcmp(call->builtin->name, "frozenset") == 0;
    return container;
}

static Object *python_dict(Front *f, const Call *call)
{
    Object *source =
        call->rest.count ? require_known(f, call->rest.items[0].object) : object_new(f, OBJECT_DICT);
    Object *dict = source->kind == OBJECT_DICT ? object_copy(f, source) : object_new(f, OBJECT_DICT);
    if (source->kind == OBJECT_INSTANCE && class_member(f, source->class_object, "keys", 0))
        argument_fail(f, (Argument){"iterable", source, call->rest.items[0].location}, "a dict or pairs");
    Objects pairs = source->kind == OBJECT_DICT ? (Objects){0} : object_elements(f, source);
    for (int i = 0; i < pairs.count; i++) {
        Objects pair = object_elements(f, pairs.items[i]);
        if (pair.count != 2)
            raise_error(f, "ValueError", "a dict is made of pairs, but this has %d items", pair.count);
        object_set_item(f, dict, pair.items[0], pair.items[1]);
    }
    for (int i = 0; i < call->keywords.count; i++)
        object_set_item(f, dict, object_string(f, call->keywords.items[i].name),
                        call->keywords.items[i].object);
    return dict;
}

Object *make_slice(Front *f, const Call *call)
{
    bool short_form = !call->at[1].object;
    Object *none = object_none(f),
           *parts[] = {short_form ? none : call->at[0].object, call->at[!short_form].object,
                       call->at[2].object ? call->at[2].object : none};
    return object_with_items(f, OBJECT_SLICE, 3, parts);
}

/* ---- Iterators ---- */

static Object *python_iter(Front *f, const Call *call)
{
    return iterator_of(f, call->at[0].object);
}

static Object *python_next(Front *f, const Call *call)
{
    if (call->at[0].object->kind != OBJECT_ITERATOR)
        argument_fail(f, call->at[0], "an iterator");
    Object *item = iterator_next(f, call->at[0].object);
    if (!item && !call->at[1].object)
        fail(f, "this iterator has ended");
    return item ? item : call->at[1].object;
}

static Object *python_zip(Front *f, const Call *call)
{
    Objects columns = {0};
    for (int i = 0; i < call->rest.count; i++) {
        Object *column = call->rest.items[i].object;
        if (argument_flag(f, call->at[0]) &&
            (column->kind == OBJECT_ITERATOR ||
             object_elements(f, column).count != object_elements(f, call->rest.items[0].object).count))
            fail(f, "the arguments of a strict zip must be sequences of one length");
        VEC_PUSH(f->arena, &columns, column);
    }
    return iterator_zipping(f, columns);
}

static Object *python_print(Front *f, const Call *call)
{
    for (int i = 0; !f->frame->jit && i < call->rest.count; i++) {
        const Object *class_object = class_of(call->rest.items[i].object);
        for (int k = 0; class_object && k < 2; k++)
            expose_alias(f, class_member(f, class_object, k ? "__repr__" : "__str__", 0));
    }
    if (!f->frame->jit)
        return object_none(f);
    Arguments arguments = {0};
    if (!call->rest.count || call->rest.items[0].object->kind != OBJECT_STRING)
        VEC_PUSH(f->arena, &arguments, ((Argument){NULL, object_string(f, ""), f->builder.location}));
    for (int i = 0; i < call->rest.count; i++)
        VEC_PUSH(f->arena, &arguments, call->rest.items[i]);
    return builtin_call(f, builtin_find(program_builtins, "device_print"), arguments);
}

const Builtin python_builtins[] = {
    {"len", "object", python_len, 0, BUILTIN_STATIC},
    {"range",
     "start stop? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? warp_specialize? "
     "disable_licm?",
     make_range, 0, BUILTIN_STATIC},
    {"min", "* key? default= propagate_nan?", python_extreme, OP_MIN, BUILTIN_STATIC},
    {"max", "* key? default= propagate_nan?", python_extreme, OP_MAX, BUILTIN_STATIC},
    {"abs", "x", python_abs, 0, BUILTIN_STATIC},
    {"bool", "x=", python_number, SCALAR_BOOL, BUILTIN_STATIC},
    {"int", "x= base=", python_number, SCALAR_I32, BUILTIN_STATIC},
    {"float", "x=", python_number, SCALAR_F32, BUILTIN_STATIC},
    {"str", "object=", python_text, 0, BUILTIN_STATIC},
    {"format", "value format_spec=", python_format, 0, BUILTIN_STATIC},
    {"repr", "object", python_text, 1, BUILTIN_STATIC},
    {"tuple", "iterable=", python_container, OBJECT_TUPLE, BUILTIN_STATIC},
    {"list", "iterable=", python_container, OBJECT_LIST, BUILTIN_STATIC},
    {"set", "iterable=", python_container, OBJECT_SET, BUILTIN_STATIC},
    {"frozenset", "iterable=", python_container, OBJECT_SET, BUILTIN_STATIC},
    {"dict", "* **", python_dict, 0, BUILTIN_STATIC | BUILTIN_LAZY},
    {"slice", "start stop= step=", make_slice, 0, BUILTIN_STATIC},
    {"iter", "iterable", python_iter, 0, BUILTIN_STATIC},
    {"next", "iterator default=", python_next, 0, BUILTIN_STATIC},
    {"zip", "* strict?", python_zip, 0, BUILTIN_STATIC},
    {"print", "* **", python_print, 0, BUILTIN_STATIC | BUILTIN_LAZY},
    {0},
};
