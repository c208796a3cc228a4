"""Stands for `triton.language` where Triton is not installed.

Python never runs a kernel's body, so most names here are only names, which the compiler resolves. Types and
`constexpr` are real, as host code and constexpr functions work with them.
"""

import builtins as _builtins
import dataclasses as _dataclasses
import inspect as _inspect
import math as _math
import operator as _operator
import sys as _sys
from collections.abc import Callable as _Callable
from typing import Any as _Any


@_dataclasses.dataclass(frozen=True)
class Name:
    """Something of Triton's, by its dotted path. It may be a class, of which nothing is an instance."""

    path: str

    def __getattr__(self, name: str) -> _Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return globals().get(name) if self.path.endswith(".core") and name in globals() else Name(f"{self.path}.{name}")

    def __call__(self, *arguments: _Any, **keywords: _Any) -> _Any:
        raise RuntimeError(f"{self.path} can only be called inside a kernel")

    def __instancecheck__(self, value: object) -> bool:
        return False

    def __or__(self, other: object) -> "Name":
        return self

    __ror__ = __getitem__ = __or__


def _unwrap_if_constexpr(value: _Any) -> _Any:
    return value.value if isinstance(value, constexpr) else value


class constexpr:
    """As an annotation, marks a parameter that is known at compile time. As a value, wraps a constant."""

    def __init__(self, value: _Any) -> None:
        self.value: _Any = _unwrap_if_constexpr(value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __class_getitem__(cls, kind: object) -> type:
        return cls


def _forward(function: _Callable[..., _Any], wraps: bool, reflected: bool = False) -> _Callable[..., _Any]:
    def method(*operands: _Any, **keywords: _Any) -> _Any:
        result = function(*map(_unwrap_if_constexpr, operands[:: -1 if reflected else 1]), **keywords)
        return constexpr(result) if wraps else result

    return method


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(constexpr, f"__r{_name}__", _forward(getattr(_operator, f"__{_name}__"), True, reflected=True))
    setattr(constexpr, f"__{_name}__", _forward(getattr(_operator, f"__{_name}__"), True))
for _name in "eq ne lt le gt ge neg pos invert getitem".split():
    setattr(constexpr, f"__{_name}__", _forward(getattr(_operator, f"__{_name}__"), True))
for _name in "bool int float hash iter len".split():
    setattr(constexpr, f"__{_name}__", _forward(getattr(_builtins, _name), False))
constexpr.__index__ = _forward(_operator.index, False)  # type: ignore[attr-defined]
constexpr.__call__ = _forward(lambda function, *values, **named: function(*values, **named), False)  # type: ignore[method-assign]

# The bits, those of the mantissa, and the exponent's bias.
_FLOATS = {
    "fp8e4nv": (8, 3, 7),
    "fp8e5": (8, 2, 15),
    "fp8e4b8": (8, 3, 8),
    "fp8e4b15": (8, 3, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}
_SIGNED = [f"int{bits}" for bits in (8, 16, 32, 64)]
_UNSIGNED = ["int1", *(f"u{name}" for name in _SIGNED)]
# The types for which `is_NAME()` holds.
_TESTS = {name: [name] for name in (*_FLOATS, *_SIGNED, *_UNSIGNED, "void")} | {
    "floating": list(_FLOATS),
    "standard_floating": [name for name in _FLOATS if not name.startswith("fp8")],
    "fp8": [name for name in _FLOATS if name.startswith("fp8")],
    "int": _SIGNED + _UNSIGNED,
    "int_signed": _SIGNED,
    "int_unsigned": _UNSIGNED,
    "bool": ["int1"],
    "const": [],
}


class dtype:
    """The type of a scalar or an element. It has the name that Triton prints, and equals Triton's type."""

    def __init__(self, name: str) -> None:
        self.name, self.scalar = _unwrap_if_constexpr(name), self
        if self.name in _FLOATS:
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOATS[self.name]
        elif self.name in _TESTS["int"]:
            self.primitive_bitwidth = self.int_bitwidth = int(self.name.partition("int")[2])
        else:
            raise ValueError(f"there is no type {name!r}")
        self.itemsize = self.primitive_bitwidth // 8

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Triton's `==` asks `isinstance` first."""
        kind: type = getattr(_sys.modules.get("triton.language"), type(self).__name__, type(self))
        return kind

    def __reduce__(self) -> tuple[_Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def __getattr__(self, name: str) -> _Callable[[], bool]:
        if not name.startswith("is_") or name[3:] not in _TESTS:
            raise AttributeError(f"a type has no attribute '{name}'")
        return lambda: self.name in _TESTS[name[3:]]

    def is_ptr(self) -> bool:
        return type(self) is pointer_type

    def is_block(self) -> bool:
        return type(self) is block_type

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.name in _SIGNED else 0

    def get_int_max_value(self) -> int:
        return (1 << self.int_bitwidth) - 1 + self.get_int_min_value()

    def __eq__(self, other: object) -> bool:
        other = _unwrap_if_constexpr(other)
        return hasattr(other, "is_ptr") and str(other) == self.name

    def __hash__(self) -> int:
        return hash((self.name,))

    def __repr__(self) -> str:
        return str(self.name)


class pointer_type(dtype):
    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty, self.address_space, self.const = element_ty, address_space, const
        self.name, self.scalar = f"pointer<{element_ty}>", self


class block_type(dtype):
    def __init__(self, element_ty: dtype, shape: list[int]) -> None:
        self.element_ty = self.scalar = element_ty
        self.shape, self.numel = tuple(shape), _math.prod(shape)
        self.name = f"<{self.shape}, {element_ty}>"


int1, uint8, uint16, uint32, uint64 = map(dtype, _UNSIGNED)
int8, int16, int32, int64 = map(dtype, _SIGNED)
float8e4nv, float8e5, float8e4b8, float8e4b15, float8e5b16, float16, bfloat16, float32, float64 = map(dtype, _FLOATS)
TRITON_MAX_TENSOR_NUMEL = 1 << 20


def _aggregate(cls: _Any) -> _Any:
    """Marks a class whose instances a kernel makes, with its annotations for fields."""
    fields = [name for base in reversed(cls.__mro__) for name in _inspect.get_annotations(base)]
    cls.__triton_aggregate__, cls.__aggregate_fields__ = True, tuple(dict.fromkeys(fields))
    cls.__aggregate_defaults__ = {name: getattr(cls, name) for name in fields if hasattr(cls, name)}
    return cls


def builtin(function: _Any) -> _Any:
    """Marks a plain function that works on tensors."""
    function.__triton_builtin__ = True
    return function


extern = builtin


def cdiv(x: int, y: int) -> int:
    """x / y, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least n; 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def __getattr__(name: str) -> Name:
    if name.startswith("__"):
        raise AttributeError(name)
    return Name(f"triton.language.{name}")
