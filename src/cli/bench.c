/* `tritonc bench`: times the C function that an output would hold, at each point. */
#include "cli/points.h"
#include "cli/results.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { USUAL_MILLISECONDS = 100 };

typedef struct Bench {
    Cli *cli;
    const Device *device;
    Results results;
} Bench;

static double evaluate_amount(const Point *point, const char *expression, const char *option)
{
    TritoncJob *job = point->cli.job;
    Settings scalars = arguments_scalars(&job->context.arena, point->arguments, point->variables);
    Constant amount = front_evaluate(job->targets.items[0].front,
                                     arguments_substitute(&job->context.arena, expression, scalars), option);
    if ((amount.kind != CONSTANT_INTEGER && amount.kind != CONSTANT_FLOAT) || !isfinite(amount.real) ||
        amount.real < 0)
        job_wrong_call(job, "%s must give a number that is not negative, but gives %s", option, amount.text);
    return amount.real;
}

/* Each array counts once if the kernel reads it, and once if it writes it. */
static double bytes_of(const Placed *placed)
{
    double bytes = 0;
    for (int i = 0; i < placed->buffers.count; i++) {
        const DeviceBuffer *buffer = placed->buffers.items[i];
        bytes += (double)array_bytes(buffer->array) * (buffer->read + buffer->written);
    }
    return bytes;
}

/* The first point's variables are the columns of the table. */
static void check_variables(const Point *point, Settings first)
{
    bool same = point->variables.count == first.count;
    for (int i = 0; same && i < first.count; i++)
        same = strcmp(point->variables.items[i].name, first.items[i].name) == 0;
    if (!same)
        job_wrong_call(point->cli.job,
                       "every --at must name the same variables, but one is %s and another %s",
                       bundle_settings_text(&point->cli.job->context, first),
                       bundle_settings_text(&point->cli.job->context, point->variables));
}

static void measure(Point *point, void *state)
{
    Bench *bench = state;
    if (point->index)
        check_variables(point, bench->results.rows.items[0].variables);
    TritoncJob *job = point->cli.job;
    Context *lasting = &bench->cli->job->context;
    const CliOptions *options = &point->cli.options;
    TritoncKernel *kernel = workload_load(job, job_output(job, "o"));
    job_check_warnings(job);
    for (int i = 0; i < options->outputs.count; i++)
        cli_refuse_to_overwrite(&point->cli, options->outputs.items[i], job_dependencies(job));
    /* The compiler's notes would be the same at every point. */
    if (point->index)
        point->cli.shown = job->context.diagnostics.count;
    cli_report(&point->cli);

    Tuning tuning = front_tuning(job->targets.items[0].front, point->kernel);
    Workload workload =
        workload_create(job, bench->device, job->bundle.launchers.items, point->arguments, &tuning);
    Result result = {.variables = point->variables};
    result.bytes =
        options->bytes ? evaluate_amount(point, options->bytes, "--bytes") : bytes_of(&workload.placed);
    result.flops = options->flops ? evaluate_amount(point, options->flops, "--flops") : 0;
    result.timing = workload_time(job, &workload, kernel,
                                  options->milliseconds ? (double)options->milliseconds : USUAL_MILLISECONDS,
                                  options->warm_cache);
    bench->results.kernel = arena_format(&lasting->arena, "%s", point->kernel->name);
    VEC_PUSH(&lasting->arena, &bench->results.rows, result);
    if (!options->quiet)
        fputs(results_table_row(&job->context, &bench->results, point->index).data, stdout);
}

typedef Text Writer(Context *, const Results *);

static Writer *writer_for(TritoncJob *job, const char *path)
{
    static const struct {
        const char *extension;
        Writer *write;
    } writers[] = {{"csv", results_csv}, {"json", results_json}, {"svg", results_svg}};
    for (int i = 0; i < COUNT_OF(writers); i++)
        if (strcmp(path_extension(path), writers[i].extension) == 0)
            return writers[i].write;
    job_wrong_call(job, "bench writes .csv, .json and .svg files, not %s", path);
}

void command_bench(Cli *cli)
{
    Context *context = &cli->job->context;
    Strings outputs = cli->options.outputs;
    for (int i = 0; i < outputs.count; i++)
        writer_for(cli->job, outputs.items[i]);
    Bench bench = {cli, workload_device(cli), {0}};
    bench.results.device = bench.device->name;
    points_visit(cli, measure, &bench);

    FileContents *files = NEW_ARRAY(&context->arena, FileContents, outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        Text text = writer_for(cli->job, outputs.items[i])(context, &bench.results);
        files[i] = (FileContents){outputs.items[i], text.data, text.length, false};
    }
    cli_write(cli, files, outputs.count);
}
