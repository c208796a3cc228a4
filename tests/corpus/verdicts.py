"""Asks Triton which of a file's kernels it accepts, and with what arguments. The answers are kept beside the file."""

import json
import multiprocessing
import os
import resource
import signal
from multiprocessing.connection import Connection
from pathlib import Path

import search
import triton
from library import kernel_names, load_module

PROCESSOR_SECONDS_FOR_A_KERNEL = 15
PROCESSOR_SECONDS_FOR_MACHINE_CODE = 120

# For each kernel, the options that give it the arguments that Triton accepted; or None.
Verdicts = dict[str, list[str] | None]


def arguments_of(verdict: list[str]) -> search.Arguments:
    return dict(option[2:].split("=", 1) for option in verdict)


def silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)


def search_file(package: Path, path: Path, names: list[str], pipe: Connection) -> None:
    silence()
    module = load_module(package, path)
    for name in names:
        signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS_FOR_A_KERNEL)
        function = getattr(module, name)
        arguments = search.find_arguments(function)
        if arguments is None:
            pipe.send(None)
        else:
            pipe.send([f"-{'D' if p.is_constexpr else 'T'}{p.name}={arguments[p.name]}" for p in function.params])


def ask_triton(package: Path, path: Path) -> Verdicts:
    """In a child process, since a library's code or Triton may fail in any way."""
    verdicts: Verdicts = {}
    names = kernel_names(path)
    while left := names[len(verdicts) :]:
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=search_file, args=(package, path, left, writer))
        child.start()
        writer.close()
        for name in left:
            try:
                verdicts[name] = reader.recv()
            except EOFError:
                verdicts[name] = None
                break
        child.kill()
        child.join()
    return verdicts


def cached_verdicts(package: Path, path: Path) -> Verdicts:
    stored, partial = path.with_suffix(f".{search.STANDARD}.json"), path.with_suffix(f".{os.getpid()}")
    if not stored.exists():
        partial.write_text(json.dumps(ask_triton(package, path)))
        partial.rename(stored)
    verdicts: Verdicts = json.loads(stored.read_text())
    return verdicts


def limit_time() -> None:
    """For this process and each that it starts; both compilers get the same."""
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS_FOR_MACHINE_CODE,) * 2)


def compile_whole(package: Path, path: Path, name: str, options: list[str]) -> None:
    silence()
    limit_time()
    arguments = arguments_of(options)
    triton.compile(search.specialised(getattr(load_module(package, path), name), arguments), target=search.TARGET)


def triton_makes_machine_code(package: Path, path: Path, name: str, options: list[str]) -> bool:
    """A verdict is only the front end's, since the rest of Triton takes seconds for each kernel."""
    child = multiprocessing.get_context("fork").Process(target=compile_whole, args=(package, path, name, options))
    child.start()
    child.join()
    return child.exitcode == 0
