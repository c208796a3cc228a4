/* Loads, stores and atomics. Neighbouring elements move as one vector; a stride that only the running kernel
 * knows is tested for that. A mask that the CPU cannot apply becomes a short loop over the live lanes. */
#include "cpu/emit.h"
#include "ir/soft_float.h"

#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

/* ---- Addresses ---- */

static int element_size(Emitter *e, LLVMTypeRef element)
{
    return (int)LLVMABISizeOfType(LLVMGetModuleDataLayout(e->unit->module), element);
}

static LLVMValueRef lane_address(Emitter *e, Addresses at, LLVMValueRef lane)
{
    return code_offset(e, at.element, at.first, code_binary(e, LLVMMul, lane, at.stride));
}

/* A vector of pointers, or the one that all lanes share. */
static LLVMValueRef all_addresses(Emitter *e, Addresses at)
{
    if (at.each || e->window.lanes == 1 || code_equals(at.stride, 0))
        return at.each ? at.each : at.first;
    return lane_address(e, at, code_steps(e->i64, e->window.lanes, 0, 1));
}

/* Stack memory with room for any vector. */
static LLVMValueRef spare(Emitter *e, int which)
{
    if (!e->spare[which])
        e->spare[which] = code_variable(e, LLVMArrayType2(e->i64, MOST_LANES));
    return e->spare[which];
}

/* One of LLVM's masked intrinsics; a store has no result, and a load's `value` fills the masked lanes. */
static LLVMValueRef masked(Emitter *e, const char *name, bool stores, LLVMValueRef address, LLVMValueRef mask,
                           LLVMValueRef value)
{
    LLVMValueRef arguments[4];
    int count = 0, alignment = element_size(e, code_element(value));
    if (stores)
        arguments[count++] = value;
    arguments[count++] = address;
    if (LLVM_VERSION_MAJOR < 22)
        arguments[count++] = LLVMConstInt(e->i32, alignment, false);
    arguments[count++] = code_spread(e, mask ? mask : LLVMConstAllOnes(e->i1), code_lanes(value));
    if (!stores)
        arguments[count++] = value;
    LLVMTypeRef types[] = {LLVMTypeOf(value), LLVMTypeOf(address)};
    LLVMValueRef call = code_overloaded(e, name, 2, types, count, arguments);
    LLVMAddCallSiteAttribute(call, 1 + stores, unit_attribute(e->unit, "align", alignment));
    return call;
}

static bool can_mask(Emitter *e, Addresses at)
{
    bool wide_registers = e->target->vector_bytes == 64;
    return e->target->has_masked_access && code_equals(at.stride, 1) && e->window.lanes >= 4 &&
           (wide_registers || element_size(e, at.element) >= 4);
}

/* Copies the live lanes between memory and a vector, which is returned. */
static LLVMValueRef move_live_lanes(Emitter *e, Addresses at, LLVMValueRef mask, LLVMValueRef vector,
                                    bool stores)
{
    int lanes = e->window.lanes;
    LLVMValueRef packed = LLVMBuildBitCast(e->builder, code_spread(e, mask, lanes),
                                           LLVMIntTypeInContext(e->unit->llvm, lanes), "");
    LLVMValueRef pending = code_variable(e, e->i64);
    code_store(e, code_resize(e, packed, e->i64, false), pending);
    code_store(e, vector, spare(e, 0));
    if (at.each)
        code_store(e, at.each, spare(e, 1));
    LLVMBasicBlockRef head = code_block(e, "lanes");
    code_jump(e, head, head);
    LLVMValueRef bits = code_read(e, pending);
    LLVMBasicBlockRef done = code_when(e, code_compare(e, LLVMIntNE, bits, code_i64(e, 0)), "lane");
    LLVMValueRef lane = code_intrinsic(e, "llvm.cttz", 2, (LLVMValueRef[]){bits, LLVMConstAllOnes(e->i1)});
    LLVMValueRef slot = code_offset(e, at.element, spare(e, 0), lane);
    LLVMValueRef address = at.each ? code_load(e, e->pointer, code_offset(e, e->pointer, spare(e, 1), lane))
                                   : lane_address(e, at, lane);
    code_store(e, code_load(e, at.element, stores ? slot : address), stores ? address : slot);
    code_store(e, code_binary(e, LLVMAnd, bits, code_binary(e, LLVMSub, bits, code_i64(e, 1))), pending);
    code_jump(e, head, done);
    return stores ? NULL : code_load(e, LLVMTypeOf(vector), spare(e, 0));
}

