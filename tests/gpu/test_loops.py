"""Loads that start early, or are made only once, give what the source's order gives."""

import re

import numpy as np
import pytest
from test_fast_paths import has, small
from test_layouts import total

REWRITE = """
    @triton.jit
    def k(x, out, n, IN_PLACE: tl.constexpr):
        for start in range(0, n, 512):
            i = start + tl.arange(0, 512)
            tl.store((x if IN_PLACE else out) + i, tl.load(x + i, i < n) + 1, i < n)
"""


@pytest.mark.parametrize("n", [0, 16, 512 * 8, 512 * 10 + 48])
@pytest.mark.parametrize("shift", [None, "in place", 0, 512, 1536])
def test_the_loads_of_a_thin_grid_pass_no_store_that_they_need(hopper, n, shift):
    x, apart = small(8192, dtype=np.float32), np.zeros(8192, np.float32)
    own, shared = ({}, [f"out=@x[{shift}:]"]) if isinstance(shift, int) else (dict(out=apart), [])
    done = hopper(REWRITE, dict(x=x, n=n, IN_PLACE=shift == "in place") | own, 1, *shared)
    assert has(done, "unrolled")
    out = apart if shift is None else x[0 if shift == "in place" else shift :]
    for start in range(0, n, 512):
        part = slice(start, min(start + 512, n))
        out[part] = x[part] + 1
    np.testing.assert_array_equal(done["x"], x)
    np.testing.assert_array_equal(done.get("out", apart), apart)


@pytest.mark.parametrize("step", [256, 128, 0, -256])
def test_a_loop_in_place_prefetches_only_what_it_has_not_written(hopper, step):
    source = """
        @triton.jit
        def k(x, step, count):
            state = tl.zeros((256,), tl.float32)
            for t in range(count):
                at = x + 2048 + t * step + tl.arange(0, 256)
                state += tl.load(at)
                tl.store(at, state - tl.max(state))
    """
    x, state = small(4096, dtype=np.float32), 0
    done = hopper(source, dict(x=x, step=step, count=6), 1)
    assert has(done, "register-prefetch")
    for t in range(6):
        part = x[2048 + t * step :][:256]
        state = state + part
        part[:] = state - state.max()
    np.testing.assert_array_equal(done["x"], x)


@pytest.mark.parametrize(("first", "n"), [(0, 0), (0, 7 * 1024), (1024, 3001), (4096, 1024)])
def test_a_while_loop_over_a_row_is_optimised_as_a_for_is(hopper, first, n):
    source = """
        @triton.jit
        def k(x, out, first, n):
            top, start = -9.0, first
            while start < n:
                i = start + tl.arange(0, 1024)
                top = tl.max(tl.maximum(tl.load(x + i, i < n, -9.0), top))
                start += 1024
            tl.store(out, top)
            tl.store(out + 1, start)
    """
    x = np.random.default_rng(0).random(8192, np.float32)
    done = hopper(source, dict(x=x, out=np.zeros(2, np.float32), first=first, n=n), 1)
    assert has(done, "counted-loop") and has(done, "sunk-reduction") and "warps=4," in done.stderr
    assert done["out"].tolist() == [x[first:n].max(initial=-9), first + 1024 * len(range(first, n, 1024))]


@pytest.mark.parametrize("writes", [False, True])
def test_a_load_is_reused_only_if_nothing_is_written_in_between(hopper, writes):
    source = """
        @triton.jit
        def k(x, y, out, WRITES: tl.constexpr):
            i = tl.arange(0, 512)
            first = tl.load(x + i)
            if WRITES:
                tl.store(y + i, first + 1)
            tl.store(out + i, first * tl.load(x + i))
    """
    x = small(512, dtype=np.float32)
    done = hopper(source, dict(x=x, out=np.zeros_like(x), WRITES=writes), 1, "y=@x")
    assert has(done, "reused-load") != writes
    np.testing.assert_array_equal(done["out"], x * (x + writes))


@pytest.mark.parametrize(("count", "place"), [(5, 2), (0, 1 << 28)])
def test_a_load_leaves_its_loop_and_is_not_made_for_an_empty_one(hopper, count, place):
    source = """
        @triton.jit
        def k(x, rows, out, count, place):
            i, total = tl.arange(0, 64), tl.zeros((64,), tl.float32)
            for t in range(count):
                total += tl.load(x + (tl.load(rows + place) + t) * 64 + i)
            tl.store(out + i, total)
    """
    x = small(16, 64, dtype=np.float32)
    arguments = dict(x=x, rows=np.int32([0, 0, 3]), out=np.ones(64, np.float32), count=count, place=place)
    done = hopper(source, arguments, 1)
    assert has(done, "reused-load") and has(done, "unrolled")
    np.testing.assert_array_equal(done["out"], x[3 : 3 + count].sum(0))


def test_a_loop_of_much_arithmetic_is_hardly_unrolled(hopper):
    source = """
        @triton.jit
        def k(sizes, out, count):
            i, total = tl.arange(0, 4096).to(tl.int64), tl.zeros((4096,), tl.int64)
            for t in range(count):
                size = tl.load(sizes + t)
                total += i // size % (size + t) // (size + 1)
            tl.store(out + i, total)
    """
    sizes, i = np.int64([3, 5]), np.arange(4096)
    done = hopper(source, dict(sizes=sizes, out=np.zeros(4096, np.int64), count=2), 1)
    assert set(re.findall(r"unrolled (\d+) times", done.stderr)) <= {"2"}
    np.testing.assert_array_equal(done["out"], sum(i // n % (n + t) // (n + 1) for t, n in enumerate(sizes)))


def test_a_loop_does_not_repeat_its_work_for_a_wider_use_after_it(tritonc):
    source = """
        @triton.jit
        def k(x, y, out, count):
            i = tl.arange(0, 16)
            tile, total = i[:, None] * 16 + i[None, :], tl.zeros((16, 16), tl.float32)
            for t in range(count):
                total = total * 0.5 + tl.load(x + t * 256 + tile)
            tl.store(out + tile, total + tl.sum(tl.load(y + tile)[:, :, None] * tl.load(x + tile)[None, :, :], 1))
    """
    x, y = small(8, 16, 16, dtype=np.float32), small(16, 16, dtype=np.float32, seed=1)
    runs = [
        tritonc.run(source, dict(x=x, y=y, out=np.zeros_like(y), count=n), 1, "sim-sm_90a", ["-w", 4], stats=True)
        for n in (0, 8)
    ]
    np.testing.assert_array_equal(runs[1]["out"], np.tensordot(0.5 ** np.arange(8)[::-1], x, 1) + y @ x[0])
    assert total(runs[1], "instructions") - total(runs[0], "instructions") <= 4 * 8 * 30


def test_a_product_of_a_repeated_load_is_rounded_once(hopper):
    source = """
        @triton.jit
        def k(x, out, scale):
            i = tl.arange(0, 256)
            top = tl.max(tl.load(x + i) * scale)
            tl.store(out + i, tl.load(x + i) * scale - top)
    """
    x = np.random.default_rng(0).random(256, np.float32) * np.float32(1e12)
    done = hopper(source, dict(x=x, out=np.ones(256, np.float32), scale=0.3), 1)
    assert has(done, "reused-load")
    np.testing.assert_array_equal(done["out"], x * np.float32(0.3) - (x * np.float32(0.3)).max())
