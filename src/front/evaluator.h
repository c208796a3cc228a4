/* The evaluator: one interpreter for host code and kernels alike.
 *
 * Operations on compile-time values are done on the spot, and operations on tensors append IR, so running a
 * kernel's body once, with every call inlined, is what compiles it. */
#pragma once

#include "front/object.h"
#include "ir/build.h"

/* ---- Scopes (scope.c, top_level.c, import.c, namespace.c) ---- */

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

struct Scope {
    ScopeKind kind;
    const char *name;
    const char *path;      /* of a file, until it is parsed; in the prelude if `builtin` */
    const char *identity;  /* a module's real path, without .py or /__init__ */
    const char *folder;    /* where its relative imports start */
    bool builtin, package; /* a package's folder also holds its submodules */
    bool partial;          /* it stands in for a host module, of which it knows only some names */
    const char *handle;    /* of the live function or class whose names it has; see live.c */
    const Node *body, *definition;
    Frame *frame; /* which holds its names */
    Map members;  /* of a namespace */
    Map globals;  /* of a module, once a kernel asks: the `global` statement for each name that has one */

    bool started, finished;
    bool is_wanted;          /* Python may import it, though that has been put off */
    bool is_whole;           /* it has run, and no import was put off meanwhile */
    int bound_before_unread; /* how many names it had when an import was last put off during its run */
    const Unknown *doubt;    /* why running it may have raised an exception */
    Object *failure;         /* the exception that it did raise, as an unknown value, */
    Object *raised;          /* and as Front has it */
    const Unknown *starred;  /* a `from ... import *` may have bound names that it lacks */
    bool shadowed;           /* and those of builtins */
    const Unknown *exposed;  /* code that cannot be followed has had it, and may have set any name */
    const Unknown
        *patched;   /* it plainly sets names there that it computes, so not even a jit function is sure */
    bool reachable; /* such code may have reached it, and set the names in Front.stored */

    /* Of a class. */
    Objects order; /* the method resolution order, from the class itself on */
    bool settled;  /* neither it nor its instances can be changed, as with an Enum */
};

/* What code that cannot be followed has to do with a variable. */
typedef struct Mark {
    const Unknown *changed;       /* it may set the variable, at any time */
    bool rebound;                 /* since such code could first read it */
    VEC(struct Visit *) watchers; /* it uses whatever value the variable gets */
} Mark;

/* The value of a name in a frame, looking outwards as Python does; or NULL. */
Object *frame_lookup(Front *f, Frame *frame, const char *name);
/* A module's or a class's own name; or NULL. */
Object *scope_member(Front *f, Scope *scope, const char *name);
void scope_set_member(Front *f, Scope *scope, const char *name, Object *object);
/* The frame that holds a scope's names, whether or not the scope has been run. */
Frame *scope_frame(Front *f, Scope *scope);
/* The scope of a class statement or of a host function's body. */
Scope *scope_nested(Front *f, const Node *definition, Frame *outer);
/* What an OBJECT_IMPORT or an OBJECT_MAYBE stands for; any other object as it is. */
Object *variable_value(Front *f, Object *object);
/* Whether it is Triton, or a module under its own name. No kernel depends on what might stand in for those.
 */
bool is_plain_import(const Object *object, const char *name);
/* Nothing but a kernel can use it: a jit function, or a function or a module of Triton's language. */
bool serves_kernels(const Object *object);

/* Runs a scope's statements, unless that has begun. What cannot be followed leaves unknown values. */
void scope_run(Front *f, Scope *scope);
/* The same where Python might not do it now, so that what it changes outside itself becomes unknown. */
void scope_run_aside(Front *f, Scope *scope);
/* The value that a def, a class or an assignment at a scope's top level gave; NULL if it was not reached. */
Object *scope_result(Front *f, const Scope *scope, const Node *statement);
/* Runs a statement that was not reached, without binding `name`, and returns what that would get. */
Object *scope_suppose(Front *f, Scope *scope, const Node *statement, const char *name);

/* names.c */
typedef enum NameKind { NAME_FREE, NAME_LOCAL, NAME_GLOBAL, NAME_NONLOCAL } NameKind;

/* What the text of a def, a lambda or a class says of the names in it. */
typedef struct Declarations {
    Map kinds;
    bool suspends; /* it is a generator or a coroutine */
} Declarations;

