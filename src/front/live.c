/* The front end's side of the talk with a live interpreter.
 *
 * A question is a Python expression, and so is its answer. Numbers, strings, types and containers cross by
 * value. Anything else stays in Python, under a handle such as _3, and the answer is a call into the
 * prelude's host/_live.tri, which makes something that stands for it. No question is asked twice, so the
 * questions and answers of a compilation are a table, which can take the interpreter's place later. */
#include "front/live.h"

#include "front/kernel.h"
#include "syntax/syntax.h"

#include <string.h>

/* No attribute has such a name. */
static const char handle_field[] = "<handle>", type_field[] = "<type>";

static const Object *live_field(const Object *object, const char *name)
{
    return object->identity ? object_field(object->identity, name) : NULL;
}

bool is_live(const Object *object)
{
    return live_field(object, handle_field) != NULL;
}

const char *live_type_name(const Object *object)
{
    return live_field(object, type_field)->string;
}

/* ---- Questions ---- */

static bool write_value(Front *f, Text *out, const Object *object);

static bool write_items(Front *f, Text *out, const Object *object, int count, const char *open,
                        const char *close)
{
    bool written = true;
    descend(f);
    text_printf(out, "%s", open);
    for (int i = 0; written && i < count; i++) {
        if (object->kind == OBJECT_DICT) {
            written = write_value(f, out, object->keys.items[i]);
            text_printf(out, ": ");
        }
        written = written && write_value(f, out, object->items.items[i]);
        text_printf(out, "%s", i + 1 < count ? ", " : count == 1 && *open == '(' ? "," : "");
    }
    text_printf(out, "%s", close);
    ascend(f);
    return written;
}

static const char *handle_of(const Object *object)
{
    if (object->kind == OBJECT_CLASS)
        return object->scope->handle;
    if (object->kind == OBJECT_FUNCTION) {
        const Scope *module = object->function->home->module;
        return module->definition == object->function->node ? module->handle : NULL;
    }
    return is_live(object) ? live_field(object, handle_field)->string : NULL;
}

/* As Python names a builtin of its own, or a function of `tl`; or NULL. */
static const char *public_name(Front *f, const Object *object)
{
    const char *name = object_repr(f, object);
    for (int own = 0; own < 2; own++) {
        const Object *known =
            namespace_member(f, namespace_scope(f, own ? SCOPE_PYTHON : SCOPE_LANGUAGE), name);
        if (known && object_same(f, known, object))
            return own ? name : arena_format(f->arena, "tl.%s", name);
    }
    return NULL;
}

static const char *dtype_text(Front *f, const Object *object)
{
    const Type *type = object->dtype.type;
    if (!type || !type->shape.rank)
        return object_repr(f, object);
    return arena_format(f->arena, "tl.block_type(%s, %s)",
                        object_repr(f, object_dtype(f, type_element(f->context, type))),
                        shape_name(f, &type->shape));
}

/* NULL for what has items, and for what Python cannot be given. */
static const char *atom_text(Front *f, const Object *object)
{
    if (handle_of(object))
        return handle_of(object);
    if (object->kind == OBJECT_BUILTIN || object->kind == OBJECT_FUNCTION)
        return public_name(f, object);
    if (object->kind == OBJECT_DTYPE)
        return dtype_text(f, object);
    return object->kind <= OBJECT_STRING ? object_repr(f, object) : NULL;
}

static bool write_value(Front *f, Text *out, const Object *object)
{
    object = to_compile_time(f, (Object *)object);
    const char *atom = atom_text(f, object), *named = NULL;
    if (atom) {
        text_printf(out, "%s", atom);
        return true;
    }
    switch (object->kind) {
    case OBJECT_TUPLE:
        named = object->class_object ? handle_of(object->class_object) : NULL;
        return write_items(f, out, object, object->items.count,
                           named ? arena_format(f->arena, "%s._make([", named) : "(", named ? "])" : ")");
    case OBJECT_LIST:
        return write_items(f, out, object, object->items.count, "[", "]");
    case OBJECT_SET:
        return write_items(f, out, object, object->items.count, "set([", "])");
    case OBJECT_DICT:
        return write_items(f, out, object, object->items.count, "{", "}");
    case OBJECT_RANGE:
    case OBJECT_SLICE:
        return write_items(f, out, object, 3, object->kind == OBJECT_RANGE ? "range(" : "slice(", ")");
    default:
        return false;
    }
}

static const Node *answer_to(Front *f, const char *question)
{
    const Object *recorded = f->recorded ? object_field(f->recorded, question) : NULL;
    if (recorded && recorded->kind == OBJECT_FUNCTION && recorded->function->node->kind == NODE_LAMBDA)
        return recorded->function->node->second;
    const char *answer =
        f->options.interpreter ? f->options.interpreter(f->options.interpreter_data, question) : NULL;
    if (!answer)
        fail(f,
             "this needs Python's answer to %s, which was not recorded; record the kernel with these options",
             question);
    Source *source = (Source *)source_from_bytes(f->context, "<answer>", answer, strlen(answer));
    source->builtin = true;
    return syntax_parse_expression(f->context, source);
}

