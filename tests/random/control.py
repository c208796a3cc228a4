"""How programs find their tiles, and loops along an axis."""

import contextlib
import math

from accesses import scalar_condition
from blocks import I32
from overlap import take_turns
from writer import Counter, Walk, cdiv


def grouped(w, down, across):
    """Programs go down a band of rows before they go across."""
    height = w.number("G", w.pick(1, 2, 2, 8))
    band = w.let("n", f"{across} * {height}")
    top, within = w.let("n", f"tl.program_id(0) // {band} * {height}"), w.let("n", f"tl.program_id(0) % {band}")
    rows = w.let("n", f"tl.minimum({down} - {top}, {height})")
    return [w.let("t", f"{top} + {within} % {rows}"), w.let("t", f"{within} // {rows}")]


@contextlib.contextmanager
def tiled(w, axes, counts):
    """Spreads `counts[i]` tiles of `axes[i]` over the grid. Further counts are batches."""
    extents = [w.extent(axis, count) for axis, count in zip(axes, counts, strict=False)]
    sizes = [f"tl.cdiv({extent}, {axis.size})" for axis, (extent, _) in zip(axes, extents, strict=True)]
    sizes += [w.number("H", count) for count in counts[len(axes) :]]
    style, total = w.pick("axes", "axes", "axes", "flat", "flat", "loop"), math.prod(counts)
    style = "loop" if w.is_alone and total > 1 else style
    turn = w.pick("before", "after") if w.chance(0.12) else None
    with contextlib.ExitStack() as stack:
        if turn == "before":
            take_turns(w)
        if style == "axes" and len(counts) <= 3:
            order = w.random.sample(range(len(counts)), len(counts))
            w.grid = [counts[order.index(axis)] for axis in range(len(counts))] or [1]
            tiles = [w.let("t", f"tl.program_id({axis})") for axis in order]
        elif len(counts) == 2 and not w.is_alone and w.chance(0.4):
            w.grid, tiles = [total], grouped(w, *sizes)
        else:
            w.grid, number, tiles = [total], "tl.program_id(0)", []
            if style == "loop":
                w.grid, number = [1 if w.is_alone else w.pick(1, 2, 3)], w.name("n")
                bounds = f"tl.program_id(0), {' * '.join(sizes) or 1}, tl.num_programs(0)"
                stack.enter_context(w.suite(f"for {number} in range({bounds}):"))
            for size in sizes[:-1]:
                tiles.append(w.let("t", f"{number} % {size}"))
                number = w.let("n", f"{number} // {size}")
            tiles += [number] * bool(sizes)
        counters = [Counter(tile, count) for tile, count in zip(tiles, counts, strict=True)]
        w.scope.counters += counters
        for axis, counter, extent in zip(axes, counters, extents, strict=False):
            w.scope.indices[axis] = w.index(axis, f"{counter.text} * {axis.size}", counter.count, *extent, counter)
        yield
    if turn == "after" and not w.may_return:
        take_turns(w)


def uneven_end(w, axis, extent, trips):
    """A loop's end that differs from program to program."""
    counter = w.pick(*w.scope.counters).text if w.scope.counters else "tl.program_id(0)"
    end = w.pick(
        f"({counter} + {w.pick(0, 1)}) * {axis.size} * {w.pick(1, 2)}",
        f"{extent} - {counter} * {axis.size}",
        f"tl.load({w.array(I32, 'index')} + {counter}) * {cdiv(axis.length * trips, 12)}",
    )
    return w.let("e", f"tl.minimum({end}, {extent})")


@contextlib.contextmanager
def walking(w, axis, trips):
    """A loop in which the axis's index moves by a block in each trip."""
    extent, limit = w.extent(axis, trips)
    end = uneven_end(w, axis, extent, trips) if w.chance(0.2) else extent
    name, size, step, first = w.name("k"), axis.size, axis.size, "0"
    start, trip = name, f"{name} // {size}"
    loop = w.pick("range(", "range(", "tl.range(")
    options = f", num_stages={w.pick(1, 2, 3, 4)})" if loop == "tl.range(" and w.chance(0.5) else ")"
    style = w.pick("trips", "starts", "starts") if not w.wild() else w.pick("late", "down", "while", "wide")
    style = "stepped" if w.chance(0.06) else style
    if style == "trips":
        header, start, trip = f"for {name} in {loop}tl.cdiv({end}, {size}){options}:", f"{name} * {size}", name
    elif style == "down":
        first, step = w.let("e", f"(tl.cdiv({end}, {size}) - 1) * {size}"), f"-{size}"
        header = f"for {name} in {loop}{first}, -1, {step}{options}:"
    elif style == "while":
        w.line(f"{name} = -{size}")
        header = f"while {name} + {size} < {end}:"
    elif style == "stepped":
        w.line(f"{name} = 0")
        header = f"while {name} < {end}:"
    else:
        first = w.number("L", w.pick(axis.length, 3, 16)) if style == "late" else "0"
        end = w.let("e", end) + ".to(tl.int64)" if style == "wide" else end
        header = f"for {name} in {loop}{first}, {end}, {step}{options}:"
    counter = Counter(trip, max(trips, 1), True)
    walk = Walk(axis, first, step, len(w.lines), w.depth, counter)
    with w.suite(header):
        if style == "while":
            w.line(f"{name} += {size}")
        w.scope.walk = walk
        w.scope.counters.append(counter)
        w.scope.indices[axis] = w.index(axis, start, trips + (style == "late"), extent, limit, counter)
        if style != "stepped":
            maybe_leave(w)
        yield
        for move in walk.moves + [f"{name} += {size}"] * (style == "stepped"):
            w.line(move)
        maybe_leave(w)


def maybe_leave(w):
    if not w.is_portable and w.wild(0.5):
        with w.suite(f"if {scalar_condition(w)}:"):
            w.line(w.pick("break", "continue", "continue", "return"))
            w.may_return |= w.lines[-1].endswith("return")
