/* Several programs to a CTA. A GPU starts fewer than two CTAs in a nanosecond, so programs that move
 * under 2 KB cannot keep its memory busy unless they share one. */
#include "gpu/passes.h"
#include "gpu/target/steps.h"

enum { MOST_BYTES = 2048, MOST_ELEMENTS = 256, FEW_WARPS = 2 };

typedef struct Size {
    int64_t bytes; /* that a program moves and its neighbours do not */
    bool unfit;
} Size;

static void measure(Op *op, void *state)
{
    Size *size = state;
    /* A loop may be long, and the last three may ask which CTA they are in. */
    size->unfit |= op_is_loop(op) || op->code == OP_DOT || op->code == OP_ASM || op->code == OP_PRINT ||
                   op->code == OP_ASSERT;
    bool accesses = op->code == OP_LOAD || op->code == OP_STORE || op->code == OP_ATOMIC;
    const Value *pointer = accesses ? op->operands[ACCESS_POINTER] : NULL;
    if (pointer && gpu_depends_on(pointer, OP_PROGRAM_ID))
        size->bytes += shape_count(&pointer->type->shape) * scalar_bytes(pointer->type->pointee);
}

void gpu_bundle(Specialisation *spec, const Function *function)
{
    Size size = {0};
    region_walk(function->body, measure, &size);
    if (size.unfit || !size.bytes || size.bytes > MOST_BYTES ||
        spec->largest_block > MOST_ELEMENTS << (spec->warps <= FEW_WARPS))
        return;
    LaunchPlan *plan = &spec->variant->plan;
    spec->width_extra = step_extra(spec, plan->grid[0]);
    step_require(spec, step_with(spec, STEP_LT, plan->grid[0], (int64_t)INT32_MAX + 1));
    plan->grid[0] = step_divide_up(spec, plan->grid[0], step_leaf(spec, STEP_CONSTANT, BUNDLE_WARPS));
    spec->warps = 1;
    spec->bundled = true;
    explain_at(spec->context, function->location, "packed-programs",
               "%d programs share a CTA, one to each warp", BUNDLE_WARPS);
}
