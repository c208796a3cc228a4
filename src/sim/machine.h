/* The state of the simulated device, and what its parts offer each other.
 *
 * A warp executes one instruction at a time for all its lanes. Asynchronous operations take effect at once,
 * but stay open in the vector clocks of order.h until a wait closes them, so any use that could have seen the
 * difference is a fault. A fault jumps straight out to the driver call. */
#pragma once

#include <setjmp.h>

#include "sim/module.h"

enum { WARP_LANES = 32, GROUP_WARPS = 4, BARRIER_COUNT = 16, MAX_MBARRIERS = 256 };
#define ALL_LANES UINT32_MAX

#define EACH_LANE(lane) for (int lane = 0; (lane) < WARP_LANES; (lane)++)
#define EACH_LANE_OF(lane, mask)                                                                          \
    for (uint32_t lane##_rest = (mask), lane; lane##_rest && ((lane) = __builtin_ctz(lane##_rest), true); \
         lane##_rest &= lane##_rest - 1)

/* A register. Bits above those of the type that reads it mean nothing. */
typedef uint64_t Lanes[WARP_LANES];

typedef struct Allocation {
    CudaAddress address;
    uint8_t *bytes; /* NULL once freed */
    size_t size, element_bytes;
    char *name;
    bool written;
    /* During a launch, the last store to each granule of 1 << granule_shift bytes; see global_races.c. */
    uint32_t *stores;
    int granule_shift;
} Allocation;

/* One entry of a vector clock: up to when an actor's accesses have happened before this point, and up to when
 * a proxy fence has followed them too. Under a warp's first actor, `waits` counts the mbarriers that it has
 * passed; any arrival hands that on, even one that releases no access. */
typedef struct Moment {
    uint32_t known, fenced, waits;
} Moment;

typedef enum AccessKind {
    ACCESS_NONE,
    ACCESS_LOAD,
    ACCESS_STORE,
    ACCESS_ATOMIC,
    ACCESS_MBARRIER,
    ACCESS_COPY,
    /* These go through the asynchronous proxy. */
    ACCESS_BULK_LOAD,
    ACCESS_BULK_STORE,
    ACCESS_WGMMA,
    ACCESS_TENSOR_MMA,
    ACCESS_TENSOR_LOAD,
    ACCESS_TENSOR_STORE,
} AccessKind;

/* Who touched some shared memory, and when. */
typedef struct Access {
    uint32_t time, pc;
    uint16_t actor;
    uint8_t lane, kind;
} Access;

/* The actors that a warp has in a vector clock. Lane 0 has its own, since it often signals alone. No GPU has
 * both wgmma and tcgen05.mma, so they share one. */
enum { ACTOR_LEADER, ACTOR_OTHERS, ACTOR_COPIES, ACTOR_BULK, ACTOR_WGMMA, ACTOR_TENSOR, ACTORS_PER_WARP };

enum { GROUP_HISTORY = 32 };

/* The asynchronous operations of one kind that a warp has issued. Each lane's time counts its own groups,
 * from 1, so that lanes which diverge and run one after the other still agree on it. */
typedef struct Stream {
    uint32_t done;      /* every operation up to this time has been waited for by the lane that issued it */
    uint32_t published; /* others may know of this time, so later operations must come after it */
    uint32_t closed[WARP_LANES], last_issued[WARP_LANES], last_done[WARP_LANES], commits[WARP_LANES];
    uint32_t group_ends[WARP_LANES][GROUP_HISTORY];
} Stream;

/* A warp's tcgen05 instructions: how many loads and stores, the first load and the first store that it has
 * not waited for or else 0, and how many commits. */
typedef struct TensorStream {
    uint32_t moves, first_open[2], commits;
    uint32_t fenced; /* the loads and stores that its next barrier releases */
} TensorStream;

/* What wgmma needs to know of a register. */
typedef struct RegisterUse {
    uint32_t held_until, holder_pc; /* the last wgmma that has it as an operand */
    bool is_accumulator;
    uint32_t written_at, writer_pc; /* by another instruction: 1 + the wgmma fences before it */
} RegisterUse;

/* The lanes of a warp that are at one instruction. */
typedef struct Path {
    uint32_t pc, lanes;
    bool is_parked;
} Path;

typedef enum Meeting { MEETING_NONE, MEETING_WAITING, MEETING_RELEASED } Meeting;

typedef struct Warp {
    struct Launch *launch;
    struct Block *block;
    int index; /* in its block */
    Lanes *registers;
    uint8_t *local;
    uint32_t program[3];
    uint32_t carry; /* a bit for each lane */

    Path paths[WARP_LANES];
    int path_count;
    uint32_t live;
    const PtxInstruction *instruction; /* being executed */
    uint32_t pc, active;               /* its index, and the lanes for which its guard holds */
    SimLineStats *stats;               /* of its line; NULL unless they are collected */

    Meeting meeting; /* with other warps, at a barrier or a wgmma */
    int barrier;
    uint32_t barrier_result;
    uint32_t cluster_arrivals;
    int register_budget; /* of setmaxnreg */

    int actor; /* the first of its own */
    uint32_t now;
    Moment *clock; /* what all its lanes know */
    bool has_fenced;
    Stream copies, bulk, wgmma;
    TensorStream tensor;
    Moment *tensor_clock;                  /* its clock at its last tcgen05.fence::after_thread_sync */
    RegisterUse *uses;                     /* NULL in a kernel without wgmma */
    uint32_t wgmma_fences, fences_at_wait; /* so far, and at its last wgmma.wait_group */
} Warp;

typedef struct Barrier {
    uint32_t arrived; /* a bit for each warp */
    uint32_t threads; /* that it awaits; 0 for all that have not exited */
    uint32_t votes, voters;
    Moment *clock;
} Barrier;

/* A warp's wait for the phase before the current one. */
typedef struct Passage {
    uint32_t waits, pc; /* the first is 0 if there was none */
} Passage;

typedef struct Mbarrier {
    uint32_t offset;
    bool is_valid, is_fenced;
    int count, pending;
    int64_t pending_bytes;
    uint32_t phase;
    int actor;     /* stands for the copies that signal it */
    uint32_t time; /* of the current phase, in that actor's clock */
    Access init;
    Moment *arrived, *completed;
    const Warp *warps; /* of its block */
    Passage *passages; /* for each of them */
} Mbarrier;

typedef struct Block {
    struct Cluster *cluster;
    int rank;
    uint32_t id[3], serial;
    Warp *warps;
    int live_warps;
    uint8_t *shared; /* indexed by address */
    struct Shadow *shadow;
    struct TensorMemory *tensor_memory; /* NULL in a kernel without tcgen05 */
    Barrier barriers[BARRIER_COUNT];
    Mbarrier *mbarriers;
    int mbarrier_count;
    int spare_registers; /* for a thread of one warp */
    Access *last_uses;   /* of its memory by each actor that could outlive it */
    Moment *exit_clock;
} Block;

typedef struct Cluster {
    Block *blocks;
    int slot, live_blocks;
    int actor_count;
    uint32_t barrier_phase;
    Moment *arrived, *completed;
    uint64_t polled_at; /* the launch's `changes` when it last polled memory in vain */
    const Warp *poller;
    uint32_t poll_pc;
} Cluster;

typedef struct Launch {
    Simulator *sim;
    SimPool *pool;
    const PtxKernel *kernel;
    uint32_t grid[3], threads[3], cluster_shape[3];
    int thread_count, warp_count, cluster_size; /* the first two of a block */
    uint32_t shared_end;
    uint8_t *parameters;
    int actor_capacity;
    Moment *scratch_clock; /* for wgmma */
    struct TileB *tile;    /* likewise, and for mma */
    size_t *stats_rows;    /* of each instruction */
    uint64_t retired;      /* instructions */
    uint64_t changes;      /* events that a spinning program could be waiting for */
    uint64_t idle_polls;   /* since the last of them */
    uint64_t timed_polls;  /* how many of `idle_polls` came before a clock was read, and so may time out */
    struct StoreLog *store_log;
} Launch;

enum { MESSAGE_BYTES = 512, DETAIL_BYTES = 8192, FILE_NAME_BYTES = 4096 };

typedef struct LocationText {
    char file[FILE_NAME_BYTES], ptx[MESSAGE_BYTES];
} LocationText;

struct Simulator {
    SimOptions options;
    unsigned long long id;
    uint64_t random;
    jmp_buf escape;
    SimPool pool, launch_pool;
    PtxModule *modules;
    Allocation *allocations;
    size_t allocation_count;

    bool has_fault;
    SimFault fault;
    char message[MESSAGE_BYTES], detail[DETAIL_BYTES];
    LocationText at_text, other_text;

    SimLineStats *stats, *sorted_stats;
    size_t stats_count, sorted_count;
};

/* How an instruction ended. A blocked one is tried again; one that polled lets others run next. */
typedef enum Outcome { OUTCOME_DONE, OUTCOME_BLOCKED, OUTCOME_POLLED, OUTCOME_JUMPED } Outcome;

typedef Outcome Executor(Warp *warp, const PtxInstruction *instruction);
Executor execute_address, execute_arithmetic, execute_assertfail, execute_atomic, execute_barrier,
    execute_branch, execute_bulk_copy, execute_call, execute_cluster_barrier, execute_compare,
    execute_convert, execute_copy, execute_elect, execute_exit, execute_fence, execute_floating,
    execute_group, execute_integer, execute_load, execute_mbarrier_init, execute_mbarrier_update,
    execute_mbarrier_wait, execute_mma, execute_move, execute_move_matrix, execute_nothing, execute_program,
    execute_query, execute_select, execute_setmaxnreg, execute_shuffle, execute_store,
    execute_tensor_allocation, execute_tensor_commit, execute_tensor_copy, execute_tensor_mma,
    execute_tensor_move, execute_tensor_order, execute_transpose_matrix, execute_trap, execute_vote,
    execute_vprintf, execute_warp_sync, execute_wgmma;

/* The lanes of operand `index` of the instruction being executed. */
static inline uint64_t *operand_lanes(const Warp *warp, int index)
{
    return warp->registers[warp->instruction->operands[index].first];
}

static inline uint64_t operand_address(const Warp *warp, int index, uint32_t lane)
{
    return operand_lanes(warp, index)[lane] + (uint64_t)warp->instruction->operands[index].value;
}

/* warp.c */
void warp_run(Warp *warp, int instructions);
/* Sets the active lanes of a register. */
void warp_write(Warp *warp, int target, const Lanes values);
/* The lanes in which a predicate operand holds. */
uint32_t warp_predicate(const Warp *warp, int index);
/* The value of an operand that every active lane must agree on. */
uint64_t warp_uniform(const Warp *warp, int index, PtxType type);
/* The registers of an operand that must list `count`. */
const int *warp_list(const Warp *warp, int index, int count);

/* launch.c */
void launch_run(Simulator *sim, const PtxKernel *kernel, const CudaLaunchConfig *config, void **arguments);
void launch_note_change(Launch *launch);

/* block.c */
Cluster *cluster_create(Launch *launch, int slot);
void cluster_start(Launch *launch, Cluster *cluster, uint64_t index);
void block_retire_warp(Warp *warp);

/* barriers.c: lets go whoever waited only for a warp that has now exited. */
void barriers_note_exit(Warp *warp);

/* mbarrier.c */
Mbarrier *mbarrier_find(const Block *block, uint32_t offset);
/* The valid mbarrier there, for a bulk copy that one lane of the warp issues. */
Mbarrier *mbarrier_for_copy(Warp *warp, uint32_t lane, Block *block, uint32_t offset);
void mbarrier_complete_bytes(Warp *warp, Mbarrier *mbarrier, uint32_t bytes);

/* wgmma.c: checks and records the registers of any other instruction. */
void wgmma_watch_registers(Warp *warp, const PtxInstruction *instruction);

/* memory.c: NULL when the host has no memory. It stays valid until the next allocation. */
Allocation *memory_allocate(Simulator *sim, size_t size);

/* fault.c */
void fault_locate(Simulator *sim, const PtxModule *module, const PtxInstruction *instruction);
/* Gives the next fault a second location. */
void fault_note(const Launch *launch, uint32_t pc, const char *note);
_Noreturn void fault_raise(Simulator *sim, SimFaultKind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* At the instruction being executed. The message gains the program's id. */
_Noreturn void warp_fault(const Warp *warp, SimFaultKind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* For a mix of types and modifiers that has no meaning here. */
_Noreturn void warp_refuse(const Warp *warp);
_Noreturn void fault_deadlock(Cluster *cluster);

typedef struct ShortText {
    char text[128];
} ShortText;

ShortText program_text(const Launch *launch, const uint32_t program[3]);

/* stats.c */
void stats_begin_launch(Launch *launch);
void stats_end_launch(Simulator *sim);
/* One instruction's accesses, of `sizes[i]` bytes each. `width` is the size of the instruction's own. */
void stats_count_global(SimLineStats *stats, const uint64_t *addresses, const uint32_t *sizes, int count,
                        uint32_t width);
void stats_count_shared(SimLineStats *stats, const uint64_t *addresses, uint32_t lanes, uint32_t width);
