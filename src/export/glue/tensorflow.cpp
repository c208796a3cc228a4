/* The ops for TensorFlow's C++ API, which alone gives a kernel its CUDA stream, and which the versions that
 * Ascend's adapter supports also have. It keeps to C++14 and to names that TensorFlow 1.15 knows. */
#include "op.h"
#include "op_list.h"

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#if OP_HAS_CUDA
#include "xla/stream_executor/stream.h"
#endif

namespace
{

namespace tf = tensorflow;
using Integer = decltype(tf::TensorShape().num_elements());
using tf::shape_inference::InferenceContext;

#define TENSORFLOW_TYPE(name, text, bytes, tensorflow, ...) tf::DT_##tensorflow,
const tf::DataType types[] = {OP_TYPES(TENSORFLOW_TYPE)};

tf::Status status_of(OpStatus result, const OpCall &call)
{
    if (result == OP_DONE)
        return tf::Status();
    const char *message = call.message;
    return result == OP_BAD_ARGUMENT ? tf::errors::InvalidArgument(message) : tf::errors::Internal(message);
}

template <typename Context> tf::Status read_attributes(const Op &op, Context *context, OpValue *values)
{
    for (int i = 0; i < op.attribute_count; i++) {
        const char *name = op.attributes[i].name;
        if (op.attributes[i].type == OP_FP64) {
            float real = 0;
            TF_RETURN_IF_ERROR(context->GetAttr(name, &real));
            values[i].real = real;
        } else if (op.attributes[i].type == OP_I1) {
            bool truth = false;
            TF_RETURN_IF_ERROR(context->GetAttr(name, &truth));
            values[i].integer = truth;
        } else {
            Integer integer = 0;
            TF_RETURN_IF_ERROR(context->GetAttr(name, &integer));
            values[i].integer = integer;
        }
    }
    return tf::Status();
}

tf::Status infer(const Op &op, InferenceContext *context)
{
    OpValue attributes[OP_MAX_NAMES];
    OpCall call = {};
    call.attributes = attributes;
    TF_RETURN_IF_ERROR(read_attributes(op, context, attributes));
    for (int i = 0; i < op.input_count; i++) {
        OpTensor &tensor = call.tensors[i];
        tensor.rank = context->Rank(context->input(i));
        for (int axis = 0; axis < tensor.rank && axis < OP_MAX_RANK; axis++)
            tensor.shape[axis] = context->Value(context->Dim(context->input(i), axis));
    }
    TF_RETURN_IF_ERROR(status_of(op_infer_shapes(&op, &call), call));
    for (int i = op.input_count; i < op.operand_count; i++) {
        const OpTensor &tensor = call.tensors[i];
        std::vector<tf::shape_inference::DimensionHandle> axes;
        for (int axis = 0; axis < tensor.rank; axis++)
            axes.push_back(context->MakeDim(Integer(tensor.shape[axis])));
        context->set_output(i - op.input_count,
                            tensor.rank == OP_UNKNOWN ? context->UnknownShape() : context->MakeShape(axes));
    }
    return tf::Status();
}

OpTensor read_tensor(const tf::Tensor &given)
{
    OpTensor tensor = {};
    tensor.data = const_cast<char *>(given.tensor_data().data());
    while (tensor.type < OP_FOREIGN && types[tensor.type] != given.dtype())
        tensor.type = OpType(tensor.type + 1);
    tensor.rank = given.dims();
    for (int axis = 0; axis < tensor.rank && axis < OP_MAX_RANK; axis++)
        tensor.shape[axis] = given.dim_size(axis);
    return tensor;
}

class Kernel : public tf::OpKernel
{
  public:
    Kernel(tf::OpKernelConstruction *context, const Op &op, OpDevice device)
        : OpKernel(context), op_(op), device_(device)
    {
        OP_REQUIRES_OK(context, read_attributes(op, context, attributes_));
    }

    void Compute(tf::OpKernelContext *context) override
    {
        OpCall call = {};
        call.attributes = attributes_;
        call.device = device_;
#if OP_HAS_CUDA
        if (device_ == OP_CUDA)
            call.stream = context->op_device_context()->stream()->platform_specific_handle().stream;
#endif
        for (int i = 0; i < op_.input_count; i++)
            call.tensors[i] = read_tensor(context->input(i));
        OP_REQUIRES_OK(context, status_of(op_infer(&op_, &call), call));
        for (int i = op_.input_count; i < op_.operand_count; i++) {
            tf::TensorShape shape;
            for (int axis = 0; axis < call.tensors[i].rank; axis++)
                shape.AddDim(call.tensors[i].shape[axis]);
            tf::Tensor *output = nullptr;
            OP_REQUIRES_OK(context, context->allocate_output(i - op_.input_count, shape, &output));
            call.tensors[i] = read_tensor(*output);
        }
        OP_REQUIRES_OK(context, status_of(op_run(&op_, &call), call));
    }

  private:
    const Op &op_;
    OpDevice device_;
    OpValue attributes_[OP_MAX_NAMES];
};

template <int index, OpDevice device> void add_kernel(const char *device_name)
{
    const char *name = op_table[index].type_name;
    tf::OpKernel *(*create)(tf::OpKernelConstruction *) = [](tf::OpKernelConstruction *context) {
        return static_cast<tf::OpKernel *>(new Kernel(context, op_table[index], device));
    };
    static tf::kernel_factory::OpKernelRegistrar registrar(
        tf::KernelDefBuilder(name).Device(device_name).Build(), name, create);
}

template <int index> bool define()
{
    tf::OpRegistry::Global()->Register([](tf::OpRegistrationData *data) {
        const Op &op = op_table[index];
        tf::OpDefBuilder builder(op.type_name);
        for (const char *const *spec = op.input_specs; *spec; spec++)
            builder.Input(*spec);
        for (const char *const *spec = op.output_specs; *spec; spec++)
            builder.Output(*spec);
        for (const char *const *spec = op.attribute_specs; *spec; spec++)
            builder.Attr(*spec);
        builder.SetShapeFn([](InferenceContext *context) { return infer(op_table[index], context); });
        return builder.Finalize(data);
    });
    if (OP_HAS_CPU)
        add_kernel<index, OP_CPU>(tf::DEVICE_CPU);
    if (OP_HAS_CUDA)
        add_kernel<index, OP_CUDA>(tf::DEVICE_GPU);
    return true;
}

#define DEFINE_OP(index, type_name) define<index>(),
const bool defined[] __attribute__((used)) = {OP_LIST(DEFINE_OP)};

} // namespace
