/* tcgen05: tensor memory's allocation, moves between it and registers, and the products. */
#include "gpu/layout/tensor.h"
#include "gpu/dots/dot.h"
#include "gpu/lower/lower.h"

enum { COLUMN_BYTES = 4, LEAST_COLUMNS = 32, MOST_ROWS = 128, MOST_COLUMNS = 256, DEPTH_BYTES = 32 };

/* Of the kernel's shared memory for tensor memory: an mbarrier for the last commit, and then the address. */
enum { STATE_BYTES = 16, ADDRESS_AT = 8 };

/* ---- The allocation, which the multiplying warp makes and frees. It is the last partition ---- */

void lower_set_up_tensor_memory(Entry *entry, const Specialisation *spec, Shared *shared)
{
    Emitter *e = &entry->emitter;
    int columns = 0, warp = -1;
    for (int r = 0; r < spec->channels.count; r++)
        for (int i = 0; i < spec->channels.items[r]->buffers.count; i++) {
            const Buffer *buffer = spec->channels.items[r]->buffers.items[i];
            if (!buffer->is_tensor)
                continue;
            shared_residence(shared, buffer)->address = columns;
            columns += buffer->stages * buffer->stage_bytes / COLUMN_BYTES;
        }
    for (int i = 0; i < spec->partitions.count; i++)
        warp += spec->partitions.items[i].warps;
    shared->tensor_columns = max_int(1 << log2_ceil(columns), LEAST_COLUMNS);
    shared->tensor_state = space_take(&shared->space, STATE_BYTES, STATE_BYTES);
    Ref state = emit_with(e, LLVMAdd, entry->shared_base, shared->tensor_state);
    Branch own =
        emit_if(e, emit_compare(e, LLVMIntEQ, entry_uniform_warp(entry), emit_i32(e, warp)), IN_BRANCH);
    ptx_do(e, "%pmbarrier.init.shared::cta.b64 %a, 1;",
           emit_compare(e, LLVMIntEQ, entry->thread, emit_i32(e, WARP * warp)), state);
    ptx_do(e,
           "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 %a, %d;\n"
           "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;",
           emit_with(e, LLVMAdd, state, ADDRESS_AT), shared->tensor_columns);
    emit_end_if(e, &own, NULL, 0);
}

static bool has_tensor_memory(const Lowering *l)
{
    return l->shared->tensor_columns &&
           (l->partition->role == ROLE_COMPUTE || l->partition->role == ROLE_MULTIPLY);
}

void lower_start_tensor_memory(Lowering *l)
{
    if (has_tensor_memory(l))
        l->tensor_base = ptx_value(l->e, l->e->i32, "ld.shared.b32 $0, %a;",
                                   lower_shared_address(l, l->shared->tensor_state + ADDRESS_AT));
}

void lower_tensor_commit(Emitter *e, Ref barrier)
{
    ptx_do(e, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 %a;", barrier);
}

/* The CTA must outlive the arrivals of its commits. */
void lower_finish_tensor_memory(Lowering *l)
{
    Emitter *e = l->e;
    int barrier = 1 + ROLE_MULTIPLY, threads = WARP * (l->spec->schedule.warps + 1);
    if (!has_tensor_memory(l))
        return;
    if (l->partition->role == ROLE_COMPUTE) {
        bool holds_sum = false; /* that it has read, and not passed on */
        for (int r = 0; r < l->spec->channels.count; r++)
            holds_sum |= l->spec->channels.items[r]->is_lent;
        ptx_do(e, "%sbar.arrive %d, %d;", holds_sum ? "tcgen05.fence::before_thread_sync;\n" : "", barrier,
               threads);
        return;
    }
    Ref state = lower_shared_address(l, l->shared->tensor_state);
    Branch one = lower_if_elected(e);
    lower_tensor_commit(e, state);
    emit_end_if(e, &one, NULL, 0);
    lower_wait_for_phase(e, state, emit_i32(e, 0));
    ptx_do(e,
           "bar.sync %d, "
           "%d;\ntcgen05.fence::after_thread_sync;\ntcgen05.dealloc.cta_group::1.sync.aligned.b32 %v, %d;",
           barrier, threads, l->tensor_base, l->shared->tensor_columns);
}

/* ---- Moves ---- */

static Ref stage_address(Lowering *l, const Buffer *buffer, Value *stage)
{
    Ref within = emit_with(l->e, LLVMMul, lower_scalar(l, stage), buffer->stage_bytes / COLUMN_BYTES);
    return emit_with(l->e, LLVMAdd, emit_binary(l->e, LLVMAdd, l->tensor_base, within),
                     shared_residence(l->shared, buffer)->address);
}

static Ref element_address(Lowering *l, const Buffer *buffer, Ref base, uint32_t index)
{
    return emit_with(l->e, LLVMAdd, base, offsets_apply(&buffer->offsets, index) / COLUMN_BYTES);
}

static void move_once(Lowering *l, const Op *op, const TensorMove *move, Ref address, Ref *const *elements)
{
    Emitter *e = l->e;
    Scalar scalar = op->attr.buffer->type->scalar;
    int each = COLUMN_BYTES / scalar_bytes(scalar), count = (1 << move->order.count) / each;
    Ref *words = NEW_ARRAY(&l->context->arena, Ref, count), packed[COLUMN_BYTES];
    if (op->code == OP_TENSOR_READ) {
        Ptx ptx = ptx_begin(e, emit_type(e, scalar), count);
        ptx_append(&ptx, "tcgen05.ld.sync.aligned.%s.x%d.b32 %o, %a;", move->shape, move->repeats, 0, count,
                   address);
        ptx_end(&ptx, words);
        for (int i = 0; i < count; i++)
            *elements[i] = words[i];
        return;
    }
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < each; j++)
            packed[j] = *elements[i * each + j];
        words[i] = words_pack(e, scalar, packed, each).word[0];
    }
    ptx_do(e, "tcgen05.st.sync.aligned.%s.x%d.b32 %a, %l;", move->shape, move->repeats, address, words,
           count);
}

