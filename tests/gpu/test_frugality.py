"""Code that saves registers: when it is chosen, and that its results are those of the usual code."""

import json

import numpy as np
import pytest
from test_targets import words_of

BACKWARD = (
    "bench/kernels/attention.py -n attention_backward_kv -T*=*fp16:16 -Tlse=*fp32:16 -Tdelta=*fp32:16 -TS=i32:16"
    " -Tscale=fp32 -DD=128 -DBM=64 -DBN=128 -w 8 -t sm_80"
)
RECURRENCE = """
    @triton.jit
    def k(q, x, out, T):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        queries, state = tl.load(q + at), tl.zeros((64, 64), tl.float32)
        for t in range(T):
            tl.store(out + t * 4096 + at, tl.dot(queries, state.to(tl.float16)))
            tile = tl.load(x + t * 4096 + at)
            state += tl.dot(tl.trans(tile), tile)
"""
NORM_BACKWARD = """
    @triton.jit
    def k(x, dy, dx, dw, T):
        i, total = tl.arange(0, 2048), tl.zeros((2048,), tl.float32)
        for t in range(T):
            a, b = tl.load(x + t * 2048 + i).to(tl.float32), tl.load(dy + t * 2048 + i).to(tl.float32)
            tl.store(dx + t * 2048 + i, b - a * tl.sum(a * b))
            total += a * b
        tl.store(dw + i, total)
"""


def small(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


def first_schedule(tritonc):
    entry = json.loads((tritonc.folder / "k.json").read_text())["kernels"][0]["entries"][0]
    return dict(field.split("=") for field in entry["schedule"].split(","))


def test_an_entry_that_spills_is_compiled_again_until_it_does_not(tritonc, ptxas):
    call = *words_of(BACKWARD), "-o", "k.o", "-o", "k.json", "--only-for=0,0,0,0,0,0,0,0,4096,0"
    assert "spills registers" in tritonc(*call, "--schedule=frugal=0").stderr
    assert not tritonc(*call).stderr and first_schedule(tritonc)["frugal"] == "3"


def test_frugal_code_is_dropped_if_it_spills_as_much(tritonc):
    program = tritonc.folder / "stubborn"
    program.write_text("""#!/bin/sh
        for word; do case $word in *.ptx) input=$word; esac; done; echo code > "$word"
        for entry in $(sed -n 's/.*\\.entry \\(.*\\)(/\\1/p' "$input"); do
            echo "ptxas info    : Function properties for $entry"
            echo "    64 bytes stack frame, 120 bytes spill stores, 136 bytes spill loads"
        done""")
    program.chmod(0o755)
    done = tritonc(*words_of(BACKWARD), "-o", "k.o", "-o", "k.json", "--ptxas", program)
    assert "spills registers" in done.stderr and first_schedule(tritonc)["frugal"] == "0"


@pytest.mark.parametrize("frugal", range(5))
@pytest.mark.parametrize("target", ["sm_75", "sm_80"])
def test_a_recurrence_of_products(tritonc, target, frugal):
    q, x = small(64, 64), small(3, 64, 64, seed=1)
    arguments = dict(q=q, x=x, out=np.ones((3, 64, 64), np.float32), T=3)
    done = tritonc.run(RECURRENCE, arguments, 1, f"sim-{target}", ["-w", 4, "--explain", f"--schedule=frugal={frugal}"])
    steps = np.einsum("tki,tkj->tij", x, x, dtype=np.float32)
    np.testing.assert_array_equal(done["out"], q @ (steps.cumsum(0) - steps))
    assert f"warps={8 if frugal == 4 else 4}," in done.stderr


def test_stages_are_read_again_behind_a_reduction(tritonc):
    x, dy = small(5, 2048), small(5, 2048, seed=1)
    arguments = dict(x=x, dy=dy, dx=np.zeros((5, 2048), np.float32), dw=np.zeros(2048, np.float32), T=5)
    products, reads = x.astype(np.float32) * dy, []
    for frugal in (0, 2):
        done = tritonc.run(NORM_BACKWARD, arguments, 1, "sim-sm_80", ["--dump=ptx", f"--schedule=frugal={frugal}"])
        np.testing.assert_array_equal(done["dx"], dy - x * products.sum(1, keepdims=True))
        np.testing.assert_array_equal(done["dw"], products.sum(0))
        reads.append(done.stdout.count("ld.shared"))
    assert reads[0] < reads[1]
