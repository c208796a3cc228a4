/* Keeps a small accumulator in registers through its loop. That takes a block which one sweep alone reads and
 * updates in place, so that the sweep can be unrolled with a variable for each vector. */
#include "cpu/emit.h"

/* ---- Planning ---- */

static bool touches(const Plan *plan, const Task *task, const Tile *tile)
{
    if (task_moves_nothing(plan, task))
        return false;
    bool found = task->target && plan->tiles[task->target->id] == tile;
    for (int i = 0; task->op && i < task->op->result_count; i++)
        found |= plan->tiles[task->op->results[i]->id] == tile;
    for (int i = 0; i < task->reads.count; i++)
        found |= plan->tiles[task->reads.items[i].value->id] == tile;
    return found;
}

/* Counts the stages, at any depth, that use a tile. */
static int count_users(const Plan *plan, const Stages *stages, const Tile *tile, Stage **user)
{
    int count = 0;
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i], *inner = NULL;
        bool uses = false;
        for (int j = 0; j < stage->tasks.count; j++)
            uses |= touches(plan, stage->tasks.items[j], tile);
        *user = uses ? stage : *user;
        count += uses + count_users(plan, &stage->regions[0], tile, &inner) +
                 count_users(plan, &stage->regions[1], tile, &inner);
    }
    return count;
}

static int vector_lanes(const Plan *plan)
{
    return plan->target->vector_bytes / 4;
}

static bool may_unroll(const Plan *plan, const Stage *stage, const Shape *shape)
{
    enum { MOST_OPERATIONS = 512 };
    bool loads = false;
    for (int i = 0; i < stage->tasks.count; i++) {
        const Task *task = stage->tasks.items[i];
        if (task->op || task->shuffles)
            return false;
        loads |= task->loads.count > 0;
    }
    return loads && stage->kind == STAGE_SWEEP && shape_equal(&stage->shape, shape) && shape->rank <= 2 &&
           shape->dims[shape->rank - 1] % vector_lanes(plan) == 0 &&
           shape_count(shape) / vector_lanes(plan) * tasks_size(&stage->tasks) <= MOST_OPERATIONS;
}

static void plan_loop(Plan *plan, Stage *loop)
{
    int64_t free_bytes = (int64_t)plan->target->vector_registers * plan->target->vector_bytes;
    for (int i = 0; i < loop->op->result_count; i++) {
        Value *carried = loop_carried(loop->op)[i];
        const Tile *tile = plan->tiles[carried->id];
        Shape shape = shape_squeezed(&carried->type->shape);
        Stage *sweep = NULL;
        if (!tile || !tile->dense || !shape.rank || scalar_bytes(carried->type->scalar) != 4 ||
            tile->bytes > free_bytes || count_users(plan, &loop->regions[0], tile, &sweep) != 1 || !sweep ||
            !may_unroll(plan, sweep, &shape))
            continue;
        explain_at(plan->context, loop->op->location, "cpu-resident",
                   "%s stays in registers through this loop", type_name(plan->context, carried->type));
        free_bytes -= tile->bytes;
        VEC_PUSH(&plan->context->arena, &loop->residents, carried);
        VEC_PUSH(&plan->context->arena, &sweep->residents, carried);
    }
}

static void plan_stages(Plan *plan, const Stages *stages)
{
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        if (op_is_loop(stage->op))
            plan_loop(plan, stage);
        for (int r = 0; r < 2; r++)
            plan_stages(plan, &stage->regions[r]);
    }
}

void plan_residents(Plan *plan)
{
    plan_stages(plan, &plan->stages);
}

/* ---- Emitting ---- */

static LLVMValueRef variable_at(Emitter *e, const Tile *tile, int64_t element)
{
    const void *key[] = {tile, code_i64(e, element)};
    void **slot = map_slot(&e->context->arena, &e->resident_variables, key, sizeof key);
    if (!*slot)
        *slot = code_variable(e, code_vector(code_type(e, tile->type->scalar), vector_lanes(e->plan)));
    return *slot;
}

LLVMValueRef resident_variable(Emitter *e, const Value *value, const Index *index)
{
    const Tile *tile = e->plan->tiles[value->id];
    for (int i = 0; e->unrolled && i < e->unrolled->residents.count; i++) {
        if (e->plan->tiles[e->unrolled->residents.items[i]->id] != tile)
            continue;
        int64_t element = 0, at = 0;
        for (int axis = 0; axis < index->rank; axis++) {
            code_is_constant(index->axes[axis].at, &at);
            element = element * e->unrolled->shape.dims[axis] + at;
        }
        return variable_at(e, tile, element);
    }
    return NULL;
}

void resident_move(Emitter *e, const Stage *stage, bool to_registers)
{
    for (int i = 0; i < stage->residents.count; i++) {
        const Tile *tile = e->plan->tiles[stage->residents.items[i]->id];
        for (int64_t at = 0; at < shape_count(&tile->type->shape); at += vector_lanes(e->plan)) {
            LLVMValueRef variable = variable_at(e, tile, at);
            LLVMValueRef address = code_offset(e, e->i8, e->workspace, code_i64(e, tile->offset + 4 * at));
            code_store(e, code_load(e, LLVMGetAllocatedType(variable), to_registers ? address : variable),
                       to_registers ? variable : address);
        }
    }
}
