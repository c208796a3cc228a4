#include "gpu/layout/assign.h"

#include "gpu/layout/origin.h"
#include "gpu/layout/preferences.h"
#include "gpu/layout/tensor.h"
#include "ir/dependence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Something with one layout: an operation on blocks, or one position of a branch or loop. */
typedef struct Node Node;

/* `user` reads the block `value`, which `owner` makes; the map goes from the user's index to the value's. */
typedef struct Edge {
    Node *user, *owner;
    Value *value;
    BitMap from_user;
} Edge;

struct Node {
    const Op *op;
    const Value *block; /* a value of the shape that the layout is for */
    int64_t weight;     /* bytes, more in a loop */
    int order;
    bool placed;
    bool is_gather;     /* a load with no known run of four, which any layout suits about as well */
    int scattered_bits; /* of a reduction's results, the most that may go from registers to lanes */
    Layout layout;
    int64_t trip_count; /* a guess at how often it runs */
    VEC(Edge *) inputs, outputs;
};

/* A node's use of an operand, which may be rematerialised. */
typedef struct Use {
    Node *node;
    Value *value;
    BitMap map;
} Use;

typedef struct Assigner {
    Context *context;
    int thread_bits;
    Layouts result;
    Node **owners; /* by value id */
    VEC(Node *) nodes, work;
    VEC(Use) uses;
    Map seen;
    Coalescer coalescer;
    Node *seed; /* the access whose own layout spreads first; or NULL for the heaviest */
} Assigner;

static Arena *arena_of(const Assigner *c)
{
    return &c->context->arena;
}

static int64_t count_of(const Value *value)
{
    return shape_count(&value->type->shape);
}

/* ---- The graph ---- */

static Node *add_node(Assigner *c, const Op *op, const Value *block)
{
    Node *node = NEW(arena_of(c), Node);
    const Type *type = block->type;
    int size = scalar_bytes(op_is_access(op) ? type->pointee : type->scalar);
    *node = (Node){
        op, block, count_of(block) * size, c->nodes.count, .layout = layout_replicated(), .trip_count = 1};
    for (const Op *owner = op->parent->owner; owner; owner = owner->parent->owner)
        node->trip_count <<= op_is_loop(owner) && node->weight * node->trip_count < INT64_C(1) << 50 ? 3 : 0;
    node->weight *= node->trip_count;
    if (op->code == OP_LOAD) {
        Bits order = contiguity_memory_order(c->result.facts, block);
        node->is_gather = bits_mask(&order, min_int(order.count, 2)) & ~c->result.facts[block->id].known;
    }
    VEC_PUSH(arena_of(c), &c->nodes, node);
    return node;
}

static void add_use(Assigner *c, Node *node, Value *value, BitMap map)
{
    if (value->type->shape.rank)
        VEC_PUSH(arena_of(c), &c->uses, ((Use){node, value, map}));
}

static void add_control_nodes(Assigner *c, const Op *op)
{
    int first = loop_first_carried(op);
    for (int i = 0; i < op->result_count; i++) {
        Node *node = c->owners[op->results[i]->id] = add_node(c, op, op->results[i]);
        for (int r = 0; r < 2 && op->regions[r]; r++)
            add_use(c, node, op->regions[r]->yields.items[i], bitmap_identity());
        if (op_is_loop(op) && op->regions[0]) {
            c->owners[op->regions[0]->arguments.items[first + i]->id] = node;
            add_use(c, node, op->operands[first + i], bitmap_identity());
        }
    }
}

static Node *add_fixed_node(Assigner *c, const Op *op, Value *block, Layout layout)
{
    Node *node = add_node(c, op, block);
    node->placed = true;
    node->layout = layout;
    add_use(c, node, block, bitmap_identity());
    return node;
}

