/* The entry that _torch.py calls through ctypes. It needs nothing of PyTorch's, so it serves every version.
 */
#include "op.h"

#include <string.h>

/* For each tensor, `words` has its address, type and rank, then its sizes and its strides. */
__attribute__((visibility("default"))) int tritonc_torch_run(int index, int device, void *stream,
                                                             const int64_t *words, const OpValue *attributes,
                                                             char message[OP_MESSAGE_SIZE]);

int tritonc_torch_run(int index, int device, void *stream, const int64_t *words, const OpValue *attributes,
                      char message[OP_MESSAGE_SIZE])
{
    const Op *op = &op_table[index];
    OpCall call = {.attributes = attributes, .device = (OpDevice)device, .stream = stream};
    for (OpTensor *tensor = call.tensors; tensor < call.tensors + op->operand_count; tensor++) {
        int rank = (int)words[2];
        *tensor = (OpTensor){(void *)(intptr_t)words[0], (OpType)words[1], rank, {0}, words + 3 + rank};
        for (int i = 0; i < rank && i < OP_MAX_RANK; i++)
            tensor->shape[i] = words[3 + i];
        words += 3 + 2 * rank;
    }
    OpStatus status = op_run(op, &call);
    memcpy(message, call.message, OP_MESSAGE_SIZE);
    return status;
}
