/* Modules and classes, evaluated lazily.
 *
 * A scope is never run from top to bottom. Its statements are indexed by the names that they bind, and a
 * look-up evaluates only the last statement that binds the name, and the conditions of the branches around
 * it. */
#include "front/evaluator.h"

#include <limits.h>
#include <string.h>

/* An `if` or a `try`. Branch 0 is its body, and branch 1 its `else` or its first handler. */
typedef struct Decision {
    const Node *node;
    Place place;
    Object *outcome; /* True for branch 0, False for branch 1, or unknown */
} Decision;

struct Guard {
    const Guard *outer;
    Decision *decision;
    int branch;
};

/* ---- The names that a statement binds ---- */

typedef struct NameSearch {
    Front *front;
    void (*found)(const char *, void *);
    void *state;
    bool rebound, changed; /* which to find: names that get a new value; those whose container may change */
} NameSearch;

static void found_root(const NameSearch *search, const Node *node)
{
    while (node->kind == NODE_ATTRIBUTE || node->kind == NODE_SUBSCRIPT)
        node = node->first;
    if (search->changed && node->kind == NODE_NAME)
        search->found(node->text, search->state);
}

static bool visit_target(const Node *node, void *state)
{
    const NameSearch *search = state;
    if (node->kind != NODE_NAME)
        found_root(search, node);
    else if (search->rebound)
        search->found(node->text, search->state);
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST || node->kind == NODE_STAR;
}

static bool changes_container(const Node *callee)
{
    static const char *const methods[] = {"append",  "extend",  "insert", "pop",        "remove",
                                          "add",     "update",  "sort",   "setdefault", "clear",
                                          "reverse", "discard", "popitem"};
    for (int i = 0; callee->kind == NODE_ATTRIBUTE && i < COUNT_OF(methods); i++)
        if (strcmp(callee->text, methods[i]) == 0)
            return true;
    return false;
}

static bool visit_binder(const Node *node, void *state)
{
    const NameSearch *search = state;
    Context *context = search->front->context;
    spend(search->front, node->kind >= NODE_BLOCK);
    for (int i = 0; node->kind == NODE_ASSIGN && i < node->items.count; i++)
        node_walk(context, node->items.items[i], visit_target, state);
    for (int i = 0; search->rebound && node->kind == NODE_IMPORT && i < node->items.count; i++)
        search->found(import_bound_name(search->front, node, node->items.items[i]), search->state);
    if ((node->kind == NODE_ANNOTATED && node->second) || node->kind == NODE_AUGMENTED ||
        node->kind == NODE_WALRUS || node->kind == NODE_ITERATION || node->kind == NODE_DELETE)
        node_walk(context, node->first, visit_target, state);
    if ((node->kind == NODE_CALL && changes_container(node->first)) ||
        (node->kind == NODE_AUGMENTED && !search->rebound))
        found_root(search, node->first);
    if (search->rebound && (node->kind == NODE_DEF || node->kind == NODE_CLASS))
        search->found(node->text, search->state);
    return node->kind != NODE_DEF && node->kind != NODE_CLASS && node->kind != NODE_LAMBDA &&
           node->kind != NODE_COMPREHENSION;
}

void find_bound_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state)
{
    node_walk(f->context, node, visit_binder, &(NameSearch){f, found, state, true, true});
}

/* ---- The index ---- */

typedef struct Indexer {
    Front *front;
    Place place;
    const Node *statement, *alias;
} Indexer;

static void add_binding(const char *name, void *state)
{
    Indexer *indexer = state;
    Arena *arena = indexer->front->arena;
    Scope *scope = indexer->place.scope;
    Binding *binding = NEW(arena, Binding);
    void **latest = map_slot(arena, &scope->latest, name, strlen(name));
    *binding = (Binding){name, indexer->statement, indexer->alias, indexer->place, *latest, NULL, false};
    *latest = binding;
    if (strcmp(name, "*") != 0)
        VEC_PUSH(arena, &scope->bindings, binding);
}

