/* The tensor cores are idle while a tile's results are stored. Where a CTA works through several tiles, the
 * results wait in registers instead, and are stored a part at a time during the next tile's first iterations.
 */
#include "gpu/layout/pressure.h"
#include "gpu/layout/queries.h"
#include "gpu/partitions/plan.h"
#include "gpu/target/launcher.h"
#include "ir/footprint.h"
#include "ir/passes.h"
#include "ir/remat.h"

#include <stddef.h>

enum {
    REGISTERS_OF_A_PART = 8,
    MOST_PART_BITS = 3,
    INDICES_OF_A_THREAD = 4,
    MOST_INPUTS = 6,
    MOST_INDICES = 256
};

/* What passes from one tile to the next: whether there is a tile to store, its results, and what their
 * address and mask are computed from. */
enum { IS_HELD, RESULTS, INPUTS, MOST_HELD = INPUTS + MOST_INPUTS };

typedef struct Delayer {
    Specialisation *spec;
    Dependences dependences;
    Pressure pressure;
    const Op *outer;         /* the loop over tiles */
    const Op *begin;         /* its PROGRAM_BEGIN, if the tiles are programs */
    const Op *inner, *store; /* the loop of dots and the store; only branches lie between them and `outer` */
    Slice address;
    int registers;         /* of the results */
    Reordering reordering; /* the store, and the next tile's accesses that it passes */
    Values urgent;         /* conditions under which a later handoff needs it done */
    Reordering own;        /* the store, and its own tile's accesses, which all threads must have made */
    bool synchronises, refused;
    Value *may_wait, *needs_barrier; /* in the new function */
} Delayer;

/* ---- Which store ---- */

/* Its wgmmas run on from one iteration into the next, and the launcher can see that it has an iteration. */
static bool hides_stores(const Op *loop)
{
    const Op *wait = loop->code == OP_FOR ? region_find(loop->regions[0], OP_MMA_WAIT) : NULL;
    return wait && wait->parent == loop->regions[0] && !wait->operand_count &&
           !region_find(loop->regions[0], OP_BUFFER_READ) && host_knows(loop->operands[0]);
}

static void find_store(Delayer *d, const Region *region)
{
    const Op *inner = NULL;
    EACH_OP(op, region) {
        if (op->code == OP_IF) {
            find_store(d, op->regions[0]);
            find_store(d, op->regions[1]);
        } else if (!inner && hides_stores(op)) { /* a later one may be for a rest, and often empty */
            inner = op;
        } else if (inner && op->code == OP_STORE && op->operands[ACCESS_VALUE]->type->shape.rank > 1) {
            d->inner = inner;
            d->store = op;
        }
    }
}

/* Operations are numbered in order, an owner after its regions. Programs promise each other no order, so a
 * store may pass the start of the next. */
static void check_op(Op *op, void *state)
{
    Delayer *d = state;
    Context *context = d->spec->context;
    bool signals = op->code == OP_CHANNEL_ACQUIRE, synchronises = op_synchronises(&d->dependences, op);
    if (op == d->store || (!op_is_access(op) && !signals && !synchronises))
        return;
    d->synchronises |= synchronises;
    if (op_is_access(op))
        VEC_PUSH(&context->arena, &d->own.passed, op);
    const Op *branch = op->parent->owner;
    if (signals && branch->code == OP_IF && op->parent == branch->regions[0] &&
        value_precedes(branch->operands[0], d->outer))
        VEC_PUSH(&context->arena, &d->urgent, branch->operands[0]);
    else if (op->id > d->store->id || (op->id < d->inner->id && !d->begin && (signals || synchronises)))
        d->refused = true;
    else if (op->id < d->inner->id && !d->begin)
        VEC_PUSH(&context->arena, &d->reordering.passed, op);
}

