/* Exported ops, as every framework's adapter sees them. `tritonc export` writes the tables that are declared
 * here; op.c checks a call against them, works out the outputs' shapes and launches the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OP_MAX_RANK = 16,
    OP_MAX_TENSORS = 32,
    OP_MAX_NAMES = 64,
    OP_MAX_PARAMETERS = 256,
    OP_MESSAGE_SIZE = 512
};
/* A size or a rank that is not known yet, as when a graph is being built. */
enum { OP_UNKNOWN = -1 };

/* Name, numpy's name, bytes, and the name among the types of TensorFlow's C API, of XLA and of GE. */
#define OP_TYPES(X)                              \
    X(I1, "bool", 1, BOOL, PRED, BOOL)           \
    X(I8, "int8", 1, INT8, S8, INT8)             \
    X(I16, "int16", 2, INT16, S16, INT16)        \
    X(I32, "int32", 4, INT32, S32, INT32)        \
    X(I64, "int64", 8, INT64, S64, INT64)        \
    X(U8, "uint8", 1, UINT8, U8, UINT8)          \
    X(U16, "uint16", 2, UINT16, U16, UINT16)     \
    X(U32, "uint32", 4, UINT32, U32, UINT32)     \
    X(U64, "uint64", 8, UINT64, U64, UINT64)     \
    X(FP16, "float16", 2, HALF, F16, FLOAT16)    \
    X(BF16, "bfloat16", 2, BFLOAT16, BF16, BF16) \
    X(FP32, "float32", 4, FLOAT, F32, FLOAT)     \
    X(FP64, "float64", 8, DOUBLE, F64, DOUBLE)

#define OP_TYPE_ENUM(name, ...) OP_##name,
/* OP_GENERIC stands for the one type that an op's untyped tensors share in a call. */
typedef enum OpType { OP_TYPES(OP_TYPE_ENUM) OP_FOREIGN, OP_GENERIC } OpType;
#undef OP_TYPE_ENUM

typedef enum OpDevice { OP_CPU, OP_CUDA, OP_ASCEND } OpDevice;

typedef union OpValue {
    void *pointer;
    int64_t integer;
    double real;
} OpValue;

/* ---- A call ---- */

typedef struct OpTensor {
    void *data;
    OpType type;
    int rank; /* may exceed OP_MAX_RANK, which is then refused */
    int64_t shape[OP_MAX_RANK];
    const int64_t *strides; /* in elements; NULL if it is dense and row-major */
} OpTensor;

typedef struct OpCall {
    OpTensor tensors[OP_MAX_TENSORS]; /* the inputs, then the outputs */
    const OpValue *attributes;        /* NULL if they are not known yet */
    OpDevice device;
    void *stream;
    char message[OP_MESSAGE_SIZE]; /* why a function failed */
} OpCall;

/* ---- Expressions ---- */

/* What the generated expressions read. Arithmetic goes through the functions below, which note a fault. */
typedef struct OpFrame {
    const struct Op *op;
    const OpCall *call;
    int64_t sizes[OP_MAX_NAMES];
    const int64_t *constants;
    bool is_unknown, has_fault;
} OpFrame;

typedef OpValue OpFormula(OpFrame *frame);

int64_t op_size(OpFrame *frame, int size);
/* The stride of one of an operand's axes, as the description counts them. */
int64_t op_stride(OpFrame *frame, int operand, int axis);
int64_t op_integer(OpFrame *frame, int attribute);
int64_t op_add(OpFrame *frame, int64_t a, int64_t b);
int64_t op_subtract(OpFrame *frame, int64_t a, int64_t b);
int64_t op_multiply(OpFrame *frame, int64_t a, int64_t b);
/* These two round as Python does. */
int64_t op_divide(OpFrame *frame, int64_t a, int64_t b);
int64_t op_modulo(OpFrame *frame, int64_t a, int64_t b);
int64_t op_cdiv(OpFrame *frame, int64_t a, int64_t b);
int64_t op_min(OpFrame *frame, int64_t a, int64_t b);
int64_t op_max(OpFrame *frame, int64_t a, int64_t b);
int64_t op_next_power_of_2(OpFrame *frame, int64_t a);

