/* From YAML to entries. An entry's keys are options of the command line, so each becomes a clause. */
#include "base/file.h"
#include "manifest/manifest.h"
#include "syntax/syntax.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yaml.h>

#define VERSION_KEY "tritonc-kernels"
enum { FORMAT_VERSION = 1, MAX_VARIANTS = 1024 };

typedef struct Reader {
    Context *context;
    Arena *arena;
    Manifest *manifest;
    const Source *source;
    VEC(const char *) lines;
    yaml_parser_t parser;
    yaml_document_t document, next_document;
} Reader;

typedef struct Pair {
    const char *name;
    const yaml_node_t *key, *value;
} Pair;

typedef VEC(Pair) Pairs;
typedef VEC(const yaml_node_t *) YamlNodes;

/* ---- YAML's nodes ---- */

/* A mark counts characters, and a Location bytes. */
static const char *byte_at(const Reader *r, yaml_mark_t mark)
{
    const char *at = r->lines.items[mark.line < (size_t)r->lines.count ? (int)mark.line : r->lines.count - 1];
    for (size_t column = 0; column < mark.column && *at && *at != '\n'; column++)
        for (at++; (*at & 0xC0) == 0x80;)
            at++;
    return at;
}

static const Location *locate_marks(const Reader *r, yaml_mark_t start, yaml_mark_t end)
{
    int line = start.line < (size_t)r->lines.count ? (int)start.line : r->lines.count - 1;
    const char *first = byte_at(r, start);
    Location location = {r->source, line + 1, (int)(first - r->lines.items[line]) + 1,
                         end.line == start.line ? (int)(byte_at(r, end) - first) : 1, NULL};
    return arena_copy(r->arena, &location, sizeof location);
}

static const Location *locate(const Reader *r, const yaml_node_t *node)
{
    return locate_marks(r, node->start_mark, node->end_mark);
}

static _Noreturn void report_syntax(const Reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR) {
        while (mark.line + 1 < (size_t)r->lines.count &&
               r->lines.items[mark.line + 1] <= r->source->text + parser->problem_offset)
            mark.line++;
    }
    bool in_alias = parser->context && strstr(parser->context, "alias");
    mark = in_alias ? parser->context_mark : mark;
    char found = *byte_at(r, mark);
    const char *advice = found == '*'    ? "; put what starts with * in quotes, as in \"*fp32\""
                         : found == '\t' ? "; indent with spaces, not tabs"
                                         : "";
    report_at(r->context, SEVERITY_ERROR, locate_marks(r, mark, mark), "this is not YAML: %s%s",
              parser->problem ? parser->problem : "out of memory", advice);
    if (parser->context && parser->context_mark.line != mark.line)
        report_at(r->context, SEVERITY_NOTE, locate_marks(r, parser->context_mark, parser->context_mark),
                  "%s that starts here", parser->context);
    context_fail(r->context);
}

static void release(void *object)
{
    Reader *r = object;
    yaml_document_delete(&r->document);
    yaml_document_delete(&r->next_document);
    yaml_parser_delete(&r->parser);
}

static const yaml_node_t *parse(Reader *r)
{
    VEC_PUSH(r->arena, &r->lines, r->source->text);
    for (const char *end = r->source->text; (end = strchr(end, '\n'));)
        VEC_PUSH(r->arena, &r->lines, ++end);
    context_defer(r->context, release, r);
    if (!yaml_parser_initialize(&r->parser))
        error_at(r->context, NULL, "out of memory");
    yaml_parser_set_input_string(&r->parser, (const unsigned char *)r->source->text, r->source->length);
    if (!yaml_parser_load(&r->parser, &r->document) || !yaml_parser_load(&r->parser, &r->next_document))
        report_syntax(r);
    const yaml_node_t *second = yaml_document_get_root_node(&r->next_document);
    if (second && (second->type != YAML_SCALAR_NODE || second->data.scalar.length))
        error_at(r->context, locate(r, second), "a manifest is one YAML document, but a second starts here");
    return yaml_document_get_root_node(&r->document);
}

