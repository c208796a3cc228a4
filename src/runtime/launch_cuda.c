/* Enqueues a kernel: takes the first variant whose plan fits the arguments, and hands it to the driver.
 * Everything lives on the stack, so launches share nothing but the loaded image. */
#include "runtime/cuda_image.h"
#include "runtime/stream.h"

enum { MAX_GRID_YZ = 65535, MAP_MAX_BYTES_LOG2 = 40, LARGEST_L2_BYTES = 128 << 20 };

typedef struct CudaLaunch {
    Launch base; /* first, so that `take_counter` can find the rest */
    const CudaDriver *driver;
    LoadedImage *loaded;
    void *stream;
    CudaAddress counter;

    int64_t values[PLAN_MAX_STEPS];
    CudaTensorMap maps[PLAN_MAX_MAPS];
} CudaLaunch;

/* Variants that were turned down have not used the word, so all of one launch get the same. */
static int64_t take_counter(Launch *base)
{
    CudaLaunch *launch = (CudaLaunch *)base;
    if (!launch->counter)
        launch->counter = cuda_image_counter(launch->driver, launch->loaded, launch->stream);
    return (int64_t)launch->counter;
}

/* The CUtensorMapDataType of the unsigned integer of this size: copies do not care what the bits mean. */
static int map_data_type(int element_bytes)
{
    return element_bytes == 8 ? 4 : element_bytes / 2;
}

/* CUtensorMapSwizzle counts 0, 32, 64 and 128 bytes as 0 to 3. */
static int map_swizzle(int bytes)
{
    return bytes == 128 ? 3 : bytes / 32;
}

/* An array that no L2 cache holds is fetched 256 bytes at a time, if its rows start on such a boundary. */
static int map_promotion(const TensorMapPlan *plan, const uint64_t *extents, const uint64_t *strides)
{
    bool large = false, aligned = plan->swizzle_bytes == 128;
    for (int axis = 1; axis < plan->rank; axis++) {
        aligned &= strides[axis] % 256 == 0;
        large |= strides[axis] > LARGEST_L2_BYTES / extents[axis];
    }
    return large && aligned ? CUDA_L2_PROMOTION_256B : CUDA_L2_PROMOTION_128B;
}

static bool encode_map(const CudaLaunch *launch, const TensorMapPlan *plan, CudaTensorMap *map)
{
    static const uint32_t dense[MAP_MAX_RANK] = {1, 1, 1, 1, 1};
    uint64_t extents[MAP_MAX_RANK], strides[MAP_MAX_RANK] = {0};
    uint32_t box[MAP_MAX_RANK];
    uint64_t base = (uint64_t)launch->values[plan->base];
    if (base % 16)
        return false;
    for (int axis = 0; axis < plan->rank; axis++) {
        extents[axis] = (uint64_t)launch->values[plan->extents[axis]];
        strides[axis] = axis ? (uint64_t)launch->values[plan->strides[axis]] : 0;
        box[axis] = plan->box[axis];
        /* The driver checks these too, but tools that watch it would report each refusal as a fault. */
        if (extents[axis] - 1 > UINT32_MAX || strides[axis] % 16 || strides[axis] >> MAP_MAX_BYTES_LOG2)
            return false;
    }
    return launch->driver->cuTensorMapEncodeTiled(map, map_data_type(plan->element_bytes), plan->rank,
                                                  (void *)(uintptr_t)base, extents, strides + 1, box, dense,
                                                  0, map_swizzle(plan->swizzle_bytes),
                                                  map_promotion(plan, extents, strides), 0) == 0;
}

/* Evaluates a variant's plan; 0 if it can run. */
static int prepare(CudaLaunch *launch, const BlobVariant *variant)
{
    const LaunchPlan *plan = &variant->plan;
    launch_evaluate(&launch->base, blob_items(launch->base.blob, variant->steps), variant->steps.count,
                    launch->values);
    if (!launch->values[plan->condition])
        return TRITONC_ERROR_NO_VARIANT;
    for (int axis = 0; axis < 3; axis++) {
        int64_t blocks = launch->values[plan->grid[axis]];
        if (blocks < 1 || blocks > (axis ? MAX_GRID_YZ : INT32_MAX))
            return TRITONC_ERROR_GRID;
    }
    if (launch->values[plan->cluster] > 1 && launch->values[plan->grid[0]] % launch->values[plan->cluster])
        return TRITONC_ERROR_NO_VARIANT;
    const TensorMapPlan *maps = blob_items(launch->base.blob, variant->maps);
    for (int i = 0; i < plan->map_count; i++)
        if (!encode_map(launch, &maps[i], &launch->maps[i]))
            return TRITONC_ERROR_NO_VARIANT;
    return TRITONC_SUCCESS;
}

