/* Pipelines a loop's loads with cp.async, where there is no producer.
 *
 * With S stages, iteration t waits for its own copies, meets the other threads at one barrier, and starts the
 * copies of iteration t + S - 1 into the stage that iteration t - 1 has just finished with.
 *
 * A load that is too narrow for cp.async is relayed: it has two stages, and iteration t loads the block of
 * iteration t + 1 into registers at its start, and writes it to the other stage at its end. */
#include "gpu/layout/contiguity.h"
#include "gpu/loops/ahead.h"
#include "gpu/passes.h"
#include "ir/passes.h"

enum { MOST_SMALL_ELEMENTS = 256, RELAY_STAGES = 2, MOST_RELAY_REGISTERS = 224 /* with those of the sums */ };

typedef struct Staged {
    const Op *load;
    Buffer *buffer;
} Staged;

typedef VEC(Staged) StagedList;

typedef struct Stages {
    StagedList copied, relayed;
    int stages; /* of those that are copied */
} Stages;

typedef struct Pipeliner {
    Specialisation *spec;
    const Contiguity *facts;
    const Op **dots;
    Aliases aliases;
    Buffer **buffers; /* by op id */
    Value **stages;   /* by op id, for the iteration being rewritten */
} Pipeliner;

static bool has_own_dot(const Region *body)
{
    EACH_OP(op, body)
        if (op->code == OP_DOT)
            return true;
    return false;
}

static bool has_loop(const Region *body)
{
    return region_find(body, OP_FOR) || region_find(body, OP_LOOP);
}

/* Such as a column of 16-bit scales. Its copy would go through registers, and each iteration would wait for
 * it. */
static bool is_small_and_narrow(const Pipeliner *p, const Op *load)
{
    return contiguity_is_narrow(p->facts, load) &&
           shape_count(&load->results[0]->type->shape) <= MOST_SMALL_ELEMENTS;
}

static int registers_of(const Pipeliner *p, const Value *block)
{
    return (int)(shape_count(&block->type->shape) >> spec_thread_bits(p->spec));
}

static int registers_of_sums(const Pipeliner *p, const Region *body)
{
    int registers = 0;
    EACH_OP(op, body)
        registers += op->code == OP_DOT ? registers_of(p, op->results[0]) : 0;
    return registers;
}

static Stages choose_loads(Rewriter *r, const Op *loop)
{
    Pipeliner *p = r->state;
    Context *context = p->spec->context;
    const Region *body = loop->regions[0];
    Stages plan = {.stages = loop->attr.integer ? (int)min64(loop->attr.integer, p->spec->stages)
                                                : p->spec->stages};
    const Op *synchronises = gpu_find_synchronisation(context, r->from, body);
    /* Specialisations that share an entry share its count of registers, which a relay would raise for the
     * fast ones. */
    int spare = p->spec->shares_entry ? -1 : MOST_RELAY_REGISTERS - registers_of_sums(p, body);
    int stage_bytes = 0, relay_bytes = 0;
    EACH_OP(op, body) {
        if (op->code != OP_LOAD || !p->dots[op->results[0]->id] || is_small_and_narrow(p, op))
            continue;
        const char *why =
            synchronises ? "the loop synchronises" : ahead_obstacle(&p->aliases, loop, op, true);
        if (why) {
            explain_at(context, op->location, "no-prefetch", "not loaded ahead, since %s", why);
            continue;
        }
        Staged staged = {op, buffer_for_load(context, p->facts, op)};
        if (contiguity_is_narrow(p->facts, op) && !staged.buffer->constant &&
            registers_of(p, op->results[0]) <= spare) {
            VEC_PUSH(&context->arena, &plan.relayed, staged);
            spare -= registers_of(p, op->results[0]);
            relay_bytes += RELAY_STAGES * staged.buffer->stage_bytes;
        } else {
            VEC_PUSH(&context->arena, &plan.copied, staged);
            stage_bytes += staged.buffer->stage_bytes;
        }
    }
    int64_t trip_count = p->facts[loop->operands[0]->id].high;
    int room = p->spec->buffer_budget - relay_bytes;
    plan.stages = (int)min64(min_int(max_int(plan.stages, 2), room / max_int(stage_bytes, 1)),
                             min64(trip_count, 16) + 1);
    if (plan.stages < 2)
        return (Stages){0};
    p->spec->buffer_bytes = max_int(p->spec->buffer_bytes, plan.stages * stage_bytes + relay_bytes);
    for (int i = 0; i < plan.copied.count; i++) {
        p->buffers[plan.copied.items[i].load->id] = plan.copied.items[i].buffer;
        plan.copied.items[i].buffer->stages = plan.stages;
    }
    for (int i = 0; i < plan.relayed.count; i++) {
        p->buffers[plan.relayed.items[i].load->id] = plan.relayed.items[i].buffer;
        plan.relayed.items[i].buffer->stages = RELAY_STAGES;
    }
    return plan;
}

