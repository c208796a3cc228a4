#include "gpu/emit/emit.h"

#include "base/bits.h"

#include <assert.h>
#include <llvm-c/DebugInfo.h>
#include <string.h>

struct Scope {
    Scope *parent;
    ScopeKind kind;
    int depth;
    bool open;
    LLVMBasicBlockRef before; /* the parent's block that leads into it */
};

static Arena *arena_of(const Emitter *e)
{
    return &e->context->arena;
}

static LLVMBuilderRef builder_of(const Emitter *e)
{
    return e->unit->builder;
}

LLVMTypeRef emit_type(const Emitter *e, Scalar scalar)
{
    switch (scalar) {
    case SCALAR_F16:
        return LLVMHalfTypeInContext(e->unit->llvm);
    case SCALAR_BF16:
        return LLVMBFloatTypeInContext(e->unit->llvm);
    case SCALAR_F32:
        return e->f32;
    case SCALAR_F64:
        return LLVMDoubleTypeInContext(e->unit->llvm);
    default:
        return LLVMIntTypeInContext(e->unit->llvm, (unsigned)scalar_bits(scalar));
    }
}

/* ---- Scopes ---- */

/* The function owns it from the start, so that an error leaks nothing. */
static LLVMBasicBlockRef new_block(Emitter *e)
{
    return LLVMAppendBasicBlockInContext(e->unit->llvm, e->function, "");
}

static void continue_in(Emitter *e, LLVMBasicBlockRef block)
{
    LLVMBasicBlockRef last = LLVMGetLastBasicBlock(e->function);
    if (block != last)
        LLVMMoveBasicBlockAfter(block, last);
    LLVMPositionBuilderAtEnd(builder_of(e), block);
    *map_slot(arena_of(e), &e->scopes, &block, sizeof block) = e->scope;
}

static void open_scope(Emitter *e, ScopeKind kind, LLVMBasicBlockRef before, LLVMBasicBlockRef first)
{
    Scope *scope = NEW(arena_of(e), Scope);
    *scope = (Scope){e->scope, kind, e->scope ? e->scope->depth + 1 : 0, true, before};
    e->scope = scope;
    continue_in(e, first);
}

static LLVMBasicBlockRef close_scope(Emitter *e)
{
    e->scope->open = false;
    e->scope = e->scope->parent;
    return LLVMGetInsertBlock(builder_of(e));
}

void emitter_init(Emitter *e, Unit *unit, Ref function)
{
    LLVMContextRef llvm = unit->llvm;
    *e = (Emitter){unit->context,
                   unit,
                   function,
                   .i1 = LLVMInt1TypeInContext(llvm),
                   .i8 = LLVMInt8TypeInContext(llvm),
                   .i16 = LLVMInt16TypeInContext(llvm),
                   .i32 = LLVMInt32TypeInContext(llvm),
                   .i64 = LLVMInt64TypeInContext(llvm),
                   .f32 = LLVMFloatTypeInContext(llvm)};
    open_scope(e, IN_BRANCH, NULL, new_block(e));
}

static const Scope *scope_of(const Emitter *e, Ref value)
{
    if (!LLVMIsAInstruction(value))
        return NULL;
    LLVMBasicBlockRef block = LLVMGetInstructionParent(value);
    return map_get(&e->scopes, &block, sizeof block);
}

bool emit_is_visible(const Emitter *e, Ref value)
{
    const Scope *scope = scope_of(e, value);
    return !scope || scope->open;
}

bool emit_is_in_scope(const Emitter *e, Ref instruction)
{
    return scope_of(e, instruction) == e->scope;
}

/* The test of an index against a constant may have one result for every thread. */
static bool may_fold(Ref condition)
{
    if (LLVMIsAICmpInst(condition))
        return LLVMIsConstant(LLVMGetOperand(condition, 0)) || LLVMIsConstant(LLVMGetOperand(condition, 1));
    return LLVMIsABinaryOperator(condition) != NULL;
}

