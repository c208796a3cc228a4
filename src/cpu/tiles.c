/* Gives stored blocks their tiles, and tiles their places in the workspace. Tiles whose lives do not overlap
 * share memory, and a loop's next value is computed over its present one where that is no longer needed. */
#include "base/bits.h"
#include "cpu/plan.h"

#include <stdlib.h>

enum {
    OVERRUN = 256, /* the last vector of a row may reach this far beyond it, changing nothing there */
    TILES_NAMED = 3,
    MOST_STACK_BYTES = 32 * 1024,
};

typedef struct Life {
    int last_read;
    int last_mixed_read; /* the last that was not aligned */
    const Value *home;   /* the loop argument or the branch's result that it becomes */
    bool flat;           /* it is read as one run of elements */
} Life;

typedef VEC(Tile *) Tiles;

typedef struct Tiler {
    Plan *plan;
    Life *lives;            /* by value id */
    const Stage **controls; /* by op id */
    Tiles tiles, stacked;   /* in the order of their first use */
} Tiler;

/* ---- Lives ---- */

/* A loop reads what comes from outside it until it ends. */
static void note_read(Tiler *t, const Region *region, Read read, int time)
{
    for (; region != read.value->region; region = region->parent)
        if (op_is_loop(region->owner)) {
            time = t->controls[region->owner->id]->end;
            read.aligned = false;
        }
    Life *life = &t->lives[read.value->id];
    life->last_read = max_int(life->last_read, time);
    if (!read.aligned)
        life->last_mixed_read = max_int(life->last_mixed_read, time);
}

static void note_loop(Tiler *t, const Stage *stage)
{
    const Region *body = stage->op->regions[0];
    for (int i = 0; i < stage->op->result_count; i++) {
        const Value *argument = body->arguments.items[loop_first_carried(stage->op) + i];
        const Value *yield = body->yields.items[i];
        t->lives[argument->id].home = t->lives[stage->op->results[i]->id].home;
        if (yield->op && yield->region == body)
            t->lives[yield->id].home = argument;
    }
}

static void note_branches(Tiler *t, const Op *op)
{
    for (int r = 0; r < 2; r++)
        for (int i = 0; i < op->result_count; i++)
            if (op->regions[r]->yields.items[i]->region == op->regions[r])
                t->lives[op->regions[r]->yields.items[i]->id].home = op->results[i];
}

static void find_lives(Tiler *t, const Region *region, const Stages *stages)
{
    for (int i = 0; i < stages->count; i++) {
        const Stage *stage = stages->items[i];
        for (int j = 0; j < stage->tasks.count; j++)
            for (int k = 0; k < stage->tasks.items[j]->reads.count; k++)
                note_read(t, region, stage->tasks.items[j]->reads.items[k], stage->time);
        if (!stage->op)
            continue;
        t->controls[stage->op->id] = stage;
        if (op_is_loop(stage->op))
            note_loop(t, stage);
        else if (stage->op->code == OP_IF)
            note_branches(t, stage->op);
        for (int r = 0; r < 2; r++)
            find_lives(t, stage->op->regions[r], &stage->regions[r]);
    }
}

static void note_flat(Op *op, void *state)
{
    Tiler *t = state;
    if (op->code == OP_RESHAPE && !op_keeps_positions(op))
        t->lives[op->operands[0]->id].flat = true;
}

/* ---- Sharing ---- */

static void use_tile(Tiler *t, const Value *value, Tile *tile, int time)
{
    t->plan->tiles[value->id] = tile;
    tile->last = max_int(tile->last, max_int(time, t->lives[value->id].last_read));
    tile->dense |= t->lives[value->id].flat;
}

/* `elementwise`: each element is written just once, after the same element of everything else is read. */
static void give_tile(Tiler *t, const Value *value, int time, bool elementwise)
{
    if (value->type->shape.rank == 0 || t->plan->tiles[value->id])
        return;
    const Value *home = op_missing(value->op) ? NULL : t->lives[value->id].home;
    const Life *old = home ? &t->lives[home->id] : NULL;
    if (old &&
        (defined_by(home, OP_IF) || (old->last_mixed_read < time && old->last_read < time + elementwise))) {
        use_tile(t, value, t->plan->tiles[home->id], time);
        return;
    }
    Tile *tile = NEW(&t->plan->context->arena, Tile);
    const Op *maker = value->op ? value->op : value->region->owner;
    *tile = (Tile){.type = value->type,
                   .location = maker ? maker->location : t->plan->function->location,
                   .missing = op_missing(value->op),
                   .first = time};
    VEC_PUSH(&t->plan->context->arena, &t->tiles, tile);
    use_tile(t, value, tile, time);
}

