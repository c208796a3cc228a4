/* Loads a blob's code once for each CUDA context.
 *
 * Contexts are known by id, which the driver never reuses, and not by handle, which it does: the item of a
 * destroyed context is simply never matched again. Items are only ever added at the head of the list, so
 * launches read it without a lock. */
#include "runtime/cuda_image.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROBES = 16, SHARED_WITHOUT_OPT_IN = 32 * 1024 };

static bool runs_on(const BlobImage *image, int sm)
{
    return image->exact ? image->sm == sm : image->sm <= sm;
}

/* The driver refuses a cubin from a ptxas newer than itself, and may still compile the PTX. */
static CudaResult load_code(const CudaDriver *driver, const Blob *blob, const BlobImage *image, int sm,
                            void **module)
{
    bool has_cubin = image->cubin.count && !driver->takes_only_ptx && image->sm / 10 == sm / 10;
    if (has_cubin) {
        CudaResult result = driver->cuModuleLoadData(module, blob_items(blob, image->cubin));
        if (!result || result == CUDA_OUT_OF_MEMORY)
            return result;
    }
    return driver->cuModuleLoadData(module, blob_items(blob, image->ptx));
}

/* A GPU that is short of memory now must not be left with slower code for good. */
static int load_best_image(const CudaDriver *driver, const Blob *blob, int sm, LoadedImage *loaded)
{
    int result = TRITONC_ERROR_WRONG_GPU;
    const BlobImage *images = blob_items(blob, blob->images);
    for (uint32_t i = 0; i < blob->images.count && result && result != CUDA_OUT_OF_MEMORY; i++) {
        if (runs_on(&images[i], sm)) {
            loaded->image = &images[i];
            result = load_code(driver, blob, &images[i], sm, &loaded->module);
        }
    }
    if (result)
        loaded->module = NULL;
    return result;
}

/* A later GPU may have less shared memory than the target. The function is then NULL, and a smaller variant
 * may still run. Any other failure may pass, so it is returned and not remembered. */
static CudaResult find_function(const CudaDriver *driver, const Blob *blob, void *module,
                                const BlobVariant *variant, void **function)
{
    CudaResult result = driver->cuModuleGetFunction(function, module, blob_text(blob, variant->entry));
    /* The 48 KiB that need no opt-in include the static shared memory, so ask from well below that. */
    int shared = (int)variant->plan.max_shared_bytes;
    if (result || shared <= SHARED_WITHOUT_OPT_IN)
        return result;
    result = driver->cuFuncSetAttribute(*function, CUDA_FUNCTION_MAX_DYNAMIC_SHARED, shared);
    if (result != CUDA_INVALID_VALUE)
        return result;
    *function = NULL;
    return 0;
}

static int find_functions(const CudaDriver *driver, const Blob *blob, LoadedImage *loaded)
{
    const BlobVariant *variants = blob_items(blob, loaded->image->variants);
    uint32_t count = loaded->image->variants.count;
    loaded->functions = calloc(count, sizeof(void *));
    loaded->first_variant = calloc(blob->kernel_count, sizeof(uint32_t));
    if (!loaded->functions || !loaded->first_variant)
        return TRITONC_ERROR_MEMORY;
    for (uint32_t i = count; i-- > 0;) {
        loaded->first_variant[variants[i].kernel] = i;
        CudaResult result = find_function(driver, blob, loaded->module, &variants[i], &loaded->functions[i]);
        if (result)
            return result;
    }
    return TRITONC_SUCCESS;
}

static bool uses_counters(const Blob *blob, const BlobImage *image)
{
    const BlobVariant *variants = blob_items(blob, image->variants);
    for (uint32_t i = 0; i < image->variants.count; i++) {
        const Step *steps = blob_items(blob, variants[i].steps);
        for (uint32_t s = 0; s < variants[i].steps.count; s++)
            if (steps[s].code == STEP_COUNTER)
                return true;
    }
    return false;
}

static void find_counters(const CudaDriver *driver, const Blob *blob, LoadedImage *loaded)
{
    size_t bytes = 0;
    if (!uses_counters(blob, loaded->image) ||
        driver->cuModuleGetGlobal(&loaded->counters, &bytes, loaded->module, BLOB_COUNTERS_SYMBOL) != 0 ||
        bytes / 4 < STREAM_COUNTERS)
        return;
    loaded->streams = calloc(STREAM_COUNTERS, sizeof *loaded->streams);
}

/* The tuned device with this GPU's name, or else the one with the nearest architecture. */
static uint32_t most_alike_device(const CudaDriver *driver, const Blob *blob, int device, int sm)
{
    char name[256] = "";
    if (blob->devices.count > 1 && driver->cuDeviceGetName)
        driver->cuDeviceGetName(name, sizeof name, device);
    const BlobDevice *devices = blob_items(blob, blob->devices);
    uint32_t best = 0;
    for (uint32_t i = 0; i < blob->devices.count; i++) {
        if (strcmp(blob_text(blob, devices[i].name), name) == 0)
            return i;
        if (abs((int)devices[i].sm - sm) < abs((int)devices[best].sm - sm))
            best = i;
    }
    return best;
}

