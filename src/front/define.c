/* `def` and `lambda`, and decorators.
 *
 * A decorator is applied as Python applies it. One around a jit function that does not give a jit function
 * only wraps its launches, so it is kept for wrapper.c, and the name stays the jit function's. */
#include "front/builtin.h"

#include <string.h>

static Object *function_object(Front *f, Callable function)
{
    Object *object = object_new(f, OBJECT_FUNCTION);
    object->function = arena_copy(f->arena, &function, sizeof function);
    return object;
}

Object *function_copy(Front *f, const Object *function)
{
    if (require_known(f, (Object *)function)->kind != OBJECT_FUNCTION)
        fail(f, "only a function can be decorated, but this is %s", object_describe(f, function));
    Callable copy = *function->function;
    copy.decorations.capacity = copy.decorations.count;
    return function_object(f, copy);
}

bool is_jit(const Object *object)
{
    return object && object->kind == OBJECT_FUNCTION && object->function->jit;
}

Decoration decoration_of(Front *f, const Node *head, Object *wrapper)
{
    while (!head->text && head->first)
        head = head->first;
    return (Decoration){
        .name = head->text ? head->text : "decorator", .location = locate(f, head), .wrapper = wrapper};
}

Object *decorate(Front *f, const Object *function, Decoration decoration)
{
    Object *copy = function_copy(f, function);
    VEC_PUSH(f->arena, &copy->function->decorations, decoration);
    return copy;
}

Object *function_as_jit(Front *f, Object *function)
{
    Object *jit = function_copy(f, function);
    Callable *callable = jit->function;
    /* Triton reads the source of what a wrapper wraps. */
    const Object *wrapped =
        callable->attributes->kind == OBJECT_DICT ? object_field(callable->attributes, "__wrapped__") : NULL;
    if (wrapped && wrapped != function) {
        descend(f);
        jit = function_as_jit(f, (Object *)wrapped);
        ascend(f);
        return jit;
    }
    const Nodes *parameters = &callable->node->first->items;
    const Unknown *doubt = f->doubt;
    for (int i = 0; !callable->jit && !callable->home->module->builtin && i < parameters->count; i++) {
        const Node *parameter = parameters->items[i];
        if (!parameter->second)
            continue;
        Object *value = attempt_in_frame(f, callable->home, parameter->second);
        *map_slot(f->arena, &callable->annotations, parameter->text, strlen(parameter->text)) = value;
    }
    f->doubt = doubt;
    callable->jit = true;
    callable->cache = NULL;
    return jit;
}

Object *define_function(Front *f, const Node *node)
{
    Object *object = function_object(f, (Callable){.node = node, .home = f->frame, .jit = f->frame->jit});
    const Nodes *parameters = &node->first->items;
    object->function->attributes = object_new(f, OBJECT_DICT);
    for (int i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->items[i];
        if (!parameter->first)
            continue;
        Object *value = f->launching ? evaluate_lazily(f, parameter->first)
                                     : attempt_in_frame(f, f->frame, parameter->first);
        *map_slot(f->arena, &object->function->defaults, parameter->text, strlen(parameter->text)) = value;
    }
    return object;
}

/* ---- Decorators ---- */

typedef struct Decorator {
    const Node *node;
    Object *value;
    Decoration decoration; /* what it counts as if it is passed over */
    Object *subject;
} Decorator;

static bool takes_configs(const Node *decorator)
{
    for (int i = 0; decorator->kind == NODE_CALL && i < decorator->items.count; i++)
        if (decorator->items.items[i]->kind == NODE_KEYWORD &&
            strcmp(decorator->items.items[i]->text, "configs") == 0)
            return true;
    return false;
}

/* own_tuner.c checks that a library's own tuner leaves its arguments as they are. */
static void spare_arguments(Front *f, const Decorator *decorator, bool spared)
{
    for (int i = 0; i < decorator->decoration.arguments.count; i++)
        exposure_spare(f, decorator->decoration.arguments.items[i].object, spared);
}

