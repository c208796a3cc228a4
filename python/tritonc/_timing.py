"""Times launches against each other, for the tuners of configs and of schedules. They write only to copies."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _cuda
from ._arguments import CPU, Array
from ._scratch import Scratch
from ._testing import time_on_cpu

if TYPE_CHECKING:
    from ._compile import CompiledKernel

_SECONDS_EACH, _SECONDS_WITH_COPYING, _LEAST_RUNS, _MOST_RUNS = 0.02, 0.2, 3, 25

Leaves = Sequence[Array | int | float]
# A kernel, its grid and its arguments; or None if there is nothing of ours to launch.
Launch = tuple["CompiledKernel", Any, Leaves] | None
# Entered around each run.
Entrant = Callable[[], contextlib.AbstractContextManager[Launch]]
_Measure = Callable[[Callable[[], object]], float]


def _run(entrant: Entrant, measure: _Measure, scratch: Scratch, stream: int) -> float:
    try:
        with entrant() as launch:
            if launch is None:
                return math.inf
            kernel, grid, leaves = launch
            numbers = scratch.relocate(leaves, [parameter.get("access", "") for parameter in kernel.parameters])
            return measure(functools.partial(kernel.code.launch, grid, stream, numbers))
    except RuntimeError as error:
        # The GPU may refuse one entrant, as for want of shared memory, and run the others.
        if _cuda.is_out_of_memory(error) or not str(error).startswith("the launch failed"):
            raise
        return math.inf


def _wants_more(runs: list[float], spent: float) -> bool:
    is_quick = len(runs) < _MOST_RUNS and sum(runs[1:]) < _SECONDS_EACH and spent < _SECONDS_WITH_COPYING
    return math.inf not in runs and (len(runs) < _LEAST_RUNS or is_quick)


def seconds(entrants: Sequence[Entrant], device: int, stream: int) -> list[float] | None:
    """The time of each, which is infinite if it cannot run. None if there is no memory for the copies.

    That is its median; or on a CPU, where other work can hold up many runs in a row, its least.
    They take turns, so that a change of the clock's speed meets all alike. The first run of each loads its code.
    """
    runs: list[list[float]] = [[] for _ in entrants]
    spent = [0.0] * len(entrants)
    stopwatch = contextlib.nullcontext(time_on_cpu) if device == CPU else _cuda.stopwatch(device, stream)
    try:
        with stopwatch as measure, Scratch(device, stream) as scratch:
            while waiting := [at for at, own in enumerate(runs) if _wants_more(own, spent[at])]:
                for at in waiting:
                    start = time.monotonic()
                    runs[at].append(_run(entrants[at], measure, scratch, stream))
                    spent[at] += time.monotonic() - start
    except (MemoryError, RuntimeError) as error:
        if _cuda.is_out_of_memory(error):
            return None
        raise
    typical = min if device == CPU else statistics.median
    return [math.inf if math.inf in own else typical(own[1:]) for own in runs]
