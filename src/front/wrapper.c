/* Decorators that stand between a launch and its jit function.
 *
 * A launch is made through each, with arguments that stand for the kernel's, to see what arrives. What the
 * wrapper adds is taken; anything else that it does, no C function would do. */
#include "front/kernel.h"

#include <string.h>

struct Launches {
    int count;
    Object *grid;
    Arguments arguments;
};

Object *launch_with_grid(Front *f, Object *function, Object *grid)
{
    f->launches->grid = grid;
    return function;
}

Object *launch_record(Front *f, Arguments arguments)
{
    f->launches->count++;
    f->launches->arguments = arguments;
    return object_none(f);
}

typedef struct Trial {
    Binder *binder;
    Object *wrapper;
} Trial;

/* By position, as far as the run-time ones go. */
static Arguments arguments_to_send(Front *f, const Binder *binder, const Object *named)
{
    Arguments arguments = {0};
    for (int i = 0, positional = 0; i < binder->kernel->parameters.count; i++) {
        const KernelParameter *parameter = &binder->kernel->parameters.items[i];
        Object *object = object_field(named, parameter->name);
        positional += object && positional == i && !parameter->is_constexpr;
        if (object)
            VEC_PUSH(f->arena, &arguments,
                     ((Argument){positional > i ? NULL : parameter->name, object, f->builder.location}));
    }
    return arguments;
}

static Object *by_name(Front *f, const Kernel *kernel, Arguments arguments)
{
    Object *named = object_new(f, OBJECT_DICT);
    for (int i = 0, next = 0; i < arguments.count; i++) {
        const char *name = arguments.items[i].name;
        if (!name && next == kernel->parameters.count)
            fail(f, "it gives '%s' too many arguments", kernel->name);
        name = name ? name : kernel->parameters.items[next++].name;
        object_set_item(f, named, object_string(f, name), arguments.items[i].object);
    }
    return named;
}

static void compare_arguments(Front *f, Binder *binder, const Object *sent, const Object *arrived)
{
    for (int i = 0; i < binder->kernel->parameters.count; i++) {
        const char *name = binder->kernel->parameters.items[i].name;
        Object *before = object_field(sent, name), *after = object_field(arrived, name);
        bool is_lost = before && before->kind == OBJECT_UNKNOWN && !binder->slots[i].has_heuristic;
        if (is_lost || (before ? !after || !object_same(f, before, after)
                               : after && (holds_tensor(f, require_known(f, after)) || is_mutable(after))))
            fail(f, "it may change '%s'", name);
        if (!before && after)
            binder->slots[i].value = after;
    }
}

static Object *launch_through(Front *f, void *state)
{
    const Trial *trial = state;
    Binder *binder = trial->binder;
    const Location *location = f->builder.location;
    Object *sent = launch_arguments(f, binder, binder->definition->heuristics.count),
           *callee = trial->wrapper;
    Object *grid = object_with_items(f, OBJECT_TUPLE, 1, (Object *[]){object_int(f, INT32_MAX)});
    Launches *launches = f->launches = NEW(f->arena, Launches);
    f->builder.location = location;
    bool takes_grid = require_known(f, callee)->kind == OBJECT_INSTANCE &&
                      class_member(f, callee->class_object, "__getitem__", 0);
    call_object(f, takes_grid ? get_item(f, callee, grid) : callee, arguments_to_send(f, binder, sent));
    f->builder.location = location;
    if (launches->count != 1)
        fail(f, "it is not known to launch '%s' just once", binder->kernel->name);
    Object *arrived = by_name(f, binder->kernel, launches->arguments);
    Object *taken = launches->grid ? launches->grid : object_field(arrived, "grid");
    if (takes_grid && (!taken || !object_same(f, grid, taken)))
        fail(f, "it may change the grid");
    compare_arguments(f, binder, sent, arrived);
    read_launch_options(f, binder, arrived);
    return NULL;
}

static void try_wrapper(Front *f, Binder *binder, const Decoration *decorator)
{
    Object *failure = attempt(f, launch_through, &(Trial){binder, decorator->wrapper});
    f->launches = NULL;
    f->building = f->launching = f->speculating = false;
    if (failure)
        binder->meddler = (Argument){decorator->name, failure, decorator->location};
}

static void read_own_tuner(Front *f, Binder *binder, const Decoration *tuner)
{
    f->builder.location = tuner->location;
    if (!tuner->is_own_tuner || is_waived(f, tuner->name))
        return;
    Object *failure =
        tuner->wrapper->kind == OBJECT_UNKNOWN ? tuner->wrapper : attempt(f, review_own_tuner, (void *)tuner);
    if (failure)
        binder->meddler = (Argument){tuner->name, failure, tuner->location};
}

void read_wrappers(Front *f, Binder *binder)
{
    if (binder->definition->tuner)
        read_own_tuner(f, binder, binder->definition->tuner);
    for (int i = 0; i < binder->definition->skipped.count; i++) {
        const Decoration *decorator = binder->definition->skipped.items[i];
        f->builder.location = decorator->location;
        if (strcmp(decorator->name, "pointwise_dynamic") == 0)
            fail(f,
                 "'%s' is no kernel: this decorator writes one around it at run time; call it from a kernel "
                 "of your own",
                 binder->kernel->name);
        /* FlagGems' libentry only keeps a cache of compiled kernels. */
        if (!is_waived(f, decorator->name) && strcmp(decorator->name, "libentry") != 0)
            try_wrapper(f, binder, decorator);
    }
}

void refuse_meddler(Front *f, const Binder *binder)
{
    const Argument *meddler = &binder->meddler;
    if (!meddler->object || f->guessing)
        return;
    report_at(f->context, SEVERITY_ERROR, meddler->location,
              "this decorator may change a launch of '%s', and is host code that cannot be run; do its work "
              "around each launch, and add -D %s=None",
              binder->kernel->name, meddler->name);
    note_causes(f, meddler->object->unknown);
    context_fail(f->context);
}
