/* Reductions and scans, inside a sweep. Along the row they live in registers: a reduction keeps a partial
 * result in each lane, and a scan carries its last. Across rows they work in the result's tile. */
#include "base/bits.h"
#include "cpu/emit.h"

#include <math.h>

struct Combination {
    const Op *op;
    int count;
    bool along_row, sums_bytes;
    LLVMValueRef identity;  /* NULL where the combiner has none that we know */
    int lanes[2];           /* narrow and wide */
    LLVMValueRef *state[2]; /* for each width, a variable for each operand */
    int batch;              /* so many rows have their lanes combined together */
};

static bool has_identity(const Op *op)
{
    const Op *simple = combiner_op(op->regions[0]);
    return simple && (simple->code == OP_ADD || simple->code == OP_MUL ||
                      (simple->code >= OP_MIN && simple->code <= OP_XOR));
}

bool combine_may_widen(const Op *op)
{
    return op->code == OP_REDUCE && has_identity(op);
}

static bool is_sum_of_bytes(const Emitter *e, const Value *x)
{
    if (e->plan->stored[x->id])
        return false;
    return x->op->code == OP_BYTE_PRODUCT ||
           (x->op->code == OP_ADD && e->plan->dependences.uses[x->id] == 1 &&
            is_sum_of_bytes(e, x->op->operands[0]) && is_sum_of_bytes(e, x->op->operands[1]));
}

static bool is_sum(const Op *op)
{
    return combine_may_widen(op) && combiner_op(op->regions[0])->code == OP_ADD;
}

bool combine_sums_bytes(const Emitter *e, const Op *op)
{
    return is_sum(op) && is_sum_of_bytes(e, op->operands[0]);
}

/* The product that a sum may take in with one rounding; or NULL. */
static const Op *fused_product(const Emitter *e, const Op *op)
{
    const Value *x = op->operands[0];
    const Op *product = is_sum(op) && !e->plan->stored[x->id] ? defined_by(x, OP_MUL) : NULL;
    bool fuses = product && e->target->has_fma && scalar_is_float(x->type->scalar) &&
                 e->plan->dependences.uses[x->id] == 1 &&
                 !((product->attr.flags | combiner_op(op->regions[0])->attr.flags) & FLAG_EXACT);
    return fuses ? product : NULL;
}

static LLVMValueRef add_product(Emitter *e, const Op *product, const Index *index, LLVMValueRef sum)
{
    LLVMValueRef operands[] = {NULL, NULL, code_spread(e, sum, e->window.lanes)};
    for (int i = 0; i < 2; i++)
        operands[i] = code_spread(e, evaluate(e, product->operands[i], index), e->window.lanes);
    return code_intrinsic(e, "llvm.fma", 3, operands);
}

static LLVMValueRef identity_of(Emitter *e, const Op *simple)
{
    Scalar scalar = simple->results[0]->type->scalar;
    LLVMTypeRef type = code_type(e, scalar);
    Opcode code = simple->code;
    if (scalar_is_float(scalar)) {
        double extreme = !(simple->attr.flags & FLAG_PROPAGATE_NAN) ? NAN
                         : code == OP_MIN                           ? INFINITY
                                                                    : -INFINITY;
        return LLVMConstReal(type, code == OP_ADD ? -0.0 : code == OP_MUL ? 1.0 : extreme);
    }
    int64_t lowest = scalar_is_signed(scalar) ? (int64_t)(UINT64_MAX << (scalar_bits(scalar) - 1)) : 0;
    int64_t value = code == OP_MUL   ? 1
                    : code == OP_AND ? -1
                    : code == OP_MAX ? lowest
                    : code == OP_MIN ? ~lowest
                                     : 0;
    return code_like(e, LLVMConstNull(type), value);
}

static LLVMValueRef *new_lanes(Emitter *e, const Combination *c)
{
    return NEW_ARRAY(&e->context->arena, LLVMValueRef, c->count);
}

