/* How many warps compute a program. The source's number is where the choice starts. */
#include "gpu/layout/pressure.h"
#include "gpu/rows/rows.h"
#include "gpu/schedule/survey.h"

enum {
    DEFAULT_WARPS = 4,
    MOST_MMA_WARPS = 8, /* more would leave each thread under 255 registers */
};

static bool fits_in_registers(const Survey *s, int warps)
{
    return pressure_of(s->accumulator, warps) <= MOST_ACCUMULATOR &&
           survey_registers(s, warps) <= MOST_REGISTERS;
}

/* Two warpgroups share a product's operands, and hide each other's waits. Each takes 64 rows at a time, or
 * half of a wide row if asked to. Where there is much arithmetic beside them, several CTAs of one do better.
 */
static int for_wgmma(const Survey *s, int warps)
{
    bool is_tall = s->wgmma_rows > 64 && (warps > GROUP_WARPS || !s->advice->num_warps ||
                                          2 * s->inner.alu_cycles <= s->inner.mma_cycles ||
                                          pressure_of(s->accumulator, GROUP_WARPS) >= MOST_ACCUMULATOR);
    bool by_columns = warps > GROUP_WARPS && s->wgmma_columns >= 128;
    /* The estimate errs on the high side, which matters where it would overrule the source. And two that
     * split 64 rows by 64 columns both hold each first operand, so they save too little to repay their
     * exchanges. */
    bool fits =
        fits_in_registers(s, GROUP_WARPS) ||
        (s->advice->num_warps == GROUP_WARPS &&
         (s->wgmma_rows > 64 ? survey_registers(s, GROUP_WARPS) <= MOST_REGISTERS + 2 * RESERVED_REGISTERS
                             : s->wgmma_columns <= 64));
    return GROUP_WARPS * (is_tall || by_columns || !fits ? 2 : 1);
}

/* Each warp pays for its own addresses, and for its part in each reduction, so a thread should have several
 * vectors. A loop is given fewer, since its grid is often small. Scattered elements gain nothing, and an SM
 * holds too few CTAs to be filled by ones of a single warp, unless that saves barriers. */
static int fewest_for_streams(const Survey *s, int warps)
{
    enum {
        ELEMENTS = 16,
        ELEMENTS_IN_A_LOOP = 8,
        MOST_OPERATIONS = 1000,
        FEW_REGISTERS = 96,
        SPARE_REGISTERS = 152
    };
    enum { FEW_OPERATIONS = 128, ENOUGH_BYTES = 80 };
    const Work *hot = s->has_loop ? &s->inner : &s->outer;
    if (s->transposes || s->function->op_count > MOST_OPERATIONS || s->spec->shares_entry)
        return warps;
    /* One warp has no barriers, but too few loads in flight to walk along a long row. */
    bool walks_rows = s->inner.largest > ELEMENTS * WARP && s->inner.loaded_bytes >= s->inner.largest;
    if (s->inner.combines && s->inner.scattered <= WARP && !walks_rows &&
        survey_registers(s, 1) <= FEW_REGISTERS)
        return 1;
    /* It only moves data, and each thread has enough of that in flight. */
    if (!s->has_loop && !hot->combines && s->function->op_count < FEW_OPERATIONS &&
        s->own_bytes >= ENOUGH_BYTES * WARP * warps)
        return warps;
    while (warps > (hot->combines ? 1 : 2) && s->outer.largest < ELEMENTS * WARP * warps &&
           s->inner.largest < ELEMENTS_IN_A_LOOP * WARP * warps && hot->scattered <= WARP * warps / 2 &&
           survey_registers(s, warps / 2) <= MOST_REGISTERS)
        warps /= 2;
    /* Many warps wait long for each other in a reduction. */
    bool is_crowded = !s->has_loop && hot->combines && warps > DEFAULT_WARPS && hot->scattered <= WARP &&
                      s->largest <= ELEMENTS * WARP * warps &&
                      survey_registers(s, warps / 2) <= SPARE_REGISTERS;
    return is_crowded ? warps / 2 : warps;
}

/* Warps that share a small accumulator each load all of one operand, and exchange what they reduce. */
static int fewest_for_mma(const Survey *s, int warps)
{
    enum { TILE = 16 * 8, SMALL_ACCUMULATOR = 16 * TILE, LONG_CYCLES = 64 };
    int64_t accumulator = shape_count(&s->accumulator->shape);
    while (warps > 2 && accumulator < TILE * warps && s->largest < 4 * WARP * warps)
        warps /= 2;
    bool is_long = s->inner.mma_cycles >= LONG_CYCLES && target_has(s->spec->target, HAS_WGMMA) &&
                   (s->has_ordered_sums || !s->advice->num_warps);
    return warps == 4 && accumulator <= SMALL_ACCUMULATOR && is_long && fits_in_registers(s, 2) ? 2 : warps;
}

/* Merging pays where each thread does more, so programs bring their warps along only for a large accumulator.
 */
static int for_merged_programs(const Survey *s, int warps)
{
    enum { LARGE_ACCUMULATOR = 128 * 128 };
    int programs = s->spec->schedule.programs;
    int factor = !s->dots                                                   ? programs / 2
                 : shape_count(&s->accumulator->shape) >= LARGE_ACCUMULATOR ? programs
                                                                            : 1;
    return max_int(warps, min_int(warps * factor, MOST_MMA_WARPS));
}

