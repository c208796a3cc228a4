/* Run-time branches. Each side runs on a copy of the state; what differs afterwards becomes a result of the
 * `if`. A variable that cannot be merged is marked unset, and is an error only if it is used. */
#include "front/evaluator.h"

#include <math.h>

int region_depth(const Region *region)
{
    int depth = 0;
    for (; region; region = region->parent)
        depth++;
    return depth;
}

Region *open_region(Front *f)
{
    if (region_depth(f->builder.region) > MAX_REGION_DEPTH)
        fail(f, "run-time branches and loops nest deeper than the limit of %d", MAX_REGION_DEPTH);
    return region_open(&f->builder);
}

void state_revive(Front *f, State *state)
{
    *state = (State){
        state->variables, object_bool(f, true), object_bool(f, false), object_bool(f, false), NULL, NULL};
}

Object *flag_not(Front *f, Object *flag)
{
    return apply_unary(f, OPERATOR_NOT, flag);
}

Object *flag_or(Front *f, Object *a, Object *b)
{
    if (!is_tensor(a) || !is_tensor(b))
        return (is_tensor(a) ? b->integer : !a->integer) ? b : a;
    return tensor_binary(f, OPERATOR_OR, a, b);
}

Fork fork_start(Front *f, Value *condition)
{
    return (Fork){.condition = condition,
                  .guard = f->guard,
                  .location = f->builder.location,
                  .epoch = f->epoch,
                  .before = f->frame->state};
}

static void enter_region(Front *f, Fork *fork, int side)
{
    if (f->speculating)
        return;
    if (fork->regions[side])
        region_reopen(&f->builder, fork->regions[side]);
    else
        fork->regions[side] = open_region(f);
}

static void leave_region(Front *f)
{
    if (!f->speculating)
        region_close(&f->builder);
}

void fork_enter(Front *f, Fork *fork, int side)
{
    if (!fork->states[side].live) {
        fork->states[side] = fork->before;
        fork->states[side].variables = variables_copy(f, &fork->before.variables);
    }
    f->frame->state = fork->states[side];
    if (f->launching)
        epoch_begin(f);
    if (f->speculating && f->options.debug && !f->launching) {
        Object *taken = object_tensor(f, side ? build_not(&f->builder, fork->condition) : fork->condition);
        f->guard =
            (fork->guard ? tensor_binary(f, OPERATOR_AND, object_tensor(f, fork->guard), taken) : taken)
                ->value;
    }
    enter_region(f, fork, side);
}

void fork_leave(Front *f, Fork *fork, int side)
{
    fork->states[side] = f->frame->state;
    leave_region(f);
    f->epoch = fork->epoch;
    f->guard = fork->guard;
    f->builder.location = fork->location;
}

/* ---- One type for two ---- */

static bool widens_exactly(Scalar from, Scalar to)
{
    int from_bits = scalar_bits(from), to_bits = scalar_bits(to);
    if (from == SCALAR_PTR || to == SCALAR_PTR || to_bits <= from_bits)
        return false;
    if (scalar_is_float(to))
        return scalar_is_float(from) || from_bits - scalar_is_signed(from) <= scalar_mantissa_bits(to) + 1;
    return scalar_is_integer(from) && (scalar_is_signed(to) || !scalar_is_signed(from));
}

static bool constant_fits(Value *value, Scalar to)
{
    int64_t integer;
    if (to == SCALAR_PTR || !value_integer(value, &integer) || fabs((double)integer) >= 0x1p53 ||
        (integer < 0 && !scalar_is_signed(value->type->scalar)))
        return false;
    if (scalar_is_float(to))
        return scalar_round(to, (double)integer) == (double)integer;
    return scalar_wrap(to, integer) == integer && (integer >= 0 || scalar_is_signed(to));
}

/* The type that holds both values with no loss, or NULL. */
static const Type *common_type(Front *f, Value *const values[2])
{
    const Type *types[] = {values[0]->type, values[1]->type};
    if (!f->speculating && !shape_equal(&types[0]->shape, &types[1]->shape))
        return NULL;
    if (type_element(f->context, types[0]) == type_element(f->context, types[1]))
        return types[0];
    for (int side = 0; side < 2; side++)
        if (widens_exactly(types[!side]->scalar, types[side]->scalar))
            return types[side];
    for (int side = 0; side < 2; side++)
        if (constant_fits(values[!side], types[side]->scalar))
            return types[side];
    return NULL;
}

