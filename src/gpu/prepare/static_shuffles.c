/* Splits, slices, flips and the exchanges of a sorting network all arrive as gathers. Where the indices are
 * constants that only relabel and flip bits, the elements can move in registers and by shuffles. */
#include "gpu/layout/contiguity.h"
#include "gpu/prepare/prepare.h"
#include "ir/fold.h"
#include "ir/rewrite.h"

enum { MOST_EVALUATED = 1 << 16, MOST_DEPTH = 64 };

typedef struct Constants {
    Context *context;
    const int64_t **elements; /* by value id */
    bool *tried;
} Constants;

static const int64_t *evaluate(Constants *c, Value *value, int depth);

static bool evaluate_element(const Op *op, const int64_t *const *x, const BitMap *view, uint32_t index,
                             int64_t *result)
{
    Scalar scalar = op->results[0]->type->scalar;
    if (op->code == OP_CONST || op->code == OP_ARANGE)
        *result = op->code == OP_CONST ? op->attr.integer : index;
    else if (op->code == OP_SPLAT || op_kind(op->code) == KIND_VIEW)
        *result = x[0][op->code == OP_SPLAT ? 0 : bitmap_apply(view, index)];
    else if (op->code == OP_CAST || op->code == OP_HINT)
        *result = scalar_wrap(scalar, x[0][index]);
    else if (op->code == OP_SELECT)
        *result = x[x[0][index] ? 1 : 2][index];
    else
        return op->operand_count == 2 &&
               fold_integers(op->code, op->operands[0]->type->scalar, x[0][index], x[1][index], result);
    return true;
}

/* The elements of an integer block that is made from constants alone; or NULL. */
static const int64_t *evaluate(Constants *c, Value *value, int depth)
{
    const Op *op = value->op;
    int64_t count = shape_count(&value->type->shape);
    if (c->tried[value->id] || depth > MOST_DEPTH)
        return c->elements[value->id];
    c->tried[value->id] = true;
    if (!op || op_kind(op->code) > KIND_VIEW || op->code == OP_ASM ||
        !scalar_is_integer(value->type->scalar) || count > MOST_EVALUATED)
        return NULL;
    const int64_t *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = evaluate(c, op->operands[i], depth + 1)))
            return NULL;
    BitMap view = op_kind(op->code) == KIND_VIEW ? bitmap_of_view(op) : bitmap_identity();
    int64_t *elements = NEW_ARRAY(&c->context->arena, int64_t, count);
    for (uint32_t index = 0; index < count; index++)
        if (!evaluate_element(op, operands, &view, index, &elements[index]))
            return NULL;
    return c->elements[value->id] = elements;
}

/* Fills in how the gathered axis's bits come from the result's, if each comes from one at most. */
static bool read_indices(Constants *c, const Op *op, StaticShuffle *shuffle)
{
    Value *indices = op->operands[1];
    BitMap to_indices = bitmap_identity();
    uint32_t bits = index_mask(indices), along = axis_mask(&op->operands[0]->type->shape, op->attr.axis);
    if (defined_by(indices, OP_BROADCAST) || defined_by(indices, OP_SPLAT)) {
        to_indices = indices->op->code == OP_SPLAT ? bitmap_without(bits) : bitmap_of_view(indices->op);
        indices = indices->op->operands[0];
    }
    const int64_t *table = evaluate(c, indices, 0);
    if (!table)
        return false;
    for (uint32_t index = 1; index <= index_mask(indices); index++) {
        uint32_t lowest = index & -index;
        if ((table[index] ^ table[index ^ lowest]) != (table[lowest] ^ table[0]))
            return false;
    }
    shuffle->flips = bits_deposit((uint32_t)table[0], along);
    uint32_t taken = 0, own_axis = axis_mask(&op->results[0]->type->shape, op->attr.axis);
    EACH_BIT(bit, bits) {
        uint32_t moved =
            bits_deposit((uint32_t)(table[bitmap_apply(&to_indices, 1u << bit)] ^ table[0]), along);
        if (count_ones(moved) > 1 || moved & taken || (moved && !(own_axis >> bit & 1)))
            return false;
        taken |= moved;
        if (moved)
            shuffle->map.to[bit] = (int8_t)trailing_zeros(moved);
    }
    return true;
}

static bool find_shuffle(Rewriter *r, const Op *op)
{
    if (op->code != OP_GATHER)
        return false;
    Builder *b = &r->builder;
    const Shape *source = &op->operands[0]->type->shape;
    BitMap compact = bitmap_without(axis_mask(&op->results[0]->type->shape, op->attr.axis));
    BitMap others = bitmap_without(axis_mask(source, op->attr.axis)),
           back = bitmap_inverse(&others, shape_bits(source));
    StaticShuffle shuffle = {bitmap_compose(&compact, &back), 0};
    if (!read_indices(r->state, op, &shuffle))
        return false;
    Attributes attr = {.shuffle = arena_copy(&b->context->arena, &shuffle, sizeof shuffle)};
    rewrite_as(r, op->results[0],
               build_value(b, OP_STATIC_SHUFFLE, attr, op->results[0]->type, 1, rewritten_operands(r, op)));
    return true;
}

Function *gpu_find_static_shuffles(Context *context, const Function *function)
{
    Constants constants = {context, NEW_ARRAY(&context->arena, const int64_t *, function->value_count),
                           NEW_ARRAY(&context->arena, bool, function->value_count)};
    return ir_pass_done(context, "static-shuffles",
                        rewrite_function(context, function, find_shuffle, &constants));
}
