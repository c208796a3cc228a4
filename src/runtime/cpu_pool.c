/* Runs the programs of a launch. Each thread has a share of them, which lie side by side and so tend to have
 * operands in common, and which are its own again in the next launch. When it is done with those, it helps
 * with the others'. The caller never waits for a worker to arrive, so a launch is no slower than on one
 * thread, and it completes even if no thread can be started. */
#include "runtime/cpu_pool.h"

#include "runtime/cpu_workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORK_PER_THREAD = 8192, /* cycles; less is done before another thread could start on it */
    WORK_PER_RANGE = 4096,  /* cycles; taking a range may cost a cache miss */
    RANGES_PER_SHARE = 4,   /* of what is left, so that ranges shrink toward the end */
    MOST_SHARES = 256,
    PAUSES_UNTIL_STALLED = 16,
};

typedef struct Share {
    _Alignas(64) _Atomic uint64_t next; /* the first program that nobody has taken */
    uint64_t end;
} Share;

typedef struct Job {
    CpuErrand errand; /* first, so that a worker can find the job */
    _Alignas(64) const CpuLaunch *launch;
    int threads, share_count;
    Share *shares;
    _Atomic uint64_t limit; /* programs from here on need not run, as an earlier one has failed */
    atomic_int status;
    pthread_mutex_t lock; /* for changing the next two */
    atomic_uint round;    /* of counting the stalled */
    atomic_int stalled;   /* threads that have waited long in this round */
} Job;

/* One thread's part in one job. */
typedef struct Runner {
    CpuHost host; /* first, so that a call from the kernel can find the runner */
    Job *job;
    CpuMemory *memory;
    unsigned round;
    int pauses; /* in that round, and in the present range */
} Runner;

static _Atomic(CpuMemory *) spare; /* a caller's, kept for the next launch */

static bool may_wait(const CpuLaunch *launch)
{
    return launch->work >= CPU_WORK_UNBOUNDED;
}

/* The first failure stands, since it makes waiting programs fail too. */
static void fail(Job *job, CpuStatus status, uint64_t program)
{
    atomic_compare_exchange_strong(&job->status, &(int){CPU_DONE}, (int)status);
    uint64_t limit = job->limit;
    while (program < limit && !atomic_compare_exchange_weak(&job->limit, &limit, program))
        continue;
}

/* ---- What programs ask of their host ---- */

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

/* If every running program is waiting, it can only be for one that has not started. The threads double, since
 * every one of them must stall again before there are more. */
