/* Which modules a library's text may patch under names that it computes.
 *
 * Such a patch needs the module itself as a value. Code gets that by importing it and using its name with no
 * attribute, or through `globals()`; each such module is noted as "NAME.*" or "PACKAGE/NAME.*". Or it looks
 * modules up. Only the statements that do, and those that flows.c then asks for, are parsed. A file whose top
 * level may patch a module so is among Front.patchers, as is "" if the search gives up. */
#include "front/survey.h"

#include "front/flows.h"
#include "syntax/syntax.h"

#include <string.h>

enum {
    MOST_PARSED_BYTES = 1 << 23,
    MOST_METHODS = 2,   /* by their names alone, longer chains join most of a library */
    MOST_NAMESAKES = 2, /* past which a method is looked for only in the file that calls it */
};

static void list_file(Map *map, Scan name, File *file)
{
    Arena *arena = name.front->arena;
    Files **files = (Files **)map_slot(arena, map, name.text, (size_t)(name.end - name.text));
    *files = *files ? *files : NEW(arena, Files);
    if (!(*files)->count || (*files)->items[(*files)->count - 1] != file)
        VEC_PUSH(arena, *files, file);
}

/* ---- Modules that are imported ---- */

static bool is_used_whole(Scan file, Scan alias)
{
    const char *name = scan_key(alias, "");
    for (const char *at = alias.end; (at = scan_find(scan_from(file, at), name)); at++) {
        const char *end = at + strlen(name), *line = memrchr(file.text, '\n', (size_t)(at - file.text));
        line = line ? line + strspn(line, " \t\n") : file.text;
        if (!is_in_name(at[-1]) && !is_in_name(*end) && (*end != '.' || starts_with(end, ".__")) &&
            !starts_with(line, "from ") && !starts_with(line, "import ") && *line != '#')
            return true;
    }
    return false;
}

/* Whether the code writes to the `__globals__` of something that this import gives. */
static bool writes_globals(Scan code, Scan import)
{
    for (const char *at = code.text; (at = scan_find(scan_from(code, at), ".__globals__")); at++) {
        Scan line = {code.front, at, at + strcspn(at, "\n")}, owner = {code.front, at, at};
        while (owner.text > code.text && (is_in_name(owner.text[-1]) || owner.text[-1] == '.'))
            owner.text--;
        owner = scan_next_name(&owner);
        if ((scan_find(line, "] = ") || scan_find(line, ".update(")) && owner.text < owner.end &&
            holds_word(import.text, import.end, scan_key(owner, "")))
            return true;
    }
    return false;
}

static bool is_reflective(Scan name)
{
    static const char *const modules[] = {"sys", "importlib", "inspect", "pkgutil", "pydoc"};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (starts_with(name.text, modules[i]) && name.text + strlen(modules[i]) == name.end)
            return true;
    return false;
}

static bool imports_from_library(Scan line)
{
    Scan keyword = scan_next_name(&line), root = scan_next_name(&line);
    return keyword.end[1] == '.' ||
           map_get(&line.front->module_names, root.text, (size_t)(root.end - root.text));
}

/* The last part of the package from which `import`, at `keyword`, takes a name; NULL if it is not spelt. */
static const char *package_of(Scan name, const char *keyword)
{
    const char *end = name.text[-1] == '.' ? name.text - 1 : keyword - 1, *start = end;
    while (*end != '\n' && is_in_name(start[-1]))
        start--;
    return start < end ? scan_key((Scan){name.front, start, end}, "") : NULL;
}

static void note_whole(Scan module, const char *package)
{
    Front *f = module.front;
    note_stored(f, package ? arena_format(f->arena, "%s/%s", package, scan_key(module, ".*"))
                           : scan_key(module, ".*"));
}

