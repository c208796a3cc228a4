/* What mma and wgmma share: one warp's 16 rows of a product, and how its lanes hold them.
 *
 * Lane l is in quad l / 4, at place l % 4. A register holds e = 32 / bits consecutive elements along k.
 *
 *     A, register r:  row quad + 8 (r % 2),      k from (4 (r / 2) + place) e
 *     B, register r:  column quad,               k from (4 r + place) e
 *     D, element i:   row quad + 8 (i / 2 % 2),  column 8 (i / 4) + 2 place + i % 2 */
#pragma once

#include "sim/order.h"

enum { TILE_ROWS = 16, TILE_MAX_DEPTH = 64, TILE_MAX_COLUMNS = 256, TILE_STEP = 8 };

/* Every operand type is exact as a float, and so is a sum of 32 products of bytes. */
typedef struct TileA {
    float at[TILE_ROWS][TILE_MAX_DEPTH];
} TileA;

typedef struct TileB {
    float at[TILE_MAX_DEPTH][TILE_MAX_COLUMNS];
} TileB;

/* The bits of an element of A or B. Refuses a type that no tensor core multiplies. */
int matrix_element_bits(const Warp *warp, PtxType type);

/* Writes the elements of a 32-bit word `stride` floats apart. */
void matrix_decode_word(PtxType type, uint32_t word, float *to, size_t stride);

/* Multiplies each of `count` runs of a row or column by the scale in one byte of the word. */
void matrix_scale(PtxType type, uint32_t word, int count, int depth, float *to, size_t stride);

/* Eight columns of the product. */
void matrix_multiply(const TileA *a, const TileB *b, int depth, int column,
                     float product[TILE_ROWS][TILE_STEP]);

/* An operand in shared memory. Its lines run along k if it is K-major, and else along m or n. */
typedef struct SharedOperand {
    uint32_t start, leading, stride, swizzle_bytes;
    bool is_transposed;
    PtxType type;
    int depth;
} SharedOperand;

/* wgmma.c */
SharedOperand matrix_shared_operand(uint64_t descriptor, PtxType type, int depth, bool is_transposed);
/* Reads rows or columns `first` to `first + count`. Element (i, k) goes to `to[i * i_stride + k * k_stride]`.
 */
void matrix_read_shared(const Accessor *accessor, const SharedOperand *operand, int first, int count,
                        float *to, size_t i_stride, size_t k_stride);

/* From the registers of operand 1. */
void matrix_gather_a(const Warp *warp, PtxType type, TileA *a);

/* Sets operand 0 to a b, plus the lanes in `added` of the registers of operand `addend`. */
void matrix_multiply_add(Warp *warp, const TileA *a, const TileB *b, int addend, uint32_t added);
