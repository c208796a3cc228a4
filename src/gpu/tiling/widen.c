#include "gpu/tiling/widen.h"

#include "gpu/target/launcher.h"
#include "gpu/tiling/slice.h"
#include "ir/remat.h"

#include <stddef.h>

enum { MOST_DEPTH = 64 };

struct Widened {
    int axis;
    Value *value;
    bool is_pinned; /* it is moved to other axes, and not computed again */
    Widened *next;
};

static Builder *builder_of(const Widener *w)
{
    return &w->rewriter->builder;
}

/* ---- Shapes ---- */

Shape widen_shape(const Widener *w, const Value *old, int axis)
{
    return shape_with_length(&old->type->shape, axis, w->factor * length_along(old, axis));
}

static Value *move_instances(const Widener *w, const Value *old, Value *x, int from, int to)
{
    if (from == to)
        return x;
    Shape apart = shape_split(&old->type->shape, from, w->factor, length_along(old, from)),
          moved = widen_shape(w, old, to);
    int order[MAX_RANK];
    for (int i = 0; i < apart.rank; i++) {
        int own = i - (i > to);
        order[i] = i == to ? from : own + (own >= from);
    }
    Builder *b = builder_of(w);
    return build_reshape(b, build_permute(b, build_reshape(b, x, &apart), order), &moved);
}

/* ---- Indices that go on from one instance to the next. They stay a start plus a stride, as TMA needs ----
 */

static bool counts(const Widener *w, const Value *value)
{
    return value == w->counter || (w->follows && w->follows[value->id]);
}

static bool may_wrap(const Widener *w, const Value *value)
{
    const Contiguity *facts = &w->facts[value->id];
    return facts->low <= INT32_MIN && facts->high >= INT32_MAX;
}

/* What each instance adds to all the elements of the one before. */
static bool find_step(const Widener *w, Value *value, int depth, Polynomial *step)
{
    Context *context = w->spec->context;
    const Op *op = value->op;
    *step = polynomial_constant(context, counts(w, value));
    if (!w->varies[value->id] || counts(w, value))
        return true;
    if (!op || depth > MOST_DEPTH || scalar_is_float(value->type->scalar))
        return false;
    Polynomial other;
    if (op->code == OP_ADD || op->code == OP_SUB || op->code == OP_ADDPTR) {
        if (!find_step(w, op->operands[0], depth + 1, step) ||
            !find_step(w, op->operands[1], depth + 1, &other))
            return false;
        *step = polynomial_add(context, *step, other, op->code == OP_SUB ? -1 : 1);
        return true;
    }
    if (op->code == OP_MUL) {
        int moving = w->varies[op->operands[1]->id];
        Value *factor = value_uniform(op->operands[!moving]);
        return factor && !w->varies[factor->id] && find_step(w, op->operands[moving], depth + 1, &other) &&
               polynomial_multiply(context, other, polynomial_of(context, factor), step);
    }
    bool widens = op->code == OP_CAST && op->operands[0]->type->scalar == SCALAR_I32 &&
                  value->type->scalar == SCALAR_I64 && !may_wrap(w, op->operands[0]);
    return (widens || op->code == OP_SPLAT || op->code == OP_HINT || op_kind(op->code) == KIND_VIEW) &&
           find_step(w, op->operands[0], depth + 1, step);
}

static bool find_stride(const Widener *w, Value *value, int axis, Polynomial *stride)
{
    const Affine *affine = affine_of(w->affine, value);
    for (int i = 0; i < affine->ranges.count; i++) {
        const Range *range = &affine->ranges.items[i];
        if (range->axis == axis &&
            (range_folds_back(range) ||
             (may_wrap(w, range->op->operands[0]) && !(w->spec->has_dots && range->op->code == OP_CAST))))
            return false;
    }
    *stride = affine->stride[axis];
    return !(affine->opaque >> axis & 1) && host_knows_polynomial(*stride);
}

/* The first instance, with its axis made longer; or NULL. */
static Value *extend(const Widener *w, Value *old, int axis, Polynomial stride)
{
    Builder *b = builder_of(w);
    StepBuilder *host = w->spec->host;
    Value *first = build_slice(w->rewriter, w->facts, old, axis, length_along(old, axis));
    if (!first)
        return NULL;
    Shape shape = widen_shape(w, old, axis);
    bool is_pointer = old->type->scalar == SCALAR_PTR;
    if (is_pointer) {
        StepId size = step_of_operation(host, OP_ABS, (StepId[]){step_of_polynomial(host, stride)});
        launcher_require(w->spec, step_with(host, STEP_LT, size, INT32_MAX / shape.dims[axis]));
    }
    Scalar scalar = is_pointer ? SCALAR_I32 : old->type->scalar;
    Value *offsets = build_binary(
        b, OP_MUL, build_cast(b, build_axis_index(b, shape.rank, axis, shape.dims[axis]), scalar, 0),
        polynomial_build(w->rewriter, stride, scalar));
    return build_binary(b, is_pointer ? OP_ADDPTR : OP_ADD, first, offsets);
}

