/* Chooses how early each load of a loop starts, and where its block waits.
 *
 * A copied load goes to shared memory by cp.async. With S stages, iteration t waits for its own copies, meets
 * the other threads at one barrier, and starts the copies of iteration t + S - 1 into the stage that
 * iteration t - 1 has just finished with.
 *
 * A register-staged load is too narrow for cp.async, or its GPU has none. It has two stages: iteration t
 * loads the block of iteration t + 1 at its start, and writes it to the other stage at its end.
 *
 * A prefetched load starts one iteration early and stays in registers. */
#include "gpu/layout/buffer.h"
#include "gpu/layout/pressure.h"
#include "gpu/layout/queries.h"
#include "gpu/loops/loops.h"
#include "gpu/prepare/prepare.h"
#include "gpu/target/launcher.h"
#include "ir/expand.h"
#include "ir/passes.h"

#include <stddef.h>

enum {
    MOST_SMALL_ELEMENTS = 256,
    REGISTER_STAGES = 2,
    MOST_PREFETCHED = 32,
    MOST_PREFETCHED_BESIDE_DOTS = 4
};

typedef struct Pipeliner {
    Specialisation *spec;
    Role role;
    const Contiguity *facts;
    const Op **dots;
    Dependences dependences;
    Pressure pressure;
    Buffer **buffers; /* by op id */
    bool predicates;  /* the copies of the loop that is being built */
} Pipeliner;

/* The loads of one loop. */
typedef struct Assignment {
    const Op *loop;
    Accesses copied, staged, prefetched;
    Reordering reordering; /* all that start early, against the loop's writes */
    int stage_bytes, staged_bytes, stages;
    int spare; /* registers */
} Assignment;

/* ---- Which loads ---- */

static bool can_start_early(const Pipeliner *p, Assignment *a, const Op *load)
{
    Context *context = p->spec->context;
    Reordering own = a->reordering;
    own.moved = (Accesses){0};
    const char *why = expand_obstacle(context, p->dependences.function, a->loop, load, &own.moved);
    if (!why && dependence_judge(&p->dependences, &own) == DEPENDENT)
        why = "the loop may write what it reads";
    if (why)
        explain_at(context, load->location, "no-prefetch", "not loaded ahead, since %s", why);
    for (int i = 0; i < own.moved.count && !why; i++)
        accesses_include(context, &a->reordering.moved, own.moved.items[i]);
    return !why;
}

/* All its work is on blocks no larger than its loads. Those have no ragged vectors, whose mending would wait
 * for them, and no eviction policy, which marks a short row that is read twice from the cache. */
static bool only_streams(const Pipeliner *p, const Region *body)
{
    int64_t loaded = 1, largest = 0;
    EACH_OP(op, body) {
        int64_t count = op->result_count ? shape_count(&op->results[0]->type->shape) : 0;
        largest = max64(largest, count);
        if (op->code != OP_LOAD)
            continue;
        const Value *pointer = op->operands[ACCESS_POINTER];
        if (contiguity_is_ragged(p->facts, op) || op->attr.flags & (FLAG_EVICT_FIRST | FLAG_EVICT_LAST))
            return false;
        loaded = contiguity_vector(p->facts, op, index_mask(pointer)).count ? max64(loaded, count) : loaded;
    }
    return loaded > 1 && largest == loaded;
}

/* Prefetching pays where few programs share an SM, or an iteration does little else. A loop that strides by
 * the grid is written for few programs, and so is one that keeps a whole block between iterations and stores
 * as it goes. */
static bool wants_prefetches(const Pipeliner *p, const Op *loop)
{
    const Region *body = loop->regions[0];
    int carried_blocks = 0;
    if (gpu_unroll_factor(p->spec, p->facts, &p->dependences, loop) > 1 ||
        p->facts[loop->operands[0]->id].high <= 1)
        return false;
    for (int i = 0; i < loop->result_count; i++)
        carried_blocks += loop->results[i]->type->shape.rank > 0;
    return loop->attr.integer > 1 || gpu_depends_on(loop->operands[0], OP_NUM_PROGRAMS) ||
           (carried_blocks && region_find(body, OP_STORE)) || (carried_blocks <= 1 && only_streams(p, body));
}

