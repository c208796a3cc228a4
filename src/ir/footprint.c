/* Sums and products are read as exact integers. Whatever else takes a 32-bit operand, as a pointer does its
 * offset, sees it wrapped, so its bounds hold only where that operand's bounds fit. */
#include "ir/footprint.h"

#include "base/bits.h"
#include "ir/affine.h"

#include <stddef.h>

enum { MOST_STEPS = 400, MOST_LIMITS = 8 };

/* Each element lies in [low + step * t, high + step * t]. */
typedef struct Interval {
    Value *low, *high; /* NULL if nothing is known */
    Value *step;
    Value *exact; /* the one scalar that every element is, in its own type; or NULL */
    /* Of an integer that nothing bounds on one side, until a clamp or a mask does. */
    bool open_below, open_above;
} Interval;

/* For each axis of a value, the axis of the access that it becomes, or -1. */
typedef struct Axes {
    int8_t of[MAX_RANK];
} Axes;

/* Wherever the mask holds, `index` is below `bound`, or at most that. */
typedef struct Limit {
    const Value *index;
    int axis;
    Value *bound;
    bool inclusive;
} Limit;

typedef struct Limits {
    int count;
    Limit items[MOST_LIMITS];
} Limits;

static Interval interval_of(Measurer *m, const Limits *limits, Value *value, const Axes *axes);

bool value_precedes(const Value *value, const Op *at)
{
    return region_contains(value->region, at->parent) && (!value->op || value->op->id < at->id);
}

/* ---- Arithmetic ---- */

static bool is_open(Interval x)
{
    return x.open_below || x.open_above;
}

static Value *apply(Measurer *m, Opcode code, Value *x, Value *y)
{
    return build_binary(m->builder, code, x, y);
}

static Value *number(Measurer *m, int64_t value)
{
    return build_i64(m->builder, value);
}

static void require_at_most(Measurer *m, Value *x, Value *y)
{
    Value *holds = apply(m, OP_LE, x, y);
    m->valid = m->valid ? apply(m, OP_AND, m->valid, holds) : holds;
}

static Interval exactly(Measurer *m, Value *scalar)
{
    Builder *b = m->builder;
    Scalar kind = scalar->type->scalar;
    Value *wide = kind == SCALAR_PTR        ? build_bitcast(b, scalar, type_scalar(b->context, SCALAR_I64))
                  : scalar_is_integer(kind) ? build_cast(b, scalar, SCALAR_I64, 0)
                                            : NULL;
    return (Interval){wide, wide, .exact = scalar};
}

static Value *last_iteration(Measurer *m, const Op *loop)
{
    const Op *kept_apart = m->loop;
    Map scalars = m->scalars;
    if (kept_apart && loop != kept_apart) {
        m->loop = NULL;
        m->scalars = (Map){0};
    }
    m->counting++;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a counter belongs to a loop
    Interval count = interval_of(m, &(Limits){0}, loop->operands[0], &(Axes){0});
    m->counting--;
    m->scalars = m->loop == kept_apart ? m->scalars : scalars;
    m->loop = kept_apart;
    return count.low && !count.open_above
               ? apply(m, OP_MAX, apply(m, OP_SUB, count.high, number(m, 1)), number(m, 0))
               : NULL;
}

/* The same over all iterations. */
static Interval flattened(Measurer *m, Interval x)
{
    Value *last = x.step ? last_iteration(m, m->loop) : NULL;
    if (!last)
        return x.step ? (Interval){0} : x;
    Value *reach = apply(m, OP_MUL, x.step, last), *zero = number(m, 0);
    return (Interval){.low = apply(m, OP_ADD, x.low, apply(m, OP_MIN, reach, zero)),
                      .high = apply(m, OP_ADD, x.high, apply(m, OP_MAX, reach, zero))};
}

static int64_t least_of(Scalar scalar)
{
    return scalar_is_signed(scalar) ? -(INT64_C(1) << (scalar_bits(scalar) - 1)) : 0;
}

static int64_t greatest_of(Scalar scalar)
{
    return least_of(scalar) + (INT64_C(1) << scalar_bits(scalar)) - 1;
}

/* For an operation that sees the value as its type holds it. */
static Interval unwrapped(Measurer *m, Interval x, Scalar scalar)
{
    Interval all = is_open(x) ? (Interval){0} : flattened(m, x);
    if (!all.low || scalar == SCALAR_I64 || scalar == SCALAR_PTR)
        return all.low ? x : all;
    if (x.exact && x.exact->type->scalar == scalar && scalar != SCALAR_U64)
        return x;
    require_at_most(m, number(m, least_of(scalar)), all.low);
    if (scalar != SCALAR_U64)
        require_at_most(m, all.high, number(m, greatest_of(scalar)));
    return x;
}