static bool is_empty(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && !node->data.scalar.length &&
           node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static const char *text_of(const Reader *r, const yaml_node_t *node, const char *what)
{
    if (node->type != YAML_SCALAR_NODE || is_empty(node))
        error_at(r->context, locate(r, node), "%s needs one value%s", what,
                 is_empty(node) ? "" : "; put it in quotes if it starts with a bracket");
    const char *text = (const char *)node->data.scalar.value;
    if (strlen(text) != node->data.scalar.length)
        error_at(r->context, locate(r, node), "a manifest's text cannot hold a zero byte");
    const char *end = text + strlen(text);
    while (end > text && end[-1] == '\n')
        end--;
    return arena_string(r->arena, text, (size_t)(end - text));
}

/* A value that is no list counts as a list of one. */
static YamlNodes items_of(Reader *r, const yaml_node_t *node)
{
    YamlNodes items = {0};
    if (node->type != YAML_SEQUENCE_NODE) {
        if (!is_empty(node))
            VEC_PUSH(r->arena, &items, node);
        return items;
    }
    for (const yaml_node_item_t *at = node->data.sequence.items.start; at < node->data.sequence.items.top;
         at++)
        VEC_PUSH(r->arena, &items, yaml_document_get_node(&r->document, *at));
    return items;
}

static const Pair *find_pair(Pairs pairs, const char *name)
{
    for (int i = 0; i < pairs.count; i++)
        if (strcmp(pairs.items[i].name, name) == 0)
            return &pairs.items[i];
    return NULL;
}

/* What a merge key, `<<`, brings comes first, unless the mapping has the same key. */
static Pairs merged_pairs(Reader *r, const yaml_node_t *node, const char *what, int *merges)
{
    enum { MAX_MERGES = 64 };
    Pairs own = {0}, all = {0};
    if (is_empty(node))
        return own;
    if (node->type != YAML_MAPPING_NODE)
        error_at(r->context, locate(r, node),
                 "%s is a mapping: write each NAME: VALUE, with a space after the colon", what);
    Map seen = {0};
    for (const yaml_node_pair_t *at = node->data.mapping.pairs.start; at < node->data.mapping.pairs.top;
         at++) {
        const yaml_node_t *key = yaml_document_get_node(&r->document, at->key);
        Pair pair = {text_of(r, key, "a key"), key, yaml_document_get_node(&r->document, at->value)};
        void **slot = map_slot(r->arena, &seen, pair.name, strlen(pair.name));
        if (*slot)
            error_at(r->context, locate(r, key), "'%s' is given twice", pair.name);
        *slot = r;
        VEC_PUSH(r->arena, &own, pair);
    }
    const Pair *merge = find_pair(own, "<<");
    YamlNodes others = merge ? items_of(r, merge->value) : (YamlNodes){0};
    for (int i = 0; i < others.count; i++) {
        if (++*merges > MAX_MERGES)
            error_at(r->context, locate(r, merge->key), "a mapping may merge at most %d others", MAX_MERGES);
        Pairs more = merged_pairs(r, others.items[i], "what << merges", merges);
        for (int k = 0; k < more.count; k++)
            if (!find_pair(own, more.items[k].name) && !find_pair(all, more.items[k].name))
                VEC_PUSH(r->arena, &all, more.items[k]);
    }
    for (int i = 0; i < own.count; i++)
        if (&own.items[i] != merge)
            VEC_PUSH(r->arena, &all, own.items[i]);
    return all;
}

static Pairs pairs_of(Reader *r, const yaml_node_t *node, const char *what)
{
    return merged_pairs(r, node, what, &(int){0});
}

static bool is_among(const Reader *r, const char *words, const char *word)
{
    return !strchr(word, ' ') && strstr(words, arena_format(r->arena, " %s ", word));
}

/* A word in quotes is a string. Anything else is Python, but for YAML's own spellings of three values. */
static const char *expression_of(const Reader *r, const yaml_node_t *node, const char *what)
{
    const char *text = text_of(r, node, what);
    if (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        return is_among(r, " true TRUE ", text)          ? "True"
               : is_among(r, " false FALSE ", text)      ? "False"
               : is_among(r, " null Null NULL ~ ", text) ? "None"
                                                         : text;
    bool is_word = !*text || (bundle_is_identifier(text) && !is_among(r, " True False None ", text));
    return is_word ? arena_format(r->arena, "'%s'", text) : text;
}

/* ---- Files ---- */

static const char *beside(const Reader *r, const char *file, const char *name)
{
    return *name == '/' ? name : arena_format(r->arena, "%.*s%s", (int)(path_name(file) - file), file, name);
}

/* Beside the manifest, in the folders of -I, or among the ops that came with this program. */
static const char *find_file(const Reader *r, const yaml_node_t *node, const char *what)
{
    const char *name = text_of(r, node, what);
    Strings places = {0}, included = r->manifest->owner->options.include_folders;
    VEC_PUSH(r->arena, &places, beside(r, r->source->path, name));
    for (int i = 0; *name != '/' && i < included.count; i++)
        VEC_PUSH(r->arena, &places, arena_format(r->arena, "%s/%s", included.items[i], name));
    char *program = arena_alloc(r->arena, PATH_MAX);
    if (strncmp(name, "ops/", 4) == 0 && readlink("/proc/self/exe", program, PATH_MAX - 1) > 0) {
        *strrchr(program, '/') = '\0';
        VEC_PUSH(r->arena, &places, beside(r, program, arena_format(r->arena, "share/tritonc/%s", name)));
        VEC_PUSH(r->arena, &places, beside(r, program, name));
    }
    /* In the wheel the program is Python, and the ops lie beside the module that has this code. */
    Dl_info module;
    if (strncmp(name, "ops/", 4) == 0 && dladdr(compile_options, &module) && module.dli_fname)
        VEC_PUSH(r->arena, &places,
                 beside(r, module.dli_fname, arena_format(r->arena, "kernels/%s", name + 4)));
    struct stat status;
    for (int i = 0; i < places.count; i++)
        if (stat(places.items[i], &status) == 0 && !S_ISDIR(status.st_mode))
            return places.items[i];
    error_at(r->context, locate(r, node), "there is no file '%s' beside the manifest, or in a folder of -I%s",
             name, strchr(name, '\\') ? "; write a path with /" : "");
}

/* ---- Clauses ---- */

/* The option behind a key. Those that choose kernels, targets or programs are the command's. */
static const Option *option_for(const Reader *r, const char *key)
{
    if (is_among(r, " kernel-name type define target out-name variants cpu ptxas dump ", key))
        return NULL;
    return option_find(compile_options, strcmp(key, "types") == 0       ? "type"
                                        : strcmp(key, "constants") == 0 ? "define"
                                                                        : key);
}

static void add_clause(const Reader *r, Clauses *clauses, Clause clause)
{
    const char *problem =
        clause.option->kind == OPTION_SWITCH
            ? NULL
            : option_store(r->arena, clause.option, &(Options){0}, &(Settings){0}, clause.value);
    if (problem)
        error_at(r->context, clause.location, "%s", problem + strlen("--"));
    VEC_PUSH(r->arena, clauses, arena_copy(r->arena, &clause, sizeof clause));
}

static const char *joined_items(Reader *r, const Pair *pair)
{
    YamlNodes items = items_of(r, pair->value);
    Text text = {.arena = r->arena};
    for (int i = 0; i < items.count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", text_of(r, items.items[i], pair->name));
    return items.count ? text.data : text_of(r, pair->value, pair->name);
}

static void read_option(Reader *r, const Pair *pair, Clause clause, Clauses *clauses)
{
    const Option *option = clause.option;
    if (option->kind == OPTION_SETTINGS || option->kind == OPTION_PAIRS) {
        Pairs items = pairs_of(r, pair->value, pair->name);
        for (const Pair *item = items.items; item != VEC_END(items); item++) {
            if (strchr(item->name, '='))
                error_at(r->context, locate(r, item->key), "a manifest has NAME: VALUE, not NAME=VALUE");
            const char *value =
                (strcmp(pair->name, "constants") == 0 ? expression_of : text_of)(r, item->value, item->name);
            clause.value = arena_format(r->arena, "%s=%s", item->name, value);
            clause.location = locate_marks(r, item->key->start_mark, item->value->end_mark);
            add_clause(r, clauses, clause);
        }
        return;
    }
    if (option->kind == OPTION_TEXTS) {
        YamlNodes items = items_of(r, pair->value);
        for (int i = 0; i < items.count; i++) {
            clause.value = beside(r, r->source->path, text_of(r, items.items[i], pair->name));
            add_clause(r, clauses, clause);
        }
        return;
    }
    if (option->kind == OPTION_SWITCH) {
        const char *value = expression_of(r, pair->value, pair->name);
        if (!is_among(r, " True False ", value))
            error_at(r->context, clause.location, "%s is true or false", pair->name);
        clause.value = strcmp(value, "True") == 0 ? "" : NULL;
    } else {
        clause.value =
            strcmp(pair->name, "tuned") == 0 ? find_file(r, pair->value, pair->name) : joined_items(r, pair);
    }
    add_clause(r, clauses, clause);
}

/* `others` are the keys that the caller reads. The sections for one kind of device come last, and so win. */
static void read_clauses(Reader *r, Pairs pairs, const char *others, Devices devices, Clauses *clauses)
{
    for (const Pair *pair = pairs.items; pair != VEC_END(pairs); pair++) {
        if (is_among(r, others, pair->name) || (!devices && is_among(r, " cpu gpu ", pair->name)))
            continue;
        const Option *option = option_for(r, pair->name);
        if (!option)
            error_at(r->context, locate(r, pair->key),
                     "'%s' is no key here; there are%s%stypes constants grid tuned num-warps num-stages, and "
                     "other "
                     "options by their long names",
                     pair->name, others, devices ? "" : "cpu gpu ");
        read_option(r, pair,
                    (Clause){.option = option, .location = locate(r, pair->value), .devices = devices},
                    clauses);
    }
    for (int is_gpu = 0; !devices && is_gpu < 2; is_gpu++) {
        const Pair *section = find_pair(pairs, is_gpu ? "gpu" : "cpu");
        if (section)
            read_clauses(r, pairs_of(r, section->value, section->name), " ",
                         is_gpu ? FOR_GPU_ONLY : FOR_CPU_ONLY, clauses);
    }
}

/* ---- Variants ---- */

static Picks read_picks(Reader *r, const Pair *pair)
{
    bool has_keys = pair->value->type == YAML_MAPPING_NODE;
    Pairs keyed = has_keys ? pairs_of(r, pair->value, pair->name) : (Pairs){0};
    YamlNodes listed = has_keys ? (YamlNodes){0} : items_of(r, pair->value);
    Picks picks = {0};
    for (int i = 0; i < keyed.count + listed.count; i++) {
        const yaml_node_t *node = has_keys ? keyed.items[i].key : listed.items[i];
        Pick *pick = NEW(r->arena, Pick);
        *pick = (Pick){pair->name, expression_of(r, node, pair->name), locate(r, node), has_keys, {0}};
        if (has_keys)
            read_clauses(r, pairs_of(r, keyed.items[i].value, "what a variant adds"), " ", FOR_ANY_DEVICE,
                         &pick->clauses);
        VEC_PUSH(r->arena, &picks, pick);
    }
    if (!picks.count || !bundle_is_identifier(pair->name))
        error_at(r->context, locate(r, pair->key),
                 picks.count ? "'%s' cannot name a parameter of the C function" : "%s has no values",
                 pair->name);
    return picks;
}

/* Adds every combination of a mapping's values; the last name changes fastest. */
static void add_combinations(Reader *r, const yaml_node_t *node, ManifestEntry *entry)
{
    Pairs names = pairs_of(r, node, "variants");
    Picks *values = NEW_ARRAY(r->arena, Picks, names.count);
    int64_t count = 1;
    for (int i = 0; i < names.count; i++) {
        values[i] = read_picks(r, &names.items[i]);
        count *= values[i].count;
        if (entry->variants.count + count > MAX_VARIANTS)
            error_at(r->context, locate(r, names.items[i].key), "an entry may have at most %d variants",
                     MAX_VARIANTS);
    }
    Picks first = entry->variants.count ? entry->variants.items[0] : (Picks){0};
    bool agrees = !entry->variants.count || first.count == names.count;
    for (int i = 0; i < first.count; i++)
        agrees &= find_pair(names, first.items[i]->name) != NULL;
    if (!agrees)
        error_at(r->context, locate(r, node), "each item of variants needs the same names as the first");
    for (int64_t number = 0; number < count; number++) {
        Picks picks = {0};
        for (int64_t i = 0, stride = count; i < names.count; i++) {
            stride /= values[i].count;
            VEC_PUSH(r->arena, &picks, values[i].items[number / stride % values[i].count]);
        }
        VEC_PUSH(r->arena, &entry->variants, picks);
    }
}

/* ---- Entries ---- */

static void read_recording(Reader *r, Pairs pairs, ManifestEntry *entry)
{
    const Pair *answers = find_pair(pairs, "answers"), *chosen = find_pair(pairs, "chosen-for");
    Pairs asked = answers ? pairs_of(r, answers->value, "answers") : (Pairs){0};
    for (const Pair *pair = asked.items; pair != VEC_END(asked); pair++)
        VEC_PUSH(r->arena, &entry->answers, ((Setting){pair->name, text_of(r, pair->value, "an answer")}));
    YamlNodes keys = chosen ? items_of(r, chosen->value) : (YamlNodes){0};
    for (int i = 0; i < keys.count; i++)
        VEC_PUSH(r->arena, &entry->chosen, text_of(r, keys.items[i], "chosen-for"));
}

static void read_entry(Reader *r, const yaml_node_t *node, Clauses defaults)
{
    Pairs pairs = pairs_of(r, node, "an entry of kernels");
    ManifestEntry entry = {.location = locate(r, pairs.count ? pairs.items[0].key : node)};
    for (int i = 0; i < defaults.count; i++)
        VEC_PUSH(r->arena, &entry.clauses, defaults.items[i]);
    read_clauses(r, pairs, " file kernel name variants answers chosen-for ", FOR_ANY_DEVICE, &entry.clauses);
    const Pair *file = find_pair(pairs, "file"), *kernel = find_pair(pairs, "kernel"),
               *name = find_pair(pairs, "name"), *variants = find_pair(pairs, "variants");
    read_recording(r, pairs, &entry);
    entry.kernel = kernel ? text_of(r, kernel->value, "kernel") : NULL;
    if (entry.answers.count ? file || !kernel || !bundle_is_identifier(entry.kernel) : !file)
        error_at(r->context, entry.location,
                 entry.answers.count ? "an entry with answers needs the name of its kernel, and has no file"
                                     : "this entry needs a file");
    entry.path = file ? find_file(r, file->value, "file") : NULL;
    entry.kernel_location = locate(r, (kernel ? kernel : file)->value);
    entry.name = name ? text_of(r, name->value, "name") : entry.kernel;
    entry.location = locate(r, (name ? name : kernel ? kernel : file)->value);
    YamlNodes groups = variants ? items_of(r, variants->value) : (YamlNodes){0};
    for (int i = 0; i < groups.count; i++)
        add_combinations(r, groups.items[i], &entry);
    if (!entry.variants.count)
        VEC_PUSH(r->arena, &entry.variants, (Picks){0});
    VEC_PUSH(r->arena, &r->manifest->entries, entry);
}

bool manifest_is_named(const char *path)
{
    return strcmp(path_extension(path), "kernels") == 0;
}

Manifest *manifest_read(TritoncJob *owner, const Text *text)
{
    Context *context = &owner->context;
    Reader *r = NEW(&context->arena, Reader);
    *r = (Reader){.context = context, .arena = &context->arena, .manifest = NEW(&context->arena, Manifest)};
    r->manifest->owner = owner;
    r->source = text ? source_from_bytes(context, owner->path, text_string(text), text->length)
                     : source_read(context, owner->path, NULL);
    VEC_PUSH(r->arena, &owner->other_inputs, owner->path);
    const yaml_node_t *root = parse(r);
    const Location *start = locate_marks(r, (yaml_mark_t){0}, (yaml_mark_t){0});
    Pairs top = root && root->type == YAML_MAPPING_NODE ? pairs_of(r, root, "a manifest") : (Pairs){0};
    const Pair *version = find_pair(top, VERSION_KEY), *defaults = find_pair(top, "defaults"),
               *kernels = find_pair(top, "kernels");
    int64_t number;
    if (!version)
        error_at(context, start, "a manifest starts with the line '" VERSION_KEY ": %d'", FORMAT_VERSION);
    if (!integer_parse(text_of(r, version->value, VERSION_KEY), &number) || number != FORMAT_VERSION)
        error_at(context, locate(r, version->value), "this tritonc reads manifests of version %d",
                 FORMAT_VERSION);
    for (const Pair *pair = top.items; pair != VEC_END(top); pair++)
        if (pair != version && pair != defaults && pair != kernels)
            error_at(context, locate(r, pair->key),
                     "'%s' is no key here; there are " VERSION_KEY ", defaults and kernels", pair->name);
    Clauses shared = {0};
    if (defaults)
        read_clauses(r, pairs_of(r, defaults->value, "defaults"), " ", FOR_ANY_DEVICE, &shared);
    YamlNodes entries = kernels ? items_of(r, kernels->value) : (YamlNodes){0};
    if (!entries.count || kernels->value->type != YAML_SEQUENCE_NODE)
        error_at(context, kernels ? locate(r, kernels->key) : start,
                 "a manifest needs a list under 'kernels:', whose entries each start with '- '");
    for (int i = 0; i < entries.count; i++)
        read_entry(r, entries.items[i], shared);
    return r->manifest;
}
