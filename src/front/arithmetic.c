/* Python's operators on compile-time values. Comparisons go on to comparison.c, and those with a tensor
 * operand to tensor.c. */
#include "front/live.h"

#include "base/bits.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void fail_operands(Front *f, Operator op, const Object *a, const Object *b)
{
    fail(f, "'%s' cannot be applied to %s and %s", operator_spelling(op), object_describe(f, a),
         object_describe(f, b));
}

/* ---- Numbers ---- */

/* `near` is a whole number but for rounding. A zero takes the sign of `exact`. */
static double floor_quotient(double near, double exact)
{
    return near == 0 ? copysign(0, exact) : floor(near) + (near - floor(near) > 0.5);
}

/* Python rounds the quotient of two integers once, and so not the integers. */
static Object *true_quotient(Front *f, const Object *a, const Object *b)
{
    Wide x = number_wide(a), y = number_wide(b), rest;
    bool negative = wide_is_negative(&x) != wide_is_negative(&y);
    int shift = 56 + wide_bit_length(&y) - wide_bit_length(&x);
    if (wide_bit_length(&y) + 56 > MAX_INTEGER_BITS)
        fail(f, "this integer is larger than the limit of %d bits", MAX_INTEGER_BITS);
    x = wide_is_negative(&x) ? wide_negate(&x) : x;
    y = wide_is_negative(&y) ? wide_negate(&y) : y;
    x = wide_shift(&x, max_int(shift, 0));
    y = wide_shift(&y, max_int(-shift, 0));
    spend(f, 4 * wide_bit_length(&x));
    x = wide_divide(&x, &y, &rest);
    double size = ldexp((double)(wide_low_bits(&x) | (wide_bit_length(&rest) != 0)), -shift);
    return object_float(f, negative ? -size : size);
}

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
        if (is_integer(a) && is_integer(b) && fmax(fabs(x), fabs(y)) >= 0x1p53)
            return true_quotient(f, a, b);
        return object_float(f, x / y);
    case OPERATOR_FLOOR_DIVIDE:
        return object_float(f, floor_quotient((x - rest) / y - wraps, x / y));
    case OPERATOR_MODULO:
        return object_float(f, wraps ? rest + y : rest == 0 ? copysign(0, y) : rest);
    case OPERATOR_POWER:
        if (isfinite(x) && isfinite(y) && !isfinite(pow(x, y)))
            fail(f, "this power has no finite real value");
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
        raise_error(f, "ZeroDivisionError", "division by zero");
    if (!is_integer(a) || !is_integer(b) || op == OPERATOR_DIVIDE || op == OPERATOR_MATRIX_MULTIPLY ||
        (op == OPERATOR_POWER && right < 0))
        return float_binary(f, op, a, b);
    if (op == OPERATOR_POWER)
        return integer_power(f, a, b);
    if (right < 0 && (op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT))
        raise_error(f, "ValueError", "a shift count cannot be negative");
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

/* `&`, `-` or `^` of two sets. */
static Object *set_binary(Front *f, Operator op, const Object *a, const Object *b)
{
    Object *result = object_new(f, OBJECT_SET);
    for (int i = 0; i < a->items.count; i++)
        if ((objects_find(f, &b->items, a->items.items[i]) >= 0) == (op == OPERATOR_AND))
            object_append(f, result, a->items.items[i]);
    for (int i = 0; op == OPERATOR_XOR && i < b->items.count; i++)
        if (objects_find(f, &a->items, b->items.items[i]) < 0)
            object_append(f, result, b->items.items[i]);
    result->frozen = a->frozen;
    return result;
}

/* The name of the method for an operator; `prefix` is "", "r" or "i". */
static const char *method_name(Front *f, Operator op, const char *prefix)
{
    static const char *const names[] = {"",    "add",    "sub",    "mul",    "truediv", "floordiv", "mod",
                                        "pow", "matmul", "lshift", "rshift", "and",     "or",       "xor"};
    return arena_format(f->arena, "__%s%s__", prefix, names[op]);
}

