/* Python's operators on compile-time values. Those with a tensor operand go on to tensor.c. */
#include "front/evaluator.h"

#include "base/bits.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void fail_operands(Front *f, Operator op, const Object *a, const Object *b)
{
    raise_error(f, "'%s' cannot be applied to %s and %s", operator_spelling(op), object_describe(f, a),
                object_describe(f, b));
}

/* ---- Numbers ---- */

static Object *float_binary(Front *f, Operator op, const Object *a, const Object *b)
{
    double x = number_real(a), y = number_real(b), rest = y == 0 ? 0 : fmod(x, y);
    bool wraps = rest != 0 && (rest < 0) != (y < 0);
    switch (op) {
    case OPERATOR_ADD:
        return object_float(f, x + y);
    case OPERATOR_SUBTRACT:
        return object_float(f, x - y);
    case OPERATOR_MULTIPLY:
        return object_float(f, x * y);
    case OPERATOR_DIVIDE:
        return object_float(f, x / y);
    case OPERATOR_FLOOR_DIVIDE:
        return object_float(f, nearbyint((x - rest) / y) - wraps);
    case OPERATOR_MODULO:
        return object_float(f, wraps ? rest + y : rest == 0 ? copysign(0, y) : rest);
    case OPERATOR_POWER:
        if (isfinite(x) && isfinite(y) && !isfinite(pow(x, y)))
            raise_error(f, "this power has no finite real value");
        return object_float(f, pow(x, y));
    default:
        fail_operands(f, op, a, b);
    }
}

/* False if the result needs more than 64 bits. */
static bool narrow_binary(Operator op, int64_t x, int64_t y, int64_t *result)
{
    if ((op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO) && y != -1) {
        bool wraps = x % y != 0 && (x < 0) != (y < 0);
        *result = op == OPERATOR_MODULO ? x % y + (wraps ? y : 0) : x / y - wraps;
        return true;
    }
    switch (op) {
    case OPERATOR_ADD:
        return !__builtin_add_overflow(x, y, result);
    case OPERATOR_SUBTRACT:
        return !__builtin_sub_overflow(x, y, result);
    case OPERATOR_MULTIPLY:
        return !__builtin_mul_overflow(x, y, result);
    case OPERATOR_SHIFT_LEFT:
        return y < 63 && !__builtin_mul_overflow(x, INT64_C(1) << y, result);
    case OPERATOR_SHIFT_RIGHT:
        *result = x >> min64(y, 63);
        return true;
    default:
        *result = op == OPERATOR_AND ? x & y : op == OPERATOR_OR ? x | y : x ^ y;
        return op >= OPERATOR_AND;
    }
}

static Object *wide_binary(Front *f, Operator op, const Object *a, const Object *b)
{
    Wide x = number_wide(a), y = number_wide(b), rest;
    int shift = b->wide ? 2 * MAX_INTEGER_BITS : (int)min64(max64(b->integer, 0), 2 * MAX_INTEGER_BITS);
    int bits = wide_bit_length(&x), added = op == OPERATOR_MULTIPLY ? wide_bit_length(&y) : shift;
    spend(f, op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO ? 4 * bits : 20);
    if ((op == OPERATOR_MULTIPLY || op == OPERATOR_SHIFT_LEFT) && bits && bits + added > MAX_INTEGER_BITS + 1)
        fail(f, "this integer is larger than the limit of %d bits", MAX_INTEGER_BITS);
    switch (op) {
    case OPERATOR_SUBTRACT:
        y = wide_negate(&y);
        return object_wide(f, wide_add(&x, &y));
    case OPERATOR_ADD:
        return object_wide(f, wide_add(&x, &y));
    case OPERATOR_MULTIPLY:
        return object_wide(f, wide_multiply(&x, &y));
    case OPERATOR_FLOOR_DIVIDE:
    case OPERATOR_MODULO:
        x = wide_divide(&x, &y, &rest);
        return object_wide(f, op == OPERATOR_MODULO ? rest : x);
    case OPERATOR_SHIFT_LEFT:
    case OPERATOR_SHIFT_RIGHT:
        return object_wide(f, wide_shift(&x, op == OPERATOR_SHIFT_LEFT ? shift : -shift));
    default:
        for (int i = 0; i < WIDE_LIMBS; i++) {
            int64_t limb;
            narrow_binary(op, x.limbs[i], y.limbs[i], &limb);
            x.limbs[i] = (uint32_t)limb;
        }
        return object_wide(f, x);
    }
}

static Object *integer_power(Front *f, Object *base, const Object *exponent)
{
    Object *result = object_int(f, 1);
    uint64_t left =
        exponent->wide ? (uint64_t)exponent->integer | UINT64_C(1) << 63 : (uint64_t)exponent->integer;
    for (; left; left >>= 1) {
        if (left & 1)
            result = apply_binary(f, OPERATOR_MULTIPLY, result, base);
        if (left > 1)
            base = apply_binary(f, OPERATOR_MULTIPLY, base, base);
    }
    return result;
}

