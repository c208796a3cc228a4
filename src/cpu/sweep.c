/* A sweep's loop nest. Each row is cut, at run time, into runs over which every mask is constant and every
 * address keeps its stride. A live run is a loop of plain vectors with no mask, a dead run touches no memory,
 * and only the vector that straddles an edge is done the general way. */
#include "base/bits.h"
#include "cpu/emit.h"

typedef enum Mode {
    MODE_DENSE, /* live, and each stride that was not known has turned out to be 1 */
    MODE_LIVE,
    MODE_DEAD,
    MODE_GENERAL,
} Mode;

/* What is known of an access from the present position on. */
typedef struct Course {
    const Op *op;
    Line address, mask;
    Route route;
    LLVMValueRef bypass; /* as in Route, for the present dense run */
    bool decided;        /* its mask is constant over a run, but not known to be true */
} Course;

typedef struct Sweep {
    Emitter *e;
    const Stage *stage;
    const Shape *shape;
    Tasks tasks;
    VEC(Course) courses;
    Combination **combinations; /* by task */
    Coordinate at[MAX_RANK];
    int axis, length; /* of the rows */
    int narrow, wide; /* lanes */
    Scope shared;     /* by the windows of straight code, so that what its rows have in common is read once */
} Sweep;

static bool is_code(const Task *task, Opcode code)
{
    return task->op && task->op->code == code;
}

static bool combines(const Task *task)
{
    return is_code(task, OP_REDUCE) || is_code(task, OP_SCAN);
}

static const Index *index_at(Sweep *s, LLVMValueRef position, int64_t step)
{
    s->at[s->axis] = (Coordinate){position, step};
    return index_make(s->e, s->shape, s->at);
}

/* Where the sweep is along its first axis, which forecasts take for the row. */
static LLVMValueRef row_number(const Sweep *s)
{
    return s->axis ? s->at[0].at : code_i64(s->e, 0);
}

static bool has_open_stride(const Course *course)
{
    return course->route.origin && !LLVMIsConstant(course->route.stride);
}

/* ---- One window ---- */

static void count_in_bin(Emitter *e, const Op *op, const Index *index)
{
    const Value *bins = op->results[0];
    LLVMValueRef bin = code_resize(e, evaluate(e, op->operands[0], index), e->i64, false);
    LLVMValueRef inside = code_compare(e, LLVMIntULT, bin, code_i64(e, bins->type->shape.dims[0]));
    const Index *at =
        index_make(e, &bins->type->shape, &(Coordinate){code_select(e, inside, bin, code_i64(e, 0)), 0});
    tile_write(e, bins, at,
               code_binary(e, LLVMAdd, tile_read(e, bins, at), code_resize(e, inside, e->i32, false)));
}

/* Does all of a task that cannot change what another reads, and returns the rest. */
static Access begin_task(Sweep *s, int number, const Index *index)
{
    Emitter *e = s->e;
    const Task *task = s->tasks.items[number];
    /* A load is checked even where nothing needs its elements. */
    for (int i = 0; i < task->loads.count && e->extents; i++)
        if (!e->plan->stored[task->loads.items[i]->results[0]->id])
            evaluate(e, task->loads.items[i]->results[0], index);
    if (!task->op && task->source != task->target)
        return (Access){.value = evaluate(e, task->source, index)};
    if (!task->op) {
        LLVMValueRef lanes = evaluate_afresh(e, task->source, index);
        evaluate_as(e, task->source, index, lanes);
        return (Access){.value = lanes};
    }
    if (is_code(task, OP_STORE))
        return access_prepare(e, task->op, index);
    if (is_code(task, OP_ATOMIC))
        tile_write(e, task->op->results[0], index, emit_atomic(e, task->op, index));
    else if (is_code(task, OP_HISTOGRAM))
        count_in_bin(e, task->op, index);
    else if (is_code(task, OP_PRINT))
        emit_print(e, task->op, index);
    else if (is_code(task, OP_WROTE))
        emit_wrote(e, task->op);
    else if (is_code(task, OP_ASSERT))
        emit_assert(e, task->op, index);
    else
        combine_step(e, s->combinations[number], index);
    return (Access){0};
}

