/* A wgmma runs while the warps go on. This pass waits for it as late as it can: ahead of its first use, a
 * branch or loop, or the end of its region. A stage that loads fill is waited for just ahead of its first
 * reader or of the next write to memory, and released once its last reader has finished. */
#include "gpu/dots/dot.h"
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "ir/dependence.h"
#include "ir/rewrite.h"

enum { MOST_ZEROED_TWICE = 32 /* registers */ };

typedef struct Running {
    const Op *mma;
    bool continued; /* a later wgmma has taken over its accumulator */
} Running;

typedef struct WaitPlacer {
    const Specialisation *spec;
    Dependences dependences;
    const int *uses;
    Pressure pressure;
    const Op **first_use, **last_use; /* by a stage's value id: operations of the stage's own region */
    bool *done;                       /* by op id */
    VEC(Running) running;
    VEC(const Op *) deferred; /* reads of buffers, which start behind the next wgmma */
    VEC(const Op *) takes;    /* whose stages are not yet released */
} WaitPlacer;

/* The other channels' stages are released by those who wait for them. */
static bool waits_for_loads(const Op *op)
{
    return op && op->code == OP_CHANNEL_WAIT && (op->attr.channel->by_tma || op->attr.channel->by_copies);
}

static void note_stage_uses(Op *op, void *state)
{
    WaitPlacer *s = state;
    for (int i = 0; i < op->operand_count; i++) {
        const Value *stage = op->operands[i];
        if (!waits_for_loads(stage->op))
            continue;
        const Op *user = region_ancestor(stage->region, op);
        s->first_use[stage->id] = s->first_use[stage->id] ? s->first_use[stage->id] : user;
        s->last_use[stage->id] = user;
    }
}

static bool reads(const Op *op, const Value *value)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i] == value)
            return true;
    for (int r = 0; r < 2 && op->code == OP_IF; r++) {
        EACH_OP(inner, op->regions[r])
            if (reads(inner, value))
                return true;
        for (int i = 0; i < op->result_count; i++)
            if (op->regions[r]->yields.items[i] == value)
                return true;
    }
    return false;
}

/* Whether no wgmma may be running when it starts. A plain branch may run beside one. */
static bool is_boundary(const Op *op)
{
    static const Opcode codes[] = {OP_MMA, OP_FOR, OP_LOOP, OP_CHANNEL_WAIT, OP_BUFFER_WRITE};
    for (int i = 0; i < 2 * COUNT_OF(codes) && op->code == OP_IF; i++)
        if (region_find(op->regions[i % 2], codes[i / 2]))
            return true;
    return op_is_loop(op);
}

/* Whether the loads that come before it must be complete. */
static bool follows_loads(const WaitPlacer *s, const Op *op)
{
    for (int r = 0; r < 2 && op->regions[r]; r++)
        EACH_OP(inner, op->regions[r])
            if (follows_loads(s, inner))
                return true;
    return op_writes_memory(op) || op->code == OP_CHANNEL_ACQUIRE || op_synchronises(&s->dependences, op);
}

/* ---- Stages ---- */

static void build_release(Builder *b, const Op *take, Value *stage, Value *condition)
{
    build_op(b, OP_CHANNEL_RELEASE, take->attr, 2, (Value *[]){stage, condition}, 0, NULL);
}

static void release_finished(Rewriter *r, const Region *region)
{
    WaitPlacer *s = r->state;
    int kept = 0;
    for (int i = 0; i < s->takes.count; i++) {
        const Op *take = s->takes.items[i];
        const Value *stage = take->results[0];
        bool busy = take->parent != region || !s->done[s->last_use[stage->id]->id];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every op has a parent
        EACH_OP(op, take->parent) /* one that was issued early may be the last but not the latest */
            busy |= !s->done[op->id] && reads(op, stage);
        for (int n = 0; n < s->running.count; n++)
            busy |= reads(s->running.items[n].mma, stage);
        if (busy)
            s->takes.items[kept++] = take;
        else
            build_release(&r->builder, take, rewritten(r, stage), build_bool(&r->builder, true));
    }
    s->takes.count = kept;
}

