/* Calls. A function written in Python, jit or not, is inlined by running its body in a new frame. */
#include "front/builtin.h"

#include <string.h>

static void push_argument(Front *f, Arguments *arguments, const char *name, Object *object,
                          const Location *location)
{
    VEC_PUSH(f->arena, arguments, ((Argument){name, object, location}));
}

static void unpack_keywords(Front *f, Arguments *arguments, const Node *node)
{
    Object *dict = evaluate_known(f, node->first);
    point_at(f, node);
    if (dict->kind != OBJECT_DICT)
        fail(f, "'**' needs a dict, but this is %s", object_describe(f, dict));
    for (int i = 0; i < dict->keys.count; i++)
        push_argument(f, arguments, object_str(f, dict->keys.items[i]), dict->items.items[i],
                      f->builder.location);
}

static Arguments evaluate_arguments(Front *f, const Node *call)
{
    Arguments arguments = {0};
    for (int i = 0; i < call->items.count; i++) {
        const Node *node = call->items.items[i], *value = node->kind == NODE_KEYWORD ? node->first : node;
        if (node->kind == NODE_DOUBLE_STAR) {
            unpack_keywords(f, &arguments, node);
        } else if (node->kind == NODE_STAR) {
            Objects elements = object_elements(f, evaluate_known(f, node->first));
            for (int j = 0; j < elements.count; j++)
                push_argument(f, &arguments, NULL, elements.items[j], locate(f, node));
        } else {
            Object *object = f->frame->jit ? evaluate_known(f, value) : evaluate_lazily(f, value);
            push_argument(f, &arguments, value == node ? NULL : node->text, object, locate(f, node));
        }
    }
    return arguments;
}

/* ---- Functions ---- */

Object *parameter_default(Front *f, const Callable *function, const Node *parameter)
{
    Object *fixed = map_get(&function->defaults, parameter->text, strlen(parameter->text));
    return fixed ? fixed : attempt_in_frame(f, function->home, parameter->first);
}

/* The parameters that have names, and which of them take what. */
typedef struct Signature {
    Nodes parameters;
    int positional;
    int rest, keywords; /* the indices of *args and **kwargs, or -1 */
} Signature;

static Signature signature_of(Front *f, const Callable *function)
{
    const Nodes *all = &function->node->first->items;
    Signature signature = {.rest = -1, .keywords = -1};
    bool starred = false;
    for (int i = 0; i < all->count; i++) {
        Node *parameter = all->items[i];
        starred |= parameter->op == OPERATOR_MULTIPLY || parameter->op == OPERATOR_POWER;
        if (!parameter->text)
            continue;
        if (parameter->op != OPERATOR_NONE)
            *(parameter->op == OPERATOR_POWER ? &signature.keywords : &signature.rest) =
                signature.parameters.count;
        signature.positional += !starred;
        VEC_PUSH(f->arena, &signature.parameters, parameter);
    }
    return signature;
}

static void bind_keyword(Front *f, const char *callee, const Signature *signature, Argument argument,
                         Object **bound)
{
    Strings names = {0};
    for (int i = 0; i < signature->parameters.count; i++) {
        const Node *parameter = signature->parameters.items[i];
        if (parameter->op != OPERATOR_NONE || strcmp(parameter->text, argument.name) != 0)
            continue;
        if (bound[i])
            error_at(f->context, argument.location, "'%s' is given twice in this call of '%s'", argument.name,
                     callee);
        bound[i] = argument.object;
        return;
    }
    if (signature->keywords >= 0) {
        object_set_item(f, bound[signature->keywords], object_string(f, argument.name), argument.object);
        return;
    }
    for (int i = 0; i < signature->parameters.count; i++)
        VEC_PUSH(f->arena, &names, signature->parameters.items[i]->text);
    error_at(f->context, argument.location, "'%s' has no parameter '%s'%s", callee, argument.name,
             suggestion(f, argument.name, &names));
}

