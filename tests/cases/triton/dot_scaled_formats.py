"""tl.dot_scaled of the same numbers as e5m2 and as packed e2m1, with an e8m0 scale for every 32."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def tile(at, i, K, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    return tl.load(at + tl.arange(0, ROWS)[:, None] * K + i * DEPTH + tl.arange(0, DEPTH)[None, :])


@triton.jit
def kernel(a8, b8, a4, b4, a_scale, b_scale, c8, c4, K, B: tl.constexpr):
    BK: tl.constexpr = 128 if tl.target_info.cuda_capability_geq(10, 0) else 64
    wide = tl.zeros((B, B), tl.float32)
    narrow = tl.zeros((B, B), tl.float32)
    for i in range(K // BK):
        x_scale, y_scale = tile(a_scale, i, K // 32, B, BK // 32), tile(b_scale, i, K // 32, B, BK // 32)
        wide = tl.dot_scaled(tile(a8, i, K, B, BK), x_scale, "e5m2", tile(b8, i, K, B, BK).T, y_scale, "e5m2", wide)
    for i in range(K // BK):
        x_scale, y_scale = tile(a_scale, i, K // 32, B, BK // 32), tile(b_scale, i, K // 32, B, BK // 32)
        narrow = tl.dot_scaled(tile(a4, i, K // 2, B, BK // 2), x_scale, "e2m1",
                               tile(b4, i, K // 2, B, BK // 2).T, y_scale, "e2m1", narrow)
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    tl.store(c8 + at, wide)
    tl.store(c4 + at, narrow)


def case(rng):
    B, K = 128, 256
    codes = rng.integers(0, 16, (2, B, K), np.uint8)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    a8, b8 = (values.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
    a4, b4 = codes[..., ::2] | codes[..., 1::2] << 4
    scales = rng.integers(126, 129, (2, B, K // 32), np.uint8)
    a, b = values * 2.0 ** (scales - 127.0).repeat(32, 2)
    want = (a @ b.T).astype(np.float32)
    args = dict(a8=a8, b8=b8, a4=a4, b4=b4, a_scale=scales[0], b_scale=scales[1], c8=np.zeros_like(want),
                c4=np.zeros_like(want), K=K, B=B)
    return dict(args=args, grid=(1,), num_warps=8, num_stages=2, expect=dict(c8=want, c4=want), rtol=0, atol=0)
