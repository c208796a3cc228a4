/* Runs ptxas and reads its report, which has a few lines for each entry:
 *
 *     ptxas info    : Function properties for add
 *         8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads
 *     ptxas info    : Used 255 registers, used 1 barriers
 *
 * Advice numbered C75xx says that wgmma instructions no longer overlap; ptxas counts it as information. */
#include "base/file.h"
#include "base/process.h"
#include "package/tools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ptxas_find(Context *context, const char *choice)
{
    if (choice && strcmp(choice, "none") == 0)
        return NULL;
    const char *path = process_find(context, choice ? choice : "ptxas"), *home = getenv("CUDA_HOME");
    if (!path && choice)
        error_at(context, NULL, "--ptxas names %s, which is not a program", choice);
    return path || !home ? path : process_find(context, arena_format(&context->arena, "%s/bin/ptxas", home));
}

typedef struct Report {
    Context *context;
    Image *image;
    bool quiet;
    const char *entry; /* that the last lines spoke of */
} Report;

/* The first kernel, and -1, if none has this entry. */
static GpuKernel *kernel_of(const Report *report, const char *entry, int *variant)
{
    const Image *image = report->image;
    for (GpuKernel *kernel = image->kernels; entry && kernel < image->kernels + image->kernel_count; kernel++)
        for (*variant = 0; *variant < kernel->variants.count; ++*variant)
            if (strcmp(kernel->variants.items[*variant].entry, entry) == 0)
                return kernel;
    *variant = -1;
    return image->kernels;
}

static const Location *location_of(const Report *report, const char *entry)
{
    return kernel_of(report, entry, &(int){0})->function->location;
}

static void warn_of_spills(const Report *report, int stores, int loads)
{
    if (stores || loads)
        report_at(report->context, SEVERITY_WARNING, location_of(report, report->entry),
                  "%s spills registers on %s (%d bytes stored and %d loaded by each thread); use smaller "
                  "blocks or more warps",
                  report->entry, report->image->target->name, stores, loads);
}

/* Each kernel that ptxas is known to have miscompiled spilled over twice what its registers hold. */
static void mark_heavy_spills(const Report *report, int registers)
{
    int variant;
    GpuKernel *kernel = kernel_of(report, report->entry, &variant);
    const GpuVariant *entry = variant >= 0 ? &kernel->variants.items[variant] : &(GpuVariant){0};
    if (entry->spilled && entry->spilled >= 4 * registers && entry->has_wide_shared_stores)
        kernel->heavy_spillers |= UINT64_C(1) << variant;
}

static void warn_of_advice(const Report *report, const char *advice)
{
    const char *quote = strchr(advice, '\'');
    const char *entry =
        quote ? arena_string(&report->context->arena, quote + 1, strcspn(quote + 1, "'")) : NULL;
    report_at(report->context, SEVERITY_WARNING, location_of(report, entry),
              "ptxas serialises tensor-core instructions on %s: %s", report->image->target->name, advice);
}

static void read_line(Report *report, const char *line)
{
    static const char properties[] = "Function properties for ", used[] = ": Used ";
    Arena *arena = &report->context->arena;
    const char *at;
    int stack, stores, loads;
    if ((at = strstr(line, properties))) {
        report->entry = at + strlen(properties);
    } else if (report->entry && (at = strstr(line, used))) {
        int registers = (int)strtol(at + strlen(used), NULL, 10);
        *map_slot(arena, &report->image->registers, report->entry, strlen(report->entry)) =
            arena_copy(arena, &registers, sizeof registers);
        mark_heavy_spills(report, registers);
    } else if (report->entry && sscanf(line, "%9d bytes stack frame, %9d bytes spill stores, %9d", &stack,
                                       &stores, &loads) == 3) {
        if (!report->quiet)
            warn_of_spills(report, stores, loads);
        int variant;
        GpuKernel *kernel = kernel_of(report, report->entry, &variant);
        if (variant >= 0)
            kernel->variants.items[variant].spilled = stores;
    } else if (!report->quiet && (at = strstr(line, "(C75"))) {
        warn_of_advice(report, at);
    }
}

typedef struct Run {
    const char *const *command;
    Text printed;
} Run;

