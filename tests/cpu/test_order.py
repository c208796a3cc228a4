"""Loads are put off and loops are fused, but a program must still see memory in the order of its source."""

import textwrap

import numpy as np
import pytest

N = 256
X = np.arange(N + 1, dtype=np.int32) * 3 + 1


def run_in_place(run, body, **more):
    """x and y are one array, under two names."""
    source = "@triton.jit\ndef k(x, y" + "".join(f", {name}" for name in more) + f"):\n    i = tl.arange(0, {N})\n"
    source += "".join(f"    {line}\n" for line in body.split("; "))
    return run(source, dict(x=X, **more), options=["y=@x"])


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("tl.store(x + i + 1, tl.load(x + i))", np.r_[X[0], X[:N]]),
        ("tl.store(x + i, tl.load(x + 255 - i))", np.r_[X[:N][::-1], X[N]]),
        ("tl.store(y + i, tl.load(x + 255 - i))", np.r_[X[:N][::-1], X[N]]),
        ("tl.store(y + i, tl.load(x + (i + 128) % 256))", np.r_[np.roll(X[:N], 128), X[N]]),
        ("a = tl.load(x + i); tl.store(y + i, a + 1); tl.store(y + i, a * 2)", np.r_[X[:N] * 2, X[N]]),
        ("a = tl.load(x + i); tl.store(y + i, a - tl.sum(a))", np.r_[X[:N] - X[:N].sum(), X[N]]),
        ("tl.store(x + i, i); tl.store(x + i, tl.load(x + i + 1))", np.r_[np.arange(1, N), X[N], X[N]]),
        ("tl.store(x + i, i); tl.store(x + i + 1, i)", np.r_[0, np.arange(N)]),
        ("p = x + i // 16; tl.store(p, tl.load(p) + 1)", X + (np.arange(N + 1) < 16)),
        (
            "a = tl.load(x + i); tl.store(x + 200, 0); tl.store(x + 256, tl.sum(a))",
            np.r_[X[:200], 0, X[201:N], X[:N].sum()],
        ),
        ("a = tl.load(x + i); tl.atomic_add(y + i, 5); tl.store(y + i, tl.load(y + i) - a)", np.r_[[5] * N, X[N]]),
    ],
)
def test_in_place(run, body, want):
    np.testing.assert_array_equal(run_in_place(run, body)["x"], want)


@pytest.mark.parametrize("trips", [0, 5])
def test_carried_blocks(run, trips):
    source = """
        @triton.jit
        def k(x, out, trips):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            first = tl.load(x + at)
            a, b, c, d, e = first, first + 1, first * 2, first - 7, first
            for step in range(trips):
                a, b = b, a
                old = c
                c = tl.trans(c) + step
                e = d
                for inner in range(2):
                    d = d + old - tl.max(d, 1)[:, None] // 8
                if step % 2 == 0:
                    a = a + e
            tl.store(out + at, a)
            tl.store(out + 256 + at, b)
            tl.store(out + 512 + at, c)
            tl.store(out + 768 + at, d)
            tl.store(out + 1024 + at, e + first)
    """
    first = np.arange(256, dtype=np.int32).reshape(16, 16) + 10
    a, b, c, d, e = first, first + 1, first * 2, first - 7, first
    for step in range(trips):
        a, b, old, c, e = b, a, c, c.T + step, d
        for _ in range(2):
            d = d + old - d.max(1, keepdims=True) // 8
        a = a + e if step % 2 == 0 else a
    out = run(source, dict(x=first, out=np.zeros((5, 16, 16), np.int32), trips=trips))["out"]
    np.testing.assert_array_equal(out, [a, b, c, d, e + first])


def test_a_load_before_a_loop_that_overwrites_it(run):
    source = """
        @triton.jit
        def k(x, trips):
            i = tl.arange(0, 256)
            before = tl.load(x + i)
            for _ in range(trips):
                tl.store(x + i, tl.load(x + i) + before)
    """
    np.testing.assert_array_equal(run(source, dict(x=X[:N], trips=3))["x"], 4 * X[:N])


