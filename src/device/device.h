/* The inside of tritonc_device.h, which the commands use too. A GPU and the simulator are both reached
 * through a CudaDriver, so one path serves the two. */
#pragma once

#include "runtime/launch.h"
#include "sim/sim.h"
#include "tritonc_device.h"

#include <pthread.h>

enum { DEVICE_LONGEST_NAME = 256 };

struct TritoncDevice {
    const CudaDriver *driver; /* NULL for the CPU */
    void *context;
    int ordinal, sm;
    char name[DEVICE_LONGEST_NAME];

    Simulator *sim;
    pthread_mutex_t sim_lock;
    char *fault_text;
};

int device_open_simulator(const SimOptions *options, TritoncDevice **device);
/* For SimOptions: to standard output. */
void device_print(void *user, const char *text);

/* Calls of the driver go between these two, which are needed even if the first fails. The device's context
 * stays the thread's current one. */
int device_enter(TritoncDevice *device);
/* Returns `result`. */
int device_leave(TritoncDevice *device, int result);

/* Copies between the host and the device. `stream` is a CUstream, or NULL for the default one. */
int device_copy_in(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes);
int device_copy_out(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes);
/* And within it. */
int device_copy(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes);
