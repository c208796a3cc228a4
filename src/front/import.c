/* Finds the file behind an import, and runs it. */
#include "front/builtin.h"

#include "base/file.h"
#include "prelude/prelude.h"
#include "syntax/syntax.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* ---- Paths stay as relative as they were given, so that no output depends on the folder ---- */

static const char *path_join(Front *f, const char *folder, const char *name)
{
    if (strcmp(folder, ".") == 0)
        return name;
    return arena_format(f->arena, "%s%s%s", folder, *path_name(folder) ? "/" : "", name);
}

static const char *path_parent(Front *f, const char *path)
{
    const char *last = path_name(path);
    if (strcmp(last, ".") == 0 || strcmp(last, "..") == 0)
        return path_join(f, path, "..");
    return last == path ? "." : last == path + 1 ? "/" : arena_string(f->arena, path, last - path - 1);
}

static bool path_is(const char *path, mode_t kind)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == kind;
}

char *path_real(Front *f, const char *path)
{
    char buffer[PATH_MAX];
    const char *real = realpath(path, buffer) ? buffer : path;
    return arena_string(f->arena, real, strlen(real));
}

/* ---- Modules in files ---- */

/* `path` is a source file, or the folder of a package that has none. */
static Scope *module_of_path(Front *f, const char *path, bool is_file)
{
    char *identity = path_real(f, path), *extension = strrchr(path_name(identity), '.');
    void **slot = map_slot(f->arena, &f->modules, identity, strlen(identity));
    if (*slot)
        return *slot;
    if (is_file && extension)
        *extension = '\0';
    bool initialiser = is_file && strcmp(path_name(identity), "__init__") == 0;
    Scope *scope = *slot = NEW(f->arena, Scope);
    scope->identity = initialiser ? path_parent(f, identity) : identity;
    scope->name = path_name(scope->identity);
    *map_slot(f->arena, &f->module_names, scope->name, strlen(scope->name)) = scope;
    VEC_PUSH(f->arena, &f->found_modules, scope);
    scope->path = is_file ? path : NULL;
    scope->folder = is_file ? path_parent(f, path) : path;
    scope->package = initialiser || !is_file;
    return scope;
}

static Scope *package_in(Front *f, const char *folder, bool needs_initialiser)
{
    const char *initialiser = path_join(f, folder, "__init__.py");
    if (path_is(initialiser, S_IFREG))
        return module_of_path(f, initialiser, true);
    return !needs_initialiser && path_is(folder, S_IFDIR) ? module_of_path(f, folder, false) : NULL;
}

static Scope *module_in(Front *f, const char *folder, const char *name, bool needs_source)
{
    static const char *const extensions[] = {".py", ".tri"};
    const char *stem = path_join(f, folder, name);
    spend(f, 100);
    Scope *scope = package_in(f, stem, true);
    for (int i = 0; !scope && i < COUNT_OF(extensions); i++) {
        const char *path = arena_format(f->arena, "%s%s", stem, extensions[i]);
        scope = path_is(path, S_IFREG) ? module_of_path(f, path, true) : NULL;
    }
    return scope ? scope : package_in(f, stem, needs_source);
}

Scope *module_from_source(Front *f, const Source *source, const Node *body)
{
    Scope *scope = module_of_path(f, source->path, true);
    scope->body = body ? body : syntax_parse_module(f->context, source);
    if (!body)
        VEC_PUSH(f->arena, &f->files, scope->path);
    return scope;
}

void module_parse(Front *f, Scope *scope)
{
    if (scope->body || !scope->path)
        return;
    if (scope->builtin) {
        scope->body = syntax_parse_module(f->context, prelude_source(scope->path));
        return;
    }
    size_t reserved = f->arena->reserved;
    const Source *source = source_read(f->context, scope->path, f->builder.location);
    f->imported_bytes += source->length;
    module_from_source(f, source, NULL);
    f->syntax_bytes += f->arena->reserved - reserved;
}

static Scope *parent_package(Front *f, const Scope *scope)
{
    return scope->identity && strlen(scope->identity) > 1
               ? package_in(f, path_parent(f, scope->identity), true)
               : NULL;
}

