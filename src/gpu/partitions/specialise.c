/* Splits a kernel whose loop has a wgmma into a producer and consumers.
 *
 * Both are copies of the kernel. The producer keeps what the loads need, and fills channels of buffers; the
 * consumers keep the rest, and read those. Each walks the source's own loops and branches, so there is no
 * prologue. */
#include "gpu/dots/dot.h"
#include "gpu/partitions/tma.h"
#include "gpu/passes.h"
#include "ir/alias.h"
#include "ir/passes.h"

enum {
    MOST_STAGES = 6,
    MOST_OUTER_STAGES = 2,
    MOST_SIDE_ELEMENTS = 256,
    MOST_NARROW_BYTES = 2048,
    MANY_STAGES = 4,
    MOST_BYTES_OF_TWO = 96 * 1024
};

typedef struct Staged {
    const Op *load;
    Buffer *buffer;
    TmaPlan *tma; /* NULL if the producer's threads copy it */
} Staged;

/* The loads of one region that one dot waits for. They share a stage. */
typedef struct Batch {
    VEC(Staged) loads;
    const Op *dot;
    bool beside_wgmma; /* in a loop with one, so that it needs several stages */
    Channel *channel;
    Value *stage; /* in the function being built */
} Batch;

typedef struct Splitter {
    Specialisation *spec;
    TmaAnalysis tma;
    Aliases aliases;
    const Op **dots;
    VEC(Batch *) batches;
    Batch **batch_of; /* by op id */
    bool has_written,
        past_barrier; /* after both, a load may read through any pointer what the program wrote */
} Splitter;

/* ---- Choosing loads ---- */

static bool has_wgmma(const Splitter *s, const Region *region)
{
    EACH_OP(op, region)
        if (op->code == OP_DOT && dot_kind(s->spec->target, op) == DOT_WGMMA)
            return true;
    return false;
}

static bool is_operand(const Splitter *s, const Op *dot, const Value *block)
{
    return dot && dot_kind(s->spec->target, dot) == DOT_WGMMA &&
           (gpu_before_permutes(dot->operands[DOT_A]) == block ||
            gpu_before_permutes(dot->operands[DOT_B]) == block);
}

/* For a load that feeds no dot, such as a row of scales: the producer's threads need not wait for it. */
static bool is_cheap_to_copy(const Op *load)
{
    const Type *type = load->results[0]->type;
    return shape_count(&type->shape) <= MOST_SIDE_ELEMENTS && scalar_bytes(type->scalar) >= 4 &&
           value_is_zero(load->operands[ACCESS_OTHER]);
}

static void consider_load(Splitter *s, const Op *load, Batch **open)
{
    Context *context = s->spec->context;
    const Value *block = load->results[0];
    const Op *dot = s->dots[block->id];
    bool beside_wgmma = region_is_in_loop(load->parent) && has_wgmma(s, load->parent);
    if (!index_mask(block) || (!beside_wgmma && !is_operand(s, dot, block)) ||
        contiguity_constant(&s->tma.facts[block->id]) == index_mask(block))
        return;
    if (alias_overlap(s->aliases.roots[load->operands[ACCESS_POINTER]->id], s->aliases.written)) {
        explain_at(context, load->location, "no-producer-load",
                   "not given to the producer, since the kernel may write what it reads");
        return;
    }
    Staged staged = {load, buffer_for_load(context, s->tma.facts, load),
                     dot || s->spec->variant ? tma_plan(&s->tma, load) : NULL};
    if (staged.tma)
        staged.buffer = buffer_new(context, block->type, staged.tma->axes[0].axis, 0, 1);
    else if (!dot && !is_cheap_to_copy(load))
        return;
    if (staged.tma)
        tma_add_map(s->spec, staged.tma, staged.buffer);
    if (!*open || (*open)->dot != dot) {
        *open = NEW(&context->arena, Batch);
        **open = (Batch){.dot = dot, .beside_wgmma = beside_wgmma};
        VEC_PUSH(&context->arena, &s->batches, *open);
    }
    VEC_PUSH(&context->arena, &(*open)->loads, staged);
    s->batch_of[load->id] = *open;
}

static bool is_or_repeats(const Op *op, Opcode code)
{
    return op->code == code || (op_is_loop(op) && region_find(op->regions[0], code));
}

/* A batch ends at a branch or loop: the producer could otherwise wait for room in there while the consumers
 * wait for the batch. */
