/* What the files that read PTX share: tokens, names in nested scopes, and the parser's state. */
#pragma once

#include "sim/module.h"

typedef enum PtxTokenKind { PTX_END, PTX_WORD, PTX_DIRECTIVE, PTX_NUMBER, PTX_STRING, PTX_MARK } PtxTokenKind;

typedef struct PtxToken {
    PtxTokenKind kind;
    const char *text;
    int length, line;
} PtxToken;

typedef enum NameKind {
    NAME_REGISTER, /* `value` is its index, or NO_REGISTER until it is first used */
    NAME_RANGE,    /* %r of `%r<value>` */
    NAME_LABEL,    /* `value` is the index of an instruction */
    NAME_VARIABLE, /* `value` is its address in `space` */
    NAME_SHARED,   /* `value` is its size: each kernel that uses it gives it a place */
    NAME_DYNAMIC,  /* the dynamic shared memory */
    NAME_MNEMONIC, /* `decoded` */
} NameKind;

typedef struct PtxName {
    struct PtxName *next;
    const char *text;
    int length, scope;
    NameKind kind;
    int64_t value;
    Space space;
    uint32_t alignment;
    bool is_predicate;
    const PtxInstruction *decoded;
} PtxName;

/* The use of a label, which may come before its definition. */
typedef struct LabelUse {
    PtxOperand *operand;
    PtxToken token;
    int scope;
} LabelUse;

enum { MODULE_SCOPE = 0, NAME_BUCKETS = 1 << 14 };

typedef struct PtxParser {
    PtxModule *module;
    SimPool *pool;

    const char *cursor;
    int cursor_line;
    bool in_marker; /* within a `// tritonc.program` comment, which its line's end ends */
    PtxToken token;

    PtxName **buckets;
    int *parents; /* of each scope */
    int scope_count, scope;

    PtxKernel *kernel;
    int kernel_scope;
    uint32_t dynamic_alignment;
    LabelUse *label_uses;
    int label_use_count;
    int file, line, column; /* of the last .loc */
} PtxParser;

/* scanner.c */
void ptx_advance(PtxParser *parser);
bool ptx_token_is(PtxToken token, const char *text);
bool ptx_accept(PtxParser *parser, const char *text);
void ptx_expect(PtxParser *parser, const char *text);
PtxToken ptx_expect_kind(PtxParser *parser, PtxTokenKind kind, const char *what);
/* A number with its sign, as the bits of `type` if it is a float. */
uint64_t ptx_number(PtxParser *parser, PtxType type);
uint32_t ptx_count(PtxParser *parser, uint32_t most);
_Noreturn void ptx_error(const PtxParser *parser, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* operands.c */
void ptx_open_scope(PtxParser *parser);
PtxName *ptx_define(PtxParser *parser, int scope, PtxToken token, NameKind kind, int64_t value);
PtxName *ptx_find(const PtxParser *parser, int scope, PtxToken token); /* in that scope alone */
PtxName *ptx_lookup(PtxParser *parser, int scope, PtxToken token);
void ptx_parse_operand(PtxParser *parser, PtxInstruction *instruction, PtxOperand *operand);
void ptx_parse_label(PtxParser *parser, PtxOperand *operand);

/* decode.c */
PtxType ptx_type_named(const char *text, int length); /* PTX_NONE for no type */
PtxInstruction ptx_decode(PtxParser *parser, PtxToken mnemonic);
/* Checks the operands against the instruction's row, and marks those that it writes. */
void ptx_check_operands(PtxParser *parser, PtxInstruction *instruction);
