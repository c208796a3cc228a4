/* Modules that Python would have imported, and that have not been read.
 *
 * A large library's modules import most of one another, and running them all costs many times what compiling
 * a kernel does. So past a budget an import waits until a name is wanted from it. Such a module may have
 * changed any other, and what it could have changed is unknown. If a kernel mentions anything unknown, the
 * modules are run again, and the text of their library is searched: only what some file may set is then
 * unknown, and what can change in place. If that is still too much, they are run with a far larger budget. In
 * the largest libraries, imports in code that is not followed stay put off even then. */
#include "front/kernel.h"

#include "base/file.h"
#include "front/survey.h"

#include <string.h>

typedef struct Library {
    const char *folder;
    bool is_package; /* else it is the modules that lie loose in the folder */
    size_t bytes;    /* 0 until it is asked */
    bool is_in_use;  /* it put off an import before the modules were read again */
    bool is_searched;
    bool imports_others; /* of the user's, whose text has not been searched */
    Index index;
} Library;

static Library *library_of(Front *f, const Scope *module)
{
    void **own = memo_slot(f, module, &f->libraries);
    if (*own)
        return *own;
    const char *package = module_library(f, module);
    const char *folder = package ? package : path_real(f, module->folder ? module->folder : ".");
    void **known = map_slot(f->arena, &f->libraries, folder, strlen(folder));
    if (!*known)
        *known = arena_copy(f->arena, &(Library){.folder = folder, .is_package = package != NULL},
                            sizeof(Library));
    return *own = *known;
}

static bool is_large(Front *f, Library *library)
{
    if (!library->bytes)
        library->bytes = stores_survey(f, library->folder, library->is_package, NULL);
    return library->bytes > LARGE_LIBRARY_BYTES;
}

bool is_in_large_library(Front *f, const Scope *module)
{
    return is_large(f, library_of(f, module));
}

bool is_set_aside(Front *f, const Scope *module)
{
    const Library *library = module == f->main ? NULL : library_of(f, module);
    return library && library->is_package && is_among(path_name(library->folder), " torch triton ");
}

/* A large library that only reading more has reached is left to the search of its text. */
static bool imports_are_affordable(Front *f, const Scope *from)
{
    if (is_set_aside(f, from))
        return false;
    Library *library = f->reading == READING_LITTLE ? NULL : library_of(f, from);
    if (!library || f->reading == READING_TEXT)
        return f->imported_bytes < FIRST_IMPORTED_BYTES;
    return f->imported_bytes < MAX_IMPORTED_BYTES && f->top_level_steps < MAX_TOP_LEVEL_STEPS / 2 &&
           used_mebibytes(f) < MAX_MEMORY_MIB / 2 && (library->is_in_use || !is_large(f, library));
}

bool imports_at_once(Front *f, const Scope *from)
{
    return !from->builtin && (from == f->main || f->try_depth || imports_are_affordable(f, from));
}

/* Whether the text of a module's library, and of those that it imports, has been searched by now. */
static bool search_text(Front *f, const Scope *module)
{
    Library *library = library_of(f, module);
    if (f->reading == READING_LITTLE)
        return false;
    size_t reserved = f->arena->reserved, syntax_bytes = f->syntax_bytes;
    if (!library->is_searched) {
        library->is_searched = true;
        library->index.is_large = is_large(f, library);
        stores_survey(f, library->folder, library->is_package, &library->index);
        for (int i = 0; i < library->index.others.count; i++) {
            f->steps = 0;
            const Scope *other = module_of_project(f, library->index.others.items[i]);
            if (other && library_of(f, other) != library)
                library->imports_others |=
                    !search_text(f, other) || (!other->path && !library->index.is_large);
        }
    }
    f->syntax_bytes = syntax_bytes + f->arena->reserved - reserved;
    return !library->imports_others;
}

bool unread_can_run_all(Front *f, const Scope *module)
{
    if (is_set_aside(f, module))
        return false;
    bool is_small = !is_in_large_library(f, module);
    if (!is_small && module->started)
        unread_note(f, module);
    return is_small;
}

