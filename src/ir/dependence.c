#include "ir/dependence.h"

#include "ir/footprint.h"

#include <stddef.h>

/* Beyond these, a test costs more than it can win. */
enum { MOST_ACCESSES = 96, MOST_REFINED_PAIRS = 8 };

Dependences dependences_analyse(Context *context, const Function *function)
{
    return (Dependences){context, function, alias_analyse(context, function),
                         affine_analyse(context, function), function_use_counts(context, function)};
}

/* ---- Operations ---- */

bool op_is_access(const Op *op)
{
    return op->code == OP_LOAD || op->code == OP_ASYNC_COPY || op_writes_memory(op);
}

bool op_writes_memory(const Op *op)
{
    return op->code == OP_STORE || op->code == OP_ATOMIC || op->code == OP_BUFFER_STORE;
}

bool op_synchronises(const Dependences *d, const Op *op)
{
    return op->code == OP_PRINT || op->code == OP_ASSERT || op->code == OP_GRID_WAIT ||
           op->attr.flags & FLAG_VOLATILE ||
           (op->code == OP_ATOMIC && (d->uses[op->results[0]->id] || op->attr.atomic >= ATOMIC_LOAD));
}

const Op *region_synchronisation(const Dependences *d, const Region *region)
{
    EACH_OP(op, region) {
        const Op *found = op_synchronises(d, op) ? op : NULL;
        for (int i = 0; i < 2 && op->regions[i] && !found; i++)
            found = region_synchronisation(d, op->regions[i]);
        if (found)
            return found;
    }
    return NULL;
}

void accesses_add(Context *context, Accesses *accesses, const Op *op, bool writes_only)
{
    if (writes_only ? op_writes_memory(op) : op_is_access(op))
        VEC_PUSH(&context->arena, accesses, op);
    for (int i = 0; i < 2 && op->regions[i]; i++)
        EACH_OP(inner, op->regions[i])
            accesses_add(context, accesses, inner, writes_only);
}

void accesses_include(Context *context, Accesses *accesses, const Op *access)
{
    for (int i = 0; i < accesses->count; i++)
        if (accesses->items[i] == access)
            return;
    VEC_PUSH(&context->arena, accesses, access);
}

Accesses accesses_of_op(Context *context, const Op *op, bool writes_only)
{
    Accesses accesses = {0};
    accesses_add(context, &accesses, op, writes_only);
    return accesses;
}

static Value *pointer_of(const Op *access)
{
    return access->operands[ACCESS_POINTER];
}

static Roots roots_of(const Dependences *d, const Op *access)
{
    return d->aliases.roots[pointer_of(access)->id];
}

bool dependence_same_array(const Dependences *d, const Op *a, const Op *b)
{
    const Value *base = affine_of(d->affine, pointer_of(a))->base;
    return roots_of(d, a) & roots_of(d, b) & ~ROOT_UNKNOWN ||
           (base && base == affine_of(d->affine, pointer_of(b))->base);
}

/* ---- Tests ---- */

typedef struct Tester {
    const Dependences *d;
    const Reordering *reordering;
    Builder *b;
    Measurer whole, stepped;
} Tester;

/* The accesses of one side that go through one parameter, and all read or all write. */
typedef struct Group {
    Accesses accesses;
    Footprint footprint;
    bool measured;
} Group;

typedef VEC(Group) Groups;

static Value *both(Tester *t, Value *x, Value *y)
{
    return x && y ? build_binary(t->b, OP_AND, x, y) : NULL;
}

static Value *at_most(Tester *t, Value *x, Value *y)
{
    return build_binary(t->b, OP_LE, x, y);
}

static Groups grouped(const Tester *t, const Accesses *accesses)
{
    Arena *arena = &t->d->context->arena;
    Groups groups = {0};
    for (int i = 0; i < accesses->count; i++) {
        const Op *access = accesses->items[i];
        int at = 0;
        for (; at < groups.count; at++) {
            const Op *first = groups.items[at].accesses.items[0];
            if (roots_of(t->d, first) == roots_of(t->d, access) &&
                dependence_same_array(t->d, first, access) && first->code == access->code)
                break;
        }
        if (at == groups.count)
            VEC_PUSH(arena, &groups, (Group){0});
        VEC_PUSH(arena, &groups.items[at].accesses, access);
    }
    return groups;
}

