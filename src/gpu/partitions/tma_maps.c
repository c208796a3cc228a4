/* A plan's tensor map, as steps for the launcher, and its coordinates, as code for the kernel. */
#include "gpu/partitions/tma.h"
#include "gpu/target/launcher.h"

enum { MOST_BOX_LENGTH = 256, MOST_COLUMNS = 1 << 30 };

/* The kernel divides offsets in 32 bits, as counts of vectors. */
#define MOST_STRIDE (INT64_C(1) << 35)

static bool has_outer_axis(const TmaPlan *plan, int d)
{
    return plan->rest.count && plan->axes[d].extent.count;
}

/* ---- The map ---- */

static StepId checked(Specialisation *spec, StepId step, int64_t limit)
{
    launcher_require(spec, step_make(spec->host, STEP_LT, step_constant(spec->host, 0), step));
    launcher_require(spec, step_with(spec->host, STEP_LT, step, limit));
    return step;
}

static StepId in_bytes(Specialisation *spec, const TmaPlan *plan, Polynomial p)
{
    return step_with(spec->host, STEP_MUL, step_of_polynomial(spec->host, p), tma_element_bytes(plan));
}

static StepId divides(Specialisation *spec, StepId divisor, StepId x)
{
    return step_with(spec->host, STEP_EQ, step_make(spec->host, STEP_REM, x, divisor), 0);
}

/* The factors of a term of the rest that the launcher knows, in bytes. */
static StepId stride_of_term(Specialisation *spec, const TmaPlan *plan, int index)
{
    const Term *term = &plan->rest.terms[index];
    Term known = {.coefficient = term->coefficient < 0 ? -term->coefficient : term->coefficient};
    for (int f = 0; f < term->count; f++)
        if (host_knows(term->factors[f]))
            known.factors[known.count++] = term->factors[f];
    return in_bytes(spec, plan, (Polynomial){&known, 1});
}

/* The least stride in the rest that spans `span`, is a multiple of `inner`, and divides `next` if there is
 * one; else the span itself; else `next`. */
static StepId choose_outer(Specialisation *spec, const TmaPlan *plan, StepId span, StepId inner,
                           const StepId *next)
{
    StepId none = step_constant(spec->host, MOST_STRIDE), least = none;
    for (int i = 0; i < plan->rest.count; i++) {
        StepId stride = stride_of_term(spec, plan, i);
        StepId fits =
            step_make(spec->host, STEP_AND,
                      step_make(spec->host, STEP_LT, step_with(spec->host, STEP_SUB, span, 1), stride),
                      divides(spec, inner, stride));
        fits = next ? step_make(spec->host, STEP_AND, fits, divides(spec, stride, *next)) : fits;
        least = step_make(spec->host, STEP_MIN, least, step_select(spec->host, fits, stride, none));
    }
    StepId otherwise = next ? step_select(spec->host, divides(spec, span, *next), span, *next) : span;
    return checked(spec,
                   step_select(spec->host, step_make(spec->host, STEP_EQ, least, none), otherwise, least),
                   MOST_STRIDE);
}

static void add_axis(TensorMapPlan *map, StepId stride, StepId extent, int box)
{
    map->strides[map->rank] = stride;
    map->extents[map->rank] = extent;
    map->box[map->rank++] = (uint16_t)min_int(box, MOST_BOX_LENGTH);
}

