/* A job's errors, and its first stage: reading the targets and opening the source once for each. */
#include "compiler/job.h"

#include "base/bits.h"
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WARPS = 32, MAX_STAGES = 64 };

typedef struct Attempt {
    TritoncJob *job;
    void (*body)(TritoncJob *, void *);
    void *argument;
} Attempt;

void job_check_warnings(TritoncJob *job)
{
    Context *context = &job->context;
    bool warned = false;
    for (int i = 0; job->options.werror && i < context->diagnostics.count; i++) {
        Diagnostic *diagnostic = &context->diagnostics.items[i];
        if (diagnostic->severity == SEVERITY_WARNING) {
            diagnostic->severity = SEVERITY_ERROR;
            diagnostic->message = arena_format(&context->arena, "%s [--werror]", diagnostic->message);
            warned = true;
        }
    }
    if (warned)
        context_fail(context);
}

static void attempt(Context *context, void *state)
{
    (void)context;
    const Attempt *call = state;
    call->body(call->job, call->argument);
    job_check_warnings(call->job);
}

bool job_try(TritoncJob *job, void (*body)(TritoncJob *, void *), void *argument)
{
    if (!job->failed && !context_protect(&job->context, attempt, &(Attempt){job, body, argument}))
        job->failed = true;
    return !job->failed;
}

void job_wrong_call(TritoncJob *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(&job->context.arena, format, arguments);
    va_end(arguments);
    job->wrong_call = true;
    error_at(&job->context, NULL, "%s", message);
}

/* --dump also knows these passes by a second name. */
static const char *pass_named(const char *name)
{
    static const char *const synonyms[][2] = {{"producer", "load-partition"},
                                              {"consumer", "compute-partition"},
                                              {"tile", "operands"},
                                              {"rotate", "overlap-dots"},
                                              {"schedule", "waits"},
                                              {"late-stores", "overlap-epilogues"},
                                              {"aligned-tiles", "version-accesses"},
                                              {"coalesce", "layouts"},
                                              {"rotate-rows", "realign"},
                                              {"peel-rows", "peel"},
                                              {"long-rows", "chunk"},
                                              {"row-tails", "skip-tails"},
                                              {"load-ahead", "pipeline"},
                                              {"late-sums", "sink-reductions"}};
    for (int i = 0; name && i < COUNT_OF(synonyms); i++)
        if (strcmp(name, synonyms[i][0]) == 0)
            return synonyms[i][1];
    return name;
}

static bool same_diagnostic(const Diagnostic *a, const Diagnostic *b)
{
    const Location *x = location_in_user_code(a->location), *y = location_in_user_code(b->location);
    if (a->severity != b->severity || strcmp(a->message, b->message) != 0 || !x != !y)
        return false;
    return !x ||
           (x->line == y->line && x->column == y->column && strcmp(x->source->path, y->source->path) == 0);
}

void job_drop_repeats(TritoncJob *job, int first)
{
    Diagnostic *all = job->context.diagnostics.items;
    int kept = first;
    bool owner_kept = false;
    for (int i = first; i < job->context.diagnostics.count; i++) {
        bool repeated = false;
        for (int earlier = 0; earlier < first && !repeated; earlier++)
            repeated = same_diagnostic(&all[earlier], &all[i]);
        if (all[i].severity != SEVERITY_NOTE)
            owner_kept = !repeated;
        if (!repeated || owner_kept)
            all[kept++] = all[i];
    }
    job->context.diagnostics.count = kept;
}

/* Triton's cuda:90:32 is the best target for that GPU. sm_90 means sm_90a, its only form as a target.
 * sm_120a@sm_90a is the first one's code, as far as the second one's GPU runs it. */
static const GpuTarget *find_gpu(TritoncJob *job, const char *name)
{
    Arena *arena = &job->context.arena;
    Strings parts = strings_split(arena, name, ':'), pair = strings_split(arena, name, '@');
    if (pair.count == 2) {
        const GpuTarget *target = find_gpu(job, pair.items[0]), *host = find_gpu(job, pair.items[1]);
        return target && host ? arena_copy(arena, (GpuTarget[]){gpu_target_on(target, host)}, sizeof *host)
                              : NULL;
    }
    int64_t sm;
    if (parts.count == 3 && strcmp(parts.items[0], "cuda") == 0 && strcmp(parts.items[2], "32") == 0)
        return integer_parse(parts.items[1], &sm) && sm == (int)sm ? gpu_target_for((int)sm) : NULL;
    const GpuTarget *gpu = gpu_target(name);
    return gpu ? gpu : gpu_target(arena_format(arena, "%sa", name));
}

const GpuTarget *job_find_gpu(TritoncJob *job, const char *name)
{
    const GpuTarget *gpu = find_gpu(job, name);
    if (!gpu && cpu_is_target(name))
        job_wrong_call(
            job, "%s cannot be one of several targets; only GPUs can, unless the file is a manifest", name);
    if (!gpu)
        job_wrong_call(job, "unknown target '%s'; there are %s, cpu, x86_64, aarch64 and ascend", name,
                       gpu_target_names(&job->context.arena));
    return gpu;
}

