/* What the GPU's operations name besides values: buffers, the channels that guard them, and the plans of
 * dots. gpu/layout has the algebra on these. */
#pragma once

#include "ir/type.h"

enum {
    MAX_INDEX_BITS = 24,
    LANE_BITS = 5,
    MAX_THREAD_BITS = 10,
    /* Beyond the thread's bits come those of a counter, for code that walks its registers in a loop. */
    LAYOUT_BITS = MAX_THREAD_BITS + 14,
    NO_BIT = -1, /* threads that differ in this bit hold the same elements */
};

typedef struct Layout {
    int8_t bit[LAYOUT_BITS];
} Layout;

/* For each index bit of one block, the bit of another that it becomes, or NO_BIT. */
typedef struct BitMap {
    int8_t to[MAX_INDEX_BITS];
} BitMap;

/* A list of index bits. */
typedef struct Bits {
    int count;
    int8_t bit[MAX_INDEX_BITS];
} Bits;

/* A gather whose source index is the result's, mapped, with some bits flipped. */
typedef struct StaticShuffle {
    BitMap map;
    uint32_t flips;
} StaticShuffle;

typedef struct Channel Channel;

/* An element's byte offset is the XOR of the words of its index's set bits. */
typedef struct Offsets {
    uint32_t of[MAX_INDEX_BITS];
    int element_bytes, bytes;
} Offsets;

typedef struct Buffer {
    const Type *type;
    Offsets offsets;
    /* The hardware's arrangement: rows of `row_bytes` along `inner_axis`, in panels that each hold one such
     * row for every other index. Rows of 32 bytes or more are swizzled. */
    int inner_axis, row_bytes;
    int stages, stage_bytes;
    uint32_t constant;      /* index bits that the block does not depend on, and that take no room */
    const Channel *channel; /* that guards its stages, if they pass between partitions */
    bool is_local;          /* it lies in each thread's own memory, and not in shared memory */
    bool is_tensor;         /* it lies in tensor memory: see gpu/layout/tensor.h */
} Buffer;

/* The jobs that warp specialisation gives to different warps. */
typedef enum Role { ROLE_COMPUTE, ROLE_LOAD, ROLE_STORE, ROLE_MULTIPLY, ROLE_COUNT } Role;

/* Stages that pass from one partition to another, and back, through a pair of mbarriers each. With no
 * buffers, a stage is only a signal. */
struct Channel {
    VEC(const Buffer *) buffers;
    int stages;
    Role writer, reader;
    bool by_tma, by_copies; /* how loads fill it, perhaps both ways; otherwise the writer's threads do */
    /* Products in tensor memory use its stages. Their warp is one of its ends, or else a second reader. */
    bool is_multiplied;
    bool is_lent; /* its one stage is the writer's until a commit, and an acquire only waits for its return */
};

typedef enum DotKind { DOT_FMA, DOT_MMA, DOT_WGMMA, DOT_TENSOR } DotKind;

enum { DOT_A, DOT_B, DOT_ACCUMULATOR, DOT_A_SCALES, DOT_B_SCALES, DOT_OPERANDS };

/* The axes of a dot. Its plan speaks of the bits of a position along each. */
enum { AXIS_BATCH, AXIS_M, AXIS_N, AXIS_K, DOT_AXES };

typedef struct DotOperand {
    const Type *type;
    Layout layout;
    Bits fragment; /* the register bits of one instruction, in its order; NO_BIT where the block is too small
                    */
    const Buffer *buffer; /* if it is read from shared memory, */
    BitMap to_buffer;     /* through these views */
} DotOperand;

typedef struct DotPlan {
    DotKind kind;
    DotOperand operands[DOT_OPERANDS]; /* scales have no type unless there are any */
    int bits[DOT_AXES];                /* log2 of each length */
    uint32_t repeats[DOT_AXES];        /* the bits that neither threads nor one instruction cover */
    uint32_t fetched_together;         /* those of k that lie in one vector of an operand */
    bool holds_a;                      /* in registers, through a whole loop */
} DotPlan;
