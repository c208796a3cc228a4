"""Seeded programs. Each family has the outline that some fast paths look for, with random statements in the gaps."""

import contextlib
import itertools
import random

import statements
from accesses import (
    address,
    exchange,
    filled,
    load,
    masked,
    overwrite,
    reload,
    scalar_condition,
    store,
    update,
    wrapped_zero,
)
from blocks import BF16, E4M3, E5M2, F16, F32, F64, I8, I32, I64, U8, U64, Undefined
from control import tiled, walking
from overlap import overlapped
from program import Program
from statements import LOCAL, chain, dot, finish, fold_into, fresh, shrunk
from writer import Writer, shape, spread


def blocks(w):
    """Anything, on small blocks of any rank."""
    lengths = w.pick([], *[[(1, 4, 32, 128, 512, 1024)]] * 3, *[[(2, 16, 32, 64), (1, 8, 16, 64)]] * 6)
    if w.chance(0.25):
        lengths = w.pick([(2, 4), (4, 16), (8, 16, 32)], [(1, 2), (2, 4), (4, 8), (2, 16)])
    axes = [w.axis(*choices) for choices in lengths]
    w.random.shuffle(axes)
    moving = [axis for axis in axes if w.chance(0.5)]
    with tiled(w, moving, [w.pick(1, 2, 2) for _ in range(len(moving) + w.pick(0, 1))]):
        chain(w, fresh(w, axes), w.pick(1, 2, 3, 4, 6))
        finish(w, 0)


def carried(w):
    """Values of every type and size that branches and loops update in place."""
    axes = [w.axis(1, 4, 16)] * w.chance(0.5) + [w.axis(4, 32, 128, 256)]
    dtype = w.pick(*statements.INTEGERS, *statements.FLOATS, I64, I64, U64)
    with tiled(w, [], [w.pick(1, 2)]):
        x = load(w, axes, dtype, w.pick("small", "wide") if dtype.is_float else "wide")
        chain(w, x, w.pick(1, 2, 3, 4), [statements.replace])
        finish(w, 0)


def stencil(w, axes):
    """Many neighbours of elements whose positions come from memory."""
    array, counter = w.array(I32), w.scope.counters[-1]
    start = w.before_walk(f"tl.load({w.array(I32, 'index')} + {axes[-1].range}) * {w.number('s', w.pick(1, 3, -2))}")
    terms = [start, f"{counter.text} * {w.number('s', w.pick(1, 16, -5))}"] + [wrapped_zero(w)] * w.chance(0.3)
    taps = [f"tl.load({array} + ({' + '.join(terms)} + {tap}))" for tap in w.random.sample(range(-9, 30), 14)]
    return w.define(" + ".join(taps), I32, axes)


def rows(w):
    """Long rows at any alignment, whole or in a loop with running totals."""
    w.is_aligned = w.chance(0.3)
    axes = [w.axis(1, 2, 4)] * w.chance(0.2) + [w.axis(128, 256, 512, 512, 1024, 2048)]
    makers = [*LOCAL, *[statements.reduce] * 3, *[statements.widen] * 2, statements.branch]
    makers += [statements.butterflies] * 3
    with tiled(w, axes[:-1], [w.pick(2, 3, 5)]):
        if w.chance(0.5):
            totals = [w.zeros(w.pick(axes[:-1], axes[:-1], axes) or axes) for _ in range(w.pick(0, 1))]
            totals.append(w.zeros(axes[:-1]) if axes[:-1] else w.define("0.0", F32, ()))
            if w.chance(0.25):  # as if the first iteration were peeled
                x = load(w, axes, F32)
                totals[-1] = w.define(f"tl.sum({x.name}, {len(axes) - 1})", F32, axes[:-1], x)
            with walking(w, axes[-1], w.pick(0, 1, 2, 3)):
                first = len(w.scope.values)
                for total in totals:
                    x = stencil(w, axes) if len(axes) == 1 and w.chance(0.15) else fresh(w, axes)
                    x = chain(w, x, w.pick(0, 1, 2), LOCAL)
                    fold_into(w, total, x)
                x.is_used = w.chance(0.5)
                finish(w, first)
            statements.revive(totals)
        chain(w, fresh(w, axes), w.pick(0, 1, 2, 4), makers)
        finish(w, 0)


