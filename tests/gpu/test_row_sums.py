"""Sums of rows, as in a matrix-vector product: where they cross threads, and which lanes finish them."""

import re

import numpy as np
import pytest

ROWS = """
    @triton.jit
    def tile(w, block, R: tl.constexpr, C: tl.constexpr):
        return tl.load(w + (block * R + tl.arange(0, R)[:, None]) * C + tl.arange(0, C)[None, :])

    @triton.jit
    def k(w, y, T, R: tl.constexpr, C: tl.constexpr):
        total = {start}
        for block in range(1, T):
            x = tile(w, block, R, C)
            total += {step}
        total = tl.reshape(total, (R,))
        if {paired}:
            even, odd = tl.split(tl.reshape(total, (R // 2, 2)))
            total = even - 2 * odd
        at = y + tl.arange(0, total.shape[0])
        tl.store(at, total + tl.load(at))
"""
ZERO, FIRST = "tl.zeros((R,), tl.float32)", "tl.sum(tile(w, 0, R, C), 1)"


def run(tritonc, rows, columns, start=ZERO, step="tl.sum(x, 1)", paired=False):
    """Checks the result, and gives the code."""
    w = np.random.default_rng(0).integers(-9, 9, (3, rows, columns)).astype(np.float32)
    arguments = dict(w=w, y=np.ones(rows >> paired, np.float32), T=3, R=rows, C=columns)
    source = ROWS.format(start=start, step=step, paired=paired)
    done = tritonc.run(source, arguments, 1, "sim-sm_90a", ["--schedule=warps=4", "--dump=ptx"])
    want = w[start != FIRST :].sum((0, 2))
    np.testing.assert_array_equal(done["y"], 1 + (want[::2] - 2 * want[1::2] if paired else want))
    return done.stdout.split(".entry")[1]


@pytest.mark.parametrize(
    "start, step",
    [
        (FIRST, "tl.sum(x, 1)"),
        ("tl.zeros((R, 1), tl.float32)", "tl.sum(x, 1, keep_dims=True)"),
        (ZERO, "tl.sum(tl.sum(tl.reshape(x, (R, 16, C // 16)), 2), 1)"),
        (ZERO, "tl.sum(tl.sum(tl.reshape(x, (R, 16, C // 16)), 1), 1)"),
    ],
)
def test_threads_meet_once(tritonc, start, step):
    code = run(tritonc, 2, 1024, start, step)
    assert code.count("bar.sync") == 2  # the other is between the load and the store of y
    assert not re.search(r"(\$L__\w+):(?s:.*)shfl(?s:.*)bra\s+\1;", code)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("rows, columns", [(8, 512), (16, 128), (64, 512), (32, 16)])
def test_each_lane_finishes_its_own_rows(tritonc, rows, columns, paired):
    code = run(tritonc, rows, columns, paired=paired)
    assert len(re.findall(r"st\.global", code)) == 1 and not re.search(r"st\.global\S*\.v4", code)


def test_ptxas_is_given_registers_for_the_loads_of_a_long_or_unrolled_iteration(tritonc):
    assert ".minnctapersm 4" in run(tritonc, 4, 1024)
    assert ".minnctapersm 8" in run(tritonc, 4, 128)
    assert ".minnctapersm" not in run(tritonc, 4, 512)
