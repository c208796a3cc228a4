/* Places barriers as the code is emitted: one goes in where an access conflicts with another that some other
 * thread may have made since the last. */
#pragma once

#include "gpu/emit/emit.h"
#include "gpu/layout/layout.h"
#include "ir/alias.h"

typedef struct Touch {
    bool writes;
    /* Shared memory. */
    int begin, end;
    bool by_warp; /* each warp keeps to an equal part of its own */
    /* Global memory, if `pointer` is set. */
    const Value *pointer;
    Roots roots;
    Layout layout;
    bool repeated; /* several threads read each element */
    bool atomic;
    bool tested;       /* a barrier has followed it, if the test of independence failed */
    const void *whole; /* the store that it is a part of, if any */
} Touch;

typedef VEC(Touch) Touches;

/* What has happened since the last barrier, on any path to here. */
typedef struct Pending {
    Touches touches;
    int fenced_loops; /* the outermost so many open loops have had a barrier since their start, on every path
                       */
} Pending;

typedef struct Hazards {
    Emitter *emitter;
    int barrier_id, threads;
    Ref overlaps; /* while a test of independence is in force, whether it failed; else NULL */
    Pending pending;
    Ref settled;          /* an instruction that follows all that is pending; or NULL */
    VEC(Touches) exposed; /* for each open loop, the accesses that can come before its first barrier */
} Hazards;

void hazards_barrier(Hazards *h);
/* Call before emitting the access. Returns whether the same warp may have an access to the same shared memory
 * that nothing orders before this one. */
bool hazards_touch(Hazards *h, Touch touch);
/* The same for an access that is complete only after a later barrier. */
void hazards_follow(Hazards *h, Touch touch);
/* From here on, accesses through different parameters need barriers only if `holds` does not. */
void hazards_assume_independent(Hazards *h, Ref holds);
/* Waits for earlier users of some shared memory, whose next users keep their own order. */
void hazards_claim(Hazards *h, int begin, int end);
/* A barrier, if any thread may have a global access that is not yet ordered before this point. */
void hazards_release(Hazards *h);

/* Call after each operation. */
void hazards_settle(Hazards *h);

Pending hazards_save(const Hazards *h);
void hazards_merge(Hazards *h, const Pending *other);
/* Call ahead of the loop; what it returns goes to `hazards_merge` after it. */
Pending hazards_enter_loop(Hazards *h);
/* Call at the end of the body. Iterations that are separate programs have no order in global memory. */
void hazards_leave_loop(Hazards *h, bool separate_programs);
