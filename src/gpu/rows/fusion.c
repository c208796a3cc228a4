#include "gpu/rows/fusion.h"

#include "gpu/passes.h"
#include "ir/alias.h"

#include <stddef.h>

typedef struct Planner {
    Context *context;
    const Function *function;
    Aliases aliases;
    Fusion plan;
    VEC(const Op *) accesses;
} Planner;

static bool is_long(const Fusion *plan, const Value *value)
{
    return shape_count(&value->type->shape) == plan->length;
}

bool fusion_is_long(const Fusion *fusion, const Op *op)
{
    return (op->operand_count && is_long(fusion, op->operands[0])) ||
           (op->result_count && is_long(fusion, op->results[0]));
}

/* ---- What can be done in chunks ---- */

static void find_longest(Op *op, void *state)
{
    int *length = state;
    for (int i = 0; i < op->result_count; i++)
        *length = max_int(*length, (int)shape_count(&op->results[i]->type->shape));
}

static bool is_one_row(const Fusion *plan, const Value *value)
{
    const Shape *shape = &value->type->shape;
    return !is_long(plan, value) || shape->dims[axis_of_bit(shape, 0)] == plan->length;
}

static bool combines_elementwise(const Op *reduce)
{
    EACH_OP(op, reduce->regions[0])
        if (op->code != OP_CONST && (op_kind(op->code) != KIND_ELEMENTWISE || op->code == OP_ASM))
            return false;
    return reduce->operands[0]->type->shape.dims[reduce->attr.axis] > 1;
}

static bool goes_in_chunks(const Op *op)
{
    if (op->code == OP_REDUCE)
        return combines_elementwise(op);
    if (op->code == OP_BROADCAST)
        return shape_count(&op->operands[0]->type->shape) == 1;
    return (op_kind(op->code) <= KIND_VIEW && op->code != OP_ASM && op->code != OP_PERMUTE) ||
           op->code == OP_LOAD || op->code == OP_STORE;
}

static Roots roots_of(const Planner *p, const Op *access)
{
    return p->aliases.roots[access->operands[ACCESS_POINTER]->id];
}

static const Value *unhinted_pointer(const Op *access)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    while (defined_by(pointer, OP_HINT) || (defined_by(pointer, OP_SELECT) && gpu_alignment_test(pointer)))
        pointer = pointer->op->operands[pointer->op->operand_count - 1];
    return pointer;
}

/* Chunks change the order of two accesses, except for the same element of each. */
static bool may_cross(const Planner *p, const Op *a, const Op *b)
{
    return (a->code == OP_STORE || b->code == OP_STORE) && alias_overlap(roots_of(p, a), roots_of(p, b)) &&
           unhinted_pointer(a) != unhinted_pointer(b);
}

static void check(Op *op, void *state)
{
    Planner *p = state;
    bool touches = false, fits = true;
    for (int i = 0; i < op->operand_count + op->result_count; i++) {
        const Value *value = i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
        touches |= is_long(&p->plan, value);
        fits &= is_one_row(&p->plan, value);
    }
    if (touches && (op->code == OP_LOAD || op->code == OP_STORE)) {
        for (int i = 0; i < p->accesses.count; i++)
            fits &= !may_cross(p, p->accesses.items[i], op);
        VEC_PUSH(&p->context->arena, &p->accesses, op);
    }
    if (touches && !(fits && goes_in_chunks(op)) && !p->plan.obstacle)
        p->plan.obstacle = op;
}

/* ---- Fused loops ---- */

bool fusion_is_bound(const Op *op)
{
    if ((op->code != OP_LT && op->code != OP_LE) || !value_uniform(op->operands[1]))
        return false;
    const Value *index = op->operands[0];
    while (defined_by(index, OP_RESHAPE) || defined_by(index, OP_HINT) ||
           (defined_by(index, OP_CAST) && index->type->scalar == SCALAR_I64))
        index = index->op->operands[0];
    return defined_by(index, OP_ARANGE) || defined_by(index, OP_REALIGNED);
}

static void add_needs(Context *context, const Fusion *plan, FusedLoop *fused, const Op *op)
{
    if (fused->needs[op->id])
        return;
    fused->needs[op->id] = true;
    if (op->code == OP_REALIGNED)
        fused->realigned = op;
    if (fusion_is_bound(op))
        VEC_PUSH(&context->arena, &fused->bounds, op);
    for (int i = 0; i < op->operand_count; i++)
        if (is_long(plan, op->operands[i]))
            add_needs(context, plan, fused, op->operands[i]->op);
}

static FusedLoop *new_fused_loop(Context *context, const Function *function, const Region *region)
{
    FusedLoop *fused = NEW(&context->arena, FusedLoop);
    *fused = (FusedLoop){region, .needs = NEW_ARRAY(&context->arena, bool, function->op_count)};
    return fused;
}

