/* Binds a kernel's parameters to types and values, and compiles its body, its grid or its heuristics. */
#include "front/kernel.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* What is known of one parameter: a type, which makes it a run-time one, or a value. */
typedef struct Slot {
    const char *type;
    Object *value;
    Object *heuristic;
    bool typed_by_name; /* rather than by a pattern, or not at all */
} Slot;

typedef struct Binder {
    const Kernel *kernel;
    const KernelDefinition *definition;
    const Request *request;
    Slot *slots;
    Object *config;
    Object *obstacle; /* configs or heuristics that cannot be known */
    const Node *obstacle_node;
} Binder;

static const KernelParameter *parameter_at(const Binder *binder, int index)
{
    return &binder->kernel->parameters.items[index];
}

static Slot *slot_named(const Binder *binder, const Object *name)
{
    int index = name->kind == OBJECT_STRING ? kernel_parameter_index(binder->kernel, name->string) : -1;
    return index < 0 ? NULL : &binder->slots[index];
}

static bool is_open(const Slot *slot)
{
    return !slot->value && !slot->heuristic && !slot->typed_by_name;
}

/* ---- What the options say ---- */

static bool is_float_literal(const char *text)
{
    char *end;
    (void)strtod(text, &end);
    return !*end && strpbrk(text, ".eE") && !strpbrk(text, "xX");
}

bool front_type_applies(const KernelParameter *parameter, Setting type)
{
    bool is_float = parameter->annotated
                        ? scalar_is_float(parameter->annotated->scalar)
                        : parameter->default_text && is_float_literal(parameter->default_text);
    if (is_float && (*type.value == 'i' || *type.value == 'u'))
        return strcmp(type.name, parameter->name) == 0;
    return fnmatch(type.name, parameter->name, 0) == 0;
}

static void read_signature(Front *f, Binder *binder)
{
    Strings items = signature_split(f, binder->request->signature);
    if (items.count > binder->kernel->parameters.count)
        fail(f, "the signature has %d items, but '%s' has %d parameters", items.count, binder->kernel->name,
             binder->kernel->parameters.count);
    for (int i = 0; i < items.count; i++) {
        const KernelParameter *parameter = parameter_at(binder, i);
        bool typed = !parameter->is_constexpr && signature_is_type(f, items.items[i]);
        if (typed)
            binder->slots[i] = (Slot){.type = items.items[i], .typed_by_name = true};
        else if (strcmp(items.items[i], "constexpr") != 0)
            binder->slots[i].value = option_evaluate(
                f, items.items[i], arena_format(f->arena, "--signature, %s", parameter->name));
    }
}

static void read_options(Front *f, const Binder *binder, int index)
{
    const KernelParameter *parameter = parameter_at(binder, index);
    const Request *request = binder->request;
    Slot *slot = &binder->slots[index];
    const char *defined = NULL;
    for (int i = 0; i < request->definitions.count; i++)
        if (strcmp(request->definitions.items[i].name, parameter->name) == 0)
            defined = request->definitions.items[i].value;
    Object *general = definition_value(f, parameter->name);
    if (defined)
        slot->value = option_evaluate(f, defined, parameter->name);
    else if (is_open(slot))
        slot->value = general;
    bool settled = !is_open(slot);
    if (!settled && parameter->annotated)
        slot->type = type_name(f->context, parameter->annotated);
    for (int i = 0; i < request->types.count && !parameter->is_constexpr; i++) {
        Setting setting = request->types.items[i];
        if (fnmatch(setting.name, parameter->name, 0) != 0)
            continue;
        *map_slot(f->arena, &f->matched_types, setting.name, strlen(setting.name)) = f;
        slot->type = settled || !front_type_applies(parameter, setting) ? slot->type : setting.value;
        slot->typed_by_name |= strcmp(setting.name, parameter->name) == 0;
    }
}

/* ---- What the decorators say ---- */

static bool needs_decorators(const Binder *binder)
{
    for (int i = 0; i < binder->kernel->parameters.count; i++)
        if (is_open(&binder->slots[i]) && !binder->slots[i].type)
            return true;
    return false;
}

