/* The GPU back end's list of passes, and the entries that a kernel's specialisations become. */
#include "gpu/dots/dot.h"
#include "gpu/emit/negations.h"
#include "gpu/lower/lower.h"
#include "gpu/passes.h"
#include "gpu/target/steps.h"
#include "ir/passes.h"
#include "ir/soft_float.h"

#include <assert.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

enum { DEFAULT_STAGES = 3, MOST_STAGES = 8, USUAL_SCRATCH_BYTES = 17 * 1024, MOST_SPECIALISATIONS = 8 };

typedef struct Job {
    Context *context;
    const GpuOptions *options;
    Unit *unit;
    Lines *lines;
    bool has_counters;
    bool needs_shared; /* this kernel uses shared memory, so its programs cannot share a block */
    GpuKernel *kernel;
    const Function *prepared;
} Job;

/* ---- The passes ---- */

static void find_truncating_fp8(Op *op, void *state)
{
    if (op->code == OP_CAST && op->attr.flags & FLAG_TOWARD_ZERO &&
        scalar_is_fp8(op->results[0]->type->scalar))
        *(unsigned *)state |= SOFT_FP8;
}

static Function *prepare(Context *context, const GpuTarget *target, const Function *function)
{
    Function *f = gpu_pad(context, function);
    if (region_find(f->body, OP_GATHER))
        f = gpu_find_static_shuffles(context, f);
    if (region_find(f->body, OP_DOT))
        f = gpu_legalise_dots(context, target, f);
    unsigned soft = SOFT_TOWARD_ZERO | (target->sm < 89 ? SOFT_FP8 : 0);
    region_walk(f->body, find_truncating_fp8, &soft);
    return ir_remove_dead(context, ir_soften_floats(context, f, soft));
}

static void build_spec(const Job *job, Specialisation *spec)
{
    Context *context = job->context;
    Function *f = gpu_swap_operands(spec, gpu_assume(context, job->prepared, &spec->assumptions));
    gpu_choose_warps(spec, f, job->kernel->num_warps);
    if (spec->variant && !job->needs_shared)
        gpu_bundle(spec, f);
    if (!region_find(f->body, OP_DOT)) {
        f = gpu_realign_rows(spec, f);
        f = gpu_peel_rows(spec, f);
        f = gpu_chunk_long_rows(spec, f);
        f = gpu_skip_row_tails(spec, f);
        f = gpu_test_alignments(spec, f);
        f = spec->buffer_bytes ? f : gpu_load_ahead(spec, f);
        spec->consumer = gpu_sink_reductions(spec, f);
        return;
    }
    if (!gpu_specialise_warps(spec, f))
        spec->consumer = gpu_load_ahead(spec, gpu_pipeline(spec, f));
    else if (spec->variant)
        gpu_persist(spec);
    f = gpu_place_operands(spec, spec->consumer);
    f = gpu_sink_reductions(spec, f);
    if (spec->producer)
        f = gpu_rotate_loops(spec, f);
    f = spec->has_wgmma ? gpu_place_waits(spec, f) : f;
    spec->consumer = gpu_version_accesses(spec, spec->producer ? gpu_overlap_epilogues(spec, f) : f);
    if (spec->producer)
        spec->producer = gpu_version_accesses(spec, spec->producer);
}

/* ---- Variants ---- */

static void start_variant(Specialisation *spec, GpuVariant *variant)
{
    spec->variant = variant;
    variant->plan = (LaunchPlan){.dependent = spec->dependent_launch};
    variant->steps.count = 0;
    variant->plan.condition = variant->plan.cluster = step_leaf(spec, STEP_CONSTANT, 1);
    for (int axis = 0; axis < 3; axis++)
        variant->plan.grid[axis] = step_leaf(spec, STEP_GRID, axis);
}

