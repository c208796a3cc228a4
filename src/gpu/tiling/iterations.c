/* Merges neighbouring iterations of a loop that only adds up products, as if its source had a longer block
 * along K. Rows then fill their cache lines, and each barrier serves more work. */
#include "gpu/dots/dot.h"
#include "gpu/layout/queries.h"
#include "gpu/target/launcher.h"
#include "gpu/tiling/slice.h"
#include "gpu/tiling/tiling.h"
#include "gpu/tiling/widen.h"
#include "ir/passes.h"
#include "ir/remat.h"

typedef struct Merger {
    Specialisation *spec;
    const Function *function;
    const int *uses;
    const Contiguity *facts;
    bool *varies; /* by value id */
    LoopShape shape;
} Merger;

/* ---- Which loops ---- */

static bool is_product(const Merger *m, const Op *op)
{
    return op->code == OP_DOT && dot_kind(m->spec->target, op) != DOT_FMA && m->uses[op->results[0]->id] == 1;
}

/* Each carried value must pass through dots, as their accumulator, and nothing else. */
static bool only_adds_products(const Merger *m, const Op *loop)
{
    const Region *body = loop->regions[0];
    int dots = 0;
    for (int i = 0; i < loop->result_count; i++) {
        const Value *sum = body->yields.items[i];
        for (; sum->op && sum->region == body && is_product(m, sum->op); dots++)
            sum = sum->op->operands[DOT_ACCUMULATOR];
        if (sum != loop_carried(loop)[i] || m->uses[sum->id] != 1)
            return false;
    }
    bool has_dots = dots > 0;
    EACH_OP(op, body) {
        dots -= op->code == OP_DOT;
        if (op->code != OP_DOT && !op_is_rematerialisable(op) &&
            (op->code != OP_LOAD || op->attr.flags & (FLAG_VOLATILE | FLAG_AGREED)))
            return false;
    }
    return has_dots && dots == 0;
}

static bool can_merge(const Merger *m, const Op *op)
{
    return op->code == OP_FOR && host_knows(op->operands[0]) && only_adds_products(m, op);
}

static void measure(Op *loop, void *state)
{
    Merger *m = state;
    if (!can_merge(m, loop))
        return;
    LoopShape *shape = &m->shape;
    int64_t iterations;
    int bytes = 0;
    if (value_integer(loop->operands[0], &iterations))
        shape->most_merged = (int)min64(shape->most_merged, max64(iterations & -iterations, 1));
    EACH_OP(op, loop->regions[0]) {
        const Value *result = op->results[0];
        if (op->code == OP_LOAD)
            bytes += scalar_bytes(result->type->scalar)
                     << count_ones(index_mask(result) & ~contiguity_constant(&m->facts[result->id]));
        for (int side = DOT_A; side <= DOT_B && op->code == OP_DOT; side++) {
            const Type *type = op->operands[side]->type;
            int size = scalar_bytes(type->scalar);
            shape->k_bytes = max_int(shape->k_bytes, size * type->shape.dims[type->shape.rank - 1 - side]);
            if (!defined_by(gpu_before_permutes(op->operands[side]), OP_LOAD))
                shape->computed_bytes = max_int(shape->computed_bytes, size * (int)shape_count(&type->shape));
        }
    }
    shape->loaded_bytes = max_int(shape->loaded_bytes, bytes);
}

static Merger survey(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    return (Merger){spec,
                    function,
                    function_use_counts(context, function),
                    contiguity_analyse(context, function),
                    NEW_ARRAY(&context->arena, bool, function->value_count),
                    {.most_merged = MOST_MERGED}};
}

LoopShape gpu_measure_products(Specialisation *spec, const Function *function)
{
    Merger m = survey(spec, function);
    region_walk(function->body, measure, &m);
    m.shape.most_merged = m.shape.k_bytes && spec->variant ? m.shape.most_merged : 1;
    return m.shape;
}

/* ---- The iterations past the last ---- */

