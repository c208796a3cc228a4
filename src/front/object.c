/* Making objects, comparing them, and the containers. */
#include "front/evaluator.h"

#include <string.h>

static bool has_items(ObjectKind kind)
{
    return kind >= OBJECT_TUPLE && kind <= OBJECT_METHOD;
}

Object *object_new(Front *f, ObjectKind kind)
{
    Object *object = NEW(f->arena, Object);
    object->kind = kind;
    if (has_items(kind) && f->building)
        object->region = f->builder.region;
    return object;
}

static Object *made(Front *f, Object object)
{
    return arena_copy(f->arena, &object, sizeof object);
}

Object *object_none(Front *f)
{
    return f->none ? f->none : (f->none = object_new(f, OBJECT_NONE));
}

Object *object_bool(Front *f, bool value)
{
    if (!f->bools[value])
        f->bools[value] = made(f, (Object){OBJECT_BOOL, .integer = value});
    return f->bools[value];
}

Object *object_int(Front *f, int64_t value)
{
    return made(f, (Object){OBJECT_INT, .integer = value});
}

Object *object_wide(Front *f, Wide value)
{
    Object *object = object_int(f, wide_low_bits(&value));
    Wide narrow = wide_from_integer(object->integer);
    if (wide_bit_length(&value) > MAX_INTEGER_BITS)
        fail(f, "this integer is larger than the limit of %d bits", MAX_INTEGER_BITS);
    if (wide_compare(&narrow, &value) != 0)
        object->wide = arena_copy(f->arena, &value, sizeof value);
    return object;
}

Object *object_float(Front *f, double value)
{
    return made(f, (Object){OBJECT_FLOAT, .real = value});
}

Object *object_string(Front *f, const char *string)
{
    size_t length = strlen(string);
    if (length > MAX_SEQUENCE_LENGTH)
        fail(f, "this string is longer than the limit of %d bytes", MAX_SEQUENCE_LENGTH);
    spend(f, (int64_t)length / 64);
    return made(f, (Object){OBJECT_STRING, .string = string});
}

Object *object_tensor(Front *f, Value *value)
{
    return made(f, (Object){OBJECT_TENSOR, .value = value});
}

Object *object_dtype(Front *f, const Type *type)
{
    return made(f, (Object){OBJECT_DTYPE, .dtype = {.type = type}});
}

Object *object_builtin(Front *f, const Builtin *builtin)
{
    return made(f, (Object){OBJECT_BUILTIN, .builtin = builtin});
}

Object *object_scope(Front *f, ObjectKind kind, Scope *scope)
{
    return made(f, (Object){kind, .scope = scope});
}

static Objects objects_copy(Front *f, int count, Object *const *items)
{
    spend(f, count / 8);
    return (Objects){arena_copy(f->arena, items, sizeof(Object *) * count), count, count};
}

Object *object_with_items(Front *f, ObjectKind kind, int count, Object *const *items)
{
    Object *object = object_new(f, kind);
    object->items = objects_copy(f, count, items);
    return object;
}

Object *object_copy(Front *f, const Object *object)
{
    Object *copy = object_with_items(f, object->kind, object->items.count, object->items.items);
    copy->keys = objects_copy(f, object->keys.count, object->keys.items);
    copy->class_object = object->class_object;
    return copy;
}

Object *object_from_shape(Front *f, const Shape *shape)
{
    Object *tuple = object_new(f, OBJECT_TUPLE);
    for (int axis = 0; axis < shape->rank; axis++)
        object_append(f, tuple, object_int(f, shape->dims[axis]));
    return tuple;
}

void object_append(Front *f, Object *container, Object *item)
{
    spend(f, 1);
    if (container->items.count == MAX_SEQUENCE_LENGTH)
        fail(f, "this sequence is longer than the limit of %d items", MAX_SEQUENCE_LENGTH);
    if (container->kind != OBJECT_SET || objects_find(f, &container->items, item) < 0)
        VEC_PUSH(f->arena, &container->items, item);
}

void require_changeable(Front *f, const Object *container)
{
    if (f->building && container->region && container->region != f->builder.region)
        fail(f, "%s that was made outside this run-time branch or loop cannot be changed in place inside it",
             object_describe(f, container));
}

/* ---- Questions ---- */

bool is_integer(const Object *object)
{
    return object->kind == OBJECT_BOOL || object->kind == OBJECT_INT;
}

bool is_number(const Object *object)
{
    return is_integer(object) || object->kind == OBJECT_FLOAT;
}

bool is_tensor(const Object *object)
{
    return object->kind == OBJECT_TENSOR;
}

bool is_aggregate(const Object *object)
{
    return object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_DESCRIPTOR;
}

bool is_sequence(const Object *object)
{
    return object->kind == OBJECT_TUPLE || object->kind == OBJECT_LIST;
}

bool may_hold_tensors(const Object *object)
{
    return is_aggregate(object) || (has_items(object->kind) && object->region);
}

static bool is_string(const Object *object, const char *text)
{
    return object->kind == OBJECT_STRING && strcmp(object->string, text) == 0;
}

Wide number_wide(const Object *integer)
{
    return integer->wide ? *integer->wide : wide_from_integer(integer->integer);
}

