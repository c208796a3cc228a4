/* The ops for TensorFlow's C API, on the CPU. Its callbacks carry no data, so there is a pair for each op. */
#include "op.h"
#include "op_list.h"

/* ops.h uses these names without declaring them for C. */
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

#include <stdlib.h>

#define TENSORFLOW_TYPE(name, text, bytes, tensorflow, ...) TF_##tensorflow,
static const TF_DataType types[] = {OP_TYPES(TENSORFLOW_TYPE)};

static bool is_sound(const TF_Status *status)
{
    return TF_GetCode(status) == TF_OK;
}

static void report(TF_Status *status, OpStatus result, const OpCall *call)
{
    if (result != OP_DONE)
        TF_SetStatus(status, result == OP_BAD_ARGUMENT ? TF_INVALID_ARGUMENT : TF_INTERNAL, call->message);
}

/* ---- Shapes ---- */

static void read_shape(TF_ShapeInferenceContext *context, int input, OpTensor *tensor, TF_Status *status)
{
    TF_ShapeHandle *shape = TF_NewShapeHandle();
    TF_DimensionHandle *size = TF_NewDimensionHandle();
    TF_ShapeInferenceContextGetInput(context, input, shape, status);
    bool is_known = is_sound(status) && TF_ShapeInferenceContextRankKnown(context, shape);
    tensor->rank = is_known ? (int)TF_ShapeInferenceContextRank(context, shape) : OP_UNKNOWN;
    for (int i = 0; i < tensor->rank && i < OP_MAX_RANK; i++) {
        TF_ShapeInferenceContextDim(context, shape, i, size);
        tensor->shape[i] = TF_DimensionHandleValueKnown(size) ? TF_DimensionHandleValue(size) : OP_UNKNOWN;
    }
    TF_DeleteDimensionHandle(size);
    TF_DeleteShapeHandle(shape);
}

/* A vector of -1 elements has an unknown size. */
static void write_shape(TF_ShapeInferenceContext *context, int output, const OpTensor *tensor,
                        TF_Status *status)
{
    TF_ShapeHandle *shape = TF_ShapeInferenceContextScalar(context);
    for (int i = 0; i < tensor->rank && is_sound(status); i++) {
        TF_ShapeHandle *axis = TF_ShapeInferenceContextVectorFromSize(context, (size_t)tensor->shape[i]);
        TF_ShapeInferenceContextConcatenateShapes(context, shape, axis, shape, status);
        TF_DeleteShapeHandle(axis);
    }
    if (is_sound(status))
        TF_ShapeInferenceContextSetOutput(context, output, shape, status);
    TF_DeleteShapeHandle(shape);
}

/* The C API shows a shape function no attributes, so a size that depends on one stays unknown. */
static void infer(const Op *op, TF_ShapeInferenceContext *context, TF_Status *status)
{
    OpCall call = {0};
    TF_ShapeInferenceContextSetUnknownShape(context, status);
    for (int i = 0; i < op->input_count && is_sound(status); i++)
        read_shape(context, i, &call.tensors[i], status);
    if (is_sound(status))
        report(status, op_infer_shapes(op, &call), &call);
    for (int i = op->input_count; i < op->operand_count && is_sound(status); i++)
        if (call.tensors[i].rank != OP_UNKNOWN)
            write_shape(context, i - op->input_count, &call.tensors[i], status);
}

/* ---- Kernels ---- */

typedef struct Node {
    const Op *op;
    OpValue attributes[OP_MAX_NAMES];
} Node;

static OpValue read_attribute(TF_OpKernelConstruction *context, const OpAttribute *attribute,
                              TF_Status *status)
{
    OpValue value = {0};
    if (attribute->type == OP_FP64) {
        float real = 0;
        TF_OpKernelConstruction_GetAttrFloat(context, attribute->name, &real, status);
        value.real = real;
    } else if (attribute->type == OP_I1) {
        TF_Bool truth = 0;
        TF_OpKernelConstruction_GetAttrBool(context, attribute->name, &truth, status);
        value.integer = truth;
    } else {
        TF_OpKernelConstruction_GetAttrInt64(context, attribute->name, &value.integer, status);
    }
    return value;
}

