/* Walks a function's regions, and finds or computes each element that an operation asks for. */
#include "gpu/lower/lower.h"

#include "gpu/dots/dot.h"
#include "gpu/lower/access.h"
#include "ir/dependence.h"
#include "ir/remat.h"

#include <assert.h>
#include <stdlib.h>

enum { MOST_REGISTER_BITS = 13, MOST_THREAD_OPERATIONS = 500000 };

static Arena *arena_of(const Lowering *l)
{
    return &l->context->arena;
}

/* ---- The thread's part of an index ---- */

static Ref spread_part(Lowering *l, Ref sum, Ref source, const int8_t *bits, int count, const uint32_t *words,
                       uint32_t *used)
{
    Emitter *e = l->e;
    /* Bits that move by the same distance go together. */
    for (int distance = -count; distance < 32; distance++) {
        uint32_t mask = 0;
        for (int t = max_int(0, -distance); t < count && t + distance < 32; t++)
            mask |= (bits[t] != NO_BIT && words[bits[t]] >> (t + distance) & 1) << t;
        if (!mask)
            continue;
        Ref term = emit_with(e, distance < 0 ? LLVMLShr : LLVMShl, emit_with(e, LLVMAnd, source, mask),
                             abs(distance));
        uint32_t reach = distance < 0 ? mask >> -distance : mask << distance;
        sum = emit_binary(e, *used & reach ? LLVMXor : LLVMAdd, sum, term);
        *used |= reach;
    }
    return sum;
}

Ref lower_spread(Lowering *l, const Layout *layout, const uint32_t *words)
{
    struct {
        uint32_t words[LAYOUT_BITS];
    } key = {0};
    for (int t = 0; t < LAYOUT_BITS; t++)
        key.words[t] = layout->bit[t] == NO_BIT ? 0 : words[layout->bit[t]];
    void **slot = map_slot(arena_of(l), &l->computed, &key, sizeof key);
    if (*slot && emit_is_visible(l->e, *slot))
        return *slot;
    uint32_t used = 0;
    Ref sum = spread_part(l, emit_i32(l->e, 0), l->thread, layout->bit, MAX_THREAD_BITS, words, &used);
    return *slot = spread_part(l, sum, l->counter, layout->bit + MAX_THREAD_BITS,
                               LAYOUT_BITS - MAX_THREAD_BITS, words, &used);
}

Ref lower_position(Lowering *l, const Layout *layout, uint32_t index, uint32_t mask)
{
    uint32_t words[MAX_INDEX_BITS] = {0};
    EACH_BIT(bit, mask)
        words[bit] = bits_extract(1u << bit, mask);
    return emit_with(l->e, LLVMAdd, lower_spread(l, layout, words), bits_extract(index, mask));
}

Ref lower_thread_bit(Lowering *l, int bit)
{
    Ref source = bit < MAX_THREAD_BITS ? l->thread : l->counter;
    Ref masked = emit_with(l->e, LLVMAnd, source, 1 << (bit < MAX_THREAD_BITS ? bit : bit - MAX_THREAD_BITS));
    return emit_compare(l->e, LLVMIntNE, masked, emit_i32(l->e, 0));
}

Ref lower_is_first(Lowering *l, uint32_t thread_bits)
{
    return emit_compare(l->e, LLVMIntEQ, emit_with(l->e, LLVMAnd, l->thread, thread_bits), emit_i32(l->e, 0));
}

/* ---- Elements ---- */

/* The bits from `first` on that the wanted layout takes from the thread are registers in the stored one. */
static Ref select_stored(Lowering *l, const Ref *elements, uint32_t registers, const Layout *want, int first,
                         uint32_t index)
{
    for (int t = first; t < LAYOUT_BITS; t++)
        if (want->bit[t] != NO_BIT && registers >> want->bit[t] & 1)
            return emit_select(l->e, lower_thread_bit(l, t),
                               select_stored(l, elements, registers, want, t + 1, index | 1u << want->bit[t]),
                               select_stored(l, elements, registers, want, t + 1, index));
    return elements[bits_extract(index, registers)];
}

