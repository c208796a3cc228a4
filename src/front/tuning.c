/* The decorators outside triton.jit: autotune, heuristics, and those that are passed over. */
#include "front/kernel.h"

#include <string.h>

static Argument decoration_argument(const Decoration *decoration, int position, const char *keyword)
{
    Argument found = {keyword, NULL, decoration->location};
    for (int i = 0; i < decoration->arguments.count; i++) {
        Argument argument = decoration->arguments.items[i];
        if (argument.name ? strcmp(argument.name, keyword) == 0 : i == position)
            return argument_part(argument, argument.object->kind == OBJECT_NONE ? NULL : argument.object);
        if (argument.name && strcmp(argument.name, "**") == 0)
            found = argument;
    }
    return found;
}

Argument tuner_argument(const KernelDefinition *definition, int position, const char *keyword)
{
    return decoration_argument(definition->tuner, position, keyword);
}

void kernel_read_decorators(Front *f, KernelDefinition *definition)
{
    for (int i = definition->function->decorations.count - 1; i >= 0; i--) {
        const Decoration *decoration = &definition->function->decorations.items[i];
        if (!decoration->builtin) {
            VEC_PUSH(f->arena, &definition->skipped, decoration);
        } else if (strcmp(decoration->builtin->name, "autotune") == 0) {
            definition->tuner = decoration;
            definition->outer_heuristics = definition->heuristics.count;
        } else if (decoration_argument(decoration, 0, "values").object) {
            VEC_PUSH(f->arena, &definition->heuristics, decoration_argument(decoration, 0, "values"));
        }
    }
}

Object *checked_configs(Front *f, Object *list)
{
    if (!is_sequence(require_known(f, list)))
        fail(f, "expected a list of triton.Config, but this is %s", object_describe(f, list));
    for (int i = 0; i < list->items.count; i++) {
        const Object *config = require_known(f, list->items.items[i]);
        Object *values = config->kind == OBJECT_INSTANCE ? object_field(config, "kwargs") : NULL;
        if (!values || require_known(f, values)->kind != OBJECT_DICT)
            fail(f, "expected a triton.Config of a dict, but this is %s", object_describe(f, config));
    }
    return list;
}

static Object *read_configs(Front *f, void *state)
{
    Argument argument = tuner_argument(state, 0, "configs");
    f->builder.location = argument.location;
    return checked_configs(f, argument.object ? argument.object : object_new(f, OBJECT_LIST));
}

Object *kernel_configs(Front *f, const KernelDefinition *definition)
{
    return attempt(f, read_configs, (void *)definition);
}

int config_setting(const Object *config, const char *name)
{
    const Object *value = object_field(config, name);
    return value && is_integer(value) && value->integer > 0 && value->integer <= INT16_MAX
               ? (int)value->integer
               : 0;
}

void read_launch_options(Front *f, Binder *binder, const Object *values)
{
    for (int i = 0; i < values->keys.count; i++) {
        const Object *key = values->keys.items[i];
        if (key->kind != OBJECT_STRING || slot_named(binder, key))
            continue;
        Argument option = {key->string, values->items.items[i], f->builder.location};
        if (strcmp(option.name, "enable_fp_fusion") == 0)
            binder->unfused = !argument_flag(f, option) && option.object->kind != OBJECT_NONE;
        else if (is_among(option.name, " launch_cooperative_grid ptx_options ir_override extern_libs "
                                       "default_dot_input_precision max_num_imprecise_acc_default ") &&
                 argument_flag(f, option))
            fail(f, "the launch option '%s' can change a result, and is not supported here", option.name);
    }
}

static Strings names_argument(Front *f, const KernelDefinition *definition, int position, const char *keyword)
{
    Argument argument = tuner_argument(definition, position, keyword);
    f->builder.location = argument.location;
    Objects items = argument.object ? object_members(f, argument.object) : (Objects){0};
    Strings names = {0};
    for (int i = 0; i < items.count; i++) {
        const char *name = object_str(f, items.items[i]);
        VEC_PUSH(f->arena, &names, name);
    }
    return names;
}

Tuning tuning_with_configs(Front *f, const Kernel *kernel, Objects configs)
{
    const KernelDefinition *definition = kernel->definition;
    Tuning tuning = {0};
    for (int i = 0; i < configs.count; i++) {
        const Object *values = object_field(configs.items[i], "kwargs");
        TuningConfig config = {.num_warps = config_setting(configs.items[i], "num_warps"),
                               .num_stages = config_setting(configs.items[i], "num_stages")};
        for (int j = 0; j < values->items.count; j++) {
            Setting setting = {object_str(f, values->keys.items[j]), object_repr(f, values->items.items[j])};
            if (kernel_parameter_index(kernel, setting.name) >= 0)
                VEC_PUSH(f->arena, &config.definitions, setting);
        }
        VEC_PUSH(f->arena, &tuning.configs, config);
    }
    tuning.key = names_argument(f, definition, 1, "key");
    tuning.reset_to_zero = names_argument(f, definition, 3, "reset_to_zero");
    tuning.restore_value = names_argument(f, definition, 4, "restore_value");
    return tuning;
}

Tuning front_tuning(Front *f, const Kernel *kernel)
{
    if (!kernel->autotuned)
        return (Tuning){0};
    kernel_enter(f, kernel);
    const KernelDefinition *definition = kernel->definition;
    f->builder.location = definition->tuner->location;
    return tuning_with_configs(f, kernel, require_known(f, kernel_configs(f, definition))->items);
}

/* ---- The `triton` namespace ---- */

/* triton.jit(function), or triton.jit(options...), which is the same decorator again. */
static Object *make_jit(Front *f, const Call *call)
{
    Object *function = call->at[0].object;
    if (!function)
        return object_builtin(f, call->builtin);
    if (require_known(f, function)->kind != OBJECT_FUNCTION)
        argument_fail(f, call->at[0], "a function");
    return function_as_jit(f, function);
}

static Object *make_decorator(Front *f, const Call *call)
{
    Object *decorator = object_new(f, OBJECT_DECORATOR);
    decorator->decoration = (Decoration){.builtin = call->builtin,
                                         .name = call->builtin->name,
                                         .location = f->builder.location,
                                         .arguments = call->rest};
    for (int i = 0; i < call->keywords.count; i++)
        VEC_PUSH(f->arena, &decorator->decoration.arguments, call->keywords.items[i]);
    return decorator;
}

const Builtin triton_builtins[] = {
    {"jit", "fn? **", make_jit, 0, BUILTIN_STATIC | BUILTIN_LAZY},
    {"autotune", "* **", make_decorator, 0, BUILTIN_STATIC | BUILTIN_LAZY | BUILTIN_DEFERRED},
    {"heuristics", "* **", make_decorator, 0, BUILTIN_STATIC | BUILTIN_LAZY | BUILTIN_DEFERRED},
    {0},
};
