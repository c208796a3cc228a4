/* `(x.to(tl.float32) * y.to(tl.float32)).to(tl.bfloat16)`, where bf16 holds both x and y exactly, has the
 * bits of their product in bf16: fp32 is over twice as precise, so the first rounding cannot change the
 * second. The narrow product takes one instruction for two elements, and no conversions. */
#include "gpu/layout/contiguity.h"
#include "gpu/prepare/prepare.h"
#include "ir/passes.h"

#include <math.h>

enum { MOST_DEPTH = 8 };

typedef struct Narrower {
    const Contiguity *facts;
    const int *uses;
} Narrower;

/* A float that is a small integer, as an i32; or NULL. `reach` grows by its greatest magnitude. */
static Value *as_integer(Rewriter *r, Value *value, int64_t *reach, int depth)
{
    const Narrower *n = r->state;
    Builder *b = &r->builder;
    const Op *op = value->op;
    double real;
    if (value_real(value, &real) && fabs(real) <= INT16_MAX && real == rint(real) &&
        (real != 0 || !signbit(real))) {
        *reach += (int64_t)fabs(real);
        return build_integer(b, type_with_scalar(b->context, value->type, SCALAR_I32), (int64_t)real);
    }
    if (op && op->code == OP_CAST && scalar_is_integer(op->operands[0]->type->scalar)) {
        const Contiguity *facts = &n->facts[op->operands[0]->id];
        if (facts->low < INT16_MIN || facts->high > INT16_MAX)
            return NULL;
        *reach += max64(-facts->low, facts->high);
        return build_cast(b, rewritten(r, op->operands[0]), SCALAR_I32, 0);
    }
    if (!op || depth > MOST_DEPTH ||
        (op->code != OP_ADD && op->code != OP_SUB && op_kind(op->code) != KIND_VIEW))
        return NULL;
    Value *operands[2] = {0};
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = as_integer(r, op->operands[i], reach, depth + 1)))
            return NULL;
    Attributes attr = {.order = op->attr.order};
    return build_value(b, op->code, attr, type_with_scalar(b->context, value->type, SCALAR_I32),
                       op->operand_count, operands);
}

/* The same numbers in the narrow type; or NULL. */
static Value *narrowed(Rewriter *r, Value *value, Scalar to, int depth)
{
    Builder *b = &r->builder;
    const Op *op = value->op;
    const Type *type = type_with_scalar(b->context, value->type, to);
    double real;
    if (value_real(value, &real))
        return scalar_round(to, real) == real ? build_real(b, type, real) : NULL;
    if (op && op->code == OP_CAST && op->operands[0]->type->scalar == to)
        return rewritten(r, op->operands[0]);
    if (op && depth < MOST_DEPTH && (op->code == OP_SPLAT || op_kind(op->code) == KIND_VIEW)) {
        Value *inner = narrowed(r, op->operands[0], to, depth + 1);
        return inner ? build_value(b, op->code, op->attr, type, 1, &inner) : NULL;
    }
    int64_t reach = 0;
    Value *integer = as_integer(r, value, &reach, 0);
    if (!integer || reach > INT64_C(2) << scalar_mantissa_bits(to))
        return NULL;
    return build_cast(b, op && op->code == OP_CAST ? rewritten(r, op->operands[0]) : integer, to, 0);
}

static bool narrow(Rewriter *r, const Op *op)
{
    const Narrower *n = r->state;
    const Op *wide = op->code == OP_CAST && !op->attr.flags ? op->operands[0]->op : NULL;
    Scalar to = wide ? op->results[0]->type->scalar : SCALAR_F32;
    if (!wide || wide->code != OP_MUL || (to != SCALAR_F16 && to != SCALAR_BF16) ||
        wide->results[0]->type->scalar != SCALAR_F32 || n->uses[wide->results[0]->id] != 1)
        return false;
    Value *operands[] = {narrowed(r, wide->operands[0], to, 0), narrowed(r, wide->operands[1], to, 0)};
    if (!operands[0] || !operands[1])
        return false;
    rewrite_as(r, op->results[0], build_elementwise(&r->builder, OP_MUL, FLAG_EXACT, 2, operands));
    return true;
}

Function *gpu_narrow_products(Context *context, const Function *function)
{
    Narrower n = {contiguity_analyse(context, function), function_use_counts(context, function)};
    return ir_pass_done(context, "narrow",
                        ir_remove_dead(context, rewrite_function(context, function, narrow, &n)));
}
