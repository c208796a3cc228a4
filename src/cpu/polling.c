/* Finds the loops in which a program may be waiting for another to change memory. Such a loop must tell its
 * host now and then, since the other program may not have a thread yet. */
#include "cpu/plan.h"

typedef struct Search {
    const int *uses;
    const Region *body;
    Polling polling;
    bool *decides; /* by value id: the loop's condition depends on it */
} Search;

static void mark_all(Search *s, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        s->decides[values[i]->id] = true;
}

/* From the last operation to the first. Whatever a branch or an inner loop yields counts if any result does.
 */
static void mark_deciding(Search *s, const Region *region)
{
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const Op *op = region->ops.items[i];
        bool decides = false;
        for (int j = 0; j < op->result_count; j++)
            decides |= s->decides[op->results[j]->id];
        for (int r = 0; r < 2 && op->regions[r] && decides; r++) {
            mark_all(s, op->regions[r]->yields.items, op->regions[r]->yields.count);
            mark_deciding(s, op->regions[r]);
        }
        if (decides)
            mark_all(s, op->operands, op->operand_count);
    }
}

static void find_deciding(Search *s)
{
    const Values *carried = &s->body->arguments, *yields = &s->body->yields;
    s->decides[yields->items[carried->count]->id] = true;
    for (bool more = true; more;) {
        mark_deciding(s, s->body);
        more = false;
        for (int i = 0; i < carried->count; i++)
            if (s->decides[carried->items[i]->id] && !s->decides[yields->items[i]->id])
                more = s->decides[yields->items[i]->id] = true;
    }
}

static Polling polling_by(const Search *s, const Op *op)
{
    if ((op->code != OP_ATOMIC && op->code != OP_LOAD) || !s->uses[op->results[0]->id])
        return POLLS_NEVER;
    /* Taking tickets from a queue looks like waiting. */
    if (op->code == OP_ATOMIC)
        return op->attr.atomic == ATOMIC_ADD && !value_is_zero(op->operands[ACCESS_VALUE]) ? POLLS_PERHAPS
                                                                                           : POLLS_LIKELY;
    if (op->attr.flags & FLAG_VOLATILE)
        return POLLS_LIKELY;
    bool rereads = !region_contains(s->body, op->operands[ACCESS_POINTER]->region);
    return rereads && s->decides[op->results[0]->id] ? POLLS_PERHAPS : POLLS_NEVER;
}

static void note_polling(Op *op, void *state)
{
    Search *s = state;
    Polling polling = polling_by(s, op);
    s->polling = polling > s->polling ? polling : s->polling;
}

Polling plan_polling(const Plan *plan, const Op *op)
{
    if (op->code != OP_LOOP)
        return POLLS_NEVER;
    Search s = {plan->dependences.uses, op->regions[0], POLLS_NEVER,
                NEW_ARRAY(&plan->context->arena, bool, plan->function->value_count)};
    find_deciding(&s);
    region_walk(s.body, note_polling, &s);
    return s.polling;
}
