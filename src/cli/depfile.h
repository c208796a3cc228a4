/* The list of a compilation's inputs, for Make and Ninja. */
#pragma once

#include "base/file.h"
#include "front/front.h"

/* If `path` is NULL, it is that of the first output with the extension .d. */
FileContents depfile_make(Context *context, const char *path, Strings outputs, Strings inputs);
