"""Time one token times a matrix of weights, in GB/s of weights, beside a kernel that only reads memory.

Each kernel of kernels/decode.tri runs with blocks that suit a GPU and with ones that suit a CPU. It must be right
before its time counts. A --megabytes that fits the caches shows how fast the arithmetic is.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
K, ROWS, GROUP = 4096, 64, 64
BLOCKS = [(8, 64), (32, 128), (4, 2048), (16, 512)]
# The kernel, the types of w, x and y, and the bits of a weight.
CASES = [
    *((kernel, "bf16", "fp32", "fp32", 16) for kernel in ("sum_inside", "sum_after", "by_columns")),
    *((kernel, "i8", x, y, 8) for kernel in ("sum_inside", "sum_after") for x, y in [("fp32", "fp32"), ("i8", "i32")]),
    ("halves", "u8", "i8", "fp32", 4),
    *((kernel, "u8", "fp32", "fp32", 4) for kernel in ("halves", "neighbours", "interleaved")),
]
STORAGE = {"fp32": np.float32, "i32": np.int32, "i8": np.int8}


def build(tritonc: str, kernel: str, types: tuple[str, ...], block: tuple[int, int]) -> Any:
    signature = "*{},*{},*fp16,*{},i32,i32,{},{}".format(*types, *block)
    with tempfile.TemporaryDirectory() as folder:
        command = [tritonc, str(ROOT / "bench/kernels/decode.tri"), "-n", kernel, "-s", signature, "-t", "cpu"]
        subprocess.run([*command, "-o", f"{folder}/k.so"], check=True)
        return ctypes.CDLL(f"{folder}/k.so")[kernel]


def stored(kernel: str, bits: int, values: Any) -> Any:
    """The bytes of rows of weights from -8 to 7."""
    if bits == 16:
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(np.uint8).ravel()
    if bits == 8:
        return values.astype(np.int8).view(np.uint8).ravel()
    low, high = np.moveaxis(values.reshape(-1, 2, GROUP // 2 if kernel == "halves" else 1) + 8, 1, 0)
    return (low + 16 * high).astype(np.uint8).ravel()


def speed(launch: Callable[[], object], size: int, seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
    return size / min(times) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these kernels")
    parser.add_argument("--tritonc", default=str(ROOT / "build" / "tritonc"))
    parser.add_argument("--megabytes", type=float, default=512)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    options = parser.parse_args()
    size, rng = int(options.megabytes * 2**20), np.random.default_rng(0)
    memory = np.ones(size + 64, np.uint8)
    w, values, x = memory[-memory.ctypes.data % 64 :][:size], rng.integers(-8, 8, (ROWS, K)), rng.integers(-9, 9, K)
    read, sums = build(options.tritonc, "stream", ("i32",) * 3, (1, K)), np.zeros(size // K, np.int32)
    launch = partial(read, None, size // (4 * K), 1, 1, w.ctypes, None, None, sums.ctypes, 0, 0)
    print(f"{'read':24}{speed(launch, size, 3 * options.seconds):10.1f}")
    print(" " * 24 + "".join(f"{f'{n} x {k}':>10}" for n, k in BLOCKS))
    for kernel, w_type, x_type, y_type, bits in CASES:
        if options.names and kernel not in options.names:
            continue
        pattern, n = stored(kernel, bits, values), size * 8 // (K * bits)
        w.reshape(-1, pattern.size)[:] = pattern
        scales, y = np.full(n * K // GROUP, 1, np.float16), np.zeros(n, STORAGE[y_type])
        arguments = (w.ctypes, x.astype(STORAGE[x_type]).ctypes, scales.ctypes, y.ctypes, n, K)
        row = f"{kernel:12}{bits:2} x {x_type:7}"
        for block in BLOCKS:
            entry = build(options.tritonc, kernel, (w_type, x_type, y_type), block)
            y[:] = 0
            launch = partial(entry, None, n // block[0], 1, 1, *arguments)
            row += f"{speed(launch, size + scales.nbytes * (bits == 4), options.seconds):10.1f}"
            np.testing.assert_array_equal(y, np.resize(values @ x, n))
        print(row, flush=True)


if __name__ == "__main__":
    main()