/* The phis of a loop that is still open have only their first value. */
static bool surely_varies(const Emitter *e, Ref value, const Scope *loop, int *budget)
{
    const Scope *scope = scope_of(e, value);
    if (!scope || scope->depth < loop->depth || --*budget < 0)
        return false;
    Ref callee = LLVMIsACallInst(value) ? LLVMGetCalledValue(value) : NULL;
    if ((callee && LLVMIsAInlineAsm(callee) && LLVMGetInlineAsmHasSideEffects(callee)) ||
        (LLVMIsAPHINode(value) && LLVMCountIncoming(value) == 1))
        return true;
    if (LLVMIsASelectInst(value) && may_fold(LLVMGetOperand(value, 0)))
        return surely_varies(e, LLVMGetOperand(value, 0), loop, budget) ||
               (surely_varies(e, LLVMGetOperand(value, 1), loop, budget) &&
                surely_varies(e, LLVMGetOperand(value, 2), loop, budget));
    for (int i = 0; i < LLVMGetNumOperands(value); i++)
        if (surely_varies(e, LLVMGetOperand(value, (unsigned)i), loop, budget))
            return true;
    return false;
}

bool emit_may_leave_loop(const Emitter *e, Ref value)
{
    const Scope *loop = e->scope;
    while (loop && loop->kind != IN_LOOP)
        loop = loop->parent;
    int budget = 200;
    return loop && !surely_varies(e, value, loop, &budget);
}

bool emit_is_in_rare_path(const Emitter *e)
{
    const Scope *scope = e->scope;
    while (scope && scope->kind != IN_RARE_PATH)
        scope = scope->parent;
    return scope;
}

static Ref merge(Emitter *e, Ref x, LLVMBasicBlockRef from_x, Ref y, LLVMBasicBlockRef from_y)
{
    if (x == y)
        return x;
    Ref phi = LLVMBuildPhi(builder_of(e), LLVMTypeOf(x), "");
    LLVMAddIncoming(phi, (Ref[]){x, y}, (LLVMBasicBlockRef[]){from_x, from_y}, 2);
    return phi;
}

Branch emit_if(Emitter *e, Ref condition, ScopeKind kind)
{
    Branch branch = {.before = LLVMGetInsertBlock(builder_of(e)), .otherwise = new_block(e)};
    LLVMBasicBlockRef then = new_block(e);
    LLVMBuildCondBr(builder_of(e), condition, then, branch.otherwise);
    open_scope(e, kind, branch.before, then);
    return branch;
}

void emit_else(Emitter *e, Branch *branch, const Ref *values, int count)
{
    branch->then_values = arena_copy(arena_of(e), values, sizeof(Ref) * count);
    branch->after = new_block(e);
    LLVMBuildBr(builder_of(e), branch->after);
    branch->then_end = close_scope(e);
    open_scope(e, branch->kind, branch->before, branch->otherwise);
}

void emit_end_if(Emitter *e, Branch *branch, Ref *values, int count)
{
    assert(branch->after || count == 0);
    LLVMBasicBlockRef after = branch->after ? branch->after : branch->otherwise;
    LLVMBuildBr(builder_of(e), after);
    LLVMBasicBlockRef last = close_scope(e);
    continue_in(e, after);
    for (int i = 0; i < count; i++)
        values[i] = merge(e, branch->then_values[i], branch->then_end, values[i], last);
}

Loop emit_loop(Emitter *e, Ref enter, Ref *values, int count, ScopeKind kind)
{
    Loop loop = {LLVMGetInsertBlock(builder_of(e)),
                 new_block(e),
                 new_block(e),
                 arena_copy(arena_of(e), values, sizeof(Ref) * count),
                 NEW_ARRAY(arena_of(e), Ref, count),
                 count,
                 !emit_is_constant(enter, 1)};
    if (loop.may_skip)
        LLVMBuildCondBr(builder_of(e), enter, loop.head, loop.after);
    else
        LLVMBuildBr(builder_of(e), loop.head);
    open_scope(e, kind, loop.before, loop.head);
    for (int i = 0; i < count; i++) {
        values[i] = loop.carried[i] = LLVMBuildPhi(builder_of(e), LLVMTypeOf(values[i]), "");
        LLVMAddIncoming(values[i], &loop.initial[i], &loop.before, 1);
    }
    return loop;
}

