#include "gpu/layout/tensor.h"

#include "gpu/target/target.h"

enum { LEAST_STAGE_BYTES = 64, MOST_MOVED_BYTES = 128 /* by a thread in one instruction */ };

/* A row is a lane, but 64 rows take half of each warp's lanes. Scales have their rows in 32 lanes, of which
 * each warp has a copy, and four to a column. */
Buffer *tensor_buffer(Context *context, const Type *type, bool holds_scales)
{
    int rows = log2_ceil(type->shape.dims[0]), columns = log2_ceil(type->shape.dims[1]);
    int in_lanes = holds_scales ? LANE_BITS : min_int(rows, log2_ceil(TENSOR_LANES));
    Bits order = {0};
    bits_append_mask(&order, (1u << (holds_scales ? 2 : columns)) - 1);
    bits_append_mask(&order, ((1u << rows) - (1u << in_lanes)) << columns);
    bits_append_mask(&order, (1u << columns) - 1);
    Buffer *buffer = NEW(&context->arena, Buffer);
    *buffer =
        (Buffer){type, offsets_plain(&order, scalar_bytes(type->scalar)), 1, .stages = 1, .is_tensor = true};
    buffer->stage_bytes = max_int(buffer->offsets.bytes, LEAST_STAGE_BYTES);
    for (int bit = 0; bit < in_lanes; bit++)
        buffer->offsets.of[columns + bit] = (uint32_t)TENSOR_LANE << (bit + (in_lanes == 6 && bit >= 4));
    return buffer;
}

static int8_t bit_at(const Buffer *buffer, uint32_t offset)
{
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        if (buffer->offsets.of[bit] == offset)
            return (int8_t)bit;
    return NO_BIT;
}

/* But for scales, threads have the elements that mma.sync would give them. A second warpgroup takes the other
 * half of each warp's lanes, or else of the columns. */
TensorMove tensor_move(const Buffer *buffer, int thread_bits)
{
    bool holds_scales = bit_at(buffer, WARP * TENSOR_LANE) == NO_BIT;
    uint32_t size = (uint32_t)buffer->offsets.element_bytes,
             unit = size == 4 && buffer->type->shape.dims[1] >= 16 ? 8 : 4;
    TensorMove move = {holds_scales ? "32x32b"
                       : unit == 8  ? "16x256b"
                                    : "16x128b",
                       layout_replicated(), .repeats = 1};
    for (int t = 0; t < LANE_BITS + 2; t++)
        move.layout.bit[t] = bit_at(buffer, holds_scales || t >= LANE_BITS ? (uint32_t)TENSOR_LANE << t
                                            : t < 2                        ? unit << t
                                                    : (uint32_t)TENSOR_LANE << (t - 2));
    int8_t half = bit_at(buffer, 16 * TENSOR_LANE);
    if (thread_bits > LANE_BITS + 2 && !holds_scales)
        move.layout.bit[LANE_BITS + 2] =
            half != NO_BIT ? half : bit_at(buffer, (uint32_t)buffer->offsets.bytes / 2);
    for (uint32_t offset = size; offset < unit; offset *= 2)
        bits_append(&move.order, bit_at(buffer, offset));
    if (!holds_scales)
        bits_append(&move.order, bit_at(buffer, 8 * TENSOR_LANE));
    for (uint32_t offset = holds_scales ? unit : 4 * unit; size << move.order.count < MOST_MOVED_BYTES;
         offset *= 2) {
        int8_t bit = bit_at(buffer, offset);
        if (bit == NO_BIT || bit == move.layout.bit[LANE_BITS + 2])
            break;
        bits_append(&move.order, bit);
        move.repeats *= 2;
    }
    return move;
}
