#include "ir/remat.h"

#include <stddef.h>

enum {
    MOST_SLICE_OPS = 400,
    /* About what a register costs while it holds an element, in operations. */
    COST_OF_HOLDING = 24,
};

bool op_is_rematerialisable(const Op *op)
{
    return op_kind(op->code) <= KIND_VIEW && op->code != OP_ASM;
}

static bool add_within(Arena *arena, Slice *slice, const Region *scope, Value *value, int depth)
{
    if (!region_contains(scope, value->region) || (!value->op && !value->region->parent))
        return true;
    void **seen = map_slot(arena, &slice->seen, &value, sizeof value);
    if (*seen)
        return true;
    *seen = value;
    const Op *op = value->op;
    if (!op || !op_is_rematerialisable(op)) {
        VEC_PUSH(arena, &slice->inputs, value);
        return true;
    }
    for (int i = 0; i < op->operand_count; i++)
        if (depth > MOST_SLICE_OPS || !add_within(arena, slice, scope, op->operands[i], depth + 1))
            return false;
    VEC_PUSH(arena, &slice->ops, op);
    return slice->ops.count <= MOST_SLICE_OPS;
}

bool slice_add(Context *context, Slice *slice, const Region *scope, Value *value)
{
    return add_within(&context->arena, slice, scope, value, 0);
}

bool remat_pays(int cost, int uses)
{
    return uses <= 1 || cost * (uses - 1) <= COST_OF_HOLDING;
}

Remat remat_start(Rewriter *r, const Region *scope)
{
    return (Remat){r, scope, .built = NEW_ARRAY(&r->builder.context->arena, Value *, r->from->value_count)};
}

Value **remat_operands(Remat *remat, const Op *op)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): arguments are built already
    Value **operands = NEW_ARRAY(&remat->rewriter->builder.context->arena, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = remat_value(remat, op->operands[i]);
    return operands;
}

Value *remat_op(Remat *remat, const Op *op, const Type *type)
{
    Builder *b = &remat->rewriter->builder;
    Value **operands = remat_operands(remat, op);
    const Location *location = b->location;
    b->location = op->location;
    Value *result = build_value(b, op->code, op->attr, type, op->operand_count, operands);
    b->location = location;
    return result;
}

Value *remat_value(Remat *remat, Value *old)
{
    Value **built = &remat->built[old->id];
    if (*built && region_contains((*built)->region, remat->rewriter->builder.region))
        return *built;
    Value *value = remat->replace ? remat->replace(remat, old) : NULL;
    if (!value && (!region_contains(remat->scope, old->region) || (!old->op && !old->region->parent)))
        return rewritten(remat->rewriter, old);
    return *built = value ? value : remat_op(remat, old->op, old->type);
}
