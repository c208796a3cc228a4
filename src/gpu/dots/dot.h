/* Each dot goes onto an instruction, and its work is shared among the warps. */
#pragma once

#include "gpu/layout/buffer.h"
#include "gpu/target/specialisation.h"

typedef struct DotConstraints {
    int thread_bits;
    bool whole_rows;        /* keep each row in one warp, as a dot that feeds another wants */
    int shared_k;           /* B is unpacked from words that each serve 2^this values of k */
    bool rows_side_by_side; /* a wgmma's A is read into registers from where its rows are consecutive */
    int shared_n;           /* as `shared_k` */
} DotConstraints;

/* A plan whose operands all come from registers. */
DotPlan *dot_plan(Context *context, const Op *dot, DotKind kind, const DotConstraints *constraints);
/* An operand's element index, from a position along each axis. */
uint32_t dot_index(const DotPlan *plan, int operand, const uint32_t *position);

/* The axis along which k runs in any operand but the accumulator. */
static inline int dot_k_axis(const Op *dot, int operand)
{
    return dot->operands[operand]->type->shape.rank - 1 - (operand == DOT_B);
}

/* The instruction for an OP_DOT that `gpu_legalise_dots` has passed. */
DotKind dot_kind(const GpuTarget *target, const Op *dot);
bool op_is_wgmma(const Op *op);

/* Rewrites the dots that no instruction takes as they are. */
Function *gpu_legalise_dots(Context *context, const GpuTarget *target, const Function *function);

/* Transposes the products whose B needs work that their A does not. */
Function *gpu_swap_operands(const Specialisation *spec, const Function *function);

/* Whether the instruction can read A or B from this buffer of it; and a buffer for which it can. */
bool dot_can_read(const DotPlan *plan, const Buffer *buffer, Value *operand, int side);
Buffer *dot_buffer_for(Context *context, const Contiguity *facts, const DotPlan *plan, Value *operand,
                       int side);

/* Replaces each OP_DOT by an OP_MMA. */
Function *gpu_place_operands(const Specialisation *spec, const Function *function);
