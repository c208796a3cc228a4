/* The loader of include/tritonc_npubin.h. Code is only mapped, or sent to a device, at the first launch
 * there. */
#include "runtime/aicpu_tasks.h"
#include "runtime/ascend_runtime.h"
#include "runtime/cpu_features.h"
#include "runtime/cpu_pool.h"
#include "runtime/npubin_file.h"
#include "tritonc_npubin.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Ascend {
    void *library, *binary;
#define MEMBER(name, own, ...) int (*(own))(__VA_ARGS__);
    ASCEND_FUNCTIONS(MEMBER)
#undef MEMBER
} Ascend;

/* A kernel, where it has been loaded. */
typedef struct Handles {
    CpuRange *host;
    void *grid, *task; /* on the device */
} Handles;

struct TritoncNpubin {
    char *bytes;
    size_t size;
    NpubinFile file;
    pthread_mutex_t lock; /* for all that follows */
    Handles *handles;
    int descriptor; /* stays open, since the dynamic loader knows the library by this name */
    void *library;
    Ascend ascend;
};

static _Thread_local char last_error[512];

__attribute__((format(printf, 2, 3))) static int fail(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return code;
}

const char *tritonc_npubin_error(void)
{
    return last_error;
}

/* ---- Opening ---- */

/* Takes the bytes. */
static int adopt(const char *name, char *bytes, size_t size, TritoncNpubin **result)
{
    TritoncNpubin *n = bytes ? malloc(sizeof *n) : NULL;
    if (!n) {
        free(bytes);
        return fail(TRITONC_ERROR_MEMORY, "%s %s", name, tritonc_npubin_fault(TRITONC_ERROR_MEMORY));
    }
    *n = (TritoncNpubin){.bytes = bytes, .size = size, .lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};
    int code = tritonc_npubin_parse(bytes, size, &n->file);
    if (!code && !(n->handles = calloc((size_t)n->file.entry_count, sizeof(Handles))))
        code = TRITONC_ERROR_MEMORY;
    if (code) {
        tritonc_npubin_close(n);
        return fail(code, "%s %s", name, tritonc_npubin_fault(code));
    }
    *result = n;
    return TRITONC_SUCCESS;
}

int tritonc_npubin_open_bytes(const void *data, size_t size, TritoncNpubin **file)
{
    *file = NULL;
    char *copy = malloc(size + 1);
    if (copy && size)
        memcpy(copy, data, size);
    return adopt("the file", copy, size, file);
}

int tritonc_npubin_open(const char *path, TritoncNpubin **file)
{
    *file = NULL;
    FILE *stream = fopen(path, "rbe");
    struct stat status;
    if (!stream || fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode)) {
        char buffer[128];
        const char *reason = stream ? "it is not a plain file" : strerror_r(errno, buffer, sizeof buffer);
        if (stream)
            fclose(stream);
        return fail(TRITONC_NPUBIN_UNREADABLE, "cannot read %s: %s", path, reason);
    }
    char *bytes = malloc((size_t)status.st_size + 1);
    size_t size = bytes ? fread(bytes, 1, (size_t)status.st_size, stream) : 0;
    fclose(stream);
    return adopt(path, bytes, size, file);
}

void tritonc_npubin_close(TritoncNpubin *file)
{
    if (!file)
        return;
    if (file->ascend.binary)
        file->ascend.unload(file->ascend.binary);
    if (file->library)
        dlclose(file->library);
    if (file->descriptor >= 0)
        close(file->descriptor);
    tritonc_npubin_release(&file->file);
    free(file->handles);
    free(file->bytes);
    free(file);
}

const char *tritonc_npubin_metadata(const TritoncNpubin *file)
{
    return file->file.metadata;
}

static const NpubinEntry *find_entry(const TritoncNpubin *n, const char *kernel)
{
    for (int i = 0; i < n->file.entry_count; i++)
        if (kernel ? strcmp(kernel, n->file.entries[i].name) == 0 : n->file.entry_count == 1)
            return &n->file.entries[i];
    if (kernel)
        fail(0, "the file has no kernel '%s'", kernel);
    else
        fail(0, "the file has %d kernels, so one must be named", n->file.entry_count);
    return NULL;
}

int tritonc_npubin_workspace_size(const TritoncNpubin *file, const char *kernel, size_t *size)
{
    const NpubinEntry *entry = find_entry(file, kernel);
    *size = entry ? (size_t)entry->workspace_size : 0;
    if (entry && *entry->task_entry)
        *size = aicpu_workspace_bytes(*size, AICPU_MOST_BLOCKS);
    return entry ? TRITONC_SUCCESS : TRITONC_NPUBIN_NO_KERNEL;
}

/* ---- Arguments ---- */

typedef struct Packed {
    const NpubinEntry *entry;
    uint64_t programs;
    AicpuTask task; /* just before the block */
    char block[NPUBIN_MAX_BLOCK];
} Packed;

static uint64_t real_bits(Element element, double value)
{
    uint64_t bits = element_encode(element, value);
    return element_bytes(element) >= 4 ? bits : element_encode(ELEMENT_F32, element_decode(element, bits));
}

