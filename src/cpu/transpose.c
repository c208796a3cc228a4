/* A transposition from tile to tile, in registers. Shuffles are cheap only within 16 bytes of a vector, so
 * each vector is loaded as several such pieces from different rows, and a few squares are turned side by
 * side. */
#include "base/bits.h"
#include "cpu/emit.h"

enum { PIECE_BYTES = 16, LONGEST_SIDE = 8, MOST_PIECES = 4 };

typedef struct Squares {
    int side, count;
} Squares;

static int lowest_bit(int x)
{
    return x & -x;
}

/* The lower or the upper halves of each piece of x and y, interleaved. */
static LLVMValueRef interleave(Emitter *e, Squares s, LLVMValueRef x, LLVMValueRef y, bool upper)
{
    int lanes = s.side * s.count;
    LLVMValueRef order[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        int from = lane / s.side * s.side + (upper * s.side + lane % s.side) / 2;
        order[lane] = LLVMConstInt(e->i32, from + lane % 2 * lanes, false);
    }
    return LLVMBuildShuffleVector(e->builder, x, y, LLVMConstVector(order, lanes), "");
}

static LLVMValueRef read_pieces(Emitter *e, Squares s, LLVMTypeRef element, LLVMValueRef first, int64_t pitch)
{
    LLVMValueRef pieces[MOST_PIECES] = {0};
    for (int i = 0; i < s.count; i++)
        pieces[i] = code_load(e, code_vector(element, s.side),
                              code_offset(e, element, first, code_i64(e, pitch * s.side * i)));
    for (int count = s.count; count > 1; count /= 2)
        for (int i = 0; i < count; i += 2)
            pieces[i / 2] = code_shuffle(e, pieces[i], pieces[i + 1], 2 * code_lanes(pieces[i]), 0, 1);
    return pieces[0];
}

static void turn_squares(Emitter *e, Squares s, LLVMValueRef *vectors)
{
    for (int round = 1; round < s.side; round *= 2) {
        LLVMValueRef next[LONGEST_SIDE];
        for (int i = 0; i < s.side; i++)
            next[i] = interleave(e, s, vectors[i / 2], vectors[(i + s.side) / 2], i % 2);
        for (int i = 0; i < s.side; i++)
            vectors[i] = next[i];
    }
}

void emit_transposition(Emitter *e, const Op *op)
{
    const Value *from = op->operands[0], *to = op->results[0];
    const Shape *shape = &to->type->shape;
    const int *order = op->attr.order;
    /* The result's rows lie along `across`, and the operand's along `down`. */
    int across = shape_last_long_axis(shape), down = 0, size = scalar_bytes(to->type->scalar);
    while (order[down] != shape_last_long_axis(&from->type->shape))
        down++;
    Squares s = {min_int(PIECE_BYTES / size,
                         min_int(lowest_bit(shape->dims[across] | shape->dims[down]), LONGEST_SIDE)),
                 1};
    if (s.side * size == PIECE_BYTES)
        s.count = min_int(e->target->vector_bytes / PIECE_BYTES, lowest_bit(shape->dims[across]) / s.side);
    explain_at(e->context, op->location, "cpu-transposition",
               "transposition: squares of %d, turned in registers", s.side);

    Loop loops[MAX_RANK] = {0};
    Coordinate at[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        loops[axis] = code_loop(e, code_i64(e, 0), "squares");
        at[axis] = (Coordinate){loops[axis].counter, 0};
    }
    e->window = (Window){.lanes = 1};
    const Index *corner = index_make(e, shape, at);
    Coordinate source_at[MAX_RANK];
    index_expand(e, index_through(e, op, corner), &from->type->shape, source_at);
    /* Words are read from the tile of their elements. */
    int group = e->plan->stored[from->id] ? 1 : (int)from->op->attr.integer;
    from = group == 1 ? from : from->op->operands[0];
    Coordinate *last = &source_at[shape->rank - 1];
    last->at = code_binary(e, LLVMMul, last->at, code_i64(e, group));
    LLVMValueRef source = tile_address(e, from, index_make(e, &from->type->shape, source_at)),
                 target = tile_address(e, to, corner);
    LLVMTypeRef element = code_type(e, to->type->scalar);
    int64_t source_pitch = e->plan->tiles[from->id]->strides[order[across]] / group;
    int64_t target_pitch = e->plan->tiles[to->id]->strides[down];
    LLVMValueRef vectors[LONGEST_SIDE];
    for (int i = 0; i < s.side; i++)
        vectors[i] = read_pieces(
            e, s, element, code_offset(e, element, source, code_i64(e, i * source_pitch)), source_pitch);
    turn_squares(e, s, vectors);
    for (int i = 0; i < s.side; i++)
        code_store(e, vectors[i], code_offset(e, element, target, code_i64(e, i * target_pitch)));
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        code_loop_end(e, loops[axis],
                      axis == across ? s.side * s.count
                      : axis == down ? s.side
                                     : 1,
                      code_i64(e, shape->dims[axis]));
}