static void add_mma_nodes(Assigner *c, const Op *op)
{
    const DotPlan *plan = op->attr.plan;
    c->owners[op->results[0]->id] =
        add_fixed_node(c, op, op->operands[DOT_ACCUMULATOR], plan->operands[DOT_ACCUMULATOR].layout);
    for (int side = DOT_A; side < op->operand_count; side++)
        if (side != DOT_ACCUMULATOR && !plan->operands[side].buffer)
            add_fixed_node(c, op, op->operands[side], plan->operands[side].layout);
}

static void add_nodes(Op *op, void *state)
{
    Assigner *c = state;
    if (op->result_count && c->result.holding[op->results[0]->id].rematerialised)
        return;
    if (op_kind(op->code) == KIND_CONTROL) {
        add_control_nodes(c, op);
    } else if (op->code == OP_MMA) {
        add_mma_nodes(c, op);
    } else if (op->code == OP_TENSOR_WRITE) {
        add_fixed_node(c, op, op->operands[1], tensor_move(op->attr.buffer, c->thread_bits).layout);
    } else if (op->code == OP_TENSOR_READ) {
        Node *node = c->owners[op->results[0]->id] = add_node(c, op, op->results[0]);
        node->placed = true;
        node->layout = tensor_move(op->attr.buffer, c->thread_bits).layout;
    } else if (op->code == OP_MMA_WAIT) {
        for (int i = 0; i < op->result_count; i++) {
            c->owners[op->results[i]->id] = add_node(c, op, op->results[i]);
            add_use(c, c->owners[op->results[i]->id], op->operands[i], bitmap_identity());
        }
    } else if (op->operand_count || op->result_count) {
        bool by_result = op->code == OP_STATIC_SHUFFLE || op->code == OP_GATHER ||
                         op->code == OP_BUFFER_READ || !op->operand_count;
        const Value *block = by_result ? op->results[0] : op->operands[op->code == OP_BUFFER_WRITE];
        Node *node = add_node(c, op, block);
        for (int i = 0; i < op->operand_count; i++)
            if (op->code != OP_GATHER || i == 1)
                add_use(c, node, op->operands[i],
                        op->code == OP_STATIC_SHUFFLE ? bitmap_of_view(op) : bitmap_identity());
        /* A gather's source and a histogram's result pass through shared memory, in any layout. */
        if (op->code == OP_GATHER)
            add_use(c, add_node(c, op, op->operands[0]), op->operands[0], bitmap_identity());
        for (int i = 0; i < op->result_count; i++)
            c->owners[op->results[i]->id] = op->code == OP_HISTOGRAM ? add_node(c, op, op->results[i]) : node;
    }
}

/* True the first time that it is asked about these three. */
static bool first_time(Assigner *c, const void *who, const Value *value, const void *how, size_t size)
{
    struct {
        const void *who, *value;
        char how[sizeof(BitMap) > sizeof(Layout) ? sizeof(BitMap) : sizeof(Layout)];
    } key = {who, value, {0}};
    memcpy(key.how, how, size);
    void **slot = map_slot(arena_of(c), &c->seen, &key, sizeof key);
    bool first = !*slot;
    *slot = c;
    return first;
}

static void add_edges(Assigner *c, Node *user, Value *value, const BitMap *map)
{
    bool rematerialised = c->result.holding[value->id].rematerialised;
    if (!value->type->shape.rank || (rematerialised && !c->result.holding[value->id].reads_blocks) ||
        !first_time(c, user, value, map, sizeof *map))
        return;
    if (rematerialised) {
        BitMap view = op_kind(value->op->code) == KIND_VIEW ? bitmap_of_view(value->op) : bitmap_identity();
        BitMap onward = bitmap_compose(map, &view);
        for (int i = 0; i < value->op->operand_count; i++)
            add_edges(c, user, value->op->operands[i], &onward);
        return;
    }
    Edge *edge = NEW(arena_of(c), Edge);
    Node *owner = c->owners[value->id];
    *edge = (Edge){user, owner, value, *map};
    VEC_PUSH(arena_of(c), &user->inputs, edge);
    VEC_PUSH(arena_of(c), &owner->outputs, edge);
}

