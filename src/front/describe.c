/* Objects as text: Python's repr, str and format, and the phrases that messages use. */
#include "front/live.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

int character_bytes(const char *text)
{
    int bytes = 1;
    while (bytes < 4 && (text[bytes] & 0xC0) == 0x80)
        bytes++;
    return bytes;
}

int character_count(const char *text)
{
    int count = 0;
    for (; *text; text += character_bytes(text))
        count++;
    return count;
}

/* The fewest digits that read back as the same value. */
static const char *float_repr(Front *f, double value)
{
    if (!isfinite(value))
        return isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
    int digits = 0;
    while (digits < 16 && strtod(arena_format(f->arena, "%.*e", digits, value), NULL) != value)
        digits++;
    spend(f, 8 * digits);
    const char *scientific = arena_format(f->arena, "%.*e", digits, value);
    int exponent = (int)strtol(strchr(scientific, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return scientific;
    return arena_format(f->arena, "%.*f", digits > exponent ? digits - exponent : 1, value);
}

static void append_quoted(Text *out, const char *string)
{
    char quote = strchr(string, '\'') && !strchr(string, '"') ? '"' : '\'';
    text_append(out, &quote, 1);
    for (; *string; string++) {
        if (*string == quote || strchr("\\\n\t\r", *string))
            text_printf(out, "\\%c",
                        *string == '\n'   ? 'n'
                        : *string == '\t' ? 't'
                        : *string == '\r' ? 'r'
                                          : *string);
        else if (iscntrl((unsigned char)*string))
            text_printf(out, "\\x%02x", *string);
        else
            text_append(out, string, 1);
    }
    text_append(out, &quote, 1);
}

/* With `exact`, it is Python's own text or an error; without, it serves messages and definitions. */
static void append_repr(Front *f, Text *out, const Object *object, bool exact);

static void append_items(Front *f, Text *out, const Object *object, const char *brackets, bool exact)
{
    descend(f);
    text_append(out, brackets, 1);
    for (int i = 0; i < object->items.count; i++) {
        text_printf(out, "%s", i ? ", " : "");
        if (object->kind == OBJECT_DICT) {
            append_repr(f, out, object->keys.items[i], exact);
            text_printf(out, ": ");
        }
        append_repr(f, out, object->items.items[i], exact);
    }
    text_printf(out, "%s%c", object->kind == OBJECT_TUPLE && object->items.count == 1 ? "," : "",
                brackets[1]);
    ascend(f);
}

static const char *dtype_repr(Front *f, Dtype dtype)
{
    if (dtype.of_torch)
        return dtype_str(f, dtype);
    if (!dtype.type)
        return arena_format(f->arena, "tl.%s", dtype.name);
    if (dtype.type->shape.rank)
        return dtype_str(f, dtype);
    if (dtype.type->scalar == SCALAR_PTR)
        return arena_format(f->arena, "tl.pointer_type(tl.%s)", dtype_public_name(dtype.type->pointee));
    return arena_format(f->arena, "tl.%s", dtype_public_name(dtype.type->scalar));
}

static const char *simple_repr(Front *f, const Object *object)
{
    switch (object->kind) {
    case OBJECT_NONE:
        return "None";
    case OBJECT_ELLIPSIS:
        return "...";
    case OBJECT_BOOL:
        return object->integer ? "True" : "False";
    case OBJECT_INT:
        spend(f, object->wide ? 1000 : 0);
        return object->wide ? wide_to_string(f->arena, object->wide)
                            : arena_format(f->arena, "%" PRId64, object->integer);
    case OBJECT_FLOAT:
        return float_repr(f, object->real);
    case OBJECT_TENSOR:
        return type_name(f->context, object->value->type);
    case OBJECT_DTYPE:
        return dtype_repr(f, object->dtype);
    case OBJECT_FUNCTION:
        return object->function->node->text;
    case OBJECT_BUILTIN:
        return object->builtin->name;
    case OBJECT_MODULE:
    case OBJECT_CLASS:
        return object->scope->name;
    default:
        return arena_format(f->arena, "<%s>", object_describe(f, object));
    }
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

/* What a method such as __repr__ gives, or NULL. */
static const char *special_text(Front *f, const Object *object, const char *name, const Object *argument)
{
    const Object *text = call_special(f, object, name, argument);
    if (text && text->kind != OBJECT_STRING)
        fail(f, "'%s' must give a string, but gives %s", name, object_describe(f, text));
    return text ? text->string : NULL;
}

static bool has_exact_repr(const Object *object)
{
    if (object->boxed || object->unknown || class_of(object))
        return false;
    if (object->kind == OBJECT_STRING)
        return is_ascii(object->string);
    if (object->kind == OBJECT_DTYPE)
        return object->dtype.of_torch;
    return object->kind == OBJECT_NONE || is_number(object) || is_sequence(object) ||
           object->kind == OBJECT_DICT;
}

/* As the source names a member of an Enum; NULL for anything else. */
static const char *member_name(Front *f, const Object *object)
{
    const Object *name =
        object->identity && object->identity->frozen ? object_field(object->identity, "_name_") : NULL;
    return name && name->kind == OBJECT_STRING
               ? arena_format(f->arena, "%s.%s", class_of(object)->scope->name, name->string)
               : NULL;
}

static void append_repr(Front *f, Text *out, const Object *object, bool exact)
{
    size_t before = out->length;
    require_known(f, (Object *)object);
    const char *own = exact ? special_text(f, object, "__repr__", NULL) : member_name(f, object);
    if (exact && (object->boxed || (!own && !has_exact_repr(object))))
        fail(f, "the text that Python gives for %s is not known",
             object->boxed ? "a tl.constexpr" : object_describe(f, object));
    if (own)
        text_printf(out, "%s", own);
    else if (object->kind == OBJECT_STRING)
        append_quoted(out, object->string);
    else if (is_sequence(object))
        append_items(f, out, object, object->kind == OBJECT_TUPLE ? "()" : "[]", exact);
    else if (object->kind == OBJECT_SET || object->kind == OBJECT_DICT)
        append_items(f, out, object, "{}", exact);
    else
        text_printf(out, "%s", simple_repr(f, object));
    spend(f, 4 + (int64_t)(out->length - before) / 8);
}

const char *object_repr(Front *f, const Object *object)
{
    Text text = {.arena = f->arena};
    append_repr(f, &text, object, false);
    return text_string(&text);
}

const char *object_str(Front *f, const Object *object)
{
    if (object->kind == OBJECT_DTYPE)
        return dtype_str(f, object->dtype);
    return object->kind == OBJECT_STRING ? object->string : object_repr(f, object);
}

const char *object_text(Front *f, Object *object, bool is_repr)
{
    if (!follows_python(f) && !class_of(object))
        return is_repr ? object_repr(f, object) : object_str(f, object);
    bool is_plain = !is_repr && (!object->boxed || f->building);
    const char *own = is_plain ? special_text(f, require_certain(f, object), "__str__", NULL) : NULL;
    if (own || (is_plain && (object->kind == OBJECT_STRING || object->kind == OBJECT_DTYPE)))
        return own ? own : object_str(f, object);
    Text text = {.arena = f->arena};
    append_repr(f, &text, object, follows_python(f));
    return text_string(&text);
}

/* NULL for a format that is not supported. */
static const char *formatted_body(Front *f, Object *object, char kind, int precision, bool prefixed)
{
    if (is_number(object) && kind && strchr("feg", kind) && !prefixed)
        return isnan(number_real(object)) ? "nan"
                                          : arena_format(f->arena,
                                                         kind == 'f'   ? "%.*f"
                                                         : kind == 'e' ? "%.*e"
                                                                       : "%.*g",
                                                         precision < 0 ? 6 : precision, number_real(object));
    if (precision >= 0)
        return NULL;
    if (is_integer(object) && (kind == 'x' || kind == 'X') && !object->wide && object->integer >= 0)
        return arena_format(f->arena, kind == 'x' ? "%s%" PRIx64 : "%s%" PRIX64,
                            !prefixed     ? ""
                            : kind == 'x' ? "0x"
                                          : "0X",
                            (uint64_t)object->integer);
    if (is_integer(object) && (!kind || kind == 'd') && !prefixed)
        return object_repr(f, object_wide(f, number_wide(object)));
    bool is_text = object->kind == OBJECT_STRING ? !kind || kind == 's'
                                                 : !kind && (is_number(object) || !follows_python(f));
    return is_text && !prefixed ? object_str(f, object) : NULL;
}

const char *object_format(Front *f, Object *object, const char *specification)
{
    enum { LONGEST_FIELD = 1000 };
    const char *own =
        special_text(f, require_known(f, object), "__format__", object_string(f, specification));
    if (own || !*specification || (object->boxed && !f->building))
        return own ? own : object_text(f, object, false);
    char *at = (char *)specification, align = *at == '<' || *at == '>' ? *at++ : '\0';
    bool prefixed = *at == '#', zeros = at[prefixed] == '0';
    at += prefixed;
    long width = isdigit((unsigned char)*at) ? strtol(at, &at, 10) : 0;
    long precision = *at == '.' && isdigit((unsigned char)at[1]) ? strtol(at + 1, &at, 10) : -1;
    bool usable = width < LONGEST_FIELD && precision < LONGEST_FIELD && strlen(at) <= 1 && !object->unknown &&
                  !(zeros && (align || !is_number(object)));
    const char *body = usable ? formatted_body(f, object, *at, (int)precision, prefixed) : NULL;
    if (!body)
        fail(f, "the format '%s' is not supported for %s", specification, object_describe(f, object));
    int length = character_count(body), lead = !zeros ? 0 : prefixed ? 2 : *body == '-';
    int missing = width > length ? (int)width - length : 0;
    char *fill = memset(arena_alloc(f->arena, missing + 1), zeros ? '0' : ' ', missing);
    if (align ? align == '<' : !is_number(object))
        return arena_format(f->arena, "%s%s", body, fill);
    return arena_format(f->arena, "%.*s%s%s", lead, body, fill, body + lead);
}

const char *object_describe(Front *f, const Object *object)
{
    static const char *const phrases[] = {
        [OBJECT_INT] = "the integer ",
        [OBJECT_FLOAT] = "the float ",
        [OBJECT_STRING] = "the string ",
        [OBJECT_DTYPE] = "the type ",
        [OBJECT_FUNCTION] = "the function ",
        [OBJECT_BUILTIN] = "the function ",
        [OBJECT_MODULE] = "the module ",
        [OBJECT_CLASS] = "the class ",
        [OBJECT_INSTANCE] = "an object",
        [OBJECT_BLOCK_POINTER] = "a block pointer",
        [OBJECT_DESCRIPTOR] = "a tensor descriptor",
        [OBJECT_SET] = "a set",
        [OBJECT_DICT] = "a dict",
        [OBJECT_RANGE] = "a range",
        [OBJECT_SLICE] = "a slice",
        [OBJECT_SUPER] = "super()",
        [OBJECT_METHOD] = "a method",
        [OBJECT_ITERATOR] = "an iterator",
        [OBJECT_DECORATOR] = "a decorator",
        [OBJECT_UNKNOWN] = "an unknown value",
        [OBJECT_UNSET] = "an unset value",
    };
    const char *phrase = phrases[object->kind] ? phrases[object->kind] : "";
    if (is_sequence(object))
        return arena_format(f->arena, "a %s of length %d", object->kind == OBJECT_LIST ? "list" : "tuple",
                            object->items.count);
    if (member_name(f, object))
        return member_name(f, object);
    if (object->kind == OBJECT_INSTANCE && is_live(object))
        return arena_format(f->arena, "an object of type %s", live_type_name(object));
    if (is_tensor(object))
        phrase = object->value->type->shape.rank ? "a block of type " : "a run-time scalar of type ";
    if (*phrase && phrase[strlen(phrase) - 1] != ' ')
        return phrase;
    return arena_format(f->arena, "%s%.80s", phrase, object_repr(f, object));
}
