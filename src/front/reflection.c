/* Python's builtins that look into objects and classes, or make methods of other kinds. */
#include "front/live.h"

#include <string.h>

/* ---- Types ---- */

static const struct {
    const char *name;
    ObjectKind kind;
} builtin_types[] = {
    {"bool", OBJECT_BOOL},
    {"int", OBJECT_INT},
    {"int", OBJECT_BOOL},
    {"float", OBJECT_FLOAT},
    {"str", OBJECT_STRING},
    {"tuple", OBJECT_TUPLE},
    {"list", OBJECT_LIST},
    {"set", OBJECT_SET},
    {"frozenset", OBJECT_SET},
    {"dict", OBJECT_DICT},
    {"slice", OBJECT_SLICE},
    {"range", OBJECT_RANGE},
    {"type", OBJECT_CLASS},
    {"tensor", OBJECT_TENSOR},
    {"tensor", OBJECT_BLOCK_POINTER},
    {"dtype", OBJECT_DTYPE},
    {"tensor_descriptor", OBJECT_DESCRIPTOR},
};

/* In a grid or a heuristic, a run-time scalar is a Python number. */
static ObjectKind python_kind(const Front *f, const Object *object)
{
    if (!is_tensor(object) || !f->launching)
        return object->kind;
    Scalar scalar = object->value->type->scalar;
    return scalar == SCALAR_BOOL ? OBJECT_BOOL : scalar_is_float(scalar) ? OBJECT_FLOAT : OBJECT_INT;
}

static bool has_builtin_type(const Front *f, const Object *object, int row)
{
    return builtin_types[row].kind == python_kind(f, object) &&
           (object->kind != OBJECT_SET || object->frozen == (*builtin_types[row].name == 'f'));
}

static bool is_of_builtin_type(Front *f, const Object *object, Argument type)
{
    const char *name = type.object->builtin->name;
    const Type *named = object->kind == OBJECT_DTYPE && !object->dtype.of_torch ? object->dtype.type : NULL;
    if (strcmp(name, "constexpr") == 0)
        return f->frame->jit || is_in_own_builtin(f) ? !is_tensor(object) && !is_aggregate(object)
                                                     : object->boxed && !f->building;
    if (strcmp(name, "pointer_type") == 0 || strcmp(name, "block_type") == 0)
        return named &&
               (*name == 'b' ? named->shape.rank > 0 : named->scalar == SCALAR_PTR && !named->shape.rank);
    bool is_type = false, holds = false;
    for (int i = 0; i < COUNT_OF(builtin_types); i++) {
        is_type |= strcmp(builtin_types[i].name, name) == 0;
        holds |= strcmp(builtin_types[i].name, name) == 0 && has_builtin_type(f, object, i);
    }
    if ((!is_type && !f->frame->jit) || (object->kind == OBJECT_BUILTIN && strcmp(name, "type") == 0))
        argument_fail(f, type, "a class that is known at compile time");
    if (object->kind == OBJECT_DTYPE && object->dtype.of_torch)
        return false;
    return holds && (!object->boxed || f->building);
}

static bool is_stand_in_named(const Object *class_object, const char *name)
{
    return class_object->scope->builtin && strcmp(class_object->scope->name, name) == 0;
}

/* A class of which some bases are not known may derive from any. */
static bool derives(Front *f, const Object *class_object, const Object *base)
{
    if (class_derives_from(class_object, base) || is_stand_in_named(base, "builtins.object"))
        return true;
    const Unknown *why = class_object->scope->exposed ? class_object->scope->exposed : base->scope->exposed;
    if (why)
        fail_unknown(f, why);
    return false;
}

static bool is_instance(Front *f, const Object *object, Argument types)
{
    const Object *type = require_certain(f, types.object);
    descend(f);
    bool holds = false;
    for (int i = 0; is_sequence(type) && !holds && i < type->items.count; i++)
        holds = is_instance(f, object, argument_part(types, type->items.items[i]));
    ascend(f);
    if (is_sequence(type))
        return holds;
    const Object *answer = live_is_instance(f, object, type);
    if (answer)
        return object_truth(f, answer);
    if (type->kind == OBJECT_BUILTIN)
        return is_of_builtin_type(f, object, types);
    if (type->kind != OBJECT_CLASS || type->scope->exposed)
        argument_fail(f, types, "a class that is known at compile time");
    if (is_stand_in_named(type, "torch.dtype"))
        return object->kind == OBJECT_DTYPE && object->dtype.of_torch;
    const Object *class_object = object->boxed && !f->building ? NULL : class_of(object);
    return class_object ? derives(f, class_object, type) : is_stand_in_named(type, "builtins.object");
}

static Object *python_isinstance(Front *f, const Call *call)
{
    return object_bool(f, is_instance(f, require_certain(f, call->at[0].object), call->at[1]));
}

