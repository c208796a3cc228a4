"""Assembles kernels for each GPU target, and compares the bytes that a thread spills with Triton's. It needs no GPU.

    python spills.py RECORDS... --tritonc build/tritonc --targets sm_80,sm_120a [--only PATTERN]

The kernels are those of ../gpu.py and ../idioms.py in each config, and the launches that `run.py --record` wrote.
Where tritonc's code spills, Triton compiles the same launch, and the ptxas on PATH assembles both. It prints those, and
fails if one spills more than Triton's or does not assemble.
"""

import argparse
import ast
import collections
import dataclasses
import functools
import hashlib
import importlib.util
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import launches
import triton
import triton.language as tl
import triton.language.extra.libdevice
from launches import Launch
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend, llvm
from triton.compiler import ASTSource

SHARED_KB = {"sm_75": 64, "sm_80": 163, "sm_86": 99, "sm_87": 163, "sm_89": 99, "sm_90a": 227, "sm_100a": 227,
             "sm_103a": 227, "sm_110a": 227, "sm_120a": 99, "sm_121a": 99}  # fmt: skip
FAILURES = ("spills more", "failed")


def benchmarks() -> dict[str, Launch]:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    arguments = importlib.import_module("compile")
    found = {}
    for name, make in (importlib.import_module("workloads").SUITE | importlib.import_module("idioms").SUITE).items():
        with arguments.WithoutGpu():
            work = make()
        for number, config in enumerate(work.configs):
            one = dataclasses.replace(work, configs=[config])
            kinds, constants = arguments.signature_of(one, hints=True)
            options = [["kernel-name", work.kernel.fn.__name__]]
            options += [["type", f"{key}={kind}"] for key, kind in kinds.items()]
            options += [["define", f"{key}={value!r}"] for key, value in constants.items()]
            options += [[key.replace("_", "-"), config[key]] for key in arguments.LAUNCH_OPTIONS if key in config]
            found[f"{name}#{number}"] = {
                "source": Path(work.kernel.fn.__code__.co_filename).read_text(),
                "options": options,
                "arguments": [value if isinstance(value, int) else 0 for value in map(work.args.get, kinds)],
                "grid": [*work.grid(config), 1, 1][:3],
            }
    return found


def _module(path: Path, names: dict[str, Any]) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module


class _Replay:
    """Stands for the `_live` of a recorded source, and makes Triton's functions from the answers that it holds."""

    absent = NotImplemented

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._answers: dict[str, Any] = {}
        self.jit = functools.cache(self._jit)

    def replay(self, answers: dict[str, Any]) -> None:
        self._answers = answers

    def _named(self, question: str, handle: int) -> dict[str, Any]:
        matches = (re.fullmatch(rf"{question}\(_{handle}, '(\w+)'\)", asked) for asked in self._answers)
        named = {match[1]: self._answers[match[0]]() for match in matches if match}
        return {name: value for name, value in named.items() if value is not self.absent}

    def object(self, handle: int, kind: str) -> Any:
        module = types.ModuleType(kind)
        vars(module).update(self._named("attribute", handle))
        return module

    def _jit(self, handle: int) -> Any:
        function: Any = ast.parse(self._answers[f"text(_{handle})"]()).body[0]
        defaults = self._answers.get(f"defaults(_{handle})", dict)()  # the text's own may name anything
        function.args.defaults = [ast.parse(repr(value), mode="eval").body for value in defaults.values()]
        path = self._folder / f"function{handle}.py"
        path.write_text(ast.unparse(function) + "\n")
        module = _module(path, {"tl": tl, "triton": triton} | self._named("name", handle))
        return triton.jit(getattr(module, function.name))


def triton_ptx(launch: Launch, target: str, folder: Path) -> str:
    live: Any = _Replay(folder)
    sys.modules["_live"] = live
    names = {"tl": tl, "_live": live, "next_power_of_2": triton.next_power_of_2}
    options = dict(launch["options"])
    kernel = getattr(_module(folder / "k.py", names), options["kernel-name"])
    kinds, defined = (dict(v.split("=", 1) for k, v in launch["options"] if k == key) for key in ("type", "define"))
    constants = {p.name: p.default for p in kernel.params if p.name not in kinds}
    constants |= {name: eval(text, names) for name, text in defined.items()}
    constants |= {name: 1 for name, kind in kinds.items() if kind.endswith(":1")}
    order = kernel.arg_names
    signature = {name: "constexpr" if name in constants else kinds[name].split(":")[0] for name in order}
    aligned = {(order.index(name),): [["tt.divisibility", 16]] for name, kind in kinds.items() if kind.endswith(":16")}
    advice = {key.replace("-", "_"): int(value) for key, value in options.items() if key.startswith("num-")}
    gpu = GPUTarget("cuda", int(target[3:].rstrip("a")), 32)
    to_llvm = llvm.to_module

    def if_it_fits(module: Any, context: Any) -> Any:  # LLVM can take minutes over what does not
        if (needed := module.get_int_attr("ttg.shared")) > SHARED_KB[target] << 10:
            raise RuntimeError(f"it needs {needed >> 10} KB of shared memory")
        return to_llvm(module, context)

    with (
        mock.patch.object(llvm, "to_module", if_it_fits),
        mock.patch.object(CUDABackend, "make_cubin", lambda *arguments: b""),
        mock.patch.dict(os.environ, TRITON_CACHE_DIR=str(folder)),
    ):
        compiled = triton.compile(ASTSource(kernel, signature, constants, aligned), gpu, advice)
    return str(compiled.asm["ptx"])


