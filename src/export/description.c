/* Reads an op's description:
 *
 *     NAME(INPUT, ..., ATTRIBUTE, ...) -> OUTPUT, ... [with CLAUSE, ...]
 *
 * This file takes the outline apart; the expressions in it go to the Python parser. Every name ends up in
 * generated code, so each is checked here. */
#include "export/model.h"
#include "syntax/syntax.h"

#include <ctype.h>
#include <string.h>

enum { MAX_DESCRIPTION_BYTES = 4096, MAX_NAME_BYTES = 64 };

static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
static const char python_keywords[] =
    " False None True and as assert async await break class continue def del elif else except finally for"
    " from global if import in is lambda nonlocal not or pass raise return try while with yield ";

typedef struct Reader {
    Export *e;
    const Source *source;
    int at, end;
    Description op;
} Reader;

/* ---- Names and types ---- */

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

const char *name_fault(Arena *arena, const char *name)
{
    for (const char *at = name; *at; at++)
        if (!is_name_byte(*at) || *at & 0x80)
            return "only ASCII letters, digits and _ are allowed";
    if (!*name || !strchr(letters, *name))
        return "it must start with a letter";
    if (strlen(name) > MAX_NAME_BYTES)
        return "it is too long";
    return strstr(python_keywords, arena_format(arena, " %s ", name)) ? "it is a keyword of Python" : NULL;
}

