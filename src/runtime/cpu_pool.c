/* The threads that run CPU kernels. A launch is a job on its caller's stack, from which the caller and any
 * idle workers take ranges of programs, in order. The caller never waits for a worker to arrive, so a launch
 * is no slower than on one thread, and it completes even if no thread can be started. */
#include "runtime/cpu_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MOST_WORKERS = CPU_MOST_THREADS - 1,
    WORK_PER_THREAD = 16384,   /* cycles; less is done before another thread could start on it */
    WORK_PER_RANGE = 4096,     /* cycles; taking a range costs a cache miss */
    RANGES_PER_THREAD = 4,     /* of what is left, so that ranges shrink toward the end */
    BRIEF_WORK = 1 << 20,      /* cycles for each thread, below which its caches matter more than balance */
    SPIN_NANOSECONDS = 100000, /* launches often follow one another, and waking costs more than this */
    PAUSES_UNTIL_STALLED = 16,
    STACK_BYTES = 8 << 20,
};

typedef struct Job {
    const CpuLaunch *launch;
    int threads;
    _Atomic uint64_t next; /* the first program that nobody has taken */
    atomic_int status;
    atomic_int helpers;
    atomic_uint round;  /* of counting the stalled */
    atomic_int stalled; /* threads that have waited long in this round */
    int seats;          /* for more workers; this and `link` belong to the pool's lock */
    struct Job *link;
} Job;

typedef struct Workspace {
    size_t size;
    _Alignas(CPU_WORKSPACE_ALIGNMENT) char bytes[];
} Workspace;

/* One thread's part in one job. */
typedef struct Runner {
    CpuHost host; /* first, so that a call from the kernel can find the runner */
    Job *job;
    unsigned round;
    int pauses; /* in that round, and in the present range */
} Runner;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    Job *jobs;
    atomic_uint postings;
    atomic_bool closing;
    int processors, count, busy, sleeping;
    pthread_t workers[MOST_WORKERS];
    _Atomic(Workspace *) spare; /* a caller's, kept for the next launch */
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER, .left = PTHREAD_COND_INITIALIZER};

/* ---- Running programs ---- */

static void reinforce(Job *job);

static void lock_pool(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&pool.lock);
}

/* The first failure stands, since it makes waiting programs fail too. */
static void fail(Job *job, CpuStatus status)
{
    atomic_compare_exchange_strong(&job->status, &(int){CPU_DONE}, (int)status);
}

static void deliver_report(CpuHost *host, const CpuReport *report)
{
    const CpuLaunch *launch = ((Runner *)host)->job->launch;
    if (launch->report) {
        launch->report(launch->listener, report);
        return;
    }
    char line[CPU_REPORT_MAX_TEXT];
    tritonc_cpu_format(report, line, sizeof line);
    FILE *stream = report->kind == CPU_REPORT_PRINT ? stdout : stderr;
    fprintf(stream, "%s\n", line);
    fflush(stream);
}

/* Whenever something has changed, each thread must show again that it still waits. */
static void begin_round(Job *job)
{
    job->stalled = 0;
    job->round++;
}

/* If every running program is waiting, it can only be for one that has not started. */
static void note_stall(const Runner *runner)
{
    Job *job = runner->job;
    lock_pool();
    if (runner->round == job->round && ++job->stalled > job->helpers && job->next < job->launch->programs) {
        reinforce(job);
        begin_round(job);
    }
    unlock_pool();
}

static int pause_program(CpuHost *host, uint64_t iterations)
{
    (void)iterations;
    Runner *runner = (Runner *)host;
    unsigned round = runner->job->round;
    if (runner->round != round) {
        runner->round = round;
        runner->pauses = 0;
    }
    if (runner->pauses < PAUSES_UNTIL_STALLED && ++runner->pauses == PAUSES_UNTIL_STALLED)
        note_stall(runner);
    sched_yield();
    return runner->job->status != CPU_DONE;
}

/* Into how many parts what is left is cut. With few, a repeated launch gives each thread much the same
 * programs again, whose data it still holds. */
static uint64_t parts_of(const Job *job)
{
    uint64_t threads = (uint64_t)job->threads;
    bool brief = job->launch->programs / threads < BRIEF_WORK / (job->launch->work + 1);
    return brief || threads == 1 ? threads : RANGES_PER_THREAD * threads;
}

