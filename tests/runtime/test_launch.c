/* The launcher's decisions, on plans written by hand and a fake driver that records what it is asked. */
#include "package/bundle.h"
#include "runtime/cuda_image.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum { COUNTERS = 0x100000, CAPTURING_STREAM = 7777, THREADS = 8 };
enum { FAST_SHARED_BYTES = 200 << 10 };

static struct {
    int sm;
    bool refuse_cubin, refuse_maps;
    int failing_loads;         /* so many find no memory */
    CudaResult shared_refusal; /* the answer to a request for much shared memory */
    const char *name;
    _Atomic int loads, unloads;
    const char *image;
} gpu;

static _Thread_local struct {
    uintptr_t context;
    const char *entry;
    unsigned grid[3], attribute_count, cluster;
    bool dependent, cooperative;
    int64_t counter;
    uint16_t half;
    uint64_t map_extent;
} thread;

static CudaResult get_context(void **context)
{
    *context = (void *)(uintptr_t)(thread.context != 0); /* every context has the same handle */
    return 0;
}

static CudaResult get_id(void *handle, unsigned long long *id)
{
    *id = thread.context;
    return handle == NULL;
}

static CudaResult initialise(unsigned flags)
{
    return (CudaResult)flags;
}

static CudaResult retain(void **context, int device)
{
    *context = &gpu;
    return device;
}

static CudaResult set_context(void *context)
{
    thread.context = context != NULL;
    return 0;
}

static CudaResult get_device(int *device)
{
    return *device = 0;
}

static CudaResult get_attribute(int *value, int attribute, int device)
{
    *value = attribute == CUDA_DEVICE_MAJOR   ? gpu.sm / 10
             : attribute == CUDA_DEVICE_MINOR ? gpu.sm % 10
                                              : 132;
    return device;
}

static CudaResult get_name(char *name, int size, int device)
{
    strncpy(name, gpu.name, size);
    return device;
}

static CudaResult load(void **module, const void *image)
{
    if (gpu.failing_loads && gpu.failing_loads--)
        return CUDA_OUT_OF_MEMORY;
    if (gpu.refuse_cubin && strncmp(image, "cubin", 5) == 0)
        return 200;
    gpu.loads++;
    gpu.image = *module = (void *)image;
    return 0;
}

static CudaResult unload(void *module)
{
    gpu.unloads++;
    return module == NULL;
}

static CudaResult get_function(void **function, void *module, const char *name)
{
    *function = (void *)name;
    return module == NULL;
}

static CudaResult set_attribute(void *function, int attribute, int value)
{
    assert_string_equal(function, "fast");
    assert_int_equal(attribute, CUDA_FUNCTION_MAX_DYNAMIC_SHARED);
    assert_int_equal(value, FAST_SHARED_BYTES);
    return gpu.shared_refusal;
}

static CudaResult get_global(CudaAddress *address, size_t *bytes, void *module, const char *name)
{
    *address = COUNTERS;
    *bytes = 4 * GPU_COUNTER_COUNT;
    return !module || strcmp(name, GPU_COUNTERS_SYMBOL) != 0;
}

static CudaResult encode(CudaTensorMap *map, int type, uint32_t rank, void *base, const uint64_t *extents,
                         const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,
                         int swizzle, int promotion, int fill)
{
    map->opaque[0] = extents[0];
    bool right = (uintptr_t)map % 64 == 0 && type == 1 && rank == 2 && base && strides[0] == 2 * extents[0] &&
                 box[1] == 8 && steps[1] == 1 && !interleave && swizzle == 3 && promotion == 2 && !fill;
    return gpu.refuse_maps || !right;
}

static CudaResult is_capturing(void *stream, int *status)
{
    *status = (uintptr_t)stream == CAPTURING_STREAM;
    return 0;
}

static CudaResult get_stream_id(void *stream, unsigned long long *id)
{
    *id = (uintptr_t)stream;
    return *id == CAPTURING_STREAM;
}

static CudaResult record(const CudaLaunchConfig *config, void *function, void **arguments, void **extra)
{
    thread.entry = function;
    thread.attribute_count = config->attribute_count;
    for (unsigned i = 0; i < config->attribute_count; i++) {
        if (config->attributes[i].id == CUDA_LAUNCH_CLUSTER_DIMENSION)
            thread.cluster = config->attributes[i].value.cluster[0];
        if (config->attributes[i].id == CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION)
            thread.dependent = config->attributes[i].value.allowed;
        if (config->attributes[i].id == CUDA_LAUNCH_COOPERATIVE)
            thread.cooperative = config->attributes[i].value.allowed;
    }
    memcpy(thread.grid, config->grid, sizeof thread.grid);
    memcpy(&thread.half, arguments[2], sizeof thread.half);
    if (strcmp(function, "fast") == 0) {
        memcpy(&thread.counter, arguments[3], sizeof thread.counter);
        thread.map_extent = ((CudaTensorMap *)arguments[4])->opaque[0];
    }
    return extra != NULL;
}

