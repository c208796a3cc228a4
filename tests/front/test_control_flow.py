"""Branches, loops and exits, against Python running the same source."""

import random
import re
import textwrap

import numpy as np
import pytest

VARIABLES = "abc"


def random_block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        x, y = rng.choices(VARIABLES, k=2)
        test = rng.choice([f"{x} & {rng.randint(1, 7)}", f"{x} < {y}", f"p & {rng.randint(1, 15)}", "FLAG", "not FLAG"])
        kind = rng.choice(["set"] * 3 + ["exit"] * 2 + (["if", "if", "for", "static", "while"] if depth else []))
        if kind == "set":
            lines.append(
                rng.choice([f"{x} = ({x} * 3 + {y} + {rng.randint(0, 9)}) & 1023", f"{x}, {y} = {y}, {x}", f"{x} = 5"])
            )
            continue
        if kind == "exit":
            leave = rng.choice(["break", "continue"] * 2 * in_loop + [f"return {x} + 2000"])
            lines += [f"if {test}:", f"    {leave}"]
            continue
        i = f"i{depth}"
        head = {
            "if": [f"if {test}:"],
            "for": [f"for {i} in range({y} & 3, {rng.choice(['4', '0, -1', 'p & 7, 2'])}):", f"    {x} += {i}"],
            "static": [f"for {i} in tl.static_range(2):", f"    {x} += {i}"],
            "while": [f"n{depth} = {y} & 3", f"while n{depth}:", f"    n{depth} -= 1"],
        }[kind]
        lines += head + ["    " + line for line in random_block(rng, depth - 1, in_loop or kind != "if")]
        if rng.random() < 0.4:
            lines += ["else:"] + ["    " + line for line in random_block(rng, depth - 1, in_loop)]
    return lines


@pytest.mark.parametrize("seed", range(6))
def test_random_control_flow(tritonc, seed):
    rng, count = random.Random(seed), 12
    functions = ""
    for k in range(count):
        body = ["a, b, c = p, 1, p * 7", *random_block(rng, 3, False), "return a + 3 * b + 7 * c"]
        functions += f"@triton.jit\ndef f{k}(p):\n" + textwrap.indent("\n".join(body), "    ") + "\n"
    stores = "".join(f"    tl.store(out + {k} * 16 + tl.program_id(0), f{k}(tl.program_id(0)))\n" for k in range(count))
    source = f"FLAG = True\n{functions}@triton.jit\ndef kernel(out):\n{stores}"
    plain = {}
    exec(source.replace("@triton.jit", "").replace("tl.static_range", "range"), plain)
    out = tritonc.run(source, {"out": np.zeros((count, 16), np.int32)}, grid=16)["out"]
    np.testing.assert_array_equal(out, [[plain[f"f{k}"](p) for p in range(16)] for k in range(count)])


def test_a_long_row_of_early_exits(tritonc):
    exits = "".join(f"    if p == {k}:\n        return {k * k}\n" for k in range(300))
    source = (
        f"@triton.jit\ndef f(p):\n{exits}    return -1\n@triton.jit\ndef kernel(out, p):\n    tl.store(out, f(p))\n"
    )
    assert tritonc.run(source, {"out": np.int32([0]), "p": 290})["out"][0] == 290 * 290


def test_tuples_and_ranges_at_run_time(tritonc):
    source = """
    @triton.jit
    def kernel(out, step, big):
        pair = (0, 1)
        for _ in range(10, 0, step):
            pair = (pair[1], pair[0] + pair[1])
        tl.store(out, pair[0])
        last = big * 0
        for i in range(big, big + 5, 2):
            last = i
        tl.store(out + 1, last)
        rounds = 0
        for i in range(2147483640, 2147483647, 5):
            rounds += 1
        tl.store(out + 2, rounds)
    """
    out = tritonc.run(source, {"out": np.zeros(3, np.int64), "step": -1, "big": 1 << 40})["out"]
    assert out.tolist() == [55, (1 << 40) + 4, 2]


def test_the_test_of_a_while_may_assign(tritonc):
    source = """
    @triton.jit
    def kernel(x):
        at, total = 0, 0
        while (v := tl.load(x + at)) > 0:
            at, total = at + 1, total + v
        tl.store(x, 100 * total + v)
    """
    assert tritonc.run(source, {"x": np.int32([3, 2, 1, -4])})["x"][0] == 596


def test_containers_leave_branches_and_loops(tritonc):
    source = """
    @triton.jit
    def first_zero(x, n):
        for i in range(n):
            if tl.load(x + i) == 0:
                return {"at": i}

    @triton.jit
    def kernel(x, n, ALWAYS: tl.constexpr = True):
        if ALWAYS:
            if n > 2:
                found, rounds = first_zero(x, n), range(tl.load(x))
            else:
                return
        for i in rounds:
            tl.store(x + i, found["at"])
    """
    assert tritonc.run(source, {"x": np.int32([2, 9, 9, 0]), "n": 4})["x"].tolist() == [3, 3, 9, 0]