static Ref stored_element(Lowering *l, const Value *value, const Layout *layout, uint32_t index)
{
    Ref **stored = l->stored[value->id];
    if (!index_mask(value))
        return stored[0][0];
    const Placement *placement = &l->layouts.values[value->id];
    int found = -1;
    for (int i = placement->count - 1; i >= 0; i--) {
        const Layout *have = &placement->items[i];
        if (layout_equal(have, layout))
            return stored[i][bits_extract(index, layout_registers(have, value))];
        found = layout_serves(have, layout) ? i : found;
    }
    assert(found >= 0);
    return select_stored(l, stored[found], layout_registers(&placement->items[found], value), layout, 0,
                         index);
}

Layout lower_through(Lowering *l, const Op *op, const Layout *layout, uint32_t *index)
{
    if (op_kind(op->code) != KIND_VIEW || op->code == OP_RESHAPE)
        return *layout;
    if (!l->views[op->id]) {
        BitMap map = bitmap_of_view(op);
        l->views[op->id] = arena_copy(arena_of(l), &map, sizeof map);
    }
    *index = bitmap_apply(l->views[op->id], *index);
    return layout_mapped(layout, l->views[op->id]);
}

Ref lower_element(Lowering *l, Value *value, const Layout *layout, uint32_t index)
{
    if (!is_rematerialised(l, value))
        return stored_element(l, value, layout, index);
    const Op *op = value->op;
    if (op->code == OP_SPLAT)
        return lower_scalar(l, op->operands[0]);
    if (op_kind(op->code) == KIND_VIEW) {
        Layout source = lower_through(l, op, layout, &index);
        return lower_element(l, op->operands[0], &source, index);
    }
    index &= ~contiguity_constant(&l->layouts.facts[value->id]);
    struct {
        Layout layout;
        uint32_t id, index;
    } key = {*layout, (uint32_t)value->id, index};
    void **slot = map_slot(arena_of(l), &l->computed, &key, sizeof key);
    if (!*slot || !emit_is_visible(l->e, *slot))
        *slot = lower_compute(l, op, layout, index);
    return *slot;
}

Ref lower_scalar(Lowering *l, Value *value)
{
    Layout replicated = layout_replicated();
    return lower_element(l, value, &replicated, 0);
}

Ref *lower_new_block(Lowering *l, uint32_t registers)
{
    return NEW_ARRAY(arena_of(l), Ref, 1 << count_ones(registers));
}

Ref *lower_block(Lowering *l, Value *value, const Layout *layout)
{
    uint32_t registers = layout_registers(layout, value);
    Ref *elements = lower_new_block(l, registers);
    for (uint32_t r = 0; r < 1u << count_ones(registers); r++)
        elements[r] = lower_element(l, value, layout, bits_deposit(r, registers));
    return elements;
}

const Layout *lower_home(const Lowering *l, const Value *value)
{
    return &l->layouts.values[value->id].items[0];
}

static Ref **new_storage(Lowering *l, const Value *value)
{
    int count = l->layouts.values[value->id].count;
    return l->stored[value->id] = NEW_ARRAY(arena_of(l), Ref *, max_int(1, count));
}

void lower_define(Lowering *l, const Value *value, Ref *elements)
{
    const Placement *placement = &l->layouts.values[value->id];
    Ref **stored = new_storage(l, value);
    stored[0] = elements;
    for (int i = 1; i < placement->count; i++) {
        explain_at(l->context, (value->op ? value->op : value->region->owner)->location, "layout-change",
                   "a %s block changes layout through shared memory", type_name(l->context, value->type));
        stored[i] = lower_exchange(l, value->type->scalar, index_mask(value), &placement->items[0], elements,
                                   &placement->items[i]);
    }
}

