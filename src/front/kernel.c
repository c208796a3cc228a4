/* Opens a file, and finds and describes its kernels. */
#include "front/kernel.h"

#include "front/flows.h"
#include "syntax/syntax.h"

#include <string.h>

Front *front_open(Context *context, const char *path, const char *text, size_t length,
                  const FrontOptions *options)
{
    Front *f = NEW(&context->arena, Front);
    *f = (Front){.context = context, .arena = &context->arena, .options = *options};
    f->options.standard = options->standard ? options->standard : STANDARD_OLDEST;
    f->definitions = NEW_ARRAY(f->arena, DefinitionState, options->definitions.count);
    for (int i = 0; i < options->definitions.count; i++)
        f->dotted_definitions |= strpbrk(options->definitions.items[i].name, ".(") != NULL;
    f->flows = flows_new(f);
    f->options_scope = namespace_scope(f, SCOPE_OPTIONS);
    front_reset(f);
    f->main = module_from_source(
        f, text ? source_from_bytes(context, path, text, length) : source_read(context, path, NULL), NULL);
    return f;
}

Strings front_files_read(const Front *f)
{
    return f->files;
}

int kernel_parameter_index(const Kernel *kernel, const char *name)
{
    for (int i = 0; i < kernel->parameters.count; i++)
        if (strcmp(kernel->parameters.items[i].name, name) == 0)
            return i;
    return -1;
}

/* ---- Describing one kernel ---- */

/* The type that an annotation states, as -T would spell it; or NULL. */
static const char *annotated_type(Front *f, const Object *annotation)
{
    if (annotation->kind == OBJECT_STRING) {
        const char *text = annotation->string + (strncmp(annotation->string, "tl.", 3) == 0 ? 3 : 0);
        const char *promise = text + strcspn(text, ":");
        const Type *type = type_from_spelling(f, string_trimmed(f->arena, text, promise));
        return type ? arena_format(f->arena, "%s%s", type_name(f->context, type), promise) : NULL;
    }
    const Type *type = annotation->kind == OBJECT_BUILTIN ? type_from_spelling(f, annotation->builtin->name)
                       : annotation->kind == OBJECT_DTYPE ? annotation->dtype.type
                                                          : NULL;
    return type && !type->shape.rank ? type_name(f->context, type) : NULL;
}

static bool says_const(const Object *annotation)
{
    if (annotation->kind == OBJECT_STRING)
        return spelling_is_const(annotation->string) || strcmp(annotation->string, "tl.const") == 0;
    return builtin_is(annotation, "const") ||
           (annotation->kind == OBJECT_DTYPE && annotation->dtype.is_const);
}

static KernelParameter describe_parameter(Front *f, const Callable *function, const Node *node)
{
    KernelParameter parameter = {
        .name = node->text, .location = &node->location, .has_default = node->first != NULL};
    if (node->first)
        parameter.default_text = node_source(f->context, node->first);
    const Object *annotation = map_get(&function->annotations, node->text, strlen(node->text));
    if (!annotation)
        return parameter;
    /* The spelling is trusted unless the value is plainly something else, as a conditional's may be. */
    bool spelled = node->second && strstr(node_source(f->context, node->second), "constexpr") != NULL;
    parameter.annotation = annotated_type(f, annotation);
    parameter.annotated = parameter.annotation ? signature_promised_type(f, parameter.annotation) : NULL;
    parameter.is_const = says_const(annotation);
    parameter.is_constexpr = builtin_is(annotation, "constexpr") ||
                             (spelled && !parameter.annotated && annotation->kind != OBJECT_NONE);
    return parameter;
}

/* A jit function, and the name that it has in its scope. */
typedef struct Found {
    const char *name;
    const Callable *function;
    Object *doubt;
} Found;

typedef VEC(Found) FoundList;

static const Kernel *describe_kernel(Front *f, Found found)
{
    void **described = memo_slot(f, found.function, found.name);
    if (*described)
        return *described;
    const Node *node = found.function->node;
    KernelDefinition *definition = NEW(f->arena, KernelDefinition);
    Kernel *kernel = NEW(f->arena, Kernel);
    *definition =
        (KernelDefinition){.function = found.function, .doubt = found.doubt, .generation = f->generation};
    *kernel = (Kernel){.name = found.name, .location = &node->location, .definition = definition};
    for (int i = 0; i < node->first->items.count; i++) {
        Node *parameter = node->first->items.items[i];
        if (!parameter->text)
            continue;
        spend(f, i / 16);
        if (kernel_parameter_index(kernel, parameter->text) >= 0)
            error_at(f->context, &parameter->location, "there are two parameters named '%s'",
                     parameter->text);
        KernelParameter summary = describe_parameter(f, found.function, parameter);
        VEC_PUSH(f->arena, &kernel->parameters, summary);
        VEC_PUSH(f->arena, &definition->parameters, parameter);
    }
    kernel_read_decorators(f, definition);
    kernel->autotuned = definition->tuner != NULL;
    return *described = kernel;
}

