/* Lays a bundle out as a launch blob. Lists are written before what refers to them, and the header last.
 * Records are built in zeroed memory, field by field, so that their padding is the same in every run. */
#include "package/bundle.h"

#include "package/blob_read.h"

#include <string.h>

typedef struct Writer {
    Context *context;
    Text bytes;
} Writer;

Element bundle_element(const Type *type)
{
    return element_named(scalar_name(type->scalar == SCALAR_PTR ? type->pointee : type->scalar));
}

int bundle_registers(const Image *image, const GpuVariant *variant)
{
    const int *registers = map_get(&image->registers, variant->entry, strlen(variant->entry));
    return registers ? *registers : 0;
}

const char *bundle_settings_text(Context *context, Settings settings)
{
    Text text = {.arena = &context->arena};
    for (int i = 0; i < settings.count; i++)
        text_printf(&text, "%s%s=%s", i ? ", " : "", settings.items[i].name, settings.items[i].value);
    return text_string(&text);
}

static void align(Writer *w)
{
    static const char zeros[BLOB_ALIGNMENT];
    text_append(&w->bytes, zeros, -w->bytes.length % BLOB_ALIGNMENT);
}

static BlobList put_list(Writer *w, const void *items, size_t count, size_t item_size)
{
    align(w);
    if (w->bytes.length + count * item_size > INT32_MAX)
        error_at(w->context, NULL, "the compiled code is larger than 2 GiB");
    BlobList list = {(uint32_t)w->bytes.length, (uint32_t)count};
    text_append(&w->bytes, items, count * item_size);
    return list;
}

static BlobText put_text(Writer *w, const char *text)
{
    BlobText offset = (BlobText)w->bytes.length;
    text_append(&w->bytes, text ? text : "", text ? strlen(text) + 1 : 1);
    return offset;
}

static const char *broken_promise(Context *context, const Parameter *parameter)
{
    if (parameter->is_one)
        return arena_format(&context->arena, "%s is not 1, as its type promises", parameter->name);
    if (!parameter->multiple_of)
        return NULL;
    bool is_pointer = parameter->type->scalar == SCALAR_PTR;
    return arena_format(&context->arena, "%s is not %s %d%s, as its type promises", parameter->name,
                        is_pointer ? "aligned to" : "a multiple of", parameter->multiple_of,
                        is_pointer ? " bytes" : "");
}

static BlobList put_parameters(Writer *w, const Launcher *launcher)
{
    int count = launcher->parameters.count;
    if (count > BLOB_MAX_PARAMETERS)
        error_at(w->context, launcher->location, "the kernel has %d run-time parameters, but the limit is %d",
                 count, BLOB_MAX_PARAMETERS);
    BlobParameter *out = NEW_ARRAY(&w->context->arena, BlobParameter, count);
    for (int i = 0; i < count; i++) {
        const LauncherParameter *in = &launcher->parameters.items[i];
        out[i].name = put_text(w, in->parameter.name);
        out[i].type = put_text(w, in->type);
        out[i].broken = put_text(w, broken_promise(w->context, &in->parameter));
        out[i].multiple_of = (uint32_t)in->parameter.multiple_of;
        out[i].element = bundle_element(in->parameter.type);
        out[i].flags = (in->parameter.type->scalar == SCALAR_PTR ? BLOB_POINTER : 0) |
                       (in->read ? BLOB_READ : 0) | (in->written ? BLOB_WRITTEN : 0) |
                       (in->parameter.is_one ? BLOB_IS_ONE : 0);
    }
    return put_list(w, out, count, sizeof *out);
}

static BlobList put_choices(Writer *w, const Launcher *launcher)
{
    BlobChoice *out = NEW_ARRAY(&w->context->arena, BlobChoice, launcher->choices.count);
    for (int i = 0; i < launcher->choices.count; i++) {
        const Choice *in = &launcher->choices.items[i];
        out[i].constants = put_text(w, bundle_settings_text(w->context, in->constants));
        out[i].steps = put_list(w, in->steps.items, in->steps.count, sizeof(Step));
        out[i].condition = in->condition;
        memcpy(out[i].grid, in->grid, sizeof in->grid);
        out[i].config = in->config;
        out[i].kernel = in->kernel;
        out[i].workspace_bytes = in->workspace_bytes;
    }
    return put_list(w, out, launcher->choices.count, sizeof *out);
}

static BlobList put_tuned(Writer *w, const Launcher *launcher)
{
    BlobTuned *out = NEW_ARRAY(&w->context->arena, BlobTuned, launcher->tuned.count);
    for (int i = 0; i < launcher->tuned.count; i++) {
        const Tuned *in = &launcher->tuned.items[i];
        out[i] =
            (BlobTuned){in->device, in->config, put_list(w, in->key, launcher->keys.count, sizeof(int64_t))};
    }
    return put_list(w, out, launcher->tuned.count, sizeof *out);
}

