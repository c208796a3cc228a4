/* The limits here are those that cuda.h states for cuTensorMapEncodeTiled. */
#include "sim/tensor_map.h"

#include <string.h>

#include "sim/isa.h"

enum { CHECKSUM_AT = sizeof(CudaTensorMap) - sizeof(uint64_t) };
_Static_assert(sizeof(TensorMap) <= CHECKSUM_AT, "a map must fit its opaque form");

/* By CUtensorMapDataType. */
static const PtxType data_types[] = {PTX_U8,  PTX_U16, PTX_U32,  PTX_S32, PTX_U64,  PTX_S64, PTX_F16,
                                     PTX_F32, PTX_F64, PTX_BF16, PTX_F32, PTX_TF32, PTX_TF32};

/* Of every byte but the last eight, which hold it. A kernel can write to a map in global memory. */
static uint64_t checksum(const uint8_t *encoded)
{
    uint64_t sum = 0xCBF29CE484222325;
    for (size_t i = 0; i < CHECKSUM_AT; i++)
        sum = (sum ^ encoded[i]) * 0x100000001B3;
    return sum;
}

static bool are_choices_valid(const TensorMapArguments *arguments)
{
    return (size_t)arguments->data_type < sizeof data_types / sizeof *data_types && arguments->rank >= 1 &&
           arguments->rank <= TENSOR_MAX_RANK && (unsigned)arguments->interleave <= 2 &&
           (unsigned)arguments->swizzle <= 3 && (unsigned)arguments->l2_promotion <= 3 &&
           (unsigned)arguments->fill <= 1 && arguments->base && arguments->base % TENSOR_CHUNK == 0;
}

static bool is_axis_valid(const TensorMapArguments *arguments, uint32_t axis)
{
    uint64_t extent = arguments->extents[axis], stride = axis ? arguments->strides[axis - 1] : 0;
    uint32_t box = arguments->box[axis], step = arguments->element_strides[axis];
    return extent >= 1 && extent <= (uint64_t)1 << 32 && stride % TENSOR_CHUNK == 0 &&
           stride < (uint64_t)1 << 40 && box >= 1 && box <= TENSOR_MAX_BOX && step >= 1 && step <= 8;
}

bool tensor_map_encode(CudaTensorMap *encoded, const TensorMapArguments *arguments)
{
    if ((uintptr_t)encoded % 64 || !are_choices_valid(arguments))
        return false;
    PtxType type = data_types[arguments->data_type];
    TensorMap map = {.base = arguments->base, .rank = arguments->rank, .type = type};
    map.element_bytes = ptx_types[type].bits / 8;
    map.swizzle_bytes = arguments->swizzle ? TENSOR_CHUNK << arguments->swizzle : 0;
    map.is_modelled = !arguments->interleave && !arguments->fill && type != PTX_TF32;
    for (uint32_t axis = 0; axis < arguments->rank; axis++) {
        if (!is_axis_valid(arguments, axis))
            return false;
        map.extents[axis] = arguments->extents[axis];
        map.strides[axis] = axis ? arguments->strides[axis - 1] : map.element_bytes;
        map.box[axis] = arguments->box[axis];
        /* Each stride is a multiple of the one before, and spans that axis. */
        uint64_t inner = axis ? map.strides[axis - 1] : 0;
        if (axis && (!map.strides[axis] || map.strides[axis] % inner ||
                     map.strides[axis] / inner < map.extents[axis - 1]))
            return false;
        map.is_modelled &= arguments->element_strides[axis] == 1;
    }
    uint32_t row_bytes = map.box[0] * map.element_bytes;
    if (!arguments->interleave &&
        (row_bytes % TENSOR_CHUNK || (map.swizzle_bytes && row_bytes > map.swizzle_bytes)))
        return false;
    uint8_t *bytes = memset(encoded, 0, sizeof *encoded);
    memcpy(bytes, &map, sizeof map);
    memcpy(bytes + CHECKSUM_AT, &(uint64_t){checksum(bytes)}, sizeof(uint64_t));
    return true;
}

bool tensor_map_decode(TensorMap *map, const uint8_t *encoded)
{
    memcpy(map, encoded, sizeof *map);
    return memcmp(encoded + CHECKSUM_AT, &(uint64_t){checksum(encoded)}, sizeof(uint64_t)) == 0;
}
