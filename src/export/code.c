/* Compiles an op's kernel for each device, type and variant, each in a job of its own, and checks that what
 * the kernel does to its pointers suits an op. */
#include "export/model.h"
#include "runtime/npubin_file.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_VARIANTS = 256 };

Options code_options(const Export *e, Device device)
{
    Options options = e->options;
    options.target = e->targets[device];
    options.grid = NULL;
    if (device != (e->targets[DEVICE_ASCEND] ? DEVICE_ASCEND : DEVICE_CPU)) {
        options.cpu = NULL;
        options.local_memory = 0;
    }
    /* A .npubin holds one config. */
    if (device == DEVICE_ASCEND)
        options.tuned = NULL;
    return options;
}

static void destroy_job(void *job)
{
    tritonc_destroy(job);
}

static const char *pointer_type(Export *e, const Code *code, const Argument *argument)
{
    Scalar type = code->op->operands.items[argument->operand].type;
    return arena_format(e->arena, "*%s", scalar_name(type == GENERIC ? code->type : type));
}

static const char *scalar_type(Formula formula)
{
    if (formula.type != SCALAR_I64)
        return formula.type == SCALAR_BOOL ? "i1" : "fp32";
    return strcmp(formula.text, "1") == 0 ? "i32:1" : "i32";
}

/* It lives as long as the export's own job, whose diagnostics point into it. */
static TritoncJob *create_job(Export *e, const Code *code)
{
    const Description *op = code->op;
    TritoncJob *job = tritonc_create(op->path, op->source, op->source ? strlen(op->source) : 0);
    if (!job)
        error_at(e->context, NULL, "out of memory");
    context_defer(e->context, destroy_job, job);
    Options *options = &job->options;
    *options = code_options(e, code->device);
    options->kernel_names = (Strings){0};
    VEC_PUSH(e->arena, &options->kernel_names, op->kernel->name);
    options->out_name =
        code->device == DEVICE_ASCEND ? NULL : arena_format(e->arena, "code_%d", e->codes.count);
    options->grid = code->bakes_grid ? node_source(e->context, op->grid_node) : NULL;
    job->owner_checks_grid = true;
    job->shares_options = e->ops.count > 1;

    Settings types = {0};
    for (const Argument *argument = op->arguments.items; argument != VEC_END(op->arguments); argument++) {
        const char *type = argument->formula.type == SCALAR_PTR ? pointer_type(e, code, argument)
                                                                : scalar_type(argument->formula);
        if (!argument->is_annotated)
            VEC_PUSH(e->arena, &types, ((Setting){argument->name, type}));
    }
    options->types = settings_join(e->arena, types, options->types);
    job->arguments.definitions = op->definitions;
    for (int i = 0; i < op->variants.count; i++) {
        const Variant *variant = &op->variants.items[i];
        int64_t value = code->variant.items[i];
        const char *text = variant->formula.type != SCALAR_BOOL ? arena_format(e->arena, "%" PRId64, value)
                           : value                              ? "True"
                                                                : "False";
        job->arguments.definitions = settings_add(e->arena, job->arguments.definitions, variant->name, text);
    }
    return job;
}

/* Runs a stage of another job, whose messages and failure become the export's. */
static void run_stage(Export *e, TritoncJob *job, void (*stage)(TritoncJob *, void *), Code *code)
{
    int first = e->context->diagnostics.count;
    bool is_sound = job_try(job, stage, code);
    for (int i = 0; i < job->context.diagnostics.count; i++)
        VEC_PUSH(e->arena, &e->context->diagnostics, job->context.diagnostics.items[i]);
    job->context.diagnostics.count = 0;
    job_drop_repeats(e->job, first);
    text_printf(&e->context->dumps, "%s", text_string(&job->context.dumps));
    job->context.dumps = (Text){.arena = &job->context.arena};
    if (is_sound)
        return;
    report_at(e->context, SEVERITY_NOTE, code->op->location, "in %s for %s%s%s%s%s", code->op->name,
              e->targets[code->device], code->type == GENERIC ? "" : ", as ",
              code->type == GENERIC ? "" : scalar_name(code->type),
              job->arguments.definitions.count ? ", with " : "",
              bundle_settings_text(e->context, job->arguments.definitions));
    if (code->bakes_grid)
        report_at(e->context, SEVERITY_NOTE, &code->op->grid_node->location,
                  "a grid that depends on the config can name only the kernel's parameters");
    e->job->wrong_call = job->wrong_call;
    context_fail(e->context);
}

static void lower(TritoncJob *job, void *code)
{
    (void)code;
    job_lower(job);
}

static void build(TritoncJob *job, void *state)
{
    Code *code = state;
    if (code->device != DEVICE_ASCEND) {
        code->binary = job_output(job, "o");
        code->header = job_output(job, "h");
        return;
    }
    code->binary = job_output(job, "npubin");
    NpubinFile file;
    int fault = tritonc_npubin_parse(code->binary.data, code->binary.length, &file);
    code->workspace_size = fault ? 0 : file.entries[0].workspace_size;
    code->work = fault ? 0 : file.entries[0].work;
    tritonc_npubin_release(&file);
    if (fault)
        error_at(&job->context, NULL, "the new .npubin %s", tritonc_npubin_fault(fault));
}

/* ---- Checks ---- */

