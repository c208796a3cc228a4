/* Questions about a kernel that several passes ask. */
#pragma once

#include "ir/ir.h"

/* For each value, by id, the first dot whose operand is made from it by element-wise work and views. */
const Op **gpu_first_dots(Context *context, const Function *function);
/* The operand that a chain of transposes starts from. */
Value *gpu_before_permutes(Value *value);
/* An estimate of whether an operation of this code is among those that a value is computed from. Shifts
 * within a cache line do not count. */
bool gpu_depends_on(const Value *value, Opcode code);
/* Whether it is assembly that tells the threads of a program apart. */
bool gpu_names_thread(const Op *op);
/* The first assembly that can tell which thread or CTA runs it, or that waits for the whole CTA; or NULL. */
const Op *gpu_find_placed_assembly(const Function *function);