void lower_tensor_move(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    const Buffer *buffer = op->attr.buffer;
    TensorMove move = tensor_move(buffer, l->thread_bits);
    Value *block = op->result_count ? op->results[0] : op->operands[1];
    uint32_t registers = layout_registers(&move.layout, block),
             rest = registers & ~bits_mask(&move.order, move.order.count);
    Ref *elements = op->result_count ? lower_new_block(l, registers) : lower_block(l, block, &move.layout);
    int8_t second = move.layout.bit[LANE_BITS + 2];
    Ref group = l->thread_bits > LANE_BITS + 2 ? emit_with(e, LLVMLShr, l->warp, 2) : emit_i32(e, 0);
    Ref base = emit_binary(
        e, LLVMAdd,
        emit_with(e, LLVMMul, emit_with(e, LLVMAnd, l->warp, GROUP_WARPS - 1),
                  WARP * TENSOR_LANE / COLUMN_BYTES),
        emit_with(e, LLVMMul, group, second == NO_BIT ? 0 : buffer->offsets.of[second] / COLUMN_BYTES));
    base = emit_binary(e, LLVMAdd, base, stage_address(l, buffer, op->operands[0]));
    /* Both warpgroups have all the scales. */
    bool is_copied = second == NO_BIT && l->thread_bits > LANE_BITS + 2;
    Branch first =
        is_copied ? emit_if(e, emit_compare(e, LLVMIntEQ, group, emit_i32(e, 0)), IN_BRANCH) : (Branch){0};
    Ref **places = NEW_ARRAY(&l->context->arena, Ref *, 1 << move.order.count);
    for (uint32_t n = 0; n < 1u << count_ones(rest); n++) {
        uint32_t index = bits_deposit(n, rest);
        for (uint32_t i = 0; i < 1u << move.order.count; i++)
            places[i] = &elements[bits_extract(index | bits_spell(&move.order, i), registers)];
        move_once(l, op, &move, element_address(l, buffer, base, index), places);
    }
    if (is_copied)
        emit_end_if(e, &first, NULL, 0);
    if (op->result_count || op->attr.integer)
        ptx_do(e, "tcgen05.wait::%s.sync.aligned;", op->result_count ? "ld" : "st");
    if (op->result_count)
        lower_define(l, block, elements);
}

/* ---- Products ---- */

static const char *kind_name(const DotPlan *plan, int scales)
{
    Scalar scalar = plan->operands[DOT_A].type->scalar;
    if (scales)
        return scales == 1   ? "mxf8f6f4.block_scale.scale_vec::1X"
               : scales == 2 ? "mxf4.block_scale.scale_vec::2X"
                             : "mxf4nvf4.block_scale.scale_vec::4X";
    return scalar == SCALAR_F32        ? "tf32"
           : scalar_bytes(scalar) == 2 ? "f16"
           : scalar_is_fp8(scalar)     ? "f8f6f4"
                                       : "i8";
}

