/* Loads and stores of global memory, in vectors of up to 16 bytes.
 *
 * A vector is full (one access), dead (none), or ragged: a bound or a wrap falls inside it. Ragged vectors go
 * element by element, in a loop that is not unrolled and that most threads skip. */
#include "gpu/lower/access.h"

#include "ir/dependence.h"

#include <assert.h>

enum { MOST_RAGGED_VECTORS_LOG2 = 6 };

/* ---- What a vector is ---- */

/* Whether the steps of a value hold from one element to another, where that takes a test. */
static Ref is_regular(Lowering *l, Value *value, const Layout *layout, uint32_t first, uint32_t last)
{
    Emitter *e = l->e;
    Ref regular = emit_bool(e, true);
    const Op *op = value->op;
    if (!(facts_of(l, value)->tested & (first ^ last)))
        return regular;
    if (!is_rematerialised(l, value)) /* its operands may be out of reach */
        return emit_bool(e, false);
    if (contiguity_needs_test(l->layouts.facts, op)) {
        Value *x = op->code == OP_REALIGNED ? value : op->operands[0];
        Ref start = lower_element(l, x, layout, first);
        if (op->code == OP_DIV || op->code == OP_REM)
            regular = emit_compare(e, LLVMIntSGE, start, emit_constant(LLVMTypeOf(start), 0));
        else if (op->code == OP_CAST ||
                 bits_extract(first, axis_mask(&value->type->shape, op->attr.row_axis)) < op->attr.integer)
            regular = emit_compare(e, LLVMIntSLE, start, lower_element(l, x, layout, last));
    }
    Layout inner = lower_through(l, op, layout, &first);
    lower_through(l, op, layout, &last);
    for (int i = 0; i < op->operand_count; i++)
        regular = emit_binary(e, LLVMAnd, regular, is_regular(l, op->operands[i], &inner, first, last));
    return regular;
}

/* A comparison of a rising index with a bound. */
static Liveness between_ends(Lowering *l, Value *mask, const Layout *layout, uint32_t first, uint32_t last)
{
    Emitter *e = l->e;
    const Op *op = mask->op;
    int rising =
        !(first ^ last) || (first ^ last) & ~contiguity_constant(facts_of(l, op->operands[0])) ? 0 : 1;
    Value *index = op->operands[rising];
    const Contiguity *facts = facts_of(l, index);
    Ref at_first = lower_element(l, mask, layout, first), at_last = lower_element(l, mask, layout, last);
    Ref regular = is_regular(l, index, layout, first, last);
    int64_t span = 0;
    EACH_BIT(bit, first ^ last)
        span += facts->step[bit];
    bool may_overflow =
        facts->high - span < facts->low || (contiguity_alignment(facts, first ^ last) < log2_ceil(span + 1) &&
                                            (facts->low < -(1 << 30) || facts->high > 1 << 30));
    if (may_overflow)
        regular = emit_binary(e, LLVMAnd, regular,
                              emit_compare(e, scalar_is_signed(index->type->scalar) ? LLVMIntSLE : LLVMIntULE,
                                           lower_element(l, index, layout, first),
                                           lower_element(l, index, layout, last)));
    return (Liveness){emit_binary(e, LLVMAnd, rising ? at_first : at_last, regular),
                      emit_binary(e, LLVMOr, rising ? at_last : at_first, emit_not(e, regular))};
}

