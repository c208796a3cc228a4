/* The launch blob: all that the runtime knows of a compiled file, as one block of constant data.
 *
 * It holds no pointers, only offsets from its start, so it needs no relocations and can be read out of an
 * object file. It is little-endian, starts on a 16-byte boundary, and changes its version with its layout.
 *
 * A function is one C function. It has one choice for each set of constexprs that was compiled (tuned
 * configs, outcomes of heuristics). A choice names a kernel, which on a GPU has variants in each image. */
#pragma once

#include "runtime/launch_plan.h"

#include <stdbool.h>
#include <stddef.h>

#define BLOB_MAGIC "\177tritonc.launch"
enum { BLOB_VERSION = 3, BLOB_ALIGNMENT = 16, BLOB_MAX_PARAMETERS = 512, BLOB_MAX_KEYS = 16 };
/* The words that STEP_COUNTER hands out are this zeroed array of the CUDA module. */
#define BLOB_COUNTERS_SYMBOL "tritonc_counters"

/* The offset of a terminated string. */
typedef uint32_t BlobText;

typedef struct BlobList {
    uint32_t offset, count;
} BlobList;

enum { BLOB_POINTER = 1, BLOB_READ = 2, BLOB_WRITTEN = 4, BLOB_IS_ONE = 8 };

typedef struct BlobParameter {
    BlobText name;
    BlobText type;        /* as in a signature, without the promise */
    BlobText broken;      /* the error text for a broken promise */
    uint32_t multiple_of; /* promised; 0 for no promise */
    uint16_t element;     /* an Element: the scalar's type, or what a pointer points to */
    uint16_t flags;
} BlobParameter;

typedef struct BlobChoice {
    BlobText constants; /* for people: "BLOCK=1024, num_warps=4" */
    BlobList steps;     /* of Step; they do not ask about the device */
    StepId condition;
    StepId grid[3];
    uint32_t config; /* what tuning picks; the first choice of that config whose condition holds runs */
    uint32_t kernel;
    uint64_t workspace_bytes; /* on a CPU, for people: the most that its tiles take */
} BlobChoice;

/* The config that won on one device for one key. */
typedef struct BlobTuned {
    uint32_t device, config;
    BlobList key; /* of int64_t, one for each of the function's keys */
} BlobTuned;

typedef struct BlobFunction {
    BlobText name;       /* of the C function */
    BlobText grid;       /* the baked grid's expression; empty if the caller gives the grid */
    BlobList parameters; /* of BlobParameter */
    BlobList choices;    /* of BlobChoice */
    BlobList keys;       /* of uint32_t: the integer parameters that tuning looks at */
    BlobList tuned;      /* of BlobTuned; without any, config 0 runs */
} BlobFunction;

typedef struct BlobVariant {
    BlobText entry, summary;
    uint32_t kernel;
    uint32_t registers; /* 0 where ptxas did not run */
    LaunchPlan plan;
    BlobList maps;  /* of TensorMapPlan */
    BlobList steps; /* of Step */
} BlobVariant;

/* The code for one target. That of a CPU lies outside the blob, so its image has only a name. */
typedef struct BlobImage {
    BlobText target;
    uint16_t sm;         /* 90; 0 for a CPU */
    uint16_t exact;      /* an `a` target, which runs on no other architecture */
    BlobList ptx, cubin; /* of bytes. The PTX counts its terminator; the cubin may be empty */
    BlobList variants;   /* of BlobVariant, in order of kernel, each kernel's best first */
} BlobImage;

/* A device that was tuned for. */
typedef struct BlobDevice {
    BlobText name;
    uint32_t sm;
} BlobDevice;

typedef struct Blob {
    char magic[16];
    uint32_t version, size;
    uint64_t checksum; /* of the bytes after it; readers of files check it, launches do not */
    BlobText compiler; /* its version */
    uint32_t kernel_count;
    BlobList functions; /* of BlobFunction */
    BlobList images;    /* of BlobImage, the newest architecture first */
    BlobList devices;   /* of BlobDevice */
} Blob;

static inline const void *blob_items(const Blob *blob, BlobList list)
{
    return (const char *)blob + list.offset;
}

static inline const char *blob_text(const Blob *blob, BlobText text)
{
    return (const char *)blob + text;
}

static inline const BlobFunction *blob_function(const Blob *blob, uint32_t index)
{
    return (const BlobFunction *)blob_items(blob, blob->functions) + index;
}
