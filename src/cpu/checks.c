/* Code that talks to the host: prints, assertions, bounds checks, the pauses of a waiting loop, and the
 * operands that it keeps. */
#include "base/file.h"
#include "cpu/emit.h"

#include <stddef.h>

/* A loop that is more likely at work must not be given threads for that. */
enum { TRIPS_PER_PAUSE = 256, TRIPS_PER_DOUBTFUL_PAUSE = 65536 };

/* ---- Reports ---- */

static LLVMValueRef field(Emitter *e, LLVMValueRef record, size_t offset)
{
    return code_offset(e, e->i8, record, code_i64(e, (int64_t)offset));
}

/* One of the functions of CpuHost, which all take one or two words after the host. */
static LLVMValueRef call_host(Emitter *e, size_t member, LLVMTypeRef result, LLVMValueRef first,
                              LLVMValueRef second)
{
    LLVMValueRef arguments[] = {e->host, first, second};
    LLVMTypeRef types[] = {e->pointer, LLVMTypeOf(first), second ? LLVMTypeOf(second) : NULL};
    unsigned count = second ? 3 : 2;
    LLVMTypeRef type =
        LLVMFunctionType(result ? result : LLVMVoidTypeInContext(e->unit->llvm), types, count, false);
    return LLVMBuildCall2(e->builder, type, code_load(e, e->pointer, field(e, e->host, member)), arguments,
                          count, "");
}

/* Sends the host a report whose words are the program's ids, then these. */
static void send(Emitter *e, CpuReportKind kind, Site site, int count, const LLVMValueRef *words)
{
    if (e->target->freestanding)
        return;
    if (!e->report)
        e->report = code_variable(e, LLVMArrayType2(e->i64, sizeof(CpuReport) / 8));
    /* The dot keeps the name from any C function, which LLVM would silently rename. */
    LLVMValueRef format = LLVMBuildGlobalString(e->builder, site.format, "tritonc.format");
    code_store(e, format, field(e, e->report, offsetof(CpuReport, format)));
    code_store(e, LLVMConstInt(e->i32, kind, false), field(e, e->report, offsetof(CpuReport, kind)));
    code_store(e, LLVMConstInt(e->i32, e->sites->count, false),
               field(e, e->report, offsetof(CpuReport, site)));
    for (int i = 0; i < 3 + count; i++)
        code_store(e, i < 3 ? code_resize(e, e->program[i], e->i64, false) : words[i - 3],
                   field(e, e->report, offsetof(CpuReport, words) + 8 * i));
    VEC_PUSH(&e->context->arena, e->sites, site);
    call_host(e, offsetof(CpuHost, report), NULL, e->report, NULL);
}

static void stop(Emitter *e, LLVMBasicBlockRef otherwise)
{
    LLVMBuildRet(e->builder, LLVMConstInt(e->i32, CPU_FAILED, false));
    LLVMPositionBuilderAtEnd(e->builder, otherwise);
}

