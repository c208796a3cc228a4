"""Loads and stores, with addresses and masks in the many forms that the compiler tries to see through."""

import windows
from blocks import BF16, BOOL, F16, F32, F64, I8, I16, I32, U8, U16, I64, U32, U64
from writer import Place, cdiv, shape, spread

INTERLEAVED = (F16, F32, I32)
FAR = (1 << 33) + 64


def bound(w, axis):
    index = w.scope.indices[axis]
    i, n = index.text, index.extent
    if w.wild():
        low = w.number("L", w.pick(0, 1, 5, 16))
        return w.pick(
            f"({i} >= {low}) & ({i} < {n})",
            f"({i} - {low} >= 0) & ({i} - {low} < {n} - {low})",
            f"({i} < {n}) & ({axis.range} < {w.number('N', axis.length - w.pick(0, 1, 3))})",
            f"({i} < {n}) & ({i} % {w.pick(2, 3, 8)} != 1)",
            f"{i} < tl.minimum({n}, {index.start} + {w.number('N', w.pick(1, 7, 16, 40))})",
            f"{i} < {n} - tl.load({w.array(I32, 'index')} + tl.program_id(0))",
            f"{i}.to(tl.int64) < {n}",
            f"{i} * 2 < {n} * 2 - 1",
            f"({i} < {n}) & (tl.load({w.array(I32, 'index')} + {i}) > 3)",
            f"({i} < {n}) & ({i} + {w.number('c', 2**31 - w.pick(5, 16, 41))} > 0)",
            f"({i} - {low}).to(tl.uint32) < ({n} - {low} + tl.program_id(0) * 0).to(tl.uint32)",
            f"~({i} >= {n})",
            f"({i} < {n}) & ({i} % {w.number('G', w.pick(16, 24, 1024))} < 13)",
            f"{axis.range} < tl.minimum({n} - {index.start}, {axis.size})",
            f"({i} < {n}) & (({i} < {low}) | ({i} > {low} + 2))",
        )
    return w.pick(*[f"{i} < {n}"] * 4, f"{axis.range} < {n} - {index.start}", f"{n} > {i}", f"{i} <= {n} - 1")


def scalar_condition(w):
    counter = w.pick(*w.scope.counters).text if w.scope.counters else "tl.program_id(0)"
    return w.pick(
        f"{counter} % 2 == {w.pick(0, 1)}",
        f"{counter} {w.pick('<', '>=', '!=')} {w.parameter('c', w.pick(0, 1, 2, 3))}",
        f"tl.load({w.array(I32, 'index')} + {counter}) > 4",
    )


def stray_position(w, axis, text):
    """A position that only a load may use, since several elements may share it."""
    index, divisor = w.scope.indices[axis], w.pick(2, 3, 4, 8, 16, 24, 32)
    divisor = w.pick(divisor, w.number("G", divisor))
    shift = w.number("d", w.pick(1, 3, 8, 16, -1, -5, -16))
    return w.pick(
        f"({text} // {divisor})",
        f"({text} % {divisor})",
        f"({text} + {shift} - ({text} + {shift}) // {divisor} * {divisor})",
        f"({text} % {w.number('G', w.pick(48, -48, 37))} // {divisor})",
        f"({text} // {divisor} * {w.number('s', w.pick(32, 48, 37))} + {text} % {divisor})",
        f"(({text} + {shift}) {w.pick('%', '//')} {divisor})",
        f"({text} + {shift})",
        f"({text} + {shift}).to(tl.{w.pick('int8', 'uint8', 'int16')}).to(tl.int32)",
        f"(({text} + {w.number('c', 2**31 - w.pick(3, 16, 21))}).to(tl.int64) {w.pick('% 1024', '& 1023', '>> 28')})",
        f"({text} * 1640531527 >> 25)",
        f"({text} + {shift} & {w.pick(15, 63, -4, -16)})",
        f"(({text} - {shift}) >> {w.pick(1, 3)})",
        f"tl.maximum({text} + {shift}, 0)",
        f"tl.abs({text} - {shift})",
        f"({text} {w.pick('^ 1', '^ 5', '& 7', '>> 1', '| 2', '* 2', '<< 2')})",
        f"({index.extent} - 1 - {text})",
        f"tl.minimum({text}, {index.extent} - 1)",
        f"tl.where({text} < {index.extent}, {text}, 0)",
        f"tl.load({w.array(w.pick(I32, I64), 'index')} + {text})",
        f"(tl.load({w.array(I32, 'index')} + {text} // {divisor}) * {divisor} + {text} % {divisor})",
    )


