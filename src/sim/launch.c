/* Checks a launch and schedules it.
 *
 * One block is resident for each SM, and their warps take turns. When all of them only spin on memory, more
 * blocks are let in, as a real device would have had room for them. */
#include <string.h>

#include "sim/matrix.h"
#include "sim/order.h"

enum {
    TURN_INSTRUCTIONS = 4096,
    MAX_THREADS = 1024,
    MAX_CLUSTER = 8,
    MAX_RESIDENT = 128,         /* clusters */
    POLLS_BEFORE_ADMITTING = 8, /* for each resident warp */
    POLLS_BEFORE_DEADLOCK = 100000,
};

typedef struct Schedule {
    Launch *launch;
    Cluster *resident[MAX_RESIDENT];
    int resident_count;
    uint64_t started, total; /* clusters */
} Schedule;

void launch_note_change(Launch *launch)
{
    launch->changes++;
    launch->idle_polls = launch->timed_polls = 0;
}

static uint32_t next_random(Simulator *sim)
{
    sim->random = sim->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(sim->random >> 33);
}

/* Gives each warp a turn. Other clusters can release none of their waits, so a round with no step is final.
 */
static void run_round(Launch *launch, Cluster *cluster)
{
    Simulator *sim = launch->sim;
    uint64_t seed = sim->options.seed, before = launch->retired;
    int count = launch->cluster_size * launch->warp_count,
        first = seed > 1 ? (int)(next_random(sim) % count) : 0;
    for (int turn = 0; turn < count; turn++) {
        int i = seed == 1 ? count - 1 - turn : (first + turn) % count;
        Warp *warp = &cluster->blocks[i / launch->warp_count].warps[i % launch->warp_count];
        /* A turn must be long enough to try every path. */
        warp_run(warp, seed > 1 ? WARP_LANES + (1 << next_random(sim) % 12) : TURN_INSTRUCTIONS);
    }
    if (launch->retired == before)
        fault_deadlock(cluster);
}

static void admit(Schedule *schedule)
{
    schedule->resident[schedule->resident_count] = cluster_create(schedule->launch, schedule->resident_count);
    schedule->resident_count++;
}

static void check_spinning(Schedule *schedule)
{
    Launch *launch = schedule->launch;
    const Cluster *spinner = NULL;
    for (int i = schedule->resident_count; i-- > 0;) {
        const Cluster *cluster = schedule->resident[i];
        if (!cluster->live_blocks)
            continue;
        if (!cluster->poller || cluster->polled_at != launch->changes)
            return;
        spinner = cluster;
    }
    if (schedule->started < schedule->total && schedule->resident_count < MAX_RESIDENT) {
        admit(schedule);
    } else if (spinner && launch->idle_polls - launch->timed_polls > POLLS_BEFORE_DEADLOCK) {
        Warp blamed = *spinner->poller;
        blamed.instruction = &launch->kernel->code[spinner->poll_pc];
        warp_fault(&blamed, SIM_FAULT_DEADLOCK,
                   "deadlock: every running program spins on memory that none of them changes%s",
                   schedule->started < schedule->total ? ", and the rest of the grid has no room to start"
                                                       : "");
    }
}

static void run_grid(Launch *launch)
{
    Schedule schedule = {.launch = launch};
    schedule.total = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2] / launch->cluster_size;
    do
        admit(&schedule);
    while ((uint64_t)schedule.resident_count < schedule.total && schedule.resident_count < MAX_RESIDENT &&
           (schedule.resident_count + 1) * launch->cluster_size <= launch->sim->options.sm_count);

    for (bool is_running = true; is_running;) {
        is_running = false;
        for (int i = 0; i < schedule.resident_count; i++) {
            Cluster *cluster = schedule.resident[i];
            if (!cluster->live_blocks && schedule.started < schedule.total)
                cluster_start(launch, cluster, schedule.started++);
            if (cluster->live_blocks) {
                run_round(launch, cluster);
                is_running = true;
            }
        }
        if (launch->idle_polls >
            (uint64_t)POLLS_BEFORE_ADMITTING * schedule.resident_count * launch->warp_count)
            check_spinning(&schedule);
    }
}

static uint64_t volume(const unsigned sides[3])
{
    uint64_t area = (uint64_t)sides[0] * sides[1];
    return area >> 32 ? UINT64_MAX : area * sides[2];
}