def stream(w):
    """Many iterations that each read a few elements, and may store the running value."""
    axes = [w.axis(1, 2, 8)] * w.chance(0.3) + [w.axis(8, 32, 64, 128)]
    with tiled(w, axes, [w.pick(1, 2, 5) for _ in axes]):
        total = w.zeros(axes)
        with walking(w, w.axis(1), w.pick(3, 8, 9, 16, 21, 29, 37)):
            x = statements.cast(w, load(w, axes, w.pick(F32, F16, I32)), F32)
            w.line(f"{total.name} = {x.name} {w.pick('+', '-')} {total.name}")
            x.is_used = True
            if w.chance(0.6):
                first = len(w.scope.values)
                w.define(f"{total.name} + {x.name}", F32, axes)
                finish(w, first)
        statements.revive([total])
        finish(w, 0)


def passes(w):
    """A few long rows, which one loop sums up and the next rewrites, perhaps in place."""
    w.is_aligned, w.wildness, w.sharing = w.chance(0.9), w.wildness / 4, w.pick(0.3, 0.9)
    axis, dtype = w.axis(32, 128, 256, 512, 1024), w.pick(F32, F32, F16, I32)
    with tiled(w, [], [w.pick(1, 2, 3)]):
        total = w.define("0.0", F32, ())
        with walking(w, axis, w.pick(0, 3, 5, 7, 11, 19)):
            x = statements.cast(w, load(w, [axis], dtype), F32)
            t, x.is_used = total.name, True
            w.line(f"{t} = {w.pick(f'{t} + tl.sum({x.name})', f'tl.max(tl.maximum({x.name}, {t}))')}")
        with walking(w, axis, w.pick(1, 3, 8, 9, 18)):
            first = len(w.scope.values)
            x = chain(w, load(w, [axis], dtype), w.pick(0, 0, 1), [*LOCAL, reload])
            total = statements.cast(w, total, x.dtype)
            w.pick(store, update, overwrite)(w, w.define(f"{x.name} + {total.name}", x.dtype, x.axes, x, total))
            finish(w, first)
        finish(w, 0)


def with_total(w, x):
    """Combines a row with a reduction of it, so that the row is needed both before and after."""
    total = statements.reduce(w, chain(w, x, w.pick(0, 0, 1), LOCAL))
    if total.is_rough or not set(total.axes) <= set(x.axes) or w.chance(0.2):
        return x
    total = shrunk(w, total, x.dtype if x.dtype.is_float else F32)
    total = statements.cast(w, total, x.dtype)
    return w.define(
        f"{x.name} {w.pick('+', '-', '*')} {spread(total.name, total.axes, x.axes)}", x.dtype, x.axes, x, total
    )


def row_totals(w):
    """A loop over rows that sums them, as a norm's backward pass does for its weights."""
    w.is_aligned, w.wildness = w.chance(0.8), w.wildness / 2
    axes = [w.axis(512, 1024, 2048, 4096)]
    with tiled(w, [], [w.pick(1, 2, 3)]):
        total = w.zeros(axes)
        with walking(w, w.axis(1), w.pick(0, 1, 2, 5)):
            first = len(w.scope.values)
            x = load(w, axes, w.pick(F32, F32, F16))
            fold_into(w, total, chain(w, x, w.pick(0, 1, 2), [*LOCAL, *[with_total] * 6]))
            finish(w, first)
        statements.revive([total])
        finish(w, 0)


def softmax(w, axes):
    dtype = w.pick(F32, F16, BF16)
    pointer, mask = address(w, w.array(dtype), axes, True)
    other = ', other=-float("inf")' * bool(mask)
    x = w.define(f"tl.load({pointer}{masked(mask)}{other}).to(tl.float32)", F32, axes)
    top = w.define(f"tl.maximum(tl.max({x.name}), -9.0)", F32, (), x)
    return w.define(f"tl.exp2({x.name} - {top.name})", F32, axes, top, is_rough=True)