const Declarations *declarations_of(Front *f, const Node *definition);
/* Whether a decorator is written as triton.jit, with arguments or not. */
bool is_spelt_jit(const Node *decorator);
/* Whether a name is one of `names`, each of which has a space before and after it. */
bool is_among(const char *name, const char *names);
NameKind name_kind(const Declarations *declarations, const char *name);
/* Calls `found` on each name that a statement binds. */
void find_bound_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state);
/* The same, and on each name whose container it visibly changes. */
void find_changed_names(Front *f, const Node *node, void (*found)(const char *, void *), void *state);

/* import.c */
/* `body` is NULL unless the source has been parsed before. */
Scope *module_from_source(Front *f, const Source *source, const Node *body);
/* A module whose source is a string literal of another file, in which its lines lie. */
Scope *module_from_literal(Front *f, const char *text, const Location *start);
/* The file at this path below a folder that is searched, as a module whose packages are not run; or NULL. */
Scope *module_on_disk(Front *f, const char *path);
/* Runs the opened file as importing it does, after the packages that hold it. */
void import_main(Front *f);
char *path_real(Front *f, const char *path);
void module_parse(Front *f, Scope *scope);
/* The folder of the outermost package that holds it; or NULL. */
const char *module_library(Front *f, const Scope *scope);
/* Whether importing this name, which may be dotted or relative, could read a file. */
bool module_may_be_on_disk(Front *f, const char *name);
/* Its `__name__`. */
const char *module_name(Front *f, const Scope *scope);
Object *module_submodule(Front *f, Scope *package, const char *name);
/* `name` may be dotted, or relative to `from`. Unknown if it is not found. */
Object *import_module(Front *f, const Scope *from, const char *name);
/* What one alias of an import statement binds. With `may_wait`, that may be an OBJECT_IMPORT. */
Object *import_alias(Front *f, const Node *statement, const Node *alias, bool may_wait);
const char *import_bound_name(Front *f, const Node *statement, const Node *alias);
/* Runs each module whose path holds `target`, as code of `from` may that imports by a name which is not
 * known. */
void import_any(Front *f, const Scope *from, const char *target, const Unknown *why);
/* The module of this name, which has no dots, if it is found and is not of an installed library; else NULL.
 */
Scope *module_of_project(Front *f, const char *name);
/* `from module import *`, into the current frame. */
void import_all(Front *f, Object *module);

/* unread.c */
/* Whether the imports of a module run what they name at once, rather than when a name is wanted from it. */
bool imports_at_once(Front *f, const Scope *from);
/* Whether an import of `module`, in code that is not followed, is to be run too. If not, it is
 * put off. */
bool unread_admits(Front *f, const Scope *from, const char *module);
/* For an import that is put off. */
void unread_note(Front *f, const Scope *from);
/* Whether it is a file of torch or Triton. The prelude stands in for those, and they change only themselves.
 */
bool is_set_aside(Front *f, const Scope *module);
/* Past LARGE_LIBRARY_BYTES. The search of its text then answers for what any of its functions may set. */
bool is_in_large_library(Front *f, const Scope *module);
/* Whether the library that holds a module is small enough to be run whole. */
bool unread_can_run_all(Front *f, const Scope *module);
/* Whether such a module may assign a variable of this name. */
bool unread_may_store(const Front *f, const char *name);
/* Why a scope's variable may no longer hold this value; or NULL. */
const Unknown *unread_change(Front *f, const Scope *scope, const char *name, const Object *value);
/* Whether reading more modules might tell more of a jit function; or, for NULL, of the file. */
bool unread_may_matter(Front *f, const Callable *function);
/* Prepares for the modules to be run again, so that less is unknown. */
void unread_read_more(Front *f);

/* namespace.c */
Scope *namespace_scope(Front *f, ScopeKind kind);
Object *namespace_member(Front *f, Scope *scope, const char *name);
/* Appends the names that a namespace offers. */
void namespace_names(Front *f, Scope *scope, Strings *names);
/* The frame whose variables are what the source has put in os.environ. */
Frame *environment_frame(Front *f);
/* A module of the prelude, such as "core" or "host/os"; or NULL. */
Scope *prelude_module(Front *f, const char *name);
/* Calls a function that a module of the prelude must have. */
Object *prelude_call(Front *f, const char *module, const char *name, int count, Object *const *arguments);