const char *module_library(Front *f, const Scope *scope)
{
    enum { DEEPEST_FOLDER = 64 };
    const char *library = NULL, *folder = scope->folder ? path_real(f, scope->folder) : "/";
    for (int level = 0; level < DEEPEST_FOLDER && strlen(folder) > 1;
         level++, folder = path_parent(f, folder))
        library = package_in(f, folder, true) ? folder : library;
    return library;
}

const char *module_name(Front *f, const Scope *scope)
{
    const char *name = scope->name;
    while ((scope = parent_package(f, scope)))
        name = arena_format(f->arena, "%s.%s", scope->name, name);
    return name;
}

static void run_packages(Front *f, const char *folder, const char *library)
{
    if (strlen(path_real(f, folder)) > strlen(library))
        run_packages(f, path_parent(f, folder), library);
    Scope *package = package_in(f, folder, true);
    if (package && package != f->main)
        scope_run(f, package);
}

void import_main(Front *f)
{
    const char *extension = strrchr(f->main->path, '.');
    bool is_python = extension && strcmp(extension, ".py") == 0;
    const char *library =
        f->main->started || f->has_run_parents || !is_python ? NULL : module_library(f, f->main);
    f->has_run_parents = true;
    if (library) {
        int epoch = f->epoch;
        f->epoch = 0;
        run_packages(f, f->main->folder, library);
        f->epoch = epoch;
        f->parents_unread = f->unread_count != 0;
    }
    scope_run(f, f->main);
}

/* The root of the opened file's package, the -I folders, and the file's own folder. */
static const Strings *search_roots(Front *f)
{
    enum { DEEPEST_PACKAGE = 64 };
    if (f->roots.count)
        return &f->roots;
    const char *root = f->main->folder;
    for (int level = 0; level < DEEPEST_PACKAGE && package_in(f, root, true); level++)
        root = path_parent(f, root);
    VEC_PUSH(f->arena, &f->roots, root);
    for (int i = 0; i < f->options.include_folders.count; i++)
        VEC_PUSH(f->arena, &f->roots, f->options.include_folders.items[i]);
    if (root != f->main->folder)
        VEC_PUSH(f->arena, &f->roots, f->main->folder);
    return &f->roots;
}

/* A package need not have an __init__.py, so a folder of that name above the opened file is one. */
static Scope *enclosing_package(Front *f, const char *name)
{
    const char *folder = f->main->folder;
    for (const char *real = path_real(f, folder); strlen(real) > 1; real = path_parent(f, real)) {
        if (strcmp(path_name(real), name) == 0)
            return package_in(f, folder, false);
        folder = path_parent(f, folder);
    }
    return NULL;
}

static Scope *top_level_on_disk(Front *f, const char *name)
{
    const Strings *roots = search_roots(f);
    Scope *scope = NULL;
    for (int i = 0; !scope && i < roots->count; i++)
        scope = module_in(f, roots->items[i], name, true);
    scope = scope ? scope : enclosing_package(f, name);
    for (int i = 0; !scope && i < roots->count; i++)
        scope = module_in(f, roots->items[i], name, false);
    return scope;
}

Scope *module_on_disk(Front *f, const char *path)
{
    const Strings *roots = search_roots(f);
    for (int i = 0; i < roots->count; i++)
        if (path_is(path_join(f, roots->items[i], path), S_IFREG))
            return module_of_path(f, path_join(f, roots->items[i], path), true);
    return NULL;
}

Scope *module_from_literal(Front *f, const char *text, const Location *start)
{
    Text padded = {.arena = f->arena};
    for (int line = 1; line < start->line; line++)
        text_append(&padded, "\n", 1);
    text_append(&padded, text, strlen(text));
    spend(f, (int64_t)padded.length / 16);
    Scope *scope = NEW(f->arena, Scope);
    *scope = (Scope){.name = f->main->name, .folder = f->main->folder};
    scope->body = syntax_parse_module(
        f->context, source_from_bytes(f->context, start->source->path, text_string(&padded), padded.length));
    return scope;
}

/* ---- Modules in the prelude ---- */

