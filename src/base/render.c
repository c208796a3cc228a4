/* Places in the prelude are never shown: the user's call stands for them. Columns count characters. */
#include "base/render.h"

#include "base/bits.h"

#include <string.h>

enum { MOST_CALLERS_SHOWN = 10, WIDEST_EXCERPT = 160 };

static const struct {
    const char *name, *colour;
} severities[] = {
    [SEVERITY_ERROR] = {"error", "\033[1;31m"},
    [SEVERITY_WARNING] = {"warning", "\033[1;35m"},
    [SEVERITY_NOTE] = {"note", "\033[1;36m"},
    [SEVERITY_REMARK] = {"remark", "\033[1;34m"},
};

/* A line of source, and the part of it that a location underlines. */
typedef struct Excerpt {
    const char *start, *mark, *mark_end, *end;
} Excerpt;

static Excerpt excerpt_of(const Location *location)
{
    const char *start = location->source->text;
    for (int line = 1; line < location->line && strchr(start, '\n'); line++)
        start = strchr(start, '\n') + 1;
    int length = (int)strcspn(start, "\n"), mark = min_int(max_int(location->column - 1, 0), length);
    return (Excerpt){start, start + mark, start + mark + min_int(location->length, length - mark),
                     start + length};
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static int count_characters(const char *from, const char *to)
{
    int count = 0;
    for (; from < to; from++)
        count += !continues_character(*from);
    return count;
}

/* East Asian characters and emoji take two cells of a terminal. */
static bool is_wide(const char *at)
{
    unsigned char lead = (unsigned char)*at;
    return (lead >= 0xE3 && lead <= 0xED) || lead == 0xF0 || (lead == 0xEF && (unsigned char)at[1] == 0xBC);
}

static void narrow_excerpt(Excerpt *excerpt)
{
    if (excerpt->mark - excerpt->start > WIDEST_EXCERPT)
        excerpt->start = excerpt->mark - WIDEST_EXCERPT / 2;
    if (excerpt->end - excerpt->mark > WIDEST_EXCERPT)
        excerpt->end = excerpt->mark + WIDEST_EXCERPT;
    while (excerpt->start < excerpt->mark && continues_character(*excerpt->start))
        excerpt->start++;
    while (continues_character(*excerpt->end))
        excerpt->end++;
    if (excerpt->mark_end > excerpt->end)
        excerpt->mark_end = excerpt->end;
}

static void render_excerpt(Text *out, Excerpt excerpt, bool colour)
{
    narrow_excerpt(&excerpt);
    for (const char *at = excerpt.start; at < excerpt.end; at++) {
        bool control = ((unsigned char)*at < ' ' && *at != '\t') || *at == 0x7F;
        text_append(out, control ? "?" : at, 1);
    }
    text_printf(out, "\n");
    for (const char *at = excerpt.start; at < excerpt.mark; at++)
        if (!continues_character(*at))
            text_printf(out, "%s", *at == '\t' ? "\t" : is_wide(at) ? "  " : " ");
    text_printf(out, "%s^", colour ? "\033[1;32m" : "");
    for (int i = count_characters(excerpt.mark, excerpt.mark_end); i > 1; i--)
        text_printf(out, "~");
    text_printf(out, "%s\n", colour ? "\033[0m" : "");
}

static void render_one(Text *out, Severity severity, const Location *location, const char *message,
                       bool colour)
{
    const char *bold = colour ? "\033[1m" : "", *plain = colour ? "\033[0m" : "";
    Excerpt excerpt = {0};
    if (location) {
        excerpt = excerpt_of(location);
        text_printf(out, "%s%s:%d:%d: ", bold, location->source->path, location->line,
                    count_characters(excerpt.start, excerpt.mark) + 1);
    } else {
        text_printf(out, "%stritonc: ", bold);
    }
    text_printf(out, "%s%s:%s %s%s%s\n", colour ? severities[severity].colour : "", severities[severity].name,
                plain, severity == SEVERITY_NOTE ? "" : bold, message, plain);
    if (location)
        render_excerpt(out, excerpt, colour);
}

static const Location *caller_of(const Location *location)
{
    return location ? location_in_user_code(location->caller) : NULL;
}

void render_diagnostics(const Context *context, int first, bool colour, Text *out)
{
    for (int i = first; i < context->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &context->diagnostics.items[i];
        const Location *location = location_in_user_code(diagnostic->location);
        const char *message = diagnostic->id
                                  ? arena_format(out->arena, "%s [%s]", diagnostic->message, diagnostic->id)
                                  : diagnostic->message;
        render_one(out, diagnostic->severity, location, message, colour);
        if (diagnostic->severity > SEVERITY_WARNING)
            continue;
        int shown = 0;
        for (const Location *call = caller_of(location); call; call = caller_of(call))
            if (shown++ < MOST_CALLERS_SHOWN || !caller_of(call))
                render_one(out, SEVERITY_NOTE, call, "called from here", colour);
    }
}

void render_json_string(Text *out, const char *string)
{
    text_append(out, "\"", 1);
    for (; *string; string++) {
        if (*string == '"' || *string == '\\')
            text_printf(out, "\\%c", *string);
        else if ((unsigned char)*string < ' ')
            text_printf(out, "\\u%04x", *string);
        else
            text_append(out, string, 1);
    }
    text_append(out, "\"", 1);
}

/* Leaves the object open. */
static void start_object(Text *out, Severity severity, const Location *location, const char *message)
{
    text_printf(out, "{\"severity\": \"%s\", \"message\": ", severities[severity].name);
    render_json_string(out, message);
    if (!location)
        return;
    Excerpt excerpt = excerpt_of(location);
    text_printf(out, ", \"file\": ");
    render_json_string(out, location->source->path);
    text_printf(out, ", \"line\": %d, \"column\": %d, \"end_column\": %d", location->line,
                count_characters(excerpt.start, excerpt.mark) + 1,
                count_characters(excerpt.start, excerpt.mark_end) + 1);
}

static void add_note(Text *out, int *count, const Location *location, const char *message)
{
    text_printf(out, "%s", (*count)++ ? ", " : "");
    start_object(out, SEVERITY_NOTE, location_in_user_code(location), message);
    text_printf(out, "}");
}

void render_diagnostics_json(const Context *context, int first, Text *out)
{
    const Diagnostic *all = context->diagnostics.items;
    for (int i = first; i < context->diagnostics.count;) {
        const Location *location = location_in_user_code(all[i].location);
        start_object(out, all[i].severity, location, all[i].message);
        if (all[i].id)
            text_printf(out, ", \"id\": \"%s\"", all[i].id);
        text_printf(out, ", \"notes\": [");
        int notes = 0;
        for (const Location *call = caller_of(location); call; call = caller_of(call))
            add_note(out, &notes, call, "called from here");
        for (i++; i < context->diagnostics.count && all[i].severity == SEVERITY_NOTE; i++)
            add_note(out, &notes, all[i].location, all[i].message);
        text_printf(out, "]}\n");
    }
}
