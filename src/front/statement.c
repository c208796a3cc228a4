/* Executes statements. Once only some paths are still live, what follows runs under an `if` on that flag. */
#include "front/builtin.h"

#include <string.h>

/* Deeper than this, the code after an early exit gets an `if` of its own, so that a long row of exits stays
 * flat. */
enum { MOST_NESTED_TAILS = 12 };

/* ---- Assignment ---- */

static void assign_unpacked(Front *f, const Node *target, Object *object)
{
    const Nodes *parts = &target->items;
    point_at(f, target);
    if (object->kind == OBJECT_UNKNOWN) {
        for (int i = 0; i < parts->count; i++)
            assign(f, parts->items[i]->kind == NODE_STAR ? parts->items[i]->first : parts->items[i], object);
        return;
    }
    if (is_tensor(object) || is_number(object) || object->kind == OBJECT_NONE)
        fail(f, "cannot unpack %s into %d names", object_describe(f, object), parts->count);
    Objects elements = object_elements(f, object);
    int stars = 0, next = 0;
    for (int i = 0; i < parts->count; i++)
        stars += parts->items[i]->kind == NODE_STAR;
    int spare = elements.count - (parts->count - stars);
    if (stars > 1 || spare < 0 || (spare && !stars))
        raise_error(f, "cannot unpack %d values into %d names", elements.count, parts->count);
    for (int i = 0; i < parts->count; i++) {
        if (parts->items[i]->kind != NODE_STAR) {
            assign(f, parts->items[i], elements.items[next++]);
            continue;
        }
        Object *rest = object_new(f, f->frame->jit ? OBJECT_TUPLE : OBJECT_LIST);
        while (rest->items.count < spare)
            object_append(f, rest, elements.items[next++]);
        assign(f, parts->items[i]->first, rest);
    }
}

/* A kernel changes a copy and binds that, so that branches and loops see the change. Host code changes the
 * container itself. */
static void assign_into(Front *f, const Node *target, Object *object)
{
    Object *container = evaluate_known(f, target->first);
    bool attribute = target->kind == NODE_ATTRIBUTE;
    Object *key = attribute ? object_string(f, target->text) : evaluate_known(f, target->second);
    point_at(f, target);
    if (attribute ? container->kind != OBJECT_INSTANCE
                  : container->kind != OBJECT_DICT && !is_sequence(container))
        fail(f, "cannot assign to a part of %s%s", object_describe(f, container),
             is_tensor(container) ? "; build a new one, with tl.where" : "");
    bool copies =
        f->frame->jit && !(f->frame->function && !strcmp(f->frame->function->node->text, "__init__"));
    if (copies)
        container = object_copy(f, container);
    require_changeable(f, container);
    if (is_sequence(container))
        container->items.items[checked_index(f, key, container->items.count)] = object;
    else
        object_set_item(f, container, key, object);
    if (copies)
        assign(f, target->first, container);
}

void assign(Front *f, const Node *target, Object *object)
{
    descend(f);
    point_at(f, target);
    if (target->kind == NODE_NAME)
        frame_assign(f, target->text, object);
    else if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        assign_unpacked(f, target, object);
    else if (target->kind == NODE_ATTRIBUTE || target->kind == NODE_SUBSCRIPT)
        assign_into(f, target, object);
    else
        fail(f, "cannot assign to this expression");
    ascend(f);
}

/* A value as an assignment or a return hands it on. */
static Object *evaluate_stored(Front *f, const Node *node)
{
    if (!f->frame->jit)
        return evaluate_lazily(f, node);
    Object *object = evaluate_known(f, node);
    point_at(f, node);
    return to_run_time(f, object);
}

static void execute_assign(Front *f, const Node *node)
{
    Object *object = evaluate_stored(f, node->second);
    for (int i = 0; i < node->items.count; i++)
        assign(f, node->items.items[i], object);
}

static void execute_annotated(Front *f, const Node *node)
{
    if (!node->second)
        return;
    bool stays = f->frame->jit && builtin_is(attempt_in_frame(f, f->frame, node->third), "constexpr");
    assign(f, node->first, stays ? evaluate_known(f, node->second) : evaluate_stored(f, node->second));
}

static void execute_augmented(Front *f, const Node *node)
{
    Object *left = evaluate_known(f, node->first), *right = evaluate_known(f, node->second);
    point_at(f, node);
    if (!f->frame->jit && node->op == OPERATOR_ADD &&
        (left->kind == OBJECT_LIST || left->kind == OBJECT_SET)) {
        Objects more = object_elements(f, right);
        require_changeable(f, left);
        for (int i = 0; i < more.count; i++)
            object_append(f, left, more.items[i]);
        assign(f, node->first, left);
        return;
    }
    Object *result = apply_binary(f, node->op, left, right);
    assign(f, node->first, f->frame->jit ? to_run_time(f, result) : result);
}

