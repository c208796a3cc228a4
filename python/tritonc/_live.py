"""Answers the compiler's questions about a kernel's functions, names and constants.

A question is a Python expression, such as `attribute(_3, 'width')`, in which `_3` is a value of an earlier answer.
An answer is an expression too, for the compiler: a literal, or a call into src/prelude/host/_live.tri. Compiled code
depends on the kernel's objects only through the log of these, so it may be used wherever they get the same answers.
"""

import builtins
import enum
import functools
import inspect
import itertools
import math
import numbers
import re
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from . import language
from ._guards import MISSING, Guard, Guards, is_settled
from ._source import Source
from ._types import element_of, is_function, is_jit, is_language, language_name, unwrap

Log = dict[str, str]

PATH = "<kernel>"
_HANDLE = re.compile(r"\b_\d+\b")
_MOST_ITEMS = 1 << 16
# Python's builtins that the compiler applies to tensors too.
_SHARED = {id(getattr(builtins, name)): name for name in "abs bool float int len max min range".split()}
# How Triton and `language` refuse a call that only a kernel may make.
_ONLY_IN_KERNELS = re.compile(r"only be called inside a kernel|outside of the scope of a kernel|forget to add @triton")
_EXTRA_SPELLINGS = {"fp8e4b8": "tl.float8e4b8", "fp8e4b15": "tl.float8e4b15", "fp8e5b16": "tl.float8e5b16"}


@functools.lru_cache(maxsize=1024)
def _literal(text: str) -> str:
    """A function's text stays legible where a log is written down."""
    if "\n" not in text or not text.replace("\n", "").replace("\t", "").isprintable():
        return repr(text)
    return '"""\\\n' + re.sub(r'\\|"(?="|\Z)', r"\\\g<0>", text) + '"""'


def _language_path(value: Any) -> str | None:
    """What the compiler calls a module, a function or a class of Triton's language, all of which it has itself."""
    if isinstance(value, language.Name):
        path = value.path
    elif isinstance(value, types.ModuleType):
        path = value.__name__
    elif (isinstance(value, type) or is_function(value)) and hasattr(value, "__name__"):
        public = vars(sys.modules.get("triton.language", language)).get(value.__name__) is value
        path = f"{'triton.language' if public else value.__module__}.{value.__name__}"
    else:
        return None
    if found := re.fullmatch(r"tritonc?(?:\.language)?\.(cdiv|next_power_of_2)", path):
        return found[1]
    found = re.fullmatch(r"tritonc?\.language(\..*)?", path)
    return found and f"tl{found[1] or ''}"


def _is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_aggregate(kind: Any) -> bool:
    return isinstance(kind, type) and getattr(kind, "__triton_aggregate__", False)


def _aggregate_members(kind: Any) -> dict[str, Any]:
    """Triton's decorator gives a class of its own, whose constructor holds the one that the user wrote."""
    is_wrapped = isinstance(kind.__new__, types.FunctionType)
    written = inspect.getclosurevars(kind.__new__).nonlocals.get("cls", kind) if is_wrapped else kind
    members = {name: value for base in reversed(written.__mro__[:-1]) for name, value in vars(base).items()}
    fields = getattr(kind, "__aggregate_fields__", None) or tuple(inspect.get_annotations(written))
    defaults = getattr(kind, "__aggregate_defaults__", {})
    return members | {"_aggregate_fields_": fields, "_aggregate_defaults_": defaults}


def _is_generated(member: Any) -> bool:
    """Whether it is the machinery of a named tuple or an aggregate, which the compiler has of its own."""
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    home = str(function.__globals__.get("__name__")) if isinstance(function, types.FunctionType) else ""
    return home.startswith(("namedtuple_", "triton.language", "tritonc.language")) or home == "collections"


class _Text(str):
    """An answer that is already written."""


