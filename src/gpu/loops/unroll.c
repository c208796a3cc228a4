/* A loop that only reads and adds up has one iteration's loads in flight. Where those are a few bytes for
 * each thread, it is unrolled, and the loads of several iterations start together. */
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "ir/passes.h"
#include "ir/remat.h"

enum { BYTES_IN_FLIGHT = 64, MOST_COPIES = 8, MOST_OPERATIONS = 100 };

typedef struct Unroller {
    const Specialisation *spec;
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

int gpu_unroll_factor(const Specialisation *spec, const Op *loop)
{
    const Region *body = loop->regions[0];
    int bytes = 0;
    bool streams = false;
    int64_t iterations;
    if (spec->has_dots || spec->schedule.chunk || loop->attr.integer > 1 || body->ops.count > MOST_OPERATIONS)
        return 1;
    EACH_OP(op, body) {
        if (op_has_effects(op) || op->attr.flags & FLAG_AGREED || op_kind(op->code) == KIND_CONTROL)
            return 1;
        if (op->code == OP_LOAD)
            bytes += 4 * max_int(1, pressure_of(op->results[0]->type, spec->schedule.warps));
        streams |= is_streamed(spec->context, op);
    }
    int copies = streams ? MOST_COPIES : 1;
    while (copies > 1 && (copies * bytes > BYTES_IN_FLIGHT ||
                          (value_integer(loop->operands[0], &iterations) && iterations < copies)))
        copies /= 2;
    return copies;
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
    Value **loaded[MOST_COPIES];
    for (int copy = 0; copy < copies; copy++) {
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
    int copies = op->code == OP_FOR ? gpu_unroll_factor(u->spec, op) : 1;
    if (copies == 1)
        return false;
    explain_at(b->context, op->location, "unrolled", "unrolled %d times, so that more loads are in flight",
               copies);
    Value *all = build_with_constant(b, OP_MAX, rewritten(r, op->operands[0]), 0);
    Value *rest = build_with_constant(b, OP_AND, all, copies - 1);
    const Op *made =
        build_part(r, op, build_zero(b, all->type), build_with_constant(b, OP_SHR, all, log2_ceil(copies)),
                   copies, rewritten_initial(r, op).items);
    if (!value_is_zero(rest))
        made = build_part(r, op, build_binary(b, OP_SUB, all, rest), rest, 1, made->results);
    rewrite_results(r, op, made);
    return true;
}

Function *gpu_unroll_streams(const Specialisation *spec, const Function *function)
{
    if (!region_find(function->body, OP_FOR))
        return (Function *)function;
    return ir_pass_done(spec->context, "unroll",
                        ir_remove_dead(spec->context, rewrite_function(spec->context, function, unroll,
                                                                       &(Unroller){spec, NULL})));
}