static void require_assumptions(Specialisation *spec)
{
    if (spec->assumptions.most_programs)
        step_require(spec, step_with(spec, STEP_LT, step_leaf(spec, STEP_GRID, 0),
                                     spec->assumptions.most_programs + 1));
    for (int i = 0; i < spec->assumptions.list.count; i++) {
        const Assumption *assumption = &spec->assumptions.list.items[i];
        StepId value = step_leaf(spec, STEP_PARAMETER, assumption->parameter);
        if (assumption->multiple_of)
            value = step_with(spec, STEP_AND, value, assumption->multiple_of - 1);
        step_require(spec, step_with(spec, STEP_EQ, value, !assumption->multiple_of));
    }
}

static const char *describe_assumptions(const Job *job, const Assumptions *assumptions)
{
    Text text = {.arena = &job->context->arena};
    for (int i = 0; i < assumptions->list.count; i++) {
        const Assumption *assumption = &assumptions->list.items[i];
        text_printf(&text, "%s%s:%d", i ? ", " : "",
                    job->prepared->parameters.items[assumption->parameter].name,
                    max_int(assumption->multiple_of, 1));
    }
    if (assumptions->most_programs)
        text_printf(&text, "%sat most %d programs", text.length ? ", " : "", assumptions->most_programs);
    return text.length ? text.data : "any arguments";
}

static Specialisation *new_spec(const Job *job, const Assumptions *assumptions, int buffer_budget)
{
    Specialisation *spec = NEW(&job->context->arena, Specialisation);
    int advice = job->kernel->num_stages;
    *spec =
        (Specialisation){job->context,
                         job->options->target,
                         *assumptions,
                         .dependent_launch = job->options->dependent_launch && job->options->target->sm >= 90,
                         .stages = advice > 0 ? min_int(advice, MOST_STAGES) : DEFAULT_STAGES,
                         .buffer_budget = buffer_budget,
                         .ctas_per_sm = 1};
    return spec;
}

static bool same_cta(const Specialisation *a, const Specialisation *b)
{
    return a->warps == b->warps && !a->producer == !b->producer && a->ctas_per_sm == b->ctas_per_sm;
}

/* Builds one entry from these guesses, with fewer stages until it fits in shared memory. With `launched`, it
 * may depend on the launcher, and is dropped unless it has a guess or does so. */
static void add_entry(Job *job, const Assumptions *versions, int count, bool launched)
{
    Context *context = job->context;
    const Function *kernel = job->kernel->function;
    GpuVariant variant = {.entry = kernel->name,
                          .summary = describe_assumptions(job, launched ? versions : &versions[count - 1])};
    if (launched)
        variant.entry =
            arena_format(&context->arena, "%s__form%d", kernel->name, job->kernel->variants.count);
    int limit = job->options->target->shared_bytes, remarks = context->diagnostics.count;
    for (int budget = limit - USUAL_SCRATCH_BYTES;;) {
        Specialisation *specs[MOST_SPECIALISATIONS];
        assert(count > 0);
        int kept = 0, buffers = 0;
        context->diagnostics.count = remarks;
        for (int i = 0; i < count; i++) {
            Specialisation *spec = specs[i] = new_spec(job, &versions[i], budget);
            spec->shares_entry = count > 1;
            if (launched)
                start_variant(spec, &variant);
            if (count > 1 || job->options->has_launcher)
                explain_at(context, kernel->location, "specialisation",
                           "the specialisation for %s%s:", describe_assumptions(job, &versions[i]),
                           launched || !job->options->has_launcher ? "" : ", without the launcher's help");
            build_spec(job, spec);
        }
        /* After the guesses, only the copy engine and bundling are worth one more entry. */
        bool helped = variant.plan.map_count || specs[0]->bundled ||
                      (variant.plan.extra_count && !job->kernel->variants.count);
        if (launched && !assumes_anything(versions) && !helped) {
            context->diagnostics.count = remarks;
            return;
        }
        for (int i = 0; i < count; i++)
            if (same_cta(specs[i], specs[count - 1])) {
                buffers = max_int(buffers, specs[i]->buffer_bytes);
                specs[kept++] = specs[i];
            }
        int bytes = entry_emit(job->unit, job->lines, variant.entry, specs, kept);
        if (bytes && specs[0]->bundled) {
            LLVMDeleteFunction(LLVMGetNamedFunction(job->unit->module, variant.entry));
            job->needs_shared = true;
            continue;
        }
        if (bytes > limit && !buffers)
            error_at(context, kernel->location,
                     "kernel '%s' needs %d bytes of shared memory, but %s has %d; use smaller blocks",
                     kernel->name, bytes, job->options->target->name, limit);
        if (bytes > limit) {
            LLVMDeleteFunction(LLVMGetNamedFunction(job->unit->module, variant.entry));
            budget = max_int(0, buffers - (bytes - limit));
            continue;
        }
        if (launched)
            require_assumptions(specs[0]);
        else
            start_variant(specs[0], &variant);
        variant.plan.threads = (uint16_t)spec_threads(specs[0]);
        variant.plan.max_shared_bytes = (uint32_t)bytes;
        variant.plan.shared_bytes = step_leaf(specs[0], STEP_CONSTANT, bytes);
        job->has_counters |= specs[0]->uses_counter;
        VEC_PUSH(&context->arena, &job->kernel->variants, variant);
        return;
    }
}

