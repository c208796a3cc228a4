/* Warp specialisation. Each partition is a copy of the kernel: the one that loads keeps what its loads need,
 * and fills channels of buffers; the one that stores empties others; the one that computes keeps the rest.
 * Each walks the source's own loops and branches, so there is no prologue.
 *
 * A helper partition repeats the loads that its addresses and bounds depend on. What it cannot repeat, such
 * as an atomic, it is sent. Which those are shows only once its dead code is gone, and they may call for more
 * handoffs, so it is built until nothing more turns up. */
#include "gpu/partitions/products.h"
#include "gpu/target/launcher.h"
#include "ir/passes.h"

#include <stddef.h>

typedef struct Splitter {
    PartitionPlan *plan;
    Specialisation *spec;
    Role role; /* being built */
    Handoffs handoffs;
    const Channel *signals[ROLE_COUNT][ROLE_COUNT];
    const Channel *(*mail)[ROLE_COUNT]; /* by op id, then by the role that is sent its result */
    const Op *trouble;
    bool changed;
} Splitter;

/* ---- Batches ---- */

/* It is the long side of a product that has few rows or columns, which memory therefore bounds. */
static bool may_stream(const Batch *batch, const Transferred *access)
{
    enum { THIN = 32 };
    if (!batch->is_inner || !batch->dot || access->access->code != OP_LOAD)
        return false;
    const Shape *sum = &batch->dot->results[0]->type->shape;
    bool is_long = true;
    for (int side = DOT_A; side <= DOT_B; side++)
        is_long &= access->buffer->offsets.bytes >=
                   shape_count(&batch->dot->operands[side]->type->shape) * tma_element_bytes(access->tma);
    return is_long && min_int(sum->dims[sum->rank - 2], sum->dims[sum->rank - 1]) <= THIN;
}

static void make_channel(Specialisation *spec, Batch *batch)
{
    const Schedule *schedule = &spec->schedule;
    bool stores = batch->accesses.items[0].access->code == OP_STORE;
    Channel *channel = batch->owner != batch ? NULL
                       : stores              ? channel_new(spec, ROLE_COMPUTE, ROLE_STORE, 1)
                                             : channel_new(spec, ROLE_LOAD, ROLE_COMPUTE,
                                              batch->is_inner ? schedule->stages : schedule->outer_stages);
    if (channel) {
        channel->is_multiplied = batch->is_multiplied;
        channel->reader = batch->is_only_multiplied ? ROLE_MULTIPLY : channel->reader;
    }
    batch->channel = channel ? channel : batch->owner->channel;
    for (int i = 0; i < batch->accesses.count; i++) {
        Transferred *access = &batch->accesses.items[i];
        if (channel) {
            spec->buffer_bytes +=
                channel->stages * channel_add_buffer(spec->context, channel, access->buffer)->stage_bytes;
            *(access->tma ? &channel->by_tma : &channel->by_copies) |= !stores;
        }
        access->buffer = batch->channel->buffers.items[i];
        if (access->tma)
            tma_add_map(spec, access->tma, access->buffer);
        if (access->tma && may_stream(batch, access))
            tma_test_streaming(spec, access->tma);
    }
}

static void build_by_threads(Rewriter *r, const Transferred *access, Value *stage, unsigned flags)
{
    Value **from = rewritten_operands(r, access->access);
    bool loads = access->access->code == OP_LOAD;
    Value *operands[] = {from[ACCESS_POINTER], from[ACCESS_MASK], loads ? from[ACCESS_OTHER] : stage, stage};
    build_op(&r->builder, loads ? OP_ASYNC_COPY : OP_BUFFER_STORE,
             (Attributes){.buffer = access->buffer, .flags = flags}, 3 + loads, operands, 0, NULL);
}

static void commit(Builder *b, const Batch *batch, Value *stage, Value *bytes)
{
    build_op(b, OP_CHANNEL_COMMIT, (Attributes){.channel = batch->channel}, 2, (Value *[]){stage, bytes}, 0,
             NULL);
}

