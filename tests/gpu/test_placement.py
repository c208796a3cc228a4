"""Kernels that can tell how their programs are run: they poll each other, or read special registers."""

import numpy as np
import pytest

PREFIX_SUM = """
    @triton.jit
    def k(x, flags, out, tiles, ROUNDS: tl.constexpr, B: tl.constexpr):
        tile = tl.program_id(0)
        at = tile * B + tl.arange(0, B)
        keys = tl.load(x + at)
        for key in range(ROUNDS):
            mine = (keys == key).to(tl.int32)
            own = tl.sum(mine)
            status = flags + key * tiles
            tl.store(status + tile, own * 4 + 1)  # 1: this tile's count; 2: the count up to and with this tile
            before, other = 0, tile - 1
            while other >= 0:
                word = tl.load(status + other, volatile=True)
                while word == 0:
                    word = tl.load(status + other, volatile=True)
                before += word >> 2
                other = tl.where((word & 3) == 1, other - 1, -1)
            tl.store(status + tile, (before + own) * 4 + 2)
            tl.store(out + at, before + tl.cumsum(mine, 0), mask=keys == key)
"""


def test_a_prefix_sum_that_looks_back(tritonc, gpu_device):
    x = np.random.default_rng(0).integers(0, 3, 12 * 1024, np.int32)
    arguments = dict(x=x, flags=np.zeros(36, np.int32), out=np.zeros_like(x), tiles=12, ROUNDS=3, B=1024)
    got = tritonc.run(PREFIX_SUM, arguments, 12, gpu_device)
    np.testing.assert_array_equal(got["out"], sum((x == key).cumsum() * (x == key) for key in range(3)))


@pytest.mark.parametrize(
    "work",
    [
        "pass",  # programs so small would share a CTA
        "for i in range(0, K, 64): total += tl.dot(tl.load(a + at + i * 64), tl.load(a + at + i * 64))",
    ],
)
@pytest.mark.parametrize("register, want", [("%ctaid.x", np.arange(300)), ("%nctaid.x", 300), ("%ntid.x", 128)])
def test_assembly_sees_the_grid_of_the_source(hopper, work, register, want):
    source = f"""
        @triton.jit
        def k(a, sums, out, K):
            at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
            total = tl.zeros((64, 64), tl.float32)
            {work}
            tl.store(sums + tl.program_id(0), tl.sum(total))
            tl.store(out + tl.program_id(0), tl.inline_asm_elementwise("mov.u32 $0, {register};", "=r", [], tl.int32, True, 1))
    """  # noqa: E501
    arguments = dict(a=np.ones((128, 64), np.float16), sums=np.zeros(300, np.float32), out=np.zeros(300, np.int32))
    np.testing.assert_array_equal(hopper(source, arguments | dict(K=128), 300)["out"], want)
