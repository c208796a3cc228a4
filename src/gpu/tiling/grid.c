/* How a kernel uses its grid. */
#include "gpu/layout/contiguity.h"
#include "gpu/layout/queries.h"
#include "gpu/tiling/tiling.h"
#include "ir/dependence.h"
#include "ir/steps.h"

typedef struct Reader {
    const Contiguity *facts;
    Dependences dependences;
    GridUse use;
    bool has_remainder; /* of the division by the width */
    bool is_regrouped;  /* the source has an order of its own */
    bool uses_second_id;
} Reader;

static bool is_first_id(const Value *value)
{
    while (defined_by(value, OP_CAST) || defined_by(value, OP_HINT))
        value = value->op->operands[0];
    return defined_by(value, OP_PROGRAM_ID) && value->op->attr.axis == 0;
}

static void read_op(Op *op, void *state)
{
    Reader *reader = state;
    for (const Op *loop = op_loop(op); loop; loop = op_loop(loop))
        reader->use.may_wait |= loop->code == OP_LOOP &&
                                (op->attr.flags & FLAG_AGREED || op_synchronises(&reader->dependences, op));
    reader->uses_second_id |= op->code == OP_PROGRAM_ID && op->attr.axis == 1;
    if ((op->code != OP_DIV && op->code != OP_REM) || op->results[0]->type->shape.rank ||
        !gpu_depends_on(op->operands[0], OP_PROGRAM_ID) || reader->facts[op->operands[1]->id].high <= 1)
        return;
    const Value *divisor = op->operands[1];
    bool is_first = is_first_id(op->operands[0]) && host_knows(divisor) &&
                    (!reader->use.width || reader->use.width == divisor);
    reader->is_regrouped |= !is_first;
    reader->has_remainder |= is_first && op->code == OP_REM;
    reader->use.width = is_first ? divisor : reader->use.width;
}

GridUse gpu_read_grid(Context *context, const Function *function)
{
    Reader reader = {contiguity_analyse(context, function), dependences_analyse(context, function),
                     .use.width = NULL};
    region_walk(function->body, read_op, &reader);
    reader.use.walks_rows =
        !reader.is_regrouped && (reader.use.width ? reader.has_remainder : reader.uses_second_id);
    return reader.use;
}
