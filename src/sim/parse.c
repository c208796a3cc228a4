/* Reads a PTX module: directives, variables, and kernels with their nested scopes. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "sim/machine.h"
#include "sim/parser.h"

enum {
    MAX_PARAMETER_BYTES = 32764,
    MAX_LOCAL_BYTES = 512 * 1024,
    MAX_VARIABLE_BYTES = 1 << 28,
    MAX_ALIGNMENT = 1 << 16
};

typedef struct Declaration {
    PtxToken name;
    PtxType type;
    uint32_t alignment, bytes;
    bool is_unsized;
} Declaration;

static void skip_line(PtxParser *parser, int line)
{
    while (parser->token.kind != PTX_END && parser->token.line == line)
        ptx_advance(parser);
}

static void skip_to(PtxParser *parser, const char *mark)
{
    while (parser->token.kind != PTX_END && !ptx_token_is(parser->token, mark))
        ptx_advance(parser);
}

static void skip_past(PtxParser *parser, const char *mark)
{
    skip_to(parser, mark);
    ptx_expect(parser, mark);
}

static _Noreturn void refuse_token(const PtxParser *parser)
{
    PtxToken token = parser->token;
    if (token.kind == PTX_END)
        ptx_error(parser, token.line, "the PTX ends too soon");
    ptx_error(parser, token.line, "the simulator does not know `%.*s` here", token.length, token.text);
}

static PtxType parse_type(PtxParser *parser)
{
    PtxToken token = parser->token;
    PtxType type = token.kind == PTX_DIRECTIVE ? ptx_type_named(token.text + 1, token.length - 1) : PTX_NONE;
    if (type == PTX_NONE)
        refuse_token(parser);
    ptx_advance(parser);
    return type;
}

/* What follows the state space: `.align 8 .b8 name[16]`, or `.u64 .ptr .global .align 16 name`. */
static Declaration parse_declaration(PtxParser *parser)
{
    Declaration result = {.alignment = ptx_accept(parser, ".align") ? ptx_count(parser, MAX_ALIGNMENT) : 0};
    result.type = parse_type(parser);
    result.bytes = (ptx_types[result.type].bits + 7) / 8;
    if (result.alignment < result.bytes)
        result.alignment = result.bytes;
    if (ptx_accept(parser, ".ptr"))
        while (parser->token.kind == PTX_DIRECTIVE || parser->token.kind == PTX_NUMBER)
            ptx_advance(parser);
    result.name = ptx_expect_kind(parser, PTX_WORD, "a name");
    while (ptx_accept(parser, "[")) {
        result.is_unsized = ptx_token_is(parser->token, "]");
        if (!result.is_unsized)
            result.bytes *= ptx_count(parser, MAX_VARIABLE_BYTES / (result.bytes ? result.bytes : 1));
        ptx_expect(parser, "]");
    }
    if (result.alignment & (result.alignment - 1))
        ptx_error(parser, result.name.line, "an alignment must be a power of two");
    return result;
}

/* Places a variable at the end of the parameters or of a thread's local memory. */
static PtxParameter parse_frame_variable(PtxParser *parser, Space space)
{
    Declaration declared = parse_declaration(parser);
    uint32_t *end = space == SPACE_LOCAL ? &parser->kernel->local_bytes : &parser->kernel->parameter_bytes;
    uint32_t limit = space == SPACE_LOCAL ? MAX_LOCAL_BYTES : MAX_PARAMETER_BYTES;
    uint32_t offset = (*end + declared.alignment - 1) & -declared.alignment;
    *end = offset + declared.bytes;
    if (*end > limit)
        ptx_error(parser, declared.name.line, "these variables may take at most %u bytes", limit);
    ptx_define(parser, parser->scope, declared.name, NAME_VARIABLE, offset)->space = space;
    return (PtxParameter){offset, declared.bytes};
}

static void parse_shared(PtxParser *parser)
{
    Declaration declared = parse_declaration(parser);
    NameKind kind = declared.is_unsized ? NAME_DYNAMIC : NAME_SHARED;
    ptx_define(parser, parser->scope, declared.name, kind, declared.bytes)->alignment = declared.alignment;
    ptx_expect(parser, ";");
}

