/* The life of blocks. A cluster's storage is made once, and serves one cluster of the grid after another. */
#include <string.h>

#include "sim/tensor_memory.h"

static void create_warp(Launch *launch, Block *block, int index)
{
    const PtxKernel *kernel = launch->kernel;
    Warp *warp = &block->warps[index];
    warp->launch = launch;
    warp->block = block;
    warp->index = index;
    warp->actor = (block->rank * launch->warp_count + index) * ACTORS_PER_WARP;
    warp->clock = clock_create(launch);
    warp->tensor_clock = kernel->uses_tensor_memory ? clock_create(launch) : NULL;
    warp->local = sim_pool_take(launch->pool, kernel->local_bytes, WARP_LANES);
    warp->uses = kernel->uses_wgmma ? POOL_NEW(launch->pool, RegisterUse, kernel->register_count) : NULL;
    /* A register that nothing wrote holds a NaN of every format, so that its use shows. */
    warp->registers = sim_pool_take(launch->pool, kernel->register_count, sizeof(Lanes));
    memset(warp->registers, 0xFF, kernel->register_count * sizeof(Lanes));
    for (int i = 0; i < kernel->preset_count; i++)
        EACH_LANE(lane)
            warp->registers[kernel->presets[i].target][lane] = kernel->presets[i].value;
}

static void create_block(Launch *launch, Cluster *cluster, int rank)
{
    Block *block = &cluster->blocks[rank];
    block->cluster = cluster;
    block->rank = rank;
    block->shared = POOL_NEW(launch->pool, uint8_t, launch->shared_end);
    block->shadow = shadow_create(launch);
    block->tensor_memory = launch->kernel->uses_tensor_memory ? tensor_memory_create(launch) : NULL;
    block->last_uses = POOL_NEW(launch->pool, Access, launch->actor_capacity);
    block->exit_clock = clock_create(launch);
    block->mbarriers = POOL_NEW(launch->pool, Mbarrier, launch->kernel->uses_mbarriers ? MAX_MBARRIERS : 0);
    block->warps = POOL_NEW(launch->pool, Warp, launch->warp_count);
    for (int i = 0; i < launch->warp_count; i++)
        create_warp(launch, block, i);
}

Cluster *cluster_create(Launch *launch, int slot)
{
    Cluster *cluster = POOL_NEW(launch->pool, Cluster, 1);
    cluster->slot = slot;
    cluster->arrived = clock_create(launch);
    cluster->completed = clock_create(launch);
    cluster->blocks = POOL_NEW(launch->pool, Block, launch->cluster_size);
    for (int rank = 0; rank < launch->cluster_size; rank++)
        create_block(launch, cluster, rank);
    return cluster;
}

static uint32_t coordinate(uint64_t index, const uint32_t sides[3], uint64_t axis)
{
    for (uint64_t i = 0; i < axis; i++)
        index /= sides[i];
    return (uint32_t)(index % sides[axis]);
}

static uint64_t preset_value(const Warp *warp, const Preset *preset, int lane)
{
    const Launch *launch = warp->launch;
    const Block *block = warp->block;
    uint64_t axis = preset->value, shared = ((uint64_t)block->rank << SHARED_RANK_SHIFT) + preset->value;
    uint32_t own = 1u << lane;
    switch (preset->kind) {
    case PRESET_TID:
        return coordinate(warp->index * WARP_LANES + lane, launch->threads, axis);
    case PRESET_NTID:
        return launch->threads[axis];
    case PRESET_CTAID:
        return block->id[axis];
    case PRESET_NCTAID:
        return launch->grid[axis];
    case PRESET_CLUSTERID:
        return block->id[axis] / launch->cluster_shape[axis];
    case PRESET_NCLUSTERID:
        return launch->grid[axis] / launch->cluster_shape[axis];
    case PRESET_CLUSTER_CTAID:
        return block->id[axis] % launch->cluster_shape[axis];
    case PRESET_CLUSTER_NCTAID:
        return launch->cluster_shape[axis];
    case PRESET_CLUSTER_CTARANK:
        return block->rank;
    case PRESET_CLUSTER_NCTARANK:
        return launch->cluster_size;
    case PRESET_LANEID:
        return lane;
    case PRESET_WARPID:
        return warp->index;
    case PRESET_WARP_SIZE:
        return WARP_LANES;
    case PRESET_SMID:
        return (block->cluster->slot * launch->cluster_size + block->rank) % launch->sim->options.sm_count;
    case PRESET_NSMID:
        return launch->sim->options.sm_count;
    case PRESET_LANEMASK_EQ:
        return own;
    case PRESET_LANEMASK_LT:
        return own - 1;
    case PRESET_LANEMASK_LE:
        return own | (own - 1);
    case PRESET_LANEMASK_GT:
        return ~(own | (own - 1));
    case PRESET_LANEMASK_GE:
        return ~(own - 1);
    case PRESET_DYNAMIC_BYTES:
        return launch->shared_end - launch->kernel->dynamic_start;
    case PRESET_SHARED:
        return shared;
    case PRESET_DYNAMIC:
        return shared + launch->kernel->dynamic_start;
    default:
        return preset->value;
    }
}