/* Whether an operand is a load that its own mask makes zero there. `holds` gathers what that takes. */
static bool ends_in_zeros(const Widener *w, const Op *dot, int side, StepId *holds)
{
    StepBuilder *host = w->spec->host;
    Value *operand = dot->operands[side];
    int axis = operand->type->shape.rank - 1 - side, length = operand->type->shape.dims[axis];
    for (; defined_by(operand, OP_PERMUTE); operand = operand->op->operands[0])
        axis = operand->op->attr.order[axis];
    const Op *load = defined_by(operand, OP_LOAD);
    if (!load || !value_is_zero(load->operands[ACCESS_OTHER]))
        return false;
    MaskBounds mask = affine_mask(w->affine, load->operands[ACCESS_MASK]);
    for (int i = 0; i < mask.ranges.count; i++)
        if (mask.ranges.items[i].axis == axis && range_folds_back(&mask.ranges.items[i]))
            return false;
    for (int i = 0; i < mask.bounds.count; i++) {
        const Bound *bound = &mask.bounds.items[i];
        StepId start;
        if (bound->axis != axis || !bound->upper || !widen_find_start(w, bound->offset, length, &start))
            continue;
        StepId end = step_make(host, STEP_ADD, start, step_with(host, STEP_MUL, w->instances, length));
        *holds = step_make(host, STEP_AND, *holds, step_make(host, STEP_LT, step_constant(host, -1), end));
        return true;
    }
    return false;
}

static bool is_operand(const Op *load)
{
    EACH_OP(op, load->parent)
        for (int side = DOT_A; side <= DOT_B && op->code == OP_DOT; side++)
            if (gpu_before_permutes(op->operands[side]) == load->results[0])
                return true;
    return false;
}

/* The last merged iteration may reach past the source's loop only where it would load nothing but zeros. */
static void require_whole(const Widener *w, const Op *loop)
{
    Specialisation *spec = w->spec;
    StepId holds = step_with(spec->host, STEP_LT, w->instances, INT32_MAX >> MAX_ELEMENTS_LOG2 << 8);
    bool pads = true;
    EACH_OP(op, loop->regions[0]) {
        pads &= op->operand_count != DOT_OPERANDS;
        pads &= op->code != OP_LOAD || is_operand(op);
        for (int side = DOT_A; side <= DOT_B && op->code == OP_DOT; side++)
            pads &= ends_in_zeros(w, op, side, &holds);
    }
    StepId divides =
        step_with(spec->host, STEP_EQ, step_with(spec->host, STEP_AND, w->instances, w->factor - 1), 0);
    launcher_require(spec, pads ? holds : divides);
    spec->speculates |= !pads && divides != step_constant(spec->host, 1);
}

/* ---- The new loop ---- */

static void build_products(Widener *w, const Region *old, Value *number)
{
    Rewriter *r = w->rewriter;
    Builder *b = &r->builder;
    const Value *counter = old->arguments.items[0];
    rewrite_as(r, counter, build_with_constant(b, OP_MUL, number, w->factor));
    EACH_OP(op, old) {
        r->builder.location = op->location;
        /* The address analysis cannot see through a cast, so that comes before the product. */
        if (op->code == OP_CAST && op->operands[0] == counter && op->results[0]->type->scalar == SCALAR_I64) {
            rewrite_as(r, op->results[0],
                       build_with_constant(b, OP_MUL, build_cast(b, number, SCALAR_I64, 0), w->factor));
            continue;
        }
        Value **operands = rewritten_operands(r, op);
        for (int side = DOT_A; side < op->operand_count && op->code == OP_DOT; side++)
            if (side != DOT_ACCUMULATOR)
                operands[side] = widened(w, op->operands[side], dot_k_axis(op, side));
        r->builder.location = op->location;
        rewrite_copy(r, op, operands);
    }
}

