"""Built CPU code: its size, its memory, and the vector widths that this machine may lack."""

import ctypes
import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).parents[2] / "bench" / "kernels"
SOFTMAX = (KERNELS / "rows.py", "-n", "softmax", "-s")
MATMUL = (KERNELS / "matmul.py", "-n", "matmul", "-s")
ATTENTION = (KERNELS / "attention.py", "-n", "attention", "-s")


def instructions(assembly):
    return re.findall(r"^\t([a-z].*)", assembly, re.MULTILINE)


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("kernel", "small", "large"),
    [
        (SOFTMAX, "*fp32,*fp32,i32,i32,1024", "*fp32,*fp32,i32,i32,1048576"),
        (MATMUL, "*fp32," * 4 + "i32," * 9 + "128,128,128", "*fp32," * 4 + "i32," * 9 + "512,512,512"),
    ],
)
def test_code_size_hardly_depends_on_the_block(tritonc, target, kernel, small, large):
    sizes = [len(instructions(tritonc.compile(*kernel, s, "-t", target, output="s"))) for s in (small, large)]
    assert sizes[1] < 1.3 * sizes[0]


@pytest.mark.parametrize(
    ("kernel", "signature", "floats"),
    [
        ((KERNELS / "elementwise.py", "-n", "add", "-s"), "*fp32,*fp32,*fp32,i32,4096", 0),
        ((KERNELS / "rows.py", "-n", "layer_norm", "-s"), "*fp32," * 4 + "i32,i32,fp32,4096", 0),
        (SOFTMAX, "*fp32,*fp32,i32,i32,4096", 4096),
        (MATMUL, "*fp32," * 4 + "i32," * 9 + "48,48,16", 48 * 48 + 3 * 48 * 16),
        (ATTENTION, "*fp32," * 4 + "i32,fp32,32,1,32,32", 5 * 32 * 32),
    ],
)
def test_tiles_are_few_and_reused(tritonc, kernel, signature, floats):
    metadata = json.loads(tritonc.compile(*kernel, signature, "-t", "x86_64", output="json"))
    assert metadata["kernels"][0]["workspace"] <= 4 * floats + (1024 if floats else 0)


@pytest.mark.parametrize(
    ("target", "cpu", "multiply_add", "count"),
    [
        ("x86_64", "haswell", r"vfmadd231ps\t%ymm", 4 * 12),
        ("x86_64", "skylake-avx512", r"vfmadd231ps\t%zmm", 4 * 24),
        ("aarch64", "tsv110", r"fmla\tv", 4 * 24),
    ],
)
def test_a_dot_keeps_its_patch_in_registers(tritonc, target, cpu, multiply_add, count):
    signature = "*fp32," * 4 + "i32," * 9 + "96,128,64"
    assembly = tritonc.compile(*MATMUL, signature, "-t", target, "--cpu", cpu, output="s")
    inner = max(assembly.split("\n.LBB"), key=lambda block: len(re.findall(multiply_add, block)))
    inner = re.split(r"\t(?:jb|jne|b\.\w+)\t", inner)[0]
    assert len(re.findall(multiply_add, inner)) == count
    assert not re.search(r"rsp|\bsp\b", inner)


def test_explain(tritonc):
    signature = "*fp32," * 4 + "i32," * 9 + "64,64,32"
    remarks = tritonc(*MATMUL, signature, "-t", "x86_64", "--explain", "-o", "k.o").stderr
    assert "load: whole vectors if its stride is 1 at run time; the mask is a trip count" in remarks
    assert "dot: 6 rows by 2 vectors of 8 fp32 stay in registers" in remarks


@pytest.mark.parametrize(("target", "cpu"), [("x86_64", "tsv110"), ("aarch64", "haswell"), ("cpu", "nonesuch")])
def test_an_unknown_processor(tritonc, target, cpu):
    done = tritonc(*SOFTMAX, "*fp32,*fp32,i32,i32,64", "-t", target, "--cpu", cpu, "-o", "k.o", status=2)
    assert f"unknown --cpu '{cpu}'" in done.stderr


def test_a_message_does_not_take_the_name_of_a_kernel(tritonc):
    source = """
        @triton.jit
        def format(x):
            tl.device_assert(tl.load(x) > 0, "positive")
    """
    tritonc.compile(source, "-s", "*i32", "-t", "cpu", "--debug", output="so")
    assert ctypes.CDLL(tritonc.folder / "k.so").format(None, 1, 1, 1, np.ones(1, np.int32).ctypes) == 0


def test_a_run_leaves_out_what_this_machine_lacks(tritonc):
    source = """
        @triton.jit
        def k(x):
            at = x + tl.arange(0, 64)
            tl.store(at, tl.load(at).to(tl.float32) * 1.5)
    """
    x = np.arange(64, dtype=np.float16)
    out = tritonc.run(source, dict(x=x), options=["--target", "x86_64", "--cpu", "graniterapids"], status=None)
    assert "this machine cannot run code" in out.stderr or np.array_equal(out["x"], x * 1.5)


@pytest.fixture
def sixteen_lanes(tritonc):
    """Builds the LLVM IR that AVX-512 gets, and has llc split its vectors for whatever this machine has."""
    llc = next(filter(None, (shutil.which(f"llc-{version}") for version in range(22, 18, -1))), None)
    if not llc or platform.machine() != "x86_64":
        pytest.skip("needs llc and an x86-64 machine")

    def build(kernel, signature):
        assert "<16 x float>" in tritonc.compile(*kernel, signature, "-t", "x86_64", "--cpu", "x86-64-v4", output="ll")
        runtime = Path(tritonc.path).with_name("libtritonc_runtime.a")
        for command in (
            [llc, "-mcpu=native", "-relocation-model=pic", "-filetype=obj", "k.ll", "-o", "k.o"],
            ["cc", "-shared", "k.o", runtime, "-pthread", "-ldl", "-lm", "-o", "k.so"],
        ):
            subprocess.run(command, cwd=tritonc.folder, check=True)
        entry = ctypes.CDLL(tritonc.folder / "k.so")[kernel[2]]
        return lambda programs, *values: entry(None, programs, 1, 1, *(getattr(v, "ctypes", v) for v in values))

    return build


def test_softmax_in_sixteen_lanes(sixteen_lanes):
    x = np.random.default_rng(0).standard_normal((3, 1001)).astype(np.float32)
    out = np.zeros_like(x)
    assert sixteen_lanes(SOFTMAX, "*fp32,*fp32,i32,i32,2048")(3, x, out, 1001, 1001) == 0
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_matmul_in_sixteen_lanes(sixteen_lanes):
    m, n, k = 70, 101, 45
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 9, (m, k)).astype(np.float32), rng.integers(1, 9, (k, n)).astype(np.float32)
    bias, c = np.full(n, 100, np.float32), np.zeros((m, n), np.float32)
    matmul = sixteen_lanes(MATMUL, "*fp32," * 4 + "i32," * 9 + "64,88,32")
    assert matmul(4, a, b, c, bias, m, n, k, k, 1, n, 1, n, 1) == 0
    np.testing.assert_allclose(c, a @ b + 100, rtol=1e-6)
