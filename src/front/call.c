/* Calls. A function written in Python, jit or not, is inlined by running its body in a new frame. */
#include "front/builtin.h"

#include <string.h>

static void push_argument(Front *f, Arguments *arguments, const char *name, Object *object,
                          const Location *location)
{
    VEC_PUSH(f->arena, arguments, ((Argument){name, object, location}));
}

static void unpack_keywords(Front *f, Arguments *arguments, const Node *node, bool tolerant)
{
    Object *dict = tolerant ? attempt_in_frame(f, f->frame, node->first) : evaluate_known(f, node->first);
    point_at(f, node);
    if (dict->kind == OBJECT_UNKNOWN) {
        push_argument(f, arguments, "**", dict, f->builder.location);
        return;
    }
    if (dict->kind != OBJECT_DICT)
        fail(f, "'**' needs a dict, but this is %s", object_describe(f, dict));
    for (int i = 0; i < dict->keys.count; i++)
        push_argument(f, arguments, object_str(f, dict->keys.items[i]), dict->items.items[i],
                      f->builder.location);
}

Arguments evaluate_arguments(Front *f, const Node *call, bool tolerant)
{
    Arguments arguments = {0};
    for (int i = 0; i < call->items.count; i++) {
        const Node *node = call->items.items[i], *value = node->kind == NODE_KEYWORD ? node->first : node;
        if (node->kind == NODE_DOUBLE_STAR) {
            unpack_keywords(f, &arguments, node, tolerant);
        } else if (node->kind == NODE_STAR) {
            Objects elements = object_elements(f, evaluate_known(f, node->first));
            for (int j = 0; j < elements.count; j++)
                push_argument(f, &arguments, NULL, elements.items[j], locate(f, node));
        } else {
            Object *object = tolerant ? attempt_in_frame(f, f->frame, value) : evaluate_held(f, value);
            push_argument(f, &arguments, value == node ? NULL : node->text, object, locate(f, node));
        }
    }
    return arguments;
}

/* ---- Functions ---- */

Object *parameter_default(const Callable *function, const Node *parameter)
{
    return map_get(&function->defaults, parameter->text, strlen(parameter->text));
}

