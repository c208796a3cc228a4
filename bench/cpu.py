"""Time the GPU suite's kernels, unchanged, on this machine's CPU beside torch and numpy.

Everything is fp32. tritonc is shown at the best of a few block sizes, compiled with no promises about its
arguments. Both sides get the same number of threads and take turns; each is shown at its best turn, so that
other load on the machine counts as little as it can. An output must match before its time counts. The exit
status is 1 if a ratio misses its target. Needs torch, numpy and threadpoolctl.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_limits

KERNELS = Path(__file__).parent / "kernels"
TOLERANCE = 1e-5  # of the norm
TURNS = 20
TURN_S = 0.05
REST_S = 0.15  # OpenBLAS's and OpenMP's idle threads spin for a while, on cores that the next turn needs
Config = dict[str, Any]


@dataclass
class Workload:
    file: str
    kernel: str
    arguments: dict[str, Any]  # the run-time ones, in order
    grid: Callable[[Config], tuple[int, ...]]
    configs: list[Config]
    output: torch.Tensor
    library: Callable[[], Any]
    target: float


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def whole_row(cols: int) -> list[Config]:
    return [{"BLOCK": 1 << (cols - 1).bit_length()}]


def add(n: int, packed: bool = False) -> Workload:
    """Arrays that are packed end to end start at odd addresses."""
    x, y, out = torch.randn(3, n) if packed else (torch.randn(n) for _ in range(3))
    return Workload(
        "elementwise", "add", dict(x=x, y=y, out=out, n=n), lambda c: (cdiv(n, c["BLOCK"]),),
        [{"BLOCK": 1024}, {"BLOCK": 4096}], out, partial(torch.add, x, y, out=out), 1.0,
    )  # fmt: skip


def softmax(rows: int, cols: int) -> Workload:
    x, out = torch.randn(2, rows, cols)
    return Workload(
        "rows", "softmax", dict(x=x, out=out, stride=cols, cols=cols), lambda _: (rows,), whole_row(cols), out,
        partial(torch.softmax, x, 1, out=out), 1.0,
    )  # fmt: skip


def layer_norm(rows: int, cols: int) -> Workload:
    (x, out), (weight, bias) = torch.randn(2, rows, cols), torch.randn(2, cols)
    arguments = dict(x=x, weight=weight, bias=bias, out=out, stride=cols, cols=cols, eps=1e-5)
    library = partial(F.layer_norm, x, (cols,), weight, bias)
    return Workload("rows", "layer_norm", arguments, lambda _: (rows,), whole_row(cols), out, library, 1.0)


def cross_entropy(rows: int, classes: int) -> Workload:
    logits, labels, loss = torch.randn(rows, classes), torch.randint(classes, (rows,)), torch.empty(rows)
    arguments = dict(logits=logits, labels=labels, loss=loss, stride=classes, classes=classes)
    library = partial(F.cross_entropy, logits, labels, reduction="none")
    blocks = [{"BLOCK": 2048}, {"BLOCK": 4096}]
    return Workload("rows", "cross_entropy", arguments, lambda _: (rows,), blocks, loss, library, 1.0)


def matmul(n: int, blocks: Sequence[tuple[int, int, int]] = ((128, 256, 64), (256, 256, 128))) -> Workload:
    a, b, c = torch.randn(3, n, n)
    arguments = dict(a=a, b=b, c=c, M=n, N=n, K=n, a_m=n, a_k=1, b_k=n, b_n=1, c_m=n, c_n=1)
    tiles = [dict(BM=m, BN=w, BK=k, bias=None) for m, w, k in blocks]
    library = partial(np.matmul, a.numpy(), b.numpy(), out=c.numpy())
    return Workload(
        "matmul", "matmul", arguments, lambda t: (cdiv(n, t["BM"]) * cdiv(n, t["BN"]),), tiles, c, library, 0.75
    )


def attention(heads: int, length: int, depth: int, causal: bool) -> Workload:
    q, k, v, out = torch.randn(4, 1, heads, length, depth)
    arguments = dict(q=q, k=k, v=v, out=out, S=length, scale=depth**-0.5)
    tiles = [dict(BM=128, BN=n, D=depth, CAUSAL=causal) for n in (64, 128)]
    library = partial(F.scaled_dot_product_attention, q, k, v, is_causal=causal)
    return Workload("attention", "attention", arguments, lambda t: (length // t["BM"], heads), tiles, out, library, 0.7)


SUITE: dict[str, Callable[[], Workload]] = {
    "add": partial(add, 2**24 - 3),
    "add-unaligned": partial(add, 2**24 - 3, packed=True),
    "add-cached": partial(add, 2**18),
    "softmax-4096": partial(softmax, 1024, 4096),
    "softmax-1000": partial(softmax, 4096, 1000),
    "layer-norm-5120": partial(layer_norm, 1024, 5120),
    "cross-entropy-50257": partial(cross_entropy, 128, 50257),
    "matmul-1024": partial(matmul, 1024),
    "matmul-2048": partial(matmul, 2048),
    "matmul-1024-small-tiles": partial(matmul, 1024, [(64, 64, 64)]),
    "attention-d64": partial(attention, 8, 1024, 64, False),
    "attention-d128-causal": partial(attention, 4, 2048, 128, True),
}


def describe(value: Any) -> tuple[str, Any]:
    """An argument's type and its C value."""
    if isinstance(value, torch.Tensor):
        return "*fp32" if value.is_floating_point() else "*i64", ctypes.c_void_p(value.data_ptr())
    return ("fp32", ctypes.c_float(value)) if isinstance(value, float) else ("i32", ctypes.c_int32(value))


