"""Times recorded launches under several builds of tritonc, or under several options, with no library installed.

    python replay.py RECORDS --build old=../old/tritonc --build 'new=build/tritonc -w 4' [PATTERN...]

Arrays are filled as the record says. Each build's results are compared with the first's, and its time is the median of
several launches with L2 flushed. A launch that faults or hangs is reported, and the rest go on in a new process.
"""

import argparse
import collections
import hashlib
import json
import multiprocessing
import os
import shlex
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import launches
from launches import Launch

PATIENCE_SECONDS, TOLERANCE = 30, 0.03
# For each launch and build: "us" and "difference", or "error".
Results = dict[str, dict[str, dict[str, Any]]]
# For each launch and build, a shared library. Builds that give the same code name the same one.
Libraries = dict[str, dict[str, Path]]


def compile_all(
    all_launches: dict[str, Launch], builds: dict[str, list[str]], kept: Path, results: Results
) -> Libraries:
    """What `kept` holds already is not built again."""
    by_contents: dict[bytes, Path] = {}
    libraries: Libraries = {name: {} for name in all_launches}

    def compile_one(job: tuple[str, str]) -> None:
        name, build = job
        library = (kept / build / f"{name}.so").resolve()
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as folder:
                done = launches.build(builds[build], all_launches[name], Path(folder), "-o", str(library))
            if done.returncode:
                results[name][build] = {"error": done.stderr[:300]}
                return
        libraries[name][build] = by_contents.setdefault(hashlib.sha256(library.read_bytes()).digest(), library)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_one, ((name, build) for name in all_launches for build in builds)))
    return {name: {build: made[build] for build in builds if build in made} for name, made in libraries.items()}


def _serve(pipe: Connection) -> None:
    import replay_worker

    replay_worker.serve(pipe)


class Worker:
    """Starts at once, so that it imports torch while the launches compile."""

    def __init__(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def time(self, group: dict[str, tuple[Launch, dict[str, Path]]], results: Results) -> tuple[str, Path] | None:
        """Returns the launch and the library that ended the process, if one did."""
        self.pipe.send(group)
        running = None
        try:
            while self.pipe.poll(PATIENCE_SECONDS * (1 if running else 4)):
                if isinstance(message := self.pipe.recv(), dict):
                    for name, by_build in message.items():
                        results[name] |= by_build
                    return None
                running = message
        except EOFError:
            pass
        self._process.kill()
        if not running:
            raise RuntimeError("the process that launches kernels did not start")
        return running  # type: ignore[no-any-return]


def summary(all_launches: dict[str, Launch], builds: list[str], results: Results) -> str:
    """A row for each workload, with each build's speed over the first's."""
    totals: dict[str, dict[str, float]] = collections.defaultdict(lambda: dict.fromkeys(builds, 0.0))
    faults = []
    for name, by_build in results.items():
        for build in builds:
            result = by_build.get(build, {})
            totals[name.partition("/")[0]][build] += result.get("us", float("nan")) * all_launches[name]["count"]
            if "error" in result or not result.get("difference", 0) <= TOLERANCE:
                faults.append(f"{name} under {build}: {result.get('error', result.get('difference'))}".splitlines()[0])
    lines = [f"{'':36}{builds[0] + ', us':>12}" + "".join(f"{build[:11]:>12}" for build in builds[1:])]
    for workload, times in totals.items():
        ratios = "".join(f"{times[builds[0]] / times[build]:12.3f}" for build in builds[1:])
        lines.append(f"{workload:36}{times[builds[0]]:12.1f}{ratios}")
    speeds = [[ratio for t in totals.values() if (ratio := t[builds[0]] / t[build]) > 0] for build in builds[1:]]
    lines.append(f"{'geometric mean':48}" + "".join(f"{statistics.geometric_mean(s or [1]):12.3f}" for s in speeds))
    return "\n".join(faults + lines)


def replay(all_launches: dict[str, Launch], builds: dict[str, list[str]], kept: Path, out: Path) -> Results:
    worker = Worker()
    results: Results = {name: {} for name in all_launches}
    libraries = compile_all(all_launches, builds, kept, results)
    for workload in dict.fromkeys(name.partition("/")[0] for name in all_launches):
        names = [name for name in all_launches if name.startswith(f"{workload}/")]
        while culprit := worker.time({name: (all_launches[name], libraries[name]) for name in names}, results):
            name, library = culprit
            for build in [build for build, made in libraries[name].items() if made == library]:
                results[name][build] = {"error": "it faults or hangs"}
                del libraries[name][build]
            worker = Worker()
        out.write_text(json.dumps(results))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("records", type=Path, help="the folder that run.py --record filled")
    parser.add_argument("patterns", nargs="*", help="parts of the launches' names")
    parser.add_argument("--build", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--out", type=Path, default=Path("replay.json"))
    parser.add_argument("--libraries", type=Path, help="a folder that keeps what is built, by the builds' names")
    parser.add_argument("--compile-only", action="store_true", help="fill that folder, which needs no GPU")
    options = parser.parse_intermixed_args()
    builds = {}
    for name, _, command in (build.partition("=") for build in options.build):
        program, *words = shlex.split(command)
        builds[name] = [str(Path(program).resolve()), *words]
    all_launches = launches.load(options.records, options.patterns)
    with tempfile.TemporaryDirectory() as scratch:
        kept = options.libraries or Path(scratch)
        if options.compile_only:
            errors: Results = collections.defaultdict(dict)
            compile_all(all_launches, builds, kept, errors)
            print(*(f"{name}: {error}" for name, error in errors.items()), sep="\n")
        else:
            print(summary(all_launches, list(builds), replay(all_launches, builds, kept, options.out)))


if __name__ == "__main__":
    main()
