/* Making, converting, describing and comparing arrays, an element at a time through doubles. */
#include "cli/array.h"

#include "base/bits.h"

#include <math.h>
#include <string.h>

Array *array_new(Context *context, Element element, int rank, const int64_t *shape)
{
    enum { MOST_ELEMENTS_LOG2 = 44 };
    Array *array = NEW(&context->arena, Array);
    *array = (Array){.element = element, .rank = rank, .count = 1, .saved_as = element};
    if (element == ELEMENT_BF16 || element == ELEMENT_F8E4M3 || element == ELEMENT_F8E5M2)
        array->saved_as = ELEMENT_F32;
    int64_t span = 1; /* without the empty axes, so that an empty array's strides are bounded too */
    for (int axis = 0; axis < rank; axis++) {
        if (__builtin_mul_overflow(span, max64(shape[axis], 1), &span) || span >> MOST_ELEMENTS_LOG2)
            error_at(context, NULL, "an array has more than 2^%d elements", MOST_ELEMENTS_LOG2);
        array->shape[axis] = shape[axis];
        array->count *= shape[axis];
    }
    char *memory = arena_alloc(&context->arena, array_bytes(array) + ARRAY_ALIGNMENT);
    array->data = memory + -(uintptr_t)memory % ARRAY_ALIGNMENT;
    return array;
}

Array *array_copy(Context *context, const Array *array)
{
    Array *copy = array_new(context, array->element, array->rank, array->shape);
    memcpy(copy->data, array->data, array_bytes(array));
    return copy;
}

size_t array_bytes(const Array *array)
{
    return (size_t)array->count * (size_t)element_bytes(array->element);
}

uint64_t array_bits(const Array *array, int64_t index)
{
    const void *data = array->data;
    switch (element_bytes(array->element)) {
    case 1:
        return ((const uint8_t *)data)[index];
    case 2:
        return ((const uint16_t *)data)[index];
    case 4:
        return ((const uint32_t *)data)[index];
    default:
        return ((const uint64_t *)data)[index];
    }
}

double array_value(const Array *array, int64_t index)
{
    return element_decode(array->element, array_bits(array, index));
}

static bool is_float(Element element)
{
    return element_kind(element) == 'f';
}

static void set_bits(Array *array, int64_t index, uint64_t bits)
{
    void *data = array->data;
    int bytes = element_bytes(array->element);
    if (bytes == 1)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}

/* For an integer type, `value` is whole and small enough for an int64_t. */
static void set_value(Array *array, int64_t index, double value)
{
    set_bits(array, index,
             is_float(array->element) ? element_encode(array->element, value)
                                      : (uint64_t)element_wrap(array->element, (int64_t)value));
}

Array *array_converted(Context *context, const Array *array, Element element)
{
    Array *copy = array_new(context, element, array->rank, array->shape);
    for (int64_t i = 0; i < array->count; i++)
        set_value(copy, i, array_value(array, i));
    return copy;
}

bool array_adapt(Context *context, Array *array, Element element)
{
    if (array->element == element)
        return true;
    if (is_float(array->element) && is_float(element)) {
        Array *converted = array_converted(context, array, element);
        array->data = converted->data;
    } else {
        bool has_no_numpy_type =
            element == ELEMENT_BF16 || element == ELEMENT_F8E4M3 || element == ELEMENT_F8E5M2;
        bool holds_bits =
            !is_float(array->element) && (array->untyped || has_no_numpy_type || !is_float(element));
        if (!holds_bits || element_bytes(array->element) != element_bytes(element))
            return false;
        array->saved_as_bits = true;
    }
    array->element = element;
    return true;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Floats are close to a standard normal, being a sum of four uniform numbers; integers are below 100. */
static double random_value(Element element, uint64_t *state)
{
    uint64_t bits = next_random(state);
    if (!is_float(element))
        return (double)(bits % (element == ELEMENT_BOOL ? 2 : 100));
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum / 0xffff - 2) * sqrt(3);
}

bool array_fill(Array *array, const char *kind, uint64_t seed, int64_t step)
{
    bool random = strcmp(kind, "random") == 0, range = strcmp(kind, "range") == 0;
    if (!random && !range && strcmp(kind, "ones") != 0)
        return strcmp(kind, "zeros") == 0;
    /* Rounding is what takes time, so the rest of a large array is runs copied from anywhere in its start. */
    enum { ROUNDED = 1 << 16, RUN = 61 };
    int64_t count = array ? array->count : 0, i = 0;
    for (; i < count && (i < ROUNDED || range); i++)
        set_value(array, i,
                  random  ? random_value(array->element, &seed)
                  : range ? (double)i * (double)step
                          : 1);
    for (; i < count; i += RUN) {
        size_t bytes = (size_t)element_bytes(array->element), from = next_random(&seed) % (ROUNDED - RUN);
        memcpy(array->data + (size_t)i * bytes, array->data + from * bytes,
               (size_t)min64(RUN, count - i) * bytes);
    }
    return true;
}

static void put_value(Text *text, const Array *array, int64_t index)
{
    uint64_t bits = array_bits(array, index);
    if (is_float(array->element))
        text_printf(text, "%.*g",
                    element_bytes(array->element) < 4 ? 5 : element_bytes(array->element) * 2 - 1,
                    array_value(array, index));
    else if (array->element == ELEMENT_U64)
        text_printf(text, "%llu", (unsigned long long)bits);
    else
        text_printf(text, "%lld", (long long)element_wrap(array->element, (int64_t)bits));
}

