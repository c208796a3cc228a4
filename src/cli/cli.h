/* The command line: the only part of tritonc that prints. A command runs under job_try, and reports its
 * errors as the compiler does, through the job's context. */
#pragma once

#include "base/file.h"
#include "compiler/job.h"
#include "export/export.h"

/* The options that are not the compiler's own. */
typedef struct CliOptions {
    Strings outputs;
    const char *depfile, *diagnostics;
    bool write_depfile, help;

    const char *device, *rtol, *atol, *ptx, *stats_json;
    Settings saves, expectations;
    int64_t seed, sm_count;
    bool quiet, no_hints, no_checks, plain_entry, stats, allow_races;

    Settings sweeps, tries;
    Strings points, configs, keys;
    const char *flops, *bytes;
    int64_t milliseconds, jobs;
    bool warm_cache, again;

    ExportOptions export;
} CliOptions;

typedef struct Cli {
    TritoncJob *job; /* has the compiler's options, and the file as its path */
    CliOptions options;
    Settings arguments;         /* the NAME=VALUE words after the file */
    int file_count, file_index; /* `check` takes several files, and each gets a job of its own */
    int shown;                  /* the job's diagnostics that have been printed */
} Cli;

enum { COMMAND_MAX_GROUPS = 5 };

typedef struct OptionGroup {
    const char *title;
    const Option *options; /* compile_options, or a table of CliOptions */
} OptionGroup;

typedef struct Command {
    const char *name; /* "" for compiling, which has none */
    void (*run)(Cli *);
    bool takes_arguments;
    const char *usage, *summary;
    const char *examples;                   /* lines */
    OptionGroup groups[COMMAND_MAX_GROUPS]; /* up to the first with no title */
} Command;

/* Ends with one whose name is NULL. */
extern const Command commands[];

void command_compile(Cli *cli);
void command_check(Cli *cli);
void command_run(Cli *cli);
void command_bench(Cli *cli);
void command_tune(Cli *cli);
void command_export(Cli *cli);
void command_inspect(Cli *cli);

/* Reads the words after the command's name into the job and the options. */
void cli_parse(Cli *cli, const Command *command, int count, char **words);
/* Refuses a --diagnostics that names no form. */
void cli_check_form(const Cli *cli);
/* Prints the diagnostics and dumps that have not been printed yet. */
void cli_report(Cli *cli);
void cli_refuse_to_overwrite(Cli *cli, const char *output, Strings inputs);
/* As file_replace_all, but not if --werror fails the job, and not onto an input or another of the files. */
void cli_write(Cli *cli, const FileContents *files, int count);
/* A signal that ends the process then leaves no scratch file and no child. */
void cli_handle_interrupts(void);
/* From now on an interrupt only sets a flag, for a command that stops by itself. A second one ends it. */
void cli_catch_interrupts(void);
bool cli_interrupted(void);

void help_print(const Command *command);
/* The manual page, in troff. */
void help_print_manual(void);
