/* The cost model. Latency is hidden by other warps, so it compares schedules by how many CTAs an SM can hold,
 * and by whether an iteration has enough work to repay warps that only load. A request is followed wherever
 * the kernel allows it. The thresholds are fitted to timings on Hopper, so GPUs without its wgmma mostly keep
 * the source's stages. */
#include "gpu/layout/pressure.h"
#include "gpu/loops/loops.h"
#include "gpu/schedule/survey.h"
#include "gpu/tiling/tiling.h"

enum {
    MANY_STAGES = 4,
    MOST_CHANNEL_STAGES = 6,
    MOST_OUTER_STAGES = 2,
    MOST_COMPUTE_REGISTERS = 240,
    ENOUGH_WARPS = 16, /* on an SM, to hide the latency of copies that run one iteration ahead */
    LONG_CYCLES = 256,
    MANY_ELEMENTS = 4096,
    BAND = 8,
};

/* ---- Occupancy ---- */

/* ptxas cannot spill what one wgmma takes. */
static int fitting_ctas(const Survey *s, int all_warps, int ctas, int computing_warps)
{
    int least = s->wgmma_rows ? pressure_of(s->accumulator, computing_warps) + RESERVED_REGISTERS : 0;
    while (ctas > 1 &&
           (ctas * all_warps > s->spec->target->sm_warps || target_registers(ctas * all_warps) < least))
        ctas--;
    return ctas;
}

/* Half as many warps need half the scratch. */
static int buffer_bytes_for(const Survey *s, int warps, int ctas)
{
    const GpuTarget *target = s->spec->target;
    return s->advice->buffer_bytes - (target->shared_bytes - target_shared_bytes(target, ctas)) +
           (ctas > 1 && warps <= GROUP_WARPS ? 8 * 1024 : 0);
}

static int ctas_by_registers(const Survey *s, int warps, int most)
{
    int registers = min_int(survey_registers(s, warps), MOST_REGISTERS);
    while (most > 1 && target_registers(most * warps) < registers)
        most--;
    return most;
}

static int stages_that_fit(const Survey *s, int warps, int ctas)
{
    int outer = s->dots ? s->outer.loaded_bytes / 2 : 0; /* much of it goes straight to registers */
    return (buffer_bytes_for(s, warps, ctas) - outer) / max_int(s->inner.loaded_bytes, 1);
}

/* That an SM holds, with two stages each and no helpers. More than enough are not counted. */
static int plain_ctas(const Survey *s, int warps)
{
    int ctas = ctas_by_registers(s, warps, max_int(ENOUGH_WARPS / max_int(warps, 2), 1));
    while (ctas > 1 && stages_that_fit(s, warps, ctas) < 2)
        ctas--;
    return ctas;
}

/* ---- Warp specialisation ---- */

static bool is_mostly_arithmetic(const Work *work)
{
    return 2 * work->alu_cycles >= 3 * work->mma_cycles;
}

/* Threads that copy hold an address for each vector. Helpers get more where the computing threads can spare
 * them. */
static int helper_registers(const Survey *s, const Schedule *schedule, const PartitionNeeds *needs)
{
    int peak = survey_registers(s, schedule->warps) - RESERVED_REGISTERS;
    if (schedule->frugal && target_has(s->spec->target, HAS_WGMMA))
        return 104;
    if (!needs->has_copies)
        return peak >= MOST_ACCUMULATOR || (s->dots > 1 && schedule->ctas == 1) ? 40
               : 4 * peak > 3 * MOST_ACCUMULATOR || s->dots > 1                 ? 56
                                                                                : 72;
    if (schedule->ctas > 1 || (s->dots > 1 && peak > MOST_ACCUMULATOR))
        return 56;
    return s->dots == 1 && peak < MOST_ACCUMULATOR ? 88 : 72;
}

/* Helpers either are a whole warpgroup, which gives up registers to the others, or are only the warps that
 * have work. In the first case ptxas wants every instruction to fit in the registers that a thread starts
 * with. */