static int enqueue(CudaLaunch *launch, const LaunchPlan *plan, void *function)
{
    /* Slots are little-endian, so a narrow parameter starts where its slot does. */
    void *arguments[BLOB_MAX_PARAMETERS + PLAN_MAX_EXTRAS + PLAN_MAX_MAPS];
    int count = 0;
    for (uint32_t i = 0; i < launch->base.function->parameters.count; i++)
        arguments[count++] = &launch->base.slots[i];
    for (int i = 0; i < plan->extra_count; i++)
        arguments[count++] = &launch->values[plan->extras[i]];
    for (int i = 0; i < plan->map_count; i++)
        arguments[count++] = &launch->maps[i];

    CudaLaunchAttribute attributes[3];
    CudaLaunchConfig config = {.block = {plan->threads, 1, 1},
                               .shared_bytes = (unsigned)launch->values[plan->shared_bytes],
                               .stream = launch->stream,
                               .attributes = attributes};
    for (int axis = 0; axis < 3; axis++)
        config.grid[axis] = (unsigned)launch->values[plan->grid[axis]];
    unsigned cluster = (unsigned)launch->values[plan->cluster];
    if (cluster > 1)
        attributes[config.attribute_count++] =
            (CudaLaunchAttribute){CUDA_LAUNCH_CLUSTER_DIMENSION, {.cluster = {cluster, 1, 1}}};
    if (plan->dependent)
        attributes[config.attribute_count++] =
            (CudaLaunchAttribute){CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION, {.allowed = 1}};
    if (plan->cooperative)
        attributes[config.attribute_count++] = (CudaLaunchAttribute){CUDA_LAUNCH_COOPERATIVE, {.allowed = 1}};
    return launch->driver->cuLaunchKernelEx(&config, function, arguments, NULL);
}

static int launch_first_that_fits(CudaLaunch *launch, const BlobVariant **chosen)
{
    const LoadedImage *loaded = launch->loaded;
    const BlobVariant *variants = blob_items(launch->base.blob, loaded->image->variants);
    uint32_t kernel = launch->base.choice->kernel;
    int result = TRITONC_ERROR_NO_VARIANT;
    for (uint32_t i = loaded->first_variant[kernel];
         i < loaded->image->variants.count && variants[i].kernel == kernel; i++) {
        result = loaded->functions[i] ? prepare(launch, &variants[i]) : TRITONC_ERROR_WRONG_GPU;
        if (result)
            continue;
        if (chosen)
            *chosen = &variants[i];
        return enqueue(launch, &variants[i].plan, loaded->functions[i]);
    }
    return result;
}

/* The choice is first made with no device, so that an empty grid needs no driver. */
int launch_on_driver(const CudaDriver *driver, LaunchModule *module, uint32_t function, void *stream,
                     const uint32_t grid[3], const TritoncArgument *arguments, const BlobVariant **chosen)
{
    CudaLaunch launch;
    int result = launch_begin(&launch.base, module->blob, function, grid, arguments);
    if (result || launch_is_empty(&launch.base))
        return result;
    result = launch_choose(&launch.base, 0);
    if (result || launch_is_empty(&launch.base))
        return result;

    if (!driver)
        result = cuda_driver_load(&driver);
    if (!result)
        result = cuda_image_find(driver, module, stream, &launch.loaded);
    if (!result && launch.loaded->tuned_device != 0)
        result = launch_choose(&launch.base, launch.loaded->tuned_device);
    if (result || launch_is_empty(&launch.base))
        return result;

    launch.driver = driver;
    launch.stream = stream;
    launch.counter = 0;
    launch.base.sm_count = launch.loaded->sm_count;
    launch.base.take_counter = take_counter;
    return launch_first_that_fits(&launch, chosen);
}

int tritonc_module_launch_cuda(LaunchModule *module, uint32_t function, void *stream, const uint32_t grid[3],
                               const TritoncArgument *arguments)
{
    StreamHead *head = stream_head(stream);
    if (head)
        return head->launch(head, module, function, grid, arguments);
    return launch_on_driver(NULL, module, function, stream, grid, arguments, NULL);
}
