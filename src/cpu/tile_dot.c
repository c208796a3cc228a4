/* A dot with AMX. Every tile register is 16 rows of 64 bytes: four hold a patch of the sum, two its rows of A
 * and two its columns of B. As in dot.c, the patches go down a panel of B. */
#include "base/bits.h"
#include "cpu/dot.h"

enum {
    SUMS = 0,
    ROWS = 4,
    COLUMNS = 6,
    REGISTERS = 8,
    PATCH_SIDE = 2 * TILE_SIDE,
};

/* Its size is counted in registers. */
typedef struct Patch {
    int down, across;
    LLVMValueRef row, column;
} Patch;

static LLVMValueRef tile_register(Emitter *e, int number)
{
    return LLVMConstInt(e->i8, (unsigned)number, false);
}

/* So many registers down and across from an element of the block. */
static void move_register(const Dot *d, const char *intrinsic, int number, const Value *block,
                          LLVMValueRef corner, int down, int across)
{
    Emitter *e = d->e;
    int64_t pitch = dot_pitch(d, block), bytes = pitch * TILE_SIDE * down + (int64_t)CACHE_LINE * across;
    code_instruction(e, CPU_AMX, intrinsic, NULL,
                     (LLVMValueRef[]){tile_register(e, number),
                                      code_offset(e, e->i8, corner, code_i64(e, bytes)), code_i64(e, pitch)});
}

static void move_sums(const Dot *d, Patch p, const char *intrinsic, const Value *block)
{
    LLVMValueRef corner = block ? dot_address(d, block, p.row, p.column) : NULL;
    for (int i = 0; i < p.down; i++)
        for (int j = 0; j < p.across; j++)
            if (block)
                move_register(d, intrinsic, SUMS + 2 * i + j, block, corner, i, j);
            else
                code_instruction(d->e, CPU_AMX, "llvm.x86.tilezero", NULL,
                                 (LLVMValueRef[]){tile_register(d->e, SUMS + 2 * i + j)});
}

/* Tile registers are not renamed, so each is loaded just before its first use, when its last is long past. An
 * A that would push the panel out of the first-level cache is loaded with the hint not to keep it there. */
static void emit_step(const Dot *d, Patch p, LLVMValueRef word)
{
    enum { CACHED_BYTES = 24 * 1024 };
    Emitter *e = d->e;
    LLVMValueRef left =
        dot_address(d, d->a, p.row, code_binary(e, LLVMMul, word, code_i64(e, d->kernel->group)));
    LLVMValueRef right = dot_address(d, d->b, word, p.column);
    bool streams = d->m * dot_pitch(d, d->a) > CACHED_BYTES;
    for (int i = 0; i < p.down; i++) {
        move_register(d, streams ? "llvm.x86.tileloaddt164" : "llvm.x86.tileloadd64", ROWS + i, d->a, left, i,
                      0);
        for (int j = 0; j < p.across; j++) {
            if (i == 0)
                move_register(d, "llvm.x86.tileloadd64", COLUMNS + j, d->b, right, 0, j);
            code_instruction(e, CPU_AMX, d->kernel->intrinsic, NULL,
                             (LLVMValueRef[]){tile_register(e, SUMS + 2 * i + j), tile_register(e, ROWS + i),
                                              tile_register(e, COLUMNS + j)});
        }
    }
}

static void emit_patch(const Dot *d, Patch p)
{
    Emitter *e = d->e;
    int patches = max_int(d->m / PATCH_SIDE, 1) * max_int(d->n / PATCH_SIDE, 1);
    move_sums(d, p, "llvm.x86.tileloadd64", e->plan->stored[d->sum->id] ? d->sum : NULL);
    Loop loop = code_loop(e, code_i64(e, 0), "dot");
    emit_step(d, p, loop.counter);
    prefetch_share(e, d->stage, patches * (d->words / TILE_SIDE));
    code_loop_end(e, loop, TILE_SIDE, code_i64(e, d->words));
    move_sums(d, p, "llvm.x86.tilestored64", d->result);
}

static void emit_panel(const Dot *d, LLVMValueRef column, int across)
{
    Emitter *e = d->e;
    int whole = d->m / PATCH_SIDE * PATCH_SIDE;
    if (whole) {
        Loop down = code_loop(e, code_i64(e, 0), "patches");
        emit_patch(d, (Patch){2, across, down.counter, column});
        code_loop_end(e, down, PATCH_SIDE, code_i64(e, whole));
    }
    if (whole < d->m)
        emit_patch(d, (Patch){1, across, code_i64(e, whole), column});
}

/* At the start of the range, once for all dots. */
static void configure(Emitter *e)
{
    enum { PALETTE = 0, ROW_BYTES = 16, ROW_COUNTS = 48, SIZE = 64 };
    char bytes[SIZE] = {[PALETTE] = 1};
    for (int i = 0; i < REGISTERS; i++) {
        bytes[ROW_BYTES + 2 * i] = CACHE_LINE;
        bytes[ROW_COUNTS + i] = TILE_SIDE;
    }
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(e->prologue));
    LLVMValueRef contents = LLVMConstStringInContext2(e->unit->llvm, bytes, SIZE, true);
    LLVMValueRef table = LLVMAddGlobal(e->unit->module, LLVMTypeOf(contents), "tritonc.tiles");
    LLVMSetInitializer(table, contents);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    code_instruction(e, CPU_AMX, "llvm.x86.ldtilecfg", NULL, &table);
    LLVMPositionBuilderAtEnd(e->builder, here);
}

void emit_tile_dot(const Dot *d)
{
    Emitter *e = d->e;
    explain_at(e->context, d->result->op->location, "cpu-tile-dot",
               "dot: %d rows by %d columns stay in tile registers, for %s", min_int(d->m, PATCH_SIDE),
               min_int(d->n, PATCH_SIDE), d->kernel->name);
    if (!(e->needs & CPU_AMX))
        configure(e);
    int whole = d->n / PATCH_SIDE * PATCH_SIDE;
    if (whole) {
        Loop across = code_loop(e, code_i64(e, 0), "panels");
        emit_panel(d, across.counter, 2);
        code_loop_end(e, across, PATCH_SIDE, code_i64(e, whole));
    }
    if (whole < d->n)
        emit_panel(d, code_i64(e, whole), 1);
}
