"""Has new Python processes call `install` as this one did. One that is forked needs no help."""

import multiprocessing.spawn
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).absolute().parent


def _statement(settings: dict[str, Any]) -> str:
    """It runs before the process has its final `sys.path`."""
    plain = {
        name: os.path.abspath(value) if isinstance(value, str | os.PathLike) else value
        for name, value in settings.items()
    }
    found = f"import sys; sys.path.append({str(_PACKAGE.parent)!r}); import tritonc; sys.path.pop()"
    return f"{found}; tritonc.install(**{plain!r})"


class _RunsWhenUnpickled:
    def __init__(self, statement: str) -> None:
        self._statement = statement

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._statement, {})


def preparation(settings: dict[str, Any]) -> Callable[[str], dict[str, Any]]:
    """Replaces the function that gives what a worker of `multiprocessing` reads before anything else."""
    original, extra = multiprocessing.spawn.get_preparation_data, _RunsWhenUnpickled(_statement(settings))
    return lambda name: original(name) | {"tritonc": extra}


def pass_to_programs(settings: dict[str, Any]) -> None:
    """To any that this environment's Python runs, as `torchrun`'s workers are."""
    folders = [str(_PACKAGE / "_startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(
        PYTHONPATH=os.pathsep.join(folders), TRITONC_PREFIX=sys.prefix, TRITONC_STARTUP=_statement(settings)
    )