static const char *global_key(Front *f, const char *name)
{
    return arena_format(f->arena, "global %s", name);
}

/* Host code may call a function with a `global` statement at any time, so kernels cannot trust those names.
 */
static void index_globals(Indexer *indexer, const Node *function)
{
    Front *f = indexer->front;
    for (int i = 0; i < function->second->items.count; i++) {
        const Node *statement = function->second->items.items[i];
        for (int j = 0; statement->kind == NODE_GLOBAL && j < statement->items.count; j++) {
            const char *key = global_key(f, statement->items.items[j]->text);
            *map_slot(f->arena, &indexer->place.scope->latest, key, strlen(key)) = statement->items.items[j];
        }
    }
}

static void index_block(Indexer *indexer, const Node *block);

static void index_branch(Indexer *indexer, Decision *decision, int branch, const Node *block)
{
    Guard guard = {indexer->place.guard, decision, branch};
    indexer->place.guard = arena_copy(indexer->front->arena, &guard, sizeof guard);
    index_block(indexer, block);
    indexer->place.guard = guard.outer;
}

static void index_decision(Indexer *indexer, const Node *node)
{
    Decision *decision = NEW(indexer->front->arena, Decision);
    *decision = (Decision){node, indexer->place, NULL};
    if (node->kind == NODE_IF) {
        indexer->statement = node->first;
        find_bound_names(indexer->front, node->first, add_binding, indexer);
        index_branch(indexer, decision, 0, node->second);
        index_branch(indexer, decision, 1, node->third);
        return;
    }
    index_branch(indexer, decision, 0, node->first);
    index_branch(indexer, decision, 0, node->second);
    for (int i = 0; i < node->items.count; i++)
        index_branch(indexer, decision, 1 + i, node->items.items[i]->second);
    index_block(indexer, node->third);
}

static void index_block(Indexer *indexer, const Node *block)
{
    for (int i = 0; block && i < block->items.count; i++) {
        const Node *node = indexer->statement = block->items.items[i];
        indexer->alias = NULL;
        indexer->place.order++;
        if (node->kind == NODE_IF || node->kind == NODE_TRY) {
            index_decision(indexer, node);
        } else if (node->kind == NODE_WITH) {
            index_block(indexer, node->second);
        } else if (node->kind == NODE_IMPORT) {
            for (int j = 0; j < node->items.count; j++) {
                indexer->alias = node->items.items[j];
                add_binding(import_bound_name(indexer->front, node, indexer->alias), indexer);
            }
        } else {
            find_bound_names(indexer->front, node, add_binding, indexer);
        }
        if (node->kind == NODE_DEF)
            index_globals(indexer, node);
    }
}

const Bindings *scope_bindings(Front *f, Scope *scope)
{
    if (!scope->indexed) {
        module_parse(f, scope);
        Indexer indexer = {.front = f, .place = {.scope = scope}};
        const Nodes *parameters = scope->kind == SCOPE_FUNCTION ? &scope->definition->first->items : NULL;
        for (int i = 0; parameters && i < parameters->count; i++)
            if ((indexer.statement = parameters->items[i])->text)
                add_binding(indexer.statement->text, &indexer);
        index_block(&indexer, scope->body);
        scope->indexed = true;
    }
    return &scope->bindings;
}

Scope *scope_nested(Front *f, const Node *definition, Place outer)
{
    Scope *scope = NEW(f->arena, Scope);
    const Scope *parent = outer.scope;
    *scope = (Scope){.kind = definition->kind == NODE_CLASS ? SCOPE_CLASS : SCOPE_FUNCTION,
                     .name = parent->builtin ? arena_format(f->arena, "%s.%s", parent->name, definition->text)
                                             : definition->text,
                     .folder = parent->folder,
                     .builtin = parent->builtin,
                     .partial = parent->partial,
                     .body = definition->second,
                     .definition = definition,
                     .outer = outer};
    if (scope->kind == SCOPE_FUNCTION)
        scope->outer.order = INT_MAX;
    return scope;
}

