/* The streams of tritonc_device.h, as a launch sees them. They travel in the argument that may also be a
 * CUstream, so their handles have top bits that no address has. */
#pragma once

#include "runtime/launch.h"

/* A `.so` has its own copy of the runtime, so this may change only with BLOB_VERSION. */
typedef struct StreamHead {
    bool is_cpu;
    int (*launch)(struct StreamHead *, LaunchModule *, uint32_t function, const uint32_t grid[3],
                  const TritoncArgument *);
} StreamHead;

enum { STREAM_TAG = 7, STREAM_TAG_SHIFT = 60 };

static inline void *stream_handle(StreamHead *head)
{
    return (void *)((uintptr_t)head | (uintptr_t)STREAM_TAG << STREAM_TAG_SHIFT);
}

/* NULL for any other stream. */
static inline StreamHead *stream_head(void *handle)
{
    uintptr_t address = (uintptr_t)handle ^ (uintptr_t)STREAM_TAG << STREAM_TAG_SHIFT;
    return address >> STREAM_TAG_SHIFT ? NULL : (StreamHead *)address;
}