static bool is_one_element(Emitter *e, Addresses at, LLVMValueRef mask)
{
    return !at.each && (e->window.lanes == 1 || code_equals(at.stride, 0)) &&
           (!mask || code_lanes(mask) == 1);
}

/* ---- Reading ---- */

static LLVMValueRef read_strided(Emitter *e, Addresses at)
{
    LLVMValueRef vector = LLVMGetPoison(code_vector(at.element, e->window.lanes)), address = at.first;
    for (int lane = 0; lane < e->window.lanes; lane++) {
        vector = LLVMBuildInsertElement(e->builder, vector, code_load(e, at.element, address),
                                        code_i64(e, lane), "");
        address = code_offset(e, at.element, address, at.stride);
    }
    return vector;
}

static LLVMValueRef read_all(Emitter *e, Addresses at)
{
    LLVMTypeRef type = code_vector(at.element, e->window.lanes);
    if (at.each)
        return masked(e, "llvm.masked.gather", false, at.each, NULL, LLVMGetPoison(type));
    if (LLVMIsConstant(at.stride))
        return code_equals(at.stride, 1) ? code_load(e, type, at.first) : read_strided(e, at);
    LLVMValueRef result = code_variable(e, type);
    LLVMBasicBlockRef apart = code_when(e, code_compare(e, LLVMIntEQ, at.stride, code_i64(e, 1)), "adjacent");
    LLVMBasicBlockRef done = code_block(e, "");
    code_store(e, code_load(e, type, at.first), result);
    code_jump(e, done, apart);
    code_store(e, read_strided(e, at), result);
    code_jump(e, done, done);
    return code_read(e, result);
}

LLVMValueRef memory_read(Emitter *e, Addresses at, LLVMValueRef mask, LLVMValueRef other)
{
    if (is_one_element(e, at, mask)) {
        LLVMValueRef address = mask ? code_select(e, mask, at.first, spare(e, 0)) : at.first;
        return code_select(e, mask, code_load(e, at.element, address), other);
    }
    if (!mask)
        return read_all(e, at);
    other = code_spread(e, other, e->window.lanes);
    return can_mask(e, at) ? masked(e, "llvm.masked.load", false, at.first, mask, other)
                           : move_live_lanes(e, at, mask, other, false);
}

/* ---- Writing ---- */

static void write_strided(Emitter *e, Addresses at, LLVMValueRef vector)
{
    LLVMValueRef address = at.first;
    for (int lane = 0; lane < e->window.lanes; lane++) {
        code_store(e, code_shuffle(e, vector, NULL, 1, lane, 0), address);
        address = code_offset(e, at.element, address, at.stride);
    }
}

static void write_adjacent(Emitter *e, Addresses at, LLVMValueRef vector)
{
    if (!at.bypass) {
        code_store(e, vector, at.first);
        return;
    }
    LLVMBasicBlockRef cached = code_when(e, at.bypass, "bypass"), done = code_block(e, "");
    LLVMContextRef llvm = e->unit->llvm;
    LLVMValueRef store = code_store(e, vector, at.first);
    LLVMMetadataRef one = LLVMValueAsMetadata(LLVMConstInt(e->i32, 1, false));
    LLVMSetAlignment(store, BYPASS_ALIGNMENT);
    LLVMSetMetadata(store, LLVMGetMDKindIDInContext(llvm, "nontemporal", strlen("nontemporal")),
                    LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, &one, 1)));
    code_jump(e, done, cached);
    code_store(e, vector, at.first);
    code_jump(e, done, done);
}

static void write_all(Emitter *e, Addresses at, LLVMValueRef vector)
{
    if (at.each) {
        masked(e, "llvm.masked.scatter", true, at.each, NULL, vector);
    } else if (code_equals(at.stride, 1)) {
        write_adjacent(e, at, vector);
    } else if (LLVMIsConstant(at.stride)) {
        write_strided(e, at, vector);
    } else {
        LLVMBasicBlockRef apart =
            code_when(e, code_compare(e, LLVMIntEQ, at.stride, code_i64(e, 1)), "adjacent");
        LLVMBasicBlockRef done = code_block(e, "");
        code_store(e, vector, at.first);
        code_jump(e, done, apart);
        write_strided(e, at, vector);
        code_jump(e, done, done);
    }
}

