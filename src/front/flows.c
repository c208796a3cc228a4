/* A graph of the places that may hold a module which was looked up. See flows.h. */
#include "front/flows.h"

#include "front/survey.h"

#include <assert.h>
#include <string.h>

enum { DEEPEST_VALUE = 32, MOST_MOVES = 1 << 20 };

/* The first few are functions. */
static const char *const lookups[] = {"getmodule", "import_module", "__import__", "resolve_name",
                                      "modules",   "f_globals",     "f_locals"};
enum { LOOKUP_FUNCTIONS = 4 };

typedef struct Place Place;

typedef struct Piece {
    const Node *code;
    const void *owner;
    const char *class_name; /* of a method */
    Place *patches;         /* it holds something once running the piece may patch a module */
} Piece;

/* A module, a container of some, or the dict of one's names. */
typedef struct Held {
    const Piece *origin; /* which looked it up, or got it from a call or a global; NULL while in those */
    bool imports, is_namespace;
    int methods;  /* of a patch: through how many its callers have been traced */
    bool is_part; /* it is an attribute of one, and so perhaps a class or another module */
} Held;

typedef struct Edge {
    Place *to;
    const Piece *piece;
} Edge;

typedef enum PlaceKind {
    PLACE_PLAIN,
    PLACE_GLOBAL,
    PLACE_ATTRIBUTE,
    PLACE_PATCHER, /* it holds something if a function of its name may patch a module */
    PLACE_RESULT,
    PLACE_ARGUMENTS,       /* those of a function */
    PLACE_OPENS,           /* it gives the namespace of what it gets */
    PLACE_TAKES_ITEM,      /* it gives an item, which of a namespace is an attribute */
    PLACE_TAKES_PART,      /* it gives an attribute of what it gets */
    PLACE_SETS_ATTRIBUTE,  /* under a computed name */
    PLACE_SETS_ITEM,       /* which matters for a namespace */
    PLACE_STORES,          /* the attribute of its name */
    PLACE_READS_ATTRIBUTE, /* of its name */
    PLACE_PATCHES,         /* a piece's own */
} PlaceKind;

struct Place {
    PlaceKind kind;
    const char *name;
    VEC(Held) held;
    VEC(Edge) edges;
};

typedef struct Move {
    Edge edge;
    Held held;
} Move;

struct Flows {
    Front *front;
    Map scopes, names_of_sys;
    VEC(Piece) waiting; /* until something is looked up, which in most programs is never */
    int most_methods, read, moved;
    bool has_started;
    VEC(Move) moves;
    VEC(Finding) findings;
};

/* The piece that is being added, and the function in it that is being read. */
typedef struct Reader {
    Flows *flows;
    const Piece *piece;
    const Node *function;
    const char *class_name;
    const struct Reader *outer;
} Reader;

/* ---- The graph ---- */

/* What is kept for each name that is no function's own. */
typedef enum Aspect { ASPECT_VALUE, ASPECT_RESULT, ASPECT_ARGUMENTS, ASPECT_PATCHES, ASPECT_COUNT } Aspect;

static Place *place_new(Flows *flows, PlaceKind kind, const char *name)
{
    return arena_copy(flows->front->arena, &(Place){.kind = kind, .name = name}, sizeof(Place));
}

static Map *names_in(Flows *flows, const void *scope)
{
    void **names = map_slot(flows->front->arena, &flows->scopes, &scope, sizeof scope);
    return *names ? *names : (*names = NEW(flows->front->arena, Map));
}

static Place *shared_by(Flows *flows, const void *owner, const char *name, Aspect aspect)
{
    assert(name);
    static const PlaceKind kinds[] = {PLACE_GLOBAL, PLACE_RESULT, PLACE_ARGUMENTS, PLACE_PATCHER};
    Arena *arena = flows->front->arena;
    Place **places = (Place **)map_slot(arena, names_in(flows, owner), name, strlen(name));
    if (!*places) {
        *places = NEW_ARRAY(arena, Place, ASPECT_COUNT);
        for (int i = 0; i < ASPECT_COUNT; i++)
            (*places)[i] = (Place){.kind = kinds[i], .name = name};
    }
    return *places + aspect;
}