static void note_stall(const Runner *runner)
{
    Job *job = runner->job;
    pthread_mutex_lock(&job->lock);
    uint64_t left = job->launch->programs - job->shares->next;
    int running = tritonc_cpu_helpers(&job->errand) + 1;
    if (runner->round == job->round && ++job->stalled >= running && left) {
        if (!tritonc_cpu_recruit(&job->errand, left < (uint64_t)running ? (int)left : running,
                                 CPU_MOST_THREADS))
            fail(job, CPU_NO_MEMORY, 0);
        begin_round(job);
    }
    pthread_mutex_unlock(&job->lock);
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

static void find_operand(CpuHost *host, CpuOperand *operand)
{
    tritonc_cpu_find_operand(&((Runner *)host)->memory->panels, operand);
}

static void note_write(CpuHost *host, int64_t begin, int64_t end)
{
    tritonc_cpu_note_write(&((Runner *)host)->memory->panels, (CpuSpan){begin, end});
}

/* ---- Running programs ---- */

static bool take_range(Job *job, Share *share, uint64_t *first, uint64_t *end)
{
    const CpuLaunch *launch = job->launch;
    *first = share->next;
    do {
        if (*first == share->end || *first >= job->limit)
            return false;
        uint64_t left = share->end - *first, least = WORK_PER_RANGE / (launch->work + 1) + 1;
        uint64_t count = job->threads == 1 ? left : left / RANGES_PER_SHARE;
        count = count < least ? least : count;
        *end = *first + (may_wait(launch) ? 1 : count < left ? count : left);
    } while (!atomic_compare_exchange_weak(&share->next, first, *end));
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

static bool fit_workspace(CpuMemory *memory, uint64_t size)
{
    if (memory->workspace && memory->size >= size)
        return true;
    free(memory->workspace);
    memory->size = (size / CPU_WORKSPACE_ALIGNMENT + 1) * CPU_WORKSPACE_ALIGNMENT;
    memory->workspace = aligned_alloc(CPU_WORKSPACE_ALIGNMENT, memory->size);
    return memory->workspace != NULL;
}

/* Returns how many workers it still lacks, because other callers have them. */
static int recruit(Job *job, int count)
{
    return count ? count - tritonc_cpu_recruit(&job->errand, count, job->threads - 1) : 0;
}

/* Thread number 0 is the caller. */
static void run_ranges(CpuErrand *errand, int number, CpuMemory *memory)
{
    Job *job = (Job *)errand;
    const CpuLaunch *launch = job->launch;
    if (!fit_workspace(memory, launch->workspace_bytes)) {
        if (number == 0 || may_wait(launch))
            fail(job, CPU_NO_MEMORY, 0);
        return;
    }
    int lacking = recruit(job, number ? 0 : job->threads - 1);
    uint64_t float_modes = exchange_float_modes(DEFAULT_FLOAT_MODES);
    Runner runner = {{deliver_report, pause_program, find_operand, note_write}, job, memory, 0, 0};
    memory->panels.in_use = 0;
    for (int i = 0; i < job->share_count; i++) {
        Share *share = &job->shares[(number + i) % job->share_count];
        for (uint64_t first, end; take_range(job, share, &first, &end); runner.pauses = 0) {
            if (launch->range(launch->block, memory->workspace, first, end, &runner.host) != CPU_DONE)
                fail(job, CPU_FAILED, first);
            if (job->stalled) {
                pthread_mutex_lock(&job->lock);
                begin_round(job);
                pthread_mutex_unlock(&job->lock);
            }
            lacking = may_wait(launch) ? 0 : recruit(job, lacking);
        }
    }
    exchange_float_modes(float_modes);
}

/* ---- Launching ---- */

static int count_processors(void)
{
    static atomic_int count;
    cpu_set_t allowed;
    if (!count)
        count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return count;
}

static int choose_threads(const CpuLaunch *launch)
{
    uint64_t work;
    if (__builtin_mul_overflow(launch->programs, launch->work, &work))
        work = UINT64_MAX;
    uint64_t threads = work / WORK_PER_THREAD < launch->programs ? work / WORK_PER_THREAD : launch->programs;
    if (threads <= 1)
        return 1;
    const char *setting = getenv("TRITONC_THREADS");
    long cap = setting ? strtol(setting, NULL, 10) : 0;
    cap = cap > 0 && cap < count_processors() ? cap : count_processors();
    return (int)(threads < (uint64_t)cap ? threads : (uint64_t)cap);
}

/* Programs that may wait start in order, as on a GPU. */
static void share_out(Job *job)
{
    job->share_count = may_wait(job->launch) ? 1 : job->threads < MOST_SHARES ? job->threads : MOST_SHARES;
    uint64_t count = (uint64_t)job->share_count, first = 0;
    uint64_t each = job->launch->programs / count, over = job->launch->programs % count;
    for (uint64_t i = 0; i < count; i++) {
        atomic_init(&job->shares[i].next, first);
        job->shares[i].end = first += each + (i < over);
    }
}

static void release(CpuMemory *memory)
{
    if (memory)
        tritonc_cpu_free_memory(memory);
    free(memory);
}

__attribute__((destructor)) static void release_spare(void)
{
    release(atomic_exchange(&spare, NULL));
}

CpuStatus tritonc_cpu_launch(const CpuLaunch *launch)
{
    if (launch->programs == 0)
        return CPU_DONE;
    CpuMemory *memory = atomic_exchange(&spare, NULL);
    memory = memory ? memory : calloc(1, sizeof *memory);
    if (!memory)
        return CPU_NO_MEMORY;
    Share shares[MOST_SHARES];
    Job job = {.errand = {.run = run_ranges},
               .launch = launch,
               .threads = choose_threads(launch),
               .shares = shares,
               .limit = launch->programs,
               .status = CPU_DONE,
               .lock = PTHREAD_MUTEX_INITIALIZER};
    share_out(&job);
    run_ranges(&job.errand, 0, memory);
    tritonc_cpu_dismiss(&job.errand);
    release(atomic_exchange(&spare, memory));
    return (CpuStatus)job.status;
}