static void put_numbers(Text *text, const int64_t *numbers, int count)
{
    text_printf(text, "[");
    for (int i = 0; i < count; i++)
        text_printf(text, "%s%lld", i ? ", " : "", (long long)numbers[i]);
    text_printf(text, "]");
}

const char *array_type(Context *context, const Array *array)
{
    Text text = {.arena = &context->arena};
    text_printf(&text, "%s", element_name(array->element));
    put_numbers(&text, array->shape, array->rank);
    return text.data;
}

const char *array_summary(Context *context, const Array *array)
{
    enum { FIRST = 4, LAST = 2 };
    Text text = {.arena = &context->arena};
    text_printf(&text, "%s = [", array_type(context, array));
    for (int64_t i = 0; i < array->count; i++) {
        text_printf(&text, "%s", i ? ", " : "");
        if (i == FIRST && array->count > FIRST + LAST + 1) {
            text_printf(&text, "..., ");
            i = array->count - LAST;
        }
        put_value(&text, array, i);
    }
    text_printf(&text, "]");
    double least = INFINITY, most = -INFINITY, sum = 0;
    int64_t numbers = 0;
    for (int64_t i = 0; i < array->count; i++) {
        double value = array_value(array, i);
        least = fmin(least, value);
        most = fmax(most, value);
        sum += isnan(value) ? 0 : value;
        numbers += !isnan(value);
    }
    if (numbers > 1)
        text_printf(&text, "  min %.6g, max %.6g, mean %.6g", least, most, sum / (double)numbers);
    if (numbers < array->count)
        text_printf(&text, "  (%lld NaN)", (long long)(array->count - numbers));
    return text.data;
}

Tolerance array_tolerance(Element element)
{
    static const Tolerance tolerances[ELEMENT_COUNT] = {
        [ELEMENT_F8E4M3] = {0.13, 2e-3}, [ELEMENT_F8E5M2] = {0.26, 2e-3}, [ELEMENT_F16] = {2e-3, 1e-3},
        [ELEMENT_BF16] = {1.6e-2, 1e-2}, [ELEMENT_F32] = {1e-5, 1e-5},    [ELEMENT_F64] = {1e-10, 1e-12}};
    return tolerances[element];
}

/* Skips the elements whose bits are the same, as nearly all are. */
static int64_t next_unequal(const Array *got, const Array *want, int64_t index)
{
    enum { RUN = 16 };
    if (got->element != want->element)
        return index;
    int64_t bytes = element_bytes(got->element);
    while (index + RUN <= got->count &&
           !memcmp(got->data + index * bytes, want->data + index * bytes, RUN * bytes))
        index += RUN;
    while (index < got->count && array_bits(got, index) == array_bits(want, index))
        index++;
    return index;
}

/* How far apart two elements are; 0 if they agree. Integers of 64 bits are subtracted before they are
 * rounded. */
static double disagreement(const Array *got, const Array *want, int64_t index, Tolerance tolerance)
{
    double x = array_value(got, index), y = array_value(want, index), distance = fabs(x - y);
    if (x == y && !is_float(got->element) && !is_float(want->element))
        distance =
            fabs((double)(int64_t)((uint64_t)element_wrap(got->element, (int64_t)array_bits(got, index)) -
                                   (uint64_t)element_wrap(want->element, (int64_t)array_bits(want, index))));
    else if (!isfinite(x) || !isfinite(y))
        return x == y || (isnan(x) && isnan(y)) ? 0 : INFINITY;
    return distance <= tolerance.absolute + tolerance.relative * fabs(y) ? 0 : distance;
}

static void put_difference(Text *text, const char *label, const Array *got, const Array *want, int64_t index)
{
    int64_t position[ARRAY_MAX_RANK], rest = index;
    for (int axis = got->rank; axis-- > 0; rest /= got->shape[axis])
        position[axis] = rest % got->shape[axis];
    text_printf(text, "\n  %s", label);
    put_numbers(text, position, got->rank);
    text_printf(text, " is ");
    put_value(text, got, index);
    text_printf(text, ", not ");
    put_value(text, want, index);
}

const char *array_difference(Context *context, const Array *got, const Array *want, Tolerance tolerance)
{
    enum { MOST_SHOWN = 5 };
    Text places = {.arena = &context->arena};
    int64_t count = 0, worst = 0, last = 0;
    double largest = 0;
    for (int64_t i = next_unequal(got, want, 0); i < got->count; i = next_unequal(got, want, i + 1)) {
        double distance = disagreement(got, want, i, tolerance);
        if (distance == 0)
            continue;
        if (count++ < MOST_SHOWN)
            put_difference(&places, "", got, want, i);
        if (distance > largest) {
            largest = distance;
            worst = i;
        }
        last = i;
    }
    if (count > MOST_SHOWN) {
        put_difference(&places, "the last: ", got, want, last);
        put_difference(&places, "the worst: ", got, want, worst);
    }
    return !count ? NULL
                  : arena_format(&context->arena, "%lld of %lld elements (rtol %g, atol %g):%s",
                                 (long long)count, (long long)got->count, tolerance.relative,
                                 tolerance.absolute, places.data);
}
