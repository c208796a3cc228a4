/* Pipelines a loop's loads with cp.async, where there is no producer.
 *
 * With S slots, trip t waits for its own copies, meets the other threads at one barrier, and starts the
 * copies of trip t + S - 1 into the slot that trip t - 1 has just finished with. */
#include "gpu/ahead.h"
#include "gpu/passes.h"
#include "gpu/runs.h"
#include "ir/passes.h"

enum { MOST_SMALL_ELEMENTS = 256 };

typedef struct Staged {
    const Op *load;
    Tile *tile;
} Staged;

typedef struct Stages {
    VEC(Staged) loads;
    int slots;
} Stages;

typedef struct Pipeliner {
    Form *form;
    const Runs *runs;
    const Op **dots;
    Aliases aliases;
    Tile **tiles; /* by op id */
    Value *slot;  /* of the trip being rewritten */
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

/* Such as a column of 16-bit scales. Its copy would go through registers, and each trip would wait for it. */
static bool is_small_and_narrow(const Pipeliner *p, const Op *load)
{
    return runs_is_narrow(p->runs, load) &&
           shape_count(&load->results[0]->type->shape) <= MOST_SMALL_ELEMENTS;
}

static Stages choose_loads(Rewriter *r, const Op *loop)
{
    Pipeliner *p = r->state;
    Context *context = p->form->context;
    const Region *body = loop->regions[0];
    Stages stages = {.slots = loop->attr.integer ? (int)min64(loop->attr.integer, p->form->stages)
                                                 : p->form->stages};
    const Op *synchronises = gpu_find_synchronisation(context, r->from, body);
    int bytes = 0;
    EACH_OP(op, body) {
        if (op->code != OP_LOAD || !p->dots[op->results[0]->id] || is_small_and_narrow(p, op))
            continue;
        const char *why =
            synchronises ? "the loop synchronises" : ahead_obstacle(&p->aliases, loop, op, true);
        if (why) {
            explain_at(context, op->location, "not loaded ahead, since %s", why);
            continue;
        }
        Tile *tile = tile_for_load(context, p->runs, op);
        VEC_PUSH(&context->arena, &stages.loads, ((Staged){op, tile}));
        bytes += tile->slot_bytes;
    }
    int64_t trips = p->runs[loop->operands[0]->id].high;
    stages.slots = (int)min64(min_int(max_int(stages.slots, 2), p->form->buffer_budget / max_int(bytes, 1)),
                              min64(trips, 16) + 1);
    if (stages.slots < 2)
        stages.loads.count = 0;
    p->form->buffer_bytes = max_int(p->form->buffer_bytes, stages.loads.count ? stages.slots * bytes : 0);
    for (int i = 0; i < stages.loads.count; i++) {
        p->tiles[stages.loads.items[i].load->id] = stages.loads.items[i].tile;
        stages.loads.items[i].tile->slots = stages.slots;
    }
    return stages;
}

/* A group is committed even when it is empty, so that every trip waits for the same number. */
static void start_copies(Rewriter *r, const Op *loop, const Stages *stages, Value *trip, Value *in_range,
                         Value *slot)
{
    Builder *b = &r->builder;
    Region *then = region_open(b);
    Value **again = ahead_start(r, loop, trip);
    for (int i = 0; i < stages->loads.count; i++) {
        const Op *load = stages->loads.items[i].load;
        Value *operands[] = {NULL, NULL, NULL, slot};
        for (int n = 0; n < load->operand_count; n++)
            operands[n] = ahead_build(r, loop, again, load->operands[n]);
        b->location = load->location;
        build_op(b, OP_TILE_COPY, (Attributes){.detail = stages->loads.items[i].tile}, 4, operands, 0, NULL);
    }
    region_close(b);
    b->location = loop->location;
    build_when(b, in_range, then);
    build_op(b, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static void fill_first_slots(Rewriter *r, const Op *loop, const Stages *stages, Value *trips)
{
    Builder *b = &r->builder;
    Region *body = region_open(b);
    Value *trip = region_add_argument(b, body, trips->type);
    start_copies(r, loop, stages, trip, build_binary(b, OP_LT, trip, trips),
                 build_cast(b, trip, SCALAR_I32, 0));
    region_close(b);
    build_for(b, build_integer(b, trips->type, stages->slots - 1), NULL, body, (Attributes){0});
}

static void pipeline_loop(Rewriter *r, const Op *loop, const Stages *stages)
{
    Pipeliner *p = r->state;
    Builder *b = &r->builder;
    Value *trips = rewritten(r, loop->operands[0]);
    explain_at(b->context, loop->location, "loop pipelined by cp.async, with %d stages", stages->slots);
    fill_first_slots(r, loop, stages, trips);

    Values initial = rewritten_initial(r, loop);
    VEC_PUSH(&b->context->arena, &initial, build_i32(b, 0));
    Region *body = rewrite_open(r, loop->regions[0]);
    Value *trip = body->arguments.items[0],
          *slot = p->slot = region_add_argument(b, body, type_scalar(b->context, SCALAR_I32));
    build_op(b, OP_COPY_WAIT, (Attributes){.integer = stages->slots - 2}, 0, NULL, 0, NULL);
    Value *last = build_i32(b, stages->slots - 1), *zero = build_i32(b, 0);
    Value *vacated =
        build_select(b, build_binary(b, OP_EQ, slot, zero), last, build_with_constant(b, OP_SUB, slot, 1));
    /* Capped, so that the bounds known of a trip number hold of this one too. */
    Value *later = build_with_constant(b, OP_ADD, trip, stages->slots - 1);
    start_copies(r, loop, stages,
                 build_binary(b, OP_MIN, later,
                              build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, trips, 1), 1)),
                 build_binary(b, OP_LT, later, trips), vacated);
    Value *next =
        build_select(b, build_binary(b, OP_EQ, slot, last), zero, build_with_constant(b, OP_ADD, slot, 1));
    rewrite_body(r, loop->regions[0]);
    region_add_yield(b, body, next);
    b->location = loop->location;
    rewrite_results(r, loop, build_for(b, trips, initial.items, body, loop->attr));
}

static bool pipeline(Rewriter *r, const Op *op)
{
    Pipeliner *p = r->state;
    if (op->code == OP_LOAD && p->tiles[op->id]) {
        rewrite_as(r, op->results[0],
                   build_value(&r->builder, OP_TILE_READ, (Attributes){.detail = p->tiles[op->id]},
                               op->results[0]->type, 1, &p->slot));
        return true;
    }
    /* Groups of copies are counted in one queue, so only an innermost loop has a pipeline. */
    if (op->code != OP_FOR || !has_own_dot(op->regions[0]) || has_loop(op->regions[0]))
        return false;
    Stages stages = choose_loads(r, op);
    if (stages.loads.count)
        pipeline_loop(r, op, &stages);
    return stages.loads.count > 0;
}

Function *gpu_pipeline(Form *form, const Function *function)
{
    Context *context = form->context;
    Pipeliner p = {form,
                   runs_analyse(context, function),
                   gpu_first_dots(context, function),
                   alias_analyse(context, function),
                   NEW_ARRAY(&context->arena, Tile *, function->op_count),
                   NULL};
    return ir_pass_done(context, "pipeline",
                        ir_remove_dead(context, rewrite_function(context, function, pipeline, &p)));
}
