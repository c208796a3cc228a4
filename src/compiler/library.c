/* The compiling half of tritonc.h: each call runs a stage of the job under job_try. */
#include "base/render.h"
#include "compiler/job.h"

#include <stdlib.h>
#include <string.h>

const char *tritonc_version(void)
{
    return TRITONC_VERSION;
}

static void copy_source(TritoncJob *job, void *unused)
{
    (void)unused;
    if (job->path)
        job->path = arena_string(&job->context.arena, job->path, strlen(job->path));
    if (job->text)
        job->text = arena_string(&job->context.arena, job->text, job->length);
}

TritoncJob *tritonc_create(const char *path, const char *text, size_t size)
{
    TritoncJob *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    context_init(&job->context);
    job->path = path;
    job->text = text;
    job->length = size;
    job_try(job, copy_source, NULL);
    return job;
}

void tritonc_destroy(TritoncJob *job)
{
    if (job)
        context_free(&job->context);
    free(job);
}

static void set_option(TritoncJob *job, void *state)
{
    const Setting *setting = state;
    const Option *option = option_find(compile_options, setting->name);
    if (!option)
        job_wrong_call(job, "there is no option '%s'", setting->name);
    if (job->targets.count)
        job_wrong_call(job, "the option '%s' comes too late: compiling has begun", setting->name);
    const char *problem =
        option_store(&job->context.arena, option, &job->options, &job->options.given, setting->value);
    if (problem)
        job_wrong_call(job, "%s", problem);
}

bool tritonc_set(TritoncJob *job, const char *option, const char *value)
{
    return job_try(job, set_option, &(Setting){option, value});
}

void tritonc_set_interpreter(TritoncJob *job, TritoncInterpreter interpreter, void *data)
{
    job->interpreter = interpreter;
    job->interpreter_data = data;
}

/* The argument and the result of a call. */
typedef struct Query {
    const char *format;
    size_t index;
    const void *result;
    size_t size;
} Query;

static void make_output(TritoncJob *job, void *state)
{
    Query *query = state;
    Text text = job_output(job, query->format);
    query->result = text_string(&text);
    query->size = text.length;
}

const void *tritonc_output(TritoncJob *job, const char *format, size_t *size)
{
    Query query = {.format = format};
    bool made = job_try(job, make_output, &query);
    if (size)
        *size = made ? query.size : 0;
    return made ? query.result : NULL;
}

static void find_dependency(TritoncJob *job, void *state)
{
    Query *query = state;
    Strings paths = job_dependencies(job);
    query->result = query->index < (size_t)paths.count ? paths.items[query->index] : NULL;
}

const char *tritonc_dependency(TritoncJob *job, size_t index)
{
    Query query = {.index = index};
    job_try(job, find_dependency, &query);
    return query.result;
}

static void export_diagnostic(Context *context, void *state)
{
    static const TritoncSeverity severities[] = {[SEVERITY_ERROR] = TRITONC_SEVERITY_ERROR,
                                                 [SEVERITY_WARNING] = TRITONC_SEVERITY_WARNING,
                                                 [SEVERITY_NOTE] = TRITONC_SEVERITY_NOTE,
                                                 [SEVERITY_REMARK] = TRITONC_SEVERITY_REMARK};
    Query *query = state;
    const Diagnostic *in = &context->diagnostics.items[query->index];
    const Location *at = location_in_user_code(in->location);
    TritoncDiagnostic out = {.severity = severities[in->severity], .message = in->message};
    if (at)
        out = (TritoncDiagnostic){out.severity, out.message, at->source->path,
                                  at->line,     at->column,  at->length};
    query->result = arena_copy(&context->arena, &out, sizeof out);
}

const TritoncDiagnostic *tritonc_diagnostic(TritoncJob *job, size_t index)
{
    Query query = {.index = index};
    if (index < (size_t)job->context.diagnostics.count)
        context_protect(&job->context, export_diagnostic, &query);
    return query.result;
}

static void render(Context *context, void *state)
{
    Text text = {.arena = &context->arena};
    render_diagnostics(context, 0, false, &text);
    ((Query *)state)->result = text_string(&text);
}

const char *tritonc_messages(TritoncJob *job)
{
    Query query = {.result = "tritonc: error: out of memory\n"};
    context_protect(&job->context, render, &query);
    return query.result;
}
