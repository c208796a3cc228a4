/* Triton's type rules: what type a literal has, how operands are promoted, and the operators on tensors. */
#include "front/builtin.h"

#include "base/bits.h"

#include <float.h>
#include <math.h>

static const char *name_of(Front *f, const Value *value)
{
    return type_name(f->context, value->type);
}

int standard_here(const Front *f)
{
    return f->frame->module->builtin ? STANDARD_OLDEST : f->options.standard;
}

/* ---- Literals ---- */

static bool integer_fits(const Object *integer, Scalar scalar)
{
    if (integer->wide)
        return scalar == SCALAR_U64 && !wide_is_negative(integer->wide) &&
               wide_bit_length(integer->wide) == 64;
    return scalar_wrap(scalar, integer->integer) == integer->integer &&
           (integer->integer >= 0 || scalar_is_signed(scalar));
}

/* SCALAR_COUNT for an integer that no type holds. */
static Scalar literal_type(const Object *number)
{
    static const Scalar choices[] = {SCALAR_I32, SCALAR_U32, SCALAR_I64, SCALAR_U64};
    if (number->kind == OBJECT_BOOL)
        return SCALAR_BOOL;
    if (number->kind == OBJECT_FLOAT) {
        double size = fabs(number->real);
        return isfinite(size) && size != 0 && (size < FLT_MIN || size > FLT_MAX) ? SCALAR_F64 : SCALAR_F32;
    }
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (integer_fits(number, choices[i]))
            return choices[i];
    return SCALAR_COUNT;
}

Value *number_as(Front *f, const Object *number, Scalar scalar)
{
    require_certain(f, (Object *)number);
    const Type *type = type_scalar(f->context, scalar);
    if (scalar_is_float(scalar))
        return build_real(&f->builder, type, number_real(number));
    if (number->kind == OBJECT_FLOAT)
        return build_cast(&f->builder, number_as(f, number, SCALAR_F64), scalar, 0);
    return build_integer(&f->builder, type,
                         scalar == SCALAR_BOOL ? number_real(number) != 0 : number->integer);
}

Value *to_tensor(Front *f, const Object *object)
{
    if (is_tensor(object))
        return object->value;
    if (!is_number(require_certain(f, (Object *)object)))
        fail(f, "expected a tensor or a number, but this is %s", object_describe(f, object));
    if (literal_type(object) == SCALAR_COUNT || (f->launching && is_integer(object) && object->wide))
        fail(f, "%s does not fit in 64 bits", object_describe(f, object));
    if (f->launching && object->kind != OBJECT_BOOL)
        return number_as(f, object, object->kind == OBJECT_INT ? SCALAR_I64 : SCALAR_F64);
    return number_as(f, object, literal_type(object));
}

Object *to_run_time(Front *f, Object *object)
{
    if (f->launching || object->unknown)
        return object;
    if (is_number(object) && f->building && literal_type(object) != SCALAR_COUNT)
        return object_tensor(f, to_tensor(f, object));
    if (!is_sequence(object))
        return object;
    Object *tuple = object_copy(f, object);
    tuple->kind = OBJECT_TUPLE;
    descend(f);
    for (int i = 0; i < tuple->items.count; i++)
        tuple->items.items[i] = to_run_time(f, tuple->items.items[i]);
    ascend(f);
    return tuple;
}

Object *to_returned(Front *f, Object *object)
{
    return standard_here(f) < 7 ? to_run_time(f, object) : object;
}

Object *to_compile_time(Front *f, Object *object)
{
    int64_t integer;
    double real;
    if (!is_tensor(object) || object->value->type->shape.rank)
        return object;
    Scalar scalar = object->value->type->scalar;
    if (value_real(object->value, &real))
        return object_float(f, real);
    if (!value_integer(object->value, &integer))
        return object;
    if (scalar == SCALAR_U64 && integer < 0)
        return object_wide(f, (Wide){{(uint32_t)integer, (uint32_t)((uint64_t)integer >> 32)}});
    return scalar == SCALAR_BOOL ? object_bool(f, integer) : object_int(f, integer);
}

/* ---- Shapes ---- */

const char *shape_name(Front *f, const Shape *shape)
{
    Text text = {.arena = f->arena};
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(&text, "%s%d", axis ? ", " : "", shape->dims[axis]);
    return arena_format(f->arena, "[%s]", text_string(&text));
}

