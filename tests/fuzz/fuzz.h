/* What the libFuzzer targets share. */
#pragma once

#include "compiler/job.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Runs `body` on a new job, and on the input as a Text. It may fail, but only with a message that blames the
 * input. */
static inline int fuzz(void (*body)(TritoncJob *, void *), const uint8_t *data, size_t size)
{
    TritoncJob *job = tritonc_create(NULL, NULL, 0);
    Arena *arena = &job->context.arena;
    Text input = {arena, arena_string(arena, (const char *)data, size), size, size + 1};
    bool explained = job_try(job, body, &input);
    static const char fault[] = "internal error";
    bool may_quote =
        memmem(data, size, fault, strlen(fault)); /* a message can begin with the input's words */
    const TritoncDiagnostic *diagnostic;
    for (size_t i = 0; (diagnostic = tritonc_diagnostic(job, i)); i++) {
        explained |= diagnostic->severity == TRITONC_SEVERITY_ERROR;
        if (!may_quote && strncmp(diagnostic->message, fault, strlen(fault)) == 0)
            abort();
    }
    if (!explained || !tritonc_messages(job))
        abort();
    tritonc_destroy(job);
    return 0;
}