static void execute_delete(Front *f, const Node *target)
{
    point_at(f, target);
    if (target->kind == NODE_NAME)
        frame_assign(f, target->text, NULL);
    else if (target->kind != NODE_TUPLE)
        fail(f, "only names can be deleted");
    for (int i = 0; i < target->items.count; i++)
        execute_delete(f, target->items.items[i]);
}

static void execute_import(Front *f, const Node *node)
{
    for (int i = 0; i < node->items.count; i++) {
        const Node *alias = node->items.items[i];
        Object *object = import_alias(f, f->frame->place.scope, node, alias);
        /* Inside `try`, whether the import works is the point. */
        frame_assign(f, import_bound_name(f, node, alias),
                     f->frame->try_depth ? require_known(f, object) : object);
    }
}

/* ---- Exits ---- */

static void leave_round(Front *f, bool breaking)
{
    State *state = &f->frame->state;
    state->saved = arena_copy(f->arena, &state->variables, sizeof(Variables));
    state->live = object_bool(f, false);
    state->broke = object_bool(f, breaking);
}

static void leave_function(Front *f, Object *result)
{
    State *state = &f->frame->state;
    state->result = result;
    state->live = object_bool(f, false);
    state->returned = object_bool(f, true);
}

static void execute_exit(Front *f, const Node *node)
{
    if (node->kind == NODE_RETURN ? !f->frame->function : !f->frame->loop_depth)
        fail(f, "this statement is outside any %s", node->kind == NODE_RETURN ? "function" : "loop");
    if (node->kind == NODE_RETURN)
        leave_function(f, node->first ? evaluate_stored(f, node->first) : object_none(f));
    else
        leave_round(f, node->kind == NODE_BREAK);
}

static _Noreturn void execute_raise(Front *f, const Node *node)
{
    const Node *call = node->first && node->first->kind == NODE_CALL ? node->first : NULL;
    Object *message = call && call->items.count ? attempt_in_frame(f, f->frame, call->items.items[0]) : NULL;
    bool known = message && message->kind == OBJECT_STRING;
    raise_error(f, "this raises %s%s%s",
                node->first ? node_source(f->context, call ? call->first : node->first) : "again",
                known ? ": " : "", known ? message->string : "");
}

static void execute_assert(Front *f, const Node *node)
{
    if (f->frame->jit && !f->options.debug) {
        evaluate_lazily(f, node->first);
        return;
    }
    Object *test = evaluate_known(f, node->first);
    if (!f->frame->jit && !is_tensor(test) && object_truth(f, test))
        return;
    Object *message = node->second ? evaluate_known(f, node->second)
                                   : object_string(f, node_source(f->context, node->first));
    point_at(f, node);
    if (!f->frame->jit && !is_tensor(test))
        raise_error(f, "assertion failed: %s", object_str(f, message));
    call_with(f, object_builtin(f, builtin_find(program_builtins, "device_assert")), 2,
              (Object *[]){test, message});
}

/* ---- Compound statements ---- */

static void execute_tail(Front *f, Tail *tail);

static void execute_if(Front *f, const Node *node, Tail *tail)
{
    Object *condition = evaluate_condition(f, node->first);
    if (!is_tensor(condition)) {
        execute_block(f, condition->integer ? node->second : node->third, END_NOTHING);
        return;
    }
    point_at(f, node);
    Fork fork = fork_start(f, condition->value);
    for (int side = 0; side < 2; side++) {
        fork_enter(f, &fork, side);
        execute_block(f, side ? node->third : node->second, END_NOTHING);
        fork_leave(f, &fork, side);
    }
    /* If one side always leaves, what follows belongs to the other. */
    for (int side = 0; side < 2 && tail && region_depth(f->builder.region) < MOST_NESTED_TAILS; side++) {
        if (fork.states[!side].live != object_bool(f, false) ||
            fork.states[side].live == object_bool(f, false))
            continue;
        fork_enter(f, &fork, side);
        execute_tail(f, tail);
        fork_leave(f, &fork, side);
    }
    fork_finish(f, &fork);
}

static Object *run_try_body(Front *f, void *node)
{
    execute_block(f, ((const Node *)node)->first, END_NOTHING);
    return object_none(f);
}

/* Exceptions have no types here: the first handler takes whatever is known to be raised. */
static void execute_try(Front *f, const Node *node)
{
    Frame *frame = f->frame;
    int loop_depth = frame->loop_depth, try_depth = frame->try_depth++;
    Object *failure = attempt(f, run_try_body, (void *)node);
    frame->loop_depth = loop_depth;
    frame->try_depth = try_depth;
    if (failure->kind == OBJECT_UNKNOWN && (!failure->unknown->raised || !node->items.count))
        require_known(f, failure);
    if (failure->kind == OBJECT_UNKNOWN) {
        const Node *handler = node->items.items[0];
        if (handler->first && handler->first->kind == NODE_AS)
            assign(f, handler->first->second, object_string(f, "an exception"));
        execute_block(f, handler->second, END_NOTHING);
    } else {
        execute_block(f, node->second, END_NOTHING);
    }
    execute_block(f, node->third, END_NOTHING);
}

