/* Values that stay in a running Python, which does whatever a kernel does with them. */
#pragma once

#include "front/builtin.h"

/* What the prelude's host/_live.tri needs of `prim`. */
extern const Builtin live_builtins[];

/* It stands for a value of the interpreter's; so does a member of an IntEnum, which is a number too. */
bool is_live(const Object *object);
/* The interpreter's value of an expression, in which each {} stands for one of the operands. NULL if one of
 * them is nothing that Python could be given. */
Object *live_try(Front *f, const char *form, int count, Object *const *operands);
/* A name that a live function reads from its closure or its module, or a member of a live class; or NULL. */
Object *live_member(Front *f, const Scope *scope, const char *name);
/* Of a live jit function; NULL if it has none, or if this is no such function. */
Object *live_attribute(Front *f, Object *function, const char *name);
/* The result of a builtin that the interpreter has to answer, since it is given a live value; or NULL. */
Object *live_builtin(Front *f, const Builtin *builtin, Arguments arguments);
/* isinstance, as True or False, where the object or the class is the interpreter's; or NULL. */
Object *live_is_instance(Front *f, const Object *object, const Object *type);
/* The name of a live object's class. */
const char *live_type_name(const Object *object);
