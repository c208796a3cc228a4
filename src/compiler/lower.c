/* From the source to launchers and block IR. Each kernel becomes one launcher, with a choice for every tuned
 * config and every outcome of its heuristics, and each choice is lowered once for each target. */
#include "compiler/heuristics.h"
#include "compiler/steps.h"
#include "compiler/tuned.h"
#include "ir/alias.h"
#include "ir/passes.h"
#include "ir/spread.h"

#include <stdlib.h>
#include <string.h>

typedef struct Lowering {
    TritoncJob *job;
    const Kernel *kernel; /* as the first target sees it */
    Launcher *launcher;
    const TunedConfigs *tuned;
    int config_index;
    TuningConfig config;
    OpenHeuristics open;
    Outcome outcome;
    LoweredKernel *lowered; /* by target */
} Lowering;

Request job_request(TritoncJob *job, Settings definitions)
{
    Arena *arena = &job->context.arena;
    Request request = job->arguments;
    request.types = settings_join(arena, job->options.types, request.types);
    request.signature = job->options.signature;
    /* A request's definitions would win over -D, which is to win over configs. */
    Settings unset = {0};
    for (int i = 0; i < definitions.count; i++)
        if (!settings_find(job->options.definitions, definitions.items[i].name) &&
            !settings_find(request.definitions, definitions.items[i].name))
            VEC_PUSH(arena, &unset, definitions.items[i]);
    request.definitions = settings_join(arena, unset, request.definitions);
    return request;
}

const Kernel *job_kernel_for(TritoncJob *job, int target, const Kernel *first)
{
    return target ? front_find_kernel(job->targets.items[target].front, first->name) : first;
}

static Request request_of(const Lowering *l)
{
    return job_request(l->job,
                       settings_join(&l->job->context.arena, l->config.definitions, l->outcome.definitions));
}

static bool fuses(TritoncJob *job)
{
    const char *choice = job->options.fp_fusion ? job->options.fp_fusion : "on";
    if (strcmp(choice, "on") != 0 && strcmp(choice, "off") != 0)
        job_wrong_call(job, "--fp-fusion is on or off, not '%s'", choice);
    return strcmp(choice, "on") == 0;
}

static void lower_for_each_target(Context *context, void *state)
{
    Lowering *l = state;
    TritoncJob *job = l->job;
    Request request = request_of(l);
    l->lowered = NEW_ARRAY(&context->arena, LoweredKernel, job->targets.count);
    for (int t = 0; t < job->targets.count; t++) {
        int first = context->diagnostics.count;
        Front *front = job->targets.items[t].front;
        l->lowered[t] = front_lower(front, job_kernel_for(job, t, l->kernel), &request);
        Function *simple = ir_simplify(context, l->lowered[t].function);
        l->lowered[t].function = ir_round_products(context, simple, !fuses(job) || l->lowered[t].unfused);
        job_drop_repeats(job, first);
    }
}

/* Assembly with side effects may take any 64-bit integer for an address. */
static void note_assembly_that_may_write(Op *op, void *found)
{
    for (int i = 0; op->code == OP_ASM && op->attr.flags & FLAG_VOLATILE && i < op->operand_count; i++) {
        Scalar scalar = op->operands[i]->type->scalar;
        *(bool *)found |= scalar == SCALAR_I64 || scalar == SCALAR_U64;
    }
}

/* One C function serves all choices and targets, so they must agree on its parameters. */
static void merge_parameters(Context *context, Launcher *launcher, const Function *function, bool is_first)
{
    for (int i = 0; is_first && i < function->parameters.count; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        VEC_PUSH(&context->arena, &launcher->parameters,
                 ((LauncherParameter){.parameter = *parameter, .type = type_name(context, parameter->type)}));
    }
    Aliases aliases = alias_analyse(context, function);
    launcher->writes_by_address |= (aliases.written & ROOT_UNKNOWN) != 0;
    region_walk(function->body, note_assembly_that_may_write, &launcher->writes_by_address);
    uint64_t placing = parameters_placing_writes(context, function);
    bool same = function->parameters.count == launcher->parameters.count;
    for (int i = 0; same && i < function->parameters.count; i++) {
        LauncherParameter *merged = &launcher->parameters.items[i];
        const Parameter *parameter = &function->parameters.items[i];
        merged->places_writes |= placing >> i % 64 & 1;
        same =
            merged->parameter.type == parameter->type && strcmp(merged->parameter.name, parameter->name) == 0;
        bool is_pointer = parameter->type->scalar == SCALAR_PTR;
        merged->read |= is_pointer && alias_overlap(aliases.read, alias_parameter(i));
        merged->written |= is_pointer && alias_overlap(aliases.written, alias_parameter(i));
    }
    if (!same)
        error_at(context, launcher->location,
                 "the configs and targets of %s do not agree on its run-time parameters",
                 launcher->kernel_name);
}

