"""Loops of dots on GPUs without wgmma. Sums of small integers are exact."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

KERNELS = Path(__file__).resolve().parents[2] / "bench" / "kernels"


def multiply(tritonc, target, dtype, n, k, *options):
    """Checks a product of 128 rows whose B has aligned rows, and returns the remarks."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape) for shape in ((128, 256), (256, 128)))
    sizes = dict(M=128, N=n, K=k, a_m=256, a_k=1, b_k=128, b_n=1, c_m=128, c_n=1, BM=128, BN=128, BK=64)
    arguments = dict(a=a.astype(dtype), b=b.astype(dtype), c=np.zeros((128, 128), np.float32), bias=None, **sizes)
    options = ["-n", "matmul", "-w", 8, "--explain", *options]
    done = tritonc.run(KERNELS / "matmul.py", arguments, 1, f"sim-{target}", options)
    np.testing.assert_array_equal(done["c"][:, :n], a[:, :k] @ b[:k, :n])
    return done.stderr


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
@pytest.mark.parametrize(("dtype", "k"), [("f2", 0), ("f2", 64), ("f2", 256), (ml_dtypes.float8_e4m3fn, 192)], ids=str)
def test_the_last_step_of_each_iteration_is_made_in_the_next(tritonc, target, dtype, k):
    assert "[lagging-step]" in multiply(tritonc, target, dtype, 128, k)


def test_predicated_copies_mend_their_ragged_vectors(tritonc):
    assert "with a test of each vector" in multiply(tritonc, "sm_80", "f2", 123, 203, "--plain-entry")


def test_no_branch_parts_the_copies_from_the_products(tritonc):
    words = ["-n", "matmul_experts", "-T*=i32:16", "-T[xw]=*fp16:16", "-Tout=*fp16:16", "-Torder=*i32"]
    words += ["-Ttile_expert=*i32", "-DBM=128", "-DBN=128", "-DBK=64", "-t", "sm_80", "--dump=ptx"]
    loop = re.search(
        r"cp\.async\.wait_group.*?cp\.async\.commit_group", tritonc(KERNELS / "matmul.py", *words).stdout, re.S
    )
    assert "mma.sync" in loop[0] and "cp.async.cg" in loop[0] and "bra" not in loop[0]


def test_the_longest_programs_start_first(tritonc):
    q, k, v = np.random.default_rng(0).normal(size=(3, 9, 64, 16)).astype(np.float16)
    arguments = dict(q=q, k=k, v=v, out=np.zeros_like(q), S=64, scale=0.25, D=16, CAUSAL=True, BM=16, BN=16)
    done = tritonc.run(KERNELS / "attention.py", arguments, "4,9", "sim-sm_80", ["-n", "attention", "--explain"])
    assert "the longest programs start first" in done.stderr and "launched attention__form0" in done.stderr
    weights = np.tril(np.exp(0.25 * q.astype(np.float64) @ k.transpose(0, 2, 1)))
    np.testing.assert_allclose(done["out"], weights @ v / weights.sum(2, keepdims=True), atol=3e-3)


def test_a_row_of_scales_waits_in_shared_memory(tritonc):
    source = """
        @triton.jit
        def k(a, b, scales, c, steps):
            m, n, k = tl.arange(0, 16)[:, None], tl.arange(0, 128), tl.arange(0, 16)
            total = tl.zeros((16, 128), tl.float32)
            for i in range(steps):
                x, y = tl.load(a + (i * 16 + m) * 16 + k), tl.load(b + (i * 16 + k[:, None]) * 128 + n)
                total += tl.dot(x, y) * tl.load(scales + n * 5 + i)
            tl.store(c + m * 128 + n, total)
    """
    rng = np.random.default_rng(0)
    a, b, scales = (rng.integers(-3, 4, shape) for shape in ((5, 16, 16), (5, 16, 128), (128, 5)))
    arguments = dict(a=a.astype("f2"), b=b.astype("f2"), scales=scales.astype("f4"), c=np.zeros((16, 128), "f4"))
    done = tritonc.run(source, arguments | {"steps": 5}, 1, "sim-sm_80", ["--explain"])
    assert "[pipelined]" in done.stderr and "[register-prefetch]" not in done.stderr
    np.testing.assert_array_equal(done["c"], (a @ b * scales.T[:, None]).sum(0))


@pytest.mark.parametrize(("rows", "streams"), [(16, True), (64, False)])
def test_the_long_side_of_a_thin_product_has_a_policy_for_l2(tritonc, rows, streams):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 256, 256)).astype(np.float16)
    sizes = dict(M=rows, N=256, K=256, a_m=256, a_k=1, b_k=1, b_n=256, c_m=256, c_n=1, BM=rows, BN=64, BK=128)
    arguments = dict(a=a, b=b, c=np.zeros((rows, 256), np.float32), bias=None, **sizes)
    done = tritonc.run(KERNELS / "matmul.py", arguments, 4, "sim-sm_120a", ["-n", "matmul", "--explain", "--dump=ptx"])
    np.testing.assert_array_equal(done["c"], a[:rows].astype(np.float32) @ b.T)
    assert ("[streamed]" in done.stderr) == (".L2::cache_hint" in done.stdout) == streams