/* What ptxas gives each thread of a kernel that uses setmaxnreg: all that its launch bounds allow. */
static int entry_registers(const Launch *launch)
{
    enum { REGISTER_FILE = 65536, MOST = 256 };
    const PtxKernel *kernel = launch->kernel;
    int blocks = kernel->fewest_blocks ? (int)kernel->fewest_blocks : 1;
    int fitting = REGISTER_FILE / (launch->warp_count * WARP_LANES * blocks) / 8 * 8;
    int limit = kernel->most_registers ? (int)kernel->most_registers : MOST;
    return fitting < limit ? fitting : limit;
}

static void start_warp(Warp *warp)
{
    const Launch *launch = warp->launch;
    const PtxKernel *kernel = launch->kernel;
    int threads = launch->thread_count - warp->index * WARP_LANES;
    warp->live = threads >= WARP_LANES ? ALL_LANES : (1u << threads) - 1;
    warp->paths[0] = (Path){0, warp->live, false};
    warp->path_count = 1;
    memcpy(warp->program, warp->block->id, sizeof warp->program);
    warp->meeting = MEETING_NONE;
    warp->cluster_arrivals = warp->wgmma_fences = warp->fences_at_wait = 0;
    warp->register_budget = entry_registers(launch);
    warp->now = 1;
    warp->has_fenced = false;
    clock_clear(warp->block->cluster, warp->clock);
    warp->tensor = (TensorStream){0};
    if (warp->tensor_clock)
        clock_clear(warp->block->cluster, warp->tensor_clock);
    Stream *streams[] = {&warp->copies, &warp->bulk, &warp->wgmma};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++)
        memset(streams[i], 0, offsetof(Stream, group_ends));
    if (warp->uses)
        memset(warp->uses, 0, kernel->register_count * sizeof *warp->uses);
    for (int i = 0; i < kernel->preset_count; i++)
        for (int lane = 0; lane < WARP_LANES && kernel->presets[i].kind != PRESET_NUMBER; lane++)
            warp->registers[kernel->presets[i].target][lane] = preset_value(warp, &kernel->presets[i], lane);
}

static void start_block(Launch *launch, Block *block)
{
    const Cluster *cluster = block->cluster;
    global_note_block(launch, block);
    block->live_warps = launch->warp_count;
    block->spare_registers = 0;
    shadow_clear(launch, block->shadow);
    clock_clear(cluster, block->exit_clock);
    memset(block->last_uses, 0, cluster->actor_count * sizeof *block->last_uses);
    for (Barrier *barrier = block->barriers; barrier < block->barriers + BARRIER_COUNT; barrier++) {
        *barrier = (Barrier){.clock = barrier->clock};
        if (barrier->clock)
            clock_clear(cluster, barrier->clock);
    }
    for (int i = 0; i < block->mbarrier_count; i++) {
        clock_clear(cluster, block->mbarriers[i].arrived);
        clock_clear(cluster, block->mbarriers[i].completed);
    }
    block->mbarrier_count = 0;
    for (int i = 0; i < launch->warp_count; i++)
        start_warp(&block->warps[i]);
}

void cluster_start(Launch *launch, Cluster *cluster, uint64_t index)
{
    uint32_t clusters[3];
    for (int axis = 0; axis < 3; axis++)
        clusters[axis] = launch->grid[axis] / launch->cluster_shape[axis];
    for (int rank = 0; rank < launch->cluster_size; rank++) {
        Block *block = &cluster->blocks[rank];
        for (int axis = 0; axis < 3; axis++)
            block->id[axis] = coordinate(index, clusters, axis) * launch->cluster_shape[axis] +
                              coordinate(rank, launch->cluster_shape, axis);
        start_block(launch, block);
    }
    clock_clear(cluster, cluster->arrived);
    clock_clear(cluster, cluster->completed);
    /* Only now, so that the clocks were cleared of the last cluster's mbarriers too. */
    cluster->actor_count = launch->cluster_size * launch->warp_count * ACTORS_PER_WARP;
    cluster->live_blocks = launch->cluster_size;
    cluster->barrier_phase = 0;
    cluster->poller = NULL;
}

void block_retire_warp(Warp *warp)
{
    Block *block = warp->block;
    order_release(warp, ALL_LANES, block->exit_clock);
    block->spare_registers += warp->register_budget;
    block->live_warps--;
    barriers_note_exit(warp);
    launch_note_change(warp->launch);
    if (block->live_warps == 0) {
        order_check_exit(warp);
        if (block->tensor_memory)
            tensor_memory_check_exit(warp);
        block->cluster->live_blocks--;
    }
}