static bool merge(Rewriter *r, const Op *loop)
{
    Merger *m = r->state;
    Builder *b = &r->builder;
    if (!can_merge(m, loop))
        return false;
    const Region *old = loop->regions[0];
    const Value *counter = old->arguments.items[0];
    m->varies[counter->id] = true;
    EACH_OP(op, old)
        for (int i = 0; i < op->operand_count; i++)
            m->varies[op->results[0]->id] |= m->varies[op->operands[i]->id];
    int factor = m->spec->schedule.iterations;
    Widener w = widener_start(m->spec, m->function, counter, m->varies);
    w.rewriter = r;
    w.factor = factor;
    w.instances = step_of_scalar(m->spec->host, loop->operands[0]);
    require_whole(&w, loop);
    Value *iterations =
        build_with_constant(b, OP_SUB, build_with_constant(b, OP_MAX, rewritten(r, loop->operands[0]), 0), 1);
    iterations =
        build_with_constant(b, OP_ADD, build_with_constant(b, OP_SHR, iterations, log2_ceil(factor)), 1);
    Region *body = rewrite_open(r, old);
    build_products(&w, old, body->arguments.items[0]);
    for (int i = 0; i < old->yields.count; i++)
        region_add_yield(b, body, rewritten(r, old->yields.items[i]));
    region_close(b);
    b->location = loop->location;
    rewrite_results(r, loop, build_for(b, iterations, rewritten_initial(r, loop).items, body, loop->attr));
    explain_at(b->context, loop->location, "merged-iterations", "%d iterations are merged into one", factor);
    return true;
}

Function *gpu_merge_iterations(Specialisation *spec, const Function *function)
{
    if (spec->schedule.iterations == 1)
        return (Function *)function;
    Merger m = survey(spec, function);
    Function *merged = rewrite_function(spec->context, function, merge, &m);
    return gpu_compact_loads(
        spec->context, ir_pass_done(spec->context, "merge-iterations", ir_simplify(spec->context, merged)));
}

/* ---- The reverse, for a GPU with little shared memory ---- */

static bool can_split(const Merger *m, const Op *loop)
{
    enum { LEAST_K_BYTES = 64 };
    if (!can_merge(m, loop) || m->facts[loop->operands[0]->id].high > INT32_MAX / 2)
        return false;
    EACH_OP(op, loop->regions[0]) {
        const Type *a = op->code == OP_DOT ? op->operands[DOT_A]->type : NULL;
        if (a && scalar_bytes(a->scalar) * a->shape.dims[dot_k_axis(op, DOT_A)] < 2 * LEAST_K_BYTES)
            return false;
        /* A column of tensor memory has four scales. */
        if (a && op->operand_count == DOT_OPERANDS && dot_kind(m->spec->target, op) == DOT_TENSOR &&
            op->operands[DOT_A_SCALES]->type->shape.dims[1] < 8)
            return false;
        for (int i = DOT_A; a && i < op->operand_count; i++)
            if (i != DOT_ACCUMULATOR && !can_halve(loop->regions[0], op->operands[i], dot_k_axis(op, i)))
                return false;
    }
    return true;
}

static bool split(Rewriter *r, const Op *loop)
{
    Builder *b = &r->builder;
    if (!can_split(r->state, loop))
        return false;
    const Region *old = loop->regions[0];
    Value *count =
        build_with_constant(b, OP_MUL, build_with_constant(b, OP_MAX, rewritten(r, loop->operands[0]), 0), 2);
    Region *body = rewrite_open(r, old);
    Value *counter = body->arguments.items[0];
    Value *which = build_cast(b, build_with_constant(b, OP_AND, counter, 1), SCALAR_I32, 0);
    rewrite_as(r, old->arguments.items[0], build_with_constant(b, OP_SHR, counter, 1));
    EACH_OP(op, old) {
        Value **operands = rewritten_operands(r, op);
        for (int side = DOT_A; side < op->operand_count && op->code == OP_DOT; side++)
            if (side != DOT_ACCUMULATOR)
                operands[side] = build_half(r, op->operands[side], dot_k_axis(op, side), which);
        b->location = op->location;
        rewrite_copy(r, op, operands);
    }
    for (int i = 0; i < old->yields.count; i++)
        region_add_yield(b, body, rewritten(r, old->yields.items[i]));
    region_close(b);
    b->location = loop->location;
    rewrite_results(r, loop, build_for(b, count, rewritten_initial(r, loop).items, body, loop->attr));
    explain_at(b->context, loop->location, "split-iterations",
               "each iteration is split in two, for more stages");
    return true;
}

Function *gpu_split_iterations(Specialisation *spec, const Function *function)
{
    if (!spec->schedule.splits)
        return (Function *)function;
    Merger m = survey(spec, function);
    return ir_pass_done(spec->context, "split-iterations",
                        ir_simplify(spec->context, rewrite_function(spec->context, function, split, &m)));
}
