#include "ir/build.h"

#include "base/bits.h"
#include "ir/fold.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static Arena *arena_of(Builder *b)
{
    return &b->context->arena;
}

static Value *new_value(Builder *b, const Type *type, Op *op, Region *region, int index)
{
    Value *value = NEW(arena_of(b), Value);
    *value = (Value){b->function->value_count++, type, op, region, index};
    return value;
}

void builder_init(Builder *b, Context *context, const char *name, const Location *location)
{
    *b = (Builder){.context = context, .function = NEW(&context->arena, Function), .location = location};
    *b->function = (Function){.name = name, .location = location, .body = region_open(b)};
}

Value *build_parameter(Builder *b, Parameter parameter)
{
    VEC_PUSH(arena_of(b), &b->function->parameters, parameter);
    return region_add_argument(b, b->function->body, parameter.type);
}

/* ---- Regions ---- */

Region *region_open(Builder *b)
{
    Region *region = NEW(arena_of(b), Region);
    region->parent = b->region;
    return b->region = region;
}

void region_reopen(Builder *b, Region *region)
{
    assert(region->parent == b->region && !region->owner);
    b->region = region;
}

void region_close(Builder *b)
{
    b->region = b->region->parent;
}

Value *region_add_argument(Builder *b, Region *region, const Type *type)
{
    Value *value = new_value(b, type, NULL, region, region->arguments.count);
    VEC_PUSH(arena_of(b), &region->arguments, value);
    return value;
}

void region_add_yield(Builder *b, Region *region, Value *value)
{
    VEC_PUSH(arena_of(b), &region->yields, value);
}

static const Type **types_of(Builder *b, Value *const *values, int count)
{
    const Type **types = NEW_ARRAY(arena_of(b), const Type *, count);
    for (int i = 0; i < count; i++)
        types[i] = values[i]->type;
    return types;
}

Op *op_adopt(Op *op, Region *first, Region *second)
{
    op->regions[0] = first;
    op->regions[1] = second;
    for (int i = 0; i < 2 && op->regions[i]; i++)
        op->regions[i]->owner = op;
    return op;
}

Op *build_if(Builder *b, Value *condition, Region *then, Region *otherwise)
{
    int count = then->yields.count;
    const Type **types = types_of(b, then->yields.items, count);
    return op_adopt(build_op(b, OP_IF, (Attributes){0}, 1, &condition, count, types), then, otherwise);
}

void build_when(Builder *b, Value *condition, Region *then)
{
    Region *otherwise = region_open(b);
    region_close(b);
    build_if(b, condition, then, otherwise);
}

Op *build_for(Builder *b, Value *trips, Value *const *initial, Region *body, Attributes attr)
{
    int count = body->yields.count;
    Value **operands = NEW_ARRAY(arena_of(b), Value *, count + 1);
    operands[0] = trips;
    for (int i = 0; i < count; i++)
        operands[i + 1] = initial[i];
    return op_adopt(build_op(b, OP_FOR, attr, count + 1, operands, count, types_of(b, initial, count)), body,
                    NULL);
}

Op *build_loop(Builder *b, Value *const *initial, Region *body)
{
    int count = body->arguments.count;
    const Type **types = types_of(b, initial, count);
    return op_adopt(build_op(b, OP_LOOP, (Attributes){0}, count, initial, count, types), body, NULL);
}

Op *build_combine(Builder *b, Opcode code, Value *const *blocks, Region *combiner, Attributes attr)
{
    int count = combiner->yields.count;
    const Type **types = types_of(b, blocks, count);
    for (int i = 0; i < count && code == OP_REDUCE; i++) {
        Shape shape = shape_without(&types[i]->shape, attr.axis);
        types[i] = type_with_shape(b->context, types[i], &shape);
    }
    return op_adopt(build_op(b, code, attr, count, blocks, count, types), combiner, NULL);
}

Value *build_reduce(Builder *b, Opcode combine, Value *block, int axis)
{
    const Type *element = type_element(b->context, block->type);
    Region *combiner = region_open(b);
    Value *x = region_add_argument(b, combiner, element), *y = region_add_argument(b, combiner, element);
    region_add_yield(b, combiner, build_binary(b, combine, x, y));
    region_close(b);
    return build_combine(b, OP_REDUCE, &block, combiner, (Attributes){.axis = axis})->results[0];
}

