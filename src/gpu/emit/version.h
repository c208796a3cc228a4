#pragma once

#include "gpu/target/target.h"
#include "ir/ir.h"

/* The first version of PTX that has all of a kernel's own assembly: 86 for 8.6, and 0 for none past 8.0. */
int gpu_assembly_version(Context *context, const Function *function);
/* Replaces the version and the target that LLVM wrote. */
const char *gpu_retarget(Context *context, const char *ptx, const GpuTarget *target, int version);
