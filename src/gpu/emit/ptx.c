#include "gpu/emit/ptx.h"

#include <inttypes.h>
#include <string.h>

char ptx_constraint(LLVMTypeRef type)
{
    switch (LLVMGetTypeKind(type)) {
    case LLVMFloatTypeKind:
        return 'f';
    case LLVMDoubleTypeKind:
        return 'd';
    case LLVMIntegerTypeKind: {
        unsigned width = LLVMGetIntTypeWidth(type);
        return "bhrl"[(width >= 16) + (width >= 32) + (width >= 64)];
    }
    default:
        return 'h';
    }
}

Ptx ptx_begin(Emitter *e, LLVMTypeRef result_type, int result_count)
{
    Arena *arena = &e->context->arena;
    return (Ptx){
        e, {.arena = arena}, {.arena = arena}, .result_type = result_type, .result_count = result_count};
}

static int add_input(Ptx *ptx, Ref value)
{
    VEC_PUSH(ptx->text.arena, &ptx->inputs, value);
    text_append(&ptx->input_constraints, (char[]){ptx_constraint(LLVMTypeOf(value)), ','}, 2);
    return ptx->result_count + ptx->inputs.count - 1;
}

static void append_list(Ptx *ptx, const Ref *values, int first, int count)
{
    for (int i = 0; i < count; i++)
        text_printf(&ptx->text, "%s$%d",
                    i           ? ", "
                    : count > 1 ? "{"
                                : "",
                    values ? add_input(ptx, values[i]) : first + i);
    if (count > 1)
        text_append(&ptx->text, "}", 1);
}

static void append_operand(Ptx *ptx, char directive, Ref value)
{
    int64_t offset;
    if (directive == 'p') {
        if (!emit_is_constant(value, 1))
            text_printf(&ptx->text, "@$%d ", add_input(ptx, value));
    } else if (directive == 'a') {
        Ref base = emit_split(value, &offset);
        if (offset && offset == (int32_t)offset)
            text_printf(&ptx->text, "[$%d+%" PRId64 "]", add_input(ptx, base), offset);
        else
            text_printf(&ptx->text, "[$%d]", add_input(ptx, value));
    } else if (LLVMIsAConstantInt(value) && LLVMTypeOf(value) == ptx->emitter->i32) {
        text_printf(&ptx->text, "%lld", LLVMConstIntGetSExtValue(value));
    } else {
        text_printf(&ptx->text, "$%d", add_input(ptx, value));
    }
}

static void append_formatted(Ptx *ptx, const char *format, va_list arguments)
{
    for (const char *at; (at = strchr(format, '%')); format = at + 2) {
        text_append(&ptx->text, format, (size_t)(at - format));
        if (at[1] == '%') {
            text_append(&ptx->text, "%", 1);
        } else if (at[1] == 'd') {
            text_printf(&ptx->text, "%d", va_arg(arguments, int));
        } else if (at[1] == 's') {
            const char *text = va_arg(arguments, const char *);
            text_append(&ptx->text, text, strlen(text));
        } else if (at[1] == 'l') {
            const Ref *values = va_arg(arguments, const Ref *);
            append_list(ptx, values, 0, va_arg(arguments, int));
        } else if (at[1] == 'o') {
            int first = va_arg(arguments, int);
            append_list(ptx, NULL, first, va_arg(arguments, int));
        } else {
            append_operand(ptx, at[1], va_arg(arguments, Ref));
        }
    }
    text_append(&ptx->text, format, strlen(format));
}

#define APPEND_ARGUMENTS(ptx, format)             \
    do {                                          \
        va_list arguments;                        \
        va_start(arguments, format);              \
        append_formatted(ptx, format, arguments); \
        va_end(arguments);                        \
    } while (0)

void ptx_append(Ptx *ptx, const char *format, ...)
{
    APPEND_ARGUMENTS(ptx, format);
}

