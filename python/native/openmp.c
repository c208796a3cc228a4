/* Lends launches on the CPU the OpenMP threads of torch, or of another library that has made them known to
 * the whole process. Those spin for milliseconds after each of its ops, so a second pool would get no cores.
 */
#include "native.h"
#include "runtime/cpu_pool.h"
#include "runtime/cpu_workers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    LATE_NANOSECONDS = 1000000,
    FAULTS_FOR_LATENESS = 4, /* a launch that is on time makes up for one */
    MOST_FAULTS = 16,
    SHUNNED_FOR = 32, /* times the delay that a late thread has caused */
};

static struct {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*max_threads)(void), (*thread_count)(void), (*thread_number)(void), (*in_parallel)(void);
} openmp;

static _Atomic int64_t shunned_until;

/* Every thread reads it, so it has a line of the caller's stack to itself. */
typedef struct Parallel {
    _Alignas(64) void (*part)(void *, int);
    void *state;
    int64_t start;
    int members;
    _Atomic int64_t delay; /* of some thread that was late */
} Parallel;

static int team_size(void)
{
    return tritonc_cpu_nanoseconds() < shunned_until || openmp.in_parallel() ? 0 : openmp.max_threads();
}

static void take_part(void *state)
{
    Parallel *parallel = state;
    int64_t delay = tritonc_cpu_nanoseconds() - parallel->start;
    if (delay > LATE_NANOSECONDS)
        parallel->delay = delay;
    int number = openmp.thread_number();
    parallel->part(parallel->state, number);
    if (number == 0)
        parallel->members = openmp.thread_count();
}

/* Always with all threads, since libgomp ends those that a smaller team leaves out. It waits for each of them
 * to get a core, which the pool does not; so if they are often late, the machine is busy and the pool is
 * better. */
static int run_team(void (*part)(void *, int), void *state)
{
    static atomic_int faults;
    Parallel parallel = {part, state, tritonc_cpu_nanoseconds(), 0, 0};
    openmp.parallel(take_part, &parallel, 0, 0);
    int count = faults;
    if (parallel.delay && count >= MOST_FAULTS)
        shunned_until = parallel.start + SHUNNED_FOR * parallel.delay;
    else if (parallel.delay || count)
        faults = count + (parallel.delay ? FAULTS_FOR_LATENESS : -1);
    return parallel.members;
}

/* After a fork, libgomp would wait for threads that only the parent has. */
static void shun_for_good(void)
{
    shunned_until = INT64_MAX;
}

/* Whether the kernel says that there has been an exec since the last fork. */
static bool is_no_fork(void)
{
    enum { PF_FORKNOEXEC = 0x40 };
    char line[1024];
    unsigned flags = 0;
    FILE *file = fopen("/proc/self/stat", "re");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (name_end)
        sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags); // NOLINT(cert-err34-c): it stays 0
    if (file)
        fclose(file);
    return flags && !(flags & PF_FORKNOEXEC);
}

void openmp_lend_threads(void)
{
    static const CpuTeam team = {team_size, run_team};
    static atomic_flag found = ATOMIC_FLAG_INIT;
    void *parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    if (!parallel || atomic_flag_test_and_set(&found))
        return;
    *(void **)&openmp.parallel = parallel;
    *(void **)&openmp.max_threads = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
    *(void **)&openmp.thread_count = dlsym(RTLD_DEFAULT, "omp_get_num_threads");
    *(void **)&openmp.thread_number = dlsym(RTLD_DEFAULT, "omp_get_thread_num");
    *(void **)&openmp.in_parallel = dlsym(RTLD_DEFAULT, "omp_in_parallel");
    if (openmp.max_threads && openmp.thread_count && openmp.thread_number && openmp.in_parallel &&
        is_no_fork() && pthread_atfork(NULL, NULL, shun_for_good) == 0)
        tritonc_cpu_use_team(&team);
}
