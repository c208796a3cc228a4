/* Runs several instances of some code at once, such as neighbouring iterations of a loop.
 *
 * A block that differs between instances becomes one that holds them all, end to end along one axis; a scalar
 * becomes a row. Any axis will do, since views can move the instances to another. The rewriter's own map
 * holds the first instance. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/target/specialisation.h"
#include "ir/affine.h"

typedef struct Widened Widened;

typedef struct Widener {
    Specialisation *spec;
    Rewriter *rewriter;
    int factor;
    const Contiguity *facts;
    AffineAnalysis *affine;
    const Value *counter; /* the scalar that rises by one from each instance to the next */
    StepId instances;     /* a bound on it */
    const bool *varies;   /* by value id */
    Widened **built;      /* by value id */
} Widener;

/* All instances of a value, along this axis; 0 for a scalar. It is made from element-wise work, views and
 * loads. */
Value *widened(Widener *w, Value *old, int axis);

/* What a polynomial is for the counter's first value, if the host knows that and it moves by `step` with the
 * counter. */
bool widen_find_start(const Widener *w, Polynomial p, int64_t step, StepId *start);
