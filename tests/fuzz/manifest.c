/* Any text must be refused as a manifest, or give a list of what to compile. */
#include "manifest/manifest.h"
#include "fuzz.h"

static void plan(TritoncJob *job, void *state)
{
    job->path = FUZZ_FOLDER "/fuzz.kernels";
    manifest_plan(manifest_read(job, state));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz(plan, data, size);
}
