"""Stands for `triton.compile`, through which Inductor builds the kernels that `torch.compile` generates."""

import re
from typing import Any

from . import _arguments, _cuda
from ._compile import CompiledKernel
from ._live import Interpreter
from ._options import is_option


def _multiple(source: Any, path: tuple[int, ...]) -> int | None:
    if not isinstance(source.attrs, dict):  # Triton 3.2
        return 16 if path[0] in getattr(source.attrs, "divisibility_16", ()) else None
    return next((value for key, value in source.attrs.get(path, ()) if key == "tt.divisibility"), None)


def _kind(source: Any, interpreter: Interpreter, path: tuple[int, ...], spelling: Any) -> str:
    if isinstance(spelling, tuple):
        items = [_kind(source, interpreter, (*path, at), item) for at, item in enumerate(spelling)]
        return _arguments.tuple_type(spelling, items, interpreter)
    if spelling == "constexpr":
        return interpreter.expression(source.constants[path])
    kind: str = re.sub(r"\bu1\b", "i1", spelling)
    return f"{kind}:{multiple}" if (multiple := _multiple(source, path)) and kind[0] in "*iu" else kind


def precompile(source: Any, target: Any, options: dict[str, Any]) -> CompiledKernel:
    """Of a kernel whose types are stated. Like Triton, it passes over options that it does not know."""
    names, interpreter = source.fn.arg_names, Interpreter(source.fn)
    constants = {
        path if isinstance(path, str) else names[path[0]]: value
        for path, value in source.constants.items()
        if isinstance(path, str) or len(path) == 1
    }
    kinds = {
        name: _kind(source, interpreter, (position,), source.signature[name])
        for position, name in enumerate(names)
        if name not in constants
    }
    on_gpu = _cuda.is_available() if target is None else target.backend != "cpu"
    device = max(_arguments.default_device(), 0) if on_gpu else _arguments.CPU
    known = {name: value for name, value in options.items() if is_option(name)}
    compiled = CompiledKernel(interpreter, kinds, constants, known, device, None)
    compiled.src = source
    compiled.record()
    return compiled
