"""Times on the GPU, and a short digest of outputs."""

import collections
import functools
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

BUCKETS = 16381
gpu_is_ours = False


@functools.cache
def _filler() -> torch.Tensor:
    return torch.empty(256 << 20, dtype=torch.int8, device="cuda")


def flush() -> None:
    """Empties L2, and keeps the GPU busy while the host enqueues what comes next."""
    _filler().zero_()


def milliseconds(call: Callable[[], object], rounds: int) -> float:
    """The median time between events around a call, gaps and torch's own kernels included."""
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(rounds)]
    for start, end in events:
        for _ in range(3):
            flush()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events))


def quick_milliseconds(call: Callable[[], object]) -> float:
    """For tuners. While the GPU is shared, the call is made only so that it compiles."""
    call()
    return milliseconds(call, 5) if gpu_is_ours else 1.0


def trace(call: Callable[[], object], rounds: int) -> list[dict[str, Any]]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        time.sleep(0.01)  # launches too near either end can fall outside the trace
        for _ in range(rounds):
            flush()
            call()
        torch.cuda.synchronize()
        time.sleep(0.01)
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json", errors="replace") as file:
            events = json.load(file, strict=False)["traceEvents"]
    return sorted((event for event in events if event.get("cat") == "kernel"), key=lambda event: float(event["ts"]))


def kernels(call: Callable[[], object], rounds: int) -> dict[str, dict[str, Any]]:
    """For each name, the median microseconds that its launches take in one call, and what the longest launch used."""
    launches = collections.defaultdict(list)
    for event in trace(call, rounds):
        launches[re.sub(r"__form\d+$", "", event["name"])].append(event)
    found = {}
    for name, events in launches.items():
        # The profiler can miss the first launches, so whole rounds are counted from the end.
        each = max(1, round(len(events) / rounds))
        times = [float(event["dur"]) for event in reversed(events)]
        sums = [sum(times[at : at + each]) for at in range(0, len(times) - each + 1, each)]
        facts = max(events, key=lambda event: float(event["dur"])).get("args", {})
        found[name] = {"us": statistics.median(sums), "launches": each, "registers": facts.get("registers per thread")}
        found[name] |= {"shared": facts.get("shared memory"), "block": facts.get("block"), "grid": facts.get("grid")}
    return found


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value.detach()
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors(item)


def digests(outputs: Any) -> list[tuple[list[float], int]]:
    """For each tensor, a count sketch, and how many elements are not finite.

    Each element goes into a bucket with a seeded sign, so the distance of two sketches estimates that of the tensors.
    """
    found = []
    for tensor in _tensors(outputs):
        values = tensor.float().flatten()
        strange = int((~values.isfinite()).sum())
        values = values.nan_to_num(0, 0, 0)
        if len(values) > BUCKETS:
            rows = torch.nn.functional.pad(values, (0, -len(values) % BUCKETS)).view(-1, BUCKETS)
            signs = torch.randint(2, (len(rows), 1), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
            values = rows.mul_(signs.to(rows.device)).sum(0)
        found.append((values.tolist(), strange))
    return found
