/* Loops: unrolled ones, and those that become OP_FOR or OP_LOOP.
 *
 * Which values a run-time loop carries shows only once its body has been evaluated, since compile-time
 * branches hide assignments. So the body is evaluated under a guess, and again if the guess was wrong. The
 * last guess is remembered, which keeps nested loops from multiplying the work. */
#include "front/evaluator.h"

#include <string.h>

static Object *has_stopped(Front *f)
{
    return flag_or(f, f->frame->state.broke, f->frame->state.returned);
}

/* Runs a loop's body, and leaves the variables as the round ended. */
static void run_round(Front *f, const Node *body)
{
    State *state = &f->frame->state;
    f->frame->loop_depth++;
    execute_block(f, body, END_CONTINUE);
    f->frame->loop_depth--;
    if (state->saved)
        state->variables = *state->saved;
    state->saved = NULL;
    state->live = object_bool(f, true);
}

/* Runs `action` on the paths where a flag holds, and leaves the others as they are. */
static void run_where(Front *f, Object *flag, void (*action)(Front *, void *), void *argument)
{
    if (!is_tensor(flag)) {
        if (flag->integer)
            action(f, argument);
        return;
    }
    Fork fork = fork_start(f, flag->value);
    for (int side = 0; side < 2; side++) {
        fork_enter(f, &fork, side);
        if (side == 0) {
            state_revive(f, &f->frame->state);
            action(f, argument);
        }
        fork_leave(f, &fork, side);
    }
    fork_finish(f, &fork);
}

static void run_else(Front *f, void *node)
{
    execute_block(f, ((const Node *)node)->third, END_NOTHING);
}

/* After the last round, a break has done its work, and a return still has to skip what follows. */
static void leave_loop(Front *f, const Node *node)
{
    State *state = &f->frame->state;
    point_at(f, node);
    Object *completed = flag_not(f, has_stopped(f));
    state->broke = object_bool(f, false);
    state->live = flag_not(f, state->returned);
    if (node->third)
        run_where(f, completed, run_else, (void *)node);
}

/* ---- Unrolled loops ---- */

typedef struct Round {
    const Node *node;
    Object *element;
} Round;

static void run_unrolled_round(Front *f, void *state)
{
    const Round *round = state;
    assign(f, round->node->first->first, round->element);
    run_round(f, round->node->second);
}

static void unroll(Front *f, const Node *node, Object *iterable)
{
    if (f->frame->jit) {
        Objects elements = object_elements(f, iterable);
        if (elements.count > MAX_UNROLLED)
            fail(f, "this loop would be unrolled %d times, and the limit is %d", elements.count,
                 MAX_UNROLLED);
        iterable = object_with_items(f, OBJECT_TUPLE, elements.count, elements.items);
    }
    Object *iterator = iterator_of(f, iterable), *element;
    while (has_stopped(f) != object_bool(f, true) && (element = iterator_next(f, iterator))) {
        point_at(f, node);
        run_where(f, flag_not(f, has_stopped(f)), run_unrolled_round, &(Round){node, element});
    }
}

/* ---- What a run-time loop carries ---- */

/* The guess for one variable. An aggregate's leaves are carried one by one, so a block pointer's strides stay
 * outside the loop while its offsets go round. */
typedef struct Carry {
    const char *name;
    int slot;
    Variable before;
    VEC(bool) carried; /* by leaf; false beyond the end */
    Object *dropped;   /* the unset value that it has in and after the loop, if it cannot be carried */
} Carry;

typedef VEC(Carry) Carries;

typedef struct Loop {
    const Node *node;
    Value *trips, *start, *step; /* NULL for `while` */
    Scalar index_type;
    int stages;
    Carries carries;
    bool pruned; /* leaves that did not change have been taken out once; from then on the guess only grows */

    /* Of the current evaluation of the body. */
    Region *body;
    Values initial;
    Objects entries; /* each variable at the top of the body */
    Value *again;    /* whether an OP_LOOP goes round once more */
    bool wrong;
} Loop;

