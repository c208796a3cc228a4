"""Where a block's elements lie in several threads, or are padded: the order of its accesses, and its reshapes."""

import numpy as np
import pytest

COUNT = 512
KEYS = np.random.default_rng(0).integers(0, 200, COUNT, dtype=np.int32)
TIMES = np.bincount(KEYS, minlength=COUNT)
ADD = 'tl.atomic_add(p, 1, sem="relaxed")'
ORDERED = {
    "atomic, then load": (f"{ADD}; tl.store(out + i, tl.load(p))", 7 + TIMES, 7 + TIMES[KEYS]),
    "store, then atomic": (f"tl.store(x + i, 0); {ADD}", TIMES, 0),
    "atomic, then store": (f"{ADD}; tl.store(x + i, 0)", 0, 0),
    "one lane wins each address": (
        "tl.store(p, i); tl.store(out + i, tl.sum((tl.load(p) == i).to(tl.int32)))",
        None,
        np.count_nonzero(TIMES),
    ),
}


@pytest.mark.parametrize("name", ORDERED)
def test_accesses_keep_their_order_where_addresses_repeat(tritonc, device, name):
    statements, x, out = ORDERED[name]
    source = f"""
        @triton.jit
        def k(x, keys, out):
            i = tl.arange(0, {COUNT})
            p = x + tl.load(keys + i)
            {statements}
    """
    arguments = {"x": np.full(COUNT, 7, np.int32), "keys": KEYS, "out": np.zeros(COUNT, np.int32)}
    got = tritonc.run(source, arguments, device=device, options=["-w", 16])
    np.testing.assert_array_equal(got["out"], out)
    if x is not None:
        np.testing.assert_array_equal(got["x"], x)


@pytest.mark.parametrize(
    "before, after, moves",
    [
        ((24,), (6, 4), False),
        ((2, 12, 5), (2, 3, 4, 1, 5), False),
        ((3, 2, 10), (6, 5, 2), False),
        ((24,), (4, 6), True),
        ((3, 10), (6, 5), True),
        ((15,), (3, 5), True),
    ],
)
def test_a_reshape_of_a_padded_block(tritonc, gpu_device, before, after, moves):
    def indices(shape):
        strides = np.empty(shape, np.int8).strides
        return " + ".join(
            f"tl.arange(0, {length})[{', '.join(':' if a == axis else 'None' for a in range(len(shape)))}] * {stride}"
            for axis, (length, stride) in enumerate(zip(shape, strides, strict=True))
        )

    source = f"""
        @triton.jit
        def k(x, out):
            tl.store(out + ({indices(after)}), tl.reshape(tl.load(x + ({indices(before)})), {after}))
    """
    x = np.arange(np.prod(before), dtype=np.int32)
    got = tritonc.run(source, {"x": x, "out": -x}, device=gpu_device, options=["--dump=pad"])
    np.testing.assert_array_equal(got["out"], x)
    assert ("gather" in got.stdout) == moves


def test_assembly_does_not_access_memory_for_the_padding(tritonc):
    source = """
        @triton.jit
        def k(x: "*i32", N: tl.constexpr):
            p = x + tl.arange(0, N)
            tl.store(p, tl.inline_asm_elementwise("ld.global.b32 $0, [$1];", "=r,l", [p], tl.int32, True, 1))
    """
    assert "ld.global.b32" in tritonc.compile(source, "-DN=8")
    error = tritonc.error(source, "-DN=6")
    assert error.startswith("k.tri:4:") and "needs lengths that are powers of two" in error