/* Returns whether the file imports a module that can look others up. `from a.b import b` gives no module. */
static bool scan_imports(Index *index, Scan file, File *own)
{
    Front *f = file.front;
    bool names_globals = scan_find(file, "__globals__"),
         has_exec = scan_find(file, " exec(") || scan_find(file, "\nexec("), reflects = false;
    for (const char *at = file.text; (at = scan_find(scan_from(file, at), "import ")); at++) {
        const char *line = memrchr(file.text, '\n', (size_t)(at - file.text));
        line = line ? line : file.text;
        Scan names = {f, line, at + strcspn(at, at[7] == '(' ? ")" : "\n")};
        bool is_own = imports_from_library(names),
             has_globals = names_globals && (own || writes_globals(file, names));
        for (Scan name = scan_next_name(&names); name.text < name.end; name = scan_next_name(&names)) {
            size_t length = (size_t)(name.end - name.text);
            *map_slot(f->arena, &f->imported_in_text, name.text, length) = f;
            bool is_bound =
                name.text > at && *name.end != '.' &&
                (at - line <= (ptrdiff_t)length || memcmp(at - 1 - length, name.text, length) != 0);
            reflects |= is_reflective(name);
            if (own && is_bound && is_own)
                list_file(&index->importers, name, own);
            if (own && name.end + 1 == at && at[7] == '*')
                list_file(&index->holders, name, own);
            if (!map_get(&f->module_names, name.text, length) || (!is_bound && !has_globals))
                continue;
            if (own && is_bound)
                list_file(&index->holders, name, own);
            Scan alias = starts_with(name.end, " as ")
                             ? scan_next_name(&(Scan){file.front, name.end + 4, file.end})
                             : name;
            if (has_globals || has_exec || is_used_whole(file, alias))
                note_whole(name, is_bound && !own ? package_of(name, at) : NULL);
        }
    }
    return reflects;
}

/* A method is listed with the space before its name. */
static void scan_definitions(Index *index, Scan file, File *own)
{
    for (int i = 0; i < 2; i++)
        for (const char *at = file.text; (at = scan_find(scan_from(file, at), i ? "class " : "def ")); at++) {
            Scan name = scan_next_name(&(Scan){file.front, strchr(at, ' '), file.end});
            name.text -= at > file.text && at[-1] != '\n';
            list_file(&index->definers, name, own);
        }
}

void escapes_scan_part(Scan text, const char *module)
{
    scan_imports(NULL, text, NULL);
    if (scan_find(text, "globals()"))
        note_stored(text.front, arena_format(text.front->arena, "%s.*", module));
}

void escapes_scan(Index *index, Scan text, const char *path, const char *module)
{
    Front *f = text.front;
    File *file = NEW(f->arena, File);
    *file = (File){.path = arena_format(f->arena, "%s", path), .module = module};
    if (scan_imports(index, text, file) || scan_find(text, "__import__"))
        VEC_PUSH(f->arena, &index->starts, file);
    VEC_PUSH(f->arena, &index->files, file);
    scan_definitions(index, text, file);
    if (scan_find(text, "globals()"))
        note_stored(f, arena_format(f->arena, "%s.*", module));
}

/* ---- Modules that are looked up ---- */

typedef struct Search {
    Front *front;
    Index *index;
    Flows *flows;
    size_t parsed_bytes;
    bool wants_calls;
    File *file;
    Scan statement;
} Search;

static Object *read_again(Front *f, void *state)
{
    File *file = state;
    const Source *source = source_read(f->context, file->path, NULL);
    file->text = (Scan){f, source->text, source->text + source->length};
    file->statements = split_statements(f->arena, file->text);
    return NULL;
}

static Object *parse_statement(Front *f, void *state)
{
    const Search *s = state;
    const Node *block =
        syntax_parse_module(f->context, source_from_bytes(f->context, s->file->path, s->statement.text,
                                                          (size_t)(s->statement.end - s->statement.text)));
    for (int i = 0; i < block->items.count; i++)
        flows_add(s->flows, block->items.items[i], s->file);
    return NULL;
}

/* Annotations make a definition mention many classes that it does not call. */
static bool holds_use(const Search *s, Scan code, const char *word)
{
    if (!s->wants_calls ||
        !(*code.text == '@' || starts_with(code.text, "def ") || starts_with(code.text, "class ")))
        return holds_word(code.text, code.end, word);
    size_t length = strlen(word);
    for (const char *at = code.text; (at = scan_find(scan_from(code, at), word)); at += length)
        if (!is_in_name(at[-1]) && !is_in_name(at[length]) &&
            (at[length] == '(' || strchr("@(", at[-1]) || starts_with(at + length, " as ")))
            return true;
    return false;
}