static Liveness liveness_of(Lowering *l, Value *mask, const Layout *layout, uint32_t first, uint32_t last)
{
    Emitter *e = l->e;
    const Op *op = mask->op;
    uint32_t moving = (first ^ last) & ~contiguity_constant(facts_of(l, mask));
    if (!moving) {
        Ref live = lower_element(l, mask, layout, first);
        return (Liveness){live, live};
    }
    if (is_rematerialised(l, mask) && (op->code == OP_LT || op->code == OP_LE))
        return between_ends(l, mask, layout, first, last);
    Liveness both = {emit_bool(e, true), emit_bool(e, true)};
    if (is_rematerialised(l, mask) &&
        (op->code == OP_AND || op->code == OP_OR || op_kind(op->code) == KIND_VIEW)) {
        Layout inner = lower_through(l, op, layout, &first);
        lower_through(l, op, layout, &last);
        for (int i = 0; i < op->operand_count; i++) {
            Liveness part = liveness_of(l, op->operands[i], &inner, first, last);
            LLVMOpcode joins = i && op->code == OP_OR ? LLVMOr : LLVMAnd;
            both = (Liveness){emit_binary(e, joins, both.all, part.all),
                              emit_binary(e, joins, both.any, part.any)};
        }
        return both;
    }
    both.any = emit_bool(e, false);
    for (uint32_t i = 0; i < 1u << count_ones(moving); i++) {
        Ref live = lower_element(l, mask, layout, first | bits_deposit(i, moving));
        both = (Liveness){emit_binary(e, LLVMAnd, both.all, live), emit_binary(e, LLVMOr, both.any, live)};
    }
    return both;
}

static Ref is_consecutive(Lowering *l, const Cut *cut, const Layout *layout, uint32_t index)
{
    Value *pointer = cut->op->operands[ACCESS_POINTER];
    Ref regular = is_regular(l, pointer, layout, index, index | cut->last);
    if (!contiguity_may_wrap_inside(l->layouts.facts, pointer, cut->last, cut->astray))
        return regular;
    Ref first = lower_element(l, pointer, layout, index);
    return emit_binary(
        l->e, LLVMAnd, regular,
        emit_compare(l->e, LLVMIntULT, first, lower_element(l, pointer, layout, index | cut->last)));
}

/* `all` says that it is full; `any` without `all`, that it is ragged. */
static Liveness vector_liveness(Lowering *l, const Cut *cut, const Layout *layout, uint32_t index)
{
    Liveness live = liveness_of(l, cut->op->operands[ACCESS_MASK], layout, index, index | cut->last);
    live.all = emit_binary(l->e, LLVMAnd, live.all, is_consecutive(l, cut, layout, index));
    return live;
}

static Ref is_ragged(Emitter *e, Liveness live)
{
    return live.all == live.any ? emit_bool(e, false)
                                : emit_binary(e, LLVMAnd, live.any, emit_not(e, live.all));
}

/* A wrap counts even in a dead vector: the test then does not change from iteration to iteration. */
Ref access_is_irregular(Lowering *l, const Cut *cut, uint32_t index)
{
    Liveness live = liveness_of(l, cut->op->operands[ACCESS_MASK], &cut->layout, index, index | cut->last);
    Ref regular = is_consecutive(l, cut, &cut->layout, index);
    return emit_binary(l->e, LLVMOr, is_ragged(l->e, live), emit_not(l->e, regular));
}

static Cut cut_along(Lowering *l, const Op *op, const Layout *layout, uint32_t allowed)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    Cut cut = {op, *layout, pointer->type->pointee, .registers = layout_registers(layout, pointer)};
    if (op->code == OP_ASYNC_COPY)
        cut.registers &= ~op->attr.buffer->constant;
    uint32_t same =
        op->code == OP_LOAD && !op_has_effects(op) ? contiguity_constant(facts_of(l, op->results[0])) : 0;
    Bits astray = contiguity_stray_vector(l->layouts.facts, op, cut.registers & allowed);
    cut.astray = astray.count > 0;
    cut.vector = cut.astray ? astray : contiguity_vector(l->layouts.facts, op, cut.registers & allowed);
    cut.last = bits_mask(&cut.vector, cut.vector.count);
    cut.vectors = cut.registers & ~cut.last & ~same;
    return cut;
}

Cut access_cut_whole(Lowering *l, const Op *op, const Layout *layout, uint32_t allowed)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    allowed &= contiguity_constant(facts_of(l, op->operands[ACCESS_MASK])) & ~facts_of(l, pointer)->tested;
    Cut cut = cut_along(l, op, layout, allowed);
    return contiguity_may_wrap_inside(l->layouts.facts, pointer, cut.last, cut.astray)
               ? cut_along(l, op, layout, 0)
               : cut;
}

