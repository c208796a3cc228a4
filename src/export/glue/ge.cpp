/* The ops for Ascend's graph engine, written to the custom-op interface of CANN 9.2. Each launches a .npubin,
 * which is part of this library, on the AI CPU.
 *
 * In an offloaded graph Execute runs once, while the model loads, and what it enqueued is replayed. So it
 * reads no tensor's contents and waits for nothing. */
#include "aicpu_tasks.h"
#include "op.h"
#include "op_list.h"

#include "acl/acl_rt.h"
#include "graph/custom_op.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace
{

#define GE_TYPE(name, text, bytes, tensorflow, xla, own) ge::DT_##own,
const ge::DataType types[] = {OP_TYPES(GE_TYPE)};
/* As a shape's only size, it says that the rank is unknown. */
const int64_t unknown_rank = -2;

OpType read_type(ge::DataType type)
{
    int index = 0;
    while (index < OP_FOREIGN && types[index] != type)
        index++;
    return OpType(index);
}

void read_shape(const gert::Shape &shape, OpTensor *tensor)
{
    tensor->rank =
        shape.GetDimNum() == 1 && shape.GetDim(0) == unknown_rank ? OP_UNKNOWN : int(shape.GetDimNum());
    for (int axis = 0; axis < tensor->rank && axis < OP_MAX_RANK; axis++)
        tensor->shape[axis] = shape.GetDim(axis);
}

void write_shape(const OpTensor &tensor, gert::Shape *shape)
{
    shape->SetDimNum(0);
    if (tensor.rank == OP_UNKNOWN)
        shape->AppendDim(unknown_rank);
    for (int axis = 0; axis < tensor.rank; axis++)
        shape->AppendDim(tensor.shape[axis]);
}

/* GE's status has no text. */
ge::graphStatus fail(const Op &op, const char *message, const char *operand = "")
{
    std::fprintf(stderr, "%s: %s%s\n", op.type_name, message, operand);
    return ge::GRAPH_FAILED;
}

ge::graphStatus infer_shapes(const Op &op, gert::InferShapeContext *context)
{
    OpCall call = {};
    for (int i = 0; i < op.input_count; i++) {
        if (!context->GetInputShape(i))
            return fail(op, "there is no shape for ", op.operands[i].name);
        read_shape(*context->GetInputShape(i), &call.tensors[i]);
    }
    if (op_infer_shapes(&op, &call) != OP_DONE)
        return fail(op, call.message);
    for (int i = op.input_count; i < op.operand_count; i++) {
        if (!context->GetOutputShape(i - op.input_count))
            return fail(op, "there is no shape for ", op.operands[i].name);
        write_shape(call.tensors[i], context->GetOutputShape(i - op.input_count));
    }
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus infer_types(const Op &op, gert::InferDataTypeContext *context)
{
    OpCall call = {};
    for (int i = 0; i < op.input_count; i++) {
        call.tensors[i].type = read_type(context->GetInputDataType(i));
        call.tensors[i].rank = OP_UNKNOWN;
    }
    if (op_infer(&op, &call) != OP_DONE)
        return fail(op, call.message);
    for (int i = op.input_count; i < op.operand_count; i++)
        if (context->SetOutputDataType(i - op.input_count, types[call.tensors[i].type]) != ge::GRAPH_SUCCESS)
            return fail(op, "cannot set the type of ", op.operands[i].name);
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus execute(const Op &op, gert::EagerOpExecutionContext *context)
{
    OpCall call = {};
    call.device = OP_ASCEND;
    call.stream = context;
    for (int i = 0; i < op.input_count; i++) {
        const gert::Tensor *input = context->GetInputTensor(i);
        if (!input)
            return fail(op, "there is no tensor for ", op.operands[i].name);
        if (input->GetFormat().GetStorageFormat() != input->GetFormat().GetOriginFormat())
            return fail(op, "a kernel cannot read the storage format of ", op.operands[i].name);
        call.tensors[i].data = const_cast<void *>(input->GetAddr());
        call.tensors[i].type = read_type(input->GetDataType());
        read_shape(input->GetShape().GetStorageShape(), &call.tensors[i]);
    }
    if (op_infer(&op, &call) != OP_DONE)
        return fail(op, call.message);
    for (int i = op.input_count; i < op.operand_count; i++) {
        gert::StorageShape shape;
        write_shape(call.tensors[i], &shape.MutableOriginShape());
        write_shape(call.tensors[i], &shape.MutableStorageShape());
        gert::StorageFormat plain(ge::FORMAT_ND, ge::FORMAT_ND, gert::ExpandDimsType());
        gert::Tensor *output =
            context->MallocOutputTensor(i - op.input_count, shape, plain, types[call.tensors[i].type]);
        if (!output)
            return fail(op, "there is no memory for ", op.operands[i].name);
        call.tensors[i].data = output->GetAddr();
    }
    return op_run(&op, &call) == OP_DONE ? ge::GRAPH_SUCCESS : fail(op, call.message);
}

const char *refusal(const char *function, aclError error, const char *advice = "")
{
    static thread_local char text[OP_MESSAGE_SIZE];
    std::snprintf(text, sizeof text, "%s failed with error %d%s", function, int(error), advice);
    return text;
}

/* For the whole grid, and for a task. */
struct Functions {
    aclrtFuncHandle grid, task;
};

/* Code is loaded once for each device, and stays: a graph may replay it until the process ends. */
const char *find_functions(const OpCode *code, Functions *functions)
{
    static std::mutex lock;
    static std::map<std::pair<const OpCode *, int32_t>, Functions> loaded;
    int32_t device = 0;
    if (aclError error = aclrtGetDevice(&device))
        return refusal("aclrtGetDevice", error);
    std::lock_guard<std::mutex> guard(lock);
    auto known = loaded.find({code, device});
    if (known != loaded.end()) {
        *functions = known->second;
        return nullptr;
    }
    aclrtBinaryLoadOption from_bytes = {};
    from_bytes.type = ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE;
    from_bytes.value.cpuKernelMode = 2;
    aclrtBinaryLoadOptions options = {&from_bytes, 1};
    aclrtBinHandle binary = nullptr;
    if (aclError error = aclrtBinaryLoadFromData(code->binary, code->binary_size, &options, &binary))
        return refusal("aclrtBinaryLoadFromData", error,
                       "; the device's administrator may require signed operators");
    std::string task = code->entry + std::string(AICPU_TASK_SUFFIX);
    aclError error = aclrtRegisterCpuFunc(binary, code->entry, code->op->type_name, &functions->grid);
    if (!error)
        error = aclrtRegisterCpuFunc(binary, task.c_str(), task.c_str(), &functions->task);
    if (error) {
        aclrtBinaryUnLoad(binary);
        return refusal("aclrtRegisterCpuFunc", error);
    }
    loaded[{code, device}] = *functions;
    return nullptr;
}

/* A .npubin's argument block, after room for a task. Each item is aligned to its size. */
struct Block {
    AicpuTask task = {};
    char bytes[8 * (OP_MAX_PARAMETERS + 4)] = {};
    size_t size = 0;

    template <typename Item> void add(Item item)
    {
        size = (size + sizeof item - 1) / sizeof item * sizeof item;
        std::memcpy(bytes + size, &item, sizeof item);
        size += sizeof item;
    }
};

struct Queue {
    aclrtFuncHandle function;
    aclrtStream stream;
    Block *block;
};

int enqueue_task(void *state, AicpuTask task)
{
    auto *queue = static_cast<Queue *>(state);
    queue->block->task = task;
    return aclrtLaunchKernelWithHostArgs(queue->function, task.blocks ? uint32_t(task.blocks) : 1,
                                         queue->stream, nullptr, queue->block,
                                         sizeof task + queue->block->size, nullptr, 0);
}

} // namespace

const char *op_launch_on_ascend(const OpCode *code, void *stream, const uint32_t grid[3],
                                const OpValue *arguments)
{
    auto *context = static_cast<gert::EagerOpExecutionContext *>(stream);
    Functions functions = {};
    if (const char *fault = find_functions(code, &functions))
        return fault;
    uint64_t programs = uint64_t(grid[0]) * grid[1] * grid[2], blocks = aicpu_blocks(programs, code->work);
    size_t bytes = blocks ? aicpu_workspace_bytes(code->workspace_size, blocks) : code->workspace_size;
    void *workspace = bytes ? context->MallocWorkSpace(bytes) : nullptr;
    if (bytes && !workspace)
        return "there is no memory for the kernel's tiles";
    Block block;
    block.add<void *>(nullptr);
    block.add(workspace);
    for (int i = 0; i < code->op->parameters.count; i++) {
        const OpTerm &parameter = code->op->parameters.items[i];
        if (parameter.is_pointer || parameter.type == OP_I64 || parameter.type == OP_U64 ||
            parameter.type == OP_FP64)
            block.add(arguments[i]);
        else if (parameter.type >= OP_FP16)
            block.add(float(arguments[i].real));
        else
            block.add(uint32_t(arguments[i].integer));
    }
    for (int axis = 0; axis < 3; axis++)
        block.add(grid[axis]);
    block.size = (block.size + 7) / 8 * 8;
    Queue queue = {functions.task, context->GetStream(), &block};
    aclError error = blocks ? aicpu_enqueue_tasks(programs, code->work, blocks, enqueue_task, &queue)
                            : aclrtLaunchKernelWithHostArgs(functions.grid, 1, queue.stream, nullptr,
                                                            block.bytes, block.size, nullptr, 0);
    return error ? refusal("aclrtLaunchKernelWithHostArgs", error) : nullptr;
}

/* GE finds an op by the name of its class. */
#define DEFINE_OP(index, Name)                                                      \
    class Name : public ge::EagerExecuteOp, public ge::ShapeInferOp                 \
    {                                                                               \
      public:                                                                       \
        ge::graphStatus Execute(gert::EagerOpExecutionContext *context) override    \
        {                                                                           \
            return execute(op_table[index], context);                               \
        }                                                                           \
        ge::graphStatus InferShape(gert::InferShapeContext *context) override       \
        {                                                                           \
            return infer_shapes(op_table[index], context);                          \
        }                                                                           \
        ge::graphStatus InferDataType(gert::InferDataTypeContext *context) override \
        {                                                                           \
            return infer_types(op_table[index], context);                           \
        }                                                                           \
    };                                                                              \
    REG_AUTO_MAPPING_OP(Name);

namespace exported
{
OP_LIST(DEFINE_OP)
}