def folded_back(w, text, index):
    n = index.extent
    return w.pick(
        *[f"({text} % {n})"] * 3,
        f"(({index.start} + ({text} - ({index.start})).to(tl.int64)) % {n})",
        f"tl.where({text} < {n}, {text}, 0)",
        f"tl.where({text} {w.pick('>', '>=', '>=')} {n}, 0, {text})",
        f"tl.minimum({text}, {n} - {w.pick(1, 1, 1, 2)})",
    )


def from_memory(w, text):
    """The same number, of which nothing is known before the program runs."""
    return f"({text} + tl.load({w.array(I32, 'zero')}))"


def wrapped_zero(w):
    """2^32, in 32 bits."""
    root, half = w.parameter("u", 1 << 16), w.parameter("u", -(1 << 31))
    return w.pick(f"{root} * {root}", f"({half} + {half})", f"(tl.program_id(0) + 1) * {root} * {root}")


def next_stride(w, least):
    if w.is_aligned and not w.wild():
        return cdiv(least, 16) * 16 + w.pick(0, 0, 16)
    return least + w.pick(0, 0, 1, 2, 4, 7)


def address(w, array, axes, writes, inner=None, wraps=()):
    """A block of pointers and its mask, or None. No two elements that `writes` reaches are the same, in any program."""
    places = [p for p in w.scope.places if p.scope == w.scope.around(axes) and p.is_private >= writes]
    if places and not inner and w.chance(w.sharing):
        place = w.pick(*places)
        return array + place.offsets, place.mask
    order = list(reversed(axes))
    if inner in order:
        order.insert(0, order.pop(order.index(inner)))
    elif w.chance(0.2):
        w.random.shuffle(order)
    walk = w.scope.walk if w.scope.walk and w.scope.walk.axis in axes and w.chance(0.4) else None
    stride = w.pick(2, 3, -1, 1 if writes else 0) if w.wild(0.4) else 1
    terms, masks, move, wide = [], [], None, ".to(tl.int64)" * w.chance(0.12)
    for axis in order:
        index, moves = w.scope.indices[axis], walk and axis == walk.axis
        position, room = f"({walk.first} + {axis.range})" if moves else index.text, index.span
        if not writes and not moves and index.limit and (axis in wraps or w.wild(0.5)):
            position = folded_back(w, position, index)
        elif not writes and not moves and w.chance(0.04):  # a tile that starts early, as a peeled last one does
            position = f"({position} - {w.number('d', w.pick(1, 16, axis.length))})"
            masks.append(spread(f"({position} < {index.extent})", (axis,), axes))
        elif w.chance(0.3 if index.limit == index.span else 0.9):
            masks.append(spread(f"({bound(w, axis)})", (axis,), axes))
            room = index.limit
        if not writes and w.wild(0.7):
            position = stray_position(w, axis, position)
        factor = "1" if stride == 1 and w.chance(0.7) else w.number("s", stride)
        if stride == w.scope.indices[order[0]].limit and axis != order[0] and w.chance(0.6):
            factor = w.scope.indices[order[0]].extent
        if axis != order[0] and w.chance(w.loaded_chance / 2):
            factor = from_memory(w, factor)
        if factor != "1" and w.wild(0.2):
            factor = f"({factor} + {wrapped_zero(w)})"
        term = spread(position + wide, (axis,), axes)
        if stride > 1 and stride.bit_count() == 1 and w.chance(0.1):
            terms.append(f"({term} << {stride.bit_length() - 1})")
        else:
            term += f" * {factor}" if factor != "1" else ""
            terms.append(f"({term}).to(tl.int64)" if w.chance(0.05) else term)
        move = f"{walk.step} * {factor}" if moves else move
        stride = next_stride(w, abs(stride) * max(room, 1) if writes or abs(stride) * room < 5000 else 40)
        stride *= -1 if w.wild(0.15) else 0 if not writes and w.wild(0.1) else 1
    covered = {w.scope.indices[axis].counter for axis in axes} | {walk and walk.counter}
    for counter in w.scope.counters:
        if counter in covered or ((counter.is_loop or not writes) and w.chance(0.4 if not writes else 0.1)):
            continue
        if writes and (w.chance(0.1) or abs(stride) > 100000):
            masks.append(f"({counter.text} == {counter.count - 1})")
            continue
        terms.append(f"({counter.text}){wide} * {w.number('s', stride if writes else stride % 4096)}")
        stride = next_stride(w, abs(stride) * counter.count)
    if w.wild(0.5):
        terms.append(w.pick(w.number("d", w.pick(1, 4, 16, -16)), f"tl.load({w.array(I32, 'index')}) * 16"))
    if w.chance(w.loaded_chance / 2):
        terms.append(from_memory(w, w.number("d", w.pick(0, 0, 16, 1, 4))))
    if w.wild(0.3):  # offsets past 32 bits, without the memory
        terms += [w.parameter("far", FAR), w.parameter("far", -FAR)]
    if w.wild(0.4):
        terms.append(wrapped_zero(w))
    if w.wild(0.4):
        masks.append(f"({scalar_condition(w)})")
    if len(axes) > 1 and w.wild(0.3):
        first, second = (spread(w.scope.indices[axis].text, (axis,), axes) for axis in axes[-2:])
        masks.append(f"({first} + {w.pick(0, 3)} >= {second})")
    w.random.shuffle(terms)
    pointer = f"{array} + ({' + '.join(terms)})" if terms and w.chance(0.3) else " + ".join([array, *terms])
    mask = " & ".join(masks) or None
    if mask and w.wild(0.2):
        mask = chosen_late(w, mask)
    if walk:
        pointer = w.before_walk(pointer)
        walk.moves.append(f"{pointer} += {move}")
    elif not writes and w.wild(0.3):
        pointer = maybe_moved(w, pointer)
    else:
        w.scope.places.append(Place(pointer.removeprefix(array), mask, w.scope.around(axes), writes))
    return pointer, mask


