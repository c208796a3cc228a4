/* A blob's code, loaded into one CUDA context. */
#pragma once

#include "runtime/launch.h"

enum { STREAM_COUNTERS = 1024 };

/* Constant once it is in its module's list, but for what `streams` holds. */
struct LoadedImage {
    LoadedImage *next;
    const CudaDriver *driver;
    unsigned long long context_id;
    const BlobImage *image;
    void *module;
    int sm_count;
    uint32_t tuned_device;
    void **functions;        /* by variant */
    uint32_t *first_variant; /* by kernel */

    CudaAddress counters;                /* STREAM_COUNTERS words */
    _Atomic unsigned long long *streams; /* the id, plus one, of each word's stream */
};

/* The module's code in the thread's context, loaded if this is its first use there. Returns 0 or an error. */
int cuda_image_find(const CudaDriver *driver, LaunchModule *module, void *stream, LoadedImage **loaded);
/* The value of STEP_COUNTER for a launch on `stream`. */
CudaAddress cuda_image_counter(const CudaDriver *driver, LoadedImage *loaded, void *stream);
