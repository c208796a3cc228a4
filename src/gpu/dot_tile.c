/* Replaces each dot by an OP_MMA, and decides whether each operand comes from registers or from a tile. */
#include "gpu/dot.h"
#include "gpu/origin.h"
#include "gpu/passes.h"
#include "gpu/runs.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

enum { MOST_HELD_REGISTERS = 32, LEAST_ROW_BYTES = 32, MOST_EARLY_BYTES = 8192 };

/* A tile that holds a value, and the region from which on it does. */
typedef struct Held {
    Tile *tile;
    const Region *region;
} Held;

typedef struct Tiler {
    const Form *form;
    const Runs *runs;
    const Op **dots; /* by value id: the first that it feeds */
    bool chained;
    bool rows_side_by_side; /* all the dots wish for that. Those that share a sum must agree */
    DotPlan **plans;        /* by op id */
    Held *held;             /* by value id */
} Tiler;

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

/* How many low bits of k the largest load under the operand does not depend on. */
static int shared_k_bits(const Tiler *t, Value *value, const Bits *k, int depth)
{
    enum { MOST_DEPTH = 16 };
    const Op *op = value->op;
    if (!op || depth > MOST_DEPTH || op->code == OP_BROADCAST)
        return 0;
    if (op->code == OP_LOAD || op->code == OP_TILE_READ) {
        uint32_t same = op->code == OP_LOAD ? runs_constant(&t->runs[value->id])
                                            : ((const Tile *)op->attr.detail)->constant;
        int count = 0;
        while (count < k->count && same >> k->bit[count] & 1)
            count++;
        return count < k->count ? count : 0;
    }
    Bits inner = *k;
    if (op_kind(op->code) == KIND_VIEW) {
        BitMap view = bitmap_of_view(op);
        for (int i = 0; i < k->count; i++)
            inner.bit[i] = view.to[k->bit[i]];
    }
    int most = 0;
    for (int i = 0; i < op->operand_count && op_kind(op->code) <= KIND_VIEW && op->code != OP_SPLAT && !most;
         i++)
        most = shared_k_bits(t, op->operands[i], &inner, depth + 1);
    return most;
}

/* The axis of an operand's source, before its transposes, along which k runs. */
static int k_axis_of(Value *operand, int side)
{
    int axis = operand->type->shape.rank - 1 - side;
    for (; defined_by(operand, OP_PERMUTE); operand = operand->op->operands[0])
        axis = ((const int *)operand->op->attr.detail)[axis];
    return axis;
}

/* wgmma reads swizzled rows, and only 16-bit operands can have k run across them. */
static bool suits(const DotPlan *plan, const Tile *tile, Value *operand, int side)
{
    if (plan->kind != DOT_WGMMA)
        return true;
    return gpu_before_permutes(operand)->type == tile->type && !tile->constant &&
           tile->row_bytes >= LEAST_ROW_BYTES &&
           (tile->inner_axis == k_axis_of(operand, side) || scalar_bytes(tile->type->scalar) == 2);
}

static bool is_invariant(const Op *dot, const Value *value)
{
    for (const Region *region = dot->parent; region != value->region; region = region->parent)
        if (op_is_loop(region->owner))
            return true;
    return false;
}

/* Its A is worked out in each trip from what lies in shared memory, which can be read in any layout. */
static bool is_made_from_tiles(const Tiler *t, const Op *dot)
{
    Origin origin = origin_of(t->runs, dot->operands[DOT_A]);
    return origin.only_reads && origin.read->code == OP_TILE_READ &&
           !is_invariant(dot, gpu_before_permutes(dot->operands[DOT_A]));
}

static void survey(Op *op, void *state)
{
    Tiler *t = state;
    if (op->code != OP_DOT)
        return;
    t->chained |= t->dots[op->results[0]->id] != NULL;
    Origin a = origin_of(t->runs, op->operands[DOT_A]);
    /* ldmatrix transposes 16-bit elements by itself. */
    t->rows_side_by_side &=
        is_made_from_tiles(t, op) && a.inner_axis == 0 && scalar_bytes(a.read->results[0]->type->scalar) != 2;
}

static DotPlan *plan_of(Rewriter *r, const Op *dot)
{
    Tiler *t = r->state;
    if (!t->plans[dot->id]) {
        const Shape *b = &dot->operands[DOT_B]->type->shape;
        Bits k = {0};
        bits_append_mask(&k, axis_mask(b, b->rank - 2));
        DotWishes wishes = {form_thread_bits(t->form), t->chained,
                            shared_k_bits(t, dot->operands[DOT_B], &k, 0),
                            t->rows_side_by_side && !t->chained};
        t->plans[dot->id] = dot_plan(t->form->context, dot, dot_kind(t->form->target, dot), &wishes);
    }
    return t->plans[dot->id];
}

/* An A that does not change in a loop is in a tile too, since ptxas may miscompile it: see rotate_loop.c. */
static bool wants_tile(const Tiler *t, const DotPlan *plan, const Op *dot, int side)
{
    Value *source = gpu_before_permutes(dot->operands[side]);
    if (plan->kind == DOT_WGMMA && side == DOT_A)
        return !is_made_from_tiles(t, dot) && (is_invariant(dot, source) || source != dot->operands[side] ||
                                               defined_by(source, OP_LOAD) || value_uniform(source));
    if (plan->kind != DOT_MMA)
        return true;
    int elements = 1 << count_ones(layout_registers(&plan->operands[side].layout, dot->operands[side]));
    return elements * scalar_bytes(source->type->scalar) / 4 > MOST_HELD_REGISTERS &&
           (is_invariant(dot, source) || defined_by(source, OP_LOAD));
}

