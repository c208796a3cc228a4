/* Memory dependence: the one rule for when accesses may change their order.
 *
 * A program's accesses take effect in the order of its source, whatever its arguments overlap. So two that
 * may touch one byte, and of which one writes, keep their order. Through one parameter they are taken to;
 * through two, a test of their addresses decides at run time, and whoever reorders them keeps a way to run
 * them in order for when it fails. Different programs have no order, except through operations that
 * synchronise. */
#pragma once

#include "ir/affine.h"
#include "ir/alias.h"

typedef VEC(const Op *) Accesses;

typedef struct Dependences {
    Context *context;
    const Function *function;
    Aliases aliases;
    AffineAnalysis *affine;
    const int *uses; /* by value id */
} Dependences;

typedef enum Motion {
    /* Any instance of one may pass any of the other. */
    MOTION_ANY,
    /* `at` is a loop. The moved accesses start before the passed ones of earlier iterations. */
    MOTION_AHEAD,
    /* Both are cut along the same lines, and the passed part of each piece follows the moved part. */
    MOTION_INTERLEAVED,
    /* Threads make them with no barrier between. Pairs through one parameter get barriers, and do not count.
     */
    MOTION_UNSYNCHRONISED,
} Motion;

/* A change of order between each moved access and each passed one, from operation `at` on. */
typedef struct Reordering {
    Motion motion;
    Accesses moved, passed;
    const Op *at; /* as in Measurer */
    bool over_grid;
    bool in_place; /* under MOTION_AHEAD, a load may pass the stores through its own pointer too */
} Reordering;

typedef enum Verdict { INDEPENDENT, TESTABLE, DEPENDENT } Verdict;

Dependences dependences_analyse(Context *context, const Function *function);

/* A load, a store, an atomic or a copy: it has the operands ACCESS_POINTER and ACCESS_MASK. */
bool op_is_access(const Op *op);
bool op_writes_memory(const Op *op);
/* Whether no access may pass it: a volatile operation, a call, a wait for the kernel before, an atomic load
 * or store, or another atomic whose result is used. */
bool op_synchronises(const Dependences *d, const Op *op);
/* The first such operation in a region, at any depth; or NULL. */
const Op *region_synchronisation(const Dependences *d, const Region *region);

/* Appends the accesses that an operation is or holds. With `writes_only`, loads are left out. */
void accesses_add(Context *context, Accesses *accesses, const Op *op, bool writes_only);
void accesses_include(Context *context, Accesses *accesses, const Op *access); /* unless it is there */
Accesses accesses_of_op(Context *context, const Op *op, bool writes_only);

/* Whether both pointers may come from one parameter. */
bool dependence_same_array(const Dependences *d, const Op *a, const Op *b);

Verdict dependence_judge(const Dependences *d, const Reordering *reordering);
/* A bool scalar that holds only if the reordering is harmless; false for a verdict of DEPENDENT. `map` is as
 * in Measurer. */
Value *dependence_test(const Dependences *d, const Reordering *reordering, Builder *b, Value *const *map);