/* ---- Definitions on the command line (definition.c) ---- */

Object *option_evaluate(Front *f, const char *expression, const char *origin);
/* For a value that is compared with a string: fails if an option spelt it as that string, with no quotes. */
void refuse_unquoted(Front *f, const Object *value, const char *string);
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
    Frame *enclosing;                 /* where its function, class or comprehension was defined */
    Scope *module;                    /* where other names are looked up */
    Scope *owner;                     /* the scope whose top level this is, or NULL */
    const Declarations *declarations; /* of host code; may be NULL */
    Map constexprs;                   /* the names that a kernel has declared so, with no value */
    Map marks;                        /* a Mark, by name */
    Object *handling;                 /* the exception whose handler is running */
    int epoch;
    bool jit; /* Triton's rules hold, rather than Python's */
    int loop_depth, call_depth;

    Frame *caller;
    const Location *call_site;
    const Callable *function;
    Objects arguments;
};

typedef enum Flavour { FLAVOUR_PLAIN, FLAVOUR_STATIC, FLAVOUR_CLASS, FLAVOUR_PROPERTY } Flavour;

/* What functools.lru_cache remembers. */
typedef struct Cache {
    Objects keys, results;
    int64_t capacity;
    bool exposed; /* code that cannot be followed may have added to it */
} Cache;

struct Callable {
    const Node *node; /* a def or a lambda */
    Frame *home;      /* where it was defined */
    bool jit;
    bool altered;     /* code that cannot be followed may have given it other defaults or code */
    bool for_kernels; /* under triton.constexpr_function */
    Flavour flavour;
    Map defaults, annotations; /* by a parameter's name; the second only for a user's jit function */
    Object *attributes;        /* a dict */
    Object *setter;            /* of a property */
    Cache *cache;
    VEC(Decoration) decorations; /* those outside triton.jit, innermost first */
};

typedef struct Assertion {
    Value *holds;
    const char *message;
    const Location *location;
} Assertion;

typedef VEC(Assertion) Assertions;
typedef struct Launches Launches;
typedef struct Flows Flows;

/* The modules whose paths hold `target`. */
typedef struct Doubted {
    const char *target;
    const Unknown *why;
} Doubted;

struct Front {
    Context *context;
    Arena *arena;
    FrontOptions options;
    Scope *main, *options_scope, *namespaces[SCOPE_KIND_COUNT];
    Map modules, memos, matched_types;
    Map bare_words;         /* the values of options that are one name, by that name */
    Map answers;            /* of a live interpreter, by question */
    const Object *recorded; /* a dict that stands for one */
    Scope *environment;
    size_t imported_bytes,
        syntax_bytes; /* the text of imported modules, and what the arena has for their trees and searches */
    const Unknown *unread; /* the first import that was put off */
    int unread_count;
    bool has_run_parents;
    bool parents_unread;          /* a package that holds the opened file put one off */
    VEC(const Scope *) importers; /* the modules that put one off */
    enum { READING_LITTLE, READING_TEXT, READING_ALL } reading; /* see unread.c */
    bool is_blind; /* the text of some such module's library has not been searched */
    Map stored_in_text, imported_in_text, imported_targets, libraries;
    Strings targets_in_text;    /* see Finding.target */
    Map patchers;               /* the stems of the files that may patch any module as they are imported */
    VEC(Scope *) found_modules; /* those in files */
    Map module_names;           /* of the files that have been found or measured, with no package */
    int generation;             /* how often the modules have been started afresh */
    Strings files, roots;
    Object *none, *bools[2];
    struct DefinitionState *definitions;
    bool dotted_definitions;
    bool guessing;        /* a kernel is lowered only to try options for a message */
    const Kernel *kernel; /* the one being bound or lowered */

    Builder builder; /* its location is that of the evaluation, even where no IR is being built */
    Frame *frame;
    bool building;    /* tensors may be made */
    bool speculating; /* both sides of a run-time branch are computed, and a select picks one */
    Value *guard; /* while speculating with --debug, where this code is meant to run; NULL for everywhere */
    Assertions *assertions;   /* where those of a combiner go; else NULL */
    bool launching;           /* run-time scalars are the Python numbers that a grid or a heuristic sees */
    const Source *whole_grid; /* the text of a grid in which `/` gives integers; or NULL */
    Launches *launches;       /* while a wrapper is tried, what it does with jit functions; else NULL */
    int depth;
    int64_t steps, top_level_steps;
    size_t most_mebibytes;
    const Unknown *thrown; /* what the error now unwinding is about, if that is an unknown value */
    /* If Python would raise too: the exception, or the name of its builtin class. */
    Object *raising;
    Object *raised; /* the same, of what the last `attempt` caught; or NULL */

