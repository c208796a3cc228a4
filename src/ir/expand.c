#include "ir/expand.h"

#include "base/bits.h"
#include "ir/footprint.h"

#include <stddef.h>

enum { MOST_STEPS = 2000 };

static Value *yield_of(const Op *loop, const Value *carried)
{
    return loop->regions[0]->yields.items[carried->index - 1];
}

/* Calls `visit` on what an operation in a loop needs: its operands, and the conditions of the branches around
 * it. */
static void visit_inputs(const Op *loop, const Op *op, void (*visit)(void *, Value *, int), void *state,
                         int lead)
{
    for (int i = 0; i < op->operand_count; i++)
        visit(state, op->operands[i], lead);
    for (const Op *owner = op->parent->owner; owner != loop && op_is_access(op); owner = owner->parent->owner)
        visit(state, owner->operands[0], lead);
}

/* The same for a value that is computed in an early iteration. A load's inputs are one iteration earlier
 * still. */
static void visit_sources(const Op *loop, const Value *value, void (*visit)(void *, Value *, int),
                          void *state, int lead)
{
    const Op *op = value->op;
    if (!op && value->index)
        visit(state, yield_of(loop, value), lead);
    if (op)
        visit_inputs(loop, op, visit, state, lead + (op->code == OP_LOAD));
    for (int r = 0; r < 2 && op && op->code == OP_IF; r++)
        visit(state, op->regions[r]->yields.items[value->index], lead);
}

/* ---- What can run early ---- */

typedef struct Search {
    Context *context;
    const Op *loop;
    Accesses *loads;
    uint8_t *seen; /* by value id: a bit for each number of loads that it was reached through */
    int budget;
    const char *obstacle;
} Search;

static void search(void *state, Value *value, int indirections)
{
    Search *s = state;
    const Op *op = value->op;
    if (s->obstacle || !region_contains(s->loop->regions[0], value->region) ||
        s->seen[value->id] >> indirections & 1)
        return;
    bool loads = op && op->code == OP_LOAD;
    if (loads && !s->seen[value->id])
        VEC_PUSH(&s->context->arena, s->loads, op);
    s->seen[value->id] |= 1 << indirections;
    if (loads && op->attr.flags & (FLAG_VOLATILE | FLAG_AGREED))
        s->obstacle = "another program may be writing what it reads";
    else if (op && !loads && op->code != OP_IF && !op_is_rematerialisable(op))
        s->obstacle = "its address or mask depends on what the loop computes";
    else if (--s->budget < 0 || indirections + loads > MOST_INDIRECTIONS + 1)
        s->obstacle = "its address or mask is too involved";
    else
        visit_sources(s->loop, value, search, s, indirections);
}

const char *expand_obstacle(Context *context, const Function *function, const Op *loop, const Op *load,
                            Accesses *loads)
{
    Search s = {context,    loop, loads, NEW_ARRAY(&context->arena, uint8_t, function->value_count),
                MOST_STEPS, NULL};
    search(&s, load->results[0], 0);
    return s.obstacle;
}

/* ---- Variables ---- */

static Frame *frame_of(Expander *x, int lead)
{
    return &x->frames[lead + 1];
}

static bool is_load(const Variable *variable)
{
    return variable->lead >= 0 && variable->old->op;
}

static void need(void *state, Value *value, int lead)
{
    Expander *x = state;
    Arena *arena = &x->rewriter->builder.context->arena;
    const Op *loop = x->pipeline->loop, *op = value->op;
    Frame *frame = frame_of(x, lead);
    if (!frame->needed)
        frame->needed = NEW_ARRAY(arena, bool, x->rewriter->from->value_count);
    if (!region_contains(loop->regions[0], value->region) || (!op && !value->index) ||
        frame->needed[value->id] || x->is_late[value->id])
        return;
    frame->needed[value->id] = true;
    bool is_carried =
        !op || (lead < 0 ? op_kind(op->code) != KIND_VIEW && op->code != OP_SPLAT && op->code != OP_CONST
                         : op->code == OP_LOAD);
    if (is_carried) {
        VEC_PUSH(arena, &x->variables, ((Variable){value, lead}));
        frame->has_variables = true;
        x->depth = max_int(x->depth, lead + (op != NULL));
    }
    if (lead >= 0 || !is_carried)
        visit_sources(loop, value, need, x, lead);
}

