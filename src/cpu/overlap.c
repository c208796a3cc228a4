/* A sweep makes its loads and stores a vector at a time, which changes their order. That is harmless unless
 * arguments overlap, so a test of the addresses comes first. Where it fails, the sweep runs with its stores
 * held back in tiles, and those are then made one after the other. */
#include "cpu/plan.h"

#include <stddef.h>

/* Each test is a few dozen operations more, in a kernel that is too long to optimise anyway. */
enum { MOST_OPERATIONS = 20000 };

static Reordering interleaving(Accesses moved, const Op *const *store)
{
    return (Reordering){MOTION_INTERLEAVED, moved, {(const Op **)store, 1, 1}, .at = NULL};
}

bool plan_may_interleave(const Plan *plan, const Op *earlier, const Op *store)
{
    if (shape_squeezed(&store->operands[ACCESS_POINTER]->type->shape).rank == 0)
        return true;
    Reordering reordering = interleaving((Accesses){&earlier, 1, 1}, &store);
    return plan->function->op_count <= MOST_OPERATIONS &&
           dependence_judge(&plan->dependences, &reordering) != DEPENDENT;
}

static bool is_store(const Task *task)
{
    return task->op && task->op->code == OP_STORE;
}

static Value *build_test(const Plan *plan, Builder *b, const Stage *stage)
{
    Arena *arena = &plan->context->arena;
    Accesses earlier = {0};
    for (int i = 0; i < stage->tasks.count; i++)
        for (int j = 0; j < stage->tasks.items[i]->loads.count; j++)
            VEC_PUSH(arena, &earlier, stage->tasks.items[i]->loads.items[j]);
    Value *holds = build_bool(b, true);
    for (int i = 0; i < stage->tasks.count; i++) {
        const Task *task = stage->tasks.items[i];
        if (!is_store(task))
            continue;
        for (int j = 0; j < earlier.count; j++) {
            Reordering reordering = interleaving((Accesses){&earlier.items[j], 1, 1}, &task->op);
            holds = build_binary(b, OP_AND, holds, dependence_test(&plan->dependences, &reordering, b, NULL));
        }
        VEC_PUSH(arena, &earlier, task->op);
    }
    return holds;
}

/* Whether it is made from scalars alone, so that it is the same after the sweep as in it. */
static bool is_index(const Plan *plan, const Value *value, int *budget)
{
    if (!value->type->shape.rank)
        return true;
    if (plan->stored[value->id] || value->op->code == OP_LOAD || --*budget < 0)
        return false;
    for (int i = 0; i < value->op->operand_count; i++)
        if (!is_index(plan, value->op->operands[i], budget))
            return false;
    return true;
}

static Stage *add_rare_stage(Arena *arena, Stage *sweep)
{
    Stage *stage = NEW(arena, Stage);
    *stage = (Stage){.kind = STAGE_SWEEP, .shape = sweep->shape, .is_rare = true};
    VEC_PUSH(arena, &sweep->in_order, stage);
    return stage;
}

static void plan_in_order(const Plan *plan, Builder *b, Stage *sweep)
{
    Arena *arena = &plan->context->arena;
    Stage *reads = add_rare_stage(arena, sweep);
    for (int i = 0; i < sweep->tasks.count; i++) {
        Task *task = sweep->tasks.items[i];
        if (!is_store(task)) {
            VEC_PUSH(arena, &reads->tasks, task);
            continue;
        }
        Op *store = arena_copy(arena, task->op, sizeof *store);
        store->operands = arena_copy(arena, store->operands, sizeof(Value *) * store->operand_count);
        for (int n = 0; n < store->operand_count; n++) {
            if (n != ACCESS_VALUE && is_index(plan, store->operands[n], &(int){200}))
                continue;
            Value *held = region_add_argument(b, b->region, store->operands[n]->type);
            Task fill = {.source = store->operands[n], .target = held, .loads = task->loads};
            VEC_PUSH(arena, &reads->tasks, arena_copy(arena, &fill, sizeof fill));
            store->operands[n] = held;
        }
        Task write = {.op = store};
        Stage *writes = add_rare_stage(arena, sweep);
        VEC_PUSH(arena, &writes->tasks, arena_copy(arena, &write, sizeof write));
    }
}

static void guard_stages(const Plan *plan, Function *function, const Stages *stages)
{
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        for (int r = 0; r < 2; r++)
            guard_stages(plan, function, &stage->regions[r]);
        if (stage->kind != STAGE_SWEEP)
            continue;
        /* The test is a region of the function that no operation owns. */
        Builder b = {.context = plan->context, .function = function, .location = function->location};
        Region *test = region_open(&b);
        Value *holds = build_test(plan, &b, stage);
        if (value_equals(holds, 1))
            continue;
        region_add_yield(&b, test, holds);
        stage->test = test;
        plan_in_order(plan, &b, stage);
    }
}

void plan_overlaps(Plan *plan)
{
    Function *function = arena_copy(&plan->context->arena, plan->function, sizeof *function);
    guard_stages(plan, function, &plan->stages);
    bool *stored = NEW_ARRAY(&plan->context->arena, bool, function->value_count);
    for (int id = 0; id < function->value_count; id++)
        stored[id] = id >= plan->function->value_count || plan->stored[id];
    plan->stored = stored;
    plan->function = function;
}
