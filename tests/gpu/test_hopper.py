"""The passes for sm_90a, each on a kernel that takes it or must not. Inputs are small integers, so sums are exact."""

from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).resolve().parents[2] / "bench" / "kernels"


def small(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize(
    "tiles_m, k, n, sm_count, sharers",
    [(4, 200, 72, 2, 2), (4, 200, 72, 132, 4), (3, 200, 72, 4, 1), (4, 192, 64, 2, 1), (4, 0, 72, 2, 2)],
)
def test_neighbours_share_tiles_whose_rows_straddle_lines(hopper, tiles_m, k, n, sm_count, sharers):
    m = 128 * tiles_m
    a, b = small(m, 256), small(256, n, seed=1)
    arguments = dict(a=a, b=b, c=np.ones((m, n), np.float16), bias=None, M=m, N=n, K=k, BM=128, BN=128, BK=64)
    arguments |= dict(a_m=256, a_k=1, b_k=n, b_n=1, c_m=n, c_n=1)
    done = hopper(KERNELS / "matmul.py", arguments, tiles_m, "-n", "matmul", sm_count=sm_count)
    assert "[multicast]" in done.stderr
    np.testing.assert_array_equal(done["c"], a[:, :k].astype(np.float32) @ b[:k])
    if done.stats is not None:
        assert sum(line["bytes_by_tma"] for line in done.stats) == 2 * k * (m + n * tiles_m // sharers)


def test_programs_whose_lengths_may_differ_share_nothing(hopper):
    source = """
        @triton.jit
        def k(a, b, c, stride):
            i = tl.arange(0, 64)
            total = tl.zeros((64, 64), tl.float32)
            for step in range(tl.where(tl.program_id(0) == 1, 1, 3)):
                at = (step * 64 + i[:, None]) * stride + i[None, :]
                total += tl.dot(tl.load(a + at), tl.load(b + at))
            tl.store(c + tl.program_id(0) * 4096 + i[:, None] * 64 + i[None, :], total)
    """
    a, b = small(3, 64, 80), small(3, 64, 80, seed=1)
    done = hopper(source, dict(a=a, b=b, c=np.zeros((4, 64, 64), np.float32), stride=80), 4)
    assert "[tma-load]" in done.stderr and "[multicast]" not in done.stderr
    products = a[..., :64].astype(np.float32) @ b[..., :64]
    np.testing.assert_array_equal(done["c"], [products.sum(0), products[0], products.sum(0), products.sum(0)])


def test_a_slot_that_lanes_read_is_safe_from_the_next_copy(hopper):
    source = """
        @triton.jit
        def k(a, v, scales, out):
            i = tl.arange(0, 64)
            tile = i[:, None] * 64 + i[None, :]
            left = tl.load(a + tl.program_id(0) * 4096 + tile)
            for step in range(4):
                at = (tl.program_id(0) * 4 + step) * 4096 + tile
                scale = tl.load(scales + i * 4 + step)
                tl.store(out + at, tl.dot(left, tl.load(v + at) * 2) * scale[:, None])
    """
    a, v, scales = small(9, 1, 64, 64), small(9, 4, 64, 64, seed=1), small(64, 4).astype(np.float32)
    done = hopper(source, dict(a=a, v=v, scales=scales, out=np.zeros_like(v)), 9, sm_count=1)
    assert "[tma-load]" in done.stderr and "stores 16 bytes" in done.stderr
    assert "9:17: remark: loads" not in done.stderr  # the scales come through a ring too
    np.testing.assert_array_equal(done["out"], a.astype(np.float32) @ (v * 2) * scales.T[:, :, None])


def test_a_load_behind_a_store_and_a_barrier_waits_for_them(hopper):
    source = """
        @triton.jit
        def k(a, b, scratch, again, out, steps):
            i = tl.arange(0, 64)
            tile = tl.program_id(0) * 4096 + i[:, None] * 64 + i[None, :]
            total = tl.zeros((64, 64), tl.float32)
            for step in range(steps):
                total += tl.dot(tl.load(a + tile + step * 64), tl.load(b + tile))
            tl.store(scratch + tile, total)
            tl.debug_barrier()
            tl.store(out + tile, tl.dot(tl.load(again + tile), tl.load(b + tile)))
    """
    a, b = small(3 * 64 + 1, 64), small(3, 64, 64, seed=1)
    arguments = dict(a=a, b=b, scratch=np.zeros_like(b), again=b, out=np.zeros((3, 64, 64), np.float32), steps=2)
    done = hopper(source, arguments, 3)
    assert "[warp-specialised]" in done.stderr and "[handoff]" in done.stderr
    np.testing.assert_array_equal(done["scratch"], (a[:-1] + a[1:]).reshape(b.shape).astype(np.float32) @ b)
    np.testing.assert_array_equal(done["out"], b.astype(np.float32) @ b)


@pytest.mark.parametrize("depth, persistent", [(64, False), (256, True)])
def test_one_large_dot_overlaps_the_next_programs_loads(hopper, depth, persistent):
    source = """
        @triton.jit
        def k(a, b, out, K: tl.constexpr):
            i, j = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128)
            k = tl.arange(0, K)
            left, right = tl.load(a + i[:, None] * K + k[None, :]), tl.load(b + i[None, :] * K + k[:, None])
            tl.store(out + i[:, None] * 128 + j[None, :], tl.dot(left, right))
    """
    a, b = small(3, 128, depth), small(3, 128, depth, seed=1)
    done = hopper(source, dict(a=a, b=b, out=np.zeros((3, 128, 128), np.float32), K=depth), 3, sm_count=1)
    assert ("[persistent]" in done.stderr) == persistent
    np.testing.assert_array_equal(done["out"], a.astype(np.float32) @ b.swapaxes(1, 2))


@pytest.mark.parametrize("d, bn", [(64, 64), (64, 128), (128, 64)])
def test_causal_attention_with_its_queries_in_registers(hopper, d, bn):
    q, k, v = (small(2, 384, d, seed=seed) / 2 for seed in range(3))
    arguments = dict(q=q, k=k, v=v, out=np.zeros_like(q), S=384, scale=0.125, D=d, CAUSAL=True, BM=128, BN=bn)
    done = hopper(KERNELS / "attention.py", arguments, (3, 2), "-n", "attention")
    assert "[overlapped-dots]" in done.stderr and "the longest first" in done.stderr
    weights = np.tril(np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) * 0.125))
    np.testing.assert_allclose(done["out"], weights / weights.sum(2, keepdims=True) @ v, atol=2e-3)
