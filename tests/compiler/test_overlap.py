"""Parameters that name one array, or one at an offset: a program's accesses keep the source's order."""

import numpy as np
import pytest

KERNELS = """
    @triton.jit
    def rows(src, dst, T, B: tl.constexpr = 1024):
        i = tl.arange(0, B)
        for t in range(1, T):
            tl.store(dst + t * B + i, tl.load(src + (t - 1) * B + i) + tl.load(src + t * B + i))

    @triton.jit
    def segments(src, dst, T, B: tl.constexpr = 1024):
        for t in range(T):
            at = t // 3 * B + tl.arange(0, B)
            tl.store(dst + at, tl.load(src + at) + 1)

    @triton.jit
    def strided(src, dst, T, shift, B: tl.constexpr = 1024):
        i = tl.arange(0, B)
        for t in tl.range(tl.program_id(0), T, tl.num_programs(0), num_stages=3):
            tl.store(dst + shift + t * B + i, tl.load(src + t * B + i) + 1)

    @triton.jit
    def power(src, dst, w, T, B: tl.constexpr = 64):
        at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
        for t in range(T):
            tl.store(dst + at, tl.dot(tl.load(src + at), tl.load(w + at)).to(tl.float16))

    @triton.jit
    def push(src, dst, y, W: tl.constexpr):
        i = tl.arange(0, W)
        previous = tl.load(src + i - 1, mask=i > 0, other=0.0)
        total = tl.sum(previous)
        tl.store(dst + i, previous)
        tl.store(y, total)
"""


def run(tritonc, device, kernel, src, **arguments):
    return tritonc.run(KERNELS, dict(src=src, **arguments), 1, device, ["-n", kernel, "dst=@src"])


def small(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)


def test_an_iteration_reads_what_the_one_before_wrote(tritonc, device):
    x = small(12, 1024)
    np.testing.assert_array_equal(run(tritonc, device, "rows", x, T=12)["src"], x.cumsum(0))


def test_several_iterations_update_the_same_elements(tritonc, device):
    x = small(4, 1024)
    np.testing.assert_array_equal(run(tritonc, device, "segments", x, T=12)["src"], x + 3)


@pytest.mark.parametrize("shift", [0, 1024, 2048, 1028, 12 * 1024])
def test_a_pipelined_loop_that_writes_ahead_of_its_loads(tritonc, device, shift):
    x = small(24 * 1024)
    got = run(tritonc, device, "strided", x, T=12, shift=shift)["src"]
    for at in range(0, 12 * 1024, 1024):
        x[shift + at :][:1024] = x[at:][:1024] + 1
    np.testing.assert_array_equal(got, x)


def test_a_dot_reads_what_the_iteration_before_stored(tritonc, device):
    x, w = small(64, 64, dtype=np.float16), np.roll(np.eye(64, dtype=np.float16), 1, 1)
    np.testing.assert_array_equal(run(tritonc, device, "power", x, w=w, T=11)["src"], np.roll(x, 11, 1))


@pytest.mark.parametrize("width", [64, 4096, 65536])
def test_a_block_is_loaded_whole_before_it_is_stored_one_further(tritonc, device, width):
    x = small(width)
    got = run(tritonc, device, "push", x, y=np.zeros(1, np.float32), W=width)
    np.testing.assert_array_equal(got["src"], np.r_[0, x[:-1]])
    assert got["y"][0] == x[:-1].sum()
