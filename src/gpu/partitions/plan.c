/* Chooses the loads and stores that other warps make, and groups them into the stages of channels. */
#include "gpu/partitions/products.h"

#include "gpu/dots/dot.h"
#include "gpu/layout/queries.h"

#include <stddef.h>

enum {
    MOST_SIDE_ELEMENTS = 256,
    MOST_NARROW_BYTES = 2048,
    MOST_BYTES_OF_TWO = 96 * 1024,
    LEAST_TILE_BYTES = 2048
};

typedef struct Planner {
    PartitionPlan *plan;
    Context *context;
    const Op **dots;
    TmaUse tma;
    int room;        /* the shared memory that the channels may take, if it may speculate; else 0 */
    bool speculates; /* it has an addend, or a tile that may wrap */
} Planner;

/* ---- Loads ---- */

static bool uses_tensor_cores(const Planner *p, const Op *op)
{
    return op && op->code == OP_DOT && dot_kind(p->plan->spec->target, op) != DOT_FMA;
}

static bool has_own_dot(const Planner *p, const Region *region)
{
    EACH_OP(op, region)
        if (uses_tensor_cores(p, op))
            return true;
    return false;
}

static bool is_operand(const Planner *p, const Op *dot, const Value *block)
{
    return dot && uses_tensor_cores(p, dot) &&
           (gpu_before_permutes(dot->operands[DOT_A]) == block ||
            gpu_before_permutes(dot->operands[DOT_B]) == block);
}

/* For a load that feeds no dot, such as a row of scales: the loading threads need not wait for it. */
static bool is_cheap_to_copy(const Op *load)
{
    const Type *type = load->results[0]->type;
    return shape_count(&type->shape) <= MOST_SIDE_ELEMENTS && scalar_bytes(type->scalar) >= 4 &&
           value_is_zero(load->operands[ACCESS_OTHER]);
}

/* Why it could not run ahead of its own loop's other work; NULL if it can. */
static const char *obstacle_to(const Planner *p, const Op *load)
{
    const Op *loop = op_loop(load);
    if (load->attr.flags & (FLAG_VOLATILE | FLAG_AGREED))
        return "another program may be writing what it reads";
    if (loop && region_synchronisation(&p->plan->dependences, loop->regions[0]))
        return "its loop synchronises with other programs";
    Reordering ahead = {MOTION_AHEAD,
                        {&load, 1, 1},
                        loop ? accesses_of_op(p->context, loop, true) : (Accesses){0},
                        .at = loop};
    return dependence_judge(&p->plan->dependences, &ahead) == DEPENDENT ? "its loop may write what it reads"
                                                                        : NULL;
}

static Batch *add_access(Planner *p, Batch *batch, Transferred access)
{
    if (!batch) {
        batch = NEW(&p->context->arena, Batch);
        batch->owner = batch;
        VEC_PUSH(&p->context->arena, &p->plan->batches, batch);
    }
    VEC_PUSH(&p->context->arena, &batch->accesses, access);
    return p->plan->batch_of[access.access->id] = batch;
}

static const Buffer *buffer_for_box(const Planner *p, const Type *block, const TmaPlan *tma)
{
    return buffer_new(p->context, block, tma->axes[0].axis, 0, 1);
}

/* A tile that the epilogue reads, such as a residual, where its buffer leaves the loop enough stages. */
static bool is_addend(const Planner *p, const Op *load)
{
    enum { LEAST_STAGES = 3 };
    const Value *block = load->results[0];
    int64_t own = shape_count(&block->type->shape) * scalar_bytes(block->type->scalar), bytes[2] = {0};
    if (!p->room || block->type->shape.rank != 2 || own < LEAST_TILE_BYTES || p->dots[block->id] ||
        contiguity_constant(&p->plan->tma.facts[block->id]))
        return false;
    for (int n = 0; n < p->plan->batches.count; n++) {
        const Batch *batch = p->plan->batches.items[n];
        for (int i = 0; i < batch->accesses.count; i++)
            bytes[batch->is_inner] += batch->accesses.items[i].buffer->stage_bytes;
    }
    return bytes[true] && own + bytes[false] + LEAST_STAGES * bytes[true] <= p->room;
}

