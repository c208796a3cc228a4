"""Compiled kernels as C programs and ctypes call them: on the CPU, on the mock driver, and on a GPU."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ACCUMULATE = HERE / "accumulate.tri"
GRID = ["--grid", "cdiv(n, BLOCK)"]

SCALARS = """
@triton.jit
def scalars(out: "*fp64", a: "i1", b: "i8", c: "u8", d: "i16", e: "u32", f: "i64", g: "fp16", h: "bf16", i: "fp32",
            j: "fp64"):
    values = (a, b, c, d, e, f, g, h, i, j)
    for k in tl.static_range(10):
        tl.store(out + k, values[k].to(tl.float64))
"""

SCALARS_MAIN = r"""
#include "k.h"
#include <stdio.h>
int main(void)
{
    double out[10];
    int status = scalars(NULL, 1, 1, 1, out, true, -5, 200, -300, 4000000000u, -(1LL << 40), 0.1f, 0.1f, 0.25f, 1e-300);
    for (int i = 0; i < 10; i++)
        printf("%.17g ", out[i]);
    return status;
}
"""


def shell(tritonc, *command, env=None):
    done = subprocess.run(
        list(map(str, command)), cwd=tritonc.folder, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(tritonc, source, *options, name="k"):
    tritonc(tritonc.source(source), "-t", "cpu", *options, "-o", f"{name}.so")
    return ctypes.CDLL(str(tritonc.folder / f"{name}.so"))


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


def error_text(library, name, code):
    function = getattr(library, f"{name}_error_text")
    function.restype = ctypes.c_char_p
    return function(code).decode()


@pytest.mark.parametrize("compiler, language", [("cc", "c"), ("c++", "c++")])
def test_every_scalar_type_arrives_whole(tritonc, compiler, language):
    tritonc(tritonc.source(SCALARS), "-t", "cpu", "-o", "k.o", "-o", "k.h")
    runtime = Path(tritonc.path).parent / "libtritonc_runtime.a"
    main = tritonc.source(SCALARS_MAIN, "main.c")
    shell(
        tritonc, compiler, "-Wall", "-Werror", "-x", language, main, "-x", "none", "k.o", runtime, "-lm", "-o", "main"
    )
    expected = [1, -5, 200, -300, 4e9, -(2**40), float(np.float16(0.1)), 0.10009765625, 0.25, 1e-300]
    assert [float(word) for word in shell(tritonc, "./main").split()] == expected


def test_baked_grid_promises_and_empty_grid(tritonc):
    library = load(tritonc, ACCUMULATE, *GRID, "-T", "n=i32:16", "-on", "step_all")
    x = np.zeros(1030, np.float32)
    step = ctypes.c_float(2)
    assert library.step_all(None, address(x), step, 1024) == 0
    assert library.step_all(None, None, step, 0) == 0
    broken = library.step_all(None, address(x), step, 1030)
    assert error_text(library, "step_all", broken) == "n is not a multiple of 16, as its type promises"
    assert "grid" in error_text(library, "step_all", library.step_all(None, address(x), step, -1024))
    np.testing.assert_array_equal(x, [2] * 1024 + [0] * 6)


@pytest.mark.parametrize(
    "expression",
    [
        "n // 3, n % 4 + 1",
        "min(n, 7), max(n - 30, 1), n * 2**30 // 2**29",
        "(n + 3) >> 2, -(-n // 4), -n % 4 + 1",
        "4 if n > 20 else (n ^ 5)",
        "(n + 7) / 8, 64 / 32",
    ],
)
def test_grid_expressions_mean_what_they_do_in_python(tritonc, expression):
    source = """
    @triton.jit
    def sizes(out: "*i32", n: tl.int32):
        for axis in tl.static_range(3):
            tl.store(out + axis, tl.num_programs(axis))
    """
    library = load(tritonc, source, "--grid", expression)
    for n in (3, 9, 20, 33):
        out = np.zeros(3, np.int32)
        assert library.sizes(None, address(out), n) == 0
        assert list(out) == [*map(int, eval(f"({expression},)")), 1, 1][:3]


def test_heuristics_become_variants(tritonc):
    source = """
    @triton.heuristics({"EVEN": lambda a: a["n"] % 4 == 0, "BLOCK": lambda a: triton.next_power_of_2(a["n"])})
    @triton.jit
    def which(out: "*i32", n: tl.int32, EVEN: tl.constexpr, BLOCK: tl.constexpr):
        tl.store(out, EVEN)
        tl.store(out + 1, BLOCK)
    """
    out = np.zeros(2, np.int32)
    library = load(tritonc, source)
    for n, expected in [(1, [0, 1]), (12, [1, 16]), (1025, [0, 2048]), (65536, [1, 65536])]:
        assert library.which(None, 1, 1, 1, address(out), n) == 0
        assert list(out) == expected

    listed = load(tritonc, source, "--variants", "BLOCK=16,32", name="listed")
    assert listed.which(None, 1, 1, 1, address(out), 17) == 0
    assert "no compiled form" in error_text(listed, "which", listed.which(None, 1, 1, 1, address(out), 33))
    assert "-D EVEN=True" in tritonc.error(source, "-D", "BLOCK=16")


def test_a_kernel_cannot_take_the_entry_of_anothers_variant(tritonc):
    source = """
    @triton.heuristics({"EVEN": lambda a: a["n"] % 2 == 0})
    @triton.jit
    def k(out: "*i32", n: tl.int32, EVEN: tl.constexpr):
        tl.store(out, EVEN)

    @triton.jit
    def k__1(out: "*i32", n: tl.int32):
        tl.store(out, 7)
    """
    assert "k.tri:7:5: error: two kernels would both have a GPU entry named 'k__1'" in tritonc.error(source, output="o")


def test_failed_assertion_is_a_return_code(tritonc):
    source = """
    @triton.jit
    def positive(n: tl.int32):
        tl.device_assert(n > 0, "n must be positive")
    """
    assert load(tritonc, source).positive(None, 1, 1, 1, 0) == 0
    checked = load(tritonc, source, "--debug", name="checked")
    assert checked.positive(None, 1, 1, 1, 1) == 0
    assert "assertion" in error_text(checked, "positive", checked.positive(None, 1, 1, 1, 0))


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
def test_shared_library_needs_only_libc_and_exports_only_its_kernel(tritonc, target):
    tritonc(ACCUMULATE, "-t", target, "-o", "k.so")
    exported = shell(tritonc, "nm", "-D", "--defined-only", "--format=just-symbols", "k.so").split()
    assert exported == ["accumulate", "accumulate_error_text"]
    needed = [line for line in shell(tritonc, "readelf", "-d", "k.so").splitlines() if "NEEDED" in line]
    assert all("libc.so" in line or "ld-linux" in line for line in needed)


def test_runtime_library_takes_no_name_that_a_program_may_use(tritonc):
    runtime = Path(tritonc.path).with_name("libtritonc_runtime.a")
    lines = map(str.split, shell(tritonc, "nm", "-g", "--defined-only", runtime).splitlines())
    names = [words[2] for words in lines if len(words) == 3]
    assert names and [name for name in names if not name.startswith("tritonc_")] == []


def threads_program(tritonc, *options, source=ACCUMULATE, macros="-DN=1003 -DLAUNCHES=25"):
    tritonc(source, *GRID, *options, "-o", "libaccumulate.so", "-o", "accumulate.h")
    sources = [HERE / "gpu_threads.c", "./libaccumulate.so"]
    shell(tritonc, "cc", "-I.", *macros.split(), *sources, "-pthread", "-ldl", "-o", "main")
    return "./main"


def persistent_program(tritonc, macros):
    source, options = HERE / "accumulate_dot.tri", ["-t", "sm_80,sm_90a", "--dependent-launch"]
    program = threads_program(tritonc, *options, source=source, macros=f"-DONES=16384 {macros}")
    assert "2 tensor maps" in tritonc("inspect", "libaccumulate.so").stdout
    assert b"tritonc_counters" in (tritonc.folder / "libaccumulate.so").read_bytes()
    return program


@pytest.mark.parametrize("sm", [80, 120])
def test_threads_on_the_mock_driver(tritonc, mock_cuda, sm):
    program = threads_program(tritonc, "-t", "sm_80,sm_90a")
    assert shell(tritonc, program, env=mock_cuda | {"MOCK_CUDA_SM": str(sm)}) == "threads: right\n"


def test_persistent_kernel_from_threads_and_captured_on_the_mock_driver(tritonc, mock_cuda):
    program = persistent_program(tritonc, "-DN=10000 -DLAUNCHES=2")
    for capture in ({}, {"MOCK_CUDA_CAPTURING": "1"}):
        assert shell(tritonc, program, env=mock_cuda | capture) == "threads: right\n"


def test_threads_and_graph_on_a_gpu(tritonc, gpu):
    expected = "graph: right\nthreads: right\nreset: right\n"
    assert shell(tritonc, threads_program(tritonc, "-t", "sm_80,sm_90a")) == expected
    assert shell(tritonc, persistent_program(tritonc, "-DN=1000003 -DLAUNCHES=25")) == expected


def test_driver_declarations_agree_with_the_toolkit(tritonc):
    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if not (headers / "cuda.h").exists():
        pytest.skip("needs the CUDA toolkit")
    shell(tritonc, "cc", "-fsyntax-only", f"-I{headers}", f"-I{HERE.parents[1] / 'src'}", HERE / "driver_header.c")


def test_gpu_that_is_too_old(tritonc, mock_cuda):
    command = [threads_program(tritonc, "-t", "sm_90a")]
    environment = os.environ | mock_cuda | {"MOCK_CUDA_SM": "86"}
    done = subprocess.run(command, cwd=tritonc.folder, env=environment, capture_output=True, text=True)
    assert "not compiled for this GPU" in done.stderr


def test_missing_and_old_drivers(tritonc):
    if shutil.which("nvidia-smi"):
        pytest.skip("needs a machine without a driver")
    tritonc(ACCUMULATE, *GRID, "-o", "k.so")
    library = ctypes.CDLL(str(tritonc.folder / "k.so"))
    assert library.accumulate(None, None, ctypes.c_float(1), 0) == 0
    code = library.accumulate(None, None, ctypes.c_float(1), 5)
    assert "libcuda.so.1" in error_text(library, "accumulate", code)

    shell(tritonc, "cc", "-shared", tritonc.source("int cuInit(void) { return 0; }", "old.c"), "-o", "libcuda.so.1")
    done = tritonc("run", ACCUMULATE, "--device", "cuda", *GRID, env={"LD_LIBRARY_PATH": str(tritonc.folder)}, status=1)
    assert "too old" in done.stderr