static bool *leaf_mark(Front *f, Carry *carry, int leaf)
{
    while (carry->carried.count <= leaf)
        VEC_PUSH(f->arena, &carry->carried, false);
    return &carry->carried.items[leaf];
}

/* A copy of an object with each carried leaf replaced by what `replace` makes of it. */
static Object *map_carried(Front *f, Loop *loop, Carry *carry, Object *object, int *leaf,
                           Object *(*replace)(Front *, Loop *, Object *))
{
    if (!is_aggregate(object))
        return *leaf_mark(f, carry, (*leaf)++) && (is_tensor(object) || is_number(object))
                   ? replace(f, loop, object)
                   : object;
    Object *copy = object_copy(f, object);
    descend(f);
    for (int i = 0; i < copy->items.count; i++)
        copy->items.items[i] = map_carried(f, loop, carry, object->items.items[i], leaf, replace);
    ascend(f);
    return copy;
}

static Object *as_argument(Front *f, Loop *loop, Object *leaf)
{
    Value *initial = to_tensor(f, leaf);
    VEC_PUSH(f->arena, &loop->initial, initial);
    return object_tensor(f, region_add_argument(&f->builder, loop->body, initial->type));
}

static Object *as_yield(Front *f, Loop *loop, Object *leaf)
{
    region_add_yield(&f->builder, loop->body, to_tensor(f, leaf));
    return leaf;
}

static Object *as_result(Front *f, Loop *loop, Object *argument)
{
    const Op *op = loop->body->owner;
    return object_tensor(f, op->results[argument->value->index - loop_first_carried(op)]);
}

/* Compares a variable at the two ends of the body, and corrects the guess. False if it cannot be carried. */
static bool review(Front *f, Loop *loop, Carry *carry, Object *entry, Object *exit, int *leaf)
{
    if (is_aggregate(entry)) {
        bool fits = entry->kind == exit->kind && entry->items.count == exit->items.count;
        descend(f);
        for (int i = 0; fits && i < entry->items.count; i++)
            fits = review(f, loop, carry, entry->items.items[i], exit->items.items[i], leaf);
        ascend(f);
        return fits;
    }
    bool *carried = leaf_mark(f, carry, (*leaf)++), changed = !object_same(f, entry, exit);
    if (changed && (!(is_tensor(entry) || is_number(entry)) || !(is_tensor(exit) || is_number(exit)) ||
                    to_tensor(f, entry)->type != to_tensor(f, exit)->type))
        return false;
    if (changed != *carried && (changed || !loop->pruned)) {
        *carried = changed;
        loop->wrong = true;
    }
    return true;
}

static Object *object_unset(Front *f, Unset unset)
{
    Object *object = object_new(f, OBJECT_UNSET);
    object->unset = unset;
    return object;
}

static void review_variable(Front *f, Loop *loop, Carry *carry, Object *entry)
{
    Variable exit = f->frame->state.variables.items[carry->slot];
    if (carry->dropped || (exit.object && review(f, loop, carry, entry, exit.object, &(int){0})))
        return;
    loop->wrong = true;
    if (!exit.object || exit.object->kind == OBJECT_UNSET) {
        const char *message = arena_format(f->arena, "'%s' is deleted in a loop", carry->name);
        carry->dropped = exit.object ? exit.object : object_unset(f, (Unset){.message = message});
        return;
    }
    const char *message =
        arena_format(f->arena, "the loop changes the type of '%s', from %s to %s", carry->name,
                     object_describe(f, entry), object_describe(f, exit.object));
    carry->dropped = object_unset(
        f, (Unset){message, "its value before the loop is set here", exit.assigned, carry->before.assigned});
}

typedef struct Collector {
    Front *front;
    Loop *loop;
    const Carries *remembered;
    bool *seen;
} Collector;