static Objects bind_arguments(Front *f, const Callable *function, Arguments arguments)
{
    Signature signature = signature_of(f, function);
    const char *callee = function->node->text;
    int count = signature.parameters.count, next = 0;
    Object **bound = NEW_ARRAY(f->arena, Object *, count);
    if (signature.rest >= 0)
        bound[signature.rest] = object_new(f, OBJECT_TUPLE);
    if (signature.keywords >= 0)
        bound[signature.keywords] = object_new(f, OBJECT_DICT);
    for (int i = 0; i < arguments.count; i++) {
        Argument argument = arguments.items[i];
        if (argument.name)
            continue;
        if (next < signature.positional)
            bound[next++] = argument.object;
        else if (signature.rest >= 0)
            object_append(f, bound[signature.rest], argument.object);
        else
            error_at(f->context, argument.location, "too many arguments: '%s' takes %d", callee,
                     signature.positional);
    }
    for (int i = 0; i < arguments.count; i++)
        if (arguments.items[i].name)
            bind_keyword(f, callee, &signature, arguments.items[i], bound);
    for (int i = 0; i < count; i++) {
        const Node *parameter = signature.parameters.items[i];
        if (!bound[i] && !parameter->first)
            fail(f, "this call of '%s' lacks the argument '%s'", callee, parameter->text);
        if (!bound[i])
            bound[i] = parameter_default(f, function, parameter);
    }
    return (Objects){bound, count, count};
}

static bool same_specialisation(Front *f, const Objects *a, const Objects *b)
{
    for (int i = 0; i < a->count; i++) {
        Object *x = to_compile_time(f, a->items[i]), *y = to_compile_time(f, b->items[i]);
        if (is_tensor(x) && is_tensor(y) ? x->value->type != y->value->type : !object_same(f, x, y))
            return false;
    }
    return true;
}

/* A jit function may call itself only with other constexprs, so that inlining can end. */
static void check_recursion(Front *f, const Callable *function, const Objects *arguments)
{
    if (f->frame->call_depth >= MAX_CALL_DEPTH)
        fail(f, "calls nest deeper than the limit of %d; does the recursion in '%s' end?", MAX_CALL_DEPTH,
             function->node->text);
    for (const Frame *frame = f->frame; frame && function->jit; frame = frame->caller)
        if (frame->function && frame->function->node == function->node &&
            same_specialisation(f, &frame->arguments, arguments))
            fail(f, "'%s' calls itself, but recursion must end at compile time, since every call is inlined",
                 function->node->text);
}

/* A function sees its module as that ends, unless a statement of the module itself led to the call: then it
 * sees what has been bound so far. */
static void choose_moment(Frame *frame)
{
    Frame *statement = frame;
    while (statement->caller)
        statement = statement->caller;
    frame->place.order = scope_end(frame->place.scope).order;
    for (Place at = statement->place; at.scope && !at.scope->builtin; at = at.scope->outer)
        if (at.scope == frame->place.scope)
            frame->place.order = at.order;
    if (!frame->enclosing && statement->place.scope == frame->place.scope)
        frame->enclosing = statement;
}

static Frame *frame_for_call(Front *f, const Callable *function, Objects arguments)
{
    Frame *home = function->home;
    Place place = home->place;
    while (place.scope->kind == SCOPE_CLASS)
        place = place.scope->outer;
    Frame *frame = frame_new(f, place);
    frame->enclosing = home->function || home->enclosing ? home : NULL;
    frame->jit = function->jit;
    frame->caller = f->frame;
    frame->call_site = f->builder.location;
    frame->call_depth = f->frame->call_depth + 1;
    frame->function = function;
    frame->arguments = arguments;
    choose_moment(frame);
    return frame;
}

Object *call_bound(Front *f, const Callable *function, Objects arguments)
{
    const Node *node = function->node;
    if (function->jit && !f->building)
        fail(f, "'%s' is a jit function, and can be called only from a kernel", node->text);
    check_recursion(f, function, &arguments);
    Frame *frame = frame_for_call(f, function, arguments);
    f->frame = frame;
    for (int i = 0, next = 0; i < node->first->items.count; i++) {
        const Node *parameter = node->first->items.items[i];
        if (parameter->text) {
            point_at(f, parameter);
            frame_assign(f, parameter->text, arguments.items[next++]);
        }
    }
    if (node->kind == NODE_LAMBDA)
        frame->state.result = evaluate_lazily(f, node->second);
    else
        execute_block(f, node->second, END_RETURN);
    f->frame = frame->caller;
    f->builder.location = frame->call_site;
    Object *result = frame->state.result ? frame->state.result : object_none(f);
    return result->kind == OBJECT_UNSET ? require_known(f, result) : result;
}

