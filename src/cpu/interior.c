/* Most iterations of a loop lie in the interior of their arrays, where every bound of every mask holds and
 * no offset wraps. With small blocks, finding that out for each row of each sweep takes longer than the work.
 * So such a loop tests its bounds once in each iteration, and has a second version of its body, in which they
 * are true. */
#include "base/bits.h"
#include "cpu/emit.h"
#include "cpu/span.h"

enum {
    MOST_DEPTH = 12,
    MOST_STEPS = 64,
    MOST_OPERATIONS = 400, /* of a body that is emitted twice */
    FAR = 1 << 30,
    /* Roughly what masks cost, in cycles; and the share of an iteration's work from which that matters. */
    CYCLES_PER_SWEEP = 12,
    CYCLES_PER_ROW = 3,
    NEGLIGIBLE = 64,
};

/* ---- Planning ---- */

/* Whether a scalar exists once the first stage of the loop's body has run. */
static bool is_early(const Stage *loop, const Value *scalar)
{
    const Region *body = loop->op->regions[0];
    const Ops *early = &loop->regions[0].items[0]->scalars;
    bool found = !region_contains(body, scalar->region) || (!scalar->op && scalar->region == body);
    for (int i = 0; i < early->count; i++)
        found |= early->items[i] == scalar->op;
    return found;
}

/* Each element of an index is the first plus at most so much, wrapped to its type; or FAR. */
static int64_t rise_of(const Plan *plan, const Stage *loop, const Value *x, int depth)
{
    const Op *op = x->op;
    int64_t factor;
    if (!x->type->shape.rank)
        return is_early(loop, x) ? 0 : FAR;
    if (plan->stored[x->id] || depth > MOST_DEPTH || op_kind(op->code) > KIND_VIEW)
        return FAR;
    if (op->code == OP_ARANGE)
        return min64(shape_count(&x->type->shape) - 1, FAR);
    int64_t first = rise_of(plan, loop, op->operands[0], depth + 1), others = 0;
    for (int i = 1; i < op->operand_count; i++)
        others += rise_of(plan, loop, op->operands[i], depth + 1);
    if (op->code == OP_ADD || op->code == OP_SPLAT || op_kind(op->code) == KIND_VIEW || first + others == 0 ||
        (op->code == OP_SUB && !others) || (op->code == OP_CAST && defined_by(op->operands[0], OP_ARANGE)))
        return min64(first + others, FAR);
    bool scales = op->code == OP_MUL && value_integer(op->operands[1], &factor) && factor > 0 && factor < FAR;
    return scales ? min64(first * factor, FAR) : FAR;
}

static bool has_bound(const Stage *loop, const Op *op)
{
    for (int i = 0; i < loop->bounds.count; i++)
        if (loop->bounds.items[i].op == op)
            return true;
    return false;
}

static void add_bound(const Plan *plan, Stage *loop, IndexBound bound)
{
    if (!has_bound(loop, bound.op))
        VEC_PUSH(&plan->context->arena, &loop->bounds, bound);
}

/* Returns whether the mask has any bound that can be tested. */
static bool collect_bounds(const Plan *plan, Stage *loop, const Value *mask, int depth)
{
    const Op *op = mask->op;
    if (plan->stored[mask->id] || depth > MOST_DEPTH)
        return false;
    if (op->code != OP_LT && op->code != OP_LE) {
        bool found = false;
        for (int i = 0; i < op->operand_count && (op->code == OP_AND || op_kind(op->code) == KIND_VIEW); i++)
            found |= collect_bounds(plan, loop, op->operands[i], depth + 1);
        return found;
    }
    Scalar scalar = op->operands[0]->type->scalar;
    IndexBound bound = {.op = op};
    for (int i = 0; i < 2; i++)
        bound.rises[i] = rise_of(plan, loop, op->operands[i], 0);
    if (!scalar_is_integer(scalar) || scalar_bits(scalar) < 32 || bound.rises[0] + bound.rises[1] >= FAR)
        return false;
    add_bound(plan, loop, bound);
    return true;
}

static bool has_early_factors(const Stage *loop, Polynomial p)
{
    for (int i = 0; i < p.count; i++)
        for (int j = 0; j < p.terms[i].count; j++)
            if (!is_early(loop, p.terms[i].factors[j]))
                return false;
    return true;
}

/* The 32-bit block that an OP_ADDPTR or a cast widens; or NULL. */
static Value *widened_by(const Op *op)
{
    Value *x = op->code == OP_CAST ? op->operands[0] : op_offset_may_wrap(op) ? op->operands[1] : NULL;
    if (x && x->type->scalar == SCALAR_U32 && defined_by(x, OP_CAST))
        x = x->op->operands[0];
    return x && x->type->scalar == SCALAR_I32 && scalar_bits(op->results[0]->type->scalar) == 64 ? x : NULL;
}