/* ---- Reductions whose results are only stored ---- */

static void add_once(Assigner *c, const Node *root, Node *node)
{
    if (first_time(c, root, NULL, &node, sizeof(Node *)))
        VEC_PUSH(arena_of(c), &c->work, node);
}

static bool reduces_alike(const Node *a, const Node *b)
{
    return combiner_is_symmetric(a->op->regions[0]) && a->op->attr.axis == b->op->attr.axis &&
           shape_equal(&a->block->type->shape, &b->block->type->shape);
}

/* If a reduction's results meet only blocks as small on their way to memory, each lane needs only its share
 * of them, and does only that share of the work that is left. Returns the index bits that no slice drops. */
static int bits_to_scatter(Assigner *c, Node *root)
{
    enum { MOST_NODES = 200 };
    int all = shape_bits(&root->op->results[0]->type->shape), fewest = all;
    add_once(c, root, root);
    for (int i = 0; i < c->work.count && fewest; i++) {
        const Node *node = c->work.items[i];
        const Op *op = node->op;
        bool is_reduction = op->code == OP_REDUCE;
        int bits = is_reduction ? all : shape_bits(&node->block->type->shape);
        bool is_plain = is_reduction                    ? reduces_alike(node, root)
                        : op->code == OP_STATIC_SHUFFLE ? count_of(node->block) < count_of(op->operands[0])
                                                        : op_kind(op->code) == KIND_ELEMENTWISE ||
                                                              (op_is_access(op) && !op_names_buffer(op));
        fewest = is_plain && bits <= all && i < MOST_NODES ? min_int(fewest, bits) : 0;
        for (int k = 0; k < node->inputs.count && !is_reduction; k++)
            if (count_of(node->inputs.items[k]->value) > 1)
                add_once(c, root, node->inputs.items[k]->owner);
        for (int k = 0; k < node->outputs.count; k++) {
            fewest = node->outputs.items[k]->user->op->code == OP_REDUCE ? 0 : fewest;
            add_once(c, root, node->outputs.items[k]->user);
        }
    }
    c->work.count = 0;
    return fewest;
}

/* Of the values that a node makes. Where it scatters, lanes take results in the order that they trade them.
 */
static Layout result_layout(const Node *node)
{
    Layout layout = node->layout;
    if (node->op->code != OP_REDUCE)
        return layout;
    uint32_t axis = axis_mask(&node->block->type->shape, node->op->attr.axis);
    uint32_t others = index_mask(node->block) & ~axis;
    uint32_t sliced = bits_deposit((1u << (count_ones(others) - node->scattered_bits)) - 1, others);
    uint32_t results = layout_registers(&layout, node->block) & others & ~sliced;
    EACH_BIT(bit, axis & layout_mask(&node->layout, 0, LANE_BITS)) {
        if (!results)
            break;
        int highest = 31 - __builtin_clz(results);
        layout.bit[layout_thread_bit(&layout, bit)] = (int8_t)highest;
        results &= ~(1u << highest);
    }
    BitMap map = bitmap_without(axis);
    return layout_mapped(&layout, &map);
}

/* ---- Spreading ---- */

/* Whether it costs the node less than a conversion to its own would. */
static bool suits(const Assigner *c, const Node *node, const Layout *layout)
{
    if (node->op->code == OP_SCAN) {
        Layout own = scan_layout(node->op, c->thread_bits);
        return mixing_cost(node->op, node->block, layout) <=
               mixing_cost(node->op, node->block, &own) + 3 * conversion_cost(node->block, &own);
    }
    if (op_names_buffer(node->op) && op_is_access(node->op))
        return false;
    if (!op_is_access(node->op) ||
        (node->op->code == OP_LOAD && c->result.holding[node->op->results[0]->id].reloaded))
        return true;
    Layout own = coalesced_layout(&c->coalescer, node->op);
    int64_t bytes = (int64_t)scalar_bytes(node->block->type->pointee)
                    << count_ones(layout_registers(&own, node->block));
    return access_cost(&c->coalescer, node->op, layout) <=
           access_cost(&c->coalescer, node->op, &own) + bytes / 2 + BARRIER_COST;
}

