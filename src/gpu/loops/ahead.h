/* Working out another iteration's accesses. */
#pragma once

#include "ir/alias.h"
#include "ir/rewrite.h"

/* Why a load in the body of a `for` cannot be made in an earlier iteration; NULL if it can. */
const char *ahead_obstacle(const Aliases *aliases, const Op *loop, const Op *load, bool through_loads);
/* Whether the pointer and mask of an access in a loop follow from `key`, a scalar of the same iteration. */
bool ahead_knows_address(const Aliases *aliases, const Op *loop, const Value *key, const Op *access,
                         bool through_loads);

/* The value that `old` has in another iteration of its loop, built at the builder's position. `again` holds
 * those built so far for that iteration, by old id, and starts with the iteration number. */
Value *ahead_build(Rewriter *r, const Op *loop, Value **again, Value *old);
Value **ahead_start(Rewriter *r, const Op *loop, Value *iteration);
