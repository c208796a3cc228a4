/* Steps work on signed 64-bit integers and wrap, where Python's integers grow or raise an exception. So each
 * value comes with a step that says whether it is spoilt, and with bounds, which spare most values that test.
 */
#include "compiler/steps.h"

#include <math.h>
#include <string.h>

/* Wide enough for the sum or the product of any two bounds. */
__extension__ typedef __int128 Exact;

typedef struct Number {
    StepId value;
    StepId spoilt; /* 1 or 0 */
    Exact least, most;
} Number;

typedef struct Translation {
    StepBuilder builder;
    const Launcher *launcher;
    const Function *function;
    const char *what;
    Number **known; /* by value id */
    StepId zero;
} Translation;

static StepId constant(Translation *t, int64_t value)
{
    return step_constant(&t->builder, value);
}

static StepId apply(Translation *t, StepCode code, StepId a, StepId b)
{
    return step_make(&t->builder, code, a, b);
}

static StepId with_constant(Translation *t, StepCode code, StepId a, int64_t b)
{
    return step_with(&t->builder, code, a, b);
}

static StepId operation(Translation *t, Opcode code, StepId a, StepId b)
{
    return step_of_operation(&t->builder, code, (StepId[]){a, b});
}

static StepId is_zero(Translation *t, StepId a)
{
    return apply(t, STEP_EQ, a, t->zero);
}

static StepId is_negative(Translation *t, StepId a)
{
    return apply(t, STEP_LT, a, t->zero);
}

static StepId differ(Translation *t, StepId a, StepId b)
{
    return operation(t, OP_NE, a, b);
}

static StepId either(Translation *t, StepId a, StepId b)
{
    return a == t->zero || a == b ? b : b == t->zero ? a : apply(t, STEP_OR, a, b);
}

static StepId both(Translation *t, StepId a, StepId b)
{
    return a == t->zero || b == t->zero ? t->zero : apply(t, STEP_AND, a, b);
}

static _Noreturn void refuse(const Translation *t, const char *why)
{
    error_at(t->builder.context, t->launcher->location,
             "%s cannot be worked out by the C function: it uses %s", t->what, why);
}

/* ---- Operations ---- */

static Exact smaller(Exact a, Exact b)
{
    return a < b ? a : b;
}

static Exact larger(Exact a, Exact b)
{
    return a > b ? a : b;
}

/* Every value lies from minus this up to this. */
static Exact reach(const Number *x)
{
    return larger(-x->least, x->most);
}

static bool may_overflow(const Number *x)
{
    return x->least < INT64_MIN || x->most > INT64_MAX;
}

static bool may_be(const Number *x, Exact value)
{
    return x->least <= value && value <= x->most;
}

static Number sum(Translation *t, bool subtracts, const Number *x, const Number *y)
{
    Number result = {apply(t, subtracts ? STEP_SUB : STEP_ADD, x->value, y->value), t->zero,
                     x->least + (subtracts ? -y->most : y->least),
                     x->most + (subtracts ? -y->least : y->most)};
    if (may_overflow(&result)) {
        StepId fell =
            subtracts ? apply(t, STEP_LT, x->value, result.value) : apply(t, STEP_LT, result.value, x->value);
        result.spoilt = differ(t, fell, is_negative(t, y->value));
    }
    return result;
}

static Number product(Translation *t, const Number *x, const Number *y)
{
    Exact most = reach(x) * reach(y);
    Number result = {apply(t, STEP_MUL, x->value, y->value), t->zero,
                     x->least >= 0 && y->least >= 0 ? 0 : -most, most};
    if (may_overflow(&result)) {
        /* Dividing again shows every overflow but that of -1 times the least integer. */
        StepId lost = both(t, differ(t, x->value, t->zero),
                           differ(t, apply(t, STEP_DIV, result.value, x->value), y->value));
        result.spoilt = either(t, lost, with_constant(t, STEP_EQ, result.value, INT64_MIN));
    }
    return result;
}

static Number quotient(Translation *t, bool is_rest, const Number *x, const Number *y)
{
    Exact most = is_rest ? smaller(reach(x), reach(y)) : reach(x) / larger(y->least, 1);
    Number result = {apply(t, is_rest ? STEP_REM : STEP_DIV, x->value, y->value),
                     may_be(y, 0) ? is_zero(t, y->value) : t->zero, -most, most};
    if (!is_rest && may_be(x, INT64_MIN) && may_be(y, -1))
        result.spoilt = either(t, result.spoilt, with_constant(t, STEP_EQ, result.value, INT64_MIN));
    return result;
}

static Number shift(Translation *t, bool is_left, const Number *x, const Number *y)
{
    StepId count = y->most > 63 ? with_constant(t, STEP_MIN, y->value, 63) : y->value;
    Exact scale = is_left ? (Exact)1 << larger(smaller(y->most, 63), 0) : 1;
    Number result = {is_left ? apply(t, STEP_SHL, x->value, count) : operation(t, OP_SHR, x->value, count),
                     y->least < 0 ? is_negative(t, y->value) : t->zero, smaller(x->least, 0) * scale,
                     larger(x->most, 0) * scale};
    if (is_left && (may_overflow(&result) || y->most > 63)) {
        StepId lost = differ(t, operation(t, OP_SHR, result.value, count), x->value);
        result.spoilt =
            either(t, result.spoilt, either(t, lost, with_constant(t, STEP_EQ, result.value, INT64_MIN)));
    }
    return result;
}

