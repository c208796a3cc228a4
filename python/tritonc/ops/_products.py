"""Dense and block-sparse matrix products."""

import math
import operator
from typing import Any

import torch
from torch import Tensor

from ..language import cdiv
from ._common import FLOATS, check, enough_programs, kernels, padded, precision, require_contiguous, reshaped, wide_type
from ._plans import Plan, planned

_MOST_BATCHES = 65535  # of one launch on a GPU
_BANDED_BYTES = 16 << 20  # from here on, a second launch is a small part of the time

# A layout's indices and its facts, and the precision of products.
Sparsity = tuple[Tensor, tuple[int, ...], str]


def _turned(plan: Plan, tensor: Tensor) -> Tensor:
    return plan.view(tensor, tensor.mT)


def _suits_bands(a: Tensor, b: Tensor) -> bool:
    if not a.is_cpu or not a.is_floating_point() or b.ndim != 2 or a.numel() != len(b) or b.stride(1) != 1:
        return False
    return b.nbytes >= _BANDED_BYTES and enough_programs(a) > 1 and len(b) % enough_programs(a) == 0


def _row_in_bands(plan: Plan, a: Tensor, b: Tensor, exactness: str) -> Tensor:
    """Each of a CPU's threads takes whole rows of `b`, which it reads faster than a strip of every row."""
    bands, n = enough_programs(a), b.shape[1]
    operands = plan.view(a, reshaped(a, (bands, 1, -1))), plan.view(b, b.unflatten(0, (bands, -1)))
    parts, c = _multiply(plan, *operands, exactness, wide_type(a)), plan.new(a, (*a.shape[:-1], n))
    plan.launch(kernels("norm").column_sums, (cdiv(n, 256),), parts, c, bands, n, BM=2, BN=256)
    return c


def _multiply(plan: Plan, a: Tensor, b: Tensor, exactness: str, dtype: torch.dtype | None = None) -> Tensor:
    """`b` is a matrix, or has the batches of `a`."""
    (k, n), batches = b.shape[-2:], math.prod(b.shape[:-2])
    if _suits_bands(a, b):
        return _row_in_bands(plan, a, b, exactness)
    if b.ndim == 2:
        kernel, m = kernels("matmul").matmul, math.prod(a.shape[:-1])
        strides = (*reshaped(a, (m, k)).stride(), *b.stride(), n, 1)
    else:
        kernel, m = kernels("matmul").batched_matmul, a.shape[-2]
        strides = (*reshaped(a, (batches, m, k)).stride(), *reshaped(b, (batches, k, n)).stride(), m * n, n, 1)
    c = plan.new(a, (*a.shape[:-1], n), dtype if a.is_floating_point() else torch.int32)
    plan.launch(
        kernel, lambda named: (cdiv(m, named["BM"]) * cdiv(n, named["BN"]), batches),
        a, b, c, m, n, k, *strides, PRECISION=exactness,
    )  # fmt: skip
    return c


def _in_parts(a: Tensor, b: Tensor, exactness: str) -> Tensor:
    parts = zip(*(each.flatten(0, -3).split(_MOST_BATCHES) for each in (a, b)), strict=True)
    return torch.cat([_matmul(*pair, exactness) for pair in parts]).view(*a.shape[:-1], b.shape[-1])


def _broadcast(a: Tensor, b: Tensor, exactness: str) -> Tensor:
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _matmul(a.expand(*batches, -1, -1), b.expand(*batches, -1, -1), exactness)


@planned
def _matmul(plan: Plan, a: Tensor, b: Tensor, exactness: str) -> Any:
    check("a", a, [None] * max(getattr(a, "ndim", 2), 2), (*FLOATS, torch.int8))
    check("b", b, [None] * (getattr(b, "ndim", 2) - 2) + [a.shape[-1], None], [a.dtype])
    if b.ndim > 2 and a.shape[:-2] != b.shape[:-2]:
        return _broadcast
    if math.prod(b.shape[:-2]) > _MOST_BATCHES:
        return _in_parts
    plan.differentiate(_matmul_backward, [a, b], exactness, *plan.needs_gradient[:2])
    return _multiply(plan, a, b, exactness)


def _matmul_gradients(d_c: Tensor, a: Tensor, b: Tensor, exactness: str, needs_a: bool, needs_b: bool) -> Any:
    """By ops, for a second derivative."""
    d_a = _matmul(d_c, b.mT, exactness) if needs_a else None
    if a.ndim > b.ndim:
        a, d_c = a.flatten(0, -2), d_c.flatten(0, -2)
    return d_a, _matmul(a.mT, d_c, exactness) if needs_b else None