static void collect_offsets(const Plan *plan, Stage *loop, const Value *address, int *budget)
{
    if (plan->stored[address->id] || --*budget < 0 || scalar_bits(address->type->scalar) < 64)
        return;
    const Op *op = address->op;
    for (int i = 0; i < op->operand_count; i++)
        collect_offsets(plan, loop, op->operands[i], budget);
    Value *offset = widened_by(op);
    if (!offset || span_is_unbroken(offset))
        return;
    const Affine *affine = affine_of(plan->dependences.affine, offset);
    bool is_known = !affine->opaque && !affine->ranges.count && has_early_factors(loop, affine->offset);
    for (int axis = 0; axis < offset->type->shape.rank; axis++)
        is_known &= has_early_factors(loop, affine->stride[axis]);
    if (is_known)
        add_bound(plan, loop, (IndexBound){.op = op});
}

/* Returns the cycles that the stages spend on those bounds. */
static int64_t find_bounds(const Plan *plan, Stage *loop, const Stages *stages)
{
    int64_t cycles = 0;
    for (int i = 0; i < stages->count; i++) {
        const Stage *stage = stages->items[i];
        Ops accesses = stage_accesses(plan, stage);
        bool found = false;
        for (int j = 0; j < accesses.count; j++) {
            found |= collect_bounds(plan, loop, accesses.items[j]->operands[ACCESS_MASK], 0);
            collect_offsets(plan, loop, accesses.items[j]->operands[ACCESS_POINTER], &(int){MOST_STEPS});
        }
        if (found)
            cycles += CYCLES_PER_SWEEP +
                      CYCLES_PER_ROW * shape_count(&stage->shape) / stage->shape.dims[stage->shape.rank - 1];
        for (int r = 0; r < 2; r++)
            cycles += find_bounds(plan, loop, &stage->regions[r]);
    }
    return cycles;
}

static void count_op(Op *op, void *count)
{
    *(int *)count += op_is_loop(op) ? MOST_OPERATIONS : 1;
}

static void plan_stages(const Plan *plan, const Stages *stages)
{
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        for (int r = 0; r < 2; r++)
            plan_stages(plan, &stage->regions[r]);
        if (!op_is_loop(stage->op))
            continue;
        int size = 0;
        region_walk(stage->op->regions[0], count_op, &size);
        if (size >= MOST_OPERATIONS || stage->op->code != OP_FOR ||
            find_bounds(plan, stage, &stage->regions[0]) * NEGLIGIBLE <= stage->inner_work)
            stage->bounds.count = 0;
        else
            explain_at(plan->context, stage->op->location, "cpu-interior",
                       "iterations that lie within the bounds of their masks run without them");
    }
}

void plan_interiors(Plan *plan)
{
    plan_stages(plan, &plan->stages);
}

/* ---- Emitting ---- */

/* The greatest on the left against the least on the right, where neither side wraps. */
static LLVMValueRef bound_holds(Emitter *e, IndexBound bound)
{
    const Op *op = bound.op;
    bool is_signed = scalar_is_signed(op->operands[0]->type->scalar);
    LLVMIntPredicate at_most = is_signed ? LLVMIntSLE : LLVMIntULE,
                     below = is_signed ? LLVMIntSLT : LLVMIntULT;
    Coordinate origin[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        origin[axis] = (Coordinate){code_i64(e, 0), 0};
    LLVMValueRef least[2], greatest[2], holds = NULL;
    for (int i = 0; i < 2; i++) {
        least[i] = evaluate(e, op->operands[i], index_make(e, &op->results[0]->type->shape, origin));
        greatest[i] = code_binary(e, LLVMAdd, least[i], code_like(e, least[i], bound.rises[i]));
        if (bound.rises[i])
            holds = code_both(e, holds, code_compare(e, at_most, least[i], greatest[i]));
    }
    return code_both(e, holds, code_compare(e, op->code == OP_LT ? below : at_most, greatest[0], least[1]));
}

/* The analysis is right modulo 2^32, so a negative stride reads as a huge one. A cast may be of unsigned
 * numbers. */
static LLVMValueRef offset_fits(Emitter *e, const Op *op)
{
    Value *offset = widened_by(op);
    const Affine *affine = affine_of(e->plan->dependences.affine, offset);
    const Shape *shape = &offset->type->shape;
    LLVMValueRef first = code_resize(e, emit_polynomial(e, affine->offset), e->i32, true);
    LLVMValueRef last = code_resize(e, first, e->i64, op->code == OP_ADDPTR);
    for (int axis = 0; axis < shape->rank; axis++) {
        LLVMValueRef stride =
            code_binary(e, LLVMAnd, emit_polynomial(e, affine->stride[axis]), code_i64(e, UINT32_MAX));
        last = code_binary(e, LLVMAdd, last,
                           code_binary(e, LLVMMul, stride, code_i64(e, shape->dims[axis] - 1)));
    }
    return code_compare(e, LLVMIntSLE, last, code_i64(e, INT32_MAX));
}

LLVMValueRef interior_test(Emitter *e, const Stage *loop)
{
    LLVMValueRef holds = NULL;
    e->window = (Window){.lanes = 1, .scope = NEW(&e->context->arena, Scope)};
    for (int i = 0; i < loop->bounds.count; i++) {
        IndexBound bound = loop->bounds.items[i];
        holds = code_both(e, holds, widened_by(bound.op) ? offset_fits(e, bound.op) : bound_holds(e, bound));
    }
    return holds;
}

bool interior_holds(const Emitter *e, const Op *op)
{
    return e->interior && has_bound(e->interior, op);
}