void tma_add_map(Specialisation *spec, TmaPlan *plan, const Buffer *buffer)
{
    int size = tma_element_bytes(plan);
    TmaAxis *columns = &plan->axes[0], *rows = plan->rank == 2 ? &plan->axes[1] : NULL;
    plan->map = spec->variant->plan.map_count++;
    TensorMapPlan *map = &spec->variant->maps[plan->map];
    *map = (TensorMapPlan){.base = step_leaf(spec->host, STEP_PARAMETER, plan->base_parameter),
                           .element_bytes = (uint8_t)size,
                           .swizzle_bytes =
                               (uint8_t)(rows && buffer->row_bytes > VECTOR_BYTES ? buffer->row_bytes : 0)};
    StepId endless = step_constant(spec->host, INT32_MAX), vector = step_constant(spec->host, VECTOR_BYTES);
    StepId pitch = rows ? checked(spec, in_bytes(spec, plan, rows->stride), MOST_STRIDE) : endless;
    StepId width = columns->extent.count ? step_of_polynomial(spec->host, columns->extent)
                   : rows                ? step_with(spec->host, STEP_DIV, pitch, size)
                                         : endless;
    add_axis(map, 0, rows || columns->extent.count ? checked(spec, width, MOST_COLUMNS) : width,
             rows ? buffer->row_bytes / size : columns->length);
    StepId span = step_with(
        spec->host, STEP_AND,
        step_with(spec->host, STEP_ADD, step_with(spec->host, STEP_MUL, width, size), VECTOR_BYTES - 1),
        -VECTOR_BYTES);
    /* Rows that overlap have no map. */
    if (rows)
        launcher_require(spec, step_make(spec->host, STEP_LT,
                                         columns->extent.count
                                             ? step_with(spec->host, STEP_SUB, span, 1)
                                             : step_constant(spec->host, columns->length * size - 1),
                                         pitch));
    if (has_outer_axis(plan, 0)) {
        columns->outer = choose_outer(spec, plan, span, vector, rows ? &pitch : NULL);
        add_axis(map, columns->outer, rows ? step_make(spec->host, STEP_DIV, pitch, columns->outer) : endless,
                 1);
    }
    if (!rows)
        return;
    StepId height =
        rows->extent.count ? checked(spec, step_of_polynomial(spec->host, rows->extent), INT32_MAX) : endless;
    add_axis(map, pitch, height, rows->length);
    if (has_outer_axis(plan, 1)) {
        rows->outer = choose_outer(spec, plan, step_make(spec->host, STEP_MUL, height, pitch), pitch, NULL);
        add_axis(map, rows->outer, endless, 1);
    }
}

/* ---- The coordinates ---- */

/* low <= x < high, as one comparison. */
static Value *lies_in(Builder *b, Value *x, int64_t low, int64_t high)
{
    Value *above = build_cast(b, build_with_constant(b, OP_SUB, x, low), SCALAR_U64, 0);
    return build_with_constant(b, OP_LT, above, high - low);
}

static Value *range_holds(Rewriter *r, const TmaPlan *plan, const Range *range)
{
    Builder *b = &r->builder;
    Value *first = polynomial_build(r, range->start, SCALAR_I64);
    int last = plan->access->operands[ACCESS_POINTER]->type->shape.dims[range->axis] - 1;
    int64_t low = range_folds_back(range) ? 0 : INT32_MIN, step;
    if (polynomial_is_constant(range->step, &step) && step >= 0 && step < 1 << 10)
        return lies_in(b, first, low, (INT64_C(1) << 31) - step * last);
    Value *end = build_binary(
        b, OP_ADD, first, build_with_constant(b, OP_MUL, polynomial_build(r, range->step, SCALAR_I64), last));
    return build_binary(b, OP_AND, lies_in(b, first, low, INT64_C(1) << 31),
                        lies_in(b, end, low, INT64_C(1) << 31));
}

static Value *both(Builder *b, Value *x, Value *y)
{
    return build_binary(b, OP_AND, x, y);
}

/* Nothing wraps, and the bounds that the map does not have hold in the whole box. */
static Value *reading_holds(Rewriter *r, const TmaPlan *plan)
{
    Builder *b = &r->builder;
    Value *holds = build_bool(b, true);
    for (int i = 0; i < plan->address->ranges.count; i++)
        holds = both(b, holds, range_holds(r, plan, &plan->address->ranges.items[i]));
    for (int i = 0; i < plan->mask.ranges.count; i++)
        holds = both(b, holds, range_holds(r, plan, &plan->mask.ranges.items[i]));
    for (int i = 0; i < plan->mask.bounds.count; i++) {
        const Bound *bound = &plan->mask.bounds.items[i];
        const TmaAxis *axis = &plan->axes[bound->axis != plan->axes[0].axis];
        Value *offset = polynomial_build(r, bound->offset, SCALAR_I64);
        if (!axis->extent.count)
            holds = both(b, holds,
                         bound->upper ? build_with_constant(b, OP_LE, offset, -axis->length)
                                      : build_binary(b, OP_LE, build_i64(b, 0), offset));
    }
    return holds;
}

