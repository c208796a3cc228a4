/* Two large operands that differ only in the parameters of their addresses are loaded once, by an entry that
 * requires those to be equal. In latent attention the values are a slice of the keys. */
#include "gpu/layout/queries.h"
#include "gpu/target/launcher.h"
#include "gpu/tiling/tiling.h"
#include "ir/passes.h"

/* Shorter tiles are seldom the same, and would cost every attention kernel an entry. */
enum { LEAST_LENGTH = 512, MOST_STEPS = 4096, NO_LABEL = -1 };

/* A value, and for each of its axes the one of the first load that it runs along. */
typedef struct Labelled {
    Value *value;
    int labels[MAX_RANK];
} Labelled;

typedef struct Sharer {
    Specialisation *spec;
    const Op **dots;
    Values equal; /* parameters, in pairs */
    int steps;
    bool changed;
} Sharer;

/* Steps through views that only add, drop or stretch axes of length 1. */
static Labelled under_views(Labelled x)
{
    for (const Op *op; (op = x.value->op) && op->code != OP_PERMUTE &&
                       (op_kind(op->code) == KIND_VIEW || op->code == OP_SPLAT);) {
        const Shape *to = &x.value->type->shape, *from = &op->operands[0]->type->shape;
        Labelled inner = {op->operands[0], {0}};
        for (int axis = 0, own = 0; axis < from->rank; axis++) {
            own = op->code == OP_BROADCAST ? axis : own;
            while (op->code == OP_RESHAPE && own < to->rank && to->dims[own] == 1)
                own++;
            if (from->dims[axis] > 1 && (own == to->rank || to->dims[own] != from->dims[axis]))
                return x;
            inner.labels[axis] = from->dims[axis] > 1 ? x.labels[own++] : NO_LABEL;
        }
        x = inner;
    }
    return x;
}

static bool run_alike(const Labelled *a, const Labelled *b)
{
    bool same = a->value->type == b->value->type;
    for (int axis = 0; axis < a->value->type->shape.rank; axis++)
        same &= a->labels[axis] == b->labels[axis];
    return same;
}

static bool match(Sharer *s, Labelled a, Labelled b);

static bool match_operands(Sharer *s, Labelled a, Labelled b, bool swapped)
{
    const Op *x = a.value->op, *y = b.value->op;
    int known = s->equal.count;
    bool same = true;
    for (int i = 0; i < x->operand_count && same; i++) {
        a.value = x->operands[i];
        b.value = y->operands[i ^ swapped];
        same = match(s, a, b);
    }
    s->equal.count = same ? s->equal.count : known;
    return same;
}

static bool match(Sharer *s, Labelled a, Labelled b)
{
    a = under_views(a);
    b = under_views(b);
    const Op *x = a.value->op, *y = b.value->op;
    if (a.value == b.value || s->steps++ > MOST_STEPS)
        return a.value == b.value && run_alike(&a, &b);
    if (!x && !y && !a.value->region->owner && !b.value->region->owner && a.value->type == b.value->type &&
        !scalar_is_float(a.value->type->scalar)) {
        VEC_PUSH(&s->spec->context->arena, &s->equal, a.value);
        VEC_PUSH(&s->spec->context->arena, &s->equal, b.value);
        return true;
    }
    if (!x || !y || x->code != y->code || op_kind(x->code) != KIND_ELEMENTWISE || x->code == OP_ASM ||
        x->code == OP_HINT || x->attr.flags != y->attr.flags ||
        a.value->type->scalar != b.value->type->scalar || a.value->type->pointee != b.value->type->pointee)
        return false;
    bool commutes = x->code == OP_ADD || x->code == OP_MUL || x->code == OP_AND;
    return match_operands(s, a, b, false) || (commutes && match_operands(s, a, b, true));
}

static bool is_large_operand(const Sharer *s, const Op *op)
{
    const Type *type = op->code == OP_LOAD ? op->results[0]->type : NULL;
    return type && s->dots[op->results[0]->id] && type->shape.rank == 2 &&
           !(op->attr.flags & FLAG_VOLATILE) &&
           max_int(type->shape.dims[0], type->shape.dims[1]) >= LEAST_LENGTH;
}

static bool reads_the_same(Sharer *s, const Op *first, const Op *second, bool turned)
{
    const Shape *a = &first->results[0]->type->shape, *b = &second->results[0]->type->shape;
    bool same = a->dims[0] == b->dims[turned] && a->dims[1] == b->dims[!turned];
    s->equal.count = s->steps = 0;
    for (int i = 0; i < first->operand_count && same; i++)
        same = match(s, (Labelled){first->operands[i], {0, 1}},
                     (Labelled){second->operands[i], {turned, !turned}});
    return same;
}

static bool share(Rewriter *r, const Op *load)
{
    Sharer *s = r->state;
    if (!is_large_operand(s, load) || !op_loop(load))
        return false;
    const Op *found = NULL;
    EACH_OP(op, load->parent) {
        if (op == load)
            break;
        found = is_large_operand(s, op) && !found ? op : op_has_effects(op) ? NULL : found;
    }
    /* Two operands that lie the same way are two matrices, as in a gated product. */
    if (!found || !reads_the_same(s, found, load, true))
        return false;
    StepBuilder *host = s->spec->host;
    for (int i = 0; i < s->equal.count; i += 2)
        launcher_require(s->spec,
                         step_make(host, STEP_EQ, step_leaf(host, STEP_PARAMETER, s->equal.items[i]->index),
                                   step_leaf(host, STEP_PARAMETER, s->equal.items[i + 1]->index)));
    s->spec->speculates |= s->equal.count > 0;
    explain_at(r->builder.context, load->location, "shared-load", "it reads what line %d has loaded",
               found->location->line);
    rewrite_as(r, load->results[0],
               build_permute(&r->builder, rewritten(r, found->results[0]), (int[]){1, 0}));
    return s->changed = true;
}

Function *gpu_share_loads(Specialisation *spec, const Function *function)
{
    Context *context = spec->context;
    Sharer s = {spec, gpu_first_dots(context, function), .changed = false};
    Function *shared = rewrite_function(context, function, share, &s);
    return s.changed ? ir_pass_done(context, "share-loads", ir_remove_dead(context, shared))
                     : (Function *)function;
}
