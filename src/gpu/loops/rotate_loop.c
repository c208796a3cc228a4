/* Loop rotation, for a loop whose second wgmma feeds only its own accumulator, as in attention.
 *
 * That wgmma, and the work on its accumulator, are the body's back; the rest is its front. The new body
 * starts the front's wgmma, then runs the back of the iteration before, then the rest of the front beside it.
 * The same values are computed, so the results are the same bits. */
#include "gpu/dots/dot.h"
#include "gpu/passes.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <string.h>

enum { MOST_LIVE_REGISTERS = 200, MOST_WITH_OPERAND = 168 };

typedef struct Rotation {
    const Op *loop, *first, *second;
    int accumulator; /* its position among the carried values */
    bool *only_back; /* by op id */
    bool *in_back;   /* also the views that both halves may use */
    Values passed;   /* from the front to the back */
    int registers;   /* that the dots keep live */
    Value *held;     /* the first wgmma's A, while a loop that has it in registers is built */
} Rotation;

typedef struct Rotator {
    const Specialisation *spec;
    const int *uses;
} Rotator;

/* ---- Finding the back ---- */

static void add_to_back(Rewriter *r, Rotation *rotation, Value *value)
{
    const Region *body = rotation->loop->regions[0];
    const Op *op = value->op;
    if (value->region != body || value == body->arguments.items[1 + rotation->accumulator] ||
        (op && rotation->in_back[op->id]))
        return;
    if (op && (op_kind(op->code) == KIND_VIEW || op->code == OP_SPLAT || op->code == OP_CHANNEL_WAIT)) {
        rotation->in_back[op->id] = true;
        rotation->only_back[op->id] = op->code == OP_CHANNEL_WAIT;
        for (int i = 0; i < op->operand_count; i++)
            add_to_back(r, rotation, op->operands[i]);
        return;
    }
    for (int i = 0; i < rotation->passed.count; i++)
        if (rotation->passed.items[i] == value)
            return;
    VEC_PUSH(&r->builder.context->arena, &rotation->passed, value);
}

/* The accumulator must reach the second wgmma through element-wise steps that nothing else uses. */
static bool find_back(Rewriter *r, Rotation *rotation)
{
    const int *uses = ((const Rotator *)r->state)->uses;
    const Region *body = rotation->loop->regions[0];
    const Value *accumulator = body->arguments.items[1 + rotation->accumulator];
    EACH_OP(op, body) {
        bool takes_sum = false;
        for (int i = 0; i < op->operand_count; i++)
            takes_sum |= op->operands[i] == accumulator && (op != rotation->second || i == DOT_ACCUMULATOR);
        if (!takes_sum)
            continue;
        if (uses[accumulator->id] != 1 ||
            (op != rotation->second && (op_kind(op->code) != KIND_ELEMENTWISE || op->code == OP_ASM)))
            return false;
        rotation->only_back[op->id] = rotation->in_back[op->id] = true;
        accumulator = op->results[0];
    }
    if (accumulator != rotation->second->results[0] || uses[accumulator->id] != 1)
        return false;
    EACH_OP(op, body)
        for (int i = 0; i < op->operand_count && rotation->only_back[op->id]; i++)
            add_to_back(r, rotation, op->operands[i]);
    return true;
}

static const char *obstacle(Rewriter *r, Rotation *rotation)
{
    const Rotator *rotator = r->state;
    const Region *body = rotation->loop->regions[0];
    const DotPlan *plan = rotation->second->attr.plan;
    while (rotation->accumulator < body->yields.count &&
           body->yields.items[rotation->accumulator] != rotation->second->results[0])
        rotation->accumulator++;
    if (rotation->accumulator == body->yields.count || !find_back(r, rotation))
        return "the second dot's result is used in the loop";
    const Value *stage = rotation->second->operands[DOT_B];
    if (plan->operands[DOT_A].buffer || !defined_by(stage, OP_CHANNEL_WAIT) || rotator->uses[stage->id] != 1)
        return "the second dot's operands are not one from registers and one from a ring of its own";
    rotation->registers = spec_registers(rotator->spec, rotation->first->results[0]->type) +
                          spec_registers(rotator->spec, rotation->second->results[0]->type);
    for (int i = 0; i < rotation->passed.count; i++)
        rotation->registers += spec_registers(rotator->spec, rotation->passed.items[i]->type);
    return rotation->registers > MOST_LIVE_REGISTERS ? "both dots' results would not fit in registers" : NULL;
}

/* ---- Building ---- */

static Value *build_back(Rewriter *r, const Rotation *rotation, Value *accumulator, Value *const *passed)
{
    const Region *body = rotation->loop->regions[0];
    size_t size = sizeof(Value *) * r->from->value_count;
    Value **front = r->map;
    r->map = arena_copy(&r->builder.context->arena, front, size);
    rewrite_as(r, body->arguments.items[1 + rotation->accumulator], accumulator);
    for (int i = 0; i < rotation->passed.count; i++)
        rewrite_as(r, rotation->passed.items[i], passed[i]);
    EACH_OP(op, body)
        if (rotation->in_back[op->id])
            rewrite_op(r, op);
    accumulator = rewritten(r, rotation->second->results[0]);
    r->map = front;
    return accumulator;
}

/* An A that does not change is read into registers, which spares shared memory's bandwidth.
 *
 * ptxas 12.9 and 13.0 may give such registers away to the A of a wgmma that is waited for separately. So they
 * live only through the rotated loop, whose two wgmmas run together. */
