/* Reading Python as text, with no parser. */
#include "front/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

Scan scan_read(Front *f, const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rbe");
    char *text = file && fstat(fileno(file), &status) == 0 ? malloc((size_t)status.st_size + 1) : NULL;
    size_t size = text ? fread(text, 1, (size_t)status.st_size, file) : 0;
    if (file)
        (void)fclose(file);
    if (!text)
        return (Scan){.front = f};
    text[size] = '\0';
    return (Scan){f, text, text + size};
}

bool holds_word(const char *text, const char *end, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text; (at = memmem(at, (size_t)(end - at), word, length)); at += length)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[length]))
            return true;
    return false;
}

const char *scan_find(Scan s, const char *text)
{
    if (s.text < s.end && !*s.end) /* several times faster */
        return strstr(s.text, text);
    return s.text < s.end ? memmem(s.text, (size_t)(s.end - s.text), text, strlen(text)) : NULL;
}

Scan scan_from(Scan s, const char *at)
{
    return (Scan){s.front, at, s.end};
}

const char *name_end(const char *at)
{
    while (is_in_name(*at))
        at++;
    return at;
}

bool starts_with(const char *at, const char *text)
{
    return strncmp(at, text, strlen(text)) == 0;
}

const char *scan_key(Scan name, const char *suffix)
{
    return arena_format(name.front->arena, "%.*s%s", (int)(name.end - name.text), name.text, suffix);
}

void note_in(Front *f, Map *map, const char *key)
{
    *map_slot(f->arena, map, key, strlen(key)) = f;
}

void note_stored(Front *f, const char *key)
{
    note_in(f, &f->stored_in_text, key);
}

Scan scan_next_name(Scan *s)
{
    while (s->text < s->end && !is_in_name(*s->text))
        s->text++;
    Scan name = {s->front, s->text, s->text < s->end ? name_end(s->text) : s->text};
    s->text = name.end;
    return name;
}

/* What ends the string or the comment that starts here; or this character. */
static const char *skip_quoted(const char *at, const char *end)
{
    if (*at == '#')
        return at + strcspn(at, "\n");
    int quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *start = at;
    for (at += quotes; at < end && strncmp(at, start, (size_t)quotes) != 0; at++)
        at += *at == '\\';
    return at + quotes < end ? at + quotes : end;
}

void blank_quoted(char *text, const char *end)
{
    while (*(text += strcspn(text, "#'\""))) {
        size_t length = (size_t)(skip_quoted(text, end) - text);
        memset(text, ' ', length);
        text += length;
    }
}

static bool continues_statement(const char *line)
{
    size_t length = (size_t)(name_end(line) - line);
    return (!length && *line != '@') ||
           (length == 4 && (starts_with(line, "else") || starts_with(line, "elif"))) ||
           (length == 6 && starts_with(line, "except")) || (length == 7 && starts_with(line, "finally"));
}

Statements split_statements(Arena *arena, Scan file)
{
    Statements statements = {0};
    const char *start = file.text, *line = start;
    for (const char *at = start; at < file.end;) {
        at += strcspn(at, "\n#'\"");
        if (*at && *at != '\n') {
            at = skip_quoted(at, file.end);
        } else if (++at < file.end && !continues_statement(at)) {
            if (*line != '@') {
                VEC_PUSH(arena, &statements, ((Scan){file.front, start, at}));
                start = at;
            }
            line = at;
        }
    }
    VEC_PUSH(arena, &statements, scan_from(file, start));
    return statements;
}

Files files_under(const Map *map, const char *key)
{
    const Files *files = map_get(map, key, strlen(key));
    return files ? *files : (Files){0};
}

bool is_listed(Files files, const File *file)
{
    for (int i = 0; i < files.count; i++)
        if (files.items[i] == file)
            return true;
    return false;
}

bool is_imported(const Front *f, const File *file)
{
    return strcmp(file->module, "__main__") != 0 &&
           map_get(&f->imported_in_text, file->module, strlen(file->module));
}

bool may_use(const Index *index, const File *user, const File *owner, const char *name)
{
    return user == owner || is_listed(files_under(&index->importers, name), user) ||
           is_listed(files_under(&index->holders, owner->module), user);
}