static Interval scaled(Measurer *m, Interval x, Value *factor)
{
    Value *ends[] = {apply(m, OP_MUL, x.low, factor), apply(m, OP_MUL, x.high, factor)};
    Value *step = x.step ? apply(m, OP_MUL, x.step, factor) : NULL;
    int64_t constant;
    if (value_integer(factor, &constant))
        return (Interval){ends[constant < 0], ends[constant >= 0], .step = step};
    return (Interval){apply(m, OP_MIN, ends[0], ends[1]), apply(m, OP_MAX, ends[0], ends[1]), .step = step};
}

static Interval sum(Measurer *m, Interval x, Interval y)
{
    Value *step = x.step && y.step ? apply(m, OP_ADD, x.step, y.step) : x.step ? x.step : y.step;
    return (Interval){apply(m, OP_ADD, x.low, y.low), apply(m, OP_ADD, x.high, y.high), .step = step};
}

/* Of two intervals with no step. */
static Interval by_ends(Measurer *m, Opcode on_lows, Opcode on_highs, Interval x, Interval y)
{
    if (!x.low || !y.low || (on_lows != on_highs && (is_open(x) || is_open(y))))
        return (Interval){0};
    return (Interval){.low = apply(m, on_lows, x.low, y.low), .high = apply(m, on_highs, x.high, y.high)};
}

static Interval either(Measurer *m, Interval x, Interval y)
{
    return by_ends(m, OP_MIN, OP_MAX, flattened(m, x), flattened(m, y));
}

static bool is_point(Interval x)
{
    return x.low == x.high && !x.step;
}

static Interval product(Measurer *m, Interval x, Interval y)
{
    if (is_point(x) || is_point(y))
        return is_point(y) ? scaled(m, x, y.low) : scaled(m, y, x.low);
    x = flattened(m, x);
    y = flattened(m, y);
    return x.low && y.low ? either(m, scaled(m, x, y.low), scaled(m, x, y.high)) : (Interval){0};
}

/* In the operation's own width, where a GPU divides much faster. */
static Interval quotient(Measurer *m, Opcode code, Scalar scalar, Interval x, Value *divisor)
{
    Builder *b = m->builder;
    Value *ends[] = {x.low, x.high};
    for (int i = 0; i < 2; i++)
        ends[i] = build_cast(
            b, apply(m, code, build_cast(b, ends[i], scalar, 0), build_cast(b, divisor, scalar, 0)),
            SCALAR_I64, 0);
    return (Interval){.low = ends[0], .high = ends[1]};
}

/* The operations that are not linear. Their operands have no step. */
static Interval of_other(Measurer *m, const Op *op, Interval x, Interval y)
{
    Scalar scalar = op->results[0]->type->scalar;
    Value *zero = number(m, 0), *one = number(m, 1);
    if (op->code == OP_MIN || op->code == OP_MAX)
        return by_ends(m, op->code, op->code, x, y);
    if (!y.low || (!x.low && op->code != OP_REM && op->code != OP_AND))
        return (Interval){0};
    m->is_doubtful |= m->has_loose_loop && !is_point(y);
    bool divides = op->code == OP_DIV || op->code == OP_REM;
    /* A division by zero has no defined result, so bounds over a grid need only hold for the other divisors.
     */
    if (divides && m->over_grid && !is_point(y))
        y.low = apply(m, OP_MAX, y.low, apply(m, OP_MIN, apply(m, OP_ADD, y.low, one), one));
    require_at_most(m, divides ? one : zero, y.low);
    if (op->code == OP_AND)
        return (Interval){.low = zero,
                          .high = value_equals(x.low ? x.low : one, 0) ? apply(m, OP_MIN, x.high, y.high)
                                                                       : y.high};
    if (op->code != OP_REM)
        return either(m, quotient(m, op->code, scalar, x, y.low), quotient(m, op->code, scalar, x, y.high));
    Value *most = apply(m, OP_SUB, y.high, one), *least = apply(m, OP_SUB, one, y.high);
    if (!x.low)
        return (Interval){.low = least, .high = most};
    return (Interval){.low = apply(m, OP_MAX, least, apply(m, OP_MIN, x.low, zero)),
                      .high = apply(m, OP_MIN, most, apply(m, OP_MAX, x.high, zero))};
}

