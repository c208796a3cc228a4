"""The state of a kernel while it is written: its text, parameters, and what is in scope."""

import contextlib
import copy
from dataclasses import dataclass, field

from blocks import F32, I32, Type


@dataclass(frozen=True)
class Axis:
    """Blocks share an axis if they line up along it. `size` is the constexpr that holds its length."""

    size: str
    length: int

    @property
    def range(self):
        return f"tl.arange(0, {self.size})"


@dataclass(frozen=True)
class Counter:
    """A scalar below `count`. The counters in scope tell all programs and trips apart."""

    text: str
    count: int
    is_loop: bool = False


@dataclass(frozen=True)
class Index:
    """Where a block lies along an axis: `text` is `start` plus the range, and stays below `span`."""

    text: str
    start: str
    span: int
    extent: str  # the parameter that bounds it,
    limit: int  # and its value
    counter: Counter = None


@dataclass(eq=False)
class Value:
    name: str
    dtype: Type
    axes: tuple
    is_rough: bool = False  # rounded in ways that a compiler may choose, so nothing discrete may follow from it
    is_used: bool = False
    home: tuple = None  # the array and the `Place` that it was loaded from, if it may be stored there


@dataclass(frozen=True)
class Place:
    """The offsets and mask of an access, which accesses to other arrays may share while the scope is the same."""

    offsets: str
    mask: str
    scope: tuple
    is_private: bool  # no two elements, trips or programs meet


@dataclass
class Walk:
    """A loop along an axis. Pointers may be set up before it, and moved at the end of each trip."""

    axis: Axis
    first: str
    step: str
    line: int
    depth: int
    counter: Counter
    moves: list = field(default_factory=list)


@dataclass
class Scope:
    values: list = field(default_factory=list)
    indices: dict = field(default_factory=dict)
    counters: list = field(default_factory=list)
    places: list = field(default_factory=list)
    walk: Walk = None

    def around(self, axes):
        return tuple(axes), tuple(self.indices[axis] for axis in axes), tuple(self.counters)


def cdiv(a, b):
    return -(-a // b)


def shape(axes):
    return "(" + "".join(f"{axis.size}, " for axis in axes) + ")"


def spread(text, own, axes):
    """An expression whose axes are `own`, made to line up with `axes`."""
    order = [axis for axis in axes if axis in own]
    if order != list(own):
        text = f"tl.permute({text}, {tuple(own.index(axis) for axis in order)})"
    if len(own) in (0, len(axes)):
        return text
    return f"({text})[{', '.join(':' if axis in own else 'None' for axis in axes)}]"


class Writer:
    def __init__(self, random):
        self.random = random
        self.wildness = random.choice([0, 0.04, 0.04, 0.1, 0.1, 0.2, 0.4])  # the chance to leave a fast path
        self.is_portable = random.random() < 0.65  # Triton accepts it too
        self.is_aligned = random.random() < 0.65  # most sizes are multiples of 16
        self.sharing = random.choice([0, 0.3, 0.8])  # the chance that an access has an earlier one's offsets
        self.window_chance = random.choice([0, 0, 0, 0, 0.3, 0.9])
        self.wide_chance = random.choice([0] * 6 + [0.3, 1])  # that a size or a stride has 64 bits
        self.loaded_chance = random.choice([0, 0, 0, 0.4])  # that a bound comes from memory
        self.overlaps = random.random() < 0.35  # some arguments share memory
        self.is_alone = self.overlaps and random.random() < 0.7  # one program, so that those cannot race
        self.lines, self.arguments, self.annotations, self.helpers = [], {}, {}, {}
        self.may_return = False
        self.grid, self.scope, self.depth, self.names = [1], Scope(), 1, 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def wild(self, weight=1):
        return self.chance(self.wildness * weight)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def let(self, prefix, text):
        name = self.name(prefix)
        self.line(f"{name} = {text}")
        return name

    def before_walk(self, text):
        name, walk = self.name("p"), self.scope.walk
        self.lines.insert(walk.line, "    " * walk.depth + f"{name} = {text}")
        walk.line += 1
        return name

    def define(self, text, dtype, axes, *sources, is_rough=False):
        value = Value(self.let("v", text), dtype, tuple(axes), is_rough or any(s.is_rough for s in sources))
        self.scope.values.append(value)
        for source in sources:
            source.is_used = True
        return value

    def parameter(self, prefix, value, annotation=None):
        name = self.name(prefix)
        self.arguments[name] = value
        self.annotations[name] = f": tl.{annotation}" if annotation else ""
        return name

    def number(self, prefix, value):
        is_wide = prefix in "Ns" and self.chance(self.wide_chance)
        return self.parameter(prefix, value, "constexpr" if self.chance(0.2) else "int64" if is_wide else None)

    def size(self, value):
        """A number that may be loaded, or worked out from others."""
        if self.scope.walk:  # a pointer that is set up ahead of the loop may need it
            return self.number("N", value)
        if self.chance(self.loaded_chance):
            return self.let("n", f"{self.number('N', value)} + tl.load({self.array(I32, 'zero')} + tl.program_id(0))")
        if value % 2 == 0 and self.wild(0.5):
            return self.let("n", f"{self.number('N', value // 2)} * {self.parameter('c', 2)}")
        return self.number("N", value)

    def array(self, dtype, values="small"):
        skew = self.pick(1, 2, 3, 4, 8) if self.wild(0.5) else 0
        return self.parameter("x", f"{dtype.short} {values} {skew}")

    def axis(self, *lengths):
        length = self.pick(*lengths)
        if not self.is_portable and length > 2 and self.chance(0.3):
            length = self.pick(length * 3 // 4, length * 3 // 4, length - 1, length // 2 + 1, length * 5 // 8)
        axis = Axis(self.parameter("B", length, "constexpr"), length)
        self.scope.indices[axis] = self.index(axis, "0", 1, *self.extent(axis, 1))
        return axis

    def extent(self, axis, tiles):
        """A bound that ends in the last of so many tiles."""
        limit = axis.length * tiles
        if tiles and self.chance(0.7):
            limit -= self.pick(1, axis.length - 1, *self.random.choices(range(axis.length), k=3)) % axis.length
            if self.is_aligned and not self.wild():
                limit = min(cdiv(limit, 16) * 16, axis.length * tiles)
        return self.size(limit), limit

    def index(self, axis, start, tiles, extent, limit, counter=None):
        is_hinted = axis.length.bit_count() == 1 and not (start == "0" and self.scope.walk) and self.chance(0.08)
        text = axis.range if start == "0" and not is_hinted else self.let("i", f"{start} + {axis.range}")
        if is_hinted:
            self.line(f"{text} = tl.max_contiguous(tl.multiple_of({text}, {axis.size}), {axis.size})")
        return Index(text, start, max(tiles, 1) * axis.length, extent, limit, counter)

    def zeros(self, axes, dtype=F32):
        return self.define(f"tl.zeros({shape(axes)}, {dtype})", dtype, axes)

    @contextlib.contextmanager
    def suite(self, header):
        outer = self.scope
        self.scope = Scope(*map(copy.copy, (outer.values, outer.indices, outer.counters, outer.places)))
        self.line(header)
        self.depth += 1
        length = len(self.lines)
        yield
        if len(self.lines) == length:
            self.line("pass")
        self.depth -= 1
        self.scope = outer

    def source(self):
        parameters = [name + self.annotations[name] for name in self.arguments]
        kernel = f"def kernel({', '.join(parameters)}):\n" + "\n".join(self.lines)
        return "\n\n".join(f"@triton.jit\n{function}\n" for function in (*self.helpers.values(), kernel))
