#include "gpu/partitions/tma.h"

#include "gpu/target/steps.h"

enum { UNIT_BYTES = 16, MOST_BOX_LENGTH = 256, MOST_STEPS_OF_A_MAP = 400 };

static Context *context_of(const TmaAnalysis *a)
{
    return a->spec->context;
}

static int element_bytes(const TmaPlan *plan)
{
    return scalar_bytes(plan->access->operands[ACCESS_POINTER]->type->pointee);
}

static bool is_multiple(const TmaAnalysis *a, Polynomial p, int multiple)
{
    for (int i = 0; i < p.count; i++) {
        int twos = trailing_zeros(p.terms[i].coefficient);
        for (int f = 0; f < p.terms[i].count; f++)
            twos += a->facts[p.terms[i].factors[f]->id].align;
        if (twos < log2_ceil(multiple))
            return false;
    }
    return true;
}

/* ---- Bounds ---- */

/* Reads `index + offset < 0` as `start + index < extent`, with an extent that the host knows. */
static bool split_bound(Context *context, Polynomial offset, TmaAxis *axis)
{
    Polynomial start = {0}, extent = {0};
    bool positive = false;
    for (int i = 0; i < offset.count; i++) {
        const Term *term = &offset.terms[i];
        if (host_knows_term(term) && term->coefficient < 0) {
            extent = polynomial_add(context, extent, (Polynomial){term, 1}, -1);
            positive = true;
        } else if (term->coefficient > 0) {
            start = polynomial_add(context, start, (Polynomial){term, 1}, 1);
        } else {
            return false;
        }
    }
    axis->start = start;
    axis->extent = extent;
    return positive;
}

static const char *read_bounds(TmaAnalysis *a, TmaPlan *plan, TmaAxis *axis)
{
    Context *context = context_of(a);
    const Bound *found[2] = {0}; /* lower, upper */
    for (int i = 0; i < plan->mask.bounds.count; i++) {
        const Bound *bound = &plan->mask.bounds.items[i];
        if (bound->axis != axis->axis)
            continue;
        if (found[bound->upper] && !polynomial_equal(found[bound->upper]->offset, bound->offset))
            return "its mask has two bounds on one axis";
        found[bound->upper] = bound;
    }
    axis->extent = polynomial_constant(context, found[0] ? INT32_MAX : axis->length);
    if (found[0]) {
        axis->start = found[0]->offset;
        axis->clips_below = true;
        if (found[1])
            axis->extent = polynomial_add(context, found[0]->offset, found[1]->offset, -1);
        if (host_knows_polynomial(axis->extent))
            return NULL;
    } else if (!found[1] || split_bound(context, found[1]->offset, axis)) {
        return NULL;
    }
    if (axis == &plan->axes[0])
        return "the bound along its rows is not known at the launch";
    /* A lower bound becomes part of the kernel's test. */
    axis->extent = polynomial_constant(context, axis->length);
    *axis = (TmaAxis){axis->axis,   axis->length, polynomial_add(context, axis->extent, found[1]->offset, 1),
                      axis->extent, false,        true};
    return NULL;
}

/* Zeros can stand for the rows that a `%` or a clamp replaces, if nothing comes of those. Its limit is then a
 * bound. */
static const char *read_wraps(TmaAnalysis *a, TmaPlan *plan, const Op **culprit)
{
    for (int i = 0; i < plan->mask.ranges.count; i++)
        if (range_folds_back(&plan->mask.ranges.items[i]))
            return "its mask has a `%` or a clamp";
    for (int i = 0; i < plan->address->ranges.count; i++) {
        const Range *range = &plan->address->ranges.items[i];
        int64_t step;
        if (!range_folds_back(range))
            continue;
        *culprit = range->op;
        if (!polynomial_is_constant(range->step, &step) || step != 1 ||
            !host_knows_polynomial(range->limit) || !tma_wrap_is_harmless(a, plan->access, range))
            return range->op->code == OP_REM ? "the rows that this `%` wraps may reach a result"
                                             : "the rows that this clamps may reach a result";
        Bound bound = {range->axis, true,
                       .offset = polynomial_add(context_of(a), range->start, range->limit, -1)};
        VEC_PUSH(&context_of(a)->arena, &plan->mask.bounds, bound);
        *culprit = plan->access;
    }
    return NULL;
}

/* ---- The address ---- */

