"""Attention, and the rotary position embedding that comes before it."""

from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import (
    FLOATS,
    INDICES,
    Function,
    check,
    dense_strides,
    differentiable_once,
    kernels,
    precision,
    recorded,
    require_contiguous,
)
from ._plans import Plan, planned

# Whether it is causal, the scale, and the precision of products.
Manner = tuple[bool, float | None, str]


def _strides(*tensors: Tensor) -> list[int]:
    return [stride for tensor in tensors for stride in dense_strides(tensor, tensor.shape)[:3]]


def _launch(plan: Plan, name: str, manner: Manner, block: str, arrays: tuple[Tensor, ...], strides: list[int]) -> None:
    """Programs take blocks of BM queries, or of BN keys."""
    (q, k), (causal, scale, exactness) = arrays[:2], manner
    batches, heads, length, size = (q if block == "BM" else k).shape
    plan.launch(
        getattr(kernels("attention"), name), lambda named: (cdiv(length, named[block]), heads, batches),
        arrays, q.shape[2], k.shape[2], q.shape[1] // k.shape[1], size**-0.5 if scale is None else scale, *strides,
        D=size, CAUSAL=causal, PRECISION=exactness, SPLIT_LSE=True,
    )  # fmt: skip


@planned
def _attention(plan: Plan, q: Tensor, k: Tensor, v: Tensor, manner: Manner) -> tuple[Tensor, Tensor]:
    check("q", q, [None] * 4, FLOATS[:3])
    check("k", k, (q.shape[0], None, None, q.shape[3]), [q.dtype])
    check("v", v, k.shape, [q.dtype])
    if 0 in k.shape[1:] or q.shape[1] % k.shape[1]:
        raise ValueError(f"'k' must have keys, and heads that divide the {q.shape[1]} of 'q', but is {list(k.shape)}")
    out, lse = plan.new(q, q.shape), plan.new(q, (*q.shape[:2], 2, q.shape[2]), torch.float32)
    _launch(plan, "attention", manner, "BM", (q, k, v, out, lse), _strides(q, k, v, out))
    return out, lse


@planned
def _attention_backward(
    plan: Plan, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, d_out: Tensor, manner: Manner
) -> tuple[Tensor | None, ...]:
    d_q, d_k, d_v = (plan.new(tensor, tensor.shape) for tensor in (q, k, v))
    delta, strides = plan.new(lse, q.shape[:3]), _strides(q, k, v, out, d_out, d_q)
    _launch(plan, "attention_backward_q", manner, "BM", (q, k, v, out, d_out, lse, delta, d_q), strides)
    strides = _strides(q, k, v, d_out, d_k, d_v)
    _launch(plan, "attention_backward_kv", manner, "BN", (q, k, v, d_out, lse, delta, d_k, d_v), strides)
    return d_q, d_k, d_v, None


class _Attention(Function):
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, manner: Manner) -> Tensor:
        out, lse = _attention(q, k, v, manner)
        context.save_for_backward(q, k, v, out, lse)
        context.manner = manner
        return out

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_out: Tensor) -> Any:
        return _attention_backward(*context.saved_tensors, d_out, context.manner)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False, scale: float | None = None) -> Tensor:
    """Of [batches, heads, length, D]. Heads of q may share one of k and v. `scale` is 1 / sqrt(D) by default."""
    manner = bool(causal), None if scale is None else float(scale), precision(q)
    return _Attention.record(q, k, v, manner) if recorded(q, k, v) else _attention(q, k, v, manner)[0]


def _check_positions(table: Tensor, positions: Tensor) -> Tensor:
    """By torch's own check of indices, which does not wait for a GPU."""
    return table.detach()[:, 0].index_select(0, positions.flatten())


@planned
def _rotate(
    plan: Plan, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool, is_forward: bool
) -> Tensor:
    check("x", x, [None] * 4, FLOATS)
    batches, length, heads, size = x.shape
    if size % 2 or not size:
        raise ValueError(f"the last axis of 'x' must be even and not empty, but is {size}")
    check("cos", cos, (None, size // 2), FLOATS)
    check("sin", sin, cos.shape, [cos.dtype])
    if positions is not None:
        check("positions", positions, x.shape[:2], INDICES)
    elif len(cos) < length:
        raise ValueError(f"'cos' has {len(cos)} rows, but 'x' has {length} tokens")
    require_contiguous(cos, sin, positions)
    if positions is not None and is_forward:
        plan.call(_check_positions, cos, positions)
    y = plan.new(x, x.shape)
    plan.launch(
        kernels("rope").rope if is_forward else kernels("rope").rope_backward, (batches * length,),
        (x, cos, sin, positions, y), length, heads, *_strides(x, y), size // 2, D=size, INTERLEAVED=interleaved,
    )  # fmt: skip
    return y


class _Rope(Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool
    ) -> Tensor:
        context.save_for_backward(cos, sin, positions)
        context.interleaved = interleaved
        return _rotate(x, cos, sin, positions, interleaved, True)

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        if any(context.needs_input_grad[1:3]):
            raise NotImplementedError("rope has no gradient for 'cos' and 'sin'")
        return _rotate(d_y, *context.saved_tensors, context.interleaved, False), None, None, None, None


def rope(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None, interleaved: bool = False) -> Tensor:
    """Rotates x [batches, length, heads, D] by rows of the tables [any, D / 2], which `positions` [batches, length]
    picks. One that is no row fails as an index does in torch."""
    if recorded(x, cos, sin):
        return _Rope.record(x, cos, sin, positions, bool(interleaved))
    return _rotate(x, cos, sin, positions, bool(interleaved), True)
