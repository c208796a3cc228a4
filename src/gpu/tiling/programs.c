/* Runs neighbouring programs as one, as if the source had chosen larger blocks. What does not depend on the
 * first program id is then loaded and computed once for all of them, short runs of memory join up, and a
 * branch on the id becomes a mask. */
#include "gpu/dots/dot.h"
#include "gpu/layout/queries.h"
#include "gpu/target/launcher.h"
#include "gpu/tiling/slice.h"
#include "gpu/tiling/tiling.h"
#include "gpu/tiling/widen.h"
#include "ir/passes.h"

enum { ANY_AXIS = -1, MOST_DEPTH = 6, MOST_OPERATIONS = 2000, MOST_ELEMENTS = 1 << 15 };

typedef struct Merger {
    Widener w;
    bool *varies;      /* by value id */
    int8_t *axes;      /* by value id: the one along which the instances of a block are best laid */
    bool *follows;     /* by value id: a remainder of the id, which also rises by one */
    bool *each;        /* by op id: it must run for each program */
    bool changed;      /* in this walk */
    const Op *culprit; /* that prevents the merge */
    ProgramShape shape;
    Value *active; /* a row: the instances that exist, and take the branches around here; or NULL for all */
} Merger;

/* ---- What differs between programs ---- */

static void mark(Merger *m, const Value *value, int axis)
{
    axis = value->type->shape.rank ? axis : ANY_AXIS;
    m->changed |= !m->varies[value->id] || (m->axes[value->id] == ANY_AXIS && axis != ANY_AXIS);
    m->axes[value->id] =
        (int8_t)(m->varies[value->id] && m->axes[value->id] != ANY_AXIS ? m->axes[value->id] : axis);
    m->varies[value->id] = true;
}

static void pass_on(Merger *m, const Value *from, const Value *to)
{
    if (m->varies[from->id])
        mark(m, to, m->axes[from->id]);
}

static int axis_of(const Merger *m, const Value *value)
{
    return m->varies[value->id] ? m->axes[value->id] : ANY_AXIS;
}

/* That of an operand, or else one along which an index goes on from each program to the next. */
static int natural_axis(Merger *m, const Op *op)
{
    const Shape *shape = &(op->result_count ? op->results : op->operands)[0]->type->shape;
    int axis = ANY_AXIS;
    for (int i = 0; i < op->operand_count && axis == ANY_AXIS; i++)
        axis = axis_of(m, op->operands[i]);
    for (int i = shape->rank - 1; i >= 0 && op_kind(op->code) == KIND_VIEW && axis != ANY_AXIS; i--)
        if (view_axis_under(op, i) == axis || !i)
            return i;
    for (int i = 0; i < shape->rank && axis == ANY_AXIS && (op->code == OP_ADD || op->code == OP_ADDPTR); i++)
        axis = widen_continues(&m->w, op->results[0], i) ? i : axis;
    return axis;
}

/* The axis along which the operands of an operation that runs for each program have their instances. */
static int working_axis(Merger *m, const Op *op)
{
    if (op->code == OP_DOT)
        return m->varies[op->operands[DOT_B]->id];
    int axis = ANY_AXIS;
    for (int i = 0; i < op->operand_count && axis == ANY_AXIS; i++)
        axis = axis_of(m, op->operands[i]);
    axis = max_int(axis, 0);
    bool is_in_the_way = op_kind(op->code) == KIND_BLOCK && axis == op->attr.axis;
    return is_in_the_way && op->operands[0]->type->shape.rank > 1 ? !axis : axis;
}

static int result_axis(const Op *op, int axis)
{
    return axis - (op->code == OP_REDUCE && op->attr.axis < axis);
}

static bool can_widen(const Merger *m, const Op *op)
{
    if (op->code == OP_DOT) {
        /* A larger product of fp8 could take an instruction that adds with fewer bits. */
        bool keeps_precision =
            !scalar_is_fp8(op->operands[DOT_A]->type->scalar) || dot_kind(m->w.spec->target, op) >= DOT_WGMMA;
        return op->operand_count == DOT_ACCUMULATOR + 1 && op->results[0]->type->shape.rank == 2 &&
               keeps_precision && m->varies[op->operands[DOT_A]->id] != m->varies[op->operands[DOT_B]->id];
    }
    return op->code != OP_ASM && op->code != OP_HISTOGRAM && op->code != OP_STATIC_SHUFFLE;
}

static void walk(Merger *m, const Region *region, bool is_masked);

