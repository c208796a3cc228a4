/* One element of a source or an element-wise operation. */
#include "gpu/lower/lower.h"

#include <assert.h>
#include <math.h>

/* Whether it must be treated as one that can be negative. */
static bool may_be_negative(const Lowering *l, const Value *value)
{
    return scalar_is_signed(value->type->scalar) && facts_of(l, value)->low < 0;
}

/* ---- Sources ---- */

static Ref constant(Emitter *e, const Op *op)
{
    Scalar scalar = op->results[0]->type->scalar;
    if (!scalar_is_float(scalar))
        return emit_constant(emit_type(e, scalar), op->attr.integer);
    LLVMTypeRef bits = emit_type(e, scalar_integer(scalar_bits(scalar), false));
    return LLVMConstBitCast(emit_constant(bits, (int64_t)scalar_encode(scalar, op->attr.real)),
                            emit_type(e, scalar));
}

static Ref source(Lowering *l, const Op *op, const Layout *layout, uint32_t index)
{
    Emitter *e = l->e;
    uint32_t all = index_mask(op->results[0]);
    switch (op->code) {
    case OP_CONST:
        return constant(e, op);
    case OP_ARANGE:
        return lower_position(l, layout, index, all);
    case OP_REALIGNED: {
        uint32_t row = axis_mask(&op->results[0]->type->shape, op->attr.row_axis);
        Value *shift = op->operands[0];
        Ref moved = emit_binary(e, LLVMSub, lower_position(l, layout, index, row),
                                shift->type->shape.rank ? lower_element(l, shift, layout, index)
                                                        : lower_scalar(l, shift));
        return bits_extract(index, row) >= op->attr.integer
                   ? moved
                   : emit_with(e, LLVMAnd, moved, (1 << op->attr.axis) - 1);
    }
    case OP_SM_COUNT:
        return emit_intrinsic(e, "llvm.nvvm.read.ptx.sreg.nsmid", NULL, 0);
    case OP_EXTRA:
        return lower_extra(l, op);
    default:
        if (l->spec->schedule.packed > 1 && !op->attr.axis)
            return l->entry->packed[op->code == OP_NUM_PROGRAMS];
        return emit_special(e, op->code == OP_NUM_PROGRAMS ? "nctaid" : "ctaid", op->attr.axis);
    }
}

/* ---- Casts ---- */

static Ref cast_integer(Lowering *l, const Value *operand, Ref x, LLVMTypeRef type)
{
    Emitter *e = l->e;
    if (LLVMGetIntTypeWidth(type) <= LLVMGetIntTypeWidth(LLVMTypeOf(x)))
        return emit_cast(e, LLVMTrunc, x, type);
    const Contiguity *facts = facts_of(l, operand);
    int64_t offset;
    Ref rest = emit_split(x, &offset);
    bool far_from_wrapping = operand->type->scalar == SCALAR_I32 && facts->low > -(1 << 30) &&
                             facts->high < 1 << 30 && offset > -(1 << 30) && offset < 1 << 30;
    if (far_from_wrapping)
        return emit_with(e, LLVMAdd, emit_cast(e, LLVMSExt, rest, type), offset);
    return emit_cast(e, scalar_is_signed(operand->type->scalar) ? LLVMSExt : LLVMZExt, x, type);
}

/* Of the two fp32 values around an integer, the one whose last bit is set. That bit stands for all that was
 * lost, so a second rounding gives what a single one would. */
static Ref round_to_odd(Emitter *e, Ref x, bool is_signed)
{
    Ref around[2];
    for (int up = 0; up < 2; up++)
        around[up] = ptx_pure(e, e->f32, "cvt.%s.f32.%s%d $0, %v;", up ? "rp" : "rm", is_signed ? "s" : "u",
                              LLVMGetIntTypeWidth(LLVMTypeOf(x)), x);
    Ref is_odd = emit_cast(e, LLVMTrunc, emit_cast(e, LLVMBitCast, around[0], e->i32), e->i1);
    return emit_select(e, is_odd, around[0], around[1]);
}