def long_rows(w):
    """Rows that are swept several times, up to lengths that no registers hold."""
    w.is_aligned, w.wildness, w.sharing = w.chance(0.4), w.wildness / 2, w.pick(0.3, 0.9, 0.9)
    length = w.pick(512, 1024, 2048, 4096, 4096, 8192, 16384, 16384, 32768, 32768, 65536, 65536 << w.chance(0.4))
    axes = [w.axis(1, 2, 2, 4, 8) if length <= 16384 else w.axis(1, 2)] * w.chance(0.35) + [w.axis(length)]
    makers = [*LOCAL, *[with_total] * 10, statements.branch, statements.write_and_keep, statements.write_and_keep]
    makers += [statements.flags, statements.call, statements.reused_product, exchange] * w.wild()
    with tiled(w, [], [w.pick(1, 2, 2, 3) if length < 65536 else 2]), contextlib.ExitStack() as stack:
        if w.chance(0.15):
            stack.enter_context(walking(w, w.axis(1), w.pick(1, 2)))
        x = softmax(w, axes) if len(axes) == 1 and w.chance(0.2) else fresh(w, axes)
        chain(w, x, w.pick(1, 1, 2, 3, 4), makers)
        finish(w, 0)


def unpacked(w, axes, dtype):
    """Weights of a few bits, packed into words along one axis, with a scale for each column."""
    word, bits = w.pick((I32, 4), (I32, 4), (I32, 8), (U8, 4), (I32, 2))
    along, each = w.pick(-2, -2, -1), word.bits // bits
    packed, other = (spread(w.scope.indices[axes[at]].text, (axes[at],), axes) for at in (along, -3 - along))
    stride = w.number("s", w.pick(256, 256, 272, 259))
    offsets = f"{packed} // {each} * {stride} + {other}" if along == -2 else f"{packed} // {each} + {other} * {stride}"
    words = w.let("p", f"tl.load({w.array(word, 'wide')} + {offsets})")
    fields = f"({words} >> ({packed} % {each} * {bits}).to(tl.int32) & {min(2**bits - 1, 15)})"
    x = w.define(filled(f"({fields} - {w.pick(0, 8)}).to({dtype})", axes), dtype, axes)
    if w.chance(0.6):
        scales = load(w, axes[-1:], dtype)
        x = w.define(f"{x.name} * {spread(scales.name, scales.axes, axes)}", dtype, axes, x, scales)
    return x


def thin(w):
    """A few rows times a long matrix, as in decoding."""
    dtype = w.pick(F16, F16, F16, BF16, F32, I8)
    m, n, k = w.axis(1, 4, 8, 16, 16, 16, 32), w.axis(16, 32, 32, 64, 128), w.axis(32, 64, 128, 128, 256)
    with tiled(w, [m, n], w.pick([1, 1], [1, 2], [1, 3], [2, 1])):
        total = w.zeros((m, n), I32 if dtype == I8 else F32)
        with walking(w, k, w.pick(0, 1, 2, 3, 5)):
            first = len(w.scope.values)
            weights = unpacked if dtype in (F16, BF16) and w.chance(0.6) else operand
            dot(w, operand(w, (m, k), dtype), weights(w, (k, n), dtype), total)
            finish(w, first)
        chain(w, statements.revive([total]), w.pick(0, 0, 1), LOCAL)
        finish(w, 0)