static void parse_initialiser(PtxParser *parser, const Declaration *declared, uint8_t *bytes)
{
    uint32_t size = (ptx_types[declared->type].bits + 7) / 8, offset = 0;
    bool is_list = ptx_accept(parser, "{");
    do {
        uint64_t value = ptx_number(parser, declared->type);
        if (offset + size > declared->bytes)
            ptx_error(parser, declared->name.line, "this variable has too many initial values");
        memcpy(bytes + offset, &value, size);
        offset += size;
    } while (is_list && ptx_accept(parser, ","));
    if (is_list)
        ptx_expect(parser, "}");
}

static void parse_global(PtxParser *parser)
{
    PtxModule *module = parser->module;
    Simulator *sim = parser->pool->sim;
    Declaration declared = parse_declaration(parser);
    PtxName *name = ptx_define(parser, parser->scope, declared.name, NAME_VARIABLE, 0);
    PtxGlobal *global = POOL_APPEND(parser->pool, module->globals, module->global_count);
    global->name = sim_pool_copy_text(parser->pool, declared.name.text, declared.name.length);
    global->bytes = declared.bytes;
    Allocation *allocation = memory_allocate(sim, declared.bytes);
    if (!allocation)
        fault_raise(sim, SIM_FAULT_MEMORY, "the simulator has no memory for %s", global->name);
    global->address = allocation->address;
    sim_name_allocation(sim, global->address, global->name, (ptx_types[declared.type].bits + 7) / 8);
    name->value = (int64_t)global->address;
    name->space = SPACE_GLOBAL;
    if (ptx_accept(parser, "="))
        parse_initialiser(parser, &declared, allocation->bytes);
    ptx_expect(parser, ";");
}

static void parse_registers(PtxParser *parser)
{
    bool is_predicate = parse_type(parser) == PTX_PRED;
    do {
        PtxToken token = ptx_expect_kind(parser, PTX_WORD, "the name of a register");
        bool is_range = ptx_accept(parser, "<");
        PtxName *name = is_range
                            ? ptx_define(parser, parser->scope, token, NAME_RANGE, ptx_count(parser, INT_MAX))
                            : ptx_define(parser, parser->scope, token, NAME_REGISTER, NO_REGISTER);
        name->is_predicate = is_predicate;
        if (is_range)
            ptx_expect(parser, ">");
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, ";");
}

/* Line 0 marks code that belongs to no one line. It stays with the line before it. */
static void parse_location(PtxParser *parser, int ptx_line)
{
    int file = (int)ptx_count(parser, INT_MAX), line = (int)ptx_count(parser, INT_MAX);
    int column = (int)ptx_count(parser, INT_MAX);
    if (line)
        parser->file = file, parser->line = line, parser->column = column;
    skip_line(parser, ptx_line);
}

