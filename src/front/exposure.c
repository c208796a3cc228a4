/* What code that cannot be followed may have changed.
 *
 * Such code can reach only the names that it mentions and the objects that it is given, and from those, the
 * contents of containers and the bodies of functions and methods. It may also keep them, and so what it can
 * change stays unknown for good: a container becomes an unknown value in place, and a variable gets a mark.
 * The walk evaluates nothing but imports, and counts no steps, since it must not stop half way. */
#include "front/builtin.h"

#include "front/flows.h"
#include "front/survey.h"
#include "syntax/syntax.h"

#include <string.h>

/* What the code may do with a value. */
typedef enum Access {
    ACCESS_READ,  /* look at it, and take its items */
    ACCESS_ALIAS, /* give it another name, call it, or change its contents */
    ACCESS_GIVE,  /* pass it to a function, which may also set the attributes of a module or a class */
} Access;

/* The functions that the walk is inside, innermost first. */
typedef struct Nesting {
    const Declarations *declarations;
    const struct Nesting *outer;
} Nesting;

/* A node, with the frame that its free names are in; or an object. */
typedef struct Visit {
    const Node *node;
    Object *object;
    Access access;
    Frame *frame;
    const Nesting *nesting;
    bool watched; /* the marks of the variables that it reads already hold it */
} Visit;

typedef struct Walk {
    Front *front;
    const Unknown *why;
    VEC(Visit) pending;
    Map findings; /* those that have been dealt with */
} Walk;

static void add_node(Walk *w, const Visit *around, const Node *node, Access access)
{
    if (node)
        VEC_PUSH(w->front->arena, &w->pending,
                 ((Visit){node, NULL, access, around->frame, around->nesting, false}));
}

static void add_nodes(Walk *w, const Visit *around, const Nodes *nodes, Access access)
{
    for (int i = 0; i < nodes->count; i++)
        add_node(w, around, nodes->items[i], access);
}

static void add_object(Walk *w, Object *object, Access access)
{
    if (object && object->kind == OBJECT_MAYBE)
        object = object->held;
    if (object && object->kind == OBJECT_IMPORT)
        object = object->import.value;
    if (object && (object->kind >= OBJECT_TUPLE || object->identity) && object->kind < OBJECT_UNKNOWN)
        VEC_PUSH(w->front->arena, &w->pending, ((Visit){.object = object, .access = access}));
}

static void add_objects(Walk *w, const Objects *objects, Access access)
{
    for (int i = 0; i < objects->count; i++)
        add_object(w, objects->items[i], access);
}

static void add_body(Walk *w, const Visit *around, const Node *definition)
{
    Nesting nesting = {declarations_of(w->front, definition), around->nesting};
    Visit inside = {.frame = around->frame, .nesting = arena_copy(w->front->arena, &nesting, sizeof nesting)};
    add_node(w, &inside, definition->second, ACCESS_ALIAS);
}

static bool is_name(const Node *node, const char *names)
{
    return node->kind == NODE_NAME && is_among(node->text, names);
}

/* As `sys.modules[__name__]` is. */
static bool is_own_module(const Node *node)
{
    return node->kind == NODE_SUBSCRIPT && is_name(node->second, " __name__ ") &&
           node->first->kind == NODE_ATTRIBUTE;
}

static Object *own_module(Walk *w, const Visit *visit)
{
    return object_scope(w->front, OBJECT_MODULE, visit->frame->module);
}

/* ---- Variables ---- */

static Mark *mark_of(Front *f, Frame *frame, const char *name)
{
    void **slot = map_slot(f->arena, &frame->marks, name, strlen(name));
    return *slot ? *slot : (*slot = NEW(f->arena, Mark));
}

static void change_variable(Walk *w, Frame *frame, const char *name)
{
    mark_of(w->front, frame, name)->changed = w->why;
    add_object(w, frame_variable(frame, name), ACCESS_ALIAS);
}

