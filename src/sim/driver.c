/* The simulator behind the driver's calls. Those that can fault set the point that a fault jumps back to. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "sim/memory.h"
#include "sim/tensor_map.h"

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
};

/* The driver's interface has no argument to carry these in. */
static _Thread_local Simulator *current;
static atomic_ullong last_id;

Simulator *sim_create(const SimOptions *options)
{
    Simulator *sim = calloc(1, sizeof *sim);
    if (!sim)
        return NULL;
    sim->options = *options;
    if (options->compute_capability <= 0)
        sim->options.compute_capability = 90;
    if (options->sm_count <= 0)
        sim->options.sm_count = 4;
    sim->id = atomic_fetch_add(&last_id, 1) + 1;
    sim->random = options->seed;
    sim->pool.sim = sim->launch_pool.sim = sim;
    return current = sim;
}

static CudaResult free_memory(CudaAddress address)
{
    Allocation *allocation = current ? memory_nearest(current, address) : NULL;
    if (!allocation || allocation->address != address)
        return INVALID_VALUE;
    memory_release(allocation);
    return SUCCESS;
}

static CudaResult unload_module(void *handle)
{
    PtxModule *module = handle;
    Simulator *sim = module->pool.sim;
    PtxModule **link = &sim->modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    for (int i = 0; i < module->global_count; i++) {
        Allocation *allocation = memory_nearest(sim, module->globals[i].address);
        if (allocation)
            memory_release(allocation);
    }
    sim_pool_free(&module->pool);
    free(module);
    return SUCCESS;
}

void sim_destroy(Simulator *sim)
{
    if (!sim)
        return;
    for (PtxModule *module = sim->modules, *next; module; module = next) {
        next = module->next;
        unload_module(module);
    }
    for (size_t i = 0; i < sim->allocation_count; i++)
        memory_release(&sim->allocations[i]);
    free(sim->allocations);
    sim_pool_free(&sim->pool);
    if (current == sim)
        current = NULL;
    free(sim);
}

static CudaResult initialise(unsigned flags)
{
    return flags ? INVALID_VALUE : SUCCESS;
}

static CudaResult get_context(void **context)
{
    *context = current;
    return SUCCESS;
}

static CudaResult set_context(void *context)
{
    current = context;
    return SUCCESS;
}

static CudaResult retain_context(void **context, int device)
{
    *context = current;
    return current && device == 0 ? SUCCESS : INVALID_CONTEXT;
}

static CudaResult get_context_id(void *context, unsigned long long *id)
{
    const Simulator *sim = context ? context : current;
    if (!sim)
        return INVALID_CONTEXT;
    *id = sim->id;
    return SUCCESS;
}

static CudaResult get_device(int *device)
{
    *device = 0;
    return current ? SUCCESS : INVALID_CONTEXT;
}

static int most_shared_bytes(const Simulator *sim)
{
    int capability = sim->options.compute_capability;
    return 1024 * (capability < 80                        ? 64
                   : capability == 80 || capability == 87 ? 163
                   : capability >= 90 && capability < 120 ? 227
                                                          : 99);
}

static CudaResult get_device_attribute(int *value, int attribute, int device)
{
    if (!current || device != 0)
        return INVALID_CONTEXT;
    switch (attribute) {
    case CUDA_DEVICE_SM_COUNT:
        *value = current->options.sm_count;
        return SUCCESS;
    case CUDA_DEVICE_MAJOR:
        *value = current->options.compute_capability / 10;
        return SUCCESS;
    case CUDA_DEVICE_MINOR:
        *value = current->options.compute_capability % 10;
        return SUCCESS;
    case CUDA_DEVICE_MAX_SHARED_OPT_IN:
        *value = most_shared_bytes(current);
        return SUCCESS;
    default:
        return INVALID_VALUE;
    }
}

static bool try_parse(PtxModule *module, const char *text)
{
    if (setjmp(module->pool.sim->escape))
        return false;
    module->text = sim_pool_copy_text(&module->pool, text, strlen(text));
    ptx_parse(module);
    return true;
}

static CudaResult load_module(void **handle, const void *image)
{
    if (!current)
        return INVALID_CONTEXT;
    PtxModule *module = calloc(1, sizeof *module);
    if (!module)
        return OUT_OF_MEMORY;
    module->pool.sim = current;
    module->next = current->modules;
    current->modules = module;
    if (!try_parse(module, image)) {
        unload_module(module);
        return INVALID_PTX;
    }
    *handle = module;
    return SUCCESS;
}

static CudaResult get_function(void **function, void *handle, const char *name)
{
    const PtxModule *module = handle;
    for (PtxKernel *kernel = module->kernels; kernel; kernel = kernel->next) {
        if (strcmp(kernel->name, name) == 0) {
            *function = kernel;
            return SUCCESS;
        }
    }
    return NOT_FOUND;
}

static CudaResult get_global(CudaAddress *address, size_t *bytes, void *handle, const char *name)
{
    const PtxModule *module = handle;
    for (int i = 0; i < module->global_count; i++) {
        if (strcmp(module->globals[i].name, name) != 0)
            continue;
        if (address)
            *address = module->globals[i].address;
        if (bytes)
            *bytes = module->globals[i].bytes;
        return SUCCESS;
    }
    return NOT_FOUND;
}

