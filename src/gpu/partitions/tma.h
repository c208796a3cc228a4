/* Which accesses the copy engine can make, and with what tensor map and coordinates.
 *
 * A map has the block's own axes, with the masks' bounds as extents. Whatever else the address holds (a
 * batch, a head, an offset read from memory) becomes one more axis, whose step is 16 bytes. What cannot be
 * proved of the coordinates is tested by the kernel, which keeps the ordinary access for when the test fails.
 */
#pragma once

#include "gpu/target/specialisation.h"
#include "ir/affine.h"

typedef struct TmaAxis {
    int axis, length;
    Polynomial start, extent;
    bool clips_below; /* the mask drops negative positions, as the engine does */
    /* The bound is one that the host cannot know. The map then spans one box, and the box is moved past its
     * end by as much as the bound cuts off: `start` is that amount, before it is clamped. */
    bool slides;
} TmaAxis;

typedef struct TmaPlan {
    const Op *access;
    int rank; /* of the block: 1 or 2 axes, the innermost first */
    TmaAxis axes[2];
    Polynomial stride, rest; /* in elements */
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
} TmaAnalysis;

/* NULL, with a remark that says why, if the engine cannot make this access. */
TmaPlan *tma_plan(TmaAnalysis *analysis, const Op *access);
/* Adds the plan's map to the variant, for boxes of this buffer. */
void tma_add_map(Specialisation *spec, TmaPlan *plan, const Buffer *buffer);
/* Builds the coordinates, and returns how many there are. `usable` says whether they stand for the access. */
int tma_build_coordinates(Rewriter *r, const TmaPlan *plan, Value **coordinates, Value **usable);

/* Whether the elements of a loaded block at which `range` wraps can reach no effect. */
bool tma_wrap_is_harmless(TmaAnalysis *analysis, const Op *load, const Range *range);
