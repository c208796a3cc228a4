"""An exported op's description, for the frameworks that work out shapes in Python, where sizes may be symbols."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# In the order of OpType in op.h.
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()


class Group(NamedTuple):
    """Any number of axes, whose product is the size `name`."""

    name: str


class Operand(NamedTuple):
    """An axis is a size's name, a group, or a function of the sizes and attributes. No type means the op's own."""

    name: str
    shape_text: str
    axes: Sequence[str | Group | Callable[[dict[str, Any]], Any]]
    type: str | None


class Op(NamedTuple):
    """`gradients` are positions in the library's list of ops."""

    name: str
    type_name: str
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    attributes: dict[str, type]
    types: Sequence[str]
    gradients: Sequence[int]


class ArgumentError(Exception):
    """Each framework turns it into the exception that its own ops raise."""


def beside(name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), name)


def cdiv(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def next_power_of_2(a: Any) -> int:
    return 1 << (int(a) - 1).bit_length() if int(a) > 0 else 0


def read_attributes(op: Op, values: Sequence[Any], symbols: tuple[type, ...] = ()) -> dict[str, Any]:
    kinds: dict[type, type] = {bool: numbers.Integral, int: numbers.Integral, float: numbers.Real}
    attributes = {}
    for i, (name, kind) in enumerate(op.attributes.items()):
        if not isinstance(values[i], (kinds[kind], *symbols)):
            raise TypeError(f"{op.name}: '{name}' must be a Python {kind.__name__}, not {type(values[i]).__name__}")
        attributes[name] = values[i] if isinstance(values[i], symbols) else kind(values[i])
    return attributes


def output_types(op: Op, given: Sequence[str]) -> list[str]:
    """Checks the inputs' types, which have numpy's names."""
    generic = op.types
    for i, operand in enumerate(op.inputs):
        allowed = [operand.type] if operand.type else generic
        if given[i] not in allowed:
            raise ArgumentError(f"{op.name}: '{operand.name}' is {given[i]}, but must be {' or '.join(allowed)}")
        generic = generic if operand.type else [given[i]]
    return [operand.type or generic[0] for operand in op.outputs]


def output_shapes(op: Op, given: Sequence[Sequence[Any]], attributes: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Checks the inputs' shapes."""

    def refusal(i: int, other: int) -> ArgumentError:
        text = f"'{op.inputs[i].name}' has the shape {list(given[i])}, but must be {op.inputs[i].shape_text}"
        if other != i:
            text += f", and '{op.inputs[other].name}' has the shape {list(given[other])}"
            text += f" for {op.inputs[other].shape_text}"
        return ArgumentError(f"{op.name}: {text}")

    def compute(operand: Operand, formula: Callable[[dict[str, Any]], Any]) -> Any:
        try:
            size = formula(values)
        except ZeroDivisionError:
            size = -1
        if size < 0:
            raise ArgumentError(
                f"{op.name}: {operand.shape_text} is no shape for '{operand.name}' with these arguments"
            )
        return int(size) if isinstance(size, bool) else size

    values = dict(attributes)
    spans: dict[str, tuple[int, tuple[Any, ...]]] = {}
    computed = []
    for i, operand in enumerate(op.inputs):
        rest, surplus = tuple(given[i]), len(given[i]) - len(operand.axes)
        if surplus < -1 if any(isinstance(axis, Group) for axis in operand.axes) else surplus:
            raise refusal(i, i)
        for axis in operand.axes:
            count = 1 + surplus if isinstance(axis, Group) else 1
            span, rest = rest[:count], rest[count:]
            if callable(axis):
                computed.append((i, axis, span[0]))
                continue
            name = axis.name if isinstance(axis, Group) else axis
            giver, known = spans.setdefault(name, (i, span))
            if known != span:
                raise refusal(i, giver)
            values[name] = 1
            for size in span:
                values[name] *= size
    for i, formula, size in computed:
        if compute(op.inputs[i], formula) != size:
            raise refusal(i, i)

    def sizes(operand: Operand, axis: Any) -> tuple[Any, ...]:
        if callable(axis):
            return (compute(operand, axis),)
        return spans[axis.name if isinstance(axis, Group) else axis][1]

    return [tuple(size for axis in operand.axes for size in sizes(operand, axis)) for operand in op.outputs]


def gradient_needs(ops: Sequence[Op], op: Op) -> set[str]:
    """The names of what the op's gradients read: its inputs and outputs, and d_OUTPUT."""
    return {operand.name for index in op.gradients for operand in ops[index].inputs}


def differentiate(
    ops: Sequence[Op], op: Op, known: dict[str, Any], wanted: Sequence[bool], call: Callable[..., Sequence[Any]]
) -> list[Any]:
    """The gradient of each input, or None. `known` has the attributes, and all that the gradients need."""
    names = [f"d_{operand.name}" if wanted[i] else None for i, operand in enumerate(op.inputs)]
    found = {}
    for index in op.gradients:
        gradient = ops[index]
        if any(operand.name in names for operand in gradient.outputs):
            inputs = [known[operand.name] for operand in gradient.inputs]
            outputs = call(index, inputs, [known[name] for name in gradient.attributes])
            found.update({operand.name: outputs[i] for i, operand in enumerate(gradient.outputs)})
    return [found.get(name) if name else None for name in names]


def by_name(operands: Sequence[Operand], values: Sequence[Any], prefix: str = "") -> dict[str, Any]:
    return {prefix + operand.name: values[i] for i, operand in enumerate(operands)}
