/* Each warp makes a volatile load at its own time, so warps can read different values. If such a value
 * decides which barrier a warp meets next, the block can hang. Few schedules would show that, so it is found
 * in the code. */
#include "sim/module.h"

#include <string.h>

typedef struct Search {
    const PtxKernel *kernel;
    uint8_t *sides; /* by instruction: a bit for each side of the branch that reaches it */
    int *stack;
} Search;

static bool is_barrier(const PtxInstruction *instruction)
{
    return instruction->opcode == DO_BAR_SYNC || instruction->opcode == DO_BAR_RED;
}

static bool is_poll(const PtxInstruction *instruction)
{
    return instruction->opcode == DO_LD && instruction->modifiers & (WITH_ORDER | WITH_RELAXED) &&
           instruction->spaces[0] <= SPACE_GLOBAL;
}

/* `polls` has, for each register, one more than the index of a load that it depends on; or 0. */
static int poll_behind(const PtxInstruction *instruction, const int *polls)
{
    int poll = instruction->guard == NO_REGISTER ? 0 : polls[instruction->guard];
    for (int n = 0; n < instruction->operand_count; n++) {
        const PtxOperand *operand = &instruction->operands[n];
        for (int i = 0; i < operand->count && !operand->is_written && !poll; i++)
            poll = polls[operand->items[i]];
    }
    return poll;
}

static bool spread_polls(const PtxKernel *kernel, int *polls)
{
    bool changed = false;
    for (int pc = 0; pc < kernel->code_count; pc++) {
        const PtxInstruction *instruction = &kernel->code[pc];
        int poll = is_poll(instruction) ? pc + 1 : poll_behind(instruction, polls);
        for (int n = 0; n < instruction->operand_count && poll; n++) {
            const PtxOperand *operand = &instruction->operands[n];
            for (int i = 0; i < operand->count && operand->is_written; i++) {
                changed |= !polls[operand->items[i]];
                polls[operand->items[i]] = poll;
            }
        }
    }
    return changed;
}

/* Marks what can run from `start` up to a barrier. The kernel's last instruction stands for every exit. */
static void mark_side(Search *s, int start, int side)
{
    int count = 0, last = s->kernel->code_count - 1;
    s->stack[count++] = start;
    while (count) {
        int pc = s->stack[--count];
        const PtxInstruction *instruction = &s->kernel->code[pc];
        if (s->sides[pc] & side)
            continue;
        s->sides[pc] |= side;
        bool leaves = instruction->opcode == DO_BRA || instruction->opcode == DO_EXIT;
        if (leaves)
            s->stack[count++] = instruction->opcode == DO_BRA ? (int)instruction->operands[0].value : last;
        if (instruction->guard != NO_REGISTER || !(leaves || is_barrier(instruction)))
            s->stack[count++] = pc + 1;
    }
}

static bool chooses_a_barrier(Search *s, int pc)
{
    const PtxKernel *kernel = s->kernel;
    memset(s->sides, 0, kernel->code_count);
    mark_side(s, pc + 1, 1);
    mark_side(s, (int)kernel->code[pc].operands[0].value, 2);
    for (int i = 0; i < kernel->code_count; i++)
        if ((is_barrier(&kernel->code[i]) || i == kernel->code_count - 1) && s->sides[i] % 3)
            return true;
    return false;
}

void ptx_find_divergence(SimPool *pool, PtxKernel *kernel)
{
    int *polls = POOL_NEW(pool, int, kernel->register_count);
    if (!spread_polls(kernel, polls))
        return;
    while (spread_polls(kernel, polls))
        continue;
    Search search = {kernel, POOL_NEW(pool, uint8_t, kernel->code_count),
                     POOL_NEW(pool, int, 2 * (size_t)kernel->code_count + 1)};
    for (int pc = 0; pc < kernel->code_count; pc++) {
        PtxInstruction *instruction = &kernel->code[pc];
        if (instruction->guard != NO_REGISTER && polls[instruction->guard] &&
            (is_barrier(instruction) || (instruction->opcode == DO_BRA && chooses_a_barrier(&search, pc))))
            instruction->steering_poll = polls[instruction->guard];
    }
}
