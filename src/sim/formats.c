/* One rounding routine serves every float format: each is a sign, an exponent and a mantissa. */
#include "sim/formats.h"

#include <math.h>

typedef struct Format {
    int exponent_bits, mantissa_bits;
    int padding; /* unused low bits */
} Format;

static const Format formats[PTX_TYPE_COUNT] = {
    [PTX_E2M1] = {2, 1, 0}, [PTX_E4M3] = {4, 3, 0},   [PTX_E5M2] = {5, 2, 0}, [PTX_F16] = {5, 10, 0},
    [PTX_BF16] = {8, 7, 0}, [PTX_TF32] = {8, 10, 13}, [PTX_F32] = {8, 23, 0}, [PTX_F64] = {11, 52, 0},
};

/* e4m3 has no infinity: its last exponent holds numbers, and one NaN. */
static double e4m3_decode(uint64_t bits)
{
    int exponent = (int)(bits >> 3 & 15), mantissa = (int)(bits & 7);
    double value = exponent ? (double)((8 + mantissa) << exponent) * 0x1p-10 : mantissa * 0x1p-9;
    return (bits & 0x7F) == 0x7F ? NAN : bits & 0x80 ? -value : value;
}

double format_decode(PtxType type, uint64_t bits)
{
    double value;
    switch (type) {
    case PTX_E2M1:
        return (double[]){0, 0.5, 1, 1.5, 2, 3, 4, 6}[bits & 7] * (bits & 8 ? -1 : 1);
    case PTX_UE8M0:
        return (uint8_t)bits == UINT8_MAX ? NAN : ldexp(1, (uint8_t)bits - 127);
    case PTX_UE4M3:
        return e4m3_decode(bits & 0x7F);
    case PTX_E4M3:
        return e4m3_decode(bits);
    case PTX_E5M2:
        return half_from_bits((uint32_t)bits << 8);
    case PTX_F16:
        return half_from_bits((uint32_t)bits);
    case PTX_BF16:
        return single_from_bits(bits << 16);
    case PTX_TF32:
        return single_from_bits(bits & ~low_bits(formats[type].padding));
    case PTX_F32:
        return single_from_bits(bits);
    default:
        memcpy(&value, &bits, sizeof value);
        return value;
    }
}

/* The first magnitude that is no number: an infinity, or e4m3's NaN. */
static uint64_t beyond_finite(PtxType type)
{
    return type == PTX_E2M1   ? 8
           : type == PTX_E4M3 ? 0x7F
                              : low_bits(formats[type].exponent_bits) << formats[type].mantissa_bits;
}

static uint64_t with_sign(PtxType type, bool negative, uint64_t magnitude)
{
    const Format *format = &formats[type];
    return ((uint64_t)negative << (format->exponent_bits + format->mantissa_bits) | magnitude)
           << format->padding;
}

/* `rest` is what was cut off, with a half in its top bit. */
static bool rounds_up(Rounding rounding, bool negative, bool is_odd, uint64_t rest)
{
    const uint64_t half = (uint64_t)1 << 63;
    switch (rounding) {
    case ROUND_NEAREST:
        return rest > half || (rest == half && is_odd);
    case ROUND_AWAY:
        return rest >= half;
    default:
        return rest && rounding == (negative ? ROUND_DOWN : ROUND_UP);
    }
}

/* Rounds significand * 2^exponent. */
static uint64_t round_into(PtxType type, bool negative, uint64_t significand, int exponent, Rounding rounding,
                           bool saturate)
{
    if (!significand)
        return with_sign(type, negative, 0);
    const Format *format = &formats[type];
    int zeros = __builtin_clzll(significand);
    int biased = exponent + 63 - zeros + (int)low_bits(format->exponent_bits - 1);
    int cut = 63 - format->mantissa_bits + (biased < 1 ? 1 - biased : 0);
    significand <<= zeros;
    uint64_t kept = cut < 64 ? significand >> cut : 0, rest = cut <= 64 ? significand << (64 - cut) : 1;
    /* The leading one of a normal number adds the last 1 to its exponent, and so does a carry. */
    uint64_t magnitude = kept + (biased < 1 ? 0 : (uint64_t)(biased - 1) << format->mantissa_bits);
    magnitude += rounds_up(rounding, negative, kept & 1, rest);
    if (magnitude >= beyond_finite(type))
        magnitude = beyond_finite(type) - (saturate || !rounds_up(rounding, negative, true, UINT64_MAX));
    return with_sign(type, negative, magnitude);
}

uint64_t format_encode(PtxType type, double value, Rounding rounding, bool saturate)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == PTX_F64)
        return bits;
    bool negative = bits >> 63;
    if (isnan(value))
        return with_sign(type, false, low_bits(formats[type].exponent_bits + formats[type].mantissa_bits));
    if (isinf(value))
        return with_sign(type, negative, beyond_finite(type) - saturate);
    int exponent = (int)(bits >> 52 & 0x7FF);
    uint64_t significand = (bits & low_bits(52)) | (uint64_t)(exponent != 0) << 52;
    return round_into(type, negative, significand, (exponent ? exponent : 1) - 1075, rounding, saturate);
}

uint64_t format_from_integer(PtxType type, bool negative, uint64_t magnitude, Rounding rounding)
{
    return round_into(type, negative, magnitude, 0, rounding, false);
}

uint64_t format_flush(PtxType type, uint64_t bits)
{
    const Format *format = &formats[type];
    int fraction = format->mantissa_bits + format->padding;
    return bits >> fraction & low_bits(format->exponent_bits) ? bits : bits & ~low_bits(fraction);
}

double format_read(PtxType type, uint64_t bits, uint32_t modifiers)
{
    return format_decode(type, modifiers & WITH_FTZ ? format_flush(type, bits) : bits);
}

uint64_t format_write(PtxType type, double value, Rounding rounding, uint32_t modifiers)
{
    if (modifiers & WITH_SAT)
        value = value > 1 ? 1 : value > 0 ? value : 0;
    if ((modifiers & WITH_RELU) && value <= 0)
        value = 0;
    bool saturate = modifiers & WITH_SATFINITE;
    uint64_t bits = type == PTX_F32 && rounding == ROUND_NEAREST && !saturate
                        ? single_to_bits((float)value)
                        : format_encode(type, value, rounding, saturate);
    return modifiers & WITH_FTZ ? format_flush(type, bits) : bits;
}
