#include "ir/type.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#define SCALAR_ROW(name, ...) {__VA_ARGS__},
static const struct {
    const char *name;
    ScalarClass kind;
    int bits, mantissa;
} scalars[] = {SCALARS(SCALAR_ROW)};

const char *scalar_name(Scalar scalar)
{
    return scalars[scalar].name;
}

int scalar_bits(Scalar scalar)
{
    return scalars[scalar].bits;
}

int scalar_bytes(Scalar scalar)
{
    return (scalars[scalar].bits + 7) / 8;
}

int scalar_mantissa_bits(Scalar scalar)
{
    return scalars[scalar].mantissa;
}

bool scalar_is_float(Scalar scalar)
{
    return scalars[scalar].kind == CLASS_FLOAT;
}

bool scalar_is_fp8(Scalar scalar)
{
    return scalar_is_float(scalar) && scalar_bits(scalar) == 8;
}

bool scalar_is_integer(Scalar scalar)
{
    return scalars[scalar].kind == CLASS_SIGNED || scalars[scalar].kind == CLASS_UNSIGNED;
}

bool scalar_is_signed(Scalar scalar)
{
    return scalars[scalar].kind == CLASS_SIGNED;
}

Scalar scalar_integer(int bits, bool is_signed)
{
    for (Scalar scalar = SCALAR_I8; scalar <= SCALAR_U64; scalar++)
        if (scalar_bits(scalar) == bits && scalar_is_signed(scalar) == is_signed)
            return scalar;
    assert(bits == 1);
    return SCALAR_BOOL;
}

int64_t scalar_wrap(Scalar scalar, int64_t value)
{
    int spare = 64 - scalar_bits(scalar);
    uint64_t high = (uint64_t)value << spare;
    return scalar_is_signed(scalar) ? (int64_t)high >> spare : (int64_t)(high >> spare);
}

int scalar_saturated_bits(Scalar scalar)
{
    return scalar_bits(scalar) == 8 ? 32 : scalar_bits(scalar);
}

static int exponent_bias(Scalar scalar)
{
    return (1 << (scalar_bits(scalar) - scalar_mantissa_bits(scalar) - 2)) - 1;
}

/* The exponent of a value's leading bit, or that of the type's subnormals. */
static int stored_exponent(Scalar scalar, double value)
{
    int least = 1 - exponent_bias(scalar);
    return value == 0 || ilogb(value) < least ? least : ilogb(value);
}

double scalar_round(Scalar scalar, double value)
{
    if (scalar == SCALAR_F64 || isnan(value))
        return value;
    int mantissa = scalar_mantissa_bits(scalar);
    double largest = scalar == SCALAR_F8E4M3 ? 448 : ldexp(2 - ldexp(1, -mantissa), exponent_bias(scalar));
    if (isfinite(value)) {
        int unit = stored_exponent(scalar, value) - mantissa;
        value = ldexp(nearbyint(ldexp(value, -unit)), unit);
    }
    return fabs(value) <= largest ? value : copysign(scalar_is_fp8(scalar) ? largest : INFINITY, value);
}

uint64_t scalar_encode(Scalar scalar, double value)
{
    int mantissa = scalar_mantissa_bits(scalar), bias = exponent_bias(scalar);
    uint64_t sign = (uint64_t) !!signbit(value) << (scalar_bits(scalar) - 1);
    uint64_t infinity = (uint64_t)(2 * bias + 1) << mantissa;
    if (isnan(value))
        return scalar_is_fp8(scalar) ? 0x7F : infinity | UINT64_C(1) << (mantissa - 1);
    if (isinf(value))
        return sign | infinity;
    int exponent = stored_exponent(scalar, value);
    uint64_t significand = (uint64_t)ldexp(fabs(value), mantissa - exponent);
    return sign | (((uint64_t)(exponent + bias - 1) << mantissa) + significand);
}

static const Type *intern(Context *context, Scalar scalar, Scalar pointee, const Shape *shape)
{
    Type type = {scalar, scalar == SCALAR_PTR ? pointee : SCALAR_BOOL, {.rank = shape->rank}};
    memcpy(type.shape.dims, shape->dims, sizeof(int) * shape->rank);
    size_t used = offsetof(Type, shape.dims) + sizeof(int) * shape->rank;
    void **slot = map_slot(&context->arena, &context->types, &type, used);
    if (!*slot)
        *slot = arena_copy(&context->arena, &type, sizeof type);
    return *slot;
}

static const Shape no_shape;

const Type *type_scalar(Context *context, Scalar scalar)
{
    return intern(context, scalar, SCALAR_U8, &no_shape);
}

const Type *type_pointer(Context *context, Scalar pointee)
{
    return intern(context, SCALAR_PTR, pointee, &no_shape);
}

const Type *type_with_shape(Context *context, const Type *type, const Shape *shape)
{
    return intern(context, type->scalar, type->pointee, shape);
}

const Type *type_with_scalar(Context *context, const Type *type, Scalar scalar)
{
    return intern(context, scalar, SCALAR_U8, &type->shape);
}

const Type *type_element(Context *context, const Type *type)
{
    return type_with_shape(context, type, &no_shape);
}

const char *type_name(Context *context, const Type *type)
{
    Text text = {.arena = &context->arena};
    bool pointer = type->scalar == SCALAR_PTR;
    text_printf(&text, "%s%s", pointer ? "*" : "", scalar_name(pointer ? type->pointee : type->scalar));
    for (int axis = 0; axis < type->shape.rank; axis++)
        text_printf(&text, "%s%d", axis ? ", " : "[", type->shape.dims[axis]);
    if (type->shape.rank)
        text_printf(&text, "]");
    return text.data;
}

int64_t shape_count(const Shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis];
    return count;
}

bool shape_equal(const Shape *a, const Shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof(int) * a->rank) == 0;
}

Shape shape_without(const Shape *shape, int axis)
{
    Shape result = {0};
    for (int i = 0; i < shape->rank; i++)
        if (i != axis)
            result.dims[result.rank++] = shape->dims[i];
    return result;
}

Shape shape_with_axis(const Shape *shape, int axis, int length)
{
    assert(shape->rank < MAX_RANK);
    Shape result = {.rank = shape->rank + 1};
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = i == axis ? length : shape->dims[i - (i > axis)];
    return result;
}