static bool has_async_copy(const Pipeliner *p)
{
    return target_has(p->spec->target, HAS_ASYNC_COPY);
}

/* Such as a row of scales. Each thread would hold up to a quarter of it, and as much again to prefetch it. */
static bool is_row_beside_mma(const Pipeliner *p, const Op *loop, const Value *block)
{
    int64_t count = shape_count(&block->type->shape);
    return !target_has(p->spec->target, HAS_WGMMA) && region_find(loop->regions[0], OP_DOT) &&
           block->type->scalar == SCALAR_F32 && count > 2 * WARP && count <= MOST_SMALL_ELEMENTS;
}

/* A dot's operands pass through shared memory anyway, but for such as a column of 16-bit scales. Other loads
 * do where the source or the schedule asks for more stages than registers can give. */
static bool wants_buffer(const Pipeliner *p, const Op *loop, const Op *load)
{
    const Value *block = load->results[0];
    bool is_narrow = contiguity_is_narrow(p->facts, load);
    if (p->dots[block->id])
        return !is_narrow || shape_count(&block->type->shape) > MOST_SMALL_ELEMENTS;
    int64_t stages = loop->attr.integer || p->spec->has_dots ? loop->attr.integer : p->spec->schedule.stages;
    return (stages > 2 || is_row_beside_mma(p, loop, block)) && has_async_copy(p) && !is_narrow &&
           value_is_zero(load->operands[ACCESS_OTHER]) && shape_count(&block->type->shape) >= WARP &&
           !gpu_depends_on(load->operands[ACCESS_POINTER], OP_REALIGNED);
}

static void give_buffer(Pipeliner *p, Assignment *a, const Op *load)
{
    Context *context = p->spec->context;
    Buffer *buffer = p->buffers[load->id] = buffer_for_load(context, p->facts, load);
    bool is_narrow = contiguity_is_narrow(p->facts, load);
    int registers = (int)((is_narrow ? shape_count(&buffer->type->shape) : buffer->offsets.bytes / 4) >>
                          spec_thread_bits(p->spec));
    bool is_staged = (is_narrow || !has_async_copy(p)) && !buffer->constant && registers <= a->spare &&
                     !gpu_find_testable_accesses(context, p->dependences.function, p->facts)[load->id];
    VEC_PUSH(&context->arena, is_staged ? &a->staged : &a->copied, load);
    a->spare -= is_staged ? registers : 0;
    a->staged_bytes += is_staged ? REGISTER_STAGES * buffer->stage_bytes : 0;
    a->stage_bytes += is_staged ? 0 : buffer->stage_bytes;
}

static void assign_buffers(Pipeliner *p, Assignment *a, const Accesses *loads)
{
    const Schedule *schedule = &p->spec->schedule;
    const Op *loop = a->loop;
    /* Specialisations that share an entry share its count of registers, which staging would raise for the
     * fast ones. */
    a->spare = p->spec->shares_entry && has_async_copy(p)
                   ? -1
                   : pressure_room(p->spec) - pressure_peak(&p->pressure, loop->regions[0]);
    for (int i = 0; i < loads->count; i++)
        if (wants_buffer(p, loop, loads->items[i]) && can_start_early(p, a, loads->items[i]))
            give_buffer(p, a, loads->items[i]);
    int wanted = loop->attr.integer ? (int)min64(loop->attr.integer, schedule->stages) : schedule->stages;
    wanted = has_async_copy(p) ? wanted : REGISTER_STAGES;
    int left = schedule->buffer_bytes - a->staged_bytes;
    int fitting = a->stage_bytes ? left / a->stage_bytes : left < 0 ? 0 : MOST_STAGES;
    a->stages =
        (int)min64(min_int(max_int(wanted, 2), fitting), min64(p->facts[loop->operands[0]->id].high, 16) + 1);
    for (int i = 0; i < a->copied.count + a->staged.count; i++) {
        const Op *load = i < a->copied.count ? a->copied.items[i] : a->staged.items[i - a->copied.count];
        p->buffers[load->id]->stages = i < a->copied.count ? a->stages : REGISTER_STAGES;
        if (a->stages >= 2)
            continue;
        p->buffers[load->id] = NULL;
        explain_at(p->spec->context, load->location, "no-prefetch",
                   "not copied ahead, since two stages do not fit");
    }
    if (a->stages < 2)
        *a = (Assignment){loop, .reordering = {MOTION_AHEAD, .passed = a->reordering.passed, .at = loop}};
    p->spec->buffer_bytes = max_int(p->spec->buffer_bytes, a->stages * a->stage_bytes + a->staged_bytes);
}