static void place(Assigner *c, Node *node, Layout layout)
{
    node->placed = true;
    node->layout = layout;
    VEC_PUSH(arena_of(c), &c->work, node);
}

static void offer(Assigner *c, Node *node, Layout layout)
{
    if (suits(c, node, &layout))
        place(c, node, layout);
    else if (node->op->code == OP_SCAN)
        place(c, node, scan_layout(node->op, c->thread_bits));
}

/* Whether it puts two blocks side by side. A thread can keep the pair of the elements that it has. */
static bool joins(const Assigner *c, const Edge *edge)
{
    const Op *op = edge->user->op;
    return op->code == OP_SELECT && defined_by(op->operands[1], OP_BROADCAST) &&
           defined_by(op->operands[2], OP_BROADCAST) &&
           count_of(op->results[0]) == 2 * count_of(edge->value) && edge->owner->op->code != OP_REDUCE &&
           !layout_copies(&edge->owner->layout, c->thread_bits);
}

/* The bits of a node's index along which its first users go on to slice it, in that order. */
static Bits later_slices(const Node *node)
{
    enum { MOST_STEPS = 40 };
    Bits sliced = {0};
    BitMap to_first = bitmap_identity();
    for (int step = 0; step < MOST_STEPS && node->outputs.count && node->op->code != OP_REDUCE; step++) {
        const Edge *edge = node->outputs.items[0];
        uint32_t dropped =
            index_mask(edge->value) & ~bitmap_apply(&edge->from_user, index_mask(edge->user->block));
        bits_append_mask(&sliced, bitmap_apply(&to_first, dropped));
        to_first = bitmap_compose(&edge->from_user, &to_first);
        node = edge->user;
    }
    return sliced;
}

/* A block that must change layout for one slice, as in a butterfly network, also brings the bits of the next
 * into registers. It keeps words of 8 bytes there. */
static void prepare_for_slices(const Node *node, Layout *layout)
{
    Bits sliced = later_slices(node);
    uint32_t kept = (8u / (uint32_t)scalar_bytes(node->block->type->scalar)) - 1;
    for (int i = 0; i < sliced.count; i++) {
        kept |= 1u << sliced.bit[i];
        uint32_t spare = layout_registers(layout, node->block) & ~kept;
        if (spare && layout_mask(layout, 0, MAX_THREAD_BITS) >> sliced.bit[i] & 1)
            layout->bit[layout_thread_bit(layout, sliced.bit[i])] = (int8_t)(31 - __builtin_clz(spare));
    }
}

static void spread_forward(Assigner *c, const Edge *edge)
{
    Node *user = edge->user;
    if (user->placed || (count_of(user->block) > count_of(edge->value) && !joins(c, edge)))
        return;
    int bits = shape_bits(&user->block->type->shape);
    BitMap back = bitmap_inverse(&edge->from_user, bits);
    Layout made = result_layout(edge->owner), layout = layout_mapped(&made, &back);
    /* A slice that leaves threads with copies shares its registers out among them. */
    Layout served = layout;
    for (int t = 0; t < c->thread_bits && count_of(user->block) < count_of(edge->value); t++) {
        uint32_t registers = layout_registers(&layout, user->block);
        if (layout.bit[t] == NO_BIT && edge->owner->layout.bit[t] != NO_BIT && registers)
            layout.bit[t] = (int8_t)(31 - __builtin_clz(registers));
    }
    if (!layout_equal(&layout, &served))
        prepare_for_slices(user, &layout);
    offer(c, user, layout);
}

