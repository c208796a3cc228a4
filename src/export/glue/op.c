/* Checks a call against its op's description, and launches the code that fits. No framework is trusted to
 * have checked anything: a kernel would read outside a tensor of the wrong shape. */
#include "op.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TYPE_NAME(name, text, ...) text,
#define TYPE_BYTES(name, text, bytes, ...) bytes,
static const char *const type_names[] = {OP_TYPES(TYPE_NAME) "of a type that no kernel takes"};
static const int type_bytes[] = {OP_TYPES(TYPE_BYTES) 0};

typedef struct Checker {
    const Op *op;
    OpCall *call;
    OpFrame frame;
    int givers[OP_MAX_NAMES]; /* for each size, the input that it is taken from, or -1 */
    OpType generic_type;
} Checker;

/* ---- Messages ---- */

__attribute__((format(printf, 2, 3))) static bool say(Checker *c, const char *format, ...)
{
    char *message = c->call->message;
    if (!*message)
        snprintf(message, OP_MESSAGE_SIZE, "%s: ", c->op->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + strlen(message), OP_MESSAGE_SIZE - strlen(message), format, arguments);
    va_end(arguments);
    return false;
}

static void say_list(Checker *c, const int64_t *numbers, int count)
{
    say(c, "[");
    for (int i = 0; i < count; i++)
        if (numbers[i] == OP_UNKNOWN)
            say(c, "%s?", i ? ", " : "");
        else
            say(c, "%s%" PRId64, i ? ", " : "", numbers[i]);
    say(c, "]");
}

static bool say_shape(Checker *c, const char *before, int operand)
{
    const OpTensor *tensor = &c->call->tensors[operand];
    say(c, "%s'%s' has the shape ", before, c->op->operands[operand].name);
    say_list(c, tensor->shape, tensor->rank);
    return false;
}

/* `other` is the input that it disagrees with, or -1. */
static bool refuse_shape(Checker *c, int operand, int other)
{
    say_shape(c, "", operand);
    say(c, ", but must be %s", c->op->operands[operand].shape_text);
    if (other < 0 || other == operand)
        return false;
    say_shape(c, ", and ", other);
    return say(c, " for %s", c->op->operands[other].shape_text);
}

static bool say_sizes(Checker *c)
{
    for (int i = 0; i < c->op->size_count; i++)
        say(c, "%s%s is %" PRId64 " in '%s'", i ? ", " : "; here ", c->op->size_names[i], c->frame.sizes[i],
            c->op->operands[c->givers[i]].name);
    return false;
}

/* ---- Shapes ---- */

static bool has_group(const OpOperand *operand)
{
    for (int i = 0; i < operand->axis_count; i++)
        if (operand->axes[i].kind == OP_AXIS_GROUP)
            return true;
    return false;
}

/* The tensor's first axis for one of the description's; for `axis_count`, its rank. */
static int first_axis(const OpOperand *operand, int rank, int axis)
{
    for (int i = 0; i < axis; i++)
        if (operand->axes[i].kind == OP_AXIS_GROUP)
            return axis + rank - operand->axis_count;
    return axis;
}

/* The axes that a size was taken from. */
static const int64_t *given_axes(const Checker *c, int size, int *count)
{
    const OpOperand *operand = &c->op->operands[c->givers[size]];
    const OpTensor *tensor = &c->call->tensors[c->givers[size]];
    int axis = 0;
    while (operand->axes[axis].kind == OP_AXIS_COMPUTED || operand->axes[axis].size != size)
        axis++;
    int first = first_axis(operand, tensor->rank, axis);
    *count = first_axis(operand, tensor->rank, axis + 1) - first;
    return tensor->shape + first;
}

static bool differ(int64_t a, int64_t b)
{
    return a != b && a != OP_UNKNOWN && b != OP_UNKNOWN;
}

