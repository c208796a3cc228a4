/* Words into options. The short forms are those of Triton's own tool, some of two letters (-ns, -on), so they
 * cannot be run together; a value may still be attached to one of a single letter, as in -DN=4. */
#include "cli/cli.h"
#include "manifest/manifest.h"

#include <string.h>

typedef struct Match {
    const Option *option;
    void *fields;
    const char *value; /* if it is in the same word */
} Match;

/* What follows `name` at the start of `word`, if that ends the name; else NULL. */
static const char *after_name(const char *word, const char *name, bool may_attach)
{
    size_t length = name ? strlen(name) : 0;
    if (!length || strncmp(word, name, length) != 0)
        return NULL;
    return !word[length] || word[length] == '=' || (may_attach && length == 1) ? word + length : NULL;
}

static Match match_word(Cli *cli, const Command *command, const char *word, bool may_attach)
{
    bool is_long = word[1] == '-';
    for (int g = 0; g < COMMAND_MAX_GROUPS && command->groups[g].title; g++) {
        const Option *table = command->groups[g].options;
        for (const Option *option = table; option->name; option++) {
            const char *rest = is_long ? after_name(word + 2, option->name, false)
                                       : after_name(word + 1, option->alias, may_attach && option->argument);
            if (rest)
                return (Match){option, table == compile_options ? (void *)&cli->job->options : &cli->options,
                               *rest ? rest + (*rest == '=') : NULL};
        }
    }
    return (Match){0};
}

static _Noreturn void refuse_option(Cli *cli, const Command *command, const char *word)
{
    for (const Command *other = commands; other->name; other++)
        if (match_word(cli, other, word, false).option)
            job_wrong_call(cli->job, "%s is an option of 'tritonc %s', not of 'tritonc %s'", word,
                           *other->name ? other->name : "FILE", *command->name ? command->name : "FILE");
    job_wrong_call(cli->job, "unknown option %s; see 'tritonc %s%s--help'", word, command->name,
                   *command->name ? " " : "");
}

static bool names_input(const char *word)
{
    const char *extension = path_extension(word);
    return !strcmp(extension, "tri") || !strcmp(extension, "py") || !strcmp(extension, "npubin") ||
           manifest_is_named(word);
}

static void add_operand(Cli *cli, const Command *command, const char *word)
{
    TritoncJob *job = cli->job;
    Setting argument = setting_parse(&job->context.arena, word);
    if (command->takes_arguments && argument.name && (job->path || !names_input(word)))
        VEC_PUSH(&job->context.arena, &cli->arguments, argument);
    else if (command->run == command_check && (!argument.name || names_input(word)))
        job->path = cli->file_count++ == cli->file_index ? word : job->path;
    else if (!job->path)
        job->path = word;
    else if (command->takes_arguments)
        job_wrong_call(job, "an argument is written NAME=VALUE, not '%s'", word);
    else if (argument.name)
        job_wrong_call(job, "'%s' needs -D before it if it is a value, or -T if it is a type", word);
    else
        job_wrong_call(job, "'%s' is %s, and only one file is read at a time", job->path,
                       *command->name || *path_extension(job->path) ? "the file" : "no command");
}

void cli_parse(Cli *cli, const Command *command, int count, char **words)
{
    bool only_operands = false;
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        if (only_operands || word[0] != '-' || !word[1]) {
            add_operand(cli, command, word);
            continue;
        }
        if (strcmp(word, "--") == 0) {
            only_operands = true;
            continue;
        }
        Match match = match_word(cli, command, word, false);
        if (!match.option)
            match = match_word(cli, command, word, true);
        if (!match.option)
            refuse_option(cli, command, word);
        if (match.option->argument && !match.value && i + 1 < count)
            match.value = words[++i];
        const char *problem = option_store(&cli->job->context.arena, match.option, match.fields,
                                           &cli->job->options.given, match.value);
        if (problem)
            job_wrong_call(cli->job, "%s", problem);
    }
}
