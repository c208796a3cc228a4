/* Opens libcuda when it is first needed, so that a program with kernels in it starts on a machine without. */
#include "runtime/cuda_driver.h"

#include "tritonc_runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Each function, with the suffix of the symbol that has the table's signature. */
#define DRIVER_SYMBOLS(X)                    \
    X(cuCtxGetCurrent, "")                   \
    X(cuCtxGetId, "")                        \
    X(cuCtxGetDevice, "")                    \
    X(cuDeviceGetAttribute, "")              \
    X(cuModuleLoadData, "")                  \
    X(cuModuleUnload, "")                    \
    X(cuModuleGetFunction, "")               \
    X(cuModuleGetGlobal, "_v2")              \
    X(cuFuncSetAttribute, "")                \
    X(cuLaunchKernelEx, "")                  \
    X(cuTensorMapEncodeTiled, "")            \
    X(cuStreamIsCapturing, "")               \
    X(cuStreamGetId, "")                     \
    X(cuGetErrorString, "")                  \
    X(cuInit, "")                            \
    X(cuDevicePrimaryCtxRetain, "")          \
    X(cuCtxSetCurrent, "")                   \
    X(cuCtxSynchronize, "")                  \
    X(cuMemAlloc, "_v2")                     \
    X(cuMemFree, "_v2")                      \
    X(cuMemcpyHtoD, "_v2")                   \
    X(cuMemcpyDtoH, "_v2")                   \
    X(cuDeviceGetName, "")                   \
    X(cuStreamGetCtx, "")                    \
    X(cuThreadExchangeStreamCaptureMode, "") \
    X(cuMemsetD32Async, "")                  \
    X(cuMemcpyDtoDAsync, "_v2")              \
    X(cuEventCreate, "")                     \
    X(cuEventDestroy, "_v2")                 \
    X(cuEventRecord, "")                     \
    X(cuEventElapsedTime, "")                \
    X(cuStreamCreate, "")                    \
    X(cuStreamDestroy, "_v2")                \
    X(cuStreamSynchronize, "")               \
    X(cuMemcpyHtoDAsync, "_v2")              \
    X(cuMemcpyDtoHAsync, "_v2")              \
    X(cuStreamBeginCapture, "_v2")           \
    X(cuStreamEndCapture, "")                \
    X(cuGraphInstantiateWithFlags, "")       \
    X(cuGraphDestroy, "")                    \
    X(cuGraphLaunch, "")                     \
    X(cuGraphExecDestroy, "")

static const struct {
    char symbol[36];
    uint16_t offset;
} symbols[] = {
#define SYMBOL_ROW(name, suffix) {#name suffix, offsetof(CudaDriver, name)},
    DRIVER_SYMBOLS(SYMBOL_ROW)
#undef SYMBOL_ROW
};

/* Written once, under `once`. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static CudaDriver system_driver;
static int system_status;

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        system_status = TRITONC_ERROR_NO_DRIVER;
        return;
    }
    system_driver.has_streams = true;
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        void *function = dlsym(library, symbols[i].symbol);
        if (!function && symbols[i].offset >= offsetof(CudaDriver, cuStreamCreate))
            system_driver.has_streams = false;
        else if (!function)
            system_status = TRITONC_ERROR_OLD_DRIVER;
        memcpy((char *)&system_driver + symbols[i].offset, &function, sizeof function);
    }
}

int cuda_driver_load(const CudaDriver **driver)
{
    pthread_once(&once, open_driver);
    *driver = &system_driver;
    return system_status;
}

CudaResult cuda_driver_enter(const CudaDriver *driver, void *stream, void **context)
{
    *context = NULL;
    if (driver->cuCtxGetCurrent(context) == 0 && *context)
        return 0;
    CudaResult result = driver->cuInit(0);
    if (result)
        return result;
    /* The default streams belong to whatever context is current, so asking about them fails here. */
    if (!stream || !driver->cuStreamGetCtx || driver->cuStreamGetCtx(stream, context) != 0 || !*context)
        result = driver->cuDevicePrimaryCtxRetain(context, 0);
    return result ? result : driver->cuCtxSetCurrent(*context);
}

CudaResult cuda_driver_architecture(const CudaDriver *driver, int *sm)
{
    int device = 0, major = 0, minor = 0;
    CudaResult result = driver->cuCtxGetDevice(&device);
    if (!result)
        result = driver->cuDeviceGetAttribute(&major, CUDA_DEVICE_MAJOR, device);
    if (!result)
        result = driver->cuDeviceGetAttribute(&minor, CUDA_DEVICE_MINOR, device);
    *sm = 10 * major + minor;
    return result;
}
