/* Works round two faults of ptxas, each of which loses a negation as it folds that into its user. */
#pragma once

#include "base/context.h"

/* The same PTX, with each `neg` that could meet one of them spelt in a way that ptxas leaves alone. */
const char *gpu_shield_negations(Context *context, const char *ptx);
