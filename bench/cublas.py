"""The tuned matmul of ops/ beside cuBLAS, at each shape in its tuning file. Needs a Hopper GPU, torch and Triton.

Both compute x @ w^T in fp16, as a linear layer does. They take turns, L2 is flushed before each launch, and the card
rests before each timing, since matrix work is limited by power.
"""

import argparse
import ctypes
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from triton.testing import do_bench

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 3
REST_SECONDS = 0.06


def build(tritonc: Path, tuning: Path) -> Callable[..., int]:
    types = ["*=i32:16", "M=i32", "[abc]=*fp16:16", "[ab]_k=i32:1", "c_n=i32:1"]
    with tempfile.TemporaryDirectory() as folder:
        command = [str(tritonc), str(ROOT / "ops/matmul.tri"), "-n", "matmul", "-t", "sm_90a", "--tuned", str(tuning)]
        command += ["--grid", "cdiv(M, BM) * cdiv(N, BN)", *(f"-T{entry}" for entry in types)]
        subprocess.run([*command, "-o", f"{folder}/matmul.so"], check=True)
        return ctypes.CDLL(f"{folder}/matmul.so").matmul


def microseconds(launch: Callable[[], object]) -> float:
    time.sleep(REST_SECONDS)
    return float(1e3 * do_bench(launch, warmup=1, rep=10, return_mode="median"))


def measure(matmul: Callable[..., int], m: int, n: int, k: int) -> tuple[float, float]:
    """The times of cuBLAS and of tritonc."""
    x, w = (torch.randn(rows, k, dtype=torch.float16, device="cuda") for rows in (m, n))
    want, got = (torch.full((m, n), torch.nan, dtype=torch.float16, device="cuda") for _ in range(2))
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, w, got)]

    def ours() -> None:
        if status := matmul(None, *pointers, m, n, k, k, 1, 1, k, n, 1):
            raise RuntimeError(f"matmul returned {status}")

    rounds = [(microseconds(lambda: torch.mm(x, w.T, out=want)), microseconds(ours)) for _ in range(ROUNDS)]
    torch.testing.assert_close(got, want, rtol=4e-3, atol=4e-3 * k**0.5)
    return statistics.median(times[0] for times in rounds), statistics.median(times[1] for times in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tritonc", type=Path, default=ROOT / "build/tritonc")
    parser.add_argument("--tuned", type=Path, default=ROOT / "ops/matmul.tuning")
    options = parser.parse_args()
    matmul = build(options.tritonc, options.tuned)
    records = options.tuned.read_text().split("kernel matmul\ndevice sm_")[1].split("kernel ")[0]
    print(f"{torch.cuda.get_device_name()}\n{'M':>6}{'N':>7}{'K':>7}{'cuBLAS us':>11}{'tritonc us':>12}{'speed':>8}")
    speeds = {}
    for shape in dict.fromkeys(re.findall(r"^M=(\d+), N=(\d+), K=(\d+)", records, re.M)):
        m, n, k = map(int, shape)
        theirs, ours = measure(matmul, m, n, k)
        speeds[m, n, k] = theirs / ours
        print(f"{m:6}{n:7}{k:7}{theirs:11.1f}{ours:12.1f}{theirs / ours:7.2f}x", flush=True)
    worst = min(speeds, key=speeds.__getitem__)
    print(f"geometric mean {statistics.geometric_mean(speeds.values()):.3f}x, worst {speeds[worst]:.2f}x at {worst}")


if __name__ == "__main__":
    main()
