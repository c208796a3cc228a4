"""Rows of any length at any address: rotated, peeled, cut short and walked in chunks."""

import ml_dtypes
import numpy as np
import pytest

NORM = """
    @triton.jit
    def norm(x, weight, out, cols, BLOCK: tl.constexpr):
        c = tl.arange(0, BLOCK)
        at = tl.program_id(0) * cols + c
        row = tl.load(x + at, mask=c < cols, other=0.0).to(tl.float32)
        centred = tl.where(c < cols, row - tl.sum(row) / cols, 0.0)
        scale = tl.rsqrt(tl.sum(centred * centred) / cols + 1e-5)
        tl.store(out + at, centred * scale * tl.load(weight + c, mask=c < cols), mask=c < cols)
"""


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(shape[-1]).standard_normal(shape).astype(dtype)


def normalised(x, weight):
    centred = x.astype(np.float64) - x.astype(np.float64).mean(1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5) * weight


@pytest.mark.parametrize(
    "cols, block, dtype, path",
    [
        (3, 512, np.float16, "[peeled]"),
        (29, 512, np.float32, "[peeled]"),
        (511, 512, np.float16, "[peeled]"),
        (2049, 4096, np.float16, "work past this bound is skipped"),
        (3001, 4096, np.float32, "pieced together"),
        (8193, 16384, np.float16, "[cached-chunks]"),
        (65535, 65536, np.float16, "of its 8 chunks are cached"),
    ],
)
def test_rows_of_odd_length(tritonc, gpu_device, cols, block, dtype, path):
    rows = 8 if cols < 5000 else 2  # every misalignment, where that is cheap
    x, weight = normal(rows, cols, dtype=dtype), normal(cols, dtype=dtype)
    arguments = {"x": x, "weight": weight, "out": np.zeros_like(x), "cols": cols, "BLOCK": block}
    done = tritonc.run(NORM, arguments, rows, gpu_device, ["--explain"])
    assert path in done.stderr
    np.testing.assert_allclose(done["out"], normalised(x, weight), rtol=2e-3, atol=2e-3)