/* Returns the registers that the inputs of the address take, or -1 if they cannot be held. */
static int find_inputs(Delayer *d)
{
    Context *context = d->spec->context;
    const Region *body = d->outer->regions[0];
    bool fits = slice_add(context, &d->address, body, d->store->operands[ACCESS_POINTER]) &&
                slice_add(context, &d->address, body, d->store->operands[ACCESS_MASK]);
    for (int i = 0; d->begin && i < d->begin->operand_count; i++)
        fits = fits && slice_add(context, &d->address, body, d->begin->operands[i]);
    int registers = 0;
    for (int i = 0; i < d->address.inputs.count; i++) {
        const Type *type = d->address.inputs.items[i]->type;
        int64_t count = shape_count(&type->shape);
        fits &= count <= MOST_INDICES;
        registers += count > 1 ? INDICES_OF_A_THREAD * max_int(scalar_bytes(type->scalar) / 4, 1) : 0;
    }
    return fits && d->address.inputs.count <= MOST_INPUTS ? registers : -1;
}

/* The loop computes no address but a part's, so it needs less in reserve, unless branches add their scalars.
 */
static int room(const Delayer *d)
{
    return pressure_room(d->spec) + (d->inner->parent == d->outer->regions[0] ? RESERVED_REGISTERS / 2 : 0);
}

static bool choose_store(Delayer *d)
{
    const Region *body = d->outer->regions[0];
    find_store(d, body);
    if (!d->store)
        return false;
    d->begin = region_find(body, OP_PROGRAM_BEGIN);
    d->registers = pressure_of(d->store->operands[ACCESS_VALUE]->type, d->spec->schedule.warps);
    d->reordering = (Reordering){MOTION_ANY, {&d->store, 1, 1}, .at = d->outer};
    d->own = (Reordering){MOTION_ANY, d->reordering.moved, .at = d->inner};
    region_walk(body, check_op, d);
    int inputs = find_inputs(d);
    const char *why = NULL;
    if (d->refused || dependence_judge(&d->dependences, &d->reordering) == DEPENDENT)
        why = "it must keep its order with another access";
    else if (inputs < 0)
        why = "its address or mask cannot be worked out again";
    else if (pressure_peak(&d->pressure, d->inner->regions[0]) + d->registers + inputs > room(d))
        why = "registers are short";
    if (why)
        explain_at(d->spec->context, d->store->location, "no-epilogue-overlap",
                   "not stored during the next tile's dots, since %s", why);
    return !why;
}

static int held_count(const Delayer *d)
{
    return INPUTS + d->address.inputs.count;
}

/* The old value that is held in a place other than IS_HELD. */
static const Value *held_source(const Delayer *d, int place)
{
    return place == RESULTS ? d->store->operands[ACCESS_VALUE] : d->address.inputs.items[place - INPUTS];
}

/* ---- The store ---- */

static int part_bits(const Delayer *d)
{
    return min_int(MOST_PART_BITS, log2_ceil(max_int(1, d->registers / REGISTERS_OF_A_PART)));
}

/* Tells the simulator whose work follows: that of the held tile, or else the present one. */
static void name_program(Rewriter *r, Remat *held)
{
    const Delayer *d = r->state;
    if (!d->begin)
        return;
    Value *operands[4];
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = held ? remat_value(held, d->begin->operands[i]) : rewritten(r, d->begin->operands[i]);
    build_op(&r->builder, OP_PROGRAM_BEGIN, d->begin->attr, COUNT_OF(operands), operands, 0, NULL);
}

/* Stores the parts that are due in an iteration of the inner loop, whose last iteration takes all that are
 * left; or, with no `iteration`, every part. */
