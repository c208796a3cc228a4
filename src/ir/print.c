/* The IR as text, for `-o k.ir` and `--dump`. */
#include "ir/ir.h"

#include <inttypes.h>
#include <string.h>

static void print_values(Context *context, Text *text, Value *const *values, int count, bool typed)
{
    for (int i = 0; i < count; i++) {
        text_printf(text, "%s%%%d", i ? ", " : "", values[i]->id);
        if (typed)
            text_printf(text, ": %s", type_name(context, values[i]->type));
    }
}

static void print_attributes(Text *text, const Op *op)
{
    static const char *const flags[] = {"exact",        "propagate_nan", "toward_zero", "reverse",
                                        "hex",          "volatile",      "evict_first", "evict_last",
                                        "cache_global", "streaming",     "one_row",     "slack"};
    static const char *const hints[] = {"multiple_of", "contiguous", "constant", "aligned_vectors"};
    static const char *const precisions[] = {"ieee", "tf32", "tf32x3"};
    static const char *const atomics[] = {"add", "min", "max", "and", "or", "xor", "exchange", "cas"};
    static const char *const orderings[] = {"relaxed", "acquire", "release", "acq_rel"};
    const Attributes *attr = &op->attr;
    if (op->code == OP_HINT)
        text_printf(text, " %s", hints[attr->hint]);
    if (op->code == OP_DOT && op->operands[0]->type->scalar == SCALAR_F32)
        text_printf(text, " %s", precisions[attr->precision]);
    if (op->code == OP_ATOMIC)
        text_printf(text, " %s %s", atomics[attr->atomic], orderings[attr->ordering]);
    if (op->code == OP_CONST && scalar_is_float(op->results[0]->type->scalar))
        text_printf(text, " %.17g", attr->real);
    else if (op->code == OP_CONST || attr->integer)
        text_printf(text, " %" PRId64, attr->integer);
    if (attr->axis || op->code == OP_PROGRAM_ID || op->code == OP_NUM_PROGRAMS ||
        (op->code >= OP_GATHER && op->code <= OP_SCAN))
        text_printf(text, " axis=%d", attr->axis);
    for (int i = 0; op->code == OP_PERMUTE && i < op->results[0]->type->shape.rank; i++)
        text_printf(text, "%s%d", i ? "," : " order=", attr->order[i]);
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (attr->flags >> i & 1)
            text_printf(text, " %s", flags[i]);
}

static void print_region(Context *context, Text *text, const Region *region, int indent)
{
    EACH_OP(op, region) {
        text_printf(text, "%*s", indent, "");
        print_values(context, text, op->results, op->result_count, true);
        text_printf(text, "%s%s%s", op->result_count ? " = " : "", op_name(op->code),
                    op->operand_count ? " " : "");
        print_values(context, text, op->operands, op->operand_count, false);
        print_attributes(text, op);
        for (int i = 0; i < 2 && op->regions[i]; i++) {
            const Values *arguments = &op->regions[i]->arguments;
            text_printf(text, "%s%s", i ? " else" : "", arguments->count ? " (" : "");
            print_values(context, text, arguments->items, arguments->count, true);
            text_printf(text, "%s {\n", arguments->count ? ")" : "");
            print_region(context, text, op->regions[i], indent + 2);
            text_printf(text, "%*s}", indent, "");
        }
        const Location *location = location_in_user_code(op->location);
        if (location && op_kind(op->code) >= KIND_BLOCK)
            text_printf(text, "  # %d:%d", location->line, location->column);
        text_printf(text, "\n");
    }
    if (region->yields.count) {
        text_printf(text, "%*syield ", indent, "");
        print_values(context, text, region->yields.items, region->yields.count, false);
        text_printf(text, "\n");
    }
}

void ir_print(Context *context, Text *text, const Function *function)
{
    text_printf(text, "kernel %s(", function->name);
    for (int i = 0; i < function->parameters.count; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        text_printf(text, "%s%%%d %s: %s", i ? ", " : "", function->body->arguments.items[i]->id,
                    parameter->name, type_name(context, parameter->type));
        if (parameter->multiple_of > 1 || parameter->is_one)
            text_printf(text, ":%d", parameter->is_one ? 1 : parameter->multiple_of);
    }
    text_printf(text, ") {\n");
    print_region(context, text, function->body, 2);
    text_printf(text, "}\n");
}

Function *ir_pass_done(Context *context, const char *pass, Function *function)
{
    const char *wanted = context->dump_pass;
    if (wanted && (strcmp(wanted, pass) == 0 || strcmp(wanted, "all") == 0)) {
        text_printf(&context->dumps, "# after %s\n", pass);
        ir_print(context, &context->dumps, function);
    }
    if (context->verify)
        ir_verify(context, function, pass);
    return function;
}