void check_shape(Front *f, const Shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= shape->dims[axis];
        if (count > 1 << MAX_ELEMENTS_LOG2)
            fail(f, "a block of shape %s has more than the limit of %d elements", shape_name(f, shape),
                 1 << MAX_ELEMENTS_LOG2);
    }
}

Shape shape_inserting(Front *f, const Shape *shape, int axis, int length)
{
    if (shape->rank == MAX_RANK)
        fail(f, "this block would have more than the limit of %d axes", MAX_RANK);
    Shape longer = shape_with_axis(shape, axis, length);
    check_shape(f, &longer);
    return longer;
}

static bool broadcast_shapes(const Shape *a, const Shape *b, Shape *result)
{
    const Shape *shorter = a->rank < b->rank ? a : b;
    *result = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int *length = &result->dims[axis + result->rank - shorter->rank], own = shorter->dims[axis];
        if (own != *length && own != 1 && *length != 1)
            return false;
        *length = max_int(*length, own);
    }
    return true;
}

Shape common_shape(Front *f, const Type *a, const Shape *b)
{
    Shape shape;
    if (!broadcast_shapes(&a->shape, b, &shape))
        fail(f, "the shapes %s and %s do not broadcast together", shape_name(f, &a->shape), shape_name(f, b));
    check_shape(f, &shape);
    return shape;
}

Value *tensor_broadcast(Front *f, Value *value, const Shape *shape, const char *role)
{
    Shape both;
    if (!broadcast_shapes(&value->type->shape, shape, &both) || !shape_equal(&both, shape))
        fail(f, "%s has shape %s, which does not broadcast to %s", role, shape_name(f, &value->type->shape),
             shape_name(f, shape));
    return build_broadcast(&f->builder, value, shape);
}

/* ---- Conversions ---- */

Value *tensor_cast(Front *f, Value *value, const Type *element, unsigned flags)
{
    Builder *b = &f->builder;
    Scalar from = value->type->scalar, to = element->scalar;
    if (from != SCALAR_PTR && to != SCALAR_PTR)
        return build_cast(b, value, to, flags);
    if (scalar_is_float(from) || scalar_is_float(to))
        fail(f, "cannot convert %s to %s", name_of(f, value), type_name(f->context, element));
    if (to != SCALAR_PTR)
        return build_cast(b, build_bitcast(b, value, type_scalar(f->context, SCALAR_I64)), to, 0);
    if (from != SCALAR_PTR && scalar_bits(from) < 64)
        value =
            build_cast(b, build_cast(b, value, scalar_integer(scalar_bits(from), false), 0), SCALAR_I64, 0);
    value = build_bitcast(b, value, element);
    const_note_cast(f, value);
    return value;
}

Value *tensor_to_bool(Front *f, Value *value)
{
    return tensor_cast(f, value, type_scalar(f->context, SCALAR_BOOL), 0);
}

static int kind_rank(Scalar scalar)
{
    return scalar_is_float(scalar) ? 2 : scalar != SCALAR_BOOL;
}

static Scalar promote_types(Front *f, Scalar a, Scalar b, bool dividing)
{
    if (a == SCALAR_F64 || b == SCALAR_F64)
        return SCALAR_F64;
    if (a == SCALAR_F32 || b == SCALAR_F32 || (dividing && (scalar_is_float(a) || scalar_is_float(b))))
        return SCALAR_F32;
    if (a == SCALAR_F16 || b == SCALAR_F16)
        return SCALAR_F16;
    if (a == SCALAR_BF16 || b == SCALAR_BF16)
        return a == b ? a : SCALAR_F32;
    if (scalar_is_fp8(a) && scalar_is_fp8(b))
        return a == b ? a : SCALAR_F16;
    if (scalar_is_fp8(a) || scalar_is_fp8(b))
        fail(f, "%s and %s have no common type; convert one with .to()", scalar_name(a), scalar_name(b));
    if (dividing && scalar_is_signed(a) != scalar_is_signed(b))
        fail(f, "cannot divide %s by %s, because only one is signed; convert one with .to()", scalar_name(a),
             scalar_name(b));
    if (scalar_bits(a) != scalar_bits(b))
        return scalar_bits(a) > scalar_bits(b) ? a : b;
    return scalar_is_signed(a) ? b : a;
}