static void check_name(Context *context, const Function *kernel)
{
    static const char *const taken[] = {SHARED_SYMBOL, TEXT_SYMBOL, PRINT_SYMBOL, ASSERT_SYMBOL,
                                        GPU_COUNTERS_SYMBOL};
    for (int i = 0; i < COUNT_OF(taken); i++)
        if (strcmp(kernel->name, taken[i]) == 0)
            error_at(context, kernel->location, "the name '%s' is reserved in GPU code; rename the kernel",
                     kernel->name);
}

static void compile_kernel(Job *job)
{
    enum { MOST_OPERATIONS = 50000 }; /* each pass of each specialisation keeps a copy of them */
    const Function *function = job->kernel->function;
    check_name(job->context, function);
    if (function->op_count > MOST_OPERATIONS)
        error_at(job->context, function->location,
                 "this kernel has %d operations, and the limit for a GPU is %d; use range in place of "
                 "tl.static_range",
                 function->op_count, MOST_OPERATIONS);
    job->prepared = prepare(job->context, job->options->target, function);
    Versions versions = gpu_multiversion(job->context, job->prepared, job->options->has_launcher);
    int count = versions.specs.count;
    if (!job->options->has_launcher) {
        add_entry(job, versions.specs.items, count, false);
        return;
    }
    for (int i = 0; i < count; i++)
        add_entry(job, &versions.specs.items[i], 1, true);
    add_entry(job, &versions.specs.items[count - 1], 1, false);
}

GpuModule gpu_compile(Context *context, const GpuOptions *options, GpuKernel *kernels, int count)
{
    const GpuTarget *target = options->target;
    if (LLVM_VERSION_MAJOR < 20 && target->sm > 90)
        error_at(context, NULL, "%s needs LLVM 20 or later, and this tritonc was built with LLVM %d",
                 target->name, LLVM_VERSION_MAJOR);
    const char *features = arena_format(&context->arena, "+ptx%d", target->ptx_version);
    Job job = {context, options,
               .unit =
                   unit_create(context, "nvptx64-nvidia-cuda", target->name, features, LLVMCodeGenLevelLess)};
    job.lines = lines_create(job.unit);
    for (int i = 0; i < count; i++) {
        job.kernel = &kernels[i];
        job.needs_shared = false;
        compile_kernel(&job);
    }
    entry_prepare_module(job.unit, job.has_counters);
    lines_finish(job.lines);
    unit_optimise(job.unit, "mem2reg,adce");
    GpuModule module = {.llvm_ir = options->keep_llvm_ir ? unit_print(job.unit) : NULL};
    Text ptx = unit_emit(job.unit, LLVMAssemblyFile);
    module.ptx = gpu_shield_negations(context, text_string(&ptx));
    return module;
}
