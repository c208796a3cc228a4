/* How many warps run a program. The user's number is followed unless the registers argue against it. */
#include "gpu/dots/dot.h"
#include "gpu/passes.h"

enum {
    DEFAULT_WARPS = 4,
    MOST_WARPS = 32,
    MOST_MMA_WARPS = 8, /* more would leave each thread under 255 registers */
    MOST_SUMS = 128,    /* elements of one dot's result that a thread should hold */
    MOST_SUMS_IN_ALL = 176,
};

typedef struct Survey {
    const GpuTarget *target;
    int64_t largest;                   /* block that is read, written or combined */
    int64_t largest_accumulator, sums; /* the second adds those of one region */
    int wgmma_rows, wgmma_columns;
} Survey;

static void measure(Op *op, void *state)
{
    Survey *survey = state;
    if (op_kind(op->code) >= KIND_BLOCK && op_kind(op->code) <= KIND_EFFECT && op->operand_count)
        survey->largest = max64(survey->largest, shape_count(&op->operands[0]->type->shape));
    if (op->code != OP_DOT)
        return;
    const Shape *shape = &op->results[0]->type->shape;
    int64_t sums = 0;
    EACH_OP(other, op->parent)
        if (other->code == OP_DOT && !defined_by(other->operands[DOT_ACCUMULATOR], OP_DOT))
            sums += shape_count(&other->results[0]->type->shape) *
                    scalar_bytes(other->results[0]->type->scalar) / 4;
    survey->sums = max64(survey->sums, sums);
    survey->largest_accumulator = max64(survey->largest_accumulator,
                                        shape_count(shape) * scalar_bytes(op->results[0]->type->scalar) / 4);
    if (dot_kind(survey->target, op) != DOT_WGMMA)
        return;
    survey->wgmma_rows = max_int(survey->wgmma_rows, shape->dims[0]);
    survey->wgmma_columns = max_int(survey->wgmma_columns, shape->dims[1]);
}

static bool sums_fit(const Survey *survey, int warps)
{
    return survey->largest_accumulator <= MOST_SUMS * WARP * warps &&
           survey->sums <= MOST_SUMS_IN_ALL * WARP * warps;
}

void gpu_choose_warps(Specialisation *spec, const Function *function, int advice)
{
    Survey survey = {.target = spec->target};
    region_walk(function->body, measure, &survey);
    int warps = advice > 0 ? min_int(1 << log2_ceil(advice), MOST_WARPS) : DEFAULT_WARPS;
    if (survey.wgmma_rows) {
        /* Two warpgroups hide each other's waits; each takes 64 rows at a time, or half of a wide row if
         * asked to. */
        bool by_columns = warps > GROUP_WARPS && survey.wgmma_columns >= 128;
        warps =
            GROUP_WARPS * (survey.wgmma_rows > 64 || by_columns || !sums_fit(&survey, GROUP_WARPS) ? 2 : 1);
    } else if (survey.sums) {
        while (warps < MOST_MMA_WARPS && (!sums_fit(&survey, warps) || survey.largest > 256 * WARP * warps))
            warps *= 2;
    } else {
        int most_each = advice > 0 ? 64 : 32;
        while (warps < MOST_WARPS && survey.largest > (int64_t)most_each * WARP * warps)
            warps *= 2;
        while (warps > 1 && survey.largest < WARP * warps)
            warps /= 2;
    }
    spec->warps = warps;
    spec->largest_block = survey.largest;
    spec->has_wgmma = survey.wgmma_rows > 0;
    spec->accumulator_registers = (int)(survey.sums / (WARP * warps));
    spec->largest_accumulator = (int)(survey.largest_accumulator / (WARP * warps));
}