void ptx_preset(Ptx *ptx, const Ref *values)
{
    for (int i = 0; i < ptx->result_count; i++) {
        VEC_PUSH(ptx->text.arena, &ptx->inputs, values[i]);
        text_printf(&ptx->input_constraints, "%d,", i);
    }
}

void ptx_keep(Ptx *ptx, const Ref *values, int count)
{
    for (int i = 0; i < count; i++)
        add_input(ptx, values[i]);
}

const char *ptx_result_prefix(const char *text)
{
    const char *first = strchr(text, ';');
    return first && strchr(first + 1, ';') ? "=&" : "=";
}

static Ref make_callee(Ptx *ptx, bool ordered, LLVMTypeRef *signature)
{
    LLVMContextRef llvm = ptx->emitter->unit->llvm;
    int results = ptx->result_count, inputs = ptx->inputs.count;
    LLVMTypeRef *types = NEW_ARRAY(ptx->text.arena, LLVMTypeRef, results + inputs);
    for (int i = 0; i < results + inputs; i++)
        types[i] = i < results ? ptx->result_type : LLVMTypeOf(ptx->inputs.items[i - results]);
    LLVMTypeRef result = results == 0   ? LLVMVoidTypeInContext(llvm)
                         : results == 1 ? ptx->result_type
                                        : LLVMStructTypeInContext(llvm, types, (unsigned)results, false);
    *signature = LLVMFunctionType(result, types + results, (unsigned)inputs, false);
    const char *text = text_string(&ptx->text), *prefix = ptx_result_prefix(text);
    Text all = {.arena = ptx->text.arena};
    for (int i = 0; i < results; i++) {
        text_append(&all, prefix, strlen(prefix));
        text_append(&all, (char[]){ptx_constraint(ptx->result_type), ','}, 2);
    }
    text_append(&all, text_string(&ptx->input_constraints), ptx->input_constraints.length);
    return LLVMGetInlineAsm(*signature, text, ptx->text.length, text_string(&all),
                            all.length ? all.length - 1 : 0, ordered, false, LLVMInlineAsmDialectATT, false);
}

static void add_attribute(Emitter *e, Ref call, const char *name)
{
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, unit_attribute(e->unit, name, 0));
}

void ptx_end(Ptx *ptx, Ref *results)
{
    Emitter *e = ptx->emitter;
    LLVMTypeRef signature;
    Ref callee = make_callee(ptx, true, &signature);
    Ref call = LLVMBuildCall2(e->unit->builder, signature, callee, ptx->inputs.items,
                              (unsigned)ptx->inputs.count, "");
    add_attribute(e, call, "convergent");
    for (int i = 0; i < ptx->result_count; i++)
        results[i] =
            ptx->result_count == 1 ? call : LLVMBuildExtractValue(e->unit->builder, call, (unsigned)i, "");
}

void ptx_do(Emitter *e, const char *format, ...)
{
    Ptx ptx = ptx_begin(e, NULL, 0);
    APPEND_ARGUMENTS(&ptx, format);
    ptx_end(&ptx, NULL);
}

Ref ptx_value(Emitter *e, LLVMTypeRef type, const char *format, ...)
{
    Ptx ptx = ptx_begin(e, type, 1);
    APPEND_ARGUMENTS(&ptx, format);
    Ref result = NULL;
    ptx_end(&ptx, &result);
    return result;
}

Ref ptx_pure(Emitter *e, LLVMTypeRef type, const char *format, ...)
{
    Ptx ptx = ptx_begin(e, type, 1);
    APPEND_ARGUMENTS(&ptx, format);
    LLVMTypeRef signature;
    Ref callee = make_callee(&ptx, false, &signature);
    Ref call = emit_pure_call(e, signature, callee, ptx.inputs.items, ptx.inputs.count);
    add_attribute(e, call, "memory"); /* none */
    add_attribute(e, call, "nounwind");
    add_attribute(e, call, "willreturn");
    return call;
}
