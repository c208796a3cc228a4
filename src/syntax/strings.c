/* String literals: where one ends, its escapes, and the fields of an f-string. */
#include "syntax/tokens.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FIELD_DEPTH = 32 };

typedef struct Literal {
    const char *text; /* the whole source */
    int body;         /* the offset after the opening quotes */
    int quotes;       /* 1 or 3 */
    char quote;
    bool raw, formatted;
    int depth; /* of the fields around it */
} Literal;

static Literal literal_at(const char *text, int at, int depth)
{
    Literal literal = {.text = text, .depth = depth};
    for (; text[at] != '"' && text[at] != '\''; at++) {
        literal.raw |= tolower(text[at]) == 'r';
        literal.formatted |= tolower(text[at]) == 'f';
    }
    literal.quote = text[at];
    literal.quotes = text[at + 1] == text[at] && text[at + 2] == text[at] ? 3 : 1;
    literal.body = at + literal.quotes;
    return literal;
}

static bool closes(const Literal *literal, int at)
{
    const char *c = literal->text + at;
    return *c == literal->quote && (literal->quotes == 1 || (c[1] == *c && c[2] == *c));
}

static int literal_end(const Literal *literal);

/* The offset of the '}', '!' or ':' that ends a field's expression, or -1. */
static int expression_end(const Literal *literal, int at, int depth)
{
    const char *text = literal->text;
    for (int brackets = 0, start = at; at >= 0 && text[at] && depth < MAX_FIELD_DEPTH;) {
        char c = text[at];
        if (!brackets && (c == '}' || c == ':' || (c == '!' && text[at + 1] != '=')))
            return at;
        if (c == '"' || c == '\'') {
            int prefix = at;
            while (prefix > start && isalpha((unsigned char)text[prefix - 1]))
                prefix--;
            bool is_prefix = (int)strspn(text + prefix, "rRbBfFuU") == at - prefix;
            Literal inner = literal_at(text, is_prefix ? prefix : at, depth + 1);
            at = literal_end(&inner);
        } else {
            brackets += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
            at += c == '#' ? (int)strcspn(text + at, "\n") : 1;
        }
    }
    return -1;
}

/* From just after a field's '{' to just after its '}', or -1. */
static int field_end(const Literal *literal, int at, int depth)
{
    at = expression_end(literal, at, depth);
    while (at >= 0 && literal->text[at] != '}') {
        if (!literal->text[at] || closes(literal, at))
            return -1;
        at = literal->text[at] == '{' ? field_end(literal, at + 1, depth + 1) : at + 1;
    }
    return at < 0 ? -1 : at + 1;
}

static int literal_end(const Literal *literal)
{
    const char *text = literal->text;
    for (int at = literal->body; at >= 0 && text[at] && (text[at] != '\n' || literal->quotes == 3);) {
        if (closes(literal, at))
            return at + literal->quotes;
        if (literal->formatted && text[at] == '{')
            at = text[at + 1] == '{' ? at + 2 : field_end(literal, at + 1, literal->depth);
        else
            at += text[at] == '\\' && text[at + 1] && text[at + 1] != '{' ? 2 : 1;
    }
    return -1;
}

int string_literal_end(const char *text, int start)
{
    Literal literal = literal_at(text, start, 0);
    return literal_end(&literal);
}

/* ---- Decoding ---- */

typedef struct Decoder {
    Context *context;
    const Node *string;
    Literal literal;
} Decoder;

static void append_character(const Decoder *d, Text *out, unsigned long code)
{
    if (code == 0 || code > 0x10FFFF)
        error_at(d->context, &d->string->location, "this string has an escape for no usable character");
    int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    unsigned char bytes[4] = {(unsigned char)((tail ? 0xFF80 >> tail : 0) | code >> 6 * tail)};
    for (int i = 1; i <= tail; i++)
        bytes[i] = 0x80 | (code >> 6 * (tail - i) & 0x3F);
    text_append(out, bytes, 1 + tail);
}

/* `at` is just after the backslash. Returns how many characters the escape takes from there. */
static int decode_escape(const Decoder *d, Text *out, const char *at)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char *letter = strchr(letters, *at);
    int hex = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0, octal = (int)strspn(at, "01234567");
    if (letter)
        text_append(out, meanings + (letter - letters), 1);
    if (letter || *at == '\n')
        return 1;
    if (*at == 'N')
        error_at(d->context, &d->string->location, "'\\N' is not supported; write the character itself");
    if (!hex && !octal) {
        text_append(out, "\\", 1);
        return 0;
    }
    if ((int)strspn(at + 1, "0123456789abcdefABCDEF") < hex)
        error_at(d->context, &d->string->location, "'\\%c' needs %d hexadecimal digits", *at, hex);
    char digits[9] = {0};
    int count = hex ? hex : octal < 3 ? octal : 3;
    memcpy(digits, at + (hex != 0), count);
    append_character(d, out, strtoul(digits, NULL, hex ? 16 : 8));
    return count + (hex != 0);
}

static Node *new_part(const Decoder *d, Node *parts, NodeKind kind, const char *text)
{
    Node *part = arena_copy(&d->context->arena, d->string, sizeof(Node));
    part->kind = kind;
    part->text = text;
    if (parts)
        VEC_PUSH(&d->context->arena, &parts->items, part);
    return part;
}

static Node *decode(const Decoder *d, int at, int end);

static int decode_field(const Decoder *d, Node *parts, int start)
{
    const char *text = d->literal.text;
    Arena *arena = &d->context->arena;
    int end = field_end(&d->literal, start, 0), at = expression_end(&d->literal, start, 0), last = at;
    if (end < 0)
        error_at(d->context, &d->string->location, "this string has a '{' that is never closed");
    while (last > start && text[last - 1] == ' ')
        last--;
    bool echoes = text[last - 1] == '=';
    if (echoes)
        new_part(d, parts, NODE_TEXT, arena_string(arena, text + start, at - start));
    Node *field = new_part(d, parts, NODE_FIELD, echoes && text[at] == '}' ? "r" : "");
    field->first = parse_field(d->context, d->string, start, last - echoes);
    if (text[at] == '!') {
        field->text = arena_string(arena, text + at + 1, 1);
        at += (int)strcspn(text + at, ":}");
    }
    if (text[at] == ':')
        field->second = decode(d, at + 1, end - 1);
    return end;
}

static Node *decode(const Decoder *d, int at, int end)
{
    const char *text = d->literal.text;
    Node *parts = new_part(d, NULL, NODE_STRINGS, NULL);
    Text plain = {.arena = &d->context->arena};
    while (at < end) {
        bool brace = d->literal.formatted && (text[at] == '{' || text[at] == '}');
        if (brace && text[at] == '{' && text[at + 1] != '{') {
            new_part(d, parts, NODE_TEXT, text_string(&plain));
            plain = (Text){.arena = plain.arena};
            at = decode_field(d, parts, at + 1);
        } else if (text[at] == '\\' && !d->literal.raw) {
            at += 1 + decode_escape(d, &plain, text + at + 1);
        } else {
            text_append(&plain, text + at, 1);
            at += 1 + (brace && text[at + 1] == text[at]);
        }
    }
    new_part(d, parts, NODE_TEXT, text_string(&plain));
    return parts;
}

Node *syntax_string_parts(Context *context, const Node *string)
{
    Decoder d = {context, string, literal_at(string->location.source->text, string->start, 0)};
    if (strcspn(d.literal.text + string->start, "bB") < (size_t)(d.literal.body - string->start))
        error_at(context, &string->location, "bytes are not supported");
    return decode(&d, d.literal.body, string->end - d.literal.quotes);
}
