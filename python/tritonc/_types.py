"""The names that numpy, torch, Triton and DLPack have for types, and the compiler's."""

import functools
import re
import types
from typing import Any

# The compiler's spelling: (the name in triton.language, bytes, other names).
_ELEMENTS = {
    "i1": ("int1", 1, "bool", "u1"),
    **{f"i{bits}": (f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": (f"float{bits}", bits // 8) for bits in (16, 32, 64)},
    "bf16": ("bfloat16", 2),
    "fp8e4nv": ("float8e4nv", 1, "float8_e4m3fn"),
    "fp8e5": ("float8e5", 1, "float8_e5m2"),
}
_SPELLINGS = {name: element for element, (own, _, *others) in _ELEMENTS.items() for name in (element, own, *others)}
_DLPACK_PREFIXES = {0: "i", 1: "u", 2: "fp", 4: "bf"}
_DLPACK_CODES = {6: "i1", 10: "fp8e4nv", 12: "fp8e5"}


def element_of(dtype: object) -> str | None:
    """The compiler's spelling of any library's dtype, if it has one."""
    return _SPELLINGS.get(str(dtype).removeprefix("torch."))


def element_of_dlpack(code: int, bits: int, lanes: int) -> str | None:
    return element_of(_DLPACK_CODES.get(code) or f"{_DLPACK_PREFIXES.get(code)}{bits}") if lanes == 1 else None


def element_bytes(element: str) -> int:
    return int(str(_ELEMENTS[element][1]))


def language_name(element: str) -> str:
    return f"tl.{_ELEMENTS[element][0]}"


@functools.lru_cache(maxsize=1024)
def _classes_of_language(kind: type) -> frozenset[str]:
    return frozenset(c.__name__ for c in kind.__mro__ if str(c.__module__).startswith(("triton.", "tritonc.")))


def is_language(value: object, name: str) -> bool:
    """Whether `value` is an instance of that class of triton.language or of ours. Triton is not imported for it."""
    kind: type = type(value)
    return name in _classes_of_language(kind)


def is_tritons(value: object) -> bool:
    return is_language(value, "JITFunction")


def is_jit(value: object) -> bool:
    return any(is_language(value, name) for name in ("Kernel", "JITFunction", "InterpretedFunction"))


def is_function(value: object) -> bool:
    return isinstance(value, types.FunctionType) or is_jit(value) or is_language(value, "ConstexprFunction")


def unwrap(value: Any) -> Any:
    return value.value if is_language(value, "constexpr") else value


def is_constexpr(annotation: object) -> bool:
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    return "constexpr" in name


def is_const(annotation: Any) -> bool:
    """Whether it is that of a pointer that is only read through."""
    if isinstance(annotation, str):
        return re.search(r"\bconst\b|^\*k", annotation) is not None
    name = annotation.path if is_language(annotation, "Name") else getattr(annotation, "__name__", "")
    return name.rpartition(".")[2] == "const" or (is_language(annotation, "pointer_type") and annotation.const)


def annotated_type(annotation: Any) -> str | None:
    """The type that a parameter's annotation states. Python's `int` and `float` state none."""
    if is_language(annotation, "pointer_type"):
        return f"*{element_of(annotation.element_ty)}"
    if is_language(annotation, "dtype"):
        return element_of(annotation)
    if not isinstance(annotation, str):
        return None
    # Postponed annotations are source text, quotes included.
    found = re.fullmatch(r"(\*?)(?:\w+\.)*(\w+)(:\d+)?", annotation.strip("'\""))
    element = found and element_of(found[2])
    return f"{found[1]}{element}{found[3] or ''}" if found and element else None
