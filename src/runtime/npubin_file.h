/* Reads and validates a .npubin, for the loader and for the compiler alike. docs/ascend.md has the format. */
#pragma once

#include "runtime/element.h"

#include <stddef.h>

#define NPUBIN_SECTION ".tritonc.meta"
#define NPUBIN_FORMAT "tritonc-npubin"
#define NPUBIN_RANGE_SUFFIX "_range"

enum { NPUBIN_VERSION = 1, NPUBIN_HASH_DIGITS = 16, NPUBIN_NAME_SIZE = 256, NPUBIN_MAX_BLOCK = 8192 };
enum { NPUBIN_LONGEST_SYMBOL = 200 }; /* the device drops the rest */

typedef struct NpubinParameter {
    char name[NPUBIN_NAME_SIZE], type[16];
    Element element;
    bool is_pointer, is_one;
    int offset, multiple_of;
    int tensor_kind; /* of a pointer: 0 read, 1 written, 2 both */
} NpubinParameter;

typedef struct NpubinEntry {
    char name[NPUBIN_LONGEST_SYMBOL + 1], grid[NPUBIN_NAME_SIZE];
    char task_entry[NPUBIN_LONGEST_SYMBOL + 1]; /* empty if the file has none */
    NpubinParameter *parameters;
    int parameter_count, grid_offset, block_size;
    int64_t workspace_size, work;
    uint64_t address; /* in the file's image */
} NpubinEntry;

typedef struct NpubinFile {
    const char *metadata; /* JSON, terminated, within the file's bytes */
    char compiler[32], cpu[32], features[128];
    int64_t version;
    NpubinEntry *entries;
    int entry_count;
} NpubinFile;

/* Returns 0 or a code of tritonc_npubin.h. Release the file in either case. */
int tritonc_npubin_parse(const void *data, size_t size, NpubinFile *file);
void tritonc_npubin_release(NpubinFile *file);
/* What a code from the parser says of a file, to follow its name. */
const char *tritonc_npubin_fault(int code);

/* Writes the hash of a newly linked file into its metadata, and returns that; NULL if it has none. */
const char *tritonc_npubin_seal(void *data, size_t size);
