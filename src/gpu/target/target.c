#include "gpu/target/target.h"

#include "base/arena.h"

#include <string.h>

enum {
    KB = 1024,
    SINCE_HOPPER = HAS_FP8 | HAS_BF16_CONVERSIONS | HAS_WIDE_ATOMICS | HAS_STMATRIX | HAS_DEPENDENT_LAUNCH,
};

static const GpuTarget targets[] = {
    {"sm_80", 80, 80, 0, 163 * KB, 64, 0},
    {"sm_86", 86, 80, 0, 99 * KB, 48, 0},
    {"sm_89", 89, 84, 0, 99 * KB, 48, HAS_FP8},
    {"sm_90a", 90, 84, 0, 227 * KB, 64, SINCE_HOPPER | HAS_TMA | HAS_SETMAXNREG | HAS_WGMMA},
    {"sm_100a", 100, 86, 20, 227 * KB, 64, SINCE_HOPPER | HAS_TMA | HAS_SETMAXNREG},
    {"sm_120", 120, 87, 20, 99 * KB, 48, SINCE_HOPPER},
};

const GpuTarget *gpu_target(const char *name)
{
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}

/* Code for a name that ends in `a` runs on that generation alone. */
const GpuTarget *gpu_target_for(int sm)
{
    for (int i = COUNT_OF(targets) - 1; i >= 0; i--)
        if (strchr(targets[i].name, 'a') ? targets[i].sm == sm : targets[i].sm <= sm)
            return &targets[i];
    return NULL;
}