static const CudaDriver driver = {.cuCtxGetCurrent = get_context,
                                  .cuCtxGetId = get_id,
                                  .cuInit = initialise,
                                  .cuDevicePrimaryCtxRetain = retain,
                                  .cuCtxSetCurrent = set_context,
                                  .cuCtxGetDevice = get_device,
                                  .cuDeviceGetAttribute = get_attribute,
                                  .cuDeviceGetName = get_name,
                                  .cuModuleLoadData = load,
                                  .cuModuleUnload = unload,
                                  .cuModuleGetFunction = get_function,
                                  .cuFuncSetAttribute = set_attribute,
                                  .cuModuleGetGlobal = get_global,
                                  .cuTensorMapEncodeTiled = encode,
                                  .cuStreamIsCapturing = is_capturing,
                                  .cuStreamGetId = get_stream_id,
                                  .cuLaunchKernelEx = record};

typedef struct Fixture {
    Context context;
    Bundle bundle;
    LaunchModule module;
} Fixture;

enum { ONE, GRID_X, GRID_Y, GRID_Z, POINTER, SIZE, SMS, COUNTER, PERSISTENT, ROW_BYTES, IS_LARGE, ZERO, TWO };

static Step steps[] = {[ONE] = {.code = STEP_CONSTANT, .value = 1},
                       [GRID_X] = {.code = STEP_GRID, .value = 0},
                       [GRID_Y] = {.code = STEP_GRID, .value = 1},
                       [GRID_Z] = {.code = STEP_GRID, .value = 2},
                       [POINTER] = {.code = STEP_PARAMETER, .value = 0},
                       [SIZE] = {.code = STEP_PARAMETER, .value = 1},
                       [SMS] = {.code = STEP_SM_COUNT},
                       [COUNTER] = {.code = STEP_COUNTER},
                       [PERSISTENT] = {STEP_MIN, GRID_X, SMS, 0},
                       [ROW_BYTES] = {STEP_ADD, SIZE, SIZE, 0},
                       [IS_LARGE] = {STEP_LT, SMS, SIZE, 0},
                       [ZERO] = {STEP_SUB, ONE, ONE, 0},
                       [TWO] = {STEP_ADD, ONE, ONE, 0}};

static GpuVariant plain_variant(const char *entry)
{
    return (GpuVariant){.entry = entry,
                        .plan = {.condition = ONE,
                                 .grid = {GRID_X, GRID_Y, GRID_Z},
                                 .shared_bytes = ONE,
                                 .threads = 128,
                                 .cluster = ONE},
                        .steps = {steps, GRID_Z + 1, 0}};
}

/* Kernel 0 has a persistent variant for large sizes, with a counter and a tensor map; kernel 1 has only a
 * plain one. */
static Image make_image(Arena *arena, const GpuTarget *target)
{
    GpuVariant fast = {
        .entry = "fast",
        .plan = {IS_LARGE, {PERSISTENT, ONE, ONE}, ZERO, TWO, 384, 1, 1, FAST_SHARED_BYTES, 1, 1, {COUNTER}},
        .maps = {{POINTER, {SIZE, SIZE}, {0, ROW_BYTES}, {64, 8}, 2, 2, 128}},
        .steps = {steps, COUNT_OF(steps), 0}};
    Image image = {
        .target = target, .kernels = NEW_ARRAY(arena, GpuKernel, 2), .kernel_count = 2, .cubin.arena = arena};
    VEC_PUSH(arena, &image.kernels[0].variants, fast);
    VEC_PUSH(arena, &image.kernels[0].variants, plain_variant("plain"));
    VEC_PUSH(arena, &image.kernels[1].variants, plain_variant("other"));
    image.module.ptx = arena_format(arena, "ptx %s", target->name);
    text_printf(&image.cubin, "cubin %s%c", target->name, 0);
    return image;
}

static void add_parameter(Context *context, Launcher *launcher, const char *name, const Type *type,
                          int multiple_of)
{
    LauncherParameter parameter = {.parameter = {name, type, multiple_of, false},
                                   .type = type_name(context, type)};
    VEC_PUSH(&context->arena, &launcher->parameters, parameter);
}

