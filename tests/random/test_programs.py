"""A seeded batch of random programs, and the shrunk forms of those that once failed, on every device."""

from functools import cache
from pathlib import Path

import on_gpu
import pytest
from blocks import Undefined
from generate import FAMILIES, generate
from program import Program, check
from shrink import shrink

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.tri"))
generate = cache(generate)


@pytest.mark.parametrize("seed", range(2 * len(FAMILIES)))
def test_seed(tritonc, device, seed):
    program, arrays, _ = generate(seed)
    fault, _ = check(tritonc.path, program, arrays, device)
    assert not fault, f"{fault}\n{program}"


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(tritonc, device, path):
    program = Program.parse(path.read_text())
    fault, _ = check(tritonc.path, program, program.meaning(), device)
    assert not fault, fault


def test_heavy_spills_are_right_and_have_no_wide_store_to_shared_memory(tritonc, gpu_device):
    path = Path(__file__).with_name("heavy_spills.tri")
    program = Program.parse(path.read_text())
    arrays = program.meaning()
    assert check(tritonc.path, program, arrays, gpu_device)[0] is None
    ptx = tritonc.compile(path, "-t", "sm_90a", "-s", ", ".join(on_gpu.signature(program, arrays)))
    assert "st.volatile.shared" in ptx and "st.shared.v" not in ptx and "stmatrix" not in ptx


def test_a_built_library_runs_a_program(tritonc, mock_cuda, monkeypatch):
    """The way that a campaign takes on a GPU."""
    monkeypatch.setenv("LD_LIBRARY_PATH", mock_cuda["LD_LIBRARY_PATH"])
    for seed in (0, 9, 14):
        program, arrays, _ = generate(seed)
        assert on_gpu.check_library(tritonc.path, program, arrays, "sm_90a")[0] is None


SOURCE = """@triton.jit
def kernel(x, y, z, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, mask=i < n)
    tl.store(z + i, v * 2)
    if n > 3:
        tl.store(y + i, tl.abs(v) + 1, mask=i < n)
"""


def test_a_wrong_result_is_found_and_shrunk(tritonc):
    """The device is given a kernel in which `abs` does something else."""

    def find_fault(program, arrays):
        broken = Program(program.source.replace("tl.abs", "-"), program.grid, program.arguments, program.options)
        return check(tritonc.path, broken, arrays, "sim-sm_80")[0]

    arguments = {"x": "i32 small 0", "y": "i32 small 1", "z": "i32 small 0", "n": 100, "B": 64}
    program = Program(SOURCE, [2], arguments, ["-w 2"])
    assert find_fault(program, program.meaning()).startswith("wrong result: y[")
    small = shrink(program, find_fault, seconds=120)
    assert len(small.source.splitlines()) <= 5 and "tl.abs" in small.source and "z" not in small.arguments
    assert small.grid == [1] and not small.options
    assert Program.parse(str(small)) == small


def test_a_result_with_no_bound_on_its_error_is_turned_down():
    source = """@triton.jit
def kernel(x):
    large = (tl.load(x).to(tl.float32) + 0.1) * 1e12
    tl.store(x, tl.exp2(large - large))
"""
    with pytest.raises(Undefined, match="past any bound"):
        Program(source, [1], {"x": "fp32 small 0"}, []).meaning()