Combination *combine_begin(Emitter *e, const Op *op, int row_axis, int narrow, int wide)
{
    Combination *c = NEW(&e->context->arena, Combination);
    const Shape *shape = &op->operands[0]->type->shape;
    int axis = 0;
    for (int i = 0; i < op->attr.axis; i++)
        axis += shape->dims[i] != 1;
    *c = (Combination){
        .op = op, .count = op->operand_count, .along_row = axis == row_axis, .lanes = {narrow, wide}};
    bool rows_are_last = row_axis == shape_squeezed(shape).rank - 1;
    int64_t rows = shape_count(&op->results[0]->type->shape);
    c->batch = c->along_row && rows_are_last && combine_may_widen(op) &&
                       scalar_bits(op->results[0]->type->scalar) >= 32
                   ? (int)min64(rows & -rows, narrow)
                   : 1;
    if (c->along_row && combine_sums_bytes(e, op) && narrow * 4 == e->target->vector_bytes) {
        explain_at(e->context, op->location, "cpu-byte-sum", "sum: products of bytes, for %s",
                   microkernel_for_bytes(e->target)->name);
        c->sums_bytes = true;
        wide = narrow;
    }
    c->identity = has_identity(op) ? identity_of(e, combiner_op(op->regions[0])) : NULL;
    for (int width = 0; c->along_row && width < 1 + (wide != narrow); width++) {
        c->state[width] = new_lanes(e, c);
        for (int i = 0; i < c->count; i++) {
            LLVMTypeRef element = code_type(e, op->operands[i]->type->scalar);
            LLVMValueRef start = c->identity ? c->identity : LLVMConstNull(element);
            c->state[width][i] = code_variable(e, code_vector(element, c->lanes[width]));
            code_store(e, code_spread(e, start, c->lanes[width]), c->state[width][i]);
        }
    }
    return c;
}

static LLVMValueRef *read_state(Emitter *e, const Combination *c, int width)
{
    LLVMValueRef *state = new_lanes(e, c);
    for (int i = 0; i < c->count; i++)
        state[i] = code_read(e, c->state[width][i]);
    return state;
}

/* `x` becomes combiner(earlier, x), unless `first` says that nothing came earlier. */
static void combine_after(Emitter *e, const Combination *c, LLVMValueRef *earlier, LLVMValueRef *x,
                          LLVMValueRef first)
{
    emit_combiner(e, c->op->regions[0], earlier, x);
    for (int i = 0; i < c->count; i++)
        x[i] = first ? code_select(e, first, x[i], earlier[i]) : earlier[i];
}

static LLVMValueRef is_zero(Emitter *e, LLVMValueRef position)
{
    return code_compare(e, LLVMIntEQ, position, code_i64(e, 0));
}

/* ---- Along the row ---- */

static LLVMValueRef sum_of_bytes(Emitter *e, const Op *op, const Index *index)
{
    if (op->code == OP_ADD) {
        LLVMValueRef left = sum_of_bytes(e, op->operands[0]->op, index);
        return code_binary(e, LLVMAdd, left, sum_of_bytes(e, op->operands[1]->op, index));
    }
    LLVMValueRef a = code_spread(e, evaluate(e, op->operands[0], index), e->window.lanes);
    LLVMValueRef b = code_spread(e, evaluate(e, op->operands[1], index), e->window.lanes);
    return code_sum_of_bytes(e, a, op->operands[0]->type->scalar == SCALAR_U8,
                             code_select(e, e->window.valid, b, code_like(e, b, 0)));
}

static LLVMValueRef *evaluate_operands(Emitter *e, const Combination *c, const Index *index)
{
    LLVMValueRef *x = new_lanes(e, c);
    for (int i = 0; i < c->count; i++)
        x[i] = code_spread(e, evaluate(e, c->op->operands[i], index), e->window.lanes);
    return x;
}

static void reduce_along(Emitter *e, const Combination *c, const Index *index)
{
    if (c->sums_bytes) {
        LLVMValueRef more = sum_of_bytes(e, c->op->operands[0]->op, index);
        code_store(e, code_binary(e, LLVMAdd, code_read(e, c->state[0][0]), more), c->state[0][0]);
        return;
    }
    int width = e->window.lanes != c->lanes[0];
    const Op *product = fused_product(e, c->op);
    LLVMValueRef *x = product ? read_state(e, c, width) : evaluate_operands(e, c, index);
    if (product)
        x[0] = add_product(e, product, index, x[0]);
    else
        combine_after(e, c, read_state(e, c, width), x, c->identity ? NULL : is_zero(e, e->window.position));
    for (int i = 0; i < c->count; i++)
        code_store(e, code_select(e, e->window.valid, x[i], code_read(e, c->state[width][i])),
                   c->state[width][i]);
}