class Interpreter:
    """For one compilation of one kernel. It remembers its answers, so the kernel can be compiled again later."""

    def __init__(self, kernel: Any, sources: dict[int, tuple[Any, Source]] | None = None) -> None:
        self.log: Log = {}
        self.failure: Exception | None = None  # the last exception that a question met
        self._values: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._sources = dict(sources or {})  # by id, with the function that has it
        self._guards = Guards()
        self._needs_replay = False
        self._given: list[Any] = []
        self.kernel, self.source = kernel, self._source(kernel)
        ours = any(value is language for value in self.source.function.__globals__.values())
        self._names: dict[str, Any] = {
            "tl": language if ours else sys.modules.get("triton.language", language),
            "inf": math.inf,
            "nan": math.nan,
            "name": self._name,
            "attribute": self._attribute,
            "member": self._member,
            "call": self._call,
            "compiled": self._compiled,
            "items": self._items,
            "defaults": self._defaults,
            "text": lambda function: _Text(_literal(self._source(function).text)),
            "file": lambda function: self._source(function).function.__code__.co_filename,
            "line": lambda function: self._source(function).line,
            "margin": lambda function: self._source(function).margin,
        }
        self._handle(kernel)

    def __call__(self, question: str) -> str:
        if question not in self.log:
            try:
                answer = self._write(eval(_compiled_question(question), self._names))
            except Exception as error:
                self.failure = error
                answer = f"_live.raised({f'Python raised {type(error).__name__}: {error}'!r})"
            self.log[question] = answer
            if not question.startswith("attribute("):
                self._needs_replay |= not all(is_settled(self._names.get(h)) for h in _HANDLE.findall(question))
        return self.log[question]

    def expression(self, value: Any) -> str:
        """A constant that is given to the kernel, for an option."""
        self._given.append(value)
        return self._write(unwrap(value))

    def constructor(self, kind: type) -> str:
        """What makes a named tuple of its items."""
        return f"_live.named_tuple({self.expression(kind)})"

    def afresh(self) -> "Interpreter":
        """Another, that has been given the same constants and has been asked nothing."""
        again = Interpreter(self.kernel, self._sources)
        for value in self._given:
            again.expression(value)
        return again

    def explain(self, question: str) -> str:
        """With names for the handles."""
        return _HANDLE.sub(lambda h: getattr(self._names.get(h[0]), "__name__", "an object"), question)

    def first_difference(self, log: Log, moves: bool = False) -> tuple[str, str] | None:
        """Asks the questions of a log in order, up to the first that now has another answer. Files may have other
        paths, and with `moves`, functions other places in them."""
        free = ("file(", "line(", "margin(") if moves else "file("
        for question, answer in log.items():
            if self(question) != answer and not question.startswith(free):
                return question, self(question)
        return None

    @property
    def guards(self) -> tuple[Guard, ...]:
        return (*self._guards.found.values(), *[(self, "still_holds", True)] * self._needs_replay)

    @property
    def still_holds(self) -> bool:
        """Where the kernel has called or indexed an object that can change, only asking again can tell."""
        return self.afresh().first_difference(self.log) is None

    # ---- Questions ----

    def _source(self, function: Any) -> Source:
        if id(function) not in self._sources:
            self._sources[id(function)] = function, Source.of(function)
        for name in {"_src", "src"}.intersection(vars(function)):
            self._guards.look_up(vars(function), name)
        return self._sources[id(function)][1]

    def _name(self, function: Any, name: str) -> Any:
        function = self._source(function).function
        # Until a kernel assigns a name, Triton lets it read a constexpr of that name from the module.
        if name in function.__code__.co_varnames and not is_language(function.__globals__.get(name), "constexpr"):
            return MISSING
        return self._guards.free_name(function, name)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, types.ModuleType):
            return self._guards.look_up(owner, name)
        value = getattr(owner, name, MISSING)
        if value is not MISSING and (type(value) in (int, float, str) or value is getattr(owner, name)):
            return self._guards.look_up(owner, name)
        self._needs_replay |= not is_settled(owner)
        return value

    def _member(self, kind: Any, name: str) -> Any:
        """Of a named tuple's class or an aggregate's."""
        if _is_aggregate(kind):
            member = _aggregate_members(kind).get(name, MISSING)
        else:
            member = next((vars(base)[name] for base in kind.__mro__[:-2] if name in vars(base)), MISSING)
        if _is_generated(member):
            return MISSING
        if isinstance(member, property):
            return _Text(f"_live.builtins.property({self._method(member.fget)})")
        if isinstance(member, classmethod):
            return _Text(f"_live.builtins.classmethod({self._method(member.__func__)})")
        if isinstance(member, staticmethod):
            return _Text(f"_live.builtins.staticmethod({self._method(member.__func__)})")
        return _Text(self._method(member)) if is_function(member) else member

    def _method(self, function: Any) -> str:
        return self._write(function) if is_jit(function) else f"_live.bound({self._write(function)})"

    def _call(self, callee: Any, values: tuple[Any, ...], named: dict[str, Any]) -> Any:
        self._guards.follow(callee)
        try:
            return callee(*values, **named)
        except (RuntimeError, ValueError) as error:
            if _ONLY_IN_KERNELS.search(str(error)) and self._compiled(callee):
                return MISSING
            raise

    def _compiled(self, callee: Any) -> _Text | None:
        """The function as the compiler is to run it, from its text."""
        if isinstance(callee, functools.partial):
            parts = [*map(self._write, (callee.func, *callee.args)), f"**{self._write(callee.keywords)}"]
            return _Text(f"_live.bound({', '.join(parts)})")
        if hasattr(callee, "__func__"):
            return _Text(f"_live.bound({self._write(callee.__func__)}, {self._write(callee.__self__)})")
        if not is_function(callee):
            return self._compiled(callee.__call__) if callable(callee) and is_function(type(callee).__call__) else None
        try:
            self._source(callee)
        except ValueError:
            return None
        # A handle of its own tells it from the function that stays in Python.
        twin = types.SimpleNamespace(source=self._source(callee), callee=callee)
        return _Text(f"_live.function({self._handle(twin)})")

    def _items(self, iterable: Iterable[Any]) -> tuple[Any, ...]:
        items = tuple(itertools.islice(iterable, _MOST_ITEMS + 1))
        if len(items) > _MOST_ITEMS:
            raise ValueError(f"a kernel cannot go through more than {_MOST_ITEMS} items")
        return items

    def _defaults(self, function: Any) -> dict[str, Any]:
        """Those of the kernel itself are not used, since a launch binds every parameter."""
        parameters = inspect.signature(self._source(function).function).parameters.values()
        return {each.name: unwrap(each.default) for each in parameters if each.default is not each.empty}

    # ---- Answers ----

    def _handle(self, value: Any) -> int:
        if id(value) not in self._numbers:
            number = self._numbers[id(value)] = len(self._values)
            self._values.append(value)
            self._names[f"_{number}"] = value
        return self._numbers[id(value)]

    def _write(self, value: Any) -> str:
        kind = type(value)
        if kind is _Text:
            return str(value)
        if value is None or value is ... or kind in (bool, int, float, str):
            return "..." if value is ... else repr(value)
        if value is MISSING:
            return "_live.absent"
        if is_language(value, "constexpr"):
            return f"tl.constexpr({self._write(value.value)})"
        for write in (self._write_container, self._write_of_language, self._write_number):
            if text := write(value):
                return text
        if _is_named_tuple(value) or _is_aggregate(value):
            maker = "aggregate_class" if _is_aggregate(value) else "tuple_class"
            return f"_live.{maker}({self._handle(value)}, {value.__name__!r})"
        if is_jit(value):
            return f"_live.jit({self._handle(value)})"
        if isinstance(value, types.FunctionType) and hasattr(value, "__triton_builtin__"):
            return f"_live.function({self._handle(value)})"
        if isinstance(value, types.MethodType) and is_jit(value.__func__):
            return str(self._compiled(value))
        return f"_live.object({self._handle(value)}, {kind.__qualname__!r})"

    def _write_container(self, value: Any) -> str | None:
        kind = type(value)
        if kind is dict:
            return "{" + ", ".join(f"{self._write(key)}: {self._write(item)}" for key, item in value.items()) + "}"
        if kind is slice or kind is range:
            return f"_live.builtins.{kind.__name__}{self._write((value.start, value.stop, value.step))}"
        if _is_aggregate(kind):
            fields = {name: unwrap(getattr(value, name)) for name in _aggregate_members(kind)["_aggregate_fields_"]}
            return f"_live.aggregate({self._write(kind)}, {self._write(fields)})"
        if not isinstance(value, tuple) and kind is not list and not is_language(value, "tuple"):
            return None
        items = ", ".join(self._write(unwrap(item)) for item in value)
        if _is_named_tuple(kind):
            return f"_live.named_tuple({self._write(kind)})({items})"
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"

    def _write_of_language(self, value: Any) -> str | None:
        if id(value) in _SHARED:
            return f"_live.builtins.{_SHARED[id(value)]}"
        if type(value).__name__ == "PROPAGATE_NAN":
            return f"tl.PropagateNan.{value.name}"
        if is_language(value, "pointer_type"):
            return f"tl.pointer_type({self._write(value.element_ty)})"
        if is_language(value, "block_type"):
            return f"tl.block_type({self._write(value.element_ty)}, {self._write(list(value.shape))})"
        if is_language(value, "dtype"):
            return language_name(element) if (element := element_of(value)) else _EXTRA_SPELLINGS.get(str(value))
        return None if _is_aggregate(value) else _language_path(value)

    def _write_number(self, value: Any) -> str | None:
        """Or a string. One whose class has more to it, as an Enum does, stays in Python too."""
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self._write(value.item())
        for kind, plain in _PLAIN:
            if isinstance(value, kind):
                own = f"{self._handle(value)}, {type(value).__qualname__!r}"
                return f"_live.member({own}, {plain(value.value if isinstance(value, enum.Enum) else value)!r})"
        return None


_PLAIN: tuple[tuple[type, Callable[[Any], object]], ...] = ((numbers.Integral, int), (numbers.Real, float), (str, str))


@functools.lru_cache(maxsize=4096)
def _compiled_question(question: str) -> types.CodeType:
    return compile(question, "<question>", "eval")


def program(name: str, log: Log | None = None) -> str:
    """A source file that has the kernel under a name. With a log, it needs no Python."""
    answers = "".join(f"    {question!r}: lambda: {answer},\n" for question, answer in (log or {}).items())
    replay = "" if log is None else f"_live.replay({{\n{answers}}})\n"
    return f"import _live\n{replay}{name} = _live.jit(0)\n"
