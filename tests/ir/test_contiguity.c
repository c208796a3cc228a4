/* The steps, alignments and bounds that are found in a random function must hold when it runs. */
#include "expressions.h"
#include "gpu/layout/contiguity.h"

#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { SAMPLES = 6000, CONTIGUITY = 3 };

typedef struct Tally {
    const Contiguity *all;
    int stepping, aligned, vectors; /* claims that were put to the test */
} Tally;

static bool is_multiple(const Value *value, int64_t element, int twos)
{
    return element == 0 || trailing_zeros(element) >= min_int(twos, scalar_bits(value->type->scalar));
}

static bool steps_by(const Value *value, int64_t from, int64_t to, int64_t step)
{
    int64_t gap = (int64_t)((uint64_t)to - (uint64_t)from - (uint64_t)step);
    return is_multiple(value, gap, 64);
}

/* Whether the run-time tests that a value's steps rest on pass between two elements. */
static bool passes_tests(const Sample *s, const Value *value, uint32_t first, uint32_t last)
{
    const Contiguity *all = ((const Tally *)s->state)->all;
    const Op *op = value->op;
    if (!(all[value->id].tested & (first ^ last)))
        return true;
    const int64_t *x = s->values[op->operands[0]->id].at;
    if (contiguity_needs_test(all, op) && (op->code == OP_CAST ? x[first] > x[last] : x[first] < 0))
        return false;
    BitMap map = op_kind(op->code) == KIND_VIEW ? bitmap_of_view(op) : bitmap_identity();
    for (int i = 0; i < op->operand_count; i++)
        if (!passes_tests(s, op->operands[i], bitmap_apply(&map, first), bitmap_apply(&map, last)))
            return false;
    return true;
}

static void check_facts(Sample *s, const Value *value, const Contiguity *facts)
{
    Tally *tally = s->state;
    const int64_t *x = s->values[value->id].at;
    uint32_t within = random_below(&s->random, index_mask(value) + 1) & ~facts->tested;
    for (uint32_t i = 0; i <= index_mask(value); i++) {
        if (value->type->scalar != SCALAR_PTR && (x[i] < facts->low || x[i] > facts->high))
            sample_fail(s, value, "an element is out of bounds");
        if (!(i & facts->known) && !is_multiple(value, x[i], facts->align))
            sample_fail(s, value, "a run's start is not aligned");
        if (!(i & within) && !is_multiple(value, x[i], contiguity_alignment(facts, within)))
            sample_fail(s, value, "an element is not aligned");
        EACH_BIT(bit, facts->known & ~facts->tested & ~i & index_mask(value))
            if (!steps_by(value, x[i], x[i | 1u << bit], facts->step[bit]))
                sample_fail(s, value, "a step is wrong");
    }
    tally->stepping += (facts->known & ~contiguity_constant(facts)) != 0;
    tally->aligned += index_mask(value) && facts->align > 0;
}

/* As the GPU would load it: each vector that passes its tests is aligned and consecutive. */
static void check_vectors(Sample *s, Value *pointer)
{
    Tally *tally = s->state;
    const int64_t *x = s->values[pointer->id].at;
    Bits vector = contiguity_aligned_vector(tally->all, &(Op){.code = OP_LOAD, .operands = &pointer},
                                            index_mask(pointer));
    uint32_t last = bits_mask(&vector, vector.count), length = 1u << vector.count;
    int size = scalar_bytes(pointer->type->pointee);
    for (uint32_t first = 0; first <= index_mask(pointer) && last; first++) {
        if (first & last || !passes_tests(s, pointer, first, first | last))
            continue;
        for (uint32_t i = 0; i < length; i++)
            if (x[first] % (size << vector.count) ||
                !steps_by(pointer, x[first], x[first | bits_spell(&vector, i)], (int64_t)i * size))
                sample_fail(s, pointer, "a vector is not aligned or not consecutive");
        tally->vectors++;
    }
    Bits order = contiguity_memory_order(tally->all, pointer);
    assert_int_equal(order.count, shape_bits(&pointer->type->shape));
    assert_int_equal(bits_mask(&order, order.count), index_mask(pointer));
}

static void check(Sample *s, Value *value)
{
    if (sample_is_unspecified(s, value))
        return;
    check_facts(s, value, &((const Tally *)s->state)->all[value->id]);
    if (value->type->scalar == SCALAR_PTR)
        check_vectors(s, value);
}

static void test_claims_hold(void **unused)
{
    (void)unused;
    Tally tally = {0};
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
        Sample s;
        sample_create(&s, seed, seed % 4 == 0);
        tally.all = contiguity_analyse(&s.context, s.builder.function);
        s.state = &tally;
        for (int run = 0; run < CONTIGUITY; run++)
            sample_run(&s, check);
        context_free(&s.context);
    }
    assert_true(tally.stepping > SAMPLES && tally.aligned > SAMPLES && tally.vectors > SAMPLES / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_claims_hold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
