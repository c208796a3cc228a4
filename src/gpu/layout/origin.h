/* Where the elements of a dot's operand come from, and how they lie there. */
#pragma once

#include "gpu/layout/contiguity.h"

typedef struct Origin {
    const Op
        *read; /* the largest load, or read of a buffer, under its views and element-wise work; or NULL */
    bool only_reads; /* no other kind of block lies under them, so it is as cheap in one layout as in another
                      */
    int inner_axis;  /* of the block, along which that read's elements are consecutive */
    uint32_t repeated; /* the bits of the block's index on which that read does not depend */
} Origin;

Origin origin_of(const Contiguity *facts, const Value *block);
