/* How a kernel's work is laid on the GPU. schedule/choose.c decides it, and the passes only read it. */
#pragma once

#include "base/context.h"

typedef enum TmaUse { TMA_NONE, TMA_LOADS, TMA_LOADS_AND_STORES } TmaUse;

typedef enum Multicast { MULTICAST_NEVER, MULTICAST_IF_STRADDLING, MULTICAST_ALWAYS } Multicast;

/* How much work is done again, to save registers. */
typedef enum Frugality {
    FRUGAL_NEVER,
    FRUGAL_COPIES,    /* the addresses of copies, and those after a loop, are computed where they are used */
    FRUGAL_ADDRESSES, /* all addresses are, and no load runs ahead into registers */
    FRUGAL_OPERANDS,  /* and a loop's invariant operands of dots are read again in each iteration */
    FRUGAL_WARPS,     /* as the last, with twice the warps if that changes no result */
} Frugality;

/* What an entry may require that some usual launches fail. Another entry takes those. */
typedef enum Speculation {
    SPECULATE_NEVER,
    SPECULATE_SHAPES, /* sizes and strides that let it change its tiling */
    SPECULATE_TMA,    /* and tiles that suit TMA only in most launches */
} Speculation;

/* In a request, a field that is left to the compiler. */
enum { UNSET = -1 };

typedef struct Schedule {
    int warps;       /* that compute one program */
    int packed;      /* programs in each CTA, one to a warp; or 1 */
    int programs;    /* neighbours in the grid that run as one */
    int iterations;  /* of the source, that a loop of products does in one */
    int specialised; /* whether other warps load and store for those */
    int tma;         /* a TmaUse */
    int speculative; /* a Speculation */
    int stages;      /* of each pipeline, at most */
    int ctas;        /* for which an SM must have room */
    int registers;   /* that a computing thread may have */
    int persistent;  /* whether each CTA runs many programs */
    int band;        /* the order of those: so many rows of the grid are walked together */
    int multicast;   /* a Multicast */
    int turns;       /* whether two warpgroups take turns to start a loop's dots */
    int frugal;      /* a Frugality */

    /* What follows from these. */
    int outer_stages;     /* of the channels outside the dots' loops */
    int helper_warps;     /* that specialisation adds to a CTA, idle ones included */
    int helper_registers; /* that those keep when they give up the rest; 0 if they do not */
    int buffer_bytes;     /* of shared memory that pipelines may take */
    int chunk;            /* the elements of a long row that are in registers at a time; or 0 */
    int thin_ctas;        /* it is only for grids with more CTAs than this for each SM; or 0 */
    bool is_thin;         /* it is for the other grids, and so keeps more loads in flight */
    bool always_merges;   /* its programs, whatever the grid */
    bool multiplies;      /* a warp of its own issues products in tensor memory */
    bool holds_operands;  /* of mma.sync in registers, unless they are large */
    bool splits;          /* each iteration of a loop of products in two */
    bool spills_heavily;  /* so that it must avoid what ptxas miscompiles then: see docs/ptxas.md */
} Schedule;

/* Reads "warps=8,stages=3"; `text` may be NULL. Returns what is wrong with it, or NULL. */
const char *schedule_parse(Context *context, const char *text, Schedule *request);
const char *schedule_print(Context *context, const Schedule *schedule);
