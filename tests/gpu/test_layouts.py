"""Blocks take the layouts that suit what is done with them. The simulator's counts show a layout that is lost."""

import numpy as np
import pytest
from test_fast_paths import small


def total(done, count):
    return sum(line[count] for line in done.stats)


@pytest.mark.parametrize("bits", [5, 7, 10, 12])
def test_a_butterfly_network_keeps_one_copy_of_its_block(tritonc, bits):
    source = """
        @triton.jit
        def k(x, out, BITS: tl.constexpr):
            i = tl.arange(0, 1 << BITS)
            v = tl.load(x + i)
            for bit in tl.static_range(BITS - 1, -1, -1):
                a, b = tl.split(tl.permute(tl.reshape(v, [1 << BITS - bit - 1, 2, 1 << bit]), [0, 2, 1]))
                v = tl.reshape(tl.permute(tl.join(a + b, a - b), [0, 2, 1]), [1 << BITS])
            tl.store(out + i, v)
    """
    x = small(1 << bits, dtype=np.float32)
    done = tritonc.run(source, dict(x=x, out=np.zeros_like(x), BITS=bits), 1, "sim-sm_90a", stats=True)
    want = x.reshape([2] * bits)
    for axis in range(bits):
        a, b = np.split(want, 2, axis)
        want = np.concatenate([a + b, a - b], axis)
    np.testing.assert_array_equal(done["out"], want.ravel())
    assert total(done, "shared_bytes") <= (2 * 4 if bits == 12 else 4 * bits) * max(x.nbytes, 512)


def test_a_scan_of_scattered_elements_gives_each_thread_one_run(tritonc):
    source = """
        @triton.jit
        def k(x, out, step):
            i = tl.arange(0, 4096) * step
            tl.store(out + i, tl.cumsum(tl.load(x + i)))
    """
    x = small(4096, 3, dtype=np.float32)
    done = tritonc.run(source, dict(x=x, out=x.copy(), step=3), 1, "sim-sm_90a", ["--num-warps", 4], stats=True)
    np.testing.assert_array_equal(done["out"][:, 0], x[:, 0].cumsum())
    assert total(done, "shuffles") <= 4 * 10


def test_a_transposed_operand_that_is_also_summed_is_read_in_vectors(tritonc):
    source = """
        @triton.jit
        def k(a, b, c, sums, K):
            i, product, squares = tl.arange(0, 64), tl.zeros((64, 64), tl.float32), 0
            for first in range(0, K, 64):
                y = tl.load(b + (first + i)[:, None] + i[None, :] * 128)
                product += tl.dot(tl.load(a + i[:, None] * 128 + first + i), y)
                squares += tl.sum(y.to(tl.int32) * y.to(tl.int32))
            tl.store(c + i[:, None] * 64 + i, product)
            tl.store(sums, squares)
    """
    a, b = small(64, 128), small(64, 128, seed=1)
    arguments = dict(a=a, b=b, c=np.zeros((64, 64), np.float32), sums=np.zeros(1, np.int32), K=128)
    done = tritonc.run(source, arguments, 1, "sim-sm_90a", stats=True)
    np.testing.assert_array_equal(done["c"], a.astype("f") @ b.T)
    assert done["sums"] == (b.astype(int) ** 2).sum()
    assert total(done, "bank_conflicts") == 0


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_transposition_of_16_bits_moves_whole_matrices(tritonc, target):
    source = """
        @triton.jit
        def k(x, out):
            i = tl.arange(0, 64)
            tl.store(out + i[:, None] + i[None, :] * 64, tl.load(x + i[:, None] * 64 + i[None, :]))
    """
    x = np.arange(4096, dtype=np.int16).reshape(64, 64)
    done = tritonc.run(source, dict(x=x, out=np.zeros_like(x)), 1, f"sim-{target}", ["--dump", "ptx"])
    np.testing.assert_array_equal(done["out"], x.T)
    assert ".trans" in done.stdout and "st.shared.b16" not in done.stdout