Scope *prelude_module(Front *f, const char *name)
{
    const char *path = arena_format(f->arena, "<prelude>/%s.tri", name);
    void **slot = map_slot(f->arena, &f->modules, path, strlen(path));
    if (!*slot && prelude_source(path)) {
        Scope *scope = *slot = NEW(f->arena, Scope);
        *scope = (Scope){
            .name = path_name(name), .path = path, .builtin = true, .partial = path_name(name) != name};
    }
    return *slot;
}

Object *prelude_call(Front *f, const char *module, const char *name, int count, Object *const *arguments)
{
    return call_with(f, get_attribute(f, object_scope(f, OBJECT_MODULE, prelude_module(f, module)), name),
                     count, arguments);
}

/* ---- Imports ---- */

static Object *module_object(Front *f, Scope *scope)
{
    return scope ? object_scope(f, OBJECT_MODULE, scope) : NULL;
}

Object *module_submodule(Front *f, Scope *package, const char *name)
{
    /* What the prelude lacks of a library that it stands in for may be on disk. */
    if (package->partial && package->kind != SCOPE_CLASS)
        package = top_level_on_disk(f, package->name);
    return package && package->package ? module_object(f, module_in(f, package->folder, name, false)) : NULL;
}

static Object *top_level(Front *f, const char *name)
{
    if (strcmp(name, "triton") == 0 || strcmp(name, "builtins") == 0)
        return module_object(f, namespace_scope(f, *name == 't' ? SCOPE_TRITON : SCOPE_PYTHON));
    Scope *scope = prelude_module(f, arena_format(f->arena, "host/%s", name));
    return module_object(f, scope ? scope : top_level_on_disk(f, name));
}

bool module_may_be_on_disk(Front *f, const char *name)
{
    const char *root = arena_string(f->arena, name, strcspn(name, "."));
    return !*root || strcmp(root, "__main__") == 0 ||
           (!is_among(root, " torch triton ") && !strchr(root, '/') && top_level_on_disk(f, root));
}

/* Does to a module what importing it does, which may include raising what it raises. */
static Object *enter_module(Front *f, const Scope *from, Object *module)
{
    if (!module || module->kind != OBJECT_MODULE || module->scope->builtin)
        return module;
    Scope *scope = module->scope;
    scope->is_wanted = true;
    if (imports_at_once(f, from))
        scope_run(f, scope);
    if (scope->raised && !scope->doubt && f->try_depth)
        raise_again(f, scope->failure, scope->raised);
    if (scope->doubt || scope->raised)
        f->doubt = scope->doubt ? scope->doubt : scope->failure->unknown;
    else if (!scope->started)
        unread_note(f, from);
    return module;
}

static Object *step_into(Front *f, Object *module, const char *name)
{
    if (module->kind == OBJECT_MODULE && !module->scope->builtin)
        return module_submodule(f, module->scope, name);
    if (module->kind != OBJECT_UNKNOWN && !find_attribute(f, module, name))
        raise_error(f, "ModuleNotFoundError", "there is no module '%s' in %s", name, object_repr(f, module));
    return find_attribute(f, module, name);
}

Object *import_module(Front *f, const Scope *from, const char *name)
{
    const char *at = name + strspn(name, ".");
    if (at != name && from->builtin)
        return module_object(f, prelude_module(f, at));
    Object *module = NULL;
    if (at != name) {
        const char *folder = from->folder ? from->folder : ".";
        for (const char *dot = name + 1; dot < at; dot++)
            folder = path_parent(f, folder);
        module = enter_module(f, from, module_object(f, package_in(f, folder, false)));
    }
    while (*at && (module || at == name)) {
        size_t length = strcspn(at, ".");
        const char *part = arena_string(f->arena, at, length);
        module = strchr(part, '/') || !length ? NULL
                 : module                     ? step_into(f, module, part)
                                              : top_level(f, part);
        enter_module(f, from, module);
        at += length + (at[length] == '.');
    }
    const char *reason =
        module ? NULL
               : arena_format(f->arena, "the module '%s' is not found; -I names a folder to search", name);
    module = module ? module : object_unknown(f, (Unknown){.reason = reason});
    f->doubt = module->kind == OBJECT_UNKNOWN ? module->unknown : f->doubt;
    return module;
}

const char *import_bound_name(Front *f, const Node *statement, const Node *alias)
{
    if (alias->first)
        return alias->first->text;
    return statement->text ? alias->text : arena_string(f->arena, alias->text, strcspn(alias->text, "."));
}

