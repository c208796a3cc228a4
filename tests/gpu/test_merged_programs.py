"""Neighbouring programs that run as one leave what each would have left alone. Sums of small integers are exact."""

import numpy as np
import pytest
from test_fast_paths import has, small

QUANTISE = """
    @triton.jit
    def k(x, out, scales, widths, n, per_row):
        group = tl.program_id(0)
        j = tl.arange(0, 128)
        values = tl.load(x + group // per_row * per_row * n + group % per_row * n + j, j < n, 0.0)
        total = tl.sum(values)
        if total < 0:
            return
        tl.store(out + group * n + j, values - total, j < n)
        tl.store(scales + group, total)
        tl.atomic_add(widths, tl.num_programs(0))
"""


@pytest.mark.parametrize("groups", [1, 6, 37])
def test_small_programs_share_a_warp_in_a_grid_of_any_width(hopper, groups):
    x = small(groups, 112, dtype=np.float32)
    arguments = dict(x=x, out=np.full_like(x, 9), scales=np.full(groups, 9, np.float32), widths=np.zeros(1, np.int32))
    done = hopper(QUANTISE, arguments | dict(n=112, per_row=3), groups)
    assert has(done, "merged-programs")
    total = x.sum(1)
    np.testing.assert_array_equal(done["out"], np.where(total[:, None] < 0, 9, x - total[:, None]))
    np.testing.assert_array_equal(done["scales"], np.where(total < 0, 9, total))
    assert done["widths"] == groups * (total >= 0).sum()


def test_the_bits_of_a_sum_do_not_depend_on_the_grid(hopper):
    x = np.random.default_rng(0).uniform(0, 1, (300, 128)).astype(np.float32)
    x[-1] = x[0]

    def totals(groups):
        arguments = dict(x=x, out=x.copy(), scales=np.zeros(300, np.float32), widths=np.zeros(1, np.int32))
        return hopper(QUANTISE, arguments | dict(n=128, per_row=1), groups)["scales"]

    many = totals(300)
    assert totals(1)[0] == many[0] == many[-1]


GEMV = """
    @triton.jit
    def k(x, w, y, K):
        n = tl.program_id(0) * 4 + tl.arange(0, 4)
        total = tl.zeros((4,), tl.float32)
        for start in range(0, K, 1024):
            k = start + tl.arange(0, 1024)
            total += tl.sum(tl.load(w + n[:, None] * K + k[None, :]).to(tl.float32) * tl.load(x + k)[None, :], 1)
        tl.store(y + n, total)
"""


def test_the_programs_of_a_gemv_share_its_vector(hopper):
    x, w = small(2048, dtype=np.float32), small(20, 2048, seed=1, dtype=np.int8)
    done = hopper(GEMV, dict(x=x, w=w, y=np.zeros(20, np.float32), K=2048), 5)
    assert has(done, "merged-programs")
    np.testing.assert_array_equal(done["y"], w @ x)


GROUPED = """
    @triton.jit
    def k(a, b, c, M, N, K):
        band = 8 * tl.cdiv(N, 128)
        first = tl.program_id(0) // band * 8
        height = min(tl.cdiv(M, 16) - first, 8)
        m = (first + tl.program_id(0) % height) * 16 + tl.arange(0, 16)
        n = tl.program_id(0) % band // height * 128 + tl.arange(0, 128)
        total = tl.zeros((16, 128), tl.float32)
        for start in range(0, K, 64):
            k = start + tl.arange(0, 64)
            total += tl.dot(tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :]))
        tl.store(c + m[:, None] * N + n[None, :], total)
"""


@pytest.mark.parametrize(("tiles", "merged"), [(12, True), (10, False), (1, False)])
def test_tiles_of_sixteen_rows_reach_wgmma_where_their_rows_of_the_grid_are_whole(hopper, tiles, merged):
    a, b = small(16 * tiles, 128), small(128, 256, seed=1)
    arguments = dict(a=a, b=b, c=np.zeros((len(a), 256), np.float32), M=len(a), N=256, K=128)
    done = hopper(GROUPED, arguments, 2 * tiles, "--schedule", "programs=4")
    assert has(done, "merged-programs") and has(done, "wgmma")
    assert ("__form0" in done.stderr.partition("[launched]")[0].splitlines()[-1]) == merged
    np.testing.assert_array_equal(done["c"], a.astype(np.float32) @ b)


def test_a_loop_of_its_own_length_keeps_a_program_apart(hopper):
    source = """
        @triton.jit
        def k(out):
            for i in range(tl.program_id(0) + 1):
                tl.store(out + tl.program_id(0) * 4 + i, i + 1)
    """
    done = hopper(source, dict(out=np.zeros((4, 4), np.int32)), 4, "--schedule", "programs=2")
    assert not has(done, "merged-programs")
    np.testing.assert_array_equal(done["out"], np.tril(np.tile(np.arange(1, 5), (4, 1))))


def test_the_reduction_of_large_angles_stays_behind_its_branch(hopper):
    source = """
        @triton.jit
        def k(x, out):
            i = tl.program_id(0) * 128 + tl.arange(0, 128)
            tl.store(out + i, tl.sin(tl.load(x + i)))
    """
    x = np.linspace(0, 1e5, 70 * 128, dtype=np.float32)
    done = hopper(source, dict(x=x, out=np.zeros_like(x)), 70)
    assert not has(done, "merged-programs")
    np.testing.assert_allclose(done["out"], np.sin(x.astype(float)), atol=2e-7)
