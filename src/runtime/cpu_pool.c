/* Runs the programs of a launch. Each thread has a share of them, which lie side by side and so tend to have
 * operands in common, and which are its own again in the next launch. When it is done with those, it helps
 * with the others', from their far ends, which their owners have not prefetched. The caller never waits for a
 * worker to arrive, so a launch is no slower than on one thread, and it completes even if no thread can be
 * started. */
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
    LINES_OF_BLOCK = 3,
    MOST_BYTES_AHEAD = 384 << 10, /* for each worker, in its second-level cache */
    BRIEF_NANOSECONDS = 40000,    /* in less, helping each other costs more than it saves */
    BRIEF_IN_A_ROW = 4,
    KINDS = 251,
    PAUSES_UNTIL_STALLED = 16,
};

/* Programs are claimed from `left` before they are taken from either end, so the ends never cross. */
typedef struct Share {
    _Alignas(64) _Atomic uint64_t left;
    _Atomic uint64_t front, back;
} Share;

typedef struct Job {
    CpuErrand errand; /* first, so that a worker can find the job */
    _Alignas(64) CpuLaunch launch;
    int threads, most_threads, share_count;
    Share *shares;
    bool is_lent;           /* to a team, and not to the pool's workers */
    bool is_brief;          /* so each member does just its own share, and `shares` is not used */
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

/* What callers and the members of a team keep for the next launch, by their numbers. */
static struct {
    _Alignas(64) _Atomic(CpuMemory *) memory;
} spares[MOST_SHARES];

static _Atomic(const CpuTeam *) team;

static bool may_wait(const CpuLaunch *launch)
{
    return launch->work >= CPU_WORK_UNBOUNDED;
}

/* Launches of one kind tend to behave alike. */
static uint64_t kind_of(const CpuLaunch *launch)
{
    return (uintptr_t)launch->range + launch->programs;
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
    const CpuLaunch *launch = &((Runner *)host)->job->launch;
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
    uint64_t left = job->shares->left;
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

static bool take_range(Job *job, Share *share, bool is_own, uint64_t *first, uint64_t *end)
{
    const CpuLaunch *launch = &job->launch;
    uint64_t left = share->left, count;
    do {
        if (!left || share->front >= job->limit)
            return false;
        uint64_t least = WORK_PER_RANGE / (launch->work + 1) + 1;
        count = job->threads == 1 ? left : left / RANGES_PER_SHARE;
        count = may_wait(launch) ? 1 : count > least ? count : least < left ? least : left;
    } while (!atomic_compare_exchange_weak(&share->left, &left, left - count));
    *first = is_own ? atomic_fetch_add(&share->front, count) : atomic_fetch_sub(&share->back, count) - count;
    *end = *first + count;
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

static uint64_t start_of_share(uint64_t programs, int shares, int number)
{
    uint64_t over = programs % (uint64_t)shares;
    return programs / (uint64_t)shares * (uint64_t)number +
           ((uint64_t)number < over ? (uint64_t)number : over);
}

/* Memory would stand idle from one launch that streams it to the next. */
static void look_ahead(const Job *job, int number, CpuSpan *wanted)
{
    const CpuBands *bands = &job->launch.ahead;
    int shares = (uint64_t)job->most_threads < bands->programs ? job->most_threads : (int)bands->programs;
    if (number >= shares)
        return;
    int64_t begin = bands->start + (int64_t)start_of_share(bands->programs, shares, number) * bands->bytes;
    int64_t end = bands->start + (int64_t)start_of_share(bands->programs, shares, number + 1) * bands->bytes;
    end = end - begin < MOST_BYTES_AHEAD ? end : begin + MOST_BYTES_AHEAD;
    if (wanted->end != end)
        *wanted = (CpuSpan){begin, end};
}

static void run_range(Runner *runner, uint64_t first, uint64_t end)
{
    Job *job = runner->job;
    const CpuLaunch *launch = &job->launch;
    if (first < job->limit &&
        launch->range(launch->block, runner->memory->workspace, first, end, &runner->host) != CPU_DONE)
        fail(job, CPU_FAILED, first);
}

/* Its own share first, and then what is left of the others. */
static void run_shares(Runner *runner, int number)
{
    Job *job = runner->job;
    int lacking = recruit(job, number || job->is_lent ? 0 : job->threads - 1);
    for (int i = 0; i < job->share_count; i++) {
        Share *share = &job->shares[(number + i) % job->share_count];
        for (uint64_t first, end; take_range(job, share, i == 0, &first, &end); runner->pauses = 0) {
            run_range(runner, first, end);
            if (job->stalled) {
                pthread_mutex_lock(&job->lock);
                begin_round(job);
                pthread_mutex_unlock(&job->lock);
            }
            lacking = may_wait(&job->launch) ? 0 : recruit(job, lacking);
        }
    }
}

/* Thread number 0 is the caller. */
static void run_ranges(CpuErrand *errand, int number, CpuMemory *memory)
{
    Job *job = (Job *)errand;
    const CpuLaunch *launch = &job->launch;
    if (!job->is_brief)
        __builtin_prefetch(&job->shares[number % job->share_count], 1);
    for (int line = 0; line < LINES_OF_BLOCK; line++)
        __builtin_prefetch((const char *)launch->block + 64 * line);
    if (!fit_workspace(memory, launch->workspace_bytes)) {
        if (number == 0 || may_wait(launch) || job->is_brief)
            fail(job, CPU_NO_MEMORY, 0);
        return;
    }
    uint64_t float_modes = exchange_float_modes(DEFAULT_FLOAT_MODES);
    Runner runner = {{deliver_report, pause_program, find_operand, note_write}, job, memory, 0, 0};
    tritonc_cpu_begin_panels(&memory->panels, kind_of(launch));
    if (job->is_brief)
        run_range(&runner, start_of_share(launch->programs, job->threads, number),
                  start_of_share(launch->programs, job->threads, number + 1));
    else
        run_shares(&runner, number);
    exchange_float_modes(float_modes);
    look_ahead(job, number, &memory->wanted);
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

static int most_threads(void)
{
    const char *setting = getenv("TRITONC_THREADS");
    long cap = setting ? strtol(setting, NULL, 10) : 0;
    return cap > 0 && cap < count_processors() ? (int)cap : count_processors();
}

/* A team with less than a thread for each core leaves room for the pool. */
static void choose_threads(Job *job)
{
    enum { THREADS_PER_CORE = 2 };
    const CpuLaunch *launch = &job->launch;
    uint64_t work;
    if (__builtin_mul_overflow(launch->programs, launch->work, &work))
        work = UINT64_MAX;
    uint64_t threads = work / WORK_PER_THREAD < launch->programs ? work / WORK_PER_THREAD : launch->programs;
    int most = threads > 1 ? most_threads() : 1,
        members = most > 1 && team && !may_wait(launch) ? team->size() : 0;
    job->is_lent = members > 1 && members <= MOST_SHARES && members * THREADS_PER_CORE >= most;
    most = job->is_lent && members < most ? members : most;
    job->most_threads = most;
    job->threads = threads > 1 && threads < (uint64_t)most ? (int)threads : most;
}

/* Programs that may wait start in order, as on a GPU. */
static void share_out(Job *job)
{
    job->share_count = may_wait(&job->launch) ? 1 : job->threads < MOST_SHARES ? job->threads : MOST_SHARES;
    for (int i = 0; i < job->share_count; i++) {
        uint64_t first = start_of_share(job->launch.programs, job->share_count, i);
        uint64_t end = start_of_share(job->launch.programs, job->share_count, i + 1);
        job->shares[i] = (Share){end - first, first, end};
    }
}

static void release(CpuMemory *memory)
{
    if (memory)
        tritonc_cpu_free_memory(memory);
    free(memory);
}

__attribute__((destructor)) static void release_spares(void)
{
    for (int i = 0; i < MOST_SHARES; i++)
        release(atomic_exchange(&spares[i].memory, NULL));
}

/* The part of a thread that is no worker, and so has no memory of its own. */
static void take_part(void *state, int number)
{
    Job *job = state;
    __builtin_prefetch(&job->launch);
    if (number >= job->threads)
        return;
    CpuMemory *memory = atomic_exchange(&spares[number].memory, NULL);
    memory = memory ? memory : calloc(1, sizeof *memory);
    if (memory)
        run_ranges(&job->errand, number, memory);
    else if (number == 0 || job->is_brief)
        fail(job, CPU_NO_MEMORY, 0);
    release(atomic_exchange(&spares[number].memory, memory));
}

static void run_on_team(Job *job)
{
    static _Atomic uint8_t histories[KINDS];
    _Atomic uint8_t *history = &histories[kind_of(&job->launch) % KINDS];
    uint8_t brief = *history;
    int64_t start = tritonc_cpu_nanoseconds();
    job->is_brief = brief == BRIEF_IN_A_ROW;
    if (!job->is_brief)
        share_out(job);
    int members = team->run(take_part, job);
    uint8_t now = tritonc_cpu_nanoseconds() - start > BRIEF_NANOSECONDS ? 0 : brief + !job->is_brief;
    if (now != brief)
        *history = now;
    for (int absent = members; absent < job->threads; absent++)
        take_part(job, absent);
}

CpuBands tritonc_cpu_bands(const CpuLaunch *launch)
{
    int64_t starts[2] = {0}, size;
    for (uint64_t program = 0; program < 2; program++)
        launch->range(launch->block, &starts[program], program + 1, program, NULL);
    CpuBands bands = {starts[0], (int64_t)((uint64_t)starts[1] - (uint64_t)starts[0]), launch->programs};
    bool is_sound = bands.bytes > 0 && !__builtin_mul_overflow(bands.bytes, bands.programs, &size) &&
                    !__builtin_add_overflow(bands.start, size, &size);
    return is_sound ? bands : (CpuBands){0};
}

void tritonc_cpu_use_team(const CpuTeam *lent)
{
    team = lent;
}

CpuStatus tritonc_cpu_launch(const CpuLaunch *launch)
{
    if (launch->programs == 0)
        return CPU_DONE;
    Share shares[MOST_SHARES];
    Job job = {.errand = {.run = run_ranges},
               .launch = *launch,
               .shares = shares,
               .limit = launch->programs,
               .status = CPU_DONE,
               .lock = PTHREAD_MUTEX_INITIALIZER};
    choose_threads(&job);
    if (job.is_lent) {
        run_on_team(&job);
    } else {
        share_out(&job);
        take_part(&job, 0);
    }
    tritonc_cpu_dismiss(&job.errand);
    return (CpuStatus)job.status;
}
