"""Turns on graph offload, so that TensorFlow hands its graphs, with these ops in them, to Ascend's graph engine.

In a program, make the session with `session_config()`. As a command, it runs one op both offloaded and on the CPU, and
compares the two:

    python -m PACKAGE.offload OP INPUT.npy...
"""

from __future__ import annotations

import argparse
import functools
import glob
import importlib
import os
import sys
from typing import Any

import numpy
import tensorflow as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

from . import _op

tensorflow_ops = importlib.import_module(".tensorflow_ops", __package__)


@functools.lru_cache(maxsize=1)
def _start_adapter() -> None:
    """The vendor has one package for TensorFlow 1, and another for 2."""
    if tf.__version__.startswith("1."):
        importlib.import_module("npu_bridge.npu_init")
    else:
        importlib.import_module("npu_device.compat.v1.npu_init")
        importlib.import_module("npu_device.compat").enable_v1()


def session_config(dynamic_shapes: bool = False) -> Any:
    """Call it before anything else starts the adapter, which reads the path of custom ops once."""
    root = _op.beside("opp")
    if not glob.glob(os.path.join(glob.escape(root), "op_graph/lib/linux/*/libcust_opapi.so")):
        raise FileNotFoundError(f"the GE deliverable is not built: see {_op.beside('src/CMakeLists.txt')}")
    others = [path for path in os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":") if path and path != root]
    os.environ["ASCEND_CUSTOM_OPP_PATH"] = ":".join([root, *others])
    _start_adapter()

    config = tf.compat.v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.remapping = rewriting.memory_optimization = RewriterConfig.OFF
    optimizer = rewriting.custom_optimizers.add(name="NpuOptimizer")
    if dynamic_shapes:
        optimizer.parameter_map["compile_dynamic_mode"].b = True
    return config


def _run(op: _op.Op, arrays: list[Any], config: Any) -> Any:
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        inputs = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in arrays]
        outputs = tf.nest.flatten(getattr(tensorflow_ops, op.name)(*inputs))
        return session.run(outputs, {tensor: arrays[i] for i, tensor in enumerate(inputs)})


def main() -> int:
    parser = argparse.ArgumentParser(description="Run an op offloaded and on the CPU, and compare the results.")
    parser.add_argument("op", choices=[op.name for op in tensorflow_ops._OPS])
    parser.add_argument("inputs", nargs="+", help="a .npy file for each input")
    parser.add_argument("--dynamic-shapes", action="store_true")
    parser.add_argument("--tolerance", type=float, default=1e-3)
    options = parser.parse_args()
    op = next(op for op in tensorflow_ops._OPS if op.name == options.op)
    if len(options.inputs) != len(op.inputs):
        parser.error(f"{op.name} takes {', '.join(operand.name for operand in op.inputs)}")
    arrays = [numpy.load(path) for path in options.inputs]
    offloaded, expected = _run(op, arrays, session_config(options.dynamic_shapes)), _run(op, arrays, None)
    status = 0
    for i, operand in enumerate(op.outputs):
        same = numpy.allclose(offloaded[i], expected[i], options.tolerance, options.tolerance, equal_nan=True)
        print(f"{operand.name} {'agrees with' if same else 'DIFFERS from'} the CPU")
        status |= not same
    return status


if __name__ == "__main__":
    sys.exit(main())