/* ptxas would otherwise unroll the loop, at a cost in registers and in its own time. */
static void forbid_unrolling(Emitter *e, Ref latch)
{
    LLVMContextRef llvm = e->unit->llvm;
    const char *name = "llvm.loop.unroll.disable";
    LLVMMetadataRef text = LLVMMDStringInContext2(llvm, name, strlen(name));
    LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(llvm, NULL, 0), LLVMMDNodeInContext2(llvm, &text, 1)};
    LLVMMetadataRef node = LLVMMDNodeInContext2(llvm, parts, 2);
    LLVMSetMetadata(latch, LLVMGetMDKindIDInContext(llvm, "llvm.loop", 9), LLVMMetadataAsValue(llvm, node));
    LLVMMetadataReplaceAllUsesWith(parts[0], node);
}

void emit_end_loop(Emitter *e, Loop *loop, Ref again, Ref *values)
{
    forbid_unrolling(e, LLVMBuildCondBr(builder_of(e), again, loop->head, loop->after));
    LLVMBasicBlockRef last = close_scope(e);
    continue_in(e, loop->after);
    for (int i = 0; i < loop->count; i++) {
        LLVMAddIncoming(loop->carried[i], &values[i], &last, 1);
        Ref phi = LLVMBuildPhi(builder_of(e), LLVMTypeOf(values[i]), "");
        LLVMAddIncoming(phi, (Ref[]){values[i], loop->initial[i]}, (LLVMBasicBlockRef[]){last, loop->before},
                        1 + loop->may_skip);
        values[i] = phi;
    }
}

Ref emit_variable(Emitter *e, LLVMTypeRef type)
{
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_of(e)), entry = LLVMGetEntryBasicBlock(e->function);
    LLVMMetadataRef location = LLVMGetCurrentDebugLocation2(builder_of(e));
    LLVMPositionBuilder(builder_of(e), entry, LLVMGetFirstInstruction(entry));
    Ref variable = LLVMBuildAlloca(builder_of(e), type, "");
    LLVMPositionBuilderAtEnd(builder_of(e), here);
    LLVMSetCurrentDebugLocation2(builder_of(e), location);
    return variable;
}

/* ---- Numbering and placing ---- */

enum { MOST_OPERANDS = 4 };

typedef struct Instruction {
    int32_t code;
    int16_t detail; /* a predicate, or whether it is exact */
    int16_t leaves_loops;
    const void *extra; /* a type, or a callee */
    Ref operands[MOST_OPERANDS];
} Instruction;

static Ref build_instruction(Emitter *e, Instruction *in, int count, LLVMTypeRef signature)
{
    LLVMBuilderRef b = builder_of(e);
    Ref *operands = in->operands;
    switch (in->code) {
    case LLVMICmp:
        return LLVMBuildICmp(b, (LLVMIntPredicate)in->detail, operands[0], operands[1], "");
    case LLVMFCmp:
        return LLVMBuildFCmp(b, (LLVMRealPredicate)in->detail, operands[0], operands[1], "");
    case LLVMSelect:
        return LLVMBuildSelect(b, operands[0], operands[1], operands[2], "");
    case LLVMExtractElement:
        return LLVMBuildExtractElement(b, operands[0], operands[1], "");
    case LLVMInsertElement:
        return LLVMBuildInsertElement(b, operands[0], operands[1], operands[2], "");
    case LLVMCall:
        return LLVMBuildCall2(b, signature, (Ref)in->extra, operands, (unsigned)count, "");
    default:
        if (in->extra)
            return LLVMBuildCast(b, (LLVMOpcode)in->code, operands[0], (LLVMTypeRef)in->extra, "");
        Ref result = LLVMBuildBinOp(b, (LLVMOpcode)in->code, operands[0], operands[1], "");
        if (in->detail && LLVMIsAInstruction(result))
            LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
        return result;
    }
}