static Object *call_tuner(Front *f, void *state)
{
    Decorator *decorator = state;
    point_at(f, decorator->node);
    return call_object(f, decorator->value, decorator->decoration.arguments);
}

static Decorator evaluate_decorator(Front *f, const Node *node)
{
    const Node *head = node->kind == NODE_CALL ? node->first : node;
    Decorator decorator = {node, NULL, decoration_of(f, head, NULL), NULL};
    bool is_tuner = takes_configs(node);
    decorator.value = attempt_in_frame(f, f->frame, is_tuner ? head : node);
    if (!is_tuner)
        return decorator;
    decorator.decoration.builtin = builtin_find(triton_builtins, "autotune");
    decorator.decoration.location = locate(f, node);
    decorator.decoration.arguments = evaluate_arguments(f, node, true);
    Object *head_value = decorator.decoration.wrapper = decorator.value;
    spare_arguments(f, &decorator, true);
    decorator.value = attempt(f, call_tuner, &decorator);
    if (decorator.value->kind == OBJECT_UNKNOWN)
        expose_alias(f, head_value);
    spare_arguments(f, &decorator, false);
    return decorator;
}

static Object *call_decorator(Front *f, void *state)
{
    Decorator *decorator = state;
    f->building = false;
    point_at(f, decorator->node);
    return call_with(f, decorator->value, 1, &decorator->subject);
}

static Object *apply_decorator(Front *f, Decorator *decorator, Object *subject)
{
    /* From a module that cannot be read, it counts too: the errors in the body will say what is missing. */
    if (decorator->value->kind == OBJECT_UNKNOWN && is_spelt_jit(decorator->node))
        return function_as_jit(f, subject);
    decorator->subject = subject;
    spare_arguments(f, decorator, true);
    Object *result = attempt(f, call_decorator, decorator), *raised = f->raised;
    if (raised && !is_jit(subject))
        raise_again(f, result, raised);
    if (result->kind == OBJECT_UNKNOWN) {
        f->doubt = result->unknown;
        point_at(f, decorator->node);
        expose_alias(f, decorator->value);
        expose_object(f, subject);
    }
    spare_arguments(f, decorator, false);
    /* What can be followed is no subclass of Triton's tuner, and shows for itself what it does to a launch.
     */
    Decoration *decoration = &decorator->decoration;
    decoration->is_own_tuner = decoration->builtin && result->kind == OBJECT_UNKNOWN;
    decoration->builtin = decoration->is_own_tuner ? decoration->builtin : NULL;
    decoration->wrapper = decoration->is_own_tuner ? decoration->wrapper : result;
    if (is_jit(subject) && !is_jit(result))
        return decorate(f, subject, decorator->decoration);
    /* A class keeps its jit functions, and is otherwise unknown by now. */
    return result->kind == OBJECT_UNKNOWN && subject->kind == OBJECT_CLASS && subject->scope->exposed
               ? subject
               : result;
}

Object *define_decorated(Front *f, const Node *node, Object *(*define)(Front *, const Node *))
{
    int count = node->items.count, jit = -1;
    Decorator *decorators = NEW_ARRAY(f->arena, Decorator, count);
    for (int i = 0; i < count; i++) {
        decorators[i] = evaluate_decorator(f, node->items.items[i]);
        jit = is_spelt_jit(node->items.items[i]) || builtin_is(decorators[i].value, "jit") ? i : jit;
    }
    Object *object = define(f, node);
    for (int i = count - 1; i >= 0; i--) {
        /* Triton compiles the text of the def, whatever stands between. */
        if (jit >= 0 && i > jit && decorators[i].value->kind == OBJECT_UNKNOWN) {
            decorators[i].decoration.wrapper = decorators[i].value;
            object = decorate(f, object, decorators[i].decoration);
        } else {
            object = apply_decorator(f, &decorators[i], object);
        }
    }
    return object;
}
