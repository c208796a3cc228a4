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
from ._plans import Plan, allocator, launcher, planned

_PROGRAMS_PER_PROCESSOR = 4


@planned
def _softmax(x: Tensor) -> Plan:
    check("x", x, None, FLOATS)
    rows, cols, stride = matrix_of(x)
    new, launch = allocator(x, x.shape), launcher(kernels("softmax").softmax, (rows,), cols, stride, cols)

    def run(x: Tensor) -> Tensor:
        launch(x, y := new())
        return y

    return run


@planned
def _softmax_backward(y: Tensor, d_y: Tensor) -> Plan:
    (rows, cols, stride), new = matrix_of(y), allocator(y, y.shape)
    launch = launcher(kernels("softmax").softmax_backward, (rows,), cols, stride, matrix_of(d_y)[2], cols)

    def run(y: Tensor, d_y: Tensor) -> Tensor:
        launch(y, d_y, d_x := new())
        return d_x

    return run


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
def _norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool, saves: bool) -> Plan:
    """The plan gives the result, and the means and the scales of the rows if it saves them."""
    check("x", x, None, FLOATS)
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None:
            check(name, vector, x.shape[-1:], FLOATS[3:] if x.dtype == torch.float64 else FLOATS[:3])
    require_contiguous(weight, bias)
    rows, cols, stride = matrix_of(x)
    kernel = kernels("norm").layer_norm if centred else kernels("norm").rms_norm
    launch = launcher(kernel, (rows,), cols, stride, cols, eps)
    new, statistic = allocator(x, x.shape), allocator(x, (rows,), wide_type(x)) if saves else type(None)

    def run(x: Tensor, weight: Tensor | None, bias: Tensor | None, *_: object) -> tuple[Tensor | None, ...]:
        y, mean, rstd = new(), None, statistic()
        if centred:
            launch(x, weight, bias, y, mean := statistic(), rstd)
        else:
            launch(x, weight, y, rstd)
        return y, mean, rstd

    return run


def _programs(x: Tensor) -> int:
    """Of a norm's backward pass. Each adds a row to the parts, which a CPU has no time to spare for."""
    if x.is_cuda:
        return _PROGRAMS_PER_PROCESSOR * int(torch.cuda.get_device_properties(x.device).multi_processor_count)
    return int(torch.get_num_threads())


def _column_sums(like: Tensor, rows: int, cols: int, dtype: torch.dtype | None) -> tuple[Plan, Plan]:
    """What allocates the parts of a gradient of this type, and what sums them. With no type, both give None."""
    if dtype is None:
        return type(None), lambda parts: None
    new, tile = allocator(like, (cols,), dtype), {} if like.is_cuda else {"BM": 2, "BN": 256}
    launch = launcher(kernels("norm").column_sums, lambda named: (cdiv(cols, named["BN"]),), rows, cols, **tile)

    def add_up(parts: Tensor) -> Tensor:
        launch(parts, sums := new())
        return sums

    return allocator(like, (rows, cols), wide_type(like)), add_up


@planned
def _norm_backward(
    x: Tensor, weight: Tensor | None, mean: Tensor | None, rstd: Tensor, d_y: Tensor, dtypes: tuple[Any, Any]
) -> Plan:
    """`dtypes` are those of the gradients of the weight and the bias, or None for one that is not wanted."""
    require_contiguous(weight)
    rows, cols, stride = matrix_of(x)
    programs, new = min(rows, _programs(x)), allocator(x, x.shape)
    (weight_parts, weight_sums), (bias_parts, bias_sums) = (_column_sums(x, programs, cols, each) for each in dtypes)
    kernel = kernels("norm").rms_norm_backward if mean is None else kernels("norm").layer_norm_backward
    launch = launcher(kernel, (programs,), rows, cols, stride, matrix_of(d_y)[2], cols)

    def run(x: Tensor, weight: Tensor | None, mean: Tensor | None, rstd: Tensor, d_y: Tensor, _: object) -> Any:
        d_x, d_weight, d_bias = new(), weight_parts(), bias_parts()
        if mean is None:
            launch(x, weight, d_y, rstd, d_x, d_weight)
        else:
            launch(x, weight, d_y, mean, rstd, d_x, d_weight, d_bias)
        return d_x, weight_sums(d_weight), bias_sums(d_bias), None, None

    return run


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
def _cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int, reduction: str, saves: bool) -> Plan:
    """The plan gives the loss; and if it saves them, each row's log-sum-exp and the count by which a mean divides."""
    check("logits", logits, None, FLOATS)
    check("labels", labels, logits.shape[:-1], INDICES)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"'reduction' must be 'mean', 'sum' or 'none', not {reduction!r}")
    require_contiguous(labels)
    (rows, classes, stride), file = matrix_of(logits), kernels("cross_entropy")
    launch = launcher(file.cross_entropy, (rows,), classes, stride, ignore_index)
    average = launcher(file.mean_loss, (1,), rows, ignore_index)
    for_rows, scalar = (allocator(logits, shape, wide_type(logits)) for shape in (labels.shape, ()))

    def run(logits: Tensor, labels: Tensor, *_: object) -> tuple[Tensor | None, ...]:
        launch(logits, labels, loss := for_rows(), lse := for_rows() if saves else None)
        if reduction != "mean":
            return loss.sum() if reduction == "sum" else loss, lse, None
        average(loss, labels, mean := scalar(), count := scalar() if saves else None)
        return mean, lse, count

    return run


@planned
def _cross_entropy_backward(logits: Tensor, labels: Tensor, lse: Tensor, d_loss: Tensor, ignore_index: int) -> Plan:
    require_contiguous(labels)
    (rows, classes, stride), new = matrix_of(logits), allocator(logits, logits.shape)
    numbers = (classes, stride, strides_as(d_loss, (rows,))[0] if d_loss.ndim else 0, classes, ignore_index)
    launch = launcher(kernels("cross_entropy").cross_entropy_backward, (rows,), *numbers)

    def run(logits: Tensor, labels: Tensor, lse: Tensor, d_loss: Tensor, _: int) -> Tensor:
        launch(logits, labels, lse, d_loss, d_logits := new())
        return d_logits

    return run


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
        d_loss = d_loss if context.count is None else d_loss / context.count
        return _cross_entropy_backward(*context.saved_tensors, d_loss, context.ignore_index), None, None, None


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """Of logits [..., classes] against labels [...], in fp32 or fp64. A label that is no class gives NaN."""
    if recorded(logits):
        return _CrossEntropy.record(logits, labels, ignore_index, reduction)
    return _cross_entropy(logits, labels, ignore_index, reduction, False)[0]
