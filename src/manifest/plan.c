/* From entries to forms: one for each variant and kind of device, with every clause that holds for it. */
#include "manifest/manifest.h"

#include <string.h>

static void split_targets(Manifest *manifest)
{
    TritoncJob *owner = manifest->owner;
    Arena *arena = &owner->context.arena;
    Strings names = strings_split(arena, owner->options.target ? owner->options.target : "sm_80", ',');
    Text gpus = {.arena = arena};
    for (int i = 0; i < names.count; i++) {
        if (!cpu_is_target(names.items[i]))
            text_printf(&gpus, "%s%s", gpus.length ? "," : "", job_find_gpu(owner, names.items[i])->name);
        else if (manifest->cpu_target || strcmp(names.items[i], "ascend") == 0)
            job_wrong_call(owner,
                           "a manifest is built for GPUs, and for at most one of cpu, x86_64 and aarch64");
        else
            manifest->cpu_target = names.items[i];
    }
    manifest->gpu_targets = gpus.data;
    if (!manifest->cpu_target && owner->options.cpu)
        job_wrong_call(owner, "--cpu is for CPU targets, not %s", gpus.data);
    owner->wrong_call = true; /* for as long as --cpu may turn out to be wrong */
    CpuTarget host = cpu_target(&owner->context, manifest->cpu_target ? manifest->cpu_target : "cpu",
                                owner->options.cpu, 0);
    owner->wrong_call = false;
    manifest->family = host.family;
    manifest->is_foreign = !cpu_is_native(&host);
    if (manifest->is_foreign && gpus.length)
        job_wrong_call(owner,
                       "code for GPUs is launched from this machine's processor, so it cannot go with %s",
                       manifest->cpu_target);
}

static Clause *new_clause(Arena *arena, const char *option, const char *value, const Location *location)
{
    Clause clause = {.option = option_find(compile_options, option), .value = value, .location = location};
    return arena_copy(arena, &clause, sizeof clause);
}

static Clauses clauses_of_command(TritoncJob *owner)
{
    Arena *arena = &owner->context.arena;
    const Options *options = &owner->options;
    if (options->kernel_names.count || options->out_name || options->signature || options->grid)
        job_wrong_call(owner,
                       "-n, -on, -s and -g are for one kernel; give them in its entry of the manifest");
    Clauses clauses = {0};
    for (const Option *option = compile_options; option->name; option++) {
        Strings values = option_values(arena, option, options, options->given);
        for (int i = 0; i < values.count && strcmp(option->name, "target") != 0; i++)
            VEC_PUSH(arena, &clauses, new_clause(arena, option->name, values.items[i], NULL));
    }
    return clauses;
}

static void append(Arena *arena, Clauses *clauses, Clauses more, bool is_cpu)
{
    for (int i = 0; i < more.count; i++) {
        Clause *clause = more.items[i];
        bool is_for_cpu =
            strcmp(clause->option->name, "cpu") == 0 || strcmp(clause->option->name, "local-memory") == 0;
        if (clause->devices != (is_cpu ? FOR_GPU_ONLY : FOR_CPU_ONLY) && (is_cpu || !is_for_cpu))
            VEC_PUSH(arena, clauses, clause);
    }
}

/* What the source says of an entry's kernel. */
typedef struct Probe {
    Manifest *manifest;
    ManifestEntry *entry;
    const Kernel *kernel;
    bool *has_heuristic; /* by parameter */
} Probe;

static void find_kernel(TritoncJob *job, void *state)
{
    Probe *probe = state;
    job_open(job);
    Front *front = job->targets.items[0].front;
    Kernels kernels = job_kernels(job, front);
    if (kernels.count > 1)
        error_at(&job->context, NULL, "%s has several kernels (%s, %s%s); choose one with 'kernel:'",
                 job->path, kernels.items[0]->name, kernels.items[1]->name, kernels.count > 2 ? "..." : "");
    probe->kernel = kernels.items[0];
    probe->has_heuristic = NEW_ARRAY(&job->context.arena, bool, probe->kernel->parameters.count);
    for (int i = 0; probe->entry->variants.items[0].count && i < probe->kernel->parameters.count; i++)
        probe->has_heuristic[i] = front_has_heuristic(front, probe->kernel, i);
}

static int parameter_index(const Probe *probe, const char *name)
{
    for (int i = 0; i < probe->kernel->parameters.count; i++)
        if (strcmp(probe->kernel->parameters.items[i].name, name) == 0)
            return i;
    return -1;
}

static bool is_heuristic(const Probe *probe, const Pick *pick)
{
    int index = parameter_index(probe, pick->name);
    return index >= 0 && probe->has_heuristic[index] && !pick->is_key;
}

static bool pick_is_type(const Pick *pick)
{
    size_t length = strcspn(pick->text, ":");
    bool named = *pick->text == '*' || strncmp(pick->text, "tensordesc<", strlen("tensordesc<")) == 0;
    for (Scalar scalar = 0; scalar < SCALAR_PTR; scalar++)
        named |=
            strlen(scalar_name(scalar)) == length && strncmp(pick->text, scalar_name(scalar), length) == 0;
    return named;
}

