/* The limits of compile-time evaluation. docs/language.md lists them. */
#pragma once

enum {
    MAX_STEPS = 5000000,            /* expressions, statements and elements visited for one kernel */
    MAX_LATER_STEPS = 100000,       /* for a top-level statement, once those before it have taken MAX_STEPS */
    MAX_LATER_MIB = 16,             /* for one, once the arena has half of MAX_MEMORY_MIB */
    MAX_TOP_LEVEL_STEPS = 50000000, /* for all of them together */
    FIRST_IMPORTED_BYTES = 1 << 18, /* past which imports wait, unless a kernel needs them: see unread.c */
    LARGE_LIBRARY_BYTES = 1 << 23,  /* past which its text is searched first */
    MAX_IMPORTED_BYTES = 1 << 25,   /* past which they wait even so */
    MAX_MEMORY_MIB = 640,           /* in the arena, without the syntax trees of imported modules */
    MAX_EVALUATION_DEPTH = 1000,
    MAX_CALL_DEPTH = 100,
    MAX_REGION_DEPTH = 200,  /* run-time branches and loops, through inlined calls */
    MAX_UNROLLED = 65536,    /* rounds of one unrolled loop */
    MAX_OPERATIONS = 250000, /* in a kernel's IR */
    MAX_INTEGER_BITS = 1024,
    MAX_SEQUENCE_LENGTH = 1 << 20, /* of a string, tuple or list */
};
