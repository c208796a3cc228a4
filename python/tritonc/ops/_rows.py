"""Ops along the last axis: softmax, the norms and cross entropy."""

import math
from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import FLOATS, INDICES, apply, check, dense_rows, differentiable_once, kernels, shaped, wide_type

_PROGRAMS_PER_PROCESSOR = 4


def _matrix(tensor: Tensor) -> Tensor:
    return dense_rows(tensor if tensor.ndim == 2 else tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1]))


class _Softmax(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        y, (rows, cols) = x.new_empty(x.shape), x.shape
        kernels("softmax").softmax[rows,](x, y, cols, x.stride(0), cols)
        context.save_for_backward(y)
        return y

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> Tensor:
        (y,), d_y = context.saved_tensors, dense_rows(d_y)
        d_x, (rows, cols) = torch.empty_like(y), y.shape
        kernels("softmax").softmax_backward[rows,](y, d_y, d_x, cols, cols, d_y.stride(0), cols)
        return d_x


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    check("x", x, None, FLOATS)
    if dim not in (-1, x.ndim - 1):
        return softmax(x.movedim(dim, -1)).movedim(-1, dim)
    return shaped(apply(_Softmax, _matrix(x)), x.shape)


def _column_sums(parts: Tensor | None, like: Tensor) -> Tensor | None:
    if parts is None:
        return None
    sums, (rows, cols) = torch.empty_like(like), parts.shape
    tile = {} if parts.is_cuda else {"BM": 2, "BN": 256}
    kernels("norm").column_sums[lambda named: (cdiv(cols, named["BN"]),)](parts, sums, rows, cols, **tile)
    return sums


def _programs(x: Tensor) -> int:
    """Of a norm's backward pass. Each adds a row to the parts, which a CPU has no time to spare for."""
    if x.is_cuda:
        return _PROGRAMS_PER_PROCESSOR * int(torch.cuda.get_device_properties(x.device).multi_processor_count)
    return int(torch.get_num_threads())


class _Norm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool
    ) -> Tensor:
        y, (rows, cols) = x.new_empty(x.shape), x.shape
        rstd = x.new_empty(rows, dtype=wide_type(x))
        mean = torch.empty_like(rstd) if centred else None
        if centred:
            kernels("norm").layer_norm[rows,](x, weight, bias, y, mean, rstd, cols, x.stride(0), cols, eps)
        else:
            kernels("norm").rms_norm[rows,](x, weight, y, rstd, cols, x.stride(0), cols, eps)
        context.save_for_backward(x, weight, bias, mean, rstd)
        return y

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias, mean, rstd), d_y = context.saved_tensors, dense_rows(d_y)
        d_x, (rows, cols) = x.new_empty(x.shape), x.shape
        programs = min(rows, _programs(x))
        d_weight, d_bias = (rstd.new_empty(programs, cols) if need else None for need in context.needs_input_grad[1:3])
        sizes = (rows, cols, x.stride(0), d_y.stride(0), cols)
        if mean is None:
            kernels("norm").rms_norm_backward[programs,](x, weight, d_y, rstd, d_x, d_weight, *sizes)
        else:
            kernels("norm").layer_norm_backward[programs,](x, weight, d_y, mean, rstd, d_x, d_weight, d_bias, *sizes)
        return d_x, _column_sums(d_weight, weight), _column_sums(d_bias, bias), None, None


def _norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool) -> Tensor:
    check("x", x, None, FLOATS)
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None:
            check(name, vector, x.shape[-1:], FLOATS[3:] if x.dtype == torch.float64 else FLOATS[:3])
    vectors = (None if vector is None else vector.contiguous() for vector in (weight, bias))
    return shaped(apply(_Norm, _matrix(x), *vectors, float(eps), centred), x.shape)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Along the last axis."""
    return _norm(x, weight, bias, eps, True)


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    """Along the last axis."""
    return _norm(x, weight, None, eps, False)


class _CrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
        rows, classes = logits.shape
        loss, lse = (logits.new_empty(rows, dtype=wide_type(logits)) for _ in range(2))
        kernels("cross_entropy").cross_entropy[rows,](
            logits, labels, loss, lse, classes, logits.stride(0), ignore_index
        )
        context.save_for_backward(logits, labels, lse)
        context.ignore_index = ignore_index
        return loss

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        logits, labels, lse = context.saved_tensors
        d_logits, (rows, classes) = logits.new_empty(logits.shape), logits.shape
        kernels("cross_entropy").cross_entropy_backward[rows,](
            logits, labels, lse, d_loss, d_logits, classes, logits.stride(0), d_loss.stride(0), classes,
            context.ignore_index,
        )  # fmt: skip
        return d_logits, None, None


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """Of logits [..., classes] against labels [...], in fp32 or fp64. A label that is no class gives NaN."""
    check("logits", logits, None, FLOATS)
    check("labels", labels, logits.shape[:-1], INDICES)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"'reduction' must be 'mean', 'sum' or 'none', not {reduction!r}")
    losses = shaped(apply(_CrossEntropy, _matrix(logits), labels.contiguous(), ignore_index), labels.shape)
    if reduction == "none":
        return losses
    return losses.sum() / (labels != ignore_index).sum() if reduction == "mean" else losses.sum()
