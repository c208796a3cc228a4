/* Block pointers and tensor descriptors: windows onto a strided array.
 *
 * They exist only in the front end, as aggregates of scalars. Each access becomes a block of pointers and a
 * mask, from which the address analysis recovers the window, as it does for accesses that were written by
 * hand. */
#include "front/builtin.h"

#include <math.h>
#include <string.h>

/* The items of a window. The last is the offsets of a block pointer, or whether a descriptor pads with NaN.
 */
enum {
    WINDOW_BASE,
    WINDOW_EXTENTS,
    WINDOW_STRIDES,
    WINDOW_BLOCK,
    WINDOW_OFFSETS,
    WINDOW_NAN = WINDOW_OFFSETS
};

enum { DESCRIPTOR_ALIGNMENT = 16 };

static Object *part(const Object *window, int which)
{
    return window->items.items[which];
}

static Value *along(const Object *tuple, int axis)
{
    return tuple->items.items[axis]->value;
}

static Shape block_of(Front *f, const Object *window)
{
    return argument_shape(f, (Argument){"block_shape", part(window, WINDOW_BLOCK), f->builder.location});
}

/* A tuple of one signed scalar for each axis, each of 32 bits if `narrow` and its type allow. */
static Object *scalars(Front *f, Argument argument, int rank, bool narrow)
{
    Objects items = argument_items(f, argument);
    if (items.count != rank)
        argument_fail(f, argument, arena_format(f->arena, "%d integers, one for each axis", rank));
    Object *tuple = object_new(f, OBJECT_TUPLE);
    for (int axis = 0; axis < rank; axis++) {
        Value *value = argument_integer_scalar(f, argument_part(argument, items.items[axis]));
        bool fits = narrow && (scalar_bits(value->type->scalar) < 32 || value->type->scalar == SCALAR_I32);
        object_append(f, tuple,
                      object_tensor(f, build_cast(&f->builder, value, fits ? SCALAR_I32 : SCALAR_I64, 0)));
    }
    return tuple;
}

static Value *argument_base(Front *f, Argument argument)
{
    Value *base = argument_tensor(f, argument);
    if (base->type->scalar != SCALAR_PTR || base->type->shape.rank)
        argument_fail(f, argument, "a single pointer");
    return base;
}

/* ---- Accesses ---- */

typedef struct Access {
    Value *pointer, *mask;
} Access;

static Value *combine(Front *f, Operator op, Value *x, Value *y)
{
    return x ? tensor_binary(f, op, object_tensor(f, x), object_tensor(f, y))->value : y;
}

/* `rows`, if given, replaces the indices along the first axis. `checked` has a bit for each axis to mask. */
static Access access_at(Front *f, const Object *window, const Object *offsets, Value *rows, unsigned checked)
{
    Builder *b = &f->builder;
    Shape block = block_of(f, window);
    Value *distance = NULL, *mask = NULL;
    for (int axis = 0; axis < block.rank; axis++) {
        Value *index = rows && axis == 0 ? rows
                                         : combine(f, OPERATOR_ADD, build_arange(b, block.dims[axis]),
                                                   along(offsets, axis));
        Shape line = block;
        for (int i = 0; i < line.rank; i++)
            line.dims[i] = i == axis ? index->type->shape.dims[0] : 1;
        index = build_reshape(b, index, &line);
        distance = combine(f, OPERATOR_ADD, distance,
                           combine(f, OPERATOR_MULTIPLY, index, along(part(window, WINDOW_STRIDES), axis)));
        if (checked & 1u << axis) {
            Value *above = build_binary(b, OP_LE, build_zero(b, index->type), index);
            Value *below = combine(f, OPERATOR_LESS, index, along(part(window, WINDOW_EXTENTS), axis));
            mask = combine(f, OPERATOR_AND, mask, build_binary(b, OP_AND, above, below));
        }
    }
    return (Access){pointer_add(f, part(window, WINDOW_BASE)->value, distance), mask};
}

static Value *load_padded(Front *f, Access access, const Object *pads_nan, unsigned flags)
{
    Scalar scalar = access.pointer->type->pointee;
    bool nan_padding = is_tensor(pads_nan) || object_truth(f, pads_nan);
    if (nan_padding && !scalar_is_float(scalar))
        fail(f, "%s cannot be padded with NaN", scalar_name(scalar));
    Value *other = nan_padding ? number_as(f, object_float(f, NAN), scalar) : NULL;
    if (other && is_tensor(pads_nan))
        other = build_select(&f->builder, pads_nan->value, other, build_zero(&f->builder, other->type));
    return memory_load(f, access.pointer, access.mask, other, flags);
}

static Value *stored_value(Front *f, Access access, Argument value)
{
    return tensor_broadcast(f, argument_tensor(f, value), &access.pointer->type->shape, "the value");
}

