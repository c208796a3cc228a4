"""Compiles one form of a kernel for one device, through the cache on disk."""

import json
import os
import re
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from . import _cache, _cuda, _native
from ._arguments import CPU
from ._source import PATH, Snapshot, Unwritable

Options = list[tuple[str, str | None]]

# Launch options of Triton's back ends that cannot change a result. libdevice never flushes subnormal numbers here, a
# launch never overlaps the one before it, and overflow is checked only to stop a kernel.
_IGNORED_OPTIONS = frozenset(
    "num_ctas maxnreg enable_reflect_ftz launch_pdl sanitize_overflow "
    "instrumentation_mode waves_per_eu matrix_instr_nonkdim kpack multibuffer num_consumer_groups "
    "num_buffers_warp_spec reg_dec_producer reg_inc_consumer".split()
)
# These change what a kernel means, so they are an error unless they are off.
_UNSUPPORTED_OPTIONS = frozenset({"launch_cooperative_grid", "extern_libs", "ir_override"})
_TRUE = ("1", "true", "yes", "on", "y")
# A tuner meets configs that spill all the time, so this warning, with its line and caret, becomes `n_spills`.
_SPILLS = re.compile(
    r"^.*: warning: \w+ spills registers on \w+ \((?P<bytes>\d+) bytes stored.*\n.*\n.*\^~*\n?", re.MULTILINE
)
# A GPU's code is never unloaded, so a kernel that is compiled again must not load it again.
_loaded: dict[tuple[bytes, int], _native.Code] = {}


def _gpu_code(object_file: bytes, device: int, complete: Callable[[], bytes] | None) -> _native.Code:
    if (object_file, device) not in _loaded:
        _loaded[object_file, device] = _native.Code(object_file, device, complete)
    return _loaded[object_file, device]


class CompilationError(Exception):
    """tritonc cannot compile a kernel. The text has the file, the line and the reason."""


class _Listings(dict[str, str]):
    def __init__(self, make: Callable[[str], bytes]) -> None:
        self._make = make

    def __missing__(self, extension: str) -> str:
        self[extension] = self._make(extension).decode()
        return self[extension]


def _launch_options(options: dict[str, Any]) -> Options:
    chosen: Options = [("env", f"{name}={os.environ[name]}") for name in ["TRITON_F32_DEFAULT"] if os.environ.get(name)]
    fuses = options.get("enable_fp_fusion", os.environ.get("TRITON_DEFAULT_FP_FUSION", "1").lower() in _TRUE)
    if not fuses or re.search(r"fmad[= ]+false", options.get("ptx_options") or os.environ.get("PTXAS_OPTIONS", "")):
        chosen.append(("fp-fusion", "off"))
    for name in ("block-scaled", "tensor-memory"):
        if os.environ.get(f"TRITONC_{name.upper().replace('-', '_')}", "").lower() in _TRUE:
            chosen.append((name, None))
    for name, value in options.items():
        if name in ("num_warps", "num_stages"):
            chosen += [(name.replace("_", "-"), str(value))] if value else []
        elif name == "debug":
            chosen += [(name, None)] if value else []
        elif name in _UNSUPPORTED_OPTIONS:
            if value:
                raise CompilationError(f"the launch option {name} is not supported")
        elif name not in _IGNORED_OPTIONS and name not in ("enable_fp_fusion", "ptx_options"):
            raise TypeError(f"'{name}' is neither a parameter of the kernel nor a launch option")
    return sorted(chosen)


class CompiledKernel:
    """One form of a kernel, as a launch or `warmup` returns it.

    `asm["ptx"]`, `"ir"`, `"ll"` and, for the CPU, `"s"` are its listings. `parameters` describes the run-time
    parameters as a `.json` output does. `compiled[grid](...)` launches the kernel again with the same options.
    """

    relaunch: Callable[..., Any]

    def __init__(
        self,
        snapshot: Snapshot,
        kinds: dict[str, str],
        constants: dict[str, Any],
        options: dict[str, Any],
        device: int,
        example: Sequence[int] | None = None,
    ) -> None:
        """With an `example` of its run-time arguments, a GPU's other entries are compiled when a launch needs one."""
        self.name, self.device, self._snapshot = snapshot.name, device, snapshot
        self._constants = constants
        self._options: Options = [("kernel-name", self.name), ("out-name", "kernel"), *_launch_options(options)]
        self._options.append(("target", "cpu" if device == CPU else _cuda.target(device)))
        self._options += [("type", f"{name}={kind}") for name, kind in kinds.items()]
        for name, value in constants.items():
            try:
                self._options.append(("define", f"{name}={snapshot.expression(value)}"))
            except Unwritable as error:
                raise CompilationError(f"the argument '{name}' of {self.name} is {error}") from None
        self.hash = _cache.key(snapshot.text, self._options, _cache.processor() if device == CPU else None)
        only_for = None if example is None or device == CPU or _cache.read(self.hash) else ",".join(map(str, example))
        description, messages, object_file = self._build(only_for)
        text = messages.decode(errors="replace")
        if "warning:" in (others := _SPILLS.sub("", text)):
            warnings.warn(snapshot.relocate(others), RuntimeWarning, stacklevel=4)
        complete = None if only_for is None else lambda: self._build(None)[2]
        self.code = _native.Code(object_file, device) if device == CPU else _gpu_code(object_file, device, complete)
        self.asm = _Listings(lambda extension: self._compile(extension)[0][0])

        facts = json.loads(description)["kernels"][0]
        self.parameters: list[dict[str, Any]] = facts["parameters"]
        self.writes_by_address: bool = facts.get("writes_by_address", False)
        threads = facts.get("threads", 32)
        self.metadata = types.SimpleNamespace(
            name=self.name, shared=facts.get("shared_memory", 0), num_warps=threads // 32, num_ctas=1
        )
        # Without ptxas the count is not known; this is the most that a thread can have.
        self.n_regs: int = facts.get("registers", min(255, 65536 // threads))
        self.n_spills = max((int(spill["bytes"]) for spill in _SPILLS.finditer(text)), default=0) // 4

    def _build(self, only_for: str | None) -> list[bytes]:
        """The description, the messages and the object file. One example's entry stands for any other's."""
        name = self.hash if only_for is None else _cache.key(self.hash, "one entry")
        entry = _cache.read(name)
        if entry is None:
            (object_file, description), messages = self._compile("o", "json", only_for=only_for)
            entry = b"\0".join([description, messages.replace(b"\0", b" "), object_file])
            _cache.write(name, entry)
        return entry.split(b"\0", 2)

    def _compile(self, *extensions: str, only_for: str | None = None) -> tuple[list[bytes], bytes]:
        options = self._options if only_for is None else [*self._options, ("only-for", only_for)]
        outputs, messages = _native.compile(PATH, self._snapshot.text, options, list(extensions))
        if None in outputs:
            raise CompilationError(self._snapshot.relocate(messages.decode(errors="replace")))
        return [output for output in outputs if output is not None], messages

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *arguments, **keywords: self.relaunch(grid, arguments, keywords)

    def _init_handles(self) -> None:
        """Triton's users call this before they read `n_regs`, which here is known from the start."""
