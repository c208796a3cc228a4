/* On a GPU each launch lies between two events, and all are queued before any is waited for: the flush before
 * a launch keeps the GPU busy while the host enqueues it, so the host's time is not counted. */
#include "cli/workload.h"

#include "base/bits.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FEWEST_LAUNCHES = 5, MOST_LAUNCHES = 1000, WARM_UP_LAUNCHES = 3, MEBIBYTE = 1 << 20, CACHE_LINE = 64 };

Device *workload_device(Cli *cli)
{
    TritoncJob *job = cli->job;
    if (cli->options.device && strcmp(cli->options.device, "sim") == 0)
        job_wrong_call(job, "the simulator has no clock; use --device cpu or cuda, or 'tritonc run --stats'");
    Device *device = device_open(cli);
    if (!device->driver && !cpu_is_native(&job->cpu))
        job_wrong_call(job, "%s code can only be timed on such a processor", job->cpu.name);
    int64_t cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    if (device->driver) {
        int bytes = 0;
        device->driver->cuDeviceGetAttribute(&bytes, CUDA_DEVICE_L2_BYTES, device->opened->ordinal);
        cache = 2 * (int64_t)bytes;
    }
    int64_t words = min64(max64(2 * cache, device->driver ? MEBIBYTE : 32 * MEBIBYTE), 256 * MEBIBYTE) / 4;
    device->flush =
        buffer_create(job, device, array_new(&job->context, ELEMENT_U32, 1, &words), "the cache flush");
    return device;
}

static bool is_among(const DeviceBuffer *buffer, Arguments arguments, Strings names)
{
    for (int i = 0; i < names.count; i++) {
        const Argument *argument = arguments_find(arguments, names.items[i]);
        if (argument && argument->array == buffer->array)
            return true;
    }
    return false;
}

Workload workload_create(TritoncJob *job, const Device *device, const Launcher *launcher, Arguments arguments,
                         const Tuning *tuning)
{
    Workload workload = {.device = device, .launcher = launcher};
    workload.placed = device_place(job, device, launcher, arguments_match(job, arguments, launcher));
    for (int i = 0; i < workload.placed.buffers.count; i++) {
        const DeviceBuffer *buffer = workload.placed.buffers.items[i];
        Array *array = buffer->array;
        bool zeroed = is_among(buffer, arguments, tuning->reset_to_zero);
        if (zeroed) {
            memset(array->data, 0, array_bytes(array));
            buffer_store(job, buffer, array->data);
        }
        if (zeroed || (buffer->read && buffer->written) ||
            is_among(buffer, arguments, tuning->restore_value)) {
            Reset reset = {buffer,
                           buffer_create(job, device, array_copy(&job->context, array), buffer->name)};
            VEC_PUSH(&job->context.arena, &workload.resets, reset);
        }
    }
    return workload;
}

static void unload(void *kernel)
{
    tritonc_unload(kernel);
}

TritoncKernel *workload_load(TritoncJob *job, Text object)
{
    TritoncKernel *kernel = tritonc_load(job, object.data, object.length, NULL);
    if (!kernel)
        context_fail(&job->context);
    context_defer(&job->context, unload, kernel);
    return kernel;
}

int workload_run(const Workload *workload, TritoncKernel *kernel)
{
    const CudaDriver *driver = workload->device->driver;
    int result = tritonc_launch(kernel, NULL, NULL, workload->placed.values);
    return result || !driver ? result : driver->cuCtxSynchronize();
}

static double now_in_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* A failure on the GPU is sticky, so the launch that follows reports it. */
static void prepare(const Workload *workload, bool warm)
{
    const CudaDriver *driver = workload->device->driver;
    for (int i = 0; i < workload->resets.count; i++) {
        const Reset *reset = &workload->resets.items[i];
        size_t bytes = array_bytes(reset->buffer->array);
        device_copy(workload->device->opened, NULL, reset->buffer->memory, reset->pristine->memory, bytes);
    }
    const DeviceBuffer *flush = workload->device->flush;
    if (!warm && driver)
        driver->cuMemsetD32Async((uintptr_t)flush->memory, 0, (size_t)flush->array->count, NULL);
    /* Not memset, which goes around the cache for so large a size. */
    for (size_t at = 0; !warm && !driver && at < array_bytes(flush->array); at += CACHE_LINE)
        ((volatile char *)flush->array->data)[at]++;
}

static int time_on_cpu(const Workload *workload, TritoncKernel *kernel, bool warm, double *times, int count)
{
    int result = 0;
    for (int i = 0; i < count && !result; i++) {
        prepare(workload, warm);
        double start = now_in_microseconds();
        result = workload_run(workload, kernel);
        times[i] = now_in_microseconds() - start;
    }
    return result;
}

static int time_on_gpu(const Workload *workload, TritoncKernel *kernel, bool warm, double *times, int count)
{
    const CudaDriver *driver = workload->device->driver;
    void *events[2 * MOST_LAUNCHES];
    int result = 0, made = 0;
    while (made < 2 * count && !(result = driver->cuEventCreate(&events[made], 0)))
        made++;
    for (int i = 0; 2 * i < made && !result; i++) {
        prepare(workload, warm);
        driver->cuEventRecord(events[2 * i], NULL);
        result = tritonc_launch(kernel, NULL, NULL, workload->placed.values);
        driver->cuEventRecord(events[2 * i + 1], NULL);
    }
    if (!result)
        result = driver->cuCtxSynchronize();
    for (int i = 0; 2 * i < made && !result; i++) {
        float milliseconds = 0;
        result = driver->cuEventElapsedTime(&milliseconds, events[2 * i], events[2 * i + 1]);
        times[i] = 1e3 * milliseconds;
    }
    while (made)
        driver->cuEventDestroy(events[--made]);
    return result;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

Timing workload_time(TritoncJob *job, const Workload *workload, TritoncKernel *kernel, double milliseconds,
                     bool warm)
{
    int (*measure)(const Workload *, TritoncKernel *, bool, double *, int) =
        workload->device->driver ? time_on_gpu : time_on_cpu;
    double *times = NEW_ARRAY(&job->context.arena, double, MOST_LAUNCHES);
    /* The first launch loads the code; the next few say how many fit in the time. */
    device_check(job, workload->device, measure(workload, kernel, true, times, 1), "run the kernel");
    double start = now_in_microseconds();
    device_check(job, workload->device, measure(workload, kernel, warm, times, WARM_UP_LAUNCHES),
                 "run the kernel");
    double fitting = 1e3 * milliseconds * WARM_UP_LAUNCHES / (now_in_microseconds() - start);
    int count = fitting < FEWEST_LAUNCHES ? FEWEST_LAUNCHES
                : fitting < MOST_LAUNCHES ? (int)fitting
                                          : MOST_LAUNCHES;
    device_check(job, workload->device, measure(workload, kernel, warm, times, count), "run the kernel");
    qsort(times, count, sizeof *times, ascending);
    return (Timing){times[count / 2], times[count / 5], times[count - 1 - count / 5], count};
}