static bool pads_with_nan(Front *f, Argument padding)
{
    return argument_choice(f, padding, (const char *[]){"zero", "nan", NULL}, 0);
}

/* ---- Block pointers ---- */

static Object *make_block_pointer(Front *f, const Call *call)
{
    Shape block = argument_shape(f, call->at[4]);
    if (!block.rank)
        argument_fail(f, call->at[4], "at least one length");
    scalars(f, call->at[5], block.rank, true);
    Object *items[] = {object_tensor(f, argument_base(f, call->at[0])),
                       scalars(f, call->at[1], block.rank, true), scalars(f, call->at[2], block.rank, false),
                       object_from_shape(f, &block), scalars(f, call->at[3], block.rank, true)};
    return object_with_items(f, OBJECT_BLOCK_POINTER, COUNT_OF(items), items);
}

static Object *advance(Front *f, const Call *call)
{
    if (call->at[0].object->kind != OBJECT_BLOCK_POINTER)
        argument_fail(f, call->at[0], "a block pointer");
    Object *moved = object_copy(f, call->at[0].object), *offsets = part(moved, WINDOW_OFFSETS);
    Object *steps = scalars(f, call->at[1], offsets->items.count, true);
    for (int axis = 0; axis < offsets->items.count; axis++) {
        Value *step = build_cast(&f->builder, along(steps, axis), along(offsets, axis)->type->scalar, 0);
        steps->items.items[axis] =
            object_tensor(f, build_binary(&f->builder, OP_ADD, along(offsets, axis), step));
    }
    moved->items.items[WINDOW_OFFSETS] = steps;
    return moved;
}

static Access block_access(Front *f, const Object *window, Argument checked_axes)
{
    Objects axes = argument_items(f, checked_axes);
    const Object *offsets = part(window, WINDOW_OFFSETS);
    unsigned checked = 0;
    for (int i = 0; i < axes.count; i++)
        checked |= 1u << argument_axis(f, argument_part(checked_axes, axes.items[i]), offsets->items.count);
    return access_at(f, window, offsets, NULL, checked);
}

Value *window_load(Front *f, const Object *window, Argument checked_axes, Argument padding, unsigned flags)
{
    return load_padded(f, block_access(f, window, checked_axes), object_bool(f, pads_with_nan(f, padding)),
                       flags);
}

void window_store(Front *f, const Object *window, Argument checked_axes, Argument value, unsigned flags)
{
    Access access = block_access(f, window, checked_axes);
    memory_store(f, access.pointer, access.mask, stored_value(f, access, value), flags);
}

/* ---- Descriptors ---- */

Object *descriptor_new(Front *f, Value *base, Object *extents, Object *strides, const Shape *block,
                       bool nan_padding)
{
    Builder *b = &f->builder;
    if (!block->rank)
        fail(f, "a descriptor's block needs at least one axis");
    extents = scalars(f, (Argument){"shape", extents, b->location}, block->rank, true);
    strides = scalars(f, (Argument){"strides", strides, b->location}, block->rank, false);
    int64_t last;
    if (value_integer(along(strides, block->rank - 1), &last) && last != 1)
        fail(f, "the last stride of a tensor descriptor must be 1");
    for (int axis = 0; axis + 1 < block->rank; axis++)
        strides->items.items[axis]->value =
            build_hint(b, along(strides, axis), HINT_MULTIPLE_OF, 0,
                       DESCRIPTOR_ALIGNMENT / scalar_bytes(base->type->pointee));
    Object *items[] = {object_tensor(f, build_hint(b, base, HINT_MULTIPLE_OF, 0, DESCRIPTOR_ALIGNMENT)),
                       extents, strides, object_from_shape(f, block), object_bool(f, nan_padding)};
    return object_with_items(f, OBJECT_DESCRIPTOR, COUNT_OF(items), items);
}

static Object *make_descriptor(Front *f, const Call *call)
{
    Shape block = argument_shape(f, call->at[3]);
    return descriptor_new(f, argument_base(f, call->at[0]), call->at[1].object, call->at[2].object, &block,
                          pads_with_nan(f, call->at[4]));
}

static Access descriptor_access(Front *f, const Call *call)
{
    const Object *descriptor = call->at[0].object;
    if (descriptor->kind != OBJECT_DESCRIPTOR)
        argument_fail(f, call->at[0], "a tensor descriptor");
    return access_at(f, descriptor,
                     scalars(f, call->at[1], part(descriptor, WINDOW_BLOCK)->items.count, true), NULL, ~0u);
}

