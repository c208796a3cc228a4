/* Shared memory: moving elements in and out of it, changing a block's layout through it, and tiles' lives. */
#include "gpu/lower.h"

#include "gpu/dot.h"

enum { EXCHANGE_BYTES = 32 * 1024, WARP_EXCHANGE_BYTES = 2048, MATRIX_ROW_BYTES = 16 };

/* ---- Buffers ---- */

Ref lower_shared_address(Lowering *l, int offset)
{
    return emit_with(l->e, LLVMAdd, l->entry->shared_base, offset);
}

Buffer lower_tile_buffer(Lowering *l, const Tile *tile, Value *slot)
{
    Ref within = emit_with(l->e, LLVMMul, lower_scalar(l, slot), tile->slot_bytes);
    return (Buffer){emit_binary(l->e, LLVMAdd, lower_shared_address(l, tile->address), within), tile->offsets,
                    tile->type->scalar, false};
}

Ref lower_buffer_address(Lowering *l, const Buffer *buffer, const Layout *layout, uint32_t index)
{
    /* Only the bits that the thread's part can also have need an XOR; the rest become an immediate. */
    uint32_t reach = 0, offset = offsets_apply(&buffer->offsets, index);
    EACH_BIT(bit, layout_mask(layout, 0, LAYOUT_BITS))
        reach |= buffer->offsets.of[bit];
    Ref own = emit_with(l->e, LLVMXor, lower_spread(l, layout, buffer->offsets.of), offset & reach);
    return emit_with(l->e, LLVMAdd, emit_binary(l->e, LLVMAdd, buffer->base, own), offset & ~reach);
}

static const char *matrix_shape(Lowering *l, const Transfer *transfer, int count)
{
    return arena_format(&l->context->arena, "sync.aligned.m8n8.x%d%s.shared.b16", count,
                        transfer->kind == TRANSFER_TRANSPOSED ? ".trans" : "");
}

void lower_buffer_read(Lowering *l, const Buffer *buffer, const Layout *layout, const Bits *order,
                       uint32_t fixed, uint32_t registers, Ref *elements)
{
    uint32_t repeats = 0; /* bits that the address does not depend on */
    for (int i = 0; i < order->count; i++)
        repeats |= (uint32_t)!buffer->offsets.of[order->bit[i]] << order->bit[i];
    Bits distinct = bits_without(order, repeats);
    bool whole_rows = !buffer->scattered && offsets_apply(&buffer->offsets, fixed) % MATRIX_ROW_BYTES == 0;
    Transfer transfer = transfer_choose(&buffer->offsets, layout, &distinct, whole_rows);
    int length = 1 << transfer.bits.count;
    uint32_t rest = bits_mask(&distinct, distinct.count) & ~bits_mask(&transfer.bits, transfer.bits.count);
    for (uint32_t i = 0; i < 1u << count_ones(rest); i++) {
        uint32_t index = fixed | bits_deposit(i, rest);
        Ref address = lower_buffer_address(l, buffer, &transfer.address, index), read[MOST_PACKED];
        Words words = words_for(l->e, buffer->scalar, length);
        Ptx ptx = ptx_begin(l->e, words.type, words.count);
        if (transfer.kind == TRANSFER_VECTOR)
            ptx_append(&ptx, "ld.shared%s %o, %a;", words.suffix, 0, words.count, address);
        else
            ptx_append(&ptx, words.count == 1 ? "ldmatrix.%s {%o}, %a;" : "ldmatrix.%s %o, %a;",
                       matrix_shape(l, &transfer, words.count), 0, words.count, address);
        ptx_end(&ptx, words.word);
        words_unpack(l->e, &words, buffer->scalar, read, length);
        for (uint32_t j = 0; j < (uint32_t)length << count_ones(repeats); j++) {
            uint32_t within = bits_spell(&transfer.bits, j % length) | bits_deposit(j / length, repeats);
            elements[bits_extract(index | within, registers)] = read[j % length];
        }
    }
}

static bool has_stmatrix(const Lowering *l, const Layout *layout)
{
    return l->form->target->sm >= 90 && !layout_copies(layout, l->thread_bits);
}

