#include "gpu/loops/ahead.h"

#include <stddef.h>

enum { MOST_STEPS = 2000 };

typedef struct Search {
    const Aliases *aliases;
    const Region *body;
    const Value *key; /* tells the iterations apart */
    bool through_loads;
    int budget;
} Search;

static const char *obstacle(Search *s, const Op *op)
{
    const Aliases *aliases = s->aliases;
    const Region *body = s->body;
    if (op->code == OP_LOAD &&
        alias_overlap(aliases->roots[op->operands[ACCESS_POINTER]->id], alias_written_in(aliases, body)))
        return "the loop may write what it reads";
    if (op_has_effects(op))
        return "it is volatile";
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        if (!region_contains(body, operand->region) || operand == s->key)
            continue;
        if (!operand->op ||
            (op_kind(operand->op->code) > KIND_VIEW && !(s->through_loads && operand->op->code == OP_LOAD)))
            return "its address or mask depends on what the loop computes";
        const char *why = --s->budget < 0 || operand->op->code == OP_ASM
                              ? "its address or mask is too involved"
                              : obstacle(s, operand->op);
        if (why)
            return why;
    }
    return NULL;
}

const char *ahead_obstacle(const Aliases *aliases, const Op *loop, const Op *load, bool through_loads)
{
    const Region *body = loop->regions[0];
    return obstacle(&(Search){aliases, body, body->arguments.items[0], through_loads, MOST_STEPS}, load);
}

bool ahead_knows_address(const Aliases *aliases, const Op *loop, const Value *key, const Op *access,
                         bool through_loads)
{
    Op address = {.code = OP_SELECT, .operands = access->operands, .operand_count = ACCESS_MASK + 1};
    return !obstacle(&(Search){aliases, loop->regions[0], key, through_loads, MOST_STEPS}, &address);
}

Value **ahead_start(Rewriter *r, const Op *loop, Value *iteration)
{
    Value **again = NEW_ARRAY(&r->builder.context->arena, Value *, r->from->value_count);
    again[loop->regions[0]->arguments.items[0]->id] = iteration;
    return again;
}

Value *ahead_build(Rewriter *r, const Op *loop, Value **again, Value *old)
{
    if (!region_contains(loop->regions[0], old->region))
        return rewritten(r, old);
    if (!again[old->id]) {
        const Op *op = old->op;
        Value *operands[3];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = ahead_build(r, loop, again, op->operands[i]);
        r->builder.location = op->location;
        again[old->id] = build_value(&r->builder, op->code, op->attr, old->type, op->operand_count, operands);
    }
    return again[old->id];
}
