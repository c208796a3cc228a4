/* A dot, tiled onto registers. A patch of the sum, a few rows by a few vectors, stays in registers for all of
 * K; each step loads one row of B's panel and multiplies it by one element of A for each row. The panel stays
 * in the first-level cache while the patches go down it. */
#include "base/bits.h"
#include "cpu/emit.h"

enum {
    MOST_ROWS = 12,
    MOST_VECTORS = 4,
    AMPLE_SUMS = 16, /* so many independent vectors keep any of these processors' multipliers busy */
};

typedef struct Dot {
    Emitter *e;
    const Stage *stage;
    const Op *op;
    int m, n, k;
    int lanes, patches;
    LLVMValueRef batch;
} Dot;

/* Its size, and where it starts. */
typedef struct Patch {
    int rows, vectors;
    bool ragged; /* its last vector reaches beyond the sum's rows */
    LLVMValueRef row, column;
} Patch;

static LLVMValueRef plus(Emitter *e, LLVMValueRef x, int64_t y)
{
    return code_binary(e, LLVMAdd, x, code_i64(e, y));
}

static const Index *index_in(const Dot *d, const Value *block, LLVMValueRef row, Coordinate column)
{
    Coordinate all[] = {{d->batch, 0}, {row, 0}, column};
    return index_make(d->e, &block->type->shape, all + 3 - block->type->shape.rank);
}

/* Moves the window to one of the patch's vectors. */
static const Index *enter(const Dot *d, Patch p, int row, int vector)
{
    Emitter *e = d->e;
    e->window.valid = NULL;
    if (p.ragged && vector == p.vectors - 1) {
        LLVMValueRef number = code_steps(e->i32, d->lanes, 0, 1);
        e->window.valid = code_compare(e, LLVMIntULT, number, code_like(e, number, d->n % d->lanes));
    }
    Coordinate column = {plus(e, p.column, vector * d->lanes), 1};
    return index_in(d, d->op->results[0], plus(e, p.row, row), column);
}

static LLVMValueRef multiply_add(Emitter *e, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum)
{
    if (LLVMGetTypeKind(code_element(sum)) == LLVMIntegerTypeKind)
        return code_binary(e, LLVMAdd, code_binary(e, LLVMMul, x, y), sum);
    return code_intrinsic(e, "llvm.fmuladd", 3, (LLVMValueRef[]){x, y, sum});
}

static int64_t row_pitch(const Dot *d, const Value *block)
{
    return d->e->plan->tiles[block->id]->strides[block->type->shape.rank - 2];
}

static void accumulate(const Dot *d, Patch p, LLVMValueRef sums[][MOST_VECTORS])
{
    Emitter *e = d->e;
    const Value *a = d->op->operands[0], *b = d->op->operands[1];
    LLVMTypeRef element = code_type(e, a->type->scalar);
    Loop loop = code_loop(e, code_i64(e, 0), "dot");
    LLVMValueRef left = tile_address(e, a, index_in(d, a, p.row, (Coordinate){loop.counter, 0}));
    LLVMValueRef right = tile_address(e, b, index_in(d, b, loop.counter, (Coordinate){p.column, 0}));
    LLVMValueRef panel[MOST_VECTORS];
    for (int v = 0; v < p.vectors; v++)
        panel[v] = code_load(e, code_vector(element, d->lanes),
                             code_offset(e, element, right, code_i64(e, v * d->lanes)));
    for (int r = 0; r < p.rows; r++) {
        LLVMValueRef factor =
            code_load(e, element, code_offset(e, element, left, code_i64(e, r * row_pitch(d, a))));
        factor = code_spread(e, factor, d->lanes);
        for (int v = 0; v < p.vectors; v++)
            code_store(e, multiply_add(e, factor, panel[v], code_read(e, sums[r][v])), sums[r][v]);
    }
    code_loop_end(e, loop, 1, code_i64(e, d->k));
}

