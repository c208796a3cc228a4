/* The source's numbers of warps and stages are followed unless the registers or shared memory argue against
 * them. A request is followed wherever the kernel allows it. */
#include "gpu/schedule/choose.h"

#include "gpu/dots/dot.h"
#include "gpu/layout/pressure.h"
#include "gpu/layout/queries.h"
#include "gpu/rows/rows.h"
#include "gpu/tiling/tiling.h"
#include "ir/expand.h"

enum {
    DEFAULT_WARPS = 4,
    MOST_WARPS = 32,
    MOST_MMA_WARPS = 8,     /* more would leave each thread under 255 registers */
    MOST_ACCUMULATOR = 128, /* registers: that of the widest wgmma */
    DEFAULT_STAGES = 3,
    MANY_STAGES = 4,
    MOST_CHANNEL_STAGES = 6,
    MOST_OUTER_STAGES = 2,
    MOST_COMPUTE_REGISTERS = 240,
    BAND = 8,
};

typedef struct Survey {
    Specialisation *spec;
    const Function *function;
    const Advice *advice;
    int64_t largest;         /* the elements of the largest block that is read, written or combined */
    int64_t own_bytes;       /* that a program moves and its neighbours do not */
    const Type *accumulator; /* the largest */
    int dots, wgmma_rows, wgmma_columns;
    int stages; /* the most that the source asks for */
    bool has_loop_or_call;
    bool is_placed; /* it has assembly that can tell how it is run */
} Survey;

static void measure(Op *op, void *state)
{
    Survey *s = state;
    if (op_kind(op->code) >= KIND_BLOCK && op_kind(op->code) <= KIND_EFFECT && op->operand_count)
        s->largest = max64(s->largest, shape_count(&op->operands[0]->type->shape));
    s->has_loop_or_call |= op_is_loop(op) || op->code == OP_PRINT || op->code == OP_ASSERT ||
                           (op->code == OP_ASM && op_has_effects(op));
    if (op->code == OP_FOR)
        s->stages = (int)max64(s->stages, min64(op->attr.integer, MOST_STAGES));
    const Value *pointer = op_is_access(op) ? op->operands[ACCESS_POINTER] : NULL;
    if (pointer && gpu_depends_on(pointer, OP_PROGRAM_ID))
        s->own_bytes += shape_count(&pointer->type->shape) * scalar_bytes(pointer->type->pointee);
    if (op->code != OP_DOT)
        return;
    const Type *type = op->results[0]->type;
    s->dots += !defined_by(op->operands[DOT_ACCUMULATOR], OP_DOT);
    if (!s->accumulator || pressure_of(type, 1) > pressure_of(s->accumulator, 1))
        s->accumulator = type;
    if (dot_kind(s->spec->target, op) != DOT_WGMMA)
        return;
    s->wgmma_rows = max_int(s->wgmma_rows, type->shape.dims[0]);
    s->wgmma_columns = max_int(s->wgmma_columns, type->shape.dims[1]);
}

static int requested(int request, int otherwise)
{
    return request == UNSET ? otherwise : request;
}

/* ---- Warps ---- */

static bool fits_in_registers(const Survey *s, int warps)
{
    return pressure_of(s->accumulator, warps) <= MOST_ACCUMULATOR &&
           pressure_analyse(s->spec->context, s->function, warps).peak <= MOST_REGISTERS - RESERVED_REGISTERS;
}

static int choose_warps(const Survey *s)
{
    int advice = s->advice->num_warps, request = s->advice->request.warps;
    int warps = requested(request, advice > 0 ? min_int(1 << log2_ceil(advice), MOST_WARPS) : DEFAULT_WARPS);
    if (request != UNSET || s->is_placed)
        return s->wgmma_rows ? max_int(warps, GROUP_WARPS) : warps;
    if (s->wgmma_rows) {
        /* Two warpgroups hide each other's waits; each takes 64 rows at a time, or half of a wide row if
         * asked to. */
        bool by_columns = warps > GROUP_WARPS && s->wgmma_columns >= 128;
        return GROUP_WARPS * (s->wgmma_rows > 64 || by_columns || !fits_in_registers(s, GROUP_WARPS) ? 2 : 1);
    }
    int most_each = s->dots ? 256 : advice > 0 ? 64 : 32;
    while (warps < (s->dots ? MOST_MMA_WARPS : MOST_WARPS) &&
           (s->largest > (int64_t)most_each * WARP * warps || (s->dots && !fits_in_registers(s, warps))))
        warps *= 2;
    while (!s->dots && warps > 1 && s->largest < WARP * warps)
        warps /= 2;
    return warps;
}

