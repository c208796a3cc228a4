/* Accesses to `p`, `p + 1` and so on, where `p` steps over them all, become one access with a further axis.
 * Pairs of a rotary embedding and a filter's taps then move as vectors. */
#include "gpu/prepare/prepare.h"
#include "ir/dependence.h"
#include "ir/passes.h"

enum { MOST_MEMBERS = 8, MOST_DEPTH = 16, MOST_APART = 256 };

typedef struct Group {
    const Op *members[MOST_MEMBERS]; /* by their offsets */
    const Op *place;                 /* the first load, or the last store */
    int count;
    Value *loaded;
} Group;

typedef struct Grouper {
    Context *context;
    const Contiguity *facts;
    Group **groups; /* by op id */
    bool found;
} Grouper;

/* What each element of `b` has over that of `a`, without wrapping. `a` may be NULL, for zeros. */
static bool find_gap(const Grouper *g, Value *a, Value *b, int depth, int64_t *gap)
{
    int64_t first = 0, second, more;
    *gap = 0;
    if (a == b)
        return true;
    if ((!a || value_integer(a, &first)) && value_integer(b, &second))
        return !__builtin_sub_overflow(second, first, gap) && *gap > -MOST_APART && *gap < MOST_APART;
    const Op *x = a ? a->op : NULL, *y = b->op;
    if (!a || !y || depth > MOST_DEPTH || a->type != b->type)
        return false;
    bool is_alike = x && x->code == y->code, adds = y->code == OP_ADD || y->code == OP_ADDPTR;
    bool passes_on =
        y->code == OP_SPLAT || y->code == OP_BROADCAST || y->code == OP_RESHAPE ||
        (y->code == OP_CAST && y->operands[0]->type->scalar == SCALAR_I32 && b->type->scalar == SCALAR_I64);
    if (is_alike && passes_on)
        return find_gap(g, x->operands[0], y->operands[0], depth + 1, gap);
    if (!adds)
        return false;
    if (y->operands[0] == a ? !find_gap(g, NULL, y->operands[1], depth + 1, gap)
                            : !is_alike || !find_gap(g, x->operands[0], y->operands[0], depth + 1, &more) ||
                                  !find_gap(g, x->operands[1], y->operands[1], depth + 1, gap))
        return false;
    *gap += y->operands[0] == a ? 0 : more;
    const Contiguity *facts = &g->facts[a->id];
    return y->code == OP_ADDPTR || b->type->scalar == SCALAR_I64 ||
           (b->type->scalar == SCALAR_I32 && *gap >= 0 &&
            (facts->high <= INT32_MAX - *gap || *gap < INT64_C(1)
                                                           << min_int(contiguity_alignment(facts, 0), 8)));
}

/* How many elements its smallest step covers; 0 unless they fit in a vector. */
static int spacing_of(const Grouper *g, const Op *op)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    const Contiguity *facts = &g->facts[pointer->id];
    int bytes = scalar_bytes(pointer->type->pointee);
    int64_t least = INT64_MAX;
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        if (facts->known >> bit & 1 && facts->step[bit] > 0)
            least = min64(least, facts->step[bit]);
    if (least > VECTOR_BYTES || least > bytes * MOST_MEMBERS || !is_power_of_two(least) ||
        pointer->type->shape.rank == MAX_RANK || op->attr.flags & (FLAG_VOLATILE | FLAG_AGREED) ||
        shape_count(&pointer->type->shape) * MOST_MEMBERS > INT64_C(1) << MAX_ELEMENTS_LOG2)
        return 0;
    /* Stores must miss each other, since they lose their order. */
    return op->code == OP_LOAD || contiguity_alignment(facts, 0) >= log2_ceil(least) ? (int)least / bytes : 0;
}

