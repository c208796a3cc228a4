/* Works out what kind of thing each parameter is, for the message that asks for its type.
 *
 * Roles flow backwards through the source: from a load's first argument to the names that it is made of, and
 * on to what those names were assigned. It is a heuristic, which is why it only ever makes a suggestion. */
#include "front/kernel.h"

#include <string.h>

typedef enum Use {
    ROLE_POINTER = 1 << 0,
    ROLE_INDEX = 1 << 1, /* part of an address, a mask or a loop bound */
    ROLE_SIZE = 1 << 2,  /* part of a block's shape */
    ROLE_DATA = 1 << 3,  /* part of a value that is stored */
    ROLE_TEST = 1 << 4,
    ROLE_DESCRIPTOR = 1 << 5,
} Use;

enum { DEEPEST_HELPER = 4, LONGEST_FLOW = 200 };

typedef struct Name {
    unsigned roles;
    VEC(const Node *) values;
} Name;

typedef struct Usage {
    Front *front;
    const Callable *function;
    Map names;
    int call_depth, flow_depth;
} Usage;

static Name *name_entry(Usage *u, const char *text)
{
    void **slot = map_slot(u->front->arena, &u->names, text, strlen(text));
    return *slot ? *slot : (*slot = NEW(u->front->arena, Name));
}

static bool calls(const Node *call, const char *prefix)
{
    return call->kind == NODE_CALL && call->first->text &&
           strncmp(call->first->text, prefix, strlen(prefix)) == 0;
}

static bool surely_no_pointer(Usage *u, const Node *node, int depth)
{
    while (node->kind == NODE_SUBSCRIPT)
        node = node->first;
    if (node->kind == NODE_NAME) {
        const Name *name = name_entry(u, node->text);
        return depth && name->values.count && surely_no_pointer(u, name->values.items[0], depth - 1);
    }
    if (node->kind == NODE_BINARY && node->op == OPERATOR_ADD)
        return depth && surely_no_pointer(u, node->first, depth - 1) &&
               surely_no_pointer(u, node->second, depth - 1);
    return node->kind == NODE_BINARY || node->kind == NODE_NUMBER || calls(node, "arange") ||
           calls(node, "program_id");
}

static void flow(Usage *u, const Node *node, Use role);

static void flow_into_call(Usage *u, const Node *node, Use role)
{
    bool own_roles = calls(node, "load") || calls(node, "atomic_") || calls(node, "rand");
    if (calls(node, "to") || calls(node, "advance"))
        flow(u, node->first->first, role);
    for (int i = 0; i < node->items.count && !own_roles && !calls(node, "to"); i++)
        flow(u, node->items.items[i],
             role == ROLE_POINTER && (i > 0) != calls(node, "where") ? ROLE_INDEX : role);
}

static void flow(Usage *u, const Node *node, Use role)
{
    if (!node || u->flow_depth == LONGEST_FLOW)
        return;
    u->flow_depth++;
    spend(u->front, 1);
    if (node->kind == NODE_NAME) {
        Name *name = name_entry(u, node->text);
        bool fresh = !(name->roles & role);
        name->roles |= role;
        for (int i = 0; fresh && i < name->values.count; i++)
            flow(u, name->values.items[i], role);
    } else if (node->kind == NODE_CALL) {
        flow_into_call(u, node, role);
    } else if (role == ROLE_POINTER && (node->kind == NODE_BINARY || node->kind == NODE_AUGMENTED)) {
        bool moves = node->op == OPERATOR_ADD || node->op == OPERATOR_SUBTRACT,
             swapped = surely_no_pointer(u, node->first, 6);
        flow(u, node->first, moves && !swapped ? role : ROLE_INDEX);
        flow(u, node->second, moves && swapped ? role : ROLE_INDEX);
    } else if (node->kind != NODE_ATTRIBUTE) {
        flow(u, node->first, node->kind == NODE_CONDITIONAL ? ROLE_TEST : role);
        flow(u, node->second, role);
        flow(u, node->third, role);
        for (int i = 0; i < node->items.count; i++)
            flow(u, node->items.items[i], role);
    }
    u->flow_depth--;
}

static void note_assignment(Usage *u, const Node *target, const Node *value)
{
    if (target->kind == NODE_NAME && value) {
        Name *name = name_entry(u, target->text);
        VEC_PUSH(u->front->arena, &name->values, value);
    }
    for (int i = 0; value && target->kind == NODE_TUPLE && i < target->items.count; i++)
        note_assignment(u, target->items.items[i],
                        value->kind == NODE_TUPLE && i < value->items.count ? value->items.items[i] : NULL);
}

static bool find_assignments(const Node *node, void *state)
{
    if (node->kind == NODE_ASSIGN)
        note_assignment(state, node->items.items[0], node->second);
    if (node->kind == NODE_ANNOTATED || node->kind == NODE_AUGMENTED)
        note_assignment(state, node->first, node->kind == NODE_AUGMENTED ? node : node->second);
    return node->kind >= NODE_BLOCK;
}

