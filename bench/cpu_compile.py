"""How long each kernel of the GPU suites takes to compile for CPUs, beside GPUs.

A time is the processor time of the whole process, from source to assembly or PTX, at its best of several turns.
Each workload is compiled at its first config, with the promises that Triton would make. The ratio is the slowest
CPU's time over the faster GPU's, and the exit status is 1 if it passes 3. No GPU is needed.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import idioms
import workloads
from compile import WithoutGpu, tritonc_arguments

LIMIT = 3.0
GPUS = {"sm_80": ["-t", "sm_80"], "sm_90a": ["-t", "sm_90a"]}
CPUS = {
    "AVX2": ["-t", "x86_64", "--cpu", "x86-64-v3"],
    "AVX-512": ["-t", "x86_64", "--cpu", "x86-64-v4"],
    "NEON": ["-t", "aarch64", "--cpu", "generic"],
}


def milliseconds(command: list[str]) -> float:
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return 1e3 * (usage.ru_utime + usage.ru_stime)


def best_times(start: list[str], turns: int) -> list[float]:
    """One for each GPU, then one for each CPU."""
    with tempfile.TemporaryDirectory() as folder:
        commands = [[*start, *target, "-o", f"{folder}/k.ptx"] for target in GPUS.values()]
        commands += [[*start, *target, "-o", f"{folder}/k.s"] for target in CPUS.values()]
        times = [[milliseconds(command) for command in commands] for _ in range(turns)]
    return [min(column) for column in zip(*times, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run the workloads whose names hold one of these")
    parser.add_argument("--tritonc", default="build/tritonc")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    print(f"{'ms':32}" + "".join(f"{target:>9}" for target in GPUS | CPUS) + f"{'ratio':>8}")
    worst = 0.0
    for name, make in (workloads.SUITE | idioms.SUITE).items():
        if options.patterns and not any(pattern in name for pattern in options.patterns):
            continue
        with WithoutGpu():
            work = make()
        times = best_times([options.tritonc, *tritonc_arguments(work, hints=True)], options.turns)
        ratio = max(times[len(GPUS) :]) / min(times[: len(GPUS)])
        worst = max(worst, ratio)
        print(f"{name:32}" + "".join(f"{t:9.1f}" for t in times) + f"{ratio:8.2f}", flush=True)
    print(f"worst ratio: {worst:.2f}, against a limit of {LIMIT:.0f}")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