/* ---- Merging ---- */

static Object *yield_pair(Front *f, Fork *fork, Value *const values[2])
{
    if (f->speculating) {
        Shape shape = common_shape(f, values[0]->type, &values[1]->type->shape);
        common_shape(f, fork->condition->type, &shape);
        return object_tensor(f, build_select(&f->builder, fork->condition, values[0], values[1]));
    }
    Object *result = object_tensor(f, values[0]);
    for (int side = 0; side < 2; side++)
        region_add_yield(&f->builder, fork->regions[side], values[side]);
    VEC_PUSH(f->arena, &fork->results, result);
    return result;
}

static Object *mismatch(Front *f, const Object *first, const Object *second)
{
    Object *unset = object_new(f, OBJECT_UNSET);
    unset->unset.message = arena_format(f->arena, "one is %s, and the other %s", object_describe(f, first),
                                        object_describe(f, second));
    return unset;
}

static Object *merge_tensors(Front *f, Fork *fork, Object *const objects[2])
{
    Value *values[2];
    int64_t constants[2];
    for (int side = 0; side < 2; side++) {
        enter_region(f, fork, side);
        values[side] = to_tensor(f, objects[side]);
        leave_region(f);
    }
    for (int side = 0; side < 2 && f->launching && values[0]->type != values[1]->type; side++)
        if (!scalar_is_float(values[0]->type->scalar) && !scalar_is_float(values[1]->type->scalar))
            values[side] = build_cast(&f->builder, values[side], SCALAR_I64, 0);
    const Type *type = common_type(f, values);
    if (!type)
        return mismatch(f, objects[0], objects[1]);
    if (value_integer(values[0], &constants[0]) && value_integer(values[1], &constants[1]) &&
        values[0]->type == values[1]->type) {
        Value *first = build_integer(&f->builder, type, constants[0]);
        if (constants[0] == constants[1])
            return object_tensor(f, first);
        if (type == fork->condition->type && type->scalar == SCALAR_BOOL)
            return object_tensor(f, constants[0] ? fork->condition : build_not(&f->builder, fork->condition));
    }
    for (int side = 0; side < 2; side++) {
        enter_region(f, fork, side);
        values[side] = tensor_cast(f, values[side], type_element(f->context, type), 0);
        leave_region(f);
    }
    return yield_pair(f, fork, values);
}

/* What only one side computed, where the other side's paths will never look at it. */
static Object *export_object(Front *f, Fork *fork, int side, Object *object)
{
    if (!object || f->speculating)
        return object;
    if (may_hold_tensors(object)) {
        Object *copy = object_copy(f, object);
        descend(f);
        for (int i = 0; i < copy->items.count; i++)
            copy->items.items[i] = export_object(f, fork, side, object->items.items[i]);
        ascend(f);
        return copy;
    }
    if (!is_tensor(object) || object->value->region != fork->regions[side])
        return object;
    int64_t constant;
    if (value_integer(object->value, &constant))
        return object_tensor(f, build_integer(&f->builder, object->value->type, constant));
    Value *values[2] = {object->value, object->value};
    values[!side] = build_zero(&f->builder, object->value->type);
    return yield_pair(f, fork, values);
}

static Object *merge_items(Front *f, Fork *fork, const Object *first, const Object *second)
{
    Object *merged = object_copy(f, first);
    for (int i = 0; i < merged->items.count; i++) {
        Object *item = merged->items.items[i] =
            fork_merge(f, fork, first->items.items[i], second->items.items[i]);
        if (item->kind == OBJECT_UNSET)
            return item;
    }
    return merged;
}