static void tile_task(Tiler *t, const Task *task, int time)
{
    if (task->op) {
        for (int i = 0; i < task->op->result_count; i++)
            give_tile(t, task->op->results[i], time, task->op->code == OP_MICROKERNEL);
    } else if (task->source != task->target || t->lives[task->target->id].last_read > time) {
        give_tile(t, task->target, time, true);
    }
}

/* What a sweep holds back when its arguments overlap. Small blocks go on the stack, so that a kernel needs no
 * workspace for that alone. */
static void tile_held(Tiler *t, const Values *held, int time)
{
    int64_t bytes = 0;
    for (int i = 0; i < held->count; i++)
        bytes += shape_count(&held->items[i]->type->shape) * scalar_bytes(held->items[i]->type->scalar);
    for (int i = 0; i < held->count; i++) {
        give_tile(t, held->items[i], time, false);
        if (bytes > MOST_STACK_BYTES)
            continue;
        Tile *tile = t->tiles.items[--t->tiles.count];
        tile->on_stack = true;
        VEC_PUSH(&t->plan->context->arena, &t->stacked, tile);
    }
}

/* A dot works in place on a sum that nothing else reads. */
static void note_sum(Op *op, void *state)
{
    Tiler *t = state;
    const Value *sum = op->code == OP_MICROKERNEL ? op->operands[2] : NULL;
    if (sum && sum->op && op_is_computable(sum->op) && sum->region == op->parent &&
        t->plan->dependences.uses[sum->id] == 1)
        t->lives[sum->id].home = t->lives[op->results[0]->id].home;
}

static void assign_tiles(Tiler *t, const Stages *stages)
{
    for (int i = 0; i < stages->count; i++) {
        const Stage *stage = stages->items[i];
        for (int j = 0; j < stage->tasks.count; j++)
            tile_task(t, stage->tasks.items[j], stage->time);
        if (stage->test)
            tile_held(t, &stage->test->arguments, stage->time);
        const Op *op = stage->op;
        for (int j = 0; op && j < op->result_count; j++) {
            if (op->results[j]->type->shape.rank == 0)
                continue;
            const Value *owner = op->results[j];
            if (op_is_loop(op))
                owner = op->regions[0]->arguments.items[loop_first_carried(op) + j];
            give_tile(t, owner, stage->time, false);
            use_tile(t, op->results[j], t->plan->tiles[owner->id], stage->end);
        }
        for (int r = 0; r < 2; r++)
            assign_tiles(t, &stage->regions[r]);
    }
}

/* ---- Places ---- */

/* A column of rows that lie a power of two apart would fall into a few sets of the cache. */
static void lay_out(Tile *tile, bool may_pad)
{
    const Shape *shape = &tile->type->shape;
    int size = scalar_bytes(tile->type->scalar);
    int64_t stride = 1, rows = shape_count(shape) / shape->dims[shape->rank - 1];
    bool padded = may_pad && !tile->dense && rows >= 16 && shape->dims[shape->rank - 1] * size % 256 == 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        tile->strides[axis] = stride;
        stride = stride * shape->dims[axis] + (padded && axis == shape->rank - 1 ? CACHE_LINE / size : 0);
    }
    tile->dense = !padded;
    tile->bytes = round_up(stride * size, CACHE_LINE);
}

/* First fit, in the order of first use. Returns the bytes needed. */
static int64_t place_tiles(Arena *arena, const Tiles *tiles)
{
    Tile **live = NEW_ARRAY(arena, Tile *, tiles->count); /* by offset */
    int count = 0;
    int64_t total = 0;
    for (int i = 0; i < tiles->count; i++) {
        Tile *tile = tiles->items[i];
        int kept = 0, at = 0;
        for (int j = 0; j < count; j++)
            if (live[j]->last >= tile->first)
                live[kept++] = live[j];
        for (tile->offset = 0; at < kept && live[at]->offset < tile->offset + tile->bytes; at++)
            tile->offset = live[at]->offset + live[at]->bytes;
        for (int j = kept; j > at; j--)
            live[j] = live[j - 1];
        live[at] = tile;
        count = kept + 1;
        total = max64(total, tile->offset + tile->bytes);
    }
    return total;
}

