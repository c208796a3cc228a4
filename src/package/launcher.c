/* The C functions of an object file. Each puts its arguments in an array of TritoncArgument and calls the
 * runtime with the file's LaunchModule; every decision is data in the blob. */
#include "package/bundle.h"

typedef struct Emitter {
    Unit *unit;
    LLVMTypeRef pointer, i32, i64;
    LLVMValueRef module;
    const char *launch, *error_text; /* the runtime's entries, which take the module and a number */
} Emitter;

Unit *bundle_host_unit(Context *context)
{
#ifdef __aarch64__
    const char *triple = "aarch64-unknown-linux-gnu";
#else
    const char *triple = "x86_64-unknown-linux-gnu";
#endif
    return unit_create(context, triple, "", "", LLVMCodeGenLevelNone);
}

static LLVMValueRef add_constant(Unit *unit, const char *name, LLVMValueRef value)
{
    LLVMValueRef global = LLVMAddGlobal(unit->module, LLVMTypeOf(value), name);
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

/* An array of CpuCode, which ends with an empty one. */
static LLVMValueRef add_cpu_code(const Emitter *e, const CpuKernels *generations)
{
    LLVMValueRef *items = NEW_ARRAY(&e->unit->context->arena, LLVMValueRef, generations->count + 1);
    for (int i = 0; i < generations->count; i++) {
        const CpuKernel *kernel = &generations->items[i];
        LLVMSetLinkage(kernel->range, LLVMInternalLinkage);
        LLVMValueRef fields[] = {kernel->range, LLVMConstInt(e->i64, kernel->needs, false),
                                 LLVMConstInt(e->i64, (uint64_t)kernel->workspace_bytes, false),
                                 LLVMConstInt(e->i64, (uint64_t)kernel->work, false)};
        items[i] = LLVMConstStructInContext(e->unit->llvm, fields, COUNT_OF(fields), false);
    }
    LLVMTypeRef type = LLVMTypeOf(items[0]);
    items[generations->count] = LLVMConstNull(type);
    return add_constant(e->unit, "tritonc.code", LLVMConstArray2(type, items, generations->count + 1));
}

static LLVMValueRef add_module(const Emitter *e, const Bundle *bundle, const CpuKernels *kernels)
{
    Unit *unit = e->unit;
    const Blob *blob = bundle_blob(unit->context, bundle);
    LLVMValueRef null = LLVMConstNull(e->pointer), fields[] = {null, null, null};
    fields[0] = add_constant(unit, "tritonc.blob",
                             LLVMConstStringInContext(unit->llvm, (const char *)blob, blob->size, true));
    LLVMSetAlignment(fields[0], BLOB_ALIGNMENT);
    if (kernels) {
        LLVMValueRef *entries = NEW_ARRAY(&unit->context->arena, LLVMValueRef, bundle->kernel_count);
        for (int i = 0; i < bundle->kernel_count; i++)
            entries[i] = add_cpu_code(e, &kernels[i]);
        fields[1] =
            add_constant(unit, "tritonc.entries", LLVMConstArray2(e->pointer, entries, bundle->kernel_count));
    }
    LLVMValueRef value = LLVMConstStructInContext(unit->llvm, fields, COUNT_OF(fields), false);
    const char *name = bundle->only_module ? bundle->only_module
                                           : arena_format(&unit->context->arena, BUNDLE_MODULE_PREFIX "%s",
                                                          bundle->launchers.items[0].name);
    LLVMValueRef module = LLVMAddGlobal(unit->module, LLVMTypeOf(value), name);
    LLVMSetInitializer(module, value);
    LLVMSetVisibility(module, LLVMHiddenVisibility);
    return module;
}

static LLVMTypeRef c_type(const Emitter *e, Scalar scalar)
{
    LLVMContextRef llvm = e->unit->llvm;
    if (scalar_is_float(scalar))
        return scalar == SCALAR_F64 ? LLVMDoubleTypeInContext(llvm) : LLVMFloatTypeInContext(llvm);
    return scalar == SCALAR_PTR ? e->pointer : LLVMIntTypeInContext(llvm, 8 * scalar_bytes(scalar));
}

/* The runtime cuts an integer back to its own width, so which extension is used does not matter. */
static LLVMValueRef widen(const Emitter *e, LLVMValueRef value, Scalar scalar)
{
    if (scalar_is_float(scalar))
        return LLVMBuildFPCast(e->unit->builder, value, LLVMDoubleTypeInContext(e->unit->llvm), "");
    return scalar == SCALAR_PTR ? value : LLVMBuildIntCast2(e->unit->builder, value, e->i64, false, "");
}

static LLVMValueRef begin_function(const Emitter *e, const Launcher *launcher, const char *name,
                                   LLVMTypeRef type)
{
    Unit *unit = e->unit;
    if (LLVMGetNamedFunction(unit->module, name))
        error_at(unit->context, launcher->location,
                 "the name '%s' is already used in the object file; choose another with --out-name", name);
    LLVMValueRef function = LLVMAddFunction(unit->module, name, type);
    /* With unwind tables, debuggers and profilers can walk the stack through it. */
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, unit_attribute(unit, "uwtable", 2));
    LLVMPositionBuilderAtEnd(unit->builder, LLVMAppendBasicBlockInContext(unit->llvm, function, ""));
    LLVMSetCurrentDebugLocation2(unit->builder, NULL);
    return function;
}