static void *create(const Op *op, TF_OpKernelConstruction *context)
{
    TF_Status *status = TF_NewStatus();
    Node *node = malloc(sizeof *node);
    if (node)
        node->op = op;
    else
        TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
    for (int i = 0; node && i < op->attribute_count && is_sound(status); i++)
        node->attributes[i] = read_attribute(context, &op->attributes[i], status);
    if (!is_sound(status))
        TF_OpKernelConstruction_Failure(context, status);
    TF_DeleteStatus(status);
    return node;
}

static OpTensor read_tensor(const TF_Tensor *handle)
{
    OpTensor tensor = {.data = TF_TensorData(handle), .rank = TF_NumDims(handle)};
    while (tensor.type < OP_FOREIGN && types[tensor.type] != TF_TensorType(handle))
        tensor.type++;
    for (int i = 0; i < tensor.rank && i < OP_MAX_RANK; i++)
        tensor.shape[i] = TF_Dim(handle, i);
    return tensor;
}

static void compute(void *kernel, TF_OpKernelContext *context)
{
    const Node *node = kernel;
    const Op *op = node->op;
    OpCall call = {.attributes = node->attributes, .device = OP_CPU};
    TF_Tensor *handles[OP_MAX_TENSORS] = {0};
    TF_Status *status = TF_NewStatus();
    for (int i = 0; i < op->input_count && is_sound(status); i++) {
        TF_GetInput(context, i, &handles[i], status);
        if (is_sound(status))
            call.tensors[i] = read_tensor(handles[i]);
    }
    if (is_sound(status))
        report(status, op_infer(op, &call), &call);
    for (int i = op->input_count; i < op->operand_count && is_sound(status); i++) {
        OpTensor *tensor = &call.tensors[i];
        handles[i] = TF_AllocateOutput(context, i - op->input_count, types[tensor->type], tensor->shape,
                                       tensor->rank, op_bytes(tensor), status);
        tensor->data = is_sound(status) ? TF_TensorData(handles[i]) : NULL;
    }
    if (is_sound(status))
        report(status, op_run(op, &call), &call);
    if (!is_sound(status))
        TF_OpKernelContext_Failure(context, status);
    for (int i = 0; i < op->operand_count; i++)
        TF_DeleteTensor(handles[i]);
    TF_DeleteStatus(status);
}

/* ---- Registration ---- */

/* A definition that TensorFlow refuses makes tf.load_op_library fail, with the reason. */
static void define(const Op *op, void (*infer_op)(TF_ShapeInferenceContext *, TF_Status *),
                   void *(*create_op)(TF_OpKernelConstruction *))
{
    TF_Status *status = TF_NewStatus();
    TF_OpDefinitionBuilder *builder = TF_NewOpDefinitionBuilder(op->type_name);
    for (const char *const *spec = op->input_specs; *spec; spec++)
        TF_OpDefinitionBuilderAddInput(builder, *spec);
    for (const char *const *spec = op->output_specs; *spec; spec++)
        TF_OpDefinitionBuilderAddOutput(builder, *spec);
    for (const char *const *spec = op->attribute_specs; *spec; spec++)
        TF_OpDefinitionBuilderAddAttr(builder, *spec);
    TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, infer_op);
    TF_RegisterOpDefinition(builder, status);
    TF_RegisterKernelBuilder(op->type_name,
                             TF_NewKernelBuilder(op->type_name, "CPU", create_op, compute, free), status);
    TF_DeleteStatus(status);
}

#define DEFINE_OP(index, type_name)                                                 \
    static void infer_##index(TF_ShapeInferenceContext *context, TF_Status *status) \
    {                                                                               \
        infer(&op_table[index], context, status);                                   \
    }                                                                               \
    static void *create_##index(TF_OpKernelConstruction *context)                   \
    {                                                                               \
        return create(&op_table[index], context);                                   \
    }                                                                               \
    __attribute__((constructor)) static void define_##index(void)                   \
    {                                                                               \
        define(&op_table[index], infer_##index, create_##index);                    \
    }

OP_LIST(DEFINE_OP)
