/* One compilation: its memory, its sources' locations, and its diagnostics.
 *
 * An error records a diagnostic and unwinds to the innermost `context_protect`. Nothing in the compiler
 * prints or exits, so it can serve as a library. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"

#include <setjmp.h>
#include <stdbool.h>

typedef struct Source {
    const char *path; /* as messages show it */
    const char *text; /* UTF-8 with \n line ends, terminated */
    size_t length;
    bool builtin; /* part of the prelude: messages and line tables blame its caller */
} Source;

typedef struct Location {
    const Source *source;
    int line, column;              /* from 1; the column counts bytes */
    int length;                    /* bytes to underline */
    const struct Location *caller; /* the call that inlined this code, if any */
} Location;

typedef enum Severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITY_REMARK } Severity;

typedef struct Diagnostic {
    Severity severity;
    const Location *location; /* may be NULL */
    const char *message;
    const char *id; /* of a remark */
} Diagnostic;

typedef struct Cleanup Cleanup;

typedef struct Context {
    Arena arena; /* first, so that the arena's failure hook can find the context */
    VEC(Diagnostic) diagnostics;
    jmp_buf *handler;
    Cleanup *cleanups;
    Map types; /* interned IR types */

    bool explain;          /* record remarks */
    bool verify;           /* check the IR after each pass */
    const char *dump_pass; /* print the IR after this pass, or after "all", into `dumps` */
    Text dumps;
} Context;

void context_init(Context *context);
/* Runs the deferred cleanups, last first, and frees the arena. */
void context_free(Context *context);
/* Releases something that is not in the arena when the context is freed. */
void context_defer(Context *context, void (*release)(void *), void *object);
/* Calls `body`, in the C locale; false if it ended in an error. Calls may nest. */
bool context_protect(Context *context, void (*body)(Context *, void *), void *argument);

/* The innermost location in the user's own files. */
const Location *location_in_user_code(const Location *location);

/* Records a diagnostic and goes on. A note belongs to the error or warning before it. */
__attribute__((format(printf, 4, 5))) void report_at(Context *context, Severity severity,
                                                     const Location *location, const char *format, ...);
/* Unwinds, once an error and its notes have been reported. */
_Noreturn void context_fail(Context *context);
__attribute__((format(printf, 3, 4))) _Noreturn void error_at(Context *context, const Location *location,
                                                              const char *format, ...);
/* A line of `--explain`: the fast path that something got, or why it got none. Repeats are dropped.
 * The wording may change, but `id` stays: docs/remarks.md lists each. */
__attribute__((format(printf, 4, 5))) void explain_at(Context *context, const Location *location,
                                                      const char *id, const char *format, ...);
