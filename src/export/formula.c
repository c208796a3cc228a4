/* The expressions of a description, in C and in Python. Both are put together from the syntax tree and from
 * checked names, never from the user's text. */
#include "export/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Unless --variants says otherwise, next_power_of_2 is compiled for 1, 2, 4... up to this. */
enum { LARGEST_POWER = 16384 };

typedef struct Translator {
    Export *e;
    Description *op;
    Reach reach;
} Translator;

static Formula translate(const Translator *t, const Node *node);

static _Noreturn void refuse(const Translator *t, const Node *node)
{
    error_at(
        t->e->context, &node->location,
        "an op's description cannot compute this; it has numbers, + - * / // %%, comparisons, and, or, not, "
        "cdiv, min, max, next_power_of_2, sqrt and stride");
}

static Formula integer_operand(const Translator *t, const Node *node)
{
    Formula formula = translate(t, node);
    if (formula.type == SCALAR_F64)
        error_at(t->e->context, &node->location, "this must be an integer, but is a float");
    return formula;
}

/* ---- Leaves ---- */

static bool read_integer(Arena *arena, const Node *node, int64_t *value)
{
    Text digits = {.arena = arena};
    for (const char *at = node->kind == NODE_NUMBER ? node->text : ""; *at; at++)
        text_append(&digits, at, *at != '_');
    return integer_parse(text_string(&digits), value);
}

static Formula translate_number(const Translator *t, const Node *node)
{
    Arena *arena = t->e->arena;
    int64_t integer;
    if (read_integer(arena, node, &integer))
        return (Formula){NULL, arena_format(arena, "INT64_C(%" PRId64 ")", integer),
                         arena_format(arena, "%" PRId64, integer), SCALAR_I64};
    char *end;
    double real = strtod(node->text, &end);
    if (*end || !isfinite(real) || !strpbrk(node->text, ".eE") || strpbrk(node->text, "xX"))
        error_at(t->e->context, &node->location, "this must be a decimal number that fits in 64 bits");
    return (Formula){NULL, arena_format(arena, "%a", real), arena_format(arena, "%.17e", real), SCALAR_F64};
}

Formula formula_of_name(Export *e, const Description *op, const char *name)
{
    int size = description_size(op, name), attribute = description_attribute(op, name);
    Formula formula = {name, NULL, arena_format(e->arena, "v[\"%s\"]", name), SCALAR_I64};
    if (size >= 0) {
        formula.c = arena_format(e->arena, "op_size(f, %d)", size);
    } else if (attribute >= 0) {
        formula.type = op->attributes.items[attribute].type;
        formula.c = formula.type == SCALAR_F64
                        ? arena_format(e->arena, "f->call->attributes[%d].real", attribute)
                        : arena_format(e->arena, "op_integer(f, %d)", attribute);
    } else {
        formula.type = SCALAR_PTR;
        formula.c = arena_format(e->arena, "f->call->tensors[%d].data", description_operand(op, name));
    }
    return formula;
}

Formula formula_of_stride(Export *e, const Description *op, int operand, int axis)
{
    return (Formula){arena_format(e->arena, "stride(%s, %d)", op->operands.items[operand].name, axis),
                     arena_format(e->arena, "op_stride(f, %d, %d)", operand, axis), "", SCALAR_I64};
}

static Formula translate_name(const Translator *t, const Node *node)
{
    Description *op = t->op;
    const char *name = node->text;
    if (description_size(op, name) >= 0 || description_attribute(op, name) >= 0) {
        Formula formula = formula_of_name(t->e, op, name);
        if (formula.type == SCALAR_F64 && t->reach == REACH_SHAPE)
            error_at(t->e->context, &node->location, "a shape cannot depend on a float");
        return formula;
    }
    if (description_operand(op, name) >= 0)
        error_at(t->e->context, &node->location, "'%s' is a tensor, not a number", name);
    for (int i = 0; t->reach >= REACH_ARGUMENTS && i < op->arguments.count; i++)
        if (strcmp(op->arguments.items[i].name, name) == 0 &&
            op->arguments.items[i].formula.type != SCALAR_PTR)
            return op->arguments.items[i].formula;
    for (int i = 0; t->reach >= REACH_CONSTEXPRS && i < op->kernel->parameters.count; i++) {
        if (strcmp(op->kernel->parameters.items[i].name, name) == 0) {
            int index = strings_add_new(t->e->arena, &op->constants, name);
            return (Formula){NULL, arena_format(t->e->arena, "f->constants[%d]", index), "", SCALAR_I64};
        }
    }
    error_at(t->e->context, &node->location, "'%s' is no size of an input and no attribute%s", name,
             t->reach >= REACH_CONSTEXPRS ? ", and no parameter of the kernel" : "");
}