int emit_depth(const Emitter *e, Ref value)
{
    const Scope *scope = scope_of(e, value);
    return scope ? scope->depth : 0;
}

/* The outermost loop that an instruction whose operands lie this deep can go ahead of, or NULL. */
static const Scope *loop_to_leave(const Emitter *e, int depth)
{
    const Scope *loop = NULL;
    for (const Scope *scope = e->scope; scope->depth > depth && scope->kind != IN_RARE_PATH;
         scope = scope->parent)
        loop = scope->kind == IN_LOOP ? scope : loop;
    return loop;
}

static Ref number(Emitter *e, Instruction in, int count, LLVMTypeRef signature)
{
    /* Predicate registers are few, and a comparison is cheap. */
    bool compares = in.code == LLVMICmp || in.code == LLVMFCmp;
    in.leaves_loops = !compares || e->hoists_comparisons;
    void **slot =
        map_slot(arena_of(e), &e->known, &in, offsetof(Instruction, operands) + sizeof(Ref) * count);
    if (*slot && emit_is_visible(e, *slot))
        return *slot;
    int depth = 0;
    for (int i = 0; i < count && depth < e->scope->depth; i++)
        depth = max_int(depth, emit_depth(e, in.operands[i]));
    const Scope *loop = in.leaves_loops ? loop_to_leave(e, depth) : NULL;
    if (!loop)
        return *slot = build_instruction(e, &in, count, signature);
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_of(e));
    LLVMMetadataRef location = LLVMGetCurrentDebugLocation2(builder_of(e));
    LLVMPositionBuilder(builder_of(e), loop->before, LLVMGetBasicBlockTerminator(loop->before));
    *slot = build_instruction(e, &in, count, signature);
    LLVMPositionBuilderAtEnd(builder_of(e), here);
    LLVMSetCurrentDebugLocation2(builder_of(e), location);
    return *slot;
}

/* ---- Integers ---- */

Ref emit_constant(LLVMTypeRef type, int64_t value)
{
    unsigned width = LLVMGetIntTypeWidth(type);
    return LLVMConstInt(type, (uint64_t)value & ~UINT64_C(0) >> (64 - width), false);
}

Ref emit_i32(const Emitter *e, int64_t value)
{
    return emit_constant(e->i32, value);
}

Ref emit_bool(const Emitter *e, bool value)
{
    return emit_constant(e->i1, value);
}

bool emit_is_constant(Ref value, int64_t constant)
{
    return LLVMIsAConstantInt(value) && value == emit_constant(LLVMTypeOf(value), constant);
}

Ref emit_split(Ref value, int64_t *constant)
{
    *constant = 0;
    if (LLVMGetInstructionOpcode(value) != LLVMAdd || !LLVMIsAConstantInt(LLVMGetOperand(value, 1)))
        return value;
    *constant = LLVMConstIntGetSExtValue(LLVMGetOperand(value, 1));
    return LLVMGetOperand(value, 0);
}

static uint64_t all_bits(Ref value)
{
    return ~UINT64_C(0) >> (64 - LLVMGetIntTypeWidth(LLVMTypeOf(value)));
}

/* The table holds the bits that are known to be clear, so that a missing entry means none. */
uint64_t emit_possible_bits(const Emitter *e, Ref value)
{
    if (LLVMIsAConstantInt(value))
        return LLVMConstIntGetZExtValue(value);
    const uint64_t *clear = map_get(&e->bits, &value, sizeof value);
    return all_bits(value) & ~(clear ? *clear : 0);
}

void emit_assume_bits(Emitter *e, Ref value, uint64_t bits)
{
    if (LLVMIsConstant(value) || !(all_bits(value) & ~bits))
        return;
    void **slot = map_slot(arena_of(e), &e->bits, &value, sizeof value);
    if (!*slot)
        *slot = NEW(arena_of(e), uint64_t);
    *(uint64_t *)*slot |= ~bits;
}

