/* Carries out the plan's forecasts. Each has a list with an address for each row of its next block. An entry
 * that no live row has written is stale or arbitrary, which a prefetch does not mind. */
#include "base/bits.h"
#include "cpu/emit.h"

enum {
    UNCACHED_BYTES = 16 << 20, /* shorter streams are likely in a cache, where asking for them only costs */
    BYPASS_BYTES = 32 << 20,   /* such an output leaves the caches unread, so its lines need not be fetched */
    FEWEST_LINES = 16,         /* in a shorter row, the two ends cost more than the rest gains */
};

/* As llvm.prefetch numbers them. */
typedef enum CacheLevel { SECOND_LEVEL = 2, FIRST_LEVEL = 3 } CacheLevel;

struct Notes {
    LLVMValueRef rows;         /* the list */
    LLVMValueRef cursor;       /* an i64 variable: the first line that a dot has not asked for */
    LLVMValueRef first, pitch; /* of a block that is worked out before the loop */
    LLVMValueRef top;          /* where the first row of an unrolled sweep starts */
};

static int element_bytes_of(const Op *access)
{
    return scalar_bytes(access->operands[ACCESS_POINTER]->type->pointee);
}

static int lines_in_row(const Forecast *forecast)
{
    return (int)round_up(forecast->row_bytes, CACHE_LINE) / CACHE_LINE;
}

static bool has_list(const Forecast *forecast)
{
    return forecast->rows > 1 && !forecast->in_own_sweep && forecast->foresight != FORESEES_OUTPUT;
}

static Notes *notes_of(Emitter *e, const Forecast *forecast)
{
    Notes **notes = &e->notes[forecast->access->id];
    if (*notes)
        return *notes;
    *notes = NEW(&e->context->arena, Notes);
    (*notes)->rows =
        code_variable(e, !has_list(forecast) ? e->pointer : LLVMArrayType2(e->pointer, forecast->rows));
    (*notes)->cursor = code_variable(e, e->i64);
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(e->prologue));
    code_store(e, e->block, (*notes)->rows);
    code_store(e, code_i64(e, (int64_t)forecast->rows * lines_in_row(forecast)), (*notes)->cursor);
    LLVMPositionBuilderAtEnd(e->builder, here);
    return *notes;
}

/* When a scalar is worked out for. */
typedef enum Moment {
    AT_HAND,
    THIS_PROGRAM, /* these two are for the first iteration of the loop, and may come anywhere in the code */
    NEXT_PROGRAM,
} Moment;

static LLVMValueRef scalar_at(Emitter *e, const Value *scalar, Moment moment)
{
    const Op *op = scalar->op;
    if (moment == AT_HAND || (!op && !scalar->region->parent))
        return e->scalars[scalar->id];
    if (!op)
        return LLVMConstNull(code_type(e, scalar->type->scalar));
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = scalar_at(e, op->operands[i], moment);
    LLVMValueRef result = emit_scalar_from(e, op, operands);
    bool advances = moment == NEXT_PROGRAM && op->code == OP_PROGRAM_ID && op->attr.axis == 0;
    return advances ? code_binary(e, LLVMAdd, result, code_like(e, result, 1)) : result;
}

static LLVMValueRef value_of(Emitter *e, Polynomial p, Moment moment)
{
    LLVMValueRef sum = code_i64(e, 0);
    for (int i = 0; i < p.count; i++) {
        LLVMValueRef product = code_i64(e, p.terms[i].coefficient);
        for (int j = 0; j < p.terms[i].count; j++)
            product = code_binary(e, LLVMMul, product,
                                  code_resize(e, scalar_at(e, p.terms[i].factors[j], moment), e->i64, true));
        sum = code_binary(e, LLVMAdd, sum, product);
    }
    return sum;
}

LLVMValueRef emit_polynomial(Emitter *e, Polynomial p)
{
    return value_of(e, p, AT_HAND);
}

static LLVMValueRef elements_on(Emitter *e, const Forecast *forecast, LLVMValueRef address,
                                LLVMValueRef count)
{
    return code_offset(e, code_type(e, forecast->access->operands[ACCESS_POINTER]->type->pointee), address,
                       count);
}