/* A function reads the variable whenever it is called, so a later value is used in the same way. */
static Object *watched_variable(Walk *w, const Visit *visit, Frame *frame, const char *name)
{
    Front *f = w->front;
    Object *object = frame_variable(frame, name);
    object = object && object->kind == OBJECT_MAYBE ? object->held : object;
    bool waits = object && object->kind == OBJECT_IMPORT && !object->import.value;
    if (!visit->watched && (visit->nesting || waits || (frame->owner && !frame->owner->started))) {
        Visit *copy = arena_copy(f->arena, visit, sizeof *visit);
        Mark *mark = mark_of(f, frame, name);
        copy->watched = true;
        VEC_PUSH(f->arena, &mark->watchers, copy);
    }
    return object && object->kind == OBJECT_IMPORT ? object->import.value : object;
}

/* The frame whose variable a name is; NULL for a local of a function that is being walked. */
static Frame *home_of(Walk *w, const Visit *visit, const char *name)
{
    NameKind kind = NAME_FREE;
    for (const Nesting *nesting = visit->nesting; nesting && kind != NAME_GLOBAL; nesting = nesting->outer)
        if ((kind = name_kind(nesting->declarations, name)) == NAME_LOCAL)
            return NULL;
    Frame *frame = visit->frame;
    Scope *module = frame->module;
    if (visit->nesting && frame->owner && frame->owner->kind == SCOPE_CLASS)
        frame = frame_outer(frame);
    for (; frame && kind != NAME_GLOBAL; frame = frame_outer(frame)) {
        kind = name_kind(frame->declarations, name);
        if (frame_variable(frame, name) || (kind == NAME_LOCAL && frame->function))
            return frame;
    }
    return scope_frame(w->front, module);
}

/* ---- Modules that are looked up ---- */

void trace_lookups(Front *f, const Scope *module, const Node *code)
{
    if (!module->builtin && !is_set_aside(f, module))
        flows_add(f->flows, code, NULL);
}

static void change_bound_names(Walk *w, Frame *frame)
{
    for (int i = 0; i < frame->names.count; i++) {
        const Object *value = frame_variable(frame, frame->names.items[i]);
        if (value && value->kind != OBJECT_IMPORT && !is_plain_import(value, frame->names.items[i]))
            mark_of(w->front, frame, frame->names.items[i])->changed = w->why;
    }
}

/* Code that patches a module which it looks up may set any name of those that there are by now. If it imports
 * them, it may set those of any other too. */
static void note_finding(Walk *w, const Finding *finding)
{
    Front *f = w->front;
    f->reaches_modules = true;
    if (finding->kind == FINDING_PATCH && finding->imports)
        VEC_PUSH(f->arena, &f->patches, ((Doubted){finding->target, w->why}));
    const char *key = arena_format(f->arena, "%d %s %s", finding->kind, finding->target,
                                   finding->kind == FINDING_PATCH ? "" : finding->name);
    void **seen = map_slot(f->arena, &w->findings, key, strlen(key));
    if (*seen || finding->kind > FINDING_ATTRIBUTE)
        return;
    *seen = w;
    for (int i = 0; i < f->found_modules.count; i++) {
        Scope *module = f->found_modules.items[i];
        Frame *frame = scope_frame(f, module);
        bool is_target = strstr(module->identity, finding->target);
        if (finding->kind == FINDING_PATCH && is_target)
            change_bound_names(w, frame);
        else if (finding->kind == FINDING_STORE && frame_variable(frame, finding->name))
            change_variable(w, frame, finding->name);
        else if (finding->kind == FINDING_ATTRIBUTE && *finding->name == '*' && is_target &&
                 !is_set_aside(f, module) && !(f->unread && is_in_large_library(f, module)))
            add_object(w, object_scope(f, OBJECT_MODULE, module), ACCESS_ALIAS);
        else if (finding->kind == FINDING_ATTRIBUTE)
            add_object(w, frame_variable(frame, finding->name), ACCESS_ALIAS);
    }
}

/* ---- Dotted names ---- */