static Place *shared(const Reader *r, const char *name, Aspect aspect)
{
    return shared_by(r->flows, r->piece->owner, name, aspect);
}

static void move(Flows *flows, Edge edge, Held held)
{
    VEC_PUSH(flows->front->arena, &flows->moves, ((Move){edge, held}));
}

static void join(Flows *flows, Place *from, Edge edge)
{
    VEC_PUSH(flows->front->arena, &from->edges, edge);
    for (int i = 0; i < from->held.count; i++)
        move(flows, edge, from->held.items[i]);
}

static void link_places(const Reader *r, Place *from, Place *to)
{
    join(r->flows, from, (Edge){to, r->piece});
}

static void report(Flows *flows, const Move *m)
{
    static const struct {
        PlaceKind place;
        FindingKind kind;
    } kinds[] = {{PLACE_GLOBAL, FINDING_USERS},
                 {PLACE_ATTRIBUTE, FINDING_USERS},
                 {PLACE_PATCHER, FINDING_CALLERS},
                 {PLACE_RESULT, FINDING_USERS},
                 {PLACE_ARGUMENTS, FINDING_CALLEE},
                 {PLACE_STORES, FINDING_STORE},
                 {PLACE_READS_ATTRIBUTE, FINDING_ATTRIBUTE},
                 {PLACE_PATCHES, FINDING_PATCH}};
    for (int i = 0; m->edge.piece && i < COUNT_OF(kinds); i++)
        if (kinds[i].place == m->edge.to->kind)
            VEC_PUSH(flows->front->arena, &flows->findings,
                     ((Finding){kinds[i].kind, m->edge.to->name, m->edge.piece->class_name,
                                m->edge.piece->owner, m->held.imports}));
}

static void arrive(Flows *flows, Move m)
{
    Place *place = m.edge.to;
    Held held = m.held;
    bool is_named = place->kind >= PLACE_GLOBAL && place->kind <= PLACE_ARGUMENTS;
    if (held.is_part && is_named && m.edge.piece &&
        (place->kind != PLACE_GLOBAL || m.edge.piece->patches->name))
        return;
    /* An argument that comes back is taken to stay with its caller, which still has it under its own name. */
    if (place->kind == PLACE_RESULT && held.origin && held.origin != m.edge.piece)
        return;
    held.methods += place->kind == PLACE_PATCHER && m.edge.piece && m.edge.piece->class_name;
    if (held.methods > flows->most_methods)
        return;
    bool is_shared = (is_named && place->kind != PLACE_ARGUMENTS) || place->kind == PLACE_PATCHES;
    if (place->kind == PLACE_TAKES_PART || (place->kind == PLACE_TAKES_ITEM && held.is_namespace))
        held = (Held){held.origin, held.imports, .is_part = true};
    held.origin = is_shared ? NULL : held.origin ? held.origin : m.edge.piece;
    held.is_namespace |= place->kind == PLACE_OPENS;
    for (int i = 0; i < place->held.count; i++) {
        const Held *old = &place->held.items[i];
        if (old->origin == held.origin && old->imports == held.imports &&
            old->is_namespace == held.is_namespace && old->is_part == held.is_part &&
            old->methods <= held.methods)
            return;
    }
    VEC_PUSH(flows->front->arena, &place->held, held);
    report(flows, &m);
    if (held.origin &&
        (place->kind == PLACE_SETS_ATTRIBUTE || (place->kind == PLACE_SETS_ITEM && held.is_namespace)))
        move(flows, (Edge){held.origin->patches, held.origin}, (Held){.imports = held.imports});
    for (int i = 0; i < place->edges.count; i++)
        move(flows, place->edges.items[i], held);
}

/* Arguments go the other way. */
static void join_aspects(Flows *flows, Place *name, Place *other, const Piece *piece)
{
    for (Aspect i = 0; i < ASPECT_COUNT; i++)
        join(flows, (i == ASPECT_ARGUMENTS ? other : name) + i,
             (Edge){(i == ASPECT_ARGUMENTS ? name : other) + i, piece});
}

