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

/* Sets the stride of the axis that follows a bounded one: the least in the rest that spans the bound, and
 * that divides `next` if there is one; else the span itself. The engine can clip at the bound only if all the
 * rest's strides that move along the axis are multiples of that. Otherwise the axis gets all of `next`, and
 * the kernel tests the bound. */
static void choose_outer(Specialisation *spec, const TmaPlan *plan, TmaAxis *axis, StepId unit,
                         const StepId *next)
{
    StepBuilder *s = spec->host;
    StepId none = step_constant(s, MOST_STRIDE), least = none, pitch = in_bytes(spec, plan, axis->stride);
    StepId span =
        step_make(s, STEP_MUL, step_divide_up(s, step_make(s, STEP_MUL, axis->width, pitch), unit), unit);
    for (int i = 0; i < plan->rest.count; i++) {
        StepId stride = stride_of_term(spec, plan, i);
        StepId fits = step_make(s, STEP_AND, step_make(s, STEP_LT, step_with(s, STEP_SUB, span, 1), stride),
                                divides(spec, unit, stride));
        least = step_make(s, STEP_MIN, least, step_select(s, fits, stride, none));
    }
    least = step_select(s, step_make(s, STEP_EQ, least, none), span, least);
    StepId clips = step_make(s, STEP_AND, step_make(s, STEP_LT, least, none),
                             next ? divides(spec, least, *next) : step_constant(s, 1));
    for (int i = 0; i < plan->rest.count; i++) {
        StepId stride = stride_of_term(spec, plan, i);
        StepId is_inner = axis == plan->axes ? step_constant(s, 0) : step_make(s, STEP_LT, stride, pitch);
        clips = step_make(s, STEP_AND, clips, step_make(s, STEP_OR, is_inner, divides(spec, least, stride)));
    }
    StepId all =
        next ? *next
             : step_make(s, STEP_MUL, step_make(s, STEP_DIV, step_constant(s, MOST_COLUMNS), unit), unit);
    all = axis == plan->axes
              ? all
              : step_make(s, STEP_MUL, step_make(s, STEP_DIV, step_constant(s, MOST_STRIDE - 1), unit), unit);
    axis->outer = step_select(s, clips, least, all);
    axis->width = step_select(s, clips, axis->width, step_make(s, STEP_DIV, all, pitch));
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
    for (int i = 0; i < plan->expanded.count; i++)
        launcher_require(spec, step_make(spec->host, STEP_EQ,
                                         step_of_scalar(spec->host, plan->expanded.items[i].factor),
                                         step_of_polynomial(spec->host, plan->expanded.items[i].sum)));
    StepBuilder *s = spec->host;
    for (int i = 0; i < plan->tested_wraps.count; i++) {
        const Range *wrap = &plan->tested_wraps.items[i];
        launcher_require(spec, divides(spec, step_constant(s, tma_length_along(plan, wrap->axis)),
                                       step_of_polynomial(s, wrap->limit)));
    }
    StepId endless = step_constant(s, MOST_COLUMNS - 1), vector = step_constant(s, VECTOR_BYTES);
    StepId pitch = rows ? checked(spec, in_bytes(spec, plan, rows->stride), MOST_STRIDE) : endless;
    columns->width = columns->extent.count
                         ? checked(spec, step_of_polynomial(s, columns->extent), MOST_COLUMNS)
                     : rows ? step_make(s, STEP_MIN, step_with(s, STEP_DIV, pitch, size), endless)
                            : step_constant(s, INT32_MAX);
    /* Rows that overlap have no map. */
    StepId row = columns->extent.count ? columns->width : step_constant(s, columns->length);
    if (rows)
        launcher_require(
            spec, step_make(s, STEP_LT, step_with(s, STEP_SUB, step_with(s, STEP_MUL, row, size), 1), pitch));
    if (has_outer_axis(plan, 0))
        choose_outer(spec, plan, columns, vector, rows ? &pitch : NULL);
    add_axis(map, 0, columns->width, rows ? buffer->row_bytes / size : columns->length);
    if (has_outer_axis(plan, 0))
        add_axis(map, columns->outer,
                 rows ? step_make(s, STEP_DIV, pitch, columns->outer) : step_constant(s, INT32_MAX), 1);
    if (!rows)
        return;
    rows->width = rows->extent.count ? checked(spec, step_of_polynomial(s, rows->extent), INT32_MAX)
                                     : step_constant(s, INT32_MAX);
    if (has_outer_axis(plan, 1))
        choose_outer(spec, plan, rows, pitch, NULL);
    add_axis(map, pitch, rows->width, rows->length);
    if (has_outer_axis(plan, 1))
        add_axis(map, rows->outer, step_constant(s, INT32_MAX), 1);
}

