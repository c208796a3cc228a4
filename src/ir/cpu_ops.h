/* Operations that only the CPU passes make. */
#pragma once

/* clang-format off */
#define CPU_OPS(X) \
    X(PACK, "pack", KIND_BLOCK) /* (block): each run of attr.integer elements along attr.axis, as one unsigned \
                                   word with the first in its low bits */ \
    X(MICROKERNEL, "microkernel", KIND_BLOCK) /* (a, b, sum): a dot, in the form that row attr.integer of the \
                                                 table of microkernels takes */ \
    X(TO_BF16_FLUSHED, "to_bf16_flushed", KIND_ELEMENTWISE) /* (fp32); a subnormal becomes zero */ \
    X(LOOKUP, "lookup", KIND_ELEMENTWISE) /* (u32) to fp32: the entry for its low 4 bits, of the 16 floats at \
                                             attr.text */ \
    X(BYTE_PRODUCT, "byte_product", KIND_ELEMENTWISE) /* (u8 or i8, i8) to i32 */ \
    X(MISSING, "missing", KIND_READ) /* (i64 words of a CpuOperand, from `iteration` on) for operand number \
                                        attr.integer: bool, the condition of an IF with one result. If it is \
                                        false, that result is the one which was kept for these keys */ \
    X(WROTE, "wrote", KIND_EFFECT)   /* (i64 begin, end): what was kept from these bytes is out of date */
/* clang-format on */
