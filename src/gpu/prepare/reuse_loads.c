/* Where nothing is written in between, a load gives what it gave before. So one that repeats an earlier load
 * takes its value, and one that a loop repeats moves ahead of the loop. */
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"

#include <string.h>

typedef struct Reuser {
    Map earlier;   /* by a LoadKey, the new value */
    int epoch;     /* counts the effects and loops so far */
    bool *hoisted; /* by op id */
    bool changed;
} Reuser;

typedef struct LoadKey {
    const Region *region;
    Value *operands[ACCESS_OTHER + 1];
    int64_t flags, epoch;
} LoadKey;

static bool is_plain_load(const Op *op)
{
    return op->code == OP_LOAD && !op_has_effects(op);
}

/* A tile beside a dot stays, since it may go straight to a buffer. */
static bool may_hoist(const Op *load, const Region *body)
{
    for (int i = 0; i < load->operand_count; i++)
        if (region_contains(body, load->operands[i]->region))
            return false;
    return !load->results[0]->type->shape.rank || !region_find(body, OP_DOT);
}

static void hoist_loads(Rewriter *r, const Op *loop)
{
    Reuser *u = r->state;
    Builder *b = &r->builder;
    EACH_OP(op, loop->regions[0]) {
        if (!is_plain_load(op) || !may_hoist(op, loop->regions[0]))
            continue;
        Value **operands = rewritten_operands(r, op), *trips = rewritten(r, loop->operands[0]);
        Value *runs = build_binary(b, OP_LT, build_zero(b, trips->type), trips);
        operands[ACCESS_MASK] = build_binary(b, OP_AND, operands[ACCESS_MASK], runs);
        explain_at(b->context, op->location, "reused-load", "loaded once, ahead of its loop");
        b->location = op->location;
        rewrite_copy(r, op, operands);
        u->changed = u->hoisted[op->id] = true;
    }
    b->location = loop->location;
}

static bool reuse(Rewriter *r, const Op *op)
{
    Reuser *u = r->state;
    if (u->hoisted[op->id])
        return true;
    if (op->code == OP_FOR && !op_has_effects(op))
        hoist_loads(r, op);
    if (!is_plain_load(op)) {
        /* To hold a block through a loop costs more than to load it again. */
        u->epoch += op_is_loop(op) || op_has_effects(op);
        return false;
    }
    LoadKey key = {op->parent, .flags = op->attr.flags, .epoch = u->epoch};
    memcpy(key.operands, rewritten_operands(r, op), sizeof key.operands);
    void **earlier = map_slot(&r->builder.context->arena, &u->earlier, &key, sizeof key);
    if (*earlier) {
        explain_at(r->builder.context, op->location, "reused-load", "takes the value of an earlier load");
        rewrite_as(r, op->results[0], *earlier);
        u->changed = true;
    } else {
        rewrite_copy(r, op, key.operands);
        *earlier = rewritten(r, op->results[0]);
    }
    return true;
}

const Function *gpu_reuse_loads(Context *context, const Function *function)
{
    enum { MOST_ROUNDS = 4 }; /* each takes one load of a chain out of one loop */
    for (int round = 0; round < MOST_ROUNDS; round++) {
        Reuser u = {.hoisted = NEW_ARRAY(&context->arena, bool, function->op_count)};
        Function *f = rewrite_function(context, function, reuse, &u);
        if (!u.changed)
            break;
        /* Products of the same load may now be one, with two uses. */
        function =
            ir_pass_done(context, "reuse-loads", ir_round_products(context, ir_simplify(context, f), false));
    }
    return function;
}
