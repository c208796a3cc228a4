/* Runs of consecutive and of equal values, alignment and bounds: what vector accesses are decided on.
 *
 * Facts are kept for each bit of the element's index, as layouts are. Setting a `known` bit adds its step
 * to the value, in the type's wrapping arithmetic; a step of 0 means that the value does not depend on it. */
#pragma once

#include "gpu/layout/layout.h"
#include "gpu/target/target.h"

enum { NEAR_GRADES = 2 };

typedef struct Contiguity {
    uint32_t known;
    /* Known bits whose step holds only where a test at run time finds no wrap: see `contiguity_needs_test`.
     */
    uint32_t tested;
    int jump; /* where such a test fails, the step is off by a multiple of 2^jump */
    /* Of a bool: the bits along which it is a conjunction of bounds, so that two ends tell all between. */
    uint32_t bounded;
    /* Guesses, which only order accesses: the bits along which some term of the value has no large factor;
     * and those along which it has none that is a multiple of 16, as outer strides tend to be. */
    uint32_t near[NEAR_GRADES];
    int align;                    /* elements whose known bits are 0 are multiples of 2^align */
    int64_t low, high;            /* bounds of every integer element */
    int64_t step[MAX_INDEX_BITS]; /* in bytes for a pointer */
} Contiguity;

/* By value id. */
const Contiguity *contiguity_analyse(Context *context, const Function *function);

/* The bits that the value does not depend on. */
uint32_t contiguity_constant(const Contiguity *facts);
/* Every element whose bits outside `within` vary, and whose bits inside are 0, is a multiple of 2^this. */
int contiguity_alignment(const Contiguity *facts, uint32_t within);
/* The bits along which an integer that is so wide cannot wrap: all, or those inside an aligned group. */
uint32_t contiguity_unwrapping(const Contiguity *facts, int bits);
/* Whether this operation's own result has tested steps: a `//` or `%` whose dividend must not be negative,
 * or a cast or realigned range that must not wrap. */
bool contiguity_needs_test(const Contiguity *all, const Op *op);

/* The bits, among `allowed`, that step through one vector of an access, lowest address first. */
Bits contiguity_vector(const Contiguity *all, const Op *access, uint32_t allowed);
/* Its mask may end, or its index wrap, inside a vector, so each is tested. */
bool contiguity_is_ragged(const Contiguity *all, const Op *access);
/* Its vectors are under the 4 bytes that cp.async needs. */
bool contiguity_is_narrow(const Contiguity *all, const Op *access);
/* The bits of the index along which elements follow each other, for up to a cache line. */
Bits contiguity_line(const Contiguity *all, const Value *pointer);
/* The same as if the mask were no obstacle. */
Bits contiguity_aligned_vector(const Contiguity *all, const Op *access, uint32_t allowed);
/* For a load that has no aligned vector, but 16-bit elements or FLAG_SLACK: 16 consecutive bytes under one
 * mask, or no bits. */
Bits contiguity_stray_vector(const Contiguity *all, const Op *access, uint32_t allowed);
/* Whether a 32-bit offset of a pointer may wrap between the elements of one vector. An offset that is aligned
 * as the vector is cannot, so this is asked only of stray vectors and of those that a test has found to be
 * aligned. */
bool contiguity_may_wrap_inside(const Contiguity *all, const Value *pointer, uint32_t vector, bool is_stray);
/* All the index bits of a pointer block, those that move least through memory first. */
Bits contiguity_memory_order(const Contiguity *all, const Value *pointer);