static void choose_loads(Splitter *s, const Region *region)
{
    Batch *open = NULL;
    EACH_OP(op, region) {
        s->has_written |= is_or_repeats(op, OP_STORE) || is_or_repeats(op, OP_ATOMIC);
        s->past_barrier |= s->has_written && is_or_repeats(op, OP_BARRIER);
        if (op->code == OP_LOAD && !s->past_barrier)
            consider_load(s, op, &open);
        else if (op->code == OP_LOAD && s->dots[op->results[0]->id])
            explain_at(s->spec->context, op->location, "no-producer-load",
                       "not given to the producer, since a barrier comes before it");
        if (op_kind(op->code) != KIND_CONTROL)
            continue;
        open = NULL;
        for (int i = 0; i < 2 && op->regions[i]; i++)
            choose_loads(s, op->regions[i]);
    }
}

/* ---- Channels ---- */

static const Region *region_of(const Batch *batch)
{
    return batch->loads.items[0].load->parent;
}

/* Loops that run one after the other can take turns with one channel. */
static bool may_share(const Splitter *s, const Batch *batch, const Batch *earlier)
{
    if (batch->loads.count != earlier->loads.count || batch->beside_wgmma != earlier->beside_wgmma)
        return false;
    for (int i = 0; i < batch->loads.count; i++) {
        const Staged *a = &batch->loads.items[i], *b = &earlier->loads.items[i];
        if (a->buffer->type != b->buffer->type || a->buffer->inner_axis != b->buffer->inner_axis ||
            a->buffer->constant != b->buffer->constant || !a->tma != !b->tma)
            return false;
    }
    for (int i = 0; i < s->batches.count; i++) {
        const Batch *other = s->batches.items[i];
        if (other->channel == earlier->channel && (region_contains(region_of(other), region_of(batch)) ||
                                                   region_contains(region_of(batch), region_of(other))))
            return false;
    }
    return true;
}

static void make_channels(Splitter *s, Specialisation *spec, int *bytes)
{
    for (int n = 0; n < s->batches.count; n++) {
        Batch *batch = s->batches.items[n];
        for (int i = 0; i < n && !batch->channel; i++)
            if (may_share(s, batch, s->batches.items[i]))
                batch->channel = s->batches.items[i]->channel;
        bool fresh = !batch->channel;
        if (fresh) {
            batch->channel = NEW(&spec->context->arena, Channel);
            VEC_PUSH(&spec->context->arena, &spec->channels, batch->channel);
        }
        for (int i = 0; i < batch->loads.count; i++) {
            Staged *staged = &batch->loads.items[i];
            if (fresh) {
                VEC_PUSH(&spec->context->arena, &batch->channel->buffers, staged->buffer);
                bytes[batch->beside_wgmma] += staged->buffer->stage_bytes;
            }
            staged->buffer = batch->channel->buffers.items[i];
            staged->buffer->channel = batch->channel;
            *(staged->tma ? &batch->channel->by_tma : &batch->channel->by_threads) = true;
        }
    }
}

/* `bytes` are those of one stage of each channel outside the loops, and of each inside. One warpgroup cannot
 * keep the tensor cores busy, so two such blocks share an SM if they fit, unless the user asks for more
 * stages than that leaves. They start with 128 registers a thread, and ptxas wants every instruction to fit
 * in those. */
static bool size_channels(Splitter *s, Specialisation *spec, const int *bytes)
{
    int budget = spec->buffer_budget,
        half = budget - (spec->target->shared_bytes - spec_half_of_shared(spec));
    half += spec->warps == GROUP_WARPS ? 8 * 1024 : 0; /* half as many warps need half the scratch */
    int least = spec->stages >= MANY_STAGES ? min_int(spec->stages, MOST_STAGES) : 2;
    if (spec->warps == GROUP_WARPS && spec->largest_accumulator < 128 &&
        bytes[0] + least * bytes[1] <= half) {
        spec->ctas_per_sm = 2;
        budget = half;
    }
    int stages = min_int(MOST_STAGES, (budget - bytes[0]) / bytes[1]), outer = 1;
    if (spec->variant && (budget - MOST_OUTER_STAGES * bytes[0]) / bytes[1] >= min_int(stages, 3)) {
        outer = MOST_OUTER_STAGES;
        stages = min_int(stages, (budget - outer * bytes[0]) / bytes[1]);
    }
    for (int n = 0; n < s->batches.count; n++) {
        Channel *channel = s->batches.items[n]->channel;
        channel->stages = s->batches.items[n]->beside_wgmma ? stages : outer;
        for (int i = 0; i < channel->buffers.count; i++)
            channel->buffers.items[i]->stages = channel->stages;
    }
    spec->buffer_bytes = outer * bytes[0] + stages * bytes[1];
    if (stages >= 1)
        explain_at(spec->context, s->tma.function->location, "warp-specialised",
                   "a producer warpgroup feeds %d consumer warps, through %d stages", spec->warps, stages);
    return stages >= 1;
}

