/* A PTX entry: its parameters, the choice among its specialisations, and the split of its warps into
 * partitions. */
#include "gpu/lower/lower.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

enum {
    MAP_BYTES = 128,
    MAP_ALIGN = 64,
    REGISTER_UNIT = 8,
    MOST_REGISTERS = 255,
    MOST_CONSUMER_REGISTERS = 240
};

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
    const Function *kernel = spec->consumer;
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

typedef void (*SpecialisationPart)(Entry *, const Specialisation *, Space *);

/* Emits one part of each specialisation, under the test that picks the specialisation. */
static void for_chosen_spec(Entry *entry, Specialisation *const *specs, Space *spaces, int count,
                            SpecialisationPart part)
{
    if (count == 1) {
        part(entry, specs[0], spaces);
        return;
    }
    Branch branch = emit_if(&entry->emitter, assumptions_hold(entry, specs[0]), IN_BRANCH);
    part(entry, specs[0], spaces);
    emit_else(&entry->emitter, &branch, NULL, 0);
    for_chosen_spec(entry, specs + 1, spaces + 1, count - 1, part);
    emit_end_if(&entry->emitter, &branch, NULL, 0);
}

static void produce(Entry *entry, const Specialisation *spec, Space *space)
{
    Emitter *e = &entry->emitter;
    Branch busy =
        emit_if(e, emit_compare(e, LLVMIntULT, entry->warp, emit_i32(e, spec->producer_warps)), IN_BRANCH);
    lower_function(entry, spec, spec->producer, spec->producer_warps, 0, space);
    emit_end_if(e, &busy, NULL, 0);
    space_seal(space);
}

static void consume(Entry *entry, const Specialisation *spec, Space *space)
{
    lower_function(entry, spec, spec->consumer, spec->warps, spec->producer ? GROUP_THREADS : 0, space);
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

static void consume_bundled(Entry *entry, const Specialisation *spec, Space *space)
{
    Emitter *e = &entry->emitter;
    Ref block = emit_special(e, "ctaid", 0);
    Ref id = entry->bundled[0] =
        emit_binary(e, LLVMAdd, emit_with(e, LLVMMul, block, BUNDLE_WARPS), entry_uniform_warp(entry));
    entry->bundled[1] = emit_cast(
        e, LLVMTrunc, entry->parameters[spec->consumer->parameters.count + spec->width_extra], e->i32);
    entry->thread = emit_with(e, LLVMAnd, entry->thread, WARP - 1);
    Branch exists = emit_if(e, emit_compare(e, LLVMIntULT, id, entry->bundled[1]), IN_BRANCH);
    entry_name_program(e, id, emit_special(e, "ctaid", 1), emit_special(e, "ctaid", 2));
    consume(entry, spec, space);
    emit_end_if(e, &exists, NULL, 0);
}

static void wait_for_earlier_kernel(Entry *entry, const Specialisation *spec)
{
    if (spec->dependent_launch)
        ptx_do(&entry->emitter, "griddepcontrol.launch_dependents;\ngriddepcontrol.wait;");
}

/* Threads that copy hold an address for each vector; they get more where the consumers can spare them. */
static int producer_registers(const Specialisation *spec)
{
    if (spec->producer_warps == 1)
        return 40;
    if (spec->accumulator_registers > 128 || spec->ctas_per_sm > 1)
        return 56;
    return spec->accumulator_registers == spec->largest_accumulator &&
                   spec->accumulator_registers + spec->held_registers <= 128
               ? 88
               : 72;
}

/* The producer gives up registers and the consumers take them. ptxas honours that only for a known count at
 * entry and a plain two-way branch. */
static void run_partitions(Entry *entry, Specialisation *const *specs, Space *spaces, int count)
{
    Emitter *e = &entry->emitter;
    int groups = spec_threads(specs[0]) / GROUP_THREADS, producer = 0;
    int at_entry =
        SM_REGISTERS / specs[0]->ctas_per_sm / spec_threads(specs[0]) / REGISTER_UNIT * REGISTER_UNIT;
    for (int i = 0; i < count; i++)
        producer = max_int(producer, producer_registers(specs[i]));
    int consumer = (at_entry * groups - producer) / (groups - 1) / REGISTER_UNIT * REGISTER_UNIT;
    bool shares_out = at_entry < MOST_CONSUMER_REGISTERS;
    set_directive(e->unit, e->function, "maxnreg", "maxnreg", min_int(at_entry, MOST_REGISTERS));

    for_chosen_spec(entry, specs, spaces, count, lower_set_up_channels);
    lower_publish_channels(entry, specs[0]);
    wait_for_earlier_kernel(entry, specs[0]);
    entry->warp = entry_uniform_warp(entry);
    Branch partitions =
        emit_if(e, emit_compare(e, LLVMIntULT, entry->warp, emit_i32(e, GROUP_WARPS)), IN_BRANCH);
    if (shares_out)
        ptx_do(e, "setmaxnreg.dec.sync.aligned.u32 %d;", producer);
    for_chosen_spec(entry, specs, spaces, count, produce);
    emit_else(e, &partitions, NULL, 0);
    if (shares_out)
        ptx_do(e, "setmaxnreg.inc.sync.aligned.u32 %d;", min_int(consumer, MOST_CONSUMER_REGISTERS));
    for_chosen_spec(entry, specs, spaces, count, consume);
    emit_end_if(e, &partitions, NULL, 0);
}

int entry_emit(Unit *unit, Lines *lines, const char *name, Specialisation *const *specs, int count)
{
    const Specialisation *first = specs[0];
    Entry entry = {.name = name, .lines = lines};
    Emitter *e = &entry.emitter;
    emitter_init(e, unit, declare(unit, name, first, &entry.first_map));
    lines_begin_function(lines, e->function, first->consumer->location);
    read_parameters(&entry, first->consumer);
    entry.thread = emit_special(e, "tid", 0);
    entry.shared_base = ptx_pure(e, e->i32, "mov.u32 $0, " SHARED_SYMBOL ";");

    Space *spaces = NEW_ARRAY(&unit->context->arena, Space, count);
    for (int i = 0; i < count; i++)
        spaces[i].arena = &unit->context->arena;
    if (first->producer) {
        run_partitions(&entry, specs, spaces, count);
    } else {
        wait_for_earlier_kernel(&entry, first);
        for_chosen_spec(&entry, specs, spaces, count, first->bundled ? consume_bundled : consume);
        if (first->ctas_per_sm > 1)
            set_directive(unit, e->function, "minctasm", "minctasm", first->ctas_per_sm);
    }
    LLVMBuildRetVoid(unit->builder);
    set_directive(unit, e->function, "reqntid", "reqntidx", spec_threads(first));
    int bytes = 0;
    for (int i = 0; i < count; i++)
        bytes = max_int(bytes, spaces[i].peak);
    return bytes;
}
