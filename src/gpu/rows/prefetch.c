/* Few programs with long rows fit on an SM, and memory is idle while they all compute. Where that
 * takes long, each asks the cache for the start of the row of a program that will begin about when it ends.
 */
#include "gpu/passes.h"
#include "gpu/rows/chunks.h"

#include <stddef.h>

enum { MOST_DEPTH = 40, LINE_BYTES = 128 };

typedef struct Prefetcher {
    Rewriter *rewriter;
    int length;      /* of the row */
    int lines, step; /* that are asked for, and the elements of each */
    Value *program;
    Value **built; /* by old value id */
} Prefetcher;

static Value *build_sample(const Prefetcher *p, const Value *value, int depth);

static Value *build_op_sample(const Prefetcher *p, const Op *op, int depth)
{
    Builder *b = &p->rewriter->builder;
    const Type *type = op->results[0]->type;
    bool is_row = shape_count(&type->shape) == p->length;
    if (op->code == OP_PROGRAM_ID && op->attr.axis == 0)
        return p->program;
    if (is_row && (op->code == OP_ARANGE || op->code == OP_REALIGNED))
        return build_with_constant(b, OP_MUL, build_arange(b, p->lines), p->step);
    if (op_kind(op->code) > KIND_VIEW || op->code == OP_ASM || depth > MOST_DEPTH)
        return NULL;
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = build_sample(p, op->operands[i], depth + 1)))
            return NULL;
    if (op->code == OP_HINT) /* it spoke of the whole row */
        return operands[0];
    type = is_row ? chunk_type(b->context, type, p->lines) : type;
    return build_value(b, op->code, op->attr, type, op->operand_count, operands);
}

/* What a value is in the later program, at one element of each line; NULL unless its ids and arguments tell.
 */
static Value *build_sample(const Prefetcher *p, const Value *value, int depth)
{
    if (!value->op)
        return rewritten(p->rewriter, value);
    if (!p->built[value->id])
        p->built[value->id] = build_op_sample(p, value->op, depth);
    return p->built[value->id];
}

void gpu_prefetch_row(Rewriter *r, const Op *load, int resident, int bytes)
{
    Builder *b = &r->builder;
    const Value *pointer = load->operands[ACCESS_POINTER];
    /* Under a branch or in a loop, that program might not make the load. */
    if (load->parent->owner || !gpu_depends_on(pointer, OP_PROGRAM_ID))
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
    Prefetcher p = {r,
                    length,
                    min_int(length / step, 1 << log2_ceil(max_int(2, bytes / LINE_BYTES))),
                    step,
                    build_binary(b, OP_ADD, own, distance),
                    NEW_ARRAY(&b->context->arena, Value *, r->from->value_count)};
    Value *operands[] = {build_sample(&p, pointer, 0), build_sample(&p, load->operands[ACCESS_MASK], 0)};
    bool is_known = operands[ACCESS_POINTER] && operands[ACCESS_MASK];
    if (is_known)
        build_op(b, OP_PREFETCH, (Attributes){0}, 2, operands, 0, NULL);
    region_close(b);
    if (!is_known)
        return;
    explain_at(b->context, load->location, "l2-prefetch", "a later program's row is fetched into the cache");
    build_when(b, exists, then);
}
