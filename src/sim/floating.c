/* Float arithmetic. Narrow types are computed in double and rounded once. The approximate functions give the
 * correctly rounded value, so they show none of the hardware's error. */
#include <fenv.h>
#include <math.h>

#include "sim/formats.h"
#include "sim/machine.h"

/* The product of two narrow floats is exact. The sum is rounded to odd, which makes the later rounding into
 * the narrow type the same as a single one. */
static double narrow_fma(double a, double b, double c)
{
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    bool is_odd = format_encode(PTX_F64, sum, ROUND_NEAREST, false) & 1;
    return error == 0 || is_odd || !isfinite(sum) ? sum : nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

static double extreme(const PtxInstruction *instruction, double a, double b)
{
    if (isnan(a) || isnan(b))
        return instruction->modifiers & WITH_NAN ? NAN : isnan(a) ? b : a;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == (instruction->opcode == DO_MIN) ? a : b;
}

static double evaluate(const Warp *warp, PtxType type, double a, double b, double c)
{
    const PtxInstruction *instruction = warp->instruction;
    switch (instruction->opcode) {
    case DO_ADD:
        return a + b;
    case DO_SUB:
        return a - b;
    case DO_MUL:
        return a * b;
    case DO_MAD:
        return type == PTX_F64 || instruction->rounding != ROUND_NEAREST ? fma(a, b, c) : narrow_fma(a, b, c);
    case DO_DIV: /* div.approx multiplies by a reciprocal, which underflows */
        return (instruction->modifiers & WITH_APPROX) && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
    case DO_ABS:
        return fabs(a);
    case DO_NEG:
        return -a;
    case DO_MIN:
    case DO_MAX:
        if (instruction->modifiers & WITH_MAGNITUDE)
            return copysign(extreme(instruction, fabs(a), fabs(b)), !signbit(a) == !signbit(b) ? 1 : -1);
        return extreme(instruction, a, b);
    case DO_RCP:
        return 1 / a;
    case DO_SQRT:
        return sqrt(a);
    case DO_RSQRT:
        return 1 / sqrt(a);
    case DO_EX2:
        return exp2(a);
    case DO_LG2:
        return log2(a);
    case DO_SIN:
        return sin(a);
    case DO_COS:
        return cos(a);
    case DO_TANH:
        return tanh(a);
    default:
        warp_refuse(warp);
    }
}

static bool has_property(const Warp *warp, PtxType type, uint64_t bits)
{
    double value = format_decode(type, bits);
    bool is_subnormal = value != 0 && format_decode(type, format_flush(type, bits)) == 0;
    switch (warp->instruction->mode) {
    case MODE_FINITE:
        return isfinite(value);
    case MODE_INFINITE:
        return isinf(value);
    case MODE_NUMBER:
        return !isnan(value);
    case MODE_NAN:
        return isnan(value);
    case MODE_NORMAL:
        return isfinite(value) && !is_subnormal;
    case MODE_SUBNORMAL:
        return is_subnormal;
    default:
        warp_refuse(warp);
    }
}

static uint64_t evaluate_element(const Warp *warp, PtxType type, uint32_t lane, int shift)
{
    const PtxInstruction *instruction = warp->instruction;
    uint64_t first = operand_lanes(warp, 1)[lane], sign = (uint64_t)1 << (ptx_types[type].bits - 1);
    if (instruction->opcode == DO_TESTP)
        return has_property(warp, type, first);
    if (instruction->opcode == DO_COPYSIGN)
        return (first & sign) | (operand_lanes(warp, 2)[lane] & (sign - 1));

    double x[3] = {0};
    for (int i = 1; i < instruction->operand_count; i++) {
        PtxType source =
            instruction->types[1] && i < instruction->operand_count - 1 ? instruction->types[1] : type;
        x[i - 1] = format_read(source, operand_lanes(warp, i)[lane] >> shift, instruction->modifiers);
    }
    return format_write(type, evaluate(warp, type, x[0], x[1], x[2]), instruction->rounding,
                        instruction->modifiers);
}

static bool evaluate_singles(const Warp *warp, const PtxInstruction *instruction, uint64_t *restrict result)
{
    if (instruction->operand_count < 3)
        return false;
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    const uint64_t *c = operand_lanes(warp, instruction->operand_count - 1);
    switch (instruction->opcode) {
    case DO_ADD:
        EACH_LANE(i)
            result[i] = single_to_bits(single_from_bits(a[i]) + single_from_bits(b[i]));
        return true;
    case DO_SUB:
        EACH_LANE(i)
            result[i] = single_to_bits(single_from_bits(a[i]) - single_from_bits(b[i]));
        return true;
    case DO_MUL:
        EACH_LANE(i)
            result[i] = single_to_bits(single_from_bits(a[i]) * single_from_bits(b[i]));
        return true;
    case DO_MAD:
        EACH_LANE(i)
            result[i] =
                single_to_bits(fmaf(single_from_bits(a[i]), single_from_bits(b[i]), single_from_bits(c[i])));
        return true;
    case DO_MIN:
    case DO_MAX:
        EACH_LANE(i)
            result[i] =
                single_to_bits((float)extreme(instruction, single_from_bits(a[i]), single_from_bits(b[i])));
        return true;
    default:
        return false;
    }
}

static void evaluate_by_lane(const Warp *warp, const PtxInstruction *instruction, Lanes result)
{
    static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    PtxType type = instruction->types[0], element = ptx_types[type].element;
    int bits = ptx_types[element].bits;
    /* Rounding twice in one direction is the same as rounding once. */
    if (instruction->rounding != ROUND_NEAREST)
        fesetround(host_modes[instruction->rounding]);
    EACH_LANE_OF(lane, warp->active) {
        result[lane] = evaluate_element(warp, element, lane, 0);
        if (element != type)
            result[lane] |= evaluate_element(warp, element, lane, bits) << bits;
    }
    if (instruction->rounding != ROUND_NEAREST)
        fesetround(FE_TONEAREST);
}

Outcome execute_floating(Warp *warp, const PtxInstruction *instruction)
{
    PtxType type = instruction->types[0];
    if (ptx_types[type].kind != CLASS_FLOAT)
        warp_refuse(warp);
    bool is_plain = instruction->rounding == ROUND_NEAREST && !instruction->types[1] &&
                    !(instruction->modifiers & (WITH_FTZ | WITH_SAT | WITH_RELU | WITH_MAGNITUDE));
    Lanes result;
    if (type != PTX_F32 || !is_plain || !evaluate_singles(warp, instruction, result))
        evaluate_by_lane(warp, instruction, result);
    warp_write(warp, instruction->operands[0].first, result);
    return OUTCOME_DONE;
}
