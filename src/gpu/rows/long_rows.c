/* Walks rows that are too long for registers in a loop over their chunks. What several fused loops load is
 * cached in shared memory, as far as that leaves room for two programs; the rest is loaded again, from L2.
 *
 * That puts loads off past stores. If a test finds that they overlap, each thread first saves its part of the
 * row in local memory. */
#include "gpu/layout/buffer.h"
#include "gpu/rows/chunks.h"
#include "gpu/rows/rows.h"
#include "ir/passes.h"
#include "ir/remat.h"

#include <stddef.h>

enum {
    MOST_VECTOR = 8,
    FEW_THREADS = 256,
    PREFETCHED_BYTES = 64 * 1024, /* for each SM; more would leave the cache before its use */
};

typedef struct Chunker {
    Fusion plan;
    Dependences dependences;
    int threads;
    int resident; /* programs that fit on an SM */
    bool peeled;
    bool pieces; /* a ragged row meets one that is not cached, which is then pieced together */
    int buffer_count;
    int chunk, cached; /* a chunk's length, and how many of them a buffer holds */
    /* By op id: */
    Buffer **buffers, **saved;
    Value **is_intact; /* whether a load that may be saved need not be */
    Value *iteration;
} Chunker;

/* ---- Fused loops ---- */

static Value *read_stage(const Chunker *c, Builder *b, const Buffer *buffer)
{
    return build_value(b, OP_BUFFER_READ, (Attributes){.buffer = buffer}, buffer->type, 1, &c->iteration);
}

static Value *load_or_restore(const Chunker *c, Builder *b, const Op *load, Value **operands)
{
    const Buffer *saved = c->saved[load->id];
    Region *then = saved ? region_open(b) : NULL;
    Value *loaded = build_value(b, OP_LOAD, load->attr, operands[ACCESS_OTHER]->type, 3, operands);
    if (!saved)
        return loaded;
    region_add_yield(b, then, loaded);
    region_close(b);
    Region *otherwise = region_open(b);
    region_add_yield(b, otherwise, read_stage(c, b, saved));
    region_close(b);
    return build_if(b, c->is_intact[load->id], then, otherwise)->results[0];
}

static Value *read_cached(const Chunk *chunk, const Op *load, Value **operands)
{
    const Chunker *c = chunk->rewriter->state;
    Builder *b = &chunk->rewriter->builder;
    if (!c->buffers[load->id])
        return load_or_restore(c, b, load, operands);
    bool whole = c->cached * c->chunk == c->plan.length;
    Region *then = whole ? NULL : region_open(b);
    Value *read = read_stage(c, b, c->buffers[load->id]);
    if (!value_is_zero(operands[ACCESS_OTHER])) /* the copy left zeros */
        read = build_select(b, operands[ACCESS_MASK], read, operands[ACCESS_OTHER]);
    if (whole)
        return read;
    region_add_yield(b, then, read);
    region_close(b);
    Region *otherwise = region_open(b);
    region_add_yield(b, otherwise, load_or_restore(c, b, load, operands));
    region_close(b);
    return build_if(b, build_with_constant(b, OP_LT, c->iteration, c->cached), then, otherwise)->results[0];
}

static Value *save(const Chunk *chunk, const Op *load, Value **from)
{
    const Chunker *c = chunk->rewriter->state;
    build_op(&chunk->rewriter->builder, OP_ASYNC_COPY,
             (Attributes){.buffer = c->saved[load->id], .flags = FLAG_RARE}, 4,
             (Value *[]){from[ACCESS_POINTER], from[ACCESS_MASK], from[ACCESS_OTHER], c->iteration}, 0, NULL);
    return from[ACCESS_OTHER];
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
    chunk.coverage = chunk.load == save ? ASTRIDE : c->plan.vector > 1 && !c->peeled ? OUTSIDE : INSIDE;
    chunk.row_length = c->plan.length;
    Values initial =
        chunk_partials(b, chunk.fused, c->plan.length,
                       min_int(c->chunk, c->threads * MOST_VECTOR / c->plan.rows) / chunk.neighbours);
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
    for (int i = 0; i < c->plan.loads.count && c->pieces && is_last && c->plan.rows == 1; i++)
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
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a cached load has a loop of its own
        if (plan->list.items[i]->needs[load->id] && plan->list.items[i]->bounds.count > own->bounds.count)
            return true;
    return false;
}