Value *build_identity(Builder *b, const Op *combine)
{
    const Type *type = combine->results[0]->type;
    bool is_float = scalar_is_float(type->scalar);
    uint64_t top = UINT64_C(1) << (scalar_bits(type->scalar) - 1),
             least = scalar_is_signed(type->scalar) ? top : 0;
    switch (combine->code) {
    case OP_ADD:
    case OP_OR:
    case OP_XOR:
        return is_float ? build_real(b, type, -0.0) : build_zero(b, type);
    case OP_MUL:
        return is_float ? build_real(b, type, 1) : build_integer(b, type, 1);
    case OP_AND:
        return build_integer(b, type, -1);
    case OP_MIN:
    case OP_MAX:
        if (!is_float)
            return build_integer(b, type, (int64_t)(combine->code == OP_MAX ? least : least - 1));
        if (combine->attr.flags & FLAG_PROPAGATE_NAN)
            return build_real(b, type, combine->code == OP_MAX ? -INFINITY : INFINITY);
        return build_real(b, type, NAN);
    default:
        return NULL;
    }
}

/* As in `range(start, min(start + BLOCK, n), BLOCK)`. */
static bool stops_within_one_step(const Value *start, const Value *stop, Value *step)
{
    const Op *least = defined_by(stop, OP_MIN);
    int64_t length, stride;
    for (int i = 0; least && i < 2; i++) {
        const Op *sum = defined_by(least->operands[i], OP_ADD);
        if (sum && sum->operands[0] == start && value_integer(sum->operands[1], &length) &&
            value_integer(step, &stride) && length > 0 && length <= stride)
            return true;
    }
    return false;
}

Value *build_trip_count(Builder *b, Value *start, Value *stop, Value *step)
{
    if (value_equals(start, 0) && value_equals(step, 1))
        return stop;
    /* The distance may not fit the signed type, but it fits the unsigned one. */
    Scalar scalar = step->type->scalar, wide = scalar_integer(scalar_bits(scalar), false);
    if (stops_within_one_step(start, stop, step))
        return build_select(b, build_binary(b, OP_LT, start, stop), build_integer(b, step->type, 1),
                            build_zero(b, step->type));
    int64_t first, stride;
    if (value_integer(start, &first) && first >= 0 && value_integer(step, &stride) && stride > 0) {
        /* In this form, bounds on the count show that the index is never negative. */
        Value *distance =
            build_cast(b, build_binary(b, OP_SUB, build_binary(b, OP_MAX, stop, start), start), wide, 0);
        Value *rounded = build_with_constant(b, OP_ADD, distance, stride - 1);
        return build_cast(b, build_with_constant(b, OP_DIV, rounded, stride), scalar, 0);
    }
    Value *zero = build_zero(b, step->type), *down = build_binary(b, OP_LT, step, zero);
    Value *low = build_select(b, down, stop, start), *high = build_select(b, down, start, stop);
    Value *last = build_with_constant(b, OP_SUB, build_binary(b, OP_SUB, high, low), 1);
    Value *steps = build_binary(b, OP_DIV, build_cast(b, last, wide, 0),
                                build_cast(b, build_unary(b, OP_ABS, step), wide, 0));
    Value *runs =
        build_binary(b, OP_AND, build_binary(b, OP_LT, low, high), build_binary(b, OP_NE, step, zero));
    return build_select(b, runs, build_with_constant(b, OP_ADD, build_cast(b, steps, scalar, 0), 1), zero);
}

/* ---- Any operation ---- */

Op *build_op(Builder *b, Opcode code, Attributes attr, int operand_count, Value *const *operands,
             int result_count, const Type *const *result_types)
{
    Op *op = NEW(arena_of(b), Op);
    *op = (Op){.code = code,
               .id = b->function->op_count++,
               .operand_count = operand_count,
               .result_count = result_count,
               .operands = arena_copy(arena_of(b), operands, sizeof(Value *) * operand_count),
               .results = NEW_ARRAY(arena_of(b), Value *, result_count),
               .parent = b->region,
               .attr = attr,
               .location = b->location};
    for (int i = 0; i < result_count; i++)
        op->results[i] = new_value(b, result_types[i], op, b->region, i);
    VEC_PUSH(arena_of(b), &b->region->ops, op);
    return op;
}

Value *build_value(Builder *b, Opcode code, Attributes attr, const Type *type, int operand_count,
                   Value *const *operands)
{
    enum { MOST_OPERANDS = 3 };
    if (!op_is_pure(&(Op){.code = code, .attr = attr}) || operand_count > MOST_OPERANDS)
        return build_op(b, code, attr, operand_count, operands, 1, &type)->results[0];

    struct {
        Attributes attr;
        int64_t code;
        const Type *type;
        Value *operands[MOST_OPERANDS];
    } key = {attr, code, type, {0}};
    for (int i = 0; i < operand_count; i++)
        key.operands[i] = operands[i];
    Value *folded = fold(b, code, attr, type, operand_count, key.operands);
    if (folded)
        return folded;
    void **slot = map_slot(arena_of(b), &b->known, &key, sizeof key);
    const Value *earlier = *slot;
    if (!earlier || !region_contains(earlier->region, b->region))
        *slot = build_op(b, code, attr, operand_count, key.operands, 1, &type)->results[0];
    return *slot;
}