/* A GPU starts fewer than two CTAs in a nanosecond, so programs that move under 2 KB cannot keep its memory
 * busy unless they share one. */
static void choose_packing(const Survey *s, Schedule *schedule)
{
    enum { MOST_BYTES = 2048, MOST_ELEMENTS = 256, FEW_WARPS = 2, PACKED = 4 };
    if (!s->advice->may_pack || !s->spec->variant || s->dots || s->is_placed || s->has_loop_or_call)
        return;
    bool is_tiny = s->own_bytes && s->own_bytes <= MOST_BYTES && s->advice->request.warps == UNSET &&
                   s->largest <= MOST_ELEMENTS << (schedule->warps <= FEW_WARPS);
    schedule->packed = requested(s->advice->request.packed, is_tiny ? PACKED : 1);
    schedule->warps = schedule->packed > 1 ? 1 : schedule->warps;
}

static void choose_chunks(const Survey *s, Schedule *schedule)
{
    enum { FEW_WARPS = 8, ELEMENTS_OF_MANY_WARPS = 65536, ELEMENTS_OF_A_THREAD = 16, RESIDENT_WARPS = 32 };
    int elements = s->dots || s->is_placed ? 0 : gpu_long_row_elements(s->spec, s->function);
    if (!elements)
        return;
    schedule->warps =
        max_int(requested(s->advice->request.warps, FEW_WARPS << (elements >= ELEMENTS_OF_MANY_WARPS)),
                DEFAULT_WARPS);
    schedule->chunk = ELEMENTS_OF_A_THREAD * WARP * schedule->warps;
    schedule->ctas = RESIDENT_WARPS / schedule->warps;
    schedule->packed = 1;
}

/* ptxas cannot spill what one wgmma takes. */
static int fitting_ctas(const Survey *s, int all_warps, int ctas, int computing_warps)
{
    int least = s->wgmma_rows ? pressure_of(s->accumulator, computing_warps) + RESERVED_REGISTERS : 0;
    while (ctas > 1 &&
           (ctas * all_warps > s->spec->target->sm_warps || target_registers(ctas * all_warps) < least))
        ctas--;
    return ctas;
}

/* ---- Warp specialisation ---- */

/* Half as many warps need half the scratch. */
static int buffer_bytes_for(const Survey *s, int warps, int ctas)
{
    const GpuTarget *target = s->spec->target;
    return s->advice->buffer_bytes - (target->shared_bytes - target_shared_bytes(target, ctas)) +
           (ctas > 1 && warps <= GROUP_WARPS ? 8 * 1024 : 0);
}

/* Threads that copy hold an address for each vector. Helpers get more where the computing threads can spare
 * them. */
static int helper_registers(const Survey *s, const Schedule *schedule, const PartitionNeeds *needs)
{
    int peak = pressure_analyse(s->spec->context, s->function, schedule->warps).peak;
    if (!needs->has_copies)
        return peak >= MOST_ACCUMULATOR ? 40 : 56;
    if (schedule->ctas > 1 || (s->dots > 1 && peak > MOST_ACCUMULATOR))
        return 56;
    return s->dots == 1 && peak < MOST_ACCUMULATOR ? 88 : 72;
}

/* Helpers either are a whole warpgroup, which gives up registers to the others, or are only the warps that
 * have work. In the first case ptxas wants every instruction to fit in the registers that a thread starts
 * with. */