static Interval of_linear(Measurer *m, const Op *op, Interval x, Interval y)
{
    int64_t count;
    switch (op->code) {
    case OP_ADD:
        return sum(m, x, y);
    case OP_SUB:
        m->has_loose_loop |= m->counting && !is_point(y);
        return sum(m, x, scaled(m, y, number(m, -1)));
    case OP_ADDPTR:
        return sum(m, x, scaled(m, y, number(m, scalar_bytes(op->results[0]->type->pointee))));
    case OP_MUL:
        return product(m, x, y);
    default:
        if (!value_integer(op->operands[1], &count) || count < 0 || count > 32)
            return (Interval){0};
        return scaled(m, x, number(m, INT64_C(1) << count));
    }
}

/* ---- Values ---- */

static Axes through_view(const Op *view, const Axes *axes)
{
    int to[MAX_RANK];
    view_match_axes(view, to);
    Axes inner = {0};
    for (int axis = 0; axis < view->operands[0]->type->shape.rank; axis++)
        inner.of[axis] = (int8_t)(to[axis] < 0 ? -1 : axes->of[to[axis]]);
    return inner;
}

/* Only clamps and sums keep the closed side. */
static Interval of_open(Measurer *m, const Op *op, Interval x, Interval y)
{
    bool is_min = op->code == OP_MIN, is_max = op->code == OP_MAX;
    if (!is_min && !is_max && op->code != OP_ADD)
        return (Interval){0};
    Interval z = by_ends(m, op->code, op->code, flattened(m, x), flattened(m, y));
    z.open_below = is_max ? x.open_below && y.open_below : x.open_below || y.open_below;
    z.open_above = is_min ? x.open_above && y.open_above : x.open_above || y.open_above;
    return z;
}

/* A loop's count is chosen by `start < stop`, and only that keeps its `stop - start` positive. */
static Interval of_first_arm(Measurer *m, const Op *select)
{
    const Op *assumed = m->assumed;
    Map scalars = m->scalars;
    m->assumed = select->operands[0]->op;
    m->scalars = (Map){0};
    Interval x = interval_of(m, &(Limits){0}, select->operands[1], &(Axes){0});
    m->assumed = assumed;
    m->scalars = scalars;
    return x;
}

static Interval of_positive_difference(Measurer *m, const Op *sub, Interval x, Interval y)
{
    Scalar scalar = sub->results[0]->type->scalar;
    x = flattened(m, unwrapped(m, x, scalar));
    y = flattened(m, unwrapped(m, y, scalar));
    Interval one = {.low = number(m, 1), .high = number(m, 1)};
    return x.low && y.low ? by_ends(m, OP_MAX, OP_MAX, of_linear(m, sub, x, y), one) : (Interval){0};
}

static Interval of_elementwise(Measurer *m, const Limits *limits, const Op *op, const Axes *axes)
{
    const Type *type = op->results[0]->type;
    Interval x[3] = {0};
    Value *exact[3] = {0};
    bool is_exact = true;
    for (int i = 0; i < op->operand_count; i++) {
        bool is_guarded = op->code == OP_SELECT && i == 1 && !type->shape.rank && !is_exact &&
                          defined_by(op->operands[0], OP_LT);
        x[i] = is_guarded ? of_first_arm(m, op) : interval_of(m, limits, op->operands[i], axes);
        exact[i] = x[i].exact;
        is_exact &= exact[i] != NULL;
    }
    if (op->code == OP_HINT)
        return x[0];
    x[0] = op->code == OP_SELECT && !x[0].exact ? (Interval){0} : x[0];
    bool is_clamped = op->code == OP_REM || op->code == OP_AND;
    x[0] = is_clamped && is_open(x[0]) ? (Interval){0} : x[0];
    if (is_open(x[0]) || is_open(x[1]) || is_open(x[2]))
        return op->code == OP_SELECT ? (Interval){0} : of_open(m, op, x[0], x[1]);
    if (is_exact)
        return exactly(m, build_value(m->builder, op->code, op->attr, type_element(m->builder->context, type),
                                      op->operand_count, exact));
    if (op->code == OP_SUB && m->assumed && m->assumed->operands[0] == op->operands[1] &&
        m->assumed->operands[1] == op->operands[0])
        return of_positive_difference(m, op, x[0], x[1]);
    switch (op->code) {
    case OP_ADD:
    case OP_SUB:
    case OP_ADDPTR:
    case OP_MUL:
    case OP_SHL:
        x[1] = op_offset_may_wrap(op) ? unwrapped(m, x[1], SCALAR_I32) : x[1];
        return x[0].low && x[1].low ? of_linear(m, op, x[0], x[1]) : (Interval){0};
    case OP_SELECT:
        return either(m, x[1], x[2]);
    case OP_CAST:
    case OP_BITCAST:
        x[0] = unwrapped(m, x[0], op->operands[0]->type->scalar);
        return scalar_is_float(type->scalar) ? (Interval){0} : unwrapped(m, x[0], type->scalar);
    case OP_MIN:
    case OP_MAX:
    case OP_DIV:
    case OP_REM:
    case OP_SHR:
    case OP_AND:
        for (int i = 0; i < 2; i++)
            x[i] = flattened(m, unwrapped(m, x[i], type->scalar));
        return of_other(m, op, x[0], x[1]);
    default:
        return (Interval){0};
    }
}

