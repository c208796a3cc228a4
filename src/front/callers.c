/* Which files of a library may run a piece of its code as they are imported.
 *
 * A definition can run only if code that runs mentions it, so the search goes back from the piece through
 * mentions and imports, however many, until it comes to the top level of a file. A class is one definition,
 * since whatever mentions it may hand an instance to code that calls any method.
 *
 * Where classes join much of the library to a piece, only functions are traced; and any name that a string
 * spells in the code nearest to the piece is taken to be set. */
#include "front/survey.h"

#include <string.h>

enum { MOST_LEADS = 1 << 16, MOST_SPREAD = 512 /* leads and files, past which classes are left out */ };

/* What may run the piece, in one file: to use `name`; or with no name, to import `home`. If `member` is
 * given, the name is of a module, and its other members are harmless. */
typedef struct Lead {
    File *file;
    const char *name, *member;
    const File *home;  /* of the member */
    bool is_by_import; /* the way to the piece leads through the top level of some file */
} Lead;

typedef struct Trace {
    Front *front;
    Index *index;
    bool takes_classes;
    Files files; /* those that it has found */
    VEC(Lead) leads;
    Map seen;
    Lead lead;
    const char *word;  /* which any code that matters holds */
    const Node *piece; /* which is looked for in place of the lead */
} Trace;

/* Where code stands. */
typedef struct Site {
    Trace *trace;
    File *file;
    const char *holder; /* the name that must be used for it to run; NULL if importing the file is enough */
    const char *class_name;
    bool is_left_out; /* if it is in a method */
    bool is_given;    /* its class is given to code that may call the methods */
} Site;

static bool is_test(const Trace *t, const File *file)
{
    return starts_with(file->module, "test_") && !bindings_of_module(t->index, file->stem).count &&
           strcmp(file->stem, t->front->main->identity) != 0;
}

static void add_lead(Trace *t, Lead lead)
{
    if (lead.file->patches || is_test(t, lead.file))
        return;
    lead.is_by_import = !lead.name || t->lead.is_by_import;
    const char *key = arena_format(t->front->arena, "%p %p %s %s", (void *)lead.file, (void *)lead.home,
                                   lead.name ? lead.name : "", lead.member ? lead.member : "");
    if (!map_get(&t->seen, key, strlen(key)))
        VEC_PUSH(t->front->arena, &t->leads, lead);
    note_in(t->front, &t->seen, key);
}

static bool is_within(const char *stem, const char *package)
{
    return starts_with(stem, package) && (!stem[strlen(package)] || stem[strlen(package)] == '/');
}

static void add_file(Trace *t, File *file)
{
    if (file->patches || is_test(t, file))
        return;
    VEC_PUSH(t->front->arena, &t->files, file);
    file->patches = true;
}

static void add_site(const Site *site)
{
    const Trace *t = site->trace;
    File *file = site->file;
    file->calls_patch |= !site->class_name && !file->patches && !t->lead.is_by_import &&
                         !strstr(file->stem + strlen(t->index->root), "/test") &&
                         strcmp(file->module, "__main__") != 0;
    if (site->holder)
        add_lead(site->trace, (Lead){.file = site->file, .name = site->holder});
    else
        add_file(site->trace, site->file);
}

/* ---- Imports ---- */

static void read_import(const Site *site, const Node *import)
{
    Trace *t = site->trace;
    for (int i = 0; i < import->items.count; i++) {
        const char *name = import->items.items[i]->text, *from = import->text;
        name = from ? arena_format(t->front->arena, "%s%s%s", from, from[strlen(from) - 1] == '.' ? "" : ".",
                                   name)
                    : name;
        Text stem = {.arena = t->front->arena};
        text_printf(&stem, "%s", t->index->root);
        append_stem(&stem, t->index, site->file, (Scan){t->front, name, name + strlen(name)});
        if (is_within(stem.data, t->lead.home->stem))
            add_site(site);
    }
}

/* ---- Mentions ---- */

