/* Two warpgroups take turns to start their wgmmas, so that one computes while the tensor cores work for the
 * other. Left alone they can fall into step. Each waits at a named barrier of its own, which the other
 * arrives at; the second arrives once at the start. */
#include "gpu/dots/dot.h"
#include "gpu/lower/lower.h"

#include <string.h>

enum { FIRST_BARRIER = 14, THREADS = 2 * GROUP_WARPS * WARP };

static Ref in_second_group(Lowering *l)
{
    return emit_compare(l->e, LLVMIntUGE, l->warp, emit_i32(l->e, GROUP_WARPS));
}

/* The last wgmma of a loop's body, if they all start together and the body then waits for them. */
static const Op *end_of_turn(const Region *body)
{
    const Op *last = NULL;
    bool has_ended = false, waits = false;
    EACH_OP(op, body) {
        if (op_is_loop(op) || (op_is_wgmma(op) && has_ended))
            return NULL;
        last = op_is_wgmma(op) ? op : last;
        has_ended |= last && (op->code == OP_MMA_WAIT || op_kind(op->code) == KIND_CONTROL);
        waits |= last && op->code == OP_MMA_WAIT && op->attr.integer == 0;
    }
    return waits ? last : NULL;
}

static void note_turn(Op *op, void *state)
{
    *(bool *)state |= op->code == OP_FOR && end_of_turn(op->regions[0]);
}

void lower_start_turns(Lowering *l)
{
    bool takes_turns = false;
    if (l->spec->schedule.turns)
        region_walk(l->function->body, note_turn, &takes_turns);
    if (takes_turns)
        ptx_do(l->e, "%pbar.arrive %d, %d;", in_second_group(l), FIRST_BARRIER, THREADS);
}

/* Each group names its own barrier, or the other's. */
static void meet(Lowering *l, const char *verb, bool other)
{
    Ref second = in_second_group(l);
    ptx_do(l->e, "%pbar.%s %d, %d;\n%pbar.%s %d, %d;", emit_not(l->e, second), verb, FIRST_BARRIER + other,
           THREADS, second, verb, FIRST_BARRIER + !other, THREADS);
    VEC_PUSH(&l->context->arena, &l->turns, LLVMGetLastInstruction(LLVMGetInsertBlock(l->e->unit->builder)));
}

void lower_take_turn(Lowering *l, const Op *mma)
{
    const Op *loop = mma->parent->owner;
    if (!l->spec->schedule.turns || l->turn_end || !loop || loop->code != OP_FOR)
        return;
    l->turn_end = end_of_turn(mma->parent);
    if (l->turn_end)
        meet(l, "sync", false);
}

void lower_pass_turn(Lowering *l, const Op *mma)
{
    if (l->turn_end != mma)
        return;
    meet(l, "arrive", true);
    l->turn_end = NULL;
}

static bool is_barrier(Ref instruction)
{
    Ref callee = LLVMIsACallInst(instruction) ? LLVMGetCalledValue(instruction) : NULL;
    size_t length;
    const char *text = callee && LLVMIsAInlineAsm(callee) ? LLVMGetInlineAsmAsmString(callee, &length) : NULL;
    return text && memmem(text, length, "bar.sync", strlen("bar.sync"));
}

/* A group that met a barrier during its turn would wait there for the one that awaits the turn. Barriers can
 * be placed after the fact, so such turns are dropped only now. */
void lower_finish_turns(Lowering *l)
{
    for (int i = 0; i < l->turns.count; i += 2) {
        Ref take = l->turns.items[i], pass = l->turns.items[i + 1], at = LLVMGetNextInstruction(take);
        while (at && at != pass && !is_barrier(at))
            at = LLVMGetNextInstruction(at);
        if (at == pass)
            continue;
        LLVMInstructionEraseFromParent(take);
        LLVMInstructionEraseFromParent(pass);
    }
}