static Value *hold_first_operand(Rewriter *r, const Rotation *rotation)
{
    const DotOperand *a = &rotation->first->attr.plan->operands[DOT_A];
    const Value *stage = rotation->first->operands[DOT_A];
    BitMap identity = bitmap_identity();
    int registers = 1 << count_ones(((uint32_t)shape_count(&a->type->shape) - 1) &
                                    ~layout_mask(&a->layout, 0, LAYOUT_BITS));
    if (!a->buffer || a->buffer->type != a->type || memcmp(&a->to_buffer, &identity, sizeof identity) != 0 ||
        region_contains(rotation->loop->regions[0], stage->region) ||
        rotation->registers + registers * scalar_bytes(a->type->scalar) / 4 > MOST_WITH_OPERAND)
        return NULL;
    return build_value(&r->builder, OP_BUFFER_READ, (Attributes){.buffer = a->buffer}, a->type, 1,
                       (Value *[]){rewritten(r, stage)});
}

static void build_first(Rewriter *r, const Rotation *rotation)
{
    const Op *mma = rotation->first;
    DotPlan *plan = arena_copy(&r->builder.context->arena, mma->attr.plan, sizeof *plan);
    plan->operands[DOT_A].buffer = NULL;
    plan->holds_a = true;
    Value **operands = rewritten_operands(r, mma);
    operands[DOT_A] = rotation->held;
    r->builder.location = mma->location;
    rewrite_as(
        r, mma->results[0],
        build_value(&r->builder, OP_MMA, (Attributes){.plan = plan}, mma->results[0]->type, 3, operands));
}

/* `state` holds the carried values, then what the last front passed on, if there was one. */
static Values build_iteration(Rewriter *r, const Rotation *rotation, Value *iteration, Value *const *state,
                              bool with_back)
{
    const Region *body = rotation->loop->regions[0];
    int carried = body->yields.count;
    Value *accumulator = state[rotation->accumulator];
    rewrite_as(r, body->arguments.items[0], iteration);
    for (int i = 0; i < carried; i++)
        rewrite_as(r, body->arguments.items[1 + i], state[i]);
    EACH_OP(op, body) {
        if (op == rotation->first && rotation->held)
            build_first(r, rotation);
        else if (!rotation->only_back[op->id])
            rewrite_op(r, op);
        if (op == rotation->first && with_back)
            accumulator = build_back(r, rotation, accumulator, state + carried);
    }
    Values next = {0};
    for (int i = 0; i < carried + rotation->passed.count; i++)
        VEC_PUSH(
            &r->builder.context->arena, &next,
            i == rotation->accumulator
                ? accumulator
                : rewritten(r, i < carried ? body->yields.items[i] : rotation->passed.items[i - carried]));
    r->builder.location = rotation->loop->location;
    return next;
}

static void build_rotated(Rewriter *r, Rotation *rotation)
{
    Builder *b = &r->builder;
    const Op *loop = rotation->loop;
    Value *trip_count = rewritten(r, loop->operands[0]), *zero = build_zero(b, trip_count->type);
    Values initial = rewritten_initial(r, loop);
    Region *then = region_open(b);
    Values state = build_iteration(r, rotation, zero, initial.items, false);
    rotation->held = hold_first_operand(r, rotation);

    Region *body = region_open(b);
    Value *iteration = region_add_argument(b, body, trip_count->type);
    for (int i = 0; i < state.count; i++)
        region_add_argument(b, body, state.items[i]->type);
    body->yields = build_iteration(r, rotation, build_with_constant(b, OP_ADD, iteration, 1),
                                   body->arguments.items + 1, true);
    region_close(b);
    Value *more = build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, trip_count, 1), 1);
    Value **last = build_for(b, more, state.items, body, loop->attr)->results;

    for (int i = 0; i < loop->result_count; i++)
        region_add_yield(b, then,
                         i == rotation->accumulator
                             ? build_back(r, rotation, last[i], last + loop->result_count)
                             : last[i]);
    region_close(b);
    Region *otherwise = region_open(b);
    otherwise->yields = initial;
    region_close(b);
    b->location = loop->location;
    rewrite_results(r, loop, build_if(b, build_binary(b, OP_LT, zero, trip_count), then, otherwise));
}

static bool rotate(Rewriter *r, const Op *op)
{
    if (op->code != OP_FOR)
        return false;
    Arena *arena = &r->builder.context->arena;
    Rotation rotation = {op, .only_back = NEW_ARRAY(arena, bool, r->from->op_count),
                         .in_back = NEW_ARRAY(arena, bool, r->from->op_count)};
    int wgmmas = 0;
    EACH_OP(inner, op->regions[0]) {
        if (inner->code == OP_BUFFER_WRITE ||
            (op_kind(inner->code) == KIND_CONTROL && region_find(inner->regions[0], OP_MMA)))
            return false;
        if (op_is_wgmma(inner))
            *(wgmmas++ ? &rotation.second : &rotation.first) = inner;
    }
    if (wgmmas != 2 || rotation.second->attr.plan->operands[DOT_A].buffer)
        return false;
    const char *why = obstacle(r, &rotation);
    explain_at(r->builder.context, op->location, "overlapped-dots",
               why ? "loop not rotated, since %s" : "loop rotated%s",
               why ? why : ", so that the work between its dots overlaps the second");
    if (!why)
        build_rotated(r, &rotation);
    return !why;
}

Function *gpu_rotate_loops(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Rotator rotator = {spec, function_use_counts(context, function)};
    return ir_pass_done(context, "rotate",
                        ir_remove_dead(context, rewrite_function(context, function, rotate, &rotator)));
}
