/* Reads the options of an export, and runs its stages in order. */
#include "export/model.h"
#include "syntax/syntax.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { FOR_TENSORFLOW = 1, FOR_TORCH = 2, FOR_JAX = 4, FOR_ASCEND = 8 };

static unsigned read_frameworks(Export *e)
{
    static const char *const names[] = {"tensorflow", "torch", "jax", "ascend"};
    Strings given = strings_split(e->arena, e->own->frameworks ? e->own->frameworks : "", ',');
    unsigned chosen = 0;
    for (int i = 0; i < given.count; i++) {
        int k = 0;
        while (k < COUNT_OF(names) && strcmp(names[k], given.items[i]) != 0)
            k++;
        if (k == COUNT_OF(names))
            job_wrong_call(e->job, "--to must list tensorflow, torch, jax or ascend%s%s",
                           *given.items[i] ? ", not " : "", given.items[i]);
        chosen |= 1u << k;
    }
    return chosen & FOR_ASCEND ? chosen | FOR_TENSORFLOW : chosen;
}

static void read_targets(Export *e, unsigned frameworks)
{
#ifdef __aarch64__
    const char *family = "aarch64";
#else
    const char *family = "x86_64";
#endif
    Strings names = strings_split(e->arena, e->options.target ? e->options.target : family, ',');
    Text gpus = {.arena = e->arena};
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (!cpu_is_target(name))
            text_printf(&gpus, "%s%s", gpus.length ? "," : "", name);
        else if (!e->targets[DEVICE_CPU] && (strcmp(name, "cpu") == 0 || strcmp(name, family) == 0))
            e->targets[DEVICE_CPU] = name;
        else
            job_wrong_call(e->job,
                           "an export's --target lists GPUs and one of cpu and %s; for Ascend, use --to",
                           family);
    }
    e->targets[DEVICE_CUDA] = gpus.data;
    e->targets[DEVICE_ASCEND] = frameworks & FOR_ASCEND ? "ascend" : NULL;
}

static void read_types(Export *e)
{
    Strings names = strings_split(e->arena, e->own->types ? e->own->types : "fp32", ','), seen = {0};
    for (int i = 0; i < names.count; i++) {
        Scalar type = type_named(names.items[i]);
        if (type == GENERIC)
            job_wrong_call(e->job,
                           "--dtype takes i1, i8 to i64, u8 to u64, fp16, bf16, fp32 and fp64, not '%s'",
                           names.items[i]);
        if (strings_add_new(e->arena, &seen, names.items[i]) == e->types.count)
            VEC_PUSH(e->arena, &e->types, type);
    }
}

static void read_name(Export *e, const char *folder)
{
    char *path = arena_alloc(e->arena, PATH_MAX);
    if (*path_name(folder) != '.' || !realpath(folder, path))
        path = arena_string(e->arena, folder, strlen(folder));
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
    e->name = e->options.out_name ? e->options.out_name : path_name(path);
    const char *fault = name_fault(e->arena, e->name);
    if (fault)
        job_wrong_call(e->job, "'%s' cannot be the name of a package of ops: %s%s", e->name, fault,
                       e->options.out_name ? "" : "; choose another folder, or give --out-name");
}

/* my_ops and soft_max give MyOpsSoftMax. TensorFlow has one name space for all ops, its own among them. */
static const char *type_name_of(Export *e, const Description *op)
{
    Text text = {.arena = e->arena};
    for (const char *at = arena_format(e->arena, "_%s_%s", e->name, op->name); *++at;)
        if (*at != '_')
            text_printf(&text, "%c", at[-1] == '_' ? toupper((unsigned char)*at) : *at);
    return text.data;
}

static const Source *source_of(Export *e, const char *path, const char *text)
{
    return source_from_bytes(e->context, path, text, strlen(text));
}

static void read_descriptions(Export *e)
{
    for (int i = 0; i < e->own->description_files.count; i++) {
        VEC_PUSH(e->arena, &e->job->other_inputs, e->own->description_files.items[i]);
        description_read_all(e, source_read(e->context, e->own->description_files.items[i], NULL));
    }
    for (int i = 0; i < e->own->descriptions.count; i++) {
        Description op = description_read_one(e, source_of(e, "--op", e->own->descriptions.items[i]));
        VEC_PUSH(e->arena, &e->ops, op);
    }
    if (!e->ops.count)
        job_wrong_call(e->job,
                       "no op is described: add --op 'matmul(a[M, K], b[K, N]) -> c[M, N]', or the like");
    Strings taken = {0};
    for (Description *op = e->ops.items; op != VEC_END(e->ops); op++) {
        op->path = e->job->path;
        op->type_name = type_name_of(e, op);
        if (strings_add_new(e->arena, &taken, op->type_name) != op - e->ops.items)
            error_at(e->context, op->location, "an earlier op has this name too, which for TensorFlow is %s",
                     op->type_name);
        if (e->targets[DEVICE_ASCEND] && op->attributes.count)
            error_at(e->context, op->location,
                     "an op for Ascend cannot have attributes; give '%s' a value after 'with', or make it a "
                     "tensor",
                     op->attributes.items[0].name);
    }
}

static bool needs_fill(const Export *e)
{
    for (const Description *op = e->ops.items; op != VEC_END(e->ops); op++)
        for (int i = op->input_count; i < op->operands.count; i++)
            if (op->operands.items[i].initial != INITIAL_UNSET)
                return true;
    return false;
}

static void add_fill(Export *e)
{
    Description *op = e->fill = NEW(e->arena, Description);
    *op = description_read_one(
        e,
        source_of(
            e, "fill",
            "fill(source: u8[count], copies: bool) -> destination: u8[count] with grid=cdiv(count, 4096)"));
    op->type_name = "Fill";
    op->path = "fill.tri";
    op->source = glue_source(op->path)->text;
    /* The user's -n and -D are not meant for it. */
    Options given = e->options;
    e->options = (Options){.cpu = given.cpu, .ptxas = given.ptxas};
    binding_resolve(
        e, op, front_open(e->context, op->path, op->source, strlen(op->source), NEW(e->arena, FrontOptions)));
    code_compile(e, op);
    e->options = given;
}

ExportFiles export_make(TritoncJob *job, const ExportOptions *options, const char *folder)
{
    Export *e = NEW(&job->context.arena, Export);
    *e = (Export){job, &job->context, &job->context.arena, options, .options = job->options};
    if (job->options.signature || job->options.kernel_names.count > 1)
        job_wrong_call(job,
                       "an export takes no --signature and one --kernel-name; the descriptions say the rest");
    unsigned frameworks = read_frameworks(e);
    read_targets(e, frameworks);
    read_types(e);
    read_name(e, folder);
    read_descriptions(e);

    job->options = code_options(e, e->targets[DEVICE_CPU] ? DEVICE_CPU : DEVICE_CUDA);
    job_open(job);
    for (int i = 0; i < e->ops.count; i++) {
        binding_resolve(e, &e->ops.items[i], job->targets.items[0].front);
        binding_link_gradients(e, &e->ops.items[i]);
    }
    for (int i = 0; i < e->ops.count; i++)
        code_compile(e, &e->ops.items[i]);
    if (needs_fill(e))
        add_fill(e);

    libraries_prepare(e);
    if (frameworks & FOR_TORCH)
        libraries_add_torch(e);
    if (frameworks & FOR_JAX)
        libraries_add_jax(e);
    if (frameworks & FOR_ASCEND)
        ascend_add(e);
    if (frameworks & FOR_TENSORFLOW)
        libraries_add_tensorflow(e);
    return e->files;
}