static void share_registers(const Survey *s, Schedule *schedule, const PartitionNeeds *needs)
{
    int busy =
        (needs->has_copies ? GROUP_WARPS : 1) + (schedule->tma == TMA_LOADS_AND_STORES) + needs->has_products;
    int helping = (busy + GROUP_WARPS - 1) / GROUP_WARPS;
    int even = target_registers(schedule->ctas * (schedule->warps + busy));
    int groups = schedule->warps / GROUP_WARPS, kept = helper_registers(s, schedule, needs);
    int at_entry = target_registers(schedule->ctas * (schedule->warps + helping * GROUP_WARPS));
    int raised =
        groups ? (at_entry * (groups + helping) - kept * helping) / groups / REGISTER_UNIT * REGISTER_UNIT
               : 0;
    raised = min_int(raised, MOST_COMPUTE_REGISTERS);
    bool gives_up = target_has(s->spec->target, HAS_SETMAXNREG) && raised > even && kept < at_entry &&
                    (needs->has_products ||
                     pressure_of(s->accumulator, schedule->warps) + RESERVED_REGISTERS <= at_entry);
    schedule->registers = gives_up ? raised : even;
    schedule->helper_warps = gives_up ? helping * GROUP_WARPS : busy;
    schedule->helper_registers = gives_up ? kept : 0;
}

/* One warpgroup cannot keep the tensor cores busy, so two such CTAs share an SM if they fit, unless the
 * source asks for more stages than that leaves. Returns whether there is room for enough stages. */
static bool choose_channels(const Survey *s, Schedule *schedule, const PartitionNeeds *needs)
{
    const Schedule *request = &s->advice->request;
    int least = schedule->stages >= MANY_STAGES ? min_int(schedule->stages, MOST_CHANNEL_STAGES)
                                                : 2 + !s->inner.alu_cycles;
    bool shares = schedule->warps <= GROUP_WARPS &&
                  pressure_of(s->accumulator, schedule->warps) < MOST_ACCUMULATOR &&
                  needs->outer_bytes + least * needs->inner_bytes <= buffer_bytes_for(s, schedule->warps, 2);
    int all_warps = schedule->warps + (needs->has_copies ? GROUP_WARPS : 2);
    bool takes_three = shares && s->wgmma_rows && s->advice->grid != GRID_THIN &&
                       is_mostly_arithmetic(&s->inner) &&
                       survey_registers(s, schedule->warps) <= target_registers(3 * all_warps) &&
                       needs->outer_bytes + 2 * needs->inner_bytes <= buffer_bytes_for(s, schedule->warps, 3);
    schedule->ctas = fitting_ctas(
        s, all_warps, needs->has_products ? 1 : requested(request->ctas, 1 + shares + takes_three),
        schedule->warps);
    schedule->multiplies = needs->has_products;
    schedule->turns = !needs->has_products && s->wgmma_rows && schedule->warps == 2 * GROUP_WARPS &&
                      requested(request->turns, s->dots > 1);
    schedule->persistent = needs->may_persist && request->persistent != 0;
    schedule->band = schedule->persistent && s->spec->grid.growing_axis >= 0 ? requested(request->band, BAND)
                                                                             : schedule->band;
    schedule->multicast =
        schedule->persistent && target_has(s->spec->target, HAS_MULTICAST) && !needs->has_products
            ? requested(request->multicast, s->dots == 1 && target_has(s->spec->target, HAS_WGMMA)
                                                ? MULTICAST_IF_STRADDLING
                                                : MULTICAST_NEVER)
            : MULTICAST_NEVER;
    int budget = schedule->buffer_bytes = buffer_bytes_for(s, schedule->warps, schedule->ctas);
    budget -= needs->sent_bytes;
    bool may_store = needs->store_bytes && !needs->has_copies &&
                     budget - needs->store_bytes >= needs->outer_bytes + 2 * needs->inner_bytes;
    schedule->tma = may_store && request->tma == TMA_LOADS_AND_STORES ? TMA_LOADS_AND_STORES
                    : needs->has_tma                                  ? TMA_LOADS
                                                                      : TMA_NONE;
    budget -= schedule->tma == TMA_LOADS_AND_STORES ? needs->store_bytes : 0;
    int stages = min_int(requested(request->stages, MOST_CHANNEL_STAGES),
                         (budget - needs->outer_bytes) / needs->inner_bytes);
    int beside_two = (budget - MOST_OUTER_STAGES * needs->outer_bytes) / needs->inner_bytes;
    /* One stage serves an addend well, since it has the whole of the next loop to arrive. */
    int worth_keeping = s->dots == 1 && needs->speculates ? MOST_CHANNEL_STAGES - 1 : DEFAULT_STAGES;
    schedule->outer_stages =
        schedule->persistent && beside_two >= min_int(stages, worth_keeping) ? MOST_OUTER_STAGES : 1;
    schedule->stages = schedule->outer_stages > 1 ? min_int(stages, beside_two) : stages;
    share_registers(s, schedule, needs);
    /* For mma.sync, two stages of the computing warps' own copies are better than one of these. */
    bool two_would_fit =
        !s->wgmma_rows && request->stages != 1 && 2 * needs->inner_bytes <= s->spec->target->shared_bytes;
    return schedule->stages > two_would_fit;
}

