/* A variable may stand in any argument and in the grid. One that has a parameter's name is its argument too.
 */
#include "cli/points.h"

#include "compiler/tuning_file.h"

#include <string.h>

enum { MOST_COMBINATIONS = 4096 };

static Strings expand_range(TritoncJob *job, Setting list, const char *dots)
{
    Arena *arena = &job->context.arena;
    Strings rest = strings_split(arena, dots + 2, '+'), values = {0};
    int64_t value, last, step = 0;
    if (!integer_parse(arena_string(arena, list.value, (size_t)(dots - list.value)), &value) ||
        !integer_parse(rest.items[0], &last) || rest.count > 2 || value > last ||
        (rest.count == 2 ? !integer_parse(rest.items[1], &step) || step < 1 : value < 1))
        job_wrong_call(job, "%s=%s: a range is written 64..4096, which doubles, or 64..4096+64", list.name,
                       list.value);
    do
        VEC_PUSH(arena, &values, arena_format(arena, "%lld", (long long)value));
    while (!__builtin_add_overflow(value, step ? step : value, &value) && value <= last &&
           values.count <= MOST_COMBINATIONS);
    return values;
}

Combinations points_combine(TritoncJob *job, Settings lists)
{
    Arena *arena = &job->context.arena;
    Combinations all = {0};
    VEC_PUSH(arena, &all, (Settings){0});
    for (int i = 0; i < lists.count; i++) {
        const char *dots = strstr(lists.items[i].value, "..");
        Strings values =
            dots ? expand_range(job, lists.items[i], dots) : strings_split(arena, lists.items[i].value, ',');
        if ((int64_t)all.count * values.count > MOST_COMBINATIONS)
            job_wrong_call(job, "the values of %s make more than %d combinations", lists.items[i].name,
                           MOST_COMBINATIONS);
        Combinations longer = {0};
        for (int c = 0; c < all.count; c++)
            for (int v = 0; v < values.count; v++)
                VEC_PUSH(arena, &longer,
                         settings_add(arena, all.items[c], lists.items[i].name, values.items[v]));
        all = longer;
    }
    return all;
}

/* Tables and tuning keys go by position, so every point has its names in the order of the first. */
static Settings in_order_of(Arena *arena, Settings first, Settings point)
{
    Settings both = settings_join(arena, first, point), ordered = {0};
    for (int i = 0; i < both.count; i++) {
        Setting setting = {both.items[i].name, settings_find(point, both.items[i].name)};
        if (setting.value && !settings_find(ordered, setting.name))
            VEC_PUSH(arena, &ordered, setting);
    }
    return ordered;
}

static Combinations all_points(Cli *cli)
{
    Context *context = &cli->job->context;
    Combinations swept = points_combine(cli->job, cli->options.sweeps), all = {0};
    for (int i = 0; i < cli->options.points.count; i++) {
        cli->job->wrong_call = true; /* for as long as the text may turn out to be wrong */
        Settings given = settings_parse(context, cli->options.points.items[i], NULL);
        cli->job->wrong_call = false;
        for (int g = 0; g < given.count; g++)
            if (settings_find(cli->options.sweeps, given.items[g].name))
                job_wrong_call(cli->job, "%s is given by both --sweep and --at", given.items[g].name);
        for (int c = 0; c < swept.count; c++)
            VEC_PUSH(&context->arena, &all, settings_join(&context->arena, swept.items[c], given));
    }
    all = all.count ? all : swept;
    for (int i = 0; i < all.count; i++)
        all.items[i] = in_order_of(&context->arena, all.items[0], all.items[i]);
    return all;
}

static void destroy_job(void *job)
{
    tritonc_destroy(job);
}

TritoncJob *points_fork_job(TritoncJob *parent, bool deferred)
{
    TritoncJob *job = tritonc_create(parent->path, NULL, 0);
    if (!job)
        error_at(&parent->context, NULL, "out of memory");
    if (deferred)
        context_defer(&parent->context, destroy_job, job);
    job->options = parent->options;
    job->arguments = parent->arguments;
    return job;
}

const KernelParameter *points_find_parameter(const Kernel *kernel, const char *name)
{
    for (int i = 0; i < kernel->parameters.count; i++)
        if (strcmp(kernel->parameters.items[i].name, name) == 0)
            return &kernel->parameters.items[i];
    return NULL;
}

typedef struct Visit {
    Point point;
    void (*visit)(Point *, void *);
    void *state;
} Visit;

static void enter(TritoncJob *job, void *state)
{
    Arena *arena = &job->context.arena;
    Visit *visit = state;
    Point *point = &visit->point;
    job_open(job);
    point->kernel = arguments_kernel(job);
    Settings words = {0}, others = {0};
    for (int i = 0; i < point->variables.count; i++) {
        Setting variable = point->variables.items[i];
        if (points_find_parameter(point->kernel, variable.name) &&
            !settings_find(point->cli.arguments, variable.name))
            VEC_PUSH(arena, &words, variable);
        else if (!points_find_parameter(point->kernel, variable.name))
            VEC_PUSH(arena, &others, variable);
    }
    job->options.grid = arguments_substitute(arena, job->options.grid, others);
    words = settings_join(arena, words, point->cli.arguments);
    point->arguments = arguments_parse(job, words, point->variables, (uint64_t)point->cli.options.seed);
    arguments_describe(job, point->arguments, !point->cli.options.no_hints);
    visit->visit(point, visit->state);
}

void points_visit(Cli *cli, void (*visit)(Point *, void *), void *state)
{
    if (!cli->job->options.grid)
        job_wrong_call(cli->job, "how many programs are to run? Add --grid, as in --grid 'cdiv(n, BLOCK)'");
    Combinations points = all_points(cli);
    for (int i = 0; i < points.count; i++) {
        Visit call = {
            {.cli = *cli, .index = i, .count = points.count, .variables = points.items[i]}, visit, state};
        TritoncJob *job = call.point.cli.job = points_fork_job(cli->job, false);
        call.point.cli.shown = 0;
        bool sound = job_try(job, enter, &call);
        cli_report(&call.point.cli);
        cli->job->wrong_call = job->wrong_call;
        tritonc_destroy(job);
        if (!sound)
            context_fail(&cli->job->context);
    }
}
