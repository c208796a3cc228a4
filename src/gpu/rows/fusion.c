#include "gpu/rows/fusion.h"

#include "gpu/layout/contiguity.h"

#include <stddef.h>

enum { MOST_ROWS = 16 };

typedef struct Planner {
    Context *context;
    const Function *function;
    Dependences dependences;
    Fusion plan;
    VEC(Accesses) writes; /* since each of the loads */
    Accesses accesses;
} Planner;

int row_axis(const Type *block, int length)
{
    int axis = block->shape.rank - 1;
    while (axis >= 0 && block->shape.dims[axis] != length)
        axis--;
    return axis;
}

const Type *row_type(Context *context, const Type *block, int length, int new_length)
{
    Shape shape = block->shape;
    shape.dims[row_axis(block, length)] = new_length;
    return type_with_shape(context, block, &shape);
}

Value *row_positions(Builder *b, const Type *block, int length, int new_length)
{
    Shape line = block->shape;
    for (int axis = 0; axis < line.rank; axis++)
        line.dims[axis] = axis == row_axis(block, length) ? new_length : 1;
    return build_reshape(b, build_arange(b, new_length), &line);
}

static bool is_long(const Fusion *plan, const Value *value)
{
    return row_axis(value->type, plan->length) >= 0;
}

bool fusion_is_long(const Fusion *fusion, const Op *op)
{
    return (op->operand_count && is_long(fusion, op->operands[0])) ||
           (op->result_count && is_long(fusion, op->results[0]));
}

/* ---- What can be done in chunks ---- */

static void find_largest(Op *op, void *state)
{
    Fusion *plan = state;
    for (int i = 0; i < op->result_count; i++) {
        const Shape *shape = &op->results[i]->type->shape;
        if (shape_count(shape) <= plan->length * plan->rows)
            continue;
        plan->length = 1;
        for (int axis = 0; axis < shape->rank; axis++)
            plan->length = max_int(plan->length, shape->dims[axis]);
        plan->rows = (int)shape_count(shape) / plan->length;
    }
}

static bool combines_elementwise(const Op *reduce)
{
    EACH_OP(op, reduce->regions[0])
        if (op->code != OP_CONST && (op_kind(op->code) != KIND_ELEMENTWISE || op->code == OP_ASM))
            return false;
    return true;
}

static bool goes_in_chunks(const Fusion *plan, const Op *op)
{
    if (op->code == OP_REDUCE)
        return op->attr.axis == row_axis(op->operands[0]->type, plan->length) && combines_elementwise(op);
    if (op->code == OP_RESHAPE) {
        const Shape *from = &op->operands[0]->type->shape, *to = &op->results[0]->type->shape;
        return is_long(plan, op->operands[0]) && is_long(plan, op->results[0]) &&
               axis_mask(from, row_axis(op->operands[0]->type, plan->length)) ==
                   axis_mask(to, row_axis(op->results[0]->type, plan->length));
    }
    return (op_kind(op->code) <= KIND_VIEW && op->code != OP_ASM) || op->code == OP_LOAD ||
           op->code == OP_STORE;
}

static void check(Op *op, void *state)
{
    Planner *p = state;
    bool touches = false, fits = !(op->attr.flags & (FLAG_AGREED | FLAG_DIVERGENT));
    for (int i = 0; i < op->operand_count + op->result_count; i++) {
        const Value *value = i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
        touches |= shape_count(&value->type->shape) >= p->plan.length;
        fits &= is_long(&p->plan, value) || shape_count(&value->type->shape) < p->plan.length;
    }
    if (touches && op_is_access(op))
        VEC_PUSH(&p->context->arena, &p->accesses, op);
    if (touches && !(fits && goes_in_chunks(&p->plan, op)) && !p->plan.obstacle)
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

static void note_writes(Planner *p, const Op *op)
{
    for (int i = 0; i < p->writes.count; i++)
        accesses_add(p->context, &p->writes.items[i], op, true);
}

static void close_fused_loop(Planner *p, FusedLoop **open, const Op *before)
{
    FusedLoop *fused = *open;
    if (!fused)
        return;
    fused->before = before;
    for (int i = 0; i < p->plan.loads.count; i++) {
        RowLoad *row = &p->plan.loads.items[i];
        if (!fused->needs[row->load->id])
            continue;
        *row = (RowLoad){row->load, row->loops + 1, .passed = p->writes.items[i]};
        for (int s = 0; s < fused->sinks.count; s++)
            accesses_add(p->context, &row->interleaved, fused->sinks.items[s], true);
    }
    for (int s = 0; s < fused->sinks.count; s++)
        note_writes(p, fused->sinks.items[s]);
    VEC_PUSH(&p->context->arena, &p->plan.list, fused);
    *open = NULL;
}

static bool must_follow(const Planner *p, const FusedLoop *fused, const Op *op)
{
    for (int s = 0; s < fused->sinks.count; s++) {
        const Op *sink = fused->sinks.items[s];
        if (op_is_access(op) && sink->code == OP_STORE)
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
            note_writes(p, op);
        for (int i = 0; i < 2 && op_kind(op->code) == KIND_CONTROL && op->regions[i]; i++)
            plan_region(p, op->regions[i]);
        if (!fusion_is_long(&p->plan, op)) {
            if (op_writes_memory(op))
                note_writes(p, op);
        } else if (op->code == OP_LOAD) {
            VEC_PUSH(&p->context->arena, &p->writes, (Accesses){0});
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
    region_walk(function->body, find_largest, &p.plan);
    if (p.plan.length * p.plan.rows < least || p.plan.rows > MOST_ROWS || p.plan.rows >= p.plan.length)
        return (Fusion){0};
    p.dependences = dependences_analyse(context, function);
    p.plan.obstacle = region_synchronisation(&p.dependences, function->body);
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