bool unread_admits(Front *f, const Scope *from, const char *module)
{
    if (from->builtin)
        return true;
    if (!module_may_be_on_disk(f, module))
        return imports_are_affordable(f, from);
    if (imports_are_affordable(f, from) && (f->reading == READING_LITTLE || !is_in_large_library(f, from)))
        return true;
    unread_note(f, from);
    return false;
}

void unread_note(Front *f, const Scope *from)
{
    f->doubt = doubt_at(f, NULL, "this module has not been read, and may change others");
    if (from->builtin || is_set_aside(f, from)) /* the prelude only asks whether a module is there */
        return;
    f->unread = f->unread ? f->unread : f->doubt;
    f->unread_count++;
    f->is_blind |= !search_text(f, from);
    if (!f->importers.count || f->importers.items[f->importers.count - 1] != from)
        VEC_PUSH(f->arena, &f->importers, from);
}

bool unread_may_store(const Front *f, const char *name)
{
    return f->unread && (f->is_blind || map_get(&f->stored_in_text, name, strlen(name)));
}

/* Whether a module that has not been read could get at this one at all. */
static bool is_within_reach(Front *f, const Scope *module)
{
    if (f->is_blind)
        return true;
    const Library *library = library_of(f, module);
    const char *name = library->is_package ? path_name(library->folder) : module->name;
    return library->is_searched || map_get(&f->imported_in_text, name, strlen(name));
}

/* One that has been run is judged by that, unless the patch may lie in an import that it put off. */
static bool has_unread_patcher(Front *f, const Scope *target)
{
    for (int i = 0; target->identity && i < f->targets_in_text.count; i++)
        if (strstr(target->identity, f->targets_in_text.items[i]))
            return true;
    for (int i = 0; i < f->found_modules.count; i++) {
        const Scope *module = f->found_modules.items[i];
        if (!module->is_whole && (module->started || module->is_wanted) &&
            map_get(&f->patchers, module->identity, strlen(module->identity)))
            return true;
    }
    return false;
}

/* A stem with a slash after it stands for the modules in that package. */
static bool is_held_whole(const Front *f, const Scope *module)
{
    const char *stem = module->identity ? module->identity : "";
    for (size_t length = strlen(stem); length; length--)
        if ((!stem[length] || stem[length - 1] == '/') && map_get(&f->stored_in_text, stem, length))
            return true;
    return f->is_blind;
}

static bool holds_what_can_change(const Object *value, int depth)
{
    bool holds = is_mutable(value) || !depth;
    bool has_items = value->kind >= OBJECT_TUPLE && value->kind <= OBJECT_METHOD;
    for (int i = 0; has_items && !holds && i < value->items.count; i++)
        holds = holds_what_can_change(value->items.items[i], depth - 1);
    return holds;
}

const Unknown *unread_change(Front *f, const Scope *scope, const char *name, const Object *value)
{
    enum { DEEPEST_ITEM = 4 };
    const Scope *module = scope->frame->module;
    if (!f->unread || !value || module->builtin || scope->kind > SCOPE_CLASS || scope->settled ||
        scope == f->environment || !is_within_reach(f, module))
        return NULL;
    bool is_own = (module == f->main && !f->parents_unread) ||
                  (!module->finished && (f->frame->module == module || f->frame->module->builtin));
    if (is_own && frame_slot(scope->frame, name) >= scope->bound_before_unread)
        return NULL;
    bool may_escape = scope->kind == SCOPE_CLASS ? value->kind != OBJECT_FUNCTION
                                                 : has_unread_patcher(f, scope) || is_held_whole(f, scope);
    /* The search of the text finds any change of `__all__` from outside. */
    bool is_exports = strcmp(name, "__all__") == 0;
    bool may_change = !is_exports && holds_what_can_change(value, DEEPEST_ITEM);
    return may_escape || may_change || unread_may_store(f, name) ? f->unread : NULL;
}