static void alias(const Reader *r, const char *name, const char *other)
{
    join_aspects(r->flows, shared(r, name, 0), shared(r, other, 0), r->piece);
}

/* ---- Values ---- */

static bool is_spelt(const Node *node, const char *names)
{
    return (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE) && is_among(node->text, names);
}

static Place *scoped(const Reader *r, const void *scope, PlaceKind kind, const char *name)
{
    void **slot = map_slot(r->flows->front->arena, names_in(r->flows, scope), name, strlen(name));
    return *slot ? *slot : (*slot = place_new(r->flows, kind, name));
}

/* Those of comprehensions are the piece's own. */
static Place *variable(const Reader *r, const char *name)
{
    assert(r);
    for (const Reader *around = r; around; around = around->outer)
        if (around->function &&
            name_kind(declarations_of(r->flows->front, around->function), name) == NAME_LOCAL)
            return scoped(r, around->function, PLACE_PLAIN, name);
    Place *own = map_get(names_in(r->flows, r->piece), name, strlen(name));
    return own ? own : shared(r, name, ASPECT_VALUE);
}

static void declare(const char *name, void *state)
{
    const Reader *r = state;
    scoped(r, r->piece, PLACE_PLAIN, name);
}

static void declare_iterations(const Reader *r, const Node *comprehension)
{
    for (int i = 0; i < comprehension->items.count; i++)
        find_bound_names(r->flows->front, comprehension->items.items[i], declare, (void *)r);
}

/* That of a global, which may be a module, is a global. Any other is its file's own. */
static Place *attribute(const Reader *r, const Node *node)
{
    const Node *root = node;
    while (root->kind == NODE_ATTRIBUTE)
        root = root->first;
    if (root->kind == NODE_NAME && variable(r, root->text)->kind == PLACE_GLOBAL)
        return shared(r, node->text, ASPECT_VALUE);
    const void *file =
        r->piece->owner ? (const char *)r->piece->owner + 1 : (const void *)node->location.source;
    return scoped(r, file, PLACE_ATTRIBUTE, node->text);
}

static bool is_table_of_modules(const Reader *r, const Node *node)
{
    const char *owner =
        node->kind == NODE_ATTRIBUTE && is_spelt(node, " modules ") ? node->first->text : NULL;
    return owner && (strcmp(owner, "sys") == 0 || map_get(&r->flows->names_of_sys, owner, strlen(owner)));
}

/* Whether a look-up under this key gives the code's own module, or one that has no file here. */
static bool is_harmless_key(const Reader *r, const Node *key)
{
    const char *name = string_literal(r->flows->front, key);
    r->flows->front->steps = 0; /* reading must not stop half way */
    return name ? !module_may_be_on_disk(r->flows->front, name)
                : key && is_spelt(key, " __name__ ") && key->kind == NODE_NAME;
}

static void pour(const Reader *r, const Node *value, Place *to, int depth);

static void pour_through(const Reader *r, const Node *value, PlaceKind kind, Place *to, int depth)
{
    Place *between = place_new(r->flows, kind, NULL);
    link_places(r, between, to);
    pour(r, value, between, depth);
}

static void pour_call(const Reader *r, const Node *call, Place *to, int depth)
{
    const Node *callee = call->first, *first = call->items.count ? call->items.items[0] : NULL;
    bool looks_up = is_spelt(callee, " import_module __import__ ") ||
                    (callee->kind == NODE_ATTRIBUTE && is_spelt(callee->first, " modules "));
    if (!callee->text || (looks_up && is_harmless_key(r, first)))
        return;
    /* So many objects have these methods that their names say nothing. */
    if (callee->kind == NODE_NAME || !is_spelt(callee, " get pop load "))
        link_places(r, shared(r, callee->text, ASPECT_RESULT), to);
    if (is_spelt(callee, " vars "))
        pour_through(r, first, PLACE_OPENS, to, depth);
    if (is_spelt(callee, " getattr "))
        pour_through(r, first, PLACE_TAKES_PART, to, depth);
    if (callee->kind == NODE_ATTRIBUTE && is_spelt(callee, " get values items copy pop setdefault "))
        pour_through(r, callee->first, PLACE_TAKES_ITEM, to, depth);
    if (is_spelt(callee, " list tuple set dict sorted reversed iter next filter enumerate zip chain cast "
                         "reload reduce "))
        for (int i = 0; i < call->items.count; i++)
            pour(r, call->items.items[i], to, depth);
}