    /* Code that is sure to run, once, is of epoch 0. Each stretch that may not run, or may run again, has an
     * epoch of its own, and can change only what it has made itself. */
    int epoch, epochs;
    const Unknown *doubt; /* the last thing that was not followed, and so might have raised an exception */
    int try_depth;
    bool recomputing; /* what a cache may hold from any earlier time, so that nothing read may have changed
                         since */
    Map stored;       /* attributes that code which cannot be followed sets, on objects that are not known */
    Flows *flows;     /* of the modules that such code looks up */
    bool reaches_modules; /* it looks some up */
    bool changes_path;    /* it changes sys.path */
    const Unknown
        *lost_module;     /* the opened file imports one that Python would find, and that is not found */
    VEC(Doubted) patches; /* the modules that it may import by name, and then patch */
};

/* frame.c */
/* Clears what an earlier call of the front end, perhaps one that failed, left behind. */
void front_reset(Front *f);
Frame *frame_new(Front *f, Scope *module);
/* A frame that sees the current one's variables. */
Frame *frame_inner(Front *f);
/* Sets a name as the current frame's code means it. NULL deletes it. */
void frame_assign(Front *f, const char *name, Object *object);
/* Sets a variable of any frame; fails unless the change is sure to happen. */
void frame_store(Front *f, Frame *frame, const char *name, Object *object);
/* What a frame's own variable holds, or NULL. */
Object *frame_variable(const Frame *frame, const char *name);
/* The next frame outwards whose variables this one sees, or NULL. */
Frame *frame_outer(const Frame *frame);
/* Starts an epoch, and returns the one that the caller is to put back. */
int epoch_begin(Front *f);
/* The index of a variable of the current frame, or -1. */
int frame_slot(const Frame *frame, const char *name);
Variables variables_copy(Front *f, const Variables *variables);
/* A node's location, with the calls that led to it. */
const Location *locate(Front *f, const Node *node);
/* Makes a node the place that errors and new operations are blamed on. */
void point_at(Front *f, const Node *node);
size_t used_mebibytes(const Front *f);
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
    bool had_value; /* which may have been changed since */
    /* It is a class with __set_name__, whose instances may change a class that holds them. */
    bool names_itself;
};

__attribute__((format(printf, 2, 3))) _Noreturn void fail(Front *f, const char *format, ...);
/* An error for which Python raises the builtin exception `type`, so that a `try` may catch it. */
__attribute__((format(printf, 3, 4))) _Noreturn void raise_error(Front *f, const char *type,
                                                                 const char *format, ...);
/* Raises again what `attempt` caught. */
_Noreturn void raise_again(Front *f, Object *failure, Object *raised);
/* At the current location, unless the same has been said there before. */
__attribute__((format(printf, 3, 4))) void report_once(Front *f, Severity severity, const char *format, ...);
/* Fills in the current location. */
Object *object_unknown(Front *f, Unknown unknown);
/* A reason for not knowing, at the current location if `location` is NULL. */
const Unknown *doubt_at(Front *f, const Location *location, const char *reason);
_Noreturn void fail_unknown(Front *f, const Unknown *unknown);
/* Notes that explain an unknown value, after an error about it. */
void note_causes(Front *f, const Unknown *link);
/* Fails if the object is unknown or unset. */
Object *require_known(Front *f, Object *object);
/* Fails, too, if only its truth is known, or if it is only presumed. */
Object *require_certain(Front *f, Object *object);
/* What `body` returns; or, if it fails, an unknown value that says why. */
Object *attempt(Front *f, Object *(*body)(Front *, void *), void *argument);
/* The same for a statement of a scope's top level, which has a limit on steps of its own. */
Object *attempt_apart(Front *f, Object *(*body)(Front *, void *), void *argument);
/* Evaluates a node in another frame, with no tensors; unknown if that fails. */
Object *attempt_in_frame(Front *f, Frame *frame, const Node *node);
/* "; did you mean 'x'?", or nothing. */
const char *suggestion(Front *f, const char *name, const Strings *candidates);

