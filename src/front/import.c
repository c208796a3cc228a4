/* Finds the file behind an import. Nothing is read until a name is looked up in it. */
#include "front/evaluator.h"

#include "base/file.h"
#include "prelude/prelude.h"
#include "syntax/syntax.h"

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

static char *path_real(Front *f, const char *path)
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

Scope *module_from_source(Front *f, const Source *source)
{
    Scope *scope = module_of_path(f, source->path, true);
    scope->body = syntax_parse_module(f->context, source);
    VEC_PUSH(f->arena, &f->files, scope->path);
    return scope;
}

void module_parse(Front *f, Scope *scope)
{
    if (scope->body || !scope->path)
        return;
    if (scope->builtin)
        scope->body = syntax_parse_module(f->context, prelude_source(scope->path));
    else
        module_from_source(f, source_read(f->context, scope->path, f->builder.location));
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

static Object *step_into(Front *f, Object *module, const char *name)
{
    if (module->kind == OBJECT_MODULE && !module->scope->builtin)
        return module_submodule(f, module->scope, name);
    if (module->kind != OBJECT_UNKNOWN && !find_attribute(f, module, name))
        raise_error(f, "there is no module '%s' in %s", name, object_repr(f, module));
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
        module = module_object(f, package_in(f, folder, false));
    }
    while (*at && (module || at == name)) {
        size_t length = strcspn(at, ".");
        const char *part = arena_string(f->arena, at, length);
        module = strchr(part, '/') || !length ? NULL
                 : module                     ? step_into(f, module, part)
                                              : top_level(f, part);
        at += length + (at[length] == '.');
    }
    const char *reason =
        module ? NULL
               : arena_format(f->arena, "the module '%s' is not found; -I names a folder to search", name);
    return module ? module : object_unknown(f, (Unknown){.reason = reason});
}

const char *import_bound_name(Front *f, const Node *statement, const Node *alias)
{
    if (alias->first)
        return alias->first->text;
    return statement->text ? alias->text : arena_string(f->arena, alias->text, strcspn(alias->text, "."));
}

Object *import_alias(Front *f, const Scope *from, const Node *statement, const Node *alias)
{
    point_at(f, alias);
    Object *module = import_module(f, from, statement->text ? statement->text : alias->text);
    if (statement->text)
        return strcmp(alias->text, "*") == 0 ? module : get_attribute(f, module, alias->text);
    if (f->frame->try_depth)
        require_known(f, module);
    return alias->first ? module : import_module(f, from, import_bound_name(f, statement, alias));
}
