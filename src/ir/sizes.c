#include "ir/sizes.h"

typedef struct Search {
    Arena *arena;
    bool *reached; /* by value id */
    VEC(const Value *) pending;
} Search;

static void reach(Search *s, const Value *value)
{
    if (!s->reached[value->id] && scalar_is_integer(value->type->scalar)) {
        s->reached[value->id] = true;
        VEC_PUSH(s->arena, &s->pending, value);
    }
}

static void start_at_bounds(Op *op, void *search)
{
    bool compares = (op->code >= OP_EQ && op->code <= OP_LE) || op->code == OP_MIN;
    for (int i = 0; i < (compares ? 2 : op->code == OP_FOR); i++)
        reach(search, op->operands[i]);
}

const bool *ir_find_sizes(Context *context, const Function *function)
{
    Search s = {&context->arena, NEW_ARRAY(&context->arena, bool, function->value_count), {0}};
    region_walk(function->body, start_at_bounds, &s);
    while (s.pending.count) {
        const Op *op = s.pending.items[--s.pending.count]->op;
        for (int i = 0; op && op_kind(op->code) <= KIND_VIEW && i < op->operand_count; i++)
            reach(&s, op->operands[i]);
    }
    bool *sizes = NEW_ARRAY(&context->arena, bool, function->parameters.count);
    for (int i = 0; i < function->parameters.count; i++)
        sizes[i] = s.reached[function->body->arguments.items[i]->id];
    return sizes;
}
