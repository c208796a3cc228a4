/* Passes that serve every target. Each returns a new function. */
#pragma once

#include "ir/rewrite.h"

/* The clean-up that follows the front end: decides constant branches, moves invariant work out of loops,
 * adds a dot's result through its accumulator, turns a block that a loop advances by a scalar into its
 * start plus a scalar, and removes what is dead. */
Function *ir_simplify(Context *context, const Function *function);

/* Keeps float products from being fused with sums: those that have several uses, or `all`. */
Function *ir_round_products(Context *context, const Function *function, bool all);

/* Makes an OP_WORD_DOT of each sum that spells one out, if its WordDotKind is among `kinds`. */
const Function *ir_find_word_dots(Context *context, const Function *function, unsigned kinds);

/* Drops operations, carried values and branch results that nothing with an effect depends on. */
Function *ir_remove_dead(Context *context, const Function *function);

/* A hook of `ir_simplify`, whose state is the function's use counts: adds products through their dots. */
bool ir_fold_accumulators(Rewriter *r, const Op *op);

/* Writes the values that a loop only advances in terms of their start; part of `ir_simplify`. */
Function *ir_close_inductions(Context *context, const Function *function);