/* All reads come before all writes, so that tasks may work in place. */
static void run_tasks(Sweep *s, const Index *index)
{
    Access *writes = NEW_ARRAY(&s->e->context->arena, Access, s->tasks.count);
    for (int i = 0; i < s->tasks.count; i++)
        writes[i] = begin_task(s, i, index);
    for (int i = 0; i < s->tasks.count; i++) {
        if (!s->tasks.items[i]->op)
            tile_write(s->e, s->tasks.items[i]->target, index, writes[i].value);
        else
            emit_store(s->e, writes[i]);
    }
}

/* Also settles the parts of a mask, which a `where` may use by themselves. */
static void settle_mask(Emitter *e, const Value *mask, const Index *index, bool live)
{
    evaluate_as(e, mask, index, LLVMConstInt(e->i1, live, false));
    const Op *op = mask->op;
    if (e->plan->stored[mask->id])
        return;
    if (op_kind(op->code) == KIND_VIEW)
        settle_mask(e, op->operands[0], index_through(e, op, index), live);
    for (int i = 0; i < 2 && op->code == (live ? OP_AND : OP_OR); i++)
        settle_mask(e, op->operands[i], index, live);
}

/* Only the first `count` lanes are done, unless that is NULL. */
static void emit_window(Sweep *s, Mode mode, LLVMValueRef position, int lanes, LLVMValueRef count)
{
    Emitter *e = s->e;
    Window outer = e->window;
    Scope scope = {0};
    e->window =
        (Window){lanes, position, NULL, e->unrolled ? &s->shared : &scope, outer.row, outer.row_scope};
    if (count)
        e->window.valid = code_compare(e, LLVMIntSLT, code_steps(e->i32, lanes, 0, 1),
                                       code_resize(e, count, e->i32, false));
    const Index *index = index_at(s, position, 1);
    for (int i = 0; i < s->courses.count; i++) {
        const Course *course = &s->courses.items[i];
        e->routes[course->op->id] =
            mode == MODE_GENERAL && course->address.reach ? (Route){0} : course->route;
        if (mode == MODE_DENSE)
            e->routes[course->op->id].bypass = course->bypass;
        if (mode == MODE_DENSE && has_open_stride(course))
            e->routes[course->op->id].stride = code_i64(e, 1);
        if (course->decided && mode != MODE_GENERAL)
            settle_mask(e, course->op->operands[ACCESS_MASK], index, mode != MODE_DEAD);
    }
    if (mode == MODE_DENSE)
        prefetch_window(e, s->stage, row_number(s));
    run_tasks(s, index);
    for (int i = 0; i < s->courses.count; i++)
        e->routes[s->courses.items[i].op->id] = (Route){0};
    e->window = outer;
}

static void begin_dense_run(Sweep *s, LLVMValueRef start, LLVMValueRef end, int lanes)
{
    for (int i = 0; i < s->courses.count; i++) {
        Course *course = &s->courses.items[i];
        course->bypass = prefetch_bypass(s->e, course->op, course->route.origin, start, end, lanes);
        prefetch_note(s->e, course->op, row_number(s), course->route.origin, course->bypass);
    }
}

static void emit_run(Sweep *s, Mode mode, LLVMValueRef start, LLVMValueRef end, int lanes)
{
    static const char *const names[] = {"dense", "live", "dead"};
    if (mode == MODE_DENSE)
        begin_dense_run(s, start, end, lanes);
    if (code_equals(start, 0) && code_equals(end, lanes)) {
        emit_window(s, mode, start, lanes, NULL);
        return;
    }
    Loop loop = code_loop(s->e, start, names[mode]);
    emit_window(s, mode, loop.counter, lanes, NULL);
    code_loop_end(s->e, loop, lanes, end);
}

/* ---- Finding runs ---- */

/* The run that starts at a position. */
typedef struct Run {
    LLVMValueRef reach;      /* NULL for the rest of the row */
    LLVMValueRef live, dead; /* whether all decided masks are true, and whether all are false; or NULL */
    bool mixed;              /* neither may hold */
    LLVMValueRef dense;      /* whether all strides that were not known are 1; or NULL */
    LLVMValueRef
        lead; /* the reach of a store's lead (see prefetch_lead), all ones where it has none; or NULL */
} Run;

static void add_course(Sweep *s, const Op *op)
{
    for (int i = 0; i < s->courses.count; i++)
        if (s->courses.items[i].op == op)
            return;
    VEC_PUSH(&s->e->context->arena, &s->courses, (Course){.op = op});
}

