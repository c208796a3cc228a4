/* Plans prefetches. A kernel alternates between waiting for a block and working on it, and the processor's
 * own prefetcher sees neither the next row of a block nor beyond the present stage. But an address that is
 * linear in a loop's counter, or in the program's id, tells where the next block will be. Its sweep notes
 * that, and the stage with the most arithmetic asks for it. */
#include "base/bits.h"
#include "cpu/plan.h"

enum {
    MOST_ROWS = 512,
    MOST_STEPS = 400,
    NEAR_BYTES = 2 * CACHE_LINE,
    MOST_BYTES = 320 * 1024, /* a larger block would leave the cache before it is used */
};

typedef struct Forecaster {
    Plan *plan;
    const Op *loop;  /* NULL outside all loops */
    Stages stages;   /* of its body and of the branches in that, in order */
    bool is_last;    /* the loop is the program's last */
    int busy_stages; /* those of them that do more than load a scalar */
} Forecaster;

static bool is_clock(const Forecaster *f, const Value *factor)
{
    if (f->loop)
        return f->loop->code == OP_FOR && factor == f->loop->regions[0]->arguments.items[0];
    const Op *id = defined_by(factor, OP_PROGRAM_ID);
    return id && id->attr.axis == 0;
}

/* How much an offset grows with each tick of a clock; NULL stands for the region's own. */
static Polynomial step_of(const Forecaster *f, Polynomial offset, const Value *clock)
{
    Term *terms = NEW_ARRAY(&f->plan->context->arena, Term, offset.count);
    int count = 0;
    for (int i = 0; i < offset.count; i++) {
        Term rest = {.coefficient = offset.terms[i].coefficient};
        for (int j = 0; j < offset.terms[i].count; j++)
            if (clock ? offset.terms[i].factors[j] != clock : !is_clock(f, offset.terms[i].factors[j]))
                rest.factors[rest.count++] = offset.terms[i].factors[j];
        if (rest.count == offset.terms[i].count - 1)
            terms[count++] = rest;
    }
    return (Polynomial){terms, count};
}

/* How much arithmetic a sweep has for each prefetch, if it takes on one more. */
static double leisure(const Stage *stage)
{
    return tasks_size(&stage->tasks) / (stage->prefetches.count + 1.0);
}

/* One of a single row, such as the surplus of another, is over too soon. */
static bool is_long_dot(const Stage *stage)
{
    return stage->kind == STAGE_DOT && stage->shape.rank > 1;
}

/* The next dot, if there is one; else the best sweep of the same shape. */
static Stage *choose_host(const Forecaster *f, int at)
{
    int best = at;
    for (int i = 1; i < f->stages.count; i++) {
        int other = (at + i) % f->stages.count;
        const Stage *stage = f->stages.items[other];
        if (is_long_dot(stage))
            return f->stages.items[other];
        if (stage->kind == STAGE_SWEEP && shape_equal(&stage->shape, &f->stages.items[at]->shape) &&
            leisure(stage) > leisure(f->stages.items[best]))
            best = other;
    }
    return f->stages.items[best];
}

/* Whether the rows start at a multiple of their count, so that the next ones are likely the next program's. A
 * dot's programs are often in another order, unless their id is that multiple. */
static bool is_band_of_rows(const Forecaster *f, Polynomial offset, Polynomial pitch, int rows, bool for_dot)
{
    Polynomial band = polynomial_add(f->plan->context, (Polynomial){0}, pitch, rows);
    for (int i = 0; i < offset.count; i++)
        for (int j = 0; j < offset.terms[i].count; j++) {
            const Value *factor = offset.terms[i].factors[j];
            bool likely = defined_by(factor, OP_PROGRAM_ID) ? factor->op->attr.axis == 0 : !for_dot;
            if (likely && polynomial_equal(step_of(f, offset, factor), band))
                return true;
        }
    return false;
}

/* The elements of a row. Of three axes, the last two must lie end to end to count as one; else 0. */
static int row_elements(const Affine *affine, const Shape *shape, int *first_axis)
{
    int axes[MAX_RANK], count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            axes[count++] = axis;
    if (count == 0 || count > 3)
        return 0;
    int last = axes[count - 1];
    int64_t stride;
    *first_axis = axes[0];
    if (affine->opaque & 1u << last || (polynomial_is_constant(affine->stride[last], &stride) && stride != 1))
        return 0;
    if (count < 3)
        return shape->dims[last];
    bool joined = polynomial_is_constant(affine->stride[axes[1]], &stride) && stride == shape->dims[last];
    return joined ? shape->dims[axes[1]] * shape->dims[last] : 0;
}

