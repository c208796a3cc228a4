/* What reaches outside the IR: the user's own PTX, printing, and assertions. */
#include "gpu/lower/lower.h"

#include <stdlib.h>
#include <string.h>

/* ---- Inline assembly ---- */

/* `pack` elements of a block go to one statement; those under 32 bits share registers. */
static int elements_per_register(Scalar scalar, int pack)
{
    return scalar == SCALAR_BOOL ? 1 : min_int(pack, max_int(1, 4 / scalar_bytes(scalar)));
}

/* The register type that the next constraint names, or NULL if it names none. */
static LLVMTypeRef next_constraint(const Emitter *e, const char **cursor, bool *is_output)
{
    const char *start = *cursor + strspn(*cursor, ", ");
    *cursor = start + strcspn(start, ",");
    *is_output = *start == '=';
    start += strspn(start, "=&");
    switch (*cursor - start == 1 || start[*start != '\0'] == ' ' ? *start : '\0') {
    case 'b':
        return e->i1;
    case 'c':
    case 'h':
        return e->i16;
    case 'r':
        return e->i32;
    case 'l':
        return e->i64;
    case 'f':
        return e->f32;
    case 'd':
        return emit_type(e, SCALAR_F64);
    default:
        return NULL;
    }
}

static LLVMTypeRef integer_like(const Emitter *e, LLVMTypeRef type)
{
    return type == e->f32 ? e->i32 : LLVMGetTypeKind(type) == LLVMDoubleTypeKind ? e->i64 : type;
}

/* The same bits in another register type, cut or extended. */
static Ref refit(Emitter *e, Ref value, LLVMTypeRef type)
{
    LLVMTypeRef from = integer_like(e, LLVMTypeOf(value)), to = integer_like(e, type);
    value = emit_cast(e, LLVMBitCast, value, from);
    value =
        emit_cast(e, LLVMGetIntTypeWidth(to) < LLVMGetIntTypeWidth(from) ? LLVMTrunc : LLVMZExt, value, to);
    return emit_cast(e, LLVMBitCast, value, type);
}

/* LLVM ends the process on an operand that it cannot read, so they are checked here. */
static void check_text(Lowering *l, const Op *op, const char *text, int registers)
{
    for (const char *at = strchr(text, '$'); at; at = strchr(at + 2, '$')) {
        bool braced = at[1] == '{';
        char *end;
        long number = strtol(at + 1 + braced, &end, 10);
        bool numbered = at[1 + braced] >= '0' && at[1 + braced] <= '9' && (!braced || *end == '}');
        if (at[1] != '$' && strncmp(at, "${:uid}", 7) != 0 && (!numbered || number >= registers))
            error_at(l->context, op->location, "the assembly names '%.*s', but it has operands $0 to $%d",
                     (int)max64(end - at, at[1] ? 2 : 1), at, registers - 1);
    }
}

static LLVMTypeRef *register_types(Lowering *l, const Op *op, int outputs, int inputs, Text *constraints)
{
    const InlineAsm *code = op->attr.assembly;
    LLVMTypeRef *types = NEW_ARRAY(&l->context->arena, LLVMTypeRef, outputs + inputs);
    const char *cursor = code->constraints;
    bool fits = true, is_output;
    for (int i = 0; i < outputs + inputs && fits; i++) {
        types[i] = next_constraint(l->e, &cursor, &is_output);
        fits = types[i] && is_output == (i < outputs);
        if (fits)
            text_printf(constraints, "%s%s%c", i ? "," : "", is_output ? ptx_result_prefix(code->text) : "",
                        ptx_constraint(types[i]));
    }
    cursor += strspn(cursor, ", ");
    if (!fits || (*cursor && *cursor != '~'))
        error_at(l->context, op->location,
                 "the constraints \"%s\" do not fit: these types need %d outputs, then %d inputs, each one "
                 "of b, c, h, r, l, f and d",
                 code->constraints, outputs, inputs);
    check_text(l, op, code->text, outputs + inputs);
    return types;
}

static int register_count(Value *const *values, int count, int pack)
{
    int registers = 0;
    for (int i = 0; i < count; i++)
        registers += pack / elements_per_register(values[i]->type->scalar, pack);
    return registers;
}

