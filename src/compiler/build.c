/* Hands the lowered kernels to a back end. */
#include "base/bits.h"
#include "compiler/job.h"
#include "package/tools.h"

#include <string.h>

/* Further entries are named by a suffix, which may give the name of another kernel. */
static void check_entry_names(Context *context, const Image *image)
{
    Strings names = {0};
    int count = 0;
    for (const GpuKernel *kernel = image->kernels; kernel < image->kernels + image->kernel_count; kernel++)
        for (int v = 0; v < kernel->variants.count; v++)
            if (strings_add_new(&context->arena, &names, kernel->variants.items[v].entry) != count++)
                error_at(context, kernel->function->location,
                         "two kernels would both have a GPU entry named '%s'; rename one",
                         kernel->variants.items[v].entry);
}

static Image compile_image(TritoncJob *job, const JobTarget *target, BuildKind kind)
{
    Context *context = &job->context;
    Image image = {.target = target->gpu, .kernel_count = target->kernels.count};
    image.kernels =
        arena_copy(&context->arena, target->kernels.items, image.kernel_count * sizeof(GpuKernel));
    GpuOptions options = {.target = target->gpu,
                          .has_launcher = kind == BUILD_LAUNCHED,
                          .dependent_launch = job->options.dependent_launch,
                          .cooperative = job->options.cooperative,
                          .keep_llvm_ir = job->keep_llvm_ir};
    int first = context->diagnostics.count;
    image.module = gpu_compile(context, &options, image.kernels, image.kernel_count);
    job_drop_repeats(job, first);
    check_entry_names(context, &image);
    if (context->dump_pass && strcmp(context->dump_pass, "ptx") == 0)
        text_printf(&context->dumps, "%s", image.module.ptx);
    return image;
}

/* ---- Compiling again, once ptxas has told what spills ---- */

typedef struct Assembler {
    TritoncJob *job;
    JobTarget target; /* with kernels of its own, which say what to try */
    BuildKind kind;
    const char *ptxas;
    int first_diagnostic;
} Assembler;

static Image compile_again(const Assembler *a)
{
    Context *context = &a->job->context;
    const char *dump_pass = context->dump_pass;
    context->dump_pass = NULL;
    context->diagnostics.count = a->first_diagnostic;
    Image image = compile_image(a->job, &a->target, a->kind);
    context->dump_pass = dump_pass;
    ptxas_assemble(context, a->ptxas, &image, a->job->options.debug);
    return image;
}

/* The search for one variant's frugality. */
typedef struct Search {
    Frugality best;
    int spilled; /* by that */
    bool is_over;
} Search;

/* More frugal code is worth its instructions if it halves the spills. */
static Frugality advance(Search *search, Frugality asked, const GpuVariant *tried)
{
    if (!search->is_over && (!search->spilled || 2 * tried->spilled <= search->spilled))
        *search = (Search){tried->frugal, tried->spilled, false};
    Frugality next = gpu_next_frugality(tried, search->spilled);
    search->is_over |= next <= asked;
    return search->is_over ? search->best : next;
}

static void reduce_spills(Assembler *a, Image *image)
{
    Search(*searches)[GPU_MOST_VARIANTS] =
        arena_alloc(&a->job->context.arena, image->kernel_count * sizeof *searches);
    for (;; *image = compile_again(a)) {
        bool again = false;
        for (int k = 0; k < image->kernel_count; k++)
            for (int v = 0; v < image->kernels[k].variants.count; v++) {
                const GpuVariant *variant = &image->kernels[k].variants.items[v];
                uint8_t *frugal = &a->target.kernels.items[k].frugal[v], tried = *frugal;
                *frugal = variant->most_frugal ? (uint8_t)advance(&searches[k][v], tried, variant) : tried;
                again |= *frugal != tried;
            }
        if (!again)
            return;
    }
}

/* An entry that spills heavily does without what ptxas miscompiles then. */
static void avoid_miscompilation(Assembler *a, Image *image)
{
    bool again = false;
    for (int k = 0; k < image->kernel_count; k++)
        again |= (a->target.kernels.items[k].heavy_spillers = image->kernels[k].heavy_spillers) != 0;
    if (again)
        *image = compile_again(a);
}

static void assemble_image(TritoncJob *job, const JobTarget *target, BuildKind kind, const char *ptxas,
                           Image *image)
{
    Context *context = &job->context;
    Assembler a = {job, *target, kind, ptxas, context->diagnostics.count};
    a.target.kernels.items =
        arena_copy(&context->arena, target->kernels.items, image->kernel_count * sizeof(GpuKernel));
    ptxas_assemble(context, ptxas, image, job->options.debug);
    if (kind == BUILD_LAUNCHED) /* a .cubin is launched as the .ptx beside it says */
        reduce_spills(&a, image);
    avoid_miscompilation(&a, image);
    job_drop_repeats(job, a.first_diagnostic);
}

Bundle job_build_gpu(TritoncJob *job, BuildKind kind, bool assemble)
{
    Context *context = &job->context;
    job_lower(job);
    Image *images = job->images[kind];
    if (!images || (job->keep_llvm_ir && !images[0].module.llvm_ir)) {
        images = NEW_ARRAY(&context->arena, Image, job->targets.count);
        for (int i = 0; i < job->targets.count; i++)
            images[i] = compile_image(job, &job->targets.items[i], kind);
        job->images[kind] = images;
    }
    const char *ptxas = assemble && !images[0].cubin.length ? ptxas_find(context, job->options.ptxas) : NULL;
    for (int i = 0; ptxas && i < job->targets.count; i++)
        assemble_image(job, &job->targets.items[i], kind, ptxas, &images[i]);
    Bundle bundle = job->bundle;
    bundle.images = images;
    bundle.image_count = job->targets.count;
    return bundle;
}

/* A generation gets no code of its own if it runs that of a newer one. */
static CpuKernels add_generations(TritoncJob *job, Unit *unit, const Function *function)
{
    CpuKernels made = {0};
    for (const CpuTarget *target = &job->cpu; target; target = target->older) {
        bool served = false;
        for (int i = 0; i < made.count; i++)
            served |= !(made.items[i].needs & ~target->features);
        if (served)
            continue;
        int first = job->context.diagnostics.count;
        CpuKernel kernel = {.function = function};
        cpu_add_kernel(unit, target, &kernel);
        job_drop_repeats(job, first);
        VEC_PUSH(&job->context.arena, &made, kernel);
    }
    return made;
}

Unit *job_build_cpu(TritoncJob *job)
{
    job_lower(job);
    Unit *unit = cpu_start_module(&job->context, job->cpu.family);
    CpuKernels *kernels = NEW_ARRAY(&job->context.arena, CpuKernels, job->bundle.kernel_count);
    for (int i = 0; i < job->bundle.kernel_count; i++)
        kernels[i] = add_generations(job, unit, job->targets.items[0].kernels.items[i].function);
    cpu_optimise(unit);
    for (int i = 0; i < job->bundle.launchers.count; i++) {
        const Launcher *launcher = &job->bundle.launchers.items[i];
        for (Choice *choice = launcher->choices.items; choice != VEC_END(launcher->choices); choice++)
            for (int g = 0; g < kernels[choice->kernel].count; g++)
                choice->workspace_bytes =
                    max64(choice->workspace_bytes, kernels[choice->kernel].items[g].workspace_bytes);
    }
    bundle_add_launchers(unit, &job->bundle, kernels);
    return unit;
}
