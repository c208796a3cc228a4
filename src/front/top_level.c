/* Runs the top level of a module, a class, or a host function that a kernel is defined in.
 *
 * Statements run in order, as in Python, but one that cannot be followed does not end the run: the names that
 * it binds, and whatever it could change, become unknown. Where it is not known which way a branch or a `try`
 * goes, each way is run in an epoch of its own, and a name keeps a value only if all of them agree. */
#include "front/evaluator.h"

#include <string.h>

typedef VEC(Variables) Snapshots;

/* The body of a `try`. */
typedef struct Guarded {
    struct Guarded *outer;
    Snapshots seen; /* the variables wherever an exception may have left it */
} Guarded;

typedef struct Run {
    Front *front;
    Scope *scope;
    Guarded *guarded;
    bool supposing;           /* this is one of several ways that the run may go */
    Object *failure, *raised; /* the exception that is passing */
} Run;

static Variables snapshot(const Run *run)
{
    Variables copy = run->scope->frame->state.variables;
    copy.items = arena_copy(run->front->arena, copy.items, sizeof(Variable) * copy.count);
    copy.capacity = copy.count;
    return copy;
}

static void resume(const Run *run, Variables variables)
{
    run->scope->frame->state.variables = variables;
    run->scope->frame->state.variables = snapshot(run);
}

/* ---- Joining the ways ---- */

/* What a library binds where Triton is missing. No kernel could use it, so a kernel means `real`. */
static bool is_stand_in(Front *f, const Object *object, const Object *real, const char *name)
{
    if (!serves_kernels(real) || serves_kernels(object))
        return false;
    bool is_instance = object->kind == OBJECT_INSTANCE || *memo_slot(f, object, NULL);
    if (real->kind == OBJECT_MODULE && (is_instance || strcmp(real->scope->name, name) == 0))
        return true;
    return object->kind == OBJECT_NONE || (object->kind == OBJECT_FUNCTION && !object->function->for_kernels);
}

static bool has_named_cause(const Unknown *link)
{
    while (link && !link->name)
        link = link->cause;
    return link != NULL;
}

static Object *join_values(const Run *run, const char *name, Variable first, Variable second,
                           const Unknown *why)
{
    Front *f = run->front;
    Object *values[] = {variable_value(f, first.object), variable_value(f, second.object)};
    if (values[0] == values[1] ||
        (!values[0]->unknown && !values[1]->unknown && object_same(f, values[0], values[1])))
        return values[0];
    const char *reason =
        arena_format(f->arena, "'%s' is set here, under a condition that is not known", name);
    Object *doubt = object_unknown(f, (Unknown){.reason = reason, .location = first.assigned, .cause = why});
    for (int side = 0; side < 2; side++) {
        if (!is_stand_in(f, values[!side], values[side], name) &&
            !(values[side]->unknown && object_same(f, values[0], values[1])))
            continue;
        Object *presumed = object_twin(f, values[side]);
        presumed->unknown = doubt->unknown;
        return presumed;
    }
    expose_alias(f, values[0]);
    expose_alias(f, values[1]);
    /* For a function, the condition is the easier thing to give. */
    if (has_named_cause(why) && (serves_kernels(values[0]) || serves_kernels(values[1])) &&
        values[0]->kind != OBJECT_UNKNOWN && values[1]->kind != OBJECT_UNKNOWN)
        return doubt;
    return object_unknown(f, (Unknown){.name = name, .cause = doubt->unknown});
}

/* A name that may be unbound still has one value for any program that does not fail, unless it would then be
 * found elsewhere. */
static Object *perhaps_unbound(const Run *run, const char *name, Object *value, const Unknown *why)
{
    Front *f = run->front;
    if (run->scope->kind == SCOPE_CLASS || run->scope->starred ||
        scope_member(f, namespace_scope(f, SCOPE_PYTHON), name)) {
        expose_alias(f, value);
        return object_unknown(f, (Unknown){.name = name, .cause = why});
    }
    Object *maybe = object_new(f, OBJECT_MAYBE);
    maybe->held = value->kind == OBJECT_MAYBE ? value->held : value;
    maybe->unknown = why;
    return maybe;
}

