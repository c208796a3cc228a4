/* The part of PTX that the simulator knows: its types, modifiers and instructions, a row each. */
#pragma once

#include <stdint.h>

typedef enum TypeClass { CLASS_BITS, CLASS_UNSIGNED, CLASS_SIGNED, CLASS_FLOAT } TypeClass;

/* Name, text, bits in all, class, and the type of an element where two are packed. */
#define PTX_TYPES(X)                           \
    X(NONE, "", 32, CLASS_BITS, NONE)          \
    X(PRED, "pred", 1, CLASS_BITS, PRED)       \
    X(B8, "b8", 8, CLASS_BITS, B8)             \
    X(B16, "b16", 16, CLASS_BITS, B16)         \
    X(B32, "b32", 32, CLASS_BITS, B32)         \
    X(B64, "b64", 64, CLASS_BITS, B64)         \
    X(U8, "u8", 8, CLASS_UNSIGNED, U8)         \
    X(U16, "u16", 16, CLASS_UNSIGNED, U16)     \
    X(U32, "u32", 32, CLASS_UNSIGNED, U32)     \
    X(U64, "u64", 64, CLASS_UNSIGNED, U64)     \
    X(S8, "s8", 8, CLASS_SIGNED, S8)           \
    X(S16, "s16", 16, CLASS_SIGNED, S16)       \
    X(S32, "s32", 32, CLASS_SIGNED, S32)       \
    X(S64, "s64", 64, CLASS_SIGNED, S64)       \
    X(U16X2, "u16x2", 32, CLASS_UNSIGNED, U16) \
    X(S16X2, "s16x2", 32, CLASS_SIGNED, S16)   \
    X(E2M1, "e2m1", 4, CLASS_FLOAT, E2M1)      \
    X(E2M1X2, "e2m1x2", 8, CLASS_FLOAT, E2M1)  \
    X(UE8M0, "ue8m0", 8, CLASS_BITS, UE8M0)    \
    X(UE4M3, "ue4m3", 8, CLASS_BITS, UE4M3)    \
    X(F32X2, "f32x2", 64, CLASS_FLOAT, F32)    \
    X(E4M3, "e4m3", 8, CLASS_FLOAT, E4M3)      \
    X(E5M2, "e5m2", 8, CLASS_FLOAT, E5M2)      \
    X(F16, "f16", 16, CLASS_FLOAT, F16)        \
    X(BF16, "bf16", 16, CLASS_FLOAT, BF16)     \
    X(TF32, "tf32", 32, CLASS_FLOAT, TF32)     \
    X(F32, "f32", 32, CLASS_FLOAT, F32)        \
    X(F64, "f64", 64, CLASS_FLOAT, F64)        \
    X(E4M3X2, "e4m3x2", 16, CLASS_FLOAT, E4M3) \
    X(E5M2X2, "e5m2x2", 16, CLASS_FLOAT, E5M2) \
    X(F16X2, "f16x2", 32, CLASS_FLOAT, F16)    \
    X(BF16X2, "bf16x2", 32, CLASS_FLOAT, BF16)

#define X(name, ...) PTX_##name,
typedef enum PtxType { PTX_TYPES(X) PTX_TYPE_COUNT } PtxType;
#undef X

typedef struct PtxTypeInfo {
    const char *text;
    int bits;
    TypeClass kind;
    PtxType element;
} PtxTypeInfo;

extern const PtxTypeInfo ptx_types[PTX_TYPE_COUNT];

typedef enum Space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_CLUSTER,
    SPACE_LOCAL,
    SPACE_PARAMETER,
} Space;

