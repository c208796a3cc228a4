#include "gpu/schedule/survey.h"

#include "gpu/dots/dot.h"
#include "gpu/layout/contiguity.h"
#include "gpu/layout/pressure.h"
#include "gpu/layout/queries.h"
#include "gpu/layout/summation.h"
#include "ir/expand.h"

/* An SM does so many in a cycle: products of bytes, and operations on elements. */
enum { MMA_RATE = 4096, ALU_RATE = 128 };

typedef struct Surveyor {
    Survey *s;
    const Contiguity *facts;
    int64_t widest; /* the elements of the largest access that has vectors */
    int vector_bit; /* and the first bit of those */
} Surveyor;

static void measure_access(Surveyor *v, const Op *op, Work *work)
{
    const Value *pointer = op->operands[ACCESS_POINTER];
    const Contiguity *facts = &v->facts[pointer->id];
    uint32_t varying = index_mask(pointer) & ~contiguity_constant(facts);
    int64_t count = INT64_C(1) << count_ones(varying);
    int bytes = scalar_bytes(pointer->type->pointee);
    Bits vector = contiguity_vector(v->facts, op, varying);
    if (gpu_depends_on(pointer, OP_PROGRAM_ID))
        v->s->own_bytes += shape_count(&pointer->type->shape) * bytes;
    work->loaded_bytes += op->code == OP_LOAD ? (int)count * bytes : 0;
    work->writes |= op->code != OP_LOAD;
    bool has_runs = false;
    for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        has_runs |= facts->known >> bit & 1 && facts->step[bit] == bytes;
    work->scattered = max64(work->scattered, has_runs ? 0 : count);
    if (!vector.count || count < v->widest)
        return;
    int bit = (int)bits_mask(&vector, 1);
    v->s->transposes = count == v->widest && (v->s->transposes || bit != v->vector_bit);
    v->widest = count;
    v->vector_bit = bit;
}

static void measure_dot(Survey *s, const Op *op, Work *work)
{
    const Type *type = op->results[0]->type, *a = op->operands[DOT_A]->type;
    work->mma_cycles += (int)(shape_count(&type->shape) * a->shape.dims[a->shape.rank - 1] *
                              scalar_bytes(a->scalar) / MMA_RATE);
    s->dots += !defined_by(op->operands[DOT_ACCUMULATOR], OP_DOT);
    if (!s->accumulator || pressure_of(type, 1) > pressure_of(s->accumulator, 1))
        s->accumulator = type;
    if (dot_kind(s->spec->target, op) < DOT_WGMMA)
        return;
    s->wgmma_rows = max_int(s->wgmma_rows, type->shape.dims[0]);
    s->wgmma_columns = max_int(s->wgmma_columns, type->shape.dims[1]);
}

static bool is_work_on_data(const Op *op)
{
    const Value *result = op->results[0];
    return op_kind(op->code) != KIND_VIEW && op->code != OP_SPLAT && result->type->scalar != SCALAR_PTR &&
           (scalar_is_float(result->type->scalar) || gpu_depends_on(result, OP_LOAD));
}

static void measure_region(Surveyor *v, const Region *region, Work *work);

static void measure_loop(Surveyor *v, const Op *loop)
{
    Survey *s = v->s;
    Work own = {0}, *most = &s->inner;
    for (int i = 0; i < 2 && loop->regions[i]; i++)
        measure_region(v, loop->regions[i], &own);
    *most = (Work){max64(most->largest, own.largest),
                   max64(most->scattered, own.scattered),
                   max_int(most->loaded_bytes, own.loaded_bytes),
                   max_int(most->mma_cycles, own.mma_cycles),
                   max_int(most->alu_cycles, own.alu_cycles),
                   most->combines || own.combines,
                   most->writes || own.writes,
                   most->has_special_functions || own.has_special_functions};
    s->has_loop = true;
    if (region_find(loop->regions[0], OP_DOT))
        s->iterations =
            max64(s->iterations, loop->code == OP_FOR ? v->facts[loop->operands[0]->id].high : LONG_LOOP);
    if (loop->code != OP_FOR)
        return;
    s->stages = (int)max64(s->stages, min64(loop->attr.integer, MOST_STAGES));
    s->has_staged_loop |= loop->attr.integer > 0;
    for (int i = 0; i < loop->result_count; i++)
        s->has_recurrence |= loop->results[i]->type->shape.rank && region_find(loop->regions[0], OP_STORE);
}

static void measure_region(Surveyor *v, const Region *region, Work *work)
{
    Survey *s = v->s;
    EACH_OP(op, region) {
        if (op_kind(op->code) >= KIND_BLOCK && op_kind(op->code) <= KIND_EFFECT && op->operand_count)
            work->largest = max64(work->largest, shape_count(&op->operands[0]->type->shape));
        s->has_call |=
            op->code == OP_PRINT || op->code == OP_ASSERT || (op->code == OP_ASM && op_has_effects(op));
        work->has_special_functions |= op_is_special_function(op);
        if (op_is_loop(op)) {
            measure_loop(v, op);
        } else if (op_kind(op->code) == KIND_CONTROL) {
            for (int i = 0; i < 2 && op->regions[i]; i++)
                measure_region(v, op->regions[i], work);
        } else if (op_is_access(op)) {
            measure_access(v, op, work);
        } else if (op->code == OP_DOT) {
            measure_dot(s, op, work);
        } else if (op->code == OP_REDUCE || op->code == OP_SCAN) {
            work->combines = true;
            s->has_ordered_sums |= gpu_is_ordered_sum(op);
        } else if (op->result_count && is_work_on_data(op)) {
            s->scales_twice |= op->code == OP_MUL && scalar_is_float(op->results[0]->type->scalar) &&
                               (defined_by(op->operands[0], OP_MUL) || defined_by(op->operands[1], OP_MUL)) &&
                               work != &s->outer && gpu_depends_on(op->results[0], OP_DOT);
            work->alu_cycles += (int)(shape_count(&op->results[0]->type->shape) / ALU_RATE);
        }
    }
}

Survey survey_kernel(Specialisation *spec, const Function *function, const Advice *advice)
{
    Survey s = {spec, function, advice, .is_placed = gpu_find_placed_assembly(function)};
    s.registers = NEW_ARRAY(&spec->context->arena, int, MOST_WARPS + 1);
    s.stages = advice->num_stages > 0 ? min_int(advice->num_stages, MOST_STAGES) : DEFAULT_STAGES;
    measure_region(&(Surveyor){&s, contiguity_analyse(spec->context, function), 0, 0}, function->body,
                   &s.outer);
    s.largest = max64(s.outer.largest, s.inner.largest);
    return s;
}

int survey_registers(const Survey *s, int warps)
{
    if (!s->registers[warps])
        s->registers[warps] =
            pressure_analyse(s->spec->context, s->function, warps).peak + RESERVED_REGISTERS;
    return s->registers[warps];
}

bool leave_thin_grids(const Survey *s, Schedule *schedule, int ctas)
{
    if (s->advice->grid == GRID_EITHER && !schedule->thin_ctas)
        schedule->thin_ctas = ctas;
    return s->advice->grid != GRID_THIN;
}
