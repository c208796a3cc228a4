/* Few programs with long rows fit on an SM, and memory is idle while they all compute. Where that
 * takes long, each asks the cache for the start of the row of a program that will begin about when it ends.
 */
#include "gpu/layout/queries.h"
#include "gpu/rows/chunks.h"
#include "gpu/target/target.h"
#include "ir/remat.h"

#include <stddef.h>

typedef struct Sample {
    int length;      /* of the row */
    int lines, step; /* that are asked for, and the elements of each */
    Value *program;
} Sample;

/* What a value is in the later program, at one element of each line. */
static Value *sample(Remat *remat, Value *old)
{
    const Sample *s = remat->state;
    Builder *b = &remat->rewriter->builder;
    const Op *op = old->op;
    if (op && op->code == OP_PROGRAM_ID && op->attr.axis == 0)
        return s->program;
    if (!op || row_axis(old->type, s->length) < 0)
        return NULL;
    if (op->code == OP_ARANGE || op->code == OP_REALIGNED)
        return build_with_constant(b, OP_MUL, build_arange(b, s->lines), s->step);
    if (op->code == OP_HINT) /* it spoke of the whole row */
        return remat_value(remat, op->operands[0]);
    return remat_op(remat, op, row_type(b->context, old->type, s->length, s->lines));
}

void gpu_prefetch_row(Rewriter *r, const Op *load, int resident, int bytes)
{
    Builder *b = &r->builder;
    Value *pointer = load->operands[ACCESS_POINTER], *mask = load->operands[ACCESS_MASK];
    const Region *body = r->from->body;
    Slice slice = {0};
    /* Under a branch or in a loop, that program might not make the load. */
    if (load->parent->owner || !gpu_depends_on(pointer, OP_PROGRAM_ID) ||
        !slice_add(b->context, &slice, body, pointer) || !slice_add(b->context, &slice, body, mask) ||
        slice.inputs.count)
        return;
    b->location = load->location;
    Value *own = build_grid_query(b, OP_PROGRAM_ID, 0);
    Value *distance = build_with_constant(
        b, OP_MUL, build_value(b, OP_SM_COUNT, (Attributes){0}, own->type, 0, NULL), resident);
    Value *exists = build_binary(b, OP_LT, distance,
                                 build_binary(b, OP_SUB, build_grid_query(b, OP_NUM_PROGRAMS, 0), own));
    Region *then = region_open(b);
    int length = (int)shape_count(&pointer->type->shape),
        step = LINE_BYTES / scalar_bytes(pointer->type->pointee);
    Remat later = remat_start(r, body);
    later.replace = sample;
    later.state = &(Sample){length, min_int(length / step, 1 << log2_ceil(max_int(2, bytes / LINE_BYTES))),
                            step, build_binary(b, OP_ADD, own, distance)};
    Value *operands[] = {remat_value(&later, pointer), remat_value(&later, mask)};
    build_op(b, OP_PREFETCH, (Attributes){0}, 2, operands, 0, NULL);
    region_close(b);
    explain_at(b->context, load->location, "l2-prefetch", "a later program's row is fetched into the cache");
    build_when(b, exists, then);
}
