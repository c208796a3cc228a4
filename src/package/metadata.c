/* The `.json` output. A kernel's own threads and shared memory are those of the entry that has its name,
 * which is all that a user of the PTX needs; "entries" lists whatever else a launcher picks among. */
#include "package/bundle.h"

#include "base/render.h"

enum { METADATA_VERSION = 1 };

static void put_member(Text *text, const char *before, const char *name, const char *value)
{
    text_printf(text, "%s", before);
    render_json_string(text, name);
    text_printf(text, ": ");
    render_json_string(text, value);
}

static void put_parameter(Text *text, const LauncherParameter *item)
{
    static const char *const accesses[] = {"none", "read", "write", "read-write"};
    put_member(text, "{", "name", item->parameter.name);
    put_member(text, ", ", "type", item->type);
    if (item->parameter.type->scalar == SCALAR_PTR)
        put_member(text, ", ", "access", accesses[item->read + 2 * item->written]);
    if (item->parameter.is_one)
        text_printf(text, ", \"equals\": 1");
    else if (item->parameter.multiple_of)
        text_printf(text, ", \"multiple_of\": %d", item->parameter.multiple_of);
    text_printf(text, "}");
}

static void put_constants(Text *text, const char *before, Settings constants)
{
    text_printf(text, "%s\"constants\": {", before);
    for (int i = 0; i < constants.count; i++)
        put_member(text, i ? ", " : "", constants.items[i].name, constants.items[i].value);
    text_printf(text, "}");
}

static void put_resources(Text *text, const char *between, const Image *image, const GpuVariant *variant)
{
    text_printf(text, "%s\"threads\": %d%s\"shared_memory\": %u", between, variant->plan.threads, between,
                variant->plan.max_shared_bytes);
    if (bundle_registers(image, variant))
        text_printf(text, "%s\"registers\": %d", between, bundle_registers(image, variant));
}

static void put_schedules(Text *text, const GpuVariant *variant)
{
    put_member(text, ", ", "schedule", variant->schedule);
    text_printf(text, ", \"alternatives\": [");
    for (int i = 0; i < variant->alternatives.count; i++) {
        text_printf(text, "%s", i ? ", " : "");
        render_json_string(text, variant->alternatives.items[i]);
    }
    text_printf(text, "]");
}

static void put_entries(Text *text, const Bundle *bundle, const Launcher *launcher)
{
    const char *before = "\n        {";
    text_printf(text, ",\n      \"entries\": [");
    for (const Image *image = bundle->images; image < bundle->images + bundle->image_count; image++) {
        for (int c = 0; c < launcher->choices.count; c++) {
            const GpuKernel *kernel = &image->kernels[launcher->choices.items[c].kernel];
            for (int v = 0; v < kernel->variants.count; v++, before = ",\n        {") {
                const GpuVariant *variant = &kernel->variants.items[v];
                put_member(text, before, "entry", variant->entry);
                put_member(text, ", ", "target", image->target->name);
                put_resources(text, ", ", image, variant);
                text_printf(text, ", \"tensor_maps\": %d", variant->plan.map_count);
                put_constants(text, ", ", launcher->choices.items[c].constants);
                put_member(text, ", ", "summary", variant->summary ? variant->summary : "");
                put_schedules(text, variant);
                text_printf(text, "}");
            }
        }
    }
    text_printf(text, "\n      ]");
}

static void put_kernel(Text *text, const Bundle *bundle, const Launcher *launcher)
{
    const char *next = ",\n      ";
    const Choice *first = &launcher->choices.items[0];
    put_member(text, "    {\n      ", "name", launcher->kernel_name);
    put_member(text, next, "function", launcher->name);
    text_printf(text, "%s\"parameters\": [", next);
    for (int i = 0; i < launcher->parameters.count; i++) {
        text_printf(text, "%s\n        ", i ? "," : "");
        put_parameter(text, &launcher->parameters.items[i]);
    }
    text_printf(text, "\n      ]");
    if (launcher->writes_by_address)
        text_printf(text, "%s\"writes_by_address\": true", next);
    put_constants(text, next, first->constants);
    if (launcher->grid)
        put_member(text, next, "grid", launcher->grid);
    if (bundle->is_cpu) {
        text_printf(text, "%s\"workspace\": %lld", next, (long long)first->workspace_bytes);
    } else {
        const GpuKernel *kernel = &bundle->images[0].kernels[first->kernel];
        put_resources(text, next, &bundle->images[0], &kernel->variants.items[kernel->variants.count - 1]);
        put_entries(text, bundle, launcher);
    }
    text_printf(text, "\n    }");
}

Text bundle_json(Context *context, const Bundle *bundle)
{
    Text text = {.arena = &context->arena};
    text_printf(&text, "{\n  \"format\": \"tritonc\",\n  \"version\": %d", METADATA_VERSION);
    put_member(&text, ",\n  ", "compiler", TRITONC_VERSION);
    put_member(&text, ",\n  ", "target", bundle->targets);
    text_printf(&text, ",\n  \"kernels\": [\n");
    for (int i = 0; i < bundle->launchers.count; i++) {
        put_kernel(&text, bundle, &bundle->launchers.items[i]);
        text_printf(&text, "%s\n", i + 1 < bundle->launchers.count ? "," : "");
    }
    text_printf(&text, "  ]\n}\n");
    return text;
}
