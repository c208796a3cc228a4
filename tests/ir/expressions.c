#include "expressions.h"

#include "base/bits.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

uint32_t random_below(uint64_t *state, uint32_t count)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * count >> 32);
}

#define PICK(s, ...) \
    ((const int64_t[]){__VA_ARGS__})[random_below(&(s)->random, COUNT_OF(((const int64_t[]){__VA_ARGS__})))]

/* ---- Making one ---- */

static int64_t number(Sample *s)
{
    if (!s->plain && PICK(s, 0, 0, 0, 1))
        return PICK(s, INT32_MAX, INT32_MIN, INT32_MAX - 4, 1 << 30, -(1 << 30), 0xFFFFFFF0, 120, 250, 32760,
                    INT64_C(1) << 40, INT64_MAX - 2, INT64_MIN);
    return PICK(s, 1, 2, 3, 4, 4, 7, 8, 15, 16, 16, 24, 63, 64, -2, -4, -5, -16);
}

static bool is_index(const Value *value)
{
    return scalar_is_integer(value->type->scalar) && value->type->scalar != SCALAR_BOOL;
}

static bool is_bool(const Value *value)
{
    return value->type->scalar == SCALAR_BOOL;
}

static bool is_pointer(const Value *value)
{
    return value->type->scalar == SCALAR_PTR;
}

static bool lines_up(const Shape *a, const Shape *b)
{
    int elements = 1;
    for (int i = 1; i <= max_int(a->rank, b->rank); i++) {
        int x = i <= a->rank ? a->dims[a->rank - i] : 1, y = i <= b->rank ? b->dims[b->rank - i] : 1;
        elements *= x == y || x == 1 || y == 1 ? max_int(x, y) : MOST_SAMPLE_ELEMENTS + 1;
    }
    return elements <= MOST_SAMPLE_ELEMENTS;
}

/* Late values are the likelier. The first ones are scalars of each kind, so there always is one. */
static Value *choose(Sample *s, bool (*suits)(const Value *), const Value *partner)
{
    for (;;) {
        uint32_t count = (uint32_t)s->made.count;
        Value *value =
            s->made.items[count - 1 - random_below(&s->random, 1 + random_below(&s->random, count))];
        if (suits(value) && (!partner || lines_up(&value->type->shape, &partner->type->shape)))
            return value;
    }
}

static Value *second_operand(Sample *s, Value *x)
{
    if (PICK(s, 0, 0, 1))
        return build_integer(&s->builder, x->type, number(s));
    return build_cast(&s->builder, choose(s, is_index, x), x->type->scalar, 0);
}

static Value *arithmetic(Sample *s, Value *x)
{
    Builder *b = &s->builder;
    Opcode code = s->plain && PICK(s, 0, 1, 1, 1)
                      ? PICK(s, OP_ADD, OP_ADD, OP_SUB, OP_MUL)
                      : PICK(s, OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_REM, OP_REM, OP_MIN, OP_MAX,
                             OP_AND, OP_OR, OP_XOR, OP_SHL, OP_SHR);
    Value *y = second_operand(s, x);
    if (code == OP_SHL || code == OP_SHR)
        y = build_with_constant(b, OP_AND, y, s->plain ? 3 : scalar_bits(x->type->scalar) - 1);
    return build_binary(b, code, x, y);
}

static Value *view(Sample *s, Value *x)
{
    Builder *b = &s->builder;
    Shape shape = x->type->shape;
    int axis = (int)random_below(&s->random, (uint32_t)shape.rank + 1), count = (int)shape_count(&shape);
    if (shape.rank == 2 && PICK(s, 0, 0, 1))
        return build_permute(b, x, (const int[]){1, 0});
    if (shape.rank == 3 && PICK(s, 0, 1))
        return build_permute(b, x, (const int[]){2, 0, 1});
    if (shape.rank == 3 || (count >= 4 && PICK(s, 0, 0, 0, 1)))
        return build_reshape(b, x, count >= 4 ? &(Shape){2, {count / 4, 4}} : &(Shape){1, {count}});
    Shape wider = shape_with_axis(&shape, axis, 1);
    x = shape.rank ? build_reshape(b, x, &wider) : x;
    wider.dims[axis] = 2 * count <= MOST_SAMPLE_ELEMENTS ? (int)PICK(s, 1, 1, 2) : 1;
    return build_broadcast(b, x, &wider);
}

