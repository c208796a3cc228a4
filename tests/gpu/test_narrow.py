"""Operands of a dot whose loads are too narrow for cp.async, as with rows of odd length."""

import numpy as np
import pytest

RELAYED = "[register-staged]"
PRODUCT = """
    @triton.jit
    def k(a, b, c, N, K, rounds, BM: tl.constexpr, BN: tl.constexpr, OTHER: tl.constexpr):
        m, n = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
        for round in range(rounds):
            total = tl.zeros((BM, BN), c.dtype.element_ty)
            for start in range(0, K, 32):
                k = start + tl.arange(0, 32)
                left = tl.load(a + (round * BM + m) * K + k[None, :], k[None, :] < K, OTHER)
                right = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0)
                total = tl.dot(left, right, total, out_dtype=total.dtype)
            tl.store(c + (round * BM + m) * N + n, total, n < N)
"""


def multiply(tritonc, device, m, n, k, dtype=np.float16, block_n=64, other=0):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (2 * m, k)), rng.integers(-3, 4, (k, n))
    c = np.ones((2 * m, n), np.int32 if dtype == np.int8 else np.float32)
    arguments = dict(a=np.append(a, 0).astype(dtype), b=np.append(b, 0).astype(dtype), c=c, N=n, K=k, rounds=2)
    done = tritonc.run(PRODUCT, arguments | dict(BM=m, BN=block_n, OTHER=other), 1, device, ["--explain"])
    np.testing.assert_array_equal(done["c"], a @ b)
    return done.stderr


@pytest.mark.parametrize("k", [0, 3, 33, 95, 161])
@pytest.mark.parametrize("n", [61, 64])
def test_any_number_of_trips_in_an_outer_loop(tritonc, gpu_device, n, k):
    remarks = multiply(tritonc, gpu_device, 64, n, k)
    assert (RELAYED in remarks) == bool(k % 2 or n % 2)


@pytest.mark.parametrize("m, dtype", [(16, np.float16), (128, np.int8)])
def test_other_shapes_and_types_with_a_fill(tritonc, gpu_device, m, dtype):
    assert RELAYED in multiply(tritonc, gpu_device, m, 63, 99, dtype, other=2)


def test_a_window_that_is_aligned_in_the_first_trip_alone(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(a, b, c, steps):
            m, n = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
            total = tl.zeros((64, 64), tl.float32)
            for step in range(steps):
                total += tl.dot(tl.load(a + m * 80 + n + step), tl.load(b + (step * 64 + m) * 64 + n))
            tl.store(c + m * 64 + n, total)
    """
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (64, 80)), rng.integers(-3, 4, (3, 64, 64))
    arguments = dict(a=a.astype(np.float16), b=b.astype(np.float16), c=np.zeros((64, 64), np.float32), steps=3)
    done = tritonc.run(source, arguments, 1, gpu_device)
    np.testing.assert_array_equal(done["c"], sum(a[:, step : step + 64] @ b[step] for step in range(3)))


def test_a_large_narrow_operand_takes_all_the_warps(tritonc):
    remarks = multiply(tritonc, "sim-sm_90a", 128, 128, 67, block_n=128)
    assert "[no-warp-specialisation]" in remarks and "under 4 bytes wide" in remarks
    assert "copied to shared memory by cp.async" in remarks


def test_lanes_follow_the_term_that_has_no_stride(tritonc):
    source = """
        @triton.jit
        def k(x, out, width, pitch, plane):
            pixel, channel = tl.arange(0, 128)[:, None], tl.arange(0, 32)[None, :]
            block = tl.load(x + pixel // width * pitch + pixel % width + channel * plane)
            tl.store(out + pixel + channel * 128, block)
    """
    x = np.arange(32 * 3 * 71, dtype=np.float32).reshape(32, 3, 71)
    arguments = dict(x=x, out=np.zeros((32, 128), np.float32), width=63, pitch=71, plane=3 * 71)
    done = tritonc.run(source, arguments, 1, "sim-sm_80", stats=True)
    np.testing.assert_array_equal(done["out"], x[:, :, :63].reshape(32, -1)[:, :128])
    load = next(line for line in done.stats if line["bytes_loaded"])
    assert load["sectors"] < 0.6 * 32 * 128  # lanes across channels would take one for each element
    assert not any(line["shared_bytes"] for line in done.stats)
