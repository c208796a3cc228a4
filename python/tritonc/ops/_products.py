"""Dense and block-sparse matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import FLOATS, apply, check, differentiable_once, kernels, precision

_MOST_BATCHES = 65535  # of one launch on a GPU


class _Matmul(torch.autograd.Function):  # type: ignore[misc]
    """Of two matrices, or of two stacks of them."""

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        (m, k), n = a.shape[-2:], b.shape[-1]
        c = a.new_empty((*a.shape[:-1], n), dtype=a.dtype if a.is_floating_point() else torch.int32)

        def launch(kernel: Any, batches: int, *arrays: Tensor) -> None:
            strides = [stride for array in arrays for stride in array.stride()]
            kernel[lambda named: (cdiv(m, named["BM"]) * cdiv(n, named["BN"]), batches)](
                *arrays, m, n, k, *strides, PRECISION=precision(a)
            )

        if a.ndim == 2:
            launch(kernels("matmul").matmul, 1, a, b, c)
        else:
            for parts in zip(*(array.split(_MOST_BATCHES) for array in (a, b, c)), strict=True):
                launch(kernels("matmul").batched_matmul, len(parts[0]), *parts)
        return c

    @staticmethod
    def backward(context: Any, d_c: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), (needs_a, needs_b) = context.saved_tensors, context.needs_input_grad
        return apply(_Matmul, d_c, b.mT) if needs_a else None, apply(_Matmul, a.mT, d_c) if needs_b else None


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a [..., M, K] @ b [..., K, N]; the leading axes broadcast. The product of int8 is int32."""
    check("a", a, [None] * max(getattr(a, "ndim", 2), 2), (*FLOATS, torch.int8))
    check("b", b, [None] * (getattr(b, "ndim", 2) - 2) + [a.shape[-1], None], [a.dtype])
    if a.ndim == b.ndim == 2:
        return apply(_Matmul, a, b)
    if b.ndim == 2:
        return apply(_Matmul, a.flatten(0, -2), b).view(*a.shape[:-1], b.shape[1])
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    stacks = (x.expand(*batches, -1, -1).reshape(math.prod(batches), *x.shape[-2:]) for x in (a, b))
    return apply(_Matmul, *stacks).view(*batches, a.shape[-2], b.shape[-1])


class BlockLayout:
    """Which blocks of a matrix are present. `mask` is [block rows, block columns], on the device of the data.

    A sparse matrix is a tensor [batches, blocks, block, block], with its blocks in the order of `mask.nonzero()`.
    """

    def __init__(self, mask: Tensor, block: int) -> None:
        check("mask", mask, (None, None), [torch.bool])
        if block not in (16, 32, 64, 128):
            raise ValueError(f"'block' must be 16, 32, 64 or 128, not {block}")
        self.block, self.shape = block, (mask.shape[0] * block, mask.shape[1] * block)
        self.rows, self.columns = mask.nonzero().T.int().contiguous()
        order = self.columns.argsort(stable=True)
        starts = [torch.nn.functional.pad(mask.sum(axis).cumsum(0), (1, 0)).int() for axis in (1, 0)]
        # The row starts, columns and order of the matrix, and those of its transpose.
        self.indices = ((starts[0], self.columns, None), (starts[1], self.rows[order], order.int()))


def _sparse_product(layout: BlockLayout, a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    a, m, (batches, k, n) = a.mT if transposed else a, layout.shape[transposed], b.shape
    c = b.new_empty(batches, m, n)
    kernels("block_sparse").sparse_matmul[lambda named: (m // layout.block, cdiv(n, named["BN"]), batches)](
        a, b, c, *layout.indices[transposed], m, n, k, *a.stride(), *b.stride(), *c.stride(),
        BLOCK=layout.block, PRECISION=precision(b),
    )  # fmt: skip
    return c


def _sampled_product(layout: BlockLayout, a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(len(a), len(layout.rows), layout.block, layout.block)
    kernels("block_sparse").sampled_matmul[len(layout.rows), len(a)](
        a, b, c, layout.rows, layout.columns, *layout.shape, a.shape[2], *a.stride(), *b.stride(), *c.stride(),
        BLOCK=layout.block, PRECISION=precision(a),
    )  # fmt: skip
    return c


class _SparseProduct(torch.autograd.Function):  # type: ignore[misc]
    """Either `a` is sparse, or the result is."""

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, layout: BlockLayout, sampled: bool) -> Tensor:
        context.save_for_backward(a, b)
        context.layout, context.sampled = layout, sampled
        return _sampled_product(layout, a, b) if sampled else _sparse_product(layout, a, b)

    @staticmethod
    @differentiable_once
    def backward(context: Any, d_c: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), layout = context.saved_tensors, context.layout
        if context.sampled:
            return _sparse_product(layout, d_c, b.mT), _sparse_product(layout, d_c, a, True).mT, None, None
        return _sampled_product(layout, d_c, b.mT), _sparse_product(layout, a, d_c, True), None, None


def sparse_matmul(a: Tensor, b: Tensor, layout: BlockLayout) -> Tensor:
    """The dense product of a sparse `a` and b [batches, K, N]."""
    check("a", a, (None, len(layout.rows), layout.block, layout.block), FLOATS)
    check("b", b, (len(a), layout.shape[1], None), [a.dtype])
    return apply(_SparseProduct, a, b, layout, False)


def sampled_matmul(a: Tensor, b: Tensor, layout: BlockLayout) -> Tensor:
    """The layout's blocks of a [batches, M, K] @ b [batches, K, N]."""
    check("a", a, (None, layout.shape[0], None), FLOATS)
    check("b", b, (len(a), a.shape[2], layout.shape[1]), [a.dtype])
    return apply(_SparseProduct, a, b, layout, True)
