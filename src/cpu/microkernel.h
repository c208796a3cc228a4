/* The ways in which processors multiply matrices. */
#pragma once

#include "cpu/cpu.h"
#include "ir/build.h"

typedef enum MicrokernelForm {
    /* A vector of one row of the sum gains one word of A times a vector of B's words. */
    FORM_ROW,
    /* A vector is 2 by 2 elements of the sum, and gains two rows of A times two columns of B. A is packed as
     * B is, and so is transposed. */
    FORM_SQUARE,
    /* AMX: 16 by 16 elements of the sum gain 16 words of depth. */
    FORM_TILE,
} MicrokernelForm;

enum { TILE_SIDE = 16 };

/* B is packed: a word holds `group` elements that follow one another along K. */
typedef struct Microkernel {
    const char *name;
    CpuFeatures needs;
    Scalar operand;
    int group;
    MicrokernelForm form;
    const char *intrinsic; /* NULL for a plain multiply-add in the sum's type */
    bool unsigned_a;       /* it reads A's bytes as unsigned */
} Microkernel;

/* That of an OP_MICROKERNEL. */
const Microkernel *microkernel_of(const Op *op);
int microkernel_depth(const Op *op);
/* The instruction of FORM_ROW that sums products of bytes in whole vectors; NULL if the target has none. */
const Microkernel *microkernel_for_bytes(const CpuTarget *target);

/* Turns each dot into an OP_MICROKERNEL, with its operands converted and packed. */
const Function *cpu_choose_microkernels(Context *context, const CpuTarget *target, const Function *function);
Value *build_pack(Builder *b, Value *x, int axis, int group);