static void consider_load(Planner *p, const Op *load, Batch **open)
{
    const Contiguity *facts = p->plan->tma.facts;
    const Value *block = load->results[0];
    const Op *dot = p->dots[block->id];
    bool is_inner = region_is_in_loop(load->parent) && has_own_dot(p, load->parent);
    /* One element is not worth a stage, but may join other scales that threads copy. */
    bool is_single = contiguity_constant(&facts[block->id]) == index_mask(block);
    bool may_join =
        block->type->shape.rank && !dot && *open && !(*open)->dot && !(*open)->accesses.items[0].tma;
    bool is_added = !is_inner && !is_operand(p, dot, block);
    if ((is_single && !may_join) || (is_added && !is_addend(p, load)))
        return;
    const char *why = obstacle_to(p, load);
    if (why) {
        explain_at(p->context, load->location, "no-delegated-load",
                   "not given to the loading warps, since %s", why);
        return;
    }
    TmaPlan *tma = p->tma != TMA_NONE && !is_single && (dot || p->plan->spec->variant)
                       ? tma_plan(&p->plan->tma, load)
                       : NULL;
    if (!tma && !dot && (is_added || !is_cheap_to_copy(load)))
        return;
    p->speculates |= is_added || (tma && tma->tested_wraps.count);
    const Buffer *buffer =
        tma ? buffer_for_box(p, block->type, tma) : buffer_for_load(p->context, facts, load);
    *open = add_access(p, *open && (*open)->dot == dot ? *open : NULL, (Transferred){load, buffer, tma});
    (*open)->dot = dot;
    (*open)->is_inner = is_inner;
}

static void consider_store(Planner *p, const Op *store)
{
    const Type *type = store->operands[ACCESS_VALUE]->type;
    if (p->tma != TMA_LOADS_AND_STORES || !p->plan->spec->variant ||
        shape_count(&type->shape) * scalar_bytes(type->scalar) < LEAST_TILE_BYTES)
        return;
    TmaPlan *tma = tma_plan(&p->plan->tma, store);
    if (tma)
        add_access(p, NULL, (Transferred){store, buffer_for_box(p, type, tma), tma});
}

/* A batch ends at a branch, a loop or a write. The loading warps could otherwise wait in there for the
 * computing ones, which wait for the batch. */
static void choose_accesses(Planner *p, const Region *region)
{
    Batch *open = NULL;
    EACH_OP(op, region) {
        if (op->code == OP_LOAD)
            consider_load(p, op, &open);
        if (op->code == OP_STORE)
            consider_store(p, op);
        if (op_kind(op->code) == KIND_CONTROL || op_has_effects(op) || op->attr.flags & FLAG_AGREED)
            open = NULL;
        for (int i = 0; i < 2 && op->regions[i] && op_kind(op->code) == KIND_CONTROL; i++)
            choose_accesses(p, op->regions[i]);
    }
}

/* ---- Channels ---- */

static const Op *first_of(const Batch *batch)
{
    return batch->accesses.items[0].access;
}

/* Regions that run one after the other can take turns with one channel. */
static bool may_share(const PartitionPlan *plan, const Batch *batch, const Batch *earlier)
{
    if (batch->accesses.count != earlier->accesses.count || batch->is_inner != earlier->is_inner ||
        first_of(batch)->code != first_of(earlier)->code || earlier->owner != earlier ||
        batch->is_multiplied != earlier->is_multiplied ||
        batch->is_only_multiplied != earlier->is_only_multiplied)
        return false;
    for (int i = 0; i < batch->accesses.count; i++) {
        const Transferred *a = &batch->accesses.items[i], *b = &earlier->accesses.items[i];
        if (a->buffer->type != b->buffer->type || a->buffer->inner_axis != b->buffer->inner_axis ||
            a->buffer->constant != b->buffer->constant || !a->tma != !b->tma)
            return false;
    }
    const Region *own = first_of(batch)->parent;
    for (int i = 0; i < plan->batches.count; i++) {
        const Region *other = first_of(plan->batches.items[i])->parent;
        if (plan->batches.items[i]->owner == earlier &&
            (region_contains(other, own) || region_contains(own, other)))
            return false;
    }
    return true;
}