typedef enum Rounding { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

/* A comparison is the set of relations for which it holds. */
enum { RELATION_LESS = 1, RELATION_EQUAL = 2, RELATION_GREATER = 4, RELATION_UNORDERED = 8 };

/* The modifiers that choose what an instruction does. */
typedef enum Mode {
    MODE_NONE,
    MODE_AND,
    MODE_OR,
    MODE_XOR,
    MODE_ADD,
    MODE_MIN,
    MODE_MAX,
    MODE_INC,
    MODE_DEC,
    MODE_EXCHANGE,
    MODE_CAS,
    MODE_COUNT,
    MODE_UP,
    MODE_DOWN,
    MODE_BUTTERFLY,
    MODE_INDEX,
    MODE_ALL,
    MODE_ANY,
    MODE_UNIFORM,
    MODE_BALLOT,
    MODE_FINITE,
    MODE_INFINITE,
    MODE_NUMBER,
    MODE_NAN,
    MODE_NORMAL,
    MODE_SUBNORMAL,
    MODE_F4E,
    MODE_B4E,
    MODE_RC8,
    MODE_ECL,
    MODE_ECR,
    MODE_RC16,
    /* The shapes of tcgen05.ld and .st, and the kinds of product; tables follow these orders. */
    MODE_32X32B,
    MODE_16X32BX2,
    MODE_16X64B,
    MODE_16X128B,
    MODE_16X256B,
    MODE_F16,
    MODE_TF32,
    MODE_I8,
    MODE_F8F6F4,
    MODE_MXF8F6F4,
    MODE_MXF4,
    MODE_MXF4NVF4,
} Mode;

/* Kinds of modifier. A row below lists those that its instruction takes, and a decoded instruction those that
 * it has. */
enum {
    WITH_ROUNDING = 1 << 0,
    WITH_INTEGRAL = 1 << 1, /* .rni and its relatives */
    WITH_COMPARISON = 1 << 2,
    WITH_LOGIC = 1 << 3,
    WITH_MODE = 1 << 4,
    WITH_SPACE = 1 << 5,
    WITH_VECTOR = 1 << 6, /* .v4, .x4 and .4d alike */
    WITH_SHAPE = 1 << 7,
    WITH_HINT = 1 << 8,  /* changes nothing here: scopes, cache policies, .sync, .aligned */
    WITH_ORDER = 1 << 9, /* .volatile, .acquire, .release */
    WITH_RELAXED = 1 << 10,
    WITH_FTZ = 1 << 11,
    WITH_SAT = 1 << 12,
    WITH_SATFINITE = 1 << 13,
    WITH_RELU = 1 << 14,
    WITH_NAN = 1 << 15,
    WITH_APPROX = 1 << 16,
    WITH_HIGH = 1 << 17,
    WITH_WIDE = 1 << 18,
    WITH_CARRY = 1 << 19,
    WITH_CLAMP = 1 << 20,
    WITH_SHIFT_AMOUNT = 1 << 21,
    WITH_NONCOHERENT = 1 << 22,
    WITH_TRANSPOSE = 1 << 23,
    WITH_PARITY = 1 << 24,
    WITH_NO_INCREMENT = 1 << 25,
    WITH_MULTICAST = 1 << 26,
    WITH_POLICY = 1 << 27, /* .L2::cache_hint, which adds a last operand */
    WITH_READ = 1 << 28,
    WITH_MAGNITUDE = 1 << 29, /* .xorsign.abs */
    WITH_REPEAT = 1 << 30,    /* .x64, and .scale_vec::2X, which go into `vector` */

    WITH_FLOAT = WITH_ROUNDING | WITH_FTZ | WITH_SAT,
    WITH_FUNCTION = WITH_ROUNDING | WITH_FTZ | WITH_APPROX,
    WITH_PRODUCT = WITH_FLOAT | WITH_HIGH | WITH_WIDE,
    WITH_SYNC = WITH_SPACE | WITH_HINT | WITH_ORDER | WITH_RELAXED,
    WITH_ACCESS = WITH_SYNC | WITH_VECTOR | WITH_POLICY,
    WITH_COPY = WITH_SPACE | WITH_HINT | WITH_POLICY,
    WITH_TENSOR = WITH_HINT | WITH_MODE | WITH_REPEAT,
    WITH_MATRIX = WITH_SPACE | WITH_HINT | WITH_SHAPE | WITH_VECTOR | WITH_TRANSPOSE,
};

enum {
    TRAIT_ALIGNED = 1, /* every live lane of the warp must execute it together */
    TRAIT_HOPPER = 2,  /* needs sm_90 */
    TRAIT_AMPERE = 8,  /* needs sm_80 */
    TRAIT_TENSOR = 16, /* needs a target with tensor memory */
    TRAIT_MIXED = 4,   /* as .f32.f16 or .f32.bf16, all its sources but the last have the second type */
};

/* Name; spellings; the function that executes it; operands; how many types it has; modifiers; traits.
 *
 * Operands are letters, with `/` between alternatives and `?` before those that may be left out:
 *   d  a register that is written      D  the same, a list in braces, or a pair `a|b`
 *   s  a register or a number          S  the same, or a list in braces
 *   i  a number      m  a mask of the lanes that take part      a  an address      l  a label */
#define PTX_INSTRUCTIONS(X)                                                                                  \
    X(ADD, "add", arithmetic, "dss", 1, WITH_FLOAT | WITH_CARRY, TRAIT_MIXED)                                \
    X(SUB, "sub", arithmetic, "dss", 1, WITH_FLOAT | WITH_CARRY, TRAIT_MIXED)                                \
    X(ADDC, "addc", integer, "dss", 1, WITH_CARRY, 0)                                                        \
    X(SUBC, "subc", integer, "dss", 1, WITH_CARRY, 0)                                                        \
    X(MUL, "mul", arithmetic, "dss", 1, WITH_PRODUCT, 0)                                                     \
    X(MAD, "mad fma", arithmetic, "dsss", 1, WITH_PRODUCT | WITH_RELU | WITH_CARRY, TRAIT_MIXED)             \
    X(MADC, "madc", integer, "dsss", 1, WITH_HIGH | WITH_CARRY, 0)                                           \
    X(DIV, "div div.full", arithmetic, "dss", 1, WITH_FUNCTION, 0)                                           \
    X(REM, "rem", integer, "dss", 1, 0, 0)                                                                   \
    X(ABS, "abs", arithmetic, "ds", 1, WITH_FTZ, 0)                                                          \
    X(NEG, "neg", arithmetic, "ds", 1, WITH_FTZ, 0)                                                          \
    X(MIN, "min", arithmetic, "dss", 1, WITH_FTZ | WITH_NAN | WITH_RELU | WITH_MAGNITUDE, 0)                 \
    X(MAX, "max", arithmetic, "dss", 1, WITH_FTZ | WITH_NAN | WITH_RELU | WITH_MAGNITUDE, 0)                 \
    X(SAD, "sad", integer, "dsss", 1, 0, 0)                                                                  \
    X(DP4A, "dp4a", integer, "dsss", 2, 0, 0)                                                                \
    X(AND, "and", integer, "dss", 1, 0, 0)                                                                   \
    X(OR, "or", integer, "dss", 1, 0, 0)                                                                     \
    X(XOR, "xor", integer, "dss", 1, 0, 0)                                                                   \
    X(NOT, "not", integer, "ds", 1, 0, 0)                                                                    \
    X(CNOT, "cnot", integer, "ds", 1, 0, 0)                                                                  \
    X(LOP3, "lop3", integer, "dsssi", 1, 0, 0)                                                               \
    X(SHL, "shl", integer, "dss", 1, 0, 0)                                                                   \
    X(SHR, "shr", integer, "dss", 1, 0, 0)                                                                   \
    X(FUNNEL_LEFT, "shf.l shf.l.wrap", integer, "dsss", 1, WITH_CLAMP, 0)                                    \
    X(FUNNEL_RIGHT, "shf.r shf.r.wrap", integer, "dsss", 1, WITH_CLAMP, 0)                                   \
    X(POPC, "popc", integer, "ds", 1, 0, 0)                                                                  \
    X(CLZ, "clz", integer, "ds", 1, 0, 0)                                                                    \
    X(BFIND, "bfind", integer, "ds", 1, WITH_SHIFT_AMOUNT, 0)                                                \
    X(BREV, "brev", integer, "ds", 1, 0, 0)                                                                  \
    X(BFE, "bfe", integer, "dsss", 1, 0, 0)                                                                  \
    X(BFI, "bfi", integer, "dssss", 1, 0, 0)                                                                 \
    X(SZEXT, "szext szext.wrap", integer, "dss", 1, WITH_CLAMP, 0)                                           \
    X(BMSK, "bmsk bmsk.wrap", integer, "dss", 1, WITH_CLAMP, 0)                                              \
    X(PRMT, "prmt", integer, "dsss", 1, WITH_MODE, 0)                                                        \
    X(COPYSIGN, "copysign", floating, "dss", 1, 0, 0)                                                        \
    X(TESTP, "testp", floating, "ds", 1, WITH_MODE, 0)                                                       \
    X(RCP, "rcp", floating, "ds", 1, WITH_FUNCTION, 0)                                                       \
    X(SQRT, "sqrt", floating, "ds", 1, WITH_FUNCTION, 0)                                                     \
    X(RSQRT, "rsqrt", floating, "ds", 1, WITH_FUNCTION, 0)                                                   \
    X(EX2, "ex2", floating, "ds", 1, WITH_FUNCTION, 0)                                                       \
    X(LG2, "lg2", floating, "ds", 1, WITH_FUNCTION, 0)                                                       \
    X(SIN, "sin", floating, "ds", 1, WITH_FUNCTION, 0)                                                       \
    X(COS, "cos", floating, "ds", 1, WITH_FUNCTION, 0)                                                       \
    X(TANH, "tanh", floating, "ds", 1, WITH_FUNCTION, 0)                                                     \
    X(SETP, "setp", compare, "Dss?s", 1, WITH_COMPARISON | WITH_LOGIC | WITH_FTZ, 0)                         \
    X(SET, "set", compare, "dss?s", 2, WITH_COMPARISON | WITH_LOGIC | WITH_FTZ, 0)                           \
    X(SELP, "selp", select, "dsss", 1, 0, 0)                                                                 \
    X(MOV, "mov", move, "DS", 1, 0, 0)                                                                       \
    X(CVT, "cvt", convert, "ds?s", 2, WITH_FLOAT | WITH_INTEGRAL | WITH_SATFINITE | WITH_RELU, 0)            \
    X(TO_GENERIC, "cvta", address, "ds", 1, WITH_SPACE, 0)                                                   \
    X(FROM_GENERIC, "cvta.to", address, "ds", 1, WITH_SPACE, 0)                                              \
    X(ISSPACEP, "isspacep", address, "ds", 0, WITH_SPACE, 0)                                                 \
    X(MAPA, "mapa", address, "dss", 1, WITH_SPACE, TRAIT_HOPPER)                                             \
    X(LD, "ld ldu", load, "Da?s", 1, WITH_ACCESS | WITH_NONCOHERENT, 0)                                      \
    X(ST, "st", store, "aS?s", 1, WITH_ACCESS, 0)                                                            \
    X(ATOM, "atom", atomic, "DaS?ss", 1, WITH_ACCESS | WITH_LOGIC | WITH_MODE, 0)                            \
    X(RED, "red", atomic, "aS?s", 1, WITH_ACCESS | WITH_LOGIC | WITH_MODE, 0)                                \
    X(PREFETCH, "prefetch prefetchu cp.async.bulk.prefetch cp.async.bulk.prefetch.tensor", nothing, "a?ss",  \
      0, WITH_COPY | WITH_VECTOR, 0)                                                                         \
    X(CREATEPOLICY, "createpolicy.fractional", nothing, "d?s", 1, WITH_HINT, 0)                              \
    X(NANOSLEEP, "nanosleep", nothing, "s", 1, 0, 0)                                                         \
    X(GRIDDEPCONTROL, "griddepcontrol.wait griddepcontrol.launch_dependents", nothing, "", 0, 0,             \
      TRAIT_HOPPER)                                                                                          \
    X(SHFL, "shfl.sync", shuffle, "Dsssm", 1, WITH_MODE, 0)                                                  \
    X(VOTE, "vote.sync", vote, "dsm", 1, WITH_MODE, 0)                                                       \
    X(MATCH, "match.any.sync", vote, "dsm", 1, 0, 0)                                                         \
    X(REDUX, "redux.sync", vote, "dsm", 1, WITH_LOGIC | WITH_MODE | WITH_NAN, TRAIT_AMPERE)                  \
    X(ELECT, "elect.sync", elect, "Dm", 0, 0, TRAIT_HOPPER)                                                  \
    X(ACTIVEMASK, "activemask", query, "d", 1, 0, 0)                                                         \
    X(CLOCK, "", query, "d", 1, 0, 0)                                                                        \
    X(PROGRAM, "tritonc.program", program, "sss", 0, 0, TRAIT_ALIGNED)                                       \
    X(BRA, "bra bra.uni", branch, "l", 0, 0, 0)                                                              \
    X(BRX, "brx.idx brx.idx.uni", branch, "sl", 0, 0, 0)                                                     \
    X(EXIT, "ret ret.uni exit", exit, "", 0, 0, 0)                                                           \
    X(TRAP, "trap", trap, "", 0, 0, 0)                                                                       \
    X(CALL, "", call, "", 0, 0, 0)                                                                           \
    X(VPRINTF, "", vprintf, "ss", 0, 0, 0)                                                                   \
    X(ASSERTFAIL, "", assertfail, "sssss", 0, 0, 0)                                                          \
    X(WARP_SYNC, "bar.warp.sync", warp_sync, "m", 0, 0, 0)                                                   \
    X(BAR_SYNC, "bar.sync bar.cta.sync barrier.sync barrier.cta.sync", barrier, "s?s", 0, WITH_HINT,         \
      TRAIT_ALIGNED)                                                                                         \
    X(BAR_ARRIVE, "bar.arrive bar.cta.arrive barrier.arrive barrier.cta.arrive", barrier, "ss", 0,           \
      WITH_HINT, TRAIT_ALIGNED)                                                                              \
    X(BAR_RED, "bar.red bar.cta.red barrier.red barrier.cta.red", barrier, "dss?s", 1,                       \
      WITH_HINT | WITH_LOGIC | WITH_MODE, TRAIT_ALIGNED)                                                     \
    X(CLUSTER_ARRIVE, "barrier.cluster.arrive", cluster_barrier, "", 0, WITH_SYNC,                           \
      TRAIT_ALIGNED | TRAIT_HOPPER)                                                                          \
    X(CLUSTER_WAIT, "barrier.cluster.wait", cluster_barrier, "", 0, WITH_SYNC, TRAIT_ALIGNED | TRAIT_HOPPER) \
    X(FENCE, "fence fence.sc membar", fence, "", 0, WITH_SYNC, 0)                                            \
    X(FENCE_PROXY, "fence.proxy.async", fence, "", 0, WITH_SPACE, TRAIT_HOPPER)                              \
    X(FENCE_INIT, "fence.mbarrier_init", fence, "", 0, WITH_SYNC, TRAIT_HOPPER)                              \
    X(REGISTERS_UP, "setmaxnreg.inc", setmaxnreg, "i", 1, WITH_HINT, TRAIT_ALIGNED | TRAIT_HOPPER)           \
    X(REGISTERS_DOWN, "setmaxnreg.dec", setmaxnreg, "i", 1, WITH_HINT, TRAIT_ALIGNED | TRAIT_HOPPER)         \
    X(MBARRIER_INIT, "mbarrier.init", mbarrier_init, "as", 1, WITH_SPACE, TRAIT_AMPERE)                      \
    X(MBARRIER_INVAL, "mbarrier.inval", mbarrier_update, "a", 1, WITH_SPACE, 0)                              \
    X(MBARRIER_ARRIVE, "mbarrier.arrive", mbarrier_update, "da?s", 1, WITH_SYNC, 0)                          \
    X(MBARRIER_ARRIVE_EXPECT, "mbarrier.arrive.expect_tx", mbarrier_update, "das", 1, WITH_SYNC,             \
      TRAIT_HOPPER)                                                                                          \
    X(MBARRIER_EXPECT, "mbarrier.expect_tx", mbarrier_update, "as", 1, WITH_SYNC, TRAIT_HOPPER)              \
    X(MBARRIER_COPIES, "cp.async.mbarrier.arrive", mbarrier_update, "a", 1, WITH_SPACE | WITH_NO_INCREMENT,  \
      0)                                                                                                     \
    X(MBARRIER_TEST, "mbarrier.test_wait", mbarrier_wait, "das", 1, WITH_SYNC | WITH_PARITY, 0)              \
    X(MBARRIER_TRY, "mbarrier.try_wait", mbarrier_wait, "das?s", 1, WITH_SYNC | WITH_PARITY, TRAIT_HOPPER)   \
    X(COPY, "cp.async.ca cp.async.cg", copy, "aai?ss", 0, WITH_COPY, TRAIT_AMPERE)                           \
    X(COPY_COMMIT, "cp.async.commit_group", group, "", 0, 0, TRAIT_AMPERE)                                   \
    X(COPY_WAIT, "cp.async.wait_group", group, "i", 0, 0, TRAIT_AMPERE)                                      \
    X(COPY_WAIT_ALL, "cp.async.wait_all", group, "", 0, 0, TRAIT_AMPERE)                                     \
    X(BULK, "cp.async.bulk", bulk_copy, "aasa?ss/aas?s", 0, WITH_COPY | WITH_MULTICAST, TRAIT_HOPPER)        \
    X(TENSOR, "cp.async.bulk.tensor", tensor_copy, "aaa?ss/aa?s", 0,                                         \
      WITH_COPY | WITH_MULTICAST | WITH_VECTOR, TRAIT_HOPPER)                                                \
    X(TENSOR_REDUCE, "cp.reduce.async.bulk.tensor", tensor_copy, "aa?s", 0,                                  \
      WITH_COPY | WITH_VECTOR | WITH_LOGIC | WITH_MODE, TRAIT_HOPPER)                                        \
    X(BULK_COMMIT, "cp.async.bulk.commit_group", group, "", 0, 0, TRAIT_HOPPER)                              \
    X(BULK_WAIT, "cp.async.bulk.wait_group", group, "i", 0, WITH_READ, TRAIT_HOPPER)                         \
    X(LDMATRIX, "ldmatrix", move_matrix, "Da", 1, WITH_MATRIX, TRAIT_ALIGNED)                                \
    X(STMATRIX, "stmatrix", move_matrix, "aS", 1, WITH_MATRIX, TRAIT_ALIGNED | TRAIT_HOPPER)                 \
    X(MOVMATRIX, "movmatrix", transpose_matrix, "ds", 1, WITH_MATRIX, TRAIT_ALIGNED)                         \
    X(MMA, "mma", mma, "DSSS", 4, WITH_HINT | WITH_SHAPE | WITH_SATFINITE, TRAIT_ALIGNED)                    \
    X(SCALED_MMA, "", mma, "DSSSsSsS", 5, WITH_SHAPE | WITH_TENSOR, TRAIT_ALIGNED)                           \
    X(TENSOR_ALLOCATE, "tcgen05.alloc", tensor_allocation, "as", 1, WITH_HINT | WITH_SPACE,                  \
      TRAIT_ALIGNED | TRAIT_TENSOR)                                                                          \
    X(TENSOR_FREE, "tcgen05.dealloc", tensor_allocation, "ss", 1, WITH_HINT, TRAIT_ALIGNED | TRAIT_TENSOR)   \
    X(TENSOR_RELINQUISH, "tcgen05.relinquish_alloc_permit", tensor_allocation, "", 0, WITH_HINT,             \
      TRAIT_ALIGNED | TRAIT_TENSOR)                                                                          \
    X(TENSOR_LOAD, "tcgen05.ld", tensor_move, "Da?i", 1, WITH_TENSOR | WITH_WIDE,                            \
      TRAIT_ALIGNED | TRAIT_TENSOR)                                                                          \
    X(TENSOR_STORE, "tcgen05.st", tensor_move, "aS?S", 1, WITH_TENSOR | WITH_WIDE,                           \
      TRAIT_ALIGNED | TRAIT_TENSOR)                                                                          \
    X(TENSOR_WAIT_LOADS, "tcgen05.wait::ld", tensor_order, "", 0, WITH_HINT, TRAIT_ALIGNED | TRAIT_TENSOR)   \
    X(TENSOR_WAIT_STORES, "tcgen05.wait::st", tensor_order, "", 0, WITH_HINT, TRAIT_ALIGNED | TRAIT_TENSOR)  \
    X(TENSOR_FENCE_BEFORE, "tcgen05.fence::before_thread_sync", tensor_order, "", 0, 0, TRAIT_TENSOR)        \
    X(TENSOR_FENCE_AFTER, "tcgen05.fence::after_thread_sync", tensor_order, "", 0, 0, TRAIT_TENSOR)          \
    X(TENSOR_MMA, "tcgen05.mma", tensor_mma, "assss/aasss/asssaas/aassaas", 0, WITH_TENSOR, TRAIT_TENSOR)    \
    X(TENSOR_COMMIT, "tcgen05.commit", tensor_commit, "a", 1, WITH_HINT | WITH_SPACE, TRAIT_TENSOR)          \
    X(WGMMA, "wgmma.mma_async", wgmma, "DSss?iiii", 3, WITH_HINT | WITH_SHAPE | WITH_SATFINITE,              \
      TRAIT_ALIGNED | TRAIT_HOPPER)                                                                          \
    X(WGMMA_FENCE, "wgmma.fence", fence, "", 0, WITH_HINT, TRAIT_ALIGNED | TRAIT_HOPPER)                     \
    X(WGMMA_COMMIT, "wgmma.commit_group", group, "", 0, WITH_HINT, TRAIT_ALIGNED | TRAIT_HOPPER)             \
    X(WGMMA_WAIT, "wgmma.wait_group", group, "i", 0, WITH_HINT, TRAIT_ALIGNED | TRAIT_HOPPER)

#define X(name, ...) DO_##name,
typedef enum PtxOpcode { PTX_INSTRUCTIONS(X) PTX_OPCODE_COUNT } PtxOpcode;
#undef X
