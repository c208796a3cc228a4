/* The simulator knows places only from the PTX's line table; here they are matched with the files again. */
#include "cli/sim_report.h"

#include "base/file.h"
#include "base/render.h"

#include <string.h>
#include <unistd.h>

/* The line table's paths do not depend on the folder, so they may be the ends of the real ones. */
static const char *find_source(TritoncJob *job, const char *name)
{
    Strings paths = job_dependencies(job);
    const char *same_name = NULL;
    for (int i = 0; i < paths.count; i++) {
        size_t length = strlen(paths.items[i]), wanted = strlen(name);
        size_t start = length < wanted ? 0 : length - wanted;
        if (strcmp(paths.items[i] + start, name) == 0 && (start == 0 || paths.items[i][start - 1] == '/'))
            return paths.items[i];
        if (!same_name && strcmp(path_name(paths.items[i]), path_name(name)) == 0)
            same_name = paths.items[i];
    }
    return same_name;
}

static const Location *locate(TritoncJob *job, SimLocation at)
{
    Context *context = &job->context;
    const char *path = at.file && at.line ? find_source(job, at.file) : NULL;
    if (!path || access(path, R_OK) != 0)
        return NULL;
    Text text = file_read(context, path);
    const Source *source =
        arena_copy(&context->arena, &(Source){path, text.data, text.length, false}, sizeof(Source));
    return arena_copy(&context->arena, &(Location){source, at.line, at.column, 1, NULL}, sizeof(Location));
}

void sim_report_fault(TritoncJob *job, const SimFault *fault)
{
    Context *context = &job->context;
    const Location *location = locate(job, fault->at);
    report_at(context, SEVERITY_ERROR, location, "%s", fault->message);
    if (fault->note)
        report_at(context, SEVERITY_NOTE, locate(job, fault->other), "%s", fault->note);
    for (const char *line = fault->detail; line && *line;) {
        int length = (int)strcspn(line, "\n");
        report_at(context, SEVERITY_NOTE, NULL, "%.*s", length, line);
        line += length + (line[length] != '\0');
    }
    /* These are faults of the kernel as written; with the others, the instruction is what matters. */
    bool is_plain = fault->kind == SIM_FAULT_BOUNDS || fault->kind == SIM_FAULT_CONFLICT ||
                    fault->kind == SIM_FAULT_ASSERTION;
    if (fault->at.ptx_line && (!is_plain || !location))
        report_at(context, SEVERITY_NOTE, NULL, "line %d of the PTX: %s", fault->at.ptx_line,
                  fault->at.ptx_text);
    if (fault->note && fault->other.ptx_line && !is_plain)
        report_at(context, SEVERITY_NOTE, NULL, "and line %d: %s", fault->other.ptx_line,
                  fault->other.ptx_text);
    context_fail(context);
}

/* clang-format off */
#define COUNTS(X) \
    X(instructions) X(bytes_loaded) X(bytes_stored) X(bytes_by_cp_async) X(bytes_by_tma) X(sectors) \
    X(sector_bytes_used) X(shared_bytes) X(bank_conflicts) X(barriers) X(shuffles) X(mma) X(wgmma) \
    X(tcgen05) X(waits)
/* clang-format on */

static void put_row(Text *text, const char *place, const SimLineStats *row)
{
    text_printf(text, "%-24s %12llu %12llu ", place, (unsigned long long)row->bytes_loaded,
                (unsigned long long)row->bytes_stored);
    if (row->sectors)
        text_printf(text, "%10.0f%%", 100.0 * (double)row->sector_bytes_used / (32.0 * (double)row->sectors));
    else
        text_printf(text, "%11s", "-");
    text_printf(text, " %12llu %14llu %9llu\n", (unsigned long long)row->shared_bytes,
                (unsigned long long)row->bank_conflicts, (unsigned long long)row->barriers);
}

Text sim_report_table(Context *context, const Simulator *sim)
{
    size_t count;
    const SimLineStats *rows = sim_stats(sim, &count);
    Text text = {.arena = &context->arena};
    text_printf(&text, "%-24s %12s %12s %11s %12s %14s %9s\n", "line", "bytes loaded", "bytes stored",
                "sector use", "shared bytes", "bank conflicts", "barriers");
    SimLineStats total = {0};
    for (size_t i = 0; i < count; i++) {
        const SimLineStats *row = &rows[i];
        if (row->bytes_loaded || row->bytes_stored || row->shared_bytes || row->barriers)
            put_row(&text,
                    row->file ? arena_format(&context->arena, "%s:%d", row->file, row->line) : "(no line)",
                    row);
#define ADD(name) total.name += row->name;
        COUNTS(ADD)
#undef ADD
    }
    put_row(&text, "total", &total);
    return text;
}

static void put_object(Text *text, const SimLineStats *row)
{
    text_printf(text, "{\"file\": ");
    render_json_string(text, row->file ? row->file : "");
    text_printf(text, ", \"line\": %d", row->line);
#define PUT(name) text_printf(text, ", \"" #name "\": %llu", (unsigned long long)row->name);
    COUNTS(PUT)
#undef PUT
    text_printf(text, ", \"accesses_by_width\": {");
    for (int i = 0; i < SIM_WIDTH_COUNT; i++)
        text_printf(text, "%s\"%d\": %llu", i ? ", " : "", 1 << i,
                    (unsigned long long)row->accesses_by_width[i]);
    text_printf(text, "}}");
}

Text sim_report_json(Context *context, const Simulator *sim)
{
    size_t count;
    const SimLineStats *rows = sim_stats(sim, &count);
    Text text = {.arena = &context->arena};
    text_printf(&text, "[");
    for (size_t i = 0; i < count; i++) {
        text_printf(&text, "%s\n  ", i ? "," : "");
        put_object(&text, &rows[i]);
    }
    text_printf(&text, "\n]\n");
    return text;
}