static void add_gpu(TritoncJob *job, const char *name)
{
    const GpuTarget *gpu = job_find_gpu(job, name);
    for (int i = 0; i < job->targets.count; i++)
        if (strcmp(job->targets.items[i].gpu->name, gpu->name) == 0)
            return;
    GpuTarget *chosen = arena_copy(&job->context.arena, gpu, sizeof *gpu);
    chosen->capabilities |=
        gpu->optional & ((job->options.block_scaled ? HAS_SCALED_MMA : 0) |
                         (job->options.tensor_memory ? HAS_TENSOR_MEMORY | HAS_TENSOR_BYTES : 0));
    VEC_PUSH(&job->context.arena, &job->targets, (JobTarget){.gpu = chosen});
}

static int newest_first(const void *a, const void *b)
{
    const GpuTarget *x = ((const JobTarget *)a)->gpu, *y = ((const JobTarget *)b)->gpu;
    return x->sm != y->sm ? y->sm - x->sm : y->is_exact - x->is_exact;
}

static void choose_targets(TritoncJob *job)
{
    const Options *options = &job->options;
    const char *list = options->target ? options->target : "sm_80";
    if (strncmp(list, "sm_", 3) != 0 && cpu_is_target(list)) {
        job->wrong_call = true; /* for as long as --cpu may turn out to be wrong */
        job->cpu = cpu_target(&job->context, list, options->cpu, options->local_memory);
        job->wrong_call = false;
        job->bundle.is_cpu = true;
        job->bundle.targets = job->cpu.name;
        VEC_PUSH(&job->context.arena, &job->targets, (JobTarget){0});
        return;
    }
    Strings names = strings_split(&job->context.arena, list, ',');
    for (int i = 0; i < names.count; i++)
        add_gpu(job, names.items[i]);
    qsort(job->targets.items, job->targets.count, sizeof(JobTarget), newest_first);
    Text all = {.arena = &job->context.arena};
    for (int i = 0; i < job->targets.count; i++)
        text_printf(&all, "%s%s", i ? "," : "", job->targets.items[i].gpu->name);
    job->bundle.targets = all.data;
    if (options->cpu || options->local_memory)
        job_wrong_call(job, "--%s is for CPU targets, not %s", options->cpu ? "cpu" : "local-memory", list);
}

static int standard_of(TritoncJob *job)
{
    const char *name = job->options.standard;
    for (int minor = STANDARD_OLDEST; minor <= STANDARD_NEWEST; minor++)
        if (!name || strcmp(name, arena_format(&job->context.arena, "triton-3.%d", minor)) == 0)
            return minor;
    job_wrong_call(job, "--std is from triton-3.%d to triton-3.%d, not '%s'", STANDARD_OLDEST,
                   STANDARD_NEWEST, name);
}

void job_open(TritoncJob *job)
{
    if (job->targets.count)
        return;
    const Options *options = &job->options;
    if (!job->path)
        job_wrong_call(job, "there is no source file");
    if (options->num_warps && (options->num_warps > MAX_WARPS || !is_power_of_two(options->num_warps)))
        job_wrong_call(job, "--num-warps must be 1, 2, 4, 8, 16 or 32, not %lld",
                       (long long)options->num_warps);
    if (options->num_stages > MAX_STAGES)
        job_wrong_call(job, "--num-stages may be at most %d", MAX_STAGES);
    job->context.explain = options->explain;
    job->context.dump_pass = pass_named(options->dump);
    choose_targets(job);
    for (JobTarget *target = job->targets.items; target != VEC_END(job->targets); target++) {
        FrontOptions *front = NEW(&job->context.arena, FrontOptions);
        *front = (FrontOptions){.include_folders = options->include_folders,
                                .definitions = options->definitions,
                                .environment = options->environment,
                                .standard = standard_of(job),
                                .sm = target->gpu ? target->gpu->sm : 0,
                                .scaled_dots = target->gpu &&
                                               target_has(target->gpu, HAS_SCALED_MMA | HAS_TENSOR_MEMORY),
                                .ascend = job->cpu.freestanding,
                                .debug = options->debug,
                                .interpreter = job->interpreter,
                                .interpreter_data = job->interpreter_data};
        int first = job->context.diagnostics.count;
        target->front = front_open(&job->context, job->path, job->text, job->length, front);
        job_drop_repeats(job, first);
    }
}

Kernels job_kernels(TritoncJob *job, Front *front)
{
    Strings names = job->options.kernel_names;
    Kernels kernels = names.count ? (Kernels){0} : front_kernels(front, false);
    for (int i = 0; i < names.count; i++) {
        const Kernel *kernel = front_find_kernel(front, names.items[i]);
        bool repeated = false;
        for (int k = 0; k < kernels.count; k++)
            repeated |= kernels.items[k]->definition == kernel->definition;
        if (!repeated)
            VEC_PUSH(&job->context.arena, &kernels, kernel);
    }
    if (!kernels.count)
        error_at(&job->context, NULL, "%s has no kernel: no function in it is decorated with @triton.jit",
                 job->path);
    return kernels;
}

static void add_new(Arena *arena, Strings *all, Strings more)
{
    for (int i = 0; i < more.count; i++)
        strings_add_new(arena, all, more.items[i]);
}

Strings job_dependencies(TritoncJob *job)
{
    for (int i = 0; i < job->targets.count; i++)
        add_new(&job->context.arena, &job->dependencies, front_files_read(job->targets.items[i].front));
    add_new(&job->context.arena, &job->dependencies, job->other_inputs);
    return job->dependencies;
}

Text job_read(TritoncJob *job, const char *path)
{
    VEC_PUSH(&job->context.arena, &job->other_inputs, path);
    return file_read(&job->context, path);
}
