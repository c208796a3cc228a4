"""Casts and shifts that LLVM leaves undefined, but kernels rely on: every target gives what a GPU does."""

import math

import numpy as np
import pytest

INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
SIZES = [0.9, 1.2, 127.5, 200, 300, 40000, 70000, 2.0**31, 3e9, 2.0**32, 2.0**63, 1e19, 2.0**64, math.inf]


@pytest.fixture(params=["cpu", "aarch64", "sim-sm_80", "cuda"])
def where(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else request.param


def expected(value, source, dtype):
    limits = np.iinfo(f"{dtype.kind}{4 if dtype.itemsize == 1 else dtype.itemsize}")
    if math.isnan(value):
        whole = 1 << limits.bits - 1 if 8 in (source.itemsize, dtype.itemsize) else 0
    else:
        whole = int(min(max(value, limits.min), limits.max))
    return whole % 2 ** (8 * dtype.itemsize)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("source", [np.dtype(f"float{bits}") for bits in (16, 32, 64)], ids=str)
def test_floats_out_of_range_saturate(tritonc, where, source):
    x = np.array([math.nan, *SIZES, *(-size for size in SIZES)], source)
    stores = "; ".join(f"tl.store(o{i} + at, v); tl.store(o{i} + {x.size}, tl.load(x + 14))" for i in range(8))
    kernel = f"""
        @triton.jit
        def k(x, o0, o1, o2, o3, o4, o5, o6, o7):
            at = tl.arange(0, {x.size})
            v = tl.load(x + at)
            {stores}
    """
    arrays = {f"o{i}": np.zeros(x.size + 1, dtype) for i, dtype in enumerate(INTEGERS)}
    out = tritonc.run(kernel, arrays | {"x": x}, 1, where)
    for name, dtype in zip(arrays, INTEGERS, strict=True):
        want = [expected(value, source, dtype) for value in [*x.tolist(), math.inf]]
        assert out[name].view(f"u{dtype.itemsize}").tolist() == want, dtype


def test_an_infinite_other_is_the_limit_of_an_integer_array(tritonc, device):
    kernel = """
        @triton.jit
        def k(x, out):
            at = tl.arange(0, 8)
            tl.store(out, tl.max(tl.load(x + at, at < 3, float("-inf"))))
            tl.store(out + 1, tl.min(-tl.load(x + at, at < 3, -1e20).to(tl.int64)))
    """
    out = tritonc.run(kernel, {"x": np.array([-7, -5, -9], np.int32), "out": np.zeros(2, np.int32)}, 1, device)
    assert out["out"].tolist() == [-5, 5]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_long_shifts_leave_no_bits(tritonc, where, dtype):
    bits = 8 * dtype.itemsize
    counts = [bits - 1, bits, bits + 1, 127]
    kernel = f"""
        @triton.jit
        def k(x, counts, left, right):
            at = tl.arange(0, 4)
            v, n = tl.load(x + at), tl.load(counts + at)
            known = tl.where(at == 3, 127, {bits - 1} + at).to(v.dtype)
            for i in tl.static_range(4):
                tl.store(left + i, tl.load(x) << {counts}[i])
                tl.store(right + i, tl.load(x) >> {counts}[i])
                tl.store(left + 4 + i, tl.load(x) << tl.load(counts + i))
                tl.store(right + 4 + i, tl.load(x) >> tl.load(counts + i))
            tl.store(left + 8 + at, v << n)
            tl.store(right + 8 + at, v >> n)
            tl.store(left + 12 + at, v << known)
            tl.store(right + 12 + at, v >> known)
    """
    x, zeros = np.full(4, -3).astype(dtype), np.zeros(16, dtype)
    out = tritonc.run(kernel, dict(x=x, counts=np.array(counts, dtype), left=zeros, right=zeros), 1, where)
    assert out["left"].view(f"u{dtype.itemsize}").tolist() == [1 << bits - 1, 0, 0, 0] * 4
    assert out["right"].tolist() == [int(x[0]) >> count for count in counts] * 4
