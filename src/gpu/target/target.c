#include "gpu/gpu.h"

#include <string.h>

/* Shared memory is the most that one CTA may opt in to. */
static const GpuTarget targets[] = {
    {"sm_80", 80, 80, 163 * 1024},  {"sm_86", 86, 80, 99 * 1024},     {"sm_89", 89, 84, 99 * 1024},
    {"sm_90a", 90, 84, 227 * 1024}, {"sm_100a", 100, 86, 227 * 1024}, {"sm_120", 120, 87, 99 * 1024},
};

const GpuTarget *gpu_target(const char *name)
{
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}
