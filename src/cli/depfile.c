/* Make and Ninja share only a few escapes. A path that Make would misread with those is refused, since it
 * would then leave an output stale. Where Ninja misreads one, it finds no such file, and builds again. */
#include "cli/depfile.h"

#include <glob.h>
#include <string.h>

/* To Make, brackets are a pattern if any file matches it, and the file with that very name does not. */
static bool matches_other_files(const char *path)
{
    glob_t found = {0};
    bool matches = strchr(path, '[') && glob(path, GLOB_NOSORT, NULL, &found) == 0;
    for (size_t i = 0; matches && i < found.gl_pathc; i++)
        matches = strcmp(found.gl_pathv[i], path) != 0;
    globfree(&found);
    return matches;
}

/* The character that Make would take for syntax, or 0. */
static char obstacle_in(const char *path, bool is_target)
{
    const char *special = strpbrk(path, is_target ? "\n\r\t=;|%" : "\n\r\t=;|");
    char last = path[strlen(path) - 1];
    if (special)
        return *special;
    if (last == '\\' || (last == ')' && strchr(path, '(')))
        return last;
    return *path == '~' ? '~' : matches_other_files(path) ? '[' : '\0';
}

static void put_path(Context *context, Text *text, const char *before, const char *path, bool is_target)
{
    char obstacle = obstacle_in(path, is_target);
    if (obstacle)
        error_at(context, NULL, "a depfile cannot name %s: Make would misread its %s; use another path", path,
                 obstacle == '\t' ? "tab"
                 : obstacle < ' ' ? "line break"
                                  : arena_format(&context->arena, "'%c'", obstacle));
    text_printf(text, "%s", before);
    for (; *path; path++) {
        /* Backslashes need escaping only where they lead up to a character that does. */
        char next = path[strspn(path, "\\")];
        text_printf(text, "%s%c", *path == '$' ? "$" : next && strchr(" #:", next) ? "\\" : "", *path);
    }
}

FileContents depfile_make(Context *context, const char *path, Strings outputs, Strings inputs)
{
    Text text = {.arena = &context->arena};
    for (int i = 0; i < outputs.count; i++)
        put_path(context, &text, i ? " " : "", outputs.items[i], true);
    for (int i = 0; i < inputs.count; i++)
        put_path(context, &text, i ? " \\\n  " : ": ", inputs.items[i], false);
    text_printf(&text, "\n");
    /* An import that can be a target gets an empty rule, so that make goes on when it is deleted. */
    for (int i = 1; i < inputs.count; i++) {
        if (!obstacle_in(inputs.items[i], true)) {
            put_path(context, &text, "\n", inputs.items[i], true);
            text_printf(&text, ":\n");
        }
    }
    const char *first = outputs.items[0];
    if (!path)
        path = arena_format(&context->arena, "%.*sd", (int)(path_extension(first) - first), first);
    return (FileContents){path, text.data, text.length, false};
}
