/* Tells a kernel's sizes from its strides. */
#pragma once

#include "ir/ir.h"

/* By parameter: whether it is an integer that a comparison, a minimum or the count of a loop is computed
 * from. */
const bool *ir_find_sizes(Context *context, const Function *function);
