"""Dots by each microkernel, and the operands that a thread keeps between programs."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# What a processor needs to be run here, and its instructions for bf16, int8 and fp16.
PROCESSORS = {
    "sapphirerapids": ("avx512_bf16", "tdpbf16ps", "tdpbssd", "multiply-add"),
    "znver4": ("avx512_bf16", "vdpbf16ps", "vpdpbusd", "multiply-add"),
    "alderlake": ("avx_vnni", "multiply-add", "vpdpbusd", "multiply-add"),
    "haswell": ("avx2", "multiply-add", "multiply-add", "multiply-add"),
    "neoverse-v2": (None, "bfmmla", "smmla", "fmlal"),
    "tsv110": (None, "multiply-add", "sdot", "fmlal"),
}
TYPES = ["bf16", "i8", "fp16", "fp8e5"]
MATMUL = """
    @triton.jit
    def k(a, b, c, M, N, K, a_m, a_k, b_k, b_n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
        m = tl.program_id(0) % tl.cdiv(M, BM) * BM + tl.arange(0, BM)[:, None]
        n = tl.program_id(0) // tl.cdiv(M, BM) * BN + tl.arange(0, BN)[None, :]
        total = tl.load(c + m * N + n, (m < M) & (n < N))
        for start in range(0, K, BK):
            k = start + tl.arange(0, BK)
            left = tl.load(a + m * a_m + k[None, :] * a_k, (m < M) & (k[None, :] < K), 0.0)
            right = tl.load(b + k[:, None] * b_k + n * b_n, (k[:, None] < K) & (n < N), 0.0)
            total = tl.dot(left, right, total, out_dtype=total.dtype)
        tl.store(c + m * N + n, total, (m < M) & (n < N))
"""


def use_amx(tritonc, monkeypatch):
    """The real thing, or else the mock."""
    if "amx_bf16" in FLAGS:
        return
    if not {"avx512_bf16", "cpuid_fault"} <= FLAGS:
        pytest.skip("needs AMX, or AVX-512 and a CPUID that can trap")
    monkeypatch.setenv("LD_PRELOAD", str(Path(tritonc.path).parent / "tests" / "cpu" / "libmock_amx.so"))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0:handle_segv=0:detect_leaks=0")


@pytest.fixture(params=PROCESSORS)
def processor(request, tritonc, monkeypatch):
    flag, *instructions = PROCESSORS[request.param]
    if (flag and flag not in FLAGS) or (not flag and platform.machine() == "aarch64" and "i8mm" not in FLAGS):
        pytest.skip(f"cannot run code for {request.param}")
    if request.param == "sapphirerapids":
        use_amx(tritonc, monkeypatch)
    options = ["--target", "x86_64" if flag else "aarch64", "--cpu", request.param, "--explain"]
    return options, dict(zip(TYPES, [*instructions, instructions[0]], strict=True))


def numbers(rng, element, shape):
    """Values whose products and sums are exact, and their bits in the element type."""
    if element == "i8":
        values = rng.choice([-128, 127, *range(-99, 99, 7)], shape)
        return values, values.astype(np.int8)
    values = rng.integers(-8, 9, shape)
    if element == "bf16":
        return values, (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    halves = values.astype(np.float16)
    return values, halves if element == "fp16" else (halves.view(np.uint16) >> 8).astype(np.uint8)


def multiply(tritonc, options, element, sizes, block, turned=(False, False)):
    (m, n, k), rng = sizes, np.random.default_rng(0)
    (a, a_bits), (b, b_bits) = numbers(rng, element, (m, k)), numbers(rng, element, (k, n))
    c = rng.integers(-9, 9, (m, n)).astype(np.int32 if element == "i8" else np.float32)
    arguments = dict(a=a_bits.T.copy() if turned[0] else a_bits, b=b_bits.T.copy() if turned[1] else b_bits, c=c)
    arguments |= dict(M=m, N=n, K=k, BM=block[0], BN=block[1], BK=block[2])
    arguments |= dict(a_m=1, a_k=m) if turned[0] else dict(a_m=k, a_k=1)
    arguments |= dict(b_k=1, b_n=k) if turned[1] else dict(b_k=n, b_n=1)
    grid = -(-m // block[0]) * -(-n // block[1])
    out = tritonc.run(MATMUL, arguments, grid, options=[*options, "-T", f"[ab]=*{element}"])
    np.testing.assert_array_equal(out["c"], c + a @ b)
    return out.stderr


@pytest.mark.parametrize("element", TYPES)
def test_each_instruction(tritonc, processor, element):
    options, instructions = processor
    for turned in (False, True), (True, False):
        remarks = multiply(tritonc, [*options, "--no-hints"], element, (200, 90, 150), (48, 80, 64), turned)
        assert set(re.findall(r"registers, for ([\w-]+)", remarks)) == {instructions[element]}


@pytest.mark.parametrize("element", ["bf16", "i8", "fp16"])
@pytest.mark.parametrize("block", [(16, 16, 128), (6, 10, 24), (3, 37, 6), (1, 1, 8)])
def test_blocks_of_any_size(tritonc, processor, element, block):
    multiply(tritonc, processor[0], element, (17, 40, 130), block, (False, block[0] % 3 == 0))


def test_chained_and_batched_dots(tritonc, processor):
    source = """
        @triton.jit
        def k(x, out):
            at = tl.arange(0, 2)[:, None, None] * 1024 + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
            fixed = tl.load(x + at).to(tl.bfloat16)
            total = tl.full((2, 32, 32), 3, tl.float32)
            for i in range(1, 3):
                scores = tl.dot(tl.load(x + i * 2048 + at).to(tl.bfloat16), tl.permute(fixed, 0, 2, 1))
                total = tl.dot(scores.to(tl.bfloat16), fixed, total * 2)
            tl.store(out + at, total)
    """
    x = np.random.default_rng(1).integers(-2, 3, (3, 2, 32, 32)).astype(np.float32)
    want = np.full_like(x[0], 3)
    for i in (1, 2):
        want = x[i] @ x[0].transpose(0, 2, 1) @ x[0] + want * 2
    np.testing.assert_array_equal(tritonc.run(source, dict(x=x, out=x[0]), options=processor[0])["out"], want)


def test_a_refusal_of_amx_falls_back(tritonc, monkeypatch):
    if "amx_bf16" in FLAGS:
        pytest.skip("needs the mock")
    use_amx(tritonc, monkeypatch)
    monkeypatch.setenv("MOCK_AMX_REFUSED", "1")
    assert "for vdpbf16ps" in multiply(tritonc, ["--explain"], "bf16", (32, 32, 64), (32, 32, 32))


# ---- Kept operands ----

SHARED = """
    @triton.jit
    def k(a, b, c, target, shifts, steps, writer):
        at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        shift = tl.load(shifts + tl.program_id(0))
        total = tl.zeros((32, 32), tl.float32)
        for step in range(steps):
            total = tl.dot(tl.load(a + at), tl.load(b + (step + shift * step) * 1024 + at), total)
        tl.store(c + tl.program_id(0) * 1024 + at, total)
        if tl.program_id(0) == writer:
            {write}
"""


@pytest.mark.parametrize("write", ["tl.store(target + 1024 + at, 1.0)", "tl.atomic_xchg(target + 1024 + at, 1.0)"])
@pytest.mark.parametrize("steps", [3, 1100])
def test_a_kept_operand_is_never_stale(tritonc, monkeypatch, write, steps):
    """Programs differ in their later iterations alone, and one overwrites the operand through another argument."""
    monkeypatch.setenv("TRITONC_THREADS", "1")
    rng = np.random.default_rng(2)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(32, 32), (2 * steps, 32, 32)])
    shifts = np.array([0, 0, 0, 1, 0, 0, 0, 0, 1], np.int32)
    for name, array in dict(a=a, b=b, shifts=shifts).items():
        np.save(tritonc.folder / f"{name}.npy", array)
    words = [
        "a=a.npy",
        "b=b.npy",
        "c=zeros:fp32:9x32x32",
        "target=@b",
        "shifts=shifts.npy",
        f"steps={steps}",
        "writer=5",
    ]
    source = tritonc.source(SHARED.format(write=write))
    done = tritonc("run", source, "--grid", 9, *words, "--save", "c=c.npy", "--explain")
    assert "[cpu-kept-operand]" in done.stderr
    for program, got in enumerate(np.load(tritonc.folder / "c.npy")):
        np.testing.assert_array_equal(got, a @ b[np.arange(steps) * (1 + shifts[program])].sum(0))
        if program == 5:
            b[1] = 1


def test_nothing_is_kept_where_programs_synchronise(tritonc):
    source = SHARED.format(write="tl.store(c, tl.atomic_add(target, 1.0))")
    done = tritonc(tritonc.source(source), "-s", "*fp32," * 4 + "*i32,i32,i32", "-t", "cpu", "--explain", "-o", "k.o")
    assert "[cpu-dot]" in done.stderr and "[cpu-kept-operand]" not in done.stderr
