/* The GPU passes on block IR, in the order in which gpu.c runs them. Dots' passes are in dot.h. */
#pragma once

#include "gpu/target/specialisation.h"
#include "ir/rewrite.h"

/* ---- Once for a kernel ---- */

/* Pads every length to a power of two. */
Function *gpu_pad(Context *context, const Function *function);
/* Turns the gathers whose indices only relabel and flip bits into OP_PICK. */
Function *gpu_find_static_shuffles(Context *context, const Function *function);

typedef struct Versions {
    VEC(Assumptions) specs;
} Versions;

/* What is worth assuming of the parameters, the best first. The last assumes nothing. */
Versions gpu_multiversion(Context *context, const Function *function, bool has_launcher);
Function *gpu_assume(Context *context, const Function *function, const Assumptions *assumptions);

/* ---- For each specialisation ---- */

/* Sets `warps` from the kernel's blocks and the user's advice. */
void gpu_choose_warps(Specialisation *spec, const Function *function, int advice);
/* Puts several tiny programs in each block, one to a warp, if the kernel suits that. */
void gpu_bundle(Specialisation *spec, const Function *function);
/* Gives the loads that feed wgmma to a producer: sets the specialisation's producer, consumer and channels.
 * False, with nothing changed, if it cannot. */
bool gpu_specialise_warps(Specialisation *spec, const Function *function);
/* Makes both partitions walk many programs, on a grid that just fills the GPU. */
void gpu_persist(Specialisation *spec);
/* Part of that: lets neighbouring programs share loads, of `total` programs on `room` blocks at a time. */
void gpu_multicast(Specialisation *spec, StepId total, StepId room);
/* Without a producer: copies what the dots of a loop read into buffers, some iterations ahead. */
Function *gpu_pipeline(Specialisation *spec, const Function *function);
/* Realigns the blocks of a row that may be misaligned, so that its vectors are not. */
Function *gpu_realign_rows(const Specialisation *spec, const Function *function);
bool gpu_can_realign_rows(Context *context, const Function *function);
/* Cuts the ragged vectors off a row that is reduced. */
Function *gpu_peel_rows(Specialisation *spec, const Function *function);
/* Walks rows that are too long for registers in chunks, and sets `warps` to suit. */
Function *gpu_chunk_long_rows(Specialisation *spec, const Function *function);
/* Part of that: asks the cache for the first bytes that a load will read in the program that takes this one's
 * place, where each SM holds `resident`. */
void gpu_prefetch_row(Rewriter *r, const Op *load, int resident, int bytes);
/* Skips the work on those parts of a row's block that lie past its bound. */
Function *gpu_skip_row_tails(const Specialisation *spec, const Function *function);
/* Gives two versions to each access that the realignment aligns only if a test holds. */
Function *gpu_test_alignments(const Specialisation *spec, const Function *function);
/* Starts the loads of a loop one iteration ahead, into registers. */
Function *gpu_load_ahead(const Specialisation *spec, const Function *function);
/* Keeps a sum that a loop carries in parts, one for each thread, and adds those after the loop. */
Function *gpu_sink_reductions(const Specialisation *spec, const Function *function);
/* Delays a loop's last wgmma by one iteration, so that it runs beside the work that feeds the next. */
Function *gpu_rotate_loops(const Specialisation *spec, const Function *function);
/* Places the waits for wgmmas, and the takes and releases of channel stages. */
Function *gpu_place_waits(const Specialisation *spec, const Function *function);
/* Keeps a buffer's results in registers, and stores them while the next buffer's wgmmas run. */
Function *gpu_overlap_epilogues(Specialisation *spec, const Function *function);
/* Gives two versions to each copy or store of a buffer whose alignment no guess can show. It comes last,
 * since a further copy of the function would fold what keeps the versions' layouts apart. */
Function *gpu_version_accesses(const Specialisation *spec, const Function *function);

/* ---- Shared by the passes ---- */

/* For each value, by id, the first dot whose operand is made from it by element-wise work and views. */
const Op **gpu_first_dots(Context *context, const Function *function);
/* The scalar test under which a pointer of a realigned row has aligned vectors; NULL if it has no such test.
 */
Value *gpu_alignment_test(const Value *pointer);
/* A guess at whether an operation of this code is among those that a value is computed from. Shifts within a
 * cache line do not count. */
bool gpu_depends_on(const Value *value, Opcode code);
/* The operand that a chain of transposes starts from. */
Value *gpu_before_permutes(Value *value);
/* Stores and loads that other programs can observe in time, barriers, and calls. */
const Op *gpu_find_synchronisation(Context *context, const Function *function, const Region *region);
/* The same, but for barriers. */
const Op *gpu_find_signal(Context *context, const Function *function, const Region *region);
