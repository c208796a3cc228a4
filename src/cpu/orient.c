/* Turns an access whose neighbours in memory lie down its columns into one along rows and a transposition,
 * which is done in registers. Where only the running kernel knows the strides of a dot's operand, it gets
 * both forms. */
#include "cpu/plan.h"
#include "ir/passes.h"

#include <string.h>

typedef struct Orienter {
    AffineAnalysis *affine;
    const int *uses;
    const Op **dots; /* by value id: the dot that alone reads it */
    Value **widened; /* by value id: such an operand in the type of the dot's sum */
} Orienter;

static void note_dot(Op *op, void *state)
{
    Orienter *o = state;
    for (int i = 0; i < 2 && op->code == OP_DOT; i++)
        if (o->uses[op->operands[i]->id] == 1 && scalar_is_float(op->operands[i]->type->scalar))
            o->dots[op->operands[i]->id] = op;
}

/* ---- Accesses ---- */

static Value *exchange_axes(Builder *b, Value *x, int one, int other)
{
    int order[MAX_RANK];
    for (int axis = 0; axis < x->type->shape.rank; axis++)
        order[axis] = axis == one ? other : axis == other ? one : axis;
    return build_permute(b, x, order);
}

/* Makes the access with its rows along an axis, and returns what it loads, in the original order. */
static Value *access_along(Rewriter *r, const Op *op, int axis)
{
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, op);
    int last = shape_last_long_axis(&operands[ACCESS_POINTER]->type->shape);
    for (int i = 0; i < op->operand_count && axis != last; i++)
        operands[i] = exchange_axes(b, operands[i], axis, last);
    if (op->code == OP_STORE) {
        build_store(b, operands[ACCESS_POINTER], operands[ACCESS_MASK], operands[ACCESS_VALUE],
                    op->attr.flags);
        return NULL;
    }
    Value *loaded = build_load(b, operands[ACCESS_POINTER], operands[ACCESS_MASK], operands[ACCESS_OTHER],
                               op->attr.flags);
    return axis == last ? loaded : exchange_axes(b, loaded, axis, last);
}

/* Each branch also widens, so that this is still done in the loop that loads. */
static void load_either_way(Rewriter *r, const Op *op, const Affine *affine, int column, int row)
{
    Orienter *o = r->state;
    Builder *b = &r->builder;
    const Value *result = op->results[0];
    Value *turned = build_with_constant(b, OP_EQ, polynomial_build(r, affine->stride[column], SCALAR_I64), 1);
    Region *regions[2];
    for (int i = 0; i < 2; i++) {
        regions[i] = region_open(b);
        Value *loaded = access_along(r, op, i ? row : column);
        region_add_yield(b, regions[i],
                         cast_beneath_permute(b, loaded, o->dots[result->id]->results[0]->type->scalar));
        region_close(b);
    }
    o->widened[result->id] = build_if(b, turned, regions[0], regions[1])->results[0];
    rewrite_as(r, result, build_cast(b, o->widened[result->id], result->type->scalar, 0));
}

static bool orient_access(Rewriter *r, const Op *op)
{
    const Orienter *o = r->state;
    const Shape *shape = &op->operands[ACCESS_POINTER]->type->shape;
    if (shape_squeezed(shape).rank < 2 || op->attr.flags & FLAG_VOLATILE)
        return false;
    const Affine *affine = affine_of(o->affine, op->operands[ACCESS_POINTER]);
    int row = shape_last_long_axis(shape), unknown = -1;
    int64_t stride;
    bool known = polynomial_is_constant(affine->stride[row], &stride) && !(affine->opaque & 1u << row);
    if (shape->dims[row] % SHORTEST_SQUARE || (known && (stride == 0 || stride == 1)))
        return false;
    for (int axis = 0; axis < row; axis++) {
        if (shape->dims[axis] % SHORTEST_SQUARE || affine->opaque & 1u << axis)
            continue;
        if (!polynomial_is_constant(affine->stride[axis], &stride)) {
            unknown = axis;
        } else if (stride == 1) {
            Value *loaded = access_along(r, op, axis);
            if (loaded)
                rewrite_as(r, op->results[0], loaded);
            return true;
        }
    }
    if (unknown < 0 || op->code != OP_LOAD || !o->dots[op->results[0]->id])
        return false;
    load_either_way(r, op, affine, unknown, row);
    return true;
}

/* ---- Arithmetic ---- */

Value *cast_beneath_permute(Builder *b, Value *x, Scalar to)
{
    const Op *permute = defined_by(x, OP_PERMUTE);
    if (!permute)
        return build_cast(b, x, to, 0);
    return build_permute(b, build_cast(b, permute->operands[0], to, 0), permute->attr.order);
}

static bool same_order(const Op *a, const Op *b)
{
    return memcmp(a->attr.order, b->attr.order, sizeof(int) * a->results[0]->type->shape.rank) == 0;
}

/* Works on the operands before they are transposed, so that transpositions merge or cancel. */
static bool postpone_permute(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, op);
    const Op *permute = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const Op *own = defined_by(operands[i], OP_PERMUTE);
        if (own ? permute && !same_order(own, permute) : !value_uniform(operands[i]))
            return false;
        permute = own ? own : permute;
    }
    if (!permute)
        return false;
    const Shape *shape = &permute->operands[0]->type->shape;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = value_uniform(operands[i]) ? build_broadcast(b, value_uniform(operands[i]), shape)
                                                 : operands[i]->op->operands[0];
    Value *result =
        build_value(b, op->code, op->attr, type_with_shape(b->context, op->results[0]->type, shape),
                    op->operand_count, operands);
    rewrite_as(r, op->results[0], build_permute(b, result, permute->attr.order));
    return true;
}

static void use_widened(Rewriter *r, const Op *dot)
{
    const Orienter *o = r->state;
    Value **operands = rewritten_operands(r, dot);
    bool any = o->widened[dot->operands[0]->id] || o->widened[dot->operands[1]->id];
    for (int i = 0; i < 2 && any; i++) {
        Value *widened = o->widened[dot->operands[i]->id];
        operands[i] =
            widened ? widened : cast_beneath_permute(&r->builder, operands[i], operands[2]->type->scalar);
    }
    rewrite_copy(r, dot, operands);
}

static bool orient_op(Rewriter *r, const Op *op)
{
    if (op->code == OP_LOAD || op->code == OP_STORE)
        return orient_access(r, op);
    if (op->code == OP_DOT) {
        use_widened(r, op);
        return true;
    }
    return op_kind(op->code) == KIND_ELEMENTWISE && op->code != OP_ASM && op->code != OP_HINT &&
           postpone_permute(r, op);
}

Function *cpu_orient(Context *context, const CpuTarget *target, const Function *function)
{
    Orienter o = {affine_analyse(context, function), function_use_counts(context, function),
                  NEW_ARRAY(&context->arena, const Op *, function->value_count),
                  NEW_ARRAY(&context->arena, Value *, function->value_count)};
    /* The second form of an operand needs a tile more. */
    if (!target->local_memory)
        region_walk(function->body, note_dot, &o);
    return ir_pass_done(context, "orient",
                        ir_remove_dead(context, rewrite_function(context, function, orient_op, &o)));
}
