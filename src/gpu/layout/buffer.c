#include "gpu/layout/buffer.h"

enum { CHUNK_BYTES = 16, BANK_BITS = 3 };

Offsets offsets_plain(const Bits *order, int element_bytes)
{
    Offsets offsets = {.element_bytes = element_bytes, .bytes = element_bytes << order->count};
    for (int i = 0; i < order->count; i++)
        offsets.of[order->bit[i]] = (uint32_t)element_bytes << i;
    return offsets;
}

Buffer *buffer_new(Context *context, const Type *type, int inner_axis, uint32_t constant, int stages)
{
    int size = scalar_bytes(type->scalar);
    uint32_t inner = type->shape.rank ? axis_mask(&type->shape, inner_axis) & ~constant : 0;
    uint32_t others = ((uint32_t)shape_count(&type->shape) - 1) & ~inner & ~constant;
    int row_bytes = min_int(SWIZZLE_BYTES, size << count_ones(inner));
    Bits order = {0};
    bits_append_mask(&order, bits_deposit((uint32_t)(row_bytes / size - 1), inner));
    bits_append_mask(&order, others);
    bits_append_mask(&order, inner);

    Buffer *buffer = NEW(&context->arena, Buffer);
    *buffer =
        (Buffer){type, offsets_plain(&order, size), inner_axis, row_bytes, stages, .constant = constant};
    /* The swizzle XORs the low bits of the 128-byte line's number into the 16-byte chunk's. A buffer of one
     * row has no conflicts to avoid. */
    uint32_t chunk_bits = others ? (uint32_t)(row_bytes - 1) & ~(CHUNK_BYTES - 1u) : 0;
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        buffer->offsets.of[bit] ^= buffer->offsets.of[bit] >> BANK_BITS & chunk_bits;
    buffer->stage_bytes = (int)round_up(buffer->offsets.bytes, chunk_bits ? 8 * row_bytes : SWIZZLE_BYTES);
    return buffer;
}

Buffer *buffer_for_load(Context *context, const Contiguity *facts, const Op *load)
{
    const Value *block = load->results[0];
    Bits order = contiguity_memory_order(facts, load->operands[ACCESS_POINTER]);
    return buffer_new(context, block->type, axis_of_bit(&block->type->shape, order.bit[0]),
                      contiguity_constant(&facts[block->id]), 1);
}

Offsets offsets_through(const Offsets *offsets, const BitMap *map)
{
    Offsets seen = *offsets;
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        seen.of[bit] = map->to[bit] == NO_BIT ? 0 : offsets->of[map->to[bit]];
    return seen;
}

uint32_t offsets_apply(const Offsets *offsets, uint32_t index)
{
    uint32_t offset = 0;
    EACH_BIT(bit, index)
        offset ^= offsets->of[bit];
    return offset;
}

/* ---- Instructions ---- */

static bool lies_at(const Offsets *offsets, int bit, int offset)
{
    return bit != NO_BIT && offsets->of[bit] == (uint32_t)offset;
}

/* The bits of `order` that step through consecutive elements, up to `most_bytes` of them. */
static Bits vector_bits(const Offsets *offsets, const Bits *order, int most_bytes)
{
    Bits vector = {0};
    for (int i = 0; i < order->count && offsets->element_bytes << vector.count < most_bytes; i++)
        if (lies_at(offsets, order->bit[i], offsets->element_bytes << vector.count)) {
            bits_append(&vector, order->bit[i]);
            i = -1;
        }
    return vector;
}

/* ldmatrix and stmatrix move up to four 8 x 16-byte matrices; lanes 8j to 8j + 7 give the rows of the jth. */
static Transfer matrix_transfer(TransferKind kind, Bits word, const int8_t *rows, const Layout *layout,
                                const Bits *order)
{
    Transfer transfer = {kind, word, *layout};
    for (int t = 0; t < LANE_BITS; t++)
        transfer.address.bit[t] = (int8_t)(t < 3 ? rows[t] : NO_BIT);
    for (int i = 0, t = 3; i < order->count && t < LANE_BITS; i++)
        if (!(bits_mask(&word, word.count) >> order->bit[i] & 1)) {
            bits_append(&transfer.bits, order->bit[i]);
            transfer.address.bit[t++] = order->bit[i];
        }
    return transfer;
}