static int first_given(int64_t option, int config, int source)
{
    return option ? (int)option : config ? config : source;
}

static const int64_t *read_example(TritoncJob *job, const Function *function)
{
    int count = function->parameters.count;
    int64_t *values = NEW_ARRAY(&job->context.arena, int64_t, count + 3);
    values[count + 1] = values[count + 2] = 1;
    const char *text = job->options.only_for;
    int read = 0;
    for (char *end; read < count + 3; text = end + (*end == ','), read++) {
        int64_t value = (int64_t)strtoull(text, &end, 0);
        if (end == text)
            break;
        values[read] = value;
    }
    if (read < count || *text)
        job_wrong_call(job,
                       "--only-for needs %d integers with commas between, one for each run-time parameter, "
                       "and may have a grid after them",
                       count);
    return values;
}

static void add_kernel(const Lowering *l, JobTarget *target, const LoweredKernel *lowered)
{
    TritoncJob *job = l->job;
    Function *function = lowered->function;
    if (l->launcher->choices.count)
        function->name =
            arena_format(&job->context.arena, "%s__%d", function->name, l->launcher->choices.count);
    GpuKernel kernel = {
        .function = function,
        .num_warps = first_given(job->options.num_warps, l->config.num_warps, lowered->num_warps),
        .num_stages = first_given(job->options.num_stages, l->config.num_stages, lowered->num_stages)};
    const char *mistake = schedule_parse(
        &job->context, job->options.schedule ? job->options.schedule : l->config.schedule, &kernel.request);
    if (mistake)
        job_wrong_call(job, "--schedule: %s", mistake);
    kernel.example = job->options.only_for ? read_example(job, kernel.function) : NULL;
    VEC_PUSH(&job->context.arena, &target->kernels, kernel);
}

static const Function *lower_grid(const Lowering *l, int target)
{
    Context *context = &l->job->context;
    Front *front = l->job->targets.items[target].front;
    const Kernel *kernel = job_kernel_for(l->job, target, l->kernel);
    Request request = request_of(l);
    int first = context->diagnostics.count;
    const Function *function = front_lower_grid(front, kernel, &request, l->launcher->grid);
    job_drop_repeats(l->job, first);
    return function;
}

/* The grid is worked out once, from the first target's constexprs. */
static void require_same_grid(const Lowering *l)
{
    Context *context = &l->job->context;
    for (int t = 1; t < l->job->targets.count; t++) {
        Steps steps = {0};
        StepId first[3], own[3];
        steps_from_function(context, &steps, l->launcher, lower_grid(l, 0), "the grid", first);
        steps_from_function(context, &steps, l->launcher, lower_grid(l, t), "the grid", own);
        if (memcmp(first, own, sizeof own) != 0)
            error_at(context, l->kernel->location,
                     "the targets give %s different grids; fix its constexprs with -D, or compile for each "
                     "target apart",
                     l->kernel->name);
    }
}

static void add_choice(const Lowering *l)
{
    TritoncJob *job = l->job;
    Context *context = &job->context;
    Launcher *launcher = l->launcher;
    for (int t = 0; t < job->targets.count; t++) {
        merge_parameters(context, launcher, l->lowered[t].function, t == 0 && !launcher->choices.count);
        add_kernel(l, &job->targets.items[t], &l->lowered[t]);
    }
    Choice choice = {.config = l->config_index, .kernel = job->bundle.kernel_count++};
    for (int i = 0; i < l->lowered[0].constants.count; i++) {
        const BoundConstant *constant = &l->lowered[0].constants.items[i];
        VEC_PUSH(&context->arena, &choice.constants, ((Setting){constant->name, constant->value.text}));
    }
    StepBuilder steps = {context, .steps = &choice.steps};
    choice.condition = tuned_condition(&steps, l->tuned, l->config_index, launcher,
                                       heuristics_condition(&steps, launcher, l->open, &l->outcome));
    if (launcher->grid) {
        require_same_grid(l);
        steps_from_function(context, &choice.steps, launcher, lower_grid(l, 0), "the grid", choice.grid);
    } else {
        for (int axis = 0; axis < 3; axis++)
            choice.grid[axis] = step_leaf(&steps, STEP_GRID, axis);
    }
    VEC_PUSH(&context->arena, &launcher->choices, choice);
}