static void collect_carry(const char *name, void *state)
{
    Collector *c = state;
    Front *f = c->front;
    const Variables *variables = &f->frame->state.variables;
    int slot = frame_slot(f->frame, name);
    if (slot < 0 || slot >= variables->count || c->seen[slot])
        return;
    c->seen[slot] = true;
    Carry carry = {name, slot, variables->items[slot], {0}, NULL};
    if (!carry.before.object || carry.before.object->kind == OBJECT_UNSET)
        return;
    *leaf_mark(f, &carry, 0) = is_tensor(carry.before.object);
    for (int i = 0; c->remembered && i < c->remembered->count; i++)
        if (c->remembered->items[i].slot == slot)
            carry.carried = c->remembered->items[i].carried;
    VEC_PUSH(f->arena, &c->loop->carries, carry);
}

static void guess_carries(Front *f, Loop *loop)
{
    void **remembered = memo_slot(f, loop->node, f->frame);
    Collector collector = {f, loop, *remembered, NEW_ARRAY(f->arena, bool, f->frame->names.count)};
    int index = loop->trips ? frame_slot(f->frame, loop->node->first->first->text) : -1;
    if (index >= 0)
        collector.seen[index] = true;
    find_changed_names(f, loop->node, collect_carry, &collector);
    *remembered = arena_copy(f->arena, &loop->carries, sizeof(Carries));
    loop->pruned = collector.remembered != NULL;
}

/* ---- Run-time loops ---- */

static void enter_body(Front *f, Loop *loop)
{
    Builder *b = &f->builder;
    Variable *variables = f->frame->state.variables.items;
    loop->body = open_region(f);
    region_close(b);
    loop->initial.count = loop->entries.count = 0;
    Value *trip = NULL;
    if (loop->trips)
        trip = as_argument(f, loop, object_tensor(f, build_zero(b, loop->trips->type)))->value;
    for (int i = 0; i < loop->carries.count; i++) {
        Carry *carry = &loop->carries.items[i];
        Object *entry = carry->dropped
                            ? carry->dropped
                            : map_carried(f, loop, carry, carry->before.object, &(int){0}, as_argument);
        VEC_PUSH(f->arena, &loop->entries, variables[carry->slot].object = entry);
    }
    region_reopen(b, loop->body);
    if (trip) {
        Value *index = build_binary(b, OP_ADD, loop->start, build_binary(b, OP_MUL, trip, loop->step));
        assign(f, loop->node->first->first, object_tensor(f, build_cast(b, index, loop->index_type, 0)));
    }
}

/* Whether a `while` goes round again. Its test may load, so it is not evaluated after a break. */
static Value *retest(Front *f, const Node *test, Object *stopped)
{
    if (!is_tensor(stopped))
        return to_tensor(f, stopped->integer ? object_bool(f, false) : evaluate_condition(f, test));
    Fork fork = fork_start(f, stopped->value);
    Object *again[2] = {object_bool(f, false)};
    for (int side = 0; side < 2; side++) {
        fork_enter(f, &fork, side);
        if (side)
            again[side] = evaluate_condition(f, test);
        fork_leave(f, &fork, side);
    }
    Object *merged = fork_merge(f, &fork, again[0], again[1]);
    fork_finish(f, &fork);
    return to_tensor(f, merged);
}

/* Evaluates the body until the guess holds, and stays inside its region. */
static void settle_body(Front *f, Loop *loop, const Variables *before)
{
    for (;;) {
        point_at(f, loop->node);
        f->frame->state.variables = variables_copy(f, before);
        state_revive(f, &f->frame->state);
        enter_body(f, loop);
        run_round(f, loop->node->second);
        if (!loop->trips) /* its test may assign too */
            loop->again = retest(f, loop->node->first, has_stopped(f));
        point_at(f, loop->node);
        loop->wrong = false;
        for (int i = 0; i < loop->carries.count; i++)
            review_variable(f, loop, &loop->carries.items[i], loop->entries.items[i]);
        if (!loop->wrong)
            return;
        loop->pruned = true;
        region_close(&f->builder);
    }
}

