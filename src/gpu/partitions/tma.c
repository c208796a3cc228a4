/* Reads an access as a box of a tensor. */
#include "gpu/partitions/tma.h"

#include "gpu/target/launcher.h"

enum { MOST_TERMS = 8, MOST_COLUMN_STEPS = 4 /* of a box */ };

static Context *context_of(const TmaAnalysis *a)
{
    return a->spec->context;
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

Polynomial tma_expand(TmaAnalysis *a, Polynomial p, TmaPlan *plan)
{
    Context *context = context_of(a);
    Polynomial sum = {0};
    for (int i = 0; i < p.count; i++) {
        Polynomial product = polynomial_constant(context, p.terms[i].coefficient);
        for (int f = 0; f < p.terms[i].count; f++) {
            Value *factor = p.terms[i].factors[f];
            Polynomial own = polynomial_of(context, factor), parts = affine_of(a->affine, factor)->offset;
            bool expands = !plan || (host_knows(factor) && host_knows_polynomial(parts) &&
                                     !polynomial_equal(own, parts));
            if (!polynomial_multiply(context, product, expands ? parts : own, &product))
                return p;
            if (plan && expands)
                VEC_PUSH(&context->arena, &plan->expanded, ((Expansion){factor, parts}));
        }
        sum = polynomial_add(context, sum, product, 1);
    }
    return sum;
}

/* ---- Bounds ---- */

/* Whether the address moves along the axis by this term. */
static bool is_in_address(Context *context, const TmaPlan *plan, const TmaAxis *axis, const Term *term)
{
    Polynomial moved, offset = plan->address->offset;
    return polynomial_multiply(context, (Polynomial){term, 1}, axis->stride, &moved) &&
           polynomial_add(context, offset, moved, -1).count < offset.count;
}

/* Reads `index + offset < 0` as `start + index < extent`, with an extent that the host knows. */
static bool split_bound(Context *context, const TmaPlan *plan, Polynomial offset, TmaAxis *axis)
{
    Polynomial start = {0}, extent = {0};
    bool positive = false;
    for (int i = 0; i < offset.count; i++) {
        const Term *term = &offset.terms[i];
        if (term->coefficient > 0 || is_in_address(context, plan, axis, term)) {
            start = polynomial_add(context, start, (Polynomial){term, 1}, 1);
        } else if (host_knows_term(term)) {
            extent = polynomial_add(context, extent, (Polynomial){term, 1}, -1);
            positive = true;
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
    TmaAxis bounded = *axis;
    if (found[0] && found[1]) {
        bounded.start = found[0]->offset;
        bounded.extent = polynomial_add(context, found[0]->offset, found[1]->offset, -1);
        bounded.clips_below = true;
    }
    if (found[1] && (found[0] ? host_knows_polynomial(bounded.extent) && bounded.extent.count
                              : split_bound(context, plan, found[1]->offset, &bounded)))
        *axis = bounded;
    else if (found[1] && axis == &plan->axes[0])
        return "the bound along its rows is not known at the launch";
    return NULL;
}

static bool starts_at_tiles(const TmaAnalysis *a, const TmaPlan *plan, const Range *range)
{
    int length = tma_length_along(plan, range->axis);
    int64_t limit;
    return is_multiple(a, range->start, length) &&
           !(polynomial_is_constant(range->limit, &limit) && limit % length);
}

/* Zeros can stand for the rows that a `%` or a clamp replaces, if nothing comes of those. Its limit is then a
 * bound. Otherwise the limit must be whole tiles, as it is only for some launches. */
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
        bool is_bound = plan->access->code == OP_LOAD && polynomial_is_constant(range->step, &step) &&
                        step == 1 && host_knows_polynomial(range->limit);
        bool is_harmless = is_bound && tma_wrap_is_harmless(a, plan->access, range);
        if (is_bound && !is_harmless && a->speculates && starts_at_tiles(a, plan, range))
            VEC_PUSH(&context_of(a)->arena, &plan->tested_wraps, *range);
        else if (!is_harmless)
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
    int size = tma_element_bytes(plan);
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
    if (plan->rank == 0 || plan->axes[0].length * size < VECTOR_BYTES)
        return "its rows are under 16 bytes";
    for (int d = 0; d < plan->rank; d++)
        plan->axes[d].stride = plan->address->stride[plan->axes[d].axis];
    if (plan->rank == 1 && plan->access->code == OP_STORE)
        return "it is one row";
    if (!host_knows_polynomial(plan->axes[1].stride) || (plan->rank == 2 && !plan->axes[1].stride.count))
        return "its stride is not known at the launch";
    if (!is_multiple(a, plan->axes[1].stride, VECTOR_BYTES / size) ||
        !is_multiple(a, plan->address->offset, VECTOR_BYTES / size) ||
        a->facts[plan->address->base->id].align < log2_ceil(VECTOR_BYTES))
        return "its rows are not known to start at multiples of 16 bytes";
    return NULL;
}

/* Whether a term is a whole multiple of a stride, and which. */
static bool divide_term(const Term *term, Polynomial stride, Term *quotient)
{
    const Term *divisor = stride.terms;
    if (stride.count != 1 || term->coefficient % divisor->coefficient)
        return false;
    *quotient = (Term){.coefficient = term->coefficient / divisor->coefficient};
    int matched = 0;
    for (int f = 0; f < term->count; f++)
        if (matched < divisor->count && term->factors[f] == divisor->factors[matched])
            matched++;
        else
            quotient->factors[quotient->count++] = term->factors[f];
    return matched == divisor->count;
}

/* Whether a term moves the box by single rows. */
static bool shifts_rows(const Term *term, Polynomial stride)
{
    Term rows;
    return divide_term(term, stride, &rows) && rows.coefficient == 1 && rows.count == 1 &&
           !host_knows(rows.factors[0]);
}

/* Whether a term walks along the rows, as a loop over K does. */
static bool walks_columns(const Term *term, const TmaAxis *columns)
{
    const Value *factor = term->count == 1 ? term->factors[0] : NULL;
    while (factor && defined_by(factor, OP_CAST))
        factor = factor->op->operands[0];
    return factor && !factor->op && factor->region->parent && term->coefficient > 0 &&
           term->coefficient <= MOST_COLUMN_STEPS * columns->length;
}

static bool find_rest(TmaAnalysis *a, TmaPlan *plan)
{
    Context *context = context_of(a);
    plan->rest = plan->address->offset;
    for (int d = 0; d < plan->rank; d++) {
        Polynomial part;
        if (!polynomial_multiply(context, plan->axes[d].start, plan->axes[d].stride, &part))
            return false;
        plan->rest = polynomial_add(context, plan->rest, part, -1);
    }
    plan->rest = tma_expand(a, plan->rest, plan);
    return true;
}

/* What plainly moves along an axis with no extent goes into its start, which spares the kernel a division. */
static bool split_offset(TmaAnalysis *a, TmaPlan *plan)
{
    Context *context = context_of(a);
    TmaAxis *columns = &plan->axes[0], *rows = &plan->axes[1];
    rows->stride = tma_expand(a, rows->stride, plan);
    if (!find_rest(a, plan))
        return false;
    for (int i = 0; i < plan->rest.count; i++)
        if (rows->extent.count && shifts_rows(&plan->rest.terms[i], rows->stride))
            *rows = (TmaAxis){.axis = rows->axis, .length = rows->length, .stride = rows->stride};
    find_rest(a, plan);
    for (int i = 0; i < plan->rest.count; i++) {
        const Term *term = &plan->rest.terms[i];
        Term *quotient = NEW(&context->arena, Term);
        if (plan->rank == 2 && !rows->extent.count && divide_term(term, rows->stride, quotient))
            rows->start = polynomial_add(context, rows->start, (Polynomial){quotient, 1}, 1);
        else if (!columns->extent.count && walks_columns(term, columns))
            columns->start = polynomial_add(context, columns->start, (Polynomial){term, 1}, 1);
    }
    return find_rest(a, plan) && plan->rest.count <= MOST_TERMS;
}

static const char *make_plan(TmaAnalysis *a, TmaPlan *plan, const Op **culprit)
{
    const Op *access = plan->access;
    const GpuVariant *variant = a->spec->variant;
    if (!variant)
        return "only the generated C function can pass a tensor map";
    if (a->planned == PLAN_MAX_MAPS)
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
    if (access->code == OP_LOAD && !value_is_zero(access->operands[ACCESS_OTHER]))
        return "its `other` is not zero";
    const char *why = find_axes(a, plan);
    why = why ? why : read_wraps(a, plan, culprit);
    for (int d = 0; d < plan->rank && !why; d++)
        why = read_bounds(a, plan, &plan->axes[d]);
    if (why)
        return why;
    if (!is_multiple(a, plan->axes[0].start, VECTOR_BYTES / tma_element_bytes(plan)))
        return "its rows are not known to start at multiples of 16 bytes";
    /* The engine stores whole vectors. */
    if (access->code == OP_STORE &&
        !is_multiple(a, plan->axes[0].extent, VECTOR_BYTES / tma_element_bytes(plan)))
        return "its rows are not known to end at multiples of 16 bytes";
    return split_offset(a, plan) ? NULL : "its address is too involved";
}

TmaPlan *tma_plan(TmaAnalysis *a, const Op *access)
{
    TmaPlan *plan = NEW(&context_of(a)->arena, TmaPlan);
    *plan = (TmaPlan){access, .affine = a->affine,
                      .address = affine_of(a->affine, access->operands[ACCESS_POINTER]),
                      .mask = affine_mask(a->affine, access->operands[ACCESS_MASK])};
    const Op *culprit = access;
    const char *why = make_plan(a, plan, &culprit);
    if (why)
        explain_at(context_of(a), culprit->location, "no-tma", "no TMA for this %s, since %s",
                   op_name(access->code), why);
    a->planned += !why;
    return why ? NULL : plan;
}
