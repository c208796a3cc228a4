/* Reductions, scans and histograms. */
#include "front/builtin.h"

typedef struct Purity {
    Front *front;
    bool scalar;
} Purity;

static void require_pure(Op *op, void *state)
{
    const Purity *purity = state;
    bool mixes = op_kind(op->code) == KIND_BLOCK ||
                 (purity->scalar && op->result_count && op->results[0]->type->shape.rank);
    if (mixes || (!op_is_pure(op) && (purity->scalar || (op->code != OP_FOR && op->code != OP_ASSERT))))
        error_at(purity->front->context, op->location,
                 "a function that is applied to single elements can only do arithmetic on them, and this is "
                 "a '%s'",
                 op_name(op->code));
}

Object *call_speculatively(Front *f, Argument function, Objects arguments)
{
    const Region *region = f->builder.region;
    int first = region->ops.count;
    bool speculating = f->speculating;
    if (function.object->kind != OBJECT_FUNCTION && function.object->kind != OBJECT_BUILTIN)
        argument_fail(f, function, "a jit function");
    f->speculating = true;
    Object *result = call_with(f, function.object, arguments.count, arguments.items);
    f->speculating = speculating;
    Region added = {
        .ops = {region->ops.count ? region->ops.items + first : NULL, region->ops.count - first, 0}};
    region_walk(&added, require_pure, &(Purity){f, false});
    return result;
}

/* A combiner may make a block only to ask about its type, as Inductor's helpers do, so what its results do
 * not need is dropped before it is required to be scalar. */
static void keep_scalars(Front *f, Region *combiner)
{
    bool *needed = NEW_ARRAY(f->arena, bool, f->builder.function->value_count);
    for (int i = 0; i < combiner->yields.count; i++)
        needed[combiner->yields.items[i]->id] = true;
    int first = combiner->ops.count;
    for (int i = combiner->ops.count; i-- > 0;) {
        Op *op = combiner->ops.items[i];
        if (op_is_pure(op) && op->result_count == 1 && !needed[op->results[0]->id])
            continue;
        for (int k = 0; k < op->operand_count; k++)
            needed[op->operands[k]->id] = true;
        combiner->ops.items[--first] = op;
    }
    combiner->ops.count -= first;
    for (int i = 0; i < combiner->ops.count; i++)
        combiner->ops.items[i] = combiner->ops.items[first + i];
    region_walk(combiner, require_pure, &(Purity){f, true});
}

/* Blocks of one shape, on their way through a reduction or a scan. */
typedef struct Combining {
    Values blocks;
    Shape kept; /* the shape with the reduced axes at length 1 */
    int axis;
    Region *combiner;
} Combining;

/* With no axis, a reduction is over all the elements. Opens the combiner's region. */
static Combining start_combining(Front *f, Values blocks, Argument axis)
{
    Builder *b = &f->builder;
    Combining c = {blocks, blocks.items[0]->type->shape, 0, NULL};
    if (axis.object)
        c.axis = argument_axis(f, axis, c.kept.rank);
    for (int i = 0; !axis.object && i < blocks.count; i++)
        blocks.items[i] = build_reshape(b, blocks.items[i], &(Shape){1, {(int)shape_count(&c.kept)}});
    for (int i = 0; i < c.kept.rank; i++)
        c.kept.dims[i] = !axis.object || i == c.axis ? 1 : c.kept.dims[i];
    c.combiner = open_region(f);
    for (int i = 0; i < 2 * blocks.count; i++)
        region_add_argument(b, c.combiner, type_element(f->context, blocks.items[i % blocks.count]->type));
    return c;
}

/* `flag` is keep_dims for a reduction, and reverse for a scan. Returns a tuple. */
static Object *finish_combining(Front *f, const Combining *c, Opcode code, bool flag)
{
    Builder *b = &f->builder;
    region_close(b);
    Attributes attr = {.axis = c->axis, .flags = code == OP_SCAN && flag ? FLAG_REVERSE : 0};
    Op *op = build_combine(b, code, c->blocks.items, c->combiner, attr);
    Object *results = object_new(f, OBJECT_TUPLE);
    for (int i = 0; i < op->result_count; i++)
        object_append(f, results,
                      object_tensor(f, code == OP_REDUCE && flag ? build_reshape(b, op->results[i], &c->kept)
                                                                 : op->results[i]));
    return results;
}

