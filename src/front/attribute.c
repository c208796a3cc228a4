/* `object.name`, for every kind of object. */
#include "front/live.h"

#include <string.h>

static bool is_dunder(const char *name)
{
    return strncmp(name, "__", 2) == 0 && strlen(name) > 4 && strcmp(name + strlen(name) - 2, "__") == 0;
}

static Object *method(Front *f, Object *function, Object *self)
{
    return function ? object_with_items(f, OBJECT_METHOD, 2, (Object *[]){function, self}) : NULL;
}

static Object *tensor_attribute(Front *f, Object *tensor, const char *name)
{
    const Type *type = tensor->value->type;
    if (f->launching && !f->frame->jit && strcmp(name, "bit_length") == 0)
        return method(f, object_builtin(f, builtin_find(host_builtins, name)), tensor);
    if (f->launching && !f->frame->jit)
        return NULL;
    if (strcmp(name, "dtype") == 0)
        return object_dtype(f, type_element(f->context, type));
    if (strcmp(name, "type") == 0)
        return object_dtype(f, type);
    if (strcmp(name, "shape") == 0)
        return object_from_shape(f, &type->shape);
    if (strcmp(name, "numel") == 0)
        return object_int(f, shape_count(&type->shape));
    if (strcmp(name, "value") == 0 && is_number(to_compile_time(f, tensor)))
        return to_compile_time(f, tensor);
    bool transposed = strcmp(name, "T") == 0;
    const char *function_name = transposed ? "trans" : strcmp(name, "to") == 0 ? "cast" : name;
    Object *function = namespace_member(f, namespace_scope(f, SCOPE_LANGUAGE), function_name);
    if (!function || (function->kind != OBJECT_BUILTIN && function->kind != OBJECT_FUNCTION))
        return NULL;
    return transposed ? call_with(f, function, 1, &tensor) : method(f, function, tensor);
}

/* Binds what a class holds, found through `self`, which is the class itself or an instance. */
static Object *bind_member(Front *f, Object *member, Object *self, const char *name)
{
    if (member && member->kind == OBJECT_UNKNOWN && self->kind != OBJECT_CLASS &&
        !f->frame->module->builtin) {
        /* It may be a method or a property. */
        f->doubt = member->unknown;
        expose_alias(f, self);
    }
    if (!member || member->kind != OBJECT_FUNCTION || member->function->flavour == FLAVOUR_STATIC ||
        strcmp(name, "__new__") == 0)
        return member;
    if (member->function->flavour == FLAVOUR_CLASS || strcmp(name, "__init_subclass__") == 0)
        return method(f, member, self->kind == OBJECT_CLASS ? self : class_of(self));
    if (self->kind == OBJECT_CLASS)
        return member;
    return member->function->flavour == FLAVOUR_PROPERTY ? call_with(f, member, 1, &self)
                                                         : method(f, member, self);
}

/* The methods of Python's own types are written in the prelude. */
static Object *python_method(Front *f, Object *object, const char *name)
{
    static const char *const classes[OBJECT_UNSET + 1] = {
        [OBJECT_BOOL] = "_Int",  [OBJECT_INT] = "_Int", [OBJECT_STRING] = "_Str", [OBJECT_TUPLE] = "_Tuple",
        [OBJECT_LIST] = "_List", [OBJECT_SET] = "_Set", [OBJECT_DICT] = "_Dict",  [OBJECT_TENSOR] = "_Tensor",
    };
    if (!classes[object->kind] || (is_tensor(object) && (f->launching || !is_dunder(name))))
        return NULL;
    Object *class_object = scope_member(f, prelude_module(f, "host/builtins"), classes[object->kind]);
    return bind_member(f, class_member(f, class_object, name, 0), object, name);
}

void refuse_private(Front *f, const char *name)
{
    if (strncmp(name, "__", 2) == 0 && !is_dunder(name) && follows_python(f))
        fail(f, "a private name such as '%s' is not followed at compile time", name);
}

static Object *module_attribute(Front *f, Scope *scope, const char *name)
{
    Object *member = scope_member(f, scope, name);
    if (!member && scope->builtin)
        member = module_submodule(f, scope, name);
    if (!member && strcmp(name, "__name__") == 0)
        return object_string(f, module_name(f, scope));
    return member;
}

static Object *class_attribute(Front *f, Object *class_object, const char *name)
{
    if (strcmp(name, "__name__") == 0 &&
        !(class_object->scope->builtin && frame_variable(class_object->scope->frame, name)))
        return object_string(f, class_object->scope->definition->text);
    return bind_member(f, class_member(f, class_object, name, 0), class_object, name);
}