/* Bits of a byte, put into the mantissa of a 16-bit float. */
static Ref with_byte(Emitter *e, Ref byte, int mask, int flipped, Scalar to)
{
    Ref bits =
        emit_with(e, LLVMXor, emit_with(e, LLVMAnd, emit_cast(e, LLVMZExt, byte, e->i32), mask), flipped);
    return emit_cast(e, LLVMBitCast, emit_cast(e, LLVMTrunc, bits, e->i16), emit_type(e, to));
}

/* In a form that pairs well. bf16 has room for only seven bits, so its sign bit is a number of its
 * own. */
static Ref signed_byte_to_half(Emitter *e, Ref byte, Scalar to)
{
    int one_step = (int)scalar_encode(to, 1 << scalar_mantissa_bits(to));
    if (to == SCALAR_F16)
        return emit_float(e, LLVMFSub, with_byte(e, byte, 0xFF, one_step | 0x80, to),
                          LLVMConstReal(emit_type(e, to), 1024 + 128), true);
    return emit_float(e, LLVMFSub, with_byte(e, byte, 0x7F, one_step, to),
                      with_byte(e, byte, 0x80, one_step, to), true);
}

/* x - y, for x and y that the mantissa holds and y less than the bias that x gets; else NULL. */
static Ref difference_to_float(Emitter *e, Ref x, Ref y, Scalar to)
{
    int64_t bias, own, room = INT64_C(1) << scalar_mantissa_bits(to);
    LLVMTypeRef type = emit_type(e, to);
    if (emit_possible_bits(e, x) >= (uint64_t)room)
        return NULL;
    Ref biased = fields_to_float(e, x, to, &bias), less;
    if (emit_possible_bits(e, y) >= (uint64_t)bias)
        return NULL;
    if (LLVMIsAConstantInt(y)) {
        less = LLVMConstReal(type, (double)(bias + LLVMConstIntGetSExtValue(y)));
    } else {
        less = fields_to_float(e, y, to, &own);
        less = own == bias ? less
                           : emit_float(e, LLVMFAdd, less, LLVMConstReal(type, (double)(bias - own)), true);
    }
    return emit_float(e, LLVMFSub, biased, less, true);
}

static Ref integer_to_float(Lowering *l, const Value *operand, Ref x, Scalar to)
{
    Emitter *e = l->e;
    const Contiguity *facts = facts_of(l, operand);
    LLVMTypeRef type = emit_type(e, to);
    if (operand->type->scalar == SCALAR_I8 && scalar_bits(to) == 16)
        return signed_byte_to_half(e, x, to);
    if (operand->type->scalar == SCALAR_I8 && to == SCALAR_F32 &&
        LLVMGetInstructionOpcode(x) == LLVMExtractElement) {
        int64_t bias;
        Ref biased = fields_signed_byte_to_float(e, x, &bias);
        return emit_float(e, LLVMFSub, biased, LLVMConstReal(type, (double)bias), true);
    }
    /* Conversion instructions are slow. An integer of a few bits is put into the mantissa of a power of two
     * instead, at which the lowest bit counts one. */
    int64_t one_step = to == SCALAR_F64 ? 0 : INT64_C(1) << scalar_mantissa_bits(to),
            most = min64(one_step, 1 << 16);
    int64_t low = min64(facts->low, 0);
    if (low > -most && facts->high < most + low && operand->type->scalar != SCALAR_BOOL) {
        int64_t added;
        Ref wide = cast_integer(l, operand, x, e->i32), rest = emit_split(wide, &added);
        Ref direct = LLVMGetInstructionOpcode(wide) == LLVMSub
                         ? difference_to_float(e, LLVMGetOperand(wide, 0), LLVMGetOperand(wide, 1), to)
                         : difference_to_float(e, rest, emit_i32(e, -added), to);
        if (direct)
            return direct;
        Ref bits = emit_with(e, LLVMAdd, wide, (int64_t)scalar_encode(to, (double)one_step) - low);
        bits = emit_cast(e, LLVMTrunc, bits, to == SCALAR_F32 ? e->i32 : e->i16);
        return emit_float(e, LLVMFSub, emit_cast(e, LLVMBitCast, bits, type),
                          LLVMConstReal(type, (double)(one_step - low)), true);
    }
    if (to == SCALAR_BF16 && facts->low >= -(1 << 24) && facts->high <= 1 << 24)
        return emit_cast(e, LLVMFPTrunc, integer_to_float(l, operand, x, SCALAR_F32), type);
    if (scalar_bits(operand->type->scalar) < 32)
        x = cast_integer(l, operand, x, e->i32);
    bool is_signed = scalar_is_signed(operand->type->scalar);
    if (to == SCALAR_BF16 &&
        !target_has(l->spec->target, HAS_BF16_CONVERSIONS)) /* only fp32 converts to it there */
        return emit_cast(e, LLVMFPTrunc, round_to_odd(e, x, is_signed), type);
    return emit_cast(e, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type);
}

