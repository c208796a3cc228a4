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

static bool may_be_same_block(const Touch *a, const Touch *b)
{
    bool are_body_and_edge = (a->peeled | b->peeled) == (FLAG_BODY | FLAG_EDGE);
    return same_size(a, b) || (a->whole_bits == b->whole_bits && !are_body_and_edge);
}

static bool conflict_in_global(const Touch *early, const Touch *late, bool next_iteration)
{
    const Type *a = early->pointer->type, *b = late->pointer->type;
    if ((early->atomic && late->atomic) || (early->whole && early->whole == late->whole && !next_iteration))
        return false;
    /* Two parameters may overlap only element for element, in blocks that the source gave one size. */
    if (!alias_overlap(early->roots, late->roots))
        return may_be_same_block(early, late) && scalar_bits(a->pointee) == scalar_bits(b->pointee) &&
               !same_owners(early, late);
    if (!same_size(early, late) || !same_owners(early, late))
        return true;
    if (!early->writes) /* a thread may overwrite what it has read */
        return early->pointer != late->pointer ||
               (next_iteration && region_is_in_loop(late->pointer->region));
    /* Even one block of pointers may name an address twice. Only two plain stores have no order to keep. */
    return shape_count(&a->shape) > 1 && (!late->writes || early->atomic || late->atomic);
}

static bool conflict(const Touch *early, const Touch *late, bool next_iteration)
{
    if ((!early->writes && !late->writes) || !early->pointer != !late->pointer)
        return false;
    if (early->pointer)
        return conflict_in_global(early, late, next_iteration);
    if (early->by_warp && late->by_warp && early->begin == late->begin && early->end == late->end)
        return false;
    return early->begin < late->end && late->begin < early->end;
}

static bool conflicts_with_pending(const Hazards *h, const Touch *touch, bool next_iteration)
{
    for (int i = 0; i < h->pending.touches.count; i++)
        if (conflict(&h->pending.touches.items[i], touch, next_iteration))
            return true;
    return false;
}

static void wait_for_conflicts(Hazards *h, const Touch *touch)
{
    if (h->pending.touches.count > MOST_PENDING || conflicts_with_pending(h, touch, false))
        hazards_barrier(h);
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
    return reused;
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
           layout_equal(&a->layout, &b->layout);
}

void hazards_merge(Hazards *h, const Pending *other)
{
    Touches *touches = &h->pending.touches;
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
        if (!(separate_programs && exposed->items[i].pointer) &&
            conflicts_with_pending(h, &exposed->items[i], true))
            hazards_barrier(h);
    h->exposed.count--;
    h->pending.fenced_loops = min_int(h->pending.fenced_loops, h->exposed.count);
}