static int load(const CudaDriver *driver, const Blob *blob, LoadedImage *loaded)
{
    int device = 0, sm = 0;
    int result = cuda_driver_architecture(driver, &sm);
    if (!result)
        result = driver->cuCtxGetDevice(&device);
    if (!result)
        result = driver->cuDeviceGetAttribute(&loaded->sm_count, CUDA_DEVICE_SM_COUNT, device);
    if (!result)
        result = load_best_image(driver, blob, sm, loaded);
    if (!result)
        result = find_functions(driver, blob, loaded);
    if (result)
        return result;
    find_counters(driver, blob, loaded);
    loaded->tuned_device = most_alike_device(driver, blob, device, sm);
    return TRITONC_SUCCESS;
}

static void free_image(LoadedImage *loaded)
{
    free(loaded->functions);
    free(loaded->first_variant);
    free((void *)loaded->streams);
    free(loaded);
}

/* Loading allocates device memory, which would spoil a graph capture in progress unless it is declared safe.
 */
static int add_image(const CudaDriver *driver, LaunchModule *module, unsigned long long id, LoadedImage **out)
{
    LoadedImage *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return TRITONC_ERROR_MEMORY;
    int mode = CUDA_CAPTURE_MODE_RELAXED;
    bool relaxed =
        driver->cuThreadExchangeStreamCaptureMode && driver->cuThreadExchangeStreamCaptureMode(&mode) == 0;
    int result = load(driver, module->blob, loaded);
    if (result && loaded->module)
        driver->cuModuleUnload(loaded->module);
    if (relaxed)
        driver->cuThreadExchangeStreamCaptureMode(&mode);
    if (result) {
        free_image(loaded);
        return result;
    }
    loaded->driver = driver;
    loaded->context_id = id;
    loaded->next = atomic_load_explicit(&module->loaded, memory_order_relaxed);
    atomic_store_explicit(&module->loaded, loaded, memory_order_release);
    *out = loaded;
    return TRITONC_SUCCESS;
}

static LoadedImage *look_up(const CudaDriver *driver, LaunchModule *module, unsigned long long id)
{
    LoadedImage *loaded = atomic_load_explicit(&module->loaded, memory_order_acquire);
    while (loaded && (loaded->context_id != id || loaded->driver != driver))
        loaded = loaded->next;
    return loaded;
}

int cuda_image_find(const CudaDriver *driver, LaunchModule *module, void *stream, LoadedImage **loaded)
{
    void *context;
    unsigned long long id = 0;
    int result = cuda_driver_enter(driver, stream, &context);
    if (!result)
        result = driver->cuCtxGetId(context, &id);
    if (result)
        return result;
    *loaded = look_up(driver, module, id);
    if (*loaded)
        return TRITONC_SUCCESS;

    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&loading);
    *loaded = look_up(driver, module, id);
    if (!*loaded)
        result = add_image(driver, module, id, loaded);
    pthread_mutex_unlock(&loading);
    return result;
}

void launch_release(const CudaDriver *driver, LaunchModule *module)
{
    LoadedImage *loaded = atomic_exchange(&module->loaded, NULL);
    void *context = NULL;
    unsigned long long id = 0;
    bool has_context =
        loaded && driver->cuCtxGetCurrent(&context) == 0 && context && driver->cuCtxGetId(context, &id) == 0;
    while (loaded) {
        LoadedImage *next = loaded->next;
        if (has_context && loaded->context_id == id)
            driver->cuModuleUnload(loaded->module);
        free_image(loaded);
        loaded = next;
    }
}

/* Launches on one stream follow each other, so they can share a word. -1 if the table is too full. */
static int64_t stream_word(LoadedImage *loaded, unsigned long long id)
{
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        int64_t word = (int64_t)((id + (unsigned)probe) % STREAM_COUNTERS);
        unsigned long long owner = atomic_load_explicit(&loaded->streams[word], memory_order_relaxed);
        if (owner == 0 && atomic_compare_exchange_strong(&loaded->streams[word], &owner, id + 1))
            return word;
        if (owner == id + 1)
            return word;
    }
    return -1;
}

/* A captured launch gets no word: every instance of its graph would have the same, and they may run at once.
 */
CudaAddress cuda_image_counter(const CudaDriver *driver, LoadedImage *loaded, void *stream)
{
    int capturing = 0;
    unsigned long long id;
    if (!loaded->streams || driver->cuStreamIsCapturing(stream, &capturing) != 0 || capturing ||
        driver->cuStreamGetId(stream, &id) != 0)
        return 0;
    int64_t word = stream_word(loaded, id);
    return word < 0 ? 0 : loaded->counters + 4 * (CudaAddress)word;
}