/* An outcome that the kernel rejects, as a block too small for a dot, would fail under Triton too, but only
 * if it came up. So it is left out, unless that leaves nothing. */
static void add_choices(Lowering *l)
{
    Context *context = &l->job->context;
    l->outcome = (Outcome){0};
    Request request = request_of(l);
    int first = context->diagnostics.count, before = l->launcher->choices.count;
    l->open = front_open_heuristics(l->job->targets.items[0].front, l->kernel, &request);
    job_drop_repeats(l->job, first);
    Outcomes outcomes = heuristics_outcomes(l->job, l->kernel, l->open);
    VEC(const char *) rejected = {0};
    for (int i = 0; i < outcomes.count; i++) {
        l->outcome = outcomes.items[i];
        first = context->diagnostics.count;
        if (context_protect(context, lower_for_each_target, l)) {
            add_choice(l);
            continue;
        }
        if (i == outcomes.count - 1 && l->launcher->choices.count == before)
            context_fail(context);
        while (first < context->diagnostics.count - 1 &&
               context->diagnostics.items[first].severity != SEVERITY_ERROR)
            first++;
        VEC_PUSH(&context->arena, &rejected,
                 arena_format(&context->arena, "%s (%s)",
                              bundle_settings_text(context, l->outcome.definitions),
                              context->diagnostics.items[first].message));
        context->diagnostics.count = first;
    }
    for (int i = 0; i < rejected.count; i++)
        report_at(context, SEVERITY_WARNING, l->kernel->location,
                  "the C function will refuse arguments whose heuristics give %s", rejected.items[i]);
}

static void add_launcher(TritoncJob *job, const Kernel *kernel, TuningRecords records)
{
    Launcher launcher = {.name = job->options.out_name ? job->options.out_name : kernel->name,
                         .kernel_name = kernel->name,
                         .location = kernel->location,
                         .grid = job->options.grid};
    TunedConfigs tuned = tuned_select(job, kernel, records);
    Lowering l = {.job = job, .kernel = kernel, .launcher = &launcher, .tuned = &tuned};
    for (; l.config_index < tuned.configs.count; l.config_index++) {
        l.config = tuned.configs.items[l.config_index];
        add_choices(&l);
    }
    tuned_attach(job, &tuned, &launcher);
    VEC_PUSH(&job->context.arena, &job->bundle.launchers, launcher);
}

typedef struct Addition {
    TritoncJob *job;
    const Kernel *kernel;
    TuningRecords records;
} Addition;

static void try_launcher(Context *context, void *state)
{
    (void)context;
    const Addition *addition = state;
    add_launcher(addition->job, addition->kernel, addition->records);
}

void job_lower(TritoncJob *job)
{
    if (job->bundle.launchers.count)
        return;
    job_open(job);
    Front *front = job->targets.items[0].front;
    Kernels kernels = job_kernels(job, front);
    if (kernels.count > 1 && (job->options.out_name || job->options.signature))
        job_wrong_call(job, "--%s is for one kernel, but there are %d (%s, %s%s); choose one with -n",
                       job->options.out_name ? "out-name" : "signature", kernels.count,
                       kernels.items[0]->name, kernels.items[1]->name, kernels.count > 2 ? "..." : "");
    TuningRecords records = tuned_read(job);
    bool failed = false;
    for (int i = 0; i < kernels.count && (!failed || (job->reports_every_kernel && !job->wrong_call)); i++)
        failed |= !context_protect(&job->context, try_launcher, &(Addition){job, kernels.items[i], records});
    if (failed)
        context_fail(&job->context);
    if (!job->shares_options)
        front_warn_unused(front, &(Request){.types = job->options.types});
}