static LLVMValueRef block_start(Emitter *e, const Forecast *forecast, Moment moment)
{
    return elements_on(e, forecast, scalar_at(e, forecast->base, moment),
                       value_of(e, forecast->offset, moment));
}

LLVMValueRef prefetch_stream(Emitter *e)
{
    return block_start(e, e->plan->stream, THIS_PROGRAM);
}

void prefetch_begin_loop(Emitter *e, const Stages *body)
{
    for (int i = 0; i < body->count; i++) {
        const Stage *stage = body->items[i];
        for (int r = 0; r < 2 && !op_is_loop(stage->op); r++)
            prefetch_begin_loop(e, &stage->regions[r]);
        for (int j = 0; j < stage->prefetches.count; j++) {
            const Forecast *forecast = stage->prefetches.items[j];
            if (forecast->foresight != FORESEES_START && forecast->foresight != FORESEES_OUTPUT)
                continue;
            Moment moment = forecast->foresight == FORESEES_START ? NEXT_PROGRAM : THIS_PROGRAM;
            notes_of(e, forecast)->first = block_start(e, forecast, moment);
            notes_of(e, forecast)->pitch = value_of(e, forecast->pitch, moment);
        }
    }
}

static LLVMValueRef foreseen_row(Emitter *e, const Forecast *forecast, LLVMValueRef row)
{
    const Notes *notes = notes_of(e, forecast);
    return elements_on(e, forecast, notes->first, code_binary(e, LLVMMul, row, notes->pitch));
}

static LLVMValueRef iteration_of(Emitter *e, const Op *loop)
{
    return code_resize(e, e->scalars[loop->regions[0]->arguments.items[0]->id], e->i64, true);
}

static LLVMValueRef trips_of(Emitter *e, const Op *loop)
{
    return code_resize(e, e->scalars[loop->operands[0]->id], e->i64, true);
}

static LLVMValueRef is_last_iteration(Emitter *e, const Op *loop)
{
    return code_compare(e, LLVMIntEQ, code_binary(e, LLVMAdd, iteration_of(e, loop), code_i64(e, 1)),
                        trips_of(e, loop));
}

/* What is asked for in place of a row. Memory delivers one stream faster than the short pieces of many rows,
 * so in iteration t, row r asks for piece t * rows + r of the next band. */
static LLVMValueRef wanted_in_band(Emitter *e, const Forecast *forecast, LLVMValueRef row,
                                   LLVMValueRef origin)
{
    enum { MOST_BAND_BYTES = 384 * 1024 };
    LLVMValueRef step = emit_polynomial(e, forecast->step);
    LLVMValueRef pitch = emit_polynomial(e, forecast->pitch), rows = code_i64(e, forecast->rows);
    LLVMValueRef band = code_binary(e, LLVMMul, pitch, rows);
    LLVMValueRef column = code_binary(e, LLVMMul, iteration_of(e, forecast->loop), step);
    LLVMValueRef piece = line_nearer(e, step, code_binary(e, LLVMSub, pitch, column));
    LLVMValueRef whole = code_both(
        e, code_compare(e, LLVMIntULE, pitch, code_binary(e, LLVMMul, trips_of(e, forecast->loop), step)),
        code_compare(e, LLVMIntULE, band, code_i64(e, MOST_BAND_BYTES / element_bytes_of(forecast->access))));
    LLVMValueRef first =
        code_binary(e, LLVMAdd, band, code_binary(e, LLVMMul, column, code_i64(e, forecast->rows - 1)));
    LLVMValueRef each = code_select(e, whole, piece, pitch);
    /* Straight code counts from its first row, so that the others need no address of their own. */
    if (e->unrolled && code_equals(row, 0))
        notes_of(e, forecast)->top = origin;
    origin = e->unrolled ? notes_of(e, forecast)->top : origin;
    each = e->unrolled ? each : code_binary(e, LLVMSub, each, pitch);
    return elements_on(e, forecast, elements_on(e, forecast, origin, code_select(e, whole, first, step)),
                       code_binary(e, LLVMMul, row, each));
}

static LLVMValueRef wanted_row(Emitter *e, const Forecast *forecast, LLVMValueRef row, LLVMValueRef origin)
{
    if (forecast->foresight == FORESEES_BAND || forecast->foresight == FORESEES_COLUMN)
        return wanted_in_band(e, forecast, row, origin);
    LLVMValueRef next = elements_on(e, forecast, origin, emit_polynomial(e, forecast->step));
    if (forecast->foresight == FORESEES_BLOCK)
        return next;
    return code_select(e, is_last_iteration(e, forecast->loop), foreseen_row(e, forecast, row), next);
}

