/* Reading Python as text, and parsing only the statements that matter. */
#include "front/survey.h"

#include "base/file.h"
#include "front/flows.h"
#include "syntax/syntax.h"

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

static bool continues_statement(const char *line)
{
    size_t length = (size_t)(name_end(line) - line);
    return (!length && *line != '@') ||
           (length == 4 && (starts_with(line, "else") || starts_with(line, "elif"))) ||
           (length == 6 && starts_with(line, "except")) || (length == 7 && starts_with(line, "finally"));
}

/* Those of the top level, each with its decorators. */
static Statements split_statements(Arena *arena, Scan file)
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

bool is_never_true(const char *condition)
{
    static const char *const starts[] = {
        "__name__ == \"__main__\":", "__name__ == '__main__':", "TYPE_CHECKING:", "typing.TYPE_CHECKING:"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(condition, starts[i]))
            return true;
    size_t length = strcspn(condition, ":\n");
    condition += *condition == '_';
    return starts_with(condition, "sys.platform == \"darwin\"") &&
           !holds_word(condition, condition + length, "or");
}

typedef struct Parse {
    File *file;
    Scan code;
    const Node **block;
} Parse;

static Object *read_again(Front *f, void *state)
{
    File *file = state;
    const Source *source = source_read(f->context, file->path, NULL);
    file->statements = split_statements(f->arena, (Scan){f, source->text, source->text + source->length});
    file->blocks = NEW_ARRAY(f->arena, const Node *, file->statements.count);
    return NULL;
}

static Object *parse_code(Front *f, void *state)
{
    const Parse *p = state;
    *p->block = syntax_parse_module(f->context, source_from_bytes(f->context, p->file->path, p->code.text,
                                                                  (size_t)(p->code.end - p->code.text)));
    return NULL;
}

Nodes statements_with(Front *f, Index *index, File *file, const char *word)
{
    enum { MOST_PARSED_BYTES = 1 << 25 };
    Nodes found = {0};
    f->steps = 0;
    index->has_given_up |= !file->blocks && attempt(f, read_again, file);
    for (int i = 0; i < file->statements.count; i++) {
        Scan *code = &file->statements.items[i];
        size_t length = (size_t)(code->end - code->text);
        if (!(word ? holds_word(code->text, code->end, word) : flows_may_start(code->text, length)))
            continue;
        index->parsed_bytes += file->blocks[i] ? 0 : length;
        index->has_given_up |= index->parsed_bytes > MOST_PARSED_BYTES;
        if (!file->blocks[i] && attempt(f, parse_code, &(Parse){file, *code, &file->blocks[i]})) {
            /* Indentation has misled. If the whole is no Python either, it cannot be imported. */
            file->statements.items[0].end = file->statements.items[file->statements.count - 1].end;
            file->statements.count = file->statements.count > 1;
            file->blocks[0] = NULL;
            return statements_with(f, index, file, word);
        }
        for (int k = 0; k < file->blocks[i]->items.count; k++)
            VEC_PUSH(f->arena, &found, file->blocks[i]->items.items[k]);
    }
    return found;
}

void append_stem(Text *text, const Index *index, const File *file, Scan name)
{
    const char *folder = file->path + strlen(index->root), *end = folder + strlen(folder);
    for (const char *dot = name.text; *dot == '.'; dot++)
        while (end > folder && *--end != '/') {
        }
    text_append(text, folder, *name.text == '.' ? (size_t)(end - folder) : 0);
    for (Scan part = scan_next_name(&name); part.text < part.end; part = scan_next_name(&name)) {
        text_append(text, "/", 1);
        text_append(text, part.text, (size_t)(part.end - part.text));
    }
}

Bindings bindings_of_module(const Index *index, const char *stem)
{
    const char *key = stem + strlen(index->root);
    const Bindings *bindings =
        starts_with(stem, index->root) ? map_get(&index->bindings, key, strlen(key)) : NULL;
    return bindings ? *bindings : (Bindings){0};
}

Bindings bindings_of(Front *f, const Index *index, const char *stem, const char *name)
{
    return bindings_of_module(index, arena_format(f->arena, "%s/%s", stem, name));
}
