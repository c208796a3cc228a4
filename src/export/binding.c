/* Gives each parameter of an op's kernel its value, and ties an op to the ops that are its gradient.
 *
 * A parameter takes its clause; or else the tensor, size or attribute of its name; or else what its name
 * says: x_ptr is the tensor x, and stride_xm the stride of the axis M of whatever the pointer x is. */
#include "export/model.h"
#include "syntax/syntax.h"

#include <string.h>

typedef struct Binder {
    Export *e;
    Description *op;
    Front *front;
} Binder;

static const Clause *find_clause(const Description *op, const char *name)
{
    for (int i = 0; i < op->clauses.count; i++)
        if (strcmp(op->clauses.items[i].name, name) == 0)
            return &op->clauses.items[i];
    return NULL;
}

static const Kernel *find_kernel(const Binder *b)
{
    const Description *op = b->op;
    Strings named = b->e->options.kernel_names;
    if (op->kernel_node && op->kernel_node->kind != NODE_NAME)
        error_at(b->e->context, &op->kernel_node->location, "this must be the name of a kernel");
    if (op->kernel_node)
        return front_find_kernel(b->front, op->kernel_node->text);
    if (named.count)
        return front_find_kernel(b->front, named.items[0]);
    Kernels all = front_kernels(b->front, true), entries = front_kernels(b->front, false);
    for (int i = 0; i < all.count; i++)
        if (strcmp(all.items[i]->name, op->name) == 0)
            return all.items[i];
    if (entries.count != 1)
        error_at(b->e->context, op->location, "%s has no kernel '%s'; name the op's with kernel=NAME",
                 op->path, op->name);
    return entries.items[0];
}

/* ---- What a name says ---- */

static const char *without_ptr(Arena *arena, const char *name)
{
    size_t length = strlen(name);
    return length > 4 && strcasecmp(name + length - 4, "_ptr") == 0 ? arena_string(arena, name, length - 4)
                                                                    : name;
}

/* The tensor that a parameter is, or -1. */
static int operand_of(const Binder *b, const char *name)
{
    const Clause *clause = find_clause(b->op, name);
    if (clause)
        return clause->value->kind == NODE_NAME ? description_operand(b->op, clause->value->text) : -1;
    int operand = description_operand(b->op, name);
    return operand >= 0 ? operand : description_operand(b->op, without_ptr(b->e->arena, name));
}

/* In lower case, and without underscores. */
static const char *squeezed(Arena *arena, const char *name)
{
    Text text = {.arena = arena};
    for (const char *at = name_lower(arena, name); *at; at++)
        text_append(&text, at, *at != '_');
    return text_string(&text);
}

/* False unless the name fits exactly one axis. */
static bool find_stride(const Binder *b, const char *name, Formula *formula)
{
    Arena *arena = b->e->arena;
    int found = 0, found_operand = 0, found_axis = 0;
    for (int i = 0; i < b->op->kernel->parameters.count; i++) {
        const char *pointer = b->op->kernel->parameters.items[i].name;
        int operand = operand_of(b, pointer);
        for (int axis = 0; operand >= 0 && axis < b->op->operands.items[operand].axes.count; axis++) {
            const Node *size = b->op->operands.items[operand].axes.items[axis].node;
            if (size->kind != NODE_NAME)
                continue;
            const char *wanted = arena_format(arena, "stride%s%s", without_ptr(arena, pointer), size->text);
            if (strcmp(squeezed(arena, name), squeezed(arena, wanted)) == 0) {
                found++;
                found_operand = operand;
                found_axis = axis;
            }
        }
    }
    if (found != 1)
        return false;
    b->op->operands.items[found_operand].strides |= 1u << found_axis;
    *formula = formula_of_stride(b->e, b->op, found_operand, found_axis);
    return true;
}

/* ---- Parameters ---- */

static void add_variant(const Binder *b, const char *name, const Clause *clause)
{
    Export *e = b->e;
    Variant variant = {.name = name,
                       .formula = clause ? formula_translate(e, b->op, clause->value, REACH_STRIDES)
                                         : formula_of_name(e, b->op, name)};
    const Location *location = clause ? clause->location : b->op->location;
    if (variant.formula.type != SCALAR_BOOL && variant.formula.type != SCALAR_I64)
        error_at(e->context, location,
                 "%s is a constexpr, so only an integer or a bool of the call can set it", name);
    const char *list = settings_find(e->options.variants, name);
    list = list ? list : settings_find(e->options.definitions, name);
    list = list || variant.formula.type != SCALAR_BOOL ? list : "False,True";
    variant.values = list     ? heuristics_listed_values(e->job, list)
                     : clause ? formula_values(e, clause->value)
                              : (Integers){0};
    if (!variant.values.count)
        error_at(
            e->context, location,
            "%s is a constexpr that depends on the call; list the values to compile with --variants %s=V1,V2",
            name, name);
    VEC_PUSH(e->arena, &b->op->variants, variant);
}