static Ref to_f32(Emitter *e, Ref x, Scalar from)
{
    bool from_pair = LLVMGetInstructionOpcode(x) == LLVMExtractElement;
    if (from != SCALAR_BF16 || !from_pair)
        return emit_cast(e, LLVMFPExt, x, e->f32);
    Ref word = emit_cast(e, LLVMBitCast, LLVMGetOperand(x, 0), e->i32);
    bool high = emit_is_constant(LLVMGetOperand(x, 1), 1);
    return emit_cast(e, LLVMBitCast,
                     high ? emit_with(e, LLVMAnd, word, 0xFFFF0000) : emit_with(e, LLVMShl, word, 16),
                     e->f32);
}

/* fp8 converts two at a time, so an element goes with its neighbour in the registers. */
static Ref cast_fp8(Lowering *l, const Op *op, const Layout *layout, uint32_t index)
{
    Emitter *e = l->e;
    Scalar from = op->operands[0]->type->scalar, to = op->results[0]->type->scalar;
    uint32_t registers = layout_registers(layout, op->results[0]), partner = registers & -registers;
    Ref pair[] = {lower_element(l, op->operands[0], layout, index & ~partner),
                  lower_element(l, op->operands[0], layout, index | partner)};
    const char *format = from == SCALAR_F8E4M3 || to == SCALAR_F8E4M3 ? "e4m3x2" : "e5m2x2";
    Words words = {.count = 1};
    if (from == SCALAR_F32)
        words.word[0] = ptx_pure(e, e->i16, "cvt.rn.satfinite.%s.f32 $0, %v, %v;", format, pair[1], pair[0]);
    else if (from == SCALAR_F16)
        words.word[0] = ptx_pure(e, e->i16, "cvt.rn.satfinite.%s.f16x2 $0, %v;", format,
                                 words_pack(e, from, pair, 2).word[0]);
    else /* from a low half: ptxas reads garbage for the high half of a word that it finds to be constant */
        words.word[0] =
            ptx_pure(e, e->i32, "{\n.reg .b16 low;\ncvt.u16.u32 low, %v;\ncvt.rn.f16x2.%s $0, low;\n}",
                     fields_pair_of_bytes(e, pair[0], pair[1]), format);
    words_unpack(e, &words, scalar_is_fp8(to) ? to : SCALAR_F16, pair, 2);
    Ref own = pair[(index & partner) != 0];
    return to == SCALAR_F32 ? to_f32(e, own, SCALAR_F16) : own;
}

static Ref cast(Lowering *l, const Op *op, Ref x)
{
    Emitter *e = l->e;
    Scalar from = op->operands[0]->type->scalar, to = op->results[0]->type->scalar;
    LLVMTypeRef type = emit_type(e, to);
    if (!scalar_is_float(from))
        return scalar_is_float(to) ? integer_to_float(l, op->operands[0], x, to)
                                   : cast_integer(l, op->operands[0], x, type);
    if (scalar_bits(from) == 16)
        x = to_f32(e, x, from);
    if (scalar_is_float(to))
        return emit_cast(e, to == SCALAR_F64 ? LLVMFPExt : LLVMFPTrunc, x, type);
    /* LLVM's own conversion gives poison out of range, which no later mask would bound. */
    int bits = scalar_saturated_bits(to);
    x = ptx_pure(e, LLVMIntTypeInContext(e->unit->llvm, (unsigned)bits), "cvt.rzi.%s%d.f%d $0, %v;",
                 scalar_is_signed(to) ? "s" : "u", bits, from == SCALAR_F64 ? 64 : 32, x);
    return emit_cast(e, LLVMTrunc, x, type);
}

