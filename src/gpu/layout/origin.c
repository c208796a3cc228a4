#include "gpu/layout/origin.h"

#include "gpu/layout/buffer.h"

enum { MOST_STEPS = 200, MOST_CARRIED_ELEMENTS = 256 };

typedef struct Search {
    Origin origin;
    BitMap to_read; /* from the block's index */
    int budget;
} Search;

static int64_t count_of(const Value *value)
{
    return shape_count(&value->type->shape);
}

static void search(Search *s, const Value *value, const BitMap *map)
{
    const Op *op = value->op;
    if (!value->type->shape.rank)
        return;
    if (op && (op->code == OP_LOAD || op->code == OP_BUFFER_READ)) {
        if (s->origin.read && count_of(value) <= count_of(s->origin.read->results[0]))
            return;
        s->origin.read = op;
        s->to_read = *map;
        return;
    }
    if (!op || op_kind(op->code) > KIND_VIEW || --s->budget < 0) {
        /* Scales that were loaded an iteration early reach the body as small carried blocks. */
        s->origin.only_reads &= !op && count_of(value) <= MOST_CARRIED_ELEMENTS;
        return;
    }
    BitMap view = op_kind(op->code) == KIND_VIEW ? bitmap_of_view(op) : bitmap_identity();
    BitMap onward = bitmap_compose(map, &view);
    for (int i = 0; i < op->operand_count; i++)
        search(s, op->operands[i], &onward);
}

Origin origin_of(const Contiguity *facts, const Value *block)
{
    const Shape *shape = &block->type->shape;
    Search s = {.origin = {.only_reads = true, .inner_axis = shape->rank - 1}, .budget = MOST_STEPS};
    BitMap identity = bitmap_identity();
    search(&s, block, &identity);
    const Op *read = s.origin.read;
    if (!read)
        return (Origin){.inner_axis = shape->rank - 1};
    const Shape *own = &read->results[0]->type->shape;
    int inner = read->code == OP_LOAD
                    ? axis_of_bit(own, contiguity_memory_order(facts, read->operands[ACCESS_POINTER]).bit[0])
                    : read->attr.buffer->inner_axis;
    uint32_t same = read->code == OP_LOAD ? contiguity_constant(&facts[read->results[0]->id])
                                          : read->attr.buffer->constant;
    EACH_BIT(bit, index_mask(block))
        s.origin.repeated |= (uint32_t) !(bitmap_apply(&s.to_read, 1u << bit) & ~same) << bit;
    for (int axis = 0; axis < shape->rank; axis++)
        if (bitmap_apply(&s.to_read, axis_mask(shape, axis)) & axis_mask(own, inner))
            s.origin.inner_axis = axis;
    return s.origin;
}