@planned
def _matmul_backward(plan: Plan, d_c: Tensor, a: Tensor, b: Tensor, exactness: str, *needs: bool) -> Any:
    if plan.is_recorded:
        return _matmul_gradients
    left, right = a, d_c
    if a.ndim > b.ndim:
        left, right = (plan.view(x, reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))) for x in (a, d_c))
    pairs = (d_c, _turned(plan, b)), (_turned(plan, left), right)
    return tuple(_multiply(plan, *pair, exactness) if need else None for pair, need in zip(pairs, needs, strict=True))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a [..., M, K] @ b [..., K, N]; the leading axes broadcast. The product of int8 is int32."""
    return _matmul(a, b, precision(a))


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
        # After the entries and the row starts come the row starts, columns and order of the transpose.
        vectors = (self.rows, self.columns, starts[0], starts[1], self.rows[order], order.int())
        length = padded(max(map(len, vectors)))
        self._indices = torch.stack([torch.nn.functional.pad(each, (0, length - len(each))) for each in vectors])
        # What a plan knows of a layout, so that it keeps none alive.
        self._facts = block, *self.shape, self.blocks


def _sparse(plan: Plan, a: Tensor, b: Tensor, sparsity: Sparsity, is_turned: bool = False) -> Tensor:
    """If `is_turned`, of the transpose of `a`."""
    indices, (block, *shape, blocks), exactness = sparsity
    check("a", a, (None, blocks, block, block), FLOATS)
    check("b", b, (len(a), shape[not is_turned], None), [a.dtype])
    m, (batches, k, n), (_, columns, starts, *of_transpose) = shape[is_turned], b.shape, plan.rows(indices)
    c = plan.new(b, (batches, m, n))
    plan.launch(
        kernels("block_sparse").sparse_matmul, lambda named: (m // block, cdiv(n, named["BN"]), batches),
        a, b, c, *(of_transpose if is_turned else (starts, columns, None)), m, n, k,
        *(a.mT if is_turned else a).stride(), *b.stride(), *c.stride(), BLOCK=block, PRECISION=exactness,
    )  # fmt: skip
    return c


def _sampled(plan: Plan, a: Tensor, b: Tensor, sparsity: Sparsity) -> Tensor:
    indices, (block, m, n, blocks), exactness = sparsity
    check("a", a, (None, m, None), FLOATS)
    check("b", b, (len(a), a.shape[2], n), [a.dtype])
    c = plan.new(a, (len(a), blocks, block, block))
    plan.launch(
        kernels("block_sparse").sampled_matmul, (blocks, len(a)), a, b, c, *plan.rows(indices)[:2], m, n, a.shape[2],
        *a.stride(), *b.stride(), *c.stride(), BLOCK=block, PRECISION=exactness,
    )  # fmt: skip
    return c


@planned
def _sparse_product(plan: Plan, a: Tensor, b: Tensor, is_sampled: bool, *sparsity: Any) -> Tensor:
    """Either the result is sparse, or `a` is."""
    plan.differentiate(_sparse_backward, [a, b, sparsity[0]], *sparsity[1:], is_sampled)
    return (_sampled if is_sampled else _sparse)(plan, a, b, sparsity)


@planned
def _sparse_backward(plan: Plan, d_c: Tensor, a: Tensor, b: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    sparsity, is_sampled = others[:3], others[3]
    require_contiguous(sparsity[0])
    if not is_sampled:
        return _sampled(plan, d_c, _turned(plan, b), sparsity), _sparse(plan, a, d_c, sparsity, True)
    d_a, d_b = _sparse(plan, d_c, _turned(plan, b), sparsity), _sparse(plan, d_c, a, sparsity, True)
    return d_a, plan.call(operator.attrgetter("mT"), d_b)


def sparse_matmul(a: Tensor, b: Tensor, layout: BlockLayout) -> Tensor:
    """The dense product of a sparse `a` and b [batches, K, N]."""
    return _sparse_product(a, b, False, layout._indices, layout._facts, precision(a))


def sampled_matmul(a: Tensor, b: Tensor, layout: BlockLayout) -> Tensor:
    """The layout's blocks of a [batches, M, K] @ b [batches, K, N]."""
    return _sparse_product(a, b, True, layout._indices, layout._facts, precision(a))
