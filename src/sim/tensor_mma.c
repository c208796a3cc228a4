/* tcgen05.mma, for one CTA and dense operands. One thread issues it, and a commit tells when it is over. */
#include "sim/formats.h"
#include "sim/matrix.h"
#include "sim/tensor_memory.h"

enum { DEPTH_WORDS = 8, QUARTER_LANES = TENSOR_LANES / GROUP_WARPS };

/* What the instruction's kind and its descriptor say. */
typedef struct Product {
    int m, n, k;
    PtxType types[2], scale_type; /* the last is PTX_NONE if there are no scales */
    bool is_transposed[2], is_negated;
    int first_scale[2]; /* a byte of a word */
} Product;

static PtxType operand_type(Mode kind, uint32_t code)
{
    static const PtxType types[][8] = {{PTX_F16, PTX_BF16},
                                       {[2] = PTX_TF32},
                                       {PTX_U8, PTX_S8},
                                       {PTX_E4M3, PTX_E5M2, [5] = PTX_E2M1},
                                       {PTX_E4M3, PTX_E5M2, [5] = PTX_E2M1},
                                       {[1] = PTX_E2M1},
                                       {[1] = PTX_E2M1}};
    return kind >= MODE_F16 && kind <= MODE_MXF4NVF4 ? types[kind - MODE_F16][code] : PTX_NONE;
}

static Product read_product(const Warp *warp)
{
    const PtxInstruction *instruction = warp->instruction;
    Mode kind = instruction->mode;
    uint32_t bits = (uint32_t)warp_uniform(warp, 3, PTX_U32);
    bool is_scaled = kind >= MODE_MXF8F6F4;
    Product p = {.m = (int)(bits >> 24 & 31) * 16,
                 .n = (int)(bits >> 17 & 63) * 8,
                 .k = kind == MODE_TF32   ? 8
                      : kind == MODE_F16  ? 16
                      : kind >= MODE_MXF4 ? 64
                                          : 32,
                 .types = {operand_type(kind, bits >> 7 & 7), operand_type(kind, bits >> 10 & 7)},
                 .scale_type = !is_scaled       ? PTX_NONE
                               : bits >> 23 & 1 ? PTX_UE8M0
                                                : PTX_UE4M3,
                 .is_transposed = {bits >> 15 & 1, bits >> 16 & 1},
                 .is_negated = (bits >> 13 ^ bits >> 14) & 1,
                 .first_scale = {(int)(bits >> 29 & 3), (int)(bits >> 4 & 3)}};
    bool is_plain = is_scaled ? !(bits & 0x8700004F) && p.m == 128
                              : (bits & 0xE080007F) == (kind == MODE_I8 ? 2u : 1u) << 4;
    bool has_shape = (p.m == 64 || p.m == 128) && p.n && p.n <= TILE_MAX_COLUMNS && p.n % (p.m / 8) == 0;
    for (int side = 0; side < 2; side++) {
        int width = ptx_types[p.types[side]].bits;
        is_plain &= p.types[side] != PTX_NONE && (!p.is_transposed[side] || width == 8 || width == 16);
        has_shape &=
            !is_scaled || (p.first_scale[side] % instruction->vector == 0 && instruction->vector <= 4);
    }
    if (!is_plain || !has_shape || instruction->operand_count != 5 + 2 * is_scaled)
        warp_fault(warp, SIM_FAULT_PTX,
                   "the simulator does not model a tcgen05.mma with the descriptor 0x%08x", bits);
    return p;
}

static uint32_t tensor_address(const Warp *warp, int index)
{
    return (uint32_t)(warp_uniform(warp, index, PTX_U32) + warp->instruction->operands[index].value);
}

/* The 16 rows from `row` on. Of 64 rows, each quarter of the lanes has 16. */
static uint32_t strip_of(const Product *p, uint32_t address, int row)
{
    return address + ((uint32_t)(row * TENSOR_LANES / p->m) << TENSOR_LANE_SHIFT);
}

static SharedOperand shared_operand(const Warp *warp, const Product *p, int side)
{
    uint64_t bits = warp_uniform(warp, 1 + side, PTX_B64);
    if ((bits >> 46 & UINT16_MAX) != 1)
        warp_fault(warp, SIM_FAULT_PTX, "the simulator does not model the matrix descriptor 0x%016llx",
                   (unsigned long long)bits);
    return matrix_shared_operand(bits, p->types[side], p->k, p->is_transposed[side]);
}

