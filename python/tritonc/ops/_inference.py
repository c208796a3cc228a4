"""The ops of inference. They have no gradients."""

import math

import torch
from torch import Tensor

from ..language import cdiv
from ._common import INDICES, check, kernels

_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_ACTIVATIONS = (None, "relu", "silu", "gelu", "gelu_tanh")
_GROUP, _WORDS, _BLOCK = 128, 16, 1024
_KEYS_PER_SPLIT, _MOST_SPLITS = 256, 16


def _plain(name: str, tensor: Tensor, shape: tuple[int | None, ...] | None, dtypes: tuple[torch.dtype, ...]) -> Tensor:
    """Checked, and contiguous."""
    check(name, tensor, shape, dtypes)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"'{name}' requires a gradient, which this op has not; call it under torch.no_grad()")
    return tensor.resolve_neg().contiguous()


class Weights:
    """A matrix [N, K] for `linear`, in 16 bits (bf16, unless it is fp16), 8 or 4.

    With `gate`, of the same shape, the layer gives activation(x @ gate^T) * (x @ matrix^T).
    """

    def __init__(self, matrix: Tensor, bits: int = 16, gate: Tensor | None = None) -> None:
        if bits not in (16, 8, 4):
            raise ValueError(f"'bits' must be 16, 8 or 4, not {bits}")
        with torch.no_grad():
            parts = [_plain("matrix", matrix, (None, None), _FLOATS)]
            if gate is not None:
                parts.insert(0, _plain("gate", gate, tuple(matrix.shape), _FLOATS))
        self.bits, self.gated, (self.outputs, self.inputs) = bits, gate is not None, matrix.shape
        rows, groups = len(parts) * self.outputs, cdiv(self.inputs, _GROUP)
        half = torch.float16 if matrix.dtype == torch.float16 else torch.bfloat16
        shape = (rows, groups, _WORDS) if bits == 4 else (rows, self.inputs)
        self.data = matrix.new_empty(shape, dtype={16: half, 8: torch.int8, 4: torch.int32}[bits])
        self.scales = None if bits == 16 else matrix.new_empty((rows, groups if bits == 4 else 1), dtype=torch.float16)
        for first, part in enumerate(parts):
            kernels("linear").quantise[self.outputs,](part, self.data, self.scales, self.inputs, first, len(parts))


