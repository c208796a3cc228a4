"""Loading the kernels, and the checks that the ops share. Kernels trust their arguments, so every op checks first."""

import builtins
import functools
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

import tritonc
from tritonc._tuning import Autotuner

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INDICES = (torch.int32, torch.int64)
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


def _resolved(value: Any) -> Any:
    """A tensor may stand for the negation of its memory, and kernels see only memory."""
    return value.resolve_neg() if isinstance(value, Tensor) and value.is_neg() else value


class _NoGraph:
    """The context of a call that nothing will differentiate."""

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass


def apply(function: Any, *arguments: Any) -> Any:
    """Calls an autograd function. A small op is done in the time that autograd takes to record it."""
    resolved = [_resolved(argument) for argument in arguments]
    backward = torch.is_grad_enabled() and any(getattr(argument, "requires_grad", False) for argument in resolved)
    if backward or torch.autograd.forward_ad._current_level >= 0:
        return function.apply(*resolved)
    return function.forward(_NoGraph(), *resolved)


def differentiable_once(backward: _Function) -> _Function:
    """A second derivative is then an error, and not silently zero."""
    once = torch.autograd.function.once_differentiable(backward)
    return cast(
        _Function,
        lambda context, gradient: (once if torch.is_grad_enabled() else backward)(context, _resolved(gradient)),
    )


def shaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Without a step for autograd, if the shape is already right."""
    return tensor if tensor.shape == shape else tensor.reshape(shape)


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


def dense_rows(tensor: Tensor) -> Tensor:
    """With a last stride of 1, which kernels take for granted."""
    return tensor if tensor.stride(-1) == 1 or tensor.shape[-1] == 1 else tensor.contiguous()


def wide_type(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def precision(tensor: Tensor) -> str:
    """As for torch's own products."""
    return "tf32" if tensor.is_cuda and torch.backends.cuda.matmul.allow_tf32 else "ieee"
