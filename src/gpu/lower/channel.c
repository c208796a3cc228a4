/* Pipelines: groups of cp.async, channels of mbarriers, and TMA.
 *
 * A stage's `full` barrier completes a phase when its data has landed, and its `empty` barrier when every
 * warp of its reader has released it. Each partition keeps its own stage and phase, across loops and
 * programs. */
#include "gpu/lower/lower.h"

enum { BARRIER_BYTES = 8, MOST_BOX_ROWS = 256 };

static int channel_number(const Lowering *l, const Channel *channel)
{
    int number = 0;
    while (l->spec->channels.items[number] != channel)
        number++;
    return number;
}

static int warps_of(const Specialisation *spec, Role role)
{
    const Partition *partition = spec->partitions.items;
    while (partition->role != role)
        partition++;
    return partition->warps;
}

static bool has_second_reader(const Channel *channel)
{
    return channel->is_multiplied && channel->writer == ROLE_LOAD && channel->reader == ROLE_COMPUTE;
}

static void fence_tensor_memory(Lowering *l, const Channel *channel, const char *when)
{
    bool has_any = false;
    for (int i = 0; i < channel->buffers.count; i++)
        has_any |= channel->buffers.items[i]->is_tensor;
    if (has_any)
        ptx_do(l->e, "tcgen05.fence::%s_thread_sync;", when);
}

static Ref barrier_of(Lowering *l, const Channel *channel, Ref stage, bool empty)
{
    Ref first = lower_shared_address(l, shared_residence(l->shared, channel)->address +
                                            (empty ? channel->stages * BARRIER_BYTES : 0));
    return emit_binary(l->e, LLVMAdd, first, emit_with(l->e, LLVMMul, stage, BARRIER_BYTES));
}

/* ptxas wraps a TMA instruction in a loop unless `elect` shows that one lane runs it. */
Branch lower_if_elected(Emitter *e)
{
    return emit_if(e, ptx_value(e, e->i1, "elect.sync _|$0, -1;"), IN_BRANCH);
}

static Ref map_address(Entry *entry, int map)
{
    Emitter *e = &entry->emitter;
    return ptx_pure(e, e->i64, "mov.b64 $0, %s_param_%d;\ncvta.param.u64 $0, $0;", entry->name,
                    entry->first_map + map);
}

static Ref cluster_size(Emitter *e)
{
    return ptx_pure(e, e->i32, "mov.u32 $0, %%cluster_nctarank;");
}

static Ref has_peers(Emitter *e)
{
    return emit_compare(e, LLVMIntNE, cluster_size(e), emit_i32(e, 1));
}

/* ---- Before and after the partitions ---- */

void lower_set_up_channels(Entry *entry, const Specialisation *spec, Shared *shared)
{
    Emitter *e = &entry->emitter;
    Space *space = &shared->space;
    /* The most aligned first, so that nothing is lost between them. */
    for (int align = BUFFER_ALIGN; align >= SWIZZLE_BYTES; align /= 2)
        for (int r = 0; r < spec->channels.count; r++)
            for (int i = 0; i < spec->channels.items[r]->buffers.count; i++) {
                const Buffer *buffer = spec->channels.items[r]->buffers.items[i];
                if (min_int(BUFFER_ALIGN, buffer->stage_bytes) == align && !buffer->is_tensor)
                    shared_residence(shared, buffer)->address =
                        space_take(space, buffer->stages * buffer->stage_bytes, align);
            }
    if (spec->schedule.multiplies)
        lower_set_up_tensor_memory(entry, spec, shared);
    Branch first = emit_if(e, emit_compare(e, LLVMIntEQ, entry->thread, emit_i32(e, 0)), IN_BRANCH);
    for (int map = 0; spec->variant && map < spec->variant->plan.map_count; map++)
        ptx_do(e, "prefetch.tensormap [%v];", map_address(entry, map));
    for (int r = 0; r < spec->channels.count; r++) {
        const Channel *channel = spec->channels.items[r];
        Residence *residence = shared_residence(shared, channel);
        residence->address = space_take(space, 2 * channel->stages * BARRIER_BYTES, BARRIER_BYTES);
        int writers = warps_of(spec, channel->writer),
            fillers = channel->by_copies ? channel->by_tma + WARP * writers : writers;
        Ref readers = emit_with(e, LLVMMul, residence->clustered ? cluster_size(e) : emit_i32(e, 1),
                                warps_of(spec, channel->reader) + has_second_reader(channel));
        for (int i = 0; i < 2 * channel->stages; i++)
            ptx_do(e, "mbarrier.init.shared::cta.b64 %a, %v;",
                   emit_with(e, LLVMAdd, entry->shared_base, residence->address + i * BARRIER_BYTES),
                   i < channel->stages ? emit_i32(e, fillers) : readers);
    }
    if (spec->variant && spec->variant->plan.map_count)
        ptx_do(e, "fence.mbarrier_init.release.cluster;");
    emit_end_if(e, &first, NULL, 0);
}

