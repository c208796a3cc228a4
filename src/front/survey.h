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
typedef struct File File;

struct File {
    const char *path, *module;
    const char *stem;      /* the path, without .py or /__init__ */
    bool patches;          /* to import it may patch a module that is looked up */
    bool calls_patch;      /* from its own top level, and is neither a test nor a program */
    Strings modules;       /* the stems of what it imports that may be one */
    Statements statements; /* once it is read again */
    const Node **blocks;   /* what each of those holds, once it is parsed */
};

typedef VEC(File *) Files;

/* `from PACKAGE import name as bound`, or the same in other words. */
typedef struct Binding {
    File *file;
    const char *bound; /* or NULL */
    bool is_indented;
} Binding;

typedef VEC(Binding) Bindings;

typedef struct Index {
    const char *root;    /* the folder in which absolute imports start */
    Map bindings;        /* by the stem of the package, and the name: see bindings_of */
    Files files, starts; /* all, and those that may look modules up */
    Map by_stem, asked;
    Map readers;    /* by a name, the Patches that use that attribute of a module which is looked up */
    Strings others; /* the first names of imports, some of other libraries */
    Strings held;   /* the stems of what some file holds as a value */
    bool is_large;  /* else it is better run than traced, if it holds a patch */
    size_t parsed_bytes;
    bool has_spread;   /* some patch may be called from much of the library: see callers.c */
    bool has_given_up; /* so any module may be patched */
} Index;

/* Code that may patch or use a module, and the statement of a file's top level that holds it. */
typedef struct Patch {
    File *file;
    const Node *statement, *code;
} Patch;

typedef VEC(Patch) Patches;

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
/* Whether a condition that starts so is false for a module that is imported here. */
bool is_never_true(const char *condition);
/* The statements of a file's top level that hold this word; or with none, those that may look modules up. */
Nodes statements_with(Front *f, Index *index, File *file, const char *word);
/* The stem of the module that a file would import under this name, from the index's root on. */
void append_stem(Text *text, const Index *index, const File *file, Scan name);
void note_in(Front *f, Map *map, const char *key);
void note_stored(Front *f, const char *key);
/* The imports of a name, which may be "*" or a submodule's, from the module with this stem. */
Bindings bindings_of(Front *f, const Index *index, const char *stem, const char *name);
/* The imports that name the module with this stem. */
Bindings bindings_of_module(const Index *index, const char *stem);

/* stores.c */
/* The bytes of source in a folder. With an `index`, it is searched. */
size_t stores_survey(Front *f, const char *folder, bool recurses, Index *index);
void stores_scan(const Scan *s);

/* escapes.c */
void escapes_scan(Index *index, Scan text, const char *path, const char *module);
/* After the last file. */
void escapes_finish(Front *f, Index *index);

/* callers.c */
/* Sets File.patches. */
void callers_trace(Front *f, Index *index, Patches patches);
