"""Many elements divided by one run-time value, which is done by multiplying."""

import numpy as np
import pytest

LEAST, MOST = -(2**31), 2**31 - 1
DIVIDE = """
    @triton.jit
    def k(xs, ys, quotients, remainders, MASK: tl.constexpr):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        x, y = tl.load(xs + i), tl.load(ys + tl.program_id(0))
        if MASK is not None:
            x, y = x & MASK, y & MASK
        tl.store(quotients + i, x // y)
        tl.store(remainders + i, x % y)
"""


def hard_cases():
    """Divisors, and for each a row of dividends beside its smallest and largest multiples."""
    rng = np.random.default_rng(0)
    sizes = [2**k + step for k in range(1, 31) for step in (-1, 0, 1)] + [MOST - 1, MOST]
    sizes += [int(2**power) for power in rng.uniform(1, 31, 150)]
    y = np.array([*sizes, *(-size for size in sizes), LEAST])[:, None]
    near = np.arange(-16, 16)
    x = np.hstack([base + near for base in (0 * y, y, MOST // y * y, LEAST // y * y, -(MOST // y * y), 0 * y + MOST)])
    x = np.hstack([x, rng.integers(LEAST, MOST, (len(y), 64))])
    return x.astype(np.int32), y.astype(np.int32)


@pytest.mark.parametrize("dtype, mask", [("i4", None), ("i4", MOST), ("u4", None), ("u4", MOST)])
def test_quotients_and_remainders_are_exact(tritonc, gpu_device, dtype, mask):
    x, y = (array[:-1] if mask else array for array in hard_cases())  # the mask leaves nothing of the last divisor
    arguments = dict(xs=x.view(dtype), ys=y.view(dtype), MASK=mask)
    arguments |= dict(quotients=np.zeros(x.shape, dtype), remainders=np.zeros(x.shape, dtype))
    done = tritonc.run(DIVIDE, arguments, len(y), gpu_device, ["-w", 1])
    x, y = (array.view(dtype).astype(np.int64) & (mask or -1) for array in (x, y))
    np.testing.assert_array_equal(done["remainders"], np.fmod(x, y).astype(dtype))
    np.testing.assert_array_equal(done["quotients"], ((x - np.fmod(x, y)) // y).astype(dtype))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_wide_integers_on_both_sides_of_31_bits(tritonc, gpu_device, dtype):
    edges = np.array([3, 1000, 2**30, 2**31, 2**32, 2**40, 2**62, -(2**31)])
    y = (edges[:, None] + np.arange(-1, 2)).reshape(-1, 1).astype(dtype)
    x = np.tile((edges[:, None] + np.arange(-16, 16)).ravel(), (len(y), 1)).astype(dtype)
    arguments = dict(xs=x, ys=y, quotients=np.zeros_like(x), remainders=np.zeros_like(x), MASK=None)
    done = tritonc.run(DIVIDE, arguments, len(y), gpu_device, ["-w", 1])
    np.testing.assert_array_equal(done["remainders"], np.fmod(x, y))
    np.testing.assert_array_equal(done["quotients"], (x - np.fmod(x, y)) // y)


@pytest.mark.parametrize("warps, divides", [(1, False), (8, True)])
def test_only_a_shared_divisor_is_inverted(tritonc, warps, divides):
    types = [f"-T{name}=*i32:16" for name in ("xs", "ys", "quotients", "remainders")]
    ptx = tritonc.compile(DIVIDE, *types, "-DMASK=None", f"--schedule=warps={warps}")
    assert ("div.s32" in ptx) == divides


def test_every_divisor_on_hardware(tritonc, gpu):
    """The reciprocal starts from an approximation that only a GPU gives. Its error counts most at large multiples."""
    source = """
        @triton.jit
        def k(wrong):
            i = tl.arange(0, 128)
            count = tl.zeros((128,), tl.int32)
            for step in range(16384):
                y = tl.maximum(tl.program_id(0) * 16384 + step, 1)
                x = (2147483647 // y * y - i // 2) * (1 - i % 2 * 2)
                rest = (x.to(tl.int64) - (x // y).to(tl.int64) * y) * tl.where(x < 0, -1, 1)
                count += ((rest < 0) | (rest >= y)).to(tl.int32)
            tl.store(wrong + tl.program_id(0), tl.sum(count))
    """
    done = tritonc.run(source, {"wrong": np.ones(2**17, np.int32)}, 2**17, "cuda", ["-w", 1])
    assert not done["wrong"].any()


@pytest.mark.parametrize("divisor", [1, -1, 2, 7, -640, 2**30 + 1, MOST, LEAST])
def test_a_divisor_that_the_launcher_knows(hopper, divisor):
    source = """
        @triton.jit
        def k(xs, out, y, z):
            i = tl.arange(0, 256)
            x = tl.load(xs + i)
            tl.store(out + i, x // y)
            tl.store(out + 256 + i, x % y)
            tl.store(out + 512 + i, x.to(tl.int64) * 3 % y + z // y)
    """
    rows, divisors = hard_cases()
    x = rows[np.argmin(abs(divisors[:, 0] - np.int64(divisor)))]
    done = hopper(source, dict(xs=x, out=np.zeros((3, 256), np.int32), y=divisor, z=-1001), 1, "--no-hints")
    x = x.astype(np.int64)
    rest = np.fmod(x, divisor)
    want = [(x - rest) // divisor, rest, np.fmod(3 * x, divisor) + int(-1001 / divisor)]
    np.testing.assert_array_equal(done["out"], np.array(want).astype(np.int32))


@pytest.mark.parametrize("divisor", [3.0, 2.0**127, -(2.0**-140), 0.0, np.inf])
def test_floats_that_share_a_divisor_of_any_size(tritonc, gpu_device, divisor):
    source = """
        @triton.jit
        def k(x, y, out):
            i = tl.arange(0, 256)
            tl.store(out + i, tl.load(x + i) / tl.load(y))
    """
    x, y = np.ldexp(np.float32(1.5), np.arange(-140, 116)), np.float32([divisor])
    done = tritonc.run(source, dict(x=x, y=y, out=np.zeros_like(x)), 1, gpu_device, ["-w", 1])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(done["out"], x / y, rtol=2**-22, atol=2**-148)


@pytest.mark.parametrize("period", [4096, -4096])
def test_an_index_that_is_taken_apart_by_subtraction_keeps_its_vectors(tritonc, period):
    source = """
        @triton.jit
        def k(x, out, period, width):
            i = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
            rest = i - i // period * period
            tl.store(out + i, tl.load(x + rest, rest // width > 1, 0.0))
    """
    x, i = np.arange(4096, dtype=np.float32), np.arange(6144)
    arguments = dict(x=x, out=np.ones(6144, np.float32), period=period, width=48)
    done = tritonc.run(source, arguments, 6, "sim-sm_90a", ["--explain"])
    np.testing.assert_array_equal(done["out"], np.where(i % 4096 // 48 > 1, i % 4096, 0))
    assert "loads 16 bytes at a time [" in done.stderr
