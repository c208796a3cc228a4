/* Which accesses the copy engine can make, and with what tensor map and coordinates.
 *
 * Each stride of a map must be a multiple of the one before, and span that axis's extent. So a map has the
 * block's own axes, and after each that a mask bounds, one that steps over that bound: over heads after the
 * columns, over batches after the rows. The launcher picks those strides from the ones that the address has,
 * and the kernel divides the rest of the address among the axes. It then tests that the box stands for the
 * access, and keeps an ordinary access for when it does not. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/target/specialisation.h"
#include "ir/affine.h"

typedef struct TmaAxis {
    int axis, length;
    Polynomial stride; /* in elements */
    Polynomial start;
    Polynomial extent; /* the mask's bound, which the map then has too; zero if the launcher knows of none */
    bool clips_below;  /* the mask drops negative positions, as the engine does */
    StepId width;      /* the map's extent */
    StepId outer;      /* the stride of the map's next axis in bytes, if there is an `extent` and a rest */
} TmaAxis;

/* A 32-bit scalar that is read as a sum of products. The launcher checks that it has not wrapped. */
typedef struct Expansion {
    const Value *factor;
    Polynomial sum;
} Expansion;

typedef struct TmaPlan {
    const Op *access;
    int rank; /* of the block: 1 or 2 axes, the innermost first */
    TmaAxis axes[2];
    Polynomial rest; /* of the offset, in elements */
    VEC(Expansion) expanded;
    VEC(Range) tested_wraps; /* whose rows may reach a result, so that a box must have none of them */
    AffineAnalysis *affine;
    const Affine *address;
    int base_parameter;
    MaskBounds mask;
    int map; /* its number in the variant, once it has one */
} TmaPlan;

typedef struct TmaAnalysis {
    Specialisation *spec;
    const Function *function;
    AffineAnalysis *affine;
    const Contiguity *facts;
    int planned;
    bool speculates; /* a plan may have `tested_wraps` */
} TmaAnalysis;

/* NULL, with a remark that says why, if the engine cannot make this access. */
TmaPlan *tma_plan(TmaAnalysis *analysis, const Op *access);
/* The same modulo 2^32, with the sums and products inside its factors written out. With a `plan`, only those
 * that the launcher knows are, and they are listed there. */
Polynomial tma_expand(TmaAnalysis *analysis, Polynomial p, TmaPlan *plan);
/* Whether the elements of a loaded block at which `range` wraps can reach no effect. */
bool tma_wrap_is_harmless(TmaAnalysis *analysis, const Op *load, const Range *range);

/* Adds the plan's map to the variant, for boxes of this buffer. */
void tma_add_map(Specialisation *spec, TmaPlan *plan, const Buffer *buffer);
/* Has the launcher tell if the map's array is large, and no two programs load the same part of it. */
void tma_test_streaming(Specialisation *spec, const TmaPlan *plan);
/* Builds a coordinate for each axis of the map. `usable` says whether they stand for the access. */
void tma_build_coordinates(Specialisation *spec, Rewriter *r, const TmaPlan *plan, Value **coordinates,
                           Value **usable);

static inline int tma_element_bytes(const TmaPlan *plan)
{
    return scalar_bytes(plan->access->operands[ACCESS_POINTER]->type->pointee);
}

static inline int tma_length_along(const TmaPlan *plan, int axis)
{
    return plan->access->operands[ACCESS_POINTER]->type->shape.dims[axis];
}
