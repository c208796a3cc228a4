#include "llvm/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <string.h>

#define REGISTER_TARGET(name)               \
    static void register_##name(void)       \
    {                                       \
        LLVMInitialize##name##TargetInfo(); \
        LLVMInitialize##name##Target();     \
        LLVMInitialize##name##TargetMC();   \
        LLVMInitialize##name##AsmPrinter(); \
    }
REGISTER_TARGET(NVPTX)
REGISTER_TARGET(X86)
REGISTER_TARGET(AArch64)

/* LLVM's registry is global and has no lock, so all targets go in at once. */
static void register_targets(void)
{
    register_NVPTX();
    register_X86();
    register_AArch64();
    const char *options[] = {
        "tritonc",
        /* Only the CPUs run these. They take a quarter of the time, and the processors reorder anyway. */
        "-enable-misched=false",
        "-enable-post-misched=false",
        /* Only NVPTX runs these two. The emitter has done their work, and the first is quadratic. */
        "-opt-disable=slsr,nary-reassociate",
    };
    LLVMParseCommandLineOptions(COUNT_OF(options) - (LLVM_VERSION_MAJOR < 22), options, "");
}

void unit_register_targets(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets);
}

const char *llvm_take_message(Context *context, char *message)
{
    const char *copy = arena_string(&context->arena, message, strlen(message));
    LLVMDisposeMessage(message);
    return copy;
}

const char *llvm_take_error(Context *context, LLVMErrorRef error)
{
    char *message = LLVMGetErrorMessage(error);
    const char *copy = arena_string(&context->arena, message, strlen(message));
    LLVMDisposeErrorMessage(message);
    return copy;
}

/* Without a handler, LLVM prints an error and exits. */
static void note_complaint(LLVMDiagnosticInfoRef info, void *state)
{
    Unit *unit = state;
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError && !unit->complaint)
        unit->complaint = llvm_take_message(unit->context, LLVMGetDiagInfoDescription(info));
}

static void release(void *object)
{
    Unit *unit = object;
    LLVMDisposeBuilder(unit->builder);
    LLVMDisposeModule(unit->module);
    LLVMContextDispose(unit->llvm);
    LLVMDisposeTargetMachine(unit->machine);
}

Unit *unit_create(Context *context, const char *triple, const char *cpu, const char *features,
                  LLVMCodeGenOptLevel level)
{
    unit_register_targets();
    Unit *unit = NEW(&context->arena, Unit);
    unit->context = context;
    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        error_at(context, NULL, "LLVM has no target %s: %s", triple, llvm_take_message(context, message));
    unit->machine =
        LLVMCreateTargetMachine(target, triple, cpu, features, level, LLVMRelocPIC, LLVMCodeModelDefault);
    unit->llvm = LLVMContextCreate();
    unit->module = LLVMModuleCreateWithNameInContext("tritonc", unit->llvm);
    unit->builder = LLVMCreateBuilderInContext(unit->llvm);
    context_defer(context, release, unit);

    LLVMContextSetDiagnosticHandler(unit->llvm, note_complaint, unit);
    LLVMSetTarget(unit->module, triple);
    LLVMTargetDataRef data = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(unit->module, data);
    LLVMDisposeTargetData(data);
    return unit;
}

void unit_optimise(Unit *unit, const char *passes)
{
    if (unit->context->verify) {
        char *message;
        bool broken = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message);
        const char *text = llvm_take_message(unit->context, message);
        if (broken)
            error_at(unit->context, NULL, "internal error: invalid LLVM IR: %.2000s", text);
    }
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(unit->module, passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error)
        error_at(unit->context, NULL, "internal error: LLVM: %s", llvm_take_error(unit->context, error));
}

void unit_hurry(Unit *unit)
{
    LLVMTargetMachineRef old = unit->machine;
    const char *triple = llvm_take_message(unit->context, LLVMGetTargetMachineTriple(old));
    const char *cpu = llvm_take_message(unit->context, LLVMGetTargetMachineCPU(old));
    const char *features = llvm_take_message(unit->context, LLVMGetTargetMachineFeatureString(old));
    unit->machine = LLVMCreateTargetMachine(LLVMGetTargetMachineTarget(old), triple, cpu, features,
                                            LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMDisposeTargetMachine(old);
}

Text unit_emit(Unit *unit, LLVMCodeGenFileType type)
{
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &message, &buffer))
        error_at(unit->context, NULL, "LLVM: %s", llvm_take_message(unit->context, message));
    Text text = {.arena = &unit->context->arena};
    text_append(&text, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    if (unit->complaint)
        error_at(unit->context, NULL, "LLVM: %s", unit->complaint);
    return text;
}

const char *unit_print(Unit *unit)
{
    return llvm_take_message(unit->context, LLVMPrintModuleToString(unit->module));
}

LLVMValueRef unit_call(Unit *unit, const char *name, LLVMTypeRef result, LLVMValueRef *arguments, int count)
{
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, name);
    if (!function) {
        LLVMTypeRef *types = NEW_ARRAY(&unit->context->arena, LLVMTypeRef, count);
        for (int i = 0; i < count; i++)
            types[i] = LLVMTypeOf(arguments[i]);
        function = LLVMAddFunction(unit->module, name, LLVMFunctionType(result, types, count, false));
    }
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(function), function, arguments, count, "");
}

LLVMAttributeRef unit_attribute(Unit *unit, const char *name, uint64_t value)
{
    return LLVMCreateEnumAttribute(unit->llvm, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}
