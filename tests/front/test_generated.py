"""The files that Inductor and Helion write, and the builtins that libraries make for themselves."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

INDUCTOR = """
import triton
import triton.language as tl

from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from torch._inductor.runtime.hints import AutotuneHint, ReductionHint, TileHint, DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.persistent_reduction(
    size_hints={'x': 4, 'r0_': 16},
    reduction_hint=ReductionHint.INNER,
    filename=__file__,
    triton_meta={'signature': {'in_ptr0': '*fp32', 'out_ptr0': '*fp32', 'ks0': 'i64', 'xnumel': 'i32',
                               'XBLOCK': 'constexpr'},
                 'device': DeviceProperties(type='cuda', index=0, cc=90), 'constants': {'xnumel': 1},
                 'enable_fp_fusion': False, 'configs': [{(0,): [['tt.divisibility', 16]]}]},
    inductor_meta={'grid_type': 'Grid1D', 'autotune_hints': set(), 'mutated_arg_names': []}
)
@triton.jit
def fused(in_ptr0, out_ptr0, ks0, xnumel, XBLOCK : tl.constexpr):
    R0_BLOCK: tl.constexpr = triton_helpers.constexpr_next_power_of_2(12)
    r0_0 = tl.arange(0, R0_BLOCK)[None, :]
    tmp0 = tl.load(in_ptr0 + r0_0, None, other=triton_helpers.if_mask(None, 0.0))
    tmp1 = triton_helpers.maximum(libdevice.tanh(tmp0), tl_math.abs(tmp0) * tmp0 + xnumel)
    tl.store(out_ptr0 + tl.full([XBLOCK, 1], 0, tl.int32), triton_helpers.max2(tmp1, 1)[:, None], None)
    tl.store(out_ptr0 + 1, triton_helpers.div_floor_integer(ks0, 2))
"""
WRAPPER = f"""
import torch
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.select_algorithm import extern_kernels
aten = torch.ops.aten
async_compile = AsyncCompile()

fused = async_compile.triton('fused', '''{INDUCTOR}''', device_str='cuda')

async_compile.wait(globals())
del async_compile
"""


@pytest.fixture
def torch_folder():
    spec = importlib.util.find_spec("torch") or pytest.skip("needs torch")
    return ["-I", Path(spec.origin).parents[1]]


@pytest.mark.parametrize("text", [INDUCTOR, WRAPPER], ids=["kernel", "wrapper"])
def test_inductors_files(tritonc, torch_folder, text):
    path = tritonc.folder / tritonc.source(text, "generated.py")
    x = np.linspace(-2, 2, 16, dtype=np.float32)
    arguments = {"in_ptr0": x, "out_ptr0": np.zeros(2, np.float32), "ks0": -7, "xnumel": 1, "XBLOCK": 1}
    assert tritonc.run(path, arguments, options=torch_folder)["out_ptr0"].tolist() == [5, -4]
    assert "mul.rn.f32" in tritonc.compile(path, "-D", "XBLOCK=1", *torch_folder)
    line = path.read_text().split("R0_BLOCK")[0].count("\n") + 1
    assert re.search(rf"generated.py:{line}:\d+: error: .*add -I", tritonc.error(path, "-D", "XBLOCK=1"))


def test_inductors_other_helpers(tritonc, torch_folder, device):
    source = """
    from torch._inductor.runtime import triton_helpers as helpers
    from torch._inductor.runtime.triton_compat import libdevice

    @triton.jit
    def kernel(x, out):
        i = tl.arange(0, 16)[None, :]
        v = tl.load(x + i)
        ordered, places = helpers.sort_with_index(v, i.to(tl.int16), None, 1, stable=True, descending=False)
        mean, spread, _ = helpers.welford(v, v * 0, v * 0 + 1, 1)
        rows = (ordered, places, mean, spread, helpers.max_with_index(v, i, 1)[1], helpers.frexp(v)[0],
                helpers.any(v > 0, 1), helpers.select_one(v, i == 3, 1), libdevice.rint(v))
        for k, row in enumerate(rows):
            tl.store(out + 16 * k + i, row)
    """
    x = np.random.default_rng(0).normal(size=16).astype(np.float32) * 4
    got = tritonc.run(source, {"x": x, "out": np.zeros((9, 16), np.float32)}, 1, device, torch_folder)["out"]
    want = [np.sort(x), np.argsort(x), x.mean(), x.var() * 16, x.argmax(), np.frexp(x)[0], 1, x[3], np.rint(x)]
    np.testing.assert_allclose(got, np.broadcast_arrays(*want), rtol=1e-5)


def test_every_symbol_of_libdevice_is_the_function_of_its_name(tritonc):
    """Triton's own file binds them all through extern_elementwise, so its functions must be the built-in ones."""
    theirs = pytest.importorskip("triton.language.extra.cuda.libdevice")
    text = Path(theirs.__file__).read_text()
    tritonc.source(text, "theirs.py")
    calls = [
        (name, re.findall(r'"(\w+)"', types))
        for name, body in re.findall(r"^def (\w+)(.*?)is_pure", text, re.MULTILINE | re.DOTALL)
        for types in re.findall(r'\(((?:core.dtype\("\w+"\),?\s*)+)\):', body)
    ]
    assert len(calls) > 300
    lines = []
    for name, types in calls:
        operands = ", ".join(f"(x + {i}).to(tl.dtype('{type}'))" for i, type in enumerate(types))
        pair = f"theirs.{name}({operands}), tl.extra.libdevice.{name}({operands})"
        lines.append(f"    a, b = {pair}\n    tl.store(out + {len(lines)}, (a == b) | ((a != a) & (b != b)))\n")
    source = "import theirs\n@triton.jit\ndef kernel(out, x):\n" + "".join(lines)
    same = tritonc.run(source, {"out": np.zeros(len(calls), np.int8), "x": 1.625}, device="sim-sm_80")["out"]
    assert [call for call, agrees in zip(calls, same, strict=True) if not agrees] == []


def test_a_symbol_that_libdevice_lacks(tritonc):
    source = """
    @tl.core.extern
    def mine(x, _semantic=None):
        return tl.core.extern_elementwise("", "", [x], {(tl.int32,): ("mine", tl.int32)}, True, _semantic=_semantic)

    @triton.jit
    def kernel(n: "i32"):
        mine(n)
    """
    assert "k.tri:3:20: error: 'mine' is not among libdevice's functions" in tritonc.error(source)
