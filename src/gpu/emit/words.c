/* Narrow elements in 32-bit registers. Arithmetic is emitted element by element; where two 16-bit results
 * are packed, the same work on the pair replaces theirs, so pairs form along whichever axis their
 * user needs.
 */
#include "gpu/emit/ptx.h"

#include "base/bits.h"

Words words_for(const Emitter *e, Scalar scalar, int count)
{
    static const char *const suffixes[] = {".u8", ".b16", ".b32", ".v2.b32", ".v4.b32"};
    int size = scalar_bytes(scalar), bytes = size * count;
    if (size == 8)
        return (Words){count, e->i64, count == 1 ? ".b64" : ".v2.b64", {0}};
    return (Words){max_int(1, bytes / 4), bytes < 4 ? e->i16 : e->i32, suffixes[log2_ceil(bytes)], {0}};
}

/* The vector whose elements these are, in order; or NULL. */
static Ref whole_vector(const Ref *elements, int count)
{
    for (int i = 0; i < count; i++)
        if (LLVMGetInstructionOpcode(elements[i]) != LLVMExtractElement ||
            LLVMGetOperand(elements[i], 0) != LLVMGetOperand(elements[0], 0) ||
            !emit_is_constant(LLVMGetOperand(elements[i], 1), i))
            return NULL;
    Ref vector = LLVMGetOperand(elements[0], 0);
    return (int)LLVMGetVectorSize(LLVMTypeOf(vector)) == count ? vector : NULL;
}

/* x as something combined with a constant by `code`, or with the constant that changes nothing. */
static Ref split_constant(Ref x, LLVMOpcode code, int64_t *constant)
{
    bool splits = LLVMGetInstructionOpcode(x) == code && LLVMIsAConstantInt(LLVMGetOperand(x, 1));
    *constant = splits ? LLVMConstIntGetSExtValue(LLVMGetOperand(x, 1)) : code == LLVMAnd ? -1 : 0;
    return splits ? LLVMGetOperand(x, 0) : x;
}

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
    Ref bytes = LLVMGetInstructionOpcode(byte) == LLVMExtractElement ? LLVMGetOperand(byte, 0) : NULL;
    if (!bytes || LLVMGetInstructionOpcode(bytes) != LLVMBitCast)
        return emit_cast(e, LLVMZExt, byte, e->i32);
    *place = (int)LLVMConstIntGetZExtValue(LLVMGetOperand(byte, 1));
    return emit_cast(e, LLVMZExt, LLVMGetOperand(bytes, 0), e->i32);
}

Ref words_pair_of_bytes(Emitter *e, Ref low, Ref high)
{
    int p, q;
    Ref x = word_of_byte(e, low, &p), y = word_of_byte(e, high, &q);
    return x == y && p == 0 && q == 1
               ? x
               : ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %d;", x, y, p | (4 + q) << 4);
}

static Ref join_bytes(Emitter *e, Ref low, Ref high)
{
    int p, q;
    Ref x = word_of_byte(e, low, &p), y = word_of_byte(e, high, &q);
    return emit_with(e, LLVMAnd, ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %d;", x, y, p | (4 + q) << 8),
                     0x00FF00FF);
}

/* One word from the low halves of two. Fields that lie 16 bits apart in one word are unpacked together. */
static Ref join_halves(Emitter *e, Ref low, Ref high)
{
    int64_t p, q;
    Ref x = split_constant(low, LLVMAdd, &p), y = split_constant(high, LLVMAdd, &q);
    if ((p || q) && (emit_possible_bits(e, x) & UINT16_MAX) + (p & UINT16_MAX) <= UINT16_MAX)
        return emit_with(e, LLVMAdd, join_halves(e, x, y), both_halves(p, q));
    x = split_constant(low, LLVMXor, &p);
    y = split_constant(high, LLVMXor, &q);
    if (p || q) {
        /* ptxas does not join two instructions that each have a constant. */
        int64_t mask;
        Ref word = split_constant(join_halves(e, x, y), LLVMAnd, &mask);
        return ptx_pure(e, e->i32, "lop3.b32 $0, %v, %d, %d, 0x6A;", word, (int)mask, (int)both_halves(p, q));
    }
    x = split_constant(low, LLVMAnd, &p);
    y = split_constant(high, LLVMAnd, &q);
    if (x != low || y != high)
        return emit_with(e, LLVMAnd, join_halves(e, x, y), both_halves(p, q));
    if (is_widened_byte(e, low) && is_widened_byte(e, high))
        return join_bytes(e, LLVMGetOperand(low, 0), LLVMGetOperand(high, 0));
    LLVMOpcode shift = LLVMGetInstructionOpcode(high) == LLVMAShr ? LLVMAShr : LLVMLShr;
    if (split_constant(low, shift, &p) == split_constant(high, shift, &q) && q == p + 16)
        return low;
    Ref halves[] = {emit_cast(e, LLVMTrunc, low, e->i16), emit_cast(e, LLVMTrunc, high, e->i16)};
    return emit_cast(e, LLVMBitCast, emit_vector(e, halves, 2), e->i32);
}

