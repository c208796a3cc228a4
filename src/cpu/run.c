/* `tritonc run` on a CPU: the kernel is compiled with a test before each access, and what its programs report
 * becomes printed lines or a located error. */
#include "cpu/run.h"

#include "base/bits.h"
#include "cpu/emit.h"
#include "runtime/element.h"
#include "llvm/jit.h"

#include <elf.h>
#include <pthread.h>
#include <string.h>

/* ---- The argument block ---- */

static uint64_t block_word(const Parameter *parameter, const CpuArgument *argument, uint64_t address)
{
    Scalar scalar = parameter->type->scalar;
    if (scalar == SCALAR_PTR)
        return address + argument->skipped;
    if (!scalar_is_float(scalar))
        return (uint64_t)scalar_wrap(scalar, (int64_t)argument->bits);
    if (scalar_bits(scalar) >= 32)
        return argument->bits;
    return element_encode(ELEMENT_F32, element_decode(element_named(scalar_name(scalar)), argument->bits));
}

Text invocation_block(Context *context, const Invocation *invocation)
{
    const CpuBlockLayout *layout = &invocation->layout;
    size_t size = (size_t)layout->size + sizeof(CpuExtent) * (size_t)invocation->count;
    char *block = arena_alloc(&context->arena, size);
    for (int i = 0; i < invocation->count; i++) {
        const Parameter *parameter = &invocation->parameters[i];
        const CpuArgument *argument = &invocation->run->arguments[i];
        uint64_t word = block_word(parameter, argument, invocation->addresses[i]);
        CpuExtent extent = {invocation->addresses[i], argument->bytes};
        memcpy(block + layout->offsets[i], &word, scalar_bits(parameter->type->scalar) == 64 ? 8 : 4);
        memcpy(block + layout->size + sizeof extent * i, &extent, sizeof extent);
    }
    memcpy(block + layout->grid_offset, invocation->run->grid, sizeof invocation->run->grid);
    return (Text){&context->arena, block, size, size};
}

uint64_t invocation_programs(Context *context, const Invocation *invocation)
{
    const uint32_t *grid = invocation->run->grid;
    int64_t programs;
    if (__builtin_mul_overflow((uint64_t)grid[0] * grid[1], grid[2], &programs))
        error_at(context, NULL, "the grid has more programs than can be counted");
    return (uint64_t)programs;
}

/* ---- Reports ---- */

typedef struct Listener {
    const Sites *sites;
    Text *printed;
    pthread_mutex_t lock;
    bool failed;
    CpuReport failure; /* that of the first program, so that threads do not change the message */
} Listener;

static bool comes_before(const CpuReport *a, const CpuReport *b)
{
    for (int axis = 2; axis >= 0; axis--)
        if (a->words[axis] != b->words[axis])
            return a->words[axis] < b->words[axis];
    return false;
}

static void take_report(void *state, const CpuReport *received)
{
    Listener *listener = state;
    if (received->site >= (uint32_t)listener->sites->count)
        return;
    CpuReport report = *received;
    report.format = listener->sites->items[report.site].format;
    pthread_mutex_lock(&listener->lock);
    if (report.kind == CPU_REPORT_PRINT && listener->printed) {
        char line[CPU_REPORT_MAX_TEXT];
        tritonc_cpu_format(&report, line, sizeof line);
        text_printf(listener->printed, "%s\n", line);
    } else if (report.kind != CPU_REPORT_PRINT &&
               (!listener->failed || comes_before(&report, &listener->failure))) {
        listener->failed = true;
        listener->failure = report;
    }
    pthread_mutex_unlock(&listener->lock);
}

static const char *name_program(Context *context, const Invocation *invocation, const CpuReport *report)
{
    const uint32_t *grid = invocation->run->grid;
    Text text = {.arena = &context->arena};
    int rank = grid[2] > 1 ? 3 : grid[1] > 1 ? 2 : 1;
    text_printf(&text, "program ");
    for (int axis = 0; axis < rank; axis++)
        text_printf(&text, "%s%llu", axis ? ", " : "", (unsigned long long)report->words[axis]);
    return text.data;
}

/* Of the arrays that a pointer may come from, the one that the address misses by least; or -1. */
static int nearest_array(const Invocation *invocation, Roots roots, uint64_t address)
{
    int nearest = -1;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < invocation->count; i++) {
        if (invocation->parameters[i].type->scalar != SCALAR_PTR || !(roots & alias_parameter(i)))
            continue;
        uint64_t start = invocation->addresses[i], end = start + invocation->run->arguments[i].bytes;
        uint64_t distance = address < start ? start - address : address < end ? 0 : address - end;
        if (nearest < 0 || distance < least) {
            nearest = i;
            least = distance;
        }
    }
    return nearest;
}