static BlobList put_functions(Writer *w, const Bundle *bundle)
{
    BlobFunction *out = NEW_ARRAY(&w->context->arena, BlobFunction, bundle->launchers.count);
    for (int i = 0; i < bundle->launchers.count; i++) {
        const Launcher *in = &bundle->launchers.items[i];
        out[i].name = put_text(w, in->name);
        out[i].grid = put_text(w, in->grid);
        out[i].parameters = put_parameters(w, in);
        out[i].choices = put_choices(w, in);
        out[i].keys = put_list(w, in->keys.items, in->keys.count, sizeof(uint32_t));
        out[i].tuned = put_tuned(w, in);
    }
    return put_list(w, out, bundle->launchers.count, sizeof *out);
}

static BlobList put_maps(Writer *w, const GpuVariant *variant)
{
    TensorMapPlan *out = NEW_ARRAY(&w->context->arena, TensorMapPlan, variant->plan.map_count);
    for (int i = 0; i < variant->plan.map_count; i++)
        memcpy(&out[i], &variant->maps[i], offsetof(TensorMapPlan, swizzle_bytes) + 1);
    return put_list(w, out, variant->plan.map_count, sizeof *out);
}

_Static_assert(sizeof(LaunchPlan) == 24 + 2 * PLAN_MAX_EXTRAS && sizeof(Step) == 16,
               "these are stored whole, so have no padding");

static BlobList put_variants(Writer *w, const Image *image)
{
    VEC(BlobVariant) out = {0};
    for (int k = 0; k < image->kernel_count; k++) {
        for (int i = 0; i < image->kernels[k].variants.count; i++) {
            const GpuVariant *in = &image->kernels[k].variants.items[i];
            BlobVariant variant = {.kernel = k, .registers = bundle_registers(image, in), .plan = in->plan};
            variant.entry = put_text(w, in->entry);
            variant.summary = put_text(w, in->summary);
            variant.maps = put_maps(w, in);
            variant.steps = put_list(w, in->steps.items, in->steps.count, sizeof(Step));
            VEC_PUSH(&w->context->arena, &out, variant);
        }
    }
    return put_list(w, out.items, out.count, sizeof(BlobVariant));
}

static BlobList put_images(Writer *w, const Bundle *bundle)
{
    if (!bundle->image_count)
        return put_list(w, &(BlobImage){.target = put_text(w, bundle->targets)}, 1, sizeof(BlobImage));
    BlobImage *out = NEW_ARRAY(&w->context->arena, BlobImage, bundle->image_count);
    for (int i = 0; i < bundle->image_count; i++) {
        const Image *in = &bundle->images[i];
        out[i].target = put_text(w, in->target->name);
        out[i].sm = in->target->sm;
        out[i].exact = in->target->is_exact;
        out[i].variants = put_variants(w, in);
        out[i].ptx = put_list(w, in->module.ptx, strlen(in->module.ptx) + 1, 1);
        out[i].cubin = put_list(w, in->cubin.data, in->cubin.length, 1);
    }
    return put_list(w, out, bundle->image_count, sizeof *out);
}

static BlobList put_devices(Writer *w, const Bundle *bundle)
{
    BlobDevice *out = NEW_ARRAY(&w->context->arena, BlobDevice, bundle->devices.count);
    for (int i = 0; i < bundle->devices.count; i++)
        out[i] = (BlobDevice){put_text(w, bundle->devices.items[i].name), bundle->devices.items[i].sm};
    return put_list(w, out, bundle->devices.count, sizeof *out);
}

const Blob *bundle_blob(Context *context, const Bundle *bundle)
{
    Writer w = {context, {.arena = &context->arena}};
    Blob blob = {.magic = BLOB_MAGIC, .version = BLOB_VERSION, .kernel_count = bundle->kernel_count};
    text_append(&w.bytes, &blob, sizeof blob);
    blob.compiler = put_text(&w, TRITONC_VERSION);
    blob.functions = put_functions(&w, bundle);
    blob.devices = put_devices(&w, bundle);
    blob.images = put_images(&w, bundle);
    /* A reader can then trust that every text ends inside the blob. */
    put_text(&w, "");
    align(&w);
    blob.size = (uint32_t)w.bytes.length;
    Blob *whole = memcpy(w.bytes.data, &blob, sizeof blob);
    whole->checksum = blob_checksum(whole);
    return whole;
}
