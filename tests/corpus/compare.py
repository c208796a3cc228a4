"""Runs the corpus's kernels on made-up arguments, and compares tritonc's results with those of Triton's own PTX.

Both run on the simulator, and tritonc's on the CPU too. A launch counts when Triton's code stays within the arrays,
changes one, and gives the same results whichever way round its warps run and when its inputs are rounded otherwise.
Exits with 1 if any result differs, or this script itself fails on a kernel.
"""

import argparse
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import search
from corpus import ROOT, WANTED_DEFINITION, corpus_parser
from launches import as_floats, nudged, values_for, varied
from library import FACTS, LIBRARIES, fetch, kernel_files, load_module
from triton.backends.compiler import Language
from verdicts import arguments_of, cached_verdicts, silence

sys.path.insert(0, str(ROOT / "tests" / "sim"))
import ptx_runner  # noqa: E402

MOST_DRAWS = 6
SECONDS_FOR_TRITON, SECONDS_FOR_TRITONC = 15, 300
DEVICES = (["--device", "sim", "-t", "sm_90a"], ["--device", "sim", "-t", "sm_80", "--no-hints"], ["--device", "cpu"])
# Made-up arguments may break a kernel's assertion, or send two stores to one place. corpus.py counts the refusals.
NO_COMPARISON = "assertion failed|overwrites .* which warp|add -D|bytes of shared memory, but"
# Of an array's typical result. Dots may be in tf32 on one side only, and narrow floats round at other places.
TOLERANCES = {"*fp32": 1e-4, "*fp16": 1e-2, "*bf16": 5e-2}
TOLERANCE_OF_DOTS = 2e-2


# PTX, and its metadata.
Code = tuple[str, dict[str, Any]]


@dataclass
class Launch:
    types: search.Arguments
    values: dict[str, Any]
    grid: list[int]
    results: dict[str, np.ndarray]
    least_tolerance: float


def triton_code(function: Any, arguments: search.Arguments) -> Code:
    """Without the time that ptxas would take."""
    code = search.triton_ir(function, arguments)
    stages: dict[str, Any] = {}
    search.BACKEND.add_stages(stages, search.OPTIONS, Language.TRITON)
    metadata = {"target": search.TARGET, **vars(search.OPTIONS)}
    for stage in ("ttir", "ttgir", "llir", "ptx"):
        code = stages[stage](code, metadata)
    return code, metadata


def difference(launch: Launch, results: dict[str, np.ndarray]) -> str:
    for name, want in launch.results.items():
        got, kind = results[name], launch.types[name]
        wrong = got != want
        if kind in TOLERANCES and wrong.any():
            written = want != launch.values[name]
            got, want = as_floats(got, kind), as_floats(want, kind)
            sizes = np.abs(want[written & np.isfinite(want) & (want != 0)])
            typical = np.quantile(sizes, 0.9) if sizes.size else 1e-3
            tolerance = max(TOLERANCES[kind], launch.least_tolerance)
            wrong = ~np.isclose(got, want, tolerance, tolerance * typical, equal_nan=True)
        if wrong.any():
            at = int(np.argmax(wrong))
            return f"{wrong.sum()} elements of {name}: [{at}] is {got[at]}, not {want[at]}"
    return ""


def run_triton(code: Code, values: dict[str, Any], grid: list[int], seed: int = 0) -> dict[str, np.ndarray]:
    """The arrays as it leaves them; none after a fault."""
    ptx, metadata = code
    arrays = {name: value for name, value in values.items() if value.ndim}
    parameters = [name if name in arrays else value for name, value in values.items()] + [np.uint64(0)] * 2
    threads = 32 * metadata["num_warps"]
    result = ptx_runner.run(ptx, arrays, parameters, grid, threads, metadata["shared"], seed=seed, unfenced=True)
    return {} if result.kind else result.arrays


def find_launch(code: Code, types: search.Arguments, draw: Random) -> Launch | None:
    ptx = code[0]
    floor = max([TOLERANCE_OF_DOTS * ("mma" in ptx), *(TOLERANCES.get(kind, 0) for kind in types.values())])
    for attempt in range(MOST_DRAWS):
        values = values_for(types, draw)
        grid = [draw.randint(1, 3) if f"%ctaid.{axis}" in ptx and attempt < MOST_DRAWS / 2 else 1 for axis in "xyz"]
        launch = Launch(types, values, grid, run_triton(code, values, grid), floor)
        if any(array.tobytes() != values[name].tobytes() for name, array in launch.results.items()):
            again = run_triton(code, values, grid, seed=1)
            if again and not difference(launch, again):
                return launch
    return None


def is_touchy(code: Code, launch: Launch) -> bool:
    """Whether Triton's own results change past the tolerance when the inputs change by a rounding."""
    values = {name: nudged(value, launch.types[name]) for name, value in launch.values.items()}
    results = run_triton(code, values, launch.grid)
    for name, array in results.items():
        np.copyto(array, launch.results[name], where=array == values[name])
    return not results or bool(difference(launch, results))