static void read_heuristics(Front *f, Binder *binder, Deferred values)
{
    Object *dict = attempt_in_frame(f, values.frame, values.node);
    if (dict->kind == OBJECT_UNKNOWN) {
        binder->obstacle = dict;
        binder->obstacle_node = values.node;
        return;
    }
    if (dict->kind != OBJECT_DICT)
        error_at(f->context, &values.node->location, "triton.heuristics needs a dict, but this is %s",
                 object_describe(f, dict));
    for (int i = 0; i < dict->keys.count; i++) {
        Slot *slot = slot_named(binder, dict->keys.items[i]);
        if (slot && is_open(slot))
            slot->heuristic = dict->items.items[i];
    }
}

static bool agrees_with_options(Front *f, const Binder *binder, const Object *config)
{
    const Object *values = object_field(config, "kwargs");
    for (int i = 0; i < values->keys.count; i++) {
        const Slot *slot = slot_named(binder, values->keys.items[i]);
        if (slot && slot->value && !object_same(f, slot->value, values->items.items[i]))
            return false;
    }
    return true;
}

static void read_config(Front *f, Binder *binder)
{
    Object *configs = kernel_configs(f, binder->definition);
    if (configs->kind == OBJECT_UNKNOWN) {
        binder->obstacle = configs;
        binder->obstacle_node = binder->definition->tuner.node;
    }
    if (configs->kind == OBJECT_UNKNOWN || !configs->items.count)
        return;
    Object *config = configs->items.items[0];
    for (int i = configs->items.count - 1; i >= 0; i--)
        config = agrees_with_options(f, binder, configs->items.items[i]) ? configs->items.items[i] : config;
    const Object *values = object_field(config, "kwargs"), *hook = object_field(config, "pre_hook");
    Text taken = {.arena = f->arena};
    point_at(f, binder->definition->tuner.node);
    for (int i = 0; i < values->keys.count; i++) {
        Slot *slot = slot_named(binder, values->keys.items[i]);
        if (slot && is_open(slot)) {
            slot->value = values->items.items[i];
            text_printf(&taken, "%s%s=%s", taken.length ? ", " : "", values->keys.items[i]->string,
                        object_repr(f, slot->value));
        }
    }
    binder->config = config;
    if (taken.length)
        report_once(f, SEVERITY_NOTE, "'%s' is autotuned; taking its first config%s: %s",
                    binder->kernel->name,
                    config == configs->items.items[0] ? "" : " that agrees with the definitions", taken.data);
    if (hook && hook->kind != OBJECT_NONE)
        report_once(f, SEVERITY_WARNING,
                    "this config's pre_hook is host code and is not run; do its work before each launch");
}

static void note_skipped_decorators(Front *f, const Binder *binder)
{
    for (int i = 0; i < binder->definition->skipped.count; i++) {
        const Node *decorator = binder->definition->skipped.items[i];
        point_at(f, decorator);
        if (decorator->text && strcmp(decorator->text, "pointwise_dynamic") == 0)
            fail(f,
                 "'%s' is no kernel: this decorator writes one around it at run time; call it from a kernel "
                 "of your own",
                 binder->kernel->name);
        report_once(f, SEVERITY_NOTE, "this decorator is host code, and is passed over");
    }
}

/* ---- What is left ---- */

static void read_default(Front *f, const Binder *binder, int index)
{
    const Node *node = binder->definition->parameters.items[index];
    Slot *slot = &binder->slots[index];
    if (!is_open(slot) || slot->type || (!node->first && node->op == OPERATOR_NONE))
        return;
    point_at(f, node);
    if (!node->first) {
        slot->value = object_new(f, node->op == OPERATOR_POWER ? OBJECT_DICT : OBJECT_TUPLE);
        return;
    }
    slot->value = require_known(f, parameter_default(f, binder->definition->function, node));
    if (binder->obstacle)
        report_once(
            f, SEVERITY_WARNING,
            "'%s' takes its default, but a decorator that cannot be evaluated may set it; add -D %s=VALUE",
            node->text, node->text);
    else if (is_number(slot->value) && !parameter_at(binder, index)->is_constexpr &&
             !binder->request->known.count)
        report_once(f, SEVERITY_NOTE, "'%s' has no type, so its default is compiled in", node->text);
}

