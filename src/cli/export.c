/* `tritonc export`. As with other outputs, the folder is touched only once everything for it is made. */
#include "cli/cli.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void make_folders_of(Context *context, char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            error_at(context, NULL, "cannot make the folder %s: %s", path, strerror(errno));
    }
}

void command_export(Cli *cli)
{
    Context *context = &cli->job->context;
    if (cli->options.outputs.count != 1 || !*cli->options.outputs.items[0])
        job_wrong_call(cli->job, "an export is written to one folder: add -o FOLDER");
    const char *folder = cli->options.outputs.items[0];
    ExportFiles made = export_make(cli->job, &cli->options.export, folder), kept = {0};
    job_check_warnings(cli->job);
    Strings stale = {0};
    for (FileContents *file = made.items; file != VEC_END(made); file++) {
        char *path = arena_format(&context->arena, "%s/%s", folder, file->path);
        /* The folder may be a package of the user's. */
        if (strcmp(file->path, "__init__.py") == 0 && access(path, F_OK) == 0)
            continue;
        file->path = path;
        cli_refuse_to_overwrite(cli, path, job_dependencies(cli->job));
        if (file->data)
            VEC_PUSH(&context->arena, &kept, *file);
        else
            VEC_PUSH(&context->arena, &stale, path);
    }
    for (int i = 0; i < kept.count; i++)
        make_folders_of(context, arena_format(&context->arena, "%s", kept.items[i].path));
    cli_write(cli, kept.items, kept.count);
    for (int i = 0; i < stale.count; i++)
        unlink(stale.items[i]);
}