static void store_parts(Rewriter *r, Value *const *held, Value *iteration, Value *last_iteration)
{
    const Delayer *d = r->state;
    Builder *b = &r->builder;
    Remat again = remat_start(r, d->outer->regions[0]);
    for (int i = INPUTS; i < held_count(d); i++)
        again.built[held_source(d, i)->id] = held[i];
    name_program(r, &again);
    Value *operands[] = {remat_value(&again, d->store->operands[ACCESS_POINTER]),
                         remat_value(&again, d->store->operands[ACCESS_MASK]), held[RESULTS]};
    Attributes attr = d->store->attr;
    attr.flags |= FLAG_PART | (iteration && d->begin ? FLAG_UNORDERED : 0);
    attr.axis = part_bits(d);
    attr.whole = d->store;
    b->location = d->store->location;
    for (attr.integer = 0; attr.integer < 1 << attr.axis; attr.integer++) {
        Value *is_due = iteration ? build_binary(b, OP_EQ, iteration,
                                                 build_with_constant(b, OP_MIN, last_iteration, attr.integer))
                                  : NULL;
        Region *then = is_due ? region_open(b) : NULL;
        build_op(b, OP_STORE, attr, COUNT_OF(operands), operands, 0, NULL);
        if (!is_due)
            continue;
        region_close(b);
        build_when(b, is_due, then);
    }
}

/* ---- The loops ---- */

/* A barrier would bring the warpgroups into step, so that neither multiplies during the other's epilogue. In
 * a kernel's own loop it saves one ahead of each part. */
static Value *needs_barrier(Rewriter *r)
{
    const Delayer *d = r->state;
    if (d->synchronises || !d->begin)
        return build_bool(&r->builder, d->synchronises || d->own.passed.count);
    return build_not(&r->builder, dependence_test(&d->dependences, &d->own, &r->builder, r->map));
}

static void rewrite_inner(Rewriter *r, Value *const *held)
{
    Delayer *d = r->state;
    Builder *b = &r->builder;
    d->needs_barrier = needs_barrier(r);
    Value *trip_count = build_with_constant(b, OP_MAX, rewritten(r, d->inner->operands[0]), 1);
    Value *storing = build_select(b, held[IS_HELD], build_integer(b, trip_count->type, 1 << part_bits(d)),
                                  build_zero(b, trip_count->type));
    Values initial = rewritten_initial(r, d->inner);
    const Region *old = d->inner->regions[0];
    Region *body = rewrite_open(r, old);
    rewrite_ops(r, old);
    Value *iteration = body->arguments.items[0], *is_due = build_binary(b, OP_LT, iteration, storing);
    Region *then = region_open(b);
    store_parts(r, held, iteration, build_with_constant(b, OP_SUB, trip_count, 1));
    name_program(r, NULL);
    region_close(b);
    build_when(b, is_due, then);
    for (int i = 0; i < old->yields.count; i++)
        region_add_yield(b, body, rewritten(r, old->yields.items[i]));
    region_close(b);
    b->location = d->inner->location;
    rewrite_results(r, d->inner, build_for(b, trip_count, initial.items, body, d->inner->attr));
}

static void store_all_if(Rewriter *r, Value *const *held, Value *condition)
{
    if (value_equals(condition, 0))
        return;
    Region *then = region_open(&r->builder);
    store_parts(r, held, NULL, NULL);
    region_close(&r->builder);
    build_when(&r->builder, condition, then);
}

static void hold(Rewriter *r, Value **held)
{
    const Delayer *d = r->state;
    Region *then = region_open(&r->builder);
    build_op(&r->builder, OP_BARRIER, (Attributes){0}, 0, NULL, 0, NULL);
    region_close(&r->builder);
    build_when(&r->builder, d->needs_barrier, then);
    for (int i = 0; i < held_count(d); i++)
        held[i] = i == IS_HELD ? d->may_wait : rewritten(r, held_source(d, i));
    store_all_if(r, held, build_not(&r->builder, d->may_wait));
}

static void rewrite_holding(Rewriter *r, const Region *old, Value **held);

