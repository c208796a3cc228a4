/* A PTX module, decoded once for the interpreter.
 *
 * Every operand names a register. Numbers, the addresses of variables and special registers such as %tid.x
 * are registers too, which a warp presets before it starts. */
#pragma once

#include "sim/isa.h"
#include "sim/pool.h"

/* As on the hardware, a block's first kilobyte of shared memory is not the kernel's, and the upper bits of a
 * shared address hold the block's rank in its cluster. */
enum { SHARED_START = 1024, SHARED_RANK_SHIFT = 24 };

typedef enum OperandForm { FORM_SCALAR, FORM_LIST, FORM_PAIR, FORM_ADDRESS, FORM_LABEL } OperandForm;

typedef struct PtxOperand {
    OperandForm form;
    bool is_number, is_preset, is_predicate, is_negated, is_written;
    int first; /* the register, the first of a list, or an address's base */
    int count;
    int *items;    /* a scalar's or a list's registers, or the coordinates that follow an address */
    int64_t value; /* a number, an address's offset, or the index of a label's instruction */
} PtxOperand;

enum { MAX_OPERANDS = 8, MAX_TYPES = 5, NO_REGISTER = -1 };

typedef struct PtxInstruction {
    PtxOpcode opcode;
    uint32_t modifiers; /* WITH_ bits */
    uint8_t traits;
    uint8_t types[MAX_TYPES]; /* PtxType, in the order written */
    uint8_t spaces[2];        /* Space, likewise */
    uint8_t rounding, comparison, mode, vector;
    uint16_t m, n, k;
    bool guard_is_negated;
    int guard;         /* or NO_REGISTER */
    int members;       /* the register that holds the mask of lanes that take part, or NO_REGISTER */
    int steering_poll; /* see ptx_find_divergence */
    int operand_count;
    PtxOperand *operands;
    int file, line, column, ptx_line;
} PtxInstruction;

/* Name and text. Those with an axis take `.x`, `.y` or `.z`. */
#define PTX_SPECIALS(X)                      \
    X(TID, "%tid")                           \
    X(NTID, "%ntid")                         \
    X(CTAID, "%ctaid")                       \
    X(NCTAID, "%nctaid")                     \
    X(CLUSTERID, "%clusterid")               \
    X(NCLUSTERID, "%nclusterid")             \
    X(CLUSTER_CTAID, "%cluster_ctaid")       \
    X(CLUSTER_NCTAID, "%cluster_nctaid")     \
    X(CLUSTER_CTARANK, "%cluster_ctarank")   \
    X(CLUSTER_NCTARANK, "%cluster_nctarank") \
    X(LANEID, "%laneid")                     \
    X(WARPID, "%warpid")                     \
    X(WARP_SIZE, "WARP_SZ")                  \
    X(SMID, "%smid")                         \
    X(NSMID, "%nsmid")                       \
    X(LANEMASK_EQ, "%lanemask_eq")           \
    X(LANEMASK_LT, "%lanemask_lt")           \
    X(LANEMASK_LE, "%lanemask_le")           \
    X(LANEMASK_GT, "%lanemask_gt")           \
    X(LANEMASK_GE, "%lanemask_ge")           \
    X(DYNAMIC_BYTES, "%dynamic_smem_size")

#define X(name, text) PRESET_##name,
typedef enum PresetKind {
    PTX_SPECIALS(X) PRESET_NUMBER,
    PRESET_SHARED,  /* the address of byte `value` of this block's shared memory */
    PRESET_DYNAMIC, /* likewise, counted from the start of its dynamic part */
} PresetKind;
#undef X

typedef struct Preset {
    PresetKind kind;
    int target;
    uint64_t value; /* or the axis */
} Preset;

typedef struct PtxParameter {
    uint32_t offset, bytes;
} PtxParameter;

typedef struct PtxKernel {
    struct PtxKernel *next;
    struct PtxModule *module;
    const char *name;
    PtxInstruction *code; /* ends in an exit */
    Preset *presets;
    PtxParameter *parameters;
    int code_count, preset_count, parameter_count, register_count;
    uint32_t parameter_bytes, local_bytes;
    uint32_t dynamic_start; /* where static shared memory ends and dynamic begins */
    uint32_t dynamic_limit; /* set by cuFuncSetAttribute */
    /* From directives; 0 where there is none. */
    unsigned required_threads[3], most_threads[3], required_cluster[3], most_registers, fewest_blocks;
    bool uses_wgmma, uses_mbarriers, uses_tensor_memory;
} PtxKernel;

typedef struct PtxFile {
    int number;
    const char *name;
} PtxFile;

typedef struct PtxGlobal {
    const char *name;
    CudaAddress address;
    size_t bytes;
} PtxGlobal;

typedef struct PtxModule {
    struct PtxModule *next;
    SimPool pool;
    const char *text;
    int target; /* 90 for sm_90a */
    PtxKernel *kernels;
    PtxFile *files;
    PtxGlobal *globals;
    int file_count, global_count;
} PtxModule;

/* Fills a module that has its pool and text, and allocates its global variables. Raises a fault on text that
 * it cannot read. */
void ptx_parse(PtxModule *module);

/* Where a guard depends on a volatile load and decides which barrier comes next, sets `steering_poll` to one
 * more than the load's index. */
void ptx_find_divergence(SimPool *pool, PtxKernel *kernel);

/* NULL for a number that no `.file` has. */
const char *ptx_file_name(const PtxModule *module, int number);