void lower_publish_channels(Entry *entry, const Specialisation *spec, Shared *shared)
{
    Emitter *e = &entry->emitter;
    ptx_do(e, "bar.sync 0;");
    bool clustered = false;
    for (int i = 0; i < spec->channels.count; i++)
        clustered |= shared_residence(shared, spec->channels.items[i])->clustered;
    if (!clustered)
        return;
    Branch several = emit_if(e, has_peers(e), IN_BRANCH);
    ptx_do(e, "barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;");
    emit_end_if(e, &several, NULL, 0);
}

void lower_start_channels(Lowering *l)
{
    l->positions = NEW_ARRAY(&l->context->arena, ChannelPosition, l->spec->channels.count);
    for (int r = 0; r < l->spec->channels.count; r++) {
        ChannelPosition *position = &l->positions[r];
        *position = (ChannelPosition){emit_variable(l->e, l->e->i32), emit_variable(l->e, l->e->i32)};
        LLVMBuildStore(l->e->unit->builder, emit_i32(l->e, 0), position->stage);
        /* The writer waits for the lap before the first, which counts as complete on a fresh barrier. */
        LLVMBuildStore(l->e->unit->builder,
                       emit_i32(l->e, l->partition->role == l->spec->channels.items[r]->writer),
                       position->phase);
    }
}

/* ---- Channels ---- */

void lower_wait_for_phase(Emitter *e, Ref barrier, Ref parity)
{
    ptx_do(e,
           "{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, %a, %v;\n@!done bra "
           "again;\n}",
           barrier, parity);
}

static Ref wait_for_next(Lowering *l, const Channel *channel, bool empty, Ref is_needed)
{
    Emitter *e = l->e;
    LLVMBuilderRef builder = e->unit->builder;
    const ChannelPosition *position = &l->positions[channel_number(l, channel)];
    Ref stage = channel->stages > 1 ? LLVMBuildLoad2(builder, e->i32, position->stage, "") : emit_i32(e, 0);
    Ref phase = LLVMBuildLoad2(builder, e->i32, position->phase, "");
    /* Some thread must see each phase complete. */
    Ref is_first = is_needed ? emit_compare(e, LLVMIntEQ, l->warp, emit_i32(e, 0)) : NULL;
    Branch waits =
        is_needed ? emit_if(e, emit_binary(e, LLVMOr, is_needed, is_first), IN_BRANCH) : (Branch){0};
    lower_wait_for_phase(e, barrier_of(l, channel, stage, empty), phase);
    if (is_needed)
        emit_end_if(e, &waits, NULL, 0);
    if (channel->is_lent && empty)
        return stage;
    Ref wraps = emit_compare(e, LLVMIntEQ, stage, emit_i32(e, channel->stages - 1));
    LLVMBuildStore(builder, emit_select(e, wraps, emit_i32(e, 0), emit_with(e, LLVMAdd, stage, 1)),
                   position->stage);
    LLVMBuildStore(builder, emit_binary(e, LLVMXor, phase, emit_cast(e, LLVMZExt, wraps, e->i32)),
                   position->phase);

    return stage;
}

