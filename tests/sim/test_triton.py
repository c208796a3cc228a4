"""Calibration: Triton's own PTX for the conformance cases must give their expected results here, with no fault.

Compiling is slow, so only the cases that bring instructions of their own run, unless TRITONC_ALL_CASES is set.
"""

import os
import runpy

import numpy as np
import pytest
from ptx_runner import ROOT, run

triton = pytest.importorskip("triton")
GluonASTSource = pytest.importorskip("triton.experimental.gluon._runtime").GluonASTSource
CASES = ROOT / "tests" / "cases"
harness = runpy.run_path(str(CASES / "run.py"))
CHOSEN = [
    ("attention_causal_window", 90),
    ("attention_causal_window", 100),
    ("cast_fp8_saturate", 90),
    ("cumsum_2d_reverse", 80),
    ("dot_bf16_transposed", 90),
    ("dot_fp16_k_tail", 80),
    ("dot_fp16_k_tail", 100),
    ("dot_fp32_precisions", 80),
    ("dot_fp8_block_scaled", 90),
    ("int_bits_and_wrap", 80),
    ("layernorm_backward_atomics", 80),
    ("libdevice_calls", 80),
]
EVERY = [(path.stem, target) for path in sorted((CASES / "triton").glob("*.py")) for target in (80, 90, 100, 120)]
NARROW = {"float8_e4m3fn": "*fp8e4nv", "float8_e5m2": "*fp8e5", "bfloat16": "*bf16"}
SCALARS = {"i1": np.bool_, "u1": np.bool_, "i32": np.int32, "i64": np.int64, "u64": np.uint64, "fp32": np.float32}


def type_of(value):
    if isinstance(value, np.ndarray) and value.dtype.name in NARROW:
        return NARROW[value.dtype.name]
    if isinstance(value, np.ndarray):
        kind = {"f": "fp", "i": "i", "u": "u", "b": "u"}[value.dtype.kind]
        return f"*{kind}{1 if value.dtype == bool else 8 * value.itemsize}"
    if isinstance(value, bool):
        return "u1"
    return "fp32" if isinstance(value, float | np.floating) else "i32" if -(2**31) <= value < 2**31 else "i64"


def compile_case(kernel, case, target):
    """Specialises as Triton's launcher does. Returns the kernel and its run-time arguments."""
    signature, constants, attributes, arguments = {}, {}, {}, []
    for index, parameter in enumerate(kernel.params):
        name = parameter.name
        value = case["args"].get(name, parameter.default)
        is_array, is_int = isinstance(value, np.ndarray), type(value) is int
        if parameter.is_constexpr or value is None or (is_int and value == 1):
            signature[name], constants[name] = "constexpr", value
            continue
        signature[name] = parameter.annotation_type or type_of(value)
        if is_array or (is_int and value % 16 == 0):
            attributes[(index,)] = [["tt.divisibility", 16]]
        arguments.append(name if is_array else SCALARS[signature[name]](value))
    source = (GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource)(
        kernel, signature, constants, attributes
    )
    options = {"num_warps": case["num_warps"], "num_stages": case["num_stages"]}
    return triton.compile(source, triton.backends.compiler.GPUTarget("cuda", target, 32), options), arguments


def launch(kernel, arguments, case):
    arrays = {key: value for key, value in case["args"].items() if isinstance(value, np.ndarray)}
    scratch = [np.uint64(0)] * 2
    threads, shared = 32 * kernel.metadata.num_warps, kernel.metadata.shared
    return run(kernel.asm["ptx"], arrays, arguments + scratch, case["grid"], threads, shared, unfenced=True)


@pytest.mark.parametrize("name, target", EVERY if os.environ.get("TRITONC_ALL_CASES") else CHOSEN)
def test_case(name, target):
    module = harness["load"](CASES / "triton" / f"{name}.py")
    case = module.case(np.random.default_rng(0))
    try:
        kernel, arguments = compile_case(module.kernel, case, target)
    except triton.CompilationError as error:
        if "fp8e4nv" not in str(error) or target != 80:
            raise
        pytest.skip("Triton has no e4m3 on sm_80")
    if kernel.metadata.global_scratch_size:
        pytest.skip("builds its tensor maps on the device, which tritonc never does")
    result = launch(kernel, arguments, case)
    harness["check_outputs"](case, {key: result[key] for key in case["expect"]})
