/* Builds one fused loop's work on one chunk of a row. Where the chunk lies wholly inside or outside the row's
 * bounds, its masks are constants; outside, most of the work then folds away. */
#pragma once

#include "base/bits.h"
#include "gpu/rows/fusion.h"

/* The sizes from which rows leave the registers. A ragged one takes more of them. */
enum { LONG_ROW = 32768, LONG_RAGGED_ROW = 16384 };

typedef enum Coverage { INSIDE, OUTSIDE, ASTRIDE } Coverage;

typedef struct Chunk Chunk;

struct Chunk {
    Rewriter *rewriter;
    const FusedLoop *fused;
    int row_length, length;
    Value *start; /* its position in the block: an i32 scalar */
    Coverage coverage;
    /* Its part of a load that is not wholly masked, from these new operands; NULL to load it as usual. */
    Value *(*load)(const Chunk *, const Op *load, Value **operands);
    /* What the fused loop's reductions have gathered from earlier chunks, one block for each of their
     * operands. */
    Value *const *partial;
    int neighbours;  /* elements that a thread has side by side, which are combined first */
    Value *is_first; /* a bool scalar: those hold nothing yet */
    bool loads_all;  /* `load` also gets the parts that are wholly masked */
};

/* No more than the widest element's layout is sure to keep together. */
static inline int chunk_neighbours(const Fusion *plan)
{
    return min_int(max_int(plan->vector, 1), 4);
}

/* Builds a part of a store, which needs no order against its other parts. */
void chunk_store(Builder *b, const Op *store, Value *const *operands);
/* Zeros, for the `partial` of the first chunk. Each chunk must be a multiple of `length` times its
 * `neighbours`. */
Values chunk_partials(Builder *b, const FusedLoop *fused, int row_length, int length);
/* Builds a version for its coverage and each later one, under tests that pick one. Returns the next
 * `partial`. */
Value **chunk_build(Chunk chunk);
/* Finishes the fused loop's reductions. */
void chunk_finish(Rewriter *r, const FusedLoop *fused, Value *const *partial);

/* prefetch.c: asks the cache for the first bytes that a load of one row will read in the program that takes
 * this one's place, where each SM holds `resident`. */
void gpu_prefetch_row(Rewriter *r, const Op *load, int resident, int bytes);