def command_for(launch: Launch, arguments: search.Arguments, folder: Path) -> list[str]:
    words = ["--quiet", "--grid", ",".join(map(str, launch.grid))]
    words += [f"-{'T' if name in launch.types else 'D'}{name}={value}" for name, value in arguments.items()]
    for name, value in launch.values.items():
        if value.ndim:
            np.save(folder / f"{name}.npy", value)
            np.save(folder / f"{name}.triton.npy", launch.results[name])
            words += [f"{name}={folder}/{name}.npy", f"--save={name}={folder}/{name}.tritonc.npy"]
        else:
            words.append(f"{name}={value}")
    return words


def run_tritonc(command: list[str]) -> str:
    """The error, if any. Adds to the command each -D that it is asked for and knows."""
    while True:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        error = next((line for line in done.stderr.splitlines() if "error: " in line), f"error: {done.returncode}")
        wanted = WANTED_DEFINITION.search(error)
        if not wanted or wanted[1] not in FACTS or f"-D{wanted[1]}={FACTS[wanted[1]]}" in command:
            return error if done.returncode else ""
        command.append(f"-D{wanted[1]}={FACTS[wanted[1]]}")


def compare(code: Code, launch: Launch, start: list[str], draw: Random, folder: Path) -> tuple[str, str]:
    """The outcome, and what differs."""
    complaints, compared = [], False
    for device in DEVICES:
        command = [*start, f"--num-warps={draw.choice([1, 2, 4, 8])}", f"--num-stages={draw.randint(1, 4)}", *device]
        complaint = run_tritonc(command)
        if re.search(NO_COMPARISON, complaint):
            continue
        if not complaint:
            compared = True
            complaint = difference(launch, {name: np.load(folder / f"{name}.tritonc.npy") for name in launch.results})
        if complaint and not (device[1] == "cpu" and "assembly" in complaint):
            complaints.append(f"  {' '.join(device[1:])}: {complaint}")
            (folder / "command").write_text(shlex.join(command))
    if complaints and "error: " not in str(complaints) and is_touchy(code, launch):
        return "not run", ""
    return "differ" if complaints else "agree" if compared else "not run", "\n".join(complaints)


def compare_kernel(package: Path, path: Path, name: str, options: argparse.Namespace, pipe: Connection) -> None:
    verdict = cached_verdicts(package, path)[name] or []
    try:
        function = getattr(load_module(package, path), name)
    except Exception:  # the library's own code
        return
    draw = Random(f"{name} {options.seed}")
    arguments = varied(function, arguments_of(verdict), draw)
    if any(value.startswith("tensordesc") for value in arguments.values()):
        return
    try:
        code = triton_code(function, arguments)
    except Exception:  # Triton refuses these arguments
        return
    launch = find_launch(code, {p.name: arguments[p.name] for p in function.params if not p.is_constexpr}, draw)
    if launch:
        pipe.send(("differ", "  tritonc gave no result"))
        start = [
            options.tritonc,
            "run",
            str(path),
            "-n",
            name,
            f"--std={search.STANDARD}",
            *command_for(launch, arguments, options.folder),
        ]
        pipe.send(compare(code, launch, start, draw, options.folder))


def compare_in_child(package: Path, path: Path, name: str, options: argparse.Namespace, pipe: Connection) -> None:
    silence()
    os.setpgid(0, 0)
    tempfile.tempdir = str(options.folder)
    try:
        compare_kernel(package, path, name, options, pipe)
    except Exception:
        pipe.send(("failed", traceback.format_exc()))


def outcome_of(package: Path, path: Path, name: str, options: argparse.Namespace) -> str:
    """A child does the work, since a library's code or Triton may fail in any way, and a made-up loop may not end."""
    options.folder = options.keep / f"{path.stem}.{name}.{options.seed}"
    options.folder.mkdir(parents=True, exist_ok=True)
    reader, writer = multiprocessing.Pipe(duplex=False)
    arguments = package, path, name, options, writer
    child = multiprocessing.get_context("fork").Process(target=compare_in_child, args=arguments)
    child.start()
    writer.close()
    outcome, complaints = "not run", ""
    with suppress(EOFError):
        for seconds in SECONDS_FOR_TRITON, SECONDS_FOR_TRITONC:
            if not reader.poll(seconds):
                break
            outcome, complaints = reader.recv()
    with suppress(ProcessLookupError):
        os.killpg(child.pid or 0, signal.SIGKILL)
    child.join()
    if complaints:
        print(f"{options.folder}\n{complaints}", flush=True)
    else:
        shutil.rmtree(options.folder)
    return outcome


def parse_options() -> argparse.Namespace:
    parser = corpus_parser(__doc__)
    parser.add_argument("--keep", type=Path, default=ROOT / "build" / "differences", help="for commands and arrays")
    parser.add_argument("--kernel", default="", metavar="PATTERN", help="take only the kernels whose names hold this")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    options.cache.mkdir(parents=True, exist_ok=True)
    ptx_runner.RUN_PTX = Path(options.tritonc).resolve().with_name("run_ptx")
    total: Counter[str] = Counter()
    for library in options.libraries or LIBRARIES:
        package = fetch(library, options.cache)
        counts = Counter(
            outcome_of(package, path, name, options)
            for path in kernel_files(package)
            for name, verdict in cached_verdicts(package, path).items()
            if verdict is not None and re.search(options.kernel, name)
        )
        print(f"{library}: {', '.join(f'{count} {outcome}' for outcome, count in sorted(counts.items()))}", flush=True)
        total += counts
    return 0 if total["agree"] and not total["differ"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
