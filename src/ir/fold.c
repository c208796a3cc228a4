/* Constant folding, identities, and the rule that work is done before a broadcast rather than after it. */
#include "ir/fold.h"

#include "base/bits.h"

#include <math.h>

/* ---- Constants ---- */

static bool less_than(Scalar scalar, int64_t x, int64_t y)
{
    return scalar_is_signed(scalar) ? x < y : (uint64_t)x < (uint64_t)y;
}

bool fold_integers(Opcode code, Scalar scalar, int64_t x, int64_t y, int64_t *result)
{
    uint64_t ux = (uint64_t)x, uy = (uint64_t)y, value;
    bool is_signed = scalar_is_signed(scalar);
    if ((code == OP_DIV || code == OP_REM) && (y == 0 || (x == INT64_MIN && y == -1)))
        return false;
    if ((code == OP_SHL || code == OP_SHR) && uy >= (uint64_t)scalar_bits(scalar))
        return false;
    /* clang-format off */
    switch (code) {
    case OP_ADD: value = ux + uy; break;
    case OP_SUB: value = ux - uy; break;
    case OP_MUL: value = ux * uy; break;
    case OP_DIV: value = is_signed ? (uint64_t)(x / y) : ux / uy; break;
    case OP_REM: value = is_signed ? (uint64_t)(x % y) : ux % uy; break;
    case OP_MIN: value = less_than(scalar, x, y) ? ux : uy; break;
    case OP_MAX: value = less_than(scalar, x, y) ? uy : ux; break;
    case OP_AND: value = ux & uy; break;
    case OP_OR: value = ux | uy; break;
    case OP_XOR: value = ux ^ uy; break;
    case OP_SHL: value = ux << uy; break;
    case OP_SHR: value = is_signed ? (uint64_t)(x >> y) : ux >> uy; break;
    case OP_EQ: value = x == y; break;
    case OP_NE: value = x != y; break;
    case OP_LT: value = less_than(scalar, x, y); break;
    case OP_LE: value = !less_than(scalar, y, x); break;
    default: return false;
    }
    /* clang-format on */
    *result = scalar_wrap(scalar, (int64_t)value);
    return true;
}

/* A double holds the exact result closely enough that rounding it again gives the narrower type's. */
static Value *fold_reals(Builder *b, Opcode code, const Type *type, double x, double y)
{
    /* clang-format off */
    switch (code) {
    case OP_ADD: return build_real(b, type, x + y);
    case OP_SUB: return build_real(b, type, x - y);
    case OP_MUL: return build_real(b, type, x * y);
    case OP_DIV: return build_real(b, type, x / y);
    case OP_EQ: return build_integer(b, type, x == y);
    case OP_NE: return build_integer(b, type, x != y);
    case OP_LT: return build_integer(b, type, x < y);
    case OP_LE: return build_integer(b, type, x <= y);
    default: return NULL;
    }
    /* clang-format on */
}

static Value *fold_cast(Builder *b, Attributes attr, const Type *type, Value *x)
{
    Scalar from = x->type->scalar, to = type->scalar;
    int64_t integer;
    double real;
    if (value_integer(x, &integer)) {
        if (scalar_is_integer(to))
            return build_integer(b, type, integer);
        bool exact =
            integer < INT64_C(1) << 53 && integer > (scalar_is_signed(from) ? -(INT64_C(1) << 53) : -1);
        return exact ? build_real(b, type, (double)integer) : NULL;
    }
    if (value_real(x, &real) && !attr.flags) {
        if (scalar_is_float(to))
            return build_real(b, type, real);
        bool fits = fabs(real) < 0x1p62 && scalar_wrap(to, (int64_t)real) == (int64_t)real &&
                    (real >= 0 || scalar_is_signed(to));
        return fits ? build_integer(b, type, (int64_t)real) : NULL;
    }
    /* A cast that loses nothing, then one back. */
    const Op *inner = defined_by(x, OP_CAST);
    if (inner && inner->operands[0]->type == type && !scalar_is_fp8(to) &&
        scalar_is_float(from) == scalar_is_float(to) &&
        scalar_bits(from) >= scalar_bits(to) + scalar_is_float(to))
        return inner->operands[0];
    return NULL;
}