static bool is_scope(const Object *object)
{
    return object && (object->kind == OBJECT_MODULE || object->kind == OBJECT_CLASS);
}

static bool is_environment(Front *f, const Object *object)
{
    const Object *class_object = object ? class_of(object) : NULL;
    return class_object && class_object->scope->frame->module == prelude_module(f, "host/os");
}

static Object *scope_part(Walk *w, const Visit *visit, Object *object, const char *name)
{
    Front *f = w->front;
    Scope *scope = object->scope;
    if (scope->builtin)
        return scope == prelude_module(f, "host/os") ? scope_member(f, scope, name) : NULL;
    if (object->kind == OBJECT_MODULE) {
        Object *member = watched_variable(w, visit, scope_frame(f, scope), name);
        return member ? member : module_submodule(f, scope, name);
    }
    for (int i = 0; i < scope->order.count; i++) {
        Object *member = frame_variable(scope->order.items[i]->scope->frame, name);
        if (member && member->kind == OBJECT_FUNCTION && member->function->flavour == FLAVOUR_CLASS)
            add_object(w, object, ACCESS_ALIAS);
        if (member)
            return member;
    }
    return NULL;
}

static void add_subclasses(Walk *w, const Object *base)
{
    for (int i = 0; i < w->front->found_modules.count; i++) {
        const Variables *variables =
            &scope_frame(w->front, w->front->found_modules.items[i])->state.variables;
        for (int k = 0; k < variables->count; k++) {
            Object *value = variables->items[k].object;
            if (value && value->kind == OBJECT_CLASS && class_derives_from(value, base))
                add_object(w, value, ACCESS_ALIAS);
        }
    }
}

static Object *attribute_of(Walk *w, const Visit *visit, Object *object, const char *name)
{
    if (is_among(name, " __dict__ __setattr__ __class__ ")) {
        add_object(w, object, ACCESS_GIVE);
        return NULL;
    }
    w->front->changes_path |= object->kind == OBJECT_MODULE && strcmp(name, "path") == 0 &&
                              object->scope == prelude_module(w->front, "host/sys") &&
                              visit->frame->module == w->front->main;
    if (object->kind == OBJECT_CLASS && strcmp(name, "__subclasses__") == 0)
        add_subclasses(w, object);
    if (is_scope(object))
        return scope_part(w, visit, object, name);
    if (object->kind == OBJECT_FUNCTION && strcmp(name, "__globals__") == 0)
        add_object(w, object_scope(w->front, OBJECT_MODULE, object->function->home->module), ACCESS_GIVE);
    if (is_jit(object) && strcmp(name, "_unsafe_update_src") == 0)
        object->function->altered = true;
    bool has_fields = object->kind == OBJECT_INSTANCE || object->kind == OBJECT_TUPLE;
    if (has_fields && object_field(object, name))
        return object_field(object, name);
    bool reads = (object->kind != OBJECT_INSTANCE || is_environment(w->front, object)) &&
                 is_among(name, " get keys values items copy index count ");
    add_object(w, object, reads ? ACCESS_READ : ACCESS_ALIAS);
    return NULL;
}

/* What `a.b.c` stands for now; NULL if that cannot be told, and whatever it might be has been dealt with. */
static Object *resolve(Walk *w, const Visit *visit, const Node *node)
{
    const Node *room[8];
    VEC(const Node *) path = {room, 0, COUNT_OF(room)};
    for (; node->kind == NODE_ATTRIBUTE; node = node->first)
        VEC_PUSH(w->front->arena, &path, node);
    if (node->kind != NODE_NAME) {
        bool reads = node->kind == NODE_CALL && path.count &&
                     is_among(path.items[path.count - 1]->text, " get keys values items copy ");
        add_node(w, visit, node, reads ? ACCESS_READ : ACCESS_ALIAS);
        return NULL;
    }
    Frame *home = home_of(w, visit, node->text);
    Object *object = home ? watched_variable(w, visit, home, node->text) : NULL;
    if (home && !object && is_name(node, " tl triton "))
        object =
            object_scope(w->front, OBJECT_MODULE,
                         namespace_scope(w->front, node->text[1] == 'l' ? SCOPE_LANGUAGE : SCOPE_TRITON));
    while (object && path.count)
        object = attribute_of(w, visit, object, path.items[--path.count]->text);
    return object;
}

