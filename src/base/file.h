/* Files and paths. A failure is an error that names the file and the system's reason. */
#pragma once

#include "base/context.h"

/* A whole file, in the arena and terminated. */
Text file_read(Context *context, const char *path);
/* Creates or replaces a file in place: for scratch files, which nobody else reads. */
void file_write(Context *context, const char *path, const void *data, size_t size);
/* A new private folder under $TMPDIR, which is removed with its files when the context is freed. */
const char *file_scratch_folder(Context *context);

typedef struct FileContents {
    const char *path;
    const void *data;
    size_t size;
    bool executable;
} FileContents;

/* The file that writing to `path` replaces, in one spelling for all its paths, so a symbolic link stays one.
 * NULL for a device or a pipe, which is written in place. */
const char *file_destination(Context *context, const char *path);
/* Replaces all the files, or, if any cannot be written in full, none. A reader or a kill at any moment finds
 * each of them whole, either old or new; a signal that can be blocked leaves all old or all new. */
void file_replace_all(Context *context, const FileContents *files, int count);
/* Waits until no other context has locked the folder that holds `path`, and locks it until this one is freed.
 * Where the file system has no locks, it does nothing. */
void file_lock_folder(Context *context, const char *path);

/* What follows the last slash. */
const char *path_name(const char *path);
/* What follows the name's last dot; "" if it has none. */
const char *path_extension(const char *path);
