"""Makes up launches of a library's kernel: other types and options than its verdict's, and values for its arguments.

The values need not mean anything to the kernel. They only aim to keep its accesses apart and within its arrays.
"""

import re
from random import Random
from typing import Any

import numpy as np
import search
from search import Arguments

ARRAY_LENGTH = 2**18
INTEGERS = {"i1": np.bool_, "u8": np.uint8, "i32": np.int32, "i64": np.int64}
SIZES = (1, 2, 3, 4, 8, 16, 24, 32, 37, 48, 64)


def is_stride(name: str) -> bool:
    return bool(re.search(r"stride|^s_|_s\d?$", name.lower()))


def integers(names: list[str], draw: Random) -> dict[str, int]:
    """Of strides in a row with like names, the last is often 1. The others are far enough apart for a block."""
    unit, aligned, small = draw.random() < 0.7, draw.random() < 0.6, draw.random() < 0.3
    values = {}
    for name, following in zip(names, [*names[1:], ""], strict=False):
        stem = re.sub(r"_?[a-z0-9]$|_[a-z0-9]+$", "", name)
        if not is_stride(name):
            values[name] = draw.choice(SIZES[:5] if small or re.search("^[HGB].?$|head(s|_n)|group", name) else SIZES)
        elif unit and any(other != name and other.startswith(stem) for other in names) and stem not in following:
            values[name] = 1
        else:
            values[name] = 16 * draw.randrange(5, 90) if aligned else draw.randrange(65, 1400)
    return values


def varied(function: Any, verdict: Arguments, draw: Random) -> Arguments:
    """As many kinds of change to the verdict as Triton still accepts."""
    roles = search.Usage(function).roles
    blocks = [name for name, value in verdict.items() if value == "32" and "size" in roles.get(name, ())]
    others = [name for name, value in verdict.items() if value == "32" and name not in blocks]
    real, block = draw.choice(["*fp32", "*fp16", "*bf16"]), draw.choice(["16", "32", "64", "64"])
    flags = [name for name, value in verdict.items() if value in ("True", "False")]
    arguments = verdict
    for change in (
        {name: real for name, value in verdict.items() if value == "*fp32"},
        {name: draw.choice(["True", "False"]) for name in flags},
        dict.fromkeys(blocks, block),
        {name: str(value) for name, value in integers(others, draw).items()},
    ):
        if arguments | change != arguments and not search.failure(function, arguments | change):
            arguments = arguments | change
    return arguments


def as_floats(array: np.ndarray, kind: str) -> np.ndarray:
    """bf16 is held as its bits."""
    return (array.astype(np.uint32) << 16).view(np.float32) if kind == "*bf16" else array.astype(np.float64)


def nudged(value: Any, kind: str) -> Any:
    """An array of floats, with the last bits of each element changed."""
    flips = {"*fp32": 3, "*fp16": 1, "*bf16": 1}.get(kind)
    return (value.view(f"u{value.itemsize}") ^ flips).view(value.dtype) if flips else value


def array_of(name: str, element: str, rng: np.random.Generator, positive: bool) -> np.ndarray:
    if element in INTEGERS:
        rising = re.search("cu_|start|offs|indptr|cumsum", name) and element != "i1"
        data = rng.integers(0, 2 if element == "i1" else rng.choice([2, 4, 40]), ARRAY_LENGTH)
        return (np.cumsum(data) % 512 if rising else data).astype(INTEGERS[element])
    data = rng.random(ARRAY_LENGTH, np.float32)
    data = data / 2 + 0.05 if positive else data - 0.5
    if element == "bf16":
        return (data.view(np.uint32) >> 16).astype(np.uint16)
    return data.astype(np.float16 if element == "fp16" else np.float32)


def values_for(types: Arguments, draw: Random) -> dict[str, Any]:
    """An array or a numpy scalar for each run-time parameter."""
    rng, positive = np.random.default_rng(draw.getrandbits(32)), draw.random() < 0.4
    numbers = integers([name for name, kind in types.items() if kind == "i32"], draw)
    values: dict[str, Any] = {}
    for name, kind in types.items():
        if kind.startswith("*"):
            values[name] = array_of(name, kind[1:], rng, positive)
        else:
            values[name] = np.int32(numbers[name]) if kind == "i32" else np.float32(draw.choice([0.125, 0.3, 0.75]))
    return values
