"""The passes that change how the source cuts up its work keep its results."""

import numpy as np
import pytest
from test_fast_paths import has, small

PRODUCT = """
    @triton.jit
    def k(a, b, c, N, K, MASKED: tl.constexpr):
        m, n, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 64 + tl.arange(0, 64), tl.arange(0, 16)
        total = tl.zeros((64, 64), tl.float32)
        for i in range(0, K, 16):
            x = tl.load(a + m[:, None] * K + (i + k)[None, :], (k < K - i)[None, :] if MASKED else True, 0.0)
            y = tl.load(b + (i + k)[:, None] * N + n[None, :], (k < K - i)[:, None] if MASKED else True, 0.0)
            total += tl.dot(x, y)
        tl.store(c + m[:, None] * N + n[None, :], total)
"""


@pytest.mark.parametrize(("depth", "masked"), [(128, False), (80, False), (16, False), (72, True), (8, True)])
def test_merged_iterations_end_where_the_loop_does(hopper, depth, masked):
    a, b = small(128, depth), small(depth, 64, seed=1)
    done = hopper(PRODUCT, dict(a=a, b=b, c=np.zeros((128, 64), np.float32), N=64, K=depth, MASKED=masked), (2, 1))
    assert has(done, "merged-iterations")
    np.testing.assert_array_equal(done["c"], a.astype(np.float32) @ b)


def test_a_wide_grid_is_walked_in_bands(hopper):
    a, b = small(64 * 35, 16), small(16, 64 * 11, seed=1)
    c = np.zeros((len(a), b.shape[1]), np.float32)
    done = hopper(PRODUCT, dict(a=a, b=b, c=c, N=b.shape[1], K=16, MASKED=False), (35, 11))
    assert has(done, "tile-order")
    np.testing.assert_array_equal(done["c"], a.astype(np.float32) @ b)


ROTATE = """
    @triton.jit
    def k(x, out, n, STEP: tl.constexpr):
        i = tl.arange(0, 512)
        first, second = tl.load(x + STEP * i, i < n), tl.load(x + (STEP * i + 1), i < n)
        tl.store(out + STEP * i, first - second, i < n)
        tl.store(out + STEP * i + 1, first + second, i < n)
"""


@pytest.mark.parametrize("step", [2, 4])
def test_interleaved_accesses_join_only_if_they_leave_no_gap(hopper, step):
    x, want = small(500, step), np.full((500, step), 9, np.float16)
    done = hopper(ROTATE, dict(x=x, out=want.copy(), n=500, STEP=step), 1)
    want[:, 0], want[:, 1] = x[:, 0] - x[:, 1], x[:, 0] + x[:, 1]
    np.testing.assert_array_equal(done["out"], want)
    assert done.stderr.count("[interleaved]") == (2 if step == 2 else 0)


def test_an_interleaved_load_does_not_pass_a_store(hopper):
    source = """
        @triton.jit
        def k(x, out):
            i = 2 * tl.arange(0, 256)
            tl.store(x + i + 1, tl.load(x + i) + 5)
            tl.store(out + i, tl.load(x + i + 1))
    """
    x = small(256, 2)
    np.testing.assert_array_equal(hopper(source, dict(x=x, out=np.zeros_like(x)), 1)["out"][:, 0], x[:, 0] + 5)


@pytest.mark.parametrize("depth", [128, 100])
def test_a_branch_that_chooses_a_mask_leaves_the_load_in_the_pipeline(hopper, depth):
    source = """
        @triton.jit
        def k(a, b, c, K):
            i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
            for first in range(0, K, 64):
                rows = b + (first + i)[:, None] * 64 + i[None, :]
                if first + 64 > K:
                    y = tl.load(rows, (first + i < K)[:, None], 0.0)
                else:
                    y = tl.load(rows)
                total += tl.dot(tl.load(a + i[:, None] * 128 + (first + i)[None, :]), y)
            tl.store(c + i[:, None] * 64 + i[None, :], total)
    """
    a, b = small(64, 128), small(depth, 64, seed=1)
    done = hopper(source, dict(a=a, b=b, c=np.zeros((64, 64), np.float32), K=depth), 1)
    assert "k.tri:7:20: remark: copied to shared memory by cp.async, 16 bytes" in done.stderr
    np.testing.assert_array_equal(done["c"], a[:, :depth].astype(np.float32) @ b)


@pytest.mark.parametrize("rows", [0, 3, 8, 13, 21])
def test_an_unrolled_stream_does_every_iteration_once(hopper, rows):
    source = """
        @triton.jit
        def k(x, out, rows):
            i = tl.arange(0, 64)
            total, last = tl.zeros((64,), tl.float32), tl.zeros((64,), tl.float32)
            for row in range(rows):
                last = tl.load(x + row * 64 + i)
                total = total * 2 + last
            tl.store(out + i, total - last)
    """
    x = small(max(rows, 1), 64, dtype=np.float32)
    done = hopper(source, dict(x=x, out=np.ones(64, np.float32), rows=rows), 1)
    assert has(done, "unrolled")
    np.testing.assert_array_equal(done["out"], 2.0 ** np.arange(rows)[::-1] @ x[:rows] - (rows > 0) * x[-1])


