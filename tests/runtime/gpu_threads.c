/* Calls a compiled `int accumulate(void *stream, void *x, float step, int32_t n)`, which adds `step` to each
 * of x's floats: from a CUDA graph, from eight threads that have no context, each on a stream of its own, and
 * after the device is reset. The graph comes first, so that the kernel's code is loaded during the capture.
 *
 * N is the number of floats, and LAUNCHES the calls of each thread. With ONES, the function also takes an
 * array of that many fp16 ones, and adds atomically; two instances of the graph then run at once. */
#include "accumulate.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 8, REPLAYS = 3, NON_BLOCKING = 1 };

static void *cuda;

#ifdef ONES
static void *ones;
#define accumulate(...) accumulate(__VA_ARGS__, ones)
#endif

/* Every argument of these driver calls is an integer or a pointer. */
static void call(const char *name, uintptr_t a, uintptr_t b, uintptr_t c)
{
    int result = ((int (*)(uintptr_t, uintptr_t, uintptr_t))dlsym(cuda, name))(a, b, c);
    if (result) {
        fprintf(stderr, "%s: %s\n", name, accumulate_error_text(result));
        exit(1);
    }
}

#define CALL(name, a, b, c) call(#name, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

typedef struct Work {
    void *stream, *x;
    float step;
} Work;

static Work new_work(float step)
{
    static float zeros[N];
    Work work = {.step = step};
    CALL(cuStreamCreate, &work.stream, NON_BLOCKING, 0);
    CALL(cuMemAlloc_v2, &work.x, sizeof zeros, 0);
    CALL(cuMemcpyHtoD_v2, work.x, zeros, sizeof zeros);
    CALL(cuCtxSynchronize, 0, 0, 0);
    return work;
}

static void *launch_all(void *state)
{
    const Work *work = state;
    for (int i = 0; i < LAUNCHES; i++) {
        int result = accumulate(work->stream, work->x, work->step, N);
        if (result) {
            fprintf(stderr, "accumulate: %s\n", accumulate_error_text(result));
            exit(1);
        }
    }
    return NULL;
}

static void check(const Work *work, int launches)
{
    static float x[N];
    CALL(cuCtxSynchronize, 0, 0, 0);
    CALL(cuMemcpyDtoH_v2, x, work->x, sizeof x);
    for (int i = 0; i < N; i++) {
        if (x[i] != work->step * (float)launches) {
            fprintf(stderr, "x[%d] is %g after %d steps of %g\n", i, x[i], launches, work->step);
            exit(1);
        }
    }
}

static void from_a_graph(void)
{
    Work work = new_work(0.5f);
    void *graph, *executable;
    CALL(cuStreamBeginCapture_v2, work.stream, 0, 0);
    launch_all(&work);
    CALL(cuStreamEndCapture, work.stream, &graph, 0);
    CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (int i = 0; i < REPLAYS; i++)
        CALL(cuGraphLaunch, executable, work.stream, 0);
    check(&work, REPLAYS * LAUNCHES);
#ifdef ONES
    void *second, *other_stream;
    CALL(cuGraphInstantiateWithFlags, &second, graph, 0);
    CALL(cuStreamCreate, &other_stream, NON_BLOCKING, 0);
    for (int i = 0; i < REPLAYS; i++) {
        CALL(cuGraphLaunch, executable, work.stream, 0);
        CALL(cuGraphLaunch, second, other_stream, 0);
    }
    check(&work, 3 * REPLAYS * LAUNCHES);
#endif
    printf("graph: right\n");
}

static void from_threads(void)
{
    pthread_t threads[THREADS];
    Work works[THREADS];
    for (int i = 0; i < THREADS; i++)
        works[i] = new_work((float)i + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, launch_all, &works[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        check(&works[i], LAUNCHES);
    printf("threads: right\n");
}

static void enter_context(void)
{
    void *context;
    CALL(cuDevicePrimaryCtxRetain, &context, 0, 0);
    CALL(cuCtxSetCurrent, context, 0, 0);
#ifdef ONES
    static uint16_t halves[ONES];
    for (int i = 0; i < ONES; i++)
        halves[i] = 0x3c00;
    CALL(cuMemAlloc_v2, &ones, sizeof halves, 0);
    CALL(cuMemcpyHtoD_v2, ones, halves, sizeof halves);
#endif
}

/* The context keeps its handle, but has lost the kernel's code. */
static void after_a_reset(void)
{
    CALL(cuDevicePrimaryCtxReset_v2, 0, 0, 0);
    enter_context();
    Work work = new_work(2);
    launch_all(&work);
    check(&work, LAUNCHES);
    printf("reset: right\n");
}

int main(void)
{
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    CALL(cuInit, 0, 0, 0);
    enter_context();
    if (dlsym(cuda, "cuGraphLaunch"))
        from_a_graph();
    from_threads();
    if (dlsym(cuda, "cuDevicePrimaryCtxReset_v2"))
        after_a_reset();
    return 0;
}
