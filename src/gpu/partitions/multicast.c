/* Neighbouring programs often load the same tile. Where its rows straddle cache lines, the copy engine is the
 * limit, so the CTAs of a cluster take turns to fetch it for all of them.
 *
 * Nothing has to be proved about the order of programs: at its start, each works out the scalars that decide
 * a load for its neighbours too, and compares. The launcher picks the cluster's size, which may be 1. */
#include "gpu/partitions/plan.h"
#include "gpu/target/launcher.h"
#include "ir/remat.h"

#include <stddef.h>

/* What a value is a function of, besides the iteration numbers of the loops around it. */
typedef enum Variation { BY_ARGUMENTS, BY_PROGRAM, BY_UNKNOWNS } Variation;

typedef struct SharedLoad {
    const Op *op;
    Values keys; /* the scalars that decide it and are the same in each iteration */
    Value *agreed;
} SharedLoad;

typedef struct Sharer {
    Specialisation *spec;
    const Function *function;
    Variation *variations; /* by value id */
    bool *iterated;        /* by value id: it depends on an iteration number */
    bool in_step;          /* all programs fill the same stages in the same order */
    VEC(SharedLoad) loads;
    StepId straddles;
} Sharer;

/* ---- Which loads may be shared ---- */

static void classify(Op *op, void *state)
{
    Sharer *s = state;
    Variation most = op->code == OP_PROGRAM_ID ? BY_PROGRAM : BY_ARGUMENTS;
    if ((op_kind(op->code) > KIND_VIEW && op->code != OP_LOAD) || op->code == OP_ASM || op_has_effects(op))
        most = BY_UNKNOWNS;
    bool iterated = false;
    for (int i = 0; i < op->operand_count; i++) {
        most = max_int(most, s->variations[op->operands[i]->id]);
        iterated |= s->iterated[op->operands[i]->id];
    }
    most = op->code == OP_LOAD && most ? BY_UNKNOWNS : most;
    /* A neighbour's load would not wait for this program's writes. */
    s->in_step &= op->code != OP_CHANNEL_WAIT;
    for (int i = 0; i < op->result_count; i++) {
        s->variations[op->results[i]->id] = most;
        s->iterated[op->results[i]->id] = iterated;
    }
    if (op->code == OP_FOR)
        s->iterated[op->regions[0]->arguments.items[0]->id] = true;
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        const Region *region = op->regions[r];
        for (int i = op->code == OP_FOR; i < region->arguments.count; i++)
            s->variations[region->arguments.items[i]->id] = BY_UNKNOWNS;
        if (region_find(region, OP_CHANNEL_ACQUIRE) && region_find(region, OP_TMA_LOAD))
            s->in_step &= op->code != OP_LOOP && s->variations[op->operands[0]->id] == BY_ARGUMENTS;
    }
}

/* Neighbours differ in their first program id, and so in any multiple of it. */
static bool surely_differs(const Value *key)
{
    const Op *op = key->op;
    int64_t constant;
    if (op->code == OP_CAST || (op->code == OP_MUL && value_integer(op->operands[1], &constant)))
        return surely_differs(op->operands[0]);
    return op->code == OP_PROGRAM_ID && op->attr.axis == 0;
}

static bool add_keys(const Sharer *s, SharedLoad *load, Value *value, bool *seen)
{
    if (s->variations[value->id] != BY_PROGRAM || seen[value->id])
        return s->variations[value->id] != BY_UNKNOWNS;
    seen[value->id] = true;
    if (!s->iterated[value->id]) {
        VEC_PUSH(&s->spec->context->arena, &load->keys, value);
        return !value->type->shape.rank && scalar_is_integer(value->type->scalar) && !surely_differs(value);
    }
    for (int i = 0; i < value->op->operand_count; i++)
        if (!add_keys(s, load, value->op->operands[i], seen))
            return false;
    return true;
}

static void consider_load(Op *op, void *state)
{
    Sharer *s = state;
    Specialisation *spec = s->spec;
    const TensorMapPlan *map = op->code == OP_TMA_LOAD ? &spec->variant->maps[op->attr.integer] : NULL;
    if (!map || !map->swizzle_bytes)
        return;
    bool *seen = NEW_ARRAY(&spec->context->arena, bool, s->function->value_count), in_loop = false;
    SharedLoad load = {.op = op};
    for (const Op *owner = op->parent->owner; owner; owner = owner->parent->owner) {
        in_loop |= op_is_loop(owner);
        if (!add_keys(s, &load, owner->operands[0], seen))
            return;
    }
    for (int i = 1; i < op->operand_count; i++)
        if (!add_keys(s, &load, op->operands[i], seen))
            return;
    StepId astray =
        step_with(spec->host, STEP_AND, map->strides[map->box[1] == 1 ? 2 : 1], map->swizzle_bytes - 1);
    astray = spec->schedule.multicast == MULTICAST_ALWAYS ? step_constant(spec->host, 1) : astray;
    if (!in_loop || astray == step_constant(spec->host, 0))
        return;
    s->straddles = step_make(spec->host, STEP_OR, s->straddles, astray);
    VEC_PUSH(&spec->context->arena, &s->loads, load);
    explain_at(spec->context, op->location, "multicast",
               "multicast to neighbouring programs that load the same tile, if rows straddle cache lines");
}