static LLVMValueRef note_of_row(Emitter *e, const Forecast *forecast, LLVMValueRef row)
{
    return code_offset(e, e->pointer, notes_of(e, forecast)->rows, has_list(forecast) ? row : code_i64(e, 0));
}

void prefetch_note(Emitter *e, const Op *access, LLVMValueRef row, LLVMValueRef origin, LLVMValueRef bypass)
{
    const Forecast *forecast = e->plan->forecasts[access->id];
    if (!forecast || !origin || forecast->foresight == FORESEES_COLUMN)
        return;
    const Notes *notes = notes_of(e, forecast);
    LLVMValueRef wanted = wanted_row(e, forecast, row, origin);
    code_store(e, bypass ? code_select(e, bypass, e->block, wanted) : wanted, note_of_row(e, forecast, row));
    code_store(e, code_i64(e, 0), notes->cursor);
}

void prefetch_note_kept(Emitter *e, const Op *op, LLVMValueRef next)
{
    const Forecast *forecast = e->plan->forecasts[op->id];
    if (!forecast)
        return;
    const Notes *notes = notes_of(e, forecast);
    code_store(e, next, notes->rows);
    code_store(e,
               code_select(e, LLVMBuildIsNull(e->builder, next, ""), code_i64(e, lines_in_row(forecast)),
                           code_i64(e, 0)),
               notes->cursor);
}

static LLVMValueRef grid_covers(Emitter *e, int bytes_per_program, int bytes)
{
    return code_compare(e, LLVMIntUGE, e->grid[0], code_like(e, e->grid[0], bytes / bytes_per_program));
}

/* The bytes from an element of a row up to the next multiple of a power of two. */
static LLVMValueRef bytes_short(Emitter *e, LLVMValueRef origin, LLVMValueRef position, int size,
                                int multiple)
{
    LLVMValueRef address = code_binary(e, LLVMAdd, LLVMBuildPtrToInt(e->builder, origin, e->i64, ""),
                                       code_binary(e, LLVMMul, position, code_i64(e, size)));
    return code_binary(e, LLVMAnd, LLVMBuildNeg(e->builder, address, ""), code_i64(e, multiple - 1));
}

/* Whether a store of which each row has so many elements writes enough in all, if every program does alike.
 */
static LLVMValueRef writes_much(Emitter *e, const Op *store, LLVMValueRef elements)
{
    const Shape *shape = &store->operands[ACCESS_POINTER]->type->shape;
    const Forecast *forecast = e->plan->forecasts[store->id];
    int64_t rows = shape_count(shape) / shape->dims[shape_last_long_axis(shape)];
    LLVMValueRef row_bytes = code_binary(e, LLVMMul, elements, code_i64(e, element_bytes_of(store)));
    if (forecast && forecast->streams)
        return grid_covers(e, forecast->row_bytes, BYPASS_BYTES);
    LLVMValueRef bytes = code_binary(e, LLVMMul, row_bytes, code_i64(e, rows));
    for (int axis = 0; axis < 3; axis++)
        bytes = code_binary(e, LLVMMul, bytes, code_resize(e, e->grid[axis], e->i64, false));
    for (const Op *outer = store->parent->owner; outer; outer = outer->parent->owner)
        bytes = outer->code == OP_FOR ? code_binary(e, LLVMMul, bytes, trips_of(e, outer)) : bytes;
    return code_both(e, code_compare(e, LLVMIntUGE, row_bytes, code_i64(e, FEWEST_LINES * CACHE_LINE)),
                     code_compare(e, LLVMIntUGE, bytes, code_i64(e, BYPASS_BYTES)));
}

static bool may_bypass(const Emitter *e, const Op *access)
{
    const Shape *shape = &access->operands[ACCESS_POINTER]->type->shape;
    const Forecast *forecast = e->plan->forecasts[access->id];
    const Aliases *aliases = &e->plan->dependences.aliases;
    return e->plan->may_bypass && access->code == OP_STORE &&
           !alias_overlap(aliases->read, aliases->roots[access->operands[ACCESS_POINTER]->id]) &&
           ((forecast && forecast->streams) ||
            (shape->dims[shape_last_long_axis(shape)] * element_bytes_of(access) >=
             FEWEST_LINES * CACHE_LINE));
}

