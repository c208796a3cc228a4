/* What the host works out before it launches a GPU kernel.
 *
 * The compiler turns every such decision (which variant, what grid, which tensor maps) into a short list
 * of steps on 64-bit integers. The runtime only evaluates them, in order; a StepId is the index of an
 * earlier step. */
#pragma once

#include <stdint.h>

typedef uint16_t StepId;

typedef enum StepCode {
    STEP_CONSTANT,  /* `value` */
    STEP_PARAMETER, /* run-time parameter `value`: an address, or an integer extended by its own sign */
    STEP_GRID,      /* the source's grid along axis `value` */
    STEP_SM_COUNT,  /* multiprocessors of the current device */
    STEP_COUNTER,   /* the address of a 32-bit word on the device that is zero, that the kernel leaves zero,
                       and that no other launch in flight uses; or 0 where there is none to be had */
    STEP_ADD,       /* these take steps `a` and `b`, as signed numbers, and wrap */
    STEP_SUB,
    STEP_MUL,
    STEP_DIV, /* truncates; 0 for a zero divisor */
    STEP_REM, /* likewise */
    STEP_MIN,
    STEP_MAX,
    STEP_AND,
    STEP_OR,
    STEP_EQ, /* 1 or 0 */
    STEP_LT,
    STEP_NARROW, /* `a`, wrapped to a signed 32-bit integer */
    STEP_SHL,    /* by `b` modulo 64 */
    STEP_SHR,    /* likewise, shifting in zeros */
    STEP_CLZ,    /* the zeros above the highest one of `a`; 64 for zero */
} StepCode;

typedef struct Step {
    uint32_t code;
    StepId a, b;
    int64_t value;
} Step;

/* The value of a step that takes two others. */
int64_t step_apply(StepCode code, int64_t a, int64_t b);

enum { PLAN_MAX_STEPS = 2048, PLAN_MAX_MAPS = 16, PLAN_MAX_EXTRAS = 80, MAP_MAX_RANK = 5 };

/* The arguments of cuTensorMapEncodeTiled, innermost axis first. Elements outside read as zero. */
typedef struct TensorMapPlan {
    StepId base;
    StepId extents[MAP_MAX_RANK];
    StepId strides[MAP_MAX_RANK]; /* in bytes; the first is unused */
    uint16_t box[MAP_MAX_RANK];
    uint8_t rank, element_bytes;
    uint8_t swizzle_bytes; /* 0, 32, 64 or 128 */
} TensorMapPlan;

/* One way to launch a kernel. The entry takes the kernel's run-time parameters, then each extra as a 64-bit
 * integer, then each tensor map by value. The runtime takes the first variant whose condition is not zero,
 * whose grid is whole clusters, and whose maps the driver accepts. */
typedef struct LaunchPlan {
    StepId condition;
    StepId grid[3];      /* in blocks */
    StepId shared_bytes; /* dynamic; at most `max_shared_bytes` */
    StepId cluster;      /* blocks of a cluster, along x; 1 for none */
    uint16_t threads;
    uint8_t dependent;   /* launch with programmatic stream serialisation */
    uint8_t cooperative; /* all blocks must be resident at once, or the launch fails */
    uint32_t max_shared_bytes;
    uint16_t extra_count, map_count;
    StepId extras[PLAN_MAX_EXTRAS];
} LaunchPlan;