/* ---- The comparison ---- */

/* For the program whose number differs from this one's in the bits of the state. */
static Value *as_in_peer(Remat *remat, Value *old)
{
    const Op *id = defined_by(old, OP_PROGRAM_ID);
    return id ? build_value(&remat->rewriter->builder, OP_PEER_ID, id->attr, old->type, 1,
                            (Value *[]){remat->state})
              : NULL;
}

static void compare_with_peers(Rewriter *r, Value *size)
{
    Sharer *s = r->state;
    Builder *b = &r->builder;
    Arena *arena = &b->context->arena;
    Remat own = remat_start(r, r->from->body), theirs = remat_start(r, r->from->body);
    Value **initial = NEW_ARRAY(arena, Value *, s->loads.count);
    Value *has_peers = build_with_constant(b, OP_NE, size, 1);
    Region *body = region_open(b);
    Value *distance = build_with_constant(b, OP_ADD, region_add_argument(b, body, size->type), 1);
    theirs.replace = as_in_peer;
    theirs.state = distance;
    for (int n = 0; n < s->loads.count; n++) {
        const Values *keys = &s->loads.items[n].keys;
        Value *agreed = region_add_argument(b, body, has_peers->type);
        for (int i = 0; i < keys->count; i++)
            agreed = build_binary(b, OP_AND, agreed,
                                  build_binary(b, OP_EQ, remat_value(&own, keys->items[i]),
                                               remat_value(&theirs, keys->items[i])));
        region_add_yield(b, body, agreed);
        initial[n] = has_peers;
    }
    region_close(b);
    const Op *loop = build_for(b, build_with_constant(b, OP_SUB, size, 1), initial, body, (Attributes){0});
    for (int n = 0; n < s->loads.count; n++)
        s->loads.items[n].agreed = loop->results[n];
}

static bool share(Rewriter *r, const Op *op)
{
    const Sharer *s = r->state;
    for (int n = 0; n < s->loads.count; n++) {
        if (s->loads.items[n].op != op)
            continue;
        Value *operands[2 + MAP_MAX_RANK];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = rewritten(r, op->operands[i]);
        operands[op->operand_count] = s->loads.items[n].agreed;
        Attributes attr = op->attr;
        attr.flags |= FLAG_MULTICAST;
        build_op(&r->builder, op->code, attr, op->operand_count + 1, operands, 0, NULL);
        return true;
    }
    return false;
}

/* ---- The launcher's part ---- */

static StepId is_multiple(Specialisation *spec, StepId total, int size)
{
    return step_with(spec->host, STEP_EQ, step_with(spec->host, STEP_AND, total, size - 1), 0);
}

/* A cluster lies within one group of SMs, so clusters of four leave about one in eleven idle.
 * They are taken where that costs no further turn. */
static StepId cluster_size(Specialisation *spec, StepId straddles, StepId total, StepId room)
{
    StepId one = step_constant(spec->host, 1), turns = step_divide_up(spec->host, total, room);
    StepId two =
        step_make(spec->host, STEP_AND, step_make(spec->host, STEP_MIN, straddles, one),
                  step_make(spec->host, STEP_AND, is_multiple(spec, total, 2), is_multiple(spec, room, 2)));
    StepId fewer =
        step_with(spec->host, STEP_AND,
                  step_with(spec->host, STEP_DIV, step_with(spec->host, STEP_MUL, room, 10), 11), -4);
    StepId four = step_make(spec->host, STEP_AND, is_multiple(spec, total, 4),
                            step_make(spec->host, STEP_EQ, step_divide_up(spec->host, total, fewer), turns));
    return step_make(spec->host, STEP_SHL, one, step_make(spec->host, STEP_SHL, two, four));
}

void gpu_multicast(Specialisation *spec, StepId total, StepId room)
{
    Context *context = spec->context;
    Function **loader = &spec->partitions.items[1].function;
    Sharer s = {spec,
                *loader,
                NEW_ARRAY(&context->arena, Variation, (*loader)->value_count),
                NEW_ARRAY(&context->arena, bool, (*loader)->value_count),
                true,
                .straddles = step_constant(spec->host, 0)};
    region_walk(s.function->body, classify, &s);
    if (s.in_step)
        region_walk(s.function->body, consider_load, &s);
    if (!s.loads.count)
        return;
    spec->variant->plan.cluster = cluster_size(spec, s.straddles, total, room);
    Rewriter r;
    rewriter_init(&r, context, *loader, share, &s);
    compare_with_peers(
        &r,
        build_cast(&r.builder, launcher_pass(spec, &r.builder, spec->variant->plan.cluster), SCALAR_I32, 0));
    rewrite_ops(&r, s.function->body);
    *loader = ir_pass_done(context, "multicast", r.builder.function);
}