static Object *combine_by(Front *f, Opcode code, Opcode operation, Value *x, Argument axis, bool flag)
{
    Combining c = start_combining(f, (Values){&x, 1, 1}, axis);
    Value *const *operands = c.combiner->arguments.items;
    region_add_yield(&f->builder, c.combiner, build_binary(&f->builder, operation, operands[0], operands[1]));
    return finish_combining(f, &c, code, flag)->items.items[0];
}

static Argument axis_or_first(Front *f, Argument axis)
{
    return axis.object ? axis : argument_part(axis, object_int(f, 0));
}

/* A combiner cannot stop the kernel, so the number of an assertion that failed, or 0, is combined along. */
static Value *failed_assertion(Front *f, const Combining *c, const Assertions *assertions)
{
    Builder *b = &f->builder;
    Value *const *arguments = c->combiner->arguments.items;
    Value *failed =
        build_binary(b, OP_MAX, arguments[c->blocks.count - 1], arguments[2 * c->blocks.count - 1]);
    for (int i = 0; i < assertions->count; i++) {
        Value *passes =
            build_binary(b, OP_OR, assertions->items[i].holds, build_with_constant(b, OP_NE, failed, 0));
        failed = build_select(b, passes, failed, build_i32(b, i + 1));
    }
    return failed;
}

/* Fills the combiner for the first `count` blocks, and returns the assertions in it. */
static Assertions call_combiner(Front *f, const Combining *c, int count, Argument function)
{
    Objects arguments = {0};
    Assertions assertions = {0};
    for (int i = 0; i < 2 * c->blocks.count; i++)
        if (i % c->blocks.count < count)
            VEC_PUSH(f->arena, &arguments, object_tensor(f, c->combiner->arguments.items[i]));
    f->assertions = &assertions;
    Objects results = argument_items(f, argument_part(function, call_speculatively(f, function, arguments)));
    f->assertions = NULL;
    if (results.count != count)
        error_at(f->context, function.location, "this function returns %d values for %d inputs",
                 results.count, count);
    for (int i = 0; i < results.count; i++) {
        Value *result = to_tensor(f, results.items[i]);
        const Type *wanted = c->combiner->arguments.items[i]->type;
        if (result->type != wanted)
            error_at(f->context, function.location, "this function returns %s for an input of type %s",
                     type_name(f->context, result->type), type_name(f->context, wanted));
        region_add_yield(&f->builder, c->combiner, result);
    }
    return assertions;
}

static Values combined_blocks(Front *f, Argument input)
{
    Objects inputs = argument_items(f, input);
    Values blocks = {0};
    for (int i = 0; i < inputs.count; i++) {
        Value *block = argument_tensor(f, argument_part(input, inputs.items[i]));
        if (i && !shape_equal(&block->type->shape, &blocks.items[0]->type->shape))
            fail(f, "the inputs need one shape, but are %s and %s",
                 type_name(f->context, blocks.items[0]->type), type_name(f->context, block->type));
        VEC_PUSH(f->arena, &blocks, block);
    }
    if (!blocks.count)
        argument_fail(f, input, "at least one block");
    return blocks;
}

static Object *tl_combine(Front *f, const Call *call)
{
    Builder *b = &f->builder;
    Opcode code = (Opcode)call->builtin->variant;
    Values blocks = combined_blocks(f, call->at[0]);
    int count = blocks.count;
    if (!call->at[2].object)
        argument_fail(f, call->at[2], "a jit function");
    Argument axis = code == OP_SCAN ? axis_or_first(f, call->at[1]) : call->at[1];
    Combining c = start_combining(f, blocks, axis);
    Assertions assertions = call_combiner(f, &c, count, call->at[2]);
    if (assertions.count) {
        region_close(b);
        blocks = combined_blocks(f, call->at[0]);
        Value *none = build_broadcast(b, build_i32(b, 0), &blocks.items[0]->type->shape);
        VEC_PUSH(f->arena, &blocks, none);
        c = start_combining(f, blocks, axis);
        assertions = call_combiner(f, &c, count, call->at[2]);
        region_add_yield(b, c.combiner, failed_assertion(f, &c, &assertions));
    }
    keep_scalars(f, c.combiner);
    Object *combined = finish_combining(f, &c, code, argument_flag(f, call->at[3]));
    const Location *location = b->location;
    for (int i = 0; i < assertions.count; i++) {
        b->location = assertions.items[i].location;
        assert_at_run_time(f, build_with_constant(b, OP_NE, combined->items.items[count]->value, i + 1),
                           assertions.items[i].message);
    }
    b->location = location;
    combined->items.count = count;
    return is_sequence(call->at[0].object) ? combined : combined->items.items[0];
}

