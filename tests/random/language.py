"""The part of `triton.language` that generated kernels use, as numpy. It shares nothing with the compiler."""

import itertools
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
from blocks import BF16, BOOL, F16, F32, F64, I32, TYPES, U32, Block, Undefined, alike, block, inexact
from memory import ATOMICS, Pointer, Window

MOST_TRIPS = 64
FINEST = 4  # sums of multiples of 1 / FINEST are exact in any order, while they are small enough


def summed(values, magnitude, error, terms, count, dtype, digits=None):
    """A sum of `count` products of `terms`, in any order, whose absolute values add up to `magnitude`."""
    digits = digits or dtype.digits
    unit = 1
    for term in terms:
        unit *= 1 if not np.any(term % 1) else FINEST if not np.any(term * FINEST % 1) else np.inf
    doubtful = ~(magnitude * unit < 2.0**digits) | (error > 0)
    if not np.all(magnitude < min(dtype.largest, 1e30) / 4):
        raise Undefined("a sum near overflow")
    return inexact(values, dtype, error + doubtful * (magnitude + error) * (count + 2) * 2.0 ** (1 - digits))


def summed_in_full_precision(x, y, product, total):
    """A total that is added to a dot of fp8 may join its sum in any order, but keeps all the digits of fp32."""
    magnitude, error = np.abs(x) @ np.abs(y) + np.abs(total.data), product.error + total.error
    return summed(product.data + total.data, magnitude, error, [x, y, total.data], x.shape[-1], F32)


def added(x, add, axis, dtype):
    x = x.to(dtype or (x.dtype if x.dtype.is_float or x.dtype.bits >= 32 else U32 if x.dtype.is_unsigned else I32))
    if not x.dtype.is_float:
        return Block(add(x.data, axis, x.dtype.storage), x.dtype)
    error = 0.0 if x.is_exact else add(x.error, axis)
    count = x.data.size if axis is None else x.shape[axis]
    return summed(add(x.data, axis), add(np.abs(x.data), axis), error, [x.data], count, x.dtype)


def extreme(choose):
    def reduce(x, axis=None):
        x = x.to(x.dtype if x.dtype.bits >= 32 else F32 if x.dtype.is_float else I32)
        return Block(choose.reduce(x.data, axis), x.dtype, 0.0 if x.is_exact else x.error.max(axis))

    def pair(a, b):
        a, b = alike(*(x.to(F32) if x.dtype == BF16 else x for x in map(block, (a, b))))
        return Block(choose(a.data, b.data), a.dtype, np.maximum(a.error, b.error))

    return staticmethod(reduce), staticmethod(pair)


def ordered(x):
    if np.isnan(x.exact()).any():
        raise Undefined("NaN has no place in an order")
    return x.data


def atomic(combine):
    """Its old values depend on the order of programs, so it returns only those of a signal."""

    def apply(pointer, value, mask=None, sem=None):
        array = pointer.array
        mask, offsets = pointer.live(mask)
        at = array.claim(offsets, ATOMICS)
        values = np.broadcast_to(block(value).to(array.dtype).exact(), mask.shape)[mask]
        if array.dtype.is_float:
            np.add.at(array.added, at, np.abs(values))
            if np.any(values % 1) or not np.all(array.added[at] + 3 < 2**array.dtype.digits):
                raise Undefined("rounding depends on the order of atomics")
            if np.any(array.data[at] * FINEST % 1):
                raise Undefined("an atomic rounds what an overlapping array held")
        old = Block(array.data[at].reshape(mask.shape), array.dtype) if array.is_signal else None
        combine.at(array.data, at, values)
        return old

    return staticmethod(apply)


