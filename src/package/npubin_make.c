/* Writes a .npubin: the kernels' range entries, three exported functions around each, and the metadata. */
#include "base/render.h"
#include "cpu/run.h"
#include "ir/alias.h"
#include "package/npubin.h"
#include "runtime/aicpu_tasks.h"
#include "runtime/npubin_file.h"

#include <string.h>

/* ---- Entries ---- */

static LLVMValueRef begin_export(Unit *unit, const Function *function, const char *suffix,
                                 LLVMTypeRef *parameters, int count)
{
    const char *name = arena_format(&unit->context->arena, "%s%s", function->name, suffix);
    if (strlen(name) > NPUBIN_LONGEST_SYMBOL)
        error_at(unit->context, function->location,
                 "this name is too long for a .npubin, where a symbol has at most %d characters",
                 NPUBIN_LONGEST_SYMBOL);
    if (LLVMGetNamedFunction(unit->module, name))
        error_at(unit->context, function->location, "two kernels would both export '%s'; rename one", name);
    LLVMTypeRef type = LLVMFunctionType(LLVMInt32TypeInContext(unit->llvm), parameters, count, false);
    LLVMValueRef entry = LLVMAddFunction(unit->module, name, type);
    LLVMAddAttributeAtIndex(entry, LLVMAttributeFunctionIndex, unit_attribute(unit, "nounwind", 0));
    LLVMPositionBuilderAtEnd(unit->builder, LLVMAppendBasicBlockInContext(unit->llvm, entry, ""));
    return entry;
}

static LLVMValueRef call_range(Unit *unit, const CpuKernel *kernel, LLVMValueRef block,
                               LLVMValueRef workspace, LLVMValueRef first, LLVMValueRef end)
{
    LLVMValueRef arguments[] = {block, workspace, first, end, LLVMConstNull(LLVMTypeOf(block))};
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(kernel->range), kernel->range, arguments,
                          COUNT_OF(arguments), "");
}

static LLVMValueRef bytes_after(Unit *unit, LLVMValueRef start, LLVMValueRef bytes)
{
    return LLVMBuildGEP2(unit->builder, LLVMInt8TypeInContext(unit->llvm), start, &bytes, 1, "");
}

static LLVMValueRef word(Unit *unit, uint64_t value)
{
    return LLVMConstInt(LLVMInt64TypeInContext(unit->llvm), value, false);
}

/* Goes on where the condition does not hold. */
static void return_if(Unit *unit, LLVMValueRef condition, CpuStatus status)
{
    LLVMValueRef entry = LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder));
    LLVMBasicBlockRef leave = LLVMAppendBasicBlockInContext(unit->llvm, entry, "leave");
    LLVMBasicBlockRef stay = LLVMAppendBasicBlockInContext(unit->llvm, entry, "stay");
    LLVMBuildCondBr(unit->builder, condition, leave, stay);
    LLVMPositionBuilderAtEnd(unit->builder, leave);
    LLVMBuildRet(unit->builder, LLVMConstInt(LLVMInt32TypeInContext(unit->llvm), status, false));
    LLVMPositionBuilderAtEnd(unit->builder, stay);
}

static LLVMValueRef read_field(Unit *unit, LLVMTypeRef type, LLVMValueRef block, int offset)
{
    return LLVMBuildLoad2(unit->builder, type, bytes_after(unit, block, word(unit, (uint64_t)offset)), "");
}

/* uint32_t NAME(void *block) runs the whole grid. It fails on a negative size or a missing workspace. */
static void export_grid(Unit *unit, const CpuKernel *kernel)
{
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(unit->llvm, 0);
    LLVMTypeRef i32 = LLVMInt32TypeInContext(unit->llvm), i64 = LLVMInt64TypeInContext(unit->llvm);
    LLVMValueRef entry = begin_export(unit, kernel->function, "", &pointer, 1),
                 block = LLVMGetParam(entry, 0);
    LLVMValueRef workspace = read_field(unit, pointer, block, CPU_BLOCK_WORKSPACE);
    LLVMValueRef wrong = kernel->workspace_bytes ? LLVMBuildIsNull(b, workspace, "")
                                                 : LLVMConstNull(LLVMInt1TypeInContext(unit->llvm));
    LLVMValueRef programs = LLVMConstInt(i64, 1, false);
    for (int axis = 0; axis < 3; axis++) {
        LLVMValueRef size = read_field(unit, i32, block, kernel->block.grid_offset + 4 * axis);
        wrong = LLVMBuildOr(b, wrong, LLVMBuildICmp(b, LLVMIntSLT, size, LLVMConstNull(i32), ""), "");
        programs = LLVMBuildMul(b, programs, LLVMBuildZExt(b, size, i64, ""), "");
    }
    return_if(unit, wrong, CPU_FAILED);
    LLVMBuildRet(b, call_range(unit, kernel, block, workspace, LLVMConstNull(i64), programs));
}

