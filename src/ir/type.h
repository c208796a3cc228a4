/* The IR's types: a scalar kind and a shape. They are interned, so compare them by pointer. */
#pragma once

#include "base/context.h"

#include <stdint.h>

typedef enum ScalarClass { CLASS_UNSIGNED, CLASS_SIGNED, CLASS_FLOAT, CLASS_POINTER } ScalarClass;

/* Name, spelling in signatures, class, bits, and a float's explicit mantissa bits. */
#define SCALARS(X)                          \
    X(BOOL, "i1", CLASS_UNSIGNED, 1, 0)     \
    X(I8, "i8", CLASS_SIGNED, 8, 0)         \
    X(I16, "i16", CLASS_SIGNED, 16, 0)      \
    X(I32, "i32", CLASS_SIGNED, 32, 0)      \
    X(I64, "i64", CLASS_SIGNED, 64, 0)      \
    X(U8, "u8", CLASS_UNSIGNED, 8, 0)       \
    X(U16, "u16", CLASS_UNSIGNED, 16, 0)    \
    X(U32, "u32", CLASS_UNSIGNED, 32, 0)    \
    X(U64, "u64", CLASS_UNSIGNED, 64, 0)    \
    X(F8E4M3, "fp8e4nv", CLASS_FLOAT, 8, 3) \
    X(F8E5M2, "fp8e5", CLASS_FLOAT, 8, 2)   \
    X(F16, "fp16", CLASS_FLOAT, 16, 10)     \
    X(BF16, "bf16", CLASS_FLOAT, 16, 7)     \
    X(F32, "fp32", CLASS_FLOAT, 32, 23)     \
    X(F64, "fp64", CLASS_FLOAT, 64, 52)     \
    X(PTR, "ptr", CLASS_POINTER, 64, 0)

#define SCALAR_ENUM(name, ...) SCALAR_##name,
typedef enum Scalar { SCALARS(SCALAR_ENUM) SCALAR_COUNT } Scalar;
#undef SCALAR_ENUM

const char *scalar_name(Scalar scalar);
int scalar_bits(Scalar scalar);
/* In memory, where a bool is a byte. */
int scalar_bytes(Scalar scalar);
int scalar_mantissa_bits(Scalar scalar);
bool scalar_is_float(Scalar scalar);
bool scalar_is_fp8(Scalar scalar);
/* Bool counts as an unsigned integer of one bit. */
bool scalar_is_integer(Scalar scalar);
bool scalar_is_signed(Scalar scalar);
Scalar scalar_integer(int bits, bool is_signed);
/* An integer wrapped to the type's width, then extended to 64 bits by the type's sign. */
int64_t scalar_wrap(Scalar scalar, int64_t value);
/* The width to which a float saturates when it is cast to this integer type, before it wraps. */
int scalar_saturated_bits(Scalar scalar);
/* A float rounded to nearest even in the type; fp8 saturates, the others overflow to infinity. */
double scalar_round(Scalar scalar, double value);
/* The encoding of a value that the float type holds exactly. */
uint64_t scalar_encode(Scalar scalar, double value);

enum { MAX_RANK = 24, MAX_ELEMENTS_LOG2 = 20 };

/* Rank 0 is a scalar. Lengths are at least 1 and need not be powers of two. */
typedef struct Shape {
    int rank;
    int dims[MAX_RANK];
} Shape;

typedef struct Type {
    Scalar scalar;
    Scalar pointee; /* of SCALAR_PTR; never itself a pointer */
    Shape shape;
} Type;

const Type *type_scalar(Context *context, Scalar scalar);
const Type *type_pointer(Context *context, Scalar pointee);
/* The same element in another shape. */
const Type *type_with_shape(Context *context, const Type *type, const Shape *shape);
/* The same shape with another element, which is not a pointer. */
const Type *type_with_scalar(Context *context, const Type *type, Scalar scalar);
const Type *type_element(Context *context, const Type *type);
/* As in "*fp16[128, 64]". */
const char *type_name(Context *context, const Type *type);

int64_t shape_count(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
Shape shape_without(const Shape *shape, int axis);
Shape shape_with_axis(const Shape *shape, int axis, int length);