/* Helpers take registers that more CTAs could have. That costs more than it saves where iterations are small
 * or few, or are mostly arithmetic, or where one warpgroup would have an SM to itself. */
static bool prefers_occupancy(const Survey *s, Schedule *plain, const Schedule *specialised,
                              const PartitionNeeds *needs)
{
    enum { SMALL_BYTES = 18 * 1024, SMALL_CYCLES = 128, FEW_ITERATIONS = 4 };
    const Work *work = &s->inner;
    bool is_light = (work->loaded_bytes <= SMALL_BYTES && work->mma_cycles <= SMALL_CYCLES) ||
                    s->iterations <= FEW_ITERATIONS || is_mostly_arithmetic(work) ||
                    specialised->ctas * specialised->warps <= GROUP_WARPS;
    is_light &= work->alu_cycles || needs->has_copies;
    if (!s->has_loop || !is_light || !target_has(s->spec->target, HAS_WGMMA) ||
        plain_ctas(s, specialised->warps) < specialised->ctas + (s->iterations > FEW_ITERATIONS) ||
        plain_ctas(s, specialised->warps) == 1)
        return false;
    /* Helpers change the layouts of what they load. */
    return s->has_ordered_sums ? !s->has_recurrence : leave_thin_grids(s, plain, specialised->ctas);
}

static const char *why_not_specialised(const Survey *s, Schedule *plain, const Schedule *specialised,
                                       const PartitionNeeds *needs)
{
    int registers = survey_registers(s, specialised->warps);
    if (target_has(s->spec->target, HAS_WGMMA)) {
        if (!s->wgmma_rows && needs->has_copies &&
            (plain_ctas(s, specialised->warps) > 1 || specialised->warps > GROUP_WARPS))
            return "without wgmma it pays only if TMA makes every load";
        if (!s->wgmma_rows && !needs->has_copies && needs->has_loaded_bounds)
            return "its tiles are small, and one warp would copy each that a loaded length cuts short";
    } else if (s->dots > 1 || 2 * s->inner.alu_cycles > s->inner.mma_cycles) {
        return "without wgmma it pays only for one dot with little other work";
    } else if (needs->has_copies && specialised->warps <= GROUP_WARPS) {
        return "without wgmma it pays only if TMA makes every load, or eight warps compute";
    }
    if (registers > specialised->registers + (specialised->ctas > 1 ? 0 : 2 * RESERVED_REGISTERS) &&
        s->has_loop)
        return "the computing warps need all the registers";
    return prefers_occupancy(s, plain, specialised, needs)
               ? "its iterations are light, and more CTAs fit without helpers"
               : NULL;
}