static Number bitwise(Translation *t, Opcode code, const Number *x, const Number *y)
{
    Exact span = 1;
    while (span <= larger(reach(x), reach(y)) && span <= INT64_MAX)
        span *= 2;
    StepId value = operation(t, code, x->value, y->value);
    return (Number){value, t->zero, x->least >= 0 && y->least >= 0 ? 0 : -span, span - 1};
}

static Number comparison(Translation *t, Opcode code, StepId x, StepId y)
{
    return (Number){operation(t, code, x, y), t->zero, 0, 1};
}

/* The result, spoilt only by the operation itself. */
static Number translate_op(Translation *t, const Op *op, const Number in[3])
{
    const Number *x = &in[0], *y = &in[1];
    Opcode code = op->code;
    switch (code) {
    case OP_CONST:
        return (Number){constant(t, op->attr.integer), t->zero, op->attr.integer, op->attr.integer};
    case OP_CAST:
        if (op->results[0]->type->scalar == SCALAR_BOOL)
            return comparison(t, OP_NE, x->value, t->zero);
        return *x;
    case OP_HINT:
        return *x;
    case OP_ADD:
    case OP_SUB:
        return sum(t, code == OP_SUB, x, y);
    case OP_MUL:
        return product(t, x, y);
    case OP_DIV:
    case OP_REM:
        return quotient(t, code == OP_REM, x, y);
    case OP_SHL:
    case OP_SHR:
        return shift(t, code == OP_SHL, x, y);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return bitwise(t, code, x, y);
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return comparison(t, code, x->value, y->value);
    case OP_MIN:
    case OP_MAX:
        return (Number){operation(t, code, x->value, y->value), t->zero, smaller(x->least, y->least),
                        larger(x->most, y->most)};
    case OP_ABS: {
        Number negated = sum(t, true, &(Number){t->zero, t->zero, 0, 0}, x);
        return (Number){apply(t, STEP_MAX, x->value, negated.value), negated.spoilt, 0, reach(x)};
    }
    case OP_CLZ:
        return (Number){apply(t, STEP_CLZ, x->value, x->value), t->zero, 0, 64};
    case OP_SELECT:
        return (Number){step_select(&t->builder, x->value, y->value, in[2].value), t->zero,
                        smaller(y->least, in[2].least), larger(y->most, in[2].most)};
    default:
        refuse(t, op_name(code));
    }
}

/* What Python does not evaluate spoils nothing: the arm that is not chosen, or what follows a false `and`. */
static StepId spoilt_by_operands(Translation *t, const Op *op, const Number in[3])
{
    bool is_logical =
        (op->code == OP_AND || op->code == OP_OR) && op->results[0]->type->scalar == SCALAR_BOOL;
    if (op->code == OP_SELECT)
        return either(t, in[0].spoilt, step_select(&t->builder, in[0].value, in[1].spoilt, in[2].spoilt));
    StepId spoilt = t->zero;
    for (int i = 0; i < op->operand_count && i < 3; i++) {
        StepId own = in[i].spoilt;
        if (is_logical && own != t->zero)
            own = both(t, own,
                       either(t, in[!i].spoilt, with_constant(t, STEP_EQ, in[!i].value, op->code == OP_AND)));
        spoilt = either(t, spoilt, own);
    }
    return spoilt;
}

static StepId parameter_step(Translation *t, const Parameter *parameter)
{
    for (int i = 0; i < t->launcher->parameters.count; i++)
        if (strcmp(t->launcher->parameters.items[i].parameter.name, parameter->name) == 0)
            return step_leaf(&t->builder, STEP_PARAMETER, i);
    refuse(t, parameter->name);
}

static Number translate_parameter(Translation *t, const Parameter *parameter)
{
    Scalar scalar = parameter->type->scalar;
    Exact span = (Exact)1 << (scalar_bits(scalar) - scalar_is_signed(scalar));
    StepId value = parameter_step(t, parameter);
    return (Number){value, scalar == SCALAR_U64 ? is_negative(t, value) : t->zero,
                    scalar_is_signed(scalar) ? -span : 0, span - 1};
}

/* ---- Comparisons of floats, by their bits ---- */

typedef struct Real {
    StepId rank; /* an integer that orders as the float does */
    StepId is_nan;
} Real;

/* The parameter that a float is, but for its sign; or NULL. */
static const Value *real_parameter(const Value *value)
{
    const Op *op = value->op;
    if (!scalar_is_float(value->type->scalar))
        return NULL;
    if (op && op->code == OP_SUB && value_is_zero(op->operands[0]))
        return real_parameter(op->operands[1]);
    if (op && op->code == OP_ADD && value_is_zero(op->operands[0]) != value_is_zero(op->operands[1]))
        return real_parameter(op->operands[value_is_zero(op->operands[0])]);
    bool widens = op && op->code == OP_CAST && value->type->scalar == SCALAR_F64;
    return !op                                                  ? value
           : widens || op->code == OP_ABS || op->code == OP_NEG ? real_parameter(op->operands[0])
                                                                : NULL;
}

