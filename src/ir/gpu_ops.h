/* Operations that only the GPU passes make. Their details are types of src/gpu: a Tile is a block's place
 * in shared memory, with several slots where it is a pipeline's buffer; a slot is an i32 scalar. */
#pragma once

/* clang-format off */
#define GPU_OPS(X) \
    X(REALIGNED, "realigned", KIND_SOURCE)   /* (shift) to i32[n]: (i - shift) mod 2^attr.axis, which wraps only \
                                            below i = attr.integer */ \
    X(STATIC_SHUFFLE, "static_shuffle", KIND_BLOCK)          /* (block): a gather whose source index is a Pick of the result's */ \
    X(BUFFER_READ, "buffer_read", KIND_READ) /* (slot) of the Tile in attr.detail */ \
    X(BUFFER_WRITE, "buffer_write", KIND_EFFECT) /* (slot, block) */ \
    X(ASYNC_COPY, "async_copy", KIND_EFFECT)   /* (pointer, mask, other, slot): a load into a tile, which has \
                                                landed after a COPY_WAIT or a RING_TAKE. attr.integer is 1 \
                                                for a rare path, which is kept small and is complete at once */ \
    X(COPY_COMMIT, "copy_commit", KIND_EFFECT) /* closes a group of copies */ \
    X(COPY_WAIT, "copy_wait", KIND_EFFECT)     /* for all but attr.integer groups, of every thread */ \
    X(TMA_LOAD, "tma_load", KIND_EFFECT)       /* (slot, coordinates...[, bool: the whole cluster makes this \
                                                  same load]) through tensor map attr.integer */ \
    X(CHANNEL_ACQUIRE, "channel_acquire", KIND_EFFECT) /* to the next slot of the Ring in attr.detail, once empty */ \
    X(CHANNEL_COMMIT, "channel_commit", KIND_EFFECT) /* (slot, bytes that TMA will bring) */ \
    X(CHANNEL_WAIT, "channel_wait", KIND_EFFECT)       /* to the next slot, once full */ \
    X(CHANNEL_RELEASE, "channel_release", KIND_EFFECT) /* (slot, bool: whether to) */ \
    X(MMA, "mma", KIND_READ)             /* (a or its slot, b or its slot, sum), as the DotPlan in attr.detail \
                                            says. The result of a wgmma must pass through an MMA_WAIT */ \
    X(MMA_WAIT, "mma_wait", KIND_EFFECT) /* (sums...) to the same, once all but attr.integer wgmmas are done */ \
    X(PREFETCH, "prefetch", KIND_EFFECT) /* (pointer, mask): asks the cache for the lines of these elements */ \
    X(SM_COUNT, "sm_count", KIND_SOURCE) /* i32: about the number of multiprocessors */ \
    X(EXTRA, "extra", KIND_SOURCE)       /* i64: the launcher's extra argument attr.integer */ \
    X(PEER_ID, "peer_id", KIND_READ)     /* (i32): the id along attr.axis of the program whose number differs \
                                            from this one's in these bits */ \
    X(PROGRAM_BEGIN, "program_begin", KIND_EFFECT) /* (x, y, z, number): a persistent block runs this program */
/* clang-format on */