/* ---- The two copies ---- */

static void build_copy(Rewriter *r, const Staged *staged, Value *stage, bool rare)
{
    Value **from = rewritten_operands(r, staged->load);
    Value *operands[] = {from[ACCESS_POINTER], from[ACCESS_MASK], from[ACCESS_OTHER], stage};
    build_op(&r->builder, OP_ASYNC_COPY, (Attributes){.integer = rare, .buffer = staged->buffer}, 4, operands,
             0, NULL);
}

/* Returns the bytes that the engine will bring. */
static Value *build_tma_load(Rewriter *r, const Staged *staged, Value *stage)
{
    Builder *b = &r->builder;
    Value *operands[1 + MAP_MAX_RANK] = {stage}, *usable;
    int count = tma_build_coordinates(r, staged->tma, operands + 1, &usable);
    explain_at(b->context, b->location, "tma-load", "loaded by TMA");
    Region *then = region_open(b);
    build_op(b, OP_TMA_LOAD, (Attributes){.integer = staged->tma->map, .buffer = staged->buffer}, 1 + count,
             operands, 0, NULL);
    region_close(b);
    Region *otherwise = region_open(b);
    if (!value_equals(usable, 1))
        build_copy(r, staged, stage, true);
    region_close(b);
    build_if(b, usable, then, otherwise);
    return build_select(b, usable, build_i32(b, staged->buffer->offsets.bytes), build_i32(b, 0));
}

static Value *build_stage(Builder *b, Opcode code, Channel *channel)
{
    return build_value(b, code, (Attributes){.channel = channel}, type_scalar(b->context, SCALAR_I32), 0,
                       NULL);
}

static bool produce(Rewriter *r, const Op *op)
{
    const Splitter *s = r->state;
    Builder *b = &r->builder;
    const Batch *batch = s->batch_of[op->id];
    if (op->code == OP_STORE || op->code == OP_ATOMIC || op->code == OP_BARRIER)
        return true;
    if (!batch || op != batch->loads.items[batch->loads.count - 1].load)
        return false;
    Value *stage = build_stage(b, OP_CHANNEL_ACQUIRE, batch->channel), *bytes = build_i32(b, 0);
    for (int i = 0; i < batch->loads.count; i++) {
        const Staged *staged = &batch->loads.items[i];
        b->location = staged->load->location;
        if (staged->tma)
            bytes = build_binary(b, OP_ADD, bytes, build_tma_load(r, staged, stage));
    }
    for (int i = 0; i < batch->loads.count; i++) {
        b->location = batch->loads.items[i].load->location;
        if (!batch->loads.items[i].tma)
            build_copy(r, &batch->loads.items[i], stage, false);
    }
    build_op(b, OP_CHANNEL_COMMIT, (Attributes){.channel = batch->channel}, 2, (Value *[]){stage, bytes}, 0,
             NULL);
    return false; /* the load itself stays, in case an address depends on it */
}

static bool consume(Rewriter *r, const Op *op)
{
    const Splitter *s = r->state;
    Batch *batch = s->batch_of[op->id];
    if (!batch)
        return false;
    if (op == batch->loads.items[0].load)
        batch->stage = build_stage(&r->builder, OP_CHANNEL_WAIT, batch->channel);
    const Staged *staged = batch->loads.items;
    while (staged->load != op)
        staged++;
    rewrite_as(r, op->results[0],
               build_value(&r->builder, OP_BUFFER_READ, (Attributes){.buffer = staged->buffer},
                           op->results[0]->type, 1, &batch->stage));
    return true;
}

