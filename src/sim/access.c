/* Loads, stores and atomics, lane by lane. */
#include <math.h>

#include "sim/formats.h"
#include "sim/memory.h"
#include "sim/order.h"

enum { MAX_ACCESS_BYTES = 16 };

/* What one instruction's lanes have touched, for the statistics. */
typedef struct Footprint {
    uint64_t global[WARP_LANES], shared[WARP_LANES];
    uint32_t sizes[WARP_LANES], shared_lanes;
    int global_count;
} Footprint;

static void footprint_add(Footprint *footprint, const Request *request, const Place *place)
{
    if (place->space == SPACE_SHARED) {
        footprint->shared[request->lane] = place->offset;
        footprint->shared_lanes |= 1u << request->lane;
    } else if (place->space == SPACE_GLOBAL) {
        footprint->global[footprint->global_count] = place->allocation->address + place->offset;
        footprint->sizes[footprint->global_count++] = request->size;
    }
}

static void footprint_count(const Warp *warp, const Footprint *footprint, uint32_t size)
{
    SimLineStats *stats = warp->stats;
    if (!stats)
        return;
    *(warp->instruction->opcode == DO_LD ? &stats->bytes_loaded : &stats->bytes_stored) +=
        (uint64_t)footprint->global_count * size;
    stats_count_global(stats, footprint->global, footprint->sizes, footprint->global_count, size);
    stats_count_shared(stats, footprint->shared, footprint->shared_lanes, size);
}

static Request request_of(const Warp *warp, const char *verb)
{
    const PtxInstruction *instruction = warp->instruction;
    uint32_t size = ptx_types[instruction->types[0]].bits / 8 * instruction->vector;
    if (size == 0 || size > MAX_ACCESS_BYTES || (size & (size - 1)))
        warp_refuse(warp);
    return (Request){verb, instruction->spaces[0], 0, size, size};
}

void place_read(Warp *warp, uint32_t lane, const Place *place, uint32_t size, void *to)
{
    if (place->space == SPACE_GLOBAL)
        global_read(warp, place->allocation, place->offset, size, to);
    else if (place->space == SPACE_SHARED)
        shared_read(&(Accessor){warp, warp->clock, access_by_lane(warp, lane, ACCESS_LOAD)}, place->block,
                    place->offset, size, to);
    else
        memcpy(to, place->bytes, size);
}

static void place_write(Warp *warp, const Request *request, const Place *place, const void *from,
                        AccessKind kind)
{
    if (place->space == SPACE_GLOBAL)
        global_write(warp, place->allocation, place->offset, request->size, from, kind);
    else if (place->space == SPACE_SHARED)
        shared_write(&(Accessor){warp, warp->clock, access_by_lane(warp, request->lane, kind)}, place->block,
                     place->offset, request->size, from);
    else if (place->space == SPACE_LOCAL)
        memcpy(place->bytes, from, request->size);
    else
        warp_fault(warp, SIM_FAULT_ILLEGAL, "%s a parameter of the kernel", request->verb);
}

static bool is_ordered(const PtxInstruction *instruction)
{
    return instruction->modifiers & (WITH_ORDER | WITH_RELAXED);
}

/* `bytes` has room for a whole word after its last element. */
static uint64_t element_of(const uint8_t *bytes, PtxType type, int index)
{
    uint64_t bits;
    memcpy(&bits, bytes + index * (ptx_types[type].bits / 8), sizeof bits);
    return integer_extend(type, bits);
}

/* Elements must be set in order, since each spills over the next. */
static void set_element(uint8_t *bytes, PtxType type, int index, uint64_t bits)
{
    memcpy(bytes + index * (ptx_types[type].bits / 8), &bits, sizeof bits);
}

Outcome execute_load(Warp *warp, const PtxInstruction *instruction)
{
    Request request = request_of(warp, "load reads");
    const int *targets = warp_list(warp, 0, instruction->vector);
    uint8_t bytes[MAX_ACCESS_BYTES + sizeof(uint64_t)] = {0};
    Footprint footprint;
    footprint.global_count = footprint.shared_lanes = 0;
    EACH_LANE_OF(lane, warp->active) {
        request.lane = lane;
        Place place = memory_locate(warp, &request, operand_address(warp, 1, lane));
        place_read(warp, lane, &place, request.size, bytes);
        for (int i = 0; i < instruction->vector; i++)
            warp->registers[targets[i]][lane] = element_of(bytes, instruction->types[0], i);
        footprint_add(&footprint, &request, &place);
    }
    footprint_count(warp, &footprint, request.size);
    if (!is_ordered(instruction) || !footprint.global_count)
        return OUTCOME_DONE;
    global_note_atomic(warp);
    return OUTCOME_POLLED;
}

