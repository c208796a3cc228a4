"""How reductions cross lanes and warps: their results on awkward values, and the shuffles and barriers they take."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
# Rows, columns and warps: a row in a few lanes, in a whole warp, in several warps, and several rows in each thread.
SHAPES = [(16, 128, 4), (4, 128, 4), (1, 2048, 4), (64, 16, 2), (2, 2048, 16), (8, 32, 1)]
STATEMENTS_LINE = 12


def run(tritonc, device, statements, x, warps, axis=1):
    """`statements` make `value` and `index` of the block `x`."""
    rows, columns = x.shape
    source = f"""
        @triton.jit
        def merge(mean, squares, count, other_mean, other_squares, other_count):
            step, total = other_mean - mean, count + other_count
            share = other_count / total
            return mean + step * share, squares + other_squares + step * step * count * share, total

        @triton.jit
        def k(p, values, indices):
            at = tl.arange(0, {rows})[:, None] * {columns} + tl.arange(0, {columns})[None, :]
            x = tl.load(p + at)
            index = tl.zeros([{x.shape[1 - axis]}], tl.int32)
            {statements}
            tl.store(values + at, tl.expand_dims(value, {axis}))
            tl.store(indices + tl.arange(0, {x.shape[1 - axis]}), index)
    """
    arguments = {"p": x, "values": np.zeros_like(x), "indices": np.zeros(x.shape[1 - axis], np.int32)}
    got = tritonc.run(
        source,
        arguments,
        device=device,
        options=["-n", "k", f"--schedule=warps={warps}"],
        stats=device.startswith("sim"),
    )
    bits = got["values"].view(f"u{x.itemsize}")
    assert (bits == bits.take([0], axis)).all(), "threads disagree"
    got["values"] = got["values"].take(0, axis)
    return got


def total(got, name):
    return sum(line[name] for line in got.stats)


def barriers(got):
    """Without those ahead of the stores, which keep the order of arguments that may overlap."""
    return sum(line["barriers"] for line in got.stats if line["line"] == STATEMENTS_LINE)


@pytest.mark.parametrize("rows, columns, warps", SHAPES)
@pytest.mark.parametrize(
    "name, dtype, axis",
    [("max", "f4", 1), ("min", "f4", 0), ("min", "f2", 1), ("max", "f8", 1), ("max", "u4", 1), ("min", "i1", 1)],
)
def test_the_first_extreme_wins_with_its_own_sign(tritonc, rows, columns, warps, name, dtype, axis):
    away = 1 if name == "min" else -1
    x = RANDOM.choice([0.0, -0.0, *[away * 3.0] * 10], (rows, columns))
    x = x.astype(dtype) if dtype[0] == "f" else x.astype(np.int64).astype(dtype)
    got = run(tritonc, "sim-sm_80", f"value, index = tl.{name}(x, {axis}, return_indices=True)", x, warps, axis)
    index = getattr(x, f"arg{name}")(axis)
    np.testing.assert_array_equal(got["indices"], index)
    assert got["values"].tobytes() == np.take_along_axis(x, np.expand_dims(index, axis), axis).tobytes()


def with_nans(rows, columns):
    """The first row is all NaN, the second has infinities, and the third no NaN."""
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    x = RANDOM.normal(size=(rows, columns)).astype(np.float32)
    x[1, :2] = np.inf, -np.inf
    holes = RANDOM.random(x.shape) < 0.5
    holes[0], holes[1, :2], holes[2] = True, False, False
    x[holes] = RANDOM.choice(nans, holes.sum())
    return x


@pytest.mark.parametrize("columns", [8, 32, 128])
def test_an_index_among_nans_is_that_of_the_value(tritonc, gpu_device, columns):
    x = with_nans(4, columns)
    got = run(tritonc, gpu_device, "value, index = tl.max(x, 1, return_indices=True)", x, 4)
    np.testing.assert_array_equal(got["values"], x[np.arange(4), got["indices"]])


@pytest.mark.parametrize("name, skipping", [("max", np.fmax), ("min", np.fmin)])
def test_a_warp_skips_or_keeps_nans_without_shuffles(tritonc, gpu_device, name, skipping):
    x = with_nans(4, 32)
    quiet = np.where(np.isnan(x), np.nan, x)
    got = run(tritonc, gpu_device, f"value = tl.{name}(x, 1)", x, 4)
    np.testing.assert_array_equal(got["values"], skipping.reduce(quiet, 1))
    assert not got.stats or total(got, "shuffles") == 0
    keeping = f"lambda a, b: tl.{name}imum(a, b, propagate_nan=tl.PropagateNan.ALL)"
    got = run(tritonc, gpu_device, f"value = tl.reduce(x, 1, {keeping})", x, 4)
    np.testing.assert_array_equal(got["values"], getattr(quiet, name)(1))


@pytest.mark.parametrize("dtype", ["i4", "u4"])
@pytest.mark.parametrize(
    "name, function",
    [("sum", np.add), ("max", np.maximum), ("min", np.minimum), ("xor_sum", np.bitwise_xor)],
)
def test_a_warp_reduces_integers_without_shuffles(tritonc, dtype, name, function):
    x = RANDOM.integers(0, 1 << 32, (4, 128)).astype(dtype)
    got = run(tritonc, "sim-sm_80", f"value = tl.{name}(x, 1)", x, 4)
    np.testing.assert_array_equal(got["values"], function.reduce(x, 1, dtype))
    assert total(got, "shuffles") == 0


@pytest.mark.parametrize("rows, columns, warps", SHAPES)
@pytest.mark.parametrize("axis", [0, 1])
def test_all_threads_get_the_same_bits_of_a_variance(tritonc, rows, columns, warps, axis):
    x = RANDOM.normal(size=(rows, columns)).astype(np.float32)
    statement = f"value = tl.reduce((x, tl.zeros_like(x), tl.zeros_like(x) + 1), {axis}, merge)[1]"
    got = run(tritonc, "sim-sm_80", statement, x, warps, axis)
    np.testing.assert_allclose(got["values"], x.var(axis) * x.shape[axis], rtol=1e-4, atol=1e-6)
    assert barriers(got) <= warps


def test_rows_in_one_thread_share_their_shuffles(tritonc):
    x = RANDOM.integers(-9, 9, (8, 32)).astype(np.float32)
    got = run(tritonc, "sim-sm_80", "value = tl.sum(x, 1)", np.tile(x, (4, 1)), 1)
    np.testing.assert_array_equal(got["values"], np.tile(x.sum(1), 4))
    assert total(got, "shuffles") == 7 + 8  # not three steps for each of eight rows


def test_few_lanes_share_a_row_that_is_reduced_often(tritonc):
    x = RANDOM.normal(size=(16, 128)).astype(np.float32)
    pick = "value, index = tl.max(x, 1, return_indices=True); x = tl.where(at % 128 == index[:, None], -9.0, x)"
    got = run(tritonc, "sim-sm_80", "; ".join([pick] * 4), x, 4)
    np.testing.assert_array_equal(got["indices"], np.argsort(-x, 1)[:, 3])
    assert total(got, "shuffles") == 4 * 4 * 2 * 3  # warps, picks, a value and an index, and steps among 8 lanes
    assert barriers(got) == 0
    assert total(got, "sector_bytes_used") >= 0.99 * 32 * total(got, "sectors")