static void assign_prefetches(Pipeliner *p, Assignment *a, const Accesses *loads, int room)
{
    Accesses wanted = {0};
    int warps = p->role == ROLE_COMPUTE ? p->spec->schedule.warps : p->spec->partitions.items[1].warps;
    for (int i = 0; i < loads->count; i++) {
        const Op *load = loads->items[i];
        if (p->buffers[load->id] ||
            !region_contains(a->loop->regions[0], load->operands[ACCESS_POINTER]->region))
            continue;
        room -= load->results[0]->type->shape.rank ? pressure_of(load->results[0]->type, warps) : 0;
        VEC_PUSH(&p->spec->context->arena, &wanted, load);
    }
    /* Short of room for all, the smallest are still worth it: they are indices and scales. */
    for (int i = 0; i < wanted.count; i++)
        if (room < 0 && (pressure_of(wanted.items[i]->results[0]->type, warps) > 1 ||
                         wanted.count > MOST_PREFETCHED_BESIDE_DOTS * 2))
            explain_at(p->spec->context, wanted.items[i]->location, "no-prefetch",
                       "not loaded ahead, since the loop's loads would take too many registers");
        else if (can_start_early(p, a, wanted.items[i]))
            VEC_PUSH(&p->spec->context->arena, &a->prefetched, wanted.items[i]);
}

/* Beside others as large, a load that works in place is not worth its registers. */
static bool has_one_largest(const Accesses *loads)
{
    int largest = 0, count = 0;
    for (int i = 0; i < loads->count; i++) {
        int bits = shape_bits(&loads->items[i]->results[0]->type->shape);
        count = bits > largest ? 1 : count + (bits == largest);
        largest = max_int(largest, bits);
    }
    return count == 1;
}

static Assignment assign(Pipeliner *p, const Op *loop)
{
    Context *context = p->spec->context;
    const Region *body = loop->regions[0];
    Assignment a = {loop,
                    .reordering = {MOTION_AHEAD, .passed = accesses_of_op(context, loop, true), .at = loop}};
    Accesses all = accesses_of_op(context, loop, false), loads = {0};
    for (int i = 0; i < all.count; i++)
        if (all.items[i]->code == OP_LOAD)
            VEC_PUSH(&context->arena, &loads, all.items[i]);
    a.reordering.in_place = !p->spec->has_dots && has_one_largest(&loads);
    bool has_dot = region_find(body, OP_DOT), only_loads = p->role == ROLE_LOAD;
    if (!loads.count ||
        (only_loads ? region_find(body, OP_CHANNEL_WAIT) != NULL : !has_dot && !wants_prefetches(p, loop)))
        return a;
    /* The fence ahead of a stage's release would wait for a prefetch. */
    if (!only_loads && region_find(body, OP_CHANNEL_WAIT))
        return a;
    const Op *synchronises = region_synchronisation(&p->dependences, body);
    if (synchronises) {
        explain_at(context, synchronises->location, "no-prefetch", "nothing is loaded ahead of this %s",
                   op_name(synchronises->code));
        return a;
    }
    if (!p->spec->schedule.specialised)
        assign_buffers(p, &a, &loads);
    if (only_loads || p->spec->schedule.frugal < FRUGAL_ADDRESSES)
        assign_prefetches(p, &a, &loads,
                          has_dot || only_loads ? MOST_PREFETCHED_BESIDE_DOTS : MOST_PREFETCHED);
    return a;
}

/* ---- Tasks ---- */

static Attributes buffer_of(const Expander *x, const Op *load)
{
    return (Attributes){.buffer = ((const Pipeliner *)x->state)->buffers[load->id]};
}