static Value *fold_bitcast(Builder *b, const Type *type, Value *x)
{
    int64_t integer;
    double real;
    if (x->type == type)
        return x;
    if (defined_by(x, OP_BITCAST))
        return build_bitcast(b, x->op->operands[0], type);
    if (value_is_zero(x))
        return build_zero(b, type);
    if (scalar_is_integer(type->scalar) && value_integer(x, &integer))
        return build_integer(b, type, integer);
    if (scalar_is_integer(type->scalar) && value_real(x, &real))
        return build_integer(b, type, (int64_t)scalar_encode(x->type->scalar, real));
    return NULL;
}

/* ---- Identities ---- */

static bool commutes(Opcode code)
{
    return code == OP_ADD || code == OP_MUL || (code >= OP_MIN && code <= OP_XOR) || code == OP_EQ ||
           code == OP_NE;
}

static Value *fold_integer_identity(Builder *b, Opcode code, const Type *type, Value *x, Value *y)
{
    if (x == y && (code == OP_AND || code == OP_OR || code == OP_MIN || code == OP_MAX))
        return x;
    if (x == y && (code == OP_SUB || code == OP_XOR || (code >= OP_EQ && code <= OP_LE)))
        return build_integer(b, type, code == OP_EQ || code == OP_LE);
    int64_t c, inner;
    if (!value_integer(y, &c))
        return NULL;
    bool all_ones = c == scalar_wrap(x->type->scalar, -1);
    if (c == 0 && (code == OP_ADD || code == OP_SUB || (code >= OP_OR && code <= OP_SHR)))
        return x;
    if ((c == 1 && (code == OP_MUL || code == OP_DIV)) || (all_ones && code == OP_AND))
        return x;
    if ((c == 0 && (code == OP_MUL || code == OP_AND)) || (all_ones && code == OP_OR))
        return y;
    if (c == 1 && code == OP_REM)
        return build_zero(b, type);
    if (c == 0 && code == OP_NE && x->type == type)
        return x;
    bool associates = code == OP_ADD || code == OP_MUL || (code >= OP_AND && code <= OP_XOR);
    if (associates && defined_by(x, code) && value_integer(x->op->operands[1], &inner) &&
        fold_integers(code, type->scalar, inner, c, &c))
        return build_with_constant(b, code, x->op->operands[0], c);
    return NULL;
}

static Value *fold_binary(Builder *b, Opcode code, const Type *type, Value **operands)
{
    int64_t i, j, integer;
    double p, q;
    if (value_integer(operands[0], &i) && value_integer(operands[1], &j))
        return fold_integers(code, operands[0]->type->scalar, i, j, &integer)
                   ? build_integer(b, type, integer)
                   : NULL;
    if (value_real(operands[0], &p) && value_real(operands[1], &q))
        return fold_reals(b, code, type, p, q);
    if (commutes(code) && (value_integer(operands[0], &i) || value_real(operands[0], &p))) {
        Value *constant = operands[0];
        operands[0] = operands[1];
        operands[1] = constant;
    }
    Value *x = operands[0], *y = operands[1];
    if (code == OP_ADDPTR)
        return value_equals(y, 0) ? x : NULL;
    if (scalar_is_integer(x->type->scalar))
        return fold_integer_identity(b, code, type, x, y);
    return (code == OP_MUL || code == OP_DIV) && value_real(y, &q) && q == 1 ? x : NULL;
}

/* ---- Shapes ---- */

