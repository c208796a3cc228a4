"""Keeps the host's work small. An op runs as written, checks included, only for the first call with some sizes,
strides and types. That leaves a plan, a list of its allocations and launches, which native/plans.c repeats."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _cuda, _native

_MOST_PLANS = 4096  # of one op
_WORDS = tuple(map(sys.intern, "shape dtype stride get_device is_neg data_ptr".split()))


class Scattered(Exception):
    """The kernel cannot take one of the tensors with its strides, so the op needs contiguous copies."""


class Plan:
    """An op makes and touches tensors only through these methods."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        # One tensor may be several arguments of this call, and not of the next.
        self.values = [each.detach() if isinstance(each, Tensor) else each for each in arguments]
        self.steps: list[tuple[Any, ...]] = []
        self.is_final = True

    def slots(self, value: Any) -> Any:
        if value is None:
            return None
        slot = next((at for at, each in enumerate(self.values) if each is value), None)
        return tuple(map(self.slots, value)) if slot is None else slot

    def call(self, function: Callable[..., Any], *values: Any) -> Any:
        """Of arguments, and of the results of earlier steps. The function must keep no tensor."""
        self.steps.append((function, tuple(map(self.slots, values))))
        self.values.append(function(*values))
        return self.values[-1]

    def new(self, like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        """A contiguous tensor on the same device."""
        shape, dtype = tuple(shape), dtype or like.dtype
        # Inductor's own skips the dispatcher, but knows only the current device.
        direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{like.device.type}", None)
        if direct and (not like.is_cuda or torch.cuda.device_count() == 1):
            strides = tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
            return self.call(functools.partial(direct, shape, strides, dtype))
        return self.call(functools.partial(torch.empty, shape, dtype=dtype, device=like.device))

    def launch(
        self, kernel: Any, grid: Any, arrays: Sequence[Tensor | None], *numbers: float, **constants: Any
    ) -> None:
        sizes = grid

        def note_sizes(named: dict[str, Any]) -> Any:
            nonlocal sizes
            return (sizes := grid(named) if callable(grid) else grid)

        compiled = kernel[note_sizes](*arrays, *numbers, **constants)
        given = [array for array in arrays if array is not None]
        stream: Callable[[], int] = _cuda.stream_finder(compiled.device) if compiled.device >= 0 else int
        self.steps.append((compiled.code, tuple(map(self.slots, given)), sizes, stream, numbers))
        # Nothing is tuned while a graph is captured, and no key tells whether host memory is pinned.
        self.is_final &= compiled.device < 0 or not _cuda.is_capturing(compiled.device, stream())
        self.is_final &= all(array.get_device() == compiled.device for array in given)


def planned(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` takes a plan before its arguments, and gives a tensor, or a tuple of tensors and Nones."""
    plans: dict[tuple[Any, ...], Any] = {}

    def on_copies(copy: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
        def again(*arguments: Any) -> Any:
            return call(*[copy(each) if isinstance(each, Tensor) else each for each in arguments])

        return lambda plan, *arguments: plan.call(again, *arguments)

    def run(body: Callable[..., Any], key: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
        plan = Plan(arguments)
        result = body(plan, *plan.values)
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        if plan.is_final:
            plans[key] = tuple(plan.steps), plan.slots(result)
        return result

    def first_call(key: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
        # A tensor may stand for the negation of its memory, and kernels see only memory.
        if any(isinstance(each, Tensor) and each.is_neg() for each in arguments):
            return run(on_copies(Tensor.resolve_neg), key, arguments)
        try:
            return run(op, key, arguments)
        except Scattered:
            return run(on_copies(Tensor.contiguous), key, arguments)

    call = _native.planned((Tensor, plans, first_call, *_WORDS))
    return call
