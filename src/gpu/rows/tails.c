/* A block's length is a power of two, so up to half of it may lie past the row's end. The work on its upper
 * half is cut into chunks, each of which is skipped where the row does not reach it. The row stays in
 * registers. */
#include "gpu/layout/contiguity.h"
#include "gpu/layout/layout.h"
#include "gpu/layout/queries.h"
#include "gpu/rows/chunks.h"
#include "gpu/rows/rows.h"
#include "gpu/target/launcher.h"
#include "ir/passes.h"

#include <stddef.h>

enum { MOST_PARTS = 8, LEAST_PARTS = 4 };

typedef struct Trimmer {
    Fusion *plan;
    int shortest;
    Value **whole; /* by op id: a load that is made in one piece, in its own place */
    bool *deferred;
} Trimmer;

static Value *slice_of_load(const Chunk *chunk, const Op *load, Value **operands)
{
    Builder *b = &chunk->rewriter->builder;
    Value *whole = ((const Trimmer *)chunk->rewriter->state)->whole[load->id];
    int64_t start;
    if (!whole || !value_integer(chunk->start, &start))
        return NULL;
    StaticShuffle *shuffle = NEW(&b->context->arena, StaticShuffle);
    *shuffle = (StaticShuffle){bitmap_identity(), (uint32_t)start};
    return build_value(b, OP_STATIC_SHUFFLE, (Attributes){.shuffle = shuffle}, operands[ACCESS_OTHER]->type,
                       1, &whole);
}

/* The first fused loop waits for the row's loads. ptxas sinks each load to the branch that uses it, and so
 * awaits them one after another. Only special functions cost more than that. */
static bool is_worth_skipping(const Trimmer *t, const FusedLoop *fused)
{
    int64_t limit;
    bool branches = false;
    for (int i = 0; i < fused->bounds.count; i++)
        branches |= !value_integer(value_uniform(fused->bounds.items[i]->operands[1]), &limit);
    if (!branches || fused != t->plan->list.items[0])
        return true;
    EACH_OP(op, fused->region)
        if (fused->needs[op->id] && op_is_special_function(op))
            return true;
    return false;
}

static void build_fused_loop(Rewriter *r, const FusedLoop *fused)
{
    const Trimmer *t = r->state;
    Builder *b = &r->builder;
    int length = t->plan->length, neighbours = chunk_neighbours(t->plan);
    Value **partial = chunk_partials(b, fused, length, t->shortest / neighbours).items;
    Coverage skippable = is_worth_skipping(t, fused) ? OUTSIDE : ASTRIDE;
    /* A half; then the shortest twice, and twice that. */
    for (int start = 0, size; start < length; start += size) {
        size = start ? max_int(t->shortest, start - length / 2) : length / 2;
        partial =
            chunk_build((Chunk){r, fused, length, size, build_i32(b, start), start ? skippable : ASTRIDE,
                                slice_of_load, partial, neighbours, .is_first = build_bool(b, start == 0)});
    }
    chunk_finish(r, fused, partial);
}

static void trim_op(Rewriter *r, const Op *op)
{
    Trimmer *t = r->state;
    bool is_long = fusion_is_long(t->plan, op);
    if (!is_long || (op->code != OP_STORE && op->code != OP_REDUCE))
        rewrite_copy(r, op, rewritten_operands(r, op));
    if (is_long && op->code == OP_LOAD && !t->deferred[op->id])
        t->whole[op->id] = rewritten(r, op->results[0]);
}

static bool trim(Rewriter *r, const Op *op)
{
    return fusion_rewrite(((Trimmer *)r->state)->plan, r, op, trim_op, build_fused_loop);
}

/* ---- Rows that a loop carries cannot be cut into chunks. The launcher tests their length instead, and ptxas
 * drops the work on the registers that a constant mask excludes ---- */

typedef struct Shortener {
    Specialisation *spec;
    const Contiguity *facts;
    int length;
    bool is_carried;
    Value *limit; /* of the first bound that the launcher knows */
    int vector;   /* the elements of the widest access */
} Shortener;