static PartitionPlan *choose_partitions(const Survey *s, Schedule *schedule, bool *is_possible)
{
    Context *context = s->spec->context;
    const Schedule *request = &s->advice->request;
    if (!s->dots || !target_has(s->spec->target, HAS_TMA) || request->specialised == 0)
        return NULL;
    PartitionNeeds needs;
    /* A buffer may change a tile's layout, and the entry without it must give the same bits. */
    bool speculates = s->spec->variant && !s->has_ordered_sums &&
                      requested(request->speculative, SPECULATE_TMA) == SPECULATE_TMA &&
                      target_has(s->spec->target, HAS_WGMMA);
    PartitionPlan *plan =
        gpu_plan_partitions(s->spec, s->function, (TmaUse)requested(request->tma, TMA_LOADS),
                            speculates ? s->advice->buffer_bytes : 0, &needs);
    if (!plan)
        return NULL;
    Schedule specialised = *schedule;
    specialised.specialised = true;
    specialised.speculative = needs.speculates ? SPECULATE_TMA : SPECULATE_NEVER;
    const char *why = NULL;
    if (schedule->warps + GROUP_WARPS > MOST_WARPS || !choose_channels(s, &specialised, &needs))
        why = "the CTA has no room for it";
    *is_possible = !why;
    if (!why && request->specialised == UNSET && !needs.has_products)
        why = why_not_specialised(s, schedule, &specialised, &needs);
    if (why)
        explain_at(context, s->function->location, "no-warp-specialisation",
                   "the warps are not specialised, since %s", why);
    else
        *schedule = specialised;
    if (schedule->speculative)
        explain_at(context, s->function->location, "speculative-tma",
                   "TMA also takes tiles that some launches rule out, which get another entry");
    return why ? NULL : plan;
}

/* ---- Without helpers ---- */

/* A long iteration of several dots hides its copies with two stages, and a short one with three. */
static void limit_mma_stages(const Survey *s, Schedule *schedule)
{
    if (s->inner.mma_cycles >= LONG_CYCLES &&
        schedule->stages * s->inner.loaded_bytes > target_shared_bytes(s->spec->target, 2))
        schedule->stages = min_int(schedule->stages, 2);
    else if (schedule->stages > DEFAULT_STAGES && s->has_loop && !s->has_staged_loop &&
             leave_thin_grids(s, schedule, 2))
        schedule->stages = DEFAULT_STAGES;
}

/* Stages give way to CTAs. ptxas is told of those only if it might take too many registers for them, or too
 * few for a chain of small dots, to fit more CTAs than are needed. */
static void choose_for_products(const Survey *s, Schedule *schedule)
{
    int ctas = plain_ctas(s, schedule->warps), stages = max_int(stages_that_fit(s, schedule->warps, ctas), 2);
    if (s->inner.scattered >= MANY_ELEMENTS) /* which no copy hides, and which need L1 more than a stage */
        schedule->stages = min_int(schedule->stages, 2);
    bool only_multiplies = !s->inner.alu_cycles && s->inner.mma_cycles >= LONG_CYCLES;
    bool has_wgmma = target_has(s->spec->target, HAS_WGMMA);
    if (!has_wgmma && s->dots > 1)
        limit_mma_stages(s, schedule);
    if (!has_wgmma || !s->has_loop || ctas == 1 || s->has_staged_loop || only_multiplies)
        return;
    int deep = ctas;
    while (deep > 1 && stages_that_fit(s, schedule->warps, deep) < schedule->stages)
        deep--;
    if (deep < ctas && !leave_thin_grids(s, schedule, deep))
        return;
    schedule->stages = min_int(schedule->stages == 1 ? DEFAULT_STAGES : schedule->stages, stages);
    bool is_tight = 4 * survey_registers(s, schedule->warps) > 3 * target_registers(ctas * schedule->warps);
    bool has_room_for_more =
        s->dots > 1 && !s->wgmma_rows && s->iterations >= LONG_LOOP && stages > schedule->stages;
    if ((is_tight || has_room_for_more) && target_registers(ctas * schedule->warps) < MOST_REGISTERS)
        schedule->ctas = ctas;
}

/* A recurrence is written for few programs, each of which must keep many loads in flight. It gets the shared
 * memory that its registers leave unused. */
static int stages_for_streams(const Survey *s, const Schedule *schedule)
{
    enum { LEAST_BYTES = 4096 };
    if (s->has_staged_loop)
        return s->stages;
    if (!s->has_recurrence || s->inner.loaded_bytes < LEAST_BYTES)
        return 2;
    int ctas = ctas_by_registers(s, schedule->warps, max_int(ENOUGH_WARPS / schedule->warps, 1));
    bool spills = survey_registers(s, schedule->warps) > MOST_REGISTERS; /* into L1, which buffers shrink */
    return max_int(min_int(stages_that_fit(s, schedule->warps, ctas), MANY_STAGES - spills), 2);
}

