"""A tile's results are stored during the next tile's dots. Inputs are small integers, so sums are exact."""

from pathlib import Path

import numpy as np
import pytest

LATE = "[epilogue-overlap]"
PRODUCT = """
    @triton.jit
    def product(a, b, tile, K):
        m, n, k = tile * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m[:, None] * 640 + start + k), tl.load(b + (start + k)[:, None] * 128 + n))
        return m[:, None], n[None, :], total

    @triton.jit
"""


@pytest.fixture
def run(hopper):
    """Gives the outcome, and the product of five tiles."""

    def launch(kernel, grid=5, depth=192, **more):
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((640, 640), (640, 128)))
        arguments = dict(a=a, b=b, c=np.ones((640, 128), np.float16), K=depth) | more
        return hopper(PRODUCT + kernel.lstrip("\n"), arguments, grid, "-n", "k"), a[:, :depth].astype("f") @ b[:depth]

    return launch


@pytest.mark.parametrize("depth", [0, 64, 192, 256, 640])
def test_loops_of_fewer_and_more_trips_than_parts(run, depth):
    kernel = """
    def k(a, b, c, K, columns):
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + m * 128 + n, total, mask=n < columns)
    """
    done, product = run(kernel, depth=depth, columns=101)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], np.where(np.arange(128) < 101, product, 1))


def test_programs_that_return_early_and_scatter_their_rows(run):
    kernel = """
    def k(a, b, c, K, order, wanted):
        if tl.load(wanted + tl.program_id(0)) == 0:
            return
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + tl.load(order + m) * 128 + n, total)
    """
    order, wanted = np.random.default_rng(1).permutation(640).astype(np.int32), np.int32([0, 1, 0, 1, 1])
    done, product = run(kernel, order=order, wanted=wanted)
    assert LATE in done.stderr and "from a counter" in done.stderr
    np.testing.assert_array_equal(done["c"][order], np.where(wanted.repeat(128)[:, None], product, 1))


@pytest.mark.parametrize("grid", [1, 2, 7])
def test_a_kernel_with_its_own_loop_over_tiles(run, grid):
    kernel = """
    def k(a, b, c, K):
        for tile in range(tl.program_id(0), 5, tl.num_programs(0)):
            m, n, total = product(a, b, tile, K)
            tl.store(c + m * 128 + n, total)
    """
    done, product = run(kernel, grid)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], product)


def test_an_atomic_with_no_use_ahead_of_the_loop_over_tiles(run):
    kernel = """
    def k(a, b, c, K, started):
        tl.atomic_add(started, 1)
        for tile in range(tl.program_id(0), 5, tl.num_programs(0)):
            m, n, total = product(a, b, tile, K)
            tl.store(c + m * 128 + n, total)
        tl.atomic_add(started, 1)
    """
    done, product = run(kernel, 2, started=np.zeros(1, np.int32))
    assert LATE in done.stderr and done["started"] == 4
    np.testing.assert_array_equal(done["c"], product)


def test_an_update_in_place_that_is_transposed(run):
    kernel = """
    def k(a, b, c, K):
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + n * 640 + m, total + tl.load(c + n * 640 + m))
    """
    done, product = run(kernel)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"].reshape(128, 640), product.T + 1)


def test_a_store_that_the_next_trip_reads_is_not_delayed(run):
    kernel = """
    def k(a, b, c, K):
        for tile in range(5):
            before = tl.load(c + tl.maximum(tile - 1, 0) * 16384)
            m, n, total = product(a, b, tile, K)
            tl.store(c + m * 128 + n, total + before)
    """
    done, product = run(kernel, grid=1)
    assert "it must keep its order" in done.stderr and LATE not in done.stderr
    tiles = product.reshape(5, 128, 128)
    before = 1 + np.cumsum(tiles[:, 0, 0]) - tiles[:, 0, 0]
    np.testing.assert_array_equal(done["c"].reshape(tiles.shape), tiles + before[:, None, None])


def test_a_store_that_an_atomic_announces_is_not_delayed(run):
    kernel = """
    def k(a, b, c, K, finished):
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + m * 128 + n, total)
        tl.atomic_add(finished, 1, sem="release")
    """
    done, product = run(kernel, finished=np.int32([0]))
    assert "it must keep its order" in done.stderr and LATE not in done.stderr
    np.testing.assert_array_equal(done["c"], product)
    assert done["finished"] == 5