/* ---- The budget ---- */

/* The bytes needed if no axis were longer than `limit`. */
static int64_t bytes_with_limit(const Tiler *t, int limit)
{
    Context *context = t->plan->context;
    Tiles smaller = {0};
    for (int i = 0; i < t->tiles.count; i++) {
        Tile *tile = arena_copy(&context->arena, t->tiles.items[i], sizeof(Tile));
        Shape shape = tile->type->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = min_int(shape.dims[axis], limit);
        tile->type = type_with_shape(context, tile->type, &shape);
        lay_out(tile, false);
        VEC_PUSH(&context->arena, &smaller, tile);
    }
    return place_tiles(&context->arena, &smaller);
}

static int larger_first(const void *a, const void *b)
{
    const Tile *x = *(Tile *const *)a, *y = *(Tile *const *)b;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    return x->first != y->first ? x->first - y->first
                                : (int)(x->offset / CACHE_LINE - y->offset / CACHE_LINE);
}

static void warn_of_budget(Tiler *t, int64_t bytes)
{
    Context *context = t->plan->context;
    const Function *function = t->plan->function;
    int64_t budget = t->plan->target->local_memory;
    int longest = 1;
    for (int i = 0; i < t->tiles.count; i++)
        for (int axis = 0; axis < t->tiles.items[i]->type->shape.rank; axis++)
            longest = max_int(longest, t->tiles.items[i]->type->shape.dims[axis]);
    int limit = (1 << log2_ceil(longest)) / 2;
    while (limit && bytes_with_limit(t, limit) > budget)
        limit /= 2;
    report_at(context, SEVERITY_WARNING, function->location,
              "the tiles of '%s' take %lld bytes, but local memory has %lld; %s", function->name,
              (long long)bytes, (long long)budget,
              limit ? arena_format(&context->arena, "a block size of at most %d, in place of %d, would fit",
                                   limit, longest)
                    : "no block size would fit");
    qsort(t->tiles.items, t->tiles.count, sizeof(Tile *), larger_first);
    for (int i = 0; i < min_int(t->tiles.count, TILES_NAMED); i++)
        report_at(context, SEVERITY_NOTE, location_in_user_code(t->tiles.items[i]->location),
                  "this tile of %s takes %lld bytes", type_name(context, t->tiles.items[i]->type),
                  (long long)t->tiles.items[i]->bytes);
}

void plan_tiles(Plan *plan)
{
    Arena *arena = &plan->context->arena;
    const Function *function = plan->function;
    Tiler t = {.plan = plan,
               .lives = NEW_ARRAY(arena, Life, function->value_count),
               .controls = NEW_ARRAY(arena, const Stage *, function->op_count)};
    plan->tiles = NEW_ARRAY(arena, Tile *, function->value_count);
    region_walk(function->body, note_flat, &t);
    find_lives(&t, function->body, &plan->stages);
    region_walk(function->body, note_sum, &t);
    assign_tiles(&t, &plan->stages);

    int64_t budget = plan->target->local_memory;
    for (int i = 0; i < t.tiles.count; i++)
        lay_out(t.tiles.items[i], !budget);
    for (int i = 0; i < t.stacked.count; i++)
        lay_out(t.stacked.items[i], false);
    int64_t bytes = place_tiles(arena, &t.tiles);
    plan->stack_bytes = t.stacked.count ? place_tiles(arena, &t.stacked) + OVERRUN : 0;
    plan->workspace_bytes = bytes ? bytes + OVERRUN : 0;
    if (budget && bytes > budget)
        warn_of_budget(&t, bytes);
}

bool task_moves_nothing(const Plan *plan, const Task *task)
{
    return !task->op && task->source != task->target &&
           plan->tiles[task->source->id] == plan->tiles[task->target->id];
}
