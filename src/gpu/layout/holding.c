#include "gpu/layout/holding.h"

#include "base/bits.h"
#include "ir/dependence.h"
#include "ir/remat.h"

enum { SMALL_LOAD = 256, MOST_DEPTH = 200, MOST_COST = 1000 };

/* Of the expression that a rematerialised value is. */
typedef struct Expression {
    int64_t heaviest; /* the elements of the largest block that it is computed from */
    int depth;
    int cost; /* operations for each element */
    bool in_address;
} Expression;

typedef struct Holder {
    Holding *values;
    Expression *expressions;
    const int *uses;
} Holder;

static int64_t count_of(const Value *value)
{
    return shape_count(&value->type->shape);
}

static void mark_addresses(Holder *h, const Region *region)
{
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const Op *op = region->ops.items[i];
        for (int r = 0; r < 2 && op->regions[r]; r++)
            mark_addresses(h, op->regions[r]);
        bool passes_on = op_is_rematerialisable(op) && h->expressions[op->results[0]->id].in_address;
        for (int n = 0; n < (op_is_access(op) ? ACCESS_MASK + 1 : passes_on ? op->operand_count : 0); n++)
            h->expressions[op->operands[n]->id].in_address = true;
    }
}

static bool is_small_load(const Value *value)
{
    const Op *load = defined_by(value, OP_LOAD);
    return load && count_of(value) <= SMALL_LOAD && !(load->attr.flags & (FLAG_VOLATILE | FLAG_AGREED));
}

/* What a loop or a branch only passes on from a small load is loaded for each layout too. */
static void classify_control(Holder *h, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        bool reloaded = false;
        for (int r = 0; r < 2 && op->regions[r]; r++)
            reloaded |= count_of(op->results[i]) > 1 && is_small_load(op->regions[r]->yields.items[i]);
        h->values[op->results[i]->id].reloaded = reloaded;
        if (op_is_loop(op))
            h->values[loop_carried(op)[i]->id].reloaded = reloaded;
    }
}

/* An access needs its address in its own layout, and its vectors are judged by how that is computed. */
static bool is_cheap(const Holder *h, const Op *op, const Expression *own, bool reads_blocks)
{
    const Value *result = op->results[0];
    if (own->depth > MOST_DEPTH ||
        (!own->in_address && count_of(result) > SMALL_LOAD && !remat_pays(own->cost, h->uses[result->id])))
        return false;
    bool is_index = !scalar_is_float(result->type->scalar) && !scalar_is_float(op->operands[0]->type->scalar);
    return is_index ? own->heaviest < count_of(result) : !reads_blocks && result->type->shape.rank;
}

/* A loaded block that is widened ahead of a reduction, for one use after it, waits in its narrow form. */
static bool widens_too_early(const Holder *h, const Op *op)
{
    const Value *result = op->results[0];
    if (op->code != OP_CAST || region_is_in_loop(op->parent) || h->uses[result->id] != 1 ||
        !defined_by(op->operands[0], OP_LOAD) ||
        scalar_bytes(result->type->scalar) <= scalar_bytes(op->operands[0]->type->scalar))
        return false;
    bool passes_reduction = false;
    EACH_OP(later, op->parent) {
        for (int i = 0; i < later->operand_count; i++)
            if (later->operands[i] == result)
                return passes_reduction;
        passes_reduction |= later->id > op->id && later->code == OP_REDUCE;
    }
    return false;
}

static void classify(Op *op, void *state)
{
    Holder *h = state;
    const Op *owner = op->parent->owner;
    if (op_kind(op->code) == KIND_CONTROL)
        classify_control(h, op);
    if (op->result_count != 1 || op_kind(op->code) == KIND_CONTROL || op->code == OP_ASM ||
        (owner && op_kind(owner->code) != KIND_CONTROL))
        return;
    const Value *result = op->results[0];
    Expression own = {.cost = op_kind(op->code) == KIND_ELEMENTWISE,
                      .in_address = h->expressions[result->id].in_address};
    bool reads_blocks = false;
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        const Holding *held = &h->values[operand->id];
        const Expression *part = &h->expressions[operand->id];
        bool is_block = operand->type->shape.rank && !held->rematerialised;
        own.heaviest = max64(own.heaviest, is_block && !held->reloaded ? count_of(operand) : part->heaviest);
        own.depth = max_int(own.depth, part->depth);
        own.cost = min_int(own.cost + (count_of(operand) == count_of(result) ? part->cost : 0), MOST_COST);
        reads_blocks |= is_block || held->reads_blocks;
    }
    own.depth++;
    Holding *holding = &h->values[result->id];
    holding->reloaded = op->code == OP_BUFFER_READ || (is_small_load(result) && !own.heaviest);
    holding->rematerialised =
        op_is_rematerialisable(op) && (op_kind(op->code) != KIND_ELEMENTWISE ||
                                       is_cheap(h, op, &own, reads_blocks) || widens_too_early(h, op));
    if (!holding->rematerialised)
        return;
    own.heaviest = result->type->shape.rank ? own.heaviest : 0;
    h->expressions[result->id] = own;
    holding->reads_blocks = reads_blocks && result->type->shape.rank;
}

const Holding *holding_analyse(Context *context, const Function *function)
{
    Holder h = {NEW_ARRAY(&context->arena, Holding, function->value_count),
                NEW_ARRAY(&context->arena, Expression, function->value_count),
                function_use_counts(context, function)};
    mark_addresses(&h, function->body);
    region_walk(function->body, classify, &h);
    return h.values;
}