static int pack_argument(char *block, const NpubinParameter *p, int number,
                         const TritoncNpubinArgument *argument)
{
    if (!argument->type || strcmp(argument->type, p->type) != 0)
        return fail(TRITONC_NPUBIN_ARGUMENT, "'%s' is %s, but argument %d is %s", p->name, p->type, number,
                    argument->type ? argument->type : "untyped");
    bool real = !p->is_pointer && element_kind(p->element) == 'f';
    int64_t word = p->is_pointer ? (int64_t)(uintptr_t)argument->value.pointer
                   : real        ? (int64_t)real_bits(p->element, argument->value.real)
                                 : argument->value.integer;
    if (!p->is_pointer && !real && element_wrap(p->element, word) != word)
        return fail(TRITONC_NPUBIN_ARGUMENT, "'%s' is %s, which cannot hold %" PRId64, p->name, p->type,
                    word);
    if (p->is_pointer && word % element_bytes(p->element))
        return fail(TRITONC_NPUBIN_ARGUMENT, "'%s' is %s, but is not aligned to its elements", p->name,
                    p->type);
    if (!real && p->is_one && word != 1)
        return fail(TRITONC_ERROR_PROMISE - number, "'%s' was promised to be 1", p->name);
    if (!real && p->multiple_of && word % p->multiple_of)
        return fail(TRITONC_ERROR_PROMISE - number, "'%s' was promised to be a multiple of %d", p->name,
                    p->multiple_of);
    memcpy(block + p->offset, &word, p->is_pointer || element_bytes(p->element) == 8 ? 8 : 4);
    return TRITONC_SUCCESS;
}

static int pack(const TritoncNpubin *n, const TritoncNpubinCall *call, Packed *packed)
{
    packed->programs = 0;
    const NpubinEntry *entry = packed->entry = find_entry(n, call->kernel);
    if (!entry)
        return TRITONC_NPUBIN_NO_KERNEL;
    if (call->argument_count != (size_t)entry->parameter_count)
        return fail(TRITONC_NPUBIN_ARGUMENT, "'%s' takes %d arguments, not %zu", entry->name,
                    entry->parameter_count, call->argument_count);
    memset(packed->block, 0, (size_t)entry->block_size);
    for (int i = 0; i < entry->parameter_count; i++) {
        int code = pack_argument(packed->block, &entry->parameters[i], i, &call->arguments[i]);
        if (code)
            return code;
    }
    const uint32_t *grid = call->grid;
    if ((grid[0] | grid[1] | grid[2]) > INT32_MAX ||
        __builtin_mul_overflow((uint64_t)grid[0] * grid[1], grid[2], &packed->programs))
        return fail(TRITONC_ERROR_GRID, "a grid size is negative or too large");
    memcpy(packed->block + entry->grid_offset, grid, sizeof call->grid);
    return TRITONC_SUCCESS;
}

/* ---- This machine ---- */

static const char *host_lack(const NpubinFile *file)
{
#ifdef __aarch64__
    for (int number = 0; number < CPU_FEATURE_COUNT; number++)
        if (strstr(file->features, tritonc_cpu_feature_names(number)) &&
            !tritonc_cpu_allows((CpuFeatures)1 << number))
            return tritonc_cpu_feature_names(number) + strlen("+");
    return NULL;
#else
    (void)file;
    return "AArch64";
#endif
}

