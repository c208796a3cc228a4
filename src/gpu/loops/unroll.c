/* A loop has one iteration's loads in flight. Where those are a few bytes for each thread, it is unrolled,
 * and the loads of several iterations start together. In a loop that stores, they do so only if a test finds
 * that they read nothing which it writes in between. A recurrence keeps its order, and the pipeliner starts
 * each longer iteration's loads during the one before. */
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "gpu/target/launcher.h"
#include "ir/passes.h"
#include "ir/remat.h"

#include <stddef.h>

enum { BYTES_IN_FLIGHT = 64, MOST_OPERATIONS = 100, MOST_WORK = 2048, COPIES = 8, MOST_COPIES = 2 * COPIES };

typedef enum LoopKind {
    LOOP_OTHER,
    LOOP_STREAM,     /* it only reads */
    LOOP_MAP,        /* it stores, and carries nothing */
    LOOP_RECURRENCE, /* it stores as it carries a value, and reduces nothing */
} LoopKind;

/* What a loop may have in flight in each thread. */
typedef struct Budget {
    int bytes, least_copies, most_copies;
    int work; /* more than this takes far longer than the loads do */
} Budget;

/* For any grid, then for a thin one. The pipeliner doubles what a recurrence has, and serves short maps as
 * well. */
static const Budget budgets[][2] = {
    [LOOP_STREAM] = {{BYTES_IN_FLIGHT, 2, COPIES, MOST_WORK},
                     {4 * BYTES_IN_FLIGHT, 2, MOST_COPIES, 2 * MOST_WORK}},
    [LOOP_MAP] = {{0}, {4 * BYTES_IN_FLIGHT, 4, COPIES, 2 * MOST_WORK}},
    [LOOP_RECURRENCE] = {{0}, {BYTES_IN_FLIGHT, 2, COPIES, 2 * MOST_WORK}},
};

/* For the iterations that are left over. Their copies are code that seldom runs in full. */
static const Budget short_group = {4 * BYTES_IN_FLIGHT, 2, COPIES, MOST_WORK / 2};

typedef struct Analyses {
    const Specialisation *spec;
    const Contiguity *facts;
    Dependences dependences;
} Analyses;

typedef struct Unroller {
    Specialisation *spec;
    Analyses analyses;
    bool takes_recurrences; /* or else the other kinds */
    Value **loaded;         /* by op id, for the copy being built */
} Unroller;

/* ---- How far ---- */

static bool may_unroll(const Specialisation *spec, const Function *function)
{
    return !spec->has_dots && !spec->schedule.chunk && region_find(function->body, OP_FOR);
}

static Analyses analyse(const Specialisation *spec, const Function *function)
{
    return (Analyses){spec, contiguity_analyse(spec->context, function),
                      dependences_analyse(spec->context, function)};
}

/* Its address depends on nothing in the loop but the iteration's number. */
static bool is_streamed(Context *context, const Op *op)
{
    Slice slice = {0};
    bool is_plain = op->code == OP_LOAD;
    for (int i = 0; i < op->operand_count && is_plain; i++)
        is_plain = slice_add(context, &slice, op->parent, op->operands[i]);
    return is_plain && slice.inputs.count == 1 && slice.inputs.items[0] == op->parent->arguments.items[0];
}

static Reordering loads_ahead(Context *context, const Op *loop)
{
    Reordering ahead = {MOTION_AHEAD, .passed = accesses_of_op(context, loop, true), .at = loop,
                        .in_place = true};
    EACH_OP(op, loop->regions[0])
        if (is_streamed(context, op))
            VEC_PUSH(&context->arena, &ahead.moved, op);
    return ahead;
}

/* Only then is a load that is masked off, for an iteration that does not exist, next to no code. */
static bool has_whole_vectors(const Analyses *a, const Op *loop)
{
    enum { FEW_BITS = 7 };
    EACH_OP(op, loop->regions[0]) {
        const Value *pointer = op_is_access(op) ? op->operands[ACCESS_POINTER] : NULL;
        if (pointer && (contiguity_is_ragged(a->facts, op) ||
                        (shape_bits(&pointer->type->shape) > FEW_BITS &&
                         !contiguity_vector(a->facts, op, index_mask(pointer)).count)))
            return false;
    }
    return true;
}