static void count_needs(PartitionPlan *plan, PartitionNeeds *needs)
{
    for (int n = 0; n < plan->batches.count; n++) {
        Batch *batch = plan->batches.items[n];
        for (int i = 0; i < n && batch->owner == batch; i++)
            batch->owner = may_share(plan, batch, plan->batches.items[i]) ? plan->batches.items[i] : batch;
        bool stores = first_of(batch)->code == OP_STORE;
        for (int i = 0; i < batch->accesses.count && batch->owner == batch; i++) {
            const Transferred *access = &batch->accesses.items[i];
            *(stores            ? &needs->store_bytes
              : batch->is_inner ? &needs->inner_bytes
                                : &needs->outer_bytes) += access->buffer->stage_bytes;
            *(access->tma ? &needs->has_tma : &needs->has_copies) |= !stores;
            needs->has_loaded_bounds |=
                access->tma && !stores && gpu_depends_on(access->access->operands[ACCESS_MASK], OP_LOAD);
        }
    }
}

/* Narrow loads cannot be asynchronous, and four warps hold too few of them at once. This finds a large one
 * that is a dot's operand, or any if there is no other kind. An address that is read from memory may still
 * turn out to be aligned. */
static const Op *find_too_narrow(const Planner *p)
{
    const Op *narrow = NULL;
    bool has_wide = false;
    for (int n = 0; n < p->plan->batches.count; n++) {
        const Batch *batch = p->plan->batches.items[n];
        for (int i = 0; i < batch->accesses.count && first_of(batch)->code == OP_LOAD; i++) {
            const Transferred *load = &batch->accesses.items[i];
            if (load->tma || !contiguity_is_narrow(p->plan->tma.facts, load->access) ||
                gpu_depends_on(load->access->operands[ACCESS_POINTER], OP_LOAD))
                has_wide = true;
            else if (is_operand(p, batch->dot, load->access->results[0]) &&
                     load->buffer->stage_bytes > MOST_NARROW_BYTES)
                return load->access;
            else
                narrow = load->access;
        }
    }
    return has_wide ? NULL : narrow;
}

/* ---- The kernel ---- */

static PartitionPlan *refuse(Context *context, const Location *location, const char *why)
{
    explain_at(context, location, "no-warp-specialisation", "the warps are not specialised, since %s", why);
    return NULL;
}

PartitionPlan *gpu_plan_partitions(Specialisation *spec, const Function *function, TmaUse tma, int room,
                                   PartitionNeeds *needs)
{
    Context *context = spec->context;
    const Op *call = region_find(function->body, OP_PRINT), *assembly = gpu_find_placed_assembly(function);
    call = call ? call : region_find(function->body, OP_ASSERT);
    if (call || assembly)
        return refuse(context, (call ? call : assembly)->location,
                      call ? "this is a call" : "this assembly can tell which thread or CTA runs it");
    PartitionPlan *plan = NEW(&context->arena, PartitionPlan);
    *plan = (PartitionPlan){spec, function, dependences_analyse(context, function),
                            .batch_of = NEW_ARRAY(&context->arena, Batch *, function->op_count),
                            .runs = NEW_ARRAY(&context->arena, uint8_t, function->op_count)};
    plan->tma = (TmaAnalysis){spec, function, plan->dependences.affine, contiguity_analyse(context, function),
                              .speculates = room > 0};
    Planner p = {plan, context, gpu_first_dots(context, function), tma, room, false};
    choose_accesses(&p, function->body);
    const Op *narrow = spec->shares_entry ? NULL : find_too_narrow(&p);
    if (narrow)
        return refuse(context, narrow->location, "this load is under 4 bytes wide");
    *needs =
        (PartitionNeeds){.speculates = p.speculates, .may_persist = spec->variant && !spec->grid.may_wait};
    plan->product_of = NEW_ARRAY(&context->arena, Product *, function->op_count);
    const char *why = products_plan(plan, needs);
    if (why)
        return refuse(context, function->location, why);
    count_needs(plan, needs);
    /* With no loop, programs overlap by sharing an SM. Where their buffers are too large for that, the
     * persistent grid is the loop. */
    if (!needs->inner_bytes && needs->outer_bytes > MOST_BYTES_OF_TWO && needs->has_tma &&
        needs->may_persist) {
        for (int n = 0; n < plan->batches.count; n++)
            plan->batches.items[n]->is_inner = true;
        needs->inner_bytes = needs->outer_bytes;
        needs->outer_bytes = 0;
    }
    needs->inner_bytes = max_int(needs->inner_bytes, needs->has_products);
    if (!needs->inner_bytes)
        return refuse(context, function->location, "no loop has a dot whose loads can run ahead");
    return plan;
}
