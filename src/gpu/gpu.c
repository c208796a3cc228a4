/* The GPU back end's list of passes, and the entries that a kernel's specialisations become. */
#include "gpu/gpu.h"

#include "gpu/dots/dot.h"
#include "gpu/emit/negations.h"
#include "gpu/emit/version.h"
#include "gpu/layout/summation.h"
#include "gpu/loops/loops.h"
#include "gpu/lower/lower.h"
#include "gpu/multiversion.h"
#include "gpu/prepare/prepare.h"
#include "gpu/rows/rows.h"
#include "gpu/schedule/choose.h"
#include "gpu/target/launcher.h"
#include "gpu/tiling/tiling.h"
#include "ir/passes.h"
#include "ir/soft_float.h"

#include <assert.h>
#include <string.h>

enum { USUAL_SCRATCH_BYTES = 17 * 1024, MOST_SPECIALISATIONS = 8 };

typedef struct Job {
    Context *context;
    const GpuOptions *options;
    Unit *unit;
    Lines *lines;
    bool has_counters;
    GpuKernel *kernel;
    const Function *prepared;
    bool dependent_launch;
    GridOrder order;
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
    function = gpu_reuse_loads(context, gpu_count_loops(context, gpu_canonicalise(context, function)));
    function = ir_find_word_dots(context, function, WORD_DOT_SIGNED | WORD_DOT_UNSIGNED | WORD_DOT_EITHER);
    Function *f =
        gpu_join_interleaved(context, gpu_merge_branched_loads(context, gpu_pad(context, function)));
    f = gpu_decide_masks(context, f);
    if (region_find(f->body, OP_GATHER))
        f = gpu_find_static_shuffles(context, f);
    if (region_find(f->body, OP_DOT) || region_find(f->body, OP_DOT_SCALED))
        f = gpu_legalise_dots(context, target, f);
    f = gpu_narrow_products(context, f);
    unsigned soft = SOFT_TOWARD_ZERO | (target_has(target, HAS_FP8) ? 0 : SOFT_FP8 | SOFT_FP8_BY_FP16);
    region_walk(f->body, find_truncating_fp8, &soft);
    return ir_remove_dead(context, gpu_keep_control_uniform(context, ir_soften_floats(context, f, soft)));
}

static const Function *prepare_kernel(const Job *job, const GpuTarget *target, GridOrder *order)
{
    return gpu_order_grids(job->context, prepare(job->context, target, job->kernel->function),
                           job->dependent_launch || !job->options->has_launcher, job->dependent_launch,
                           order);
}

static Function *walk_rows(Specialisation *spec, const Function *function)
{
    Function *f = gpu_chunk_long_rows(spec, function);
    return gpu_test_alignments(spec, spec->schedule.chunk ? f : gpu_skip_row_tails(spec, f));
}

static Function *finish_dots(Specialisation *spec, const Function *function)
{
    Function *f = gpu_sink_reductions(spec, gpu_place_operands(spec, function));
    if (spec->schedule.specialised)
        return gpu_overlap_epilogues(spec, gpu_place_waits(spec, gpu_overlap_dots(spec, f)));
    return target_has(spec->target, HAS_WGMMA) ? gpu_place_waits(spec, f) : f;
}

static Function *finish_reductions(Specialisation *spec, const Function *function)
{
    return gpu_unroll_streams(spec, gpu_lighten_reductions(spec, gpu_sink_reductions(spec, function)));
}

static void pack_programs(Specialisation *spec, const Location *location)
{
    LaunchPlan *plan = &spec->variant->plan;
    spec->width_extra = launcher_extra(spec, plan->grid[0]);
    launcher_require(spec, step_with(spec->host, STEP_LT, plan->grid[0], (int64_t)INT32_MAX + 1));
    plan->grid[0] =
        step_divide_up(spec->host, plan->grid[0], step_constant(spec->host, spec->schedule.packed));
    explain_at(spec->context, location, "packed-programs", "%d programs share a CTA, one to each warp",
               spec->schedule.packed);
}

static void require_full_grid(Specialisation *spec)
{
    StepId programs = launcher_programs(spec);
    StepId room =
        step_with(spec->host, STEP_MUL, step_leaf(spec->host, STEP_SM_COUNT, 0), spec->schedule.thin_ctas);
    launcher_require(spec, step_make(spec->host, STEP_LT, room, programs));
}