/* The load against what it passes wholly, and against what it passes a chunk at a time. A store through the
 * very pointer of a realigned row goes to each element's own place. */
static Reordering reordering_of(const Fusion *plan, const RowLoad *row, bool interleaved)
{
    Reordering reordering = {interleaved ? MOTION_INTERLEAVED : MOTION_ANY,
                             {(const Op **)&row->load, 1, 1},
                             interleaved ? row->interleaved : row->passed,
                             .at = row->load};
    if (interleaved && reordering.passed.count && row->load->attr.flags & FLAG_ONE_ROW && plan->rows == 1 &&
        reordering.passed.items[0]->operands[ACCESS_POINTER] == row->load->operands[ACCESS_POINTER])
        reordering.passed.count = 0;
    return reordering;
}

static void save_if_overlapped(Rewriter *r, const RowLoad *row, const FusedLoop *own)
{
    Chunker *c = r->state;
    Builder *b = &r->builder;
    Value *is_intact = build_bool(b, true);
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        Reordering reordering = reordering_of(&c->plan, row, interleaved);
        is_intact =
            build_binary(b, OP_AND, is_intact, dependence_test(&c->dependences, &reordering, b, r->map));
    }
    c->is_intact[row->load->id] = is_intact;
    Value *overlaps = build_not(b, is_intact);
    Region *then = region_open(b);
    build_walk(r, (Chunk){r, own, .load = save, .loads_all = true}, c->plan.length / c->chunk);
    region_close(b);
    build_when(b, overlaps, then);
}