/* Makes those of a batch's accesses that have a tensor map: by the engine if it can make them all. Where
 * nothing else fills the stage, it is committed too. Returns the bytes that the engine will move. */
static Value *build_by_tma(Rewriter *r, const Batch *batch, Value *stage)
{
    const Splitter *s = r->state;
    Builder *b = &r->builder;
    const Transferred *accesses = batch->accesses.items;
    Value *(*operands)[2 + MAP_MAX_RANK] =
        arena_alloc(&b->context->arena, sizeof *operands * batch->accesses.count);
    Value *usable = build_bool(b, true), *own;
    int bytes = 0;
    for (int i = 0; i < batch->accesses.count; i++) {
        if (!accesses[i].tma)
            continue;
        b->location = accesses[i].access->location;
        operands[i][0] = stage;
        tma_build_coordinates(s->spec, r, accesses[i].tma, operands[i] + 1, &own);
        usable = build_binary(b, OP_AND, usable, own);
        bytes += accesses[i].buffer->offsets.bytes;
    }
    Value *brought[] = {build_i32(b, bytes), build_i32(b, 0)};
    Region *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        arms[arm] = region_open(b);
        for (int i = 0; i < batch->accesses.count && !(arm && value_equals(usable, 1)); i++) {
            const TmaPlan *tma = accesses[i].tma;
            b->location = accesses[i].access->location;
            if (tma && arm)
                build_by_threads(r, &accesses[i], stage, FLAG_RARE);
            else if (tma)
                build_op(b, tma->access->code == OP_LOAD ? OP_TMA_LOAD : OP_TMA_STORE,
                         (Attributes){.integer = tma->map, .buffer = accesses[i].buffer},
                         1 + s->spec->variant->maps[tma->map].rank, operands[i], 0, NULL);
        }
        if (batch->channel->by_tma && !batch->channel->by_copies)
            commit(b, batch, stage, brought[arm]);
        region_close(b);
    }
    build_if(b, usable, arms[0], arms[1]);
    return build_select(b, usable, brought[0], brought[1]);
}

static void fill_stage(Rewriter *r, const Batch *batch)
{
    Builder *b = &r->builder;
    Value *stage = channel_take(b, OP_CHANNEL_ACQUIRE, batch->channel);
    Value *bytes = batch->channel->by_tma ? build_by_tma(r, batch, stage) : build_i32(b, 0);
    for (int i = 0; i < batch->accesses.count; i++) {
        b->location = batch->accesses.items[i].access->location;
        if (!batch->accesses.items[i].tma)
            build_by_threads(r, &batch->accesses.items[i], stage, 0);
    }
    if (batch->channel->by_copies)
        commit(b, batch, stage, bytes);
}

