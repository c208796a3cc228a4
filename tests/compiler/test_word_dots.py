"""Four products of the bytes of two words, which are one instruction on most devices."""

import numpy as np
import pytest

SOURCE = """
    @triton.jit
    def k(a, b, out, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        x, y, total = tl.load(a + at), tl.load(b + at), at
        for i in tl.static_range({places}):
            total += ({first}) * ({second})
        tl.store(out + at, total)
"""
SIGNED_X, SIGNED_Y = "x << 24 - 8 * i >> 24", "y << 24 - 8 * i >> 24"
FOUND = [
    (SIGNED_X, SIGNED_Y, 4),
    ("x >> 8 * i & 255", SIGNED_Y, 4),
    (SIGNED_X, "y >> 8 * i & 255", 4),
    ("x >> 8 * i + 4 & 15", SIGNED_Y, 4),
]
NEAR_MISSES = [
    (SIGNED_X, SIGNED_Y, 3),
    (SIGNED_X, "y << 8 * i >> 24", 4),
    ("x >> 8 * i + 4 & 31", SIGNED_Y, 4),
    ("x >> 8 * i & 255 >> i", SIGNED_Y, 4),
]


def check(tritonc, device, case, block=64, options=()):
    first, second, places = case
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, block), np.int32)
    x[:3], y[:3] = [-1, -0x7F7F7F80, -1], [-0x7F7F7F80, -0x7F7F7F80, 0x7F7F7F7F]  # would saturate 16 bits
    arguments = dict(a=x, b=y, out=np.zeros_like(x), BLOCK=block)
    source = SOURCE.format(first=first, second=second, places=places)
    done = tritonc.run(source, arguments, 1, device, ["--explain", *options])
    products = [eval(f"({first}) * ({second})", dict(x=x, y=y, i=i)) for i in range(places)]
    np.testing.assert_array_equal(done["out"], np.arange(block) + sum(products))
    return "[word-dot]" in done.stderr


@pytest.mark.parametrize("case", FOUND + NEAR_MISSES)
def test_on_every_device(tritonc, device, case):
    assert check(tritonc, device, case) == (case in FOUND) or device == "cpu"


@pytest.mark.parametrize("case", FOUND)
@pytest.mark.parametrize("block", [4, 64])
@pytest.mark.parametrize("options", ["--cpu haswell", "--cpu x86-64", "-t ascend", "-t ascend --cpu neoverse-n1"])
def test_on_other_processors(tritonc, case, block, options):
    found = check(tritonc, "cpu", case, block, options.split())
    assert found or case != FOUND[-1] or not options.endswith(("haswell", "n1"))
