"""Random statements over the values in scope. Each maker takes one value to start from."""

import math

from accesses import (
    accumulate,
    exchange,
    filled,
    load,
    overwrite,
    pass_through_memory,
    reload,
    scalar_condition,
    store,
    update,
)
from blocks import BF16, BOOL, E4M3, E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, promote
from control import walking
from writer import Axis, shape, spread

INTEGERS = (I32, I32, I32, I64, I8, U8, I16, U16, U32, U64)
FLOATS = (F32, F32, F32, F32, F16, F16, BF16, F64)
MOST_ELEMENTS = 4096
COMPOSE = "def compose(a, b, c, d):\n    return a * c, b * c + d"  # of the maps x -> a x + b; it does not commute
TALLY = """def tally(a, m, b, n):
    return tl.maximum(a, b), tl.where(a > b, m, tl.where(b > a, n, m + n))"""  # the largest, and a sum over its places
COMBINERS = ("a * b", "a & b", "a | b", "tl.minimum(a, b)", "a + b + 1")
IS_TOP = """def is_top(x, scale):
    s = x * scale
    return s - tl.max(s) == 0"""
EITHER = """def either(flag, a, b):
    if flag:
        return a + b
    return a - b"""


def size(axes):
    return math.prod(axis.length for axis in axes)


def fresh(w, axes):
    if w.wild(0.3):
        narrow = load(w, axes, w.pick(BOOL, E4M3, E5M2))
        return cast(w, narrow, w.pick(F32, F16))
    dtype = w.pick(*FLOATS, *FLOATS, *INTEGERS)
    return load(w, axes, dtype, "wide" if w.chance(0.1 if dtype.is_float else 0.4) else "small")


def cast(w, x, dtype):
    if x.dtype == dtype:
        return x
    text = x.name
    if dtype.is_float and not x.dtype.is_float and x.dtype != BOOL:
        text = f"({text} % 8)"
    elif x.dtype.is_float and not dtype.is_float and dtype != I64:
        text += ".to(tl.int64)"
    return w.define(f"{text}.to({dtype})", dtype, x.axes, x)


def shrunk(w, x, dtype):
    """Small values that depend on all of `x`, so that products of them stay exact."""
    if x.is_rough:
        return cast(w, x, dtype if dtype.is_float else F32)
    return w.define(f"({x.name}.to(tl.int32) % 5).to(tl.float32).to({dtype})", dtype, x.axes, x)


def partner(w, x, same_type=True):
    """Another value, and its text when lined up with `x`."""
    fitting = [v for v in w.scope.values if set(v.axes) <= set(x.axes) and v.dtype not in (E4M3, E5M2, BOOL)]
    fitting = [v for v in fitting if x.dtype.is_float or not v.is_rough]
    if fitting and w.chance(0.55):
        y = w.pick(*([v for v in fitting if not v.is_used and v is not x] or fitting))
    elif x.axes and w.chance(0.25):
        axis = w.pick(*x.axes)
        y = w.define(w.scope.indices[axis].text + ".to(tl.int32)", I32, (axis,))
    else:
        y = load(w, [axis for axis in x.axes if w.chance(0.7)], x.dtype)
    if same_type or y.dtype.is_float != x.dtype.is_float:
        y = cast(w, y, x.dtype)
    return y, spread(y.name, y.axes, x.axes)


def arithmetic(w, x):
    y, text = partner(w, x, w.chance(0.7))
    dtype = promote(x.dtype, y.dtype)
    if w.chance(0.2):
        result = f"tl.{w.pick('maximum', 'minimum')}({x.name}, {text}).to({dtype})"
    elif dtype.is_float or x.dtype != y.dtype or w.chance(0.4):
        result = f"{x.name} {w.pick('+', '+', '-', '*')} {text}"
    else:
        operator = w.pick("&", "|", "^", "//", "%", "<<", ">>")
        any_divisor = w.chance(0.4) and f"({text} << 2 | 2)"
        text = {
            "//": any_divisor or f"({text} & 30 | 2)",
            "%": any_divisor or f"({text} & 29 | 4)",
            "<<": f"({text} & 7)",
            ">>": f"({text} & 7)",
        }.get(operator, text)
        result = f"{x.name} {operator} {text}"
    return w.define(result, dtype, x.axes, x, y)


