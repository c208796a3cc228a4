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

Function *gpu_compact_loads(Context *context, const Function *function);
Function *gpu_share_loads(Specialisation *spec, const Function *function);
LoopShape gpu_measure_products(Specialisation *spec, const Function *function);
Function *gpu_merge_iterations(Specialisation *spec, const Function *function);
Function *gpu_split_iterations(Specialisation *spec, const Function *function);

GridUse gpu_read_grid(Context *context, const Function *function);