static void report_missing(Front *f, const Binder *binder)
{
    Text names = {.arena = f->arena}, options = {.arena = f->arena};
    const char **likely = NULL;
    const Location *first = NULL;
    int count = 0;
    for (int i = 0; i < binder->kernel->parameters.count; i++) {
        if (!is_open(&binder->slots[i]) || binder->slots[i].type)
            continue;
        likely = likely ? likely : usage_options(f, binder->kernel);
        first = first ? first : parameter_at(binder, i)->location;
        text_printf(&names, "%s'%s'", count++ ? ", " : "", parameter_at(binder, i)->name);
        text_printf(&options, " %s", likely[i]);
    }
    if (!count)
        return;
    report_at(f->context, SEVERITY_ERROR, first,
              "the parameter%s %s of '%s' %s no type or value; add, for example:%s", count > 1 ? "s" : "",
              names.data, binder->kernel->name, count > 1 ? "have" : "has", options.data);
    if (binder->obstacle) {
        report_at(f->context, SEVERITY_NOTE, &binder->obstacle_node->location,
                  "this may give some of them, but it cannot be known without running host code");
        note_causes(f, binder->obstacle->unknown);
    }
    context_fail(f->context);
}

static Binder bind_parameters(Front *f, const Kernel *kernel, const Request *request)
{
    front_reset(f);
    f->kernel = kernel;
    f->builder.location = kernel->location;
    const KernelDefinition *definition = kernel->definition;
    Binder binder = {kernel, definition, request, NEW_ARRAY(f->arena, Slot, kernel->parameters.count),
                     NULL,   NULL,       NULL};
    if (definition->doubt)
        require_known(f, definition->doubt);
    if (request->signature)
        read_signature(f, &binder);
    for (int i = 0; i < kernel->parameters.count; i++)
        read_options(f, &binder, i);
    note_skipped_decorators(f, &binder);
    for (int i = 0; i < definition->heuristics.count && needs_decorators(&binder); i++)
        read_heuristics(f, &binder, definition->heuristics.items[i]);
    if (kernel->autotuned && needs_decorators(&binder))
        read_config(f, &binder);
    for (int i = 0; i < kernel->parameters.count; i++)
        read_default(f, &binder, i);
    report_missing(f, &binder);
    return binder;
}

/* ---- Host code over the parameters: heuristics and grids ---- */

/* Starts a function with the run-time parameters. The objects of those that heuristics give are NULL. */
static Objects start_function(Front *f, const Binder *binder)
{
    int count = binder->kernel->parameters.count;
    Objects objects = {NEW_ARRAY(f->arena, Object *, count), count, count};
    builder_init(&f->builder, f->context, binder->kernel->name, binder->kernel->location);
    f->building = true;
    for (int i = 0; i < count; i++) {
        const Slot *slot = &binder->slots[i];
        f->builder.location = parameter_at(binder, i)->location;
        objects.items[i] = slot->value || slot->heuristic
                               ? slot->value
                               : signature_declare(f, parameter_at(binder, i)->name, slot->type);
    }
    f->builder.location = binder->kernel->location;
    return objects;
}

/* An argument as host code would see it: an array for a pointer, and an integer that does not overflow. */
static Object *host_view(Front *f, const Binder *binder, const char *name, Object *object)
{
    const KnownArgument *known = NULL;
    for (int i = 0; i < binder->request->known.count; i++)
        if (strcmp(binder->request->known.items[i].name, name) == 0)
            known = &binder->request->known.items[i];
    if (!is_tensor(object))
        return object;
    const Type *type = object->value->type;
    if (type->scalar != SCALAR_PTR) {
        if (known && known->value)
            return option_evaluate(f, known->value, name);
        bool widened = scalar_is_integer(type->scalar) && type->scalar != SCALAR_BOOL;
        return to_compile_time(
            f, widened ? object_tensor(f, build_cast(&f->builder, object->value, SCALAR_I64, 0)) : object);
    }
    const char *reason = arena_format(f->arena, "the shape of '%s' is not known when compiling", name);
    Object *shape = known ? object_new(f, OBJECT_TUPLE) : object_unknown(f, (Unknown){.reason = reason});
    for (int axis = 0; known && axis < known->rank; axis++)
        object_append(f, shape, object_int(f, known->shape[axis]));
    return prelude_call(f, "host/torch", "Tensor", 2,
                        (Object *[]){object_dtype(f, type_scalar(f->context, type->pointee)), shape});
}

