"""Time every function of tritonc.ops on this machine's CPU beside torch, at equal threads.

Each runs in fp32 and bf16, small and large, forward and backward. Both sides take turns, and each is shown at its best
call. A result must match before its time counts. A ratio above 1 means that tritonc is faster.
"""

import argparse
import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tritonc import ops

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2e-2, torch.int8: 0}  # of the norm
BLOCK, DENSITY = 64, 0.25


@dataclass
class Workload:
    ours: Callable[..., Tensor]
    theirs: Callable[..., Tensor]
    shapes: list[tuple[int, ...]]


def rotate(cos: Tensor, sin: Tensor, x: Tensor) -> Tensor:
    (first, second), c, s = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * c - second * s, second * c + first * s], -1)


def sparse(n: int) -> Iterator[tuple[str, Workload]]:
    """torch multiplies the blocks that are present as one batch."""
    layout = ops.BlockLayout(torch.rand(n // BLOCK, n // BLOCK) < DENSITY, BLOCK)
    rows, columns = layout.rows.long(), layout.columns.long()

    def product(a: Tensor, b: Tensor) -> Tensor:
        bands = b.view(-1, BLOCK, n)
        return torch.zeros_like(bands).index_add(0, rows, a[0] @ bands[columns]).view(1, n, n)

    def sample(a: Tensor, b: Tensor) -> Tensor:
        return (a.view(-1, BLOCK, n)[rows] @ b.view(n, -1, BLOCK).transpose(0, 1)[columns])[None]

    blocks, dense = (1, len(rows), BLOCK, BLOCK), (1, n, n)
    yield "sparse_matmul", Workload(partial(ops.sparse_matmul, layout=layout), product, [blocks, dense])
    yield "sampled_matmul", Workload(partial(ops.sampled_matmul, layout=layout), sample, [dense, dense])


def workloads(large: bool, dtype: torch.dtype) -> Iterator[tuple[str, Workload]]:
    n, (rows, cols), (heads, length) = (2048, (2048, 4096), (16, 1024)) if large else (256, (128, 1024), (8, 128))
    product = torch._int_mm if dtype == torch.int8 else torch.matmul
    yield "matmul", Workload(ops.matmul, product, [(n, n), (n, n)])
    if dtype == torch.int8:
        return
    yield "linear", Workload(lambda x, w: ops.matmul(x, w.T), F.linear, [(n // 4, 2 * n), (2 * n, 2 * n)])
    yield "row_matmul", Workload(ops.matmul, product, [(1, 2 * n), (2 * n, 2 * n)])
    yield "row_linear", Workload(lambda x, w: ops.matmul(x, w.T), F.linear, [(1, 2 * n), (2 * n, 2 * n)])
    yield from sparse(n // 2 if large else n)
    matrix, row = (rows, cols), (cols,)
    yield "softmax", Workload(ops.softmax, partial(torch.softmax, dim=-1), [matrix])
    yield "layer_norm", Workload(ops.layer_norm, lambda x, w, b: F.layer_norm(x, row, w, b), [matrix, row, row])
    yield "rms_norm", Workload(ops.rms_norm, lambda x, w: F.rms_norm(x, row, w, 1e-6), [matrix, row])
    labels = torch.randint(cols, (rows,))
    losses = partial(ops.cross_entropy, labels=labels), partial(F.cross_entropy, target=labels)
    yield "cross_entropy", Workload(*losses, [matrix])
    cos, sin = torch.rand(2, length, 64, dtype=dtype)
    yield "rope", Workload(lambda x: ops.rope(x, cos, sin), partial(rotate, cos, sin), [(1, length, heads, 128)])
    yield "attention", Workload(ops.attention, F.scaled_dot_product_attention, [(1, heads, length, 64)] * 3)
    causal = partial(ops.attention, causal=True), partial(F.scaled_dot_product_attention, is_causal=True)
    yield "causal_attention", Workload(*causal, [(1, heads, length, 128)] * 3)


def call_of(function: Callable[..., Tensor], inputs: list[Tensor], backward: bool) -> Callable[[], Any]:
    if not backward:
        return lambda: [function(*inputs)]
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    gradient = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out.dtype)
    return partial(torch.autograd.grad, out, inputs, gradient, retain_graph=True)


def best_of(call: Callable[[], object], seconds: float, rest: float) -> float:
    """The other side's idle threads spin for a while, on cores that this one needs."""
    time.sleep(rest)
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(work: Workload, dtype: torch.dtype, backward: bool, options: argparse.Namespace) -> list[float]:
    inputs = [(torch.randn(shape) * (40 if dtype == torch.int8 else 1)).to(dtype) for shape in work.shapes]
    calls = [call_of(function, inputs, backward) for function in (work.ours, work.theirs)]
    # torch's own bf16 gradients are too coarse to check against.
    exact = call_of(work.theirs, [x.float() for x in inputs], backward) if dtype == torch.bfloat16 else calls[1]
    for got, want in zip(calls[0](), exact(), strict=True):
        error = float((got.float() - want.float()).norm() / want.float().norm())
        if not error <= TOLERANCES[dtype]:
            raise RuntimeError(f"wrong result: relative error {error:.3g}")
    rest = options.rest if options.threads > 1 else 0
    turns = [[best_of(call, options.seconds, rest) for call in calls] for _ in range(options.turns)]
    return [min(times) for times in zip(*turns, strict=True)]


def keep_freed_memory() -> None:
    """Otherwise both sides spend most of a large op on the page faults of its result."""
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the rows whose names match it")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.03, help="of one turn")
    parser.add_argument("--rest", type=float, default=0.02, help="seconds between turns")
    options = parser.parse_args()
    os.environ["TRITONC_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    keep_freed_memory()
    print(f"{'workload':44}{'tritonc ms':>12}{'torch ms':>12}{'ratio':>8}")
    ratios = []
    for dtype, label in [(torch.bfloat16, "bf16"), (torch.int8, "int8"), (torch.float32, "fp32")]:
        for size in ("large", "small"):
            for name, work in workloads(size == "large", dtype):
                for direction in ("forward", "backward")[: 1 + dtype.is_floating_point]:
                    if re.search(options.pattern, row := f"{name} {label} {size} {direction}"):
                        own, library = race(work, dtype, direction == "backward", options)
                        ratios.append(library / own)
                        print(f"{row:44}{1e3 * own:12.3f}{1e3 * library:12.3f}{ratios[-1]:8.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}, of {len(ratios)}")


if __name__ == "__main__":
    main()
