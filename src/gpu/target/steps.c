#include "gpu/target/steps.h"

#include <string.h>

enum { MOST_HOST_OPS = 32 };

static StepId add_step(Specialisation *spec, Step step)
{
    GpuVariant *variant = spec->variant;
    for (int i = 0; i < variant->steps.count; i++)
        if (memcmp(&variant->steps.items[i], &step, sizeof step) == 0)
            return (StepId)i;
    if (variant->steps.count == PLAN_MAX_STEPS)
        error_at(spec->context, NULL, "the launch of this kernel takes more than %d operations to work out",
                 PLAN_MAX_STEPS);
    VEC_PUSH(&spec->context->arena, &variant->steps, step);
    return (StepId)(variant->steps.count - 1);
}

StepId step_make(Specialisation *spec, StepCode code, StepId a, StepId b)
{
    const Step *x = &spec->variant->steps.items[a], *y = &spec->variant->steps.items[b];
    if (x->code == STEP_CONSTANT && y->code == STEP_CONSTANT)
        return step_leaf(spec, STEP_CONSTANT, step_apply(code, x->value, y->value));
    if (code == STEP_MUL && x->code == STEP_CONSTANT && (x->value == 0 || x->value == 1))
        return x->value ? b : a;
    return add_step(spec, (Step){code, a, b, 0});
}

StepId step_select(Specialisation *spec, StepId condition, StepId a, StepId b)
{
    return step_make(spec, STEP_ADD, b,
                     step_make(spec, STEP_MUL, condition, step_make(spec, STEP_SUB, a, b)));
}

StepId step_leaf(Specialisation *spec, StepCode code, int64_t value)
{
    return add_step(spec, (Step){code, 0, 0, value});
}

StepId step_with(Specialisation *spec, StepCode code, StepId a, int64_t constant)
{
    if (code == STEP_MUL && constant == 1)
        return a;
    return step_make(spec, code, a, step_leaf(spec, STEP_CONSTANT, constant));
}

StepId step_divide_up(Specialisation *spec, StepId a, StepId b)
{
    return step_make(spec, STEP_DIV, step_with(spec, STEP_SUB, step_make(spec, STEP_ADD, a, b), 1), b);
}

void step_require(Specialisation *spec, StepId condition)
{
    spec->variant->plan.condition = step_make(spec, STEP_AND, spec->variant->plan.condition, condition);
}

static StepCode step_code_of(Opcode code)
{
    static const StepCode codes[OP_COUNT] = {
        [OP_ADD] = STEP_ADD, [OP_SUB] = STEP_SUB, [OP_MUL] = STEP_MUL, [OP_DIV] = STEP_DIV,
        [OP_REM] = STEP_REM, [OP_MIN] = STEP_MIN, [OP_MAX] = STEP_MAX, [OP_LT] = STEP_LT};
    return codes[code];
}

static bool knows_within(const Value *scalar, int *budget);

/* A choice by `<`, as in the trip count of a range. */
static bool knows_choice(const Op *select, int *budget)
{
    const Op *less = defined_by(select->operands[0], OP_LT);
    return less && knows_within(less->operands[0], budget) && knows_within(less->operands[1], budget) &&
           knows_within(select->operands[1], budget) && knows_within(select->operands[2], budget);
}

static bool knows_within(const Value *scalar, int *budget)
{
    const Op *op = scalar->op;
    Scalar type = scalar->type->scalar;
    if (--*budget < 0 || (type != SCALAR_I32 && type != SCALAR_U32 && type != SCALAR_I64))
        return false;
    if (!op)
        return !scalar->region->parent;
    if (op->code == OP_SELECT)
        return knows_choice(op, budget);
    bool known = op->code == OP_CONST || op->code == OP_NUM_PROGRAMS || op->code == OP_CAST ||
                 op->code == OP_HINT || step_code_of(op->code) != STEP_CONSTANT;
    for (int i = 0; i < op->operand_count && known; i++)
        known = knows_within(op->operands[i], budget);
    return known;
}

bool host_knows(const Value *scalar)
{
    int budget = MOST_HOST_OPS;
    return knows_within(scalar, &budget);
}

bool host_knows_term(const Term *term)
{
    for (int i = 0; i < term->count; i++)
        if (!host_knows(term->factors[i]))
            return false;
    return true;
}

bool host_knows_polynomial(Polynomial p)
{
    for (int i = 0; i < p.count; i++)
        if (!host_knows_term(&p.terms[i]))
            return false;
    return true;
}

StepId step_of_scalar(Specialisation *spec, const Value *scalar)
{
    const Op *op = scalar->op;
    if (!op)
        return step_leaf(spec, STEP_PARAMETER, scalar->index);
    if (op->code == OP_CONST)
        return step_leaf(spec, STEP_CONSTANT, op->attr.integer);
    if (op->code == OP_NUM_PROGRAMS)
        return step_leaf(spec, STEP_GRID, op->attr.axis);
    StepId step = step_of_scalar(spec, op->operands[0]);
    if (op->code == OP_SELECT) {
        StepId chosen = step_of_scalar(spec, op->operands[1]);
        return step_select(spec, step, chosen, step_of_scalar(spec, op->operands[2]));
    }
    if (op->operand_count == 2)
        step = step_make(spec, step_code_of(op->code), step, step_of_scalar(spec, op->operands[1]));
    if (scalar->type->scalar == SCALAR_U32)
        return step_with(spec, STEP_AND, step, UINT32_MAX);
    return scalar->type->scalar == SCALAR_I32 && op->code != OP_HINT ? step_make(spec, STEP_NARROW, step, 0)
                                                                     : step;
}

StepId step_of_polynomial(Specialisation *spec, Polynomial p)
{
    StepId sum = step_leaf(spec, STEP_CONSTANT, 0);
    for (int i = 0; i < p.count; i++) {
        const Term *term = &p.terms[i];
        StepId product = term->count ? step_of_scalar(spec, term->factors[0])
                                     : step_leaf(spec, STEP_CONSTANT, term->coefficient);
        for (int f = 1; f < term->count; f++)
            product = step_make(spec, STEP_MUL, product, step_of_scalar(spec, term->factors[f]));
        product = step_with(spec, STEP_MUL, product, term->count ? term->coefficient : 1);
        sum = i ? step_make(spec, STEP_ADD, sum, product) : product;
    }
    return sum;
}

int step_extra(Specialisation *spec, StepId step)
{
    LaunchPlan *plan = &spec->variant->plan;
    int at = 0;
    while (at < plan->extra_count && plan->extras[at] != step)
        at++;
    plan->extras[at] = step;
    plan->extra_count += at == plan->extra_count;
    return at;
}

Value *step_pass(Specialisation *spec, Builder *b, StepId step)
{
    if (spec->variant->steps.items[step].code == STEP_CONSTANT)
        return build_i64(b, spec->variant->steps.items[step].value);
    return build_value(b, OP_EXTRA, (Attributes){.integer = step_extra(spec, step)},
                       type_scalar(b->context, SCALAR_I64), 0, NULL);
}
