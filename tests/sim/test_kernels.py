"""What someone who debugs a kernel on the simulator is told."""

import re

import numpy as np
import pytest

TARGETS = ["sim-sm_80", "sim-sm_90a"]
X = np.arange(1000, dtype=np.float32)


def first_error(tritonc, source, arguments, device, grid=1):
    return re.search(".*error: .*", tritonc.run(source, arguments, grid, device, status=1).stderr)[0]


@pytest.mark.parametrize("device", TARGETS)
def test_a_fault_in_a_loop_names_the_line_of_its_access(tritonc, device):
    source = """
        @triton.jit
        def k(x, y, out, n):
            total = tl.zeros((256,), tl.float32)
            for start in range(0, n, 256):
                total += tl.load(x + start + tl.arange(0, 256), mask=start + tl.arange(0, 256) < n)
                total += tl.load(y + n * 2 + tl.arange(0, 256))
            tl.store(out + tl.arange(0, 256), total)
    """
    error = first_error(tritonc, source, {"x": X, "y": X, "out": X, "n": 500}, device)
    assert re.fullmatch(r"k.tri:6:\d+: error: load reads y\[1\d+\], but y has 1000 elements \(program 0\)", error)


@pytest.mark.parametrize("device", TARGETS)
def test_a_fault_in_an_operand_that_is_loaded_ahead_names_its_load(tritonc, device):
    source = """
        @triton.jit
        def k(a, b, out, n):
            tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
            total = tl.zeros((64, 64), tl.float32)
            for step in range(n):
                left = tl.load(a + step * 4096 + tile)
                right = tl.load(b + step * 4096 + tile)
                total = tl.dot(left, right, total)
            tl.store(out + tile, total)
    """
    a = np.ones(3 * 4096, np.float16)
    error = first_error(tritonc, source, {"a": a, "b": a[:8192], "out": a, "n": 3}, device)
    assert re.fullmatch(r"k.tri:7:\d+: error: load reads b\[\d+\], but b has 8192 elements \(program 0\)", error)


@pytest.mark.parametrize(
    "line, message",
    [
        ("tl.store(x + i, tl.program_id(0) + i)", r"store writes x\[\d+\], but program \d writes a different value"),
        ("tl.store(x + tl.program_id(0) * n * 4 + i, 0)", "32-bit offset arithmetic seems to have wrapped"),
        ("tl.store(x + tl.multiple_of(n // 536870912, 4) + i, 0)", r"16 bytes at x\[\d+\], which is not aligned"),
        ("tl.device_assert(i + tl.program_id(0) < 512, '100% full')", r"assertion failed: 100% full \(program 1\)"),
    ],
    ids=["conflict", "wrap", "false hint", "assertion"],
)
def test_a_fault_names_its_line(tritonc, line, message):
    source = f"@triton.jit\ndef k(x, n):\n    i = tl.arange(0, 512)\n    {line}\n"
    error = first_error(tritonc, source, {"x": X, "n": 2**29}, "sim-sm_80", grid=2)
    assert error.startswith("k.tri:4:") and re.search(message, error)


@pytest.mark.parametrize("target", ["sm_86", "sm_87", "sm_89", "sm_100a", "sm_103a", "sm_110a", "sm_120", "sm_121a"])
def test_the_later_targets_run_too(tritonc, target):
    """Their casts and sums are instructions that sm_80 and sm_90a do not get."""
    source = """
        @triton.jit
        def k(x, out):
            i = tl.arange(0, 128)
            a, b = tl.load(x + i), tl.load(x + 128 + i)
            wide = tl.load(out + i) + a.to(tl.float8e4nv).to(tl.float32)
            tl.store(out + i, tl.fma(a.to(tl.float32), b.to(tl.float32), b.to(tl.bfloat16) - (wide + a)))
    """
    x = (np.arange(256) % 13).astype(np.float16)
    np.save(tritonc.folder / "x.npy", x)
    np.save(tritonc.folder / "want.npy", np.float32(x[:128] * x[128:] + x[128:] - 1 - 2 * x[:128]))
    call = f"--device sim -t {target} --grid 1 x=x.npy out=ones:fp32:128 --expect out=want.npy"
    done = tritonc("run", tritonc.source(source), *call.split(), status=None)
    if "needs LLVM 20" in done.stderr:
        pytest.skip("this LLVM is older than the target")
    assert done.returncode == 0, done.stderr


def test_prints_agree_with_the_cpu(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(x):
            i = tl.arange(0, 2)
            tl.device_print("100% x:", tl.load(x + tl.program_id(0) * 2 + i))
            tl.device_print("i:", i[:, None] * 2 - i[None, :], hex=True)
            tl.device_print("program", tl.program_id(0).to(tl.int64) << 40)
            tl.device_print("done")
    """
    on_cpu, on_gpu = (sorted(tritonc.run(source, {"x": X}, 2, d).stdout.splitlines()) for d in ("cpu", gpu_device))
    assert on_gpu == on_cpu and len(on_cpu) == 2 * (2 + 4 + 1 + 1)


def test_built_code_prints_and_asserts_only_with_debug(tritonc):
    source = '@triton.jit\ndef k(n: tl.int32):\n    tl.device_print("n", n)\n    tl.device_assert(n > 0)\n'
    plain, debug = tritonc.compile(source), tritonc.compile(source, "--debug")
    for call in ("vprintf", "__assertfail"):
        assert call in debug and call not in plain
