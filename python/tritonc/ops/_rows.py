"""Ops along the last axis: softmax, the norms and cross entropy."""

from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import (
    FLOATS,
    INDICES,
    Function,
    check,
    differentiable_once,
    kernels,
    matrix_of,
    recorded,
    require_contiguous,
    strides_as,
    wide_type,
)
from ._plans import Plan, planned

_PROGRAMS_PER_PROCESSOR = 4


@planned
def _softmax(plan: Plan, x: Tensor) -> Tensor:
    check("x", x, None, FLOATS)
    (rows, cols, stride), y = matrix_of(x), plan.new(x, x.shape)
    plan.launch(kernels("softmax").softmax, (rows,), (x, y), cols, stride, cols)
    return y


@planned
def _softmax_backward(plan: Plan, y: Tensor, d_y: Tensor) -> Tensor:
    (rows, cols, stride), d_x = matrix_of(y), plan.new(y, y.shape)
    plan.launch(kernels("softmax").softmax_backward, (rows,), (y, d_y, d_x), cols, stride, matrix_of(d_y)[2], cols)
    return d_x


class _Softmax(Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(y := _softmax(x))
        return y

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> Tensor:
        return _softmax_backward(*context.saved_tensors, d_y)


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    if dim != -1:
        check("x", x, None, FLOATS)
        if dim != x.ndim - 1:
            return softmax(x.movedim(dim, -1)).movedim(-1, dim)
    return _Softmax.record(x) if recorded(x) else _softmax(x)


@planned
def _norm(
    plan: Plan, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool, saves: bool
) -> Any:
    """The result, and the means and the scales of the rows if it saves them."""
    check("x", x, None, FLOATS)
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None:
            check(name, vector, x.shape[-1:], FLOATS[3:] if x.dtype == torch.float64 else FLOATS[:3])
    require_contiguous(weight, bias)
    (rows, cols, stride), y = matrix_of(x), plan.new(x, x.shape)
    mean, rstd = (plan.new(x, (rows,), wide_type(x)) if wanted else None for wanted in (saves and centred, saves))
    if centred:
        plan.launch(kernels("norm").layer_norm, (rows,), (x, weight, bias, y, mean, rstd), cols, stride, cols, eps)
    else:
        plan.launch(kernels("norm").rms_norm, (rows,), (x, weight, y, rstd), cols, stride, cols, eps)
    return y, mean, rstd


def _programs(x: Tensor) -> int:
    """Of a norm's backward pass. Each adds a row to the parts, which a CPU has no time to spare for."""
    if x.is_cuda:
        return _PROGRAMS_PER_PROCESSOR * int(torch.cuda.get_device_properties(x.device).multi_processor_count)
    return int(torch.get_num_threads())


def _column_sums(plan: Plan, parts: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    if parts is None:
        return None
    (rows, cols), tile = parts.shape, {} if parts.is_cuda else {"BM": 2, "BN": 256}
    sums, kernel = plan.new(parts, (cols,), dtype), kernels("norm").column_sums
    plan.launch(kernel, lambda named: (cdiv(cols, named["BN"]),), (parts, sums), rows, cols, **tile)
    return sums


@planned
def _norm_backward(
    plan: Plan,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor | None,
    rstd: Tensor,
    d_y: Tensor,
    dtypes: tuple[Any, Any],
) -> Any:
    """`dtypes` are those of the gradients of the weight and the bias, or None for one that is not wanted."""
    require_contiguous(weight)
    rows, cols, stride = matrix_of(x)
    programs, d_x, sizes = min(rows, _programs(x)), plan.new(x, x.shape), (rows, cols, stride, matrix_of(d_y)[2], cols)
    parts = [dtype and plan.new(rstd, (programs, cols)) for dtype in dtypes]
    if mean is None:
        plan.launch(kernels("norm").rms_norm_backward, (programs,), (x, weight, d_y, rstd, d_x, parts[0]), *sizes)
    else:
        plan.launch(kernels("norm").layer_norm_backward, (programs,), (x, weight, d_y, mean, rstd, d_x, *parts), *sizes)
    return d_x, _column_sums(plan, parts[0], dtypes[0]), _column_sums(plan, parts[1], dtypes[1]), None, None


class _Norm(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Any, bias: Any, eps: float, centred: bool) -> Tensor:
        y, mean, rstd = _norm(x, weight, bias, eps, centred, True)
        context.save_for_backward(x, weight, mean, rstd)
        needs = context.needs_input_grad
        context.dtypes = weight.dtype if needs[1] else None, bias.dtype if needs[2] else None
        return y

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> Any:
        return _norm_backward(*context.saved_tensors, d_y, context.dtypes)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Along the last axis."""
    if recorded(x, weight, bias):
        return _Norm.record(x, weight, bias, float(eps), True)
    return _norm(x, weight, bias, float(eps), True, False)[0]


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    """Along the last axis."""
    if recorded(x, weight):
        return _Norm.record(x, weight, None, float(eps), False)
    return _norm(x, weight, None, float(eps), False, False)[0]


@planned
def _cross_entropy(plan: Plan, logits: Tensor, labels: Tensor, ignore_index: int, reduction: str, saves: bool) -> Any:
    """The loss; and if it saves them, each row's log-sum-exp and the count by which a mean divides."""
    check("logits", logits, None, FLOATS)
    check("labels", labels, logits.shape[:-1], INDICES)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"'reduction' must be 'mean', 'sum' or 'none', not {reduction!r}")
    require_contiguous(labels)
    (rows, classes, stride), file, wide = matrix_of(logits), kernels("cross_entropy"), wide_type(logits)
    loss, lse = plan.new(logits, labels.shape, wide), plan.new(logits, (rows,), wide) if saves else None
    plan.launch(file.cross_entropy, (rows,), (logits, labels, loss, lse), classes, stride, ignore_index)
    if reduction != "mean":
        return plan.call(torch.sum, loss) if reduction == "sum" else loss, lse, None
    mean, count = plan.new(loss, ()), plan.new(loss, ()) if saves else None
    plan.launch(file.mean_loss, (1,), (loss, labels, mean, count), rows, ignore_index)
    return mean, lse, count


@planned
def _cross_entropy_backward(
    plan: Plan, logits: Tensor, labels: Tensor, lse: Tensor, d_loss: Tensor, count: Tensor | None, ignore_index: int
) -> Tensor:
    require_contiguous(labels)
    (rows, classes, stride), d_logits = matrix_of(logits), plan.new(logits, logits.shape)
    numbers = (classes, stride, strides_as(d_loss, (rows,))[0] if d_loss.ndim else 0, classes, ignore_index)
    arrays = (logits, labels, lse, d_loss if count is None else plan.call(torch.div, d_loss, count), d_logits)
    plan.launch(kernels("cross_entropy").cross_entropy_backward, (rows,), arrays, *numbers)
    return d_logits


class _CrossEntropy(Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
        loss, lse, context.count = _cross_entropy(logits, labels, ignore_index, reduction, True)
        context.save_for_backward(logits, labels, lse)
        context.ignore_index = ignore_index
        return loss

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return (
            _cross_entropy_backward(*context.saved_tensors, d_loss, context.count, context.ignore_index),
            None,
            None,
            None,
        )


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """Of logits [..., classes] against labels [...], in fp32 or fp64. A label that is no class gives NaN."""
    if recorded(logits):
        return _CrossEntropy.record(logits, labels, ignore_index, reduction)
    return _cross_entropy(logits, labels, ignore_index, reduction, False)[0]