/* uint32_t NAME_range(const void *block, void *workspace, uint64_t first, uint64_t end) is for threaded
 * hosts. */
static void export_range(Unit *unit, const CpuKernel *kernel)
{
    LLVMTypeRef pointer = LLVMPointerTypeInContext(unit->llvm, 0), i64 = LLVMInt64TypeInContext(unit->llvm);
    LLVMValueRef entry = begin_export(unit, kernel->function, NPUBIN_RANGE_SUFFIX,
                                      (LLVMTypeRef[]){pointer, pointer, i64, i64}, 4);
    LLVMBuildRet(unit->builder, call_range(unit, kernel, LLVMGetParam(entry, 0), LLVMGetParam(entry, 1),
                                           LLVMGetParam(entry, 2), LLVMGetParam(entry, 3)));
}

static LLVMValueRef take(Unit *unit, LLVMValueRef counter, LLVMValueRef count)
{
    return LLVMBuildAtomicRMW(unit->builder, LLVMAtomicRMWBinOpAdd, counter, count,
                              LLVMAtomicOrderingMonotonic, false);
}

/* uint32_t NAME_task(AicpuTask *task) is one block of a task. */
static void export_task(Unit *unit, const CpuKernel *kernel)
{
    _Static_assert((int)AICPU_WAITS == (int)CPU_WORK_UNBOUNDED, "both stand for the same programs");
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(unit->llvm, 0), i64 = LLVMInt64TypeInContext(unit->llvm);
    LLVMValueRef entry = begin_export(unit, kernel->function, AICPU_TASK_SUFFIX, &pointer, 1);
    LLVMValueRef task = LLVMGetParam(entry, 0),
                 block = bytes_after(unit, task, word(unit, sizeof(AicpuTask)));
    LLVMValueRef next_program = read_field(unit, pointer, block, CPU_BLOCK_WORKSPACE);
    LLVMValueRef next_block = bytes_after(unit, next_program, word(unit, sizeof(uint64_t)));
    LLVMValueRef end = read_field(unit, i64, task, offsetof(AicpuTask, end));
    LLVMValueRef chunk = read_field(unit, i64, task, offsetof(AicpuTask, chunk));
    LLVMValueRef blocks = read_field(unit, i64, task, offsetof(AicpuTask, blocks));
    return_if(unit, LLVMBuildIsNull(b, next_program, ""), CPU_FAILED);
    LLVMBasicBlockRef start = LLVMAppendBasicBlockInContext(unit->llvm, entry, "start");
    LLVMBasicBlockRef run = LLVMAppendBasicBlockInContext(unit->llvm, entry, "run");
    LLVMBuildCondBr(b, LLVMBuildIsNull(b, blocks, ""), start, run);

    LLVMPositionBuilderAtEnd(b, start);
    LLVMBuildStore(b, read_field(unit, i64, task, offsetof(AicpuTask, first)), next_program);
    LLVMBuildStore(b, word(unit, 0), next_block);
    LLVMBuildRet(b, LLVMConstInt(LLVMInt32TypeInContext(unit->llvm), CPU_DONE, false));

    LLVMPositionBuilderAtEnd(b, run);
    LLVMValueRef number = take(unit, next_block, word(unit, 1));
    return_if(unit, LLVMBuildICmp(b, LLVMIntUGE, number, blocks, ""), CPU_DONE);
    LLVMValueRef before =
        LLVMBuildMul(b, number, word(unit, aicpu_tile_bytes((size_t)kernel->workspace_bytes)), "");
    LLVMValueRef tiles =
        bytes_after(unit, next_program, LLVMBuildAdd(b, before, word(unit, AICPU_COUNTER_BYTES), ""));
    LLVMBasicBlockRef again = LLVMAppendBasicBlockInContext(unit->llvm, entry, "again");
    LLVMBuildBr(b, again);
    LLVMPositionBuilderAtEnd(b, again);
    LLVMValueRef first = take(unit, next_program, chunk), beyond = LLVMBuildAdd(b, first, chunk, "");
    return_if(unit, LLVMBuildICmp(b, LLVMIntUGE, first, end, ""), CPU_DONE);
    beyond = LLVMBuildSelect(b, LLVMBuildICmp(b, LLVMIntULT, beyond, end, ""), beyond, end, "");
    return_if(unit, LLVMBuildIsNotNull(b, call_range(unit, kernel, block, tiles, first, beyond), ""),
              CPU_FAILED);
    LLVMBuildBr(b, again);
}

/* ---- Metadata ---- */

static void put_text(Text *text, const char *before, const char *name, const char *value)
{
    text_printf(text, "%s\"%s\": ", before, name);
    render_json_string(text, value);
}

