/* Plans the work on a block's rows so that it can be done in chunks. Element-wise work is put off until a
 * reduction or a store needs it, and those that do not depend on each other share one fused loop over the
 * row. */
#pragma once

#include "ir/dependence.h"

typedef struct FusedLoop {
    const Region *region;
    const Op *before;       /* the operation that it goes ahead of; NULL at the region's end */
    VEC(const Op *) sinks;  /* reductions, and at most one store */
    VEC(const Op *) bounds; /* the comparisons of the index with a scalar that those depend on */
    const Op *realigned;    /* the index, if it is realigned */
    bool *needs;            /* by op id */
} FusedLoop;

typedef struct RowLoad {
    const Op *load;
    int loops; /* that need it */
    /* The writes that it would pass if its last fused loop made it: all of these, and that loop's own store a
     * chunk at a time. */
    Accesses passed, interleaved;
} RowLoad;

typedef struct Fusion {
    int length, rows; /* the largest block's longest axis, and the rest of it */
    int vector;       /* elements of the widest access whose mask is the same throughout each vector */
    VEC(FusedLoop *) list;
    VEC(RowLoad) loads;
    int built;          /* of the list, by `fusion_rewrite` */
    const Op *obstacle; /* what prevents it, or NULL */
} Fusion;

/* The axis of a block that has the rows' length, or -1. */
int row_axis(const Type *block, int length);
/* The type of a block of rows, cut to another length. */
const Type *row_type(Context *context, const Type *block, int length, int new_length);
/* 0 to `new_length` - 1 along that axis, with a length of 1 along the others. */
Value *row_positions(Builder *b, const Type *block, int length, int new_length);

/* For the kernel's largest blocks, if they have at least `least` elements; else `length` is 0. */
Fusion fusion_plan(Context *context, const Function *function, int least);
/* Whether an operation has an operand or a result with an axis as long as the rows. */
bool fusion_is_long(const Fusion *fusion, const Op *op);
/* Whether it compares the index with a scalar above it. */
bool fusion_is_bound(const Op *op);
/* A fused loop for the address and mask of one load. */
FusedLoop *fusion_for_load(Context *context, const Function *function, const Fusion *fusion, const Op *load);
/* The body of a rewriter's hook: hands over the operation, and each fused loop when its place is reached. */
bool fusion_rewrite(Fusion *fusion, Rewriter *r, const Op *op, void (*on_op)(Rewriter *, const Op *),
                    void (*on_loop)(Rewriter *, const FusedLoop *));
