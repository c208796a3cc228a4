"""Starts, asks and ends worker processes."""

import multiprocessing
import os
import time
from argparse import Namespace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

START_SECONDS = 120


def _work(side: str, options: Namespace, log: Path, pipe: Connection) -> None:
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for name in ("TRITON", "TRITONC", "TORCHINDUCTOR", "FLAGGEMS"):
        os.environ[f"{name}_CACHE_DIR"] = str(options.scratch / side / name.lower())
    # `tritonc.install` needs the first two, so Triton's side has them as well.
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER="0")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    from worker import Worker

    Worker(side, options).serve(pipe)


class Process:
    """`task` is what it is busy with, an action and a workload; None when it is idle."""

    def __init__(self, side: str, options: Namespace, log: Path) -> None:
        self.side, self._log = side, log
        self.task: tuple[str, str] | None = ("start", "")
        self.due = time.monotonic() + START_SECONDS
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_work, args=(side, options, log, theirs))
        self._process.start()
        theirs.close()

    def ask(self, action: str, name: str, seconds: float) -> None:
        self.task, self.due = (action, name), time.monotonic() + seconds
        try:
            self.pipe.send(self.task)
        except OSError:
            pass  # `answer` reports it

    def answer(self) -> dict[str, Any] | None:
        try:
            if self.pipe.poll():
                return dict(self.pipe.recv())
            if time.monotonic() < self.due:
                return None
            error = "timed out"
        except (EOFError, OSError):
            self._process.join(2)
            error = f"the process ended with status {self._process.exitcode}"
        tail = self._log.read_text(errors="replace")[-2000:] if self._log.exists() else ""
        return {"error": error, "traceback": tail, "fatal": True}

    def end(self) -> None:
        self._process.kill()


class Pool:
    def __init__(self, options: Namespace) -> None:
        self._options, self._started = options, 0
        self.processes: list[Process] = []

    def start(self, side: str) -> None:
        self._started += 1
        self.processes.append(Process(side, self._options, self._options.scratch / f"{side}-{self._started}.log"))

    def busy(self) -> list[Process]:
        return [process for process in self.processes if process.task]

    def end(self, *processes: Process) -> None:
        for process in processes:
            process.end()
            self.processes.remove(process)

    def answers(self) -> list[tuple[Process, str, str, dict[str, Any]]]:
        """Waits a moment, and gives the tasks that have ended. A process that is beyond use leaves the pool."""
        wait([process.pipe for process in self.busy()], 0.2)
        found = []
        for process in self.busy():
            if process.task and (record := process.answer()) is not None:
                found.append((process, *process.task, record))
                process.task = None
                if record.pop("fatal", False):
                    self.end(process)
        return found
