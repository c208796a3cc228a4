#include "gpu/layout/preferences.h"

#include "gpu/layout/buffer.h"
#include "gpu/layout/origin.h"

#include <stdlib.h>

enum { GATHERING_LANE_BITS = 3 };

/* ---- Accesses ---- */

/* A scan across rows is cheapest where each thread has rows that follow each other. Memory does not mind. */
static Layout for_scans(const Coalescer *c, Layout layout, const Value *pointer, int first_bit)
{
    const Shape *shape = c->scan ? &c->scan->operands[0]->type->shape : NULL;
    if (!shape || !shape_equal(shape, &pointer->type->shape))
        return layout;
    uint32_t axis = axis_mask(shape, c->scan->attr.axis);
    int shift = count_ones(axis & layout_registers(&layout, pointer));
    uint32_t taken = axis & layout_mask(&layout, 0, MAX_THREAD_BITS);
    if (axis >> first_bit & 1 || taken << shift & ~axis)
        return layout;
    for (int t = 0; t < c->thread_bits; t++)
        if (layout.bit[t] != NO_BIT && axis >> layout.bit[t] & 1)
            layout.bit[t] = (int8_t)(layout.bit[t] + shift);
    return layout;
}

/* Reorders an access's bits so that few threads share a row. The warps take different rows, and then the
 * lanes do, but for those that cover a line of 128 bytes. */
static Bits rows_first(const Coalescer *c, const Value *pointer, const Bits *order, int vector)
{
    const Shape *shape = &pointer->type->shape;
    uint32_t row = axis_mask(shape, axis_of_bit(shape, order->bit[0]));
    Bits along = bits_without(order, ~row), across = bits_without(order, row), result = {0};
    int line = log2_ceil(128 / scalar_bytes(pointer->type->pointee));
    int spare = max_int(0, across.count - (c->thread_bits - LANE_BITS));
    int first = min_int(vector + LANE_BITS, max_int(line, vector + LANE_BITS - spare));
    if (first >= along.count || bits_mask(order, first) & ~row)
        return *order;
    for (int i = 0; i < order->count; i++)
        bits_append(&result, i < first                  ? along.bit[i]
                             : i < first + across.count ? across.bit[i - first]
                                                        : along.bit[i - across.count]);
    return result;
}

/* Puts the rest of the first axis last, after `kept` bits. A thread then has fewer rows, each of which takes
 * registers for its address. */
static Bits threads_across_rows(const Bits *order, const Shape *shape, int kept)
{
    if (order->count <= kept)
        return *order;
    uint32_t rest = axis_mask(shape, axis_of_bit(shape, order->bit[0])) & bits_mask(order, order->count) &
                    ~bits_mask(order, kept);
    Bits moved = bits_without(order, rest);
    bits_append_mask(&moved, rest);
    return moved;
}

Layout coalesced_layout(const Coalescer *c, const Op *access)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    Bits order = contiguity_memory_order(c->facts, pointer);
    int vector = contiguity_vector(c->facts, access, index_mask(pointer)).count;
    /* A copy has no use for idle threads, and needs four bytes at least. */
    if (access->code != OP_ASYNC_COPY)
        vector = min_int(vector, max_int(0, order.count - c->thread_bits));
    else
        order = bits_without(&order, access->attr.buffer->constant);
    if (c->by_rows && pointer->type->shape.rank > 1 && order.count)
        order = rows_first(c, pointer, &order, vector);
    if ((access->code == OP_ASYNC_COPY || access->attr.flags & FLAG_REGISTER_STAGED) &&
        contiguity_is_narrow(c->facts, access))
        order = threads_across_rows(
            &order, &pointer->type->shape,
            vector + (origin_of(c->facts, pointer).read ? GATHERING_LANE_BITS : LANE_BITS));
    /* A thread of an unaligned version has the rows that it has in the aligned one, and needs no others. */
    if (access->code != OP_ASYNC_COPY && access->attr.flags & FLAG_RARE && order.count) {
        int along =
            count_ones(axis_mask(&pointer->type->shape, axis_of_bit(&pointer->type->shape, order.bit[0])));
        int lanes = along - log2_ceil(VECTOR_BYTES / scalar_bytes(pointer->type->pointee));
        order =
            threads_across_rows(&order, &pointer->type->shape, vector + max_int(lanes, GATHERING_LANE_BITS));
    }
    Layout layout = layout_from(&order, vector, c->thread_bits);
    return access->code == OP_ASYNC_COPY || !order.count ? layout
                                                         : for_scans(c, layout, pointer, order.bit[0]);
}