/* Appends the text of a string, in which a backslash leads a character or three octal digits. */
static char *unescape(char *to, PtxToken string)
{
    for (const char *at = string.text + 1, *end = string.text + string.length - 1; at < end; at++) {
        if (*at == '\\' && end - at > 3 && isdigit((unsigned char)at[1])) {
            *to++ = (char)((at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
            at += 3;
        } else {
            at += *at == '\\';
            *to++ = *at;
        }
    }
    return to;
}

/* `.file 1 "path"`, or `.file 1 "folder" "name"`. */
static void parse_file(PtxParser *parser, int ptx_line)
{
    int number = (int)ptx_count(parser, INT_MAX);
    PtxToken first = ptx_expect_kind(parser, PTX_STRING, "the name of a file"), second = parser->token;
    char *name = POOL_NEW(parser->pool, char, first.length + second.length), *end = unescape(name, first);
    if (second.kind == PTX_STRING) {
        *end++ = '/';
        unescape(end, second);
    }
    *POOL_APPEND(parser->pool, parser->module->files, parser->module->file_count) = (PtxFile){number, name};
    skip_line(parser, ptx_line);
}

static PtxInstruction *append(PtxParser *parser, PtxInstruction decoded, int ptx_line)
{
    PtxKernel *kernel = parser->kernel;
    decoded.guard = decoded.members = NO_REGISTER;
    decoded.file = parser->file, decoded.line = parser->line, decoded.column = parser->column;
    decoded.ptx_line = ptx_line;
    kernel->uses_wgmma |= decoded.opcode == DO_WGMMA;
    kernel->uses_tensor_memory |= decoded.traits & TRAIT_TENSOR;
    kernel->uses_mbarriers |= decoded.opcode == DO_MBARRIER_INIT;
    PtxInstruction *instruction = POOL_APPEND(parser->pool, kernel->code, kernel->code_count);
    *instruction = decoded;
    return instruction;
}

static bool accept_clock(PtxParser *parser)
{
    return ptx_accept(parser, "%clock") || ptx_accept(parser, "%clock64") ||
           ptx_accept(parser, "%globaltimer");
}

static void parse_operands(PtxParser *parser, PtxInstruction *instruction)
{
    PtxOperand operands[MAX_OPERANDS] = {0};
    int count = 0;
    do {
        if (instruction->opcode == DO_MOV && count == 1 && accept_clock(parser))
            instruction->opcode = DO_CLOCK;
        else
            ptx_parse_operand(parser, instruction, &operands[count++]);
    } while (count < MAX_OPERANDS && ptx_accept(parser, ","));
    instruction->operands =
        memcpy(POOL_NEW(parser->pool, PtxOperand, count), operands, count * sizeof *operands);
    instruction->operand_count = count;
}

static void parse_branch(PtxParser *parser, PtxInstruction *instruction)
{
    instruction->operands = POOL_NEW(parser->pool, PtxOperand, 2);
    if (instruction->opcode == DO_BRX) {
        ptx_parse_operand(parser, instruction, &instruction->operands[instruction->operand_count++]);
        ptx_expect(parser, ",");
    }
    ptx_parse_label(parser, &instruction->operands[instruction->operand_count++]);
}

/* A table of targets becomes a branch over a row of branches, into which brx.idx jumps. */
static void parse_branch_targets(PtxParser *parser, int ptx_line)
{
    PtxOperand *over = POOL_NEW(parser->pool, PtxOperand, 1);
    over->form = FORM_LABEL;
    append(parser, (PtxInstruction){.opcode = DO_BRA, .operand_count = 1, .operands = over}, ptx_line);
    do
        parse_branch(parser, append(parser, (PtxInstruction){.opcode = DO_BRA}, ptx_line));
    while (ptx_accept(parser, ","));
    ptx_expect(parser, ";");
    over->value = parser->kernel->code_count;
}

/* `call (result), name, (arguments)`. The operands are the addresses of the arguments. A call to any other
 * function is refused only if it is reached, since libraries keep their rare cases in such. */
static PtxInstruction *parse_call(PtxParser *parser, int ptx_line)
{
    if (ptx_accept(parser, "("))
        skip_past(parser, ",");
    PtxOpcode opcode = ptx_accept(parser, "vprintf")        ? DO_VPRINTF
                       : ptx_accept(parser, "__assertfail") ? DO_ASSERTFAIL
                                                            : DO_CALL;
    PtxInstruction *instruction = append(parser, (PtxInstruction){.opcode = opcode}, ptx_line);
    if (opcode == DO_CALL) {
        skip_to(parser, ";");
        return instruction;
    }
    ptx_expect(parser, ",");
    ptx_expect(parser, "(");
    parse_operands(parser, instruction);
    ptx_expect(parser, ")");
    return instruction;
}

static PtxInstruction *parse_instruction(PtxParser *parser, PtxToken mnemonic)
{
    PtxInstruction *instruction;
    if (ptx_token_is(mnemonic, "call") || ptx_token_is(mnemonic, "call.uni")) {
        instruction = parse_call(parser, mnemonic.line);
    } else {
        instruction = append(parser, ptx_decode(parser, mnemonic), mnemonic.line);
        if (instruction->opcode == DO_BRA || instruction->opcode == DO_BRX)
            parse_branch(parser, instruction);
        else if (!ptx_token_is(parser->token, ";"))
            parse_operands(parser, instruction);
    }
    ptx_expect(parser, ";");
    ptx_check_operands(parser, instruction);
    return instruction;
}

static void parse_guarded(PtxParser *parser)
{
    PtxOperand guard = {0};
    ptx_parse_operand(parser, &(PtxInstruction){0}, &guard);
    PtxInstruction *instruction =
        parse_instruction(parser, ptx_expect_kind(parser, PTX_WORD, "an instruction"));
    instruction->guard = guard.first;
    instruction->guard_is_negated = guard.is_negated;
}

static void parse_statement(PtxParser *parser)
{
    PtxToken token = parser->token;
    if (token.kind == PTX_WORD) {
        ptx_advance(parser);
        if (ptx_accept(parser, ":"))
            ptx_define(parser, parser->scope, token, NAME_LABEL, parser->kernel->code_count);
        else
            parse_instruction(parser, token);
    } else if (ptx_accept(parser, "@")) {
        parse_guarded(parser);
    } else if (ptx_accept(parser, ".loc")) {
        parse_location(parser, token.line);
    } else if (ptx_accept(parser, "{")) {
        ptx_open_scope(parser);
    } else if (ptx_accept(parser, "}")) {
        parser->scope = parser->parents[parser->scope];
    } else if (ptx_accept(parser, ".reg")) {
        parse_registers(parser);
    } else if (ptx_accept(parser, ".local") || ptx_accept(parser, ".param")) {
        parse_frame_variable(parser, SPACE_LOCAL);
    } else if (ptx_accept(parser, ".shared")) {
        parse_shared(parser);
    } else if (ptx_accept(parser, ".branchtargets")) {
        parse_branch_targets(parser, token.line);
    } else if (ptx_accept(parser, ".pragma")) {
        skip_past(parser, ";");
    } else if (!ptx_accept(parser, ";")) {
        refuse_token(parser);
    }
}

static void parse_sides(PtxParser *parser, unsigned sides[3])
{
    sides[0] = ptx_count(parser, 1024);
    for (int axis = 1; axis < 3; axis++)
        sides[axis] = ptx_accept(parser, ",") ? ptx_count(parser, 1024) : 1;
}

static void parse_attribute(PtxParser *parser, PtxKernel *kernel)
{
    if (ptx_accept(parser, ".reqntid"))
        parse_sides(parser, kernel->required_threads);
    else if (ptx_accept(parser, ".maxntid"))
        parse_sides(parser, kernel->most_threads);
    else if (ptx_accept(parser, ".reqnctapercluster"))
        parse_sides(parser, kernel->required_cluster);
    else if (ptx_accept(parser, ".maxnreg"))
        kernel->most_registers = ptx_count(parser, 256);
    else if (ptx_accept(parser, ".minnctapersm"))
        kernel->fewest_blocks = ptx_count(parser, 1024);
    else if (ptx_accept(parser, ".maxclusterrank"))
        ptx_count(parser, INT_MAX);
    else if (ptx_accept(parser, ".pragma"))
        skip_past(parser, ";");
    else if (!ptx_accept(parser, ".explicitcluster"))
        refuse_token(parser);
}

static void resolve_labels(PtxParser *parser)
{
    for (int i = 0; i < parser->label_use_count; i++) {
        const LabelUse *use = &parser->label_uses[i];
        const PtxName *name = ptx_lookup(parser, use->scope, use->token);
        if (!name || name->kind != NAME_LABEL)
            ptx_error(parser, use->token.line, "there is no label `%.*s`", use->token.length,
                      use->token.text);
        use->operand->value = name->value;
    }
    parser->label_use_count = 0;
}

static void parse_parameters(PtxParser *parser, PtxKernel *kernel)
{
    if (!ptx_accept(parser, "(") || ptx_accept(parser, ")"))
        return;
    do {
        ptx_expect(parser, ".param");
        PtxParameter parameter = parse_frame_variable(parser, SPACE_PARAMETER);
        *POOL_APPEND(parser->pool, kernel->parameters, kernel->parameter_count) = parameter;
    } while (ptx_accept(parser, ","));
    ptx_expect(parser, ")");
}

static void parse_kernel(PtxParser *parser)
{
    enum { DEFAULT_DYNAMIC_LIMIT = 48 * 1024 };
    PtxToken name = ptx_expect_kind(parser, PTX_WORD, "the name of a kernel");
    PtxKernel *kernel = parser->kernel = POOL_NEW(parser->pool, PtxKernel, 1);
    kernel->module = parser->module;
    kernel->name = sim_pool_copy_text(parser->pool, name.text, name.length);
    kernel->dynamic_start = SHARED_START;
    parser->dynamic_alignment = 1;
    parser->file = parser->line = parser->column = 0;
    ptx_open_scope(parser);
    parser->kernel_scope = parser->scope;
    ptx_define(parser, parser->scope, (PtxToken){PTX_WORD, "_", 1, name.line}, NAME_REGISTER, NO_REGISTER);

    parse_parameters(parser, kernel);
    while (!ptx_accept(parser, "{"))
        parse_attribute(parser, kernel);
    while (parser->scope != MODULE_SCOPE)
        parse_statement(parser);
    append(parser, (PtxInstruction){.opcode = DO_EXIT}, name.line);
    resolve_labels(parser);
    ptx_find_divergence(parser->pool, kernel);

    kernel->dynamic_limit = SHARED_START + DEFAULT_DYNAMIC_LIMIT - kernel->dynamic_start;
    kernel->dynamic_start =
        (kernel->dynamic_start + parser->dynamic_alignment - 1) & -parser->dynamic_alignment;
    kernel->next = parser->module->kernels;
    parser->module->kernels = kernel;
}

/* A prototype, or a body that nothing may call. */
static void skip_function(PtxParser *parser)
{
    for (int depth = 0; parser->token.kind != PTX_END;) {
        bool ends = ptx_token_is(parser->token, ";") || ptx_token_is(parser->token, "}");
        depth += ptx_token_is(parser->token, "{") - ptx_token_is(parser->token, "}");
        ptx_advance(parser);
        if (ends && depth <= 0)
            return;
    }
}

static void parse_target(PtxParser *parser)
{
    PtxToken name = ptx_expect_kind(parser, PTX_WORD, "a target");
    int device = parser->pool->sim->options.compute_capability;
    long target = strncmp(name.text, "sm_", 3) == 0 ? strtol(name.text + 3, NULL, 10) : 0;
    bool is_exact = name.text[name.length - 1] == 'a';
    if (target <= 0 || target > device || (is_exact && target != device))
        ptx_error(parser, name.line, "PTX for %.*s does not run on a device of compute capability %d.%d",
                  name.length, name.text, device / 10, device % 10);
    parser->module->target = (int)target;
    skip_line(parser, name.line);
}

static void parse_directive(PtxParser *parser)
{
    int line = parser->token.line;
    if (ptx_accept(parser, ".version") || ptx_accept(parser, ".address_size"))
        skip_line(parser, line);
    else if (ptx_accept(parser, ".target"))
        parse_target(parser);
    else if (ptx_accept(parser, ".file"))
        parse_file(parser, line);
    else if (ptx_accept(parser, ".entry"))
        parse_kernel(parser);
    else if (ptx_accept(parser, ".func"))
        skip_function(parser);
    else if (ptx_accept(parser, ".global") || ptx_accept(parser, ".const"))
        parse_global(parser);
    else if (ptx_accept(parser, ".shared"))
        parse_shared(parser);
    else if (ptx_accept(parser, ".section"))
        skip_past(parser, "}");
    else if (ptx_accept(parser, ".pragma"))
        skip_past(parser, ";");
    else if (!ptx_accept(parser, ".visible") && !ptx_accept(parser, ".extern") &&
             !ptx_accept(parser, ".weak") && !ptx_accept(parser, ".common"))
        refuse_token(parser);
}

void ptx_parse(PtxModule *module)
{
    PtxParser parser = {.module = module, .pool = &module->pool, .cursor = module->text, .cursor_line = 1};
    parser.buckets = POOL_NEW(parser.pool, PtxName *, NAME_BUCKETS);
    ptx_open_scope(&parser);
    ptx_advance(&parser);
    while (parser.token.kind != PTX_END)
        parse_directive(&parser);
}

const char *ptx_file_name(const PtxModule *module, int number)
{
    for (int i = 0; i < module->file_count; i++)
        if (module->files[i].number == number)
            return module->files[i].name;
    return NULL;
}