LLVMValueRef prefetch_bypass(Emitter *e, const Op *access, LLVMValueRef origin, LLVMValueRef start,
                             LLVMValueRef end, int lanes)
{
    int size = element_bytes_of(access);
    if (!may_bypass(e, access) || !origin || lanes * size % BYPASS_ALIGNMENT)
        return NULL;
    e->bypasses = true;
    LLVMValueRef large = writes_much(e, access, code_binary(e, LLVMSub, end, start));
    LLVMValueRef missing = bytes_short(e, origin, start, size, BYPASS_ALIGNMENT);
    return code_both(e, large, code_compare(e, LLVMIntEQ, missing, code_i64(e, 0)));
}

static void prefetch_line(Emitter *e, LLVMValueRef start, LLVMValueRef bytes, CacheLevel level)
{
    enum { READ = 0, DATA = 1 };
    LLVMValueRef arguments[] = {code_offset(e, e->i8, start, bytes), LLVMConstInt(e->i32, READ, false),
                                LLVMConstInt(e->i32, level, false), LLVMConstInt(e->i32, DATA, false)};
    code_intrinsic(e, "llvm.prefetch", COUNT_OF(arguments), arguments);
}

/* The lead ends at a line, not just at an aligned address: a line that is written partly through the caches
 * and partly past them goes to memory twice. The line that the next two blocks share is asked for now, since
 * a store that waits for its line holds up all those behind it. */
LLVMValueRef prefetch_lead(Emitter *e, const Op *access, LLVMValueRef origin, LLVMValueRef position)
{
    const Forecast *forecast = e->plan->forecasts[access->id];
    int size = element_bytes_of(access);
    if (!forecast || !forecast->streams || !may_bypass(e, access) || !origin ||
        lines_in_row(forecast) < FEWEST_LINES)
        return NULL;
    LLVMValueRef zero = code_i64(e, 0), large = grid_covers(e, forecast->row_bytes, BYPASS_BYTES);
    LLVMValueRef odd = code_compare(e, LLVMIntNE, bytes_short(e, origin, zero, size, BYPASS_ALIGNMENT), zero);
    LLVMValueRef bytes = bytes_short(e, origin, position, size, CACHE_LINE);
    LLVMValueRef leads = code_both(e, large, odd);
    LLVMValueRef shared = code_offset(e, e->i8, origin, code_i64(e, 2 * (int64_t)forecast->row_bytes));
    prefetch_line(e, code_select(e, leads, shared, e->block), zero, SECOND_LEVEL);
    return code_select(e, leads, code_binary(e, LLVMUDiv, bytes, code_i64(e, size)), zero);
}

void prefetch_column(Emitter *e, const Op *access, LLVMValueRef origin)
{
    const Forecast *forecast = e->plan->forecasts[access->id];
    if (forecast && origin && forecast->foresight == FORESEES_COLUMN)
        prefetch_line(e, wanted_row(e, forecast, code_i64(e, 0), origin), code_i64(e, 0), FIRST_LEVEL);
}

void prefetch_begin_dot(Emitter *e, const Stage *stage)
{
    for (int i = 0; i < stage->prefetches.count; i++) {
        const Forecast *forecast = stage->prefetches.items[i];
        if (forecast->foresight != FORESEES_OUTPUT)
            continue;
        LLVMValueRef all = code_i64(e, (int64_t)forecast->rows * lines_in_row(forecast));
        LLVMValueRef first = code_select(e, is_last_iteration(e, forecast->loop), code_i64(e, 0), all);
        LLVMValueRef elements = code_i64(e, forecast->row_bytes / element_bytes_of(forecast->access));
        if (may_bypass(e, forecast->access))
            first = code_select(e, writes_much(e, forecast->access, elements), all, first);
        code_store(e, first, notes_of(e, forecast)->cursor);
    }
}

static LLVMValueRef row_start(Emitter *e, const Forecast *forecast, LLVMValueRef row)
{
    if (forecast->foresight == FORESEES_OUTPUT)
        return foreseen_row(e, forecast, row);
    return code_load(e, e->pointer, note_of_row(e, forecast, row));
}

