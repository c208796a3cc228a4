/* Dots in tensor memory. One warp issues their instructions, in a partition of its own. It takes loaded
 * operands from the loading warps' stages; the computing warps send it all others, and read its results. */
#pragma once

#include "gpu/partitions/plan.h"

/* Buffers that the multiplying warp has from ahead of one operation until after another. */
typedef struct Passage {
    const Op *start, *end;
    Channel *channel;          /* NULL if it has no buffers */
    Value *sent[DOT_OPERANDS]; /* by the computing warps, for each of those */
    Value *stage;              /* in the function being built */
} Passage;

enum { AT_DOT, AT_LOOP, OF_RESULT, PASSAGES };

/* A chain is dots of one region that each add to the one before. Their sum stays in tensor memory, and does
 * so through a loop that carries it. */
struct Product {
    const Op *dot;
    DotPlan *plan;
    Passage passages[PASSAGES];
    Passage *holders[DOT_OPERANDS]; /* NULL for an operand that is loaded */
    int places[DOT_OPERANDS];       /* among the buffers of those, or of the load's batch */
    Product *first;                 /* of its chain */
    /* Of the first only: */
    const Op *last, *loop; /* the second is NULL unless it carries the sum, */
    int carried;           /* at this position, */
    const Op *reader;      /* and this first needs it in each iteration; NULL if only the chain does */
};

/* ---- products.c ---- */
/* Plans each dot that is for tensor memory. Returns why they cannot have it, or NULL. */
const char *products_plan(PartitionPlan *plan, PartitionNeeds *needs);

/* ---- multiply.c ---- */
/* Once the loads have their channels. */
void products_make_channels(PartitionPlan *plan);
/* What a partition does for the products ahead of an operation, and after it. */
void products_build_before(PartitionPlan *plan, Rewriter *r, Role role, const Op *op);
void products_build_after(PartitionPlan *plan, Rewriter *r, Role role, const Op *op);