/* Makes the loop hand out what its last round computed: a flag, or the value returned. */
static Object *pass_out(Front *f, Loop *loop, Object *object, Objects *outputs)
{
    if (object && may_hold_tensors(object)) {
        object = object_copy(f, object);
        descend(f);
        for (int i = 0; i < object->items.count; i++)
            object->items.items[i] = pass_out(f, loop, object->items.items[i], outputs);
        ascend(f);
    } else if (object && is_tensor(object)) {
        as_yield(f, loop, object);
        region_close(&f->builder);
        object = as_argument(f, loop, object_tensor(f, build_zero(&f->builder, object->value->type)));
        region_reopen(&f->builder, loop->body);
        VEC_PUSH(f->arena, outputs, object);
    }
    return object;
}

/* Ends the body, and builds the operation that owns it. */
static void close_body(Front *f, Loop *loop)
{
    Builder *b = &f->builder;
    State *state = &f->frame->state;
    Object *stopped = has_stopped(f);
    bool counted = loop->trips && stopped == object_bool(f, false);
    if (loop->trips && !counted) {
        Value *next = build_with_constant(b, OP_ADD, loop->body->arguments.items[0], 1);
        region_add_yield(b, loop->body, next);
        loop->again = build_binary(b, OP_AND, build_binary(b, OP_LT, next, loop->trips),
                                   to_tensor(f, flag_not(f, stopped)));
    }
    point_at(f, loop->node);
    for (int i = 0; i < loop->carries.count; i++) {
        Carry *carry = &loop->carries.items[i];
        if (!carry->dropped)
            map_carried(f, loop, carry, state->variables.items[carry->slot].object, &(int){0}, as_yield);
    }
    if (counted) {
        region_close(b);
        build_for(b, loop->trips, loop->initial.items + 1, loop->body, (Attributes){.integer = loop->stages});
        return;
    }
    Objects outputs = {0};
    state->broke = loop->node->third ? pass_out(f, loop, state->broke, &outputs) : object_bool(f, false);
    state->returned = pass_out(f, loop, state->returned, &outputs);
    state->result = pass_out(f, loop, state->result, &outputs);
    region_add_yield(b, loop->body, loop->again);
    region_close(b);
    build_loop(b, loop->initial.items, loop->body);
    for (int i = 0; i < outputs.count; i++)
        *outputs.items[i] = *as_result(f, loop, outputs.items[i]);
}

static void build_run_time_loop(Front *f, void *state)
{
    Loop *loop = state;
    Variables before = f->frame->state.variables, *variables = &f->frame->state.variables;
    guess_carries(f, loop);
    settle_body(f, loop, &before);
    close_body(f, loop);
    for (int slot = 0; slot < variables->count; slot++) {
        Variable *variable = &variables->items[slot];
        if (slot < before.count && before.items[slot].object) {
            variable->object = before.items[slot].object;
        } else if (variable->object) {
            const char *message =
                arena_format(f->arena, "'%s' has no value here: it is first set inside a loop",
                             f->frame->names.items[slot]);
            variable->object = object_unset(f, (Unset){message, "it is set here", NULL, variable->assigned});
        }
    }
    for (int i = 0; i < loop->carries.count; i++) {
        Carry *carry = &loop->carries.items[i];
        variables->items[carry->slot].object =
            carry->dropped ? carry->dropped
                           : map_carried(f, loop, carry, loop->entries.items[i], &(int){0}, as_result);
    }
}

static bool find_return(const Node *node, void *found)
{
    *(bool *)found |= node->kind == NODE_RETURN;
    return node->kind >= NODE_BLOCK;
}

static bool find_break(const Node *node, void *found)
{
    *(bool *)found |= node->kind == NODE_BREAK;
    return node->kind >= NODE_BLOCK && node->kind != NODE_FOR && node->kind != NODE_WHILE;
}

static bool find_break_in_else(const Node *node, void *found)
{
    *(bool *)found |= (node->kind == NODE_FOR || node->kind == NODE_WHILE) && node->third;
    return node->kind >= NODE_BLOCK;
}

