/* Wide accesses need facts that the types may not promise: that pointers are aligned, that a stride is 1,
 * that a size is a multiple of a vector. Each set of such assumptions becomes a specialisation of the kernel,
 * and a test at run time picks one. */
#include "gpu/multiversion.h"

#include "gpu/layout/contiguity.h"
#include "gpu/layout/queries.h"
#include "gpu/rows/rows.h"
#include "ir/affine.h"
#include "ir/passes.h"

enum { MOST_ALTERNATIVES = 4 };
/* Each takes three of the launcher's steps. */
enum { MOST_ASSUMPTIONS = 128 };

typedef struct Versioner {
    Context *context;
    const Function *function;
    VEC(const Op *) accesses; /* of blocks */
    int dots;
    bool chained;   /* one dot feeds another */
    const Op **fed; /* by value id: the first dot that it feeds */
    int *scales; /* by value id: 0 unless it is in an address; else by how much it is divided on the way there
                  */
} Versioner;

/* Two strides of a dot's operand, of which either may be the 1. */
typedef struct Alternative {
    int usual, other;
} Alternative;

/* ---- Applying assumptions ---- */

/* The mask changes nothing, but shows the bound. */
static bool bound_program_id(Rewriter *r, const Op *op)
{
    const Assumptions *assumptions = r->state;
    if (op->code != OP_PROGRAM_ID || op->attr.axis || !assumptions->most_programs)
        return false;
    Value *id = build_grid_query(&r->builder, OP_PROGRAM_ID, 0);
    rewrite_as(r, op->results[0],
               build_with_constant(&r->builder, OP_AND, id, assumptions->most_programs - 1));
    return true;
}

Function *gpu_assume(Context *context, const Function *function, const Assumptions *assumptions)
{
    Rewriter r;
    rewriter_init(&r, context, function, bound_program_id, (void *)assumptions);
    for (int i = 0; i < assumptions->list.count; i++) {
        const Assumption *assumption = &assumptions->list.items[i];
        const Value *value = function->body->arguments.items[assumption->parameter];
        if (assumption->multiple_of)
            r.builder.function->parameters.items[assumption->parameter].multiple_of = assumption->multiple_of;
        else
            rewrite_as(&r, value, build_integer(&r.builder, value->type, 1));
    }
    rewrite_ops(&r, function->body);
    return r.builder.function;
}

/* ---- What there is to assume ---- */

static void mark_address(Versioner *g, const Value *value, int scale)
{
    enum { MOST_SCALE = 16 };
    if (g->scales[value->id] >= scale)
        return;
    g->scales[value->id] = scale;
    const Op *op = value->op ? value->op : value->region->owner;
    if (!op || (op_kind(op->code) > KIND_VIEW && op_kind(op->code) != KIND_CONTROL))
        return;
    int64_t by;
    if ((op->code == OP_DIV || op->code == OP_SHR) && !value->type->shape.rank &&
        value_integer(op->operands[1], &by) && by > 0)
        scale = min_int(scale << min_int(op->code == OP_SHR ? (int)min64(by, 8) : trailing_zeros(by), 8),
                        MOST_SCALE);
    for (int i = op_kind(op->code) == KIND_CONTROL && op->code != OP_LOOP; i < op->operand_count; i++)
        mark_address(g, op->operands[i], scale);
    for (int r = 0; r < 2 && op->regions[r]; r++)
        for (int i = 0; i < op->result_count; i++)
            if (!scalar_is_float(op->results[i]->type->scalar))
                mark_address(g, op->regions[r]->yields.items[i], scale);
}

static void collect(Op *op, void *state)
{
    Versioner *g = state;
    g->dots += op->code == OP_DOT;
    g->chained |= op->code == OP_DOT && g->fed[op->results[0]->id];
    if ((op->code != OP_LOAD && op->code != OP_STORE && op->code != OP_ATOMIC) ||
        !index_mask(op->operands[ACCESS_POINTER]))
        return;
    VEC_PUSH(&g->context->arena, &g->accesses, op);
    mark_address(g, op->operands[ACCESS_POINTER], 1);
    mark_address(g, op->operands[ACCESS_MASK], 1);
}

static Versioner survey(Context *context, const Function *function)
{
    Versioner g = {context, function, .fed = gpu_first_dots(context, function),
                   .scales = NEW_ARRAY(&context->arena, int, function->value_count)};
    region_walk(function->body, collect, &g);
    return g;
}

