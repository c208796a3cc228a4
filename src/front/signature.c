/* The types that -T and --signature give to parameters. */
#include "front/kernel.h"

#include "base/bits.h"

#include <stdlib.h>
#include <string.h>

static const char descriptor_prefix[] = "tensordesc<";

Strings signature_split(Front *f, const char *text)
{
    Strings items = strings_split(f->arena, text, ',');
    items.count -= !*items.items[items.count - 1];
    return items;
}

const Type *signature_promised_type(Front *f, const char *item)
{
    return type_from_spelling(f, string_trimmed(f->arena, item, item + strcspn(item, ":")));
}

/* Where the items of `(a, b)` or `Name(a, b)` start, at the bracket; or NULL. */
static const char *tuple_start(const char *text)
{
    const char *at = text + strlen(text);
    if (at == text || at[-1] != ')' || *text == '*' || strncmp(text, "tl.", 3) == 0)
        return NULL;
    for (at = strchr(text, '('); at; at = strchr(at, '(')) {
        const char *end = string_find_separator(at + 1, ")");
        if (!*end || !end[1])
            return *end ? at : NULL;
        at = end;
    }
    return NULL;
}

static Strings tuple_items(Front *f, const char *start)
{
    return signature_split(f, string_trimmed(f->arena, start + 1, start + strlen(start) - 1));
}

bool signature_is_type(Front *f, const char *item)
{
    const char *start = tuple_start(item);
    if (!start)
        return *item == '*' || strncmp(item, descriptor_prefix, strlen(descriptor_prefix)) == 0 ||
               type_from_spelling(f, arena_string(f->arena, item, strcspn(item, ": ")));
    Strings items = tuple_items(f, start);
    bool has_type = false;
    descend(f);
    for (int i = 0; !has_type && i < items.count; i++)
        has_type = signature_is_type(f, items.items[i]);
    ascend(f);
    return has_type;
}

static _Noreturn void refuse_type(Front *f, const char *name, const char *type, const char *why)
{
    fail(f, "'%s' is no type for '%s': %s", type, name, why);
}

static Object *declare_scalar(Front *f, const char *name, const char *text)
{
    const char *colon = strchr(text, ':');
    char *end = NULL;
    long promise = colon ? strtol(colon + 1, &end, 10) : 0;
    Parameter parameter = {name, signature_promised_type(f, text), promise > 1 ? (int)promise : 0,
                           promise == 1};
    if (!parameter.type)
        refuse_type(f, name, text,
                    "types are i1, i8 to i64, u8 to u64, fp8e4nv, fp8e5, fp16, bf16, fp32 and fp64, with * "
                    "before for a pointer");
    if (colon && (*end || !is_power_of_two(promise) || promise > 1 << 20))
        refuse_type(f, name, text, "a promise is :1, or a power of two such as :16");
    if (colon &&
        (scalar_is_float(parameter.type->scalar) || (promise == 1 && parameter.type->scalar == SCALAR_PTR)))
        refuse_type(f, name, text,
                    "only an integer can be promised to be 1, and only an integer or a pointer a multiple");
    Value *value = build_parameter(&f->builder, parameter);
    return object_tensor(f, parameter.is_one ? build_integer(&f->builder, parameter.type, 1) : value);
}

static Object *declare_descriptor(Front *f, const char *name, const char *text)
{
    const char *element = text + strlen(descriptor_prefix), *open = strchr(text, '[');
    const char *close = open ? strstr(open, "]>") : NULL;
    if (!close || (close[2] && strcmp(close + 2, ":nan") != 0))
        refuse_type(
            f, name, text,
            "a descriptor is written as in tensordesc<fp16[128,64]>, with :nan after it to pad with NaN");
    Object *lengths =
        option_evaluate(f, string_trimmed(f->arena, open, close + 1), arena_format(f->arena, "-T %s", name));
    Shape block = argument_shape(f, (Argument){name, lengths, f->builder.location});
    Object *base =
        declare_scalar(f, name, arena_format(f->arena, "*%s:16", string_trimmed(f->arena, element, open)));
    Object *extents = object_new(f, OBJECT_TUPLE), *strides = object_new(f, OBJECT_TUPLE);
    const char *stride_type = arena_format(f->arena, "i64:%d", 16 / scalar_bytes(base->value->type->pointee));
    for (int axis = 0; axis < block.rank; axis++)
        object_append(f, extents, declare_scalar(f, arena_format(f->arena, "%s_shape%d", name, axis), "i32"));
    for (int axis = 0; axis + 1 < block.rank; axis++)
        object_append(f, strides,
                      declare_scalar(f, arena_format(f->arena, "%s_stride%d", name, axis), stride_type));
    object_append(f, strides, object_int(f, 1));
    return descriptor_new(f, base->value, extents, strides, &block, close[2] != '\0');
}

Object *signature_declare(Front *f, const char *name, const char *type)
{
    const char *start = tuple_start(type);
    if (strncmp(type, descriptor_prefix, strlen(descriptor_prefix)) == 0)
        return declare_descriptor(f, name, type);
    if (!start)
        return strcmp(type, "None") == 0 ? object_none(f) : declare_scalar(f, name, type);
    Strings items = tuple_items(f, start);
    Object *tuple = object_new(f, OBJECT_TUPLE);
    descend(f);
    for (int i = 0; i < items.count; i++) {
        const char *part = arena_format(f->arena, "%s_%d", name, i), *item = items.items[i];
        object_append(f, tuple,
                      signature_is_type(f, item) ? signature_declare(f, part, item)
                                                 : option_evaluate(f, item, part));
    }
    ascend(f);
    if (start == type)
        return tuple;
    Object *kind =
        option_evaluate(f, string_trimmed(f->arena, type, start), arena_format(f->arena, "-T %s", name));
    return call_with(f, kind, tuple->items.count, tuple->items.items);
}