/* ---- Changes ---- */

const char *string_literal(Front *f, const Node *node)
{
    const char *text =
        node && node->kind == NODE_STRINGS && node->items.count == 1 ? node_source(f->context, node) : "";
    size_t length = strlen(text);
    bool is_plain = length > 2 && strchr("'\"", *text) && strcspn(text + 1, "'\"\\") == length - 2;
    return is_plain ? arena_string(f->arena, text + 1, length - 2) : NULL;
}

static void change_environment(Walk *w, const Node *key)
{
    const char *name = string_literal(w->front, key);
    if (name)
        change_variable(w, environment_frame(w->front), name);
    else
        environment_frame(w->front)->owner->exposed = w->why;
}

/* `name` is NULL for any attribute. */
static void change_attribute(Walk *w, const Visit *visit, const Node *base, const char *name)
{
    Front *f = w->front;
    Object *object = is_own_module(base) ? own_module(w, visit) : resolve(w, visit, base);
    if (object && object->boxed && base->kind == NODE_NAME) /* the `value` of a tl.constexpr */
        change_variable(w, home_of(w, visit, base->text), base->text);
    else if (object && object->boxed)
        change_attribute(w, visit, base->first, base->text);
    if (object && object->kind == OBJECT_MODULE && !name)
        object->scope->patched = w->why;
    if (object && is_scope(object) && name) {
        change_variable(w, scope_frame(f, object->scope), name);
        return;
    }
    if (object && object->kind == OBJECT_FUNCTION && name &&
        is_among(name, " __defaults__ __kwdefaults__ __code__ run src _src "))
        object->function->altered = true;
    add_object(w, object, ACCESS_GIVE);
    name = name ? name : "*";
    if (!object && !is_name(base, " self "))
        *map_slot(f->arena, &f->stored, name, strlen(name)) = (void *)w->why;
}

/* For a change of `globals()`, `vars(x)` or `x.__dict__`, under a `key` that may be NULL. */
static void change_namespace(Walk *w, const Visit *visit, const Node *node, const Node *key)
{
    const char *name = string_literal(w->front, key);
    bool is_call = node->kind == NODE_CALL;
    if (is_call && !node->items.count &&
        is_name(node->first, visit->nesting ? " globals " : " globals vars locals ")) {
        if (name)
            change_variable(w, scope_frame(w->front, visit->frame->module), name);
        else
            visit->frame->module->patched = w->why;
    } else if (is_call && node->items.count && is_name(node->first, " vars ")) {
        change_attribute(w, visit, node->items.items[0], name);
    } else if (node->kind == NODE_ATTRIBUTE && strcmp(node->text, "__dict__") == 0) {
        change_attribute(w, visit, node->first, name);
    }
}

/* The walk is given a statement once its own variables have been dealt with, unless `:=` sets them. */
static void walk_target(Walk *w, const Visit *visit, const Node *target, bool is_walrus)
{
    for (int i = 0; i < target->items.count; i++)
        walk_target(w, visit, target->items.items[i], false);
    if (target->kind == NODE_STAR) {
        walk_target(w, visit, target->first, false);
    } else if (target->kind == NODE_ATTRIBUTE) {
        change_attribute(w, visit, target->first, target->text);
    } else if (target->kind == NODE_SUBSCRIPT) {
        change_namespace(w, visit, target->first, target->second);
        Object *container = resolve(w, visit, target->first);
        if (is_environment(w->front, container))
            change_environment(w, target->second);
        else
            add_object(w, container, ACCESS_ALIAS);
        add_node(w, visit, target->second, ACCESS_ALIAS);
    } else if (target->kind == NODE_NAME) {
        const Declarations *declarations =
            visit->nesting ? visit->nesting->declarations : visit->frame->declarations;
        Frame *home = home_of(w, visit, target->text);
        if (home && (name_kind(declarations, target->text) >= NAME_GLOBAL || (is_walrus && !visit->nesting)))
            change_variable(w, home, target->text);
    }
}

