/* Running compiled CPU code on arrays in memory, for `tritonc run`. */
#pragma once

#include "cpu/cpu.h"

/* One launch of a kernel, wherever it runs. */
typedef struct Invocation {
    const Parameter *parameters;
    int count;
    CpuBlockLayout layout;
    int64_t workspace_bytes;
    const CpuRun *run;
    uint64_t *addresses; /* by parameter: where the running code sees each array */
    void (*report)(void *listener, const CpuReport *);
    void *listener;
} Invocation;

/* The argument block, followed by a CpuExtent for each parameter. */
Text invocation_block(Context *context, const Invocation *invocation);
uint64_t invocation_programs(Context *context, const Invocation *invocation);

/* Links an AArch64 object into a shared object that imports nothing. `entry` may be NULL. */
Text cpu_link(Context *context, Text object, const char *entry);
/* `purpose` is for the error if there is none. */
const char *cpu_find_lld(Context *context, const char *purpose);

/* Calls the function at `entry` in such a shared object as a CpuRange over the whole grid, on one thread of
 * another process: under qemu-aarch64, unless this machine is an AArch64. Returns what it returned; a crash
 * is an error. Reports arrive with no format. */
uint32_t cpu_emulate(Context *context, const void *image, size_t size, uint64_t entry,
                     Invocation *invocation);