static void spread_backward(Assigner *c, const Edge *edge)
{
    enum { MOST_COPIED_BITS = 4 };
    Node *owner = edge->owner;
    if (owner->placed || owner->op->code == OP_REDUCE)
        return;
    /* The whole of which a slice has copies would have them too, and a chain of such steps doubles them. */
    Layout layout = layout_mapped(&edge->user->layout, &edge->from_user);
    /* Nor should a loop do its arithmetic several times over, for the sake of a use after it. */
    if (op_is_loop(owner->op) && edge->value->op && scalar_is_float(edge->value->type->scalar) &&
        layout_copies(&layout, c->thread_bits) && layout_registers(&layout, edge->value) &&
        !c->result.holding[edge->value->id].reloaded)
        return;
    if (count_of(edge->value) <= count_of(edge->user->block) || !layout_copies(&layout, c->thread_bits) ||
        count_ones(layout_registers(&layout, edge->value)) <= MOST_COPIED_BITS)
        offer(c, owner, layout);
}

/* Forward first, so that a conversion lands after the casts that narrow a result. */
static void spread(Assigner *c)
{
    for (int forward = 0, backward = 0; backward < c->work.count;) {
        bool ahead = forward < c->work.count;
        const Node *node = c->work.items[ahead ? forward++ : backward++];
        for (int i = 0; i < (ahead ? node->outputs.count : node->inputs.count); i++)
            (ahead ? spread_forward : spread_backward)(c,
                                                       (ahead ? node->outputs.items : node->inputs.items)[i]);
    }
    c->work.count = 0;
}

/* A store's own layout. Where its value's warps already hold whole lines they keep them, so that the
 * conversion needs no barrier and can go through a small buffer. */
static Layout store_layout(const Assigner *c, const Node *node)
{
    Layout own = coalesced_layout(&c->coalescer, node->op);
    const Value *value = node->op->operands[ACCESS_VALUE];
    const Node *source = c->owners[value->id];
    if (node->op->code == OP_LOAD || op_names_buffer(node->op) || !source || !source->placed ||
        source->op->code == OP_REDUCE || layout_copies(&source->layout, c->thread_bits))
        return own;
    Bits order = contiguity_memory_order(c->result.facts, node->block);
    int size = scalar_bytes(value->type->scalar), line = min_int(order.count, log2_ceil(128 / size));
    int vector = contiguity_vector(c->result.facts, node->op, index_mask(value)).count;
    uint32_t warps = layout_mask(&source->layout, LANE_BITS, MAX_THREAD_BITS);
    order.count = line;
    if (bits_mask(&order, line) & warps)
        return own;
    bits_append_mask(&order, layout_mask(&source->layout, 0, LANE_BITS));
    bits_append_mask(&order, index_mask(value) & ~warps);
    Layout local = source->layout;
    vector = min_int(vector, order.count - LANE_BITS);
    memcpy(local.bit, order.bit + vector, LANE_BITS);
    return local;
}

/* Each thread has whole lines, and asks for one element of each. */
static Layout line_layout(const Assigner *c, const Value *pointer)
{
    Bits order = contiguity_line(c->result.facts, pointer);
    int line = order.count;
    bits_append_mask(&order, index_mask(pointer) & ~contiguity_constant(&c->result.facts[pointer->id]));
    return layout_from(&order, line, c->thread_bits);
}

static Layout default_layout(const Assigner *c, const Node *node)
{
    Bits order = {0};
    if (node->op->code == OP_BUFFER_READ && node->block->type->shape.rank)
        bits_append_mask(&order, axis_mask(&node->block->type->shape, node->op->attr.buffer->inner_axis));
    bits_append_mask(&order, index_mask(node->block));
    int vector =
        min_int(log2_ceil(16 / scalar_bytes(node->block->type->scalar)), order.count - c->thread_bits);
    return layout_from(&order, max_int(0, vector), c->thread_bits);
}

