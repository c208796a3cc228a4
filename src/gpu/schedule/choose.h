/* The one place that chooses a schedule. */
#pragma once

#include "gpu/partitions/partitions.h"

/* The grids that an entry is for. A thin one has too few programs to fill the SMs. */
typedef enum GridSize { GRID_ANY, GRID_EITHER, GRID_THIN } GridSize;

/* What a schedule is chosen from, besides the kernel. */
typedef struct Advice {
    int num_warps, num_stages; /* the source's; 0 for none */
    Schedule request;
    int buffer_bytes; /* the most that pipelines may take of a whole SM's shared memory */
    int spare_bytes;  /* that they may take besides, if they leave them to other uses after their loops */
    bool may_pack;
    bool is_cramped; /* the kernel has not fitted in shared memory */
    Frugality frugal;
    bool spills_heavily; /* as ptxas has reported */
    GridSize grid;       /* with GRID_EITHER, the schedule may leave thin grids to another entry */
    bool keeps_loops;    /* unrolling them further for a thin grid would change the order of a sum */
} Advice;

/* Set the parts of the specialisation's schedule that change the kernel's blocks, in this order. */
void gpu_choose_programs(Specialisation *spec, const Function *function, const Advice *advice);
void gpu_choose_tiling(Specialisation *spec, const Function *function, const Advice *advice);
/* Sets the rest of the specialisation's schedule. Returns the plan of its partitions if it specialises the
 * warps, or NULL. */
PartitionPlan *gpu_choose_schedule(Specialisation *spec, const Function *function, const Advice *advice);
