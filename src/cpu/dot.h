/* What the emitters of the microkernels share. */
#pragma once

#include "cpu/emit.h"
#include "cpu/microkernel.h"

typedef struct Dot {
    Emitter *e;
    const Stage *stage;
    const Microkernel *kernel;
    const Value *a, *b, *sum, *result;
    int m, n, words; /* the depth is counted in B's words */
    LLVMValueRef batch;
} Dot;

/* An element of one of its tiles, and the bytes from there to the next row. */
LLVMValueRef dot_address(const Dot *d, const Value *block, LLVMValueRef row, LLVMValueRef column);
int64_t dot_pitch(const Dot *d, const Value *block);

/* One batch, with AMX. */
void emit_tile_dot(const Dot *d);
