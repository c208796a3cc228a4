"""Loads the ops into TensorFlow, and registers their gradients. It keeps to what TensorFlow 1.15 has."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from . import _op


class Library:
    """`functions` has one for each op."""

    def __init__(self, name: str, ops: Sequence[_op.Op]) -> None:
        self._ops = ops
        module = tf.load_op_library(_op.beside("libcustom_ops.so"))
        self._raw = [getattr(module, op.type_name) for op in ops]
        # TensorFlow renames the arguments whose names it has a use for.
        self._names = [list(inspect.signature(raw).parameters) for raw in self._raw]
        for op in ops:
            if op.gradients:
                tf.RegisterGradient(op.type_name)(functools.partial(self._gradient, op))
        self.functions = [functools.partial(self._apply, index) for index in range(len(ops))]

    def _call(self, index: int, inputs: Sequence[Any], values: Sequence[Any]) -> Sequence[Any]:
        op = self._ops[index]
        inputs = [tf.convert_to_tensor(tensor) for tensor in inputs]
        try:
            _op.output_types(op, [tensor.dtype.base_dtype.name for tensor in inputs])
        except _op.ArgumentError as error:
            # As TensorFlow's own check does, which would not name the argument.
            if tf.executing_eagerly():
                raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
            raise TypeError(str(error)) from None
        arguments = [*inputs, *_op.read_attributes(op, values).values()]
        outputs = self._raw[index](**{self._names[index][i]: value for i, value in enumerate(arguments)})
        return [outputs] if len(op.outputs) == 1 else tuple(outputs)

    def _apply(self, index: int, *arguments: Any) -> Any:
        count = len(self._ops[index].inputs)
        outputs = self._call(index, arguments[:count], arguments[count:])
        return outputs[0] if len(outputs) == 1 else outputs

    def _gradient(self, op: _op.Op, node: Any, *gradients: Any) -> list[Any]:
        given = [tf.zeros_like(node.outputs[i]) if d is None else d for i, d in enumerate(gradients)]
        known = {**_op.by_name(op.inputs, node.inputs), **_op.by_name(op.outputs, node.outputs)}
        known.update(_op.by_name(op.outputs, given, "d_"), **{name: node.get_attr(name) for name in op.attributes})
        skipped = getattr(node, "skip_input_indices", None) or ()
        return _op.differentiate(self._ops, op, known, [i not in skipped for i in range(len(op.inputs))], self._call)
