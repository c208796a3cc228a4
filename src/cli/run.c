/* `tritonc run`: one launch on arrays from the host. Every device goes through the launch blob, so promises,
 * grids and tuned choices are settled by the code that ships. */
#include "cli/device.h"
#include "cli/npy.h"
#include "cli/sim_report.h"
#include "compiler/steps.h"

#include <stdio.h>
#include <string.h>

typedef struct Run {
    Cli *cli;
    TritoncJob *job;
    Device *device;
    uint32_t grid[3]; /* unless it is an expression, which is baked */
    Arguments arguments;
    const Launcher *launcher;
    Placed placed;
    LaunchModule module;

    const Npubin *npubin; /* NULL for source */
    const NpubinKernel *npubin_kernel;
} Run;

static bool read_plain_grid(TritoncJob *job, uint32_t grid[3])
{
    Strings sizes = strings_split(&job->context.arena, job->options.grid, ',');
    for (int axis = 0; axis < 3 || axis < sizes.count; axis++) {
        int64_t size = 1;
        if (axis < sizes.count && !integer_parse(sizes.items[axis], &size))
            return false;
        if (axis >= 3 || size < 0 || size > INT32_MAX)
            job_wrong_call(job, "--grid takes one to three sizes from 0 to %d, not %s", INT32_MAX,
                           job->options.grid);
        grid[axis] = (uint32_t)size;
    }
    return true;
}

static void check_options(const Run *run)
{
    const CliOptions *options = &run->cli->options;
    if (run->device->kind != DEVICE_SIM &&
        (options->stats || options->stats_json || options->sm_count || options->allow_races))
        job_wrong_call(run->job, "--stats, --sm-count and --allow-races need --device sim");
    if (run->device->kind == DEVICE_CPU && (options->ptx || options->plain_entry))
        job_wrong_call(run->job, "--ptx and --plain-entry need --device cuda or --device sim");
    Settings named = settings_join(&run->job->context.arena, options->saves, options->expectations);
    for (int i = 0; i < named.count; i++) {
        const Argument *argument = arguments_find(run->arguments, named.items[i].name);
        if (!argument || !argument->array)
            job_wrong_call(run->job, "--%s names %s, which is not an array among the arguments",
                           i < options->saves.count ? "save" : "expect", named.items[i].name);
    }
}

static void release_module(void *object)
{
    Run *run = object;
    launch_release(run->device->driver, &run->module);
}

static void run_on_gpu(Run *run)
{
    TritoncJob *job = run->job;
    const CliOptions *options = &run->cli->options;
    bool assemble = !run->device->sim && !options->ptx;
    Bundle bundle = job_build_gpu(job, options->plain_entry ? BUILD_PLAIN : BUILD_LAUNCHED, assemble);
    if (options->ptx)
        bundle.images[0].module.ptx = job_read(job, options->ptx).data;
    job_check_warnings(job);
    cli_report(run->cli);
    run->module.blob = bundle_blob(&job->context, &bundle);
    context_defer(&job->context, release_module, run);

    const BlobVariant *variant = NULL;
    int result =
        launch_on_driver(run->device->driver, &run->module, 0, NULL, run->grid, run->placed.values, &variant);
    if (variant)
        explain_at(&job->context, run->launcher->location, "launched", "launched %s (%s)",
                   blob_text(run->module.blob, variant->entry),
                   blob_text(run->module.blob, variant->summary));
    device_check_launch(job, &run->module, result);
    device_check(job, run->device, result, "launch the kernel");
    device_check(job, run->device, run->device->driver->cuCtxSynchronize(), "finish the kernel");
    for (int i = 0; i < run->placed.buffers.count; i++)
        buffer_fetch(job, run->placed.buffers.items[i], run->placed.buffers.items[i]->array->data);
}

static const NpubinKernel *choose_npubin_kernel(TritoncJob *job, const Npubin *npubin)
{
    Strings wanted = job->options.kernel_names;
    Text names = {.arena = &job->context.arena};
    for (int i = 0; i < npubin->kernels.count; i++) {
        const NpubinKernel *kernel = &npubin->kernels.items[i];
        if (wanted.count ? wanted.count == 1 && strcmp(wanted.items[0], kernel->name) == 0
                         : npubin->kernels.count == 1)
            return kernel;
        text_printf(&names, "%s%s", i ? ", " : "", kernel->name);
    }
    job_wrong_call(job, "choose one kernel of %s with -n, among %s", npubin->path, text_string(&names));
}

/* Describes the file's kernel as lowering would have, so that its arguments take the same path. */
static void adopt_npubin(Run *run)
{
    Context *context = &run->job->context;
    const NpubinKernel *kernel = run->npubin_kernel = choose_npubin_kernel(run->job, run->npubin);
    Launcher launcher = {.name = kernel->name, .kernel_name = kernel->name};
    for (int i = 0; i < kernel->parameters.count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        bool written = parameter.type->scalar == SCALAR_PTR && kernel->tensor_kinds[i];
        VEC_PUSH(&context->arena, &launcher.parameters,
                 ((LauncherParameter){parameter, type_name(context, parameter.type), false, written, false}));
    }
    Choice choice = {0};
    StepBuilder steps = {context, .steps = &choice.steps};
    choice.condition = step_constant(&steps, 1);
    for (int axis = 0; axis < 3; axis++)
        choice.grid[axis] = step_leaf(&steps, STEP_GRID, axis);
    VEC_PUSH(&context->arena, &launcher.choices, choice);
    VEC_PUSH(&context->arena, &run->job->bundle.launchers, launcher);
}

