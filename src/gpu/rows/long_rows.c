/* Walks a row that is too long for registers in a loop over its chunks. What several fused loops load is
 * cached in shared memory, as far as that leaves room for two programs; the rest is loaded again, from the
 * cache. */
#include "gpu/passes.h"
#include "gpu/rows/chunks.h"
#include "ir/passes.h"

#include <stddef.h>

enum {
    ELEMENTS_OF_A_THREAD = 16,
    MOST_VECTOR = 8,
    RESIDENT_THREADS = 1024,
    FEW_WARPS = 8, /* and twice as many from this length on: */
    LENGTH_OF_MANY_WARPS = 65536,
    PREFETCHED_BYTES = 64 * 1024, /* for each SM; more would leave the cache before its use */
};

typedef struct Chunker {
    Fusion plan;
    int threads;
    int resident; /* programs that fit on an SM */
    bool peeled;
    bool pieces; /* a ragged row meets one that is not cached, which is then pieced together */
    int buffer_count;
    int chunk, cached; /* a chunk's length, and how many of them a buffer holds */
    Buffer **buffers;  /* by op id */
    Value *iteration;
} Chunker;

/* ---- Fused loops ---- */

static Value *read_cached(const Chunk *chunk, const Op *load, Value **operands)
{
    Chunker *c = chunk->rewriter->state;
    Builder *b = &chunk->rewriter->builder;
    const Type *type = operands[ACCESS_OTHER]->type;
    Attributes buffer = {.buffer = c->buffers[load->id]};
    if (!buffer.buffer)
        return NULL;
    bool whole = c->cached * c->chunk == c->plan.length;
    Region *then = whole ? NULL : region_open(b);
    Value *read = build_value(b, OP_BUFFER_READ, buffer, type, 1, &c->iteration);
    if (!value_is_zero(operands[ACCESS_OTHER])) /* the copy left zeros */
        read = build_select(b, operands[ACCESS_MASK], read, operands[ACCESS_OTHER]);
    if (whole)
        return read;
    region_add_yield(b, then, read);
    region_close(b);
    Region *otherwise = region_open(b);
    region_add_yield(b, otherwise, build_value(b, OP_LOAD, load->attr, type, 3, operands));
    region_close(b);
    return build_if(b, build_with_constant(b, OP_LT, c->iteration, c->cached), then, otherwise)->results[0];
}

static Value *cache(const Chunk *chunk, const Op *load, Value **from)
{
    const Chunker *c = chunk->rewriter->state;
    Builder *b = &chunk->rewriter->builder;
    Value *zero = build_zero(b, from[ACCESS_OTHER]->type);
    Attributes attr = {.buffer = c->buffers[load->id]};
    build_op(b, OP_ASYNC_COPY, attr, 4,
             (Value *[]){from[ACCESS_POINTER], from[ACCESS_MASK], zero, c->iteration}, 0, NULL);
    return zero;
}

static void build_walk(Rewriter *r, Chunk chunk, int trip_count)
{
    Chunker *c = r->state;
    Builder *b = &r->builder;
    chunk.neighbours = chunk_neighbours(&c->plan);
    /* Masks cost little where a vector has one, so only ragged rows get a version that has none. */
    chunk.coverage = c->plan.vector > 1 && !c->peeled ? OUTSIDE : INSIDE;
    Values initial =
        chunk_partials(b, chunk.fused, min_int(c->chunk, c->threads * MOST_VECTOR) / chunk.neighbours);
    Region *body = region_open(b);
    c->iteration = region_add_argument(b, body, type_scalar(b->context, SCALAR_I32));
    for (int i = 0; i < initial.count; i++)
        region_add_argument(b, body, initial.items[i]->type);
    chunk.length = c->chunk;
    chunk.start = build_with_constant(b, OP_MUL, c->iteration, c->chunk);
    chunk.partial = body->arguments.items + 1;
    chunk.is_first = build_with_constant(b, OP_EQ, c->iteration, 0);
    Value **next = chunk_build(chunk);
    for (int i = 0; i < initial.count; i++)
        region_add_yield(b, body, next[i]);
    region_close(b);
    chunk_finish(r, chunk.fused,
                 build_for(b, build_i32(b, trip_count), initial.items, body, (Attributes){0})->results);
}

static void build_fused_loop(Rewriter *r, const FusedLoop *fused)
{
    const Chunker *c = r->state;
    bool is_last = fused == c->plan.list.items[c->plan.list.count - 1];
    for (int i = 0; i < c->plan.loads.count && c->pieces && is_last; i++)
        if (c->buffers[c->plan.loads.items[i].load->id])
            gpu_prefetch_row(r, c->plan.loads.items[i].load, c->resident,
                             PREFETCHED_BYTES / c->resident / c->buffer_count);
    build_walk(r, (Chunk){r, fused, .load = read_cached}, c->plan.length / c->chunk);
}

/* A fused loop skips a chunk only if it is outside all its bounds, so one with more of them reads chunks that
 * the load's own would skip. */