static Object *instance_binary(Front *f, Operator op, Object *a, Object *b)
{
    const Object *left = class_of(a), *right = class_of(b);
    bool differ = !left || !right || left->scope != right->scope;
    const char *reflected = method_name(f, op, "r");
    if (left && right && differ && class_derives_from(right, left) &&
        class_member(f, right, reflected, 0) != class_member(f, left, reflected, 0))
        fail_operands(f, op, a, b);
    Object *result = call_special(f, a, method_name(f, op, ""), b);
    result = result || !differ ? result : call_special(f, b, reflected, a);
    if (!result)
        fail_operands(f, op, a, b);
    return result;
}

static Object *container_binary(Front *f, Operator op, Object *a, Object *b)
{
    if (op == OPERATOR_ADD && a->kind == OBJECT_STRING && b->kind == OBJECT_STRING)
        return object_string(f, arena_format(f->arena, "%s%s", a->string, b->string));
    if (op == OPERATOR_MODULO && a->kind == OBJECT_STRING)
        return prelude_call(f, "host/builtins", "_interpolate", 2, (Object *[]){a, b});
    if (a->kind == OBJECT_INSTANCE || b->kind == OBJECT_INSTANCE)
        return instance_binary(f, op, a, b);
    if (a->kind == OBJECT_SET && b->kind == OBJECT_SET &&
        (op == OPERATOR_AND || op == OPERATOR_SUBTRACT || op == OPERATOR_XOR))
        return set_binary(f, op, a, b);
    if ((op == OPERATOR_ADD && is_sequence(a) && is_sequence(b) &&
         (a->kind == b->kind || !follows_python(f))) ||
        (op == OPERATOR_OR && a->kind == b->kind && (a->kind == OBJECT_SET || a->kind == OBJECT_DICT)))
        return united(f, a, b);
    const Object *times = is_integer(a) ? a : b, *sequence = is_integer(a) ? b : a;
    if (op == OPERATOR_MULTIPLY && is_integer(times) &&
        (is_sequence(sequence) || sequence->kind == OBJECT_STRING))
        return repeated(f, sequence, times);
    fail_operands(f, op, a, b);
}

/* ---- Any operands ---- */

/* What is computed from a tl.constexpr is one, and flags combine into flags. */
static Object *like_operands(Front *f, Operator op, Object *result, const Object *a, const Object *b)
{
    const Object *flags = a->identity ? a : b;
    Object *combined = op >= OPERATOR_AND && op <= OPERATOR_XOR && is_number(flags)
                           ? call_special(f, flags, "_combined_", result)
                           : NULL;
    if (combined)
        return combined;
    if (f->building || !(a->boxed || b->boxed) || is_mutable(result))
        return result;
    result = object_twin(f, result);
    result->boxed = true;
    return result;
}

Object *apply_binary(Front *f, Operator op, Object *a, Object *b)
{
    require_certain(f, a);
    require_certain(f, b);
    bool computes = op < OPERATOR_IS && (is_tensor(a) || is_number(a)) && (is_tensor(b) || is_number(b));
    if (computes && (is_tensor(a) || is_tensor(b)))
        return tensor_binary(f, op, a, b);
    if ((is_live(a) || is_live(b)) && op != OPERATOR_IS && op != OPERATOR_IS_NOT) {
        Object *answer =
            live_try(f, arena_format(f->arena, "({}) %s ({})", operator_spelling(op)), 2, (Object *[]){a, b});
        if (answer)
            return answer;
    }
    if (op >= OPERATOR_EQUAL)
        return op < OPERATOR_IS ? like_operands(f, op, apply_comparison(f, op, a, b), a, b)
                                : apply_comparison(f, op, a, b);
    if (computes)
        return like_operands(f, op, number_binary(f, op, a, b), a, b);
    bool repeats = op == OPERATOR_MULTIPLY && (is_sequence(a) || is_sequence(b));
    Object *result =
        container_binary(f, op, repeats ? to_compile_time(f, a) : a, repeats ? to_compile_time(f, b) : b);
    return like_operands(f, op, result, a, b);
}

