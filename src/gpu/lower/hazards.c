#include "gpu/lower/hazards.h"

#include "gpu/emit/ptx.h"

enum { MOST_PENDING = 256 };

static Arena *arena_of(const Hazards *h)
{
    return &h->emitter->context->arena;
}

void hazards_barrier(Hazards *h)
{
    if (h->threads == 32)
        ptx_do(h->emitter, "bar.warp.sync -1;");
    else
        ptx_do(h->emitter, "bar.sync %d, %d;", h->barrier_id, h->threads);
    h->pending = (Pending){.fenced_loops = h->exposed.count};
}

static bool same_size(const Touch *a, const Touch *b)
{
    return shape_count(&a->pointer->type->shape) == shape_count(&b->pointer->type->shape);
}

/* Pieces start at multiples of their length, so this holds for pieces of different lengths too. */
static bool same_owners(const Touch *a, const Touch *b)
{
    return layout_equal(&a->layout, &b->layout) && !a->repeated && !b->repeated;
}

static bool conflict_in_array(const Touch *early, const Touch *late, bool next_iteration)
{
    const Type *a = early->pointer->type;
    if (!same_size(early, late) || !same_owners(early, late))
        return true;
    if (!early->writes) /* a thread may overwrite what it has read */
        return early->pointer != late->pointer ||
               (next_iteration && region_is_in_loop(late->pointer->region));
    /* Even one block of pointers may name an address twice. Only two plain stores have no order to keep. */
    return shape_count(&a->shape) > 1 && (!late->writes || early->atomic || late->atomic);
}

typedef enum Conflict { NO_CONFLICT, IF_PARAMETERS_OVERLAP, CONFLICT } Conflict;

static Conflict conflict(const Touch *early, const Touch *late, bool next_iteration)
{
    if ((!early->writes && !late->writes) || !early->pointer != !late->pointer ||
        (early->atomic && late->atomic) || (early->whole && early->whole == late->whole && !next_iteration))
        return NO_CONFLICT;
    if (early->pointer && !alias_overlap(early->roots, late->roots))
        return early->tested ? NO_CONFLICT : IF_PARAMETERS_OVERLAP;
    if (early->pointer)
        return conflict_in_array(early, late, next_iteration) ? CONFLICT : NO_CONFLICT;
    if (early->by_warp && late->by_warp && early->begin == late->begin && early->end == late->end)
        return NO_CONFLICT;
    return early->begin < late->end && late->begin < early->end ? CONFLICT : NO_CONFLICT;
}

static void resolve_conflicts(Hazards *h, const Touch *touch, bool next_iteration)
{
    Touches *pending = &h->pending.touches;
    Conflict worst = pending->count > MOST_PENDING ? CONFLICT : NO_CONFLICT;
    for (int i = 0; i < pending->count; i++)
        worst = max_int(worst, conflict(&pending->items[i], touch, next_iteration));
    /* ptxas moves nothing across a barrier, so one between a value's work and its store would cost registers.
     */
    LLVMBuilderRef builder = h->emitter->unit->builder;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
    bool goes_back = worst == IF_PARAMETERS_OVERLAP && h->settled && emit_is_in_scope(h->emitter, h->settled);
    LLVMMetadataRef line = LLVMGetCurrentDebugLocation2(builder);
    if (goes_back)
        LLVMPositionBuilder(builder, LLVMGetInstructionParent(h->settled),
                            LLVMGetNextInstruction(h->settled));
    LLVMSetCurrentDebugLocation2(builder, line);
    if (worst == CONFLICT || (worst && !h->overlaps)) {
        hazards_barrier(h);
    } else if (worst) {
        if (!emit_is_constant(h->overlaps, 0))
            ptx_do(h->emitter, "%pbar.sync %d, %d;", h->overlaps, h->barrier_id, h->threads);
        for (int i = 0; i < pending->count; i++)
            pending->items[i].tested = true;
    }
    if (goes_back)
        LLVMPositionBuilderAtEnd(builder, here);
}