/* The clause for a pick itself. A mapping's key under a name that is no parameter is only a label. */
static Clauses own_clause(const Probe *probe, const Pick *pick, Map *made)
{
    Arena *arena = &probe->manifest->owner->context.arena;
    if (pick->is_key && parameter_index(probe, pick->name) < 0)
        return (Clauses){0};
    void **slot = map_slot(arena, made, &pick, sizeof(const Pick *));
    if (!*slot)
        *slot = new_clause(arena, pick_is_type(pick) ? "type" : "define",
                           arena_format(arena, "%s=%s", pick->name, pick->text), pick->location);
    Clauses clauses = {0};
    VEC_PUSH(arena, &clauses, *slot);
    return clauses;
}

/* The values of a heuristic go to each form together, as with --variants. */
static void list_outcomes(const Probe *probe, const Pick *first)
{
    ManifestEntry *entry = probe->entry;
    Arena *arena = &probe->manifest->owner->context.arena;
    Strings values = {0};
    Text text = {.arena = arena};
    for (const Picks *picks = entry->variants.items; picks != VEC_END(entry->variants); picks++)
        for (int i = 0, count = values.count; i < picks->count; i++)
            if (strcmp(picks->items[i]->name, first->name) == 0 &&
                strings_add_new(arena, &values, picks->items[i]->text) == count)
                text_printf(&text, "%s%s", count ? "," : "", picks->items[i]->text);
    VEC_PUSH(
        arena, &entry->clauses,
        new_clause(arena, "variants", arena_format(arena, "%s=%s", first->name, text.data), first->location));
}

static void add_forms(const Probe *probe, Clauses command)
{
    Manifest *manifest = probe->manifest;
    ManifestEntry *entry = probe->entry;
    Arena *arena = &manifest->owner->context.arena;
    for (int i = 0; i < entry->variants.items[0].count; i++)
        if (is_heuristic(probe, entry->variants.items[0].items[i]))
            list_outcomes(probe, entry->variants.items[0].items[i]);
    Map seen = {0}, made = {0};
    for (const Picks *all = entry->variants.items; all != VEC_END(entry->variants); all++) {
        Picks picks = {0};
        Text key = {.arena = arena};
        for (int i = 0; i < all->count; i++) {
            if (!is_heuristic(probe, all->items[i])) {
                VEC_PUSH(arena, &picks, all->items[i]);
                text_printf(&key, "%s=%s\n", all->items[i]->name, all->items[i]->text);
            }
        }
        void **slot = map_slot(arena, &seen, text_string(&key), key.length);
        for (int is_cpu = 0; !*slot && is_cpu < 2; is_cpu++) {
            Form form = {.entry = entry, .picks = picks, .is_cpu = is_cpu};
            append(arena, &form.clauses, entry->clauses, is_cpu);
            for (int i = 0; i < picks.count; i++) {
                append(arena, &form.clauses, own_clause(probe, picks.items[i], &made), is_cpu);
                append(arena, &form.clauses, picks.items[i]->clauses, is_cpu);
            }
            append(arena, &form.clauses, command, is_cpu);
            if (is_cpu ? manifest->cpu_target : manifest->gpu_targets)
                VEC_PUSH(arena, &manifest->forms, form);
        }
        *slot = entry;
    }
}

static void destroy_job(void *slot)
{
    tritonc_destroy(*(TritoncJob **)slot);
}

static void plan_entry(Manifest *manifest, ManifestEntry *entry, Clauses command)
{
    Context *context = &manifest->owner->context;
    Clauses clauses = {0};
    bool is_cpu = !manifest->gpu_targets;
    append(&context->arena, &clauses, entry->clauses, is_cpu);
    append(&context->arena, &clauses, command, is_cpu);
    TritoncJob **job = NEW(&context->arena, TritoncJob *);
    context_defer(context, destroy_job, job);
    *job = manifest_job(manifest, entry, clauses, is_cpu);
    Probe probe = {.manifest = manifest, .entry = entry};
    if (!job_try(*job, find_kernel, &probe)) {
        ManifestEntry blamed = {.location = entry->kernel_location, .path = entry->path};
        manifest_adopt(manifest, *job, &blamed, clauses);
        context_fail(context);
    }
    entry->kernel = entry->kernel ? entry->kernel : arena_format(&context->arena, "%s", probe.kernel->name);
    entry->name = entry->name ? entry->name : entry->kernel;
    for (int i = 0; i < probe.kernel->parameters.count; i++)
        VEC_PUSH(&context->arena, &entry->parameters,
                 arena_format(&context->arena, "%s", probe.kernel->parameters.items[i].name));
    add_forms(&probe, command);
    tritonc_destroy(*job);
    *job = NULL;
}

void manifest_plan(Manifest *manifest)
{
    Context *context = &manifest->owner->context;
    split_targets(manifest);
    Clauses command = clauses_of_command(manifest->owner);
    Map names = {0};
    for (int i = 0; i < manifest->entries.count; i++) {
        ManifestEntry *entry = &manifest->entries.items[i];
        plan_entry(manifest, entry, command);
        void **slot = map_slot(&context->arena, &names, entry->name, strlen(entry->name));
        if (*slot) {
            report_at(context, SEVERITY_ERROR, entry->location,
                      "two entries have the name '%s'; give one another with 'name:'", entry->name);
            report_at(context, SEVERITY_NOTE, ((const ManifestEntry *)*slot)->location, "the first is here");
            context_fail(context);
        }
        *slot = entry;
    }
}