Object *apply_in_place(Front *f, Operator op, Object *a, Object *b)
{
    Object *result = a->kind == OBJECT_INSTANCE ? call_special(f, a, method_name(f, op, "i"), b) : NULL;
    if (result || a->kind == OBJECT_INSTANCE || !is_mutable(a))
        return result ? result : apply_binary(f, op, a, b);
    if (a->kind == OBJECT_LIST && op == OPERATOR_ADD) {
        Object *more = iterator_of(f, b == a ? object_copy(f, a) : b);
        for (Object *item; (item = iterator_next(f, more));) {
            require_changeable(f, a);
            object_append(f, a, item);
        }
        return a;
    }
    result = apply_binary(f, op, a, b);
    if (result->kind != a->kind || b->kind == OBJECT_INSTANCE)
        fail_operands(f, op, a, b);
    require_changeable(f, a);
    a->items = result->items;
    a->keys = result->keys;
    return a;
}

Object *apply_unary(Front *f, Operator op, Object *a)
{
    if (is_tensor(a))
        return tensor_unary(f, op, a->value);
    if (op == OPERATOR_NOT)
        return object_bool(f, !object_truth(f, a));
    if (is_live(a))
        return live_try(f, arena_format(f->arena, "%s{}", operator_spelling(op)), 1, &a);
    const char *name = op == OPERATOR_ADD ? "__pos__" : op == OPERATOR_SUBTRACT ? "__neg__" : "__invert__";
    Object *result = call_special(f, require_certain(f, a), name, NULL);
    if (result)
        return result;
    if (a->kind == OBJECT_FLOAT && op != OPERATOR_INVERT)
        result = object_float(f, op == OPERATOR_ADD ? a->real : -a->real);
    else if (is_integer(a))
        result = number_binary(f, op == OPERATOR_ADD ? op : OPERATOR_SUBTRACT,
                               object_int(f, -(op == OPERATOR_INVERT)), a);
    else
        fail(f, "'%s' cannot be applied to %s", operator_spelling(op), object_describe(f, a));
    return like_operands(f, op, result, a, a);
}

/* ---- Reading numbers ---- */

/* An underscore that is not between two digits is kept, so that the text is no number. */
static char *without_spacing(Front *f, const char *text, int (*is_digit)(int))
{
    while (isspace((unsigned char)*text))
        text++;
    char *clean = arena_string(f->arena, text, strlen(text)), *end = clean;
    for (; *text; text++) {
        if ((unsigned char)*text >= 0x80 || (*text >= 0x1C && *text <= 0x1F))
            fail(f, "only numbers in ASCII can be read at compile time");
        if (*text != '_' || end == clean || !is_digit((unsigned char)end[-1]) ||
            !is_digit((unsigned char)text[1]))
            *end++ = (char)tolower((unsigned char)*text);
    }
    while (end > clean && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return clean;
}

Object *parse_integer(Front *f, const char *text, int base)
{
    const char *at = without_spacing(f, text, isalnum);
    bool negative = *at == '-';
    at += negative || *at == '+';
    int prefixed = at[0] != '0' ? 0 : at[1] == 'x' ? 16 : at[1] == 'o' ? 8 : at[1] == 'b' ? 2 : 0;
    if (prefixed && (!base || base == prefixed)) {
        base = prefixed;
        at += 2;
    }
    if (!base && at[0] == '0' && at[strspn(at, "0")])
        return NULL;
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
    char *clean = without_spacing(f, text, isdigit), *end;
    double value = strtod(clean, &end);
    return *clean && !*end && !strpbrk(clean, "x(") ? object_float(f, value) : NULL;
}
