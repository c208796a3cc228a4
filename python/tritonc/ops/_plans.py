"""Keeps the host's work small. All that follows from the sizes, strides and types of an op's arguments, the checks
included, is worked out once into a plan, which only allocates and launches."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _cuda

Plan = Callable[..., Any]

_MOST_PLANS = 4096  # of one op


class Scattered(Exception):
    """The kernel cannot take one of the tensors with its strides, so the op needs contiguous copies."""


def planned(make: Callable[..., Plan]) -> Plan:
    """`make` gets the arguments of the first call of each kind. Its plan gets those of every such call, so it must
    keep none of the tensors."""
    plans: dict[tuple[Any, ...], Plan] = {}

    def on_copies(copy: Callable[[Tensor], Tensor]) -> Plan:
        return lambda *arguments: call(*[copy(each) if isinstance(each, Tensor) else each for each in arguments])

    def plan_for(arguments: tuple[Any, ...]) -> Plan:
        # A tensor may stand for the negation of its memory, and kernels see only memory.
        if any(isinstance(each, Tensor) and each.is_neg() for each in arguments):
            return on_copies(Tensor.resolve_neg)
        try:
            return make(*arguments)
        except Scattered:
            return on_copies(Tensor.contiguous)

    def call(*arguments: Any) -> Any:
        key: tuple[Any, ...] = ()
        for each in arguments:
            if isinstance(each, Tensor):
                address = each.data_ptr()
                key += (
                    each.shape,
                    each.stride(),
                    each.dtype,
                    each.get_device(),
                    each.is_neg(),
                    address and address % 16 + 1,
                )
            else:
                key += (each,)
        try:
            plan = plans[key]
        except (KeyError, TypeError):
            plan = plan_for(arguments)
            if len(plans) == _MOST_PLANS:
                plans.clear()
            plans[key] = plan
        return plan(*arguments)

    return call


def allocator(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Callable[[], Tensor]:
    """Of contiguous tensors on a device."""
    shape, dtype = tuple(shape), dtype or like.dtype
    # Inductor's own skips the dispatcher, but knows only the current device.
    direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{like.device.type}", None)
    if direct and (not like.is_cuda or torch.cuda.device_count() == 1):
        strides = tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
        return functools.partial(direct, shape, strides, dtype)
    return functools.partial(torch.empty, shape, dtype=dtype, device=like.device)


def launcher(kernel: Any, grid: Any, *numbers: float, **constants: Any) -> Callable[..., None]:
    """Takes the kernel's arrays, which come before these numbers. Only its first launch goes through the tuner."""
    code: Any = None
    sizes, stream, has_gaps = grid, int, False

    def note_sizes(named: dict[str, Any]) -> Any:
        nonlocal sizes
        sizes = grid(named) if callable(grid) else grid
        return sizes

    def launch(*arrays: Tensor | None) -> None:
        nonlocal code, stream, has_gaps
        if code:
            given = tuple([array for array in arrays if array is not None]) if has_gaps else arrays
            code(sizes, stream(), given + numbers)
            return
        compiled = kernel[note_sizes](*arrays, *numbers, **constants)
        has_gaps = any(array is None for array in arrays)
        if compiled.device >= 0:
            stream = _cuda.stream_finder(compiled.device)  # type: ignore[assignment]
        # Nothing is tuned while a graph is captured, and no key tells whether host memory is pinned.
        is_final = compiled.device < 0 or not _cuda.is_capturing(compiled.device, stream())
        if is_final and all(array is None or array.get_device() == compiled.device for array in arrays):
            code = compiled.code.launch

    return launch