static bool bind_size(Checker *c, int input, int size, const int64_t *axes, int count)
{
    if (c->givers[size] >= 0) {
        int given_count;
        const int64_t *given = given_axes(c, size, &given_count);
        for (int i = 0; i < count || i < given_count; i++)
            if (count != given_count || differ(axes[i], given[i]))
                return refuse_shape(c, input, c->givers[size]);
    }
    int64_t product = 1;
    for (int i = 0; i < count && product != OP_UNKNOWN; i++)
        if (axes[i] == OP_UNKNOWN)
            product = OP_UNKNOWN;
        else if (__builtin_mul_overflow(product, axes[i], &product))
            return refuse_shape(c, input, -1);
    if (c->givers[size] < 0 || (c->frame.sizes[size] == OP_UNKNOWN && product != OP_UNKNOWN)) {
        c->givers[size] = input;
        c->frame.sizes[size] = product;
    }
    return true;
}

static bool bind_sizes(Checker *c, int input)
{
    const OpOperand *operand = &c->op->operands[input];
    const OpTensor *tensor = &c->call->tensors[input];
    if (tensor->rank == OP_UNKNOWN)
        return true;
    if (tensor->rank > OP_MAX_RANK)
        return say(c, "'%s' has more than %d axes", operand->name, OP_MAX_RANK);
    if (has_group(operand) ? tensor->rank < operand->axis_count - 1 : tensor->rank != operand->axis_count)
        return refuse_shape(c, input, -1);
    for (int axis = 0; axis < operand->axis_count; axis++) {
        int first = first_axis(operand, tensor->rank, axis),
            end = first_axis(operand, tensor->rank, axis + 1);
        if (operand->axes[axis].kind != OP_AXIS_COMPUTED &&
            !bind_size(c, input, operand->axes[axis].size, tensor->shape + first, end - first))
            return false;
    }
    return true;
}

static bool compute_axis(Checker *c, const OpOperand *operand, const OpAxis *axis, int64_t *size)
{
    c->frame.is_unknown = c->frame.has_fault = false;
    *size = axis->formula(&c->frame).integer;
    if (c->frame.is_unknown)
        *size = OP_UNKNOWN;
    else if (c->frame.has_fault || *size < 0)
        return say(c, "%s is no shape for '%s' with these arguments", operand->shape_text, operand->name);
    return true;
}

static bool check_computed_axes(Checker *c, int input)
{
    const OpOperand *operand = &c->op->operands[input];
    const OpTensor *tensor = &c->call->tensors[input];
    for (int axis = 0; axis < operand->axis_count && tensor->rank != OP_UNKNOWN; axis++) {
        int64_t size = OP_UNKNOWN;
        if (operand->axes[axis].kind != OP_AXIS_COMPUTED)
            continue;
        if (!compute_axis(c, operand, &operand->axes[axis], &size))
            return false;
        if (differ(size, tensor->shape[first_axis(operand, tensor->rank, axis)]))
            return refuse_shape(c, input, -1);
    }
    return true;
}

static bool infer_output(Checker *c, int output, OpTensor *tensor)
{
    const OpOperand *operand = &c->op->operands[output];
    tensor->rank = 0;
    for (const OpAxis *axis = operand->axes; axis < operand->axes + operand->axis_count; axis++) {
        int64_t size = OP_UNKNOWN;
        const int64_t *axes = &size;
        int count = 1;
        if (axis->kind == OP_AXIS_COMPUTED) {
            if (!compute_axis(c, operand, axis, &size))
                return false;
        } else if (c->givers[axis->size] >= 0) {
            axes = given_axes(c, axis->size, &count);
        } else if (axis->kind == OP_AXIS_GROUP) {
            tensor->rank = OP_UNKNOWN;
            return true;
        }
        if (tensor->rank + count > OP_MAX_RANK)
            return say(c, "'%s' would have more than %d axes", operand->name, OP_MAX_RANK);
        for (int i = 0; i < count; i++)
            tensor->shape[tensor->rank++] = axes[i];
    }
    int64_t bytes = sizeof(double);
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] > 0 && __builtin_mul_overflow(bytes, tensor->shape[i], &bytes))
            return say(c, "'%s' would be too large", operand->name);
    return true;
}