/* Takes the whole strides out of `rest`. Both count vectors. */
static Value *take_strides(Builder *b, Value **rest, Value *stride)
{
    stride = build_cast(b, stride, SCALAR_U32, 0);
    Value *count = value_equals(*rest, 0) ? *rest : build_binary(b, OP_DIV, *rest, stride);
    *rest = build_binary(b, OP_SUB, *rest, build_binary(b, OP_MUL, count, stride));
    return build_cast(b, count, SCALAR_I64, 0);
}

/* The engine clips a box as the mask does only if the rest has not shifted it. */
static Value *lies_right(Rewriter *r, const TmaPlan *plan, int d, Value *start, Value *shift)
{
    Builder *b = &r->builder;
    const TmaAxis *axis = &plan->axes[d];
    Polynomial limit = axis->extent.count || d ? axis->extent : plan->axes[1].stride;
    Value *first = build_binary(b, OP_ADD, start, shift);
    if (!limit.count)
        return lies_in(b, first, 0, INT32_MAX - axis->length);
    Value *inside = both(b, build_binary(b, OP_LE, build_i64(b, 0), axis->extent.count ? start : first),
                         build_binary(b, OP_LE, build_with_constant(b, OP_ADD, first, axis->length),
                                      polynomial_build(r, limit, SCALAR_I64)));
    if (!axis->extent.count)
        return inside;
    int64_t lowest = axis->clips_below && plan->access->code == OP_LOAD ? INT32_MIN : 0;
    return build_select(b, build_with_constant(b, OP_EQ, shift, 0),
                        lies_in(b, start, lowest, INT32_MAX - axis->length), inside);
}

int tma_build_coordinates(Specialisation *spec, Rewriter *r, const TmaPlan *plan, Value **coordinates,
                          Value **usable)
{
    Builder *b = &r->builder;
    int vector_bits = log2_ceil(VECTOR_BYTES / tma_element_bytes(plan));
    int count = spec->variant->maps[plan->map].rank, at = count;
    Value *rest = build_with_constant(b, OP_SHR, polynomial_build(r, plan->rest, SCALAR_I64), vector_bits);
    Value *holds = both(b, reading_holds(r, plan), lies_in(b, rest, 0, INT32_MAX));
    rest = build_cast(b, rest, SCALAR_U32, 0);
    for (int d = plan->rank - 1; d >= 0; d--) {
        const TmaAxis *axis = &plan->axes[d];
        if (has_outer_axis(plan, d))
            coordinates[--at] = take_strides(
                b, &rest, launcher_pass(spec, b, step_with(spec->host, STEP_DIV, axis->outer, VECTOR_BYTES)));
        Value *shift =
            d ? take_strides(b, &rest,
                             build_with_constant(b, OP_SHR, polynomial_build(r, axis->stride, SCALAR_I64),
                                                 vector_bits))
              : build_with_constant(b, OP_SHL, build_cast(b, rest, SCALAR_I64, 0), vector_bits);
        Value *start = polynomial_build(r, axis->start, SCALAR_I64);
        holds = both(b, holds, lies_right(r, plan, d, start, shift));
        coordinates[--at] = build_binary(b, OP_ADD, start, shift);
    }
    for (int i = 0; i < count; i++)
        coordinates[i] = build_cast(b, coordinates[i], SCALAR_I32, 0);
    /* A mask that is false for the whole block moves it out of the map. A store's box may not start below it.
     */
    for (int i = 0; i < plan->mask.scalars.count; i++)
        coordinates[0] =
            build_select(b, rewritten(r, plan->mask.scalars.items[i]), coordinates[0],
                         build_i32(b, plan->access->code == OP_LOAD ? -plan->axes[0].length : MOST_COLUMNS));
    *usable = holds;
    return count;
}