def test_the_trips_that_hide_a_store_keep_their_own_order(run):
    kernel = """
    def k(a, b, c, K, chain):
        m, n, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
        total, i = tl.zeros((128, 128), tl.float32), tl.arange(0, 256)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + m[:, None] * 640 + start + k), tl.load(b + (start + k)[:, None] * 128 + n))
            link = chain + tl.program_id(0) * 11 * 256 + start * 4
            tl.store(link + 256 + i, tl.load(link + 255 - i) + 1)
        tl.store(c + m[:, None] * 128 + n, total)
    """
    chain = np.arange(5 * 11 * 256, dtype=np.int32).reshape(5, 11, 256)
    done, product = run(kernel, depth=640, chain=chain)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], product)
    np.testing.assert_array_equal(done["chain"][:, 10], chain[:, 0] + 10)


def test_rows_that_the_kernel_overwrites_in_place_are_not_read_again(tritonc):
    kernel = """
    def k(a, b, c, K, order, following):
        m, n, total = product(a, b, tl.program_id(0), K)
        rows = tl.load(order + m)
        tl.store(following + m, (rows + 1) % 640)
        tl.store(c + rows * 128 + n, total)
    """
    a, b = np.arange(640, dtype=np.float16).repeat(640), np.ones((640, 128), np.float16)
    arguments = dict(a=a, b=b, c=np.zeros((640, 128), np.float32), K=64, order=np.arange(640, dtype=np.int32))
    options = ["following=@order", "-n", "k", "--sm-count", 2]
    done = tritonc.run(PRODUCT + kernel.lstrip("\n"), arguments, 5, "sim-sm_90a", options)
    np.testing.assert_array_equal(done["c"], np.outer(np.arange(640), np.full(128, 64)))


def test_lanes_that_finish_a_ragged_store_are_still_their_own_programs(run):
    kernel = """
    def k(a, b, c, K, columns):
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + m * 128 + n, total + 1, mask=n < columns)
        tl.store(c + m * 128 + n, total, mask=n < columns)
    """
    done, product = run(kernel, columns=101)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], np.where(np.arange(128) < 101, product, 1))


@pytest.mark.parametrize("n, depth", [(2048, 64), (2040, 320), (2047, 1024)])
def test_more_tiles_than_a_gpu_has_multiprocessors(tritonc, gpu, n, depth):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-1, 2, (rows, depth)).astype(np.float16) for rows in (7600, n))
    arguments = dict(a=a, b=b, c=np.ones((7600, n), np.float16), bias=None, M=7600, N=n, K=depth, BM=128, BN=256, BK=64)
    arguments |= dict(a_m=depth, a_k=1, b_k=1, b_n=depth, c_m=n, c_n=1)
    source = Path(__file__).resolve().parents[2] / "bench" / "kernels" / "matmul.py"
    done = tritonc.run(source, arguments, 60 * 8, gpu, ["-n", "matmul", "--target", "sm_90a", "--explain"])
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], a.astype("f") @ b.astype("f").T)


def test_only_an_addend_that_may_be_the_result_needs_a_barrier(tritonc):
    kernel = """
    def k(a, b, c, K, addend):
        m, n, total = product(a, b, tl.program_id(0), K)
        tl.store(c + m * 128 + n, total + tl.load(addend + tl.program_id(0) * 16384 + 127 * 128 + n))
    """
    c = np.arange(640, dtype=np.float16).repeat(128).reshape(640, 128)
    arguments = dict(a=np.ones((640, 640), np.float16), b=np.ones((640, 128), np.float16), c=c, K=64)
    barriers = []
    for own, shared in ({"addend": c}, []), ({}, ["addend=@c"]):
        options = [*shared, "-n", "k", "--sm-count", 2, "--explain"]
        done = tritonc.run(PRODUCT + kernel.lstrip("\n"), arguments | own, 5, "sim-sm_90a", options, stats=True)
        assert LATE in done.stderr
        np.testing.assert_array_equal(done["c"], 64 + c[127::128].repeat(128, 0))
        barriers.append(sum(line["barriers"] for line in done.stats))
    assert barriers[0] < barriers[1]


def test_wide_tiles_of_gathered_rows_wait_too(hopper):
    kernel = """
    @triton.jit
    def k(a, b, c, K, order):
        rows = tl.load(order + tl.program_id(0) * 128 + tl.arange(0, 128)).to(tl.int64)[:, None]
        n, k, total = tl.arange(0, 256), tl.arange(0, 64), tl.zeros((128, 256), tl.float32)
        for start in range(0, K, 64):
            total += tl.dot(tl.load(a + rows * K + start + k), tl.load(b + (start + k)[:, None] * 256 + n))
        tl.store(c + rows * 256 + n, total)
    """
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((640, 192), (192, 256)))
    arguments = dict(a=a, b=b, c=np.ones((640, 256), np.float16), K=192, order=rng.permutation(640).astype(np.int32))
    done = hopper(kernel, arguments, 5, "--num-warps", 8)
    assert LATE in done.stderr
    np.testing.assert_array_equal(done["c"], a.astype("f") @ b)
