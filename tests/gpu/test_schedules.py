"""What the cost model chooses, and that no choice which depends on the grid changes a program's bits."""

import json
import re

import numpy as np
import pytest
from test_fast_paths import has, small

SCALED = """
    @triton.jit
    def k(a, b, c, K):
        m, i = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
        n, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for first in range(0, K, 32):
            x = tl.load(a + m[:, None] * K + (first + i)[None, :])
            total = total * 0.9 + tl.dot(x, tl.load(b + (first + i)[:, None] * 64 + n[None, :]))
        tl.store(c + m[:, None] * 64 + n[None, :], total)
"""
TYPES = ["-T[ab]=*fp16:16", "-Tc=*fp32:16", "-TK=i32:16", "-t", "sm_90a", "--ptxas=none"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float16)


def scaled(tritonc, programs, *options):
    arguments = dict(a=normal(64 * 5, 256), b=normal(256, 64, seed=1), c=np.zeros((64 * 5, 64), np.float32), K=256)
    return tritonc.run(SCALED, arguments, programs, "sim-sm_90a", ["--explain", "--sm-count", 1, *options])


def entries(tritonc):
    tritonc(tritonc.source(SCALED), *TYPES, "-o", "k.o", "-o", "k.json")
    return json.loads((tritonc.folder / "k.json").read_text())["kernels"][0]["entries"]


def test_a_thin_grid_has_a_schedule_of_its_own_and_the_same_bits(tritonc):
    thin, wide = scaled(tritonc, 2), scaled(tritonc, 5)
    schedules = {entry["entry"]: entry["schedule"] for entry in entries(tritonc)}
    taken = [schedules[re.search(r"launched (\w+)", done.stderr)[1]] for done in (thin, wide)]
    assert "specialised=1" in taken[0] and "specialised=0" in taken[1]
    assert thin["c"][:128].any()
    np.testing.assert_array_equal(thin["c"][:128], wide["c"][:128])


def test_every_alternative_is_another_schedule_with_the_same_result(tritonc):
    first, want = entries(tritonc)[0], scaled(tritonc, 5)["c"]
    assert 2 <= len(first["alternatives"]) <= 6
    for request in first["alternatives"]:
        done = scaled(tritonc, 5, "--schedule", request)
        fields = request.split(",")
        assert fields[-1] not in first["schedule"].split(",")
        assert any(set(fields) <= set(made.split(",")) for made in re.findall(r"schedule: (\S+)", done.stderr))
        np.testing.assert_allclose(done["c"], want, atol=1e-4)


@pytest.mark.parametrize(("grid", "specialised"), [(",2", 1), (",9000", 0), ("", 0)])
def test_only_for_builds_the_entry_of_its_grid(tritonc, grid, specialised):
    done = tritonc(tritonc.source(SCALED), *TYPES, "-o", "k.o", "--explain", f"--only-for=0,0,0,256{grid}")
    assert re.findall(r"specialised=(\d)", done.stderr) == [str(specialised)]


def test_only_for_with_no_grid_builds_the_entry_that_needs_a_narrow_one(tritonc):
    """The offsets of 8192 programs would wrap."""
    source = """
        @triton.jit
        def k(a, b, c, K):
            m, i = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)
            total = tl.zeros((128, 64), tl.float32)
            for start in range(0, K, 64):
                total += tl.dot(tl.load(a + (m * K + start + i)), tl.load(b + ((start + i[:, None]) * 64 + i)))
            tl.store(c + m * 64 + i, total)
    """
    options = "-T *=*fp16:16 -T K=i32:16 -t sm_90a -o k.o --ptxas none --explain".split()
    for grid in ("", ",200"):
        assert "tma-load" in tritonc(tritonc.source(source), *options, f"--only-for=0,0,0,8192{grid}").stderr


def test_small_blocks_get_fewer_warps_unless_they_are_scattered(tritonc):
    source = """
        @triton.jit
        def k(x, out, STEP: tl.constexpr):
            i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            tl.store(out + i, tl.exp(tl.load(x + i * STEP)))
    """
    for step, warps in ((1, 2), (33, 8)):
        words = ["-T*=*fp16:16", f"-DSTEP={step}", "-w", 8, "-t", "sm_90a", "--ptxas=none", "--explain", "-o", "k.o"]
        assert f"schedule: warps={warps}," in tritonc(tritonc.source(source), *words).stderr


@pytest.mark.parametrize("shift", [0, 1, 9])
def test_a_recurrence_streams_through_shared_memory_and_keeps_its_order(hopper, shift):
    source = """
        @triton.jit
        def k(x, out, rows):
            i = tl.arange(0, 2048)
            total = tl.zeros((2048,), tl.int32)
            for row in range(rows):
                total += tl.load(x + row * 2048 + i)
                tl.store(out + row * 2048 + i, total)
    """
    want = small(18, 2048, dtype=np.int32)
    done, total = hopper(source, dict(x=want.copy(), rows=9), 1, f"out=@x[{shift * 2048}:]"), 0
    for row in range(9):
        want[row + shift] = total = total + want[row]
    assert has(done, "pipelined")
    np.testing.assert_array_equal(done["x"], want)


def test_warpgroups_that_take_turns_give_the_same_bits(hopper):
    source = """
        @triton.jit
        def k(q, keys, v, out, n):
            m, i = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
            x, total = tl.load(q + m[:, None] * 64 + i[None, :]), tl.zeros((128, 64), tl.float32)
            for first in range(0, n * tl.program_id(0), 64):
                at = (first + i)[:, None] * 64 + i[None, :]
                weights = tl.sigmoid(tl.dot(x, tl.trans(tl.load(keys + at))))
                total = tl.dot(weights.to(tl.float16), tl.load(v + at), total)
            tl.store(out + m[:, None] * 64 + i[None, :], total)
    """
    arrays = dict(q=normal(512, 64), keys=normal(192, 64, seed=1), v=normal(192, 64, seed=2))
    arguments = arrays | dict(out=np.zeros((512, 64), np.float32), n=64)
    turns, free = (hopper(source, arguments, 4, "-w", 8, "--dump=ptx", *more) for more in ([], ["--schedule=turns=0"]))
    assert "bar.arrive" in turns.stdout and "bar.arrive" not in free.stdout and turns["out"][128:].all()
    np.testing.assert_array_equal(turns["out"], free["out"])


@pytest.mark.parametrize(("columns", "is_merged"), [(192, False), (4096, True)])
def test_few_programs_are_not_merged_into_fewer(tritonc, columns, is_merged):
    source = f"""
    @triton.jit
    def k(x, out, rows):
        j, total = tl.program_id(0) * 8 + tl.arange(0, 8), tl.zeros((128, 8), tl.float32)
        for start in range(0, rows, 128):
            total += tl.load(x + (start + tl.arange(0, 128))[:, None] * {columns} + j, j < {columns})
        tl.store(out + j, tl.sum(total, 0), j < {columns})
    """
    x = np.ones((128, columns), np.float16)
    arguments = dict(x=x, out=np.zeros(columns, np.float32), rows=128)
    done = tritonc.run(source, arguments, columns // 8, "sim-sm_90a", ["--explain"])
    assert ("[merged-programs]" in done.stderr) == is_merged
    np.testing.assert_array_equal(done["out"], 128)