/* Copies the blocks of one iteration into a stage, if there is such an iteration. */
static void copy_iteration(Rewriter *r, const Op *loop, const StagedList *loads, Value *iteration,
                           Value *exists, Value *stage)
{
    Builder *b = &r->builder;
    if (!loads->count)
        return;
    Region *then = region_open(b);
    Value **again = ahead_start(r, loop, iteration);
    for (int i = 0; i < loads->count; i++) {
        const Op *load = loads->items[i].load;
        Value *operands[] = {NULL, NULL, NULL, stage};
        for (int n = 0; n < load->operand_count; n++)
            operands[n] = ahead_build(r, loop, again, load->operands[n]);
        b->location = load->location;
        build_op(b, OP_ASYNC_COPY, (Attributes){.buffer = loads->items[i].buffer}, 4, operands, 0, NULL);
    }
    region_close(b);
    b->location = loop->location;
    build_when(b, exists, then);
}

/* A group is committed even when it is empty, so that every iteration waits for the same number. */
static void start_copies(Rewriter *r, const Op *loop, const Stages *plan, Value *iteration, Value *exists,
                         Value *stage)
{
    copy_iteration(r, loop, &plan->copied, iteration, exists, stage);
    build_op(&r->builder, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static void fill_first_stages(Rewriter *r, const Op *loop, const Stages *plan, Value *trip_count)
{
    Builder *b = &r->builder;
    /* The first iteration's block may be aligned well enough for cp.async, so it joins the first group. */
    Value *first = build_zero(b, trip_count->type);
    copy_iteration(r, loop, &plan->relayed, first, build_binary(b, OP_LT, first, trip_count),
                   build_i32(b, 0));
    Region *body = region_open(b);
    Value *iteration = region_add_argument(b, body, trip_count->type);
    start_copies(r, loop, plan, iteration, build_binary(b, OP_LT, iteration, trip_count),
                 build_cast(b, iteration, SCALAR_I32, 0));
    region_close(b);
    build_for(b, build_integer(b, trip_count->type, plan->stages - 1), NULL, body, (Attributes){0});
}

/* So that the bounds known of an iteration number hold of this one too. */
static Value *capped(Builder *b, Value *iteration, Value *trip_count)
{
    return build_binary(b, OP_MIN, iteration,
                        build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, trip_count, 1), 1));
}

static Values load_relayed(Rewriter *r, const Op *loop, const StagedList *loads, Value *iteration)
{
    Builder *b = &r->builder;
    Value **again = ahead_start(r, loop, iteration);
    Values blocks = {0};
    for (int i = 0; i < loads->count; i++) {
        const Op *load = loads->items[i].load;
        Value *x[3];
        for (int n = 0; n < COUNT_OF(x); n++)
            x[n] = ahead_build(r, loop, again, load->operands[n]);
        b->location = load->location;
        explain_at(b->context, load->location, "register-staged",
                   "staged through registers one iteration ahead, since its vectors are under 4 bytes");
        Value *block = build_load(b, x[ACCESS_POINTER], x[ACCESS_MASK], x[ACCESS_OTHER],
                                  load->attr.flags | FLAG_REGISTER_STAGED);
        VEC_PUSH(&b->context->arena, &blocks, block);
    }
    return blocks;
}

