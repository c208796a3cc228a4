/* Packed integers. Shifts, masks and byte permutations run at half the rate of float arithmetic, so a field
 * is left where it lies if it can be, and two are unpacked by one instruction. */
#include "gpu/emit/ptx.h"

#include "base/bits.h"

/* x as something combined with a constant by `code`, or with the constant that changes nothing. */
static Ref split_constant(Ref x, LLVMOpcode code, int64_t *constant)
{
    bool splits = LLVMGetInstructionOpcode(x) == code && LLVMIsAConstantInt(LLVMGetOperand(x, 1));
    *constant = splits ? LLVMConstIntGetSExtValue(LLVMGetOperand(x, 1)) : code == LLVMAnd ? -1 : 0;
    return splits ? LLVMGetOperand(x, 0) : x;
}

/* word >> (base + constant) */
typedef struct Shift {
    Ref word, base;
    int constant;
    LLVMOpcode code;
} Shift;

static Shift read_shift(Emitter *e, Ref x)
{
    LLVMOpcode code = LLVMGetInstructionOpcode(x);
    Shift plain = {x, emit_i32(e, 0), 0, LLVMLShr};
    if (code != LLVMLShr && code != LLVMAShr)
        return plain;
    Ref count = LLVMGetOperand(x, 1);
    int64_t constant = LLVMIsAConstantInt(count) ? LLVMConstIntGetSExtValue(count) : 0;
    Ref base = constant ? plain.base : emit_split(count, &constant);
    bool is_bounded = constant >= 0 && emit_possible_bits(e, base) < 32 &&
                      emit_possible_bits(e, base) + (uint64_t)constant < 32;
    return is_bounded ? (Shift){LLVMGetOperand(x, 0), base, (int)constant, code} : plain;
}

/* ---- To floats ---- */

/* ptxas does not join two instructions that each have a constant. */
Ref fields_as_float(Emitter *e, Ref word)
{
    int64_t mask, set;
    bool is_or = LLVMGetInstructionOpcode(word) == LLVMOr;
    Ref masked = split_constant(word, is_or ? LLVMOr : LLVMXor, &set),
        source = split_constant(masked, LLVMAnd, &mask);
    if (masked != word && source != masked)
        word = ptx_pure(e, e->i32, "lop3.b32 $0, %v, %d, %d, %s;", source, (int)mask, (int)set,
                        is_or ? "0xEA" : "0x6A");
    return emit_cast(e, LLVMBitCast, word, e->f32);
}

Ref fields_to_float(Emitter *e, Ref x, Scalar to, int64_t *bias)
{
    int mantissa = scalar_mantissa_bits(to);
    int64_t mask;
    Shift shift = read_shift(e, split_constant(x, LLVMAnd, &mask));
    int place = shift.constant % (to == SCALAR_F32 ? 16 : 8);
    if (mask > 0 && place && mask << place < INT64_C(1) << mantissa &&
        (emit_possible_bits(e, shift.base) + (uint64_t)(shift.constant + log2_ceil(mask + 1)) <= 32)) {
        Ref count = emit_with(e, LLVMAdd, shift.base, shift.constant - place);
        x = emit_with(e, LLVMAnd, emit_binary(e, shift.code, shift.word, count), mask << place);
        mantissa -= place;
    }
    *bias = INT64_C(1) << mantissa;
    Ref bits = emit_with(e, LLVMXor, x, (int64_t)scalar_encode(to, (double)*bias));
    return to == SCALAR_F32
               ? fields_as_float(e, bits)
               : emit_cast(e, LLVMBitCast, emit_cast(e, LLVMTrunc, bits, e->i16), emit_type(e, to));
}

/* ---- Pairs ---- */

static int64_t both_halves(int64_t low, int64_t high)
{
    return (low & UINT16_MAX) | (high & UINT16_MAX) << 16;
}

static bool is_widened_byte(const Emitter *e, Ref x)
{
    return LLVMGetInstructionOpcode(x) == LLVMZExt && LLVMTypeOf(LLVMGetOperand(x, 0)) == e->i8;
}

/* The word that a byte was unpacked from, and its place there. */
static Ref word_of_byte(Emitter *e, Ref byte, int *place)
{
    *place = 0;
    if (LLVMGetInstructionOpcode(byte) == LLVMTrunc && LLVMTypeOf(LLVMGetOperand(byte, 0)) == e->i16)
        return emit_cast(e, LLVMZExt, LLVMGetOperand(byte, 0), e->i32);
    Ref bytes = LLVMGetInstructionOpcode(byte) == LLVMExtractElement ? LLVMGetOperand(byte, 0) : NULL;
    if (!bytes || LLVMGetInstructionOpcode(bytes) != LLVMBitCast)
        return emit_cast(e, LLVMZExt, byte, e->i32);
    *place = (int)LLVMConstIntGetZExtValue(LLVMGetOperand(byte, 1));
    return emit_cast(e, LLVMZExt, LLVMGetOperand(bytes, 0), e->i32);
}

