"""Dots under --tensor-memory, on the simulator. Sums of small integers are exact."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

KERNELS = Path(__file__).resolve().parents[2] / "bench" / "kernels"
PRODUCT = """
    @triton.jit
    def tile(at, i, K, ROWS: tl.constexpr, DEPTH: tl.constexpr, ALONG_K: tl.constexpr):
        rows, k = tl.arange(0, ROWS)[:, None], i * DEPTH + tl.arange(0, DEPTH)[None, :]
        return tl.load(at + rows * K + k if ALONG_K else at + k * ROWS + rows)

    @triton.jit
    def k(a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, ALONG_K: tl.constexpr):
        at = c + (tl.program_id(0) * M + tl.arange(0, M)[:, None]) * N + tl.arange(0, N)[None, :]
        total = {start}
        for i in range(K // BK):
            x, y = tile(a, i, K, M, BK, ALONG_K), tile(b, i, K, N, BK, ALONG_K).T
            {step}
        tl.store(at, total)
"""
ZERO, ADD = "tl.zeros((M, N), c.dtype.element_ty)", "total = tl.dot(x, y, total, out_dtype=total.dtype)"
NARROW = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "bf16": ml_dtypes.bfloat16}


def run(tritonc, source, arguments, grid, *options, stats=False):
    options = ["--tensor-memory", "--explain", "--sm-count", 1, *options]
    return tritonc.run(source, arguments, grid, "sim-sm_100a", options, stats=stats)


def multiply(tritonc, dtype, m, n, depth, along_k=True, iterations=3, start=ZERO, step=ADD, options=()):
    """Three programs on one CTA. Returns each one's result, the product of each iteration, and the remarks."""
    rng, k = np.random.default_rng(0), iterations * depth
    a, b = (rng.integers(-3, 4, (rows, max(k, 1))) for rows in (m, n))
    stored = [(x if along_k else x.T).astype(NARROW.get(dtype, dtype), "C") for x in (a, b)]
    c = np.ones((3, m, n), np.int32 if dtype == "int8" else np.float32)
    arguments = dict(a=stored[0], b=stored[1], c=c, K=k, M=m, N=n, BK=depth, ALONG_K=along_k)
    done = run(tritonc, PRODUCT.format(start=start, step=step), arguments, 3, "-n", "k", *options)
    return done["c"], [a[:, i : i + depth] @ b[:, i : i + depth].T for i in range(0, k, depth)], done.stderr


@pytest.mark.parametrize("along_k", [True, False])
@pytest.mark.parametrize(
    "shape",
    [
        ("float16", 128, 256, 64),
        ("bf16", 256, 32, 16),
        ("float16", 64, 512, 32),
        ("float32", 64, 16, 8),
        ("float32", 128, 64, 32),
        ("e4m3", 128, 64, 128),
        ("e5m2", 64, 32, 32),
        ("int8", 128, 128, 64),
    ],
    ids=str,
)
def test_each_type_and_shape(tritonc, shape, along_k):
    got, products, remarks = multiply(tritonc, *shape, along_k)
    assert "[tcgen05]" in remarks and (got == sum(products)).all()


@pytest.mark.parametrize("iterations", [0, 3])
@pytest.mark.parametrize(
    ("start", "step", "meaning"),
    [
        (ZERO, ADD, sum),
        ("tl.load(at)", ADD, lambda p: 1 + sum(p)),
        (ZERO, "total = tl.dot(x, y, total * 2)", lambda p: sum(x * 2 ** (2 - i) for i, x in enumerate(p))),
        (ZERO, "total = tl.dot(x, y, tl.dot(-x, y * 3, total))", lambda p: -2 * sum(p)),
        (ZERO, "total += tl.abs(tl.dot(x, y))", lambda p: sum(map(np.abs, p))),
        ("tl.load(at)", "total = tl.dot(x, y)", lambda p: p[-1] if p else 1),
        (ZERO, "total = tl.dot(x, y, total) if i != 1 else total", lambda p: sum(p[::2])),
        (ZERO, "tl.store(at, total); total = tl.dot(x, y, total)", sum),
    ],
    ids=["zero", "loaded", "scaled", "chain", "read", "replaced", "branch", "stored"],
)
def test_what_a_loop_does_with_its_sum(tritonc, start, step, meaning, iterations):
    got, products, remarks = multiply(tritonc, "float16", 128, 32, 32, True, iterations, start, step)
    assert "[tcgen05]" in remarks and (got == meaning(products)).all()


def test_a_store_waits_for_the_load_that_it_overwrites(tritonc):
    source = """
        @triton.jit
        def k(a, b, c):
            at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
            x, y = tl.load(a + at), tl.load(b + at)
            tl.store(a + at, 9)
            tl.store(c + at, tl.dot(x, y))
    """
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 64, 64)).astype(np.float16)
    for seed in (0, 1):
        done = run(tritonc, source, dict(a=a, b=b, c=np.zeros((64, 64), np.float32)), 1, "--seed", seed)
        assert "[tcgen05]" in done.stderr and (done["c"] == a.astype(np.float32) @ b).all()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (("float16", 32, 64, 32), []),
        (("float16", 256, 512, 16), []),
        (("float16", 64, 64, 32), ["--schedule", "specialised=0", "--plain-entry"]),
    ],
    ids=["few rows", "no room", "unspecialised"],
)
def test_other_dots_keep_mma_sync(tritonc, shape, options):
    got, products, remarks = multiply(tritonc, *shape, iterations=1, options=options)
    assert "[mma-sync]" in remarks and "[tcgen05]" not in remarks and (got == sum(products)).all()


@pytest.mark.parametrize("rows", [64, 128])
def test_attention_keeps_its_weights_in_tensor_memory_and_runs_ahead(tritonc, rows):
    q, k, v = np.random.default_rng(0).normal(size=(3, 256, 32)).astype(np.float16)
    arguments = dict(q=q, k=k, v=v, out=np.zeros_like(q), S=256, scale=0.25, D=32, CAUSAL=True, BM=rows, BN=32)
    done = run(tritonc, KERNELS / "attention.py", arguments, 256 // rows, "-n", "attention")
    assert "A from tensor memory" in done.stderr and "[overlapped-dots]" in done.stderr
    weights = np.tril(np.exp(0.25 * q.astype(np.float64) @ k.T))
    np.testing.assert_allclose(done["out"], weights @ v / weights.sum(1, keepdims=True), atol=3e-3)


@pytest.mark.parametrize(
    ("target", "instruction"), [("sm_100a", "kind::i8"), ("sm_103a", "mma.sync"), ("sm_110a", "kind::i8")]
)
def test_ptxas_takes_it(tritonc, ptxas, target, instruction):
    words = [
        "-T[ab]=*i8:16",
        "-Tc=*i32:16",
        "-TK=i32:16",
        "-DM=128",
        "-DN=64",
        "-DBK=64",
        "-DALONG_K=True",
        "-t",
        target,
    ]
    source = tritonc.source(PRODUCT.format(start=ZERO, step=ADD))
    done = tritonc(source, "-n", "k", *words, "--tensor-memory", "-o", "k.cubin", "-o", "k.ptx", status=None)
    if "not defined for option 'gpu-name'" in done.stderr or "Unsupported .version" in done.stderr:
        pytest.skip("this ptxas is older than the target")
    assert (done.returncode, done.stderr) == (0, "") and instruction in (tritonc.folder / "k.ptx").read_text()
