/* Checks the rules of ops.h, and that each value is defined before its uses. A failure is a compiler bug. */
#include "ir/verify.h"

typedef struct Verifier {
    Context *context;
    const char *after;
    bool *visible; /* by value id */
} Verifier;

static void require(const Verifier *v, const Op *op, bool holds, const char *rule)
{
    if (!holds)
        error_at(v->context, op->location, "internal error: after %s, '%s' (%%%d) breaks a rule: %s",
                 v->after, op_name(op->code), op->result_count ? op->results[0]->id : -1, rule);
}

static bool is_bool_scalar(const Value *value)
{
    return value->type->scalar == SCALAR_BOOL && value->type->shape.rank == 0;
}

static bool same_types(Value *const *a, Value *const *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i]->type != b[i]->type)
            return false;
    return true;
}

static void verify_elementwise(const Verifier *v, const Op *op)
{
    const Type *result = op->results[0]->type;
    for (int i = 0; i < op->operand_count; i++)
        require(v, op, shape_equal(&op->operands[i]->type->shape, &result->shape), "one shape");
    if (op->code == OP_ASM)
        return;
    const Type *first = op->operands[0]->type, *last = op->operands[op->operand_count - 1]->type;
    if (op->code == OP_CAST)
        require(v, op,
                result->scalar != SCALAR_BOOL && result->scalar != SCALAR_PTR && first->scalar != SCALAR_PTR,
                "a cast is between numbers");
    else if (op->code == OP_BITCAST)
        require(v, op, scalar_bits(first->scalar) == scalar_bits(result->scalar), "equal widths");
    else if (op->code == OP_ADDPTR)
        require(v, op, first == result && (last->scalar == SCALAR_I32 || last->scalar == SCALAR_I64),
                "a pointer and a signed offset");
    else if (op->code == OP_SELECT)
        require(v, op, first->scalar == SCALAR_BOOL && op->operands[1]->type == result && last == result,
                "a bool and two values of the result's type");
    else if (op->code >= OP_EQ && op->code <= OP_LE)
        require(v, op, first == last && result->scalar == SCALAR_BOOL && first->scalar != SCALAR_PTR,
                "two numbers of one type");
    else
        require(v, op,
                first == result && last == result && (op->code == OP_HINT || !scalar_is_fp8(result->scalar)),
                "one type");
}

static void verify_view(const Verifier *v, const Op *op)
{
    const Shape *from = &op->operands[0]->type->shape, *to = &op->results[0]->type->shape;
    require(v, op, op->operands[0]->type->scalar == op->results[0]->type->scalar, "one element type");
    require(v, op, op->code == OP_RESHAPE ? from->rank > 0 : from->rank == to->rank, "ranks");
    if (op->code != OP_BROADCAST)
        require(v, op, shape_count(from) == shape_count(to), "as many elements");
    for (int axis = 0; op->code == OP_BROADCAST && axis < to->rank; axis++)
        require(v, op, from->dims[axis] == 1 || from->dims[axis] == to->dims[axis], "only 1 stretches");
}

static void verify_dot(const Verifier *v, const Op *op)
{
    const Shape *a = &op->operands[0]->type->shape, *b = &op->operands[1]->type->shape;
    const Shape *sum = &op->operands[2]->type->shape;
    int rank = sum->rank;
    require(v, op, (rank == 2 || rank == 3) && a->rank == rank && b->rank == rank, "ranks");
    require(v, op,
            a->dims[rank - 1] == b->dims[rank - 2] && a->dims[rank - 2] == sum->dims[rank - 2] &&
                b->dims[rank - 1] == sum->dims[rank - 1],
            "[M, K] by [K, N]");
    require(v, op, scalar_bits(op->results[0]->type->scalar) >= 32, "an accumulator of 32 or 64 bits");
}