static bool feeds_a_dot(const Versioner *g, const Op *access)
{
    return access->code == OP_LOAD && g->fed[access->results[0]->id];
}

static bool assumes(const Assumptions *assumptions, int parameter)
{
    for (int i = 0; i < assumptions->list.count; i++)
        if (assumptions->list.items[i].parameter == parameter)
            return true;
    return false;
}

static Assumptions with(Context *context, const Assumptions *assumptions, const Assumption *more, int count)
{
    Assumptions all = {0};
    for (int i = 0; i < assumptions->list.count + count; i++)
        VEC_PUSH(&context->arena, &all.list,
                 i < assumptions->list.count ? assumptions->list.items[i]
                                             : more[i - assumptions->list.count]);
    return all;
}

/* ---- Unit strides ---- */

/* The parameter that a stride is, if nothing is promised of it; else -1. */
static int stride_parameter(const Function *function, Polynomial stride)
{
    if (stride.count != 1 || stride.terms[0].coefficient != 1 || stride.terms[0].count != 1)
        return -1;
    const Value *factor = stride.terms[0].factors[0];
    while (defined_by(factor, OP_CAST) || defined_by(factor, OP_HINT))
        factor = factor->op->operands[0];
    if (factor->op || factor->region != function->body)
        return -1;
    return function->parameters.items[factor->index].multiple_of > 1 ? -1 : factor->index;
}

/* Strides are listed from the outermost axis inwards, so the last one declared is the likeliest to be 1. */
static Alternative unit_stride(const Versioner *g, AffineAnalysis *analysis, const Op *access,
                               const Assumptions *chosen)
{
    const Affine *address = affine_of(analysis, access->operands[ACCESS_POINTER]);
    Alternative found = {-1, -1};
    for (int axis = 0; axis < access->operands[ACCESS_POINTER]->type->shape.rank; axis++) {
        int64_t constant;
        int parameter = stride_parameter(g->function, address->stride[axis]);
        if ((polynomial_is_constant(address->stride[axis], &constant) && constant == 1) ||
            (parameter >= 0 && assumes(chosen, parameter)))
            return (Alternative){-1, -1};
        if (parameter > found.usual)
            found = (Alternative){parameter, found.usual};
        else if (parameter > found.other && parameter != found.usual)
            found.other = parameter;
    }
    return found;
}

static Assumptions unit_strides(const Versioner *g, Alternative *alternatives, int *alternative_count)
{
    AffineAnalysis *analysis = affine_analyse(g->context, g->function);
    const Contiguity *facts = contiguity_analyse(g->context, g->function);
    Assumptions units = {0};
    for (int i = 0; i < g->accesses.count; i++) {
        const Op *access = g->accesses.items[i];
        const Value *pointer = access->operands[ACCESS_POINTER];
        Bits order = contiguity_memory_order(facts, pointer);
        Alternative found = unit_stride(g, analysis, access, &units);
        if (found.usual < 0 || units.list.count == MOST_ASSUMPTIONS ||
            facts[pointer->id].step[order.bit[0]] == scalar_bytes(pointer->type->pointee))
            continue;
        VEC_PUSH(&g->context->arena, &units.list, ((Assumption){found.usual, 0}));
        if (!g->chained && found.other >= 0 && feeds_a_dot(g, access) &&
            *alternative_count < MOST_ALTERNATIVES)
            alternatives[(*alternative_count)++] = found;
    }
    return units;
}

/* ---- Multiples ---- */

typedef enum Aim { FOR_ALL, FOR_STORES, FOR_OPERANDS, BY_POINTERS_ALONE } Aim;

/* The sum of the accesses' vector widths, in bits of the index. Those of fewer distinct bytes do not count.
 */
