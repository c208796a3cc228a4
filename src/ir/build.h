/* Builds IR. Pure operations are folded and value-numbered as they are made, so a call may return an
 * earlier value. Operands must already obey ops.h: the builder neither promotes nor reports errors. */
#pragma once

#include "ir/ir.h"

typedef struct Builder {
    Context *context;
    Function *function;
    Region *region;           /* operations are appended here */
    const Location *location; /* and given this location */
    Map known;                /* pure operations made so far */
} Builder;

/* Starts a function with an empty body. */
void builder_init(Builder *b, Context *context, const char *name, const Location *location);
Value *build_parameter(Builder *b, Parameter parameter);

/* ---- Regions ----
 * Open a region, fill it, close it, then hand it to its owner. One that no operation takes is dropped. */
Region *region_open(Builder *b);
/* Goes back into a closed region that has no owner yet. */
void region_reopen(Builder *b, Region *region);
void region_close(Builder *b);
Value *region_add_argument(Builder *b, Region *region, const Type *type);
void region_add_yield(Builder *b, Region *region, Value *value);

/* Makes an operation the owner of its regions; `second` may be NULL. */
Op *op_adopt(Op *op, Region *first, Region *second);

Op *build_if(Builder *b, Value *condition, Region *then, Region *otherwise);
/* An `if` with no results and nothing to do otherwise. */
void build_when(Builder *b, Value *condition, Region *then);
/* `initial` holds one value for each that the body yields. */
Op *build_for(Builder *b, Value *trips, Value *const *initial, Region *body, Attributes attr);
/* `initial` holds one value for each of the body's arguments. */
Op *build_loop(Builder *b, Value *const *initial, Region *body);
/* OP_REDUCE or OP_SCAN; `blocks` holds one value for each that the combiner yields. */
Op *build_combine(Builder *b, Opcode code, Value *const *blocks, Region *combiner, Attributes attr);
/* A reduction by one binary operation. */
Value *build_reduce(Builder *b, Opcode combine, Value *block, int axis);
/* The scalar that changes no result of a combiner's operation; NULL if none is known. A NaN does that for the
 * minima and maxima that skip one. */
Value *build_identity(Builder *b, const Op *combine);
/* The length of Python's range(start, stop, step), for OP_FOR; all three are i32, or all i64. */
Value *build_trip_count(Builder *b, Value *start, Value *stop, Value *step);

/* ---- Any operation ---- */
/* Appends an operation as it is, with no folding. */
Op *build_op(Builder *b, Opcode code, Attributes attr, int operand_count, Value *const *operands,
             int result_count, const Type *const *result_types);
/* An operation with one result and no region; folded if it is pure. */
Value *build_value(Builder *b, Opcode code, Attributes attr, const Type *type, int operand_count,
                   Value *const *operands);

/* ---- Constants: `type` may be a block ---- */
Value *build_integer(Builder *b, const Type *type, int64_t value);
Value *build_real(Builder *b, const Type *type, double value);
/* All bits zero, in any type. */
Value *build_zero(Builder *b, const Type *type);
Value *build_bool(Builder *b, bool value);
Value *build_i32(Builder *b, int64_t value);
Value *build_i64(Builder *b, int64_t value);
Value *build_arange(Builder *b, int length);
/* Each element's i32 index along an axis of a shape. */
Value *build_index(Builder *b, const Shape *shape, int axis);
/* OP_PROGRAM_ID or OP_NUM_PROGRAMS. */
Value *build_grid_query(Builder *b, Opcode code, int axis);

/* ---- Element-wise: operands are first broadcast to one shape, by numpy's rule ---- */
/* The result's type follows from the code; not for casts or OP_ASM. */
Value *build_elementwise(Builder *b, Opcode code, unsigned flags, int count, Value *const *operands);
Value *build_unary(Builder *b, Opcode code, Value *x);
Value *build_binary(Builder *b, Opcode code, Value *x, Value *y);
/* With an integer constant of x's type on the right. */
Value *build_with_constant(Builder *b, Opcode code, Value *x, int64_t y);
Value *build_select(Builder *b, Value *condition, Value *x, Value *y);
/* Of bools or of bits. */
Value *build_not(Builder *b, Value *x);
/* Between any two kinds of number. To bool it tests for non-zero. */
Value *build_cast(Builder *b, Value *x, Scalar to, unsigned flags);
/* `element` is a scalar or pointer type. */
Value *build_bitcast(Builder *b, Value *x, const Type *element);
Value *build_hint(Builder *b, Value *x, Hint hint, int axis, int64_t number);

/* ---- Shapes ---- */
/* From any shape that numpy would broadcast to `shape`, a scalar included. */
Value *build_broadcast(Builder *b, Value *x, const Shape *shape);
Value *build_reshape(Builder *b, Value *x, const Shape *shape);
Value *build_permute(Builder *b, Value *x, const int *order);
/* `indices` is broadcast along the other axes. */
Value *build_gather(Builder *b, Value *x, Value *indices, int axis);
Value *build_dot(Builder *b, Value *x, Value *y, Value *sum, Precision precision);

/* ---- Memory: the mask and the value are broadcast to the pointer's shape; a NULL mask is all true ---- */
/* A NULL `other` is zero. */
Value *build_load(Builder *b, Value *pointer, Value *mask, Value *other, unsigned flags);
void build_store(Builder *b, Value *pointer, Value *mask, Value *value, unsigned flags);
