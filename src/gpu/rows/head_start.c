/* Under --dependent-launch a program may start while the kernel before it still runs, and must then wait
 * before its first access. A prefetch is no access: the second-level cache is where all writes meet. So the
 * programs that start early ask it for their first loads, and memory stays busy between the two kernels. */
#include "gpu/layout/queries.h"
#include "gpu/rows/rows.h"
#include "ir/remat.h"

#include <stddef.h>

enum { EARLY_WARPS_FOR_AN_SM = 32 };

/* The program's own data, at an address that follows from the arguments and from `iteration`, if there is
 * one. */
static bool is_foreseen(Context *context, const Function *function, const Op *load, const Value *iteration)
{
    if (load->code != OP_LOAD || op_has_effects(load))
        return false;
    Value *pointer = load->operands[ACCESS_POINTER];
    Slice slice = {0};
    bool is_plain =
        pointer->type->shape.rank && gpu_depends_on(pointer, OP_PROGRAM_ID) &&
        slice_add(context, &slice, function->body, pointer) &&
        slice_add(context, &slice, function->body, load->operands[ACCESS_MASK]) &&
        (!iteration || slice_add(context, &slice, function->body, load->parent->owner->operands[0]));
    return is_plain &&
           (!slice.inputs.count || (slice.inputs.count == 1 && slice.inputs.items[0] == iteration));
}

/* Of the function's body, or of the first iteration of a loop in it. Returns how many there are. */
static int prefetch_loads(Rewriter *r, const Region *region)
{
    Builder *b = &r->builder;
    Value *iteration = region->owner ? region->arguments.items[0] : NULL;
    Remat first = remat_start(r, r->from->body);
    if (iteration)
        first.built[iteration->id] = build_zero(b, iteration->type);
    int count = 0;
    EACH_OP(op, region) {
        if (op->code == OP_FOR && !iteration)
            count += prefetch_loads(r, op->regions[0]);
        if (!is_foreseen(b->context, r->from, op, iteration))
            continue;
        b->location = op->location;
        Value *operands[] = {remat_value(&first, op->operands[ACCESS_POINTER]),
                             remat_value(&first, op->operands[ACCESS_MASK])};
        if (iteration) {
            Value *runs = build_binary(b, OP_LT, first.built[iteration->id],
                                       remat_value(&first, region->owner->operands[0]));
            operands[ACCESS_MASK] = build_binary(b, OP_AND, operands[ACCESS_MASK], runs);
        }
        build_op(b, OP_PREFETCH, (Attributes){0}, 2, operands, 0, NULL);
        explain_at(b->context, op->location, "head-start",
                   "fetched into the cache while the kernel before this one finishes");
        count++;
    }
    return count;
}

Function *gpu_give_head_start(Specialisation *spec, const Function *function)
{
    if (!spec->dependent_launch || spec->shares_entry || spec->schedule.packed > 1 || spec->schedule.chunk ||
        spec->schedule.specialised || spec->schedule.persistent)
        return (Function *)function;
    Rewriter r;
    rewriter_init(&r, spec->context, function, NULL, NULL);
    Builder *b = &r.builder;
    Value *number = build_i32(b, 0);
    for (int axis = 3; axis-- > 0;)
        number = build_binary(b, OP_ADD,
                              build_binary(b, OP_MUL, number, build_grid_query(b, OP_NUM_PROGRAMS, axis)),
                              build_grid_query(b, OP_PROGRAM_ID, axis));
    Value *sms = build_value(b, OP_SM_COUNT, (Attributes){0}, number->type, 0, NULL);
    Value *is_early = build_binary(
        b, OP_LT, number, build_with_constant(b, OP_MUL, sms, EARLY_WARPS_FOR_AN_SM / spec->schedule.warps));
    Region *then = region_open(b);
    int count = prefetch_loads(&r, function->body);
    region_close(b);
    if (!count)
        return (Function *)function;
    build_when(b, is_early, then);
    build_op(b, OP_GRID_WAIT, (Attributes){0}, 0, NULL, 0, NULL);
    rewrite_ops(&r, function->body);
    return ir_pass_done(spec->context, "head-start", b->function);
}
