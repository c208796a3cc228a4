/* Decides where the operands and sums of dots lie in tensor memory, and which channels pass them on. */
#include "gpu/partitions/products.h"

#include "gpu/dots/dot.h"
#include "gpu/layout/origin.h"
#include "gpu/layout/queries.h"
#include "gpu/layout/tensor.h"

#include <string.h>

enum { MOST_DOUBLED_BYTES = 32 * 1024 };

typedef struct Placer {
    PartitionPlan *plan;
    Context *context;
    const int *uses;
    int *direct_uses; /* by value id: as an operand that is read from a load's stage */
    VEC(Passage *) passages;
} Placer;

/* ---- Chains ---- */

/* Instructions on one sum keep their order only if they are of one kind. */
static bool continues(const Placer *p, const Op *dot, const Op *earlier)
{
    return earlier && p->plan->product_of[earlier->id] && earlier->parent == dot->parent &&
           p->uses[earlier->results[0]->id] == 1 && earlier->operand_count == dot->operand_count &&
           earlier->operands[DOT_A]->type->scalar == dot->operands[DOT_A]->type->scalar &&
           earlier->operands[dot->operand_count - 1]->type->scalar ==
               dot->operands[dot->operand_count - 1]->type->scalar;
}

static void find_product(Op *op, void *state)
{
    Placer *p = state;
    if (op->code != OP_DOT || dot_kind(p->plan->spec->target, op) != DOT_TENSOR)
        return;
    Product *product = p->plan->product_of[op->id] = NEW(&p->context->arena, Product);
    const Op *earlier = op->operands[DOT_ACCUMULATOR]->op;
    *product =
        (Product){op, dot_plan(p->context, op, DOT_TENSOR, NULL),
                  .first = continues(p, op, earlier) ? p->plan->product_of[earlier->id]->first : product};
    product->first->last = op;
    VEC_PUSH(&p->context->arena, &p->plan->products, product);
}

static bool reads(const Op *op, const Value *value)
{
    bool found = false;
    for (int i = 0; i < op->operand_count; i++)
        found |= op->operands[i] == value;
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        EACH_OP(inner, op->regions[r])
            found |= reads(inner, value);
        for (int i = 0; i < op->regions[r]->yields.count; i++)
            found |= op->regions[r]->yields.items[i] == value;
    }
    return found;
}

static void find_loop(const Placer *p, Product *first)
{
    const Region *body = first->dot->parent;
    const Value *sum = first->last->results[0];
    for (int i = 0; body->owner && body->owner->code == OP_FOR && i < body->yields.count; i++)
        if (body->yields.items[i] == sum && p->uses[sum->id] == 1) {
            first->loop = body->owner;
            first->carried = i;
        }
    const Value *carried = first->loop ? loop_carried(first->loop)[first->carried] : NULL;
    if (!carried || (first->dot->operands[DOT_ACCUMULATOR] == carried && p->uses[carried->id] == 1))
        return;
    EACH_OP(op, body)
        if (!first->reader && (op == first->dot || reads(op, carried)))
            first->reader = op;
}

/* ---- Operands ---- */

static void hold(Placer *p, Product *product, int operand, int which, const Buffer *buffer, Value *sent)
{
    Passage *passage = product->holders[operand] = &product->passages[which];
    if (!passage->channel) {
        bool returns = which == OF_RESULT;
        passage->start = passage->end = which == AT_LOOP ? op_loop(product->dot) : product->dot;
        passage->channel = NEW(&p->context->arena, Channel);
        *passage->channel = (Channel){.stages = 1,
                                      .writer = returns ? ROLE_MULTIPLY : ROLE_COMPUTE,
                                      .reader = returns ? ROLE_COMPUTE : ROLE_MULTIPLY,
                                      .is_multiplied = true};
        VEC_PUSH(&p->context->arena, &p->passages, passage);
    }
    passage->sent[product->places[operand] = passage->channel->buffers.count] = sent;
    VEC_PUSH(&p->context->arena, &passage->channel->buffers, buffer);
}

/* A sum that starts at zero needs nothing from the computing warps, and so can run ahead of them. */
static void place_sum(Placer *p, Product *first)
{
    find_loop(p, first);
    bool stays = first->loop && !first->reader;
    Value *start = stays ? first->loop->operands[1 + first->carried] : first->dot->operands[DOT_ACCUMULATOR];
    int which = value_is_zero(start) && !first->reader ? OF_RESULT : stays ? AT_LOOP : AT_DOT;
    hold(p, first, DOT_ACCUMULATOR, which, tensor_buffer(p->context, start->type, false), start);
    Passage *passage = &first->passages[which];
    passage->start = stays ? first->loop : first->dot;
    passage->end = stays ? first->loop : first->last;
    passage->channel->is_lent = which != OF_RESULT;
}

/* Whether the computing warps can write memory after a load and before they have a result that used it. */
static bool may_overwrite(const Placer *p, const Op *load, const Product *first)
{
    const Op *start = load, *end = first->loop ? first->loop : first->last;
    while (!region_contains(start->parent, end->parent))
        start = start->parent->owner;
    end = region_ancestor(start->parent, end);
    bool is_between = false;
    EACH_OP(op, start->parent) {
        is_between |= op == start;
        if (is_between && accesses_of_op(p->context, op, true).count)
            return true;
        is_between &= op != end;
    }
    return false;
}

