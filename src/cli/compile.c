/* `tritonc FILE -o OUT` and `tritonc check`. Every output is made in memory before any is written. */
#include "cli/cli.h"
#include "cli/depfile.h"

#include <string.h>

void command_compile(Cli *cli)
{
    TritoncJob *job = cli->job;
    Strings outputs = cli->options.outputs;
    if (!outputs.count && !job->options.explain && !job->options.dump)
        job_wrong_call(job, "no output is given: add -o FILE.ptx, or use 'tritonc check' to write nothing");
    if (!outputs.count) {
        command_check(cli);
        return;
    }
    for (int i = 0; i < outputs.count; i++)
        job_expect_output(job, path_extension(outputs.items[i]));
    /* The metadata describes the other outputs, so it comes last. */
    for (int i = 0; i < outputs.count; i++)
        if (strcmp(path_extension(outputs.items[i]), "json") != 0)
            job_output(job, path_extension(outputs.items[i]));

    FileContents *files = NEW_ARRAY(&job->context.arena, FileContents, outputs.count + 1);
    int count = 0;
    for (; count < outputs.count; count++) {
        const char *format = path_extension(outputs.items[count]);
        Text text = job_output(job, format);
        files[count] =
            (FileContents){outputs.items[count], text.data, text.length, strcmp(format, "so") == 0};
    }
    if (cli->options.write_depfile || cli->options.depfile)
        files[count++] = depfile_make(&job->context, cli->options.depfile, outputs, job_dependencies(job));
    cli_write(cli, files, count);
}

void command_check(Cli *cli)
{
    TritoncJob *job = cli->job;
    const Options *options = &job->options;
    job->reports_every_kernel = true;
    job->shares_options = cli->file_count > 1;
    job_open(job);
    if (job->shares_options && !front_kernels(job->targets.items[0].front, false).count)
        return;
    job_lower(job);
    if (!options->target && !options->werror && !options->explain && !options->dump)
        return;
    if (job->bundle.is_cpu)
        job_build_cpu(job);
    else
        job_build_gpu(job, BUILD_LAUNCHED, job->options.werror);
}
