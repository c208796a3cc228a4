"""tl.dot_scaled on the block-scaled instructions. Its values are small, so the results are exact."""

import ml_dtypes
import numpy as np
import pytest

SOURCE = """
    @triton.jit
    def tile(at, i, K, ROWS: tl.constexpr, DEPTH: tl.constexpr):
        if at is None:
            return None
        else:
            return tl.load(at + tl.arange(0, ROWS)[:, None] * K + i * DEPTH + tl.arange(0, DEPTH)[None, :])

    @triton.jit
    def k(a, a_scale, b, b_scale, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, A: tl.constexpr,
          B: tl.constexpr, GROUP: tl.constexpr):
        A_EACH: tl.constexpr = 2 if A == "e2m1" else 1
        B_EACH: tl.constexpr = 2 if B == "e2m1" else 1
        total = tl.zeros((M, N), tl.float32)
        for i in range(K // BK):
            x, y = tile(a, i, K // A_EACH, M, BK // A_EACH), tile(b, i, K // B_EACH, N, BK // B_EACH)
            total += tl.dot_scaled(x, tile(a_scale, i, K // GROUP, M, BK // GROUP), A,
                                   y.T, tile(b_scale, i, K // GROUP, N, BK // GROUP), B)
        tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], total)
"""
TYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def operand(rng, format, rows, k, group, has_scales=True):
    """The stored values and scales, and the matrix."""
    codes = rng.integers(0, 16, (rows, k), np.uint8)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    stored = codes[:, ::2] | codes[:, 1::2] << 4 if format == "e2m1" else values.astype(TYPES[format])
    if not has_scales:
        return stored, None, values
    powers = rng.integers(-1, 2, (rows, k // group))
    factors = 2.0**powers * (1 if group == 32 else rng.choice([1, 1.5], powers.shape))
    scales = (powers + 127).astype(np.uint8) if group == 32 else factors.astype(TYPES["e4m3"])
    return stored, scales, values * factors.repeat(group, 1)


def multiply(tritonc, device, options, a_format, b_format, group, m, n, depth, a_has_scales=True):
    rng, k = np.random.default_rng(0), 4 * depth
    a, a_scale, left = operand(rng, a_format, m, k, group, a_has_scales)
    b, b_scale, right = operand(rng, b_format, n, k, group)
    arguments = dict(a=a, a_scale=a_scale, b=b, b_scale=b_scale, c=np.ones((m, n), np.float32), K=k, M=m, N=n)
    arguments |= dict(BK=depth, A=a_format, B=b_format, GROUP=group)
    done = tritonc.run(SOURCE, arguments, 1, device, ["--explain", *options])
    np.testing.assert_array_equal(done["c"], left @ right.T)
    return done.stderr


@pytest.mark.parametrize(
    "shape",
    [
        ("e4m3", "e5m2", 32, 64, 64, 128),
        ("e5m2", "e4m3", 32, 16, 8, 32),
        ("e2m1", "e2m1", 32, 128, 128, 256),
        ("e2m1", "e2m1", 16, 32, 128, 64),
        ("e4m3", "e2m1", 32, 32, 64, 64, False),
    ],
    ids=str,
)
def test_on_mma_sync(tritonc, shape):
    assert "[block-scaled]" in multiply(tritonc, "sim-sm_120a", ["--block-scaled"], *shape)


@pytest.mark.parametrize(
    "shape",
    [
        ("e4m3", "e5m2", 32, 128, 256, 256),
        ("e2m1", "e2m1", 32, 256, 128, 256),
        ("e2m1", "e2m1", 16, 128, 128, 128),
        ("e4m3", "e2m1", 32, 128, 128, 128, False),
    ],
    ids=str,
)
def test_in_tensor_memory(tritonc, shape):
    assert "block-scaled tcgen05" in multiply(tritonc, "sim-sm_100a", ["--tensor-memory"], *shape)


def test_it_is_expanded_where_it_cannot_have_tensor_memory(tritonc):
    options = ["--tensor-memory", "--schedule", "specialised=0"]
    assert "[mma-sync]" in multiply(tritonc, "sim-sm_100a", options, "e2m1", "e2m1", 32, 128, 128, 128)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ([], ("e4m3", "e4m3", 32, 32, 32, 64)),
        (["--block-scaled"], ("e4m3", "e4m3", 16, 32, 32, 64)),
        (["--block-scaled"], ("e2m1", "e2m1", 32, 32, 32, 32)),
        (["--block-scaled"], ("e4m3", "e4m3", 32, 24, 32, 96)),
    ],
    ids=str,
)
def test_it_is_expanded_where_no_instruction_is_asked_for_or_fits(tritonc, options, shape):
    assert "[block-scaled]" not in multiply(tritonc, "sim-sm_120a", options, *shape)


@pytest.mark.parametrize(("target", "option"), [("sm_120a", "--block-scaled"), ("sm_103a", "--tensor-memory")])
@pytest.mark.parametrize(("format", "scales"), [("e4m3", "u8"), ("e2m1", "u8"), ("e2m1", "fp8e4nv")])
def test_ptxas_takes_it(tritonc, ptxas, target, option, format, scales):
    words = [
        "-T[ab]=*u8:16",
        f"-T?_scale=*{scales}:16",
        "-Tc=*fp32:16",
        "-TK=i32:128",
        "-DM=128",
        "-DN=128",
        "-DBK=128",
    ]
    words += [f"-DA='{format}'", f"-DB='{format}'", f"-DGROUP={32 if scales == 'u8' else 16}", "-w", 8]
    done = tritonc(
        tritonc.source(SOURCE), "-n", "k", *words, "-t", target, option, "-o", "k.cubin", "-o", "k.ptx", status=None
    )
    if "not defined for option 'gpu-name'" in done.stderr or "Unsupported .version" in done.stderr:
        pytest.skip("this ptxas is older than the target")
    assert (done.returncode, done.stderr) == (0, "") and "block_scale" in (tritonc.folder / "k.ptx").read_text()
