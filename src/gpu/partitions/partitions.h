/* Warp specialisation, and the passes that build on it. */
#pragma once

#include "gpu/target/specialisation.h"

typedef struct PartitionPlan PartitionPlan;

/* What the choice of a schedule needs to know of a plan. */
typedef struct PartitionNeeds {
    int inner_bytes,
        outer_bytes; /* of one stage of each load channel: in the dots' loops, and outside them */
    int store_bytes; /* of the stores that TMA can make */
    int sent_bytes;  /* of the operands that the computing warps send to products in tensor memory */
    bool has_tma, has_copies, has_products;
    bool speculates;        /* some usual launches rule out one of its tensor maps */
    bool has_loaded_bounds; /* a mask of a TMA load depends on memory, so its boxes may often fail their test
                             */
    bool may_persist;
} PartitionNeeds;

/* Finds the accesses that other warps can make. NULL, with a remark, if there are none worth it. With `room`,
 * the shared memory for all the buffers, it speculates: it also takes tiles that may wrap, and those that an
 * epilogue reads if they fit. */
PartitionPlan *gpu_plan_partitions(Specialisation *spec, const Function *function, TmaUse tma, int room,
                                   PartitionNeeds *needs);
/* Makes the partitions and their channels. False, with a remark, if one would have to compute a block. */
bool gpu_specialise_warps(Specialisation *spec, PartitionPlan *plan);
/* Deals the programs out to CTAs, as the schedule's persistence and band say. */
void gpu_map_programs(Specialisation *spec);
/* Places the multiplying partition's waits, and lets its products run ahead of the computing warps. */
void gpu_overlap_products(const PartitionPlan *plan);
/* Keeps a tile's results in registers, and stores them while the next tile's wgmmas run. */
Function *gpu_overlap_epilogues(Specialisation *spec, const Function *function);