/* The bound that a loop's condition puts on the next value of something that it carries: on its `side` 0 an
 * upper one, on side 1 a lower. */
static Interval bound_in(Measurer *m, const Value *condition, const Value *next, int side, int depth)
{
    const Op *op = condition->op;
    Interval found = {0};
    for (int i = 0; op && op->code == OP_AND && i < 2 && !found.low && depth < MOST_LIMITS; i++)
        found = bound_in(m, op->operands[i], next, side, depth + 1);
    if (!op || (op->code != OP_LT && op->code != OP_LE) || op->operands[side] != next ||
        region_contains(next->region, op->operands[!side]->region))
        return found;
    Interval bound = interval_of(m, &(Limits){0}, op->operands[!side], &(Axes){0});
    bound = flattened(m, unwrapped(m, bound, next->type->scalar));
    Value *inside = number(m, op->code == OP_LE ? 0 : side ? 1 : -1);
    return bound.low ? sum(m, bound, (Interval){.low = inside, .high = inside}) : bound;
}

/* A counter of a `while` loop lies between its start and the bound that it moves towards. */
static Interval of_counter(Measurer *m, const Op *loop, const Value *counter)
{
    const Region *body = loop->regions[0];
    const Value *next = body->yields.items[counter->index], *again = body->yields.items[loop->result_count];
    const Op *add = defined_by(next, OP_ADD);
    Scalar scalar = counter->type->scalar;
    if (!add || counter->type->shape.rank || !scalar_is_integer(scalar) ||
        (add->operands[0] != counter && add->operands[1] != counter))
        return (Interval){0};
    Value *increment = add->operands[add->operands[0] == counter];
    if (region_contains(body, increment->region) && !defined_by(increment, OP_CONST))
        return (Interval){0};
    Interval step = flattened(m, interval_of(m, &(Limits){0}, increment, &(Axes){0}));
    Interval start =
        unwrapped(m, interval_of(m, &(Limits){0}, loop->operands[counter->index], &(Axes){0}), scalar);
    Interval upper = bound_in(m, again, next, 0, 0), lower = bound_in(m, again, next, 1, 0);
    if (upper.low && lower.low)
        return either(m, start, (Interval){.low = lower.low, .high = upper.high});
    Interval all = either(m, start, upper.low ? upper : lower);
    if (!all.low || !step.low || is_open(step))
        return (Interval){0};
    require_at_most(m, upper.low ? number(m, 0) : step.high, upper.low ? step.low : number(m, 0));
    unwrapped(m, sum(m, all, step), scalar);
    return all;
}

static Interval of_argument(Measurer *m, const Value *argument)
{
    const Op *loop = argument->region->owner;
    if (loop && loop->code == OP_LOOP)
        return of_counter(m, loop, argument);
    if (!loop || loop->code != OP_FOR || argument->index)
        return (Interval){0};
    if (loop == m->loop)
        return (Interval){number(m, 0), number(m, 0), .step = number(m, 1)};
    Value *last = last_iteration(m, loop);
    return last ? (Interval){.low = number(m, 0), .high = last} : (Interval){0};
}

