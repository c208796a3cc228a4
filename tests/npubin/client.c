/* A user of the loader: `client host|ascend FILE` makes a series of calls on the kernels of kernels.tri, and
 * prints how each ended. */
#include "tritonc_npubin.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { N = 100003, ROWS = 2 * 3 * 4 };

static _Alignas(64) float x[N + 1], y[N], out[N + 1];
static _Alignas(64) char workspace[32768];
static TritoncNpubin *file;
static bool on_device;

static void call(const char *label, TritoncNpubinCall request, size_t workspace_size)
{
    int code = on_device ? tritonc_npubin_launch_ascend(file, &request, "stream", workspace, workspace_size)
                         : tritonc_npubin_run(file, &request);
    printf("%s: %d%s%s\n", label, code, code ? " " : "", code ? tritonc_npubin_error() : "");
}

static void try_add(void)
{
    for (int i = 0; i < N; i++) {
        x[i] = (float)i;
        y[i] = 0.5F;
    }
    TritoncNpubinArgument arguments[] = {{"*fp32", {.pointer = x}},
                                         {"*fp32", {.pointer = y}},
                                         {"*fp32", {.pointer = out}},
                                         {"i32", {.integer = N}}};
    TritoncNpubinCall add = {"add", {(N + 127) / 128, 1, 1}, arguments, 4};
    call("add", add, 0);
    int wrong = out[N] != 0;
    for (int i = 0; i < N; i++)
        wrong += out[i] != (float)i + 0.5F;
    printf("wrong sums: %d\n", wrong);

    call("empty", (TritoncNpubinCall){"add", {5, 0, 1}, arguments, 4}, 0);
    call("negative", (TritoncNpubinCall){"add", {(uint32_t)-1, 1, 1}, arguments, 4}, 0);
    call("unknown", (TritoncNpubinCall){"sub", {1, 1, 1}, arguments, 4}, 0);
    call("unnamed", (TritoncNpubinCall){NULL, {1, 1, 1}, arguments, 4}, 0);
    call("few", (TritoncNpubinCall){"add", {1, 1, 1}, arguments, 3}, 0);
    arguments[3].value.integer = 13;
    call("assertion", add, 0);
    arguments[3].value.integer = INT64_C(1) << 31;
    call("range", add, 0);
    arguments[1].type = "*fp16";
    call("type", add, 0);
    arguments[0].value.pointer = x + 1;
    call("promise", add, 0);
}

static void try_flip(void)
{
    TritoncNpubinArgument arguments[] = {
        {"*fp32", {.pointer = x}},  {"i8", {.integer = -3}}, {"i64", {.integer = INT64_C(5) << 40}},
        {"fp16", {.real = 2.0001}}, {"i1", {.integer = 1}},  {"fp64", {.real = 0.25}}};
    TritoncNpubinCall flip = {"flip", {2, 3, 4}, arguments, 6};
    size_t size = 0;
    tritonc_npubin_workspace_size(file, "flip", &size);
    if (on_device)
        call("cramped", flip, 8);
    call("flip", flip, size);
    int wrong = x[ROWS * 64] != ROWS * 64;
    for (int i = 0; i < ROWS * 64; i++)
        wrong += x[i] != -((float)(i ^ 63) * 2 + 2.25F);
    printf("wrong flips: %d\n", wrong);
}

static void try_mark(void)
{
    enum { PROGRAMS = 40 };
    static int counts[(PROGRAMS + 1) * 64];
    for (int i = 0; i < PROGRAMS * 64; i++)
        counts[i] = i;
    TritoncNpubinArgument arguments[] = {{"*i32", {.pointer = counts}}, {"i32", {.integer = 0}}};
    size_t size = 0;
    tritonc_npubin_workspace_size(file, "mark", &size);
    call("mark", (TritoncNpubinCall){"mark", {PROGRAMS, 1, 1}, arguments, 2}, size);
    int wrong = counts[PROGRAMS * 64];
    for (int i = 0; i < PROGRAMS * 64; i++)
        wrong += counts[i] != (i ^ 63) + 1;
    printf("wrong marks: %d\n", wrong);
}

int main(int count, char **words)
{
    int code = count == 3 ? tritonc_npubin_open(words[2], &file) : TRITONC_NPUBIN_UNREADABLE;
    if (code) {
        printf("open: %d %s\n", code, tritonc_npubin_error());
        return 0;
    }
    on_device = strcmp(words[1], "ascend") == 0;
    printf("engine: %s\n", strstr(tritonc_npubin_metadata(file), "\"aicpu\"") ? "aicpu" : "unknown");
    try_add();
    try_flip();
    try_mark();
    tritonc_npubin_close(file);
    return 0;
}
