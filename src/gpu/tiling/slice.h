/* Blocks made shorter or longer along one axis. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "ir/rewrite.h"

/* A scalar counts as a row of one. */
static inline int length_along(const Value *value, int axis)
{
    return value->type->shape.rank ? value->type->shape.dims[axis] : 1;
}

Shape shape_with_length(const Shape *shape, int axis, int length);
Shape shape_split(const Shape *shape, int axis, int outer, int inner);
/* The operand's axis that starts where this one of a view's result does; or -1. */
int view_axis_under(const Op *view, int axis);

/* 0, 1, ... along one axis of a block whose others have one element. */
Value *build_axis_index(Builder *b, int rank, int axis, int length);
/* Repeats the whole of an axis, or with `each` its every element. */
Value *build_repeat(Builder *b, Value *x, int axis, int times, bool each);
/* An old block's elements whose index along the axis is a multiple of `spacing`, computed again; NULL if that
 * takes more than element-wise work and views. */
Value *build_slice(Rewriter *r, const Contiguity *facts, Value *old, int axis, int spacing);
/* Whether an old block can be computed half at a time along an axis, by work and loads of `body`; and the
 * half that the i32 `which` picks. */
bool can_halve(const Region *body, const Value *old, int axis);
Value *build_half(Rewriter *r, Value *old, int axis, Value *which);