/* Of a bound on the rows' index that cuts no vector; else NULL. */
static Value *limit_of(const Shortener *s, const Op *op)
{
    if (op->code != OP_LT || !fusion_is_bound(op) || !scalar_is_signed(op->operands[0]->type->scalar))
        return NULL;
    const Value *mask = op->results[0];
    return shape_count(&mask->type->shape) == s->length && contiguity_constant(&s->facts[mask->id])
               ? value_uniform(op->operands[1])
               : NULL;
}

static void survey_rows(Op *op, void *state)
{
    Shortener *s = state;
    Value *limit = limit_of(s, op);
    int64_t constant;
    if (!s->limit && limit && host_knows(limit) && !value_integer(limit, &constant))
        s->limit = limit;
    for (int i = 0; i < op->result_count && op_is_loop(op); i++)
        s->is_carried |= shape_count(&op->results[i]->type->shape) == s->length;
    if (op->code == OP_LOAD && shape_count(&op->results[0]->type->shape) == s->length)
        s->vector = max_int(s->vector, VECTOR_BYTES / scalar_bytes(op->results[0]->type->scalar));
}

static int short_length(const Shortener *s)
{
    return s->length - s->length / LEAST_PARTS;
}

static bool shorten(Rewriter *r, const Op *op)
{
    const Shortener *s = r->state;
    if (limit_of(s, op) != s->limit)
        return false;
    Builder *b = &r->builder;
    Value **sides = rewritten_operands(r, op);
    Value *index = defined_by(sides[0], OP_CAST) ? sides[0]->op->operands[0] : sides[0];
    rewrite_as(r, op->results[0],
               build_binary(b, OP_AND, build_binary(b, OP_LT, sides[0], sides[1]),
                            build_with_constant(b, OP_LT, index, short_length(s))));
    return true;
}

static Function *shorten_carried_rows(Specialisation *spec, const Function *function, int length)
{
    Context *context = spec->context;
    if (!spec->may_speculate || spec->schedule.programs > 1)
        return (Function *)function;
    Shortener s = {spec, contiguity_analyse(context, function), .length = length};
    region_walk(function->body, survey_rows, &s);
    if (!s.limit || !s.is_carried || LEAST_PARTS * s.vector * WARP * spec->schedule.warps > length)
        return (Function *)function;
    launcher_require(
        spec, step_with(spec->host, STEP_LT, step_of_scalar(spec->host, s.limit), short_length(&s) + 1));
    spec->speculates = true;
    explain_at(context, function->location, "short-rows", "this entry is for rows of at most %d elements",
               short_length(&s));
    return ir_pass_done(context, "skip-tails", rewrite_function(context, function, shorten, &s));
}

Function *gpu_skip_row_tails(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    int threads = WARP * spec->schedule.warps;
    Fusion plan = fusion_plan(context, function, LEAST_PARTS * threads);
    if (plan.obstacle && plan.rows == 1)
        return shorten_carried_rows(spec, function, plan.length);
    /* With one fused loop, the work is too light to matter beside the accesses. */
    if (plan.obstacle || plan.rows != 1 || plan.list.count < 2 || !plan.list.items[0]->bounds.count)
        return (Function *)function;
    Trimmer t = {&plan, plan.length / MOST_PARTS, NEW_ARRAY(&context->arena, Value *, function->op_count),
                 NEW_ARRAY(&context->arena, bool, function->op_count)};

    for (int i = 0; i < plan.loads.count; i++) {
        const RowLoad *row = &plan.loads.items[i];
        const Value *pointer = row->load->operands[ACCESS_POINTER];
        int vector = VECTOR_BYTES / scalar_bytes(pointer->type->pointee);
        t.shortest = max_int(t.shortest, vector * threads);
        /* What all programs read comes from the cache, and need not be asked for all at once. */
        t.deferred[row->load->id] = row->loops == 1 && !row->passed.count && !row->interleaved.count &&
                                    !plan.list.items[0]->needs[row->load->id] &&
                                    !gpu_depends_on(pointer, OP_PROGRAM_ID);
    }
    if (t.shortest * LEAST_PARTS > plan.length)
        return (Function *)function;
    explain_at(context, plan.list.items[0]->bounds.items[0]->location, "skipped-tail",
               "work past this bound is skipped, in steps of %d elements", t.shortest);
    return ir_pass_done(context, "skip-tails",
                        ir_remove_dead(context, rewrite_function(context, function, trim, &t)));
}