def chosen_late(w, mask):
    """A mask that is the result of a branch, and so cannot be worked out again where it is used."""
    mask = w.let("m", mask)
    with w.suite(f"if {scalar_condition(w)}:"):
        w.line(f"{mask} &= {scalar_condition(w)}")
    return mask


def maybe_moved(w, pointer):
    pointer, step = w.let("p", pointer), w.number("d", w.pick(1, 2, 16, -16))
    if w.chance(0.5):
        return f"tl.where({scalar_condition(w)}, {pointer}, {pointer} + {step})"
    with w.suite(f"if {scalar_condition(w)}:"):
        w.line(f"{pointer} += {step}")
    return pointer


def masked(mask):
    return f", mask={mask}" if mask else ""


def interleaved(w, array, axes, writes):
    """The pointers to two or four neighbours of each element, and their mask."""
    offsets, mask = address(w, "0", axes, writes)
    count = w.pick(2, 2, 4)
    offsets, mask = w.let("p", f"({offsets}) * {count}"), mask and w.let("m", mask)
    form = w.pick("{} + {} + {}", "{} + ({} + {})")
    return [form.format(array, offsets, member) for member in range(count)], mask


def load(w, axes, dtype, values="small", inner=None, wraps=()):
    is_rough = dtype.is_float and values == "wide"
    if windows.suits(w, axes, dtype):
        return w.define(windows.window(w, axes, dtype, values, inner), dtype, axes, is_rough=is_rough)
    array = w.array(dtype, values)
    if axes and dtype in INTERLEAVED and not is_rough and w.chance(0.05):
        members, mask = interleaved(w, array, axes, False)
        first, *others = (
            w.let("v", f"tl.load({member}{masked(mask)}{', other=0' * bool(mask)})") for member in members
        )
        return w.define(f"tl.where({first} > {others[0]}, {others[len(others) // 2]}, {others[-1]})", dtype, axes)
    if dtype != BOOL and w.wild(0.2):
        array += f".to({w.pick('tl.int64', 'tl.pointer_type(tl.int8)')}).to(tl.pointer_type({dtype}))"
    pointer, mask = address(w, array, axes, w.chance(w.sharing / (4 if inner else 1)), inner, wraps)
    other = w.pick("", ", other=0.0" if dtype.is_float else ", other=0") if mask else ""
    if mask and dtype != BOOL and w.wild():
        other = f", other={w.pick(1, 2, w.parameter('c', 3)) if dtype.bits > 8 or not dtype.is_float else 1.0}"
    hint = w.pick(', eviction_policy="evict_last"', ', cache_modifier=".cg"', ", volatile=True") * w.wild(0.2)
    if mask and axes and w.chance(0.08):
        pointer, name = w.let("p", pointer), w.name("v")
        texts = [
            f"tl.load({pointer}, {mask}{other})",
            w.pick(*[f"tl.load({pointer})"] * 2, f"tl.load({pointer}, ({mask}) & ({scalar_condition(w)}){other})"),
        ]
        w.random.shuffle(texts)
        for header, text in zip((f"if {scalar_condition(w)}:", "else:"), texts, strict=True):
            with w.suite(header):
                w.line(f"{name} = {text}")
        return w.define(name, dtype, axes, is_rough=is_rough)
    value = w.define(f"tl.load({pointer}{masked(mask)}{other}{hint})", dtype, axes, is_rough=is_rough)
    value.home = next(((array, p) for p in w.scope.places if p.is_private and array + p.offsets == pointer), None)
    value.home = value.home if array in w.arguments else None
    return value