static LLVMValueRef build_array(const Emitter *e, LLVMTypeRef slot, LLVMValueRef *values, int count)
{
    LLVMBuilderRef builder = e->unit->builder;
    if (!count)
        return LLVMConstNull(e->pointer);
    LLVMValueRef array = LLVMBuildAlloca(builder, LLVMArrayType2(slot, count), "");
    for (int i = 0; i < count; i++) {
        LLVMValueRef index = LLVMConstInt(e->i64, i, false);
        LLVMBuildStore(builder, values[i], LLVMBuildInBoundsGEP2(builder, slot, array, &index, 1, ""));
    }
    return array;
}

static void add_launcher(const Emitter *e, const Launcher *launcher, int index)
{
    Arena *arena = &e->unit->context->arena;
    int sizes = launcher->grid ? 0 : 3, first = 1 + sizes, count = first + launcher->parameters.count;
    LLVMTypeRef *types = NEW_ARRAY(arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = i == 0      ? e->pointer
                   : i < first ? e->i32
                               : c_type(e, launcher->parameters.items[i - first].parameter.type->scalar);
    LLVMValueRef function =
        begin_function(e, launcher, launcher->name, LLVMFunctionType(e->i32, types, count, false));

    LLVMValueRef *values = NEW_ARRAY(arena, LLVMValueRef, count);
    LLVMGetParams(function, values);
    for (int i = first; i < count; i++)
        values[i] = widen(e, values[i], launcher->parameters.items[i - first].parameter.type->scalar);
    LLVMValueRef grid = build_array(e, e->i32, values + 1, sizes);
    LLVMValueRef arguments = build_array(e, e->i64, values + first, count - first);
    LLVMValueRef call[] = {e->module, LLVMConstInt(e->i32, index, false), values[0], grid, arguments};
    LLVMBuildRet(e->unit->builder, unit_call(e->unit, e->launch, e->i32, call, COUNT_OF(call)));
}

static void add_error_text(const Emitter *e, const Launcher *launcher, int index)
{
    LLVMTypeRef code = e->i32;
    const char *name = arena_format(&e->unit->context->arena, "%s_error_text", launcher->name);
    LLVMValueRef function = begin_function(e, launcher, name, LLVMFunctionType(e->pointer, &code, 1, false));
    LLVMValueRef call[] = {e->module, LLVMConstInt(e->i32, index, false), LLVMGetParam(function, 0)};
    LLVMBuildRet(e->unit->builder, unit_call(e->unit, e->error_text, e->pointer, call, COUNT_OF(call)));
}

static Emitter start(Unit *unit, const char *launch, const char *error_text)
{
    return (Emitter){unit,
                     LLVMPointerTypeInContext(unit->llvm, 0),
                     LLVMInt32TypeInContext(unit->llvm),
                     LLVMInt64TypeInContext(unit->llvm),
                     NULL,
                     launch,
                     error_text};
}

void bundle_add_launchers(Unit *unit, const Bundle *bundle, const CpuKernels *kernels)
{
    Emitter e = start(unit, kernels ? "tritonc_module_launch_cpu" : "tritonc_module_launch_cuda",
                      "tritonc_module_error_text");
    e.module = add_module(&e, bundle, kernels);
    for (int i = 0; !bundle->only_module && i < bundle->launchers.count; i++) {
        add_launcher(&e, &bundle->launchers.items[i], i);
        add_error_text(&e, &bundle->launchers.items[i], i);
    }
}

/* An array of LaunchForm, which ends with an empty one. */
static LLVMValueRef add_forms(const Emitter *e, const Launcher *launcher)
{
    Unit *unit = e->unit;
    LLVMValueRef *items = NEW_ARRAY(&unit->context->arena, LLVMValueRef, launcher->forms.count + 1);
    for (int i = 0; i < launcher->forms.count; i++) {
        const SwitchForm *form = &launcher->forms.items[i];
        unsigned bytes = (unsigned)launcher->parameters.count * sizeof(FormUse);
        LLVMValueRef fields[] = {
            LLVMAddGlobal(unit->module, e->pointer, form->symbol),
            add_constant(unit, "tritonc.uses",
                         LLVMConstStringInContext(unit->llvm, (const char *)form->uses, bytes, true))};
        LLVMSetVisibility(fields[0], LLVMHiddenVisibility);
        LLVMSetAlignment(fields[1], _Alignof(FormUse));
        items[i] = LLVMConstStructInContext(unit->llvm, fields, COUNT_OF(fields), false);
    }
    LLVMTypeRef type = LLVMTypeOf(items[0]);
    items[launcher->forms.count] = LLVMConstNull(type);
    return add_constant(unit, "tritonc.forms", LLVMConstArray2(type, items, launcher->forms.count + 1));
}

void bundle_add_switches(Unit *unit, const Bundle *bundle)
{
    Emitter e = start(unit, "tritonc_switch_launch", "tritonc_switch_error_text");
    for (int i = 0; i < bundle->launchers.count; i++) {
        const Launcher *launcher = &bundle->launchers.items[i];
        e.module = add_forms(&e, launcher);
        add_launcher(&e, launcher, launcher->parameters.count);
        add_error_text(&e, launcher, launcher->parameters.count);
    }
}