void lower_asm(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    Arena *arena = &l->context->arena;
    const InlineAsm *code = op->attr.assembly;
    int pack = code->pack;
    if (!is_power_of_two(pack))
        error_at(l->context, op->location, "pack must be a power of two, not %d", pack);
    int outputs = register_count(op->results, op->result_count, pack),
        inputs = register_count(op->operands, op->operand_count, pack);
    Text constraints = {.arena = arena};
    LLVMTypeRef *types = register_types(l, op, outputs, inputs, &constraints);
    LLVMTypeRef result =
        outputs == 1 ? types[0] : LLVMStructTypeInContext(e->unit->llvm, types, (unsigned)outputs, false);
    LLVMTypeRef signature = LLVMFunctionType(result, types + outputs, (unsigned)inputs, false);
    Ref callee =
        LLVMGetInlineAsm(signature, code->text, strlen(code->text), text_string(&constraints),
                         constraints.length, op_has_effects(op), false, LLVMInlineAsmDialectATT, false);

    const Layout *layout = lower_home(l, op->results[0]);
    uint32_t registers = layout_registers(layout, op->results[0]);
    int count = 1 << count_ones(registers);
    Ref **made = NEW_ARRAY(arena, Ref *, op->result_count), *arguments = NEW_ARRAY(arena, Ref, inputs);
    for (int i = 0; i < op->result_count; i++)
        made[i] = NEW_ARRAY(arena, Ref, max_int(count, pack));
    for (int first = 0; first < count; first += pack) {
        for (int i = 0, n = 0; i < op->operand_count; i++) {
            Scalar scalar = op->operands[i]->type->scalar;
            for (int each = elements_per_register(scalar, pack), r = first; r < first + pack;
                 r += each, n++) {
                Ref elements[4];
                for (int j = 0; j < each; j++)
                    elements[j] = lower_element(l, op->operands[i], layout,
                                                bits_deposit((uint32_t)((r + j) % count), registers));
                arguments[n] = refit(e, words_pack(e, scalar, elements, each).word[0], types[outputs + n]);
            }
        }
        Ref call = LLVMBuildCall2(e->unit->builder, signature, callee, arguments, (unsigned)inputs, "");
        /* It may be a shuffle or a vote, which must not move into a branch that only some lanes take. */
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, unit_attribute(e->unit, "convergent", 0));
        for (int i = 0, n = 0; i < op->result_count; i++) {
            Scalar scalar = op->results[i]->type->scalar;
            for (int each = elements_per_register(scalar, pack), r = first; r < first + pack;
                 r += each, n++) {
                Words words = words_for(e, scalar, each);
                words.word[0] = refit(
                    e, outputs == 1 ? call : LLVMBuildExtractValue(e->unit->builder, call, (unsigned)n, ""),
                    words.type);
                words_unpack(e, &words, scalar, made[i] + r, each);
            }
        }
    }
    for (int i = 0; i < op->result_count; i++)
        lower_define(l, op->results[i],
                     op->attr.flags & FLAG_AGREED ? lower_agree(l, op->results[i], layout, made[i])
                                                  : made[i]);
}

/* ---- Printing and assertions. Since `pad`, a print's first operand says which elements to report ---- */

static Ref string_constant(Emitter *e, const char *text)
{
    enum { GLOBAL_SPACE = 1 };
    Ref bytes = LLVMConstStringInContext2(e->unit->llvm, text, strlen(text), false);
    Ref global = LLVMAddGlobalInAddressSpace(e->unit->module, LLVMTypeOf(bytes), TEXT_SYMBOL, GLOBAL_SPACE);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    return LLVMConstAddrSpaceCast(global, LLVMPointerTypeInContext(e->unit->llvm, 0));
}

typedef struct Message {
    Text format;
    VEC(Ref) arguments;
} Message;

static void add_argument(Message *m, const char *format, Ref value)
{
    text_printf(&m->format, "%s", format);
    VEC_PUSH(m->format.arena, &m->arguments, value);
}

static void add_number(Emitter *e, Message *m, Ref value, Scalar scalar, bool hex)
{
    int bits = scalar_bits(scalar);
    if (hex || scalar == SCALAR_PTR) {
        value = emit_cast(e, LLVMBitCast, value, emit_type(e, scalar_integer(bits, false)));
        add_argument(m, arena_format(m->format.arena, "0x%%0%dllx", (bits + 3) / 4),
                     emit_cast(e, LLVMZExt, value, e->i64));
    } else if (scalar_is_float(scalar)) {
        add_argument(m, "%f", emit_cast(e, LLVMFPExt, value, emit_type(e, SCALAR_F64)));
    } else {
        bool is_signed = scalar_is_signed(scalar);
        add_argument(m, is_signed ? "%lld" : "%llu",
                     emit_cast(e, is_signed ? LLVMSExt : LLVMZExt, value, e->i64));
    }
}

