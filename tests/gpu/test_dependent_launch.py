"""gdc_wait and gdc_launch_dependents stay where the source puts them."""

import re

import numpy as np
import pytest

STATEMENTS = {
    "weights": "total += tl.load(w + i)",
    "input": "total *= tl.load(x + i)",
    "wait": "tl.extra.cuda.gdc_wait()",
    "release": "tl.extra.cuda.gdc_launch_dependents()",
}
EVENTS = {r"ld\.global": "load", r"st\.global": "store", r"\.wait;": "wait", r"\.launch_dependents;": "release"}
MATMUL = """
@triton.jit
def kernel(a: "*fp16:16", b: "*fp16:16", c: "*fp32:16", K: "i32:16", PLACE: tl.constexpr):
    i = tl.arange(0, 64)
    rows = tl.program_id(0) * 64 + i
    if PLACE == "first":
        tl.extra.cuda.gdc_wait()
    total = tl.load(c + rows[:, None] * 64 + i)
    if PLACE == "before":
        tl.extra.cuda.gdc_wait()
    for k in range(0, K, 64):
        right = tl.load(b + (k + i[:, None]) * 64 + i)
        if PLACE == "inside":
            tl.extra.cuda.gdc_wait()
        total += tl.dot(tl.load(a + rows[:, None] * K + k + i), right)
    tl.extra.cuda.gdc_launch_dependents()
    tl.store(c + rows[:, None] * 64 + i, total)
"""


def source_of(order):
    lines = ["i = tl.arange(0, 32)", "total = tl.zeros([32], tl.float32)", *map(STATEMENTS.get, order.split())]
    body = "".join(f"    {line}\n" for line in [*lines, "tl.store(x + i, total)"])
    return f"@triton.jit\ndef kernel(w: '*fp32:16', x: '*fp32:16'):\n{body}"


def events(ptx):
    """Of the first entry."""
    found = re.findall("|".join(f"({pattern})" for pattern in EVENTS), ptx.split(".entry")[1])
    return " ".join(name for groups in found for name, group in zip(EVENTS.values(), groups, strict=True) if group)


@pytest.mark.parametrize(
    "order, want",
    [
        ("weights wait release input", "load wait release load store"),
        ("weights release wait input", "load release wait load store"),
        ("wait weights input release", "wait load load release store"),
        ("release wait weights input", "release wait load load store"),
        ("weights wait input", "load wait load store"),
        ("weights release input", "wait load release load store"),
        ("weights input", "release wait load load store"),
    ],
)
def test_the_order_is_the_sources(tritonc, order, want):
    options = ["-t", "sm_90a", "--dependent-launch", "--ptxas=none", "--dump=ptx", "-o", "k.o"]
    assert events(tritonc(tritonc.source(source_of(order)), *options).stdout).startswith(want)


def test_plain_ptx_may_be_launched_in_any_way(tritonc):
    source = source_of("weights wait release input")
    assert events(tritonc.compile(source, "-t", "sm_90a")) == "load wait release load store"
    assert events(tritonc.compile(source, "-t", "sm_80")) == "load load store"


@pytest.mark.parametrize("place", ["first", "before", "inside"])
def test_a_matmul_that_waits(tritonc, device, place):
    a, b = (np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16) for shape in [(128, 256), (256, 64)])
    arguments = dict(a=a, b=b, c=np.ones((128, 64), np.float32), K=256, PLACE=place)
    got = tritonc.run(MATMUL, arguments, 2, device, [] if device == "cpu" else ["--dependent-launch"])
    np.testing.assert_array_equal(got["c"], a.astype(np.float32) @ b + 1)


def test_a_first_wait_costs_no_fast_path(tritonc):
    def schedules(source):
        options = [
            "-D",
            "PLACE='first'",
            "-t",
            "sm_90a",
            "--dependent-launch",
            "--explain",
            "--ptxas=none",
            "-o",
            "k.o",
        ]
        return re.findall(r"schedule: .*", tritonc(tritonc.source(source), *options).stderr)

    assert schedules(MATMUL) == schedules(re.sub(r"tl\.extra.*", "pass", MATMUL)) != []
