/* The evaluator: one interpreter for host code and kernels alike.
 *
 * Operations on compile-time values are done on the spot, and operations on tensors append IR, so running a
 * kernel's body once, with every call inlined, is what compiles it. */
#pragma once

#include "front/object.h"
#include "ir/build.h"

/* ---- Scopes, evaluated lazily (scope.c, import.c, namespace.c) ---- */

typedef struct Binding Binding;
typedef struct Guard Guard;

/* A point in a scope. It sees the bindings before it, and takes the branches that lead to it for granted. */
typedef struct Place {
    Scope *scope;
    int order;
    const Guard *guard;
} Place;

typedef enum ScopeKind {
    SCOPE_FILE,
    SCOPE_CLASS,
    SCOPE_FUNCTION, /* of a host function that a kernel is defined in */
    SCOPE_OPTIONS,  /* where the expressions on the command line are evaluated */
    /* Namespaces that start with builtins, and go on in the prelude. */
    SCOPE_TRITON,
    SCOPE_LANGUAGE,
    SCOPE_MATH,
    SCOPE_PRIMITIVES,
    SCOPE_PYTHON,
    SCOPE_KIND_COUNT,
} ScopeKind;

typedef VEC(Binding *) Bindings;

struct Scope {
    ScopeKind kind;
    const char *name;
    const char *path;      /* of a file, until it is parsed; in the prelude if `builtin` */
    const char *identity;  /* a module's real path, without .py or /__init__ */
    const char *folder;    /* where its relative imports start */
    bool builtin, package; /* a package's folder also holds its submodules */
    bool partial;          /* it stands in for a host module, of which it knows only some names */
    const Node *body, *definition;
    Place outer;   /* of a class or a function */
    Objects bases; /* of a class */
    bool indexed;
    Map latest; /* each name's last binding; in a namespace, its value */
    Bindings bindings;
};

/* A statement that gives a name a value, or changes it. */
struct Binding {
    const char *name;
    const Node *statement, *alias;
    Place place;
    Binding *earlier;
    Object *value;
    bool evaluating;
};

/* The value of a name at a place, looking outwards as Python does; or NULL. */
Object *scope_lookup(Front *f, Place place, const char *name);
/* A module's or a class's own name, at its end; or NULL. */
Object *scope_member(Front *f, Scope *scope, const char *name);
Place scope_end(Scope *scope);
const Bindings *scope_bindings(Front *f, Scope *scope);
Object *binding_value(Front *f, Binding *binding);
/* False only if a branch around it is known not to be taken. */
bool binding_is_reachable(Front *f, const Binding *binding);
/* The scope of a class statement or of a host function's body. */
Scope *scope_nested(Front *f, const Node *definition, Place outer);
/* Calls `found` on each name that a statement, or an assignment's target, binds. */
void find_bound_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state);

Scope *module_from_source(Front *f, const Source *source);
void module_parse(Front *f, Scope *scope);
Object *module_submodule(Front *f, Scope *package, const char *name);
/* `name` may be dotted, or relative to `from`. Unknown if it is not found. */
Object *import_module(Front *f, const Scope *from, const char *name);
/* What one alias of an import statement binds, and to which name. */
Object *import_alias(Front *f, const Scope *from, const Node *statement, const Node *alias);
const char *import_bound_name(Front *f, const Node *statement, const Node *alias);

Scope *namespace_scope(Front *f, ScopeKind kind);
Object *namespace_member(Front *f, Scope *scope, const char *name);
/* Appends the names that a namespace offers. */
void namespace_names(Front *f, Scope *scope, Strings *names);
/* A module of the prelude, such as "core" or "host/os"; or NULL. */
Scope *prelude_module(Front *f, const char *name);
/* Calls a function that a module of the prelude must have. */
Object *prelude_call(Front *f, const char *module, const char *name, int count, Object *const *arguments);

/* ---- Definitions on the command line (definition.c) ---- */

Object *option_evaluate(Front *f, const char *expression, const char *origin);
/* The -D of exactly this name, or NULL. */
Object *definition_value(Front *f, const char *name);
/* The -D for a name of a module or a host function, or NULL. */
Object *definition_for_name(Front *f, const Scope *scope, const char *name);
/* The -D for an attribute, `a.b`, or a call, `f()`, or NULL. */
Object *definition_for_expression(Front *f, const Node *node);

/* ---- Frames ---- */

typedef struct Variable {
    Object *object; /* NULL before its first assignment */
    const Location *assigned;
} Variable;

typedef VEC(Variable) Variables;

/* All that a branch may change. The IR has no jumps, so leaving a loop or a function is data: each flag is
 * True, False or a bool tensor, and what the exit hands on is NULL where no path has left yet. */
typedef struct State {
    Variables variables; /* these mean something only where `live` holds */
    Object *live;        /* no break, continue or return has been met */
    Object *broke, *returned;
    Variables *saved; /* the variables as the innermost loop's round ended */
    Object *result;
} State;