Cut access_cut(Lowering *l, const Op *op, const Layout *layout, uint32_t allowed)
{
    Cut cut = cut_along(l, op, layout, allowed);
    return count_ones(cut.vectors) > MOST_RAGGED_VECTORS_LOG2 ? access_cut_whole(l, op, layout, allowed)
                                                              : cut;
}

void access_explain(Lowering *l, const Cut *cut, const char *verb)
{
    const Value *pointer = cut->op->operands[ACCESS_POINTER];
    int size = scalar_bytes(cut->scalar), bytes = size << cut->vector.count;
    bool is_edge = l->spec->has_peeled_rows && pointer->type->shape.rank &&
                   pointer->type->shape.dims[pointer->type->shape.rank - 1] <= 2 * WARP;
    if (!pointer->type->shape.rank || is_edge || !l->context->explain)
        return;
    const Contiguity *all = l->layouts.facts, *facts = &all[pointer->id];
    Bits order = contiguity_memory_order(all, pointer);
    const char *why = "";
    if (cut->astray)
        why = ", pieced together, since its address is not known to be aligned";
    else if (cut->last & (facts->tested | ~contiguity_constant(&all[cut->op->operands[ACCESS_MASK]->id])))
        why = ", with a test of each vector for a bound or a wrap inside it";
    else if (bytes == 16)
        why = "";
    else if (contiguity_vector(all, cut->op, index_mask(pointer)).count > cut->vector.count)
        why = ", since a thread holds no more consecutive elements";
    else if (contiguity_aligned_vector(all, cut->op, index_mask(pointer)).count > cut->vector.count)
        why = ", since its mask is no bound on the index";
    else if (cut->vector.count < order.count && facts->step[order.bit[cut->vector.count]] == bytes)
        why = ", since its address is not known to be more aligned";
    else
        why = ", since its elements are not known to be consecutive";
    explain_at(l->context, cut->op->location, "vector-width", "%s %d bytes at a time%s", verb, bytes, why);
}

/* ---- Instructions ---- */

static const char *qualifier(const Op *op)
{
    unsigned flags = op->attr.flags;
    if (flags & FLAG_VOLATILE)
        return ".volatile.global";
    if (flags & (FLAG_CACHE_GLOBAL | FLAG_CACHE_STREAMING))
        return flags & FLAG_CACHE_GLOBAL ? ".global.cg" : ".global.cs";
    if (flags & (FLAG_EVICT_FIRST | FLAG_EVICT_LAST))
        return flags & FLAG_EVICT_FIRST ? ".global.L1::evict_first" : ".global.L1::evict_last";
    return ".global";
}

static Words gather_words(Lowering *l, const Cut *cut, Value *value, const Layout *layout, uint32_t index,
                          int bits)
{
    Ref elements[MOST_PACKED];
    for (uint32_t i = 0; i < 1u << bits; i++)
        elements[i] = lower_element(l, value, layout, index | bits_spell(&cut->vector, i));
    return words_pack(l->e, cut->scalar, elements, 1 << bits);
}

/* Sixteen bytes at any even address, and no others: three aligned words, the last half, and whichever half is
 * left. `words` comes with `other` in every half. */
static void load_astray(Emitter *e, const Op *op, Ref address, Ref live, Ref *words)
{
    int64_t offset;
    Ref base = emit_split(address, &offset);
    base = emit_with(e, LLVMAdd, base, offset & 3);
    Ref half = emit_with(e, LLVMAnd, emit_cast(e, LLVMTrunc, base, e->i32), 2);
    Ref odd = emit_compare(e, LLVMIntNE, half, emit_i32(e, 0));
    Ref steps[] = {emit_select(e, odd, emit_i32(e, 0), emit_i32(e, 12)), half, emit_with(e, LLVMAdd, half, 4),
                   emit_with(e, LLVMAdd, half, 8), emit_i32(e, 14)};
    Ref parts[] = {words[0], words[0], words[0], words[0], words[0]};
    Ptx ptx = ptx_begin(e, e->i32, 5);
    ptx_preset(&ptx, parts);
    for (int i = 0; i < 5; i++) {
        int64_t more;
        Ref at = emit_binary(e, LLVMAdd, base, emit_cast(e, LLVMZExt, emit_split(steps[i], &more), e->i64));
        ptx_append(&ptx, "%pld%s.%s $%d, %a;\n", live, qualifier(op), i % 4 ? "b32" : "u16", i,
                   emit_with(e, LLVMAdd, at, (offset & ~3) + more));
    }
    ptx_end(&ptx, parts);
    for (int w = 0; w < 4; w++) {
        Ref bytes =
            emit_select(e, odd, emit_i32(e, w ? 0x5432 : 0x5410), emit_i32(e, w < 3 ? 0x7654 : 0x5410));
        Ref low = w < 3 ? parts[w] : emit_select(e, odd, parts[3], parts[0]);
        words[w] = ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %v;", low, parts[w + 1], bytes);
    }
}

