/* Passes on the long rows of kernels with no dot, in the order in which they run. */
#pragma once

#include "gpu/target/specialisation.h"

/* Realigns the blocks of rows that may be misaligned, so that their vectors are not. */
Function *gpu_realign_rows(const Specialisation *spec, const Function *function);
bool gpu_can_realign_rows(Context *context, const Function *function);
/* Cuts the ragged vectors off rows that are reduced. */
Function *gpu_peel_rows(Specialisation *spec, const Function *function);

/* The elements of the kernel's rows, if those are too long for registers and can be walked in chunks; else 0.
 */
int gpu_long_row_elements(const Specialisation *spec, const Function *function);
Function *gpu_chunk_long_rows(Specialisation *spec, const Function *function);
/* Skips the work on those parts of a row's block that lie past its bound. */
Function *gpu_skip_row_tails(Specialisation *spec, const Function *function);
/* Gives two versions to each access that the realignment aligns only if a test holds. */
Function *gpu_test_alignments(const Specialisation *spec, const Function *function);
/* Prefetches a program's first loads before it waits for the kernel before it. */
Function *gpu_give_head_start(Specialisation *spec, const Function *function);

/* The test under which a pointer of a realigned row has aligned vectors; NULL if it has no such test. */
Value *gpu_alignment_test(const Value *pointer);
