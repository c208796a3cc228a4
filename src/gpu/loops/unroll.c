/* A loop has one iteration's loads in flight. Where those are a few bytes for each thread, it is unrolled. In
 * one that only reads and adds up, the loads of several iterations then start together. One that also stores
 * keeps its order, and the pipeliner starts each longer iteration's loads during the one before. */
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "ir/passes.h"
#include "ir/remat.h"

enum { BYTES_IN_FLIGHT = 64, MOST_OPERATIONS = 100, COPIES = 8, MOST_COPIES = 2 * COPIES };

typedef int Factor(const Specialisation *spec, const Op *loop);

typedef struct Unroller {
    const Specialisation *spec;
    Factor *factor;
    Value **loaded; /* by op id, for the copy being built */
} Unroller;

/* Its address depends on nothing in the loop but the iteration's number. */
static bool is_streamed(Context *context, const Op *op)
{
    Slice slice = {0};
    bool is_plain = op->code == OP_LOAD;
    for (int i = 0; i < op->operand_count && is_plain; i++)
        is_plain = slice_add(context, &slice, op->parent, op->operands[i]);
    return is_plain && slice.inputs.count == 1 && slice.inputs.items[0] == op->parent->arguments.items[0];
}

/* What a loop may have in flight in each thread. */
typedef struct Budget {
    bool stores; /* it applies to the loops that do, or to those that do not */
    int bytes, copies;
} Budget;

static const Budget stream = {false, BYTES_IN_FLIGHT, COPIES},
                    thin_stream = {false, 4 * BYTES_IN_FLIGHT, MOST_COPIES};
static const Budget thin_recurrence = {true, BYTES_IN_FLIGHT, COPIES}; /* the pipeliner doubles it */

static int count_copies(const Specialisation *spec, const Op *loop, int warps, Budget most)
{
    const Region *body = loop->regions[0];
    int bytes = 0;
    bool streams = false;
    int64_t iterations;
    if (loop->code != OP_FOR || spec->has_dots || spec->schedule.chunk || loop->attr.integer > 1 ||
        body->ops.count > MOST_OPERATIONS || most.stores != (region_find(body, OP_STORE) != NULL) ||
        (most.stores && !loop->result_count))
        return 1;
    EACH_OP(op, body) {
        bool mixes = op->code == OP_REDUCE || op->code == OP_SCAN;
        if ((op_has_effects(op) && op->code != OP_STORE) || op->attr.flags & FLAG_AGREED ||
            op_kind(op->code) == KIND_CONTROL || (most.stores && mixes))
            return 1;
        if (op->code == OP_LOAD)
            bytes += 4 * max_int(1, pressure_of(op->results[0]->type, warps));
        streams |= is_streamed(spec->context, op);
    }
    int copies = streams ? most.copies : 1;
    while (copies > 1 && (copies * bytes > most.bytes ||
                          (value_integer(loop->operands[0], &iterations) && iterations < copies)))
        copies /= 2;
    return copies;
}

int gpu_unroll_factor(const Specialisation *spec, const Op *loop)
{
    return count_copies(spec, loop, spec->schedule.warps, spec->schedule.is_thin ? thin_stream : stream);
}

static int recurrence_factor(const Specialisation *spec, const Op *loop)
{
    return count_copies(spec, loop, spec->schedule.warps, thin_recurrence);
}

typedef struct Tally {
    const Specialisation *spec;
    int warps;
    Unrolling found;
} Tally;

static void tally_loop(Op *op, void *state)
{
    Tally *t = state;
    if (op->code != OP_FOR)
        return;
    int copies = count_copies(t->spec, op, t->warps, stream);
    t->found.for_any_grid |= copies > 1;
    t->found.further_for_thin |= count_copies(t->spec, op, t->warps, thin_recurrence) > 1 ||
                                 count_copies(t->spec, op, t->warps, thin_stream) > copies;
}

Unrolling gpu_foresee_unrolling(const Specialisation *spec, const Function *function, int warps)
{
    Tally tally = {spec, warps, {0}};
    region_walk(function->body, tally_loop, &tally);
    return tally.found;
}