const char *name_lower(Arena *arena, const char *name)
{
    char *lower = arena_string(arena, name, strlen(name));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

const char *type_numpy_name(Scalar type)
{
    static const char *const names[SCALAR_COUNT] = {
        [SCALAR_BOOL] = "bool",   [SCALAR_I8] = "int8",       [SCALAR_I16] = "int16",
        [SCALAR_I32] = "int32",   [SCALAR_I64] = "int64",     [SCALAR_U8] = "uint8",
        [SCALAR_U16] = "uint16",  [SCALAR_U32] = "uint32",    [SCALAR_U64] = "uint64",
        [SCALAR_F16] = "float16", [SCALAR_BF16] = "bfloat16", [SCALAR_F32] = "float32",
        [SCALAR_F64] = "float64",
    };
    return names[type];
}

Scalar type_named(const char *name)
{
    for (Scalar type = 0; type < SCALAR_COUNT; type++)
        if (type_numpy_name(type) && strcmp(scalar_name(type), name) == 0)
            return type;
    return GENERIC;
}

const char *attribute_type_name(const Attribute *attribute)
{
    return attribute->type == SCALAR_F64 ? "float" : attribute->type == SCALAR_BOOL ? "bool" : "int";
}

int description_operand(const Description *op, const char *name)
{
    int i = op->operands.count - 1;
    while (i >= 0 && strcmp(op->operands.items[i].name, name) != 0)
        i--;
    return i;
}

int description_attribute(const Description *op, const char *name)
{
    int i = op->attributes.count - 1;
    while (i >= 0 && strcmp(op->attributes.items[i].name, name) != 0)
        i--;
    return i;
}

int description_size(const Description *op, const char *name)
{
    int i = op->sizes.count - 1;
    while (i >= 0 && strcmp(op->sizes.items[i], name) != 0)
        i--;
    return i;
}

bool description_is_generic(const Description *op)
{
    for (int i = 0; i < op->input_count; i++)
        if (op->operands.items[i].type == GENERIC)
            return true;
    return false;
}

/* ---- Tokens ---- */

static char peek(Reader *r)
{
    while (r->at < r->end && isspace((unsigned char)r->source->text[r->at]))
        r->at++;
    return r->at < r->end ? r->source->text[r->at] : '\0';
}

static int word_length(Reader *r)
{
    int length = 0;
    for (peek(r); r->at + length < r->end && is_name_byte(r->source->text[r->at + length]);)
        length++;
    return length;
}

/* Of what comes next. */
static const Location *here(Reader *r)
{
    int length = word_length(r);
    Location *location = NEW(r->e->arena, Location);
    *location = (Location){r->source, 1, 1, length ? length : 1, NULL};
    for (int i = 0; i < r->at; i++) {
        bool ends_line = r->source->text[i] == '\n';
        location->line += ends_line;
        location->column = ends_line ? 1 : location->column + 1;
    }
    return location;
}

static bool accept(Reader *r, const char *token)
{
    int length = (int)strlen(token);
    if (!peek(r) || strncmp(r->source->text + r->at, token, (size_t)length) != 0 ||
        (is_name_byte(*token) && word_length(r) != length))
        return false;
    r->at += length;
    return true;
}

static _Noreturn void expected(Reader *r, const char *what)
{
    error_at(r->e->context, here(r),
             "expected %s; a description is like 'matmul(a[M, K], b[K, N]) -> c[M, N]'", what);
}

static const char *read_word(Reader *r, const char *what)
{
    int length = word_length(r);
    if (!length)
        expected(r, what);
    r->at += length;
    return arena_string(r->e->arena, r->source->text + r->at - length, (size_t)length);
}

static void check_name(Reader *r, const char *name, const Location *location)
{
    const char *fault = name_fault(r->e->arena, name);
    if (fault)
        error_at(r->e->context, location, "'%s' cannot be a name in an op: %s", name, fault);
}

/* It ends at a comma or a closing bracket that is outside its own brackets and strings. */
static const Node *read_expression(Reader *r)
{
    peek(r);
    int start = r->at, depth = 0;
    for (char quote = 0; r->at < r->end; r->at++) {
        char byte = r->source->text[r->at];
        if (!quote && !depth && strchr(",)]}", byte))
            break;
        if (quote && byte == '\\' && r->at + 1 < r->end)
            r->at++;
        else if (quote ? byte == quote : byte == '\'' || byte == '"')
            quote = quote ? '\0' : byte;
        else if (!quote)
            depth += (strchr("([{", byte) != NULL) - (strchr(")]}", byte) != NULL);
    }
    int end = r->at;
    while (end > start && isspace((unsigned char)r->source->text[end - 1]))
        end--;
    if (end == start)
        expected(r, "an expression");
    return syntax_parse_part(r->e->context, r->source, start, end);
}

/* ---- Arguments ---- */

/* TensorFlow has one name space for inputs, outputs and attributes, with the first two in lower case. */
static void check_new_name(Reader *r, const char *name, const Location *location)
{
    const Description *op = &r->op;
    check_name(r, name, location);
    const char *other = description_size(op, name) >= 0 ? name : NULL;
    for (int i = 0; i < op->operands.count + op->attributes.count; i++) {
        int rest = i - op->operands.count;
        const char *known = rest < 0 ? op->operands.items[i].name : op->attributes.items[rest].name;
        other = strcasecmp(known, name) == 0 ? known : other;
    }
    if (other)
        error_at(r->e->context, location, "%s already has the name '%s'", op->name, other);
    if (op->operands.count == MAX_OPERANDS || op->attributes.count == MAX_NAMES)
        error_at(r->e->context, location, "an op has at most %d tensors and %d attributes", MAX_OPERANDS,
                 MAX_NAMES);
}

static bool is_group(const Description *op, int size)
{
    for (const Operand *operand = op->operands.items; operand != VEC_END(op->operands); operand++)
        for (int i = 0; i < operand->axes.count; i++)
            if (operand->axes.items[i].kind == AXIS_GROUP && operand->axes.items[i].size == size)
                return true;
    return false;
}

/* A group's name without its star is its product, which an input can only be checked against. */
static Axis read_axis(Reader *r, bool is_output)
{
    Description *op = &r->op;
    bool starred = accept(r, "*");
    const Node *node = read_expression(r);
    if (node->kind != NODE_NAME && starred)
        error_at(r->e->context, &node->location, "* must be followed by a name, as in x[*rows, cols]");
    if (node->kind != NODE_NAME)
        return (Axis){AXIS_COMPUTED, 0, node};
    int size = description_size(op, node->text);
    if (size < 0 && (is_output || description_operand(op, node->text) >= 0)) {
        if (starred)
            error_at(r->e->context, &node->location, "no input has the axes *%s", node->text);
        return (Axis){AXIS_COMPUTED, 0, node};
    }
    if (size >= 0 && starred && !is_group(op, size))
        error_at(r->e->context, &node->location, "%s is one axis, so it takes no *", node->text);
    if (size >= 0 && !starred && is_group(op, size))
        return (Axis){AXIS_COMPUTED, 0, node};
    check_name(r, node->text, &node->location);
    size = strings_add_new(r->e->arena, &op->sizes, node->text);
    if (size == MAX_NAMES)
        error_at(r->e->context, &node->location, "an op has at most %d sizes", MAX_NAMES);
    return (Axis){starred ? AXIS_GROUP : AXIS_NAMED, size, node};
}

static void read_shape(Reader *r, Operand *operand, bool is_output)
{
    if (!accept(r, "["))
        expected(r, "a shape in [ ]");
    Text text = {.arena = r->e->arena};
    text_printf(&text, "[");
    for (int groups = 0; !accept(r, "]");) {
        if (operand->axes.count && !accept(r, ","))
            expected(r, "',' or ']'");
        Axis axis = read_axis(r, is_output);
        groups += axis.kind == AXIS_GROUP;
        if (groups > 1 || operand->axes.count == MAX_AXES)
            error_at(r->e->context, &axis.node->location, "a shape has at most %d axes, and one *", MAX_AXES);
        text_printf(&text, "%s%s%s", operand->axes.count ? ", " : "", axis.kind == AXIS_GROUP ? "*" : "",
                    node_source(r->e->context, axis.node));
        VEC_PUSH(r->e->arena, &operand->axes, axis);
    }
    text_printf(&text, "]");
    operand->shape_text = text.data;
}

static void read_attribute(Reader *r, const char *name, const Location *location, Scalar type)
{
    Description *op = &r->op;
    Attribute attribute = {name, type, NULL};
    if (strcmp(name, "T") == 0)
        error_at(r->e->context, location, "TensorFlow's attribute T is the op's type; choose another name");
    if (accept(r, "=")) {
        const Node *node = read_expression(r), *number = node->kind == NODE_UNARY ? node->first : node;
        if (number->kind != NODE_NUMBER && number->kind != NODE_TRUE && number->kind != NODE_FALSE)
            error_at(r->e->context, &node->location, "a default must be a number, True or False");
        Formula given = formula_translate(r->e, op, node, REACH_STRIDES);
        if (given.type != type && !(given.type == SCALAR_I64 && type == SCALAR_F64))
            error_at(r->e->context, &node->location, "this is not of the type of '%s'", name);
        attribute.default_text = given.text;
    } else if (op->attributes.count && op->attributes.items[op->attributes.count - 1].default_text) {
        error_at(r->e->context, location, "'%s' needs a default, as the attribute before it has one", name);
    }
    VEC_PUSH(r->e->arena, &op->attributes, attribute);
}

static void read_initial(Reader *r, Operand *output)
{
    const Location *location = here(r);
    const char *word = read_word(r, "0 or an input");
    output->initial = strcmp(word, "0") == 0 ? INITIAL_ZEROS : description_operand(&r->op, word);
    if (output->initial == INITIAL_ZEROS)
        return;
    if (output->initial < 0 || output->initial >= r->op.input_count)
        error_at(r->e->context, location,
                 "an output starts as 0 or as a copy of an input, and '%s' is neither", word);
    const Operand *input = &r->op.operands.items[output->initial];
    if (input->type != output->type || strcmp(input->shape_text, output->shape_text) != 0)
        error_at(r->e->context, location, "to be a copy of '%s', '%s' must have its type and its shape, %s",
                 word, output->name, input->shape_text);
}

static void read_argument(Reader *r, bool is_output)
{
    Description *op = &r->op;
    Operand operand = {.location = here(r), .type = GENERIC, .initial = INITIAL_UNSET};
    operand.name = read_word(r, is_output ? "an output" : "an input");
    check_new_name(r, operand.name, operand.location);
    if (accept(r, ":")) {
        Scalar kind = is_output            ? GENERIC
                      : accept(r, "float") ? SCALAR_F64
                      : accept(r, "int")   ? SCALAR_I64
                      : accept(r, "bool")  ? SCALAR_BOOL
                                           : GENERIC;
        if (kind != GENERIC) {
            read_attribute(r, operand.name, operand.location, kind);
            return;
        }
        const Location *location = here(r);
        operand.type = type_named(read_word(r, "a type"));
        if (operand.type == GENERIC || peek(r) != '[')
            error_at(
                r->e->context, location,
                "expected a tensor's type and shape, as in i32[N] or fp16[M, N], or an attribute's type: "
                "float, int or bool");
    }
    if (!is_output && op->attributes.count)
        error_at(r->e->context, operand.location, "the tensors come before the attributes");
    VEC_PUSH(r->e->arena, &op->operands, operand);
    op->input_count += !is_output;
    Operand *added = &op->operands.items[op->operands.count - 1];
    read_shape(r, added, is_output);
    if (is_output && accept(r, "="))
        read_initial(r, added);
}

/* ---- The whole ---- */

static void read_clause(Reader *r)
{
    Description *op = &r->op;
    Clause clause = {.location = here(r)};
    int start = r->at;
    clause.name = word_length(r) ? read_word(r, "a name") : NULL;
    if (!clause.name || accept(r, "==") || !accept(r, "=")) {
        r->at = start;
        Node *condition = (Node *)read_expression(r);
        VEC_PUSH(r->e->arena, &op->condition_nodes, condition);
        return;
    }
    clause.value = read_expression(r);
    const Node **special = strcmp(clause.name, "kernel") == 0     ? &op->kernel_node
                           : strcmp(clause.name, "grid") == 0     ? &op->grid_node
                           : strcmp(clause.name, "gradient") == 0 ? &op->gradient_node
                                                                  : NULL;
    bool repeated = special && *special;
    for (int i = 0; i < op->clauses.count; i++)
        repeated |= strcmp(op->clauses.items[i].name, clause.name) == 0;
    if (repeated)
        error_at(r->e->context, clause.location, "%s is given twice", clause.name);
    if (special)
        *special = clause.value;
    else
        VEC_PUSH(r->e->arena, &op->clauses, clause);
}

static void check_operands(Reader *r)
{
    Description *op = &r->op;
    if (!op->input_count)
        error_at(r->e->context, op->location,
                 "an op needs a tensor among its inputs, which says where it runs");
    for (Operand *operand = op->operands.items; operand != VEC_END(op->operands); operand++) {
        if (operand->type == GENERIC && !description_is_generic(op))
            error_at(r->e->context, operand->location,
                     "every input has its own type, so '%s' needs one too, as in %s: fp32%s", operand->name,
                     operand->name, operand->shape_text);
        for (int i = 0; i < operand->axes.count; i++)
            if (operand->axes.items[i].kind == AXIS_COMPUTED)
                formula_of_integer(r->e, op, operand->axes.items[i].node, REACH_SHAPE);
    }
}

static Description read_description(Export *e, const Source *source, int start, int end)
{
    Reader reader = {e, source, start, end, {0}}, *r = &reader;
    Description *op = &r->op;
    op->location = here(r);
    if (end - start > MAX_DESCRIPTION_BYTES)
        error_at(e->context, op->location, "a description has at most %d bytes", MAX_DESCRIPTION_BYTES);
    while (r->end > r->at && isspace((unsigned char)source->text[r->end - 1]))
        r->end--;
    op->text = arena_string(e->arena, source->text + r->at, (size_t)(r->end - r->at));
    op->name = read_word(r, "the op's name");
    check_name(r, op->name, op->location);
    if (!accept(r, "("))
        expected(r, "'('");
    do
        read_argument(r, false);
    while (accept(r, ","));
    if (!accept(r, ")"))
        expected(r, "',' or ')'");
    if (!accept(r, "->"))
        expected(r, "'->'");
    do
        read_argument(r, true);
    while (accept(r, ","));
    for (bool more = accept(r, "with"); more; more = accept(r, ","))
        read_clause(r);
    if (peek(r))
        expected(r, "',', 'with' or the end");
    check_operands(r);
    return *op;
}

Description description_read_one(Export *e, const Source *source)
{
    return read_description(e, source, 0, (int)source->length);
}

void description_read_all(Export *e, const Source *source)
{
    for (const char *line = source->text; *line;) {
        const char *start = line + strspn(line, " \t"), *end = strchrnul(line, '\n');
        if (start < end && *start != '#') {
            while (*end && (end[1] == ' ' || end[1] == '\t'))
                end = strchrnul(end + 1, '\n');
            Description op =
                read_description(e, source, (int)(start - source->text), (int)(end - source->text));
            VEC_PUSH(e->arena, &e->ops, op);
        }
        line = *end ? end + 1 : end;
    }
}
