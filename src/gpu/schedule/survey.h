/* What the choice of a schedule knows of a kernel, and the parts of that choice. */
#pragma once

#include "gpu/schedule/choose.h"

enum {
    MOST_WARPS = 32,
    MOST_ACCUMULATOR = 128, /* registers: that of the widest wgmma */
    DEFAULT_STAGES = 3,
};

/* The work of one iteration of a loop, or of a kernel's code outside its loops. */
typedef struct Work {
    int64_t largest;   /* the elements of the largest block that is read, written or combined */
    int64_t scattered; /* and of the largest whose elements are not consecutive in memory */
    int loaded_bytes;
    int mma_cycles; /* of an SM's tensor cores */
    int alu_cycles; /* of its other units, for arithmetic on data */
    bool combines;  /* it has a reduction or a scan */
    bool writes, has_special_functions;
} Work;

enum { LONG_LOOP = 1 << 20 }; /* the iterations of a loop with no known bound */

typedef struct Survey {
    Specialisation *spec;
    const Function *function;
    const Advice *advice;
    Work outer, inner;       /* the second has the most of any loop, field by field */
    int64_t largest;         /* of the two */
    int64_t own_bytes;       /* that a program moves and its neighbours do not */
    const Type *accumulator; /* the largest */
    int dots, wgmma_rows, wgmma_columns;
    int stages;              /* the most that the source asks for */
    int64_t iterations;      /* the most that a loop with a dot may have */
    bool has_loop, has_call; /* the second includes assembly with effects */
    bool has_staged_loop;    /* with a `num_stages` of its own */
    bool has_recurrence;     /* a loop keeps a block between iterations, and stores as it goes */
    bool transposes;         /* its large accesses run along different axes */
    bool has_ordered_sums;   /* whose bits depend on the layout of a block */
    bool scales_twice;       /* a product by two factors, which a large enough tile joins */
    bool is_placed;          /* it has assembly that can tell how it is run */
    int *registers;          /* by a number of warps: what `survey_registers` has found, or 0 */
} Survey;

Survey survey_kernel(Specialisation *spec, const Function *function, const Advice *advice);
/* An estimate of what each thread needs. */
int survey_registers(const Survey *s, int warps);

static inline int requested(int request, int otherwise)
{
    return request == UNSET ? otherwise : request;
}

/* A grid that would leave SMs short of CTAs may have a schedule of its own, which must give the same bits.
 * Makes this the schedule for grids with more than `ctas` for each SM, unless it is to be the other one. */
bool leave_thin_grids(const Survey *s, Schedule *schedule, int ctas);

/* Sets the schedule's warps, and its packing and chunks, which decide them. */
void choose_warps(const Survey *s, Schedule *schedule);
/* May add warps. Returns the most that is worth trying, should the kernel spill. */
Frugality choose_frugality(const Survey *s, Schedule *schedule);
Strings list_alternatives(const Survey *s, const Schedule *chosen, bool could_specialise);
