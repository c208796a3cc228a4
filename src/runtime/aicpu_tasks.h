/* Cuts a launch into tasks for Ascend's AI CPU, so that it uses several cores and no task meets the device's
 * time limit. It is C and C++, and stands alone, since exported ops are built with it too.
 *
 * The blocks of a task take programs from a counter in the workspace, which a task of one block has set
 * before. So the result is the same however many of them the device runs, and whether or not they run at
 * once. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define AICPU_TASK_SUFFIX "_task"

enum {
    AICPU_MOST_BLOCKS = 8,
    AICPU_COUNTER_BYTES = 64, /* start the workspace: the next program, and the next block's number */
    AICPU_WAITS = 1 << 30,    /* the work of a program that may wait for others */
};

/* The argument block follows it. */
typedef struct AicpuTask {
    uint64_t first, end;
    uint64_t chunk;  /* programs that a block takes at once */
    uint64_t blocks; /* 0 for the task that sets the counters */
} AicpuTask;

static inline size_t aicpu_tile_bytes(size_t workspace_size)
{
    return (workspace_size + AICPU_COUNTER_BYTES - 1) / AICPU_COUNTER_BYTES * AICPU_COUNTER_BYTES;
}

static inline size_t aicpu_workspace_bytes(size_t workspace_size, uint64_t blocks)
{
    return AICPU_COUNTER_BYTES + blocks * aicpu_tile_bytes(workspace_size);
}

/* 0 for a launch so short that the whole grid is best one task. `work` is roughly a program's cycles. */
static inline uint64_t aicpu_blocks(uint64_t programs, uint64_t work)
{
    const uint64_t work_per_block = 1 << 19, blocks = programs / (work_per_block / (work + 1) + 1);
    return blocks < 2 ? 0 : blocks < AICPU_MOST_BLOCKS ? blocks : (uint64_t)AICPU_MOST_BLOCKS;
}

/* Calls `enqueue` for each task, until one returns other than 0. Programs that may wait stay in one task. */
static inline int aicpu_enqueue_tasks(uint64_t programs, uint64_t work, uint64_t blocks,
                                      int (*enqueue)(void *state, AicpuTask task), void *state)
{
    /* The shortest limit is 28 seconds, and `work` has to guess how often a loop goes round. */
    const uint64_t work_per_task = 1 << 27, work_per_chunk = 1 << 16;
    uint64_t most = work >= AICPU_WAITS ? programs : work_per_task / (work + 1) + blocks;
    int error = 0;
    for (uint64_t first = 0, end; first < programs && !error; first = end) {
        end = programs - first < most ? programs : first + most;
        AicpuTask start = {first, end, 0, 0}, run = {first, end, work_per_chunk / (work + 1) + 1, blocks};
        error = enqueue(state, start);
        error = error ? error : enqueue(state, run);
    }
    return error;
}
