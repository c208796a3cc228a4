/* `def`, `lambda` and `class`.
 *
 * Of a function's decorators only triton.jit changes its meaning. Those outside it are kept unevaluated, for
 * whoever wants a kernel's tuning; those of host functions are passed over. */
#include "front/builtin.h"

#include <string.h>

static Object *function_object(Front *f, Callable function)
{
    Object *object = object_new(f, OBJECT_FUNCTION);
    object->function = arena_copy(f->arena, &function, sizeof function);
    return object;
}

Object *decorate(Front *f, const Object *function, Decoration decoration)
{
    if (function->kind != OBJECT_FUNCTION)
        fail(f, "only a function can be decorated, but this is %s", object_describe(f, function));
    Callable copy = *function->function;
    copy.decorations.capacity = copy.decorations.count;
    VEC_PUSH(f->arena, &copy.decorations, decoration);
    return function_object(f, copy);
}

static Flavour flavour_of(const Node *decorator)
{
    const char *name =
        decorator->kind == NODE_NAME || decorator->kind == NODE_ATTRIBUTE ? decorator->text : "";
    if (strcmp(name, "property") == 0 || strcmp(name, "cached_property") == 0)
        return FLAVOUR_PROPERTY;
    return !strcmp(name, "staticmethod")  ? FLAVOUR_STATIC
           : !strcmp(name, "classmethod") ? FLAVOUR_CLASS
                                          : FLAVOUR_PLAIN;
}

typedef struct Application {
    const Node *decorator;
    Object *function;
} Application;

static Object *apply_decorator(Front *f, void *state)
{
    const Application *application = state;
    f->building = false;
    return call_with(f, evaluate_known(f, application->decorator), 1, &application->function);
}

/* Whether a decorator is triton.jit, under any name or inside any wrapper. One that is spelt like it but
 * comes from a module that cannot be read counts too: the errors in the body will then say what is missing.
 */
static bool makes_jit(Front *f, const Node *decorator, Object *function)
{
    const Node *callee = decorator->kind == NODE_CALL ? decorator->first : decorator;
    Object *head = attempt_in_frame(f, f->frame, callee);
    if (head->kind == OBJECT_UNKNOWN)
        return callee->kind == NODE_ATTRIBUTE && strcmp(callee->text, "jit") == 0 &&
               callee->first->kind == NODE_NAME && strcmp(callee->first->text, "triton") == 0;
    if (head->kind != OBJECT_FUNCTION)
        return builtin_is(head, "jit");
    Object *result = attempt(f, apply_decorator, &(Application){decorator, function});
    return result->kind == OBJECT_FUNCTION && result->function->jit &&
           result->function->node == function->function->node;
}

/* A default that may read a variable is computed at once, as in `lambda i=i: ...`. */
static void fix_defaults(Front *f, Callable *function)
{
    const Nodes *parameters = &function->node->first->items;
    for (int i = 0; (f->frame->names.count || f->frame->enclosing) && i < parameters->count; i++) {
        const Node *parameter = parameters->items[i];
        if (!parameter->first)
            continue;
        Object *value = attempt_in_frame(f, f->frame, parameter->first);
        *map_slot(f->arena, &function->defaults, parameter->text, strlen(parameter->text)) = value;
    }
}

Object *define_function(Front *f, const Node *node)
{
    Object *object = function_object(f, (Callable){.node = node, .home = f->frame, .jit = f->frame->jit});
    Callable *function = object->function;
    fix_defaults(f, function);
    for (int i = node->items.count - 1; i >= 0; i--) {
        const Node *decorator = node->items.items[i];
        if (flavour_of(decorator) != FLAVOUR_PLAIN)
            function->flavour = flavour_of(decorator);
        else if (function->jit)
            VEC_PUSH(f->arena, &function->decorations, ((Decoration){decorator, f->frame}));
        else
            function->jit = makes_jit(f, decorator, object);
    }
    return object;
}

/* ---- Classes ---- */

Object *define_class(Front *f, const Node *node)
{
    Scope *scope = scope_nested(f, node, f->frame->place);
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *base = node->first->items.items[i];
        Object *object = base->kind == NODE_KEYWORD ? NULL : attempt_in_frame(f, f->frame, base);
        if (object)
            VEC_PUSH(f->arena, &scope->bases, object);
    }
    return object_scope(f, OBJECT_CLASS, scope);
}

Object *class_member(Front *f, Object *class_object, const char *name)
{
    Scope *scope = class_object->scope;
    Object *member = scope_member(f, scope, name);
    descend(f);
    for (int i = 0; !member && i < scope->bases.count; i++) {
        Object *base = scope->bases.items[i];
        member = base->kind == OBJECT_CLASS     ? class_member(f, base, name)
                 : base->kind == OBJECT_UNKNOWN ? base
                                                : NULL;
    }
    ascend(f);
    return member;
}

bool class_derives_from(Front *f, const Object *class_object, const char *name)
{
    if (class_object->kind != OBJECT_CLASS)
        return false;
    const Scope *scope = class_object->scope;
    bool derives = strcmp(scope->definition->text, name) == 0;
    descend(f);
    for (int i = 0; !derives && i < scope->bases.count; i++)
        derives = class_derives_from(f, scope->bases.items[i], name);
    ascend(f);
    return derives;
}

/* Gives an instance a key for each annotated name of a class, after those of its bases. */
static void declare_fields(Front *f, Object *instance, const Scope *scope)
{
    descend(f);
    for (int i = scope->bases.count - 1; i >= 0; i--)
        if (scope->bases.items[i]->kind == OBJECT_CLASS)
            declare_fields(f, instance, scope->bases.items[i]->scope);
    ascend(f);
    for (int i = 0; i < scope->body->items.count; i++) {
        const Node *field = scope->body->items.items[i];
        if (field->kind == NODE_ANNOTATED && field->first->kind == NODE_NAME)
            object_set_item(f, instance, object_string(f, field->first->text), object_none(f));
    }
}

/* A class with no __init__, such as a named tuple or a dataclass, takes its annotated names in order. */
static void fill_fields(Front *f, Object *instance, Arguments arguments)
{
    const Scope *scope = instance->class_object->scope;
    int taken = 0;
    declare_fields(f, instance, scope);
    for (int i = 0; i < instance->keys.count; i++) {
        const char *name = instance->keys.items[i]->string;
        Object *value = NULL;
        for (int j = 0; j < arguments.count; j++)
            if (arguments.items[j].name ? !strcmp(arguments.items[j].name, name) : j == i)
                value = arguments.items[j].object;
        taken += value != NULL;
        instance->items.items[i] = value ? value : class_member(f, instance->class_object, name);
        if (!instance->items.items[i])
            fail(f, "this call of '%s' lacks the argument '%s'", scope->name, name);
    }
    if (taken != arguments.count)
        fail(f, "these arguments do not match the fields of '%s'", scope->name);
}

Object *class_instantiate(Front *f, Object *class_object, Arguments arguments)
{
    if (arguments.count == 1 && class_derives_from(f, class_object, "Enum"))
        return arguments.items[0].object;
    bool tuple = class_derives_from(f, class_object, "NamedTuple");
    Object *instance = object_new(f, tuple ? OBJECT_TUPLE : OBJECT_INSTANCE);
    instance->class_object = class_object;
    if (class_member(f, class_object, "__init__"))
        call_object(f, get_attribute(f, instance, "__init__"), arguments);
    else
        fill_fields(f, instance, arguments);
    if (class_member(f, class_object, "__post_init__"))
        call_with(f, get_attribute(f, instance, "__post_init__"), 0, NULL);
    return instance;
}
