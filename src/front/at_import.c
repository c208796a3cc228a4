/* What a large library's text may do as it is imported: in the top levels of its files, and in the functions
 * that those call, however deeply. Methods are left out, since their names alone join most of a library.
 *
 * Beside what stores.c and escapes.c note, "NAME[]" says that the contents of NAME may change. */
#include "front/survey.h"

#include <stdlib.h>
#include <string.h>

typedef struct Callee {
    File *file;
    const char *name;
} Callee;

typedef struct Trace {
    Front *front;
    Index *index;
    VEC(Callee) calls;
} Trace;

/* Where the `def` or `class` starts, after any decorators; NULL for another statement. */
static const char *heading_of(Scan statement)
{
    for (const char *at = statement.text; at && at < statement.end; at = strchr(at, '\n'), at += at != NULL) {
        if (starts_with(at, "def ") || starts_with(at, "class ") || starts_with(at, "async def "))
            return at;
        if (*statement.text != '@')
            break;
    }
    return NULL;
}

static bool is_import(Scan statement)
{
    return starts_with(statement.text, "from ") || starts_with(statement.text, "import ");
}

static void append(Text *text, Scan part)
{
    text_append(text, part.text, (size_t)(part.end - part.text));
}

static void add_call(Trace *t, const File *caller, const char *name)
{
    Files files = files_under(&t->index->definers, name);
    for (int i = 0; i < files.count; i++) {
        const char *key = arena_format(t->front->arena, "%s()%s", name, files.items[i]->path);
        if (map_get(&t->index->asked, key, strlen(key)) ||
            (caller && !may_use(t->index, caller, files.items[i], name)))
            continue;
        note_in(t->front, &t->index->asked, key);
        VEC_PUSH(t->front->arena, &t->calls, ((Callee){files.items[i], name}));
    }
}

/* The text has the file's imports, and from `start` on the code. */
static void scan_code(Trace *t, const File *file, Text *text, size_t start, bool is_function)
{
    const char *all = text_string(text);
    Scan code = {t->front, all + start, all + text->length};
    stores_scan(&code);
    blank_quoted(text->data, code.end);
    escapes_scan_part(scan_from(code, all), file->module);
    for (Scan name = scan_next_name(&code); name.text < name.end; name = scan_next_name(&code)) {
        size_t length = (size_t)(name.end - name.text);
        bool is_called = *name.end == '(' || name.text[-1] == '@';
        if (is_called && map_get(&t->index->definers, name.text, length))
            add_call(t, file, scan_key(name, ""));
        if (!is_called && name.text[-1] != '*' && !starts_with(name.end, " = ") &&
            (name.text[-1] == '.' || (is_function && *name.end && strchr(".[", *name.end)) ||
             map_get(&t->index->importers, name.text, length)))
            note_stored(t->front, scan_key(name, "[]"));
    }
}

/* Puts a file's imports in `imports`. */
static Statements split_file(Scan file, Text *imports)
{
    Statements statements = split_statements(imports->arena, file);
    text_append(imports, "\n", 1);
    for (int i = 0; i < statements.count; i++)
        if (is_import(statements.items[i]))
            append(imports, statements.items[i]);
    return statements;
}

static void scan_top_level(Trace *t, const File *file)
{
    Arena scratch = {0};
    Text text = {.arena = &scratch};
    Scan source = scan_read(t->front, file->path);
    Statements statements = source.text ? split_file(source, &text) : (Statements){0};
    size_t start = text.length;
    for (int i = 0; i < statements.count; i++) {
        Scan statement = statements.items[i];
        const char *heading = heading_of(statement);
        if (!is_import(statement) && !starts_with(statement.text, "if __name__"))
            append(&text, (Scan){t->front, statement.text, heading ? heading : statement.end});
    }
    if (text.length > start)
        scan_code(t, file, &text, start, false);
    free((char *)source.text);
    arena_free(&scratch);
}

static void scan_function(Trace *t, Callee call)
{
    Arena scratch = {0};
    Text text = {.arena = &scratch};
    Scan source = scan_read(t->front, call.file->path);
    Statements statements = source.text ? split_file(source, &text) : (Statements){0};
    size_t start = text.length;
    const char *wanted = arena_format(&scratch, "def %s(", call.name);
    for (int i = 0; i < statements.count; i++) {
        const char *heading = heading_of(statements.items[i]);
        if (heading && starts_with(heading, wanted))
            append(&text, statements.items[i]);
    }
    if (text.length > start)
        scan_code(t, call.file, &text, start, true);
    free((char *)source.text);
    arena_free(&scratch);
}

static void finish(Trace *t)
{
    while (t->calls.count)
        scan_function(t, t->calls.items[--t->calls.count]);
}

void at_import_scan(Front *f, Index *index)
{
    Trace t = {.front = f, .index = index};
    for (int i = 0; i < index->files.count; i++) {
        const File *file = index->files.items[i];
        const Scope *module = map_get(&f->modules, file->path, strlen(file->path));
        if ((!module || !module->started) && is_imported(f, file))
            scan_top_level(&t, file);
    }
    finish(&t);
}

void at_import_scan_name(Front *f, Index *index, const char *name, bool narrows)
{
    Trace t = {.front = f, .index = index};
    /* One that only a string names has been left out so far. */
    for (int i = 0; !map_get(&f->imported_in_text, name, strlen(name)) && i < index->files.count; i++) {
        const File *file = index->files.items[i];
        if (strcmp(file->module, name) == 0 && file->patches)
            VEC_PUSH(f->arena, &f->patchers, file->path);
        if (strcmp(file->module, name) == 0 && narrows)
            scan_top_level(&t, file);
    }
    if (narrows)
        add_call(&t, NULL, name);
    finish(&t);
}
