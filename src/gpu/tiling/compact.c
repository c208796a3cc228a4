/* A load whose neighbouring elements have one address, as packed weights and their scales do, becomes a load
 * of the distinct elements, which are then repeated. Buffers, TMA and the pipeliner then see its true size.
 */
#include "gpu/tiling/slice.h"
#include "gpu/tiling/tiling.h"
#include "ir/passes.h"

typedef struct Compactor {
    const Contiguity *facts;
    bool changed;
} Compactor;

static bool compact(Rewriter *r, const Op *load)
{
    Compactor *c = r->state;
    if (load->code != OP_LOAD || !op_loop(load))
        return false;
    const Value *result = load->results[0];
    for (int axis = 0; axis < result->type->shape.rank; axis++) {
        uint32_t same = contiguity_constant(&c->facts[result->id]);
        int spacing = 1;
        for (uint32_t bits = bits_extract(same, axis_mask(&result->type->shape, axis)); bits & 1; bits >>= 1)
            spacing *= 2;
        Value *operands[3];
        int made = 0;
        while (spacing > 1 && made < 3 &&
               (operands[made] = build_slice(r, c->facts, load->operands[made], axis, spacing)))
            made++;
        if (made < 3)
            continue;
        Value *fewer =
            build_value(&r->builder, OP_LOAD, load->attr, operands[ACCESS_OTHER]->type, 3, operands);
        rewrite_as(r, result, build_repeat(&r->builder, fewer, axis, spacing, true));
        return c->changed = true;
    }
    return false;
}

Function *gpu_compact_loads(Context *context, const Function *function)
{
    Compactor c = {contiguity_analyse(context, function), false};
    Function *compacted = rewrite_function(context, function, compact, &c);
    if (!c.changed)
        return (Function *)function;
    return gpu_compact_loads(context, ir_pass_done(context, "compact", ir_simplify(context, compacted)));
}
