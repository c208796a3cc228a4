"""Registers the ops as targets of XLA's foreign function interface, with their gradients as custom VJPs."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy

from . import _op


class Library:
    """`functions` has one for each op. Attributes are static: under jax.jit they cannot be traced values."""

    def __init__(self, name: str, ops: Sequence[_op.Op]) -> None:
        self._ops, self._target = ops, f"tritonc_{name}"
        self._library = ctypes.CDLL(_op.beside("libjax_ops.so"))
        for platform, handler in ("cpu", self._library.tritonc_jax_cpu), ("CUDA", self._library.tritonc_jax_cuda):
            jax.ffi.register_ffi_target(self._target, jax.ffi.pycapsule(handler), platform=platform)
        self._primitives = [self._define(index, op) for index, op in enumerate(ops)]
        self.functions = [functools.partial(self._apply, index) for index in range(len(ops))]

    def _launch(self, index: int, values: Sequence[Any], *inputs: Any) -> tuple[Any, ...]:
        op = self._ops[index]
        try:
            types = _op.output_types(op, [array.dtype.name for array in inputs])
            shapes = _op.output_shapes(op, [array.shape for array in inputs], _op.read_attributes(op, values))
        except _op.ArgumentError as error:
            raise TypeError(str(error)) from None
        results = [jax.ShapeDtypeStruct(shape, jax.numpy.dtype(types[i])) for i, shape in enumerate(shapes)]
        numbers = {f"a{i}": (numpy.float64 if type(v) is float else numpy.int64)(v) for i, v in enumerate(values)}
        call = jax.ffi.ffi_call(self._target, results, vmap_method="sequential")
        return tuple(call(*inputs, op=numpy.int64(index), **numbers))

    def _define(self, index: int, op: _op.Op) -> Callable[..., Any]:
        def launch(values: Sequence[Any], *inputs: Any) -> Any:
            return self._launch(index, values, *inputs)

        if not op.gradients:
            return launch
        needs = _op.gradient_needs(self._ops, op)
        primitive = jax.custom_vjp(launch, nondiff_argnums=(0,))

        def forward(values: Sequence[Any], *inputs: Any) -> Any:
            outputs = primitive(values, *inputs)
            known = {**_op.by_name(op.inputs, inputs), **_op.by_name(op.outputs, outputs)}
            return outputs, {name: array for name, array in known.items() if name in needs}

        def backward(values: Sequence[Any], saved: dict[str, Any], gradients: Sequence[Any]) -> Any:
            known = {**saved, **_op.by_name(op.outputs, gradients, "d_"), **_op.read_attributes(op, values)}
            return tuple(_op.differentiate(self._ops, op, known, [True] * len(op.inputs), self._call))

        primitive.defvjp(forward, backward)
        return primitive  # type: ignore[no-any-return]

    def _call(self, index: int, inputs: Sequence[Any], values: Sequence[Any]) -> Any:
        return self._primitives[index](tuple(_op.read_attributes(self._ops[index], values).values()), *inputs)

    def _apply(self, index: int, *arguments: Any) -> Any:
        count = len(self._ops[index].inputs)
        outputs = self._call(index, [jax.numpy.asarray(array) for array in arguments[:count]], arguments[count:])
        return outputs[0] if len(outputs) == 1 else outputs
