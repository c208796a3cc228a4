/* Rematerialisation: computing a value again from its operands, in another place or under a substitution. */
#pragma once

#include "ir/rewrite.h"

/* ---- What it takes ---- */

typedef struct Slice {
    VEC(const Op *) ops; /* pure and element-wise or cheaper, each after its operands */
    Values inputs;       /* the other values of the scope that those use */
    Map seen;
} Slice;

/* Whether its result may be computed wherever its operands are at hand. */
bool op_is_rematerialisable(const Op *op);
/* Adds what a value is computed from inside a region. False if the slice has grown too long to repeat. */
bool slice_add(Context *context, Slice *slice, const Region *scope, Value *value);

/* Whether a block is better computed by each user than held: `cost` counts operations for each element. */
bool remat_pays(int cost, int uses);

/* ---- Doing it ---- */

typedef struct Remat Remat;

struct Remat {
    Rewriter *rewriter;
    const Region *scope; /* values from outside it, and the kernel's parameters, are the rewriter's */
    Value **built;       /* by old value id. Set one to substitute it */
    /* May give what stands for a value; or NULL, to have its operation repeated. */
    Value *(*replace)(Remat *, Value *old);
    void *state;
};

Remat remat_start(Rewriter *r, const Region *scope);
/* Builds at the builder's position. */
Value *remat_value(Remat *remat, Value *old);
/* For each operand, in an array that the caller may change. */
Value **remat_operands(Remat *remat, const Op *op);
/* Repeats an operation with one result, which gets this type. */
Value *remat_op(Remat *remat, const Op *op, const Type *type);
