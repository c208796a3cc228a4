/* A library's own tuner, such as a subclass of Triton's Autotuner, which cannot be followed.
 *
 * It is read as triton.autotune if its text shows that it only chooses a config: the configs and hooks are
 * handed on as they came, and so are the arguments of each launch. */
#include "front/kernel.h"

#include <string.h>

enum { DEEPEST_HELPER = 4 };

static const char handed_on[] = " configs pre_hook prune_configs_by ";

typedef struct Review {
    Front *front;
    Frame *home;
    const Node *function;
    int depth;
    int launches, unreturned; /* in this function; the second are not its result */
    bool *has_tuner;
} Review;

static _Noreturn void object_to(const Review *r, const Node *node, const char *deed)
{
    r->front->builder.location = &node->location;
    fail(r->front, "this may %s", deed);
}

static bool is_named(const Node *node, const char *names)
{
    return (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE) && is_among(node->text, names);
}

/* The parameter of this name, or NULL. */
static const Node *parameter_of(const Review *r, const char *name)
{
    const Nodes *parameters = &r->function->first->items;
    for (int i = 0; i < parameters->count; i++)
        if (parameters->items[i]->text && strcmp(parameters->items[i]->text, name) == 0)
            return parameters->items[i];
    return NULL;
}

/* Whether it is the function's `*args` or `**kwargs`. */
static bool is_rest(const Review *r, const Node *node)
{
    const Node *parameter = node->kind == NODE_NAME ? parameter_of(r, node->text) : NULL;
    return parameter && parameter->op != OPERATOR_NONE;
}

static bool passes_own_name(const Node *keyword)
{
    return keyword->first->kind == NODE_NAME && strcmp(keyword->first->text, keyword->text) == 0;
}

/* ---- Launches ---- */

static bool is_launch(const Node *node)
{
    return node && node->kind == NODE_CALL &&
           (is_named(node->first, " run ") || node->first->kind == NODE_SUBSCRIPT);
}

static bool is_passed_on(const Review *r, const Node *argument)
{
    if (argument->kind == NODE_KEYWORD)
        return is_among(argument->text, " num_warps num_stages num_ctas maxnreg ") ||
               (passes_own_name(argument) && parameter_of(r, argument->text));
    if (argument->kind != NODE_STAR && argument->kind != NODE_DOUBLE_STAR)
        return argument->kind == NODE_NAME && is_named(argument, " self ");
    const Node *value = argument->first->kind == NODE_CALL ? argument->first->first : argument->first;
    return is_rest(r, argument->first) ||
           (value->kind == NODE_ATTRIBUTE && is_named(value, " kwargs all_kwargs "));
}

static bool refuse_launch(const Node *node, void *state)
{
    if (is_launch(node))
        object_to(state, node, "launch the kernel more than once");
    return true;
}

static bool review_launching(const Node *node, void *state)
{
    Review *r = state;
    if (node->kind == NODE_FOR || node->kind == NODE_WHILE || node->kind == NODE_COMPREHENSION)
        node_walk(r->front->context, node, refuse_launch, r);
    r->unreturned += is_launch(node) - (node->kind == NODE_RETURN && is_launch(node->first));
    r->launches += is_launch(node);
    if (node->kind != NODE_CALL)
        return true;
    const char *method = node->first->kind == NODE_ATTRIBUTE ? node->first->text : "_";
    if (*method != '_' && method[strlen(method) - 1] == '_') /* as torch names what works in place */
        object_to(r, node, "change an array");
    for (int i = 0; i < node->items.count; i++) {
        const Node *argument = node->items.items[i];
        if (is_launch(node)
                ? !is_passed_on(r, argument)
                : argument->kind == NODE_SUBSCRIPT && is_rest(r, argument->first) &&
                      !is_named(node->first, " isinstance len min max int str cdiv next_power_of_2 "))
            object_to(r, argument, "change an argument");
    }
    return true;
}

static void refuse_changed_parameter(const char *name, void *state)
{
    const Review *r = state;
    if (parameter_of(r, name) && strcmp(name, "self") != 0)
        object_to(r, parameter_of(r, name), "be changed before the launch");
}

static void review_launcher(Review r)
{
    find_changed_names(r.front, r.function->second, refuse_changed_parameter, &r);
    node_walk(r.front->context, r.function->second, review_launching, &r);
    if (!r.launches || (r.launches > 1 && r.unreturned))
        object_to(&r, r.function, "launch the kernel more than once, or in some other way");
}