static LoopKind kind_of(const Analyses *a, const Op *loop)
{
    const Region *body = loop->regions[0];
    if (loop->code != OP_FOR || loop->attr.integer > 1 || body->ops.count > MOST_OPERATIONS)
        return LOOP_OTHER;
    bool mixes = false;
    int loads = 0;
    EACH_OP(op, body) {
        if ((op_has_effects(op) && op->code != OP_STORE) || op->attr.flags & FLAG_AGREED ||
            op_kind(op->code) == KIND_CONTROL)
            return LOOP_OTHER;
        mixes |= op->code == OP_REDUCE || op->code == OP_SCAN;
        loads += op->code == OP_LOAD && region_contains(body, op->operands[ACCESS_POINTER]->region);
    }
    Reordering ahead = loads_ahead(a->spec->context, loop);
    if (!ahead.moved.count || !ahead.passed.count)
        return ahead.moved.count ? LOOP_STREAM : LOOP_OTHER;
    if (loop->result_count)
        return mixes ? LOOP_OTHER : LOOP_RECURRENCE;
    /* The pipeliner serves gathers better, since it runs them ahead too. */
    bool is_map = loads == ahead.moved.count && has_whole_vectors(a, loop) &&
                  dependence_judge(&a->dependences, &ahead) != DEPENDENT;
    return is_map ? LOOP_MAP : LOOP_OTHER;
}

/* About the instructions of each thread. Addresses and bounds cost little beside the data that they fetch. */
static int64_t work_of(const Op *op, int warps)
{
    enum { DIVISION = 8 };
    if (!op->operand_count || op_kind(op->code) == KIND_VIEW || op->code == OP_SPLAT || op_is_access(op) ||
        op->code == OP_ADDPTR)
        return 0;
    const Type *type = op->operands[0]->type;
    int each =
        (op->code == OP_DIV || op->code == OP_REM ? DIVISION : 1) * (scalar_bytes(type->scalar) > 4 ? 2 : 1);
    return max64(shape_count(&type->shape) / ((int64_t)WARP * warps), 1) * each;
}

static int count_copies(const Op *loop, int warps, Budget most)
{
    int64_t iterations, bytes = 0, work = 0;
    EACH_OP(op, loop->regions[0]) {
        bytes += op->code == OP_LOAD ? 4 * max_int(1, pressure_of(op->results[0]->type, warps)) : 0;
        work += work_of(op, warps);
    }
    int copies = most.most_copies;
    while (copies > 1 && (copies * bytes > most.bytes || copies * work > most.work ||
                          (value_integer(loop->operands[0], &iterations) && iterations < copies)))
        copies /= 2;
    return copies >= max_int(most.least_copies, 1) ? copies : 1;
}

int gpu_unroll_factor(const Specialisation *spec, const Contiguity *facts, const Dependences *dependences,
                      const Op *loop)
{
    LoopKind kind = may_unroll(spec, dependences->function)
                        ? kind_of(&(Analyses){spec, facts, *dependences}, loop)
                        : LOOP_OTHER;
    return kind == LOOP_RECURRENCE
               ? 1
               : count_copies(loop, spec->schedule.warps, budgets[kind][spec->schedule.is_thin]);
}

typedef struct Tally {
    Analyses analyses;
    int warps;
    Unrolling found;
} Tally;

static void tally_loop(Op *op, void *state)
{
    Tally *t = state;
    if (op->code != OP_FOR)
        return;
    const Budget *budget = budgets[kind_of(&t->analyses, op)];
    int copies = count_copies(op, t->warps, budget[false]);
    t->found.for_any_grid |= copies > 1;
    t->found.further_for_thin |= count_copies(op, t->warps, budget[true]) > copies;
}

Unrolling gpu_foresee_unrolling(const Specialisation *spec, const Function *function, int warps)
{
    if (!may_unroll(spec, function))
        return (Unrolling){0};
    Tally tally = {analyse(spec, function), warps, {0}};
    region_walk(function->body, tally_loop, &tally);
    return tally.found;
}