/* Lane i becomes `x`'s lane i - distance; the first lanes stay. */
static LLVMValueRef shift_up(Emitter *e, LLVMValueRef x, int distance)
{
    LLVMValueRef order[MOST_LANES];
    for (int lane = 0; lane < code_lanes(x); lane++)
        order[lane] = LLVMConstInt(e->i32, lane < distance ? lane : lane - distance, false);
    return LLVMBuildShuffleVector(e->builder, x, x, LLVMConstVector(order, code_lanes(x)), "");
}

static void scan_along(Emitter *e, const Combination *c, LLVMValueRef *x)
{
    int lanes = e->window.lanes;
    LLVMValueRef *shifted = new_lanes(e, c), number = code_steps(e->i32, lanes, 0, 1);
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int i = 0; i < c->count; i++)
            shifted[i] = shift_up(e, x[i], distance);
        combine_after(e, c, shifted, x, code_compare(e, LLVMIntULT, number, code_like(e, number, distance)));
    }
    combine_after(e, c, read_state(e, c, 0), x, c->identity ? NULL : is_zero(e, e->window.position));
    for (int i = 0; i < c->count; i++)
        code_store(e, code_shuffle(e, x[i], NULL, lanes, lanes - 1, 0), c->state[0][i]);
}

/* Combines the halves of each vector until it has only so many lanes. */
static void fold_halves(Emitter *e, const Combination *c, LLVMValueRef *x, int lanes)
{
    LLVMValueRef *upper = new_lanes(e, c);
    for (int half = code_lanes(x[0]) / 2; half >= lanes; half /= 2) {
        for (int i = 0; i < c->count; i++) {
            upper[i] = code_shuffle(e, x[i], NULL, half, half, 1);
            x[i] = code_shuffle(e, x[i], NULL, half, 0, 1);
        }
        emit_combiner(e, c->op->regions[0], x, upper);
    }
}

/* ---- Across rows ---- */

static const Index *result_index(Emitter *e, const Op *op, const Index *index)
{
    const Shape *shape = &op->operands[0]->type->shape;
    Coordinate all[MAX_RANK];
    index_expand(e, index, shape, all);
    for (int axis = op->attr.axis; op->code == OP_REDUCE && axis < shape->rank - 1; axis++)
        all[axis] = all[axis + 1];
    return index_make(e, &op->results[0]->type->shape, all);
}

static LLVMValueRef *combine_across(Emitter *e, const Combination *c, const Index *index)
{
    const Op *op = c->op;
    Coordinate all[MAX_RANK];
    index_expand(e, index, &op->operands[0]->type->shape, all);
    LLVMValueRef row = all[op->attr.axis].at, first = is_zero(e, row), *earlier = new_lanes(e, c);
    all[op->attr.axis].at = code_select(e, first, row, code_binary(e, LLVMSub, row, code_i64(e, 1)));
    const Index *before = result_index(e, op, index_make(e, &op->operands[0]->type->shape, all));
    for (int i = 0; i < c->count; i++)
        earlier[i] = tile_read(e, op->results[i], before);
    const Op *product = fused_product(e, op);
    if (product) {
        earlier[0] = add_product(e, product, index, code_select(e, first, c->identity, earlier[0]));
        return earlier;
    }
    LLVMValueRef *x = evaluate_operands(e, c, index);
    combine_after(e, c, earlier, x, first);
    return x;
}

