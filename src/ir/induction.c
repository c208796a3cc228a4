/* Loop-carried values that only advance. With an invariant step, such a value is a function of the trip
 * number; a block with a varying scalar step is its start plus a carried scalar. Either way the address
 * analysis can read it, and no block of pointers occupies registers across the loop. */
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <stddef.h>

typedef enum Advance { ADVANCE_OTHER, ADVANCE_VARYING, ADVANCE_INVARIANT } Advance;

/* A hint stays with the trip's own value, and is no part of the advance. */
static const Value *unhinted(const Value *value, const Value *carried)
{
    while (defined_by(value, OP_HINT) && value->region == carried->region)
        value = value->op->operands[0];
    return value;
}

/* The operand through which an addition may lead back to the carried value. */
static int chain_operand(const Op *op, const Value *carried)
{
    return op->code == OP_ADD && unhinted(op->operands[1], carried) == carried;
}

static Advance classify(const Region *body, const Value *carried, const Value *next)
{
    bool invariant = true, uniform = true;
    if (scalar_is_float(carried->type->scalar) && next != carried)
        return ADVANCE_OTHER;
    while ((next = unhinted(next, carried)) != carried) {
        const Op *op = next->op;
        if (!op || op->parent != body || (op->code != OP_ADD && op->code != OP_SUB && op->code != OP_ADDPTR))
            return ADVANCE_OTHER;
        int chain = chain_operand(op, carried);
        Value *step = op->operands[1 - chain];
        invariant &= !region_contains(body, step->region);
        uniform &= value_uniform(step) != NULL;
        next = op->operands[chain];
    }
    if (invariant)
        return ADVANCE_INVARIANT;
    return uniform && carried->type->shape.rank ? ADVANCE_VARYING : ADVANCE_OTHER;
}

static Scalar offset_scalar(const Value *carried)
{
    return carried->type->scalar == SCALAR_PTR ? SCALAR_I64 : carried->type->scalar;
}

/* What one trip adds, in the new function; a scalar where it can be. */
static Value *build_step(Rewriter *r, const Value *carried, const Value *next)
{
    Builder *b = &r->builder;
    Value *sum = build_zero(b, type_scalar(b->context, offset_scalar(carried)));
    while ((next = unhinted(next, carried)) != carried) {
        const Op *op = next->op;
        int chain = chain_operand(op, carried);
        Value *step = rewritten(r, op->operands[1 - chain]);
        step = build_cast(b, value_uniform(step) ? value_uniform(step) : step, offset_scalar(carried), 0);
        sum = build_binary(b, op->code == OP_SUB ? OP_SUB : OP_ADD, sum, step);
        next = op->operands[chain];
    }
    return sum;
}

static Value *advanced(Builder *b, Value *start, Value *offset)
{
    return build_binary(b, start->type->scalar == SCALAR_PTR ? OP_ADDPTR : OP_ADD, start, offset);
}

static Value *after_trips(Rewriter *r, const Op *loop, int index, Value *trips)
{
    Builder *b = &r->builder;
    const Value *carried = loop->regions[0]->arguments.items[index + 1];
    Value *start = rewritten(r, loop->operands[index + 1]), *next = loop->regions[0]->yields.items[index];
    if (unhinted(next, carried) == carried)
        return start;
    Value *step = build_step(r, carried, next);
    return advanced(b, start, build_binary(b, OP_MUL, build_cast(b, trips, step->type->scalar, 0), step));
}

static bool rewrite_loop(Rewriter *r, const Op *op)
{
    if (!op_is_loop(op))
        return false;
    Builder *b = &r->builder;
    const Region *old = op->regions[0];
    int first = loop_first_carried(op);
    Value *const *carried = loop_carried(op), **starts = rewritten_operands(r, op) + first;
    Advance *kinds = NEW_ARRAY(&b->context->arena, Advance, op->result_count);
    Values initial = {0};
    for (int i = 0; i < op->result_count; i++) {
        kinds[i] = carried[i]->type->scalar == SCALAR_BOOL ? ADVANCE_OTHER
                                                           : classify(old, carried[i], old->yields.items[i]);
        if (kinds[i] == ADVANCE_INVARIANT && op->code == OP_LOOP) /* it has no trip number */
            kinds[i] = ADVANCE_OTHER;
        if (kinds[i] == ADVANCE_VARYING)
            VEC_PUSH(&b->context->arena, &initial,
                     build_zero(b, type_scalar(b->context, offset_scalar(carried[i]))));
        else if (kinds[i] == ADVANCE_OTHER)
            VEC_PUSH(&b->context->arena, &initial, starts[i]);
    }

    Region *body = region_open(b);
    if (first)
        rewrite_as(r, old->arguments.items[0], region_add_argument(b, body, old->arguments.items[0]->type));
    for (int i = 0, kept = 0; i < op->result_count; i++) {
        Value *now = kinds[i] == ADVANCE_INVARIANT
                         ? after_trips(r, op, i, body->arguments.items[0])
                         : region_add_argument(b, body, initial.items[kept++]->type);
        rewrite_as(r, carried[i], kinds[i] == ADVANCE_VARYING ? advanced(b, starts[i], now) : now);
    }
    rewrite_ops(r, old);
    b->location = op->location;
    for (int i = 0; i < old->yields.count; i++) {
        if (i == op->result_count || kinds[i] == ADVANCE_OTHER)
            region_add_yield(b, body, rewritten(r, old->yields.items[i]));
        else if (kinds[i] == ADVANCE_VARYING)
            region_add_yield(b, body,
                             build_binary(b, OP_ADD, body->arguments.items[first + body->yields.count],
                                          build_step(r, carried[i], old->yields.items[i])));
    }
    region_close(b);

    Value *trips = first ? rewritten(r, op->operands[0]) : NULL;
    Op *loop =
        trips ? build_for(b, trips, initial.items, body, op->attr) : build_loop(b, initial.items, body);
    for (int i = 0, kept = 0; i < op->result_count; i++) {
        Value *last = kinds[i] == ADVANCE_INVARIANT
                          ? after_trips(r, op, i, build_with_constant(b, OP_MAX, trips, 0))
                          : loop->results[kept++];
        rewrite_as(r, op->results[i], kinds[i] == ADVANCE_VARYING ? advanced(b, starts[i], last) : last);
    }
    return true;
}

Function *ir_close_inductions(Context *context, const Function *function)
{
    return rewrite_function(context, function, rewrite_loop, NULL);
}
