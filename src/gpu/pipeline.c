/* Pipelines a loop's loads with cp.async, where there is no producer.
 *
 * With S slots, trip t waits for its own copies, meets the other threads at one barrier, and starts the
 * copies of trip t + S - 1 into the slot that trip t - 1 has just finished with.
 *
 * A load that is too narrow for cp.async is relayed: it has two slots, and trip t loads the block of trip
 * t + 1 into registers at its start, and writes it to the other slot at its end. */
#include "gpu/ahead.h"
#include "gpu/passes.h"
#include "gpu/runs.h"
#include "ir/passes.h"

enum { MOST_SMALL_ELEMENTS = 256, RELAY_SLOTS = 2, MOST_RELAY_REGISTERS = 224 /* with those of the sums */ };

typedef struct Staged {
    const Op *load;
    Tile *tile;
} Staged;

typedef VEC(Staged) StagedList;

typedef struct Stages {
    StagedList copied, relayed;
    int slots; /* of those that are copied */
} Stages;

typedef struct Pipeliner {
    Form *form;
    const Runs *runs;
    const Op **dots;
    Aliases aliases;
    Tile **tiles;  /* by op id */
    Value **slots; /* by op id, for the trip being rewritten */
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

static int registers_of(const Pipeliner *p, const Value *block)
{
    return (int)(shape_count(&block->type->shape) >> form_thread_bits(p->form));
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
    Context *context = p->form->context;
    const Region *body = loop->regions[0];
    Stages stages = {.slots = loop->attr.integer ? (int)min64(loop->attr.integer, p->form->stages)
                                                 : p->form->stages};
    const Op *synchronises = gpu_find_synchronisation(context, r->from, body);
    /* Forms that share an entry share its count of registers, which a relay would raise for the fast ones. */
    int spare = p->form->shares_entry ? -1 : MOST_RELAY_REGISTERS - registers_of_sums(p, body);
    int slot_bytes = 0, relay_bytes = 0;
    EACH_OP(op, body) {
        if (op->code != OP_LOAD || !p->dots[op->results[0]->id] || is_small_and_narrow(p, op))
            continue;
        const char *why =
            synchronises ? "the loop synchronises" : ahead_obstacle(&p->aliases, loop, op, true);
        if (why) {
            explain_at(context, op->location, "not loaded ahead, since %s", why);
            continue;
        }
        Staged staged = {op, tile_for_load(context, p->runs, op)};
        if (runs_is_narrow(p->runs, op) && !staged.tile->constant &&
            registers_of(p, op->results[0]) <= spare) {
            VEC_PUSH(&context->arena, &stages.relayed, staged);
            spare -= registers_of(p, op->results[0]);
            relay_bytes += RELAY_SLOTS * staged.tile->slot_bytes;
        } else {
            VEC_PUSH(&context->arena, &stages.copied, staged);
            slot_bytes += staged.tile->slot_bytes;
        }
    }
    int64_t trips = p->runs[loop->operands[0]->id].high;
    int room = p->form->buffer_budget - relay_bytes;
    stages.slots =
        (int)min64(min_int(max_int(stages.slots, 2), room / max_int(slot_bytes, 1)), min64(trips, 16) + 1);
    if (stages.slots < 2)
        return (Stages){0};
    p->form->buffer_bytes = max_int(p->form->buffer_bytes, stages.slots * slot_bytes + relay_bytes);
    for (int i = 0; i < stages.copied.count; i++) {
        p->tiles[stages.copied.items[i].load->id] = stages.copied.items[i].tile;
        stages.copied.items[i].tile->slots = stages.slots;
    }
    for (int i = 0; i < stages.relayed.count; i++) {
        p->tiles[stages.relayed.items[i].load->id] = stages.relayed.items[i].tile;
        stages.relayed.items[i].tile->slots = RELAY_SLOTS;
    }
    return stages;
}

/* Copies the blocks of one trip into a slot, if there is such a trip. */
static void copy_trip(Rewriter *r, const Op *loop, const StagedList *loads, Value *trip, Value *exists,
                      Value *slot)
{
    Builder *b = &r->builder;
    if (!loads->count)
        return;
    Region *then = region_open(b);
    Value **again = ahead_start(r, loop, trip);
    for (int i = 0; i < loads->count; i++) {
        const Op *load = loads->items[i].load;
        Value *operands[] = {NULL, NULL, NULL, slot};
        for (int n = 0; n < load->operand_count; n++)
            operands[n] = ahead_build(r, loop, again, load->operands[n]);
        b->location = load->location;
        build_op(b, OP_TILE_COPY, (Attributes){.detail = loads->items[i].tile}, 4, operands, 0, NULL);
    }
    region_close(b);
    b->location = loop->location;
    build_when(b, exists, then);
}

/* A group is committed even when it is empty, so that every trip waits for the same number. */
static void start_copies(Rewriter *r, const Op *loop, const Stages *stages, Value *trip, Value *exists,
                         Value *slot)
{
    copy_trip(r, loop, &stages->copied, trip, exists, slot);
    build_op(&r->builder, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static void fill_first_slots(Rewriter *r, const Op *loop, const Stages *stages, Value *trips)
{
    Builder *b = &r->builder;
    /* The first trip's block may be aligned well enough for cp.async, so it joins the first group. */
    Value *first = build_zero(b, trips->type);
    copy_trip(r, loop, &stages->relayed, first, build_binary(b, OP_LT, first, trips), build_i32(b, 0));
    Region *body = region_open(b);
    Value *trip = region_add_argument(b, body, trips->type);
    start_copies(r, loop, stages, trip, build_binary(b, OP_LT, trip, trips),
                 build_cast(b, trip, SCALAR_I32, 0));
    region_close(b);
    build_for(b, build_integer(b, trips->type, stages->slots - 1), NULL, body, (Attributes){0});
}

/* So that the bounds known of a trip number hold of this one too. */
static Value *capped(Builder *b, Value *trip, Value *trips)
{
    return build_binary(b, OP_MIN, trip,
                        build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, trips, 1), 1));
}

static Values load_relayed(Rewriter *r, const Op *loop, const StagedList *loads, Value *trip)
{
    Builder *b = &r->builder;
    Value **again = ahead_start(r, loop, trip);
    Values blocks = {0};
    for (int i = 0; i < loads->count; i++) {
        const Op *load = loads->items[i].load;
        Value *x[3];
        for (int n = 0; n < COUNT_OF(x); n++)
            x[n] = ahead_build(r, loop, again, load->operands[n]);
        b->location = load->location;
        explain_at(b->context, load->location,
                   "loaded into registers one trip ahead, since its vectors are under 4 bytes");
        Value *block = build_load(b, x[ACCESS_POINTER], x[ACCESS_MASK], x[ACCESS_OTHER],
                                  load->attr.flags | FLAG_RELAYED);
        VEC_PUSH(&b->context->arena, &blocks, block);
    }
    return blocks;
}

static void pipeline_loop(Rewriter *r, const Op *loop, const Stages *stages)
{
    Pipeliner *p = r->state;
    Builder *b = &r->builder;
    Value *trips = rewritten(r, loop->operands[0]);
    if (stages->copied.count)
        explain_at(b->context, loop->location, "loop pipelined by cp.async, with %d stages", stages->slots);
    fill_first_slots(r, loop, stages, trips);

    Values initial = rewritten_initial(r, loop);
    VEC_PUSH(&b->context->arena, &initial, build_i32(b, 0));
    Region *body = rewrite_open(r, loop->regions[0]);
    Value *trip = body->arguments.items[0],
          *slot = region_add_argument(b, body, type_scalar(b->context, SCALAR_I32));
    build_op(b, OP_COPY_WAIT, (Attributes){.integer = stages->slots - 2}, 0, NULL, 0, NULL);
    Value *last = build_i32(b, stages->slots - 1), *zero = build_i32(b, 0);
    Value *vacated =
        build_select(b, build_binary(b, OP_EQ, slot, zero), last, build_with_constant(b, OP_SUB, slot, 1));
    Value *later = build_with_constant(b, OP_ADD, trip, stages->slots - 1);
    start_copies(r, loop, stages, capped(b, later, trips), build_binary(b, OP_LT, later, trips), vacated);
    Value *next =
        build_select(b, build_binary(b, OP_EQ, slot, last), zero, build_with_constant(b, OP_ADD, slot, 1));
    /* The last trip loads its own blocks again, which nothing reads. */
    Values relayed =
        load_relayed(r, loop, &stages->relayed, capped(b, build_with_constant(b, OP_ADD, trip, 1), trips));
    Value *side = build_with_constant(b, OP_AND, build_cast(b, trip, SCALAR_I32, 0), 1);
    for (int i = 0; i < stages->copied.count; i++)
        p->slots[stages->copied.items[i].load->id] = slot;
    for (int i = 0; i < relayed.count; i++)
        p->slots[stages->relayed.items[i].load->id] = side;
    rewrite_body(r, loop->regions[0]);
    region_reopen(b, body);
    for (int i = 0; i < relayed.count; i++)
        build_op(b, OP_TILE_WRITE, (Attributes){.detail = stages->relayed.items[i].tile}, 2,
                 (Value *[]){build_with_constant(b, OP_XOR, side, 1), relayed.items[i]}, 0, NULL);
    region_close(b);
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
                               op->results[0]->type, 1, &p->slots[op->id]));
        return true;
    }
    /* Groups of copies are counted in one queue, so only an innermost loop has a pipeline. */
    if (op->code != OP_FOR || !has_own_dot(op->regions[0]) || has_loop(op->regions[0]))
        return false;
    Stages stages = choose_loads(r, op);
    if (!stages.copied.count && !stages.relayed.count)
        return false;
    pipeline_loop(r, op, &stages);
    return true;
}

Function *gpu_pipeline(Form *form, const Function *function)
{
    Context *context = form->context;
    Pipeliner p = {form,
                   runs_analyse(context, function),
                   gpu_first_dots(context, function),
                   alias_analyse(context, function),
                   NEW_ARRAY(&context->arena, Tile *, function->op_count),
                   NEW_ARRAY(&context->arena, Value *, function->op_count)};
    return ir_pass_done(context, "pipeline",
                        ir_remove_dead(context, rewrite_function(context, function, pipeline, &p)));
}
