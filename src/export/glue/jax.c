/* The handlers of XLA's foreign function interface, one for each platform. They serve all the ops: the call's
 * attribute "op" is a position in the table, and "a0", "a1"... are the op's own. */
#include "op.h"
#include "xla/ffi/api/c_api.h"

#include <stdio.h>
#include <string.h>

__attribute__((visibility("default"))) XLA_FFI_Handler tritonc_jax_cpu, tritonc_jax_cuda;

static XLA_FFI_Error *fail(const XLA_FFI_CallFrame *frame, OpStatus status, const char *message)
{
    XLA_FFI_Error_Create_Args arguments = {.struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE,
                                           .message = message,
                                           .errc = status == OP_BAD_ARGUMENT
                                                       ? XLA_FFI_Error_Code_INVALID_ARGUMENT
                                                       : XLA_FFI_Error_Code_INTERNAL};
    return frame->api->XLA_FFI_Error_Create(&arguments);
}

/* Every attribute is a scalar of 64 bits. */
static bool read_attribute(const XLA_FFI_Attrs *attributes, const char *name, bool is_real, OpValue *value)
{
    for (int64_t i = 0; i < attributes->size; i++) {
        const XLA_FFI_ByteSpan *own = attributes->names[i];
        const XLA_FFI_Scalar *scalar = attributes->attrs[i];
        if (own->len == strlen(name) && memcmp(own->ptr, name, own->len) == 0 &&
            attributes->types[i] == XLA_FFI_AttrType_SCALAR &&
            scalar->dtype == (is_real ? XLA_FFI_DataType_F64 : XLA_FFI_DataType_S64)) {
            memcpy(value, scalar->value, sizeof *value);
            return true;
        }
    }
    return false;
}

static OpTensor read_buffer(const XLA_FFI_Buffer *buffer)
{
#define XLA_TYPE(name, text, bytes, tensorflow, xla, ge) XLA_FFI_DataType_##xla,
    static const XLA_FFI_DataType types[] = {OP_TYPES(XLA_TYPE)};
    OpTensor tensor = {.data = buffer->data, .rank = (int)buffer->rank};
    while (tensor.type < OP_FOREIGN && types[tensor.type] != buffer->dtype)
        tensor.type++;
    for (int i = 0; i < tensor.rank && i < OP_MAX_RANK; i++)
        tensor.shape[i] = buffer->dims[i];
    return tensor;
}

/* NULL if the call was made for another export of the library. */
static const Op *read_call(const XLA_FFI_CallFrame *frame, OpCall *call, OpValue *attributes)
{
    OpValue index;
    if (!read_attribute(&frame->attrs, "op", false, &index) || index.integer < 0 || index.integer >= op_count)
        return NULL;
    const Op *op = &op_table[index.integer];
    if (frame->args.size != op->input_count || frame->rets.size != op->operand_count - op->input_count)
        return NULL;
    for (int i = 0; i < op->attribute_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "a%d", i);
        if (!read_attribute(&frame->attrs, name, op->attributes[i].type == OP_FP64, &attributes[i]))
            return NULL;
    }
    for (int i = 0; i < op->operand_count; i++)
        call->tensors[i] =
            read_buffer(i < op->input_count ? frame->args.args[i] : frame->rets.rets[i - op->input_count]);
    return op;
}

static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame, OpDevice device)
{
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                      XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    OpValue attributes[OP_MAX_NAMES];
    OpCall call = {.attributes = attributes, .device = device};
    const Op *op = read_call(frame, &call, attributes);
    if (!op)
        return fail(frame, OP_BAD_ARGUMENT, "the call fits none of the exported ops");
    if (device == OP_CUDA) {
        XLA_FFI_Stream_Get_Args query = {.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE,
                                         .ctx = frame->ctx};
        XLA_FFI_Error *error = frame->api->XLA_FFI_Stream_Get(&query);
        if (error)
            return error;
        call.stream = query.stream;
    }
    OpStatus status = op_run(op, &call);
    return status == OP_DONE ? NULL : fail(frame, status, call.message);
}

XLA_FFI_Error *tritonc_jax_cpu(XLA_FFI_CallFrame *frame)
{
    return handle(frame, OP_CPU);
}

XLA_FFI_Error *tritonc_jax_cuda(XLA_FFI_CallFrame *frame)
{
    return handle(frame, OP_CUDA);
}
