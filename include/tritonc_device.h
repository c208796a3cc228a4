/* Memory, streams and graphs that work alike on the CPU, a GPU and the simulator, so that one program serves
 * all three. They are in libtritonc_runtime.a.
 *
 *     TritoncDevice *device;
 *     void *stream, *x;
 *     tritonc_device_open(NULL, &device);
 *     tritonc_stream_create(device, &stream);
 *     tritonc_allocate(device, sizeof data, &x);
 *     tritonc_copy_in(stream, x, data, sizeof data);
 *     scale(stream, x, n);                              a kernel's C function
 *     tritonc_copy_out(stream, data, x, sizeof data);
 *
 * Each call that returns an int returns 0 or a code of tritonc_runtime.h. Several threads may use a device,
 * and one at a time a stream. Functions that release something take NULL. */
#ifndef TRITONC_DEVICE_H
#define TRITONC_DEVICE_H

#include "tritonc_runtime.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TritoncDevice TritoncDevice;
typedef struct TritoncGraph TritoncGraph;

/* `name` is "cpu", "cuda", "cuda:1", "sim", which is an sm_90a, or "sim:sm_80". NULL stands for the variable
 * TRITONC_DEVICE or, without it, for the first GPU if there is one and else the CPU. */
int tritonc_device_open(const char *name, TritoncDevice **device);
/* Its memory, streams and graphs must have been released. */
void tritonc_device_close(TritoncDevice *device);
/* "cpu", "simulator", or the GPU's model. */
const char *tritonc_device_name(const TritoncDevice *device);
/* As tritonc_error_text; but a fault that the simulator found is told in full, with its line in the kernel.
 * `device` may be NULL. The text lasts until the device is closed. */
const char *tritonc_device_error_text(TritoncDevice *device, int code);

/* The memory is aligned to 64 bytes at least, and not cleared. */
int tritonc_allocate(TritoncDevice *device, size_t bytes, void **memory);
/* Work that uses the memory must have finished. */
void tritonc_free(TritoncDevice *device, void *memory);

/* A stream runs its work in order. It is the first argument of a kernel's C function, and chooses the device.
 */
int tritonc_stream_create(TritoncDevice *device, void **stream);
void tritonc_stream_destroy(void *stream);
/* Returns when all its work is done. */
int tritonc_stream_wait(void *stream);
/* The CUstream behind it, for other libraries; NULL if the device is no GPU. */
void *tritonc_stream_native(void *stream);

/* From the host to the device, and back. They follow the stream's work, and return when the copy is done. */
int tritonc_copy_in(void *stream, void *to, const void *from, size_t bytes);
int tritonc_copy_out(void *stream, void *to, const void *from, size_t bytes);
/* Between two places on the device that do not overlap. It is work of the stream, as a kernel is. */
int tritonc_copy(void *stream, void *to, const void *from, size_t bytes);

/* Between these two, the stream's kernels, with their arguments, and tritonc_copy are recorded and not run.
 * Its other calls return TRITONC_ERROR_STREAM. */
int tritonc_graph_begin(void *stream);
int tritonc_graph_end(void *stream, TritoncGraph **graph);
/* Runs what was recorded, on any stream of the same device. On a GPU that is one call of the driver. */
int tritonc_graph_launch(void *stream, const TritoncGraph *graph);
void tritonc_graph_destroy(TritoncGraph *graph);

#ifdef __cplusplus
}
#endif

#endif
