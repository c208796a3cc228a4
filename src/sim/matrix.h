/* What mma and wgmma share: one warp's 16 rows of a product, and how its lanes hold them.
 *
 * Lane l is in quad l / 4, at place l % 4. A register holds e = 32 / bits consecutive elements along k.
 *
 *     A, register r:  row quad + 8 (r % 2),      k from (4 (r / 2) + place) e
 *     B, register r:  column quad,               k from (4 r + place) e
 *     D, element i:   row quad + 8 (i / 2 % 2),  column 8 (i / 4) + 2 place + i % 2 */
#pragma once

#include "sim/machine.h"

enum { TILE_ROWS = 16, TILE_MAX_DEPTH = 32, TILE_MAX_COLUMNS = 256 };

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

/* From the registers of operand 1. */
void matrix_gather_a(const Warp *warp, PtxType type, TileA *a);

/* Sets operand 0 to a b, plus the lanes in `added` of the registers of operand `addend`. */
void matrix_multiply_add(Warp *warp, const TileA *a, const TileB *b, int addend, uint32_t added);
