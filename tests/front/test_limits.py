"""Past each limit comes a located error; below it, the kernel compiles."""

import re

import numpy as np
import pytest


def kernel(*lines, header=""):
    return f"{header}\n@triton.jit\ndef kernel(x: '*i32', n: tl.int32):\n" + "".join(f" {line}\n" for line in lines)


def chain(length):
    links = "".join(f"@triton.jit\ndef f{i}(n):\n return f{i + 1}(n) + 1\n" for i in range(length))
    return kernel("tl.store(x, f0(n))", header=f"{links}@triton.jit\ndef f{length}(n):\n return n\n")


def doubling(levels):
    links = "".join(f"@triton.jit\ndef f{i}(n):\n return f{i + 1}(f{i + 1}(n))\n" for i in range(levels))
    return kernel("tl.store(x, f0(n))", header=f"{links}@triton.jit\ndef f{levels}(n):\n return n * n + 1\n")


BEYOND = {
    "file": (lambda: "#" * (5 << 20), "4 MiB"),
    "brackets": (lambda: kernel("(" * 300 + "n" + ")" * 300), "limit of 200"),
    "indentation": (lambda: kernel(*(" " * i + "if n:" for i in range(120))), "limit of 100"),
    "parser stack": (lambda: kernel("-" * 20000 + "n"), "parser's limit"),
    "unary chain": (lambda: kernel("-" * 5000 + "n"), "limit of 1000"),
    "attribute chain": (lambda: kernel("n" + ".T" * 100000), "limit of 1000"),
    "branches": (lambda: kernel("if n == 0: pass", *(f"elif n == {i}: pass" for i in range(1, 300))), "limit of 200"),
    "calls": (lambda: chain(150), "limit of 100"),
    "inlining": (lambda: doubling(40), "limit of 250000 operations"),
    "unrolling": (lambda: kernel("for i in tl.static_range(100000): pass"), "limit is 65536"),
    "endless host loop": (lambda: kernel("f()", header="def f():\n while True: pass"), "steps"),
    "host recursion": (lambda: kernel("N", header="def f(): return f()\nN = f()"), "limit of 100"),
    "integer": (lambda: kernel("9 ** 9 ** 9"), "1024 bits"),
    "shift": (lambda: kernel("1 << (1 << 80)"), "1024 bits"),
    "literal": (lambda: kernel("9" * 100000), "1024 bits"),
    "string": (lambda: kernel("'ab' * 10 ** 12"), "limit of 1048576"),
    "shared tuples": (lambda: kernel("t = (n,)", *["t = (t, t)"] * 60), "limit"),
    "cyclic list": (lambda: kernel("tl.static_print(L)", header="L = []\nL.append(L)"), "limit of 1000"),
    "block": (lambda: kernel("tl.zeros((2048, 1024), tl.int8)"), "1048576 elements"),
    "broadcast": (lambda: kernel("i = tl.arange(0, 1 << 20)", "i[:, None] + i"), "1048576 elements"),
    "rank": (lambda: kernel("n[" + "None, " * 30 + "]"), "24 axes"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_beyond_a_limit(tritonc, name):
    source, message = BEYOND[name]
    errors = tritonc.error(source(), output="ir")
    assert re.match(r"k\.tri:\d+:\d+: error: ", errors) and message in errors


@pytest.mark.parametrize(
    "source",
    [
        kernel("tl.store(x, " + " + ".join(["n"] * 5000) + ")"),
        kernel("for i in tl.static_range(2000): tl.store(x + i, i)"),
        chain(90),
    ],
    ids=["long sum", "unrolling", "calls"],
)
def test_within_the_limits(tritonc, source):
    assert "store" in tritonc.compile(source, output="ir")


def branches(count):
    loop = [f"for k in tl.static_range({count}):", " if n > k:", "  v += tl.load(x + i + k, mask=i + k < n)"]
    return kernel("i = tl.arange(0, 256)", "v = i", *loop, "tl.store(x + i, v)")


def test_a_kernel_too_long_to_optimise_for_a_cpu_is_still_right(tritonc):
    x = np.arange(600, dtype=np.int32)
    out = tritonc.run(branches(300), {"x": x, "n": 600}, options=["--no-checks"])
    assert "is not optimised" in out.stderr
    np.testing.assert_array_equal(out["x"][:256], [i + x[i : i + 300].sum() for i in range(256)])


@pytest.mark.parametrize("rounds, optimised", [(1500, True), (20000, False)])
def test_a_long_basic_block_is_right_in_pieces(tritonc, rounds, optimised):
    body = [
        "v = 0",
        "for _ in range(n):",
        f" for k in tl.static_range({rounds}): v += tl.load(x + k)",
        "tl.store(x, v)",
    ]
    x = np.arange(rounds, dtype=np.int32)
    out = tritonc.run(kernel(*body), {"x": x, "n": 3}, options=["--no-checks"])
    assert out["x"][0] == 3 * x.sum() and ("is not optimised" in out.stderr) != optimised
    if optimised:
        blocks = re.split(r"\n[\w.]+:", tritonc.compile(kernel(*body), "-t", "cpu", output="ll"))
        assert max(block.count("\n") for block in blocks) < 2 * rounds


def test_a_gpu_kernel_with_too_many_accesses_for_llvms_passes_is_still_right(tritonc):
    loop = "for k in tl.static_range(600): v += tl.load(x + i + k, mask=i + k < n)"
    x = np.arange(650, dtype=np.int32)
    source = kernel("i = tl.arange(0, 128)", "v = i", loop, "tl.store(x + 650 + i, v)")
    out = tritonc.run(source, {"x": np.resize(x, 778), "n": 650}, device="sim-sm_90a")
    np.testing.assert_array_equal(out["x"][650:], [i + x[i : i + 600].sum() for i in range(128)])


def test_a_kernel_too_long_for_a_cpu(tritonc):
    errors = tritonc.error(branches(2500), "-t", "cpu", output="o")
    assert errors.startswith("k.tri:2:5: error: ") and "limit of 50000" in errors


def test_too_much_code_for_a_gpu_thread(tritonc):
    loop = "for k in tl.static_range(600): v = v * v + k"
    errors = tritonc.error(
        kernel("i = tl.arange(0, 1 << 20)", "v = tl.load(x + i)", loop, "tl.store(x + i, v.cumsum(0))")
    )
    assert errors.startswith("k.tri:5:") and "limit of 500000 operations" in errors


def test_too_many_operations_for_a_gpu(tritonc):
    errors = tritonc.error(kernel("for k in tl.static_range(17000): n = n * n + k", "tl.store(x, n)"))
    assert errors.startswith("k.tri:2:5: error: ") and "the limit for a GPU is 50000" in errors


@pytest.mark.parametrize("rounds, guessed", [(10, True), (1300, False)])
def test_a_long_gpu_kernel_has_one_form(tritonc, rounds, guessed):
    loop = f"for k in tl.static_range({rounds}): n = n * n + k ^ n"
    source = tritonc.source(kernel("i = tl.arange(0, 512)", loop, "tl.store(x + i, i + n)"))
    remarks = tritonc(source, "--explain", "-o", "k.ptx").stderr
    assert ("the specialisation for x" in remarks) == guessed and ("[no-multiversioning]" in remarks) != guessed
