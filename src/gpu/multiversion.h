/* Multiversioning: what is worth assuming of a kernel's arguments. */
#pragma once

#include "gpu/target/specialisation.h"

typedef struct Versions {
    VEC(Assumptions) specs;
} Versions;

/* The best first. The last assumes nothing. */
Versions gpu_multiversion(Context *context, const Function *function, bool has_launcher);
Function *gpu_assume(Context *context, const Function *function, const Assumptions *assumptions);