/* A literal takes the tensor's type, unless it is of a higher kind: bool, then integer, then float. */
static Scalar computation_type(Front *f, const Object *a, const Object *b, bool dividing)
{
    if (is_tensor(a) != is_tensor(b)) {
        Scalar own = (is_tensor(a) ? a : b)->value->type->scalar;
        Scalar literal = literal_type(is_tensor(a) ? b : a);
        if (kind_rank(literal == SCALAR_COUNT ? SCALAR_U64 : literal) <= kind_rank(own))
            return own;
    }
    return promote_types(f, to_tensor(f, a)->type->scalar, to_tensor(f, b)->type->scalar, dividing);
}

static bool is_pointer(const Object *object)
{
    return is_tensor(object) && object->value->type->scalar == SCALAR_PTR;
}

void tensor_promote(Front *f, const Object *a, const Object *b, bool dividing, Value *out[2])
{
    const Object *operands[] = {a, b};
    if (is_pointer(a) || is_pointer(b)) {
        out[0] = to_tensor(f, a);
        out[1] = to_tensor(f, b);
        if (type_element(f->context, out[0]->type) != type_element(f->context, out[1]->type))
            fail(f, "%s and %s have no common type", name_of(f, out[0]), name_of(f, out[1]));
    } else {
        Scalar scalar = computation_type(f, a, b, dividing);
        if (dividing && scalar_is_float(scalar) && scalar_bits(scalar) < 32)
            scalar = SCALAR_F32;
        for (int i = 0; i < 2; i++) {
            if (is_integer(operands[i]) && scalar_is_integer(scalar) && !integer_fits(operands[i], scalar))
                fail(f, "%s does not fit in %s, the type of the other operand",
                     object_describe(f, operands[i]), scalar_name(scalar));
            out[i] = is_tensor(operands[i]) ? build_cast(&f->builder, operands[i]->value, scalar, 0)
                                            : number_as(f, operands[i], scalar);
        }
    }
    common_shape(f, out[0]->type, &out[1]->type->shape);
}

/* Where Triton refuses a literal that does not fit, it keeps its own type here. */
void tensors_promote(Front *f, int standard, int count, Object **operands)
{
    Object *model = NULL;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < count; i++) {
            if (is_tensor(operands[i]) == pass)
                continue;
            Scalar scalar = model ? model->value->type->scalar : SCALAR_COUNT;
            if (pass && (standard < 9 || !model ||
                         (is_integer(operands[i]) && scalar_is_integer(scalar) &&
                          !integer_fits(operands[i], scalar))))
                operands[i] = object_tensor(f, to_tensor(f, operands[i]));
            Value *both[2];
            tensor_promote(f, model ? model : operands[i], operands[i], false, both);
            model = object_tensor(f, both[0]);
        }
    for (int i = 0; i < count; i++) {
        Value *both[2];
        tensor_promote(f, model, operands[i], false, both);
        operands[i] = object_tensor(f, both[1]);
    }
}

/* ---- Operators ---- */

static _Noreturn void refuse_operands(Front *f, Operator op, const Object *a, const Object *b,
                                      const char *why)
{
    fail(f, "'%s' cannot be applied to %s and %s%s", operator_spelling(op), name_of(f, to_tensor(f, a)),
         name_of(f, to_tensor(f, b)), why);
}

/* A pointer compares as its address, and fp8 exactly as fp16. */
static Object *comparable(Front *f, Object *object)
{
    Scalar scalar = is_tensor(object) ? object->value->type->scalar : SCALAR_COUNT;
    if (!is_tensor(object) || (scalar != SCALAR_PTR && !scalar_is_fp8(scalar)))
        return object;
    return object_tensor(
        f, tensor_cast(f, object->value,
                       type_scalar(f->context, scalar == SCALAR_PTR ? SCALAR_I64 : SCALAR_F16), 0));
}

static Value *tensor_compare(Front *f, Operator op, Object *a, Object *b)
{
    static const Opcode codes[] = {OP_EQ, OP_NE, OP_LT, OP_LE, OP_LT, OP_LE};
    Object *both[] = {comparable(f, a), comparable(f, b)};
    tensors_promote(f, standard_here(f), 2, both);
    bool swapped = op >= OPERATOR_GREATER;
    return build_binary(&f->builder, codes[op - OPERATOR_EQUAL], both[swapped]->value, both[!swapped]->value);
}

