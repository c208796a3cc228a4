/* From a mnemonic to an opcode and its modifiers. Any word that the tables lack refuses the module. */
#include <stdlib.h>
#include <string.h>

#include "sim/parser.h"

#define X(name, text, bits, kind, element) {text, bits, kind, PTX_##element},
const PtxTypeInfo ptx_types[PTX_TYPE_COUNT] = {PTX_TYPES(X)};
#undef X

typedef struct Row {
    const char *spellings, *operands;
    int type_count;
    uint32_t modifiers;
    uint8_t traits;
} Row;

#define X(name, spellings, function, operands, types, modifiers, traits) \
    {spellings, operands, types, modifiers, traits},
static const Row rows[PTX_OPCODE_COUNT] = {PTX_INSTRUCTIONS(X)};
#undef X

enum {
    LESS = RELATION_LESS,
    EQUAL = RELATION_EQUAL,
    GREATER = RELATION_GREATER,
    UNORDERED = RELATION_UNORDERED
};

typedef struct Modifier {
    const char *spellings;
    uint32_t kind;
    uint8_t value;
} Modifier;

/* Where a word has two meanings, the instruction's row picks one. */
static const Modifier modifiers[] = {
    {"rn", WITH_ROUNDING, ROUND_NEAREST},
    {"rz", WITH_ROUNDING, ROUND_ZERO},
    {"rm", WITH_ROUNDING, ROUND_DOWN},
    {"rp", WITH_ROUNDING, ROUND_UP},
    {"rna", WITH_ROUNDING, ROUND_AWAY},
    {"rni", WITH_INTEGRAL, ROUND_NEAREST},
    {"rzi", WITH_INTEGRAL, ROUND_ZERO},
    {"rmi", WITH_INTEGRAL, ROUND_DOWN},
    {"rpi", WITH_INTEGRAL, ROUND_UP},
    {"eq", WITH_COMPARISON, EQUAL},
    {"ne", WITH_COMPARISON, LESS | GREATER},
    {"lt lo", WITH_COMPARISON, LESS},
    {"le ls", WITH_COMPARISON, LESS | EQUAL},
    {"gt hi", WITH_COMPARISON, GREATER},
    {"ge hs", WITH_COMPARISON, GREATER | EQUAL},
    {"equ", WITH_COMPARISON, UNORDERED | EQUAL},
    {"neu", WITH_COMPARISON, UNORDERED | LESS | GREATER},
    {"ltu", WITH_COMPARISON, UNORDERED | LESS},
    {"leu", WITH_COMPARISON, UNORDERED | LESS | EQUAL},
    {"gtu", WITH_COMPARISON, UNORDERED | GREATER},
    {"geu", WITH_COMPARISON, UNORDERED | GREATER | EQUAL},
    {"num", WITH_COMPARISON, LESS | EQUAL | GREATER},
    {"nan", WITH_COMPARISON, UNORDERED},
    {"and", WITH_LOGIC, MODE_AND},
    {"or", WITH_LOGIC, MODE_OR},
    {"xor", WITH_LOGIC, MODE_XOR},
    {"add", WITH_MODE, MODE_ADD},
    {"min", WITH_MODE, MODE_MIN},
    {"max", WITH_MODE, MODE_MAX},
    {"inc", WITH_MODE, MODE_INC},
    {"dec", WITH_MODE, MODE_DEC},
    {"exch", WITH_MODE, MODE_EXCHANGE},
    {"cas", WITH_MODE, MODE_CAS},
    {"popc", WITH_MODE, MODE_COUNT},
    {"up", WITH_MODE, MODE_UP},
    {"down", WITH_MODE, MODE_DOWN},
    {"bfly", WITH_MODE, MODE_BUTTERFLY},
    {"idx", WITH_MODE, MODE_INDEX},
    {"all", WITH_MODE, MODE_ALL},
    {"any", WITH_MODE, MODE_ANY},
    {"uni", WITH_MODE, MODE_UNIFORM},
    {"ballot", WITH_MODE, MODE_BALLOT},
    {"finite", WITH_MODE, MODE_FINITE},
    {"infinite", WITH_MODE, MODE_INFINITE},
    {"number", WITH_MODE, MODE_NUMBER},
    {"notanumber", WITH_MODE, MODE_NAN},
    {"normal", WITH_MODE, MODE_NORMAL},
    {"subnormal", WITH_MODE, MODE_SUBNORMAL},
    {"f4e", WITH_MODE, MODE_F4E},
    {"b4e", WITH_MODE, MODE_B4E},
    {"rc8", WITH_MODE, MODE_RC8},
    {"ecl", WITH_MODE, MODE_ECL},
    {"ecr", WITH_MODE, MODE_ECR},
    {"rc16", WITH_MODE, MODE_RC16},
    {"32x32b", WITH_MODE, MODE_32X32B},
    {"16x32bx2", WITH_MODE, MODE_16X32BX2},
    {"16x64b", WITH_MODE, MODE_16X64B},
    {"16x128b", WITH_MODE, MODE_16X128B},
    {"16x256b", WITH_MODE, MODE_16X256B},
    {"kind::f16", WITH_MODE, MODE_F16},
    {"kind::tf32", WITH_MODE, MODE_TF32},
    {"kind::i8", WITH_MODE, MODE_I8},
    {"kind::f8f6f4", WITH_MODE, MODE_F8F6F4},
    {"kind::mxf8f6f4", WITH_MODE, MODE_MXF8F6F4},
    {"kind::mxf4", WITH_MODE, MODE_MXF4},
    {"kind::mxf4nvf4", WITH_MODE, MODE_MXF4NVF4},
    {"x1 scale_vec::1X", WITH_REPEAT, 1},
    {"x2 scale_vec::2X", WITH_REPEAT, 2},
    {"x4 scale_vec::4X", WITH_REPEAT, 4},
    {"x8", WITH_REPEAT, 8},
    {"x16", WITH_REPEAT, 16},
    {"x32", WITH_REPEAT, 32},
    {"x64", WITH_REPEAT, 64},
    {"x128", WITH_REPEAT, 128},
    {"global const", WITH_SPACE, SPACE_GLOBAL},
    {"shared shared::cta", WITH_SPACE, SPACE_SHARED},
    {"shared::cluster", WITH_SPACE, SPACE_CLUSTER},
    {"local", WITH_SPACE, SPACE_LOCAL},
    {"param param::entry param::func", WITH_SPACE, SPACE_PARAMETER},
    {"x1 1d", WITH_VECTOR, 1},
    {"v2 x2 2d", WITH_VECTOR, 2},
    {"3d", WITH_VECTOR, 3},
    {"v4 x4 4d", WITH_VECTOR, 4},
    {"5d", WITH_VECTOR, 5},
    {"v8", WITH_VECTOR, 8},
    {"sync aligned row col weak noftz cta cluster gpu gl sys tile tensormap bulk_group "
     "mbarrier::complete_tx::bytes mbarrier::arrive::one cta_group::1 block_scale",
     WITH_HINT, 0},
    {"ca cg cs lu cv wb wt L1 L2 L2::64B L2::128B L2::256B L1::no_allocate", WITH_HINT, 0},
    {"L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last", WITH_HINT, 0},
    {"L2::evict_normal L2::evict_unchanged L2::evict_first L2::evict_last", WITH_HINT, 0},
    {"volatile acquire release acq_rel", WITH_ORDER, 0},
    {"relaxed", WITH_RELAXED, 0},
    {"ftz", WITH_FTZ, 0},
    {"sat", WITH_SAT, 0},
    {"satfinite", WITH_SATFINITE, 0},
    {"relu", WITH_RELU, 0},
    {"NaN", WITH_NAN, 0},
    {"approx", WITH_APPROX, 0},
    {"lo", WITH_HIGH, 0},
    {"hi", WITH_HIGH, 1},
    {"wide pack::16b unpack::16b", WITH_WIDE, 0},
    {"cc", WITH_CARRY, 0},
    {"clamp", WITH_CLAMP, 0},
    {"shiftamt", WITH_SHIFT_AMOUNT, 0},
    {"nc", WITH_NONCOHERENT, 0},
    {"trans", WITH_TRANSPOSE, 0},
    {"parity", WITH_PARITY, 0},
    {"noinc", WITH_NO_INCREMENT, 0},
    {"multicast::cluster", WITH_MULTICAST, 0},
    {"L2::cache_hint", WITH_POLICY, 0},
    {"read", WITH_READ, 0},
    {"xorsign abs", WITH_MAGNITUDE, 0},
};

