/* Marks that pass from values to those computed from them, through branches and loops too. */
#pragma once

#include "ir/ir.h"

/* `marks` is by value id, and is added to. A value takes none if `takes` says so. */
void spread_marks(const Function *function, uint64_t *marks, bool (*takes)(const Value *, void *),
                  void *state);
/* The address of a store or of an atomic that writes; NULL for another operation. */
const Value *op_written_address(const Op *op);
/* A bit for each parameter, by index modulo 64, that an address which is written is computed from with no
 * load between. */
uint64_t parameters_placing_writes(Context *context, const Function *function);
