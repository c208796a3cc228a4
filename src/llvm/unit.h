/* One LLVM module with its target machine. Everything is released with the Context. */
#pragma once

#include "base/context.h"

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

typedef struct Unit {
    Context *context;
    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTargetMachineRef machine;
    const char *complaint; /* LLVM's first error */
} Unit;

/* These move LLVM's string, or an error's text, into the arena, and release what they are given. */
const char *llvm_take_message(Context *context, char *message);
const char *llvm_take_error(Context *context, LLVMErrorRef error);

/* For users of LLVM that make no Unit. */
void unit_register_targets(void);
/* Code for CPUs is position-independent. */
Unit *unit_create(Context *context, const char *triple, const char *cpu, const char *features,
                  LLVMCodeGenOptLevel level);
/* Runs a pipeline, written as for `opt -passes=`. The module is verified first if the context asks. */
void unit_optimise(Unit *unit, const char *passes);
/* Has `unit_emit` make plain code, in a time that grows only linearly with a function. */
void unit_hurry(Unit *unit);
/* Assembly or an object file, in the context's arena. LLVM changes the module as it goes. */
Text unit_emit(Unit *unit, LLVMCodeGenFileType type);
const char *unit_print(Unit *unit);

/* Calls a function or intrinsic by its full name, declaring it from the arguments' types. */
LLVMValueRef unit_call(Unit *unit, const char *name, LLVMTypeRef result, LLVMValueRef *arguments, int count);
/* An attribute such as "nounwind", with its number where it has one. */
LLVMAttributeRef unit_attribute(Unit *unit, const char *name, uint64_t value);