static void call_printf(Emitter *e, const Message *m)
{
    LLVMBuilderRef builder = e->unit->builder;
    LLVMTypeRef *types = NEW_ARRAY(m->format.arena, LLVMTypeRef, m->arguments.count);
    for (int i = 0; i < m->arguments.count; i++)
        types[i] = LLVMTypeOf(m->arguments.items[i]);
    LLVMTypeRef record = LLVMStructTypeInContext(e->unit->llvm, types, (unsigned)m->arguments.count, false);
    Ref buffer = emit_variable(e, record);
    for (int i = 0; i < m->arguments.count; i++)
        LLVMBuildStore(builder, m->arguments.items[i],
                       LLVMBuildStructGEP2(builder, record, buffer, (unsigned)i, ""));
    unit_call(e->unit, PRINT_SYMBOL, e->i32, (Ref[]){string_constant(e, text_string(&m->format)), buffer}, 2);
}

static void print_element(Lowering *l, const Op *op, const Layout *layout, uint32_t index)
{
    const Shape *shape = &op->operands[0]->type->shape;
    Message m = {.format.arena = &l->context->arena};
    for (int axis = 0; axis < 3; axis++)
        add_argument(&m, axis ? ", %u" : "pid (%u", emit_special(l->e, "ctaid", axis));
    text_printf(&m.format, ") idx (");
    for (int axis = 0; axis < shape->rank; axis++)
        add_argument(&m, axis ? ", %u" : "%u", lower_position(l, layout, index, axis_mask(shape, axis)));
    text_printf(&m.format, ") ");
    for (const char *at = op->attr.text; *at; at++)
        text_append(&m.format, *at == '%' ? "%%" : at, 1 + (*at == '%'));
    for (int i = 1; i < op->operand_count; i++) {
        text_printf(&m.format, " ");
        add_number(l->e, &m, lower_element(l, op->operands[i], layout, index), op->operands[i]->type->scalar,
                   op->attr.flags & FLAG_HEX);
    }
    text_printf(&m.format, "\n");
    call_printf(l->e, &m);
}

void lower_print(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    Layout layout = l->layouts.ops[op->id];
    Ref owner = lower_is_first(l, layout_copies(&layout, l->thread_bits)), iteration = emit_i32(e, 0);
    uint32_t registers = layout_registers(&layout, op->operands[0]);
    Loop loop = emit_loop(e, owner, &iteration, 1, IN_RARE_PATH);
    l->counter = iteration;
    layout = layout_counting(&layout, registers);
    Branch wanted = emit_if(e, lower_element(l, op->operands[0], &layout, 0), IN_RARE_PATH);
    print_element(l, op, &layout, 0);
    emit_end_if(e, &wanted, NULL, 0);
    iteration = emit_with(e, LLVMAdd, iteration, 1);
    emit_end_loop(e, &loop, emit_compare(e, LLVMIntULT, iteration, emit_i32(e, 1 << count_ones(registers))),
                  &iteration);
    l->counter = emit_i32(e, 0);
}

void lower_assert(Lowering *l, const Op *op)
{
    Emitter *e = l->e;
    const Layout *layout = &l->layouts.ops[op->id];
    const Ref *conditions = lower_block(l, op->operands[0], layout);
    Ref holds = emit_bool(e, true);
    for (int r = 0; r < 1 << count_ones(layout_registers(layout, op->operands[0])); r++)
        holds = emit_binary(e, LLVMAnd, holds, conditions[r]);
    const Location *location = location_in_user_code(op->location);
    Branch fails = emit_if(e, emit_not(e, holds), IN_RARE_PATH);
    Ref arguments[] = {string_constant(e, op->attr.text),
                       string_constant(e, lines_file_name(location->source)), emit_i32(e, location->line),
                       string_constant(e, l->function->name), emit_constant(e->i64, 1)};
    unit_call(e->unit, ASSERT_SYMBOL, LLVMVoidTypeInContext(e->unit->llvm), arguments, COUNT_OF(arguments));
    emit_end_if(e, &fails, NULL, 0);
}