/* ---- Configs ---- */

static void review_object(Review r, Object *object);

static void refuse_changed_setting(const char *name, void *state)
{
    const Review *r = state;
    if (is_among(name, handed_on))
        object_to(r, r->function, arena_format(r->front->arena, "change '%s'", name));
}

static Object *named_object(const Review *r, const Node *node)
{
    Front *f = r->front;
    if (node->kind == NODE_NAME)
        return variable_value(f, frame_variable(scope_frame(f, r->home->module), node->text));
    Object *base =
        node->kind == NODE_ATTRIBUTE && node->first->kind == NODE_NAME ? named_object(r, node->first) : NULL;
    return base && base->kind == OBJECT_MODULE && !base->scope->builtin
               ? variable_value(f, frame_variable(scope_frame(f, base->scope), node->text))
               : NULL;
}

static bool review_making(const Node *node, void *state)
{
    const Review *r = state;
    *r->has_tuner |= is_named(node, " Autotuner autotune ");
    Object *object = named_object(r, node);
    if (object && object->kind == OBJECT_CLASS)
        review_object(*r, object);
    if (node->kind == NODE_DEF)
        find_changed_names(r->front, node->second, refuse_changed_setting, state);
    if (node->kind == NODE_KEYWORD && is_among(node->text, handed_on) && node->first->kind != NODE_NONE &&
        !passes_own_name(node))
        object_to(r, node, "give the tuner other configs or hooks");
    if (node->kind == NODE_ASSIGN && is_named(node->items.items[0], " configs early_config_prune ") &&
        !is_named(node->second, " configs "))
        object_to(r, node, "change the configs");
    for (int i = 0; node->kind == NODE_CALL && i < node->items.count; i++) {
        const Node *argument = node->items.items[i];
        argument = argument->kind == NODE_KEYWORD ? argument->first : argument;
        if (is_named(argument, " configs "))
            review_object(*r, named_object(r, node->first));
    }
    bool selects = node->kind == NODE_SUBSCRIPT
                       ? node->second->kind == NODE_SLICE && is_named(node->first, " configs ")
                       : node->kind == NODE_ITERATION && is_named(node->second, " configs ");
    if (selects)
        object_to(r, node, "change the configs");
    return true;
}

static void review_maker(Review r)
{
    const Nodes *parameters = &r.function->first->items;
    for (int i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->items[i];
        if (parameter->first && parameter->first->kind != NODE_NONE && is_among(parameter->text, handed_on))
            object_to(&r, parameter, "give the tuner other configs or hooks");
    }
    find_changed_names(r.front, r.function->second, refuse_changed_setting, &r);
    node_walk(r.front->context, r.function->second, review_making, &r);
}

static void review_class(Review r, const Node *definition)
{
    const Nodes *bases = &definition->first->items, *members = &definition->second->items;
    for (int i = 0; i < bases->count; i++) {
        *r.has_tuner |= is_named(bases->items[i], " Autotuner ");
        review_object(r, named_object(&r, bases->items[i]));
    }
    for (int i = 0; i < members->count; i++) {
        r.function = members->items[i];
        if (r.function->kind != NODE_DEF)
            continue;
        if (is_among(r.function->text, " prune_configs __getitem__ "))
            object_to(&r, r.function, "change which configs are used, or a launch");
        if (is_among(r.function->text, " __init__ __call__ "))
            review_maker(r);
        if (strcmp(r.function->text, "run") == 0)
            review_launcher(r);
    }
}

static void review_object(Review r, Object *object)
{
    bool is_class = object && object->kind == OBJECT_CLASS;
    if (!is_class && (!object || object->kind != OBJECT_FUNCTION))
        return;
    const Node *definition = is_class ? object->scope->definition : object->function->node;
    r.home = is_class ? object->scope->frame : object->function->home;
    if (r.home->module->builtin || !definition || definition == r.function || ++r.depth > DEEPEST_HELPER)
        return;
    spend(r.front, 1);
    r.function = definition;
    if (is_class)
        review_class(r, definition);
    else
        review_maker(r);
}

Object *review_own_tuner(Front *f, void *tuner)
{
    const Decoration *decoration = tuner;
    bool has_tuner = false;
    review_object((Review){.front = f, .has_tuner = &has_tuner}, decoration->wrapper);
    f->builder.location = decoration->location;
    if (!has_tuner)
        fail(f, "it is not known to be a tuner");
    return NULL;
}
