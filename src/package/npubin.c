/* Reads, describes and runs a .npubin. The runtime does the validating, so that the loader agrees with it. */
#include "package/npubin.h"

#include "cpu/run.h"
#include "runtime/npubin_file.h"
#include "tritonc_npubin.h"

#include <string.h>

bool npubin_recognise(const void *data, size_t size)
{
    NpubinFile file;
    int code = tritonc_npubin_parse(data, size, &file);
    tritonc_npubin_release(&file);
    return code != TRITONC_NPUBIN_FOREIGN && code != TRITONC_NPUBIN_TRUNCATED;
}

static const Type *type_of(Context *context, const NpubinParameter *parameter)
{
    Scalar scalar = 0;
    while (strcmp(scalar_name(scalar), element_name(parameter->element)) != 0)
        scalar++;
    return parameter->is_pointer ? type_pointer(context, scalar) : type_scalar(context, scalar);
}

static NpubinKernel kernel_of(Context *context, const NpubinEntry *entry)
{
    Arena *arena = &context->arena;
    int *offsets = NEW_ARRAY(arena, int, entry->parameter_count),
        *kinds = NEW_ARRAY(arena, int, entry->parameter_count);
    NpubinKernel kernel = {.name = entry->name,
                           .grid = *entry->grid ? entry->grid : NULL,
                           .tensor_kinds = kinds,
                           .block = {offsets, entry->grid_offset, entry->block_size},
                           .workspace_bytes = entry->workspace_size,
                           .entry = entry->address};
    for (int i = 0; i < entry->parameter_count; i++) {
        const NpubinParameter *p = &entry->parameters[i];
        offsets[i] = p->offset;
        kinds[i] = p->tensor_kind;
        VEC_PUSH(arena, &kernel.parameters,
                 ((Parameter){p->name, type_of(context, p), p->multiple_of, p->is_one}));
    }
    return kernel;
}

static void release_file(void *file)
{
    tritonc_npubin_release(file);
}

Npubin npubin_read(Context *context, const char *path, const void *data, size_t size)
{
    NpubinFile *file = NEW(&context->arena, NpubinFile);
    context_defer(context, release_file, file);
    int code = tritonc_npubin_parse(data, size, file);
    if (code)
        error_at(context, NULL, "%s %s", path, tritonc_npubin_fault(code));
    Npubin npubin = {.path = path, .data = data, .size = size, .file = file};
    for (int i = 0; i < file->entry_count; i++) {
        NpubinKernel kernel = kernel_of(context, &file->entries[i]);
        VEC_PUSH(&context->arena, &npubin.kernels, kernel);
    }
    return npubin;
}

static void describe_kernel(Context *context, const NpubinKernel *kernel, Text *text)
{
    static const char *const kinds[] = {", read", ", written", ", read and written"};
    text_printf(text, "kernel %s\n", kernel->name);
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Parameter *p = &kernel->parameters.items[i];
        text_printf(text, "  %s: %s", p->name, type_name(context, p->type));
        if (p->is_one || p->multiple_of)
            text_printf(text, ":%d", p->is_one ? 1 : p->multiple_of);
        text_printf(text, ", at offset %d%s\n", kernel->block.offsets[i],
                    p->type->scalar == SCALAR_PTR ? kinds[kernel->tensor_kinds[i]] : "");
    }
    text_printf(text, "  grid: %s%sat offset %d\n", kernel->grid ? kernel->grid : "",
                kernel->grid ? ", " : "", kernel->block.grid_offset);
    text_printf(text, "  argument block: %d bytes\n  workspace: %lld bytes for each worker\n",
                kernel->block.size, (long long)kernel->workspace_bytes);
}

void npubin_describe(Context *context, const Npubin *npubin, Text *text)
{
    const NpubinFile *file = npubin->file;
    text_printf(text, "compiled by tritonc %s; .npubin format %lld\n", file->compiler,
                (long long)file->version);
    text_printf(text, "target ascend: AArch64 code for the AI CPU (cpu %s, features %s)\n", file->cpu,
                file->features);
    for (int i = 0; i < npubin->kernels.count; i++)
        describe_kernel(context, &npubin->kernels.items[i], text);
}

void npubin_run(Context *context, const Npubin *npubin, const NpubinKernel *kernel, const CpuRun *run)
{
    Invocation invocation = {.parameters = kernel->parameters.items,
                             .count = kernel->parameters.count,
                             .layout = kernel->block,
                             .workspace_bytes = kernel->workspace_bytes,
                             .run = run,
                             .addresses = NEW_ARRAY(&context->arena, uint64_t, kernel->parameters.count)};
    uint32_t result = cpu_emulate(context, npubin->data, npubin->size, kernel->entry, &invocation);
    if (result != CPU_DONE)
        error_at(context, NULL,
                 "'%s' returned %u: an assertion in it failed, or a program waited in vain for a later one",
                 kernel->name, result);
}
