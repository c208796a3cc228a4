/* Making objects, and the containers. */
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
    object->epoch = f->epoch;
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
    copy->identity = object->identity;
    copy->frozen = object->frozen;
    return copy;
}

Object *object_twin(Front *f, const Object *object)
{
    return made(f, *object);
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
    const Region *region = require_known(f, (Object *)container)->kind == OBJECT_ITERATOR
                               ? container->iterator->region
                               : container->region;
    if (f->building && region && region != f->builder.region)
        fail(f, "%s that was made outside this run-time branch or loop cannot be changed in place inside it",
             object_describe(f, container));
    if (!is_mutable(container))
        fail(f, "%s cannot be changed", object_describe(f, container));
    if (f->epoch && f->epoch != container->epoch)
        fail(f, "%s cannot be changed here, since it is not known whether or how often this runs",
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

bool is_mutable(const Object *object)
{
    if (object->kind == OBJECT_INSTANCE)
        return !object->frozen;
    return object->kind == OBJECT_ITERATOR ||
           (object->kind >= OBJECT_LIST && object->kind <= OBJECT_DICT && !object->frozen);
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

/* ---- Containers ---- */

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
    require_known(f, dict);
    if (index >= 0) {
        dict->items.items[index] = item;
        return;
    }
    object_append(f, dict, item);
    VEC_PUSH(f->arena, &dict->keys, key);
}