Object *fork_merge(Front *f, Fork *fork, Object *first, Object *second)
{
    if (first == second)
        return first;
    if (!first || !second)
        return export_object(f, fork, first ? 0 : 1, first ? first : second);
    if (first->kind >= OBJECT_UNKNOWN || second->kind >= OBJECT_UNKNOWN)
        return first->kind >= OBJECT_UNKNOWN ? first : second;
    bool is_alike = first->kind == second->kind && is_aggregate(first) &&
                    first->items.count == second->items.count &&
                    !(first->kind == OBJECT_INSTANCE && (first->frozen || f->launching));
    if (is_alike) {
        descend(f);
        Object *merged = merge_items(f, fork, first, second);
        ascend(f);
        return merged;
    }
    if (object_same(f, first, second) && !(f->launching && is_mutable(first)))
        return first;
    if ((is_tensor(first) || is_number(first)) && (is_tensor(second) || is_number(second)))
        return merge_tensors(f, fork, (Object *[]){first, second});
    return mismatch(f, first, second);
}

static Variable merge_variable(Front *f, Fork *fork, const char *name, Variable first, Variable second)
{
    if (first.object == second.object)
        return first;
    if (!first.object || !second.object) {
        Variable set = first.object ? first : second;
        if (set.object->kind == OBJECT_UNSET)
            return set;
        Object *unset = object_new(f, OBJECT_UNSET);
        unset->unset =
            (Unset){arena_format(f->arena, "'%s' may have no value here: only one branch sets it", name),
                    "it is set here", NULL, set.assigned};
        return (Variable){unset, set.assigned};
    }
    Object *merged = fork_merge(f, fork, first.object, second.object);
    const Location *later = second.assigned->line >= first.assigned->line ? second.assigned : first.assigned;
    if (merged->kind == OBJECT_UNSET && merged != first.object && merged != second.object)
        merged->unset = (Unset){
            arena_format(f->arena, "the branches give '%s' no common type: %s", name, merged->unset.message),
            "its other value is set here", later,
            later == second.assigned ? first.assigned : second.assigned};
    return (Variable){merged, later};
}

static Variable variable_at(const Variables *variables, int index)
{
    return index < variables->count ? variables->items[index] : (Variable){0};
}

/* Either list is NULL if no path through that side needs it. */
static Variables *merge_variables(Front *f, Fork *fork, const Variables *first, const Variables *second)
{
    if (!first && !second)
        return NULL;
    int count = f->frame->names.count;
    Variables merged = {NEW_ARRAY(f->arena, Variable, count), count, count};
    spend(f, count / 16);
    for (int i = 0; i < count; i++) {
        if (first && second) {
            merged.items[i] = merge_variable(f, fork, f->frame->names.items[i], variable_at(first, i),
                                             variable_at(second, i));
        } else {
            merged.items[i] = variable_at(first ? first : second, i);
            merged.items[i].object = export_object(f, fork, first ? 0 : 1, merged.items[i].object);
        }
    }
    return arena_copy(f->arena, &merged, sizeof merged);
}

static Object *merge_result(Front *f, Fork *fork)
{
    Object *result = fork_merge(f, fork, fork->states[0].result, fork->states[1].result);
    if (result && result->kind == OBJECT_UNSET && !result->unset.blamed) {
        const char *why = result->unset.message;
        result->unset =
            (Unset){.message = arena_format(f->arena, "the values returned have no common type: %s", why),
                    .blamed = fork->location};
    }
    return result;
}

void fork_finish(Front *f, Fork *fork)
{
    const State *first = &fork->states[0], *second = &fork->states[1];
    Object *dead = object_bool(f, false);
    Variables *variables = merge_variables(f, fork, first->live == dead ? NULL : &first->variables,
                                           second->live == dead ? NULL : &second->variables);
    State merged = {.variables = variables ? *variables : fork->before.variables};
    merged.live = fork_merge(f, fork, first->live, second->live);
    merged.broke = fork_merge(f, fork, first->broke, second->broke);
    merged.returned = fork_merge(f, fork, first->returned, second->returned);
    merged.saved = merge_variables(f, fork, first->saved, second->saved);
    merged.result = merge_result(f, fork);
    f->frame->state = merged;
    if (f->speculating ||
        (!fork->results.count && !fork->regions[0]->ops.count && !fork->regions[1]->ops.count))
        return;
    Op *op = build_if(&f->builder, fork->condition, fork->regions[0], fork->regions[1]);
    for (int i = 0; i < fork->results.count; i++)
        fork->results.items[i]->value = op->results[i];
}