static const Op *find_trouble(const Aliases *aliases, const Region *region)
{
    EACH_OP(op, region) {
        bool is_stale = op->code == OP_LOAD &&
                        alias_overlap(aliases->roots[op->operands[ACCESS_POINTER]->id], aliases->written);
        const Op *trouble = op->code == OP_DOT || is_stale ? op : NULL;
        for (int i = 0; i < 2 && op->regions[i] && !trouble; i++)
            trouble = find_trouble(aliases, op->regions[i]);
        if (trouble)
            return trouble;
    }
    return NULL;
}

/* The producer runs ahead, so it cannot wait for a dot or read what the consumers write. */
static bool can_run_ahead(const Splitter *s, const Function *producer)
{
    Aliases aliases = alias_analyse_order(s->spec->context, producer);
    aliases.written = s->aliases.written;
    const Op *trouble = find_trouble(&aliases, producer->body);
    if (trouble)
        explain_at(s->spec->context, trouble->location, "no-warp-specialisation",
                   "no producer warps, since a later address or bound depends on this %s",
                   op_name(trouble->code));
    return !trouble;
}

/* Narrow loads cannot be asynchronous, and four warps hold too few of them at once. This finds a large one
 * that is a dot's operand, or any if there is no other kind. An address that is read from memory may still
 * turn out to be aligned. */
static const Op *too_narrow_for_producer(const Splitter *s)
{
    const Op *narrow = NULL;
    bool has_wide = false;
    for (int n = 0; n < s->batches.count; n++)
        for (int i = 0; i < s->batches.items[n]->loads.count; i++) {
            const Staged *staged = &s->batches.items[n]->loads.items[i];
            if (staged->tma || !contiguity_is_narrow(s->tma.facts, staged->load) ||
                gpu_depends_on(staged->load->operands[ACCESS_POINTER], OP_LOAD))
                has_wide = true;
            else if (is_operand(s, s->batches.items[n]->dot, staged->load->results[0]) &&
                     staged->buffer->stage_bytes > MOST_NARROW_BYTES)
                return staged->load;
            else
                narrow = staged->load;
        }
    return has_wide ? NULL : narrow;
}

static bool split(Splitter *s, Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    int bytes[2] = {0};
    choose_loads(s, function->body);
    const Op *narrow = spec->shares_entry ? NULL : too_narrow_for_producer(s);
    if (narrow) {
        explain_at(context, narrow->location, "no-warp-specialisation",
                   "no producer warps, since this load is under 4 bytes wide");
        return false;
    }
    make_channels(s, spec, bytes);
    /* With no loop, programs overlap by sharing an SM. Where their buffers are too large for that,
     * the persistent grid is the loop. */
    if (!bytes[1] && bytes[0] > MOST_BYTES_OF_TWO && spec->variant && spec->variant->plan.map_count) {
        for (int n = 0; n < s->batches.count; n++)
            s->batches.items[n]->beside_wgmma = true;
        bytes[1] = bytes[0];
        bytes[0] = 0;
    }
    if (!bytes[1] || !size_channels(s, spec, bytes))
        return false;
    spec->producer = ir_remove_dead(context, rewrite_function(context, function, produce, s));
    if (!can_run_ahead(s, spec->producer))
        return false;
    spec->consumer = ir_remove_dead(context, rewrite_function(context, function, consume, s));
    spec->producer_warps = 1;
    for (int i = 0; i < spec->channels.count; i++)
        if (spec->channels.items[i]->by_threads)
            spec->producer_warps = GROUP_WARPS;
    return true;
}

bool gpu_specialise_warps(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (spec->target->sm != 90 || !spec->has_wgmma)
        return false;
    const Op *synchronises = gpu_find_signal(context, function, function->body);
    if (synchronises) {
        explain_at(context, synchronises->location, "no-warp-specialisation",
                   "no producer warps, since this %s orders the program's accesses",
                   op_name(synchronises->code));
        return false;
    }
    Specialisation before = *spec;
    GpuVariant variant = spec->variant ? *spec->variant : (GpuVariant){0};
    Splitter s = {spec,
                  {spec, function, affine_analyse(context, function), contiguity_analyse(context, function)},
                  alias_analyse_order(context, function),
                  gpu_first_dots(context, function),
                  .batch_of = NEW_ARRAY(&context->arena, Batch *, function->op_count)};
    if (split(&s, spec, function)) {
        ir_pass_done(context, "producer", spec->producer);
        ir_pass_done(context, "consumer", spec->consumer);
        return true;
    }
    *spec = before;
    if (spec->variant)
        *spec->variant = variant;
    return false;
}