static Value *comparison(Sample *s, Value *x)
{
    Value *sides[] = {x, second_operand(s, x)};
    int left = (int)PICK(s, 0, 1);
    return build_binary(&s->builder, PICK(s, OP_LT, OP_LT, OP_LE, OP_LE, OP_EQ), sides[left], sides[!left]);
}

/* Often a clamp, in which the mask is about the value itself. */
static Value *choice(Sample *s, Value *x, Value *mask)
{
    Value *arms[] = {x, build_integer(&s->builder, x->type, number(s))};
    int first = (int)PICK(s, 0, 0, 1);
    return build_select(&s->builder, PICK(s, 0, 1) ? mask : comparison(s, x), arms[first], arms[!first]);
}

static Value *any_value(Sample *s)
{
    Builder *b = &s->builder;
    Value *x = choose(s, is_index, NULL), *mask = choose(s, is_bool, x);
    switch (random_below(&s->random, 16)) {
    case 0:
        return build_arange(b, (int)PICK(s, 2, 4, 8, 16, 32));
    case 1:
    case 2:
        return view(s, PICK(s, 0, 0, 1) ? choose(s, PICK(s, 0, 1) ? is_bool : is_pointer, NULL) : x);
    case 3:
        return build_cast(b, x,
                          s->plain ? SCALAR_I64
                                   : PICK(s, SCALAR_I64, SCALAR_I64, SCALAR_I32, SCALAR_I32, SCALAR_U32,
                                          SCALAR_U64, SCALAR_I8, SCALAR_U8, SCALAR_I16),
                          0);
    case 4:
    case 5:
        return comparison(s, x);
    case 6:
        return build_binary(b, PICK(s, OP_AND, OP_AND, OP_OR), mask, choose(s, is_bool, mask));
    case 7:
        return choice(s, x, mask);
    case 8:
        return build_binary(b, OP_ADDPTR, choose(s, is_pointer, x),
                            x->type->scalar == SCALAR_I32 ? x : build_cast(b, x, SCALAR_I64, 0));
    default:
        return arithmetic(s, x);
    }
}

static Value *add(Sample *s, Value *value)
{
    VEC_PUSH(&s->context.arena, &s->made, value);
    return value;
}

static void add_some(Sample *s, int count)
{
    while (count-- > 0)
        add(s, any_value(s));
}

static void add_loop(Sample *s)
{
    Builder *b = &s->builder;
    Value *initial = choose(s, is_index, NULL);
    int outside = s->made.count;
    Region *body = region_open(b);
    add(s, region_add_argument(b, body, type_scalar(&s->context, SCALAR_I32)));
    Value *carried = add(s, region_add_argument(b, body, initial->type));
    add_some(s, 4);
    Value *next = arithmetic(s, carried);
    region_add_yield(b, body, next->type == carried->type ? next : carried);
    region_close(b);
    s->made.count = outside;
    add(s, build_for(b, build_i32(b, PICK(s, 0, 1, 3)), &initial, body, (Attributes){0})->results[0]);
}

void sample_create(Sample *s, uint64_t seed, bool plain)
{
    *s = (Sample){.seed = seed, .random = seed * UINT64_C(0x9E3779B97F4A7C15), .plain = plain};
    Builder *b = &s->builder;
    context_init(&s->context);
    builder_init(b, &s->context, "sample", NULL);
    add(s, build_parameter(
               b, (Parameter){"p", type_pointer(&s->context, SCALAR_F16), (int)PICK(s, 2, 16), false}));
    for (int i = 1; i < SAMPLE_PARAMETERS; i++)
        add(s, build_parameter(b, (Parameter){"n", type_scalar(&s->context, i == 1 ? SCALAR_I64 : SCALAR_I32),
                                              (int)PICK(s, 0, 0, 4, 16), false}));
    add(s, build_with_constant(b, OP_LT, add(s, build_grid_query(b, OP_PROGRAM_ID, 0)), 3));
    add(s, build_index(b, &(Shape){2, {4, 1}}, 0));
    add(s, build_arange(b, 16));
    add_some(s, 10);
    add_loop(s);
    add_some(s, 10);
    s->values = NEW_ARRAY(&s->context.arena, Elements, b->function->value_count);
}

