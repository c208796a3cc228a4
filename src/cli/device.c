/* The devices of tritonc_device.h as the commands use them: a failure is an error of the job. */
#include "cli/device.h"

#include "cli/sim_report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void device_check(TritoncJob *job, const Device *device, int result, const char *action)
{
    if (device->sim && sim_fault(device->sim))
        sim_report_fault(job, sim_fault(device->sim));
    if (!result)
        return;
    error_at(&job->context, NULL, "cannot %s: %s", action, tritonc_device_error_text(device->opened, result));
}

static const char *target_for(TritoncJob *job, const Device *device, int sm)
{
    const GpuTarget *target = gpu_target_for(sm);
    if (target)
        return target->name;
    error_at(&job->context, NULL, "the GPU, %s, is an sm_%d; tritonc needs sm_75 or later", device->name, sm);
}

static void close_device(void *opened)
{
    tritonc_device_close(opened);
}

/* `result` is that of opening `device->opened`. */
static void adopt(TritoncJob *job, Device *device, int result, const char *action)
{
    device_check(job, device, result, action);
    context_defer(&job->context, close_device, device->opened);
    device->driver = device->opened->driver;
    device->sim = device->opened->sim;
    device->name = device->opened->name;
}

static void open_simulator(Cli *cli, Device *device)
{
    enum { MOST_SMS = 1024 };
    TritoncJob *job = cli->job;
    if (cli->options.sm_count > MOST_SMS)
        job_wrong_call(job, "--sm-count may be at most %d", MOST_SMS);
    job_open(job);
    SimOptions options = {.compute_capability = job->targets.items[0].gpu->sm,
                          .sm_count = (int)cli->options.sm_count,
                          .seed = (uint64_t)cli->options.seed,
                          .collect_stats = cli->options.stats || cli->options.stats_json,
                          .allow_global_races = cli->options.allow_races,
                          .print = device_print};
    adopt(job, device, device_open_simulator(&options, &device->opened), "start the simulator");
}

