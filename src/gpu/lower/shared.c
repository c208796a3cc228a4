/* Shared memory: moving elements in and out of it, and changing a block's layout through it. */
#include "gpu/lower/lower.h"

enum { EXCHANGE_BYTES = 32 * 1024, WARP_EXCHANGE_BYTES = 2048, MATRIX_ROW_BYTES = 16 };

/* ---- Buffers ---- */

Ref lower_shared_address(Lowering *l, int offset)
{
    return emit_with(l->e, LLVMAdd, l->entry->shared_base, offset);
}

SharedView lower_view_of(Lowering *l, const Buffer *buffer, Value *stage)
{
    Ref within = emit_with(l->e, LLVMMul, lower_scalar(l, stage), buffer->stage_bytes);
    return (SharedView){emit_binary(l->e, LLVMAdd,
                                    lower_shared_address(l, shared_residence(l->shared, buffer)->address),
                                    within),
                        buffer->offsets, buffer->type->scalar, false};
}

Ref lower_view_address(Lowering *l, const SharedView *view, const Layout *layout, uint32_t index)
{
    /* Only the bits that the thread's part can also have need an XOR; the rest become an immediate. */
    uint32_t reach = 0, offset = offsets_apply(&view->offsets, index);
    EACH_BIT(bit, layout_mask(layout, 0, LAYOUT_BITS))
        reach |= view->offsets.of[bit];
    Ref own = emit_with(l->e, LLVMXor, lower_spread(l, layout, view->offsets.of), offset & reach);
    return emit_with(l->e, LLVMAdd, emit_binary(l->e, LLVMAdd, view->base, own), offset & ~reach);
}

static const char *matrix_shape(Lowering *l, const Transfer *transfer, int count)
{
    return arena_format(&l->context->arena, "sync.aligned.m8n8.x%d%s.shared.b16", count,
                        transfer->kind == TRANSFER_TRANSPOSED ? ".trans" : "");
}

void lower_view_read(Lowering *l, const SharedView *view, const Layout *layout, const Bits *order,
                     uint32_t fixed, uint32_t registers, Ref *elements)
{
    uint32_t repeats = 0; /* bits that the address does not depend on */
    for (int i = 0; i < order->count; i++)
        repeats |= (uint32_t)!view->offsets.of[order->bit[i]] << order->bit[i];
    Bits distinct = bits_without(order, repeats);
    bool whole_rows = !view->scattered && offsets_apply(&view->offsets, fixed) % MATRIX_ROW_BYTES == 0;
    Transfer transfer = transfer_choose(&view->offsets, layout, &distinct, whole_rows);
    int length = 1 << transfer.bits.count;
    uint32_t rest = bits_mask(&distinct, distinct.count) & ~bits_mask(&transfer.bits, transfer.bits.count);
    for (uint32_t i = 0; i < 1u << count_ones(rest); i++) {
        uint32_t index = fixed | bits_deposit(i, rest);
        Ref address = lower_view_address(l, view, &transfer.address, index), read[MOST_PACKED];
        Words words = words_for(l->e, view->scalar, length);
        Ptx ptx = ptx_begin(l->e, words.type, words.count);
        if (transfer.kind == TRANSFER_VECTOR)
            ptx_append(&ptx, "ld.shared%s %o, %a;", words.suffix, 0, words.count, address);
        else
            ptx_append(&ptx, words.count == 1 ? "ldmatrix.%s {%o}, %a;" : "ldmatrix.%s %o, %a;",
                       matrix_shape(l, &transfer, words.count), 0, words.count, address);
        ptx_end(&ptx, words.word);
        if (length * scalar_bytes(view->scalar) == 1)
            emit_assume_bits(l->e, words.word[0], UINT8_MAX);
        words_unpack(l->e, &words, view->scalar, read, length);
        for (uint32_t j = 0; j < (uint32_t)length << count_ones(repeats); j++) {
            uint32_t within = bits_spell(&transfer.bits, j % length) | bits_deposit(j / length, repeats);
            elements[bits_extract(index | within, registers)] = read[j % length];
        }
    }
}

static bool has_stmatrix(const Lowering *l, const Layout *layout)
{
    return target_has(l->spec->target, HAS_STMATRIX) && !layout_copies(layout, l->thread_bits) &&
           !l->spec->schedule.spills_heavily;
}

