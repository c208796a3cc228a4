/* The search of a large library's text. What it may set goes into Front.stored_in_text. */
#pragma once

#include "front/evaluator.h"

#include <ctype.h>

/* A part of a file, whose text is terminated. */
typedef struct Scan {
    Front *front;
    const char *text, *end;
} Scan;

typedef VEC(Scan) Statements;

typedef struct File {
    const char *path, *module;
    bool patches;
    Scan text;             /* once escapes.c reads it again */
    Statements statements; /* those that it has not parsed */
} File;

typedef VEC(File *) Files;

typedef struct Index {
    Map importers, holders, definers; /* the Files that import a name, bind a module or define a function */
    Files files, starts;              /* all, and those that may look modules up */
    Map asked;
} Index;

static inline bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* survey.c */
/* The caller frees the text, which is NULL if the file cannot be read. */
Scan scan_read(Front *f, const char *path);
const char *scan_find(Scan s, const char *text);
Scan scan_from(Scan s, const char *at);
/* The next name in the text, which is moved past it; empty at the end. */
Scan scan_next_name(Scan *s);
/* A name with a suffix, as a string. */
const char *scan_key(Scan name, const char *suffix);
const char *name_end(const char *at);
bool starts_with(const char *at, const char *text);
bool holds_word(const char *text, const char *end, const char *word);
/* Turns strings and comments into spaces. */
void blank_quoted(char *text, const char *end);
/* Those of the top level, each with its decorators. */
Statements split_statements(Arena *arena, Scan file);
void note_in(Front *f, Map *map, const char *key);
void note_stored(Front *f, const char *key);
Files files_under(const Map *map, const char *key);
bool is_listed(Files files, const File *file);
/* Whether some import statement may name it. */
bool is_imported(const Front *f, const File *file);
/* Whether a name in one file may be the one that another defines. */
bool may_use(const Index *index, const File *user, const File *owner, const char *name);

/* stores.c */
/* The bytes of source in a folder. With an `index`, it is searched. */
size_t stores_survey(Front *f, const char *folder, bool recurses, Index *index);
void stores_scan(const Scan *s);

/* escapes.c */
void escapes_scan(Index *index, Scan text, const char *path, const char *module);
/* After the last file. */
void escapes_finish(Front *f, Index *index);
/* For some statements of a file that has been scanned, after its imports. */
void escapes_scan_part(Scan text, const char *module);

/* at_import.c */
/* Notes what the files that have not been run may do as they are imported. */
void at_import_scan(Front *f, Index *index);
/* Notes what importing a module of this name may do; with `narrows`, as at_import_scan does, and for a
 * function too. */
void at_import_scan_name(Front *f, Index *index, const char *name, bool narrows);