def linear(
    x: Tensor,
    weights: Weights,
    bias: Tensor | None = None,
    activation: str | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """activation(x [..., K] @ weights^T + bias) + residual. A gated layer's bias is [N, 2]: the gate's, the value's."""
    n, k, rows, file = weights.outputs, weights.inputs, len(weights.data), kernels("linear")
    x = _plain("x", x, (*[None] * (getattr(x, "ndim", 1) - 1), k), _FLOATS)
    if activation not in _ACTIVATIONS:
        raise ValueError(f"'activation' must be one of {_ACTIVATIONS}, not {activation!r}")
    y, m = x.new_empty((*x.shape[:-1], n)), math.prod(x.shape[:-1])
    bias = None if bias is None else _plain("bias", bias, (n, 2) if weights.gated else (n,), _FLOATS)
    residual = None if residual is None else _plain("residual", residual, tuple(y.shape), _FLOATS)
    arrays = (weights.data, weights.scales, bias, residual, y)
    constants = {"ACTIVATION": activation, "GATED": weights.gated}
    if m != 1:
        grid = lambda named: (cdiv(m, named["BM"]) * cdiv(rows, named["BN"]),)  # noqa: E731
        file.linear[grid](x, *arrays, m, n, k, k, n, **constants)
        return y
    if weights.bits == 4:
        x, source = x.new_empty((4, cdiv(k, _GROUP) * _WORDS), dtype=torch.int32), x
        file.pack_input[cdiv(k, _BLOCK),](source, None, x, k, 0.0, BITS=4, BK=_BLOCK)
    file.gemv[lambda named: (cdiv(rows, named["BN"]),)](x, None, *arrays, n, k, 0.0, **constants)
    return y


def _check_room(keys: Tensor, table: Tensor | None, starts: Tensor, length: int) -> int:
    """Returns the length of the longest sequence."""
    ends = starts.long() + length
    room = keys.shape[2] * (1 if table is None else table.shape[1])
    if len(starts) and (int(starts.min()) < 0 or int(ends.max()) > room):
        raise ValueError(f"'starts' must leave room for {length} tokens in a cache of {room}")
    if table is not None:
        used = table[torch.arange(table.shape[1], device=table.device) * keys.shape[2] < ends[:, None]]
        if bool(((used < 0) | (used >= len(keys))).any()):
            raise ValueError(f"'table' must name pages from 0 to {len(keys) - 1}")
    return int(ends.max()) if len(starts) else 0


def cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor,
    values: Tensor,
    starts: Tensor,
    table: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    """Adds k and v to the cache, after the `starts` tokens of each sequence, and attends causally with q.

    q is [batches, length, heads, D], and k and v have heads / group. `keys` and `values` are contiguous
    [pages, heads / group, page size, D]. table[batches, any] has each sequence's pages; without it, page i is all of i.
    """
    q = _plain("q", q, (None,) * 4, _FLOATS)
    batches, length, heads, d = q.shape
    check("keys", keys, (batches if table is None else None, None, None, d), [q.dtype])
    check("values", values, keys.shape, [q.dtype])
    kv_heads = keys.shape[1]
    if not (keys.is_contiguous() and values.is_contiguous() and kv_heads and heads % kv_heads == 0):
        raise ValueError("'keys' and 'values' must be contiguous, and their heads must divide those of 'q'")
    k, v = (_plain(name, x, (batches, length, kv_heads, d), (q.dtype,)) for name, x in [("k", k), ("v", v)])
    starts = _plain("starts", starts, (batches,), INDICES).int()
    table = None if table is None else _plain("table", table, (batches, None), INDICES)
    longest = _check_room(keys, table, starts, length)
    joined, out, file = torch.cat([q, k, v], 2), torch.empty_like(q), kernels("kv_cache")
    arrays = (*joined.split([heads, kv_heads, kv_heads], 2), None, None, keys, values, table, starts)
    strides = (0 if table is None else table.shape[1], *keys.stride()[:3])
    constants = {"D": d, "PAGE": 16 if table is None else keys.shape[2]}
    sizes, scale = (heads, heads // kv_heads), d**-0.5 if scale is None else float(scale)
    if length != 1:
        file.append_kv[length, kv_heads, batches](
            *arrays, torch.empty_like(q), *sizes, *joined.stride()[:2], *strides, **constants
        )
        file.paged_attention[lambda named: (cdiv(length, named["BM"]), heads, batches)](
            q, *arrays[5:], out, length, *sizes, scale, *strides, **constants
        )
        return out
    splits = min(cdiv(longest, _KEYS_PER_SPLIT), _MOST_SPLITS)
    parts = q.new_empty((batches, heads, splits, d), dtype=torch.float32)
    lse = parts.new_empty(parts.shape[:3])
    file.decode_attention[splits, heads, batches](
        *arrays, parts, lse, *sizes, splits, scale, joined.stride(0), *strides, **constants
    )
    file.merge_attention[batches * heads,](parts, lse, out, splits, D=d)
    return out


def embedding(ids: Tensor, table: Tensor) -> Tensor:
    """The rows `ids` of table [entries, D]; NaN where an id is no entry."""
    ids, table = _plain("ids", ids, None, INDICES), _plain("table", table, (None, None), _FLOATS)
    y, (entries, d) = table.new_empty((*ids.shape, table.shape[1])), table.shape
    kernels("tokens").embedding[ids.numel(), cdiv(d, _BLOCK)](ids, table, y, entries, d, d, d, BLOCK=_BLOCK)
    return y


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    """silu(gate) * value."""
    gate = _plain("gate", gate, None, _FLOATS)
    value, y, d = _plain("value", value, tuple(gate.shape), (gate.dtype,)), torch.empty_like(gate), gate.shape[-1]
    kernels("tokens").swiglu[math.prod(gate.shape[:-1]), cdiv(d, _BLOCK)](gate, value, y, d, d, d, d, BLOCK=_BLOCK)
    return y


def sample(
    logits: Tensor, temperature: float = 1.0, top_k: int = 0, top_p: float = 1.0, seed: int | None = None
) -> Tensor:
    """A token from each row of logits [..., classes]. Without a seed, one is drawn from torch's generator."""
    logits = _plain("logits", logits, None, _FLOATS)
    classes = logits.shape[-1]
    if not (classes and temperature >= 0 and top_k >= 0 and 0 <= top_p <= 1):
        raise ValueError("sampling needs a class, a 'temperature' and 'top_k' of at least 0, and a 'top_p' from 0 to 1")
    tokens = logits.new_empty(logits.shape[:-1], dtype=torch.int64)
    seed = int(torch.randint(2**31, ())) if seed is None else seed
    kernels("tokens").sample[tokens.numel(),](
        logits, None, tokens, classes, classes, float(temperature), top_k, float(top_p), seed
    )
    return tokens
