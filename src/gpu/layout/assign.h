/* Layout assignment. Each block that is held has a home layout, which spreads from the dots, then from the
 * heaviest memory accesses. Where a user needs another, the block gets a copy, so a conversion is never
 * inserted and then removed. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/layout/holding.h"

/* The home, then the copies. */
typedef VEC(Layout) Placement;

typedef struct Layouts {
    const Contiguity *facts;
    const Holding *holding;
    Placement *values; /* by value id */
    Layout *ops;       /* by op id: that of its block operands, for an operation on blocks */
} Layouts;

Layouts gpu_assign_layouts(Context *context, const Function *function, int thread_bits);
