"""Atomics on narrow types, and atomic loads, stores and polls."""

import ml_dtypes
import numpy as np
import pytest

PROGRAMS, BLOCK, BINS = 6, 64, 7
UPDATES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
SCATTER = """
@triton.jit
def kernel(bins, x, places, NAMES: tl.constexpr, BINS: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    for row, name in enumerate(NAMES):
        at = tl.load(places + i)
        getattr(tl, "atomic_" + name)(bins + row * BINS + at, tl.load(x + i), at < BINS)
"""


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.float16, ml_dtypes.bfloat16])
def test_contended_updates(tritonc, device, dtype):
    """The count of bins is odd, so the last byte's pair lies outside the array."""
    rng = np.random.default_rng(1)
    is_integer = np.issubdtype(dtype, np.integer)
    names = (*UPDATES, "add") if is_integer else ("min", "max")
    x = (rng.integers(-30000, 30000, PROGRAMS * BLOCK) / (1 if is_integer else 64)).astype(np.float32)
    x = x.astype(np.int64).astype(dtype) if is_integer else x.astype(dtype)
    places = rng.integers(0, BINS + 1, x.size).astype(np.int32)
    bins = x[: len(names) * BINS].reshape(-1, BINS)
    want = bins.copy()
    for row, name in zip(want, names, strict=True):
        UPDATES[name].at(row, places[places < BINS], x[places < BINS])
    got = tritonc.run(SCATTER, dict(bins=bins, x=x, places=places, NAMES=names, BINS=BINS), PROGRAMS, device)
    np.testing.assert_array_equal(got["bins"], want)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.float16, np.float32, np.int64, np.bool_])
def test_old_values(tritonc, device, dtype):
    source = """
    @triton.jit
    def kernel(x, y, old):
        i = tl.arange(0, 33)
        new = tl.load(y + i)
        tl.store(old + i, tl.atomic_xchg(x + i, new))
        tl.store(old + 33 + i, tl.atomic_cas(x + i, tl.where(i % 2 == 0, new, tl.load(old + i)), new * 0))
        tl.store(old + 66 + i, tl.atomic_max(x + i, tl.load(old + i), sem="relaxed"))
        tl.atomic_store(x + i, new, i < 5)
        tl.store(old + 99 + i, tl.atomic_load(x + i, i != 7, "relaxed", "sys"), i != 7)
    """
    i = np.arange(33)
    x, y = (i % 5 * 9).astype(dtype), (i % 3 * 7).astype(dtype)
    swapped = np.where((i % 2 == 0) | (x == y), 0, y).astype(dtype)
    last = np.where(i < 5, y, np.maximum(swapped, x))
    got = tritonc.run(source, dict(x=x, y=y, old=np.zeros((4, 33), dtype)), 1, device)
    np.testing.assert_array_equal(got["old"], [x, y, swapped, last * (i != 7)])
    np.testing.assert_array_equal(got["x"], last)


def test_bitwise_atomics_take_a_floats_bits(tritonc, device):
    source = "@triton.jit\ndef kernel(x):\n    tl.atomic_xor(x, -0.0)\n    tl.atomic_or(x + 1, 3.0)"
    assert tritonc.run(source, dict(x=np.float32([1.5, 2.5])), 1, device)["x"].tolist() == [-1.5, 3.5]


@pytest.mark.parametrize("flag", [np.int16, np.int32, np.int64])
def test_a_chain_of_programs(tritonc, device, flag):
    """Each waits for all before it, and adds to what the last of them stored."""
    source = """
    @triton.jit
    def kernel(rows, flags):
        p, i, k = tl.program_id(0), tl.arange(0, 256), tl.arange(0, 4)
        tl.atomic_poll(flags + p, 1)
        ready = tl.atomic_poll(flags + tl.minimum(k, p), 1)
        before = tl.load(rows + p * 256 + 255 - i)
        tl.store(rows + (p + 1) * 256 + i, before + tl.sum(ready.to(tl.int32)))
        tl.atomic_store(flags + p + 1, 1)
    """
    rows = np.zeros((7, 256), np.int32)
    rows[0] = np.arange(256)
    got = tritonc.run(source, dict(rows=rows, flags=np.eye(7, dtype=flag)[0]), 6, device)
    np.testing.assert_array_equal(got["rows"][6], rows[0] + 24)


def test_a_poll_times_out(tritonc, device):
    source = """
    @triton.jit
    def kernel(flags: "const int32_t*", seen, budget):
        i = tl.arange(0, 4)
        tl.store(seen + i, tl.atomic_poll(flags + i, i, sem="relaxed", timeout_ns=budget))
    """
    for budget in (0, 100_000):
        got = tritonc.run(
            source, dict(flags=np.int32([0, 5, 2, 5]), seen=np.zeros(4, np.int8), budget=budget), 1, device
        )
        assert got["seen"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "call, message",
    [
        ("tl.atomic_load(x, sem='release')", "'acquire' or 'relaxed'"),
        ("tl.atomic_store(x, 1, sem='acq_rel')", "'release' or 'relaxed'"),
        ("tl.atomic_poll(x, 1)", "pointers to integers"),
        ("tl.atomic_add(x.to(tl.pointer_type(tl.float8e5)), 1.0)", "does not exist for fp8e5"),
    ],
)
def test_refusals(tritonc, call, message):
    assert message in tritonc.error(f"@triton.jit\ndef kernel(x: '*fp32'):\n    {call}")


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_ptxas_takes_them(tritonc, ptxas, target):
    calls = "tl.atomic_store(x + i, tl.atomic_min(x + i, tl.atomic_cas(x + i, tl.atomic_load(x + i), 1)))"
    for type in ("i8", "u16", "bf16", "fp64"):
        source = f"@triton.jit\ndef kernel(x: '*{type}'):\n    i = tl.arange(0, 256)\n    {calls}"
        assert tritonc.compile(source, "-t", target, output="cubin").startswith(b"\x7fELF")
