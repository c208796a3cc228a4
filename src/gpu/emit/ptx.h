/* PTX instructions that LLVM has no good name for, as inline assembly; and elements packed into registers.
 *
 * Formats are PTX with these directives:
 *     %d %s  an int, a string         %v  a Ref                  %a  a Ref as an address, in brackets
 *     %p     a bool Ref as a guard    %l  (Refs, count) listed   %o  (first, count) of the results, listed
 * A list of several is put in braces. `$0` is the first result. */
#pragma once

#include "gpu/emit/emit.h"

typedef struct Ptx {
    Emitter *emitter;
    Text text, input_constraints;
    VEC(Ref) inputs;
    LLVMTypeRef result_type;
    int result_count;
} Ptx;

/* The letter that asks for a register of this type. */
char ptx_constraint(LLVMTypeRef type);
/* What stands before that letter for a result of this assembly. Several instructions may write a result
 * before they read an operand, so LLVM must not give the two one register. */
const char *ptx_result_prefix(const char *text);

Ptx ptx_begin(Emitter *e, LLVMTypeRef result_type, int result_count);
void ptx_append(Ptx *ptx, const char *format, ...);
/* Gives the results' registers these values beforehand. */
void ptx_preset(Ptx *ptx, const Ref *values);
/* Keeps values in their registers until this point. */
void ptx_keep(Ptx *ptx, const Ref *values, int count);
/* Emits the statement. It keeps its order among all others of this kind. */
void ptx_end(Ptx *ptx, Ref *results);

/* One statement with no result, with one, and with one that depends on its operands alone. */
void ptx_do(Emitter *e, const char *format, ...);
Ref ptx_value(Emitter *e, LLVMTypeRef type, const char *format, ...);
Ref ptx_pure(Emitter *e, LLVMTypeRef type, const char *format, ...);

enum { MOST_WORDS = 4, MOST_PACKED = 16 };

/* Consecutive elements as the registers of one access. */
typedef struct Words {
    int count;
    LLVMTypeRef type;
    const char *suffix; /* of a load or store: ".v4.b32" */
    Ref word[MOST_WORDS];
} Words;

/* The registers for `count` elements, with no values yet. */
Words words_for(const Emitter *e, Scalar scalar, int count);
Words words_pack(Emitter *e, Scalar scalar, const Ref *elements, int count);
void words_unpack(Emitter *e, const Words *words, Scalar scalar, Ref *elements, int count);

/* ---- fields.c ---- */
/* An i32 that the float's mantissa holds, plus the power of two that is put into `bias`. */
Ref fields_to_float(Emitter *e, Ref x, Scalar to, int64_t *bias);
/* An i8, plus the number that is put into `bias`, as an fp32. */
Ref fields_signed_byte_to_float(Emitter *e, Ref byte, int64_t *bias);
/* The fp32 with these bits, which one instruction makes if they are a field of a word under an exponent. */
Ref fields_as_float(Emitter *e, Ref word);
/* A word whose low half is these two bytes. */
Ref fields_pair_of_bytes(Emitter *e, Ref low, Ref high);
/* One word from the low halves of two. */
Ref fields_join_halves(Emitter *e, Ref low, Ref high);