/* Whether the compiler has a value for it without the description. */
static bool is_settled(const Binder *b, int index)
{
    const Kernel *kernel = b->op->kernel;
    const KernelParameter *parameter = &kernel->parameters.items[index];
    if (parameter->is_constexpr || settings_find(b->e->options.definitions, parameter->name) ||
        parameter->has_default || front_has_heuristic(b->front, kernel, index))
        return true;
    Tuning tuning = front_tuning(b->front, kernel);
    return tuning.configs.count && settings_find(tuning.configs.items[0].definitions, parameter->name);
}

static void bind_parameter(const Binder *b, int index)
{
    Export *e = b->e;
    Description *op = b->op;
    const KernelParameter *parameter = &op->kernel->parameters.items[index];
    const char *name = parameter->name;
    const Clause *clause = find_clause(op, name);
    bool is_named = description_size(op, name) >= 0 || description_attribute(op, name) >= 0;
    bool is_constant = parameter->is_constexpr || settings_find(e->options.definitions, name);
    if (clause && is_named)
        error_at(e->context, clause->location,
                 "the op has a %s too, which the kernel's would be; rename the op's", name);
    if (clause && (clause->value->kind == NODE_NONE || is_constant) &&
        !formula_depends_on_call(e, op, clause->value)) {
        VEC_PUSH(e->arena, &op->definitions, ((Setting){name, node_source(e->context, clause->value)}));
        return;
    }
    if (is_constant && (clause || is_named))
        add_variant(b, name, clause);
    if (is_constant)
        return;

    Argument argument = {name, clause ? clause->location : op->location, .operand = operand_of(b, name)};
    if (argument.operand >= 0 && !is_named) {
        argument.formula = formula_of_name(e, op, op->operands.items[argument.operand].name);
    } else if (clause || is_named) {
        argument.formula =
            clause ? formula_translate(e, op, clause->value, REACH_CONSTEXPRS) : formula_of_name(e, op, name);
    } else if (!find_stride(b, name, &argument.formula)) {
        if (is_settled(b, index))
            return;
        report_at(e->context, SEVERITY_ERROR, op->location,
                  "nothing in %s gives the kernel its parameter '%s'; add %s=VALUE after 'with'", op->name,
                  name, name);
        report_at(e->context, SEVERITY_NOTE, parameter->location, "it is declared here");
        context_fail(e->context);
    }
    argument.is_annotated = parameter->annotated;
    VEC_PUSH(e->arena, &op->arguments, argument);
}

static void check_clauses(const Binder *b)
{
    const Kernel *kernel = b->op->kernel;
    for (const Clause *clause = b->op->clauses.items; clause != VEC_END(b->op->clauses); clause++) {
        int i = 0;
        while (i < kernel->parameters.count && strcmp(kernel->parameters.items[i].name, clause->name) != 0)
            i++;
        if (i == kernel->parameters.count)
            error_at(b->e->context, clause->location, "the kernel %s has no parameter '%s'", kernel->name,
                     clause->name);
    }
}

static Nodes items_of(Arena *arena, const Node *node)
{
    Nodes one = {0};
    VEC_PUSH(arena, &one, (Node *)node);
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST ? node->items : one;
}

static void bind_grid(const Binder *b)
{
    Export *e = b->e;
    Description *op = b->op;
    const char *given = e->options.grid;
    if (!op->grid_node && !given)
        error_at(e->context, op->location,
                 "%s needs a grid: add grid=cdiv(N, BLOCK), or the like, after 'with', or give --grid",
                 op->name);
    if (!op->grid_node)
        op->grid_node = syntax_parse_expression(
            e->context, source_from_bytes(e->context, "--grid", given, strlen(given)));
    Nodes sizes = items_of(e->arena, op->grid_node);
    if (sizes.count < 1 || sizes.count > 3)
        error_at(e->context, &op->grid_node->location, "a grid has one to three sizes, but this has %d",
                 sizes.count);
    op->constants_off_grid = op->constants.count;
    for (int i = 0; i < sizes.count; i++) {
        Formula size = formula_of_integer(e, op, sizes.items[i], REACH_ARGUMENTS);
        VEC_PUSH(e->arena, &op->grid, size);
    }
}