/* A caller who passes 0.1 as fp32 means the 0.1 of the source, so a constant is rounded as the argument was.
 * Only one that would become zero or infinite is kept apart from those. */
static Real real_constant(Translation *t, double value, Scalar scalar)
{
    double size = scalar_round(scalar, fabs(value));
    if (isnan(value))
        return (Real){t->zero, constant(t, 1)};
    if ((size == 0) != (value == 0) || isfinite(size) != isfinite(value))
        refuse(t, "a float that its parameter's type cannot hold");
    int64_t bits = (int64_t)scalar_encode(scalar, size);
    return (Real){constant(t, value < 0 ? -bits : bits), t->zero};
}

static Real translate_real(Translation *t, const Value *value, Scalar scalar)
{
    const Op *op = value->op;
    const Value *parameter = real_parameter(value);
    double number;
    if (value_real((Value *)value, &number))
        return real_constant(t, number, scalar);
    if (!parameter || parameter->type->scalar != scalar || scalar_is_fp8(scalar))
        refuse(t, "arithmetic on floating-point numbers");
    if (op) {
        bool is_second = op->operand_count == 2 && value_is_zero(op->operands[0]);
        Real x = translate_real(t, op->operands[is_second], scalar);
        StepId negated = apply(t, STEP_SUB, t->zero, x.rank);
        x.rank = op->code == OP_ABS                         ? apply(t, STEP_MAX, x.rank, negated)
                 : op->code == OP_NEG || op->code == OP_SUB ? negated
                                                            : x.rank;
        return x;
    }
    StepId bits = parameter_step(t, &t->function->parameters.items[value->index]);
    StepId size = with_constant(t, STEP_AND, bits, (int64_t)(UINT64_MAX >> (65 - scalar_bits(scalar))));
    return (Real){step_select(&t->builder, differ(t, bits, size), apply(t, STEP_SUB, t->zero, size), size),
                  apply(t, STEP_LT, constant(t, (int64_t)scalar_encode(scalar, INFINITY)), size)};
}

static Number compare_reals(Translation *t, const Op *op)
{
    const Value *parameter = real_parameter(op->operands[0]);
    parameter = parameter ? parameter : real_parameter(op->operands[1]);
    Scalar scalar = parameter ? parameter->type->scalar : SCALAR_F64;
    Real x = translate_real(t, op->operands[0], scalar), y = translate_real(t, op->operands[1], scalar);
    Number result = comparison(t, op->code, x.rank, y.rank);
    result.value =
        step_select(&t->builder, either(t, x.is_nan, y.is_nan), constant(t, op->code == OP_NE), result.value);
    return result;
}

/* ---- Values ---- */

static const Number *translate(Translation *t, const Value *value)
{
    if (t->known[value->id])
        return t->known[value->id];
    Scalar scalar = value->type->scalar;
    if (scalar_is_float(scalar))
        refuse(t, "arithmetic on floating-point numbers");
    const Op *op = value->op;
    if (op && op->code != OP_CONST && scalar != SCALAR_BOOL && scalar != SCALAR_I64)
        refuse(t, "a kernel's types");
    Number in[3] = {0}, number;
    if (op && op->code >= OP_EQ && op->code <= OP_LE && scalar_is_float(op->operands[0]->type->scalar)) {
        number = compare_reals(t, op);
        return t->known[value->id] = arena_copy(&t->builder.context->arena, &number, sizeof number);
    }
    for (int i = 0; op && i < op->operand_count && i < 3; i++)
        in[i] = *translate(t, op->operands[i]);
    number =
        op ? translate_op(t, op, in) : translate_parameter(t, &t->function->parameters.items[value->index]);
    if (op)
        number.spoilt = either(t, number.spoilt, spoilt_by_operands(t, op, in));
    number.least = smaller(larger(number.least, INT64_MIN), INT64_MAX);
    number.most = larger(smaller(number.most, INT64_MAX), INT64_MIN);
    return t->known[value->id] = arena_copy(&t->builder.context->arena, &number, sizeof number);
}

void steps_from_function(Context *context, Steps *steps, const Launcher *launcher, const Function *function,
                         const char *what, StepId *results)
{
    Translation t = {.builder = {context, steps, {0}},
                     .launcher = launcher,
                     .function = function,
                     .what = what,
                     .known = NEW_ARRAY(&context->arena, Number *, function->value_count)};
    t.zero = constant(&t, 0);
    for (int i = 0; i < function->body->yields.count; i++) {
        const Number *number = translate(&t, function->body->yields.items[i]);
        results[i] = number->spoilt == t.zero ? number->value
                                              : step_select(&t.builder, number->spoilt,
                                                            constant(&t, STEPS_NO_VALUE), number->value);
    }
}
