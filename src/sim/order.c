/* Vector clocks, and the instructions that only move them: fences, commits and waits. */
#include "sim/order.h"

#include <string.h>

static void raise_to(uint32_t *time, uint32_t other)
{
    if (*time < other)
        *time = other;
}

Moment *clock_create(Launch *launch)
{
    return POOL_NEW(launch->pool, Moment, launch->actor_capacity);
}

void clock_clear(const Cluster *cluster, Moment *clock)
{
    memset(clock, 0, cluster->actor_count * sizeof *clock);
}

void clock_join(const Cluster *cluster, Moment *into, const Moment *from)
{
    for (int actor = 0; actor < cluster->actor_count; actor++) {
        raise_to(&into[actor].known, from[actor].known);
        raise_to(&into[actor].fenced, from[actor].fenced);
        raise_to(&into[actor].waits, from[actor].waits);
    }
}

void clock_join_waits(const Cluster *cluster, Moment *into, const Moment *from)
{
    for (int actor = 0; actor < cluster->actor_count; actor++)
        raise_to(&into[actor].waits, from[actor].waits);
}

/* Lanes that signal apart from the others do not answer for the others' copies. */
static uint32_t done_by(const Stream *stream, uint32_t lanes)
{
    uint32_t done = stream->done;
    EACH_LANE_OF(lane, lanes == ALL_LANES ? 0 : lanes)
        raise_to(&done, stream->last_done[lane]);
    return done;
}

static bool others_have_published(const Stream *stream)
{
    EACH_LANE_OF(lane, ~1u)
        if (stream->last_issued[lane] > stream->published)
            return false;
    return true;
}

/* Up to when these lanes know the warp's own actors, beyond what all its lanes do. Any lane but 0 stands for
 * all such lanes, which can hide a race between two of them but never invents one. */
static uint32_t own_time(const Warp *warp, uint32_t lanes, int actor)
{
    const Stream *stream = actor == ACTOR_COPIES ? &warp->copies : &warp->bulk;
    switch (actor) {
    case ACTOR_LEADER:
        return lanes & 1 ? warp->now : 0;
    case ACTOR_OTHERS:
        return lanes & ~1u ? warp->now : 0;
    default:
        return (lanes & ~1u) || others_have_published(stream) ? done_by(stream, lanes) : 0;
    }
}

static void publish_own(Warp *warp, uint32_t lanes, Moment *into)
{
    for (int actor = 0; actor < ACTOR_WGMMA; actor++)
        raise_to(&into[warp->actor + actor].known, own_time(warp, lanes, actor));
    if (lanes == ALL_LANES)
        raise_to(&into[warp->actor + ACTOR_TENSOR].known, warp->tensor.fenced);
    raise_to(&warp->copies.published, own_time(warp, lanes, ACTOR_COPIES));
    raise_to(&warp->bulk.published, own_time(warp, lanes, ACTOR_BULK));
    warp->now++;
}

void order_sync_lanes(Warp *warp)
{
    publish_own(warp, ALL_LANES, warp->clock);
}

void order_release(Warp *warp, uint32_t lanes, Moment *into)
{
    clock_join(warp->block->cluster, into, warp->clock);
    publish_own(warp, lanes, into);
}

Access access_by_lane(const Warp *warp, uint32_t lane, AccessKind kind)
{
    return (Access){warp->now, warp->pc, warp->actor + (lane ? ACTOR_OTHERS : ACTOR_LEADER), lane, kind};
}

/* Beyond its warp's clock, a lane knows its own accesses, and those of its copies that it has waited for. PTX
 * does not say which lane makes which access of an ldmatrix or stmatrix, so those are nobody's own. */
bool order_covers(const Accessor *accessor, Access earlier)
{
    if (accessor->clock[earlier.actor].known >= earlier.time)
        return true;
    const Warp *warp = accessor->warp;
    int own = earlier.actor - warp->actor, lane = accessor->access.lane;
    if (own < 0 || own >= ACTOR_WGMMA || earlier.lane != lane || lane >= LANE_WARP)
        return false;
    return own < ACTOR_COPIES ||
           (own == ACTOR_COPIES ? &warp->copies : &warp->bulk)->last_done[lane] >= earlier.time;
}

const char *access_name(AccessKind kind)
{
    static const char *const names[] = {
        [ACCESS_LOAD] = "load",
        [ACCESS_STORE] = "store",
        [ACCESS_ATOMIC] = "atomic",
        [ACCESS_MBARRIER] = "mbarrier operation",
        [ACCESS_COPY] = "cp.async",
        [ACCESS_BULK_LOAD] = "TMA load",
        [ACCESS_BULK_STORE] = "TMA store",
        [ACCESS_WGMMA] = "wgmma",
        [ACCESS_TENSOR_MMA] = "tcgen05.mma",
        [ACCESS_TENSOR_LOAD] = "tcgen05.ld",
        [ACCESS_TENSOR_STORE] = "tcgen05.st",
    };
    return names[kind];
}

static _Noreturn void refuse_exit(const Warp *warp, const Block *block, Access access)
{
    fault_note(warp->launch, access.pc, "it is issued here");
    warp_fault(warp, SIM_FAULT_MISSING_WAIT,
               "block %u may exit while a %s still uses its shared memory: a wait is missing", block->serial,
               access_name(access.kind));
}