typedef struct Join {
    const Run *run;
    Snapshots ways;
    const Unknown *why;
} Join;

static Object *join_all(Front *f, void *state)
{
    const Join *join = state;
    Frame *frame = join->run->scope->frame;
    int count = frame->names.count;
    Variables joined = {NEW_ARRAY(f->arena, Variable, count), count, count};
    for (int slot = 0; slot < count; slot++) {
        const char *name = frame->names.items[slot];
        Variable *variable = &joined.items[slot];
        const Object *last = NULL;
        bool is_unbound = false, differs = false;
        for (int i = 0; i < join->ways.count; i++) {
            const Variables *way = &join->ways.items[i];
            Variable own = slot < way->count ? way->items[slot] : (Variable){0};
            is_unbound |= !own.object || own.object->kind == OBJECT_MAYBE;
            differs |= i && own.object != last;
            if (own.object && own.object != last && variable->object)
                variable->object = join_values(join->run, name, *variable, own, join->why);
            else if (own.object && !variable->object)
                *variable = own;
            last = own.object;
        }
        if (is_unbound && differs)
            variable->object = perhaps_unbound(join->run, name, variable->object, join->why);
    }
    frame->state.variables = joined;
    return NULL;
}

/* Goes on with what the ways agree on. */
static void join(const Run *run, Snapshots ways, const Unknown *why)
{
    Object *failure = attempt_apart(run->front, join_all, &(Join){run, ways, why});
    if (failure)
        run->scope->exposed = failure->unknown;
    run->front->doubt = why;
}

/* ---- Statements that are run whole ---- */

typedef struct Step {
    Run *run;
    const Node *node, *alias;
    bool completed;
    Object *result;
} Step;

static Object *step_statement(Front *f, void *state)
{
    Step *step = state;
    execute_statement(f, step->node, NULL);
    step->completed = true;
    return NULL;
}

static Object *step_condition(Front *f, void *state)
{
    Step *step = state;
    Object *condition = evaluate_condition(f, step->node);
    step->completed = true;
    return condition;
}

static Object *step_import(Front *f, void *state)
{
    Step *step = state;
    bool is_star = strcmp(step->alias->text, "*") == 0;
    if (step->alias->first)
        trace_lookups(f, f->frame->module, step->node);
    /* Any of the module's code may then hold sys.modules as an unknown value, and still be followed. */
    bool takes_modules =
        step->node->text && strcmp(step->node->text, "sys") == 0 && strcmp(step->alias->text, "modules") == 0;
    for (int i = 0; takes_modules && i < f->frame->module->body->items.count; i++)
        trace_lookups(f, f->frame->module, f->frame->module->body->items.items[i]);
    Object *object = import_alias(f, step->node, step->alias, !is_star);
    if (is_star)
        import_all(f, object);
    else
        frame_assign(f, import_bound_name(f, step->node, step->alias), object);
    step->completed = true;
    return NULL;
}

/* Makes a name that the step may have bound unknown, or names the unknown value that it did get. */
static void settle_name(const char *name, void *state)
{
    const Step *step = state;
    Front *f = step->run->front;
    Object *value = frame_variable(f->frame, name), *cause = step->completed ? value : step->result;
    if (step->completed && (step->alias || f->frame->module->builtin))
        return;
    if (!cause || cause->kind != OBJECT_UNKNOWN || name_kind(f->frame->declarations, name) >= NAME_GLOBAL)
        return;
    if (step->completed && step->node->kind != NODE_DEF)
        trace_lookups(f, f->frame->module, step->node);
    if (!step->completed && value)
        expose_alias(f, value);
    f->builder.location = &(step->alias ? step->alias : step->node)->location;
    bool is_definable = step->run->scope->kind != SCOPE_CLASS && !f->frame->module->builtin;
    frame_assign(f, name,
                 object_unknown(f, (Unknown){.name = is_definable ? name : NULL, .cause = cause->unknown}));
}

/* False if it raises an exception that ends the block. Where nothing could catch one, the run goes on, since
 * the rest of a file that Python cannot import may still hold kernels. */