/* ---- Operations ---- */

static Formula call_integer(const Translator *t, const char *c, const char *python, Formula a, Formula b)
{
    return (Formula){NULL, arena_format(t->e->arena, "op_%s(f, %s, %s)", c, a.c, b.c),
                     arena_format(t->e->arena, "%s(%s, %s)", python, a.python, b.python), SCALAR_I64};
}

static Formula infix(const Translator *t, Formula a, const char *c, const char *python, Formula b,
                     Scalar type)
{
    Arena *arena = t->e->arena;
    return (Formula){NULL,
                     arena_format(arena, "(%s%s %s %s)", type == SCALAR_F64 ? "(double)" : "", a.c, c, b.c),
                     arena_format(arena, "(%s %s %s)", a.python, python, b.python), type};
}

static Formula translate_arithmetic(const Translator *t, const Node *node, Formula a, Formula b)
{
    static const char *const functions[] = {[OPERATOR_ADD] = "add",
                                            [OPERATOR_SUBTRACT] = "subtract",
                                            [OPERATOR_MULTIPLY] = "multiply",
                                            [OPERATOR_FLOOR_DIVIDE] = "divide",
                                            [OPERATOR_MODULO] = "modulo"};
    const char *spelling = operator_spelling(node->op);
    bool is_real = a.type == SCALAR_F64 || b.type == SCALAR_F64 || node->op == OPERATOR_DIVIDE;
    if (node->op > (is_real ? OPERATOR_DIVIDE : OPERATOR_MODULO))
        refuse(t, node);
    Formula result = infix(t, a, spelling, spelling, b, is_real ? SCALAR_F64 : SCALAR_I64);
    result.c = is_real ? result.c : call_integer(t, functions[node->op], "", a, b).c;
    return result;
}

static Formula translate_comparison(const Translator *t, const Node *node)
{
    Formula left = translate(t, node->first), all = {0};
    for (int i = 0; i < node->items.count; i++) {
        const Node *link = node->items.items[i];
        if (link->op > OPERATOR_GREATER_EQUAL)
            refuse(t, link);
        Formula right = translate(t, link->first);
        Formula one =
            infix(t, left, operator_spelling(link->op), operator_spelling(link->op), right, SCALAR_BOOL);
        all = i ? infix(t, all, "&&", "and", one, SCALAR_BOOL) : one;
        left = right;
    }
    return all;
}

/* Python's `and` and `or` give one of their operands, which is C's answer only for bools. */
static Formula translate_logic(const Translator *t, const Node *node)
{
    Formula all = {0};
    bool is_and = node->kind == NODE_AND;
    for (int i = 0; i < node->items.count; i++) {
        Formula one = translate(t, node->items.items[i]);
        if (one.type != SCALAR_BOOL)
            error_at(t->e->context, &node->items.items[i]->location, "this must be a comparison or a bool");
        all = i ? infix(t, all, is_and ? "&&" : "||", is_and ? "and" : "or", one, SCALAR_BOOL) : one;
    }
    return all;
}

static Formula translate_stride(const Translator *t, const Node *node)
{
    const Node *tensor = node->items.items[0];
    int operand = tensor->kind == NODE_NAME ? description_operand(t->op, tensor->text) : -1;
    int64_t axis;
    if (t->reach == REACH_SHAPE)
        error_at(t->e->context, &node->location, "a shape cannot depend on a stride");
    if (operand < 0 || !read_integer(t->e->arena, node->items.items[1], &axis) ||
        axis >= t->op->operands.items[operand].axes.count)
        error_at(t->e->context, &node->location, "stride takes a tensor and the number of one of its axes");
    t->op->operands.items[operand].strides |= t->reach < REACH_ARGUMENTS ? 1u << axis : 0;
    return formula_of_stride(t->e, t->op, operand, (int)axis);
}

/* Without triton. or tl. before it. */
static const char *function_name(const Node *call)
{
    const Node *callee = call->first;
    bool is_dotted = callee->kind == NODE_ATTRIBUTE && callee->first->kind == NODE_NAME &&
                     (strcmp(callee->first->text, "triton") == 0 || strcmp(callee->first->text, "tl") == 0);
    return callee->kind == NODE_NAME || is_dotted ? callee->text : "";
}