Place scope_end(Scope *scope)
{
    return (Place){scope, INT_MAX, NULL};
}

/* ---- The value of one binding ---- */

static void enter_place(Front *f, Place place, const Node *statement)
{
    int call_depth = f->frame->call_depth;
    f->frame = frame_new(f, place);
    f->frame->call_depth = call_depth;
    f->building = false;
    point_at(f, statement);
    descend(f);
}

typedef struct Rebinding {
    const char *name;
    bool found;
} Rebinding;

static void match_name(const char *name, void *state)
{
    Rebinding *rebinding = state;
    rebinding->found |= strcmp(name, rebinding->name) == 0;
}

static bool is_changeable(const Object *object)
{
    return object->kind == OBJECT_INSTANCE || (object->kind >= OBJECT_LIST && object->kind <= OBJECT_DICT);
}

static Object *deep_copy(Front *f, Object *object)
{
    if (!is_changeable(object) && object->kind != OBJECT_TUPLE)
        return object;
    Object *copy = object_copy(f, object);
    descend(f);
    for (int i = 0; i < copy->items.count; i++)
        copy->items.items[i] = deep_copy(f, copy->items.items[i]);
    ascend(f);
    return copy;
}

static void take_copy(const char *name, void *state)
{
    Front *f = state;
    Object *earlier = frame_slot(f->frame, name) < 0 ? scope_lookup(f, f->frame->place, name) : NULL;
    if (earlier && is_changeable(earlier))
        frame_assign(f, name, deep_copy(f, earlier));
}

/* Statements run in any order, and once for each name that they bind, so each changes copies of its own. */
static void copy_what_changes(Front *f, const Node *statement)
{
    node_walk(f->context, statement, visit_binder, &(NameSearch){f, take_copy, f, false, true});
}

static Object *compute_binding(Front *f, void *state)
{
    const Binding *binding = state;
    const Node *statement = binding->statement;
    enter_place(f, binding->place, statement);
    if (binding->alias)
        return import_alias(f, binding->place.scope, statement, binding->alias);
    if (statement->kind == NODE_PARAMETER)
        fail(f, "'%s' is a parameter of a host function", binding->name);
    Rebinding rebinding = {binding->name, false};
    node_walk(f->context, statement, visit_binder, &(NameSearch){f, match_name, &rebinding, true, false});
    if (!rebinding.found) {
        /* Such as `module.flag = 1`, which leaves the name as it was. */
        Object *earlier = scope_lookup(f, binding->place, binding->name);
        if (!earlier || !is_changeable(earlier))
            return earlier;
        f->frame->try_depth = 1;
    }
    copy_what_changes(f, statement);
    execute_statement(f, statement, NULL);
    int slot = frame_slot(f->frame, binding->name);
    return slot >= 0 ? f->frame->state.variables.items[slot].object
                     : scope_lookup(f, binding->place, binding->name);
}

Object *binding_value(Front *f, Binding *binding)
{
    if (binding->value || binding->evaluating)
        return binding->value;
    binding->evaluating = true;
    Object *value = attempt(f, compute_binding, binding);
    binding->evaluating = false;
    if (value && value->kind == OBJECT_UNKNOWN && !binding->place.scope->builtin &&
        !(binding->alias && value->unknown->cause)) {
        const Unknown *cause = value->unknown;
        const Location *location = &(binding->alias ? binding->alias : binding->statement)->location;
        value = object_unknown(f, binding->alias
                                      ? (Unknown){binding->name, cause->reason, location, NULL, cause->raised}
                                      : (Unknown){binding->name, NULL, location, cause, false});
    }
    return binding->value = value;
}

/* ---- Branches ---- */