static void define_scalar(Lowering *l, const Value *value, Ref element)
{
    lower_define(l, value, arena_copy(arena_of(l), &element, sizeof element));
}

/* ---- Control flow. Narrow elements cross it packed, or each would take a register ---- */

typedef VEC(Ref) Refs;

static int packed_together(const Value *value, const Layout *layout)
{
    Scalar scalar = value->type->scalar;
    int registers = 1 << count_ones(layout_registers(layout, value)), each = 4 / scalar_bytes(scalar);
    return scalar != SCALAR_BOOL && each > 1 && registers >= each ? each : 1;
}

/* A reloaded block crosses in each of its layouts, and any other in its home. */
static int crossing_layouts(const Lowering *l, const Value *value)
{
    return l->layouts.holding[value->id].reloaded ? l->layouts.values[value->id].count : 1;
}

/* The registers of `sources`, in the layouts of the operation's results. */
static Refs hand_over(Lowering *l, const Op *op, Value *const *sources)
{
    Refs refs = {0};
    for (int i = 0; i < op->result_count; i++)
        for (int n = 0; n < crossing_layouts(l, op->results[i]); n++) {
            const Value *result = op->results[i];
            const Layout *layout = &l->layouts.values[result->id].items[n];
            const Ref *elements = lower_block(l, sources[i], layout);
            for (int r = 0, each = packed_together(result, layout);
                 r < 1 << count_ones(layout_registers(layout, result)); r += each)
                VEC_PUSH(arena_of(l), &refs,
                         each == 1 ? elements[r]
                                   : words_pack(l->e, result->type->scalar, elements + r, each).word[0]);
        }
    return refs;
}

static Ref *take_block(Lowering *l, const Value *target, const Layout *layout, const Ref **refs)
{
    uint32_t registers = layout_registers(layout, target);
    Ref *elements = lower_new_block(l, registers);
    for (int r = 0, each = packed_together(target, layout); r < 1 << count_ones(registers);
         r += each, ++*refs) {
        elements[r] = **refs;
        if (each > 1)
            words_unpack(l->e, &(Words){.count = 1, .word = {**refs}}, target->type->scalar, elements + r,
                         each);
    }
    return elements;
}

static void take_over(Lowering *l, Value *const *targets, int target_count, const Ref *refs)
{
    for (int i = 0; i < target_count; i++) {
        const Value *target = targets[i];
        if (!l->layouts.holding[target->id].reloaded) {
            lower_define(l, target, take_block(l, target, lower_home(l, target), &refs));
            continue;
        }
        Ref **stored = new_storage(l, target);
        for (int n = 0; n < crossing_layouts(l, target); n++)
            stored[n] = take_block(l, target, &l->layouts.values[target->id].items[n], &refs);
    }
}

/* Whether a region ends by filling a stage of a channel, which is then published after it. */
static bool fills_stage(const Region *region)
{
    const Op *last = region->ops.count ? region->ops.items[region->ops.count - 1] : NULL;
    return last && last->code == OP_ASYNC_COPY && last->attr.buffer->channel &&
           !(last->attr.flags & FLAG_RARE);
}

/* An arm is rare if it stands in for a better way, stores a part in one of a loop's iterations, or tests what
 * the launcher has left in doubt. */
static ScopeKind kind_of_arm(const Region *region)
{
    EACH_OP(op, region)
        if (op->attr.flags & (FLAG_RARE | FLAG_PART) ||
            (op->code == OP_BUFFER_READ && op->attr.buffer->is_local) ||
            (op->code == OP_FOR && region->ops.count < 4 && kind_of_arm(op->regions[0]) == IN_RARE_PATH))
            return IN_RARE_PATH;
    const Op *test = defined_by(region->owner->operands[0], OP_NE);
    return test && defined_by(test->operands[0], OP_EXTRA) ? IN_RARE_PATH : IN_BRANCH;
}

