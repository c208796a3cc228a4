/* The syntax tree of Python 3.13. Every node has three children and a list; its kind says which it uses. */
#pragma once

#include "base/context.h"

typedef enum NodeKind {
    /* Expressions. */
    NODE_NAME,          /* text */
    NODE_NUMBER,        /* text, as written */
    NODE_STRING,        /* one literal, still undecoded: see syntax_string_parts */
    NODE_STRINGS,       /* items, to be joined */
    NODE_TEXT,          /* text, decoded */
    NODE_FIELD,         /* {first!text:second} in an f-string */
    NODE_NONE,          /* */
    NODE_TRUE,          /* */
    NODE_FALSE,         /* */
    NODE_ELLIPSIS,      /* */
    NODE_TUPLE,         /* items */
    NODE_LIST,          /* items */
    NODE_SET,           /* items */
    NODE_DICT,          /* items: pairs and double stars */
    NODE_PAIR,          /* first: second */
    NODE_COMPREHENSION, /* first is a list, set, dict or (for a generator) tuple of one item; items are
                           iterations and conditions */
    NODE_ITERATION,     /* for first in second */
    NODE_STAR,          /* *first */
    NODE_DOUBLE_STAR,   /* **first */
    NODE_KEYWORD,       /* text=first */
    NODE_UNARY,         /* op first */
    NODE_BINARY,        /* first op second */
    NODE_AND,           /* items */
    NODE_OR,            /* items */
    NODE_COMPARE,       /* first, then items: each a unary node with a comparison as its op */
    NODE_CONDITIONAL,   /* second if first else third */
    NODE_LAMBDA,        /* lambda first: second, where first is a list of parameters */
    NODE_WALRUS,        /* first := second */
    NODE_ATTRIBUTE,     /* first.text */
    NODE_SUBSCRIPT,     /* first[second] */
    NODE_SLICE,         /* first:second:third */
    NODE_CALL,          /* first(items) */
    NODE_AS,            /* first as second, in `with` and in patterns */
    NODE_SUSPEND,       /* await or yield, named by text, of first */
    /* Statements. An expression may stand as one. */
    NODE_BLOCK,     /* items */
    NODE_ASSIGN,    /* items = second */
    NODE_ANNOTATED, /* first: third = second */
    NODE_AUGMENTED, /* first op= second */
    NODE_PASS,      /* also a type alias */
    NODE_BREAK,     /* */
    NODE_CONTINUE,  /* */
    NODE_RETURN,    /* first */
    NODE_RAISE,     /* first */
    NODE_ASSERT,    /* first, second */
    NODE_DELETE,    /* first */
    NODE_GLOBAL,    /* items; text is "global" or "nonlocal" */
    NODE_IMPORT,    /* items, which are aliases; text is the module after `from`, with its dots, or NULL */
    NODE_ALIAS,     /* text as first; text may be dotted, or "*" */
    NODE_IF,        /* first, second, else third */
    NODE_WHILE,     /* first, second, else third */
    NODE_FOR,       /* the iteration first, second, else third */
    NODE_TRY,       /* first, the handlers in items, else second, finally third */
    NODE_CLAUSE,    /* `except first` or `case first`, then second */
    NODE_WITH,      /* first, second */
    NODE_MATCH,     /* first, and the clauses in items */
    NODE_DEF,       /* text, the list of parameters first, the body second, the decorators in items */
    NODE_CLASS,     /* text, the list of bases first, the body second, the decorators in items */
    NODE_PARAMETER, /* text: second = first. op is MULTIPLY for *, POWER for **, DIVIDE for /; bare, no text
                     */
} NodeKind;

#define OPERATORS(X)        \
    X(NONE, "")             \
    X(ADD, "+")             \
    X(SUBTRACT, "-")        \
    X(MULTIPLY, "*")        \
    X(DIVIDE, "/")          \
    X(FLOOR_DIVIDE, "//")   \
    X(MODULO, "%")          \
    X(POWER, "**")          \
    X(MATRIX_MULTIPLY, "@") \
    X(SHIFT_LEFT, "<<")     \
    X(SHIFT_RIGHT, ">>")    \
    X(AND, "&")             \
    X(OR, "|")              \
    X(XOR, "^")             \
    X(EQUAL, "==")          \
    X(NOT_EQUAL, "!=")      \
    X(LESS, "<")            \
    X(LESS_EQUAL, "<=")     \
    X(GREATER, ">")         \
    X(GREATER_EQUAL, ">=")  \
    X(IS, "is")             \
    X(IS_NOT, "is not")     \
    X(IN, "in")             \
    X(NOT_IN, "not in")     \
    X(INVERT, "~")          \
    X(NOT, "not")

#define OPERATOR_ENUM(name, spelling) OPERATOR_##name,
typedef enum Operator { OPERATORS(OPERATOR_ENUM) } Operator;
#undef OPERATOR_ENUM

typedef struct Node Node;
typedef VEC(Node *) Nodes;

struct Node {
    NodeKind kind;
    Operator op;
    Location location; /* the token that a message points at */
    int start, end;    /* the bytes of the whole construct */
    const char *text;
    Node *first, *second, *third; /* NULL where the source leaves a part out */
    Nodes items;
};

const char *operator_spelling(Operator op);
/* The source text of a node. */
const char *node_source(Context *context, const Node *node);
/* Calls `visit` on a node and, where it returns true, on the node's children. It does not recurse. */
void node_walk(Context *context, const Node *node, bool (*visit)(const Node *, void *), void *state);