def test_atomics_from_many_programs(run):
    source = """
        @triton.jit
        def k(counts, sums, halves, top):
            i = tl.arange(0, 64)
            tl.atomic_add(counts + i % 5, 1, mask=i < 60)
            tl.atomic_add(sums + i, 0.5)
            tl.atomic_add(halves + i, 1.0)
            tl.atomic_max(top, tl.program_id(0))
    """
    arrays = dict(counts=np.zeros(5, np.int64), sums=np.zeros(64, np.float32), halves=np.zeros(64, np.float16))
    out = run(source, dict(**arrays, top=np.zeros(1, np.int32)), 2000)
    assert (out["counts"] == 24000).all() and (out["sums"] == 1000).all() and (out["halves"] == 2000).all()
    assert out["top"] == 1999


BARRIER = """
    @triton.jit
    def k(arrived, values, out):
        me, count = tl.program_id(0), tl.num_programs(0)
        tl.store(values + me, me * me)
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < count:
            pass
        tl.store(out + me, tl.load(values + (me + 1) % count))
"""


def test_programs_may_wait_for_later_ones(tritonc, monkeypatch):
    monkeypatch.setenv("TRITONC_THREADS", "1")
    zeros = np.zeros(12, np.int32)
    out = tritonc.run(BARRIER, dict(arrived=zeros[:1], values=zeros, out=zeros), 12)["out"]
    np.testing.assert_array_equal(out, np.roll(np.arange(12) ** 2, -1))


WAITS = {
    "with a store": "while tl.atomic_add(flag, 0) == 0:\n tl.store(out, 7)",
    "with a block of stores": "while tl.load(flag, volatile=True) == 0:\n tl.store(out + tl.arange(0, 2), 7)",
    "through memory": "while tl.load(out + 1) == 0:\n tl.store(out + 1, tl.atomic_or(flag, 0))",
    "by counting": "while tl.atomic_add(flag, 2) % 2 == 0:\n tl.store(out, 7)",
    "by a plain load": "while tl.load(flag) == 0:\n pass",
    "in a loop": "go = 0\nwhile go == 0:\n for _ in range(n):\n  go += tl.atomic_max(flag, 0)\n tl.store(out, 7)",
}


@pytest.mark.parametrize("wait", WAITS)
def test_any_loop_may_wait_for_a_later_program(tritonc, monkeypatch, wait):
    monkeypatch.setenv("TRITONC_THREADS", "1")
    source = f"""
@triton.jit
def k(flag, out, n):
    if tl.program_id(0) == 0:
{textwrap.indent(WAITS[wait], " " * 8)}
        tl.store(out, 1)
    else:
        tl.atomic_add(flag, 1)
"""
    assert tritonc.run(source, dict(flag=np.zeros(1, np.int32), out=np.zeros(2, np.int32), n=3), 2)["out"][0] == 1


def test_a_long_queue_of_work_is_no_wait(tritonc):
    source = """
        @triton.jit
        def k(queue, done, n):
            while tl.atomic_add(queue, 1) < n:
                tl.store(done + tl.program_id(0), 1)
    """
    n = 20_000_000
    assert (
        tritonc.run(source, dict(queue=np.zeros(1, np.int32), done=np.zeros(2000, np.int32), n=n), 2000)["queue"]
        == n + 2000
    )


def test_a_barrier_of_more_programs_than_threads_is_an_error(tritonc):
    zeros = np.zeros(1100, np.int32)
    done = tritonc.run(BARRIER, dict(arrived=zeros[:1], values=zeros, out=zeros), 1100, status=1)
    assert "not enough threads, to run 'k'; at most 1024 programs can wait for each other" in done.stderr


def test_an_offset_from_a_null_pointer_may_reach_an_array(run):
    source = """
        @triton.jit
        def k(x, n):
            same = tl.full((), 0, tl.int64).to(tl.pointer_type(tl.int32)) + x.to(tl.int64) // 4
            for _ in range(n):
                tl.store(x, tl.load(same) + 1)
                tl.debug_barrier()
    """
    assert run(source, dict(x=np.zeros(1, np.int32), n=5), options=["--no-checks"])["x"] == 5
