/* What a specialisation asks of its launcher. */
#pragma once

#include "gpu/target/specialisation.h"
#include "ir/dependence.h"

/* Adds to the variant's condition. */
void launcher_require(Specialisation *spec, StepId condition);
/* The same, for the condition that a 32-bit offset wraps in no program. False if it cannot be tested. A
 * test that usual arguments may fail is only for a pass that `changes_tiling`, since another entry then takes
 * them. */
bool launcher_require_unwrapped(Specialisation *spec, Value *offset, bool changes_tiling);
/* And that it is never negative. */
bool launcher_require_not_negative(Specialisation *spec, Value *offset);
/* The number of programs in the grid. */
StepId launcher_programs(Specialisation *spec);
/* Has the launcher pass a step's value to the kernel. Returns its place among the extra arguments. */
int launcher_extra(Specialisation *spec, StepId step);
/* Whether it can take a few more steps and one more extra argument, beside those that a kernel may still
 * need. */
bool launcher_has_room(const Specialisation *spec);
/* For a `//` or `%` by this step, of a number that is signed or under 2^31. They are empty if it has no room.
 */
Attributes launcher_reciprocal(Specialisation *spec, StepId divisor);
/* The same as `launcher_extra`, as an i64. */
Value *launcher_pass(Specialisation *spec, Builder *b, StepId step);
/* As `dependence_test`. Where the launcher can test all programs at once, they test only if that fails. */
Value *launcher_test(Specialisation *spec, const Dependences *d, const Reordering *reordering, Rewriter *r);
