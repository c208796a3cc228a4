/* What the files behind front.h share: kernels, their decorators, and the binding of their parameters. */
#pragma once

#include "front/builtin.h"

typedef struct DefinitionState {
    Object *value;
    bool evaluating, used;
    bool names_parameter; /* of the kernel at hand, and so no module-level name */
    bool was_sought;      /* by a module's own statements, which therefore depend on `names_parameter` */
} DefinitionState;

typedef struct KernelDefinition {
    const Callable *function;
    Object *doubt; /* unknown, if a condition that is not known chooses among definitions of this name */
    int generation;
    Nodes parameters;
    const Decoration *tuner; /* triton.autotune, or another decorator that is given `configs`; or NULL */
    Arguments heuristics;    /* the dict of each triton.heuristics, outermost first */
    int outer_heuristics;    /* how many of them are outside the tuner */
    VEC(const Decoration *) skipped;
} KernelDefinition;

/* What is known of one parameter: a type, which makes it a run-time one, or a value. */
typedef struct Slot {
    const char *type;
    Object *value;
    bool has_heuristic;
    bool typed_by_name; /* rather than by a pattern, or not at all */
} Slot;

typedef struct Binder {
    const Kernel *kernel;
    const KernelDefinition *definition;
    const Request *request;
    Slot *slots;
    Object *config;
    bool unfused;
    Argument obstacle; /* configs, heuristics or a decorator that cannot be known */
    Argument meddler;  /* a decorator that may change a launch; the object says how */
} Binder;

/* definition.c */
const Node *option_parse(Front *f, const char *expression, const char *origin);
/* Of an expression in the scope of the options. `user` is where errors in a builtin source are blamed. */
Object *option_value(Front *f, const Node *node, const Location *user);
Constant constant_of(Front *f, const Object *object);
/* Whether `-D NAME=None` has been given, for a hook or a decorator. */
bool is_waived(Front *f, const char *name);

/* kernel.c */
int kernel_parameter_index(const Kernel *kernel, const char *name);

/* Starts work on a kernel. The modules are run afresh if they took a -D that is meant for its parameter. */
void kernel_enter(Front *f, const Kernel *kernel);

/* lower.c */
/* With only what the options and the heuristics say. */
Binder bind_options(Front *f, const Kernel *kernel, const Request *request);
Binder bind_parameters(Front *f, const Kernel *kernel, const Request *request);
/* NULL if the name is no parameter's. */
Slot *slot_named(const Binder *binder, const Object *name);
bool slot_is_open(const Slot *slot);
/* It has neither a type nor a value. */
bool slot_is_missing(const Slot *slot);
/* Whether some parameter has neither a type nor a value. */
bool needs_decorators(const Binder *binder);
/* Starts a function with the run-time parameters. The objects of those with no type or value are NULL. */
Objects start_function(Front *f, const Binder *binder);

/* launch.c */
/* Starts a function, and returns the arguments as the host code of a launch sees them, in a dict, after the
 * first `heuristics` decorators have added to it. What one cannot compute is unknown there. */
Object *launch_arguments(Front *f, const Binder *binder, int heuristics);
void settle_heuristics(Front *f, Binder *binder);
bool holds_tensor(Front *f, const Object *object);

/* wrapper.c */
/* own_tuner.c: fails unless the Decoration of a library's own tuner only chooses among its configs. */
Object *review_own_tuner(Front *f, void *tuner);

/* Takes the arguments that the other decorators add, and finds the binder's obstacle and meddler among them.
 */
void read_wrappers(Front *f, Binder *binder);
void refuse_meddler(Front *f, const Binder *binder);

/* tuning.c */
void kernel_read_decorators(Front *f, KernelDefinition *definition);
/* `position` is -1 for one that only a keyword gives. Its object is NULL if it is absent or None. */
Argument tuner_argument(const KernelDefinition *definition, int position, const char *keyword);
/* A list of triton.Config objects, or unknown. */
Object *kernel_configs(Front *f, const KernelDefinition *definition);
/* Fails unless it is a sequence of them. */
Object *checked_configs(Front *f, Object *list);
/* Obeys, or refuses, each key of a config's or the heuristics' dict that is an option of the launch. */
void read_launch_options(Front *f, Binder *binder, const Object *values);
int config_setting(const Object *config, const char *name);
Tuning tuning_with_configs(Front *f, const Kernel *kernel, Objects configs);

/* choice.c */
/* Whether some config has a value for parameter number `index`. */
bool configs_give(Front *f, const Binder *binder, int index);
/* Gives the open parameters the values of a config that may be used, or fails if there is none. */
void choose_config(Front *f, Binder *binder);

/* signature.c */
/* Reads a type such as *fp16:16, tensordesc<fp16[64,64]> or (i32,i32). Adds the run-time parameters that it
 * stands for to the function being built, and returns what the kernel sees. */
Object *signature_declare(Front *f, const char *name, const char *type);
/* The type in an item such as *fp16:16, or NULL. */
const Type *signature_promised_type(Front *f, const char *item);
bool signature_is_type(Front *f, const char *item);
/* The items between commas, of which the last may be left empty. */
Strings signature_split(Front *f, const char *text);

/* usage.c: what would suit each parameter, from how the kernel uses it. */
typedef struct Usage Usage;

typedef struct Guess {
    bool is_type; /* for -T; else a value for -D */
    const char *text;
} Guess;

typedef VEC(Guess) Guesses;

const Usage *usage_analyse(Front *f, const Callable *function);
/* The likeliest first. With `is_value`, there are no types among them. */
Guesses usage_guesses(const Usage *usage, const KernelParameter *parameter, bool is_value);
/* The names that the statement at a place is computed from or depends on, nearest first. For a place outside
 * the body, all the parameters. */
Strings usage_feeding(const Usage *usage, const Location *place);

/* guess.c: options for the parameters that lack them, each after a space. */
const char *guess_options(Front *f, const Binder *binder);
