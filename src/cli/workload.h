/* Times launches on a GPU or the CPU. */
#pragma once

#include "cli/device.h"

/* An array that is put back before each launch: the kernel updates it, or autotune's reset_to_zero or
 * restore_value names it. */
typedef struct Reset {
    const DeviceBuffer *buffer, *pristine;
} Reset;

typedef struct Workload {
    const Device *device;
    const Launcher *launcher;
    Placed placed;
    VEC(Reset) resets;
} Workload;

/* Puts the arguments on the device, for any kernel with the launcher's parameters. */
Workload workload_create(TritoncJob *job, const Device *device, const Launcher *launcher, Arguments arguments,
                         const Tuning *tuning);
/* The kernel in an "o" output, unloaded with the job. */
TritoncKernel *workload_load(TritoncJob *job, Text object);
/* One launch, waited for. Returns its error code. */
int workload_run(const Workload *workload, TritoncKernel *kernel);

/* In microseconds: the median, and the 20th and 80th percentiles. */
typedef struct Timing {
    double median, low, high;
    int launches;
} Timing;

/* Warms up, then times launches one by one for about `milliseconds`. Unless `warm`, the caches are flushed
 * before each. */
Timing workload_time(TritoncJob *job, const Workload *workload, TritoncKernel *kernel, double milliseconds,
                     bool warm);

/* Opens the device, which may not be the simulator, with a buffer that is large enough to flush its caches.
 */
Device *workload_device(Cli *cli);