static void walk_control(Merger *m, const Op *op, bool is_masked)
{
    const Region *body = op->regions[0];
    const Value *steering = op->code == OP_LOOP ? body->yields.items[op->result_count] : op->operands[0];
    m->each[op->id] = m->varies[steering->id];
    if ((op_is_loop(op) && m->each[op->id]) || (op->code == OP_LOOP && is_masked))
        m->culprit = op;
    for (int i = 0; i < op->result_count && op_is_loop(op); i++) {
        pass_on(m, op->operands[loop_first_carried(op) + i], loop_carried(op)[i]);
        pass_on(m, body->yields.items[i], loop_carried(op)[i]);
    }
    for (int r = 0; r < 2 && op->regions[r]; r++)
        walk(m, op->regions[r], is_masked || m->each[op->id]);
    for (int i = 0; i < op->result_count; i++) {
        for (int r = 0; r < 2 && op->regions[r]; r++)
            pass_on(m, op_is_loop(op) ? loop_carried(op)[i] : op->regions[r]->yields.items[i],
                    op->results[i]);
        if (m->each[op->id])
            mark(m, op->results[i], ANY_AXIS);
    }
}

static bool is_counter(const Merger *m, const Op *op)
{
    return op->result_count == 1 && op->results[0] == m->w.counter;
}

/* Whether a scalar that all instances share is a multiple of their number, if the launcher's own are. With
 * `factor`, that is required of it. */
static bool is_whole(const Merger *m, Value *value, int factor, int depth)
{
    Specialisation *spec = m->w.spec;
    const Op *op = value->op;
    if (m->varies[value->id] || depth > MOST_DEPTH)
        return false;
    if (m->w.facts[value->id].align >= log2_ceil(MOST_MERGED))
        return true;
    if (host_knows(value) && factor)
        launcher_require(
            spec,
            step_with(spec->host, STEP_EQ,
                      step_with(spec->host, STEP_AND, step_of_scalar(spec->host, value), factor - 1), 0));
    if (host_knows(value) || !op)
        return host_knows(value);
    if (op->code == OP_MUL)
        return is_whole(m, op->operands[is_whole(m, op->operands[1], 0, depth + 1)], factor, depth + 1);
    bool is_closed = op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MIN || op->code == OP_MAX ||
                     op->code == OP_HINT || op->code == OP_CAST;
    for (int i = 0; i < op->operand_count && is_closed; i++)
        is_closed = scalar_is_signed(op->operands[i]->type->scalar) &&
                    !scalar_is_float(op->operands[i]->type->scalar) &&
                    is_whole(m, op->operands[i], factor, depth + 1);
    return is_closed;
}

/* A matmul splits its id into a row and a column of tiles. Where rows hold whole groups of programs, a group
 * has one quotient, and its remainders count up. */
static bool splits_id(const Merger *m, const Op *op)
{
    if (!m->w.spec->has_dots || (op->code != OP_DIV && op->code != OP_REM && op->code != OP_CAST) ||
        (op->operands[0] != m->w.counter && !m->follows[op->operands[0]->id]))
        return false;
    return op->code == OP_CAST ? op->results[0]->type->scalar == SCALAR_I64
                               : is_whole(m, op->operands[1], 0, 0);
}

static void walk(Merger *m, const Region *region, bool is_masked)
{
    EACH_OP(op, region) {
        if (splits_id(m, op)) {
            m->follows[op->results[0]->id] = op->code != OP_DIV;
            if (op->code != OP_DIV)
                mark(m, op->results[0], ANY_AXIS);
            continue;
        }
        if (op->result_count)
            m->follows[op->results[0]->id] = false;
        if (op_kind(op->code) == KIND_CONTROL) {
            walk_control(m, op, is_masked);
            continue;
        }
        bool each = is_counter(m, op) || op->code == OP_ATOMIC || (is_masked && op_is_access(op));
        for (int i = 0; i < op->operand_count; i++)
            each |= m->varies[op->operands[i]->id];
        bool is_combiner = region->owner && op_kind(region->owner->code) == KIND_BLOCK;
        if (op->attr.flags & FLAG_VOLATILE || op->code == OP_PRINT || op->code == OP_ASSERT ||
            (each && (is_combiner || !can_widen(m, op))))
            m->culprit = op;
        if (op->regions[0])
            walk(m, op->regions[0], is_masked);
        m->each[op->id] = each;
        for (int i = 0; i < op->result_count && each; i++) {
            mark(m, op->results[i], ANY_AXIS);
            mark(m, op->results[i],
                 op_kind(op->code) <= KIND_VIEW ? natural_axis(m, op) : result_axis(op, working_axis(m, op)));
        }
    }
}

