/* mma.sync and the instructions that move its fragments. */
#include "sim/matrix.h"

#include "sim/formats.h"
#include "sim/memory.h"
#include "sim/order.h"

enum { QUAD = 4, SIDE = 8, ROW_BYTES = 16 };

int matrix_element_bits(const Warp *warp, PtxType type)
{
    if (type != PTX_F16 && type != PTX_BF16 && type != PTX_TF32 && type != PTX_E4M3 && type != PTX_E5M2 &&
        type != PTX_S8 && type != PTX_U8 && (type != PTX_E2M1 || warp->instruction->opcode != DO_SCALED_MMA))
        warp_refuse(warp);
    return ptx_types[type].bits;
}

void matrix_decode_word(PtxType type, uint32_t word, float *to, size_t stride)
{
    if (type == PTX_F16) {
        to[0] = half_from_bits(word);
        to[stride] = half_from_bits(word >> 16);
        return;
    }
    const PtxTypeInfo *info = &ptx_types[type];
    for (int shift = 0; shift < 32; shift += info->bits, to += stride)
        *to = info->kind == CLASS_FLOAT ? (float)format_decode(type, word >> shift)
                                        : (float)(int64_t)integer_extend(type, word >> shift);
}

void matrix_scale(PtxType type, uint32_t word, int count, int depth, float *to, size_t stride)
{
    for (int run = 0; run < count; run++, word >>= 8) {
        float scale = (float)format_decode(type, word);
        for (int k = 0; k < depth / count; k++, to += stride)
            *to *= scale;
    }
}

static void require_whole_warp(const Warp *warp)
{
    if (warp->active != ALL_LANES)
        warp_fault(warp, SIM_FAULT_ILLEGAL, "all 32 lanes of warp %d must execute this", warp->index);
}

/* One warp's. Turing's integer instruction has only the first eight. */
static int rows_of(const PtxInstruction *instruction)
{
    return instruction->m == SIDE ? SIDE : TILE_ROWS;
}

void matrix_gather_a(const Warp *warp, PtxType type, TileA *a)
{
    int packed = 32 / ptx_types[type].bits, halves = rows_of(warp->instruction) / SIDE,
        count = halves * warp->instruction->k / (QUAD * packed);
    const int *registers = warp_list(warp, 1, count);
    for (int r = 0; r < count; r++)
        EACH_LANE(lane)
            matrix_decode_word(
                type, (uint32_t)warp->registers[registers[r]][lane],
                &a->at[lane / QUAD + SIDE * (r % halves)][(QUAD * (r / halves) + lane % QUAD) * packed], 1);
}

typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

/* This is most of a matmul's time, and its indices are all bounded by the
 * tiles' sizes, so the sanitizers are kept out. */
__attribute__((no_sanitize("address", "undefined"))) void
matrix_multiply(const TileA *a, const TileB *b, int depth, int column, float product[TILE_ROWS][SIDE])
{
    for (int row = 0; row < TILE_ROWS; row += 4) {
        Four sums[4][2] = {0};
        for (int k = 0; k < depth; k++) {
            const Four *columns = (const Four *)&b->at[k][column];
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                sums[i][0] += a->at[row + i][k] * columns[0];
                sums[i][1] += a->at[row + i][k] * columns[1];
            }
        }
        memcpy(product[row], sums, sizeof sums);
    }
}

/* `terms` are the products that a lane adds to one register: two if it holds a pair of halves. */
static uint64_t accumulate(const PtxInstruction *instruction, uint64_t old, const float *terms)
{
    if (instruction->types[0] == PTX_F16)
        return format_encode(PTX_F16, (double)half_from_bits((uint32_t)old) + terms[0], ROUND_NEAREST,
                             false) |
               format_encode(PTX_F16, (double)half_from_bits((uint32_t)old >> 16) + terms[1], ROUND_NEAREST,
                             false)
                   << 16;
    int64_t sum = (int64_t)(int32_t)old + (int32_t)terms[0];
    if (instruction->modifiers & WITH_SATFINITE)
        sum = sum < INT32_MIN ? INT32_MIN : sum > INT32_MAX ? INT32_MAX : sum;
    return (uint64_t)sum;
}