def operand(w, axes, dtype, wraps=()):
    """A block for a dot: loaded as it is, or transposed, unpacked or scaled."""
    stored = axes if not w.chance(0.2) else (*axes[:-2], axes[-1], axes[-2])
    inner = w.pick(stored[-1], stored[-1], stored[-2])
    source = w.pick(I8, I32, F32, F16) if w.wild() else dtype
    x = load(w, stored, source, inner=inner, wraps=wraps)
    if dtype.bits > 8 and w.wild():
        x = chain(w, x, 1, LOCAL)
    if x.dtype != dtype:
        x = (
            shrunk(w, x, dtype)
            if x.dtype != source or source == I32 or dtype.bits == 8
            else statements.cast(w, x, dtype)
        )
    return w.define(f"tl.trans({x.name})", x.dtype, axes, x) if stored != axes else x


def steer(w, x):
    """Leaves the loop, or not, by what it has computed."""
    if not w.is_portable and not x.is_rough and x.dtype.bits > 8:
        with w.suite(f"if tl.max({x.name}).to(tl.int64) % 4 == 0:"):
            w.line("break")


def trips(w):
    """Round the number of slots of a ring."""
    return w.pick(0, 1, 1, 2, 2, 3, 3, 4, 5, 7)


def sometimes_under_if(w):
    return w.suite(f"if {scalar_condition(w)}:") if w.wild(0.6) else contextlib.nullcontext()


def scaled_twice(w, product, rows):
    """By a factor for each row and one for the tile, as block-scaled weights are."""
    scales = [load(w, axes, F32) for axes in w.random.sample([(rows,), ()], 2)]
    factors = " * ".join(spread(scale.name, scale.axes, product.axes) for scale in scales)
    return w.define(f"{product.name}.to(tl.float32) * {factors}", F32, product.axes, product, *scales)


def matmul(w, is_large=False):
    dtype = w.pick(*[F16] * 6, BF16, BF16, F32, I8, E4M3, E5M2, *[F64] * w.wild())
    big = dtype != F64
    m = w.axis(*(64, 64, 64, 128, 128, 256) * big, 1, 16, 32)
    n = w.axis(8, 16, 16, 32, 32, *(64, 64) * big, *(128, 256) * (big and m.length <= 128 and w.chance(0.4)))
    if is_large:
        m, n = (w.axis(length) for length in w.pick((128, 128), (128, 128), (256, 64), (128, 256)))
    k = w.axis(*(32, 32, 64, 128) if dtype.bits == 8 else (16, 16, 32, 32, 64))
    batch = (w.axis(1, 2),) if m.length <= 64 and w.wild(0.5) else ()
    wraps = [axis for axis in (m, n) if w.chance(0.3)]
    counts = (
        w.pick([1, 1], [2, 1], [1, 2], [3, 1], [2, 1, 2], [1, 1, 3], [2, 2], [4, 1], [2, 4])
        if m.length * n.length < 8192
        else w.pick([2, 1], [2, 1], [1, 2], [3, 1], [2, 2])
    )
    with tiled(w, [m, n], counts):
        sum_type = I32 if dtype == I8 else F64 if dtype == F64 else F32
        totals = [w.zeros((*batch, m, n), sum_type) if not w.wild() else load(w, (*batch, m, n), sum_type)]
        totals += [w.zeros((*batch, m, n), sum_type)] if m.length * n.length <= 8192 and w.chance(0.15) else []
        extra = [w.zeros([w.pick(m, n)])] if w.chance(0.15) else []
        held = operand(w, (*batch, m, k), dtype) if w.chance(0.1) else None
        for _ in range(w.pick(1, 1, 1, 1, 2)):
            with contextlib.ExitStack() as outer:
                if w.wild(0.6):
                    outer.enter_context(walking(w, w.axis(1), w.pick(1, 2)))
                with sometimes_under_if(w), walking(w, k, trips(w)), sometimes_under_if(w):
                    first = len(w.scope.values)
                    a = held or operand(w, (*batch, m, k), dtype, wraps)
                    for total in totals:
                        b = operand(w, (*batch, k, n), dtype, wraps)
                        if w.wild():
                            fold_into(w, total, chain(w, dot(w, a, b), 1, LOCAL))
                        elif sum_type != F64 and w.chance(0.12):
                            fold_into(w, total, scaled_twice(w, dot(w, a, b), m))
                        else:
                            dot(w, a, b, total)
                        if w.chance(0.1) and m.length * n.length <= 8192:
                            dot(
                                w,
                                operand(w, (*batch, m, k), dtype, wraps),
                                b if w.chance(0.5) else operand(w, b.axes, dtype),
                                total,
                            )
                    if w.wild(0.5):
                        w.pick(overwrite, steer)(w, w.pick(a, total))
                    for total in extra:
                        fold_into(w, total, statements.cast(w, w.pick(a, b), F32))
                    finish(w, first, extra)
        statements.revive(totals + extra)
        if w.chance(0.25):
            residual = load(w, totals[0].axes, w.pick(F16, F32))
            text = f"{totals[0].name} + {residual.name}.to({totals[0].dtype})"
            totals[0] = w.define(text, totals[0].dtype, totals[0].axes, totals[0], residual)
        chain(w, totals[0], w.pick(0, 0, 1, 2), statements.ANY if m.length * n.length <= 4096 else LOCAL)
        finish(w, 0)