Ref fields_signed_byte_to_float(Emitter *e, Ref byte, int64_t *bias)
{
    int place;
    Ref word = emit_with(e, LLVMXor, word_of_byte(e, byte, &place), (int32_t)0x80808080);
    *bias = (1 << 23) + 128;
    Ref bits = ptx_pure(e, e->i32, "prmt.b32 $0, %v, %d, %d;", word, (int)scalar_encode(SCALAR_F32, 1 << 23),
                        0x7650 + place);
    return emit_cast(e, LLVMBitCast, bits, e->f32);
}

Ref fields_pair_of_bytes(Emitter *e, Ref low, Ref high)
{
    int p, q;
    Ref x = word_of_byte(e, low, &p), y = word_of_byte(e, high, &q);
    return x == y && p == 0 && q == 1
               ? x
               : ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %d;", x, y, p | (4 + q) << 4);
}

/* Where the needed bits of a value lie, if that is in one byte of a word. */
typedef struct Field {
    Ref word, byte;
    int place;
} Field;

static bool find_field(Emitter *e, Ref x, uint64_t needed, Field *field)
{
    Shift shift = read_shift(e, x);
    *field =
        (Field){shift.word, emit_with(e, LLVMLShr, emit_with(e, LLVMAdd, shift.base, shift.constant & ~7), 3),
                shift.constant & 7};
    if (needed << field->place > UINT8_MAX || emit_possible_bits(e, shift.base) & 7)
        return false;
    int byte;
    if (is_widened_byte(e, shift.word) && emit_is_constant(field->byte, 0)) {
        field->word = word_of_byte(e, LLVMGetOperand(shift.word, 0), &byte);
        field->byte = emit_i32(e, byte);
    }
    return true;
}

/* The bits that are not needed are left as they come. */
static Ref join_fields(Emitter *e, const Field *low, const Field *high)
{
    if (low->place == high->place) {
        Ref bytes = emit_binary(e, LLVMAdd, low->byte,
                                emit_with(e, LLVMShl, emit_with(e, LLVMAdd, high->byte, 4), 8));
        return emit_with(e, LLVMLShr,
                         ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %v;", low->word, high->word, bytes),
                         low->place);
    }
    if (low->word != high->word || low->byte != high->byte || low->place)
        return NULL;
    Ref byte = emit_possible_bits(e, low->word) <= UINT8_MAX && emit_is_constant(low->byte, 0)
                   ? low->word
                   : ptx_pure(e, e->i32, "prmt.b32 $0, %v, 0, %v;", low->word,
                              emit_with(e, LLVMAdd, low->byte, 0x4440));
    return ptx_pure(e, e->i32, "mul.lo.u32 $0, %v, %d;", byte, 1 + (1 << (16 - high->place)));
}

static Ref join_needed(Emitter *e, Ref low, Ref high, int64_t needed)
{
    Shift x = read_shift(e, low), y = read_shift(e, high);
    /* The two kinds of shift differ only in what comes in above the word. */
    bool within = !(needed >> 16 >> (32 - y.constant - (int)emit_possible_bits(e, y.base)));
    if (x.word == y.word && x.base == y.base && y.constant == x.constant + 16 && (x.code == y.code || within))
        return low;
    Field fields[2];
    Ref joined =
        find_field(e, low, needed & UINT16_MAX, &fields[0]) && find_field(e, high, needed >> 16, &fields[1])
            ? join_fields(e, &fields[0], &fields[1])
            : NULL;
    Ref halves[] = {emit_cast(e, LLVMTrunc, low, e->i16), emit_cast(e, LLVMTrunc, high, e->i16)};
    return joined ? joined : emit_cast(e, LLVMBitCast, emit_vector(e, halves, 2), e->i32);
}

Ref fields_join_halves(Emitter *e, Ref low, Ref high)
{
    int64_t p, q;
    Ref x = split_constant(low, LLVMAdd, &p), y = split_constant(high, LLVMAdd, &q);
    if ((p || q) && (emit_possible_bits(e, x) & UINT16_MAX) + (p & UINT16_MAX) <= UINT16_MAX)
        return emit_with(e, LLVMAdd, fields_join_halves(e, x, y), both_halves(p, q));
    x = split_constant(low, LLVMXor, &p);
    y = split_constant(high, LLVMXor, &q);
    if (p || q) {
        /* ptxas does not join two instructions that each have a constant. */
        int64_t mask;
        Ref word = split_constant(fields_join_halves(e, x, y), LLVMAnd, &mask);
        return ptx_pure(e, e->i32, "lop3.b32 $0, %v, %d, %d, 0x6A;", word, (int)mask, (int)both_halves(p, q));
    }
    int64_t needed = both_halves((int64_t)emit_possible_bits(e, low), (int64_t)emit_possible_bits(e, high));
    x = split_constant(low, LLVMAnd, &p);
    y = split_constant(high, LLVMAnd, &q);
    return emit_with(e, LLVMAnd, join_needed(e, x, y, needed), needed);
}