static const char *find_axes(TmaAnalysis *a, TmaPlan *plan)
{
    const Value *pointer = plan->access->operands[ACCESS_POINTER];
    const Shape *shape = &pointer->type->shape;
    int size = element_bytes(plan);
    for (int inner = 1; inner >= 0; inner--)
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t step;
            bool is_unit = polynomial_is_constant(plan->address->stride[axis], &step) && step == 1;
            if (shape->dims[axis] == 1 || is_unit != inner)
                continue;
            if (plan->rank != !inner)
                return plan->rank ? "it has more than two axes" : "no axis of it has a stride of 1";
            plan->axes[plan->rank++] = (TmaAxis){.axis = axis, .length = shape->dims[axis]};
        }
    if (plan->rank == 0 || plan->axes[0].length * size < UNIT_BYTES)
        return "its rows are under 16 bytes";
    if (plan->rank == 2)
        plan->stride = plan->address->stride[plan->axes[1].axis];
    if (!host_knows_polynomial(plan->stride) || (plan->rank == 2 && !plan->stride.count))
        return "its stride is not known at the launch";
    if (!is_multiple(a, plan->stride, UNIT_BYTES / size) ||
        !is_multiple(a, plan->address->offset, UNIT_BYTES / size) ||
        a->facts[plan->address->base->id].align < log2_ceil(UNIT_BYTES))
        return "its rows are not known to start at multiples of 16 bytes";
    return NULL;
}

static const char *make_plan(TmaAnalysis *a, TmaPlan *plan, const Op **culprit)
{
    Context *context = context_of(a);
    const Op *access = plan->access;
    const GpuVariant *variant = a->spec->variant;
    if (!variant)
        return "only the generated C function can pass a tensor map";
    if (variant->plan.map_count == PLAN_MAX_MAPS ||
        variant->steps.count > PLAN_MAX_STEPS - MOST_STEPS_OF_A_MAP)
        return "the kernel has too many tensor maps";
    if (plan->address->opaque)
        return "its address is no base plus a stride for each axis";
    const Value *base = plan->address->base;
    while (base && defined_by(base, OP_BITCAST) && base->op->operands[0]->type->scalar == SCALAR_PTR)
        base = base->op->operands[0];
    if (!base || base->op || base->region->parent)
        return "its base is no parameter";
    plan->base_parameter = base->index;
    if (plan->mask.opaque)
        return "its mask is more than a bound on each axis";
    if (!value_is_zero(access->operands[ACCESS_OTHER]))
        return "its `other` is not zero";
    const char *why = find_axes(a, plan);
    why = why ? why : read_wraps(a, plan, culprit);
    for (int d = 0; d < plan->rank && !why; d++)
        why = read_bounds(a, plan, &plan->axes[d]);
    if (why)
        return why;
    if (!is_multiple(a, plan->axes[0].start, UNIT_BYTES / element_bytes(plan)))
        return "its rows are not known to start at multiples of 16 bytes";
    Polynomial rows = {0};
    if (plan->rank == 2 && !plan->axes[1].slides &&
        !polynomial_multiply(context, plan->axes[1].start, plan->stride, &rows))
        return "its address is too involved";
    plan->rest = polynomial_add(
        context, polynomial_add(context, plan->address->offset, plan->axes[0].start, -1), rows, -1);
    return NULL;
}

TmaPlan *tma_plan(TmaAnalysis *a, const Op *access)
{
    TmaPlan *plan = NEW(&context_of(a)->arena, TmaPlan);
    *plan = (TmaPlan){access, .address = affine_of(a->affine, access->operands[ACCESS_POINTER]),
                      .mask = affine_mask(a->affine, access->operands[ACCESS_MASK])};
    const Op *culprit = access;
    const char *why = make_plan(a, plan, &culprit);
    if (why)
        explain_at(context_of(a), culprit->location, "no-tma", "no TMA for this %s, since %s",
                   op_name(access->code), why);
    return why ? NULL : plan;
}

/* ---- The map ---- */

static bool has_rest(const TmaPlan *plan)
{
    return plan->rest.count || (plan->rank == 2 && plan->axes[1].slides);
}

static StepId checked(Specialisation *spec, StepId step, int64_t limit)
{
    step_require(spec, step_make(spec, STEP_LT, step_leaf(spec, STEP_CONSTANT, 0), step));
    step_require(spec, step_with(spec, STEP_LT, step, limit));
    return step;
}

