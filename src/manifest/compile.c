/* Each form is a job of its own, so they compile side by side. They go in batches, after each of which the
 * results are copied out and the jobs freed: memory does not grow with the manifest. */
#include "base/bits.h"
#include "base/parallel.h"
#include "manifest/manifest.h"

#include <string.h>

enum { JOBS_FOR_A_THREAD = 8 };

/* The NAME of a clause's NAME=VALUE; NULL for an option of another kind. */
static const char *clause_name(Arena *arena, const Clause *clause)
{
    OptionKind kind = clause->option->kind;
    return kind == OPTION_SETTINGS || kind == OPTION_PAIRS ? setting_parse(arena, clause->value).name : NULL;
}

static bool is_option(const Clause *clause, const char *name)
{
    return strcmp(clause->option->name, name) == 0;
}

/* A type that names a parameter also undoes an earlier constant for it. */
static bool is_overridden(Arena *arena, Clauses clauses, int index)
{
    const Clause *clause = clauses.items[index];
    const char *name = clause_name(arena, clause);
    for (int i = index + 1; clause->option->kind != OPTION_TEXTS && i < clauses.count; i++) {
        const Clause *later = clauses.items[i];
        bool competes =
            later->option == clause->option || (is_option(clause, "define") && is_option(later, "type"));
        if (competes && (!name || strncmp(later->value, clause->value, strlen(name) + 1) == 0))
            return true;
    }
    return false;
}

Options manifest_options(const Manifest *manifest, const ManifestEntry *entry, Clauses clauses, bool is_cpu)
{
    Context *context = &manifest->owner->context;
    Options options = {.target = is_cpu ? manifest->cpu_target : manifest->gpu_targets,
                       .out_name = entry->name};
    if (entry->kernel)
        VEC_PUSH(&context->arena, &options.kernel_names, entry->kernel);
    for (int i = 0; i < clauses.count; i++) {
        const Clause *clause = clauses.items[i];
        if (clause->value && !is_overridden(&context->arena, clauses, i))
            option_store(&context->arena, clause->option, &options, &options.given, clause->value);
    }
    return options;
}

static const char *recorded_answer(void *entry, const char *question)
{
    return settings_find(((const ManifestEntry *)entry)->answers, question);
}

TritoncJob *manifest_job(Manifest *manifest, const ManifestEntry *entry, Clauses clauses, bool is_cpu)
{
    Context *context = &manifest->owner->context;
    Options options = manifest_options(manifest, entry, clauses, is_cpu);
    const char *text =
        entry->path ? NULL
                    : arena_format(&context->arena, "import _live\n%s = _live.jit(0)\n", entry->kernel);
    TritoncJob *job =
        text ? tritonc_create("<recorded>", text, strlen(text)) : tritonc_create(entry->path, NULL, 0);
    if (!job)
        error_at(context, NULL, "out of memory");
    if (text)
        tritonc_set_interpreter(job, recorded_answer, (void *)entry);
    job->options = options;
    job->shares_options = job->names_checked = true;
    return job;
}

/* The clause that a message is about, by how the command line would name it: "-D BLOCK", "--grid". */
static const Location *blamed_clause(Arena *arena, const Diagnostic *diagnostic, Clauses clauses)
{
    const Location *at = location_in_user_code(diagnostic->location);
    const char *text = !at ? diagnostic->message : *at->source->path == '<' ? at->source->path + 1 : "";
    for (int i = clauses.count; i-- > 0;) {
        const Option *option = clauses.items[i]->option;
        const char *name = clause_name(arena, clauses.items[i]);
        const char *origin = name && option->alias ? arena_format(arena, "-%s %s", option->alias, name)
                                                   : arena_format(arena, "--%s", option->name);
        if (strncmp(text, origin, strlen(origin)) == 0 && strchr(" >:", text[strlen(origin)]))
            return clauses.items[i]->location;
    }
    return NULL;
}

bool manifest_adopt(Manifest *manifest, TritoncJob *job, const ManifestEntry *entry, Clauses clauses)
{
    TritoncJob *owner = manifest->owner;
    Context *context = &owner->context;
    int first = context->diagnostics.count;
    for (int i = 0; i < job->context.diagnostics.count; i++) {
        Diagnostic diagnostic = job->context.diagnostics.items[i];
        const Location *blamed = blamed_clause(&context->arena, &diagnostic, clauses);
        if (blamed || (!diagnostic.location && diagnostic.severity <= SEVERITY_WARNING))
            diagnostic.location = blamed ? blamed : entry->location;
        VEC_PUSH(&context->arena, &context->diagnostics, diagnostic);
    }
    job_drop_repeats(owner, first);
    text_printf(&context->dumps, "%s", text_string(&job->context.dumps));
    for (size_t i = !entry->path; tritonc_dependency(job, i); i++)
        strings_add_new(&context->arena, &owner->other_inputs,
                        arena_format(&context->arena, "%s", tritonc_dependency(job, i)));
    return context->diagnostics.count > first;
}

/* ---- Batches ---- */

typedef struct Batch {
    Manifest *manifest;
    ManifestStage stage;
    TritoncJob **jobs; /* by form; NULL once it is freed */
    int first;
} Batch;

static void run_stage(TritoncJob *job, void *state)
{
    ManifestStage stage = ((const Batch *)state)->stage;
    job_lower(job);
    if (stage != MANIFEST_LOWER)
        job_output(job, "o");
    if (stage == MANIFEST_PACK)
        job_output(job, "json");
}

static void compile_one(void *state, int index)
{
    Batch *batch = state;
    job_try(batch->jobs[batch->first + index], run_stage, batch);
}

