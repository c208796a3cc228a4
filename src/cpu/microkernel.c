/* Chooses an instruction for each dot, and brings the operands into the form that it takes. */
#include "cpu/microkernel.h"

#include "cpu/plan.h"
#include "ir/passes.h"

/* The best first. The last row takes any dot. */
static const Microkernel microkernels[] = {
    {"tdpbf16ps", CPU_AMX, SCALAR_BF16, 2, FORM_TILE, "llvm.x86.tdpbf16ps", false},
    {"tdpbssd", CPU_AMX, SCALAR_I8, 4, FORM_TILE, "llvm.x86.tdpbssd", false},
    {"vdpbf16ps", CPU_AVX512_BF16, SCALAR_BF16, 2, FORM_ROW, "llvm.x86.avx512bf16.dpbf16ps.512", false},
    {"vpdpbusd", CPU_AVX512_VNNI, SCALAR_I8, 4, FORM_ROW, "llvm.x86.avx512.vpdpbusd.512", true},
    {"vpdpbusd", CPU_AVX_VNNI, SCALAR_I8, 4, FORM_ROW, "llvm.x86.avx512.vpdpbusd.256", true},
    {"bfmmla", CPU_ARM_BF16, SCALAR_BF16, 4, FORM_SQUARE, "llvm.aarch64.neon.bfmmla", false},
    {"smmla", CPU_ARM_I8MM, SCALAR_I8, 8, FORM_SQUARE, "llvm.aarch64.neon.smmla", false},
    {"sdot", CPU_ARM_DOTPROD, SCALAR_I8, 4, FORM_ROW, "llvm.aarch64.neon.sdot", false},
    {"fmlal", CPU_ARM_FP16FML, SCALAR_F16, 1, FORM_ROW, "llvm.aarch64.neon.fmlal", false},
    {.name = "multiply-add", .group = 1, .form = FORM_ROW},
};
static const Microkernel *const plain = &microkernels[COUNT_OF(microkernels) - 1];

const Microkernel *microkernel_of(const Op *op)
{
    return &microkernels[op->attr.integer];
}

int microkernel_depth(const Op *op)
{
    const Shape *b = &op->operands[1]->type->shape;
    return b->dims[b->rank - 2] * microkernel_of(op)->group;
}

static bool target_has(const CpuTarget *target, const Microkernel *kernel)
{
    return target->features & kernel->needs && (kernel->needs != CPU_AVX_VNNI || target->vector_bytes == 32);
}

const Microkernel *microkernel_for_bytes(const CpuTarget *target)
{
    for (const Microkernel *kernel = microkernels; kernel < plain; kernel++)
        if (kernel->operand == SCALAR_I8 && kernel->form == FORM_ROW && target_has(target, kernel))
            return kernel;
    return NULL;
}

static bool suits(const Microkernel *kernel, const Op *dot)
{
    const Type *a = dot->operands[0]->type;
    int rank = a->shape.rank, m = a->shape.dims[rank - 2], k = a->shape.dims[rank - 1];
    int n = dot->results[0]->type->shape.dims[rank - 1];
    /* bf16 holds every fp8 exactly. */
    if ((scalar_is_fp8(a->scalar) ? SCALAR_BF16 : a->scalar) != kernel->operand || k % kernel->group ||
        n == 1)
        return false;
    if (kernel->form == FORM_TILE)
        return (m | n | k / kernel->group) % TILE_SIDE == 0;
    return kernel->form == FORM_ROW || m % 2 == 0;
}

static const Microkernel *choose(const CpuTarget *target, const Op *dot)
{
    const Microkernel *kernel = microkernels;
    while (kernel < plain && !(target_has(target, kernel) && suits(kernel, dot)))
        kernel++;
    return kernel;
}

/* ---- Operands ---- */

Value *build_pack(Builder *b, Value *x, int axis, int group)
{
    if (group == 1)
        return x;
    Shape shape = x->type->shape;
    shape.dims[axis] /= group;
    const Type *word = type_scalar(b->context, scalar_integer(scalar_bits(x->type->scalar) * group, false));
    return build_value(b, OP_PACK, (Attributes){.integer = group, .axis = (int16_t)axis},
                       type_with_shape(b->context, word, &shape), 1, &x);
}

/* fp32 holds a sum of this many products of bytes exactly, and multiplies much faster than i32. */
static Scalar plain_type(const Op *dot)
{
    enum { EXACT_DEPTH = 1 << (24 - 14) };
    const Type *a = dot->operands[0]->type;
    bool in_floats = a->scalar == SCALAR_I8 && a->shape.dims[a->shape.rank - 1] <= EXACT_DEPTH;
    return in_floats ? SCALAR_F32 : dot->results[0]->type->scalar;
}