static Object *instance_attribute(Front *f, Object *object, const char *name)
{
    Object *class_object = class_of(object),
           *field = object_field(object->identity && !is_aggregate(object) ? object->identity : object, name);
    if (field || !class_object)
        return field;
    if (strcmp(name, "__class__") == 0 && !is_live(object))
        return class_object;
    Object *member = class_member(f, class_object, name, 0);
    return member ? bind_member(f, member, object, name)
                  : call_special(f, object, "__getattr__", object_string(f, name));
}

static Object *super_attribute(Front *f, const Object *object, const char *name)
{
    Object *self = require_known(f, object->items.items[1]);
    const Object *class_object = self->kind == OBJECT_CLASS ? self : class_of(self);
    for (int i = 0; class_object && i < class_object->scope->order.count; i++)
        if (class_object->scope->order.items[i]->scope == object->items.items[0]->scope)
            return bind_member(f, class_member(f, class_object, name, i + 1), self, name);
    return NULL;
}

static Object *function_attribute(Front *f, Object *object, const char *name)
{
    const Callable *function = object->function;
    if (function->flavour == FLAVOUR_PROPERTY && strcmp(name, "setter") == 0)
        return method(f, object_builtin(f, builtin_find(host_builtins, "with_setter")), object);
    if (function->jit && (strcmp(name, "fn") == 0 || (f->launches && strcmp(name, "run") == 0)))
        return object;
    object->function->altered |= strcmp(name, "_unsafe_update_src") == 0;
    if (function->attributes->kind == OBJECT_UNKNOWN)
        return function->attributes;
    Object *own = object_field(function->attributes, name);
    if (own || strcmp(name, "__name__") != 0)
        return own ? own : live_attribute(f, object, name);
    return object_string(f, function->node->kind == NODE_LAMBDA ? "<lambda>" : function->node->text);
}

static Object *own_attribute(Front *f, Object *object, const char *name)
{
    switch (object->kind) {
    case OBJECT_UNKNOWN:
        return object;
    case OBJECT_TENSOR:
        return tensor_attribute(f, object, name);
    case OBJECT_DTYPE:
        return dtype_attribute(f, object, name);
    case OBJECT_BLOCK_POINTER:
    case OBJECT_DESCRIPTOR:
        return window_attribute(f, object, name);
    case OBJECT_MODULE:
        return module_attribute(f, object->scope, name);
    case OBJECT_CLASS:
        return class_attribute(f, object, name);
    case OBJECT_SUPER:
        return super_attribute(f, object, name);
    case OBJECT_FUNCTION:
        return function_attribute(f, object, name);
    case OBJECT_BUILTIN:
        if (builtin_is(object, "dtype") && strcmp(name, "SIGNEDNESS") == 0)
            return dtype_signedness(f);
        return strcmp(name, "__name__") == 0 ? object_string(f, object->builtin->name) : NULL;
    default:
        return class_of(object) ? instance_attribute(f, object, name) : NULL;
    }
}

/* Whether Python would not find the attribute either. Only some of those of its own types are known here. */
static bool surely_lacks(Front *f, const Object *object, const char *name)
{
    const Object *class_object = object->kind == OBJECT_CLASS ? object : class_of(object);
    const Scope *scope = object->kind == OBJECT_MODULE || object->kind == OBJECT_CLASS ? object->scope : NULL;
    if (scope && (scope->builtin || object->kind == OBJECT_MODULE))
        return !scope->partial && !is_dunder(name) &&
               (scope->builtin || (scope->finished && !scope_member(f, object->scope, "__getattr__")));
    if ((f->frame->jit && !scope) || is_live(object) || (class_object && class_object->scope->handle))
        return true;
    for (int i = 0; class_object && i < class_object->scope->order.count; i++) {
        const Scope *base = class_object->scope->order.items[i]->scope;
        if (base->builtin && strcmp(base->definition->text, "object") != 0)
            return false;
    }
    if (is_dunder(name) || object->boxed || strcmp(name, "mro") == 0)
        return false;
    if (is_number(object) || (is_tensor(object) && f->launching))
        return !is_among(name, " real imag numerator denominator bit_count conjugate to_bytes from_bytes "
                               "as_integer_ratio is_integer hex fromhex ");
    return class_object || object->kind == OBJECT_NONE || is_tensor(object) ||
           (object->kind == OBJECT_DTYPE && !object->dtype.of_torch);
}

