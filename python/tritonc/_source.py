"""Turns a live jit function into one self-contained source text.

Each name that the function takes from its module or closure is looked up now and written out: a constant as a
literal, a function as its source, something of Triton's by its path. Nothing else of the module is read, so it does
not matter how the values came about. Each look-up leaves a guard, by which a launch notices that it has changed.
"""

import ast
import builtins
import enum
import functools
import inspect
import linecache
import math
import numbers
import re
import sys
import textwrap
import threading
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import language
from ._types import element_of, is_constexpr, is_language, language_name, unwrap

PATH = "<kernel>"
Guard = tuple[Any, str, Any]

_IMPORTS = ["import triton", "import triton.language as tl", "from typing import NamedTuple"]
_KNOWN_PACKAGES = {"triton", "math", "builtins", "operator", "functools", "itertools"}
_MISSING = object()
# In Python 3.11, ast.parse raises SystemError if another thread parses meanwhile.
_PARSING = threading.Lock()
_ENUM_BASES = ("IntFlag", "Flag", "IntEnum", "StrEnum")
_COMPARED = ("__eq__", "__ne__", "__bool__", "__lt__", "__le__", "__gt__", "__ge__")


class Unwritable(Exception):
    """A value that has no form in a kernel."""


@dataclass(frozen=True)
class Part:
    """An item of a run-time parameter that is a tuple."""

    name: str
    index: int


@dataclass(frozen=True)
class Source:
    """A function's text from `def` on, without the indentation of its first line."""

    function: Any
    text: str
    line: int
    indent: int

    @staticmethod
    def read(function: Any) -> "Source":
        try:
            lines, first = inspect.getsourcelines(function)
        except OSError as error:
            raise ValueError(f"{function.__name__} has no source: a kernel must be defined in a file") from error
        start = next((i for i, line in enumerate(lines) if re.match(r"\s*def\s", line)), None)
        if start is None:
            raise ValueError("a kernel must be defined with `def`")
        margin = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
        text = "".join(line.removeprefix(margin) for line in lines[start:])
        return Source(function, text, first + start, len(margin))

    @staticmethod
    def of(value: Any) -> "Source":
        """Of a function of ours, of Triton's, whose text a library may have replaced, or of Python's."""
        if isinstance(getattr(value, "source", None), Source):
            source: Source = value.source
            return source
        if not isinstance(getattr(value, "src", None), str):
            return Source.read(getattr(value, "fn", value))
        code = value.fn.__code__
        lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
        start, line = next(((i, line) for i, line in enumerate(lines) if re.match(r"\s*def\s", line)), (0, ""))
        return Source(value.fn, textwrap.dedent(value.src), code.co_firstlineno + start, len(line) - len(line.lstrip()))


@dataclass(frozen=True)
class _Outline:
    definition: ast.FunctionDef
    assigned: frozenset[str]
    # Each use of a name that is no parameter, with the attributes that are then taken from it.
    uses: tuple[tuple[ast.Name, tuple[ast.Attribute, ...]], ...]


def _uses(node: ast.AST) -> Iterator[tuple[ast.Name, tuple[ast.Attribute, ...]]]:
    attributes: list[ast.Attribute] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node)
        node = node.value
    if isinstance(node, ast.Name):
        yield node, tuple(attributes)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _uses(child)