static Tile *write_tile(Rewriter *r, const Op *dot, int side)
{
    Tiler *t = r->state;
    Builder *b = &r->builder;
    Value *source = gpu_before_permutes(dot->operands[side]);
    Held *held = &t->held[source->id];
    const DotPlan *plan = plan_of(r, dot);
    if (held->tile && region_contains(held->region, b->region) &&
        suits(plan, held->tile, dot->operands[side], side))
        return held->tile;
    Origin origin = origin_of(t->runs, source);
    int inner = origin.only_reads ? origin.inner_axis : source->type->shape.rank - 1;
    Tile *tile = tile_create(b->context, source->type, inner, 0, 1);
    if (!suits(plan, tile, dot->operands[side], side))
        tile = tile_create(b->context, source->type, k_axis_of(dot->operands[side], side), 0, 1);
    build_op(b, OP_TILE_WRITE, (Attributes){.detail = tile}, 2,
             (Value *[]){build_i32(b, 0), rewritten(r, source)}, 0, NULL);
    *held = (Held){tile, b->region};
    return tile;
}

/* The read of a pipeline's tile that the operand is, if the dot can use that tile as it lies. */
static const Op *staged_read(const DotPlan *plan, const Op *dot, int side, BitMap *map)
{
    const Op *read = defined_by(under_views(dot->operands[side], map), OP_TILE_READ);
    return read && suits(plan, read->attr.detail, dot->operands[side], side) ? read : NULL;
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
                wants_tile(r->state, plan_of(r, op), op, side))
                write_tile(r, op, side);
        }
    }
}

/* One fence and one barrier serve the small tiles of all the coming wgmmas whose operands are ready. */
static void write_ready_tiles(Rewriter *r, const Op *first)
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
                staged_read(plan, op, side, &map) || !wants_tile(r->state, plan, op, side))
                continue;
            int before = r->builder.region->ops.count;
            write_tile(r, op, side);
            writes |= r->builder.region->ops.count > before;
        }
    }
}

static Value *place_operand(Rewriter *r, const Op *dot, DotPlan *plan, int side)
{
    DotOperand *operand = &plan->operands[side];
    const Op *read = staged_read(plan, dot, side, &operand->to_tile);
    if (!read && !wants_tile(r->state, plan, dot, side))
        return rewritten(r, dot->operands[side]);
    operand->tile = read ? (Tile *)read->attr.detail : write_tile(r, dot, side);
    operand->tile->async_read |= plan->kind == DOT_WGMMA;
    if (operand->tile->ring)
        operand->tile->ring->read_by_lanes |= plan->kind != DOT_WGMMA;
    if (read)
        return rewritten(r, read->operands[0]);
    operand->to_tile = bitmap_identity();
    if (defined_by(dot->operands[side], OP_PERMUTE)) /* the builder joins a chain of them into one */
        operand->to_tile = bitmap_of_view(dot->operands[side]->op);
    return build_i32(&r->builder, 0);
}

static void explain_dot(Context *context, const GpuTarget *target, const Op *dot, const DotPlan *plan)
{
    Scalar scalar = dot->operands[DOT_A]->type->scalar;
    if (plan->kind == DOT_WGMMA)
        explain_at(context, dot->location, "dot on wgmma, with A from %s",
                   plan->operands[DOT_A].tile ? "shared memory" : "registers");
    else if (plan->kind == DOT_MMA)
        explain_at(context, dot->location, "dot on mma.sync%s",
                   target->sm == 90 ? ", since wgmma needs one matrix of 64 rows and 8 columns" : "");
    else
        explain_at(context, dot->location,
                   "dot on FMA: tensor cores have no %s product of this precision and K",
                   scalar_name(scalar));
}

static bool tile_dot(Rewriter *r, const Op *op)
{
    const Tiler *t = r->state;
    Builder *b = &r->builder;
    if (op_is_loop(op)) {
        write_invariants(r, op, op->regions[0]);
        b->location = op->location;
    }
    if (op->code != OP_DOT)
        return false;
    write_ready_tiles(r, op);
    DotPlan *plan = plan_of(r, op);
    Value *operands[3] = {[DOT_SUM] = rewritten(r, op->operands[DOT_SUM])};
    for (int side = DOT_A; side <= DOT_B; side++)
        operands[side] = place_operand(r, op, plan, side);
    explain_dot(b->context, t->form->target, op, plan);
    rewrite_as(r, op->results[0],
               build_value(b, OP_MMA, (Attributes){.detail = plan}, op->results[0]->type, 3, operands));
    return true;
}

Function *gpu_tile(const Form *form, const Function *function)
{
    Context *context = form->context;
    Tiler t = {form,
               runs_analyse(context, function),
               gpu_first_dots(context, function),
               .rows_side_by_side = true,
               .plans = NEW_ARRAY(&context->arena, DotPlan *, function->op_count),
               .held = NEW_ARRAY(&context->arena, Held, function->value_count)};
    region_walk(function->body, survey, &t);
    return ir_pass_done(context, "tile",
                        ir_remove_dead(context, rewrite_function(context, function, tile_dot, &t)));
}