static void prefetch_lanes(Emitter *e, const Forecast *forecast, LLVMValueRef row)
{
    int size = element_bytes_of(forecast->access);
    int64_t position;
    if (code_is_constant(e->window.position, &position) && position * size % CACHE_LINE)
        return;
    LLVMValueRef bypass = e->routes[forecast->access->id].bypass;
    LLVMBasicBlockRef done = bypass ? code_when(e, LLVMBuildNot(e->builder, bypass, ""), "") : NULL;
    LLVMValueRef start = row_start(e, forecast, row);
    start = code_offset(e, e->i8, start, code_binary(e, LLVMMul, e->window.position, code_i64(e, size)));
    /* The Xeons that have AMX are far from memory, and their first level can wait for too few lines at once.
     */
    CacheLevel level =
        forecast->foresight == FORESEES_BAND && !(e->target->features & CPU_AMX) ? FIRST_LEVEL : SECOND_LEVEL;
    for (int bytes = 0; bytes < e->window.lanes * size; bytes += CACHE_LINE)
        prefetch_line(e, start, code_i64(e, bytes), level);
    if (done)
        code_jump(e, done, done);
}

void prefetch_window(Emitter *e, const Stage *stage, LLVMValueRef row)
{
    int stream_bytes = 0;
    LLVMValueRef wanted = NULL;
    for (int i = 0; i < stage->prefetches.count; i++) {
        const Forecast *forecast = stage->prefetches.items[i];
        if (forecast->streams)
            stream_bytes += forecast->row_bytes;
        else
            prefetch_lanes(e, forecast, row);
        LLVMValueRef bypass = e->routes[forecast->access->id].bypass;
        if (bypass && e->target->bypasses_alone)
            wanted = code_both(e, wanted, LLVMBuildNot(e->builder, bypass, ""));
    }
    if (!stream_bytes)
        return;
    wanted = code_both(e, wanted, grid_covers(e, stream_bytes, UNCACHED_BYTES));
    LLVMBasicBlockRef done = code_when(e, wanted, "streams");
    for (int i = 0; i < stage->prefetches.count; i++)
        if (stage->prefetches.items[i]->streams)
            prefetch_lanes(e, stage->prefetches.items[i], row);
    code_jump(e, done, done);
}

/* The lines that are asked for in straight code. A row is a whole number of such pieces. */
static int lines_in_piece(const Forecast *forecast, int64_t share)
{
    enum { MOST_LINES = 8 };
    int lines = (int)min64(share, MOST_LINES);
    while (lines_in_row(forecast) % lines)
        lines--;
    return lines;
}

void prefetch_share(Emitter *e, const Stage *stage, int shares)
{
    for (int i = 0; i < stage->prefetches.count; i++) {
        const Forecast *forecast = stage->prefetches.items[i];
        int64_t total = (int64_t)forecast->rows * lines_in_row(forecast),
                share = (total + shares - 1) / shares;
        int piece = lines_in_piece(forecast, share);
        LLVMValueRef cursor = notes_of(e, forecast)->cursor, first = code_read(e, cursor);
        LLVMValueRef all = code_i64(e, total), across = code_i64(e, lines_in_row(forecast));
        LLVMBasicBlockRef done = code_when(e, code_compare(e, LLVMIntULT, first, all), "");
        LLVMValueRef end =
            line_nearer(e, code_binary(e, LLVMAdd, first, code_i64(e, round_up(share, piece))), all);
        code_store(e, end, cursor);
        Loop loop = code_loop(e, first, "prefetch");
        LLVMValueRef line =
            forecast->rows == 1 ? loop.counter : code_binary(e, LLVMURem, loop.counter, across);
        LLVMValueRef start =
            code_offset(e, e->i8, row_start(e, forecast, code_binary(e, LLVMUDiv, loop.counter, across)),
                        code_binary(e, LLVMMul, line, code_i64(e, CACHE_LINE)));
        for (int bytes = 0; bytes < piece * CACHE_LINE; bytes += CACHE_LINE)
            prefetch_line(e, start, code_i64(e, bytes), SECOND_LEVEL);
        code_loop_end(e, loop, piece, end);
        code_jump(e, done, done);
    }
}