/* The scales of row or column i are in lane i % 32 of column i / 32, in each quarter of the lanes alike. */
static void read_scales(const Accessor *accessor, const Product *p, int side, uint32_t *words)
{
    uint32_t address = tensor_address(accessor->warp, 4 + side);
    int count = side ? p->n : p->m, columns = (count + QUARTER_LANES - 1) / QUARTER_LANES;
    for (int lane = 0; lane < TENSOR_LANES; lane += TENSOR_STRIP) {
        const uint32_t *strip =
            tensor_touch(accessor, address + ((uint32_t)lane << TENSOR_LANE_SHIFT), columns, TENSOR_READ);
        for (int j = 0; j < columns * TENSOR_STRIP; j++) {
            int i = j / TENSOR_STRIP * QUARTER_LANES + lane % QUARTER_LANES + j % TENSOR_STRIP;
            uint32_t word =
                strip[j % TENSOR_STRIP * TENSOR_COLUMNS + j / TENSOR_STRIP] >> 8 * p->first_scale[side];
            if (lane >= QUARTER_LANES && i < count && word != words[i])
                warp_fault(accessor->warp, SIM_FAULT_ILLEGAL,
                           "the quarters of tensor memory hold different scales");
            words[i] = word;
        }
    }
}

static void read_rows(const Accessor *accessor, const Product *p, int row, TileA *a)
{
    const Warp *warp = accessor->warp;
    if (warp->instruction->operands[1].form != FORM_ADDRESS) {
        SharedOperand operand = shared_operand(warp, p, 0);
        matrix_read_shared(accessor, &operand, row, TILE_ROWS, (float *)a->at, TILE_MAX_DEPTH, 1);
        return;
    }
    if (p->is_transposed[0] || ptx_types[p->types[0]].bits * p->k != 32 * DEPTH_WORDS)
        warp_refuse(warp);
    const uint32_t *words =
        tensor_touch(accessor, strip_of(p, tensor_address(warp, 1), row), DEPTH_WORDS, TENSOR_READ);
    for (int i = 0; i < TILE_ROWS * DEPTH_WORDS; i++)
        matrix_decode_word(p->types[0], words[i / DEPTH_WORDS * TENSOR_COLUMNS + i % DEPTH_WORDS],
                           &a->at[i / DEPTH_WORDS][i % DEPTH_WORDS * p->k / DEPTH_WORDS], 1);
}

static void add_rows(const Accessor *accessor, const Product *p, int row, const TileA *a, bool adds)
{
    const Warp *warp = accessor->warp;
    uint32_t address = strip_of(p, tensor_address(warp, 0), row);
    uint32_t *words = tensor_touch(accessor, address, p->n, adds ? TENSOR_UPDATE : TENSOR_WRITE);
    for (int column = 0; column < p->n; column += TILE_STEP) {
        float product[TILE_ROWS][TILE_STEP];
        matrix_multiply(a, warp->launch->tile, p->k, column, product);
        for (int i = 0; i < TILE_ROWS * TILE_STEP; i++) {
            uint32_t *word = &words[i / TILE_STEP * TENSOR_COLUMNS + column + i % TILE_STEP],
                     old = adds ? *word : 0;
            float term = product[i / TILE_STEP][i % TILE_STEP] * (p->is_negated ? -1.0f : 1.0f);
            *word = warp->instruction->mode == MODE_I8 ? old + (uint32_t)(int32_t)term
                                                       : single_to_bits(single_from_bits(old) + term);
        }
    }
}

Outcome execute_tensor_mma(Warp *warp, const PtxInstruction *instruction)
{
    if (warp->active & (warp->active - 1))
        warp_fault(warp, SIM_FAULT_ILLEGAL, "several lanes of warp %d issue one tcgen05.mma", warp->index);
    Product p = read_product(warp);
    Accessor accessor = tensor_accessor(warp, ACCESS_TENSOR_MMA);
    SharedOperand shared_b = shared_operand(warp, &p, 1);
    TileB *b = warp->launch->tile;
    matrix_read_shared(&accessor, &shared_b, 0, p.n, (float *)b->at, 1, TILE_MAX_COLUMNS);
    uint32_t scales[2][TILE_MAX_COLUMNS] = {0};
    for (int side = 0; side < 2 && p.scale_type; side++)
        read_scales(&accessor, &p, side, scales[side]);
    for (int i = 0; i < p.n && p.scale_type; i++)
        matrix_scale(p.scale_type, scales[1][i], instruction->vector, p.k, &b->at[0][i], TILE_MAX_COLUMNS);
    for (int row = 0; row < p.m; row += TILE_ROWS) {
        TileA a = {0};
        read_rows(&accessor, &p, row, &a);
        for (int i = 0; i < TILE_ROWS && p.scale_type; i++)
            matrix_scale(p.scale_type, scales[0][row + i], instruction->vector, p.k, a.at[i], 1);
        add_rows(&accessor, &p, row, &a, warp_predicate(warp, instruction->operand_count - 1) & warp->active);
    }
    if (warp->stats)
        warp->stats->tcgen05++;
    return OUTCOME_DONE;
}