/* ---- Code ---- */

static void add_own_module(Walk *w, const Visit *visit, Access access)
{
    add_object(w, own_module(w, visit), access);
}

static Object *run_import(Front *f, void *state);

static void walk_import_by_name(Walk *w, const Visit *visit, const Node *argument)
{
    Front *f = w->front;
    const char *name = string_literal(f, argument), *target = name ? NULL : flows_target(f, NULL, argument);
    if (target)
        import_any(f, visit->frame->module, target, w->why);
    if (!name)
        return;
    Node *alias = arena_copy(
        f->arena, &(Node){.kind = NODE_ALIAS, .text = name, .location = argument->location}, sizeof(Node));
    Visit import = {.node = &(Node){.kind = NODE_IMPORT}, .frame = visit->frame};
    add_object(w, attempt_apart(f, run_import, (const void *[]){&import, alias}), ACCESS_ALIAS);
}

static void walk_call(Walk *w, const Visit *visit)
{
    const Node *callee = visit->node->first,
               *first = visit->node->items.count ? visit->node->items.items[0] : NULL;
    Frame *home = callee->kind == NODE_NAME ? home_of(w, visit, callee->text) : NULL;
    bool is_builtin = home && !frame_variable(home, callee->text);
    if (is_builtin && first && visit->node->items.count > 1 && is_name(callee, " setattr delattr ")) {
        change_attribute(w, visit, first, string_literal(w->front, visit->node->items.items[1]));
        add_node(w, visit, visit->node->items.items[visit->node->items.count - 1], ACCESS_ALIAS);
        return;
    }
    if (is_builtin && is_name(callee, " exec eval "))
        add_own_module(w, visit, ACCESS_GIVE);
    if (is_builtin && is_name(callee, " exec ") && visit->node->items.count == 1)
        *map_slot(w->front->arena, &w->front->stored, "*", 1) = (void *)w->why;
    if (is_builtin && is_name(callee, " exec ") && visit->node->items.count == 1 && !visit->nesting)
        visit->frame->module->patched = w->why;
    if (is_builtin && !first &&
        (is_name(callee, " globals ") || (!visit->nesting && is_name(callee, " vars locals "))))
        add_own_module(w, visit, visit->access == ACCESS_READ ? ACCESS_ALIAS : ACCESS_GIVE);
    if (callee->kind == NODE_ATTRIBUTE && is_among(callee->text, " update setdefault "))
        change_namespace(w, visit, callee->first, *callee->text == 's' ? first : NULL);
    if (callee->text && strcmp(callee->text, "load_dotenv") == 0)
        change_environment(w, NULL);
    if (first && callee->text && !visit->frame->module->builtin &&
        is_among(callee->text, " __import__ import_module "))
        walk_import_by_name(w, visit, first);
    if (callee->text && !visit->frame->module->builtin &&
        is_among(callee->text, " spec_from_file_location run_path run_module load_module resolve_name "))
        import_any(w->front, visit->frame->module, "", w->why);
    const char *path =
        callee->text && is_among(callee->text, " patch setattr ") ? string_literal(w->front, first) : NULL;
    if (path && strchr(path, '.')) { /* as for mock.patch("package.module.NAME") */
        path = strrchr(path, '.') + 1;
        *map_slot(w->front->arena, &w->front->stored, path, strlen(path)) = (void *)w->why;
        w->front->reaches_modules = true;
    }
    if (callee->kind == NODE_ATTRIBUTE && is_among(callee->text, " setdefault pop ") &&
        is_environment(w->front, resolve(w, visit, callee->first)))
        change_environment(w, first);
    else
        add_node(w, visit, callee, ACCESS_ALIAS);
    bool reads = is_builtin &&
                 is_name(callee, " len isinstance issubclass hasattr callable print str repr bool any all "
                                 "list tuple set frozenset sorted enumerate zip reversed ");
    add_nodes(w, visit, &visit->node->items,
              reads                                        ? ACCESS_READ
              : is_builtin && is_name(callee, " getattr ") ? ACCESS_ALIAS
                                                           : ACCESS_GIVE);
}