static uint64_t from_bit(int bit)
{
    return bit < 64 ? ~UINT64_C(0) << bit : 0;
}

static uint64_t result_bits(const Emitter *e, LLVMOpcode code, Ref x, Ref y)
{
    uint64_t a = emit_possible_bits(e, x), b = emit_possible_bits(e, y);
    bool constant = LLVMIsAConstantInt(y) != NULL;
    switch (code) {
    case LLVMAnd:
        return a & b;
    case LLVMOr:
    case LLVMXor:
        return a | b;
    case LLVMAdd:
        return a & b ? (a | b) | from_bit(trailing_zeros((int64_t)(a & b))) : a | b;
    case LLVMMul:
        return constant && is_power_of_two((int64_t)b)
                   ? a * b
                   : from_bit(trailing_zeros((int64_t)a) + trailing_zeros((int64_t)b));
    case LLVMLShr:
        return constant ? a >> b : ~UINT64_C(0);
    default:
        return ~UINT64_C(0);
    }
}

static Ref plain_binary(Emitter *e, LLVMOpcode code, Ref x, Ref y)
{
    Ref result = number(e, (Instruction){code, .operands = {x, y}}, 2, NULL);
    emit_assume_bits(e, result, result_bits(e, code, x, y));
    return result;
}

/* If x is something plus a constant that carries into none of `bits`, that something; else NULL. */
static Ref split_disjoint(const Emitter *e, Ref x, uint64_t bits, int64_t *constant)
{
    Ref rest = emit_split(x, constant);
    return *constant > 0 && !(emit_possible_bits(e, rest) & (uint64_t)*constant & bits) ? rest : NULL;
}

static Ref with_constant(Emitter *e, LLVMOpcode code, Ref x, Ref y)
{
    uint64_t c = LLVMConstIntGetZExtValue(y), bits = emit_possible_bits(e, x);
    unsigned width = LLVMGetIntTypeWidth(LLVMTypeOf(x));
    int64_t inner;
    Ref rest;
    switch (code) {
    case LLVMSub:
        return emit_with(e, LLVMAdd, x, (int64_t)-c);
    case LLVMAdd:
        rest = emit_split(x, &inner);
        return inner ? emit_with(e, LLVMAdd, rest, (int64_t)((uint64_t)inner + c)) : c ? NULL : x;
    case LLVMShl:
        return emit_with(e, LLVMMul, x, c < width ? (int64_t)(UINT64_C(1) << c) : 0);
    case LLVMMul:
        rest = emit_split(x, &inner);
        if (c <= 1)
            return c ? x : y;
        return inner ? emit_with(e, LLVMAdd, emit_binary(e, code, rest, y), (int64_t)((uint64_t)inner * c))
                     : NULL;
    case LLVMUDiv:
    case LLVMURem:
        if (is_power_of_two((int64_t)c))
            return code == LLVMUDiv ? emit_with(e, LLVMLShr, x, log2_ceil((int64_t)c))
                                    : emit_with(e, LLVMAnd, x, (int64_t)c - 1);
        return c ? NULL : x;
    case LLVMSDiv:
    case LLVMSRem:
        if (c == all_bits(x)) /* LLVM would fold the least integer over -1 to poison */
            return emit_with(e, LLVMMul, x, code == LLVMSDiv ? -1 : 0);
        return c ? NULL : x;
    case LLVMAnd:
        if (!(bits & c) || !(bits & ~c))
            return bits & c ? x : emit_constant(LLVMTypeOf(x), 0);
        rest = c & (c + 1) ? NULL : split_disjoint(e, x, c, &inner);
        return rest ? emit_with(e, LLVMAdd, emit_binary(e, code, rest, y), inner & (int64_t)c) : NULL;
    case LLVMLShr:
    case LLVMAShr:
        if (c == 0 || c >= width)
            return x;
        rest = split_disjoint(e, x, ~UINT64_C(0), &inner);
        return rest ? emit_with(e, LLVMAdd, emit_binary(e, code, rest, y), inner >> c) : NULL;
    case LLVMOr:
        return c == 0 ? x : c == all_bits(x) ? y : NULL;
    case LLVMXor:
        return c ? NULL : x;
    default:
        return NULL;
    }
}