void memory_write(Emitter *e, Addresses at, LLVMValueRef mask, LLVMValueRef value)
{
    if (is_one_element(e, at, mask) && code_lanes(value) == 1) {
        code_store(e, value, mask ? code_select(e, mask, at.first, spare(e, 0)) : at.first);
        return;
    }
    value = code_spread(e, value, e->window.lanes);
    if (!mask)
        write_all(e, at, value);
    else if (can_mask(e, at))
        masked(e, "llvm.masked.store", true, at.first, mask, value);
    else
        move_live_lanes(e, at, mask, value, true);
}

/* ---- The IR's accesses ---- */

static Addresses addresses_of(Emitter *e, const Op *op, const Index *index)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    LLVMTypeRef element = code_type(e, pointer->type->pointee);
    Route route = e->routes[op->id];
    if (route.origin) {
        Addresses at = {
            .element = element, .first = route.origin, .stride = route.stride, .bypass = route.bypass};
        at.first = lane_address(e, at, e->window.position);
        return at;
    }
    LLVMValueRef pointers = evaluate(e, pointer, index);
    return code_lanes(pointers) == 1
               ? (Addresses){.element = element, .first = pointers, .stride = code_i64(e, 0)}
               : (Addresses){.element = element, .each = pointers};
}

Access access_prepare(Emitter *e, const Op *op, const Index *index)
{
    LLVMValueRef mask = code_both(e, evaluate(e, op->operands[ACCESS_MASK], index), e->window.valid);
    if (code_equals(mask, 0))
        return (Access){0};
    Access access = {.at = addresses_of(e, op, index), .mask = code_equals(mask, 1) ? NULL : mask};
    access.value = evaluate(e, op->operands[ACCESS_VALUE], index);
    if (e->extents)
        emit_bounds_check(e, op, index, all_addresses(e, access.at), access.mask);
    return access;
}

LLVMValueRef emit_load(Emitter *e, const Op *op, const Index *index)
{
    Access access = access_prepare(e, op, index);
    if (!access.value)
        return evaluate(e, op->operands[ACCESS_OTHER], index);
    if (!(op->attr.flags & FLAG_VOLATILE))
        return memory_read(e, access.at, access.mask, access.value);
    /* It is there to see what another program wrote, and then what that one wrote before. */
    LLVMValueRef load =
        code_load(e, access.at.element, code_select(e, access.mask, access.at.first, spare(e, 0)));
    LLVMSetVolatile(load, true);
    LLVMSetOrdering(load, LLVMAtomicOrderingAcquire);
    return code_select(e, access.mask, load, access.value);
}

void emit_store(Emitter *e, Access access)
{
    if (access.value)
        memory_write(e, access.at, access.mask, access.value);
}

/* ---- Atomics ---- */

static LLVMAtomicOrdering ordering_of(const Op *op)
{
    static const LLVMAtomicOrdering orderings[] = {[ORDER_RELAXED] = LLVMAtomicOrderingMonotonic,
                                                   [ORDER_ACQUIRE] = LLVMAtomicOrderingAcquire,
                                                   [ORDER_RELEASE] = LLVMAtomicOrderingRelease,
                                                   [ORDER_ACQ_REL] = LLVMAtomicOrderingAcquireRelease};
    return orderings[op->attr.ordering];
}

/* Compares bits, and returns those that were there. */
static LLVMValueRef compare_and_swap(Emitter *e, const Op *op, LLVMValueRef address, LLVMValueRef expected,
                                     LLVMValueRef value)
{
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef bits = LLVMIntTypeInContext(e->unit->llvm, 8 * element_size(e, LLVMTypeOf(value)));
    bool acquires = op->attr.ordering == ORDER_ACQUIRE || op->attr.ordering == ORDER_ACQ_REL;
    expected = LLVMBuildBitCast(b, expected, bits, "");
    LLVMValueRef pair =
        LLVMBuildAtomicCmpXchg(b, address, expected, LLVMBuildBitCast(b, value, bits, ""), ordering_of(op),
                               acquires ? LLVMAtomicOrderingAcquire : LLVMAtomicOrderingMonotonic, false);
    return LLVMBuildBitCast(b, LLVMBuildExtractValue(b, pair, 0, ""), LLVMTypeOf(value), "");
}