static void check_argument(Export *e, Description *op, const Code *code, Argument *argument,
                           const LauncherParameter *compiled)
{
    Scalar given = argument->formula.type, taken = compiled->parameter.type->scalar;
    argument->parameter = compiled->parameter;
    if (given == SCALAR_PTR ? strcmp(compiled->type, pointer_type(e, code, argument)) != 0
                            : taken == SCALAR_PTR || !type_numpy_name(taken) ||
                                  (given == SCALAR_F64 && !scalar_is_float(taken)))
        error_at(e->context, argument->location, "the kernel's %s is %s, but '%s' is %s", argument->name,
                 compiled->type, argument->formula.text,
                 given == SCALAR_PTR
                     ? arena_format(e->arena, "%s; a tensor's type comes from the description or --dtype",
                                    pointer_type(e, code, argument))
                 : given == SCALAR_F64 ? "a float"
                                       : "an integer");
    /* Outputs are dense, so an input whose stride also serves one must be too. */
    for (int i = 0; compiled->places_writes && i < op->input_count; i++)
        for (int axis = 0; axis < op->operands.items[i].axes.count; axis++)
            if (strstr(argument->formula.c, formula_of_stride(e, op, i, axis).c))
                op->operands.items[i].strides &= ~(1u << axis);
    if (given != SCALAR_PTR)
        return;
    Operand *operand = &op->operands.items[argument->operand];
    if (argument->operand < op->input_count && compiled->written)
        error_at(
            e->context, operand->location,
            "the kernel writes through %s, but an op must leave its inputs alone; to give it a copy, add the "
            "output 'updated%s = %s' and the clause %s=updated",
            argument->name, operand->shape_text, operand->name, argument->name);
    /* What a kernel adds to, as with an atomic, starts as zeros. */
    if (argument->operand >= op->input_count && compiled->read && operand->initial == INITIAL_UNSET)
        operand->initial = INITIAL_ZEROS;
}

static void check_arguments(Export *e, Description *op, const Code *code, const Launcher *launcher)
{
    bool is_written[MAX_OPERANDS] = {0};
    for (int i = 0; i < launcher->parameters.count || i < op->arguments.count; i++) {
        const LauncherParameter *compiled =
            i < launcher->parameters.count ? &launcher->parameters.items[i] : NULL;
        Argument *argument = i < op->arguments.count ? &op->arguments.items[i] : NULL;
        if (!compiled || !argument || strcmp(argument->name, compiled->parameter.name) != 0)
            error_at(e->context, op->location,
                     "%s and its kernel disagree on whether '%s' is given at run time", op->name,
                     compiled ? compiled->parameter.name : op->arguments.items[i].name);
        check_argument(e, op, code, argument, compiled);
        if (compiled->written)
            is_written[argument->operand] = true;
    }
    for (int i = op->input_count; i < op->operands.count; i++)
        if (!is_written[i] && op->operands.items[i].initial == INITIAL_UNSET)
            error_at(e->context, op->operands.items[i].location, "the kernel %s never writes '%s'",
                     op->kernel->name, op->operands.items[i].name);
}

/* False if the grid reads a constexpr that the C function chooses, so that it has to be baked into that. */
static bool read_constants(Export *e, Code *code, const Launcher *launcher)
{
    const Description *op = code->op;
    for (int i = 0; i < op->constants.count; i++) {
        const char *name = op->constants.items[i];
        const char *text = settings_find(launcher->choices.items[0].constants, name);
        int64_t value = text && strcmp(text, "True") == 0;
        if (!text || (!value && strcmp(text, "False") != 0 && !integer_parse(text, &value)))
            error_at(e->context, op->location,
                     "%s computes with '%s', which is no integer constexpr of its kernel", op->name, name);
        bool is_chosen = false;
        for (int k = 1; k < launcher->choices.count; k++)
            is_chosen |= strcmp(settings_find(launcher->choices.items[k].constants, name), text) != 0;
        if (is_chosen && i < op->constants_off_grid)
            error_at(e->context, op->location,
                     "tuning or heuristics choose %s at each launch, so only the grid may depend on it",
                     name);
        if (is_chosen && !code->bakes_grid)
            return false;
        VEC_PUSH(e->arena, &code->constants, value);
    }
    return true;
}

static void add_code(Export *e, Description *op, Code code)
{
    TritoncJob *job = create_job(e, &code);
    run_stage(e, job, lower, &code);
    check_arguments(e, op, &code, job->bundle.launchers.items);
    if (!read_constants(e, &code, job->bundle.launchers.items)) {
        code.constants = (Integers){0};
        code.bakes_grid = true;
        add_code(e, op, code);
        return;
    }
    run_stage(e, job, build, &code);
    VEC_PUSH(e->arena, &e->codes, code);
}

void code_compile(Export *e, Description *op)
{
    int variant_count = 1, type_count = description_is_generic(op) ? e->types.count : 1;
    for (int i = 0; i < op->variants.count; i++) {
        variant_count *= op->variants.items[i].values.count;
        if (variant_count > MAX_VARIANTS)
            error_at(e->context, op->location,
                     "the constexprs of %s have more than %d combinations; list fewer with --variants",
                     op->name, MAX_VARIANTS);
    }
    for (Device device = 0; device < DEVICE_COUNT; device++) {
        for (int number = 0; e->targets[device] && number < type_count * variant_count; number++) {
            Code code = {op, device,
                         description_is_generic(op) ? e->types.items[number / variant_count] : GENERIC,
                         .bakes_grid = false};
            for (int i = 0, rest = number; i < op->variants.count;
                 rest /= op->variants.items[i++].values.count) {
                Integers values = op->variants.items[i].values;
                VEC_PUSH(e->arena, &code.variant, values.items[rest % values.count]);
            }
            add_code(e, op, code);
        }
    }
}