/* Whether a loop is unrolled for the sake of its loads, and the kernel has few other uses for registers. */
static bool is_light_stream(const Survey *s, int warps)
{
    enum { MOST_REGISTERS_NEEDED = 60 };
    return target_has(s->spec->target, HAS_WGMMA) && s->advice->grid != GRID_THIN &&
           !s->spec->dependent_launch && warps > 1 && warps < ENOUGH_WARPS &&
           !s->inner.has_special_functions && survey_registers(s, warps) <= MOST_REGISTERS_NEEDED &&
           gpu_foresee_unrolling(s->spec, s->function, warps).for_any_grid;
}

/* Left to itself, ptxas saves registers by starting a thread's loads one after the other, so that a loop
 * which only reads and adds up, or a large CTA of element-wise work, has one in flight. It starts them
 * together once it is told how many CTAs are enough. */
static int ctas_for_loads(const Survey *s, int warps)
{
    enum { LEAST_BYTES = 8 * VECTOR_BYTES };
    if (!s->has_loop)
        return 1 + (warps == ENOUGH_WARPS && !s->outer.combines &&
                    s->outer.loaded_bytes <= LEAST_BYTES * WARP * warps);
    if (is_light_stream(s, warps))
        return 2 * ENOUGH_WARPS / warps;
    bool reads_much = s->inner.loaded_bytes >= LEAST_BYTES * WARP * warps;
    if (!reads_much || s->inner.writes || s->has_staged_loop)
        return 1;
    int ctas = max_int(ENOUGH_WARPS / warps, 1);
    while (ctas > 1 && 4 * survey_registers(s, warps) > 3 * target_registers(ctas * warps))
        ctas--;
    /* Special functions have latencies of their own, which only other warps hide. */
    return s->inner.has_special_functions && ctas * warps < ENOUGH_WARPS ? 1 : ctas;
}

/* Few warps may have registers to spare, and nothing else hides their loads. Under a dependent launch, the
 * next kernel's warps take the rest. */
static bool gains_on_thin_grids(const Survey *s, const Schedule *schedule, int warps)
{
    enum { MORE_REGISTERS = 32 };
    return !schedule->chunk && !s->spec->dependent_launch && warps <= ENOUGH_WARPS &&
           gpu_foresee_unrolling(s->spec, s->function, warps).further_for_thin &&
           survey_registers(s, warps) + MORE_REGISTERS <= target_registers(warps);
}

/* A scheduler's registers hold three warps, or two. ptxas seldom makes the effort for the third, where a loop
 * needs about as many as that leaves. */
static int most_registers(const Survey *s, const Schedule *schedule, int warps)
{
    enum { THREE_EACH = 12, LEAST_NEEDED = 160, MOST_NEEDED = 192 };
    if (!target_has(s->spec->target, HAS_WGMMA) || !s->has_loop || s->wgmma_rows || warps > GROUP_WARPS ||
        schedule->is_thin || s->spec->shares_entry || s->advice->request.ctas != UNSET)
        return MOST_REGISTERS;
    int needed = survey_registers(s, warps);
    return needed >= LEAST_NEEDED && needed <= MOST_NEEDED + (warps < GROUP_WARPS) * REGISTER_UNIT
               ? target_registers(THREE_EACH)
               : MOST_REGISTERS;
}

static void choose_plain(const Survey *s, Schedule *schedule)
{
    const Schedule *request = &s->advice->request;
    int warps = schedule->warps * schedule->packed;
    if (s->dots)
        choose_for_products(s, schedule);
    else
        schedule->stages = stages_for_streams(s, schedule);
    if (!s->dots && !schedule->chunk)
        schedule->ctas = ctas_for_loads(s, warps);
    if (gains_on_thin_grids(s, schedule, warps))
        schedule->is_thin = !leave_thin_grids(s, schedule, ENOUGH_WARPS / warps) && !s->advice->keeps_loops;
    schedule->stages = requested(request->stages, schedule->stages);
    schedule->ctas = fitting_ctas(s, warps, requested(request->ctas, schedule->ctas), schedule->warps);
    schedule->registers = min_int(requested(request->registers, most_registers(s, schedule, warps)),
                                  target_registers(schedule->ctas * warps));
    if (!schedule->chunk)
        schedule->buffer_bytes = buffer_bytes_for(s, warps, schedule->ctas) +
                                 (s->dots && schedule->ctas == 1 ? s->advice->spare_bytes : 0);
}

