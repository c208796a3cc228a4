"""Tiny programs that share a block, one to each warp."""

import numpy as np
import pytest

BUNDLED = "[packed-programs]"
SCALE = """
    @triton.jit
    def scale(x, out, sizes, skipped, BLOCK: tl.constexpr):
        row = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        if tl.program_id(0) == skipped:
            return
        values = tl.load(x + row * BLOCK + tl.arange(0, BLOCK))
        tl.store(out + row * BLOCK + tl.arange(0, BLOCK), values - tl.max(values))
        tl.store(sizes + row, tl.num_programs(0))
"""


@pytest.mark.parametrize("grid", [(1, 1, 1), (4, 1, 1), (7, 1, 1), (3, 2, 5)])
@pytest.mark.parametrize("block, bundled", [(8, True), (128, True), (1024, False)])
def test_each_program_runs_once_and_sees_its_own_grid(tritonc, gpu_device, grid, block, bundled):
    rows = int(np.prod(grid))
    x = np.random.default_rng(0).standard_normal((rows, block)).astype(np.float32)
    arguments = {"x": x, "out": np.zeros_like(x), "sizes": np.zeros(rows, np.int32), "skipped": 2, "BLOCK": block}
    done = tritonc.run(SCALE, arguments, grid, gpu_device, ["--explain"])
    assert (BUNDLED in done.stderr) == bundled
    live = np.arange(rows) % grid[0] != 2
    np.testing.assert_array_equal(done["out"], (x - x.max(1, keepdims=True)) * live[:, None])
    np.testing.assert_array_equal(done["sizes"], grid[0] * live)


def test_programs_that_need_shared_memory_keep_their_own_blocks(tritonc, gpu_device):
    source = """
        @triton.jit
        def count(x, out):
            values = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
            tl.store(out + tl.program_id(0) * 32 + tl.arange(0, 32), tl.histogram(values, 32))
    """
    x = np.random.default_rng(0).integers(0, 32, (6, 128), np.int32)
    done = tritonc.run(source, {"x": x, "out": np.zeros((6, 32), np.int32)}, 6, gpu_device, ["--explain"])
    assert BUNDLED not in done.stderr
    np.testing.assert_array_equal(done["out"], [np.bincount(row, minlength=32) for row in x])


def test_a_bad_access_is_blamed_on_the_program_and_not_its_block(tritonc):
    call = "--grid 7 x=zeros:fp32:48 out=zeros:fp32:56 sizes=zeros:i32:7 skipped=-1 BLOCK=8 --device sim --explain"
    done = tritonc("run", tritonc.source(SCALE), *call.split(), status=1)
    assert BUNDLED in done.stderr
    assert "but x has 48 elements (program 6)" in done.stderr