/* For a block that passes from one buffer to another. Where their rows cross, a thread takes a patch, so that
 * it has vectors on both sides. */
static Layout buffer_layout(const Assigner *c, const Node *node)
{
    const Shape *shape = &node->block->type->shape;
    Origin origin = origin_of(c->result.facts, node->block);
    const Type *from = origin.read->results[0]->type;
    uint32_t sides[] = {axis_mask(shape, node->op->attr.buffer->inner_axis),
                        axis_mask(shape, origin.inner_axis)};
    int widths[] = {log2_ceil(16 / scalar_bytes(node->block->type->scalar)),
                    sides[0] == sides[1] ? 0 : log2_ceil(16 / scalar_bytes(from->scalar))};
    while (widths[0] + widths[1] > max_int(0, shape_bits(shape) - c->thread_bits))
        widths[widths[1] >= widths[0]]--;
    Bits order = {0};
    for (int side = 0; side < 2; side++)
        bits_append_mask(&order, bits_deposit((1u << widths[side]) - 1, sides[side]));
    int vector = order.count;
    for (int lane = 0; lane < LANE_BITS; lane++) {
        uint32_t left = sides[lane % 2] & ~bits_mask(&order, order.count);
        bits_append_mask(&order, left & -left);
    }
    bits_append_mask(&order, index_mask(node->block));
    return layout_from(&order, vector, c->thread_bits);
}

static bool moves_between_buffers(const Assigner *c, const Node *node)
{
    return node->op->code == OP_BUFFER_WRITE && node->block->type->shape.rank &&
           origin_of(c->result.facts, node->block).only_reads;
}

/* Who picks a layout first, among blocks of one size. */
static int precedence(const Node *node)
{
    if (op_is_access(node->op))
        return node->is_gather;
    return node->op->code == OP_BUFFER_WRITE ? 2 : node->op->code == OP_BUFFER_READ ? 3 : 4;
}

static int compare_nodes(const void *p, const void *q)
{
    const Node *a = *(Node *const *)p, *b = *(Node *const *)q;
    int64_t counts = count_of(b->block) - count_of(a->block);
    if (counts)
        return counts < 0 ? -1 : 1;
    if (precedence(a) != precedence(b))
        return precedence(a) - precedence(b);
    return a->weight != b->weight ? (a->weight > b->weight ? -1 : 1) : a->order - b->order;
}

static void place_all(Assigner *c)
{
    spread(c);
    for (int i = c->seed ? -1 : 0; i < c->nodes.count; i++) {
        Node *node = i < 0 ? c->seed : c->nodes.items[i];
        if (node->placed)
            continue;
        place(c, node,
              op_is_access(node->op)           ? store_layout(c, node)
              : node->op->code == OP_PREFETCH  ? line_layout(c, node->block)
              : moves_between_buffers(c, node) ? buffer_layout(c, node)
                                               : default_layout(c, node));
        spread(c);
    }
}

/* ---- The best of several placements ---- */

/* About the instructions that a thread runs, once every node is placed. */
static double total_cost(const Assigner *c)
{
    double total = 0;
    for (int i = 0; i < c->nodes.count; i++) {
        const Node *node = c->nodes.items[i];
        const Op *op = node->op;
        int64_t cost = INT64_C(1) << count_ones(layout_registers(&node->layout, node->block));
        if (op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_STATIC_SHUFFLE)
            cost += mixing_cost(op, node->block, &node->layout);
        else if (op_is_access(op) && node->block->type->shape.rank)
            cost += access_cost(&c->coalescer, op, &node->layout);
        for (int k = 0; k < node->inputs.count; k++) {
            const Edge *edge = node->inputs.items[k];
            Layout have = result_layout(edge->owner), want = layout_mapped(&node->layout, &edge->from_user);
            if (!c->result.holding[edge->value->id].reloaded && !layout_serves(&have, &want))
                cost += conversion_cost(edge->value, &want);
        }
        total += (double)cost * (double)node->trip_count;
    }
    return total;
}

