/* A GPU in software: it interprets PTX behind the driver's own calls, and checks what a GPU lets pass.
 *
 *     Simulator *sim = sim_create(&(SimOptions){.compute_capability = 90});
 *     const CudaDriver *driver = sim_driver();
 *     ... cuMemAlloc, sim_name_allocation, cuModuleLoadData, cuLaunchKernelEx ...
 *     if (sim_fault(sim)) report it
 *     sim_destroy(sim);
 *
 * The driver's calls name no device, so they act on the calling thread's current simulator, as CUDA's act on
 * its current context. A launch has run to its end when cuLaunchKernelEx returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime/cuda_driver.h"

typedef struct Simulator Simulator;

/* All zeros is a good default. */
typedef struct SimOptions {
    int compute_capability; /* 80 for sm_80; 0 for 90 */
    int sm_count;           /* 0 for 4: few, so that the loops of persistent kernels wrap */
    /* Picks the order in which warps run: 0 the first ready one, 1 the last, any other a random one. The
     * checks for races do not depend on it, but the order of atomics does. Under an odd seed, elect.sync
     * picks the last lane rather than the first. */
    uint64_t seed;
    bool collect_stats;
    /* Lets wgmma and TMA read what cp.async wrote, and TMA overwrite what a load read, with no proxy fence
     * between, and tcgen05 do without its own fences, as Triton's code does. */
    bool allow_unfenced_copies;
    /* Lets programs write different values to one address, and the warps of one program use global memory
     * with no barrier between them. */
    bool allow_global_races;
    /* Given the formatted text of each vprintf, one call a thread. NULL drops the text. */
    void (*print)(void *user, const char *text);
    void *user;
} SimOptions;

/* Where an instruction came from, by the `.file` and `.loc` directives. */
typedef struct SimLocation {
    const char *file; /* NULL where the PTX does not say */
    int line, column;
    int ptx_line;         /* 0 where no instruction is to blame */
    const char *ptx_text; /* that line, trimmed; NULL likewise */
} SimLocation;

typedef enum SimFaultKind {
    SIM_FAULT_PTX,          /* text that the simulator cannot read, or an instruction that it does not know */
    SIM_FAULT_LAUNCH,       /* a launch that does not fit the kernel or the device */
    SIM_FAULT_BOUNDS,       /* an access outside an array */
    SIM_FAULT_MISALIGNED,   /* an access that is not aligned to its size */
    SIM_FAULT_RACE,         /* two unordered accesses, one of them a write */
    SIM_FAULT_UNWRITTEN,    /* a read of shared memory that nothing wrote */
    SIM_FAULT_MISSING_WAIT, /* a use of what an asynchronous operation still holds */
    SIM_FAULT_MISSING_FENCE, /* a proxy fence or a wgmma fence */
    SIM_FAULT_DEADLOCK,
    SIM_FAULT_CONFLICT,  /* two programs write different values to one address */
    SIM_FAULT_ILLEGAL,   /* any other misuse of an instruction */
    SIM_FAULT_ASSERTION, /* __assertfail or trap */
    SIM_FAULT_MEMORY,    /* the host has run out */
} SimFaultKind;

typedef struct SimFault {
    SimFaultKind kind;
    /* One line with no location: "load reads x[1000], but x has 1000 elements (program 3)". */
    const char *message;
    SimLocation at;
    const char *note;  /* what happened at `other`, such as "the write is here"; NULL for none */
    SimLocation other; /* the earlier access of a race */
    /* More lines, each ending in a newline, such as what each warp of a deadlock awaits; NULL for none. */
    const char *detail;
} SimFault;

enum { SIM_WIDTH_COUNT = 5 }; /* accesses of 1, 2, 4, 8 and 16 bytes */

/* What the instructions of one source line did, summed over every launch so far. */
typedef struct SimLineStats {
    const char *file; /* NULL, with line 0, for instructions that have no location */
    int line;
    uint64_t instructions; /* counted once a warp, as are barriers and the tensor-core instructions */

    uint64_t bytes_loaded, bytes_stored; /* of global memory, by any means; an atomic counts as a store */
    uint64_t bytes_by_cp_async, bytes_by_tma; /* the parts of those two that were copied so */
    /* The 32-byte sectors that each warp's access touched, and the distinct bytes that it used of them:
     * sector_bytes_used / (32 * sectors) is the share that was used. */
    uint64_t sectors, sector_bytes_used;
    uint64_t accesses_by_width[SIM_WIDTH_COUNT]; /* of global memory, a thread each; [i] is of 1 << i bytes */

    uint64_t shared_bytes;   /* moved by loads, stores, ldmatrix and stmatrix */
    uint64_t bank_conflicts; /* the passes over shared memory that those took beyond the fewest possible */
    uint64_t barriers;       /* bar.sync */
    uint64_t waits;          /* on mbarriers */
    uint64_t shuffles, mma, wgmma, tcgen05;
} SimLineStats;

/* Makes a simulator and makes it current on this thread. NULL when there is no memory. */
Simulator *sim_create(const SimOptions *options);

/* Frees its allocations, modules, fault and statistics too. */
void sim_destroy(Simulator *sim);

/* The same table for every simulator. cuModuleLoadData takes PTX text. */
const CudaDriver *sim_driver(void);

/* Lets messages speak of the allocation that starts at `address` as `name[index]`. The name is copied.
 * Bounds are those given to cuMemAlloc, to the byte; it takes a size of zero. */
void sim_name_allocation(Simulator *sim, CudaAddress address, const char *name, size_t element_bytes);

/* Whether any launch has written to the allocation that starts at `address`. */
bool sim_allocation_written(const Simulator *sim, CudaAddress address);

/* Why a module was refused or a launch failed; NULL if neither happened. The first fault stays, and every
 * later launch fails. It lives as long as the simulator, even if the module is unloaded. */
const SimFault *sim_fault(const Simulator *sim);

/* The lines that ran, sorted by file and line, if the options asked for them. Valid until the next launch. */
const SimLineStats *sim_stats(const Simulator *sim, size_t *count);