/* The launcher requires the grid to be no wider. A kernel with dots has an entry for other grids anyway, and
 * its block pointers are followed only where no index wraps. */
static int64_t widest_grid(const Specialisation *spec)
{
    int64_t most = spec->assumptions.most_programs;
    return most ? most : spec->has_dots ? 1 << 16 : (int64_t)INT32_MAX + 1;
}

/* Each use of the first program id becomes a use of one value, at the top, whose bound shows. */
static bool share_id(Rewriter *r, const Op *op)
{
    const Widener *w = r->state;
    Value *id = (Value *)w->counter;
    bool only_bounds = op->code == OP_AND && rewritten(r, op->operands[0]) == id &&
                       value_equals(op->operands[1], widest_grid(w->spec) - 1);
    if (!only_bounds && (op->code != OP_PROGRAM_ID || op->attr.axis))
        return false;
    rewrite_as(r, op->results[0], id);
    return true;
}

static const Function *analyse(Merger *m, Specialisation *spec, const Function *source)
{
    Context *context = spec->context;
    Rewriter r;
    rewriter_init(&r, context, source, share_id, NULL);
    r.builder.location = source->location;
    Value *id = build_with_constant(&r.builder, OP_AND, build_grid_query(&r.builder, OP_PROGRAM_ID, 0),
                                    widest_grid(spec) - 1);
    id = build_hint(&r.builder, id, HINT_NOT_NEGATIVE, 0, 0); /* so that nothing is folded past it */
    r.state = &(Widener){spec, .counter = id};
    rewrite_ops(&r, source->body);
    const Function *function = r.builder.function;
    *m = (Merger){.varies = NEW_ARRAY(&context->arena, bool, function->value_count),
                  .axes = NEW_ARRAY(&context->arena, int8_t, function->value_count),
                  .follows = NEW_ARRAY(&context->arena, bool, function->value_count),
                  .each = NEW_ARRAY(&context->arena, bool, function->op_count),
                  .changed = true};
    m->w = widener_start(spec, function, id, m->varies);
    m->w.follows = m->follows;
    while (m->changed) {
        m->changed = false;
        m->culprit = gpu_find_placed_assembly(function);
        walk(m, function->body, false);
    }
    return function;
}

/* ---- What a merge would give ---- */

static void measure_access(Merger *m, const Op *op)
{
    ProgramShape *shape = &m->shape;
    const Value *pointer = op->operands[ACCESS_POINTER];
    int size = scalar_bytes(pointer->type->pointee), axis = axis_of(m, pointer);
    uint32_t distinct = index_mask(pointer) & ~contiguity_constant(&m->w.facts[pointer->id]);
    int bytes = size << count_ones(distinct);
    Bits line = contiguity_line(m->w.facts, pointer);
    *(m->each[op->id] ? &shape->own_bytes : &shape->shared_bytes) += bytes;
    if (axis != ANY_AXIS && line.count && size << line.count < LINE_BYTES &&
        bits_mask(&line, line.count) == axis_mask(&pointer->type->shape, axis) &&
        bytes >= shape->short_bytes) {
        shape->short_bytes = bytes;
        shape->run_bytes = size << line.count;
    }
}

/* An index that grows with the id, and is not folded back. */
static void measure_bound(Merger *m, const Op *op)
{
    enum { UNBOUNDED = 1 << 24 };
    const Value *index = op->operands[0];
    int axis = axis_of(m, index);
    int64_t bound;
    if (axis != ANY_AXIS && m->w.facts[index->id].high >= UNBOUNDED &&
        value_integer(op->operands[1], &bound) && bound > 0)
        m->shape.programs = (bound - 1) / index->type->shape.dims[axis] + 1;
}

static void measure(Op *op, void *state)
{
    Merger *m = state;
    ProgramShape *shape = &m->shape;
    if (op_is_access(op))
        measure_access(m, op);
    shape->has_other_axes |= op->code == OP_PROGRAM_ID && op->attr.axis;
    if (!m->each[op->id])
        return;
    if (op->code == OP_LT)
        measure_bound(m, op);
    shape->masks_branch |= op->code == OP_IF;
    shape->masks_slow_path |=
        op->code == OP_IF && op->result_count && gpu_depends_on(op->operands[0], OP_REDUCE);
    shape->merges_dot |= op->code == OP_DOT;
    for (int i = 0; i < op->result_count + op->operand_count; i++) {
        const Value *value = i < op->result_count ? op->results[i] : op->operands[i - op->result_count];
        while (shape->most_merged > 1 &&
               shape->most_merged * shape_count(&value->type->shape) > MOST_ELEMENTS)
            shape->most_merged /= 2;
    }
}

