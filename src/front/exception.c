/* `raise` and `try` in host code. A `try` is followed only if it is known what its body raises. */
#include "front/builtin.h"

#include <assert.h>

static Object *builtin_class(Front *f, const char *name)
{
    return scope_member(f, prelude_module(f, "host/builtins"), name);
}

static Object *raised_object(Front *f, const Node *node)
{
    if (!node->first && !f->frame->handling)
        fail(f, "there is no exception to raise again");
    if (!node->first)
        return f->frame->handling;
    Object *object = evaluate_known(f, node->first);
    object = object->kind == OBJECT_CLASS ? class_instantiate(f, object, (Arguments){0}) : object;
    if (node->second)
        evaluate_known(f, node->second);
    point_at(f, node);
    if (!class_of(object) || !class_derives_from(class_of(object), builtin_class(f, "BaseException")))
        fail(f, "%s cannot be raised", object_describe(f, object));
    return object;
}

void execute_raise(Front *f, const Node *node)
{
    Object *raised = raised_object(f, node), *arguments = object_field(raised, "args");
    const Object *message =
        arguments && is_sequence(arguments) && arguments->items.count ? arguments->items.items[0] : NULL;
    bool known = message && message->kind == OBJECT_STRING;
    f->raising = raised;
    error_at(f->context, f->builder.location, "this raises %s%s%s", class_of(raised)->scope->definition->text,
             known ? ": " : "", known ? message->string : "");
}

static bool handles(Front *f, const Object *raised, Object *classes)
{
    if (require_certain(f, classes)->kind == OBJECT_CLASS)
        return class_derives_from(class_of(raised), classes);
    if (classes->kind != OBJECT_TUPLE)
        fail(f, "%s is no class of exceptions", object_describe(f, classes));
    for (int i = 0; i < classes->items.count; i++)
        if (handles(f, raised, classes->items.items[i]))
            return true;
    return false;
}

const Node *enter_handler(Front *f, const Node *node, Object *raised)
{
    /* The text of one that the front end raised is not Python's, so it has no arguments to look at. */
    assert(raised);
    if (require_known(f, raised)->kind == OBJECT_STRING)
        raised = instance_new(f, builtin_class(f, raised->string));
    for (int i = 0; i < node->items.count; i++) {
        const Node *handler = node->items.items[i], *test = handler->first;
        bool names = test && test->kind == NODE_AS;
        if (test && !handles(f, raised, evaluate_known(f, names ? test->first : test)))
            continue;
        if (names)
            assign(f, test->second, raised);
        f->frame->handling = raised;
        return handler;
    }
    return NULL;
}

void leave_handler(Front *f, const Node *handler)
{
    const Node *name = handler->first && handler->first->kind == NODE_AS ? handler->first->second : NULL;
    if (name && name->kind == NODE_NAME && name_kind(f->frame->declarations, name->text) < NAME_GLOBAL)
        frame_assign(f, name->text, NULL);
}

static Object *run_body(Front *f, void *state)
{
    const Node *node = state;
    f->try_depth += node->items.count > 0;
    execute_block(f, node->first, END_NOTHING);
    return NULL;
}

static Object *run_handled(Front *f, void *state)
{
    const Node *node = state;
    const Unknown *earlier = f->doubt;
    int loop_depth = f->frame->loop_depth;
    f->doubt = NULL;
    Object *failure = attempt(f, run_body, state), *raised = f->raised;
    f->frame->loop_depth = loop_depth;
    if (failure && !raised)
        require_known(f, failure);
    if (f->doubt && node->items.count)
        fail_unknown(f, f->doubt);
    f->doubt = f->doubt ? f->doubt : earlier;
    const Node *handler = failure ? enter_handler(f, node, raised) : NULL;
    if (failure && !handler)
        raise_again(f, failure, raised);
    execute_block(f, handler ? handler->second : node->second, END_NOTHING);
    if (handler)
        leave_handler(f, handler);
    return NULL;
}

void execute_try(Front *f, const Node *node)
{
    Frame *frame = f->frame;
    Object *handling = frame->handling;
    int loop_depth = frame->loop_depth;
    Object *failure = attempt(f, run_handled, (void *)node), *raised = f->raised;
    frame->handling = handling;
    frame->loop_depth = loop_depth;
    if (failure && !raised)
        require_known(f, failure);
    /* `finally` runs on every way out, and one of its own takes the place of that. */
    State left = frame->state;
    if (node->third && is_tensor(left.live))
        fail(f, "'finally' cannot follow an exit that depends on the call");
    if (node->third) {
        state_revive(f, &frame->state);
        execute_block(f, node->third, END_NOTHING);
        if (frame->state.live != object_bool(f, true))
            return;
        left.variables = frame->state.variables;
        left.saved = left.saved ? arena_copy(f->arena, &left.variables, sizeof(Variables)) : NULL;
        frame->state = left;
    }
    if (failure)
        raise_again(f, failure, raised);
}