static Route find_route(Sweep *s, const Course *course, LLVMValueRef position)
{
    Emitter *e = s->e;
    const Value *pointer = course->op->operands[ACCESS_POINTER];
    LLVMValueRef stride = course->address.stride ? course->address.stride : code_i64(e, 0);
    if (!course->address.reach)
        return (Route){.origin = evaluate(e, pointer, index_at(s, code_i64(e, 0), 0)), .stride = stride};
    LLVMValueRef back = LLVMBuildNeg(e->builder, code_binary(e, LLVMMul, position, stride), "");
    LLVMValueRef here = evaluate(e, pointer, index_at(s, position, 1));
    return (Route){.origin = code_offset(e, code_type(e, pointer->type->pointee), here, back),
                   .stride = stride};
}

/* A lead shifts the windows along the row, which a reduction or a scan would not survive. */
static LLVMValueRef find_lead(Sweep *s, LLVMValueRef position)
{
    for (int i = 0; i < s->tasks.count; i++)
        if (combines(s->tasks.items[i]))
            return NULL;
    for (int i = 0; i < s->courses.count; i++) {
        const Course *course = &s->courses.items[i];
        LLVMValueRef count =
            course->mask.straight ? prefetch_lead(s->e, course->op, course->route.origin, position) : NULL;
        if (count)
            return code_binary(s->e, LLVMSub, count, code_i64(s->e, 1));
    }
    return NULL;
}

static Run find_run(Sweep *s, LLVMValueRef position)
{
    Emitter *e = s->e;
    e->window.position = position;
    e->window.scope = NEW(&e->context->arena, Scope);
    const Index *index = index_at(s, position, 1);
    Map lines = {0};
    Run run = {0};
    for (int i = 0; i < s->courses.count; i++) {
        Course *course = &s->courses.items[i];
        Value *mask = course->op->operands[ACCESS_MASK];
        course->address = line_follow(e, &lines, course->op->operands[ACCESS_POINTER], index, s->length);
        course->mask = line_follow(e, &lines, mask, index, s->length);
        course->route = course->address.straight ? find_route(s, course, position) : (Route){0};
        course->decided = course->mask.straight && !value_equals(mask, 1);
        run.reach = line_nearer(e, run.reach, line_nearer(e, course->address.reach, course->mask.reach));
        if (has_open_stride(course))
            run.dense =
                code_both(e, run.dense, code_compare(e, LLVMIntEQ, course->route.stride, code_i64(e, 1)));
        if (!course->decided)
            continue;
        LLVMValueRef live = evaluate(e, mask, index);
        course->decided = !code_equals(live, 1);
        if (!course->decided || live == run.live)
            continue;
        run.mixed = run.live != NULL;
        run.live = code_both(e, run.live, live);
        run.dead = code_both(e, run.dead, LLVMBuildNot(e->builder, live, ""));
    }
    run.lead = s->stage->is_rare ? NULL : find_lead(s, position);
    run.reach = line_nearer(e, run.reach, run.lead);
    return run;
}

/* Several vectors at once hide each other's latency and share the loop's overhead. */
static int choose_wide(const Sweep *s)
{
    enum { LIGHT = 16, HEAVY = 64 };
    int size = tasks_size(&s->tasks);
    for (int i = 0; i < s->tasks.count; i++) {
        const Task *task = s->tasks.items[i];
        if (task->shuffles || (combines(task) && !combine_may_widen(task->op)))
            return s->narrow;
        size = combines(task) && combine_sums_bytes(s->e, task->op) ? 0 : size;
    }
    for (int i = 0; i < s->courses.count; i++) {
        const Course *course = &s->courses.items[i];
        bool plain = has_open_stride(course) || code_equals(course->route.stride, 1) ||
                     code_equals(course->route.stride, 0);
        if (!course->mask.straight || !plain)
            return s->narrow;
    }
    int wide = s->narrow * (size <= LIGHT ? 4 : size <= HEAVY ? 2 : 1);
    while (wide > s->narrow && s->length % wide)
        wide /= 2;
    return s->axis == s->shape->rank - 1 ? wide : s->narrow;
}

