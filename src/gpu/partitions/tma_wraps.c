/* `rows % M`, or a clamp of the rows, reads others where TMA would give zeros. The two agree if the wrapped
 * axis stays an axis of its own, never summed over or moved, up to stores that mask those rows out. */
#include "gpu/partitions/tma.h"

typedef struct Trace {
    TmaAnalysis *analysis;
    const Range *range;
    int *axes; /* by value id: the wrapped axis plus one, for a value that depends on the load */
    bool changed, escapes;
} Trace;

static void mark(Trace *t, const Value *value, int axis)
{
    t->escapes |= axis < 0 || (t->axes[value->id] && t->axes[value->id] != axis + 1);
    t->changed |= !t->axes[value->id];
    t->axes[value->id] = axis < 0 ? 1 : axis + 1;
}

/* The axis of a view's result that an axis of its operand becomes; -1 if it is split or merged. */
static int through_view(const Op *op, int axis)
{
    BitMap map = bitmap_of_view(op);
    const Shape *shape = &op->results[0]->type->shape;
    for (int to = 0; to < shape->rank; to++)
        if (bitmap_apply(&map, axis_mask(shape, to)) == axis_mask(&op->operands[0]->type->shape, axis))
            return to;
    return -1;
}

static bool store_masks(Trace *t, const Op *store, int axis)
{
    Polynomial wanted = polynomial_add(t->analysis->spec->context, t->range->start, t->range->limit, -1);
    MaskBounds mask = affine_mask(t->analysis->affine, store->operands[ACCESS_MASK]);
    for (int i = 0; i < mask.ranges.count; i++)
        if (range_folds_back(&mask.ranges.items[i]))
            return false;
    for (int i = 0; i < mask.bounds.count; i++) {
        const Bound *bound = &mask.bounds.items[i];
        if (bound->axis == axis && bound->upper &&
            (polynomial_equal(bound->offset, wanted) ||
             (bound->narrow && polynomial_equal(tma_expand(t->analysis, bound->offset, NULL),
                                                tma_expand(t->analysis, wanted, NULL)))))
            return true;
    }
    return false;
}

/* The wrapped rows must be the same ones in each iteration that carries the value. */
static bool same_rows_throughout(const Trace *t, const Op *loop)
{
    const Polynomial *start = &t->range->start;
    for (int i = 0; i < start->count; i++)
        for (int f = 0; f < start->terms[i].count; f++)
            if (region_contains(loop->regions[0], start->terms[i].factors[f]->region))
                return false;
    return true;
}

static void follow_position(Trace *t, const Op *control, int index, int axis)
{
    mark(t, control->results[index], axis);
    if (op_is_loop(control))
        mark(t, control->regions[0]->arguments.items[loop_first_carried(control) + index],
             same_rows_throughout(t, control) ? axis : -1);
}

static void follow_operand(Trace *t, const Op *op, int operand, int axis)
{
    int rank = op->operands[operand]->type->shape.rank, to = -1;
    if (op_is_loop(op)) {
        follow_position(t, op, operand - loop_first_carried(op), axis);
        return;
    }
    if (op->code == OP_STORE || op->code == OP_ATOMIC)
        t->escapes |= operand != ACCESS_VALUE || !store_masks(t, op, axis);
    else if (op_kind(op->code) == KIND_ELEMENTWISE && op->code != OP_ASM)
        to = axis;
    else if (op_kind(op->code) == KIND_VIEW)
        to = through_view(op, axis);
    else if (op->code == OP_DOT)
        to = operand > DOT_ACCUMULATOR                    ? (axis ? -1 : operand - DOT_A_SCALES)
             : operand == 2 || axis != rank - 1 - operand ? axis
                                                          : -1;
    else if ((op->code == OP_REDUCE || op->code == OP_SCAN) && axis != op->attr.axis)
        to = axis - (op->code == OP_REDUCE && axis > op->attr.axis);
    else
        t->escapes = true;
    for (int i = 0; i < op->result_count && op->code != OP_ATOMIC; i++)
        mark(t, op->results[i], to);
}

static void follow(Op *op, void *state)
{
    Trace *t = state;
    for (int i = 0; i < op->operand_count; i++)
        if (t->axes[op->operands[i]->id])
            follow_operand(t, op, i, t->axes[op->operands[i]->id] - 1);
    for (int r = 0; r < 2 && op_kind(op->code) == KIND_CONTROL && op->regions[r]; r++)
        for (int i = 0; i < op->result_count; i++)
            if (t->axes[op->regions[r]->yields.items[i]->id])
                follow_position(t, op, i, t->axes[op->regions[r]->yields.items[i]->id] - 1);
}

bool tma_wrap_is_harmless(TmaAnalysis *analysis, const Op *load, const Range *range)
{
    Trace t = {analysis, range,
               .axes = NEW_ARRAY(&analysis->spec->context->arena, int, analysis->function->value_count)};
    mark(&t, load->results[0], range->axis);
    while (t.changed && !t.escapes) {
        t.changed = false;
        region_walk(analysis->function->body, follow, &t);
    }
    return !t.escapes;
}
