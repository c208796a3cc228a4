/* Iterators, which are as lazy as Python's: they see changes to what they go through, and run only once. */
#include "front/evaluator.h"

#include <string.h>

static Object *iterator_new(Front *f, Iterator iterator)
{
    Object *object = object_new(f, OBJECT_ITERATOR);
    iterator.region = f->building ? f->builder.region : NULL;
    object->iterator = arena_copy(f->arena, &iterator, sizeof iterator);
    return object;
}

static int64_t range_bound(Front *f, const Object *range, int which)
{
    const Object *bound = to_compile_time(f, range->items.items[which]);
    if (!is_integer(bound) || bound->wide)
        fail(f, "this range's bounds must be known at compile time, but one is %s",
             object_describe(f, bound));
    return bound->integer;
}

Object *iterator_of(Front *f, Object *iterable)
{
    if (require_known(f, iterable)->kind == OBJECT_ITERATOR)
        return iterable;
    if (iterable->kind == OBJECT_CLASS && class_member(f, iterable, "_members_", 0))
        iterable = require_known(f, class_member(f, iterable, "_members_", 0));
    Object *own = iterable->kind == OBJECT_INSTANCE ? call_special(f, iterable, "__iter__", NULL) : NULL;
    if (own && own->kind == OBJECT_ITERATOR)
        return own;
    if (iterable->kind == OBJECT_SET && iterable->items.count > 1)
        fail(f, "the order of a set cannot be known; use sorted()");
    if (iterable->kind == OBJECT_RANGE)
        return iterator_new(f, (Iterator){.source = iterable, .next = range_bound(f, iterable, RANGE_START)});
    if (iterable->kind == OBJECT_STRING)
        return iterator_new(f, (Iterator){.source = iterable});
    if (!is_sequence(iterable) && iterable->kind != OBJECT_SET && iterable->kind != OBJECT_DICT)
        fail(f, "cannot iterate over %s", object_describe(f, iterable));
    return iterator_new(f, (Iterator){.source = iterable, .length = iterable->items.count});
}

Object *iterator_zipping(Front *f, Objects iterables)
{
    Objects inner = {0};
    for (int i = 0; i < iterables.count; i++) {
        Object *iterator = iterator_of(f, iterables.items[i]);
        VEC_PUSH(f->arena, &inner, iterator);
    }
    return iterator_new(f, (Iterator){.inner = inner, .ended = !inner.count});
}

static Object *start_clause(Front *f, const Node *clause)
{
    Object *iterable = evaluate_known(f, clause->second);
    point_at(f, clause);
    return iterator_of(f, iterable);
}

Object *iterator_of_comprehension(Front *f, const Node *node)
{
    int count = node->items.count;
    Objects inner = {NEW_ARRAY(f->arena, Object *, count), count, count};
    inner.items[0] = start_clause(f, node->items.items[0]);
    return iterator_new(f, (Iterator){.inner = inner, .node = node, .frame = frame_inner(f)});
}

/* ---- One step ---- */

static Object *next_of_source(Front *f, Iterator *iterator)
{
    const Object *source = require_known(f, iterator->source);
    int64_t at = iterator->next;
    if (source->kind == OBJECT_RANGE) {
        int64_t stop = range_bound(f, source, RANGE_STOP), step = range_bound(f, source, RANGE_STEP);
        iterator->ended = __builtin_add_overflow(at, step, &iterator->next);
        return (step > 0 ? at < stop : at > stop) ? object_int(f, at) : NULL;
    }
    if (source->kind == OBJECT_STRING) {
        const char *start = source->string + at;
        iterator->next += *start ? character_bytes(start) : 0;
        return *start ? object_string(f, arena_string(f->arena, start, (size_t)(iterator->next - at))) : NULL;
    }
    if (!is_sequence(source) && source->items.count != iterator->length)
        fail(f, "%s changes its size while it is gone through", object_describe(f, source));
    iterator->next++;
    return at >= source->items.count     ? NULL
           : source->kind == OBJECT_DICT ? source->keys.items[at]
                                         : source->items.items[at];
}

static Object *next_of_zip(Front *f, const Iterator *iterator)
{
    Object *row = object_new(f, OBJECT_TUPLE);
    for (int i = 0; i < iterator->inner.count; i++) {
        Object *item = iterator_next(f, iterator->inner.items[i]);
        if (!item)
            return NULL;
        object_append(f, row, item);
    }
    return row;
}

static Object *comprehension_element(Front *f, const Node *node)
{
    if (node->kind != NODE_PAIR)
        return evaluate_held(f, node);
    Object *key = evaluate_known(f, node->first);
    return object_with_items(f, OBJECT_TUPLE, 2, (Object *[]){key, evaluate_held(f, node->second)});
}

/* Goes forwards through the clauses while each lets the round on, and back to the last `for` when one does
 * not. A `for` that is under way has an iterator in `inner`. */
static Object *next_of_comprehension(Front *f, Iterator *iterator)
{
    const Nodes *clauses = &iterator->node->items;
    Object **inner = iterator->inner.items;
    bool forwards = false;
    for (int at = clauses->count - 1; at >= 0 && at < clauses->count; at += forwards ? 1 : -1) {
        const Node *clause = clauses->items[at];
        if (clause->kind != NODE_ITERATION) {
            forwards = forwards && object_truth(f, evaluate_condition(f, clause));
            continue;
        }
        if (forwards)
            inner[at] = start_clause(f, clause);
        point_at(f, clause);
        Object *item = inner[at] ? iterator_next(f, inner[at]) : NULL;
        forwards = item != NULL;
        if (item)
            assign(f, clause->first, item);
        else
            inner[at] = NULL;
    }
    return forwards ? comprehension_element(f, iterator->node->first->items.items[0]) : NULL;
}

Object *iterator_next(Front *f, Object *object)
{
    require_changeable(f, object);
    Iterator *iterator = object->iterator;
    if (iterator->running)
        fail(f, "this iterator is used inside itself, or after an error");
    if (iterator->ended)
        return NULL;
    Frame *frame = f->frame;
    const Location *location = f->builder.location;
    descend(f);
    iterator->running = true;
    f->frame = iterator->frame ? iterator->frame : frame;
    Object *item = iterator->source ? next_of_source(f, iterator)
                   : iterator->node ? next_of_comprehension(f, iterator)
                                    : next_of_zip(f, iterator);
    f->frame = frame;
    f->builder.location = location;
    iterator->running = false;
    iterator->ended |= !item;
    ascend(f);
    return item;
}

Objects object_elements(Front *f, Object *iterable)
{
    if (is_sequence(iterable))
        return iterable->items;
    Object *list = object_new(f, OBJECT_LIST), *iterator = iterator_of(f, iterable);
    for (Object *item; (item = iterator_next(f, iterator));)
        object_append(f, list, item);
    return list->items;
}

Objects object_members(Front *f, Object *iterable)
{
    return iterable->kind == OBJECT_SET ? iterable->items : object_elements(f, iterable);
}