static int set_up(void **state)
{
    static const GpuTarget targets[] = {{.name = "sm_90a", .sm = 90, .is_exact = true},
                                        {.name = "sm_80", .sm = 80}};
    Fixture *f = *state = test_calloc(1, sizeof *f);
    Context *context = &f->context;
    context_init(context);
    Launcher launcher = {.name = "kernel"};
    add_parameter(context, &launcher, "x", type_pointer(context, SCALAR_F16), 16);
    add_parameter(context, &launcher, "n", type_scalar(context, SCALAR_I32), 0);
    add_parameter(context, &launcher, "scale", type_scalar(context, SCALAR_F16), 0);
    for (int i = 0; i < 2; i++)
        VEC_PUSH(&context->arena, &launcher.choices,
                 ((Choice){.steps = {steps, GRID_Z + 1, 0},
                           .grid = {GRID_X, GRID_Y, GRID_Z},
                           .config = i,
                           .kernel = i}));
    f->bundle = (Bundle){.kernel_count = 2, .images = NEW_ARRAY(&context->arena, Image, 2), .image_count = 2};
    VEC_PUSH(&context->arena, &f->bundle.launchers, launcher);
    for (int i = 0; i < 2; i++)
        f->bundle.images[i] = make_image(&context->arena, &targets[i]);
    f->module.blob = bundle_blob(context, &f->bundle);
    memset(&gpu, 0, sizeof gpu);
    memset(&thread, 0, sizeof thread);
    gpu.sm = 90;
    return 0;
}

static int tear_down(void **state)
{
    Fixture *f = *state;
    launch_release(&driver, &f->module);
    context_free(&f->context);
    test_free(f);
    return 0;
}

static int launch_grid(Fixture *f, uintptr_t stream, const uint32_t grid[3], uintptr_t pointer, int n)
{
    TritoncArgument arguments[] = {{.pointer = (void *)pointer}, {.integer = n}, {.real = 1.5}};
    return launch_on_driver(&driver, &f->module, 0, (void *)stream, grid, arguments, NULL);
}

static int launch(Fixture *f, uintptr_t stream, int n)
{
    return launch_grid(f, stream, (uint32_t[]){1000, 2, 1}, 256, n);
}

static void takes_the_first_variant_that_fits(void **state)
{
    assert_int_equal(launch(*state, 0, 512), 0);
    assert_string_equal(thread.entry, "fast");
    assert_int_equal(thread.grid[0], 132);
    assert_int_equal(thread.attribute_count, 3);
    assert_int_equal(thread.cluster, 2);
    assert_true(thread.dependent);
    assert_true(thread.cooperative);
    assert_int_equal(thread.map_extent, 512);
    assert_int_equal(thread.half, 0x3e00);

    int small_misaligned_refused[] = {8, 513, 512};
    for (int i = 0; i < 3; i++) {
        gpu.refuse_maps = i == 2;
        assert_int_equal(launch(*state, 0, small_misaligned_refused[i]), 0);
        assert_string_equal(thread.entry, "plain");
        assert_int_equal(thread.grid[0], 1000);
        assert_int_equal(thread.attribute_count, 0);
    }
    gpu.refuse_maps = false;
    assert_int_equal(launch_grid(*state, 0, (uint32_t[]){5, 1, 1}, 256, 512), 0);
    assert_string_equal(thread.entry, "plain"); /* five blocks make no clusters of two */
    assert_int_equal(gpu.loads, 1);
}

static void refuses_before_it_touches_the_driver(void **state)
{
    Fixture *f = *state;
    assert_int_equal(launch_grid(f, 0, (uint32_t[]){5, 0, 1}, 3, 8), 0);
    assert_int_equal(launch_grid(f, 0, (uint32_t[]){1, 1, 1}, 264, 8), TRITONC_ERROR_PROMISE);
    assert_string_equal(tritonc_module_error_text(&f->module, 0, TRITONC_ERROR_PROMISE),
                        "x is not aligned to 16 bytes, as its type promises");
    assert_int_equal(launch_grid(f, 0, (uint32_t[]){UINT32_MAX, 1, 1}, 256, 8), TRITONC_ERROR_GRID);
    assert_int_equal(launch_grid(f, 0, NULL, 256, 8), TRITONC_ERROR_GRID);
    assert_int_equal(gpu.loads, 0);
    assert_int_equal(launch_grid(f, 0, (uint32_t[]){1, 65536, 1}, 256, 8), TRITONC_ERROR_GRID);
    assert_null(thread.entry);
    ((Blob *)f->module.blob)->version++;
    assert_int_equal(launch(f, 0, 8), TRITONC_ERROR_VERSION);
}

