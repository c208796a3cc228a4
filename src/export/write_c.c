/* The tables that glue/op.h declares. Of the user's text, only strings and checked names go into them. */
#include "export/model.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define BANNER "/* Written by tritonc " TRITONC_VERSION ". Do not edit. */\n"

typedef struct Writer {
    Export *e;
    Text text; /* functions and arrays, before the table that refers to them */
    int count; /* of those */
} Writer;

const char *write_string(Arena *arena, const char *string)
{
    Text text = {.arena = arena};
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        text_printf(&text, *at < ' ' || *at == 0x7f || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    return arena_format(arena, "\"%s\"", text_string(&text));
}

static const char *type_constant(Arena *arena, Scalar type)
{
    char *name = arena_format(arena, "OP_%s", type == GENERIC ? "generic" : scalar_name(type));
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return name;
}

static const char *member(Scalar type)
{
    return type == SCALAR_PTR ? "pointer" : scalar_is_float(type) ? "real" : "integer";
}

/* These two return the name of what they define. */
static const char *define_formula(Writer *w, Formula formula, Scalar type)
{
    text_printf(
        &w->text,
        "static OpValue formula_%d(OpFrame *f)\n{\n    (void)f;\n    return (OpValue){.%s = %s%s};\n}\n\n",
        w->count, member(type), scalar_is_float(type) ? "(double)" : "", formula.c);
    return arena_format(w->e->arena, "formula_%d", w->count++);
}

static const char *define_array(Writer *w, const char *type, const Text *items)
{
    if (!items->length)
        return "NULL";
    text_printf(&w->text, "static %s const array_%d[] = {\n%s};\n\n", type, w->count, items->data);
    return arena_format(w->e->arena, "array_%d", w->count++);
}

/* ---- Ops ---- */

static const char *define_axes(Writer *w, Description *op, const Operand *operand)
{
    Text items = {.arena = w->e->arena};
    for (const Axis *axis = operand->axes.items; axis != VEC_END(operand->axes); axis++)
        if (axis->kind == AXIS_COMPUTED)
            text_printf(&items, "    {OP_AXIS_COMPUTED, 0, %s},\n",
                        define_formula(w, formula_of_integer(w->e, op, axis->node, REACH_SHAPE), SCALAR_I64));
        else
            text_printf(&items, "    {%s, %d, NULL},\n",
                        axis->kind == AXIS_GROUP ? "OP_AXIS_GROUP" : "OP_AXIS_NAMED", axis->size);
    return define_array(w, "OpAxis", &items);
}

/* A stride counts only if those of the axes before it are given too, and a copy is made of dense bytes. */
static int strided_axes(const Description *op, int operand)
{
    for (int i = op->input_count; i < op->operands.count; i++)
        if (op->operands.items[i].initial == operand)
            return 0;
    return __builtin_ctz(~op->operands.items[operand].strides);
}

static const char *define_operands(Writer *w, Description *op)
{
    Arena *arena = w->e->arena;
    Text items = {.arena = arena};
    for (int i = 0; i < op->operands.count; i++) {
        const Operand *operand = &op->operands.items[i];
        text_printf(&items, "    {\"%s\", %s, %s, %s, %d, %d, %d},\n", operand->name,
                    write_string(arena, operand->shape_text), type_constant(arena, operand->type),
                    define_axes(w, op, operand), operand->axes.count, strided_axes(op, i), operand->initial);
    }
    return define_array(w, "OpOperand", &items);
}

static void add_term(Writer *w, Text *items, const char *name, Formula formula, const Parameter *parameter)
{
    Arena *arena = w->e->arena;
    Scalar type = parameter ? parameter->type->scalar : SCALAR_I64;
    text_printf(items, "    {%s, %s, %s, %s, %s, %d, %d},\n", write_string(arena, name),
                write_string(arena, formula.text), define_formula(w, formula, type),
                type == SCALAR_PTR ? "true" : "false",
                type_constant(arena, type == SCALAR_PTR ? SCALAR_U64 : type),
                parameter ? parameter->multiple_of : 0, parameter && parameter->is_one);
}

static void add_terms(Writer *w, Text *row, const char *field, Text *items, int count)
{
    text_printf(row, "    .%s = {%s, %d},\n", field, define_array(w, "OpTerm", items), count);
    *items = (Text){.arena = w->e->arena};
}

static void add_launch(Writer *w, Text *row, const Description *op)
{
    Text items = {.arena = w->e->arena};
    for (const Argument *argument = op->arguments.items; argument != VEC_END(op->arguments); argument++)
        add_term(w, &items, argument->name, argument->formula, &argument->parameter);
    add_terms(w, row, "parameters", &items, op->arguments.count);
    for (int i = 0; i < op->variants.count; i++)
        add_term(w, &items, op->variants.items[i].name, op->variants.items[i].formula, NULL);
    add_terms(w, row, "variants", &items, op->variants.count);
    for (int i = 0; i < op->conditions.count; i++)
        add_term(w, &items, "", op->conditions.items[i], NULL);
    add_terms(w, row, "conditions", &items, op->conditions.count);
    for (int i = 0; i < op->grid.count; i++)
        add_term(w, &items, "", op->grid.items[i], NULL);
    add_terms(w, row, "grid", &items, op->grid.count);
}

static void add_specs(Writer *w, Text *row, const char *field, Text *items)
{
    text_printf(items, "    NULL,\n");
    text_printf(row, "    .%s_specs = %s,\n", field, define_array(w, "const char *", items));
    *items = (Text){.arena = w->e->arena};
}

static void add_tensorflow(Writer *w, Text *row, const Description *op)
{
    Export *e = w->e;
    Text items = {.arena = e->arena};
    for (int i = 0; i < op->operands.count; i++) {
        const Operand *operand = &op->operands.items[i];
        text_printf(&items, "    \"%s: %s\",\n", name_lower(e->arena, operand->name),
                    operand->type == GENERIC ? "T" : type_numpy_name(operand->type));
        if (i == op->input_count - 1)
            add_specs(w, row, "input", &items);
    }
    add_specs(w, row, "output", &items);
    for (int i = 0; i < op->attributes.count; i++)
        text_printf(&items, "    \"%s: %s\",\n", op->attributes.items[i].name,
                    attribute_type_name(&op->attributes.items[i]));
    for (int i = 0; description_is_generic(op) && i < e->types.count; i++)
        text_printf(&items, "%s%s%s", i ? ", " : "    \"T: {", type_numpy_name(e->types.items[i]),
                    i == e->types.count - 1 ? "}\",\n" : "");
    add_specs(w, row, "attribute", &items);
}

static const char *op_row(Writer *w, Description *op)
{
    Export *e = w->e;
    Text row = {.arena = e->arena}, attributes = row, sizes = row;
    text_printf(&row, "{\n    .name = \"%s\",\n    .type_name = \"%s\",\n", op->name, op->type_name);
    text_printf(&row, "    .operands = %s,\n    .input_count = %d,\n    .operand_count = %d,\n",
                define_operands(w, op), op->input_count, op->operands.count);
    for (int i = 0; i < op->attributes.count; i++)
        text_printf(&attributes, "    {\"%s\", %s},\n", op->attributes.items[i].name,
                    type_constant(e->arena, op->attributes.items[i].type));
    text_printf(&row, "    .attributes = %s,\n    .attribute_count = %d,\n",
                define_array(w, "OpAttribute", &attributes), op->attributes.count);
    for (int i = 0; i < op->sizes.count; i++)
        text_printf(&sizes, "    \"%s\",\n", op->sizes.items[i]);
    text_printf(&row, "    .size_names = %s,\n    .size_count = %d,\n    .generic_types = 0",
                define_array(w, "const char *", &sizes), op->sizes.count);
    for (int i = 0; i < e->types.count; i++)
        text_printf(&row, " | 1 << %s", type_constant(e->arena, e->types.items[i]));
    text_printf(&row, ",\n");
    add_launch(w, &row, op);
    add_tensorflow(w, &row, op);
    text_printf(&row, "}");
    return row.data;
}

Text write_op_table(Export *e)
{
    Writer w = {e, {.arena = e->arena}, 0};
    text_printf(&w.text, BANNER "#include \"op.h\"\n\n");
    Text rows = {.arena = e->arena};
    for (int i = 0; i < e->ops.count; i++)
        text_printf(&rows, "%s%s", i ? ", " : "", op_row(&w, &e->ops.items[i]));
    const char *fill = e->fill ? op_row(&w, e->fill) : "{0}";
    text_printf(&w.text, "const Op op_table[] = {%s};\nconst int op_count = %d;\nconst Op op_fill = %s;\n",
                rows.data, e->ops.count, fill);
    return w.text;
}

Text write_op_list(Export *e)
{
    Text text = {.arena = e->arena};
    text_printf(&text, BANNER "#define OP_HAS_CPU %d\n#define OP_HAS_CUDA %d\n#define OP_LIST(X)",
                e->targets[DEVICE_CPU] != NULL, e->targets[DEVICE_CUDA] != NULL);
    for (int i = 0; i < e->ops.count; i++)
        text_printf(&text, " X(%d, %s)", i, e->ops.items[i].type_name);
    text_printf(&text, "\n");
    return text;
}

/* ---- Codes ---- */

static const char *define_integers(Writer *w, Integers values)
{
    Text items = {.arena = w->e->arena};
    for (int i = 0; i < values.count; i++)
        text_printf(&items, "    %" PRId64 ",\n", values.items[i]);
    return define_array(w, "int64_t", &items);
}

/* The end of a code's row. */
static const char *define_launch(Writer *w, const Code *code, int index)
{
    text_printf(&w->text,
                "%s\nstatic const char *launch_%d(const OpCode *code, void *stream, const uint32_t grid[3], "
                "const OpValue *a)\n{\n    int fault = code_%d(stream%s",
                code->header.data, index, index, code->bakes_grid ? "" : ", grid[0], grid[1], grid[2]");
    for (int i = 0; i < code->op->arguments.count; i++)
        text_printf(&w->text, ", a[%d].%s", i, member(code->op->arguments.items[i].parameter.type->scalar));
    text_printf(&w->text, ");\n    return fault ? code_%d_error_text(fault) : NULL;\n}\n\n", index);
    return arena_format(w->e->arena, "launch_%d", index);
}

static const char *define_binary(Writer *w, const Code *code)
{
    Text bytes = {.arena = w->e->arena};
    for (size_t i = 0; i < code->binary.length; i++)
        text_printf(&bytes, "%d,%s", (unsigned char)code->binary.data[i],
                    i % 32 == 31 || i + 1 == code->binary.length ? "\n" : "");
    return arena_format(w->e->arena, "op_launch_on_ascend, %s, %zu, %s, %" PRId64 ", %" PRId64,
                        define_array(w, "unsigned char", &bytes), code->binary.length,
                        write_string(w->e->arena, code->op->kernel->name), code->workspace_size, code->work);
}

Text write_codes(Export *e, bool for_ascend)
{
    static const char *const devices[] = {"OP_CPU", "OP_CUDA", "OP_ASCEND"};
    Writer w = {e, {.arena = e->arena}, 0};
    text_printf(&w.text, BANNER "#include \"op.h\"\n\n");
    Text rows = {.arena = e->arena};
    for (int i = 0; i < e->codes.count; i++) {
        const Code *code = &e->codes.items[i];
        if ((code->device == DEVICE_ASCEND) != for_ascend)
            continue;
        text_printf(&rows, "    {&%s, %s, %s, ",
                    code->op == e->fill ? "op_fill"
                                        : arena_format(e->arena, "op_table[%td]", code->op - e->ops.items),
                    devices[code->device], type_constant(e->arena, code->type));
        text_printf(&rows, "%s, ", define_integers(&w, code->variant));
        text_printf(&rows, "%s, ", define_integers(&w, code->constants));
        text_printf(&rows, "%s},\n", for_ascend ? define_binary(&w, code) : define_launch(&w, code, i));
    }
    text_printf(&w.text, "const OpCode op_codes[] = {\n%s    {0},\n};\n", text_string(&rows));
    return w.text;
}
