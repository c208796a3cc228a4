/* What the parts of the exporter share. Everything lives in the job's arena, and fails through its context.
 */
#pragma once

#include "compiler/heuristics.h"
#include "export/export.h"
#include "syntax/ast.h"

/* These have twins in glue/op.h. */
enum { MAX_AXES = 16, MAX_OPERANDS = 32, MAX_NAMES = 64, MAX_OP_PARAMETERS = 256 };
enum { INITIAL_UNSET = -1, INITIAL_ZEROS = -2 };
typedef enum AxisKind { AXIS_NAMED, AXIS_GROUP, AXIS_COMPUTED } AxisKind;
typedef enum Device { DEVICE_CPU, DEVICE_CUDA, DEVICE_ASCEND, DEVICE_COUNT } Device;

/* The type of a tensor that has none in the description. */
#define GENERIC SCALAR_COUNT

/* ---- What a description says ---- */

typedef struct Axis {
    AxisKind kind;
    int size;
    const Node *node;
} Axis;

typedef struct Operand {
    const char *name, *shape_text;
    const Location *location;
    Scalar type;
    VEC(Axis) axes;
    int initial;      /* of an output: INITIAL_UNSET, INITIAL_ZEROS or an input */
    unsigned strides; /* a bit for each axis whose stride the kernel is given */
} Operand;

typedef struct Attribute {
    const char *name;
    Scalar type;              /* BOOL, I64 or F64 */
    const char *default_text; /* or NULL */
} Attribute;

/* NAME=VALUE, after `with`. */
typedef struct Clause {
    const char *name;
    const Location *location;
    const Node *value;
} Clause;

/* ---- What is worked out from it ---- */

/* An expression in C, over an OpFrame `f`; and, if it is part of a shape, in Python, over a dict `v`. */
typedef struct Formula {
    const char *text, *c, *python;
    Scalar type; /* BOOL, I64, F64 or PTR */
} Formula;

typedef VEC(Formula) Formulas;

/* The value of a parameter that the kernel takes at run time. */
typedef struct Argument {
    const char *name;
    const Location *location;
    Formula formula;
    int operand; /* of a pointer */
    bool is_annotated;
    Parameter parameter; /* as compiled */
} Argument;

/* A constexpr whose value depends on the call. */
typedef struct Variant {
    const char *name;
    Formula formula;
    Integers values;
} Variant;

typedef struct Description {
    const char *name, *type_name, *text;
    const Location *location;
    VEC(Operand) operands; /* the inputs, then the outputs */
    int input_count;
    VEC(Attribute) attributes;
    Strings sizes;
    VEC(Clause) clauses;
    Nodes condition_nodes;
    const Node *kernel_node, *grid_node, *gradient_node;

    const char *path, *source; /* of the kernel; no source unless it is built in */
    const Kernel *kernel;
    Settings definitions;
    VEC(Argument) arguments; /* in the kernel's order */
    VEC(Variant) variants;
    Formulas conditions, grid;
    Strings constants;      /* the constexprs that formulas read */
    int constants_off_grid; /* so many of them come from elsewhere than the grid */
    VEC(int) gradients;
} Description;

/* One compiled form. */
typedef struct Code {
    const Description *op;
    Device device;
    Scalar type;
    Integers variant, constants;
    bool bakes_grid;
    Text binary, header; /* a .o with its .h, or a .npubin */
    int64_t workspace_size, work;
} Code;

typedef struct Export {
    TritoncJob *job;
    Context *context;
    Arena *arena;
    const ExportOptions *own;
    Options options; /* the compiler's, as they were given */
    const char *name;
    const char *targets[DEVICE_COUNT]; /* NULL for a device that gets no code */
    VEC(Scalar) types;
    VEC(Description) ops;
    Description *fill; /* if an output needs first contents */
    VEC(Code) codes;
    ExportFiles files;
    const char *scratch; /* the folder where the libraries are built */
} Export;

/* ---- description.c ---- */

/* Adds those of a file: one a line, which indented lines continue. */
void description_read_all(Export *e, const Source *source);
Description description_read_one(Export *e, const Source *source);
/* Each is -1 where there is none of that name. */
int description_operand(const Description *op, const char *name);
int description_attribute(const Description *op, const char *name);
int description_size(const Description *op, const char *name);
bool description_is_generic(const Description *op);
/* As Python and TensorFlow call it. */
const char *attribute_type_name(const Attribute *attribute);
/* Why a name cannot go into C, Python and TensorFlow as it is; or NULL. */
const char *name_fault(Arena *arena, const char *name);
const char *name_lower(Arena *arena, const char *name);
/* GENERIC if no framework has it. */
Scalar type_named(const char *name);
const char *type_numpy_name(Scalar type);

/* ---- formula.c ---- */

/* What a formula may read besides sizes and attributes. Each allows what those before it do. */
typedef enum Reach { REACH_SHAPE, REACH_STRIDES, REACH_CONSTEXPRS, REACH_ARGUMENTS } Reach;

Formula formula_translate(Export *e, Description *op, const Node *node, Reach reach);
Formula formula_of_integer(Export *e, Description *op, const Node *node, Reach reach);
/* Of a name that the description has. */
Formula formula_of_name(Export *e, const Description *op, const char *name);
Formula formula_of_stride(Export *e, const Description *op, int operand, int axis);
bool formula_depends_on_call(Export *e, const Description *op, const Node *node);
/* Every value that it can have, if they are few and can be told from its form; or none. */
Integers formula_values(Export *e, const Node *node);

/* ---- binding.c ---- */

void binding_resolve(Export *e, Description *op, Front *front);
void binding_link_gradients(Export *e, Description *op);

/* ---- code.c ---- */

Options code_options(const Export *e, Device device);
void code_compile(Export *e, Description *op);

/* ---- write_c.c and write_python.c ---- */

/* In quotes, for both languages. */
const char *write_string(Arena *arena, const char *string);
Text write_op_list(Export *e);
Text write_op_table(Export *e);
/* The table of the codes for the CPU and CUDA, or for Ascend. */
Text write_codes(Export *e, bool for_ascend);
/* The module FRAMEWORK_ops.py. */
Text write_module(Export *e, const char *framework);

/* ---- libraries.c and ascend.c ---- */

/* The file of that name in glue/. */
Text glue_file(Export *e, const char *name);
void export_add(Export *e, const char *path, Text contents);
void libraries_prepare(Export *e);
void libraries_add_torch(Export *e);
void libraries_add_jax(Export *e);
void libraries_add_tensorflow(Export *e);
void ascend_add(Export *e);

/* From the embedding of glue/. */
const Source *glue_source(const char *path);
