/* Liveness, from the last operation to the first. Layouts are not known yet, so blocks are taken to be spread
 * evenly, but for a row that meets an accumulator: each thread holds a quarter of that. */
#include "gpu/layout/pressure.h"

#include "gpu/layout/holding.h"
#include "gpu/layout/queries.h"

enum { THREADS_OF_A_ROW = 4 };

typedef struct Walker {
    const Holding *holding;
    int warps;
    bool has_dots;
    int *held;    /* by value id: its registers, while it is live */
    int *visited; /* by value id: `time` when it was last reached */
    int time, live;
    Pressure result;
    const Region *scope; /* of the loop whose inputs are being found */
} Walker;

int pressure_of(const Type *block, int warps)
{
    return (int)((shape_count(&block->shape) * scalar_bytes(block->scalar) / 4 + WARP * warps - 1) /
                 (WARP * warps));
}

static void use(Walker *w, const Value *value, bool as_row)
{
    const Holding *holding = &w->holding[value->id];
    const Type *type = value->type;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every value has a type
    if (!type->shape.rank || w->visited[value->id] == w->time)
        return;
    w->visited[value->id] = w->time;
    if (holding->rematerialised) {
        const Shape *from = value->op->code == OP_BROADCAST ? &value->op->operands[0]->type->shape : NULL;
        as_row |= from && w->has_dots && shape_count(from) == type->shape.dims[type->shape.rank - 1] &&
                  from->dims[from->rank - 1] > 1;
        for (int i = 0; i < value->op->operand_count && holding->reads_blocks; i++)
            use(w, value->op->operands[i], as_row);
    } else if (!w->held[value->id] && !(w->scope && region_contains(w->scope, value->region))) {
        int row = (int)shape_count(&type->shape) * scalar_bytes(type->scalar) / 4 / THREADS_OF_A_ROW;
        w->live += w->held[value->id] = max_int(pressure_of(type, w->warps), as_row ? row : 1);
    }
}

static void use_all(Walker *w, Value *const *values, int count)
{
    w->time++;
    for (int i = 0; i < count; i++)
        use(w, values[i], false);
}

static void define_all(Walker *w, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        w->live -= w->held[values[i]->id];
        w->held[values[i]->id] = 0;
    }
}

/* A dot's operand that is loaded as it is, or that its loop does not change, will lie in a buffer. */
static bool will_be_in_buffer(const Op *dot, Value *operand)
{
    const Value *source = gpu_before_permutes(operand);
    const Op *loop = op_loop(dot);
    return defined_by(source, OP_LOAD) || defined_by(source, OP_BUFFER_READ) ||
           (loop && !region_contains(loop->regions[0], source->region));
}

static void use_operands(Op *op, void *state)
{
    Walker *w = state;
    if (op->result_count && w->holding[op->results[0]->id].rematerialised)
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (op->code != OP_DOT || i == DOT_ACCUMULATOR || !will_be_in_buffer(op, op->operands[i]))
            use_all(w, &op->operands[i], 1);
}

static void walk(Walker *w, const Region *region)
{
    use_all(w, region->yields.items, region->yields.count);
    for (int i = region->ops.count - 1; i >= 0; i--) {
        Op *op = region->ops.items[i];
        w->result.peak = max_int(w->result.peak, w->result.after[op->id] = w->live);
        define_all(w, op->results, op->result_count);
        if (op_is_loop(op)) {
            w->scope = op->regions[0];
            region_walk(w->scope, use_operands, w);
            w->scope = NULL;
        }
        for (int r = 0; r < 2 && op->regions[r] && op_kind(op->code) == KIND_CONTROL; r++)
            walk(w, op->regions[r]);
        use_operands(op, w);
    }
    define_all(w, region->arguments.items, region->arguments.count);
}

Pressure pressure_analyse(Context *context, const Function *function, int warps)
{
    Arena *arena = &context->arena;
    Walker w = {holding_analyse(context, function),
                warps,
                region_find(function->body, OP_DOT) || region_find(function->body, OP_MMA),
                NEW_ARRAY(arena, int, function->value_count),
                NEW_ARRAY(arena, int, function->value_count),
                .result.after = NEW_ARRAY(arena, int, function->op_count)};
    walk(&w, function->body);
    return w.result;
}

int pressure_peak(const Pressure *pressure, const Region *region)
{
    int peak = 0;
    EACH_OP(op, region) {
        peak = max_int(peak, pressure->after[op->id]);
        for (int r = 0; r < 2 && op->regions[r]; r++)
            peak = max_int(peak, pressure_peak(pressure, op->regions[r]));
    }
    return peak;
}