double number_real(const Object *number)
{
    if (number->kind == OBJECT_FLOAT)
        return number->real;
    return number->wide ? wide_to_real(number->wide) : (double)number->integer;
}

static bool items_equal(Front *f, const Object *a, const Object *b)
{
    bool equal = a->items.count == b->items.count;
    descend(f);
    for (int i = 0; equal && i < a->items.count; i++) {
        int other = a->kind == OBJECT_SET    ? objects_find(f, &b->items, a->items.items[i])
                    : a->kind == OBJECT_DICT ? objects_find(f, &b->keys, a->keys.items[i])
                                             : i;
        equal = other >= 0 && object_equal(f, a->items.items[i], b->items.items[other]);
    }
    ascend(f);
    return equal;
}

bool object_equal(Front *f, const Object *a, const Object *b)
{
    spend(f, 1);
    require_known(f, (Object *)a);
    require_known(f, (Object *)b);
    if (is_integer(a) && is_integer(b))
        return a->wide && b->wide ? !wide_compare(a->wide, b->wide)
                                  : a->wide == b->wide && a->integer == b->integer;
    if (is_number(a) && is_number(b))
        return number_real(a) == number_real(b);
    /* A kernel's lists are tuples. */
    if (a == b || (a->kind != b->kind && !(is_sequence(a) && is_sequence(b))))
        return a == b;
    if (has_items(a->kind))
        return items_equal(f, a, b);
    switch (a->kind) {
    case OBJECT_STRING:
        spend(f, (int64_t)strlen(a->string) / 64);
        return is_string(b, a->string);
    case OBJECT_TENSOR:
        return a->value == b->value;
    case OBJECT_DTYPE:
        return a->dtype.type == b->dtype.type && a->dtype.name == b->dtype.name;
    case OBJECT_FUNCTION:
        return a->function == b->function;
    case OBJECT_BUILTIN:
        return a->builtin == b->builtin;
    case OBJECT_MODULE:
    case OBJECT_CLASS:
        return a->scope == b->scope;
    default:
        return a->kind == OBJECT_ELLIPSIS;
    }
}

bool object_same(Front *f, const Object *a, const Object *b)
{
    if (a == b || a->kind != b->kind || a->kind >= OBJECT_UNKNOWN)
        return a == b;
    /* The bits tell 0.0 from -0.0, and make a NaN equal to itself. */
    return a->kind == OBJECT_FLOAT ? a->integer == b->integer : object_equal(f, a, b);
}

bool object_truth(Front *f, const Object *object)
{
    require_known(f, (Object *)object);
    if (is_number(object))
        return number_real(object) != 0;
    if (is_sequence(object) || object->kind == OBJECT_SET || object->kind == OBJECT_DICT)
        return object->items.count > 0;
    if (is_tensor(object))
        fail(f, "this must be known at compile time, but is %s", object_describe(f, object));
    if (object->kind == OBJECT_RANGE)
        return object_elements(f, (Object *)object).count > 0;
    return object->kind == OBJECT_STRING ? *object->string != '\0' : object->kind != OBJECT_NONE;
}

/* ---- Containers ---- */

int objects_find(Front *f, const Objects *keys, const Object *key)
{
    for (int i = 0; i < keys->count; i++)
        if (object_equal(f, keys->items[i], key))
            return i;
    return -1;
}

Object *object_field(const Object *object, const char *name)
{
    for (int i = 0; i < object->keys.count; i++)
        if (is_string(object->keys.items[i], name))
            return object->items.items[i];
    return NULL;
}

void object_set_item(Front *f, Object *dict, Object *key, Object *item)
{
    int index = objects_find(f, &dict->keys, key);
    if (index >= 0) {
        dict->items.items[index] = item;
        return;
    }
    object_append(f, dict, item);
    VEC_PUSH(f->arena, &dict->keys, key);
}

static int64_t range_bound(Front *f, const Object *range, int which)
{
    const Object *bound = to_compile_time(f, range->items.items[which]);
    if (!is_integer(bound) || bound->wide)
        fail(f, "this range's bounds must be known at compile time, but one is %s",
             object_describe(f, bound));
    return bound->integer;
}

Objects object_elements(Front *f, Object *iterable)
{
    require_known(f, iterable);
    if (is_sequence(iterable) || iterable->kind == OBJECT_SET)
        return iterable->items;
    if (iterable->kind == OBJECT_DICT)
        return iterable->keys;
    Object *list = object_new(f, OBJECT_LIST);
    if (iterable->kind == OBJECT_STRING) {
        for (const char *c = iterable->string; *c; c++)
            object_append(f, list, object_string(f, arena_string(f->arena, c, 1)));
        return list->items;
    }
    if (iterable->kind != OBJECT_RANGE)
        fail(f, "cannot iterate over %s", object_describe(f, iterable));
    int64_t stop = range_bound(f, iterable, RANGE_STOP), step = range_bound(f, iterable, RANGE_STEP);
    bool overflowed = false;
    for (int64_t i = range_bound(f, iterable, RANGE_START); !overflowed && (step > 0 ? i < stop : i > stop);
         overflowed = __builtin_add_overflow(i, step, &i))
        object_append(f, list, object_int(f, i));
    return list->items;
}