static void emit_patch(const Dot *d, Patch p)
{
    Emitter *e = d->e;
    LLVMValueRef sums[MOST_ROWS][MOST_VECTORS];
    e->window = (Window){.lanes = d->lanes, .scope = NEW(&e->context->arena, Scope)};
    for (int r = 0; r < p.rows; r++)
        for (int v = 0; v < p.vectors; v++) {
            LLVMValueRef start = code_spread(e, evaluate(e, d->op->operands[2], enter(d, p, r, v)), d->lanes);
            sums[r][v] = code_variable(e, LLVMTypeOf(start));
            code_store(e, start, sums[r][v]);
        }
    accumulate(d, p, sums);
    for (int r = 0; r < p.rows; r++)
        for (int v = 0; v < p.vectors; v++)
            tile_write(e, d->op->results[0], enter(d, p, r, v), code_read(e, sums[r][v]));
}

/* The rows for which there are registers, beside the panel's, one element of A, and a product if it is not
 * fused. */
static int rows_that_fit(const Dot *d, int vectors)
{
    const CpuTarget *target = d->e->target;
    bool fused = target->has_fma && scalar_is_float(d->op->results[0]->type->scalar);
    int most = min_int(min_int((target->vector_registers - vectors - 2 - !fused) / vectors, MOST_ROWS), d->m);
    /* A height that leaves no rows over needs half the code. */
    for (int rows = most; rows * vectors >= AMPLE_SUMS; rows--)
        if (d->m % rows == 0)
            return rows;
    return most;
}

/* The patches of the columns from `first` to `end`. */
static void emit_panels(const Dot *d, int first, int end, int vectors)
{
    Emitter *e = d->e;
    if (first >= end)
        return;
    Loop across = code_loop(e, code_i64(e, first), "panels");
    Patch p = {rows_that_fit(d, vectors), vectors, end > d->n, NULL, across.counter};
    int whole = d->m / p.rows * p.rows;
    Loop down = code_loop(e, code_i64(e, 0), "patches");
    p.row = down.counter;
    prefetch_share(e, d->stage, d->patches);
    emit_patch(d, p);
    code_loop_end(e, down, p.rows, code_i64(e, whole));
    p.rows = d->m - whole;
    p.row = code_i64(e, whole);
    if (p.rows)
        emit_patch(d, p);
    code_loop_end(e, across, vectors * d->lanes, code_i64(e, end));
}

void emit_dot(Emitter *e, const Stage *stage)
{
    const Op *op = stage->tasks.items[0]->op;
    const Type *sum = op->results[0]->type;
    int rank = sum->shape.rank;
    Dot d = {.e = e,
             .stage = stage,
             .op = op,
             .m = sum->shape.dims[rank - 2],
             .n = sum->shape.dims[rank - 1],
             .k = op->operands[0]->type->shape.dims[rank - 1]};
    d.lanes = min_int(e->target->vector_bytes / scalar_bytes(sum->scalar), 1 << log2_ceil(d.n));
    int vectors = min_int(e->target->vector_registers / 8, max_int(d.n / d.lanes, 1));
    int whole = d.n / (vectors * d.lanes) * (vectors * d.lanes), end = (int)round_up(d.n, d.lanes);
    d.patches = max_int(whole / (vectors * d.lanes), 1) * (d.m / rows_that_fit(&d, vectors));
    explain_at(e->context, op->location, "cpu-dot", "dot: %d rows by %d vectors of %d %s stay in registers",
               rows_that_fit(&d, vectors), vectors, d.lanes, scalar_name(sum->scalar));

    Loop batches = code_loop(e, code_i64(e, 0), "batches");
    d.batch = rank == 3 ? batches.counter : code_i64(e, 0);
    emit_panels(&d, 0, whole, vectors);
    emit_panels(&d, whole, end, (end - whole) / d.lanes);
    code_loop_end(e, batches, 1, code_i64(e, rank == 3 ? sum->shape.dims[0] : 1));
}
