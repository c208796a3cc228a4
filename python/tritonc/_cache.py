"""The cache on disk: one file for each entry, named by a hash of all that went into it.

A file appears whole, by a rename, so processes need no lock. It starts with a checksum, so a damaged one is a miss,
and is then replaced. A folder that cannot be written only makes everything a miss.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import tempfile
from pathlib import Path

from . import _native, _ptxas

_FORMAT = b"tritonc cache 2\n"
_DEFAULT_SIZE = "1G"
_OURS = re.compile(r"[0-9a-f]{64}|\.tritonc-\w+")
# The folder is measured about this often while as many bytes are written as the limit allows.
_CHECKS = 128


def _folder() -> Path:
    if chosen := os.environ.get("TRITONC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tritonc"


def _stamp(path: str | None) -> tuple[int, int] | None:
    status = os.stat(path) if path and os.path.exists(path) else None
    return (status.st_size, status.st_mtime_ns) if status else None


@functools.cache
def _tools() -> object:
    return _native.version, _stamp(_native.__file__), [_stamp(path) for path in _ptxas.candidates()]


def _limit() -> int:
    text = os.environ.get("TRITONC_CACHE_SIZE") or _DEFAULT_SIZE
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])i?)?B?\s*", text, re.IGNORECASE)):
        raise ValueError(f"TRITONC_CACHE_SIZE must be a size such as 500M or 2G, not {text!r}")
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


def _trim(folder: Path, limit: int) -> None:
    """Deletes the entries that were used longest ago. It starts short of the limit, since it is not always called."""
    files = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if _OURS.fullmatch(path.name):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
    total = sum(size for _, size, _ in files)
    for _, size, path in sorted(files) if total > limit * 7 // 8 else ():
        path.unlink(missing_ok=True)
        if (total := total - size) <= limit * 3 // 4:
            break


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
    with contextlib.suppress(OSError):
        os.utime(_folder() / name)
    contents = data[len(_seal(name, b"")) :]
    return contents if data.startswith(_seal(name, contents)) else None


def write(name: str, contents: bytes) -> None:
    folder, limit = _folder(), _limit()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, scratch = tempfile.mkstemp(dir=folder, prefix=".tritonc-")
        try:
            with open(descriptor, "wb") as file:
                file.write(_seal(name, contents) + contents)
            os.replace(scratch, folder / name)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(scratch)
            raise
        # A name is as good as a random number, so short processes share the work with no count between them.
        if int(name[:8], 16) * limit < _CHECKS * len(contents) << 32:
            _trim(folder, limit)
