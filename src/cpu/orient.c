/* Turns an access whose neighbours in memory lie down its columns into one along rows and a transposition,
 * which is done in registers. Where only the running kernel knows the strides of a dot's operand, it gets
 * both forms. */
#include "cpu/plan.h"
#include "ir/passes.h"

#include <string.h>

typedef struct Orienter {
    AffineAnalysis *affine;
    const int *uses;
    const Op **next; /* by value id: the one operation by which it goes on to be a dot's operand */
    bool *feeds;     /* by value id: it is a dot's operand, or has a `next` */
    bool *done;      /* by op id: it was rewritten with its load */
} Orienter;

/* A step from a load to an operand, which needs no other block. */
static bool is_conversion(const Op *op)
{
    int64_t constant;
    return op && (op_kind(op->code) == KIND_ELEMENTWISE || op->code == OP_PERMUTE || op->code == OP_PACK) &&
           op->code != OP_ASM &&
           (op->operand_count == 1 || (op->operand_count == 2 && value_integer(op->operands[1], &constant)));
}

static void note_dot(Op *op, void *state)
{
    Orienter *o = state;
    for (int i = 0; i < 2 && op->code == OP_MICROKERNEL; i++) {
        const Value *x = op->operands[i];
        x = x->op && op_missing(x->op) ? x->op->regions[0]->yields.items[0] : x;
        for (o->feeds[x->id] = true; is_conversion(x->op); x = x->op->operands[0]) {
            const Value *before = x->op->operands[0];
            if (o->uses[before->id] != 1)
                break;
            o->next[before->id] = x->op;
            o->feeds[before->id] = true;
        }
    }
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

/* Each branch also converts and packs, so that this joins its own load and transposition. */
static void load_either_way(Rewriter *r, const Op *op, const Affine *affine, int column, int row)
{
    Orienter *o = r->state;
    Builder *b = &r->builder;
    const Value *last = op->results[0];
    for (const Op *step; (step = o->next[last->id]); last = step->results[0]) {
        int64_t constant;
        if (step->operand_count == 2 && value_integer(step->operands[1], &constant))
            rewrite_as(r, step->operands[1], build_integer(b, step->operands[1]->type, constant));
    }
    Value *turned = build_with_constant(b, OP_EQ, polynomial_build(r, affine->stride[column], SCALAR_I64), 1);
    Region *regions[2];
    for (int i = 0; i < 2; i++) {
        b->location = op->location;
        regions[i] = region_open(b);
        rewrite_as(r, op->results[0], access_along(r, op, i ? row : column));
        for (const Op *step = o->next[op->results[0]->id]; step; step = o->next[step->results[0]->id]) {
            rewrite_op(r, step);
            o->done[step->id] = i;
        }
        region_add_yield(b, regions[i], rewritten(r, last));
        region_close(b);
    }
    rewrite_as(r, last, build_if(b, turned, regions[0], regions[1])->results[0]);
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
    if (unknown < 0 || op->code != OP_LOAD || !o->feeds[op->results[0]->id])
        return false;
    load_either_way(r, op, affine, unknown, row);
    return true;
}

/* ---- Arithmetic ---- */

static bool same_order(const Op *a, const Op *b)
{
    return memcmp(a->attr.order, b->attr.order, sizeof(int) * a->results[0]->type->shape.rank) == 0;
}

/* Such a block is as easy to read in any order. */
static bool repeats_a_line(const Value *x)
{
    return defined_by(x, OP_BROADCAST) && shape_squeezed(&x->op->operands[0]->type->shape).rank == 1;
}

/* What the permutation would turn into `x`. */
static Value *before_permute(Builder *b, const Op *permute, Value *x)
{
    const Shape *shape = &permute->operands[0]->type->shape;
    if (defined_by(x, OP_PERMUTE))
        return x->op->operands[0];
    if (value_uniform(x))
        return build_broadcast(b, value_uniform(x), shape);
    int back[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        back[permute->attr.order[axis]] = axis;
    return build_broadcast(b, build_permute(b, x->op->operands[0], back), shape);
}

/* Works on the operands before they are transposed, so that transpositions merge or cancel. */
static bool postpone_permute(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, op);
    const Op *permute = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const Op *own = defined_by(operands[i], OP_PERMUTE);
        if (own ? permute && !same_order(own, permute)
                : !value_uniform(operands[i]) && !repeats_a_line(operands[i]))
            return false;
        permute = own ? own : permute;
    }
    if (!permute)
        return false;
    const Shape *shape = &permute->operands[0]->type->shape;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = before_permute(b, permute, operands[i]);
    Value *result =
        build_value(b, op->code, op->attr, type_with_shape(b->context, op->results[0]->type, shape),
                    op->operand_count, operands);
    rewrite_as(r, op->results[0], build_permute(b, result, permute->attr.order));
    return true;
}

/* A packing or a reduction works as well along another axis. */
static bool change_axis(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    const Op *permute = defined_by(rewritten(r, op->operands[0]), OP_PERMUTE);
    if (!permute || op->operand_count != 1)
        return false;
    Value *x = permute->operands[0];
    const int *order = permute->attr.order;
    int axis = order[op->attr.axis], rest[MAX_RANK], count = 0;
    if (op->code == OP_PACK) {
        rewrite_as(r, op->results[0], build_permute(b, build_pack(b, x, axis, (int)op->attr.integer), order));
        return true;
    }
    for (int i = 0; i < x->type->shape.rank; i++)
        if (order[i] != axis)
            rest[count++] = order[i] - (order[i] > axis);
    Region *combiner = rewrite_region(r, op->regions[0]);
    const Op *reduce = build_combine(b, OP_REDUCE, &x, combiner, (Attributes){.axis = (int16_t)axis});
    rewrite_as(r, op->results[0], build_permute(b, reduce->results[0], rest));
    return true;
}

static bool orient_op(Rewriter *r, const Op *op)
{
    const Orienter *o = r->state;
    if (o->done[op->id])
        return true;
    if (op->code == OP_LOAD || op->code == OP_STORE)
        return orient_access(r, op);
    if (op->code == OP_PACK || op->code == OP_REDUCE)
        return change_axis(r, op);
    return op_kind(op->code) == KIND_ELEMENTWISE && op->code != OP_ASM && op->code != OP_HINT &&
           postpone_permute(r, op);
}

Function *cpu_orient(Context *context, const CpuTarget *target, const Function *function)
{
    Arena *arena = &context->arena;
    Orienter o = {affine_analyse(context, function), function_use_counts(context, function),
                  NEW_ARRAY(arena, const Op *, function->value_count),
                  NEW_ARRAY(arena, bool, function->value_count), NEW_ARRAY(arena, bool, function->op_count)};
    /* The second form of an operand needs a tile more. */
    if (!target->local_memory)
        region_walk(function->body, note_dot, &o);
    return ir_pass_done(context, "orient",
                        ir_remove_dead(context, rewrite_function(context, function, orient_op, &o)));
}
