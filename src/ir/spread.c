/* See spread.h. */
#include "ir/spread.h"

typedef struct Spread {
    uint64_t *marks;
    bool (*takes)(const Value *, void *);
    void *state;
    bool changed;
} Spread;

static void flow(Spread *s, const Value *from, const Value *to)
{
    if (!(s->marks[from->id] & ~s->marks[to->id]) || !s->takes(to, s->state))
        return;
    s->marks[to->id] |= s->marks[from->id];
    s->changed = true;
}

static void follow(Op *op, void *state)
{
    Spread *s = state;
    if (op->code == OP_FOR || op->code == OP_LOOP) {
        const Region *body = op->regions[0];
        for (int i = 0; i < op->result_count; i++) {
            const Value *carried = body->arguments.items[loop_first_carried(op) + i];
            flow(s, op->operands[op->operand_count - op->result_count + i], carried);
            flow(s, body->yields.items[i], carried);
            flow(s, carried, op->results[i]);
        }
        return;
    }
    for (int i = 0; i < op->result_count; i++) {
        for (int side = 0; op->code == OP_IF && side < 2; side++)
            flow(s, op->regions[side]->yields.items[i], op->results[i]);
        for (int k = 0; !op->regions[0] && k < op->operand_count; k++)
            if (op->operands[k])
                flow(s, op->operands[k], op->results[i]);
    }
}

void spread_marks(const Function *function, uint64_t *marks, bool (*takes)(const Value *, void *),
                  void *state)
{
    for (Spread s = {marks, takes, state, true}; s.changed;) {
        s.changed = false;
        region_walk(function->body, follow, &s);
    }
}

const Value *op_written_address(const Op *op)
{
    return op->code == OP_STORE || (op->code == OP_ATOMIC && op->attr.atomic != ATOMIC_LOAD) ? op->operands[0]
                                                                                             : NULL;
}

static bool is_computed(const Value *value, void *state)
{
    (void)state;
    return !value->op || (value->op->code != OP_LOAD && value->op->code != OP_ATOMIC);
}

/* The state is the marks, and where to collect them. */
static void collect(Op *op, void *state)
{
    uint64_t **marks = state;
    const Value *address = op_written_address(op);
    *marks[1] |= address ? marks[0][address->id] : 0;
}

uint64_t parameters_placing_writes(Context *context, const Function *function)
{
    uint64_t *marks = NEW_ARRAY(&context->arena, uint64_t, function->value_count), found = 0;
    for (int i = 0; i < function->body->arguments.count; i++)
        marks[function->body->arguments.items[i]->id] = UINT64_C(1) << i % 64;
    spread_marks(function, marks, is_computed, NULL);
    region_walk(function->body, collect, (uint64_t *[]){marks, &found});
    return found;
}