/* Lets whatever an expression may give flow to a place. */
static void pour(const Reader *r, const Node *value, Place *to, int depth)
{
    if (!value || ++depth > DEEPEST_VALUE)
        return;
    switch (value->kind) {
    case NODE_NAME:
        link_places(r, variable(r, value->text), to);
        return;
    case NODE_ATTRIBUTE:
        if (is_spelt(value, " __dict__ __globals__ "))
            pour_through(r, value->first, PLACE_OPENS, to, depth);
        if (is_table_of_modules(r, value) || is_spelt(value, " f_globals f_locals "))
            move(r->flows, (Edge){to, r->piece}, (Held){.is_namespace = *value->text == 'f'});
        if (strncmp(value->text, "__", 2) == 0)
            return;
        link_places(r, attribute(r, value), to);
        pour_through(r, value->first, PLACE_TAKES_PART, to, depth);
        return;
    case NODE_SUBSCRIPT:
        if (!is_spelt(value->first, " modules ") || !is_harmless_key(r, value->second))
            pour_through(r, value->first, PLACE_TAKES_ITEM, to, depth);
        return;
    case NODE_CALL:
        pour_call(r, value, to, depth);
        return;
    case NODE_COMPREHENSION:
        declare_iterations(r, value);
        pour(r, value->first, to, depth);
        return;
    case NODE_COMPARE:
    case NODE_UNARY:
    case NODE_STRINGS:
    case NODE_LAMBDA:
        return;
    default:
        pour(r, value->kind == NODE_CONDITIONAL ? value->third : value->first, to, depth);
        pour(r, value->second, to, depth);
        for (int i = 0; i < value->items.count; i++)
            pour(r, value->items.items[i], to, depth);
    }
}

static void pour_into(const Reader *r, const Node *value, PlaceKind kind, const char *name)
{
    pour(r, value, place_new(r->flows, kind, name), 0);
}

/* ---- Code ---- */

/* To put a value in a container is to assign it to the container's name. */
static void assign_value(const Reader *r, const Node *target, const Node *value)
{
    for (int i = 0; target->kind != NODE_CALL && i < target->items.count; i++)
        assign_value(r, target->items.items[i], value);
    if (target->kind == NODE_SUBSCRIPT)
        pour_into(r, target->first, PLACE_SETS_ITEM, NULL);
    if (target->kind == NODE_ATTRIBUTE)
        pour_into(r, target->first, PLACE_STORES, target->text);
    while (target->kind == NODE_SUBSCRIPT || target->kind == NODE_STAR)
        target = target->first;
    if (target->kind == NODE_NAME)
        pour(r, value, variable(r, target->text), 0);
    else if (target->kind == NODE_ATTRIBUTE)
        pour(r, value, attribute(r, target), 0);
}

static void read_assignment(const Reader *r, const Node *target, const Node *value)
{
    assign_value(r, target, value);
    bool is_named = value && (value->kind == NODE_NAME || value->kind == NODE_ATTRIBUTE);
    if (is_named && target->kind == NODE_NAME &&
        (!r->function || is_spelt(value, " import_module __import__ ")))
        alias(r, value->text, target->text);
}

/* The piece may call what this names, or a method of it. */
static void read_use(const Reader *r, const Node *node)
{
    for (; node->kind == NODE_ATTRIBUTE; node = node->first)
        link_places(r, shared(r, node->text, ASPECT_PATCHES), r->piece->patches);
    if (node->kind == NODE_NAME)
        link_places(r, shared(r, node->text, ASPECT_PATCHES), r->piece->patches);
}