static bool take_from_load(Placer *p, Product *product, int side)
{
    Value *operand = product->dot->operands[side], *source = gpu_before_permutes(operand);
    Batch *batch = defined_by(source, OP_LOAD) ? p->plan->batch_of[source->op->id] : NULL;
    int place = 0;
    while (batch && batch->accesses.items[place].access != source->op)
        place++;
    if (!batch || !dot_can_read(product->plan, batch->accesses.items[place].buffer, operand, side))
        return false;
    product->places[side] = place;
    batch->is_multiplied = true;
    if (!may_overwrite(p, source->op, product->first) &&
        ++p->direct_uses[operand->id] == p->uses[operand->id] && operand != source)
        p->direct_uses[source->id]++;
    return true;
}

static void place_operand(Placer *p, Product *product, int side)
{
    Value *operand = product->dot->operands[side];
    DotOperand *planned = &product->plan->operands[side];
    bool is_loaded = side <= DOT_B && take_from_load(p, product, side);
    bool is_tensor =
        side > DOT_B || (side == DOT_A && !is_loaded && product->dot->operand_count < DOT_OPERANDS);
    Value *sent = is_tensor ? operand : gpu_before_permutes(operand);
    planned->to_buffer = sent == operand ? bitmap_identity() : bitmap_of_view(operand->op);
    if (is_loaded)
        return;
    const Op *loop = op_loop(product->dot);
    int which = loop && !region_contains(loop->regions[0], sent->region) ? AT_LOOP : AT_DOT;
    hold(p, product, side, which,
         is_tensor ? tensor_buffer(p->context, sent->type, side > DOT_B)
                   : dot_buffer_for(p->context, p->plan->tma.facts, product->plan, operand, side),
         sent);
}

/* ---- Channels ---- */

static const Region *scope_of(const Passage *passage)
{
    return op_is_loop(passage->start) ? passage->start->regions[0] : passage->start->parent;
}

/* Regions that run one after the other take turns with one channel. */
static bool may_share(const Placer *p, int index, const Channel *channel)
{
    const Passage *passage = p->passages.items[index];
    const Channel *own = passage->channel;
    bool may = own->writer == channel->writer && own->is_lent == channel->is_lent &&
               own->buffers.count == channel->buffers.count;
    for (int i = 0; i < own->buffers.count && may; i++)
        may = own->buffers.items[i]->type == channel->buffers.items[i]->type &&
              memcmp(&own->buffers.items[i]->offsets, &channel->buffers.items[i]->offsets, sizeof(Offsets)) ==
                  0;
    for (int i = 0; i < index; i++) {
        const Region *a = scope_of(passage), *b = scope_of(p->passages.items[i]);
        may &= p->passages.items[i]->channel != channel || (!region_contains(a, b) && !region_contains(b, a));
    }
    return may;
}

static int stage_bytes(const Channel *channel, bool of_tensor_memory)
{
    int bytes = 0;
    for (int i = 0; i < channel->buffers.count; i++)
        bytes += channel->buffers.items[i]->is_tensor == of_tensor_memory
                     ? channel->buffers.items[i]->stage_bytes
                     : 0;
    return bytes;
}

/* Results get a second stage first, and then the operands that each iteration sends. */
static const char *share_out(Placer *p, PartitionNeeds *needs)
{
    PartitionPlan *plan = p->plan;
    int left = TENSOR_LANE_BYTES;
    for (int n = 0; n < p->passages.count; n++) {
        Passage *passage = p->passages.items[n];
        int at = 0;
        while (at < plan->passing.count && !may_share(p, n, plan->passing.items[at]))
            at++;
        if (at == plan->passing.count) {
            VEC_PUSH(&p->context->arena, &plan->passing, passage->channel);
            left -= stage_bytes(passage->channel, true);
            needs->sent_bytes += stage_bytes(passage->channel, false);
        }
        passage->channel = plan->passing.items[at];
    }
    for (int n = 0; n < 2 * p->passages.count; n++) {
        const Passage *passage = p->passages.items[n % p->passages.count];
        Channel *channel = passage->channel;
        bool wants = n < p->passages.count
                         ? channel->writer == ROLE_MULTIPLY
                         : !channel->is_lent && !op_is_loop(passage->start) && op_loop(passage->start);
        if (!wants || channel->stages > 1 || stage_bytes(channel, true) > left ||
            stage_bytes(channel, false) > MOST_DOUBLED_BYTES)
            continue;
        channel->stages = 2;
        left -= stage_bytes(channel, true);
        needs->sent_bytes += stage_bytes(channel, false);
    }
    return left < 0 ? "the dots' blocks do not fit in tensor memory" : NULL;
}

const char *products_plan(PartitionPlan *plan, PartitionNeeds *needs)
{
    Context *context = plan->spec->context;
    Placer p = {plan, context, plan->dependences.uses,
                .direct_uses = NEW_ARRAY(&context->arena, int, plan->function->value_count)};
    region_walk(plan->function->body, find_product, &p);
    for (int n = 0; n < plan->products.count; n++) {
        Product *product = plan->products.items[n];
        if (product->first == product)
            place_sum(&p, product);
        for (int side = DOT_A; side < product->dot->operand_count; side++)
            if (side != DOT_ACCUMULATOR)
                place_operand(&p, product, side);
    }
    for (int n = 0; n < plan->batches.count; n++) {
        Batch *batch = plan->batches.items[n];
        batch->is_only_multiplied = batch->is_multiplied;
        for (int i = 0; i < batch->accesses.count && batch->is_multiplied; i++) {
            int id = batch->accesses.items[i].access->results[0]->id;
            batch->is_only_multiplied &= p.direct_uses[id] == p.uses[id];
        }
    }
    needs->has_products = plan->products.count;
    /* A CTA may have to wait for tensor memory until another has ended. */
    return needs->has_products && plan->spec->grid.may_wait ? "its programs wait for each other"
                                                            : share_out(&p, needs);
}