/* Whether a branch only starts copies that can take its condition as their predicate. */
static bool guards_copies(const Op *op)
{
    const Op *copy = region_find(op->regions[0], OP_ASYNC_COPY);
    if (!copy || op->result_count || op->regions[1]->ops.count)
        return false;
    EACH_OP(inner, op->regions[0])
        if (!(inner->attr.flags & FLAG_PREDICATED) && !op_is_rematerialisable(inner))
            return false;
    return true;
}

/* The parts of a store share the scalars of its address, so those are worked out ahead of their branches. */
static void settle_scalars_before(Lowering *l, const Op *branch)
{
    const Op *store = region_find(branch->regions[0], OP_STORE);
    if (!store || store->parent != branch->regions[0] || !(store->attr.flags & FLAG_PART))
        return;
    EACH_OP(op, branch->parent)
        if (op->id < branch->id && op->result_count == 1 && !op->results[0]->type->shape.rank &&
            is_rematerialised(l, op->results[0]))
            lower_scalar(l, op->results[0]);
}

static void lower_if(Lowering *l, const Op *op)
{
    if (guards_copies(op)) {
        l->copy_guard = lower_scalar(l, op->operands[0]);
        lower_ops(l, op->regions[0]);
        l->copy_guard = NULL;
        return;
    }
    settle_scalars_before(l, op);
    Branch branch = emit_if(l->e, lower_scalar(l, op->operands[0]), kind_of_arm(op->regions[0]));
    Pending before = hazards_save(&l->hazards);
    bool fills = fills_stage(op->regions[0]);
    Ref stored_before = l->stored_in_stage;
    lower_ops(l, op->regions[0]);
    Refs refs = hand_over(l, op, op->regions[0]->yields.items);
    if (fills) {
        VEC_PUSH(arena_of(l), &refs, l->stored_in_stage);
        l->stored_in_stage = stored_before;
    }
    Pending after_then = l->hazards.pending;
    l->hazards.pending = before;
    if (refs.count || op->regions[1]->ops.count) {
        branch.kind = kind_of_arm(op->regions[1]);
        emit_else(l->e, &branch, refs.items, refs.count);
        lower_ops(l, op->regions[1]);
        refs = hand_over(l, op, op->regions[1]->yields.items);
        if (fills)
            VEC_PUSH(arena_of(l), &refs, l->stored_in_stage);
    }
    hazards_merge(&l->hazards, &after_then);
    emit_end_if(l->e, &branch, refs.items, refs.count);
    if (fills)
        l->stored_in_stage = refs.items[refs.count - 1];
    take_over(l, op->results, op->result_count, refs.items);
}

/* A buffer that was written ahead of a loop needs one barrier there, not one in each iteration. */
static void settle_buffers_before(Lowering *l, const Op *loop)
{
    for (int i = 0; i < l->buffers.count; i++) {
        const BufferLife *life = &l->buffers.items[i];
        if (shared_residence(l->shared, life->buffer)->address >= 0 && !life->expired &&
            life->buffer->stages == 1 && life->first != loop)
            lower_touch_buffer(l, life->buffer, false);
    }
}

/* Whether each iteration is another program. An inner loop names one too, for a late store, but is not that.
 */
static bool runs_programs(const Region *body)
{
    return !region_is_in_loop(body->parent) && region_find(body, OP_PROGRAM_BEGIN);
}

