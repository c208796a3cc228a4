"""What a launch checks, to notice that a value which its kernel was compiled with has changed."""

import dataclasses
import enum
import functools
import sys
import types
from typing import Any

from ._types import is_function, is_language

# A dict and a key, or an object and an attribute, and what that held. native/launcher.c checks them.
Guard = tuple[Any, str, Any]

MISSING = object()
_ATOMS = (type(None), int, float, complex, str, bytes, range, type, enum.Enum, types.ModuleType)
_TRUSTED = {"triton", "tritonc", "torch", "numpy", *sys.stdlib_module_names}


def is_settled(value: Any) -> bool:
    """Whether it has no state that could change. The names that functions read are guarded apart."""
    if isinstance(value, types.MethodType | types.BuiltinMethodType) or is_language(value, "BoundConstexprFunction"):
        return is_settled(value.__self__)
    if isinstance(value, functools.partial):
        return is_settled((value.func, *value.args, *value.keywords.values()))
    if isinstance(value, tuple | frozenset):
        return all(map(is_settled, value))
    if isinstance(value, _ATOMS) or is_function(value) or hasattr(type(value), "cache_info"):
        return True
    if dataclasses.is_dataclass(value) and vars(type(value)).get("__hash__") and value.__dataclass_params__.frozen:  # type: ignore[union-attr]
        return all(is_settled(getattr(value, field.name)) for field in dataclasses.fields(value))
    if is_language(value, "constexpr"):
        return is_settled(value.value)
    return is_language(value, "dtype") or (type(value).__module__, type(value).__name__) == ("torch", "dtype")


def _as_it_is_now(value: Any) -> Any:
    """A copy of as much as may change in place."""
    if type(value) is dict:
        return {key: _as_it_is_now(item) for key, item in value.items()}
    return [_as_it_is_now(item) for item in value] if type(value) is list else value


def _names(code: types.CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names(each))]


class Guards:
    def __init__(self) -> None:
        self.found: dict[tuple[int, str], Guard] = {}
        self._followed: set[int] = set()

    def look_up(self, owner: Any, name: str) -> Any:
        """An item of a plain dict, or an attribute of anything else; or MISSING."""
        if isinstance(owner, types.ModuleType) and name in vars(owner):
            owner = vars(owner)
        try:
            value = owner[name] if type(owner) is dict else getattr(owner, name)
        except (KeyError, AttributeError):
            return MISSING
        self.found[id(owner), name] = (owner, name, _as_it_is_now(value))
        return value

    def free_name(self, function: Any, name: str) -> Any:
        """From a function's closure or its module."""
        if name not in (names := function.__code__.co_freevars):
            return self.look_up(function.__globals__, name)
        try:
            return self.look_up(function.__closure__[names.index(name)], "cell_contents")
        except ValueError:
            return MISSING

    def follow(self, callee: Any) -> None:
        """Guards the names that a function may read when Python calls it, and those of the functions that it names."""
        while not isinstance(callee, types.FunctionType):
            inner = "func" if isinstance(callee, functools.partial) else "fn" if is_function(callee) else "__func__"
            if (callee := getattr(callee, inner, None) if callable(callee) else None) is None:
                return
        if id(callee) in self._followed or str(callee.__module__).partition(".")[0] in _TRUSTED:
            return
        self._followed.add(id(callee))
        names = _names(callee.__code__)
        for name in (*callee.__code__.co_freevars, *names):
            self._follow_value(self.free_name(callee, name), names)

    def _follow_value(self, value: Any, names: list[str]) -> None:
        self.follow(value)
        home = value.__name__ if isinstance(value, types.ModuleType) else type(value).__module__
        if isinstance(value, type | types.SimpleNamespace) or str(home).partition(".")[0] not in _TRUSTED:
            for name in set(getattr(value, "__dict__", ())).intersection(names):
                if (id(value), name) not in self.found and (id(vars(value)), name) not in self.found:
                    self._follow_value(self.look_up(value, name), names)