static void take_stages_for(Rewriter *r, const Op *user)
{
    WaitPlacer *s = r->state;
    bool takes_all = follows_loads(s, user);
    EACH_OP(op, user->parent) {
        if (op == user)
            break;
        if (!waits_for_loads(op) || s->done[op->id] ||
            (!takes_all && s->first_use[op->results[0]->id] != user && !reads(user, op->results[0])))
            continue;
        rewrite_copy(r, op, NULL);
        s->done[op->id] = true;
        VEC_PUSH(&r->builder.context->arena, &s->takes, op);
    }
}

/* ---- Waits ---- */

/* Waits for the oldest `count` wgmmas. */
static void wait_for(Rewriter *r, int count, const Region *region)
{
    WaitPlacer *s = r->state;
    Builder *b = &r->builder;
    if (count == 0)
        return;
    Values old = {0}, accumulators = {0};
    const Type **types = NEW_ARRAY(&b->context->arena, const Type *, count);
    for (int i = 0; i < count; i++) {
        Value *result = s->running.items[i].mma->results[0];
        if (s->running.items[i].continued)
            continue;
        types[accumulators.count] = result->type;
        VEC_PUSH(&b->context->arena, &old, result);
        VEC_PUSH(&b->context->arena, &accumulators, rewritten(r, result));
    }
    s->running.items += count;
    s->running.capacity -= count;
    s->running.count -= count;
    Op *wait = build_op(b, OP_MMA_WAIT, (Attributes){.integer = s->running.count}, accumulators.count,
                        accumulators.items, accumulators.count, types);
    for (int i = 0; i < old.count; i++)
        rewrite_as(r, old.items[i], wait->results[i]);
    release_finished(r, region);
}

static bool continues(const WaitPlacer *s, const Op *op, const Op *earlier)
{
    return op_is_wgmma(op) && op->operands[DOT_ACCUMULATOR] == earlier->results[0] &&
           s->uses[earlier->results[0]->id] == 1;
}

/* How many of the running wgmmas an operation must wait for. */
static int needed_by(const WaitPlacer *s, const Op *op)
{
    int count = s->running.count && is_boundary(op) ? s->running.count : 0;
    for (int i = count; i < s->running.count; i++)
        if (reads(op, s->running.items[i].mma->results[0]) && !continues(s, op, s->running.items[i].mma))
            count = i + 1;
    return count;
}

static void issue(Rewriter *r, const Op *op)
{
    WaitPlacer *s = r->state;
    r->builder.location = op->location;
    take_stages_for(r, op);
    rewrite_copy(r, op, rewritten_operands(r, op));
    s->done[op->id] = true;
    if (!op_is_wgmma(op))
        return;
    for (int i = 0; i < s->running.count; i++)
        s->running.items[i].continued |= continues(s, op, s->running.items[i].mma);
    VEC_PUSH(&r->builder.context->arena, &s->running, ((Running){op, false}));
    for (int i = 0; i < s->deferred.count; i++)
        issue(r, s->deferred.items[i]);
    s->deferred.count = 0;
}

/* Such as a row of scales for a product: the wgmma need not wait for it, nor for its stage. */
static bool can_follow_wgmma(const WaitPlacer *s, const Op *read)
{
    bool passed = false;
    EACH_OP(op, read->parent) {
        if (passed &&
            (reads(op, read->results[0]) || op_kind(op->code) == KIND_CONTROL || follows_loads(s, op)))
            return false;
        if (passed && op_is_wgmma(op) && !s->done[op->id])
            return true;
        passed |= op == read;
    }
    return false;
}