def test_a_long_ragged_row_asks_for_that_of_a_later_program(tritonc):
    x, weight = normal(6, 8195), normal(8195)
    arguments = {"x": x, "weight": weight, "out": np.zeros_like(x), "cols": 8195, "BLOCK": 16384}
    done = tritonc.run(NORM, arguments, 6, "sim-sm_90a", ["--explain", "--sm-count", 1])
    assert "[l2-prefetch]" in done.stderr
    np.testing.assert_allclose(done["out"], normalised(x, weight), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("advice", ["", ', eviction_policy="evict_first"'])
def test_a_copy_has_no_cache_policy_for_ptxas_to_garble(tritonc, target, advice):
    source = NORM.replace("other=0.0", "other=0.0" + advice)
    ptx = tritonc.compile(source, "-s", "*fp16:16, *fp16:16, *fp16:16, i32, 32768", "-t", target)
    assert "cp.async.cg.shared.global" in ptx and "cache_hint" not in ptx


@pytest.mark.parametrize("x_at, out_at", [(1, 1), (3, 0), (0, 5)])
def test_arrays_at_any_address_are_stored_in_whole_vectors(tritonc, x_at, out_at):
    x, weight, cols = normal(4200), normal(1027), 1024
    np.save(tritonc.folder / "x.npy", x)
    np.save(tritonc.folder / "weight.npy", weight)
    call = f"--grid 4 x=x.npy[{x_at}:] weight=weight.npy[3:] out=zeros:fp16:4200[{out_at}:] cols={cols} BLOCK=1024"
    done = tritonc("run", tritonc.source(NORM), "--device", "sim", *call.split(), "--save", "out=out.npy", "--explain")
    assert "stores 16 bytes at a time" in done.stderr.rpartition("[specialisation]")[2]
    out = np.load(tritonc.folder / "out.npy")[out_at - 4200 :][: 4 * cols].reshape(4, cols)
    np.testing.assert_allclose(out, normalised(x[x_at:][: 4 * cols].reshape(4, cols), weight[3:]), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("last", [-5, 0, 40, 700, 1023, 1500])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_what_lies_past_the_bound_joins_each_reduction(tritonc, gpu_device, last, dtype):
    source = """
        @triton.jit
        def k(x, out, stride, last):
            c = tl.arange(0, 1024)
            row = tl.load(x + tl.program_id(0) * stride + c, mask=c <= last, other=-3)
            out += 3 * tl.program_id(0)
            tl.store(out, tl.sum(row))
            tl.store(out + 1, tl.max(row))
            tl.store(out + 2, tl.min(row))
    """
    x = np.random.default_rng(0).integers(1, 50, (3, 1025)).astype(dtype)
    arguments = {"x": x, "out": np.zeros((3, 3), np.float32), "stride": 1025, "last": last}
    done = tritonc.run(source, arguments, 3, gpu_device, ["--explain"])
    rows = np.where(np.arange(1024) <= last, x[:, :1024], -3).astype(np.int64)
    assert "[peeled]" in done.stderr
    np.testing.assert_array_equal(done["out"], np.stack([rows.sum(1), rows.max(1), rows.min(1)], 1))


def test_the_maximum_of_nothing_but_nans_is_a_nan(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(x, out, n):
            c = tl.arange(0, 1024)
            tl.store(out + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * n + c, c < n, float("nan"))))
    """
    x = np.full((2, 777), np.nan, np.float32)
    x[1, 400] = -np.inf
    done = tritonc.run(source, {"x": x, "out": np.zeros(2, np.float32), "n": 777}, 2, gpu_device)
    np.testing.assert_array_equal(done["out"], [np.nan, -np.inf])


def test_a_long_row_that_keeps_its_positions_is_rotated_but_not_peeled(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(x, out, n):
            c = tl.arange(0, 32768)
            row = tl.load(x + tl.program_id(0) * n + c, c < n, -float("inf"))
            top = tl.max(row)
            tl.store(out + tl.program_id(0), tl.min(tl.where(row == top, c, n + c)))
    """
    x = normal(2, 20001, dtype=np.float32)
    done = tritonc.run(source, {"x": x, "out": np.zeros(2, np.int32), "n": 20001}, 2, gpu_device, ["--explain"])
    assert "[realigned]" in done.stderr and "[chunked]" in done.stderr and "[peeled]" not in done.stderr
    np.testing.assert_array_equal(done["out"], x.argmax(1))


def test_a_long_row_may_be_stored_over_itself(tritonc):
    x, weight = normal(2, 40001), normal(40001)
    for name, array in {"x": x, "weight": weight}.items():
        np.save(tritonc.folder / f"{name}.npy", array)
    call = "--device sim -t sm_90a --grid 2 x=x.npy weight=weight.npy out=@x cols=40001 BLOCK=65536 --save x=out.npy"
    tritonc("run", tritonc.source(NORM), *call.split())
    np.testing.assert_allclose(np.load(tritonc.folder / "out.npy"), normalised(x, weight), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("bits, zero", [(2, 0), (4, 8), (8, 128), (16, 0)])
def test_packed_integers_become_floats(tritonc, gpu_device, dtype, bits, zero):
    source = """
        @triton.jit
        def k(words, out, BITS: tl.constexpr, ZERO: tl.constexpr):
            i = tl.arange(0, 2048)
            fields = tl.load(words + i // (32 // BITS)) >> i % (32 // BITS) * BITS & (1 << BITS) - 1
            tl.store(out + i, (fields - ZERO).to(out.dtype.element_ty))
    """
    words = np.random.default_rng(bits).integers(-(2**31), 2**31, 64 * bits, np.int32)
    done = tritonc.run(
        source, {"words": words, "out": np.zeros(2048, dtype), "BITS": bits, "ZERO": zero}, 1, gpu_device
    )
    fields = (words[:, None] >> np.arange(0, 32, bits) & (1 << bits) - 1).ravel() - zero
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(done["out"].astype(np.float32), fields.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("short, long, other", [(2, 20001, 0), (4096, 32768, 0), (16, 8192, 3), (20001, 5, 0)])
def test_a_parked_row_meets_one_with_another_bound(tritonc, gpu_device, short, long, other):
    source = """
        @triton.jit
        def k(x, y, out, nx, ny, OTHER: tl.constexpr):
            i = tl.arange(0, 32768)
            row = tl.load(x + i, i < nx, OTHER)
            tl.store(out + i, row * tl.max(row) + tl.load(y + i, i < ny, 0))
    """
    x, y = np.arange(short, dtype=np.float32) % 7, np.arange(long, dtype=np.float32) % 5
    arguments = dict(x=x, y=y, out=np.ones(32768, np.float32), nx=short, ny=long, OTHER=other)
    done = tritonc.run(source, arguments, 1, gpu_device, ["--explain"])
    row = np.pad(x, (0, 32768 - short), constant_values=other)
    assert "[cached-chunks]" in done.stderr
    np.testing.assert_array_equal(done["out"], row * row.max() + np.pad(y, (0, 32768 - long)))


def test_aligned_rows_are_not_realigned_for_the_sake_of_one_that_is_not(tritonc):
    source = """
        @triton.jit
        def k(x: "*i16:16", y: "*i16:16", out: "*i16:16"):
            i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            tl.store(out + i, tl.load(x + i + 1) - tl.load(y + i))
    """
    x, y = np.arange(2064, dtype=np.int16) * 3, np.arange(2048, dtype=np.int16)
    done = tritonc.run(source, dict(x=x, y=y, out=np.zeros_like(y)), 2, "sim-sm_90a", ["--explain"])
    np.testing.assert_array_equal(done["out"], x[1:2049] - y)
    assert "[realigned]" not in done.stderr and "stores 16 bytes at a time" in done.stderr
