"""Dense and block-sparse matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import FLOATS, Function, check, differentiable_once, kernels, precision, recorded, strides_as
from ._plans import Plan, planned

_MOST_BATCHES = 65535  # of one launch on a GPU


def _check_operands(a: Tensor, b: Tensor) -> None:
    check("a", a, [None] * max(getattr(a, "ndim", 2), 2), (*FLOATS, torch.int8))
    check("b", b, [None] * (getattr(b, "ndim", 2) - 2) + [a.shape[-1], None], [a.dtype])


@planned
def _matmul(plan: Plan, a: Tensor, b: Tensor, exactness: str) -> Tensor:
    """`b` is a matrix, or has the batches of `a`."""
    _check_operands(a, b)
    (k, n), shape, batches = b.shape[-2:], (*a.shape[:-1], b.shape[-1]), math.prod(b.shape[:-2])
    if batches > _MOST_BATCHES:

        def in_parts(a: Tensor, b: Tensor) -> Tensor:
            parts = zip(*(each.flatten(0, -3).split(_MOST_BATCHES) for each in (a, b)), strict=True)
            return torch.cat([_matmul(*pair, exactness) for pair in parts]).view(shape)

        return plan.call(in_parts, a, b)
    if b.ndim == 2:
        kernel, m = kernels("matmul").matmul, math.prod(a.shape[:-1])
        strides = (*strides_as(a, (m, k)), *b.stride(), n, 1)
    else:
        kernel, m = kernels("matmul").batched_matmul, a.shape[-2]
        strides = (*strides_as(a, (batches, m, k)), *strides_as(b, (batches, k, n)), m * n, n, 1)
    c = plan.new(a, shape, a.dtype if a.is_floating_point() else torch.int32)
    plan.launch(
        kernel, lambda named: (cdiv(m, named["BM"]) * cdiv(n, named["BN"]), batches),
        (a, b, c), m, n, k, *strides, PRECISION=exactness,
    )  # fmt: skip
    return c


def _product(a: Tensor, b: Tensor) -> Tensor:
    return _Matmul.record(a, b) if recorded(a, b) else _matmul(a, b, precision(a))


class _Matmul(Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        return _matmul(a, b, precision(a))

    @staticmethod
    def backward(context: Any, d_c: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), (needs_a, needs_b) = context.saved_tensors, context.needs_input_grad
        d_a = _product(d_c, b.mT) if needs_a else None
        if a.ndim > b.ndim:
            a, d_c = a.flatten(0, -2), d_c.flatten(0, -2)
        return d_a, _product(a.mT, d_c) if needs_b else None


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a [..., M, K] @ b [..., K, N]; the leading axes broadcast. The product of int8 is int32."""
    if getattr(b, "ndim", 2) > 2 and getattr(a, "shape", ())[:-2] != b.shape[:-2]:
        _check_operands(a, b)
        batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.expand(*batches, -1, -1), b.expand(*batches, -1, -1)
    return _product(a, b)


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
        self.blocks = len(self.rows)
        order = self.columns.argsort(stable=True)
        starts = [torch.nn.functional.pad(mask.sum(axis).cumsum(0), (1, 0)).int() for axis in (1, 0)]
        # The row starts, columns and order of the matrix, and those of its transpose.
        self.indices = ((starts[0], self.columns, None), (starts[1], self.rows[order], order.int()))


def _facts(layout: BlockLayout) -> tuple[int, ...]:
    """What a plan knows of a layout, so that it keeps none alive."""
    return layout.block, *layout.shape, layout.blocks


@planned
def _sparse(
    plan: Plan, a: Tensor, b: Tensor, facts: tuple[int, ...], exactness: str, *indices: Tensor | None
) -> Tensor:
    """If the indices have an order, of the transpose of `a`."""
    (block, *shape, blocks), is_turned = facts, indices[2] is not None
    check("a", a, (None, blocks, block, block), FLOATS)
    check("b", b, (len(a), shape[not is_turned], None), [a.dtype])
    m, (batches, k, n) = shape[is_turned], b.shape
    c = plan.new(b, (batches, m, n))
    plan.launch(
        kernels("block_sparse").sparse_matmul, lambda named: (m // block, cdiv(n, named["BN"]), batches),
        (a, b, c, *indices), m, n, k, *(a.mT if is_turned else a).stride(), *b.stride(), *c.stride(),
        BLOCK=block, PRECISION=exactness,
    )  # fmt: skip
    return c


@planned
def _sampled(plan: Plan, a: Tensor, b: Tensor, facts: tuple[int, ...], exactness: str, *indices: Tensor) -> Tensor:
    block, m, n, blocks = facts
    check("a", a, (None, m, None), FLOATS)
    check("b", b, (len(a), a.shape[2], n), [a.dtype])
    c = plan.new(a, (len(a), blocks, block, block))
    plan.launch(
        kernels("block_sparse").sampled_matmul, (blocks, len(a)),
        (a, b, c, *indices), m, n, a.shape[2], *a.stride(), *b.stride(), *c.stride(), BLOCK=block, PRECISION=exactness,
    )  # fmt: skip
    return c


def _sparse_product(layout: BlockLayout, a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    return _sparse(a, b, _facts(layout), precision(a), *layout.indices[transposed])


def _sampled_product(layout: BlockLayout, a: Tensor, b: Tensor) -> Tensor:
    return _sampled(a, b, _facts(layout), precision(a), layout.rows, layout.columns)


class _SparseProduct(Function):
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
    return _SparseProduct.record(a, b, layout, False) if recorded(a, b) else _sparse_product(layout, a, b)


def sampled_matmul(a: Tensor, b: Tensor, layout: BlockLayout) -> Tensor:
    """The layout's blocks of a [batches, M, K] @ b [batches, K, N]."""
    return _SparseProduct.record(a, b, layout, True) if recorded(a, b) else _sampled_product(layout, a, b)
