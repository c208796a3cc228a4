/* The variables of modules and classes, and how a name is looked up. */
#include "front/live.h"

#include <assert.h>
#include <string.h>

Frame *scope_frame(Front *f, Scope *scope)
{
    if (!scope->frame) {
        scope->frame = frame_new(f, scope);
        scope->frame->owner = scope;
    }
    return scope->frame;
}

Scope *scope_nested(Front *f, const Node *definition, Frame *outer)
{
    Scope *scope = NEW(f->arena, Scope);
    const Scope *parent = outer->owner ? outer->owner : outer->module;
    *scope = (Scope){.kind = definition->kind == NODE_CLASS ? SCOPE_CLASS : SCOPE_FUNCTION,
                     .name = parent->builtin ? arena_format(f->arena, "%s.%s", parent->name, definition->text)
                                             : definition->text,
                     .builtin = parent->builtin,
                     .partial = parent->partial,
                     .body = definition->second,
                     .definition = definition};
    Frame *frame = scope_frame(f, scope);
    frame->module = outer->module;
    frame->enclosing = outer;
    frame->declarations = declarations_of(f, definition);
    return scope;
}

bool serves_kernels(const Object *object)
{
    if (object->kind == OBJECT_MODULE)
        return object->scope->builtin && (!object->scope->partial || object->scope->kind == SCOPE_TRITON);
    if (object->kind == OBJECT_BUILTIN)
        return builtin_find(python_builtins, object->builtin->name) != object->builtin &&
               builtin_find(reflection_builtins, object->builtin->name) != object->builtin;
    return is_jit(object);
}

bool is_plain_import(const Object *object, const char *name)
{
    return object->kind == OBJECT_MODULE &&
           (object->scope->kind == SCOPE_LANGUAGE || object->scope->partial ||
            object->scope->kind == SCOPE_TRITON || strcmp(object->scope->name, name) == 0);
}

/* ---- One frame's variables ---- */

static Object *run_import(Front *f, void *state)
{
    const Import *import = state;
    f->frame = import->frame;
    f->building = false;
    return import_alias(f, import->statement, import->alias, false);
}

Object *variable_value(Front *f, Object *object)
{
    if (object && object->kind == OBJECT_MAYBE) {
        f->doubt = object->unknown;
        object = object->held;
    }
    if (!object || object->kind != OBJECT_IMPORT)
        return object;
    Import *import = &object->import;
    if (import->value)
        return import->value;
    if (import->importing)
        return object_unknown(
            f, (Unknown){.reason = "this import depends on itself", .location = &import->alias->location});
    import->importing = true;
    Object *value = attempt_apart(f, run_import, import);
    import->importing = false;
    /* It may be there once the module that it comes from has got further. */
    if (value->kind == OBJECT_UNKNOWN)
        return value;
    import->value = value;
    const char *name = import_bound_name(f, import->statement, import->alias);
    const Mark *mark = map_get(&import->frame->marks, name, strlen(name));
    if (mark)
        expose_again(f, mark);
    return value;
}

static bool index_global(const Node *node, void *state)
{
    Front *f = ((void **)state)[0];
    Scope *module = ((void **)state)[1];
    for (int i = 0; node->kind == NODE_GLOBAL && *node->text == 'g' && i < node->items.count; i++) {
        Node *name = node->items.items[i];
        *map_slot(f->arena, &module->globals, name->text, strlen(name->text)) = name;
    }
    return node->kind >= NODE_BLOCK;
}

/* Host code may call a function with a `global` statement before any launch, so kernels cannot trust those
 * names. */
static const Unknown *changed_before_launch(Front *f, Scope *module, const char *name)
{
    if (!module->globals.count) {
        map_slot(f->arena, &module->globals, "", 0);
        node_walk(f->context, module->body, index_global, (void *[]){f, module});
    }
    const Node *changer = map_get(&module->globals, name, strlen(name));
    return changer ? doubt_at(f, &changer->location, "a host function may change it") : NULL;
}

static const Unknown *patched_by_name(const Front *f, const Scope *module)
{
    for (int i = 0; i < f->patches.count; i++)
        if (strstr(module->identity ? module->identity : "", f->patches.items[i].target))
            return f->patches.items[i].why;
    return NULL;
}

/* Why a scope's variable may not hold what it seems to; or NULL. */
static const Unknown *distrust(Front *f, Scope *scope, const char *name, const Object *object)
{
    if (object && is_plain_import(object, name) && (serves_kernels(object) || !scope->exposed))
        return NULL;
    const Unknown *why = unread_change(f, scope, name, object);
    if (!why && object && !f->frame->module->builtin)
        why = scope->patched;
    bool is_module = scope->kind == SCOPE_FILE;
    if (why || scope->builtin || (object && serves_kernels(object) && !is_module))
        return why;
    if (scope->exposed && (object || !is_module))
        return scope->exposed;
    if (!scope->settled && (scope->reachable || (is_module && f->reaches_modules)))
        why = map_get(&f->stored, name, strlen(name));
    if (!why && object && is_module && !(scope == f->main && serves_kernels(object)))
        why = patched_by_name(f, scope);
    if (!why && object && is_module && scope != f->main)
        why = f->lost_module;
    if (!why && object && !scope->settled && scope->reachable && !serves_kernels(object))
        why = map_get(&f->stored, "*", 1);
    if (!why && object && is_module && f->building)
        why = changed_before_launch(f, scope, name);
    return why;
}