static int widths(const Versioner *g, Aim aim, int least_bytes)
{
    const Contiguity *facts = contiguity_analyse(g->context, g->function);
    int sum = 0;
    for (int i = 0; i < g->accesses.count; i++) {
        const Op *access = g->accesses.items[i];
        const Value *pointer = access->operands[ACCESS_POINTER];
        const Contiguity *address = &facts[pointer->id];
        int64_t bytes = scalar_bytes(pointer->type->pointee);
        EACH_BIT(bit, index_mask(pointer))
            bytes <<= !(address->known >> bit & 1) || address->step[bit];
        if ((aim == FOR_STORES && access->code == OP_LOAD) ||
            (aim == FOR_OPERANDS && !feeds_a_dot(g, access)) || bytes < least_bytes)
            continue;
        sum += contiguity_vector(facts, access, index_mask(access->operands[ACCESS_POINTER])).count;
        /* A test of each vector costs little, except in the copies that feed a dot. */
        if (g->dots)
            sum += contiguity_vector(facts, access,
                                     contiguity_constant(&facts[access->operands[ACCESS_MASK]->id]))
                       .count;
    }
    return sum;
}

/* The weakest multiples that give the widest vectors. */
static Assumptions needed_multiples(Context *context, const Function *original, const Assumptions *units,
                                    Aim aim)
{
    Function *function = gpu_assume(context, original, units);
    Versioner g = survey(context, function);
    int count = function->parameters.count;
    int *promised = NEW_ARRAY(&context->arena, int, count);
    for (int i = 0, room = MOST_ASSUMPTIONS - units->list.count; i < count; i++) {
        Parameter *parameter = &function->parameters.items[i];
        Scalar scalar = parameter->type->scalar;
        promised[i] = parameter->multiple_of;
        int scale = g.scales[function->body->arguments.items[i]->id];
        if (scale &&
            (scalar == SCALAR_PTR ||
             (aim != BY_POINTERS_ALONE && scalar_is_integer(scalar) && scalar_bits(scalar) >= 32)) &&
            room-- > 0)
            parameter->multiple_of = max_int(promised[i], VECTOR_BYTES * scale);
    }

    Assumptions all = with(context, units, NULL, 0);
    for (int i = 0; i < count; i++) {
        int *multiple = &function->parameters.items[i].multiple_of, enough = *multiple;
        if (enough == promised[i])
            continue;
        /* Sizes are often odd, so nothing is assumed of one for the sake of a few words. */
        bool is_pointer = function->parameters.items[i].type->scalar == SCALAR_PTR;
        int least = is_pointer ? 0 : LINE_BYTES, best = widths(&g, aim, least);
        *multiple = promised[i];
        if (widths(&g, aim, least) == best)
            continue;
        for (*multiple = enough / 2;
             !is_pointer && *multiple > max_int(1, promised[i]) && widths(&g, aim, least) == best;
             *multiple /= 2)
            enough = *multiple;
        *multiple = enough;
        VEC_PUSH(&context->arena, &all.list, ((Assumption){i, enough}));
    }
    return all;
}

static int integer_multiples(const Function *function, const Assumptions *assumptions)
{
    int count = 0;
    for (int i = 0; i < assumptions->list.count; i++) {
        const Assumption *assumption = &assumptions->list.items[i];
        count += assumption->multiple_of &&
                 function->parameters.items[assumption->parameter].type->scalar != SCALAR_PTR;
    }
    return count;
}

/* Whether some loads and stores run along different axes, so that different sizes decide their alignment. */
static bool transposes(Context *context, const Function *function)
{
    Versioner g = survey(context, function);
    const Contiguity *facts = contiguity_analyse(context, function);
    uint32_t first_bits[2] = {0};
    for (int i = 0; i < g.accesses.count; i++) {
        const Op *access = g.accesses.items[i];
        first_bits[access->code == OP_LOAD] |=
            1u << contiguity_memory_order(facts, access->operands[ACCESS_POINTER]).bit[0];
    }
    return !(first_bits[0] & first_bits[1]);
}

/* Between the fast specialisation and the general one: for sizes that are odd, where a realignment cannot
 * make up for that. */
static Assumptions ragged_spec(Context *context, const Function *function, const Assumptions *units,
                               const Assumptions *fast)
{
    const Function *unit = gpu_assume(context, function, units);
    if (!integer_multiples(function, fast))
        return (Assumptions){0};
    if (gpu_can_realign_rows(context, unit))
        return *units;
    Assumptions stores = needed_multiples(context, function, units, FOR_STORES);
    int count = integer_multiples(function, &stores);
    if (count && count < integer_multiples(function, fast) && transposes(context, unit))
        return stores;
    return needed_multiples(context, function, units, BY_POINTERS_ALONE);
}

/* ---- The grid's width ---- */

typedef struct Tally {
    const Contiguity *facts;
    int count;
} Tally;