static void **remembered(Front *f, const char *key)
{
    return map_slot(f->arena, &f->answers, key, strlen(key));
}

static Object *ask(Front *f, const char *question)
{
    if (!*remembered(f, question)) {
        spend(f, 100);
        Object *answer = option_value(f, answer_to(f, question), f->builder.location);
        *remembered(f, question) = answer;
    }
    return *remembered(f, question);
}

Object *live_try(Front *f, const char *form, int count, Object *const *operands)
{
    Text question = {.arena = f->arena};
    const char *hole;
    for (int i = 0; i < count && (hole = strstr(form, "{}")); i++, form = hole + 2) {
        text_append(&question, form, (size_t)(hole - form));
        if (!write_value(f, &question, operands[i]))
            return NULL;
    }
    text_printf(&question, "%s", form);
    return ask(f, question.data);
}

static Object *present(Front *f, Object *answer)
{
    const Object *absent = scope_member(f, prelude_module(f, "host/_live"), "absent");
    return answer->identity == absent->identity ? NULL : answer;
}

Object *live_member(Front *f, const Scope *scope, const char *name)
{
    return present(f,
                   ask(f, arena_format(f->arena, "%s(%s, '%s')",
                                       scope->kind == SCOPE_CLASS ? "member" : "name", scope->handle, name)));
}

Object *live_attribute(Front *f, Object *function, const char *name)
{
    const char *handle = handle_of(function);
    return handle ? present(f, live_try(f, "attribute({}, {})", 2,
                                        (Object *[]){function, object_string(f, name)}))
                  : NULL;
}

Object *live_builtin(Front *f, const Builtin *builtin, Arguments arguments)
{
    if (!arguments.count || arguments.count > 2 || arguments.items[arguments.count - 1].name)
        return NULL;
    Object *operands[] = {arguments.items[0].object, arguments.items[arguments.count - 1].object};
    if (!(is_live(operands[0]) || is_live(operands[1])) ||
        !is_among(builtin->name, " abs callable float format int issubclass type "))
        return NULL;
    return live_try(f, arena_format(f->arena, "%s(%s)", builtin->name, arguments.count > 1 ? "{}, {}" : "{}"),
                    2, operands);
}

Object *live_is_instance(Front *f, const Object *object, const Object *type)
{
    bool is_pythons =
        type->kind == OBJECT_BUILTIN && builtin_find(python_builtins, type->builtin->name) == type->builtin;
    if (!handle_of(type) && !(is_live(object) && is_pythons))
        return NULL;
    Object *own = class_of(object);
    bool by_class = own && handle_of(own);
    Object *answer = live_try(f, by_class ? "issubclass({}, {})" : "isinstance({}, {})", 2,
                              (Object *[]){by_class ? own : (Object *)object, (Object *)type});
    return answer ? answer : object_bool(f, false);
}

/* ---- What answers are made of ---- */

static Object *ask_for_prelude(Front *f, const Call *call)
{
    Objects operands = {0};
    for (int i = 0; i < call->rest.count; i++)
        VEC_PUSH(f->arena, &operands, call->rest.items[i].object);
    Object *answer = live_try(f, argument_string(f, call->at[0]), operands.count, operands.items);
    if (!answer)
        fail(f, "Python evaluates this, and can be given only what is known at compile time");
    return answer;
}

static bool is_constant(Front *f, const Object *object)
{
    bool constant = !is_tensor(object);
    descend(f);
    for (int i = 0;
         constant && (is_sequence(object) || object->kind == OBJECT_DICT) && i < object->items.count; i++)
        constant = is_constant(f, object->items.items[i]);
    ascend(f);
    return constant;
}

/* Whether Python can be given it as it is: a tensor is none of that, even one whose value is known. */
static Object *can_cross(Front *f, const Call *call)
{
    const Object *object = call->at[0].object;
    return object_bool(f, is_constant(f, object) && write_value(f, &(Text){.arena = f->arena}, object));
}

static const char *argument_handle(Front *f, Argument argument)
{
    return arena_format(f->arena, "_%lld", (long long)argument_integer(f, argument));
}

/* There is one object for a handle, so that `is` and the check of recursion hold. */
static Object **made_for(Front *f, const char *handle)
{
    return (Object **)remembered(f, arena_format(f->arena, "<%s>", handle));
}

static Object *make_object(Front *f, const Call *call)
{
    const char *handle = argument_handle(f, call->at[0]);
    Object **made = made_for(f, handle);
    if (*made)
        return *made;
    Object *object = instance_new(f, scope_member(f, prelude_module(f, "host/_live"), "_Object"));
    object_set_item(f, object, object_string(f, handle_field), object_string(f, handle));
    object_set_item(f, object, object_string(f, type_field),
                    object_string(f, argument_string(f, call->at[1])));
    object->frozen = true;
    return *made = object;
}

