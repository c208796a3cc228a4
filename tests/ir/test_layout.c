/* Laws of the layout algebra and of shared buffers, on random cases, against counting element by element. */
#include "expressions.h"
#include "gpu/layout/buffer.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum { CASES = 500, MOST_BITS = 11 };

static Bits shuffled(uint64_t *random, int count)
{
    Bits order = {0};
    for (int bit = 0; bit < count; bit++) {
        uint32_t place = random_below(random, (uint32_t)bit + 1);
        bits_append(&order, order.bit[place]);
        order.bit[place] = (int8_t)bit;
    }
    return order;
}

static Layout any_layout(uint64_t *random, int bits, int thread_bits)
{
    Bits order = shuffled(random, bits);
    Layout layout = layout_from(&order, (int)random_below(random, 3), thread_bits);
    if (!random_below(random, 3))
        layout.bit[random_below(random, (uint32_t)thread_bits)] = NO_BIT;
    return layout;
}

/* The index of a thread's first element. */
static uint32_t first_of(const Layout *layout, uint32_t thread)
{
    uint32_t index = 0;
    for (int t = 0; t < LAYOUT_BITS; t++)
        index |= thread >> t & 1 && layout->bit[t] != NO_BIT ? 1u << layout->bit[t] : 0;
    return index;
}

static void test_deposit_and_extract_undo_each_other(void **unused)
{
    (void)unused;
    for (uint64_t random = 0, n = 0; n < CASES; n++) {
        uint32_t mask = random_below(&random, 1u << MAX_INDEX_BITS),
                 index = random_below(&random, UINT32_MAX);
        uint32_t packed = index & ((1u << count_ones(mask)) - 1);
        assert_int_equal(bits_deposit(bits_extract(index, mask), mask), index & mask);
        assert_int_equal(bits_extract(bits_deposit(packed, mask), mask), packed);
        Bits list = {0};
        bits_append_mask(&list, mask);
        assert_int_equal(bits_spell(&list, packed), bits_deposit(packed, mask));
        Bits rest = bits_without(&list, index);
        assert_int_equal(bits_mask(&rest, rest.count), mask & ~index);
        BitMap closed = bitmap_without(~mask);
        assert_int_equal(bitmap_apply(&closed, index & 0xFFFFFF), bits_extract(index, mask));
    }
}

static void test_each_element_has_one_owner(void **unused)
{
    (void)unused;
    for (uint64_t random = 0, n = 0; n < CASES; n++) {
        int bits = (int)random_below(&random, MOST_BITS + 1), thread_bits = 5 + (int)random_below(&random, 4);
        Value value = {.type = &(Type){.shape = {1, {1 << bits}}}};
        Layout layout = any_layout(&random, bits, thread_bits);
        uint32_t registers = layout_registers(&layout, &value),
                 counted = registers & random_below(&random, 64);
        Layout walking = layout_counting(&layout, counted);
        assert_int_equal(layout_registers(&walking, &value), registers & ~counted);
        uint8_t owners[1 << MOST_BITS] = {0};
        for (uint32_t thread = 0; thread < 1u << thread_bits; thread++)
            for (uint32_t r = 0; r < 1u << count_ones(registers); r++)
                owners[first_of(&layout, thread) | bits_deposit(r, registers)] +=
                    !(thread & layout_copies(&layout, thread_bits));
        for (int i = 0; i < 1 << bits; i++)
            assert_int_equal(owners[i], 1);
    }
}

static void test_a_layout_serves_only_what_its_threads_hold(void **unused)
{
    (void)unused;
    int served = 0;
    for (uint64_t random = 0, n = 0; n < CASES; n++) {
        Layout want = any_layout(&random, 8, 7), have = want;
        for (uint32_t changes = random_below(&random, 4); changes > 0; changes--) {
            uint32_t a = random_below(&random, 7), b = random_below(&random, 7);
            int8_t moved = have.bit[b];
            have.bit[b] = NO_BIT;
            have.bit[a] = random_below(&random, 2) ? moved : have.bit[a];
        }
        for (uint32_t thread = 0; thread < 128 && layout_serves(&have, &want); thread++) {
            uint32_t fixed = layout_mask(&have, 0, LAYOUT_BITS);
            assert_int_equal(fixed & ~layout_mask(&want, 0, LAYOUT_BITS), 0);
            assert_int_equal(first_of(&want, thread) & fixed, first_of(&have, thread));
        }
        served += layout_serves(&have, &want) && !layout_equal(&have, &want);
    }
    assert_true(served > CASES / 10);
}

static BitMap any_map(uint64_t *random)
{
    BitMap map;
    memcpy(map.to, shuffled(random, MAX_INDEX_BITS).bit, sizeof map.to);
    map.to[random_below(random, MAX_INDEX_BITS)] = NO_BIT;
    return map;
}