static bool mentions_lead(const Site *site, const Node *node)
{
    const Lead *lead = &site->trace->lead;
    const char *stem = lead->member ? lead->home->stem : NULL;
    bool has_member = !stem || node->kind == NODE_NAME || strcmp(node->text, "__dict__") == 0 ||
                      holds_word(stem, stem + strlen(stem), node->text);
    for (; node->kind == NODE_ATTRIBUTE; node = node->first)
        has_member = has_member || strcmp(node->text, lead->member) == 0;
    return has_member && strcmp(node->text, site->trace->word) == 0;
}

static bool is_dotted_name(const Node *node)
{
    while (node->kind == NODE_ATTRIBUTE)
        node = node->first;
    return node->kind == NODE_NAME;
}

/* Whether the decorators call what they are given only when their result is called. */
static bool has_inert_decorators(const Node *definition)
{
    for (int i = 0; i < definition->items.count; i++) {
        const Node *head = definition->items.items[i];
        head = head->kind == NODE_CALL ? head->first : head;
        if (!head->text ||
            !is_among(head->text, " abstractmethod asynccontextmanager cache cached_property classmethod "
                                  "contextmanager dataclass inference_mode lru_cache no_grad property setter "
                                  "staticmethod "))
            return false;
    }
    return true;
}

static bool read_node(const Node *node, void *state);

static void read_at(Site site, const Node *node)
{
    node_walk(site.trace->front->context, node, read_node, &site);
}

static void read_definition(Site site, const Node *node)
{
    for (int i = 0; i < node->items.count; i++)
        read_at(site, node->items.items[i]);
    Site inner = site;
    if (node->kind == NODE_CLASS && !site.class_name && !site.trace->takes_classes)
        inner.is_left_out = true;
    inner.class_name = site.class_name ? site.class_name : node->text;
    inner.is_given |= !has_inert_decorators(node) || strcmp(node->text, "__init_subclass__") == 0;
    /* A base may keep a list of its subclasses. */
    inner.is_given |= node->kind == NODE_CLASS && node->first->items.count && site.trace->takes_classes;
    if (!site.holder && !inner.is_given && node->kind == NODE_DEF)
        inner.holder = inner.class_name;
    if (node->kind == NODE_DEF && site.is_left_out)
        return;
    Site base = site;
    if (!site.holder && !inner.is_given && node->kind == NODE_CLASS)
        base.holder = inner.class_name;
    read_at(base, node->first);
    read_at(inner, node->second);
}

static bool read_node(const Node *node, void *state)
{
    const Site *site = state;
    const Trace *t = site->trace;
    if (node == t->piece)
        add_site(site);
    const char *text = node->location.source->text;
    bool is_decorated = (node->kind == NODE_DEF || node->kind == NODE_CLASS) && node->items.count;
    if (!t->piece && node->kind > NODE_BLOCK && !is_decorated &&
        !holds_word(text + node->start, text + node->end, t->word))
        return false;
    switch (node->kind) {
    case NODE_DEF:
    case NODE_CLASS:
        read_definition(*site, node);
        return false;
    case NODE_IF:
        if (!is_never_true(node->first->location.source->text + node->first->start))
            return true;
        read_at(*site, node->third);
        return false;
    case NODE_PARAMETER:
    case NODE_ANNOTATED:
        read_at(*site, node->kind == NODE_PARAMETER ? node->first : node->second);
        return false;
    case NODE_IMPORT:
        if (!t->piece && !t->lead.name)
            read_import(site, node);
        return false;
    case NODE_STRING:
        if (!t->piece && t->lead.name && holds_word(text + node->start, text + node->end, t->word))
            read_at(*site, formatted_parts(t->front, node));
        return false;
    case NODE_NAME:
    case NODE_ATTRIBUTE:
        if (!t->piece && t->lead.name && is_dotted_name(node) && mentions_lead(site, node))
            add_site(site);
        return !is_dotted_name(node);
    default:
        return true;
    }
}

/* ---- The search ---- */

static void read_file(Trace *t, File *file, const char *word)
{
    Nodes statements = statements_with(t->front, t->index, file, t->word = word);
    for (int i = 0; i < statements.count; i++)
        read_at((Site){.trace = t, .file = file}, statements.items[i]);
}

