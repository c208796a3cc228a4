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
typedef struct Iterator Iterator;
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
    OBJECT_SUPER,         /* items: the class after which to look, and the instance or class to bind */
    OBJECT_METHOD,        /* items: the function, and its first argument */
    OBJECT_FUNCTION,      /* function */
    OBJECT_BUILTIN,       /* builtin */
    OBJECT_DECORATOR,     /* decoration: what a call of autotune or heuristics gives */
    OBJECT_MODULE,        /* scope */
    OBJECT_CLASS,         /* scope */
    OBJECT_ITERATOR,      /* iterator */
    /* Only the variables of a scope hold these two, and reading one gives the value. */
    OBJECT_IMPORT,  /* import: one that nothing has needed yet */
    OBJECT_MAYBE,   /* held, if a condition holds that `unknown` explains; else there is no value */
    OBJECT_UNKNOWN, /* unknown: what only running host code could tell */
    OBJECT_UNSET,   /* unset: a variable that control flow has left with no usable value */
} ObjectKind;

enum { RANGE_START, RANGE_STOP, RANGE_STEP, RANGE_STAGES, RANGE_UNROLLED };

typedef struct Dtype {
    const Type *type;     /* with a shape for a block type; NULL for a type that no target has */
    const char *name;     /* of such a type, as in tl.NAME */
    bool points_to_block; /* the type of a block pointer: the shape is the pointee's */
    bool is_const;        /* of a pointer, for an annotation */
    bool of_torch;        /* it serves as Triton's type, but does not equal it */
} Dtype;

typedef struct Argument {
    const char *name; /* its keyword, or NULL; once bound, its parameter's name */
    Object *object;
    const Location *location;
} Argument;

typedef VEC(Argument) Arguments;

/* A decorator outside triton.jit. An argument named "**" is a dict of keywords that is not known. */
typedef struct Decoration {
    const Builtin *builtin; /* autotune or heuristics; NULL for one that is passed over */
    const char *name;
    const Location *location;
    Arguments arguments;
    /* What one that is passed over has made; or of a library's own tuner, its function or class. NULL if its
     * code is not at hand. */
    Object *wrapper;
    bool is_own_tuner;
} Decoration;

typedef struct Import {
    Frame *frame;
    const Node *statement, *alias;
    Object *value;
    bool importing;
} Import;

/* The error that using the variable gives. */
typedef struct Unset {
    const char *message, *note;
    const Location *blamed; /* NULL to blame the use */
    const Location *noted;
} Unset;

struct Object {
    ObjectKind kind;
    int epoch; /* in which it was made: see Front */
    /* Why it is unknown. Of a bool, why only its truth is known; of a number, why it may not be
     * boxed; of a function or a module, why it is only
     * presumed to be this one. */
    const Unknown *unknown;
    /* The instance that this is, or is a kernel's copy of; for a number or a string, its Enum's member. */
    Object *identity;
    bool boxed;  /* in a tl.constexpr, which only host code can tell */
    bool frozen; /* a frozenset, or an instance or a dict that cannot change */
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
        Iterator *iterator;
        Import import;
        Object *held;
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
/* The same value in an object of its own, to be given other marks. */
Object *object_twin(Front *f, const Object *object);
/* Fails where a change in place may or may not happen: under a run-time branch or loop, or under a condition
 * that is not known. */
void require_changeable(Front *f, const Object *container);

bool is_integer(const Object *object); /* a bool too */
bool is_number(const Object *object);
bool is_tensor(const Object *object);
bool is_aggregate(const Object *object);
bool is_sequence(const Object *object); /* a tuple or a list */
/* Its contents can change in place. */
bool is_mutable(const Object *object);
/* An aggregate, or anything else with items that a kernel made. */
bool may_hold_tensors(const Object *object);
Wide number_wide(const Object *integer);
double number_real(const Object *number);

/* The item of a dict, an instance or a named tuple under a string, or NULL. */
Object *object_field(const Object *object, const char *name);
void object_set_item(Front *f, Object *dict, Object *key, Object *item);

/* comparison.c */
/* Python's ==. Tensors are equal if they are the same value. */
bool object_equal(Front *f, const Object *a, const Object *b);
/* Either may stand for the other. */
bool object_same(Front *f, const Object *a, const Object *b);
/* Python's truth of what is known at compile time. */
bool object_truth(Front *f, const Object *object);
/* Where a key is among those of a dict or a set, or -1. */
int objects_find(Front *f, const Objects *keys, const Object *key);
/* An operator from == to `not in`. */
Object *apply_comparison(Front *f, Operator op, Object *a, Object *b);

/* iterator.c */
Object *iterator_of(Front *f, Object *iterable);
Object *iterator_zipping(Front *f, Objects iterables);
/* What a comprehension computes for each round, or the pair of a dict's. */
Object *iterator_of_comprehension(Front *f, const Node *node);
/* NULL at the end. */
Object *iterator_next(Front *f, Object *iterator);
/* What a `for` over it visits. */
Objects object_elements(Front *f, Object *iterable);
/* The same, for a use to which their order does not matter. */
Objects object_members(Front *f, Object *iterable);

struct Iterator {
    Object *source;   /* what it goes through; NULL for a comprehension or a zip */
    int64_t next;     /* an index, a byte, or the value of a range */
    int length;       /* of a dict, at the start */
    Objects inner;    /* what is zipped; or by clause, what a comprehension is going through */
    const Node *node; /* the comprehension */
    Frame *frame;
    const Region *region;
    bool running, ended;
};

/* describe.c */
/* Of UTF-8 text: the length of its first character, and how many it has. */
int character_bytes(const char *text);
int character_count(const char *text);
const char *object_repr(Front *f, const Object *object);
const char *object_str(Front *f, const Object *object);
/* The same two for host code, which must get Python's own text or none. */
const char *object_text(Front *f, Object *object, bool is_repr);
/* Python's format(). */
const char *object_format(Front *f, Object *object, const char *specification);
/* For a message: "a tensor of type fp32[16]", "None", "the integer 3". */
const char *object_describe(Front *f, const Object *object);