Object *call_object(Front *f, Object *callee, Arguments arguments)
{
    switch (require_known(f, callee)->kind) {
    case OBJECT_FUNCTION:
        return call_bound(f, callee->function, bind_arguments(f, callee->function, arguments));
    case OBJECT_BUILTIN:
        return builtin_call(f, callee->builtin, arguments);
    case OBJECT_CLASS:
        return class_instantiate(f, callee, arguments);
    case OBJECT_METHOD: {
        Arguments all = {0};
        push_argument(f, &all, NULL, callee->items.items[1], f->builder.location);
        for (int i = 0; i < arguments.count; i++)
            VEC_PUSH(f->arena, &all, arguments.items[i]);
        return call_object(f, callee->items.items[0], all);
    }
    default:
        if (callee->kind == OBJECT_DECORATOR && arguments.count == 1)
            return decorate(f, require_known(f, arguments.items[0].object), callee->decoration);
        fail(f, "%s cannot be called", object_describe(f, callee));
    }
}

Object *call_with(Front *f, Object *callee, int count, Object *const *objects)
{
    Arguments arguments = {0};
    for (int i = 0; i < count; i++)
        push_argument(f, &arguments, NULL, objects[i], f->builder.location);
    return call_object(f, callee, arguments);
}

/* ---- Call expressions ---- */

typedef struct CallSite {
    const Node *node;
    Object *callee;
} CallSite;

static Object *run_call(Front *f, void *state)
{
    const CallSite *site = state;
    Arguments arguments = evaluate_arguments(f, site->node);
    point_at(f, site->node);
    return call_object(f, site->callee, arguments);
}

/* `wrapper(kernel)`, where the wrapper cannot be followed, is taken for a decorator, and skipped. */
static Object *wrapped_kernel(Front *f, const Node *node)
{
    if (f->frame->function || node->items.count != 1)
        return NULL;
    Object *argument = attempt_in_frame(f, f->frame, node->items.items[0]);
    bool jit = argument->kind == OBJECT_FUNCTION && argument->function->jit;
    return jit ? decorate(f, argument, (Decoration){node->first, f->frame}) : NULL;
}

static Object *unknown_result(Front *f, const Node *node, Object *cause)
{
    Object *kernel = wrapped_kernel(f, node);
    const char *callee = node_source(f->context, node->first);
    if (kernel || node->location.source->builtin || strpbrk(callee, "([\n'\""))
        return kernel ? kernel : cause;
    point_at(f, node);
    return object_unknown(f,
                          (Unknown){.name = arena_format(f->arena, "%s()", callee), .cause = cause->unknown});
}

Object *evaluate_call(Front *f, const Node *node)
{
    Object *defined = definition_for_expression(f, node);
    if (defined)
        return defined;
    CallSite site = {node, evaluate_lazily(f, node->first)};
    if (site.callee->kind == OBJECT_UNKNOWN)
        return f->frame->jit ? site.callee : unknown_result(f, node, site.callee);
    if (site.callee->kind == OBJECT_BUILTIN && site.callee->builtin->flags & BUILTIN_DEFERRED) {
        Object *decorator = object_new(f, OBJECT_DECORATOR);
        decorator->decoration = (Decoration){node, f->frame};
        return decorator;
    }
    if (f->building || site.callee->kind != OBJECT_FUNCTION ||
        site.callee->function->node->location.source->builtin)
        return run_call(f, &site);
    Object *result = attempt(f, run_call, &site);
    if (result->kind != OBJECT_UNKNOWN)
        return result;
    /* The caller cannot go on after an exception, even if it has no use for the result. */
    result = unknown_result(f, node, result);
    return result->kind == OBJECT_UNKNOWN && result->unknown->raised ? require_known(f, result) : result;
}