static Object *run_import(Front *f, void *state)
{
    const Visit *visit = ((const Visit **)state)[0];
    f->frame = frame_new(f, visit->frame->module);
    f->building = false;
    epoch_begin(f);
    const Node *alias = ((const Node **)state)[1];
    return *alias->text == '.' ? import_module(f, visit->frame->module, alias->text)
                               : import_alias(f, visit->node, alias, false);
}

/* The walk does not follow the name that an import binds. */
static void walk_import(Walk *w, const Visit *visit)
{
    Front *f = w->front;
    for (int i = 0; i < visit->node->items.count; i++) {
        const Node *alias = visit->node->items.items[i];
        if (unread_admits(f, visit->frame->module, visit->node->text ? visit->node->text : alias->text))
            add_object(w, attempt_apart(f, run_import, (const void *[]){visit, alias}), ACCESS_ALIAS);
    }
}

static void walk_definition(Walk *w, const Visit *visit)
{
    const Node *node = visit->node;
    if (node->kind != NODE_CLASS)
        walk_target(w, visit, &(Node){.kind = NODE_NAME, .text = node->text}, false);
    for (int i = 0; i < node->items.count; i++)
        if (is_spelt_jit(node->items.items[i]))
            return;
    add_nodes(w, visit, &node->items, ACCESS_ALIAS);
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *part = node->first->items.items[i];
        add_node(w, visit, part->kind == NODE_PARAMETER ? part->first : part, ACCESS_ALIAS);
    }
    if (node->kind == NODE_CLASS)
        add_node(w, visit, node->second, ACCESS_ALIAS);
    else
        add_body(w, visit, node);
}

static void walk_assignment(Walk *w, const Visit *visit)
{
    const Node *node = visit->node;
    for (int i = 0; i < node->items.count; i++)
        walk_target(w, visit, node->items.items[i], false);
    if (node->kind != NODE_ASSIGN && (node->kind != NODE_ANNOTATED || node->second))
        walk_target(w, visit, node->first, node->kind == NODE_WALRUS);
    if (node->kind == NODE_AUGMENTED)
        add_node(w, visit, node->first, ACCESS_ALIAS);
    add_node(w, visit, node->second, node->kind == NODE_ITERATION ? ACCESS_READ : ACCESS_ALIAS);
}

static Object *decode_string(Front *f, void *state)
{
    const Node **node = state;
    *node = syntax_string_parts(f->context, *node);
    return NULL;
}

const Node *formatted_parts(Front *f, const Node *node)
{
    const char *text = node->location.source->text + node->start;
    bool is_formatted = strcspn(text, "fF'\"") < strcspn(text, "'\"");
    return is_formatted && !attempt(f, decode_string, &node) ? node : NULL;
}