Expander *expand_plan(Rewriter *r, const Pipeline *pipeline)
{
    Arena *arena = &r->builder.context->arena;
    const Op *loop = pipeline->loop;
    Expander *x = NEW(arena, Expander);
    *x = (Expander){r,
                    r->state,
                    pipeline,
                    .is_late = NEW_ARRAY(arena, bool, r->from->value_count),
                    .loaded = NEW_ARRAY(arena, Value *, r->from->op_count),
                    NEW_ARRAY(arena, bool, r->from->op_count),
                    NEW_ARRAY(arena, bool, r->from->op_count)};
    const Task *tasks = pipeline->tasks.items;
    for (int t = 0; t < pipeline->tasks.count; t++) {
        x->depth = max_int(x->depth, tasks[t].lead);
        x->delays |= tasks[t].lead < 0;
        for (int i = 0; i < tasks[t].ops.count && tasks[t].lead < 0; i++)
            if (tasks[t].ops.items[i]->result_count)
                x->is_late[tasks[t].ops.items[i]->results[0]->id] = true;
    }
    for (int i = 0; i < loop->result_count; i++)
        x->is_late[loop_carried(loop)[i]->id] = x->is_late[loop->regions[0]->yields.items[i]->id];
    for (int t = 0; t < pipeline->tasks.count; t++)
        for (int i = 0; i < tasks[t].ops.count && tasks[t].lead; i++)
            visit_inputs(loop, tasks[t].ops.items[i], need, x, tasks[t].lead);
    for (int i = 0; i < pipeline->prefetched.count; i++) {
        need(x, pipeline->prefetched.items[i]->results[0], 0);
        x->is_early[pipeline->prefetched.items[i]->id] = true;
    }
    for (int i = 0; i < pipeline->replaced.count; i++)
        x->is_early[pipeline->replaced.items[i]->id] = true;
    return x;
}

/* ---- Values ---- */

/* Both arms of a branch are computed. Their loads have its condition in their masks. */
static Value *choose_arm(Remat *remat, Value *old)
{
    const Op *op = defined_by(old, OP_IF);
    if (!op || !region_contains(remat->scope, old->region))
        return NULL;
    Value *condition = remat_value(remat, op->operands[0]);
    Value *first = remat_value(remat, op->regions[0]->yields.items[old->index]);
    return build_select(&remat->rewriter->builder, condition, first,
                        remat_value(remat, op->regions[1]->yields.items[old->index]));
}

Value *expand_value(Expander *x, Value *old, int lead)
{
    return lead ? remat_value(&frame_of(x, lead)->remat, old) : rewritten(x->rewriter, old);
}

void expand_define(Expander *x, const Value *old, int lead, Value *made)
{
    (lead ? frame_of(x, lead)->remat.built : x->rewriter->map)[old->id] = made;
}

Value **expand_operands(Expander *x, const Op *op, int lead)
{
    Value **operands =
        lead ? remat_operands(&frame_of(x, lead)->remat, op) : rewritten_operands(x->rewriter, op);
    x->rewriter->builder.location = op->location;
    return operands;
}

static Value *is_wanted(Expander *x, const Op *op, int lead)
{
    Builder *b = &x->rewriter->builder;
    Value *wanted = x->pipeline->guard ? x->pipeline->guard : build_bool(b, true);
    for (; op->parent->owner != x->pipeline->loop; op = op->parent->owner) {
        Value *condition = expand_value(x, op->parent->owner->operands[0], lead);
        wanted =
            build_binary(b, OP_AND, wanted,
                         op->parent == op->parent->owner->regions[0] ? condition : build_not(b, condition));
    }
    return wanted;
}

Value *expand_is_reached(Expander *x, const Op *op, int lead)
{
    return build_binary(&x->rewriter->builder, OP_AND, frame_of(x, lead)->exists, is_wanted(x, op, lead));
}

