"""Registers the ops with torch.library. torch.compile traces their shapes and gradients, and calls their kernels."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _op

_CPU, _CUDA = range(2)
_MESSAGE_SIZE = 512
_TYPE_NUMBERS = {getattr(torch, name, None): number for number, name in enumerate(_op.TYPES)}


def _allocate(op: _op.Op, inputs: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    device = inputs[0].device
    for i, operand in enumerate(op.inputs):
        if inputs[i].device != device:
            places = f"'{operand.name}' is on {inputs[i].device}, but '{op.inputs[0].name}' is on {device}"
            raise RuntimeError(f"{op.name}: {places}")
    attributes = _op.read_attributes(op, values, (torch.SymInt, torch.SymFloat, torch.SymBool))
    try:
        types = _op.output_types(op, [str(tensor.dtype).partition(".")[2] for tensor in inputs])
        shapes = _op.output_shapes(op, [tensor.shape for tensor in inputs], attributes)
    except _op.ArgumentError as error:
        raise RuntimeError(str(error)) from None
    return [inputs[0].new_empty(shape, dtype=getattr(torch, types[i])) for i, shape in enumerate(shapes)]


class Library:
    """`functions` has each op's overload, as in torch.ops.LIBRARY.OP.default."""

    def __init__(self, name: str, ops: Sequence[_op.Op]) -> None:
        self._ops = ops
        self._run = ctypes.CDLL(_op.beside("libtorch_ops.so")).tritonc_torch_run
        self._run.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_void_p, *[ctypes.c_char_p] * 3]
        self._definitions = [self._define(name, index, op) for index, op in enumerate(ops)]
        self.functions = [getattr(getattr(torch.ops, name), op.name).default for op in ops]

    def _launch(self, index: int, tensors: Sequence[Any], values: Sequence[Any]) -> None:
        op, device = self._ops[index], tensors[0].device
        words: list[int] = []
        for tensor in tensors:
            words += tensor.data_ptr(), _TYPE_NUMBERS[tensor.dtype], tensor.dim(), *tensor.shape, *tensor.stride()
        message = ctypes.create_string_buffer(_MESSAGE_SIZE)
        layout = "".join("d" if kind is float else "q" for kind in op.attributes.values())
        arguments = struct.pack(f"{len(words)}q", *words), struct.pack(layout, *values), message
        if device.type == "cuda":
            with torch.cuda.device(device):
                status = self._run(index, _CUDA, torch.cuda.current_stream().cuda_stream, *arguments)
        elif device.type == "cpu":
            status = self._run(index, _CPU, None, *arguments)
        else:
            raise RuntimeError(f"{op.name}: '{op.inputs[0].name}' is on {device}, which the op was not exported for")
        if status:
            raise RuntimeError(message.value.decode())

    def _define(self, library: str, index: int, op: _op.Op) -> Any:
        count = len(op.inputs)

        def fake(*arguments: Any) -> Any:
            outputs = _allocate(op, arguments[:count], arguments[count:])
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        def run(*arguments: Any) -> Any:
            outputs = _allocate(op, arguments[:count], arguments[count:])
            self._launch(index, [*arguments[:count], *outputs], arguments[count:])
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        parameters = [f"Tensor {operand.name}" for operand in op.inputs]
        parameters += [f"{'SymInt' if kind is int else kind.__name__} {name}" for name, kind in op.attributes.items()]
        results = "Tensor" if len(op.outputs) == 1 else f"({', '.join(['Tensor'] * len(op.outputs))})"
        schema = f"({', '.join(parameters)}) -> {results}"
        definition = torch.library.custom_op(f"{library}::{op.name}", run, mutates_args=(), schema=schema)
        definition.register_fake(fake)
        if op.gradients:
            save, backward = self._autograd(op)
            definition.register_autograd(backward, setup_context=save)
        return definition

    def _call(self, index: int, inputs: Sequence[Any], values: Sequence[Any]) -> Sequence[Any]:
        outputs = self.functions[index](*[tensor.contiguous() for tensor in inputs], *values)
        return outputs if isinstance(outputs, tuple) else [outputs]

    def _autograd(self, op: _op.Op) -> tuple[Callable[..., None], Callable[..., Any]]:
        needs = _op.gradient_needs(self._ops, op)
        saved = [operand for operand in (*op.inputs, *op.outputs) if operand.name in needs]

        def save(ctx: Any, inputs: Any, output: Any) -> None:
            outputs = _op.by_name(op.outputs, output if isinstance(output, tuple) else [output])
            known = {**_op.by_name(op.inputs, inputs), **outputs}
            ctx.save_for_backward(*[known[operand.name] for operand in saved])
            ctx.mark_non_differentiable(*[outputs[name] for name in outputs if f"d_{name}" not in needs])
            ctx.attributes = {name: inputs[len(op.inputs) + i] for i, name in enumerate(op.attributes)}

        def backward(ctx: Any, *gradients: Any) -> Any:
            known = {**_op.by_name(saved, ctx.saved_tensors), **_op.by_name(op.outputs, gradients, "d_")}
            found = _op.differentiate(self._ops, op, {**known, **ctx.attributes}, ctx.needs_input_grad, self._call)
            return (*found, *[None] * len(op.attributes))

        return save, backward