static bool dead_runs_do_nothing(const Sweep *s)
{
    for (int i = 0; i < s->tasks.count; i++)
        if (!is_code(s->tasks.items[i], OP_STORE))
            return false;
    for (int i = 0; i < s->courses.count; i++)
        if (!s->courses.items[i].decided && (s->e->extents || s->courses.items[i].op->code == OP_STORE))
            return false;
    return true;
}

/* The elements from a position to the end of a reach, or of the row. */
static LLVMValueRef count_within(Sweep *s, LLVMValueRef reach, LLVMValueRef position)
{
    Emitter *e = s->e;
    LLVMValueRef more = line_nearer(e, reach, code_binary(e, LLVMSub, code_i64(e, s->length - 1), position));
    return code_binary(e, LLVMAdd, more, code_i64(e, 1));
}

/* Where the run's last whole vector ends. */
static LLVMValueRef run_end(Sweep *s, Run run, LLVMValueRef position, int lanes)
{
    Emitter *e = s->e;
    LLVMValueRef count = count_within(s, run.reach, position);
    return code_binary(e, LLVMAdd, position, code_binary(e, LLVMAnd, count, code_i64(e, -lanes)));
}

/* Whether a run is of this kind; NULL if it must be. */
static LLVMValueRef run_is(Emitter *e, Run run, Mode mode)
{
    return mode == MODE_DEAD ? run.dead : mode == MODE_LIVE ? run.live : code_both(e, run.live, run.dense);
}

/* Up to a wide vector's worth of elements beside each edge go the general way. */
static bool has_short_rows(const Sweep *s)
{
    enum { VECTORS_PER_EDGE = 8 };
    return s->wide > s->narrow && s->length < s->wide * VECTORS_PER_EDGE;
}

/* Takes a run of one kind if there is one, and leaves the builder where there is none. */
static void try_run(Sweep *s, Mode mode, Run run, Loop row, LLVMValueRef next, LLVMBasicBlockRef done)
{
    Emitter *e = s->e;
    bool skipped = mode == MODE_DEAD && dead_runs_do_nothing(s);
    int lanes = skipped || mode == MODE_LIVE || (run.reach && has_short_rows(s)) ? s->narrow : s->wide;
    LLVMValueRef end = run_end(s, run, row.counter, lanes);
    LLVMValueRef long_enough = code_compare(e, LLVMIntNE, end, row.counter);
    LLVMBasicBlockRef otherwise = code_when(e, code_both(e, run_is(e, run, mode), long_enough), "");
    if (!skipped)
        emit_run(s, mode, row.counter, end, lanes);
    code_store(e, end, next);
    code_jump(e, done, otherwise);
}

static void explain_courses(const Sweep *s)
{
    for (int i = 0; i < s->courses.count && s->e->context->explain && !s->stage->is_rare && !s->e->interior;
         i++) {
        const Course *c = &s->courses.items[i];
        const char *addresses = !c->address.straight ? "element by element, as no stride is known"
                                : code_equals(c->route.stride, 1) ? "whole vectors"
                                : code_equals(c->route.stride, 0) ? "one element for many lanes"
                                : LLVMIsConstant(c->route.stride)
                                    ? "element by element, as its stride is not 1"
                                    : "whole vectors if its stride is 1 at run time";
        const char *mask = c->decided         ? "; the mask is a trip count"
                           : c->mask.straight ? ""
                                              : "; the mask is no bound, so each lane is tested";
        explain_at(s->e->context, c->op->location, "cpu-access", "%s: %s%s", op_name(c->op->code), addresses,
                   mask);
    }
}

/* ---- Rows ---- */

static void begin_combinations(Sweep *s)
{
    Emitter *e = s->e;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(e->window.row));
    s->combinations = NEW_ARRAY(&e->context->arena, Combination *, s->tasks.count);
    for (int i = 0; i < s->tasks.count; i++)
        if (combines(s->tasks.items[i]))
            s->combinations[i] = combine_begin(e, s->tasks.items[i]->op, s->axis, s->narrow, s->wide);
    LLVMPositionBuilderAtEnd(e->builder, here);
}