Value *expand_load(Expander *x, const Op *load, int lead, unsigned more_flags)
{
    Builder *b = &x->rewriter->builder;
    /* Past the end, a large block is loaded for the last iteration again, which is cheaper than a mask. */
    bool repeats = more_flags & FLAG_REGISTER_STAGED && !frame_of(x, lead)->has_variables;
    Value *reached = (repeats ? is_wanted : expand_is_reached)(x, load, lead);
    Value **operands = expand_operands(x, load, lead);
    return build_load(b, operands[ACCESS_POINTER], build_binary(b, OP_AND, operands[ACCESS_MASK], reached),
                      operands[ACCESS_OTHER], load->attr.flags | more_flags);
}

Value *expand_stage(Expander *x, int lead, int stages)
{
    Builder *b = &x->rewriter->builder;
    Value *number = build_cast(b, frame_of(x, lead)->number, SCALAR_I32, 0);
    if (x->in_prologue || stages == 2)
        return x->in_prologue ? number : build_with_constant(b, OP_AND, number, 1);
    if (!lead)
        return x->stage;
    return build_select(b, build_with_constant(b, OP_LT, x->stage, stages - lead),
                        build_with_constant(b, OP_ADD, x->stage, lead),
                        build_with_constant(b, OP_ADD, x->stage, lead - stages));
}

/* ---- One step ---- */

/* The early loads from `first` on that can be made there together: no write lies between, and what they need
 * is at hand. */
static Accesses find_reloads(Expander *x, const Op *first)
{
    Context *context = x->rewriter->builder.context;
    Accesses loads = {0};
    EACH_OP(op, first->parent) {
        if (op->id > first->id && op_has_effects(op))
            break;
        Slice slice = {0};
        bool joins = op->id >= first->id && x->is_early[op->id] && !x->is_reloaded[op->id];
        for (int i = 0; i < op->operand_count && joins && op != first; i++)
            joins = slice_add(context, &slice, first->parent, op->operands[i]);
        for (int i = 0; i < slice.inputs.count; i++) {
            const Op *source = slice.inputs.items[i]->op;
            joins &= value_precedes(slice.inputs.items[i], first) ||
                     (x->is_reloaded[source->id] && x->loaded[source->id]);
        }
        if (joins)
            VEC_PUSH(&context->arena, &loads, op);
        x->is_reloaded[op->id] |= joins;
    }
    return loads;
}

static void reload_if_overlapped(Expander *x, const Op *first)
{
    Rewriter *r = x->rewriter;
    Builder *b = &r->builder;
    Accesses loads = find_reloads(x, first);
    Remat here = remat_start(r, first->parent);
    for (int id = 0; id < r->from->value_count; id++)
        here.built[id] = r->map[id];
    Value *overlaps = build_not(b, x->pipeline->guard);
    Region *then = region_open(b);
    Values early = {0};
    for (int i = 0; i < loads.count; i++) {
        const Op *load = loads.items[i];
        Value **operands = remat_operands(&here, load);
        b->location = load->location;
        if (!x->loaded[load->id]) {
            x->pipeline->reload(x, load, operands);
            continue;
        }
        VEC_PUSH(&b->context->arena, &early, x->loaded[load->id]);
        here.built[load->results[0]->id] =
            build_load(b, operands[0], operands[1], operands[2], load->attr.flags | FLAG_RARE);
        region_add_yield(b, then, here.built[load->results[0]->id]);
    }
    region_close(b);
    Region *otherwise = region_open(b);
    otherwise->yields = early;
    region_close(b);
    Value **results = build_if(b, overlaps, then, otherwise)->results;
    for (int i = 0; i < loads.count; i++)
        if (x->loaded[loads.items[i]->id])
            x->loaded[loads.items[i]->id] = *results++;
}

static bool replace_load(Rewriter *r, const Op *op)
{
    Expander *x = r->state;
    if (!x->is_early[op->id])
        return false;
    if (x->pipeline->guard && !x->is_reloaded[op->id])
        reload_if_overlapped(x, op);
    r->builder.location = op->location;
    rewrite_as(r, op->results[0], x->loaded[op->id] ? x->loaded[op->id] : x->pipeline->read(x, op));
    return true;
}

