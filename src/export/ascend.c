/* What Ascend needs besides the TensorFlow library: the .npubin files, the sources of the deliverable for its
 * graph engine (GE), the folder `opp` that ASCEND_CUSTOM_OPP_PATH names, and the script for graph offload. */
#include "base/process.h"
#include "export/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* As in softmax-fp16-BLOCK_1024.npubin. */
static const char *npubin_path(Export *e, const Code *code)
{
    Text path = {.arena = e->arena};
    text_printf(&path, "npubin/%s%s", code->op == e->fill ? "_" : "", code->op->name);
    if (code->type != GENERIC)
        text_printf(&path, "-%s", scalar_name(code->type));
    for (int i = 0; i < code->variant.count; i++)
        text_printf(&path, "-%s_%" PRId64, code->op->variants.items[i].name, code->variant.items[i]);
    text_printf(&path, ".npubin");
    return path.data;
}

static Text supported_ops(Export *e)
{
    Text text = {.arena = e->arena};
    for (int i = 0; i < e->ops.count; i++)
        text_printf(&text, "%s\n  \"%s\": {\"isGray\": false, \"isHeavy\": false}", i ? "," : "{",
                    e->ops.items[i].type_name);
    text_printf(&text, "\n}\n");
    return text;
}

static const char *ge_type(Scalar type)
{
    static const char *const names[SCALAR_COUNT] = {
        [SCALAR_BOOL] = "BOOL",  [SCALAR_I8] = "INT8",     [SCALAR_I16] = "INT16",  [SCALAR_I32] = "INT32",
        [SCALAR_I64] = "INT64",  [SCALAR_U8] = "UINT8",    [SCALAR_U16] = "UINT16", [SCALAR_U32] = "UINT32",
        [SCALAR_U64] = "UINT64", [SCALAR_F16] = "FLOAT16", [SCALAR_BF16] = "BF16",  [SCALAR_F32] = "FLOAT",
        [SCALAR_F64] = "DOUBLE",
    };
    return names[type];
}

/* For those who build GE's graphs themselves. TensorFlow's adapter does without. */
static Text prototype(Export *e, const Description *op)
{
    Text text = {.arena = e->arena};
    text_printf(&text,
                "/* Written by tritonc " TRITONC_VERSION ". Do not edit. */\n#pragma once\n\n"
                "#include \"graph/operator_reg.h\"\n\nnamespace ge {\nREG_OP(%s)\n",
                op->type_name);
    for (int i = 0; i < op->operands.count; i++) {
        const Operand *operand = &op->operands.items[i];
        text_printf(&text, "    .%s(%s, TensorType({", i < op->input_count ? "INPUT" : "OUTPUT",
                    name_lower(e->arena, operand->name));
        for (int k = 0; k < (operand->type == GENERIC ? e->types.count : 1); k++)
            text_printf(&text, "%sDT_%s", k ? ", " : "",
                        ge_type(operand->type == GENERIC ? e->types.items[k] : operand->type));
        text_printf(&text, "}))\n");
    }
    text_printf(&text, "    .OP_END_FACTORY_REG(%s)\n}\n", op->type_name);
    return text;
}

/* Runs the CMake project that the export's files from `first` on are. */
static Text build_deliverable(Export *e, int first)
{
    const char *cmake = process_find(e->context, "cmake"), *folder = file_scratch_folder(e->context);
    if (!cmake)
        error_at(e->context, NULL, "building the GE deliverable needs cmake, which is not on PATH");
    for (const FileContents *file = e->files.items + first; file != VEC_END(e->files); file++)
        file_write(e->context, arena_format(e->arena, "%s/%s", folder, path_name(file->path)), file->data,
                   file->size);
    const char *build = arena_format(e->arena, "%s/build", folder);
    process_check(e->context, (const char *[]){cmake, "-S", folder, "-B", build, NULL});
    process_check(e->context, (const char *[]){cmake, "--build", build, NULL});
    return file_read(e->context, arena_format(e->arena, "%s/libcust_opapi.so", build));
}

void ascend_add(Export *e)
{
    for (const Code *code = e->codes.items; code != VEC_END(e->codes); code++)
        if (code->device == DEVICE_ASCEND)
            export_add(e, npubin_path(e, code), code->binary);
    export_add(e, "offload.py", glue_file(e, "offload.py"));
    export_add(e, "opp/framework/tensorflow/npu_supported_ops.json", supported_ops(e));
    for (const Description *op = e->ops.items; op != VEC_END(e->ops); op++)
        export_add(e, arena_format(e->arena, "opp/op_graph/include/%s.h", op->type_name), prototype(e, op));

    static const char *const sources[] = {"ge.cpp", "op.c", "op.h", "op_arithmetic.c"};
    int first = e->files.count;
    for (int i = 0; i < COUNT_OF(sources); i++)
        export_add(e, arena_format(e->arena, "src/%s", sources[i]), glue_file(e, sources[i]));
    export_add(e, "src/aicpu_tasks.h", glue_file(e, "../../runtime/aicpu_tasks.h"));
    export_add(e, "src/CMakeLists.txt", glue_file(e, "ge.cmake"));
    export_add(e, "src/op_list.h", write_op_list(e));
    export_add(e, "src/op_table.c", write_op_table(e));
    export_add(e, "src/ascend_code.c", write_codes(e, true));

    const char *toolkit = getenv("ASCEND_HOME_PATH");
    bool can_build = toolkit && *toolkit;
    struct utsname host;
    uname(&host);
    export_add(e, arena_format(e->arena, "opp/op_graph/lib/linux/%s/libcust_opapi.so", host.machine),
               can_build ? build_deliverable(e, first) : (Text){0});
    if (!can_build)
        report_at(
            e->context, SEVERITY_NOTE, NULL,
            "ASCEND_HOME_PATH is not set, so the GE deliverable is not built; src/CMakeLists.txt says how to "
            "build it where CANN is");
}