static bool take_range(Job *job, uint64_t *first, uint64_t *end)
{
    const CpuLaunch *launch = job->launch;
    *first = job->next;
    do {
        uint64_t left = launch->programs - *first, least = WORK_PER_RANGE / (launch->work + 1) + 1;
        if (left == 0 || job->status != CPU_DONE)
            return false;
        uint64_t count = left / parts_of(job);
        count = count < least ? least : count;
        *end = *first + (launch->work >= CPU_WORK_UNBOUNDED ? 1 : count < left ? count : left);
    } while (!atomic_compare_exchange_weak(&job->next, first, *end));
    return true;
}

/* Compiled code needs rounding to nearest, subnormals and no traps, whatever modes its thread was left in. */
#if defined(__x86_64__)
enum { DEFAULT_FLOAT_MODES = 0x1F80, FLOAT_FLAGS = 0x3F };

static uint64_t exchange_float_modes(uint64_t modes)
{
    uint64_t before = __builtin_ia32_stmxcsr();
    if ((before ^ modes) & ~(uint64_t)FLOAT_FLAGS)
        __builtin_ia32_ldmxcsr((unsigned)modes);
    return before;
}
#else
enum { DEFAULT_FLOAT_MODES = 0 };

static uint64_t exchange_float_modes(uint64_t modes)
{
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    if (before != modes)
        __asm__ volatile("msr fpcr, %0" : : "r"(modes));
    return before;
}
#endif

static void run_ranges(Job *job, Workspace *workspace)
{
    const CpuLaunch *launch = job->launch;
    uint64_t float_modes = exchange_float_modes(DEFAULT_FLOAT_MODES);
    Runner runner = {.host = {deliver_report, pause_program}, .job = job};
    for (uint64_t first, end; take_range(job, &first, &end); runner.pauses = 0) {
        if (launch->range(launch->block, workspace->bytes, first, end, &runner.host) != CPU_DONE)
            fail(job, CPU_FAILED);
        if (job->stalled) {
            lock_pool();
            begin_round(job);
            unlock_pool();
        }
    }
    exchange_float_modes(float_modes);
}

/* The same workspace if it is large enough, else a new one, or NULL. */
static Workspace *fit_workspace(Workspace *workspace, uint64_t size)
{
    if (workspace && workspace->size >= size)
        return workspace;
    free(workspace);
    size = (size + CPU_WORKSPACE_ALIGNMENT - 1) & ~(uint64_t)(CPU_WORKSPACE_ALIGNMENT - 1);
    workspace = aligned_alloc(CPU_WORKSPACE_ALIGNMENT, sizeof(Workspace) + size);
    if (workspace)
        workspace->size = size;
    return workspace;
}

/* ---- Workers ---- */

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* One turn of a busy wait that began at `start`; false once it is time to sleep instead. */
static bool keep_spinning(int64_t start)
{
    for (int i = 0; i < 16; i++) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    return nanoseconds() - start < SPIN_NANOSECONDS;
}

/* Called, and returns, with the lock held. */
static void await_posting(void)
{
    unsigned seen = pool.postings;
    unlock_pool();
    for (int64_t start = nanoseconds(); pool.postings == seen && keep_spinning(start);)
        continue;
    lock_pool();
    pool.sleeping++;
    while (pool.postings == seen)
        pthread_cond_wait(&pool.posted, &pool.lock);
    pool.sleeping--;
}

static void *work(void *unused)
{
    Workspace *workspace = NULL;
    lock_pool();
    while (!pool.closing) {
        Job *job = pool.jobs;
        while (job && job->seats == 0)
            job = job->link;
        if (!job) {
            await_posting();
            continue;
        }
        job->seats--;
        job->helpers++;
        pool.busy++;
        unlock_pool();
        workspace = fit_workspace(workspace, job->launch->workspace_bytes);
        if (workspace)
            run_ranges(job, workspace);
        else if (job->launch->work >= CPU_WORK_UNBOUNDED)
            fail(job, CPU_NO_MEMORY);
        lock_pool();
        pool.busy--;
        if (--job->helpers == 0)
            pthread_cond_broadcast(&pool.left);
    }
    unlock_pool();
    free(workspace);
    return unused;
}

