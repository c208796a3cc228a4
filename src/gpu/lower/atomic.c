/* Atomics. One thread performs each element's, and tells its copies the old value.
 *
 * An ordering speaks for the whole program. It becomes a barrier and a fence ahead of relaxed atomics, and a
 * fence and a barrier behind them, in place of a fence for each element. Where a thread makes one atomic,
 * that has the ordering itself, which is cheaper than a fence. */
#include "gpu/lower/lower.h"

static const char *scope_name(const Op *op)
{
    return op->attr.scope == SCOPE_CTA ? "cta" : op->attr.scope == SCOPE_SYSTEM ? "sys" : "gpu";
}

/* As in "add.noftz.v2.f16x2", for so many registers of `each` elements. */
static const char *operation_name(Lowering *l, const Op *op, int registers, int each)
{
    const char *vector = registers == 4 ? ".v4" : registers == 2 ? ".v2" : "";
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};
    Scalar scalar = op->results[0]->type->scalar;
    int bits = scalar_bits(scalar);
    Arena *arena = &l->context->arena;
    if (op->attr.atomic >= ATOMIC_AND)
        return arena_format(arena, "%s.b%d", names[op->attr.atomic], bits);
    if (scalar_is_float(scalar) && bits == 16)
        return arena_format(arena, "add.noftz%s.%s%s", vector, scalar == SCALAR_F16 ? "f16" : "bf16",
                            each == 2 ? "x2" : "");
    const char *kind = scalar_is_float(scalar)                                     ? "f"
                       : scalar_is_signed(scalar) && op->attr.atomic != ATOMIC_ADD ? "s"
                                                                                   : "u";
    return arena_format(arena, "%s%s.%s%d", names[op->attr.atomic], vector, kind, bits);
}

/* The instructions on narrow types are these: loads, stores, a 16-bit compare-and-swap, and sums of floats.
 */
static bool needs_retry_loop(const Lowering *l, const Op *op)
{
    Scalar scalar = op->results[0]->type->scalar;
    if (scalar_bits(scalar) >= 32 || op->attr.atomic >= ATOMIC_LOAD)
        return false;
    if (op->attr.atomic == ATOMIC_CAS)
        return scalar_bits(scalar) == 8;
    return op->attr.atomic != ATOMIC_ADD || !scalar_is_float(scalar) ||
           (scalar == SCALAR_BF16 && !target_has(l->spec->target, HAS_WIDE_ATOMICS));
}

/* What the operation makes of `old`. All are bits of the element's width. */
static Ref updated(Emitter *e, const Op *op, Ref old, Ref value, Ref expected)
{
    static const LLVMOpcode codes[] = {
        [ATOMIC_ADD] = LLVMAdd, [ATOMIC_AND] = LLVMAnd, [ATOMIC_OR] = LLVMOr, [ATOMIC_XOR] = LLVMXor};
    Scalar scalar = op->results[0]->type->scalar;
    Atomic atomic = op->attr.atomic;
    if (atomic == ATOMIC_EXCHANGE)
        return value;
    if (atomic == ATOMIC_CAS)
        return emit_select(e, emit_compare(e, LLVMIntEQ, old, expected), value, old);
    if (atomic == ATOMIC_MIN || atomic == ATOMIC_MAX) {
        Ref is_less = emit_compare(e, scalar_is_signed(scalar) ? LLVMIntSLT : LLVMIntULT, old, value);
        return atomic == ATOMIC_MIN ? emit_select(e, is_less, old, value)
                                    : emit_select(e, is_less, value, old);
    }
    if (!scalar_is_float(scalar))
        return emit_binary(e, codes[atomic], old, value);
    LLVMTypeRef type = emit_type(e, scalar);
    Ref sum = emit_float(e, LLVMFAdd, emit_cast(e, LLVMBitCast, old, type),
                         emit_cast(e, LLVMBitCast, value, type), true);
    return emit_cast(e, LLVMBitCast, sum, e->i16);
}

/* By compare-and-swap on 16 bits. For a byte those are the aligned pair, whose other byte is left as it is.
 */