static void share_registers(const Survey *s, Schedule *schedule, const PartitionNeeds *needs)
{
    int busy = (needs->has_copies ? GROUP_WARPS : 1) + (schedule->tma == TMA_LOADS_AND_STORES);
    int even = target_registers(schedule->ctas * (schedule->warps + busy));
    int groups = schedule->warps / GROUP_WARPS, kept = helper_registers(s, schedule, needs);
    int at_entry = target_registers(schedule->ctas * (schedule->warps + GROUP_WARPS));
    int raised = groups ? (at_entry * (groups + 1) - kept) / groups / REGISTER_UNIT * REGISTER_UNIT : 0;
    raised = min_int(raised, MOST_COMPUTE_REGISTERS);
    bool gives_up = target_has(s->spec->target, HAS_SETMAXNREG) && busy <= GROUP_WARPS && raised > even &&
                    kept < at_entry &&
                    pressure_of(s->accumulator, schedule->warps) + RESERVED_REGISTERS <= at_entry;
    schedule->registers = gives_up ? raised : even;
    schedule->helper_warps = gives_up ? GROUP_WARPS : busy;
    schedule->helper_registers = gives_up ? kept : 0;
}

/* One warpgroup cannot keep the tensor cores busy, so two such CTAs share an SM if they fit, unless the
 * source asks for more stages than that leaves. Returns whether there is room for enough stages. */
static bool choose_channels(const Survey *s, Schedule *schedule, const PartitionNeeds *needs)
{
    const Schedule *request = &s->advice->request;
    int least = schedule->stages >= MANY_STAGES ? min_int(schedule->stages, MOST_CHANNEL_STAGES) : 2;
    bool shares = schedule->warps <= GROUP_WARPS &&
                  pressure_of(s->accumulator, schedule->warps) < MOST_ACCUMULATOR &&
                  needs->outer_bytes + least * needs->inner_bytes <= buffer_bytes_for(s, schedule->warps, 2);
    schedule->ctas = fitting_ctas(s, schedule->warps + (needs->has_copies ? GROUP_WARPS : 2),
                                  requested(request->ctas, 1 + shares), schedule->warps);
    schedule->persistent = needs->may_persist && request->persistent != 0;
    schedule->band = schedule->persistent && needs->grows ? requested(request->band, BAND) : schedule->band;
    schedule->multicast = schedule->persistent && target_has(s->spec->target, HAS_MULTICAST)
                              ? requested(request->multicast, MULTICAST_IF_STRADDLING)
                              : MULTICAST_NEVER;
    int budget = schedule->buffer_bytes = buffer_bytes_for(s, schedule->warps, schedule->ctas);
    bool may_store = needs->store_bytes && !needs->has_copies &&
                     budget - needs->store_bytes >= needs->outer_bytes + 2 * needs->inner_bytes;
    schedule->tma = may_store && request->tma == TMA_LOADS_AND_STORES ? TMA_LOADS_AND_STORES
                    : needs->has_tma                                  ? TMA_LOADS
                                                                      : TMA_NONE;
    budget -= schedule->tma == TMA_LOADS_AND_STORES ? needs->store_bytes : 0;
    int stages = min_int(requested(request->stages, MOST_CHANNEL_STAGES),
                         (budget - needs->outer_bytes) / needs->inner_bytes);
    int beside_two = (budget - MOST_OUTER_STAGES * needs->outer_bytes) / needs->inner_bytes;
    schedule->outer_stages = schedule->persistent && beside_two >= min_int(stages, 3) ? MOST_OUTER_STAGES : 1;
    schedule->stages = schedule->outer_stages > 1 ? min_int(stages, beside_two) : stages;
    share_registers(s, schedule, needs);
    /* For mma.sync, two stages of the computing warps' own copies are better than one of these. */
    bool two_would_fit =
        !s->wgmma_rows && request->stages != 1 && 2 * needs->inner_bytes <= s->spec->target->shared_bytes;
    return schedule->stages > two_would_fit;
}