Ref emit_binary(Emitter *e, LLVMOpcode code, Ref x, Ref y)
{
    bool commutes =
        code == LLVMAdd || code == LLVMMul || code == LLVMAnd || code == LLVMOr || code == LLVMXor;
    if (commutes && LLVMIsAConstantInt(x) && !LLVMIsAConstantInt(y))
        return emit_binary(e, code, y, x);
    if (x == y && (code == LLVMAnd || code == LLVMOr))
        return x;
    if (LLVMIsAConstantInt(y)) {
        Ref simpler = with_constant(e, code, x, y);
        return simpler ? simpler : plain_binary(e, code, x, y);
    }
    /* Conditions that a loop does not change are joined first, so that they leave it together. */
    if (code == LLVMAnd && e->hoists_comparisons && LLVMTypeOf(x) == e->i1) {
        if (emit_depth(e, x) > emit_depth(e, y))
            return emit_binary(e, code, y, x);
        if (LLVMGetInstructionOpcode(y) == LLVMAnd && emit_depth(e, x) < emit_depth(e, y) &&
            emit_depth(e, LLVMGetOperand(y, 0)) < emit_depth(e, y))
            return plain_binary(e, code, emit_binary(e, code, LLVMGetOperand(y, 0), x), LLVMGetOperand(y, 1));
    }
    if (code != LLVMAdd && code != LLVMSub)
        return plain_binary(e, code, x, y);
    int64_t p, q;
    x = emit_split(x, &p);
    y = emit_split(y, &q);
    uint64_t constant = code == LLVMAdd ? (uint64_t)p + (uint64_t)q : (uint64_t)p - (uint64_t)q;
    return emit_with(e, LLVMAdd, plain_binary(e, code, x, y), (int64_t)constant);
}

Ref emit_with(Emitter *e, LLVMOpcode code, Ref x, int64_t y)
{
    return emit_binary(e, code, x, emit_constant(LLVMTypeOf(x), y));
}

Ref emit_not(Emitter *e, Ref x)
{
    return emit_with(e, LLVMXor, x, -1);
}

/* A thread's index plus a constant may lie wholly on one side of a constant bound. */
static Ref decide_less(Emitter *e, Ref x, int64_t bound)
{
    int64_t least;
    uint64_t spread = emit_possible_bits(e, emit_split(x, &least)), most = all_bits(x) >> 1;
    if (least < 0 || spread > most - (uint64_t)least || (least < bound && least + (int64_t)spread >= bound))
        return NULL;
    return emit_bool(e, least < bound);
}

Ref emit_compare(Emitter *e, LLVMIntPredicate predicate, Ref x, Ref y)
{
    Ref decided = predicate == LLVMIntSLT && LLVMIsAConstantInt(y) && !LLVMIsConstant(x)
                      ? decide_less(e, x, LLVMConstIntGetSExtValue(y))
                      : NULL;
    if (decided)
        return decided;
    return number(e, (Instruction){LLVMICmp, predicate, .operands = {x, y}}, 2, NULL);
}

/* ---- The rest ---- */

Ref emit_float(Emitter *e, LLVMOpcode code, Ref x, Ref y, bool exact)
{
    return number(e, (Instruction){code, !exact, .operands = {x, y}}, 2, NULL);
}

Ref emit_compare_floats(Emitter *e, LLVMRealPredicate predicate, Ref x, Ref y)
{
    return number(e, (Instruction){LLVMFCmp, predicate, .operands = {x, y}}, 2, NULL);
}

