/* Loads a .npubin, checks arguments against its metadata, and launches its kernels: on an AArch64 host, or on
 * the AI CPU of an Ascend device. Link with libtritonc_runtime.a.
 *
 * The Ascend route has only been tested against a mock of the vendor's runtime, never on a device.
 *
 * Functions return 0, a code below or one from tritonc_runtime.h. They may be called from many threads. */
#ifndef TRITONC_NPUBIN_H
#define TRITONC_NPUBIN_H

#include "tritonc_runtime.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TRITONC_NPUBIN_UNREADABLE = -100, /* the file could not be read */
    TRITONC_NPUBIN_FOREIGN = -101,    /* it is no .npubin */
    TRITONC_NPUBIN_TRUNCATED = -102,
    TRITONC_NPUBIN_ALTERED = -103,
    TRITONC_NPUBIN_NEWER = -104,     /* its format is newer than this library */
    TRITONC_NPUBIN_VENDOR = -105,    /* it holds AI Core code from the vendor's compiler */
    TRITONC_NPUBIN_NO_KERNEL = -106, /* it has no kernel of that name */
    TRITONC_NPUBIN_ARGUMENT = -107,  /* the arguments' number, types or values do not fit, or the workspace */
    TRITONC_NPUBIN_HOST = -108,      /* this machine cannot run the code */
    TRITONC_NPUBIN_ASCEND = -109     /* the vendor's runtime is missing, or refused */
};

typedef struct TritoncNpubin TritoncNpubin;

typedef struct TritoncNpubinArgument {
    const char *type; /* as in the metadata: "*fp16", "i32" */
    TritoncArgument value;
} TritoncNpubinArgument;

typedef struct TritoncNpubinCall {
    const char *kernel; /* may be NULL if the file has only one */
    uint32_t grid[3];
    const TritoncNpubinArgument *arguments;
    size_t argument_count;
} TritoncNpubinCall;

/* These check the whole file and run none of it. The bytes are copied. */
int tritonc_npubin_open(const char *path, TritoncNpubin **file);
int tritonc_npubin_open_bytes(const void *data, size_t size, TritoncNpubin **file);
/* No launch may be in flight. NULL is allowed. */
void tritonc_npubin_close(TritoncNpubin *file);

/* The file's JSON, which lasts until it is closed. */
const char *tritonc_npubin_metadata(const TritoncNpubin *file);
/* The device memory that one launch of a kernel needs to use all the cores that it can. */
int tritonc_npubin_workspace_size(const TritoncNpubin *file, const char *kernel, size_t *size);

/* Runs on this machine's threads, which TRITONC_THREADS caps, and returns when the work is done. */
int tritonc_npubin_run(TritoncNpubin *file, const TritoncNpubinCall *call);

/* Enqueues on an aclrtStream through libascendcl.so, which is loaded at first use. Pointers are the device's,
 * and the workspace, aligned to 8, belongs to the launch until it ends. The code goes to the device that is
 * current at the first launch, so open the file once for each device. */
int tritonc_npubin_launch_ascend(TritoncNpubin *file, const TritoncNpubinCall *call, void *stream,
                                 void *workspace, size_t workspace_size);

/* What went wrong in this thread's last failed call, in a sentence. */
const char *tritonc_npubin_error(void);

#ifdef __cplusplus
}
#endif

#endif