/* For copies, an early iteration is kept inside the loop's range, so that the bounds known of one hold of it
 * too.
 */
static void start_frames(Expander *x, Value *step, Value *const *variables)
{
    Builder *b = &x->rewriter->builder;
    const Region *body = x->pipeline->loop->regions[0];
    Value *last = build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, x->trip_count, 1), 1);
    for (int lead = -x->delays; lead <= x->depth; lead++) {
        Frame *frame = frame_of(x, lead);
        Value *iteration = frame->number = build_with_constant(b, OP_ADD, step, lead);
        frame->remat = remat_start(x->rewriter, body);
        frame->remat.replace = choose_arm;
        frame->exists = build_binary(b, OP_LT, iteration, x->trip_count);
        if (x->in_prologue && lead < x->depth) {
            frame->exists = build_binary(b, OP_AND, frame->exists,
                                         build_binary(b, OP_LE, build_zero(b, step->type), iteration));
            iteration = build_with_constant(b, OP_MAX, iteration, 0);
        }
        expand_define(x, body->arguments.items[0], lead,
                      lead > 0 && x->pipeline->stages && !value_equals(iteration, 0)
                          ? build_binary(b, OP_MIN, iteration, last)
                          : iteration);
    }
    for (int i = 0; i < x->variables.count; i++) {
        const Variable *variable = &x->variables.items[i];
        if (variable->lead)
            expand_define(x, variable->old, variable->lead, variables[i]);
        else
            x->loaded[variable->old->op->id] = variables[i];
    }
}

static void prefetch(Expander *x, Value **next)
{
    for (int i = 0; i < x->variables.count; i++)
        if (is_load(&x->variables.items[i]))
            next[i] = expand_load(x, x->variables.items[i].old->op, x->variables.items[i].lead + 1, 0);
}

static void advance(Expander *x, Value **variables)
{
    Builder *b = &x->rewriter->builder;
    for (int i = 0; i < x->variables.count; i++) {
        const Variable *variable = &x->variables.items[i];
        if (variable->lead < 0) {
            variables[i] = rewritten(x->rewriter, variable->old);
        } else if (!is_load(variable)) {
            Value *next = expand_value(x, yield_of(x->pipeline->loop, variable->old), variable->lead);
            variables[i] = x->in_prologue
                               ? build_select(b, frame_of(x, variable->lead)->exists, next, variables[i])
                               : next;
        }
    }
}

static void build_task(Expander *x, const Task *task)
{
    x->rewriter->builder.location = x->pipeline->loop->location;
    if (task->build)
        task->build(x, task);
    for (int i = 0; i < task->ops.count && !task->build; i++) {
        const Op *op = task->ops.items[i];
        if (task->lead)
            expand_define(x, op->results[0], task->lead,
                          remat_op(&frame_of(x, task->lead)->remat, op, op->results[0]->type));
        else
            rewrite_op(x->rewriter, op);
    }
}

/* Issues the tasks whose leads lie between two bounds. `state` holds the variables, then, but in the
 * prologue, what the old loop carries; the result is the same for the next step. */
static Values build_step(Expander *x, Value *step, Value *const *state, int lowest, int highest)
{
    Builder *b = &x->rewriter->builder;
    const Op *loop = x->pipeline->loop;
    int first = x->variables.count, count = first + (x->in_prologue ? 0 : loop->result_count);
    Values next = {arena_copy(&b->context->arena, state, sizeof(Value *) * count), count, count};
    start_frames(x, step, state);
    for (int i = first; i < count; i++) {
        const Value *carried = loop_carried(loop)[i - first];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the state holds what is carried
        expand_define(x, carried, -x->is_late[carried->id], state[i]);
    }
    /* The prefetches follow the copies that use their last results, and come ahead of the loop's own work. */
    bool has_prefetched = false;
    for (int t = 0; t < x->pipeline->tasks.count; t++) {
        const Task *task = &x->pipeline->tasks.items[t];
        if (!task->build && !has_prefetched)
            prefetch(x, next.items);
        has_prefetched |= !task->build;
        if (task->lead >= lowest && task->lead <= highest)
            build_task(x, task);
    }
    if (highest >= 0)
        advance(x, next.items);
    for (int i = first; i < count; i++) {
        Value *yield = loop->regions[0]->yields.items[i - first];
        int lead = -x->is_late[yield->id];
        next.items[i] = lead >= lowest && lead <= highest ? expand_value(x, yield, lead) : state[i];
    }
    b->location = loop->location;
    return next;
}

