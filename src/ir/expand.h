/* The expander of software pipelining. A pass gives each piece of a loop's work a lead, and iteration t of
 * the new loop does that piece for iteration t + lead of the old.
 *
 * Work with a positive lead is speculative: it runs under a predicate, in a prologue loop too. What it needs
 * is computed again for its own iteration, counters included, and the indices that it loads get one more
 * iteration of lead. Work with a lead of -1 gets its inputs from the iteration before, and the first and last
 * iterations are peeled. One pipeline has only one of the two kinds. */
#pragma once

#include "ir/dependence.h"
#include "ir/remat.h"

enum { MOST_STAGES = 8, MOST_INDIRECTIONS = 2, MOST_LEAD = MOST_STAGES + MOST_INDIRECTIONS };

typedef struct Expander Expander;
typedef struct Task Task;

struct Task {
    int lead;
    Accesses ops;                            /* of one region; the task needs their operands */
    void (*build)(Expander *, const Task *); /* NULL to copy them */
};

typedef struct Pipeline {
    const Op *loop;
    VEC(Task) tasks;     /* in the order in which they are issued */
    Accesses prefetched; /* loads that are made one iteration early, into registers */
    /* A bool of the new function, or NULL. Unless it holds, nothing is loaded early, and loads are made in
     * their places. */
    Value *guard;
    int stages; /* that `expand_stage` counts */
    /* For the loads that tasks make, which these callbacks stand for: what takes the place of one, and how to
     * make it with these operands where the guard fails. */
    Accesses replaced;
    Value *(*read)(Expander *, const Op *load);
    void (*reload)(Expander *, const Op *load, Value **operands);
    void (*before_loop)(Expander *); /* may be NULL */
} Pipeline;

/* One iteration of the old loop, as a step of the new one sees it. */
typedef struct Frame {
    Remat remat;
    Value *number, *exists; /* the first may lie outside the loop's range */
    bool *needed;           /* by value id */
    bool has_variables;
} Frame;

/* A value of the old loop that the new one carries, for the frame with this lead. */
typedef struct Variable {
    Value *old;
    int lead;
} Variable;

struct Expander {
    Rewriter *rewriter;
    void *state; /* the rewriter's, which is the expander while it builds */
    const Pipeline *pipeline;
    Frame frames[MOST_LEAD + 2];
    VEC(Variable) variables;
    bool *is_late; /* by value id: made, or carried, with a lead of -1 */
    /* By op id: */
    Value **loaded; /* a prefetched load's result */
    bool *is_early, *is_reloaded;
    Value *trip_count, *stage;
    int depth; /* the steps of the prologue */
    bool delays, in_prologue;
};

/* Why a load cannot be made in an earlier iteration, were memory no obstacle; NULL if it can. Appends the
 * load, and those that it depends on, to `loads`. */
const char *expand_obstacle(Context *context, const Function *function, const Op *loop, const Op *load,
                            Accesses *loads);

/* Finds the variables. */
Expander *expand_plan(Rewriter *r, const Pipeline *pipeline);
/* Builds the new loop, and maps the results of the old one. */
void expand_build(Expander *x);

/* ---- For tasks ---- */

Value **expand_operands(Expander *x, const Op *op, int lead);
void expand_define(Expander *x, const Value *old, int lead, Value *made);
Value *expand_value(Expander *x, Value *old, int lead);
/* Whether the old loop reaches an operation in that iteration, and the guard holds. */
Value *expand_is_reached(Expander *x, const Op *op, int lead);
Value *expand_load(Expander *x, const Op *load, int lead, unsigned more_flags);
/* That iteration's number, modulo 2 or the pipeline's stages. */
Value *expand_stage(Expander *x, int lead, int stages);