/* ---- Constants ---- */

static Value *build_constant(Builder *b, const Type *type, Attributes attr)
{
    Value *scalar = build_value(b, OP_CONST, attr, type_element(b->context, type), 0, NULL);
    return build_broadcast(b, scalar, &type->shape);
}

Value *build_integer(Builder *b, const Type *type, int64_t value)
{
    assert(!scalar_is_float(type->scalar));
    return build_constant(b, type, (Attributes){.integer = scalar_wrap(type->scalar, value)});
}

Value *build_real(Builder *b, const Type *type, double value)
{
    assert(scalar_is_float(type->scalar));
    return build_constant(b, type, (Attributes){.real = scalar_round(type->scalar, value)});
}

Value *build_zero(Builder *b, const Type *type)
{
    return build_constant(b, type, (Attributes){0});
}

Value *build_bool(Builder *b, bool value)
{
    return build_integer(b, type_scalar(b->context, SCALAR_BOOL), value);
}

Value *build_i32(Builder *b, int64_t value)
{
    return build_integer(b, type_scalar(b->context, SCALAR_I32), value);
}

Value *build_i64(Builder *b, int64_t value)
{
    return build_integer(b, type_scalar(b->context, SCALAR_I64), value);
}

Value *build_arange(Builder *b, int length)
{
    const Type *type =
        type_with_shape(b->context, type_scalar(b->context, SCALAR_I32), &(Shape){1, {length}});
    return length == 1 ? build_zero(b, type) : build_value(b, OP_ARANGE, (Attributes){0}, type, 0, NULL);
}

Value *build_index(Builder *b, const Shape *shape, int axis)
{
    Shape line = *shape;
    for (int i = 0; i < line.rank; i++)
        line.dims[i] = i == axis ? shape->dims[i] : 1;
    return build_broadcast(b, build_reshape(b, build_arange(b, shape->dims[axis]), &line), shape);
}

Value *build_grid_query(Builder *b, Opcode code, int axis)
{
    return build_value(b, code, (Attributes){.axis = axis}, type_scalar(b->context, SCALAR_I32), 0, NULL);
}

/* ---- Element-wise ---- */

static Shape common_shape(int count, Value *const *values)
{
    Shape shape = {0};
    for (int i = 0; i < count; i++)
        if (values[i]->type->shape.rank > shape.rank)
            shape = values[i]->type->shape;
    for (int i = 0; i < count; i++) {
        const Shape *own = &values[i]->type->shape;
        for (int axis = 0; axis < own->rank; axis++)
            if (own->dims[axis] != 1)
                shape.dims[axis + shape.rank - own->rank] = own->dims[axis];
    }
    return shape;
}

Value *build_elementwise(Builder *b, Opcode code, unsigned flags, int count, Value *const *operands)
{
    assert(count >= 1 && count <= 3 && (code != OP_SELECT || count == 3));
    Shape shape = common_shape(count, operands);
    Value *wide[3];
    for (int i = 0; i < count; i++)
        wide[i] = build_broadcast(b, operands[i], &shape);
    const Type *type = wide[code == OP_SELECT ? count - 1 : 0]->type;
    if (code >= OP_EQ && code <= OP_LE)
        type = type_with_scalar(b->context, type, SCALAR_BOOL);
    return build_value(b, code, (Attributes){.flags = flags}, type, count, wide);
}

Value *build_unary(Builder *b, Opcode code, Value *x)
{
    return build_elementwise(b, code, 0, 1, &x);
}

Value *build_binary(Builder *b, Opcode code, Value *x, Value *y)
{
    return build_elementwise(b, code, 0, 2, (Value *[]){x, y});
}

Value *build_with_constant(Builder *b, Opcode code, Value *x, int64_t y)
{
    return build_binary(b, code, x, build_integer(b, x->type, y));
}

Value *build_select(Builder *b, Value *condition, Value *x, Value *y)
{
    return build_elementwise(b, OP_SELECT, 0, 3, (Value *[]){condition, x, y});
}

Value *build_not(Builder *b, Value *x)
{
    return build_with_constant(b, OP_XOR, x, -1);
}