def build(tritonc: str, work: Workload, config: Config) -> Callable[[], None]:
    command = [tritonc, str(KERNELS / f"{work.file}.py"), "-n", work.kernel, "-t", "cpu"]
    command += [f"-D{name}={value}" for name, value in config.items()]
    command += [f"-T{name}={describe(value)[0]}" for name, value in work.arguments.items()]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-o", f"{folder}/k.so"], check=True)
        entry = getattr(ctypes.CDLL(f"{folder}/k.so"), work.kernel)
    values = [*(*work.grid(config), 1, 1)[:3], *(describe(value)[1] for value in work.arguments.values())]

    def launch() -> None:
        if status := entry(None, *values):
            raise RuntimeError(f"{work.kernel} returned status {status}")

    want = torch.as_tensor(work.library()).clone()
    work.output.fill_(float("nan"))
    launch()
    error = float((work.output - want).norm() / want.norm())
    if not error < TOLERANCE:
        raise RuntimeError(f"{work.kernel} is wrong at {config}: relative error {error:.3g}")
    return launch


def turn(launch: Callable[[], object]) -> float:
    """The shortest of the launches that fit in one turn, in milliseconds."""
    times: list[float] = []
    while sum(times) < TURN_S:
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def race(ours: list[Callable[[], None]], library: Callable[[], object], threads: int) -> tuple[float, float]:
    os.environ["TRITONC_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    own_times, library_times = [], []
    with threadpool_limits(threads):
        for _ in range(TURNS):
            time.sleep(REST_S if threads > 1 else 0)
            own_times += [turn(launch) for launch in ours]
            library_times.append(turn(library))
    return min(own_times), min(library_times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the workloads whose names start like these")
    parser.add_argument("--tritonc", default=str(Path(__file__).parent.parent / "build" / "tritonc"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    print(f"{'workload':24}{'threads':>8}{'tritonc ms':>12}{'library ms':>12}{'ratio':>8}{'target':>8}{'scaling':>9}")
    missed = False
    for name, make in SUITE.items():
        if options.names and not name.startswith(tuple(options.names)):
            continue
        work = make()
        launches = [build(options.tritonc, work, config) for config in work.configs]
        results = [race(launches, work.library, threads) for threads in options.threads]
        for threads, (own, library) in zip(options.threads, results, strict=True):
            ratio, scaling = library / own, results[0][0] / own
            missed |= ratio < work.target
            row = f"{name:24}{threads:8}{own:12.3f}{library:12.3f}{ratio:8.2f}{work.target:8.2f}{scaling:9.2f}"
            print(row + "  missed" * (ratio < work.target), flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