static CudaResult set_function_attribute(void *function, int attribute, int value)
{
    PtxKernel *kernel = function;
    int room = most_shared_bytes(kernel->module->pool.sim) - (int)(kernel->dynamic_start - SHARED_START);
    if (attribute != CUDA_FUNCTION_MAX_DYNAMIC_SHARED || value < 0 || value > room)
        return INVALID_VALUE;
    kernel->dynamic_limit = value;
    return SUCCESS;
}

static CudaResult launch_kernel(const CudaLaunchConfig *config, void *function, void **arguments,
                                void **extra)
{
    const PtxKernel *kernel = function;
    Simulator *sim = kernel->module->pool.sim;
    if (extra)
        return INVALID_VALUE;
    if (sim->has_fault)
        return LAUNCH_FAILED;
    if (!setjmp(sim->escape))
        launch_run(sim, kernel, config, arguments);
    sim_pool_free(&sim->launch_pool);
    stats_end_launch(sim);
    return sim->has_fault ? LAUNCH_FAILED : SUCCESS;
}

static CudaResult encode_tensor_map(CudaTensorMap *map, int data_type, uint32_t rank, void *base,
                                    const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                                    const uint32_t *element_strides, int interleave, int swizzle,
                                    int l2_promotion, int fill)
{
    TensorMapArguments arguments = {data_type,       rank,       (uintptr_t)base, extents,      strides, box,
                                    element_strides, interleave, swizzle,         l2_promotion, fill};
    return tensor_map_encode(map, &arguments) ? SUCCESS : INVALID_VALUE;
}

static CudaResult is_capturing(void *stream, int *status)
{
    (void)stream;
    *status = 0;
    return SUCCESS;
}

static CudaResult get_stream_id(void *stream, unsigned long long *id)
{
    *id = (uintptr_t)stream;
    return SUCCESS;
}

static const char *error_text(CudaResult error)
{
    switch (error) {
    case SUCCESS:
        return "no error";
    case INVALID_VALUE:
        return "invalid argument";
    case OUT_OF_MEMORY:
        return "out of memory";
    case INVALID_CONTEXT:
        return "no simulator is current";
    case INVALID_PTX:
        return "the simulator refused the PTX";
    case NOT_FOUND:
        return "named symbol not found";
    case LAUNCH_FAILED:
        return "the simulator found a fault";
    default:
        return NULL;
    }
}

static CudaResult get_error_string(CudaResult error, const char **text)
{
    *text = error_text(error);
    return *text ? SUCCESS : INVALID_VALUE;
}

static CudaResult synchronize(void)
{
    return !current ? INVALID_CONTEXT : current->has_fault ? LAUNCH_FAILED : SUCCESS;
}

static CudaResult allocate_memory(CudaAddress *address, size_t bytes)
{
    if (!current)
        return INVALID_CONTEXT;
    const Allocation *allocation = memory_allocate(current, bytes);
    if (!allocation)
        return OUT_OF_MEMORY;
    *address = allocation->address;
    return SUCCESS;
}

static uint8_t *host_bytes(CudaAddress address, size_t bytes)
{
    const Allocation *allocation = current ? memory_nearest(current, address) : NULL;
    if (!allocation)
        return NULL;
    uint64_t offset = address - allocation->address;
    return offset <= allocation->size && bytes <= allocation->size - offset ? allocation->bytes + offset
                                                                            : NULL;
}

static CudaResult copy_to_device(CudaAddress to, const void *from, size_t bytes)
{
    uint8_t *target = host_bytes(to, bytes);
    if (target && bytes)
        memcpy(target, from, bytes);
    return target ? SUCCESS : INVALID_VALUE;
}

static CudaResult copy_to_host(void *to, CudaAddress from, size_t bytes)
{
    const uint8_t *source = host_bytes(from, bytes);
    if (source && bytes)
        memcpy(to, source, bytes);
    return source ? SUCCESS : INVALID_VALUE;
}

const CudaDriver *sim_driver(void)
{
    static const CudaDriver driver = {
        .takes_only_ptx = true,
        .cuCtxGetCurrent = get_context,
        .cuCtxGetId = get_context_id,
        .cuCtxGetDevice = get_device,
        .cuDeviceGetAttribute = get_device_attribute,
        .cuModuleLoadData = load_module,
        .cuModuleUnload = unload_module,
        .cuModuleGetFunction = get_function,
        .cuModuleGetGlobal = get_global,
        .cuFuncSetAttribute = set_function_attribute,
        .cuLaunchKernelEx = launch_kernel,
        .cuTensorMapEncodeTiled = encode_tensor_map,
        .cuStreamIsCapturing = is_capturing,
        .cuStreamGetId = get_stream_id,
        .cuGetErrorString = get_error_string,
        .cuInit = initialise,
        .cuDevicePrimaryCtxRetain = retain_context,
        .cuCtxSetCurrent = set_context,
        .cuCtxSynchronize = synchronize,
        .cuMemAlloc = allocate_memory,
        .cuMemFree = free_memory,
        .cuMemcpyHtoD = copy_to_device,
        .cuMemcpyDtoH = copy_to_host,
    };
    return &driver;
}
