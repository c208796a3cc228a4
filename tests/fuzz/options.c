/* Each line of the input is a word of a command line about options.tri. All that the words say is read and
 * checked, up to block IR; nothing is run or written. */
#include "cli/candidates.h"
#include "fuzz.h"

/* A word must not make the fuzzer read the machine's files. */
static bool names_files(const Cli *cli)
{
    bool found = cli->job->options.tuned || cli->job->options.include_folders.count;
    for (int i = 0; i < cli->arguments.count; i++)
        found |= strstr(cli->arguments.items[i].value, ".np") != NULL;
    return found;
}

/* The first point stands for the rest. */
static void read_arguments(Cli *cli)
{
    TritoncJob *job = cli->job;
    Arena *arena = &job->context.arena;
    Point point = {.cli = *cli, .variables = points_combine(job, cli->options.sweeps).items[0]};
    for (int i = 0; i < cli->options.points.count; i++)
        point.variables = settings_join(arena, point.variables,
                                        settings_parse(&job->context, cli->options.points.items[i], NULL));
    job_open(job);
    point.kernel = arguments_kernel(job);
    point.arguments = arguments_parse(job, cli->arguments, point.variables, (uint64_t)cli->options.seed);
    arguments_describe(job, point.arguments, !cli->options.no_hints);
    arguments_tolerance(cli, (Tolerance){0});
    if (job->options.grid)
        job->config = candidates_list(&point).items[0].config;
    job_lower(job);
    arguments_match(job, point.arguments, job->bundle.launchers.items);
}

static void read_command(TritoncJob *job, void *state)
{
    VEC(char *) words = {0};
    for (char *rest = ((Text *)state)->data; rest;)
        VEC_PUSH(&job->context.arena, &words, strsep(&rest, "\n"));
    if (!words.items)
        return;
    const Command *command = commands + 1;
    while (command->name && strcmp(command->name, words.items[0]) != 0)
        command++;
    int skipped = command->name != NULL;
    command = skipped ? command : commands;
    Cli cli = {.job = job};
    job->path = FUZZ_FOLDER "/options.tri";
    cli_parse(&cli, command, words.count - skipped, words.items + skipped);
    cli_check_form(&cli);
    if (names_files(&cli))
        return;
    if (command->takes_arguments)
        read_arguments(&cli);
    job_output(job, "h");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz(read_command, data, size);
}
