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
        f->doubt = object->unknown;
        for (int i = 0; i < parts->count; i++)
            assign(f, parts->items[i]->kind == NODE_STAR ? parts->items[i]->first : parts->items[i], object);
        return;
    }
    if (is_tensor(object) || is_number(object) || object->kind == OBJECT_NONE)
        fail(f, "cannot unpack %s into %d names", object_describe(f, object), parts->count);
    Objects elements = object_elements(f, object->kind == OBJECT_LIST ? object_copy(f, object) : object);
    int stars = 0, next = 0;
    for (int i = 0; i < parts->count; i++)
        stars += parts->items[i]->kind == NODE_STAR;
    int spare = elements.count - (parts->count - stars);
    if (spare > 1 && !stars && object->kind == OBJECT_ITERATOR)
        fail(f, "cannot unpack %d values into %d names", elements.count, parts->count);
    /* Triton drops a tuple's surplus, and released kernels rely on that. */
    bool drops = f->frame->jit && object->kind == OBJECT_TUPLE;
    if (stars > 1 || spare < 0 || (spare && !stars && !drops))
        raise_error(f, "ValueError", "cannot unpack %d values into %d names", elements.count, parts->count);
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

/* `container.name` or `container[key]`, with its parts evaluated. */
typedef struct Part {
    const Node *node;
    Object *container, *key;
} Part;

static Part evaluate_part(Front *f, const Node *node)
{
    Object *container = evaluate_known(f, node->first);
    Object *key = node->kind == NODE_ATTRIBUTE ? NULL : evaluate_known(f, node->second);
    point_at(f, node);
    return (Part){node, container, key};
}

static void set_item(Front *f, Object *container, Object *key, Object *object)
{
    if (container->kind == OBJECT_INSTANCE) {
        require_known(f,
                      call_with(f, get_attribute(f, container, "__setitem__"), 2, (Object *[]){key, object}));
        return;
    }
    if (container->kind != OBJECT_DICT && !is_sequence(container))
        fail(f, "cannot assign to a part of %s", object_describe(f, container));
    if (!f->frame->jit)
        require_changeable(f, container);
    if (is_sequence(container))
        container->items.items[checked_index(f, key, container->items.count)] = object;
    else
        object_set_item(f, container, key, object);
}

/* A kernel changes a copy and binds that, so that branches and loops see the change. Host code changes the
 * container itself. */
static void assign_into(Front *f, Part part, Object *object)
{
    Object *container = require_known(f, part.container);
    bool copies = f->frame->jit &&
                  !(f->frame->function && !strcmp(f->frame->function->node->text, "__init__") && !part.key);
    if (copies && (container->kind == OBJECT_INSTANCE
                       ? part.key != NULL
                       : !part.key || (container->kind != OBJECT_DICT && !is_sequence(container))))
        fail(f, "cannot assign to a part of %s%s", object_describe(f, container),
             is_tensor(container) ? "; build a new one, with tl.where" : "");
    if (copies)
        container = object_copy(f, container);
    if (part.key)
        set_item(f, container, part.key, object);
    else
        set_attribute(f, container, part.node->text, object);
    if (copies)
        assign(f, part.node->first, container);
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
        assign_into(f, evaluate_part(f, target), object);
    else
        fail(f, "cannot assign to this expression");
    ascend(f);
}

/* What is stored in a name that a kernel has declared a constexpr stays one. */
static Object *as_stored(Front *f, const Node *target, Object *object)
{
    const Map *declared = &f->frame->constexprs;
    if (!f->frame->jit ||
        (target->kind == NODE_NAME && map_get(declared, target->text, strlen(target->text))))
        return object;
    if (!declared->count || target->kind != NODE_TUPLE || !is_sequence(object) ||
        object->items.count != target->items.count)
        return to_run_time(f, object);
    object = object_copy(f, object);
    for (int i = 0; i < object->items.count; i++)
        object->items.items[i] = as_stored(f, target->items.items[i], object->items.items[i]);
    return object;
}

static Object *evaluate_stored(Front *f, const Node *node)
{
    Object *object = evaluate_held(f, node);
    if (f->frame->jit)
        point_at(f, node);
    return object;
}

static void execute_assign(Front *f, const Node *node)
{
    Object *object = evaluate_stored(f, node->second);
    for (int i = 0; i < node->items.count; i++)
        assign(f, node->items.items[i], as_stored(f, node->items.items[i], object));
}