static bool needs_tensor_memory(const GpuTarget *target, const Region *region)
{
    EACH_OP(op, region)
        if ((op->code == OP_DOT && dot_kind(target, op) == DOT_TENSOR) ||
            (op->regions[0] && needs_tensor_memory(target, op->regions[0])) ||
            (op->regions[1] && needs_tensor_memory(target, op->regions[1])))
            return true;
    return false;
}

/* False if the warps turn out not to be specialisable. */
static bool run_passes(const Job *job, Specialisation *spec, const Advice *advice)
{
    Context *context = job->context;
    bool is_own = spec->target == job->options->target;
    Function *f =
        gpu_assume(context, is_own ? job->prepared : prepare_kernel(job, spec->target, &spec->order),
                   &spec->assumptions);
    bool has_dots = spec->has_dots = region_find(f->body, OP_DOT);
    gpu_choose_programs(spec, f, advice);
    f = gpu_merge_programs(spec, f);
    spec->may_speculate = spec->variant && advice->request.speculative != SPECULATE_NEVER;
    f = has_dots ? gpu_compact_loads(context, spec->may_speculate ? gpu_show_groups(spec, f) : f) : f;
    f = has_dots && spec->may_speculate ? gpu_share_loads(spec, f) : f;
    gpu_choose_tiling(spec, f, advice);
    f = has_dots ? gpu_swap_operands(spec, gpu_split_iterations(spec, gpu_merge_iterations(spec, f)))
                 : gpu_peel_rows(spec, gpu_realign_rows(spec, f));
    f = gpu_bound_offsets(spec, f);
    spec->grid = gpu_read_grid(context, f);
    spec->grid.may_wait |= job->options->cooperative;
    PartitionPlan *plan = gpu_choose_schedule(spec, f, advice);
    VEC_PUSH(&context->arena, &spec->partitions,
             ((Partition){ROLE_COMPUTE, spec->schedule.warps, has_dots ? f : walk_rows(spec, f)}));
    if (plan ? !gpu_specialise_warps(spec, plan) : needs_tensor_memory(spec->target, f->body))
        return false;
    if (spec->speculates && !spec->schedule.speculative)
        spec->schedule.speculative = SPECULATE_SHAPES;
    explain_at(context, f->location, "schedule", "schedule: %s", schedule_print(context, &spec->schedule));
    if (spec->schedule.thin_ctas)
        require_full_grid(spec);
    if (spec->schedule.packed > 1)
        pack_programs(spec, f->location);

    Partition *partitions = spec->partitions.items, *compute = &partitions[0];
    f = gpu_test_independence(spec, gpu_unroll_recurrences(spec, compute->function));
    compute->function = gpu_give_head_start(spec, f);
    for (int i = 0; i < spec->partitions.count && !spec->schedule.chunk; i++)
        if (partitions[i].role < ROLE_STORE)
            partitions[i].function = gpu_pipeline_loads(spec, partitions[i].role, partitions[i].function);
    if (spec->schedule.multiplies)
        gpu_overlap_products(plan);
    if (spec->schedule.persistent || spec->schedule.band > 1)
        gpu_map_programs(spec);
    compute->function = (has_dots ? finish_dots : finish_reductions)(spec, compute->function);
    for (int i = 0; i < spec->partitions.count; i++) {
        f = gpu_pass_divisors(spec, partitions[i].function);
        partitions[i].function = has_dots ? gpu_version_accesses(spec, f) : f;
    }
    return true;
}

/* ---- Variants ---- */

static void start_variant(Specialisation *spec, GpuVariant *variant)
{
    spec->variant = variant;
    spec->host = arena_copy(&spec->context->arena, &(StepBuilder){spec->context, .steps = &variant->steps},
                            sizeof *spec->host);
    variant->plan = (LaunchPlan){.dependent = spec->dependent_launch};
    variant->steps.count = 0;
    variant->plan.condition = variant->plan.cluster = step_constant(spec->host, 1);
    for (int axis = 0; axis < 3; axis++)
        variant->plan.grid[axis] = step_leaf(spec->host, STEP_GRID, axis);
}

