/* Which parameter each pointer comes from, and what a kernel does to the memory behind each. */
#pragma once

#include "ir/ir.h"

/* A set of parameters, by index modulo 63; the top bit stands for an address made from an integer. */
typedef uint64_t Roots;
#define ROOT_UNKNOWN (UINT64_C(1) << 63)

typedef struct Aliases {
    Roots *roots; /* by value id, for pointers and the integers made from them */
    Roots read, written;
} Aliases;

Aliases alias_analyse(Context *context, const Function *function);
Roots alias_parameter(int index);
/* Whether two sets may name the same parameter's memory. */
bool alias_overlap(Roots a, Roots b);