static Scope *live_scope(Front *f, ScopeKind kind, const char *handle, const Node *definition)
{
    Scope *scope = NEW(f->arena, Scope);
    *scope = (Scope){.kind = kind,
                     .name = definition->text,
                     .handle = handle,
                     .definition = definition,
                     .started = true,
                     .finished = true,
                     .settled = true};
    return scope;
}

/* A class of which kernels make instances themselves, since those may hold tensors. */
static Object *make_class(Front *f, const Call *call)
{
    const char *handle = argument_handle(f, call->at[0]);
    if (*made_for(f, handle))
        return *made_for(f, handle);
    if (call->at[2].object->kind != OBJECT_CLASS)
        argument_fail(f, call->at[2], "a class");
    Node *definition = NEW(f->arena, Node);
    *definition = (Node){.kind = NODE_CLASS, .text = argument_string(f, call->at[1])};
    Scope *scope = live_scope(f, SCOPE_CLASS, handle, definition);
    Object *class_object = object_scope(f, OBJECT_CLASS, scope);
    const Objects *bases = &call->at[2].object->scope->order;
    VEC_PUSH(f->arena, &scope->order, class_object);
    for (int i = 0; i < bases->count; i++)
        VEC_PUSH(f->arena, &scope->order, bases->items[i]);
    return *made_for(f, handle) = class_object;
}

static Object *ask_about(Front *f, const char *what, const char *handle, ObjectKind kind)
{
    Object *answer = ask(f, arena_format(f->arena, "%s(%s)", what, handle));
    if (answer->kind != kind)
        fail(f, "%s(%s) cannot be %s", what, handle, object_describe(f, answer));
    return answer;
}

/* The text starts at `def`, with no indentation. It is put where its file has it, so that locations are true.
 */
static const Node *parse_definition(Front *f, const char *handle)
{
    enum { LAST_LINE = 1 << 20 };
    const char *body = ask_about(f, "text", handle, OBJECT_STRING)->string;
    const char *path = ask_about(f, "file", handle, OBJECT_STRING)->string;
    int64_t line = ask_about(f, "line", handle, OBJECT_INT)->integer;
    const char *margin = line > 1 ? ask_about(f, "margin", handle, OBJECT_STRING)->string : "";
    Text text = {.arena = f->arena};
    text_printf(&text, "%s", *margin ? "if True:" : "");
    for (int i = 1; i < line && i < LAST_LINE; i++)
        text_append(&text, "\n", 1);
    for (size_t length; *body; body += length + (body[length] != '\0')) {
        length = strcspn(body, "\n");
        text_printf(&text, "%s%.*s\n", length ? margin : "", (int)length, body);
    }
    const Node *block =
        syntax_parse_module(f->context, source_from_bytes(f->context, path, text_string(&text), text.length));
    block = *margin ? block->items.items[0]->second : block;
    if (!block->items.count || block->items.items[0]->kind != NODE_DEF)
        fail(f, "the text of a function in %s does not start with 'def'", path);
    return block->items.items[0];
}

/* A function that is compiled from its text. Its decorators and its defaults have been evaluated by Python.
 */
static Object *make_function(Front *f, const Call *call)
{
    const char *handle = argument_handle(f, call->at[0]);
    if (*made_for(f, handle))
        return *made_for(f, handle);
    const Node *node = parse_definition(f, handle);
    Object *object = *made_for(f, handle) = object_new(f, OBJECT_FUNCTION);
    object->function = NEW(f->arena, Callable);
    *object->function = (Callable){.node = node,
                                   .home = scope_frame(f, live_scope(f, SCOPE_FILE, handle, node)),
                                   .jit = argument_flag(f, call->at[1]),
                                   .attributes = object_new(f, OBJECT_DICT)};
    for (int i = 0; i < node->first->items.count; i++) {
        const Node *parameter = node->first->items.items[i];
        if (!parameter->first)
            continue;
        Object *value =
            get_item(f, ask_about(f, "defaults", handle, OBJECT_DICT), object_string(f, parameter->text));
        *map_slot(f->arena, &object->function->defaults, parameter->text, strlen(parameter->text)) = value;
    }
    return object;
}

static Object *take_recording(Front *f, const Call *call)
{
    if (call->at[0].object->kind != OBJECT_DICT)
        argument_fail(f, call->at[0], "a dict");
    f->recorded = call->at[0].object;
    return object_none(f);
}

static Object *report_exception(Front *f, const Call *call)
{
    fail(f, "%s", argument_string(f, call->at[0]));
}

const Builtin live_builtins[] = {
    {"ask", "form *", ask_for_prelude, 0, BUILTIN_STATIC},
    {"can_cross", "value", can_cross, 0, BUILTIN_STATIC},
    {"live_object", "handle type", make_object, 0, BUILTIN_STATIC},
    {"live_class", "handle name base", make_class, 0, BUILTIN_STATIC},
    {"live_function", "handle is_jit", make_function, 0, BUILTIN_STATIC},
    {"replay", "answers", take_recording, 0, BUILTIN_STATIC},
    {"raised", "message", report_exception, 0, BUILTIN_STATIC},
    {0},
};