static void test_maps_compose_and_invert(void **unused)
{
    (void)unused;
    for (uint64_t random = 0, n = 0; n < CASES; n++) {
        BitMap f = any_map(&random), g = any_map(&random), both = bitmap_compose(&f, &g);
        BitMap back = bitmap_inverse(&f, MAX_INDEX_BITS);
        uint32_t index = random_below(&random, 1u << MAX_INDEX_BITS), thread = random_below(&random, 1024);
        assert_int_equal(bitmap_apply(&both, index), bitmap_apply(&g, bitmap_apply(&f, index)));
        assert_int_equal(bitmap_apply(&back, bitmap_apply(&f, index)), index & bitmap_apply(&back, 0xFFFFFF));
        Layout layout = any_layout(&random, MAX_INDEX_BITS, MAX_THREAD_BITS),
               mapped = layout_mapped(&layout, &f);
        assert_int_equal(first_of(&mapped, thread), bitmap_apply(&f, first_of(&layout, thread)));
    }
}

static void check_view(Sample *s, Value *value)
{
    const Shape *shape = &value->type->shape;
    for (uint32_t i = 0; i <= index_mask(value); i++)
        for (int axis = 0; axis < shape->rank; axis++)
            assert_int_equal(bits_extract(i, axis_mask(shape, axis)), sample_position(shape, (int)i, axis));
    EACH_BIT(bit, index_mask(value))
        assert_true(axis_mask(shape, axis_of_bit(shape, bit)) >> bit & 1);
    if (!value->op || op_kind(value->op->code) != KIND_VIEW)
        return;
    BitMap map = bitmap_of_view(value->op);
    for (uint32_t i = 0; i <= index_mask(value); i++)
        if (s->values[value->id].at[i] != s->values[value->op->operands[0]->id].at[bitmap_apply(&map, i)])
            sample_fail(s, value, "a view's map leads to another element");
    ++*(int *)s->state;
}

static void test_views_only_relabel_bits(void **unused)
{
    (void)unused;
    int views = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        Sample s;
        sample_create(&s, seed, true);
        s.state = &views;
        sample_run(&s, check_view);
        context_free(&s.context);
    }
    assert_true(views > CASES);
}

static void assert_no_overlap(const Offsets *offsets, int bits)
{
    bool taken[1 << MOST_BITS] = {0};
    assert_int_equal(offsets->bytes, offsets->element_bytes << bits);
    for (uint32_t i = 0; i < 1u << bits; i++) {
        uint32_t offset = offsets_apply(offsets, i), size = (uint32_t)offsets->element_bytes;
        assert_true(offset % size == 0 && offset < (uint32_t)offsets->bytes && !taken[offset / size]);
        taken[offset / size] = true;
    }
}

/* A thread's vector, or a matrix's row, is aligned and in order. */
static void assert_transfer_fits(const Offsets *offsets, const Layout *layout, int bits)
{
    Bits registers = {0};
    bits_append_mask(&registers, ((1u << bits) - 1) & ~layout_mask(layout, 0, LAYOUT_BITS));
    Transfer transfer = transfer_choose(offsets, layout, &registers, true);
    bool is_vector = transfer.kind == TRANSFER_VECTOR;
    uint32_t together = bits_mask(&transfer.bits, transfer.bits.count),
             size = (uint32_t)offsets->element_bytes;
    EACH_BIT(bit, (bits_mask(&registers, registers.count) & ~together) |
                      layout_mask(&transfer.address, 0, LAYOUT_BITS))
        assert_int_equal(offsets->of[bit] % (is_vector ? size << transfer.bits.count : 16), 0);
    for (uint32_t i = 0; is_vector && i < 1u << transfer.bits.count; i++)
        assert_int_equal(offsets_apply(offsets, bits_spell(&transfer.bits, i)), i * size);
}

static void test_buffers_give_each_element_a_place(void **unused)
{
    (void)unused;
    Context context;
    context_init(&context);
    for (uint64_t random = 0, n = 0; n < CASES; n++) {
        int bits = (int)random_below(&random, MOST_BITS + 1),
            low = (int)random_below(&random, (uint32_t)bits + 1);
        Scalar scalar = scalar_integer(8 << random_below(&random, 4), true);
        Layout from = any_layout(&random, bits, 7), to = any_layout(&random, bits, 7);
        Offsets between = offsets_between(&from, &to, (1u << bits) - 1, scalar_bytes(scalar), n % 2);
        const Type *type = type_with_shape(&context, type_scalar(&context, scalar),
                                           &(Shape){2, {1 << (bits - low), 1 << low}});
        const Offsets *both[] = {&between, &buffer_new(&context, type, n / 2 % 2, 0, 1)->offsets};
        for (int i = 0; i < COUNT_OF(both); i++) {
            assert_no_overlap(both[i], bits);
            assert_transfer_fits(both[i], &from, bits);
            assert_transfer_fits(both[i], &to, bits);
        }
    }
    context_free(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_deposit_and_extract_undo_each_other),
        cmocka_unit_test(test_each_element_has_one_owner),
        cmocka_unit_test(test_a_layout_serves_only_what_its_threads_hold),
        cmocka_unit_test(test_maps_compose_and_invert),
        cmocka_unit_test(test_views_only_relabel_bits),
        cmocka_unit_test(test_buffers_give_each_element_a_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
