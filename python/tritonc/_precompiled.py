"""Stands for `triton.compile`, through which Inductor builds the kernels that `torch.compile` generates."""

import re
from typing import Any

from . import _arguments, _cuda
from ._compile import CompiledKernel
from ._kernel import take_snapshot


def _kind(source: Any, position: int, name: str) -> str:
    kind: str = re.sub(r"\bu1\b", "i1", source.signature[name].replace("*k", "*"))
    multiples = [value for key, value in source.attrs.get((position,), ()) if key == "tt.divisibility"]
    return f"{kind}:{multiples[0]}" if multiples and kind[0] in "*iu" else kind


class Precompiled(CompiledKernel):
    """A kernel whose types are stated, with the members of Triton's compiled kernels that their callers use."""

    function = packed_metadata = None

    def __init__(self, source: Any, target: Any, options: dict[str, Any]) -> None:
        self.src = source
        names = tuple(source.fn.arg_names)
        constants = {names[path[0]]: value for path, value in source.constants.items()}
        self._positions = [position for position, name in enumerate(names) if name not in constants]
        kinds = {names[position]: _kind(source, position, names[position]) for position in self._positions}
        known = ("num_warps", "num_stages", "debug", "launch_cooperative_grid", "enable_fp_fusion", "ptx_options")
        chosen = {name: options[name] for name in known if name in options}
        on_gpu = _cuda.is_available() if target is None else target.backend != "cpu"
        device = max(_arguments.default_device(), 0) if on_gpu else _arguments.CPU
        super().__init__(take_snapshot(source.fn, names, {}), kinds, constants, chosen, device)
        self.shared, self.num_warps = self.metadata.shared, self.metadata.num_warps
        self._is_flat = not any(kind.startswith("tensordesc") for kind in kinds.values())

    def launch_metadata(self, *details: object) -> None:
        """There is nothing to tell a profiler's hook."""

    def run(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        """After the stream come five things of Triton's own, then every argument."""
        values = [rest[5 + position] for position in self._positions]
        if not self._is_flat:
            leaves = [leaf for value in values for leaf in _arguments.leaves_of("an argument", value, values)]
            values = [leaf.address if isinstance(leaf, _arguments.Array) else leaf for leaf in leaves]
        self.code.launch((x, y, z), stream, tuple([v.data_ptr() if hasattr(v, "data_ptr") else v for v in values]))

    def relaunch(self, grid: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        current = 0 if self.device == _arguments.CPU else _cuda.stream_finder(self.device)()
        x, y, z = (*grid, 1, 1)[:3]
        self.run(x, y, z, keywords.get("stream") or current, *[None] * 5, *arguments)