static void pipeline_loop(Rewriter *r, const Op *loop, const Stages *plan)
{
    Pipeliner *p = r->state;
    Builder *b = &r->builder;
    Value *trip_count = rewritten(r, loop->operands[0]);
    if (plan->copied.count)
        explain_at(b->context, loop->location, "pipelined", "loop pipelined by cp.async, with %d stages",
                   plan->stages);
    fill_first_stages(r, loop, plan, trip_count);

    Values initial = rewritten_initial(r, loop);
    VEC_PUSH(&b->context->arena, &initial, build_i32(b, 0));
    Region *body = rewrite_open(r, loop->regions[0]);
    Value *iteration = body->arguments.items[0],
          *stage = region_add_argument(b, body, type_scalar(b->context, SCALAR_I32));
    build_op(b, OP_COPY_WAIT, (Attributes){.integer = plan->stages - 2}, 0, NULL, 0, NULL);
    Value *last = build_i32(b, plan->stages - 1), *zero = build_i32(b, 0);
    Value *vacated =
        build_select(b, build_binary(b, OP_EQ, stage, zero), last, build_with_constant(b, OP_SUB, stage, 1));
    Value *later = build_with_constant(b, OP_ADD, iteration, plan->stages - 1);
    start_copies(r, loop, plan, capped(b, later, trip_count), build_binary(b, OP_LT, later, trip_count),
                 vacated);
    Value *next =
        build_select(b, build_binary(b, OP_EQ, stage, last), zero, build_with_constant(b, OP_ADD, stage, 1));
    /* The last iteration loads its own blocks again, which nothing reads. */
    Values relayed = load_relayed(r, loop, &plan->relayed,
                                  capped(b, build_with_constant(b, OP_ADD, iteration, 1), trip_count));
    Value *side = build_with_constant(b, OP_AND, build_cast(b, iteration, SCALAR_I32, 0), 1);
    for (int i = 0; i < plan->copied.count; i++)
        p->stages[plan->copied.items[i].load->id] = stage;
    for (int i = 0; i < relayed.count; i++)
        p->stages[plan->relayed.items[i].load->id] = side;
    rewrite_body(r, loop->regions[0]);
    region_reopen(b, body);
    for (int i = 0; i < relayed.count; i++)
        build_op(b, OP_BUFFER_WRITE, (Attributes){.buffer = plan->relayed.items[i].buffer}, 2,
                 (Value *[]){build_with_constant(b, OP_XOR, side, 1), relayed.items[i]}, 0, NULL);
    region_close(b);
    region_add_yield(b, body, next);
    b->location = loop->location;
    rewrite_results(r, loop, build_for(b, trip_count, initial.items, body, loop->attr));
}

static bool pipeline(Rewriter *r, const Op *op)
{
    Pipeliner *p = r->state;
    if (op->code == OP_LOAD && p->buffers[op->id]) {
        rewrite_as(r, op->results[0],
                   build_value(&r->builder, OP_BUFFER_READ, (Attributes){.buffer = p->buffers[op->id]},
                               op->results[0]->type, 1, &p->stages[op->id]));
        return true;
    }
    /* Groups of copies are counted in one queue, so only an innermost loop has a pipeline. */
    if (op->code != OP_FOR || !has_own_dot(op->regions[0]) || has_loop(op->regions[0]))
        return false;
    Stages plan = choose_loads(r, op);
    if (!plan.copied.count && !plan.relayed.count)
        return false;
    pipeline_loop(r, op, &plan);
    return true;
}

Function *gpu_pipeline(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Pipeliner p = {spec,
                   contiguity_analyse(context, function),
                   gpu_first_dots(context, function),
                   alias_analyse(context, function),
                   NEW_ARRAY(&context->arena, Buffer *, function->op_count),
                   NEW_ARRAY(&context->arena, Value *, function->op_count)};
    return ir_pass_done(context, "pipeline",
                        ir_remove_dead(context, rewrite_function(context, function, pipeline, &p)));
}
