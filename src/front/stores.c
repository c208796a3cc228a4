/* Which names a library's text may assign from outside their module, found without parsing it: `x.NAME =
 * ...`, `global NAME`, `setattr(x, "NAME", ...)` and `environ["NAME"]`. */
#include "front/survey.h"

#include "base/file.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void add_name(const Scan *s, const char *start, const char *end)
{
    *map_slot(s->front->arena, &s->front->stored_in_text, start, (size_t)(end - start)) = s->front;
}

static const char *name_start(const Scan *s, const char *end)
{
    while (end > s->text && is_in_name(end[-1]))
        end--;
    return end;
}

/* Each `x.NAME` among the targets that end at an `=`. */
static void add_targets(const Scan *s, const char *equals)
{
    const char *end = equals;
    while (end > s->text && end[-1] && strchr("+-*/%&|^<>@", end[-1]))
        end--;
    for (bool more = true; more;) {
        while (end > s->text && (end[-1] == ' ' || end[-1] == '\t' || end[-1] == ')'))
            end--;
        const char *start = name_start(s, end);
        bool is_attribute = start > s->text && start[-1] == '.';
        const char *owner = is_attribute ? name_start(s, start - 1) : start;
        if (is_attribute && strncmp(owner, "self.", 5) != 0)
            add_name(s, start, end);
        while (owner > s->text && (is_in_name(owner[-1]) || owner[-1] == '.' || owner[-1] == ' '))
            owner--;
        more = is_attribute && owner > s->text && owner[-1] == ',';
        end = owner - more;
    }
}

/* Every word from `at` to the first of `stops`. */
static void add_words(const Scan *s, const char *at, const char *stops, int commas)
{
    for (const char *start = at; at <= s->end; at++) {
        if (is_in_name(*at))
            continue;
        if (at > start)
            add_name(s, start, at);
        if (strchr(stops, *at) || (*at == ',' && !--commas))
            return;
        start = at + 1;
    }
}

static bool starts_statement(const Scan *s, const char *at)
{
    while (at > s->text && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    return at == s->text || strchr("\r\n;:", at[-1]);
}

void stores_scan(const Scan *s)
{
    static const struct {
        const char *start, *stops;
        int commas;
    } forms[] = {{"global ", "\n", -1},           {"setattr(", "", 2}, {"environ[", "]", 1},
                 {"environ.setdefault(", ")", 1}, {"putenv(", ")", 1}, {"__dict__[", "]", 1},
                 {"globals()[", "]", 1},          {"patch(", ")", 1}};
    for (const char *at = s->text; (at = memchr(at, '=', (size_t)(s->end - at))); at += 1 + (at[1] == '='))
        if (at[1] != '=')
            add_targets(s, at);
    if (scan_find(*s, ".__all__."))
        note_stored(s->front, "__all__");
    for (int i = 0; i < COUNT_OF(forms); i++)
        for (const char *at = s->text; (at = strstr(at, forms[i].start)); at++)
            if (i || starts_statement(s, at))
                add_words(s, at + strlen(forms[i].start), forms[i].stops, forms[i].commas);
}

static const char *module_of(Front *f, const FTSENT *entry)
{
    const char *name =
        strcmp(entry->fts_name, "__init__.py") ? entry->fts_name : path_name(entry->fts_parent->fts_name);
    return arena_string(f->arena, name, strcspn(name, "."));
}

static void scan_file(Front *f, Index *index, const FTSENT *entry)
{
    Scan text = scan_read(f, entry->fts_path);
    if (text.text) {
        stores_scan(&text);
        escapes_scan(index, text, entry->fts_path, module_of(f, entry));
    }
    free((char *)text.text);
}

size_t stores_survey(Front *f, const char *folder, bool recurses, Index *index)
{
    size_t bytes = 0;
    if (index)
        index->root = arena_string(f->arena, folder,
                                   recurses ? (size_t)(path_name(folder) - 1 - folder) : strlen(folder));
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        const char *extension = strrchr(entry->fts_name, '.');
        if (entry->fts_info == FTS_D && entry->fts_level && !recurses)
            fts_set(tree, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F || !extension || !is_among(extension, " .py .tri "))
            continue;
        bytes += (size_t)entry->fts_statp->st_size;
        const char *module = module_of(f, entry);
        *map_slot(f->arena, &f->module_names, module, strlen(module)) = f;
        if (index && entry->fts_statp->st_size <= MAX_IMPORTED_BYTES)
            scan_file(f, index, entry);
    }
    if (tree)
        fts_close(tree);
    if (index)
        escapes_finish(f, index);
    return bytes;
}