/* The length of the longest spelling that is the text, or the text up to one of its dots. */
static int longest_match(const char *spellings, const char *text, int length)
{
    int longest = 0;
    while (*spellings) {
        int size = (int)strcspn(spellings, " ");
        if (size > longest && size <= length && !memcmp(spellings, text, size) &&
            (size == length || text[size] == '.'))
            longest = size;
        spellings += size + (spellings[size] == ' ');
    }
    return longest;
}

PtxType ptx_type_named(const char *text, int length)
{
    for (int type = PTX_PRED; type < PTX_TYPE_COUNT; type++)
        if (longest_match(ptx_types[type].text, text, length))
            return type;
    return PTX_NONE;
}

/* m16n8k16, or m8n8. */
static bool decode_shape(PtxInstruction *instruction, const char *text, int length)
{
    uint16_t *sides[] = {&instruction->m, &instruction->n, &instruction->k};
    const char *end = text + length;
    for (int i = 0; i < 3 && text < end && *text == "mnk"[i]; i++) {
        char *after;
        unsigned long side = strtoul(text + 1, &after, 10);
        *sides[i] = side <= 256 ? (uint16_t)side : 0;
        text = after;
    }
    return text == end && instruction->n;
}

static void apply_modifier(PtxInstruction *instruction, const Modifier *modifier)
{
    if (modifier->kind & (WITH_ROUNDING | WITH_INTEGRAL))
        instruction->rounding = modifier->value;
    else if (modifier->kind == WITH_COMPARISON)
        instruction->comparison = modifier->value;
    else if (modifier->kind & (WITH_LOGIC | WITH_MODE))
        instruction->mode = modifier->value;
    else if (modifier->kind == WITH_SPACE)
        instruction->spaces[instruction->spaces[0] != SPACE_GENERIC] = modifier->value;
    else if (modifier->kind & (WITH_VECTOR | WITH_REPEAT))
        instruction->vector = modifier->value;
    else if (modifier->kind == WITH_HIGH && !modifier->value)
        return;
    instruction->modifiers |= modifier->kind;
}