/* Ahead of a wait, starts the next wgmma if it depends on nothing that is still to come. */
static void issue_next_early(Rewriter *r, const Op *waiting)
{
    WaitPlacer *s = r->state;
    bool passed = false;
    EACH_OP(op, waiting->parent) {
        passed |= op == waiting;
        if (passed && (is_boundary(op) || op->code == OP_BUFFER_WRITE ||
                       (op->code == OP_IF && region_find(op->regions[0], OP_ASYNC_COPY))))
            return;
        bool ready = passed && op_is_wgmma(op) && !s->done[op->id] && !needed_by(s, op);
        for (int i = 0; i < op->operand_count && ready; i++)
            ready = r->map[op->operands[i]->id] != NULL;
        if (!ready)
            continue;
        int more = value_uniform(op->operands[DOT_ACCUMULATOR])
                       ? pressure_of(op->results[0]->type, s->spec->schedule.warps)
                       : 0;
        for (Op **between = op_at; *between != waiting; between--)
            if (s->pressure.after[between[-1]->id] + more > pressure_room(s->spec))
                return;
        issue(r, op);
        return;
    }
}

/* ---- Loops that only accumulate ---- */

/* Whether the body's wgmmas can still be running when the next iteration starts its own: their accumulators
 * pass from one to the next and round the loop untouched, and their operands lie in stages that only they
 * read. */
static bool only_accumulates(const WaitPlacer *s, const Op *loop)
{
    const Region *body = loop->regions[0];
    int wgmmas = 0;
    EACH_OP(op, body) {
        if (is_boundary(op) || op->code == OP_BUFFER_WRITE || op->code == OP_COPY_WAIT ||
            (waits_for_loads(op) && op->attr.channel->stages < 2))
            return false;
        if (!op_is_wgmma(op))
            continue;
        wgmmas++;
        const Value *accumulator = op->operands[DOT_ACCUMULATOR];
        if (!op->attr.plan->operands[DOT_A].buffer || s->uses[op->results[0]->id] != 1)
            return false;
        while (accumulator->op && op_is_wgmma(accumulator->op) && accumulator->region == body)
            accumulator = accumulator->op->operands[DOT_ACCUMULATOR];
        if (accumulator->op || accumulator->region != body || accumulator->index == 0 ||
            s->uses[accumulator->id] != 1)
            return false;
        const Value *next = body->yields.items[accumulator->index - 1];
        while (next != op->results[0] && next->op && op_is_wgmma(next->op))
            next = next->op->operands[DOT_ACCUMULATOR];
        if (next != op->results[0])
            return false;
    }
    return wgmmas > 0;
}

/* One iteration's wgmmas stay in flight; those of the iteration before have finished, so its stages are
 * released. */
static void accumulate(Rewriter *r, const Op *loop, Value *trip_count)
{
    WaitPlacer *s = r->state;
    Builder *b = &r->builder;
    Arena *arena = &b->context->arena;
    const Region *old = loop->regions[0];
    Values initial = rewritten_initial(r, loop);
    VEC(const Op *) takes = {0};
    EACH_OP(op, old)
        if (waits_for_loads(op)) {
            VEC_PUSH(arena, &takes, op);
            VEC_PUSH(arena, &initial, build_i32(b, 0));
        }
    Region *body = rewrite_open(r, old);
    int wgmmas = 0;
    EACH_OP(op, old) {
        b->location = op->location;
        rewrite_copy(r, op, rewritten_operands(r, op));
        wgmmas += op_is_wgmma(op);
    }
    b->location = loop->location;
    if (takes.count)
        build_op(b, OP_MMA_WAIT, (Attributes){.integer = wgmmas}, 0, NULL, 0, NULL);
    for (int i = 0; i < old->yields.count; i++)
        region_add_yield(b, body, rewritten(r, old->yields.items[i]));
    for (int i = 0; i < takes.count; i++) {
        Value *previous = region_add_argument(b, body, type_scalar(b->context, SCALAR_I32));
        build_release(b, takes.items[i], previous,
                      build_with_constant(b, OP_NE, body->arguments.items[0], 0));
        region_add_yield(b, body, rewritten(r, takes.items[i]->results[0]));
    }
    region_close(b);
    Op *made = build_for(b, trip_count, initial.items, body, loop->attr);
    rewrite_results(r, loop, made);

    for (int i = 0; i < loop->result_count; i++) {
        const Op *last = old->yields.items[i]->op;
        if (!last || !op_is_wgmma(last))
            continue;
        VEC_PUSH(arena, &s->running, ((Running){last, false}));
        rewrite_as(r, last->results[0], made->results[i]);
    }
    wait_for(r, s->running.count, NULL);
    for (int i = 0; i < loop->result_count; i++)
        if (old->yields.items[i]->op && op_is_wgmma(old->yields.items[i]->op))
            rewrite_as(r, loop->results[i], rewritten(r, old->yields.items[i]));
    for (int i = 0; i < takes.count; i++)
        build_release(b, takes.items[i], made->results[loop->result_count + i],
                      build_binary(b, OP_LT, build_zero(b, trip_count->type), trip_count));
}

