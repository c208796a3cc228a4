"""Dots whose addresses take some seeing through: read from memory, clamped, or wrapped in another width."""

import numpy as np
import pytest

TWO_VERSIONS = "its alignment is tested at run time"


def small(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


def tile(start, stride, rows, columns):
    return start + np.arange(rows)[:, None] * stride + np.arange(columns)


@pytest.mark.parametrize("device", ["sim-sm_80", "sim-sm_90a", "cuda"])
def test_starts_and_strides_from_memory_are_tested(request, tritonc, device):
    if device == "cuda":
        request.getfixturevalue("gpu")
    source = """
        @triton.jit
        def k(a, b, c, layouts):
            own = layouts + tl.program_id(0) * 6
            i, j, k = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 32)
            left = a + tl.load(own) + i[:, None] * tl.load(own + 1) + k[None, :]
            right = b + (tl.load(own + 2) + j[None, :] * tl.load(own + 3) + k[:, None]).to(tl.int64)
            total = tl.zeros((128, 64), tl.float32)
            for step in range(3):
                total += tl.dot(tl.load(left + step * 32), tl.load(right + step * 32))
            tl.store(c + tl.load(own + 4) + i[:, None] * tl.load(own + 5) + j[None, :], total.to(tl.float16))
    """
    layouts = np.array([[8, 104, 16, 96, 9600 * program, 72] for program in range(7)], np.int32)
    layouts[1:] += np.diag(np.array([4, 1, 1, 4, 2, 1], np.int32))  # each later program has one odd number
    a, b, c = small(14000), small(7000, seed=1), np.zeros(7 * 9600, np.float16)
    options = ["--explain"] + ["--sm-count", "2"] * (device != "cuda")
    done = tritonc.run(source, dict(a=a, b=b, c=c, layouts=layouts), 7, device, options)
    assert done.stderr.count(TWO_VERSIONS) >= 3
    assert "by cp.async, 16 bytes" in done.stderr and "stores 16 bytes" in done.stderr
    for row in layouts:
        c[tile(*row[4:], 128, 64)] = a[tile(*row[:2], 128, 96)].astype(np.float32) @ b[tile(*row[2:4], 64, 96)].T
    np.testing.assert_array_equal(done["c"], c)


def test_what_a_guess_can_align_has_one_version(tritonc):
    source = """
        @triton.jit
        def k(a, c, starts, stride, steps):
            i = tl.arange(0, 64)
            at = (tl.load(starts) + i[:, None]) * stride + i[None, :]
            total = tl.zeros((64, 64), tl.float32)
            for step in range(steps):
                total += tl.dot(tl.load(a + at + step * 64), tl.load(a + at))
            tl.store(c + at, total)
    """
    types = ["-Ta=*fp16", "-Tc=*fp32", "-Tstarts=*i32", "-Tstride=i32", "-Tsteps=i32"]
    remarks = tritonc(tritonc.source(source), *types, "-t", "sm_80", "-o", "k.ptx", "--explain").stderr
    assert "by cp.async, 16 bytes" in remarks and TWO_VERSIONS not in remarks


TABLES = """
    @triton.jit
    def addresses(a, b, c, inputs, outputs):
        tl.store(inputs, a.to(tl.int64))
        tl.store(inputs + 1, b.to(tl.int64))
        tl.store(outputs, c.to(tl.int64))
        tl.store(inputs + 2, c.to(tl.int64))

    @triton.jit
    def k(a, b, c, inputs, outputs):
        i = tl.arange(0, 64)
        at = i[:, None] * 192 + i[None, :]
        left = tl.load(inputs).to(tl.pointer_type(tl.float16)) + at
        right = tl.load(inputs + 1).to(tl.pointer_type(tl.float16)) + at
        total = tl.zeros((64, 64), tl.float32)
        for step in range(3):
            {hint}
            total += tl.dot(tl.load(left), tl.load(right))
            left += 64
            right += 64
        tl.store(tl.load({output}).to(tl.pointer_type(tl.float32)) + at, total)
"""


@pytest.mark.parametrize(
    "hint, output",
    [
        ("pass", "outputs"),
        ("tl.multiple_of(left, [16, 16])", "outputs"),
        ("left = tl.multiple_of(left, [16, 16])", "inputs + 2"),
    ],
)
def test_pointers_from_tables(tritonc, hint, output):
    """The simulator gives the same arrays the same addresses in each run."""
    source, a, b = TABLES.format(hint=hint, output=output), small(64, 3, 64), small(64, 3, 64, seed=1)
    arguments = dict(a=a, b=b, c=np.zeros((64, 192), np.float32))
    arguments |= dict(inputs=np.zeros(3, np.int64), outputs=np.zeros(1, np.int64))
    arguments = tritonc.run(source, arguments, 1, "sim-sm_90a", ["-n", "addresses"])
    done = tritonc.run(source, arguments, 1, "sim-sm_90a", ["-n", "k", "--explain"])
    assert "[warp-specialised]" in done.stderr
    assert (f"17:28: remark: {TWO_VERSIONS}" in done.stderr) == (hint == "pass")
    assert "17:28: remark: copied to shared memory by cp.async, 16 bytes" in done.stderr
    np.testing.assert_array_equal(done["c"][:, :64], np.einsum("isk,ksj->ij", a.astype(np.float32), b))


FOLDED = """
    @triton.jit
    def k(a, b, c, M, K):
        i, j = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
        rows = {rows}
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 64):
            left = tl.load(a + rows[:, None] * K + (k + j)[None, :])
            total += tl.dot(left, tl.load(b + (k + j)[:, None] * 64 + j[None, :]))
        tl.store(c + i[:, None] * 64 + j[None, :], total, mask=i[:, None] < {stored})
"""


@pytest.mark.parametrize("stored", ["M", "M + 1"])
@pytest.mark.parametrize(
    "rows, next_row",
    [
        ("tl.where(i < M, i, 0)", 0),
        ("tl.where(i >= M, 2, i)", 2),
        ("tl.where(i <= M - 1, i, 0)", 0),
        ("tl.minimum(i, M - 1)", 99),
        ("tl.minimum(M - 1, i.to(tl.int64))", 99),
        ("(tl.program_id(0) * 64 + j.to(tl.int64)) % M", 0),
    ],
)
def test_rows_that_are_folded_back_come_by_tma_unless_they_are_stored(hopper, rows, next_row, stored):
    a, b, c = small(100, 128), small(128, 64, seed=1), np.ones((128, 64), np.float32)
    done = hopper(FOLDED.format(rows=rows, stored=stored), dict(a=a, b=b, c=c, M=100, K=128), 2)
    assert "7:19: remark: loaded by TMA" in done.stderr
    assert ("[speculative-tma]" in done.stderr) == (stored != "M")
    c[:100] = a.astype(np.float32) @ b
    c[100] = 1 if stored == "M" else c[next_row]
    np.testing.assert_array_equal(done["c"], c)


@pytest.mark.parametrize("first, last, step", [(130, 0, -64), (-70, 100, 64), (5, 5, -64), (0, 64, -64)])
def test_the_launcher_counts_the_trips_of_any_range_with_a_constant_step(hopper, first, last, step):
    source = """
        @triton.jit
        def k(a, b, c, first, last, STEP: tl.constexpr):
            i, j, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
            total = tl.zeros((128, 128), tl.float32)
            for _ in range(first, last, STEP):
                total += tl.dot(tl.load(a + i[:, None] * 64 + k[None, :]), tl.load(b + k[:, None] * 128 + j[None, :]))
            tl.store(c + i[:, None] * 128 + j[None, :], total.to(tl.float16))
    """
    a, b = small(256, 64), small(64, 128, seed=1)
    arguments = dict(a=a, b=b, c=np.ones((256, 128), np.float16), first=first, last=last, STEP=step)
    done = hopper(source, arguments, 2, sm_count=1)
    assert "[epilogue-overlap]" in done.stderr
    np.testing.assert_array_equal(done["c"], len(range(first, last, step)) * (a.astype(np.float32) @ b))


@pytest.mark.parametrize("programs", [16384, 16386])
@pytest.mark.parametrize("entry", [[], ["--plain-entry"]])
def test_an_index_is_guessed_not_to_wrap_only_in_a_grid_where_it_cannot(tritonc, programs, entry):
    source = """
        @triton.jit
        def k(out):
            if tl.program_id(0) >= tl.num_programs(0) - 4:
                i = tl.program_id(0) * 131072 + tl.arange(0, 4)
                tl.store(out + (tl.program_id(0) - tl.num_programs(0) + 4) * 4 + tl.arange(0, 4), i // 12)
    """
    done = tritonc.run(source, {"out": np.zeros((4, 4), np.int32)}, programs, "sim-sm_80", ["--explain", *entry])
    assert "at most 16384 programs" in done.stderr
    index = (np.arange(programs - 4, programs)[:, None] * 131072 + np.arange(4)).astype(np.int32)
    np.testing.assert_array_equal(done["out"], np.trunc(index / 12))


@pytest.mark.parametrize("first", [0, -8])
def test_rows_stay_aligned_when_a_remainder_that_may_be_negative_picks_them(hopper, first):
    source = """
    @triton.jit
    def k(x, out, first):
        i, j = first * 4 + tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, 256)
        tl.store(out + (i - first * 4) * 256 + j, tl.load(x + 28 * 320 + i % 28 * 320 + j))
    """
    x = np.arange(56 * 320, dtype=np.float32).reshape(56, 320)
    done = hopper(source, dict(x=x, out=np.zeros((40, 256), np.float32), first=first), 10)
    assert "loads 16 bytes at a time" in done.stderr
    np.testing.assert_array_equal(done["out"], x[28 + np.fmod(first * 4 + np.arange(40), 28), :256])