/* ---- The standard ones ---- */

static Value *numbers(Front *f, Argument argument)
{
    Value *x = argument_tensor(f, argument);
    if (x->type->scalar == SCALAR_PTR)
        argument_fail(f, argument, "a block of numbers");
    return x;
}

/* Narrow integers are summed in 32 bits. */
static Value *summands(Front *f, Value *x, Argument dtype)
{
    Scalar scalar = x->type->scalar;
    if (dtype.object)
        scalar = argument_dtype(f, dtype)->scalar;
    else if (scalar_is_integer(scalar) && scalar_bits(scalar) < 32)
        scalar = scalar_integer(32, scalar_is_signed(scalar));
    if (scalar == SCALAR_PTR || scalar_is_fp8(scalar))
        fail(f, "cannot add up %s; convert it with .to() first", scalar_name(scalar));
    return build_cast(&f->builder, x, scalar, 0);
}

static Value *lift_bfloat(Front *f, Value *x)
{
    return x->type->scalar == SCALAR_BF16 ? build_cast(&f->builder, x, SCALAR_F32, 0) : x;
}

/* From Triton 3.9 on, a result keeps the type bf16. */
static void restore_bfloat(Front *f, Object *result, Scalar scalar)
{
    if (scalar == SCALAR_BF16 && standard_here(f) >= 9)
        result->value = build_cast(&f->builder, result->value, scalar, 0);
}

static Object *tl_sum(Front *f, const Call *call)
{
    return combine_by(f, OP_REDUCE, OP_ADD, summands(f, numbers(f, call->at[0]), call->at[3]), call->at[1],
                      argument_flag(f, call->at[2]));
}

static Object *tl_cumulative(Front *f, const Call *call)
{
    Opcode operation = (Opcode)call->builtin->variant;
    Value *x = numbers(f, call->at[0]);
    Scalar scalar = x->type->scalar;
    x = lift_bfloat(f, x);
    if (operation == OP_ADD || scalar_is_fp8(scalar) || call->at[3].object || standard_here(f) >= 9)
        x = summands(f, x, call->at[3]);
    Object *result =
        combine_by(f, OP_SCAN, operation, x, axis_or_first(f, call->at[1]), argument_flag(f, call->at[2]));
    if (!call->at[3].object)
        restore_bfloat(f, result, scalar);
    return result;
}

static Object *tl_reduce_bits(Front *f, const Call *call)
{
    Value *x = argument_tensor(f, call->at[0]);
    if (!scalar_is_integer(x->type->scalar))
        argument_fail(f, call->at[0], "a block of integers");
    return combine_by(f, OP_REDUCE, (Opcode)call->builtin->variant, x, call->at[1],
                      argument_flag(f, call->at[2]));
}

/* The extreme value and its index, the lowest on a tie. With no axis the index counts all the elements. */
static Object *extreme_with_index(Front *f, Opcode operation, Value *x, Argument axis, bool keep)
{
    Builder *b = &f->builder;
    const Shape *shape = &x->type->shape;
    Value *index = axis.object ? build_index(b, shape, argument_axis(f, axis, shape->rank))
                               : build_reshape(b, build_arange(b, (int)shape_count(shape)), shape);
    x = scalar_is_fp8(x->type->scalar) ? build_cast(b, x, SCALAR_F32, 0) : lift_bfloat(f, x);
    Combining c = start_combining(f, (Values){(Value *[]){x, index}, 2, 2}, axis);
    Value *const *in = c.combiner->arguments.items;
    Value *tie =
        build_binary(b, OP_AND, build_binary(b, OP_EQ, in[0], in[2]), build_binary(b, OP_LT, in[1], in[3]));
    Value *better =
        operation == OP_MIN ? build_binary(b, OP_LT, in[0], in[2]) : build_binary(b, OP_LT, in[2], in[0]);
    Value *first = build_binary(b, OP_OR, better, tie);
    for (int i = 0; i < 2; i++)
        region_add_yield(b, c.combiner, build_select(b, first, in[i], in[2 + i]));
    return finish_combining(f, &c, OP_REDUCE, keep);
}