static void execute_annotated(Front *f, const Node *node)
{
    const Node *target = node->first;
    bool stays = f->frame->jit && builtin_is(attempt_in_frame(f, f->frame, node->third), "constexpr");
    if (!node->second && stays && target->kind == NODE_NAME)
        *map_slot(f->arena, &f->frame->constexprs, target->text, strlen(target->text)) = f;
    Object *object = node->second ? evaluate_stored(f, node->second) : NULL;
    if (object)
        assign(f, target, stays ? object : as_stored(f, target, object));
}

static void execute_augmented(Front *f, const Node *node)
{
    const Node *target = node->first;
    bool is_part = !f->frame->jit && (target->kind == NODE_ATTRIBUTE || target->kind == NODE_SUBSCRIPT);
    Part part = is_part ? evaluate_part(f, target) : (Part){0};
    Object *left = !is_part   ? evaluate_known(f, target)
                   : part.key ? get_item(f, part.container, part.key)
                              : get_attribute(f, part.container, target->text);
    Object *right = evaluate_known(f, node->second);
    point_at(f, node);
    Object *result = f->frame->jit ? to_run_time(f, apply_binary(f, node->op, left, right))
                                   : apply_in_place(f, node->op, left, right);
    if (is_part)
        assign_into(f, part, result);
    else
        assign(f, target, result);
}

static void delete_item(Front *f, const Node *target)
{
    Object *container = evaluate_known(f, target->first), *index = evaluate_known(f, target->second);
    call_with(f, get_attribute(f, container, "__delitem__"), 1, &index);
}

static void execute_delete(Front *f, const Node *target)
{
    point_at(f, target);
    if (target->kind == NODE_NAME && !f->frame->jit &&
        name_kind(f->frame->declarations, target->text) < NAME_GLOBAL &&
        !variable_value(f, frame_variable(f->frame, target->text)))
        fail(f, "'%s' has no value to delete", target->text);
    if (target->kind == NODE_NAME)
        frame_assign(f, target->text, NULL);
    else if (target->kind == NODE_SUBSCRIPT && !f->frame->jit)
        delete_item(f, target);
    else if (target->kind != NODE_TUPLE)
        fail(f, "only names can be deleted");
    for (int i = 0; i < target->items.count; i++)
        execute_delete(f, target->items.items[i]);
}

static void execute_import(Front *f, const Node *node)
{
    for (int i = 0; i < node->items.count; i++) {
        const Node *alias = node->items.items[i];
        if (strcmp(alias->text, "*") == 0)
            fail(f, "'import *' is followed only at a module's top level");
        frame_assign(f, import_bound_name(f, node, alias), import_alias(f, node, alias, false));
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
    Object *result = node->first ? evaluate_stored(f, node->first) : object_none(f);
    if (node->kind == NODE_RETURN)
        leave_function(f, f->frame->jit ? to_returned(f, result) : result);
    else
        leave_round(f, node->kind == NODE_BREAK);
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
        raise_error(f, "AssertionError", "assertion failed: %s", object_str(f, message));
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

static void execute_host_only(Front *f, const Node *node)
{
    if (node->kind == NODE_TRY && !f->frame->jit)
        execute_try(f, node);
    else if (node->kind == NODE_CLASS && !f->frame->jit)
        frame_assign(f, node->text, define_decorated(f, node, define_class));
    else if (node->kind != NODE_GLOBAL || f->frame->jit)
        fail(f, "'%s' is not supported %s",
             node->kind == NODE_TRY     ? "try"
             : node->kind == NODE_CLASS ? "class"
             : node->kind == NODE_WITH  ? "with"
             : node->kind == NODE_MATCH ? "match"
                                        : node->text,
             f->frame->jit ? "in a kernel" : "at compile time");
}

static void execute_expression(Front *f, const Node *node)
{
    if (node->kind != NODE_STRINGS)
        evaluate_held(f, node);
}

/* Inside a kernel every function is inlined, so its decorators have nothing to add. */
static Object *execute_def(Front *f, const Node *node)
{
    return f->frame->jit ? define_function(f, node) : define_decorated(f, node, define_function);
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
    case NODE_DEF: frame_assign(f, node->text, execute_def(f, node)); break;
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
