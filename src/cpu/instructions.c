/* Instructions that LLVM does not find by itself, on windows of any width. */
#include "base/bits.h"
#include "cpu/emit.h"

#include <string.h>

enum { ZMM_LANES = 16 };

LLVMValueRef code_dot_product(Emitter *e, const Microkernel *kernel, bool upper, LLVMValueRef sum,
                              LLVMValueRef a, LLVMValueRef b)
{
    const char *name = upper ? arena_format(&e->context->arena, "%s2", kernel->intrinsic) : kernel->intrinsic;
    LLVMTypeRef types[] = {LLVMTypeOf(sum),
                           kernel->operand == SCALAR_F16
                               ? code_vector(LLVMHalfTypeInContext(e->unit->llvm), 8)
                               : code_vector(e->i8, 16),
                           NULL};
    bool overloaded = LLVMIntrinsicIsOverloaded(LLVMLookupIntrinsicID(name, strlen(name)));
    /* Only the last operand can be one lane of a register. */
    bool swaps = e->target->family == CPU_AARCH64 && kernel->form == FORM_ROW;
    return code_instruction(e, kernel->needs, name, overloaded ? types : NULL,
                            (LLVMValueRef[]){sum, swaps ? b : a, swaps ? a : b});
}

LLVMValueRef code_sum_of_bytes(Emitter *e, LLVMValueRef a, bool is_unsigned, LLVMValueRef b)
{
    const Microkernel *kernel = microkernel_for_bytes(e->target);
    int bytes = e->target->vector_bytes;
    while (code_lanes(a) < bytes) {
        a = code_shuffle(e, a, LLVMConstNull(LLVMTypeOf(a)), 2 * code_lanes(a), 0, 1);
        b = code_shuffle(e, b, LLVMConstNull(LLVMTypeOf(b)), 2 * code_lanes(b), 0, 1);
    }
    LLVMValueRef zero = LLVMConstNull(code_vector(e->i32, bytes / 4)), offset = code_like(e, a, INT8_MIN);
    if (is_unsigned || !kernel->unsigned_a)
        return code_dot_product(e, kernel, false, zero, a, b);
    LLVMValueRef raised = code_dot_product(e, kernel, false, zero, code_binary(e, LLVMXor, a, offset), b);
    return code_binary(e, LLVMSub, raised, code_dot_product(e, kernel, false, zero, offset, b));
}

typedef LLVMValueRef Apply(Emitter *, const Op *, const LLVMValueRef *);

/* Applies a function of `width` lanes to operands that all have as many lanes as the first. */
static LLVMValueRef in_vectors(Emitter *e, const Op *op, const LLVMValueRef *x, int width, Apply *apply)
{
    int lanes = code_lanes(x[0]);
    if (lanes == width)
        return apply(e, op, x);
    LLVMValueRef lower[3] = {0}, upper[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        lower[i] = lanes == 1      ? code_spread(e, x[i], 2)
                   : lanes < width ? code_shuffle(e, x[i], x[i], 2 * lanes, 0, 1)
                                   : code_shuffle(e, x[i], NULL, lanes / 2, 0, 1);
        upper[i] = lanes < width ? NULL : code_shuffle(e, x[i], NULL, lanes / 2, lanes / 2, 1);
    }
    LLVMValueRef first = in_vectors(e, op, lower, width, apply);
    return code_shuffle(e, first, lanes < width ? NULL : in_vectors(e, op, upper, width, apply), lanes, 0, 1);
}

static LLVMValueRef to_bf16(Emitter *e, const Op *op, const LLVMValueRef *x)
{
    LLVMValueRef rounded =
        code_instruction(e, CPU_AVX512_BF16, "llvm.x86.avx512bf16.cvtneps2bf16.512", NULL, x);
    return LLVMBuildBitCast(e->builder, rounded,
                            code_vector(code_type(e, op->results[0]->type->scalar), ZMM_LANES), "");
}

static LLVMValueRef look_up(Emitter *e, const Op *op, const LLVMValueRef *index)
{
    LLVMValueRef entries[ZMM_LANES];
    for (int i = 0; i < ZMM_LANES; i++) {
        float entry;
        memcpy(&entry, op->attr.text + sizeof entry * i, sizeof entry);
        entries[i] = LLVMConstReal(code_type(e, SCALAR_F32), entry);
    }
    return code_instruction(e, CPU_X86_V4, "llvm.x86.avx512.permvar.sf.512", NULL,
                            (LLVMValueRef[]){LLVMConstVector(entries, ZMM_LANES), *index});
}

static LLVMValueRef word_dot(Emitter *e, const Op *op, const LLVMValueRef *x)
{
    const Microkernel *kernel = microkernel_for_bytes(e->target);
    int bytes = e->target->vector_bytes;
    if (kernel && (op->attr.integer != WORD_DOT_SIGNED || !kernel->unsigned_a))
        return code_dot_product(e, kernel, false, x[2], x[0], x[1]);
    LLVMValueRef a = LLVMBuildBitCast(e->builder, x[0], code_vector(e->i8, bytes), "");
    if (kernel)
        return code_binary(e, LLVMAdd, x[2], code_sum_of_bytes(e, a, false, x[1]));
    bool is_wide = bytes == 4 * ZMM_LANES;
    CpuFeatures needs = is_wide ? CPU_X86_V4 : CPU_X86_V3;
    LLVMValueRef pairs =
        code_instruction(e, needs, is_wide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw",
                         NULL, (LLVMValueRef[]){a, x[1]});
    return code_binary(e, LLVMAdd, x[2],
                       code_instruction(e, needs,
                                        is_wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd",
                                        NULL, (LLVMValueRef[]){pairs, code_like(e, pairs, 1)}));
}

LLVMValueRef emit_instruction(Emitter *e, const Op *op, const LLVMValueRef *operands)
{
    if (op->code != OP_WORD_DOT)
        return in_vectors(e, op, operands, ZMM_LANES, op->code == OP_LOOKUP ? look_up : to_bf16);
    int lanes = max_int(code_lanes(operands[0]), max_int(code_lanes(operands[1]), code_lanes(operands[2])));
    LLVMValueRef spread[3];
    for (int i = 0; i < 3; i++)
        spread[i] = code_spread(e, operands[i], lanes);
    return in_vectors(e, op, spread, e->target->vector_bytes / 4, word_dot);
}