/* Takes the whole row as one run where a condition holds, and leaves the builder where it does not. */
static void try_row(Sweep *s, Mode mode, LLVMValueRef condition, LLVMBasicBlockRef done)
{
    Emitter *e = s->e;
    LLVMBasicBlockRef otherwise = code_when(e, condition ? condition : LLVMConstAllOnes(e->i1), "");
    emit_run(s, mode, code_i64(e, 0), code_i64(e, s->length), mode == MODE_LIVE ? s->narrow : s->wide);
    code_jump(e, done, otherwise);
}

/* Every row is one run. */
static void emit_whole_row(Sweep *s, Run run, LLVMBasicBlockRef done)
{
    Emitter *e = s->e;
    try_row(s, MODE_DENSE, run_is(e, run, MODE_DENSE), done);
    if (run.dense)
        try_row(s, MODE_LIVE, run.live, done);
    if (run.live && !dead_runs_do_nothing(s))
        try_row(s, MODE_DEAD, NULL, done);
}

static void emit_runs(Sweep *s)
{
    Emitter *e = s->e;
    Loop row = code_loop(e, code_i64(e, 0), "run");
    Run run = find_run(s, row.counter);
    LLVMValueRef next = code_variable(e, e->i64);
    LLVMBasicBlockRef done = code_block(e, "");
    if (!s->stage->is_rare)
        try_run(s, MODE_DENSE, run, row, next, done);
    if (!s->stage->is_rare && run.dense)
        try_run(s, MODE_LIVE, run, row, next, done);
    if (!s->stage->is_rare && run.dead)
        try_run(s, MODE_DEAD, run, row, next, done);
    LLVMValueRef count = run.lead || s->length % s->narrow ? count_within(s, run.lead, row.counter) : NULL;
    emit_window(s, MODE_GENERAL, row.counter, s->narrow, count);
    LLVMValueRef step = line_nearer(e, run.lead ? count : NULL, code_i64(e, s->narrow));
    code_store(e, code_binary(e, LLVMAdd, row.counter, step), next);
    code_jump(e, done, done);
    LLVMValueRef position = code_read(e, next);
    LLVMBasicBlockRef after = code_block(e, "");
    LLVMAddIncoming(row.counter, &position, &done, 1);
    LLVMBuildCondBr(e->builder, code_compare(e, LLVMIntULT, position, code_i64(e, s->length)), row.head,
                    after);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

/* Most rows of a block are short and meet no edge. Testing for that first is work that LLVM can move out of
 * the loop over rows, and gives a loop of known length. */
static bool expects_whole_rows(const Sweep *s, Run run)
{
    enum { SMALL = 48 };
    return !s->stage->is_rare && s->shape->rank > 1 && run.reach && s->length % s->wide == 0 &&
           tasks_size(&s->tasks) <= SMALL;
}

static LLVMValueRef is_dense_row(Sweep *s, Run run)
{
    Emitter *e = s->e;
    LLVMValueRef whole =
        run.reach ? code_compare(e, LLVMIntUGE, run.reach, code_i64(e, s->length - 1)) : NULL;
    return code_both(e, run_is(e, run, MODE_DENSE), whole);
}

/* Where all rows are dense, does them in straight code and goes to `done`. Leaves the builder where they are
 * not.
 */
static void try_unrolled(Sweep *s, LLVMBasicBlockRef done)
{
    Emitter *e = s->e;
    int rows = s->axis ? s->shape->dims[0] : 1;
    Course **courses = NEW_ARRAY(&e->context->arena, Course *, rows), *own = s->courses.items;
    LLVMValueRef dense = LLVMConstAllOnes(e->i1);
    for (int row = 0; row < rows; row++) {
        s->courses.items = courses[row] =
            arena_copy(&e->context->arena, own, sizeof(Course) * s->courses.count);
        s->at[0] = (Coordinate){code_i64(e, row), 0};
        dense = code_both(e, dense, is_dense_row(s, find_run(s, code_i64(e, 0))));
    }
    LLVMBasicBlockRef otherwise = code_when(e, dense, "unrolled");
    e->unrolled = s->stage;
    for (int row = 0; row < rows; row++) {
        s->courses.items = courses[row];
        s->at[0] = (Coordinate){code_i64(e, row), 0};
        begin_dense_run(s, code_i64(e, 0), code_i64(e, s->length), s->narrow);
        for (int position = 0; position < s->length; position += s->narrow)
            emit_window(s, MODE_DENSE, code_i64(e, position), s->narrow, NULL);
    }
    e->unrolled = NULL;
    s->courses.items = own;
    code_jump(e, done, otherwise);
}

static void emit_row(Sweep *s)
{
    Emitter *e = s->e;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder), start = code_block(e, "row"),
                      done = code_block(e, "");
    code_jump(e, start, start);
    Scope row_scope = {0};
    e->window = (Window){.lanes = 1, .row = before, .row_scope = &row_scope};
    Run run = find_run(s, code_i64(e, 0));
    s->wide = s->stage->is_rare ? s->narrow : choose_wide(s);
    while (run.reach && !expects_whole_rows(s, run) && has_short_rows(s))
        s->wide /= 2;
    explain_courses(s);
    for (int i = 0; i < s->courses.count; i++)
        prefetch_column(e, s->courses.items[i].op, s->courses.items[i].route.origin);
    begin_combinations(s);
    if (expects_whole_rows(s, run)) {
        try_row(s, MODE_DENSE, is_dense_row(s, run), done);
    }
    if (s->stage->is_rare || run.reach || run.mixed || s->length % s->wide)
        emit_runs(s);
    else
        emit_whole_row(s, run, done);
    code_jump(e, done, done);
    e->window = (Window){.lanes = 1};
    for (int i = 0; i < s->tasks.count; i++)
        if (s->combinations[i])
            combine_end(e, s->combinations[i], index_at(s, code_i64(e, 0), 0));
}