struct Frame {
    State state;
    Map slots; /* a variable's index, plus one */
    Strings names;
    Frame *enclosing; /* of a closure or a comprehension */
    Place place;      /* where other names are looked up */
    bool jit;         /* Triton's rules hold, rather than Python's */
    int loop_depth, try_depth, call_depth;

    Frame *caller;
    const Location *call_site;
    const Callable *function;
    Objects arguments;
};

typedef enum Flavour { FLAVOUR_PLAIN, FLAVOUR_STATIC, FLAVOUR_CLASS, FLAVOUR_PROPERTY } Flavour;

struct Callable {
    const Node *node; /* a def or a lambda */
    Frame *home;      /* where it was defined */
    bool jit;
    Flavour flavour;
    Map defaults;                /* by a parameter's name; empty if they can wait until a call needs them */
    VEC(Decoration) decorations; /* those outside triton.jit, innermost first */
};

struct Front {
    Context *context;
    Arena *arena;
    FrontOptions options;
    Scope *main, *options_scope, *namespaces[SCOPE_KIND_COUNT];
    Map modules, memos, matched_types;
    Strings files, roots;
    Object *none, *bools[2];
    struct DefinitionState *definitions;
    bool dotted_definitions;
    const Kernel *kernel; /* the one being bound or lowered */

    Builder builder; /* its location is that of the evaluation, even where no IR is being built */
    Frame *frame;
    bool building;    /* tensors may be made */
    bool speculating; /* both sides of a run-time branch are computed, and a select picks one */
    int depth;
    int64_t steps;
    const Unknown *thrown; /* what the error now unwinding is about, if that is an unknown value */
    bool raising;          /* that error is an exception that Python would raise too */
};

/* frame.c */
/* Clears what an earlier call of the front end, perhaps one that failed, left behind. */
void front_reset(Front *f);
Frame *frame_new(Front *f, Place place);
/* A frame that sees the current one's variables. */
Frame *frame_inner(Front *f);
void frame_assign(Front *f, const char *name, Object *object);
/* The index of a variable of the current frame, or -1. */
int frame_slot(const Frame *frame, const char *name);
Variables variables_copy(Front *f, const Variables *variables);
/* A node's location, with the calls that led to it. */
const Location *locate(Front *f, const Node *node);
/* Makes a node the place that errors and new operations are blamed on. */
void point_at(Front *f, const Node *node);
/* Counts work against the limits. */
void spend(Front *f, int64_t steps);
/* Brackets a recursive step, which `ascend` ends. */
void descend(Front *f);
void ascend(Front *f);
/* A place to remember something about a pair of pointers. */
void **memo_slot(Front *f, const void *first, const void *second);

/* ---- Errors and unknown values (failure.c) ---- */

/* One link in the explanation of why a value cannot be known. */
struct Unknown {
    const char *name;   /* what -D would define, or NULL */
    const char *reason; /* or NULL if the cause says it all */
    const Location *location;
    const Unknown *cause;
    bool raised; /* computing it would raise an exception */
};

__attribute__((format(printf, 2, 3))) _Noreturn void fail(Front *f, const char *format, ...);
/* An error that a `try` in host code catches. */
__attribute__((format(printf, 2, 3))) _Noreturn void raise_error(Front *f, const char *format, ...);
/* At the current location, unless the same has been said there before. */
__attribute__((format(printf, 3, 4))) void report_once(Front *f, Severity severity, const char *format, ...);
/* Fills in the current location. */
Object *object_unknown(Front *f, Unknown unknown);
/* Notes that explain an unknown value, after an error about it. */
void note_causes(Front *f, const Unknown *link);
/* Fails if the object is unknown or unset. */
Object *require_known(Front *f, Object *object);
/* What `body` returns; or, if it fails, an unknown value that says why. */
Object *attempt(Front *f, Object *(*body)(Front *, void *), void *argument);
/* Evaluates a node in another frame, with no tensors; unknown if that fails. */
Object *attempt_in_frame(Front *f, Frame *frame, const Node *node);
/* "; did you mean 'x'?", or nothing. */
const char *suggestion(Front *f, const char *name, const Strings *candidates);

/* ---- Expressions (expression.c, arithmetic.c, attribute.c, subscript.c, call.c) ---- */

Object *evaluate_known(Front *f, const Node *node);
/* The same, but the result may be unknown. */
Object *evaluate_lazily(Front *f, const Node *node);
/* True or False where that is known, else a bool scalar. */
Object *evaluate_condition(Front *f, const Node *node);

/* Any operands, tensors included. */
Object *apply_binary(Front *f, Operator op, Object *a, Object *b);
Object *apply_unary(Front *f, Operator op, Object *a);
/* Python's int(text, base) and float(text), or NULL. Base 0 reads a literal's prefix. */
Object *parse_integer(Front *f, const char *text, int base);
Object *parse_float(Front *f, const char *text);

/* NULL if it has none. */
Object *find_attribute(Front *f, Object *object, const char *name);
Object *get_attribute(Front *f, Object *object, const char *name);
Object *get_item(Front *f, Object *object, Object *index);
/* An index into `length` items, counted from the end if negative. */
int checked_index(Front *f, Object *index, int length);

