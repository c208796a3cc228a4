/* Keeps a program's accesses in order across partitions. Where one partition's access follows another's and
 * either writes, the second waits for a signal from the first. The stages that pass between them are such
 * signals already. A wait for a write would stop the loads from running ahead, so it is skipped where a test
 * finds no overlap; in a loop, one test ahead of it serves all iterations. */
#include "gpu/partitions/plan.h"

#include <stddef.h>

typedef struct Placer {
    const PartitionPlan *plan;
    Context *context;
    Role from, to;
    Handoffs *handoffs;
} Placer;

/* Of the first partition's accesses so far. */
typedef struct Unordered {
    Accesses all;      /* that no signal is sure to have followed */
    Accesses untested; /* those that no test in this region covers */
} Unordered;

/* ---- Whose access it is ---- */

static bool is_made_by(const Placer *p, const Op *op, Role role)
{
    const Batch *batch = p->plan->batch_of[op->id];
    if (p->plan->runs[op->id] >> role & 1)
        return true;
    if (!batch)
        return role == ROLE_COMPUTE && (op_is_access(op) || op_synchronises(&p->plan->dependences, op));
    /* A batch's loads are complete when the computing warps have waited for them, which they do ahead of any
     * write; and its store starts when those have passed it on. */
    if (op->code == OP_LOAD)
        return role == ROLE_LOAD && role == p->to;
    return role == ROLE_STORE && p->from != ROLE_COMPUTE;
}

/* Whether the operation passes a stage that the second partition's later accesses follow. */
static bool is_a_signal(const Placer *p, const Op *op)
{
    const Batch *batch = p->plan->batch_of[op->id];
    if (!batch)
        return false;
    if (op->code == OP_LOAD)
        return p->from == ROLE_LOAD && p->to != ROLE_MULTIPLY && !batch->is_only_multiplied &&
               op == batch->accesses.items[batch->accesses.count - 1].access;
    return p->from == ROLE_COMPUTE && p->to == ROLE_STORE;
}

static bool holds_a_signal(const Placer *p, const Op *op)
{
    for (int r = 0; r < 2 && op->regions[r]; r++)
        EACH_OP(inner, op->regions[r])
            if (holds_a_signal(p, inner))
                return true;
    return is_a_signal(p, op);
}

static void collect(const Placer *p, Accesses *accesses, const Op *op, Role role)
{
    if (is_made_by(p, op, role))
        VEC_PUSH(&p->context->arena, accesses, op);
    for (int r = 0; r < 2 && op->regions[r]; r++)
        EACH_OP(inner, op->regions[r])
            collect(p, accesses, inner, role);
}

static Accesses made_in(const Placer *p, const Op *op, Role role)
{
    Accesses accesses = {0};
    collect(p, &accesses, op, role);
    return accesses;
}

static bool any(const Placer *p, const Accesses *accesses, bool or_writes)
{
    for (int i = 0; i < accesses->count; i++)
        if (op_synchronises(&p->plan->dependences, accesses->items[i]) ||
            (or_writes && op_writes_memory(accesses->items[i])))
            return true;
    return false;
}

static bool conflict(const Placer *p, const Accesses *earlier, const Accesses *later)
{
    return earlier->count && later->count && (any(p, earlier, true) || any(p, later, true));
}

static void include_all(const Placer *p, Accesses *accesses, const Accesses *more)
{
    for (int i = 0; i < more->count; i++)
        accesses_include(p->context, accesses, more->items[i]);
}

/* ---- Placing ---- */

/* NULL if no test can tell, or none is wanted: a partition that only loads is ahead, so a wait for it is
 * free. */
static Guard *guard_for(const Placer *p, Reordering reordering)
{
    if (!any(p, &reordering.passed, true) || any(p, &reordering.passed, false) ||
        any(p, &reordering.moved, false) || dependence_judge(&p->plan->dependences, &reordering) == DEPENDENT)
        return NULL;
    Guard *guard = NEW(&p->context->arena, Guard);
    guard->reordering = reordering;
    return guard;
}

static void hand_off(const Placer *p, Unordered *unordered, const Op *before, const Region *end_of,
                     Guard *guard)
{
    VEC_PUSH(&p->context->arena, p->handoffs, ((Handoff){p->from, p->to, before, end_of, guard}));
    unordered->untested = (Accesses){0};
    unordered->all = guard ? unordered->all : unordered->untested;
}

static Guard *guard_rest_of_region(const Placer *p, const Op *first, Accesses earlier)
{
    Reordering reordering = {MOTION_ANY, .passed = earlier, .at = first};
    EACH_OP(op, first->parent)
        if (op->id >= first->id)
            collect(p, &reordering.moved, op, p->to);
    return guard_for(p, reordering);
}

static Accesses place_in(const Placer *p, const Region *region, Unordered unordered, Guard *loop_guard);

static void place_in_loop(const Placer *p, const Op *loop, Unordered *unordered, Guard *guard)
{
    Accesses own = made_in(p, loop, p->from), theirs = made_in(p, loop, p->to);
    if (!guard && conflict(p, &own, &theirs))
        guard = guard_for(p, (Reordering){MOTION_AHEAD, theirs, own, .at = loop});
    Unordered left = {.all = place_in(p, loop->regions[0], (Unordered){.all = {0}}, guard)};
    if (conflict(p, &left.all, &theirs))
        hand_off(p, &left, NULL, loop->regions[0], guard);
    include_all(p, &unordered->all, &left.all);
    include_all(p, &unordered->untested, &left.all);
}

static Unordered copy_of(const Placer *p, const Unordered *unordered)
{
    Unordered copy = {.all = {0}};
    include_all(p, &copy.all, &unordered->all);
    include_all(p, &copy.untested, &unordered->untested);
    return copy;
}

/* Returns the accesses that no signal is sure to have followed by the region's end. */
static Accesses place_in(const Placer *p, const Region *region, Unordered unordered, Guard *loop_guard)
{
    EACH_OP(op, region) {
        Accesses theirs = made_in(p, op, p->to);
        bool has_own = made_in(p, op, p->from).count;
        bool enters = op->code == OP_IF && (has_own || holds_a_signal(p, op));
        if (!enters && conflict(p, &unordered.untested, &theirs))
            hand_off(p, &unordered, op, NULL,
                     loop_guard ? loop_guard : guard_rest_of_region(p, op, unordered.untested));
        if (op_is_loop(op) && has_own) {
            place_in_loop(p, op, &unordered, loop_guard);
        } else if (enters) {
            Accesses left = place_in(p, op->regions[0], copy_of(p, &unordered), loop_guard);
            Accesses others = place_in(p, op->regions[1], unordered, loop_guard);
            include_all(p, &left, &others);
            unordered = copy_of(p, &(Unordered){left, left});
        } else if (has_own) {
            VEC_PUSH(&p->context->arena, &unordered.all, op);
            VEC_PUSH(&p->context->arena, &unordered.untested, op);
        }
        if (is_a_signal(p, op))
            unordered = (Unordered){.all = {0}};
    }
    return unordered.all;
}

void handoffs_place(const PartitionPlan *plan, Role from, Role to, Handoffs *handoffs)
{
    Placer p = {plan, plan->spec->context, from, to, handoffs};
    place_in(&p, plan->function->body, (Unordered){.all = {0}}, NULL);
}
