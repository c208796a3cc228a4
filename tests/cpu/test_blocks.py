"""Dots, reductions, scans and views, at lengths that leave partial vectors and partial register patches."""

import numpy as np
import pytest


def integers(*shape, dtype=np.float32):
    """Small enough that every sum is exact, in any order."""
    return np.random.default_rng(sum(shape)).integers(-8, 9, shape).astype(dtype)


DOT = """
    @triton.jit
    def k(a, b, c, scale, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        m, n, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
        total = tl.load(c + m * N + n)
        for step in range(2):
            left = tl.load(a + step * M * K + m * K + depth[None, :])
            right = tl.trans(tl.load(b + tl.arange(0, N)[:, None] * K + depth[None, :]))
            total = tl.dot(left, right, total * tl.load(scale + m), out_dtype=total.dtype)
        tl.store(c + m * N + n, total)
"""


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "sum_type"),
    [
        (32, 64, 16, np.float32, np.float32),
        (13, 43, 7, np.float16, np.float32),
        (1, 5, 33, np.float32, np.float32),
        (9, 1, 1, np.float32, np.float32),
        (7, 19, 5, np.float64, np.float64),
        (16, 24, 32, np.int8, np.int32),
        (3, 9, 1030, np.int8, np.int32),
    ],
)
def test_dot(run, m, n, k, dtype, sum_type):
    a, b = integers(2, m, k, dtype=dtype), integers(n, k, dtype=dtype)
    if dtype == np.int8:
        a[1, 0], b[0] = -128, -128
        a[1, 0, 0] = 127
    c, scale = integers(m, n, dtype=sum_type), integers(m, 1, dtype=sum_type)
    want = (c * scale + a[0].astype(sum_type) @ b.T.astype(sum_type)) * scale + a[1].astype(sum_type) @ b.T
    np.testing.assert_array_equal(run(DOT, dict(a=a, b=b, c=c, scale=scale, M=m, N=n, K=k))["c"], want)


def test_a_dot_of_its_own_sum(run):
    source = """
        @triton.jit
        def k(x, trips):
            at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
            power = tl.load(x + at)
            for _ in range(trips):
                power = tl.dot(power, power, power)
            tl.store(x + at, power)
    """
    x = want = np.sign(integers(32, 32))
    for _ in range(2):
        want = want @ want + want
    np.testing.assert_array_equal(run(source, dict(x=x, trips=2))["x"], want)


BLOCK = """
    @triton.jit
    def later(a, b):
        return tl.where(b != 0, b, a)

    @triton.jit
    def put(out, number, value):
        flat = tl.reshape(value, [value.numel])
        tl.store(out + number * 4096 + tl.arange(0, value.numel), flat)

    @triton.jit
    def k(x, out, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
        v = tl.reshape(tl.load(x + tl.arange(0, A * B * C)), [A, B, C])
"""


def carry_forward(v, axis):
    positions = np.expand_dims(np.arange(v.shape[axis]), [i for i in range(3) if i != axis])
    return np.take_along_axis(v, np.maximum.accumulate(np.where(v != 0, positions, 0), axis), axis)


OPERATIONS = {
    "tl.sum(v, {axis})": lambda v, axis: v.sum(axis),
    "tl.min(v, {axis})": lambda v, axis: v.min(axis),
    "tl.argmax(v, {axis})": lambda v, axis: v.argmax(axis),
    "tl.cumsum(v, {axis})": lambda v, axis: v.cumsum(axis),
    "tl.cumsum(v, {axis}, reverse=True)": lambda v, axis: np.flip(np.flip(v, axis).cumsum(axis), axis),
    "tl.associative_scan(v, {axis}, later)": carry_forward,
    "v - tl.max(v, {axis}, keep_dims=True)": lambda v, axis: v - v.max(axis, keepdims=True),
    "tl.permute(v * 2, [{axis}, ({axis} + 2) % 3, ({axis} + 1) % 3])": lambda v, axis: (
        v.transpose(axis, (axis + 2) % 3, (axis + 1) % 3) * 2
    ),
    "tl.gather(v, (v.to(tl.int32) + 8) % v.shape[{axis}], {axis})": lambda v, axis: np.take_along_axis(
        v, (v.astype(int) + 8) % v.shape[axis], axis
    ),
}


