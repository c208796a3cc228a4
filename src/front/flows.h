/* Where modules go that host code looks up by name, in code that is not run.
 *
 * Such a module is patched if it reaches a store under a computed name. On the way it may pass through
 * variables, containers, arguments and results. Each piece of code has an owner, such as its file, whose
 * names are told apart by their spelling alone, so more is found than can happen. */
#pragma once

#include "front/evaluator.h"

typedef enum FindingKind {
    FINDING_PATCH,     /* to run the piece may set any name of a module */
    FINDING_STORE,     /* the piece sets the attribute `name` of one */
    FINDING_ATTRIBUTE, /* the piece uses the attribute `name` of one */
    FINDING_USERS,     /* code that mentions `name` matters now */
    FINDING_CALLERS,   /* so does code that may call `name` */
    FINDING_CALLEE,    /* so does the definition of `name` */
} FindingKind;

typedef struct Finding {
    FindingKind kind;
    const char *name;       /* for a patch, that of the piece's definition; NULL if it runs where it stands */
    const char *class_name; /* of which the piece is a method, or NULL */
    const void *owner;      /* NULL for a patch that is only presumed, since there is too much to follow */
    bool imports;           /* the patched module need not have been imported before */
} Finding;

/* The callers of a patch are traced through any number of functions, and this many methods. */
Flows *flows_new(Front *f, int most_methods);
/* Adds a piece of code: a statement, an expression or a function. Its findings have this `owner`. */
void flows_add(Flows *flows, const Node *code, const void *owner);
/* Lets one owner's code use a name that another's defines. */
void flows_share(Flows *flows, const void *owner, const void *user, const char *name);
/* Takes the next finding, if there is one. */
bool flows_next(Flows *flows, Finding *finding);
/* Whether this text spells a way to look modules up. */
bool flows_may_start(const char *text, size_t length);
