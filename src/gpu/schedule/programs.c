/* How many neighbouring programs run as one. */
#include "gpu/schedule/survey.h"
#include "gpu/tiling/tiling.h"

enum { MOST_PROGRAMS = 4 };

/* A matmul's small tiles each load a whole operand that their neighbours load too, and pay for their own
 * addresses. The larger tile must round as the small one does, which other grids still get. */
static int for_products(const Survey *s, const ProgramShape *shape)
{
    enum { TINY_TILE = 32 * 32, SMALL_TILE = 64 * 128, MOST_LOADED_BYTES = 32 * 1024, WGMMA_SIDE = 64 };
    bool keeps_bits =
        !s->has_ordered_sums && (!s->scales_twice || min_int(s->wgmma_rows, s->wgmma_columns) >= WGMMA_SIDE);
    if (!keeps_bits || s->dots > 1 || !s->inner.mma_cycles || s->inner.writes || !shape->merges_dot ||
        s->inner.loaded_bytes > MOST_LOADED_BYTES || !target_has(s->spec->target, HAS_WGMMA))
        return 1;
    int64_t tile = shape_count(&s->accumulator->shape);
    return tile <= TINY_TILE ? MOST_PROGRAMS : tile <= SMALL_TILE ? 2 : 1;
}

/* Programs that split cache lines between them, that read about as much in common as of their own, as those
 * of a gemv do, or that are too small for a warp. */
static int for_streams(const Survey *s, const ProgramShape *shape)
{
    enum { SECTOR_BYTES = 32, MANY_BYTES = 4096, WARP_ELEMENTS = 16 * WARP };
    if (shape->run_bytes && shape->run_bytes <= SECTOR_BYTES && 4 * shape->short_bytes >= shape->own_bytes)
        return LINE_BYTES / shape->run_bytes;
    if (s->inner.combines && 8 * shape->shared_bytes >= 7 * shape->own_bytes &&
        shape->own_bytes >= MANY_BYTES)
        return 2;
    /* Scans save no shuffles by it, and one that sums would have to merge in thin grids too. */
    bool scans = s->has_ordered_sums && region_find(s->function->body, OP_SCAN);
    return !s->has_loop && !scans && s->largest >= WARP ? (int)(WARP_ELEMENTS / s->largest) : 1;
}

/* A merged program does the work of both arms of a branch. */
static bool masks_too_much(const Survey *s, const ProgramShape *shape)
{
    return shape->masks_slow_path || (shape->masks_branch && s->has_loop);
}

/* Sums take another order in a larger block, so a kernel that has some is merged for every grid or for none.
 */
static int programs_to_merge(const Survey *s, Schedule *schedule, const ProgramShape *shape)
{
    enum { CTAS_WITH_DOTS = 2, SMALL_CTAS = 16, FEW_PROGRAMS = 32 };
    int factor =
        min_int((s->dots ? for_products : for_streams)(s, shape), min_int(shape->most_merged, MOST_PROGRAMS));
    while (factor > 1 && shape->programs && !shape->has_other_axes && shape->programs < factor * FEW_PROGRAMS)
        factor /= 2;
    /* Warps that were asked for, as by a tuning file, were counted for one program. */
    if (factor < 2 || s->advice->request.warps != UNSET || masks_too_much(s, shape))
        return 1;
    return s->has_ordered_sums || leave_thin_grids(s, schedule, s->dots ? CTAS_WITH_DOTS : SMALL_CTAS)
               ? factor
               : 1;
}

void gpu_choose_programs(Specialisation *spec, const Function *function, const Advice *advice)
{
    int request = advice->request.programs;
    spec->schedule.programs = 1;
    if (request == 1 || !spec->variant)
        return;
    ProgramShape shape = gpu_measure_programs(spec, function);
    Survey s = survey_kernel(spec, function, advice);
    spec->schedule.programs = request == UNSET ? programs_to_merge(&s, &spec->schedule, &shape)
                                               : min_int(request, shape.most_merged);
    spec->schedule.always_merges = !s.dots && !spec->schedule.thin_ctas;
    spec->could_merge = shape.most_merged > spec->schedule.programs && !masks_too_much(&s, &shape) &&
                        (shape.shared_bytes || shape.short_bytes);
    if (request != UNSET && shape.culprit)
        explain_at(spec->context, shape.culprit->location, "no-merged-programs",
                   "programs are not merged, since each needs this for itself");
}