static void walk_op(Rewriter *r, const Op *op)
{
    const Chunker *c = r->state;
    Builder *b = &r->builder;
    if (!fusion_is_long(&c->plan, op))
        rewrite_copy(r, op, rewritten_operands(r, op));
    const FusedLoop *own =
        c->buffers[op->id] || c->saved[op->id] ? fusion_for_load(b->context, r->from, &c->plan, op) : NULL;
    if (c->buffers[op->id]) {
        build_walk(r, (Chunk){r, own, .load = cache, .loads_all = meets_other_bounds(&c->plan, op, own)},
                   c->cached);
        build_op(b, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
    }
    for (int i = 0; i < c->plan.loads.count && c->saved[op->id]; i++)
        if (c->plan.loads.items[i].load == op)
            save_if_overlapped(r, &c->plan.loads.items[i], own);
    if (c->buffers[op->id])
        build_op(b, OP_COPY_WAIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static bool chunk(Rewriter *r, const Op *op)
{
    return fusion_rewrite(&((Chunker *)r->state)->plan, r, op, walk_op, build_fused_loop);
}

/* ---- Caching ---- */

/* Its operands are computed from scalars. */
static bool can_be_copied(Context *context, const Function *function, const Op *load)
{
    Slice slice = {0};
    bool can = true;
    for (int i = 0; i < load->operand_count; i++)
        can = can && slice_add(context, &slice, function->body, load->operands[i]);
    for (int i = 0; i < slice.inputs.count; i++)
        can &= !slice.inputs.items[i]->type->shape.rank;
    return can;
}

static Verdict judge(const Dependences *d, const Fusion *plan, const RowLoad *row)
{
    Reordering whole = reordering_of(plan, row, false), interleaved = reordering_of(plan, row, true);
    return max_int(dependence_judge(d, &whole), dependence_judge(d, &interleaved));
}

static Buffer *chunk_buffer(const Chunker *c, Context *context, const Op *load)
{
    const Type *type = load->results[0]->type;
    return buffer_new(context, row_type(context, type, c->plan.length, c->chunk),
                      row_axis(type, c->plan.length), 0, c->plan.length / c->chunk);
}

static void plan_caching(Chunker *c, Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    int bytes = 0, chunks = c->plan.length / c->chunk;
    bool wants_whole = false;
    for (int i = 0; i < c->plan.loads.count; i++) {
        const RowLoad *row = &c->plan.loads.items[i];
        Verdict verdict = judge(&c->dependences, &c->plan, row);
        bool caches = (row->loops > 1 || verdict == DEPENDENT) && can_be_copied(context, function, row->load);
        wants_whole |= verdict == DEPENDENT;
        c->pieces |= c->peeled && !caches;
        c->buffer_count += caches;
        c->saved[row->load->id] = verdict == INDEPENDENT ? NULL : chunk_buffer(c, context, row->load);
        c->buffers[row->load->id] = caches ? chunk_buffer(c, context, row->load) : NULL;
        bytes += caches ? c->buffers[row->load->id]->stage_bytes : 0;
    }
    /* A ragged row is seldom full, and piecing other rows together takes more programs to hide. */
    int budget = spec->schedule.buffer_bytes, room = target_shared_bytes(spec->target, 2),
        quarter = room / 2 - 2048;
    if (c->pieces && c->threads == FEW_THREADS && bytes * chunks * 3 / 4 <= quarter)
        room = quarter;
    c->cached = min_int(chunks, (wants_whole ? budget : min_int(room, budget)) / max_int(bytes, 1));
    for (int i = 0; i < c->plan.loads.count; i++) {
        const Op *load = c->plan.loads.items[i].load;
        Buffer **buffer = &c->buffers[load->id], **saved = &c->saved[load->id];
        *buffer = c->cached ? *buffer : NULL;
        *saved = *buffer && c->cached == chunks ? NULL : *saved;
        if (*saved)
            (*saved)->is_local = true;
        if (!*buffer)
            continue;
        (*buffer)->stages = c->cached;
        explain_at(context, load->location, "cached-chunks",
                   "%d of its %d chunks are cached in shared memory", c->cached, chunks);
    }
    spec->buffer_bytes = c->cached * bytes;
}

int gpu_long_row_elements(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Fusion plan = fusion_plan(context, function, spec->has_peeled_rows ? LONG_RAGGED_ROW : LONG_ROW);
    /* A loop walks this row in pieces already. */
    if (plan.list.count && region_is_in_loop(plan.list.items[0]->region) &&
        plan.length * plan.rows <= LONG_ROW && !spec->has_peeled_rows)
        return 0;
    Dependences d = plan.loads.count ? dependences_analyse(context, function) : (Dependences){0};
    for (int i = 0; i < plan.loads.count && !plan.obstacle; i++)
        if (!can_be_copied(context, function, plan.loads.items[i].load) &&
            judge(&d, &plan, &plan.loads.items[i]) != INDEPENDENT)
            plan.obstacle = plan.loads.items[i].load;
    if (plan.obstacle)
        explain_at(context, plan.obstacle->location, "no-chunking",
                   "the row stays whole in registers, because of this %s", op_name(plan.obstacle->code));
    return plan.obstacle ? 0 : plan.length * plan.rows;
}

Function *gpu_chunk_long_rows(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    const Schedule *schedule = &spec->schedule;
    if (!schedule->chunk)
        return (Function *)function;
    Chunker c = {fusion_plan(context, function, 1),
                 dependences_analyse(context, function),
                 WARP * schedule->warps,
                 .peeled = spec->has_peeled_rows,
                 .buffers = NEW_ARRAY(&context->arena, Buffer *, function->op_count),
                 .saved = NEW_ARRAY(&context->arena, Buffer *, function->op_count),
                 .is_intact = NEW_ARRAY(&context->arena, Value *, function->op_count)};
    c.chunk = schedule->chunk / c.plan.rows;
    plan_caching(&c, spec, function);
    explain_at(context, function->location, "chunked",
               "rows of %d elements are walked in chunks of %d, by %d warps", c.plan.length, c.chunk,
               schedule->warps);
    c.resident = min_int(schedule->ctas, max_int(1, spec->target->shared_bytes /
                                                        (spec->buffer_bytes + RESERVED_SHARED_BYTES)));
    return ir_pass_done(context, "chunk",
                        ir_remove_dead(context, rewrite_function(context, function, chunk, &c)));
}
