/* Pads each block to lengths that are powers of two. The padding holds anything: masks keep it from memory,
 * and it is replaced where it could reach a real element. */
#include "gpu/layout/contiguity.h"
#include "gpu/layout/queries.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

#include <string.h>

static Shape padded_shape(const Shape *shape)
{
    Shape padded = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        padded.dims[axis] = 1 << log2_ceil(shape->dims[axis]);
    return padded;
}

static const Type *padded_type(Builder *b, const Type *type)
{
    Shape shape = padded_shape(&type->shape);
    int bits = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        bits += log2_ceil(shape.dims[axis]);
    if (bits > MAX_INDEX_BITS)
        error_at(b->context, b->location,
                 "a %s block is too large for a GPU, where each length is padded to a power of two",
                 type_name(b->context, type));
    return type_with_shape(b->context, type, &shape);
}

/* Which elements of a padded block are real, as far as the axes in `axes` tell. */
static Value *real_elements(Builder *b, const Shape *shape, uint32_t axes)
{
    Shape padded = padded_shape(shape);
    Value *real = build_broadcast(b, build_bool(b, true), &padded);
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1 && shape->dims[axis] != padded.dims[axis])
            real =
                build_binary(b, OP_AND, real,
                             build_with_constant(b, OP_LT, build_index(b, &padded, axis), shape->dims[axis]));
    return real;
}

static Value *zero_padding(Rewriter *r, Value *old, int axis)
{
    Builder *b = &r->builder;
    const Op *load = defined_by(gpu_before_permutes(old), OP_LOAD);
    Value *value = rewritten(r, old);
    if (load && value_is_zero(load->operands[ACCESS_OTHER]))
        return value;
    return build_select(b, real_elements(b, &old->type->shape, 1u << axis), value,
                        build_zero(b, value->type));
}

/* A combiner with no known identity takes one more block, which says whether each element is real. */
static Region *skipping_combiner(Rewriter *r, const Region *old)
{
    Builder *b = &r->builder;
    int count = old->yields.count;
    Region *combiner = region_open(b);
    Value *real[2];
    for (int side = 0; side < 2; side++) {
        for (int i = side * count; i < (side + 1) * count; i++)
            rewrite_as(r, old->arguments.items[i],
                       region_add_argument(b, combiner, old->arguments.items[i]->type));
        real[side] = region_add_argument(b, combiner, type_scalar(b->context, SCALAR_BOOL));
    }
    rewrite_ops(r, old);
    for (int i = 0; i < count; i++) {
        Value *first = rewritten(r, old->arguments.items[i]),
              *second = rewritten(r, old->arguments.items[count + i]);
        Value *both = build_select(b, real[1], rewritten(r, old->yields.items[i]), first);
        region_add_yield(b, combiner, build_select(b, real[0], both, second));
    }
    region_add_yield(b, combiner, build_binary(b, OP_OR, real[0], real[1]));
    region_close(b);
    return combiner;
}

static void pad_combination(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Value *real = real_elements(b, &op->operands[0]->type->shape, 1u << op->attr.axis);
    Value **blocks = NEW_ARRAY(&b->context->arena, Value *, op->operand_count + 1);
    for (int i = 0; i <= op->operand_count; i++)
        blocks[i] = i < op->operand_count ? rewritten(r, op->operands[i]) : real;
    const Op *plain = combiner_op(op->regions[0]);
    Value *identity = plain ? build_identity(b, plain) : NULL;
    bool harmless = value_equals(real, 1) || (op->code == OP_SCAN && !(op->attr.flags & FLAG_REVERSE));
    if (!harmless && identity)
        blocks[0] = build_select(b, real, blocks[0], identity);
    Region *combiner =
        harmless || identity ? rewrite_region(r, op->regions[0]) : skipping_combiner(r, op->regions[0]);
    b->location = op->location;
    rewrite_results(r, op, build_combine(b, op->code, blocks, combiner, op->attr));
}

/* Walks outwards from `*axis` to the next length that is no power of two, and gives its odd factor; or 1.
 * Adds the factors of two on the way to `*twos`. */
static int next_odd_factor(const Shape *shape, int *axis, int *twos)
{
    int odd = 1;
    for (; *axis >= 0 && odd == 1; --*axis) {
        *twos += trailing_zeros(shape->dims[*axis]);
        odd = shape->dims[*axis] >> trailing_zeros(shape->dims[*axis]);
    }
    return odd;
}

/* A length is padded as its odd factor is. So no element moves if both shapes have the same odd factors, with
 * as many elements inside each. */
static bool keeps_padding(const Shape *from, const Shape *to)
{
    int axes[] = {from->rank - 1, to->rank - 1}, twos[2] = {0};
    while (axes[0] >= 0 || axes[1] >= 0)
        if (next_odd_factor(from, &axes[0], &twos[0]) != next_odd_factor(to, &axes[1], &twos[1]) ||
            twos[0] != twos[1])
            return false;
    return true;
}