/* Each iteration does `copies` of the old ones, from `first` on. */
static const Op *build_part(Rewriter *r, const Op *loop, Value *first, Value *iterations, int copies,
                            Value *const *initial)
{
    Builder *b = &r->builder;
    const Region *old = loop->regions[0];
    Region *body = rewrite_open(r, old);
    Value *number =
        build_binary(b, OP_ADD, first, build_with_constant(b, OP_MUL, body->arguments.items[0], copies));
    Value **carried =
        arena_copy(&b->context->arena, body->arguments.items + 1, sizeof(Value *) * loop->result_count);
    Unroller *u = r->state;
    Value **loaded[MOST_COPIES] = {0};
    for (int copy = 0; copy < copies && !region_find(old, OP_STORE); copy++) {
        Remat remat = remat_start(r, old);
        remat.built[old->arguments.items[0]->id] = build_with_constant(b, OP_ADD, number, copy);
        loaded[copy] = NEW_ARRAY(&b->context->arena, Value *, r->from->op_count);
        EACH_OP(op, old)
            loaded[copy][op->id] = is_streamed(b->context, op) ? remat_value(&remat, op->results[0]) : NULL;
    }
    for (int copy = 0; copy < copies; copy++) {
        u->loaded = loaded[copy];
        rewrite_as(r, old->arguments.items[0], build_with_constant(b, OP_ADD, number, copy));
        for (int i = 0; i < loop->result_count; i++)
            rewrite_as(r, loop_carried(loop)[i], carried[i]);
        rewrite_ops(r, old);
        for (int i = 0; i < loop->result_count; i++)
            carried[i] = rewritten(r, old->yields.items[i]);
    }
    for (int i = 0; i < loop->result_count; i++)
        region_add_yield(b, body, carried[i]);
    region_close(b);
    u->loaded = NULL;
    b->location = loop->location;
    return build_for(b, iterations, initial, body, loop->attr);
}

static bool unroll(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    const Unroller *u = r->state;
    if (u->loaded && u->loaded[op->id]) {
        rewrite_as(r, op->results[0], u->loaded[op->id]);
        return true;
    }
    int copies = op->code == OP_FOR ? u->factor(u->spec, op) : 1;
    if (copies == 1)
        return false;
    explain_at(b->context, op->location, "unrolled", "unrolled %d times, so that more loads are in flight",
               copies);
    Value *all = build_with_constant(b, OP_MAX, rewritten(r, op->operands[0]), 0), *rest = all;
    /* What is left of a thin grid's long iterations goes as it would for any other grid. */
    int lengths[] = {copies, count_copies(u->spec, op, u->spec->schedule.warps, stream), 1};
    const Op *made = NULL;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        Value *iterations = build_with_constant(b, OP_SHR, rest, log2_ceil(lengths[i]));
        if (i && (lengths[i] == lengths[i - 1] || value_is_zero(iterations)))
            continue;
        made = build_part(r, op, i ? build_binary(b, OP_SUB, all, rest) : build_zero(b, all->type),
                          iterations, lengths[i], i ? made->results : rewritten_initial(r, op).items);
        rest = build_with_constant(b, OP_AND, all, lengths[i] - 1);
    }
    rewrite_results(r, op, made);
    return true;
}

static Function *unroll_loops(const Specialisation *spec, const Function *function, Factor *factor)
{
    if (!region_find(function->body, OP_FOR))
        return (Function *)function;
    Function *unrolled = rewrite_function(spec->context, function, unroll, &(Unroller){spec, factor, NULL});
    return ir_pass_done(spec->context, "unroll", ir_remove_dead(spec->context, unrolled));
}

Function *gpu_unroll_recurrences(const Specialisation *spec, const Function *function)
{
    return spec->schedule.is_thin ? unroll_loops(spec, function, recurrence_factor) : (Function *)function;
}

Function *gpu_unroll_streams(const Specialisation *spec, const Function *function)
{
    return unroll_loops(spec, function, gpu_unroll_factor);
}