/* The same at any address, out of the two aligned vectors around it. */
static void load_with_slack(Emitter *e, const Op *op, Ref address, Ref live, Ref *words)
{
    int64_t offset;
    Ref base = emit_split(address, &offset), parts[2 * MOST_WORDS];
    base = emit_with(e, LLVMAdd, base, offset & 15);
    for (int v = 0; v < 2; v++) {
        Ptx ptx = ptx_begin(e, e->i32, MOST_WORDS);
        ptx_preset(&ptx, words);
        ptx_append(&ptx, "%pld%s.v4.b32 %o, %a;", live, qualifier(op), 0, MOST_WORDS,
                   emit_with(e, LLVMAdd, emit_with(e, LLVMAnd, base, -16), (offset & ~15) + 16 * v));
        ptx_end(&ptx, parts + v * MOST_WORDS);
    }
    Ref low = emit_cast(e, LLVMTrunc, base, e->i32);
    for (int step = 2; step; step--) {
        Ref moves = emit_compare(e, LLVMIntNE, emit_with(e, LLVMAnd, low, 4 * step), emit_i32(e, 0));
        for (int w = 0; w < MOST_WORDS + step; w++)
            parts[w] = emit_select(e, moves, parts[w + step], parts[w]);
    }
    bool whole_words = scalar_bytes(op->results[0]->type->scalar) == 4;
    Ref bytes = emit_with(e, LLVMAdd, emit_with(e, LLVMMul, emit_with(e, LLVMAnd, low, 3), 0x1111), 0x3210);
    for (int w = 0; w < MOST_WORDS; w++)
        words[w] = whole_words
                       ? parts[w]
                       : ptx_pure(e, e->i32, "prmt.b32 $0, %v, %v, %v;", parts[w], parts[w + 1], bytes);
}

/* The first 2^bits elements of the vector at `index`; or their `other`, unless `live`. */
static Words load_words(Lowering *l, const Cut *cut, const Layout *layout, uint32_t index, int bits, Ref live)
{
    const Op *op = cut->op;
    Words words = words_for(l->e, cut->scalar, 1 << bits);
    Ref address = lower_element(l, op->operands[ACCESS_POINTER], layout, index);
    if (cut->astray && bits) {
        words = gather_words(l, cut, op->operands[ACCESS_OTHER], layout, index, bits);
        (op->attr.flags & FLAG_SLACK ? load_with_slack : load_astray)(l->e, op, address, live, words.word);
        return words;
    }
    Ptx ptx = ptx_begin(l->e, words.type, words.count);
    if (!emit_is_constant(live, 1))
        ptx_preset(&ptx, gather_words(l, cut, op->operands[ACCESS_OTHER], layout, index, bits).word);

    ptx_append(&ptx, "%pld%s%s %o, %a;", live, qualifier(op), words.suffix, 0, words.count, address);
    ptx_end(&ptx, words.word);
    return words;
}

static Ref load_element(Lowering *l, const Cut *cut, const Layout *layout, uint32_t index)
{
    Ref element, live = lower_element(l, cut->op->operands[ACCESS_MASK], layout, index);
    Words words = load_words(l, cut, layout, index, 0, live);
    words_unpack(l->e, &words, cut->scalar, &element, 1);
    return element;
}

