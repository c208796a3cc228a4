/* A graph of the places that may hold a module which was looked up. See flows.h. */
#include "front/flows.h"

#include "front/survey.h"

#include <assert.h>
#include <string.h>

enum { MOST_MOVES = 1 << 20 };

/* The first few are functions. */
static const char *const lookups[] = {"getmodule", "import_module", "__import__", "resolve_name",
                                      "modules",   "f_globals",     "f_locals",   "__globals__"};
enum { LOOKUP_FUNCTIONS = 4 };

typedef struct Place Place;

typedef struct Piece {
    const Node *statement, *code;
    File *owner;
    const char *class_name; /* of a method */
} Piece;

/* A module, a container of some, or the dict of one's names. */
typedef struct Held {
    const char *target; /* see Finding */
    bool imports, is_namespace;
    bool is_guess; /* it comes from a method whose name most objects have, so it is not patched by being given
                    */
    bool is_any;   /* such a part, whose name is not known */
    bool is_result; /* it is a function that returns one */
    bool is_part;   /* it is an attribute of one, and so perhaps a class or another module */
} Held;

typedef struct Edge {
    Place *to;
    const Piece *piece;
} Edge;

typedef enum PlaceKind {
    PLACE_PLAIN,
    PLACE_GLOBAL,
    PLACE_RETURNS, /* it gives a function that returns what it gets */
    PLACE_CALLS,   /* it gives what such a function returns */
    PLACE_GUESSES, /* it gives what it gets, as a guess */
    PLACE_IS_CALLED,
    PLACE_GIVES,           /* to a function */
    PLACE_OPENS,           /* it gives the namespace of what it gets */
    PLACE_TAKES_ITEM,      /* it gives an item, which of a namespace is an attribute */
    PLACE_TAKES_PART,      /* it gives an attribute of what it gets */
    PLACE_TAKES_ANY,       /* the same, under a computed name */
    PLACE_SETS_ATTRIBUTE,  /* under a computed name */
    PLACE_SETS_ITEM,       /* which matters for a namespace */
    PLACE_STORES,          /* the attribute of its name */
    PLACE_READS_ATTRIBUTE, /* of its name */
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

typedef struct Pouring {
    const Node *value;
    Place *to;
} Pouring;

struct Flows {
    Front *front;
    Map scopes, names_of_sys;
    VEC(Piece) waiting; /* until something is looked up, which in most programs is never */
    int read, moved;
    bool has_started;
    VEC(Pouring) pourings;
    VEC(Move) moves;
    VEC(Finding) findings;
};

/* The piece that is being added, and the function in it that is being read. */
typedef struct Reader {
    Flows *flows;
    const Piece *piece;
    const Node *function;
    const struct Reader *outer;
} Reader;

/* ---- The graph ---- */

static Place *place_new(Flows *flows, PlaceKind kind, const char *name)
{
    return arena_copy(flows->front->arena, &(Place){.kind = kind, .name = name}, sizeof(Place));
}

static Map *names_in(Flows *flows, const void *scope)
{
    void **names = map_slot(flows->front->arena, &flows->scopes, &scope, sizeof scope);
    return *names ? *names : (*names = NEW(flows->front->arena, Map));
}

static Place *place_in(Flows *flows, const void *scope, PlaceKind kind, const char *name)
{
    void **slot = map_slot(flows->front->arena, names_in(flows, scope), name, strlen(name));
    return *slot ? *slot : (*slot = place_new(flows, kind, name));
}

/* Globals, attributes and methods of one name have one place. */
static Place *shared(const Reader *r, const char *name)
{
    return place_in(r->flows, r->piece->owner, PLACE_GLOBAL, name);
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

static void report(Flows *flows, const Move *m, FindingKind kind)
{
    const Piece *piece = m->edge.piece;
    if (piece)
        VEC_PUSH(flows->front->arena, &flows->findings,
                 ((Finding){kind, m->edge.to->name, piece->statement, piece->code, piece->class_name,
                            m->held.target ? m->held.target : "", piece->owner, m->held.imports}));
}

/* What a place gives for what it gets; false for nothing. */
static bool pass(const Move *m, Held *held)
{
    PlaceKind kind = m->edge.to->kind;
    bool is_in_function = m->edge.piece && m->edge.piece->code->kind == NODE_BLOCK;
    if (held->is_part &&
        (kind == PLACE_RETURNS || kind == PLACE_GIVES || (kind == PLACE_GLOBAL && is_in_function)))
        return false;
    held->is_guess |= kind == PLACE_GUESSES;
    if ((kind == PLACE_CALLS && !held->is_result) || (kind == PLACE_GIVES && held->is_guess))
        return false;
    if (kind == PLACE_TAKES_PART || kind == PLACE_TAKES_ANY ||
        (kind == PLACE_TAKES_ITEM && held->is_namespace))
        *held = (Held){.imports = held->imports,
                       .is_part = true,
                       .is_any = kind != PLACE_TAKES_PART && !held->is_part && !held->is_guess};
    held->is_namespace |= kind == PLACE_OPENS;
    held->is_result = kind == PLACE_RETURNS || (held->is_result && kind != PLACE_CALLS);
    return true;
}

static void arrive(Flows *flows, Move m)
{
    Place *place = m.edge.to;
    Held held = m.held;
    if (held.is_any && place->kind != PLACE_PLAIN && place->kind != PLACE_TAKES_ITEM)
        report(flows, &(Move){{&(Place){.name = "*"}, m.edge.piece}, held}, FINDING_ATTRIBUTE);
    if (!pass(&m, &held))
        return;
    if (place->kind == PLACE_GIVES || place->kind == PLACE_SETS_ATTRIBUTE ||
        (place->kind == PLACE_SETS_ITEM && held.is_namespace) ||
        (place->kind == PLACE_RETURNS && m.held.is_result && !held.is_guess))
        report(flows, &m, FINDING_PATCH);
    for (int i = 0; i < place->held.count; i++) {
        const Held *old = &place->held.items[i];
        if (old->target == held.target && old->imports == held.imports &&
            old->is_namespace == held.is_namespace && old->is_result == held.is_result &&
            old->is_guess == held.is_guess && old->is_part == held.is_part && old->is_any == held.is_any)
            return;
    }
    VEC_PUSH(flows->front->arena, &place->held, held);
    if (place->name && place->kind != PLACE_PLAIN)
        report(flows, &m,
               place->kind == PLACE_GLOBAL   ? FINDING_USERS
               : place->kind == PLACE_STORES ? FINDING_STORE
                                             : FINDING_ATTRIBUTE);
    for (int i = 0; i < place->edges.count; i++)
        move(flows, place->edges.items[i], held);
}

/* ---- Values ---- */

static bool is_spelt(const Node *node, const char *names)
{
    return (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE) && is_among(node->text, names);
}

/* Those of comprehensions are the piece's own. */
static Place *variable(const Reader *r, const char *name)
{
    assert(r);
    for (const Reader *around = r; around; around = around->outer)
        if (around->function &&
            name_kind(declarations_of(r->flows->front, around->function), name) == NAME_LOCAL)
            return place_in(r->flows, around->function, PLACE_PLAIN, name);
    Place *own = map_get(names_in(r->flows, r->piece), name, strlen(name));
    return own ? own : shared(r, name);
}

static void declare(const char *name, void *state)
{
    const Reader *r = state;
    place_in(r->flows, r->piece, PLACE_PLAIN, name);
}

static void declare_iterations(const Reader *r, const Node *comprehension)
{
    for (int i = 0; i < comprehension->items.count; i++)
        find_bound_names(r->flows->front, comprehension->items.items[i], declare, (void *)r);
}

static bool is_table_of_modules(const Reader *r, const Node *node)
{
    const char *owner =
        node->kind == NODE_ATTRIBUTE && is_spelt(node, " modules ") ? node->first->text : NULL;
    return owner && (strcmp(owner, "sys") == 0 || map_get(&r->flows->names_of_sys, owner, strlen(owner)));
}

static const char *text_of(const File *file, const Node *node)
{
    return file ? file->statements.items[0].text : node->location.source->text;
}

/* The literal that a name in capitals is given, if its file assigns it just once; or NULL. */
static const char *constant_text(Front *f, const File *file, const Node *name)
{
    const char *text = text_of(file, name), *start = arena_format(f->arena, "%s = ", name->text),
               *at = strstr(text, start);
    bool is_constant = at && at > text && at[-1] == '\n' && !strstr(at + 1, start) &&
                       !strpbrk(name->text, "abcdefghijklmnopqrstuvwxyz");
    return is_constant ? at + strlen(start) : NULL;
}

const char *flows_target(Front *f, const File *file, const Node *key)
{
    f->steps = 0; /* reading must not stop half way */
    if (key && key->kind == NODE_NAME && strcmp(key->text, "__name__") == 0)
        return NULL;
    const Node *whole = key;
    while (key && key->kind == NODE_BINARY && key->op == OPERATOR_ADD)
        key = key->first;
    const char *text = !key                        ? NULL
                       : key->kind == NODE_STRINGS ? key->location.source->text + key->start
                       : key->kind == NODE_NAME    ? constant_text(f, file, key)
                                                   : NULL;
    text += text && *text == 'f';
    if (!text || !*text || !strchr("'\"", *text++))
        return "";
    const char *path = path_real(f, key->location.source->path), *end = text;
    if (starts_with(text, "{__name__}."))
        return arena_string(f->arena, path, (size_t)(strrchr(path, '/') - path));
    while (is_in_name(*end) || (*end == '.' && end > text))
        end++;
    char *name = arena_string(f->arena, text - 1, (size_t)(end - text) + 1);
    bool is_whole =
        key == whole && key->kind == NODE_STRINGS && end + 1 == key->location.source->text + key->end;
    if ((!is_whole && !strchr(name, '.')) || !name[1] || starts_with(text, "__main__"))
        return "";
    if (!module_may_be_on_disk(f, name + 1))
        return NULL;
    for (char *at = name; at; at = strchr(at, '.'))
        *at = '/';
    return name;
}

/* Returns whether that is all that there is to tell. */
static bool pour_by_key(const Reader *r, const Node *key, bool imports, Place *to)
{
    const char *target = flows_target(r->flows->front, r->piece->owner, key);
    if (target && *target)
        move(r->flows, (Edge){to, r->piece}, (Held){.target = target, .imports = imports});
    return !target || *target;
}

static void add_source(const Reader *r, const Node *value, Place *to)
{
    if (value)
        VEC_PUSH(r->flows->front->arena, &r->flows->pourings, ((Pouring){value, to}));
}

static Place *before(const Reader *r, Place *to, PlaceKind kind)
{
    Place *between = place_new(r->flows, kind, NULL);
    link_places(r, between, to);
    return between;
}

/* Whether the result may be an argument, or hold its items. */
static bool passes_on(const Node *callee)
{
    return callee->kind == NODE_NAME
               ? is_spelt(callee, " list tuple set dict sorted reversed iter next enumerate zip cast reload ")
               : callee->kind == NODE_ATTRIBUTE && is_spelt(callee->first, " importlib typing ") &&
                     is_spelt(callee, " cast reload ");
}

/* As `json.load` is. */
static bool is_of_other_library(const Reader *r, const Node *node)
{
    Front *f = r->flows->front;
    while (node->kind == NODE_ATTRIBUTE)
        node = node->first;
    f->steps = 0;
    return node->kind == NODE_NAME &&
           strstr(text_of(r->piece->owner, node), arena_format(f->arena, "\nimport %s\n", node->text)) &&
           !module_may_be_on_disk(f, node->text);
}

/* The NAME of `getattr(x, "NAME")`; else NULL. */
static const char *attribute_got(const Reader *r, const Node *call)
{
    return call->items.count > 1 && is_spelt(call->first, " getattr ")
               ? string_literal(r->flows->front, call->items.items[1])
               : NULL;
}

static void pour_call(const Reader *r, const Node *call, Place *to)
{
    const Node *callee = call->first, *first = call->items.count ? call->items.items[0] : NULL;
    bool imports = is_spelt(callee, " import_module ");
    if ((imports || (callee->kind == NODE_ATTRIBUTE && is_spelt(callee->first, " modules "))) &&
        pour_by_key(r, first, imports, to))
        return;
    if (is_spelt(callee, " __import__ ") && !flows_target(r->flows->front, r->piece->owner, first))
        return;
    bool is_common = callee->kind == NODE_ATTRIBUTE && is_spelt(callee, " get pop load ");
    if (!is_common || !is_of_other_library(r, callee))
        add_source(r, callee, before(r, is_common ? before(r, to, PLACE_GUESSES) : to, PLACE_CALLS));
    if (is_spelt(callee, " vars getmembers "))
        add_source(r, first,
                   before(r, is_spelt(callee, " vars ") ? to : before(r, to, PLACE_TAKES_ITEM), PLACE_OPENS));
    const char *name = attribute_got(r, call);
    if (is_spelt(callee, " getattr "))
        add_source(r, first, before(r, to, name ? PLACE_TAKES_PART : PLACE_TAKES_ANY));
    if (name && strcmp(name, "modules") == 0)
        move(r->flows, (Edge){to, r->piece}, (Held){0});
    if (callee->kind == NODE_ATTRIBUTE &&
        is_spelt(callee, " get values items copy pop popitem popleft setdefault __getitem__ "))
        add_source(r, callee->first, before(r, to, PLACE_TAKES_ITEM));
    for (int i = is_spelt(callee, " getattr ");
         i < call->items.count && (passes_on(callee) || is_spelt(callee, " getattr ")); i++)
        add_source(r, call->items.items[i],
                   is_spelt(callee, " dict ") ? before(r, to, PLACE_TAKES_ITEM) : to);
}

static void pour_node(const Reader *r, const Node *value, Place *to)
{
    switch (value->kind) {
    case NODE_NAME:
        link_places(r, variable(r, value->text), to);
        return;
    case NODE_ATTRIBUTE:
        if (is_spelt(value, " __dict__ "))
            add_source(r, value->first, before(r, to, PLACE_OPENS));
        if (is_table_of_modules(r, value) || is_spelt(value, " f_globals f_locals __globals__ "))
            move(r->flows, (Edge){to, r->piece},
                 (Held){.is_namespace = *value->text != 'm', .is_part = *value->text == '_'});
        if (strncmp(value->text, "__", 2) == 0)
            return;
        link_places(r, shared(r, value->text), to);
        add_source(r, value->first, before(r, to, PLACE_TAKES_PART));
        return;
    case NODE_SUBSCRIPT:
        if (!is_spelt(value->first, " modules ") || !pour_by_key(r, value->second, false, to))
            add_source(r, value->first, before(r, to, PLACE_TAKES_ITEM));
        return;
    case NODE_CALL:
        pour_call(r, value, to);
        return;
    case NODE_COMPREHENSION:
        declare_iterations(r, value);
        add_source(r, value->first, to);
        return;
    case NODE_DOUBLE_STAR:
        add_source(r, value->first, before(r, to, PLACE_TAKES_ITEM));
        return;
    case NODE_LAMBDA:
        add_source(r, value->second, before(r, to, PLACE_RETURNS));
        return;
    case NODE_COMPARE:
    case NODE_UNARY:
    case NODE_STRINGS:
        return;
    default:
        add_source(r, value->kind == NODE_CONDITIONAL ? value->third : value->first, to);
        add_source(r, value->second, to);
        for (int i = 0; i < value->items.count; i++)
            add_source(r, value->items.items[i], to);
    }
}

/* Lets whatever an expression may give flow to a place. */
static void pour(const Reader *r, const Node *value, Place *to)
{
    add_source(r, value, to);
    while (r->flows->pourings.count) {
        Pouring next = r->flows->pourings.items[--r->flows->pourings.count];
        pour_node(r, next.value, next.to);
    }
}

static void pour_into(const Reader *r, const Node *value, PlaceKind kind, const char *name)
{
    pour(r, value, place_new(r->flows, kind, name));
}

/* ---- Code ---- */

/* To put something in `sys.modules` under a module's name is to patch that module. */
static void replace_module(const Reader *r, const Node *key)
{
    Front *f = r->flows->front;
    const char *path = path_real(f, key->location.source->path), *end = strstr(path, "/__init__.");
    end = end ? end : strrchr(path, '.');
    const char *target = key->kind == NODE_NAME && is_spelt(key, " __name__ ") && end
                             ? arena_string(f->arena, path, (size_t)(end - path))
                             : flows_target(f, r->piece->owner, key);
    if (target && *target)
        move(r->flows, (Edge){place_new(r->flows, PLACE_GIVES, NULL), r->piece},
             (Held){target, .imports = true});
}

/* To put a value in a container is to assign it to the container's name. */
static void assign_value(const Reader *r, const Node *target, const Node *value)
{
    for (int i = 0; target->kind != NODE_CALL && i < target->items.count; i++)
        assign_value(r, target->items.items[i], value);
    const char *key = target->kind == NODE_SUBSCRIPT ? string_literal(r->flows->front, target->second) : NULL;
    if (target->kind == NODE_SUBSCRIPT)
        pour_into(r, target->first, key ? PLACE_STORES : PLACE_SETS_ITEM, key);
    if (target->kind == NODE_SUBSCRIPT && is_table_of_modules(r, target->first))
        replace_module(r, target->second);
    if (target->kind == NODE_ATTRIBUTE)
        pour_into(r, target->first, PLACE_STORES, target->text);
    while (target->kind == NODE_SUBSCRIPT || target->kind == NODE_STAR)
        target = target->first;
    if (target->kind == NODE_NAME)
        pour(r, value, variable(r, target->text));
    else if (target->kind == NODE_ATTRIBUTE)
        pour(r, value, shared(r, target->text));
    else if (target->kind == NODE_CALL && !is_spelt(target->first, " globals "))
        pour_into(r, value, PLACE_GIVES, NULL);
}

/* Whether a function does nothing with a module but read it. */
static bool only_reads(const Node *callee)
{
    if (callee->kind == NODE_ATTRIBUTE)
        return passes_on(callee) || is_spelt(callee->first, " inspect pkgutil logger logging modules ");
    return passes_on(callee) ||
           is_spelt(callee, " isinstance issubclass hasattr getattr vars dir type callable bool any all "
                            "str repr print len id getmembers ");
}

/* All the arguments of the file's functions of this name. */
static Place *arguments_of(const Reader *r, const char *name)
{
    return shared(r, arena_format(r->flows->front->arena, "def %s", name));
}

/* Whether it names a function that its own file defines. */
static bool is_own_function(const Reader *r, const Node *callee)
{
    if (callee->kind != NODE_NAME || variable(r, callee->text)->kind != PLACE_GLOBAL)
        return false;
    void **known = map_slot(r->flows->front->arena, names_in(r->flows, text_of(r->piece->owner, callee)),
                            callee->text, strlen(callee->text));
    const char *start = *known ? NULL : arena_format(r->flows->front->arena, "\ndef %s(", callee->text);
    if (start)
        *known = strstr(text_of(r->piece->owner, callee), start) ? (void *)r->flows : (void *)known;
    return *known == r->flows;
}

static void read_call(const Reader *r, const Node *call)
{
    const Node *callee = call->first;
    const Nodes *arguments = &call->items;
    bool is_method = callee->kind == NODE_ATTRIBUTE,
         sets = arguments->count && is_spelt(callee, " setattr delattr object ");
    const char *read = attribute_got(r, call);
    if (read)
        pour_into(r, arguments->items[0], PLACE_READS_ATTRIBUTE, read);
    if (!is_method)
        pour_into(r, callee, PLACE_IS_CALLED, NULL);
    if (sets) {
        const char *name = string_literal(r->flows->front, arguments->count > 1 ? arguments->items[1] : NULL);
        pour_into(r, arguments->items[0], name ? PLACE_STORES : PLACE_SETS_ATTRIBUTE, name);
    }
    if (is_method && is_spelt(callee, " __setattr__ update setdefault __setitem__ "))
        pour_into(r, callee->first,
                  is_spelt(callee, " __setattr__ ") ? PLACE_SETS_ATTRIBUTE : PLACE_SETS_ITEM, NULL);
    for (int i = sets; i < arguments->count && !only_reads(callee); i++)
        if (is_method && is_spelt(callee, " append update "))
            assign_value(r, callee->first, arguments->items[i]);
        else if (is_own_function(r, callee))
            pour(r, arguments->items[i], arguments_of(r, callee->text));
        else
            pour_into(r, arguments->items[i], PLACE_GIVES, NULL);
}

static void read_import(const Reader *r, const char *module, const Node *item)
{
    Flows *flows = r->flows;
    const char *bound = item->first ? item->first->text : item->text;
    if (!module && strcmp(item->text, "sys") == 0)
        *map_slot(flows->front->arena, &flows->names_of_sys, bound, strlen(bound)) = flows;
    if (module && strcmp(module, "sys") == 0 && strcmp(item->text, "modules") == 0)
        move(flows, (Edge){variable(r, bound), r->piece}, (Held){0});
    if (module && (item->first || r->function))
        link_places(r, shared(r, item->text), variable(r, bound));
}

static bool read_node(const Node *node, void *state);

static void read_definition(const Reader *r, const Node *node)
{
    Reader inner = node->kind == NODE_CLASS ? *r : (Reader){r->flows, r->piece, node, r};
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *part = node->first->items.items[i];
        if (node->kind != NODE_DEF || !part->text)
            continue;
        pour(r, part->first, variable(&inner, part->text));
        link_places(r, arguments_of(r, node->text), variable(&inner, part->text));
    }
    node_walk(r->flows->front->context, node->second, read_node, &inner);
}

static void read_decorators(const Reader *r, const Node *definition)
{
    for (int i = 0; i < definition->items.count; i++)
        node_walk(r->flows->front->context, definition->items.items[i], read_node, (void *)r);
}

/* What a special method returns is not traced, since no name need stand where it is called. */
static Place *result_of(const Reader *r)
{
    const char *name = r->function->text;
    if (r->piece->class_name && starts_with(name, "__"))
        return place_new(r->flows, PLACE_GIVES, NULL);
    return before(r, variable(r->outer, name), PLACE_RETURNS);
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
            assign_value(r, node->items.items[i], node->second);
        break;
    case NODE_ANNOTATED:
    case NODE_AUGMENTED:
    case NODE_WALRUS:
    case NODE_ITERATION:
        assign_value(r, node->first, node->second);
        break;
    case NODE_COMPREHENSION:
        declare_iterations(r, node);
        break;
    case NODE_AS:
        assign_value(r, node->second, node->first);
        break;
    case NODE_RETURN:
    case NODE_SUSPEND:
        if (r->function)
            pour(r, node->first, result_of(r));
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

static Reader reader_for(Flows *flows, Piece piece)
{
    bool is_first = !map_get(names_in(flows, piece.owner), lookups[0], strlen(lookups[0]));
    for (int i = 0; is_first && i < LOOKUP_FUNCTIONS; i++)
        move(flows, (Edge){place_in(flows, piece.owner, PLACE_GLOBAL, lookups[i]), NULL},
             (Held){.imports = i > 0, .is_result = true, .is_part = strcmp(lookups[i], "resolve_name") == 0});
    return (Reader){.flows = flows, .piece = arena_copy(flows->front->arena, &piece, sizeof piece)};
}

/* A definition's decorators run where it stands, and its body when it is called. */
static void read_piece(Flows *flows, Piece piece)
{
    const Node *node = piece.code;
    Reader r = reader_for(flows, piece);
    if (node->kind == NODE_LAMBDA) /* whose callers are not known */
        pour_into(&r, node, PLACE_GIVES, NULL);
    if (node->kind != NODE_DEF && node->kind != NODE_CLASS) {
        node_walk(flows->front->context, node, read_node, &r);
        return;
    }
    read_decorators(&r, node);
    for (int i = 0; node->kind == NODE_CLASS && i < node->second->items.count; i++)
        read_piece(flows, (Piece){piece.statement, node->second->items.items[i], piece.owner, node->text});
    if (node->kind == NODE_CLASS)
        return;
    piece.code = node->second;
    r = reader_for(flows, piece);
    read_definition(&r, node);
}

/* ---- The interface ---- */

bool flows_may_start(const char *text, size_t length)
{
    for (int i = 0; i < COUNT_OF(lookups); i++)
        if (holds_word(text, text + length, lookups[i]))
            return true;
    return false;
}

Flows *flows_new(Front *f)
{
    return arena_copy(f->arena, &(Flows){.front = f}, sizeof(Flows));
}

void flows_share(Flows *flows, const File *owner, const File *user, const char *name)
{
    join(flows, place_in(flows, owner, PLACE_GLOBAL, name),
         (Edge){place_in(flows, user, PLACE_GLOBAL, name), NULL});
}

void flows_add(Flows *flows, const Node *code, File *owner)
{
    void **added = memo_slot(flows->front, code, flows);
    if (*added)
        return;
    *added = flows;
    VEC_PUSH(flows->front->arena, &flows->waiting,
             ((Piece){.statement = code, .code = code, .owner = owner}));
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
        *finding = (Finding){.kind = FINDING_PATCH, .target = "", .imports = true};
        return true;
    }
    if (!flows->findings.count)
        return false;
    *finding = flows->findings.items[--flows->findings.count];
    return true;
}
