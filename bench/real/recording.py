"""Writes down a step's launches under tritonc, so that they can be compiled and timed without their libraries.

A launch is a kernel's source with its options, its grid and its arguments. An array is an offset into a buffer. Small
buffers keep their bytes, since indices and lengths decide how long a kernel runs; others keep what it takes to fill
them with like values.
"""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from launches import Buffer, Launch, save
from tritonc import CompiledKernel, _arguments, _kernel

MOST_INTEGER_BYTES, MOST_FLOAT_BYTES, SAMPLE = 1 << 20, 1 << 12, 1 << 16


def _blocks() -> list[tuple[int, int]]:
    """The address and size of each allocation that torch has handed out."""
    segments = torch.cuda.memory_snapshot() if torch.cuda.is_initialized() else []
    return [(b["address"], b["size"]) for s in segments for b in s["blocks"] if b["state"] == "active_allocated"]


class _Buffers:
    """Those of one launch, numbered in the order in which its arguments name them."""

    def __init__(self) -> None:
        self.items: list[Buffer] = []
        self._numbers: dict[int, int] = {}

    def _place(self, address: int, start: int, describe: Callable[[], Buffer]) -> dict[str, int]:
        if start not in self._numbers:
            number = self._numbers[start] = len(self.items)
            self.items.append({})
            self.items[number] = describe()
        return {"buffer": self._numbers[start], "offset": address - start}

    def _pointers(self, values: list[int]) -> list[dict[str, int]]:
        """The entries of a table that are addresses. What they point to is taken to be bf16."""
        found = []
        for start, size in _blocks():
            unseen: Buffer = {"bytes": size, "dtype": "bfloat16", "mean": 0.0, "deviation": 1.0}
            for index, value in enumerate(values):
                if start <= value < start + size:
                    found.append({"index": index} | self._place(value, start, unseen.copy))
        return found

    def _describe(self, tensor: torch.Tensor) -> Buffer:
        whole = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())
        buffer: Buffer = {"bytes": whole.nbytes, "dtype": str(tensor.dtype).removeprefix("torch.")}
        if whole.nbytes <= (MOST_FLOAT_BYTES if whole.is_floating_point() else MOST_INTEGER_BYTES):
            buffer["data"] = base64.b64encode(whole.view(torch.uint8).cpu().numpy().tobytes()).decode()
            if whole.element_size() == 8 and not whole.is_floating_point() and len(whole) <= 1024:
                buffer["pointers"] = self._pointers(whole.view(torch.int64).tolist())
            return buffer
        sample = whole[:: max(1, len(whole) // SAMPLE) | 1].double().nan_to_num(0, 0, 0)
        if whole.is_floating_point():
            sample = sample.clamp(-1e4, 1e4)  # an output holds anything yet
            return buffer | {"mean": float(sample.mean()), "deviation": float(sample.std())}
        return buffer | {"low": int(sample.min()), "high": int(sample.max())}

    def argument(self, leaf: Any) -> Any:
        if not isinstance(leaf, _arguments.Array):
            return leaf
        start = leaf.owner.untyped_storage().data_ptr()
        return self._place(leaf.address, start, lambda: self._describe(leaf.owner))


class Recorder:
    """It must exist before any kernel is compiled, since Inductor keeps the methods that it launches through."""

    def __init__(self) -> None:
        self._launches: dict[str, Launch] | None = None
        bind, run = _kernel.Kernel.__getitem__, CompiledKernel.run

        def with_grid(kernel: Any, grid: Any) -> Callable[..., Any]:
            def note_and_launch(*arguments: Any, **keywords: Any) -> Any:
                compiled = bind(kernel, ...)(*arguments, **keywords)
                named = compiled._constants | dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
                passed = dict.fromkeys(parameter["argument"] for parameter in compiled.parameters)
                self._add(compiled, grid(named) if callable(grid) else grid, [named[name] for name in passed])
                return bind(kernel, grid)(*arguments, **keywords)

            return bind(kernel, grid) if grid is ... or self._launches is None else note_and_launch

        def note_and_run(compiled: Any, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
            self._add(compiled, (x, y, z), [rest[5 + place] for place in compiled._places[len(rest) - 5]])
            run(compiled, x, y, z, stream, *rest)

        mock.patch.object(_kernel.Kernel, "__getitem__", with_grid).start()
        mock.patch.object(CompiledKernel, "run", note_and_run).start()

    def _add(self, compiled: Any, grid: Any, values: list[Any]) -> None:
        """Comes before the launch, which may change the arrays."""
        if self._launches is None:
            return
        leaves = [leaf for value in values for leaf in _arguments.leaves_of("an argument", value, values)]
        grid = [*map(int, grid), 1, 1][:3]
        key = repr((compiled.hash, grid, [leaf for leaf in leaves if isinstance(leaf, int)]))
        if key not in self._launches:
            buffers = _Buffers()
            self._launches[key] = {
                "kernel": compiled.name,
                "source": compiled.source,
                "options": compiled._options,
                "types": [parameter["type"] for parameter in compiled.parameters],
                "grid": grid,
                "arguments": [buffers.argument(leaf) for leaf in leaves],
                "buffers": buffers.items,
                "count": 0,
            }
        self._launches[key]["count"] += 1

    def record(self, step: Callable[[], object], folder: Path, workload: str) -> None:
        self._launches = {}
        try:
            step()
            save(folder, workload, list(self._launches.values()))
        finally:
            self._launches = None
