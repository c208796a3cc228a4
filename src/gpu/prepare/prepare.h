/* Passes that put a kernel, or single accesses, into the shape that the rest expects. */
#pragma once

#include "gpu/layout/contiguity.h"
#include "gpu/target/specialisation.h"

/* Pads every length to a power of two. */
Function *gpu_pad(Context *context, const Function *function);
/* Drops the bounds that always hold. */
Function *gpu_decide_masks(Context *context, const Function *function);
/* Writes some expressions in the forms that the analyses know. */
const Function *gpu_canonicalise(Context *context, const Function *function);
/* Gives a count to each `while` loop that steps an index up to a bound. */
const Function *gpu_count_loops(Context *context, const Function *function);
/* Makes one load of several that must give the same value, in a row or in a loop. */
const Function *gpu_reuse_loads(Context *context, const Function *function);
/* Makes one load of two that a branch chooses between, if they differ only in their masks. */
Function *gpu_merge_branched_loads(Context *context, const Function *function);
/* Joins accesses to `p`, `p + 1` and so on, where `p` steps over them all. */
Function *gpu_join_interleaved(Context *context, const Function *function);
/* Turns the gathers whose indices only relabel and flip bits into OP_STATIC_SHUFFLE. */
Function *gpu_find_static_shuffles(Context *context, const Function *function);
/* Makes a product in 16 bits where that gives the bits of the source's fp32 product, rounded. */
Function *gpu_narrow_products(Context *context, const Function *function);
/* Finds the order, and drops the operations that the entry makes. Only with `may_overlap` can the kernel
 * before still be running; with `must_wait`, a source that has no wait gets one. */
Function *gpu_order_grids(Context *context, Function *function, bool may_overlap, bool must_wait,
                          GridOrder *order);
/* Sets FLAG_NO_WRAP, and has the launcher test it. */
Function *gpu_bound_offsets(Specialisation *spec, const Function *function);
/* Sets FLAG_AGREED and FLAG_DIVERGENT. */
Function *gpu_keep_control_uniform(Context *context, const Function *function);
/* By op id: the accesses whose alignment hangs on scalars from memory, which a test at run time can read. */
const bool *gpu_find_testable_accesses(Context *context, const Function *function, const Contiguity *facts);
/* Has the launcher help with the divisions whose divisors it knows. */
Function *gpu_pass_divisors(Specialisation *spec, const Function *function);
/* Gives two versions to each copy or store whose alignment no assumption can show. It comes last, since a
 * further copy of the function would fold what keeps the versions' layouts apart. */
Function *gpu_version_accesses(const Specialisation *spec, const Function *function);
