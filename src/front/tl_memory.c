/* Loads, stores and atomics through blocks of pointers. */
#include "front/builtin.h"

static const Type *pointee_of(Front *f, const Value *pointer)
{
    return type_scalar(f->context, pointer->type->pointee);
}

static Value *pointing_to(Front *f, Value *pointer, Scalar pointee)
{
    return build_bitcast(&f->builder, pointer, type_pointer(f->context, pointee));
}

/* In memory a bool is a byte. */
Value *memory_load(Front *f, Value *pointer, Value *mask, Value *other, unsigned flags)
{
    Builder *b = &f->builder;
    Scalar scalar = pointer->type->pointee, stored = scalar == SCALAR_BOOL ? SCALAR_I8 : scalar;
    other = other ? build_cast(b, tensor_cast(f, other, pointee_of(f, pointer), 0), stored, 0) : NULL;
    return build_cast(b, build_load(b, pointing_to(f, pointer, stored), mask, other, flags), scalar, 0);
}

void memory_store(Front *f, Value *pointer, Value *mask, Value *value, unsigned flags)
{
    Scalar stored = pointer->type->pointee == SCALAR_BOOL ? SCALAR_I8 : pointer->type->pointee;
    value = build_cast(&f->builder, tensor_cast(f, value, pointee_of(f, pointer), 0), stored, 0);
    build_store(&f->builder, pointing_to(f, pointer, stored), mask, value, flags);
}

static Value *build_atomic(Front *f, Attributes attr, Value *pointer, Value *mask, Value *value,
                           Value *expected)
{
    const Shape *shape = &pointer->type->shape;
    Value *operands[] = {pointer, mask ? mask : build_bool(&f->builder, true), value, expected};
    int count = expected ? 4 : 3;
    for (int i = 1; i < count; i++)
        operands[i] = build_broadcast(&f->builder, operands[i], shape);
    return build_op(&f->builder, OP_ATOMIC, attr, count, operands, 1, &operands[ACCESS_VALUE]->type)
        ->results[0];
}

/* Floats without the sign bit order as signed integers do, and those with it in the reverse of unsigned ones.
 */
static Value *float_extreme(Front *f, Attributes attr, Value *pointer, Value *mask, Value *value)
{
    Builder *b = &f->builder;
    int bits = scalar_bits(value->type->scalar);
    Value *negative = build_with_constant(
        b, OP_LT, build_bitcast(b, value, type_scalar(f->context, scalar_integer(bits, true))), 0);
    Value *old[2];
    for (int side = 0; side < 2; side++) {
        Scalar scalar = scalar_integer(bits, !side);
        Value *taken = side ? negative : build_not(b, negative);
        taken = mask ? build_binary(b, OP_AND, mask, taken) : taken;
        Value *integer = build_atomic(f, attr, pointing_to(f, pointer, scalar), taken,
                                      build_bitcast(b, value, type_scalar(f->context, scalar)), NULL);
        old[side] = build_bitcast(b, integer, pointee_of(f, pointer));
        attr.atomic = attr.atomic == ATOMIC_MIN ? ATOMIC_MAX : ATOMIC_MIN;
    }
    return build_select(b, negative, old[1], old[0]);
}

/* `expected` is for ATOMIC_CAS. Floats take part in bitwise operations by their bits, and a bool is a byte.
 */
static Value *any_atomic(Front *f, Attributes attr, Value *pointer, Value *mask, Value *value,
                         Value *expected)
{
    Builder *b = &f->builder;
    Scalar scalar = pointer->type->pointee;
    const Type *element = pointee_of(f, pointer);
    bool orders = attr.atomic == ATOMIC_MIN || attr.atomic == ATOMIC_MAX;
    if (attr.atomic == ATOMIC_ADD ? scalar == SCALAR_BOOL || scalar_is_fp8(scalar)
                                  : orders && scalar_is_fp8(scalar))
        fail(f, "this atomic operation does not exist for %s", scalar_name(scalar));
    Value *operands[] = {tensor_cast(f, value, element, 0),
                         expected ? tensor_cast(f, expected, element, 0) : NULL};
    if (scalar_is_float(scalar) && orders)
        return float_extreme(f, attr, pointer, mask, operands[0]);
    if (attr.atomic == ATOMIC_ADD || (scalar != SCALAR_BOOL && !scalar_is_float(scalar)))
        return build_atomic(f, attr, pointer, mask, operands[0], operands[1]);
    const Type *bits = type_scalar(f->context, scalar_integer(8 * scalar_bytes(scalar), false));
    for (int i = 0; i < 2 && operands[i]; i++)
        operands[i] = scalar == SCALAR_BOOL ? tensor_cast(f, operands[i], bits, 0)
                                            : build_bitcast(b, operands[i], bits);
    Value *old = build_atomic(f, attr, pointing_to(f, pointer, bits->scalar), mask, operands[0], operands[1]);
    return scalar == SCALAR_BOOL ? tensor_to_bool(f, old) : build_bitcast(b, old, element);
}

