/* gdc_wait and gdc_launch_dependents stay where the source puts them. No access may pass a wait, which costs
 * the code around it its pipelines; so one that comes before every access is left to the entry, where all
 * warps make it.
 */
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

static bool drop_what_the_entry_does(Rewriter *r, const Op *op)
{
    const GridOrder *order = r->state;
    return op->code == OP_GRID_WAIT ? !order->waits_later
                                    : op->code == OP_GRID_RELEASE && order->releases_first;
}

Function *gpu_order_grids(Context *context, Function *function, bool may_overlap, bool must_wait,
                          GridOrder *order)
{
    bool waits = region_find(function->body, OP_GRID_WAIT),
         releases = region_find(function->body, OP_GRID_RELEASE);
    *order =
        (GridOrder){.releases_first = must_wait && !waits && !releases, .waits_first = must_wait && !waits};
    if (!waits && !releases)
        return function;
    EACH_OP(op, function->body) {
        order->releases_first |= op->code == OP_GRID_RELEASE;
        order->waits_first |= op->code == OP_GRID_WAIT && may_overlap;
        if (op->code != OP_GRID_RELEASE && !op_is_pure(op))
            break;
    }
    order->waits_later = waits && may_overlap && !order->waits_first;
    return rewrite_function(context, function, drop_what_the_entry_does, order);
}