ProgramShape gpu_measure_programs(Specialisation *spec, const Function *function)
{
    if (!spec->variant || function->op_count > MOST_OPERATIONS ||
        gpu_read_grid(spec->context, function).may_wait)
        return (ProgramShape){.most_merged = 1};
    Merger m;
    function = analyse(&m, spec, function);
    m.shape.most_merged = m.culprit ? 1 : MOST_MERGED;
    m.shape.culprit = m.culprit;
    region_walk(function->body, measure, &m);
    return m.shape;
}

/* ---- The merged kernel ---- */

static int pinned_axis(const Merger *m, const Value *value)
{
    return max_int(m->axes[value->id], 0);
}

/* `like` stands at the same position of a branch or a loop. */
static Value *hand_over(Merger *m, Value *value, const Value *like)
{
    return m->varies[like->id] ? widened(&m->w, value, pinned_axis(m, like))
                               : rewritten(m->w.rewriter, value);
}

static void take_over(Merger *m, const Value *old, Value *value)
{
    if (m->varies[old->id])
        widen_define(&m->w, old, pinned_axis(m, old), value);
    else
        rewrite_as(m->w.rewriter, old, value);
}

static void merge_control(Merger *m, const Op *op)
{
    Rewriter *r = m->w.rewriter;
    Builder *b = &r->builder;
    Value *const *positions = op_is_loop(op) ? loop_carried(op) : op->results;
    int first = op_is_loop(op) ? loop_first_carried(op) : 1;
    Value **operands = NEW_ARRAY(&b->context->arena, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] =
            i < first ? rewritten(r, op->operands[i]) : hand_over(m, op->operands[i], positions[i - first]);
    Region *regions[2] = {0};
    for (int n = 0; n < 2 && op->regions[n]; n++) {
        const Region *old = op->regions[n];
        regions[n] = region_open(b);
        for (int i = 0; i < old->arguments.count; i++)
            take_over(m, old->arguments.items[i], region_add_argument(b, regions[n], operands[i]->type));
        rewrite_ops(r, old);
        for (int i = 0; i < old->yields.count; i++)
            region_add_yield(b, regions[n],
                             hand_over(m, old->yields.items[i],
                                       i < op->result_count ? positions[i] : old->yields.items[i]));
        region_close(b);
    }
    b->location = op->location;
    const Op *made = op->code == OP_IF    ? build_if(b, operands[0], regions[0], regions[1])
                     : op->code == OP_FOR ? build_for(b, operands[0], operands + 1, regions[0], op->attr)
                                          : build_loop(b, operands, regions[0]);
    for (int i = 0; i < op->result_count; i++)
        if (m->varies[positions[i]->id])
            widen_define(&m->w, op->results[i], pinned_axis(m, positions[i]), made->results[i]);
        else
            rewrite_as(r, op->results[i], made->results[i]);
}

/* Both arms run, each with its accesses masked. */
static void mask_branch(Merger *m, const Op *op)
{
    Builder *b = &m->w.rewriter->builder;
    Value *outer = m->active, *taken = widened(&m->w, op->operands[0], 0);
    for (int arm = 0; arm < 2; arm++) {
        Value *own = arm ? build_not(b, taken) : taken;
        m->active = outer ? build_binary(b, OP_AND, outer, own) : own;
        rewrite_ops(m->w.rewriter, op->regions[arm]);
    }
    m->active = outer;
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        Value *then = hand_over(m, op->regions[0]->yields.items[i], result);
        take_over(m, result,
                  build_select(b, widen_row(&m->w, taken, result, pinned_axis(m, result)), then,
                               hand_over(m, op->regions[1]->yields.items[i], result)));
    }
}

