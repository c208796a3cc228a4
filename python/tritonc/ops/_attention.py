"""Attention, and the rotary position embedding that comes before it."""

from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import FLOATS, INDICES, apply, check, dense_rows, differentiable_once, kernels, precision


def _strides(*tensors: Tensor) -> list[int]:
    return [stride for tensor in tensors for stride in tensor.stride()[:3]]


def _grid(tensor: Tensor, block: str) -> Any:
    batches, heads, length, _ = tensor.shape
    return lambda named: (cdiv(length, named[block]), heads, batches)


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Tensor:
        out, lse = q.new_empty(q.shape), q.new_empty((*q.shape[:2], 2, q.shape[2]), dtype=torch.float32)
        context.sizes = (q.shape[2], k.shape[2], q.shape[1] // k.shape[1], scale)
        context.constants = {"D": q.shape[3], "CAUSAL": causal, "PRECISION": precision(q), "SPLIT_LSE": True}
        kernels("attention").attention[_grid(q, "BM")](
            q, k, v, out, lse, *context.sizes, *_strides(q, k, v, out), **context.constants
        )
        context.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (q, k, v, out, lse), d_out = context.saved_tensors, dense_rows(d_out)
        d_q, d_k, d_v = (tensor.new_empty(tensor.shape) for tensor in (q, k, v))
        delta = lse.new_empty(q.shape[:3])
        strides = _strides(q, k, v, out, d_out, d_q)
        kernels("attention").attention_backward_q[_grid(q, "BM")](
            q, k, v, out, d_out, lse, delta, d_q, *context.sizes, *strides, **context.constants
        )
        strides = _strides(q, k, v, d_out, d_k, d_v)
        kernels("attention").attention_backward_kv[_grid(k, "BN")](
            q, k, v, d_out, lse, delta, d_k, d_v, *context.sizes, *strides, **context.constants
        )
        return d_q, d_k, d_v, None, None


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False, scale: float | None = None) -> Tensor:
    """Of [batches, heads, length, D]. Heads of q may share one of k and v. `scale` is 1 / sqrt(D) by default."""
    check("q", q, [None] * 4, FLOATS[:3])
    check("k", k, (q.shape[0], None, None, q.shape[3]), [q.dtype])
    check("v", v, k.shape, [q.dtype])
    if 0 in k.shape[1:] or q.shape[1] % k.shape[1]:
        raise ValueError(f"'k' must have keys, and heads that divide the {q.shape[1]} of 'q', but is {list(k.shape)}")
    if scale is not None and not scale > 0:
        raise ValueError(f"'scale' must be positive, not {scale}")
    return apply(_Attention, *map(dense_rows, (q, k, v)), bool(causal), float(scale or q.shape[3] ** -0.5))


def _rotate(kernel: Any, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool) -> Tensor:
    x, y, (batches, length, heads, size) = dense_rows(x), x.new_empty(x.shape), x.shape
    kernel[batches * length,](
        x, cos, sin, positions, y, length, heads, *_strides(x, y), size // 2, D=size, INTERLEAVED=interleaved
    )
    return y


class _Rope(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool
    ) -> Tensor:
        context.save_for_backward(cos, sin, positions)
        context.interleaved = interleaved
        return _rotate(kernels("rope").rope, x, cos, sin, positions, interleaved)

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        if any(context.needs_input_grad[1:3]):
            raise NotImplementedError("rope has no gradient for 'cos' and 'sin'")
        cos, sin, positions = context.saved_tensors
        return _rotate(kernels("rope").rope_backward, d_y, cos, sin, positions, context.interleaved), *[None] * 4


def rope(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None, interleaved: bool = False) -> Tensor:
    """Rotates x [batches, length, heads, D] by rows of the tables [any, D / 2], which `positions` [batches, length]
    picks. One that is no row fails as an index does in torch."""
    check("x", x, [None] * 4, FLOATS)
    if x.shape[3] % 2 or not x.shape[3]:
        raise ValueError(f"the last axis of 'x' must be even and not empty, but is {x.shape[3]}")
    check("cos", cos, (None, x.shape[3] // 2), FLOATS)
    check("sin", sin, cos.shape, [cos.dtype])
    if positions is not None:
        check("positions", positions, x.shape[:2], INDICES)
        positions = positions.contiguous()
        # Only for its check of the indices, which does not wait for a GPU.
        cos.detach()[:, 0].index_select(0, positions.flatten())
    elif len(cos) < x.shape[1]:
        raise ValueError(f"'cos' has {len(cos)} rows, but 'x' has {x.shape[1]} tokens")
    return apply(_Rope, x, cos.contiguous(), sin.contiguous(), positions, bool(interleaved))
