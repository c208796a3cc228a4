/* Tensor memory: 128 lanes of 512 columns of 32 bits. An address has the lane in its upper half. */
#pragma once

#include "sim/order.h"

enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, TENSOR_LANE_SHIFT = 16, TENSOR_STRIP = 16 /* lanes */ };

typedef struct TensorMemory TensorMemory;

typedef enum TensorUse { TENSOR_READ, TENSOR_WRITE, TENSOR_UPDATE } TensorUse;

TensorMemory *tensor_memory_create(Launch *launch);
/* Faults unless the block has freed it all, and readies it for the next. */
void tensor_memory_check_exit(const Warp *last);

/* An asynchronous access that the warp issues now. */
Accessor tensor_accessor(Warp *warp, AccessKind kind);
/* Checks and records an access to some columns of the 16 lanes from `address` on. Returns the first word;
 * lanes are TENSOR_COLUMNS words apart. */
uint32_t *tensor_touch(const Accessor *accessor, uint32_t address, int columns, TensorUse use);
