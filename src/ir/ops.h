/* The IR's operations: one row each, with its printed name, its kind, and what it means.
 *
 * Element-wise operands all have the result's shape and, unless a row says otherwise, its element type.
 * Signedness comes from the type. Integers wrap. fp8 values take part only in casts, selects, shape
 * operations, memory accesses and dots. */
#pragma once

typedef enum OpKind {
    KIND_SOURCE,      /* pure, with no block operand */
    KIND_ELEMENTWISE, /* pure; each result element depends on the same element of each operand */
    KIND_VIEW,        /* pure; each result element is an element of the one operand */
    KIND_BLOCK,       /* pure; mixes elements */
    KIND_READ,        /* reads memory */
    KIND_EFFECT,      /* writes memory or synchronises; never removed */
    KIND_CONTROL,     /* runs its regions */
} OpKind;

/* clang-format off */
#define OPS(X) \
    X(CONST, "const", KIND_SOURCE)               /* a scalar: attr.integer (see scalar_wrap) or attr.real */ \
    X(PROGRAM_ID, "program_id", KIND_SOURCE)     /* i32, along attr.axis */ \
    X(NUM_PROGRAMS, "num_programs", KIND_SOURCE) \
    X(ARANGE, "arange", KIND_SOURCE)             /* i32[n]: 0, 1, ... */ \
    X(SPLAT, "splat", KIND_SOURCE)               /* (scalar) repeated over a shape */ \
    X(ADD, "add", KIND_ELEMENTWISE) \
    X(SUB, "sub", KIND_ELEMENTWISE) \
    X(MUL, "mul", KIND_ELEMENTWISE) \
    X(DIV, "div", KIND_ELEMENTWISE)   /* integers truncate, and a zero divisor gives any value but no trap; \
                                         fp32 may be 2 ulp off without FLAG_EXACT; no 16-bit floats */ \
    X(REM, "rem", KIND_ELEMENTWISE)   /* integers only; the sign of the dividend */ \
    X(MIN, "min", KIND_ELEMENTWISE)   /* skips a NaN, unless FLAG_PROPAGATE_NAN */ \
    X(MAX, "max", KIND_ELEMENTWISE) \
    X(AND, "and", KIND_ELEMENTWISE) \
    X(OR, "or", KIND_ELEMENTWISE) \
    X(XOR, "xor", KIND_ELEMENTWISE) \
    X(SHL, "shl", KIND_ELEMENTWISE)   /* a long count shifts every bit out; past 255 it gives any value */ \
    X(SHR, "shr", KIND_ELEMENTWISE) \
    X(MULHI, "mulhi", KIND_ELEMENTWISE) /* the high half of the product, of 32 or 64 bits */ \
    X(EQ, "eq", KIND_ELEMENTWISE)     /* comparisons give bool; with a NaN only NE is true; no pointers */ \
    X(NE, "ne", KIND_ELEMENTWISE) \
    X(LT, "lt", KIND_ELEMENTWISE) \
    X(LE, "le", KIND_ELEMENTWISE) \
    X(NEG, "neg", KIND_ELEMENTWISE)   /* floats only */ \
    X(ABS, "abs", KIND_ELEMENTWISE) \
    X(POPCOUNT, "popcount", KIND_ELEMENTWISE) /* of 32 or 64 bits */ \
    X(CLZ, "clz", KIND_ELEMENTWISE)           /* likewise; the width, for zero */ \
    X(FLOOR, "floor", KIND_ELEMENTWISE)       /* these five take fp32 and fp64 */ \
    X(CEIL, "ceil", KIND_ELEMENTWISE) \
    X(TRUNC, "trunc", KIND_ELEMENTWISE) \
    X(RINT, "rint", KIND_ELEMENTWISE) \
    X(SQRT, "sqrt", KIND_ELEMENTWISE)         /* fp32 may be approximate without FLAG_EXACT */ \
    X(FAST_EXP2, "fast_exp2", KIND_ELEMENTWISE) /* fp32 approximations by a GPU's special function unit, */ \
    X(FAST_LOG2, "fast_log2", KIND_ELEMENTWISE) /* which flush subnormals; for GPU targets only */ \
    X(FAST_RCP, "fast_rcp", KIND_ELEMENTWISE) \
    X(FAST_RSQRT, "fast_rsqrt", KIND_ELEMENTWISE) \
    X(FAST_SIN, "fast_sin", KIND_ELEMENTWISE) \
    X(FAST_COS, "fast_cos", KIND_ELEMENTWISE) \
    X(FAST_TANH, "fast_tanh", KIND_ELEMENTWISE) \
    X(FMA, "fma", KIND_ELEMENTWISE)   /* one rounding. A float MUL may fuse with an ADD or SUB, unless \
                                         either has FLAG_EXACT */ \
    X(SELECT, "select", KIND_ELEMENTWISE) /* (bool, if true, if false) */ \
    X(CAST, "cast", KIND_ELEMENTWISE) /* between numbers; never to bool. Floats round to even, or with \
                                         FLAG_TOWARD_ZERO; to fp8 they saturate; to integers they truncate. \
                                         fp8 converts only to and from fp16 and fp32 */ \
    X(WORD_DOT, "word_dot", KIND_ELEMENTWISE) /* (a, b, sum), in i32: adds the four products of their bytes. \
                                                 Those of b have a sign; attr.integer is a's WordDotKind */ \
    X(BITCAST, "bitcast", KIND_ELEMENTWISE) /* equal widths; a pointer has 64 bits */ \
    X(ADDPTR, "addptr", KIND_ELEMENTWISE)   /* (pointer, i32 or i64 count of elements) */ \
    X(HINT, "hint", KIND_ELEMENTWISE) /* its operand, of which attr.hint holds along attr.axis, with the \
                                         number attr.integer */ \
    X(ASM, "asm", KIND_ELEMENTWISE)   /* PTX in attr.assembly; any types, several results. \
                                         FLAG_VOLATILE if it is not pure */ \
    X(BROADCAST, "broadcast", KIND_VIEW) /* stretches axes of length 1; the rank stays */ \
    X(RESHAPE, "reshape", KIND_VIEW)     /* row-major order stays; to rank 0 from one element, never from it */ \
    X(PERMUTE, "permute", KIND_VIEW)     /* result axis i is operand axis attr.order[i] */ \
    X(GATHER, "gather", KIND_BLOCK)   /* (block, i32 indices) along attr.axis; the other axes agree. An index \
                                         outside the axis gives any value but no fault */ \
    X(REDUCE, "reduce", KIND_BLOCK)   /* (blocks...) over attr.axis, which goes. The region takes two sets of \
                                         scalars and yields one; it is associative and commutative, and \
                                         holds only pure scalar operations */ \
    X(SCAN, "scan", KIND_BLOCK)       /* inclusive, along attr.axis, from its end with FLAG_REVERSE; the \
                                         region takes (earlier..., later...) and need not commute */ \
    X(DOT, "dot", KIND_BLOCK)         /* (a[M, K], b[K, N], sum[M, N]), or with one leading batch axis. a and \
                                         b share a type, or are both fp8; the sum is i32 for i8, fp64 for \
                                         fp64, else fp32. attr.precision applies to fp32 operands. Unless it is \
                                         0, at most attr.integer fp8 products are added at less than fp32. On a \
                                         GPU it may have the scales of a DOT_SCALED too */ \
    X(DOT_SCALED, "dot_scaled", KIND_BLOCK) /* (a, b, sum, a's scales[M, G], b's [N, G], a and b decoded and \
                                         scaled): the DOT of the last two, which a GPU may make from the first five. \
                                         a and b are fp8, or u8 that holds two e2m1 along K; scales are u8 that \
                                         holds e8m0, or e4m3 */ \
    X(HISTOGRAM, "histogram", KIND_BLOCK) /* (i32[n]) to i32[bins]; values outside the bins are dropped */ \
    X(LOAD, "load", KIND_READ)        /* (pointer, mask, other), all of one shape. Memory holds no bool: it \
                                         is accessed as i8 */ \
    X(STORE, "store", KIND_EFFECT)    /* (pointer, mask, value). The parts of a store that was cut up share attr.whole */ \
    X(ATOMIC, "atomic", KIND_EFFECT)  /* (pointer, mask, value[, expected for ATOMIC_CAS]) to the old value; \
                                         attr.atomic, .ordering, .scope. Floats have ADD, and those from EXCHANGE on. \
                                         LOAD ignores its value, and nothing uses the result of STORE */ \
    X(BARRIER, "barrier", KIND_EFFECT) /* orders the program's accesses before it and after it */ \
    X(GRID_WAIT, "grid_wait", KIND_EFFECT)       /* for the kernel before this one; for GPU targets only */ \
    X(GRID_RELEASE, "grid_release", KIND_EFFECT) /* lets the kernel after this one start; likewise */ \
    X(PRINT, "print", KIND_EFFECT)    /* (values of one shape...) after attr.text; FLAG_HEX */ \
    X(ASSERT, "assert", KIND_EFFECT)  /* (bool), with attr.text */ \
    X(IF, "if", KIND_CONTROL)         /* (bool scalar); both regions exist, and each yields the results */ \
    X(FOR, "for", KIND_CONTROL)       /* (i32 or i64 trips, initial values...); runs max(trips, 0) times. The \
                                         region takes (trip number, carried...) and yields the carried. \
                                         attr.integer is the source's num_stages, or 0 */ \
    X(LOOP, "loop", KIND_CONTROL)     /* (initial values...); runs at least once. The region takes the carried \
                                         and yields (carried..., bool scalar: go round again) */ \
    CPU_OPS(X) \
    GPU_OPS(X)