/* ---- Running it ---- */

int sample_position(const Shape *shape, int element, int axis)
{
    for (int later = shape->rank - 1; later > axis; later--)
        element /= shape->dims[later];
    return element % shape->dims[axis];
}

static int element_of_operand(const Op *view, int element)
{
    const Shape *from = &view->operands[0]->type->shape, *to = &view->results[0]->type->shape;
    if (view->code == OP_RESHAPE)
        return element;
    int positions[MAX_RANK] = {0}, source = 0;
    for (int axis = 0; axis < to->rank; axis++)
        positions[view->code == OP_PERMUTE ? view->attr.order[axis] : axis] =
            sample_position(to, element, axis);
    for (int axis = 0; axis < from->rank; axis++)
        source = source * from->dims[axis] + positions[axis] % from->dims[axis];
    return source;
}

static uint64_t element_of(const Sample *s, const Op *op, int i, bool *undefined)
{
    uint64_t x[3] = {0};
    for (int n = 0; n < op->operand_count; n++)
        x[n] = (uint64_t)s->values[op->operands[n]->id]
                   .at[op->code == OP_SPLAT             ? 0
                       : op_kind(op->code) == KIND_VIEW ? element_of_operand(op, i)
                                                        : i];
    Scalar scalar = op->operand_count ? op->operands[0]->type->scalar : SCALAR_I32;
    bool is_signed = scalar_is_signed(scalar);
    int64_t a = (int64_t)x[0], b = (int64_t)x[1];
    bool less = is_signed ? a < b : x[0] < x[1];
    *undefined |= (op->code == OP_DIV || op->code == OP_REM) && (b == 0 || (b == -1 && is_signed));
    /* clang-format off */
    switch (*undefined ? OP_CONST : op->code) {
    case OP_CONST: return (uint64_t)op->attr.integer;
    case OP_ARANGE: return (uint64_t)i;
    case OP_ADD: return x[0] + x[1];
    case OP_SUB: return x[0] - x[1];
    case OP_MUL: return x[0] * x[1];
    case OP_DIV: return is_signed ? (uint64_t)(a / b) : x[0] / x[1];
    case OP_REM: return is_signed ? (uint64_t)(a % b) : x[0] % x[1];
    case OP_MIN: return x[!less];
    case OP_MAX: return x[less];
    case OP_AND: return x[0] & x[1];
    case OP_OR: return x[0] | x[1];
    case OP_XOR: return x[0] ^ x[1];
    case OP_SHL: return x[0] << x[1];
    case OP_SHR: return is_signed ? (uint64_t)(a >> b) : x[0] >> x[1];
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return less;
    case OP_LE: return less || a == b;
    case OP_SELECT: return x[a ? 1 : 2];
    case OP_ADDPTR: return x[0] + x[1] * (uint64_t)scalar_bytes(op->results[0]->type->pointee);
    default: return x[0]; /* a cast, a splat or a view */
    }
    /* clang-format on */
}

typedef void Check(Sample *, Value *);

static bool run_region(Sample *s, const Region *region, Check *check);

static bool run_loop(Sample *s, const Op *loop, Check *check)
{
    const Region *body = loop->regions[0];
    Value *trip = body->arguments.items[0], *carried = body->arguments.items[1];
    s->values[carried->id] = s->values[loop->operands[1]->id];
    for (int64_t i = 0; i < s->values[loop->operands[0]->id].at[0]; i++) {
        s->values[trip->id].at[0] = i;
        if (!run_region(s, body, check))
            return false;
        s->values[carried->id] = s->values[body->yields.items[0]->id];
    }
    s->values[loop->results[0]->id] = s->values[carried->id];
    return true;
}

