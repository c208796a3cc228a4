/* The bits of PTX's number formats, and rounding into them. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "sim/isa.h"

static inline uint64_t low_bits(int count)
{
    return (unsigned)count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* A register's value as an integer of `type`, widened to 64 bits. Bits above the type's are ignored. */
static inline uint64_t integer_extend(PtxType type, uint64_t bits)
{
    const PtxTypeInfo *info = &ptx_types[type];
    uint64_t sign = (uint64_t)(info->kind == CLASS_SIGNED) << (info->bits - 1);
    return ((bits & low_bits(info->bits)) ^ sign) - sign;
}

static inline float single_from_bits(uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

/* The hardware has one NaN for results. */
static inline uint32_t single_to_bits(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return value == value ? word : 0x7FFFFFFF;
}

static inline float half_from_bits(uint32_t bits)
{
    uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7FFF;
    if (magnitude < 0x400) {
        float tiny = (float)magnitude * 0x1p-24f;
        return sign ? -tiny : tiny;
    }
    return single_from_bits(sign | ((magnitude << 13) + (magnitude < 0x7C00 ? 112u << 23 : 224u << 23)));
}

/* These take a float type that is not packed. Every value of one is exact as a double. */
double format_decode(PtxType type, uint64_t bits);
/* `saturate` gives the largest finite value in place of an infinity. */
uint64_t format_encode(PtxType type, double value, Rounding rounding, bool saturate);
uint64_t format_from_integer(PtxType type, bool negative, uint64_t magnitude, Rounding rounding);
/* Zero of the same sign for a subnormal value; any other as it is. */
uint64_t format_flush(PtxType type, uint64_t bits);

/* As an instruction with these modifiers reads an operand, and writes its result. */
double format_read(PtxType type, uint64_t bits, uint32_t modifiers);
uint64_t format_write(PtxType type, double value, Rounding rounding, uint32_t modifiers);