static void build_copy(Expander *x, const Op *load, int lead, Value **from)
{
    Attributes attr = buffer_of(x, load);
    bool predicates = ((const Pipeliner *)x->state)->predicates && !x->in_prologue;
    attr.flags = !lead ? FLAG_RARE : predicates ? FLAG_PREDICATED : 0;
    Value *operands[] = {from[0], from[1], from[2], expand_stage(x, lead, attr.buffer->stages)};
    build_op(&x->rewriter->builder, OP_ASYNC_COPY, attr, COUNT_OF(operands), operands, 0, NULL);
}

static void copy_in_place(Expander *x, const Op *load, Value **operands)
{
    build_copy(x, load, 0, operands);
}

static void start_copies(Expander *x, const Task *task)
{
    Builder *b = &x->rewriter->builder;
    Value *reached = expand_is_reached(x, task->ops.items[0], task->lead);
    Region *then = region_open(b);
    for (int i = 0; i < task->ops.count; i++)
        build_copy(x, task->ops.items[i], task->lead, expand_operands(x, task->ops.items[i], task->lead));
    region_close(b);
    build_when(b, reached, then);
}

/* A group is committed even when it is empty, so that every iteration waits for the same number. */
static void commit_copies(Expander *x, const Task *task)
{
    (void)task;
    build_op(&x->rewriter->builder, OP_COPY_COMMIT, (Attributes){0}, 0, NULL, 0, NULL);
}

static void wait_for_copies(Expander *x, const Task *task)
{
    (void)task;
    build_op(&x->rewriter->builder, OP_COPY_WAIT, (Attributes){.integer = x->pipeline->stages - 2}, 0, NULL,
             0, NULL);
}

static void write_staged(Expander *x, const Task *task)
{
    const Op *load = task->ops.items[0];
    Value *operands[] = {expand_stage(x, 1, REGISTER_STAGES), expand_value(x, load->results[0], 1)};
    x->rewriter->builder.location = load->location;
    build_op(&x->rewriter->builder, OP_BUFFER_WRITE, buffer_of(x, load), 2, operands, 0, NULL);
}

/* The first iteration's block is written at once. */
static void load_staged(Expander *x, const Task *task)
{
    const Op *load = task->ops.items[0];
    Builder *b = &x->rewriter->builder;
    Value *reached = x->in_prologue ? expand_is_reached(x, load, 1) : NULL;
    Region *then = reached ? region_open(b) : NULL;
    expand_define(x, load->results[0], 1, expand_load(x, load, 1, FLAG_REGISTER_STAGED));
    if (!reached)
        return;
    write_staged(x, task);
    region_close(b);
    build_when(b, reached, then);
    explain_at(b->context, load->location, "register-staged",
               "staged through registers one iteration ahead, since %s",
               has_async_copy(x->state) ? "its vectors are under 4 bytes" : "this GPU has no cp.async");
}

static Value *read_buffer(Expander *x, const Op *load)
{
    Builder *b = &x->rewriter->builder;
    Attributes attr = buffer_of(x, load);
    return build_value(b, OP_BUFFER_READ, attr, attr.buffer->type, 1,
                       (Value *[]){expand_stage(x, 0, attr.buffer->stages)});
}

static void add_task(Context *context, Pipeline *pipeline, int lead, const Op *const *ops, int count,
                     void (*build)(Expander *, const Task *))
{
    VEC_PUSH(&context->arena, &pipeline->tasks, ((Task){lead, {(const Op **)ops, count, count}, build}));
}

/* Tensor cores would stand idle behind the barrier while the warps issue copies. So the first dot goes ahead
 * of those, if other work is left to cover them. Returns how many operations do. */
static int work_ahead_of_copies(const Assignment *a)
{
    const Region *body = a->loop->regions[0];
    int ahead = 0, dots = 0;
    for (int i = 0; i < body->ops.count; i++)
        if (body->ops.items[i]->code == OP_DOT && !dots++)
            ahead = i + 1;
    return a->copied.count && (a->stages > 2 || dots > 1) ? ahead : 0;
}

