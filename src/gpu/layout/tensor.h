/* Blocks in tensor memory, which has 128 lanes of 512 columns of four bytes. A buffer's offsets hold the lane
 * above TENSOR_LANE, and the byte of the lane below it. Its `stage_bytes` are those of one lane. */
#pragma once

#include "gpu/layout/buffer.h"

enum { TENSOR_LANE = 1 << 18, TENSOR_LANES = 128, TENSOR_LANE_BYTES = 2048 };

/* For an accumulator or an A, or with `holds_scales` for the scales of either operand. */
Buffer *tensor_buffer(Context *context, const Type *type, bool holds_scales);

/* The instruction that moves a buffer to and from registers. */
typedef struct TensorMove {
    const char *shape;
    Layout layout;
    Bits order;  /* the register bits of one instruction */
    int repeats; /* its .x4 */
} TensorMove;

TensorMove tensor_move(const Buffer *buffer, int thread_bits);