/* Signals are for the application's own threads. */
static bool start_worker(void)
{
    if (pool.count == MOST_WORKERS || pool.closing)
        return false;
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&pool.workers[pool.count], &attributes, work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    pool.count += started;
    return started;
}

/* To so many workers, or as near as it can. This and the next two need the lock. */
static void grow_pool(int count)
{
    while (pool.count < count && start_worker())
        continue;
}

static void post(Job *job, int seats)
{
    job->seats += seats;
    pool.postings++;
    for (int i = 0; i < seats && i < pool.sleeping; i++)
        pthread_cond_signal(&pool.posted);
}

/* Callers share the pool, but a job that cannot end without help needs a worker that is free now. Its
 * threads double, since every one of them must stall again before it gets more. */
static void reinforce(Job *job)
{
    uint64_t left = job->launch->programs - job->next;
    int running = job->helpers + 1, wanted = left < (uint64_t)running ? (int)left : running;
    grow_pool(pool.busy + wanted);
    if (wanted && pool.count == pool.busy)
        fail(job, CPU_NO_MEMORY);
    else if (job->seats < wanted)
        post(job, wanted - job->seats);
}

/* ---- The process ---- */

/* A child has only the thread that forked, which was not in a launch. */
static void restart_in_child(void)
{
    pool.jobs = NULL;
    pool.count = pool.busy = pool.sleeping = 0;
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.left, NULL);
    unlock_pool();
}

static void open_pool(void)
{
    cpu_set_t allowed;
    pool.processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    pthread_atfork(lock_pool, unlock_pool, restart_in_child);
}

/* No worker may outlive the library that holds its code. */
__attribute__((destructor)) static void close_pool(void)
{
    lock_pool();
    pool.closing = true;
    pool.postings++;
    pthread_cond_broadcast(&pool.posted);
    int count = pool.busy ? 0 : pool.count; /* if any is busy, the process is exiting during a launch */
    unlock_pool();
    for (int i = 0; i < count; i++)
        pthread_join(pool.workers[i], NULL);
    free(atomic_exchange(&pool.spare, NULL));
}

/* ---- Launching ---- */

static int choose_threads(const CpuLaunch *launch)
{
    uint64_t work;
    if (__builtin_mul_overflow(launch->programs, launch->work, &work))
        work = UINT64_MAX;
    uint64_t threads = work / WORK_PER_THREAD < launch->programs ? work / WORK_PER_THREAD : launch->programs;
    if (threads <= 1 && launch->work < CPU_WORK_UNBOUNDED)
        return 1;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_pool);
    const char *setting = getenv("TRITONC_THREADS");
    long cap = setting ? strtol(setting, NULL, 10) : 0;
    cap = cap > 0 && cap < pool.processors ? cap : pool.processors;
    return (int)(threads < (uint64_t)cap ? threads : (uint64_t)cap);
}

static void begin_job(Job *job)
{
    lock_pool();
    job->link = pool.jobs;
    pool.jobs = job;
    grow_pool(job->threads - 1);
    post(job, job->threads - 1);
    unlock_pool();
}

static void end_job(Job *job)
{
    for (int64_t start = nanoseconds(); job->helpers && keep_spinning(start);)
        continue;
    lock_pool();
    Job **at = &pool.jobs;
    while (*at != job)
        at = &(*at)->link;
    *at = job->link;
    while (job->helpers)
        pthread_cond_wait(&pool.left, &pool.lock);
    unlock_pool();
}

CpuStatus tritonc_cpu_launch(const CpuLaunch *launch)
{
    if (launch->programs == 0)
        return CPU_DONE;
    Workspace *workspace = fit_workspace(atomic_exchange(&pool.spare, NULL), launch->workspace_bytes);
    if (!workspace)
        return CPU_NO_MEMORY;
    Job job = {.launch = launch, .threads = choose_threads(launch), .status = CPU_DONE};
    bool shared = job.threads > 1 || launch->work >= CPU_WORK_UNBOUNDED;
    if (shared)
        begin_job(&job);
    run_ranges(&job, workspace);
    if (shared)
        end_job(&job);
    free(atomic_exchange(&pool.spare, workspace));
    return (CpuStatus)job.status;
}