/* The job then gets an empty source, which serves to evaluate the arguments. */
static void open_npubin(Run *run)
{
    TritoncJob *job = run->job;
    Text file = job_read(job, job->path);
    Npubin npubin = npubin_read(&job->context, job->path, file.data, file.length);
    run->npubin = arena_copy(&job->context.arena, &npubin, sizeof npubin);
    if (job->options.grid)
        job_wrong_call(job, "the grid of a .npubin is given in numbers, not as '%s'", job->options.grid);
    if (run->cli->options.device && strcmp(run->cli->options.device, "cpu") != 0)
        job_wrong_call(job, "a .npubin runs with --device cpu");
    job->path = "arguments.tri";
    job->text = "";
}

static void summarise(const Run *run)
{
    for (int i = 0; i < run->placed.buffers.count; i++) {
        const DeviceBuffer *buffer = run->placed.buffers.items[i];
        if (run->device->sim ? sim_allocation_written(run->device->sim, (uintptr_t)buffer->memory)
                             : buffer->written)
            printf("%s: %s\n", buffer->name, array_summary(&run->job->context, buffer->array));
    }
}

static bool meets(const Run *run, Setting expectation)
{
    Context *context = &run->job->context;
    const Array *got = arguments_find(run->arguments, expectation.name)->array;
    Text file = file_read(context, expectation.value);
    Array *want = npy_parse(context, expectation.value, file.data, file.length);
    if (want->untyped || (got->saved_as_bits && want->element == got->saved_as))
        array_adapt(context, want, got->element);
    if (want->count != got->count) {
        report_at(context, SEVERITY_ERROR, NULL, "%s is %s, but %s is %s", expectation.name,
                  array_type(context, got), expectation.value, array_type(context, want));
        return false;
    }
    const char *difference =
        array_difference(context, got, want, arguments_tolerance(run->cli, array_tolerance(got->element)));
    if (difference)
        report_at(context, SEVERITY_ERROR, NULL, "%s differs from %s in %s", expectation.name,
                  expectation.value, difference);
    return !difference;
}

/* These are inputs too, but --save may replace one, as when a kernel works in place. */
static Strings array_files(const Run *run)
{
    Arena *arena = &run->job->context.arena;
    Strings paths = {0};
    for (int i = 0; i < run->arguments.count; i++)
        if (run->arguments.items[i].path)
            VEC_PUSH(arena, &paths, run->arguments.items[i].path);
    for (int i = 0; i < run->cli->options.expectations.count; i++)
        VEC_PUSH(arena, &paths, run->cli->options.expectations.items[i].value);
    return paths;
}

static void finish(const Run *run)
{
    Context *context = &run->job->context;
    const CliOptions *options = &run->cli->options;
    if (!options->quiet)
        summarise(run);
    if (options->stats)
        fputs(sim_report_table(context, run->device->sim).data, stdout);
    bool met = true;
    for (int i = 0; i < options->expectations.count; i++)
        met &= meets(run, options->expectations.items[i]);
    if (!met)
        context_fail(context);

    VEC(FileContents) files = {0};
    for (int i = 0; i < options->saves.count; i++) {
        Text text = npy_print(context, arguments_find(run->arguments, options->saves.items[i].name)->array);
        VEC_PUSH(&context->arena, &files,
                 ((FileContents){options->saves.items[i].value, text.data, text.length, false}));
    }
    if (options->stats_json) {
        cli_refuse_to_overwrite(run->cli, options->stats_json, array_files(run));
        Text text = sim_report_json(context, run->device->sim);
        VEC_PUSH(&context->arena, &files,
                 ((FileContents){options->stats_json, text.data, text.length, false}));
    }
    cli_write(run->cli, files.items, files.count);
}

void command_run(Cli *cli)
{
    TritoncJob *job = cli->job;
    Run *run = NEW(&job->context.arena, Run);
    run->cli = cli;
    run->job = job;
    if (!job->options.grid)
        job_wrong_call(job, "how many programs are to run? Add --grid X[,Y[,Z]]");
    if (read_plain_grid(job, run->grid) && !job->options.tuned)
        job->options.grid = NULL;
    if (strcmp(path_extension(job->path), "npubin") == 0)
        open_npubin(run);
    job->options.debug |= !cli->options.no_checks;
    run->device = device_open(cli);
    job_open(job);

    run->arguments = arguments_parse(job, cli->arguments, (Settings){0}, (uint64_t)cli->options.seed);
    check_options(run);
    if (run->npubin) {
        adopt_npubin(run);
    } else {
        arguments_describe(job, run->arguments, !cli->options.no_hints);
        job_lower(job);
    }
    run->launcher = job->bundle.launchers.items;
    run->placed =
        device_place(job, run->device, run->launcher, arguments_match(job, run->arguments, run->launcher));
    if (run->device->driver)
        run_on_gpu(run);
    else
        device_run_on_cpu(job, &(CpuCall){&run->placed, run->grid, cli->options.no_checks, run->npubin,
                                          run->npubin_kernel});
    finish(run);
}