static Interval of_value(Measurer *m, const Limits *limits, Value *value, const Axes *axes)
{
    const Op *op = value->op;
    bool is_at_hand = m->over_grid ? !op && !value->region->parent : !m->at || value_precedes(value, m->at);
    if (!value->type->shape.rank && is_at_hand)
        return exactly(m, m->map ? m->map[value->id] : value);
    if (m->over_grid && op && op->code == OP_PROGRAM_ID) {
        Value *count = exactly(m, build_grid_query(m->builder, OP_NUM_PROGRAMS, op->attr.axis)).low;
        return (Interval){.low = number(m, 0), .high = apply(m, OP_SUB, count, number(m, 1))};
    }
    if (!op)
        return of_argument(m, value);
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return (Interval){.low = number(m, 0),
                          .high = number(m, op->code == OP_ARANGE ? value->type->shape.dims[0] - 1
                                                                  : (1 << op->attr.axis) - 1)};
    if (op->code == OP_SPLAT || op_kind(op->code) == KIND_VIEW) {
        Axes inner = op->code == OP_SPLAT ? *axes : through_view(op, axes);
        return interval_of(m, limits, op->operands[0], &inner);
    }
    const Op *clamp = op->code == OP_CAST ? defined_by(op->operands[0], OP_MAX) : NULL;
    if (clamp && value->type->scalar == SCALAR_I32 && scalar_is_float(clamp->results[0]->type->scalar) &&
        value_is_zero(clamp->operands[1]))
        return (Interval){number(m, 0), number(m, INT32_MAX), .open_above = true};
    if (op->code == OP_IF)
        return either(m, interval_of(m, limits, op->regions[0]->yields.items[value->index], axes),
                      interval_of(m, limits, op->regions[1]->yields.items[value->index], axes));
    return op_kind(op->code) <= KIND_ELEMENTWISE && op->code != OP_ASM ? of_elementwise(m, limits, op, axes)
                                                                       : (Interval){0};
}

/* The axis of the access along which a block varies, if it has just one that is longer than 1; else -1. */
static int only_axis(const Value *value, const Axes *axes)
{
    const Shape *shape = &value->type->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            return shape->dims[axis] == shape_count(shape) ? axes->of[axis] : -1;
    return -1;
}

static Interval limited(Measurer *m, const Limit *limit, Interval x)
{
    Scalar scalar = limit->index->type->scalar;
    Interval bound = interval_of(m, &(Limits){0}, limit->bound, &(Axes){0});
    if (!x.low || x.step || !bound.low || bound.step || is_open(bound))
        return x;
    Value *most = apply(m, OP_SUB, unwrapped(m, bound, scalar).high, number(m, !limit->inclusive));
    x = is_open(x) ? x : unwrapped(m, x, scalar);
    return (Interval){x.low, apply(m, OP_MAX, x.low, apply(m, OP_MIN, x.high, most)),
                      .open_below = x.open_below};
}

static Interval scanned(Measurer *m, Value *block)
{
    Builder *b = m->builder;
    void **known = map_slot(&b->context->arena, &m->blocks, &block, sizeof block);
    if (!*known) {
        Value *ends[2];
        for (int i = 0; i < 2; i++) {
            ends[i] = m->map ? m->map[block->id] : block;
            while (ends[i]->type->shape.rank)
                ends[i] = build_reduce(b, i ? OP_MAX : OP_MIN, ends[i], 0);
        }
        Interval x = {.low = exactly(m, ends[0]).low, .high = exactly(m, ends[1]).low};
        *known = arena_copy(&b->context->arena, &x, sizeof x);
    }
    return *(Interval *)*known;
}

static Interval interval_of(Measurer *m, const Limits *limits, Value *value, const Axes *axes)
{
    Arena *arena = &m->builder->context->arena;
    Scalar scalar = value->type->scalar;
    void **known = value->type->shape.rank ? NULL : map_slot(arena, &m->scalars, &value, sizeof value);
    if (known && *known)
        return *(Interval *)*known;
    if (--m->budget < 0)
        return (Interval){0};
    Interval x = of_value(m, limits, value, axes);
    if (scalar_is_integer(scalar) && scalar_bits(scalar) < 32 && !x.exact)
        x = (Interval){.low = number(m, least_of(scalar)), .high = number(m, greatest_of(scalar))};
    if (scalar == SCALAR_I32 && m->scans_blocks && (!x.low || is_open(x)) && value_precedes(value, m->at))
        x = scanned(m, value);
    if (scalar == SCALAR_I32 && !x.low)
        x = (Interval){number(m, INT32_MIN), number(m, INT32_MAX), .open_below = true, .open_above = true};
    for (int i = 0; i < limits->count; i++)
        if (limits->items[i].index == value && limits->items[i].axis == only_axis(value, axes))
            x = limited(m, &limits->items[i], x);
    if (known && m->budget >= 0)
        *known = arena_copy(arena, &x, sizeof x);
    return x;
}

/* ---- Accesses ---- */

