/* The namespaces that the compiler supplies: `triton`, `tl`, `prim` and Python's builtins. A name is looked
 * for among the C builtins first, so that the prelude is parsed only by kernels that need it. */
#include "front/live.h"

#include <math.h>
#include <string.h>

enum { MOST_TABLES = 7, MOST_MODULES = 3 };

static const struct {
    const char *name;
    const Builtin *tables[MOST_TABLES];
    const char *modules[MOST_MODULES];
} namespaces[SCOPE_KIND_COUNT] = {
    [SCOPE_OPTIONS] = {.name = "the command line"},
    [SCOPE_TRITON] = {"triton", {triton_builtins}, {"host/triton"}},
    [SCOPE_LANGUAGE] = {"tl",
                        {memory_builtins, program_builtins, shape_builtins, math_builtins, reduction_builtins,
                         window_builtins},
                        {"language", "core"}},
    [SCOPE_MATH] = {"tl.math", {NULL}, {"libdevice"}},
    [SCOPE_PRIMITIVES] = {"prim", {primitive_builtins, host_builtins, live_builtins}, {NULL}},
    [SCOPE_PYTHON] = {"builtins", {python_builtins, reflection_builtins}, {"host/builtins"}},
};

Scope *namespace_scope(Front *f, ScopeKind kind)
{
    if (!f->namespaces[kind]) {
        f->namespaces[kind] = NEW(f->arena, Scope);
        *f->namespaces[kind] = (Scope){.kind = kind,
                                       .name = namespaces[kind].name,
                                       .builtin = true,
                                       .partial = kind == SCOPE_TRITON || kind == SCOPE_PYTHON};
    }
    return f->namespaces[kind];
}

static Object *namespace_object(Front *f, ScopeKind kind)
{
    return object_scope(f, OBJECT_MODULE, namespace_scope(f, kind));
}

static Object *language_member(Front *f, const char *name)
{
    if (strcmp(name, "core") == 0 || strcmp(name, "standard") == 0 || strcmp(name, "random") == 0)
        return namespace_object(f, SCOPE_LANGUAGE);
    if (strcmp(name, "math") == 0)
        return namespace_object(f, SCOPE_MATH);
    if (strcmp(name, "extra") == 0 || strcmp(name, "libdevice") == 0 || strcmp(name, "target_info") == 0)
        return object_scope(f, OBJECT_MODULE, prelude_module(f, name));
    return dtype_named(f, name);
}

/* What the prelude may know of the target and the options. */
static Object *primitive_member(Front *f, const char *name)
{
    if (strcmp(name, "GPU") == 0)
        return object_bool(f, f->options.sm != 0);
    if (strcmp(name, "STANDARD") == 0)
        return object_int(f, f->options.standard);
    if (strcmp(name, "SCALED_DOTS") == 0)
        return object_bool(f, f->options.scaled_dots);
    if (strcmp(name, "SM") == 0)
        return object_int(f, f->options.sm);
    return NULL;
}

Frame *environment_frame(Front *f)
{
    if (!f->environment) {
        f->environment = NEW(f->arena, Scope);
        f->environment->name = "os.environ";
        f->environment->kind = SCOPE_CLASS;
        scope_frame(f, f->environment)->epoch = 0;
    }
    return f->environment->frame;
}

/* An expression in an option may name the opened file's own values, a type, or a module without importing it.
 */
static Object *option_member(Front *f, const char *name)
{
    if (strcmp(name, "inf") == 0 || strcmp(name, "nan") == 0)
        return object_float(f, *name == 'i' ? INFINITY : NAN);
    if (strcmp(name, "tl") == 0)
        return namespace_object(f, SCOPE_LANGUAGE);
    if (strcmp(name, "cdiv") == 0 || strcmp(name, "next_power_of_2") == 0)
        return namespace_member(f, namespace_scope(f, SCOPE_TRITON), name);
    import_main(f);
    Object *object = frame_lookup(f, scope_frame(f, f->main), name);
    if (object && object->kind != OBJECT_UNKNOWN)
        return object;
    if (type_from_spelling(f, name))
        return object_dtype(f, type_from_spelling(f, name));
    Object *module = import_module(f, f->main, name);
    return module->kind == OBJECT_UNKNOWN ? object : module;
}

static Object *special_member(Front *f, ScopeKind kind, const char *name)
{
    switch (kind) {
    case SCOPE_TRITON:
        return strcmp(name, "language") == 0 ? namespace_object(f, SCOPE_LANGUAGE) : NULL;
    case SCOPE_LANGUAGE:
        return language_member(f, name);
    case SCOPE_MATH:
        name = strcmp(name, "max") == 0 ? "maximum" : strcmp(name, "min") == 0 ? "minimum" : name;
        return namespace_member(f, namespace_scope(f, SCOPE_LANGUAGE), name);
    case SCOPE_PRIMITIVES:
        return primitive_member(f, name);
    default:
        return NULL;
    }
}

/* A builtin that Python has and the prelude lacks is unknown, rather than undefined. */
static Object *absent_builtin(Front *f, const char *name)
{
    const Object *others = scope_member(f, prelude_module(f, "host/builtins"), "_OTHERS");
    bool is_dunder = strncmp(name, "__", 2) == 0;
    if (!is_dunder && !(others && is_among(name, others->string)))
        return NULL;
    return object_unknown(
        f, (Unknown){.reason = arena_format(f->arena, "'%s' is not supported at compile time", name)});
}

Object *namespace_member(Front *f, Scope *scope, const char *name)
{
    if (scope->kind == SCOPE_OPTIONS)
        return option_member(f, name);
    void **slot = map_slot(f->arena, &scope->members, name, strlen(name));
    for (const Builtin *const *table = namespaces[scope->kind].tables; !*slot && *table; table++)
        if (builtin_find(*table, name))
            *slot = object_builtin(f, builtin_find(*table, name));
    if (!*slot)
        *slot = special_member(f, scope->kind, name);
    for (const char *const *module = namespaces[scope->kind].modules; !*slot && *module; module++)
        *slot = scope_member(f, prelude_module(f, *module), name);
    return *slot || scope->kind != SCOPE_PYTHON ? *slot : absent_builtin(f, name);
}

void namespace_names(Front *f, Scope *scope, Strings *names)
{
    if (scope->kind < SCOPE_OPTIONS) {
        scope_run_aside(f, scope);
        const Frame *frame = scope_frame(f, scope);
        for (int i = 0; i < frame->names.count; i++)
            if (frame_variable(frame, frame->names.items[i]) &&
                (!scope->builtin || *frame->names.items[i] != '_'))
                VEC_PUSH(f->arena, names, frame->names.items[i]);
        return;
    }
    for (const Builtin *const *table = namespaces[scope->kind].tables; *table; table++)
        for (const Builtin *builtin = *table; builtin->name; builtin++)
            VEC_PUSH(f->arena, names, builtin->name);
    for (const char *const *module = namespaces[scope->kind].modules; *module; module++)
        namespace_names(f, prelude_module(f, *module), names);
    if (scope->kind == SCOPE_LANGUAGE)
        dtype_names(f, names);
}
