/* One C function for all the forms of an entry. It has every parameter that some form takes at run time, and
 * a selector for each other name under `variants`; a form runs when the arguments equal its constants. */
#include "manifest/manifest.h"
#include "package/tools.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct Joining {
    Context *context;
    Arena *arena;
    const ManifestEntry *entry;
    const Form *forms;
    int form_count;
    Launcher launcher;
    Strings *enumerators; /* of the whole manifest */
} Joining;

static LauncherParameter *find_parameter(const Launcher *launcher, const char *name)
{
    for (int i = 0; i < launcher->parameters.count; i++)
        if (strcmp(launcher->parameters.items[i].parameter.name, name) == 0)
            return &launcher->parameters.items[i];
    return NULL;
}

static const Pick *find_pick(const Form *form, const char *name)
{
    for (int i = 0; i < form->picks.count; i++)
        if (strcmp(form->picks.items[i]->name, name) == 0)
            return form->picks.items[i];
    return NULL;
}

/* The place in the source. A descriptor `d` has parts such as `d_shape0`; other names come last. */
static int rank_of(const Joining *j, const char *name)
{
    int rank = j->entry->parameters.count;
    size_t longest = 0;
    for (int i = 0; i < j->entry->parameters.count; i++) {
        size_t length = strlen(j->entry->parameters.items[i]);
        if (length > longest && strncmp(name, j->entry->parameters.items[i], length) == 0 &&
            (!name[length] || name[length] == '_')) {
            longest = length;
            rank = i;
        }
    }
    return rank;
}

static void insert_parameter(Joining *j, LauncherParameter parameter)
{
    VEC_PUSH(j->arena, &j->launcher.parameters, parameter);
    LauncherParameter *items = j->launcher.parameters.items;
    int at = j->launcher.parameters.count - 1, rank = rank_of(j, parameter.parameter.name);
    for (; at > 0 && rank_of(j, items[at - 1].parameter.name) > rank; at--)
        items[at] = items[at - 1];
    items[at] = parameter;
}

/* Adds an alternative to the header's description. */
static const char *or_else(const Joining *j, const char *text, const char *other)
{
    const char *padded = arena_format(j->arena, " or %s or ", text);
    bool is_listed = strstr(padded, arena_format(j->arena, " or %s or ", other));
    return !*text ? other : is_listed ? text : arena_format(j->arena, "%s or %s", text, other);
}

static void merge_parameter(Joining *j, const LauncherParameter *own)
{
    LauncherParameter *merged = find_parameter(&j->launcher, own->parameter.name);
    if (!merged) {
        insert_parameter(j, *own);
        return;
    }
    if (merged->parameter.type->scalar != own->parameter.type->scalar)
        error_at(j->context, j->entry->location,
                 "%s is %s in one form of %s and %s in another; give it one type", own->parameter.name,
                 merged->type, j->entry->name, own->type);
    merged->type = or_else(j, merged->type, own->type);
    merged->read |= own->read;
    merged->written |= own->written;
    merged->parameter.is_one &= own->parameter.is_one;
    if (merged->parameter.multiple_of != own->parameter.multiple_of)
        merged->parameter.multiple_of = 0;
}

/* ---- Values, as the C function passes them on: an integer extended with zeros, a float as a double ---- */

static bool encode(Scalar scalar, const char *text, int64_t *bits)
{
    bool is_true = strcmp(text, "True") == 0, is_bool = is_true || strcmp(text, "False") == 0;
    if (scalar == SCALAR_PTR) {
        *bits = 0;
        return strcmp(text, "None") == 0;
    }
    if (scalar_is_float(scalar)) {
        char *end;
        double value = strtod(text, &end);
        value = scalar == SCALAR_F64 ? value : (float)value;
        memcpy(bits, &value, sizeof value);
        return !*end && (isdigit((unsigned char)text[*text == '-']) || *text == '.');
    }
    *bits = is_true;
    if (!is_bool &&
        (scalar == SCALAR_BOOL || !integer_parse(text, bits) || scalar_wrap(scalar, *bits) != *bits))
        return false;
    *bits = scalar_wrap(scalar_integer(8 * scalar_bytes(scalar), false), *bits);
    return true;
}

/* A pick's value as the compiler worked it out, so that `2 * 64` is a number too. */
static const char *value_in(const Form *form, const char *name)
{
    const char *bound = settings_find(form->launcher.choices.items[0].constants, name);
    const Pick *pick = find_pick(form, name);
    return bound ? bound : pick ? pick->text : NULL;
}

