/* A loop that only scales a total and adds a block's sum to it can keep the total in parts, one in each
 * thread that holds some of the block. The parts meet once, after the loop, and not in every iteration. */
#include "gpu/layout/assign.h"
#include "gpu/passes.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

/* total = total [* factor] + sum(block) */
typedef struct Total {
    const Op *reduce, *scale; /* the second may be NULL */
    Value *carried;
    uint32_t in_threads; /* the bits of the summed axis that tell threads apart */
} Total;

typedef struct Sinker {
    const Specialisation *spec;
    const int *uses;
    Layouts layouts;
    bool analysed;
} Sinker;

static bool match(const Sinker *s, const Region *body, int index, Total *total)
{
    const Op *add = defined_by(body->yields.items[index], OP_ADD);
    Value *carried = body->arguments.items[loop_first_carried(body->owner) + index];
    if (!add || add->parent != body || s->uses[add->results[0]->id] != 1 || s->uses[carried->id] != 1 ||
        scalar_bits(carried->type->scalar) < 32)
        return false;
    for (int side = 0; side < 2; side++) {
        const Op *reduce = defined_by(add->operands[side], OP_REDUCE),
                 *scale = defined_by(add->operands[1 - side], OP_MUL);
        const Op *combine = reduce ? combiner_op(reduce->regions[0]) : NULL;
        bool scaled = scale && s->uses[scale->results[0]->id] == 1 &&
                      (scale->operands[0] == carried || scale->operands[1] == carried);
        if (combine && combine->code == OP_ADD && reduce->parent == body &&
            s->uses[reduce->results[0]->id] == 1 && (scaled || add->operands[1 - side] == carried)) {
            *total = (Total){reduce, scaled ? scale : NULL, carried, 0};
            return true;
        }
    }
    return false;
}

static Shape with_parts(const Total *total)
{
    Shape shape = total->reduce->operands[0]->type->shape;
    shape.dims[total->reduce->attr.axis] = 1 << count_ones(total->in_threads);
    return shape;
}

/* Sums over the register bits of the axis, one run of them at a time. */
static Value *sum_in_registers(Builder *b, const Total *total, Value *block)
{
    uint32_t summed = axis_mask(&block->type->shape, total->reduce->attr.axis) & ~total->in_threads;
    while (summed) {
        int low = trailing_zeros(summed), length = 1;
        while (summed >> (low + length) & 1)
            length++;
        Shape split = {3, {(int)(shape_count(&block->type->shape) >> (low + length)), 1 << length, 1 << low}};
        block = build_reduce(b, OP_ADD, build_reshape(b, block, &split), 1);
        summed = summed >> (low + length) << low;
    }
    Shape parts = with_parts(total);
    return build_reshape(b, block, &parts);
}

static Value *for_each_part(Builder *b, const Total *total, Value *value)
{
    Shape parts = with_parts(total), line = shape_with_axis(&value->type->shape, total->reduce->attr.axis, 1);
    return build_broadcast(b, build_reshape(b, value, &line), &parts);
}

static Value *next_parts(Rewriter *r, const Total *total, Value *parts)
{
    Builder *b = &r->builder;
    b->location = total->reduce->location;
    if (total->scale) {
        Value *factor = rewritten(r, total->scale->operands[total->scale->operands[0] == total->carried]);
        parts = build_binary(b, OP_MUL, parts, for_each_part(b, total, factor));
    }
    return build_binary(b, OP_ADD, parts,
                        sum_in_registers(b, total, rewritten(r, total->reduce->operands[0])));
}

static Total *find_totals(Rewriter *r, const Op *loop)
{
    Sinker *s = r->state;
    Total *totals = NEW_ARRAY(&s->spec->context->arena, Total, loop->result_count);
    bool any = false;
    for (int i = 0; i < loop->result_count; i++) {
        if (!match(s, loop->regions[0], i, &totals[i]))
            continue;
        if (!s->analysed)
            s->layouts = gpu_assign_layouts(s->spec->context, r->from, spec_thread_bits(s->spec));
        s->analysed = true;
        const Op *reduce = totals[i].reduce;
        totals[i].in_threads = axis_mask(&reduce->operands[0]->type->shape, reduce->attr.axis) &
                               layout_mask(&s->layouts.ops[reduce->id], 0, MAX_THREAD_BITS);
        any |= totals[i].in_threads != 0;
    }
    return any ? totals : NULL;
}

static bool sink_reductions(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    const Total *totals = op->code == OP_FOR ? find_totals(r, op) : NULL;
    if (!totals)
        return false;
    /* The old total stays in the loop for now, and dies for want of a use. */
    Values initial = rewritten_initial(r, op);
    for (int i = 0; i < op->result_count; i++) {
        if (!totals[i].in_threads)
            continue;
        Value *start = for_each_part(b, &totals[i], initial.items[i]);
        Value *first = build_with_constant(
            b, OP_EQ, build_index(b, &start->type->shape, totals[i].reduce->attr.axis), 0);
        start = build_select(b, first, start, build_zero(b, start->type));
        VEC_PUSH(&b->context->arena, &initial, start);
    }
    Region *body = rewrite_open(r, op->regions[0]);
    rewrite_body(r, op->regions[0]);
    region_reopen(b, body);
    for (int i = 0; i < op->result_count; i++)
        if (totals[i].in_threads)
            region_add_yield(
                b, body,
                next_parts(r, &totals[i],
                           region_add_argument(b, body, initial.items[body->yields.count]->type)));
    region_close(b);
    b->location = op->location;
    const Op *loop = build_for(b, rewritten(r, op->operands[0]), initial.items, body, op->attr);
    rewrite_results(r, op, loop);
    for (int i = 0, extra = op->result_count; i < op->result_count; i++) {
        if (!totals[i].in_threads)
            continue;
        b->location = totals[i].reduce->location;
        explain_at(b->context, b->location, "sunk-reduction",
                   "this sum crosses threads once, after its loop");
        rewrite_as(r, op->results[i],
                   build_reduce(b, OP_ADD, loop->results[extra++], totals[i].reduce->attr.axis));
    }
    return true;
}

Function *gpu_sink_reductions(const Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    if (!region_find(function->body, OP_FOR) || !region_find(function->body, OP_REDUCE))
        return (Function *)function;
    Sinker s = {.spec = spec, .uses = function_use_counts(context, function)};
    return ir_pass_done(context, "late-sums",
                        ir_remove_dead(context, rewrite_function(context, function, sink_reductions, &s)));
}
