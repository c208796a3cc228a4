/* The names that statements bind, from their text alone. */
#include "front/evaluator.h"

#include <string.h>

typedef struct NameSearch {
    Front *front;
    void (*found)(const char *, void *);
    void *state;
    bool changed; /* also the names whose container may change */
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
    if (node->kind == NODE_NAME)
        search->found(node->text, search->state);
    else
        found_root(search, node);
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST || node->kind == NODE_STAR;
}

static bool visit_pattern(const Node *node, void *state)
{
    const NameSearch *search = state;
    if (node->kind == NODE_NAME)
        search->found(node->text, search->state);
    for (int i = 0; node->kind == NODE_CALL && i < node->items.count; i++)
        node_walk(search->front->context, node->items.items[i], visit_pattern, state);
    return node->kind != NODE_ATTRIBUTE && node->kind != NODE_CALL;
}

/* In a comprehension, only `:=` binds a name outside. */
static bool visit_walrus(const Node *node, void *state)
{
    if (node->kind == NODE_WALRUS)
        visit_target(node->first, state);
    return node->kind != NODE_LAMBDA;
}

static bool changes_container(const Node *callee)
{
    return callee->kind == NODE_ATTRIBUTE &&
           is_among(callee->text,
                    " append extend insert pop remove add update sort setdefault clear reverse ");
}

static bool visit_binder(const Node *node, void *state)
{
    const NameSearch *search = state;
    Context *context = search->front->context;
    search->front->steps += node->kind >= NODE_BLOCK;
    for (int i = 0; node->kind == NODE_ASSIGN && i < node->items.count; i++)
        node_walk(context, node->items.items[i], visit_target, state);
    for (int i = 0; node->kind == NODE_IMPORT && i < node->items.count; i++)
        search->found(import_bound_name(search->front, node, node->items.items[i]), search->state);
    for (int i = 0; node->kind == NODE_MATCH && i < node->items.count; i++)
        node_walk(context, node->items.items[i]->first, visit_pattern, state);
    if ((node->kind == NODE_ANNOTATED && node->second) || node->kind == NODE_AUGMENTED ||
        node->kind == NODE_WALRUS || node->kind == NODE_ITERATION || node->kind == NODE_DELETE)
        node_walk(context, node->first, visit_target, state);
    if (node->kind == NODE_AS)
        node_walk(context, node->second, visit_target, state);
    if (node->kind == NODE_COMPREHENSION)
        node_walk(context, node, visit_walrus, state);
    if (node->kind == NODE_CALL && changes_container(node->first))
        found_root(search, node->first);
    if (node->kind == NODE_DEF || node->kind == NODE_CLASS)
        search->found(node->text, search->state);
    return node->kind != NODE_DEF && node->kind != NODE_CLASS && node->kind != NODE_LAMBDA &&
           node->kind != NODE_COMPREHENSION;
}

void find_bound_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state)
{
    node_walk(f->context, node, visit_binder, &(NameSearch){f, found, state, false});
}

void find_changed_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state)
{
    node_walk(f->context, node, visit_binder, &(NameSearch){f, found, state, true});
}

bool is_among(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = strstr(names, name); at && length; at = strstr(at + 1, name))
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

bool is_spelt_jit(const Node *decorator)
{
    const Node *head = decorator->kind == NODE_CALL ? decorator->first : decorator;
    return head->kind == NODE_ATTRIBUTE && strcmp(head->text, "jit") == 0 && head->first->kind == NODE_NAME &&
           strcmp(head->first->text, "triton") == 0;
}

/* ---- Declarations ---- */

typedef struct Declarer {
    Front *front;
    Declarations *declarations;
} Declarer;

static void declare(const Declarer *d, const char *name, NameKind kind)
{
    static const NameKind kinds[] = {NAME_FREE, NAME_LOCAL, NAME_GLOBAL, NAME_NONLOCAL};
    *map_slot(d->front->arena, &d->declarations->kinds, name, strlen(name)) = (void *)&kinds[kind];
}

static void declare_local(const char *name, void *state)
{
    declare(state, name, NAME_LOCAL);
}

static bool visit_declaration(const Node *node, void *state)
{
    const Declarer *d = state;
    for (int i = 0; node->kind == NODE_GLOBAL && i < node->items.count; i++)
        declare(d, node->items.items[i]->text, *node->text == 'g' ? NAME_GLOBAL : NAME_NONLOCAL);
    d->declarations->suspends |= node->kind == NODE_SUSPEND;
    return node->kind != NODE_DEF && node->kind != NODE_CLASS && node->kind != NODE_LAMBDA;
}

const Declarations *declarations_of(Front *f, const Node *definition)
{
    void **memo = memo_slot(f, definition, definition);
    if (*memo)
        return *memo;
    Declarer d = {f, *memo = NEW(f->arena, Declarations)};
    for (int i = 0; i < definition->first->items.count; i++) {
        const Node *parameter = definition->first->items.items[i];
        if (parameter->kind == NODE_PARAMETER && parameter->text)
            declare_local(parameter->text, &d);
    }
    find_bound_names(f, definition->second, declare_local, &d);
    node_walk(f->context, definition->second, visit_declaration, &d);
    d.declarations->suspends |=
        strncmp(definition->location.source->text + definition->start, "async", 5) == 0;
    return d.declarations;
}

NameKind name_kind(const Declarations *declarations, const char *name)
{
    const NameKind *kind = declarations ? map_get(&declarations->kinds, name, strlen(name)) : NULL;
    return kind ? *kind : NAME_FREE;
}