/* A `try` succeeds if its imports, and whatever else it computes, do. */
static Object *try_outcome(Front *f, const Decision *decision)
{
    const Node *body = decision->node->first;
    f->frame->try_depth = 1;
    for (int i = 0; i < body->items.count; i++) {
        const Node *statement = body->items.items[i];
        copy_what_changes(f, statement);
        execute_statement(f, statement, NULL);
        for (int slot = 0; slot < f->frame->state.variables.count; slot++)
            if (f->frame->state.variables.items[slot].object)
                require_known(f, f->frame->state.variables.items[slot].object);
    }
    return object_bool(f, true);
}

static Object *compute_decision(Front *f, void *state)
{
    const Decision *decision = state;
    enter_place(f, decision->place, decision->node);
    if (decision->node->kind == NODE_TRY)
        return try_outcome(f, decision);
    copy_what_changes(f, decision->node->first);
    return evaluate_condition(f, decision->node->first);
}

static Object *decide(Front *f, Decision *decision)
{
    if (!decision->outcome) {
        decision->outcome = object_unknown(
            f, (Unknown){.reason = "this branch depends on itself", .location = &decision->node->location});
        decision->outcome = attempt(f, compute_decision, decision);
        if (decision->node->kind == NODE_TRY && decision->outcome->kind == OBJECT_UNKNOWN &&
            decision->outcome->unknown->raised)
            decision->outcome = object_bool(f, false);
    }
    return decision->outcome;
}

/* Whether the branches around a binding are taken, as seen from inside `granted`: True, False or unknown. */
static Object *is_taken(Front *f, const Guard *guard, const Guard *granted)
{
    if (!guard)
        return object_bool(f, true);
    spend(f, 1);
    for (const Guard *own = granted; own; own = own->outer)
        if (own->decision == guard->decision)
            return object_bool(f, own->branch == guard->branch);
    Object *outer = is_taken(f, guard->outer, granted);
    if (outer == object_bool(f, false))
        return outer;
    Object *outcome = decide(f, guard->decision);
    if (outcome->kind == OBJECT_UNKNOWN)
        return outer->kind == OBJECT_UNKNOWN ? outer : outcome;
    return guard->branch == !outcome->integer ? outer : object_bool(f, false);
}

bool binding_is_reachable(Front *f, const Binding *binding)
{
    return is_taken(f, binding->place.guard, NULL) != object_bool(f, false);
}

/* ---- Look-ups ---- */

static Object *starred_member(Front *f, Binding *star, const char *name)
{
    Object *module = binding_value(f, star);
    if (!module || star->evaluating || (module->kind != OBJECT_MODULE && module->kind != OBJECT_CLASS))
        return NULL;
    star->evaluating = true;
    Object *exported = module->scope->builtin ? NULL : scope_member(f, module->scope, "__all__");
    bool listed = exported && is_sequence(exported)
                      ? objects_find(f, &exported->items, object_string(f, name)) >= 0
                      : *name != '_';
    Object *member = listed ? scope_member(f, module->scope, name) : NULL;
    star->evaluating = false;
    return member;
}

static bool serves_kernels(const Object *object)
{
    return (object->kind == OBJECT_MODULE && object->scope->builtin) || object->kind == OBJECT_BUILTIN ||
           (object->kind == OBJECT_FUNCTION && object->function->jit);
}

/* What a library binds where Triton is missing: no kernel could use it. */
static bool is_stand_in(const Object *object, const Object *real)
{
    if (object->kind == OBJECT_UNKNOWN)
        return object->unknown->raised || real->kind == OBJECT_MODULE;
    return !serves_kernels(object) && (object->kind == OBJECT_NONE || object->kind == OBJECT_FUNCTION ||
                                       object->kind == OBJECT_INSTANCE || object->kind == OBJECT_CLASS);
}

/* Of values under conditions that cannot be known: the only one that a kernel could mean, or NULL. */
static Object *only_choice(Front *f, const Objects *candidates)
{
    Object *choice = candidates->items[0];
    for (int i = 0; i < candidates->count && !serves_kernels(choice); i++)
        choice = serves_kernels(candidates->items[i]) ? candidates->items[i] : choice;
    for (int i = 0; i < candidates->count; i++)
        if (!object_same(f, choice, candidates->items[i]) &&
            !(serves_kernels(choice) && is_stand_in(candidates->items[i], choice)))
            return NULL;
    return choice;
}