/* ---- The copies ---- */

/* Some of the old iterations, as one. */
typedef struct Group {
    Value *first; /* the number of the first */
    Value *count; /* how many of them there are, which is at least 1; NULL for `copies` */
    int copies;
    bool loads_first;
} Group;

static Value *has_copy(Builder *b, const Group *group, int copy)
{
    return group->count && copy
               ? build_binary(b, OP_LT, build_integer(b, group->count->type, copy), group->count)
               : build_bool(b, true);
}

/* By op id. */
static Value **build_loads(Rewriter *r, const Region *old, const Group *group, int copy)
{
    Builder *b = &r->builder;
    Remat remat = remat_start(r, old);
    remat.built[old->arguments.items[0]->id] = build_with_constant(b, OP_ADD, group->first, copy);
    Value **loaded = NEW_ARRAY(&b->context->arena, Value *, r->from->op_count);
    EACH_OP(op, old) {
        if (!is_streamed(b->context, op))
            continue;
        Value **operands = remat_operands(&remat, op);
        b->location = op->location;
        loaded[op->id] = build_load(b, operands[ACCESS_POINTER],
                                    build_binary(b, OP_AND, operands[ACCESS_MASK], has_copy(b, group, copy)),
                                    operands[ACCESS_OTHER], op->attr.flags);
    }
    return loaded;
}

/* Closes a region that yields these. */
static Region *closed_with(Builder *b, Region *region, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        region_add_yield(b, region, values[i]);
    region_close(b);
    return region;
}

/* The copies from `copy` on, each inside the test of the one before. It updates `carried`. */
static void build_copies(Rewriter *r, const Op *loop, const Group *group, Value **const *loaded, int copy,
                         Value **carried)
{
    Builder *b = &r->builder;
    Unroller *u = r->state;
    const Region *old = loop->regions[0];
    int count = loop->result_count;
    Value *exists = has_copy(b, group, copy);
    Region *otherwise = value_equals(exists, 1) ? NULL : closed_with(b, region_open(b), carried, count);
    Region *then = otherwise ? region_open(b) : NULL;
    u->loaded = loaded[copy];
    rewrite_as(r, old->arguments.items[0], build_with_constant(b, OP_ADD, group->first, copy));
    for (int i = 0; i < count; i++)
        rewrite_as(r, loop_carried(loop)[i], carried[i]);
    rewrite_ops(r, old);
    u->loaded = NULL;
    for (int i = 0; i < count; i++)
        carried[i] = rewritten(r, old->yields.items[i]);
    if (copy + 1 < group->copies)
        build_copies(r, loop, group, loaded, copy + 1, carried);
    b->location = loop->location;
    const Op *branch = then ? build_if(b, exists, closed_with(b, then, carried, count), otherwise) : NULL;
    for (int i = 0; branch && i < count; i++)
        carried[i] = branch->results[i];
}

/* A loop of groups, each `stride` on from the last. With an `end`, they may be short. */
static const Op *build_part(Rewriter *r, const Op *loop, Group group, Value *iterations, Value *stride,
                            Value *end, Value *const *initial)
{
    Builder *b = &r->builder;
    Region *body = rewrite_open(r, loop->regions[0]);
    group.first =
        build_binary(b, OP_ADD, group.first, build_binary(b, OP_MUL, body->arguments.items[0], stride));
    group.count = end ? build_binary(b, OP_MIN, stride, build_binary(b, OP_SUB, end, group.first)) : NULL;
    Value **carried =
        arena_copy(&b->context->arena, body->arguments.items + 1, sizeof(Value *) * loop->result_count);
    Value **loaded[MOST_COPIES] = {0};
    for (int copy = 0; copy < group.copies && group.loads_first; copy++)
        loaded[copy] = build_loads(r, loop->regions[0], &group, copy);
    build_copies(r, loop, &group, loaded, 0, carried);
    return build_for(b, iterations, initial, closed_with(b, body, carried, loop->result_count), loop->attr);
}