static void walk_node(Walk *w, const Visit *visit)
{
    const Node *node = visit->node;
    Access first = visit->access, others = visit->access == ACCESS_GIVE ? ACCESS_GIVE : ACCESS_ALIAS;
    switch (node->kind) {
    case NODE_NAME:
    case NODE_ATTRIBUTE:
        add_object(w, resolve(w, visit, node), visit->access);
        return;
    case NODE_CALL:
        walk_call(w, visit);
        return;
    case NODE_IMPORT:
        walk_import(w, visit);
        return;
    case NODE_DEF:
    case NODE_LAMBDA:
    case NODE_CLASS:
        walk_definition(w, visit);
        return;
    case NODE_ASSIGN:
    case NODE_ANNOTATED:
    case NODE_AUGMENTED:
    case NODE_WALRUS:
    case NODE_ITERATION:
    case NODE_DELETE:
        walk_assignment(w, visit);
        return;
    case NODE_GLOBAL:
        return;
    case NODE_STRING:
        add_node(w, visit, formatted_parts(w->front, node), ACCESS_READ);
        return;
    case NODE_AS:
        walk_target(w, visit, node->second, false);
        add_node(w, visit, node->first, ACCESS_ALIAS);
        return;
    case NODE_SUBSCRIPT:
        if (is_own_module(node))
            add_own_module(w, visit, visit->access == ACCESS_GIVE ? ACCESS_GIVE : ACCESS_ALIAS);
        first = others = ACCESS_READ;
        break;
    case NODE_UNARY:
    case NODE_BINARY:
    case NODE_COMPARE:
    case NODE_FIELD:
    case NODE_STAR:
    case NODE_DOUBLE_STAR:
        first = others = ACCESS_READ;
        break;
    case NODE_AND:
    case NODE_OR:
        others = visit->access;
        break;
    case NODE_CONDITIONAL:
    case NODE_IF:
    case NODE_WHILE:
    case NODE_ASSERT:
        first = ACCESS_READ;
        break;
    case NODE_KEYWORD:
        break;
    default:
        first = others;
    }
    add_node(w, visit, node->first, first);
    add_node(w, visit, node->second, others);
    add_node(w, visit, node->third, others);
    add_nodes(w, visit, &node->items, others);
}

/* ---- Objects ---- */

static void walk_scope(Walk *w, Object *object, Access access)
{
    Scope *scope = object->scope;
    if (scope->builtin)
        return;
    if (access == ACCESS_GIVE && !scope->settled)
        scope->exposed = w->why;
    scope->reachable = true;
    const Frame *frame = scope_frame(w->front, scope);
    for (int i = 0; i < frame->state.variables.count; i++)
        add_object(w, frame->state.variables.items[i].object, ACCESS_ALIAS);
    for (int i = 1; i < scope->order.count; i++)
        add_object(w, scope->order.items[i], ACCESS_ALIAS);
}

static void walk_function(Walk *w, Callable *function)
{
    const Frame *home = function->home;
    if (function->jit || (home->module->builtin && home->owner))
        return;
    trace_lookups(w->front, home->module,
                  home->owner && home->owner->kind == SCOPE_CLASS ? home->owner->definition : function->node);
    add_body(w, &(Visit){.frame = function->home}, function->node);
    for (int i = 0; i < function->node->first->items.count; i++) {
        const Node *parameter = function->node->first->items.items[i];
        add_object(w, parameter->first ? parameter_default(function, parameter) : NULL, ACCESS_ALIAS);
    }
    add_object(w, function->attributes, ACCESS_ALIAS);
    if (function->cache) {
        add_objects(w, &function->cache->results, ACCESS_ALIAS);
        function->cache->exposed = true;
    }
}

static void walk_iterator(Walk *w, const Iterator *iterator)
{
    add_object(w, iterator->source, ACCESS_READ);
    add_objects(w, &iterator->inner, ACCESS_ALIAS);
    add_node(w, &(Visit){.frame = iterator->frame}, iterator->node, ACCESS_ALIAS);
}