static bool check_input_shapes(Checker *c, const Op *op, OpCall *call)
{
    *c = (Checker){.op = op, .call = call, .frame = {.op = op, .call = call}};
    call->message[0] = '\0';
    for (int i = 0; i < op->size_count; i++)
        c->frame.sizes[i] = c->givers[i] = OP_UNKNOWN;
    for (int i = 0; i < op->input_count; i++)
        if (!bind_sizes(c, i))
            return false;
    for (int i = 0; i < op->input_count; i++)
        if (!check_computed_axes(c, i))
            return false;
    return true;
}

OpStatus op_infer_shapes(const Op *op, OpCall *call)
{
    Checker c;
    bool sound = check_input_shapes(&c, op, call);
    for (int i = op->input_count; sound && i < op->operand_count; i++)
        sound = infer_output(&c, i, &call->tensors[i]);
    return sound ? OP_DONE : OP_BAD_ARGUMENT;
}

/* ---- Types ---- */

OpType op_operand_type(const Op *op, const OpCall *call, int operand)
{
    for (int i = 0; i < op->input_count && op->operands[operand].type == OP_GENERIC; i++)
        if (op->operands[i].type == OP_GENERIC)
            return call->tensors[i].type;
    return op->operands[operand].type;
}

static bool check_types(Checker *c, int count)
{
    c->generic_type = OP_GENERIC;
    for (int i = 0; i < count; i++) {
        const OpOperand *operand = &c->op->operands[i];
        OpType type = c->call->tensors[i].type;
        uint32_t allowed = 1u << op_operand_type(c->op, c->call, i);
        if (operand->type == OP_GENERIC && c->generic_type == OP_GENERIC) {
            c->generic_type = type;
            allowed = c->op->generic_types;
        }
        if (allowed >> type & 1)
            continue;
        say(c, "'%s' is %s, but must be ", operand->name, type_names[type]);
        for (; allowed; allowed &= allowed - 1)
            say(c, "%s%s", type_names[__builtin_ctz(allowed)], allowed & (allowed - 1) ? " or " : "");
        return false;
    }
    return true;
}

OpStatus op_infer(const Op *op, OpCall *call)
{
    if (op_infer_shapes(op, call) != OP_DONE ||
        !check_types(&(Checker){.op = op, .call = call}, op->input_count))
        return OP_BAD_ARGUMENT;
    for (int i = op->input_count; i < op->operand_count; i++) {
        call->tensors[i].type = op_operand_type(op, call, i);
        call->tensors[i].strides = NULL;
    }
    return OP_DONE;
}

size_t op_bytes(const OpTensor *tensor)
{
    size_t bytes = (size_t)type_bytes[tensor->type];
    for (int i = 0; i < tensor->rank; i++)
        bytes *= (size_t)tensor->shape[i];
    return bytes;
}

/* ---- Strides ---- */

static int64_t dense_stride(const OpTensor *tensor, int axis)
{
    uint64_t stride = 1;
    for (int i = axis + 1; i < tensor->rank; i++)
        stride *= (uint64_t)tensor->shape[i];
    return (int64_t)stride;
}

int64_t op_stride(OpFrame *frame, int operand, int axis)
{
    const Op *op = frame->op;
    const OpTensor *tensor = &frame->call->tensors[operand];
    int first = first_axis(&op->operands[operand], tensor->rank, axis);
    int end = first_axis(&op->operands[operand], tensor->rank, axis + 1);
    /* An axis of one element may have any stride. */
    for (int i = end - 1; i >= first && tensor->strides && op_bytes(tensor); i--)
        if (tensor->shape[i] != 1)
            return tensor->strides[i];
    return dense_stride(tensor, end - 1);
}