static bool decode_modifier(PtxInstruction *instruction, const char *text, int length)
{
    uint32_t allowed = rows[instruction->opcode].modifiers;
    for (size_t i = 0; i < sizeof modifiers / sizeof *modifiers; i++) {
        if ((modifiers[i].kind & allowed) && longest_match(modifiers[i].spellings, text, length)) {
            apply_modifier(instruction, &modifiers[i]);
            return true;
        }
    }
    return (allowed & WITH_SHAPE) && decode_shape(instruction, text, length);
}

static bool decode_mnemonic(PtxInstruction *instruction, PtxToken token)
{
    int at = 0, type_count = 0;
    for (int opcode = 0; opcode < PTX_OPCODE_COUNT; opcode++) {
        int length = longest_match(rows[opcode].spellings, token.text, token.length);
        if (length > at)
            at = length, instruction->opcode = opcode;
    }
    if (at == 0)
        return false;
    if (instruction->opcode == DO_MMA &&
        memmem(token.text, (size_t)token.length, "block_scale", strlen("block_scale")))
        instruction->opcode = DO_SCALED_MMA;
    while (at < token.length) {
        const char *word = token.text + at + 1, *dot = memchr(word, '.', token.length - at - 1);
        int length = dot ? (int)(dot - word) : token.length - at - 1;
        PtxType type = ptx_type_named(word, length);
        if (type != PTX_NONE && type_count < MAX_TYPES)
            instruction->types[type_count++] = type;
        else if (!decode_modifier(instruction, word, length))
            return false;
        at += length + 1;
    }
    instruction->traits = rows[instruction->opcode].traits;
    bool is_mixed = (instruction->traits & TRAIT_MIXED) && instruction->types[0] == PTX_F32 &&
                    (instruction->types[1] == PTX_F16 || instruction->types[1] == PTX_BF16);
    return type_count == rows[instruction->opcode].type_count + is_mixed;
}