/* ---- Finding kernels ---- */

/* The name to which a statement may give a kernel: a decorated def, `name = wrapper(function, ...)` of a
 * function in the same scope, or Inductor's `name = compiler.triton(...)`. */
static const char *kernel_name(Front *f, Scope *scope, const Node *statement)
{
    if (statement->kind != NODE_ASSIGN || statement->items.items[0]->kind != NODE_NAME)
        return statement->kind == NODE_DEF && statement->items.count ? statement->text : NULL;
    for (const Node *node = statement->second; node->kind == NODE_CALL && node->items.count;) {
        bool compiles = node->first->kind == NODE_ATTRIBUTE && strcmp(node->first->text, "triton") == 0;
        node = node->items.items[0];
        if (compiles || (node->kind == NODE_NAME && frame_slot(scope_frame(f, scope), node->text) >= 0))
            return statement->items.items[0]->text;
    }
    return NULL;
}

static bool mentions_jit(const Node *node)
{
    return memmem(node->location.source->text + node->start, node->end - node->start, "jit", 3) != NULL;
}

typedef struct Search {
    Front *front;
    Scope *scope;
    const char *name; /* or NULL for all */
    bool nested;      /* also inside host functions and classes */
    bool unreachable; /* also under branches that are not taken */
    FoundList found;
} Search;

/* Of several definitions of one name the last counts, unless it is not known which that is. */
static void record(Search *search, const char *name, const Object *function)
{
    Found found = {name, function->function, NULL};
    for (int i = 0; i < search->found.count; i++) {
        Found *earlier = &search->found.items[i];
        if (strcmp(earlier->name, name) != 0)
            continue;
        Object *final = variable_value(search->front, frame_variable(search->scope->frame, name));
        found.doubt = final && final->kind == OBJECT_UNKNOWN ? final : NULL;
        *earlier = found;
        return;
    }
    VEC_PUSH(search->front->arena, &search->found, found);
}

/* `kernel = wrapper(kernel, ...)` is a decorator spelt out. */
static void record_wrapper(Search *search, const char *name, const Node *call, Object *result)
{
    Front *f = search->front;
    for (int i = 0; i < search->found.count; i++) {
        Found *found = &search->found.items[i];
        if (strcmp(found->name, name) != 0)
            continue;
        void **wrapped = memo_slot(f, found->function, call);
        Object function = {OBJECT_FUNCTION, .function = (Callable *)found->function};
        if (!*wrapped)
            *wrapped = decorate(f, &function, decoration_of(f, call->first, result))->function;
        found->function = *wrapped;
    }
}

static void search_scope(Search *search, Scope *scope);

/* The scope of a class that has been defined; or else one in which a body is run only to find its kernels. */
static Scope *inner_scope(const Search *search, const Node *definition, const Object *result)
{
    if (result && result->kind == OBJECT_CLASS && result->scope->definition == definition)
        return result->scope;
    void **scope = memo_slot(search->front, definition->second, search->scope);
    return *scope ? *scope : (*scope = scope_nested(search->front, definition, search->scope->frame));
}

static bool search_statement(const Node *node, void *state)
{
    Search *search = state;
    Front *f = search->front;
    const char *name = kernel_name(f, search->scope, node);
    bool wanted = name && (!search->name || strcmp(search->name, name) == 0);
    bool holder =
        search->nested && (node->kind == NODE_DEF || node->kind == NODE_CLASS) && mentions_jit(node->second);
    Object *result = wanted || holder ? scope_result(f, search->scope, node) : NULL;
    if (wanted && !result && search->unreachable)
        result = scope_suppose(f, search->scope, node, name);
    if (wanted && is_jit(result))
        record(search, name, result);
    else if (wanted && result && node->kind == NODE_ASSIGN)
        record_wrapper(search, name, node->second, result);
    else if (holder && (result || search->unreachable))
        search_scope(search, inner_scope(search, node, result));
    return node->kind == NODE_BLOCK || node->kind == NODE_IF || node->kind == NODE_TRY ||
           node->kind == NODE_CLAUSE || node->kind == NODE_WITH;
}

static void search_scope(Search *search, Scope *scope)
{
    Scope *outer = search->scope;
    scope_run_aside(search->front, search->scope = scope);
    node_walk(search->front->context, scope->body, search_statement, search);
    search->scope = outer;
}