static bool changes_in(const Op *loop, Polynomial p)
{
    for (int i = 0; i < p.count; i++)
        for (int f = 0; f < p.terms[i].count; f++)
            if (region_contains(loop->regions[0], p.terms[i].factors[f]->region))
                return true;
    return false;
}

/* The loop walks one axis of a matrix, and there are no more programs than tiles along the other. */
void tma_test_streaming(Specialisation *spec, const TmaPlan *plan)
{
    enum { LEAST_BYTES = 64 << 20 }; /* which most L2 caches could not keep for the next launch */
    const Op *loop = op_loop(plan->access);
    const TmaAxis *axes = plan->axes;
    if (!loop || plan->rank != 2 || plan->rest.count || !axes[0].extent.count || !axes[1].extent.count ||
        changes_in(loop, axes[0].start) == changes_in(loop, axes[1].start) || !launcher_has_room(spec))
        return;
    StepBuilder *s = spec->host;
    const TmaAxis *across = &axes[changes_in(loop, axes[0].start)];
    StepId tiles = step_divide_up(s, across->width, step_constant(s, across->length));
    StepId is_shared = step_make(s, STEP_LT, tiles, launcher_programs(spec));
    StepId is_small = step_with(s, STEP_LT, step_make(s, STEP_MUL, axes[0].width, axes[1].width),
                                LEAST_BYTES / tma_element_bytes(plan));
    StepId streams = step_with(s, STEP_EQ, step_make(s, STEP_OR, is_shared, is_small), 0);
    spec->streams[plan->map] = 1 + launcher_extra(spec, streams);
    explain_at(spec->context, plan->access->location, "streamed",
               "its lines leave L2 first, if the array is large and programs share none of it");
}

/* ---- The coordinates ---- */

/* low <= x < high, as one comparison. */
static Value *lies_in(Builder *b, Value *x, int64_t low, int64_t high)
{
    Value *above = build_cast(b, build_with_constant(b, OP_SUB, x, low), SCALAR_U64, 0);
    return build_with_constant(b, OP_LT, above, high - low);
}

static Value *both(Builder *b, Value *x, Value *y)
{
    return build_binary(b, OP_AND, x, y);
}

/* A factor that is the loop's iteration number, if the polynomial is linear in that and nothing else in it
 * changes. */
static const Value *linear_in(const Op *loop, Polynomial p)
{
    const Value *found = NULL;
    for (int i = 0; i < p.count && loop && loop->code == OP_FOR; i++)
        for (int f = 0, varying = 0; f < p.terms[i].count; f++) {
            const Value *factor = p.terms[i].factors[f], *number = loop->regions[0]->arguments.items[0];
            if (!region_contains(loop->regions[0], factor->region))
                continue;
            bool is_widened = defined_by(factor, OP_CAST) && factor->op->operands[0] == number &&
                              factor->type->scalar == SCALAR_I64;
            if (varying++ || (found && found != factor) || (factor != number && !is_widened))
                return NULL;
            found = factor;
        }
    return found;
}

/* The same for a polynomial. Where it is linear in its loop, the test is of the first and last iterations,
 * and so can leave the loop: a loading warp's time goes into such tests. */
static Value *always_lies_in(Rewriter *r, const TmaPlan *plan, Polynomial p, int64_t low, int64_t high)
{
    Builder *b = &r->builder;
    const Op *loop = op_loop(plan->access);
    const Value *number = linear_in(loop, p);
    if (!number)
        return lies_in(b, polynomial_build(r, p, SCALAR_I64), low, high);
    Value *own = rewritten(r, number), *holds = build_bool(b, true);
    Value *last = build_cast(b, build_with_constant(b, OP_SUB, rewritten(r, loop->operands[0]), 1),
                             own->type->scalar, 0);
    for (int end = 0; end < 2; end++) {
        rewrite_as(r, number, end ? last : build_zero(b, own->type));
        holds = both(b, holds, lies_in(b, polynomial_build(r, p, SCALAR_I64), low, high));
    }
    rewrite_as(r, number, own);
    return holds;
}

