"""The text of a function that the compiler is to read."""

import linecache
import inspect
import re
import textwrap
from dataclasses import dataclass
from typing import Any

_DEF = re.compile(r"(\s*)def\s")


@dataclass(frozen=True)
class Source:
    """`text` is from `def` on, without the `margin` that the file has on its left."""

    function: Any
    text: str
    line: int
    margin: str

    @staticmethod
    def read(function: Any) -> "Source":
        try:
            lines, first = inspect.getsourcelines(function.__code__)
        except OSError as error:
            raise ValueError(f"{function.__name__} has no source: a kernel must be defined in a file") from error
        start, margin = _find_def(lines)
        if start is None or function.__code__.co_name == "<lambda>":
            raise ValueError("a kernel must be defined with `def`")
        return Source(function, "".join(line.removeprefix(margin) for line in lines[start:]), first + start, margin)

    @staticmethod
    def of(value: Any) -> "Source":
        """Of a function of ours, of Triton's, whose text a library may have replaced, or of Python's."""
        if isinstance(source := getattr(value, "source", None), Source):
            return source
        if not isinstance(getattr(value, "src", None), str):
            plain = getattr(value, "fn", value)
            return Source.read(inspect.unwrap(plain) if hasattr(plain, "__triton_builtin__") else plain)
        function = inspect.unwrap(value.fn)
        code = function.__code__
        start, margin = _find_def(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :])
        return Source(function, textwrap.dedent(value.src), code.co_firstlineno + (start or 0), margin)


def _find_def(lines: list[str]) -> tuple[int | None, str]:
    return next(((at, found[1]) for at, line in enumerate(lines) if (found := _DEF.match(line))), (None, ""))
