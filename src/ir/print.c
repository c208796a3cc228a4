/* The IR as text, for `-o k.ir` and `--dump`. */
#include "ir/ir.h"

#include <inttypes.h>
#include <string.h>

typedef VEC(const void *) Named;

/* Buffers and channels are numbered in the order of their first use. */
typedef struct Printer {
    Context *context;
    Text *text;
    Named buffers, channels;
} Printer;

static void print_values(const Printer *p, Value *const *values, int count, bool typed)
{
    for (int i = 0; i < count; i++) {
        text_printf(p->text, "%s%%%d", i ? ", " : "", values[i]->id);
        if (typed)
            text_printf(p->text, ": %s", type_name(p->context, values[i]->type));
    }
}

static int number_of(const Printer *p, Named *named, const void *thing)
{
    int number = 0;
    while (number < named->count && named->items[number] != thing)
        number++;
    if (number == named->count)
        VEC_PUSH(&p->context->arena, named, thing);
    return number;
}

static void print_gpu_attributes(Printer *p, const Op *op)
{
    static const char *const kinds[] = {"fma", "mma.sync", "wgmma", "tcgen05"};
    if (op_names_buffer(op))
        text_printf(p->text, " buffer%d", number_of(p, &p->buffers, op->attr.buffer));
    if (op_names_channel(op))
        text_printf(p->text, " channel%d", number_of(p, &p->channels, op->attr.channel));
    if (op->code != OP_MMA && op->code != OP_TENSOR_MMA)
        return;
    text_printf(p->text, " %s", kinds[op->attr.plan->kind]);
    for (int side = DOT_A; side <= DOT_B; side++)
        if (op->attr.plan->operands[side].buffer)
            text_printf(p->text, " %c=buffer%d", 'a' + side,
                        number_of(p, &p->buffers, op->attr.plan->operands[side].buffer));
}

static void print_declarations(Printer *p)
{
    static const char *const roles[] = {"compute", "load", "store", "multiply"};
    for (int i = 0; i < p->buffers.count; i++) {
        const Buffer *buffer = p->buffers.items[i];
        text_printf(p->text, "buffer%d: %d x %s in %s memory, rows of %d bytes along axis %d", i,
                    buffer->stages, type_name(p->context, buffer->type),
                    buffer->is_local ? "local" : "shared", buffer->row_bytes, buffer->inner_axis);
        if (buffer->is_tensor)
            text_printf(p->text, ", in tensor memory");
        if (buffer->channel)
            text_printf(p->text, ", behind channel%d", number_of(p, &p->channels, buffer->channel));
        text_printf(p->text, "\n");
    }
    for (int i = 0; i < p->channels.count; i++) {
        const Channel *channel = p->channels.items[i];
        text_printf(p->text, "channel%d: %d stages from %s to %s%s%s\n", i, channel->stages,
                    roles[channel->writer], roles[channel->reader], channel->by_tma ? ", by TMA" : "",
                    channel->by_copies ? ", by cp.async" : "");
    }
}

static void print_attributes(Text *text, const Op *op)
{
    static const char *const flags[] = {
        "exact",
        "propagate_nan",
        "toward_zero",
        "reverse",
        "hex",
        "volatile",
        "evict_first",
        "evict_last",
        "cache_global",
        "streaming",
        "one_row",
        "slack",
        "part",
        "register_staged",
        "agreed",
        "divergent",
        "rare",
        "multicast",
        "of_product",
        "no_wrap",
        "predicated",
        "passed_result",
        "passed_reciprocal",
        "unordered",
    };
    static const char *const hints[] = {"multiple_of", "contiguous", "constant", "aligned_vectors",
                                        "not_negative"};
    static const char *const precisions[] = {"ieee", "tf32", "tf32x3"};
    static const char *const atomics[] = {"add", "min",      "max", "and",  "or",
                                          "xor", "exchange", "cas", "load", "store"};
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

static void print_region(Printer *p, const Region *region, int indent)
{
    Text *text = p->text;
    EACH_OP(op, region) {
        text_printf(text, "%*s", indent, "");
        print_values(p, op->results, op->result_count, true);
        text_printf(text, "%s%s%s", op->result_count ? " = " : "", op_name(op->code),
                    op->operand_count ? " " : "");
        print_values(p, op->operands, op->operand_count, false);
        print_gpu_attributes(p, op);
        print_attributes(text, op);
        for (int i = 0; i < 2 && op->regions[i]; i++) {
            const Values *arguments = &op->regions[i]->arguments;
            text_printf(text, "%s%s", i ? " else" : "", arguments->count ? " (" : "");
            print_values(p, arguments->items, arguments->count, true);
            text_printf(text, "%s {\n", arguments->count ? ")" : "");
            print_region(p, op->regions[i], indent + 2);
            text_printf(text, "%*s}", indent, "");
        }
        const Location *location = location_in_user_code(op->location);
        if (location && op_kind(op->code) >= KIND_BLOCK)
            text_printf(text, "  # %d:%d", location->line, location->column);
        text_printf(text, "\n");
    }
    if (region->yields.count) {
        text_printf(text, "%*syield ", indent, "");
        print_values(p, region->yields.items, region->yields.count, false);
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
    Printer p = {.context = context, .text = text};
    print_region(&p, function->body, 2);
    text_printf(text, "}\n");
    print_declarations(&p);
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
