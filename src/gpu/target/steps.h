/* Builds the steps that a launcher evaluates, from the scalars that depend on nothing but its arguments. */
#pragma once

#include "gpu/target/specialisation.h"
#include "ir/affine.h"

StepId step_make(Specialisation *spec, StepCode code, StepId a, StepId b);
/* STEP_CONSTANT, STEP_PARAMETER, STEP_GRID and the others that take no step. */
StepId step_leaf(Specialisation *spec, StepCode code, int64_t value);
StepId step_with(Specialisation *spec, StepCode code, StepId a, int64_t constant);
/* `condition` is 1 or 0. */
StepId step_select(Specialisation *spec, StepId condition, StepId a, StepId b);
StepId step_divide_up(Specialisation *spec, StepId a, StepId b);
/* Adds to the variant's condition. */
void step_require(Specialisation *spec, StepId condition);

bool host_knows(const Value *scalar);
bool host_knows_term(const Term *term);
bool host_knows_polynomial(Polynomial p);
StepId step_of_scalar(Specialisation *spec, const Value *scalar);
StepId step_of_polynomial(Specialisation *spec, Polynomial p);
/* Has the launcher pass a step's value to the kernel. Returns its place among the extra arguments. */
int step_extra(Specialisation *spec, StepId step);
/* The same, as an i64. */
Value *step_pass(Specialisation *spec, Builder *b, StepId step);
