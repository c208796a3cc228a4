"""Fixtures for the tests that drive the `tritonc` command, which the environment variable TRITONC names.

    def test_double(tritonc, device):          # runs once for each of cpu, sim-sm_80, sim-sm_90a and cuda
        out = tritonc.run(SOURCE, {"x": np.arange(8, dtype=np.float32), "n": 8}, grid=1, device=device)
        np.testing.assert_array_equal(out["x"], 2 * np.arange(8))

TRITONC_DEVICES, a list with commas, narrows what `device` and `gpu_device` go through.
"""

import ctypes
import json
import os
import shutil
import subprocess
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
DEVICES = {
    "cpu": ["--device", "cpu"],
    "aarch64": ["--device", "cpu", "--target", "aarch64"],
    "ascend": ["--device", "cpu", "--target", "ascend"],
    "sim-sm_75": ["--device", "sim", "--target", "sm_75"],
    "sim-sm_80": ["--device", "sim", "--target", "sm_80"],
    "sim-sm_89": ["--device", "sim", "--target", "sm_89"],
    "sim-sm_90a": ["--device", "sim", "--target", "sm_90a"],
    "sim-sm_100a": ["--device", "sim", "--target", "sm_100a"],
    "sim-sm_120a": ["--device", "sim", "--target", "sm_120a"],
    "cuda": ["--device", "cuda"],
    "cuda-sm_89": ["--device", "cuda", "--target", "sm_89"],
}
ML_DTYPES = {"bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}


@cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


class Outcome(dict):
    """The arrays as a kernel left them, by name; with `stdout`, `stderr` and, if asked for, `stats`."""


class Tritonc:
    """The command, run in a folder of the test's own."""

    def __init__(self, folder):
        self.path = str(Path(os.environ.get("TRITONC", ROOT / "build" / "tritonc")).resolve())
        self.folder = folder

    def __call__(self, *words, status=0, env=None, timeout=300, **options):
        """Runs it and asserts its exit status, unless that is None. Returns the CompletedProcess."""
        done = subprocess.run(
            [self.path, *map(str, words)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            **options,
        )
        assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"exit {done.returncode}, not {status}:\n{done.stderr}"
        return done

    def source(self, source, name="k.tri"):
        """Writes source text, dedented, to a file and returns its name. A Path is returned as it is."""
        if isinstance(source, Path):
            return source
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return name

    def compile(self, source, *options, output="ptx"):
        """The contents of one output: text, or bytes for a binary one."""
        self(self.source(source), *options, "-o", f"k.{output}")
        data = (self.folder / f"k.{output}").read_bytes()
        return data if output in ("o", "so", "cubin", "npubin") else data.decode()

    def program(self, main, *objects):
        """Links C source text with objects and the runtime. Returns the program's path."""
        runtime = Path(self.path).with_name("libtritonc_runtime.a")
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}", "-I.", "-pthread", "-ldl", "-lm"]
        command = ["cc", self.source(main, "main.c"), *objects, runtime, *flags, "-o", "main"]
        subprocess.run(command, cwd=self.folder, check=True)
        return self.folder / "main"

    def error(self, source, *options, output="ptx"):
        """The messages of a compilation that must fail and write nothing."""
        done = self(self.source(source), *options, "-o", f"refused.{output}", status=1)
        assert not (self.folder / f"refused.{output}").exists()
        return done.stderr

    def run(self, source, arguments, grid=1, device="cpu", options=(), stats=False, status=0):
        """Runs a kernel. `arguments` has numpy arrays (those of ml_dtypes too), which are left alone, and Python
        values. `stats`, on the simulator, gives a dict of counts for each source line."""
        words = ["run", self.source(source), *DEVICES[device], "--quiet"]
        words += ["--grid", ",".join(map(str, grid)) if isinstance(grid, tuple | list) else grid]
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        for name, value in arguments.items():
            if name in arrays:
                if value.dtype.name in ML_DTYPES:
                    words += ["-T", f"{name}=*{ML_DTYPES[value.dtype.name]}"]
                    value = value.view(f"u{value.itemsize}")
                np.save(self.folder / f"{name}.npy", value)
                words += [f"{name}={name}.npy", "--save", f"{name}={name}.out.npy"]
            else:
                words.append(f"{name}={value.item() if isinstance(value, np.generic) else value!r}")
        done = self(*words, *options, *(["--stats-json", "stats.json"] if stats else []), status=status)
        outcome = Outcome()
        outcome.stdout, outcome.stderr = done.stdout, done.stderr
        if done.returncode == 0:
            outcome.update({n: np.load(self.folder / f"{n}.out.npy").view(a.dtype) for n, a in arrays.items()})
            outcome.stats = json.loads((self.folder / "stats.json").read_text()) if stats else None
        return outcome


@pytest.fixture
def tritonc(tmp_path):
    return Tritonc(tmp_path)


@pytest.fixture(scope="session")
def tritonc_in():
    """Makes the command for a given folder, for fixtures that outlive a test."""
    return Tritonc


def available(name):
    if name not in os.environ.get("TRITONC_DEVICES", name).split(","):
        pytest.skip("not in TRITONC_DEVICES")
    if name == "cuda" and not has_gpu():
        pytest.skip("needs a GPU")
    return name


@pytest.fixture(params=["cpu", "sim-sm_80", "sim-sm_90a", "cuda"])
def device(request):
    return available(request.param)


@pytest.fixture(params=["sim-sm_80", "sim-sm_90a", "cuda"])
def gpu_device(request):
    return available(request.param)


@pytest.fixture
def gpu():
    """Skips the test on a machine without a real GPU."""
    return available("cuda")


@pytest.fixture
def ptxas():
    return shutil.which("ptxas") or pytest.skip("needs ptxas")


@pytest.fixture
def mock_cuda(tritonc):
    """The environment in which a program finds the mock driver of tests/runtime/mock_cuda.c."""
    return {"LD_LIBRARY_PATH": str(Path(tritonc.path).parent / "tests" / "mock-cuda")}
