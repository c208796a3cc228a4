/* What an expression evaluates to: a Python value known at compile time, or a tensor, which is an IR value.
 */
#pragma once

#include "front/front.h"
#include "front/wide.h"
#include "syntax/ast.h"

typedef struct Object Object;
typedef VEC(Object *) Objects;
typedef struct Builtin Builtin;
typedef struct Callable Callable;
typedef struct Frame Frame;
typedef struct Scope Scope;
typedef struct Unknown Unknown;

typedef enum ObjectKind {
    OBJECT_NONE,
    OBJECT_ELLIPSIS,
    OBJECT_BOOL,   /* integer */
    OBJECT_INT,    /* integer, and wide if it does not fit */
    OBJECT_FLOAT,  /* real */
    OBJECT_STRING, /* string */
    OBJECT_TENSOR, /* value */
    OBJECT_DTYPE,  /* dtype */
    /* Aggregates: branches merge, and loops carry, their items one by one. */
    OBJECT_TUPLE,         /* items; a named tuple also has keys and a class */
    OBJECT_INSTANCE,      /* keys, items, class_object */
    OBJECT_BLOCK_POINTER, /* items: see tl_window.c */
    OBJECT_DESCRIPTOR,    /* likewise */
    OBJECT_LIST,          /* items */
    OBJECT_SET,           /* items, in the order of insertion */
    OBJECT_DICT,          /* keys, items */
    OBJECT_RANGE,         /* items: see RANGE_START */
    OBJECT_SLICE,         /* items: start, stop, step */
    OBJECT_METHOD,        /* items: the function, and its first argument */
    OBJECT_FUNCTION,      /* function */
    OBJECT_BUILTIN,       /* builtin */
    OBJECT_DECORATOR,     /* decoration: a call of autotune or heuristics, not yet evaluated */
    OBJECT_MODULE,        /* scope */
    OBJECT_CLASS,         /* scope */
    OBJECT_UNKNOWN,       /* unknown: what only running host code could tell */
    OBJECT_UNSET,         /* unset: a variable that control flow has left with no usable value */
} ObjectKind;

enum { RANGE_START, RANGE_STOP, RANGE_STEP, RANGE_STAGES, RANGE_UNROLLED };

typedef struct Dtype {
    const Type *type;     /* with a shape for a block type; NULL for a type that no target has */
    const char *name;     /* of such a type, as in tl.NAME */
    bool points_to_block; /* the type of a block pointer: the shape is the pointee's */
} Dtype;

/* A decorator's expression, and where to evaluate it. */
typedef struct Decoration {
    const Node *node;
    Frame *frame;
} Decoration;

/* The error that using the variable gives. */
typedef struct Unset {
    const char *message, *note;
    const Location *blamed; /* NULL to blame the use */
    const Location *noted;
} Unset;

struct Object {
    ObjectKind kind;
    union {
        struct {
            int64_t integer; /* the low 64 bits */
            const Wide *wide;
        };
        double real;
        const char *string;
        Value *value;
        Dtype dtype;
        struct {
            Objects items, keys;
            Object *class_object;
            const Region *region; /* where a kernel made it; NULL if none did */
        };
        Callable *function;
        const Builtin *builtin;
        Decoration decoration;
        Scope *scope;
        const Unknown *unknown;
        Unset unset;
    };
};

Object *object_new(Front *f, ObjectKind kind);
Object *object_none(Front *f);
/* There is one True and one False, so they may be compared by pointer. */
Object *object_bool(Front *f, bool value);
Object *object_int(Front *f, int64_t value);
Object *object_wide(Front *f, Wide value);
Object *object_float(Front *f, double value);
Object *object_string(Front *f, const char *string);
Object *object_tensor(Front *f, Value *value);
Object *object_dtype(Front *f, const Type *type);
Object *object_builtin(Front *f, const Builtin *builtin);
Object *object_scope(Front *f, ObjectKind kind, Scope *scope);
Object *object_with_items(Front *f, ObjectKind kind, int count, Object *const *items);
/* A copy of an aggregate or a container, with items of its own. */
Object *object_copy(Front *f, const Object *object);
Object *object_from_shape(Front *f, const Shape *shape);
void object_append(Front *f, Object *container, Object *item);
/* Fails where a change in place would have to depend on a run-time branch or loop, which it cannot. */
void require_changeable(Front *f, const Object *container);

bool is_integer(const Object *object); /* a bool too */
bool is_number(const Object *object);
bool is_tensor(const Object *object);
bool is_aggregate(const Object *object);
bool is_sequence(const Object *object); /* a tuple or a list */
/* An aggregate, or anything else with items that a kernel made. */
bool may_hold_tensors(const Object *object);
Wide number_wide(const Object *integer);
double number_real(const Object *number);

/* Python's ==. Tensors are equal if they are the same value. */
bool object_equal(Front *f, const Object *a, const Object *b);
/* Equal, and of one kind: either may stand for the other. */
bool object_same(Front *f, const Object *a, const Object *b);
/* Python's truth of what is known at compile time. */
bool object_truth(Front *f, const Object *object);
/* Where a key is among `keys`, or -1. */
int objects_find(Front *f, const Objects *keys, const Object *key);
/* The item of a dict, an instance or a named tuple under a string, or NULL. */
Object *object_field(const Object *object, const char *name);
void object_set_item(Front *f, Object *dict, Object *key, Object *item);
/* What a `for` over it visits. */
Objects object_elements(Front *f, Object *iterable);

/* describe.c */
const char *object_repr(Front *f, const Object *object);
const char *object_str(Front *f, const Object *object);
/* Python's format(). */
const char *object_format(Front *f, const Object *object, const char *specification);
/* For a message: "a tensor of type fp32[16]", "None", "the integer 3". */
const char *object_describe(Front *f, const Object *object);