/* The last wait stays inside the test for no iterations. Otherwise ptxas may move a use of the accumulators
 * ahead of that wait, and then runs the wgmmas one at a time. It does so to small accumulators only, and
 * large ones are dear to set twice. */
static void accumulate_unless_empty(Rewriter *r, const Op *loop)
{
    Builder *b = &r->builder;
    Value *trip_count = rewritten(r, loop->operands[0]);
    int registers = 0;
    for (int i = 0; i < loop->result_count; i++)
        if (loop->results[i]->type->shape.rank)
            registers +=
                pressure_of(loop->results[i]->type, ((const WaitPlacer *)r->state)->spec->schedule.warps);
    if (registers > MOST_ZEROED_TWICE) {
        accumulate(r, loop, trip_count);
        return;
    }
    Region *otherwise = region_open(b);
    otherwise->yields = rewritten_initial(r, loop);
    region_close(b);
    Region *then = region_open(b);
    accumulate(r, loop, build_with_constant(b, OP_MAX, trip_count, 1));
    for (int i = 0; i < loop->result_count; i++)
        region_add_yield(b, then, rewritten(r, loop->results[i]));
    region_close(b);
    rewrite_results(
        r, loop,
        build_if(b, build_binary(b, OP_LT, build_zero(b, trip_count->type), trip_count), then, otherwise));
}

static bool place(Rewriter *r, const Op *op)
{
    WaitPlacer *s = r->state;
    const Region *region = op->parent;
    if (op->code == OP_BUFFER_READ && waits_for_loads(op->operands[0]->op) && can_follow_wgmma(s, op)) {
        VEC_PUSH(&r->builder.context->arena, &s->deferred, op);
    } else if (!waits_for_loads(op) && !s->done[op->id]) {
        if (needed_by(s, op))
            issue_next_early(r, op);
        r->builder.location = op->location;
        wait_for(r, needed_by(s, op), region);
        if (op->code == OP_FOR && only_accumulates(s, op)) {
            take_stages_for(r, op);
            accumulate_unless_empty(r, op);
            s->done[op->id] = true;
        } else if (!is_boundary(op)) { /* a combiner or a plain branch is no place to wait */
            r->hook = NULL;
            issue(r, op);
            r->hook = place;
        } else {
            issue(r, op);
        }
        release_finished(r, region);
    }
    if (waits_for_loads(op) && !s->last_use[op->results[0]->id]) { /* only an address needed the load */
        rewrite_copy(r, op, NULL);
        s->done[op->id] = true;
        build_release(&r->builder, op, rewritten(r, op->results[0]), build_bool(&r->builder, true));
    }
    if (op == region->ops.items[region->ops.count - 1])
        wait_for(r, s->running.count, region);
    return true;
}

Function *gpu_place_waits(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Dependences dependences = dependences_analyse(context, function);
    WaitPlacer s = {spec,
                    dependences,
                    dependences.uses,
                    pressure_analyse(context, function, spec->schedule.warps),
                    NEW_ARRAY(&context->arena, const Op *, function->value_count),
                    NEW_ARRAY(&context->arena, const Op *, function->value_count),
                    .done = NEW_ARRAY(&context->arena, bool, function->op_count)};
    region_walk(function->body, note_stage_uses, &s);
    return ir_pass_done(context, "waits", rewrite_function(context, function, place, &s));
}
