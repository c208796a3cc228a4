/* Splitting a list of Python expressions, as options write them. */
#pragma once

#include "base/arena.h"

typedef VEC(const char *) Strings;

/* The text from `start` up to `end`, without the spaces around it. */
const char *string_trimmed(Arena *arena, const char *start, const char *end);
/* The first separator that is outside brackets and quotes, or else the text's end. */
const char *string_find_separator(const char *text, const char *separator);
/* The trimmed parts between such separators. */
Strings strings_split(Arena *arena, const char *text, char separator);