static bool take_step(Step *step, Object *(*body)(Front *, void *))
{
    Run *run = step->run;
    Front *f = run->front;
    f->try_depth += run->guarded != NULL;
    step->result = attempt_apart(f, body, step);
    f->try_depth -= run->guarded != NULL;
    Object *raised = f->raised;
    run->scope->frame->loop_depth = 0;
    state_revive(f, &run->scope->frame->state);
    bool ends = raised && (run->guarded || run->supposing);
    if (!step->completed && !raised)
        expose_code(f, f->frame, step->node);
    if (!ends && step->alias)
        settle_name(import_bound_name(f, step->node, step->alias), step);
    else if (!ends)
        find_bound_names(f, step->node, settle_name, step);
    for (Guarded *guarded = run->guarded; guarded; guarded = guarded->outer)
        VEC_PUSH(f->arena, &guarded->seen, snapshot(run));
    if (raised) {
        run->failure = step->result;
        run->raised = raised;
    }
    return !ends;
}

/* Whether a statement is `name = Class(...)`, and so gives an instance even if nothing else is known of it.
 */
static bool calls_class(Front *f, const Node *node)
{
    const Node *callee =
        node->kind == NODE_ASSIGN && node->second->kind == NODE_CALL ? node->second->first : NULL;
    const Object *object = callee && callee->kind == NODE_NAME
                               ? variable_value(f, frame_variable(f->frame, callee->text))
                               : NULL;
    return object && object->kind == OBJECT_CLASS;
}

static bool calls_partial(const Node *call)
{
    return call->first->text && strcmp(call->first->text, "partial") == 0;
}

static bool run_simple(Run *run, const Node *node)
{
    Front *f = run->front;
    if (!take_step(&(Step){.run = run, .node = node}, step_statement))
        return false;
    const Node *target = node->kind == NODE_ASSIGN ? node->items.items[0] : node;
    /* A function may get other names so, under which code that is not followed calls it. */
    if (node->kind == NODE_ASSIGN && (node->second->kind != NODE_CALL || calls_partial(node->second)))
        trace_lookups(f, f->frame->module, node);
    if (!run->scope->builtin &&
        (target->kind == NODE_NAME || node->kind == NODE_DEF || node->kind == NODE_CLASS)) {
        Object *result = frame_variable(f->frame, target->text);
        *memo_slot(f, run->scope, node) = result ? result : object_none(f);
        if (result && result->kind == OBJECT_UNKNOWN && calls_class(f, node)) /* for is_stand_in */
            *memo_slot(f, result, NULL) = result;
    }
    return true;
}

/* ---- Branches ---- */

static bool run_block(Run *run, const Node *block);

/* Runs a block that may not run, and adds where it ends to `ways` unless it raises. */
static void run_way(Run *run, const Node *block, Snapshots *ways)
{
    Front *f = run->front;
    bool supposing = run->supposing;
    int epoch = epoch_begin(f);
    run->supposing = true;
    if (run_block(run, block))
        VEC_PUSH(f->arena, ways, snapshot(run));
    run->supposing = supposing;
    f->epoch = epoch;
}

static bool end_ways(Run *run, Snapshots ways, const Unknown *why)
{
    run->front->doubt = why;
    if (ways.count) {
        join(run, ways, why);
        run->raised = NULL;
    }
    return ways.count || !(run->guarded || run->supposing);
}

static bool run_if(Run *run, const Node *node)
{
    Step test = {.run = run, .node = node->first};
    if (!take_step(&test, step_condition))
        return false;
    if (test.completed)
        return run_block(run, test.result->integer ? node->second : node->third);
    Variables before = snapshot(run);
    Snapshots ways = {0};
    run_way(run, node->second, &ways);
    resume(run, before);
    run_way(run, node->third, &ways);
    return end_ways(run, ways, test.result->unknown);
}

/* ---- `try` and `with` ---- */

/* Runs the statements of a guarded block. From the first that may raise, none is sure to run, and `doubt`
 * says why. */