def large_tiles(w):
    """Tiles that fill a multiprocessor, so that one block works through several."""
    w.is_aligned, w.wildness = w.is_aligned or w.chance(0.6), w.wildness / 2
    matmul(w, is_large=True)


def soften(w, scores, top, total):
    """An online softmax, or something of its outline that stays exact. Returns the weights and the old sum's factor."""
    if w.chance(0.3):
        new = w.define(f"tl.maximum({top.name}, tl.max({scores.name}, 1) * 0.25)", F32, top.axes, scores)
        weights = w.define(f"tl.exp2({scores.name} * 0.25 - {new.name}[:, None])", F32, scores.axes, new, is_rough=True)
        fade = w.define(f"tl.exp2({top.name} - {new.name})", F32, top.axes, is_rough=True)
    else:
        new = w.define(f"tl.maximum({top.name}, tl.max({scores.name}, 1))", F32, top.axes, scores)
        weights = shrunk(w, w.define(f"{scores.name} - {new.name}[:, None]", F32, scores.axes, new), F32)
        fade = w.define(f"tl.where({new.name} > {top.name}, -1.0, 1.0)", F32, top.axes)
    w.line(f"{total.name} = {total.name} * {fade.name} + tl.sum({weights.name}, 1)")
    w.line(f"{top.name} = {new.name}")
    fade.is_used, total.is_rough = True, total.is_rough or fade.is_rough
    return weights, fade