Value *memory_atomic(Front *f, Attributes attr, Value *pointer, Value *mask, Value *value)
{
    return any_atomic(f, attr, pointer, mask, value, NULL);
}

/* ---- Arguments ---- */

static Value *argument_pointer(Front *f, Argument argument)
{
    if (!is_tensor(argument.object) || argument.object->value->type->scalar != SCALAR_PTR)
        argument_fail(f, argument, "a pointer, or a block of pointers");
    return argument.object->value;
}

/* Checks that it broadcasts to the pointer's shape, but leaves that to the builder. NULL if it is absent. */
static Value *fitting(Front *f, Argument argument, const Value *pointer)
{
    if (!argument.object)
        return NULL;
    Value *value = argument_tensor(f, argument);
    const Location *call = f->builder.location;
    const Shape *shape = &pointer->type->shape;
    if (value->type->shape.rank) {
        f->builder.location = argument.location;
        tensor_broadcast(f, value, shape, arena_format(f->arena, "'%s'", argument.name));
        f->builder.location = call;
    }
    return value;
}

static Value *argument_mask(Front *f, Argument argument, const Value *pointer)
{
    Value *mask = fitting(f, argument, pointer);
    if (mask && mask->type->scalar != SCALAR_BOOL)
        argument_fail(f, argument, "a bool, or a block of bools");
    return mask;
}

static unsigned access_flags(Front *f, Argument cache, Argument eviction)
{
    static const char *const modifiers[] = {".ca", ".cg", ".cs", ".cv", ".wb", ".wt", NULL};
    static const char *const policies[] = {"evict_first", "evict_last", "evict_normal", NULL};
    static const unsigned cache_flags[] = {0, FLAG_CACHE_GLOBAL, FLAG_CACHE_STREAMING, FLAG_VOLATILE, 0, 0};
    static const unsigned eviction_flags[] = {FLAG_EVICT_FIRST, FLAG_EVICT_LAST, 0};
    return cache_flags[argument_choice(f, cache, modifiers, 0)] |
           eviction_flags[argument_choice(f, eviction, policies, 2)];
}

static void refuse_if_given(Front *f, Argument argument, const char *why)
{
    if (argument.object &&
        (is_tensor(argument.object) || is_number(argument.object) || object_truth(f, argument.object)))
        error_at(f->context, argument.location, "'%s' cannot be given %s", argument.name, why);
}

/* In a load, unlike in a store, a larger operand broadcasts a block of pointers. */
static Value *stretched_by(Front *f, Value *pointer, Argument operand)
{
    if (!operand.object || !pointer->type->shape.rank)
        return pointer;
    Shape shape = common_shape(f, pointer->type, &argument_tensor(f, operand)->type->shape);
    return build_broadcast(&f->builder, pointer, &shape);
}