static _Noreturn void blame_access(Context *context, const Invocation *invocation, const Site *site,
                                   const CpuReport *report)
{
    const Op *op = site->op;
    const char *action = op->code == OP_LOAD    ? "load reads"
                         : op->code == OP_STORE ? "store writes"
                                                : "atomic updates";
    const char *program = name_program(context, invocation, report);
    const char *cause = report->words[FAULT_WRAPPED]
                            ? "; its 32-bit offset arithmetic wrapped, so compute the offset in tl.int64"
                            : "";
    uint64_t address = report->words[FAULT_ADDRESS];
    int array = nearest_array(invocation, site->roots, address);
    if (array < 0)
        error_at(context, op->location, "%s address %#llx, which lies in none of the arrays (%s)%s", action,
                 (unsigned long long)address, program, cause);
    const Parameter *parameter = &invocation->parameters[array];
    int64_t size = scalar_bytes(parameter->type->pointee),
            offset = (int64_t)(address - invocation->addresses[array]);
    int64_t count = (int64_t)invocation->run->arguments[array].bytes / size;
    /* A wider access may start inside the array and end beyond it. */
    int64_t element = offset < 0 ? -((-(offset + 1)) / size) - 1 : max64(offset / size, count);
    error_at(context, op->location, "%s %s[%lld], but %s has %lld element%s (%s)%s", action, parameter->name,
             (long long)element, parameter->name, (long long)count, count == 1 ? "" : "s", program, cause);
}

static _Noreturn void blame_assertion(Context *context, const Invocation *invocation, const Op *op,
                                      const CpuReport *report)
{
    Text place = {.arena = &context->arena};
    int rank = op->operands[0]->type->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        text_printf(&place, "%s%llu%s", axis ? ", " : ", element [",
                    (unsigned long long)report->words[3 + axis], axis == rank - 1 ? "]" : "");
    const char *text = op->attr.text;
    error_at(context, op->location, "assertion failed%s%s (%s%s)", *text ? ": " : "", text,
             name_program(context, invocation, report), text_string(&place));
}

/* ---- Running ---- */

static void release_jit(void *jit)
{
    jit_free(jit);
}

static uint32_t run_here(Context *context, Text object, const char *entry, int64_t work,
                         Invocation *invocation)
{
    Jit *jit = jit_load(context, object.data, object.length, NULL, 0);
    context_defer(context, release_jit, jit);
    CpuRange *range = (CpuRange *)jit_find(jit, entry);
    if (!range)
        error_at(context, NULL, "cannot load the compiled code into this process");
    for (int i = 0; i < invocation->count; i++)
        invocation->addresses[i] = (uintptr_t)invocation->run->arguments[i].data;
    return tritonc_cpu_launch(&(CpuLaunch){.range = range,
                                           .block = invocation_block(context, invocation).data,
                                           .programs = invocation_programs(context, invocation),
                                           .workspace_bytes = (uint64_t)invocation->workspace_bytes,
                                           .work = (uint64_t)work,
                                           .report = invocation->report,
                                           .listener = invocation->listener});
}

static uint32_t run_elsewhere(Context *context, Text object, const char *entry, Invocation *invocation)
{
    Text image = cpu_link(context, object, entry);
    Elf64_Ehdr header;
    memcpy(&header, image.data, sizeof header);
    return cpu_emulate(context, image.data, image.length, header.e_entry, invocation);
}

void cpu_run(Context *context, const CpuTarget *target, const Function *function, const CpuRun *run)
{
    bool here = cpu_is_native(target);
    CpuTarget hosted = *target;
    if (!cpu_target_here(target, &hosted) && target->family == CPU_X86_64)
        error_at(context, NULL, "this machine cannot run code for %s; leave out --target and --cpu",
                 target->cpu);
    hosted.freestanding = false;
    hosted.keeps_operands &= here;
    CpuKernel kernel = {.function = function};
    Sites sites = {0};
    Unit *unit = cpu_start_module(context, target->family);
    emit_kernel(unit, &hosted, &kernel, !run->unchecked, &sites);
    cpu_optimise(unit);
    Text object = unit_emit(unit, LLVMObjectFile);

    Listener listener = {.sites = &sites, .printed = run->printed, .lock = PTHREAD_MUTEX_INITIALIZER};
    Invocation invocation = {.parameters = function->parameters.items,
                             .count = function->parameters.count,
                             .layout = kernel.block,
                             .workspace_bytes = kernel.workspace_bytes,
                             .run = run,
                             .addresses = NEW_ARRAY(&context->arena, uint64_t, function->parameters.count),
                             .report = take_report,
                             .listener = &listener};
    /* Lines come in the order of their programs if one thread runs them all. */
    bool in_order = region_find(function->body, OP_PRINT) && kernel.work < CPU_WORK_UNBOUNDED;
    const char *entry = arena_format(&context->arena, "%s.range", function->name);
    uint32_t status = here ? run_here(context, object, entry, in_order ? 0 : kernel.work, &invocation)
                           : run_elsewhere(context, object, entry, &invocation);
    if (listener.failed && listener.failure.kind == CPU_REPORT_ACCESS)
        blame_access(context, &invocation, &sites.items[listener.failure.site], &listener.failure);
    if (listener.failed)
        blame_assertion(context, &invocation, sites.items[listener.failure.site].op, &listener.failure);
    if (status == CPU_NO_MEMORY)
        error_at(context, function->location,
                 "there is not enough memory, or not enough threads, to run '%s'; at most %d programs can "
                 "wait for each other",
                 function->name, CPU_MOST_THREADS);
    if (status != CPU_DONE)
        error_at(context, function->location,
                 "a program of '%s' waits for a later one, but under emulation programs run one at a time",
                 function->name);
}