def with_constant(w, x):
    if x.dtype == F32 and w.chance(0.3):
        text = w.pick(f"tl.exp2(-tl.abs({x.name}) * 0.01)", f"{x.name} / (tl.abs({x.name}) + 3)")
        return w.define(text, F32, x.axes, x, is_rough=True)
    forms = ("+ 2", "* 3", "* -1", "- 0.5") if x.dtype.is_float else ("+ 100", "* 5", "// 4", "% 3", "% 16", ">> 1")
    return w.define(w.pick(f"{x.name} {w.pick(*forms)}", f"-{x.name}", f"tl.abs({x.name})"), x.dtype, x.axes, x)


def convert(w, x):
    if x.dtype in (F16, F32) and not x.is_rough and w.chance(0.15):
        return w.define(f"{x.name}.to({w.pick(E4M3, E5M2)}).to({x.dtype})", x.dtype, x.axes, x)
    return cast(w, x, w.pick(*FLOATS, *(() if x.is_rough else INTEGERS)))


def choose(w, x):
    (y, other), (z, tested) = partner(w, x), partner(w, x)
    condition = scalar_condition(w) if z.is_rough else f"{tested} {w.pick('<', '>=', '==', '!=')} {w.pick(0, 1, 2)}"
    return w.define(f"tl.where({condition}, {x.name}, {other})", x.dtype, x.axes, x, y, z)


def flags(w, x):
    """Through a block of bools, which may be stored, moved or counted."""
    if x.is_rough:
        return x
    y, text = partner(w, x)
    if y.is_rough:
        return x
    mask = w.define(f"({x.name} > 0) {w.pick('&', '|', '^')} ~({text} == 1)", BOOL, x.axes, x, y)
    if w.chance(0.3):
        store(w, mask)
    if w.chance(0.3):
        w.line(f"tl.device_assert({mask.name} | ({x.name} == {x.name}))")
    return cast(w, permute(w, mask) if w.chance(0.3) else mask, w.pick(I32, F32, x.dtype))


def special(w, x):
    """Through infinities and NaN, or bit patterns."""
    n = x.name
    if x.is_rough or x.dtype not in (F32, F16, F64, I32, U32):
        return with_constant(w, x)
    if x.dtype.is_float:
        odd = f"tl.where({n} > 1, {w.pick('float', '-float')}({w.pick('inf', 'nan')!r}), {n})"
        forms = (
            f"tl.minimum(tl.maximum({odd}, -7.0), 7.0)",
            f"tl.where({odd} {w.pick('<', '<=', '>', '>=', '==', '!=')} 1, {n}, 5.0)",
            f"tl.floor({n}.to(tl.float32) * {w.parameter('f', 0.25)})",
            f"tl.where({w.parameter('b', w.chance(0.5))}, {n}, -{n})",
            f"tl.clamp({n}.to(tl.float32), -1.0, 2.0)",
        )
    else:
        forms = (
            f"tl.umulhi({n}.to(tl.uint32), ({n} * 40503).to(tl.uint32))",
            f"(({n} & 8388607 | 1073741824).to(tl.float32, bitcast=True) * 2).to(tl.int32, bitcast=True)",
            f"({n}.to(tl.int16) & 15 | 25600).to(tl.float16, bitcast=True) - 1024",
        )
    return w.define(f"({w.pick(*forms)}).to({x.dtype})", x.dtype, x.axes, x)


def call(w, x):
    y, text = partner(w, x)
    w.helpers["either"] = EITHER
    text = w.pick(
        f"either({scalar_condition(w)}, {x.name}, {text})", f"{x.name} if {scalar_condition(w)} else -{x.name}"
    )
    return w.define(text, x.dtype, x.axes, x, y)