static void put_parameters(Context *context, Text *text, const CpuKernel *kernel)
{
    const Function *function = kernel->function;
    Aliases aliases = alias_analyse(context, function);
    Text kinds = {.arena = &context->arena};
    text_printf(text, ",\n      \"parameters\": [");
    for (int i = 0; i < function->parameters.count; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        put_text(text, i ? ",\n        {" : "\n        {", "name", parameter->name);
        put_text(text, ", ", "type", type_name(context, parameter->type));
        text_printf(text, ", \"offset\": %d", kernel->block.offsets[i]);
        if (parameter->is_one)
            text_printf(text, ", \"equals\": 1");
        else if (parameter->multiple_of)
            text_printf(text, ", \"multiple_of\": %d", parameter->multiple_of);
        text_printf(text, "}");
        bool read = alias_overlap(aliases.read, alias_parameter(i));
        if (parameter->type->scalar == SCALAR_PTR)
            text_printf(&kinds, "%s%d", kinds.length ? ", " : "",
                        alias_overlap(aliases.written, alias_parameter(i)) ? 1 + read : 0);
    }
    text_printf(text, "\n      ],\n      \"tensor_kinds\": [%s]", text_string(&kinds));
}

static void put_kernel(Context *context, Text *text, const CpuKernel *kernel, const char *grid)
{
    const char *next = ",\n      ", *name = kernel->function->name;
    if (kernel->block.size > NPUBIN_MAX_BLOCK)
        error_at(context, kernel->function->location, "'%s' has too many parameters for a .npubin", name);
    put_text(text, "    {\n      ", "name", name);
    put_text(text, next, "kernel_name", name);
    put_text(text, next, "range_entry", arena_format(&context->arena, "%s" NPUBIN_RANGE_SUFFIX, name));
    put_text(text, next, "task_entry", arena_format(&context->arena, "%s" AICPU_TASK_SUFFIX, name));
    put_parameters(context, text, kernel);
    if (grid)
        put_text(text, next, "grid", grid);
    text_printf(text, "%s\"grid_offset\": %d%s\"block_size\": %d", next, kernel->block.grid_offset, next,
                kernel->block.size);
    text_printf(text, "%s\"workspace_size\": %lld%s\"work\": %lld\n    }", next,
                (long long)kernel->workspace_bytes, next, (long long)kernel->work);
}

static Text describe(Context *context, const CpuTarget *target, const NpubinSource *sources,
                     const CpuKernel *kernels, int count)
{
    const char *next = ",\n  ";
    Text text = {.arena = &context->arena};
    text_printf(&text, "{\n  \"format\": \"" NPUBIN_FORMAT "\",\n  \"version\": %d,\n  \"hash\": \"%0*d\"",
                NPUBIN_VERSION, NPUBIN_HASH_DIGITS, 0);
    put_text(&text, next, "compiler", TRITONC_VERSION);
    put_text(&text, next, "target", target->name);
    put_text(&text, next, "engine", "aicpu");
    put_text(&text, next, "cpu", target->cpu);
    put_text(&text, next, "features", cpu_feature_text(context, target->family, target->features));
    put_text(&text, next, "workspace_per", "worker");
    text_printf(&text, "%s\"kernels\": [\n", next);
    for (int i = 0; i < count; i++) {
        put_kernel(context, &text, &kernels[i], sources[i].grid);
        text_printf(&text, "%s\n", i + 1 < count ? "," : "");
    }
    text_printf(&text, "  ]\n}\n");
    return text;
}

static void embed(Unit *unit, Text metadata)
{
    LLVMValueRef contents = LLVMConstStringInContext2(unit->llvm, metadata.data, metadata.length, false);
    LLVMValueRef global = LLVMAddGlobal(unit->module, LLVMTypeOf(contents), "tritonc.meta");
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetSection(global, NPUBIN_SECTION);
}

NpubinOutput npubin_make(Context *context, const CpuTarget *target, const NpubinSource *sources, int count)
{
    CpuKernel *kernels = NEW_ARRAY(&context->arena, CpuKernel, count);
    Unit *unit = cpu_start_module(context, target->family);
    for (int i = 0; i < count; i++) {
        kernels[i].function = sources[i].function;
        cpu_add_kernel(unit, target, &kernels[i]);
    }
    cpu_optimise(unit);
    for (int i = 0; i < count; i++) {
        export_grid(unit, &kernels[i]);
        export_range(unit, &kernels[i]);
        export_task(unit, &kernels[i]);
    }
    embed(unit, describe(context, target, sources, kernels, count));
    Text file = cpu_link(context, unit_emit(unit, LLVMObjectFile), NULL);
    const char *metadata = tritonc_npubin_seal(file.data, file.length);
    if (!metadata)
        error_at(context, NULL,
                 "ld.lld did not write an AArch64 shared object with the section " NPUBIN_SECTION);
    return (NpubinOutput){file, metadata};
}