static bool holds_all(const Joining *j, const char *name, Scalar scalar)
{
    bool holds = true;
    for (int i = 0; i < j->form_count; i++)
        holds &= encode(scalar, value_in(&j->forms[i], name), &(int64_t){0});
    return holds;
}

/* As in GEMV_ACTIVATION_RELU. */
static const char *enumerator(const Joining *j, const Pick *pick)
{
    const char *value = strncmp(pick->text, "tl.", 3) == 0 ? pick->text + 3 : pick->text;
    char *name = arena_format(j->arena, "%s_%s_%s", j->entry->name, pick->name, value), *to = name;
    for (const char *from = name; *from; from++) {
        if (isalnum((unsigned char)*from))
            *to++ = (char)toupper((unsigned char)*from);
        else if (to == name || to[-1] != '_')
            *to++ = '_';
    }
    to[to[-1] == '_' ? -1 : 0] = '\0';
    return name;
}

/* `values` gets each form's. */
static void add_selector(Joining *j, const char *name, int64_t *values)
{
    static const Scalar narrowest_first[] = {SCALAR_BOOL, SCALAR_I32, SCALAR_I64, SCALAR_F64};
    int fit = 0;
    while (fit < COUNT_OF(narrowest_first) && !holds_all(j, name, narrowest_first[fit]))
        fit++;
    bool is_number = fit < COUNT_OF(narrowest_first);
    Scalar scalar = is_number ? narrowest_first[fit] : SCALAR_I32;
    Strings labels = {0};
    const char *listed = "";
    for (int i = 0; i < j->form_count; i++) {
        const Pick *pick = find_pick(&j->forms[i], name);
        const char *shown = is_number ? value_in(&j->forms[i], name) : enumerator(j, pick);
        listed = or_else(j, listed, shown);
        if (is_number) {
            encode(scalar, shown, &values[i]);
            continue;
        }
        int count = labels.count, taken = j->enumerators->count;
        values[i] = strings_add_new(j->arena, &labels, pick->text);
        if (values[i] == count && strings_add_new(j->arena, j->enumerators, shown) != taken)
            error_at(j->context, pick->location, "this value and another would both be %s in C", shown);
        if (values[i] == count)
            VEC_PUSH(j->arena, &j->launcher.enumerators,
                     ((Setting){shown, arena_format(j->arena, "%d", count)}));
    }
    insert_parameter(j,
                     (LauncherParameter){.parameter = {.name = name, .type = type_scalar(j->context, scalar)},
                                         .type = listed});
}

/* ---- Forms ---- */

static FormUse use_of(const Joining *j, const Form *form, LauncherParameter *parameter)
{
    const char *name = parameter->parameter.name;
    Scalar scalar = parameter->parameter.type->scalar;
    if (find_parameter(&form->launcher, name)) {
        bool is_optional = false;
        for (int i = 0; i < j->form_count; i++)
            is_optional |= !find_parameter(&j->forms[i].launcher, name);
        return (FormUse){is_optional && scalar == SCALAR_PTR ? FORM_PASS_UNLESS_NULL : FORM_PASS, 0};
    }
    const char *value = value_in(form, name);
    FormUse use = {FORM_EQUAL, 0};
    if (value && encode(scalar, value, &use.value)) {
        parameter->type = or_else(j, parameter->type, scalar == SCALAR_PTR ? "NULL" : value);
        return use;
    }
    if (value && strcmp(value, "None") != 0)
        error_at(j->context, j->entry->location,
                 "%s is %s in one form of %s, which cannot hold the %s of another", name, parameter->type,
                 j->entry->name, value);
    return (FormUse){FORM_IGNORE, 0};
}

/* A form is tried only if those before it have refused the call. */
static bool shadows(const Joining *j, int earlier, int later)
{
    const Launcher *a = &j->forms[earlier].launcher, *b = &j->forms[later].launcher;
    bool same = j->forms[earlier].is_cpu == j->forms[later].is_cpu &&
                memcmp(j->launcher.forms.items[earlier].uses, j->launcher.forms.items[later].uses,
                       (size_t)j->launcher.parameters.count * sizeof(FormUse)) == 0;
    for (int i = 0; same && i < a->parameters.count; i++) {
        const Parameter *x = &a->parameters.items[i].parameter, *y = &b->parameters.items[i].parameter;
        same = (!x->is_one || y->is_one) &&
               (!x->multiple_of || (y->multiple_of && y->multiple_of % x->multiple_of == 0));
    }
    return same;
}