static bool is_call(const Node *node, const char *name, int count)
{
    return node->kind == NODE_CALL && node->items.count == count && strcmp(function_name(node), name) == 0;
}

static Formula translate_call(const Translator *t, const Node *node)
{
    Arena *arena = t->e->arena;
    if (is_call(node, "stride", 2))
        return translate_stride(t, node);
    if (is_call(node, "sqrt", 1) && t->reach != REACH_SHAPE)
        return (Formula){NULL,
                         arena_format(arena, "__builtin_sqrt(%s)", translate(t, node->items.items[0]).c), "",
                         SCALAR_F64};
    if (is_call(node, "next_power_of_2", 1)) {
        Formula a = integer_operand(t, node->items.items[0]);
        return (Formula){NULL, arena_format(arena, "op_next_power_of_2(f, %s)", a.c),
                         arena_format(arena, "_op.next_power_of_2(%s)", a.python), SCALAR_I64};
    }
    if (!is_call(node, "cdiv", 2) && !is_call(node, "min", 2) && !is_call(node, "max", 2))
        refuse(t, node);
    const char *name = function_name(node);
    Formula a = integer_operand(t, node->items.items[0]), b = integer_operand(t, node->items.items[1]);
    /* An op may itself be called min or max. */
    return call_integer(t, name, arena_format(arena, "%s.%s", *name == 'm' ? "_builtins" : "_op", name), a,
                        b);
}

static Formula translate(const Translator *t, const Node *node)
{
    static const Formula zero = {NULL, "INT64_C(0)", "0", SCALAR_I64};
    switch (node->kind) {
    case NODE_NUMBER:
        return translate_number(t, node);
    case NODE_TRUE:
    case NODE_FALSE:
        return (Formula){NULL, node->kind == NODE_TRUE ? "1" : "0", node_source(t->e->context, node),
                         SCALAR_BOOL};
    case NODE_NAME:
        return translate_name(t, node);
    case NODE_UNARY:
        return node->op == OPERATOR_NOT ? infix(t, translate(t, node->first), "==", "==", zero, SCALAR_BOOL)
                                        : translate_arithmetic(t, node, zero, translate(t, node->first));
    case NODE_BINARY: {
        Formula left = translate(t, node->first);
        return translate_arithmetic(t, node, left, translate(t, node->second));
    }
    case NODE_COMPARE:
        return translate_comparison(t, node);
    case NODE_AND:
    case NODE_OR:
        return translate_logic(t, node);
    case NODE_CALL:
        return translate_call(t, node);
    default:
        refuse(t, node);
    }
}

Formula formula_translate(Export *e, Description *op, const Node *node, Reach reach)
{
    Formula formula = translate(&(Translator){e, op, reach}, node);
    formula.text = node_source(e->context, node);
    return formula;
}

Formula formula_of_integer(Export *e, Description *op, const Node *node, Reach reach)
{
    Formula formula = integer_operand(&(Translator){e, op, reach}, node);
    formula.text = node_source(e->context, node);
    return formula;
}

/* ---- What can be told without a call ---- */

typedef struct Search {
    const Description *op;
    bool found;
} Search;

static bool look_for_names(const Node *node, void *state)
{
    Search *search = state;
    search->found |= node->kind == NODE_NAME && (description_size(search->op, node->text) >= 0 ||
                                                 description_attribute(search->op, node->text) >= 0 ||
                                                 description_operand(search->op, node->text) >= 0);
    return true;
}

bool formula_depends_on_call(Export *e, const Description *op, const Node *node)
{
    Search search = {op, false};
    node_walk(e->context, node, look_for_names, &search);
    return search.found;
}

Integers formula_values(Export *e, const Node *node)
{
    Integers values = {0};
    int64_t literal;
    if (read_integer(e->arena, node, &literal))
        integers_add_new(e->arena, &values, literal);
    for (int power = 1; is_call(node, "next_power_of_2", 1) && power <= LARGEST_POWER; power *= 2)
        integers_add_new(e->arena, &values, power);
    if (is_call(node, "min", 2) || is_call(node, "max", 2)) {
        Integers a = formula_values(e, node->items.items[0]), b = formula_values(e, node->items.items[1]);
        for (int i = 0; i < a.count; i++)
            for (int k = 0; k < b.count; k++)
                integers_add_new(e->arena, &values,
                                 (a.items[i] < b.items[k]) == is_call(node, "min", 2) ? a.items[i]
                                                                                      : b.items[k]);
    }
    return values;
}
