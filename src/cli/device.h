/* Where kernels run, and the copies of arrays that are there. */
#pragma once

#include "cli/arguments.h"
#include "device/device.h"
#include "package/npubin.h"

typedef enum DeviceKind { DEVICE_CPU, DEVICE_CUDA, DEVICE_SIM } DeviceKind;

/* Released with its context. */
typedef struct Device {
    DeviceKind kind;
    TritoncDevice *opened;
    const CudaDriver *driver; /* NULL for the CPU */
    Simulator *sim;
    const char *name;
    const struct DeviceBuffer *flush; /* for timing: writing it empties the caches */
} Device;

/* Opens the device that --device names, and makes it the job's target unless the options have one. */
Device *device_open(Cli *cli);
/* An error unless `result` is 0. What the simulator found is reported at its place in the source. */
void device_check(TritoncJob *job, const Device *device, int result, const char *action);

/* An array's memory on a GPU, freed with the job. On the CPU it is the array's own. */
typedef struct DeviceBuffer {
    const Device *device;
    Array *array;
    const char *name;
    void *memory;
    bool read, written; /* as far as the compiler can tell */
} DeviceBuffer;

/* The matched arguments of one launcher, ready to launch with. */
typedef struct Placed {
    VEC(DeviceBuffer *) buffers; /* one for each distinct array */
    const Argument *matched;
    TritoncArgument *values;
} Placed;

Placed device_place(TritoncJob *job, const Device *device, const Launcher *launcher, const Argument *matched);
DeviceBuffer *buffer_create(TritoncJob *job, const Device *device, Array *array, const char *name);
/* Copies between a buffer and host memory of the array's size. */
void buffer_store(TritoncJob *job, const DeviceBuffer *buffer, const void *data);
void buffer_fetch(TritoncJob *job, const DeviceBuffer *buffer, void *data);

/* An error at the job's kernel unless a launch of its module returned 0. */
void device_check_launch(TritoncJob *job, const LaunchModule *module, int result);

/* How to run a job's one launcher on the CPU, or under an emulator. */
typedef struct CpuCall {
    const Placed *placed;
    const uint32_t *grid; /* not read if one is baked */
    bool unchecked;
    const Npubin *npubin; /* to run in place of the job's own code, with its kernel; or NULL */
    const NpubinKernel *kernel;
} CpuCall;

void device_run_on_cpu(TritoncJob *job, const CpuCall *call);
