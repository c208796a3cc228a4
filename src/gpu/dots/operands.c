/* Replaces each dot by an OP_MMA, and decides whether each operand comes from registers or from a buffer. */
#include "gpu/dots/dot.h"
#include "gpu/layout/contiguity.h"
#include "gpu/layout/origin.h"
#include "gpu/layout/queries.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

enum { FEW_REGISTERS = 8, MOST_HELD_REGISTERS = 32, LEAST_ROW_BYTES = 32, MOST_EARLY_BYTES = 8192 };

/* A buffer that holds a value, and the region from which on it does. */
typedef struct Held {
    Buffer *buffer;
    const Region *region;
} Held;

typedef struct OperandPlacer {
    const Specialisation *spec;
    const Contiguity *facts;
    const Op **dots; /* by value id: the first that it feeds */
    bool chained;
    bool rows_side_by_side; /* all the dots wish for that. Those that share an accumulator must agree */
    DotPlan **plans;        /* by op id */
    Held *held;             /* by value id */
} OperandPlacer;

/* The value under all the views of an operand, and the map from the operand's index to its own. */
static Value *under_views(Value *value, BitMap *map)
{
    *map = bitmap_identity();
    for (; value->op && op_kind(value->op->code) == KIND_VIEW; value = value->op->operands[0]) {
        BitMap view = bitmap_of_view(value->op);
        *map = bitmap_compose(map, &view);
    }
    return value;
}

/* How many low bits along an axis of B share one element of the largest read under it, as packed fields do.
 */
static int shared_bits(const OperandPlacer *t, const Op *dot, int axis)
{
    const Value *b = dot->operands[DOT_B];
    if (dot->operand_count > DOT_A_SCALES) /* those count on the order of k */
        return 0;
    uint32_t along = axis_mask(&b->type->shape, b->type->shape.rank - 1 - (axis == AXIS_K));
    int count = trailing_zeros(~(int64_t)bits_extract(origin_of(t->facts, b).repeated, along));
    return count < count_ones(along) ? count : 0;
}

/* The axis of an operand's source, before its transposes, along which k runs. */
static int k_axis_of(Value *operand, int side)
{
    int axis = operand->type->shape.rank - 1 - side;
    for (; defined_by(operand, OP_PERMUTE); operand = operand->op->operands[0])
        axis = operand->op->attr.order[axis];
    return axis;
}

/* wgmma reads swizzled rows, and only 16-bit operands can have k run across them. tcgen05.mma takes fp8
 * that way too. */
bool dot_can_read(const DotPlan *plan, const Buffer *buffer, Value *operand, int side)
{
    if (plan->kind < DOT_WGMMA)
        return true;
    return gpu_before_permutes(operand)->type == buffer->type && !buffer->constant &&
           buffer->row_bytes >= LEAST_ROW_BYTES &&
           (buffer->inner_axis == k_axis_of(operand, side) || scalar_bytes(buffer->type->scalar) == 2 ||
            (plan->kind == DOT_TENSOR && scalar_is_fp8(buffer->type->scalar)));
}

Buffer *dot_buffer_for(Context *context, const Contiguity *facts, const DotPlan *plan, Value *operand,
                       int side)
{
    const Value *source = gpu_before_permutes(operand);
    Origin origin = origin_of(facts, source);
    Buffer *buffer = buffer_new(context, source->type,
                                origin.only_reads ? origin.inner_axis : source->type->shape.rank - 1, 0, 1);
    return dot_can_read(plan, buffer, operand, side)
               ? buffer
               : buffer_new(context, source->type, k_axis_of(operand, side), 0, 1);
}

static bool is_invariant(const Op *dot, const Value *value)
{
    for (const Region *region = dot->parent; region != value->region; region = region->parent)
        if (op_is_loop(region->owner))
            return true;
    return false;
}

/* Its A is worked out in each iteration from what lies in shared memory, which can be read in any layout. */
static bool is_made_from_buffers(const OperandPlacer *t, const Op *dot)
{
    Origin origin = origin_of(t->facts, dot->operands[DOT_A]);
    return origin.only_reads && origin.read->code == OP_BUFFER_READ &&
           !is_invariant(dot, gpu_before_permutes(dot->operands[DOT_A]));
}

