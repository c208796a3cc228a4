/* The GPU back end's list of passes, and the entries that a kernel's forms become. */
#include "gpu/dot.h"
#include "gpu/lower.h"
#include "gpu/negations.h"
#include "gpu/passes.h"
#include "gpu/steps.h"
#include "ir/passes.h"
#include "ir/soft_float.h"

#include <assert.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

enum { DEFAULT_STAGES = 3, MOST_STAGES = 8, USUAL_SCRATCH_BYTES = 17 * 1024, MOST_FORMS = 8 };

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
        f = gpu_find_picks(context, f);
    if (region_find(f->body, OP_DOT))
        f = gpu_legalise_dots(context, target, f);
    unsigned soft = SOFT_TOWARD_ZERO | (target->sm < 89 ? SOFT_FP8 : 0);
    region_walk(f->body, find_truncating_fp8, &soft);
    return ir_remove_dead(context, ir_soften_floats(context, f, soft));
}

static void build_form(const Job *job, Form *form)
{
    Context *context = job->context;
    Function *f = gpu_swap_operands(form, gpu_assume(context, job->prepared, &form->assumptions));
    gpu_choose_warps(form, f, job->kernel->num_warps);
    if (form->variant && !job->needs_shared)
        gpu_bundle(form, f);
    if (!region_find(f->body, OP_DOT)) {
        f = gpu_rotate_rows(form, f);
        f = gpu_peel_rows(form, f);
        f = gpu_chunk_long_rows(form, f);
        f = gpu_skip_row_tails(form, f);
        f = gpu_test_alignments(form, f);
        f = form->buffer_bytes ? f : gpu_load_ahead(form, f);
        form->consumer = gpu_sum_late(form, f);
        return;
    }
    if (!gpu_split_roles(form, f))
        form->consumer = gpu_load_ahead(form, gpu_pipeline(form, f));
    else if (form->variant)
        gpu_persist(form);
    f = gpu_tile(form, form->consumer);
    f = gpu_sum_late(form, f);
    if (form->producer)
        f = gpu_rotate_loops(form, f);
    f = form->has_wgmma ? gpu_schedule(form, f) : f;
    form->consumer = gpu_test_tiles(form, form->producer ? gpu_store_late(form, f) : f);
    if (form->producer)
        form->producer = gpu_test_tiles(form, form->producer);
}

/* ---- Variants ---- */

static void start_variant(Form *form, GpuVariant *variant)
{
    form->variant = variant;
    variant->plan = (LaunchPlan){.dependent = form->dependent_launch};
    variant->steps.count = 0;
    variant->plan.condition = variant->plan.cluster = step_leaf(form, STEP_CONSTANT, 1);
    for (int axis = 0; axis < 3; axis++)
        variant->plan.grid[axis] = step_leaf(form, STEP_GRID, axis);
}

static void require_assumptions(Form *form)
{
    if (form->assumptions.most_programs)
        step_require(form, step_with(form, STEP_LT, step_leaf(form, STEP_GRID, 0),
                                     form->assumptions.most_programs + 1));
    for (int i = 0; i < form->assumptions.list.count; i++) {
        const Assumption *assumption = &form->assumptions.list.items[i];
        StepId value = step_leaf(form, STEP_PARAMETER, assumption->parameter);
        if (assumption->multiple_of)
            value = step_with(form, STEP_AND, value, assumption->multiple_of - 1);
        step_require(form, step_with(form, STEP_EQ, value, !assumption->multiple_of));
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

static Form *new_form(const Job *job, const Assumptions *assumptions, int buffer_budget)
{
    Form *form = NEW(&job->context->arena, Form);
    int advice = job->kernel->num_stages;
    *form = (Form){job->context,
                   job->options->target,
                   *assumptions,
                   .dependent_launch = job->options->dependent_launch && job->options->target->sm >= 90,
                   .stages = advice > 0 ? min_int(advice, MOST_STAGES) : DEFAULT_STAGES,
                   .buffer_budget = buffer_budget,
                   .blocks_per_sm = 1};
    return form;
}

static bool same_block(const Form *a, const Form *b)
{
    return a->warps == b->warps && !a->producer == !b->producer && a->blocks_per_sm == b->blocks_per_sm;
}

/* Builds one entry from these guesses, with fewer stages until it fits in shared memory. With `launched`, it
 * may depend on the launcher, and is dropped unless it has a guess or does so. */
static void add_entry(Job *job, const Assumptions *guesses, int count, bool launched)
{
    Context *context = job->context;
    const Function *kernel = job->kernel->function;
    GpuVariant variant = {.entry = kernel->name,
                          .summary = describe_assumptions(job, launched ? guesses : &guesses[count - 1])};
    if (launched)
        variant.entry =
            arena_format(&context->arena, "%s__form%d", kernel->name, job->kernel->variants.count);
    int limit = job->options->target->shared_bytes, remarks = context->diagnostics.count;
    for (int budget = limit - USUAL_SCRATCH_BYTES;;) {
        Form *forms[MOST_FORMS];
        assert(count > 0);
        int kept = 0, buffers = 0;
        context->diagnostics.count = remarks;
        for (int i = 0; i < count; i++) {
            Form *form = forms[i] = new_form(job, &guesses[i], budget);
            form->shares_entry = count > 1;
            if (launched)
                start_variant(form, &variant);
            if (count > 1 || job->options->has_launcher)
                explain_at(context, kernel->location,
                           "the form for %s%s:", describe_assumptions(job, &guesses[i]),
                           launched || !job->options->has_launcher ? "" : ", without the launcher's help");
            build_form(job, form);
        }
        /* After the guesses, only the copy engine and bundling are worth one more entry. */
        bool helped = variant.plan.map_count || forms[0]->bundled ||
                      (variant.plan.extra_count && !job->kernel->variants.count);
        if (launched && !assumes_anything(guesses) && !helped) {
            context->diagnostics.count = remarks;
            return;
        }
        for (int i = 0; i < count; i++)
            if (same_block(forms[i], forms[count - 1])) {
                buffers = max_int(buffers, forms[i]->buffer_bytes);
                forms[kept++] = forms[i];
            }
        int bytes = entry_emit(job->unit, job->lines, variant.entry, forms, kept);
        if (bytes && forms[0]->bundled) {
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
            require_assumptions(forms[0]);
        else
            start_variant(forms[0], &variant);
        variant.plan.threads = (uint16_t)form_threads(forms[0]);
        variant.plan.max_shared_bytes = (uint32_t)bytes;
        variant.plan.shared_bytes = step_leaf(forms[0], STEP_CONSTANT, bytes);
        job->has_counters |= forms[0]->uses_counter;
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
    enum { MOST_OPERATIONS = 50000 }; /* each pass of each form keeps a copy of them */
    const Function *function = job->kernel->function;
    check_name(job->context, function);
    if (function->op_count > MOST_OPERATIONS)
        error_at(job->context, function->location,
                 "this kernel has %d operations, and the limit for a GPU is %d; use range in place of "
                 "tl.static_range",
                 function->op_count, MOST_OPERATIONS);
    job->prepared = prepare(job->context, job->options->target, function);
    Guesses guesses = gpu_guess(job->context, job->prepared, job->options->has_launcher);
    int count = guesses.forms.count;
    if (!job->options->has_launcher) {
        add_entry(job, guesses.forms.items, count, false);
        return;
    }
    for (int i = 0; i < count; i++)
        add_entry(job, &guesses.forms.items[i], 1, true);
    add_entry(job, &guesses.forms.items[count - 1], 1, false);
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
