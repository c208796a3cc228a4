/* Scalar IR as steps for the runtime: baked grids, and heuristics that depend on arguments. */
#pragma once

#include "ir/steps.h"
#include "package/bundle.h"

/* What a result is where Python would raise an exception, or would need more than 64 bits. */
#define STEPS_NO_VALUE INT64_MIN

/* Appends what a pure scalar function computes, and stores the step of each value that it yields in
 * `results`. Its parameters are matched with the launcher's by name. `what` names it in errors. */
void steps_from_function(Context *context, Steps *steps, const Launcher *launcher, const Function *function,
                         const char *what, StepId *results);