static Pipeline order_tasks(const Specialisation *spec, const Assignment *a)
{
    Context *context = spec->context;
    Pipeline pipeline = {a->loop, .prefetched = a->prefetched,
                         .stages = a->copied.count || a->staged.count ? a->stages : 0, .read = read_buffer,
                         .reload = copy_in_place};
    for (int i = 0; i < a->copied.count + a->staged.count; i++)
        VEC_PUSH(&context->arena, &pipeline.replaced,
                 i < a->copied.count ? a->copied.items[i] : a->staged.items[i - a->copied.count]);
    const Op *const *copied = a->copied.items;
    bool has_buffers = pipeline.replaced.count;
    if (has_buffers)
        add_task(context, &pipeline, 0, NULL, 0, wait_for_copies);
    const Region *body = a->loop->regions[0];
    const Op *const *ops = (const Op *const *)body->ops.items;
    int ahead = target_has(spec->target, HAS_WGMMA) ? 0 : work_ahead_of_copies(a);
    if (ahead)
        add_task(context, &pipeline, 0, ops, ahead, NULL);
    for (int first = 0, end = 0; first < a->copied.count; first = end) {
        while (end < a->copied.count && copied[end]->parent == copied[first]->parent)
            end++;
        add_task(context, &pipeline, a->stages - 1, copied + first, end - first, start_copies);
    }
    if (has_buffers)
        add_task(context, &pipeline, a->stages - 1, NULL, 0, commit_copies);
    for (int i = 0; i < a->staged.count; i++)
        add_task(context, &pipeline, 1, a->staged.items + i, 1, load_staged);
    add_task(context, &pipeline, 0, ops + ahead, body->ops.count - ahead, NULL);
    for (int i = 0; i < a->staged.count; i++)
        add_task(context, &pipeline, 0, a->staged.items + i, 1, write_staged);
    return pipeline;
}

/* Groups of copies are counted in one queue, so only an innermost loop has a pipeline. */
static bool pipeline_loop(Rewriter *r, const Op *op)
{
    Pipeliner *p = r->state;
    Context *context = p->spec->context;
    if (op->code != OP_FOR || region_find(op->regions[0], OP_FOR) || region_find(op->regions[0], OP_LOOP))
        return false;
    Assignment a = assign(p, op);
    if (!a.reordering.moved.count)
        return false;
    if (a.copied.count && has_async_copy(p))
        explain_at(context, op->location, "pipelined", "loop pipelined by cp.async, with %d stages",
                   a.stages);
    for (int i = 0; i < a.reordering.moved.count; i++)
        if (!p->buffers[a.reordering.moved.items[i]->id])
            explain_at(context, a.reordering.moved.items[i]->location, "register-prefetch",
                       "loaded into registers one iteration ahead of its use");
    /* ptxas mixes predicated copies with the mma.syncs around them, and takes registers to do so. */
    p->predicates = !target_has(p->spec->target, HAS_WGMMA) && has_async_copy(p) &&
                    region_find(op->regions[0], OP_DOT) && a.spare >= RESERVED_REGISTERS;
    Pipeline pipeline = order_tasks(p->spec, &a);
    Value *test = launcher_test(p->spec, &p->dependences, &a.reordering, r);
    pipeline.guard = value_equals(test, 1) ? NULL : test;
    if (pipeline.guard)
        explain_at(context, op->location, "overlap-test",
                   "loads start early only if a test finds that the loop's stores do not overlap them");
    expand_build(expand_plan(r, &pipeline));
    return true;
}

Function *gpu_pipeline_loads(Specialisation *spec, Role role, const Function *function)
{
    Context *context = spec->context;
    if (!region_find(function->body, OP_FOR))
        return (Function *)function;
    Pipeliner p = {spec,
                   role,
                   contiguity_analyse(context, function),
                   gpu_first_dots(context, function),
                   dependences_analyse(context, function),
                   pressure_analyse(context, function, spec->schedule.warps),
                   .buffers = NEW_ARRAY(&context->arena, Buffer *, function->op_count)};
    return ir_pass_done(context, "pipeline",
                        ir_remove_dead(context, rewrite_function(context, function, pipeline_loop, &p)));
}