static void lower_loop(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    const Region *body = op->regions[0];
    int first = loop_first_carried(op);
    Refs refs = hand_over(l, op, op->operands + first);
    bool has_wgmma = refs.count > WARP && region_find(l->function->body, OP_MMA_WAIT);
    /* ptxas would set a constant once for the loop and once more for the way round it. */
    for (int i = 0; i < refs.count && has_wgmma; i++)
        if (LLVMIsConstant(refs.items[i]) && LLVMTypeOf(refs.items[i]) == e->f32)
            refs.items[i] = ptx_value(e, e->f32, "mov.b32 $0, %v;", refs.items[i]);
    Ref trip_count = first ? lower_scalar(l, op->operands[0]) : NULL, enter = emit_bool(e, true), again;
    if (trip_count) {
        Ref zero = emit_constant(LLVMTypeOf(trip_count), 0);
        enter = l->layouts.facts[op->operands[0]->id].low > 0 ? enter
                                                              : emit_compare(e, LLVMIntSGT, trip_count, zero);
        VEC_PUSH(arena_of(l), &refs, zero);
    }
    settle_buffers_before(l, op);
    bool lags = lower_start_lag(l, op);
    Pending before = hazards_enter_loop(&l->hazards);
    Loop loop = emit_loop(e, enter, refs.items, refs.count, IN_LOOP);
    Ref iteration = trip_count ? refs.items[refs.count - 1] : NULL;
    if (trip_count)
        define_scalar(l, body->arguments.items[0], iteration);
    take_over(l, loop_carried(op), op->result_count, refs.items);
    lower_ops(l, body);
    lines_set(l->entry->lines, op->location);
    refs = hand_over(l, op, body->yields.items);
    if (trip_count) {
        VEC_PUSH(arena_of(l), &refs, emit_with(e, LLVMAdd, iteration, 1));
        again = emit_compare(e, LLVMIntSLT, refs.items[refs.count - 1], trip_count);
    } else {
        again = lower_scalar(l, body->yields.items[op->result_count]);
    }
    hazards_leave_loop(&l->hazards, runs_programs(body));
    emit_end_loop(e, &loop, again, refs.items);
    if (lags)
        lower_finish_lag(l, refs.items);
    if (loop.may_skip)
        hazards_merge(&l->hazards, &before);
    take_over(l, op->results, op->result_count, refs.items);
}

/* ---- Operations ---- */

static void lower_elementwise(Lowering *l, const Op *op)
{
    const Value *result = op->results[0];
    const Layout *layout = lower_home(l, result);
    uint32_t registers = layout_registers(layout, result);
    Ref *guarded = lower_guarded(l, op, layout),
        *elements = guarded ? guarded : lower_new_block(l, registers);
    for (uint32_t r = 0; r < 1u << count_ones(registers) && !guarded; r++)
        elements[r] = lower_compute(l, op, layout, bits_deposit(r, registers));
    lower_define(l, result, elements);
}

static void lower_read(Lowering *l, const Op *op)
{
    const Value *result = op->results[0];
    const Placement *placement = &l->layouts.values[result->id];
    Ref *(*read)(Lowering *, const Op *, const Layout *) = op->code == OP_LOAD         ? lower_load
                                                           : op->attr.buffer->is_local ? lower_local_read
                                                                                       : lower_buffer_read;
    if (!l->layouts.holding[result->id].reloaded || !index_mask(result)) {
        lower_define(l, result, read(l, op, lower_home(l, result)));
        return;
    }
    Ref **stored = new_storage(l, result);
    for (int i = 0; i < placement->count; i++)
        stored[i] = read(l, op, &placement->items[i]);
}

/* A thread's code grows with the elements that it holds. Returns `total` plus those of a region's results. */
static int check_size(Lowering *l, const Region *region, int total)
{
    EACH_OP(op, region) {
        for (int i = 0; i < 2 && op->regions[i] && op_kind(op->code) == KIND_CONTROL; i++)
            total = check_size(l, op->regions[i], total);
        const Value *value = op->result_count ? op->results[0] : NULL;
        const Placement *placement = value ? &l->layouts.values[value->id] : NULL;
        if (!placement || is_rematerialised(l, value) || l->layouts.holding[value->id].reloaded)
            continue;
        const Layout *layout = placement->count ? lower_home(l, value) : &l->layouts.ops[op->id];
        int bits = count_ones(layout_registers(layout, value));
        if (bits > MOST_REGISTER_BITS)
            error_at(l->context, op->location,
                     "a %s block is too large for a GPU: each thread would hold over %d elements",
                     type_name(l->context, value->type), 1 << MOST_REGISTER_BITS);
        total += 1 << bits;
        if (total > MOST_THREAD_OPERATIONS)
            error_at(l->context, op->location,
                     "a GPU thread's code has more than the limit of %d operations; use smaller blocks, or "
                     "range in place of tl.static_range",
                     MOST_THREAD_OPERATIONS);
    }
    return total;
}

