/* Tuning files, which `tritonc tune` writes and --tuned reads. docs/tuning.md has the format. */
#pragma once

#include "compiler/options.h"

/* The winner for one kernel, device and key. */
typedef struct TuningRecord {
    const char *kernel;
    const char *target; /* "sm_90a" or "cpu" */
    const char *device; /* as the driver names it */
    Settings key;       /* run-time integers, and the types and constexprs that it was tuned with */
    TuningConfig config;
    const char *comment;      /* for people; or NULL */
    const char *preamble;     /* the other comments since the record before, as whole lines; or NULL */
    const Location *location; /* NULL for a record that was not read */
} TuningRecord;

typedef struct TuningRecords {
    TuningRecord *items;
    int count, capacity;
    const char *postamble; /* the comments after the last, likewise */
} TuningRecords;

TuningRecords tuning_parse(Context *context, const char *path, Text text);
/* Sorts the records, so that the text depends only on which there are. */
Text tuning_print(Context *context, TuningRecords records);
/* The record of the same kernel, device and key, or NULL. */
TuningRecord *tuning_find(TuningRecords records, const TuningRecord *like);

/* As in "BM=64, num_warps=4, num_stages=3", and back. A text that is not of that form is an error at
 * `location`. */
const char *tuning_config_text(Context *context, const TuningConfig *config);
TuningConfig tuning_config_parse(Context *context, const char *text, const Location *location);
