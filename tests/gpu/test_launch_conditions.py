"""Which entry a launch of an ordinary kernel takes. Inputs are small integers, so sums are exact."""

import re

import numpy as np
import pytest


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


def entry(done):
    """The number of the entry that ran, or None for the one that does without the launcher."""
    found = re.search(r"__form(\d+).*\[launched\]", done.stderr)
    return found and int(found[1])


def product(hopper, source, m, n, k, grid, **more):
    a, b = integers(m, k), integers(k, n)
    arguments = dict(a=a, b=b, c=np.zeros((m, n), np.float32), M=m, N=n, K=k) | more
    return hopper(source, arguments, grid), a.astype("f") @ b.astype("f")


RESIDUAL = """
    @triton.jit
    def k(a, b, c, M, N, K, r, stride):
        m, n, k = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m * K + start + k), tl.load(b + (start + k)[:, None] * N + n))
        tl.store(c + m * N + n, total + tl.load(r + m * stride + n))
"""


@pytest.mark.parametrize(("stride", "number"), [(128, 0), (0, 1)])
def test_a_residual_comes_by_tma_unless_it_is_one_row(hopper, stride, number):
    r = integers(640, 128)
    done, expected = product(hopper, RESIDUAL, 640, 128, 192, 5, r=r, stride=stride)
    assert "[speculative-tma]" in done.stderr and entry(done) == number
    np.testing.assert_array_equal(done["c"], expected + (r if stride else r[0]))


WRAPPED = """
    @triton.jit
    def k(a, b, c, M, N, K):
        m, n, k = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m % M * K + start + k), tl.load(b + (start + k)[:, None] * N + n))
        tl.store(c + m * N + n, total)
"""


@pytest.mark.parametrize(("rows", "number"), [(384, 0), (256, 0), (272, 1)])
def test_wrapped_rows_that_reach_the_result_come_by_tma_in_whole_tiles(hopper, rows, number):
    done, expected = product(hopper, WRAPPED, 384, 128, 192, 3, M=rows)
    assert entry(done) == number
    np.testing.assert_array_equal(done["c"], expected[np.arange(384) % rows])


@pytest.mark.parametrize("depth", [16, 64, 208, 256])
def test_a_peeled_last_tile_keeps_tma(hopper, depth):
    source = """
    @triton.jit
    def k(a, b, c, M, N, K):
        m, n = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
        total, last = tl.zeros((128, 128), tl.float32), tl.cdiv(K, 64) * 64 - 64
        for start in range(0, last, 64):
            k = start + tl.arange(0, 64)
            total += tl.dot(tl.load(a + m * K + k), tl.load(b + k[:, None] * N + n))
        k = last + tl.arange(0, 64)
        total += tl.dot(tl.load(a + m * K + k, k < K), tl.load(b + k[:, None] * N + n, k[:, None] < K))
        tl.store(c + m * N + n, total)
    """
    done, expected = product(hopper, source, 256, 128, depth, 2)
    assert depth <= 64 or entry(done) == 0
    np.testing.assert_array_equal(done["c"], expected)


def test_a_divisor_whose_bounds_reach_zero_keeps_tma(hopper):
    source = """
    @triton.jit
    def k(a, b, c, M, N, K):
        tile, height = tl.program_id(0), M // 128
        band = tl.where(tile // 4 * 2 + 2 > height, height % 2, 2)
        m = (tile // 4 * 2 + tile % 4 % band) * 128 + tl.arange(0, 128)[:, None]
        n, k = tile % 4 // band * 128 + tl.arange(0, 128)[None, :], tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m * K + start + k), tl.load(b + (start + k)[:, None] * N + n))
        tl.store(c + m * N + n, total)
    """
    done, expected = product(hopper, source, 512, 256, 128, 8)
    assert entry(done) == 0
    np.testing.assert_array_equal(done["c"], expected)


def test_merged_iterations_keep_tma_where_an_offset_is_widened(hopper):
    source = """
    @triton.jit
    def k(a, b, c, M, N, K):
        m = tl.program_id(0).to(tl.int64) * 128 + tl.arange(0, 128)[:, None]
        n, k = tl.program_id(1).to(tl.int64) * 128 + tl.arange(0, 128)[None, :], tl.arange(0, 32)
        left, right = a + (m * K + k), b + (k[:, None] * N + n)
        total = tl.zeros((128, 128), tl.float32)
        for _ in range(0, K, 32):
            total += tl.dot(tl.load(left), tl.load(right))
            left += 32
            right += 32 * N
        tl.store(c + m * N + n, total)
    """
    done, expected = product(hopper, source, 256, 128, 192, 2)
    first = done.stderr.partition("[schedule]")[0]
    assert entry(done) == 0 and "[merged-iterations]" in first and first.count("[tma-load]") == 2
    np.testing.assert_array_equal(done["c"], expected)


@pytest.mark.parametrize(("length", "is_short"), [(1280, True), (1536, True), (1552, False), (2048, False)])
def test_a_loop_that_carries_short_rows_leaves_out_their_last_quarter(hopper, length, is_short):
    source = """
    @triton.jit
    def k(x, y, sums, rows, N):
        j = tl.arange(0, 2048)
        total = tl.zeros((2048,), tl.float32)
        for row in range(rows):
            v = tl.load(x + row * N + j, j < N, 1.0)
            tl.store(y + row * N + j, v - tl.sum(v), j < N)
            total += v
        tl.store(sums + j, total)
    """
    x = integers(5, length, dtype=np.float32)
    done = hopper(source, dict(x=x, y=np.zeros_like(x), sums=np.zeros(2048, np.float32), rows=5, N=length), 1)
    assert "at most 1536 elements [short-rows]" in done.stderr and (entry(done) == 0) == is_short
    padded = np.pad(x, ((0, 0), (0, 2048 - length)), constant_values=1)
    np.testing.assert_array_equal(done["y"], x - padded.sum(1, keepdims=True))
    np.testing.assert_array_equal(done["sums"], padded.sum(0))
