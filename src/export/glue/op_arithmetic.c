/* The arithmetic of an op's description. Sizes come from a model's data, so nothing here may trap or wrap. */
#include "op.h"

int64_t op_size(OpFrame *frame, int size)
{
    frame->is_unknown |= frame->sizes[size] == OP_UNKNOWN;
    return frame->sizes[size];
}

int64_t op_integer(OpFrame *frame, int attribute)
{
    frame->is_unknown |= !frame->call->attributes;
    return frame->call->attributes ? frame->call->attributes[attribute].integer : 0;
}

int64_t op_add(OpFrame *frame, int64_t a, int64_t b)
{
    frame->has_fault |= __builtin_add_overflow(a, b, &a);
    return a;
}

int64_t op_subtract(OpFrame *frame, int64_t a, int64_t b)
{
    frame->has_fault |= __builtin_sub_overflow(a, b, &a);
    return a;
}

int64_t op_multiply(OpFrame *frame, int64_t a, int64_t b)
{
    frame->has_fault |= __builtin_mul_overflow(a, b, &a);
    return a;
}

int64_t op_divide(OpFrame *frame, int64_t a, int64_t b)
{
    frame->has_fault |= b == 0;
    if (b == 0 || b == -1)
        return op_multiply(frame, a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t op_modulo(OpFrame *frame, int64_t a, int64_t b)
{
    return op_subtract(frame, a, op_multiply(frame, op_divide(frame, a, b), b));
}

int64_t op_cdiv(OpFrame *frame, int64_t a, int64_t b)
{
    return op_divide(frame, op_add(frame, a, op_subtract(frame, b, 1)), b);
}

int64_t op_min(OpFrame *frame, int64_t a, int64_t b)
{
    (void)frame;
    return a < b ? a : b;
}

int64_t op_max(OpFrame *frame, int64_t a, int64_t b)
{
    (void)frame;
    return a > b ? a : b;
}

int64_t op_next_power_of_2(OpFrame *frame, int64_t a)
{
    return a <= 1 ? a == 1 : op_multiply(frame, 2, INT64_C(1) << (63 - __builtin_clzll((uint64_t)a - 1)));
}