static Object *tl_load(Front *f, const Call *call)
{
    Argument mask = call->at[1], other = call->at[2], checked = call->at[3], padding = call->at[4];
    unsigned flags =
        access_flags(f, call->at[5], call->at[6]) | (argument_flag(f, call->at[7]) ? FLAG_VOLATILE : 0);
    if (call->at[0].object->kind == OBJECT_BLOCK_POINTER) {
        refuse_if_given(f, mask, "with a block pointer; use boundary_check");
        refuse_if_given(f, other, "with a block pointer; use padding_option");
        return object_tensor(f, window_load(f, call->at[0].object, checked, padding, flags));
    }
    Value *pointer = argument_pointer(f, call->at[0]);
    refuse_if_given(f, checked, "without a block pointer; use mask");
    refuse_if_given(f, padding, "without a block pointer; use other");
    if (!mask.object)
        refuse_if_given(f, other, "without 'mask'");
    pointer = stretched_by(f, stretched_by(f, pointer, mask), other);
    return object_tensor(
        f, memory_load(f, pointer, argument_mask(f, mask, pointer), fitting(f, other, pointer), flags));
}

static Object *tl_store(Front *f, const Call *call)
{
    unsigned flags = access_flags(f, call->at[4], call->at[5]);
    if (call->at[0].object->kind == OBJECT_BLOCK_POINTER) {
        refuse_if_given(f, call->at[2], "with a block pointer; use boundary_check");
        window_store(f, call->at[0].object, call->at[3], call->at[1], flags);
        return object_none(f);
    }
    Value *pointer = argument_pointer(f, call->at[0]);
    refuse_if_given(f, call->at[3], "without a block pointer; use mask");
    memory_store(f, pointer, argument_mask(f, call->at[2], pointer), fitting(f, call->at[1], pointer), flags);
    return object_none(f);
}

/* `order` is the two arguments `sem` and `scope`. */
static Attributes atomic_attributes(Front *f, const Call *call, const Argument *order)
{
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel", NULL};
    static const char *const scopes[] = {"gpu", "cta", "sys", NULL};
    Attributes attr = {.atomic = (uint8_t)call->builtin->variant};
    Ordering strongest = attr.atomic == ATOMIC_LOAD    ? ORDER_ACQUIRE
                         : attr.atomic == ATOMIC_STORE ? ORDER_RELEASE
                                                       : ORDER_ACQ_REL;
    attr.ordering = argument_choice(f, order[0], orderings, strongest);
    if (strongest != ORDER_ACQ_REL && attr.ordering != strongest && attr.ordering != ORDER_RELAXED)
        argument_fail(f, order[0], arena_format(f->arena, "'%s' or 'relaxed'", orderings[strongest]));
    attr.scope = argument_choice(f, order[1], scopes, SCOPE_GPU);
    return attr;
}

static Object *tl_atomic(Front *f, const Call *call)
{
    Attributes attr = atomic_attributes(f, call, &call->at[3]);
    Value *pointer = argument_pointer(f, call->at[0]), *second = fitting(f, call->at[1], pointer);
    Value *old = attr.atomic == ATOMIC_CAS
                     ? any_atomic(f, attr, pointer, NULL, fitting(f, call->at[2], pointer), second)
                     : memory_atomic(f, attr, pointer, argument_mask(f, call->at[2], pointer), second);
    return attr.atomic == ATOMIC_STORE ? object_none(f) : object_tensor(f, old);
}

static Object *tl_atomic_load(Front *f, const Call *call)
{
    Value *pointer = stretched_by(f, argument_pointer(f, call->at[0]), call->at[1]);
    return object_tensor(f, memory_atomic(f, atomic_attributes(f, call, &call->at[2]), pointer,
                                          argument_mask(f, call->at[1], pointer),
                                          build_zero(&f->builder, pointee_of(f, pointer))));
}

const Builtin memory_builtins[] = {
    {"load",
     "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? volatile? "
     "care_padding?",
     tl_load, 0, 0},
    {"store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", tl_store, 0, 0},
    {"atomic_add", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_ADD, 0},
    {"atomic_min", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_MIN, 0},
    {"atomic_max", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_MAX, 0},
    {"atomic_and", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_AND, 0},
    {"atomic_or", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_OR, 0},
    {"atomic_xor", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_XOR, 0},
    {"atomic_xchg", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_EXCHANGE, 0},
    {"atomic_cas", "pointer cmp val sem? scope?", tl_atomic, ATOMIC_CAS, 0},
    {"atomic_load", "pointer mask? sem? scope?", tl_atomic_load, ATOMIC_LOAD, 0},
    {"atomic_store", "pointer val mask? sem? scope?", tl_atomic, ATOMIC_STORE, 0},
    {0},
};
