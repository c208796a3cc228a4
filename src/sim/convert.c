/* Moves, selections, comparisons and conversions. */
#include <math.h>

#include "sim/formats.h"
#include "sim/machine.h"

static void unpack(Warp *warp, const PtxOperand *parts, int bits)
{
    Lanes rest;
    memcpy(rest, operand_lanes(warp, 1), sizeof rest);
    for (int i = 0; i < parts->count; i++) {
        warp_write(warp, parts->items[i], rest);
        EACH_LANE(lane)
            rest[lane] >>= bits;
    }
}

static void pack(Warp *warp, const PtxOperand *parts, int bits)
{
    Lanes whole = {0};
    for (int i = 0; i < parts->count; i++) {
        const uint64_t *part = warp->registers[parts->items[i]];
        EACH_LANE(lane)
            whole[lane] |= (part[lane] & low_bits(bits)) << i * bits;
    }
    warp_write(warp, warp->instruction->operands[0].first, whole);
}

Outcome execute_move(Warp *warp, const PtxInstruction *instruction)
{
    const PtxOperand *to = &instruction->operands[0], *from = &instruction->operands[1];
    int bits = ptx_types[instruction->types[0]].bits;
    if (to->count > 1)
        unpack(warp, to, bits / to->count);
    else if (from->count > 1)
        pack(warp, from, bits / from->count);
    else
        warp_write(warp, to->first, operand_lanes(warp, 1));
    return OUTCOME_DONE;
}

Outcome execute_select(Warp *warp, const PtxInstruction *instruction)
{
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2),
                   *condition = operand_lanes(warp, 3);
    uint64_t negated = instruction->operands[3].is_negated;
    Lanes result;
    EACH_LANE(i)
        result[i] = b[i] ^ ((a[i] ^ b[i]) & -((condition[i] ^ negated) & 1));
    warp_write(warp, instruction->operands[0].first, result);
    return OUTCOME_DONE;
}

/* Compares the elements that lie `shift` bits up in operands 1 and 2. */
static void compare(const Warp *warp, PtxType type, int shift, uint64_t *restrict holds)
{
    const PtxInstruction *instruction = warp->instruction;
    const uint64_t *a = operand_lanes(warp, 1), *b = operand_lanes(warp, 2);
    uint32_t wanted = instruction->comparison;
    if (ptx_types[type].kind == CLASS_FLOAT) {
        EACH_LANE(i) {
            double x = format_read(type, a[i] >> shift, instruction->modifiers),
                   y = format_read(type, b[i] >> shift, instruction->modifiers);
            holds[i] = !!(wanted & (x < y    ? RELATION_LESS
                                    : x > y  ? RELATION_GREATER
                                    : x == y ? RELATION_EQUAL
                                             : RELATION_UNORDERED));
        }
        return;
    }
    /* With the value in the top bits and its sign flipped, an unsigned comparison serves every type. */
    int up = 64 - ptx_types[type].bits;
    uint64_t flip = (uint64_t)(ptx_types[type].kind == CLASS_SIGNED) << 63;
    EACH_LANE(i) {
        uint64_t x = a[i] << up ^ flip, y = b[i] << up ^ flip;
        holds[i] = wanted >> ((x >= y) + (x > y)) & 1;
    }
}

static void apply_logic(const Warp *warp, Lanes holds)
{
    const PtxInstruction *instruction = warp->instruction;
    if (instruction->operand_count < 4)
        return;
    uint32_t others = warp_predicate(warp, 3);
    EACH_LANE(i) {
        uint64_t other = others >> i & 1;
        holds[i] = instruction->mode == MODE_AND  ? holds[i] & other
                   : instruction->mode == MODE_OR ? holds[i] | other
                                                  : holds[i] ^ other;
    }
}

/* `set` gives 1.0 or all ones, for each half of a pair. */
static void write_set(Warp *warp, bool is_packed, Lanes first, const Lanes second)
{
    PtxType type = ptx_types[warp->instruction->types[0]].element;
    uint64_t yes = ptx_types[type].kind == CLASS_FLOAT ? format_encode(type, 1, ROUND_NEAREST, false)
                                                       : low_bits(is_packed ? 16 : 32);
    EACH_LANE(i)
        first[i] = first[i] * yes | (is_packed ? second[i] * yes << 16 : 0);
    warp_write(warp, warp->instruction->operands[0].first, first);
}

