"""The cache on disk: one file for each entry, named by a hash of all that went into it.

A file appears whole, by a rename, so processes need no lock. It starts with a checksum, so a damaged one is a miss,
and is then replaced. A folder that cannot be written only makes everything a miss.
"""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from . import _native

_FORMAT = b"tritonc cache 1\n"


def _folder() -> Path:
    if chosen := os.environ.get("TRITONC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tritonc"


def _stamp(path: str | None) -> tuple[int, int] | None:
    status = os.stat(path) if path and os.path.exists(path) else None
    return (status.st_size, status.st_mtime_ns) if status else None


@functools.cache
def _tools() -> object:
    assembler = shutil.which("ptxas") or os.path.join(os.environ.get("CUDA_HOME", ""), "bin", "ptxas")
    return _native.version, _stamp(_native.__file__), _stamp(assembler)


@functools.cache
def processor() -> str:
    """What code for `cpu` depends on, since machines may share a home folder."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    return "\n".join(line for line in first if line.startswith(("model", "flags", "Features", "CPU ")))


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_tools(), parts]).encode()).hexdigest()


def _seal(name: str, contents: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(name.encode() + contents).digest()


def read(name: str) -> bytes | None:
    try:
        data = (_folder() / name).read_bytes()
    except OSError:
        return None
    contents = data[len(_seal(name, b"")) :]
    return contents if data.startswith(_seal(name, contents)) else None


def write(name: str, contents: bytes) -> None:
    folder = _folder()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, scratch = tempfile.mkstemp(dir=folder, prefix=".")
        try:
            with open(descriptor, "wb") as file:
                file.write(_seal(name, contents) + contents)
            os.replace(scratch, folder / name)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(scratch)
            raise