/* The same condition, as far out of the loops as it can be. */
static Ref hoisted(Emitter *e, Ref condition, int budget)
{
    LLVMOpcode code = LLVMGetInstructionOpcode(condition);
    bool joins = code == LLVMAnd || code == LLVMOr || code == LLVMXor;
    if ((code != LLVMICmp && !joins) || !budget)
        return condition;
    Instruction in = {code, joins ? 0 : LLVMGetICmpPredicate(condition),
                      .operands = {LLVMGetOperand(condition, 0), LLVMGetOperand(condition, 1)}};
    for (int i = 0; i < 2 && joins; i++)
        in.operands[i] = hoisted(e, in.operands[i], budget - 1);
    bool was = e->hoists_comparisons;
    e->hoists_comparisons = true;
    condition = number(e, in, 2, NULL);
    e->hoists_comparisons = was;
    return condition;
}

Ref emit_select(Emitter *e, Ref condition, Ref x, Ref y)
{
    if (LLVMIsAConstantInt(condition) || x == y)
        return emit_is_constant(condition, 0) ? y : x;
    /* A choice that can leave a loop takes its comparison along, and so frees all that is computed from it.
     */
    if (!(LLVMIsConstant(x) && LLVMIsConstant(y)) &&
        loop_to_leave(e, max_int(emit_depth(e, x), emit_depth(e, y)))) {
        Ref outer = hoisted(e, condition, 4);
        condition = emit_depth(e, outer) < emit_depth(e, condition) ? outer : condition;
    }
    return number(e, (Instruction){LLVMSelect, .operands = {condition, x, y}}, 3, NULL);
}

Ref emit_cast(Emitter *e, LLVMOpcode code, Ref x, LLVMTypeRef type)
{
    if (LLVMTypeOf(x) == type)
        return x;
    if (code == LLVMBitCast && LLVMGetInstructionOpcode(x) == LLVMBitCast)
        return emit_cast(e, code, LLVMGetOperand(x, 0), type);
    bool extends = code == LLVMSExt || code == LLVMZExt;
    int64_t constant;
    Ref rest = extends ? split_disjoint(e, x, ~UINT64_C(0), &constant) : NULL;
    if (rest)
        return emit_with(e, LLVMAdd, emit_cast(e, code, rest, type), constant);
    Ref result = number(e, (Instruction){code, .extra = type, .operands = {x}}, 1, NULL);
    if (extends)
        emit_assume_bits(e, result, emit_possible_bits(e, x) | (code == LLVMSExt ? ~all_bits(x) : 0));
    return result;
}

Ref emit_pure_call(Emitter *e, LLVMTypeRef signature, Ref callee, Ref *arguments, int count)
{
    assert(count <= MOST_OPERANDS);
    Instruction call = {LLVMCall, .extra = callee};
    for (int i = 0; i < count; i++)
        call.operands[i] = arguments[i];
    return number(e, call, count, signature);
}

Ref emit_intrinsic(Emitter *e, const char *name, Ref *arguments, int count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMTypeRef type = count ? LLVMTypeOf(arguments[0]) : NULL;
    Ref callee =
        LLVMGetIntrinsicDeclaration(e->unit->module, id, &type, LLVMIntrinsicIsOverloaded(id) ? 1 : 0);
    return emit_pure_call(e, LLVMGlobalGetValueType(callee), callee, arguments, count);
}

Ref emit_special(Emitter *e, const char *name, int axis)
{
    return emit_intrinsic(e, arena_format(arena_of(e), "llvm.nvvm.read.ptx.sreg.%s.%c", name, 'x' + axis),
                          NULL, 0);
}

Ref emit_extract(Emitter *e, Ref vector, int index)
{
    return number(e, (Instruction){LLVMExtractElement, .operands = {vector, emit_i32(e, index)}}, 2, NULL);
}

Ref emit_vector(Emitter *e, const Ref *elements, int count)
{
    Ref vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements[0]), (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = number(
            e, (Instruction){LLVMInsertElement, .operands = {vector, elements[i], emit_i32(e, i)}}, 3, NULL);
    return vector;
}
