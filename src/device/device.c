/* Opening a device, and its memory. */
#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static TritoncDevice *create(const char *name)
{
    TritoncDevice *device = calloc(1, sizeof *device);
    if (device) {
        snprintf(device->name, sizeof device->name, "%s", name);
        pthread_mutex_init(&device->sim_lock, NULL);
    }
    return device;
}

static int finish_opening(TritoncDevice *made, int result, TritoncDevice **device)
{
    if (result)
        tritonc_device_close(made);
    *device = result ? NULL : made;
    return result;
}

int device_open_simulator(const SimOptions *options, TritoncDevice **device)
{
    TritoncDevice *made = create("simulator");
    if (!made || !(made->sim = sim_create(options)))
        return finish_opening(made, TRITONC_ERROR_MEMORY, device);
    made->driver = sim_driver();
    made->context = made->sim;
    return finish_opening(made, cuda_driver_architecture(made->driver, &made->sm), device);
}

/* The context is the primary one, which the CUDA runtime uses too. Like that, we never let go of it. */
static int open_gpu(int ordinal, TritoncDevice **device)
{
    TritoncDevice *made = create("");
    int result = made ? cuda_driver_load(&made->driver) : TRITONC_ERROR_MEMORY;
    if (!result)
        result = made->driver->cuInit(0);
    if (!result)
        result = made->driver->cuDevicePrimaryCtxRetain(&made->context, made->ordinal = ordinal);
    if (!result)
        result = device_leave(made, device_enter(made));
    if (!result)
        result = cuda_driver_architecture(made->driver, &made->sm);
    if (!result)
        result = made->driver->cuDeviceGetName(made->name, sizeof made->name - 1, ordinal);
    return finish_opening(made, result, device);
}

void device_print(void *user, const char *text)
{
    (void)user;
    fputs(text, stdout);
}

/* The number after `prefix`, which one of the letters `suffixes` may follow; or -1. */
static int number_after(const char *name, const char *prefix, const char *suffixes)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    name += strlen(prefix);
    size_t digits = strspn(name, "0123456789");
    const char *end = name + digits + (name[digits] && strchr(suffixes, name[digits]));
    return digits && digits < 4 && !*end ? (int)strtol(name, NULL, 10) : -1;
}

int tritonc_device_open(const char *name, TritoncDevice **device)
{
    *device = NULL;
    name = name ? name : getenv("TRITONC_DEVICE");
    if (!name || !*name)
        return open_gpu(0, device) ? tritonc_device_open("cpu", device) : TRITONC_SUCCESS;
    if (strcmp(name, "cpu") == 0)
        return (*device = create(name)) ? TRITONC_SUCCESS : TRITONC_ERROR_MEMORY;
    int ordinal = strcmp(name, "cuda") == 0 ? 0 : number_after(name, "cuda:", "");
    if (ordinal >= 0)
        return open_gpu(ordinal, device);
    int sm = strcmp(name, "sim") == 0 ? 90 : number_after(name, "sim:sm_", "a");
    if (sm <= 0)
        return TRITONC_ERROR_DEVICE_NAME;
    return device_open_simulator(&(SimOptions){.compute_capability = sm, .print = device_print}, device);
}

void tritonc_device_close(TritoncDevice *device)
{
    if (!device)
        return;
    sim_destroy(device->sim);
    pthread_mutex_destroy(&device->sim_lock);
    free(device->fault_text);
    free(device);
}

const char *tritonc_device_name(const TritoncDevice *device)
{
    return device->name;
}

static void print_finding(FILE *out, SimLocation at, const char *message)
{
    if (at.file && at.line)
        fprintf(out, "%s:%d:%d: ", at.file, at.line, at.column);
    fputs(message, out);
}