static Object *python_issubclass(Front *f, const Call *call)
{
    Objects bases = argument_items(f, call->at[1]);
    for (int i = 0; i < bases.count; i++) {
        if (call->at[0].object->kind != OBJECT_CLASS || bases.items[i]->kind != OBJECT_CLASS)
            fail(f, "'issubclass' takes only classes of a class statement at compile time");
        if (derives(f, call->at[0].object, bases.items[i]))
            return object_bool(f, true);
    }
    return object_bool(f, false);
}

static Object *python_type(Front *f, const Call *call)
{
    const Object *object = require_certain(f, call->at[0].object);
    bool is_boxed = object->boxed && !f->building;
    if (class_of(object) && !is_boxed)
        return class_of(object);
    for (int i = 0; i < COUNT_OF(builtin_types) && !is_boxed; i++) {
        const Builtin *type = builtin_find(python_builtins, builtin_types[i].name);
        if (type && has_builtin_type(f, object, i))
            return object_builtin(f, type);
    }
    argument_fail(f, call->at[0], "of a type that is known at compile time");
}

static Object *python_callable(Front *f, const Call *call)
{
    const Object *object = require_certain(f, call->at[0].object);
    Object *method = class_of(object) ? class_member(f, class_of(object), "__call__", 0) : NULL;
    if (object->boxed && !f->building)
        return object_bool(f, true);
    return object_bool(f, (method && require_known(f, method)) || object->kind == OBJECT_CLASS ||
                              (object->kind >= OBJECT_METHOD && object->kind <= OBJECT_DECORATOR));
}

/* ---- Attributes ---- */

static Object *look_for_attribute(Front *f, void *state)
{
    const Call *call = state;
    f->try_depth++;
    return find_attribute(f, require_known(f, call->at[0].object), argument_string(f, call->at[1]));
}

/* NULL if it has none. Whether it has is not known if looking leaves any doubt. */
static Object *attribute_or_null(Front *f, const Call *call)
{
    const Unknown *earlier = f->doubt;
    f->doubt = NULL;
    Object *found = attempt(f, look_for_attribute, (void *)call);
    if (f->doubt || f->raised)
        fail_unknown(f, f->raised ? found->unknown : f->doubt);
    f->doubt = earlier;
    return found;
}

static Object *python_hasattr(Front *f, const Call *call)
{
    Object *found = attribute_or_null(f, call);
    return found && found->kind == OBJECT_UNKNOWN ? found : object_bool(f, found != NULL);
}

static Object *python_getattr(Front *f, const Call *call)
{
    if (!call->at[2].object)
        return get_attribute(f, call->at[0].object, argument_string(f, call->at[1]));
    Object *found = attribute_or_null(f, call);
    if (found && found->kind == OBJECT_UNKNOWN)
        expose_alias(f, call->at[2].object);
    return found ? found : call->at[2].object;
}

static Object *python_setattr(Front *f, const Call *call)
{
    set_attribute(f, require_known(f, call->at[0].object), argument_string(f, call->at[1]),
                  call->at[2].object);
    return object_none(f);
}

/* ---- Methods ---- */

static Object *with_flavour(Front *f, const Call *call)
{
    Object *function = function_copy(f, call->at[0].object);
    if (function->function->flavour != FLAVOUR_PLAIN)
        argument_fail(f, call->at[0], "a plain function");
    function->function->flavour = (Flavour)call->builtin->variant;
    function->function->setter = call->at[1].object;
    return function;
}

static Object *python_super(Front *f, const Call *call)
{
    Object *parts[] = {call->at[0].object, call->at[1].object};
    const Callable *method = f->frame->function;
    const Scope *owner = method ? method->home->owner : NULL;
    if (!parts[0] && owner && owner->order.count && f->frame->arguments.count) {
        parts[0] = owner->order.items[0];
        parts[1] = f->frame->state.variables.items[0].object;
    }
    if (!parts[0] || !parts[1] || parts[0]->kind != OBJECT_CLASS)
        fail(f, "'super' needs a class and an instance, or a method around it");
    return object_with_items(f, OBJECT_SUPER, 2, parts);
}

const Builtin reflection_builtins[] = {
    {"isinstance", "object classinfo", python_isinstance, 0, BUILTIN_STATIC},
    {"issubclass", "class classinfo", python_issubclass, 0, BUILTIN_STATIC},
    {"type", "object", python_type, 0, BUILTIN_STATIC},
    {"callable", "object", python_callable, 0, BUILTIN_STATIC},
    {"hasattr", "object name", python_hasattr, 0, BUILTIN_STATIC},
    {"getattr", "object name default=", python_getattr, 0, BUILTIN_STATIC},
    {"setattr", "object name value", python_setattr, 0, BUILTIN_STATIC | BUILTIN_LAZY},
    {"staticmethod", "function", with_flavour, FLAVOUR_STATIC, BUILTIN_STATIC},
    {"classmethod", "function", with_flavour, FLAVOUR_CLASS, BUILTIN_STATIC},
    {"property", "fget fset?", with_flavour, FLAVOUR_PROPERTY, BUILTIN_STATIC},
    {"super", "type= object=", python_super, 0, BUILTIN_STATIC},
    {0},
};