/* Computes on the operands as they were before they were broadcast, if that is a smaller block. */
static Value *compute_before_broadcast(Builder *b, Opcode code, Attributes attr, const Type *type, int count,
                                       Value **operands)
{
    Shape shape = {0};
    Value *small[3];
    for (int i = 0; i < count; i++) {
        const Op *spread = defined_by(operands[i], OP_SPLAT);
        spread = spread ? spread : defined_by(operands[i], OP_BROADCAST);
        if (!spread)
            return NULL;
        small[i] = spread->operands[0];
        const Shape *own = &small[i]->type->shape;
        shape.rank = max_int(shape.rank, own->rank);
        for (int axis = 0; axis < own->rank; axis++)
            shape.dims[axis] = max_int(shape.dims[axis], own->dims[axis]);
    }
    if (shape_equal(&shape, &type->shape))
        return NULL;
    for (int i = 0; i < count; i++)
        small[i] = build_broadcast(b, small[i], &shape);
    Value *result = build_value(b, code, attr, type_with_shape(b->context, type, &shape), count, small);
    return build_broadcast(b, result, &type->shape);
}

static Value *fold_permute(Builder *b, const int *order, const Type *type, Value *x)
{
    int rank = type->shape.rank, joined[MAX_RANK], previous = -1;
    if (defined_by(x, OP_PERMUTE)) {
        for (int axis = 0; axis < rank; axis++)
            joined[axis] = x->op->attr.order[order[axis]];
        return build_permute(b, x->op->operands[0], joined);
    }
    for (int axis = 0; axis < rank; axis++) {
        if (type->shape.dims[axis] == 1)
            continue;
        if (order[axis] < previous)
            return NULL;
        previous = order[axis];
    }
    return build_reshape(b, x, &type->shape);
}

static Value *fold_view(Builder *b, Opcode code, Attributes attr, const Type *type, Value *x)
{
    if (value_uniform(x))
        return build_broadcast(b, value_uniform(x), &type->shape);
    if (code == OP_PERMUTE)
        return fold_permute(b, attr.order, type, x);
    if (x->type == type)
        return x;
    if (defined_by(x, code))
        return build_value(b, code, attr, type, 1, x->op->operands);
    return NULL;
}

static Value *fold_elementwise(Builder *b, Opcode code, Attributes attr, const Type *type, int count,
                               Value **operands)
{
    Value *x = operands[0], *folded = NULL;
    int64_t integer;
    double real;
    if (code == OP_HINT)
        return (attr.integer <= 1 && attr.hint != HINT_NOT_NEGATIVE) || value_integer(x, &integer) ? x : NULL;
    if (code == OP_CAST)
        folded = fold_cast(b, attr, type, x);
    else if (code == OP_BITCAST)
        folded = fold_bitcast(b, type, x);
    else if (count == 2)
        folded = fold_binary(b, code, type, operands);
    else if (code == OP_SELECT && value_integer(x, &integer))
        folded = operands[integer ? 1 : 2];
    else if (code == OP_SELECT && operands[1] == operands[2])
        folded = operands[1];
    else if ((code == OP_NEG || code == OP_ABS) && value_real(x, &real))
        folded = build_real(b, type, code == OP_NEG ? -real : fabs(real));
    else if (code == OP_ABS && value_integer(x, &integer))
        folded = less_than(type->scalar, integer, 0) ? build_binary(b, OP_SUB, build_zero(b, type), x) : x;
    return folded ? folded : compute_before_broadcast(b, code, attr, type, count, operands);
}

Value *fold(Builder *b, Opcode code, Attributes attr, const Type *type, int count, Value **operands)
{
    if (count == 0 || code == OP_ASM)
        return NULL;
    if (op_kind(code) == KIND_ELEMENTWISE)
        return fold_elementwise(b, code, attr, type, count, operands);
    if (op_kind(code) == KIND_VIEW)
        return fold_view(b, code, attr, type, operands[0]);
    if (code == OP_GATHER && (value_uniform(operands[0]) || operands[0]->type->shape.dims[attr.axis] == 1))
        return build_broadcast(b, value_uniform(operands[0]) ? value_uniform(operands[0]) : operands[0],
                               &type->shape);
    return NULL;
}