/* ---- Loops ---- */

/* Runs `count` steps from `first` on, and returns the state after them. */
static Values build_steps(Expander *x, int first, Value *count, Values state, int lowest)
{
    Builder *b = &x->rewriter->builder;
    if (value_equals(count, 1) && x->in_prologue)
        return build_step(x, build_integer(b, count->type, first), state.items, lowest, MOST_LEAD);
    Region *body = region_open(b);
    Value *step = build_with_constant(b, OP_ADD, region_add_argument(b, body, count->type), first);
    for (int i = 0; i < state.count; i++)
        region_add_argument(b, body, state.items[i]->type);
    int stages = x->in_prologue ? 0 : x->pipeline->stages;
    x->stage = stages > 2 ? region_add_argument(b, body, type_scalar(b->context, SCALAR_I32)) : NULL;
    body->yields = build_step(x, step, body->arguments.items + 1, lowest, MOST_LEAD);
    if (x->stage) {
        region_add_yield(b, body, expand_stage(x, 1, stages));
        region_close(b);
        VEC_PUSH(&b->context->arena, &state, build_i32(b, 0));
    } else {
        region_close(b);
    }
    const Op *loop =
        build_for(b, count, state.items, body, x->in_prologue ? (Attributes){0} : x->pipeline->loop->attr);
    return (Values){loop->results, loop->result_count, loop->result_count};
}

static Value **build_peeled(Expander *x, Values state)
{
    Builder *b = &x->rewriter->builder;
    Value *zero = build_zero(b, x->trip_count->type);
    Region *otherwise = region_open(b);
    otherwise->yields = rewritten_initial(x->rewriter, x->pipeline->loop);
    region_close(b);
    Region *then = region_open(b);
    state = build_step(x, zero, state.items, 0, 0);
    if (x->pipeline->before_loop)
        x->pipeline->before_loop(x);
    Value *more = build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, x->trip_count, 1), 1);
    state = build_step(x, x->trip_count, build_steps(x, 1, more, state, -1).items, -1, -1);
    for (int i = x->variables.count; i < state.count; i++)
        region_add_yield(b, then, state.items[i]);
    region_close(b);
    return build_if(b, build_binary(b, OP_LT, zero, x->trip_count), then, otherwise)->results;
}

void expand_build(Expander *x)
{
    Rewriter *r = x->rewriter;
    Builder *b = &r->builder;
    const Op *loop = x->pipeline->loop;
    RewriteHook hook = r->hook;
    r->hook = replace_load;
    r->state = x;
    x->trip_count = rewritten(r, loop->operands[0]);
    Values state = {0};
    for (int i = 0; i < x->variables.count; i++) {
        const Value *old = x->variables.items[i].old;
        VEC_PUSH(&b->context->arena, &state,
                 old->op ? build_zero(b, old->type) : rewritten(r, loop->operands[old->index]));
    }
    x->in_prologue = x->depth > 0;
    if (x->in_prologue)
        state = build_steps(x, -x->depth, build_integer(b, x->trip_count->type, x->depth), state, 1);
    x->in_prologue = false;
    for (int i = 0; i < loop->result_count; i++)
        VEC_PUSH(&b->context->arena, &state, rewritten(r, loop->operands[1 + i]));
    Value **results = x->delays ? build_peeled(x, state)
                                : build_steps(x, 0, x->trip_count, state, 0).items + x->variables.count;
    for (int i = 0; i < loop->result_count; i++)
        rewrite_as(r, loop->results[i], results[i]);
    r->hook = hook;
    r->state = x->state;
}
