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

static bool needs_retry_loop(const Lowering *l, const Op *op)
{
    return op->results[0]->type->scalar == SCALAR_BF16 && op->attr.atomic == ATOMIC_ADD &&
           !target_has(l->spec->target, HAS_WIDE_ATOMICS);
}

/* A bf16 addition, by compare-and-swap. */
static Ref retry(Lowering *l, const Op *op, Ref address, Ref live, Ref value)
{
    Emitter *e = l->e;
    LLVMTypeRef type = emit_type(e, SCALAR_BF16);
    Ref seen = emit_constant(e->i16, 0);
    Loop loop = emit_loop(e, live, &seen, 1, IN_RARE_PATH);
    Ref expected = seen, old = emit_cast(e, LLVMBitCast, expected, type);
    Ref sum = emit_float(e, LLVMFAdd, old, emit_cast(e, LLVMBitCast, value, type), true);
    seen = ptx_value(e, e->i16, "atom.relaxed.%s.global.cas.b16 $0, %a, %v, %v;", scope_name(op), address,
                     expected, emit_cast(e, LLVMBitCast, sum, e->i16));
    emit_end_loop(e, &loop, emit_compare(e, LLVMIntNE, seen, expected), &seen);
    return seen;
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
    const char *name = operation_name(l, op, words.count, (1 << vector->count) / words.count);
    if (needs_retry_loop(l, op))
        return retry(l, op, address, live, words.word[0]);
    if (!used && op->attr.atomic < ATOMIC_EXCHANGE) {
        ptx_do(e, "%pred.%s.%s.global.%s %a, %l;", live, ordering, scope_name(op), name, address, words.word,
               words.count);
        return NULL;
    }
    Ptx ptx = ptx_begin(e, words.type, 1);
    ptx_preset(&ptx, (Ref[]){emit_constant(words.type, 0)});
    ptx_append(&ptx, "%patom.%s.%s.global.%s $0, %a, ", live, ordering, scope_name(op), name, address);
    if (op->attr.atomic == ATOMIC_CAS)
        ptx_append(&ptx, "%l, ", operand_words(l, op->operands[ACCESS_EXPECTED], layout, vector, index).word,
                   1);
    ptx_append(&ptx, "%l;", words.word, 1);
    ptx_end(&ptx, &old);
    return old;
}

static bool asks_to_acquire(const Op *op)
{
    return op->attr.ordering == ORDER_ACQUIRE || op->attr.ordering == ORDER_ACQ_REL;
}

/* Whether it can see another program's signal by a read that does not acquire. Only then can it rely on an
 * atomic whose result it does not use to acquire. */
static bool polls(const Lowering *l, const Region *region)
{
    EACH_OP(op, region) {
        if (op->code == OP_ATOMIC ? l->uses[op->results[0]->id] && !asks_to_acquire(op)
                                  : op->result_count && op->attr.flags & FLAG_VOLATILE)
            return true;
        for (int i = 0; i < 2 && op->regions[i]; i++)
            if (polls(l, op->regions[i]))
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
    bool acquires = asks_to_acquire(op) && (used || polls(l, l->function->body));
    /* A sum of floats in a kernel that stores nothing has nothing to release. */
    releases &= used || op->attr.atomic >= ATOMIC_EXCHANGE || !scalar_is_float(result->type->scalar) ||
                region_find(l->function->body, OP_STORE);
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