/* Adds a file's statements that hold this word; or with none, those that may look modules up. */
static void add_statements(Search *s, File *file, const char *word)
{
    Front *f = s->front;
    const char *key = arena_format(f->arena, "%s %d%s", file->path, s->wants_calls, word ? word : "");
    void **asked = map_slot(f->arena, &s->index->asked, key, strlen(key));
    if (*asked)
        return;
    *asked = s->file = file;
    if (!file->text.text && attempt(f, read_again, file))
        s->parsed_bytes = MOST_PARSED_BYTES;
    for (int i = 0; i < file->statements.count; i++) {
        Scan *code = &file->statements.items[i];
        size_t length = (size_t)(code->end - code->text);
        if (starts_with(code->text, "if __name__") ||
            !(word ? holds_use(s, *code, word) : flows_may_start(code->text, length)))
            continue;
        s->statement = *code;
        s->parsed_bytes += length;
        code->end = code->text;
        if (!attempt(f, parse_statement, s))
            continue;
        /* Indentation has misled. If the whole is no Python either, it cannot be imported. */
        s->statement = file->text;
        file->statements.count = 0;
        attempt(f, parse_statement, s);
    }
}

static void add_users(Search *s, File *file, const Finding *finding)
{
    Files lists[] = {
        files_under(&s->index->importers, finding->class_name ? finding->class_name : finding->name),
        files_under(&s->index->holders, file->module)};
    add_statements(s, file, finding->name);
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list].count; i++) {
            flows_share(s->flows, file, lists[list].items[i], finding->name);
            add_statements(s, lists[list].items[i], finding->name);
        }
}

static void add_definition(Search *s, File *file, const File *caller, const char *name)
{
    flows_share(s->flows, file, caller, name);
    for (int i = 0; i < 3; i++)
        add_statements(
            s, file, arena_format(s->front->arena, "%s %s", (const char *[]){"def", "class", "as"}[i], name));
}

static void add_callee(Search *s, File *file, const char *name)
{
    Files functions = files_under(&s->index->definers, name),
          methods = files_under(&s->index->definers, arena_format(s->front->arena, " %s", name));
    add_definition(s, file, file, name);
    for (int i = 0; i < functions.count; i++)
        if (may_use(s->index, file, functions.items[i], name))
            add_definition(s, functions.items[i], file, name);
    for (int i = 0; i < methods.count && methods.count <= MOST_NAMESAKES; i++)
        add_definition(s, methods.items[i], file, name);
}

static void follow(Search *s, const Finding *finding)
{
    Front *f = s->front;
    File *file = (File *)finding->owner;
    const char *name = finding->name;
    s->wants_calls = finding->kind == FINDING_CALLERS;
    if (finding->kind == FINDING_USERS || finding->kind == FINDING_CALLERS) {
        add_users(s, file, finding);
    } else if (finding->kind == FINDING_CALLEE) {
        add_callee(s, file, name);
    } else if (finding->kind == FINDING_PATCH && !name && !file->patches) {
        file->patches = true;
        if (is_imported(f, file))
            VEC_PUSH(f->arena, &f->patchers, file->path);
    }
}

void escapes_finish(Front *f, Index *index)
{
    Search s = {.front = f, .index = index, .flows = flows_new(f, MOST_METHODS)};
    const Unknown *doubt = f->doubt;
    int64_t steps = f->steps;
    for (int i = 0; i < index->starts.count; i++) {
        add_statements(&s, index->starts.items[i], "sys as");
        add_statements(&s, index->starts.items[i], NULL);
    }
    for (Finding finding; s.parsed_bytes < MOST_PARSED_BYTES && flows_next(s.flows, &finding);)
        if (finding.owner)
            follow(&s, &finding);
        else
            s.parsed_bytes = MOST_PARSED_BYTES;
    if (s.parsed_bytes >= MOST_PARSED_BYTES)
        VEC_PUSH(f->arena, &f->patchers, "");
    f->steps = steps;
    f->doubt = doubt;
}
