/* `tritonc tune`. At each point every candidate runs once from the same inputs, the outputs vote, and those
 * of the winning group are timed. The file is rewritten after each point, so a later run goes on from there.
 */
#include "cli/candidates.h"
#include "compiler/tuning_file.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_MILLISECONDS = 20, FINALISTS = 3, FINAL_FACTOR = 3 };
static const double LEAST_GAIN = 0.98;

typedef struct Tuner {
    Cli *cli;
    const Device *device;
    const char *path;
    Map objects;
} Tuner;

/* The work at one point. */
typedef struct Contest {
    Tuner *tuner;
    Point *point;
    TritoncJob *job;
    Tuning tuning;
    Candidates candidates;
    Workload workload;
    Array **inputs;       /* by buffer, as they were at the start; NULL for those that are only read */
    VEC(Array **) groups; /* each one's outputs, likewise */
    bool is_exact;
} Contest;

__attribute__((format(printf, 2, 3))) static void show(const Contest *contest, const char *format, ...)
{
    if (contest->point->cli.options.quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    fputs(arena_vformat(&contest->job->context.arena, format, arguments), stdout);
    va_end(arguments);
    fflush(stdout);
}

static void check_interrupt(const Contest *contest)
{
    if (cli_interrupted())
        error_at(&contest->job->context, NULL, "interrupted; the same command goes on from point %d",
                 contest->point->index + 1);
}

/* Where nothing else names any, those of an exact record are all the parameters. */
static Strings key_names(const Contest *contest, bool is_exact)
{
    const Point *point = contest->point;
    Strings names = point->cli.options.keys.count ? point->cli.options.keys : contest->tuning.key;
    for (int i = 0; i < point->cli.options.keys.count; i++)
        if (!points_find_parameter(point->kernel, names.items[i]))
            job_wrong_call(contest->job, "--key names %s, which is no parameter of %s", names.items[i],
                           point->kernel->name);
    if (names.count)
        return names;
    for (int i = 0; i < point->variables.count; i++)
        VEC_PUSH(&contest->job->context.arena, &names, point->variables.items[i].name);
    for (int i = 0; is_exact && !point->variables.count && i < point->kernel->parameters.count; i++)
        VEC_PUSH(&contest->job->context.arena, &names, point->kernel->parameters.items[i].name);
    return names;
}

/* The integers that the launcher will look at, then the types and constexprs. */
static Settings key_of(const Contest *contest, bool is_exact)
{
    TritoncJob *job = contest->job;
    Arena *arena = &job->context.arena;
    const Point *point = contest->point;
    Strings names = key_names(contest, is_exact);
    Settings key = {0};
    for (int i = 0; i < names.count; i++) {
        const Argument *argument = arguments_find(point->arguments, names.items[i]);
        if (argument && !argument->array && argument->value.kind != CONSTANT_FLOAT &&
            !settings_find(job->arguments.definitions, argument->name))
            VEC_PUSH(
                arena, &key,
                ((Setting){argument->name, arena_format(arena, "%lld", (long long)argument->value.integer)}));
    }
    for (int i = 0; i < point->kernel->parameters.count; i++) {
        const char *name = point->kernel->parameters.items[i].name,
                   *type = settings_find(job->arguments.types, name);
        const char *value =
            settings_find(settings_join(arena, job->options.definitions, job->arguments.definitions), name);
        if (value)
            VEC_PUSH(arena, &key,
                     ((Setting){name, front_evaluate(job->targets.items[0].front, value, name).text}));
        else if (type && *type == '*')
            VEC_PUSH(arena, &key, ((Setting){name, arena_string(arena, type, strcspn(type, ":"))}));
    }
    return key;
}

static TuningRecords read_records(const Contest *contest)
{
    Context *context = &contest->job->context;
    const char *path = contest->tuner->path;
    return access(path, F_OK) == 0 ? tuning_parse(context, path, file_read(context, path))
                                   : (TuningRecords){0};
}

/* The file is read again, since another tuner may have added to it meanwhile. */
static void save(const Contest *contest, TuningRecord record)
{
    Context *context = &contest->job->context;
    file_lock_folder(context, contest->tuner->path);
    TuningRecords records = read_records(contest);
    TuningRecord *old = tuning_find(records, &record);
    record.preamble = old ? old->preamble : NULL;
    if (old)
        *old = record;
    else
        VEC_PUSH(&context->arena, &records, record);
    Text text = tuning_print(context, records);
    tuning_parse(context, contest->tuner->path, text); /* never replace the file by one that does not open */
    cli_write(&contest->point->cli, &(FileContents){contest->tuner->path, text.data, text.length, false}, 1);
}

static Array **fetch_written(const Contest *contest)
{
    const Placed *placed = &contest->workload.placed;
    Array **arrays = NEW_ARRAY(&contest->job->context.arena, Array *, placed->buffers.count);
    for (int i = 0; i < placed->buffers.count; i++) {
        const DeviceBuffer *buffer = placed->buffers.items[i];
        if (buffer->written) {
            buffer_fetch(contest->job, buffer, buffer->array->data);
            arrays[i] = array_copy(&contest->job->context, buffer->array);
        }
    }
    return arrays;
}

static void restore_inputs(const Contest *contest)
{
    for (int i = 0; i < contest->workload.placed.buffers.count; i++)
        if (contest->inputs[i])
            buffer_store(contest->job, contest->workload.placed.buffers.items[i], contest->inputs[i]->data);
}

/* Configs sum in different orders, so an element near zero may be off by a share of the typical one. */
static Tolerance tolerance_for(const Contest *contest, const Array *array)
{
    enum { SAMPLES = 4096 };
    double relative = array_tolerance(array->element).relative, squares = 0;
    int count = 0;
    for (int64_t i = 0; i < array->count; i += array->count / SAMPLES | 1) {
        double value = array_value(array, i);
        squares += isfinite(value) ? value * value : 0;
        count++;
    }
    relative = relative > 0 ? fmax(2 * relative, 2e-3) : 0;
    return arguments_tolerance(&contest->point->cli,
                               (Tolerance){relative, count ? relative * sqrt(squares / count) : 0});
}

static int group_of_output(Contest *contest)
{
    const Placed *placed = &contest->workload.placed;
    for (int i = 0; i < placed->buffers.count; i++)
        if (contest->inputs[i])
            buffer_fetch(contest->job, placed->buffers.items[i], placed->buffers.items[i]->array->data);
    for (int g = 0; g < contest->groups.count; g++) {
        bool agrees = true;
        for (int i = 0; i < placed->buffers.count && agrees; i++) {
            const Array *want = contest->groups.items[g][i];
            agrees = !want || !array_difference(&contest->job->context, placed->buffers.items[i]->array, want,
                                                tolerance_for(contest, want));
        }
        if (agrees)
            return g;
    }
    VEC_PUSH(&contest->job->context.arena, &contest->groups, fetch_written(contest));
    return contest->groups.count - 1;
}

/* On the CPU a stray access would end the tuner, so the first run has bounds checks. */
static void run_checked(TritoncJob *job, void *state)
{
    const Contest *contest = state;
    device_run_on_cpu(job, &(CpuCall){.placed = &contest->workload.placed});
}

static void run_first_time(Contest *contest, Candidate *candidate)
{
    restore_inputs(contest);
    candidate->kernel = workload_load(contest->job, candidate->object);
    if (!contest->tuner->device->driver) {
        if (!job_try(candidate->job, run_checked, contest)) {
            candidate_drop(candidate, &candidate->job->context, 0);
            return;
        }
        restore_inputs(contest);
    }
    int result = workload_run(&contest->workload, candidate->kernel);
    const CudaDriver *driver = contest->tuner->device->driver;
    /* A kernel that faults leaves the GPU's context unusable; a launch that is refused does not. */
    if (result && driver)
        device_check(contest->job, contest->tuner->device, driver->cuCtxSynchronize(),
                     arena_format(&contest->job->context.arena, "go on after %s", candidate->text));
    if (result)
        candidate->dropped = tritonc_error_text(result);
    else
        candidate->group = group_of_output(contest);
}

/* The largest group wins. Of equal ones the earliest does, if the author allows them all, or if it has the
 * largest blocks that stay inside the arrays. Where configs that the author has not vouched for disagree, the
 * winner may be wrong at another size. */
static void vote(Contest *contest)
{
    Context *context = &contest->job->context;
    int *votes = NEW_ARRAY(&context->arena, int, contest->groups.count + 1), winner = 0, rivals = 0;
    Candidate *first = contest->candidates.items, *end = first + contest->candidates.count;
    for (const Candidate *candidate = first; candidate < end; candidate++)
        votes[candidate->group] += !candidate->dropped;
    for (int g = 1; g < contest->groups.count; g++) {
        rivals = votes[g] > votes[winner] ? 0 : rivals + (votes[g] == votes[winner]);
        winner = votes[g] > votes[winner] ? g : winner;
    }
    for (Candidate *candidate = first; candidate < end; candidate++)
        if (!candidate->dropped && candidate->group != winner)
            candidate->dropped = "its output disagrees with the others'";
    contest->is_exact = contest->groups.count > 1 && first->origin != FROM_AUTHOR;
    if (rivals && (first->origin == FROM_OPTIONS || (first->origin == FROM_PROPOSALS && !first->dropped)))
        error_at(context, contest->point->kernel->location,
                 "the configs disagree on the output, and no group of them is the largest; give only right "
                 "ones with --config or --try, or allow for rounding with --rtol");
    if (rivals)
        report_at(context, SEVERITY_WARNING, contest->point->kernel->location,
                  "the configs disagree on the output, and no group of them is the largest; the earliest is "
                  "trusted");
}

/* The fastest that is slower than `above`, which may be NULL. */
static Candidate *next_fastest(const Contest *contest, const Candidate *above)
{
    Candidate *best = NULL;
    for (Candidate *c = contest->candidates.items; c != VEC_END(contest->candidates); c++)
        if (!c->dropped && (!above || c->timing.median > above->timing.median) &&
            (!best || c->timing.median < best->timing.median))
            best = c;
    return best;
}

/* The best few are timed again for longer, so that one lucky measurement does not decide. */
static const Candidate *race(Contest *contest)
{
    const CliOptions *options = &contest->point->cli.options;
    double milliseconds = options->milliseconds ? (double)options->milliseconds : USUAL_MILLISECONDS;
    for (Candidate *c = contest->candidates.items; c != VEC_END(contest->candidates); c++) {
        check_interrupt(contest);
        if (c->dropped) {
            show(contest, "  %13s  %s: %s\n", "dropped", c->text, c->dropped);
            continue;
        }
        restore_inputs(contest);
        c->timing =
            workload_time(contest->job, &contest->workload, c->kernel, milliseconds, options->warm_cache);
        show(contest, "  %10.1f us  %s\n", c->timing.median, c->text);
    }
    Candidate *finalists[FINALISTS], *best = NULL;
    int count = 0;
    while (count < FINALISTS &&
           (finalists[count] = next_fastest(contest, count ? finalists[count - 1] : NULL)))
        count++;
    for (int i = 0; i < count; i++) {
        finalists[i]->timing = workload_time(contest->job, &contest->workload, finalists[i]->kernel,
                                             FINAL_FACTOR * milliseconds, options->warm_cache);
        best = !best || finalists[i]->timing.median < best->timing.median ? finalists[i] : best;
    }
    return best;
}

/* The first candidate's own messages say most, with their places in the source. */
static _Noreturn void give_up(const Contest *contest)
{
    const Candidate *first = contest->candidates.items;
    Cli cli = contest->point->cli;
    cli.job = first->job;
    cli.shown = 0;
    if (first->job)
        cli_report(&cli);
    error_at(&contest->job->context, NULL, "none of the %d configs can run; the first, %s: %s",
             contest->candidates.count, first->text, first->dropped);
}

/* The launcher of `first`, which then also reads and writes whatever any candidate does. */
static const Launcher *with_all_accesses(const Candidate *first, Candidates candidates)
{
    Launcher *launcher = first->job->bundle.launchers.items;
    for (const Candidate *c = first; c != VEC_END(candidates); c++) {
        const Launcher *other = c->job->bundle.launchers.items;
        for (int i = 0; !c->dropped && i < launcher->parameters.count && i < other->parameters.count; i++) {
            launcher->parameters.items[i].read |= other->parameters.items[i].read;
            launcher->parameters.items[i].written |= other->parameters.items[i].written;
        }
    }
    return launcher;
}

static const Candidate *hold(Contest *contest)
{
    Candidates candidates = contest->candidates;
    candidates_compile(contest->point, candidates, &contest->tuner->cli->job->context,
                       &contest->tuner->objects);
    for (Candidate *c = candidates.items; c != VEC_END(candidates); c++) {
        check_interrupt(contest);
        if (c->dropped)
            continue;
        if (!contest->inputs) {
            contest->workload =
                workload_create(contest->job, contest->tuner->device, with_all_accesses(c, candidates),
                                contest->point->arguments, &contest->tuning);
            contest->inputs = fetch_written(contest);
        }
        run_first_time(contest, c);
    }
    if (!contest->groups.count)
        give_up(contest);
    vote(contest);
    return race(contest);
}

/* Another schedule must give the winner's output, and gain more than timings vary by. */
static const Candidate *reschedule(Contest *contest, const Candidate *winner)
{
    Candidates all = contest->candidates = candidates_rescheduled(winner, &contest->job->context);
    Candidates others = {all.items + 1, all.count - 1, all.count - 1};
    if (!others.count)
        return winner;
    candidates_compile(contest->point, others, &contest->tuner->cli->job->context, &contest->tuner->objects);
    for (Candidate *c = others.items; c != VEC_END(others); c++) {
        check_interrupt(contest);
        if (!c->dropped)
            run_first_time(contest, c);
        if (!c->dropped && c->group != winner->group)
            c->dropped = "its output disagrees with the others'";
    }
    const Candidate *best = race(contest);
    return best->timing.median < LEAST_GAIN * all.items[0].timing.median ? best : all.items;
}

static void tune_point(Point *point, void *state)
{
    TritoncJob *job = point->cli.job;
    Context *context = &job->context;
    Contest contest = {.tuner = state, .point = point, .job = job};
    contest.tuning = front_tuning(job->targets.items[0].front, point->kernel);
    const GpuTarget *gpu = job->targets.items[0].gpu;
    TuningRecord record = {.kernel = point->kernel->name,
                           .target = gpu ? gpu->name : "cpu",
                           .device = contest.tuner->device->name,
                           .key = key_of(&contest, true)};
    TuningRecords records = read_records(&contest);
    const TuningRecord *old = tuning_find(records, &record);
    record.key = key_of(&contest, false);
    old = old ? old : tuning_find(records, &record);
    show(&contest, "[%d/%d] %s(%s): ", point->index + 1, point->count, record.kernel,
         bundle_settings_text(context, record.key));
    if (old && !point->cli.options.again) {
        show(&contest, "already tuned: %s\n", tuning_config_text(context, &old->config));
        return;
    }
    contest.candidates = candidates_list(point);
    show(&contest, "%d config%s\n", contest.candidates.count, contest.candidates.count == 1 ? "" : "s");
    const Candidate *best = reschedule(&contest, hold(&contest));
    record.key = key_of(&contest, contest.is_exact);
    record.config = best->config;
    record.config.is_exact = contest.is_exact;
    record.comment = arena_format(&context->arena, "%.1f us", best->timing.median);
    save(&contest, record);
    show(&contest, "  %13s  %s\n", "best:", best->text);
}

void command_tune(Cli *cli)
{
    TritoncJob *job = cli->job;
    if (cli->options.outputs.count != 1)
        job_wrong_call(job, "name one tuning file to write or to add to, as in -o kernel.tuning");
    if (job->options.tuned)
        job_wrong_call(job, "--tuned is for building from a tuning file; tune takes it as -o FILE");
    Tuner tuner = {.cli = cli, .device = workload_device(cli), .path = cli->options.outputs.items[0]};
    cli_catch_interrupts();
    points_visit(cli, tune_point, &tuner);
}