static Object *import_later(Front *f, const Node *statement, const Node *alias)
{
    Object *object = object_new(f, OBJECT_IMPORT);
    object->import = (Import){.frame = f->frame, .statement = statement, .alias = alias};
    if (!f->frame->module->builtin)
        f->doubt = doubt_at(f, NULL, "this module has not been read");
    if (!f->frame->module->builtin && !imports_at_once(f, f->frame->module))
        unread_note(f, f->frame->module);
    return object;
}

/* Whether `from module import name` can be settled without running more than Python has by now. Modules that
 * import each other are entered here at the opened file, and so in another order than Python's. */
static bool is_at_hand(Front *f, const Object *module, const char *name)
{
    if (module->kind != OBJECT_MODULE || module->scope->builtin || f->try_depth)
        return true;
    Scope *scope = module->scope;
    const Object *held = frame_variable(scope_frame(f, scope), name);
    if (held)
        return held->kind != OBJECT_IMPORT || held->import.value;
    return scope->finished || module_submodule(f, scope, name);
}

static Object *imported_name(Front *f, Object *module, const char *name)
{
    Object *object = find_attribute(f, module, name);
    if (object)
        return enter_module(f, f->frame->module, object);
    Strings names = {0};
    if (module->kind == OBJECT_MODULE || module->kind == OBJECT_CLASS)
        namespace_names(f, module->scope, &names);
    const char *message = arena_format(f->arena, "'%s' has no attribute '%s'%s", object_repr(f, module), name,
                                       suggestion(f, name, &names));
    /* A package may have a compiled module of that name. */
    if (module->kind == OBJECT_MODULE && module->scope->package)
        fail(f, "%s", message);
    raise_error(f, "ImportError", "%s", message);
}

/* Whether a module that is not found is plainly the user's own: it is on PYTHONPATH, or the file has added to
 * sys.path and gives it no short name, as it would a well-known library. */
static bool is_found_by_python(Front *f, const Node *statement, const Node *alias)
{
    const char *name = statement->text ? statement->text : alias->text;
    name = arena_string(f->arena, name, strcspn(name, "."));
    if (!*name || top_level(f, name))
        return false;
    bool is_found = f->changes_path && !alias->first;
    for (const char *at = getenv("PYTHONPATH"); at && *at && !is_found; at += *at == ':') {
        size_t length = strcspn(at, ":");
        for (int i = 0; length && i < 2; i++)
            is_found |= path_is(
                arena_format(f->arena, "%.*s/%s%s.py", (int)length, at, name, i ? "/__init__" : ""), S_IFREG);
        at += length;
    }
    return is_found;
}

Object *import_alias(Front *f, const Node *statement, const Node *alias, bool may_wait)
{
    const Scope *from = f->frame->module;
    point_at(f, alias);
    if (may_wait && !imports_at_once(f, from))
        return import_later(f, statement, alias);
    if (from->builtin && statement->text && strcmp(statement->text, ".") == 0)
        return module_object(f, prelude_module(f, alias->text));
    Object *object = import_module(f, from, statement->text ? statement->text : alias->text);
    const char *name = import_bound_name(f, statement, alias);
    if (statement->text && strcmp(alias->text, "*") == 0)
        return object;
    if (statement->text && may_wait && !is_at_hand(f, object, alias->text))
        return import_later(f, statement, alias);
    if (statement->text)
        object = imported_name(f, object, alias->text);
    else if (!alias->first)
        object = import_module(f, from, name);
    if (object->kind != OBJECT_UNKNOWN || object->unknown->cause || from->builtin)
        return object;
    if (from == f->main && is_found_by_python(f, statement, alias))
        f->lost_module =
            doubt_at(f, &alias->location,
                     "this module is not found, and may change others; -I names a folder to search");
    return object_unknown(
        f, (Unknown){.name = name, .reason = object->unknown->reason, .location = &alias->location});
}

/* ---- Imports by names that are not known ---- */