/* A pointer goes on in a straight line only while the 32-bit offsets that move it do not wrap, nor do those
 * that are cast to 64 bits. */
static bool require_straight(const Widener *w, Value *pointer, int axis)
{
    const Affine *address = affine_of(w->affine, pointer);
    for (int i = 0; i < address->ranges.count; i++) {
        const Range *range = &address->ranges.items[i];
        Value *index = range->op->operands[0];
        if (range->axis == axis && may_wrap(w, index) && !launcher_require_unwrapped(w->spec, index, true))
            return false;
    }
    for (int i = 0; i < address->narrow.count; i++) {
        Value *offset = address->narrow.items[i];
        if ((w->varies[offset->id] || !value_uniform(offset)) && may_wrap(w, offset) &&
            !launcher_require_unwrapped(w->spec, offset, true))
            return false;
    }
    return true;
}

/* `gap` is what lies between two instances: zero, unless one of its factors wraps. */
static bool find_gap(const Widener *w, Value *old, int axis, Polynomial *stride, Polynomial *gap)
{
    Scalar scalar = old->type->scalar;
    Polynomial step;
    if ((scalar != SCALAR_I32 && scalar != SCALAR_I64 && scalar != SCALAR_PTR) ||
        length_along(old, axis) == 1 || !find_step(w, old, 0, &step) || !find_stride(w, old, axis, stride) ||
        !host_knows_polynomial(step))
        return false;
    *gap = polynomial_add(w->spec->context, step, *stride, -length_along(old, axis));
    return !affine_expand(w->affine, affine_expand(w->affine, *gap)).count;
}

bool widen_continues(const Widener *w, Value *old, int axis)
{
    Polynomial stride, gap;
    return find_gap(w, old, axis, &stride, &gap);
}

static Value *continue_index(const Widener *w, Value *old, int axis)
{
    Polynomial stride, gap;
    Value *extended = find_gap(w, old, axis, &stride, &gap) && require_straight(w, old, axis)
                          ? extend(w, old, axis, stride)
                          : NULL;
    if (extended)
        launcher_require(w->spec,
                         step_with(w->spec->host, STEP_EQ, step_of_polynomial(w->spec->host, gap), 0));
    return extended;
}

bool widen_find_start(const Widener *w, Polynomial p, int64_t step, StepId *start)
{
    Context *context = w->spec->context;
    Polynomial rest = polynomial_add(context, p, polynomial_of(context, (Value *)w->counter), -step);
    if (!host_knows_polynomial(rest))
        return false;
    *start = step_of_polynomial(w->spec->host, rest);
    return true;
}

/* `arange(n) < size - counter * n`, or a bound that is the same in each instance and holds throughout. */
static Value *continue_bound(const Widener *w, Value *old, int axis)
{
    StepBuilder *host = w->spec->host;
    const Op *op = old->op;
    MaskBounds mask = affine_mask(w->affine, old);
    int length = length_along(old, axis), step = w->varies[old->id] ? length : 0;
    StepId start;
    Polynomial stride;
    if (mask.opaque || mask.bounds.count != 1 || mask.bounds.items[0].axis != axis ||
        !mask.bounds.items[0].upper || w->varies[op->operands[0]->id] || !value_uniform(op->operands[1]) ||
        w->facts[op->operands[0]->id].low < 0 || w->facts[op->operands[0]->id].high >= length ||
        !find_stride(w, op->operands[0], axis, &stride) ||
        !widen_find_start(w, mask.bounds.items[0].offset, step, &start))
        return NULL;
    /* Nothing wraps between these limits. */
    launcher_require(w->spec, step_with(host, STEP_LT, start, step ? 1 : 1 - length));
    launcher_require(w->spec, step_make(host, STEP_LT, step_constant(host, INT32_MIN), start));
    launcher_require(w->spec, step_with(host, STEP_LT, w->instances, INT32_MAX / (length * w->factor)));
    Shape shape = widen_shape(w, old, axis);
    Builder *b = builder_of(w);
    if (!step)
        return build_broadcast(b, build_bool(b, true), &shape);
    Value *index = extend(w, op->operands[0], axis, stride);
    return index ? build_binary(b, op->code, index, rewritten(w->rewriter, value_uniform(op->operands[1])))
                 : NULL;
}

