/* Which modules a library's text may patch under names that it computes.
 *
 * Such a patch needs the module itself as a value. Code gets that by importing it and using its name with no
 * attribute, or through `globals()`; the stem of each such module is noted. Or it looks modules up. Only the
 * statements that do, and those that flows.c then asks for, are parsed. In a large library, callers.c then
 * finds the files that may run such a patch as they are imported. */
#include "front/survey.h"

#include "base/file.h"
#include "front/flows.h"

#include <string.h>

/* ---- Modules that are imported ---- */

/* Not so in the middle of a sentence, or before an attribute that does not open the module. */
static bool may_end_value(const char *at)
{
    if (*at == '.')
        return starts_with(at, ".__dict__") || starts_with(at, ".__setattr__");
    const char *next = at + strspn(at, " ");
    static const char *const keywords[] = {"if ", "else ", "for ", "or ", "and ", "as "};
    for (int i = 0; next > at && i < COUNT_OF(keywords); i++)
        if (starts_with(next, keywords[i]))
            return true;
    return !is_in_name(*next) && (!*next || !strchr("(`'\"", *next));
}

static bool follows(Scan file, const char *at, const char *text)
{
    return (size_t)(at - file.text) >= strlen(text) && starts_with(at - strlen(text), text);
}

/* Whether this lies in the brackets of an import. */
static bool is_in_import(Scan file, const char *at)
{
    while (at > file.text && (is_in_name(at[-1]) || strchr(", \n", at[-1])))
        at--;
    return follows(file, at, "import (");
}