void binding_resolve(Export *e, Description *op, Front *front)
{
    Binder b = {e, op, front};
    op->kernel = find_kernel(&b);
    check_clauses(&b);
    for (int i = 0; i < op->kernel->parameters.count; i++)
        bind_parameter(&b, i);
    if (op->arguments.count > MAX_OP_PARAMETERS || op->variants.count > MAX_NAMES)
        error_at(e->context, op->location, "the kernel %s has too many parameters for an op",
                 op->kernel->name);
    for (int i = 0; i < op->condition_nodes.count; i++) {
        Formula condition = formula_translate(e, op, op->condition_nodes.items[i], REACH_ARGUMENTS);
        if (condition.type != SCALAR_BOOL)
            error_at(e->context, &op->condition_nodes.items[i]->location,
                     "after 'with' come NAME=VALUE and conditions, such as N <= BLOCK");
        VEC_PUSH(e->arena, &op->conditions, condition);
    }
    bind_grid(&b);
}

/* ---- Gradients ---- */

/* The operand from `first` to `end` whose gradient has this name, or -1. */
static int differentiated(const Description *op, const char *name, int first, int end)
{
    int operand = strncmp(name, "d_", 2) == 0 ? description_operand(op, name + 2) : -1;
    return operand >= first && operand < end ? operand : -1;
}

static void check_same_type(Export *e, const Operand *own, const Operand *forward)
{
    if (own->type != forward->type)
        error_at(e->context, own->location, "'%s' must have the type of the op's '%s'", own->name,
                 forward->name);
}

static void check_gradient(Export *e, const Description *op, const Description *gradient, bool *is_covered)
{
    for (int i = 0; i < gradient->input_count; i++) {
        const Operand *input = &gradient->operands.items[i];
        int operand = differentiated(op, input->name, op->input_count, op->operands.count);
        if (operand >= 0 && description_operand(op, input->name) >= 0)
            error_at(e->context, input->location, "'%s' could be a tensor of %s or the gradient of one",
                     input->name, op->name);
        operand = operand >= 0 ? operand : description_operand(op, input->name);
        if (operand < 0)
            error_at(e->context, input->location,
                     "a gradient of %s reads its tensors and d_OUTPUT, but '%s' is neither", op->name,
                     input->name);
        check_same_type(e, input, &op->operands.items[operand]);
    }
    for (int i = 0; i < gradient->attributes.count; i++) {
        int own = description_attribute(op, gradient->attributes.items[i].name);
        if (own < 0 || op->attributes.items[own].type != gradient->attributes.items[i].type)
            error_at(e->context, gradient->location, "%s has no attribute '%s' of that type for its gradient",
                     op->name, gradient->attributes.items[i].name);
    }
    bool is_useful = false;
    for (int i = gradient->input_count; i < gradient->operands.count; i++) {
        const Operand *output = &gradient->operands.items[i];
        int operand = differentiated(op, output->name, 0, op->input_count);
        if (operand < 0)
            continue;
        if (is_covered[operand])
            error_at(e->context, output->location, "%s has two gradients that give '%s'", op->name,
                     output->name);
        check_same_type(e, output, &op->operands.items[operand]);
        is_useful = is_covered[operand] = true;
    }
    if (!is_useful)
        error_at(e->context, gradient->location, "as a gradient of %s, %s must have an output such as d_%s",
                 op->name, gradient->name, op->operands.items[0].name);
}

void binding_link_gradients(Export *e, Description *op)
{
    if (!op->gradient_node)
        return;
    bool is_covered[MAX_OPERANDS] = {0};
    Nodes names = items_of(e->arena, op->gradient_node);
    for (int i = 0; i < names.count; i++) {
        const Node *name = names.items[i];
        int index = name->kind == NODE_NAME ? 0 : e->ops.count;
        while (index < e->ops.count && strcmp(e->ops.items[index].name, name->text) != 0)
            index++;
        if (index == e->ops.count)
            error_at(e->context, &name->location,
                     "a gradient is another op of the same export, and this is none");
        check_gradient(e, op, &e->ops.items[index], is_covered);
        VEC_PUSH(e->arena, &op->gradients, index);
    }
    for (int i = 0; i < op->input_count; i++) {
        const Operand *input = &op->operands.items[i];
        if (!is_covered[i] && (input->type == GENERIC || scalar_is_float(input->type)))
            report_at(e->context, SEVERITY_NOTE, input->location,
                      "no gradient gives d_%s, so '%s' counts as a constant", input->name, input->name);
    }
}
