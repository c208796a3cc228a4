"""Operands of a wgmma that need work after their loads: a cast, or a change of the axis that is consecutive."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
PRODUCT = """
    @triton.jit
    def k(a, b, c, a_m, a_k, b_k, b_n, steps, M: tl.constexpr, N: tl.constexpr):
        m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 64)
        total = tl.zeros((M, N), c.dtype.element_ty)
        for step in range(steps):
            left = tl.load(a + m * a_m + (step * 64 + k)[None, :] * a_k)
            right = tl.load(b + (step * 64 + k)[:, None] * b_k + n * b_n)
            total = tl.dot(left, right.to(left.dtype), total, out_dtype=total.dtype)
        tl.store(c + m * N + n, total)
"""


@pytest.mark.parametrize(
    "left, right, order, m, n, swaps",
    [
        (np.float16, np.int8, "nt", 128, 256, True),
        (np.float16, np.int8, "tn", 64, 64, True),
        (BF16, np.int8, "nn", 64, 256, True),
        (BF16, np.int8, "nt", 64, 32, False),
        (BF16, E4M3, "nn", 128, 128, True),
        (np.float32, np.float32, "nn", 64, 128, True),
        (np.float32, np.float32, "tn", 128, 64, False),
        (np.float32, np.float32, "tt", 256, 32, False),
        (np.int8, np.int8, "nn", 128, 256, True),
        (np.int8, np.int8, "tn", 128, 128, False),
        (np.float16, np.float16, "tn", 64, 64, False),
    ],
)
def test_every_order_and_width(hopper, left, right, order, m, n, swaps):
    rng = np.random.default_rng(0)
    a = rng.integers(-2, 3, (m, 128))
    b = rng.permutation(np.arange(128 * n) % 256 - 128).reshape(128, n) // (16 if right == E4M3 else 1)
    stored = [np.ascontiguousarray(x if how == "n" else x.T) for x, how in zip((a, b), order, strict=True)]
    arguments = dict(a=stored[0].astype("f").astype(left), b=stored[1].astype("f").astype(right), M=m, N=n, steps=2)
    arguments |= dict(a_m=128, a_k=1) if order[0] == "n" else dict(a_m=1, a_k=m)
    arguments |= dict(b_k=n, b_n=1) if order[1] == "n" else dict(b_k=1, b_n=128)
    done = hopper(PRODUCT, arguments | {"c": np.zeros((m, n), np.int32 if left == np.int8 else np.float32)}, 1)
    assert ("[swapped-operands]" in done.stderr) == swaps
    np.testing.assert_array_equal(done["c"], a @ b)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
@pytest.mark.parametrize("count", [32, 256])
def test_every_signed_byte_converts_exactly(tritonc, gpu_device, dtype, count):
    source = """
        @triton.jit
        def k(x, out, N: tl.constexpr):
            i = tl.program_id(0) * N + tl.arange(0, N)
            tl.store(out + i, tl.load(x + i))
    """
    x = np.arange(-128, 128, dtype=np.int8)
    done = tritonc.run(source, {"x": x, "out": np.ones(256, dtype), "N": count}, 256 // count, gpu_device, ["-w", 1])
    assert done["out"].tobytes() == x.astype("f").astype(dtype).tobytes()


def test_a_result_of_odd_width_keeps_the_copy_engine_with_no_promises(tritonc):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((64, 128), (61, 128)))
    arguments = dict(a=a, b=b, c=np.zeros((64, 61), np.float16), bias=None, M=64, N=61, K=128, BM=64, BN=64, BK=64)
    arguments |= dict(a_m=128, a_k=1, b_k=1, b_n=128, c_m=61, c_n=1)
    source = Path(__file__).resolve().parents[2] / "bench" / "kernels" / "matmul.py"
    done = tritonc.run(source, arguments, 1, "sim-sm_90a", ["-n", "matmul", "--no-hints"], stats=True)
    assert sum(line["bytes_by_tma"] for line in done.stats) >= a.nbytes + b.nbytes
    np.testing.assert_array_equal(done["c"], a.astype("f") @ b.T)


@pytest.mark.parametrize("depth, width, renewed", [(12, 16, True), (16, 48, True), (16, 16, False)])
def test_no_register_of_an_a_stays_the_same_through_a_loop(hopper, depth, width, renewed):
    """ptxas would give such registers to the next dot. Padding makes them: of q's depth, or of the scores' width."""
    source = """
        @triton.jit
        def k(q, keys, values, out, steps, D: tl.constexpr, W: tl.constexpr):
            m, d, n = tl.arange(0, 64)[:, None], tl.arange(0, D), tl.arange(0, W)
            doubled = tl.load(q + m * D + d) * 2
            total = tl.zeros((64, D), tl.float32)
            for step in range(steps):
                scores = tl.dot(doubled, tl.load(keys + (step * W + n) * D + d[:, None]) * 2)
                total += tl.dot((scores % 3).to(tl.float16), tl.load(values + (step * W + n[:, None]) * D + d))
            tl.store(out + m * D + d, total)
    """
    rng = np.random.default_rng(0)
    q, keys, values = (rng.integers(0, 3, (rows, depth)).astype(np.float16) for rows in (64, 3 * width, 3 * width))
    arguments = dict(q=q, keys=keys, values=values, out=np.zeros((64, depth), np.float32), steps=3, D=depth, W=width)
    done = hopper(source, arguments, 1)
    assert ("[renewed-operand]" in done.stderr) == renewed
    np.testing.assert_array_equal(done["out"], 4 * q.astype("f") @ keys.T % 3 @ values)
