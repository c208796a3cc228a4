"""Every function of `tritonc.ops` against torch, called from Python: small and large, alone and with its backward pass.

    python bench/python_ops.py [--device cpu] [PATTERN...]

A time is that of one call in a run of many, with the host's part. Needs the Python package.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

from tritonc import ops

SECONDS, ROUNDS = 0.015, 5
# A name, our function, torch's, and the shapes of the inputs that get gradients.
Case = tuple[str, Callable[..., Any], Callable[..., Any], list[tuple[int, ...]]]


def row_cases(rows: int, cols: int) -> Iterator[Case]:
    labels, x, vector, size = torch.randint(cols, (rows,)), (rows, cols), (cols,), f"{rows}x{cols}"
    yield f"softmax {size}", ops.softmax, lambda x: torch.softmax(x, -1), [x]
    yield f"layer_norm {size}", ops.layer_norm, lambda x, *w: functional.layer_norm(x, vector, *w), [x, vector, vector]
    yield f"rms_norm {size}", ops.rms_norm, lambda x, w: functional.rms_norm(x, vector, w, 1e-6), [x, vector]
    ours, theirs = (lambda x, f=f: f(x, labels) for f in (ops.cross_entropy, functional.cross_entropy))
    yield f"cross_entropy {size}", ours, theirs, [x]


def attention_cases(batches: int, heads: int, length: int, size: int) -> Iterator[Case]:
    cos, sin = torch.randn(2, length, size // 2)
    whole_cos, whole_sin = (torch.cat([table, table], -1)[:, None] for table in (cos, sin))

    def rotate(x: torch.Tensor) -> torch.Tensor:
        first, second = x.chunk(2, -1)
        return x * whole_cos + torch.cat([-second, first], -1) * whole_sin

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    name = f"{batches}x{heads}x{length}x{size}"
    yield (
        f"attention {name}",
        functools.partial(ops.attention, causal=True),
        attend,
        [(batches, heads, length, size)] * 3,
    )
    yield f"rope {name}", lambda x: ops.rope(x, cos, sin), rotate, [(batches, length, heads, size)]


def sparse_cases(batches: int, size: int, block: int = 64) -> Iterator[Case]:
    """A quarter of the blocks are present. torch has no gradients for its own sparse blocks, so it works densely."""
    count = size // block
    mask = (torch.arange(count)[:, None] + torch.arange(count)) % 4 == 0
    layout, (rows, columns) = ops.BlockLayout(mask, block), mask.nonzero().T

    def scattered(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        dense = a.new_zeros(batches, count, count, block, block)
        dense[:, rows, columns] = a
        return dense.transpose(2, 3).reshape(batches, size, size) @ b

    def gathered(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a @ b).view(batches, count, block, count, block).transpose(2, 3)[:, rows, columns]

    name, tall, blocks = f"{batches}x{size}", (batches, size, 128), (batches, len(rows), block, block)
    yield f"sparse_matmul {name}", lambda a, b: ops.sparse_matmul(a, b, layout), scattered, [blocks, tall]
    yield (
        f"sampled_matmul {name}",
        lambda a, b: ops.sampled_matmul(a, b, layout),
        gathered,
        [tall, (batches, 128, size)],
    )


def cases(large: int) -> Iterator[Case]:
    for m, size in ((1, large), (16, large), (256, 256), (large, large)):
        yield f"matmul {m}x{size}x{size}", ops.matmul, torch.matmul, [(m, size), (size, size)]
    yield from (*row_cases(32, 1024), *row_cases(4 * large, large))
    yield from (*attention_cases(1, 8, 128, 64), *attention_cases(4, 16, large, 128))
    yield from (*sparse_cases(2, 256), *sparse_cases(16, large))


def seconds(call: Callable[[], object], count: int, wait: Callable[[], object]) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count


def compare(calls: list[Callable[[], object]], wait: Callable[[], object]) -> list[float]:
    """In microseconds. The sides take turns."""
    counts = [max(3, int(SECONDS / min(seconds(call, 3, wait) for _ in range(2)))) for call in calls]
    rounds = [[seconds(call, count, wait) for call, count in zip(calls, counts, strict=True)] for _ in range(ROUNDS)]
    return [1e6 * statistics.median(times) for times in zip(*rounds, strict=True)]


def step(function: Callable[..., Any], inputs: list[torch.Tensor]) -> Callable[[], object]:
    if not inputs[0].requires_grad:
        return lambda: function(*inputs)
    gradient = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), inputs, gradient)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    on_gpu, ratios = options.device == "cuda", []
    torch.set_default_dtype(torch.bfloat16 if on_gpu else torch.float32)
    print(f"{'us':44}{'tritonc':>9}{'torch':>9}{'ratio':>7}")
    with torch.device(options.device):
        chosen = [case for case in cases(4096 if on_gpu else 512) if any(part in case[0] for part in options.patterns)]
    for name, *functions, shapes in chosen:
        for backward in (False, True):
            inputs = [torch.randn(shape, device=options.device, requires_grad=backward) for shape in shapes]
            ours, theirs = compare(
                [step(each, inputs) for each in functions], torch.cuda.synchronize if on_gpu else int
            )
            ratios.append(theirs / ours)
            print(f"{name + ' and backward' * backward:44}{ours:9.1f}{theirs:9.1f}{ratios[-1]:7.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