static int count_warps(const Survey *s)
{
    int advice = s->advice->num_warps, request = s->advice->request.warps;
    int warps = requested(request, advice > 0 ? min_int(1 << log2_ceil(advice), MOST_WARPS) : DEFAULT_WARPS);
    warps = request == UNSET ? for_merged_programs(s, warps) : warps;
    if (s->wgmma_rows && target_has(s->spec->target, HAS_TENSOR_MEMORY))
        warps = min_int(warps, MOST_MMA_WARPS);
    if (request != UNSET || s->is_placed)
        return s->wgmma_rows ? max_int(warps, GROUP_WARPS) : warps;
    if (s->wgmma_rows)
        return for_wgmma(s, warps);
    bool is_merged = s->spec->schedule.programs > 1;
    int most_each = s->dots ? 256 : advice > 0 || is_merged ? 64 : 32;
    /* Only the epilogue is in doubt, whose steps ptxas takes a few elements at a time. */
    if (s->dots == 1 && s->has_loop && !s->inner.alu_cycles && advice > 0 &&
        !target_has(s->spec->target, HAS_WGMMA) && pressure_of(s->accumulator, warps) == MOST_ACCUMULATOR &&
        survey_registers(s, warps) <= MOST_REGISTERS + 2 * RESERVED_REGISTERS)
        return warps;
    while (warps < (s->dots ? MOST_MMA_WARPS : MOST_WARPS) &&
           (s->largest > (int64_t)most_each * WARP * warps || (s->dots && !fits_in_registers(s, warps))))
        warps *= 2;
    if (s->dots)
        return fewest_for_mma(s, warps);
    /* The estimate errs on the high side, so it overrules the source only by a wide margin. */
    if (warps < DEFAULT_WARPS && !s->has_loop && !is_merged &&
        2 * survey_registers(s, warps) > 3 * MOST_REGISTERS && s->largest >= 32 * WARP * warps &&
        !s->spec->shares_entry)
        return 2 * warps;
    if (!advice && !is_merged && warps == DEFAULT_WARPS && survey_registers(s, warps) > MOST_REGISTERS &&
        s->largest >= 16 * WARP * warps)
        return 2 * warps;
    /* One such CTA has an SM to itself, and cannot fetch ahead. */
    if (2 * warps == MOST_WARPS && s->inner.loaded_bytes >= 16 * VECTOR_BYTES * WARP * warps &&
        !s->spec->shares_entry)
        return MOST_WARPS;
    /* With one element each, neighbouring lanes gather neighbouring elements. */
    if (s->inner.scattered == s->largest && s->largest == 2 * WARP * warps &&
        s->inner.loaded_bytes >= 32 * s->largest && warps < MOST_WARPS && !s->spec->shares_entry)
        return 2 * warps;
    while (warps > 1 && s->largest < WARP * warps)
        warps /= 2;
    return fewest_for_streams(s, warps);
}

/* A GPU starts fewer than two CTAs in a nanosecond, so programs that move under 2 KB, or twice that with one
 * warp, cannot keep its memory busy unless they share one. */
static void choose_packing(const Survey *s, Schedule *schedule)
{
    enum { MOST_BYTES = 2048, MOST_ELEMENTS = 256, FEW_WARPS = 2, PACKED = 4 };
    if (!s->advice->may_pack || !s->spec->variant || s->dots || s->is_placed || s->has_loop || s->has_call)
        return;
    bool is_tiny = s->own_bytes && s->own_bytes <= MOST_BYTES << (schedule->warps == 1) &&
                   s->advice->request.warps == UNSET &&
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

void choose_warps(const Survey *s, Schedule *schedule)
{
    schedule->warps = count_warps(s);
    choose_packing(s, schedule);
    choose_chunks(s, schedule);
}

/* Whether two warpgroups could leave more registers to their helpers. The estimate errs on the high side. */
static bool has_registers_to_give(const Survey *s, int warps)
{
    enum { MOST_NEEDED = 224 };
    return s->wgmma_rows && warps == 2 * GROUP_WARPS && survey_registers(s, warps) <= MOST_NEEDED;
}

/* Hopper's schedules are fitted to timings, spills included, so it tries only the first level, at which
 * helpers keep more registers. Programs that wait for each other must all still fit on the GPU. */
Frugality choose_frugality(const Survey *s, Schedule *schedule)
{
    const Schedule *request = &s->advice->request;
    bool has_wgmma = target_has(s->spec->target, HAS_WGMMA);
    bool may_widen = s->dots && !s->has_ordered_sums && !s->wgmma_rows && request->warps == UNSET &&
                     schedule->warps < MOST_MMA_WARPS;
    schedule->holds_operands = has_wgmma || !s->dots || s->advice->is_cramped;
    if (s->is_placed || s->spec->grid.may_wait || (has_wgmma && !has_registers_to_give(s, schedule->warps)))
        return FRUGAL_NEVER;
    schedule->frugal =
        min_int(requested(request->frugal, (int)s->advice->frugal), has_wgmma ? FRUGAL_COPIES : FRUGAL_WARPS);
    schedule->warps <<= schedule->frugal == FRUGAL_WARPS && may_widen;
    return request->frugal != UNSET ? FRUGAL_NEVER
           : has_wgmma              ? FRUGAL_COPIES
           : may_widen              ? FRUGAL_WARPS
           : s->dots                ? FRUGAL_OPERANDS
                                    : FRUGAL_ADDRESSES;
}