static void wait_for_conflicts(Hazards *h, const Touch *touch)
{
    resolve_conflicts(h, touch, false);
    for (int loop = h->pending.fenced_loops; loop < h->exposed.count; loop++)
        VEC_PUSH(arena_of(h), &h->exposed.items[loop], *touch);
}

bool hazards_touch(Hazards *h, Touch touch)
{
    wait_for_conflicts(h, &touch);
    bool reused = h->pending.fenced_loops < h->exposed.count;
    for (int i = 0; i < h->pending.touches.count; i++)
        reused |= h->pending.touches.items[i].by_warp && h->pending.touches.items[i].begin == touch.begin;
    VEC_PUSH(arena_of(h), &h->pending.touches, touch);
    h->settled = NULL;
    return reused;
}

void hazards_settle(Hazards *h)
{
    if (!h->settled || !emit_is_in_scope(h->emitter, h->settled))
        h->settled = LLVMGetLastInstruction(LLVMGetInsertBlock(h->emitter->unit->builder));
}

void hazards_follow(Hazards *h, Touch touch)
{
    wait_for_conflicts(h, &touch);
}

/* The test speaks of no access outside its own stretch of code. */
void hazards_assume_independent(Hazards *h, Ref holds)
{
    bool starts = !emit_is_constant(holds, 0);
    if (starts)
        hazards_release(h);
    for (int i = 0; i < h->pending.touches.count; i++)
        h->pending.touches.items[i].tested = false;
    h->settled = NULL;
    h->overlaps = starts ? emit_not(h->emitter, holds) : NULL;
}

void hazards_claim(Hazards *h, int begin, int end)
{
    wait_for_conflicts(h, &(Touch){.writes = true, .begin = begin, .end = end});
}

void hazards_release(Hazards *h)
{
    bool needed = h->pending.fenced_loops < h->exposed.count;
    for (int i = 0; i < h->pending.touches.count; i++)
        needed |= h->pending.touches.items[i].pointer != NULL;
    if (needed)
        hazards_barrier(h);
}

Pending hazards_save(const Hazards *h)
{
    Pending copy = h->pending;
    copy.touches.items = arena_copy(arena_of(h), copy.touches.items, sizeof(Touch) * copy.touches.count);
    copy.touches.capacity = copy.touches.count;
    return copy;
}

static bool same_touch(const Touch *a, const Touch *b)
{
    return a->writes == b->writes && a->begin == b->begin && a->end == b->end && a->by_warp == b->by_warp &&
           a->pointer == b->pointer && a->atomic == b->atomic && a->whole == b->whole &&
           a->tested == b->tested && layout_equal(&a->layout, &b->layout);
}

void hazards_merge(Hazards *h, const Pending *other)
{
    Touches *touches = &h->pending.touches;
    h->settled = NULL;
    for (int i = 0, own = touches->count; i < other->touches.count; i++) {
        int at = 0;
        while (at < own && !same_touch(&touches->items[at], &other->touches.items[i]))
            at++;
        if (at == own)
            VEC_PUSH(arena_of(h), touches, other->touches.items[i]);
    }
    h->pending.fenced_loops = min_int(h->pending.fenced_loops, other->fenced_loops);
}

Pending hazards_enter_loop(Hazards *h)
{
    Pending before = hazards_save(h);
    VEC_PUSH(arena_of(h), &h->exposed, (Touches){0});
    return before;
}

void hazards_leave_loop(Hazards *h, bool separate_programs)
{
    const Touches *exposed = &h->exposed.items[h->exposed.count - 1];
    for (int i = 0; i < exposed->count; i++)
        if (!(separate_programs && exposed->items[i].pointer))
            resolve_conflicts(h, &exposed->items[i], true);
    h->settled = NULL;
    h->exposed.count--;
    h->pending.fenced_loops = min_int(h->pending.fenced_loops, h->exposed.count);
}