/* The parameters that have names, and which of them take what. */
typedef struct Signature {
    Nodes parameters;
    int positional, positional_only;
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
        if (parameter->op == OPERATOR_DIVIDE)
            signature.positional_only = signature.positional;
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

bool is_in_own_builtin(const Front *f)
{
    const Frame *frame = f->frame;
    while (frame && !frame->jit && !(frame->caller && frame->caller->jit))
        frame = frame->caller;
    const Object *attributes = frame && frame->function ? frame->function->attributes : NULL;
    return attributes && attributes->kind == OBJECT_DICT && object_field(attributes, BUILTIN_MARK);
}

bool is_tritons_own_keyword(const char *name)
{
    return is_among(name, " _semantic _builder _generator ");
}

static void bind_keyword(Front *f, const char *callee, const Signature *signature, Argument argument,
                         Object **bound)
{
    Strings names = {0};
    if (strcmp(argument.name, "**") == 0)
        require_known(f, argument.object);
    for (int i = signature->positional_only; i < signature->parameters.count; i++) {
        const Node *parameter = signature->parameters.items[i];
        if (parameter->op != OPERATOR_NONE || strcmp(parameter->text, argument.name) != 0)
            continue;
        if (bound[i])
            error_at(f->context, argument.location, "'%s' is given twice in this call of '%s'", argument.name,
                     callee);
        bound[i] = argument.object;
        return;
    }
    if (signature->keywords < 0 && is_tritons_own_keyword(argument.name))
        return;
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
        if (!bound[i] && !parameter->first && f->frame->jit && is_tritons_own_keyword(parameter->text))
            bound[i] = object_none(f);
        if (!bound[i] && !parameter->first)
            fail(f, "this call of '%s' lacks the argument '%s'", callee, parameter->text);
        if (!bound[i])
            bound[i] = parameter_default(function, parameter);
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

static Frame *frame_for_call(Front *f, const Callable *function, Objects arguments)
{
    Frame *frame = frame_new(f, function->home->module);
    frame->enclosing = function->home;
    frame->jit = function->jit;
    frame->declarations = function->jit ? NULL : declarations_of(f, function->node);
    frame->caller = f->frame;
    frame->call_site = f->builder.location;
    frame->call_depth = f->frame->call_depth + 1;
    frame->function = function;
    frame->arguments = arguments;
    frame->handling = f->frame->handling;
    if (function->altered)
        fail(f, "'%s' may have been given other defaults or code", function->node->text);
    if (frame->declarations && frame->declarations->suspends)
        fail(f, "'%s' is a generator or a coroutine, which is not supported at compile time",
             function->node->text);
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

/* A call that may not happen can neither add to the cache nor trust it, so it must not need to: it may change
 * nothing, and give nothing that can be changed. */
static Object *call_past_cache(Front *f, Object *callee, Arguments arguments)
{
    bool recomputing = f->recomputing;
    int epoch = epoch_begin(f);
    f->recomputing |= callee->function->cache->exposed;
    Object *result = call_bound(f, callee->function, bind_arguments(f, callee->function, arguments));
    f->recomputing = recomputing;
    f->epoch = epoch;
    if (!f->building) {
        expose_alias(f, result);
        expose_alias(f, callee);
    }
    return result;
}

static Object *call_cached(Front *f, Object *callee, Arguments arguments)
{
    const Callable *function = callee->function;
    Cache *cache = function->cache;
    Object *key = object_new(f, OBJECT_TUPLE);
    for (int i = 0; i < arguments.count; i++) {
        object_append(f, key,
                      arguments.items[i].name ? object_string(f, arguments.items[i].name) : object_none(f));
        object_append(f, key, arguments.items[i].object);
    }
    int index = objects_find(f, &cache->keys, key);
    if (index >= 0 && (!object_same(f, key, cache->keys.items[index]) || cache->keys.count > cache->capacity))
        fail(f, "it is not known whether the cache of '%s' holds this call", function->node->text);
    if (index >= 0)
        return cache->results.items[index];
    if (cache->exposed || (f->epoch && f->epoch != function->attributes->epoch))
        return call_past_cache(f, callee, arguments);
    Object *result = call_bound(f, function, bind_arguments(f, function, arguments));
    VEC_PUSH(f->arena, &cache->keys, key);
    VEC_PUSH(f->arena, &cache->results, result);
    return result;
}

Object *call_object(Front *f, Object *callee, Arguments arguments)
{
    switch (require_known(f, callee)->kind) {
    case OBJECT_INSTANCE:
        descend(f);
        callee = call_object(f, get_attribute(f, callee, "__call__"), arguments);
        ascend(f);
        return callee;
    case OBJECT_FUNCTION:
        if (f->launches && callee->function->jit)
            return launch_record(f, arguments);
        if (callee->function->cache)
            return call_cached(f, callee, arguments);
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
    Arguments arguments;
    bool completed;
} CallSite;

static Object *run_call(Front *f, void *state)
{
    CallSite *site = state;
    site->arguments = evaluate_arguments(f, site->node,
                                         site->callee->kind == OBJECT_BUILTIN &&
                                             site->callee->builtin->flags & BUILTIN_DEFERRED);
    point_at(f, site->node);
    Object *result = call_object(f, site->callee, site->arguments);
    site->completed = true;
    if (!f->frame->jit || result->kind != OBJECT_ITERATOR)
        return result;
    Objects items = object_elements(f, result);
    return object_with_items(f, OBJECT_TUPLE, items.count, items.items);
}

/* `wrapper(kernel)`, where the wrapper cannot be followed, is taken for a decorator, and passed over. */
static Object *wrapped_kernel(Front *f, const CallSite *site, Object *cause)
{
    const Node *node = site->node;
    if (f->frame->function || node->items.count != 1 || node->items.items[0]->kind == NODE_KEYWORD)
        return NULL;
    int epoch = epoch_begin(f);
    Object *argument = site->arguments.count ? site->arguments.items[0].object
                                             : attempt_in_frame(f, f->frame, node->items.items[0]);
    f->epoch = epoch;
    if (!is_jit(argument))
        return NULL;
    Object *kernel = decorate(f, argument, decoration_of(f, node->first, cause));
    kernel->unknown = f->doubt;
    return kernel;
}

/* Names an unknown result as a -D would. */
static Object *named_result(Front *f, const Node *node, Object *result)
{
    const char *callee = result->kind == OBJECT_UNKNOWN ? node_source(f->context, node->first) : NULL;
    if (!callee || node->location.source->builtin || strpbrk(callee, "([\n'\""))
        return result;
    return object_unknown(f, (Unknown){.name = arena_format(f->arena, "%s()", callee),
                                       .location = locate(f, node),
                                       .cause = result->unknown});
}

static Object *not_followed(Front *f, const CallSite *site, Object *cause)
{
    const Node *node = site->node;
    point_at(f, node);
    f->doubt = cause->unknown;
    Object *kernel = wrapped_kernel(f, site, cause);
    expose_code(f, f->frame, node);
    expose_alias(f, site->callee);
    for (int i = 0; i < site->arguments.count; i++)
        expose_object(f, site->arguments.items[i].object);
    return kernel ? kernel : named_result(f, node, cause);
}

Object *evaluate_call(Front *f, const Node *node)
{
    Object *defined = definition_for_expression(f, node);
    if (defined)
        return defined;
    CallSite site = {node, evaluate_lazily(f, node->first), {0}, false};
    if (site.callee->kind == OBJECT_UNKNOWN)
        return f->frame->jit ? site.callee : not_followed(f, &site, site.callee);
    if (f->building || site.callee->kind != OBJECT_FUNCTION ||
        site.callee->function->node->location.source->builtin)
        return run_call(f, &site);
    Object *result = attempt(f, run_call, &site), *raised = f->raised;
    if (raised)
        raise_again(f, named_result(f, node, result), raised);
    return site.completed ? named_result(f, node, result) : not_followed(f, &site, result);
}