static void rewrite_branch(Rewriter *r, const Op *branch, Value **held)
{
    Builder *b = &r->builder;
    Region *arms[2];
    int count = held_count(r->state);
    for (int i = 0; i < 2; i++) {
        arms[i] = region_open(b);
        rewrite_holding(r, branch->regions[i], arena_copy(&b->context->arena, held, sizeof(Value *) * count));
        region_close(b);
    }
    const Op *made = build_if(b, rewritten(r, branch->operands[0]), arms[0], arms[1]);
    rewrite_results(r, branch, made);
    for (int i = 0; i < count; i++)
        held[i] = made->results[branch->result_count + i];
}

/* Copies a region into the open one, which yields what is held at its end after its owner's own results. */
static void rewrite_holding(Rewriter *r, const Region *old, Value **held)
{
    const Delayer *d = r->state;
    Builder *b = &r->builder;
    EACH_OP(op, old) {
        b->location = op->location;
        if (op == d->inner) {
            rewrite_inner(r, held);
        } else if (op == d->store) {
            hold(r, held);
        } else if (op->code == OP_IF && (region_contains(op->regions[0], d->store->parent) ||
                                         region_contains(op->regions[1], d->store->parent))) {
            rewrite_branch(r, op, held);
        } else {
            rewrite_op(r, op);
        }
    }
    int count = old->owner->result_count;
    for (int i = 0; i < old->yields.count + held_count(d); i++)
        region_add_yield(b, b->region,
                         i >= count && i < count + held_count(d)
                             ? held[i - count]
                             : rewritten(r, old->yields.items[i < count ? i : i - held_count(d)]));
}

static void rewrite_outer(Rewriter *r)
{
    Delayer *d = r->state;
    Builder *b = &r->builder;
    const Op *outer = d->outer;
    d->may_wait = dependence_test(&d->dependences, &d->reordering, b, r->map);
    for (int i = 0; i < d->urgent.count; i++)
        d->may_wait = build_binary(b, OP_AND, d->may_wait, build_not(b, rewritten(r, d->urgent.items[i])));
    Values initial = rewritten_initial(r, outer);
    for (int i = 0; i < held_count(d); i++)
        VEC_PUSH(&b->context->arena, &initial,
                 build_zero(b, i == IS_HELD ? d->may_wait->type : held_source(d, i)->type));
    Region *body = rewrite_open(r, outer->regions[0]);
    Value *held[MOST_HELD] = {0};
    for (int i = 0; i < held_count(d); i++)
        held[i] = region_add_argument(b, body, initial.items[outer->result_count + i]->type);
    rewrite_holding(r, outer->regions[0], held);
    region_close(b);
    b->location = outer->location;
    const Op *made = outer->code == OP_LOOP
                         ? build_loop(b, initial.items, body)
                         : build_for(b, rewritten(r, outer->operands[0]), initial.items, body, outer->attr);
    rewrite_results(r, outer, made);

    Value *const *last = made->results + outer->result_count;
    store_all_if(r, last, last[IS_HELD]);
}

static bool delay(Rewriter *r, const Op *op)
{
    const Delayer *whole = r->state;
    Specialisation *spec = whole->spec;
    Delayer d = {spec, whole->dependences, whole->pressure, .outer = op};
    if (!op_is_loop(op) || whole->outer || !choose_store(&d))
        return false;
    explain_at(spec->context, d.store->location, "epilogue-overlap", "stored during the next tile's dots");
    launcher_require(spec, step_make(spec->host, STEP_LT, step_constant(spec->host, 0),
                                     step_of_scalar(spec->host, d.inner->operands[0])));
    r->state = &d;
    rewrite_outer(r);
    r->state = (void *)whole;
    return true;
}

Function *gpu_overlap_epilogues(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    /* Two CTAs on an SM hide each other's stores. */
    if (!spec->variant || spec->schedule.ctas > 1 || !region_find(function->body, OP_MMA_WAIT))
        return (Function *)function;
    Delayer whole = {spec, dependences_analyse(context, function),
                     .pressure = pressure_analyse(context, function, spec->schedule.warps)};
    return ir_pass_done(context, "overlap-epilogues",
                        ir_remove_dead(context, rewrite_function(context, function, delay, &whole)));
}