static void survey(Op *op, void *state)
{
    OperandPlacer *t = state;
    if (op->code != OP_DOT)
        return;
    t->chained |= t->dots[op->results[0]->id] != NULL;
    Origin a = origin_of(t->facts, op->operands[DOT_A]);
    /* ldmatrix transposes 16-bit elements by itself. */
    t->rows_side_by_side &= is_made_from_buffers(t, op) && a.inner_axis == 0 &&
                            scalar_bytes(a.read->results[0]->type->scalar) != 2;
}

static DotPlan *plan_of(Rewriter *r, const Op *dot)
{
    OperandPlacer *t = r->state;
    if (!t->plans[dot->id]) {
        DotConstraints constraints = {spec_thread_bits(t->spec), t->chained, shared_bits(t, dot, AXIS_K),
                                      t->rows_side_by_side && !t->chained,
                                      t->dots[dot->results[0]->id] ? 0 : shared_bits(t, dot, AXIS_N)};
        t->plans[dot->id] = dot_plan(t->spec->context, dot, dot_kind(t->spec->target, dot), &constraints);
    }
    return t->plans[dot->id];
}

/* Too few iterations to repay the registers that an operand would take for all of them. */
static bool is_in_short_loop(const OperandPlacer *t, const Op *dot)
{
    enum { FEW_ITERATIONS = 4 };
    const Op *loop = op_loop(dot);
    return loop->code == OP_FOR && t->facts[loop->operands[0]->id].high <= FEW_ITERATIONS;
}

/* An A that does not change in a loop is in a buffer too, since ptxas may miscompile it: see loops/overlap.c.
 */
static bool wants_buffer(const OperandPlacer *t, const DotPlan *plan, const Op *dot, int side)
{
    Value *source = gpu_before_permutes(dot->operands[side]);
    if (plan->kind == DOT_WGMMA && side == DOT_A)
        return !is_made_from_buffers(t, dot) && (is_invariant(dot, source) || source != dot->operands[side] ||
                                                 defined_by(source, OP_LOAD) || value_uniform(source));
    if (plan->kind != DOT_MMA)
        return true;
    const Schedule *schedule = &t->spec->schedule;
    int elements = 1 << count_ones(layout_registers(&plan->operands[side].layout, dot->operands[side]));
    int registers = elements * scalar_bytes(source->type->scalar) / 4;
    bool may_leave = !schedule->holds_operands && registers >= FEW_REGISTERS;
    if (is_invariant(dot, source))
        return registers > MOST_HELD_REGISTERS ||
               (may_leave && (schedule->frugal >= FRUGAL_OPERANDS || is_in_short_loop(t, dot)));
    if (defined_by(source, OP_LOAD))
        return registers > MOST_HELD_REGISTERS || may_leave;
    /* It must cross to other warps anyway, and from a buffer it comes one step along k at a time. */
    return may_leave && registers >= MOST_HELD_REGISTERS &&
           (side == DOT_B || source != dot->operands[side]) && !origin_of(t->facts, source).only_reads;
}

static Buffer *write_buffer(Rewriter *r, const Op *dot, int side)
{
    OperandPlacer *t = r->state;
    Builder *b = &r->builder;
    Value *source = gpu_before_permutes(dot->operands[side]);
    Held *held = &t->held[source->id];
    const DotPlan *plan = plan_of(r, dot);
    if (held->buffer && region_contains(held->region, b->region) &&
        dot_can_read(plan, held->buffer, dot->operands[side], side))
        return held->buffer;
    Buffer *buffer = dot_buffer_for(b->context, t->facts, plan, dot->operands[side], side);
    build_op(b, OP_BUFFER_WRITE, (Attributes){.buffer = buffer}, 2,
             (Value *[]){build_i32(b, 0), rewritten(r, source)}, 0, NULL);
    *held = (Held){buffer, b->region};
    return buffer;
}

/* The read of a pipeline's buffer that the operand is, if the dot can use that buffer as it lies. */
static const Op *staged_read(const DotPlan *plan, const Op *dot, int side, BitMap *map)
{
    const Op *read = defined_by(under_views(dot->operands[side], map), OP_BUFFER_READ);
    return read && dot_can_read(plan, read->attr.buffer, dot->operands[side], side) ? read : NULL;
}

/* Writes the invariant operands of a loop's dots ahead of it. */
static void write_invariants(Rewriter *r, const Op *loop, const Region *region)
{
    EACH_OP(op, region) {
        for (int i = 0; i < 2 && op->regions[i]; i++)
            write_invariants(r, loop, op->regions[i]);
        for (int side = DOT_A; side <= DOT_B && op->code == OP_DOT; side++) {
            BitMap map;
            r->builder.location = op->location;
            if (!region_contains(loop->regions[0], gpu_before_permutes(op->operands[side])->region) &&
                !staged_read(plan_of(r, op), op, side, &map) &&
                wants_buffer(r->state, plan_of(r, op), op, side))
                write_buffer(r, op, side);
        }
    }
}