static bool may_stop_early(Front *f, const Node *body)
{
    bool found = false;
    node_walk(f->context, body, find_return, &found);
    node_walk(f->context, body, find_break, &found);
    node_walk(f->context, body, find_break_in_else, &found);
    return found;
}

static void count_trips(Front *f, Loop *loop, const Object *range)
{
    Object *bounds[3];
    Value *both[2], *wide[3];
    for (int i = 0; i < 3; i++) {
        Value *bound = to_tensor(f, range->items.items[i]);
        if (!scalar_is_integer(bound->type->scalar) || shape_count(&bound->type->shape) != 1)
            fail(f, "the bounds of a range must be integer scalars, but one is %s",
                 object_describe(f, range->items.items[i]));
        bounds[i] = object_tensor(f, build_reshape(&f->builder, bound, &(Shape){0}));
    }
    tensor_promote(f, bounds[RANGE_START], bounds[RANGE_STOP], false, both);
    tensor_promote(f, object_tensor(f, both[0]), bounds[RANGE_STEP], false, both);
    loop->index_type = both[0]->type->scalar;
    Scalar counter =
        scalar_bits(loop->index_type) < 32 || loop->index_type == SCALAR_I32 ? SCALAR_I32 : SCALAR_I64;
    for (int i = 0; i < 3; i++)
        wide[i] = build_cast(&f->builder, bounds[i]->value, counter, 0);
    loop->start = wide[RANGE_START];
    loop->step = wide[RANGE_STEP];
    loop->trips = build_trip_count(&f->builder, loop->start, wide[RANGE_STOP], loop->step);
    loop->stages = (int)range->items.items[RANGE_STAGES]->integer;
}

static void execute_counted(Front *f, const Node *node, const Object *range)
{
    const Node *target = node->first->first;
    Loop loop = {.node = node};
    count_trips(f, &loop, range);
    if (target->kind != NODE_NAME)
        error_at(f->context, locate(f, target), "the index of a loop over a range must be one name");
    /* OP_LOOP runs at least once, so a loop that may become one needs a test before it. */
    Object *runs = object_bool(f, true);
    if (may_stop_early(f, node->second)) {
        Value *positive =
            build_binary(&f->builder, OP_LT, build_zero(&f->builder, loop.trips->type), loop.trips);
        runs = value_equals(positive, 1) ? runs : object_tensor(f, positive);
    }
    point_at(f, node);
    run_where(f, runs, build_run_time_loop, &loop);
    const char *message = arena_format(f->arena, "the index '%s' has no value after its loop", target->text);
    frame_assign(f, target->text,
                 object_unset(f, (Unset){message, "the loop is here", NULL, locate(f, target)}));
}

static bool is_run_time_range(Front *f, const Object *iterable)
{
    if (iterable->kind != OBJECT_RANGE || iterable->items.items[RANGE_UNROLLED]->integer)
        return false;
    Object *const *bounds = iterable->items.items;
    return f->frame->jit || is_tensor(bounds[RANGE_START]) || is_tensor(bounds[RANGE_STOP]) ||
           is_tensor(bounds[RANGE_STEP]);
}

void execute_for(Front *f, const Node *node)
{
    Object *iterable = evaluate_known(f, node->first->second);
    point_at(f, node->first);
    if (is_run_time_range(f, iterable))
        execute_counted(f, node, iterable);
    else
        unroll(f, node, iterable);
    leave_loop(f, node);
}

void execute_while(Front *f, const Node *node)
{
    Object *test = evaluate_condition(f, node->first);
    while (!f->frame->jit && test == object_bool(f, true)) {
        run_round(f, node->second);
        if (is_tensor(has_stopped(f)))
            fail(f, "a loop in a function without @triton.jit cannot end on a run-time value");
        test = has_stopped(f)->integer ? object_bool(f, false) : evaluate_condition(f, node->first);
    }
    point_at(f, node);
    if (f->speculating && test != object_bool(f, false))
        fail(f, "a run-time 'while' cannot be used here");
    run_where(f, test, build_run_time_loop, &(Loop){.node = node});
    leave_loop(f, node);
}