static void find_limits(Limits *limits, const Value *mask, Axes axes, int depth)
{
    const Op *op = mask->op;
    if (!op || !mask->type->shape.rank || depth > MOST_LIMITS)
        return;
    for (int i = 0; i < op->operand_count && (op->code == OP_AND || op_kind(op->code) == KIND_VIEW); i++)
        find_limits(limits, op->operands[i], op->code == OP_AND ? axes : through_view(op, &axes), depth + 1);
    if ((op->code != OP_LT && op->code != OP_LE) || !value_uniform(op->operands[1]) ||
        !scalar_is_integer(op->operands[0]->type->scalar) || limits->count == MOST_LIMITS)
        return;
    const Value *index = op->operands[0];
    for (; index->op && op_kind(index->op->code) == KIND_VIEW; index = index->op->operands[0])
        axes = through_view(index->op, &axes);
    Limit limit = {index, only_axis(index, &axes), value_uniform(op->operands[1]), op->code == OP_LE};
    if (limit.axis >= 0)
        limits->items[limits->count++] = limit;
}

static Axes own_axes(void)
{
    Axes axes;
    for (int axis = 0; axis < MAX_RANK; axis++)
        axes.of[axis] = (int8_t)axis;
    return axes;
}

Footprint footprint_of(Measurer *m, const Op *access)
{
    Value *pointer = access->operands[ACCESS_POINTER];
    Limits limits = {0};
    Axes axes = own_axes();
    find_limits(&limits, access->operands[ACCESS_MASK], axes, 0);
    m->budget = MOST_STEPS;
    Interval x = interval_of(m, &limits, pointer, &axes);
    if (!x.low)
        return (Footprint){0};
    return (Footprint){x.low, apply(m, OP_ADD, x.high, number(m, scalar_bytes(pointer->type->pointee))),
                       x.step};
}

Value *footprint_scalar(Measurer *m, Value *scalar)
{
    m->budget = MOST_STEPS;
    Interval x = interval_of(m, &(Limits){0}, scalar, &(Axes){0});
    return x.exact ? x.low : NULL;
}

/* With no scalar wrapped that affine.h writes out. */
static Interval as_polynomial(Measurer *m, Value *value)
{
    const Op *op = --m->budget > 0 ? value->op : NULL;
    Opcode code = op ? op->code : OP_CONST;
    if (op &&
        (code == OP_SPLAT || op_kind(code) == KIND_VIEW || (code == OP_HINT && value->type->shape.rank)))
        return as_polynomial(m, op->operands[0]);
    int64_t count;
    if (!op || (code != OP_ADD && code != OP_SUB && code != OP_MUL &&
                (code != OP_SHL || !value_integer(op->operands[1], &count))))
        return interval_of(m, &(Limits){0}, value, &(Axes){0});
    Interval x = as_polynomial(m, op->operands[0]), y = as_polynomial(m, op->operands[1]);
    return x.low && y.low && !is_open(x) && !is_open(y) ? of_linear(m, op, x, y) : (Interval){0};
}

bool footprint_fits(Measurer *m, Value *offset, int64_t least)
{
    m->budget = MOST_STEPS;
    Interval x = as_polynomial(m, offset);
    if (!x.low || is_open(x))
        return false;
    require_at_most(m, number(m, least), x.low);
    require_at_most(m, x.high, number(m, INT32_MAX - WRAP_MARGIN));
    return true;
}

Value *footprint_length(Measurer *m, const Op *access, int axis)
{
    Limits limits = {0};
    find_limits(&limits, access->operands[ACCESS_MASK], own_axes(), 0);
    Value *length = number(m, access->operands[ACCESS_POINTER]->type->shape.dims[axis]);
    for (int i = 0; i < limits.count; i++) {
        const Op *index = limits.items[i].index->op;
        bool counts =
            index && (index->code == OP_ARANGE ||
                      (index->code == OP_ADD &&
                       ((value_uniform(index->operands[0]) && defined_by(index->operands[1], OP_ARANGE)) ||
                        (value_uniform(index->operands[1]) && defined_by(index->operands[0], OP_ARANGE)))));
        if (!counts || limits.items[i].axis != axis)
            continue;
        m->budget = MOST_STEPS;
        Interval x = interval_of(m, &limits, index->results[0], &(Axes){{(int8_t)axis}});
        if (x.low && !x.step && !is_open(x))
            length =
                apply(m, OP_MIN, length, apply(m, OP_ADD, apply(m, OP_SUB, x.high, x.low), number(m, 1)));
    }
    return length;
}