def store(w, value):
    value.is_used = True
    dtype = value.dtype
    if dtype == F32 and w.chance(0.4):
        dtype = F16
    if windows.suits(w, value.axes, dtype):
        return w.line(windows.window(w, value.axes, dtype, "small", None, f"{value.name}.to({dtype})"))
    if value.axes and value.dtype in INTERLEAVED and w.chance(0.05):
        members, mask = interleaved(w, w.array(dtype), value.axes, True)
        for number, member in enumerate(members):
            w.line(f"tl.store({member}, {f'-{value.name}' if number % 3 else value.name}{masked(mask)})")
        return None
    pointer, mask = address(w, w.array(dtype), value.axes, True)
    return w.line(f"tl.store({pointer}, {value.name}{masked(mask)})")


def overwrite(w, value):
    """Stores a value over one that was loaded, and may be needed again."""
    around = w.scope.around(value.axes)
    loaded = [v for v in w.scope.values if v.home and v.home[1].scope == around and v.dtype == value.dtype]
    if not loaded or value.is_rough:
        return store(w, value)
    old = w.pick(*loaded)
    value.is_used, (array, place) = True, old.home
    if not any(counter.is_loop for counter in w.scope.counters) and w.chance(0.4):
        if w.chance(0.5):  # the later of two stores wins, through whatever parameter
            w.line(f"tl.store({array}{place.offsets}, {old.name}{masked(place.mask)})")
        array = w.parameter("x", f"@{array}")
    return w.line(f"tl.store({array}{place.offsets}, {value.name}{masked(place.mask)})")


