/* A PTX entry: its parameters, the choice among its specialisations, and the split of its warps into
 * partitions. */
#include "gpu/lower/lower.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

enum { MAP_BYTES = 128, MAP_ALIGN = 64 };

void entry_prepare_module(Unit *unit, bool has_counters)
{
    Text text = {.arena = &unit->context->arena};
    text_printf(&text, ".extern .shared .align %d .b8 " SHARED_SYMBOL "[];\n", BUFFER_ALIGN);
    if (has_counters)
        text_printf(&text, ".visible .global .align 4 .b32 " GPU_COUNTERS_SYMBOL "[%d];\n",
                    GPU_COUNTER_COUNT);
    LLVMSetModuleInlineAsm2(unit->module, text.data, text.length);
}

/* A directive of the entry, such as "reqntid". Up to LLVM 20 these are metadata, by the older name. */
static void set_directive(Unit *unit, Ref function, const char *name, const char *older_name, int value)
{
    LLVMContextRef llvm = unit->llvm;
    if (LLVM_VERSION_MAJOR > 20) {
        const char *key = arena_format(&unit->context->arena, "nvvm.%s", name);
        const char *text = arena_format(&unit->context->arena, "%d", value);
        LLVMAddAttributeAtIndex(
            function, LLVMAttributeFunctionIndex,
            LLVMCreateStringAttribute(llvm, key, (unsigned)strlen(key), text, (unsigned)strlen(text)));
        return;
    }
    LLVMMetadataRef parts[] = {LLVMValueAsMetadata(function),
                               LLVMMDStringInContext2(llvm, older_name, strlen(older_name)),
                               LLVMValueAsMetadata(emit_constant(LLVMInt32TypeInContext(llvm), value))};
    LLVMAddNamedMetadataOperand(unit->module, "nvvm.annotations",
                                LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, parts, 3)));
}

/* Narrow floats and bools are declared as the integers of their size. */
static LLVMTypeRef parameter_type(LLVMContextRef llvm, Scalar scalar)
{
    if (scalar == SCALAR_F32 || scalar == SCALAR_F64)
        return scalar == SCALAR_F32 ? LLVMFloatTypeInContext(llvm) : LLVMDoubleTypeInContext(llvm);
    return LLVMIntTypeInContext(llvm, 8 * (unsigned)scalar_bytes(scalar));
}