/* The distinct aligned spans of `bytes` that one instruction of a warp touches. */
static int spans_touched(const Contiguity *pointer, const Layout *layout, int bytes)
{
    int spans = 1;
    EACH_BIT(bit, layout_mask(layout, 0, LANE_BITS))
        spans <<= !(pointer->known >> bit & 1) || llabs(pointer->step[bit]) >= bytes;
    return spans;
}

int64_t access_cost(const Coalescer *c, const Op *access, const Layout *layout)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    Contiguity facts = c->facts[pointer->id];
    /* Along the axis of a run, take unknown steps to go on with it. */
    Bits order = contiguity_memory_order(c->facts, pointer);
    for (int i = 0; i < order.count && order.bit[i] == order.bit[0] + i &&
                    !(contiguity_constant(&facts) >> order.bit[i] & 1);
         i++)
        if (!(facts.known >> order.bit[i] & 1) && axis_of_bit(&pointer->type->shape, order.bit[i]) ==
                                                      axis_of_bit(&pointer->type->shape, order.bit[0])) {
            facts.known |= 1u << order.bit[i];
            facts.step[order.bit[i]] = (int64_t)scalar_bytes(pointer->type->pointee) << i;
        }
    uint32_t registers = layout_registers(layout, pointer) & ~contiguity_constant(&facts);
    int64_t instructions =
        1 << (count_ones(registers) - contiguity_vector(c->facts, access, registers).count);
    if (contiguity_stray_vector(c->facts, access, registers).count) /* about four for eight elements */
        instructions /= 2;
    int each =
        access->code == OP_LOAD ? spans_touched(&facts, layout, 128) : spans_touched(&facts, layout, 32);
    /* A store to part of a sector costs the cache as much as a whole one, and more if it must merge them. */
    int bytes = (WARP * scalar_bytes(pointer->type->pointee))
                << contiguity_vector(c->facts, access, registers).count;
    bool writes = access->code == OP_STORE || access->code == OP_ATOMIC;
    return instructions * max_int(2, each) * (writes && bytes < 32 * each ? 2 : 1);
}

/* ---- Reductions, scans and shuffles ---- */

int64_t mixing_cost(const Op *op, const Value *block, const Layout *layout)
{
    enum { SHUFFLE_COST = 4, SHARED_COST = 8 };
    uint32_t registers = layout_registers(layout, block),
             mixed = op->code == OP_STATIC_SHUFFLE ? op->attr.shuffle->flips
                                                   : axis_mask(&block->type->shape, op->attr.axis);
    int combining = op->code == OP_SCAN ? op->regions[0]->ops.count : 0;
    int64_t cost = 0;
    EACH_BIT(bit, mixed & ~registers) {
        uint32_t gone = op->code == OP_STATIC_SHUFFLE ? 0
                        : op->code == OP_SCAN         ? mixed & ((1u << bit) - 1)
                                                      : mixed;
        bool in_lanes = layout_mask(layout, 0, LANE_BITS) >> bit & 1;
        cost += (int64_t)((in_lanes ? SHUFFLE_COST : SHARED_COST) * op->operand_count + combining)
                << count_ones(registers & ~gone);
    }
    return cost + (mixed & layout_mask(layout, LANE_BITS, MAX_THREAD_BITS) ? BARRIER_COST : 0);
}

int64_t conversion_cost(const Value *block, const Layout *to)
{
    return BARRIER_COST + (INT64_C(2) << count_ones(layout_registers(to, block)));
}

Layout scan_layout(const Op *scan, int thread_bits)
{
    const Value *block = scan->operands[0];
    Bits order = {0};
    bits_append_mask(&order, axis_mask(&block->type->shape, scan->attr.axis));
    bits_append_mask(&order, index_mask(block));
    return layout_from(&order, max_int(0, order.count - thread_bits), thread_bits);
}