static bool run_guarded(Run *run, const Node *block, Guarded *guarded, const Unknown **doubt)
{
    Front *f = run->front;
    const Unknown *earlier = f->doubt;
    int epoch = f->epoch;
    bool completed = true;
    *guarded = (Guarded){.outer = run->guarded};
    run->guarded = guarded;
    for (int i = 0; completed && i < block->items.count; i++) {
        if (!*doubt) {
            guarded->seen.count = 0;
            VEC_PUSH(f->arena, &guarded->seen, snapshot(run));
        }
        Node alone = {.items = {&block->items.items[i], 1, 1}};
        f->doubt = NULL;
        completed = run_block(run, &alone);
        if (f->doubt && !*doubt) {
            *doubt = f->doubt;
            expose_code(f, f->frame, block->items.items[i]);
            epoch_begin(f);
        }
    }
    run->guarded = guarded->outer;
    f->epoch = epoch;
    f->doubt = *doubt ? *doubt : earlier;
    return completed;
}

static void bind_unknown(const char *name, void *state)
{
    Front *f = state;
    if (name_kind(f->frame->declarations, name) < NAME_GLOBAL)
        frame_assign(f, name, object_unknown(f, (Unknown){.name = name, .cause = f->doubt}));
}

/* Joins the way through a `try` that ends here, if `completed`, with those through each handler. */
static bool run_every_way(Run *run, const Node *node, bool completed, Snapshots seen, const Unknown *why)
{
    Snapshots ways = {0};
    if (completed)
        run_way(run, node->second, &ways);
    join(run, seen, why);
    Variables interrupted = snapshot(run);
    for (int i = 0; i < node->items.count; i++) {
        const Node *handler = node->items.items[i];
        resume(run, interrupted);
        run->front->doubt = why;
        find_bound_names(run->front, handler->first, bind_unknown, run->front);
        run_way(run, handler->second, &ways);
    }
    return end_ways(run, ways, why);
}

static Object *step_handler(Front *f, void *state)
{
    Step *step = state;
    step->node = enter_handler(f, step->node, step->run->raised);
    return NULL;
}

static bool run_handlers(Run *run, const Node *node)
{
    Front *f = run->front;
    Guarded guarded;
    const Unknown *doubt = NULL;
    bool completed = run_guarded(run, node->first, &guarded, &doubt);
    if (completed && !doubt)
        return run_block(run, node->second);
    Step choice = {.run = run, .node = node};
    Object *failure = doubt ? NULL : attempt_apart(f, step_handler, &choice);
    if (doubt || failure)
        return run_every_way(run, node, completed, guarded.seen, doubt ? doubt : failure->unknown);
    if (!choice.node)
        return !(run->guarded || run->supposing);
    run->raised = NULL;
    completed = run_block(run, choice.node->second);
    leave_handler(f, choice.node);
    return completed;
}

static bool run_try(Run *run, const Node *node)
{
    Frame *frame = run->scope->frame;
    Object *handling = frame->handling, *failure = run->failure, *raised = run->raised;
    run->raised = NULL;
    bool completed = node->items.count ? run_handlers(run, node) : run_block(run, node->first);
    frame->handling = handling;
    if (run->raised) {
        failure = run->failure;
        raised = run->raised;
    }
    if (!run_block(run, node->third))
        return false;
    run->failure = failure;
    run->raised = raised;
    return completed;
}

/* The context manager is not followed, and may swallow any exception. */
static bool run_with(Run *run, const Node *node)
{
    Front *f = run->front;
    const Unknown *why = f->doubt = doubt_at(f, &node->location, "'with' is not supported at compile time");
    expose_code(f, f->frame, node->first);
    find_bound_names(f, node->first, bind_unknown, f);
    Guarded guarded;
    const Unknown *doubt = NULL;
    run_guarded(run, node->second, &guarded, &doubt);
    if (doubt)
        join(run, guarded.seen, doubt);
    f->doubt = why;
    run->raised = NULL;
    return true;
}

/* ---- Blocks and scopes ---- */