void lower_finish_channels(Lowering *l)
{
    if (l->partition->warps > 1)
        ptx_do(l->e, "cp.async.wait_all;");
    /* The CTA must outlive the arrivals that others make on its barriers, so it waits for one more lap. */
    Emitter *e = l->e;
    for (int r = 0; r < l->spec->channels.count; r++) {
        const Channel *channel = l->spec->channels.items[r];
        if (!shared_residence(l->shared, channel)->clustered)
            continue;
        Ref left = emit_i32(e, channel->stages);
        Loop lap = emit_loop(e, has_peers(e), &left, 1, IN_RARE_PATH);
        wait_for_next(l, channel, true, NULL);
        left = emit_with(e, LLVMSub, left, 1);
        emit_end_loop(e, &lap, emit_compare(e, LLVMIntNE, left, emit_i32(e, 0)), &left);
    }
}

static void wait_for_stage(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    const Channel *channel = op->attr.channel;
    Ref stage = wait_for_next(l, channel, op->code == OP_CHANNEL_ACQUIRE,
                              op->operand_count ? lower_scalar(l, op->operands[0]) : NULL);
    fence_tensor_memory(l, channel, "after");
    /* A writer cannot fence copies that it does not wait for. */
    if (op->code == OP_CHANNEL_WAIT && channel->by_copies && shared_residence(l->shared, channel)->async_read)
        ptx_do(e, "fence.proxy.async.shared::cta;");
    /* The engine's accesses follow those of the threads that this partition has waited for. */
    if (op->code == OP_CHANNEL_WAIT && l->partition->role != ROLE_COMPUTE && channel->writer != ROLE_LOAD &&
        l->partition->role != ROLE_MULTIPLY && l->spec->schedule.tma != TMA_NONE)
        ptx_do(e, "fence.proxy.async;");
    l->stored_in_stage = emit_bool(e, false);
    lower_define(l, op->results[0], arena_copy(&l->context->arena, &stage, sizeof stage));
}

static void release(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    const Channel *channel = op->attr.channel;
    fence_tensor_memory(l, channel, "before");
    /* Without this, the copy engine can overwrite the stage while a read of it is still queued. */
    const Residence *residence = shared_residence(l->shared, channel);
    if (residence->read_by_lanes && channel->by_tma)
        ptx_do(e, "fence.proxy.async.shared::cta;");
    /* A wgmma has brought the lanes together already. */
    const Op *wait = op->operands[0]->op;
    if (residence->read_by_lanes || !residence->async_read || channel->reader == ROLE_STORE ||
        (wait && l->uses[wait->results[0]->id] == 1 && wait->code == OP_CHANNEL_WAIT))
        ptx_do(e, "bar.warp.sync -1;");
    Ref empty = barrier_of(l, channel, lower_scalar(l, op->operands[0]), true),
        now = lower_scalar(l, op->operands[1]);
    Ref alone = residence->clustered ? emit_not(e, has_peers(e)) : emit_bool(e, true);
    ptx_do(e, "%pmbarrier.arrive.shared::cta.b64 _, %a;",
           emit_binary(e, LLVMAnd, emit_binary(e, LLVMAnd, lower_is_first(l, WARP - 1), alone), now), empty);
    if (!residence->clustered)
        return;
    Branch several = emit_if(e, has_peers(e), IN_BRANCH);
    Ref lane = emit_with(e, LLVMAnd, l->thread, WARP - 1);
    Ref arrives = emit_binary(e, LLVMAnd, emit_compare(e, LLVMIntULT, lane, cluster_size(e)), now);
    ptx_do(e,
           "{\n.reg .b32 to;\n%pmapa.shared::cluster.u32 to, %v, %v;\n%pmbarrier.arrive.shared::cluster.b64 "
           "_, [to];\n}",
           arrives, empty, lane, arrives);
    emit_end_if(e, &several, NULL, 0);
}

