"""The process of `replay.py` that holds the GPU."""

import base64
import contextlib
import ctypes
import statistics
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import measure
import torch
from launches import Buffer, Launch

ROUNDS = 7
C_TYPES: dict[str, Any] = {"fp64": ctypes.c_double, "i1": ctypes.c_bool, "i64": ctypes.c_int64, "u64": ctypes.c_uint64}


def _filled(buffer: Buffer) -> torch.Tensor:
    dtype = getattr(torch, buffer["dtype"])
    if "data" in buffer:
        data = bytearray(base64.b64decode(buffer["data"]))
        return (torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0)).cuda().view(dtype)
    count = buffer["bytes"] // dtype.itemsize
    if dtype.is_floating_point:
        drawn = torch.empty(count, dtype=dtype if dtype.itemsize > 1 else torch.bfloat16, device="cuda")
        return drawn.normal_(buffer["mean"], buffer["deviation"]).to(dtype)
    drawn_as = torch.int64 if dtype.itemsize == 8 else torch.int32
    high = min(buffer["high"] + 1, torch.iinfo(drawn_as).max)
    return torch.randint(min(buffer["low"], high - 1), high, (count,), dtype=drawn_as, device="cuda").to(dtype)


class Arguments:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._fresh = [_filled(buffer) for buffer in launch["buffers"]]
        self.tensors = [torch.empty_like(tensor) for tensor in self._fresh]
        for buffer, tensor in zip(launch["buffers"], self._fresh, strict=True):
            for pointer in buffer.get("pointers", ()):
                tensor.view(torch.int64)[pointer["index"]] = self._address(pointer)
        self._values = [self._value(*both) for both in zip(launch["types"], launch["arguments"], strict=True)]

    def _address(self, place: dict[str, int]) -> int:
        return int(self.tensors[place["buffer"]].data_ptr()) + place["offset"]

    def _value(self, kind: str, argument: Any) -> Any:
        if isinstance(argument, dict):
            return ctypes.c_void_p(self._address(argument))
        return C_TYPES.get(kind, ctypes.c_float if kind[0] in "fb" else ctypes.c_int32)(argument)

    def restore(self, everything: bool) -> None:
        """Between timings only the small buffers, which may hold counters and locks."""
        for buffer, tensor, fresh in zip(self._launch["buffers"], self.tensors, self._fresh, strict=True):
            if everything or ("data" in buffer and not tensor.is_floating_point()):
                tensor.copy_(fresh)

    def launch(self, library: Path) -> None:
        if status := ctypes.CDLL(str(library)).kernel(None, *self._launch["grid"], *self._values):
            raise RuntimeError(f"the launch returned {status}")

    def changed(self) -> list[int]:
        pairs = enumerate(zip(self.tensors, self._fresh, strict=True))
        return [i for i, (now, then) in pairs if not torch.equal(now.view(torch.uint8), then.view(torch.uint8))]


def _difference(ours: torch.Tensor, first: torch.Tensor) -> float:
    if torch.equal(ours.view(torch.uint8), first.view(torch.uint8)):
        return 0.0
    a, b = (tensor.float().nan_to_num(0, 0, 0).clamp(-1e15, 1e15) for tensor in (ours, first))
    return float((a - b).norm() / b.norm().clamp(min=1e-30))


def _compare(pipe: Connection, name: str, arguments: Arguments, libraries: list[Path]) -> dict[Path, float]:
    differences: dict[Path, float] = {}
    first: dict[int, torch.Tensor] = {}
    for library in libraries:
        pipe.send((name, library))
        arguments.restore(everything=True)
        arguments.launch(library)
        torch.cuda.synchronize()
        if not differences:
            first = {i: arguments.tensors[i].clone() for i in arguments.changed()}
        differences[library] = max((_difference(arguments.tensors[i], want) for i, want in first.items()), default=0)
    return differences


def _time_group(pipe: Connection, group: dict[str, tuple[Launch, dict[str, Path]]]) -> dict[str, Any]:
    """One trace serves all, since starting the profiler takes longer than most of them do."""
    torch.manual_seed(0)
    arguments = {name: Arguments(launch) for name, (launch, _) in group.items()}
    distinct = {name: list(dict.fromkeys(libraries.values())) for name, (_, libraries) in group.items()}
    differences = {name: _compare(pipe, name, arguments[name], distinct[name]) for name in group}
    order = [(name, library) for name in group for _ in range(ROUNDS) for library in distinct[name]]

    def launch_all() -> None:
        for name, library in order:
            arguments[name].restore(everything=False)
            measure.flush()
            arguments[name].launch(library)

    kernels = tuple(launch["kernel"] for launch, _ in group.values())
    events = [event for event in measure.trace(launch_all, 1) if event["name"].startswith(kernels)]
    times: dict[tuple[str, Path], list[float]] = {key: [] for key in order}
    for key, event in zip(reversed(order), reversed(events), strict=False):  # the first may be missed
        times[key].append(float(event["dur"]))
    return {
        name: {
            build: {"us": statistics.median(times[name, library] or [0]), "difference": differences[name][library]}
            for build, library in libraries.items()
        }
        for name, (_, libraries) in group.items()
    }


def serve(pipe: Connection) -> None:
    measure.trace(measure.flush, 1)
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(_time_group(pipe, pipe.recv()))
