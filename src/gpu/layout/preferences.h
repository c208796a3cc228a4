/* The layout that an operation would have by itself, and what another costs it. Costs are about the
 * instructions of a thread. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/layout/layout.h"

enum { BARRIER_COST = 48 };

typedef struct Coalescer {
    const Contiguity *facts;
    int thread_bits;
    const Op *scan; /* the kernel's first, if any */
    bool by_rows;   /* threads go to different rows before they share one */
} Coalescer;

/* The vector goes into registers and the lanes follow it through memory. */
Layout coalesced_layout(const Coalescer *c, const Op *access);
/* In cycles of an SM's load-store path, for each warp. */
int64_t access_cost(const Coalescer *c, const Op *access, const Layout *layout);

/* Each thread has one run of the scanned axis. */
Layout scan_layout(const Op *scan, int thread_bits);
/* Of the elements that a reduction, a scan or a static shuffle passes between threads. */
int64_t mixing_cost(const Op *op, const Value *block, const Layout *layout);
/* Of taking a block through shared memory. */
int64_t conversion_cost(const Value *block, const Layout *to);