/* In a multicast, the CTAs take turns, box by box and stage by stage. */
static Branch if_own_turn(Emitter *e, Ref stage, int box)
{
    Ref turn =
        emit_binary(e, LLVMAnd, emit_with(e, LLVMAdd, stage, box), emit_with(e, LLVMSub, cluster_size(e), 1));
    return emit_if(e, emit_compare(e, LLVMIntEQ, turn, ptx_pure(e, e->i32, "mov.u32 $0, %%cluster_ctarank;")),
                   IN_BRANCH);
}

/* The policy for L2 with which a map is read, or NULL for none. */
static Ref policy_of(Lowering *l, int map)
{
    Emitter *e = l->e;
    int extra = l->spec->streams[map] - 1;
    if (extra < 0)
        return NULL;
    Ref streams = l->entry->parameters[l->function->parameters.count + extra];
    return emit_select(e, emit_compare(e, LLVMIntNE, streams, emit_constant(e->i64, 0)),
                       ptx_pure(e, e->i64, "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;"),
                       ptx_pure(e, e->i64, "createpolicy.fractional.L2::evict_normal.b64 $0, 1.0;"));
}

/* Loads or stores the boxes of a buffer's stage. `receivers` is a mask of the cluster's CTAs, or NULL for
 * this one alone. */
static void move_boxes(Lowering *l, const Op *op, Ref receivers)
{
    Emitter *e = l->e;
    const Buffer *buffer = op->attr.buffer;
    const TensorMapPlan *map = &l->spec->variant->maps[op->attr.integer];
    int inner = buffer->type->shape.dims[buffer->inner_axis],
        rows = (int)shape_count(&buffer->type->shape) / inner, box = 0;
    Ref base = lower_view_of(l, buffer, op->operands[0]).base, coordinates[MAP_MAX_RANK];
    Ref stage = lower_scalar(l, op->operands[0]), full = barrier_of(l, buffer->channel, stage, false);
    /* Where the engine cannot reach other CTAs, ptxas makes a call of a load that might. */
    const char *space = target_has(l->spec->target, HAS_MULTICAST) ? "cluster" : "cta";
    Ref policy = policy_of(l, (int)op->attr.integer);
    for (int column = 0; column < inner; column += map->box[0])
        for (int row = 0; row < rows; row += MOST_BOX_ROWS) {
            for (int d = 0; d < map->rank; d++)
                coordinates[d] = emit_with(e, LLVMAdd, lower_scalar(l, op->operands[1 + d]),
                                           !d                ? column
                                           : map->box[d] > 1 ? row
                                                             : 0);
            Ref shared = emit_with(e, LLVMAdd, base,
                                   (column / map->box[0] * rows + row) * map->box[0] * map->element_bytes);
            Ref descriptor = map_address(l->entry, (int)op->attr.integer);
            Branch turn = receivers ? if_own_turn(e, stage, box++) : (Branch){0};
            Ptx ptx = ptx_begin(e, NULL, 0);
            if (op->code == OP_TMA_STORE)
                ptx_append(&ptx, "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group ", map->rank);
            else
                ptx_append(&ptx,
                           "cp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes%s%s %a, ",
                           map->rank, space, receivers ? ".multicast::cluster" : "",
                           policy ? ".L2::cache_hint" : "", shared);
            ptx_append(&ptx, map->rank == 1 ? "[%v, {%l}], %a" : "[%v, %l], %a", descriptor, coordinates,
                       map->rank, op->code == OP_TMA_STORE ? shared : full);
            ptx_append(&ptx, receivers ? ", %v" : "", receivers);
            ptx_append(&ptx, policy ? ", %v;" : ";", policy);
            ptx_end(&ptx, NULL);
            if (receivers)
                emit_end_if(e, &turn, NULL, 0);
        }
}