static void lower_op(Lowering *l, const Op *op)
{
    static void (*const by_code[OP_COUNT])(Lowering *, const Op *) = {
        [OP_IF] = lower_if,
        [OP_FOR] = lower_loop,
        [OP_LOOP] = lower_loop,
        [OP_LOAD] = lower_read,
        [OP_BUFFER_READ] = lower_read,
        [OP_STORE] = lower_store,
        [OP_ATOMIC] = lower_atomic,
        [OP_BUFFER_WRITE] = lower_buffer_write,
        [OP_BUFFER_STORE] = lower_buffer_store,
        [OP_ASYNC_COPY] = lower_copy,
        [OP_REDUCE] = lower_reduce,
        [OP_SCAN] = lower_scan,
        [OP_STATIC_SHUFFLE] = lower_static_shuffle,
        [OP_GATHER] = lower_gather,
        [OP_HISTOGRAM] = lower_histogram,
        [OP_MMA] = lower_mma,
        [OP_TENSOR_READ] = lower_tensor_move,
        [OP_TENSOR_WRITE] = lower_tensor_move,
        [OP_MMA_WAIT] = lower_mma_wait,
        [OP_ASM] = lower_asm,
        [OP_PRINT] = lower_print,
        [OP_ASSERT] = lower_assert,
        [OP_PREFETCH] = lower_prefetch,
    };
    if (op->result_count && is_rematerialised(l, op->results[0]))
        return;
    lines_set(l->entry->lines, op->location);
    lower_open_buffers(l, op);
    if (by_code[op->code])
        by_code[op->code](l, op);
    else if (op->code == OP_BARRIER)
        hazards_barrier(&l->hazards);
    else if (op->code == OP_GRID_WAIT || op->code == OP_GRID_RELEASE)
        ptx_do(l->e, "griddepcontrol.%s;", op->code == OP_GRID_WAIT ? "wait" : "launch_dependents");
    else if (op->code == OP_INDEPENDENT)
        hazards_assume_independent(&l->hazards, lower_scalar(l, op->operands[0]));
    else if (op_kind(op->code) <= KIND_ELEMENTWISE)
        lower_elementwise(l, op);
    else
        lower_pipeline_op(l, op);
    lower_close_buffers(l, op);
    hazards_settle(&l->hazards);
}

/* ---- Frugality. Work that starts from a thread's number which ptxas cannot tell from any other has none of
 * its indices and addresses in registers beforehand ---- */

typedef struct Known {
    Ref thread;
    Map computed;
} Known;

static bool is_frugal(const Lowering *l, Frugality least)
{
    Role role = l->partition->role;
    return (role == ROLE_COMPUTE || (role == ROLE_LOAD && least > FRUGAL_COPIES)) &&
           l->spec->schedule.frugal >= (int)least;
}

/* `before` is zeroed, or holds what an earlier call has put aside. */
static void start_afresh(Lowering *l, Known *before)
{
    if (!before->thread)
        *before = (Known){l->thread, l->computed};
    access_hide_thread(l);
    l->computed = (Map){0};
}

static void recall(Lowering *l, const Known *before)
{
    if (!before->thread)
        return;
    l->thread = before->thread;
    l->computed = before->computed;
}