typedef struct Argument {
    const char *name; /* its keyword, or NULL; once bound, its parameter's name */
    Object *object;
    const Location *location;
} Argument;

typedef VEC(Argument) Arguments;

Object *evaluate_call(Front *f, const Node *node);
Object *call_object(Front *f, Object *callee, Arguments arguments);
Object *call_with(Front *f, Object *callee, int count, Object *const *objects);
/* Runs a function whose arguments stand in the order of its named parameters. */
Object *call_bound(Front *f, const Callable *function, Objects arguments);
Object *parameter_default(Front *f, const Callable *function, const Node *parameter);

/* ---- Functions and classes (define.c) ---- */

Object *define_function(Front *f, const Node *node);
Object *define_class(Front *f, const Node *node);
Object *decorate(Front *f, const Object *function, Decoration decoration);
Object *class_member(Front *f, Object *class_object, const char *name);
bool class_derives_from(Front *f, const Object *class_object, const char *name);
Object *class_instantiate(Front *f, Object *class_object, Arguments arguments);

/* ---- Statements (statement.c, branch.c, loop.c) ---- */

typedef enum Ending { END_NOTHING, END_CONTINUE, END_RETURN } Ending;

/* The statements of a block that are still to run, and the exit that is implied after them. */
typedef struct Tail {
    const Node *block;
    int next;
    Ending ending;
} Tail;

void execute_block(Front *f, const Node *block, Ending ending);
/* `tail` is what follows the statement, and may be NULL. */
void execute_statement(Front *f, const Node *node, Tail *tail);
void assign(Front *f, const Node *target, Object *object);
void execute_for(Front *f, const Node *node);
void execute_while(Front *f, const Node *node);

/* The two sides of a run-time condition, side 0 being where it holds. */
typedef struct Fork {
    Value *condition;
    const Location *location;
    Region *regions[2];
    State before, states[2];
    Objects results; /* tensors that get their values when the `if` is built */
} Fork;

Fork fork_start(Front *f, Value *condition);
/* Goes into a side, or back into it. */
void fork_enter(Front *f, Fork *fork, int side);
void fork_leave(Front *f, Fork *fork, int side);
/* One object for what the sides computed; unset if there is none. Usable after fork_finish. */
Object *fork_merge(Front *f, Fork *fork, Object *first, Object *second);
/* Merges the states, and builds the `if`. */
void fork_finish(Front *f, Fork *fork);
/* Opens a region, within the limit on nesting. */
Region *open_region(Front *f);
int region_depth(const Region *region);
/* Makes the state that of code which is known to be running. */
void state_revive(Front *f, State *state);
Object *flag_not(Front *f, Object *flag);
Object *flag_or(Front *f, Object *a, Object *b);

/* ---- Triton's type rules (tensor.c) ---- */

/* A tensor's value, or a number in the type that it has on its own. */
Value *to_tensor(Front *f, const Object *object);
/* What an assignment or a return makes of it: numbers become tensors, also inside tuples. */
Object *to_run_time(Front *f, Object *object);
/* The number that a constant scalar tensor holds; any other object as it is. */
Object *to_compile_time(Front *f, Object *object);
/* A number as a scalar of this type, rounded or wrapped. */
Value *number_as(Front *f, const Object *number, Scalar scalar);
Value *tensor_cast(Front *f, Value *value, const Type *element, unsigned flags);
Value *tensor_to_bool(Front *f, Value *value);
/* Brings two operands to one element type, and checks that they broadcast. */
void tensor_promote(Front *f, const Object *a, const Object *b, bool dividing, Value *out[2]);
Shape common_shape(Front *f, const Type *a, const Shape *b);
/* Fails unless the value broadcasts to exactly this shape; `role` names it in the message. */
Value *tensor_broadcast(Front *f, Value *value, const Shape *shape, const char *role);
void check_shape(Front *f, const Shape *shape);
Shape shape_inserting(Front *f, const Shape *shape, int axis, int length);
const char *shape_name(Front *f, const Shape *shape);
Object *tensor_binary(Front *f, Operator op, Object *a, Object *b);
Object *tensor_unary(Front *f, Operator op, Value *x);
Value *tensor_abs(Front *f, Value *x);
/* tl.minimum or tl.maximum. */
Value *tensor_extreme(Front *f, Opcode code, const Object *a, const Object *b, unsigned flags);
/* The elements start, start + step... along an axis; `start` is an i32 scalar. */
Value *tensor_slice(Front *f, Value *x, int axis, Value *start, int step, int count);

/* ---- Types as values (dtype.c) ---- */

/* tl.NAME, or NULL. */
Object *dtype_named(Front *f, const char *name);
/* A type as signatures and annotations spell it, such as *fp16 or "const float*"; or NULL. */
const Type *type_from_spelling(Front *f, const char *spelling);
/* As in tl.float16. */
const char *dtype_public_name(Scalar scalar);
const char *dtype_str(Front *f, Dtype dtype);
Object *dtype_attribute(Front *f, Object *dtype, const char *name);
void dtype_names(Front *f, Strings *names);