/* ---- Code that cannot be followed (exposure.c) ---- */

/* Makes unknown whatever this code, run in `frame`, could change. */
void expose_code(Front *f, Frame *frame, const Node *node);
/* Has flows.c trace the modules that this code of `module` looks up. */
void trace_lookups(Front *f, const Scope *module, const Node *code);
/* Makes unknown whatever a function could change that is given this object. */
void expose_object(Front *f, Object *object);
/* Makes unknown whatever could be changed through a name that may hold this object. */
void expose_alias(Front *f, Object *object);
/* For when a variable with this mark has got a new value. */
void expose_again(Front *f, const Mark *mark);
/* The text of a plain string literal; NULL for any other node, or none. */
const char *string_literal(Front *f, const Node *node);
/* The parts of an f-string; NULL for any other literal. */
const Node *formatted_parts(Front *f, const Node *node);
/* While `spared`, an object and its contents are left as they are. */
void exposure_spare(Front *f, const Object *object, bool spared);

/* ---- Expressions (expression.c, arithmetic.c, attribute.c, subscript.c, call.c) ---- */

Object *evaluate_known(Front *f, const Node *node);
/* The same, but the result may be unknown. */
Object *evaluate_lazily(Front *f, const Node *node);
/* Host code may hold an unknown value so long as it does not look at it. A kernel may not. */
Object *evaluate_held(Front *f, const Node *node);
/* True or False where that is known, else a bool scalar. */
Object *evaluate_condition(Front *f, const Node *node);

/* Any operands, tensors included. */
Object *apply_binary(Front *f, Operator op, Object *a, Object *b);
Object *apply_unary(Front *f, Operator op, Object *a);
/* `a op= b` in host code. */
Object *apply_in_place(Front *f, Operator op, Object *a, Object *b);
/* False where a kernel is at work, whose lists are tuples and whose `is` goes by value. */
bool follows_python(const Front *f);
/* launch_number.c: operators on run-time scalars, while `launching`. */
Object *launch_binary(Front *f, Operator op, const Object *a, const Object *b);
/* The `/` of a grid that is written as in C. */
Object *launch_divide(Front *f, const Node *node, Object *a, Object *b);
/* Python's int(text, base) and float(text), or NULL. Base 0 reads a literal's prefix. */
Object *parse_integer(Front *f, const char *text, int base);
Object *parse_float(Front *f, const char *text);

/* NULL if it has none; unknown if it may have one. */
Object *find_attribute(Front *f, Object *object, const char *name);
Object *get_attribute(Front *f, Object *object, const char *name);
/* Fails for a name such as __x, to which Python gives another spelling inside a class. */
void refuse_private(Front *f, const char *name);
void set_attribute(Front *f, Object *object, const char *name, Object *value);
Object *get_item(Front *f, Object *object, Object *index);
/* An index into `length` items, counted from the end if negative. */
int checked_index(Front *f, Object *index, int length);

/* With `tolerant`, one that cannot be evaluated is unknown. */
Arguments evaluate_arguments(Front *f, const Node *call, bool tolerant);
Object *evaluate_call(Front *f, const Node *node);
Object *call_object(Front *f, Object *callee, Arguments arguments);
Object *call_with(Front *f, Object *callee, int count, Object *const *objects);
/* Runs a function whose arguments stand in the order of its named parameters. */
Object *call_bound(Front *f, const Callable *function, Objects arguments);
/* The attribute by which a host function asks to be called as Triton's builtins are. */
#define BUILTIN_MARK "__triton_builtin__"
/* Whether a kernel has called such a function, which gets each compile-time value as a tl.constexpr. */
bool is_in_own_builtin(const Front *f);
/* Such as `_semantic`, which a library's own builtin hands on, and a callee need not take. */
bool is_tritons_own_keyword(const char *name);
Object *parameter_default(const Callable *function, const Node *parameter);

/* ---- Functions and classes (define.c, class.c) ---- */

