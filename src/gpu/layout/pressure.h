/* Register pressure: an estimate of the registers that each thread needs for the blocks that are live. */
#pragma once

#include "gpu/target/specialisation.h"

/* What addresses, counters and temporaries are taken to need besides. */
enum { RESERVED_REGISTERS = 32 };

typedef struct Pressure {
    int *after; /* by op id */
    int peak;
} Pressure;

Pressure pressure_analyse(Context *context, const Function *function, int warps);
int pressure_peak(const Pressure *pressure, const Region *region);
/* Of one block of which no thread has a copy. */
int pressure_of(const Type *block, int warps);

/* What the schedule leaves for blocks. */
static inline int pressure_room(const Specialisation *spec)
{
    return spec->schedule.registers - RESERVED_REGISTERS;
}