static Value *reshape_by_gather(Builder *b, Value *x, const Shape *from, const Shape *to)
{
    Shape source = padded_shape(from), target = padded_shape(to);
    Value *flat = build_i32(b, 0), *place = flat;
    for (int axis = 0; axis < to->rank; axis++)
        flat = build_binary(b, OP_ADD, build_with_constant(b, OP_MUL, flat, to->dims[axis]),
                            build_index(b, &target, axis));
    for (int axis = from->rank - 1, stride = 1; axis >= 0; stride *= source.dims[axis--]) {
        Value *along = build_with_constant(b, OP_REM, flat, from->dims[axis]);
        place = build_binary(b, OP_ADD, place, build_with_constant(b, OP_MUL, along, stride));
        flat = build_with_constant(b, OP_DIV, flat, from->dims[axis]);
    }
    Value *line = build_reshape(b, x, &(Shape){1, {(int)shape_count(&source)}});
    place = build_reshape(b, build_broadcast(b, place, &target), &(Shape){1, {(int)shape_count(&target)}});
    return build_reshape(b, build_gather(b, line, place, 0), &target);
}

/* Builds an operation like `op` on these operands, with padded results and regions. */
static void copy_padded(Rewriter *r, const Op *op, int count, Value *const *operands)
{
    Builder *b = &r->builder;
    const Type **types = NEW_ARRAY(&b->context->arena, const Type *, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        types[i] = padded_type(b, op->results[i]->type);
    if (op->result_count == 1 && !op->regions[0]) {
        rewrite_as(r, op->results[0], build_value(b, op->code, op->attr, types[0], count, operands));
        return;
    }
    Region *regions[2] = {0};
    for (int n = 0; n < 2 && op->regions[n]; n++) {
        regions[n] = region_open(b);
        for (int i = 0; i < op->regions[n]->arguments.count; i++) {
            const Value *argument = op->regions[n]->arguments.items[i];
            rewrite_as(r, argument, region_add_argument(b, regions[n], padded_type(b, argument->type)));
        }
        rewrite_body(r, op->regions[n]);
    }
    b->location = op->location;
    Op *copy = build_op(b, op->code, op->attr, count, operands, op->result_count, types);
    rewrite_results(r, op, op_adopt(copy, regions[0], regions[1]));
}

static void pad_print(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Value **operands = NEW_ARRAY(&b->context->arena, Value *, op->operand_count + 1);
    operands[0] =
        op->operand_count ? real_elements(b, &op->operands[0]->type->shape, ~0u) : build_bool(b, true);
    for (int i = 0; i < op->operand_count; i++) {
        Value *value = rewritten(r, op->operands[i]);
        Scalar scalar = value->type->scalar;
        if (scalar_is_fp8(scalar))
            value = op->attr.flags & FLAG_HEX ? build_bitcast(b, value, type_scalar(b->context, SCALAR_U8))
                                              : build_cast(b, value, SCALAR_F32, 0);
        operands[i + 1] = value;
    }
    copy_padded(r, op, op->operand_count + 1, operands);
}

/* Assembly runs on the padding too, and no mask can keep it from memory. */
static void check_assembly(Builder *b, const Op *op)
{
    const Type *type = op->results[0]->type;
    if (padded_type(b, type) != type && strchr(op->attr.assembly->text, '['))
        error_at(b->context, op->location,
                 "assembly that accesses memory needs lengths that are powers of two, but this block is %s",
                 type_name(b->context, type));
}

static bool pad(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Value **operands = rewritten_operands(r, op);
    const Shape *shape = op->operand_count ? &op->operands[0]->type->shape : NULL;
    if (op->code == OP_PRINT) {
        pad_print(r, op);
        return true;
    }
    switch (shape ? op->code : OP_CONST) {
    case OP_REDUCE:
    case OP_SCAN:
        pad_combination(r, op);
        return true;
    case OP_RESHAPE:
        if (keeps_padding(shape, &op->results[0]->type->shape))
            break;
        rewrite_as(r, op->results[0], reshape_by_gather(b, operands[0], shape, &op->results[0]->type->shape));
        return true;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC:
        operands[ACCESS_MASK] = build_binary(b, OP_AND, operands[ACCESS_MASK], real_elements(b, shape, ~0u));
        break;
    case OP_DOT:
        operands[0] = zero_padding(r, op->operands[0], shape->rank - 1);
        operands[1] = zero_padding(r, op->operands[1], shape->rank - 2);
        break;
    case OP_DOT_SCALED: /* a scale in the padding could be a NaN */
        if (padded_type(b, op->operands[DOT_A]->type) == op->operands[DOT_A]->type &&
            padded_type(b, op->operands[DOT_B]->type) == op->operands[DOT_B]->type)
            break;
        rewrite_as(r, op->results[0],
                   build_dot(b, zero_padding(r, op->operands[DOT_OPERANDS + DOT_A], 1),
                             zero_padding(r, op->operands[DOT_OPERANDS + DOT_B], 0),
                             operands[DOT_ACCUMULATOR], PRECISION_IEEE));
        return true;
    case OP_HISTOGRAM:
        operands[0] = build_select(b, real_elements(b, shape, ~0u), operands[0], build_i32(b, -1));
        break;
    case OP_ASM:
        check_assembly(b, op);
        break;
    case OP_ASSERT:
        operands[0] = build_binary(b, OP_OR, operands[0], build_not(b, real_elements(b, shape, ~0u)));
        break;
    default:
        break;
    }
    copy_padded(r, op, op->operand_count, operands);
    return true;
}

Function *gpu_pad(Context *context, const Function *function)
{
    return ir_pass_done(context, "pad", rewrite_function(context, function, pad, NULL));
}