const char *tritonc_device_error_text(TritoncDevice *device, int code)
{
    if (code <= 0 || !device || !device->sim)
        return tritonc_error_text(code);
    device_enter(device);
    const SimFault *fault = sim_fault(device->sim);
    size_t size;
    FILE *out = fault && !device->fault_text ? open_memstream(&device->fault_text, &size) : NULL;
    if (out) {
        print_finding(out, fault->at, fault->message);
        if (fault->note) {
            fputc('\n', out);
            print_finding(out, fault->other, fault->note);
        }
        fprintf(out, "%s%s", fault->detail ? "\n" : "", fault->detail ? fault->detail : "");
        fclose(out);
    }
    const char *text = device->fault_text;
    if (!text)
        device->driver->cuGetErrorString(code, &text);
    device_leave(device, 0);
    return text ? text : tritonc_error_text(code);
}

int device_enter(TritoncDevice *device)
{
    if (device->sim)
        pthread_mutex_lock(&device->sim_lock);
    return device->driver ? device->driver->cuCtxSetCurrent(device->context) : TRITONC_SUCCESS;
}

int device_leave(TritoncDevice *device, int result)
{
    if (device->sim)
        pthread_mutex_unlock(&device->sim_lock);
    return result;
}

/* Large pages spare a kernel that streams through memory a walk of the page table every 4 KiB. */
static int allocate_on_host(size_t bytes, void **memory)
{
    if (posix_memalign(memory, bytes < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE, bytes ? bytes : 1) != 0)
        return TRITONC_ERROR_MEMORY;
    if (bytes >= HUGE_PAGE)
        madvise(*memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return TRITONC_SUCCESS;
}

int tritonc_allocate(TritoncDevice *device, size_t bytes, void **memory)
{
    *memory = NULL;
    if (!device->driver)
        return allocate_on_host(bytes, memory);
    CudaAddress address = 0;
    int result = device_enter(device);
    /* The driver has no empty allocations; the simulator does, and checks to the byte. */
    if (!result)
        result = device->driver->cuMemAlloc(&address, bytes || device->sim ? bytes : 1);
    if (!result)
        *memory = (void *)(uintptr_t)address;
    return device_leave(device, result);
}

void tritonc_free(TritoncDevice *device, void *memory)
{
    if (!memory || !device->driver) {
        free(memory);
        return;
    }
    if (!device_enter(device))
        device->driver->cuMemFree((uintptr_t)memory);
    device_leave(device, 0);
}

static int copy_on_host(void *to, const void *from, size_t bytes)
{
    if (bytes)
        memmove(to, from, bytes);
    return TRITONC_SUCCESS;
}

int device_copy_in(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes)
{
    const CudaDriver *driver = device->driver;
    if (!driver || !bytes)
        return copy_on_host(to, from, bytes);
    int result = device_enter(device);
    if (!result)
        result = stream ? driver->cuMemcpyHtoDAsync((uintptr_t)to, from, bytes, stream)
                        : driver->cuMemcpyHtoD((uintptr_t)to, from, bytes);
    return device_leave(device, result || !stream ? result : driver->cuStreamSynchronize(stream));
}

int device_copy_out(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes)
{
    const CudaDriver *driver = device->driver;
    if (!driver || !bytes)
        return copy_on_host(to, from, bytes);
    int result = device_enter(device);
    if (!result)
        result = stream ? driver->cuMemcpyDtoHAsync(to, (uintptr_t)from, bytes, stream)
                        : driver->cuMemcpyDtoH(to, (uintptr_t)from, bytes);
    return device_leave(device, result || !stream ? result : driver->cuStreamSynchronize(stream));
}

int device_copy(TritoncDevice *device, void *stream, void *to, const void *from, size_t bytes)
{
    if (!device->driver || !bytes)
        return copy_on_host(to, from, bytes);
    if (device->sim) {
        void *between = malloc(bytes);
        int result = between ? device_copy_out(device, NULL, between, from, bytes) : TRITONC_ERROR_MEMORY;
        if (!result)
            result = device_copy_in(device, NULL, to, between, bytes);
        free(between);
        return result;
    }
    int result = device_enter(device);
    if (!result)
        result = device->driver->cuMemcpyDtoDAsync((uintptr_t)to, (uintptr_t)from, bytes, stream);
    return device_leave(device, result);
}