static Ref retry(Lowering *l, const Op *op, Ref address, Ref live, Ref value, Ref expected)
{
    Emitter *e = l->e;
    bool is_byte = scalar_bits(op->results[0]->type->scalar) == 8;
    LLVMTypeRef bits = is_byte ? emit_type(e, SCALAR_I8) : e->i16;
    Ref shift = emit_constant(e->i16, 0);
    if (is_byte) {
        shift = emit_with(e, LLVMShl, emit_with(e, LLVMAnd, emit_cast(e, LLVMTrunc, address, e->i16), 1), 3);
        address = emit_with(e, LLVMAnd, address, -2);
    }
    value = emit_cast(e, LLVMTrunc, value, bits);
    expected = expected ? emit_cast(e, LLVMTrunc, expected, bits) : NULL;
    Ref seen = emit_constant(e->i16, 0);
    Loop loop = emit_loop(e, live, &seen, 1, IN_RARE_PATH);
    Ref guess = seen, old = emit_cast(e, LLVMTrunc, emit_binary(e, LLVMLShr, guess, shift), bits);
    Ref change =
        emit_cast(e, LLVMZExt, emit_binary(e, LLVMXor, old, updated(e, op, old, value, expected)), e->i16);
    seen = ptx_value(e, e->i16, "atom.relaxed.%s.global.cas.b16 $0, %a, %v, %v;", scope_name(op), address,
                     guess, emit_binary(e, LLVMXor, guess, emit_binary(e, LLVMShl, change, shift)));
    emit_end_loop(e, &loop, emit_compare(e, LLVMIntNE, seen, guess), &seen);
    return emit_binary(e, LLVMLShr, seen, shift);
}

static Words operand_words(Lowering *l, Value *value, const Layout *layout, const Bits *vector,
                           uint32_t index)
{
    Ref elements[MOST_PACKED];
    for (uint32_t i = 0; i < 1u << vector->count; i++)
        elements[i] = lower_element(l, value, layout, index | bits_spell(vector, i));
    return words_pack(l->e, value->type->scalar, elements, 1 << vector->count);
}

/* The vector that one instruction adds; only where the old values are not wanted. */
static Bits atomic_vector(const Lowering *l, const Op *op, uint32_t registers, bool used)
{
    Scalar scalar = op->results[0]->type->scalar;
    Bits vector = contiguity_vector(l->layouts.facts, op, registers);
    if (used || op->attr.atomic != ATOMIC_ADD || !scalar_is_float(scalar) || scalar == SCALAR_F64 ||
        needs_retry_loop(l, op))
        vector.count = 0;
    if (!target_has(l->spec->target, HAS_WIDE_ATOMICS))
        vector.count = min_int(vector.count, scalar_bits(scalar) == 16);
    return vector;
}

static Ref apply(Lowering *l, const Op *op, const Layout *layout, const Bits *vector, uint32_t index,
                 Ref owner, bool used, const char *ordering)
{
    Emitter *e = l->e;
    Ref address = lower_element(l, op->operands[ACCESS_POINTER], layout, index), old;
    Ref live = emit_binary(e, LLVMAnd, owner, lower_element(l, op->operands[ACCESS_MASK], layout, index));
    Words words = operand_words(l, op->operands[ACCESS_VALUE], layout, vector, index);
    Words expected = op->attr.atomic == ATOMIC_CAS
                         ? operand_words(l, op->operands[ACCESS_EXPECTED], layout, vector, index)
                         : (Words){0};
    if (needs_retry_loop(l, op))
        return retry(l, op, address, live, words.word[0], expected.word[0]);
    if (op->attr.atomic == ATOMIC_STORE) {
        ptx_do(e, "%pst.%s.%s.global%s %a, %l;", live, ordering, scope_name(op), words.suffix, address,
               words.word, 1);
        return NULL;
    }
    bool loads = op->attr.atomic == ATOMIC_LOAD;
    const char *name = loads ? NULL : operation_name(l, op, words.count, (1 << vector->count) / words.count);
    if (!used && op->attr.atomic < ATOMIC_EXCHANGE) {
        ptx_do(e, "%pred.%s.%s.global.%s %a, %l;", live, ordering, scope_name(op), name, address, words.word,
               words.count);
        return NULL;
    }
    Ptx ptx = ptx_begin(e, words.type, 1);
    ptx_preset(&ptx, (Ref[]){emit_constant(words.type, 0)});
    if (loads) {
        ptx_append(&ptx, "%pld.%s.%s.global%s $0, %a;", live, ordering, scope_name(op), words.suffix,
                   address);
    } else {
        ptx_append(&ptx, "%patom.%s.%s.global.%s $0, %a, ", live, ordering, scope_name(op), name, address);
        if (expected.count)
            ptx_append(&ptx, "%l, ", expected.word, 1);
        ptx_append(&ptx, "%l;", words.word, 1);
    }
    ptx_end(&ptx, &old);
    return old;
}