static void verify_access(const Verifier *v, const Op *op)
{
    const Type *pointer = op->operands[ACCESS_POINTER]->type;
    require(v, op, op->operand_count >= 3 && pointer->scalar == SCALAR_PTR, "a pointer, a mask and a value");
    for (int i = 1; i < op->operand_count; i++) {
        const Type *type = op->operands[i]->type;
        require(v, op, shape_equal(&type->shape, &pointer->shape), "one shape");
        require(v, op, type->scalar == (i == ACCESS_MASK ? SCALAR_BOOL : pointer->pointee), "element types");
    }
    require(v, op, pointer->pointee != SCALAR_BOOL, "memory holds no bool");
}

static void verify_control(const Verifier *v, const Op *op)
{
    int count = op->result_count, first = loop_first_carried(op);
    for (int i = 0; i < 2 && op->regions[i]; i++) {
        const Values *yields = &op->regions[i]->yields;
        require(v, op, yields->count == count + (op->code == OP_LOOP), "as many yields as results");
        require(v, op, same_types(yields->items, op->results, count), "yields of the results' types");
    }
    const Region *body = op->regions[0];
    if (op->code == OP_IF || !body) {
        require(v, op, body && op->regions[1] && is_bool_scalar(op->operands[0]),
                "a bool scalar and two regions");
        return;
    }
    require(v, op, op->operand_count == first + count && body->arguments.count == first + count, "counts");
    require(v, op, same_types(op->operands, body->arguments.items, first + count), "arguments' types");
    require(v, op, same_types(op->operands + first, op->results, count), "initial values' types");
    if (op->code == OP_LOOP)
        require(v, op, is_bool_scalar(body->yields.items[count]), "a bool scalar ends the yields");
}

static void verify_types(const Verifier *v, const Op *op)
{
    if (op->code >= OP_PACK && op->code <= OP_WROTE)
        require(v, op, !verify_cpu_op(op), verify_cpu_op(op));
    else if (op->code > OP_LOOP)
        require(v, op, !verify_gpu_op(op), verify_gpu_op(op));
    else if (op_kind(op->code) == KIND_ELEMENTWISE)
        verify_elementwise(v, op);
    else if (op_kind(op->code) == KIND_VIEW)
        verify_view(v, op);
    else if (op_kind(op->code) == KIND_CONTROL)
        verify_control(v, op);
    else if (op->code == OP_DOT)
        verify_dot(v, op);
    else if (op->code == OP_LOAD || op->code == OP_STORE || op->code == OP_ATOMIC)
        verify_access(v, op);
    else if (op->code == OP_REDUCE || op->code == OP_SCAN)
        require(v, op,
                op->regions[0] && op->regions[0]->arguments.count == 2 * op->operand_count &&
                    op->regions[0]->yields.count == op->operand_count &&
                    op->attr.axis < op->operands[0]->type->shape.rank,
                "a combiner of two sets of scalars");
}

static void show(const Verifier *v, Value *const *values, int count, bool visible)
{
    for (int i = 0; i < count; i++)
        v->visible[values[i]->id] = visible;
}

static void verify_region(const Verifier *v, const Region *region)
{
    show(v, region->arguments.items, region->arguments.count, true);
    EACH_OP(op, region) {
        for (int i = 0; i < op->operand_count; i++)
            require(v, op, v->visible[op->operands[i]->id], "operands are defined first");
        for (int i = 0; i < 2 && op->regions[i]; i++) {
            require(v, op, op->regions[i]->owner == op && op->regions[i]->parent == region, "nesting");
            verify_region(v, op->regions[i]);
        }
        verify_types(v, op);
        show(v, op->results, op->result_count, true);
    }
    for (int i = 0; i < region->yields.count; i++)
        require(v, region->owner, v->visible[region->yields.items[i]->id], "yields are defined first");
    show(v, region->arguments.items, region->arguments.count, false);
    EACH_OP(op, region)
        show(v, op->results, op->result_count, false);
}

void ir_verify(Context *context, const Function *function, const char *after)
{
    Verifier v = {context, after, NEW_ARRAY(&context->arena, bool, function->value_count)};
    verify_region(&v, function->body);
}