/* ---- Any value ---- */

Value *widen_row(const Widener *w, Value *row, const Value *like, int axis)
{
    Builder *b = builder_of(w);
    Shape shape = widen_shape(w, like, axis), ones = {.rank = shape.rank};
    for (int i = 0; i < ones.rank; i++)
        ones.dims[i] = i == axis ? w->factor : 1;
    return build_broadcast(
        b, build_repeat(b, build_reshape(b, row, &ones), axis, length_along(like, axis), true), &shape);
}

static Value *widen_broadcast(Widener *w, Value *old, int axis)
{
    Builder *b = builder_of(w);
    Value *from = old->op->operands[0];
    Shape shape = widen_shape(w, old, axis);
    int length = length_along(old, axis);
    if (length_along(from, axis) == 1 && !w->varies[from->id])
        return build_broadcast(b, rewritten(w->rewriter, from), &shape);
    if (!from->type->shape.rank)
        return widen_row(w, widened(w, from, 0), old, axis);
    Value *x = widened(w, from, axis);
    return build_broadcast(b, length_along(from, axis) == length ? x : build_repeat(b, x, axis, length, true),
                           &shape);
}

static Value *widen_op(Widener *w, Value *old, int axis)
{
    Builder *b = builder_of(w);
    const Op *op = old->op;
    int inner = op_kind(op->code) == KIND_VIEW ? view_axis_under(op, axis) : axis;
    if (inner < 0)
        return move_instances(w, old, widened(w, old, 0), 0, axis);
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = widened(w, op->operands[i], inner);
    Attributes attr = op->attr;
    if (op->code == OP_HINT && attr.axis == axis &&
        (attr.hint == HINT_CONTIGUOUS || attr.hint == HINT_CONSTANT))
        attr.integer = min64(attr.integer, length_along(old, axis));
    Shape shape = widen_shape(w, old, axis);
    b->location = op->location;
    return build_value(b, op->code, attr, type_with_shape(b->context, old->type, &shape), op->operand_count,
                       operands);
}

static Value *widen(Widener *w, Value *old, int axis)
{
    Builder *b = builder_of(w);
    const Op *op = old->op;
    Value *first = w->rewriter->map[old->id], *made = NULL;
    Shape shape = widen_shape(w, old, axis);
    if (counts(w, old))
        return build_binary(b, OP_ADD, first,
                            build_cast(b, build_arange(b, w->factor), old->type->scalar, 0));
    if (!w->varies[old->id] && length_along(old, axis) == 1)
        return build_broadcast(b, first, &shape);
    if (op && (op->code == OP_LT || op->code == OP_LE) && w->instances)
        made = continue_bound(w, old, axis);
    else if (w->varies[old->id])
        made = continue_index(w, old, axis);
    if (made)
        return made;
    if (op && (op->code == OP_SPLAT || op->code == OP_BROADCAST))
        return widen_broadcast(w, old, axis);
    bool is_index =
        op && op->operand_count && op_is_rematerialisable(op) && !scalar_is_float(old->type->scalar);
    return w->varies[old->id] || is_index ? widen_op(w, old, axis)
                                          : build_repeat(b, first, axis, w->factor, false);
}

Widener widener_start(Specialisation *spec, const Function *function, const Value *counter,
                      const bool *varies)
{
    Context *context = spec->context;
    return (Widener){spec,
                     .facts = contiguity_analyse(context, function),
                     .affine = affine_analyse(context, function),
                     .counter = counter,
                     .varies = varies,
                     .built = NEW_ARRAY(&context->arena, Widened *, function->value_count)};
}

void widen_define(Widener *w, const Value *old, int axis, Value *value)
{
    w->built[old->id] = arena_copy(&w->spec->context->arena, &(Widened){axis, value, true, w->built[old->id]},
                                   sizeof(Widened));
}

Value *widened(Widener *w, Value *old, int axis)
{
    for (const Widened *known = w->built[old->id]; known; known = known->next)
        if ((known->axis == axis || known->is_pinned) &&
            region_contains(known->value->region, builder_of(w)->region))
            return move_instances(w, old, known->value, known->axis, axis);
    Value *value = widen(w, old, axis);
    widen_define(w, old, axis, value);
    w->built[old->id]->is_pinned = defined_by(old, OP_LOAD) && w->varies[old->id];
    return value;
}