/* Whether it follows from the parameters, the program's ids and the loop's counter. */
static bool is_foreseeable(const Forecaster *f, const Value *scalar, int *budget)
{
    const Op *op = scalar->op;
    if (!op)
        return !scalar->region->parent || is_clock(f, scalar);
    bool holds = op_kind(op->code) <= KIND_ELEMENTWISE && --*budget >= 0;
    for (int i = 0; holds && i < op->operand_count; i++)
        holds = is_foreseeable(f, op->operands[i], budget);
    return holds;
}

static bool has_foreseeable_rows(const Forecaster *f, const Forecast *forecast)
{
    int budget = MOST_STEPS;
    bool holds = forecast->base && is_foreseeable(f, forecast->base, &budget);
    const Polynomial parts[] = {forecast->offset, forecast->pitch};
    for (int n = 0; n < COUNT_OF(parts); n++)
        for (int i = 0; i < parts[n].count; i++)
            for (int j = 0; holds && j < parts[n].terms[i].count; j++)
                holds = is_foreseeable(f, parts[n].terms[i].factors[j], &budget);
    return holds;
}

/* With no pitch if the rows are not evenly spaced. */
static Forecast describe(const Forecaster *f, const Op *access, const Shape *shape)
{
    Value *pointer = access->operands[ACCESS_POINTER];
    const Affine *affine = affine_of(f->plan->estimates, pointer);
    int first_axis = 0, elements = row_elements(affine, &pointer->type->shape, &first_axis);
    return (Forecast){.access = access,
                      .loop = f->loop,
                      .base = affine->base,
                      .offset = affine->offset,
                      .step = step_of(f, affine->offset, NULL),
                      .pitch =
                          affine->opaque & 1u << first_axis ? (Polynomial){0} : affine->stride[first_axis],
                      .rows = shape->rank > 1 ? shape->dims[0] : 1,
                      .row_bytes = elements * scalar_bytes(pointer->type->pointee)};
}

static bool is_too_large(const Forecast *forecast)
{
    return forecast->rows > MOST_ROWS || forecast->rows * forecast->row_bytes > MOST_BYTES;
}

static bool walks_band(const Forecaster *f, const Forecast *forecast, int rows, int elements, bool for_dot)
{
    return f->loop && rows > 1 && forecast->pitch.count &&
           polynomial_equal(forecast->step, polynomial_constant(f->plan->context, elements)) &&
           is_band_of_rows(f, forecast->offset, forecast->pitch, rows, for_dot);
}

static void add_forecast(Forecaster *f, Stage *host, const Forecast *forecast)
{
    f->plan->forecasts[forecast->access->id] = forecast;
    VEC_PUSH(&f->plan->context->arena, &host->prefetches, forecast);
    const Forecast *stream = f->plan->stream;
    if (forecast->foresight == FORESEES_BAND && forecast->access->code == OP_LOAD &&
        has_foreseeable_rows(f, forecast) &&
        (!stream || forecast->rows * forecast->row_bytes > stream->rows * stream->row_bytes))
        f->plan->stream = forecast;
}

static void forecast_access(Forecaster *f, const Op *access, int at)
{
    Arena *arena = &f->plan->context->arena;
    const Shape *shape = &f->stages.items[at]->shape;
    int size = scalar_bytes(access->operands[ACCESS_POINTER]->type->pointee);
    Forecast forecast = describe(f, access, shape);
    if (shape->rank == 1 && shape->dims[0] * size <= CACHE_LINE &&
        walks_band(f, &forecast, shape->dims[0], 1, false)) {
        forecast.foresight = FORESEES_COLUMN;
        forecast.rows = shape->dims[0];
        f->plan->forecasts[access->id] = arena_copy(arena, &forecast, sizeof forecast);
        return;
    }
    if (!forecast.step.count || is_too_large(&forecast) ||
        forecast.rows * forecast.row_bytes < CACHE_LINE / 2)
        return;
    Stage *host = shape->rank == 3 ? f->stages.items[at] : choose_host(f, at);
    forecast.in_own_sweep = host == f->stages.items[at];
    if (walks_band(f, &forecast, forecast.rows, forecast.row_bytes / size, host->kind == STAGE_DOT))
        forecast.foresight = FORESEES_BAND;
    else if (forecast.row_bytes < CACHE_LINE / 2)
        return;
    else if (f->is_last && host->kind == STAGE_DOT && has_foreseeable_rows(f, &forecast))
        forecast.foresight = FORESEES_START;
    int64_t step;
    bool adjoins = shape->rank == 1 && polynomial_is_constant(forecast.step, &step) && step == shape->dims[0];
    forecast.streams = adjoins && f->busy_stages == 1;
    /* Only a grid tells how long a stream is; and the processor asks for the next few lines by itself. */
    if (f->loop && (forecast.streams || (adjoins && forecast.row_bytes <= NEAR_BYTES)))
        return;
    add_forecast(f, host, arena_copy(arena, &forecast, sizeof forecast));
}

