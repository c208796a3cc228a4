/* libtritonc: the compiler as a library.
 *
 *     TritoncJob *job = tritonc_create("add.tri", NULL, 0);
 *     tritonc_set(job, "type", "*_ptr=*fp32");
 *     tritonc_set(job, "define", "BLOCK=1024");
 *     size_t size;
 *     const char *ptx = tritonc_output(job, "ptx", &size);
 *     if (!ptx)
 *         fputs(tritonc_messages(job), stderr);
 *     tritonc_destroy(job);
 *
 * Nothing here prints or exits. Jobs share no state, so each thread may have its own; one job is for one
 * thread at a time. What a job returns is its own, and lives until it is destroyed. A job that has failed
 * stays failed: its later calls do nothing, so errors may be checked once, at the end. */
#ifndef TRITONC_H
#define TRITONC_H

#include "tritonc_runtime.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As in "0.1.0". */
const char *tritonc_version(void);

/* ---- Compiling ---- */

/* One source file with its options. */
typedef struct TritoncJob TritoncJob;

/* Starts a job on a file; or, if `text` is not NULL, on a copy of those `size` bytes, with `path` as their
 * name in messages and imports. `path` is NULL for a job that only loads. Returns NULL without memory. */
TritoncJob *tritonc_create(const char *path, const char *text, size_t size);
void tritonc_destroy(TritoncJob *job);

/* Sets one of the command line's options by its long name, before the first output: "target", "type",
 * "define", "kernel-name", "num-warps", "grid"... `value` is NULL for a switch such as "debug". Options that
 * are repeatable there are so here, "target" too. To give any other a second, different value is an error. */
bool tritonc_set(TritoncJob *job, const char *option, const char *value);

/* Evaluates `question`, a Python expression, in a running Python, and gives the value as another expression,
 * which must last until the next question. NULL fails the job. */
typedef const char *(*TritoncInterpreter)(void *data, const char *question);

/* Lets the source take functions and constants from a running Python, through `import _live`, as the Python
 * package does. Call it before the first output. The job asks on the thread that wants an output, and asks
 * nothing twice for one target. */
void tritonc_set_interpreter(TritoncJob *job, TritoncInterpreter interpreter, void *data);

/* Compiles, as far as earlier calls have not, and gives what a file with this extension would hold: "ptx",
 * "cubin", "o", "so", "h", "json", "npubin", "ir", "ll" or "s". A zero byte follows the `*size` bytes. NULL
 * after an error. */
const void *tritonc_output(TritoncJob *job, const char *format, size_t *size);

/* The path of each file that the outputs so far depend on; NULL past the last. */
const char *tritonc_dependency(TritoncJob *job, size_t index);

/* ---- Diagnostics ---- */

typedef enum TritoncSeverity {
    TRITONC_SEVERITY_ERROR,
    TRITONC_SEVERITY_WARNING,
    TRITONC_SEVERITY_NOTE,  /* belongs to the error or warning before it, if there is one */
    TRITONC_SEVERITY_REMARK /* from the option "explain" */
} TritoncSeverity;

/* Later versions may add members at the end. */
typedef struct TritoncDiagnostic {
    TritoncSeverity severity;
    const char *message;
    const char *file; /* NULL, with the numbers 0, where no source is to blame */
    int line, column; /* from 1; the column counts bytes */
    int length;       /* the bytes to underline */
} TritoncDiagnostic;

/* The job's diagnostics in order; NULL past the last. */
const TritoncDiagnostic *tritonc_diagnostic(TritoncJob *job, size_t index);
/* All of them as the command line would print them, with source lines and carets. Never NULL. */
const char *tritonc_messages(TritoncJob *job);

/* ---- Running, with no linker ---- */

/* A kernel's C function, loaded into this process. It outlives its job and is safe from many threads. */
typedef struct TritoncKernel TritoncKernel;

/* Loads the function `name`, or the only one if `name` is NULL, from the job's "o" output. If `object` is not
 * NULL it is used instead: the `size` bytes of an "o" output from earlier, which are copied, and whose code
 * is trusted as any library's is. GPU code goes to the driver at its first launch in each context. Returns
 * NULL after an error, which the job describes. */
TritoncKernel *tritonc_load(TritoncJob *job, const void *object, size_t size, const char *name);
/* No launch may be in progress, wait in a stream, or be part of a CUDA graph that will run again. */
void tritonc_unload(TritoncKernel *kernel);

/* Later versions may add members at the end. */
typedef struct TritoncParameter {
    const char *name;
    const char *type;     /* "*fp16", "i32" */
    unsigned multiple_of; /* promised, in bytes for a pointer; 0 for no promise */
    bool is_one;          /* promised */
    bool read, written;   /* what the kernel may do through a pointer */
} TritoncParameter;

/* The run-time parameters in order; NULL past the last. */
const TritoncParameter *tritonc_parameter(const TritoncKernel *kernel, size_t index);

/* Does what the kernel's C function does, with one argument for each run-time parameter. `grid` may be NULL
 * if the option "grid" baked one in. Returns 0 or a code for tritonc_error_text. */
int tritonc_launch(TritoncKernel *kernel, void *stream, const uint32_t grid[3],
                   const TritoncArgument *arguments);

#ifdef __cplusplus
}
#endif

#endif