/* The instruction's descriptor has the sum's type in bits 4-5, the operands' in 7-9 and 10-12, whether they
 * lie across k in 15 and 16, N / 8 from 17 and M / 16 from 24. With scales, bit 23 says that they are e8m0,
 * and bits 29-30 and 4-5 name the first byte of each operand's. */
static uint32_t describe_instruction(const DotPlan *plan, const Descriptor *operands, int rows, int columns,
                                     int scales)
{
    static const uint8_t codes[SCALAR_COUNT] = {
        [SCALAR_BF16] = 1, [SCALAR_F32] = 2, [SCALAR_F8E5M2] = 1, [SCALAR_I8] = 1};
    uint32_t bits = (uint32_t)columns / 8 << 17 | (uint32_t)rows / 16 << 24;
    for (int side = DOT_A; side <= DOT_B; side++)
        bits |= (scales > 1 ? 1u : codes[plan->operands[side].type->scalar]) << (7 + 3 * side) |
                (uint32_t)operands[side].transposed << (15 + side);
    if (scales)
        return bits | (uint32_t)(plan->operands[DOT_A_SCALES].type->scalar == SCALAR_U8) << 23;
    return bits | (plan->operands[DOT_ACCUMULATOR].type->scalar == SCALAR_I32 ? 2u : 1u) << 4;
}

static void append_operand(Lowering *l, Ptx *ptx, const Op *op, int operand, const Descriptor *described,
                           uint32_t index)
{
    const Buffer *buffer = op->attr.plan->operands[operand].buffer;
    if (buffer->is_tensor) {
        ptx_append(ptx, "%a, ",
                   element_address(l, buffer, stage_address(l, buffer, op->operands[operand]), index));
        return;
    }
    enum { VERSION = 1 << 14 };
    const Descriptor *d = &described[operand];
    ptx_append(ptx, "%v, ",
               ptx_pure(l->e, l->e->i64, "mov.b64 $0, {%v, %d};",
                        emit_with(l->e, LLVMAdd, d->low, offsets_apply(&d->offsets, index) / VECTOR_BYTES),
                        d->high | VERSION));
}

void lower_tensor_mma(Lowering *l, const Op *op)
{
    const DotPlan *plan = op->attr.plan;
    const Type *scale_type = plan->operands[DOT_A_SCALES].type;
    int m = 1 << plan->bits[AXIS_M], n = 1 << plan->bits[AXIS_N], k = 1 << plan->bits[AXIS_K];
    int rows = min_int(m, MOST_ROWS), columns = min_int(n, MOST_COLUMNS),
        depth = DEPTH_BYTES / scalar_bytes(plan->operands[DOT_A].type->scalar);
    int groups = scale_type ? scale_type->shape.dims[1] : 0, scales = groups * depth / k;
    Descriptor described[2] = {0};
    for (int side = DOT_A; side <= DOT_B; side++)
        if (!plan->operands[side].buffer->is_tensor)
            described[side] = lower_describe(l, plan, side, op->operands[side]);
    uint32_t bits = describe_instruction(plan, described, rows, columns, scales), at[DOT_AXES] = {0};
    for (at[AXIS_M] = 0; at[AXIS_M] < (uint32_t)m; at[AXIS_M] += rows)
        for (at[AXIS_N] = 0; at[AXIS_N] < (uint32_t)n; at[AXIS_N] += columns)
            for (at[AXIS_K] = 0; at[AXIS_K] < (uint32_t)k; at[AXIS_K] += depth) {
                uint32_t group = at[AXIS_K] / depth * scales, byte = group % COLUMN_BYTES;
                Ptx ptx = ptx_begin(l->e, NULL, 0);
                ptx_append(&ptx, "tcgen05.mma.cta_group::1.kind::%s ", kind_name(plan, scales));
                append_operand(l, &ptx, op, DOT_ACCUMULATOR, described, dot_index(plan, DOT_ACCUMULATOR, at));
                for (int side = DOT_A; side <= DOT_B; side++)
                    append_operand(l, &ptx, op, side, described, dot_index(plan, side, at));
                ptx_append(&ptx, "%d, ", (int)(bits | byte << 29 | byte << 4));
                for (int side = DOT_A; side <= DOT_B && scales; side++)
                    append_operand(l, &ptx, op, DOT_A_SCALES + side, described,
                                   at[AXIS_M + side] * groups + group);
                ptx_append(&ptx, "%v;",
                           at[AXIS_K] ? emit_bool(l->e, true)
                                      : lower_scalar(l, op->operands[op->operand_count - 1]));
                ptx_end(&ptx, NULL);
            }
}