/* The tiles of a kept operand follow one another in memory. */
static void forecast_kept(Forecaster *f, const Op *branch, int at)
{
    Arena *arena = &f->plan->context->arena;
    Forecast forecast = {.access = op_missing(branch),
                         .rows = 1,
                         .row_bytes = (int)f->plan->tiles[branch->results[0]->id]->bytes};
    Stage *host = choose_host(f, at);
    if (forecast.row_bytes <= MOST_BYTES && host->kind == STAGE_DOT)
        add_forecast(f, host, arena_copy(arena, &forecast, sizeof forecast));
}

/* A store that waits for each of its lines in turn can take as long as the last dot. */
static void forecast_outputs(Forecaster *f)
{
    const Stages *top = &f->plan->stages;
    Stage *host = NULL;
    for (int i = 0; i < f->stages.count; i++)
        host = is_long_dot(f->stages.items[i]) ? f->stages.items[i] : host;
    for (int at = top->count - 1; host && top->items[at]->op != f->loop; at--) {
        Ops accesses = stage_accesses(f->plan, top->items[at]);
        for (int i = 0; i < accesses.count; i++) {
            Forecast forecast = describe(f, accesses.items[i], &top->items[at]->shape);
            forecast.foresight = FORESEES_OUTPUT;
            if (forecast.access->code == OP_STORE && forecast.pitch.count &&
                forecast.row_bytes >= CACHE_LINE && !is_too_large(&forecast) &&
                has_foreseeable_rows(f, &forecast))
                VEC_PUSH(&f->plan->context->arena, &host->prefetches,
                         arena_copy(&f->plan->context->arena, &forecast, sizeof forecast));
        }
    }
}

static void forecast_region(Plan *plan, const Op *loop, const Stages *stages);

/* Returns whether it met a loop with a dot. */
static bool collect_stages(Forecaster *f, const Stages *stages)
{
    bool loops = false;
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        if (op_is_loop(stage->op)) {
            forecast_region(f->plan, stage->op, &stage->regions[0]);
            loops |= region_find(stage->op->regions[0], OP_MICROKERNEL) != NULL;
            f->busy_stages++;
            continue;
        }
        VEC_PUSH(&f->plan->context->arena, &f->stages, stage);
        f->busy_stages += stage->tasks.count && (stage->shape.rank || stage->tasks.items[0]->op);
        for (int r = 0; r < 2; r++)
            loops |= collect_stages(f, &stage->regions[r]);
    }
    return loops;
}

static void forecast_region(Plan *plan, const Op *loop, const Stages *stages)
{
    Forecaster f = {.plan = plan, .loop = loop};
    for (int i = 0; loop && i < plan->stages.count; i++)
        if (op_is_loop(plan->stages.items[i]->op))
            f.is_last = plan->stages.items[i]->op == loop && loop->code == OP_FOR;
    /* What is fetched before such a loop is gone again after it. Others often only finish a long row. */
    if (collect_stages(&f, stages))
        return;
    for (int at = 0; at < f.stages.count; at++) {
        if (op_missing(f.stages.items[at]->op))
            forecast_kept(&f, f.stages.items[at]->op, at);
        Ops accesses = stage_accesses(plan, f.stages.items[at]);
        for (int i = 0; i < accesses.count; i++)
            if (!plan->forecasts[accesses.items[i]->id])
                forecast_access(&f, accesses.items[i], at);
    }
    if (f.is_last)
        forecast_outputs(&f);
}

static bool only_moves(const Stage *stage)
{
    enum { OPERATIONS_PER_STREAM = 5 }; /* with those of its address and mask */
    int streams = 0;
    for (int i = 0; i < stage->prefetches.count; i++)
        streams += stage->prefetches.items[i]->streams;
    return streams && tasks_size(&stage->tasks) <= OPERATIONS_PER_STREAM * streams;
}

void plan_forecasts(Plan *plan)
{
    Arena *arena = &plan->context->arena;
    plan->forecasts = NEW_ARRAY(arena, const Forecast *, plan->function->op_count);
    plan->estimates = affine_estimate(plan->context, plan->function);
    const Region *body = plan->function->body;
    plan->may_bypass = plan->target->family == CPU_X86_64 && plan->work < CPU_WORK_UNBOUNDED &&
                       !region_find(body, OP_ATOMIC) && !region_synchronisation(&plan->dependences, body);
    /* The notes are kept on the stack, and nothing says how much of that an AI CPU has. */
    if (!plan->target->freestanding)
        forecast_region(plan, NULL, &plan->stages);
    for (int i = 0; i < plan->stages.count; i++)
        plan->only_moves |= only_moves(plan->stages.items[i]);
}
