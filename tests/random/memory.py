"""Arrays that grow to hold whatever a kernel touches, so that a run of the model also sizes the arguments, tightly."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from blocks import BOOL, TYPES, Block, Undefined, block

PERIOD = 8191
MOST_ELEMENTS = 1 << 21
NOBODY, SEVERAL, ATOMICS = -1, -2, -3


class Array:
    """`description` is a type, what the values are, and how many elements the pointer lies past a boundary:
    `fp16 small 0`. The values are `small` integers, `wide` ones, an `index` below 16, `zero`, or
    a `signal`: zeros, which programs use in their order."""

    def __init__(self, name, description):
        short, values, self.skew = description.split()
        self.name, self.dtype = name, TYPES[short]
        random = np.random.default_rng(zlib.crc32(name.encode()))
        low, high = {"small": (-3, 4), "index": (0, 16), "wide": (-(2**63), 2**63)}.get(values, (0, 1))
        table = random.integers(low, high, PERIOD)
        if self.dtype.is_float:
            table = self.dtype.round(table / 2.0**58 if values == "wide" else table.astype(float))
        self.table = Block(table & 1 if self.dtype == BOOL else table.astype(self.dtype.storage), self.dtype).data
        self.low, self.high = 0, 1  # the offsets touched
        self.first, self.data = 0, self.table[:0]  # the window that is held
        self.error, self.reader, self.writer = np.zeros(0), np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.added = np.zeros(0)  # the sum of the absolute values that atomics brought
        self.is_written, self.is_signal = False, values == "signal"

    def initial(self, low, high):
        return np.resize(np.roll(self.table, -low), high - low)

    def places(self, offsets):
        if offsets.size:
            self.low, self.high = min(self.low, int(offsets.min())), max(self.high, int(offsets.max()) + 1)
        span = self.high - self.low
        if span > MOST_ELEMENTS:
            raise Undefined("too large an array")
        end = self.first + len(self.data)
        if self.low < self.first or self.high > end:
            before = self.first - self.low + span if self.low < self.first else 0
            after = self.high + span - end if self.high > end else 0
            self.data = np.concatenate(
                [self.initial(self.first - before, self.first), self.data, self.initial(end, end + after)]
            )
            for field, fill in (("error", 0), ("added", 0), ("reader", NOBODY), ("writer", NOBODY)):
                old = getattr(self, field)
                setattr(self, field, np.full(len(self.data), fill, old.dtype))
                getattr(self, field)[before : before + len(old)] = old
            self.first -= before
        return offsets - self.first

    def read(self, offsets, program):
        at = self.places(offsets)
        if self.is_written:
            self.require_own(self.writer[at], program)
        readers = self.reader[at]
        self.reader[at] = np.where((readers == NOBODY) | (readers == program), program, SEVERAL)
        return Block(self.data[at], self.dtype, self.error[at] if self.is_written else 0.0)

    def claim(self, offsets, program):
        at = self.places(offsets)
        self.require_own(self.writer[at], program)
        self.require_own(self.reader[at], program)
        self.writer[at] = np.arange(at.size)
        if program != ATOMICS and np.any(self.writer[at] != np.arange(at.size)):
            raise Undefined("a store writes one element twice")
        self.writer[at], self.is_written = program, True
        return at

    def require_own(self, users, program):
        if not self.is_signal and np.any((users != NOBODY) & (users != program)):
            raise Undefined("programs race")

    def extent(self):
        """The offsets that the real array covers. One that is written has a margin, to show a stray store."""
        return self.low // 16 * 16 - int(self.skew), self.high + 16 * self.is_written

    def final(self):
        at = self.places(np.array([self.low, self.high - 1]))
        low, high = self.extent()
        data, error = self.initial(low, high), np.zeros(high - low)
        data[self.low - low : self.high - low] = self.data[at[0] : at[1] + 1]
        error[self.low - low : self.high - low] = self.error[at[0] : at[1] + 1]
        return data, error


@dataclass
class Pointer:
    array: Array
    offsets: np.ndarray

    def __add__(self, offsets):
        offsets = block(offsets)
        if offsets.dtype.is_float:
            raise Undefined("a float offset")
        return Pointer(self.array, self.offsets + offsets.data.astype(np.int64))

    def __sub__(self, offsets):
        return self + -block(offsets)

    def __getitem__(self, index):
        return Pointer(self.array, self.offsets[index])

    def to(self, dtype):
        """To an integer or to another kind of pointer, and back."""
        return self

    def is_aligned(self):
        return (self.offsets + int(self.array.skew)) * self.array.dtype.bits % 128 == 0

    def live(self, mask):
        """The mask in the pointers' shape, and the offsets where it holds."""
        mask = block(True if mask is None else mask)
        if mask.dtype != BOOL:
            raise Undefined("a mask that is no bool")
        mask = np.broadcast_to(mask.data, np.shape(self.offsets))
        return mask, np.asarray(self.offsets)[mask]


@dataclass
class Window:
    """A block pointer; or, while it has no `starts`, a tensor descriptor."""

    base: Pointer
    extents: tuple
    strides: tuple
    lengths: tuple
    starts: tuple = None

    def reach(self, checked):
        offsets, mask = np.zeros(self.lengths, np.int64), np.ones(self.lengths, bool)
        for axis, steps in enumerate(np.indices(self.lengths, sparse=True)):
            index = steps + block(self.starts[axis]).data
            offsets += index * block(self.strides[axis]).data
            mask &= (index >= 0) & (index < block(self.extents[axis]).data) | (axis not in checked)
        return Pointer(self.base.array, self.base.offsets + offsets), Block(mask, BOOL)

    def box(self, starts):
        row_starts = [self.base, *(self.base + offset for offset in (*self.strides[:-1], starts[-1]))]
        if not all(pointer.is_aligned() for pointer in row_starts):
            raise Undefined("a descriptor's rows start at multiples of 16 bytes")
        return replace(self, starts=starts).reach(range(len(starts)))
