/* A mock of libcuda.so.1: one simulator behind one lock. It takes no machine code, so a launcher has to fall
 * back to PTX, and its clock counts the instructions run, so timings are the same in every run.
 *
 * MOCK_CUDA_SM gives the compute capability (90), and MOCK_CUDA_NAME the device's name. No allocation may be
 * larger than MOCK_CUDA_MEMORY. With MOCK_CUDA_CAPTURING, streams say that they capture, but launches still
 * run. */
#include "sim/sim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 2, NOT_INITIALISED = 3, NO_BINARY_FOR_GPU = 209, INVALID_CONTEXT = 201 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Simulator *sim;
static _Thread_local void *current;

#define EXPORT(name, parameters)                                       \
    __attribute__((visibility("default"))) CudaResult name parameters; \
    CudaResult name parameters

/* A call that needs a context, and that the simulator does. */
#define FORWARD(name, suffix, parameters, arguments)      \
    EXPORT(name##suffix, parameters)                      \
    {                                                     \
        if (!current)                                     \
            return INVALID_CONTEXT;                       \
        pthread_mutex_lock(&lock);                        \
        CudaResult result = sim_driver()->name arguments; \
        pthread_mutex_unlock(&lock);                      \
        return result;                                    \
    }

/* clang-format off */
FORWARD(cuCtxGetId, , (void *context, unsigned long long *id), (context, id))
FORWARD(cuCtxGetDevice, , (int *device), (device))
FORWARD(cuCtxSynchronize, , (void), ())
FORWARD(cuDeviceGetAttribute, , (int *value, int attribute, int device), (value, attribute, device))
FORWARD(cuModuleUnload, , (void *module), (module))
FORWARD(cuModuleGetFunction, , (void **function, void *module, const char *name), (function, module, name))
FORWARD(cuModuleGetGlobal, _v2, (CudaAddress *at, size_t *size, void *module, const char *name), (at, size, module, name))
FORWARD(cuFuncSetAttribute, , (void *function, int attribute, int value), (function, attribute, value))
FORWARD(cuLaunchKernelEx, , (const CudaLaunchConfig *config, void *function, void **arguments, void **extra),
        (config, function, arguments, extra))
FORWARD(cuTensorMapEncodeTiled, ,
        (CudaTensorMap *map, int type, uint32_t rank, void *base, const uint64_t *extents, const uint64_t *strides,
         const uint32_t *box, const uint32_t *steps, int interleave, int swizzle, int promotion, int fill),
        (map, type, rank, base, extents, strides, box, steps, interleave, swizzle, promotion, fill))
FORWARD(cuStreamGetId, , (void *stream, unsigned long long *id), (stream, id))
FORWARD(cuMemAlloc, , (CudaAddress *address, size_t bytes), (address, bytes))
FORWARD(cuMemFree, _v2, (CudaAddress address), (address))
FORWARD(cuMemcpyHtoD, _v2, (CudaAddress to, const void *from, size_t bytes), (to, from, bytes))
FORWARD(cuMemcpyDtoH, _v2, (void *to, CudaAddress from, size_t bytes), (to, from, bytes))
/* clang-format on */

EXPORT(cuInit, (unsigned flags))
{
    const char *sm = getenv("MOCK_CUDA_SM");
    pthread_mutex_lock(&lock);
    if (!sim)
        sim = sim_create(
            &(SimOptions){.compute_capability = sm ? (int)strtol(sm, NULL, 10) : 90, .collect_stats = true});
    pthread_mutex_unlock(&lock);
    return sim && !flags ? 0 : OUT_OF_MEMORY;
}

EXPORT(cuMemAlloc_v2, (CudaAddress * address, size_t bytes))
{
    const char *most = getenv("MOCK_CUDA_MEMORY");
    return most && bytes > strtoull(most, NULL, 10) ? OUT_OF_MEMORY : cuMemAlloc(address, bytes);
}

EXPORT(cuStreamIsCapturing, (void *stream, int *status))
{
    (void)stream;
    *status = getenv("MOCK_CUDA_CAPTURING") != NULL;
    return 0;
}

/* A second device is the same simulator. */
EXPORT(cuDevicePrimaryCtxRetain, (void **context, int device))
{
    *context = sim;
    return sim && device < 2 ? 0 : NOT_INITIALISED;
}

EXPORT(cuStreamGetCtx, (void *stream, void **context))
{
    *context = sim;
    return stream ? 0 : INVALID_CONTEXT;
}

EXPORT(cuCtxSetCurrent, (void *context))
{
    current = context;
    return sim_driver()->cuCtxSetCurrent(context);
}

/* There is one context, so a stack of them is a count. */
static _Thread_local int pushed;
static _Thread_local void *below;

EXPORT(cuCtxPushCurrent_v2, (void *context))
{
    below = pushed++ ? below : current;
    return cuCtxSetCurrent(context);
}

EXPORT(cuCtxPopCurrent_v2, (void **context))
{
    *context = current;
    return cuCtxSetCurrent(--pushed ? current : below);
}

EXPORT(cuCtxGetCurrent, (void **context))
{
    *context = current;
    return 0;
}

EXPORT(cuModuleLoadData, (void **module, const void *image))
{
    if (memcmp(image, "\177ELF", 4) == 0)
        return NO_BINARY_FOR_GPU;
    pthread_mutex_lock(&lock);
    CudaResult result = sim_driver()->cuModuleLoadData(module, image);
    pthread_mutex_unlock(&lock);
    return result;
}

EXPORT(cuGetErrorString, (CudaResult error, const char **text))
{
    if (!sim || !sim_fault(sim))
        return sim_driver()->cuGetErrorString(error, text);
    *text = sim_fault(sim)->message;
    return 0;
}

EXPORT(cuDeviceGetName, (char *name, int size, int device))
{
    const char *given = getenv("MOCK_CUDA_NAME");
    snprintf(name, (size_t)size, "%s", given ? given : "Mock GPU");
    return device;
}

EXPORT(cuThreadExchangeStreamCaptureMode, (int *mode))
{
    *mode = 0;
    return 0;
}

EXPORT(cuStreamCreate, (void **stream, unsigned flags))
{
    static _Atomic uintptr_t last = 16;
    *stream = (void *)++last;
    return flags > 1;
}

EXPORT(cuMemsetD32Async, (CudaAddress to, unsigned value, size_t count, void *stream))
{
    unsigned *words = calloc(count, sizeof *words);
    for (size_t i = 0; words && value && i < count; i++)
        words[i] = value;
    CudaResult result = words && !stream ? cuMemcpyHtoD_v2(to, words, count * sizeof *words) : OUT_OF_MEMORY;
    free(words);
    return result;
}

EXPORT(cuMemcpyDtoDAsync_v2, (CudaAddress to, CudaAddress from, size_t bytes, void *stream))
{
    void *copy = malloc(bytes);
    CudaResult result = copy && !stream ? cuMemcpyDtoH_v2(copy, from, bytes) : OUT_OF_MEMORY;
    result = result ? result : cuMemcpyHtoD_v2(to, copy, bytes);
    free(copy);
    return result;
}

EXPORT(cuMemsetD8Async, (CudaAddress to, unsigned char value, size_t count, void *stream))
{
    return count % 4 ? CUDA_INVALID_VALUE : cuMemsetD32Async(to, value * 0x01010101u, count / 4, stream);
}

EXPORT(cuMemcpyAsync, (CudaAddress to, CudaAddress from, size_t bytes, void *stream))
{
    return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

EXPORT(cuEventSynchronize, (void *event))
{
    return event ? cuCtxSynchronize() : CUDA_INVALID_VALUE;
}

EXPORT(cuEventCreate, (void **event, unsigned flags))
{
    *event = flags ? NULL : malloc(sizeof(uint64_t));
    return *event ? 0 : OUT_OF_MEMORY;
}

EXPORT(cuEventDestroy_v2, (void *event))
{
    free(event);
    return 0;
}

EXPORT(cuEventRecord, (void *event, void *stream))
{
    size_t count;
    uint64_t *instructions = event;
    pthread_mutex_lock(&lock);
    const SimLineStats *lines = sim_stats(sim, &count);
    for (*instructions = 0; count; count--)
        *instructions += lines[count - 1].instructions;
    pthread_mutex_unlock(&lock);
    return stream != NULL;
}

/* An instruction takes a microsecond. */
EXPORT(cuEventElapsedTime, (float *milliseconds, void *start, void *end))
{
    *milliseconds = (float)(*(uint64_t *)end - *(uint64_t *)start) / 1000;
    return 0;
}
