/* One compiled version of a kernel, as the GPU passes build it up. */
#pragma once

#include "base/bits.h"
#include "gpu/target/schedule.h"
#include "gpu/target/target.h"
#include "gpu/target/variant.h"
#include "ir/ir.h"

/* What a specialisation assumes of a parameter beyond its promise. */
typedef struct Assumption {
    int parameter;
    int multiple_of; /* 0 for: equal to one */
} Assumption;

typedef struct Assumptions {
    VEC(Assumption) list;
    int most_programs; /* along axis 0, a power of two; or 0 for any number */
} Assumptions;

static inline bool assumes_anything(const Assumptions *assumptions)
{
    return assumptions->list.count || assumptions->most_programs;
}

/* Some warps of a CTA, and the copy of the kernel that they run. */
typedef struct Partition {
    Role role;
    int warps;
    Function *function;
} Partition;

/* How a kernel uses its grid. */
typedef struct GridUse {
    /* Programs are the tiles of a matrix, row by row: along two axes of the grid, or along the first if that
     * is divided by a `width` that the host knows. */
    bool walks_rows;
    const Value *width;
    bool may_wait;    /* for another program, so it must not hold the CTA that the other was dealt to */
    bool is_uneven;   /* programs differ in length */
    int growing_axis; /* and are longer, the higher their id along this is; or -1 */
} GridUse;

/* Where a kernel waits for the one before it, and lets the one after it start. */
typedef struct GridOrder {
    bool releases_first, waits_first; /* at the entry, in this order */
    bool waits_later;                 /* at the source's own places */
} GridOrder;

typedef struct Specialisation {
    Context *context;
    const GpuTarget *target;
    Assumptions assumptions;
    /* Where the launcher's part goes: steps, tensor maps, extra arguments. NULL for an entry that must do
     * without one. */
    GpuVariant *variant;
    StepBuilder *host; /* of its steps */
    bool dependent_launch;
    GridOrder order;
    bool may_speculate; /* see SPECULATE_SHAPES */
    bool shares_entry;  /* with other specialisations, which must all have the same warps */
    GridUse grid;
    Schedule schedule;
    Strings alternatives;  /* requests for other schedules that are worth timing */
    Frugality most_frugal; /* that is worth trying if it spills */

    /* What the passes have made. */
    VEC(Partition) partitions; /* in the order of their warps; the one that computes is first */
    VEC(const Channel *) channels;
    int buffer_bytes; /* of shared memory that pipelines took */
    int width_extra;  /* where programs are packed: the extra argument that is the grid's true width */
    int streams[PLAN_MAX_MAPS]; /* by map: one more than the extra argument that says if it is streamed; or 0
                                 */
    bool has_dots, uses_counter, has_peeled_rows, bounds_offsets;
    bool speculates;  /* usual arguments may fail the conditions under which its tiling is changed */
    bool could_merge; /* more programs, which would then share something */
} Specialisation;

static inline int spec_thread_bits(const Specialisation *spec)
{
    return log2_ceil(WARP * spec->schedule.warps);
}

static inline int spec_threads(const Specialisation *spec)
{
    return WARP * (spec->schedule.warps * spec->schedule.packed + spec->schedule.helper_warps);
}