static void loads_the_best_image_in_each_context(void **state)
{
    static const struct {
        int sm;
        bool refuse_cubin;
        const char *image;
    } cases[] = {{90, false, "cubin sm_90a"},
                 {90, true, "ptx sm_90a"},
                 {86, false, "cubin sm_80"},
                 {100, false, "ptx sm_80"},
                 {75, false, NULL}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        thread.context = 10 + i;
        gpu.sm = cases[i].sm;
        gpu.refuse_cubin = cases[i].refuse_cubin;
        assert_int_equal(launch(*state, 0, 8), cases[i].image ? 0 : TRITONC_ERROR_WRONG_GPU);
        if (cases[i].image)
            assert_string_equal(gpu.image, cases[i].image);
    }
    thread.context = 11;
    assert_int_equal(launch(*state, 0, 8), 0);
    assert_int_equal(gpu.loads, 4);
    launch_release(&driver, &((Fixture *)*state)->module);
    assert_int_equal(gpu.unloads, 1);
}

static void only_lasting_failures_are_remembered(void **state)
{
    gpu.failing_loads = 1;
    assert_int_equal(launch(*state, 0, 512), CUDA_OUT_OF_MEMORY);
    gpu.shared_refusal = CUDA_OUT_OF_MEMORY;
    assert_int_equal(launch(*state, 0, 512), CUDA_OUT_OF_MEMORY);
    assert_int_equal(gpu.unloads, 1);
    gpu.shared_refusal = 0;
    assert_int_equal(launch(*state, 0, 512), 0);
    assert_string_equal(gpu.image, "cubin sm_90a");
    assert_string_equal(thread.entry, "fast");

    thread.context = 10;
    gpu.shared_refusal = CUDA_INVALID_VALUE;
    assert_int_equal(launch(*state, 0, 512), 0);
    assert_string_equal(thread.entry, "plain");
}

static int64_t counter_for(Fixture *f, uintptr_t stream)
{
    assert_int_equal(launch(f, stream, 512), 0);
    return thread.counter;
}

static void counters_are_never_shared(void **state)
{
    int64_t first = counter_for(*state, 5), second = counter_for(*state, 5 + STREAM_COUNTERS);
    assert_true(first && second && first != second);
    assert_int_equal(counter_for(*state, 5), first);
    assert_int_equal(counter_for(*state, CAPTURING_STREAM), 0);

    bool taken[STREAM_COUNTERS] = {0};
    int without = 0;
    for (uintptr_t stream = 0; stream < 2 * STREAM_COUNTERS; stream++) {
        int64_t address = counter_for(*state, stream);
        without += !address;
        if (address) {
            assert_false(taken[(address - COUNTERS) / 4]);
            taken[(address - COUNTERS) / 4] = true;
        }
    }
    assert_int_equal(without, STREAM_COUNTERS);
}

/* Returns NULL if all went well. */
static void *launch_many(void *f)
{
    for (int i = 0; i < 500; i++)
        if (launch(f, (uintptr_t)&thread, 512 + 8 * i) != 0 || thread.map_extent != 512 + 8 * (unsigned)i)
            return f;
    return NULL;
}

static void threads_without_a_context_share_one_load(void **state)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, launch_many, *state), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_int_equal(gpu.loads, 1);
}

static void tuning_picks_by_device_then_nearest_ratio(void **state)
{
    static const int64_t sizes[] = {16, 1024};
    Fixture *f = *state;
    Arena *arena = &f->context.arena;
    Launcher *launcher = f->bundle.launchers.items;
    VEC_PUSH(arena, &launcher->keys, 1);
    for (int device = 0; device < 2; device++) {
        VEC_PUSH(arena, &f->bundle.devices, ((TunedDevice){device ? "B" : "A", device ? 90 : 80}));
        for (int i = 0; i < 2; i++)
            VEC_PUSH(arena, &launcher->tuned, ((Tuned){device, i ^ device, &sizes[i]}));
    }
    f->module.blob = bundle_blob(&f->context, &f->bundle);
    static const struct {
        const char *device;
        int n;
        const char *entry;
    } cases[] = {{"A", 16, "plain"}, {"A", 101, "plain"},  {"A", 201, "other"}, {"A", 1 << 30, "other"},
                 {"B", 0, "other"},  {"B", 1025, "plain"}, {"C", 16, "other"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        thread.context = 10 + i;
        gpu.name = cases[i].device;
        assert_int_equal(launch(f, 0, cases[i].n), 0);
        assert_string_equal(thread.entry, cases[i].entry);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(takes_the_first_variant_that_fits, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_before_it_touches_the_driver, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loads_the_best_image_in_each_context, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_lasting_failures_are_remembered, set_up, tear_down),
        cmocka_unit_test_setup_teardown(counters_are_never_shared, set_up, tear_down),
        cmocka_unit_test_setup_teardown(threads_without_a_context_share_one_load, set_up, tear_down),
        cmocka_unit_test_setup_teardown(tuning_picks_by_device_then_nearest_ratio, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
