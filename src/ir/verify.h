#pragma once

#include "ir/ir.h"

/* The rule of gpu_ops.h that one of its operations breaks, or NULL. */
const char *verify_gpu_op(const Op *op);
/* The same for cpu_ops.h. */
const char *verify_cpu_op(const Op *op);