def remembered(cache: Path, key: str, make: Callable[[], str]) -> str:
    known = cache / hashlib.sha256(key.encode()).hexdigest()
    if not known.exists():
        known.write_text(make())
    return known.read_text()


def assemble(ptx: str, folder: Path) -> str:
    (folder / "k.ptx").write_text(ptx)
    command = ["ptxas", "-arch", re.findall(r"\.target (\w+)", ptx)[0], "-v", "k.ptx", "-o", "k.cubin"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr


def spilled(report: str) -> int | None:
    return max(map(int, re.findall(r"(\d+) bytes spill stores", report)), default=None)


def tritons_report(launch: Launch, target: str, folder: Path) -> str:
    try:
        return assemble(triton_ptx(launch, target, folder), folder)
    except Exception as error:  # any of its passes may refuse a kernel
        return str(error).strip().rpartition("\n")[2]


def compare(command: list[str], cache: Path, job: tuple[Launch, str]) -> tuple[str, str]:
    """A verdict, and the figures behind it."""
    launch, target = job
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def build(*words: str) -> str:
            done = launches.build(command, launch, folder, f"--target={target}", "-o", "k.o", *words)
            done.check_returncode()
            return done.stdout

        def our_spills(*words: str) -> int | None:
            ptx = build("--ptxas=none", "--dump=ptx", *words)
            return spilled(remembered(cache, ptx, lambda: assemble(ptx, folder)))

        try:
            if ours := our_spills():  # where it runs ptxas itself, tritonc now tries more frugal code
                build("-o", "k.json")
                schedule = json.loads((folder / "k.json").read_text())["kernels"][0]["entries"][0]["schedule"]
                ours = our_spills("--schedule=" + re.findall(r"frugal=\d", schedule)[0])
        except subprocess.CalledProcessError as error:
            return ("no room", "") if "bytes of shared memory" in error.stderr else ("failed", error.stderr[:200])
        if not ours:
            return "no spills", ""
        key = json.dumps([triton.__version__, launch["source"], launch["options"], target])
        report = remembered(cache, key, lambda: tritons_report(launch, target, folder))
    if (theirs := spilled(report)) is None:
        return "Triton has no code", f"{ours} bytes; {report}"
    return "spills more" if ours > theirs else "spills no more", f"{ours} bytes against {theirs}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("records", type=Path, nargs="*", help="folders that run.py --record filled")
    parser.add_argument("--tritonc", type=os.path.abspath, default="build/tritonc")
    parser.add_argument("--option", action="append", default=[], help="one of tritonc's, without its dashes")
    parser.add_argument("--targets", default=",".join(SHARED_KB), help="by default all")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the kernels' names")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps what this ptxas said, for the next run")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    found = benchmarks()
    for folder in options.records:
        found |= launches.load(folder, [])
    distinct = {json.dumps([launch["source"], launch["options"]]): name for name, launch in reversed(found.items())}
    names = sorted(name for name in distinct.values() if re.search(options.only, name))
    command = [options.tritonc, "--only-for=", *(f"--{name}" for name in options.option)]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Pool(options.jobs) as pool:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for target in options.targets.split(","):
            verdicts: collections.Counter[str] = collections.Counter()
            jobs = [(found[name], target) for name in names]
            results = pool.imap(functools.partial(compare, command, cache), jobs)
            for name, (verdict, figures) in zip(names, results, strict=True):
                verdicts[verdict] += 1
                if figures:
                    print(f"{target} {name}: {verdict}: {figures}", flush=True)
            print(f"{target}: " + ", ".join(f"{verdict} {n}" for verdict, n in verdicts.most_common()), flush=True)
            failures += sum(verdicts[verdict] for verdict in FAILURES)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