FusedLoop *fusion_for_load(Context *context, const Function *function, const Fusion *fusion, const Op *load)
{
    FusedLoop *fused = new_fused_loop(context, function, load->parent);

    add_needs(context, fusion, fused, load);
    return fused;
}

/* A row may be stored over a row of another parameter, element for element. */
static void note_write(Op *op, void *state)
{
    Planner *p = state;
    for (int i = 0; i < p->plan.loads.count && (op->code == OP_STORE || op->code == OP_ATOMIC); i++) {
        RowLoad *row = &p->plan.loads.items[i];
        row->overwritten |=
            fusion_is_long(&p->plan, op) || alias_overlap(roots_of(p, op), roots_of(p, row->load));
    }
}

static void close_fused_loop(Planner *p, FusedLoop **open, const Op *before)
{
    FusedLoop *fused = *open;
    if (!fused)
        return;
    fused->before = before;
    for (int i = 0; i < p->plan.loads.count; i++) {
        RowLoad *row = &p->plan.loads.items[i];
        row->loops += fused->needs[row->load->id];
        row->irreplaceable |= fused->needs[row->load->id] && row->overwritten;
    }
    for (int i = 0; i < fused->sinks.count; i++)
        note_write((Op *)fused->sinks.items[i], p);
    VEC_PUSH(&p->context->arena, &p->plan.list, fused);
    *open = NULL;
}

static bool must_follow(const Planner *p, const FusedLoop *fused, const Op *op)
{
    bool reads_row = fusion_is_long(&p->plan, op) && op->code == OP_LOAD;
    for (int s = 0; s < fused->sinks.count; s++) {
        const Op *sink = fused->sinks.items[s];
        if (reads_row && sink->code == OP_STORE)
            return true;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->op == sink)
                return true;
    }
    return !fusion_is_long(&p->plan, op) && op_kind(op->code) > KIND_VIEW;
}

static void plan_region(Planner *p, const Region *region)
{
    FusedLoop *open = NULL;
    EACH_OP(op, region) {
        if (open && must_follow(p, open, op))
            close_fused_loop(p, &open, op);
        if (op_is_loop(op))
            region_walk(op->regions[0], note_write, p);
        for (int i = 0; i < 2 && op_kind(op->code) == KIND_CONTROL && op->regions[i]; i++)
            plan_region(p, op->regions[i]);
        if (!fusion_is_long(&p->plan, op)) {
            note_write(op, p);
        } else if (op->code == OP_LOAD) {
            VEC_PUSH(&p->context->arena, &p->plan.loads, ((RowLoad){.load = op}));
        } else if (op->code == OP_STORE || op->code == OP_REDUCE) {
            open = open ? open : new_fused_loop(p->context, p->function, region);
            VEC_PUSH(&p->context->arena, &open->sinks, op);
            add_needs(p->context, &p->plan, open, op);
        }
    }
    close_fused_loop(p, &open, NULL);
}

Fusion fusion_plan(Context *context, const Function *function, int least)
{
    Planner p = {.context = context, .function = function};
    region_walk(function->body, find_longest, &p.plan.length);
    if (p.plan.length < least)
        return (Fusion){0};
    p.aliases = alias_analyse(context, function);
    p.plan.obstacle = gpu_find_synchronisation(context, function, function->body);
    region_walk(function->body, check, &p);
    if (p.plan.obstacle)
        return p.plan;
    plan_region(&p, function->body);
    const Contiguity *facts = contiguity_analyse(context, function);
    for (int i = 0; i < p.accesses.count; i++) {
        const Op *access = p.accesses.items[i];
        Bits vector = contiguity_aligned_vector(
            facts, access, contiguity_constant(&facts[access->operands[ACCESS_MASK]->id]));
        p.plan.vector = max_int(p.plan.vector, 1 << vector.count);
    }
    return p.plan;
}

/* ---- Rewriting ---- */

static bool is_due(const Fusion *fusion, const Region *region, const Op *before)
{
    const FusedLoop *next = fusion->built < fusion->list.count ? fusion->list.items[fusion->built] : NULL;
    return next && next->region == region && next->before == before;
}

bool fusion_rewrite(Fusion *fusion, Rewriter *r, const Op *op, void (*on_op)(Rewriter *, const Op *),
                    void (*on_loop)(Rewriter *, const FusedLoop *))
{
    const Region *region = op->parent;
    if (region->owner && op_kind(region->owner->code) != KIND_CONTROL)
        return false;
    if (is_due(fusion, region, op))
        on_loop(r, fusion->list.items[fusion->built++]);
    r->builder.location = op->location;
    on_op(r, op);
    if (op == region->ops.items[region->ops.count - 1] && is_due(fusion, region, NULL))
        on_loop(r, fusion->list.items[fusion->built++]);
    return true;
}