static Object *without_bfloat(Front *f, Object *object)
{
    bool is_bfloat = is_tensor(object) && object->value->type->scalar == SCALAR_BF16;
    return is_bfloat ? object_tensor(f, build_cast(&f->builder, object->value, SCALAR_F32, 0)) : object;
}

/* Before Triton 3.9, bf16 becomes fp32 first. */
Value *tensor_extreme(Front *f, Opcode code, Object *a, Object *b, unsigned flags)
{
    Object *both[] = {comparable(f, a), comparable(f, b)};
    if (is_pointer(a) || is_pointer(b))
        fail(f, "pointers have no minimum or maximum");
    for (int i = 0; i < 2 && standard_here(f) < 9; i++)
        both[i] = without_bfloat(f, both[i]);
    tensors_promote(f, standard_here(f), 2, both);
    Scalar scalar = both[0]->value->type->scalar;
    Value *operands[] = {without_bfloat(f, both[0])->value, without_bfloat(f, both[1])->value};
    return build_cast(&f->builder,
                      build_elementwise(&f->builder, code, scalar_is_float(scalar) ? flags : 0, 2, operands),
                      scalar, 0);
}

/* Offsets are i32 or i64, and unsigned ones keep their value. */
static Value *signed_offset(Front *f, Value *offset)
{
    Scalar scalar = offset->type->scalar;
    return build_cast(&f->builder, offset,
                      scalar_bits(scalar) < 32 || scalar == SCALAR_I32 ? SCALAR_I32 : SCALAR_I64, 0);
}

Value *pointer_add(Front *f, Value *pointer, Value *offset)
{
    common_shape(f, pointer->type, &offset->type->shape);
    return build_binary(&f->builder, OP_ADDPTR, pointer, signed_offset(f, offset));
}

static Value *pointer_arithmetic(Front *f, Operator op, const Object *a, const Object *b)
{
    Value *pointer = (is_pointer(a) ? a : b)->value, *offset = to_tensor(f, is_pointer(a) ? b : a);
    if (!(op == OPERATOR_ADD || (op == OPERATOR_SUBTRACT && is_pointer(a))) ||
        !scalar_is_integer(offset->type->scalar))
        refuse_operands(f, op, a, b, "; a pointer can only be moved by an integer");
    if (op == OPERATOR_SUBTRACT)
        offset = tensor_unary(f, op, signed_offset(f, offset))->value;
    return pointer_add(f, pointer, offset);
}

static Object *tensor_power(Front *f, Object *a, Object *b)
{
    enum { MOST_MULTIPLIED = 64 };
    Value *both[2];
    tensor_promote(f, a, b, false, both);
    Object *base = object_tensor(f, both[0]), *exponent = to_compile_time(f, b);
    double count = is_number(exponent) ? number_real(exponent) : 0.5;
    if (count < 0 || count > MOST_MULTIPLIED || count != floor(count)) {
        if (count < 0 && scalar_is_integer(both[0]->type->scalar))
            return tensor_power(f, a, object_float(f, count));
        const char *routine = scalar_is_float(both[0]->type->scalar) ? "_float_power" : "_integer_power";
        return prelude_call(f, "core", routine, 2, (Object *[]){base, object_tensor(f, both[1])});
    }
    Object *result =
        object_tensor(f, build_broadcast(&f->builder, number_as(f, object_int(f, 1), both[0]->type->scalar),
                                         &both[0]->type->shape));
    for (int left = (int)count; left; left >>= 1) {
        if (left & 1)
            result = tensor_binary(f, OPERATOR_MULTIPLY, result, base);
        if (left > 1)
            base = tensor_binary(f, OPERATOR_MULTIPLY, base, base);
    }
    return result;
}

/* The sign of the left operand as it was written, before promotion, picks the kind of shift. */
static Value *shift_right(Front *f, const Object *left, Value *const both[2])
{
    Builder *b = &f->builder;
    Scalar scalar = both[0]->type->scalar;
    Scalar shifted = scalar_integer(scalar_bits(scalar), scalar_is_signed(left->value->type->scalar));
    return build_cast(
        b, build_binary(b, OP_SHR, build_cast(b, both[0], shifted, 0), build_cast(b, both[1], shifted, 0)),
        scalar, 0);
}

