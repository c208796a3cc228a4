/* Decides which blocks are stored. Indices, masks and pointers are recomputed wherever they are used, since
 * the emitter reads their structure. Other work is stored if it would otherwise be repeated. A load is put
 * off until its elements are needed, and even repeated, as long as nothing can have changed them. */
#include "base/bits.h"
#include "cpu/plan.h"

enum {
    CHEAP_COST = 4,  /* operations that cost about as much as storing a vector and loading it again */
    INDEX_COST = 64, /* beyond this, integer work is data, such as a hash */
    MOST_DEPTH = 96, /* bounds the recursion of whoever walks a computed block */
};

/* What computing a block from stored ones and loads takes. */
typedef struct Supply {
    int cost;
    bool is_index;
    bool irregular; /* it depends on data that varies along its rows */
    bool has_data;  /* it depends on any block of data */
} Supply;

/* What the tasks that need a block ask of it. */
typedef struct Demand {
    const void *task; /* stands for one of them */
    bool shared;      /* there are others */
    bool scattered;   /* one reads it more than once, or out of order */
    bool cramped;     /* a dot reads it, and has few registers to spare */
    bool needs_tile;
    int epoch;       /* how many writes to memory come before the last of them */
    const Op *store; /* the last of them, if it is a store */
    int depth;
} Demand;

typedef struct Storage {
    Plan *plan;
    Supply *supplies; /* by value id */
    Demand *demands;
} Storage;

Shape shape_squeezed(const Shape *shape)
{
    Shape squeezed = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            squeezed.dims[squeezed.rank++] = shape->dims[axis];
    return squeezed;
}

int shape_last_long_axis(const Shape *shape)
{
    int axis = max_int(shape->rank - 1, 0);
    while (axis > 0 && shape->dims[axis] == 1)
        axis--;
    return axis;
}

bool op_is_computable(const Op *op)
{
    return op_kind(op->code) <= KIND_VIEW || op->code == OP_GATHER || op->code == OP_PACK ||
           op->code == OP_LOAD;
}

bool op_transposes(const Op *op)
{
    if (op->code != OP_PERMUTE)
        return false;
    const Type *from = op->operands[0]->type;
    int old_row = shape_last_long_axis(&from->shape);
    int new_row = op->attr.order[shape_last_long_axis(&op->results[0]->type->shape)];
    return old_row != new_row && from->scalar != SCALAR_BOOL && from->scalar != SCALAR_PTR &&
           (from->shape.dims[old_row] | from->shape.dims[new_row]) % SHORTEST_SQUARE == 0;
}

bool op_packs_rows(const Op *op)
{
    return op && op->code == OP_PACK && op->attr.axis == op->results[0]->type->shape.rank - 1;
}

const Op *op_missing(const Op *op)
{
    return op && op->code == OP_IF ? defined_by(op->operands[0], OP_MISSING) : NULL;
}

bool op_keeps_positions(const Op *op)
{
    if (op->code != OP_RESHAPE)
        return false;
    Shape from = shape_squeezed(&op->operands[0]->type->shape);
    Shape to = shape_squeezed(&op->results[0]->type->shape);
    return shape_equal(&from, &to);
}

/* ---- Supply, from the first operation to the last ---- */

static Supply supply_of(const Storage *s, const Value *value)
{
    if (value->type->shape.rank == 0)
        return (Supply){.is_index = true};
    if (!value->op || !op_is_computable(value->op) || value->op->code == OP_LOAD)
        return (Supply){
            .is_index = !scalar_is_float(value->type->scalar), .irregular = true, .has_data = true};
    return s->supplies[value->id];
}

static void measure(Op *op, void *state)
{
    Storage *s = state;
    if (!op_is_computable(op))
        return;
    const Value *result = op->results[0];
    Supply total = {.cost = op_kind(op->code) == KIND_ELEMENTWISE && op->code != OP_BITCAST,
                    .is_index = !scalar_is_float(result->type->scalar)};
    for (int i = 0; i < op->operand_count; i++) {
        Supply part = supply_of(s, op->operands[i]);
        total.cost = min_int(total.cost + part.cost, INDEX_COST);
        total.is_index &= part.is_index;
        total.irregular |= part.irregular;
        total.has_data |= part.has_data;
    }
    bool slow = op->code == OP_SQRT || (op->code == OP_DIV && !total.is_index) || op->code == OP_GATHER;
    total.cost = slow ? INDEX_COST : total.cost;
    total.is_index &= total.cost < INDEX_COST && op->code != OP_PACK;
    if (op->code == OP_BROADCAST) {
        /* Unless it is an index, its operand will be stored. */
        total.cost = total.is_index ? total.cost : 0;
        total.is_index = !scalar_is_float(result->type->scalar);
        total.irregular = false;
    }
    s->supplies[result->id] = total;
}

/* ---- Demand, from the last operation to the first ---- */

static void ask(Storage *s, const Region *from, const Value *value, Demand more)
{
    Demand *demand = &s->demands[value->id];
    demand->shared |= more.shared || (demand->task && demand->task != more.task);
    demand->task = more.task;
    demand->scattered |= more.scattered || value->region != from;
    demand->cramped |= more.cramped;
    demand->needs_tile |= more.needs_tile;
    demand->depth = max_int(demand->depth, more.depth + 1);
    if (more.epoch > demand->epoch || (more.epoch == demand->epoch && more.store))
        demand->store = more.store;
    demand->epoch = max_int(demand->epoch, more.epoch);
}