void tma_add_map(Specialisation *spec, TmaPlan *plan, const Buffer *buffer)
{
    int size = element_bytes(plan);
    plan->map = spec->variant->plan.map_count++;
    TensorMapPlan *map = &spec->variant->maps[plan->map];
    *map = (TensorMapPlan){.base = step_leaf(spec, STEP_PARAMETER, plan->base_parameter),
                           .element_bytes = (uint8_t)size};
    for (; map->rank < plan->rank; map->rank++)
        map->extents[map->rank] =
            checked(spec, step_of_polynomial(spec, plan->axes[map->rank].extent), INT64_C(1) << 31);
    map->box[0] = (uint16_t)(plan->rank == 2 ? buffer->row_bytes / size
                                             : min_int(plan->axes[0].length, MOST_BOX_LENGTH));
    if (plan->rank == 2) {
        map->box[1] = (uint16_t)min_int(buffer->type->shape.dims[plan->axes[1].axis], MOST_BOX_LENGTH);
        map->strides[1] = checked(
            spec, step_with(spec, STEP_MUL, step_of_polynomial(spec, plan->stride), size), INT64_C(1) << 40);
        map->swizzle_bytes = (uint8_t)(buffer->row_bytes > UNIT_BYTES ? buffer->row_bytes : 0);
    }
    if (has_rest(plan)) {
        map->extents[map->rank] = step_leaf(spec, STEP_CONSTANT, INT32_MAX);
        map->strides[map->rank] = step_leaf(spec, STEP_CONSTANT, UNIT_BYTES);
        map->box[map->rank++] = 1;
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

static Value *reading_holds(Rewriter *r, const TmaPlan *plan)
{
    Builder *b = &r->builder;
    Value *holds = build_bool(b, true);
    for (int i = 0; i < plan->address->ranges.count; i++)
        holds = build_binary(b, OP_AND, holds, range_holds(r, plan, &plan->address->ranges.items[i]));
    for (int i = 0; i < plan->mask.ranges.count; i++)
        holds = build_binary(b, OP_AND, holds, range_holds(r, plan, &plan->mask.ranges.items[i]));
    for (int i = 0; i < plan->mask.bounds.count; i++) {
        const Bound *bound = &plan->mask.bounds.items[i];
        if (!bound->upper && plan->rank == 2 && bound->axis == plan->axes[1].axis && plan->axes[1].slides)
            holds = build_binary(
                b, OP_AND, holds,
                build_binary(b, OP_LE, build_i64(b, 0), polynomial_build(r, bound->offset, SCALAR_I64)));
    }
    return holds;
}

int tma_build_coordinates(Rewriter *r, const TmaPlan *plan, Value **coordinates, Value **usable)
{
    Builder *b = &r->builder;
    Value *holds = reading_holds(r, plan), *rest = polynomial_build(r, plan->rest, SCALAR_I64);
    int count = 0;
    for (; count < plan->rank; count++) {
        const TmaAxis *axis = &plan->axes[count];
        Value *start = polynomial_build(r, axis->start, SCALAR_I64);
        if (axis->slides) {
            start = build_with_constant(b, OP_MIN, build_with_constant(b, OP_MAX, start, 0), axis->length);
            rest =
                build_binary(b, OP_SUB, rest,
                             build_binary(b, OP_MUL, start, polynomial_build(r, plan->stride, SCALAR_I64)));
            rest = build_select(b, build_with_constant(b, OP_EQ, start, axis->length), build_i64(b, 0), rest);
        } else {
            holds =
                build_binary(b, OP_AND, holds,
                             lies_in(b, start, axis->clips_below ? INT32_MIN : 0, INT32_MAX - axis->length));
        }
        coordinates[count] = build_cast(b, start, SCALAR_I32, 0);
    }
    if (has_rest(plan)) {
        rest = build_with_constant(b, OP_SHR, rest, log2_ceil(UNIT_BYTES / element_bytes(plan)));
        holds = build_binary(b, OP_AND, holds, lies_in(b, rest, 0, INT32_MAX));
        coordinates[count++] = build_cast(b, rest, SCALAR_I32, 0);
    }
    /* A mask that is false for the whole block moves it out of the map. */
    for (int i = 0; i < plan->mask.scalars.count; i++)
        coordinates[0] = build_select(b, rewritten(r, plan->mask.scalars.items[i]), coordinates[0],
                                      build_i32(b, -plan->axes[0].length));
    *usable = holds;
    return count;
}
