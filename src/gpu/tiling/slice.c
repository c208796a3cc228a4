#include "gpu/tiling/slice.h"

#include "ir/remat.h"

#include <stddef.h>

enum { MOST_STEPS = 500 };

Shape shape_with_length(const Shape *shape, int axis, int length)
{
    Shape changed = *shape;
    changed.rank = max_int(changed.rank, 1);
    changed.dims[axis] = length;
    return changed;
}

Shape shape_split(const Shape *shape, int axis, int outer, int inner)
{
    Shape parts = {.rank = shape->rank + 1};
    for (int i = 0; i < parts.rank; i++)
        parts.dims[i] = i == axis ? outer : i == axis + 1 ? inner : shape->dims[i - (i > axis)];
    return parts;
}

Value *build_repeat(Builder *b, Value *x, int axis, int times, bool each)
{
    const Shape *shape = &x->type->shape;
    int length = shape->dims[axis];
    Shape from = shape_split(shape, axis, each ? length : 1, each ? 1 : length),
          to = shape_split(shape, axis, each ? length : times, each ? times : length),
          joined = shape_with_length(shape, axis, length * times);
    return length == 1 ? build_broadcast(b, x, &joined)
                       : build_reshape(b, build_broadcast(b, build_reshape(b, x, &from), &to), &joined);
}

Value *build_axis_index(Builder *b, int rank, int axis, int length)
{
    Shape row = {.rank = rank};
    for (int i = 0; i < rank; i++)
        row.dims[i] = i == axis ? length : 1;
    return build_index(b, &row, axis);
}

int view_axis_under(const Op *view, int axis)
{
    if (view->code != OP_RESHAPE)
        return view->code == OP_PERMUTE ? view->attr.order[axis] : axis;
    const Shape *from = &view->operands[0]->type->shape;
    int64_t before = 1;
    for (int i = 0; i < axis; i++)
        before *= view->results[0]->type->shape.dims[i];
    int found = -1;
    int64_t ahead = 1;
    for (int i = 0; i < from->rank; ahead *= from->dims[i++])
        found = ahead == before ? i : found;
    return found;
}

typedef struct Slicer {
    Rewriter *rewriter;
    const Contiguity *facts;
    int budget;
} Slicer;

/* What it rises by from each kept element to the next, if that is one number. */
static bool find_rise(const Slicer *s, const Value *value, int axis, int spacing, int64_t *rise)
{
    const Contiguity *facts = &s->facts[value->id];
    uint32_t along = axis_mask(&value->type->shape, axis);
    uint32_t kept = along & ~bits_deposit((uint32_t)spacing - 1, along);
    if (!kept || kept & (~facts->known | facts->tested))
        return false;
    *rise = facts->step[trailing_zeros(kept)];
    EACH_BIT(bit, kept)
        if (facts->step[bit] != *rise << (bit - trailing_zeros(kept)))
            return false;
    return true;
}

static Value *slice(Slicer *s, Value *old, int axis, int spacing)
{
    Builder *b = &s->rewriter->builder;
    const Op *op = old->op;
    int length = length_along(old, axis);
    if (length == 1)
        return rewritten(s->rewriter, old);
    if (!op || !op_is_rematerialisable(op) || --s->budget < 0)
        return NULL;
    Shape shape = shape_with_length(&old->type->shape, axis, length / spacing);
    const Type *type = type_with_shape(b->context, old->type, &shape);
    int64_t rise;
    if (op->code == OP_ARANGE)
        return spacing == length ? build_zero(b, type)
                                 : build_with_constant(b, OP_MUL, build_arange(b, length / spacing), spacing);
    /* A quotient becomes a start plus a stride, which TMA can follow. */
    Value *first = (op->code == OP_DIV || op->code == OP_SHR) && scalar_is_integer(type->scalar) &&
                           find_rise(s, old, axis, spacing, &rise)
                       ? slice(s, old, axis, length)
                       : NULL;
    if (first)
        return build_binary(
            b, OP_ADD, first,
            build_with_constant(
                b, OP_MUL,
                build_cast(b, build_axis_index(b, shape.rank, axis, length / spacing), type->scalar, 0),
                rise));
    int inner = op_kind(op->code) == KIND_VIEW ? view_axis_under(op, axis) : axis;
    if (inner < 0 || (op->code == OP_RESHAPE && length_along(op->operands[0], inner) != length))
        return NULL;
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = slice(s, op->operands[i], inner, spacing)))
            return NULL;
    /* Only the first element is sure to start a run. */
    if (op->code == OP_HINT && op->attr.axis == axis &&
        (op->attr.hint != HINT_MULTIPLE_OF || spacing < length))
        return operands[0];
    return build_value(b, op->code, op->attr, type, op->operand_count, operands);
}

Value *build_slice(Rewriter *r, const Contiguity *facts, Value *old, int axis, int spacing)
{
    return slice(&(Slicer){r, facts, MOST_STEPS}, old, axis, spacing);
}

static int axis_under(const Op *op, int axis)
{
    return op_kind(op->code) == KIND_VIEW ? view_axis_under(op, axis) : axis;
}

static bool halves(const Region *body, const Value *old, int axis, int *budget)
{
    const Op *op = old->op;
    if (length_along(old, axis) == 1)
        return true;
    if (!op || --*budget < 0 || (op->code == OP_LOAD ? op->parent != body : !op_is_rematerialisable(op)))
        return false;
    int inner = axis_under(op, axis);
    bool can = inner >= 0 &&
               (op->code != OP_RESHAPE || length_along(op->operands[0], inner) == length_along(old, axis));
    for (int i = 0; i < op->operand_count && can; i++)
        can = halves(body, op->operands[i], inner, budget);
    return can;
}

bool can_halve(const Region *body, const Value *old, int axis)
{
    return halves(body, old, axis, &(int){MOST_STEPS});
}

Value *build_half(Rewriter *r, Value *old, int axis, Value *which)
{
    Builder *b = &r->builder;
    const Op *op = old->op;
    int length = length_along(old, axis) / 2;
    if (!length)
        return rewritten(r, old);
    if (op->code == OP_ARANGE)
        return build_binary(b, OP_ADD, build_arange(b, length),
                            build_with_constant(b, OP_MUL, which, length));
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = build_half(r, op->operands[i], axis_under(op, axis), which);
    Attributes attr = op->attr;
    if (op->code == OP_HINT && attr.axis == axis)
        attr.integer = min64(attr.integer, length);
    Shape shape = shape_with_length(&old->type->shape, axis, length);
    b->location = op->location;
    return build_value(b, op->code, attr, type_with_shape(b->context, old->type, &shape), op->operand_count,
                       operands);
}
