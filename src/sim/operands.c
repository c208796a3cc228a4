/* Names and operands. A register gets its index when it is first used, so declared ranges cost nothing. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/parser.h"

enum { MAX_LIST = 128, MAX_STATIC_SHARED = 48 * 1024 };

void ptx_open_scope(PtxParser *parser)
{
    *POOL_APPEND(parser->pool, parser->parents, parser->scope_count) = parser->scope;
    parser->scope = parser->scope_count - 1;
}

static PtxName **bucket_of(const PtxParser *parser, int scope, PtxToken token)
{
    uint32_t hash = (uint32_t)scope * 0x9E3779B1u;
    for (int i = 0; i < token.length; i++)
        hash = (hash ^ (unsigned char)token.text[i]) * 16777619u;
    return &parser->buckets[(hash ^ hash >> 16) % NAME_BUCKETS];
}

/* A range `a<2>` declares a0 and a1, and leaves the name `a` free. */
static PtxName *find(const PtxParser *parser, int scope, PtxToken token, bool is_range)
{
    for (PtxName *name = *bucket_of(parser, scope, token); name; name = name->next)
        if (name->scope == scope && (name->kind == NAME_RANGE) == is_range && name->length == token.length &&
            !memcmp(name->text, token.text, token.length))
            return name;
    return NULL;
}

PtxName *ptx_find(const PtxParser *parser, int scope, PtxToken token)
{
    return find(parser, scope, token, false);
}

PtxName *ptx_define(PtxParser *parser, int scope, PtxToken token, NameKind kind, int64_t value)
{
    if (find(parser, scope, token, kind == NAME_RANGE))
        ptx_error(parser, token.line, "`%.*s` is defined twice", token.length, token.text);
    PtxName **bucket = bucket_of(parser, scope, token), *name = POOL_NEW(parser->pool, PtxName, 1);
    *name = (PtxName){.next = *bucket,
                      .text = token.text,
                      .length = token.length,
                      .scope = scope,
                      .kind = kind,
                      .value = value};
    return *bucket = name;
}

/* One register serves every use of a preset in a kernel. It goes by a name that PTX cannot spell. */
static int preset_register(PtxParser *parser, PresetKind kind, uint64_t value)
{
    char key[2 + sizeof value] = {'#', (char)kind};
    memcpy(key + 2, &value, sizeof value);
    PtxToken token = {PTX_WORD, key, sizeof key, 0};
    PtxName *name = ptx_find(parser, parser->kernel_scope, token);
    if (name)
        return (int)name->value;
    PtxKernel *kernel = parser->kernel;
    int target = kernel->register_count++;
    token.text = sim_pool_copy_text(parser->pool, key, sizeof key);
    ptx_define(parser, parser->kernel_scope, token, NAME_REGISTER, target);
    *POOL_APPEND(parser->pool, kernel->presets, kernel->preset_count) = (Preset){kind, target, value};
    return target;
}

static int special_register(PtxParser *parser, PtxToken token)
{
#define X(name, text) text,
    static const char *const specials[] = {PTX_SPECIALS(X)};
#undef X
    int axis = 0;
    if (token.length > 2 && token.text[token.length - 2] == '.') {
        axis = token.text[token.length - 1] - 'x';
        token.length -= 2;
    }
    for (int kind = 0; kind < PRESET_NUMBER && axis >= 0 && axis < 3; kind++)
        if (ptx_token_is(token, specials[kind]))
            return preset_register(parser, kind, axis);
    return NO_REGISTER;
}

/* %r12, if that scope has declared `%r<20>`. */
static PtxName *member_of_range(PtxParser *parser, int scope, PtxToken token)
{
    PtxToken prefix = token;
    while (prefix.length > 1 && isdigit((unsigned char)prefix.text[prefix.length - 1]))
        prefix.length--;
    PtxName *range = prefix.length < token.length ? find(parser, scope, prefix, true) : NULL;
    if (!range || strtoll(token.text + prefix.length, NULL, 10) >= range->value)
        return NULL;
    PtxName *name = ptx_define(parser, scope, token, NAME_REGISTER, NO_REGISTER);
    name->is_predicate = range->is_predicate;
    return name;
}

PtxName *ptx_lookup(PtxParser *parser, int scope, PtxToken token)
{
    for (;; scope = parser->parents[scope]) {
        PtxName *name = ptx_find(parser, scope, token);
        if (!name)
            name = member_of_range(parser, scope, token);
        if (name || scope == MODULE_SCOPE)
            return name;
    }
}

/* The first use of a shared variable in a kernel places it, under a name that hides the declaration. */
static PtxName *place_shared(PtxParser *parser, PtxName *declared, PtxToken token)
{
    PtxKernel *kernel = parser->kernel;
    uint32_t offset = (kernel->dynamic_start + declared->alignment - 1) & -declared->alignment;
    if (offset + declared->value > SHARED_START + MAX_STATIC_SHARED)
        ptx_error(parser, token.line, "a kernel may have at most %d bytes of static shared memory",
                  MAX_STATIC_SHARED);
    kernel->dynamic_start = offset + (uint32_t)declared->value;
    PtxName *name = declared->scope == MODULE_SCOPE
                        ? ptx_define(parser, parser->kernel_scope, token, NAME_VARIABLE, 0)
                        : declared;
    name->kind = NAME_VARIABLE;
    name->value = offset;
    name->space = SPACE_SHARED;
    return name;
}

