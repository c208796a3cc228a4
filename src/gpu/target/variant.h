/* One entry of a kernel, and how to launch it. */
#pragma once

#include "base/split.h"
#include "gpu/target/schedule.h"
#include "ir/steps.h"

/* The module-level array of zeroed 32-bit words that STEP_COUNTER hands out. Only a module with that step
 * has it. */
#define GPU_COUNTERS_SYMBOL "tritonc_counters"
enum { GPU_COUNTER_COUNT = 1024 };

typedef struct GpuVariant {
    const char *entry;
    const char *summary;           /* for people: what it assumes and uses */
    const char *schedule;          /* as --schedule takes it */
    Strings alternatives;          /* requests for other schedules that are worth timing */
    bool has_wide_shared_stores;   /* of several registers each */
    Frugality frugal, most_frugal; /* that it has, and that is worth trying if it spills */
    bool has_dots;
    int spilled; /* the bytes that a thread stores, once ptxas has told */
    LaunchPlan plan;
    TensorMapPlan maps[PLAN_MAX_MAPS];
    Steps steps;
} GpuVariant;
