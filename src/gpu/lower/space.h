/* Shares out a CTA's shared memory, first fit. Hazards places the barriers that reuse needs. */
#pragma once

#include "base/arena.h"

typedef struct Span {
    int begin, end;
} Span;

typedef struct Space {
    Arena *arena;
    VEC(Span) taken; /* in order */
    int peak;
    Span small; /* the pool of small scratch areas */
    int next_small;
} Space;

int space_take(Space *space, int bytes, int align);
void space_give_back(Space *space, int address);
/* Room for the length of one operation. Small areas take turns in a pool, since one that is reused at once
 * costs a barrier. */
int space_scratch(Space *space, int bytes);
/* Keeps all that has been used so far from later users, which run at the same time in other warps. */
void space_seal(Space *space);