static Object *host_arguments(Front *f, const Binder *binder, const Objects *objects)
{
    Object *dict = object_new(f, OBJECT_DICT);
    for (int i = 0; i < objects->count; i++) {
        const char *name = parameter_at(binder, i)->name;
        if (objects->items[i])
            object_set_item(f, dict, object_string(f, name), host_view(f, binder, name, objects->items[i]));
    }
    return dict;
}

static Object *run_heuristic(Front *f, void *state)
{
    Object **pair = state;
    f->speculating = true;
    return to_compile_time(f, require_known(f, call_with(f, pair[0], 1, &pair[1])));
}

static _Noreturn void fail_heuristic(Front *f, const Binder *binder, int index, const Object *result)
{
    const KernelParameter *parameter = parameter_at(binder, index);
    bool flag = is_tensor(result) && result->value->type->scalar == SCALAR_BOOL;
    report_at(f->context, SEVERITY_ERROR, parameter->location, "the heuristic for '%s' %s; add -D %s=%s",
              parameter->name, is_tensor(result) ? "depends on run-time values" : "cannot be evaluated",
              parameter->name, flag ? "False" : "VALUE");
    if (!is_tensor(result))
        note_causes(f, result->unknown);
    context_fail(f->context);
}

/* Fills in the objects that heuristics give: values, or tensors where they depend on run-time scalars. One
 * may use another, whatever their order among the parameters, so those that fail are tried again. */
static void apply_heuristics(Front *f, const Binder *binder, Objects *objects)
{
    Object *arguments = NULL, *failure = NULL;
    int failed = -1;
    for (bool progress = true; progress;) {
        progress = false;
        failed = -1;
        for (int i = objects->count - 1; i >= 0; i--) {
            if (objects->items[i])
                continue;
            arguments = arguments ? arguments : host_arguments(f, binder, objects);
            Object *result = attempt(f, run_heuristic, (Object *[]){binder->slots[i].heuristic, arguments});
            if (result->kind == OBJECT_UNKNOWN) {
                failure = failed < 0 || !result->unknown->raised ? result : failure;
                failed = failure == result ? i : failed;
                continue;
            }
            object_set_item(f, arguments, object_string(f, parameter_at(binder, i)->name),
                            objects->items[i] = result);
            progress = true;
        }
    }
    if (failed >= 0)
        fail_heuristic(f, binder, failed, failure);
}

static void settle_heuristics(Front *f, Binder *binder)
{
    if (!binder->definition->heuristics.count)
        return;
    Objects objects = start_function(f, binder);
    apply_heuristics(f, binder, &objects);
    for (int i = 0; i < objects.count; i++) {
        if (!binder->slots[i].heuristic)
            continue;
        if (is_tensor(objects.items[i]))
            fail_heuristic(f, binder, i, objects.items[i]);
        binder->slots[i].value = objects.items[i];
    }
}

bool front_has_heuristic(Front *f, const Kernel *kernel, int index)
{
    front_reset(f);
    Binder binder = {.kernel = kernel,
                     .definition = kernel->definition,
                     .slots = NEW_ARRAY(f->arena, Slot, kernel->parameters.count)};
    for (int i = 0; i < binder.definition->heuristics.count; i++)
        read_heuristics(f, &binder, binder.definition->heuristics.items[i]);
    return binder.slots[index].heuristic != NULL;
}

