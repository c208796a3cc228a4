/* The GPU back end: from simplified block IR to PTX, and how to launch it. */
#pragma once

#include "gpu/target/schedule.h"
#include "gpu/target/target.h"
#include "gpu/target/variant.h"
#include "ir/ir.h"

enum { GPU_MOST_VARIANTS = 64 };

typedef struct GpuKernel {
    /* Given. Promises in the function's parameters are trusted: the caller checks them. */
    const Function *function;  /* its name is the entry's */
    int num_warps, num_stages; /* advice; 0 for none */
    Schedule request;          /* followed wherever the kernel allows */
    /* A value for each parameter and each axis of the grid, or NULL. With them, there is only the variant
     * that those would take. A grid whose width is 0 is unknown. */
    const int64_t *example;
    uint64_t heavy_spillers;           /* a bit for each variant in which ptxas has spilled heavily */
    uint8_t frugal[GPU_MOST_VARIANTS]; /* the Frugality of each variant, unless that is requested */

    /* Filled in: the best first. The last has the function's name, its parameters alone and the source's
     * grid, and its condition always holds. */
    VEC(GpuVariant) variants;
} GpuKernel;

typedef struct GpuOptions {
    const GpuTarget *target;
    /* The runtime launches the kernels, so each may have several entries. Otherwise each has one, which
     * picks among its specialisations itself. */
    bool has_launcher;
    bool cooperative;      /* all programs of a launch run at once */
    bool dependent_launch; /* let a kernel start while the one before it in the stream finishes */
    bool keep_llvm_ir;
} GpuOptions;

typedef struct GpuModule {
    const char *ptx;
    const char *llvm_ir; /* if asked for */
} GpuModule;

/* Compiles the kernels into one module. Scalar parameters are passed in their own width; a bool is a byte. */
GpuModule gpu_compile(Context *context, const GpuOptions *options, GpuKernel *kernels, int count);

/* What to try after a variant, if the best so far spills so many bytes; its own if there is nothing. */
Frugality gpu_next_frugality(const GpuVariant *variant, int spilled);

typedef struct AccessCount {
    double all, tested; /* the second are vectors within which a mask may end */
} AccessCount;

/* About how many loads and stores a program's threads make, given only its parameters' promises. */
AccessCount gpu_count_accesses(Context *context, const Function *function);