static bool must_store_load(const Storage *s, const Op *load, const Demand *demand, int epoch)
{
    if (demand->scattered || demand->cramped || demand->epoch != epoch || load->attr.flags & FLAG_VOLATILE)
        return true;
    if (demand->shared && supply_of(s, load->operands[ACCESS_POINTER]).irregular)
        return true;
    return demand->store && !plan_may_interleave(s->plan, load, demand->store);
}

/* An index or a repeated row is simply computed in the new order. */
static bool transposes_data(const Storage *s, const Op *op)
{
    Supply supply = s->supplies[op->results[0]->id];
    return op_transposes(op) && (supply.irregular || !supply.is_index) &&
           !defined_by(op->operands[0], OP_BROADCAST);
}

/* Computed in the new order, unpacked fields would be gathered one by one. A tile is read as it lies. */
static bool joins_rows_of_data(const Storage *s, const Op *op)
{
    if (op->code != OP_RESHAPE)
        return false;
    const Value *from = op->operands[0];
    const Shape *before = &from->type->shape, *after = &op->results[0]->type->shape;
    return supply_of(s, from).has_data && scalar_is_integer(from->type->scalar) &&
           from->type->scalar != SCALAR_BOOL &&
           before->dims[shape_last_long_axis(before)] < after->dims[shape_last_long_axis(after)] &&
           before->dims[shape_last_long_axis(before)] >= SHORTEST_SQUARE;
}

static bool must_store(const Storage *s, const Op *op, int epoch)
{
    const Value *value = op->results[0];
    const Demand *demand = &s->demands[value->id];
    Supply supply = s->supplies[value->id];
    if (value->type->shape.rank == 0 || demand->needs_tile || demand->depth > MOST_DEPTH ||
        transposes_data(s, op))
        return true;
    if (op->code == OP_LOAD)
        return must_store_load(s, op, demand, epoch);
    if (op_packs_rows(op) || op_kind(op->code) == KIND_SOURCE || op_kind(op->code) == KIND_VIEW ||
        supply.is_index)
        return false;
    return demand->scattered || ((demand->shared || demand->cramped) && supply.cost > CHEAP_COST);
}

static void decide_computable(Storage *s, const Op *op, int epoch)
{
    const Value *value = op->results[0];
    s->plan->stored[value->id] = must_store(s, op, epoch);
    Demand demand = s->plan->stored[value->id] ? (Demand){.task = op, .epoch = epoch} : s->demands[value->id];
    demand.scattered |= op_kind(op->code) == KIND_VIEW && !op_keeps_positions(op);
    for (int i = 0; i < op->operand_count; i++) {
        demand.needs_tile = (op->code == OP_GATHER && i == 0) || op->code == OP_PACK ||
                            joins_rows_of_data(s, op) ||
                            (transposes_data(s, op) && !op_packs_rows(op->operands[0]->op));
        ask(s, op->parent, op->operands[i], demand);
    }
}

/* A tile register is loaded from memory, or cleared. */
static bool reads_tile(const Op *dot, int operand)
{
    return operand < 2 || (microkernel_of(dot)->form == FORM_TILE && !value_is_zero(dot->operands[operand]));
}

static void decide_task(Storage *s, const Op *op, int epoch)
{
    bool vectorised = op->code == OP_STORE || op->code == OP_REDUCE || op->code == OP_SCAN ||
                      op->code == OP_MICROKERNEL || op_kind(op->code) == KIND_CONTROL;
    for (int i = 0; i < op->result_count; i++)
        s->plan->stored[op->results[i]->id] = true;
    for (int i = 0; i < op->operand_count; i++)
        ask(s, op->parent, op->operands[i],
            (Demand){.task = op_is_loop(op) ? (const void *)&op->operands[i] : op,
                     .scattered = !vectorised,
                     .cramped = op->code == OP_MICROKERNEL,
                     .needs_tile = op->code == OP_MICROKERNEL && reads_tile(op, i),
                     .epoch = epoch,
                     .store = op->code == OP_STORE ? op : NULL});
}

static void decide_region(Storage *s, const Region *region)
{
    int epoch = 0;
    EACH_OP(op, region)
        epoch += op_has_effects(op);
    for (int i = 0; i < region->arguments.count; i++)
        s->plan->stored[region->arguments.items[i]->id] = true;
    /* A loop's next values are complete before any of the present ones is overwritten by a copy. */
    for (int i = 0; i < region->yields.count; i++) {
        const Value *yield = region->yields.items[i];
        ask(s, region, yield,
            (Demand){.task = &region->yields.items[i],
                     .needs_tile = op_is_loop(region->owner) && yield->region == region,
                     .epoch = epoch});
    }
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const Op *op = region->ops.items[i];
        epoch -= op_has_effects(op);
        for (int r = 0; r < 2 && op->regions[r] && op_kind(op->code) == KIND_CONTROL; r++)
            decide_region(s, op->regions[r]);
        if (op_is_computable(op))
            decide_computable(s, op, epoch);
        else
            decide_task(s, op, epoch);
    }
}

void plan_storage(Plan *plan)
{
    Arena *arena = &plan->context->arena;
    int count = plan->function->value_count;
    Storage s = {plan, NEW_ARRAY(arena, Supply, count), NEW_ARRAY(arena, Demand, count)};
    plan->stored = NEW_ARRAY(arena, bool, count);
    region_walk(plan->function->body, measure, &s);
    decide_region(&s, plan->function->body);
}
