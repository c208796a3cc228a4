#!/usr/bin/env python3
"""Runs seeded random programs on several devices, and compares each with its meaning in numpy.

campaign.py --tritonc build/tritonc --seeds 0:1000 --keep failures
campaign.py --tritonc build/tritonc --shrink 60 failures/17.sim-sm_80.tri
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # before numpy starts: jobs fill the cores

import argparse
import collections
import contextlib
import multiprocessing
import re
import threading
import time
from functools import partial
from pathlib import Path

import on_gpu
from generate import generate
from program import Program, check
from shrink import shrink, symptom

# The programs are sized for sm_80. One that a smaller GPU has no room for is not counted there.
NO_ROOM = re.compile(r"bytes of shared memory, but \w+ has (65536|101376);")


def fault_on(options, device, program, arrays, paths=None):
    if device == "triton":
        return on_gpu.check_triton(program, arrays)
    if device.startswith("library-"):
        fault, remarks = on_gpu.check_library(options.tritonc, program, arrays, device.removeprefix("library-"))
    else:
        fault, remarks = check(options.tritonc, program, arrays, device)
    if paths is not None:
        paths.update(re.findall(r"remark: .* \[([\w-]+)\]$", remarks, re.MULTILINE))
    return fault


def run_one(options, source):
    """Runs a seed or a file. Returns its name, the faults by device, and the ids of its remarks."""
    if isinstance(source, Path):
        program = Program.parse(source.read_text())
        name, arrays, is_portable = source.name.split(".")[0], program.meaning(), True
    else:
        name, (program, arrays, is_portable) = source, generate(source)
    faults, paths = {}, set()
    for device in options.devices:
        if device == "triton" and not is_portable:
            continue
        faults[device] = fault_on(options, device, program, arrays, paths)
        if NO_ROOM.search(faults[device] or ""):
            del faults[device]
    failed = next((device for device, fault in faults.items() if fault), None)
    if failed and options.shrink:
        program = shrink(program, partial(fault_on, options, failed), options.shrink)
    if failed and options.keep:
        (options.keep / f"{name}.{failed}.tri").write_text(str(program))
    return name, faults, paths


def until(deadline, results):
    """Ends on time even while the last programs are still being built."""
    with contextlib.suppress(StopIteration, multiprocessing.TimeoutError):
        while (left := deadline - time.monotonic()) > 0:
            yield results.next(min(left, threading.TIMEOUT_MAX))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="programs that an earlier run kept")
    parser.add_argument("--tritonc", type=os.path.abspath, default="build/tritonc")
    parser.add_argument("--seeds", type=lambda text: range(*map(int, text.split(":"))), default=[], metavar="FIRST:END")
    parser.add_argument(
        "--devices", type=lambda text: text.split(","), default="cpu,sim-sm_80,sim-sm_90a",
        help="also cpu-TARGET[-PROCESSOR]; and on a GPU, cuda, library-TARGET and triton; +NAME after one "
        "adds the option --NAME (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--shrink", type=float, default=0, metavar="SECONDS", help="shrink each failure for this long")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where failing programs are written")
    return parser.parse_args()


def main():
    options, started = parse_options(), time.monotonic()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    runs, agreed, paths, symptoms = (collections.Counter() for _ in range(4))
    with multiprocessing.Pool(options.jobs) as pool:
        results = pool.imap_unordered(partial(run_one, options), [*options.files, *options.seeds])
        for name, faults, taken in until(started + options.seconds, results):
            paths.update(taken)
            for device, fault in [*faults.items(), ("all", any(faults.values()))] if faults else []:
                runs[device] += 1
                agreed[device] += not fault
                if isinstance(fault, str):
                    symptoms[symptom(fault)] += 1
                    if symptoms[symptom(fault)] <= 12:
                        print(
                            f"{name} on {device}: {re.sub(r'[ ^~]{3,}', ' ', fault.splitlines()[0])[:230]}", flush=True
                        )
    print(*(f"{count} x {text}" for text, count in symptoms.most_common()), sep="\n")
    print("remarks:", ", ".join(f"{path} {count}" for path, count in paths.most_common()))
    print("agreed:", ", ".join(f"{device} {agreed[device]} of {count}" for device, count in runs.items()))
    return int(agreed != runs)


if __name__ == "__main__":
    raise SystemExit(main())
