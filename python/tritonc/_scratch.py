"""Private copies of the memory that a tuner's launches write, so that they never touch the caller's."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import _cuda
from ._arguments import CPU, Array, allocation_of

# The system may grant more than it has, and kill the process later.
MOST_HOST_BYTES = 1 << 30
# Around each copy, for kernels that stray a little and rely on an allocator's padding.
_MARGIN, _ALIGNMENT = 1 << 16, 256


class _Copy(NamedTuple):
    start: int
    size: int
    shift: int


@contextlib.contextmanager
def _mapped(size: int) -> Iterator[int]:
    try:
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    with memory:
        yield ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Scratch(contextlib.ExitStack):
    def __init__(self, device: int, stream: int) -> None:
        super().__init__()
        self._device, self._stream = device, stream
        self._copies: list[_Copy] = []

    def _holder(self, start: int, size: int) -> _Copy | None:
        return next((c for c in self._copies if c.start <= start and start + size <= c.start + c.size), None)

    def _add(self, start: int, size: int) -> None:
        if self._device == CPU and size + sum(copy.size for copy in self._copies) > MOST_HOST_BYTES:
            raise MemoryError
        room = size + 2 * _MARGIN
        address = self.enter_context(_mapped(room) if self._device == CPU else _cuda.allocated(self._device, room))
        self._copies.append(_Copy(start, size, address + _MARGIN + start % _ALIGNMENT - start))

    def relocate(self, leaves: Sequence[Array | int | float], accesses: Sequence[str]) -> tuple[int | float, ...]:
        """The numbers for a launch that sees what the arrays hold now, and writes only to copies.

        A kernel may go outside the view that it is given, so a copy is of the whole allocation.
        """
        arrays = [(leaf, access) for leaf, access in zip(leaves, accesses, strict=True) if isinstance(leaf, Array)]
        written = {allocation_of(array) for array, access in arrays if "write" in access}
        for start, size in sorted(written, key=lambda span: -span[1]):
            if size and not self._holder(start, size):
                self._add(start, size)
        holders = {id(array): self._holder(*allocation_of(array)) for array, _ in arrays}
        for start, size, shift in filter(None, {holders[id(array)] for array, access in arrays if "read" in access}):
            if self._device == CPU:
                ctypes.memmove(start + shift, start, size)
            else:
                _cuda.copy(self._device, self._stream, start + shift, start, size)
        shifts = {array: holder.shift if holder else 0 for array, holder in holders.items()}
        return tuple(leaf.address + shifts[id(leaf)] if isinstance(leaf, Array) else leaf for leaf in leaves)