static void execute_host_only(Front *f, const Node *node)
{
    if (node->kind == NODE_TRY && !f->frame->jit)
        execute_try(f, node);
    else if (node->kind == NODE_CLASS && !f->frame->jit)
        frame_assign(f, node->text, define_class(f, node));
    else if (node->kind != NODE_GLOBAL || f->frame->jit || strcmp(node->text, "global") != 0)
        fail(f, "'%s' is not supported %s",
             node->kind == NODE_TRY     ? "try"
             : node->kind == NODE_CLASS ? "class"
             : node->kind == NODE_WITH  ? "with"
             : node->kind == NODE_MATCH ? "match"
                                        : node->text,
             f->frame->jit ? "in a kernel" : "at compile time");
}

/* A call that cannot be followed may have changed whatever container it was given. */
static void execute_expression(Front *f, const Node *node)
{
    if (node->kind == NODE_STRINGS)
        return;
    Object *result = evaluate_lazily(f, node);
    if (result->kind != OBJECT_UNKNOWN)
        return;
    bool matters = f->frame->jit || f->frame->try_depth;
    for (int i = 0; node->kind == NODE_CALL && i < node->items.count && !matters; i++) {
        const Node *argument = node->items.items[i];
        ObjectKind kind =
            argument->kind == NODE_NAME ? attempt_in_frame(f, f->frame, argument)->kind : OBJECT_NONE;
        matters = kind == OBJECT_LIST || kind == OBJECT_DICT || kind == OBJECT_SET;
    }
    if (matters) {
        point_at(f, node);
        require_known(f, result);
    }
}

void execute_statement(Front *f, const Node *node, Tail *tail)
{
    point_at(f, node);
    descend(f);
    /* clang-format off */
    switch (node->kind) {
    case NODE_ASSIGN: execute_assign(f, node); break;
    case NODE_ANNOTATED: execute_annotated(f, node); break;
    case NODE_AUGMENTED: execute_augmented(f, node); break;
    case NODE_PASS: break;
    case NODE_BREAK: case NODE_CONTINUE: case NODE_RETURN: execute_exit(f, node); break;
    case NODE_RAISE: execute_raise(f, node);
    case NODE_ASSERT: execute_assert(f, node); break;
    case NODE_DELETE: execute_delete(f, node->first); break;
    case NODE_IMPORT: execute_import(f, node); break;
    case NODE_IF: execute_if(f, node, tail); break;
    case NODE_WHILE: execute_while(f, node); break;
    case NODE_FOR: execute_for(f, node); break;
    case NODE_DEF: frame_assign(f, node->text, define_function(f, node)); break;
    case NODE_GLOBAL: case NODE_TRY: case NODE_WITH: case NODE_MATCH: case NODE_CLASS: execute_host_only(f, node); break;
    default: execute_expression(f, node); break;
    }
    /* clang-format on */
    ascend(f);
}

/* ---- Blocks ---- */

static bool tail_is_empty(const Tail *tail)
{
    return tail->next == tail->block->items.count && tail->ending == END_NOTHING;
}

static void run_while_surely_live(Front *f, Tail *tail)
{
    while (!tail_is_empty(tail) && f->frame->state.live == object_bool(f, true)) {
        if (tail->next < tail->block->items.count) {
            execute_statement(f, tail->block->items.items[tail->next++], tail);
            continue;
        }
        if (tail->ending == END_CONTINUE)
            leave_round(f, false);
        else
            leave_function(f, NULL);
        tail->ending = END_NOTHING;
    }
}

static void execute_tail(Front *f, Tail *tail)
{
    run_while_surely_live(f, tail);
    while (!tail_is_empty(tail) && is_tensor(f->frame->state.live)) {
        Fork fork = fork_start(f, f->frame->state.live->value);
        fork_enter(f, &fork, 0);
        state_revive(f, &f->frame->state);
        run_while_surely_live(f, tail);
        fork_leave(f, &fork, 0);
        fork_enter(f, &fork, 1);
        f->frame->state.live = object_bool(f, false);
        fork_leave(f, &fork, 1);
        fork_finish(f, &fork);
    }
    *tail = (Tail){tail->block, tail->block->items.count, END_NOTHING};
}

void execute_block(Front *f, const Node *block, Ending ending)
{
    if (block)
        execute_tail(f, &(Tail){block, 0, ending});
}