/* The access at offset 0 comes first. A load may not pass a write, and a store may not pass any access. */
static void find_group(Grouper *g, const Region *region, int first)
{
    const Op *leader = region->ops.items[first];
    bool loads = leader->code == OP_LOAD;
    Group group = {{leader}, leader, spacing_of(g, leader), NULL};
    int found = 1;
    for (int i = first + 1; i < min_int(region->ops.count, first + MOST_APART) && found < group.count; i++) {
        const Op *op = region->ops.items[i];
        int64_t gap;
        if (op->code == leader->code && op->attr.flags == leader->attr.flags && !g->groups[op->id] &&
            op->operands[ACCESS_MASK] == leader->operands[ACCESS_MASK] &&
            (!loads || op->operands[ACCESS_OTHER] == leader->operands[ACCESS_OTHER]) &&
            find_gap(g, leader->operands[ACCESS_POINTER], op->operands[ACCESS_POINTER], 0, &gap) && gap > 0 &&
            gap < group.count && !group.members[gap]) {
            group.members[gap] = op;
            group.place = loads ? leader : op;
            found++;
        } else if (op_kind(op->code) > KIND_READ || op_has_effects(op) ||
                   (op_kind(op->code) == KIND_READ && (!loads || op->attr.flags & FLAG_VOLATILE))) {
            return;
        }
    }
    if (found != group.count || found < 2)
        return;
    Group *kept = arena_copy(&g->context->arena, &group, sizeof group);
    for (int i = 0; i < group.count; i++)
        g->groups[group.members[i]->id] = kept;
    g->found = true;
}

static void find_groups(Grouper *g, const Region *region)
{
    for (int i = 0; i < region->ops.count; i++) {
        const Op *op = region->ops.items[i];
        if ((op->code == OP_LOAD || op->code == OP_STORE) && !g->groups[op->id])
            find_group(g, region, i);
        for (int r = 0; r < 2 && op->regions[r] && op_kind(op->code) == KIND_CONTROL; r++)
            find_groups(g, op->regions[r]);
    }
}

static Value *as_column(Rewriter *r, const Op *access, int operand)
{
    Value *old = access->operands[operand];
    Shape shape = shape_with_axis(&old->type->shape, old->type->shape.rank, 1);
    return build_reshape(&r->builder, rewritten(r, old), &shape);
}

static void build_group(Rewriter *r, Group *group)
{
    Builder *b = &r->builder;
    const Op *leader = group->members[0];
    const Shape *own = &leader->operands[ACCESS_POINTER]->type->shape;
    Shape shape = shape_with_axis(own, own->rank, group->count);
    Value *member = build_index(b, &shape, own->rank), *mask = as_column(r, leader, ACCESS_MASK);
    Value *pointer = build_binary(b, OP_ADDPTR, as_column(r, leader, ACCESS_POINTER), member);
    explain_at(b->context, leader->location, "interleaved", "%d interleaved accesses become one",
               group->count);
    if (leader->code == OP_LOAD) {
        group->loaded = build_load(b, pointer, mask, as_column(r, leader, ACCESS_OTHER), leader->attr.flags);
        return;
    }
    Value *value = as_column(r, leader, ACCESS_VALUE);
    for (int i = 1; i < group->count; i++)
        value = build_select(b, build_with_constant(b, OP_EQ, member, i),
                             as_column(r, group->members[i], ACCESS_VALUE), value);
    build_store(b, pointer, mask, value, leader->attr.flags);
}

static bool replace_member(Rewriter *r, const Op *op)
{
    Builder *b = &r->builder;
    Group *group = ((const Grouper *)r->state)->groups[op->id];
    if (group && op == group->place)
        build_group(r, group);
    for (int i = 0; group && op->code == OP_LOAD && i < group->count; i++) {
        const Shape *own = &op->results[0]->type->shape;
        Shape column = shape_with_axis(own, own->rank, 1);
        if (group->members[i] == op)
            rewrite_as(r, op->results[0],
                       build_reshape(b,
                                     build_gather(b, group->loaded,
                                                  build_broadcast(b, build_i32(b, i), &column), own->rank),
                                     own));
    }
    return group;
}

Function *gpu_join_interleaved(Context *context, const Function *function)
{
    Grouper g = {context, contiguity_analyse(context, function),
                 NEW_ARRAY(&context->arena, Group *, function->op_count), false};
    find_groups(&g, function->body);
    if (!g.found)
        return (Function *)function;
    return ir_pass_done(context, "interleave",
                        ir_remove_dead(context, rewrite_function(context, function, replace_member, &g)));
}