static void store_boxes(Lowering *l, const Op *op)
{
    move_boxes(l, op, NULL);
    ptx_do(l->e, "cp.async.bulk.commit_group;\ncp.async.bulk.wait_group.read 0;");
}

static void load_boxes(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    if (!(op->attr.flags & FLAG_MULTICAST)) {
        move_boxes(l, op, NULL);
        return;
    }
    Branch shared = emit_if(e, lower_scalar(l, op->operands[op->operand_count - 1]), IN_BRANCH);
    Ref all = emit_with(e, LLVMSub, emit_binary(e, LLVMShl, emit_i32(e, 1), cluster_size(e)), 1);
    move_boxes(l, op, emit_cast(e, LLVMTrunc, all, e->i16));
    emit_else(e, &shared, NULL, 0);
    move_boxes(l, op, NULL);
    emit_end_if(e, &shared, NULL, 0);
}

static void announce_bytes(Lowering *l, const Op *op)
{
    Ref full = barrier_of(l, op->attr.channel, lower_scalar(l, op->operands[0]), false);
    ptx_do(l->e, "mbarrier.arrive.expect_tx.shared::cta.b64 _, %a, %v;", full,
           lower_scalar(l, op->operands[1]));
}

static void arrive_after_products(Lowering *l, const Op *op)
{
    lower_tensor_commit(l->e, barrier_of(l, op->attr.channel, lower_scalar(l, op->operands[0]),
                                         op->code == OP_CHANNEL_RELEASE));
}

static bool follows_products(const Lowering *l, const Op *op)
{
    return l->partition->role == ROLE_MULTIPLY &&
           (op->code == OP_CHANNEL_COMMIT || op->code == OP_CHANNEL_RELEASE) &&
           op->attr.channel->is_multiplied;
}

static bool is_for_one_thread(const Lowering *l, const Op *op)
{
    return op->code == OP_TENSOR_MMA || follows_products(l, op) || op->code == OP_TMA_LOAD ||
           op->code == OP_TMA_STORE || (op->code == OP_CHANNEL_COMMIT && op->attr.channel->by_tma);
}

/* One thread is elected for a whole run of such operations, when the first is reached. */
static void by_one_thread(Lowering *l, const Op *first)
{
    Emitter *e = l->e;
    Op *const *ops = first->parent->ops.items;
    int start = 0, end;
    while (ops[start] != first)
        start++;
    if (start && is_for_one_thread(l, ops[start - 1]))
        return;
    for (end = start; end < first->parent->ops.count && is_for_one_thread(l, ops[end]); end++)
        for (int i = 0; i < ops[end]->operand_count;
             i++) /* ahead of the branch, where the values stay uniform */
            lower_scalar(l, ops[end]->operands[i]);
    Ref first_warp = l->thread_bits == LANE_BITS ? emit_bool(e, true)
                                                 : emit_compare(e, LLVMIntEQ, l->warp, emit_i32(e, 0));
    Branch outer = emit_if(e, first_warp, IN_BRANCH), inner = lower_if_elected(e);
    for (int i = start; i < end; i++) {
        lines_set(l->entry->lines, ops[i]->location);
        (ops[i]->code == OP_TMA_LOAD     ? load_boxes
         : ops[i]->code == OP_TMA_STORE  ? store_boxes
         : ops[i]->code == OP_TENSOR_MMA ? lower_tensor_mma
         : follows_products(l, ops[i])   ? arrive_after_products
                                         : announce_bytes)(l, ops[i]);
    }
    emit_end_if(e, &inner, NULL, 0);
    emit_end_if(e, &outer, NULL, 0);
}

/* Each warp arrives, even with nothing written, or the others could lap it and it would miss a phase. For
 * TMA, the first has arrived already. */