static Value *range_holds(Rewriter *r, const TmaPlan *plan, const Range *range)
{
    int last = tma_length_along(plan, range->axis) - 1;
    int64_t low = range_folds_back(range) ? 0 : INT32_MIN, high = INT64_C(1) << 31, step;
    if (polynomial_is_constant(range->step, &step) && step >= 0 && step < 1 << 10)
        return always_lies_in(r, plan, range->start, low, high - step * last);
    Value *first = always_lies_in(r, plan, range->start, low, high);
    return both(&r->builder, first,
                always_lies_in(r, plan, polynomial_add(r->builder.context, range->start, range->step, last),
                               low, high));
}

/* A map's strides are positive. */
static bool rises(const TmaPlan *plan, Polynomial stride)
{
    int64_t step;
    return polynomial_is_constant(stride, &step)
               ? step >= 0
               : polynomial_equal(stride, plan->address->stride[plan->axes[plan->rank - 1].axis]);
}

/* The box's other tests show that this is not negative. */
static bool is_whole_offset(const TmaPlan *plan, Polynomial p)
{
    return polynomial_equal(p, plan->address->offset) && !plan->axes[0].clips_below &&
           !plan->axes[1].clips_below;
}

/* Whether a 32-bit offset is what it was read as: the test is of its corners along the axes from `axis` on.
 */
static Value *offset_fits(Rewriter *r, const TmaPlan *plan, const Affine *x, const Shape *shape, int axis,
                          Polynomial least, Polynomial most)
{
    Context *context = r->builder.context;
    if (axis == shape->rank) {
        int64_t span;
        if (polynomial_is_constant(polynomial_add(context, most, least, -1), &span) && span >= 0 &&
            span <= INT32_MAX)
            return always_lies_in(r, plan, least, INT32_MIN, (INT64_C(1) << 31) - span);
        Value *first = is_whole_offset(plan, least)
                           ? build_bool(&r->builder, true)
                           : always_lies_in(r, plan, least, INT32_MIN, INT64_C(1) << 31);
        return both(&r->builder, first, always_lies_in(r, plan, most, INT32_MIN, INT64_C(1) << 31));
    }
    int last = shape->dims[axis] - 1;
    Polynomial far = polynomial_add(context, most, x->stride[axis], last);
    if (rises(plan, x->stride[axis]))
        return offset_fits(r, plan, x, shape, axis + 1, least, far);
    Value *near = offset_fits(r, plan, x, shape, axis + 1, least, most);
    return both(
        &r->builder, near,
        offset_fits(r, plan, x, shape, axis + 1, polynomial_add(context, least, x->stride[axis], last), far));
}

/* Nothing wraps, and the bounds that the map does not have hold in the whole box. */
static Value *reading_holds(Rewriter *r, const TmaPlan *plan)
{
    Builder *b = &r->builder;
    Value *holds = build_bool(b, true);
    for (int i = 0; i < plan->address->ranges.count; i++)
        holds = both(b, holds, range_holds(r, plan, &plan->address->ranges.items[i]));
    for (int i = 0; i < plan->tested_wraps.count; i++) {
        const Range *wrap = &plan->tested_wraps.items[i];
        holds = both(b, holds,
                     always_lies_in(r, plan, polynomial_add(b->context, wrap->start, wrap->limit, -1),
                                    INT32_MIN, 1 - tma_length_along(plan, wrap->axis)));
    }
    for (int i = 0; i < plan->address->narrow.count; i++) {
        Value *offset = plan->address->narrow.items[i];
        const Affine *x = affine_of(plan->affine, offset);
        if (affine_is_computed(x))
            holds = both(b, holds, offset_fits(r, plan, x, &offset->type->shape, 0, x->offset, x->offset));
    }
    for (int i = 0; i < plan->mask.ranges.count; i++)
        holds = both(b, holds, range_holds(r, plan, &plan->mask.ranges.items[i]));
    for (int i = 0; i < plan->mask.bounds.count; i++) {
        const Bound *bound = &plan->mask.bounds.items[i];
        const TmaAxis *axis = &plan->axes[bound->axis != plan->axes[0].axis];
        if (axis->extent.count)
            continue;
        Value *offset = polynomial_build(r, bound->offset, SCALAR_I32);
        holds = both(b, holds, always_lies_in(r, plan, bound->offset, INT32_MIN, INT32_MAX));
        holds = both(b, holds,
                     bound->upper ? build_with_constant(b, OP_LE, offset, -axis->length)
                                  : build_binary(b, OP_LE, build_i32(b, 0), offset));
    }
    return holds;
}