Object *define_function(Front *f, const Node *node);
/* A function like this one, for the caller to alter. */
Object *function_copy(Front *f, const Object *function);
bool is_jit(const Object *object);
Object *function_as_jit(Front *f, Object *function);
/* For one that is passed over. `head` names it. */
Decoration decoration_of(Front *f, const Node *head, Object *wrapper);
Object *decorate(Front *f, const Object *function, Decoration decoration);
/* What the decorators of a def or a class make of the object that `define` returns. */
Object *define_decorated(Front *f, const Node *node, Object *(*define)(Front *, const Node *));

/* wrapper.c: `function[grid]` and a call of a jit function, while there are `launches`. */
Object *launch_with_grid(Front *f, Object *function, Object *grid);
Object *launch_record(Front *f, Arguments arguments);

Object *define_class(Front *f, const Node *node);
/* The class of an instance, a named tuple or a member of an Enum; else NULL. */
Object *class_of(const Object *object);
/* Looks from number `first` of the method resolution order on. */
Object *class_member(Front *f, const Object *class_object, const char *name, int first);
bool class_derives_from(const Object *class_object, const Object *base);
Object *class_instantiate(Front *f, Object *class_object, Arguments arguments);
Object *instance_new(Front *f, Object *class_object);
/* Calls a method such as __eq__, with an argument or NULL. NULL if there is none, or it declines. */
Object *call_special(Front *f, const Object *self, const char *name, const Object *argument);

/* ---- Statements (statement.c, exception.c, branch.c, loop.c) ---- */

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
_Noreturn void execute_raise(Front *f, const Node *node);
void execute_try(Front *f, const Node *node);
/* The clause of a `try` that takes an exception, with the exception bound; or NULL. */
const Node *enter_handler(Front *f, const Node *node, Object *raised);
/* Unbinds the exception. */
void leave_handler(Front *f, const Node *handler);

/* The two sides of a run-time condition, side 0 being where it holds. */
typedef struct Fork {
    Value *condition, *guard;
    const Location *location;
    Region *regions[2];
    int epoch;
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

/* The N of the Triton 3.N whose rules hold for the code that is running. The prelude's never change. */
int standard_here(const Front *f);
/* A tensor's value, or a number in the type that it has on its own. */
Value *to_tensor(Front *f, const Object *object);
/* What an assignment makes of it: numbers become tensors, also inside tuples. */
Object *to_run_time(Front *f, Object *object);
/* A return does the same before Triton 3.7. */
Object *to_returned(Front *f, Object *object);
/* The number that a constant scalar tensor holds; any other object as it is. */
Object *to_compile_time(Front *f, Object *object);
/* A number as a scalar of this type, rounded or wrapped. */
Value *number_as(Front *f, const Object *number, Scalar scalar);
Value *tensor_cast(Front *f, Value *value, const Type *element, unsigned flags);
Value *tensor_to_bool(Front *f, Value *value);
/* Brings two operands to one element type, and checks that they broadcast. */
void tensor_promote(Front *f, const Object *a, const Object *b, bool dividing, Value *out[2]);
/* Brings the operands of a function such as tl.maximum to one type, in place. Before Triton 3.9 a literal has
 * its own type there; from then on it adapts, as in arithmetic. */
void tensors_promote(Front *f, int standard, int count, Object **operands);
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
Value *tensor_extreme(Front *f, Opcode code, Object *a, Object *b, unsigned flags);
/* The elements start, start + step... along an axis; `start` is an i32 scalar. */
Value *tensor_slice(Front *f, Value *x, int axis, Value *start, int step, int count);

/* const_pointer.c */
/* A pointer that a cast gives is not const, whatever it was made from. */
void const_note_cast(Front *f, const Value *pointer);
/* Fails if the function stores through one of these parameters. */
void const_check(Front *f, const Function *function, Values parameters);

/* ---- Types as values (dtype.c) ---- */

/* tl.NAME, or NULL. */
Object *dtype_named(Front *f, const char *name);
/* A type as signatures and annotations spell it, such as *fp16 or "const float*"; or NULL. */
const Type *type_from_spelling(Front *f, const char *spelling);
/* Whether that is of a pointer that is only read through. */
bool spelling_is_const(const char *spelling);
/* As in tl.float16. */
const char *dtype_public_name(Scalar scalar);
const char *dtype_str(Front *f, Dtype dtype);
/* The class tl.dtype.SIGNEDNESS. */
Object *dtype_signedness(Front *f);
Object *dtype_attribute(Front *f, Object *dtype, const char *name);
void dtype_names(Front *f, Strings *names);
