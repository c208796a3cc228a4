"""What `tritonc run` says of a kernel that goes wrong on a CPU."""

import numpy as np
import pytest

X = np.zeros(1000, np.float32)


def copy(load_mask, store_mask, offset="i"):
    return f"""
        @triton.jit
        def k(x, out, n):
            i = tl.program_id(0) * 256 + tl.arange(0, 256)
            value = tl.load(x + {offset}, mask={load_mask})
            tl.store(out + i, value, mask={store_mask})
    """


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (copy("i <= n", "i <= n"), "k.tri:4:16: error: load reads x[1000], but x has 1000 elements (program 3)\n"),
        (copy("None", "i < n"), "k.tri:4:16: error: load reads x[1000], but x has 1000 elements (program 3)\n"),
        (copy("i < n", "i <= n"), "k.tri:5:8: error: store writes out[1000], but out has 1000 elements (program 3)\n"),
        (copy("i < n", "i < n", "i - 1"), "error: load reads x[-1], but x has 1000 elements (program 0)\n"),
        (copy("i < n", "i < n", "i * i"), "error: load reads x[1024], but x has 1000 elements (program 0)\n"),
    ],
)
def test_an_access_outside_its_array(run, source, message):
    assert message in run(source, dict(x=X, out=X, n=1000), 4, status=1).stderr


def test_a_wrapped_offset_is_named(run):
    source = """
        @triton.jit
        def k(x, row, stride):
            tl.store(x + row * stride + tl.arange(0, 16), 1.0)
    """
    message = run(source, dict(x=X, row=3, stride=2**30), status=1).stderr
    assert "store writes x[-1073741824]" in message and "32-bit offset arithmetic wrapped" in message
    assert "wrapped" not in run(source, dict(x=X, row=1, stride=2**30), status=1).stderr


def test_a_pointer_chosen_between_arrays(run):
    source = """
        @triton.jit
        def k(short, long, out, n):
            source = short if tl.program_id(1) == 1 else long
            tl.atomic_add(out, tl.load(source + n))
    """
    arguments = dict(short=X[:10], long=X[:11], out=X[:1])
    run(source, dict(**arguments, n=9), (1, 2))
    assert (
        "short[10], but short has 10 elements (program 0, 1)"
        in run(source, dict(**arguments, n=10), (1, 2), status=1).stderr
    )


ASSERTING = """
    @triton.jit
    def k(x):
        value = tl.load(x + tl.program_id(0) * 100 + tl.arange(0, 100))
        tl.device_assert(value < 1, "100% too large")
"""


def test_the_first_failed_assertion_is_reported(run):
    x = X.copy()
    run(ASSERTING, dict(x=x), 10)
    x[[357, 358, 900]] = 1
    message = run(ASSERTING, dict(x=x), 10, status=1).stderr
    assert "k.tri:4:8: error: assertion failed: 100% too large (program 3, element [57])" in message
    run(ASSERTING, dict(x=x), 10, ["--no-checks"])


def test_prints_come_in_order(run):
    source = """
        @triton.jit
        def k(x):
            i = tl.arange(0, 2)
            tl.device_print("x:", tl.load(x + tl.program_id(0) * 2 + i))
            tl.device_print("i:", i - 1, hex=True)
    """
    lines = run(source, dict(x=np.array([0.5, -1, 2, 3], np.float16)), 2).stdout.splitlines()
    assert lines[:4] == [
        "pid (0, 0, 0) idx (0) x: 0.500000",
        "pid (0, 0, 0) idx (1) x: -1.000000",
        "pid (0, 0, 0) idx (0) i: 0xffffffff",
        "pid (0, 0, 0) idx (1) i: 0x00000000",
    ]
    assert lines[5] == "pid (1, 0, 0) idx (1) x: 3.000000" and len(lines) == 8


def test_long_numbers_are_printed_whole(run):
    source = """
        @triton.jit
        def k(x):
            tl.device_print("x:", tl.load(x), tl.load(x), tl.load(x), tl.load(x))
    """
    assert run(source, dict(x=np.array([1e308]))).stdout.split()[-4:] == [f"{1e308:f}"] * 4


def test_inline_assembly_is_refused(tritonc):
    source = """
        @triton.jit
        def k(x: "*fp32"):
            tl.store(x, tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(x)], tl.float32, True, 1))
    """
    assert "k.tri:3:20: error: inline assembly is PTX" in tritonc.error(source, "-t", "cpu", output="o")