static void refuse_shadowed(const Joining *j, int later)
{
    for (int earlier = 0; earlier < later; earlier++) {
        if (!shadows(j, earlier, later))
            continue;
        const Form *form = &j->forms[later];
        const Pick *differing = form->picks.items[0];
        for (int i = 0; i < form->picks.count; i++)
            if (strcmp(find_pick(&j->forms[earlier], form->picks.items[i]->name)->text,
                       form->picks.items[i]->text) != 0)
                differing = form->picks.items[i];
        error_at(
            j->context, differing->location,
            "this variant would never run, since an earlier one takes the same arguments; to choose among "
            "types, label them: dtype: {half: {types: ...}, single: {types: ...}}");
    }
}

static Launcher join_entry(Joining *j)
{
    const ManifestEntry *entry = j->entry;
    j->launcher = (Launcher){.name = entry->name,
                             .kernel_name = entry->kernel,
                             .location = entry->location,
                             .grid = j->forms[0].launcher.grid};
    for (const Form *form = j->forms; form < j->forms + j->form_count; form++) {
        if (!form->launcher.grid != !j->launcher.grid)
            error_at(j->context, entry->location,
                     "%s needs a grid for all its variants and devices, or for none", entry->name);
        if (form->launcher.grid)
            j->launcher.grid = or_else(j, j->launcher.grid, form->launcher.grid);
        for (int i = 0; i < form->launcher.parameters.count; i++)
            merge_parameter(j, &form->launcher.parameters.items[i]);
    }
    Map selected = {0};
    for (int i = 0; i < j->forms[0].picks.count; i++) {
        const char *name = j->forms[0].picks.items[i]->name;
        if (find_parameter(&j->launcher, name))
            continue;
        int64_t *values = NEW_ARRAY(j->arena, int64_t, j->form_count);
        add_selector(j, name, values);
        *map_slot(j->arena, &selected, name, strlen(name)) = values;
    }
    for (int f = 0; f < j->form_count; f++) {
        FormUse *uses = NEW_ARRAY(j->arena, FormUse, j->launcher.parameters.count + 1);
        for (int i = 0; i < j->launcher.parameters.count; i++) {
            LauncherParameter *parameter = &j->launcher.parameters.items[i];
            const int64_t *values =
                map_get(&selected, parameter->parameter.name, strlen(parameter->parameter.name));
            uses[i] = values ? (FormUse){FORM_EQUAL, values[f]} : use_of(j, &j->forms[f], parameter);
        }
        VEC_PUSH(j->arena, &j->launcher.forms, ((SwitchForm){j->forms[f].symbol, uses}));
        refuse_shadowed(j, f);
    }
    if (j->form_count == 1)
        j->launcher.choices = j->forms[0].launcher.choices;
    return j->launcher;
}

Bundle manifest_join(Manifest *manifest)
{
    Context *context = &manifest->owner->context;
    const char *cpu = manifest->cpu_target, *gpus = manifest->gpu_targets;
    Bundle bundle = {.targets = cpu && gpus ? arena_format(&context->arena, "%s,%s", cpu, gpus)
                                : cpu       ? cpu
                                            : gpus,
                     .is_cpu = !gpus,
                     .is_mixed = cpu && gpus};
    Strings enumerators = {0};
    for (const Form *form = manifest->forms.items, *end = form + manifest->forms.count; form < end;) {
        Joining j = {context, &context->arena, form->entry, form, .enumerators = &enumerators};
        for (; form < end && form->entry == j.entry; form++)
            j.form_count++;
        VEC_PUSH(&context->arena, &bundle.launchers, join_entry(&j));
    }
    bundle_check_names(context, &bundle);
    return bundle;
}

Text manifest_object(Manifest *manifest, const Bundle *joined)
{
    Context *context = &manifest->owner->context;
    Unit *unit = cpu_start_module(context, manifest->family);
    bundle_add_switches(unit, joined);
    Text *objects = NEW_ARRAY(&context->arena, Text, manifest->forms.count + 1);
    objects[0] = unit_emit(unit, LLVMObjectFile);
    for (int i = 0; i < manifest->forms.count; i++)
        objects[i + 1] = manifest->forms.items[i].object;
    return link_objects(context, objects, manifest->forms.count + 1, manifest->is_foreign);
}