/* A group has one stride, and the axes whose strides the kernel is not given are dense. */
static bool check_strides(Checker *c, int index)
{
    const OpOperand *operand = &c->op->operands[index];
    const OpTensor *tensor = &c->call->tensors[index];
    for (int axis = 0; axis < operand->axis_count && tensor->strides && op_bytes(tensor); axis++) {
        int first = first_axis(operand, tensor->rank, axis),
            end = first_axis(operand, tensor->rank, axis + 1);
        uint64_t stride = (uint64_t)(axis < operand->strided_axes ? op_stride(&c->frame, index, axis)
                                                                  : dense_stride(tensor, end - 1));
        for (int i = end - 1; i >= first; stride *= (uint64_t)tensor->shape[i--]) {
            if (tensor->shape[i] == 1 || (uint64_t)tensor->strides[i] == stride)
                continue;
            say_shape(c, "", index);
            say(c, " and the strides ");
            say_list(c, tensor->strides, tensor->rank);
            return say(c, ", which the kernel cannot follow; make it contiguous");
        }
    }
    return true;
}

/* ---- Launching ---- */

static bool check_output(Checker *c, int output)
{
    OpTensor expected;
    const OpTensor *given = &c->call->tensors[output];
    if (!infer_output(c, output, &expected))
        return false;
    if (given->rank > OP_MAX_RANK)
        return say(c, "'%s' has more than %d axes", c->op->operands[output].name, OP_MAX_RANK);
    bool same = given->rank == expected.rank;
    for (int i = 0; same && i < given->rank; i++)
        same = given->shape[i] == expected.shape[i];
    return same || refuse_shape(c, output, -1);
}

static bool evaluate(Checker *c, const OpTerm *term, OpValue *value)
{
    c->frame.has_fault = false;
    *value = term->formula(&c->frame);
    if (!c->frame.has_fault)
        return true;
    say(c, "%s overflows or divides by zero", term->text);
    return say_sizes(c);
}

static const OpCode *find_code(const Op *op, OpDevice device, OpType type, const int64_t *variant)
{
    for (const OpCode *code = op_codes; code->op; code++)
        if (code->op == op && code->device == device && code->type == type &&
            (!variant || !op->variants.count ||
             memcmp(code->variant, variant, sizeof *variant * (size_t)op->variants.count) == 0))
            return code;
    return NULL;
}

static bool choose_code(Checker *c, const OpCode **code)
{
    static const char *const devices[] = {"the CPU", "a CUDA device", "an Ascend device"};
    OpTerms variants = c->op->variants;
    if (!find_code(c->op, c->call->device, c->generic_type, NULL))
        return say(c, "'%s' is on %s, which the op was not exported for", c->op->operands[0].name,
                   devices[c->call->device]);
    int64_t variant[OP_MAX_NAMES];
    for (int i = 0; i < variants.count; i++) {
        OpValue value;
        if (!evaluate(c, &variants.items[i], &value))
            return false;
        variant[i] = value.integer;
    }
    *code = find_code(c->op, c->call->device, c->generic_type, variant);
    if (*code)
        return true;
    for (int i = 0; i < variants.count; i++)
        say(c, "%s %s=%" PRId64, i ? "," : "the op was not exported with", variants.items[i].name,
            variant[i]);
    return say_sizes(c);
}

static bool check_parameter(Checker *c, const OpTerm *term, OpValue value)
{
    if (!term->is_pointer && term->type >= OP_FP16)
        return true;
    int64_t number = term->is_pointer ? (int64_t)(intptr_t)value.pointer : value.integer;
    bool is_signed = term->type >= OP_I8 && term->type <= OP_I64;
    int bits = term->type == OP_I1 ? 1 : 8 * type_bytes[term->type] - is_signed;
    int64_t magnitude = is_signed && number < 0 ? ~number : number;
    if (!term->is_pointer && (magnitude < 0 || (bits < 63 && magnitude >> bits)))
        say(c, "the kernel's %s is %s, which cannot hold %" PRId64, term->name, type_names[term->type],
            number);
    else if (term->multiple_of && number % term->multiple_of)
        say(c, "'%s' must be %s %" PRId64, term->text, term->is_pointer ? "aligned to" : "a multiple of",
            term->multiple_of);
    else if (term->equals && number != term->equals)
        say(c, "'%s' must be %" PRId64, term->text, term->equals);
    else
        return true;
    return term->is_pointer ? false : say_sizes(c);
}