static void store_words(Lowering *l, const Cut *cut, const Layout *layout, uint32_t index, const Words *words,
                        Ref live)
{
    Ref address = lower_element(l, cut->op->operands[ACCESS_POINTER], layout, index);
    ptx_do(l->e, "%pst%s%s %a, %l;", live, qualifier(cut->op), words->suffix, address, words->word,
           words->count);
}

/* ---- Ragged vectors ---- */

static Ref note_ragged(Lowering *l, const Cut *cut, Ref set, int number, Ref ragged)
{
    LLVMTypeRef type = count_ones(cut->vectors) > 5 ? l->e->i64 : l->e->i32;
    Ref bit = emit_select(l->e, ragged, emit_constant(type, (int64_t)(UINT64_C(1) << number)),
                          emit_constant(type, 0));
    return set ? emit_binary(l->e, LLVMOr, set, bit) : bit;
}

static void mend_load(Lowering *l, const Cut *cut, const Layout *layout, Ref *words, int each)
{
    Ref elements[MOST_PACKED];
    for (uint32_t i = 0; i < 1u << cut->vector.count; i++)
        elements[i] = load_element(l, cut, layout, bits_spell(&cut->vector, i));
    Words mended = words_pack(l->e, cut->scalar, elements, 1 << cut->vector.count);
    for (int i = 0; i < each << count_ones(cut->vectors); i++) {
        Ref is_it = emit_compare(l->e, LLVMIntEQ, l->counter, emit_i32(l->e, i / each));
        words[i] = emit_select(l->e, is_it, mended.word[i % each], words[i]);
    }
}

static void mend_store(Lowering *l, const Cut *cut, const Layout *layout, const Ref *words, int each)
{
    Words own = {.count = each};
    for (int i = 0; i < each << count_ones(cut->vectors); i++) {
        Ref is_it = emit_compare(l->e, LLVMIntEQ, l->counter, emit_i32(l->e, i / each));
        own.word[i % each] = i < each ? words[i] : emit_select(l->e, is_it, words[i], own.word[i % each]);
    }
    Ref elements[MOST_PACKED];
    words_unpack(l->e, &own, cut->scalar, elements, 1 << cut->vector.count);
    for (uint32_t i = 0; i < 1u << cut->vector.count; i++) {
        uint32_t index = cut->fixed | bits_spell(&cut->vector, i);
        Words one = words_pack(l->e, cut->scalar, &elements[i], 1);
        store_words(l, cut, layout, index, &one,
                    lower_element(l, cut->op->operands[ACCESS_MASK], layout, index));
    }
}

/* Visits the vectors in `set`. `words` holds `each` for every vector, after a first place for the set. */
static void mend(Lowering *l, const Cut *cut, Ref set, Ref *words, int each)
{
    Emitter *e = l->e;
    if (emit_is_constant(set, 0))
        return;
    assert(emit_is_constant(l->counter, 0)); /* there is one counter, so rolled loops cannot nest */
    Ref zero = emit_constant(LLVMTypeOf(set), 0);
    int carried = 1 + (!op_writes_memory(cut->op) ? each << count_ones(cut->vectors) : 0);
    words[0] = set;
    Loop loop = emit_loop(e, emit_compare(e, LLVMIntNE, set, zero), words, carried, IN_RARE_PATH);
    Layout layout = layout_counting(&cut->layout, cut->vectors);
    l->counter = emit_cast(e, LLVMTrunc,
                           emit_intrinsic(e, "llvm.cttz", (Ref[]){words[0], emit_bool(e, true)}, 2), e->i32);
    if (!op_writes_memory(cut->op))
        mend_load(l, cut, &layout, words + 1, each);
    else
        mend_store(l, cut, &layout, words + 1, each);
    words[0] = emit_binary(e, LLVMAnd, words[0], emit_with(e, LLVMSub, words[0], 1));
    emit_end_loop(e, &loop, emit_compare(e, LLVMIntNE, words[0], zero), words);
    l->counter = emit_i32(e, 0);
}

/* ---- Operations ---- */