static void append_literally(Text *format, const char *text)
{
    for (; *text; text++)
        text_append(format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

/* Starts a line with the program and the element, and returns how many words the element takes. */
static int describe_place(Emitter *e, const Op *op, const Index *index, Text *format, LLVMValueRef *words)
{
    Shape shape = op->operand_count ? op->operands[0]->type->shape : (Shape){0};
    Coordinate all[MAX_RANK];
    index_expand(e, index, &shape, all);
    text_printf(format, "pid (%%d, %%d, %%d) idx (");
    for (int axis = 0; axis < shape.rank; axis++) {
        text_printf(format, "%s%%d", axis ? ", " : "");
        words[axis] = all[axis].at;
    }
    text_printf(format, ") ");
    return shape.rank;
}

/* By now each operand is an fp64 or an integer, and a hexadecimal one is unsigned. */
static LLVMValueRef describe_number(Emitter *e, const Op *op, const Value *value, const Index *index,
                                    Text *format)
{
    Scalar scalar = value->type->scalar;
    LLVMValueRef number = evaluate(e, value, index);
    if (op->attr.flags & FLAG_HEX)
        text_printf(format, " 0x%%%dx", (scalar_bits(scalar) + 3) / 4);
    else
        text_printf(format, " %%%c", scalar == SCALAR_F64 ? 'f' : scalar_is_signed(scalar) ? 'd' : 'u');
    return scalar == SCALAR_F64 ? LLVMBuildBitCast(e->builder, number, e->i64, "")
                                : code_resize(e, number, e->i64, scalar_is_signed(scalar));
}

/* Operands for which one report has no room go on another line. */
void emit_print(Emitter *e, const Op *op, const Index *index)
{
    if (e->target->freestanding)
        report_at(e->context, SEVERITY_WARNING, op->location, "a .npubin cannot print, so this does nothing");
    int next = 0;
    do {
        Text format = {.arena = &e->context->arena};
        LLVMValueRef words[CPU_REPORT_MAX_WORDS - 3];
        int count = describe_place(e, op, index, &format, words);
        append_literally(&format, op->attr.text);
        while (next < op->operand_count && count < COUNT_OF(words))
            words[count++] = describe_number(e, op, op->operands[next++], index, &format);
        send(e, CPU_REPORT_PRINT, (Site){.op = op, .format = format.data}, count, words);
    } while (next < op->operand_count);
}

void emit_assert(Emitter *e, const Op *op, const Index *index)
{
    LLVMValueRef failed = LLVMBuildNot(e->builder, evaluate(e, op->operands[0], index), ""), words[MAX_RANK];
    LLVMBasicBlockRef otherwise = code_when(e, failed, "assertion");
    Text format = {.arena = &e->context->arena};
    const Location *location = location_in_user_code(op->location);
    if (location) {
        append_literally(&format, path_name(location->source->path));
        text_printf(&format, ":%d: ", location->line);
    }
    int count = describe_place(e, op, index, &format, words);
    text_printf(&format, "assertion failed: ");
    append_literally(&format, op->attr.text);
    send(e, CPU_REPORT_ASSERTION, (Site){.op = op, .format = format.data}, count, words);
    stop(e, otherwise);
}

/* ---- Bounds ---- */

static LLVMValueRef either(Emitter *e, LLVMValueRef x, LLVMValueRef y)
{
    return code_equals(x, 0) ? y : code_equals(y, 0) ? x : code_binary(e, LLVMOr, x, y);
}

static LLVMValueRef overflows(Emitter *e, const Op *op, const Index *index)
{
    LLVMOpcode opcode = op->code == OP_ADD ? LLVMAdd : op->code == OP_SUB ? LLVMSub : LLVMMul;
    LLVMValueRef x = code_resize(e, evaluate(e, op->operands[0], index), e->i64, true);
    LLVMValueRef y = code_resize(e, evaluate(e, op->operands[1], index), e->i64, true);
    LLVMValueRef exact = code_binary(e, opcode, x, y);
    return code_compare(e, LLVMIntNE, exact,
                        code_resize(e, code_resize(e, exact, e->i32, true), e->i64, true));
}

/* Whether 32-bit arithmetic that leads straight to this pointer or offset overflowed. */
static LLVMValueRef has_wrapped(Emitter *e, const Value *value, const Index *index, int *budget)
{
    const Op *op = value->op;
    LLVMValueRef wrapped = LLVMConstNull(e->i1);
    if (!op || (value->type->shape.rank && e->plan->stored[value->id]) ||
        scalar_is_float(value->type->scalar) || --*budget < 0)
        return wrapped;
    if (op_kind(op->code) == KIND_VIEW)
        return value->type->shape.rank ? has_wrapped(e, op->operands[0], index_through(e, op, index), budget)
                                       : wrapped;
    bool arithmetic = op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL;
    if (arithmetic && value->type->scalar == SCALAR_I32)
        wrapped = overflows(e, op, index);
    bool passes = arithmetic || op->code == OP_ADDPTR || op->code == OP_SPLAT || op->code == OP_CAST;
    for (int i = 0; passes && i < op->operand_count; i++)
        wrapped = either(e, wrapped, has_wrapped(e, op->operands[i], index, budget));
    return wrapped;
}

static LLVMValueRef as_number(Emitter *e, LLVMValueRef pointers)
{
    return LLVMBuildPtrToInt(e->builder, pointers, code_vector(e->i64, code_lanes(pointers)), "");
}

/* Whether each address starts an element that lies within an array which the pointer may come from. */
static LLVMValueRef is_inside(Emitter *e, const Value *pointer, LLVMValueRef addresses)
{
    const Function *function = e->plan->function;
    Roots roots = e->plan->dependences.aliases.roots[pointer->id];
    LLVMValueRef inside = LLVMConstNull(e->i1), spill = code_i64(e, scalar_bytes(pointer->type->pointee) - 1);
    for (int i = 0; i < function->parameters.count; i++) {
        if (function->parameters.items[i].type->scalar != SCALAR_PTR ||
            !alias_overlap(roots, alias_parameter(i)))
            continue;
        size_t extent = e->extents + sizeof(CpuExtent) * i;
        LLVMValueRef size = code_load(e, e->i64, field(e, e->block, extent + offsetof(CpuExtent, bytes)));
        LLVMValueRef limit = code_intrinsic(e, "llvm.usub.sat", 2, (LLVMValueRef[]){size, spill});
        LLVMValueRef start = code_load(e, e->i64, field(e, e->block, extent + offsetof(CpuExtent, start)));
        inside =
            either(e, inside, code_compare(e, LLVMIntULT, code_binary(e, LLVMSub, addresses, start), limit));
    }
    return inside;
}

static LLVMValueRef pick(Emitter *e, LLVMValueRef lanes, LLVMValueRef lane)
{
    return code_lanes(lanes) == 1 ? lanes : LLVMBuildExtractElement(e->builder, lanes, lane, "");
}

void emit_bounds_check(Emitter *e, const Op *op, const Index *index, LLVMValueRef pointers, LLVMValueRef mask)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    LLVMValueRef addresses = as_number(e, pointers);
    LLVMValueRef outside = code_both(e, LLVMBuildNot(e->builder, is_inside(e, pointer, addresses), ""), mask);
    LLVMValueRef bits =
        LLVMBuildBitCast(e->builder, outside, LLVMIntTypeInContext(e->unit->llvm, code_lanes(outside)), "");
    LLVMBasicBlockRef otherwise =
        code_when(e, code_compare(e, LLVMIntNE, bits, code_like(e, bits, 0)), "outside");

    Scope *scope = e->window.scope;
    e->window.scope = &(Scope){.parent = scope};
    int budget = 64;
    LLVMValueRef first[] = {code_resize(e, bits, e->i64, false), LLVMConstAllOnes(e->i1)};
    LLVMValueRef lane = code_intrinsic(e, "llvm.cttz", 2, first);
    LLVMValueRef wrapped = code_resize(e, has_wrapped(e, pointer, index, &budget), e->i8, false);
    LLVMValueRef words[] = {pick(e, addresses, lane), code_resize(e, pick(e, wrapped, lane), e->i64, false)};
    e->window.scope = scope;
    send(e, CPU_REPORT_ACCESS, (Site){op, "", e->plan->dependences.aliases.roots[pointer->id]},
         COUNT_OF(words), words);
    stop(e, otherwise);
}

/* ---- Waiting ---- */

void emit_pause(Emitter *e, LLVMValueRef trips, Polling polling)
{
    /* So that a plain load stays in the loop. */
    LLVMBuildFence(e->builder, LLVMAtomicOrderingAcquire, true, "");
    LLVMValueRef count = code_binary(e, LLVMAdd, code_read(e, trips), code_i64(e, 1));
    code_store(e, count, trips);
    /* With no host to start the program that it waits for, it gives up after some seconds. */
    if (e->target->freestanding) {
        stop(e, code_when(e, code_compare(e, LLVMIntEQ, count, code_i64(e, INT64_C(1) << 31)), "abandon"));
        return;
    }
    int period = polling == POLLS_LIKELY ? TRIPS_PER_PAUSE : TRIPS_PER_DOUBTFUL_PAUSE;
    LLVMValueRef phase = code_binary(e, LLVMURem, count, code_i64(e, period));
    LLVMBasicBlockRef done = code_when(e, code_compare(e, LLVMIntEQ, phase, code_i64(e, 0)), "pause");
    LLVMValueRef answer = call_host(e, offsetof(CpuHost, pause), e->i32, count, NULL);
    stop(e, code_when(e, code_compare(e, LLVMIntNE, answer, code_like(e, answer, 0)), "abandon"));
    code_jump(e, done, done);
}

/* ---- Kept operands ---- */

void emit_missing(Emitter *e, const Op *branch)
{
    const Op *op = op_missing(branch);
    const Tile *tile = e->plan->tiles[branch->results[0]->id];
    explain_at(e->context, op->location, "cpu-kept-operand",
               "dot: a thread keeps its operand of %s while its programs share it",
               type_name(e->context, tile->type));
    if (!e->operand)
        e->operand = code_variable(e, LLVMArrayType2(e->i64, sizeof(CpuOperand) / 8));
    code_store(e, code_i64(e, op->attr.integer), field(e, e->operand, offsetof(CpuOperand, number)));
    code_store(e, code_i64(e, tile->bytes), field(e, e->operand, offsetof(CpuOperand, bytes)));
    for (int i = 0; i < op->operand_count; i++)
        code_store(e, e->scalars[op->operands[i]->id],
                   field(e, e->operand, offsetof(CpuOperand, iteration) + 8 * (size_t)i));
    call_host(e, offsetof(CpuHost, find), NULL, e->operand, NULL);
    LLVMValueRef kept = code_load(e, e->pointer, field(e, e->operand, offsetof(CpuOperand, tile)));
    LLVMValueRef missing = code_load(e, e->i64, field(e, e->operand, offsetof(CpuOperand, missing)));
    e->kept_areas[op->attr.integer] = code_select(e, LLVMBuildIsNull(e->builder, kept, ""), e->workspace,
                                                  code_offset(e, e->i8, kept, code_i64(e, -tile->offset)));
    e->scalars[op->results[0]->id] = code_compare(e, LLVMIntNE, missing, code_i64(e, 0));
    prefetch_note_kept(e, op, code_load(e, e->pointer, field(e, e->operand, offsetof(CpuOperand, next))));
}

void emit_wrote(Emitter *e, const Op *op)
{
    call_host(e, offsetof(CpuHost, wrote), NULL, e->scalars[op->operands[0]->id],
              e->scalars[op->operands[1]->id]);
}