/* The mask changes nothing that is used, but shows the bounds. */
static Value *as_count(Builder *b, Value *x)
{
    return build_with_constant(b, OP_AND, build_cast(b, x, SCALAR_I32, 0), INT32_MAX);
}

/* Takes the whole strides out of `rest`. Both count vectors. */
static Value *take_strides(Builder *b, Value **rest, Value *stride)
{
    stride = as_count(b, stride);
    Value *count = value_equals(*rest, 0) ? *rest : build_binary(b, OP_DIV, *rest, stride);
    *rest = as_count(b, build_binary(b, OP_SUB, *rest, build_binary(b, OP_MUL, count, stride)));
    return build_cast(b, count, SCALAR_I64, 0);
}

/* The engine clips a box as the mask does only if the map has the mask's bound, and the rest has not shifted
 * the box. Otherwise that must lie inside both. */
static Value *lies_right(Specialisation *spec, Rewriter *r, const TmaPlan *plan, const TmaAxis *axis,
                         Value *shift)
{
    Builder *b = &r->builder;
    int64_t most = INT32_MAX - axis->length,
            least = axis->clips_below && plan->access->code == OP_LOAD ? INT32_MIN : 0;
    Value *holds = always_lies_in(r, plan, axis->start, least, most),
          *start = polynomial_build(r, axis->start, SCALAR_I32);
    if (axis->extent.count && !plan->rest.count)
        return holds;
    Value *width = launcher_pass(spec, b, axis->width), *room = build_binary(b, OP_SUB, width, shift);
    if (axis->extent.count) {
        Value *extent = polynomial_build(r, axis->extent, SCALAR_I64);
        Value *clips =
            both(b, build_with_constant(b, OP_EQ, shift, 0), build_binary(b, OP_EQ, width, extent));
        room = build_select(b, clips, build_i64(b, INT32_MAX), build_binary(b, OP_MIN, room, extent));
        if (least)
            holds =
                both(b, holds, build_binary(b, OP_OR, clips, build_binary(b, OP_LE, build_i32(b, 0), start)));
    }
    room = build_with_constant(b, OP_MAX, build_with_constant(b, OP_SUB, room, axis->length), -1);
    return value_equals(room, most)
               ? holds
               : both(b, holds, build_binary(b, OP_LE, start, build_cast(b, room, SCALAR_I32, 0)));
}

void tma_build_coordinates(Specialisation *spec, Rewriter *r, const TmaPlan *plan, Value **coordinates,
                           Value **usable)
{
    Builder *b = &r->builder;
    int vector_bits = log2_ceil(VECTOR_BYTES / tma_element_bytes(plan));
    int count = spec->variant->maps[plan->map].rank, at = count;
    Value *rest =
        as_count(b, build_with_constant(b, OP_SHR, polynomial_build(r, plan->rest, SCALAR_I64), vector_bits));
    Value *holds = both(b, reading_holds(r, plan),
                        always_lies_in(r, plan, plan->rest, 0, (int64_t)INT32_MAX << vector_bits));
    for (int d = plan->rank - 1; d >= 0; d--) {
        const TmaAxis *axis = &plan->axes[d];
        if (has_outer_axis(plan, d))
            coordinates[--at] = take_strides(
                b, &rest, launcher_pass(spec, b, step_with(spec->host, STEP_DIV, axis->outer, VECTOR_BYTES)));
        Value *stride =
            build_with_constant(b, OP_SHR, polynomial_build(r, axis->stride, SCALAR_I64), vector_bits);
        Value *shift = d ? take_strides(b, &rest, stride)
                         : build_with_constant(b, OP_SHL, build_cast(b, rest, SCALAR_I64, 0), vector_bits);
        holds = both(b, holds, lies_right(spec, r, plan, axis, shift));
        coordinates[--at] = build_binary(b, OP_ADD, polynomial_build(r, axis->start, SCALAR_I32),
                                         build_cast(b, shift, SCALAR_I32, 0));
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
}
