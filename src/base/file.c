/* Outputs are written beside their destinations and renamed once all are complete. Until then they have no
 * name at all, where the file system allows, so that even a kill leaves nothing behind. */
#include "base/file.h"

#include "base/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static _Noreturn void fail(Context *context, const char *action, const char *path, int reason)
{
    char buffer[128];
    error_at(context, NULL, "cannot %s %s: %s", action, path, strerror_r(reason, buffer, sizeof buffer));
}

static void close_descriptor(void *object)
{
    int *descriptor = object;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

Text file_read(Context *context, const char *path)
{
    /* Deferred, since growing the text may unwind. */
    int *file = NEW(&context->arena, int);
    *file = -1;
    context_defer(context, close_descriptor, file);
    struct stat status;
    *file = open(path, O_RDONLY | O_CLOEXEC);
    if (*file < 0 || fstat(*file, &status) != 0)
        fail(context, "read", path, errno);

    Text text = {.arena = &context->arena, .capacity = (size_t)status.st_size + 4096};
    text.data = arena_alloc(&context->arena, text.capacity);
    for (;;) {
        if (text.length + 1 == text.capacity) {
            text.capacity *= 2;
            text.data = memcpy(arena_alloc(&context->arena, text.capacity), text.data, text.length);
        }
        ssize_t got = read(*file, text.data + text.length, text.capacity - text.length - 1);
        if (got < 0 && errno != EINTR)
            fail(context, "read", path, errno);
        if (got == 0)
            break;
        text.length += got > 0 ? (size_t)got : 0;
    }
    close_descriptor(file);
    return text;
}

/* Returns 0 or an errno, as does the next. */
static int write_all(int file, const char *data, size_t size)
{
    while (size) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno != EINTR)
            return errno;
        data += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return 0;
}

static int write_and_close(int file, const char *data, size_t size)
{
    int reason = write_all(file, data, size);
    return close(file) != 0 && !reason ? errno : reason;
}

void file_write(Context *context, const char *path, const void *data, size_t size)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int reason = file < 0 ? errno : write_and_close(file, data, size);
    if (reason)
        fail(context, "write", path, reason);
}

const char *file_scratch_folder(Context *context)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    /* A relative path could be taken for an option by the programs that are given it. */
    char *path = arena_format(&context->arena, "%s%s/tritonc-XXXXXX", *parent == '/' ? "" : "./", parent);
    Leftover *leftover = NEW(&context->arena, Leftover);
    context_defer(context, leftover_release, leftover);
    sigset_t signals;
    leftovers_lock(&signals);
    leftover->folder = mkdtemp(path);
    int reason = errno;
    leftover_add(leftover);
    leftovers_unlock(&signals);
    if (!leftover->folder)
        fail(context, "make a scratch folder in", parent, reason);
    return path;
}

typedef struct Staged {
    const char *destination; /* NULL for a device or a pipe, which is written in place */
    int unnamed;             /* a descriptor, or -1 */
    char *temporary;         /* its name, for as long as it has one */
} Staged;

static void discard(void *object)
{
    Staged *staged = object;
    close_descriptor(&staged->unnamed);
    if (staged->temporary)
        unlink(staged->temporary);
    staged->temporary = NULL;
}

/* With its final slash. */
static const char *folder_of(Context *context, const char *path)
{
    return path_name(path) == path ? "./"
                                   : arena_string(&context->arena, path, (size_t)(path_name(path) - path));
}

const char *file_destination(Context *context, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return NULL;
    char *resolved = arena_alloc(&context->arena, PATH_MAX);
    if (realpath(path, resolved))
        return resolved;
    return realpath(folder_of(context, path), resolved)
               ? arena_format(&context->arena, "%s/%s", resolved, path_name(path))
               : path;
}

static mode_t mode_of(const FileContents *file)
{
    return file->executable ? 0777 : 0666;
}

static void stage(Context *context, const FileContents *file, Staged *staged)
{
    struct stat status;
    if (stat(file->path, &status) == 0 && S_ISDIR(status.st_mode))
        fail(context, "write", file->path, EISDIR);
    if (strlen(path_name(file->path)) > NAME_MAX)
        fail(context, "write", file->path, ENAMETOOLONG);
    *staged = (Staged){file_destination(context, file->path), -1, NULL};
    if (!staged->destination)
        return;
    context_defer(context, discard, staged);
    staged->unnamed =
        open(folder_of(context, staged->destination), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_of(file));
    int reason = staged->unnamed < 0 ? 0 : write_all(staged->unnamed, file->data, file->size);
    if (reason)
        fail(context, "write", file->path, reason);
}

/* Only a rename replaces a file at once, and it takes a name. Without an unnamed file, the data is written
 * now. */
static void give_name(Context *context, const FileContents *file, Staged *staged)
{
    const char *unnamed = arena_format(&context->arena, "/proc/self/fd/%d", staged->unnamed);
    for (unsigned attempt = 0; !staged->temporary; attempt++) {
        char *name = arena_format(&context->arena, "%s.tritonc-%ld-%u.tmp",
                                  folder_of(context, staged->destination), (long)getpid(), attempt);
        if (staged->unnamed >= 0 && linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0) {
            staged->temporary = name;
            break;
        }
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(file));
        staged->temporary = descriptor < 0 ? NULL : name;
        int reason = descriptor < 0 ? errno : write_and_close(descriptor, file->data, file->size);
        if (reason && reason != EEXIST)
            fail(context, "write", file->path, reason);
    }
    close_descriptor(&staged->unnamed);
}

typedef struct Replacement {
    const FileContents *files;
    Staged *staged;
    int count;
} Replacement;

static void publish(Context *context, void *state)
{
    const Replacement *r = state;
    for (int i = 0; i < r->count; i++)
        if (r->staged[i].destination)
            give_name(context, &r->files[i], &r->staged[i]);
    for (int i = 0; i < r->count; i++) {
        if (r->staged[i].destination && rename(r->staged[i].temporary, r->staged[i].destination) != 0)
            fail(context, "write", r->files[i].path, errno);
        r->staged[i].temporary = NULL;
    }
}

void file_replace_all(Context *context, const FileContents *files, int count)
{
    Staged *staged = NEW_ARRAY(&context->arena, Staged, count);
    for (int i = 0; i < count; i++)
        stage(context, &files[i], &staged[i]);
    for (int i = 0; i < count; i++)
        if (!staged[i].destination)
            file_write(context, files[i].path, files[i].data, files[i].size);
    sigset_t signals;
    leftovers_lock(&signals);
    bool published = context_protect(context, publish, &(Replacement){files, staged, count});
    for (int i = 0; i < count; i++)
        discard(&staged[i]);
    leftovers_unlock(&signals);
    if (!published)
        context_fail(context);
}

void file_lock_folder(Context *context, const char *path)
{
    int *folder = NEW(&context->arena, int);
    *folder = -1;
    context_defer(context, close_descriptor, folder);
    *folder = open(folder_of(context, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (*folder >= 0 && flock(*folder, LOCK_EX) != 0 && errno == EINTR)
        continue;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return dot ? dot + 1 : "";
}