OpenHeuristics front_open_heuristics(Front *f, const Kernel *kernel, const Request *request)
{
    OpenHeuristics open = {0};
    if (!((const KernelDefinition *)kernel->definition)->heuristics.count)
        return open;
    Binder binder = bind_parameters(f, kernel, request);
    for (int i = 0; i < kernel->parameters.count; i++) {
        if (!binder.slots[i].heuristic)
            continue;
        Objects objects = start_function(f, &binder);
        apply_heuristics(f, &binder, &objects);
        if (!is_tensor(objects.items[i]))
            continue;
        region_add_yield(&f->builder, f->builder.function->body, objects.items[i]->value);
        VEC_PUSH(f->arena, &open, ((OpenHeuristic){kernel->parameters.items[i].name, f->builder.function}));
    }
    return open;
}

static void refuse_impure(Op *op, void *state)
{
    if (!op_is_pure(op) || op->regions[0] || op->code == OP_PROGRAM_ID || op->code == OP_NUM_PROGRAMS ||
        op->results[0]->type->shape.rank)
        error_at(state, op->location, "a grid can only do arithmetic on scalar parameters");
}

Function *front_lower_grid(Front *f, const Kernel *kernel, const Request *request, const char *expression)
{
    Binder binder = bind_parameters(f, kernel, request);
    Objects objects = start_function(f, &binder);
    apply_heuristics(f, &binder, &objects);
    Object *arguments = host_arguments(f, &binder, &objects);
    for (int i = 0; i < arguments->keys.count; i++)
        frame_assign(f, arguments->keys.items[i]->string, arguments->items.items[i]);
    const Node *node = option_parse(f, expression, "--grid");
    f->speculating = true;
    Object *grid = evaluate_known(f, node);
    point_at(f, node);
    grid = grid->kind == OBJECT_FUNCTION ? call_with(f, grid, 1, &arguments) : grid;
    Argument whole = {"the grid", grid, &node->location};
    Objects sizes = argument_items(f, whole);
    if (sizes.count < 1 || sizes.count > 3)
        fail(f, "a grid has one to three sizes, but this has %d", sizes.count);
    for (int axis = 0; axis < 3; axis++) {
        Value *size = argument_integer_scalar(
            f, argument_part(whole, axis < sizes.count ? sizes.items[axis] : object_int(f, 1)));
        region_add_yield(&f->builder, f->builder.function->body,
                         build_cast(&f->builder, size, SCALAR_I64, 0));
    }
    region_walk(f->builder.function->body, refuse_impure, f->context);
    return f->builder.function;
}

/* ---- The kernel itself ---- */

LoweredKernel front_lower(Front *f, const Kernel *kernel, const Request *request)
{
    Binder binder = bind_parameters(f, kernel, request);
    settle_heuristics(f, &binder);
    Objects objects = start_function(f, &binder);
    f->builder.location = NULL;
    call_bound(f, binder.definition->function, objects);
    /* Even in a release build: a closure can take a value out of its branch. */
    ir_verify(f->context, f->builder.function, "front");
    LoweredKernel lowered = {.function = ir_pass_done(f->context, "front", f->builder.function)};
    for (int i = 0; i < objects.count; i++) {
        if (!binder.slots[i].value)
            continue;
        BoundConstant bound = {kernel->parameters.items[i].name, constant_of(f, objects.items[i])};
        VEC_PUSH(f->arena, &lowered.constants, bound);
    }
    if (binder.config) {
        lowered.num_warps = config_setting(binder.config, "num_warps");
        lowered.num_stages = config_setting(binder.config, "num_stages");
    }
    return lowered;
}

void front_warn_unused(Front *f, const Request *request)
{
    for (int i = 0; i < f->options.definitions.count; i++)
        if (!f->definitions[i].used)
            report_at(f->context, SEVERITY_WARNING, NULL,
                      "-D %s matches no parameter, and no name that a kernel uses",
                      f->options.definitions.items[i].name);
    for (int i = 0; i < request->types.count; i++) {
        const char *pattern = request->types.items[i].name;
        if (!map_get(&f->matched_types, pattern, strlen(pattern)))
            report_at(f->context, SEVERITY_WARNING, NULL, "-T %s matches no run-time parameter", pattern);
    }
}
