"""What Triton 3.7 to 3.9 added to the language. test_names.py compares the type rules with Triton's own."""

import numpy as np
import pytest
from compile_time import evaluate

X = np.arange(16, dtype=np.float32) * 7 % 16 + 1
PAIR = """
@triton.aggregate
class Pair:
    a: tl.tensor
    k: tl.constexpr = 3

    @triton.jit
    def scaled(self):
        return self.a * self.k

    @triton.jit
    def __radd__(self, other):
        return Pair(other + self.a, self.k)

    @triton.jit
    def __lt__(self, other):
        return self.a < other

    @triton.jit
    def __neg__(self):
        return Pair(-self.a)

    @triton.jit
    def __getitem__(self, index):
        return self.a + index

@triton.aggregate
class Triple(Pair):
    b: tl.tensor

@tl.core._aggregate
class Own:
    a: tl.tensor
    k: tl.constexpr

    @triton.constexpr_function
    def __init__(self, a, k):
        self.a, self.k = a, tl.constexpr(2 * k)

@triton.jit
def sixteen():
    return 16
"""


def result_of(tritonc, body, standard="3.9", device="cpu", status=0):
    lines = ["i = tl.arange(0, 16)", "v = tl.load(x + i)", *body.split("\n"), "tl.store(x + i, y)"]
    source = PAIR + "@triton.jit\ndef kernel(x):\n" + "".join(f"    {line}\n" for line in lines)
    return tritonc.run(source, {"x": X}, 1, device, ["-n", "kernel", f"--std=triton-{standard}"], status=status)


@pytest.mark.parametrize(
    "body, want",
    [
        ("y = Pair(v).scaled() + Pair(k=2, a=v).scaled()", 5 * X),
        ("t = Triple(v, 16, v + 1)\ny = t.scaled() + t.b + tl.arange(0, t.k)", 17 * X + 1 + np.arange(16)),
        ("p = Pair(v)\ny = tl.aggregate_replace(p, a=v + 1).scaled() - p.a", 2 * X + 3),
        ("y = (v + Pair(v)).a + (-Pair(v))[5] + (Pair(v) < 3) + (4 > Pair(v))", X + 5 + (X < 3) + (X < 4)),
        ("y = Own(v, 8).a + tl.arange(0, Own(v, 8).k)", X + np.arange(16)),
        (
            "p = Pair(v)\nfor n in range(tl.num_programs(0) + 2):\n    if n != 1:\n"
            "        p = tl.aggregate_replace(p, a=p.scaled())\ny = p.a",
            9 * X,
        ),
        ("y = tl.expect_zero(v - 1, v == 1)", X - 1),
        ("y = tl.fdiv(v, 2.0, approx=True) + tl.cumprod(i * 0 + 1, dtype=tl.float64)", X / 2 + 1),
        ("a = tl.full((16, 16), 1, tl.float16)\ny = tl.max(tl.dot(a, a, a), 0)", X * 0 + 17),
        ("n: tl.constexpr\nm, n = -7, -7\ny = v * 0 + n // 2 * 10 + m // 2", X * 0 - 43),
    ],
)
def test_new_constructs(tritonc, body, want):
    np.testing.assert_array_equal(result_of(tritonc, body)["x"], want)


@pytest.mark.parametrize(
    "body, since, old, new",
    [
        ("y = (v * 0 + 0.1).to(tl.float16) == 0.1", 9, 0, 1),
        ("y = (v * 0).to(tl.float64) + 0.1 == 0.1", 9, 0, 1),
        ("z = (v * 0).to(tl.float64)\ny = tl.maximum(z, 0.1) == z + 0.1", 9, 0, 1),
        ("y = tl.max(tl.cumprod((i * 0 + 2).to(tl.int8))) + v * 0", 9, 64, 65536),
        ("y = tl.sum(tl.where(i == 0, tl.flip(i.reshape(4, 4)).reshape(16), 0)) + v * 0", 9, 15, 3),
        ("y = -sixteen() // 5 + v * 0", 7, -3, -4),
    ],
)
def test_values_follow_the_standard(tritonc, body, since, old, new):
    assert set(result_of(tritonc, body, f"3.{since - 1}")["x"]) == {old}
    assert set(result_of(tritonc, body, f"3.{since}")["x"]) == {new}


def test_the_version_follows_the_standard(tritonc):
    assert evaluate(tritonc, ["triton.__version__"], options=["--std", "triton-3.8"]) == ["3.8.0"]
    assert "--std is from" in tritonc(tritonc.source(PAIR), "--std", "triton-4", "-o", "k.ir", status=2).stderr


def test_expect_zero_is_checked(tritonc):
    assert "expect_zero" in result_of(tritonc, "y = tl.expect_zero(v, v == 1)", status=None).stderr


CHECKED = """
@triton.jit
def add(a, b):
    if a > 0:
        assert b >= 0, "a negative term"
    tl.device_assert(a + b < 1000, "too much")
    return a + b

@triton.jit
def kernel(x, out, FORM: tl.constexpr):
    i = tl.arange(0, 100)
    v = tl.load(x + i)
    if FORM == "map":
        tl.store(out + i, tl.map_elementwise(add, v, v))
    else:
        tl.store(out + i, tl.reduce(v, 0, add) if FORM == "reduce" else tl.associative_scan(v, 0, add))
"""


@pytest.mark.parametrize("form", ["reduce", "scan", "map"])
def test_assertions_in_a_combiner(tritonc, device, form):
    def run(x, status):
        return tritonc.run(CHECKED, {"x": x, "out": np.zeros_like(x), "FORM": form}, 1, device, status=status)

    for x in (np.arange(100, dtype=np.int32) % 7, np.full(100, -1, np.int32)):
        np.testing.assert_array_equal(run(x, 0)["out"], {"reduce": x.sum(), "scan": x.cumsum(), "map": 2 * x}[form])
    x[:], x[70] = 0, 1000
    failed = run(x, None)
    assert "too much" in failed.stdout + failed.stderr and "out" not in failed


def test_ragged_descriptors(tritonc, device):
    source = """
    from triton.tools.ragged_tma import atomic_add_ragged, load_ragged, store_ragged

    @triton.jit
    def ragged(base):
        return tl.make_tensor_descriptor(base, [0x7FFF0000, 0x7FFF0000, 1 << 30, 16], [(1 << 34) - 16, 16, 16, 1],
                                         [1, 1, 8, 16])

    @triton.jit
    def kernel(x, out, first, count):
        rows = load_ragged(ragged(x), first, count, [0, 0])
        store_ragged(ragged(out), 1, count + 1, [0, 0], rows + 1)
        atomic_add_ragged(ragged(out), 8, 2, [0, 0], rows)
    """
    x = np.arange(16 * 16, dtype=np.float32).reshape(16, 16)
    want = np.zeros_like(x)
    want[1:6], want[6], want[8:10] = x[3:8] + 1, 1, x[3:5]
    got = tritonc.run(source, {"x": x, "out": np.zeros_like(x), "first": 3, "count": 5}, 1, device)
    np.testing.assert_array_equal(got["out"], want)