/* One fence and one barrier serve the small buffers of all the coming wgmmas whose operands are ready. */
static void write_ready_buffers(Rewriter *r, const Op *first)
{
    bool reached = false, writes = false;
    EACH_OP(op, first->parent) {
        reached |= op == first;
        if (reached && (op_kind(op->code) == KIND_CONTROL || (op != first && !writes)))
            break;
        for (int side = DOT_A; side <= DOT_B && reached && op->code == OP_DOT; side++) {
            const DotPlan *plan = plan_of(r, op);
            const Value *source = gpu_before_permutes(op->operands[side]);
            BitMap map;
            bool small =
                shape_count(&source->type->shape) * scalar_bytes(source->type->scalar) <= MOST_EARLY_BYTES;
            if (plan->kind != DOT_WGMMA || !r->map[source->id] || !(small || op == first) ||
                staged_read(plan, op, side, &map) || !wants_buffer(r->state, plan, op, side))
                continue;
            int before = r->builder.region->ops.count;
            write_buffer(r, op, side);
            writes |= r->builder.region->ops.count > before;
        }
    }
}

static Value *place_operand(Rewriter *r, const Op *dot, DotPlan *plan, int side)
{
    DotOperand *operand = &plan->operands[side];
    const Op *read = staged_read(plan, dot, side, &operand->to_buffer);
    if (!read && !wants_buffer(r->state, plan, dot, side))
        return rewritten(r, dot->operands[side]);
    operand->buffer = read ? read->attr.buffer : write_buffer(r, dot, side);
    if (read)
        return rewritten(r, read->operands[0]);
    operand->to_buffer = bitmap_identity();
    if (defined_by(dot->operands[side], OP_PERMUTE)) /* the builder joins a chain of them into one */
        operand->to_buffer = bitmap_of_view(dot->operands[side]->op);
    return build_i32(&r->builder, 0);
}

static void explain_dot(Context *context, const GpuTarget *target, const Op *dot, const DotPlan *plan)
{
    Scalar scalar = dot->operands[DOT_A]->type->scalar;
    if (plan->kind == DOT_WGMMA)
        explain_at(context, dot->location, "wgmma", "dot on wgmma, with A from %s",
                   plan->operands[DOT_A].buffer ? "shared memory" : "registers");
    else if (dot->operand_count > DOT_A_SCALES)
        explain_at(context, dot->location, "block-scaled", "dot on the block-scaled mma.sync");
    else if (plan->kind == DOT_MMA)
        explain_at(context, dot->location, "mma-sync", "dot on mma.sync%s",
                   target_has(target, HAS_WGMMA) ? ", since wgmma needs one matrix of 64 rows and 8 columns"
                                                 : "");
    else
        explain_at(context, dot->location, "fma-dot",
                   "dot on FMA: tensor cores have no %s product of this precision and K",
                   scalar_name(scalar));
}

static bool place_dot(Rewriter *r, const Op *op)
{
    const OperandPlacer *t = r->state;
    Builder *b = &r->builder;
    if (op_is_loop(op)) {
        write_invariants(r, op, op->regions[0]);
        b->location = op->location;
    }
    if (op->code != OP_DOT)
        return false;
    write_ready_buffers(r, op);
    DotPlan *plan = plan_of(r, op);
    Value **operands = rewritten_operands(r, op);
    for (int side = DOT_A; side <= DOT_B; side++)
        operands[side] = place_operand(r, op, plan, side);
    explain_dot(b->context, t->spec->target, op, plan);
    rewrite_as(r, op->results[0],
               build_value(b, OP_MMA, (Attributes){.plan = plan}, op->results[0]->type, op->operand_count,
                           operands));
    return true;
}

Function *gpu_place_operands(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    OperandPlacer t = {spec,
                       contiguity_analyse(context, function),
                       gpu_first_dots(context, function),
                       .rows_side_by_side = true,
                       .plans = NEW_ARRAY(&context->arena, DotPlan *, function->op_count),
                       .held = NEW_ARRAY(&context->arena, Held, function->value_count)};
    region_walk(function->body, survey, &t);
    return ir_pass_done(context, "operands",
                        ir_remove_dead(context, rewrite_function(context, function, place_dot, &t)));
}