/* False once it meets a division that has no one result. */
static bool run_region(Sample *s, const Region *region, Check *check)
{
    for (int i = 0; i < region->arguments.count; i++)
        check(s, region->arguments.items[i]);
    EACH_OP(op, region) {
        Value *result = op->results[0];
        int64_t *elements = s->values[result->id].at;
        bool undefined = op->code == OP_FOR && !run_loop(s, op, check);
        for (int i = 0; i < shape_count(&result->type->shape) && op->code != OP_FOR; i++) {
            elements[i] = op->code == OP_PROGRAM_ID ? PICK(s, 0, 1, 5, s->plain ? 9 : INT32_MAX - 1)
                                                    : (int64_t)element_of(s, op, i, &undefined);
            elements[i] = is_pointer(result) ? elements[i] : scalar_wrap(result->type->scalar, elements[i]);
        }
        if (undefined)
            return false;
        check(s, result);
    }
    return true;
}

void sample_run(Sample *s, Check *check)
{
    const Function *function = s->builder.function;
    for (int i = 0; i < SAMPLE_PARAMETERS; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        int64_t value = number(s) & -(int64_t)max_int(parameter->multiple_of, 1);
        value = i ? scalar_wrap(parameter->type->scalar, value) : value;
        s->values[function->body->arguments.items[i]->id].at[0] = value ? value : 48;
    }
    run_region(s, function->body, check);
}

static bool may_have_overflowed(const Sample *s, const Value *value)
{
    const Op *op = value->op;
    if (!is_pointer(value) && value->type->scalar != SCALAR_I32)
        return false;
    if (!op || op->code == OP_FOR) /* an earlier trip has left no trace */
        return value->type->shape.rank > 0;
    if (op->code == OP_DIV || op->code == OP_REM || op->code == OP_AND || op->code == OP_XOR ||
        op->code == OP_SHR || op->code == OP_CAST)
        return false;
    for (int n = 0; n < op->operand_count; n++) {
        const Value *x = op->operands[n];
        for (int i = 0; !is_pointer(value) && i < shape_count(&x->type->shape); i++)
            if (s->values[x->id].at[i] != scalar_wrap(SCALAR_I16, s->values[x->id].at[i]))
                return true;
        if (may_have_overflowed(s, x) || (op->code == OP_SHL && !is_pointer(value) && !s->plain))
            return true;
    }
    return false;
}

bool sample_is_unspecified(const Sample *s, const Value *value)
{
    return is_pointer(value) && may_have_overflowed(s, value);
}

static void print_origin(Sample *s, Text *text, const Value *value, bool *printed)
{
    const Op *op = value->op ? value->op : value->region->owner;
    if (printed[value->id])
        return;
    printed[value->id] = true;
    for (int i = 0; op && i < op->operand_count; i++)
        print_origin(s, text, op->operands[i], printed);
    if (op && op->regions[0])
        print_origin(s, text, op->regions[0]->yields.items[0], printed);
    text_printf(text, "%%%d: %s = %s", value->id, type_name(&s->context, value->type),
                value->op ? op_name(op->code) : "argument");
    for (int i = 0; op && i < op->operand_count; i++)
        text_printf(text, " %%%d", op->operands[i]->id);
    for (int i = 0; i < min64(shape_count(&value->type->shape), 8); i++)
        text_printf(text, "%s%" PRId64, i ? " " : "  # ", s->values[value->id].at[i]);
    text_printf(text, "\n");
}

void sample_fail(Sample *s, const Value *value, const char *claim)
{
    Text text = {.arena = &s->context.arena};
    print_origin(s, &text, value, NEW_ARRAY(&s->context.arena, bool, s->builder.function->value_count));
    fputs(text.data, stderr);
    fail_msg("seed %" PRIu64 ": %s", s->seed, claim);
}