static void walk_object(Walk *w, Object *object, Access access)
{
    Front *f = w->front;
    if (is_environment(f, object) && access != ACCESS_READ)
        change_environment(w, NULL);
    if (object->kind >= OBJECT_UNKNOWN || is_environment(f, object) ||
        (is_scope(object) && access == ACCESS_READ))
        return;
    /* To look at an instance may be to call its methods. */
    if (object->kind == OBJECT_INSTANCE || object->kind == OBJECT_ITERATOR || object->kind == OBJECT_FUNCTION)
        access = ACCESS_ALIAS;
    /* A container that has only been read may have got more items since. */
    bool repeats = access == ACCESS_READ || (object->kind == OBJECT_MODULE && !object->scope->finished);
    void **seen = memo_slot(f, is_scope(object) ? (void *)object->scope : object, (const char *)f + access);
    if (*seen == f || (*seen == w->why && repeats))
        return;
    *seen = repeats ? (void *)w->why : f;
    const Object *class_object = class_of(object);
    add_object(w, (Object *)class_object, ACCESS_ALIAS);
    if (object->kind < OBJECT_TUPLE) {
        add_object(w, object->identity, ACCESS_ALIAS);
    } else if (object->kind <= OBJECT_METHOD) {
        add_objects(w, &object->items, access == ACCESS_GIVE ? ACCESS_GIVE : ACCESS_ALIAS);
        add_objects(w, &object->keys, ACCESS_ALIAS);
    } else if (object->kind == OBJECT_FUNCTION) {
        walk_function(w, object->function);
    } else if (object->kind == OBJECT_ITERATOR) {
        walk_iterator(w, object->iterator);
    } else if (is_scope(object)) {
        walk_scope(w, object, access);
    }
    if (is_mutable(object) && access != ACCESS_READ) {
        object->kind = OBJECT_UNKNOWN;
        object->unknown = w->why;
        object->identity = NULL;
    }
}

static Walk walk_start(Front *f, const Location *location)
{
    const char *reason = "this cannot be followed, and may change it";
    return (Walk){.front = f, .why = doubt_at(f, location, reason)};
}

/* False if nothing was left. */
static bool walk_step(Walk *w)
{
    Finding finding;
    if (w->pending.count) {
        Visit visit = w->pending.items[--w->pending.count];
        if (visit.node)
            walk_node(w, &visit);
        else
            walk_object(w, visit.object, visit.access);
        return true;
    }
    size_t reserved = w->front->arena->reserved;
    bool is_found = flows_next(w->front->flows, &finding);
    w->front->syntax_bytes += w->front->arena->reserved - reserved;
    if (is_found)
        note_finding(w, &finding);
    return is_found;
}

static void walk_finish(Walk *w)
{
    Front *f = w->front;
    int64_t steps = f->steps;
    size_t most_mebibytes = f->most_mebibytes;
    const Unknown *doubt = f->doubt;
    Object *raised = f->raised;
    f->most_mebibytes = MAX_MEMORY_MIB;
    for (bool is_left = true; is_left;) {
        f->steps = 0;
        is_left = walk_step(w);
    }
    f->steps = steps;
    f->most_mebibytes = most_mebibytes;
    f->doubt = doubt;
    f->raised = raised;
}

void expose_code(Front *f, Frame *frame, const Node *node)
{
    Walk w = walk_start(f, &node->location);
    trace_lookups(f, frame->module, node);
    /* An import that stands alone has been run, and the statements after it use its names in the open. */
    add_node(&w, &(Visit){.frame = frame}, node->kind == NODE_IMPORT ? NULL : node, ACCESS_ALIAS);
    walk_finish(&w);
}

static void expose(Front *f, Object *object, Access access)
{
    Walk w = walk_start(f, NULL);
    add_object(&w, object, access);
    walk_finish(&w);
}

void expose_object(Front *f, Object *object)
{
    expose(f, object, ACCESS_GIVE);
}

void expose_alias(Front *f, Object *object)
{
    expose(f, object, ACCESS_ALIAS);
}

void expose_again(Front *f, const Mark *mark)
{
    for (int i = 0; i < mark->watchers.count; i++) {
        Walk w = walk_start(f, &mark->watchers.items[i]->node->location);
        VEC_PUSH(f->arena, &w.pending, *mark->watchers.items[i]);
        walk_finish(&w);
    }
}

void exposure_spare(Front *f, const Object *object, bool spared)
{
    for (Access access = ACCESS_READ; access <= ACCESS_GIVE; access++)
        *memo_slot(f, object, (const char *)f + access) = spared ? f : NULL;
}