static void take_threads(Launch *launch, const unsigned block[3])
{
    const PtxKernel *kernel = launch->kernel;
    const unsigned *required = kernel->required_threads;
    uint64_t threads = volume(block),
             most = kernel->most_threads[0] ? volume(kernel->most_threads) : MAX_THREADS;
    if (threads == 0 || threads > most || threads > MAX_THREADS)
        fault_raise(launch->sim, SIM_FAULT_LAUNCH, "%s cannot run with a block of %u x %u x %u threads",
                    kernel->name, block[0], block[1], block[2]);
    if (required[0] && memcmp(required, block, sizeof kernel->required_threads) != 0)
        fault_raise(launch->sim, SIM_FAULT_LAUNCH,
                    "%s requires a block of %u x %u x %u threads, but is launched with %u x %u x %u",
                    kernel->name, required[0], required[1], required[2], block[0], block[1], block[2]);
    memcpy(launch->threads, block, sizeof launch->threads);
    launch->thread_count = (int)threads;
    launch->warp_count = (launch->thread_count + WARP_LANES - 1) / WARP_LANES;
}

static void take_cluster(Launch *launch, const CudaLaunchConfig *config)
{
    static const unsigned single[3] = {1, 1, 1};
    const PtxKernel *kernel = launch->kernel;
    const unsigned *required = kernel->required_cluster, *shape = required[0] ? required : single;
    for (unsigned i = 0; i < config->attribute_count; i++)
        if (config->attributes[i].id == CUDA_LAUNCH_CLUSTER_DIMENSION)
            shape = config->attributes[i].value.cluster;
    uint64_t size = volume(shape), most = launch->sim->options.compute_capability >= 90 ? MAX_CLUSTER : 1;
    if (size == 0 || size > most || (required[0] && memcmp(required, shape, sizeof single) != 0))
        fault_raise(launch->sim, SIM_FAULT_LAUNCH, "%s cannot run in clusters of %u x %u x %u blocks",
                    kernel->name, shape[0], shape[1], shape[2]);
    memcpy(launch->cluster_shape, shape, sizeof launch->cluster_shape);
    launch->cluster_size = (int)size;
}

static void take_grid(Launch *launch, const unsigned grid[3])
{
    static const unsigned most[3] = {INT32_MAX, 65535, 65535};
    for (int axis = 0; axis < 3; axis++) {
        if (grid[axis] == 0 || grid[axis] > most[axis])
            fault_raise(launch->sim, SIM_FAULT_LAUNCH, "axis %d of a grid takes 1 to %u blocks, not %u", axis,
                        most[axis], grid[axis]);
        if (grid[axis] % launch->cluster_shape[axis])
            fault_raise(launch->sim, SIM_FAULT_LAUNCH,
                        "a grid of %u blocks cannot be cut into clusters of %u", grid[axis],
                        launch->cluster_shape[axis]);
        launch->grid[axis] = grid[axis];
    }
}

static void take_arguments(Launch *launch, void **arguments)
{
    const PtxKernel *kernel = launch->kernel;
    if (kernel->parameter_count && !arguments)
        fault_raise(launch->sim, SIM_FAULT_LAUNCH, "%s is launched with no arguments", kernel->name);
    launch->parameters = POOL_NEW(launch->pool, uint8_t, kernel->parameter_bytes);
    for (int i = 0; i < kernel->parameter_count; i++)
        memcpy(launch->parameters + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].bytes);
}

void launch_run(Simulator *sim, const PtxKernel *kernel, const CudaLaunchConfig *config, void **arguments)
{
    Launch launch = {.sim = sim, .pool = &sim->launch_pool, .kernel = kernel};
    take_threads(&launch, config->block);
    take_cluster(&launch, config);
    take_grid(&launch, config->grid);
    take_arguments(&launch, arguments);
    if (config->shared_bytes > kernel->dynamic_limit)
        fault_raise(sim, SIM_FAULT_LAUNCH,
                    "%s is launched with %u bytes of dynamic shared memory, but is allowed %u", kernel->name,
                    config->shared_bytes, kernel->dynamic_limit);
    launch.shared_end = kernel->dynamic_start + config->shared_bytes;
    launch.actor_capacity = launch.cluster_size * (launch.warp_count * ACTORS_PER_WARP +
                                                   (kernel->uses_mbarriers ? MAX_MBARRIERS : 0));
    launch.scratch_clock = clock_create(&launch);
    launch.tile = POOL_NEW(launch.pool, TileB, 1);
    global_begin_launch(&launch);
    if (sim->options.collect_stats)
        stats_begin_launch(&launch);
    run_grid(&launch);
}