static DeviceKind kind_of(Cli *cli)
{
    static const char *const names[] = {[DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda", [DEVICE_SIM] = "sim"};
    const char *name = cli->options.device ? cli->options.device : "cpu";
    for (int kind = 0; kind < COUNT_OF(names); kind++)
        if (strcmp(names[kind], name) == 0)
            return kind;
    job_wrong_call(cli->job, "unknown device '%s'; there are cpu, cuda and sim", name);
}

Device *device_open(Cli *cli)
{
    TritoncJob *job = cli->job;
    Device *device = NEW(&job->context.arena, Device);
    device->kind = kind_of(cli);
    const char *target = job->options.target;
    if (target && cpu_is_target(target) != (device->kind == DEVICE_CPU))
        job_wrong_call(job, "the target %s needs --device %s", target,
                       device->kind == DEVICE_CPU ? "cuda or --device sim" : "cpu");
    if (device->kind == DEVICE_CUDA) {
        adopt(job, device, tritonc_device_open("cuda", &device->opened),
              "use the GPU (--device sim needs none)");
        job->options.target = target ? target : target_for(job, device, device->opened->sm);
    } else if (device->kind == DEVICE_SIM) {
        open_simulator(cli, device);
    } else {
        job->options.target = target ? target : "cpu";
        adopt(job, device, tritonc_device_open("cpu", &device->opened), "use the CPU");
        job_open(job);
        CpuTarget here = job->cpu;
        cpu_target_here(&job->cpu, &here);
        device->name = here.cpu;
    }
    return device;
}

void buffer_store(TritoncJob *job, const DeviceBuffer *buffer, const void *data)
{
    int result =
        device_copy_in(buffer->device->opened, NULL, buffer->memory, data, array_bytes(buffer->array));
    device_check(job, buffer->device, result, "copy to the GPU");
}

void buffer_fetch(TritoncJob *job, const DeviceBuffer *buffer, void *data)
{
    int result =
        device_copy_out(buffer->device->opened, NULL, data, buffer->memory, array_bytes(buffer->array));
    device_check(job, buffer->device, result, "copy from the GPU");
}

static void free_buffer(void *object)
{
    const DeviceBuffer *buffer = object;
    tritonc_free(buffer->device->opened, buffer->memory);
}

DeviceBuffer *buffer_create(TritoncJob *job, const Device *device, Array *array, const char *name)
{
    DeviceBuffer *buffer = NEW(&job->context.arena, DeviceBuffer);
    *buffer = (DeviceBuffer){device, array, name, array->data, false, false};
    if (!device->driver)
        return buffer;
    size_t bytes = array_bytes(buffer->array);
    device_check(job, device, tritonc_allocate(device->opened, bytes, &buffer->memory),
                 arena_format(&job->context.arena, "allocate %zu bytes for %s", bytes, buffer->name));
    context_defer(&job->context, free_buffer, buffer);
    if (device->sim)
        sim_name_allocation(device->sim, (uintptr_t)buffer->memory, buffer->name,
                            element_bytes(buffer->array->element));
    buffer_store(job, buffer, buffer->array->data);
    return buffer;
}

Placed device_place(TritoncJob *job, const Device *device, const Launcher *launcher, const Argument *matched)
{
    Arena *arena = &job->context.arena;
    Placed placed = {.matched = matched,
                     .values = NEW_ARRAY(arena, TritoncArgument, launcher->parameters.count)};
    for (int i = 0; i < launcher->parameters.count; i++) {
        const LauncherParameter *parameter = &launcher->parameters.items[i];
        placed.values[i] = argument_value(&matched[i], parameter->parameter.type);
        if (!matched[i].array)
            continue;
        int at = 0;
        while (at < placed.buffers.count && placed.buffers.items[at]->array != matched[i].array)
            at++;
        if (at == placed.buffers.count)
            VEC_PUSH(arena, &placed.buffers, buffer_create(job, device, matched[i].array, matched[i].name));
        DeviceBuffer *buffer = placed.buffers.items[at];
        buffer->read |= parameter->read;
        buffer->written |= parameter->written;
        placed.values[i].integer =
            (intptr_t)buffer->memory + matched[i].offset * element_bytes(buffer->array->element);
    }
    return placed;
}

void device_check_launch(TritoncJob *job, const LaunchModule *module, int result)
{
    const Launcher *launcher = job->bundle.launchers.items;
    if (result < 0)
        error_at(&job->context, launcher->location, "cannot launch %s: %s", launcher->name,
                 tritonc_module_error_text(module, 0, result));
}

typedef struct Execution {
    TritoncJob *job;
    const CpuCall *call;
    uint32_t kernel;
    CpuRun run;
} Execution;

static void execute(Context *context, void *state)
{
    const Execution *e = state;
    if (e->call->npubin)
        npubin_run(context, e->call->npubin, e->call->kernel, &e->run);
    else
        cpu_run(context, &e->job->cpu, e->job->targets.items[0].kernels.items[e->kernel].function, &e->run);
}

void device_run_on_cpu(TritoncJob *job, const CpuCall *call)
{
    Context *context = &job->context;
    Launch *launch = NEW(&context->arena, Launch);
    LaunchModule module = {.blob = bundle_blob(context, &job->bundle)};
    device_check_launch(job, &module, launch_begin(launch, module.blob, 0, call->grid, call->placed->values));
    if (!launch_is_empty(launch))
        device_check_launch(job, &module, launch_choose(launch, 0));
    if (launch_is_empty(launch))
        return;

    CpuArgument *arguments = NEW_ARRAY(&context->arena, CpuArgument, launch->function->parameters.count);
    for (uint32_t i = 0; i < launch->function->parameters.count; i++) {
        const Array *array = call->placed->matched[i].array;
        char *start = call->placed->values[i].pointer;
        arguments[i] =
            array ? (CpuArgument){array->data, array_bytes(array), .skipped = (size_t)(start - array->data)}
                  : (CpuArgument){.bits = (uint64_t)launch->slots[i]};
    }
    Text printed = {.arena = &context->arena};
    Execution execution = {job,
                           call,
                           launch->choice->kernel,
                           {.arguments = arguments, .unchecked = call->unchecked, .printed = &printed}};
    for (int axis = 0; axis < 3; axis++)
        execution.run.grid[axis] = (uint32_t)launch->grid[axis];
    bool finished = context_protect(context, execute, &execution);
    fputs(text_string(&printed), stdout);
    if (!finished)
        context_fail(context);
}
