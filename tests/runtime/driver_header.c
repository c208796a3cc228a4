/* Compiles only if the runtime's own declarations of the driver API agree with the toolkit's. */
#include "runtime/cuda_driver.h"

#include <cuda.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)

SAME(CUDA_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE);
SAME(CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(CUDA_LAUNCH_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
SAME(CUDA_LAUNCH_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(CUDA_LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(CUDA_DEVICE_SM_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(CUDA_DEVICE_L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME(CUDA_DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(CUDA_DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(CUDA_DEVICE_MAX_SHARED_OPT_IN, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(CUDA_FUNCTION_MAX_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(CUDA_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CUDA_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(CUDA_L2_PROMOTION_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
SAME(CUDA_L2_PROMOTION_256B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);

SAME(sizeof(CudaAddress), sizeof(CUdeviceptr));
SAME(sizeof(CudaTensorMap), sizeof(CUtensorMap));
SAME(sizeof(CudaLaunchAttribute), sizeof(CUlaunchAttribute));
SAME(offsetof(CudaLaunchAttribute, value), offsetof(CUlaunchAttribute, value));
SAME(sizeof(CudaLaunchConfig), sizeof(CUlaunchConfig));
SAME(offsetof(CudaLaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
SAME(offsetof(CudaLaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
SAME(offsetof(CudaLaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
SAME(offsetof(CudaLaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
SAME(offsetof(CudaLaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
