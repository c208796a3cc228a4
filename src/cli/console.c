/* What every command shares with the world outside: its messages, its files, and interrupts. */
#include "base/leftovers.h"
#include "base/render.h"
#include "cli/cli.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_form(const Cli *cli, const char *form)
{
    return strcmp(cli->options.diagnostics ? cli->options.diagnostics : "text", form) == 0;
}

void cli_check_form(const Cli *cli)
{
    if (!is_form(cli, "text") && !is_form(cli, "plain") && !is_form(cli, "color") && !is_form(cli, "json"))
        job_wrong_call(cli->job, "--diagnostics takes text, plain, color or json, not '%s'",
                       cli->options.diagnostics);
}

static bool wants_colour(const Cli *cli)
{
    const char *terminal = getenv("TERM");
    return is_form(cli, "color") || (is_form(cli, "text") && isatty(STDERR_FILENO) && !getenv("NO_COLOR") &&
                                     terminal && strcmp(terminal, "dumb") != 0);
}

static void print_diagnostics(Context *context, void *state)
{
    Cli *cli = state;
    Text text = {.arena = &context->arena};
    if (is_form(cli, "json"))
        render_diagnostics_json(context, cli->shown, &text);
    else
        render_diagnostics(context, cli->shown, wants_colour(cli), &text);
    fputs(text_string(&text), stderr);
}

void cli_report(Cli *cli)
{
    Context *context = &cli->job->context;
    fputs(text_string(&context->dumps), stdout);
    context->dumps = (Text){.arena = &context->arena};
    fflush(stdout);
    if (cli->shown < context->diagnostics.count && !context_protect(context, print_diagnostics, cli))
        fputs("tritonc: error: out of memory\n", stderr);
    cli->shown = context->diagnostics.count;
}

void cli_refuse_to_overwrite(Cli *cli, const char *output, Strings inputs)
{
    struct stat old, input;
    if (stat(output, &old) != 0 || !S_ISREG(old.st_mode))
        return;
    for (int i = 0; i < inputs.count; i++)
        if (stat(inputs.items[i], &input) == 0 && input.st_dev == old.st_dev && input.st_ino == old.st_ino)
            job_wrong_call(cli->job, "%s is an input, and would be overwritten", output);
}

void cli_write(Cli *cli, const FileContents *files, int count)
{
    Context *context = &cli->job->context;
    job_check_warnings(cli->job);
    Map by_destination = {0};
    for (const FileContents *file = files; file < files + count; file++) {
        cli_refuse_to_overwrite(cli, file->path, job_dependencies(cli->job));
        const char *destination = file_destination(context, file->path);
        if (!destination)
            continue;
        void **slot = map_slot(&context->arena, &by_destination, destination, strlen(destination));
        const FileContents *earlier = *slot;
        if (earlier && (earlier->size != file->size || memcmp(earlier->data, file->data, file->size) != 0))
            job_wrong_call(cli->job, "two different outputs would be written to %s", file->path);
        *slot = (void *)file;
    }
    file_replace_all(context, files, count);
}

static atomic_bool catching, interrupted;

static void take_interrupt(int number)
{
    if (catching && (number == SIGINT || number == SIGTERM) && !atomic_exchange(&interrupted, true))
        return;
    leftovers_remove();
    /* It stays blocked until this returns, and then ends the process. */
    signal(number, SIG_DFL);
    raise(number);
}

void cli_handle_interrupts(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = take_interrupt, .sa_flags = SA_RESTART}, before;
    sigfillset(&action.sa_mask);
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void cli_catch_interrupts(void)
{
    catching = true;
}

bool cli_interrupted(void)
{
    return interrupted;
}
