/* What the address analysis says of a random function must hold of every element when it runs. */
#include "expressions.h"
#include "ir/affine.h"

#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { SAMPLES = 6000, RUNS = 3 };

__extension__ typedef __int128 Wide;

typedef struct Tally {
    AffineAnalysis *analysis;
    int strided, ranged, bounded; /* claims that were put to the test */
} Tally;

/* Modulo 2^64. */
static int64_t evaluate(const Sample *s, Polynomial p)
{
    uint64_t sum = 0;
    for (int i = 0; i < p.count; i++) {
        uint64_t term = (uint64_t)p.terms[i].coefficient;
        for (int f = 0; f < p.terms[i].count; f++)
            term *= (uint64_t)s->values[p.terms[i].factors[f]->id].at[0];
        sum += term;
    }
    return (int64_t)sum;
}

static bool ranges_hold(const Sample *s, const Range *ranges, int count, const Shape *shape)
{
    for (const Range *range = ranges; count-- > 0; range++) {
        Wide first = evaluate(s, range->start), limit = evaluate(s, range->limit);
        Wide last = first + (Wide)evaluate(s, range->step) * (shape->dims[range->axis] - 1);
        Wide least = range_folds_back(range) ? 0 : -limit;
        if (first < least || first >= limit || last < least || last >= limit)
            return false;
    }
    return true;
}

/* What is left of an element when all that was read is taken away. */
static int64_t unread_part(const Sample *s, const Value *value, const Affine *affine, int element)
{
    const Type *type = value->type;
    uint64_t read = (uint64_t)evaluate(s, affine->offset), whole = (uint64_t)s->values[value->id].at[element];
    for (int axis = 0; axis < type->shape.rank; axis++)
        read += (uint64_t)evaluate(s, affine->stride[axis]) *
                (uint64_t)sample_position(&type->shape, element, axis);
    if (type->scalar != SCALAR_PTR)
        return scalar_wrap(type->scalar, (int64_t)(whole - read));
    uint64_t base = affine->base ? (uint64_t)s->values[affine->base->id].at[0] : 0;
    return (int64_t)(whole - base - read * (uint64_t)scalar_bytes(type->pointee));
}

/* The element with the same place along these axes, and 0 along the others. */
static int keeping(const Shape *shape, int element, uint32_t axes)
{
    int kept = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        kept = kept * shape->dims[axis] + (axes >> axis & 1 ? sample_position(shape, element, axis) : 0);
    return kept;
}

static void check_value(Sample *s, Value *value)
{
    Tally *tally = s->state;
    const Shape *shape = &value->type->shape;
    const Affine *affine = affine_of(tally->analysis, value);
    if (!ranges_hold(s, affine->ranges.items, affine->ranges.count, shape) || sample_is_unspecified(s, value))
        return;
    for (int i = 0; i < shape_count(shape); i++)
        if (unread_part(s, value, affine, i) !=
            (affine->opaque ? unread_part(s, value, affine, keeping(shape, i, affine->opaque)) : 0))
            sample_fail(s, value, "the base and strides do not give the elements");
    tally->strided += !affine->opaque && shape->rank && affine->stride[0].count;
    tally->ranged += affine->ranges.count > 0;
}

static bool meets_bounds(const Sample *s, const MaskBounds *mask, const Shape *shape, int element)
{
    bool holds = true;
    for (int i = 0; i < mask->scalars.count; i++)
        holds &= s->values[mask->scalars.items[i]->id].at[0] != 0;
    for (int i = 0; i < mask->bounds.count; i++) {
        const Bound *bound = &mask->bounds.items[i];
        holds &= ((Wide)evaluate(s, bound->offset) + sample_position(shape, element, bound->axis) < 0) ==
                 bound->upper;
    }
    return holds;
}

/* Offsets are exact integers, so 64-bit sides of a comparison are taken not to overflow. */
static bool has_huge_part(const Sample *s, const Value *value)
{
    for (int i = 0; i < shape_count(&value->type->shape); i++)
        if (s->values[value->id].at[i] >> 48 != s->values[value->id].at[i] >> 63)
            return true;
    for (int i = 0; value->op && value->op->code != OP_FOR && i < value->op->operand_count; i++)
        if (has_huge_part(s, value->op->operands[i]))
            return true;
    return false;
}

static void check_mask(Sample *s, Value *value)
{
    Tally *tally = s->state;
    const Shape *shape = &value->type->shape;
    MaskBounds mask = affine_mask(tally->analysis, value);
    if (!ranges_hold(s, mask.ranges.items, mask.ranges.count, shape) || has_huge_part(s, value))
        return;
    for (int i = 0; i < shape_count(shape); i++) {
        bool live = s->values[value->id].at[i], within = meets_bounds(s, &mask, shape, i);
        if (mask.opaque ? live && !within : live != within)
            sample_fail(s, value, "the bounds do not give the mask");
    }
    tally->bounded += mask.bounds.count > 0;
}

static void check(Sample *s, Value *value)
{
    (value->type->scalar == SCALAR_BOOL ? check_mask : check_value)(s, value);
}

static void test_claims_hold(void **unused)
{
    (void)unused;
    Tally tally = {0};
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
        Sample s;
        sample_create(&s, seed, seed % 2);
        tally.analysis = affine_analyse(&s.context, s.builder.function);
        s.state = &tally;
        for (int run = 0; run < RUNS; run++)
            sample_run(&s, check);
        context_free(&s.context);
    }
    assert_true(tally.strided > SAMPLES && tally.ranged > SAMPLES / 10 && tally.bounded > SAMPLES / 10);
}

static Polynomial any_polynomial(Sample *s)
{
    Polynomial sum = {0};
    for (uint32_t terms = random_below(&s->random, 4); terms > 0; terms--) {
        Polynomial term = polynomial_constant(&s->context, (int)random_below(&s->random, 5) - 2);
        for (uint32_t factors = random_below(&s->random, 3); factors > 0; factors--) {
            Value *factor = s->made.items[1 + random_below(&s->random, SAMPLE_PARAMETERS - 1)];
            assert_true(polynomial_multiply(&s->context, term, polynomial_of(&s->context, factor), &term));
        }
        sum = polynomial_add(&s->context, sum, term, 1);
    }
    return sum;
}

static void accept(Sample *s, Value *value)
{
    (void)s, (void)value;
}

static void test_polynomials_form_a_ring(void **unused)
{
    (void)unused;
    Sample s;
    sample_create(&s, 1, true);
    sample_run(&s, accept);
    Context *context = &s.context;
    for (int i = 0; i < SAMPLES; i++) {
        Polynomial a = any_polynomial(&s), b = any_polynomial(&s), c = any_polynomial(&s);
        Polynomial ab = {0}, ca = {0}, both = {0};
        Polynomial sum = polynomial_add(context, b, c, -3);
        assert_int_equal(evaluate(&s, sum), evaluate(&s, b) - 3 * evaluate(&s, c));
        assert_true(polynomial_equal(polynomial_add(context, sum, c, 3), b));
        assert_true(polynomial_multiply(context, a, b, &ab) && polynomial_multiply(context, c, a, &ca) &&
                    polynomial_multiply(context, sum, a, &both));
        assert_int_equal(evaluate(&s, ab), evaluate(&s, a) * evaluate(&s, b));
        assert_true(polynomial_equal(both, polynomial_add(context, ab, ca, -3)));
    }
    context_free(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_claims_hold),
                                       cmocka_unit_test(test_polynomials_form_a_ring)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
