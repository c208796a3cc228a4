/* Keeps LLVM from the inputs on which its time is quadratic. */
#pragma once

#include "llvm/unit.h"

/* Whether a function is beyond what the optimisers and the usual code generator do in a few seconds. */
bool long_code_needs_hurry(LLVMValueRef function);
/* Cuts long basic blocks into pieces. It comes after the passes, which would gain nothing from that. */
void long_code_split(Unit *unit);
