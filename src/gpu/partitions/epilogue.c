/* The tensor cores are idle while a tile's results are stored. Where a block works through several tiles, the
 * results wait in registers instead, and are stored a part at a time during the next tile's first iterations.
 */
#include "gpu/loops/ahead.h"
#include "gpu/passes.h"
#include "gpu/target/steps.h"
#include "ir/passes.h"

#include <stddef.h>

/* For the blocks that live through the dots' loop; a consumer has 224 or more in all. */
enum { MOST_REGISTERS = 192 };
enum { REGISTERS_OF_A_PART = 8, MOST_PART_BITS = 3, SCATTERED_ROWS = 16 };

/* What passes from one tile to the next: its results, its key, and whether there has been a tile yet. */
enum { RESULTS, KEY, IS_HELD, HELD_COUNT };

typedef struct Delayer {
    Specialisation *spec;
    const Function *function;
    Aliases aliases;
    const Op *outer;         /* the loop over tiles */
    const Op *begin;         /* its PROGRAM_BEGIN, if the tiles are programs */
    const Value *key;        /* the scalar that tells its tiles apart */
    const Op *inner, *store; /* the loop of dots and the store; only branches lie between them and `outer` */
    int registers;           /* of the results */
    int kept_registers;      /* of what else lives through the inner loop */
    bool writes_more;        /* perhaps in place, over what the store's address or mask was loaded from */
    bool needs_barrier, refused;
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

/* Parameters may overlap element for element, so any access of the same size counts. */
static bool keeps_order_with_store(const Delayer *d, const Op *op)
{
    if (op->code != OP_LOAD && op->code != OP_STORE)
        return op->code == OP_ATOMIC || op->code == OP_BARRIER || op->attr.flags & FLAG_VOLATILE;
    const Value *theirs = op->operands[ACCESS_POINTER], *ours = d->store->operands[ACCESS_POINTER];
    return op != d->store && (alias_overlap(d->aliases.roots[theirs->id], d->aliases.roots[ours->id]) ||
                              shape_count(&theirs->type->shape) == shape_count(&ours->type->shape));
}

/* Operations are numbered in order, an owner after its regions. */
static void check_op(Op *op, void *state)
{
    Delayer *d = state;
    bool is_between = op->id > d->inner->id && op->id < d->store->id;
    d->writes_more |= op != d->store && (op->code == OP_STORE || op->code == OP_ATOMIC);
    if (keeps_order_with_store(d, op)) {
        /* Programs promise each other no order, so there the store may pass the start of the next. */
        d->refused |= op->id > d->store->id || (!is_between && !d->begin);
        d->needs_barrier = true;
    }
    for (int i = 0; i < op->operand_count && is_between && op_kind(op->code) <= KIND_BLOCK; i++) {
        const Value *early = op->operands[i];
        if (!early->op || early->op->id >= d->inner->id || !scalar_is_float(early->type->scalar) ||
            !region_contains(early->region, d->inner->parent) || !gpu_depends_on(early, OP_LOAD))
            continue;
        /* A thread holds up to a quarter of a row. */
        int longest = early->type->shape.rank ? early->type->shape.dims[early->type->shape.rank - 1] : 0;
        d->kept_registers +=
            max_int(spec_registers(d->spec, early->type), longest * scalar_bytes(early->type->scalar) / 16);
    }
}

static bool choose_store(Delayer *d)
{
    const Region *body = d->outer->regions[0];
    find_store(d, body);
    d->begin = region_find(body, OP_PROGRAM_BEGIN);
    if (!d->store || (!d->begin && !body->arguments.count))
        return false;
    d->key = d->begin ? d->begin->operands[3] : body->arguments.items[0];
    d->registers = spec_registers(d->spec, d->store->operands[ACCESS_VALUE]->type);
    region_walk(body, check_op, d);
    /* With no vectors, a thread has many rows, and must hold the address of each that is loaded. */
    if (gpu_depends_on(d->store->operands[ACCESS_POINTER], OP_LOAD) &&
        contiguity_is_narrow(contiguity_analyse(d->spec->context, d->function), d->store))
        d->kept_registers += SCATTERED_ROWS;
    const char *why = NULL;
    if (d->refused)
        why = "it must keep its order with another access";
    else if (d->spec->accumulator_registers + d->registers + d->kept_registers > MOST_REGISTERS)
        why = "registers are short";
    else if (!ahead_knows_address(&d->aliases, d->outer, d->key, d->store, !d->writes_more))
        why = "its address or mask cannot be worked out again";
    if (why)
        explain_at(d->spec->context, d->store->location, "no-epilogue-overlap",
                   "not stored during the next tile's dots, since %s", why);
    return !why && d->registers && !d->key->type->shape.rank;
}

/* ---- The store ---- */

static int part_bits(const Delayer *d)
{
    return min_int(MOST_PART_BITS, log2_ceil(max_int(1, d->registers / REGISTERS_OF_A_PART)));
}

/* Tells the simulator whose work follows: that of the tile which `again` describes, or else the present one.
 */
static void name_program(Rewriter *r, Value **again)
{
    const Delayer *d = r->state;
    if (!d->begin)
        return;
    Value *operands[4];
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = again ? ahead_build(r, d->outer, again, d->begin->operands[i])
                            : rewritten(r, d->begin->operands[i]);
    build_op(&r->builder, OP_PROGRAM_BEGIN, d->begin->attr, COUNT_OF(operands), operands, 0, NULL);
}

/* Stores the parts that are due in an iteration of the inner loop, whose last iteration takes all that are
 * left; or, with no `iteration`, every part. */
static void store_parts(Rewriter *r, Value *const *held, Value *iteration, Value *last_iteration)
{
    const Delayer *d = r->state;
    Builder *b = &r->builder;
    Value **again = NEW_ARRAY(&b->context->arena, Value *, r->from->value_count);
    again[d->key->id] = held[KEY];
    name_program(r, again);
    Value *operands[] = {ahead_build(r, d->outer, again, d->store->operands[ACCESS_POINTER]),
                         ahead_build(r, d->outer, again, d->store->operands[ACCESS_MASK]), held[RESULTS]};
    Attributes attr = d->store->attr;
    attr.flags |= FLAG_PART;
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

static void rewrite_inner(Rewriter *r, Value *const *held)
{
    const Delayer *d = r->state;
    Builder *b = &r->builder;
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

static void rewrite_holding(Rewriter *r, const Region *old, Value **held);

static void rewrite_branch(Rewriter *r, const Op *branch, Value **held)
{
    Builder *b = &r->builder;
    Region *arms[2];
    for (int i = 0; i < 2; i++) {
        arms[i] = region_open(b);
        rewrite_holding(r, branch->regions[i], (Value *[]){held[RESULTS], held[KEY], held[IS_HELD]});
        region_close(b);
    }
    const Op *made = build_if(b, rewritten(r, branch->operands[0]), arms[0], arms[1]);
    rewrite_results(r, branch, made);
    for (int i = 0; i < HELD_COUNT; i++)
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
            if (d->needs_barrier)
                build_op(b, OP_BARRIER, (Attributes){0}, 0, NULL, 0, NULL);
            held[RESULTS] = rewritten(r, op->operands[ACCESS_VALUE]);
            held[KEY] = rewritten(r, d->key);
            held[IS_HELD] = build_bool(b, true);
        } else if (op->code == OP_IF && (region_contains(op->regions[0], d->store->parent) ||
                                         region_contains(op->regions[1], d->store->parent))) {
            rewrite_branch(r, op, held);
        } else {
            rewrite_op(r, op);
        }
    }
    int count = old->owner->result_count;
    for (int i = 0; i < old->yields.count + HELD_COUNT; i++)
        region_add_yield(b, b->region,
                         i >= count && i < count + HELD_COUNT
                             ? held[i - count]
                             : rewritten(r, old->yields.items[i < count ? i : i - HELD_COUNT]));
}

static void rewrite_outer(Rewriter *r)
{
    const Delayer *d = r->state;
    Builder *b = &r->builder;
    const Op *outer = d->outer;
    const Type *types[HELD_COUNT] = {d->store->operands[ACCESS_VALUE]->type, d->key->type,
                                     type_scalar(b->context, SCALAR_BOOL)};
    Values initial = rewritten_initial(r, outer);
    for (int i = 0; i < HELD_COUNT; i++)
        VEC_PUSH(&b->context->arena, &initial, build_zero(b, types[i]));
    Region *body = rewrite_open(r, outer->regions[0]);
    Value *held[HELD_COUNT];
    for (int i = 0; i < HELD_COUNT; i++)
        held[i] = region_add_argument(b, body, types[i]);
    rewrite_holding(r, outer->regions[0], held);
    region_close(b);
    b->location = outer->location;
    const Op *made = outer->code == OP_LOOP
                         ? build_loop(b, initial.items, body)
                         : build_for(b, rewritten(r, outer->operands[0]), initial.items, body, outer->attr);
    rewrite_results(r, outer, made);

    Value *const *last = made->results + outer->result_count;
    Region *then = region_open(b);
    store_parts(r, last, NULL, NULL);
    region_close(b);
    build_when(b, last[IS_HELD], then);
}

static bool delay(Rewriter *r, const Op *op)
{
    const Delayer *whole = r->state;
    Specialisation *spec = whole->spec;
    Delayer d = {.spec = spec, .function = r->from, .aliases = whole->aliases, .outer = op};
    if (!op_is_loop(op) || whole->outer || !choose_store(&d))
        return false;
    explain_at(spec->context, d.store->location, "epilogue-overlap", "stored during the next tile's dots");
    step_require(spec, step_make(spec, STEP_LT, step_leaf(spec, STEP_CONSTANT, 0),
                                 step_of_scalar(spec, d.inner->operands[0])));
    spec->held_registers = max_int(spec->held_registers, d.registers);
    r->state = &d;
    rewrite_outer(r);
    r->state = (void *)whole;
    return true;
}

Function *gpu_overlap_epilogues(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    /* Two blocks on an SM hide each other's stores. */
    if (!spec->variant || spec->ctas_per_sm > 1)
        return (Function *)function;
    Delayer whole = {.spec = spec, .aliases = alias_analyse(context, function)};
    Function *delayed = rewrite_function(context, function, delay, &whole);
    return spec->held_registers ? ir_pass_done(context, "late-stores", ir_remove_dead(context, delayed))
                                : (Function *)function;
}
