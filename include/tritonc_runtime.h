/* The runtime of compiled kernels: link libtritonc_runtime.a with each `.o` that tritonc wrote.
 *
 * A kernel's C function returns 0, one of the negative codes below, or a positive CUresult from the CUDA
 * driver. Nothing here prints or exits. */
#ifndef TRITONC_RUNTIME_H
#define TRITONC_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TRITONC_SUCCESS = 0,
    TRITONC_ERROR_VERSION = -1,       /* the kernel was built by a newer tritonc than this runtime */
    TRITONC_ERROR_NO_DRIVER = -2,     /* libcuda.so.1 could not be loaded */
    TRITONC_ERROR_OLD_DRIVER = -3,    /* the driver is older than CUDA 12.0 */
    TRITONC_ERROR_WRONG_GPU = -4,     /* none of the kernel's targets runs on the current GPU */
    TRITONC_ERROR_GRID = -5,          /* a grid size is negative, or more than the device takes */
    TRITONC_ERROR_MEMORY = -6,        /* the host has no memory left */
    TRITONC_ERROR_ASSERTION = -7,     /* a tl.device_assert failed on the CPU */
    TRITONC_ERROR_NO_VARIANT = -8,    /* no compiled form of the kernel takes these arguments */
    TRITONC_ERROR_WRONG_CPU = -9,     /* the kernel needs instructions that this processor lacks */
    TRITONC_ERROR_WRONG_DEVICE = -10, /* the kernel has no code for the stream's kind of device */
    TRITONC_ERROR_DEVICE_NAME = -11,  /* tritonc_device_open knows no such device */
    TRITONC_ERROR_STREAM = -12,       /* the stream is foreign, or in the wrong state for this call */
    /* Run-time parameter i, counted from 0, breaks its promise: the code is TRITONC_ERROR_PROMISE - i. */
    TRITONC_ERROR_PROMISE = -1000
};

/* A sentence for any code. It stays valid for the life of the process. */
const char *tritonc_error_text(int code);

/* One run-time argument. The parameter's type says which member counts: `integer` for a bool too, and
 * `real` for a float of any width, which is rounded to it. */
typedef union TritoncArgument {
    void *pointer;
    int64_t integer;
    double real;
} TritoncArgument;

#ifdef __cplusplus
}
#endif

#endif