/* ---- The tables ---- */

/* A group is any number of axes, whose product is its size. */
typedef enum OpAxisKind { OP_AXIS_NAMED, OP_AXIS_GROUP, OP_AXIS_COMPUTED } OpAxisKind;

typedef struct OpAxis {
    OpAxisKind kind;
    int size;
    OpFormula *formula;
} OpAxis;

enum { OP_UNSET = -1, OP_ZEROED = -2 };

typedef struct OpOperand {
    const char *name, *shape_text;
    OpType type;
    const OpAxis *axes;
    int axis_count;
    int strided_axes; /* the kernel is given the strides of so many leading axes */
    int initial;      /* of an output: OP_UNSET, OP_ZEROED, or the input that it starts as a copy of */
} OpOperand;

/* Its type is OP_I1, OP_I64 or OP_FP64. */
typedef struct OpAttribute {
    const char *name;
    OpType type;
} OpAttribute;

/* A formula with its text: a kernel's parameter, a constexpr that picks the code, or a condition. */
typedef struct OpTerm {
    const char *name, *text;
    OpFormula *formula;
    bool is_pointer;
    OpType type;                 /* of a parameter that is no pointer */
    int64_t multiple_of, equals; /* the promises in a parameter's type, or 0 */
} OpTerm;

typedef struct OpTerms {
    const OpTerm *items;
    int count;
} OpTerms;

typedef struct Op {
    const char *name;
    const char *type_name; /* in TensorFlow and GE */
    const OpOperand *operands;
    int input_count, operand_count;
    const OpAttribute *attributes;
    int attribute_count;
    const char *const *size_names;
    int size_count;
    uint32_t generic_types; /* a bit for each type that OP_GENERIC may be */
    OpTerms parameters, variants, conditions, grid;
    /* What TensorFlow's op definition is built from; each list ends with NULL. */
    const char *const *input_specs, *const *output_specs, *const *attribute_specs;
} Op;

typedef struct OpCode OpCode;
/* Returns NULL, or what went wrong. */
typedef const char *OpLaunch(const OpCode *code, void *stream, const uint32_t grid[3],
                             const OpValue *arguments);

/* One compiled form of an op's kernel. */
struct OpCode {
    const Op *op;
    OpDevice device;
    OpType type;
    const int64_t *variant, *constants;
    OpLaunch *launch;
    /* On Ascend: the .npubin, its entry, the memory for its tiles, and roughly a program's cycles. */
    const unsigned char *binary;
    size_t binary_size;
    const char *entry;
    size_t workspace_size, work;
};

extern const Op op_table[];
extern const int op_count;
/* The op whose kernel gives outputs their first contents. */
extern const Op op_fill;
/* Ends with one whose `op` is NULL. */
extern const OpCode op_codes[];
OpLaunch op_launch_on_ascend;

/* ---- For adapters ---- */

typedef enum OpStatus { OP_DONE, OP_BAD_ARGUMENT, OP_FAILED } OpStatus;

size_t op_bytes(const OpTensor *tensor);
/* The type of an operand, given those of the inputs. */
OpType op_operand_type(const Op *op, const OpCall *call, int operand);
/* Checks the inputs' shapes, which may be partly unknown, and sets those of the outputs. */
OpStatus op_infer_shapes(const Op *op, OpCall *call);
/* Likewise, with the types. */
OpStatus op_infer(const Op *op, OpCall *call);
/* Checks all the tensors again, and launches. The outputs have their data by now. */
OpStatus op_run(const Op *op, OpCall *call);

#ifdef __cplusplus
}
#endif