static void run(Context *context, void *state)
{
    ((Run *)state)->printed = process_check(context, ((Run *)state)->command);
}

typedef struct Blame {
    int line, column;
    const Location *found;
} Blame;

static void match_assembly(Op *op, void *state)
{
    Blame *blame = state;
    const Location *location = op->code == OP_ASM ? location_in_user_code(op->location) : NULL;
    if (location && location->line == blame->line && location->column == blame->column)
        blame->found = location;
}

/* The inline assembly that a line of the PTX came from, going by the last .loc before it; or NULL. */
static const Location *assembly_at(const Image *image, long ptx_line)
{
    static const char directive[] = "\n\t.loc\t";
    Blame blame = {0};
    for (const char *at = image->module.ptx; --ptx_line > 0 && (at = strchr(at, '\n')); at++) {
        if (strncmp(at, directive, strlen(directive)) == 0) {
            char *after_file = strchr(at + strlen(directive), ' '), *after_line;
            blame.line = (int)strtol(after_file, &after_line, 10);
            blame.column = (int)strtol(after_line, NULL, 10);
        }
    }
    for (int k = 0; k < image->kernel_count; k++)
        region_walk(image->kernels[k].function->body, match_assembly, &blame);
    return blame.found;
}

/* Moves the error to the source's own assembly, if that is what ptxas first complains of. */
static bool blame_assembly(Context *context, const Image *image)
{
    static const char marker[] = "k.ptx, line ";
    Diagnostic *error = &context->diagnostics.items[context->diagnostics.count - 1];
    const char *at = strstr(error->message, marker);
    const Location *location = at ? assembly_at(image, strtol(at + strlen(marker), NULL, 10)) : NULL;
    if (!location)
        return false;
    Text text = {.arena = &context->arena};
    text_printf(&text, "this assembly is not valid on %s", image->target->name);
    for (const char *reason; at && (reason = strstr(at, ": ")); at = strstr(reason, marker)) {
        const char *part = arena_string(&context->arena, reason + 2, strcspn(reason + 2, "\n"));
        if (!strstr(text.data, part))
            text_printf(&text, "; %s", part);
    }
    error->location = location;
    error->message = text.data;
    return true;
}

/* Users are often unaware of the ptxas that was found, and it may be older than the target.
 * Entries are assembled side by side, if it can do that. The cubin records the count of threads, so that is a
 * fixed one. */
static Text run_ptxas(Context *context, const Image *image, const char *ptxas, const char *input,
                      const char *output, bool in_parallel)
{
    const char *command[] = {
        ptxas, "--split-compile=8", "-arch", image->target->name, "-v", "-lineinfo", input, "-o", output,
        NULL};
    if (!in_parallel)
        command[1] = ptxas;
    Run call = {.command = command + !in_parallel};
    int before = context->diagnostics.count;
    if (context_protect(context, run, &call))
        return call.printed;
    if (in_parallel && strstr(context->diagnostics.items[before].message, "split-compile")) {
        context->diagnostics.count = before;
        return run_ptxas(context, image, ptxas, input, output, false);
    }
    if (!blame_assembly(context, image))
        report_at(
            context, SEVERITY_NOTE, NULL,
            "that is %s; name another with --ptxas, or let a .o or a .so hold only PTX with --ptxas none",
            ptxas);
    context_fail(context);
}

void ptxas_assemble(Context *context, const char *ptxas, Image *image, bool debug)
{
    Arena *arena = &context->arena;
    const char *folder = file_scratch_folder(context);
    const char *input = arena_format(arena, "%s/k.ptx", folder),
               *output = arena_format(arena, "%s/k.cubin", folder);
    file_write(context, input, image->module.ptx, strlen(image->module.ptx));
    bool has_several = image->kernel_count > 1 || image->kernels[0].variants.count > 1;
    Text printed = run_ptxas(context, image, ptxas, input, output, has_several);
    image->cubin = file_read(context, output);

    Report report = {.context = context, .image = image, .quiet = debug};
    for (const char *line = text_string(&printed); *line;) {
        size_t length = strcspn(line, "\n");
        read_line(&report, arena_string(arena, line, length));
        line += length + (line[length] != '\0');
    }
}