static double place_afresh(Assigner *c, Node *seed, bool by_rows)
{
    c->seed = seed;
    c->coalescer.by_rows = by_rows;
    for (int i = 0; i < c->nodes.count; i++)
        c->nodes.items[i]->placed = false;
    place_all(c);
    return total_cost(c);
}

/* The accesses of the largest blocks may want different layouts, and the heaviest is not always the one to
 * follow: several light ones can outweigh it, and its elements may repeat. */
static Node *best_seed(Assigner *c)
{
    enum { MOST_SEEDS = 3 };
    Node *seeds[MOST_SEEDS], *best = NULL;
    Layout layouts[MOST_SEEDS];
    int count = 0;
    for (int i = 0; i < c->nodes.count && count < MOST_SEEDS; i++) {
        Node *node = c->nodes.items[i];
        if (!op_is_access(node->op) || node->is_gather ||
            count_of(node->block) < count_of(c->nodes.items[0]->block))
            break;
        int same = 0;
        for (layouts[count] = coalesced_layout(&c->coalescer, node->op);
             !layout_equal(&layouts[same], &layouts[count]);)
            same++;
        seeds[count] = node;
        count += same == count &&
                 (!count || contiguity_vector(c->result.facts, node->op, index_mask(node->block)).count);
    }
    double least = count > 1 ? 0.9 * place_afresh(c, NULL, false) : 0;
    for (int i = 1; i < count && least > 0; i++) {
        double cost = place_afresh(c, seeds[i], false);
        best = cost < least ? seeds[i] : best;
        least = cost < least ? cost : least;
    }
    return best;
}

/* Memory is read fastest in order, so that is given up only for a clear gain. Dots fix their own layouts. */
static void place_best(Assigner *c)
{
    bool mixes_rows = false, has_dot = false;
    for (int i = 0; i < c->nodes.count; i++) {
        const Node *node = c->nodes.items[i];
        Opcode code = node->op->code;
        mixes_rows |= (code == OP_REDUCE || code == OP_STATIC_SHUFFLE) && node->block->type->shape.rank > 1;
        has_dot |= node->placed || code == OP_ASYNC_COPY;
    }
    for (int i = 0; i < c->nodes.count; i++)
        if (c->nodes.items[i]->placed)
            VEC_PUSH(arena_of(c), &c->work, c->nodes.items[i]);
    if (c->nodes.count)
        qsort(c->nodes.items, (size_t)c->nodes.count, sizeof(Node *), compare_nodes);
    if (has_dot) {
        place_all(c);
        return;
    }
    Node *seed = best_seed(c);
    double by_rows = mixes_rows ? place_afresh(c, seed, true) : INFINITY;
    if (by_rows < 0.75 * place_afresh(c, seed, false))
        place_afresh(c, seed, true);
}

/* ---- Copies ---- */

static void demand(Assigner *c, Value *value, const Layout *layout);

/* The values at one position of a branch or loop are made in the same layouts. */
static void demand_position(Assigner *c, const Value *value, const Layout *layout)
{
    const Op *op = value->op ? value->op : value->region->owner;
    int index = value->index - (value->op ? 0 : loop_first_carried(op));
    demand(c, op->results[index], layout);
    for (int r = 0; r < 2 && op->regions[r]; r++)
        demand(c, op->regions[r]->yields.items[index], layout);
    if (op_is_loop(op)) {
        demand(c, loop_carried(op)[index], layout);
        demand(c, op->operands[loop_first_carried(op) + index], layout);
    }
}

