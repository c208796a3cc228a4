/* posix_spawn, which is safe among threads and does not copy the compiler's address space. */
#include "base/process.h"

#include "base/file.h"
#include "base/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *process_find(Context *context, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin"; *folders;) {
        int length = (int)strcspn(folders, ":");
        const char *path = arena_format(&context->arena, "%.*s/%s", length, folders, name);
        if (length && is_program(path))
            return path;
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

/* Returns 0 or an errno. The child is on the list of leftovers from its first moment. */
static int spawn(Leftover *leftover, const char *const *arguments, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    sigset_t signals;
    leftovers_lock(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    int reason =
        posix_spawn(&leftover->child, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    if (!reason)
        leftover_add(leftover);
    leftovers_unlock(&signals);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return reason;
}

static void read_to_end(int input, Text *text)
{
    char buffer[4096];
    for (ssize_t got; (got = read(input, buffer, sizeof buffer)) != 0;) {
        if (got > 0)
            text_append(text, buffer, (size_t)got);
        else if (errno != EINTR)
            return;
    }
}

ProcessResult process_run(Context *context, const char *const *arguments)
{
    ProcessResult result = {.output.arena = &context->arena};
    int ends[2], status = 0;
    Leftover *leftover = NEW(&context->arena, Leftover);
    context_defer(context, leftover_release, leftover); /* since growing the output may unwind */
    int reason = pipe2(ends, O_CLOEXEC) != 0 ? errno : 0;
    if (!reason) {
        reason = spawn(leftover, arguments, ends[1]);
        close(ends[1]);
        if (!reason)
            read_to_end(ends[0], &result.output);
        close(ends[0]);
    }
    while (!reason && waitpid(leftover->child, &status, 0) < 0)
        reason = errno == EINTR ? 0 : errno;
    leftover_release(leftover);
    if (reason) {
        char buffer[128];
        error_at(context, NULL, "cannot run %s: %s", arguments[0], strerror_r(reason, buffer, sizeof buffer));
    }
    result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result.status = result.signal ? 128 + result.signal : WEXITSTATUS(status);
    return result;
}

Text process_check(Context *context, const char *const *arguments)
{
    enum { LONGEST_QUOTE = 4000 };
    ProcessResult result = process_run(context, arguments);
    if (result.status == 0)
        return result.output;
    const char *output = text_string(&result.output);
    int length = result.output.length < LONGEST_QUOTE ? (int)result.output.length : LONGEST_QUOTE;
    while (length && output[length - 1] == '\n')
        length--;
    error_at(context, NULL, "%s %s %d%s%.*s", path_name(arguments[0]),
             result.signal ? "was killed by signal" : "failed with status",
             result.signal ? result.signal : result.status, length ? ":\n" : "", length, output);
}
