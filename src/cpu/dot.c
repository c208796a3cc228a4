/* A dot, tiled onto vector registers. A patch of the sum, a few rows by a few vectors, stays in registers for
 * all of K; each step loads one row of B's panel and multiplies it by one word of A for each row. The panel
 * stays in the first-level cache while the patches go down it. */
#include "cpu/dot.h"

#include "base/bits.h"

enum {
    MOST_ROWS = 12,
    MOST_VECTORS = 4,
    AMPLE_SUMS = 16,         /* so many independent vectors keep any of these processors' multipliers busy */
    PANEL_BYTES = 32 * 1024, /* of the first-level cache; a deeper panel is made narrower */
    NEON_BYTES = 16,
    X86_UNROLLING = 4,
    WORDS_PER_SHARE = 32, /* a burst of prefetches holds up the patch's own loads */
};

/* Its size, and where it starts. */
typedef struct Patch {
    int rows, vectors, lanes;
    bool ragged; /* its last vector reaches beyond the sum's rows */
    int peers;   /* how many patches share the stage's prefetches; 0 for the rows that are left over */
    LLVMValueRef row, column;
    LLVMValueRef sums[MOST_ROWS][MOST_VECTORS]; /* variables */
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

LLVMValueRef dot_address(const Dot *d, const Value *block, LLVMValueRef row, LLVMValueRef column)
{
    return tile_address(d->e, block, index_in(d, block, row, (Coordinate){column, 0}));
}

int64_t dot_pitch(const Dot *d, const Value *block)
{
    return d->e->plan->tiles[block->id]->strides[block->type->shape.rank - 2] *
           scalar_bytes(block->type->scalar);
}

/* ---- Steps along K ---- */

static LLVMValueRef read_at(Emitter *e, LLVMTypeRef type, LLVMValueRef start, int64_t bytes)
{
    LLVMValueRef load = code_load(e, type, code_offset(e, e->i8, start, code_i64(e, bytes)));
    LLVMSetAlignment(load, 1);
    return load;
}

static void multiply_add(const Dot *d, LLVMValueRef variable, LLVMValueRef a, LLVMValueRef b, bool upper)
{
    Emitter *e = d->e;
    const Microkernel *kernel = d->kernel;
    LLVMValueRef sum = code_read(e, variable);
    if (kernel->intrinsic)
        sum = code_dot_product(e, kernel, upper, sum, a, b);
    else if (scalar_is_float(d->result->type->scalar))
        sum = code_intrinsic(e, "llvm.fmuladd", 3, (LLVMValueRef[]){a, b, sum});
    else
        sum = code_binary(e, LLVMAdd, code_binary(e, LLVMMul, a, b), sum);
    code_store(e, sum, variable);
}

/* x86 repeats a word as it loads it. */
static void step_by_broadcasts(const Dot *d, const Patch *p, LLVMValueRef left, LLVMValueRef right, int step)
{
    Emitter *e = d->e;
    int64_t size = scalar_bytes(d->b->type->scalar);
    LLVMTypeRef word = code_type(e, d->b->type->scalar);
    LLVMValueRef panel[MOST_VECTORS];
    for (int v = 0; v < p->vectors; v++)
        panel[v] =
            read_at(e, code_vector(word, p->lanes), right, step * dot_pitch(d, d->b) + v * size * p->lanes);
    for (int r = 0; r < p->rows; r++) {
        LLVMValueRef factor =
            code_spread(e, read_at(e, word, left, r * dot_pitch(d, d->a) + step * size), p->lanes);
        for (int v = 0; v < p->vectors; v++)
            multiply_add(d, p->sums[r][v], factor, panel[v], false);
    }
}

/* NEON multiplies by any lane of a register, so one load of each row of A serves several steps. A vector of
 * fp16 feeds two of the sum. */
static void steps_by_lanes(const Dot *d, const Patch *p, LLVMValueRef left, LLVMValueRef right, int steps)
{
    Emitter *e = d->e;
    int size = scalar_bytes(d->b->type->scalar), halves = scalar_bytes(d->result->type->scalar) / size;
    int lanes = p->lanes * halves;
    LLVMTypeRef word = halves > 1 ? LLVMHalfTypeInContext(e->unit->llvm) : code_type(e, d->b->type->scalar);
    LLVMValueRef rows[MOST_ROWS];
    for (int r = 0; r < p->rows; r++)
        rows[r] = read_at(e, code_vector(word, NEON_BYTES / size), left, r * dot_pitch(d, d->a));
    for (int step = 0; step < steps; step++)
        for (int v = 0; v < p->vectors; v += halves) {
            LLVMValueRef panel = read_at(e, code_vector(word, lanes), right,
                                         step * dot_pitch(d, d->b) + (int64_t)v * p->lanes * size);
            for (int r = 0; r < p->rows; r++)
                for (int half = 0; half < halves && v + half < p->vectors; half++)
                    multiply_add(d, p->sums[r][v + half], code_shuffle(e, rows[r], NULL, lanes, step, 0),
                                 panel, half);
        }
}

/* Of each two rows, the first holds the squares on the left of its vectors, and the second those on the
 * right.
 */
static void step_by_squares(const Dot *d, const Patch *p, LLVMValueRef left, LLVMValueRef right, int step)
{
    Emitter *e = d->e;
    LLVMTypeRef pair = code_vector(e->i64, 2);
    LLVMValueRef rows[MOST_ROWS];
    for (int r = 0; r < p->rows; r += 2)
        rows[r] = read_at(e, pair, left, step * dot_pitch(d, d->a) + r / 2 * NEON_BYTES);
    for (int c = 0; c < 2 * p->vectors; c++) {
        LLVMValueRef columns = read_at(e, pair, right, step * dot_pitch(d, d->b) + c * NEON_BYTES);
        for (int r = 0; r < p->rows; r += 2)
            multiply_add(d, p->sums[r + c % 2][c / 2], rows[r], columns, false);
    }
}

/* From rows to squares, and back. */
static void exchange_halves(Emitter *e, const Patch *p)
{
    for (int r = 0; r < p->rows; r += 2)
        for (int v = 0; v < p->vectors; v++) {
            LLVMTypeRef type = LLVMGetAllocatedType(p->sums[r][v]);
            LLVMValueRef both[2];
            for (int i = 0; i < 2; i++)
                both[i] =
                    LLVMBuildBitCast(e->builder, code_read(e, p->sums[r + i][v]), code_vector(e->i64, 2), "");
            for (int i = 0; i < 2; i++)
                code_store(e,
                           LLVMBuildBitCast(e->builder, code_shuffle(e, both[0], both[1], 2, i, 2), type, ""),
                           p->sums[r + i][v]);
        }
}

/* So many words along K, from the first. */
static void emit_steps(const Dot *d, const Patch *p, LLVMValueRef first, int words)
{
    Emitter *e = d->e;
    bool squares = d->kernel->form == FORM_SQUARE, neon = e->target->family == CPU_AARCH64;
    int unrolling = neon ? NEON_BYTES / scalar_bytes(d->b->type->scalar) : p->peers ? X86_UNROLLING : 1;
    int steps = min_int(unrolling, words & -words);
    if (p->peers)
        prefetch_share(e, d->stage, p->peers * (d->words / words));
    LLVMValueRef end = plus(e, first, words);
    Loop loop = code_loop(e, first, "dot");
    LLVMValueRef k = code_binary(e, LLVMMul, loop.counter, code_i64(e, d->kernel->group));
    LLVMValueRef left =
        squares ? dot_address(d, d->a, loop.counter, p->row) : dot_address(d, d->a, p->row, k);
    LLVMValueRef right = dot_address(d, d->b, loop.counter, p->column);
    if (neon && !squares)
        steps_by_lanes(d, p, left, right, steps);
    else
        for (int step = 0; step < steps; step++)
            (squares ? step_by_squares : step_by_broadcasts)(d, p, left, right, step);
    code_loop_end(e, loop, steps, end);
}

static void accumulate(const Dot *d, const Patch *p)
{
    Emitter *e = d->e;
    if (d->kernel->form == FORM_SQUARE)
        exchange_halves(e, p);
    if (e->target->family == CPU_X86_64 && p->peers && d->stage->prefetches.count &&
        d->words > WORDS_PER_SHARE && d->words % WORDS_PER_SHARE == 0) {
        Loop parts = code_loop(e, code_i64(e, 0), "parts");
        emit_steps(d, p, parts.counter, WORDS_PER_SHARE);
        code_loop_end(e, parts, WORDS_PER_SHARE, code_i64(e, d->words));
    } else {
        emit_steps(d, p, code_i64(e, 0), d->words);
    }
    if (d->kernel->form == FORM_SQUARE)
        exchange_halves(e, p);
}

/* ---- Patches ---- */

/* Moves the window to one of the patch's vectors. */
static const Index *enter(const Dot *d, const Patch *p, int row, int vector)
{
    Emitter *e = d->e;
    e->window.valid = NULL;
    if (p->ragged && vector == p->vectors - 1) {
        LLVMValueRef number = code_steps(e->i32, p->lanes, 0, 1);
        e->window.valid = code_compare(e, LLVMIntULT, number, code_like(e, number, d->n % p->lanes));
    }
    Coordinate column = {plus(e, p->column, vector * p->lanes), 1};
    return index_in(d, d->result, plus(e, p->row, row), column);
}

static void emit_patch(const Dot *d, Patch *p)
{
    Emitter *e = d->e;
    e->window = (Window){.lanes = p->lanes, .scope = NEW(&e->context->arena, Scope)};
    for (int r = 0; r < p->rows; r++)
        for (int v = 0; v < p->vectors; v++) {
            LLVMValueRef start = code_spread(e, evaluate(e, d->sum, enter(d, p, r, v)), p->lanes);
            p->sums[r][v] = code_variable(e, LLVMTypeOf(start));
            code_store(e, start, p->sums[r][v]);
        }
    accumulate(d, p);
    for (int r = 0; r < p->rows; r++)
        for (int v = 0; v < p->vectors; v++)
            tile_write(e, d->result, enter(d, p, r, v), code_read(e, p->sums[r][v]));
}

/* The rows for which there are registers. On x86 the others hold a row of the panel, a word of A, and a
 * product if it is not fused; on NEON, a vector of each row of A and two of the panel. */
static int rows_that_fit(const Dot *d, int vectors)
{
    const CpuTarget *target = d->e->target;
    bool fused = d->kernel->intrinsic || (target->has_fma && scalar_is_float(d->result->type->scalar));
    int most = target->family == CPU_AARCH64 ? (target->vector_registers - 2) / (vectors + 1)
                                             : (target->vector_registers - vectors - 2 - !fused) / vectors;
    int multiple = d->kernel->form == FORM_SQUARE ? 2 : 1;
    most = min_int(min_int(most, MOST_ROWS), d->m) / multiple * multiple;
    /* A height that leaves no rows over needs half the code. */
    for (int rows = most; rows * vectors >= AMPLE_SUMS; rows -= multiple)
        if (d->m % rows == 0)
            return rows;
    return most;
}

/* The patches of the columns from `first` to `end`. */
static void emit_panels(const Dot *d, int first, int end, Patch p)
{
    Emitter *e = d->e;
    if (first >= end)
        return;
    Loop across = code_loop(e, code_i64(e, first), "panels");
    p.rows = rows_that_fit(d, p.vectors);
    p.ragged = end > d->n;
    p.column = across.counter;
    int whole = d->m / p.rows * p.rows;
    Loop down = code_loop(e, code_i64(e, 0), "patches");
    p.row = down.counter;
    emit_patch(d, &p);
    code_loop_end(e, down, p.rows, code_i64(e, whole));
    p.rows = d->m - whole;
    p.peers = 0;
    p.row = code_i64(e, whole);
    if (p.rows)
        emit_patch(d, &p);
    code_loop_end(e, across, p.vectors * p.lanes, code_i64(e, end));
}

static void emit_vector_dot(const Dot *d)
{
    Emitter *e = d->e;
    Scalar scalar = d->result->type->scalar;
    int lanes = e->target->vector_bytes / scalar_bytes(scalar);
    lanes = d->kernel->intrinsic ? lanes : min_int(lanes, 1 << log2_ceil(d->n));
    int vectors = min_int(e->target->vector_registers / 8, max_int(d->n / lanes, 1));
    if (vectors == MOST_VECTORS && e->target->family == CPU_X86_64 && d->m >= AMPLE_SUMS &&
        d->words * vectors * e->target->vector_bytes > PANEL_BYTES)
        vectors /= 2;
    int whole = d->n / (vectors * lanes) * (vectors * lanes), end = (int)round_up(d->n, lanes);
    int patches = max_int(whole / (vectors * lanes), 1) * (d->m / rows_that_fit(d, vectors));
    explain_at(e->context, d->result->op->location, "cpu-dot",
               "dot: %d rows by %d vectors of %d %s stay in registers, for %s", rows_that_fit(d, vectors),
               vectors, lanes, scalar_name(scalar), d->kernel->name);
    emit_panels(d, 0, whole, (Patch){.vectors = vectors, .lanes = lanes, .peers = patches});
    emit_panels(d, whole, end, (Patch){.vectors = (end - whole) / lanes, .lanes = lanes, .peers = patches});
}

void emit_dot(Emitter *e, const Stage *stage)
{
    const Op *op = stage->tasks.items[0]->op;
    const Shape *shape = &op->results[0]->type->shape;
    int rank = shape->rank;
    e->window = (Window){.lanes = 1};
    prefetch_begin_dot(e, stage);
    Loop batches = code_loop(e, code_i64(e, 0), "batches");
    Dot d = {.e = e,
             .stage = stage,
             .kernel = microkernel_of(op),
             .a = op->operands[0],
             .b = op->operands[1],
             .sum = op->operands[2],
             .result = op->results[0],
             .m = shape->dims[rank - 2],
             .n = shape->dims[rank - 1],
             .words = op->operands[1]->type->shape.dims[rank - 2],
             .batch = rank == 3 ? batches.counter : code_i64(e, 0)};
    if (d.kernel->form == FORM_TILE)
        emit_tile_dot(&d);
    else
        emit_vector_dot(&d);
    code_loop_end(e, batches, 1, code_i64(e, rank == 3 ? shape->dims[0] : 1));
}