/* clang-format on */

#include "ir/cpu_ops.h"
#include "ir/gpu_ops.h"

#define OP_ENUM(name, ...) OP_##name,
typedef enum Opcode { OPS(OP_ENUM) OP_COUNT } Opcode;
#undef OP_ENUM

enum {
    FLAG_EXACT = 1 << 0,
    FLAG_PROPAGATE_NAN = 1 << 1,
    FLAG_TOWARD_ZERO = 1 << 2,
    FLAG_REVERSE = 1 << 3,
    FLAG_HEX = 1 << 4,
    FLAG_VOLATILE = 1 << 5,
    /* Advice on a load or store: Triton's eviction policies and cache modifiers. */
    FLAG_EVICT_FIRST = 1 << 6,
    FLAG_EVICT_LAST = 1 << 7,
    FLAG_CACHE_GLOBAL = 1 << 8,
    FLAG_CACHE_STREAMING = 1 << 9,
    /* The GPU passes' own, on a load: each row of its block was one run of elements before it was realigned;
     * and the 16 bytes on either side of each element that its mask admits may be read too. */
    FLAG_ONE_ROW = 1 << 10,
    FLAG_SLACK = 1 << 11,
    /* On a store: it makes only part attr.integer of 2^attr.axis. The layouts decide which elements. */
    FLAG_PART = 1 << 12,
    /* On a load: its block is only written into a buffer. */
    FLAG_REGISTER_STAGED = 1 << 13,
    /* On a load or assembly: the threads that hold one element must all get one thread's result. */
    FLAG_AGREED = 1 << 14,
    /* On an access: only some threads reach it, so it can have no barrier. */
    FLAG_DIVERGENT = 1 << 15,
    /* On an access: it stands in for a faster one, and its code is kept small. */
    FLAG_RARE = 1 << 16,
    FLAG_MULTICAST = 1 << 17,
    /* On a cast: it gives a dot its `out_dtype`, and a sum over a loop may do without it. */
    FLAG_OF_PRODUCT = 1 << 18,
    /* On an OP_ADDPTR: no element's 32-bit offset has wrapped, or is within WRAP_MARGIN of doing so. */
    FLAG_NO_WRAP = 1 << 19,
    /* On a copy: the branch around it may become its predicate, so that it can issue among other work. */
    FLAG_PREDICATED = 1 << 20,
    /* On a `//` or `%`: extra argument attr.integer is its result, or the reciprocal of its divisor. */
    FLAG_PASSED_RESULT = 1 << 21,
    FLAG_PASSED_RECIPROCAL = 1 << 22,
    /* On a store: it is an earlier program's, and has no order with the accesses around it. */
    FLAG_UNORDERED = 1 << 23,
};