static Footprint measure_group(Tester *t, Group *group)
{
    Footprint *all = &group->footprint;
    for (int i = 0; i < group->accesses.count && !group->measured; i++) {
        Footprint own = footprint_of(&t->whole, group->accesses.items[i]);
        if (i && own.begin)
            own = (Footprint){.begin = build_binary(t->b, OP_MIN, all->begin, own.begin),
                              .end = build_binary(t->b, OP_MAX, all->end, own.end)};
        *all = own;
        group->measured = !own.begin;
    }
    group->measured = true;
    return *all;
}

static Value *are_disjoint(Tester *t, Group *a, Group *b)
{
    Footprint x = measure_group(t, a), y = x.begin ? measure_group(t, b) : x;
    return y.begin ? build_binary(t->b, OP_OR, at_most(t, x.end, y.begin), at_most(t, y.end, x.begin)) : NULL;
}

/* Both move by one step, and the moved access has left behind all that the passed one has reached. A loop
 * that works in place does so. */
static Value *stays_ahead(Tester *t, const Op *moved, const Op *passed)
{
    Builder *b = t->b;
    Footprint x = footprint_of(&t->stepped, moved), y = footprint_of(&t->stepped, passed);
    if (!x.step || !y.step)
        return NULL;
    const Region *body = t->reordering->at->regions[0];
    Value *lead =
        region_ancestor(body, moved)->id < region_ancestor(body, passed)->id ? x.step : build_i64(b, 0);
    Value *behind = build_select(b, at_most(t, build_i64(b, 0), x.step),
                                 at_most(t, y.end, build_binary(b, OP_ADD, x.begin, lead)),
                                 at_most(t, build_binary(b, OP_ADD, x.end, lead), y.begin));
    return both(t, build_binary(b, OP_EQ, x.step, y.step), behind);
}

static Value *build_polynomial(Tester *t, Polynomial p)
{
    Value *sum = build_i64(t->b, 0);
    for (int i = 0; i < p.count; i++) {
        Value *product = build_i64(t->b, p.terms[i].coefficient);
        for (int f = 0; f < p.terms[i].count; f++) {
            Value *factor = footprint_scalar(&t->whole, p.terms[i].factors[f]);
            if (!factor)
                return NULL;
            product = build_binary(t->b, OP_MUL, product, factor);
        }
        sum = build_binary(t->b, OP_ADD, sum, product);
    }
    return sum;
}

/* The address, if it is a base and strides alone. The ranges of casts are among the footprint's conditions.
 */
static const Affine *strided_address(const Tester *t, const Op *access)
{
    const Affine *address = affine_of(t->d->affine, pointer_of(access));
    for (int i = 0; i < address->ranges.count; i++)
        if (range_folds_back(&address->ranges.items[i]))
            return NULL;
    return address->base && !address->opaque ? address : NULL;
}

/* Whether no two live elements share an address, in blocks of up to two axes. */
static Value *is_injective(Tester *t, const Op *access, const Affine *address)
{
    Builder *b = t->b;
    const Shape *shape = &pointer_of(access)->type->shape;
    Value *strides[2], *reaches[2], *holds = build_bool(b, true);
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1)
            continue;
        Value *stride = count < 2 ? build_polynomial(t, address->stride[axis]) : NULL;
        if (!stride)
            return NULL;
        strides[count] = build_unary(b, OP_ABS, stride);
        reaches[count] = build_binary(b, OP_MUL, strides[count], footprint_length(&t->whole, access, axis));
        if (address->narrow.count) /* the stride is known only modulo 2^32 */
            holds = both(t, holds, build_with_constant(b, OP_LE, strides[count], INT32_MAX));
        holds = both(t, holds, build_with_constant(b, OP_NE, strides[count++], 0));
    }
    if (count < 2)
        return holds;
    return both(
        t, holds,
        build_binary(b, OP_OR, at_most(t, reaches[0], strides[1]), at_most(t, reaches[1], strides[0])));
}

static Value *is_zero(Tester *t, Value *x)
{
    return x ? build_with_constant(t->b, OP_EQ, x, 0) : NULL;
}