void matrix_multiply_add(Warp *warp, const TileA *a, const TileB *b, int addend, uint32_t added)
{
    const PtxInstruction *instruction = warp->instruction;
    PtxType type = instruction->types[0];
    bool takes_floats = ptx_types[instruction->types[1]].kind == CLASS_FLOAT;
    if (takes_floats != (ptx_types[instruction->types[2]].kind == CLASS_FLOAT) ||
        (takes_floats ? type != PTX_F32 && type != PTX_F16 : type != PTX_S32))
        warp_refuse(warp);
    require_whole_warp(warp);
    int packed = type == PTX_F16 ? 2 : 1, held = rows_of(instruction) / QUAD,
        count = instruction->n / SIDE * held / packed;
    const int *targets = warp_list(warp, 0, count), *sources = warp_list(warp, addend, count);
    for (int column = 0; column < instruction->n; column += SIDE) {
        float product[TILE_ROWS][SIDE];
        matrix_multiply(a, b, instruction->k, column, product);
        Lanes addends[4]; /* a result may take the register of another's addend */
        for (int i = 0; i < held; i += packed)
            memcpy(addends[i], warp->registers[*sources++], sizeof(Lanes));
        for (int i = 0; i < held; i += packed) {
            uint64_t *to = warp->registers[*targets++];
            const uint64_t *from = addends[i];
            /* Lane l's column 2 place of row quad is float 2 l of the half-tile. */
            const float *terms = (const float *)product + i / 2 * SIDE * SIDE + i % 2;
            if (type == PTX_F32 && added == ALL_LANES) {
                EACH_LANE(lane)
                    to[lane] = single_to_bits(single_from_bits(from[lane]) + terms[2 * lane]);
            } else if (type == PTX_F32) {
                EACH_LANE(lane)
                    to[lane] = single_to_bits((added >> lane & 1 ? single_from_bits(from[lane]) : 0) +
                                              terms[2 * lane]);
            } else {
                EACH_LANE(lane)
                    to[lane] = accumulate(instruction, added >> lane & 1 ? from[lane] : 0, &terms[2 * lane]);
            }
        }
    }
}

/* Each operand's scales come with the first byte to use, and the place in each quad that supplies them: of a
 * pair of lanes for A, which have its rows `quad` and `quad + 8`, and of one lane for B. */
static void apply_scales(const Warp *warp, TileA *a, TileB *b)
{
    const PtxInstruction *instruction = warp->instruction;
    PtxType type = instruction->types[4];
    int count = instruction->vector, depth = instruction->k;
    bool is_fp4 = instruction->mode == MODE_MXF4 || instruction->mode == MODE_MXF4NVF4;
    if ((!is_fp4 && instruction->mode != MODE_MXF8F6F4) || depth != 32 << is_fp4 ||
        (type != PTX_UE8M0 && type != PTX_UE4M3) || depth / count != (type == PTX_UE8M0 ? 32 : 16))
        warp_refuse(warp);
    for (int side = 0; side < 2; side++) {
        const int *selectors = warp_list(warp, 5 + 2 * side, 2);
        uint32_t byte = (uint16_t)warp->registers[selectors[0]][0],
                 place = (uint16_t)warp->registers[selectors[1]][0];
        if (byte >= 4 || byte % count || place >= 2u << side)
            warp_refuse(warp);
        for (int i = 0; i < (side ? SIDE : TILE_ROWS); i++) {
            uint32_t lane = i % SIDE * QUAD + (side ? place : 2 * place + i / SIDE);
            matrix_scale(type, (uint32_t)operand_lanes(warp, 4 + 2 * side)[lane] >> 8 * byte, count, depth,
                         side ? &b->at[0][i] : a->at[i], side ? TILE_MAX_COLUMNS : 1);
        }
    }
}