/* ---- The schedule ---- */

void gpu_choose_tiling(Specialisation *spec, const Function *function, const Advice *advice)
{
    enum { LEAST_LOADED_BYTES = 16 * 1024, MOST_LOADED_BYTES = 48 * 1024, MOST_COMPUTED_BYTES = 32 * 1024 };
    LoopShape loop = spec->has_dots ? gpu_measure_products(spec, function) : (LoopShape){.most_merged = 1};
    /* One warp has no barriers to save, and few registers for more: none for operands that it computes. */
    int factor = 1, least_loaded = advice->num_warps == 1 ? LEAST_LOADED_BYTES / 2 : LEAST_LOADED_BYTES;
    bool is_short_of_registers = advice->num_warps == 1 && loop.computed_bytes;
    while ((factor * loop.k_bytes < LINE_BYTES || factor * loop.loaded_bytes < least_loaded) &&
           factor < MOST_MERGED / 2 && !is_short_of_registers)
        factor *= 2;
    factor = min_int(requested(advice->request.iterations, factor), loop.most_merged);
    int most_loaded = min_int(MOST_LOADED_BYTES, spec->target->shared_bytes / MANY_STAGES);
    while (factor > 1 &&
           (factor * loop.loaded_bytes > most_loaded || factor * loop.computed_bytes > MOST_COMPUTED_BYTES))
        factor /= 2;
    spec->schedule.iterations = factor;
    /* cp.async is slower with rows of half a line than with only two stages. */
    bool has_tma = target_has(spec->target, HAS_TMA);
    spec->schedule.splits = factor == 1 && !target_has(spec->target, HAS_WGMMA) &&
                            (has_tma ? DEFAULT_STAGES : 2) * loop.loaded_bytes >
                                advice->buffer_bytes + (has_tma ? 0 : advice->spare_bytes);
}

PartitionPlan *gpu_choose_schedule(Specialisation *spec, const Function *function, const Advice *advice)
{
    Survey s = survey_kernel(spec, function, advice);
    const Schedule *request = &advice->request;
    bool may_move = spec->variant && s.dots && !s.is_placed && !spec->grid.may_wait;
    bool has_order = (s.dots == 1 && spec->grid.walks_rows) ||
                     (spec->grid.growing_axis >= 0 && !target_has(spec->target, HAS_WGMMA));
    Schedule schedule = {.packed = 1,
                         .stages = requested(request->stages, s.stages),
                         .ctas = 1,
                         .programs = spec->schedule.programs,
                         .thin_ctas = spec->schedule.thin_ctas,
                         .always_merges = spec->schedule.always_merges,
                         .iterations = spec->schedule.iterations,
                         .band = may_move ? requested(request->band, has_order ? BAND : 1) : 1,
                         .buffer_bytes = advice->buffer_bytes};
    choose_warps(&s, &schedule);
    spec->most_frugal = choose_frugality(&s, &schedule);
    bool could_specialise = false;
    PartitionPlan *plan = choose_partitions(&s, &schedule, &could_specialise);
    if (!plan)
        choose_plain(&s, &schedule);
    /* The entries for thin and for full grids must sum in one order, so neither may change its layouts. */
    if (s.has_ordered_sums && (schedule.thin_ctas || advice->grid == GRID_THIN)) {
        schedule.holds_operands = true;
        spec->most_frugal = min_int((int)spec->most_frugal, FRUGAL_COPIES);
    }
    int peak = schedule.chunk ? 0 : survey_registers(&s, schedule.warps) - RESERVED_REGISTERS;
    schedule.spills_heavily = advice->spills_heavily || 2 * peak >= 3 * schedule.registers;
    spec->schedule = schedule;
    spec->alternatives = list_alternatives(&s, &schedule, could_specialise);
    return plan;
}
