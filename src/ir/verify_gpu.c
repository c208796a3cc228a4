/* The rules of gpu_ops.h. */
#include "ir/verify.h"

#include <stddef.h>

static bool is_scalar(const Value *value, Scalar scalar)
{
    return value->type->scalar == scalar && value->type->shape.rank == 0;
}

static bool are_scalars(const Op *op, int first, int end, Scalar scalar)
{
    for (int i = first; i < end; i++)
        if (i >= op->operand_count || !is_scalar(op->operands[i], scalar))
            return false;
    return true;
}

/* A stage of a channel's buffer must be one that the channel has handed out. */
static bool is_stage_of(const Value *stage, const Buffer *buffer)
{
    const Op *source = stage->op;
    bool is_handed = source && (source->code == OP_CHANNEL_ACQUIRE || source->code == OP_CHANNEL_WAIT);
    return is_scalar(stage, SCALAR_I32) && (!is_handed || source->attr.channel == buffer->channel);
}

static bool moves_block_of(const Op *access, const Buffer *buffer)
{
    const Type *pointer = access->operands[ACCESS_POINTER]->type, *mask = access->operands[ACCESS_MASK]->type;
    return pointer->scalar == SCALAR_PTR && pointer->pointee == buffer->type->scalar &&
           mask->scalar == SCALAR_BOOL && shape_equal(&pointer->shape, &buffer->type->shape) &&
           shape_equal(&mask->shape, &buffer->type->shape);
}

static const char *buffer_rule(const Op *op)
{
    const Buffer *buffer = op->attr.buffer;
    bool is_access = op->code == OP_ASYNC_COPY || op->code == OP_BUFFER_STORE;
    if (!buffer || !op->operand_count || buffer->stages < 1 ||
        (buffer->channel && buffer->channel->stages != buffer->stages))
        return "a buffer, with as many stages as its channel";
    if (!is_stage_of(op->operands[is_access ? op->operand_count - 1 : 0], buffer))
        return "a stage of its buffer";
    if (is_access)
        return moves_block_of(op, buffer) ? NULL : "a pointer and a mask for the buffer's block";
    if (op->code <= OP_TENSOR_WRITE)
        return (op->result_count ? op->results[0] : op->operands[1])->type == buffer->type
                   ? NULL
                   : "the buffer's type";
    int end = op->operand_count - !!(op->attr.flags & FLAG_MULTICAST);
    return buffer->channel && are_scalars(op, 1, end, SCALAR_I32) &&
                   are_scalars(op, end, op->operand_count, SCALAR_BOOL)
               ? NULL
               : "a channel's buffer, and i32 coordinates";
}

static const char *channel_rule(const Op *op)
{
    const Channel *channel = op->attr.channel;
    if (!channel || channel->stages < 1 || channel->writer == channel->reader)
        return "a channel between two partitions";
    if (op->result_count)
        return is_scalar(op->results[0], SCALAR_I32) ? NULL : "an i32 stage";
    bool commits = op->code == OP_CHANNEL_COMMIT;
    const Op *source = op->operands[0]->op;
    if (source && op_names_channel(source) &&
        (source->attr.channel != channel || source->code != (commits ? OP_CHANNEL_ACQUIRE : OP_CHANNEL_WAIT)))
        return "a stage that was taken from the same end of the channel";
    return are_scalars(op, 0, 1, SCALAR_I32) && are_scalars(op, 1, 2, commits ? SCALAR_I32 : SCALAR_BOOL)
               ? NULL
               : "a stage, and bytes or a condition";
}

static const char *mma_rule(const Op *op)
{
    for (int i = DOT_A; i <= DOT_ACCUMULATOR; i++) {
        const DotOperand *operand = &op->attr.plan->operands[i];
        if (operand->buffer ? !is_stage_of(op->operands[i], operand->buffer)
                            : op->operands[i]->type != operand->type)
            return "the operands that its plan names";
    }
    if (op->attr.plan->kind == DOT_WGMMA && !op->attr.plan->operands[DOT_B].buffer)
        return "a wgmma's B lies in a buffer";
    return op->results[0]->type == op->operands[DOT_ACCUMULATOR]->type ? NULL : "the accumulator's type";
}

static const char *tensor_mma_rule(const Op *op)
{
    for (int i = 0; i < op->operand_count - 1; i++)
        if (!op->attr.plan->operands[i].buffer ||
            !is_stage_of(op->operands[i], op->attr.plan->operands[i].buffer))
            return "a stage of each of its plan's buffers";
    return are_scalars(op, op->operand_count - 1, op->operand_count, SCALAR_BOOL) ? NULL : "a bool scalar";
}

static bool passes_operands_on(const Op *op)
{
    for (int i = 0; i < op->result_count && op->result_count == op->operand_count; i++)
        if (op->results[i]->type != op->operands[i]->type)
            return false;
    return op->result_count == op->operand_count;
}

const char *verify_gpu_op(const Op *op)
{
    if (op_names_buffer(op))
        return buffer_rule(op);
    if (op_names_channel(op))
        return channel_rule(op);
    switch (op->code) {
    case OP_MMA:
        return mma_rule(op);
    case OP_TENSOR_MMA:
        return tensor_mma_rule(op);
    case OP_MMA_WAIT:
        return passes_operands_on(op) ? NULL : "a result for each accumulator";
    case OP_REALIGNED:
    case OP_PEER_ID:
        return op->operands[0]->type->scalar == SCALAR_I32 ? NULL : "an i32";
    case OP_STATIC_SHUFFLE:
        return op->attr.shuffle && op->operands[0]->type->scalar == op->results[0]->type->scalar
                   ? NULL
                   : "a shuffle, and one element type";
    case OP_INDEPENDENT:
        return are_scalars(op, 0, 1, SCALAR_BOOL) ? NULL : "a bool scalar";
    case OP_PROGRAM_BEGIN:
        return are_scalars(op, 0, 3, SCALAR_I32) ? NULL : "three ids";
    case OP_PREFETCH:
        return shape_equal(&op->operands[0]->type->shape, &op->operands[1]->type->shape) ? NULL : "one shape";
    default:
        return op->operand_count ? "no operands" : NULL;
    }
}