def reused_product(w, x):
    """A product that is inexact, and whose two uses must see the same number."""
    if x.is_rough or not x.axes:
        return arithmetic(w, x)
    x, w.helpers["is_top"] = shrunk(w, x, F32), IS_TOP
    scale = w.pick("0.1", "1.7e9", w.parameter("c", 0.7))
    return w.define(f"tl.where(is_top({x.name}, {scale}), 2.0, {x.name})", F32, x.axes, x)


def summable(w, x):
    """Long sums of narrow floats round differently in every order."""
    return cast(w, x, F32 if x.dtype.is_float else U32 if x.dtype.is_unsigned else I32) if x.dtype.bits < 32 else x


def reduce(w, x):
    if not x.axes:
        return widen(w, x)
    along = w.random.randrange(len(x.axes))
    kept = x.axes[:along] + x.axes[along + 1 :]
    name = w.pick("sum", "sum", "max", "min", *(() if x.is_rough else ("argmax", "argmin")))
    if name.startswith("arg"):
        return w.define(f"tl.{name}({x.name}, {along})", I32, kept, x)
    if name == "sum" and x.dtype in (F16, BF16) and x.axes[along].length <= 32:
        return w.define(f"tl.sum({x.name}, {along})", x.dtype, kept, x)
    x = summable(w, x)
    if not x.is_rough and w.chance(0.1):
        w.helpers["tally"] = TALLY
        places = filled(spread(x.axes[along].range, x.axes[along : along + 1], x.axes), x.axes)
        return w.define(f"tl.reduce(({x.name}, {places}), {along}, tally)[1]", I32, kept, x)
    if not x.dtype.is_float and w.chance(0.3):
        name = w.name("combine")
        w.helpers[name] = f"def {name}(a, b):\n    return {w.pick(*COMBINERS)}"
        return w.define(f"tl.reduce({x.name} | 1, {along}, {name})", x.dtype, kept, x)
    if not x.dtype.is_float and w.chance(0.2):
        name = "xor_sum"
    elif w.chance(0.15):
        along, kept = None, ()
    return w.define(f"tl.{name}({x.name}, {along})", x.dtype, kept, x)


def scan(w, x):
    if not x.axes:
        return widen(w, x)
    x, along, reverse = summable(w, x), w.random.randrange(len(x.axes)), w.chance(0.3)
    if x.dtype.is_float or x.axes[along].length > 128 or w.chance(0.5):
        return w.define(f"tl.cumsum({x.name}, {along}, reverse={reverse})", x.dtype, x.axes, x)
    w.helpers["compose"] = COMPOSE
    text = f"tl.associative_scan(({x.name} | 1, {x.name}), {along}, compose, reverse={reverse})[1]"
    return w.define(text, x.dtype, x.axes, x)


def widen(w, x):
    missing = [axis for axis in w.scope.indices if axis not in x.axes and size(x.axes) * axis.length <= MOST_ELEMENTS]
    if not missing or len(x.axes) == 4:
        return arithmetic(w, x)
    axes = list(x.axes)
    axes.insert(w.random.randint(0, len(axes)), w.pick(*missing))
    return arithmetic(w, w.define(filled(spread(x.name, x.axes, axes), axes), x.dtype, axes, x))


def permute(w, x):
    axes = w.random.sample(x.axes, len(x.axes))
    return w.define(spread(x.name, x.axes, axes), x.dtype, axes, x)


def exact_axis(w, length):
    axis = Axis(w.parameter("B", length, "constexpr"), length)
    w.scope.indices[axis] = w.index(axis, "0", 1, *w.extent(axis, 1))
    return axis


def reshape(w, x):
    if not x.axes:
        return widen(w, x)
    left, axes = size(x.axes), []
    for _ in range(w.pick(0, 1, 1, 2)):
        axes.append(exact_axis(w, w.pick(*(n for n in (1, 2, 3, 4, 5, 8, 16, 32) if left % n == 0))))
        left //= axes[-1].length
    axes.insert(w.random.randint(0, len(axes)), exact_axis(w, left))
    return w.define(f"tl.reshape({x.name}, {shape(axes)})", x.dtype, axes, x)


