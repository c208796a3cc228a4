"""Kernels that both Triton and tritonc compile for Blackwell, with inputs whose results are exact."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl


@triton.jit
def tile(at, i, K, ROWS: tl.constexpr, DEPTH: tl.constexpr, ALONG_K: tl.constexpr):
    rows, k = tl.arange(0, ROWS)[:, None], i * DEPTH + tl.arange(0, DEPTH)[None, :]
    return tl.load(at + rows * K + k if ALONG_K else at + k * ROWS + rows)


@triton.jit
def product(a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, A_ALONG_K: tl.constexpr,
            B_ALONG_K: tl.constexpr):  # fmt: skip
    total = tl.zeros((M, N), c.dtype.element_ty)
    for i in range(K // BK):
        x, y = tile(a, i, K, M, BK, A_ALONG_K), tile(b, i, K, N, BK, B_ALONG_K)
        total = tl.dot(x, y.T, total, out_dtype=total.dtype)
    tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], total)


@triton.jit
def scaled_product(a, a_scale, b, b_scale, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr,
                   A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr):  # fmt: skip
    A_EACH: tl.constexpr = 2 if A == "e2m1" else 1
    B_EACH: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((M, N), tl.float32)
    for i in range(K // BK):
        x, y = tile(a, i, K // A_EACH, M, BK // A_EACH, True), tile(b, i, K // B_EACH, N, BK // B_EACH, True)
        x_scale = tile(a_scale, i, K // GROUP, M, BK // GROUP, True)
        y_scale = tile(b_scale, i, K // GROUP, N, BK // GROUP, True)
        total = tl.dot_scaled(x, x_scale, A, y.T, y_scale, B, total)
    tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], total)


TYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "bf16": ml_dtypes.bfloat16}


def product_case(dtype, m, n, depth, a_along_k, b_along_k, iterations=3):
    """The arguments, and the result."""
    rng, k = np.random.default_rng(0), iterations * depth
    a, b = (rng.integers(-4, 5, (rows, max(k, 1))) for rows in (m, n))
    stored = [
        (x if along else x.T).astype(TYPES.get(dtype, dtype), "C") for x, along in ((a, a_along_k), (b, b_along_k))
    ]
    c = np.ones((m, n), np.int32 if dtype == "int8" else np.float32)
    arguments = dict(a=stored[0], b=stored[1], c=c, K=k, M=m, N=n, BK=depth, A_ALONG_K=a_along_k, B_ALONG_K=b_along_k)
    return arguments, a[:, :k] @ b[:, :k].T


def scaled_operand(rng, format, rows, k, group):
    codes = rng.integers(0, 16, (rows, k), np.uint8)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    stored = codes[:, ::2] | codes[:, 1::2] << 4 if format == "e2m1" else values.astype(TYPES[format])
    powers = rng.integers(-1, 2, (rows, k // group))
    factors = 2.0**powers * (1 if group == 32 else rng.choice([1, 1.5], powers.shape))
    scales = (powers + 127).astype(np.uint8) if group == 32 else factors.astype(TYPES["e4m3"])
    return stored, scales, values * factors.repeat(group, 1)


def scaled_case(a_format, b_format, group, m, n, depth, iterations=2):
    rng, k = np.random.default_rng(0), iterations * depth
    (a, a_scale, left), (b, b_scale, right) = (
        scaled_operand(rng, *f, k, group) for f in ((a_format, m), (b_format, n))
    )
    arrays = dict(a=a, a_scale=a_scale, b=b, b_scale=b_scale, c=np.ones((m, n), np.float32))
    return arrays | dict(K=k, M=m, N=n, BK=depth, A=a_format, B=b_format, GROUP=group), left @ right.T