@pytest.mark.parametrize(
    "statement, message",
    [
        ("if n > 9: table.update(a=2)", "cannot be changed in place"),
        ("for i in range(n): table.setdefault('b', i)", "cannot be changed in place"),
        ("Box(n)", "cannot be changed in place"),
        ("[n := n + k for k in (1, 2)]", "a comprehension cannot assign to 'n'"),
    ],
)
def test_a_change_that_would_be_lost_is_refused(tritonc, statement, message):
    source = f"""
    class Box:
        @triton.jit
        def __init__(self, n):
            self.value = 1
            if n > 9:
                self.value = 2

    @triton.jit
    def kernel(n: tl.int32):
        table = {{"a": 1}}
        {statement}
    """
    assert re.match(rf"k\.tri:\d+:\d+: error: .*{message}", tritonc.error(source, output="ir"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_with_a_slow_path_on_single_elements(tritonc, dtype):
    source = """
    @triton.jit
    def both(x, y):
        return tl.sin(x), x % y

    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 4)
        sine, rest = tl.map_elementwise(both, tl.load(x + i), tl.load(y + i))
        tl.store(x + i, sine)
        tl.store(y + i, rest)
    """
    info = np.finfo(dtype)
    x, y = dtype([1.5, -1e9, info.max, info.max]), dtype([0.4, 0.7, 7 * info.smallest_subnormal, 11 * info.tiny])
    out = tritonc.run(source, {"x": x, "y": y})
    np.testing.assert_allclose(out["x"], np.sin(x.astype(np.float64)), rtol=3 * info.eps)
    np.testing.assert_array_equal(out["y"], np.fmod(x, y))


def test_reductions_that_differ_only_in_their_assembly(tritonc):
    source = "".join(
        f"@triton.jit\ndef {name}(a, b):\n"
        f"    return tl.inline_asm_elementwise('{name[:3]}.s32 $0, $1, $2;', '=r,r,r', [a, b], tl.int32, True, 1)\n"
        for name in ("minimum", "maximum")
    )
    source += "@triton.jit\ndef kernel(x):\n    v = tl.load(x + tl.arange(0, 4))\n"
    source += "    tl.store(x, tl.reduce(v, 0, maximum) - tl.reduce(v, 0, minimum))\n"
    assert tritonc.run(source, {"x": np.int32([4, 9, 2, 5])}, device="sim-sm_80")["x"][0] == 7


def test_recursion_on_constexprs_ends(tritonc):
    source = """
    @triton.jit
    def power(x, N: tl.constexpr):
        if N == 0:
            return 1
        return x * power(x, N - 1)

    @triton.jit
    def kernel(out, x):
        tl.store(out, power(x, 5))
    """
    assert tritonc.run(source, {"out": np.int32([0]), "x": 3})["out"][0] == 243


def test_a_loop_carries_only_what_it_changes(tritonc):
    source = """
    @triton.jit
    def kernel(x: "*fp32", n: tl.int32, stride: tl.int32, NEVER: tl.constexpr = False):
        window = tl.make_block_ptr(x, (n, n), (stride, 1), (0, 0), (8, 8), (1, 0))
        same = n + 1
        for i in range(n):
            if NEVER:
                same += 1
            if i == same:
                continue
            tl.store(window, tl.zeros((8, 8), tl.float32))
            window = tl.advance(window, (0, 8))
    """
    dump = tritonc(tritonc.source(source), "--dump=front", "-o", "k.ir")
    (loop,) = [line for line in (dump.stdout + dump.stderr).splitlines() if " for " in line]
    assert loop.split("=")[0].count("%") == 1


def test_deep_loops_take_no_exponential_time(tritonc):
    depth = 40
    lines = ["@triton.jit", "def kernel(out: '*i32', n: tl.int32):", " total = 0", " idle = n"]
    for level in range(1, depth + 1):
        lines += [" " * level + f"for i{level} in range(n):", " " * level + " if False: idle += 1"]
    lines += [" " * depth + " total = 3 * total + idle", " tl.store(out, total)"]
    assert len(re.findall(r"= for ", tritonc.compile("\n".join(lines), output="ir"))) == depth


def test_a_tuple_may_have_more_values_than_names_as_in_triton(tritonc):
    source = """
    @triton.jit
    def k(out, n):
        first, second = n, n + 1, n + 2
        tl.store(out, first * 10 + second)
    """
    assert tritonc.run(source, dict(out=np.zeros(1, np.int32), n=4), 1, "cpu")["out"] == 45