Object *tensor_binary(Front *f, Operator op, Object *a, Object *b)
{
    static const Opcode codes[] = {
        [OPERATOR_ADD] = OP_ADD,        [OPERATOR_SUBTRACT] = OP_SUB,     [OPERATOR_MULTIPLY] = OP_MUL,
        [OPERATOR_DIVIDE] = OP_DIV,     [OPERATOR_FLOOR_DIVIDE] = OP_DIV, [OPERATOR_MODULO] = OP_REM,
        [OPERATOR_SHIFT_LEFT] = OP_SHL, [OPERATOR_AND] = OP_AND,          [OPERATOR_OR] = OP_OR,
        [OPERATOR_XOR] = OP_XOR,
    };
    if (f->launching && !f->frame->jit)
        return launch_binary(f, op, a, b);
    if (op >= OPERATOR_EQUAL)
        return object_tensor(f, tensor_compare(f, op, a, b));
    if (is_pointer(a) || is_pointer(b))
        return object_tensor(f, pointer_arithmetic(f, op, a, b));
    if (op == OPERATOR_MATRIX_MULTIPLY)
        refuse_operands(f, op, a, b, "; use tl.dot");
    if (op == OPERATOR_POWER)
        return tensor_power(f, a, b);
    Value *both[2];
    tensor_promote(f, a, b, op >= OPERATOR_DIVIDE && op <= OPERATOR_MODULO, both);
    Scalar scalar = both[0]->type->scalar;
    if (scalar_is_fp8(scalar))
        refuse_operands(f, op, a, b, "; fp8 has no arithmetic, so convert it with .to() first");
    if (scalar_is_float(scalar) && (op == OPERATOR_FLOOR_DIVIDE || op >= OPERATOR_SHIFT_LEFT))
        refuse_operands(f, op, a, b, "; it needs integers");
    if (scalar_is_float(scalar) && op == OPERATOR_MODULO)
        return prelude_call(f, "language", "_fmod", 2,
                            (Object *[]){object_tensor(f, both[0]), object_tensor(f, both[1])});
    if (op == OPERATOR_SHIFT_RIGHT)
        return object_tensor(f, shift_right(f, is_tensor(a) ? a : b, both));
    for (int i = 0; i < 2 && op == OPERATOR_DIVIDE && !scalar_is_float(scalar); i++)
        both[i] = build_cast(&f->builder, both[i], SCALAR_F32, 0);
    return object_tensor(f, build_binary(&f->builder, codes[op], both[0], both[1]));
}

/* fp8 has no arithmetic, but its sign is a bit like any other. */
static Value *change_fp8_sign(Front *f, Value *x, Opcode code, int mask)
{
    Builder *b = &f->builder;
    Value *bits = build_with_constant(b, code, build_bitcast(b, x, type_scalar(f->context, SCALAR_U8)), mask);
    return build_bitcast(b, bits, type_element(f->context, x->type));
}

Value *tensor_abs(Front *f, Value *x)
{
    Scalar scalar = x->type->scalar;
    if (scalar == SCALAR_PTR)
        fail(f, "a pointer has no absolute value");
    if (scalar_is_fp8(scalar))
        return change_fp8_sign(f, x, OP_AND, 0x7F);
    return scalar_is_float(scalar) || scalar_is_signed(scalar) ? build_unary(&f->builder, OP_ABS, x) : x;
}

Object *tensor_unary(Front *f, Operator op, Value *x)
{
    Builder *b = &f->builder;
    Scalar scalar = x->type->scalar;
    if (op == OPERATOR_NOT)
        return object_tensor(f, build_not(b, tensor_to_bool(f, x)));
    if (f->launching && !f->frame->jit)
        return launch_binary(f, op == OPERATOR_ADD ? op : OPERATOR_SUBTRACT,
                             object_int(f, -(op == OPERATOR_INVERT)), object_tensor(f, x));
    if (scalar == SCALAR_PTR || (op == OPERATOR_INVERT && scalar_is_float(scalar)))
        fail(f, "'%s' cannot be applied to %s", operator_spelling(op), name_of(f, x));
    if (op != OPERATOR_SUBTRACT)
        return object_tensor(f, op == OPERATOR_ADD ? x : build_not(b, x));
    if (scalar_is_fp8(scalar))
        return object_tensor(f, change_fp8_sign(f, x, OP_XOR, 0x80));
    return object_tensor(f, scalar_is_float(scalar) ? build_unary(b, OP_NEG, x)
                                                    : build_binary(b, OP_SUB, build_zero(b, x->type), x));
}
