/* A loop of dots often loads `scales[index // group]`, where one group covers a whole tile. That shows only
 * if the index is not negative, and if the group and any modulus are multiples of the tile. The launcher can
 * require both, and the load then has one element. */
#include "gpu/layout/contiguity.h"
#include "gpu/target/launcher.h"
#include "gpu/tiling/tiling.h"
#include "ir/passes.h"

enum { LEAST_GROUP = 16, MOST_GROUP = 128, MOST_SCALES = 256 };

typedef struct Grouper {
    Specialisation *spec;
    const Contiguity *facts;
    const Op **loops; /* by value id: one with a small load, in whose address it is */
    bool changed;
} Grouper;

static void mark_address(const Op **loops, const Op *loop, const Value *value)
{
    if (loops[value->id] || !value->type->shape.rank)
        return;
    loops[value->id] = loop;
    for (int i = 0; value->op && op_kind(value->op->code) <= KIND_VIEW && i < value->op->operand_count; i++)
        mark_address(loops, loop, value->op->operands[i]);
}

static void find_addresses(Op *op, void *loops)
{
    if (op->code == OP_LOAD && op_loop(op) && shape_count(&op->results[0]->type->shape) <= MOST_SCALES)
        mark_address(loops, op_loop(op), op->operands[ACCESS_POINTER]);
}

static bool may_be_multiple(Value *divisor, int length)
{
    int64_t constant;
    if (value_integer(divisor, &constant))
        return constant > 0 && constant % length == 0;
    return value_uniform(divisor) && host_knows(value_uniform(divisor));
}

/* The elements of the runs that count up from a multiple of their length. */
static int aligned_run(const Contiguity *facts, uint32_t bits)
{
    int length = 1;
    EACH_BIT(bit, bits)
        length <<=
            (facts->known & ~facts->tested) >> bit & 1 && facts->step[bit] == length && length < MOST_GROUP;
    return facts->align >= log2_ceil(length) ? length : 1;
}

static Value *not_negative(Builder *b, Value *x)
{
    return build_hint(b, x, HINT_NOT_NEGATIVE, 0, 0);
}

static Value *divide_in_groups(Rewriter *r, const Op *op, Value *dividend, int length)
{
    Specialisation *spec = ((Grouper *)r->state)->spec;
    Builder *b = &r->builder;
    Value *old = value_uniform(op->operands[1]), *divisor = rewritten(r, old);
    if (!defined_by(old, OP_CONST)) {
        StepId step = step_of_scalar(spec->host, old);
        launcher_require(spec, step_make(spec->host, STEP_LT, step_constant(spec->host, 0), step));
        launcher_require(
            spec, step_with(spec->host, STEP_EQ, step_with(spec->host, STEP_AND, step, length - 1), 0));
        divisor = build_hint(b, divisor, HINT_MULTIPLE_OF, 0, length);
    }
    return build_binary(b, op->code, not_negative(b, dividend), divisor);
}

static bool show_groups(Rewriter *r, const Op *op)
{
    Grouper *g = r->state;
    /* An index that the loop moves is more likely to be that of a page, which is often shorter than a tile.
     */
    const Op *loop = op->code == OP_DIV ? g->loops[op->results[0]->id] : NULL;
    if (!loop || region_contains(loop->regions[0], op->parent) ||
        !scalar_is_signed(op->results[0]->type->scalar) || scalar_is_float(op->results[0]->type->scalar))
        return false;
    const Op *wrap = defined_by(op->operands[0], OP_REM);
    Value *index = (wrap ? wrap : op)->operands[0];
    int length = aligned_run(&g->facts[index->id], index_mask(index));
    if (length < LEAST_GROUP || length < min64(shape_count(&index->type->shape), MOST_GROUP) ||
        count_ones(contiguity_constant(&g->facts[op->results[0]->id])) >= log2_ceil(length) ||
        !may_be_multiple(op->operands[1], length) || (wrap && !may_be_multiple(wrap->operands[1], length)) ||
        (g->facts[index->id].low < 0 && !launcher_require_not_negative(g->spec, index)))
        return false;
    Value *x = rewritten(r, index);
    rewrite_as(r, op->results[0],
               divide_in_groups(r, op, wrap ? divide_in_groups(r, wrap, x, length) : x, length));
    explain_at(r->builder.context, op->location, "whole-groups",
               "the launcher requires that each %d neighbours have one quotient", length);
    return g->changed = true;
}

Function *gpu_show_groups(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (!region_find(function->body, OP_DIV))
        return (Function *)function;
    Grouper g = {spec, contiguity_analyse(context, function),
                 NEW_ARRAY(&context->arena, const Op *, function->value_count), false};
    region_walk(function->body, find_addresses, (void *)g.loops);
    Function *shown = rewrite_function(context, function, show_groups, &g);
    spec->speculates |= g.changed;
    return g.changed ? ir_pass_done(context, "show-groups", shown) : (Function *)function;
}