/* Whole groups, and then the rest. What is left of a thin grid's goes as it would for any other grid. */
static const Op *build_parts(Rewriter *r, const Op *loop, Value *all, LoopKind kind, int copies)
{
    Builder *b = &r->builder;
    const Unroller *u = r->state;
    int lengths[] = {copies, count_copies(loop, u->spec->schedule.warps, budgets[kind][false]), 1}, last = 0;
    const Op *made = NULL;
    Value *rest = all;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        Value *iterations = build_with_constant(b, OP_SHR, rest, log2_ceil(lengths[i]));
        if (lengths[i] == last || (i && value_is_zero(iterations)))
            continue;
        /* The last few iterations are one short group, so that they wait for memory only once. */
        bool is_short = lengths[i] == 1 && last > 2 && kind == LOOP_STREAM &&
                        has_whole_vectors(&u->analyses, loop) &&
                        count_copies(loop, u->spec->schedule.warps, short_group) >= last;
        Group group = {i ? build_binary(b, OP_SUB, all, rest) : build_zero(b, all->type), NULL,
                       is_short ? last - 1 : lengths[i], kind == LOOP_STREAM};
        made = build_part(r, loop, group, is_short ? build_with_constant(b, OP_MIN, rest, 1) : iterations,
                          build_integer(b, all->type, group.copies), is_short ? all : NULL,
                          made ? made->results : rewritten_initial(r, loop).items);
        last = lengths[i];
        rest = build_with_constant(b, OP_AND, all, last - 1);
    }
    return made;
}

/* One loop serves for all: its last group may be short, and so is each if the test fails. */
static const Op *build_map(Rewriter *r, const Op *loop, Value *all, int copies)
{
    Builder *b = &r->builder;
    const Unroller *u = r->state;
    Reordering ahead = loads_ahead(b->context, loop);
    Value *holds = launcher_test(u->spec, &u->analyses.dependences, &ahead, r),
          *zero = build_zero(b, all->type);
    Value *length = build_integer(b, all->type, copies);
    Value *iterations = build_select(b, holds, build_trip_count(b, zero, all, length), all);
    return build_part(r, loop, (Group){zero, NULL, copies, true}, iterations,
                      build_select(b, holds, length, build_integer(b, all->type, 1)), all,
                      rewritten_initial(r, loop).items);
}

static bool unroll(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    const Unroller *u = r->state;
    if (u->loaded && u->loaded[op->id]) {
        rewrite_as(r, op->results[0], u->loaded[op->id]);
        return true;
    }
    LoopKind kind = op->code == OP_FOR ? kind_of(&u->analyses, op) : LOOP_OTHER;
    if (kind == LOOP_OTHER || (kind == LOOP_RECURRENCE) != u->takes_recurrences)
        return false;
    int copies = count_copies(op, u->spec->schedule.warps, budgets[kind][u->spec->schedule.is_thin]);
    if (copies == 1)
        return false;
    explain_at(b->context, op->location, "unrolled", "unrolled %d times, so that more loads are in flight",
               copies);
    Value *all = build_with_constant(b, OP_MAX, rewritten(r, op->operands[0]), 0);
    rewrite_results(r, op,
                    kind == LOOP_MAP ? build_map(r, op, all, copies) : build_parts(r, op, all, kind, copies));
    return true;
}

static Function *unroll_loops(Specialisation *spec, const Function *function, bool takes_recurrences)
{
    if (!may_unroll(spec, function))
        return (Function *)function;
    Function *unrolled = rewrite_function(
        spec->context, function, unroll, &(Unroller){spec, analyse(spec, function), takes_recurrences, NULL});
    return ir_pass_done(spec->context, "unroll", ir_remove_dead(spec->context, unrolled));
}

Function *gpu_unroll_recurrences(Specialisation *spec, const Function *function)
{
    return spec->schedule.is_thin ? unroll_loops(spec, function, true) : (Function *)function;
}

Function *gpu_unroll_streams(Specialisation *spec, const Function *function)
{
    return unroll_loops(spec, function, false);
}
