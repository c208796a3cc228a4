"""Compiles the kernels of public libraries, unchanged, and counts how many of those that Triton accepts tritonc does.

Exits with 1 unless 90% compile with no module-level -D, 99.5% with, and none crashes; or, with --suggested, unless 95%
compile with the options that tritonc's error suggests. The judge is the Triton of the Python that runs this.
"""

import argparse
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from library import CHOICES, FACTS, LIBRARIES, ROOT, fetch, kernel_files
from search import STANDARD
from verdicts import cached_verdicts, limit_time, triton_makes_machine_code

MOST_DEFINITIONS = 8
SLOW_SECONDS = 3
WANTED_DEFINITION = re.compile(r"add -D '?(\S+)=(VALUE|None)")


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def first_error(messages: str) -> str:
    return next((line for line in messages.splitlines() if "error: " in line), messages)


def compile_kernel(command: list[str]) -> tuple[str, str]:
    """The outcome (plain, defined, refused or crashed) and its reason. Adds each -D that tritonc asks for."""
    definitions: dict[str, str] = {}
    while True:
        words = [*command, *(f"-D{name}={value}" for name, value in definitions.items())]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", preexec_fn=limit_time)
        if done.returncode == 0:
            return ("defined" if definitions else "plain"), " ".join(definitions)
        error = first_error(done.stderr)
        if "ptxas was killed by signal 9" in error:
            return "refused", "ptxas ran out of time"
        if done.returncode != 1 or re.search("internal error|ptxas|Sanitizer|runtime error:", done.stderr):
            return "crashed", f"exit {done.returncode}: {error}"
        wanted = WANTED_DEFINITION.search(error)
        if not wanted or wanted[1] in definitions or len(definitions) == MOST_DEFINITIONS:
            return "refused", error
        value = "..." if f"-D {wanted[1]}=... " in done.stderr else "None" if wanted[2] == "None" else "False"
        definitions[wanted[1]] = (FACTS | CHOICES).get(wanted[1], value)


def suggestion_compiles(command: list[str], verbose: bool) -> bool:
    """Whether the options that the error suggests are enough, where only the file and the kernel are given."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", preexec_fn=limit_time)
    if suggested := re.search("for example: (.*)", done.stderr):
        command = [*command, *shlex.split(suggested[1])]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", preexec_fn=limit_time)
    if done.returncode and verbose:
        print(f"not as suggested: {first_error(done.stderr)}\n    {shlex.join(command)}", flush=True)
    return done.returncode == 0


def with_promise(option: str) -> str:
    return f"{option}:16" if re.fullmatch(r"-T\w+=(\*\w+|i32)", option) else option


def survey(name: str, options: argparse.Namespace, output: str) -> Counter[str]:
    package = fetch(name, options.cache)
    counts: Counter[str] = Counter()
    for path in kernel_files(package)[:: options.every]:
        for kernel, arguments in cached_verdicts(package, path).items():
            counts["found"] += 1
            counts["triton"] += arguments is not None
            if arguments is None or options.output == "none":
                continue
            command = [options.tritonc, str(path), "-n", kernel, "-t", options.target, "--std", STANDARD, "-o", output]
            if options.suggested:
                counts["suggested"] += suggestion_compiles(command, options.verbose)
                continue
            command += map(with_promise, arguments) if options.promises else arguments
            start = children_seconds()
            outcome, reason = compile_kernel(command)
            seconds = children_seconds() - start
            if outcome == "refused" and not triton_makes_machine_code(package, path, kernel, arguments):
                outcome = "refused by both"
                counts["triton"] -= 1
            counts[outcome] += 1
            if outcome == "crashed" or (options.verbose and (outcome != "plain" or seconds > SLOW_SECONDS)):
                print(f"{outcome} in {seconds:.1f} s: {kernel}: {reason}\n    {shlex.join(command)}", flush=True)
    return counts


def print_row(name: str, counts: Counter[str]) -> None:
    compiled = [counts["plain"], counts["plain"] + counts["defined"]]
    compiled = [counts["suggested"]] if "suggested" in counts else compiled
    shares = "".join(f"{count:>8}{count / max(counts['triton'], 1):>7.1%}" for count in compiled)
    print(f"{name:<22}{counts['found']:>7}{counts['triton']:>8}{shares}{counts['crashed']:>9}", flush=True)


def corpus_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("libraries", nargs="*", help=f"some of {', '.join(LIBRARIES)}; by default all")
    parser.add_argument("--tritonc", default=os.environ.get("TRITONC", str(ROOT / "build" / "tritonc")))
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "corpus", help="for sources and verdicts")
    return parser


def parse_options() -> argparse.Namespace:
    parser = corpus_parser(__doc__)
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument(
        "--output",
        choices=["none", "ir", "ptx", "cubin", "o"],
        help="by default cubin, or ptx where there is no ptxas; none only asks Triton",
    )
    parser.add_argument("--promises", action="store_true", help="add :16 to every pointer and integer")
    parser.add_argument("--suggested", action="store_true", help="compile with the options that tritonc suggests")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--verbose", action="store_true", help="show what was refused, needed a -D or was slow")
    options = parser.parse_args()
    if unknown := set(options.libraries) - set(LIBRARIES):
        parser.error(f"no such library: {', '.join(sorted(unknown))}")
    if not options.output and options.target.startswith("sm_"):
        options.output = "cubin" if shutil.which("ptxas") else "ptx"
        if options.output == "ptx":
            print("SKIPPED the corpus's machine code: needs ptxas")
    options.output = options.output or "o"
    return options


def main() -> int:
    options = parse_options()
    options.cache.mkdir(parents=True, exist_ok=True)
    shares = f"{'as suggested':>15}" if options.suggested else f"{'with no -D':>15}{'with -D':>15}"
    print(f"{STANDARD:<22}{'found':>7}{'Triton':>8}{shares}{'crashed':>9}")
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.libraries or LIBRARIES:
            counts = survey(name, options, f"{scratch}/kernel.{options.output}")
            print_row(name, counts)
            total += counts
    print_row("all", total)
    enough = total["plain"] >= 0.9 * total["triton"] and total["plain"] + total["defined"] >= 0.995 * total["triton"]
    enough = total["suggested"] >= 0.95 * total["triton"] if options.suggested else enough
    return 0 if options.output == "none" or (total["triton"] and enough and not total["crashed"]) else 1


if __name__ == "__main__":
    sys.exit(main())