def reload(w, value):
    """Reads again what was loaded, and may have been written since."""
    around = w.scope.around(value.axes)
    loaded = [v for v in w.scope.values if v.home and v.home[1].scope == around and v.axes == value.axes]
    loaded = [v for v in loaded if v.dtype == value.dtype != BOOL]
    if not loaded:
        return value
    old = w.pick(*loaded)
    array, place = old.home
    again = f"tl.load({array}{place.offsets}{masked(place.mask)}{', other=0.0' * bool(place.mask)})"
    if w.chance(0.5):
        value = w.define(f"{value.name} + {again}", value.dtype, value.axes, value, old)
        overwrite(w, value)
    return w.define(f"{value.name} - {again} + {again}", value.dtype, value.axes, value, old)


def exchange(w, value):
    """An atomic on elements that nothing else touches, so that its old values are known."""
    if value.is_rough or value.dtype not in (I8, U16, I32, U32, I64):
        return value
    pointer, mask = address(w, w.array(value.dtype), value.axes, True)
    if not mask and w.chance(0.6):
        expected = f"tl.full({shape(value.axes)}, 1, {value.dtype})"
        return w.define(f"tl.atomic_cas({pointer}, {expected}, {value.name})", value.dtype, value.axes, value)
    old = f"tl.atomic_{w.pick('xchg', 'and')}({pointer}, {value.name}{masked(mask)})"
    return w.define(f"tl.where({mask}, {old}, 0).to({value.dtype})" if mask else old, value.dtype, value.axes, value)


def accumulate(w, value):
    """Atomics, at addresses that elements and programs may share."""
    if value.is_rough or value.dtype not in (F16, BF16, F32, F64, I8, U8, I16, U16, I32, U32, I64, U64):
        return store(w, value)
    value.is_used = True
    pointer, mask = address(w, w.array(value.dtype), value.axes, False)
    operation = "add" if value.dtype.is_float else w.pick("add", "max", "min", "or", "xor")
    order = w.pick("", ', sem="relaxed"')
    return w.line(f"tl.atomic_{operation}({pointer}, {value.name}{masked(mask)}{order})")


def update(w, value):
    """Adds a value to an array in place, perhaps through two parameters."""
    array = w.array(value.dtype)
    pointer, mask = address(w, array, value.axes, True)
    old = f"tl.load({pointer}{masked(mask)})"
    if array in pointer and not any(counter.is_loop for counter in w.scope.counters) and w.chance(0.5):
        pointer = pointer.replace(array, w.parameter("x", f"@{array}"), 1)
    total = w.define(f"{old} {'^' if value.dtype == BOOL else '+'} {value.name}", value.dtype, value.axes, value)
    total.is_used = True
    w.line(f"tl.store({pointer}, {total.name}{masked(mask)})")


def pass_through_memory(w, value):
    """Stores a value in a program's own scratch, and reads it back in another order."""
    size, terms = 1, []
    for axis in reversed(value.axes):
        terms.append((axis, size))
        size *= axis.length
    program = "(tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + tl.num_programs(1) * tl.program_id(2)))"
    base = w.let("p", f"{w.array(value.dtype)} + {program} * {size}")

    def pointer(position):
        return " + ".join([base, *(f"{spread(position(a), (a,), value.axes)} * {step}" for a, step in terms)])

    def barrier():
        if w.is_portable:
            w.line("tl.debug_barrier()")

    barrier()
    w.line(f"tl.store({pointer(lambda a: a.range)}, {value.name})")
    barrier()
    turned = pointer(lambda a: w.pick(a.range, f"({a.size} - 1 - {a.range})", f"(({a.range} + 1) % {a.size})"))
    return w.define(f"tl.load({turned})", value.dtype, value.axes, value)


def filled(text, axes):
    return f"tl.broadcast_to({text}, {shape(axes)})" if axes else text