static Access row_access(Front *f, const Object *descriptor, Argument rows, Argument column)
{
    Shape block = block_of(f, descriptor);
    Value *indices = argument_block(f, rows);
    if (block.rank != 2 || block.dims[0] != 1)
        fail(f, "gather and scatter need a descriptor whose block is one row, but this one's is %s",
             shape_name(f, &block));
    if (indices->type->shape.rank != 1 || !scalar_is_signed(indices->type->scalar))
        argument_fail(f, rows, "a block of signed integers with one axis");
    Object *pair = object_with_items(f, OBJECT_TUPLE, 2, (Object *[]){column.object, column.object});
    return access_at(f, descriptor, scalars(f, argument_part(column, pair), 2, true), indices, ~0u);
}

static Object *descriptor_load(Front *f, const Call *call)
{
    Access access = call->builtin->variant ? row_access(f, call->at[0].object, call->at[1], call->at[2])
                                           : descriptor_access(f, call);
    return object_tensor(f,
                         load_padded(f, access, to_compile_time(f, part(call->at[0].object, WINDOW_NAN)), 0));
}

static Object *descriptor_store(Front *f, const Call *call)
{
    bool scatters = call->builtin->variant;
    Access access =
        scatters ? row_access(f, call->at[0].object, call->at[2], call->at[3]) : descriptor_access(f, call);
    memory_store(f, access.pointer, access.mask, stored_value(f, access, call->at[scatters ? 1 : 2]), 0);
    return object_none(f);
}

static Object *descriptor_atomic(Front *f, const Call *call)
{
    Access access = descriptor_access(f, call);
    Attributes attr = {.atomic = (uint8_t)call->builtin->variant, .ordering = ORDER_RELAXED};
    memory_atomic(f, attr, access.pointer, access.mask, stored_value(f, access, call->at[2]));
    return object_none(f);
}

static const Builtin descriptor_methods[] = {
    {"load", "self offsets", descriptor_load, 0, 0},
    {"store", "self offsets value", descriptor_store, 0, 0},
    {"gather", "self x_offsets y_offset", descriptor_load, 1, 0},
    {"scatter", "self value x_offsets y_offset", descriptor_store, 1, 0},
    {"atomic_add", "self offsets value", descriptor_atomic, ATOMIC_ADD, 0},
    {"atomic_min", "self offsets value", descriptor_atomic, ATOMIC_MIN, 0},
    {"atomic_max", "self offsets value", descriptor_atomic, ATOMIC_MAX, 0},
    {"atomic_and", "self offsets value", descriptor_atomic, ATOMIC_AND, 0},
    {"atomic_or", "self offsets value", descriptor_atomic, ATOMIC_OR, 0},
    {"atomic_xor", "self offsets value", descriptor_atomic, ATOMIC_XOR, 0},
    {0},
};

static Object *descriptor_attribute(Front *f, const Object *descriptor, const Type *block, const char *name)
{
    if (strcmp(name, "dtype") == 0 || strcmp(name, "block_type") == 0)
        return object_dtype(f, *name == 'd' ? type_element(f->context, block) : block);
    if (strcmp(name, "shape") == 0 || strcmp(name, "strides") == 0)
        return part(descriptor, name[1] == 'h' ? WINDOW_EXTENTS : WINDOW_STRIDES);
    return strcmp(name, "block_shape") == 0 ? part(descriptor, WINDOW_BLOCK) : NULL;
}

Object *window_attribute(Front *f, Object *window, const char *name)
{
    bool descriptor = window->kind == OBJECT_DESCRIPTOR;
    const Builtin *method = builtin_find(descriptor     ? descriptor_methods
                                         : *name == 'a' ? window_builtins
                                                        : memory_builtins,
                                         name);
    if (method)
        return object_with_items(f, OBJECT_METHOD, 2, (Object *[]){object_builtin(f, method), window});
    Shape block = block_of(f, window);
    const Type *pointer = type_with_shape(f->context, part(window, WINDOW_BASE)->value->type, &block);
    if (descriptor)
        return descriptor_attribute(f, window, type_with_scalar(f->context, pointer, pointer->pointee), name);
    if (strcmp(name, "dtype") != 0 && strcmp(name, "type") != 0)
        return NULL;
    Object *dtype = object_dtype(f, pointer);
    dtype->dtype.points_to_block = true;
    return dtype;
}

const Builtin window_builtins[] = {
    {"make_block_ptr", "base shape strides offsets block_shape order", make_block_pointer, 0, 0},
    {"advance", "base offsets", advance, 0, 0},
    {"make_tensor_descriptor", "base shape strides block_shape padding_option?", make_descriptor, 0, 0},
    {"_experimental_make_tensor_descriptor", "base shape strides block_shape", make_descriptor, 0, 0},
    {"load_tensor_descriptor", "desc offsets", descriptor_load, 0, 0},
    {"store_tensor_descriptor", "desc offsets value", descriptor_store, 0, 0},
    {0},
};
