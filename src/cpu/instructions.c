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

/* Applies a function of 16 lanes. */
static LLVMValueRef in_zmms(Emitter *e, const Op *op, LLVMValueRef x,
                            LLVMValueRef (*apply)(Emitter *, const Op *, LLVMValueRef))
{
    int lanes = code_lanes(x);
    if (lanes == ZMM_LANES)
        return apply(e, op, x);
    if (lanes < ZMM_LANES) {
        x = lanes == 1 ? code_spread(e, x, 2) : code_shuffle(e, x, x, 2 * lanes, 0, 1);
        return code_shuffle(e, in_zmms(e, op, x, apply), NULL, lanes, 0, 1);
    }
    LLVMValueRef lower = in_zmms(e, op, code_shuffle(e, x, NULL, lanes / 2, 0, 1), apply);
    LLVMValueRef upper = in_zmms(e, op, code_shuffle(e, x, NULL, lanes / 2, lanes / 2, 1), apply);
    return code_shuffle(e, lower, upper, lanes, 0, 1);
}

static LLVMValueRef to_bf16(Emitter *e, const Op *op, LLVMValueRef x)
{
    LLVMValueRef rounded =
        code_instruction(e, CPU_AVX512_BF16, "llvm.x86.avx512bf16.cvtneps2bf16.512", NULL, &x);
    return LLVMBuildBitCast(e->builder, rounded,
                            code_vector(code_type(e, op->results[0]->type->scalar), ZMM_LANES), "");
}

static LLVMValueRef look_up(Emitter *e, const Op *op, LLVMValueRef index)
{
    LLVMValueRef entries[ZMM_LANES];
    for (int i = 0; i < ZMM_LANES; i++) {
        float entry;
        memcpy(&entry, op->attr.text + sizeof entry * i, sizeof entry);
        entries[i] = LLVMConstReal(code_type(e, SCALAR_F32), entry);
    }
    return code_instruction(e, CPU_X86_V4, "llvm.x86.avx512.permvar.sf.512", NULL,
                            (LLVMValueRef[]){LLVMConstVector(entries, ZMM_LANES), index});
}

LLVMValueRef emit_instruction(Emitter *e, const Op *op, LLVMValueRef x)
{
    return in_zmms(e, op, x, op->code == OP_LOOKUP ? look_up : to_bf16);
}
