/* Overlaps the dots of a loop such as attention's, in which some wgmmas feed only their own accumulators.
 *
 * Those, and the work on their accumulators, get a lead of -1. The new body starts the other wgmmas, then the
 * late work of the iteration before, and does the rest beside it. The same values are computed, so the
 * results are the same bits. */
#include "gpu/dots/dot.h"
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "ir/expand.h"
#include "ir/passes.h"

#include <string.h>

typedef struct Overlapper {
    const Specialisation *spec;
    const int *uses;
    Pressure pressure;
    bool *is_late; /* by op id */
    /* Of the loop being built: */
    const Op *held_by; /* the wgmma whose A is kept in registers, or NULL */
    Value *held;
} Overlapper;

/* ---- The late work ---- */

static bool can_be_late(const Overlapper *o, const Op *op, const Value *accumulator)
{
    if (!op_is_wgmma(op))
        return op_kind(op->code) == KIND_ELEMENTWISE && op->code != OP_ASM;
    const Value *stage = op->operands[DOT_B];
    return op->operands[DOT_ACCUMULATOR] == accumulator && !op->attr.plan->operands[DOT_A].buffer &&
           defined_by(stage, OP_CHANNEL_WAIT) && stage->region == op->parent && o->uses[stage->id] == 1;
}

/* The carried value must reach the end of the body through steps that nothing else uses, the last a wgmma. */
static bool mark_chain(Overlapper *o, const Op *loop, int index)
{
    const Value *accumulator = loop_carried(loop)[index];
    Accesses chain = {0};
    EACH_OP(op, loop->regions[0])
        for (int i = 0; i < op->operand_count; i++) {
            if (op->operands[i] != accumulator)
                continue;
            if (o->uses[accumulator->id] != 1 || !can_be_late(o, op, accumulator))
                return false;
            VEC_PUSH(&o->spec->context->arena, &chain, op);
            accumulator = op->results[0];
        }
    if (accumulator != loop->regions[0]->yields.items[index] || o->uses[accumulator->id] != 1 ||
        !chain.count || !op_is_wgmma(accumulator->op))
        return false;
    for (int i = 0; i < chain.count; i++) {
        o->is_late[chain.items[i]->id] = true;
        if (op_is_wgmma(chain.items[i]))
            o->is_late[chain.items[i]->operands[DOT_B]->op->id] = true;
    }
    return true;
}

static const char *obstacle_in(const Region *body)
{
    EACH_OP(op, body) {
        if (op->code == OP_BUFFER_WRITE)
            return "an operand passes through shared memory";
        if (op_writes_memory(op) || op->code == OP_CHANNEL_ACQUIRE)
            return "the loop writes memory";
        for (int r = 0; r < 2 && op->regions[r]; r++) {
            const char *why = region_find(op->regions[r], OP_MMA)
                                  ? "one of them is in a branch or an inner loop"
                                  : obstacle_in(op->regions[r]);
            if (why)
                return why;
        }
    }
    return NULL;
}

/* ---- An A that does not change ---- */

/* It is read into registers, which spares shared memory's bandwidth.
 *
 * ptxas 12.9 and 13.0 may give such registers away to the A of a wgmma that is waited for separately. So they
 * live only through the new loop, and only if it has one early wgmma, which runs together with the late ones.
 */
static bool may_hold(const Op *mma, int spare, int warps)
{
    const DotOperand *a = &mma->attr.plan->operands[DOT_A];
    BitMap identity = bitmap_identity();
    return a->buffer && a->buffer->type == a->type &&
           memcmp(&a->to_buffer, &identity, sizeof identity) == 0 &&
           !region_contains(mma->parent, mma->operands[DOT_A]->region) &&
           pressure_of(a->type, warps) << count_ones(layout_copies(&a->layout, log2_ceil(WARP * warps))) <=
               spare;
}

