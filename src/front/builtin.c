/* Binds the arguments of a call to a builtin's parameters, and converts them with errors at the right one. */
#include "front/live.h"

#include <inttypes.h>
#include <string.h>

const Builtin *builtin_find(const Builtin *table, const char *name)
{
    for (; table->name; table++)
        if (*table->name == *name && strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

bool builtin_is(const Object *object, const char *name)
{
    return object->kind == OBJECT_BUILTIN && strcmp(object->builtin->name, name) == 0;
}

/* A builtin's parameter list, taken apart. */
typedef struct Parameters {
    const char *names[MOST_PARAMETERS];
    char marks[MOST_PARAMETERS]; /* '?', '=' or ' ' */
    int count, positional;
    bool takes_rest, takes_keywords;
} Parameters;

static const Parameters *parameters_of(Front *f, const Builtin *builtin)
{
    void **memo = memo_slot(f, builtin, NULL);
    if (*memo)
        return *memo;
    Parameters *p = *memo = NEW(f->arena, Parameters);
    for (const char *at = builtin->parameters; *at; at += strspn(at, " ?=")) {
        size_t length = strcspn(at, " ?=");
        if (*at == '*') {
            *(length == 1 ? &p->takes_rest : &p->takes_keywords) = true;
        } else {
            p->names[p->count] = arena_string(f->arena, at, length);
            p->marks[p->count++] = (char)(at[length] ? at[length] : ' ');
            p->positional += !p->takes_rest;
        }
        at += length;
    }
    return p;
}

static void bind_keyword(Front *f, const Parameters *p, Call *call, Argument argument)
{
    for (int i = 0; i < p->count; i++) {
        if (strcmp(p->names[i], argument.name) != 0)
            continue;
        if (call->at[i].object)
            error_at(f->context, argument.location, "'%s' is given twice in this call of '%s'", argument.name,
                     call->builtin->name);
        call->at[i] = argument;
        return;
    }
    if (is_tritons_own_keyword(argument.name))
        return;
    if (!p->takes_keywords)
        error_at(f->context, argument.location, "'%s' has no parameter '%s'%s", call->builtin->name,
                 argument.name,
                 suggestion(f, argument.name, &(Strings){(const char **)p->names, p->count, p->count}));
    VEC_PUSH(f->arena, &call->keywords, argument);
}

Object *builtin_call(Front *f, const Builtin *builtin, Arguments arguments)
{
    const Parameters *p = parameters_of(f, builtin);
    if (!f->building && !(builtin->flags & BUILTIN_STATIC))
        fail(f, "'%s' can be called only inside a kernel", builtin->name);
    Object *answer = live_builtin(f, builtin, arguments);
    if (answer)
        return answer;
    Call call = {.builtin = builtin};
    for (int i = 0, next = 0; i < arguments.count; i++) {
        Argument argument = arguments.items[i];
        if (!(builtin->flags & BUILTIN_LAZY))
            require_known(f, argument.object);
        if (argument.name)
            bind_keyword(f, p, &call, argument);
        else if (next < p->positional)
            call.at[next++] = argument;
        else if (p->takes_rest)
            VEC_PUSH(f->arena, &call.rest, argument);
        else
            error_at(f->context, argument.location, "too many arguments: '%s' takes %d", builtin->name,
                     p->positional);
    }
    for (int i = 0; i < p->count; i++) {
        Argument *argument = &call.at[i];
        if (!argument->object && p->marks[i] == ' ')
            fail(f, "this call of '%s' lacks the argument '%s'", builtin->name, p->names[i]);
        if (argument->object && argument->object->kind == OBJECT_NONE && p->marks[i] == '?')
            argument->object = NULL;
        argument->name = p->names[i];
        argument->location = argument->location ? argument->location : f->builder.location;
    }
    return builtin->run(f, &call);
}

/* ---- Arguments ---- */

void argument_fail(Front *f, Argument argument, const char *wanted)
{
    error_at(f->context, argument.location, "'%s' must be %s, but is %s", argument.name, wanted,
             argument.object ? object_describe(f, argument.object) : "None");
}

Argument argument_part(Argument argument, Object *part)
{
    argument.object = part;
    return argument;
}

Value *argument_tensor(Front *f, Argument argument)
{
    if (!argument.object || !(is_tensor(argument.object) || is_number(argument.object)))
        argument_fail(f, argument, "a tensor or a number");
    return to_tensor(f, argument.object);
}

Value *argument_block(Front *f, Argument argument)
{
    if (!argument.object || !is_tensor(argument.object) || !argument.object->value->type->shape.rank)
        argument_fail(f, argument, "a block");
    return argument.object->value;
}

Value *argument_integer_scalar(Front *f, Argument argument)
{
    Value *value = argument.object && (is_tensor(argument.object) || is_number(argument.object))
                       ? to_tensor(f, argument.object)
                       : NULL;
    if (!value || !scalar_is_integer(value->type->scalar) || shape_count(&value->type->shape) != 1)
        argument_fail(f, argument, "an integer scalar");
    return build_reshape(&f->builder, value, &(Shape){0});
}

int64_t argument_integer(Front *f, Argument argument)
{
    const Object *number =
        argument.object ? require_certain(f, to_compile_time(f, argument.object)) : object_none(f);
    if (!is_integer(number) || number->wide)
        argument_fail(f, argument,
                      is_tensor(number) ? "known at compile time, like a tl.constexpr parameter"
                                        : "an integer");
    return number->integer;
}

bool argument_flag(Front *f, Argument argument)
{
    if (argument.object && is_tensor(to_compile_time(f, argument.object)))
        argument_fail(f, argument, "known at compile time");
    return argument.object && object_truth(f, to_compile_time(f, argument.object));
}

const char *argument_string(Front *f, Argument argument)
{
    if (argument.object && argument.object->kind != OBJECT_STRING)
        argument_fail(f, argument, "a string");
    return argument.object ? argument.object->string : "";
}

int argument_choice(Front *f, Argument argument, const char *const *choices, int absent)
{
    const char *text = argument_string(f, argument);
    Text listed = {.arena = f->arena};
    for (int i = 0; *text && choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    if (!*text)
        return absent;
    for (int i = 0; choices[i]; i++)
        text_printf(&listed, "%s'%s'", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    argument_fail(f, argument, listed.data);
}

const Type *argument_dtype(Front *f, Argument argument)
{
    if (!argument.object || argument.object->kind != OBJECT_DTYPE)
        argument_fail(f, argument, "a type such as tl.float32");
    if (!argument.object->dtype.type)
        error_at(f->context, argument.location, "tl.%s is not supported: no target has this format",
                 argument.object->dtype.name);
    return type_element(f->context, argument.object->dtype.type);
}

int argument_axis(Front *f, Argument argument, int rank)
{
    int64_t axis = argument_integer(f, argument);
    if (axis < -rank || axis >= rank)
        error_at(f->context, argument.location, "there is no axis %" PRId64 " in a tensor of rank %d", axis,
                 rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

Objects argument_items(Front *f, Argument argument)
{
    if (argument.object && is_sequence(argument.object))
        return argument.object->items;
    return object_with_items(f, OBJECT_TUPLE, argument.object != NULL, &argument.object)->items;
}

Shape argument_shape(Front *f, Argument argument)
{
    Objects items = argument_items(f, argument);
    Shape shape = {0};
    for (int axis = 0; axis < items.count; axis++) {
        int64_t length = argument_integer(f, argument_part(argument, items.items[axis]));
        if (length < 1 || length > 1 << MAX_ELEMENTS_LOG2)
            error_at(f->context, argument.location,
                     "a block's length must be from 1 to the limit of %d, but this is %" PRId64,
                     1 << MAX_ELEMENTS_LOG2, length);
        shape = shape_inserting(f, &shape, axis, (int)length);
    }
    return shape;
}

Argument argument_rest(Front *f, const Call *call, const char *name)
{
    Argument all = {name, object_new(f, OBJECT_TUPLE),
                    call->rest.count ? call->rest.items[0].location : f->builder.location};
    if (call->rest.count == 1 && is_sequence(call->rest.items[0].object))
        return argument_part(all, call->rest.items[0].object);
    for (int i = 0; i < call->rest.count; i++)
        object_append(f, all.object, call->rest.items[i].object);
    return all;
}