/* Stores of the engine have no order among themselves, so each is complete before the next starts. */
static void empty_stage(Rewriter *r, const Batch *batch)
{
    Builder *b = &r->builder;
    Value *stage = channel_take(b, OP_CHANNEL_WAIT, batch->channel);
    build_by_tma(r, batch, stage);
    channel_release(b, batch->channel, stage);
    build_op(b, OP_TMA_WAIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static void read_stage(Rewriter *r, Batch *batch, const Op *load)
{
    const Transferred *access = batch->accesses.items;
    if (load == access->access)
        batch->stage = channel_take(&r->builder, OP_CHANNEL_WAIT, batch->channel);
    while (access->access != load)
        access++;
    rewrite_as(r, load->results[0],
               build_value(&r->builder, OP_BUFFER_READ, (Attributes){.buffer = access->buffer},
                           load->results[0]->type, 1, &batch->stage));
}

/* ---- One operation in each role ---- */

static void compute(Rewriter *r, const Op *op)
{
    const Splitter *s = r->state;
    Batch *batch = s->plan->batch_of[op->id];
    if (s->plan->product_of[op->id] || (batch && batch->is_only_multiplied)) /* nothing here will use it */
        rewrite_as(r, op->results[0], build_zero(&r->builder, op->results[0]->type));
    else if (!batch)
        rewrite_copy(r, op, rewritten_operands(r, op));
    else if (op->code == OP_LOAD)
        read_stage(r, batch, op);
    else
        channel_send(&r->builder, batch->channel, rewritten(r, op->operands[ACCESS_VALUE]));
    for (Role role = ROLE_LOAD; role < ROLE_COUNT; role++)
        if (s->mail[op->id][role])
            channel_send(&r->builder, s->mail[op->id][role], rewritten(r, op->results[0]));
}

static bool can_be_repeated(const Op *op)
{
    return op->code != OP_DOT && !(op->attr.flags & FLAG_AGREED) &&
           (op_kind(op->code) == KIND_CONTROL || !op_has_effects(op));
}

/* A load names its source, and so does one that only holds the place of a result that cannot be had. */
static void help(Rewriter *r, const Op *op)
{
    const Splitter *s = r->state;
    Builder *b = &r->builder;
    Batch *batch = s->plan->batch_of[op->id];
    Op marked = *op;
    marked.attr.whole = op->code == OP_LOAD ? op : op->attr.whole;
    if (can_be_repeated(op))
        rewrite_copy(r, &marked, rewritten_operands(r, op));
    else if (s->mail[op->id][s->role])
        rewrite_as(r, op->results[0], channel_receive(b, s->mail[op->id][s->role]));
    else
        for (int i = 0; i < op->result_count; i++)
            rewrite_as(r, op->results[i],
                       build_value(b, OP_LOAD, (Attributes){.whole = op}, op->results[i]->type, 0, NULL));
    if (batch && op->code == OP_STORE && s->role == ROLE_STORE)
        empty_stage(r, batch);
    if (batch && op->code == OP_LOAD && s->role == ROLE_LOAD &&
        op == batch->accesses.items[batch->accesses.count - 1].access)
        fill_stage(r, batch);
    if (batch && batch->is_multiplied && s->role == ROLE_MULTIPLY && op == batch->accesses.items[0].access)
        batch->stage = channel_take(b, OP_CHANNEL_WAIT, batch->channel);
}

static void build_handoffs(Rewriter *r, const Op *op, bool after)
{
    Splitter *s = r->state;
    Builder *b = &r->builder;
    for (int i = 0; i < s->handoffs.count; i++) {
        const Handoff *handoff = &s->handoffs.items[i];
        Guard *guard = handoff->guard;
        if (handoff->from != s->role && handoff->to != s->role)
            continue;
        if (!after && guard && guard->reordering.at == op)
            guard->fails = build_not(b, launcher_test(s->spec, &s->plan->dependences, &guard->reordering, r));
        if (after ? handoff->end_of != op->parent : handoff->before != op)
            continue;
        const Channel **signals = &s->signals[handoff->from][handoff->to];
        *signals = *signals ? *signals : channel_of_scalars(s->spec, handoff->from, handoff->to, NULL);
        Region *then = guard ? region_open(b) : NULL;
        if (handoff->from == s->role)
            channel_send(b, *signals, NULL);
        else
            channel_receive(b, *signals);
        if (!guard)
            continue;
        region_close(b);
        build_when(b, guard->fails, then);
    }
}

static bool split(Rewriter *r, const Op *op)
{
    const Splitter *s = r->state;
    build_handoffs(r, op, false);
    products_build_before(s->plan, r, s->role, op);
    (s->role == ROLE_COMPUTE ? compute : help)(r, op);
    r->builder.location = op->location;
    products_build_after(s->plan, r, s->role, op);
    if (op == op->parent->ops.items[op->parent->ops.count - 1])
        build_handoffs(r, op, true);
    return true;
}

/* ---- The partitions ---- */

static void note_need(Op *op, void *state)
{
    Splitter *s = state;
    const Op *source = op->code == OP_LOAD ? op->attr.whole : NULL;
    if (source && op->operand_count) {
        s->changed |= !(s->plan->runs[source->id] >> s->role & 1);
        s->plan->runs[source->id] |= 1 << s->role;
    } else if (source && (source->result_count > 1 || source->results[0]->type->shape.rank)) {
        s->trouble = source;
    } else if (source) {
        s->mail[source->id][s->role] =
            channel_of_scalars(s->spec, ROLE_COMPUTE, s->role, source->results[0]->type);
        s->changed = true;
    }
}

static void build_partition(Splitter *s, Partition *partition)
{
    Context *context = s->spec->context;
    s->role = partition->role;
    partition->function = ir_remove_dead(context, rewrite_function(context, s->plan->function, split, s));
    if (s->role != ROLE_COMPUTE)
        region_walk(partition->function->body, note_need, s);
}

static void make_channels(Specialisation *spec, PartitionPlan *plan)
{
    Arena *arena = &spec->context->arena;
    bool has_stores = spec->schedule.tma == TMA_LOADS_AND_STORES, has_copies = false;
    for (int n = 0; n < plan->batches.count; n++) {
        Batch *batch = plan->batches.items[n];
        const Op *first = batch->accesses.items[0].access;
        if (first->code == OP_STORE && !has_stores) {
            plan->batch_of[first->id] = NULL;
            continue;
        }
        make_channel(spec, batch);
        has_copies |= batch->channel->by_copies;
        for (int i = 0; i < batch->accesses.count; i++)
            if (batch->accesses.items[i].tma && first->code == OP_LOAD)
                explain_at(spec->context, batch->accesses.items[i].access->location, "tma-load",
                           "loaded by TMA");
        if (first->code == OP_STORE)
            explain_at(spec->context, first->location, "tma-store", "stored by TMA, from a warp of its own");
    }
    VEC_PUSH(arena, &spec->partitions, ((Partition){ROLE_LOAD, has_copies ? GROUP_WARPS : 1, NULL}));
    if (has_stores)
        VEC_PUSH(arena, &spec->partitions, ((Partition){ROLE_STORE, 1, NULL}));
    if (plan->products.count)
        VEC_PUSH(arena, &spec->partitions, ((Partition){ROLE_MULTIPLY, 1, NULL}));
    products_make_channels(plan);
}

static void explain_handoffs(const Splitter *s)
{
    for (int i = 0; i < s->handoffs.count; i++) {
        const Handoff *handoff = &s->handoffs.items[i];
        if (handoff->to != ROLE_LOAD && handoff->from != ROLE_STORE)
            continue;
        explain_at(s->spec->context, (handoff->before ? handoff->before : handoff->end_of->owner)->location,
                   "handoff", "one partition waits here for another's earlier accesses%s",
                   handoff->guard ? ", if a test finds that they overlap its own" : "");
    }
}

bool gpu_specialise_warps(Specialisation *spec, PartitionPlan *plan)
{
    static const char *const names[] = {"compute-partition", "load-partition", "store-partition",
                                        "multiply-partition"};
    Context *context = spec->context;
    make_channels(spec, plan);
    Partition *partitions = spec->partitions.items;
    int count = spec->partitions.count;
    Splitter s = {plan, spec, .mail = arena_alloc(&context->arena, sizeof *s.mail * plan->function->op_count),
                  .changed = true};
    while (s.changed && !s.trouble) {
        s.changed = false;
        s.handoffs.count = 0;
        for (int i = 0; i < count * count; i++)
            if (i / count != i % count)
                handoffs_place(plan, partitions[i / count].role, partitions[i % count].role, &s.handoffs);
        for (int i = 1; i < count; i++)
            build_partition(&s, &partitions[i]);
    }
    if (s.trouble) {
        explain_at(context, s.trouble->location, "no-warp-specialisation",
                   "the warps are not specialised, since a later address or bound depends on this %s",
                   op_name(s.trouble->code));
        return false;
    }
    build_partition(&s, &partitions[0]);
    explain_handoffs(&s);
    explain_at(context, plan->function->location, "warp-specialised",
               "%s %d computing warps, through %d stages",
               partitions[1].warps > 1 ? "a loading warpgroup feeds" : "a loading warp feeds",
               spec->schedule.warps, spec->schedule.stages);
    for (int i = 0; i < count; i++)
        ir_pass_done(context, names[partitions[i].role], partitions[i].function);
    return true;
}
