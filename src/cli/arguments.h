/* The NAME=VALUE words of `run`, `bench` and `tune`: their values, their types, and the parameters they go
 * to. */
#pragma once

#include "cli/array.h"
#include "cli/cli.h"

typedef struct Argument {
    const char *name;
    Array *array;     /* NULL for a Python value. Several arguments may share one */
    int64_t offset;   /* the element of the array that the pointer is to */
    const char *path; /* of the file that held it, or NULL */
    Constant value;
    bool is_parameter; /* of the kernel as written, so that it needs no run-time parameter */
} Argument;

typedef VEC(Argument) Arguments;

/* Values and shapes may name the `variables`, and the scalar arguments. The job is open. */
Arguments arguments_parse(TritoncJob *job, Settings words, Settings variables, uint64_t seed);
/* A copy of an expression with the value of each variable that it names. */
const char *arguments_substitute(Arena *arena, const char *expression, Settings variables);
/* The variables, then each number among the arguments. */
Settings arguments_scalars(Arena *arena, Arguments arguments, Settings variables);
Argument *arguments_find(Arguments arguments, const char *name);

/* The one kernel that the job selects. */
const Kernel *arguments_kernel(TritoncJob *job);
/* Tells a job that is open but not lowered what Triton's JIT would make of the arguments. */
void arguments_describe(TritoncJob *job, Arguments arguments, bool hints);
/* The argument for each of a launcher's parameters, with arrays adapted to the types that they point to. */
Argument *arguments_match(TritoncJob *job, Arguments arguments, const Launcher *launcher);
/* A matched argument's value; an array's is its address on the host. */
TritoncArgument argument_value(const Argument *argument, const Type *type);

/* `usual`, as changed by --rtol and --atol. */
Tolerance arguments_tolerance(Cli *cli, Tolerance usual);