static void analyse(Usage *u);

static void flow_through_helper(Usage *u, const Node *call)
{
    Front *f = u->front;
    Object *callee = attempt_in_frame(f, frame_new(f, u->function->home->module), call->first);
    if (callee->kind != OBJECT_FUNCTION || callee->function->node->location.source->builtin ||
        u->call_depth == DEEPEST_HELPER)
        return;
    void **analysed = memo_slot(f, callee->function, f->kernel);
    if (!*analysed) {
        *analysed =
            arena_copy(f->arena, &(Usage){f, callee->function, {0}, u->call_depth + 1, 0}, sizeof(Usage));
        analyse(*analysed);
    }
    const Nodes *parameters = &callee->function->node->first->items;
    for (int i = 0; i < call->items.count; i++) {
        const Node *argument = call->items.items[i];
        const char *name = argument->kind == NODE_KEYWORD ? argument->text
                           : i < parameters->count        ? parameters->items[i]->text
                                                          : NULL;
        for (Use role = ROLE_POINTER; name && role <= ROLE_DESCRIPTOR; role <<= 1)
            if (name_entry(*analysed, name)->roles & role)
                flow(u, argument, role);
    }
}

static Use role_of_argument(const Node *call, int index)
{
    const Node *argument = call->items.items[index];
    const char *keyword = argument->kind == NODE_KEYWORD ? argument->text : NULL;
    bool writes = calls(call, "store") || calls(call, "atomic_"), window = calls(call, "make_");
    if (writes || window || calls(call, "load")) {
        if (keyword ? !strcmp(keyword, "pointer") || !strcmp(keyword, "base") : index == 0)
            return ROLE_POINTER;
        if (keyword ? !strcmp(keyword, "block_shape") : window && index >= 4 - calls(call, "make_tensor"))
            return ROLE_SIZE;
        bool data = keyword ? !strcmp(keyword, "other") || !strncmp(keyword, "val", 3)
                            : !window && index == 2 - writes;
        return data ? ROLE_DATA : ROLE_INDEX;
    }
    if (calls(call, "arange") || ((calls(call, "zeros") || calls(call, "full")) && index == 0))
        return ROLE_SIZE;
    return calls(call, "ran") || calls(call, "static_range") || calls(call, "advance") ? ROLE_INDEX : 0;
}

static bool find_uses(const Node *node, void *state)
{
    Usage *u = state;
    if (node->kind == NODE_IF || node->kind == NODE_WHILE)
        flow(u, node->first, ROLE_TEST);
    if (node->kind == NODE_RETURN)
        flow(u, node->first, ROLE_DATA);
    if (node->kind == NODE_ATTRIBUTE && strcmp(node->text, "element_ty") == 0 &&
        node->first->kind == NODE_ATTRIBUTE)
        flow(u, node->first->first, ROLE_POINTER);
    if (node->kind != NODE_CALL)
        return true;
    if ((calls(node, "load") || calls(node, "store")) && node->items.count &&
        node->items.items[0]->kind == NODE_LIST) {
        flow(u, node->first->first, ROLE_DESCRIPTOR);
        flow(u, node->items.items[0], ROLE_INDEX);
        return true;
    }
    for (int i = 0; i < node->items.count; i++)
        if (role_of_argument(node, i))
            flow(u, node->items.items[i], role_of_argument(node, i));
    if (node->first->kind == NODE_NAME)
        flow_through_helper(u, node);
    return true;
}

static void analyse(Usage *u)
{
    node_walk(u->front->context, u->function->node->second, find_assignments, u);
    node_walk(u->front->context, u->function->node->second, find_uses, u);
}

static const char *likely_option(Front *f, const KernelParameter *parameter, unsigned roles)
{
    const char *name = parameter->name;
    if (roles & ROLE_POINTER && !parameter->is_constexpr)
        return arena_format(f->arena, "-T '%s=*fp32'", name);
    if (roles & ROLE_DESCRIPTOR)
        return arena_format(f->arena, "-T '%s=tensordesc<fp16[64,64]>'", name);
    if (parameter->is_constexpr || roles & ROLE_SIZE)
        return arena_format(f->arena, "-D %s=%s", name,
                            roles & (ROLE_SIZE | ROLE_INDEX) ? "64"
                            : roles == ROLE_TEST             ? "False"
                                                             : "1");
    return arena_format(f->arena, "-T %s=%s", name,
                        roles & ROLE_DATA && !(roles & ROLE_INDEX) ? "fp32" : "i32");
}

const char **usage_options(Front *f, const Kernel *kernel)
{
    Usage u = {.front = f, .function = ((const KernelDefinition *)kernel->definition)->function};
    analyse(&u);
    const char **options = NEW_ARRAY(f->arena, const char *, kernel->parameters.count);
    for (int i = 0; i < kernel->parameters.count; i++)
        options[i] = likely_option(f, &kernel->parameters.items[i],
                                   name_entry(&u, kernel->parameters.items[i].name)->roles);
    return options;
}