static Object *resolve(Front *f, Place place, const char *name)
{
    scope_bindings(f, place.scope);
    Binding *named = map_get(&place.scope->latest, name, strlen(name)),
            *star = map_get(&place.scope->latest, "*", 1);
    Objects candidates = {0};
    Object *doubt = NULL;
    while (named || star) {
        Binding **next = !star || (named && named->place.order > star->place.order) ? &named : &star,
                *binding = *next;
        *next = binding->earlier;
        spend(f, 1);
        Object *taken =
            binding->place.order < place.order ? is_taken(f, binding->place.guard, place.guard) : NULL;
        if (!taken || taken == object_bool(f, false))
            continue;
        Object *value = next == &star ? starred_member(f, binding, name) : binding_value(f, binding);
        if (!value)
            continue;
        VEC_PUSH(f->arena, &candidates, value);
        if (taken->kind != OBJECT_UNKNOWN)
            break;
        if (!doubt)
            doubt = object_unknown(
                f, (Unknown){
                       NULL,
                       arena_format(f->arena, "'%s' is set here, under a condition that is not known", name),
                       &binding->statement->location, taken->unknown, false});
    }
    Object *choice = candidates.count ? only_choice(f, &candidates) : NULL;
    bool named_cause = false;
    for (const Unknown *link = doubt ? doubt->unknown : NULL; link; link = link->cause)
        named_cause |= link->name != NULL;
    if (choice || !doubt)
        return choice;
    /* For a function, the condition is the easier thing to give. */
    return named_cause && serves_kernels(candidates.items[0])
               ? doubt
               : object_unknown(f, (Unknown){.name = name, .reason = NULL, .cause = doubt->unknown});
}

static Object *lookup_in(Front *f, Place place, const char *name)
{
    Scope *scope = place.scope;
    if (scope->kind >= SCOPE_OPTIONS)
        return namespace_member(f, scope, name);
    Object *object =
        scope->builtin || scope->kind == SCOPE_CLASS ? NULL : definition_for_name(f, scope, name);
    if (object)
        return object;
    object = resolve(f, place, name);
    if (!object || !f->frame->jit || scope->builtin || object->kind == OBJECT_MODULE)
        return object;
    const char *key = global_key(f, name);
    const Node *changer = map_get(&scope->latest, key, strlen(key));
    return changer ? object_unknown(
                         f, (Unknown){name, "a host function may change it", &changer->location, NULL, false})
                   : object;
}

Object *scope_member(Front *f, Scope *scope, const char *name)
{
    return lookup_in(f, scope_end(scope), name);
}

/* What a module knows without an import. */
static Object *implicit_name(Front *f, const Scope *scope, const char *name)
{
    const char *extension = scope->body ? strrchr(scope->body->location.source->path, '.') : NULL;
    bool knows_triton = !extension || strcmp(extension, ".py") != 0;
    if (knows_triton && (strcmp(name, "tl") == 0 || strcmp(name, "triton") == 0))
        return object_scope(f, OBJECT_MODULE,
                            namespace_scope(f, name[1] == 'l' ? SCOPE_LANGUAGE : SCOPE_TRITON));
    if (scope->builtin && strcmp(name, "prim") == 0)
        return object_scope(f, OBJECT_MODULE, namespace_scope(f, SCOPE_PRIMITIVES));
    if (strcmp(name, "__name__") == 0)
        return object_string(f, scope->name);
    return namespace_member(f, namespace_scope(f, SCOPE_PYTHON), name);
}

Object *scope_lookup(Front *f, Place place, const char *name)
{
    for (;; place = place.scope->outer) {
        Object *object = lookup_in(f, place, name);
        if (object || !place.scope->outer.scope)
            return object ? object : implicit_name(f, place.scope, name);
    }
}