static void require_assumptions(Specialisation *spec)
{
    if (spec->assumptions.most_programs)
        launcher_require(spec, step_with(spec->host, STEP_LT, step_leaf(spec->host, STEP_GRID, 0),
                                         spec->assumptions.most_programs + 1));
    for (int i = 0; i < spec->assumptions.list.count; i++) {
        const Assumption *assumption = &spec->assumptions.list.items[i];
        StepId value = step_leaf(spec->host, STEP_PARAMETER, assumption->parameter);
        if (assumption->multiple_of)
            value = step_with(spec->host, STEP_AND, value, assumption->multiple_of - 1);
        launcher_require(spec, step_with(spec->host, STEP_EQ, value, !assumption->multiple_of));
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

/* With a `variant`, it may depend on the launcher. */
static Specialisation *build_spec(const Job *job, const Assumptions *assumptions, GpuVariant *variant,
                                  const GpuTarget *target, Advice advice, bool shares_entry)
{
    Context *context = job->context;
    Specialisation *spec = NEW(&context->arena, Specialisation);
    *spec = (Specialisation){context,
                             target,
                             *assumptions,
                             .dependent_launch = job->dependent_launch,
                             .order = job->order,
                             .shares_entry = shares_entry};
    if (variant) {
        start_variant(spec, variant);
        require_assumptions(spec);
    }
    int remarks = context->diagnostics.count;
    if (run_passes(job, spec, &advice))
        return spec;
    /* Of the remarks so far, only the last still holds: it says why. */
    if (context->explain && context->diagnostics.count > remarks)
        context->diagnostics.items[remarks++] = context->diagnostics.items[context->diagnostics.count - 1];
    context->diagnostics.count = remarks;
    if (target_has(target, HAS_TENSOR_MEMORY)) {
        GpuTarget *plain = arena_copy(&context->arena, target, sizeof *target);
        plain->capabilities &= ~plain->optional;
        target = plain;
    } else {
        advice.request.specialised = 0;
    }
    return build_spec(job, assumptions, variant, target, advice, shares_entry);
}

static bool same_cta(const Schedule *a, const Schedule *b)
{
    return a->warps == b->warps && a->helper_warps == b->helper_warps && a->ctas == b->ctas &&
           !a->helper_registers == !b->helper_registers;
}

/* Builds a specialisation for each set of assumptions, and returns how many can share the last one's entry.
 */
static int build_specs(const Job *job, const Assumptions *versions, int count, GpuVariant *variant,
                       const Advice *advice, Specialisation **specs)
{
    assert(count > 0);
    for (int i = 0; i < count; i++) {
        if (count > 1 || job->options->has_launcher)
            explain_at(job->context, job->prepared->location, "specialisation",
                       "the specialisation for %s%s:", describe_assumptions(job, &versions[i]),
                       variant || !job->options->has_launcher ? "" : ", without the launcher's help");
        specs[i] = build_spec(job, &versions[i], variant, job->options->target, *advice, count > 1);
    }
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (same_cta(&specs[i]->schedule, &specs[count - 1]->schedule))
            specs[kept++] = specs[i];
    return kept;
}

static bool example_fits(const Job *job, const Assumptions *assumptions)
{
    bool fits = true;
    for (int i = 0; i < assumptions->list.count; i++) {
        const Assumption *assumption = &assumptions->list.items[i];
        int64_t value = job->kernel->example[assumption->parameter];
        fits &= assumption->multiple_of ? value % assumption->multiple_of == 0 : value == 1;
    }
    return fits;
}

static bool suits_width(const Job *job, const GpuVariant *variant, int64_t width)
{
    enum { SMS = 132 }; /* where this is wrong for the GPU, a launch asks for the other entries */
    int64_t *values = NEW_ARRAY(&job->context->arena, int64_t, variant->steps.count);
    for (int i = 0; i < variant->steps.count; i++) {
        const Step *step = &variant->steps.items[i];
        values[i] =
            step->code >= STEP_ADD         ? step_apply(step->code, values[step->a], values[step->b])
            : step->code == STEP_PARAMETER ? job->kernel->example[step->value]
            : step->code == STEP_GRID
                ? (step->value ? job->kernel->example[job->prepared->parameters.count + step->value] : width)
            : step->code == STEP_CONSTANT ? step->value
                                          : SMS;
    }
    return values[variant->plan.condition];
}

/* Any width will do for an unknown grid. Or the entry might be the last, which no launch ever asks to better.
 */
static bool suits_example(const Job *job, const GpuVariant *variant)
{
    enum { USUAL_PROGRAMS = 8192 };
    if (!job->kernel->example)
        return true;
    int64_t given = job->kernel->example[job->prepared->parameters.count];
    for (int64_t width = USUAL_PROGRAMS; width && !given; width /= 2)
        if (suits_width(job, variant, width))
            return true;
    return given && suits_width(job, variant, given);
}

static void add_variant(Job *job, Specialisation *spec, GpuVariant *variant, int shared_bytes)
{
    if (!spec->variant)
        start_variant(spec, variant);
    variant->schedule = schedule_print(job->context, &spec->schedule);
    variant->alternatives = spec->alternatives;
    variant->frugal = (Frugality)spec->schedule.frugal;
    variant->most_frugal = spec->most_frugal;
    variant->has_dots = spec->has_dots;
    variant->plan.cooperative = job->options->cooperative;
    variant->plan.threads = (uint16_t)spec_threads(spec);
    variant->plan.max_shared_bytes = (uint32_t)shared_bytes;
    variant->plan.shared_bytes = step_constant(spec->host, shared_bytes);
    job->has_counters |= spec->uses_counter;
    VEC_PUSH(&job->context->arena, &job->kernel->variants, *variant);
}

static void add_entry(Job *job, const Assumptions *versions, int count, bool launched, Schedule request,
                      const Specialisation *full);

/* For the launches that an entry's schedule turns away. */
static void add_companions(Job *job, const Specialisation *spec, Schedule request, GridSize grid)
{
    if (spec->schedule.speculative == SPECULATE_TMA && grid != GRID_THIN) {
        request.speculative = SPECULATE_SHAPES;
        add_entry(job, &spec->assumptions, 1, true, request, NULL);
        return;
    }
    if (spec->schedule.programs > 1 && !spec->schedule.always_merges) {
        request.programs = 1;
        add_entry(job, &spec->assumptions, 1, true, request, NULL);
        return;
    }
    if (spec->schedule.thin_ctas)
        add_entry(job, &spec->assumptions, 1, true, request, spec);
    request.speculative = SPECULATE_NEVER;
    request.iterations = 1;
    if (spec->speculates && grid != GRID_THIN && spec->schedule.programs == 1)
        add_entry(job, &spec->assumptions, 1, true, request, NULL);
}

/* Builds one entry from these assumptions, with fewer stages until it fits in shared memory. With `launched`,
 * it may depend on the launcher, and is dropped unless it assumes something or does so. With `full`, it is
 * for the thin grids which that one turns away, and must round alike. */
static void add_entry(Job *job, const Assumptions *versions, int count, bool launched, Schedule request,
                      const Specialisation *full)
{
    GridSize grid = full ? GRID_THIN : launched ? GRID_EITHER : GRID_ANY;
    Context *context = job->context;
    const GpuKernel *kernel = job->kernel;
    const char *name = kernel->function->name;
    GpuVariant variant = {
        .entry = launched ? arena_format(&context->arena, "%s__form%d", name, kernel->variants.count) : name,
        .summary = describe_assumptions(job, launched ? versions : &versions[count - 1])};
    if (kernel->example && (kernel->variants.count || (launched && !example_fits(job, versions))))
        return;
    int limit = job->options->target->shared_bytes, remarks = context->diagnostics.count;
    Advice advice = {kernel->num_warps,
                     kernel->num_stages,
                     request,
                     limit - USUAL_SCRATCH_BYTES,
                     target_has(job->options->target, HAS_WGMMA) ? 0 : USUAL_SCRATCH_BYTES,
                     true,
                     false,
                     kernel->frugal[kernel->variants.count],
                     kernel->heavy_spillers >> kernel->variants.count & 1,
                     .grid = grid};
    for (;; context->diagnostics.count = remarks) {
        Specialisation *specs[MOST_SPECIALISATIONS] = {0};
        int kept = build_specs(job, versions, count, launched ? &variant : NULL, &advice, specs), buffers = 0;
        if (full && specs[0]->schedule.is_thin &&
            !gpu_sum_alike(context, full->partitions.items[0].function,
                           specs[0]->partitions.items[0].function, spec_thread_bits(specs[0]))) {
            advice.keeps_loops = true;
            continue;
        }
        bool is_packed = specs[0]->schedule.packed > 1;
        /* After the assumptions, only the copy engine and packing are worth one more entry. */
        bool helped = variant.plan.map_count || is_packed || specs[0]->schedule.iterations > 1 ||
                      specs[0]->schedule.persistent || specs[0]->schedule.thin_ctas ||
                      specs[0]->schedule.programs > 1 || specs[0]->speculates || grid == GRID_THIN ||
                      ((variant.plan.extra_count || specs[0]->bounds_offsets) && !kernel->variants.count);
        if (launched && ((!assumes_anything(versions) && !helped) || !suits_example(job, &variant))) {
            context->diagnostics.count = remarks;
            add_companions(job, specs[0], request, grid);
            return;
        }
        int bytes = entry_emit(job->unit, job->lines, &variant, specs, kept);
        if (bytes <= (is_packed ? 0 : limit)) {
            add_variant(job, specs[0], &variant, bytes);
            add_companions(job, specs[0], request, grid);
            return;
        }
        LLVMDeleteFunction(LLVMGetNamedFunction(job->unit->module, variant.entry));
        for (int i = 0; i < kept; i++)
            buffers = max_int(buffers, specs[i]->buffer_bytes);
        if (!specs[0]->schedule.holds_operands &&
            !(advice.spare_bytes && buffers && !specs[0]->schedule.specialised)) {
            advice.is_cramped = true;
            continue;
        }
        if (!is_packed && !buffers && advice.frugal) {
            advice.frugal = FRUGAL_NEVER;
            continue;
        }
        if (!is_packed && !buffers && specs[0]->schedule.programs > 1) {
            advice.request.programs = 1;
            continue;
        }
        if (!is_packed && !buffers)
            error_at(context, kernel->function->location,
                     "kernel '%s' needs %d bytes of shared memory, but %s has %d; use smaller blocks", name,
                     bytes, job->options->target->name, limit);
        advice.may_pack = false;
        if (advice.spare_bytes && !specs[0]->schedule.specialised)
            advice.spare_bytes = 0;
        else if (!is_packed)
            advice.buffer_bytes = max_int(0, buffers - (bytes - limit));
    }
}

/* Each step costs instructions, so a small spill gets only the first ones. None mends a very large one, over
 * which ptxas is slow too. */
Frugality gpu_next_frugality(const GpuVariant *variant, int spilled)
{
    enum { FEW_BYTES = 32, MANY_BYTES = 64, MOST_BYTES = 2048 };
    Frugality next = variant->frugal;
    if (spilled > MOST_BYTES)
        return next;
    if (spilled && next < FRUGAL_ADDRESSES)
        next = !variant->has_dots                                               ? FRUGAL_ADDRESSES
               : spilled > FEW_BYTES && variant->most_frugal >= FRUGAL_OPERANDS ? FRUGAL_OPERANDS
                                                                                : next + 1;
    else if (spilled > (next == FRUGAL_ADDRESSES ? FEW_BYTES : MANY_BYTES))
        next++;
    return next <= variant->most_frugal ? next : variant->frugal;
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
    job->dependent_launch =
        job->options->dependent_launch && target_has(job->options->target, HAS_DEPENDENT_LAUNCH);
    job->prepared = prepare_kernel(job, job->options->target, &job->order);
    Versions versions = gpu_multiversion(job->context, job->prepared, job->options->has_launcher);
    int count = versions.specs.count;
    if (!job->options->has_launcher) {
        add_entry(job, versions.specs.items, count, false, job->kernel->request, NULL);
        return;
    }
    for (int i = 0; i < count; i++)
        add_entry(job, &versions.specs.items[i], 1, true, job->kernel->request, NULL);
    add_entry(job, &versions.specs.items[count - 1], 1, false, job->kernel->request, NULL);
}

GpuModule gpu_compile(Context *context, const GpuOptions *options, GpuKernel *kernels, int count)
{
    const GpuTarget *target = options->target;
    /* LLVM's part of a later GPU's code is what it makes for Hopper, since only that has run on hardware. */
    const GpuTarget *hopper = gpu_target("sm_90a"), *known = target->sm > hopper->sm ? hopper : target;
    const char *features =
        arena_format(&context->arena, "+ptx%d", min_int(target->ptx_version, hopper->ptx_version));
    int version = target->ptx_version;
    Job job = {context, options,
               .unit =
                   unit_create(context, "nvptx64-nvidia-cuda", known->name, features, LLVMCodeGenLevelLess)};
    job.lines = lines_create(job.unit);
    for (int i = 0; i < count; i++) {
        job.kernel = &kernels[i];
        compile_kernel(&job);
        version = max_int(version, gpu_assembly_version(context, kernels[i].function));
    }
    entry_prepare_module(job.unit, job.has_counters);
    lines_finish(job.lines);
    unit_optimise(job.unit, "mem2reg,adce");
    GpuModule module = {.llvm_ir = options->keep_llvm_ir ? unit_print(job.unit) : NULL};
    Text ptx = unit_emit(job.unit, LLVMAssemblyFile);
    module.ptx = gpu_retarget(context, gpu_shield_negations(context, text_string(&ptx)), target, version);
    return module;
}