static Ref declare(Unit *unit, const char *name, const Specialisation *spec, int *first_map)
{
    const Function *kernel = spec->partitions.items[0].function;
    const LaunchPlan *plan = spec->variant ? &spec->variant->plan : &(LaunchPlan){0};
    *first_map = kernel->parameters.count + plan->extra_count;
    int count = *first_map + plan->map_count;
    LLVMTypeRef *types = NEW_ARRAY(&unit->context->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = i >= *first_map ? LLVMPointerTypeInContext(unit->llvm, 0)
                                   : parameter_type(unit->llvm, i < kernel->parameters.count
                                                                    ? kernel->parameters.items[i].type->scalar
                                                                    : SCALAR_I64);
    Ref function =
        LLVMAddFunction(unit->module, name,
                        LLVMFunctionType(LLVMVoidTypeInContext(unit->llvm), types, (unsigned)count, false));
    LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
    LLVMTypeRef map = LLVMArrayType2(LLVMInt8TypeInContext(unit->llvm), MAP_BYTES);
    for (int i = *first_map; i < count; i++) {
        unsigned byval = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
        LLVMAddAttributeAtIndex(function, (unsigned)i + 1, LLVMCreateTypeAttribute(unit->llvm, byval, map));
        LLVMAddAttributeAtIndex(function, (unsigned)i + 1, unit_attribute(unit, "align", MAP_ALIGN));
    }
    return function;
}

static void read_parameters(Entry *entry, const Function *kernel)
{
    Emitter *e = &entry->emitter;
    entry->parameters = NEW_ARRAY(&e->context->arena, Ref, entry->first_map);
    for (int i = 0; i < entry->first_map; i++) {
        Ref value = LLVMGetParam(e->function, (unsigned)i);
        const Parameter *parameter = i < kernel->parameters.count ? &kernel->parameters.items[i] : NULL;
        if (parameter && parameter->type->scalar == SCALAR_BOOL)
            value = emit_compare(e, LLVMIntNE, value, emit_constant(e->i8, 0));
        else if (parameter)
            value = emit_cast(e, LLVMBitCast, value, emit_type(e, parameter->type->scalar));
        entry->parameters[i] = value;
    }
}

static Ref assumptions_hold(Entry *entry, const Specialisation *spec)
{
    Emitter *e = &entry->emitter;
    int most = spec->assumptions.most_programs;
    Ref all = most ? emit_compare(e, LLVMIntULE, emit_special(e, "nctaid", 0), emit_i32(e, most))
                   : emit_bool(e, true);
    for (int i = 0; i < spec->assumptions.list.count; i++) {
        const Assumption *assumption = &spec->assumptions.list.items[i];
        Ref value = entry->parameters[assumption->parameter];
        Ref rest = assumption->multiple_of ? emit_with(e, LLVMAnd, value, assumption->multiple_of - 1)
                                           : emit_with(e, LLVMXor, value, 1);
        all = emit_binary(e, LLVMAnd, all,
                          emit_compare(e, LLVMIntEQ, rest, emit_constant(LLVMTypeOf(rest), 0)));
    }
    return all;
}

typedef void (*SpecialisationPart)(Entry *, const Specialisation *, Shared *);

/* Emits one part of each specialisation, under the test that picks the specialisation. */
static void for_chosen_spec(Entry *entry, Specialisation *const *specs, Shared *shared, int count,
                            SpecialisationPart part)
{
    if (count == 1) {
        part(entry, specs[0], shared);
        return;
    }
    Branch branch = emit_if(&entry->emitter, assumptions_hold(entry, specs[0]), IN_BRANCH);
    part(entry, specs[0], shared);
    emit_else(&entry->emitter, &branch, NULL, 0);
    for_chosen_spec(entry, specs + 1, shared + 1, count - 1, part);
    emit_end_if(&entry->emitter, &branch, NULL, 0);
}

static void run_helpers_from(Entry *entry, const Specialisation *spec, Shared *shared, int index,
                             int first_warp)
{
    Emitter *e = &entry->emitter;
    const Partition *partition = &spec->partitions.items[index];
    int end = first_warp + partition->warps;
    Branch own = emit_if(e, emit_compare(e, LLVMIntULT, entry->warp, emit_i32(e, end)), IN_BRANCH);
    lower_partition(entry, spec, partition, shared);
    space_seal(&shared->space);
    if (index + 1 < spec->partitions.count) {
        emit_else(e, &own, NULL, 0);
        run_helpers_from(entry, spec, shared, index + 1, end);
    }
    emit_end_if(e, &own, NULL, 0);
}

static void run_helpers(Entry *entry, const Specialisation *spec, Shared *shared)
{
    run_helpers_from(entry, spec, shared, 1, spec->schedule.warps);
}

static void compute(Entry *entry, const Specialisation *spec, Shared *shared)
{
    lower_partition(entry, spec, spec->partitions.items, shared);
}

void entry_name_program(Emitter *e, Ref x, Ref y, Ref z)
{
    ptx_do(e, "// tritonc.program %v, %v, %v", x, y, z);
}

Ref entry_uniform_warp(Entry *entry)
{
    Emitter *e = &entry->emitter;
    return ptx_value(e, e->i32, "shfl.sync.idx.b32 $0, %v, 0, 31, -1;",
                     emit_with(e, LLVMLShr, entry->thread, LANE_BITS));
}

static void compute_packed(Entry *entry, const Specialisation *spec, Shared *shared)
{
    Emitter *e = &entry->emitter;
    Ref cta = emit_special(e, "ctaid", 0);
    Ref id = entry->packed[0] =
        emit_binary(e, LLVMAdd, emit_with(e, LLVMMul, cta, spec->schedule.packed), entry_uniform_warp(entry));
    entry->packed[1] = emit_cast(
        e, LLVMTrunc,
        entry->parameters[spec->partitions.items[0].function->parameters.count + spec->width_extra], e->i32);
    entry->thread = emit_with(e, LLVMAnd, entry->thread, WARP - 1);
    Branch exists = emit_if(e, emit_compare(e, LLVMIntULT, id, entry->packed[1]), IN_BRANCH);
    entry_name_program(e, id, emit_special(e, "ctaid", 1), emit_special(e, "ctaid", 2));
    compute(entry, spec, shared);
    emit_end_if(e, &exists, NULL, 0);
}

/* Helper warps run ahead of the source's wait, and the launch before may still be using the work counter. */
static void wait_for_earlier_kernel(Entry *entry, const Specialisation *spec)
{
    if (spec->order.releases_first)
        ptx_do(&entry->emitter, "griddepcontrol.launch_dependents;");
    if (spec->order.waits_first ||
        (spec->order.waits_later && (spec->schedule.helper_warps || spec->uses_counter)))
        ptx_do(&entry->emitter, "griddepcontrol.wait;");
}

/* The helpers may give up registers, which the computing warps take. ptxas honours that only for a known
 * count at entry and a plain two-way branch. */
static void run_partitions(Entry *entry, Specialisation *const *specs, Shared *shared, int count)
{
    Emitter *e = &entry->emitter;
    const Schedule *schedule = &specs[0]->schedule;
    int kept = 0, raised = MOST_REGISTERS;
    for (int i = 0; i < count; i++) {
        kept = max_int(kept, specs[i]->schedule.helper_registers);
        raised = min_int(raised, specs[i]->schedule.registers);
    }
    set_directive(e->unit, e->function, "maxnreg", "maxnreg",
                  target_registers(schedule->ctas * spec_threads(specs[0]) / WARP));

    for_chosen_spec(entry, specs, shared, count, lower_set_up_channels);
    lower_publish_channels(entry, specs[0], shared);
    wait_for_earlier_kernel(entry, specs[0]);
    entry->warp = entry_uniform_warp(entry);
    Branch helps =
        emit_if(e, emit_compare(e, LLVMIntUGE, entry->warp, emit_i32(e, schedule->warps)), IN_BRANCH);
    if (kept)
        ptx_do(e, "setmaxnreg.dec.sync.aligned.u32 %d;", kept);
    for_chosen_spec(entry, specs, shared, count, run_helpers);
    emit_else(e, &helps, NULL, 0);
    if (kept)
        ptx_do(e, "setmaxnreg.inc.sync.aligned.u32 %d;", raised);
    for_chosen_spec(entry, specs, shared, count, compute);
    emit_end_if(e, &helps, NULL, 0);
}

/* For Turing and Blackwell, ptxas spills around mma.sync to fit more CTAs on an SM, unless it is told how
 * many must fit. */
static bool may_spill_for_occupancy(const Specialisation *spec)
{
    return spec->has_dots && !target_has(spec->target, HAS_WGMMA) &&
           (target_has(spec->target, HAS_TMA) || !target_has(spec->target, HAS_ASYNC_COPY));
}

static void run_alone(Entry *entry, Specialisation *const *specs, Shared *shared, int count)
{
    Emitter *e = &entry->emitter;
    const Schedule *schedule = &specs[0]->schedule;
    wait_for_earlier_kernel(entry, specs[0]);
    for_chosen_spec(entry, specs, shared, count, schedule->packed > 1 ? compute_packed : compute);
    if (schedule->registers < target_registers(schedule->ctas * spec_threads(specs[0]) / WARP))
        set_directive(e->unit, e->function, "maxnreg", "maxnreg", schedule->registers);
    else if (schedule->ctas > 1 || schedule->frugal || schedule->is_thin || entry->has_split_shared_stores ||
             may_spill_for_occupancy(specs[0]))
        set_directive(e->unit, e->function, "minctasm", "minctasm", schedule->ctas);
}

int entry_emit(Unit *unit, Lines *lines, GpuVariant *variant, Specialisation *const *specs, int count)
{
    const char *name = variant->entry;
    const Specialisation *first = specs[0];
    const Function *kernel = first->partitions.items[0].function;
    Entry entry = {.name = name, .lines = lines};
    Emitter *e = &entry.emitter;
    emitter_init(e, unit, declare(unit, name, first, &entry.first_map));
    e->converts_pairs = target_has(first->target, HAS_PAIR_CONVERSIONS);
    lines_begin_function(lines, e->function, kernel->location);
    read_parameters(&entry, kernel);
    entry.thread = emit_special(e, "tid", 0);
    entry.shared_base = ptx_pure(e, e->i32, "mov.u32 $0, " SHARED_SYMBOL ";");

    Shared *shared = NEW_ARRAY(&unit->context->arena, Shared, count);
    for (int i = 0; i < count; i++) {
        shared[i].space.arena = &unit->context->arena;
        shared_survey(&shared[i], specs[i]);
    }
    (first->schedule.specialised ? run_partitions : run_alone)(&entry, specs, shared, count);
    LLVMBuildRetVoid(unit->builder);
    variant->has_wide_shared_stores = entry.has_wide_shared_stores;
    set_directive(unit, e->function, "reqntid", "reqntidx", spec_threads(first));
    int bytes = 0;
    for (int i = 0; i < count; i++)
        bytes = max_int(bytes, shared[i].space.peak);
    return bytes;
}