static void read_call(const Reader *r, const Node *call)
{
    const Node *callee = call->first;
    const Nodes *arguments = &call->items;
    read_use(r, callee);
    if (!callee->text || !arguments->count ||
        is_spelt(callee, " isinstance issubclass hasattr getattr print debug info warning error get pop list "
                         "dict len id staticmethod classmethod "))
        return;
    bool is_method = callee->kind == NODE_ATTRIBUTE;
    if (is_spelt(callee, " setattr delattr object multiple __setattr__ ")) {
        const char *name = string_literal(r->flows->front, arguments->count > 1 ? arguments->items[1] : NULL);
        pour_into(r, arguments->items[0], name ? PLACE_STORES : PLACE_SETS_ATTRIBUTE, name);
    }
    if (is_method && is_spelt(callee, " __setattr__ update setdefault __setitem__ "))
        pour_into(r, callee->first,
                  is_spelt(callee, " __setattr__ ") ? PLACE_SETS_ATTRIBUTE : PLACE_SETS_ITEM, NULL);
    for (int i = 0; i < arguments->count; i++) {
        const Node *argument = arguments->items[i];
        if (is_spelt(callee, " exec "))
            pour_into(r, argument, PLACE_SETS_ITEM, NULL);
        else if (is_method && is_spelt(callee, " append add extend insert "))
            assign_value(r, callee->first, argument);
        else if (!is_spelt(callee, " update "))
            pour(r, argument, shared(r, callee->text, ASPECT_ARGUMENTS), 0);
        if (argument->kind == NODE_NAME)
            read_use(r, argument);
    }
}

static void read_import(const Reader *r, const char *module, const Node *item)
{
    Flows *flows = r->flows;
    const char *bound = item->first ? item->first->text : item->text;
    if (!module && strcmp(item->text, "sys") == 0)
        *map_slot(flows->front->arena, &flows->names_of_sys, bound, strlen(bound)) = flows;
    if (module && strcmp(module, "sys") == 0 && strcmp(item->text, "modules") == 0)
        move(flows, (Edge){variable(r, bound), r->piece}, (Held){0});
    if (module && item->first)
        alias(r, item->text, bound);
    if (module && r->function)
        link_places(r, shared(r, item->text, ASPECT_VALUE), variable(r, bound));
}

static bool read_node(const Node *node, void *state);

static void read_definition(const Reader *r, const Node *node)
{
    Reader inner = *r;
    if (node->kind == NODE_CLASS)
        inner.class_name = node->text;
    else
        inner = (Reader){r->flows, r->piece, node, NULL, r};
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *part = node->first->items.items[i];
        if (node->kind == NODE_CLASS)
            read_use(r, part);
        if (node->kind != NODE_DEF || !part->text || is_among(part->text, " self cls "))
            continue;
        const char *name = r->class_name && strcmp(node->text, "__init__") == 0 ? r->class_name : node->text;
        link_places(r, shared(r, name, ASPECT_ARGUMENTS), variable(&inner, part->text));
        pour(r, part->first, variable(&inner, part->text), 0);
    }
    node_walk(r->flows->front->context, node->second, read_node, &inner);
}

static void read_decorators(const Reader *r, const Node *definition)
{
    for (int i = 0; i < definition->items.count; i++) {
        read_use(r, definition->items.items[i]);
        node_walk(r->flows->front->context, definition->items.items[i], read_node, (void *)r);
    }
}

static bool read_node(const Node *node, void *state)
{
    const Reader *r = state;
    switch (node->kind) {
    case NODE_DEF:
    case NODE_CLASS:
        read_decorators(r, node);
        read_definition(r, node);
        return false;
    case NODE_ASSIGN:
        for (int i = 0; i < node->items.count; i++)
            read_assignment(r, node->items.items[i], node->second);
        if (node->second->kind == NODE_LAMBDA && node->items.items[0]->kind == NODE_NAME)
            pour(r, node->second->second, shared(r, node->items.items[0]->text, ASPECT_RESULT), 0);
        break;
    case NODE_ANNOTATED:
    case NODE_AUGMENTED:
    case NODE_WALRUS:
        read_assignment(r, node->first, node->second);
        break;
    case NODE_COMPREHENSION:
        declare_iterations(r, node);
        break;
    case NODE_ITERATION:
        assign_value(r, node->first, node->second);
        break;
    case NODE_AS:
        assign_value(r, node->second, node->first);
        break;
    case NODE_RETURN:
    case NODE_SUSPEND:
        if (r->function)
            pour(r, node->first, shared(r, r->function->text, ASPECT_RESULT), 0);
        break;
    case NODE_IMPORT:
        for (int i = 0; i < node->items.count; i++)
            read_import(r, node->text, node->items.items[i]);
        break;
    case NODE_CALL:
        read_call(r, node);
        break;
    case NODE_ATTRIBUTE:
        pour_into(r, node->first, PLACE_READS_ATTRIBUTE, node->text);
        break;
    default:
        break;
    }
    return true;
}