static void demand(Assigner *c, Value *value, const Layout *layout)
{
    const Holding *holding = &c->result.holding[value->id];
    Placement *placement = &c->result.values[value->id];
    if (!value->type->shape.rank || (holding->rematerialised && !holding->reads_blocks) ||
        !first_time(c, NULL, value, layout, sizeof *layout))
        return;
    Layout onward = *layout;
    if (holding->rematerialised && op_kind(value->op->code) == KIND_VIEW) {
        BitMap view = bitmap_of_view(value->op);
        onward = layout_mapped(layout, &view);
    }
    if (!holding->rematerialised) {
        for (int i = 0; i < placement->count; i++)
            if (layout_serves(&placement->items[i], layout))
                return;
        VEC_PUSH(arena_of(c), placement, *layout);
    }
    if (holding->reloaded && (!value->op || op_kind(value->op->code) == KIND_CONTROL))
        demand_position(c, value, layout);
    else
        for (int i = 0; (holding->rematerialised || holding->reloaded) && i < value->op->operand_count; i++)
            demand(c, value->op->operands[i], &onward);
}

/* Such a block is made in exactly the layouts that are asked of it. */
static bool is_reloaded(const Assigner *c, const Node *node)
{
    const Op *op = node->op;
    return op->result_count && count_of(node->block) > 1 &&
           c->result.holding[(op_kind(op->code) == KIND_CONTROL ? node->block : op->results[0])->id].reloaded;
}

static void record_layouts(Assigner *c, const Function *function)
{
    for (int id = 0; id < function->value_count; id++) {
        const Node *owner = c->owners[id];
        if (!owner || is_reloaded(c, owner))
            continue;
        VEC_PUSH(arena_of(c), &c->result.values[id], result_layout(owner));
    }
    for (int i = 0; i < c->uses.count; i++) {
        const Use *use = &c->uses.items[i];
        const Op *op = use->node->op;
        if (is_reloaded(c, use->node))
            continue;
        Layout layout = layout_mapped(&use->node->layout, &use->map);
        if (!(op->attr.flags & FLAG_PART) || use->value != op->operands[ACCESS_VALUE])
            demand(c, use->value, &layout);
        /* A gather's source comes last, and its result's layout is that result's own. */
        c->result.ops[op->id] = use->node->layout;
    }
}

static void dump(const Assigner *c, const Function *function)
{
    Text *text = &c->context->dumps;
    size_t before = text->length;
    ir_pass_done(c->context, "layouts", (Function *)function);
    for (int id = 0; id < function->value_count && text->length > before; id++) {
        const Placement *placement = &c->result.values[id];
        for (int i = 0; i < placement->count; i++)
            if (layout_mask(&placement->items[i], 0, LAYOUT_BITS))
                text_printf(text, "%%%d %s %s\n", id, i ? "is copied to" : "lies in",
                            layout_name(c->context, &placement->items[i], c->thread_bits));
    }
}

Layouts gpu_assign_layouts(Context *context, const Function *function, int thread_bits)
{
    Arena *arena = &context->arena;
    int count = function->value_count;
    Assigner c = {context,
                  thread_bits,
                  {contiguity_analyse(context, function), holding_analyse(context, function),
                   NEW_ARRAY(arena, Placement, count), NEW_ARRAY(arena, Layout, function->op_count)},
                  .owners = NEW_ARRAY(arena, Node *, count)};
    c.coalescer = (Coalescer){c.result.facts, thread_bits, .scan = region_find(function->body, OP_SCAN)};
    memset(c.result.ops, NO_BIT, sizeof(Layout) * function->op_count);
    region_walk(function->body, add_nodes, &c);
    for (int i = 0; i < c.uses.count; i++)
        add_edges(&c, c.uses.items[i].node, c.uses.items[i].value, &c.uses.items[i].map);
    for (int i = 0; i < c.nodes.count; i++)
        if (c.nodes.items[i]->op->code == OP_REDUCE)
            c.nodes.items[i]->scattered_bits = bits_to_scatter(&c, c.nodes.items[i]);
    place_best(&c);
    record_layouts(&c, function);
    dump(&c, function);
    return c.result;
}
