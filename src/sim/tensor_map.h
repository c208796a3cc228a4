/* Tensor maps: what cuTensorMapEncodeTiled accepts, and how the simulator keeps it in the map's 128 bytes. */
#pragma once

#include <stdbool.h>

#include "runtime/cuda_driver.h"

enum { TENSOR_MAX_RANK = 5, TENSOR_MAX_BOX = 256, TENSOR_CHUNK = 16 };

/* Axes run from the innermost. */
typedef struct TensorMap {
    CudaAddress base;
    uint64_t extents[TENSOR_MAX_RANK], strides[TENSOR_MAX_RANK]; /* strides in bytes */
    uint16_t box[TENSOR_MAX_RANK];
    uint8_t rank, type, element_bytes, swizzle_bytes;
    bool is_modelled; /* no interleaving, element strides or NaN fill */
} TensorMap;

typedef struct TensorMapArguments {
    int data_type;
    uint32_t rank;
    CudaAddress base;
    const uint64_t *extents, *strides;
    const uint32_t *box, *element_strides;
    int interleave, swizzle, l2_promotion, fill;
} TensorMapArguments;

/* False for arguments that the driver refuses. */
bool tensor_map_encode(CudaTensorMap *encoded, const TensorMapArguments *arguments);
/* False for bytes that no encoding made. */
bool tensor_map_decode(TensorMap *map, const uint8_t *encoded);

/* Where a byte of a buffer with rows of 32, 64 or 128 bytes lies; 0 for no swizzle. TMA and wgmma both XOR
 * the number of the 16-byte chunk with that of the 128-byte line, as the bits of the address give them. */
static inline uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes)
{
    return swizzle_bytes ? address ^ (address >> 3 & (swizzle_bytes - TENSOR_CHUNK)) : address;
}