static bool run_statement(Run *run, const Node *node)
{
    bool completed = true;
    switch (node->kind) {
    case NODE_IF:
        return run_if(run, node);
    case NODE_TRY:
        return run_try(run, node);
    case NODE_WITH:
        return run_with(run, node);
    case NODE_IMPORT:
        for (int i = 0; completed && i < node->items.count; i++)
            completed =
                take_step(&(Step){.run = run, .node = node, .alias = node->items.items[i]}, step_import);
        return completed;
    case NODE_STRINGS:
    case NODE_RETURN:
        return true;
    default:
        return run_simple(run, node);
    }
}

static bool run_block(Run *run, const Node *block)
{
    Front *f = run->front;
    Scope *scope = run->scope;
    for (int i = 0; block && i < block->items.count; i++) {
        f->builder.location = &block->items.items[i]->location;
        int unread = f->unread_count, bound = scope->frame->names.count;
        bool completed = run_statement(run, block->items.items[i]);
        if (f->unread_count != unread && bound > scope->bound_before_unread)
            scope->bound_before_unread = bound;
        if (!completed)
            return false;
        if (!run->raised || run->guarded || run->supposing || scope->raised)
            continue;
        scope->failure = run->failure;
        scope->raised = run->raised;
        if (scope != f->main)
            epoch_begin(f);
    }
    return true;
}

static Object *parse_scope(Front *f, void *scope)
{
    module_parse(f, scope);
    return NULL;
}

static void bind_parameters(Front *f, const Node *definition)
{
    for (int i = 0; i < definition->first->items.count; i++) {
        const Node *parameter = definition->first->items.items[i];
        if (!parameter->text)
            continue;
        const char *reason =
            arena_format(f->arena, "'%s' is a parameter of a host function", parameter->text);
        frame_assign(f, parameter->text,
                     object_unknown(f, (Unknown){.reason = reason, .location = &parameter->location}));
    }
}

void scope_run(Front *f, Scope *scope)
{
    if (scope->started || scope->kind >= SCOPE_OPTIONS)
        return;
    scope->started = true;
    Front outer = *f;
    Object *failure = attempt(f, parse_scope, scope);
    f->frame = scope_frame(f, scope);
    f->frame->epoch = f->epoch = scope == f->main ? 0 : f->epoch;
    f->building = f->speculating = f->launching = f->recomputing = false;
    f->doubt = scope->exposed = failure ? failure->unknown : scope->exposed;
    f->most_mebibytes = MAX_MEMORY_MIB;
    f->try_depth = scope->kind == SCOPE_CLASS ? f->try_depth : 0;
    if (scope->kind == SCOPE_FUNCTION)
        bind_parameters(f, scope->definition);
    run_block(&(Run){.front = f, .scope = scope}, scope->body);
    scope->doubt = f->doubt;
    scope->finished = true;
    scope->is_whole = f->unread_count == outer.unread_count;
    f->frame = outer.frame;
    f->builder.location = outer.builder.location;
    f->building = outer.building;
    f->speculating = outer.speculating;
    f->launching = outer.launching;
    f->recomputing = outer.recomputing;
    f->epoch = outer.epoch;
    f->doubt = outer.doubt;
    f->try_depth = outer.try_depth;
    f->steps = outer.steps;
    f->most_mebibytes = outer.most_mebibytes;
    if (scope->reachable && scope->kind == SCOPE_FILE)
        expose_alias(f, object_scope(f, OBJECT_MODULE, scope));
}

void scope_run_aside(Front *f, Scope *scope)
{
    if (scope->started || scope->kind >= SCOPE_OPTIONS)
        return;
    int epoch = epoch_begin(f);
    scope_run(f, scope);
    f->epoch = epoch;
}

Object *scope_result(Front *f, const Scope *scope, const Node *statement)
{
    return *memo_slot(f, scope, statement);
}

static Object *suppose(Front *f, void *state)
{
    Step *step = state;
    f->frame = step->run->scope->frame;
    f->frame = frame_inner(f);
    epoch_begin(f);
    execute_statement(f, step->node, NULL);
    return frame_variable(f->frame, step->alias->text);
}

Object *scope_suppose(Front *f, Scope *scope, const Node *statement, const char *name)
{
    return attempt_apart(
        f, suppose,
        &(Step){.run = &(Run){.scope = scope}, .node = statement, .alias = &(Node){.text = name}});
}