static Reader reader_for(Flows *flows, Piece piece, const char *name)
{
    bool is_first = !map_get(names_in(flows, piece.owner), lookups[0], strlen(lookups[0]));
    for (int i = 0; is_first && i < LOOKUP_FUNCTIONS; i++)
        move(flows, (Edge){shared_by(flows, piece.owner, lookups[i], ASPECT_RESULT), NULL},
             (Held){.imports = i > 0, .is_part = strcmp(lookups[i], "resolve_name") == 0});
    piece.patches = place_new(flows, PLACE_PATCHES, name);
    Reader r = {.flows = flows, .piece = arena_copy(flows->front->arena, &piece, sizeof piece)};
    if (name)
        link_places(&r, piece.patches, shared(&r, name, ASPECT_PATCHES));
    return r;
}

/* A definition's decorators run where it stands, and its body when it is called. */
static void read_piece(Flows *flows, Piece piece)
{
    Reader r = reader_for(flows, piece, NULL);
    if (piece.code->kind != NODE_DEF && piece.code->kind != NODE_CLASS) {
        node_walk(flows->front->context, piece.code, read_node, &r);
        return;
    }
    read_decorators(&r, piece.code);
    const Node *node = piece.code;
    /* Python calls the special methods of whatever the class has made. */
    bool is_special = piece.class_name && strncmp(node->text, "__", 2) == 0;
    r = reader_for(flows, piece, is_special ? piece.class_name : node->text);
    r.class_name = piece.class_name;
    if (node->kind == NODE_DEF) {
        read_definition(&r, node);
        return;
    }
    for (int i = 0; i < node->first->items.count; i++)
        read_use(&r, node->first->items.items[i]);
    for (int i = 0; i < node->second->items.count; i++)
        read_piece(flows, (Piece){node->second->items.items[i], piece.owner, node->text, NULL});
}

/* ---- The interface ---- */

bool flows_may_start(const char *text, size_t length)
{
    for (int i = 0; i < COUNT_OF(lookups); i++)
        if (holds_word(text, text + length, lookups[i]))
            return true;
    return false;
}

Flows *flows_new(Front *f, int most_methods)
{
    return arena_copy(f->arena, &(Flows){.front = f, .most_methods = most_methods}, sizeof(Flows));
}

void flows_share(Flows *flows, const void *owner, const void *user, const char *name)
{
    join_aspects(flows, shared_by(flows, owner, name, 0), shared_by(flows, user, name, 0), NULL);
}

void flows_add(Flows *flows, const Node *code, const void *owner)
{
    void **added = memo_slot(flows->front, code, flows);
    if (*added)
        return;
    *added = flows;
    VEC_PUSH(flows->front->arena, &flows->waiting, ((Piece){.code = code, .owner = owner}));
    flows->has_started = flows->has_started || flows_may_start(code->location.source->text + code->start,
                                                               (size_t)(code->end - code->start));
}

bool flows_next(Flows *flows, Finding *finding)
{
    while (flows->has_started && flows->read < flows->waiting.count)
        read_piece(flows, flows->waiting.items[flows->read++]);
    while (flows->moves.count && ++flows->moved < MOST_MOVES)
        arrive(flows, flows->moves.items[--flows->moves.count]);
    if (flows->moves.count) {
        flows->moves.count = 0;
        *finding = (Finding){.kind = FINDING_PATCH, .imports = true};
        return true;
    }
    if (!flows->findings.count)
        return false;
    *finding = flows->findings.items[--flows->findings.count];
    return true;
}