/* ---- Arithmetic ---- */

/* A select between something and what leaves the operation's other operand as it is. */
static bool may_be_neutral(const Op *op, Ref x)
{
    LLVMBool inexact;
    if (LLVMGetInstructionOpcode(x) != LLVMSelect || !LLVMIsAConstantFP(LLVMGetOperand(x, 2)))
        return false;
    double other = LLVMConstRealGetDouble(LLVMGetOperand(x, 2), &inexact);
    if (op->code == OP_ADD)
        return other == 0 && signbit(other);
    return (op->code == OP_MIN || op->code == OP_MAX) && !(op->attr.flags & FLAG_PROPAGATE_NAN) &&
           isnan(other);
}

static Ref on_floats(Lowering *l, const Op *op, Ref *x)
{
    static const char *const intrinsics[OP_COUNT] = {
        [OP_ABS] = "llvm.fabs",    [OP_FLOOR] = "llvm.floor", [OP_CEIL] = "llvm.ceil",
        [OP_TRUNC] = "llvm.trunc", [OP_RINT] = "llvm.rint",   [OP_FMA] = "llvm.fma",
        [OP_SQRT] = "llvm.sqrt",
    };
    static const char *const approximations[OP_COUNT] = {
        [OP_FAST_EXP2] = "ex2.approx.ftz",    [OP_FAST_LOG2] = "lg2.approx.ftz",
        [OP_FAST_RCP] = "rcp.approx.ftz",     [OP_FAST_SIN] = "sin.approx.ftz",
        [OP_FAST_RSQRT] = "rsqrt.approx.ftz", [OP_FAST_COS] = "cos.approx.ftz",
        [OP_FAST_TANH] = "tanh.approx",       [OP_SQRT] = "sqrt.approx"};
    static const LLVMRealPredicate predicates[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT, LLVMRealOLE};
    Emitter *e = l->e;
    bool exact = op->attr.flags & FLAG_EXACT, keeps_nan = op->attr.flags & FLAG_PROPAGATE_NAN;
    bool approximate = op->operands[0]->type->scalar == SCALAR_F32 && !exact;
    if (op->operand_count == 2 && may_be_neutral(op, x[1])) {
        /* Selects on one condition become one, and ptxas makes the last a guarded instruction. */
        Ref condition = LLVMGetOperand(x[1], 0);
        bool both = may_be_neutral(op, x[0]) && LLVMGetOperand(x[0], 0) == condition;
        Ref result =
            on_floats(l, op, (Ref[]){both ? LLVMGetOperand(x[0], 1) : x[0], LLVMGetOperand(x[1], 1)});
        return emit_select(e, condition, result, both ? LLVMGetOperand(x[0], 2) : x[0]);
    }
    switch (op->code) {
    case OP_ADD:
        return emit_float(e, LLVMFAdd, x[0], x[1], exact);
    case OP_SUB:
        return emit_float(e, LLVMFSub, x[0], x[1], exact);
    case OP_MUL:
        return emit_float(e, LLVMFMul, x[0], x[1], exact);
    case OP_DIV:
        return approximate ? ptx_pure(e, e->f32, "div.full.f32 $0, %v, %v;", x[0], x[1])
                           : emit_float(e, LLVMFDiv, x[0], x[1], true);
    case OP_NEG: /* LLVM would flip a bit of an unpacked word, where ptxas negates an operand for free */
        if (LLVMTypeOf(x[0]) == e->f32 && LLVMGetInstructionOpcode(x[0]) == LLVMBitCast)
            return ptx_pure(e, e->f32, "neg.f32 $0, %v;", x[0]);
        return emit_float(e, LLVMFSub, LLVMConstReal(LLVMTypeOf(x[0]), -0.0), x[0], false);
    case OP_MIN:
        return emit_intrinsic(e, keeps_nan ? "llvm.minimum" : "llvm.minnum", x, 2);
    case OP_MAX:
        return emit_intrinsic(e, keeps_nan ? "llvm.maximum" : "llvm.maxnum", x, 2);
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return emit_compare_floats(e, predicates[op->code - OP_EQ], x[0], x[1]);
    default:
        if (approximations[op->code] && (approximate || !intrinsics[op->code]))
            return ptx_pure(e, e->f32, "%s.f32 $0, %v;", approximations[op->code], x[0]);
        return emit_intrinsic(e, intrinsics[op->code], x, op->operand_count);
    }
}

