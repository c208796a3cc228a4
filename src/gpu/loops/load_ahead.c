/* Starts a loop's loads one iteration early, so that they are under way while this iteration computes. It
 * pays where few programs share an SM, or an iteration does little else. */
#include "gpu/loops/ahead.h"
#include "gpu/passes.h"
#include "ir/passes.h"

enum { MOST_BYTES_OF_A_THREAD = 128, MOST_BYTES_BESIDE_DOTS = 8 };

typedef struct Loader {
    const Specialisation *spec;
    Aliases aliases;
    const Contiguity *facts;
    Value **early; /* by op id: what stands for a load in the body being rewritten */
} Loader;

/* All its work is on blocks no larger than its loads. Those have no ragged vectors, whose mending would wait
 * for them, and no eviction policy, which marks a short row that is read twice from the cache. */
static bool only_streams(const Loader *loader, const Region *body)
{
    int64_t loaded = 1, largest = 0;
    EACH_OP(op, body) {
        int64_t count = op->result_count ? shape_count(&op->results[0]->type->shape) : 0;
        largest = max64(largest, count);
        if (op->code != OP_LOAD)
            continue;
        const Value *pointer = op->operands[ACCESS_POINTER];
        Bits vector = contiguity_vector(loader->facts, op, index_mask(pointer));
        uint32_t plain = contiguity_constant(&loader->facts[op->operands[ACCESS_MASK]->id]) &
                         ~loader->facts[pointer->id].tested;
        if (bits_mask(&vector, vector.count) & ~plain ||
            op->attr.flags & (FLAG_EVICT_FIRST | FLAG_EVICT_LAST))
            return false;
        loaded = vector.count ? max64(loaded, count) : loaded;
    }
    return loaded > 1 && largest == loaded;
}

/* A loop that strides by the grid is written for few programs, and so is one that keeps a whole block between
 * iterations and stores as it goes. */
static bool is_worth_it(const Loader *loader, const Op *loop)
{
    const Region *body = loop->regions[0];
    if (region_find(body, OP_FOR) || region_find(body, OP_LOOP))
        return false;
    if (region_find(body, OP_DOT)) /* for the few loads that a pipeline has left */
        return region_find(body, OP_COPY_WAIT);
    int carried_blocks = 0;
    for (int i = 0; i < loop->result_count; i++)
        carried_blocks += loop->results[i]->type->shape.rank > 0;
    return gpu_depends_on(loop->operands[0], OP_NUM_PROGRAMS) ||
           (carried_blocks && region_find(body, OP_STORE)) ||
           (carried_blocks <= 1 && only_streams(loader, body));
}

static Value *load_for_iteration(Rewriter *r, const Op *loop, Value **again, const Op *load, Value *in_range)
{
    Value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = ahead_build(r, loop, again, load->operands[i]);
    r->builder.location = load->location;
    operands[ACCESS_MASK] = build_binary(&r->builder, OP_AND, operands[ACCESS_MASK], in_range);
    return build_value(&r->builder, OP_LOAD, load->attr, load->results[0]->type, 3, operands);
}

static bool load_ahead(Rewriter *r, const Op *op)
{
    Loader *loader = r->state;
    Builder *b = &r->builder;
    Arena *arena = &b->context->arena;
    if (op->code == OP_LOAD && loader->early[op->id]) {
        rewrite_as(r, op->results[0], loader->early[op->id]);
        return true;
    }
    if (op->code != OP_FOR || !is_worth_it(loader, op) ||
        gpu_find_synchronisation(b->context, r->from, op->regions[0]))
        return false;
    VEC(const Op *) loads = {0};
    int64_t room =
        (int64_t)(region_find(op->regions[0], OP_DOT) ? MOST_BYTES_BESIDE_DOTS : MOST_BYTES_OF_A_THREAD)
        << spec_thread_bits(loader->spec);
    EACH_OP(load, op->regions[0]) {
        if (load->code != OP_LOAD || load->operands[ACCESS_POINTER]->region != load->parent ||
            ahead_obstacle(&loader->aliases, op, load, false))
            continue;
        room -= shape_count(&load->results[0]->type->shape) * scalar_bytes(load->results[0]->type->scalar);
        VEC_PUSH(arena, &loads, load);
    }
    if (!loads.count || room < 0)
        return false;

    Value *trip_count = rewritten(r, op->operands[0]), *zero = build_zero(b, trip_count->type),
          **again = ahead_start(r, op, zero);
    Values initial = rewritten_initial(r, op);
    for (int i = 0; i < loads.count; i++) {
        explain_at(b->context, loads.items[i]->location, "register-prefetch",
                   "loaded into registers one iteration ahead");
        Value *first =
            load_for_iteration(r, op, again, loads.items[i], build_binary(b, OP_LT, zero, trip_count));
        VEC_PUSH(arena, &initial, first);
    }
    Region *body = rewrite_open(r, op->regions[0]);
    Value *next = build_with_constant(b, OP_ADD, body->arguments.items[0], 1);
    Values later = {0};
    again = ahead_start(r, op, next);
    for (int i = 0; i < loads.count; i++) {
        loader->early[loads.items[i]->id] = region_add_argument(b, body, loads.items[i]->results[0]->type);
        Value *value =
            load_for_iteration(r, op, again, loads.items[i], build_binary(b, OP_LT, next, trip_count));
        VEC_PUSH(arena, &later, value);
    }
    rewrite_body(r, op->regions[0]);
    for (int i = 0; i < loads.count; i++)
        region_add_yield(b, body, later.items[i]);
    b->location = op->location;
    rewrite_results(r, op, build_for(b, trip_count, initial.items, body, op->attr));
    return true;
}

Function *gpu_load_ahead(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (!region_find(function->body, OP_FOR))
        return (Function *)function;
    Loader loader = {spec, alias_analyse(context, function), contiguity_analyse(context, function),
                     NEW_ARRAY(&context->arena, Value *, function->op_count)};
    return ir_pass_done(context, "load-ahead",
                        ir_remove_dead(context, rewrite_function(context, function, load_ahead, &loader)));
}
