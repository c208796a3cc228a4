/* The few calls of the CUDA driver that tritonc makes, as a table that libcuda or the simulator fills.
 * Signatures and numbers are those of the driver API, so that no CUDA header is needed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CudaResult; /* 0 is success */
enum { CUDA_INVALID_VALUE = 1, CUDA_OUT_OF_MEMORY = 2 };
typedef uint64_t CudaAddress;

typedef struct CudaTensorMap {
    _Alignas(64) uint64_t opaque[16];
} CudaTensorMap;

enum {
    CUDA_LAUNCH_COOPERATIVE = 2,
    CUDA_LAUNCH_CLUSTER_DIMENSION = 4,
    CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION = 6
};
enum {
    CUDA_DEVICE_SM_COUNT = 16,
    CUDA_DEVICE_L2_BYTES = 38,
    CUDA_DEVICE_MAJOR = 75,
    CUDA_DEVICE_MINOR = 76,
    CUDA_DEVICE_MAX_SHARED_OPT_IN = 97,
};
enum { CUDA_FUNCTION_MAX_DYNAMIC_SHARED = 8, CUDA_CAPTURE_MODE_RELAXED = 2, CUDA_STREAM_NON_BLOCKING = 1 };
enum { CUDA_L2_PROMOTION_128B = 2, CUDA_L2_PROMOTION_256B = 3 };

typedef struct CudaLaunchAttribute {
    int id;
    union {
        _Alignas(8) char size[64];
        unsigned cluster[3];
        int allowed;
    } value;
} CudaLaunchAttribute;

typedef struct CudaLaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;

typedef struct CudaDriver {
    /* To launch. */
    CudaResult (*cuCtxGetCurrent)(void **context);
    CudaResult (*cuCtxGetId)(void *context, unsigned long long *id);
    CudaResult (*cuCtxGetDevice)(int *device);
    CudaResult (*cuDeviceGetAttribute)(int *value, int attribute, int device);
    CudaResult (*cuModuleLoadData)(void **module, const void *image);
    CudaResult (*cuModuleUnload)(void *module);
    CudaResult (*cuModuleGetFunction)(void **function, void *module, const char *name);
    CudaResult (*cuModuleGetGlobal)(CudaAddress *address, size_t *bytes, void *module, const char *name);
    CudaResult (*cuFuncSetAttribute)(void *function, int attribute, int value);
    CudaResult (*cuLaunchKernelEx)(const CudaLaunchConfig *config, void *function, void **arguments,
                                   void **extra);
    CudaResult (*cuTensorMapEncodeTiled)(CudaTensorMap *map, int data_type, uint32_t rank, void *base,
                                         const uint64_t *extents, const uint64_t *strides,
                                         const uint32_t *box, const uint32_t *element_strides, int interleave,
                                         int swizzle, int l2_promotion, int fill);
    CudaResult (*cuStreamIsCapturing)(void *stream, int *status);
    CudaResult (*cuStreamGetId)(void *stream, unsigned long long *id);
    CudaResult (*cuGetErrorString)(CudaResult error, const char **text);

    /* To run a kernel on arrays from the host. */
    CudaResult (*cuInit)(unsigned flags);
    CudaResult (*cuDevicePrimaryCtxRetain)(void **context, int device);
    CudaResult (*cuCtxSetCurrent)(void *context);
    CudaResult (*cuCtxSynchronize)(void);
    CudaResult (*cuMemAlloc)(CudaAddress *address, size_t bytes);
    CudaResult (*cuMemFree)(CudaAddress address);
    CudaResult (*cuMemcpyHtoD)(CudaAddress to, const void *from, size_t bytes);
    CudaResult (*cuMemcpyDtoH)(void *to, CudaAddress from, size_t bytes);

    /* What only a real GPU has: the simulator leaves these NULL. */
    CudaResult (*cuDeviceGetName)(char *name, int size, int device);
    CudaResult (*cuStreamGetCtx)(void *stream, void **context);
    CudaResult (*cuThreadExchangeStreamCaptureMode)(int *mode);
    CudaResult (*cuMemsetD32Async)(CudaAddress to, unsigned value, size_t count, void *stream);
    CudaResult (*cuMemcpyDtoDAsync)(CudaAddress to, CudaAddress from, size_t bytes, void *stream);
    CudaResult (*cuEventCreate)(void **event, unsigned flags);
    CudaResult (*cuEventDestroy)(void *event);
    CudaResult (*cuEventRecord)(void *event, void *stream);
    CudaResult (*cuEventElapsedTime)(float *milliseconds, void *start, void *end);

    /* For the streams of tritonc_device.h, on a real GPU. Nothing else needs them to be there. */
    CudaResult (*cuStreamCreate)(void **stream, unsigned flags);
    CudaResult (*cuStreamDestroy)(void *stream);
    CudaResult (*cuStreamSynchronize)(void *stream);
    CudaResult (*cuMemcpyHtoDAsync)(CudaAddress to, const void *from, size_t bytes, void *stream);
    CudaResult (*cuMemcpyDtoHAsync)(void *to, CudaAddress from, size_t bytes, void *stream);
    CudaResult (*cuStreamBeginCapture)(void *stream, int mode);
    CudaResult (*cuStreamEndCapture)(void *stream, void **graph);
    CudaResult (*cuGraphInstantiateWithFlags)(void **executable, void *graph, unsigned long long flags);
    CudaResult (*cuGraphDestroy)(void *graph);
    CudaResult (*cuGraphLaunch)(void *executable, void *stream);
    CudaResult (*cuGraphExecDestroy)(void *executable);

    bool has_streams, takes_only_ptx;
} CudaDriver;

/* The system's driver, opened on the first call. Returns 0 or one of the runtime's error codes. */
int cuda_driver_load(const CudaDriver **driver);
/* Makes sure that the thread has a context: if it has none, that of `stream`, or the primary one of device 0.
 */
CudaResult cuda_driver_enter(const CudaDriver *driver, void *stream, void **context);
/* The compute capability of the current context's device, as in 90. */
CudaResult cuda_driver_architecture(const CudaDriver *driver, int *sm);