Outcome execute_mma(Warp *warp, const PtxInstruction *instruction)
{
    PtxType a_type = instruction->types[1], b_type = instruction->types[2];
    int bits = matrix_element_bits(warp, a_type), packed = 32 / bits,
        count = instruction->k / (QUAD * packed);
    bool is_half = instruction->m == SIDE && instruction->k == 16 && instruction->types[0] == PTX_S32;
    if ((instruction->m != TILE_ROWS && !is_half) || instruction->n != SIDE ||
        (instruction->k * bits != 128 && instruction->k * bits != 256) ||
        matrix_element_bits(warp, b_type) != bits || instruction->types[3] != instruction->types[0])
        warp_refuse(warp);
    TileA a;
    if (is_half || instruction->opcode == DO_SCALED_MMA)
        memset(&a, 0, sizeof a);
    TileB *b = warp->launch->tile;
    matrix_gather_a(warp, a_type, &a);
    const int *registers = warp_list(warp, 2, count);
    for (int r = 0; r < count; r++)
        EACH_LANE(lane)
            matrix_decode_word(b_type, (uint32_t)warp->registers[registers[r]][lane],
                               &b->at[(QUAD * r + lane % QUAD) * packed][lane / QUAD], TILE_MAX_COLUMNS);
    if (instruction->opcode == DO_SCALED_MMA)
        apply_scales(warp, &a, b);
    matrix_multiply_add(warp, &a, b, 3, ALL_LANES);
    if (warp->stats)
        warp->stats->mma++;
    return OUTCOME_DONE;
}

/* An 8 by 8 matrix of halves. Lane l holds elements 2 l and 2 l + 1, of it or of its transpose. */
static int half_index(int lane, int half, bool transposed)
{
    return transposed ? (2 * (lane % QUAD) + half) * SIDE + lane / QUAD : 2 * lane + half;
}

static void to_fragment(uint64_t *lanes, const uint16_t *halves, bool transposed)
{
    EACH_LANE(lane)
        lanes[lane] =
            halves[half_index(lane, 0, transposed)] | (uint32_t)halves[half_index(lane, 1, transposed)] << 16;
}

static void from_fragment(const uint64_t *lanes, uint16_t *halves, bool transposed)
{
    EACH_LANE(lane) {
        halves[half_index(lane, 0, transposed)] = (uint16_t)lanes[lane];
        halves[half_index(lane, 1, transposed)] = (uint16_t)(lanes[lane] >> 16);
    }
}

static void require_halves(const Warp *warp)
{
    const PtxInstruction *instruction = warp->instruction;
    if (instruction->m != SIDE || instruction->n != SIDE || instruction->types[0] != PTX_B16 ||
        instruction->vector > 4)
        warp_refuse(warp);
    require_whole_warp(warp);
}

/* Lanes 8 i to 8 i + 7 give the addresses of the rows of matrix i. */
Outcome execute_move_matrix(Warp *warp, const PtxInstruction *instruction)
{
    require_halves(warp);
    bool loads = instruction->opcode == DO_LDMATRIX, transposed = instruction->modifiers & WITH_TRANSPOSE;
    const int *registers = warp_list(warp, !loads, instruction->vector);
    Accessor accessor = {warp, warp->clock,
                         access_by_lane(warp, LANE_WARP, loads ? ACCESS_LOAD : ACCESS_STORE)};
    uint32_t rows = SIDE * instruction->vector;
    uint16_t halves[WARP_LANES * SIDE];
    uint64_t offsets[WARP_LANES];
    for (int i = 0; i < instruction->vector && !loads; i++)
        from_fragment(warp->registers[registers[i]], &halves[i * SIDE * SIDE], transposed);
    for (uint32_t row = 0; row < rows; row++) {
        Request request = {loads ? "ldmatrix reads" : "stmatrix writes", instruction->spaces[0], row,
                           ROW_BYTES, ROW_BYTES};
        Place place = memory_locate_in(warp, &request, operand_address(warp, loads, row), SPACE_SHARED);
        offsets[row] = place.offset;
        if (loads)
            shared_read(&accessor, place.block, place.offset, ROW_BYTES, &halves[row * SIDE]);
        else
            shared_write(&accessor, place.block, place.offset, ROW_BYTES, &halves[row * SIDE]);
    }
    for (int i = 0; i < instruction->vector && loads; i++)
        to_fragment(warp->registers[registers[i]], &halves[i * SIDE * SIDE], transposed);
    if (warp->stats)
        stats_count_shared(warp->stats, offsets, (uint32_t)low_bits((int)rows), ROW_BYTES);
    return OUTCOME_DONE;
}

Outcome execute_transpose_matrix(Warp *warp, const PtxInstruction *instruction)
{
    (void)instruction;
    require_halves(warp);
    uint16_t halves[SIDE * SIDE];
    from_fragment(operand_lanes(warp, 1), halves, false);
    to_fragment(operand_lanes(warp, 0), halves, true);
    return OUTCOME_DONE;
}