static bool meets_other_bounds(const Fusion *plan, const Op *load, const FusedLoop *own)
{
    for (int i = 0; i < plan->list.count; i++)
        if (plan->list.items[i]->needs[load->id] && plan->list.items[i]->bounds.count > own->bounds.count)
            return true;
    return false;
}

static void walk_op(Rewriter *r, const Op *op)
{
    const Chunker *c = r->state;
    Builder *b = &r->builder;
    if (!fusion_is_long(&c->plan, op)) {
        rewrite_copy(r, op, rewritten_operands(r, op));
    } else if (c->buffers[op->id]) {
        const FusedLoop *own = fusion_for_load(b->context, r->from, &c->plan, op);
        build_walk(r, (Chunk){r, own, .load = cache, .loads_all = meets_other_bounds(&c->plan, op, own)},
                   c->cached);
        build_op(b, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
        build_op(b, OP_COPY_WAIT, (Attributes){0}, 0, NULL, 0, NULL);
    }
}

static bool chunk(Rewriter *r, const Op *op)
{
    return fusion_rewrite(&((Chunker *)r->state)->plan, r, op, walk_op, build_fused_loop);
}

/* ---- Caching ---- */

/* Its address depends on no other row. */
static bool can_cache(Context *context, const Function *function, const Fusion *plan, const Op *load)
{
    const FusedLoop *fused = fusion_for_load(context, function, plan, load);
    for (int i = 0; i < plan->loads.count; i++)
        if (plan->loads.items[i].load != load && fused->needs[plan->loads.items[i].load->id])
            return false;
    return true;
}

/* Returns the load that must be cached whole and cannot be, if there is one. */
static const Op *plan_caching(Chunker *c, Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    const Op *irreplaceable = NULL;
    int bytes = 0, chunks = c->plan.length / c->chunk;
    for (int i = 0; i < c->plan.loads.count; i++) {
        const RowLoad *row = &c->plan.loads.items[i];
        bool caches =
            (row->loops > 1 || row->irreplaceable) && can_cache(context, function, &c->plan, row->load);
        if (row->irreplaceable && !caches)
            return row->load;
        irreplaceable = row->irreplaceable ? row->load : irreplaceable;
        c->pieces |= c->peeled && !caches;
        c->buffer_count += caches;
        if (!caches)
            continue;
        const Type *type = chunk_type(context, row->load->results[0]->type, c->chunk);
        c->buffers[row->load->id] = buffer_new(context, type, axis_of_bit(&type->shape, 0), 0, 1);
        bytes += c->buffers[row->load->id]->stage_bytes;
    }
    /* A ragged row is seldom full, and piecing other rows together takes more programs to hide. */
    int room = spec_half_of_shared(spec), quarter = room / 2 - 2048;
    if (c->pieces && c->threads == FEW_WARPS * WARP && bytes * chunks * 3 / 4 <= quarter)
        room = quarter;
    c->cached =
        irreplaceable ? chunks : min_int(chunks, min_int(room, spec->buffer_budget) / max_int(bytes, 1));
    if (irreplaceable && c->cached * bytes > spec->buffer_budget)
        return irreplaceable;
    for (int i = 0; i < c->plan.loads.count; i++) {
        const Op *load = c->plan.loads.items[i].load;
        if (!c->cached)
            c->buffers[load->id] = NULL;
        if (!c->buffers[load->id])
            continue;
        c->buffers[load->id]->stages = c->cached;
        explain_at(context, load->location, "cached-chunks",
                   "%d of its %d chunks are cached in shared memory", c->cached, chunks);
    }
    spec->buffer_bytes = c->cached * bytes;
    return NULL;
}

Function *gpu_chunk_long_rows(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Chunker c = {.plan = fusion_plan(context, function, spec->has_peeled_rows ? LONG_RAGGED_ROW : LONG_ROW)};
    if (!c.plan.length)
        return (Function *)function;
    int warps = FEW_WARPS << (c.plan.length >= LENGTH_OF_MANY_WARPS);
    c.peeled = spec->has_peeled_rows;
    c.threads = WARP * warps;
    c.chunk = ELEMENTS_OF_A_THREAD * c.threads;
    c.buffers = NEW_ARRAY(&context->arena, Buffer *, function->op_count);
    const Op *obstacle = c.plan.obstacle ? c.plan.obstacle : plan_caching(&c, spec, function);
    if (obstacle) {
        explain_at(context, obstacle->location, "no-chunking",
                   "the row stays whole in registers, because of this %s", op_name(obstacle->code));
        return (Function *)function;
    }
    explain_at(context, function->location, "chunked",
               "rows of %d elements are walked in chunks of %d, by %d warps", c.plan.length, c.chunk, warps);
    spec->warps = warps;
    spec->ctas_per_sm = RESIDENT_THREADS / (WARP * warps);
    c.resident =
        min_int(spec->ctas_per_sm, max_int(1, spec->target->shared_bytes / (spec->buffer_bytes + 1024)));
    return ir_pass_done(context, "long-rows",
                        ir_remove_dead(context, rewrite_function(context, function, chunk, &c)));
}
