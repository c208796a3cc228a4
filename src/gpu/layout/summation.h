/* The order in which threads add up floats, on which the bits of a result depend. */
#pragma once

#include "ir/ir.h"

/* Whether it is a reduction or a scan whose result depends on that order. A maximum or a minimum does not. */
bool gpu_is_ordered_sum(const Op *op);
/* Whether two forms of one kernel give each such operation of the source the same layout. */
bool gpu_sum_alike(Context *context, const Function *a, const Function *b, int thread_bits);