Outcome execute_store(Warp *warp, const PtxInstruction *instruction)
{
    Request request = request_of(warp, "store writes");
    const int *sources = warp_list(warp, 1, instruction->vector);
    uint8_t bytes[MAX_ACCESS_BYTES + sizeof(uint64_t)];
    Footprint footprint;
    footprint.global_count = footprint.shared_lanes = 0;
    EACH_LANE_OF(lane, warp->active) {
        request.lane = lane;
        Place place = memory_locate(warp, &request, operand_address(warp, 0, lane));
        for (int i = 0; i < instruction->vector; i++)
            set_element(bytes, instruction->types[0], i, warp->registers[sources[i]][lane]);
        place_write(warp, &request, &place, bytes,
                    is_ordered(instruction) && place.space == SPACE_GLOBAL ? ACCESS_ATOMIC : ACCESS_STORE);
        footprint_add(&footprint, &request, &place);
    }
    footprint_count(warp, &footprint, request.size);
    if (is_ordered(instruction) && footprint.global_count)
        global_note_atomic(warp);
    return OUTCOME_DONE;
}

/* atom.add.f32 flushes subnormal numbers in global memory; the other types keep them. */
static uint64_t combine_floats(const Warp *warp, PtxType type, uint64_t old, uint64_t operand)
{
    Mode mode = warp->instruction->mode;
    uint32_t modifiers = type == PTX_F32 && warp->instruction->spaces[0] != SPACE_SHARED ? WITH_FTZ : 0;
    double a = format_read(type, old, modifiers), b = format_read(type, operand, modifiers);
    if (mode != MODE_ADD && mode != MODE_MIN && mode != MODE_MAX)
        warp_refuse(warp);
    return format_write(type,
                        mode == MODE_ADD   ? a + b
                        : mode == MODE_MIN ? fmin(a, b)
                                           : fmax(a, b),
                        ROUND_NEAREST, modifiers);
}

uint64_t atomic_combine(const Warp *warp, PtxType type, uint64_t old, uint64_t operand)
{
    PtxType element = ptx_types[type].element;
    int bits = ptx_types[element].bits;
    if (ptx_types[type].kind == CLASS_FLOAT)
        return combine_floats(warp, element, old, operand) |
               (element != type ? combine_floats(warp, element, old >> bits, operand >> bits) << bits : 0);
    uint64_t a = integer_extend(type, old), b = integer_extend(type, operand);
    bool is_less = ptx_types[type].kind == CLASS_SIGNED ? (int64_t)a < (int64_t)b : a < b;
    switch (warp->instruction->mode) {
    case MODE_AND:
        return a & b;
    case MODE_OR:
        return a | b;
    case MODE_XOR:
        return a ^ b;
    case MODE_ADD:
        return a + b;
    case MODE_MIN:
        return is_less ? a : b;
    case MODE_MAX:
        return is_less ? b : a;
    case MODE_INC:
        return a >= b ? 0 : a + 1;
    case MODE_DEC:
        return a == 0 || a > b ? b : a - 1;
    case MODE_EXCHANGE:
        return b;
    default:
        warp_refuse(warp);
    }
}

static uint64_t updated(const Warp *warp, uint32_t lane, uint64_t old, uint64_t operand)
{
    const PtxInstruction *instruction = warp->instruction;
    PtxType type = instruction->types[0];
    if (instruction->mode != MODE_CAS)
        return atomic_combine(warp, type, old, operand);
    if (instruction->operand_count < 4)
        warp_refuse(warp);
    return old == integer_extend(type, operand) ? operand_lanes(warp, 3)[lane] : old;
}

/* A byte is updated by a compare-and-swap of its pair. The pair of an array's last byte lies in the
 * allocation's padding, which reads as zero here. */
static uint32_t bytes_in_array(const Warp *warp, uint64_t address, uint32_t size)
{
    const Allocation *allocation =
        size == 2 && warp->instruction->mode == MODE_CAS ? memory_nearest(warp->launch->sim, address) : NULL;
    return allocation && address + 1 == allocation->address + allocation->size ? 1 : size;
}

Outcome execute_atomic(Warp *warp, const PtxInstruction *instruction)
{
    Request request = request_of(warp, "atomic updates");
    bool returns = instruction->opcode == DO_ATOM, has_changed = false;
    const int *targets = returns ? warp_list(warp, 0, instruction->vector) : NULL;
    const int *sources = warp_list(warp, returns + 1, instruction->vector);
    PtxType type = instruction->types[0];
    uint8_t before[MAX_ACCESS_BYTES + sizeof(uint64_t)] = {0}, after[sizeof before];
    Footprint footprint;
    footprint.global_count = footprint.shared_lanes = 0;
    EACH_LANE_OF(lane, warp->active) {
        request.lane = lane;
        uint64_t address = operand_address(warp, returns, lane);
        request.size = bytes_in_array(warp, address, request.alignment);
        Place place = memory_locate(warp, &request, address);
        before[1] = 0;
        memcpy(before, place.bytes, request.size);
        for (int i = 0; i < instruction->vector; i++)
            set_element(after, type, i,
                        updated(warp, lane, element_of(before, type, i), warp->registers[sources[i]][lane]));
        place_write(warp, &request, &place, after, ACCESS_ATOMIC);
        for (int i = 0; i < instruction->vector && returns; i++)
            warp->registers[targets[i]][lane] = element_of(before, type, i);
        has_changed |= memcmp(before, after, request.size) != 0;
        footprint_add(&footprint, &request, &place);
    }
    footprint_count(warp, &footprint, request.size);
    if (footprint.global_count)
        global_note_atomic(warp);
    return returns && !has_changed ? OUTCOME_POLLED : OUTCOME_DONE;
}
