"""Negations that ptxas would lose. Only a GPU shows the fault, so the PTX is checked too."""

import ml_dtypes
import numpy as np
import pytest

EXTREME = """
    @triton.jit
    def k(xs, out, floor):
        x = tl.load(xs + tl.program_id(0) * 512 + tl.arange(0, 512))
        tl.store(out + tl.program_id(0), {})
"""
EXTREMES = {
    "tl.max(-tl.maximum(x, floor))": lambda x: (-np.maximum(x, -900)).max(1),
    "tl.min(-tl.minimum(x, -floor))": lambda x: (-np.minimum(x, 900)).min(1),
    "tl.max(tl.maximum(x * -1, floor))": lambda x: np.maximum(-x, -900).max(1),
    "tl.max(tl.where(~x + 1 > floor, ~x + 1, floor))": lambda x: np.maximum(-x, -900).max(1),
}
SQUARES = """
    @triton.jit
    def k(xs, out):
        x, i = tl.load(xs + tl.arange(0, 128)), tl.arange(0, 256)
        pairs = tl.interleave(x, -x)
        tl.store(out + i, tl.load(out + i) + pairs * pairs)
"""


@pytest.mark.parametrize("expression", EXTREMES)
def test_an_extreme_of_negated_integers(tritonc, gpu_device, expression):
    x = np.random.default_rng(0).integers(-800, 800, (32, 512), dtype=np.int32)
    done = tritonc.run(EXTREME.format(expression), dict(xs=x, out=np.zeros(32, np.int32), floor=-900), 32, gpu_device)
    np.testing.assert_array_equal(done["out"], EXTREMES[expression](x))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_the_square_of_a_pair_with_both_signs(tritonc, gpu_device, dtype):
    x = np.arange(128, dtype=np.float32) % 11 - 5
    done = tritonc.run(SQUARES, dict(xs=x.astype(dtype), out=np.ones(256, dtype)), 1, gpu_device)
    assert done["out"].tobytes() == (1 + np.repeat(x * x, 2)).astype(dtype).tobytes()


@pytest.mark.parametrize(
    "source, types",
    [(EXTREME.format(expression), "*i32:16,*i32,i32") for expression in EXTREMES]
    + [(SQUARES, f"*{half}:16,*{half}:16") for half in ("fp16", "bf16")],
)
def test_no_such_negation_reaches_ptxas(tritonc, source, types):
    assert "\tneg." not in tritonc.compile(source, "-s", types, "-t", "sm_90a")
