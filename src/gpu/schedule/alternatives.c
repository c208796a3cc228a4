/* The schedules that a tuner should time beside the chosen one. Each changes one of the model's closest
 * calls.
 */
#include "gpu/schedule/survey.h"

typedef struct Lister {
    const Survey *survey;
    const char *merging; /* what keeps the programs as they are */
    Strings requests;
} Lister;

static void offer(Lister *l, bool applies, const char *name, int value)
{
    Arena *arena = &l->survey->spec->context->arena;
    if (applies)
        VEC_PUSH(arena, &l->requests, arena_format(arena, "%s%s=%d", l->merging, name, value));
}

Strings list_alternatives(const Survey *s, const Schedule *chosen, bool could_specialise)
{
    Lister l = {s, "", {0}};
    int warps = chosen->warps, fewest = s->wgmma_rows ? GROUP_WARPS : 1, most = s->dots ? 8 : MOST_WARPS;
    bool is_free = !s->is_placed, is_pipelined = s->has_loop && (s->dots || s->has_recurrence);
    offer(&l, s->spec->could_merge, "programs", 2 * chosen->programs);
    offer(&l, chosen->programs > 1, "programs", 1);
    if (chosen->programs > 1)
        l.merging = arena_format(&s->spec->context->arena, "programs=%d,", chosen->programs);
    offer(&l, could_specialise, "specialised", !chosen->specialised);
    offer(&l, is_free && warps > fewest, "warps", warps / 2);
    offer(&l, is_free && warps < most && s->largest > WARP * warps, "warps", 2 * warps);
    offer(&l, is_free && !s->dots && warps >= 8, "warps", warps / 4);
    offer(&l, is_pipelined && (!chosen->specialised || chosen->warps == GROUP_WARPS), "stages",
          chosen->stages == 2 ? 3 : 2);
    offer(&l, s->dots && warps <= GROUP_WARPS, "ctas", chosen->specialised ? chosen->ctas + 1 : 12 / warps);
    offer(&l, !s->dots && warps >= 8 && warps < MOST_WARPS && chosen->ctas == 1, "ctas", MOST_WARPS / warps);
    offer(&l, chosen->speculative == SPECULATE_TMA, "speculative", SPECULATE_SHAPES);
    offer(&l, chosen->tma == TMA_LOADS, "tma", TMA_LOADS_AND_STORES);
    offer(&l, chosen->persistent && chosen->ctas == 1 && s->dots > 1 && warps <= GROUP_WARPS, "persistent",
          0);
    offer(&l, chosen->specialised && s->wgmma_rows && warps > GROUP_WARPS && s->inner.alu_cycles, "turns",
          !chosen->turns);
    return l.requests;
}