static const char *copy_text(Arena *arena, const char *text)
{
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

static Launcher copy_launcher(Context *context, const Launcher *launcher)
{
    Arena *arena = &context->arena;
    Launcher copy = {.grid = copy_text(arena, launcher->grid),
                     .writes_by_address = launcher->writes_by_address};
    for (int i = 0; i < launcher->parameters.count; i++) {
        LauncherParameter item = launcher->parameters.items[i];
        const Type *type = item.parameter.type;
        item.parameter.type = type->scalar == SCALAR_PTR ? type_pointer(context, type->pointee)
                                                         : type_scalar(context, type->scalar);
        item.parameter.name = copy_text(arena, item.parameter.name);
        item.type = copy_text(arena, item.type);
        VEC_PUSH(arena, &copy.parameters, item);
    }
    Choice choice = {0};
    Settings constants = launcher->choices.items[0].constants;
    for (const Setting *at = constants.items; at != VEC_END(constants); at++)
        VEC_PUSH(arena, &choice.constants,
                 ((Setting){copy_text(arena, at->name), copy_text(arena, at->value)}));
    VEC_PUSH(arena, &copy.choices, choice);
    return copy;
}

static void note_uses(Arena *arena, const Form *form, const TritoncJob *job)
{
    for (int i = 0; i < form->clauses.count; i++) {
        Clause *clause = form->clauses.items[i];
        bool is_type = is_option(clause, "type");
        if ((!is_type && !is_option(clause, "define")) || is_overridden(arena, form->clauses, i))
            continue;
        clause->offered = true;
        clause->used |= front_has_used(job->targets.items[0].front, clause_name(arena, clause), is_type);
    }
}

static void blame_form(Context *context, const Manifest *manifest, const Form *form)
{
    Settings picked = {0};
    for (int i = 0; i < form->picks.count; i++)
        VEC_PUSH(&context->arena, &picked,
                 ((Setting){form->picks.items[i]->name, form->picks.items[i]->text}));
    report_at(context, SEVERITY_NOTE, form->entry->location, "in %s for %s%s%s", form->entry->name,
              form->is_cpu ? manifest->cpu_target : manifest->gpu_targets, picked.count ? ", with " : "",
              bundle_settings_text(context, picked));
}

/* Of an entry's forms that fail, only the first is reported. Returns whether all are sound. */
static bool collect(const Batch *batch, int count)
{
    Manifest *manifest = batch->manifest;
    Context *context = &manifest->owner->context;
    const ManifestEntry *failed = NULL;
    for (int i = batch->first; i < batch->first + count; i++) {
        Form *form = &manifest->forms.items[i];
        TritoncJob *job = batch->jobs[i];
        if (form->entry == failed)
            continue;
        bool is_quoted = manifest_adopt(manifest, job, form->entry, form->clauses);
        if (job->failed) {
            blame_form(context, manifest, form);
            failed = form->entry;
            continue;
        }
        note_uses(&context->arena, form, job);
        form->launcher = copy_launcher(context, job->bundle.launchers.items);
        form->object = form->description = (Text){.arena = &context->arena};
        size_t size = 0;
        const void *object = batch->stage != MANIFEST_LOWER ? tritonc_output(job, "o", &size) : "";
        text_append(&form->object, object, size);
        if (batch->stage == MANIFEST_PACK)
            text_printf(&form->description, "%s", (const char *)tritonc_output(job, "json", NULL));
        if (!is_quoted) {
            tritonc_destroy(job);
            batch->jobs[i] = NULL;
        }
    }
    return !failed;
}

static void destroy_jobs(void *object)
{
    const Batch *batch = object;
    for (int i = 0; i < batch->manifest->forms.count; i++)
        tritonc_destroy(batch->jobs[i]);
}

/* A default, or an option of the command, need only matter to one entry. */
static void warn_of_unused(Manifest *manifest)
{
    Context *context = &manifest->owner->context;
    for (const Form *form = manifest->forms.items; form != VEC_END(manifest->forms); form++) {
        for (int i = 0; i < form->clauses.count; i++) {
            Clause *clause = form->clauses.items[i];
            if (clause->offered && !clause->used)
                report_at(context, SEVERITY_WARNING, clause->location, "'%s' matches no %s",
                          clause_name(&context->arena, clause),
                          is_option(clause, "type") ? "run-time parameter"
                                                    : "parameter, and no name that a kernel uses");
            clause->offered = false;
        }
    }
}

void manifest_compile(Manifest *manifest, ManifestStage stage, int64_t wanted_threads)
{
    Context *context = &manifest->owner->context;
    Batch *batch = NEW(&context->arena, Batch);
    *batch = (Batch){manifest, stage, NEW_ARRAY(&context->arena, TritoncJob *, manifest->forms.count), 0};
    context_defer(context, destroy_jobs, batch);
    int threads = parallel_threads(wanted_threads);
    while (batch->first < manifest->forms.count) {
        int count = min_int(threads * JOBS_FOR_A_THREAD, manifest->forms.count - batch->first);
        for (int i = batch->first; i < batch->first + count; i++) {
            Form *form = &manifest->forms.items[i];
            batch->jobs[i] = manifest_job(manifest, form->entry, form->clauses, form->is_cpu);
            if (stage != MANIFEST_PACK)
                form->symbol = batch->jobs[i]->bundle.only_module =
                    arena_format(&context->arena, BUNDLE_MODULE_PREFIX "%s.%d", form->entry->name, i);
        }
        parallel_for(count, threads, compile_one, batch);
        if (!collect(batch, count))
            context_fail(context);
        batch->first += count;
    }
    warn_of_unused(manifest);
}