static bool has_own_addresses(const Lowering *l, const Op *op)
{
    if (op->code == OP_IF)
        return is_frugal(l, FRUGAL_COPIES) && region_find(op->regions[0], OP_ASYNC_COPY);
    return is_frugal(l, FRUGAL_ADDRESSES) &&
           (op->code == OP_MMA || (op_is_access(op) && op->operands[ACCESS_POINTER]->type->shape.rank));
}

void lower_ops(Lowering *l, const Region *region)
{
    Known outside = {0};
    if (region->owner && op_is_loop(region->owner) && is_frugal(l, FRUGAL_ADDRESSES))
        start_afresh(l, &outside);
    EACH_OP(op, region) {
        Known around = {0};
        if (has_own_addresses(l, op))
            start_afresh(l, &around);
        lower_op(l, op);
        recall(l, &around);
        if (op_is_loop(op) && is_frugal(l, FRUGAL_COPIES))
            start_afresh(l, &outside);
    }
    recall(l, &outside);
}

static void count_access(Op *op, void *count)
{
    *(int *)count += op->code == OP_LOAD || op->code == OP_STORE || op->code == OP_ATOMIC;
}

/* LLVM copies a mask or a fill value for each access that takes it, and its common subexpression elimination
 * and register coalescer then walk all the value's uses for each copy. Without them, ptxas drops the copies.
 */
static void hurry_if_long(Unit *unit, const Function *function)
{
    enum { MOST_ACCESSES = 500 };
    int accesses = 0;
    region_walk(function->body, count_access, &accesses);
    if (accesses > MOST_ACCESSES)
        unit_hurry(unit);
}

void lower_partition(Entry *entry, const Specialisation *spec, const Partition *partition, Shared *shared)
{
    Context *context = spec->context;
    Emitter *e = &entry->emitter;
    const Function *function = partition->function;
    int threads = WARP * partition->warps, first_warp = 0;
    for (const Partition *earlier = spec->partitions.items; earlier != partition; earlier++)
        first_warp += earlier->warps;
    Lowering l = {context,
                  e,
                  entry,
                  spec,
                  partition,
                  function,
                  .shared = shared,
                  .space = &shared->space,
                  .thread_bits = log2_ceil(threads)};
    l.layouts = gpu_assign_layouts(context, function, l.thread_bits);
    check_size(&l, function->body, 0);
    hurry_if_long(e->unit, function);
    l.aliases = alias_analyse(context, function);
    l.uses = function_use_counts(context, function);
    bool is_alone = spec->partitions.count == 1;
    l.hazards =
        (Hazards){.emitter = e, .barrier_id = is_alone ? 0 : 1 + (int)partition->role, .threads = threads};
    l.stored = NEW_ARRAY(&context->arena, Ref **, function->value_count);
    l.views = NEW_ARRAY(&context->arena, const BitMap *, function->op_count);
    l.counter = emit_i32(e, 0);
    /* A value of its own, so that what is known of its bits holds in this partition only. */
    l.thread = is_alone ? entry->thread
                        : ptx_pure(e, e->i32, "sub.s32 $0, %v, %d;", entry->thread, WARP * first_warp);
    emit_assume_bits(e, l.thread, (uint64_t)threads - 1);
    if (!is_alone)
        l.warp = emit_with(e, LLVMSub, entry->warp, first_warp);
    else if (region_find(function->body, OP_MMA_WAIT))
        l.warp = entry_uniform_warp(entry);
    for (int i = 0; i < function->parameters.count; i++)
        define_scalar(&l, function->body->arguments.items[i], entry->parameters[i]);
    lower_find_buffer_lives(&l);
    lower_start_channels(&l);
    lower_start_turns(&l);
    lower_start_tensor_memory(&l);
    lower_ops(&l, function->body);
    lower_finish_tensor_memory(&l);
    lower_finish_turns(&l);
    if (partition->role == ROLE_LOAD)
        lower_finish_channels(&l);
}