static int first_target(const PtxInstruction *instruction)
{
    if (instruction->opcode == DO_SCALED_MMA)
        return 120;
    if (instruction->traits & TRAIT_TENSOR || instruction->types[0] == PTX_F32X2 ||
        instruction->types[0] == PTX_E2M1X2 || instruction->types[1] == PTX_E2M1X2 ||
        (instruction->opcode == DO_REDUX && instruction->types[0] == PTX_F32))
        return 100;
    if (instruction->traits & TRAIT_HOPPER)
        return 90;
    bool is_new = (instruction->traits & TRAIT_AMPERE) || (instruction->modifiers & WITH_NAN);
    for (int i = 0; i < MAX_TYPES; i++)
        is_new |= ptx_types[instruction->types[i]].element == PTX_BF16 || instruction->types[i] == PTX_TF32;
    if (instruction->opcode == DO_CVT)
        is_new |= instruction->types[0] == PTX_F16X2;
    if (instruction->opcode == DO_MMA)
        is_new |= instruction->m * instruction->k > 128;
    return is_new ? 80 : 0;
}

PtxInstruction ptx_decode(PtxParser *parser, PtxToken mnemonic)
{
    enum { MNEMONIC_SCOPE = -1 };
    PtxName *known = ptx_find(parser, MNEMONIC_SCOPE, mnemonic);
    if (known)
        return *known->decoded;
    PtxInstruction *decoded = POOL_NEW(parser->pool, PtxInstruction, 1);
    decoded->vector = 1;
    if (!decode_mnemonic(decoded, mnemonic))
        ptx_error(parser, mnemonic.line, "the simulator does not know the instruction `%.*s`",
                  mnemonic.length, mnemonic.text);
    if (parser->module->target < first_target(decoded))
        ptx_error(parser, mnemonic.line, "`%.*s` needs sm_%d, but the target is sm_%d", mnemonic.length,
                  mnemonic.text, first_target(decoded), parser->module->target);
    if (decoded->traits & TRAIT_TENSOR && parser->module->target >= 120)
        ptx_error(parser, mnemonic.line, "sm_%d has no tensor memory", parser->module->target);
    ptx_define(parser, MNEMONIC_SCOPE, mnemonic, NAME_MNEMONIC, 0)->decoded = decoded;
    return *decoded;
}

static bool fits_letter(const PtxOperand *operand, char letter)
{
    switch (letter) {
    case 'd':
        return operand->form == FORM_SCALAR && !operand->is_preset;
    case 'D':
        return operand->form <= FORM_PAIR && !operand->is_preset;
    case 'S':
        return operand->form <= FORM_LIST;
    case 'i':
        return operand->is_number;
    case 'a':
        return operand->form == FORM_ADDRESS;
    case 'l':
        return operand->form == FORM_LABEL;
    default:
        return operand->form == FORM_SCALAR;
    }
}

static bool fits_letters(PtxInstruction *instruction, const char *letters)
{
    bool may_end = false;
    for (int i = 0; i < instruction->operand_count; i++, letters++) {
        PtxOperand *operand = &instruction->operands[i];
        if (*letters == '?')
            may_end = true, letters++;
        if (!*letters || *letters == '/' || !fits_letter(operand, *letters))
            return false;
        operand->is_written = *letters == 'd' || *letters == 'D';
        if (*letters == 'm')
            instruction->members = operand->first;
    }
    return may_end || !*letters || *letters == '/' || *letters == '?';
}

void ptx_check_operands(PtxParser *parser, PtxInstruction *instruction)
{
    const char *letters = rows[instruction->opcode].operands;
    while (!fits_letters(instruction, letters)) {
        letters = strchr(letters, '/');
        if (!letters)
            ptx_error(parser, instruction->ptx_line, "these operands do not fit the instruction");
        letters++;
    }
}
