/* Instruction selection takes time that grows with the square of a block's length. The optimisers, the
 * hoisting of constants and the register allocator do so with a function's blocks or instructions. */
#include "llvm/long_code.h"

enum { MOST_BLOCKS = 3000, MOST_INSTRUCTIONS = 50000, LONGEST_BLOCK = 2048, PIECE = 256 };

/* A processor has no instruction for most atomics, so each becomes a block that repeats. */
static bool becomes_loop(LLVMValueRef instruction)
{
    return LLVMIsAAtomicRMWInst(instruction) && LLVMGetAtomicRMWBinOp(instruction) != LLVMAtomicRMWBinOpAdd &&
           LLVMGetAtomicRMWBinOp(instruction) != LLVMAtomicRMWBinOpXchg;
}

bool long_code_needs_hurry(LLVMValueRef function)
{
    int blocks = 0, instructions = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        blocks++;
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at)) {
            blocks += becomes_loop(at);
            instructions++;
        }
    }
    return blocks > MOST_BLOCKS || instructions > MOST_INSTRUCTIONS;
}

static int length_of(LLVMBasicBlockRef block)
{
    int length = 0;
    for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
        length++;
    return length;
}

/* Moves the first instructions of `block` into `piece`, and returns how many. */
static int move_some(Unit *unit, LLVMBasicBlockRef block, LLVMBasicBlockRef piece)
{
    LLVMPositionBuilderAtEnd(unit->builder, piece);
    int count = 0;
    for (LLVMValueRef at; (at = LLVMGetFirstInstruction(block)); count++) {
        if (count >= PIECE && !LLVMIsAPHINode(at) && !LLVMIsAAllocaInst(at))
            break;
        LLVMInstructionRemoveFromParent(at);
        LLVMInsertIntoBuilder(unit->builder, at);
    }
    return count;
}

/* The block keeps its end, since phis name it as their predecessor. While it lacks its terminator, replacing
 * its uses leaves those phis alone. */
static void split_block(Unit *unit, LLVMValueRef function, LLVMBasicBlockRef block, int length)
{
    LLVMValueRef terminator = LLVMGetBasicBlockTerminator(block);
    LLVMInstructionRemoveFromParent(terminator);
    LLVMBasicBlockRef piece = LLVMInsertBasicBlockInContext(unit->llvm, block, "piece");
    LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(block), LLVMBasicBlockAsValue(piece));
    while (piece != block) {
        length -= move_some(unit, block, piece);
        piece = length > 2 * PIECE ? LLVMInsertBasicBlockInContext(unit->llvm, block, "piece") : block;
        LLVMBuildBr(unit->builder, piece);
        /* A block whose address is taken is not joined to the one before it. */
        LLVMBlockAddress(function, piece);
    }
    LLVMPositionBuilderAtEnd(unit->builder, block);
    LLVMInsertIntoBuilder(unit->builder, terminator);
}

void long_code_split(Unit *unit)
{
    for (LLVMValueRef f = LLVMGetFirstFunction(unit->module); f; f = LLVMGetNextFunction(f)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(f); block;
             block = LLVMGetNextBasicBlock(block)) {
            int length = length_of(block);
            if (length > LONGEST_BLOCK)
                split_block(unit, f, block, length);
        }
    }
}
