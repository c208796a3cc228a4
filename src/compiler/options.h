/* The options of a compilation, which the command line and the library set by the same names. */
#pragma once

#include "front/front.h"

typedef enum OptionKind {
    OPTION_SWITCH,   /* a bool */
    OPTION_TEXT,     /* a string */
    OPTION_LIST,     /* a string of items with commas, to which a repeat adds */
    OPTION_NUMBER,   /* an int64_t that is not negative; it may end in K or M */
    OPTION_TEXTS,    /* Strings */
    OPTION_SETTINGS, /* Settings, with one value for a name */
    OPTION_PAIRS,    /* Settings, in which a name may recur */
} OptionKind;

/* One row of a table that ends with a zeroed one. */
typedef struct Option {
    const char *name;     /* without its dashes */
    const char *alias;    /* the short form, likewise; or NULL */
    const char *argument; /* what the help calls its value; NULL for a switch */
    OptionKind kind;
    size_t offset; /* of its field */
    const char *help;
} Option;

typedef struct Options {
    Strings kernel_names, include_folders;
    Settings types, definitions, environment, variants;
    const char *signature, *target, *grid, *out_name, *tuned, *cpu, *ptxas, *dump, *fp_fusion, *schedule,
        *only_for, *standard;
    int64_t num_warps, num_stages, local_memory;
    bool explain, debug, werror, dependent_launch, cooperative, block_scaled, tensor_memory;
    Settings given; /* the text of each option that has one value, from any table */
} Options;

extern const Option compile_options[];

const Option *option_find(const Option *table, const char *name);
/* Stores a copy of `value` in the option's field of `fields`. Returns what is wrong with it, or NULL. It is
 * wrong to replace a value with another, which `given` serves to notice. */
const char *option_store(Arena *arena, const Option *option, void *fields, Settings *given,
                         const char *value);
/* The values that option_store has been given for one option; "" for a switch that is on. */
Strings option_values(Arena *arena, const Option *option, const void *fields, Settings given);

/* Splits NAME=VALUE; the name is NULL if the text is not of that form. */
Setting setting_parse(Arena *arena, const char *text);
/* The last value given to a name, or NULL. */
const char *settings_find(Settings settings, const char *name);
/* A new list: `first`, then `second`. */
Settings settings_join(Arena *arena, Settings first, Settings second);
/* A new list with one more. */
Settings settings_add(Arena *arena, Settings settings, const char *name, const char *value);
/* Reads "A=1, B=2". A text that is not of that form is an error at `location`. */
Settings settings_parse(Context *context, const char *text, const Location *location);
/* The index of a string in a list, to which it is added if it is not there. */
int strings_add_new(Arena *arena, Strings *strings, const char *string);
/* A whole decimal number, with a minus sign or not. */
bool integer_parse(const char *text, int64_t *value);