void order_must_outlive(const Warp *warp, Block *block, Access access)
{
    if (block->live_warps == 0)
        refuse_exit(warp, block, access);
    block->last_uses[access.actor] = access;
}

void order_check_exit(Warp *last)
{
    const Block *block = last->block;
    for (int actor = 0; actor < block->cluster->actor_count; actor++)
        if (block->last_uses[actor].time > block->exit_clock[actor].known)
            refuse_exit(last, block, block->last_uses[actor]);
}

uint32_t stream_time(const Stream *stream, uint32_t lane)
{
    return 1 + (stream->closed[lane] > stream->published ? stream->closed[lane] : stream->published);
}

uint32_t stream_issue(Stream *stream, uint32_t lanes)
{
    EACH_LANE_OF(lane, lanes) {
        uint32_t time = stream_time(stream, lane);
        if (stream->last_done[lane] >= stream->last_issued[lane])
            stream->last_done[lane] = time - 1;
        if (stream->done >= time)
            stream->done = time - 1;
        stream->last_issued[lane] = time;
    }
    return stream_time(stream, __builtin_ctz(lanes));
}

void stream_vouch(Stream *stream, uint32_t lanes, Moment *into)
{
    EACH_LANE_OF(lane, lanes)
        raise_to(&into->known, stream->last_issued[lane]);
    raise_to(&stream->published, into->known);
}

static void stream_commit(Stream *stream, uint32_t lanes)
{
    EACH_LANE_OF(lane, lanes) {
        stream->closed[lane] = stream_time(stream, lane);
        stream->group_ends[lane][stream->commits[lane]++ % GROUP_HISTORY] = stream->closed[lane];
    }
}

/* Until at most `pending` of each lane's groups are open. */
static void stream_wait(const Warp *warp, Stream *stream, uint64_t pending)
{
    if (pending >= GROUP_HISTORY)
        warp_refuse(warp);
    EACH_LANE_OF(lane, warp->active)
        if (stream->commits[lane] > pending)
            raise_to(&stream->last_done[lane],
                     stream->group_ends[lane][(stream->commits[lane] - pending - 1) % GROUP_HISTORY]);
    EACH_LANE(lane)
        raise_to(&stream->done, stream->last_done[lane]);
    EACH_LANE(lane)
        if (stream->last_done[lane] < stream->last_issued[lane] && stream->last_done[lane] < stream->done)
            stream->done = stream->last_done[lane];
}

Outcome execute_group(Warp *warp, const PtxInstruction *instruction)
{
    PtxOpcode opcode = instruction->opcode;
    bool is_wgmma = opcode == DO_WGMMA_COMMIT || opcode == DO_WGMMA_WAIT;
    Stream *stream = is_wgmma                                             ? &warp->wgmma
                     : opcode == DO_BULK_COMMIT || opcode == DO_BULK_WAIT ? &warp->bulk
                                                                          : &warp->copies;
    if (instruction->operand_count == 0)
        stream_commit(stream, warp->active);
    if (instruction->operand_count == 1 || opcode == DO_COPY_WAIT_ALL)
        stream_wait(warp, stream, instruction->operand_count ? (uint64_t)instruction->operands[0].value : 0);
    /* A wgmma is one operation of its warpgroup, kept under the first warp's actor. */
    if (opcode == DO_WGMMA_WAIT) {
        raise_to(&warp->clock[(warp - warp->index % GROUP_WARPS)->actor + ACTOR_WGMMA].known, stream->done);
        warp->fences_at_wait = warp->wgmma_fences;
    }
    return OUTCOME_DONE;
}

Outcome execute_warp_sync(Warp *warp, const PtxInstruction *instruction)
{
    (void)instruction;
    order_sync_lanes(warp);
    return OUTCOME_DONE;
}

/* A proxy fence covers every write that has happened before it, whichever thread made it. */
static void fence_proxy(Warp *warp)
{
    for (int actor = 0; actor < warp->block->cluster->actor_count; actor++)
        raise_to(&warp->clock[actor].fenced, warp->clock[actor].known);
    for (int actor = 0; actor < ACTOR_WGMMA; actor++)
        raise_to(&warp->clock[warp->actor + actor].fenced, own_time(warp, warp->active, actor));
    warp->now++;
}

static void fence_mbarriers(Warp *warp)
{
    Block *block = warp->block;
    for (int i = 0; i < block->mbarrier_count; i++) {
        Mbarrier *mbarrier = &block->mbarriers[i];
        Access init = mbarrier->init;
        bool is_own =
            init.actor / ACTORS_PER_WARP == warp->actor / ACTORS_PER_WARP && (warp->active >> init.lane & 1);
        mbarrier->is_fenced |= is_own || warp->clock[init.actor].known >= init.time;
    }
}

Outcome execute_fence(Warp *warp, const PtxInstruction *instruction)
{
    PtxOpcode opcode = instruction->opcode;
    if (opcode == DO_WGMMA_FENCE) {
        warp->wgmma_fences++;
        return OUTCOME_DONE;
    }
    bool is_proxy = opcode == DO_FENCE_PROXY && instruction->spaces[0] != SPACE_GLOBAL;
    if (is_proxy)
        fence_proxy(warp);
    if (is_proxy || opcode == DO_FENCE_INIT)
        fence_mbarriers(warp);
    warp->has_fenced |= opcode != DO_FENCE_PROXY;
    return OUTCOME_DONE;
}