void lower_view_write(Lowering *l, const SharedView *view, const Layout *layout, const Bits *order,
                      uint32_t fixed, uint32_t registers, const Ref *elements)
{
    Transfer transfer =
        transfer_choose(&view->offsets, layout, order, !view->scattered && has_stmatrix(l, layout));
    int length = 1 << transfer.bits.count;
    uint32_t rest = bits_mask(order, order->count) & ~bits_mask(&transfer.bits, transfer.bits.count);
    Ref owner = lower_is_first(l, layout_copies(layout, l->thread_bits));
    for (uint32_t i = 0; i < 1u << count_ones(rest); i++) {
        uint32_t index = fixed | bits_deposit(i, rest);
        Ref address = lower_view_address(l, view, &transfer.address, index), written[MOST_PACKED];
        for (int j = 0; j < length; j++)
            written[j] = elements[bits_extract(index | bits_spell(&transfer.bits, (uint32_t)j), registers)];
        Words words = words_pack(l->e, view->scalar, written, length);
        bool splits = words.count > 1 && l->spec->schedule.spills_heavily;
        l->entry->has_wide_shared_stores |= words.count > 1 && !splits;
        l->entry->has_split_shared_stores |= splits;
        /* ptxas would join plain stores again. */
        for (int w = 0, bytes = words.type == l->e->i64 ? 8 : 4; splits && w < words.count; w++)
            ptx_do(l->e, "%pst.volatile.shared.b%d %a, %l;", owner, 8 * bytes,
                   emit_with(l->e, LLVMAdd, address, w * bytes), &words.word[w], 1);
        if (splits)
            continue;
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

    SharedView view = {.offsets = offsets_between(from, to, bits & ~rounds, size, has_stmatrix(l, from)),
                       .scalar = scalar};
    int address = space_scratch(l->space, view.offsets.bytes);
    view.base = lower_shared_address(l, address);
    for (int t = LANE_BITS; t < l->thread_bits && by_warp; t++)
        by_warp = view.offsets.of[from->bit[t]] == (uint32_t)view.offsets.bytes >> (l->thread_bits - t);
    Touch touch = {.begin = address, .end = address + view.offsets.bytes, .by_warp = by_warp};
    Bits writes = listed(written & ~rounds), reads = listed(read & ~rounds);
    Ref *result = lower_new_block(l, read);
    for (uint32_t round = 0; round < 1u << count_ones(rounds); round++) {
        touch.writes = true;
        if (hazards_touch(&l->hazards, touch) && by_warp)
            ptx_do(l->e, "bar.warp.sync -1;");
        lower_view_write(l, &view, from, &writes, bits_deposit(round, rounds), written, elements);
        if (by_warp)
            ptx_do(l->e, "bar.warp.sync -1;");
        touch.writes = false;
        hazards_touch(&l->hazards, touch);
        lower_view_read(l, &view, to, &reads, bits_deposit(round, rounds), read, result);
    }
    return result;
}

Ref *lower_agree(Lowering *l, const Value *value, const Layout *layout, Ref *elements)
{
    uint32_t copies = layout_copies(layout, l->thread_bits);
    if (copies >> LANE_BITS)
        return lower_exchange(l, value->type->scalar, index_mask(value), layout, elements, layout);
    for (int r = 0; copies && r < 1 << count_ones(layout_registers(layout, value)); r++)
        elements[r] =
            lower_shuffle(l, elements[r], "idx", emit_with(l->e, LLVMAnd, l->thread, (WARP - 1) & ~copies));
    return elements;
}

/* ---- Buffers ---- */

void lower_touch_buffer(Lowering *l, const Buffer *buffer, bool writes)
{
    int address = shared_residence(l->shared, buffer)->address;
    if (!buffer->channel)
        hazards_touch(&l->hazards,
                      (Touch){writes, address, .end = address + buffer->stages * buffer->stage_bytes});
}

Ref *lower_buffer_read(Lowering *l, const Op *op, const Layout *layout)
{
    SharedView view = lower_view_of(l, op->attr.buffer, op->operands[0]);
    uint32_t registers = layout_registers(layout, op->results[0]);
    Ref *elements = lower_new_block(l, registers);
    Bits order = listed(registers);
    lower_touch_buffer(l, op->attr.buffer, false);
    lower_view_read(l, &view, layout, &order, 0, registers, elements);
    return elements;
}

static bool needs_fence(const Lowering *l, const Op *op)
{
    return op && op->code == OP_BUFFER_WRITE && shared_residence(l->shared, op->attr.buffer)->async_read;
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

void lower_buffer_write(Lowering *l, const Op *op)
{
    const Buffer *buffer = op->attr.buffer;
    const Layout *layout = &l->layouts.ops[op->id];
    SharedView view = lower_view_of(l, buffer, op->operands[0]);
    uint32_t registers = layout_registers(layout, op->operands[1]);
    Bits order = listed(registers);
    const Ref *elements = lower_block(l, op->operands[1], layout);
    /* A pipeline's own barrier orders its stages, so only what takes over their memory need wait for this. */
    bool pipelined = buffer->stages > 1 && !buffer->channel;
    lower_touch_buffer(l, buffer, !pipelined);
    lower_view_write(l, &view, layout, &order, 0, registers, elements);
    if (pipelined)
        return;
    if (!needs_fence(l, op) || needs_fence(l, neighbour(op, 1)))
        return;
    ptx_do(l->e, "fence.proxy.async.shared::cta;");
    /* An earlier buffer may have had its barrier already, ahead of this fence. */
    if (needs_fence(l, neighbour(op, -1)))
        hazards_barrier(&l->hazards);
}