Transfer transfer_choose(const Offsets *offsets, const Layout *layout, const Bits *order, bool matrices)
{
    Transfer vector = {TRANSFER_VECTOR, vector_bits(offsets, order, CHUNK_BYTES), *layout};
    int size = offsets->element_bytes;
    const int8_t *lane = layout->bit;
    if (!matrices || size << vector.bits.count > 4)
        return vector;
    if (size << vector.bits.count == 4 && lies_at(offsets, lane[0], 4) && lies_at(offsets, lane[1], 8))
        return matrix_transfer(TRANSFER_MATRIX, vector.bits, lane + 2, layout, order);
    if (size == 2 && order->count && lies_at(offsets, lane[2], 2) && lies_at(offsets, lane[3], 4) &&
        lies_at(offsets, lane[4], 8))
        return matrix_transfer(TRANSFER_TRANSPOSED, (Bits){1, {order->bit[0]}},
                               (int8_t[]){order->bit[0], lane[0], lane[1]}, layout, order);
    return vector;
}

/* ---- Buffers between two layouts ---- */

static Bits register_order(const Layout *layout, uint32_t bits)
{
    Bits order = {0};
    bits_append_mask(&order, bits & ~layout_mask(layout, 0, LAYOUT_BITS));
    return order;
}

/* The first three bits outside the chunk that tell apart the lanes of one access. */
static uint32_t conflicting_bits(const Transfer *transfer, uint32_t chunk)
{
    uint32_t found = 0;
    for (int t = 0; t < LANE_BITS && count_ones(found) < BANK_BITS; t++)
        found |= layout_mask(&transfer->address, t, t + 1) & ~chunk;
    return found;
}

/* A buffer whose 16-byte chunks hold the `preferred` bits, as far as they go; and its instructions' cost. */
static Offsets with_chunk(const Layout *sides[2], uint32_t bits, int size, bool has_stmatrix, Bits preferred,
                          int *cost)
{
    for (int t = 0; t < LANE_BITS; t++)
        bits_append_mask(&preferred, layout_mask(sides[1], t, t + 1));
    /* Warps come last, so that each has a part of its own. */
    uint32_t warps = layout_mask(sides[0], LANE_BITS, MAX_THREAD_BITS);
    bits_append_mask(&preferred, bits & ~warps);
    bits_append_mask(&preferred, bits);
    Offsets offsets = offsets_plain(&preferred, size);
    Bits order = preferred;
    order.count = min_int(order.count, log2_ceil(CHUNK_BYTES / size));
    uint32_t chunk = bits_mask(&order, order.count), spread[2];
    *cost = 0;
    for (int side = 0; side < 2; side++) {
        Bits registers = register_order(sides[side], bits);
        Transfer transfer = transfer_choose(&offsets, sides[side], &registers, side || has_stmatrix);
        spread[side] = conflicting_bits(&transfer, chunk);
        *cost += 1 << (registers.count - transfer.bits.count);
    }
    /* The writer's lanes pick the banks; each lane bit that only the reader has flips one that it lacks. */
    int first_bank = order.count;
    bits_append_mask(&order, spread[0]);
    bits_append_mask(&order, spread[1]);
    bits_append_mask(&order, bits & ~warps);
    for (int t = LANE_BITS; t < MAX_THREAD_BITS; t++)
        bits_append_mask(&order, layout_mask(sides[0], t, t + 1));
    offsets = offsets_plain(&order, size);
    uint32_t banks = bits_mask(&order, min_int(order.count, first_bank + BANK_BITS)) & ~chunk;
    uint32_t spare = banks & ~spread[1];
    EACH_BIT(bit, spread[1] & ~banks) {
        offsets.of[bit] ^= offsets.of[trailing_zeros(spare)];
        spare &= spare - 1;
    }
    return offsets;
}

/* The chunk with which a side can move transposed matrices. */
static Bits matrix_columns(const Layout *layout)
{
    Bits chunk = {0};
    for (int t = 2; t < LANE_BITS; t++)
        bits_append_mask(&chunk, layout_mask(layout, t, t + 1));
    return chunk;
}

Offsets offsets_between(const Layout *from, const Layout *to, uint32_t bits, int element_bytes,
                        bool has_stmatrix)
{
    enum { PLAIN_CANDIDATES = 3 };
    const Layout *sides[] = {from, to};
    Bits common = {0};
    bits_append_mask(&common, bits & ~layout_mask(from, 0, LAYOUT_BITS) & ~layout_mask(to, 0, LAYOUT_BITS));
    Bits candidates[] = {register_order(to, bits), register_order(from, bits), common, matrix_columns(to),
                         matrix_columns(from)};
    Offsets best = {0};
    for (int i = 0, least = 0, cost; i < COUNT_OF(candidates); i++) {
        Offsets offsets = with_chunk(sides, bits, element_bytes, has_stmatrix, candidates[i], &cost);
        /* Transposed matrices must be packed and unpacked. */
        cost *= i < PLAIN_CANDIDATES ? 1 : 2;
        if (i == 0 || cost < least) {
            best = offsets;
            least = cost;
        }
    }
    return best;
}
