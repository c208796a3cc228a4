/* Narrow elements in 32-bit registers. Arithmetic is emitted element by element; where two 16-bit results
 * are packed, the same work on the pair replaces theirs, so pairs form along whichever axis their
 * user needs.
 */
#include "gpu/emit/ptx.h"

#include "base/bits.h"

#include <string.h>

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

static Ref pair(Emitter *e, Ref low, Ref high, int depth);

static Ref pair_operands(Emitter *e, Ref low, Ref high, int operand, int depth)
{
    return pair(e, LLVMGetOperand(low, (unsigned)operand), LLVMGetOperand(high, (unsigned)operand),
                depth + 1);
}

static bool is_fma(Ref x)
{
    Ref callee = LLVMIsACallInst(x) ? LLVMGetCalledValue(x) : NULL;
    return callee && LLVMIsAFunction(callee) &&
           LLVMGetIntrinsicID(callee) == LLVMLookupIntrinsicID("llvm.fma", strlen("llvm.fma"));
}

/* Two fp32 values that are widened from 16 bits get those from one pair. */
static Ref convert_pair(Emitter *e, Ref *wide, bool to_half, int depth)
{
    if (LLVMGetInstructionOpcode(wide[0]) == LLVMFPExt && LLVMGetInstructionOpcode(wide[1]) == LLVMFPExt &&
        LLVMTypeOf(LLVMGetOperand(wide[0], 0)) == LLVMTypeOf(LLVMGetOperand(wide[1], 0)) &&
        LLVMGetInstructionOpcode(LLVMGetOperand(wide[0], 0)) != LLVMExtractElement) {
        Ref narrow = pair_operands(e, wide[0], wide[1], 0, depth);
        for (int i = 0; i < 2; i++)
            wide[i] = emit_cast(e, LLVMFPExt, emit_extract(e, narrow, i), e->f32);
    }
    return emit_intrinsic(e, to_half ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn",
                          (Ref[]){wide[1], wide[0]}, 2);
}

static Ref make_pair(Emitter *e, Ref low, Ref high, int depth)
{
    enum { MOST_DEPTH = 32 };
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
        return emit_cast(e, LLVMBitCast,
                         fields_join_halves(e, LLVMGetOperand(low, 0), LLVMGetOperand(high, 0)), type);
    if (code == LLVMFPTrunc && e->converts_pairs && LLVMTypeOf(LLVMGetOperand(low, 0)) == e->f32 &&
        LLVMTypeOf(LLVMGetOperand(high, 0)) == e->f32)
        return convert_pair(e, (Ref[]){LLVMGetOperand(low, 0), LLVMGetOperand(high, 0)},
                            LLVMGetTypeKind(LLVMTypeOf(low)) == LLVMHalfTypeKind, depth);
    if (!is_fma(low) || !is_fma(high))
        return emit_vector(e, elements, 2);
    Ref operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = pair_operands(e, low, high, i, depth);
    return emit_intrinsic(e, "llvm.fma", operands, 3);
}

static Ref pair(Emitter *e, Ref low, Ref high, int depth)
{
    Ref key[] = {low, high}, known = map_get(&e->pairs, key, sizeof key);
    if (known && emit_is_visible(e, known))
        return known;
    Ref made = make_pair(e, low, high, depth);
    return *map_slot(&e->context->arena, &e->pairs, key, sizeof key) = made;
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