static void hold_operand(Expander *x)
{
    Overlapper *o = x->state;
    const Buffer *buffer = o->held_by->attr.plan->operands[DOT_A].buffer;
    o->held = build_value(&x->rewriter->builder, OP_BUFFER_READ, (Attributes){.buffer = buffer}, buffer->type,
                          1, (Value *[]){rewritten(x->rewriter, o->held_by->operands[DOT_A])});
}

static void build_early_mma(Expander *x, const Task *task)
{
    const Overlapper *o = x->state;
    Builder *b = &x->rewriter->builder;
    const Op *mma = task->ops.items[0];
    DotPlan *plan = arena_copy(&b->context->arena, mma->attr.plan, sizeof *plan);
    Value **operands = expand_operands(x, mma, 0);
    if (o->held) {
        plan->operands[DOT_A].buffer = NULL;
        plan->holds_a = true;
        operands[DOT_A] = o->held;
    }
    expand_define(x, mma->results[0], 0,
                  build_value(b, OP_MMA, (Attributes){.plan = plan}, mma->results[0]->type, 3, operands));
}

/* ---- The loop ---- */

static Pipeline order_tasks(const Overlapper *o, const Op *loop, const Op *last_early)
{
    Arena *arena = &o->spec->context->arena;
    Task before = {0}, early = {.build = build_early_mma}, late = {.lead = -1}, after = {0};
    EACH_OP(op, loop->regions[0]) {
        Task *task = o->is_late[op->id] ? &late
                     : op == last_early ? &early
                     : early.ops.count  ? &after
                                        : &before;
        VEC_PUSH(arena, &task->ops, op);
    }
    Task tasks[] = {before, early, late, after};
    return (Pipeline){loop,
                      .tasks = {arena_copy(arena, tasks, sizeof tasks), COUNT_OF(tasks), COUNT_OF(tasks)}};
}

static bool overlap(Rewriter *r, const Op *loop)
{
    Overlapper *o = r->state;
    if (loop->code != OP_FOR)
        return false;
    const Region *body = loop->regions[0];
    int chains = 0, early = 0, wgmmas = 0, warps = o->spec->schedule.warps;
    for (int i = 0; i < loop->result_count; i++)
        chains += mark_chain(o, loop, i);
    const Op *last_early = NULL;
    EACH_OP(op, body) {
        wgmmas += op_is_wgmma(op);
        early += op_is_wgmma(op) && !o->is_late[op->id];
        last_early = op_is_wgmma(op) && !o->is_late[op->id] ? op : last_early;
    }
    if (wgmmas < 2 || !last_early)
        return false;
    const char *why = chains ? obstacle_in(body)
                             : "none only accumulates, with A from registers and a B that no other reads";
    Pipeline pipeline = order_tasks(o, loop, last_early);
    Expander *x = expand_plan(r, &pipeline);
    int passed = 0;
    for (int i = 0; i < x->variables.count; i++)
        passed += pressure_of(x->variables.items[i].old->type, warps);
    int spare = pressure_room(o->spec) - o->pressure.after[last_early->id] - passed;
    why = why || spare >= 0 ? why : "their results would not fit in registers together";
    if (why) {
        explain_at(o->spec->context, loop->location, "no-overlapped-dots",
                   "its dots do not overlap, since %s", why);
        return false;
    }
    explain_at(o->spec->context, loop->location, "overlapped-dots",
               "the dots that accumulate run one iteration late, beside the work that feeds the next ones");
    o->held = NULL;
    o->held_by = last_early;
    /* The next iteration's passed values are made before the last ones are dead. */
    pipeline.before_loop = early == 1 && may_hold(last_early, spare - passed, warps) ? hold_operand : NULL;
    expand_build(x);
    return true;
}

Function *gpu_overlap_dots(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Overlapper o = {spec, function_use_counts(context, function),
                    pressure_analyse(context, function, spec->schedule.warps),
                    .is_late = NEW_ARRAY(&context->arena, bool, function->op_count)};
    return ir_pass_done(context, "overlap-dots",
                        ir_remove_dead(context, rewrite_function(context, function, overlap, &o)));
}