static Ref multiply_high(Emitter *e, Ref *x, bool is_signed)
{
    LLVMTypeRef type = LLVMTypeOf(x[0]);
    return ptx_pure(e, type, "mul.hi.%s%d $0, %v, %v;", is_signed ? "s" : "u", LLVMGetIntTypeWidth(type),
                    x[0], x[1]);
}

/* The same integer, through a move that LLVM cannot see into and ptxas removes. */
static Ref hidden(Emitter *e, Ref x)
{
    LLVMTypeRef type = LLVMTypeOf(x), wide = type == e->i8 ? e->i16 : type;
    x = ptx_pure(e, wide, "mov.b%d $0, %v;", LLVMGetIntTypeWidth(wide), emit_cast(e, LLVMZExt, x, wide));
    return emit_cast(e, LLVMTrunc, x, type);
}

/* LLVM takes a divisor to be nonzero, and drops the kernel's own tests of it. It makes poison of a shift by
 * too much, where the GPU shifts every bit out. */
static bool may_be_undefined(const Lowering *l, const Op *op, Ref second)
{
    const Contiguity *facts = facts_of(l, op->operands[op->operand_count - 1]);
    if (op->code == OP_DIV || op->code == OP_REM)
        return !LLVMIsAConstantInt(second) && facts->low <= 0;
    int width = scalar_bits(op->results[0]->type->scalar);
    if (op->code != OP_SHL && op->code != OP_SHR)
        return false;
    return LLVMIsAConstantInt(second) ? LLVMConstIntGetZExtValue(second) >= (unsigned)width
                                      : facts->low < 0 || facts->high >= width;
}

/* Whether it compares 64-bit integers that fit in 32 bits. */
static bool compares_words(const Lowering *l, const Op *op)
{
    bool fits = op->results[0]->type->scalar == SCALAR_BOOL && op->operands[0]->type->scalar == SCALAR_I64;
    for (int i = 0; i < op->operand_count && fits; i++)
        fits =
            facts_of(l, op->operands[i])->low >= INT32_MIN && facts_of(l, op->operands[i])->high <= INT32_MAX;
    return fits;
}

static Ref on_integers(Lowering *l, const Op *op, Ref *x)
{
    static const LLVMOpcode plain[OP_COUNT] = {
        [OP_ADD] = LLVMAdd, [OP_SUB] = LLVMSub, [OP_MUL] = LLVMMul, [OP_AND] = LLVMAnd,
        [OP_OR] = LLVMOr,   [OP_XOR] = LLVMXor, [OP_SHL] = LLVMShl};
    Emitter *e = l->e;
    bool is_signed = scalar_is_signed(op->operands[0]->type->scalar);
    bool negatives =
        may_be_negative(l, op->operands[0]) || may_be_negative(l, op->operands[op->operand_count - 1]);
    if (may_be_undefined(l, op, x[1]))
        x[1] = hidden(e, x[1]);
    if (compares_words(l, op))
        for (int i = 0; i < 2; i++)
            x[i] = emit_cast(e, LLVMTrunc, x[i], e->i32);
    switch (op->code) {
    case OP_DIV:
        return emit_binary(e, negatives ? LLVMSDiv : LLVMUDiv, x[0], x[1]);
    case OP_REM:
        return emit_binary(e, negatives ? LLVMSRem : LLVMURem, x[0], x[1]);
    case OP_SHR:
        return emit_binary(e, may_be_negative(l, op->operands[0]) ? LLVMAShr : LLVMLShr, x[0], x[1]);
    case OP_MIN:
        return emit_intrinsic(e, is_signed ? "llvm.smin" : "llvm.umin", x, 2);
    case OP_MAX:
        return emit_intrinsic(e, is_signed ? "llvm.smax" : "llvm.umax", x, 2);
    case OP_MULHI:
        return multiply_high(e, x, is_signed);
    case OP_EQ:
        return emit_compare(e, LLVMIntEQ, x[0], x[1]);
    case OP_NE:
        return emit_compare(e, LLVMIntNE, x[0], x[1]);
    case OP_LT:
        return emit_compare(e, is_signed ? LLVMIntSLT : LLVMIntULT, x[0], x[1]);
    case OP_LE:
        return emit_compare(e, is_signed ? LLVMIntSLE : LLVMIntULE, x[0], x[1]);
    case OP_ABS:
        return negatives ? emit_intrinsic(e, "llvm.abs", (Ref[]){x[0], emit_bool(e, false)}, 2) : x[0];
    case OP_POPCOUNT:
        return emit_intrinsic(e, "llvm.ctpop", x, 1);
    case OP_CLZ:
        return emit_intrinsic(e, "llvm.ctlz", (Ref[]){x[0], emit_bool(e, false)}, 2);
    default:
        return emit_binary(e, plain[op->code], x[0], x[1]);
    }
}