@functools.lru_cache(maxsize=1024)
def _outline(text: str) -> _Outline:
    with _PARSING:
        definition = ast.parse(text).body[0]
    assert isinstance(definition, ast.FunctionDef)
    parameters = {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
    uses = tuple(use for statement in definition.body for use in _uses(statement) if use[0].id not in parameters)
    return _Outline(definition, frozenset(name.id for name, _ in uses if isinstance(name.ctx, ast.Store)), uses)


def _decorator(value: object) -> str | None:
    """What marks the function in the text; None if it is no function."""
    if is_language(value, "ConstexprFunction"):
        return "@triton.constexpr_function"
    if any(is_language(value, name) for name in ("Kernel", "JITFunction", "InterpretedFunction")):
        return "@triton.jit"
    return "" if isinstance(value, types.FunctionType) else None


def is_function(value: object) -> bool:
    return _decorator(value) is not None


def _known_path(value: Any) -> str | None:
    """The dotted path of a module, function or class that the compiler knows by itself."""
    if isinstance(value, language.Name):
        return value.path
    if isinstance(value, types.ModuleType):
        path = value.__name__
    elif callable(value) and isinstance(getattr(value, "__module__", None), str) and hasattr(value, "__name__"):
        name = value.__name__
        path = f"{value.__module__}.{name}"
        if getattr(sys.modules.get("triton.language"), name, None) is value:
            return f"triton.language.{name}"
    else:
        return None
    path = re.sub(r"^tritonc(?=$|\.language\b)", "triton", path)
    path = re.sub(r"^triton\.language\.(cdiv|next_power_of_2)$", r"triton.\1", path)
    return path if path.partition(".")[0] in _KNOWN_PACKAGES else None


def _as_it_is_now(value: Any) -> Any:
    """A copy of as much as may change in place."""
    if isinstance(value, dict):
        return {key: _as_it_is_now(item) for key, item in value.items()}
    return [_as_it_is_now(item) for item in value] if isinstance(value, list) else value


def _is_const(annotation: Any) -> bool:
    """Whether it is that of a pointer that is only read through."""
    if isinstance(annotation, str):
        return re.search(r"\bconst\b|^\*k", annotation) is not None
    return _known_path(annotation) == "triton.language.const" or getattr(annotation, "const", None) is True


def _float_literal(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


class Snapshot:
    """The text for one kernel. `expression` adds what its constexpr arguments need."""

    def __init__(self, kernel: Any, parameters: tuple[str, ...], patterns: dict[str, Any]) -> None:
        """A tuple reaches the kernel flat and without its constants. The kernel's start puts it together again
        from its pattern, which is the argument with a `Part` for each item that is passed."""
        self._patterns = patterns  # kept, as a key may hold the id of a function in one
        self._lines = list(_IMPORTS)
        self._origins: dict[int, tuple[Source, int]] = {}
        self._guards: dict[tuple[int, str], Guard] = {}
        self._functions: dict[int, str] = {}
        self._unwritable: dict[str, str] = {}
        # What each name of the text stands for. A -D of a parameter would also replace a global of that name.
        self._meanings: dict[str, object] = dict.fromkeys([*vars(builtins), *parameters, "NamedTuple"], _MISSING)
        self._meanings |= {"triton": "triton", "tl": "tl"}
        self.name = self._function(kernel, is_entry=True)

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self._guards.values())

    def relocate(self, messages: str) -> str:
        """The compiler's messages, with places in the files that the functions came from."""

        def place(found: re.Match[str]) -> str:
            if int(found[1]) not in self._origins:
                return found[0]
            source, line = self._origins[int(found[1])]
            return f"{source.function.__code__.co_filename}:{line}:{int(found[2]) + source.indent}"

        messages = re.sub(rf"{PATH}:(\d+):(\d+)", place, messages).rstrip()
        notes = [f"\nnote: '{name}' is {what}" for name, what in self._unwritable.items() if f"'{name}'" in messages]
        return messages + "".join(notes)

    def expression(self, value: Any) -> str:
        """Source for a compile-time value."""
        value = unwrap(value)
        if isinstance(value, Part):
            return f"{value.name}[{value.index}]"
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value).__name__ == "PROPAGATE_NAN":
            return f"tl.PropagateNan.{value.name}"
        if isinstance(value, enum.Enum):
            return self._member(value)
        if isinstance(value, numbers.Integral):
            return repr(int(value))
        if isinstance(value, numbers.Real):
            return _float_literal(float(value))
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.expression(value.item())
        if isinstance(value, tuple | list | dict):
            return self._container(value)
        if is_language(value, "pointer_type"):
            return f"tl.pointer_type({self.expression(value.element_ty)})"
        if is_language(value, "dtype") and (element := element_of(value)):
            return language_name(element)
        if path := _known_path(value):
            return self._import(path)
        if is_function(value):
            return self._function(value)
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            name, is_new = self._claim(value.__name__, id(value))
            if is_new:
                self._lines += [f"class {name}(NamedTuple):", *(f"    {field}: object" for field in value._fields)]
            return name
        raise Unwritable(f"a {type(value).__module__}.{type(value).__qualname__}, which a kernel cannot use")

    def _member(self, member: enum.Enum) -> str:
        """Its class is written out with the members alone."""
        kind = type(member)
        changed = [name for name in _COMPARED if getattr(getattr(kind, name, None), "__module__", "enum") != "enum"]
        if changed:
            raise Unwritable(f"a member of {kind.__qualname__}, whose {changed[0]} a kernel cannot use")
        base = next((base for base in _ENUM_BASES if issubclass(kind, getattr(enum, base, ()))), "Enum")
        mixed = [mixin for mixin in (int, str, float, tuple) if issubclass(kind, mixin) and base in ("Enum", "Flag")]
        if float in mixed or tuple in mixed:
            return self.expression(member.value)
        values = {key: self.expression(own.value) for key, own in kind.__members__.items()}
        name, is_new = self._claim(kind.__name__, id(kind))
        if is_new:
            bases = ", ".join([*(mixin.__name__ for mixin in mixed), self._import(f"enum.{base}")])
            self._lines += [f"class {name}({bases}):", *(f"    {key} = {value}" for key, value in values.items())]
        return f"{name}.{member.name}" if member.name in values else f"{name}({self.expression(member.value)})"

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items()) + "}"
        items = "".join(f"{self.expression(item)}, " for item in value)
        if hasattr(value, "_fields"):
            return f"{self.expression(type(value))}({items})"
        return f"[{items}]" if isinstance(value, list) else f"({items})"

    def _import(self, path: str) -> str:
        package, _, rest = path.partition(".")
        if package == "builtins" and rest:
            return rest
        if package == "triton":
            return re.sub(r"^triton\.language\b", "tl", path)
        name, is_new = self._claim(package, package)
        if is_new:
            self._lines.append(f"import {package} as {name}")
        return f"{name}.{rest}" if rest else name

    def _claim(self, wish: str, meaning: object) -> tuple[str, bool]:
        """A name for a meaning, and whether it has yet to be defined."""
        name, number = wish, 1
        while self._meanings.get(name, meaning) != meaning:
            number += 1
            name = f"{wish}__{number}"
        is_new = name not in self._meanings
        self._meanings[name] = meaning
        return name, is_new

    def _bind(self, wish: str, expression: str) -> str:
        if expression == wish:
            return wish
        name, is_new = self._claim(wish, expression)
        if is_new:
            self._lines.append(f"{name} = {expression}")
        return name

    def _look_up(self, owner: Any, name: str) -> Any:
        if isinstance(owner, types.ModuleType) and name in vars(owner):
            owner = vars(owner)
        try:
            value = owner[name] if isinstance(owner, dict) else getattr(owner, name)
        except (KeyError, AttributeError, ValueError):
            return _MISSING
        self._guards[id(owner), name] = (owner, name, _as_it_is_now(value))
        return value

    def _global(self, function: Any, name: str) -> Any:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self._look_up(cells[name], "cell_contents")
        return self._look_up(function.__globals__, name)

    def _resolve(self, function: Any, name: ast.Name, attributes: tuple[ast.Attribute, ...]) -> tuple[ast.expr, str]:
        """How much of `name.a.b` is looked up here, and the name that stands for it. A user's module or object is
        not written out: only what is taken from it."""
        value, wish = self._global(function, name.id), name.id
        if value is _MISSING:
            return name, wish if hasattr(builtins, wish) else self._claim(wish, None)[0]
        last: ast.expr = name
        for attribute in (*attributes, None):
            try:
                expression = self.expression(value)
            except Unwritable as error:
                if attribute is None or (value := self._look_up(value, attribute.attr)) is _MISSING:
                    wish = self._claim(wish, None)[0]
                    self._unwritable[wish] = str(error)
                    return last, wish
                last, wish = attribute, f"{wish}__{attribute.attr}"
            else:
                return last, self._bind(
                    wish, f"tl.constexpr({expression})" if value is not unwrap(value) else expression
                )
        raise AssertionError

    def _header(self, function: Any, name: str, is_entry: bool) -> str:
        """Defaults have their live values. An entry needs none, as each launch binds every parameter."""
        parameters: list[str] = []
        for parameter in inspect.signature(function).parameters.values():
            text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
            if parameter.kind == parameter.KEYWORD_ONLY and not is_entry and not any("*" in p[0] for p in parameters):
                parameters.append("*")
            if is_constexpr(parameter.annotation):
                text += ": tl.constexpr"
            elif is_entry and _is_const(parameter.annotation):
                text += ": tl.const"
            if parameter.default is not parameter.empty and not is_entry:
                text += f" = {self.expression(parameter.default)}"
            parameters.append(text)
        return f"def {name}({', '.join(parameters)}):"

    def _body(self, source: Source, outline: _Outline) -> list[bytes]:
        """The function's lines, with the names of this text. Columns in a syntax tree count bytes."""
        lines = [line.encode() for line in source.text.split("\n")]
        edits = []
        for name, attributes in outline.uses:
            if name.id in outline.assigned:
                # Until a kernel assigns a name, Triton lets it read a constexpr of that name from the module.
                if not is_language(source.function.__globals__.get(name.id), "constexpr"):
                    continue
                attributes = ()
            last, replacement = self._resolve(source.function, name, attributes)
            if replacement != name.id or last is not name:
                edits.append((name.lineno, name.col_offset, last.end_lineno or 0, last.end_col_offset, replacement))
        for line, column, end_line, end_column, replacement in sorted(edits, reverse=True):
            joined = lines[line - 1][:column] + replacement.encode() + lines[end_line - 1][end_column:]
            lines[line - 1 : end_line] = [joined] + [b""] * (end_line - line)
        return lines

    def _function(self, value: Any, is_entry: bool = False) -> str:
        if id(value) in self._functions:
            return self._functions[id(value)]
        try:
            source = Source.of(value)
        except ValueError as error:
            raise Unwritable(f"a function that cannot be read: {error}") from error
        if "_src" in vars(value):
            self._look_up(vars(value), "_src")
        outline = _outline(source.text)
        name = self._functions[id(value)] = self._claim(outline.definition.name, id(value))[0]
        header = self._header(source.function, name, is_entry)
        regroupings = [f"{key} = {self.expression(item)}" for key, item in self._patterns.items() if is_entry]
        first = outline.definition.body[0]
        body = self._body(source, outline)[first.lineno - 1 :]
        if body[0][: first.col_offset].strip():
            body[0] = b" " * first.col_offset + body[0][first.col_offset :]
        self._lines += [_decorator(value) or "", header]
        self._origins[len(self._lines)] = (source, source.line)
        self._lines += [body[0][: first.col_offset].decode() + statement for statement in regroupings]
        for place, line in enumerate(body, source.line + first.lineno - 1):
            self._lines.append(line.decode())
            self._origins[len(self._lines)] = (source, place)
        return name