static PartitionPlan *choose_partitions(const Survey *s, Schedule *schedule)
{
    Context *context = s->spec->context;
    const Schedule *request = &s->advice->request;
    if (!s->dots || !target_has(s->spec->target, HAS_TMA) || request->specialised == 0)
        return NULL;
    PartitionNeeds needs;
    PartitionPlan *plan = gpu_plan_partitions(s->spec, s->function, request->tma != TMA_NONE, &needs);
    if (!plan)
        return NULL;
    Schedule specialised = *schedule;
    specialised.specialised = true;
    const char *why = NULL;
    if (schedule->warps + GROUP_WARPS > MOST_WARPS || !choose_channels(s, &specialised, &needs))
        why = "the CTA has no room for it";
    else if (!s->wgmma_rows && needs.has_copies && request->specialised == UNSET)
        why = "without wgmma it pays only if TMA makes every load";
    else if (!target_has(s->spec->target, HAS_WGMMA) && s->dots > 1 && request->specialised == UNSET &&
             specialised.warps * specialised.ctas <= GROUP_WARPS)
        why = "an SM would have too few warps to multiply while others compute";
    if (why)
        explain_at(context, s->function->location, "no-warp-specialisation",
                   "the warps are not specialised, since %s", why);
    else
        *schedule = specialised;
    return why ? NULL : plan;
}

void gpu_choose_tiling(Specialisation *spec, const Function *function, const Advice *advice)
{
    enum { LEAST_LOADED_BYTES = 16 * 1024, MOST_LOADED_BYTES = 48 * 1024, MOST_COMPUTED_BYTES = 32 * 1024 };
    LoopShape loop = spec->has_dots ? gpu_measure_products(spec, function) : (LoopShape){.most_merged = 1};
    int factor = 1;
    while ((factor * loop.k_bytes < LINE_BYTES || factor * loop.loaded_bytes < LEAST_LOADED_BYTES) &&
           factor < MOST_MERGED)
        factor *= 2;
    factor = min_int(requested(advice->request.iterations, factor), loop.most_merged);
    int most_loaded = min_int(MOST_LOADED_BYTES, spec->target->shared_bytes / MANY_STAGES);
    while (factor > 1 &&
           (factor * loop.loaded_bytes > most_loaded || factor * loop.computed_bytes > MOST_COMPUTED_BYTES))
        factor /= 2;
    spec->schedule.iterations = factor;
    int room = advice->buffer_bytes + (target_has(spec->target, HAS_TMA) ? 0 : advice->spare_bytes);
    spec->schedule.splits =
        factor == 1 && !target_has(spec->target, HAS_WGMMA) && DEFAULT_STAGES * loop.loaded_bytes > room;
}

PartitionPlan *gpu_choose_schedule(Specialisation *spec, const Function *function, const Advice *advice)
{
    Survey s = {spec, function, advice, .is_placed = gpu_find_placed_assembly(function)};
    s.stages = advice->num_stages > 0 ? min_int(advice->num_stages, MOST_STAGES) : DEFAULT_STAGES;
    region_walk(function->body, measure, &s);
    const Schedule *request = &advice->request;
    bool may_move = spec->variant && s.dots && !s.is_placed && !spec->grid.may_wait;
    Schedule schedule = {
        .warps = choose_warps(&s),
        .packed = 1,
        .stages = requested(request->stages, s.stages),
        .ctas = 1,
        .iterations = spec->schedule.iterations,
        .band = may_move ? requested(request->band, s.dots == 1 && spec->grid.walks_rows ? BAND : 1) : 1,
        .buffer_bytes = advice->buffer_bytes};
    choose_packing(&s, &schedule);
    choose_chunks(&s, &schedule);
    PartitionPlan *plan = choose_partitions(&s, &schedule);
    if (!plan) {
        int warps = schedule.warps * schedule.packed;
        schedule.persistent = may_move && requested(request->persistent, spec->grid.may_return_early);
        schedule.ctas = fitting_ctas(&s, warps, requested(request->ctas, schedule.ctas), schedule.warps);
        schedule.registers =
            min_int(requested(request->registers, MOST_REGISTERS), target_registers(schedule.ctas * warps));
        if (!schedule.chunk)
            schedule.buffer_bytes = buffer_bytes_for(&s, warps, schedule.ctas) +
                                    (s.dots && schedule.ctas == 1 ? advice->spare_bytes : 0);
    }
    int peak = schedule.chunk ? 0 : pressure_analyse(spec->context, function, schedule.warps).peak;
    schedule.spills_heavily = advice->spills_heavily || 2 * peak >= 3 * schedule.registers;
    spec->schedule = schedule;
    return plan;
}