enum { WRAP_MARGIN = 1 << 24 };

/* What the bytes of a word are: those below 128 are the same with a sign and without. */
typedef enum WordDotKind { WORD_DOT_SIGNED = 1, WORD_DOT_UNSIGNED = 2, WORD_DOT_EITHER = 4 } WordDotKind;

/* As in Triton: MULTIPLE_OF speaks of the first value of each run of consecutive ones, in bytes for a
 * pointer; the other two give the length of aligned runs that are consecutive, or equal. The fourth is the
 * GPU passes' own: a pointer is aligned to so many bytes wherever its index along the axis is. The last has
 * no number. */
typedef enum Hint {
    HINT_MULTIPLE_OF,
    HINT_CONTIGUOUS,
    HINT_CONSTANT,
    HINT_ALIGNED_VECTORS,
    HINT_NOT_NEGATIVE
} Hint;

typedef enum Precision { PRECISION_IEEE, PRECISION_TF32, PRECISION_TF32X3 } Precision;

typedef enum Atomic {
    ATOMIC_ADD,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
    ATOMIC_CAS,
    ATOMIC_LOAD,
    ATOMIC_STORE,
} Atomic;

typedef enum Ordering { ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_ACQ_REL } Ordering;

typedef enum MemoryScope { SCOPE_GPU, SCOPE_CTA, SCOPE_SYSTEM } MemoryScope;

/* The arguments of tl.inline_asm_elementwise. */
typedef struct InlineAsm {
    const char *text, *constraints;
    int pack;
} InlineAsm;