static Object *number_binary(Front *f, Operator op, Object *a, Object *b)
{
    double right = number_real(b);
    if (right == 0 && op >= OPERATOR_DIVIDE && op <= OPERATOR_MODULO)
        raise_error(f, "division by zero");
    if (!is_integer(a) || !is_integer(b) || op == OPERATOR_DIVIDE || op == OPERATOR_MATRIX_MULTIPLY ||
        (op == OPERATOR_POWER && right < 0))
        return float_binary(f, op, a, b);
    if (op == OPERATOR_POWER)
        return integer_power(f, a, b);
    if (right < 0 && (op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT))
        raise_error(f, "a shift count cannot be negative");
    int64_t result;
    if (a->wide || b->wide || !narrow_binary(op, a->integer, b->integer, &result))
        return wide_binary(f, op, a, b);
    bool logical = op >= OPERATOR_AND && a->kind == OBJECT_BOOL && b->kind == OBJECT_BOOL;
    return logical ? object_bool(f, result) : object_int(f, result);
}

/* ---- Containers ---- */

static Object *repeated(Front *f, const Object *a, const Object *times)
{
    size_t length = a->kind == OBJECT_STRING ? strlen(a->string) : (size_t)a->items.count;
    if (number_real(times) * (double)length > MAX_SEQUENCE_LENGTH)
        fail(f, "this sequence is longer than the limit of %d items", MAX_SEQUENCE_LENGTH);
    Object *result = object_new(f, a->kind);
    Text text = {.arena = f->arena};
    for (int64_t round = 0; length && !times->wide && round < times->integer; round++) {
        spend(f, 1);
        if (a->kind == OBJECT_STRING)
            text_append(&text, a->string, length);
        for (size_t i = 0; a->kind != OBJECT_STRING && i < length; i++)
            object_append(f, result, a->items.items[i]);
    }
    return a->kind == OBJECT_STRING ? object_string(f, text_string(&text)) : result;
}

static Object *united(Front *f, const Object *a, const Object *b)
{
    Object *result = object_copy(f, a);
    if (a->kind == OBJECT_TUPLE)
        result = object_with_items(f, OBJECT_TUPLE, a->items.count, a->items.items);
    for (int i = 0; i < b->items.count; i++) {
        if (a->kind == OBJECT_DICT)
            object_set_item(f, result, b->keys.items[i], b->items.items[i]);
        else
            object_append(f, result, b->items.items[i]);
    }
    return result;
}

static Object *container_binary(Front *f, Operator op, Object *a, Object *b)
{
    if (op == OPERATOR_ADD && a->kind == OBJECT_STRING && b->kind == OBJECT_STRING)
        return object_string(f, arena_format(f->arena, "%s%s", a->string, b->string));
    if (op == OPERATOR_MODULO && a->kind == OBJECT_STRING)
        return prelude_call(f, "host/builtins", "_interpolate", 2, (Object *[]){a, b});
    if ((op == OPERATOR_ADD && is_sequence(a) && is_sequence(b)) ||
        (op == OPERATOR_OR && a->kind == b->kind && (a->kind == OBJECT_SET || a->kind == OBJECT_DICT)))
        return united(f, a, b);
    const Object *times = is_integer(a) ? a : b, *sequence = is_integer(a) ? b : a;
    if (op == OPERATOR_MULTIPLY && is_integer(times) &&
        (is_sequence(sequence) || sequence->kind == OBJECT_STRING))
        return repeated(f, sequence, times);
    fail_operands(f, op, a, b);
}

/* ---- Comparisons ---- */

/* Negative, zero or positive; NaN if the two have no order. */
static double order_of(Front *f, Operator op, const Object *a, const Object *b)
{
    if (is_integer(a) && is_integer(b)) {
        if (!a->wide && !b->wide)
            return (a->integer > b->integer) - (a->integer < b->integer);
        Wide x = number_wide(a), y = number_wide(b);
        return wide_compare(&x, &y);
    }
    if (is_number(a) && is_number(b))
        return number_real(a) == number_real(b) ? 0 : number_real(a) - number_real(b);
    if (a->kind == OBJECT_STRING && b->kind == OBJECT_STRING)
        return (double)strcmp(a->string, b->string);
    if (!is_sequence(a) || !is_sequence(b))
        fail_operands(f, op, a, b);
    for (int i = 0; i < a->items.count && i < b->items.count; i++)
        if (!object_equal(f, a->items.items[i], b->items.items[i]))
            return order_of(f, op, a->items.items[i], b->items.items[i]);
    return a->items.count - b->items.count;
}

static Object *compare(Front *f, Operator op, const Object *a, const Object *b)
{
    if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL)
        return object_bool(f, object_equal(f, a, b) == (op == OPERATOR_EQUAL));
    double order = order_of(f, op, a, b);
    bool strict = op == OPERATOR_LESS || op == OPERATOR_GREATER;
    return object_bool(f, (op < OPERATOR_GREATER ? order < 0 : order > 0) || (order == 0 && !strict));
}

