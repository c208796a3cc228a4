/* Classes: their bases, their members, and making instances. */
#include "front/builtin.h"

#include <string.h>

Object *class_of(const Object *object)
{
    object = object->identity ? object->identity : object;
    return object->kind == OBJECT_INSTANCE || object->kind == OBJECT_TUPLE ? object->class_object : NULL;
}

bool class_derives_from(const Object *class_object, const Object *base)
{
    const Objects *order = &class_object->scope->order;
    for (int i = 0; i < order->count; i++)
        if (order->items[i]->scope == base->scope)
            return true;
    return false;
}

Object *class_member(Front *f, const Object *class_object, const char *name, int first)
{
    const Objects *order = &class_object->scope->order;
    Object *member = NULL;
    spend(f, order->count / 8);
    for (int i = first; !member && i < order->count; i++)
        member = scope_member(f, order->items[i]->scope, name);
    return member;
}

/* ---- The class statement ---- */

static bool is_in_a_tail(const Objects *lists, int count, const Object *candidate)
{
    for (int i = 0; i < count; i++)
        for (int at = 1; at < lists[i].count; at++)
            if (lists[i].items[at]->scope == candidate->scope)
                return true;
    return false;
}

/* The C3 linearisation. */
static void order_bases(Front *f, Scope *scope, Objects bases)
{
    int count = bases.count + 1;
    Objects *lists = NEW_ARRAY(f->arena, Objects, count);
    for (int i = 0; i < count; i++)
        lists[i] = i < bases.count ? bases.items[i]->scope->order : bases;
    for (;;) {
        int first = 0;
        bool is_left = false;
        for (; first < count; first++) {
            spend(f, lists[first].count / 8);
            is_left |= lists[first].count > 0;
            if (lists[first].count && !is_in_a_tail(lists, count, lists[first].items[0]))
                break;
        }
        if (first == count && is_left)
            fail(f, "these bases have no consistent order");
        if (first == count)
            return;
        Object *next = lists[first].items[0];
        VEC_PUSH(f->arena, &scope->order, next);
        for (int i = 0; i < count; i++)
            if (lists[i].count && lists[i].items[0]->scope == next->scope)
                lists[i] = (Objects){lists[i].items + 1, lists[i].count - 1, 0};
    }
}

/* Python calls these by itself, and the front end does not. */
static const char *unsupported_hook(const Scope *scope)
{
    static const char *const hooks[] = {"__set_name__", "__getattribute__", "__setattr__",
                                        "__get__",      "__set__",          "__del__"};
    for (int i = 0; i < COUNT_OF(hooks); i++)
        if (frame_variable(scope->frame, hooks[i]))
            return hooks[i];
    return NULL;
}

/* Why a member is unknown, if it is a descriptor that Python hands the class to. */
static const Unknown *naming_descriptor(const Scope *scope)
{
    const Variables *members = &scope->frame->state.variables;
    for (int i = 0; i < members->count; i++) {
        const Object *member = members->items[i].object;
        const Unknown *why = member && member->kind == OBJECT_UNKNOWN ? member->unknown : NULL;
        for (; why; why = why->cause)
            if (why->names_itself)
                return why;
    }
    return NULL;
}

/* Returns why the class cannot be followed, or NULL. `int` or `str` among the bases is for an Enum. */
static const Unknown *read_bases(Front *f, const Node *node, Objects *bases, Object **value_type)
{
    const Unknown *why = NULL;
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *item = node->first->items.items[i];
        Object *base = attempt_in_frame(f, f->frame, item->kind == NODE_KEYWORD ? item->first : item);
        if (item->kind != NODE_KEYWORD && base->kind == OBJECT_CLASS) {
            VEC_PUSH(f->arena, bases, base);
        } else if (item->kind != NODE_KEYWORD && !i && (builtin_is(base, "int") || builtin_is(base, "str"))) {
            *value_type = base;
        } else {
            expose_alias(f, base);
            point_at(f, item);
            why = object_unknown(
                      f, (Unknown){.reason = "this part of a class is not followed", .cause = base->unknown})
                      ->unknown;
        }
    }
    return why;
}