static bool is_used_whole(Scan file, Scan alias)
{
    const char *name = scan_key(alias, "");
    for (const char *at = alias.end; (at = scan_find(scan_from(file, at), name)); at++) {
        const char *end = at + strlen(name), *line = memrchr(file.text, '\n', (size_t)(at - file.text));
        line = line ? line + strspn(line, " \t\n") : file.text;
        if (!is_in_name(at[-1]) && may_end_value(end) && !starts_with(line, "from ") &&
            !starts_with(line, "import ") && *line != '#' && !is_in_import(file, at) &&
            !follows(file, at, "getattr(") && !follows(file, at, "hasattr("))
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

typedef struct Scanner {
    Index *index;
    File *file;
    Scan text;
    bool holds_all; /* it may use any module that it imports, in code that it computes */
    bool sets;      /* attributes, by names that it may compute */
    bool reflects;  /* it imports a module that can look others up */
    Text key;
} Scanner;

/* The next name, with any dots in it, or a star; empty at the end. */
static Scan next_dotted(Scan *s)
{
    for (; s->text < s->end && !is_in_name(*s->text) && !strchr(".*", *s->text); s->text++)
        if (*s->text == '#')
            s->text += strcspn(s->text, "\n") - 1;
    Scan name = {s->front, s->text, s->text};
    while (name.end < s->end && (is_in_name(*name.end) || *name.end == '.'))
        name.end++;
    s->text = name.end += name.end == name.text && name.end < s->end;
    return name;
}

/* `stem` is that of what is imported, from the index's root on. */
static void add_binding(Scanner *s, const char *stem, size_t length, Scan bound, bool is_indented)
{
    Front *f = s->text.front;
    const char *name = (const char *)memrchr(stem, '/', length) + 1;
    Bindings **bindings = (Bindings **)map_slot(f->arena, &s->index->bindings, stem, length);
    *bindings = *bindings ? *bindings : NEW(f->arena, Bindings);
    VEC_PUSH(
        f->arena, *bindings,
        ((Binding){s->file,
                   bound.text ? arena_string(f->arena, bound.text, (size_t)(bound.end - bound.text)) : NULL,
                   is_indented}));
    if (!map_get(&f->module_names, name, (size_t)(stem + length - name)) || !bound.text)
        return;
    const char *module = arena_format(f->arena, "%s%.*s", s->index->root, (int)length, stem);
    VEC_PUSH(f->arena, &s->file->modules, module);
    if (s->holds_all || is_used_whole(s->text, bound))
        VEC_PUSH(f->arena, &s->index->held, module);
    if (s->sets && scan_find(s->text, arena_format(f->arena, "getattr(%s", scan_key(bound, ","))))
        note_stored(f, arena_format(f->arena, "%s/", module));
}

/* Puts the stem of a module in the key. False if it is no part of the library. */
static bool start_key(Scanner *s, Scan module)
{
    Front *f = module.front;
    Scan root = scan_next_name(&(Scan){f, module.text, module.end});
    size_t length = (size_t)(root.end - root.text);
    s->key.length = 0;
    append_stem(&s->key, s->index, s->file, module);
    s->reflects |= is_reflective(root);
    void **seen = map_slot(f->arena, &s->index->asked, root.text, length);
    if (!*seen && *module.text != '.' && length) {
        VEC_PUSH(f->arena, &s->index->others, *seen = arena_string(f->arena, root.text, length));
        note_in(f, &f->imported_in_text, *seen);
    }
    return *module.text == '.' || map_get(&f->module_names, root.text, length);
}

/* `from` is empty for a plain import. */
static void scan_names(Scanner *s, Scan from, Scan names, bool is_indented)
{
    if (from.text && !start_key(s, from))
        return;
    size_t start = s->key.length;
    if (from.text && start)
        add_binding(s, s->key.data, start, (Scan){0}, is_indented);
    for (Scan name = next_dotted(&names); name.text < name.end; name = next_dotted(&names)) {
        Scan bound = name;
        bool is_renamed = starts_with(name.end + strspn(name.end, " "), "as ") && next_dotted(&names).text;
        bound = is_renamed ? next_dotted(&names) : bound;
        if (!from.text && !start_key(s, name))
            continue;
        if (from.text) {
            s->key.length = start;
            text_append(&s->key, "/", 1);
            text_append(&s->key, name.text, (size_t)(name.end - name.text));
        }
        Scan root = {name.front, name.text, name_end(name.text)};
        if (!from.text && !is_renamed && root.end < name.end && root.text < root.end)
            add_binding(s, s->key.data, (size_t)(root.end - root.text) + 1, root, is_indented);
        if (s->key.length)
            add_binding(s, s->key.data, s->key.length, bound, is_indented);
    }
}

static void scan_imports(Scanner *s)
{
    Scan file = s->text;
    for (const char *at = file.text; (at = scan_find(scan_from(file, at), "import ")); at++) {
        const char *line = at, *names = at + strlen("import ");
        while (line > file.text && !strchr(";:", line[-1]) &&
               (line[-1] != '\n' || (line - 1 > file.text && line[-2] == '\\')))
            line--;
        Scan head = {file.front, line, at}, keyword = next_dotted(&head), from = {0};
        if (keyword.text < keyword.end && !starts_with(keyword.text, "from "))
            continue;
        from = keyword.text < keyword.end ? next_dotted(&head) : from;
        const char *end = names;
        for (bool is_open = names[strspn(names, " ")] == '(';
             *end && *end != (is_open ? ')' : '\n') && *end != ';'; end++)
            end += *end == '#' ? strcspn(end, "\n") - 1 : *end == '\\' && end[1];
        scan_names(s, from, (Scan){file.front, names, end},
                   line > file.text && (line[-1] != '\n' || *line == ' ' || *line == '\t'));
    }
}

void escapes_scan(Index *index, Scan text, const char *path, const char *module)
{
    Front *f = text.front;
    File *file = NEW(f->arena, File);
    const char *end = starts_with(path_name(path), "__init__.") ? path_name(path) - 1 : strrchr(path, '.');
    *file = (File){.path = arena_format(f->arena, "%s", path),
                   .module = module,
                   .stem = arena_string(f->arena, path, (size_t)(end - path))};
    Scanner scanner = {index,
                       file,
                       text,
                       .key = {.arena = f->arena},
                       .sets = scan_find(text, "setattr("),
                       .holds_all = scan_find(text, " exec(") || scan_find(text, "\nexec(")};
    scan_imports(&scanner);
    if (scanner.reflects || scan_find(text, "__import__") || scan_find(text, "__globals__"))
        VEC_PUSH(f->arena, &index->starts, file);
    VEC_PUSH(f->arena, &index->files, file);
    if (scan_find(text, "globals()"))
        VEC_PUSH(f->arena, &index->held, file->stem);
    *map_slot(f->arena, &index->by_stem, file->stem, strlen(file->stem)) = file;
}

/* What a file takes from one that is no package may be a module which that one has imported. */
static void note_held(Front *f, const Index *index)
{
    for (int i = 0; i < index->held.count; i++) {
        const char *stem = index->held.items[i], *name = path_name(stem);
        const File *holder = map_get(&index->by_stem, stem, (size_t)(name - 1 - stem));
        note_stored(f, stem);
        for (int k = 0; holder && k < holder->modules.count; k++)
            if (strcmp(path_name(holder->modules.items[k]), name) == 0)
                note_stored(f, holder->modules.items[k]);
    }
}

/* ---- Modules that are looked up ---- */

typedef struct Search {
    Front *front;
    Index *index;
    Flows *flows;
    Patches patches;
} Search;

static void add_statements(Search *s, File *file, const char *word)
{
    const char *key = arena_format(s->front->arena, "%s %s", file->path, word ? word : "");
    if (map_get(&s->index->asked, key, strlen(key)))
        return;
    note_in(s->front, &s->index->asked, key);
    Nodes statements = statements_with(s->front, s->index, file, word);
    for (int i = 0; i < statements.count; i++)
        flows_add(s->flows, statements.items[i], file);
}

/* `key` is the name under which other files import what has this `name`: its own, or its class's. */
static void add_users(Search *s, File *file, const char *name, const char *key)
{
    Files users = {0};
    Map seen = {0};
    VEC_PUSH(s->front->arena, &users, file);
    for (int next = 0; next < users.count; next++) {
        File *user = users.items[next];
        if (map_get(&seen, &user, sizeof user))
            continue;
        *map_slot(s->front->arena, &seen, &user, sizeof user) = user;
        flows_share(s->flows, file, user, name);
        add_statements(s, user, name);
        /* Those that take the name pass it on. */
        for (int list = 0; list < 2; list++) {
            Bindings takers = bindings_of(s->front, s->index, user->stem, list ? "*" : key);
            for (int i = 0; i < takers.count; i++)
                VEC_PUSH(s->front->arena, &users, takers.items[i].file);
        }
        Bindings holders = bindings_of_module(s->index, user->stem);
        for (int i = 0; i < holders.count; i++)
            if (holders.items[i].bound) {
                flows_share(s->flows, file, holders.items[i].file, name);
                add_statements(s, holders.items[i].file, name);
            }
    }
}

static void add_reader(Search *s, const Finding *finding)
{
    Arena *arena = s->front->arena;
    Patches **readers = (Patches **)map_slot(arena, &s->index->readers, finding->name, strlen(finding->name));
    *readers = *readers ? *readers : NEW(arena, Patches);
    VEC_PUSH(arena, *readers, ((Patch){finding->owner, finding->statement, finding->code}));
}

static void add_patch(Search *s, const Finding *finding)
{
    if (*finding->target)
        VEC_PUSH(s->front->arena, &s->front->targets_in_text, finding->target);
    else
        VEC_PUSH(s->front->arena, &s->patches, ((Patch){finding->owner, finding->statement, finding->code}));
}

static void follow(Search *s, const Finding *finding)
{
    File *file = finding->owner;
    /* An instance may come to a file that does not import its class, so what it holds counts as given away.
     */
    if (file && finding->kind == FINDING_USERS && finding->class_name)
        add_patch(s, finding);
    if (!file)
        s->index->has_given_up = true;
    else if (finding->kind == FINDING_STORE)
        note_stored(s->front, finding->name);
    else if (finding->kind == FINDING_ATTRIBUTE)
        add_reader(s, finding);
    else if (finding->kind == FINDING_USERS)
        add_users(s, file, finding->name, finding->class_name ? finding->class_name : finding->name);
    else
        add_patch(s, finding);
}

void escapes_finish(Front *f, Index *index)
{
    Search s = {.front = f, .index = index, .flows = flows_new(f)};
    const Unknown *doubt = f->doubt;
    int64_t steps = f->steps;
    for (int i = 0; i < index->starts.count; i++) {
        add_statements(&s, index->starts.items[i], "sys as");
        add_statements(&s, index->starts.items[i], NULL);
    }
    for (Finding finding; !index->has_given_up && flows_next(s.flows, &finding);)
        follow(&s, &finding);
    if (index->is_large)
        callers_trace(f, index, s.patches);
    else
        index->has_given_up |= s.patches.count > 0;
    note_held(f, index);
    for (int i = 0; i < index->files.count; i++) {
        const File *file = index->files.items[i];
        if (file->patches)
            note_in(f, &f->patchers, file->stem);
        /* It may be imported by a name that is computed. */
        if (file->calls_patch && (!index->has_spread || !bindings_of_module(index, file->stem).count))
            VEC_PUSH(f->arena, &f->targets_in_text, "");
    }
    if (index->has_given_up)
        VEC_PUSH(f->arena, &f->targets_in_text, "");
    f->steps = steps;
    f->doubt = doubt;
}
