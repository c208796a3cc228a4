/* The rules of cpu_ops.h. */
#include "ir/verify.h"

#include <stddef.h>

static bool are_words(const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type->scalar != SCALAR_I64 || op->operands[i]->type->shape.rank)
            return false;
    return true;
}

static bool packs(const Op *op)
{
    const Type *from = op->operands[0]->type, *to = op->results[0]->type;
    Shape unpacked = to->shape;
    unpacked.dims[op->attr.axis] *= (int)op->attr.integer;
    return shape_equal(&unpacked, &from->shape) &&
           scalar_bits(to->scalar) == scalar_bits(from->scalar) * op->attr.integer;
}

static bool converts(const Op *op, int bits, Scalar to)
{
    const Type *result = op->results[0]->type;
    for (int i = 0; i < op->operand_count; i++)
        if (scalar_bits(op->operands[i]->type->scalar) != bits ||
            !shape_equal(&op->operands[i]->type->shape, &result->shape))
            return false;
    return result->scalar == to;
}

const char *verify_cpu_op(const Op *op)
{
    switch (op->code) {
    case OP_PACK:
        return packs(op) ? NULL : "words that hold the elements";
    case OP_MICROKERNEL:
        return op->operand_count == 3 && op->operands[2]->type == op->results[0]->type
                   ? NULL
                   : "a sum of its own type";
    case OP_TO_BF16_FLUSHED:
        return converts(op, 32, SCALAR_BF16) ? NULL : "fp32 to bf16";
    case OP_LOOKUP:
        return converts(op, 32, SCALAR_F32) ? NULL : "an index to fp32";
    case OP_BYTE_PRODUCT:
        return converts(op, 8, SCALAR_I32) ? NULL : "bytes to i32";
    default:
        return are_words(op) ? NULL : "i64 scalars";
    }
}
