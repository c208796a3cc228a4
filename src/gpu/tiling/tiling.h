/* Passes that change how the source cuts up its work. */
#pragma once

#include "gpu/target/specialisation.h"

enum { MOST_MERGED = 8 };

/* Of one iteration of the loops that only add up products. */
typedef struct LoopShape {
    int most_merged; /* 1 if there is no such loop */
    int k_bytes;     /* of an operand's rows */
    int loaded_bytes;
    int computed_bytes; /* of the largest operand that is not loaded as it is */
} LoopShape;

/* Of one program, beside its neighbours along the first axis of the grid. */
typedef struct ProgramShape {
    int most_merged;
    const Op *culprit;           /* that makes it 1; may be NULL */
    int own_bytes, shared_bytes; /* of the accesses that differ between neighbours, and of the others */
    /* Of the largest access whose runs are shorter than a cache line, and go on in the next program. */
    int short_bytes, run_bytes;
    int64_t programs;    /* that a constant bound on their indices leaves with work; or 0 */
    bool has_other_axes; /* the kernel reads their ids too */
    bool merges_dot, masks_branch;
    bool masks_slow_path; /* a branch that a reduction steers, such as the one for large angles in `sin` */
} ProgramShape;

ProgramShape gpu_measure_programs(Specialisation *spec, const Function *function);
Function *gpu_merge_programs(Specialisation *spec, const Function *function);
Function *gpu_show_groups(Specialisation *spec, const Function *function);
Function *gpu_compact_loads(Context *context, const Function *function);
Function *gpu_share_loads(Specialisation *spec, const Function *function);
LoopShape gpu_measure_products(Specialisation *spec, const Function *function);
Function *gpu_merge_iterations(Specialisation *spec, const Function *function);
Function *gpu_split_iterations(Specialisation *spec, const Function *function);

GridUse gpu_read_grid(Context *context, const Function *function);