static bool asks_to_acquire(const Op *op)
{
    return op->attr.ordering == ORDER_ACQUIRE || op->attr.ordering == ORDER_ACQ_REL;
}

/* Whether it can see another program's signal; with `unordered`, by a read that does not acquire. Only then
 * can it rely on an atomic whose result it does not use to acquire. */
static bool polls(const Lowering *l, const Region *region, bool unordered)
{
    EACH_OP(op, region) {
        if (op->code == OP_ATOMIC ? l->uses[op->results[0]->id] && !(unordered && asks_to_acquire(op))
                                  : op->result_count && op->attr.flags & FLAG_VOLATILE)
            return true;
        for (int i = 0; i < 2 && op->regions[i]; i++)
            if (polls(l, op->regions[i], unordered))
                return true;
    }
    return false;
}

void lower_atomic(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    Value *result = op->results[0];
    const Layout *layout = lower_home(l, result);
    bool used = l->uses[result->id] > 0;
    bool releases = op->attr.ordering == ORDER_RELEASE || op->attr.ordering == ORDER_ACQ_REL;
    bool acquires =
        asks_to_acquire(op) && (used || op->attr.atomic == ATOMIC_LOAD || polls(l, l->function->body, true));
    /* A sum of floats in a kernel that stores nothing and waits for nothing is no signal, unless it says so.
     */
    releases &= used || op->attr.ordering == ORDER_RELEASE || op->attr.atomic >= ATOMIC_EXCHANGE ||
                !scalar_is_float(result->type->scalar) || region_find(l->function->body, OP_STORE) ||
                polls(l, l->function->body, false);
    Ref owner = lower_is_first(l, layout_copies(layout, l->thread_bits));
    uint32_t registers = layout_registers(layout, result);
    Bits vector = atomic_vector(l, op, registers, used);
    uint32_t vectors = registers & ~bits_mask(&vector, vector.count);
    /* A reduction cannot acquire. */
    bool orders_itself = !registers && !needs_retry_loop(l, op) && (used || !acquires);
    static const char *const orderings[2][2] = {{"relaxed", "acquire"}, {"release", "acq_rel"}};
    const char *ordering = orderings[orders_itself && releases][orders_itself && acquires];
    bool all_are_here = !(op->attr.flags & FLAG_DIVERGENT);
    if (releases && all_are_here)
        hazards_release(&l->hazards);
    if (releases && !orders_itself)
        ptx_do(e, "%pfence.acq_rel.%s;", owner, scope_name(op));
    lower_touch_global(l, op, layout);

    Ref *olds = lower_new_block(l, registers);
    for (uint32_t v = 0; v < 1u << count_ones(vectors); v++) {
        Words old = {
            .count = 1,
            .word = {apply(l, op, layout, &vector, bits_deposit(v, vectors), owner, used, ordering)}};
        if (used)
            words_unpack(e, &old, result->type->scalar, &olds[v], 1);
    }
    if (acquires && !orders_itself)
        ptx_do(e, "%pfence.acq_rel.%s;", owner, scope_name(op));
    if (used)
        lower_define(l, result, lower_agree(l, result, layout, olds));
    bool told_other_warps = used && layout_copies(layout, l->thread_bits) >> LANE_BITS;
    if (acquires && !told_other_warps && all_are_here)
        hazards_barrier(&l->hazards);
}