static Object *tell_bases(Front *f, void *state)
{
    Object *class_object = state, *hook = class_member(f, class_object, "__init_subclass__", 1);
    return hook ? call_with(f, hook, 1, &class_object) : NULL;
}

/* A class that cannot be followed keeps its jit functions, and all else of it is unknown. */
Object *define_class(Front *f, const Node *node)
{
    Objects bases = {0};
    Object *value_type = NULL;
    const Unknown *why = read_bases(f, node, &bases, &value_type);
    point_at(f, node);
    Scope *scope = scope_nested(f, node, f->frame);
    Object *class_object = object_scope(f, OBJECT_CLASS, scope);
    if (!bases.count && !scope->builtin)
        VEC_PUSH(f->arena, &bases, scope_member(f, prelude_module(f, "host/builtins"), "object"));
    VEC_PUSH(f->arena, &scope->order, class_object);
    order_bases(f, scope, bases);
    int64_t earlier = f->top_level_steps;
    scope_run(f, scope);
    spend(f, f->top_level_steps - earlier);
    f->doubt = why ? why : scope->doubt ? scope->doubt : f->doubt;
    if (scope->raised)
        raise_again(f, scope->failure, scope->raised);
    if (value_type)
        frame_store(f, scope->frame, "_member_type_", value_type);
    const char *hook = value_type && !class_member(f, class_object, "_members_", 1) ? "int or str as a base"
                                                                                    : unsupported_hook(scope);
    bool names_itself = frame_variable(scope->frame, "__set_name__") != NULL;
    if (hook && (!why || names_itself))
        why = object_unknown(
                  f, (Unknown){.reason = arena_format(f->arena, "a class with %s is not followed", hook),
                               .cause = why,
                               .names_itself = names_itself})
                  ->unknown;
    why = why ? why : naming_descriptor(scope);
    for (int i = 1; !why && i < scope->order.count; i++)
        why = scope->order.items[i]->scope->exposed;
    Object *failure = why || scope->builtin ? NULL : attempt(f, tell_bases, class_object);
    if (failure && failure->kind == OBJECT_UNKNOWN)
        f->doubt = why = failure->unknown;
    for (int i = 1; why && i < scope->order.count; i++)
        expose_alias(f, frame_variable(scope->order.items[i]->scope->frame, "__init_subclass__"));
    scope->exposed = why ? why : scope->exposed;
    return class_object;
}

/* ---- Instances ---- */

Object *instance_new(Front *f, Object *class_object)
{
    Object *instance = object_new(f, OBJECT_INSTANCE);
    instance->class_object = class_object;
    return instance->identity = instance;
}

Object *class_instantiate(Front *f, Object *class_object, Arguments arguments)
{
    Object *maker = class_member(f, class_object, "__new__", 0), *instance = instance_new(f, class_object);
    if (maker)
        instance = call_object(f, object_with_items(f, OBJECT_METHOD, 2, (Object *[]){maker, class_object}),
                               arguments);
    const Object *made = class_of(require_known(f, instance));
    Object *initialiser =
        made && class_derives_from(made, class_object) ? class_member(f, made, "__init__", 0) : NULL;
    if (!initialiser)
        return instance;
    Object *result = call_object(
        f, object_with_items(f, OBJECT_METHOD, 2, (Object *[]){initialiser, instance}), arguments);
    require_known(f, result);
    return instance;
}

Object *call_special(Front *f, const Object *self, const char *name, const Object *argument)
{
    Object *method = class_of(self) ? class_member(f, class_of(self), name, 0) : NULL;
    if (!method)
        return NULL;
    if (require_known(f, method)->kind != OBJECT_FUNCTION || method->function->flavour != FLAVOUR_PLAIN)
        fail(f, "'%s' must be a plain method, but is %s", name, object_describe(f, method));
    Object *result = require_known(
        f, call_with(f, method, argument ? 2 : 1, (Object *[]){(Object *)self, (Object *)argument}));
    bool declines = result->kind == OBJECT_INSTANCE &&
                    result->identity == scope_member(f, prelude_module(f, "host/builtins"), "NotImplemented");
    return declines ? NULL : result;
}