void combine_step(Emitter *e, Combination *c, const Index *index)
{
    const Op *op = c->op;
    if (c->along_row && op->code == OP_REDUCE) {
        reduce_along(e, c, index);
        return;
    }
    LLVMValueRef *x = c->along_row ? evaluate_operands(e, c, index) : combine_across(e, c, index);
    if (c->along_row)
        scan_along(e, c, x);
    for (int i = 0; i < c->count; i++) {
        tile_write(e, op->results[i], result_index(e, op, index), x[i]);
        if (op->code == OP_SCAN)
            evaluate_as(e, op->results[i], index, x[i]);
    }
}

/* Combines each two neighbours, of x and then of y. Shuffles are cheap within the 16 bytes of a piece and
 * between whole pieces, so neighbours are first the lanes of each piece, and then the pieces. */
static LLVMValueRef fold_neighbours(Emitter *e, const Combination *c, LLVMValueRef x, LLVMValueRef y,
                                    int folded)
{
    int lanes = c->lanes[0], piece = min_int(16 / scalar_bytes(c->op->results[0]->type->scalar), lanes);
    int unit = folded < piece ? 1 : piece, span = folded < piece ? piece : lanes;
    LLVMValueRef halves[2], order[MOST_LANES];
    for (int odd = 0; odd < 2; odd++) {
        for (int lane = 0; lane < lanes; lane++) {
            int from = (lane % span / unit * 2 + odd) * unit + lane % unit;
            order[lane] = LLVMConstInt(e->i32, from / span * lanes + lane / span * span + from % span, false);
        }
        halves[odd] = LLVMBuildShuffleVector(e->builder, x, y, LLVMConstVector(order, lanes), "");
    }
    emit_combiner(e, c->op->regions[0], &halves[0], &halves[1]);
    return halves[0];
}

/* Folding one vector wastes more lanes with each step. So rows wait until there is a batch, whose vectors
 * fold into each other, and whose results lie side by side in their tile. */
static void end_in_batch(Emitter *e, const Combination *c, const Index *index, LLVMValueRef x)
{
    const Value *result = c->op->results[0];
    Shape shape = shape_squeezed(&result->type->shape);
    LLVMValueRef row = code_i64(e, 0), vectors[MOST_LANES] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        row = code_binary(e, LLVMAdd, code_binary(e, LLVMMul, row, code_i64(e, shape.dims[axis])),
                          index->axes[axis].at);
    LLVMValueRef place = code_binary(e, LLVMAnd, row, code_i64(e, c->batch - 1));
    LLVMValueRef waiting = code_variable(e, LLVMArrayType2(LLVMTypeOf(x), (uint64_t)c->batch));
    code_store(e, x, code_offset(e, LLVMTypeOf(x), waiting, place));
    LLVMBasicBlockRef done =
        code_when(e, code_compare(e, LLVMIntEQ, place, code_i64(e, c->batch - 1)), "batch");
    for (int i = 0; i < c->batch; i++)
        vectors[i] = code_load(e, LLVMTypeOf(x), code_offset(e, LLVMTypeOf(x), waiting, code_i64(e, i)));
    for (int folded = 1; folded < c->lanes[0]; folded *= 2)
        for (int i = 0; i < max_int(c->batch / folded, 1); i += 2)
            vectors[i / 2] = fold_neighbours(e, c, vectors[i], vectors[i + (folded < c->batch)], folded);
    LLVMValueRef last = tile_address(e, result, index);
    code_store(e, code_shuffle(e, vectors[0], NULL, c->batch, 0, 1),
               code_offset(e, code_element(x), last, code_i64(e, 1 - c->batch)));
    code_jump(e, done, done);
}

void combine_end(Emitter *e, Combination *c, const Index *index)
{
    if (!c->along_row || c->op->code != OP_REDUCE)
        return;
    LLVMValueRef *x = read_state(e, c, 0);
    if (c->state[1]) {
        LLVMValueRef *wide = read_state(e, c, 1);
        fold_halves(e, c, wide, c->lanes[0]);
        emit_combiner(e, c->op->regions[0], x, wide);
    }
    if (c->batch > 1) {
        end_in_batch(e, c, result_index(e, c->op, index), x[0]);
        return;
    }
    fold_halves(e, c, x, 1);
    for (int i = 0; i < c->count; i++)
        tile_write(e, c->op->results[i], result_index(e, c->op, index), x[i]);
}