/* x86's conversion flushes subnormals, but so does the instruction that reads them. */
static Value *as_bf16(Builder *b, const CpuTarget *target, Value *x)
{
    if (scalar_is_fp8(x->type->scalar))
        return build_cast(b, build_cast(b, x, SCALAR_F32, 0), SCALAR_BF16, FLAG_TOWARD_ZERO);
    const Op *cast = defined_by(x, OP_CAST);
    if (!cast || cast->attr.flags || cast->operands[0]->type->scalar != SCALAR_F32 ||
        !(target->features & CPU_AVX512_BF16))
        return x;
    return build_value(b, OP_TO_BF16_FLUSHED, (Attributes){0}, x->type, 1, cast->operands);
}

static Value *prepare_operand(Rewriter *r, const Op *dot, int side)
{
    Builder *b = &r->builder;
    const Microkernel *kernel = choose(r->state, dot);
    Value *x = rewritten(r, dot->operands[side]);
    int rank = x->type->shape.rank;
    if (kernel == plain)
        return build_cast(b, x, plain_type(dot), 0);
    if (kernel->operand == SCALAR_BF16)
        x = as_bf16(b, r->state, x);
    if (side == 0 && kernel->form != FORM_SQUARE)
        return kernel->unsigned_a ? build_with_constant(b, OP_XOR, x, INT8_MIN) : x;
    if (side == 0)
        x = build_permute(b, x, rank == 2 ? (int[]){1, 0} : (int[]){0, 2, 1});
    return build_pack(b, x, rank - 2, kernel->group);
}

/* ---- Dots ---- */

static Value *multiply(Builder *b, const Microkernel *kernel, Value *x, Value *y, Value *sum)
{
    return build_value(b, OP_MICROKERNEL, (Attributes){.integer = kernel - microkernels}, sum->type, 3,
                       (Value *[]){x, y, sum});
}

/* What adding 128 to each element of A adds to each row of the sum. */
static Value *surplus(Builder *b, const Microkernel *kernel, const Value *x, Value *y, const Value *sum)
{
    Shape left = x->type->shape, row = sum->type->shape;
    left.dims[left.rank - 2] = row.dims[row.rank - 2] = 1;
    return multiply(b, kernel, build_integer(b, type_with_shape(b->context, x->type, &left), INT8_MIN), y,
                    build_zero(b, type_with_shape(b->context, sum->type, &row)));
}

static Value *lower_dot(Rewriter *r, const Op *dot)
{
    Builder *b = &r->builder;
    const Microkernel *kernel = choose(r->state, dot);
    Value *x = prepare_operand(r, dot, 0), *y = prepare_operand(r, dot, 1);
    Value *sum = rewritten(r, dot->operands[2]);
    if (kernel->unsigned_a)
        return multiply(b, kernel, x, y, build_binary(b, OP_SUB, sum, surplus(b, kernel, x, y, sum)));
    if (kernel != plain || x->type->scalar == sum->type->scalar)
        return multiply(b, kernel, x, y, sum);
    Value *zero = build_zero(b, type_with_scalar(b->context, sum->type, x->type->scalar));
    return build_binary(b, OP_ADD, sum, build_cast(b, multiply(b, kernel, x, y, zero), SCALAR_I32, 0));
}

/* The builder finds these again when it comes to the dots. */
static void prepare_invariant_operands(Rewriter *r, const Region *body, const Region *inner)
{
    EACH_OP(op, inner) {
        r->builder.location = op->location;
        if (op_is_loop(op))
            prepare_invariant_operands(r, body, op->regions[0]);
        for (int side = 0; side < 2 && op->code == OP_DOT; side++)
            if (!region_contains(body, op->operands[side]->region))
                prepare_operand(r, op, side);
    }
}

static bool lower_op(Rewriter *r, const Op *op)
{
    if (op_is_loop(op))
        prepare_invariant_operands(r, op->regions[0], op->regions[0]);
    r->builder.location = op->location;
    if (op->code == OP_DOT)
        rewrite_as(r, op->results[0], lower_dot(r, op));
    return op->code == OP_DOT;
}

const Function *cpu_choose_microkernels(Context *context, const CpuTarget *target, const Function *function)
{
    if (!region_find(function->body, OP_DOT))
        return function;
    Function *lowered = rewrite_function(context, function, lower_op, (void *)target);
    return ir_pass_done(context, "microkernels", ir_remove_dead(context, lowered));
}
