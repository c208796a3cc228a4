"""Loading the kernels, and the checks that the ops share. Kernels trust their arguments, so every op checks first."""

import builtins
import functools
import math
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

import tritonc
from tritonc._tuning import Autotuner

from ._plans import Scattered

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INDICES = (torch.int32, torch.int64)
_forward_mode = torch.autograd.forward_ad
_Function = TypeVar("_Function", bound=Callable[..., Any])


@functools.cache
def kernels(name: str) -> types.SimpleNamespace:
    """A file of the library. It is plain Triton, so its imports are answered with this package."""
    path = Path(tritonc.__file__).parent / "kernels" / f"{name}.tri"
    names = {"__name__": f"{__package__}.{name}", "__builtins__": vars(builtins) | {"__import__": lambda *_: tritonc}}
    exec(compile(path.read_text(), str(path), "exec"), names)
    for kernel in names.values():
        if "for_device" in names and isinstance(kernel, Autotuner):
            kernel._pruning = {"early_config_prune": names["for_device"]}
    return types.SimpleNamespace(**names)


def recorded(*arguments: Any) -> bool:
    """Whether autograd has to hear of a call. A small op is done in the time that this takes."""
    if torch.is_grad_enabled():
        for argument in arguments:
            if getattr(argument, "requires_grad", False):
                return True
    return bool(_forward_mode._current_level >= 0)


class Function(torch.autograd.Function):  # type: ignore[misc]
    @classmethod
    def record(cls, *arguments: Any) -> Any:
        """`apply`, less the part of it in Python, which is only for torch.func."""
        if torch._C._are_functorch_transforms_active():
            return cls.apply(*arguments)
        return super(torch.autograd.Function, cls).apply(*arguments)


def differentiable_once(backward: _Function) -> _Function:
    """A second derivative is then an error, and not silently zero."""
    once = torch.autograd.function.once_differentiable(backward)
    return cast(_Function, lambda context, gradient: (once if torch.is_grad_enabled() else backward)(context, gradient))


def check(name: str, tensor: Tensor, shape: Sequence[int | None] | None, dtypes: Sequence[torch.dtype]) -> None:
    """None in `shape` is any size, and None for it any shape that has an axis."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"'{name}' must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"'{name}' must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
    if tensor.shape == shape or (shape is None and tensor.ndim):
        return
    shape = [None] * max(tensor.ndim, 1) if shape is None else shape
    if tensor.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, tensor.shape, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"'{name}' must have the shape [{wanted}], not {list(tensor.shape)}")


def matrix_of(tensor: Tensor) -> tuple[int, int, int]:
    """Its rows along the last axis: their number, their length and their stride. Kernels take a last stride of 1."""
    rows, cols = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    return rows, cols, dense_strides(tensor, (rows, cols))[0]


def dense_strides(tensor: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    """As `strides_as`, for a kernel that takes a last stride of 1."""
    strides = strides_as(tensor, shape)
    if strides[-1] != 1 and not (tensor.is_contiguous() or shape[-1] == 1):
        raise Scattered
    return strides


def strides_as(tensor: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    try:
        return tuple(tensor.view(shape).stride())
    except RuntimeError:
        raise Scattered from None


def require_contiguous(*tensors: Tensor | None) -> None:
    if not all(tensor is None or tensor.is_contiguous() for tensor in tensors):
        raise Scattered


def wide_type(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def precision(tensor: Any) -> str:
    """As for torch's own products."""
    is_single = getattr(tensor, "dtype", None) is torch.float32
    return "tf32" if is_single and tensor.is_cuda and torch.backends.cuda.matmul.allow_tf32 else "ieee"
