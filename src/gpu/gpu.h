/* The GPU back end: from simplified block IR to PTX, and how to launch it. */
#pragma once

#include "ir/ir.h"
#include "runtime/launch_plan.h"

typedef struct GpuTarget {
    const char *name; /* "sm_90a" */
    int sm;           /* 90 */
    int ptx_version;  /* 80 for PTX 8.0 */
    int shared_bytes; /* the most that a block may have */
} GpuTarget;

/* NULL for a name that is no GPU target. */
const GpuTarget *gpu_target(const char *name);

/* The module-level array of zeroed 32-bit words that STEP_COUNTER hands out. Only a module with that step
 * has it. */
#define GPU_COUNTERS_SYMBOL "tritonc_counters"
enum { GPU_COUNTER_COUNT = 1024 };

typedef struct GpuVariant {
    const char *entry;
    const char *summary; /* for people: what it assumes and uses */
    LaunchPlan plan;
    TensorMapPlan maps[PLAN_MAX_MAPS];
    VEC(Step) steps;
} GpuVariant;

typedef struct GpuKernel {
    /* Given. Promises in the function's parameters are trusted: the caller checks them. */
    const Function *function;  /* its name is the entry's */
    int num_warps, num_stages; /* advice; 0 for none */

    /* Filled in: the best first. The last has the function's name, its parameters alone and the source's
     * grid, and its condition always holds. */
    VEC(GpuVariant) variants;
} GpuKernel;

typedef struct GpuOptions {
    const GpuTarget *target;
    /* The runtime launches the kernels, so each may have several entries. Otherwise each has one, which
     * picks among its specialisations itself. */
    bool has_launcher;
    bool dependent_launch; /* let a kernel start while the one before it in the stream finishes */
    bool keep_llvm_ir;
} GpuOptions;

typedef struct GpuModule {
    const char *ptx;
    const char *llvm_ir; /* if asked for */
} GpuModule;

/* Compiles the kernels into one module. Scalar parameters are passed in their own width; a bool is a byte. */
GpuModule gpu_compile(Context *context, const GpuOptions *options, GpuKernel *kernels, int count);
