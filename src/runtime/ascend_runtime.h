/* The little of the vendor's C interface, acl_rt.h, that a launch on the AI CPU needs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ASCEND_OPTION_CPU_KERNEL_MODE = 3, ASCEND_CPU_KERNEL_FROM_BYTES = 2 };

typedef struct AscendOption {
    int type;
    uint32_t value[4];
} AscendOption;

typedef struct AscendOptions {
    AscendOption *options;
    size_t count;
} AscendOptions;

/* Each with our name for it, and its parameters. All return an int, which is 0 for success. */
#define ASCEND_FUNCTIONS(X)                                                                               \
    X(aclrtBinaryLoadFromData, load, const void *data, size_t size, const AscendOptions *, void **binary) \
    X(aclrtRegisterCpuFunc, register_function, void *binary, const char *symbol, const char *op_type,     \
      void **function)                                                                                    \
    X(aclrtLaunchKernelWithHostArgs, launch, void *function, uint32_t blocks, void *stream,               \
      void *configuration, void *arguments, size_t size, void *placeholders, size_t placeholder_count)    \
    X(aclrtBinaryUnLoad, unload, void *binary)