def butterflies(w, x):
    """Stages that each split a block along one bit of its index, and join the halves again."""
    bits, name = size(x.axes).bit_length() - 1, x.name
    if not bits or size(x.axes) != 1 << bits:
        return x
    for bit in w.random.sample(range(bits), w.random.randint(1, min(bits, 8))):
        pairs = w.let("p", f"tl.permute(tl.reshape({name}, [{1 << bits - bit - 1}, 2, {1 << bit}]), [0, 2, 1])")
        joined = f"tl.join(-tl.split({pairs})[1], tl.split({pairs})[0])"
        name = w.let("p", f"tl.reshape(tl.permute({joined}, [0, 2, 1]), {shape(x.axes)})")
    return w.define(name, x.dtype, x.axes, x)


def reorder(w, x):
    if not x.axes:
        return widen(w, x)
    along = w.random.randrange(len(x.axes))
    axis, kind = x.axes[along], w.pick("flip", "gather", "gather", "sort", "pairs", "histogram", "weave", "slice")
    if kind == "weave" and size(x.axes) <= MOST_ELEMENTS:
        axes = (*x.axes[:-1], exact_axis(w, 2 * x.axes[-1].length))
        return w.define(f"tl.interleave({x.name}, -{x.name})", x.dtype, axes, x)
    if kind == "slice" and not w.is_portable:
        first, step = w.pick(0, axis.length // 2, w.random.randrange(axis.length)), w.pick(1, 1, 2, 3, -1)
        part = exact_axis(w, len(range(axis.length)[first::step]))
        axes = [part if a == axis else a for a in x.axes]
        return w.define(f"{x.name}[{':, ' * along}{first}::{step}]", x.dtype, axes, x)
    if kind == "sort" and not x.is_rough and x.axes[-1].length > 1 and size(x.axes) <= 512:
        return w.define(f"tl.sort({x.name}, descending={w.chance(0.5)})", x.dtype, x.axes, x)
    if kind == "pairs" and w.chance(0.4):
        return butterflies(w, x)
    if kind == "pairs" and len(x.axes) < 4 and size(x.axes) <= MOST_ELEMENTS:
        pair = exact_axis(w, 2)
        joined = with_constant(w, w.define(f"tl.join({x.name}, -{x.name})", x.dtype, (*x.axes, pair), x))
        return w.define(f"tl.split({joined.name})[{w.pick(0, 1)}]", x.dtype, x.axes, joined)
    if kind == "histogram" and not x.is_rough:
        flat = exact_axis(w, size(x.axes))
        x = w.define(f"tl.reshape({x.name}, {shape([flat])})", x.dtype, (flat,), x)
        bins, x = exact_axis(w, w.pick(4, 32, 64)), cast(w, x, I32)
        return w.define(f"tl.histogram({x.name} & ({bins.size} - 1), {bins.size})", I32, (bins,), x)
    if kind == "gather":
        places = w.pick(f"{axis.range} ^ 1", f"{axis.range} * 3 + 1", f"{axis.range} // 2")
        places = w.pick(spread(f"({places})", (axis,), x.axes), load(w, x.axes, I32, "index").name)
        text = f"tl.gather({x.name}, {filled(f'{places} % {axis.size}', x.axes)}, {along})"
        return w.define(text, x.dtype, x.axes, x)
    return w.define(f"tl.flip({x.name}, {along})", x.dtype, x.axes, x)


def dot(w, a, b, total=None):
    """Adds to `total` in place, if there is one."""
    dtype = I32 if a.dtype == I8 else F64 if a.dtype == F64 else F32
    options = {I32: ", out_dtype=tl.int32", F64: ", out_dtype=tl.float64"}.get(dtype, "")
    if a.dtype == F32 and w.chance(0.3) and size(a.axes) <= 2048:
        options += f", input_precision={w.pick('ieee', 'ieee', 'tf32x3')!r}"
    if total is None:
        return w.define(f"tl.dot({a.name}, {b.name}{options})", dtype, (*a.axes[:-1], b.axes[-1]), a, b)
    a.is_used = b.is_used = True
    total.is_rough |= a.is_rough or b.is_rough
    operands = f"{a.name}, {b.name}"
    w.line(total.name + w.pick(f" = tl.dot({operands}, {total.name}{options})", f" += tl.dot({operands}{options})"))
    return total


def multiply(w, x):
    """A dot with `x` on either side."""
    side = w.pick(-1, -1, -2)
    if len(x.axes) not in (2, 3) or (w.is_portable and x.axes[side].length < 16):
        return reduce(w, x)
    narrow = (I8,) if not x.is_rough and (x.axes[side].length >= 32 or not w.is_portable) else ()
    x = shrunk(w, x, w.pick(F16, F16, F16, BF16, F32, *narrow))
    others = [a for a in w.scope.indices if a not in x.axes and a.length * size(x.axes) <= 64 * MOST_ELEMENTS]
    other = w.pick(*others) if others and w.chance(0.5) else w.axis(8, 16, 32, 64 if size(x.axes) < 2048 else 16)
    if size(x.axes) // min(a.length for a in x.axes[-2:]) * other.length > 4 * MOST_ELEMENTS:
        return x
    if side == -1:
        return dot(w, x, load(w, (*x.axes[:-2], x.axes[-1], other), x.dtype))
    return dot(w, load(w, (*x.axes[:-2], other, x.axes[-2]), x.dtype), x)


def fold_into(w, target, x):
    """Makes `target`, which outlives the present suite, depend on `x`."""
    if x.is_rough and not target.dtype.is_float:
        return store(w, x)
    while extra := [axis for axis in x.axes if axis not in target.axes]:
        x = summable(w, x)
        name = w.pick("sum", "sum", "sum", "max")
        kept = [axis for axis in x.axes if axis != extra[0]]
        x = w.define(f"tl.{name}({x.name}, {x.axes.index(extra[0])})", x.dtype, kept, x)
    x = cast(w, x, target.dtype)
    x.is_used, target.is_rough = True, target.is_rough or x.is_rough
    t, text = target.name, spread(x.name, x.axes, target.axes)
    scale = w.pick("-1", "2") if target.dtype.is_float else "3"
    forms = (f"{t} + {text}", f"{t} + {text}", f"{t} * {scale} + {text}", f"{text} - {t}", filled(text, target.axes))
    return w.line(f"{t} = {w.pick(*forms, f'tl.maximum({t}, {text}).to({target.dtype})')}")


def write(w, x):
    w.pick(*[store] * 8, update, overwrite, overwrite, accumulate)(w, x)


def write_and_keep(w, x):
    w.pick(write, overwrite)(w, w.pick(x, with_constant(w, x)))
    x.is_used = False
    return x


def finish(w, first, targets=()):
    """Leaves nothing dead among the values from the `first` on."""
    for x in w.scope.values[first:]:
        if not x.is_used and targets and w.chance(0.85):
            fold_into(w, w.pick(*targets), x)
        elif not x.is_used:
            write(w, x)


def carried(w, x):
    targets = [w.define(x.name, x.dtype, x.axes, x)] if w.chance(0.6) else []
    for _ in range(w.pick(0, 1) if targets else w.pick(1, 2)):
        axes = [axis for axis in x.axes if w.chance(0.6)]
        dtype = w.pick(F32, F32, x.dtype)
        targets.append(w.zeros(axes, dtype) if axes else w.define(f"tl.full((), 1, {dtype})", dtype, ()))
    return targets


def revive(targets):
    for target in targets:
        target.is_used = False
    return targets[0]


def loop(w, x):
    if w.depth > 2 or not x.axes:
        return arithmetic(w, x)
    targets = carried(w, x)
    with walking(w, w.pick(*x.axes), w.pick(0, 1, 2, 3, 3, 4)):
        first = len(w.scope.values)
        chain(w, fresh(w, x.axes), w.pick(0, 1, 2, 3))
        finish(w, first, targets)
    return revive(targets)


def recur(w, x):
    """Two values that trade places, in a loop that is unrolled, counted, or ended by the data."""
    if w.depth > 2 or x.is_rough:
        return arithmetic(w, x)
    a, b = (w.define(text, x.dtype, x.axes, x) for text in (x.name, f"{x.name} + 1"))
    count, k = w.pick(0, 1, 2, 3), w.name("k")
    header = w.pick(f"for {k} in tl.static_range({count}):", f"for {k} in range({w.number('c', count)}):", None)
    if not header:
        w.line(f"{k} = 0")
    largest = f"tl.max({a.name})" if x.axes else a.name
    with w.suite(header or f"while ({largest}.to(tl.int64) % 3 != 0) & ({k} < 3):"):
        old = w.let("v", a.name)
        w.line(f"{a.name} = {b.name}")
        w.line(f"{b.name} = {w.pick(old, f'{old} + {b.name}')}")
        if not header:
            w.line(f"{k} += 1")
    return a


def march(w, x):
    """An index that a loop steps, and that is used in it and after it."""
    if w.depth > 2 or not x.axes:
        return arithmetic(w, x)
    axis, array, k = w.pick(*x.axes), w.array(x.dtype), w.name("k")
    index, total = w.let("i", axis.range), w.define(x.name, x.dtype, x.axes, x)
    addition = f"{total.name} += {spread(f'tl.load({array} + {index})', (axis,), x.axes)}"
    with w.suite(f"for {k} in range({w.number('c', w.pick(0, 1, 3))}):"):
        w.line(addition)
        w.line(f"{index} {w.pick('+=', '+=', '-=')} {w.pick(axis.size, 1, k, axis.range, w.parameter('d', 16))}")
    w.line(addition)
    return total


def branch(w, x):
    if w.depth > 3:
        return arithmetic(w, x)
    targets, condition = carried(w, x), scalar_condition(w)
    if x.axes and not x.is_rough and w.chance(0.3):
        condition = f"tl.max({x.name}).to(tl.int64) % 2 == 0"
    for header in (f"if {condition}:", "else:")[: w.pick(1, 2)]:
        with w.suite(header):
            first = len(w.scope.values)
            chain(w, x, w.pick(1, 2))
            finish(w, first, targets)
    return revive(targets)


def replace(w, x):
    """A value that a branch or a loop replaces by a function of itself, so that the two may share registers."""
    if w.depth > 3:
        return arithmetic(w, x)
    target = w.define(x.name, x.dtype, x.axes, x)
    for _ in range(w.pick(0, 1, 1)):
        partner(w, x)
    trips = f"for {w.name('k')} in range({w.number('c', w.pick(0, 1, 2, 3))}):"
    with w.suite(w.pick(f"if {scalar_condition(w)}:", trips)):
        first = len(w.scope.values)
        new = chain(w, target, w.pick(1, 1, 1, 2), w.pick(LOCAL, LOCAL, [arithmetic], ANY))
        if new.axes == x.axes and (x.dtype.is_float or not new.is_rough):
            new = cast(w, new, x.dtype)
            w.line(f"{target.name} = {new.name}")
            new.is_used, target.is_rough = True, target.is_rough or new.is_rough
        finish(w, first, [target])
    return revive([target])


LOCAL = [arithmetic] * 5 + [with_constant, with_constant, convert, choose, special]
ANY = [
    *LOCAL,
    reused_product,
    *[reduce] * 3,
    widen,
    widen,
    scan,
    permute,
    reshape,
    reorder,
    reorder,
    multiply,
    multiply,
]
ANY += [loop, loop, branch, pass_through_memory, flags, call, recur, march, exchange, replace, reload]


def chain(w, x, count, makers=ANY):
    for _ in range(count):
        others = [value for value in w.scope.values if value.dtype not in (BOOL, E4M3, E5M2)]
        x = w.pick(*makers)(w, w.pick(*others) if makers is ANY and w.chance(0.15) else x)
    return x
