/* A signal handler calls leftovers_remove, which therefore uses only system calls and a spin lock. Whoever
 * holds the lock has signals blocked, and so a handler never waits for its own thread. */
#include "base/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECONDS_TO_END = 1000 };

static atomic_flag locked = ATOMIC_FLAG_INIT;
static Leftover *leftovers;

static void sleep_a_millisecond(void)
{
    poll(NULL, 0, 1);
}

static void take_lock(void)
{
    while (atomic_flag_test_and_set(&locked))
        sleep_a_millisecond();
}

/* The child of a fork owns none of its parent's things, and lacks the thread that may hold the lock. */
static void restart_in_child(void)
{
    leftovers = NULL;
    atomic_flag_clear(&locked);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, restart_in_child);
}

void leftovers_lock(sigset_t *signals_before)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, signals_before);
    take_lock();
}

void leftovers_unlock(const sigset_t *signals_before)
{
    atomic_flag_clear(&locked);
    pthread_sigmask(SIG_SETMASK, signals_before, NULL);
}

static void remove_tree(int parent, const char *name)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || unlinkat(parent, name, 0) == 0)
        return;
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            remove_tree(folder, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void leftover_add(Leftover *leftover)
{
    leftover->next = leftovers;
    leftovers = leftover;
}

void leftover_release(void *object)
{
    const Leftover *leftover = object;
    if (leftover->folder)
        remove_tree(AT_FDCWD, leftover->folder);
    sigset_t signals;
    leftovers_lock(&signals);
    Leftover **at = &leftovers;
    while (*at && *at != leftover)
        at = &(*at)->next;
    if (*at)
        *at = leftover->next;
    leftovers_unlock(&signals);
}

/* A child first gets the chance to remove temporary files of its own. */
static void end_child(pid_t child)
{
    kill(child, SIGTERM);
    for (int waited = 0; waitpid(child, NULL, WNOHANG) == 0 && waited <= MILLISECONDS_TO_END; waited++) {
        if (waited == MILLISECONDS_TO_END)
            kill(child, SIGKILL);
        sleep_a_millisecond();
    }
}

void leftovers_remove(void)
{
    take_lock();
    for (const Leftover *leftover = leftovers; leftover; leftover = leftover->next)
        if (leftover->child)
            end_child(leftover->child);
    for (const Leftover *leftover = leftovers; leftover; leftover = leftover->next)
        if (leftover->folder)
            remove_tree(AT_FDCWD, leftover->folder);
}