static int64_t parse_offset(PtxParser *parser)
{
    bool has_offset = ptx_accept(parser, "+") || ptx_token_is(parser->token, "-");
    return has_offset ? (int64_t)ptx_number(parser, PTX_S64) : 0;
}

static int variable_register(PtxParser *parser, PtxInstruction *instruction, const PtxName *name)
{
    uint64_t offset = parse_offset(parser);
    if (name->kind == NAME_DYNAMIC) {
        if (name->alignment > parser->dynamic_alignment)
            parser->dynamic_alignment = name->alignment;
        return preset_register(parser, PRESET_DYNAMIC, offset);
    }
    /* The arguments of a call are written as parameters, but each thread has its own. */
    if (name->space == SPACE_LOCAL && instruction->spaces[0] == SPACE_PARAMETER)
        instruction->spaces[0] = SPACE_LOCAL;
    return preset_register(parser, name->space == SPACE_SHARED ? PRESET_SHARED : PRESET_NUMBER,
                           name->value + offset);
}

static int named_register(PtxParser *parser, PtxInstruction *instruction, PtxOperand *operand)
{
    PtxToken token = ptx_expect_kind(parser, PTX_WORD, "an operand");
    PtxName *name = ptx_lookup(parser, parser->scope, token);
    if (name && name->kind == NAME_REGISTER) {
        if (name->value == NO_REGISTER)
            name->value = parser->kernel->register_count++;
        operand->is_predicate = name->is_predicate;
        return (int)name->value;
    }
    operand->is_preset = true;
    if (name && name->kind == NAME_SHARED)
        name = place_shared(parser, name, token);
    if (name && (name->kind == NAME_VARIABLE || name->kind == NAME_DYNAMIC))
        return variable_register(parser, instruction, name);
    int special = special_register(parser, token);
    if (special == NO_REGISTER)
        ptx_error(parser, token.line, "the simulator does not know `%.*s`", token.length, token.text);
    return special;
}

static int parse_scalar(PtxParser *parser, PtxInstruction *instruction, PtxOperand *operand)
{
    if (parser->token.kind != PTX_NUMBER && !ptx_token_is(parser->token, "-"))
        return named_register(parser, instruction, operand);
    /* Where there are two types, the second is the sources'. */
    uint64_t number = ptx_number(parser, instruction->types[instruction->types[1] ? 1 : 0]);
    operand->is_preset = true;
    if (operand->form == FORM_SCALAR) {
        operand->is_number = true;
        operand->value = (int64_t)number;
    }
    return preset_register(parser, PRESET_NUMBER, number);
}

static int parse_list(PtxParser *parser, PtxInstruction *instruction, PtxOperand *operand, int *items)
{
    int count = 0;
    ptx_expect(parser, "{");
    do {
        if (count == MAX_LIST)
            ptx_error(parser, parser->token.line, "a list may have at most %d registers", MAX_LIST);
        items[count++] = parse_scalar(parser, instruction, operand);
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, "}");
    return count;
}

void ptx_parse_operand(PtxParser *parser, PtxInstruction *instruction, PtxOperand *operand)
{
    int items[MAX_LIST];
    if (ptx_accept(parser, "[")) {
        operand->form = FORM_ADDRESS;
        operand->first = parse_scalar(parser, instruction, operand);
        operand->value = parse_offset(parser);
        if (ptx_accept(parser, ","))
            operand->count = parse_list(parser, instruction, operand, items);
        ptx_expect(parser, "]");
    } else if (ptx_token_is(parser->token, "{")) {
        operand->form = FORM_LIST;
        operand->count = parse_list(parser, instruction, operand, items);
        operand->first = items[0];
        if (operand->count == 1)
            operand->form = FORM_SCALAR;
    } else {
        operand->is_negated = ptx_accept(parser, "!");
        operand->first = items[operand->count++] = parse_scalar(parser, instruction, operand);
        if (ptx_accept(parser, "|")) {
            operand->form = FORM_PAIR;
            items[operand->count++] = parse_scalar(parser, instruction, operand);
        }
    }
    operand->items = memcpy(POOL_NEW(parser->pool, int, operand->count), items, operand->count * sizeof(int));
}

void ptx_parse_label(PtxParser *parser, PtxOperand *operand)
{
    operand->form = FORM_LABEL;
    PtxToken token = ptx_expect_kind(parser, PTX_WORD, "a label");
    *POOL_APPEND(parser->pool, parser->label_uses, parser->label_use_count) =
        (LabelUse){operand, token, parser->scope};
}
