/* Picks the command, runs it, and turns the job's end into messages and an exit status. */
#include "cli/cli.h"
#include "manifest/manifest.h"

#include <llvm/Config/llvm-config.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 1, EXIT_WRONG_CALL = 2 };

typedef struct Call {
    Cli cli;
    const Command *command;
    int count;
    char **words;
} Call;

static void run_command(TritoncJob *job, void *state)
{
    Call *call = state;
    Cli *cli = &call->cli;
    cli_parse(cli, call->command, call->count, call->words);
    cli_check_form(cli);
    if (cli->options.help)
        help_print(call->command);
    else if (!job->path)
        job_wrong_call(job, "no file is given; see 'tritonc %s%s--help'", call->command->name,
                       *call->command->name ? " " : "");
    else if (manifest_is_named(job->path) && call->command->run != command_compile &&
             call->command->run != command_check)
        job_wrong_call(job, "'tritonc %s' takes no manifest; those are compiled or checked",
                       call->command->name);
    else
        call->command->run(cli);
    if (job->options.dump && !job->context.dumps.length && !cli->options.help &&
        !call->command->takes_arguments)
        report_at(&job->context, SEVERITY_NOTE, NULL, "no pass '%s' ran; --dump=all shows each by name",
                  job->options.dump);
}

static int run_job(Call *call)
{
    TritoncJob *job = call->cli.job = tritonc_create(NULL, NULL, 0);
    if (!job) {
        fputs("tritonc: error: out of memory\n", stderr);
        return EXIT_BAD_INPUT;
    }
    int status = job_try(job, run_command, call) ? 0 : job->wrong_call ? EXIT_WRONG_CALL : EXIT_BAD_INPUT;
    cli_report(&call->cli);
    tritonc_destroy(job);
    return status;
}

static int run(int count, char **words)
{
    Call call = {.command = commands, .count = count, .words = words};
    for (const Command *command = commands + 1; count && command->name; command++)
        if (strcmp(words[0], command->name) == 0)
            call = (Call){.command = command, .count = count - 1, .words = words + 1};
    int status = run_job(&call);
    int files = call.cli.options.help ? 0 : call.cli.file_count;
    for (int file = 1; file < files && status != EXIT_WRONG_CALL; file++) {
        call.cli = (Cli){.file_index = file};
        int own = run_job(&call);
        status = own ? own : status;
    }
    return status;
}

int main(int count, char **words)
{
    /* A file size limit is then an error from write, as a full disk is. */
    signal(SIGXFSZ, SIG_IGN);
    cli_handle_interrupts();
    int status = 0;
    if (count == 2 && strcmp(words[1], "--version") == 0)
        printf("tritonc %s (LLVM " LLVM_VERSION_STRING ")\n", tritonc_version());
    else if (count == 2 && strcmp(words[1], "--manual") == 0)
        help_print_manual();
    else if (count == 2 && strcmp(words[1], "help") == 0)
        help_print(commands);
    else
        status = run(count - 1, words + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("tritonc: error: cannot write to standard output\n", stderr);
        status = status ? status : EXIT_BAD_INPUT;
    }
#ifdef NDEBUG
    /* LLVM's static destructors only free memory, and would take a tenth of a small compile. */
    _exit(status);
#else
    return status;
#endif
}