@pytest.mark.parametrize("shape", [(2, 16, 64), (5, 1, 37), (19, 6, 3)])
def test_along_each_axis(run, shape):
    cases = [(text, reference, axis) for text, reference in OPERATIONS.items() for axis in range(3)]
    source = BLOCK + "".join(f"        put(out, {i}, {c[0].format(axis=c[2])})\n" for i, c in enumerate(cases))
    v = integers(*shape)
    arguments = dict(x=v, out=np.zeros((len(cases), 4096), np.float32), **dict(zip("ABC", shape, strict=True)))
    for got, (text, reference, axis) in zip(run(source, arguments)["out"], cases, strict=True):
        want = reference(v, axis).ravel()
        np.testing.assert_array_equal(got[: want.size], want, text.format(axis=axis))


def test_extremes_skip_nan_unless_there_is_nothing_else(run):
    source = """
        @triton.jit
        def k(x, out):
            row = tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256))
            tl.store(out + tl.program_id(0) * 2, tl.max(row))
            tl.store(out + tl.program_id(0) * 2 + 1, tl.min(row))
    """
    x = np.full((4, 256), np.nan, np.float32)
    x[1, 77], x[2, 3], x[3, ::2] = -np.inf, np.inf, np.arange(128) - 5
    want = [[np.nan, np.nan], [-np.inf, -np.inf], [np.inf, np.inf], [122, -5]]
    np.testing.assert_array_equal(run(source, dict(x=x, out=np.zeros((4, 2), np.float32)), 4)["out"], want)


def test_extremes_skip_a_signalling_nan(run):
    source = """
        @triton.jit
        def k(x, out):
            row = tl.load(x + tl.arange(0, 64))
            tl.store(out, tl.max(row))
            tl.store(out + 1, tl.min(row))
            tl.store(out + 2, tl.maximum(tl.load(x + 30), tl.load(x + 3)))
            tl.store(out + 3, tl.minimum(tl.load(x + 4), tl.load(x + 30)))
    """
    x = np.arange(64, dtype=np.float32)
    x.view(np.uint32)[20:] = 0x7FA00000
    np.testing.assert_array_equal(run(source, dict(x=x, out=np.zeros(4, np.float32)))["out"], [19, 0, 3, 4])


def test_a_long_fp16_sum_keeps_growing(run):
    source = """
        @triton.jit
        def k(x, out):
            tl.store(out, tl.sum(tl.load(x + tl.arange(0, 131072))))
    """
    assert run(source, dict(x=np.full(131072, 0.25, np.float16), out=np.zeros(1, np.float16)))["out"] == 32768


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_division_never_traps(run, dtype):
    source = """
        @triton.jit
        def k(x, y, out):
            i = tl.arange(0, 64)
            tl.store(out + i, tl.load(x + i) // tl.load(y + i))
            tl.store(out + 64 + i, tl.load(x + i) % tl.load(y + i))
            tl.store(out + 128, tl.load(x) // tl.load(y) + tl.load(x + 1) % tl.load(y + 1))
    """
    info = np.iinfo(dtype)
    x, y = np.random.default_rng(1).integers(info.min, info.max, (2, 64), dtype, endpoint=True)
    y[32:] = y[32:] % 100 + 1
    y[y == 0] = 1
    x[:3], y[:3] = [5, info.min, info.max], np.array([0, -1, -1]).astype(dtype)
    out = run(source, dict(x=x, y=y, out=np.zeros(129, dtype)))["out"]
    rest = np.fmod(x[2:], y[2:])
    np.testing.assert_array_equal(out[2:64], (x[2:] - rest) // y[2:])
    np.testing.assert_array_equal(out[66:128], rest)
