/* The `tile` pass: each dot goes onto an instruction, and its work is shared among the warps. */
#pragma once

#include "gpu/form.h"

typedef enum DotKind { DOT_FMA, DOT_MMA, DOT_WGMMA } DotKind;

enum { DOT_A, DOT_B, DOT_SUM };

/* The axes of a dot. Its plan speaks of the bits of a position along each. */
enum { AXIS_BATCH, AXIS_M, AXIS_N, AXIS_K, DOT_AXES };

typedef struct DotOperand {
    const Type *type;
    Layout layout;
    Bits fragment;  /* the register bits of one instruction, in its order; NO_BIT where the block is too small
                     */
    Tile *tile;     /* if it is read from shared memory, */
    BitMap to_tile; /* through these views */
} DotOperand;

typedef struct DotPlan {
    DotKind kind;
    DotOperand operands[3];
    int bits[DOT_AXES];         /* log2 of each length */
    uint32_t repeats[DOT_AXES]; /* the bits that neither threads nor one instruction cover */
    uint32_t fetched_together;  /* those of k that lie in one vector of an operand */
    bool holds_a;               /* in registers, through a whole loop */
} DotPlan;

typedef struct DotWishes {
    int thread_bits;
    bool whole_rows;        /* keep each row in one warp, as a dot that feeds another wants */
    int shared_k;           /* B is unpacked from words that each serve 2^this values of k */
    bool rows_side_by_side; /* a wgmma's A is read into registers from where its rows are consecutive */
} DotWishes;

/* A plan whose operands all come from registers. */
DotPlan *dot_plan(Context *context, const Op *dot, DotKind kind, const DotWishes *wishes);
/* An operand's element index, from a position along each axis. */
uint32_t dot_index(const DotPlan *plan, int operand, const uint32_t *position);

/* The instruction for an OP_DOT that `gpu_legalise_dots` has passed. */
DotKind dot_kind(const GpuTarget *target, const Op *dot);
bool op_is_wgmma(const Op *op);

/* Rewrites the dots that no instruction takes as they are. */
Function *gpu_legalise_dots(Context *context, const GpuTarget *target, const Function *function);

/* Transposes the products whose B needs work that their A does not. */
Function *gpu_swap_operands(const Form *form, const Function *function);

/* Replaces each OP_DOT by an OP_MMA. */
Function *gpu_tile(const Form *form, const Function *function);