/* An access, a dot, or an operation along an axis. If it has only that axis, the instances get another. */
static void merge_whole(Merger *m, const Op *op)
{
    Rewriter *r = m->w.rewriter;
    Builder *b = &r->builder;
    int axis = working_axis(m, op), factor = m->w.factor;
    bool splits = op_kind(op->code) == KIND_BLOCK && op->operands[0]->type->shape.rank == 1;
    Value **operands = NEW_ARRAY(&b->context->arena, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        Value *old = op->operands[i];
        operands[i] =
            op->code == OP_DOT && i == (axis ? DOT_A : DOT_B) ? rewritten(r, old) : widened(&m->w, old, axis);
        if (splits)
            operands[i] = build_reshape(b, operands[i], &(Shape){2, {factor, old->type->shape.dims[0]}});
    }
    b->location = op->location;
    if (op_is_access(op) && m->active)
        operands[ACCESS_MASK] = build_binary(b, OP_AND, operands[ACCESS_MASK],
                                             widen_row(&m->w, m->active, op->operands[ACCESS_POINTER], axis));
    axis = result_axis(op, axis);
    const Type **types = NEW_ARRAY(&b->context->arena, const Type *, op->result_count);
    for (int i = 0; i < op->result_count; i++) {
        const Value *old = op->results[i];
        Shape shape = splits && op->code != OP_REDUCE ? (Shape){2, {factor, old->type->shape.dims[0]}}
                                                      : widen_shape(&m->w, old, axis);
        types[i] = type_with_shape(b->context, old->type, &shape);
    }
    Region *combiner = op->regions[0] ? rewrite_region(r, op->regions[0]) : NULL;
    Attributes attr = op->attr;
    attr.axis = (int16_t)(attr.axis + splits);
    const Op *made = op_adopt(
        build_op(b, op->code, attr, op->operand_count, operands, op->result_count, types), combiner, NULL);
    for (int i = 0; i < op->result_count; i++) {
        Shape shape = widen_shape(&m->w, op->results[i], axis);
        widen_define(&m->w, op->results[i], axis, build_reshape(b, made->results[i], &shape));
    }
}

/* With dots the launcher requires whole groups of programs, since TMA could not follow a mask for the last.
 */
static Value *true_width(Merger *m)
{
    Builder *b = &m->w.rewriter->builder;
    Specialisation *spec = m->w.spec;
    if (spec->has_dots)
        return build_with_constant(b, OP_MUL, build_grid_query(b, OP_NUM_PROGRAMS, 0), m->w.factor);
    return build_cast(b, launcher_pass(spec, b, step_leaf(spec->host, STEP_GRID, 0)), SCALAR_I32, 0);
}

static void start_counting(Merger *m, const Op *op)
{
    Builder *b = &m->w.rewriter->builder;
    Value *group = build_with_constant(b, OP_AND, build_grid_query(b, OP_PROGRAM_ID, 0),
                                       widest_grid(m->w.spec) / m->w.factor - 1);
    rewrite_as(m->w.rewriter, op->results[0], build_with_constant(b, OP_MUL, group, m->w.factor));
    if (!m->w.spec->has_dots)
        m->active = build_binary(b, OP_LT, widened(&m->w, op->results[0], 0), true_width(m));
}

static bool merge_op(Rewriter *r, const Op *op)
{
    Merger *m = r->state;
    if (op->code == OP_NUM_PROGRAMS && !op->attr.axis) {
        rewrite_as(r, op->results[0], true_width(m));
    } else if (op_kind(op->code) == KIND_CONTROL) {
        (m->each[op->id] ? mask_branch : merge_control)(m, op);
    } else if (splits_id(m, op)) {
        if (op->code != OP_CAST)
            is_whole(m, op->operands[1], m->w.factor, 0);
        return false;
    } else if (!m->each[op->id]) {
        return false;
    } else if (is_counter(m, op)) {
        start_counting(m, op);
    } else if (op_kind(op->code) > KIND_VIEW) {
        merge_whole(m, op);
    } else {
        /* An index starts from its first instance. Other blocks wait for a user to say how it wants them. */
        Value *result = op->results[0];
        bool has_first = true;
        for (int i = 0; i < op->operand_count; i++)
            has_first &= r->map[op->operands[i]->id] != NULL;
        if (has_first)
            rewrite_copy(r, op, rewritten_operands(r, op));
        if (!has_first && (!result->type->shape.rank || m->axes[result->id] != ANY_AXIS))
            take_over(m, result, widened(&m->w, result, pinned_axis(m, result)));
    }
    return true;
}

Function *gpu_merge_programs(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    int factor = spec->schedule.programs;
    if (factor == 1)
        return (Function *)function;
    Merger m;
    Rewriter r;
    rewriter_init(&r, context, analyse(&m, spec, function), merge_op, &m);
    m.w.rewriter = &r;
    m.w.factor = factor;
    rewrite_ops(&r, r.from->body);
    StepId width = step_grid(spec->host, 0);
    launcher_require(spec, step_with(spec->host, STEP_LT, width, widest_grid(spec) + 1));
    if (spec->has_dots)
        launcher_require(
            spec, step_with(spec->host, STEP_EQ, step_with(spec->host, STEP_AND, width, factor - 1), 0));
    spec->host->merged = factor;
    spec->variant->plan.grid[0] = step_grid(spec->host, 0);
    explain_at(context, function->location, "merged-programs", "%d neighbouring programs run as one", factor);
    return ir_pass_done(context, "merge-programs", ir_simplify(context, r.builder.function));
}
