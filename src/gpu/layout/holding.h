/* Which blocks are held in registers. Indices, masks and pointers mostly are not: they are rematerialised, in
 * the layout of each user. */
#pragma once

#include "ir/ir.h"

typedef struct Holding {
    bool rematerialised;
    bool reads_blocks; /* it is rematerialised from some block that is held */
    bool reloaded;     /* it is held, but made afresh for each layout and not converted */
} Holding;

/* By value id. */
const Holding *holding_analyse(Context *context, const Function *function);