Value *build_cast(Builder *b, Value *x, Scalar to, unsigned flags)
{
    Scalar from = x->type->scalar;
    if (from == to)
        return x;
    Scalar beside_fp8 = scalar_is_fp8(from) ? to : from;
    if ((scalar_is_fp8(from) || scalar_is_fp8(to)) && beside_fp8 != SCALAR_F16 && beside_fp8 != SCALAR_F32)
        return build_cast(b, build_cast(b, x, SCALAR_F32, flags), to, flags);
    if (to == SCALAR_BOOL)
        return build_binary(b, OP_NE, x, build_zero(b, x->type));
    bool rounds = scalar_is_float(from) && scalar_is_float(to) && scalar_bits(to) <= scalar_bits(from);
    return build_value(b, OP_CAST, (Attributes){.flags = rounds ? flags : 0},
                       type_with_scalar(b->context, x->type, to), 1, &x);
}

Value *build_bitcast(Builder *b, Value *x, const Type *element)
{
    return build_value(b, OP_BITCAST, (Attributes){0}, type_with_shape(b->context, element, &x->type->shape),
                       1, &x);
}

Value *build_hint(Builder *b, Value *x, Hint hint, int axis, int64_t number)
{
    return build_value(b, OP_HINT, (Attributes){.integer = number, .axis = axis, .hint = hint}, x->type, 1,
                       &x);
}

/* ---- Shapes ---- */

static Value *build_in_shape(Builder *b, Opcode code, Value *x, const Shape *shape)
{
    if (shape_equal(&x->type->shape, shape))
        return x;
    return build_value(b, x->type->shape.rank ? code : OP_SPLAT, (Attributes){0},
                       type_with_shape(b->context, x->type, shape), 1, &x);
}

Value *build_reshape(Builder *b, Value *x, const Shape *shape)
{
    return build_in_shape(b, OP_RESHAPE, x, shape);
}

Value *build_broadcast(Builder *b, Value *x, const Shape *shape)
{
    Shape own = x->type->shape;
    while (own.rank && own.rank < shape->rank)
        own = shape_with_axis(&own, 0, 1);
    return build_in_shape(b, OP_BROADCAST, build_reshape(b, x, &own), shape);
}

Value *build_permute(Builder *b, Value *x, const int *order)
{
    Shape shape = x->type->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = x->type->shape.dims[order[axis]];
    /* Interned beside the types, whose keys never start with -1, so that equal orders are numbered alike. */
    int8_t key[1 + MAX_RANK] = {-1};
    for (int axis = 0; axis < shape.rank; axis++)
        key[1 + axis] = (int8_t)order[axis];
    void **slot = map_slot(arena_of(b), &b->context->types, key, 1 + shape.rank);
    if (!*slot)
        *slot = arena_copy(arena_of(b), order, sizeof(int) * shape.rank);
    return build_value(b, OP_PERMUTE, (Attributes){.order = *slot},
                       type_with_shape(b->context, x->type, &shape), 1, &x);
}

Value *build_gather(Builder *b, Value *x, Value *indices, int axis)
{
    Shape shape = x->type->shape;
    shape.dims[axis] = indices->type->shape.rank ? indices->type->shape.dims[axis] : 1;
    return build_value(b, OP_GATHER, (Attributes){.axis = axis}, type_with_shape(b->context, x->type, &shape),
                       2, (Value *[]){x, build_broadcast(b, indices, &shape)});
}

Value *build_dot(Builder *b, Value *x, Value *y, Value *sum, Precision precision)
{
    Attributes attr = {.precision = x->type->scalar == SCALAR_F32 ? precision : PRECISION_IEEE};
    return build_value(b, OP_DOT, attr, sum->type, 3, (Value *[]){x, y, sum});
}

/* ---- Memory ---- */

static Op *build_access(Builder *b, Opcode code, Value *pointer, Value *mask, Value *value, unsigned flags)
{
    const Shape *shape = &pointer->type->shape;
    Value *wide_mask = build_broadcast(b, mask ? mask : build_bool(b, true), shape);
    Value *operands[] = {pointer, wide_mask, build_broadcast(b, value, shape)};
    Attributes attr = {.flags = flags};
    return build_op(b, code, attr, 3, operands, code == OP_LOAD, &operands[ACCESS_VALUE]->type);
}

Value *build_load(Builder *b, Value *pointer, Value *mask, Value *other, unsigned flags)
{
    if (!other || !mask || value_equals(mask, 1))
        other = build_zero(b, type_scalar(b->context, pointer->type->pointee));
    if (mask && value_equals(mask, 0))
        return build_broadcast(b, other, &pointer->type->shape);
    return build_access(b, OP_LOAD, pointer, mask, other, flags)->results[0];
}

void build_store(Builder *b, Value *pointer, Value *mask, Value *value, unsigned flags)
{
    if (!mask || !value_equals(mask, 0))
        build_access(b, OP_STORE, pointer, mask, value, flags);
}
