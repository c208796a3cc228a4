/* The `coalesce` pass gives each block a layout.
 *
 * Indices, masks and pointers are rematerialised: they have no layout, and are computed in that of each user.
 * Every other block has a home layout, which spreads from the dots, then from the heaviest memory accesses.
 * Where a user needs another, the block gets a copy, so a conversion is never inserted and then removed. */
#pragma once

#include "gpu/layout/contiguity.h"

typedef struct Placement {
    bool rematerialised;
    bool reloaded;       /* a copy is made by loading it again, not through shared memory */
    VEC(Layout) layouts; /* the home, then the copies */
} Placement;

typedef struct Layouts {
    const Contiguity *facts;
    Placement *values; /* by value id */
    Layout *ops;       /* by op id: that of its block operands, for an operation on blocks */
} Layouts;

Layouts gpu_assign_layouts(Context *context, const Function *function, int thread_bits);