class Language:
    constexpr = None

    def __init__(self, grid):
        self.grid, self.ids, self.number = (*grid, 1, 1)[:3], None, None
        self.rounds = 0
        vars(self).update({t.name: t for t in TYPES.values()})

    def programs(self):
        for self.number, ids in enumerate(itertools.product(*map(range, self.grid[::-1]))):  # noqa: B020
            self.ids = ids[::-1]
            yield

    def program_id(self, axis):
        return block(self.ids[axis])

    def num_programs(self, axis):
        return block(self.grid[axis])

    @staticmethod
    def range(*bounds, num_stages=None):
        dtype = max((block(bound).dtype for bound in bounds), key=lambda t: t.bits)
        trips = range(*(int(block(bound).data) for bound in bounds))
        if len(trips) > MOST_TRIPS:
            raise Undefined("too many trips")
        return [Block(index, dtype) for index in trips]

    def goes_on(self, condition):
        self.rounds += 1
        if self.rounds > MOST_TRIPS**2:
            raise Undefined("too many trips")
        return condition

    @staticmethod
    def static_range(count):
        return range(count)

    def make_block_ptr(self, base, extents, strides, starts, lengths, order):
        return Window(base, extents, strides, lengths, starts)

    def advance(self, window, steps):
        return replace(window, starts=tuple(start + step for start, step in zip(window.starts, steps, strict=True)))

    def make_tensor_descriptor(self, *description):
        def store(starts, value):
            pointer, mask = Window(*description).box(starts)
            self.store(pointer, value, mask)

        return SimpleNamespace(load=lambda starts: self.load(*Window(*description).box(starts)), store=store)

    def load(self, pointer, mask=None, other=0, boundary_check=(), **hints):
        if isinstance(pointer, Window):
            pointer, mask = pointer.reach(boundary_check)
        mask, offsets = pointer.live(mask)
        found, other = pointer.array.read(offsets, self.number), block(other).to(pointer.array.dtype)
        data, error = np.full(mask.shape, other.data), np.full(mask.shape, other.error)
        data[mask], error[mask] = found.data, found.error
        return Block(data, found.dtype, error)

    def store(self, pointer, value, mask=None, boundary_check=(), **hints):
        if isinstance(pointer, Window):
            pointer, mask = pointer.reach(boundary_check)
        array = pointer.array
        mask, offsets = pointer.live(mask)
        value = block(value).to(array.dtype).moved(lambda x: np.broadcast_to(x, mask.shape)[mask])
        at = array.claim(offsets, self.number)
        array.data[at], array.error[at] = value.data, value.error

    def atomic_xchg(self, pointer, value, mask=None):
        old = self.load(pointer, mask)
        self.store(pointer, value, mask)
        return old

    def atomic_cas(self, pointer, expected, value):
        return self.atomic_xchg(pointer, self.where(self.load(pointer) == expected, value, self.load(pointer)))

    atomic_store = atomic_xchg

    def atomic_load(self, pointer):
        return self.atomic_add(pointer, 0)

    def atomic_poll(self, pointer, expected):
        return self.atomic_load(pointer) == expected

    def atomic_and(self, pointer, value, mask=None):
        return self.atomic_xchg(pointer, self.load(pointer, mask) & value, mask)

    atomic_add, atomic_max, atomic_min, atomic_or, atomic_xor = map(
        atomic, (np.add, np.maximum, np.minimum, np.bitwise_or, np.bitwise_xor)
    )
    max, maximum = extreme(np.fmax)
    min, minimum = extreme(np.fmin)

    def arange(self, start, end):
        return Block(np.arange(start, end), I32)

    def full(self, shape, value, dtype):
        return block(value).to(dtype).moved(lambda x: np.full(shape, x))

    def zeros(self, shape, dtype):
        return self.full(shape, 0, dtype)

    def cast(self, x, dtype):
        return block(x).to(dtype)

    def pointer_type(self, dtype):
        return dtype

    def device_assert(self, condition):
        if not np.all(condition.data):
            raise Undefined("a failed assertion")

    def floor(self, x):
        return Block(np.floor(x.exact()), x.dtype)

    def cdiv(self, a, b):
        return (a + (b - 1)) // b

    def debug_barrier(self):
        """The model runs a program's accesses in order."""

    def multiple_of(self, x, multiple):
        values = block(x).data.ravel()
        if np.any(values[np.diff(values, prepend=values[0]) != 1] % multiple):
            raise Undefined("a false hint")
        return x

    def max_contiguous(self, x, length):
        if x.data.ndim != 1 or x.data.size % length or np.any(np.diff(x.data.reshape(-1, length)) != 1):
            raise Undefined("a false hint")
        return x

    def where(self, condition, a, b):
        if isinstance(a, Pointer):
            return Pointer(a.array, np.where(block(condition).exact(), a.offsets, b.offsets))
        a, b = alike(a, b)
        condition = block(condition).exact()
        return Block(np.where(condition, a.data, b.data), a.dtype, np.where(condition, a.error, b.error))

    def abs(self, x):
        return Block(np.abs(x.data), x.dtype, x.error)

    def exp2(self, x):
        if x.dtype not in (F32, F64):
            raise Undefined("exp2 of a narrow type")
        values = np.exp2(x.data)
        return inexact(values, x.dtype, values * np.expm1(x.error), units=8)

    def sum(self, x, axis=None, dtype=None):
        return added(x, np.sum, axis, dtype)

    def cumsum(self, x, axis, reverse=False):
        turn = (lambda y: self.flip(y, axis)) if reverse else (lambda y: y)
        return turn(added(turn(x), np.cumsum, axis, F32 if x.dtype == BF16 else None))

    def xor_sum(self, x, axis):
        return Block(np.bitwise_xor.reduce(x.data, axis), x.dtype)

    def argmax(self, x, axis):
        return Block(np.argmax(ordered(x), axis), I32)

    def argmin(self, x, axis):
        return Block(np.argmin(ordered(x), axis), I32)

    def sort(self, x, descending=False):
        return Block(np.sort(ordered(x))[..., :: -1 if descending else 1], x.dtype)

    def associative_scan(self, x, axis, combine, reverse=False):
        single = not isinstance(x, tuple)
        blocks, steps = (x,) if single else x, []
        for place in range(blocks[0].shape[axis])[:: -1 if reverse else 1]:
            step = tuple(Block(np.take(b.exact(), place, axis), b.dtype) for b in blocks)
            step = combine(*steps[-1], *step) if steps else step
            steps.append(step if isinstance(step, tuple) else (step,))
        steps = steps[:: -1 if reverse else 1]
        results = [Block(np.stack([s[i].exact() for s in steps], axis), b.dtype) for i, b in enumerate(blocks)]
        return results[0] if single else tuple(results)

    def reduce(self, blocks, axis, combine):
        """By halves, for a combiner that is exact in any order."""
        if not isinstance(blocks, tuple):
            return self.reduce((blocks,), axis, lambda a, b: (combine(a, b),))[0]
        blocks = [b.moved(lambda data: np.moveaxis(data, axis, 0)) for b in blocks]
        while half := blocks[0].shape[0] // 2:
            pairs = combine(*(b[:half] for b in blocks), *(b[half : 2 * half] for b in blocks))
            blocks = [self.cat(pair, b[2 * half :]) for pair, b in zip(pairs, blocks, strict=True)]
        return tuple(b[0] for b in blocks)

    def cat(self, a, b):
        return Block(np.concatenate([a.exact(), b.exact()]), a.dtype)

    def umulhi(self, a, b):
        if a.dtype != U32 or b.dtype != U32:
            raise Undefined("only for uint32")
        return Block(a.data.astype(np.uint64) * b.data >> np.uint64(32), U32)

    def clamp(self, x, low, high):
        ordered(x)
        return self.minimum(self.maximum(x, low), high)

    def histogram(self, x, bins):
        if np.any((x.data < 0) | (x.data >= bins)) or len(x.shape) != 1:
            raise Undefined("a value outside the bins")
        return Block(np.bincount(x.data, minlength=bins), I32)

    def dot(self, a, b, acc=None, out_dtype=F32, input_precision="tf32"):
        dtype = I32 if not a.dtype.is_float else F64 if a.dtype == F64 else out_dtype if a.dtype == F16 else F32
        x, y = a.data.astype(float), b.data.astype(float)
        values = x @ y
        if acc is None and dtype != I32:
            onto = partial(self.dot, a, b, out_dtype=out_dtype, input_precision=input_precision)
            product = onto(self.zeros(values.shape, dtype))
            product.summed_onto = onto if a.dtype.bits > 8 else partial(summed_in_full_precision, x, y, product)
            return product
        acc = self.zeros(values.shape, dtype) if acc is None else acc
        if a.dtype != b.dtype or acc.dtype != dtype or acc.shape != values.shape or min(x.ndim, y.ndim) < 2:
            raise Undefined("the operands of a dot do not match")
        if dtype == I32:
            return acc + Block(values, I32)
        if a.dtype == F32 and input_precision != "ieee":
            a, b = (Block(z.data, F32, z.error + np.abs(z.data) * (F16.round(z.data) != z.data) / 2**9) for z in (a, b))
        error = acc.error
        if not (a.is_exact and b.is_exact):
            dx, dy = np.broadcast_to(a.error, x.shape), np.broadcast_to(b.error, y.shape)
            error = error + np.abs(x) @ dy + dx @ (np.abs(y) + dy)
        digits = 13 if a.dtype.bits == 8 else min(dtype.digits, 22 if dtype == F32 else 53)  # as tensor cores add
        magnitude = np.abs(x) @ np.abs(y) + np.abs(acc.data)
        return summed(values + acc.data, magnitude, error, [x, y, acc.data], x.shape[-1], dtype, digits)

    def gather(self, x, index, axis):
        if np.any(index.data < 0):
            raise Undefined("a negative index")
        return x.moved(lambda data: np.take_along_axis(data, index.data.astype(int), axis))

    def flip(self, x, axis):
        return x.moved(lambda data: np.flip(data, axis))

    def trans(self, x):
        return x.moved(lambda data: np.swapaxes(data, -1, -2))

    def permute(self, x, order):
        return x.moved(lambda data: np.transpose(data, order))

    def reshape(self, x, shape):
        return x.moved(lambda data: np.reshape(data, shape))

    def broadcast_to(self, x, shape):
        if isinstance(x, Pointer):
            return Pointer(x.array, np.broadcast_to(x.offsets, shape))
        return block(x).moved(lambda data: np.broadcast_to(data, shape))

    def join(self, a, b):
        a, b = (z.moved(lambda data: data[..., None]) for z in alike(a, b))
        return self.where(Block([True, False], BOOL), a, b)

    def interleave(self, a, b):
        return self.join(a, b).moved(lambda data: data.reshape(*a.shape[:-1], -1))

    def split(self, x):
        if x.shape[-1] != 2:
            raise Undefined("a split of another length than 2")
        return x[..., 0], x[..., 1]