/* Rows lie along the last axis, unless that would leave most lanes empty. */
static void choose_rows(Sweep *s)
{
    const Shape *shape = s->shape;
    s->axis = shape->rank - 1;
    for (int axis = shape->rank - 2; axis >= 0 && shape->dims[s->axis] < 4; axis--)
        if (shape->dims[axis] >= 8)
            s->axis = axis;
    s->length = shape->dims[s->axis];
    s->narrow = s->e->target->vector_bytes / 4;
    while (s->narrow > s->length)
        s->narrow /= 2;
}

static void clear_bins(Emitter *e, const Value *bins)
{
    Loop loop = code_loop(e, code_i64(e, 0), "clear");
    tile_write(e, bins, index_make(e, &bins->type->shape, &(Coordinate){loop.counter, 0}),
               LLVMConstNull(e->i32));
    code_loop_end(e, loop, 1, code_i64(e, bins->type->shape.dims[0]));
}

static void collect_tasks(Sweep *s, const Stage *stage)
{
    for (int i = 0; i < stage->tasks.count; i++) {
        Task *task = stage->tasks.items[i];
        if (task_moves_nothing(s->e->plan, task))
            continue;
        VEC_PUSH(&s->e->context->arena, &s->tasks, task);
        for (int j = 0; j < task->loads.count; j++)
            add_course(s, task->loads.items[j]);
        if (is_code(task, OP_STORE))
            add_course(s, task->op);
    }
}

void emit_sweep(Emitter *e, const Stage *stage)
{
    Sweep s = {.e = e, .stage = stage, .shape = &stage->shape, .axis = -1};
    collect_tasks(&s, stage);
    if (!s.tasks.count)
        return;
    e->window = (Window){.lanes = 1, .scope = NEW(&e->context->arena, Scope)};
    if (is_code(s.tasks.items[0], OP_HISTOGRAM))
        clear_bins(e, s.tasks.items[0]->op->results[0]);
    if (stage->kind == STAGE_SWEEP)
        choose_rows(&s);
    LLVMBasicBlockRef done = stage->residents.count ? code_block(e, "") : NULL;
    if (done)
        try_unrolled(&s, done);
    resident_move(e, stage, false);
    Loop loops[MAX_RANK] = {0};
    for (int axis = 0; axis < s.shape->rank; axis++)
        if (axis != s.axis) {
            loops[axis] = code_loop(e, code_i64(e, 0), "rows");
            s.at[axis] = (Coordinate){loops[axis].counter, 0};
        }
    if (stage->kind == STAGE_SWEEP)
        emit_row(&s);
    else
        run_tasks(&s, index_make(e, s.shape, s.at));
    for (int axis = s.shape->rank - 1; axis >= 0; axis--)
        if (axis != s.axis)
            code_loop_end(e, loops[axis], 1, code_i64(e, s.shape->dims[axis]));
    resident_move(e, stage, true);
    if (done)
        code_jump(e, done, done);
}
