/* Blocks in shared memory: where each element lies, and which instruction moves them in a given layout. */
#pragma once

#include "gpu/layout/contiguity.h"

enum { BUFFER_ALIGN = 1024, SWIZZLE_BYTES = 128 };

Buffer *buffer_new(Context *context, const Type *type, int inner_axis, uint32_t constant, int stages);
/* A buffer of one stage, whose rows lie as they do in memory. */
Buffer *buffer_for_load(Context *context, const Contiguity *facts, const Op *load);
/* The offsets as seen through a view, whose bits map to the buffer's by `map`. */
Offsets offsets_through(const Offsets *offsets, const BitMap *map);
uint32_t offsets_apply(const Offsets *offsets, uint32_t index);
/* Unswizzled, with the listed bits in order. */
Offsets offsets_plain(const Bits *order, int element_bytes);
/* A buffer for `bits` that one layout writes and another reads, with few instructions and bank conflicts. */
Offsets offsets_between(const Layout *from, const Layout *to, uint32_t bits, int element_bytes,
                        bool has_stmatrix);

typedef enum TransferKind { TRANSFER_VECTOR, TRANSFER_MATRIX, TRANSFER_TRANSPOSED } TransferKind;

/* What one instruction moves: the elements that `bits` spell, in the order of its registers. */
typedef struct Transfer {
    TransferKind kind;
    Bits bits;
    Layout address; /* the element whose address each thread gives */
} Transfer;

/* The widest way to move the register bits in `order`, whose first ones should share an instruction. */
Transfer transfer_choose(const Offsets *offsets, const Layout *layout, const Bits *order, bool matrices);