def attention(w):
    """Chained dots in a loop, forward or backward."""
    dtype = w.pick(F16, F16, F16, F16, BF16, F32)
    m, n, d = w.axis(16, 32, 64, 64, 64, 128, 128), w.axis(16, 16, 32, 64), w.axis(16, 16, 32, 64)
    e = w.axis(16, 32, 64) if w.chance(0.3) else d
    with tiled(w, [m], w.pick([1], [2], [3], [2, 2], [1, 3])):
        q, out = operand(w, (m, d), dtype), w.zeros((m, e))
        top, total = w.define(f"tl.full({shape([m])}, -1000, tl.float32)", F32, (m,)), w.zeros((m,))
        is_backward = w.chance(0.25)
        other = w.zeros((m, d)) if is_backward else total
        for _ in range(w.pick(1, 1, 2)):
            with walking(w, n, trips(w)):
                first = len(w.scope.values)
                keys = operand(w, (n, d), dtype)
                scores = dot(w, q, w.define(f"tl.trans({keys.name})", dtype, (d, n), keys))
                if w.chance(0.25):  # a product that does not wait for the first
                    second = dot(w, q if w.chance(0.6) else operand(w, (m, d), dtype), operand(w, (d, n), dtype))
                    scores = shrunk(w, scores, F32)
                    scores = w.define(f"{scores.name} + {second.name}", F32, (m, n), scores, second)
                if w.chance(0.4):
                    row, column = (spread(w.scope.indices[axis].text, (axis,), (m, n)) for axis in (m, n))
                    shift, window = w.number("N", w.pick(0, 0, 3, 64)), w.number("N", w.pick(5, 40, 200))
                    kept = w.pick(f"{row} >= {column}", f"{row} + {shift} >= {column}", f"{column} - {row} < {shift}")
                    kept = w.pick(kept, kept, f"({kept}) & ({row} - {column} <= {window})")
                    choice = w.pick(*[f"{kept}, {scores.name}, -200.0"] * 2, f"~({kept}), -200.0, {scores.name}")
                    scores = w.define(f"tl.where({choice})", F32, (m, n), scores)
                if w.chance(0.3):
                    bias = load(w, w.pick((n,), (m, n)), w.pick(F32, F16))
                    text = f"{scores.name} + {spread(bias.name, bias.axes, (m, n))}"
                    scores = w.define(text, F32, (m, n), scores, bias)
                if is_backward:
                    weights = shrunk(w, scores, F32)
                    dot(w, shrunk(w, chain(w, weights, 1, LOCAL), dtype), keys, other)
                else:
                    weights, fade = soften(w, scores, top, total)
                    w.line(f"{out.name} *= {fade.name}[:, None]")
                    if w.wild():
                        weights = statements.cast(w, chain(w, weights, 1, LOCAL), F32)
                with sometimes_under_if(w):
                    dot(w, statements.cast(w, weights, dtype), operand(w, (n, e), dtype), out)
                finish(w, first, [other])
        q.is_used, top.is_used, total.is_used = True, is_backward or w.chance(0.7), is_backward
        chain(w, statements.revive([out, other]), w.pick(0, 0, 1), LOCAL)
        finish(w, 0)


FAMILIES = [blocks] * 7 + [rows] * 2 + [long_rows] * 3 + [matmul] * 4 + [large_tiles] + [thin] + [attention] * 2
FAMILIES += [carried] * 2 + [stream, row_totals, passes, passes]


SCHEDULES = dict(specialised=(0, 0, 1), tma=(0, 2, 2, 2), stages=(1, 2, 3, 4), ctas=(1, 2, 3), persistent=(0, 1))
SCHEDULES |= dict(band=(2, 8), iterations=(1, 2, 2, 4), multicast=(0, 2, 2), turns=(0, 1))
SCHEDULES |= dict(warps=(1, 2, 4, 8), speculative=(0, 1))


def options(w):
    chosen = [f"--seed {w.pick(0, 1, 2, 3)}", f"--sm-count {w.pick(1, 1, 2, 2, 4, 8)}"]
    chosen += [f"-w {w.pick(1, 2, 4, 8, 16)}"] * w.chance(0.4) + [f"-ns {w.pick(1, 2, 3, 4, 5)}"] * w.chance(0.4)
    fields = [f"{name}={w.pick(*values)}" for name, values in SCHEDULES.items() if w.chance(0.3)]
    fields = fields * w.chance(0.6) + [f"programs={w.pick(2, 2, 4, 8)}"] * w.chance(0.3)
    chosen += ["--dependent-launch"] * w.chance(0.05)
    chosen += ["--no-hints"] * w.chance(0.15) + ["--plain-entry"] * w.chance(0.15) + ["--no-checks"] * w.chance(0.8)
    fields += [f"frugal={w.pick(1, 2, 3, 4)}"] * w.chance(0.25)
    return chosen + [f"--schedule {','.join(fields)}"] * (len(fields) > 0)


def generate(seed):
    """The first program of this seed that has a meaning and writes something; its arrays; and whether Triton should
    accept it."""
    for attempt in itertools.count():
        w = Writer(random.Random(f"{seed} {attempt}"))
        FAMILIES[seed % len(FAMILIES)](w)
        program = Program(w.source(), w.grid, w.arguments, options(w))
        with contextlib.suppress(Undefined):
            arrays = program.meaning()
            if any(array.is_written for array in arrays.values()):
                if w.overlaps:  # Triton may reorder such accesses
                    return *overlapped(w, program, arrays), False
                return program, arrays, w.is_portable