@pytest.mark.parametrize("store", ["pass", "tl.store(out + 64 + row * 64 + i, total)"])
def test_unrolling_for_a_thin_grid_changes_no_bits(hopper, store):
    source = f"""
        @triton.jit
        def k(x, out, rows):
            i, total = tl.arange(0, 64), tl.zeros((64,), tl.float32)
            out += tl.program_id(0) * 2048
            for row in range(rows):
                total = (total + tl.load(x + row * 64 + i)) * 0.937
                {store}
            tl.store(out + i, total - tl.sum(total))
    """
    x = np.random.default_rng(0).standard_normal((29, 64), np.float32)
    thin, full = (hopper(source, dict(x=x, out=np.zeros((n, 2048), np.float32), rows=29), n) for n in (1, 1200))
    assert thin["out"].any() and "unrolled" in thin.stderr
    np.testing.assert_array_equal(thin["out"][0], full["out"][-1])


@pytest.mark.parametrize("steps", [0, 7, 8, 29])
@pytest.mark.parametrize("shift", [None, 0, 1, 3])
def test_a_recurrence_on_a_thin_grid_keeps_its_order(hopper, steps, shift):
    source = """
        @triton.jit
        def k(x, out, steps):
            i, state = tl.arange(0, 64), tl.zeros((64,), tl.float32)
            for step in range(steps):
                state = tl.maximum(-state, 0.0) + tl.load(x + step * 64 + i)
                tl.store(out + step * 64 + i, state)
    """
    x, apart = small(32, 64, dtype=np.float32), np.ones((32, 64), np.float32)
    own, shared = (dict(out=apart), []) if shift is None else ({}, [f"out=@x[{shift * 64}:]"])
    done = hopper(source, dict(x=x, steps=steps) | own, 1, *shared)
    assert has(done, "unrolled")
    out, state = apart if shift is None else x[shift:], 0
    for step in range(steps):
        out[step] = state = np.maximum(-state, 0) + x[step]
    np.testing.assert_array_equal(*((done["out"], apart) if shift is None else (done["x"], x)))


@pytest.mark.parametrize("values", ["@keys", "@keys[512:]"])
def test_operands_are_loaded_once_only_if_their_parameters_are_equal(hopper, values):
    source = """
        @triton.jit
        def k(q, keys, v, out, n, key_stride, v_stride):
            i, d = tl.arange(0, 16), tl.arange(0, 512)
            x, total = tl.load(q + i[:, None] * 512 + d[None, :]), tl.zeros((16, 512), tl.float32)
            for first in range(0, n, 16):
                j = first + i
                scores = tl.dot(x, tl.load(keys + j[None, :] * key_stride + d[:, None], (d < 576)[:, None]))
                total += tl.dot(scores.to(tl.float16), tl.load(v + j[:, None] * v_stride + d[None, :]))
            tl.store(out + i[:, None] * 512 + d[None, :], total)
    """
    q, keys = small(16, 512), small(33, 512, seed=1)
    arguments = dict(q=q, keys=keys, out=np.zeros((16, 512), np.float32), n=32, key_stride=512, v_stride=512)
    done = hopper(source, arguments, 1, f"v={values}")
    assert has(done, "shared-load")
    v = keys[:32] if values == "@keys" else keys[1:]
    np.testing.assert_array_equal(done["out"], q.astype(np.float32) @ keys[:32].T @ v)


def test_merged_iterations_load_no_index_past_the_last(hopper):
    """Both dots use one operand, and only the operands are masked."""
    source = """
        @triton.jit
        def k(a, b, pages, c, K):
            i, k = tl.arange(0, 64), tl.arange(0, 32)
            total = tl.zeros((64, 64), tl.float32)
            for t in range(tl.cdiv(K, 32)):
                live = k < K - t * 32
                x = tl.load(a + tl.load(pages + t) * 2048 + i[:, None] * 32 + k[None, :], live[None, :], 0.0)
                rows = b + (t * 32 + k)[:, None] * 128 + i[None, :]
                total = tl.dot(x, tl.load(rows, live[:, None], 0.0), total)
                total = tl.dot(x, tl.load(rows + 64, live[:, None], 0.0), total)
            tl.store(c + i[:, None] * 64 + i[None, :], total)
    """
    a, b, pages = small(3, 64, 32), small(96, 128, seed=1), np.array([2, 0, 1], np.int32)
    done = hopper(source, dict(a=a, b=b, pages=pages, c=np.zeros((64, 64), np.float32), K=96), 1)
    assert has(done, "merged-iterations")
    np.testing.assert_array_equal(done["c"], np.hstack(a[pages]).astype(np.float32) @ (b[:, :64] + b[:, 64:]))


@pytest.mark.parametrize("tiles", [1, 2])
def test_a_loop_of_at_most_one_iteration_loads_nothing_ahead(hopper, tiles):
    source = """
        @triton.jit
        def k(x, out, n, TILES: tl.constexpr):
            first = tl.program_id(0) * (TILES * 1024)
            for start in range(first, min(first + TILES * 1024, n), 1024):
                i = start + tl.arange(0, 1024)
                tl.store(out + i, tl.load(x + i, i < n) + 1, i < n)
    """
    x = small(2512, dtype=np.float32)
    done = hopper(source, dict(x=x, out=np.zeros_like(x), n=len(x), TILES=tiles), 4)
    assert has(done, "register-prefetch") == (tiles > 1)
    np.testing.assert_array_equal(done["out"], x + 1)