/* x + y in fp16 or bf16, by way of a scrap of IR, which knows how to round. */
static LLVMValueRef add_narrow(Emitter *e, Scalar scalar, LLVMValueRef x, LLVMValueRef y)
{
    unsigned soft = e->target->has_half_casts ? SOFT_BF16 : SOFT_BF16 | SOFT_FP16;
    Builder b;
    builder_init(&b, e->context, "add", NULL);
    Value *terms[2];
    for (int i = 0; i < 2; i++) {
        Value *argument = region_add_argument(&b, b.region, type_scalar(e->context, scalar));
        terms[i] = build_soft_cast(&b, argument, SCALAR_F32, 0, soft);
    }
    region_add_yield(&b, b.region,
                     build_soft_cast(&b, build_binary(&b, OP_ADD, terms[0], terms[1]), scalar, 0, soft));
    LLVMValueRef *scalars = e->scalars;
    e->scalars = NEW_ARRAY(&e->context->arena, LLVMValueRef, b.function->value_count);
    emit_combiner(e, b.region, &x, &y);
    e->scalars = scalars;
    return x;
}

static LLVMValueRef add_narrow_atomically(Emitter *e, const Op *op, LLVMValueRef address, LLVMValueRef value)
{
    LLVMValueRef seen = code_variable(e, LLVMTypeOf(value));
    LLVMValueRef first = code_load(e, LLVMTypeOf(value), address);
    LLVMSetOrdering(first, LLVMAtomicOrderingMonotonic);
    code_store(e, first, seen);
    LLVMBasicBlockRef attempt = code_block(e, "attempt");
    code_jump(e, attempt, attempt);
    LLVMValueRef old = code_read(e, seen), sum = add_narrow(e, op->results[0]->type->scalar, old, value);
    LLVMValueRef found = compare_and_swap(e, op, address, old, sum);
    code_store(e, found, seen);
    LLVMBasicBlockRef done = code_when(e, code_compare(e, LLVMIntNE, found, old), "retry");
    code_jump(e, attempt, done);
    return old;
}

static LLVMAtomicRMWBinOp operation_of(Atomic atomic, Scalar scalar)
{
    bool is_signed = scalar_is_signed(scalar);
    /* clang-format off */
    switch (atomic) {
    case ATOMIC_ADD: return scalar_is_float(scalar) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    case ATOMIC_MIN: return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    case ATOMIC_MAX: return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    case ATOMIC_AND: return LLVMAtomicRMWBinOpAnd;
    case ATOMIC_OR: return LLVMAtomicRMWBinOpOr;
    case ATOMIC_XOR: return LLVMAtomicRMWBinOpXor;
    default: return LLVMAtomicRMWBinOpXchg;
    }
    /* clang-format on */
}

static LLVMValueRef load_or_store(Emitter *e, const Op *op, Access access)
{
    bool loads = op->attr.atomic == ATOMIC_LOAD;
    LLVMValueRef made = loads ? LLVMBuildLoad2(e->builder, LLVMTypeOf(access.value), access.at.first, "")
                              : LLVMBuildStore(e->builder, access.value, access.at.first);
    LLVMSetOrdering(made, ordering_of(op));
    return loads ? made : access.value;
}

static LLVMValueRef update(Emitter *e, const Op *op, Access access, LLVMValueRef expected)
{
    Scalar scalar = op->results[0]->type->scalar;
    if (op->attr.atomic >= ATOMIC_LOAD)
        return load_or_store(e, op, access);
    if (op->attr.atomic == ATOMIC_CAS)
        return compare_and_swap(e, op, access.at.first, expected, access.value);
    if (op->attr.atomic == ATOMIC_ADD && scalar_is_float(scalar) && scalar_bits(scalar) < 32)
        return add_narrow_atomically(e, op, access.at.first, access.value);
    return LLVMBuildAtomicRMW(e->builder, operation_of(op->attr.atomic, scalar), access.at.first,
                              access.value, ordering_of(op), false);
}

LLVMValueRef emit_atomic(Emitter *e, const Op *op, const Index *index)
{
    LLVMValueRef zero = LLVMConstNull(code_type(e, op->results[0]->type->scalar));
    e->needs |= e->target->features & CPU_ARM_V8_2;
    Access access = access_prepare(e, op, index);
    if (!access.value)
        return zero;
    LLVMValueRef expected =
        op->attr.atomic == ATOMIC_CAS ? evaluate(e, op->operands[ACCESS_EXPECTED], index) : NULL;
    if (!access.mask)
        return update(e, op, access, expected);
    LLVMValueRef old = code_variable(e, LLVMTypeOf(zero));
    code_store(e, zero, old);
    LLVMBasicBlockRef done = code_when(e, access.mask, "atomic");
    code_store(e, update(e, op, access, expected), old);
    code_jump(e, done, done);
    return code_read(e, old);
}