static int load_on_host(TritoncNpubin *n, const NpubinEntry *entry, Handles *handles)
{
    if (host_lack(&n->file))
        return fail(TRITONC_NPUBIN_HOST, "the file holds %s code, which this machine cannot run",
                    host_lack(&n->file));
    char name[NPUBIN_NAME_SIZE + sizeof NPUBIN_RANGE_SUFFIX];
    if (!n->library) {
        if (n->descriptor < 0)
            n->descriptor = memfd_create("npubin", MFD_CLOEXEC);
        if (n->descriptor < 0 || pwrite(n->descriptor, n->bytes, n->size, 0) != (ssize_t)n->size)
            return fail(TRITONC_NPUBIN_HOST, "cannot copy the code into a memory file");
        snprintf(name, sizeof name, "/proc/self/fd/%d", n->descriptor);
        n->library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    snprintf(name, sizeof name, "%s" NPUBIN_RANGE_SUFFIX, entry->name);
    handles->host = n->library ? (CpuRange *)dlsym(n->library, name) : NULL;
    return handles->host ? TRITONC_SUCCESS : fail(TRITONC_NPUBIN_HOST, "cannot load the code: %s", dlerror());
}

int tritonc_npubin_run(TritoncNpubin *file, const TritoncNpubinCall *call)
{
    Packed packed;
    int code = pack(file, call, &packed);
    if (code || !packed.programs)
        return code;
    Handles *handles = &file->handles[packed.entry - file->file.entries];
    pthread_mutex_lock(&file->lock);
    code = handles->host ? TRITONC_SUCCESS : load_on_host(file, packed.entry, handles);
    pthread_mutex_unlock(&file->lock);
    if (code)
        return code;
    CpuStatus status =
        tritonc_cpu_launch(&(CpuLaunch){.range = handles->host,
                                        .block = packed.block,
                                        .programs = packed.programs,
                                        .workspace_bytes = (uint64_t)packed.entry->workspace_size,
                                        .work = (uint64_t)packed.entry->work});
    if (status == CPU_NO_MEMORY)
        return fail(TRITONC_ERROR_MEMORY, "there is no memory for the kernel's tiles, or for its threads");
    if (status == CPU_DONE)
        return TRITONC_SUCCESS;
    return fail(TRITONC_ERROR_ASSERTION, "an assertion in the kernel failed%s",
                packed.entry->work >= CPU_WORK_UNBOUNDED ? ", or a program waited in vain for a later one"
                                                         : "");
}

/* ---- An Ascend device ---- */

/* The library is never closed: it has threads of its own. */
static int find_runtime(Ascend *a)
{
    void *library = dlopen("libascendcl.so", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(TRITONC_NPUBIN_ASCEND, "cannot load the Ascend runtime: %s", dlerror());
#define NAME(name, ...) #name,
#define SLOT(name, own, ...) &a->own,
    static const char *const names[] = {ASCEND_FUNCTIONS(NAME)};
    void *const slots[] = {ASCEND_FUNCTIONS(SLOT)};
#undef NAME
#undef SLOT
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return fail(TRITONC_NPUBIN_ASCEND, "the Ascend runtime is too old: it has no %s", names[i]);
        memcpy(slots[i], &function, sizeof function);
    }
    a->library = library;
    return TRITONC_SUCCESS;
}

static int load_on_device(TritoncNpubin *n, const char *symbol, void **handle)
{
    Ascend *a = &n->ascend;
    if (!a->library && find_runtime(a) != TRITONC_SUCCESS)
        return TRITONC_NPUBIN_ASCEND;
    AscendOption option = {ASCEND_OPTION_CPU_KERNEL_MODE, {ASCEND_CPU_KERNEL_FROM_BYTES}};
    void *binary = a->binary, *function = NULL;
    int error = binary ? 0 : a->load(n->bytes, n->size, &(AscendOptions){&option, 1}, &binary);
    if (error)
        return fail(
            TRITONC_NPUBIN_ASCEND,
            "aclrtBinaryLoadFromData refused the file with error %d; the device's administrator may require "
            "signed operators",
            error);
    a->binary = binary;
    error = a->register_function(binary, symbol, symbol, &function);
    if (error)
        return fail(TRITONC_NPUBIN_ASCEND, "aclrtRegisterCpuFunc failed with error %d", error);
    *handle = function;
    return TRITONC_SUCCESS;
}

typedef struct Queue {
    const Ascend *ascend;
    void *function, *stream;
    Packed *packed;
} Queue;

static int enqueue_task(void *state, AicpuTask task)
{
    const Queue *queue = state;
    queue->packed->task = task;
    return queue->ascend->launch(queue->function, task.blocks ? (uint32_t)task.blocks : 1, queue->stream,
                                 NULL, &queue->packed->task,
                                 sizeof task + (size_t)queue->packed->entry->block_size, NULL, 0);
}

int tritonc_npubin_launch_ascend(TritoncNpubin *file, const TritoncNpubinCall *call, void *stream,
                                 void *workspace, size_t workspace_size)
{
    Packed packed;
    int code = pack(file, call, &packed);
    if (code || !packed.programs)
        return code;
    const NpubinEntry *entry = packed.entry;
    if (entry->workspace_size && (!workspace || workspace_size < (size_t)entry->workspace_size))
        return fail(TRITONC_NPUBIN_ARGUMENT, "'%s' needs a workspace of %" PRId64 " bytes", entry->name,
                    entry->workspace_size);
    memcpy(packed.block + CPU_BLOCK_WORKSPACE, &workspace, sizeof workspace);
    uint64_t work = (uint64_t)entry->work;
    uint64_t blocks = workspace && *entry->task_entry ? aicpu_blocks(packed.programs, work) : 0;
    while (blocks && aicpu_workspace_bytes((size_t)entry->workspace_size, blocks) > workspace_size)
        blocks--;
    Handles *handles = &file->handles[entry - file->file.entries];
    void **handle = blocks ? &handles->task : &handles->grid;
    pthread_mutex_lock(&file->lock);
    code = *handle ? TRITONC_SUCCESS : load_on_device(file, blocks ? entry->task_entry : entry->name, handle);
    pthread_mutex_unlock(&file->lock);
    if (code)
        return code;
    int error = blocks ? aicpu_enqueue_tasks(packed.programs, work, blocks, enqueue_task,
                                             &(Queue){&file->ascend, *handle, stream, &packed})
                       : file->ascend.launch(*handle, 1, stream, NULL, packed.block,
                                             (size_t)entry->block_size, NULL, 0);
    return error ? fail(TRITONC_NPUBIN_ASCEND, "aclrtLaunchKernelWithHostArgs failed with error %d", error)
                 : TRITONC_SUCCESS;
}