void lower_touch_global(Lowering *l, const Op *access, const Layout *layout)
{
    const Value *pointer = access->operands[ACCESS_POINTER];
    bool writes = op_writes_memory(access);
    bool repeated = layout_copies(layout, l->thread_bits) ||
                    contiguity_constant(facts_of(l, pointer)) & layout_mask(layout, 0, MAX_THREAD_BITS);
    Touch touch = {writes,
                   .pointer = pointer,
                   .roots = l->aliases.roots[pointer->id],
                   .layout = *layout,
                   .repeated = !writes && repeated,
                   .atomic = access->code == OP_ATOMIC,
                   .whole = access->code == OP_STORE ? access->attr.whole : NULL};
    if (!l->aliases.written || access->attr.flags & (FLAG_DIVERGENT | FLAG_UNORDERED))
        return;
    /* What is copied into shared memory is read from there only after a barrier. */
    if (access->code == OP_ASYNC_COPY && !access->attr.buffer->is_local)
        hazards_follow(&l->hazards, touch);
    else
        hazards_touch(&l->hazards, touch);
}

Ref *access_load(Lowering *l, const Cut *cut)
{
    Emitter *e = l->e;
    int count = 1 << count_ones(cut->vectors), length = 1 << cut->vector.count;
    Words shape = words_for(e, cut->scalar, length);
    Ref *words = NEW_ARRAY(&l->context->arena, Ref, 1 + count * shape.count), ragged = NULL;
    for (int v = 0; v < count; v++) {
        uint32_t index = bits_deposit((uint32_t)v, cut->vectors);
        Liveness live = vector_liveness(l, cut, &cut->layout, index);
        Words loaded = load_words(l, cut, &cut->layout, index, cut->vector.count, live.all);
        for (int w = 0; w < shape.count; w++)
            words[1 + v * shape.count + w] = loaded.word[w];
        ragged = note_ragged(l, cut, ragged, v % 64, is_ragged(e, live));
    }
    mend(l, cut, ragged, words, shape.count);

    Ref *elements = lower_new_block(l, cut->registers);
    uint32_t repeats = cut->registers & ~cut->vectors & ~cut->last;
    for (int v = 0; v < count; v++) {
        Ref vector[MOST_PACKED];
        for (int w = 0; w < shape.count; w++)
            shape.word[w] = words[1 + v * shape.count + w];
        words_unpack(e, &shape, cut->scalar, vector, length);
        for (uint32_t i = 0; i < (uint32_t)length << count_ones(repeats); i++) {
            uint32_t index = bits_deposit((uint32_t)v, cut->vectors) | bits_spell(&cut->vector, i % length) |
                             bits_deposit(i / length, repeats);
            elements[bits_extract(index, cut->registers)] = vector[i % length];
        }
    }
    return elements;
}

Ref *lower_load(Lowering *l, const Op *op, const Layout *layout)
{
    Cut cut = access_cut(l, op, layout, ~0u);
    access_explain(l, &cut, "loads");
    lower_touch_global(l, op, layout);
    Ref *elements = access_load(l, &cut);
    return op->attr.flags & FLAG_AGREED ? lower_agree(l, op->results[0], layout, elements) : elements;
}

void access_hide_thread(Lowering *l)
{
    uint64_t bits = emit_possible_bits(l->e, l->thread);
    l->thread = lower_shuffle(l, l->thread, "bfly", emit_i32(l->e, 0));
    emit_assume_bits(l->e, l->thread, bits);
}

/* Narrows the cut to one part of its store, and brings only that part into the store's layout. NULL if the
 * layouts allow too few parts for this one to exist. */