static void restart_modules(Front *f)
{
    const Node *body = f->main->body;
    f->generation++;
    f->has_run_parents = f->parents_unread = false;
    f->unread_count = 0;
    f->modules = f->imported_targets = f->stored = f->answers = (Map){0};
    f->environment = NULL;
    f->reaches_modules = f->changes_path = f->is_blind = false;
    f->flows = flows_new(f);
    f->lost_module = NULL;
    f->patches.count = 0;
    f->found_modules.count = 0;
    f->imported_bytes = 0;
    f->unread = NULL;
    f->top_level_steps = 0;
    memset(f->namespaces, 0, sizeof f->namespaces);
    for (int i = 0; i < f->options.definitions.count; i++)
        f->definitions[i].value = NULL;
    f->options_scope = namespace_scope(f, SCOPE_OPTIONS);
    f->main = module_from_source(f, body->location.source, body);
}

/* Looks ever further, until something is found. */
static FoundList search_file(Front *f, const char *name, bool everywhere)
{
    Search search = {.front = f, .name = name};
    import_main(f);
    for (int reach = everywhere; reach < 3 && !search.found.count; reach++) {
        search.nested = reach > 0;
        search.unreachable = reach > 1;
        search_scope(&search, f->main);
    }
    bool is_unsure = !search.found.count && unread_may_matter(f, NULL);
    for (int i = 0; !is_unsure && i < search.found.count; i++)
        is_unsure = unread_may_matter(f, search.found.items[i].doubt ? NULL : search.found.items[i].function);
    if (!is_unsure)
        return search.found;
    unread_read_more(f);
    restart_modules(f);
    front_reset(f);
    return search_file(f, name, everywhere);
}

typedef struct Mentions {
    Front *front;
    Map names;
    const char *own;
} Mentions;

static bool note_mention(const Node *node, void *state)
{
    Mentions *mentions = state;
    if (node->kind == NODE_NAME && strcmp(node->text, mentions->own) != 0)
        *map_slot(mentions->front->arena, &mentions->names, node->text, strlen(node->text)) = mentions;
    return true;
}

Kernels front_kernels(Front *f, bool helpers)
{
    front_reset(f);
    FoundList found = search_file(f, NULL, helpers);
    Mentions mentions = {.front = f};
    for (int i = 0; !helpers && found.count > 1 && i < found.count; i++) {
        const Node *node = found.items[i].function->node;
        mentions.own = found.items[i].name;
        node_walk(f->context, node->first, note_mention, &mentions);
        node_walk(f->context, node->second, note_mention, &mentions);
    }
    Kernels kernels = {0};
    /* Functions that only call each other are all listed, so that compiling them reports the recursion. */
    for (int pass = 0; pass < 2 && !kernels.count; pass++)
        for (int i = 0; i < found.count; i++) {
            if (!pass && map_get(&mentions.names, found.items[i].name, strlen(found.items[i].name)))
                continue;
            const Kernel *kernel = describe_kernel(f, found.items[i]);
            VEC_PUSH(f->arena, &kernels, kernel);
        }
    return kernels;
}

const Kernel *front_find_kernel(Front *f, const char *name)
{
    front_reset(f);
    FoundList found = search_file(f, name, false);
    if (found.count)
        return describe_kernel(f, found.items[0]);
    Object *imported = scope_member(f, f->main, name);
    if (is_jit(imported))
        return describe_kernel(f, (Found){arena_format(f->arena, "%s", name), imported->function, NULL});
    found = search_file(f, NULL, true);
    Strings names = {0};
    Text list = {.arena = f->arena};
    for (int i = 0; i < found.count; i++) {
        VEC_PUSH(f->arena, &names, found.items[i].name);
        text_printf(&list, "%s%s", i ? ", " : "; it has ", found.items[i].name);
    }
    const char *hint = suggestion(f, name, &names);
    fail(f, "%s has no jit function named '%s'%s", f->main->path, name, *hint ? hint : text_string(&list));
}

/* ---- Starting work on one ---- */

void kernel_enter(Front *f, const Kernel *kernel)
{
    bool is_stale = false;
    for (int i = 0; i < f->options.definitions.count; i++) {
        DefinitionState *state = &f->definitions[i];
        bool names_parameter = kernel_parameter_index(kernel, f->options.definitions.items[i].name) >= 0;
        is_stale |= state->was_sought && state->names_parameter != names_parameter;
        state->names_parameter = names_parameter;
    }
    if (is_stale)
        restart_modules(f);
    KernelDefinition *definition = (KernelDefinition *)kernel->definition;
    const Kernel *anew =
        definition->generation == f->generation ? kernel : front_find_kernel(f, kernel->name);
    if (anew->parameters.count != kernel->parameters.count)
        error_at(f->context, kernel->location, "which '%s' is meant depends on a -D of its own parameter",
                 kernel->name);
    *definition = *(const KernelDefinition *)anew->definition;
    front_reset(f);
    f->kernel = kernel;
    f->builder.location = kernel->location;
}