static void add_importers(Trace *t, File *file)
{
    Bindings bindings = bindings_of_module(t->index, file->stem);
    for (int i = 0; i < bindings.count; i++)
        if (bindings.items[i].is_indented)
            add_lead(t, (Lead){.file = bindings.items[i].file, .home = file});
        else
            add_file(t, bindings.items[i].file);
    for (int i = 0; strstr(file->path, "/__init__.") && i < t->index->files.count; i++)
        if (is_within(t->index->files.items[i]->stem, file->stem))
            add_file(t, t->index->files.items[i]);
}

/* With no name, the lead takes the one that each import binds. */
static void add_leads(Trace *t, Bindings bindings, Lead lead)
{
    for (int i = 0; i < bindings.count; i++)
        if (bindings.items[i].bound)
            add_lead(t, (Lead){bindings.items[i].file, lead.name ? lead.name : bindings.items[i].bound,
                               lead.member, lead.home, false});
}

static void read_piece(Trace *t, const Patch *patch)
{
    t->piece = patch->code;
    read_at((Site){.trace = t, .file = patch->file}, patch->statement);
    t->piece = NULL;
}

static void follow_name(Trace *t)
{
    Lead lead = t->lead;
    read_file(t, lead.file, lead.name);
    add_leads(t, bindings_of(t->front, t->index, lead.file->stem, "*"), lead);
    add_leads(t, bindings_of(t->front, t->index, lead.file->stem, lead.name),
              (Lead){.member = lead.member, .home = lead.home});
    if (lead.member)
        return;
    read_file(t, lead.file, "globals");
    const Patches *readers = map_get(&t->index->readers, lead.name, strlen(lead.name));
    for (int i = 0; readers && t->takes_classes && i < readers->count; i++)
        read_piece(t, &readers->items[i]);
    char *stem = arena_format(t->front->arena, "%s", lead.file->stem);
    for (; strlen(stem) > strlen(t->index->root); *strrchr(stem, '/') = '\0')
        add_leads(t, bindings_of_module(t->index, stem), (Lead){.member = lead.name, .home = lead.file});
}

/* False if it spreads too far. Whole files come first, since their own leads then need no parsing. */
static bool trace(Trace *t, const Patch *patch)
{
    read_piece(t, patch);
    for (int files = 0, leads = 0; files < t->files.count || leads < t->leads.count;) {
        if (files + leads > (t->takes_classes ? MOST_SPREAD : MOST_LEADS) || t->index->has_given_up)
            return false;
        if (files < t->files.count) {
            add_importers(t, t->files.items[files++]);
            continue;
        }
        t->lead = t->leads.items[leads++];
        if (!t->lead.file->patches && t->lead.name)
            follow_name(t);
        else if (!t->lead.file->patches)
            read_file(t, t->lead.file, t->lead.home->module);
    }
    return true;
}

/* Each name that a string holds alone, or after a dot or a colon. */
static void note_spelt_names(Front *f, const File *file)
{
    const char *text = file->statements.count ? file->statements.items[0].text : "";
    for (const char *end = text; *(end += strcspn(end, "'\"")); end++) {
        const char *start = end;
        while (start > text && is_in_name(start[-1]))
            start--;
        if (start > text && start < end && strchr("'\".:", start[-1]))
            *map_slot(f->arena, &f->stored_in_text, start, (size_t)(end - start)) = f;
    }
}

void callers_trace(Front *f, Index *index, Patches patches)
{
    for (int i = 0; i < patches.count; i++) {
        void **done = memo_slot(f, patches.items[i].code, index);
        Trace t = {.front = f, .index = index, .takes_classes = true};
        if (*done)
            continue;
        *done = index;
        if (trace(&t, &patches.items[i]))
            continue;
        index->has_spread = true;
        for (int k = 0; k < t.files.count; k++)
            t.files.items[k]->patches = t.files.items[k]->calls_patch = false;
        for (int k = 0; k < t.leads.count; k++)
            if (!t.leads.items[k].is_by_import && !*memo_slot(f, t.leads.items[k].file, index) &&
                t.leads.items[k].file->blocks)
                note_spelt_names(f, *memo_slot(f, t.leads.items[k].file, index) = t.leads.items[k].file);
        index->has_given_up |= !trace(&(Trace){.front = f, .index = index}, &patches.items[i]);
    }
}
