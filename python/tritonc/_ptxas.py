"""Which assembler makes a GPU's machine code: the first that knows the target, or else the driver."""

import functools
import importlib.util
import os
import shutil

from . import _native

_PROBE = "@triton.jit\ndef probe():\n    pass\n"
_too_old: set[tuple[str, str]] = set()


@functools.cache
def candidates() -> list[str]:
    """The user's own come before the copies in Triton."""
    triton = importlib.util.find_spec("triton")
    folders = [f"{folder}/backends/nvidia/bin" for folder in triton and triton.submodule_search_locations or ()]
    paths = ["ptxas", os.path.join(os.environ.get("CUDA_HOME", "/"), "bin", "ptxas")]
    paths += [
        os.environ.get("TRITON_PTXAS_PATH", ""),
        *(f"{f}/ptxas{end}" for f in folders for end in ("", "-blackwell")),
    ]
    return list(dict.fromkeys(filter(None, map(shutil.which, paths))))


def choice(target: str) -> str:
    return next((path for path in candidates() if (path, target) not in _too_old), "none")


def is_at_fault(path: str, target: str) -> bool:
    """After a failure: whether it fails on an empty kernel too. It is then not chosen again."""
    if path != "none" and (path, target) not in _too_old:
        (cubin,), _ = _native.compile("<probe>", _PROBE, [("target", target), ("ptxas", path)], ["cubin"], str)
        if cubin is None:
            _too_old.add((path, target))
    return (path, target) in _too_old