/* Each element of one has the address of that element of the other, and of no other element. */
static Value *coincide(Tester *t, const Op *moved, const Op *passed)
{
    Context *context = t->d->context;
    const Type *type = pointer_of(moved)->type, *other = pointer_of(passed)->type;
    const Affine *x = strided_address(t, moved), *y = strided_address(t, passed);
    int size = scalar_bytes(type->pointee);
    if (!x || !y || !shape_equal(&type->shape, &other->shape) || size != scalar_bytes(other->pointee))
        return NULL;
    Value *bases[] = {footprint_scalar(&t->whole, x->base), footprint_scalar(&t->whole, y->base)};
    Value *gap = build_polynomial(t, polynomial_add(context, x->offset, y->offset, -1));
    if (!bases[0] || !bases[1] || !gap)
        return NULL;
    Value *holds = build_binary(
        t->b, OP_EQ, build_binary(t->b, OP_ADD, bases[0], build_with_constant(t->b, OP_MUL, gap, size)),
        bases[1]);
    for (int axis = 0; axis < type->shape.rank; axis++)
        holds = both(
            t, holds,
            is_zero(t, build_polynomial(t, polynomial_add(context, x->stride[axis], y->stride[axis], -1))));
    holds = both(t, holds, is_injective(t, passed, y));
    bool same_mask = moved->operands[ACCESS_MASK] == passed->operands[ACCESS_MASK];
    return same_mask ? holds : both(t, holds, is_injective(t, moved, x));
}

/* For groups that overlap. */
static Value *keep_their_order(Tester *t, const Group *a, const Group *b)
{
    Motion motion = t->reordering->motion;
    if ((motion != MOTION_AHEAD && motion != MOTION_INTERLEAVED) || t->reordering->over_grid ||
        a->accesses.count * b->accesses.count > MOST_REFINED_PAIRS)
        return NULL;
    Value *holds = build_bool(t->b, true);
    for (int i = 0; i < a->accesses.count; i++)
        for (int j = 0; j < b->accesses.count && holds; j++)
            holds = both(t, holds,
                         (motion == MOTION_AHEAD ? stays_ahead : coincide)(t, a->accesses.items[i],
                                                                           b->accesses.items[j]));
    return holds;
}

static bool share_one_pointer(const Group *a, const Group *b)
{
    for (int i = 0; i < a->accesses.count; i++)
        for (int j = 0; j < b->accesses.count; j++)
            if (pointer_of(a->accesses.items[i]) != pointer_of(b->accesses.items[j]))
                return false;
    return true;
}

/* NULL if no test can tell. */
static Value *test_groups(Tester *t, Group *a, Group *b)
{
    const Op *x = a->accesses.items[0], *y = b->accesses.items[0];
    Motion motion = t->reordering->motion;
    bool same_array = dependence_same_array(t->d, x, y);
    if ((!op_writes_memory(x) && !op_writes_memory(y)) ||
        (motion == MOTION_UNSYNCHRONISED && (same_array || (x->code == OP_ATOMIC && y->code == OP_ATOMIC))))
        return build_bool(t->b, true);
    if (same_array)
        return (motion == MOTION_INTERLEAVED || t->reordering->in_place) && share_one_pointer(a, b) &&
                       measure_group(t, a).begin
                   ? keep_their_order(t, a, b)
                   : NULL;
    Value *disjoint = are_disjoint(t, a, b), *ordered = disjoint ? keep_their_order(t, a, b) : NULL;
    return ordered ? build_binary(t->b, OP_OR, disjoint, ordered) : disjoint;
}

Value *dependence_test(const Dependences *d, const Reordering *reordering, Builder *b, Value *const *map)
{
    Measurer whole = {.builder = b, .map = map, .at = reordering->at, .over_grid = reordering->over_grid};
    Tester t = {d, reordering, b, whole, whole};
    t.stepped.loop = reordering->at;
    if (!reordering->moved.count || !reordering->passed.count)
        return build_bool(b, true);
    if (reordering->moved.count > MOST_ACCESSES || reordering->passed.count > MOST_ACCESSES)
        return build_bool(b, false);
    Groups moved = grouped(&t, &reordering->moved), passed = grouped(&t, &reordering->passed);
    Value *holds = build_bool(b, true);
    for (int i = 0; i < moved.count; i++)
        for (int j = 0; j < passed.count && holds; j++)
            holds = both(&t, holds, test_groups(&t, &moved.items[i], &passed.items[j]));
    if (t.whole.valid)
        holds = both(&t, holds, t.whole.valid);
    if (t.stepped.valid)
        holds = both(&t, holds, t.stepped.valid);
    return holds ? holds : build_bool(b, false);
}

Verdict dependence_judge(const Dependences *d, const Reordering *reordering)
{
    Builder scratch;
    builder_init(&scratch, d->context, "", NULL);
    Value *test = dependence_test(d, reordering, &scratch, NULL);
    return value_equals(test, 1) ? INDEPENDENT : value_equals(test, 0) ? DEPENDENT : TESTABLE;
}