static Object *contains(Front *f, Object *container, Object *item)
{
    if (container->kind == OBJECT_STRING && item->kind == OBJECT_STRING) {
        spend(f, (int64_t)strlen(container->string) / 64);
        return object_bool(f, strstr(container->string, item->string) != NULL);
    }
    Objects elements = object_elements(f, container);
    Object *found = object_bool(f, false);
    for (int i = 0; i < elements.count && found != object_bool(f, true); i++)
        found = flag_or(f, found, apply_binary(f, OPERATOR_EQUAL, item, elements.items[i]));
    return found;
}

/* Tuples that hold tensors, such as sizes that were assigned to a name, compare by value. */
static Object *sequences_differ(Front *f, const Object *a, const Object *b)
{
    Object *differ = object_bool(f, a->items.count != b->items.count);
    descend(f);
    for (int i = 0; i < a->items.count && differ != object_bool(f, true); i++) {
        Object *item = apply_binary(f, OPERATOR_NOT_EQUAL, a->items.items[i], b->items.items[i]);
        differ = flag_or(f, differ, to_compile_time(f, item));
    }
    ascend(f);
    return differ;
}

Object *apply_binary(Front *f, Operator op, Object *a, Object *b)
{
    require_known(f, a);
    require_known(f, b);
    if (op == OPERATOR_IS || op == OPERATOR_IS_NOT)
        return object_bool(f, object_same(f, a, b) == (op == OPERATOR_IS));
    if (op == OPERATOR_IN || op == OPERATOR_NOT_IN)
        return op == OPERATOR_IN ? contains(f, b, a) : flag_not(f, contains(f, b, a));
    if ((is_tensor(a) || is_tensor(b)) && (is_tensor(a) || is_number(a)) && (is_tensor(b) || is_number(b)))
        return tensor_binary(f, op, a, b);
    if ((op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL) && is_sequence(a) && is_sequence(b))
        return op == OPERATOR_EQUAL ? flag_not(f, sequences_differ(f, a, b)) : sequences_differ(f, a, b);
    if (op >= OPERATOR_EQUAL)
        return compare(f, op, a, b);
    if (is_number(a) && is_number(b))
        return number_binary(f, op, a, b);
    bool repeats = op == OPERATOR_MULTIPLY && (is_sequence(a) || is_sequence(b));
    return container_binary(f, op, repeats ? to_compile_time(f, a) : a, repeats ? to_compile_time(f, b) : b);
}

Object *apply_unary(Front *f, Operator op, Object *a)
{
    if (is_tensor(a))
        return tensor_unary(f, op, a->value);
    if (op == OPERATOR_NOT)
        return object_bool(f, !object_truth(f, a));
    if (a->kind == OBJECT_FLOAT && op != OPERATOR_INVERT)
        return object_float(f, op == OPERATOR_ADD ? a->real : -a->real);
    if (!is_integer(a))
        raise_error(f, "'%s' cannot be applied to %s", operator_spelling(op), object_describe(f, a));
    return number_binary(f, op == OPERATOR_ADD ? op : OPERATOR_SUBTRACT,
                         object_int(f, -(op == OPERATOR_INVERT)), a);
}

/* ---- Reading numbers ---- */

static char *without_spacing(Front *f, const char *text)
{
    text += strspn(text, " \t\n");
    char *clean = arena_string(f->arena, text, strlen(text)), *end = clean;
    for (; *text; text++)
        if (*text != '_')
            *end++ = (char)tolower((unsigned char)*text);
    while (end > clean && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return clean;
}

Object *parse_integer(Front *f, const char *text, int base)
{
    const char *at = without_spacing(f, text);
    bool negative = *at == '-';
    at += negative || *at == '+';
    int prefixed = at[0] != '0' ? 0 : at[1] == 'x' ? 16 : at[1] == 'o' ? 8 : at[1] == 'b' ? 2 : 0;
    if (prefixed && (!base || base == prefixed)) {
        base = prefixed;
        at += 2;
    }
    Object *value = *at ? object_int(f, 0) : NULL, *radix = object_int(f, base ? base : 10);
    for (; *at; at++) {
        int digit = isdigit((unsigned char)*at)   ? *at - '0'
                    : islower((unsigned char)*at) ? *at - 'a' + 10
                                                  : 99;
        if (digit >= radix->integer)
            return NULL;
        Object *shifted = number_binary(f, OPERATOR_MULTIPLY, value, radix);
        value = number_binary(f, OPERATOR_ADD, shifted, object_int(f, negative ? -digit : digit));
    }
    return value;
}

Object *parse_float(Front *f, const char *text)
{
    char *clean = without_spacing(f, text), *end;
    double value = strtod(clean, &end);
    return *clean && !*end && !strpbrk(clean, "x(") ? object_float(f, value) : NULL;
}