/* PTX has only logic on predicates. */
static Ref on_bools(Lowering *l, const Op *op, Ref *x)
{
    if (op->code >= OP_AND && op->code <= OP_XOR)
        return on_integers(l, op, x);
    if (op->code == OP_LT || op->code == OP_LE)
        return emit_binary(l->e, op->code == OP_LT ? LLVMAnd : LLVMOr, emit_not(l->e, x[0]), x[1]);
    for (int i = 0; i < op->operand_count; i++)
        x[i] = emit_cast(l->e, LLVMZExt, x[i], l->e->i32);
    return emit_cast(l->e, LLVMTrunc, on_integers(l, op, x), l->e->i1);
}

static Ref compute(Lowering *l, const Op *op, const Layout *layout, uint32_t index)
{
    Emitter *e = l->e;
    Value *result = op->results[0];
    if (op_kind(op->code) == KIND_SOURCE)
        return source(l, op, layout, index);
    if (op->attr.flags & FLAG_PASSED_RESULT)
        return emit_cast(e, LLVMTrunc, lower_extra(l, op), emit_type(e, result->type->scalar));
    if (op->code == OP_ADDPTR && result->type->shape.rank && is_rematerialised(l, result))
        return lower_address(l, result, layout, index);
    Scalar scalar = op->operands[0]->type->scalar;
    if (op->code == OP_CAST && (scalar_is_fp8(scalar) || scalar_is_fp8(result->type->scalar)))
        return cast_fp8(l, op, layout, index);
    Ref x[3] = {0};
    assert(op->operand_count <= 3);
    for (int i = 0; i < op->operand_count; i++)
        x[i] = lower_element(l, op->operands[i], layout, index);
    if (lower_shares_divisor(l, op, layout, x))
        return lower_divide(l, op, x[0], x[1]);
    switch (op->code) {
    case OP_HINT:
        return x[0];
    case OP_ADDPTR:
        return lower_advance(l, op, x[0], x[1]);
    case OP_SELECT:
        return emit_select(e, x[0], x[1], x[2]);
    case OP_WORD_DOT:
        return ptx_pure(e, e->i32, "dp4a.%s.s32 $0, %v, %v, %v;",
                        op->attr.integer == WORD_DOT_UNSIGNED ? "u32" : "s32", x[0], x[1], x[2]);
    case OP_BITCAST:
        return result->type->scalar == SCALAR_F32
                   ? fields_as_float(e, x[0])
                   : emit_cast(e, LLVMBitCast, x[0], emit_type(e, result->type->scalar));
    case OP_CAST:
        return cast(l, op, x[0]);
    default:
        return (scalar_is_float(scalar) ? on_floats
                : scalar == SCALAR_BOOL ? on_bools
                                        : on_integers)(l, op, x);
    }
}

Ref lower_compute(Lowering *l, const Op *op, const Layout *layout, uint32_t index)
{
    const Value *result = op->results[0];
    const Contiguity *facts = facts_of(l, result);
    if (result->type->scalar == SCALAR_I32 && facts->low == facts->high)
        return emit_i32(l->e, facts->low);
    bool was = l->e->hoists_comparisons;
    l->e->hoists_comparisons = !result->type->shape.rank;
    Ref element = compute(l, op, layout, index);
    l->e->hoists_comparisons = was;
    return element;
}