void unread_read_more(Front *f)
{
    for (int i = 0; f->reading == READING_LITTLE && i < f->importers.count; i++)
        library_of(f, f->importers.items[i])->is_in_use = true;
    f->reading++;
}

/* ---- Whether a kernel may depend on them ---- */

typedef struct Reach {
    Front *front;
    Map seen;
    Objects pending;
    const Callable *function; /* whose text is being walked */
} Reach;

static void add(Reach *r, Object *object)
{
    void **seen = object ? map_slot(r->front->arena, &r->seen, &object, sizeof object) : NULL;
    if (seen && !*seen)
        VEC_PUSH(r->front->arena, &r->pending, *seen = object);
}

/* What a name, or one with attributes of modules after it, stands for; or NULL. */
static Object *resolve(Reach *r, const Node *node, int depth)
{
    Front *f = r->front;
    if (node->kind == NODE_NAME)
        return name_kind(declarations_of(f, r->function->node), node->text) == NAME_LOCAL
                   ? NULL
                   : frame_lookup(f, r->function->home, node->text);
    Object *base = node->kind == NODE_ATTRIBUTE && depth ? resolve(r, node->first, depth - 1) : NULL;
    return base && base->kind == OBJECT_MODULE && !base->scope->builtin
               ? scope_member(f, base->scope, node->text)
               : NULL;
}

static bool add_mention(const Node *node, void *state)
{
    enum { LONGEST_PATH = 16 };
    Reach *r = state;
    const Node *parts = node->kind == NODE_STRING ? formatted_parts(r->front, node) : NULL;
    if (parts)
        node_walk(r->front->context, parts, add_mention, r);
    add(r, resolve(r, node, LONGEST_PATH));
    return true;
}

static void add_function(Reach *r, const Callable *function)
{
    Front *f = r->front;
    if (function->home->module->builtin)
        return;
    for (int i = 0; i < function->decorations.count; i++) {
        const Decoration *decoration = &function->decorations.items[i];
        if (!decoration->builtin && f->reading == READING_LITTLE)
            fail_unknown(f, f->unread);
        for (int k = 0; k < decoration->arguments.count; k++)
            add(r, decoration->arguments.items[k].object);
    }
    r->function = function;
    node_walk(f->context, function->node->first, add_mention, r);
    node_walk(f->context, function->node->second, add_mention, r);
}

static void add_parts(Reach *r, Object *object)
{
    for (int i = 0; object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_METHOD && i < object->items.count;
         i++)
        add(r, object->items.items[i]);
    add(r, class_of(object));
    if (object->kind == OBJECT_FUNCTION)
        add_function(r, object->function);
    if (object->kind != OBJECT_CLASS || object->scope->builtin)
        return;
    const Frame *frame = object->scope->frame;
    for (int i = 0; i < frame->names.count; i++)
        add(r, scope_member(r->front, object->scope, frame->names.items[i]));
    for (int i = 1; i < object->scope->order.count; i++)
        add(r, object->scope->order.items[i]);
}

static Object *require_all_known(Front *f, void *function)
{
    Reach r = {.front = f};
    for (int i = 0; i < f->options.definitions.count; i++)
        add(&r, option_evaluate(f, f->options.definitions.items[i].value, "-D"));
    add_function(&r, function);
    while (r.pending.count) {
        Object *object = r.pending.items[--r.pending.count];
        spend(f, 1);
        const Unknown *cause = object->kind == OBJECT_MODULE ? NULL : object->unknown;
        while (cause && cause != f->unread && f->reading == READING_TEXT)
            cause = cause->cause;
        if (cause)
            fail_unknown(f, cause);
        add_parts(&r, object);
    }
    return NULL;
}

bool unread_may_matter(Front *f, const Callable *function)
{
    return f->unread && f->reading != READING_ALL &&
           (!function || attempt_apart(f, require_all_known, (void *)function));
}