static Object *tl_extreme(Front *f, const Call *call)
{
    Opcode operation = (Opcode)call->builtin->variant;
    Value *x = numbers(f, call->at[0]);
    bool keep = argument_flag(f, call->at[4]);
    if (argument_flag(f, call->at[2])) {
        Object *pair = extreme_with_index(f, operation, x, call->at[1], keep);
        restore_bfloat(f, pair->items.items[0], x->type->scalar);
        return pair;
    }
    if (scalar_bits(x->type->scalar) < 32)
        x = build_cast(&f->builder, x, scalar_is_float(x->type->scalar) ? SCALAR_F32 : SCALAR_I32, 0);
    if (operation == OP_MIN || !call->at[5].object)
        return combine_by(f, OP_REDUCE, operation, x, call->at[1], keep);
    if (!f->options.ascend)
        error_at(f->context, call->at[5].location, "tl.max takes propagate_nan only for the target ascend");
    Combining c = start_combining(f, (Values){&x, 1, 1}, call->at[1]);
    unsigned flags =
        argument_flag(f, call->at[5]) && scalar_is_float(x->type->scalar) ? FLAG_PROPAGATE_NAN : 0;
    region_add_yield(&f->builder, c.combiner,
                     build_elementwise(&f->builder, OP_MAX, flags, 2, c.combiner->arguments.items));
    return finish_combining(f, &c, OP_REDUCE, keep)->items.items[0];
}

static Object *tl_extreme_index(Front *f, const Call *call)
{
    Value *x = numbers(f, call->at[0]);
    return extreme_with_index(f, (Opcode)call->builtin->variant, x, call->at[1],
                              argument_flag(f, call->at[3]))
        ->items.items[1];
}

static Object *tl_histogram(Front *f, const Call *call)
{
    Builder *b = &f->builder;
    Value *x = argument_block(f, call->at[0]), *counted = build_bool(b, true);
    if (!scalar_is_integer(x->type->scalar) || x->type->shape.rank != 1)
        argument_fail(f, call->at[0], "a block of integers with one axis");
    Shape bins =
        argument_shape(f, argument_part(call->at[1], object_int(f, argument_integer(f, call->at[1]))));
    if (call->at[2].object)
        counted = tensor_broadcast(f, tensor_to_bool(f, argument_tensor(f, call->at[2])), &x->type->shape,
                                   "the mask");
    if (scalar_bits(x->type->scalar) == 64) {
        Value *wide = build_cast(b, x, SCALAR_U64, 0);
        counted = build_binary(b, OP_AND, counted, build_with_constant(b, OP_LT, wide, bins.dims[0]));
    }
    x = build_select(b, counted, build_cast(b, x, SCALAR_I32, 0), build_i32(b, -1));
    return object_tensor(
        f, build_value(b, OP_HISTOGRAM, (Attributes){0}, type_with_shape(f->context, x->type, &bins), 1, &x));
}

const Builtin reduction_builtins[] = {
    {"sum", "input axis? keep_dims? dtype?", tl_sum, 0, 0},
    {"max", "input axis? return_indices? return_indices_tie_break_left? keep_dims? propagate_nan?",
     tl_extreme, OP_MAX, 0},
    {"min", "input axis? return_indices? return_indices_tie_break_left? keep_dims?", tl_extreme, OP_MIN, 0},
    {"argmax", "input axis? tie_break_left? keep_dims?", tl_extreme_index, OP_MAX, 0},
    {"argmin", "input axis? tie_break_left? keep_dims?", tl_extreme_index, OP_MIN, 0},
    {"xor_sum", "input axis? keep_dims?", tl_reduce_bits, OP_XOR, 0},
    {"reduce_or", "input axis? keep_dims?", tl_reduce_bits, OP_OR, 0},
    {"cumsum", "input axis? reverse? dtype?", tl_cumulative, OP_ADD, 0},
    {"cumprod", "input axis? reverse? dtype?", tl_cumulative, OP_MUL, 0},
    {"reduce", "input axis? combine_fn? keep_dims?", tl_combine, OP_REDUCE, 0},
    {"associative_scan", "input axis? combine_fn? reverse?", tl_combine, OP_SCAN, 0},
    {"histogram", "input num_bins mask?", tl_histogram, 0, 0},
    {0},
};