static void arrive_by_warps(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    /* A program's number is written by the lane that arrives, and the lanes met when they took it. */
    if (op->attr.channel->writer != ROLE_LOAD || op->attr.channel->by_tma || !op->attr.channel->buffers.count)
        ptx_do(e, "bar.warp.sync -1;");
    Ref arrives = lower_is_first(l, WARP - 1);
    if (op->attr.channel->by_tma)
        arrives = emit_binary(e, LLVMAnd, arrives, emit_compare(e, LLVMIntNE, l->warp, emit_i32(e, 0)));
    ptx_do(e, "%pmbarrier.arrive.shared::cta.b64 _, %a;", arrives,
           barrier_of(l, op->attr.channel, lower_scalar(l, op->operands[0]), false));
}

static void publish(Lowering *l, const Op *op)
{
    const Channel *channel = op->attr.channel;
    fence_tensor_memory(l, channel, "before");
    if (channel->is_lent) {
        LLVMBuilderRef builder = l->e->unit->builder;
        Ref phase = l->positions[channel_number(l, channel)].phase;
        LLVMBuildStore(builder, emit_with(l->e, LLVMXor, LLVMBuildLoad2(builder, l->e->i32, phase, ""), 1),
                       phase);
    }
    if (channel->by_tma)
        by_one_thread(l, op);
    if (!channel->by_copies && (!channel->by_tma || l->partition->warps > 1))
        arrive_by_warps(l, op);
    if (!channel->by_copies)
        return;
    /* The arrival that cp.async makes does not release ordinary stores. */
    Ref full = barrier_of(l, channel, lower_scalar(l, op->operands[0]), false);
    Branch stored = emit_if(l->e, l->stored_in_stage, IN_RARE_PATH);
    ptx_do(l->e, "cp.async.wait_all;\nmbarrier.arrive.shared::cta.b64 _, %a;", full);
    emit_else(l->e, &stored, NULL, 0);
    ptx_do(l->e, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 %a;", full);
    emit_end_if(l->e, &stored, NULL, 0);
}

/* ---- cp.async groups ---- */

static void wait_for_copies(Lowering *l, const Op *op)
{
    if (target_has(l->spec->target, HAS_ASYNC_COPY))
        ptx_do(l->e, "cp.async.wait_group %d;", (int)op->attr.integer);
    bool async_read = false;
    for (int i = 0; i < l->buffers.count; i++) {
        const Buffer *buffer = l->buffers.items[i].buffer;
        const Residence *residence = shared_residence(l->shared, buffer);
        async_read |= residence->address >= 0 && buffer->stages > 1 && residence->async_read;
    }
    if (async_read)
        ptx_do(l->e, "fence.proxy.async.shared::cta;");
    hazards_barrier(&l->hazards);
}

void lower_pipeline_op(Lowering *l, const Op *op)
{
    switch (follows_products(l, op) ? OP_TENSOR_MMA : op->code) {
    case OP_COPY_COMMIT:
        if (target_has(l->spec->target, HAS_ASYNC_COPY))
            ptx_do(l->e, "cp.async.commit_group;");
        break;
    case OP_COPY_WAIT:
        wait_for_copies(l, op);
        break;
    case OP_TENSOR_MMA:
    case OP_TMA_LOAD:
    case OP_TMA_STORE:
        by_one_thread(l, op);
        break;
    case OP_TMA_WAIT:
        ptx_do(l->e, "cp.async.bulk.wait_group 0;\nbar.warp.sync -1;");
        break;
    case OP_CHANNEL_COMMIT:
        publish(l, op);
        break;
    case OP_CHANNEL_RELEASE:
        release(l, op);
        break;
    case OP_PROGRAM_BEGIN:
        entry_name_program(l->e, lower_scalar(l, op->operands[0]), lower_scalar(l, op->operands[1]),
                           lower_scalar(l, op->operands[2]));
        break;
    default:
        wait_for_stage(l, op);
    }
}