static Object *read_variable(Front *f, Frame *frame, const char *name)
{
    Scope *scope = frame->owner;
    if (!scope && !frame->marks.count)
        return frame_variable(frame, name);
    if (scope && scope->handle)
        return live_member(f, scope, name);
    Object *object =
        scope && !scope->builtin && scope->kind != SCOPE_CLASS ? definition_for_name(f, scope, name) : NULL;
    if (object) /* `...` vouches for the source's own value */
        return object->kind == OBJECT_ELLIPSIS ? variable_value(f, frame_variable(frame, name)) : object;
    object = scope && scope->kind >= SCOPE_OPTIONS ? namespace_member(f, scope, name)
                                                   : variable_value(f, frame_variable(frame, name));
    /* The prelude is not affected by what a program does to the modules that it stands in for. */
    bool is_shielded =
        scope && scope->builtin && f->frame->module->builtin && f->frame->module != f->options_scope;
    const Mark *mark = is_shielded ? NULL : map_get(&frame->marks, name, strlen(name));
    const Unknown *why = mark && mark->changed ? mark->changed
                         : scope               ? distrust(f, scope, name, object)
                                               : NULL;
    if (!why && f->recomputing && mark && object && (mark->rebound || is_mutable(object)) &&
        !frame->module->builtin)
        why = doubt_at(f, NULL, "a cache may hold what an earlier value gave");
    if (!why && scope && object && object->kind == OBJECT_UNKNOWN && !object->unknown->name &&
        !object->unknown->cause && !scope->builtin)
        why = object->unknown;
    if (!why && object && f->frame->jit && object->boxed && object->unknown && object->kind != OBJECT_BOOL) {
        object = object_twin(f, object);
        object->unknown = NULL; /* all that is not known is whether it is in a tl.constexpr */
    }
    if (!why)
        return object;
    bool is_definable = scope && scope->kind != SCOPE_CLASS;
    const Unknown *own = object && object->kind == OBJECT_UNKNOWN ? object->unknown : NULL;
    bool had_value = own ? own->had_value && own->name && strcmp(own->name, name) == 0 : object != NULL;
    return object_unknown(f, (Unknown){.name = is_definable ? name : NULL,
                                       .location = why->location,
                                       .cause = why,
                                       .had_value = had_value});
}

/* ---- Look-ups ---- */

static Object *unknown_name(Front *f, const Unknown *why, const char *name)
{
    f->doubt = why;
    return object_unknown(f, (Unknown){.name = name, .location = why->location, .cause = why});
}

Object *scope_member(Front *f, Scope *scope, const char *name)
{
    scope_run_aside(f, scope);
    Object *member = read_variable(f, scope_frame(f, scope), name);
    const Unknown *why = scope->exposed ? scope->exposed : scope->starred;
    if (!member && scope->kind == SCOPE_FILE)
        member = scope->builtin ? NULL : module_submodule(f, scope, name);
    return member || !why ? member : unknown_name(f, why, name);
}

void scope_set_member(Front *f, Scope *scope, const char *name, Object *object)
{
    if (scope->builtin || scope->settled)
        fail(f, "'%s' cannot be changed at compile time", scope->name);
    scope_run_aside(f, scope);
    frame_store(f, scope_frame(f, scope), name, object);
}

/* What a module knows without an import. */
static Object *implicit_name(Front *f, const Scope *module, const char *name)
{
    const char *extension = module->handle ? ".py"
                            : module->body ? strrchr(module->body->location.source->path, '.')
                                           : NULL;
    bool knows_triton = !extension || strcmp(extension, ".py") != 0;
    if (knows_triton && (strcmp(name, "tl") == 0 || strcmp(name, "triton") == 0))
        return object_scope(f, OBJECT_MODULE,
                            namespace_scope(f, name[1] == 'l' ? SCOPE_LANGUAGE : SCOPE_TRITON));
    if (module->builtin && module->kind == SCOPE_FILE && strcmp(name, "prim") == 0)
        return object_scope(f, OBJECT_MODULE, namespace_scope(f, SCOPE_PRIMITIVES));
    if (strcmp(name, "__name__") == 0)
        return object_string(f, module_name(f, module));
    /* Libraries such as numpy have a `round` and a `max` of their own, but no kernel could use those. */
    if (module->shadowed && !f->frame->jit)
        return unknown_name(f, module->starred, name);
    Object *builtin = scope_member(f, namespace_scope(f, SCOPE_PYTHON), name);
    const Unknown *why = module->exposed ? module->exposed : module->starred;
    return builtin || !why ? builtin : unknown_name(f, why, name);
}

Object *frame_lookup(Front *f, Frame *frame, const char *name)
{
    Scope *module = frame->module;
    assert(module);
    for (const Frame *around = *name == '_' ? frame : NULL; around; around = around->enclosing)
        if (around->owner && around->owner->kind == SCOPE_CLASS)
            refuse_private(f, name);
    for (; frame && frame->owner != module; frame = frame_outer(frame)) {
        Object *object = read_variable(f, frame, name);
        if (object)
            return object;
        NameKind kind = name_kind(frame->declarations, name);
        if (kind == NAME_LOCAL && frame->function)
            fail(f, "'%s' has no value yet", name);
        if (kind == NAME_GLOBAL)
            break;
    }
    Object *object = read_variable(f, scope_frame(f, module), name);
    return object ? object : implicit_name(f, module, name);
}