void lower_buffer_write(Lowering *l, const Buffer *buffer, const Layout *layout, const Bits *order,
                        uint32_t fixed, uint32_t registers, const Ref *elements)
{
    Transfer transfer =
        transfer_choose(&buffer->offsets, layout, order, !buffer->scattered && has_stmatrix(l, layout));
    int length = 1 << transfer.bits.count;
    uint32_t rest = bits_mask(order, order->count) & ~bits_mask(&transfer.bits, transfer.bits.count);
    Ref owner = lower_is_first(l, layout_copies(layout, l->thread_bits));
    for (uint32_t i = 0; i < 1u << count_ones(rest); i++) {
        uint32_t index = fixed | bits_deposit(i, rest);
        Ref address = lower_buffer_address(l, buffer, &transfer.address, index), written[MOST_PACKED];
        for (int j = 0; j < length; j++)
            written[j] = elements[bits_extract(index | bits_spell(&transfer.bits, (uint32_t)j), registers)];
        Words words = words_pack(l->e, buffer->scalar, written, length);
        if (transfer.kind == TRANSFER_VECTOR)
            ptx_do(l->e, "%pst.shared%s %a, %l;", owner, words.suffix, address, words.word, words.count);
        else
            ptx_do(l->e, words.count == 1 ? "stmatrix.%s %a, {%l};" : "stmatrix.%s %a, %l;",
                   matrix_shape(l, &transfer, words.count), address, words.word, words.count);
    }
}

/* ---- Between threads ---- */

Ref lower_shuffle(Lowering *l, Ref value, const char *mode, Ref lane)
{
    Emitter *e = l->e;
    LLVMTypeRef type = LLVMTypeOf(value);
    int bits = type == e->i1 ? 1 : 8 * (int)LLVMABISizeOfType(LLVMGetModuleDataLayout(e->unit->module), type);
    if (bits == 32)
        return ptx_value(e, type, "shfl.sync.%s.b32 $0, %l, %v, 31, -1;", mode, &value, 1, lane);
    LLVMTypeRef integer = LLVMIntTypeInContext(e->unit->llvm, (unsigned)bits);
    Ref whole = emit_cast(e, LLVMBitCast, value, integer), moved;
    if (bits < 32) {
        moved = emit_cast(e, LLVMTrunc, lower_shuffle(l, emit_cast(e, LLVMZExt, whole, e->i32), mode, lane),
                          integer);
    } else {
        Ref halves = emit_cast(e, LLVMBitCast, whole, LLVMVectorType(e->i32, 2)), each[2];
        for (int i = 0; i < 2; i++)
            each[i] = lower_shuffle(l, emit_extract(e, halves, i), mode, lane);
        moved = emit_vector(e, each, 2);
    }
    return emit_cast(e, LLVMBitCast, moved, type);
}

static bool stays_in_warps(const Lowering *l, const Layout *from, const Layout *to)
{
    for (int t = LANE_BITS; t < l->thread_bits; t++)
        if (from->bit[t] != to->bit[t] || from->bit[t] == NO_BIT)
            return false;
    return true;
}

static Bits listed(uint32_t mask)
{
    Bits list = {0};
    bits_append_mask(&list, mask);
    return list;
}

Ref *lower_exchange(Lowering *l, Scalar scalar, uint32_t bits, const Layout *from, const Ref *elements,
                    const Layout *to)
{
    uint32_t written = bits & ~layout_mask(from, 0, LAYOUT_BITS),
             read = bits & ~layout_mask(to, 0, LAYOUT_BITS);
    bool by_warp = stays_in_warps(l, from, to);
    /* A large block goes in rounds, over bits that are in registers on both sides. */
    int size = scalar_bytes(scalar),
        budget = by_warp ? WARP_EXCHANGE_BYTES << (l->thread_bits - LANE_BITS) : EXCHANGE_BYTES;
    uint32_t rounds = 0;
    while (size << count_ones(bits & ~rounds) > budget && written & read & ~rounds)
        rounds |= 1u << (31 - __builtin_clz(written & read & ~rounds));

    Buffer buffer = {.offsets = offsets_between(from, to, bits & ~rounds, size, has_stmatrix(l, from)),
                     .scalar = scalar};
    int address = space_scratch(l->space, buffer.offsets.bytes);
    buffer.base = lower_shared_address(l, address);
    for (int t = LANE_BITS; t < l->thread_bits && by_warp; t++)
        by_warp = buffer.offsets.of[from->bit[t]] == (uint32_t)buffer.offsets.bytes >> (l->thread_bits - t);
    Touch touch = {.begin = address, .end = address + buffer.offsets.bytes, .by_warp = by_warp};
    Bits writes = listed(written & ~rounds), reads = listed(read & ~rounds);
    Ref *result = lower_new_block(l, read);
    for (uint32_t round = 0; round < 1u << count_ones(rounds); round++) {
        touch.writes = true;
        if (hazards_touch(&l->hazards, touch) && by_warp)
            ptx_do(l->e, "bar.warp.sync -1;");
        lower_buffer_write(l, &buffer, from, &writes, bits_deposit(round, rounds), written, elements);
        if (by_warp)
            ptx_do(l->e, "bar.warp.sync -1;");
        touch.writes = false;
        hazards_touch(&l->hazards, touch);
        lower_buffer_read(l, &buffer, to, &reads, bits_deposit(round, rounds), read, result);
    }
    return result;
}

/* ---- Tiles ---- */