typedef struct Launch {
    const OpCode *code;
    uint32_t grid[3];
    OpValue arguments[OP_MAX_PARAMETERS];
} Launch;

static bool prepare(Checker *c, Launch *launch)
{
    const Op *op = c->op;
    if (!choose_code(c, &launch->code) || !launch->code)
        return false;
    c->frame.constants = launch->code->constants;
    OpValue value;
    for (int i = 0; i < op->conditions.count; i++) {
        const OpTerm *term = &op->conditions.items[i];
        if (!evaluate(c, term, &value))
            return false;
        if (!value.integer)
            return say(c, "the kernel needs %s", term->text) || say_sizes(c);
    }
    for (int i = 0; i < op->parameters.count; i++)
        if (!evaluate(c, &op->parameters.items[i], &launch->arguments[i]) ||
            !check_parameter(c, &op->parameters.items[i], launch->arguments[i]))
            return false;
    for (int i = 0; i < 3; i++) {
        value.integer = 1;
        if (i < op->grid.count && !evaluate(c, &op->grid.items[i], &value))
            return false;
        if (value.integer < 0 || value.integer > INT32_MAX)
            return say(c, "%" PRId64 " is no size for a grid", value.integer) || say_sizes(c);
        launch->grid[i] = (uint32_t)value.integer;
    }
    return true;
}

/* Copies or zeroes with an op, so that it is a launch like any other on every device. */
static OpStatus initialise(Checker *c, int output)
{
    int initial = c->op->operands[output].initial;
    OpCall fill = {.device = c->call->device, .stream = c->call->stream};
    const OpTensor *tensor = &c->call->tensors[output];
    fill.tensors[0] = fill.tensors[1] = (OpTensor){tensor->data, OP_U8, 1, {(int64_t)op_bytes(tensor)}, NULL};
    if (initial != OP_ZEROED)
        fill.tensors[0].data = c->call->tensors[initial].data;
    fill.attributes = &(OpValue){.integer = initial != OP_ZEROED};
    OpStatus status = op_run(&op_fill, &fill);
    if (status != OP_DONE)
        say(c, "%s", fill.message);
    return status;
}

OpStatus op_run(const Op *op, OpCall *call)
{
    Checker c;
    if (!check_input_shapes(&c, op, call) || !check_types(&c, op->operand_count))
        return OP_BAD_ARGUMENT;
    bool is_empty = true;
    for (int i = 0; i < op->operand_count; i++) {
        if ((i >= op->input_count && !check_output(&c, i)) || !check_strides(&c, i))
            return OP_BAD_ARGUMENT;
        is_empty &= i < op->input_count || !op_bytes(&call->tensors[i]);
    }
    if (is_empty)
        return OP_DONE;
    Launch launch = {0};
    if (!prepare(&c, &launch))
        return OP_BAD_ARGUMENT;
    for (int i = op->input_count; i < op->operand_count; i++)
        if (op->operands[i].initial != OP_UNSET && initialise(&c, i) != OP_DONE)
            return OP_FAILED;
    if (!launch.grid[0] || !launch.grid[1] || !launch.grid[2])
        return OP_DONE;
    const char *fault = launch.code->launch(launch.code, call->stream, launch.grid, launch.arguments);
    if (fault)
        say(&c, "%s", fault);
    return fault ? OP_FAILED : OP_DONE;
}