static Ref *take_part(Lowering *l, Cut *cut)
{
    const Op *op = cut->op;
    Value *value = op->operands[ACCESS_VALUE];
    const Layout *home = lower_home(l, value);
    uint32_t held = layout_registers(home, value), parts = held & cut->vectors;
    while (count_ones(parts) > op->attr.axis)
        parts &= parts - 1;
    if (op->attr.integer >> count_ones(parts))
        return NULL;
    cut->fixed = bits_deposit((uint32_t)op->attr.integer, parts);
    cut->vectors &= ~parts;
    cut->registers &= ~parts;
    bool moves = !layout_serves(home, &cut->layout);
    uint32_t registers = moves ? held & ~parts : cut->registers;
    Ref *elements = lower_new_block(l, registers);
    for (uint32_t r = 0; r < 1u << count_ones(registers); r++)
        elements[r] =
            lower_element(l, value, moves ? home : &cut->layout, cut->fixed | bits_deposit(r, registers));
    if (!moves)
        return elements;
    elements = lower_exchange(l, cut->scalar, index_mask(value) & ~parts, home, elements, &cut->layout);
    /* Or the loop around it would need this barrier in every iteration. */
    const Touches *pending = &l->hazards.pending.touches;
    if (!pending->items[pending->count - 1].by_warp)
        hazards_barrier(&l->hazards);
    return elements;
}

void access_store(Lowering *l, const Cut *cut, const Ref *elements)
{
    Emitter *e = l->e;
    Ref owner = lower_is_first(l, layout_copies(&cut->layout, l->thread_bits)), ragged = NULL;
    int count = 1 << count_ones(cut->vectors), each = words_for(e, cut->scalar, 1 << cut->vector.count).count;
    Ref *words = NEW_ARRAY(&l->context->arena, Ref, 1 + count * each);
    for (int v = 0; v < count; v++) {
        uint32_t index = cut->fixed | bits_deposit((uint32_t)v, cut->vectors);
        Liveness live = vector_liveness(l, cut, &cut->layout, index);
        live = (Liveness){emit_binary(e, LLVMAnd, live.all, owner), emit_binary(e, LLVMAnd, live.any, owner)};
        Ref vector[MOST_PACKED];
        for (uint32_t i = 0; i < 1u << cut->vector.count; i++)
            vector[i] = elements[bits_extract(index | bits_spell(&cut->vector, i), cut->registers)];
        Words packed = words_pack(e, cut->scalar, vector, 1 << cut->vector.count);
        store_words(l, cut, &cut->layout, index, &packed, live.all);
        for (int w = 0; w < each; w++)
            words[1 + v * each + w] = packed.word[w];
        ragged = note_ragged(l, cut, ragged, v % 64, is_ragged(e, live));
    }
    mend(l, cut, ragged, words, each);
}

static void store_block(Lowering *l, const Op *op)
{
    Cut cut = access_cut(l, op, &l->layouts.ops[op->id], ~0u);
    const Ref *elements = op->attr.flags & FLAG_PART
                              ? take_part(l, &cut)
                              : lower_block(l, op->operands[ACCESS_VALUE], &cut.layout);
    if (!elements)
        return;
    access_explain(l, &cut, "stores");
    lower_touch_global(l, op, &cut.layout);
    access_store(l, &cut, elements);
}

void lower_store(Lowering *l, const Op *op)
{
    Ref thread = l->thread;
    if (op->attr.flags & FLAG_PART && region_is_in_loop(op->parent))
        access_hide_thread(l);
    store_block(l, op);
    l->thread = thread;
}

void lower_prefetch(Lowering *l, const Op *op)
{
    const Layout *layout = &l->layouts.ops[op->id];
    Ref *address = lower_block(l, op->operands[ACCESS_POINTER], layout);
    Ref *live = lower_block(l, op->operands[ACCESS_MASK], layout);
    Ref owner = lower_is_first(l, layout_copies(layout, l->thread_bits));
    uint32_t registers = layout_registers(layout, op->operands[ACCESS_POINTER]);
    /* One element stands for its line, and for its copies. */
    Bits line = contiguity_line(l->layouts.facts, op->operands[ACCESS_POINTER]);
    uint32_t repeats = bits_mask(&line, line.count) |
                       contiguity_constant(&l->layouts.facts[op->operands[ACCESS_POINTER]->id]);
    for (int i = 0; i < 1 << count_ones(registers); i++)
        if (!(bits_deposit((uint32_t)i, registers) & repeats))
            ptx_do(l->e, "%pprefetch.global.L2 %a;", emit_binary(l->e, LLVMAnd, live[i], owner), address[i]);
}
