/* Finds dot products of the bytes of two words, which Triton has no function for and quantised kernels spell
 * out:
 *
 *     for i in tl.static_range(4):
 *         total += (weights >> 8 * i & 15) * (inputs << 24 - 8 * i >> 24)
 *
 * Integers may be added in any order, so the four products may lie anywhere in a sum. */
#include "ir/passes.h"

#include <stddef.h>

enum { BYTES = 4, MOST_TERMS = 16, EACH_BYTE = 0x01010101 };

/* Byte `place` of (word >> shift), under a mask or else with its sign. */
typedef struct Byte {
    Value *word;
    int place, shift, mask;
} Byte;

static bool has_constant(const Value *value, Opcode code, int64_t *constant)
{
    return defined_by(value, code) && value_integer(value->op->operands[1], constant);
}

static bool read_byte(Value *value, Byte *byte)
{
    int64_t mask, count = 0;
    while (defined_by(value, OP_BROADCAST))
        value = value->op->operands[0];
    if (has_constant(value, OP_AND, &mask)) {
        Value *word = value->op->operands[0];
        word = has_constant(word, OP_SHR, &count) ? word->op->operands[0] : word;
        *byte = (Byte){word, (int)count / 8, (int)count % 8, (int)mask};
        return count >= 0 && count < 32 && mask > 0 && mask <= UINT8_MAX >> count % 8;
    }
    if (!has_constant(value, OP_SHR, &count) || count != 24)
        return false;
    Value *word = value->op->operands[0];
    count = 0;
    word = has_constant(word, OP_SHL, &count) ? word->op->operands[0] : word;
    *byte = (Byte){word, 3 - (int)count / 8, 0, 0};
    return count >= 0 && count < 32 && count % 8 == 0;
}

static WordDotKind kind_of(const Byte *byte)
{
    return !byte->mask ? WORD_DOT_SIGNED : byte->mask <= INT8_MAX ? WORD_DOT_EITHER : WORD_DOT_UNSIGNED;
}

/* A product of bytes in the same place, of which the second has a sign. */
static bool read_product(const Value *term, Byte *a, Byte *b)
{
    const Op *product = defined_by(term, OP_MUL);
    if (!product || !read_byte(product->operands[0], a) || !read_byte(product->operands[1], b))
        return false;
    if (b->mask || (!a->mask && a->word->id > b->word->id)) {
        Byte first = *a;
        *a = *b;
        *b = first;
    }
    return !b->mask && a->place == b->place;
}

static void list_terms(Value *sum, Value **terms, int *count, int *budget)
{
    const Op *add = defined_by(sum, OP_ADD);
    if (!add || !*budget) {
        terms[(*count)++] = sum;
        return;
    }
    --*budget;
    /* A running total is on the left, and its newest terms matter most. */
    list_terms(add->operands[1], terms, count, budget);
    list_terms(add->operands[0], terms, count, budget);
}

/* `a` and `b` are the bytes of one of the terms. NULL unless the other three are there too. */
static Value *build_word_dot(Builder *builder, Value **terms, int count, Byte a, Byte b)
{
    unsigned places = 0, taken = 0;
    for (int i = 0; i < count; i++) {
        Byte x, y;
        if (read_product(terms[i], &x, &y) && x.word == a.word && x.shift == a.shift && x.mask == a.mask &&
            y.word == b.word && !(places >> x.place & 1)) {
            places |= 1u << x.place;
            taken |= 1u << i;
        }
    }
    if (places != (1u << BYTES) - 1)
        return NULL;
    const Type *type = terms[0]->type;
    Value *rest = build_zero(builder, type), *word = build_with_constant(builder, OP_SHR, a.word, a.shift);
    /* The other products stay outside, where they may still become part of another. */
    Value *products = rest;
    for (int i = 0; i < count; i++) {
        Byte x, y;
        Value **sum = read_product(terms[i], &x, &y) ? &products : &rest;
        *sum = taken >> i & 1 ? *sum : build_binary(builder, OP_ADD, *sum, terms[i]);
    }
    if (a.mask)
        word = build_with_constant(builder, OP_AND, word, (int32_t)((uint32_t)a.mask * EACH_BYTE));
    Value *operands[] = {build_broadcast(builder, word, &type->shape),
                         build_broadcast(builder, b.word, &type->shape), rest};
    return build_binary(
        builder, OP_ADD,
        build_value(builder, OP_WORD_DOT, (Attributes){.integer = kind_of(&a)}, type, 3, operands), products);
}

static bool find_word_dot(Rewriter *r, const Op *op)
{
    Byte a, b;
    if (op->code != OP_ADD || op->results[0]->type->scalar != SCALAR_I32)
        return false;
    Value *sum =
        build_binary(&r->builder, OP_ADD, rewritten(r, op->operands[0]), rewritten(r, op->operands[1]));
    Value *terms[MOST_TERMS], *dot = NULL;
    int count = 0;
    list_terms(sum, terms, &count, &(int){MOST_TERMS - 1});
    for (int i = 0; i < count && !dot; i++)
        if (read_product(terms[i], &a, &b) && kind_of(&a) & *(const unsigned *)r->state)
            dot = build_word_dot(&r->builder, terms, count, a, b);
    if (dot)
        explain_at(r->builder.context, op->location, "word-dot",
                   "four products of bytes are one instruction");
    rewrite_as(r, op->results[0], dot ? dot : sum);
    return true;
}

static void note_product(Op *op, void *found)
{
    Byte a, b;
    *(bool *)found |= op->code == OP_MUL && read_product(op->results[0], &a, &b);
}

const Function *ir_find_word_dots(Context *context, const Function *function, unsigned kinds)
{
    bool has_products = false;
    region_walk(function->body, note_product, &has_products);
    if (!kinds || !has_products)
        return function;
    return ir_pass_done(context, "word-dots",
                        ir_remove_dead(context, rewrite_function(context, function, find_word_dot, &kinds)));
}
