/* One compiled specialisation of a kernel, as the GPU passes build it up. */
#pragma once

#include "gpu/gpu.h"
#include "gpu/layout/buffer.h"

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

typedef struct Specialisation {
    Context *context;
    const GpuTarget *target;
    Assumptions assumptions;
    /* Where the launcher's part goes: steps, tensor maps, extra arguments. NULL for an entry that must do
     * without one. */
    GpuVariant *variant;
    bool dependent_launch;
    bool shares_entry; /* with other specialisations, which must all have the same warps */

    int warps;         /* that run `consumer` */
    int stages;        /* of each pipeline, at most */
    int buffer_budget; /* bytes of shared memory that pipelines may take, */
    int buffer_bytes;  /* and that they took */
    bool uses_counter, has_wgmma, clustered, has_peeled_rows;
    bool bundled;              /* each warp of a block runs a program of its own, */
    int width_extra;           /* and this extra argument is the grid's true width */
    int ctas_per_sm;           /* that its registers must leave room for */
    Function *consumer;        /* the whole kernel, if there is no producer */
    Function *producer;        /* fills the channels, from a warpgroup of its own; may be NULL */
    int producer_warps;        /* of that group's four, those that have work */
    int accumulator_registers; /* that the dots' results take in a consumer */
    int largest_accumulator;   /* the registers of the largest among them */
    int64_t largest_block;     /* the elements of the largest that is read, written or combined */
    int held_registers;        /* of results that wait to be stored */
    VEC(Channel *) channels;
} Specialisation;

enum { WARP = 32, BUNDLE_WARPS = 4, GROUP_WARPS = 4, GROUP_THREADS = 128, SM_REGISTERS = 65536 };

static inline int spec_thread_bits(const Specialisation *spec)
{
    return log2_ceil(WARP * spec->warps);
}

/* That each thread needs for a block of which none has a copy. */
static inline int spec_registers(const Specialisation *spec, const Type *block)
{
    return (int)((shape_count(&block->shape) * scalar_bytes(block->scalar) / 4) >> spec_thread_bits(spec));
}

/* The shared memory that a block may have if two are to fit on an SM. Each has 1 KB set aside. */
static inline int spec_half_of_shared(const Specialisation *spec)
{
    return (spec->target->shared_bytes - 1024) / 2;
}

static inline int spec_threads(const Specialisation *spec)
{
    return WARP * (spec->bundled ? BUNDLE_WARPS : spec->warps) + (spec->producer ? GROUP_THREADS : 0);
}
