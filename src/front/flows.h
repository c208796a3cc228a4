/* Where modules go that host code looks up by name, in code that is not run.
 *
 * Such a module is patched if it reaches a store under a computed name, or is given to any function but a few
 * that only read. On the way it may pass through variables, attributes, containers and results. Each piece of
 * code has an owner, such as its file, whose names are told apart by their spelling alone. */
#pragma once

#include "front/evaluator.h"

typedef enum FindingKind {
    FINDING_PATCH,     /* to run the piece may set any name of a module */
    FINDING_STORE,     /* the piece sets the attribute `name` of one */
    FINDING_ATTRIBUTE, /* the piece uses the attribute `name` of one; "*" stands for any */
    FINDING_USERS,     /* code that mentions `name` matters now */
} FindingKind;

typedef struct Finding {
    FindingKind kind;
    const char *name;
    const Node *statement, *code; /* what was added, and the part of it that the finding is about */
    const char *class_name;       /* of which the piece is a method, or NULL */
    const char *target;           /* a part of the path of any module that a patch can reach */
    struct File *owner; /* NULL for a patch that is only presumed, since there is too much to follow */
    bool imports;       /* the patched module need not have been imported before */
} Finding;

Flows *flows_new(Front *f);
/* Adds a piece of code: a statement, an expression or a function. Its findings have this `owner`. */
void flows_add(Flows *flows, const Node *code, struct File *owner);
/* Lets one owner's code use a name that another's defines. */
void flows_share(Flows *flows, const struct File *owner, const struct File *user, const char *name);
/* Takes the next finding, if there is one. */
bool flows_next(Flows *flows, Finding *finding);
/* What the text of a key tells of its module, as Finding.target does. NULL for the code's own module, and for
 * one that has no file here. */
const char *flows_target(Front *f, const struct File *file, const Node *key);
/* Whether this text spells a way to look modules up. */
bool flows_may_start(const char *text, size_t length);
