/* Passes on loops, in the order in which they run. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/target/specialisation.h"
#include "ir/dependence.h"

typedef struct Unrolling {
    bool for_any_grid, further_for_thin;
} Unrolling;

/* For a thin grid, unrolls the loops that carry a value, store, and read a few bytes for each thread. */
Function *gpu_unroll_recurrences(Specialisation *spec, const Function *function);
/* Tests, ahead of each loop that writes, whether its parameters overlap. Where they do not, it skips the
 * barriers that would keep their accesses in order. */
Function *gpu_test_independence(Specialisation *spec, const Function *function);
/* Software pipelining: starts the loads of innermost loops some iterations early. */
Function *gpu_pipeline_loads(Specialisation *spec, Role role, const Function *function);
/* Keeps a total that a loop carries in parts, one for each thread, and combines those after the loop. */
Function *gpu_sink_reductions(const Specialisation *spec, const Function *function);
/* Whether a float is known to lie from 0 to 1, or to be a NaN, as `exp(old_max - new_max)` is. */
bool gpu_is_fraction(Value *x);
/* In frugal code with no dot, keeps fewer blocks in registers across a loop's reductions. */
Function *gpu_lighten_reductions(const Specialisation *spec, const Function *function);
/* Unrolls the loops that carry no recurrence and read a few bytes for each thread, by this factor. */
Function *gpu_unroll_streams(Specialisation *spec, const Function *function);
int gpu_unroll_factor(const Specialisation *spec, const Contiguity *facts, const Dependences *dependences,
                      const Op *loop);
/* Whether any loop would be unrolled with this many warps. */
Unrolling gpu_foresee_unrolling(const Specialisation *spec, const Function *function, int warps);
/* Software pipelining again: delays the wgmmas that only accumulate by one iteration, so that they run beside
 * the work that feeds the next ones. */
Function *gpu_overlap_dots(const Specialisation *spec, const Function *function);
/* Places the waits for wgmmas, and the waits for and releases of the stages that loads fill. */
Function *gpu_place_waits(const Specialisation *spec, const Function *function);
