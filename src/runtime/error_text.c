/* The texts of the error codes. */
#include "runtime/launch.h"

static const char *driver_text(int code)
{
    const CudaDriver *driver;
    const char *text = NULL;
    if (cuda_driver_load(&driver) == TRITONC_SUCCESS)
        driver->cuGetErrorString(code, &text);
    return text ? text : "the CUDA driver reported an error";
}

const char *tritonc_error_text(int code)
{
    switch (code) {
    case TRITONC_SUCCESS:
        return "no error";
    case TRITONC_ERROR_VERSION:
        return "the kernel was built by another version of tritonc than the runtime that it is linked with";
    case TRITONC_ERROR_NO_DRIVER:
        return "the CUDA driver (libcuda.so.1) could not be loaded";
    case TRITONC_ERROR_OLD_DRIVER:
        return "the CUDA driver is too old: version 12.0 or later is needed";
    case TRITONC_ERROR_WRONG_GPU:
        return "the kernel was not compiled for this GPU: add its architecture to --target";
    case TRITONC_ERROR_WRONG_CPU:
        return "the kernel needs instructions that this processor lacks: add an older one to --cpu";
    case TRITONC_ERROR_GRID:
        return "a grid size is negative or too large";
    case TRITONC_ERROR_MEMORY:
        return "out of host memory, or of threads for CPU programs that wait for each other";
    case TRITONC_ERROR_ASSERTION:
        return "an assertion in the kernel failed";
    case TRITONC_ERROR_NO_VARIANT:
        return "no compiled form of the kernel takes these arguments";
    case TRITONC_ERROR_WRONG_DEVICE:
        return "the kernel has no code for the stream's device: add cpu, or a GPU's architecture, to "
               "--target";
    case TRITONC_ERROR_DEVICE_NAME:
        return "unknown device: there are cpu, cuda, cuda:N, sim and sim:sm_N";
    case TRITONC_ERROR_STREAM:
        return "the stream is not from tritonc_stream_create for this device, or is in the wrong state: "
               "while it "
               "records a graph it takes only kernels, tritonc_copy and tritonc_graph_end";
    default:
        if (code <= TRITONC_ERROR_PROMISE)
            return "an argument breaks the promise that its type was compiled with";
        return code > 0 ? driver_text(code) : "unknown error code";
    }
}

const char *tritonc_module_error_text(const LaunchModule *module, uint32_t function, int code)
{
    const Blob *blob = module->blob;
    if (code <= TRITONC_ERROR_PROMISE && blob->version == BLOB_VERSION) {
        BlobList list = blob_function(blob, function)->parameters;
        const BlobParameter *parameters = blob_items(blob, list);
        uint32_t index = (uint32_t)(TRITONC_ERROR_PROMISE - code);
        if (index < list.count && *blob_text(blob, parameters[index].broken))
            return blob_text(blob, parameters[index].broken);
    }
    return tritonc_error_text(code);
}