/* Those that could be modules' names. Libraries that are installed know nothing of the user's files. */
static Strings names_in_folder(Front *f, const char *folder, bool *is_installation)
{
    Strings names = {0};
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *entry = entries[i]->d_name, *name = arena_string(f->arena, entry, strcspn(entry, "."));
        *is_installation |= strstr(entry, ".dist-info") != NULL;
        if (*name && strncmp(name, "__", 2) != 0 &&
            (!entry[strlen(name)] || is_among(entry + strlen(name), " .py .tri ")))
            VEC_PUSH(f->arena, &names, name);
        free(entries[i]);
    }
    if (count >= 0)
        free((void *)entries);
    return names;
}

Scope *module_of_project(Front *f, const char *name)
{
    Scope *module = module_may_be_on_disk(f, name) ? top_level_on_disk(f, name) : NULL;
    bool is_installed = false;
    if (module)
        names_in_folder(f, path_parent(f, module->identity), &is_installed);
    return is_installed ? NULL : module;
}

void import_any(Front *f, const Scope *from, const char *target, const Unknown *why)
{
    enum { MOST_FOLDERS = 1024 };
    void **done = map_slot(f->arena, &f->imported_targets, target, strlen(target));
    if (*done || !unread_can_run_all(f, from))
        return;
    *done = f;
    Strings folders = *search_roots(f);
    folders.capacity = folders.count;
    if (module_library(f, from))
        VEC_PUSH(f->arena, &folders, module_library(f, from));
    for (int i = 0; i < folders.count && i < MOST_FOLDERS; i++) {
        bool is_installation = false;
        Strings names = names_in_folder(f, folders.items[i], &is_installation);
        for (int k = 0; !is_installation && k < names.count; k++) {
            f->steps = 0;
            Scope *found = module_in(f, folders.items[i], names.items[k], false);
            if (!found || !unread_can_run_all(f, found))
                continue;
            if (found->package)
                VEC_PUSH(f->arena, &folders, found->folder);
            if (found->started || found == f->main || !strstr(found->identity, target))
                continue;
            found->is_wanted = true;
            if (unread_admits(f, found, "."))
                scope_run_aside(f, found);
        }
    }
    if (folders.count > MOST_FOLDERS)
        VEC_PUSH(f->arena, &f->patches, ((Doubted){target, why}));
}

/* ---- `import *` ---- */

/* Any name so far may have been bound anew. */
static void import_unknown_names(Front *f, const Unknown *why, bool shadows)
{
    Frame *frame = f->frame;
    f->doubt = frame->owner->starred = why;
    frame->owner->shadowed |= shadows;
    for (int i = 0; i < frame->names.count; i++) {
        const char *name = frame->names.items[i];
        Object *value = variable_value(f, frame_variable(frame, name));
        if (!value || *name == '_' || serves_kernels(value) || value->kind == OBJECT_MODULE)
            continue;
        expose_alias(f, value);
        frame_assign(f, name, object_unknown(f, (Unknown){.name = name, .cause = why}));
    }
}

void import_all(Front *f, Object *module)
{
    if (module->kind != OBJECT_MODULE && module->kind != OBJECT_CLASS) {
        import_unknown_names(f, module->unknown ? module->unknown : doubt_at(f, NULL, "this is no module"),
                             true);
        return;
    }
    Scope *scope = module->scope;
    Object *exported = scope->builtin ? NULL : scope_member(f, scope, "__all__");
    const Unknown *why = exported && is_sequence(exported) ? NULL
                         : exported && exported->unknown   ? exported->unknown
                                                           : scope->starred;
    if (scope->partial) {
        const char *reason = arena_format(f->arena, "only some of the names in '%s' are known", scope->name);
        why = doubt_at(f, NULL, reason);
    }
    if (why)
        import_unknown_names(f, why, !scope->partial || scope == prelude_module(f, "host/torch"));
    Strings names = {0};
    for (int i = 0; exported && is_sequence(exported) && i < exported->items.count; i++) {
        const char *name = object_str(f, exported->items.items[i]);
        VEC_PUSH(f->arena, &names, name);
    }
    if (!exported)
        namespace_names(f, scope, &names);
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        Object *held = frame_variable(scope_frame(f, scope), name);
        Object *value = held && held->kind == OBJECT_IMPORT ? held : scope_member(f, scope, name);
        if (value && (exported || *name != '_'))
            frame_assign(f, name, value);
    }
}