Outcome execute_compare(Warp *warp, const PtxInstruction *instruction)
{
    PtxType type = instruction->types[instruction->opcode == DO_SET], element = ptx_types[type].element;
    const PtxOperand *to = &instruction->operands[0];
    Lanes first, second;
    if (!(instruction->modifiers & WITH_COMPARISON))
        warp_refuse(warp);
    compare(warp, element, 0, first);
    if (element != type)
        compare(warp, element, ptx_types[element].bits, second);
    else if (to->count > 1)
        EACH_LANE(i)
            second[i] = !first[i];
    if (element != type || to->count > 1)
        apply_logic(warp, second);
    apply_logic(warp, first);
    if (instruction->opcode == DO_SET) {
        write_set(warp, element != type, first, second);
        return OUTCOME_DONE;
    }
    warp_write(warp, to->first, first);
    if (to->count > 1)
        warp_write(warp, to->items[1], second);
    return OUTCOME_DONE;
}

static double round_to_integral(double value, Rounding rounding)
{
    return rounding == ROUND_ZERO   ? trunc(value)
           : rounding == ROUND_DOWN ? floor(value)
           : rounding == ROUND_UP   ? ceil(value)
                                    : nearbyint(value);
}

static uint64_t clamp_integer(PtxType to, bool negative, uint64_t magnitude)
{
    bool is_signed = ptx_types[to].kind == CLASS_SIGNED;
    uint64_t most = low_bits(ptx_types[to].bits - is_signed), limit = !negative   ? most
                                                                      : is_signed ? most + 1
                                                                                  : 0;
    magnitude = magnitude < limit ? magnitude : limit;
    return negative ? -magnitude : magnitude;
}

static uint64_t convert_float(const PtxInstruction *instruction, PtxType to, PtxType from, uint64_t bits)
{
    /* .ftz speaks of the f32 side alone. */
    uint32_t modifiers = instruction->modifiers, keeping = modifiers & ~(uint32_t)WITH_FTZ;
    double value = format_read(from, bits, from == PTX_F32 ? modifiers : keeping);
    if (modifiers & WITH_INTEGRAL)
        value = round_to_integral(value, instruction->rounding);
    if (ptx_types[to].kind == CLASS_FLOAT)
        return format_write(to, value, instruction->rounding, to == PTX_F32 ? modifiers : keeping);
    if (isnan(value))
        return from == PTX_F64 || ptx_types[to].bits == 64
                   ? integer_extend(to, (uint64_t)1 << (ptx_types[to].bits - 1))
                   : 0;
    return clamp_integer(to, value < 0, fabs(value) < 0x1p64 ? (uint64_t)fabs(value) : UINT64_MAX);
}

/* An integer result is extended, since its register may be wider than its type. */
static uint64_t convert(const PtxInstruction *instruction, PtxType to, PtxType from, uint64_t bits)
{
    if (ptx_types[from].kind == CLASS_FLOAT)
        return convert_float(instruction, to, from, bits);
    uint64_t value = integer_extend(from, bits);
    bool negative = ptx_types[from].kind == CLASS_SIGNED && (int64_t)value < 0,
         saturate = instruction->modifiers & WITH_SAT;
    uint64_t magnitude = negative ? -value : value;
    if (ptx_types[to].kind != CLASS_FLOAT)
        return saturate ? clamp_integer(to, negative, magnitude) : integer_extend(to, value);
    if (saturate)
        return format_from_integer(to, false, !negative && magnitude, instruction->rounding);
    return format_from_integer(to, negative, magnitude, instruction->rounding);
}

Outcome execute_convert(Warp *warp, const PtxInstruction *instruction)
{
    PtxType to = ptx_types[instruction->types[0]].element, from = ptx_types[instruction->types[1]].element;
    bool makes_pair = to != instruction->types[0], takes_pair = from != instruction->types[1];
    if (instruction->operand_count != 2 + (makes_pair && !takes_pair))
        warp_refuse(warp);
    /* Of two sources, the first gives the upper half. */
    const uint64_t *upper = operand_lanes(warp, 1),
                   *lower = operand_lanes(warp, instruction->operand_count - 1);
    uint64_t *result = operand_lanes(warp, 0);
    int shift = takes_pair ? ptx_types[from].bits : 0, half = ptx_types[instruction->types[0]].bits / 2;
    EACH_LANE_OF(lane, warp->active) {
        uint64_t bits = convert(instruction, to, from, lower[lane]);
        result[lane] =
            makes_pair ? bits | convert(instruction, to, from, upper[lane] >> shift) << half : bits;
    }
    return OUTCOME_DONE;
}