static Ref pair(Emitter *e, Ref low, Ref high, int depth);

static Ref pair_operands(Emitter *e, Ref low, Ref high, int operand, int depth)
{
    return pair(e, LLVMGetOperand(low, (unsigned)operand), LLVMGetOperand(high, (unsigned)operand),
                depth + 1);
}

static Ref pair(Emitter *e, Ref low, Ref high, int depth)
{
    enum { MOST_DEPTH = 6 };
    Ref elements[] = {low, high}, whole = whole_vector(elements, 2);
    if (whole)
        return whole;
    LLVMOpcode code = LLVMGetInstructionOpcode(low);
    LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(low), 2);
    if (low == high || depth > MOST_DEPTH || code != LLVMGetInstructionOpcode(high))
        return emit_vector(e, elements, 2);
    if (code == LLVMFAdd || code == LLVMFSub || code == LLVMFMul)
        return emit_float(e, code, pair_operands(e, low, high, 0, depth),
                          pair_operands(e, low, high, 1, depth),
                          !LLVMGetFastMathFlags(low) || !LLVMGetFastMathFlags(high));
    if (code == LLVMBitCast && LLVMTypeOf(LLVMGetOperand(low, 0)) == LLVMTypeOf(LLVMGetOperand(high, 0)) &&
        LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(low, 0))) != LLVMVectorTypeKind)
        return emit_cast(e, code, pair_operands(e, low, high, 0, depth), type);
    if (code == LLVMTrunc && LLVMTypeOf(LLVMGetOperand(low, 0)) == e->i32 &&
        LLVMTypeOf(LLVMGetOperand(high, 0)) == e->i32)
        return emit_cast(e, LLVMBitCast, join_halves(e, LLVMGetOperand(low, 0), LLVMGetOperand(high, 0)),
                         type);
    if (code == LLVMFPTrunc && LLVMTypeOf(LLVMGetOperand(low, 0)) == e->f32 &&
        LLVMTypeOf(LLVMGetOperand(high, 0)) == e->f32) {
        bool half = LLVMGetTypeKind(LLVMTypeOf(low)) == LLVMHalfTypeKind;
        return emit_intrinsic(e, half ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn",
                              (Ref[]){LLVMGetOperand(high, 0), LLVMGetOperand(low, 0)}, 2);
    }
    return emit_vector(e, elements, 2);
}

static Ref pack_word(Emitter *e, LLVMTypeRef type, const Ref *elements, int count, int size)
{
    if (count == 1)
        return emit_cast(e, size == 1 ? LLVMZExt : LLVMBitCast, elements[0], type);
    if (size == 2)
        return emit_cast(e, LLVMBitCast, pair(e, elements[0], elements[1], 0), type);
    Ref whole = whole_vector(elements, count);
    return emit_cast(e, LLVMBitCast, whole ? whole : emit_vector(e, elements, count), type);
}

Words words_pack(Emitter *e, Scalar scalar, const Ref *elements, int count)
{
    Words words = words_for(e, scalar, count);
    int each = count / words.count;
    for (int w = 0; w < words.count; w++) {
        Ref wide[4] = {0};
        for (int i = 0; i < each; i++)
            wide[i] = scalar == SCALAR_BOOL ? emit_cast(e, LLVMZExt, elements[w * each + i], e->i8)
                                            : elements[w * each + i];
        words.word[w] = pack_word(e, words.type, wide, each, scalar_bytes(scalar));
    }
    return words;
}

void words_unpack(Emitter *e, const Words *words, Scalar scalar, Ref *elements, int count)
{
    LLVMTypeRef type = emit_type(e, scalar == SCALAR_BOOL ? SCALAR_U8 : scalar);
    int each = count / words->count;
    for (int i = 0; i < count; i++) {
        Ref word = words->word[i / each];
        if (each == 1)
            elements[i] = emit_cast(e, type == e->i8 ? LLVMTrunc : LLVMBitCast, word, type);
        else
            elements[i] = emit_extract(
                e, emit_cast(e, LLVMBitCast, word, LLVMVectorType(type, (unsigned)each)), i % each);
        if (scalar == SCALAR_BOOL)
            elements[i] = emit_compare(e, LLVMIntNE, elements[i], emit_constant(type, 0));
    }
}
