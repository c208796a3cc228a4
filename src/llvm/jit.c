/* LLVM's ORC does the work; a Jit is one of its LLJITs. */
#include "llvm/jit.h"

#include "llvm/unit.h"

#include <llvm-c/LLJIT.h>
#include <stdint.h>

static void check(Context *context, LLVMOrcLLJITRef jit, LLVMErrorRef error)
{
    if (!error)
        return;
    const char *message = llvm_take_error(context, error);
    jit_free((Jit *)jit);
    error_at(context, NULL, "cannot load the compiled code: %s", message);
}

/* Without this, LLVM prints what went wrong as well as returning it. */
static void stay_silent(void *unused, LLVMErrorRef error)
{
    (void)unused;
    LLVMConsumeError(error);
}

static void define_imports(Context *context, LLVMOrcLLJITRef jit, const JitSymbol *imports, int count)
{
    LLVMOrcCSymbolMapPair *pairs = NEW_ARRAY(&context->arena, LLVMOrcCSymbolMapPair, count);
    for (int i = 0; i < count; i++)
        pairs[i] =
            (LLVMOrcCSymbolMapPair){LLVMOrcLLJITMangleAndIntern(jit, imports[i].name),
                                    {(uintptr_t)imports[i].address, {LLVMJITSymbolGenericFlagsExported, 0}}};
    LLVMOrcMaterializationUnitRef symbols = LLVMOrcAbsoluteSymbols(pairs, count);
    LLVMErrorRef error = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), symbols);
    if (error)
        LLVMOrcDisposeMaterializationUnit(symbols);
    check(context, jit, error);
}

Jit *jit_load(Context *context, const void *object, size_t size, const JitSymbol *imports, int count)
{
    unit_register_targets();
    LLVMOrcLLJITRef jit = NULL;
    check(context, NULL, LLVMOrcCreateLLJIT(&jit, NULL));
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), stay_silent, NULL);
    if (count)
        define_imports(context, jit, imports, count);
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(object, size, "kernel");
    check(context, jit, LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
    return (Jit *)jit;
}

void *jit_find(Jit *jit, const char *symbol)
{
    LLVMOrcExecutorAddress address = 0;
    LLVMErrorRef error = LLVMOrcLLJITLookup((LLVMOrcLLJITRef)jit, &address, symbol);
    if (error)
        LLVMConsumeError(error);
    return (void *)(uintptr_t)address;
}

void jit_free(Jit *jit)
{
    LLVMErrorRef error = jit ? LLVMOrcDisposeLLJIT((LLVMOrcLLJITRef)jit) : NULL;
    if (error)
        LLVMConsumeError(error);
}