/* NULL if it is not found, whether or not Python would find it. */
static Object *known_attribute(Front *f, Object *object, const char *name)
{
    refuse_private(f, name);
    if (object->boxed && strcmp(name, "value") == 0 && (f->frame->jit || !f->building || !object->identity)) {
        Object *value = object_twin(f, object);
        value->boxed = false;
        return value;
    }
    Object *found = own_attribute(f, object, name);
    if (!found && is_number(object) && f->frame->jit && (!strcmp(name, "to") || !strcmp(name, "dtype")))
        return tensor_attribute(f, object_tensor(f, to_tensor(f, object)), name);
    found = found ? found : python_method(f, object, name);
    /* Anything may stand for a tl.constexpr of itself, as a kernel's arguments and those of -D do. */
    bool plain = !is_tensor(object) && object->kind != OBJECT_MODULE && object->kind != OBJECT_CLASS;
    return !found && plain && strcmp(name, "value") == 0 && (f->building || !f->try_depth) ? object : found;
}

static Object *unknown_attribute(Front *f, const Object *object, const char *name)
{
    Unknown unknown = {0};
    /* Held as a value, it would hide from exposure.c where the modules go. */
    if (object->kind == OBJECT_MODULE && object->scope == prelude_module(f, "host/sys") &&
        strcmp(name, "modules") == 0)
        fail(f, "sys.modules is not followed at compile time");
    if (object->kind == OBJECT_MODULE || object->kind == OBJECT_CLASS) {
        unknown.name = arena_format(f->arena, "%s.%s", object->scope->name, name);
        const Object *own =
            object->scope->builtin ? frame_variable(scope_frame(f, object->scope), "_absence_") : NULL;
        unknown.reason = own ? own->string : arena_format(f->arena, "'%s' is host code", unknown.name);
        unknown.name = own ? NULL : unknown.name;
    } else {
        unknown.reason = arena_format(f->arena, "%s has no attribute '%s' at compile time",
                                      object_describe(f, object), name);
    }
    Object *result = object_unknown(f, unknown);
    f->doubt = result->unknown;
    /* It may be a method that changes the object. */
    if (object->kind != OBJECT_MODULE && object->kind != OBJECT_CLASS)
        expose_alias(f, (Object *)object);
    return result;
}

Object *find_attribute(Front *f, Object *object, const char *name)
{
    Object *found = known_attribute(f, object, name);
    return found || surely_lacks(f, object, name) ? found : unknown_attribute(f, object, name);
}

void set_attribute(Front *f, Object *object, const char *name, Object *value)
{
    refuse_private(f, name);
    if (object->kind == OBJECT_MODULE || object->kind == OBJECT_CLASS) {
        scope_set_member(f, object->scope, name, value);
        return;
    }
    if (object->kind != OBJECT_INSTANCE && object->kind != OBJECT_FUNCTION)
        fail(f, "cannot assign to a part of %s", object_describe(f, object));
    Object *member = object->kind == OBJECT_INSTANCE ? class_member(f, object->class_object, name, 0) : NULL;
    if (member && require_known(f, member)->kind == OBJECT_FUNCTION &&
        member->function->flavour == FLAVOUR_PROPERTY) {
        if (!member->function->setter)
            fail(f, "the property '%s' cannot be set", name);
        require_known(f, call_with(f, member->function->setter, 2, (Object *[]){object, value}));
        return;
    }
    if (is_dunder(name) && !f->frame->module->builtin && strcmp(name, BUILTIN_MARK) != 0)
        fail(f, "'%s' cannot be set at compile time", name);
    if (object->kind == OBJECT_INSTANCE && class_member(f, object->class_object, "_frozen_", 0))
        fail(f, "an instance of '%s' cannot be changed", object->class_object->scope->name);
    if (object->kind == OBJECT_INSTANCE && f->try_depth &&
        class_member(f, object->class_object, "__slots__", 0))
        fail(f, "it is not known whether __slots__ lets '%s' be set", name);
    if (is_jit(object) && is_among(name, " run fn src _src configs values "))
        object->function->altered = true;
    Object *fields = object->kind == OBJECT_FUNCTION ? object->function->attributes : object;
    require_changeable(f, fields);
    object_set_item(f, fields, object_string(f, name), value);
}

Object *get_attribute(Front *f, Object *object, const char *name)
{
    Object *found = find_attribute(f, object, name);
    if (found)
        return found;
    Strings names = {0};
    static const char *const tensor_names[] = {"dtype", "type", "shape", "numel", "to"};
    if (object->kind == OBJECT_MODULE || object->kind == OBJECT_CLASS) {
        namespace_names(f, object->scope, &names);
        raise_error(f, "AttributeError", "'%s' has no attribute '%s'%s", object->scope->name, name,
                    suggestion(f, name, &names));
    }
    for (int i = 0; is_tensor(object) && i < COUNT_OF(tensor_names); i++)
        VEC_PUSH(f->arena, &names, tensor_names[i]);
    if (is_tensor(object))
        namespace_names(f, namespace_scope(f, SCOPE_LANGUAGE), &names);
    raise_error(f, "AttributeError", "%s has no attribute '%s'%s", object_describe(f, object), name,
                suggestion(f, name, &names));
}