void lower_touch_tile(Lowering *l, const Tile *tile, bool writes)
{
    if (!tile->ring)
        hazards_touch(&l->hazards, (Touch){.writes = writes,
                                           .begin = tile->address,
                                           .end = tile->address + tile->slots * tile->slot_bytes});
}

Ref *lower_tile_read(Lowering *l, const Op *op, const Layout *layout)
{
    Buffer buffer = lower_tile_buffer(l, op->attr.detail, op->operands[0]);
    uint32_t registers = layout_registers(layout, op->results[0]);
    Ref *elements = lower_new_block(l, registers);
    Bits order = listed(registers);
    lower_touch_tile(l, op->attr.detail, false);
    lower_buffer_read(l, &buffer, layout, &order, 0, registers, elements);
    return elements;
}

static bool writes_for_wgmma(const Op *op)
{
    return op && op->code == OP_TILE_WRITE && ((const Tile *)op->attr.detail)->async_read;
}

/* The operation before or after this one, but for constants. */
static const Op *neighbour(const Op *op, int direction)
{
    Op *const *ops = op->parent->ops.items;
    int at = 0;
    while (ops[at] != op)
        at++;
    for (at += direction; at >= 0 && at < op->parent->ops.count; at += direction)
        if (ops[at]->code != OP_CONST)
            return ops[at];
    return NULL;
}

void lower_tile_write(Lowering *l, const Op *op)
{
    const Tile *tile = op->attr.detail;
    const Layout *layout = &l->layouts.ops[op->id];
    Buffer buffer = lower_tile_buffer(l, tile, op->operands[0]);
    uint32_t registers = layout_registers(layout, op->operands[1]);
    Bits order = listed(registers);
    const Ref *elements = lower_block(l, op->operands[1], layout);
    /* A pipeline's own barrier orders its slots, so only what takes over their memory need wait for this. */
    bool pipelined = tile->slots > 1 && !tile->ring;
    lower_touch_tile(l, tile, !pipelined);
    lower_buffer_write(l, &buffer, layout, &order, 0, registers, elements);
    if (pipelined)
        return;
    if (tile->ring) /* another lane may be the one that publishes it */
        hazards_barrier(&l->hazards);
    if (!writes_for_wgmma(op) || writes_for_wgmma(neighbour(op, 1)))
        return;
    ptx_do(l->e, "fence.proxy.async.shared::cta;");
    /* An earlier tile may have had its barrier already, ahead of this fence. */
    if (writes_for_wgmma(neighbour(op, -1)))
        hazards_barrier(&l->hazards);
}

static const Op *ancestor_in(const Region *region, const Op *op)
{
    while (op->parent != region)
        op = op->parent->owner;
    return op;
}

static void note_use(Lowering *l, const Op *op, Tile *tile)
{
    if (!tile || tile->ring)
        return;
    for (int i = 0; i < l->tiles.count; i++) {
        TileLife *life = &l->tiles.items[i];
        if (life->tile != tile)
            continue;
        const Region *region = life->first->parent;
        while (!region_contains(region, op->parent))
            region = region->parent;
        *life = (TileLife){tile, ancestor_in(region, life->first), ancestor_in(region, op), false, false};
        return;
    }
    tile->address = -1;
    VEC_PUSH(&l->context->arena, &l->tiles, ((TileLife){tile, op, op, false, false}));
}

static void note_uses(Op *op, void *state)
{
    if (op->code == OP_TILE_READ || op->code == OP_TILE_WRITE || op->code == OP_TILE_COPY)
        note_use(state, op, (Tile *)op->attr.detail);
    for (int side = DOT_A; side <= DOT_B && op->code == OP_MMA; side++)
        note_use(state, op, ((const DotPlan *)op->attr.detail)->operands[side].tile);
}

void lower_find_tile_lives(Lowering *l)
{
    region_walk(l->function->body, note_uses, l);
}

void lower_open_tiles(Lowering *l, const Op *op)
{
    for (int i = 0; i < l->tiles.count; i++) {
        Tile *tile = l->tiles.items[i].tile;
        if (l->tiles.items[i].first != op)
            continue;
        tile->address =
            space_take(l->space, tile->slots * tile->slot_bytes, min_int(TILE_ALIGN, tile->slot_bytes));
        /* A pipeline's own waits order its copies; only its first ones can meet an earlier user of the space.
         */
        if (op->code != OP_TILE_WRITE)
            hazards_claim(&l->hazards, tile->address, tile->address + tile->slots * tile->slot_bytes);
    }
}

void lower_close_tiles(Lowering *l, const Op *op)
{
    for (int i = 0; i < l->tiles.count; i++) {
        TileLife *life = &l->tiles.items[i];
        life->expired |= life->last == op;
        if (life->expired && life->tile->address >= 0 && !life->being_read) {
            space_give_back(l->space, life->tile->address);
            life->tile->address = -1;
        }
    }
}
