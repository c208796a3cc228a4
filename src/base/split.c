#include "base/split.h"

#include <ctype.h>
#include <string.h>

const char *string_trimmed(Arena *arena, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return arena_string(arena, start, (size_t)(end - start));
}

const char *string_find_separator(const char *text, const char *separator)
{
    int depth = 0;
    char quote = 0;
    const char *at = text;
    for (; *at && (depth || quote || strncmp(at, separator, strlen(separator)) != 0); at++) {
        if (quote && *at == '\\' && at[1])
            at++;
        else if (*at == '\'' || *at == '"')
            quote = !quote ? *at : quote == *at ? 0 : quote;
        else if (!quote)
            depth += (strchr("([{", *at) != NULL) - (depth && strchr(")]}", *at));
    }
    return at;
}

Strings strings_split(Arena *arena, const char *text, char separator)
{
    Strings parts = {0};
    for (;;) {
        const char *end = string_find_separator(text, (char[]){separator, '\0'});
        VEC_PUSH(arena, &parts, string_trimmed(arena, text, end));
        if (!*end)
            return parts;
        text = end + 1;
    }
}