static void count_if_signed(Op *op, void *state)
{
    Tally *tally = state;
    bool divides =
        (op->code == OP_DIV || op->code == OP_REM) && scalar_is_integer(op->results[0]->type->scalar);
    tally->count +=
        divides && index_mask(op->results[0]) && (!tally->facts || tally->facts[op->operands[0]->id].low < 0);
}

/* Of blocks that may be negative. */
static int signed_divisions(Context *context, const Function *function, int most_programs)
{
    function = gpu_assume(context, function, &(Assumptions){.most_programs = most_programs});
    Tally tally = {contiguity_analyse(context, function), 0};
    region_walk(function->body, count_if_signed, &tally);
    return tally.count;
}

/* An index that is made from a program id is negative only once it has wrapped. Short of that, its neighbours
 * share their quotients. Returns the widest grid for which that shows, or 0 if it changes nothing. */
static int most_programs(Context *context, const Function *function)
{
    enum { LEAST_BITS = 14, MOST_BITS = 30 };
    Tally divisions = {0};
    region_walk(function->body, count_if_signed, &divisions);
    int fewest = divisions.count ? signed_divisions(context, function, 1 << LEAST_BITS) : 0;
    if (fewest == divisions.count || fewest == signed_divisions(context, function, 0))
        return 0;
    int bits = LEAST_BITS;
    for (int step = (MOST_BITS - LEAST_BITS) / 2; step; step /= 2)
        bits += signed_divisions(context, function, 1 << (bits + step)) == fewest ? step : 0;
    return 1 << bits;
}

/* ---- The specialisations ---- */

/* Bit 1 of `order` flips the first operand, and bit 0 the others. */
static Assumptions in_order(Context *context, const Assumptions *usual, const Alternative *alternatives,
                            int count, int order)
{
    Assumptions units = with(context, usual, NULL, 0);
    for (int which = 0; which < count; which++)
        for (int i = 0; i < units.list.count && order >> (which == 0 && count > 1) & 1; i++)
            if (usual->list.items[i].parameter == alternatives[which].usual)
                units.list.items[i].parameter = alternatives[which].other;
    return units;
}

Versions gpu_multiversion(Context *context, const Function *function, bool has_launcher)
{
    /* Each specialisation is a copy of the code, and the time of ptxas grows faster than an entry does. */
    enum { MOST_OPERATIONS = 5000 };
    Versions versions = {0};
    if (function->op_count > MOST_OPERATIONS) {
        explain_at(context, function->location, "no-multiversioning",
                   "too long for more than one specialisation; promises such as :16 still help");
        VEC_PUSH(&context->arena, &versions.specs, (Assumptions){0});
        return versions;
    }
    Versioner g = survey(context, function);
    Alternative alternatives[MOST_ALTERNATIVES];
    int count = 0;
    Assumptions usual = unit_strides(&g, alternatives, &count);
    /* A product with an odd number of columns, such as a vocabulary, can still have aligned operands. It gets
     * a specialisation in the order that asks the least. */
    Assumptions odd = {0};
    for (int order = 0, fewest = INT32_MAX; order < 1 << min_int(count, 2); order++) {
        Assumptions units = in_order(context, &usual, alternatives, count, order);
        Assumptions fast = needed_multiples(context, function, &units, FOR_ALL);
        fast.most_programs = g.dots ? 0 : most_programs(context, function);
        if (assumes_anything(&fast))
            VEC_PUSH(&context->arena, &versions.specs, fast);
        if (!g.dots || g.chained || !has_launcher || !integer_multiples(function, &fast))
            continue;
        Assumptions operands = needed_multiples(context, function, &units, FOR_OPERANDS);
        int needs = integer_multiples(function, &operands);
        if (needs < min_int(fewest, integer_multiples(function, &fast))) {
            odd = operands;
            fewest = needs;
        }
    }
    if (odd.list.count)
        VEC_PUSH(&context->arena, &versions.specs, odd);
    if (!g.dots && versions.specs.count) {
        Assumptions ragged = ragged_spec(context, function, &usual, &versions.specs.items[0]);
        if (ragged.list.count)
            VEC_PUSH(&context->arena, &versions.specs, ragged);
    }
    VEC_PUSH(&context->arena, &versions.specs, (Assumptions){0});
    return versions;
}
